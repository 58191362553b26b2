"""Describe a model as layers of real arithmetic on the box's points, followed by a decision.

A `FloatNetwork` is built layer by layer. Interval arithmetic bounds every value over the whole box, and each
dense layer carries a bound on the rounding error of the model's own floating-point result. A `Decision` turns
the last layer's scores into the answer, and says how far errors in the scores can move the score margin.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.numerics import (
    ACTIVATION_ROUNDINGS,
    EPSILON,
    FLOAT32_ROUNDOFF,
    Floats,
    as_float64,
    common_power_of_two,
    float32_error,
    is_power_of_two,
)
from gatelearn.frontends.plan import Unsupported
from gatelearn.frontends.preprocessing import affine
from gatelearn.ir import layers
from gatelearn.ir.box import Box, Points
from gatelearn.ir.graph import GraphBuilder

MAX_WEIGHTS = 50_000
_LARGEST_VALUE = 1e30
_SMALL_WEIGHT = 2**20  # in quanta; wider weights are better rounded, even where their sums are exact
_EXACT_FLOAT32, _EXACT_FLOAT64 = 2**24, 2**48


class WindowLayout(NamedTuple):
    """Says that a layer slides a window: the `shape` of one that would read `sources` and give `targets`."""

    shape: layers.Layer
    sources: NDArray[np.int64]
    targets: NDArray[np.int64]


class Dense(NamedTuple):
    """Computes `values @ weights + bias`. The model's own result is within `error` of that."""

    weights: sparse.csc_array  # [input, output]
    bias: Floats
    error: Floats
    quantum: float  # every result is a multiple of it; 0 once anything has been rounded
    has_relu: bool = False
    is_kept: bool = False  # apart from the next layer, whose weights it would double
    layout: WindowLayout | None = None


class MaxPool(NamedTuple):
    """Takes the greatest value of each window."""

    windows: NDArray[np.intp]  # [output, place]
    layout: WindowLayout | None = None


class Squares(NamedTuple):
    """Passes on the values, whose magnitudes are at most `radii`, followed by their squares."""

    radii: Floats


class Clip(NamedTuple):
    """Gives each of the values `sources`, limited to its own `low..high`. These may be infinite."""

    sources: NDArray[np.intp]
    low: Floats
    high: Floats


class Logistic(NamedTuple):
    """Applies the sigmoid to the `members`, and passes on the rest. The model's is within `error`."""

    members: NDArray[np.bool_]
    error: float


Layer = Dense | MaxPool | Squares | Clip | Logistic


class InputBits(NamedTuple):
    """Lists the bits `point >= first`, for a model that reads those instead of the points."""

    features: NDArray[np.intp]
    firsts: NDArray[np.int64]


