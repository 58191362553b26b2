"""Represent a linear model, or a network with one hidden layer, as shifts and additions.

The inputs are *words*: each numeric feature as a short unsigned integer, and a one-bit flag for each category
and missing value. A weight is the sum of at most two signed powers of two, its *digits*. The digit `d` adds
the word times `2 ** (abs(d) - UNIT_DIGIT)`, rounded down and given the sign of `d`. So a small weight reads
only the top bits of its word, and the digit 0 reads none. Hidden units have a two-bit clipped ReLU.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.box import Box, Points
from gatelearn.ir.graph import Graph, GraphBuilder
from gatelearn.ir.input_stage import clamp_gates
from gatelearn.learners.cuts import Cuts, Integers, cheap_cuts, decision_gates, sample_rows, threshold_gates
from gatelearn.learners.task import Classes, Task
from gatelearn.runtime.arrays import row_chunks
from gatelearn.runtime.jit import kernel
from gatelearn.tables.cells import counted

Table = NDArray[np.int32]  # [word, row]

_MAX_BITS = 12  # of an input word
_MAX_ROWS = 4096  # that are sampled to choose the input words
_BYTES_PER_INPUT, _BYTES_PER_TERM, _BYTES_PER_SUM = 22, 5, 12
UNIT_DIGIT = _MAX_BITS + 1  # the digit that stands for a weight of 1
HIDDEN_SHIFT, HIDDEN_MAX = 2, 3  # A hidden unit's output is `clip(sum >> HIDDEN_SHIFT, 0, HIDDEN_MAX)`.


@dataclass(frozen=True, eq=False)
class InputWords:
    """A model's inputs. A feature's word is `min((point - low) >> shift, cap)`, and the flags come last."""

    features: Integers
    shifts: Integers
    caps: Integers
    cuts: Cuts
    flags: Integers  # the cuts that are inputs

    @property
    def maxima(self) -> Integers:
        """The highest value of each word."""
        return np.concatenate([self.caps, np.ones_like(self.flags)])

    @property
    def are_capped(self) -> NDArray[np.bool_]:
        """Whether each word needs logic to saturate at its cap."""
        uncapped = (self.cuts.box.each("size")[self.features] - 1) >> self.shifts
        return np.concatenate([uncapped > self.caps, np.zeros(len(self.flags), bool)])

    def port_gates(self, bits_read: Integers) -> int:
        """Estimate the gates that read the ports, given how many top bits of each word are used."""
        box, (taken, flags) = self.cuts.box, np.split(bits_read, [len(self.features)])
        lowest = np.frexp(self.caps)[1] + self.shifts - taken
        read = zip(self.features[taken > 0].tolist(), lowest[taken > 0].tolist(), strict=True)
        clamps = sum(clamp_gates(box.features[at], place) for at, place in read)
        cuts = self.flags[flags > 0].tolist()
        return clamps + self.cuts.gates_together(cuts) + self.cuts.port_gates(cuts)

    def table(self, points: Points) -> Table:
        """Return the words at each point, with shape [word, row]."""
        codes = points.T[self.features] - self.cuts.box.each("low")[self.features, None]
        words = np.minimum(codes >> self.shifts[:, None], self.caps[:, None])
        table = np.empty((len(words) + len(self.flags), len(points)), np.int32)
        table[: len(words)], table[len(words) :] = words, self.cuts.bits(points, self.flags).T
        return table

    def node(self, builder: GraphBuilder, word: int) -> int:
        """Add a word to a graph, and return its node."""
        if word >= len(self.features):
            return self.cuts.node(builder, self.flags[word - len(self.features)])
        point = builder.input(int(self.features[word]))
        code = builder.shift(builder.sum([(1, point)], -builder.bounds(point)[0]), int(self.shifts[word]))
        return builder.clamp(code, 0, int(self.caps[word]))


class ShiftAddLayer(NamedTuple):
    """A fully connected layer whose weights are digits."""

    digits: Integers  # [output, input, 2]
    offsets: Integers  # [output]

    def table(self, inputs: Table) -> Table:
        """Return the layer's sums, with shape [output, row]."""
        outputs = np.repeat(self.offsets.astype(np.int32)[:, None], inputs.shape[1], axis=1)
        add_terms(inputs, self.digits, outputs)
        return outputs

    def nodes(self, builder: GraphBuilder, inputs: Sequence[int]) -> list[int]:
        """Add the layer to a graph, and return the node of each sum."""
        terms: list[list[tuple[int, int]]] = [[] for _ in self.offsets]
        for unit, word, place in np.argwhere(self.digits).tolist():
            digit = int(self.digits[unit, word, place])
            left, right = max(0, abs(digit) - UNIT_DIGIT), max(0, UNIT_DIGIT - abs(digit))
            terms[unit].append(((1 if digit > 0 else -1) << left, builder.shift(inputs[word], right)))
        return list(map(builder.sum, terms, self.offsets.tolist()))

    def sizes(self, maxima: Integers) -> tuple[Integers, Integers]:
        """Return the number of bits that go into each sum, and the span of its values."""
        maxima, sizes = maxima[:, None], np.abs(self.digits)
        return _bits_read(maxima, sizes).sum(axis=(1, 2)), (maxima << sizes >> UNIT_DIGIT).sum(axis=(1, 2))


