"""Build a dense layer's sums from shifts and additions (multiple constant multiplication).

Each weight is approximated by a few signed powers of two. Pairs of terms that recur across the sums are then
added once and shared, by greedy common subexpression elimination that counts full adders. Bits below a sum's
unit are truncated, and each `IntegerSum` comes with a bound on its distance from the real sum.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.frontends.arithmetic.network import Dense
from gatelearn.frontends.numerics import EPSILON, Floats, common_power_of_two
from gatelearn.ir.graph import GraphBuilder

Integers = NDArray[np.int64]

_BLOCKS = 8, 64  # the fewest and the most words that are searched together
_MAX_BLOCK_WORK = 2**20  # terms times words in a block, which is what time and memory go with
_MAX_PAIR_SHIFT = 8  # between the two terms of a pair
_MAX_WORD_BITS = 60
_GAIN_DECAY = 0.6  # a round takes every pair that saves this share of what the last round asked
_MIN_GAIN = 1.0  # in full adders
_HALF_ADDER = 3 / 7  # of a full adder's gates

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


class ShiftAddTerms(NamedTuple):
    """Lists terms, each of which adds `sign * word * 2 ** shift` to the sum numbered `total`."""

    total: Integers
    word: Integers
    shift: Integers
    sign: Integers


class Subexpression(NamedTuple):
    """Defines the word `first + (second << shift)`, in `0..high`. To subtract, `second` is inverted."""

    first: int
    second: int
    shift: int
    sign: int
    high: int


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
    exponent = int(np.frexp(np.clip(max(unit, exact), largest * 2.0**-_MAX_WORD_BITS, largest))[1]) - 1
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


def approximate_signed_digits(
    totals: Integers, words: Integers, weights: Floats, slack: Floats
) -> tuple[ShiftAddTerms, Floats]:
    """Return signed powers of two that come within `slack` of each weight, and the remainders.

    The digits are chosen greedily from the top, so unlike an exact recoding this can stop early.
    """
    rest, found = weights.copy(), [np.zeros((4, 0), np.int64)]
    while len(at := np.flatnonzero(np.abs(rest) > slack)):
        fractions, exponents = np.frexp(rest[at])
        shifts, signs = exponents - (np.abs(fractions) <= 0.75), np.sign(fractions)
        rest[at] -= np.ldexp(signs, shifts)
        found.append(np.array([totals[at], words[at], shifts, signs], np.int64))
    return ShiftAddTerms(*np.hstack(found)), rest


def share_subexpressions(terms: ShiftAddTerms, highs: list[int]) -> tuple[ShiftAddTerms, list[Subexpression]]:
    """Return fewer terms for the same sums, and the shared subexpressions that they read.

    The input words lie in `0..highs`, and the subexpressions are numbered after them.
    """
    all_highs, pairs, kept = list(highs), list[Subexpression](), [np.zeros((4, 0), np.int64)]
    blocks = terms.word // np.clip(_MAX_BLOCK_WORK // (1 + len(terms.word)), *_BLOCKS)
    for block in np.unique(blocks):
        part, min_gain = np.array(terms)[:, blocks == block], np.inf
        while min_gain > _MIN_GAIN:
            part, min_gain = _share_round(
                ShiftAddTerms(*part[:, np.lexsort(part[[1, 2, 0]])]), all_highs, pairs, min_gain
            )
        kept.append(part)
    return ShiftAddTerms(*np.hstack(kept)), pairs


def _share_round(
    terms: ShiftAddTerms, highs: list[int], pairs: list[Subexpression], min_gain: float
) -> tuple[Integers, float]:
    """Share the pairs that save the most adders, and return the new terms and the gain that was required.

    `terms` are sorted by sum and shift. New words are appended to `highs` and `pairs`.
    """
    first, second = _neighbours(terms)
    apart, alike = terms.shift[second] - terms.shift[first], terms.sign[first] == terms.sign[second]
    saved, cost = _adders_saved(terms, np.array(highs, np.float64), first, second)
    kinds = (
        (terms.word[first] * len(highs) + terms.word[second]) * (_MAX_PAIR_SHIFT + 1) + apart
    ) * 2 + alike
    order = np.flatnonzero(saved > 0)
    order = order[np.argsort(kinds[order], kind="stable")]
    edges = np.append(np.flatnonzero(np.diff(kinds[order], prepend=-1)), len(order))
    gains = np.add.reduceat(saved[order], edges[:-1]) - cost[order[edges[:-1]]]
    threshold = _GAIN_DECAY * min(min_gain, gains.max(initial=0))

    used, new = set[int](), list[list[int]]()
    for kind in np.argsort(-gains, kind="stable")[: (gains > threshold).sum()].tolist():
        uses, taken = list[int](), set[int]()
        for use in order[edges[kind] : edges[kind + 1]].tolist():
            both = {int(first[use]), int(second[use])}
            if used.isdisjoint(both) and taken.isdisjoint(both):
                uses.append(use)
                taken |= both
        if len(uses) < 2 or saved[uses].sum() - cost[uses[0]] < threshold:
            continue
        used |= taken
        new += [[terms.total[at], len(highs), terms.shift[at], terms.sign[at]] for at in first[uses]]
        a, b, shift = int(terms.word[first[uses[0]]]), int(terms.word[second[uses[0]]]), int(apart[uses[0]])
        added = highs[b] if alike[uses[0]] else 2 ** highs[b].bit_length() - 1
        highs.append(highs[a] + (added << shift))
        pairs.append(Subexpression(a, b, shift, 1 if alike[uses[0]] else -1, highs[-1]))
    left = np.delete(np.array(terms), list(used), axis=1)
    return np.hstack([left, np.array(new, np.int64).reshape(-1, 4).T]), threshold


def _neighbours(terms: ShiftAddTerms) -> tuple[Integers, Integers]:
    """Return every pair of terms of one sum whose shifts are close."""
    places, own = (terms.total << 16) + terms.shift, np.arange(len(terms.total))
    counts = np.searchsorted(places, places + _MAX_PAIR_SHIFT, side="right") - own - 1
    first = own.repeat(counts)
    return first, first + 1 + np.arange(len(first)) - (np.cumsum(counts) - counts)[first]


def _adders_saved(
    terms: ShiftAddTerms, highs: Floats, first: Integers, second: Integers
) -> tuple[Floats, Floats]:
    """Return the full adders that a sum saves by reading two terms as one, and those that making it costs."""
    tops = highs[terms.word]
    widths, apart = np.frexp(tops)[1], terms.shift[second] - terms.shift[first]
    added = np.where(terms.sign[first] == terms.sign[second], tops[second], np.ldexp(1.0, widths)[second] - 1)
    width = np.frexp(tops[first] + np.ldexp(added, apart))[1]
    cut = terms.shift.clip(max=0)
    # A term that is cut also adds error, which costs about an adder to make up for.
    adders = (widths + cut).clip(min=0) + (cut < 0)
    saved = adders[first] + adders[second] - (width + cut[first]).clip(min=0) - (cut[first] < 0)
    overlap = np.minimum(widths[first] - apart, widths[second])
    cost = overlap - 1 + _HALF_ADDER * (np.abs(widths[first] - apart - widths[second]) + 1)
    return np.where((width <= _MAX_WORD_BITS) & (overlap > 0), saved, 0.0), cost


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
