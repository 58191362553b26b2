"""Build a dense layer's sums from shifts and additions (multiple constant multiplication).

Each weight is approximated by a few signed powers of two. Pairs of terms that recur across the sums are then
added once and shared, by `ir.subexpressions`. Bits below a sum's unit are truncated, and each `IntegerSum`
comes with a bound on its distance from the real sum.
"""

import math
from typing import NamedTuple

import numpy as np

from gatelearn.frontends.arithmetic.network import Dense
from gatelearn.frontends.numerics import EPSILON, Floats, common_power_of_two
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.layers import Integers
from gatelearn.ir.subexpressions import (
    MAX_WORD_BITS,
    Subexpression,
    approximate_signed_digits,
    share_subexpressions,
)

_MAX_SUM_BITS = 55  # leaves room in 64 bits for terms that cancel
_WEIGHT_SLACK = 1.5  # what rounding a weight may cost a total, in its units


class IntegerSum(NamedTuple):
    """Describes an integer in `low..high` that, times `2 ** exponent`, is within `error` of the real sum."""

    terms: list[tuple[int, int]]  # (weight, node)
    offset: int
    low: int
    high: int
    exponent: int
    error: float

    def node(self, graph: GraphBuilder, added: int = 0) -> int:
        return graph.sum_of_parts(self.terms, self.offset + added, self.low + added, self.high + added)


def integer_sums(
    graph: GraphBuilder, nodes: list[int], exponents: Integers, layer: Dense, units: Floats
) -> list[IntegerSum]:
    """Return the layer's sums of the values `node * 2 ** exponent`.

    Each sum counts in the power of two that is nearest to its entry in `units`.
    """
    lows, highs = np.array([graph.bounds(node) for node in nodes], np.int64).reshape(-1, 2).T
    magnitude = np.ldexp(np.maximum(-lows, highs), exponents) @ abs(layer.weights) + np.abs(layer.bias)
    largest = magnitude.max(initial=0) or 1.0
    units = units.clip(largest * 2.0**-_MAX_SUM_BITS, 2 * largest)
    own_exponents = np.frexp(np.maximum(units * math.sqrt(0.5), layer.quantum / 2))[1].astype(np.int64)

    entries = layer.weights.tocoo()
    source, total = entries.coords
    weights, spans = np.ldexp(entries.data, exponents[source] - own_exponents[total]), (highs - lows)[source]
    with np.errstate(divide="ignore"):
        slack = _WEIGHT_SLACK * np.ldexp(units, -own_exponents)[total] / (spans / 2)
    terms, rest = approximate_signed_digits(total, source, weights, slack)
    terms, pairs = share_subexpressions(terms, (highs - lows).tolist())
    words, excess = _words(graph, nodes, pairs)

    def each(values: Floats) -> Floats:
        return np.bincount(total, values, len(units)).astype(np.float64)

    # What rounding left of a weight is made up for at the middle of its input's range.
    starts = np.ldexp(layer.bias, -own_exponents) + each(weights * lows[source] + rest * spans / 2)
    ends = (weights - rest) * spans
    lowest, highest, lost = each(ends.clip(max=0)), each(ends.clip(min=0)), each(np.abs(rest) * spans / 2)
    order, found = np.argsort(terms.total, kind="stable"), []
    rows = np.split(np.array(terms)[1:, order].T, np.searchsorted(terms.total[order], range(1, len(units))))
    for at, (row, exponent) in enumerate(zip(rows, own_exponents.tolist(), strict=True)):
        parts, offset, error = _truncate(graph, row.tolist(), words, excess, starts[at])
        if not layer.quantum:  # all this is itself computed in float64
            error += 16 * EPSILON * math.ldexp(magnitude[at], -exponent)
        low, high = math.ceil(starts[at] + lowest[at] - error), math.floor(starts[at] + highest[at] + error)
        found.append(IntegerSum(parts, offset, low, high, exponent, math.ldexp(error + lost[at], exponent)))
    return found


