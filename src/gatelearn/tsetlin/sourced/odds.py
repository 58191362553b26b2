"""Every probability of training as an integer threshold of one source, and the counts of its draws."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.rng.source import Source

STEPS = ("other_class", "selection", "type_i", "shuffle")
OTHER_CLASS, SELECTION, TYPE_I, SHUFFLE = range(len(STEPS))
MISSES = len(STEPS)  # kept after the counts: the draws in a row that gave no other class


class Thresholds(NamedTuple):
    """A number passes if it is at most its threshold."""

    select: NDArray[np.uint32]  # [odds]: for odds / 2T, or in regression (odds / T)^2
    rare: int  # for 1 / s
    reward: int  # for (s - 1) / s
    coin: int  # for 1 / 2
    class_starts: NDArray[np.int64]  # [class]: the least number that gives it, with the scale last
    scale: int
    patience: int  # after this many misses, no other class will ever come

    @classmethod
    def of(cls, source: Source, T: int, s: float, classes: int, squared: bool = False) -> "Thresholds":
        # Python's integers, as a square times the scale can pass 64 bits.
        odds = (np.arange(T + 1).astype(object) ** 2, T * T) if squared else (np.arange(2 * T + 1), 2 * T)
        return cls(
            source.threshold(*odds).astype(np.uint32),
            *source.feedback_thresholds(s),
            int(source.threshold(1, 2)),
            -(-np.arange(classes + 1, dtype=np.int64) * source.scale // classes),
            source.scale,
            source.period or 2**62,
        )

    def check(self, source: Source, counts: NDArray[np.int64]) -> None:
        if counts[MISSES] >= self.patience:
            raise InputError(
                f"expected {source!r} to give a class other than an example's own, but no draw of its "
                f"period of {self.patience:,} does; use a longer or finer source"
            )
