"""Finds the cheapest source that is enough, spending runs only where they can change the answer."""

from collections.abc import Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from gatelearn.rng import Ideal, Source
from gatelearn.study.sources.evidence import ENOUGH, OPEN, Runs, judge
from gatelearn.study.sources.runner import Runner
from gatelearn.study.sources.trial import Part

IDEAL = Ideal()
_FIRST_RUNS = 5
_ABREAST = 4  # sources a round; it cannot follow the count of workers, or the numbers would too
_RISK = 0.05  # that all the confirmations together pass a source that is not enough


class Confirmation(NamedTuple):
    source: Source
    runs: Runs
    ideal: Runs
    confidence: float


class Race:
    """`sources` come cheapest first. Each is judged by its own runs, never by its neighbours'."""

    def __init__(self, runner: Runner, sources: Sequence[Source], margin: float, most_runs: int) -> None:
        self._runner, self._margin, self._most_runs = runner, margin, most_runs
        self.runs: dict[Source, Runs] = {IDEAL: []}
        self.status = dict.fromkeys(sources, OPEN)
        self.confirmations: list[Confirmation] = []

    def winner(self) -> Source | None:
        self._extend(dict.fromkeys(self.status, _FIRST_RUNS), "sweeping")
        while True:
            while rivals := self._rivals():
                self._extend({source: 2 * len(self.runs[source]) for source in rivals}, "narrowing")
            leader = next((source for source, status in self.status.items() if status == ENOUGH), None)
            if leader is None or self._confirm(leader):
                return leader

    def _rivals(self) -> list[Source]:
        """The cheapest open sources that could still beat the leader."""
        cheaper = takewhile(lambda source: self.status[source] != ENOUGH, self.status)
        tried = {confirmation.source for confirmation in self.confirmations}
        unsettled = (source for source in cheaper if self.status[source] == OPEN and source not in tried)
        return list(islice((s for s in unsettled if len(self.runs[s]) < self._most_runs), _ABREAST))

    def _extend(self, wanted: dict[Source, int], step: str) -> None:
        wanted = {source: min(count, self._most_runs) for source, count in wanted.items()}
        ideal = {IDEAL: max(len(self.runs[IDEAL]), *wanted.values())}
        self.runs |= self._runner.outcomes(ideal | wanted, Part.CHOOSING, step)
        for source in wanted:
            self.status[source] = judge(self.runs[source], self.runs[IDEAL], self._margin)

    def _confirm(self, source: Source) -> bool:
        """One look, of a fixed size. Each further attempt is stricter: the risks add up to `_RISK`."""
        attempt = len(self.confirmations) + 1
        confidence = 1 - 2 * _RISK / (attempt * (attempt + 1))
        wanted = dict.fromkeys((IDEAL, source), self._most_runs)
        fresh = self._runner.outcomes(wanted, Part.CONFIRMING, "confirming")
        self.confirmations.append(Confirmation(source, fresh[source], fresh[IDEAL], confidence))
        self.status[source] = judge(fresh[source], fresh[IDEAL], self._margin, confidence)
        return self.status[source] == ENOUGH
