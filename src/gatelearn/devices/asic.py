"""Measure a bundle's Verilog in a library of standard cells: cell area from Yosys, and delay from ABC.

These are figures of synthesis. Nothing is placed, so the delay counts cells and their loads but no wires. The
memories of a folded module would be macros, and are left out.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gatelearn.backends import Style
from gatelearn.backends.hdl.bus import top_interface
from gatelearn.backends.hdl.folded import folded_facts
from gatelearn.backends.hdl.pipelining import is_streamed
from gatelearn.backends.hdl.project import rtl_names
from gatelearn.eda.tools import run_yosys, workspace
from gatelearn.errors import InputError, ToolError
from gatelearn.ir.circuit import Circuit
from gatelearn.runtime.progress import ProgressCallback, no_progress

ASIC = "asic"  # the name of these figures among a report's devices

_MAX_LIBRARY_BYTES = 2**30
_SECONDS = 3600.0
_LIBRARY = re.compile(rb'^[ \t]*library\s*\(\s*"?([^")\n]{1,200}?)"?\s*\)\s*\{', re.MULTILINE)
# Map for the least area or the least delay, buffer large fanouts, size the cells, and time the result.
_MAPPERS = {"size": "&nf -R 10000", "speed": "&nf"}
_ABC_SCRIPT = "&get -n; &st; &dch; {}; &put; topo; buffer; upsize; dnsize; stime -p\n"
_MEMORY = "$mem_v2"


def measure_asic(
    liberty: Path,
    circuit: Circuit,
    style: Style,
    sources: Mapping[str, bytes],
    progress: ProgressCallback = no_progress,
) -> dict[str, Any]:
    """Return the figures of the combinational module, with those of any stream and its bus under `stream`.

    For a signal, and for a folded module, they are those of the stream alone.
    """
    name, library = _read_library(liberty)

    def figures(top: str, files: list[str], clocked: bool) -> dict[str, Any]:
        progress(f"mapping {top}.v to the library's cells")
        found = _synthesise(library, {file: sources[file] for file in files}, top, style, liberty.name)
        return {"part": name, "fits": True, "clocked": clocked, **found}

    def stream() -> dict[str, Any]:
        return figures(top_interface(circuit, style).module, rtl_names(style), True)

    if style.fold:
        facts = folded_facts(circuit, style)
        return stream() | {"memory_bits": facts["rom_bits"] + facts["ram_bits"]}
    if circuit.stream:
        return stream()
    record = figures(style.name, [f"{style.name}.v"], False)
    return record | {"stream": stream()} if is_streamed(style) else record


def _read_library(path: Path) -> tuple[str, bytes]:
    """Return a Liberty file's name for its library, and its content."""
    if not path.is_file():
        raise InputError(f"expected a Liberty file, and {path} is no file; give the path of a .lib")
    if (size := path.stat().st_size) > _MAX_LIBRARY_BYTES:
        raise InputError(f"expected a Liberty file of at most 1 GiB, got {size:,} bytes; drop unused cells")
    if not (found := _LIBRARY.search(content := path.read_bytes())):
        raise InputError(
            f"expected `library (NAME) {{` in {path}, found none; give Liberty as text, not a .db or a .gz"
        )
    return found[1].decode(errors="replace"), content


def _synthesise(
    library: bytes, files: Mapping[str, bytes], top: str, style: Style, file: str
) -> dict[str, Any]:
    steps = [
        f"read_verilog {' '.join(files)}",
        f"synth -flatten -nordff -top {top} -run :fine" if style.fold else f"hierarchy -check -top {top}",
        "" if style.fold else "proc -norom; flatten -noscopeinfo; opt -fast; wreduce; alumacc",
        "techmap; opt -fast",
        "dfflibmap -liberty cells.lib",
        "abc -liberty cells.lib -script map.abc",
        "opt_clean -purge",
        "tee -q -o cells.json stat -json -liberty cells.lib",
    ]
    script = _ABC_SCRIPT.format(_MAPPERS[style.optimize]).encode()
    with workspace({**files, "cells.lib": library, "map.abc": script}) as folder:
        outcome = run_yosys("; ".join(filter(None, steps)), folder, _SECONDS)
        if outcome.status != 0:
            raise InputError(
                f"Yosys and ABC did not map {top}.v to {file} ({outcome.error_line}); expected an "
                "inverter, a buffer and a two-input gate with timing tables, and for a stream a D flip-flop"
            )
        design = json.loads((folder / "cells.json").read_bytes())["design"]
    cells = {kind: count for kind, count in design["num_cells_by_type"].items() if kind != _MEMORY}
    delays = re.findall(r"\bDelay\s*=\s*([\d.]+) ps", outcome.log)
    if left := [kind for kind in cells if kind.startswith("$")]:
        raise ToolError(f"Yosys left {left[0]} in {top}.v unmapped, as {file} has no cell for it")
    registers = sum(map(int, re.findall(r"mapped (\d+) \$_\w*DFF", outcome.log)))
    if not delays and sum(cells.values()) > registers:
        raise InputError(
            f"ABC found no delay in {file}; expected cells with tables of cell_rise and cell_fall"
        )
    return {
        "area": round(design.get("area", 0.0), 3),
        "cells": sum(cells.values()),
        "registers": registers,
        "nanoseconds": round(float(delays[-1]) / 1000, 3) if delays else 0.0,
    }
