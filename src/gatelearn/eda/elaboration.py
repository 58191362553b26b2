"""Elaborate Verilog into an AIG with Yosys, so that the file as written can be checked for equivalence.

Nothing is optimised, so gates come back as they were written. An AIG has only 0 and 1, and no time. So RTL is
refused if it could give x or z, or if a simulator and synthesis read it differently. Word-level RTL is read
as cells, for `word_cells`. VHDL, and the chip's RTLIL, are converted to Verilog here too.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from gatelearn.eda.rtl_lint import check_verilog_text, check_vhdl_text, without_comments
from gatelearn.eda.tools import ToolResult, find_ghdl, run, run_yosys, workspace, written_by_yosys
from gatelearn.eda.word_cells import CellNetlist, ports_of
from gatelearn.eda.word_cells import PortPins as PortPins
from gatelearn.ir.aig import Aig, read_aiger

_SECONDS = 1800.0
_HARNESS = "gatelearn__harness"
# The AIGER writer takes bitwise cells as they are. Mapping or flattening them first takes far longer.
_NOT_BITWISE = "t:* t:$and t:$or t:$xor t:$not %u %u %u %d"
# It also writes x and z as 0, so every source of them is refused: in the text, the log or the netlist.
_WARNING = re.compile(
    rf"^design\.v:.*Warning.*|^Warning: Resizing cell port (?!{_HARNESS}).*"
    r"|^Warning: (?:wire|reg) .* is assigned in .*",
    re.MULTILINE,
)
_NO_X = "setundef -anyseq; select -assert-none t:$anyseq t:$shiftx"
# `check` sees two assignments to one net only if each is a cell.
_ONE_DRIVER = "design -push-copy; insbuf; check -assert; design -pop"
_CUT_AT_REGISTERS = (
    "check -assert",
    "insbuf t:$dff %co1:+[Q] %a",  # else a wire that copies a register would count as one
    "expose -evert-dff t:$dff",
    "delete t:$dff",
    "check -assert",
)
_BAD_NET = re.compile(
    r"Warning: (Wire .* has no driver|(multiple conflicting|Drivers conflicting|found logic loop).*)"
)


class ElaboratedModule(NamedTuple):
    """The combinational logic of a module, with the ports that its inputs and outputs belong to."""

    aig: Aig
    ports: dict[str, PortPins]  # in the order of the AIG's inputs, and of its outputs


class Block(NamedTuple):
    """A memory or a multiplier: the type of its Yosys cell, and that cell's parameters as binary digits."""

    kind: str
    parameters: dict[str, str]

    def number(self, name: str) -> int:
        return int(self.parameters.get(name) or "0", 2)


def elaborate(
    model: bytes, harness: bytes, n_inputs: int, watch: str, n_outputs: int = 1, name: str = "model"
) -> Aig:
    """Return the AIG of `model` inside a harness that has one input port and one output port.

    If the model has a module `{name}_core`, the inner wire `watch` follows as more outputs.
    Raise ValueError unless the module `name` has that many ports, and is plain assignments with one driver
    for each wire and no x or z.
    """
    # Flattening the gates is slow. Bundles of 0.2.0 have them in a module of their own, behind the clamps.
    kept = (
        f"{name}_core" if re.search(rf"\bmodule\s+{name}_core\b".encode(), without_comments(model)) else name
    )
    steps = [
        f"select -assert-count {n_inputs} {name}/i:*",
        f"select -assert-count {n_outputs} {name}/o:*",
        "select -assert-none i:* o:* %i",
        "select -assert-none p:*",
        f"hierarchy -check -top {_HARNESS}",
        _NO_X,
        _ONE_DRIVER,
        f"setattr -mod -set keep_hierarchy 1 {kept}",
        "flatten -noscopeinfo",
        f"setattr -mod -unset keep_hierarchy {kept}",
        "check -assert",
        # `check` sees no loop that passes through that module.
        f"select -assert-none t:{kept} %co* t:{kept} %ci* %i w:* %i",
        f"expose {_HARNESS}/w:{watch}" if kept != name else "",
    ]
    with _run_elaboration({"design.v": model, "harness.v": harness}, steps) as (aig, _):
        return aig


def read_module(source: bytes, name: str, from_ghdl: bool = False) -> dict[str, Any]:
    """Return a combinational module as Yosys's JSON, with its cells and the names of its signals.

    Raise ValueError as `elaborate` does. GHDL's Verilog may have parameters, which are its constants.
    """
    steps = [f"hierarchy -check -top {name}", "select -assert-none p:*", _ONE_DRIVER, "flatten -noscopeinfo"]
    return _read_cells(source, name, steps, from_ghdl)


def vhdl_to_verilog(sources: Mapping[str, bytes], entity: str) -> bytes:
    """Analyse VHDL files in order, and convert the first one's entity with GHDL, or raise ValueError."""
    check_vhdl_text(list(sources.values()))
    ghdl = find_ghdl()
    with workspace(sources) as folder:
        for step in (["-a", "--std=08", *sources], ["--synth", "--std=08", "--out=verilog", entity]):
            if (outcome := run([*ghdl, *step], folder, _SECONDS)).status != 0:
                raise ValueError(outcome.log.strip().partition("\n")[0][:300] or outcome.error_line)
    if not (start := re.search(r"^module \w+", outcome.log, re.MULTILINE)):
        raise ValueError("GHDL wrote no module")
    if warning := outcome.log[: start.start()].strip():
        raise ValueError(warning.partition("\n")[0][:300])
    # GHDL 2 puts a constant of over 32 bits in quotes, where Verilog would take its digits for characters.
    body = re.sub(r'"([01XZ]+)"', lambda found: f"{len(found[1])}'b{found[1]}", outcome.log[start.end() :])
    # GHDL may change the name's case, and so make it a word that Verilog reserves.
    return f"module \\{entity} {body}".encode()


