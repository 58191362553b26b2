"""Race random sources against the ideal one, to find the cheapest whose accuracy is within a margin.

Each comparison is a non-inferiority test on paired training runs, with Student's t interval. Every source
gets a few runs. Then the runs are doubled only for undecided sources that are cheaper than the best so far.
Repeated looks at the data favour lucky sources, so the winner must pass one more test of fixed size, on fresh
seeds and other test rows.
"""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import islice, takewhile
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from gatelearn.rng import Cyclic, Ideal, LFSRBank, Source, cost
from gatelearn.rng.statistics_and_cost import conditional_bias
from gatelearn.sizing.runs import ExperimentRunner, Phase, RunOutcome

Runs = Sequence[RunOutcome]
Shape = tuple[int, int, int]  # banks, clauses per bank and input bits
ENOUGH, WORSE, OPEN, FAILED = "enough", "worse", "open", "failed"
_PRIOR_DEVIATION = 0.05  # the accuracy difference of the two pseudo-observations in `Difference.of`
IDEAL = Ideal()
_FIRST_RUNS = 5
_RACED_AT_ONCE = 4  # sources per round; fixed, so that results do not depend on the number of workers
_RISK = 0.05  # the family-wise probability of confirming a source that is not good enough


class Confirmation(NamedTuple):
    """The fresh runs of one attempt to confirm a source, and the confidence that it had to reach."""

    source: Source
    runs: Runs
    ideal: Runs
    confidence: float


class Race:
    """A race among `sources`, given cheapest first.

    Accuracy is not monotonic in cost, so each source is judged by its own runs, never by its neighbours'.
    """

    def __init__(
        self, runner: ExperimentRunner, sources: Sequence[Source], margin: float, max_runs: int
    ) -> None:
        self._runner, self._margin, self._max_runs = runner, margin, max_runs
        self.runs: dict[Source, Runs] = {IDEAL: []}
        self.status = dict.fromkeys(sources, OPEN)
        self.confirmations: list[Confirmation] = []

    def winner(self) -> Source | None:
        """Run the race, and return the cheapest source that is confirmed, if any."""
        self._extend(dict.fromkeys(self.status, _FIRST_RUNS), "sweeping")
        while True:
            while contenders := self._contenders():
                self._extend({source: 2 * len(self.runs[source]) for source in contenders}, "narrowing")
            leader = next((source for source, status in self.status.items() if status == ENOUGH), None)
            if leader is None or self._confirm(leader):
                return leader

    def _contenders(self) -> list[Source]:
        """Return the cheapest undecided sources that could still beat the leader."""
        cheaper = takewhile(lambda source: self.status[source] != ENOUGH, self.status)
        tried = {confirmation.source for confirmation in self.confirmations}
        unsettled = (source for source in cheaper if self.status[source] == OPEN and source not in tried)
        return list(islice((s for s in unsettled if len(self.runs[s]) < self._max_runs), _RACED_AT_ONCE))

    def _extend(self, wanted: dict[Source, int], step: str) -> None:
        """Bring each source up to the wanted number of runs, and update its status."""
        wanted = {source: min(count, self._max_runs) for source, count in wanted.items()}
        ideal = {IDEAL: max(len(self.runs[IDEAL]), *wanted.values())}
        self.runs |= self._runner.outcomes(ideal | wanted, Phase.CHOOSING, step)
        for source in wanted:
            self.status[source] = compare_with_ideal(self.runs[source], self.runs[IDEAL], self._margin)

    def _confirm(self, source: Source) -> bool:
        """Test a source once on fresh runs. Each attempt is stricter, so the risks add up to `_RISK`."""
        attempt = len(self.confirmations) + 1
        confidence = 1 - 2 * _RISK / (attempt * (attempt + 1))
        wanted = dict.fromkeys((IDEAL, source), self._max_runs)
        fresh = self._runner.outcomes(wanted, Phase.CONFIRMING, "confirming")
        self.confirmations.append(Confirmation(source, fresh[source], fresh[IDEAL], confidence))
        self.status[source] = compare_with_ideal(fresh[source], fresh[IDEAL], self._margin, confidence)
        return self.status[source] == ENOUGH


class Difference(NamedTuple):
    """A source's mean accuracy minus the ideal source's, with its confidence interval."""

    difference: float
    low: float
    high: float

    @classmethod
    def of(cls, runs: Runs, ideal: Runs, confidence: float = 0.95) -> "Difference":
        """Compute Student's t interval on paired runs.

        Most runs may tie while a rare one loses much, so a few ties must not look like certainty. The
        variance therefore includes two pseudo-observations, five points to either side of the mean.
        """
        differences = np.array(
            [run.accuracy - reference.accuracy for run, reference in zip(runs, ideal, strict=False)]
        )
        count, mean = len(differences), float(differences.mean())
        variance = (np.square(differences - mean).sum() + 2 * _PRIOR_DEVIATION**2) / (count - 1)
        half_width = float(stdtrit(count - 1, (1 + confidence) / 2) * np.sqrt(variance / count))
        return cls(mean, mean - half_width, mean + half_width)


def compare_with_ideal(runs: Runs, ideal: Runs, margin: float, confidence: float = 0.95) -> str:
    """Return the status of a source: ENOUGH, WORSE, OPEN (undecided) or FAILED (it cannot train)."""
    if any(run.failure for run in runs):
        return FAILED
    _, low, high = Difference.of(runs, ideal, confidence)
    return ENOUGH if low >= -margin else WORSE if high < -margin else OPEN


def summary(
    source: Source, runs: Runs, ideal: Runs, shape: Shape | None = None, confidence: float = 0.95
) -> dict[str, Any]:
    """Summarise a source's runs and cost as a row of a study's table, without figures that do not apply."""
    row = _description(source) | {"runs": len(runs)}
    if not isinstance(source, Ideal):
        hardware = cost(source, shape)
        bias, pair = conditional_bias(source, shape)
        row |= {"area": hardware.area, **asdict(hardware), "conditional_bias": bias, "biased_pair": pair}
    if failure := next((run.failure for run in runs if run.failure), None):
        return row | {"failure": failure}
    accuracies = [run.accuracy for run in runs]
    spread = np.percentile(accuracies, [5, 95, 0, 100]).tolist()
    row |= {"mean": float(np.mean(accuracies)), **dict(zip(("p5", "p95", "min", "max"), spread, strict=True))}
    if source.period and not isinstance(source, LFSRBank):
        row["passes_per_epoch"] = float(np.mean([run.draws for run in runs])) / source.period
    return row if isinstance(source, Ideal) else row | Difference.of(runs, ideal, confidence)._asdict()


def _description(source: Source) -> dict[str, Any]:
    """Name a source for a table. Sources of one `series` differ only in their length or width."""
    rest = source.to_dict()
    values = rest.pop("values", None)
    if rest.get("selector") == "own":
        del rest["selector"]
    for name in ("kind", "length" if isinstance(source, Cyclic) else "width"):
        rest.pop(name, None)
    series = ", ".join(name if value is True else f"{name}={value}" for name, value in rest.items())
    return {
        "source": f"{source!r}, starting {[round(n, 4) for n in values[:3]]}" if values else str(source),
        "kind": source.kind,
        "series": f"{source.kind}{' of own numbers' if values else ''} {series}".strip(),
        "period": source.period,
    }
