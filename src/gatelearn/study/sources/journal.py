"""Finished runs, kept so that a study can resume.

The file's name is a hash of all that a run depends on, so another study never finds it. It only grows,
a line for each run, and a line that was cut short is passed over.
"""

import json
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import joblib

from gatelearn.study.sources.trial import Outcome, Trial
from gatelearn.version import __version__

Key = tuple[str, int, int]  # the source's hash, the part and the run's number

_PACKAGE = Path(__file__).parents[2]
_CODE = ("data/**/*.py", "native/**/*.py", "rng/**/*.py", "tsetlin/**/*.py", "study/sources/trial.py")


class Journal:
    """Without a folder, the runs are kept in memory alone."""

    def __init__(self, trial: Trial, folder: Path | None) -> None:
        self.outcomes: dict[Key, Outcome] = {}
        self._file = folder and folder / "runs" / f"{joblib.hash([trial, code_hash()], 'sha1')}.jsonl"
        if self._file and self._file.exists():
            for line in self._file.read_bytes().splitlines():
                with suppress(ValueError, TypeError):
                    source, part, number, accuracy, draws, failure = json.loads(line)
                    self.outcomes[source, part, number] = Outcome(float(accuracy), float(draws), failure)

    def add(self, key: Key, outcome: Outcome) -> None:
        if self._file:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with self._file.open("ab") as file:
                file.write(f"\n{json.dumps([*key, *outcome])}".encode())  # never joins a cut line
        self.outcomes[key] = outcome


@cache
def code_hash() -> str:
    """Of the code that a run goes through, since that can change while the version number stays."""
    code = [path.read_bytes() for pattern in _CODE for path in sorted(_PACKAGE.glob(pattern))]
    return joblib.hash([code, __version__, version("numpy"), version("scikit-learn")], "sha1")
