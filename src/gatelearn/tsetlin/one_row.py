"""The sums of a single row, for which checking, packing and slicing would take most of the time."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gatelearn.data.booleanizer import Booleanizer
from gatelearn.native.arrays import aligned_zeros, pack_words
from gatelearn.native.jit import kernel, step
from gatelearn.native.vectors import load, lowest_bit, store
from gatelearn.tsetlin.clauses import MOST_VOTES, ClauseSet
from gatelearn.tsetlin.tabled.places import PLACE_LANES, Places, load_image

_LANES = 16
_GROUP = 64 * _LANES
_MOST_TABLE_BITS = 2**29
_TYPES = frozenset(map(np.dtype, (bool, np.uint8, np.int64, np.float32, np.float64)))
_CUT = np.dtype([("threshold", np.float64), ("column", np.uint64)])
_READY: "WeakKeyDictionary[ClauseSet, _Flat | _Convolution]" = WeakKeyDictionary()


def votes_of_one(clauses: ClauseSet, encoder: Booleanizer, row: NDArray[Any]) -> NDArray[np.int64] | None:
    """`[1, output]` for an array of one row. None leaves it to the general way and its checks."""
    ready = _READY.get(clauses)
    if ready is None or ready.thresholds is not encoder.thresholds_:
        ready = _READY[clauses] = (_Convolution if clauses.patch else _Flat)(clauses, encoder)
    return ready.votes(row) if row.shape in ready.shapes and row.dtype in _TYPES else None


def _is_plain(encoder: Booleanizer) -> bool:
    is_numeric = type(encoder) is Booleanizer and encoder.box is None and not encoder.equals_.any()
    return is_numeric and not any(encoder.categories_)


class _Flat:
    """For each literal, a mask of the clauses that include it. The false literals silence theirs."""

    def __init__(self, clauses: ClauseSet, encoder: Booleanizer) -> None:
        self.thresholds, groups = encoder.thresholds_, -(-len(clauses) // _GROUP)
        bits, places = np.unique(clauses.literals >> 1, return_inverse=True)
        is_small = 2 * len(bits) * groups * _GROUP <= _MOST_TABLE_BITS
        self.shapes = [(1, encoder.n_features_in_)] * (clauses.LF == 1 and is_small and _is_plain(encoder))
        if not self.shapes:
            return
        self._cuts = np.empty(len(bits), _CUT)
        self._cuts["threshold"], self._cuts["column"] = encoder.thresholds_[bits], encoder.columns_[bits]
        owners = np.repeat(np.arange(len(clauses), dtype=np.uint64), np.diff(clauses.starts))
        self._masks = aligned_zeros((groups, 2 * len(bits) + 1, _LANES), np.uint64)  # last: the padding
        at = owners // _GROUP, 2 * places + (clauses.literals & 1), owners // 64 % _LANES
        np.bitwise_or.at(self._masks, at, 1 << owners % 64)
        self._masks[:, -1] = pack_words(np.arange(groups * _GROUP) >= len(clauses)).reshape(-1, _LANES)
        self._masks = self._masks.view(np.int64)
        self._weights, self._limit = clauses.weights, clauses.vote_limit or MOST_VOTES
        self._width = clauses.n_outputs

    def votes(self, row: NDArray[Any]) -> NDArray[np.int64] | None:
        sums = np.zeros((1, self._width + _LANES), np.int64)
        is_finite = _vote(row, self._cuts, self._masks, self._weights, self._limit, sums)
        return sums[:, : self._width] if is_finite else None


@kernel
def _vote(row: Any, cuts: Any, masks: Any, weights: Any, limit: int, sums: NDArray[np.int64]) -> bool:
    """`sums` ends in room for a vector."""
    readings, outputs, unsound = row[0], weights.shape[1], False
    for reading in readings:
        unsound |= not np.isfinite(reading)
    for group in range(len(masks)):
        table = masks[group]
        silent = load(table, (2 * len(cuts), 0), _LANES)
        for bit in range(len(cuts)):
            false = 2 * bit + (readings[cuts[bit].column] >= cuts[bit].threshold)
            silent = silent | load(table, (np.uint64(false), 0), _LANES)
        store(sums, (0, outputs), silent ^ -1)
        for word in range(_LANES):
            fired = np.uint64(sums[0, outputs + word])
            while fired:
                _add(weights[np.uint64(_GROUP * group + 64 * word + lowest_bit(fired))], sums)
                fired &= fired - np.uint64(1)
    for output in range(outputs):
        sums[0, output] = min(max(sums[0, output], -limit), limit)
    return not unsound


@step
def _add(weights: NDArray[np.int32], sums: NDArray[np.int64]) -> None:
    for output in range(len(weights)):
        sums[0, output] += weights[output]


class _Convolution:
    """All places at once, as in training."""

    def __init__(self, clauses: ClauseSet, encoder: Booleanizer) -> None:
        assert clauses.patch
        self.thresholds, self._encoder, self._places = (
            encoder.thresholds_,
            encoder,
            Places.of(clauses.patch, 0),
        )
        (height, width, _), features = clauses.patch.image, encoder.n_features_in_
        image = 1, height, width, features // (height * width)
        self.shapes = [(1, features), image, image[: 3 + (image[3] > 1)]] * _is_plain(encoder)
        literals = (clauses.literals >> 1) + (clauses.literals & 1) * (self._places.holds.shape[1] // 2)
        self._clauses, self._limit = (
            (literals, clauses.starts, clauses.weights),
            clauses.vote_limit or MOST_VOTES,
        )

    def votes(self, row: NDArray[Any]) -> NDArray[np.int64] | None:
        if not np.isfinite(row).all():
            return None
        bits = pack_words(row.ravel()[self._encoder.columns_] >= self.thresholds)
        own = {
            name: getattr(self._places, name).copy() for name in ("planes", "strips", "holds")
        }  # for threads
        sums = np.zeros((1, self._clauses[2].shape[1]), np.int64)
        _vote_anywhere(self._places._replace(**own), bits, *self._clauses, sums)
        return sums.clip(-self._limit, self._limit)


@kernel
def _vote_anywhere(places: Places, row: Any, literals: Any, starts: Any, weights: Any, sums: Any) -> None:
    load_image(places, row)
    for clause in range(len(weights)):
        for vector in range(len(places.holds)):
            holds, matches = places.holds[vector], load(places.real, (PLACE_LANES * vector,), PLACE_LANES)
            for literal in literals[starts[clause] : starts[clause + 1]]:
                matches = matches & load(holds, (literal, 0), PLACE_LANES)
            if (matches == 0) != 2**PLACE_LANES - 1:
                _add(weights[clause], sums)
                break
