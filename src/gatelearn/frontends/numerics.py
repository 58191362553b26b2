"""Provide the numerical tools that the front ends share.

* `float32_error` and the constants bound the rounding error of a model's floating-point sums.
* `first_points` finds by bisection the point at which a threshold on a column is first reached, and
  `toggling_at` turns such points into a condition.
* `fit_multiply_shift` replaces a division and rounding by an exact integer multiply and shift.
"""

import math
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.box import Box
from gatelearn.ir.graph import GraphBuilder

Floats = NDArray[np.float64]

EPSILON = float(np.finfo(np.float64).eps)  # twice the unit roundoff of float64
FLOAT32_ROUNDOFF = 2.0**-24  # the largest relative error of rounding to float32
FLOAT32_TINY = float(np.finfo(np.float32).tiny)  # a processor may flush anything smaller to 0

ACTIVATION_ROUNDINGS = 32  # a softmax or a sigmoid may tie scores that are this many roundoffs apart


def as_float64(values: Any) -> Floats:
    """Return a dense float64 copy of a model's array, which may be sparse or float32."""
    return np.array(values.toarray() if hasattr(values, "toarray") else values, np.float64)


def common_power_of_two(values: Floats) -> float:
    """Return the greatest power of two, up to 1, of which every value is a multiple."""
    fractions, exponents = np.frexp(values[values != 0])
    mantissas = np.ldexp(fractions, 53).astype(np.int64)
    return float(np.ldexp((mantissas & -mantissas).astype(np.float64), exponents - 53).min(initial=1))


def is_power_of_two(values: Floats | float) -> NDArray[np.bool_]:
    return np.abs(np.frexp(values)[0]) == 0.5


def float32_error(weights: Floats, low: Floats, high: Floats, bias: float) -> float:
    """Bound the error of `weights @ values + bias` in float32, for values in `low..high`.

    The bound holds for any order of addition, with or without fused multiply-add. Whatever the order, the
    k-th smallest partial sum has at most k + 1 terms, and terms of opposite signs cancel in it. Each
    operation is then off by at most half the float32 spacing at that size.
    """
    ends = np.stack([weights * low, weights * high])
    products = np.abs(ends).max(axis=0)[~is_power_of_two(weights)]
    if bias:
        ends = np.column_stack([ends, [bias, bias]])
    sides = np.stack([ends.max(axis=0), -ends.min(axis=0)]).clip(min=0)
    partial_sums = np.cumsum(np.sort(sides)[:, ::-1], axis=1).max(axis=0)[1:]
    sizes = np.concatenate([products, partial_sums])
    sizes = sizes + 2 * len(sizes) * FLOAT32_ROUNDOFF * sizes.max(initial=0)  # allow for earlier errors
    halves = np.ldexp(FLOAT32_ROUNDOFF, np.frexp(sizes[sizes > 0])[1] - 1)
    return float(halves.sum()) + 2 * len(weights) * FLOAT32_TINY


def above(value: float) -> float:
    """Return the cut that stands for `x > value`."""
    return math.nextafter(value, math.inf)


def values_at(
    box: Box,
    features: NDArray[np.intp],
    columns: NDArray[np.intp],
    transform: Callable[[Floats], NDArray[Any]],
) -> Callable[[NDArray[np.int64]], NDArray[Any]]:
    """Return a function that takes a point of each of `features`, and gives each of `columns` there.

    `transform` maps rows of readings to rows of columns, each of which depends on one feature.
    """
    # Features do not mix, so one row tries a point of each.
    order, row_of = np.argsort(features, kind="stable"), np.empty(len(features), np.intp)
    row_of[order] = np.arange(len(order)) - np.searchsorted(features[order], features[order])
    rows = box.readings(np.tile(box.each("low"), (row_of.max(initial=0) + 1, 1)))

    def values(points: NDArray[np.int64]) -> NDArray[Any]:
        rows[row_of, features] = box.readings(points, features)
        return transform(rows.copy())[row_of, columns]  # a step may work in place

    return values


def first_points(
    box: Box,
    features: NDArray[np.intp],
    columns: NDArray[np.intp],
    transform: Callable[[Floats], NDArray[Any]],
    holds: Callable[[NDArray[Any]], NDArray[np.bool_]],
    lows: NDArray[np.int64] | None = None,
    highs: NDArray[np.int64] | None = None,
) -> NDArray[np.int64]:
    """Return for each condition the first point of `lows..highs` at which it holds, or else `highs + 1`.

    All the conditions are bisected together, by default over the whole range of their features. `holds` takes
    the value of each condition's column, and must be monotonic in the reading. If it and `transform` use the
    model's own arithmetic, no rounding can set the circuit and the model apart.
    """
    lows = box.each("low")[features] if lows is None else lows
    fails, first = lows - 1, (box.each("high")[features] if highs is None else highs) + 1
    values = values_at(box, features, columns, transform)
    while (unresolved := first - fails > 1).any():
        middle = np.where(unresolved, (fails + first) // 2, lows)
        held = holds(values(middle))
        fails = np.where(unresolved & ~held, middle, fails)
        first = np.where(unresolved & held, middle, first)
    return first


def toggling_at(graph: GraphBuilder, operand: int, bounds: Sequence[int]) -> int:
    """Add the bit that is set where the operand is at or above an odd number of the sorted `bounds`."""
    reached = [graph.at_least(operand, bound) for bound in bounds]
    if len(reached) == 1:
        return reached[0]
    runs = zip_longest(reached[::2], reached[1::2], fillvalue=graph.constant(0))
    outside = (graph.invert(graph.all_of([start, graph.invert(stop)])) for start, stop in runs)
    return graph.invert(graph.all_of(outside))


class MultiplyShift(NamedTuple):
    """Stands for the integer function `(weight * x + offset) >> places`."""

    weight: int
    offset: int
    places: int


def fit_multiply_shift(
    xs: NDArray[np.int64], ys: NDArray[np.int64], slope: float, max_places: int
) -> MultiplyShift | None:
    """Find a multiply and shift of about that slope that gives each of `ys` at its `xs`.

    The result has the smallest shift that works, below `max_places`. It is None if there is none.
    """
    for places in range(max_places):
        for weight in int(np.floor(slope * 2**places)) + np.arange(2):
            offsets = (ys << places) - weight * xs
            if offsets.max() - offsets.min() < 1 << places:
                return MultiplyShift(int(weight), int(offsets.max()), places)
    return None
