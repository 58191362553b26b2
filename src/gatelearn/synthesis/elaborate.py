"""Verilog to gates, as Yosys reads it."""

from collections.abc import Mapping

from gatelearn.circuit.aiger import read_named_aiger
from gatelearn.circuit.netlist import Netlist
from gatelearn.synthesis.tools import run_yosys, workspace

_SECONDS = 1800.0


def elaborate(sources: Mapping[str, bytes], top: str, watch: str) -> Netlist:
    """The gates of `top`, which has one input and one output. An inner wire `watch` follows as more outputs.

    Nothing is optimised, so gates that were written one by one come back one by one.
    Raises ValueError for anything but whole combinational logic with one driver for each wire.
    """
    steps = [
        f"read_verilog -noopt {' '.join(sources)}",
        f"hierarchy -check -top {top}",
        "proc -noopt",
        "flatten -noscopeinfo",
        "check -assert",
        f"expose {top}/w:{watch}",
        "simplemap",
        "techmap",
        "aigmap",
        "write_aiger -symbols gates.aig",
    ]
    with workspace(sources) as folder:
        outcome = run_yosys("; ".join(steps), folder, _SECONDS)
        if outcome.status != 0:
            raise ValueError(outcome.complaint)
        netlist, names = read_named_aiger((folder / "gates.aig").read_bytes())

    def place(symbol: str) -> tuple[bool, int]:
        wire, _, bit = names[symbol].rstrip("]").partition("[")
        return wire == watch, int(bit or 0)

    if any(f"i{bit}" not in names or place(f"i{bit}")[1] != bit for bit in range(netlist.n_inputs)):
        raise ValueError("it has signals that its ports do not decide")
    order = sorted(range(len(netlist.outputs)), key=lambda output: place(f"o{output}"))
    return Netlist(netlist.n_inputs, netlist.fanins, netlist.outputs[order])
