"""Represent any trained Tsetlin machine as a `ClauseSet`, and evaluate it on batches of rows.

Evaluation is bit-sliced: each bit of a vector belongs to one of 512 rows, so a literal costs one AND for them
all. A clause's output is held in binary as bit *planes*: one for a plain clause, and more for a fuzzy one.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gatelearn.errors import InputError
from gatelearn.rng.source import is_whole
from gatelearn.runtime.arrays import aligned_zeros, words_for
from gatelearn.runtime.jit import kernel, step
from gatelearn.runtime.simd import SLICE_ROWS, SLICE_WORDS, load, read_literal, slice_rows, store, where
from gatelearn.tsetlin.patches import Patch

Words = NDArray[np.uint64]
Literals = NDArray[np.uint32]
Starts = NDArray[np.int64]

MAX_VOTES = 2**31 - 1


@dataclass(frozen=True, eq=False)
class ClauseSet:
    """All that decides a machine's answer, given a row's `n_bits` bits. Its arrays must not be changed.

    1. A *literal* is `2 * bit + negated`. It fails where the bit equals `negated`.
    2. A clause's *output* is `max(0, LF - failed literals)`. With `LF` of 1 that is their AND. An empty
       clause always gives `LF`, so only fuzzy machines and regressors list their empty clauses.
    3. With a `patch`, literals name the bits of a position, which `Patch` lays out, and a clause gives 1 if
       it holds at any position. `LF` is then 1.
    4. Each output's *sum* adds up `output * weights[clause, output]`. With a `vote_limit`, it is then held
       within `-vote_limit` and `vote_limit`.
    5. The answer:
       - with `scale = (low, high)`, the number `sum * (high - low) / T + low`, of the only output;
       - with `multilabel`, yes for each output whose sum is 0 or more;
       - otherwise, with one output, the second class if its sum is 0 or more, else the first;
       - otherwise the class with the highest sum, and the lowest on a tie.

    In a classifier, `T` only sets how steeply `predict_proba` follows the sums.
    """

    literals: NDArray[np.uint32]  # of one clause after another
    starts: NDArray[np.int64]  # [clause]: into `literals`, with the end last
    weights: NDArray[np.int32]  # [clause, output]
    n_bits: int
    _: KW_ONLY
    patch: Patch | None = None
    LF: int = 1
    vote_limit: int | None = None
    T: int = 1
    scale: tuple[float, float] | None = None
    multilabel: bool = False

    @classmethod
    def of(
        cls, clauses: Iterable[Sequence[int]], weights: ArrayLike, n_bits: int, **rest: Any
    ) -> "ClauseSet":
        """Make a set from each clause's literals and a matrix of weights `[clause, output]`."""
        return cls(*_joined(clauses), np.asarray(weights), n_bits, **rest)

    def with_clauses(self, clauses: Iterable[Sequence[int]], weights: ArrayLike) -> "ClauseSet":
        """Return a set with other clauses and weights, and the same settings."""
        literals, starts = _joined(clauses)
        return replace(self, literals=literals, starts=starts, weights=np.asarray(weights))

    def __post_init__(self) -> None:
        """Check everything that the kernels rely on, since they check no bounds."""
        arrays = literals, starts, weights = [
            np.asarray(a) for a in (self.literals, self.starts, self.weights)
        ]
        numbers = self.n_bits, self.LF, self.T, 1 if self.vote_limit is None else self.vote_limit
        _expect(
            all(is_whole(n) and 1 <= n <= MAX_VOTES for n in numbers), "n_bits, LF, T and vote_limit from 1"
        )
        _expect(all(a.dtype.kind in "iu" or not a.size for a in arrays), "whole literals and weights")
        _expect([a.ndim for a in arrays] == [1, 1, 2] and weights.shape[1], "weights as [clause, output]")
        _expect(len(starts) == len(weights) + 1, "a row of weights for each clause")
        in_order = (
            starts[0] == 0 and starts[-1] == len(literals) and np.less_equal(starts[:-1], starts[1:]).all()
        )
        _expect(in_order, "starts that rise from 0 to the count of literals")
        if self.patch is not None:
            _expect(math.prod(self.patch.image or [0]) == self.n_bits, "a patch whose image has n_bits bits")
            _expect(self.LF == 1, "a patch or an LF above 1, not both")
        top = 2 * self.clause_bits
        _expect(literals.min(initial=0) >= 0 and literals.max(initial=0) < top, f"literals below {top:,}")
        largest_sum = np.abs(weights).sum(axis=0, dtype=np.float64).max() * self.LF
        _expect(largest_sum <= MAX_VOTES and weights.min(initial=0) >= -MAX_VOTES, "sums that fit 32 bits")
        if self.scale is not None:
            _expect(weights.shape[1] == 1 and not self.multilabel, "one output with a scale")
            low, high = map(float, self.scale)
            vars(self)["scale"] = low, high
        kinds = {"literals": np.uint32, "starts": np.int64, "weights": np.int32}
        vars(self).update(
            {name: np.ascontiguousarray(vars(self)[name], kind) for name, kind in kinds.items()}
        )

    def __len__(self) -> int:
        return len(self.weights)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def n_outputs(self) -> int:
        return self.weights.shape[1]

    n_classes = n_outputs

    @property
    def clause_bits(self) -> int:
        """The number of bits that literals can refer to."""
        return self.patch.n_bits if self.patch else self.n_bits

    def lists(self) -> list[list[int]]:
        """Return each clause's literals as a list."""
        return [self.literals[start:stop].tolist() for start, stop in itertools.pairwise(self.starts)]

    def of_class(self, output: int) -> Iterator[tuple[int, list[int]]]:
        """Yield the weight and the literals of each clause that counts towards an output."""
        for clause in np.flatnonzero(self.weights[:, output]):
            start, stop = self.starts[clause : clause + 2]
            yield int(self.weights[clause, output]), self.literals[start:stop].tolist()

    def outputs(self, rows: NDArray[np.uint64]) -> NDArray[np.unsignedinteger]:
        """Return the clause outputs `[row, clause]` on rows from `Booleanizer.pack`."""
        return self._predictor.outputs(self._checked(rows))

    def votes(self, rows: NDArray[np.uint64]) -> NDArray[np.int32]:
        """Return the vote sums `[row, output]` of packed rows, clamped to any vote limit."""
        sums = self._predictor.sums(self._checked(rows))
        return sums if self.vote_limit is None else sums.clip(-self.vote_limit, self.vote_limit)

    def answers(self, sums: NDArray[Any]) -> NDArray[Any]:
        """Turn each row of sums into a number, a yes or no for each label, or the index of a class."""
        if self.scale is not None:
            low, high = self.scale
            if len(sums) == 1:  # the same arithmetic, without three calls of NumPy
                return np.array([sums.item() * (high - low) / self.T + low])
            return sums[:, 0] * (high - low) / self.T + low
        if self.multilabel:
            return sums >= 0
        if self.n_outputs == 1:
            return (sums[:, 0] >= 0).astype(np.intp)
        if len(sums) < SLICE_ROWS:
            return sums.argmax(axis=1)
        # `votes` keeps each output's sums together, and `argmax` would first transpose them.
        ranks = np.arange(self.n_outputs, dtype=np.min_scalar_type(self.n_outputs))[::-1, None]
        return np.subtract(
            self.n_outputs - 1, (np.equal(sums.T, sums.max(axis=1)) * ranks).max(axis=0), dtype=np.intp
        )

    @cached_property
    def _predictor(self) -> "_BitSlicedPredictor":
        return _BitSlicedPredictor(self.literals, self.starts, self.weights, self.patch, self.LF)

    def _checked(self, rows: NDArray[np.uint64]) -> NDArray[np.uint64]:
        if rows.dtype != np.uint64 or rows.shape[1:] != (words_for(self.n_bits),):
            raise InputError(f"expected packed rows of {self.n_bits} bits, got {rows.dtype} of {rows.shape}")
        return np.ascontiguousarray(rows)


