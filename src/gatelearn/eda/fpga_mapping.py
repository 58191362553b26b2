"""Map logic to the LUTs of an FPGA with ABC and Yosys, and place and route it with nextpnr.

`count_luts` gives a quick count for an AIG. `map_to` and `map_hierarchy` do technology mapping of a design
for an FPGA family, and `routed_period` gives the clock period of the netlist that they return.
"""

import importlib.util
import json
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from gatelearn.eda.abc_scripts import FEWEST_LEVELS
from gatelearn.eda.tools import run, run_abc, workspace, written_by_yosys
from gatelearn.errors import InputError, ToolError
from gatelearn.ir.aig import Aig, write_aiger

_MAPPING_SECONDS = 3600.0
# No mapper always wins: only the first finds every counter of a large sum, but it is worst behind a clamp.
# Without `-m`, Yosys cannot read some of the results back.
_AREA_MAPPERS = ("&jf -C 16 -e -m -a", "&lf -C 16 -R 10000 -e -m", "&lf -C 16 -R 10000 -e -m -k", "&if -a")

_ROUTING_SECONDS = 7200.0
_LAUNCH = "import sys, yowasp_nextpnr_{0} as tool; sys.exit(tool.run_nextpnr_{0}(sys.argv[1:]))"
# The placer cares most about the slowest paths, and missing the clock is no error.
_TIMING_OPTIONS = "--freq 125 --timing-allow-fail --placer-heap-timingweight 50 --placer-heap-critexp 16"


class _MappingFlow(NamedTuple):
    """How Yosys synthesises for one FPGA family, and what that family's cells are called."""

    command: str
    luts: str  # a regular expression for cell types, as is `registers`
    registers: str
    lut_inputs: int
    script: str = ""  # an ABC script that replaces Yosys's own


# This is Yosys's own script with bounds on `&mfs`. Without them it saves a few LUTs more, but takes minutes.
_LARGE_DESIGN_SCRIPT = "&scorr;&sweep;&dc2;&dch -f -r;&if {W} {D} {R};&mfs -W 3 -M 400 -C 200"
_LARGE_DESIGN_LINES = 1500  # lines of Verilog
_FLOWS = {
    "ice40": _MappingFlow("synth_ice40 -nocarry", "SB_LUT4", "SB_DFF.*", 4, FEWEST_LEVELS),
    "ecp5": _MappingFlow("synth_ecp5 -nowidelut -noccu2", "LUT4", "TRELLIS_FF", 4, FEWEST_LEVELS),
    "cyclonev": _MappingFlow("synth_intel_alm -noiopad -noclkbuf", r"MISTRAL_(ALUT\d|NOT)", "MISTRAL_FF", 6),
    "xilinx7": _MappingFlow(
        "synth_xilinx -abc9 -nowidelut -nocarry -nosrl -noiopad -noclkbuf", r"LUT\d|INV", "FD.*", 6
    ),
}
_CARRY_CHAIN_COMMANDS = {
    family: re.sub(" -nocarry| -noccu2", "", flow.command) for family, flow in _FLOWS.items()
}


# What each cell that is no plain LUT takes of a part, by a regular expression for its type.
_CELL_SIZES = {
    "luts": {
        "CCU2C": 2,
        "TRELLIS_DPR16X4": 6,
        r"RAM\d+M|RAM128X1D": 4,
        r"RAM\d\dX1.": 2,
        "MISTRAL_(MLAB|ALUT_ARITH)": 1,
    },
    "carries": {"SB_CARRY|CCU2C|CARRY4|MISTRAL_ALUT_ARITH": 1},
    "ram_blocks": {"SB_RAM40_4K.*|P?DPW?16KD|MISTRAL_M10K|RAMB18E1": 1, "RAMB36E1": 2},
    "multipliers": {"MULT18X18D|DSP48E1|MISTRAL_MUL.*": 1},
}


class MappedDesign(NamedTuple):
    """A design after technology mapping, with the counts of its cells."""

    luts: int  # with those of carry chains and distributed RAM
    registers: int
    levels: int  # LUTs on the longest path between registers
    netlist: bytes  # as JSON, for nextpnr
    six_input_luts: int
    carries: int = 0  # the family's carry cells
    ram_blocks: int = 0
    multipliers: int = 0


def count_luts(aig: Aig, inputs_per_lut: int = 6) -> int:
    """Return the fewest LUTs that ABC's area-oriented mappers need. The count is the same on every run."""
    if not 3 <= inputs_per_lut <= 6:
        raise InputError(f"expected LUTs of 3 to 6 inputs, got {inputs_per_lut}")
    if not aig.gates:
        return 0
    with workspace({"gates.aig": write_aiger(aig)}) as folder:
        outcome = run_abc(f"&r gates.aig;{_fewest_luts_script(inputs_per_lut)};&ps", folder, _MAPPING_SECONDS)
    if not (found := re.search(r"lut = *(\d+)", outcome.log)):
        raise ToolError(f"ABC did not map the circuit to LUTs: {outcome.error_line}")
    return int(found[1])


def lut_inputs_of(family: str) -> int:
    return _FLOWS[family].lut_inputs


