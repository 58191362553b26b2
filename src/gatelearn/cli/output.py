"""Results go to standard output, and progress to standard error."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from gatelearn.report.text import describe


def show(record: Mapping[str, Any], as_json: bool) -> None:
    print(json.dumps(record, indent=2) if as_json else describe(record))


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Gives the function that names the step now running."""
    if not sys.stderr.isatty():
        yield lambda step: print(f"{step} ...", file=sys.stderr, flush=True)
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task("starting")
        yield lambda step: display.update(task, description=step)
