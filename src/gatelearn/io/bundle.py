"""Write a folder of files atomically, and never overwrite a file that the user made or edited.

A bundle is a folder whose files change together. Its report lists them with their SHA-256 hashes, which tell
gatelearn's own files from the user's. New files are written to a draft folder and checked there. Renaming
that folder commits them. They are then moved into place, and if that is cut short, the next run that opens
the bundle finishes it.

`replace_whole` does the same for a single file, by writing a temporary one and renaming it.
"""

import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from gatelearn.errors import InputError
from gatelearn.runtime.processes import scratch_path

REPORT = "report.json"
PAGE = "report.html"  # made from the report alone, and listed in it like any other file
CIRCUIT = "circuit.glz"
MODELS = ("model.glz", "model.skops", "model.onnx", "model.tflite")
FORMAT = 2  # reports of 0.2.0 state none
_DRAFT, _COMMITTED = ".gatelearn-draft-", ".gatelearn-committed"


@contextmanager
def drafted(folder: Path, files: Mapping[str, bytes]) -> Iterator[Path]:
    """Yield a draft folder that holds the files. Unless it is passed to `commit`, nothing of it stays."""
    check_writable(folder, files)
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    for left_behind in folder.glob(f"{_DRAFT}*"):  # by a killed run; or by a rival one, which then fails
        with suppress(OSError):
            shutil.rmtree(left_behind.rename(_new_draft(folder)))
    draft = _new_draft(folder)
    try:
        draft.mkdir(parents=True)
        for name, content in files.items():
            write_durably(draft / name, content)
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        _move_in(folder)
        with suppress(OSError):  # they are not empty, so the bundle is in them
            for path in created:
                path.rmdir()


def commit(draft: Path, report: Mapping[str, Any]) -> dict[str, Any]:
    """Replace the bundle's files with the draft's, and return the report as it was written."""
    hashes = {path.name: _hash(path) for path in sorted(draft.iterdir())}
    return _commit(draft, {**report, "written_by": "gatelearn", "format": FORMAT, "files": hashes})


def _commit(draft: Path, report: dict[str, Any]) -> dict[str, Any]:
    """Add the page and the report to the draft. Listed files that it lacks stay as they are."""
    from gatelearn.report.html.pages import page_for  # a command that only reads a bundle needs none of it

    report["files"].pop(PAGE, None)
    if page := page_for(json.loads(json.dumps(report))):  # as a later run will read it
        write_durably(draft / PAGE, page)
        report["files"][PAGE] = _hash(draft / PAGE)
    write_durably(draft / REPORT, _sealed(report))
    check_writable(draft.parent, (path.name for path in draft.iterdir()))
    draft.rename(draft.with_name(_COMMITTED))
    _move_in(draft.parent)
    return report


def _move_in(folder: Path) -> None:
    """Move committed files into place, the report last, and delete those that the bundle no longer has."""
    committed = folder / _COMMITTED
    with _locked(committed):
        if not committed.is_dir():
            return
        if names := listed_files(committed):
            for stale in untouched_files(folder) - {*names, REPORT}:
                (folder / stale).unlink()
        for path in sorted(committed.iterdir(), key=lambda path: path.name == REPORT):
            path.replace(folder / path.name)
        committed.rmdir()


def open_bundle(folder: Path) -> Path:
    """Finish any interrupted commit, and return the folder. Raise InputError if it holds no circuit."""
    _move_in(folder)
    if not (folder / CIRCUIT).is_file():
        raise InputError(f"expected a bundle, but {folder} has no {CIRCUIT}; make one with `gatelearn build`")
    return folder


def read_report(folder: Path) -> dict[str, Any]:
    """Return the folder's report, or an empty one unless gatelearn wrote it."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        report = json.loads((folder / REPORT).read_bytes())
        if report["written_by"] == "gatelearn" and isinstance(report["files"], dict):
            return report
    return {}


def listed_files(folder: Path) -> dict[str, str]:
    """Return the hash of each file that the report lists."""
    return read_report(folder).get("files", {})


def checked_files(folder: Path) -> dict[str, str]:
    """Return the hashes that stay the same when the report is amended."""
    return {name: digest for name, digest in listed_files(folder).items() if name != PAGE}


def untouched_files(folder: Path) -> set[str]:
    """Return the files that a new bundle may replace. A symbolic link is always the user's."""
    if not (names := listed_files(folder)):
        return set()
    return {name for name in {*names, REPORT} - edited_files(folder) if not (folder / name).is_symlink()}


