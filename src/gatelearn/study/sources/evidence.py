"""What a source's runs show, beside the ideal source's."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from gatelearn.rng import Cyclic, Ideal, LFSRBank, Source, cost
from gatelearn.study.sources.trial import Outcome

Runs = Sequence[Outcome]
Shape = tuple[int, int, int]
ENOUGH, WORSE, OPEN, FAILED = "enough", "worse", "open", "failed"
_IMAGINED = 0.05


class Difference(NamedTuple):
    """The source's mean accuracy minus the ideal's, with its interval."""

    difference: float
    low: float
    high: float

    @classmethod
    def of(cls, runs: Runs, ideal: Runs, confidence: float = 0.95) -> "Difference":
        """Student's interval on paired runs.

        Most runs may tie while a rare one loses much, so a few ties must not look like certainty:
        the spread includes two imagined runs, five points to either side.
        """
        gaps = np.array([run.accuracy - twin.accuracy for run, twin in zip(runs, ideal, strict=False)])
        count, mean = len(gaps), float(gaps.mean())
        variance = (np.square(gaps - mean).sum() + 2 * _IMAGINED**2) / (count - 1)
        reach = float(stdtrit(count - 1, (1 + confidence) / 2) * np.sqrt(variance / count))
        return cls(mean, mean - reach, mean + reach)


def judge(runs: Runs, ideal: Runs, margin: float, confidence: float = 0.95) -> str:
    if any(run.failure for run in runs):
        return FAILED
    _, low, high = Difference.of(runs, ideal, confidence)
    return ENOUGH if low >= -margin else WORSE if high < -margin else OPEN


def summary(
    source: Source, runs: Runs, ideal: Runs, shape: Shape | None = None, confidence: float = 0.95
) -> dict[str, Any]:
    """One row of a table. It lacks the figures that do not apply."""
    row = _description(source) | {"runs": len(runs)}
    if not isinstance(source, Ideal):
        hardware = cost(source, shape)
        row |= {"area": hardware.area, **asdict(hardware)}
    if failure := next((run.failure for run in runs if run.failure), None):
        return row | {"failure": failure}
    accuracies = [run.accuracy for run in runs]
    spread = np.percentile(accuracies, [5, 95, 0, 100]).tolist()
    row |= {"mean": float(np.mean(accuracies)), **dict(zip(("p5", "p95", "min", "max"), spread, strict=True))}
    if source.period and not isinstance(source, LFSRBank):
        row["passes_per_epoch"] = float(np.mean([run.draws for run in runs])) / source.period
    return row if isinstance(source, Ideal) else row | Difference.of(runs, ideal, confidence)._asdict()


def _description(source: Source) -> dict[str, Any]:
    """Sources of one `series` differ only in their length or width."""
    rest = source.to_dict()
    own_numbers = rest.pop("values", None)
    for name in ("kind", "length" if isinstance(source, Cyclic) else "width"):
        rest.pop(name, None)
    series = ", ".join(name if value is True else f"{name}={value}" for name, value in rest.items())
    return {
        "source": f"{source!r}, starting {[round(n, 4) for n in own_numbers[:3]]}"
        if own_numbers
        else str(source),
        "kind": source.kind,
        "series": f"{source.kind}{' of own numbers' if own_numbers else ''} {series}".strip(),
        "period": source.period,
    }
