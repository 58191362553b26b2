"""The `gatelearn` command. Commands import their work when they run, which keeps `--help` quick."""

import io
import signal
import sys
from typing import Annotated

import typer

from gatelearn.cli import chip, convert, learn, measure, reproduce, size_rng, use
from gatelearn.errors import GatelearnError
from gatelearn.report.text import printable
from gatelearn.version import __version__

app = typer.Typer(
    no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)
for command in (
    learn.build,
    learn.train,
    convert.compile,
    use.predict,
    use.verify,
    measure.measure,
    size_rng.size_rng,
    chip.chip,
    reproduce.reproduce,
):
    app.command()(command)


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


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="gatelearn")
    except GatelearnError as error:
        sys.exit(f"error: {printable(str(error))}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory; use fewer rows or a smaller model")