def whole_sums(
    graph: GraphBuilder, nodes: list[int], exponents: Integers, layer: Dense, units: Floats
) -> list[IntegerSum]:
    """Return the layer's sums as `integer_sums` does, but with whole weights, and all in one unit."""
    lows, highs = np.array([graph.bounds(node) for node in nodes], np.int64).reshape(-1, 2).T
    magnitude = np.ldexp(np.maximum(-lows, highs), exponents) @ abs(layer.weights) + np.abs(layer.bias)
    largest, entries = magnitude.max(initial=0) or 1.0, layer.weights.tocoo()
    source, total = entries.coords
    scaled, spans = np.ldexp(entries.data, exponents[source]), (highs - lows + 0.0)[source]
    # A rounded weight is off by a quarter on average, which half its input's span multiplies.
    unit = float(np.median(units)) * _WEIGHT_SLACK * 4 / max(8.0, spans.mean() if len(spans) else 0)
    exact = min(common_power_of_two(scaled), common_power_of_two(layer.bias))
    exponent = int(np.frexp(np.clip(max(unit, exact), largest * 2.0**-MAX_WORD_BITS, largest))[1]) - 1
    weights = np.rint(real := np.ldexp(scaled, -exponent))
    starts = np.ldexp(layer.bias, -exponent)
    # What rounding left of a weight is made up for mid-range, but not where many sums share one bias.
    middles = (lows[source] + spans / 2) * (layer.layout is None)
    starts += np.bincount(total, (real - weights) * middles, len(units))
    lost = np.abs(real - weights) * np.maximum(highs[source] - middles, middles - lows[source])
    errors = np.bincount(total, lost, len(units)) + np.abs(starts - np.rint(starts))
    errors = np.ldexp(errors, exponent) + (0 if layer.quantum else 16 * EPSILON * magnitude)
    terms: list[list[tuple[int, int]]] = [[] for _ in units]
    for at, weight, own in zip(total.tolist(), weights.tolist(), source.tolist(), strict=True):
        terms[at].append((int(weight), nodes[own]))
    return [
        IntegerSum(own, round(start), *graph.bounds(graph.weighted(own, round(start))), exponent, error)
        for own, start, error in zip(terms, starts.tolist(), errors.tolist(), strict=True)
    ]


def _words(graph: GraphBuilder, nodes: list[int], pairs: list[Subexpression]) -> tuple[list[int], list[int]]:
    """Return the words, offset to start at 0 so that shifts are only wiring, and what inverting added to
    each.
    """
    words, excess = [], [0] * len(nodes)
    for node in nodes:
        low, high = graph.bounds(node)
        words.append(graph.sum_of_parts([(1, node)], -low, 0, high - low) if low else node)
    for first, second, shift, sign, high in pairs:
        offset = high - graph.bounds(words[first])[1] if sign < 0 else 0
        words.append(graph.sum_of_parts([(1, words[first]), (sign << shift, words[second])], offset, 0, high))
        excess.append(offset + excess[first] + (sign << shift) * excess[second])
    return words, excess


def _truncate(
    graph: GraphBuilder, row: list[list[int]], words: list[int], excess: list[int], start: float
) -> tuple[list[tuple[int, int]], int, float]:
    """Return the terms without their bits below the unit, an offset that centres the loss, and its bound."""
    parts, offsets, error = [], [start], 0.0
    for word, shift, sign in row:
        parts.append((sign << max(shift, 0), graph.shift(words[word], max(-shift, 0))))
        loss = math.ldexp(min(2**-shift - 1, graph.bounds(words[word])[1]), shift) if shift < 0 else 0.0
        offsets += [sign * loss / 2, -sign * math.ldexp(excess[word], shift)]
        error += loss / 2
    offset = round(math.fsum(offsets))
    return parts, offset, error + abs(math.fsum([*offsets, -offset]))
