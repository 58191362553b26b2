"""The `gatelearn` command. Commands import their work when they run, which keeps `--help` quick."""

import gc
import io
import signal
import sys
from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import Annotated, Any

import typer

from gatelearn.cli import build, compile, machines, studies, use
from gatelearn.cli import use as measure
from gatelearn.errors import GatelearnError
from gatelearn.report.text import printable
from gatelearn.runtime.processes import stop_programs
from gatelearn.version import __version__


def _with_tied_workers(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**arguments: Any) -> None:
        from gatelearn.runtime.cluster import tie_workers_to_this_process

        tie_workers_to_this_process()
        command(**arguments)

    return run


app = typer.Typer(
    no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)
for command in (
    build.build,
    machines.train,
    machines.rules,
    compile.compile,
    use.predict,
    use.evaluate,
    use.verify,
    measure.measure,
    studies.size_rng,
    studies.chip,
    studies.reproduce,
):
    app.command()(command if command in (use.predict, use.evaluate) else _with_tied_workers(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gatelearn {__version__}")
        raise typer.Exit


@app.callback()
def _gatelearn(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Machine learning as logic: from a table to proven Verilog and C."""


def _interrupt(number: int, frame: FrameType | None) -> None:
    stop_programs(for_good=True)
    raise KeyboardInterrupt


def run_command(arguments: list[str] | None = None) -> None:
    """Run a command line, and end with SystemExit. An expected failure gives one line, not a traceback."""
    try:
        app(arguments, prog_name="gatelearn")
    except GatelearnError as error:
        sys.exit(f"error: {printable(str(error))}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory; use fewer rows or a smaller model")


def main() -> None:
    gc.set_threshold(100_000)  # the libraries' imports make many objects and little garbage
    # A script's background job is meant to ignore Ctrl-C.
    stops = [stop for stop in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(stop) is not signal.SIG_IGN]
    for number in stops:
        signal.signal(number, _interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        run_command()
    finally:  # an exception while Python shuts down would only print a traceback
        for number in stops:
            signal.signal(number, signal.SIG_DFL)
        gc.freeze()  # or else Python goes over every object again as it ends
