"""Fit a sum of piecewise-linear curves, one for each feature, to numbers: the `additive` family.

A curve is a table of evenly spaced knots with linear interpolation, as firmware keeps a calibration. The
spacing is a power of two, so a feature's high bits choose the segment and its low bits interpolate. Outside
the table, the first and last segments go on straight.

Training is forward selection by least squares. Each curve is a sum of hat functions of halving width (the
Faber-Schauder basis), so a finer table only adds columns. Each step refines the curve, or adds the flag, that
gains most for its size.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gatelearn.ir.box import Box, Points
from gatelearn.ir.graph import Graph, GraphBuilder
from gatelearn.learners.cuts import ADDER_GATES, Integers, bit_lengths, input_count, sample_rows
from gatelearn.learners.dense.network import Inputs, Reals, inputs_of, shifted, shifted_node
from gatelearn.learners.task import Task, Trial, best_of_each_size
from gatelearn.tables.cells import counted

_MAX_ROWS, _MAX_COLUMNS, _MAX_LEVELS, _MAX_INPUTS = 12_000, 600, 8, 200
_UNITS = (6.0, 2.0)  # of a knot's value, in the error's deviation
_LINE_PENALTY = 0.05  # against 2 for the widest hat
_SELECTION_DAMPING = 1e-4  # the share of the penalties that is used in choosing columns
_CURVE_COST = 6  # A new curve costs as much as so many knots.
_MIN_GAIN = 1.5  # for each knot, in variances of the error, below which a step would only fit noise
_BYTES_PER_CURVE, _BYTES_PER_LINE, _INSTRUCTIONS_PER_CURVE = 44, 12, 20


class Curve(NamedTuple):
    """Interpolates `knots`, which lie `2**width` apart on the axis `(input - start) >> shift`."""

    start: int
    shift: int
    width: int
    knots: Integers

    def values(self, inputs: Integers) -> Integers:
        places = inputs - self.start >> self.shift
        segments = (places >> self.width).clip(0, len(self.knots) - 2)
        rises = np.diff(self.knots)[segments] * (places - (segments << self.width))
        return self.knots[segments] + (rises >> self.width)

    def node(self, builder: GraphBuilder, operand: int) -> int:
        place, last = builder.shift(builder.sum([(1, operand)], -self.start), self.shift), len(self.knots) - 2
        segment = builder.clamp(builder.shift(place, self.width), 0, last)
        low, high = builder.bounds(place)
        ends = min(0, low), max(2**self.width - 1, high - (last << self.width))
        rest = builder.sum_of_parts([(1, place), (-(2**self.width), segment)], 0, *ends) if last else place
        rise = builder.product(builder.lookup(segment, np.diff(self.knots).tolist()), rest)
        knot = builder.lookup(segment, self.knots.tolist())
        return builder.sum([(1, knot), (1, builder.shift(rise, self.width))])

    @property
    def bits(self) -> tuple[int, int]:
        """The widths of a knot and of a slope."""
        return int(np.ptp(self.knots)).bit_length(), int(np.abs(np.diff(self.knots)).max()).bit_length()


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """A model that adds a curve of each of its inputs to `offset`, and shifts the sum."""

    inputs: Inputs
    curves: list[Curve]
    offset: int
    output_shift: int

    @cached_property
    def gates(self) -> int:
        gates = float(self.inputs.gates(np.array([curve.shift for curve in self.curves], np.int64)))
        for curve in self.curves:
            (knot, slope), segments = curve.bits, len(curve.knots) - 1
            multiplier = curve.width * slope * (1.0 if segments > 1 else 0.3)
            gates += ADDER_GATES * (multiplier + knot) + 0.4 * (segments - 1) * (knot + slope)
        return round(gates)

    @property
    def flash(self) -> int:
        tables = [curve for curve in self.curves if len(curve.knots) > 2]
        entries = sum(len(curve.knots) * (1 + (bits > 7)) for curve in tables for bits in curve.bits)
        return (
            self.inputs.flash + _BYTES_PER_LINE * len(self.curves) + _BYTES_PER_CURVE * len(tables) + entries
        )

    @property
    def instructions(self) -> int:
        return self.inputs.instructions + _INSTRUCTIONS_PER_CURVE * len(self.curves)

    @property
    def summary(self) -> str:
        knots = counted(sum(len(curve.knots) for curve in self.curves), "knot")
        return f"{counted(len(self.curves), 'piecewise-linear table')} of {knots}"

    def predict(self, points: Points) -> Integers:
        values = map(Curve.values, self.curves, self.inputs.table(points).T)
        return shifted(sum(values, np.full(len(points), self.offset)), self.output_shift)

    def graph(self, box: Box) -> Graph:
        builder = GraphBuilder(box)
        pairs = zip(self.curves, self.inputs.nodes(builder), strict=True)
        total = builder.sum([(1, curve.node(builder, node)) for curve, node in pairs], self.offset)
        return builder.finish(shifted_node(builder, total, self.output_shift))


def additive_trials(task: Task, max_gates: int | None) -> Iterator[Trial]:
    """Yield a trial with fine knots, and one with coarse ones, which take fewer gates."""
    rows, inputs = min(len(task.points), _MAX_ROWS), input_count(task)
    columns = min(_MAX_COLUMNS, inputs * 2**_MAX_LEVELS, inputs * rows / 4)
    seconds = 0.01 + 4e-3 * inputs + 1e-4 * inputs**2 + rows * columns * (1e-8 + 4e-11 * columns)
    for units in _UNITS if inputs <= _MAX_INPUTS else ():
        yield Trial({"units": units}, seconds)


def learn_additive(task: Task, units: float) -> list[AdditiveModel]:
    """Refine the curves step by step, and return the best model of each size."""
    rows, inputs = sample_rows(task, _MAX_ROWS), task.once(inputs_of)
    table, shares = inputs.table(rows.points), rows.weights / rows.weights.sum()
    starts, widths = table.min(axis=0), [int(span).bit_length() for span in np.ptp(table, axis=0)]
    max_segments = max(1, min(_MAX_COLUMNS // max(1, len(inputs.features)), len(table) // 4))
    levels = [min(width, _MAX_LEVELS, max_segments.bit_length() - 1) * (width > 1) for width in widths]
    bases = [
        _hats(places / 2**width, level)
        for places, width, level in zip((table - starts).T, widths, levels, strict=True)
    ]
    firsts = np.cumsum([0, *map(len, bases)])
    columns = np.vstack([*bases, rows.targets])
    columns = (columns - (columns @ shares)[:, None]) * np.sqrt(shares)
    covariances = columns @ columns.T

    def rounded(counts: list[int], coefficients: Reals, error: float) -> AdditiveModel:
        exponent = round(np.log2(max(1, error) / units))
        curves = []
        for at in np.flatnonzero(counts).tolist():
            level = counts[at].bit_length() - 1
            own = coefficients[firsts[at] : firsts[at] + counts[at]]
            knots = np.rint(own @ _hats(np.linspace(0, 1, counts[at] + 1), level) / 2.0**exponent).astype(
                np.int64
            )
            # A step along the axis need not be finer than one that moves the value by a unit.
            width = min(widths[at] - level, int(np.abs(np.diff(knots)).max()).bit_length())
            curves.append(Curve(int(starts[at]), widths[at] - level - width, width, knots))
        kept = np.array(counts, bool)
        values = sum(map(Curve.values, curves, table[:, kept].T), np.zeros(len(table)))
        offset = shares @ ((rows.targets + 0.5 * (exponent < 0)) / 2.0**exponent - values)
        return AdditiveModel(inputs.subset(kept), curves, round(offset), -exponent)

    path = _forward_selection(covariances, firsts, len(table))
    return best_of_each_size([(rounded(*stage), stage[-1]) for stage in path])


def _hats(places: Reals, levels: int) -> Reals:
    """Return the `2**levels` basis functions at places from 0 to 1: the line, then ever narrower hats."""
    basis = np.zeros((2**levels, len(places)))
    basis[0] = places
    for level in range(levels):
        scaled = places * 2**level
        hats = np.minimum(scaled.astype(np.int64), 2**level - 1)
        basis[2**level + hats, np.arange(len(places))] = 1 - np.abs(2 * (scaled - hats) - 1)
    return basis


def _forward_selection(
    covariances: Reals, firsts: Integers, n_rows: int
) -> Iterator[tuple[list[int], Reals, float]]:
    """Yield, step by step, how many columns each input has, all the coefficients, and the error's deviation.

    The last column is the target, and those of an input start at its entry in `firsts`.
    """
    counts, chosen, variance = [0] * (len(firsts) - 1), list[int](), covariances[-1, -1] + 1
    # A hat's prior variance is in proportion to its width, so that a curve is smooth where it has few rows.
    places = np.arange(firsts[-1]) - np.repeat(firsts[:-1], np.diff(firsts))
    penalties = np.where(places, 2.0 ** bit_lengths(places), _LINE_PENALTY) / n_rows
    # The covariances that the chosen columns leave unexplained.
    rest = covariances + np.diag(np.append(_SELECTION_DAMPING * penalties, 0))
    while True:
        error, coefficients = max(0, rest[-1, -1]), np.zeros(len(rest))
        damping = np.diag(penalties[chosen] * (error / variance + 1e-8))
        coefficients[chosen] = np.linalg.solve(
            covariances[np.ix_(chosen, chosen)] + damping, covariances[chosen, -1]
        )
        yield list(counts), coefficients, math.sqrt(error)
        best = (_MIN_GAIN * (error + 0.1) / n_rows, -1, 0)
        for at, (first, stop) in enumerate(pairwise(firsts.tolist())):
            new = slice(first + counts[at], min(stop, first + max(8, 4 * counts[at])))
            gains = np.cumsum(np.linalg.solve(np.linalg.cholesky(rest[new, new]), rest[new, -1]) ** 2)
            for added, gain in enumerate(gains.tolist(), 1):
                if (count := counts[at] + added).bit_count() == 1:
                    best = max(best, (gain / (added + _CURVE_COST * (counts[at] < 2 <= count)), at, count))
        _, at, count = best
        if at < 0:
            return
        new = slice(firsts[at] + counts[at], firsts[at] + count)
        rest -= rest[:, new] @ np.linalg.solve(rest[new, new], rest[new])
        chosen += range(new.start, new.stop)
        counts[at] = count
