"""Binarise features with *cuts*, the one-feature tests that take few gates, and estimate gate counts.

A cut is a threshold or a test for one category. Comparing with a constant takes one gate for each bit above
the constant's lowest 1, so between two quantiles of the data the threshold is the port value with the most
trailing zeros.

The last functions serve models that add up class scores. They round the scores' offsets and estimate the
gates of the adders and the argmax, with factors that were fitted to optimised circuits.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.box import Box, Points
from gatelearn.ir.feature import Feature
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.input_stage import clamp_gates
from gatelearn.learners.task import Task

Integers = NDArray[np.int64]

MAX_CUTS = 255  # per feature, so that a bin's number fits a byte
ADDER_GATES = 7  # A full adder takes so many, and a sum needs one for each bit that goes into it.
_JOINING_GATES = 2  # These join a comparison of a port's low bits to the test of its spare bits.


@dataclass(frozen=True, eq=False)
class Cuts:
    """A set of cuts. Cut `c` holds where `lows[c] <= point[features[c]] <= highs[c]`.

    The cuts `starts[k]:starts[k + 1]` form *column* `k`, a thermometer code in which each cut implies those
    before it. A numeric feature is one column, each category is a column of one cut, and a constant feature
    has none.
    """

    box: Box
    features: Integers
    lows: Integers
    highs: Integers
    gates: Integers  # [cut]: its cost alone, on the bits that the feature's range needs
    starts: Integers

    def __len__(self) -> int:
        return len(self.features)

    @cached_property
    def tests(self) -> Integers:
        """The cuts as an array of shape [cut, 3], whose rows are (feature, low, high)."""
        return np.column_stack([self.features, self.lows, self.highs])

    def bins(self, points: Points) -> NDArray[np.uint8]:
        """Return how many of each column's cuts hold, with shape [row, column]."""
        bins = np.empty((len(self.starts) - 1, len(points)), np.uint8)
        for column, (start, stop) in enumerate(pairwise(self.starts.tolist())):
            values = points[:, self.features[start]].copy()
            bins[column] = self.lows[start:stop].searchsorted(values, "right") * (values <= self.highs[start])
        return np.ascontiguousarray(bins.T)

    def bits(self, points: Points, cuts: Integers | slice = slice(None)) -> NDArray[np.bool_]:
        """Return whether each of the `cuts` holds, with shape [row, cut]."""
        values = points[:, self.features[cuts]]
        return (self.lows[cuts] <= values) & (values <= self.highs[cuts])

    def numbers_and_flags(self) -> tuple[Integers, Integers]:
        """Return the numeric features that have cuts, and the cuts for a category or a missing value."""
        is_category = np.array([len(feature.categories) > 2 for feature in self.box])[self.features]
        is_flag = is_category | (self.lows > self.box.each("high")[self.features])
        return np.unique(self.features[~is_category]), np.flatnonzero(is_flag)

    def node(self, builder: GraphBuilder, cut: int) -> int:
        """Add a cut to a graph, and return its node."""
        operand = builder.input(int(self.features[cut]))
        reached = builder.at_least(operand, int(self.lows[cut]))
        return builder.all_of([reached, builder.invert(builder.at_least(operand, int(self.highs[cut]) + 1))])

    def gates_together(self, cuts: Iterable[int]) -> int:
        """Count the gates of several cuts. Thresholds with the same low bits share those bits' gates."""
        return len(set[tuple[int, ...]]().union(*map(self._gate_keys, set(cuts))))

    def port_gates(self, cuts: Iterable[int]) -> int:
        """Estimate the gates for out-of-range ports: a test of the spare bits, or a clamp if cheaper."""
        gates = 0
        for at, count in Counter(self.features[list(set(cuts))].tolist()).items():
            spare, clamp = self._port_costs[at]
            gates += min(spare + _JOINING_GATES * count, clamp)
        return gates

    @cached_property
    def _port_costs(self) -> list[tuple[int, int]]:
        """For each feature, the gates that test its spare bits and missing value, and those of its clamp."""
        return [
            (max(0, each.wire.bits - each.bits - 1) + each.missing * each.wire.bits, clamp_gates(each))
            for each in self.box
        ]

    def _gate_keys(self, cut: int) -> frozenset[tuple[int, ...]]:
        """Return a key for each gate of a cut, such that shared gates have equal keys."""
        if cut not in self._gate_key_cache:
            at, gates = int(self.features[cut]), int(self.gates[cut])
            feature = self.box.features[at]
            code, widths = int(self.lows[cut]), range(feature.bits, feature.bits - gates, -1)
            is_category = self.highs[cut] < feature.top
            self._gate_key_cache[cut] = frozenset(
                (cut, width) if is_category else (at, width, code % 2**width) for width in widths
            )
        return self._gate_key_cache[cut]

    @cached_property
    def _gate_key_cache(self) -> dict[int, frozenset[tuple[int, ...]]]:
        return {}