@dataclass(frozen=True, eq=False)
class ShiftAddNetwork:
    """A model that predicts the argmax of its `scores`. It is linear if `hidden` is None."""

    words: InputWords
    hidden: ShiftAddLayer | None
    scores: ShiftAddLayer

    @cached_property
    def gates(self) -> int:
        maxima = self.words.maxima
        largest = np.abs((self.hidden or self.scores).digits).max(axis=(0, 2), initial=0)
        gates = float(_bits_read(maxima, largest) @ self.words.are_capped + (largest > 0).sum())
        gates += self.words.port_gates(_bits_read(maxima, largest))
        if self.hidden:
            bits, spans = self.hidden.sizes(maxima)
            gates += sum(map(threshold_gates, bits, spans)) + 7 * HIDDEN_MAX.bit_length() * (bits > 0).sum()
            maxima = np.full(len(bits), HIDDEN_MAX)
        return round(gates + decision_gates(*self.scores.sizes(maxima)))

    @cached_property
    def flash(self) -> int:
        layers = [self.hidden, self.scores] if self.hidden else [self.scores]
        inputs = int(layers[0].digits.any(axis=(0, 2)).sum())
        terms = sum(np.count_nonzero(layer.digits) for layer in layers)
        sums = sum(len(layer.offsets) for layer in layers)
        return round(_BYTES_PER_INPUT * inputs + _BYTES_PER_TERM * terms + _BYTES_PER_SUM * sums)

    @property
    def summary(self) -> str:
        first = self.hidden or self.scores
        inputs = counted(int(first.digits.any(axis=(0, 2)).sum()), "input")
        if not self.hidden:
            return f"a linear model on {inputs}"
        return f"a network of {counted(len(first.digits), 'hidden unit')} on {inputs}"

    def score(self, table: Table) -> Table:
        """Return the class scores of input words, with shape [class, row]."""
        if self.hidden:
            table = (self.hidden.table(table) >> HIDDEN_SHIFT).clip(0, HIDDEN_MAX)
        return self.scores.table(table)

    def predict(self, points: Points) -> Classes:
        classes = np.empty(len(points), np.int64)
        for rows in row_chunks(len(points), len(self.words.maxima)):
            classes[rows] = self.score(self.words.table(points[rows])).argmax(axis=0)
        return classes

    def graph(self, box: Box) -> Graph:
        builder = GraphBuilder(box)
        nodes = [self.words.node(builder, word) for word in range(len(self.words.maxima))]
        if self.hidden:
            sums = (builder.shift(node, HIDDEN_SHIFT) for node in self.hidden.nodes(builder, nodes))
            nodes = [builder.clamp(node, 0, HIDDEN_MAX) for node in sums]
        return builder.finish(builder.argmax(self.scores.nodes(builder, nodes)))


def input_words(task: Task, covered: float, thresholds: int = 0) -> InputWords:
    """Give each feature the bits that the share `covered` of the rows need.

    The other rows saturate, which also gives the model a cheap nonlinearity. With `thresholds`, a feature is
    instead so many flags, a thermometer code, and a linear model is then a scorecard.
    """
    box, sample = task.box, sample_rows(task, _MAX_ROWS)
    cuts = cheap_cuts(sample, thresholds or 63, 63)
    features, flags = cuts.numbers_and_flags()
    if thresholds:
        features, flags = features[:0], np.arange(len(cuts))
    codes = np.sort(sample.points[:, features] - box.each("low")[features], axis=0)
    usual = codes[int(covered * (len(codes) - 1))]
    bits = np.frexp(np.where(usual > codes[0], usual, codes[-1]))[1].astype(np.int64)
    shifts = (bits - _MAX_BITS).clip(0)
    caps = (np.minimum(2**bits, box.each("size")[features]) - 1) >> shifts
    return InputWords(features, shifts, caps, cuts, flags)


@kernel
def add_terms(inputs: Table, digits: Integers, outputs: Table) -> None:
    """Add each digit's shifted input to `outputs`, which has shape [output, row]."""
    for unit in range(len(outputs)):
        for word in range(len(inputs)):
            for place in range(2):
                digit = digits[unit, word, place]
                if digit:
                    factor = np.int32((1 if digit > 0 else -1) << max(0, abs(digit) - UNIT_DIGIT))
                    right = max(0, UNIT_DIGIT - abs(digit)) & 31
                    for row in range(inputs.shape[1]):
                        outputs[unit, row] += factor * np.int32(np.uint32(inputs[word, row]) >> right)


def _bits_read(maxima: Integers, sizes: Integers) -> Integers:
    """Return how many bits of each word a digit of that magnitude reads."""
    return np.frexp(maxima >> (UNIT_DIGIT - sizes).clip(0))[1].astype(np.int64)
