"""Represent a linear model, or a network with one hidden layer of ReLUs, with whole weights.

The inputs are each numeric feature, and a flag for each category and missing value. A layer shifts each of
its inputs once, and multiplies them by a matrix of few-bit weights. So it is a table and a loop in C, and
adders in gates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.box import Box, Points
from gatelearn.ir.graph import Graph, GraphBuilder
from gatelearn.ir.input_stage import clamp_gates
from gatelearn.learners.cuts import ADDER_GATES, Cuts, Integers, bit_lengths, cheap_cuts, decision_gates
from gatelearn.learners.task import Task
from gatelearn.runtime.arrays import row_chunks
from gatelearn.tables.cells import counted

Reals = NDArray[np.float64]

# An input follows its feature for so many spans of the training rows beyond them. This bounds every sum.
_REACH = 4

_BYTES_PER_INPUT, _BYTES_PER_LAYER, _BYTES_PER_OUTPUT, _BYTES_TO_ANSWER = 18, 50, 3, 20
_INSTRUCTIONS_PER_WEIGHT, _INSTRUCTIONS_PER_VALUE = 8, 10


class InputSet(Protocol):
    """What a first layer reads. `Inputs` describes the methods."""

    def __len__(self) -> int: ...
    def subset(self, kept: NDArray[np.bool_]) -> "InputSet": ...
    def table(self, points: Points) -> Integers: ...
    def nodes(self, builder: GraphBuilder) -> list[int]: ...
    def gates(self, shifts: Integers) -> int: ...
    @property
    def spans(self) -> Integers: ...
    @property
    def flash(self) -> int: ...
    @property
    def instructions(self) -> int: ...
    @property
    def summary(self) -> str:
        """A description of a linear model on these inputs."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """A model's inputs: numeric `features`, each kept within its bounds, and then the `flags`.

    A missing value is replaced by the feature's entry in `fills`.
    """

    features: Integers
    lows: Integers
    highs: Integers
    fills: Integers
    cuts: Cuts
    flags: Integers  # the cuts that are inputs

    def __len__(self) -> int:
        return len(self.features) + len(self.flags)

    @property
    def spans(self) -> Integers:
        """Each input's highest value less its lowest."""
        return np.concatenate([self.highs - self.lows, np.ones_like(self.flags)])

    def subset(self, kept: NDArray[np.bool_]) -> "Inputs":
        """Return only the inputs that are `kept`."""
        numeric, flags = np.split(kept, [len(self.features)])
        features, lows, highs, fills = np.stack([self.features, self.lows, self.highs, self.fills])[
            :, numeric
        ]
        return Inputs(features, lows, highs, fills, self.cuts, self.flags[flags])

    def table(self, points: Points) -> Integers:
        """Return the inputs at each point, with shape [row, input]."""
        values = points[:, self.features]
        is_missing = values > self.cuts.box.each("high")[self.features]
        values = np.where(is_missing, self.fills, np.minimum(np.maximum(values, self.lows), self.highs))
        return np.hstack([values, self.cuts.bits(points, self.flags)])

    def nodes(self, builder: GraphBuilder) -> list[int]:
        """Add the inputs to a graph, and return their nodes."""
        nodes = []
        columns = self.features, self.lows, self.highs, self.fills
        for at, low, high, fill in np.column_stack(columns).tolist():
            point, feature = builder.input(at), self.cuts.box.features[at]
            value = builder.clamp(point, low, feature.top if high == feature.high else high)
            is_missing = builder.at_least(point, feature.high + 1)
            nodes.append(builder.select(is_missing, builder.constant(fill), value))
        return nodes + [self.cuts.node(builder, flag) for flag in self.flags.tolist()]

    def gates(self, shifts: Integers) -> int:
        """Estimate the gates that read the ports, given how many low bits of each input are not needed."""
        read = zip(self.features.tolist(), shifts.clip(0).tolist(), strict=False)
        clamps = sum(clamp_gates(self.cuts.box.features[at], place) for at, place in read)
        return clamps + int(self.cuts.gates[self.flags].sum()) + self.cuts.port_gates(self.flags.tolist())

    @property
    def flash(self) -> int:
        numbers = len(self.features)
        as_loop = _BYTES_PER_LAYER + _BYTES_PER_OUTPUT * numbers
        return min(_BYTES_PER_INPUT * numbers, as_loop) + _BYTES_PER_INPUT * len(self.flags)

    @property
    def instructions(self) -> int:
        return _INSTRUCTIONS_PER_VALUE * len(self)

    @property
    def summary(self) -> str:
        return f"a linear model on {counted(len(self), 'input')}"


def inputs_of(task: Task, reach: float = _REACH) -> Inputs:
    """Return an input for each feature, category and missing value that varies in the task's rows."""
    cuts, low, high = cheap_cuts(task, 1, 63), task.box.each("low"), task.box.each("high")
    features, flags = cuts.numbers_and_flags()
    columns = np.ma.masked_greater(task.points[:, features], high[features])
    least, most = columns.min(axis=0).filled(0), columns.max(axis=0).filled(0)
    beyond = (reach * (most - least)).astype(np.int64)
    lows, highs = np.maximum(low[features], least - beyond), np.minimum(high[features], most + beyond)
    fills = np.rint(columns.mean(axis=0).filled(0)).astype(np.int64)
    inputs = Inputs(features, lows, highs, fills, cuts, flags)
    return inputs.subset(np.concatenate([least < most, np.ones(len(flags), bool)]))


