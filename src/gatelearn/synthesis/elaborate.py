"""Verilog to gates, as Yosys reads it. Nothing is optimised, so gates come back as they were written."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gatelearn.circuit.aiger import read_aiger
from gatelearn.circuit.netlist import Netlist
from gatelearn.synthesis.tools import run_yosys, workspace

_SECONDS = 1800.0
_HARNESS = "gatelearn__harness"
_DIRECTIVE = re.compile(rb"`(?!default_nettype)\w+")
_PRAGMA = re.compile(rb"(?:/\*|//)\s*(?:synopsys|synthesis|pragma)")
# The AIGER writer takes bitwise cells as they are. Mapping or flattening them first takes far longer.
_NOT_BITWISE = "t:* t:$and t:$or t:$xor t:$not %u %u %u %d"


class Pins(NamedTuple):
    direction: str
    bits: int
    signed: bool = False


class Module(NamedTuple):
    netlist: Netlist
    ports: dict[str, Pins]  # in the order of the netlist's inputs, and of its outputs


def elaborate(
    model: bytes, harness: bytes, n_inputs: int, watch: str, n_outputs: int = 1, name: str = "model"
) -> Netlist:
    """The gates of a harness with one input and one output. Its inner wire `watch` follows as more outputs.

    Raises ValueError unless the module `name` has that many ports, and is plain assignments with one driver
    for each wire.
    """
    steps = [
        f"select -assert-count {n_inputs} {name}/i:*",
        f"select -assert-count {n_outputs} {name}/o:*",
        "select -assert-none i:* o:* %i",
        "select -assert-none p:*",
        f"hierarchy -check -top {_HARNESS}",
        f"setattr -mod -set keep_hierarchy 1 {name}_core",
        "flatten -noscopeinfo",
        f"setattr -mod -unset keep_hierarchy {name}_core",
        "check -assert",
        # `check` sees no loop that passes through the core.
        f"select -assert-none t:{name}_core %co* t:{name}_core %ci* %i w:* %i",
        f"expose {_HARNESS}/w:{watch}",
    ]
    with _elaborated({"design.v": model, "harness.v": harness}, steps) as (netlist, _):
        return netlist


def elaborate_step(source: bytes, name: str) -> Module:
    """One clock of a module. A register `r` becomes the input `r.q` and the outputs `r.d` and `r.c`.

    It takes `r.d` when `r.c` rises. Raises ValueError for any other state.
    """
    steps = [
        f"hierarchy -check -top {name}",
        "proc -noopt -norom",
        "flatten -noscopeinfo",
        "check -assert",
        "insbuf t:$dff %co1:+[Q] %a",  # or a wire that copies a register would count as one
        "expose -evert-dff t:$dff",
        "delete t:$dff",
        "check -assert",
    ]
    with _elaborated({"design.v": source}, steps, "json -o ports.json x:*") as (netlist, folder):
        ports = json.loads((folder / "ports.json").read_bytes())["modules"][name]["ports"]
    pins = (Pins(port["direction"], len(port["bits"]), "signed" in port) for port in ports.values())
    return Module(netlist, dict(zip(ports, pins, strict=True)))


@contextmanager
def _elaborated(
    sources: Mapping[str, bytes], steps: list[str], afterwards: str = ""
) -> Iterator[tuple[Netlist, Path]]:
    for source in sources.values():
        _refuse_tool_dependence(source)
    steps = [
        f"read_verilog -noopt {' '.join(sources)}",
        *steps,
        f"simplemap {_NOT_BITWISE}",
        f"techmap {_NOT_BITWISE}",
        "write_aiger2 -flatten gates.aig",
        afterwards,
    ]
    with workspace(sources) as folder:
        outcome = run_yosys("; ".join(filter(None, steps)), folder, _SECONDS)
        if outcome.status != 0:
            raise ValueError(outcome.complaint)
        header, _, body = (folder / "gates.aig").read_bytes().partition(b"\n")
        yield read_aiger(re.sub(rb"\b0+(?=\d)", b"", header) + b"\n" + body), folder  # Yosys pads the header


def _refuse_tool_dependence(source: bytes) -> None:
    for found in (*_DIRECTIVE.finditer(source), *_PRAGMA.finditer(source)):
        line = source[source.rfind(b"\n", 0, found.start()) + 1 : found.start()]
        if not (found[0].startswith(b"//") and b'"' in line):  # a label, quoted in a comment
            raise ValueError(f"tools differ on what {found[0].decode()!r} means")
