"""How random a source is, measured on one period, or on its first million draws."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gatelearn.rng.source import Source

_MOST_DRAWS = 2**20
_LAGS = 32


@dataclass(frozen=True)
class Statistics:
    """A draw is *high* from 0.5 up. The measured draws are taken as a ring."""

    period: int | None
    measured: int  # draws
    mean: float
    balance: float  # the share of high draws
    runs: dict[int, int]  # how many runs of high or of low draws have each length
    autocorrelation: tuple[float, ...]  # [lag], from 0 to 32; all 1 for a constant source


def statistics(source: Source) -> Statistics:
    """For a bank, those of one register."""
    draws = _sample(source) / source.scale
    high, centred = draws >= 0.5, draws - draws.mean()
    starts = np.flatnonzero(high != np.roll(high, 1))
    runs = np.diff(starts, append=starts[0] + len(draws)) if len(starts) else np.array([len(draws)])
    lengths, counts = np.unique(runs, return_counts=True)
    products = np.array([centred @ np.roll(centred, lag) for lag in range(_LAGS + 1)])
    return Statistics(
        source.period,
        len(draws),
        float(draws.mean()),
        float(high.mean()),
        dict(zip(lengths.tolist(), counts.tolist(), strict=True)),
        tuple((products / products[0] if np.ptp(draws) else np.ones(_LAGS + 1)).tolist()),
    )


def delivered(source: Source, s: float) -> float:
    """The share of draws that pass the test for `1 / s`."""
    return float((_sample(source) <= source.feedback_thresholds(s)[0]).mean())


def _sample(source: Source) -> NDArray[np.uint32]:
    return source.numbers(min(source.period or _MOST_DRAWS, _MOST_DRAWS))
