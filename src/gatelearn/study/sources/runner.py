"""Makes the runs that the journal lacks, through joblib."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path

from joblib import Parallel, delayed

from gatelearn.errors import InputError, ToolError
from gatelearn.rng import Source
from gatelearn.rng.source import is_whole
from gatelearn.study.sources.journal import Journal, Key, code_hash
from gatelearn.study.sources.trial import Outcome, Part, Trial

Announce = Callable[[str], None]
_STEPS = 10
_MOST_RUNS = 100_000


def check_runs(runs: int) -> None:
    if not (is_whole(runs) and 2 <= runs <= _MOST_RUNS):
        raise InputError(f"expected runs to be a whole number from 2 to {_MOST_RUNS:,}, got {runs!r}")


class Runner:
    def __init__(
        self, trial: Trial, folder: Path | None, n_jobs: int | None, announce: Announce = lambda _: None
    ) -> None:
        self._trial, self._journal = trial, Journal(trial, folder)
        self._n_jobs, self._announce = n_jobs, announce

    def outcomes(self, wanted: Mapping[Source, int], part: Part, step: str) -> dict[Source, list[Outcome]]:
        """The first so many runs of each source. Run `k` has the same rows and seed for every source."""
        known = self._journal.outcomes
        keys = {source: _keys(source, part, count) for source, count in wanted.items()}
        missing = [(source, key) for source in keys for key in keys[source] if key not in known]
        if missing:
            self._make(missing, step)
        return {source: [known[key] for key in keys[source]] for source in keys}

    def _make(self, runs: list[tuple[Source, Key]], step: str) -> None:
        self._announce(f"{step}: {len(runs):,} runs")
        # One run a task, in any order, so that each is in the journal as soon as it ends.
        parallel = Parallel(self._n_jobs, batch_size=1, return_as="generator_unordered")
        stride = max(len(runs) // _STEPS, 100)
        for done, finished in enumerate(
            parallel(delayed(_run)(self._trial, *run, code_hash()) for run in runs), 1
        ):
            self._journal.add(*finished)
            if done % stride == 0 and done < len(runs):
                self._announce(f"{step}: {done:,} of {len(runs):,} runs")


def _keys(source: Source, part: Part, count: int) -> list[Key]:
    name = hashlib.sha256(str(source).encode()).hexdigest()[:16]
    return [(name, part, number) for number in range(count)]


def _run(trial: Trial, source: Source, key: Key, code: str) -> tuple[Key, Outcome]:
    """The data goes inside `trial`: joblib would put a bare array on one Dask worker, which may stop."""
    if code != code_hash():
        raise ToolError(
            "a worker has other gatelearn code or libraries than this machine; install the same there"
        )
    return key, trial.run(source, Part(key[1]), key[2])