class FloatNetwork:
    """Collects layers. The model's own values after the latest one lie in `low..high` throughout the box.

    `quantum` is a power of two that divides every value while all arithmetic is exact, and 0 after that.
    """

    def __init__(self, box: Box, thresholds: InputBits | None = None) -> None:
        self.box, self.thresholds = box, thresholds
        self.layers: list[Layer] = []
        if thresholds is None:
            self.low, self.high = as_float64(box.each("low")), as_float64(box.each("high"))
        else:
            self.low, self.high = np.zeros(len(thresholds.firsts)), np.ones(len(thresholds.firsts))
        self.quantum = 1.0
        self.only: str | None = None  # the one side that will be written, "c" or "hdl"
        self._max_magnitude = self.magnitudes  # as if no term ever cancelled another

    @classmethod
    def of_columns(cls, adapter: ModelAdapter) -> "FloatNetwork":
        """Start a network with the preprocessing steps, so that its values are what `adapter.final` gets."""
        network, steps = cls(adapter.box), affine(adapter)
        network.scale(adapter.box.each("step"), adapter.box.each("origin"))
        if adapter.steps or steps.error.any():
            network.dense(*steps)
        return network

    def __len__(self) -> int:
        return len(self.low)

    @property
    def magnitudes(self) -> Floats:
        return np.maximum(-self.low, self.high)

    def dense(
        self,
        weights: Any,
        bias: Any = 0,
        error: Any = 0,
        in_float32: bool = False,
        layout: WindowLayout | None = None,
    ) -> None:
        """Append a dense layer. `error` is the model's error beyond rounding these products and sums."""
        weights = sparse.csc_array(weights, dtype=np.float64, copy=True)
        weights.eliminate_zeros()
        bias = as_float64(bias) + np.zeros(weights.shape[1])
        self._max_magnitude = self._max_magnitude @ abs(weights) + np.abs(bias)
        if not (self._max_magnitude < _LARGEST_VALUE).all():
            raise Unsupported(f"the model has a weight or a score that is not below {_LARGEST_VALUE:g}")
        own_quantum = common_power_of_two(weights.data)
        self.quantum = min(self.quantum * own_quantum, common_power_of_two(bias))
        exact_up_to = self.quantum * (_EXACT_FLOAT32 if in_float32 else _EXACT_FLOAT64)
        small = (np.abs(weights.data) <= _SMALL_WEIGHT * own_quantum).all()
        if small and not np.any(error) and (self._max_magnitude < exact_up_to).all():
            error = np.zeros(len(bias))
        else:
            self.quantum, error = 0.0, error + self._rounding(weights, bias, in_float32)
        middle, radius = (self.low + self.high) / 2 @ weights, (self.high - self.low) / 2 @ abs(weights)
        self.low, self.high = middle + bias - radius - error, middle + bias + radius + error
        self._append(Dense(weights, bias, error, self.quantum, layout=layout))

    def scale(self, factors: Any, bias: Any = 0, error: Any = 0, in_float32: bool = False) -> None:
        self.dense(sparse.diags_array(factors * np.ones(len(self))), bias, error, in_float32)

    def relu(self) -> None:
        """Apply a ReLU. It is attached to the last dense layer, since it commutes with max pooling."""
        at = max(at for at, layer in enumerate(self.layers) if not isinstance(layer, MaxPool))
        if isinstance(last := self.layers[at], Dense):
            self.layers[at] = last._replace(has_relu=True)
            self.low, self.high = self.low.clip(min=0), self.high.clip(min=0)
        else:
            self.clip(np.arange(len(self)), 0, np.inf)

    def clip(self, sources: NDArray[np.intp], low: Any, high: Any) -> None:
        low, high = (as_float64(end) + np.zeros(len(sources)) for end in (low, high))
        self.layers.append(Clip(sources, low, high))
        self.low, self.high = self.low[sources].clip(low, high), self.high[sources].clip(low, high)
        ends = np.append(low, high)
        self.quantum = min(self.quantum, common_power_of_two(ends[np.isfinite(ends)]))
        self._max_magnitude = np.maximum(self._max_magnitude[sources], self.magnitudes)

    def leaky_relu(self, members: NDArray[np.bool_], slope: float, in_float32: bool) -> None:
        """Multiply the members by `slope` where they are negative, as the sum of their two sides."""
        size, own = len(self), np.flatnonzero(members)
        lows = np.append(np.where(members, 0, -np.inf), np.full(len(own), -np.inf))
        self.clip(np.append(np.arange(size), own), lows, np.append(np.full(size, np.inf), 0 * own))
        ones = sparse.eye_array(size, format="csr")
        self.dense(sparse.vstack([ones, slope * ones[own]]), in_float32=in_float32)
        self.layers[-1] = self.layers[-1]._replace(is_kept=True)  # type: ignore[call-arg]

    def logistic(self, members: NDArray[np.bool_], in_float32: bool) -> None:
        error = ACTIVATION_ROUNDINGS / 4 * (FLOAT32_ROUNDOFF if in_float32 else EPSILON)
        self.layers.append(Logistic(members, error))
        self.low = np.where(members, expit(self.low) - error, self.low)
        self.high = np.where(members, expit(self.high) + error, self.high)
        self.quantum, self._max_magnitude = 0.0, np.where(members, self.magnitudes, self._max_magnitude)

    def tanh(self, members: NDArray[np.bool_], in_float32: bool) -> None:
        """Apply `2 * sigmoid(2 * value) - 1` to the members."""
        self.scale(1.0 + members)
        self.logistic(members, in_float32)
        self.scale(1.0 + members, -1.0 * members)

    def pool(self, windows: NDArray[np.intp], layout: WindowLayout | None = None) -> None:
        self.layers.append(MaxPool(windows, layout))
        self.low, self.high, self._max_magnitude = (
            ends[windows].max(axis=1) for ends in (self.low, self.high, self._max_magnitude)
        )

    def squares(self) -> None:
        self.layers.append(Squares(radii := self.magnitudes))
        self.low, self.high = np.append(self.low, 0 * radii), np.append(self.high, radii**2)
        self.quantum, self._max_magnitude = 0.0, np.append(self._max_magnitude, radii**2)

    def run(self, points: Points) -> Floats:
        """Return the last layer's values [point, value], computed in float64."""
        bits = self.thresholds
        values = as_float64(points if bits is None else points[:, bits.features] >= bits.firsts)
        for layer in self.layers:
            if isinstance(layer, Dense):
                values = (values @ layer.weights + layer.bias).clip(min=0 if layer.has_relu else -np.inf)
            elif isinstance(layer, MaxPool):
                values = values[:, layer.windows].max(axis=2)
            elif isinstance(layer, Clip):
                values = values[:, layer.sources].clip(layer.low, layer.high)
            elif isinstance(layer, Logistic):
                values = np.where(layer.members, expit(values), values)
            else:
                values = np.hstack([values, values**2])
        return values

    def _rounding(self, weights: sparse.csc_array, bias: Floats, in_float32: bool) -> Floats:
        # Four roundings a term: the model's, and ours in merging layers, in `run` and in sizing the integers.
        error = 2 * (np.diff(weights.indptr) + 4) * EPSILON * self._max_magnitude
        for output in range(len(bias) if in_float32 else 0):
            span = slice(*weights.indptr[output : output + 2])
            inputs = weights.indices[span]
            error[output] += float32_error(
                weights.data[span], self.low[inputs], self.high[inputs], bias[output]
            )
        return error

    def _append(self, layer: Dense) -> None:
        """Append the layer, merged with a linear layer before it unless that one is a bottleneck."""
        last = self.layers[-1] if self.layers else None
        if isinstance(last, Dense) and not (last.has_relu or last.is_kept):
            weights = sparse.csc_array(last.weights @ layer.weights)
            if weights.nnz <= last.weights.nnz + 2 * layer.weights.nnz:  # the second reads wider words
                bias, error = last.bias @ layer.weights, last.error @ abs(layer.weights)
                layout = layer.layout if _only_scales(last) else last.layout if _only_scales(layer) else None
                layer = Dense(weights, bias + layer.bias, error + layer.error, layer.quantum, layout=layout)
                self.layers.pop()
        self.layers.append(layer)
        refuse_if_too_many(sum(each.weights.nnz for each in self.layers if isinstance(each, Dense)))


