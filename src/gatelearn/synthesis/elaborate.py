"""Verilog to gates, as Yosys reads it."""

import re

from gatelearn.circuit.aiger import read_named_aiger
from gatelearn.circuit.netlist import Netlist
from gatelearn.synthesis.tools import run_yosys, workspace

_SECONDS = 1800.0
_TOOL_DEPENDENT = re.compile(
    rb"`(?!default_nettype)\w+|(?:/\*|^[^\"\n]*//)\s*(?:synopsys|synthesis|pragma)", re.MULTILINE
)


def elaborate(model: bytes, harness: bytes, n_inputs: int, watch: str) -> Netlist:
    """The gates of a harness with one input and one output. Its inner wire `watch` follows as more outputs.

    Nothing is optimised, so gates that were written one by one come back one by one. Raises ValueError unless
    `model` has `n_inputs` inputs and one output, and is plain assignments with one driver for each wire.
    """
    if found := _TOOL_DEPENDENT.search(model):
        raise ValueError(f"tools differ on what {found[0].decode()!r} means")
    sources = {"model.v": model, "harness.v": harness}
    steps = [
        f"read_verilog -noopt {' '.join(sources)}",
        f"select -assert-count {n_inputs} model/i:*",
        "select -assert-count 1 model/o:*",
        "select -assert-none i:* o:* %i",
        "select -assert-none p:*",
        "hierarchy -check -top harness",
        "flatten -noscopeinfo",
        "check -assert",
        f"expose harness/w:{watch}",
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