def cheap_cuts(task: Task, max_cuts: int = 63, max_categories: int | None = None) -> Cuts:
    """Choose up to `max_cuts` cuts per feature, spread over its rows, and one more for its missing value."""
    max_cuts = min(max_cuts, MAX_CUTS - 1)
    columns = [np.empty((0, 4), np.int64)]
    for at, feature in enumerate(task.box):
        values, counts = np.unique(task.points[:, at], return_counts=True)
        if len(feature.categories) > 2 and len(values) > 1:
            commonest = np.sort(values[np.argsort(-counts, kind="stable")[: max_categories or max_cuts]])
            columns += [np.array([[at, point, point, feature.bits - 1]]) for point in commonest]
        elif len(values) > 1:
            bounds = _round_bounds(feature, values, counts, max_cuts)
            each = np.broadcast_arrays(
                at, bounds, feature.top, _comparator_gates(bounds - feature.wire.low, feature.bits)
            )
            columns.append(np.column_stack(each))
    features, lows, highs, gates = np.concatenate(columns).T.copy()
    return Cuts(task.box, features, lows, highs, gates, np.cumsum([len(column) for column in columns]))


def input_count(task: Task, per_number: int = 1) -> int:
    """Return the most inputs that a model has on any rows, with up to so many for each numeric feature."""
    counts = (
        min(each.size, 63)
        if len(each.categories) > 2
        else min(each.high - each.low, per_number) + each.missing
        for each in task.box
    )
    return max(1, sum(counts))


def sample_rows(task: Task, limit: int) -> Task:
    """Return the task with a seeded sample of at most `limit` rows."""
    if len(task.points) <= limit:
        return task
    return task.part(np.random.default_rng(task.seed).choice(len(task.points), limit, replace=False))


def _round_bounds(feature: Feature, values: Integers, counts: Integers, max_cuts: int) -> Integers:
    """Return, between each two quantiles, the port value with the most trailing zeros."""
    missing = values[values > feature.high]
    quantiles, counts = values[: len(values) - len(missing)], counts[: len(values) - len(missing)]
    if len(quantiles) > max_cuts + 1:
        # Quantiles weigh rows and distinct values equally, so a mostly zero column still resolves the rest.
        mass = np.cumsum(counts / counts.sum() + 1 / len(counts))
        quantiles = np.unique(quantiles[mass.searchsorted(np.linspace(mass[0], mass[-1], max_cuts + 1))])
    codes = np.concatenate([quantiles, missing]) - feature.wire.low
    zeros = bit_lengths(np.bitwise_xor(codes[:-1], codes[1:])) - 1
    return (codes[1:] >> zeros << zeros) + feature.wire.low


def _comparator_gates(codes: Integers, bits: int) -> Integers:
    return (bits - bit_lengths(codes & -codes)).clip(0)


def bit_lengths(numbers: Integers) -> Integers:
    """Return `int.bit_length` of each number."""
    return np.frexp(numbers)[1].astype(np.int64)


def round_offsets(
    scores: NDArray[np.number], offsets: NDArray[np.float64], classes: Integers, weights: NDArray[np.float64]
) -> Integers:
    """Round the offsets of `scores[class, row]` to integers, in the most accurate of several ways."""
    offsets = offsets - offsets[0]
    if len(offsets) == 2:  # With two classes, rounding up changes no prediction.
        return np.ceil(offsets).astype(np.int64)
    rounded = np.floor(np.add.outer((0.5, 0.3, 0.7, 0.1, 0.9), offsets)).astype(np.int64)
    roundings = {whole.tobytes(): whole for whole in rounded}.values()  # without repeats, in order
    return max(
        roundings, key=lambda whole: weights[(scores + whole[:, None]).argmax(axis=0) == classes].sum()
    )


def decision_gates(bits: Integers, spans: Integers) -> float:
    """Estimate the gates that add up the class scores and take their argmax.

    For each class, `bits` is the number of bits that are added and `spans` is the highest score less the
    lowest.
    """
    if len(bits) == 2:
        return threshold_gates(bits.sum(), spans.sum())
    widths = np.log2(1 + spans)
    return float(ADDER_GATES * ((bits - 0.7 * widths).clip(0).sum() + widths.sum() - widths.max()) * 0.9)


def threshold_gates(bits: float, span: float) -> float:
    """Estimate the gates of a sum that is only compared with a constant, and so needs few of its sum bits."""
    return max(0.0, bits - 1, 0.9 * ADDER_GATES * (bits - 0.9 * float(np.log2(1 + span)) - 0.5))