def map_to(
    family: str, sources: Mapping[str, bytes], top: str, fewest_luts: bool = False, carry_chains: bool = False
) -> MappedDesign:
    """Synthesise Verilog to the LUTs and registers of an FPGA family.

    Arithmetic becomes gates first, since LUTs compare with a constant faster than a carry chain does.
    With `carry_chains`, adders keep them. Else, with `fewest_luts`, it maps for area as
    `count_luts` does, and otherwise for depth.
    """
    flow = _FLOWS[family]
    script = _fewest_luts_script(flow.lut_inputs) if fewest_luts else flow.script
    if not script and sum(source.count(b"\n") for source in sources.values()) > _LARGE_DESIGN_LINES:
        script = _LARGE_DESIGN_SCRIPT
    if chained := _CARRY_CHAIN_COMMANDS[family] if carry_chains else None:
        script = _LARGE_DESIGN_SCRIPT  # the others lose the carry cells
    steps = [
        f"read_verilog {' '.join(sources)}",
        f"hierarchy -check -top {top}",
        "proc; flatten -noscopeinfo" + ("" if chained else "; techmap; opt -fast"),
        *([f"scratchpad -set abc9.script +{script.replace(' ', ',')} "] if script else []),
        "scratchpad -set abc9.verify 0",  # ABC's own check can take many minutes, and changes nothing
        f"{chained or flow.command} -top {top}",
        "write_json mapped.json",
    ]
    netlist = written_by_yosys("; ".join(steps), sources, "mapped.json", f"map the Verilog for {family}")
    cells = json.loads(netlist)["modules"][top]["cells"].values()
    luts = [cell for cell in cells if re.fullmatch(flow.luts, cell["type"])]
    registers = sum(bool(re.fullmatch(flow.registers, cell["type"])) for cell in cells)
    widest = sum(cell["type"].endswith("LUT6") for cell in luts)
    types = Counter(cell["type"] for cell in cells)
    counts = {
        name: sum(
            size * types[own]
            for pattern, size in sizes.items()
            for own in types
            if re.fullmatch(pattern, own)
        )
        for name, sizes in _CELL_SIZES.items()
    }
    return MappedDesign(
        len(luts) + counts.pop("luts"), registers, _logic_levels(luts), netlist, widest, **counts
    )


def map_hierarchy(family: str, files: Mapping[str, bytes], top: str, kept: Sequence[str]) -> bytes:
    """Map RTLIL (.il) and Verilog (.v) files with carry chains and block RAM, and return the JSON netlist.

    The `kept` modules are not flattened, so that their cells can be counted. Their comparisons with constants
    become gates first, since those need no carry chain.
    """
    reads = [
        f"{command} {' '.join(names)}"
        for command, suffix in (("read_rtlil", ".il"), ("read_verilog", ".v"))
        if (names := [name for name in files if name.endswith(suffix)])
    ]
    steps = [
        *reads,
        f"hierarchy -check -top {top}; proc",
        f"setattr -mod -set keep_hierarchy 1 {' '.join(kept)}",
        f"opt_expr; opt_clean; opt_reduce -fine; wreduce; techmap {' '.join(f'{n}/t:$le' for n in kept)}",
        # Multipliers go to LUTs, which are counted.
        f"{_CARRY_CHAIN_COMMANDS[family]}{' -nodsp' * (family == 'ecp5')} -top {top} -run :check",
        "blackbox =A:whitebox; write_json mapped.json",
    ]
    return written_by_yosys("; ".join(steps), files, "mapped.json", f"map the chip for {family}")


def _fewest_luts_script(inputs_per_lut: int) -> str:
    """Return an ABC script that tries each mapper and keeps the fewest LUTs, whatever their depth."""
    tries = "".join(f"&loadaig;{mapper} -K {inputs_per_lut};&save -a;" for mapper in _AREA_MAPPERS)
    return f"&st;&saveaig;{tries}&load"


def _logic_levels(luts: list[dict[str, Any]]) -> int:
    """Count the LUTs on the longest path through these cells of a JSON netlist."""

    def nets(cell: dict[str, Any], direction: str) -> list[int | str]:
        ports = (
            port for port, port_direction in cell["port_directions"].items() if port_direction == direction
        )
        return [net for port in ports for net in cell["connections"][port]]

    fanins = {net: nets(cell, "input") for cell in luts for net in nets(cell, "output")}
    levels: dict[int | str, int] = {}
    for net in TopologicalSorter(fanins).static_order():
        levels[net] = 1 + max(map(levels.__getitem__, fanins[net])) if net in fanins else 0
    return max(levels.values(), default=0)


class PartOverflow(ToolError):
    """Packing made more cells than the part has. `short` maps each such kind to (needed, available)."""

    def __init__(self, short: dict[str, tuple[int, int]]) -> None:
        super().__init__(f"the part has too few {' and '.join(short)}")
        self.short = short


def find_router(family: str) -> list[str]:
    """Return the command that runs nextpnr for an FPGA family. Raise ToolError if it is not installed."""
    if importlib.util.find_spec(f"yowasp_nextpnr_{family}") is None:
        raise ToolError(
            f"expected nextpnr for {family}, found none; run `pip install yowasp-nextpnr-{family}`"
        )
    return [sys.executable, "-c", _LAUNCH.format(family)]


def routed_period(family: str, part: Sequence[str], netlist: bytes) -> float:
    """Place and route a JSON netlist, and return its slowest register-to-register path in nanoseconds.

    `part` holds nextpnr's options for the device. The result is the same on every run.
    """
    with workspace({"mapped.json": netlist}) as folder:
        files = "--json", "mapped.json", "--report", "routed.json"
        outcome = run(
            [*find_router(family), *part, *_TIMING_OPTIONS.split(), *files], folder, _ROUTING_SECONDS
        )
        if outcome.status != 0:
            uses = re.findall(r"(\w+): +(\d+)/ *(\d+) +\d+%", outcome.log)
            if short := {f"{kind} cells": (int(n), int(has)) for kind, n, has in uses if int(n) > int(has)}:
                raise PartOverflow(short)
            raise ToolError(f"nextpnr did not place and route the design: {outcome.error_line}")
        clocks = json.loads((folder / "routed.json").read_bytes())["fmax"]
    return 1000 / min(clock["achieved"] for clock in clocks.values())
