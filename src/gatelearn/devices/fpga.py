"""Measure a bundle's Verilog on an FPGA: LUTs and levels from Yosys, and the routed delay from nextpnr.

The module is wrapped between input and output registers, so the delay is that of a register-to-register path.
"""

import math
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

from joblib import cpu_count

from gatelearn.backends import Style
from gatelearn.backends.hdl import folded
from gatelearn.backends.hdl.bus import top_interface
from gatelearn.backends.hdl.pipelining import is_streamed
from gatelearn.backends.hdl.project import rtl_names
from gatelearn.backends.hdl.stream import Interface
from gatelearn.backends.hdl.syntax import input_ports, output_ports
from gatelearn.devices.harness import DoesNotFit, check_capacity
from gatelearn.eda.fpga_mapping import (
    MappedDesign,
    PartOverflow,
    find_router,
    map_to,
    routed_period,
)
from gatelearn.ir.circuit import Circuit
from gatelearn.runtime.processes import map_in_threads
from gatelearn.runtime.progress import ProgressCallback, no_progress


class _FpgaPart(NamedTuple):
    family: str
    name: str
    luts: int
    registers: int
    options: str = ""  # the arguments that select it in nextpnr; without any, it is mapped but not routed
    alms: int = 0  # Intel's adaptive logic modules, which hold its LUTs and registers


FPGAS = {
    "ice40": _FpgaPart("ice40", "iCE40HX8K-CT256", 7680, 7680, "--hx8k --package ct256"),
    "up5k": _FpgaPart("ice40", "iCE40UP5K-SG48", 5280, 5280, "--up5k --package sg48"),
    "ecp5": _FpgaPart("ecp5", "LFE5U-25F-8BG381", 24_288, 24_288, "--25k --speed 8 --package CABGA381"),
    "ecp5-5g": _FpgaPart("ecp5", "LFE5UM5G-25F-8BG381", 24_288, 24_288, "--um5g-25k --package CABGA381"),
    "cyclonev": _FpgaPart("cyclonev", "5CGXFC5C6F27C7", 58_160, 116_320, alms=29_080),
    "xilinx7": _FpgaPart("xilinx7", "XC7A100T", 63_400, 126_800),
}
# The RAM blocks and the multipliers of each part. A block of xilinx7 holds 18 kbit.
_BLOCKS = {
    "ice40": (32, 0),
    "up5k": (30, 8),
    "ecp5": (56, 28),
    "ecp5-5g": (56, 28),
    "cyclonev": (446, 300),
    "xilinx7": (270, 240),
}
_TOP = "gatelearn__bench"  # no bundle's name has two underscores in a row
# The inputs are shifted in, and the outputs are kept without being read, so three pins are always enough.
_BENCH = """module {top} (input wire clk, input wire serial, output wire alive);
  reg [{inputs}:0] given;
  (* keep *) reg [{outputs}:0] held;
  wire [{outputs}:0] result;
  (* keep *) always @(posedge clk) given <= {{given, serial}};
  (* keep *) always @(posedge clk) held <= result;
  assign alive = held[0];
  {module} measured ({connections});
endmodule
"""


def measure_fpga(
    device: str,
    circuit: Circuit,
    style: Style,
    sources: Mapping[str, bytes],
    progress: ProgressCallback = no_progress,
) -> dict[str, Any]:
    """Return the figures of the combinational module, with those of any stream and its bus under `stream`.

    For a signal they are those of its stream alone, which is the whole way from samples to answers.
    """
    if FPGAS[device].options:
        find_router(FPGAS[device].family)
    stream = partial(measure_stream, device, circuit, style, sources, progress)
    if circuit.stream or style.fold:
        return stream() | {"clocked": True}
    module = Interface(style.name, "", input_ports(circuit.box), output_ports(circuit))
    file = f"{style.name}.v"
    jobs = [partial(_figures, device, circuit, style, module, {file: sources[file]}, progress)]
    jobs += [stream] * is_streamed(style)
    record, *streams = map_in_threads(lambda job: job(), jobs, cpu_count())
    return record | {"stream": streams[0]} if streams else record


