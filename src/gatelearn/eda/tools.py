"""Find and run outside programs. Each runs in a temporary folder, so no user's path enters a script.

ABC and Yosys come from the pyosys package, unless GATELEARN_ABC or GATELEARN_YOSYS names another program.
"""

import importlib.metadata
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gatelearn.errors import ToolError
from gatelearn.runtime.processes import child_process_group, scratch_folder

_YOSYS_SECONDS, _VERSION_SECONDS = 3600.0, 600.0
_OLDEST_YOSYS = "0.71"  # with older ones, correct Verilog gets false counterexamples
# A syntax error makes Yosys end its process, so it gets one of its own.
_RUN_YOSYS = "import sys; from pyosys import libyosys as y; y.run_pass(sys.argv[1], y.Design())"


class ToolResult(NamedTuple):
    """A program's exit status, and its standard output and error together."""

    status: int | None  # None if the time ran out
    log: str

    @property
    def error_line(self) -> str:
        """Return the line of the log that says most about a failure."""
        if self.status is None:
            return "it ran out of time"
        lines = self.log.strip().splitlines() or [f"it ended with status {self.status}"]
        return next((line for line in lines if "error" in line.lower()), lines[-1]).strip()[:300]


@contextmanager
def workspace(files: Mapping[str, bytes]) -> Iterator[Path]:
    """Yield a temporary folder that holds these files, and remove it afterwards."""
    with scratch_folder() as folder:
        for name, content in files.items():
            (folder / name).write_bytes(content)
        yield folder


def run(command: Sequence[str], folder: Path, seconds: float) -> ToolResult:
    """Run a program in `folder`. Neither it nor any that it starts outlives the call, or this process."""
    try:
        with child_process_group() as group:
            done = subprocess.run(
                command,
                cwd=folder,
                env=os.environ | {"TMPDIR": str(folder.absolute())},  # a killed compiler leaves files there
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=seconds,
                text=True,
                errors="replace",
                process_group=group,
            )
    except subprocess.TimeoutExpired:
        return ToolResult(None, "")
    except OSError as error:
        raise ToolError(f"cannot start {command[0]}: {error.strerror}") from error
    return ToolResult(done.returncode, done.stdout)


def run_abc(script: str, folder: Path, seconds: float) -> ToolResult:
    """Run a script. ABC exits with 0 after most errors, so callers look for the result they asked for."""
    program = _program_from_environment("GATELEARN_ABC") or [
        str(_pyosys_folder("GATELEARN_ABC") / "yosys-abc")
    ]
    return run([*program, "-s", "-q", script], folder, seconds)


def run_yosys(script: str, folder: Path, seconds: float) -> ToolResult:
    return run([*find_yosys(), script], folder, seconds)


def find_yosys() -> list[str]:
    """Return the command that takes a Yosys script as its last argument. Raise ToolError if it is too old."""
    if program := _program_from_environment("GATELEARN_YOSYS"):
        _check_version(_version_of(*program), program[0], "point GATELEARN_YOSYS at a newer one, or unset it")
        return [*program, "-p"]
    _pyosys_folder("GATELEARN_YOSYS")
    _check_version(importlib.metadata.version("pyosys"), "pyosys", "run `pip install --upgrade pyosys`")
    return [sys.executable, "-c", _RUN_YOSYS]


@cache
def _version_of(*program: str) -> str:
    with scratch_folder() as folder:
        outcome = run([*program, "-V"], folder, _VERSION_SECONDS)
    if not (found := re.search(r"Yosys (\d+\.\d+\S*)", outcome.log)):
        raise ToolError(
            f"expected GATELEARN_YOSYS to name Yosys, but `{shlex.join(program)} -V` gave no version "
            f"({outcome.error_line}); correct or unset it"
        )
    return found[1]


def _check_version(version: str, source: str, advice: str) -> None:
    found, oldest = (
        [int(part) for part in re.findall(r"\d+", each)[:2]] for each in (version, _OLDEST_YOSYS)
    )
    if found < oldest:
        raise ToolError(f"expected Yosys {_OLDEST_YOSYS} or later, but {source} is Yosys {version}; {advice}")


def written_by_yosys(script: str, files: Mapping[str, bytes], name: str, failure: str) -> bytes:
    """Run a script on `files`, and return the file `name` that it writes.

    `failure` completes the error message "Yosys did not ...".
    """
    with workspace(files) as folder:
        if (outcome := run_yosys(script, folder, _YOSYS_SECONDS)).status != 0:
            raise ToolError(f"Yosys did not {failure}: {outcome.error_line}")
        return (folder / name).read_bytes()


def c_compiler() -> list[str]:
    """Return the command of a C compiler: CC, or else one on the PATH, or else the ziglang package's."""
    if program := _program_from_environment("CC"):
        return program
    if found := next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None):
        return [found]
    if importlib.util.find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc"]
    raise ToolError("expected a C compiler, found none; run `pip install ziglang`, or set CC")


def find_ghdl() -> list[str]:
    """Return the command of GHDL, from GATELEARN_GHDL or the PATH, or [] if it is not installed."""
    return _program_from_environment("GATELEARN_GHDL") or list(filter(None, [shutil.which("ghdl")]))


def split_command(command: str) -> list[str]:
    """Split a user's command into words. Backslashes stay, as they part the folders on Windows."""
    if shutil.which(command):  # a whole path, which may hold spaces
        return [command]
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", ""
    try:
        return list(words)
    except ValueError:  # an open quotation mark
        return [command]


def _program_from_environment(name: str) -> list[str]:
    """Return the command in an environment variable, with an absolute path, or [] if it is not set."""
    program, *options = split_command(os.environ.get(name, "")) or [""]
    if not program:
        return []
    if not (found := shutil.which(program)):
        raise ToolError(f"expected {name} to name a program, got {program!r}; correct or unset it")
    return [str(Path(found).absolute()), *options]


def _pyosys_folder(variable: str) -> Path:
    spec = importlib.util.find_spec("pyosys")
    if spec is None or spec.origin is None:
        raise ToolError(
            "expected ABC and Yosys to make gates, found no pyosys; for C alone, give `--only c` "
            '(`only="c"` in Python) without `--batch` or `--constant-time`. Else run `pip install pyosys`, '
            f"which has wheels for Linux and macOS, or set {variable}"
        )
    return Path(spec.origin).parent