def edited_files(folder: Path) -> set[str]:
    """Return the files that are missing or differ from their hashes. Rewritten hashes hide an edit."""
    hashes, report = listed_files(folder), read_report(folder)
    files = (path for path in folder.iterdir() if path.name in hashes and path.is_file())
    edited = hashes.keys() - {path.name for path in files if _hash(path) == hashes[path.name]}
    return edited if report.pop("checksum", None) == _checksum(report) else edited | {REPORT}


def amend_report(folder: Path, section: str, entries: Mapping[str, Any]) -> None:
    """Add to one section of the report. Its page, if it has one, changes with it."""
    with _locked(folder):
        _check_amendable(folder)
        report = read_report(folder)
        report[section] = {**report.get(section, {}), **entries}
        if PAGE not in report["files"]:
            replace_whole(folder / REPORT, _sealed(report))
            return
        draft = _new_draft(folder)
        try:
            draft.mkdir()
            _commit(draft, report)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def check_amendable(folder: Path) -> None:
    """Raise InputError now for whatever would stop `amend_report`."""
    with _locked(folder):
        _check_amendable(folder)


def _check_amendable(folder: Path) -> None:
    check_can_write(folder / REPORT)
    _move_in(folder)
    _refuse_foreign(folder, {PAGE} & listed_files(folder).keys(), untouched_files(folder))


def check_writable(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder that cannot be written, or in which one of the names is an edited or foreign file."""
    if folder.is_file():
        raise InputError(f"expected a folder for the bundle, but {folder} is a file; choose another name")
    check_can_write(folder / REPORT)
    _move_in(folder)
    ours, names = untouched_files(folder), list(names)
    if CIRCUIT in names and ours and CIRCUIT not in listed_files(folder):
        raise InputError(
            f"{folder} holds a study or a chip, which a bundle would replace; choose another folder"
        )
    _refuse_foreign(folder, dict.fromkeys([*names, PAGE]), ours)


def _refuse_foreign(folder: Path, names: Iterable[str], ours: set[str]) -> None:
    names = [*(name for name in names if name != REPORT), REPORT]
    taken = (name for name in names if (folder / name).exists() or (folder / name).is_symlink())
    if foreign := [name for name in taken if name not in ours]:
        raise InputError(
            f"{folder} holds {', '.join(foreign)}, which gatelearn did not write or which changed since; "
            "move or delete that, or choose another folder"
        )


def check_can_write(path: Path) -> None:
    """Raise InputError unless a file can be made at `path`, with any folders that it lacks. Leave nothing.

    It makes a file to find out, since permission bits say nothing of root or of a read-only file system.
    """
    folder = path.parent
    try:
        folder = next(parent for parent in path.absolute().parents if parent.exists() or parent.is_symlink())
        if not folder.is_dir():
            raise InputError(f"expected a folder to write in, but {folder} is not one; choose another name")
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}; choose another folder") from None


def write_durably(path: Path, content: bytes) -> None:
    """Create a new file, and wait until it is on the disk."""
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def replace_whole(path: Path, content: bytes) -> None:
    """Write a file atomically: a reader finds the old content or all of the new."""
    path = path.resolve()  # a link keeps pointing at the file
    path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_path(path.parent, ".gatelearn-") as draft:
        write_durably(draft, content)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock a folder against other processes, so that parallel measurements keep each other's figures."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):  # not every system, or file system, has locks
            import fcntl

            stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def _new_draft(folder: Path) -> Path:
    return folder / f"{_DRAFT}{uuid.uuid4().hex}"


def _sealed(report: dict[str, Any]) -> bytes:
    """Add the report's checksum to it, and return it as JSON."""
    report.pop("checksum", None)
    report["checksum"] = _checksum(report)
    return (json.dumps(report, indent=2) + "\n").encode()


def _checksum(report: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(report).encode()).hexdigest()


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
