"""Every random choice of an epoch that does not depend on what has been learned.

Drawing them beforehand makes the classes independent: each can run through the epoch alone, with its states
in cache, on any thread, and the result is that of one example at a time.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Epoch(NamedTuple):
    order: NDArray[np.int64]  # the rows, shuffled
    banks: NDArray[np.unsignedinteger]  # [turn, 2]: the other class, then the row's own
    cursors: NDArray[np.uint64]  # [class]: where its random source starts

    def visits(self) -> list[NDArray[np.int64]]:
        """For each class, in order, `2 * row + 1` where the row is its own and `2 * row` where it is not."""
        if len(self.cursors) == 1:  # a lone bank stands for class 1
            return [2 * self.order + self.banks[:, 1]]
        banks = self.banks.ravel()
        ends = np.cumsum(np.bincount(banks, minlength=len(self.cursors)))
        visits = np.split(np.argsort(banks, kind="stable"), ends[:-1])
        for turns in visits:  # in place, as this is the peak of a fit's memory
            turns[:] = 2 * self.order[turns >> 1] + (turns & 1)
        return visits


def generator_for(seed: int, epoch: int | None) -> np.random.Generator:
    """An epoch's own generator, or with None that of the tables."""
    return np.random.default_rng([0 if epoch is None else epoch + 1, seed])


def plan_epoch(
    seed: int, epoch: int, classes: NDArray[np.intp], n_classes: int, shuffle: bool = True
) -> Epoch:
    generator = generator_for(seed, epoch)
    order = generator.permutation(len(classes)) if shuffle else np.arange(len(classes))
    banks = np.empty((len(classes), 2), np.min_scalar_type(n_classes))  # narrow keys sort in linear time
    other, own = banks.T
    other[:] = generator.integers(max(1, n_classes - 1), size=len(classes))
    own[:] = classes[order]
    other += other >= own
    return Epoch(order, banks, generator.integers(2**64, size=n_classes, dtype=np.uint64))
