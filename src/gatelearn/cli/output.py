"""Print results to standard output, and progress and notes to standard error."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from gatelearn.report.text import describe, printable

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
# A spreadsheet may split a bare line at a separator, and takes the full-width signs too.
_FORMULA = re.compile(r'(^|[,;])[\s"]*[-+=@\uff0b\uff0d\uff1d\uff20]')


def show(record: Mapping[str, Any], as_json: bool) -> None:
    print(json.dumps(record, indent=2) if as_json else describe(record))


def print_note(text: str) -> None:
    """Print a note to standard error, after the result."""
    sys.stdout.flush()
    _print_line(printable(text))


def show_bundle(report: Mapping[str, Any], as_json: bool, folder: Path) -> None:
    show(report, as_json)
    name = report["style"]["name"]
    sources = [file for end in (".c", ".h", ".v", "_stream.v") if (file := name + end) in report["files"]]
    print_note(f"wrote {', '.join(sources)} and more; {folder / 'report.html'} shows how to call them")
    if (clock := report.get("clock")) and not clock["met"]:
        print_note(f"the files are right, but miss the clock; {_clock_advice(clock, report['style'])}")
        raise SystemExit(1)


def _clock_advice(clock: Mapping[str, Any], style: Mapping[str, Any]) -> str:
    if "luts" in clock and not clock["tried"]:  # it was mapped, and does not fit
        return "name a larger FPGA with --on, or try --fold"
    if style["fold"]:
        return "lower --clock, or name a faster FPGA with --on"
    if style["pipeline"]:
        return "lower --clock, or drop --pipeline so that the stages are counted for it"
    return "lower --clock, or " + (
        "shrink the model" if style["optimize"] == "speed" else "try --optimize speed"
    )


def is_formula(text: str) -> bool:
    """Return whether a spreadsheet may run this text as a formula."""
    return _FORMULA.search(text) is not None and not _NUMBER.fullmatch(text)


def csv_cell(text: str) -> str:
    """Quote a label for CSV. A formula gets a leading apostrophe, since quotes alone do not disarm it."""
    if _NUMBER.fullmatch(text):
        return text
    return '"' + "'" * (is_formula(text)) + text.replace('"', '""') + '"'


@contextmanager
def show_progress() -> Iterator[Callable[[str], None]]:
    """Yield the callback that shows the step now running. Numba's compilations are shown too."""
    from gatelearn.runtime.progress import reporting_compiles

    if not sys.stderr.isatty():
        with reporting_compiles(_print_step, _print_line):
            yield lru_cache(maxsize=1)(_print_step)  # a step that goes on is named once
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    text = TextColumn("{task.description}{task.fields[aside]}", markup=False)
    columns = SpinnerColumn(), text, TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task("starting", aside="")
        with reporting_compiles(
            lambda kernel: display.update(task, aside=f" ({kernel})"),
            _print_line,
            lambda: display.update(task, aside=""),
        ):
            yield lambda step: display.update(task, description=step)


def _print_step(step: str) -> None:
    _print_line(f"{step} ...")


def _print_line(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