def _joined(clauses: Iterable[Sequence[int]]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    lists = list(clauses)
    return np.array(list(itertools.chain(*lists))), np.cumsum([0, *map(len, lists)])


def _expect(holds: Any, what: str) -> None:
    if not holds:
        raise InputError(f"expected a ClauseSet to have {what}")


class _BitSlicedPredictor:
    """The clauses, laid out for the kernels."""

    def __init__(
        self, literals: Literals, starts: Starts, weights: NDArray[np.int32], patch: Patch | None, LF: int
    ) -> None:
        self._clauses, self._planes = len(weights), int(LF).bit_length()
        if patch:
            self._evaluate = partial(
                _evaluate_convolution, *_on_image(literals, starts, patch), patch.corners()
            )
        elif LF > 1:
            self._evaluate = partial(_evaluate_fuzzy, literals, starts, int(LF), self._planes)
        else:
            self._evaluate = partial(_evaluate, literals, starts)
        outputs, clauses = np.nonzero(weights.T)
        powers = np.arange(self._planes)
        # Sums of 16 bits take half the vector instructions.
        fits_short = np.abs(weights).sum(axis=0).max() * LF <= np.iinfo(np.int16).max
        self._sum_type = np.int16 if fits_short else np.int32
        self._terms = (
            (self._planes * clauses[:, None] + powers).ravel().astype(np.uint32),
            (weights[clauses, outputs][:, None] << powers).ravel().astype(self._sum_type),
            self._planes * np.searchsorted(outputs, np.arange(weights.shape[1] + 1)),
        )

    def sums(self, rows: Words) -> NDArray[np.int32]:
        sums = np.zeros((len(self._terms[2]) - 1, -(-len(rows) // 64) * 64), self._sum_type)
        for start, planes in self._batches(rows):
            _sum_votes(*self._terms, planes, start, sums)
        return sums[:, : len(rows)].astype(np.int32, copy=False).T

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
    """Rewrite convolutional clauses for `_evaluate_convolution`.

    Returns the window's literals as bits of the image at the first position, each clause's start among them,
    and `[clause, axis, (first, stop)]`: the range of positions that its position literals allow.
    """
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
def _all_hold(literals: Literals, slices: Words) -> Any:
    fired = load(slices, (0, 0), SLICE_WORDS) | -1
    for literal in literals:
        fired = fired & read_literal(slices, literal, 0)
    return fired


@kernel
def _evaluate(literals: Literals, starts: Starts, slices: Words, planes: Words) -> None:
    for clause in range(len(planes)):
        store(planes, (clause, 0), _all_hold(literals[starts[clause] : starts[clause + 1]], slices))


@kernel
def _evaluate_convolution(
    literals: Literals, starts: Starts, bounds: Starts, corners: Starts, slices: Words, planes: Words
) -> None:
    for clause in range(len(planes)):
        own, fired = literals[starts[clause] : starts[clause + 1]], load(slices, (0, 0), SLICE_WORDS) & 0
        for down in range(bounds[clause, 0, 0], bounds[clause, 0, 1]):
            for across in range(bounds[clause, 1, 0], bounds[clause, 1, 1]):
                fired = fired | _all_hold(own, slices[corners[down, across] :])
        store(planes, (clause, 0), fired)


@kernel
def _evaluate_fuzzy(
    literals: Literals, starts: Starts, LF: int, depth: int, slices: Words, planes: Words
) -> None:
    """Count down from LF for each failed literal, adding up seven at a time in registers first."""
    zeros = load(slices, (0, 0), SLICE_WORDS) & 0
    for clause in range(len(starts) - 1):
        left, underflow = planes[depth * clause :], zeros
        for power in range(depth):
            store(left, (power, 0), zeros - (LF >> power & 1))
        for first in range(starts[clause], starts[clause + 1], 7):
            ones = twos = fours = borrow = zeros
            for literal in literals[first : min(first + 7, starts[clause + 1])]:
                fails = read_literal(slices, literal, 0) ^ -1
                ones, twos, fours = ones ^ fails, twos ^ ones & fails, fours | twos & ones & fails
            for power in range(depth):
                before, taken = load(left, (power, 0), SLICE_WORDS), ones ^ borrow
                store(left, (power, 0), before ^ taken)
                borrow = ones & borrow | taken & (before ^ -1)
                ones, twos, fours = twos, fours, zeros
            underflow = underflow | borrow | ones | twos
        for power in range(depth):
            store(left, (power, 0), load(left, (power, 0), SLICE_WORDS) & (underflow ^ -1))


@kernel
def _sum_votes(
    terms: Literals, weights: NDArray[Any], starts: Starts, planes: Words, start: int, sums: Any
) -> None:
    """Add each term's weight to its output's sum, in the rows where the term's plane is set."""
    for output in range(len(sums)):
        first, stop = starts[output], starts[output + 1]
        its_terms, its_weights = terms[first:stop], weights[first:stop]
        for word in range(min(SLICE_WORDS, (sums.shape[1] - start) >> 6)):
            total = load(sums, (output, start + 64 * word), 64)
            for term in range(len(its_terms)):
                total = where(planes[its_terms[term], word], total + its_weights[term], total)
            store(sums, (output, start + 64 * word), total)