def measure_stream(
    device: str,
    circuit: Circuit,
    style: Style,
    sources: Mapping[str, bytes],
    progress: ProgressCallback = no_progress,
) -> dict[str, Any]:
    """Return the figures of the stream, inside its bus wrapper if it has one."""
    files = {name: sources[name] for name in rtl_names(style)}
    return _figures(device, circuit, style, top_interface(circuit, style), files, progress)


def map_between_registers(
    device: str, top: Interface, files: Mapping[str, bytes], fewest_luts: bool, carry_chains: bool
) -> MappedDesign:
    """Map a module as it is measured."""
    return map_to(FPGAS[device].family, {**files, f"{_TOP}.v": _bench(top)}, _TOP, fewest_luts, carry_chains)


def _figures(
    device: str,
    circuit: Circuit,
    style: Style,
    top: Interface,
    files: Mapping[str, bytes],
    progress: ProgressCallback,
) -> dict[str, Any]:
    """Map a module, and place and route it if nextpnr knows the part."""
    part, signal = FPGAS[device], circuit.stream
    progress(f"mapping {top.module}.v for {part.family}")
    fewest_luts = bool(signal or circuit.provenance.lut_inputs)
    has_adders = bool(style.fold or signal or circuit.netlist)
    mapped = map_between_registers(device, top, files, fewest_luts, has_adders)
    found: dict[str, Any] = {"luts": mapped.luts, "registers": mapped.registers, "levels": mapped.levels}
    found |= {"routed": False, **({"carries": mapped.carries} if has_adders else {})}
    try:
        if style.fold:
            found |= {"ram_blocks": mapped.ram_blocks, "multipliers": mapped.multipliers}
            found["cycles_per_row"] = folded.folded_facts(circuit, style)["cycles"]
            _check_blocks(device, mapped)
        needs = {"LUTs": mapped.luts, "registers": mapped.registers}
        if part.alms:
            needs["ALMs"] = found["alms"] = _min_alms(mapped)
        check_capacity(part.name, needs, {"LUTs": part.luts, "registers": part.registers, "ALMs": part.alms})
        if part.options:
            progress(f"placing and routing the {mapped.luts:,} LUTs of {top.module}.v")
            period = routed_period(part.family, part.options.split(), mapped.netlist)
            found.update(routed=True, nanoseconds=round(period, 2), megahertz=math.floor(1e4 / period) / 10)
    except DoesNotFit as error:
        return error.record | found
    except PartOverflow as error:
        return DoesNotFit(part.name, error.short).record | found
    return {"part": part.name, "fits": True, **found}


def folded_luts(device: str, circuit: Circuit, style: Style) -> int:
    """Count the LUTs of the folded module. Raise DoesNotFit if the part has too few RAM blocks for it."""
    mapped = _mapped_folded(FPGAS[device].family, style.name, folded.write_module(circuit, style))
    _check_blocks(device, mapped)
    return mapped.luts


@lru_cache(maxsize=1)
def _mapped_folded(family: str, name: str, source: str) -> MappedDesign:
    top = f"{name}_stream"
    return map_to(family, {f"{top}.v": source.encode()}, top, carry_chains=True)


def _check_blocks(device: str, mapped: MappedDesign) -> None:
    needs = {"RAM blocks": mapped.ram_blocks, "multipliers": mapped.multipliers}
    check_capacity(FPGAS[device].name, needs, dict(zip(needs, _BLOCKS[device], strict=True)))


def _min_alms(mapped: MappedDesign) -> int:
    """Return a lower bound on the ALMs: each holds one six-input LUT or two smaller, and four registers."""
    return max(math.ceil((mapped.luts + mapped.six_input_luts) / 2), math.ceil(mapped.registers / 4))


def _bench(measured: Interface) -> bytes:
    """Write the top module, which puts a module between registers."""
    connections, tops = [f".{measured.clock}(clk)"] * bool(measured.clock), []
    for vector, ports in (("given", measured.inputs), ("result", measured.outputs)):
        low = 0
        for name, bits, *_ in ports:
            connections.append(f".{name}({vector}[{low + bits - 1}:{low}])")
            low += bits
        tops.append(low - 1)
    values = {"inputs": tops[0], "outputs": tops[1], "connections": ", ".join(connections)}
    return _BENCH.format(top=_TOP, module=measured.module, **values).encode()