def elaborate_step(
    source: bytes, name: str, words: bool = False, from_ghdl: bool = False
) -> ElaboratedModule:
    """Return the next-state and output logic of a clocked module, by cutting it at its registers.

    A register `r` becomes the input `r.q` and the outputs `r.d` and `r.c`: it takes `r.d` when `r.c` rises.
    Raise ValueError for any other kind of state. With `words`, and `from_ghdl`, adders and comparators become
    the very gates that a `Netlist` has.
    """
    steps = [
        f"hierarchy -check -top {name}",
        "proc -noopt -norom",
        _NO_X,
        _ONE_DRIVER,
        "flatten -noscopeinfo",
        *_CUT_AT_REGISTERS,
    ]
    if words or from_ghdl:
        ports = ports_of(module := _read_cells(source, name, steps, from_ghdl))
        inputs = [port for port, pins in ports.items() if pins.direction == "input"]
        return ElaboratedModule(
            CellNetlist(module, inputs).aig(port for port in ports if port not in inputs), ports
        )
    with _run_elaboration({"design.v": source}, steps, "json -o ports.json x:*") as (aig, folder):
        return ElaboratedModule(
            aig, ports_of(json.loads((folder / "ports.json").read_bytes())["modules"][name])
        )


def elaborate_blocks(source: bytes, name: str) -> tuple[ElaboratedModule, dict[str, Block]]:
    """Do as `elaborate_step`, and cut the module at its memories and multipliers too.

    Their pins become ports such as `rom.RD_ADDR` and `multiplier0.Y`. A write's address and data are 0 while
    it is not enabled.
    """
    steps = [
        f"hierarchy -check -top {name}",
        "proc -noopt -norom",
        # As _ONE_DRIVER, without the cells and wires that fill a ROM, which would take most of the time.
        "design -push-copy; delete t:$meminit*; insbuf w:* w:$* %d; check -assert; design -pop",
        "opt_clean; memory_collect",
        "setundef -zero c:$procmux* t:$mem_v2",  # where Yosys itself has put x
        _NO_X,
        "rename -enumerate -pattern multiplier% t:$mul",
        "json -o blocks.json t:$mem_v2 t:$mul",
        "expose -evert t:$mem_v2 t:$mul",
        *_CUT_AT_REGISTERS,
    ]
    with _run_elaboration({"design.v": source}, steps, "json -o ports.json x:*") as (aig, folder):
        blocks, ports = (json.loads((folder / f"{each}.json").read_bytes()) for each in ("blocks", "ports"))
    cells = blocks["modules"].get(name, {}).get("cells", {})
    return ElaboratedModule(aig, ports_of(ports["modules"][name])), {
        own: Block(cell["type"], cell["parameters"]) for own, cell in cells.items()
    }


def rtlil_to_verilog(rtlil: bytes) -> bytes:
    """Convert RTLIL, which Amaranth writes, to plain Verilog without attributes."""
    script = (
        "read_rtlil chip.il; proc -norom; memory_collect; opt_expr; opt_merge; opt_clean -purge; "
        "write_verilog -noattr chip.v"
    )
    return written_by_yosys(script, {"chip.il": rtlil}, "chip.v", "write the chip's Verilog")


@contextmanager
def _run_elaboration(
    sources: Mapping[str, bytes], steps: list[str], afterwards: str = ""
) -> Iterator[tuple[Aig, Path]]:
    """Run the Yosys steps on the sources. Yield the AIG, and the folder in which `afterwards` wrote."""
    steps = [
        *steps,
        f"simplemap {_NOT_BITWISE}",
        f"techmap {_NOT_BITWISE}",
        "write_aiger2 -flatten gates.aig",
        afterwards,
    ]
    with _after_yosys(sources, steps) as folder:
        header, _, body = (folder / "gates.aig").read_bytes().partition(b"\n")
        yield read_aiger(re.sub(rb"\b0+(?=\d)", b"", header) + b"\n" + body), folder  # Yosys pads the header


def _read_cells(source: bytes, name: str, steps: list[str], from_ghdl: bool) -> dict[str, Any]:
    with _after_yosys({"design.v": source}, [*steps, "write_json cells.json"], from_ghdl) as folder:
        return dict(json.loads((folder / "cells.json").read_bytes())["modules"][name])


@contextmanager
def _after_yosys(sources: Mapping[str, bytes], steps: list[str], from_ghdl: bool = False) -> Iterator[Path]:
    """Read the sources and run the steps. Yield the folder, or raise ValueError if anything was amiss."""
    for source in () if from_ghdl else sources.values():
        check_verilog_text(source)
    with workspace(sources) as folder:
        script = "; ".join(filter(None, [f"read_verilog -noopt {' '.join(sources)}", *steps]))
        if error := _elaboration_error(run_yosys(script, folder, _SECONDS)):
            raise ValueError(error)
        yield folder


def _elaboration_error(outcome: ToolResult) -> str | None:
    """Say why Yosys's netlist cannot stand for the Verilog, if it cannot."""
    if found := _WARNING.search(outcome.log) or _BAD_NET.search(outcome.log):
        return found[0].replace("design.v:", "line ").replace("Warning: ", "").rstrip(".:")[:300]
    if outcome.status == 0:
        return None
    return (
        "it may give x, as a select out of range does"
        if "t:$shiftx" in outcome.error_line
        else outcome.error_line
    )