class DenseLayer(NamedTuple):
    """A fully connected layer. An input is shifted to the right, or if its shift is negative, to the left."""

    shifts: Integers  # [input]
    weights: Integers  # [output, input]
    offsets: Integers  # [output]

    def table(self, inputs: Integers) -> Integers:
        """Return the sums of `inputs[row, input]`, with shape [row, output]."""
        words = shifted(inputs, self.shifts)
        if float(np.abs(words).max(initial=0)) * np.abs(self.weights).sum() < 2**53:  # BLAS is then exact
            return (words.astype(np.float64) @ self.weights.T).astype(np.int64) + self.offsets
        return words @ self.weights.T + self.offsets

    def nodes(self, builder: GraphBuilder, inputs: Sequence[int]) -> list[int]:
        """Add the layer to a graph, and return the node of each sum."""
        words = list(map(builder.shift, inputs, self.shifts.clip(0).tolist()))
        rows = zip((self.weights << (-self.shifts).clip(0)).tolist(), self.offsets.tolist(), strict=True)
        return [builder.sum(zip(row, words, strict=True), offset) for row, offset in rows]

    def sizes(self, spans: Integers) -> tuple[Integers, Integers]:
        """Return how many bits go into each sum and the span of its values, from the inputs' spans."""
        sizes = np.abs(self.weights)
        digits = np.bitwise_count(3 * sizes ^ sizes).astype(np.int64)  # of the canonical signed-digit form
        return digits @ bit_lengths(spans >> self.shifts.clip(0)), sizes @ shifted(spans, self.shifts)

    @property
    def bits(self) -> int:
        """The width of a weight, with its sign."""
        return 1 + int(np.abs(self.weights).max(initial=0)).bit_length()

    @property
    def flash(self) -> int:
        table = self.weights.size * (4 if self.bits <= 4 else 8 if self.bits <= 8 else 16) // 8
        return _BYTES_PER_LAYER + table + _BYTES_PER_OUTPUT * len(self.offsets) + len(self.shifts)

    @property
    def instructions(self) -> int:
        return _INSTRUCTIONS_PER_WEIGHT * self.weights.size + _INSTRUCTIONS_PER_VALUE * len(self.offsets)


@dataclass(frozen=True, eq=False)
class DenseNetwork:
    """A model that predicts the argmax of its `scores`. It is linear if `hidden` is None.

    With an `output_shift`, it predicts a number: its one score, shifted as a layer's input is.
    """

    inputs: InputSet
    hidden: DenseLayer | None
    scores: DenseLayer
    output_shift: int | None = None

    @property
    def layers(self) -> list[DenseLayer]:
        return [self.hidden, self.scores] if self.hidden else [self.scores]

    @cached_property
    def gates(self) -> int:
        spans, gates = self.inputs.spans, float(self.inputs.gates(self.layers[0].shifts))
        if self.hidden:
            bits, spans = self.hidden.sizes(spans)
            spans //= 2
            gates += sum_gates(bits, spans)
        bits, spans = self.scores.sizes(spans)
        return round(gates + (decision_gates if self.output_shift is None else sum_gates)(bits, spans))

    @property
    def flash(self) -> int:
        return self.inputs.flash + sum(layer.flash for layer in self.layers) + _BYTES_TO_ANSWER

    @property
    def instructions(self) -> int:
        return self.inputs.instructions + sum(layer.instructions for layer in self.layers)

    @property
    def summary(self) -> str:
        bits = counted(max(layer.bits for layer in self.layers), "bit")
        if not self.hidden:
            return f"{self.inputs.summary}, with weights of {bits}"
        units, inputs = counted(len(self.hidden.offsets), "hidden unit"), counted(len(self.inputs), "input")
        return f"a network of {units} on {inputs}, with weights of {bits}"

    def predict(self, points: Points) -> Integers:
        chunks = row_chunks(len(points), sum(len(layer.shifts) for layer in self.layers), 1 << 16)
        return np.concatenate([self._predict(points[rows]) for rows in chunks or [slice(0)]])

    def _predict(self, points: Points) -> Integers:
        table = self.inputs.table(points)
        scores = self.scores.table(np.maximum(self.hidden.table(table), 0) if self.hidden else table)
        return (
            scores.argmax(axis=1) if self.output_shift is None else shifted(scores[:, 0], self.output_shift)
        )

    def graph(self, box: Box) -> Graph:
        builder = GraphBuilder(box)
        nodes = self.inputs.nodes(builder)
        if self.hidden:
            nodes = [builder.maximum(node, builder.constant(0)) for node in self.hidden.nodes(builder, nodes)]
        scores = self.scores.nodes(builder, nodes)
        if self.output_shift is None:
            return builder.finish(builder.argmax(scores))
        return builder.finish(shifted_node(builder, scores[0], self.output_shift))


def shifted(values: Integers, shifts: Integers | int) -> Integers:
    """Shift to the right, rounding down, or where a shift is negative, to the left."""
    return values >> np.maximum(shifts, 0) << np.maximum(-shifts, 0)


def shifted_node(builder: GraphBuilder, operand: int, shift: int) -> int:
    """Return the node that `shifted` computes."""
    return builder.shift(operand, shift) if shift >= 0 else builder.sum([(1 << -shift, operand)])


def sum_gates(bits: Integers, spans: Integers) -> float:
    """Estimate the gates of sums whose values are needed, from the arguments of `decision_gates`."""
    return float(0.9 * ADDER_GATES * (bits - 0.5 * np.log2(1 + spans)).clip(0).sum())