def _only_scales(layer: Dense) -> bool:
    return bool(np.array_equal(*layer.weights.tocoo().coords)) and len(set(layer.weights.shape)) == 1


def refuse_if_too_many(weights: int) -> None:
    if weights > MAX_WEIGHTS:
        raise Unsupported(
            f"the model needs at least {weights:,} multiplications, and the limit is {MAX_WEIGHTS:,}"
        )


class Decision(Protocol):
    """Turns the scores of a network's last layer into the answer."""

    def simplified(self, layer: Dense) -> Dense:
        """Return a cheaper last layer that gives the same answers."""

    def node(self, graph: GraphBuilder, scores: list[int], exponent: int) -> int:
        """Add the answer's node, from integer scores in units of `2 ** exponent`."""

    def score_margins(self, scores: Floats) -> Floats:
        """Return how far each row of scores is from another answer."""

    def margin(self, layer: Dense, before: Floats, own: Floats) -> float:
        """Bound how far a score margin moves, given the errors `before` the last layer and its `own`."""


class Argmax:
    """Picks the first of the highest scores."""

    def simplified(self, layer: Dense) -> Dense:
        # Only differences count. Taking the median leaves each input one weight fewer, and the rest small.
        rows = np.vstack([layer.weights.toarray(), layer.bias])
        count = rows.shape[1]
        rows -= rows[:, :1] if count == 2 else np.sort(rows)[:, [count // 2]]
        return layer._replace(weights=sparse.csc_array(rows[:-1]), bias=rows[-1])

    def node(self, graph: GraphBuilder, scores: list[int], exponent: int) -> int:
        return graph.argmax(scores)

    def score_margins(self, scores: Floats) -> Floats:
        ranked = np.sort(scores)
        return ranked[:, -1] - ranked[:, -2] if scores.shape[1] > 1 else np.full(len(scores), np.inf)

    def margin(self, layer: Dense, before: Floats, own: Floats) -> float:
        weights = layer.weights.toarray()
        rivals = (before @ np.abs(weights[:, :at] - weights[:, [at]]) + own[:at] for at in range(len(own)))
        return float(max((moves + own[at]).max(initial=0) for at, moves in enumerate(rivals)))


@dataclass(frozen=True)
class LabelledArgmax(Argmax):
    """Gives the number that labels the first of the highest scores."""

    labels: tuple[int, ...]

    def node(self, graph: GraphBuilder, scores: list[int], exponent: int) -> int:
        return graph.lookup(graph.argmax(scores), self.labels)


class _PerScoreDecision:
    def simplified(self, layer: Dense) -> Dense:
        return layer

    def margin(self, layer: Dense, before: Floats, own: Floats) -> float:
        return float((before @ abs(layer.weights) + own).max())


@dataclass(frozen=True)
class RoundedScore(_PerScoreDecision):
    """Rounds down the one score, or a vector of them, which count steps. Margins are in the model's units."""

    step: float
    is_vector: bool = False

    @classmethod
    def after(cls, network: FloatNetwork, step: float | None, is_vector: bool = False) -> "RoundedScore":
        """Append the layer that divides by `step` and adds a half, and return the decision."""
        if (len(network) != 1 and not is_vector) or step is None:
            raise Unsupported(f"the model gives {len(network)} real numbers; expected one, and a step for it")
        network.scale(
            1 / step, 0.5, 0 if is_power_of_two(step) else EPSILON * (1 + network.magnitudes / step)
        )
        return cls(step, is_vector)

    def node(self, graph: GraphBuilder, scores: list[int], exponent: int) -> int:
        steps = [
            graph.sum([(1 << exponent, own)]) if exponent > 0 else graph.shift(own, -exponent)
            for own in scores
        ]
        return graph.vector(steps) if self.is_vector else steps[0]

    def score_margins(self, scores: Floats) -> Floats:
        return self.step * np.abs(scores - np.round(scores)).min(axis=1)

    def margin(self, layer: Dense, before: Floats, own: Floats) -> float:
        return self.step * super().margin(layer, before, own)


class ScoreSigns(_PerScoreDecision):
    """Gives a bit for each score, the first lowest, which is set if that score is above 0."""

    def node(self, graph: GraphBuilder, scores: list[int], exponent: int) -> int:
        return graph.sum((1 << place, graph.at_least(score, 1)) for place, score in enumerate(scores))

    def score_margins(self, scores: Floats) -> Floats:
        return np.abs(scores).min(axis=1)


@dataclass(frozen=True)
class OneVsOneVotes(_PerScoreDecision):
    """A score for each pair of classes votes for the first if above 0, else for the second.

    The first class with the most votes wins, or with `break_ties`, the one whose scores add up highest.
    """

    classes: int
    break_ties: bool

    @property
    def _sides(self) -> Floats:
        """The signs [pair, class]: 1 for the first class of the pair, and -1 for the second."""
        ones = np.eye(self.classes)
        return np.array(
            [ones[first] - ones[second] for first, second in combinations(range(self.classes), 2)]
        )

    def node(self, graph: GraphBuilder, scores: list[int], exponent: int) -> int:
        wins, sides = [graph.at_least(score, 1) for score in scores], self._sides.T.astype(int).tolist()
        # A class is the second of as many pairs as its number.
        votes = [graph.sum(zip(side, wins, strict=True), at) for at, side in enumerate(sides)]
        if not self.break_ties:
            return graph.argmax(votes)
        top = votes[0]
        for count in votes[1:]:
            top = graph.maximum(top, count)
        sums = [graph.sum(zip(side, scores, strict=True)) for side in sides]
        beaten = graph.constant(min(graph.bounds(total)[0] for total in sums) - 1)
        leads = [graph.at_least(graph.sum([(1, count), (-1, top)]), 0) for count in votes]
        return graph.argmax(
            [graph.select(lead, total, beaten) for lead, total in zip(leads, sums, strict=True)]
        )

    def score_margins(self, scores: Floats) -> Floats:
        """Return how far every score can move, each by itself, before the winner may change."""
        sides, rows, classes = self._sides, np.arange(len(scores)), np.arange(self.classes)
        min_votes = (scores > 0) @ sides + classes
        sums = np.where(min_votes == min_votes.max(axis=1, keepdims=True), scores @ sides, -np.inf)
        winner = (sums if self.break_ties else min_votes).argmax(axis=1)
        # Where a tie would go to the winner, its rival needs one more vote.
        max_votes = min_votes - (not self.break_ties) * (classes > winner[:, None])
        margins = np.full(len(scores), np.inf)
        for pair in np.argsort(np.abs(scores)).T:
            score = scores[rows, pair]
            turned = np.where(score > 0, -1, 1)[:, None] * sides[pair]
            min_votes, max_votes = min_votes + turned.clip(max=0), max_votes + turned.clip(min=0)
            overturned = ((max_votes >= min_votes[rows, winner, None]) & (classes != winner[:, None])).any(
                axis=1
            )
            margins = np.where(overturned, np.minimum(margins, np.abs(score)), margins)
        if self.break_ties:
            margins = np.minimum(margins, Argmax().score_margins(sums) / (2 * (self.classes - 1)))
        return margins


NetworkAndDecision = tuple[FloatNetwork, Decision]
