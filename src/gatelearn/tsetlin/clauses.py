"""The compact predictor: each clause as its list of literals."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.native.arrays import aligned_zeros
from gatelearn.native.bitslices import SLICE_ROWS, SLICE_WORDS, slice_rows
from gatelearn.native.jit import kernel, step
from gatelearn.native.vectors import load, store, where


class ClauseSet(NamedTuple):
    """No clause is empty. A literal is `2 * bit + negated`."""

    literals: NDArray[np.uint32]
    clause_starts: NDArray[np.int64]  # into `literals`, with the end last
    weights: NDArray[np.int32]  # [clause]: its vote
    class_starts: NDArray[np.int64]  # into the clauses, with the end last

    @property
    def n_classes(self) -> int:
        return len(self.class_starts) - 1

    def of_class(self, index: int) -> Iterator[tuple[int, list[int]]]:
        """The vote and the literals of each of a class's clauses."""
        for clause in range(self.class_starts[index], self.class_starts[index + 1]):
            start, stop = self.clause_starts[clause : clause + 2]
            yield int(self.weights[clause]), self.literals[start:stop].tolist()

    def votes(self, rows: NDArray[np.uint64]) -> NDArray[np.int32]:
        """The vote sums `[row, class]` of packed rows."""
        sums = np.zeros((self.n_classes, -(-len(rows) // SLICE_ROWS) * SLICE_ROWS), np.int32)
        slices = aligned_zeros((64 * rows.shape[1], SLICE_WORDS), np.uint64)
        outputs = aligned_zeros((max(1, int(np.diff(self.class_starts).max())), SLICE_WORDS), np.uint64)
        _count_votes(self, rows, slices, outputs, sums)
        return sums[:, : len(rows)].T


@kernel
def _count_votes(
    clauses: ClauseSet,
    rows: NDArray[np.uint64],
    slices: NDArray[np.uint64],
    outputs: NDArray[np.uint64],
    sums: NDArray[np.int32],
) -> None:
    for start in range(0, len(rows), SLICE_ROWS):
        slice_rows(rows, start, slices)
        for index in range(len(sums)):
            first, stop = clauses.class_starts[index], clauses.class_starts[index + 1]
            for clause in range(first, stop):
                _evaluate(clauses, clause, slices, outputs[clause - first])
            weights = clauses.weights[first:stop]
            for word in range(min(SLICE_WORDS, (len(rows) - start + 63) >> 6)):
                total = load(sums, (index, start + 64 * word), 64)
                for clause in range(len(weights)):
                    total = where(outputs[clause, word], total + weights[clause], total)
                store(sums, (index, start + 64 * word), total)


@step
def _evaluate(
    clauses: ClauseSet, clause: int, slices: NDArray[np.uint64], output: NDArray[np.uint64]
) -> None:
    fired = load(slices, (0, 0), SLICE_WORDS) | -1
    for literal in clauses.literals[clauses.clause_starts[clause] : clauses.clause_starts[clause + 1]]:
        fired = fired & (load(slices, (literal >> 1, 0), SLICE_WORDS) ^ -(np.int64(literal) & 1))
    store(output, (0,), fired)
