"""Prediction, on 512 rows at once: each bit of a vector belongs to another row.

A clause's output is kept in binary, as *planes*: one for a plain clause, and more for a fuzzy one.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.native.arrays import aligned_zeros
from gatelearn.native.bitslices import SLICE_ROWS, SLICE_WORDS, slice_rows
from gatelearn.native.jit import kernel, step
from gatelearn.native.vectors import load, store, where
from gatelearn.tsetlin.patches import Patch

Words = NDArray[np.uint64]
Literals = NDArray[np.uint32]
Starts = NDArray[np.int64]


class Voter:
    """The clauses, laid out for the kernels."""

    def __init__(
        self, literals: Literals, starts: Starts, weights: NDArray[np.int32], patch: Patch | None, LF: int
    ) -> None:
        self._clauses, self._planes = len(weights), int(LF).bit_length()
        if patch:
            self._evaluate = partial(_evaluate_anywhere, *_on_image(literals, starts, patch), patch.corners())
        elif LF > 1:
            self._evaluate = partial(_evaluate_fuzzily, literals, starts, int(LF), self._planes)
        else:
            self._evaluate = partial(_evaluate, literals, starts)
        outputs, clauses = np.nonzero(weights.T)
        powers = np.arange(self._planes)
        self._terms = (
            (self._planes * clauses[:, None] + powers).ravel().astype(np.uint32),
            (weights[clauses, outputs][:, None] << powers).ravel().astype(np.int32),
            self._planes * np.searchsorted(outputs, np.arange(weights.shape[1] + 1)),
        )

    def sums(self, rows: Words) -> NDArray[np.int32]:
        sums = np.zeros((len(self._terms[2]) - 1, -(-len(rows) // 64) * 64), np.int32)
        for start, planes in self._batches(rows):
            _add_up(*self._terms, planes, start, sums)
        return sums[:, : len(rows)].T

    def outputs(self, rows: Words) -> NDArray[np.unsignedinteger]:
        outputs = np.zeros((self._clauses, len(rows)), np.min_scalar_type(2**self._planes - 1))
        for start, planes in self._batches(rows):
            part = outputs[:, start : start + SLICE_ROWS]
            bits = np.unpackbits(planes.view(np.uint8), axis=1, count=part.shape[1], bitorder="little")
            for power in range(self._planes):
                part |= bits[power :: self._planes].astype(part.dtype) << power
        return outputs.T

    def _batches(self, rows: Words) -> Iterator[tuple[int, Words]]:
        slices = aligned_zeros((64 * rows.shape[1], SLICE_WORDS), np.uint64)
        planes = aligned_zeros((self._clauses * self._planes, SLICE_WORDS), np.uint64)
        for start in range(0, len(rows), SLICE_ROWS):
            _slice(rows, start, slices)
            self._evaluate(slices, planes)
            yield start, planes


def _on_image(literals: Literals, starts: Starts, patch: Patch) -> tuple[Literals, Starts, Starts]:
    """The window's literals as at the first place, and the rows and columns that the others allow."""
    bits, negated = np.divmod(literals.astype(np.int64), 2)
    clauses = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    bounds, first = np.zeros((len(starts) - 1, 2, 2), np.int64), patch.window_bits
    for axis, count in enumerate(patch.places):
        bounds[:, axis, 1] = count
        for side, tighten in enumerate((np.maximum, np.minimum)):
            here = (first <= bits) & (bits < first + count - 1) & (negated == side)
            tighten.at(bounds[:, axis, side], clauses[here], bits[here] - first + 1)
        first += count - 1
    seen = bits < patch.window_bits
    moved = 2 * patch.offsets()[bits[seen]] + negated[seen]
    return moved.astype(np.uint32), np.append(0, np.cumsum(seen))[starts], bounds


@kernel
def _slice(rows: Words, start: int, slices: Words) -> None:
    slice_rows(rows, start, slices)


@step
def _holds(literal: np.uint32, slices: Words) -> Any:
    return load(slices, (literal >> 1, 0), SLICE_WORDS) ^ -(np.int64(literal) & 1)


@step
def _all_hold(literals: Literals, slices: Words) -> Any:
    fired = load(slices, (0, 0), SLICE_WORDS) | -1
    for literal in literals:
        fired = fired & _holds(literal, slices)
    return fired


@kernel
def _evaluate(literals: Literals, starts: Starts, slices: Words, planes: Words) -> None:
    for clause in range(len(planes)):
        store(planes, (clause, 0), _all_hold(literals[starts[clause] : starts[clause + 1]], slices))


@kernel
def _evaluate_anywhere(
    literals: Literals, starts: Starts, bounds: Starts, corners: Starts, slices: Words, planes: Words
) -> None:
    for clause in range(len(planes)):
        own, fired = literals[starts[clause] : starts[clause + 1]], load(slices, (0, 0), SLICE_WORDS) & 0
        for down in range(bounds[clause, 0, 0], bounds[clause, 0, 1]):
            for across in range(bounds[clause, 1, 0], bounds[clause, 1, 1]):
                fired = fired | _all_hold(own, slices[corners[down, across] :])
        store(planes, (clause, 0), fired)


@kernel
def _evaluate_fuzzily(
    literals: Literals, starts: Starts, LF: int, depth: int, slices: Words, planes: Words
) -> None:
    """Count down from LF. Seven literals at a time are counted in registers, and then taken off."""
    zeros = load(slices, (0, 0), SLICE_WORDS) & 0
    for clause in range(len(starts) - 1):
        left, spent = planes[depth * clause :], zeros
        for power in range(depth):
            store(left, (power, 0), zeros - (LF >> power & 1))
        for first in range(starts[clause], starts[clause + 1], 7):
            ones = twos = fours = borrow = zeros
            for literal in literals[first : min(first + 7, starts[clause + 1])]:
                fails = _holds(literal, slices) ^ -1
                ones, twos, fours = ones ^ fails, twos ^ ones & fails, fours | twos & ones & fails
            for power in range(depth):
                before, taken = load(left, (power, 0), SLICE_WORDS), ones ^ borrow
                store(left, (power, 0), before ^ taken)
                borrow = ones & borrow | taken & (before ^ -1)
                ones, twos, fours = twos, fours, zeros
            spent = spent | borrow | ones | twos
        for power in range(depth):
            store(left, (power, 0), load(left, (power, 0), SLICE_WORDS) & (spent ^ -1))


@kernel
def _add_up(
    terms: Literals, weights: NDArray[np.int32], starts: Starts, planes: Words, start: int, sums: Any
) -> None:
    for output in range(len(sums)):
        first, stop = starts[output], starts[output + 1]
        its_terms, its_weights = terms[first:stop], weights[first:stop]
        for word in range(min(SLICE_WORDS, (sums.shape[1] - start) >> 6)):
            total = load(sums, (output, start + 64 * word), 64)
            for term in range(len(its_terms)):
                total = where(planes[its_terms[term], word], total + its_weights[term], total)
            store(sums, (output, start + 64 * word), total)
