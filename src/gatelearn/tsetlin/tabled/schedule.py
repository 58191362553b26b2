"""Every random choice of an epoch that does not depend on what has been learned.

Drawing them beforehand makes the banks independent: each can run through the epoch alone, with its states
in cache, on any thread, and the result is that of one example at a time.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.tsetlin.design import Design

Lessons = tuple[NDArray[np.int64], NDArray[np.int32]]  # [turn]: a row; [turn, lesson]: an output and its goal


class Epoch(NamedTuple):
    order: NDArray[np.int64]  # the rows, shuffled
    banks: NDArray[np.unsignedinteger]  # [turn, 2]: the other class, then the row's own
    cursors: NDArray[np.uint64]  # where each bank's random source starts; in a pool, then each word's

    def visits(self, design: Design) -> list[NDArray[np.int64]]:
        """For each class's bank, in order, `2 * row + 1` where the row is its own and `2 * row` where not."""
        if len(self.cursors) == 1:  # a lone bank stands for class 1
            return [2 * self.order + self.banks[:, 1]]
        if design.L:
            return [2 * self.order + (self.banks[:, 1] == bank) for bank in range(len(self.cursors))]
        banks = self.banks.ravel()
        ends = np.cumsum(np.bincount(banks, minlength=len(self.cursors)))
        visits = np.split(np.argsort(banks, kind="stable"), ends[:-1])
        for turns in visits:  # in place, as this is the peak of a fit's memory
            turns[:] = 2 * self.order[turns >> 1] + (turns & 1)
        return visits

    def pooled_lessons(self, design: Design, targets: NDArray[Any], outputs: int, turns: slice) -> Lessons:
        order = self.order[turns]
        if design.draws_other_class(outputs):
            return order, _paired(self.banks[turns, ::-1], np.array([1, 0]))
        return order, _paired(np.arange(outputs), design.goals(targets[order], outputs))


def bank_lessons(visits: NDArray[np.int64]) -> Lessons:
    return visits >> 1, _paired(0, visits[:, None] & 1)


def _paired(outputs: Any, goals: NDArray[Any]) -> NDArray[np.int32]:
    lessons = np.empty((*np.broadcast_shapes(np.shape(outputs), goals.shape), 2), np.int32)
    lessons[..., 0], lessons[..., 1] = outputs, goals
    return lessons


def generator_for(seed: int, epoch: int | None) -> np.random.Generator:
    """An epoch's own generator, or with None that of the tables."""
    return np.random.default_rng([0 if epoch is None else epoch + 1, seed])


def plan_epoch(
    seed: int, epoch: int, classes: NDArray[Any], n_classes: int, shuffle: bool = True, cursors: int = 0
) -> Epoch:
    generator = generator_for(seed, epoch)
    order = generator.permutation(len(classes)) if shuffle else np.arange(len(classes))
    banks = np.empty((len(classes), 2), np.min_scalar_type(n_classes))  # narrow keys sort in linear time
    other, own = banks.T
    other[:] = generator.integers(max(1, n_classes - 1), size=len(classes))
    own[:] = classes[order] if classes.ndim == 1 else 0
    other += other >= own
    return Epoch(order, banks, generator.integers(2**64, size=cursors or n_classes, dtype=np.uint64))
