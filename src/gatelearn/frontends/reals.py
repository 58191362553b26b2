"""Compute with real numbers in fixed point, each with a proved bound on its error.

A `Real` is a node of the graph, a power-of-two unit and that bound. Each operation takes the error that it is
`allowed` to add, and keeps no more bits than that needs. A smooth function becomes a table of quadratics,
which the top bits of its argument choose among.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gatelearn.frontends.numerics import Floats
from gatelearn.frontends.plan import Unsupported
from gatelearn.ir.graph import GraphBuilder

FINEST = 2.0**-28  # the least error that an operation is asked for, so that its products fit 64 bits
_MAX_BITS = 62
_FACTOR_BITS = 30
_HORNER_ERROR = 3.5  # in units: three rounded coefficients, and two truncated products
_INTERPOLATION = 124  # a quadratic through the ends and middle of a width h is off by h^3 max|f'''| / this


class Real(NamedTuple):
    """Stands for a number that is within `error` of `node * 2 ** exponent`."""

    node: int
    exponent: int
    error: float = 0.0

    @property
    def unit(self) -> float:
        return math.ldexp(1, self.exponent)


def exponent_below(size: float) -> int:
    """Return the exponent of the greatest power of two that is at most `size`."""
    return math.frexp(size)[1] - 1


def magnitude(graph: GraphBuilder, number: Real) -> float:
    low, high = graph.bounds(number.node)
    return max(-low, high) * number.unit


def checked(graph: GraphBuilder, node: int) -> int:
    """Return the node, unless it is too wide for the C."""
    low, high = graph.bounds(node)
    if max(-low, high) >> _MAX_BITS:
        raise Unsupported("the model's scores need more than 64 bits on this box")
    return node


def in_units(graph: GraphBuilder, number: Real, exponent: int) -> Real:
    """Return the number with another exponent. A greater one rounds it down."""
    if exponent <= number.exponent:
        node = checked(graph, graph.weighted([(1 << number.exponent - exponent, number.node)]))
        return Real(node, exponent, number.error)
    node = graph.shift(number.node, min(exponent - number.exponent, _MAX_BITS))
    return Real(node, exponent, number.error + math.ldexp(1, exponent))


def coarsened(graph: GraphBuilder, number: Real, allowed: float) -> Real:
    """Drop the low bits that are worth no more than `allowed`."""
    return in_units(graph, number, max(number.exponent, exponent_below(allowed)))


def aligned(graph: GraphBuilder, numbers: Sequence[Real]) -> list[Real]:
    """Return the numbers in the finest of their units."""
    exponent = min(number.exponent for number in numbers)
    return [in_units(graph, number, exponent) for number in numbers]


def total(graph: GraphBuilder, numbers: Sequence[Real], offset: float, allowed: float) -> Real:
    """Return `offset` plus the numbers."""
    exponent = min([exponent_below(allowed), *(number.exponent for number in numbers)])
    terms = [(1 << number.exponent - exponent, number.node) for number in numbers]
    node = checked(graph, graph.weighted(terms, round(math.ldexp(offset, -exponent))))
    error = sum(number.error for number in numbers) + math.ldexp(0.5, exponent) * bool(offset)
    return Real(node, exponent, error)


def scaled(graph: GraphBuilder, number: Real, factor: float, allowed: float) -> Real:
    """Return `factor * number`, for a number of bounded size such as a probability."""
    largest = magnitude(graph, number) or 1.0
    allowed = max(allowed, math.ldexp(largest * abs(factor), -_FACTOR_BITS + 2))
    number = coarsened(graph, number, allowed / 4 / abs(factor))
    exponent = exponent_below(allowed / 2 / largest)
    weight = round(math.ldexp(factor, -exponent))
    error = abs(factor) * number.error + magnitude(graph, number) * abs(math.ldexp(weight, exponent) - factor)
    zeros = max(0, (weight & -weight).bit_length() - 1)
    node = graph.weighted([(weight >> zeros, number.node)])
    return coarsened(graph, Real(node, number.exponent + exponent + zeros, error), allowed / 2)


def quadratic_pieces(
    graph: GraphBuilder, key: int, function: Callable[[Floats], Floats], places: int, last: float = math.inf
) -> int:
    """Return a node near `function(key)`, by a quadratic on each run of `2 ** places` keys from 0.

    The function is called at whole numbers up to `last`. With `places` of 0 the result is a plain table.
    """
    high, width = graph.bounds(key)[1], 1 << places
    starts = np.arange(0, high + 1, width, dtype=np.float64)
    if not places:
        return graph.lookup(key, np.rint(function(starts)).astype(np.int64).tolist())
    firsts = np.minimum(starts, last - width)
    left, middle, right = (function(firsts + at * width // 2) for at in range(3))
    square, linear = 2 * (left - 2 * middle + right), 4 * middle - 3 * left - right
    moved = (starts - firsts) / width
    piece = graph.shift(key, places)
    rest = graph.sum_of_parts([(1, key), (-width, piece)], 0, 0, width - 1)
    value = None
    for coefficients in (square, linear + 2 * square * moved, left + (linear + square * moved) * moved):
        own = graph.lookup(piece, np.rint(coefficients).astype(np.int64).tolist())
        if value is not None:
            carried = graph.shift(checked(graph, graph.product(value, rest)), places)
            own = graph.weighted([(1, own), (1, carried)])
        value = own
    assert value is not None
    return value


class RisingFunction(NamedTuple):
    """Describes a positive, rising function, with bounds on its derivatives near the arguments it takes."""

    function: Callable[[Floats], Floats]
    slope: float
    third_derivative: float
    high: float  # of its values
    end: float | None  # of its arguments. None stands for where it is as flat as it is far below 0

    def of(self, graph: GraphBuilder, argument: Real, allowed: float) -> Real:
        """Add the function of a number."""
        allowed = min(max(allowed, FINEST), 2.0**-4)
        argument = coarsened(graph, argument, allowed / 4 / self.slope)
        reach = math.log(4 / allowed)  # below minus this, each of these functions is under allowed / 4
        top = reach if self.end is None else self.end
        clamped = graph.clamp(
            argument.node, math.floor(-reach / argument.unit), math.ceil(top / argument.unit)
        )
        low, exponent = graph.bounds(clamped)[0], exponent_below(allowed / 4 / _HORNER_ERROR)
        widest = min(0.5, (_INTERPOLATION * allowed / 4 / self.third_derivative) ** (1 / 3))
        places = max(0, exponent_below(widest) - argument.exponent)

        def values(keys: Floats) -> Floats:
            return np.ldexp(self.function((keys + low) * argument.unit), -exponent)

        node = quadratic_pieces(graph, graph.weighted([(1, clamped)], -low), values, places)
        error = self.third_derivative * math.ldexp(1, places + argument.exponent) ** 3 / _INTERPOLATION
        error = error * bool(places) + allowed / 4 + math.ldexp(_HORNER_ERROR + 0.01, exponent)
        node = graph.clamp(node, 0, math.ceil(math.ldexp(self.high, -exponent)))
        return Real(node, exponent, error + self.slope * argument.error)


SIGMOID = RisingFunction(expit, 0.25, 0.125, 1, None)
DECAY = RisingFunction(np.exp, 1, 1.65, 1, 0)  # the exponential of a number that is at most 0
_SOFTPLUS = RisingFunction(lambda x: np.log1p(np.exp(x)), 0.5, 0.1, 1, 0)  # of a number that is at most 0
_POWER_OF_TWO = RisingFunction(np.exp2, 1.39, 0.95, 2, 1)  # of a fraction


def log_sigmoid(graph: GraphBuilder, number: Real, allowed: float) -> Real:
    """Add `min(x, 0) - log(1 + exp(-|x|))`, which stays precise where the sigmoid itself is tiny."""
    (node, exponent, error), zero = coarsened(graph, number, allowed / 4), graph.constant(0)
    below = graph.weighted([(-1, graph.maximum(graph.weighted([(-1, node)]), zero))])
    bend = _SOFTPLUS.of(graph, Real(graph.weighted([(-1, graph.absolute(node))]), exponent), allowed / 2)
    return total(
        graph, [Real(below, exponent, error), bend._replace(node=graph.weighted([(-1, bend.node)]))], 0, 1
    )


def shares(graph: GraphBuilder, parts: Sequence[Real], allowed: float) -> list[Real]:
    """Divide numbers of 0 or more by their sum, by restoring division.

    The error is that for a sum of at least 1, and grows as 1 / sum below that. A sum of 0 gives equal shares.
    """
    parts, places = aligned(graph, parts), -exponent_below(max(allowed, FINEST))
    whole = graph.weighted((1, part.node) for part in parts)
    found, limit = [], graph.bounds(whole)[1]
    for part in parts:
        rest, bits = part.node, []
        for place in reversed(range(places)):
            less = graph.sum_of_parts([(2, rest), (-1, whole)], 0, -limit, limit)
            bits.append((1 << place, graph.at_least(less, 0)))
            rest = graph.within(graph.select(bits[-1][1], less, graph.weighted([(2, rest)])), 0, limit)
        error = part.error + sum(each.error for each in parts) + math.ldexp(1, -places)
        found.append(Real(graph.weighted(bits), -places, error))
    return found


def softmax(graph: GraphBuilder, scores: Sequence[Real], allowed: float) -> list[Real]:
    scores = aligned(graph, scores)
    best = reduce(graph.maximum, (score.node for score in scores))
    behind = (checked(graph, graph.weighted([(1, score.node), (-1, best)])) for score in scores)
    each = allowed / 2 / (len(scores) + 1)
    powers = [DECAY.of(graph, Real(node, scores[0].exponent), each) for node in behind]
    inherited = max(score.error for score in scores) / 2
    return [share._replace(error=share.error + inherited) for share in shares(graph, powers, allowed / 2)]


def interpolated(graph: GraphBuilder, argument: Real, xs: Floats, ys: Floats, allowed: float) -> Real:
    """Add the rising function that runs straight between the points `xs, ys`, and is flat beyond them."""
    allowed, slope = max(allowed, 4 * FINEST), float((np.diff(ys) / np.diff(xs)).max(initial=0))
    exponent = exponent_below(allowed / 8)
    # A piece starts at a whole number of the argument's units, and ends before the next piece.
    starts = sorted({math.ceil(x / argument.unit) for x in xs.tolist()})
    clamped = graph.clamp(argument.node, starts[0] - 1, starts[-1])
    low, high = graph.bounds(clamped)
    starts = [low, *(start for start in starts if low < start <= high)]
    lengths = np.diff([*starts, high + 1]) - 1
    first, last = (np.interp(ends * argument.unit, xs, ys) for ends in (np.array(starts), starts + lengths))
    # Each piece keeps the top bits of the distance from its start, so a steep one loses nothing.
    kept = -exponent_below(allowed / 4)
    dropped = np.array([max(0, int(length).bit_length() - kept) for length in lengths])
    rises = np.ldexp((last - first) / np.maximum(lengths, 1), dropped + kept - exponent)
    places = np.array([max(0, kept - int(length).bit_length()) for length in lengths])
    rises = np.ldexp(rises, -places)
    piece = graph.weighted((1, graph.at_least(clamped, start)) for start in starts[1:])
    distance = graph.weighted([(1, clamped), (-1, graph.lookup(piece, starts))])
    top_bits, shifts = graph.constant(0), dropped - places
    for shift in sorted(set(shifts[rises > 0].tolist())):
        moved = graph.shift(distance, max(0, shift))
        if shift < 0:
            moved = graph.weighted([(1 << -shift, graph.clamp(moved, 0, (1 << kept + shift) - 1))])
        top_bits = graph.select(
            graph.lookup(piece, ((shifts == shift) & (rises > 0)).tolist()), moved, top_bits
        )
    top_bits = graph.within(checked(graph, top_bits), 0, (1 << kept) - 1) if rises.any() else top_bits
    rise = graph.product(top_bits, graph.lookup(piece, np.rint(rises).astype(np.int64).tolist()))
    base = graph.lookup(piece, np.rint(np.ldexp(first, -exponent)).astype(np.int64).tolist())
    node = graph.weighted([(1, base), (1, graph.shift(checked(graph, rise), kept))])
    return Real(node, exponent, slope * argument.error + math.ldexp(2, -kept) + math.ldexp(2.01, exponent))


def rounded_power(graph: GraphBuilder, power: Real, allowed: float) -> tuple[int, float]:
    """Return the node for `2 ** power`, rounded half up, and a bound on the error before that in `power`."""
    power = in_units(graph, power, min(power.exponent, -1))
    places = -power.exponent
    # Below a quarter, all that counts is that the result is 0.
    clamped = graph.maximum(power.node, graph.constant(-2 << places))
    whole = graph.shift(clamped, places)
    top = graph.bounds(whole)[1]
    if top >= 52:
        raise Unsupported(
            "the answers may pass 2^53 steps within the box (take a larger step, or a smaller box)"
        )
    rest = graph.sum_of_parts([(1, clamped), (-1 << places, whole)], 0, 0, (1 << places) - 1)
    mantissa = _POWER_OF_TWO.of(graph, Real(rest, power.exponent), allowed / 2)
    # A barrel shifter takes the mantissa down from its highest place, to a count of halves.
    halves = in_units(graph, mantissa, min(mantissa.exponent, -top - 1))
    node, down = halves.node, graph.weighted([(-1, whole)], top)
    for place in range(graph.bounds(down)[1].bit_length()):
        node = graph.select(graph.bit(down, place), graph.shift(node, 1 << place), node)
    node = graph.shift(graph.weighted([(1, graph.shift(node, -halves.exponent - top - 1))], 1), 1)
    return node, power.error - math.log2(1 - mantissa.error)
