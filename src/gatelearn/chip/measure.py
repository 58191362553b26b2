"""Measure a chip on an FPGA: its cells, its clock, and the share that its PRNG takes.

Yosys synthesises the chip with the PRNG kept as a module of its own, so that its cells can be counted, and
nextpnr places and routes it. Sizing studies rank random sources by the same synthesis.
"""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gatelearn.chip import sensor
from gatelearn.chip.bundle import MODEL, plan_for, saved_encoder
from gatelearn.chip.codegen import SOURCE, as_rtlil, render, require_amaranth
from gatelearn.chip.plan import ChipPlan
from gatelearn.chip.simulation import measure_activity
from gatelearn.devices.fpga import FPGAS
from gatelearn.devices.harness import DoesNotFit, check_capacity
from gatelearn.eda.fpga_mapping import PartOverflow, find_router, map_hierarchy, routed_period
from gatelearn.errors import InputError
from gatelearn.io import bundle, glz
from gatelearn.rng import Cyclic, Source, cost
from gatelearn.runtime.progress import ProgressCallback, no_progress
from gatelearn.tsetlin.automata import Automata

_RESOURCES = "LUTs", "registers", "RAM blocks"
_BLOCK_BITS = {"ice40": 4096, "ecp5": 18_432}
# The LUTs that each type of cell takes.
_LUTS = {"SB_LUT4": 1, "LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6}
_REGISTERS, _BLOCKS = ("SB_DFF", "TRELLIS_FF"), ("SB_RAM40_4K", "DP16KD", "PDPW16KD")


class CellCounts(NamedTuple):
    luts: int  # carry cells and LUT RAM included
    registers: int
    ram_blocks: int


class ChipFpga(NamedTuple):
    """An FPGA that a chip can be measured on."""

    family: str
    name: str
    capacity: CellCounts
    options: str  # the arguments that select it in nextpnr

    @classmethod
    def of(cls, device: str, ram_blocks: int) -> "ChipFpga":
        """Describe a device of `devices.fpga.FPGAS`, which does not count RAM blocks."""
        part = FPGAS[device]
        return cls(part.family, part.name, CellCounts(part.luts, part.registers, ram_blocks), part.options)

    def fits_rom(self, rom_bits: int) -> bool:
        return rom_bits <= self.capacity.ram_blocks * _BLOCK_BITS[self.family]

    def area(self, cells: CellCounts) -> int:
        """Convert to logic cells of one LUT and one register. A RAM block counts as its share of the part."""
        return (
            max(cells.luts, cells.registers)
            + cells.ram_blocks * self.capacity.luts // self.capacity.ram_blocks
        )


PARTS = {
    "up5k": ChipFpga("ice40", "iCE40UP5K-SG48", CellCounts(5280, 5280, 30), "--up5k --package sg48"),
    "ice40": ChipFpga.of("ice40", ram_blocks=32),
    "ecp5": ChipFpga.of("ecp5", ram_blocks=56),
    "ecp5-85": ChipFpga(
        "ecp5", "LFE5U-85F-8BG381", CellCounts(83_640, 83_640, 208), "--85k --speed 8 --package CABGA381"
    ),
}


def measure_chip(
    folder: Path, device: str, progress: ProgressCallback = no_progress, cc: str | None = None
) -> dict[str, Any]:
    """Measure the bundle's own files on `device`, and add the figures to its report under `devices`.

    A chip that takes raw inputs is measured with its encoder, on a microcontroller too.
    """
    needed = {MODEL, "chip.v", "chip_tb.v", bundle.REPORT}
    needed |= {*sensor.MEASURED_FILES} if "raw" in bundle.read_report(folder) else set()
    if changed := sorted(needed - bundle.untouched_files(folder)):
        raise InputError(
            f"{folder / changed[0]} is missing or was changed since its checks; make the chip again"
        )
    bundle.check_amendable(folder)
    plan = plan_for(glz.load(folder / MODEL), bundle.read_report(folder)["chip"]["lanes"])
    files, encoder = {name: (folder / name).read_bytes() for name in needed}, saved_encoder(folder)
    if encoder and device in sensor.MICROCONTROLLERS:
        progress(f"running the C on {device}")
        figures = sensor.measure_made_up(plan, encoder, files, device, cc)
        bundle.amend_report(folder, "devices", {device: figures})
        return {"device": device, **figures}
    part = part_named(device)
    find_router(part.family)
    progress("counting cycles and toggles")
    activity = measure_activity(plan, files)
    progress(f"mapping chip.v for {part.family}")
    whole = {"top": sensor.TOP, "ports": sensor.sensor_ports(plan, encoder.circuit)} if encoder else {}
    verilog = sensor.whole_verilog(files) if encoder else files["chip.v"]
    cells, source, netlist = map_chip(plan, verilog, part, **whole)
    share = {"area_share": round(part.area(source) / part.area(cells), 3)}
    figures = {
        "part": part.name,
        "fits": True,
        **cells._asdict(),
        "source": source._asdict() | share,
        **activity,
    }
    try:
        check_capacity(
            part.name, *(dict(zip(_RESOURCES, each, strict=True)) for each in (cells, part.capacity))
        )
        progress(f"placing and routing {cells.luts:,} LUTs")
        megahertz = 1000 / routed_period(part.family, part.options.split(), netlist)
        rate = round(1e6 * megahertz / activity["cycles"]["mean"])
        figures |= {"megahertz": round(megahertz, 1), "examples_per_second": rate}
    except DoesNotFit as error:
        figures |= error.record
    except PartOverflow as error:
        figures |= DoesNotFit(part.name, error.short).record
    bundle.amend_report(folder, "devices", {device: figures})
    return {"device": device, **figures}


def source_costs(automata: Automata, sources: Sequence[Source], device: str) -> dict[Source, dict[str, int]]:
    """Return each source's cells on `device` for this machine, with its `area` in logic cells.

    A sequence with more bits than the device's RAM is left out, and not synthesised.
    """
    part = part_named(device)
    sources = [each for each in sources if not isinstance(each, Cyclic) or part.fits_rom(cost(each).rom_bits)]
    if not sources:
        raise InputError(f"expected a source that fits the {part.name}, got none; try a shorter sequence")
    found = zip(sources, source_cells(automata, sources, part), strict=True)
    return {source: {"area": part.area(cells), **cells._asdict()} for source, cells in found}


def part_named(device: str) -> ChipFpga:
    if device not in PARTS:
        raise InputError(f"expected a device for a chip out of {', '.join(PARTS)}, got {device!r}")
    return PARTS[device]


def map_chip(
    plan: ChipPlan, verilog: bytes, part: ChipFpga, **whole: Any
) -> tuple[CellCounts, CellCounts, bytes]:
    """Synthesise the chip between registers, and return its cells, its PRNG's cells and the JSON netlist."""
    files = {"chip.v": verilog, "bench.v": render("bench.v", plan, **{"top": "chip", **whole})}
    netlist = map_hierarchy(part.family, files, "bench", [SOURCE])
    modules = json.loads(netlist)["modules"]
    return _count(modules, "bench"), _count(modules, SOURCE), netlist


def source_cells(automata: Automata, sources: Sequence[Source], part: ChipFpga) -> list[CellCounts]:
    """Count each source's cells, comparators included, as in a chip of one lane. Yosys runs only once."""
    require_amaranth()
    from gatelearn.chip.rtl.prng import BankPrng, SerialPrng

    files = {}
    for index, source in enumerate(sources):
        plan = ChipPlan.unchecked(automata, source, 1)
        design = SerialPrng(plan) if plan.prng.serial else BankPrng(plan)
        files[f"source{index}.il"] = as_rtlil(design, f"source{index}", design.ports())
    names = [name.removesuffix(".il") for name in files]
    bench = "".join(
        ["module bench;\n", *(f"(* keep *) {name} u_{name} ();\n" for name in names), "endmodule\n"]
    )
    modules = json.loads(map_hierarchy(part.family, files | {"bench.v": bench.encode()}, "bench", names))[
        "modules"
    ]
    return [_count(modules, name) for name in names]


def _count(modules: dict[str, Any], name: str) -> CellCounts:
    cell_types = Counter(cell["type"] for cell in modules[name]["cells"].values())
    if SOURCE in cell_types:
        cell_types.update(cell["type"] for cell in modules[SOURCE]["cells"].values())
    return CellCounts(
        sum(cell_types[kind] * luts for kind, luts in _LUTS.items()),
        *(
            sum(n for kind, n in cell_types.items() if kind.startswith(start))
            for start in (_REGISTERS, _BLOCKS)
        ),
    )
