"""Quantise a `FloatNetwork` to the coarsest fixed-point integers that keep it within a margin.

Each value gets its own power-of-two unit, by how strongly it influences the scores. A worst-case error bound
is carried through the layers beside the graph, so the margin is proved for the whole box and not estimated
from data. A short search rescales all the units until the bound just fits the margin.

Gates are fewest when the sums are shifts and additions whose low bits are cut off, and C is smallest when the
weights are whole numbers in a table. Both sides must compute the same function, so the side that is written
decides, and for C alone convolutions and pools stay layers. If both are written, whole weights are taken
where they cost few more adders.
"""

import math
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from gatelearn.frontends.arithmetic.network import (
    Argmax,
    Clip,
    Decision,
    Dense,
    FloatNetwork,
    Layer,
    Logistic,
    MaxPool,
    Squares,
    WindowLayout,
)
from gatelearn.frontends.arithmetic.shift_add import IntegerSum, integer_sums, whole_sums
from gatelearn.frontends.numerics import Floats, common_power_of_two
from gatelearn.frontends.plan import Plan, Translation, Unsupported
from gatelearn.frontends.reals import SIGMOID, Real, exponent_below, in_units
from gatelearn.ir.arithmetic import signed_digits
from gatelearn.ir.box import Points
from gatelearn.ir.graph import Graph, GraphBuilder, Op
from gatelearn.ir.layers import PADDING, Accumulation, Integers, Rescale, integers, shortened

_MAX_SQUARED_BITS = 31  # so a 32-bit port loses no bit, and its square fits 63
_ERROR_PER_UNIT = 3  # a value keeps its bits down to its error divided by this
_MAX_ERROR_RATIO = 4  # of that error, to the part of it that our integers add

_CURVE_UNITS = 16  # a curve's last bits are dear, so it may err as much as a sum of several weights

_MAX_TRIES = 12
_TRIES_TO_IMPROVE = 4
_CLOSE_ENOUGH = 0.75  # of the error budget; the rest is worth a few gates in a hundred
_TARGET_SHARE = 0.9
_BUDGET_AT_THE_FLOOR = 1 / 8  # of the model's own error, where that alone fills the margin
_UNITS_PER_WEIGHT = 3  # about what a weight adds to its sum's error
_SAFETY = 1 + 1e-9  # the bound is itself added up in float64
_ROWS_AT_ONCE = 4096
_MIN_POSITIONS = 2  # of a convolution that is worth a layer
_MAX_LAYER_SUM = 2**61
_WHOLE_WEIGHTS_GROWTH = 1.3  # of the adders, which is worth paying for the C


class FixedPointValues(NamedTuple):
    """Holds a layer's integer nodes. The model's values are within `error` of `node * 2 ** exponent`."""

    nodes: list[int]
    exponents: Integers
    error: Floats  # [2, value]: from the model's own rounding alone, and in all


class _Quantised(NamedTuple):
    """Holds the network's graph for one choice of units, with the margin that is proved for it."""

    graph: Graph
    floor: float  # the part of the margin that is the model's own rounding
    margin: float
    unit: float | None  # of the scores, if the highest one is the answer

    def translation(self, margin: float) -> Translation:
        return Translation(_checked_for_overflow(self.graph), margin, self.unit, self.floor)


def plan_fixed_point(route: str, network: FloatNetwork, decision: Decision) -> Plan:
    """Plan the translation of a network that ends in a dense layer without a ReLU."""

    def in_form(margin: float, whole: bool) -> Translation:
        if network.quantum:
            return _quantise(network, decision, 0.0, whole).translation(0.0)
        return _search_units(network, decision, margin, whole)

    def translate(margin: float) -> Translation:
        for_c = None
        if network.only == "c" or (network.only is None and len(network.layers) == 1):
            with suppress(Unsupported):  # its sums are wider, and may not fit
                for_c = in_form(margin, whole=True)
        if for_c and for_c.margin - for_c.floor > margin:  # 64 bits were too few for it
            for_c = None
        if for_c and network.only == "c" and (for_c.margin <= margin or for_c.floor >= margin):
            return for_c
        found = in_form(margin, whole=False)
        is_as_good = for_c and for_c.margin <= max(margin, found.margin)
        return (
            for_c
            if for_c and is_as_good and _adders(for_c.graph) <= _WHOLE_WEIGHTS_GROWTH * _adders(found.graph)
            else found
        )

    def score_margins(points: Points) -> Floats:
        batches = np.split(points, range(_ROWS_AT_ONCE, len(points), _ROWS_AT_ONCE))
        return np.concatenate([decision.score_margins(network.run(batch)) for batch in batches])

    return Plan(route, translate, None if network.quantum else score_margins)


def _adders(graph: Graph) -> int:
    """Estimate the full adders of a graph's sums."""
    sums = (node for node in graph if node.op is Op.SUM and len(node.args) > 1)
    terms = (term for node in sums for term in zip(node.values[1:], node.args, strict=True))
    return sum(
        len(signed_digits(weight)) * (graph[arg].high - graph[arg].low).bit_length() for weight, arg in terms
    )


def _search_units(network: FloatNetwork, decision: Decision, margin: float, whole: bool) -> Translation:
    """Try a few units for the scores, and keep the coarsest result that is within `margin`."""
    last = network.layers[-1]
    assert isinstance(last, Dense)
    weights = sum(layer.weights.nnz for layer in network.layers if isinstance(layer, Dense))
    per_unit = decision.margin(last, np.zeros(last.weights.shape[0]), np.ones(len(network)))
    unit, attempts = margin * len(network) / (1 + _UNITS_PER_WEIGHT * weights) / (per_unit or 1), []
    for tries in range(1, 1 + _MAX_TRIES):
        attempts.append(found := _quantise(network, decision, unit, whole))
        budget = margin - found.floor
        if budget <= 0:
            # Only the far ends of a wide box reach the floor. Nearer in, our own error is what counts.
            budget = min(_BUDGET_AT_THE_FLOOR * found.floor, margin or np.inf)
        fitting = [each for each in attempts if each.margin <= max(margin, found.floor + budget)]
        used = (found.margin - found.floor) / budget if budget else 1
        if fitting and (tries >= _TRIES_TO_IMPROVE or _CLOSE_ENOUGH <= used <= 1 or not used):
            break
        # The error falls in steps, so a target that keeps being missed is lowered.
        unit = (unit or budget) * _TARGET_SHARE**tries / max(used, 1 / 16)
    best = (
        max(fitting, key=lambda each: each.margin) if fitting else min(attempts, key=lambda each: each.margin)
    )
    return best.translation(best.margin)


def _quantise(network: FloatNetwork, decision: Decision, unit: float, whole: bool) -> _Quantised:
    """Build the graph with scores in about `unit`, and earlier values in units that move them as much."""
    *layers, last = network.layers
    assert isinstance(last, Dense)
    last, graph = decision.simplified(last), GraphBuilder(network.box)
    values = _quantise_inputs(graph, network)
    for layer, influence in zip(layers, _influences(layers, last), strict=True):
        units = np.divide(unit, influence, out=np.full(len(influence), unit and np.inf), where=influence > 0)
        if isinstance(layer, Dense):
            values = _quantise_dense(graph, values, layer, units, whole)
        elif isinstance(layer, Clip):
            values = _quantise_clip(graph, values, layer, units)
        elif isinstance(layer, Logistic):
            values = _quantise_logistic(graph, values, layer, units)
        elif isinstance(layer, MaxPool):
            values = _quantise_pool(graph, values, layer, whole)
        else:
            values = _quantise_squares(graph, values, layer)
    scores = (whole_sums if whole else integer_sums)(
        graph, values.nodes, values.exponents, last, np.full(len(network), unit)
    )
    answer = decision.node(graph, [score.node(graph) for score in scores], scores[0].exponent)
    floor = decision.margin(last, values.error[0], last.error)
    margin = decision.margin(last, values.error[1], last.error + [score.error for score in scores])
    score_unit = 2.0 ** scores[0].exponent if isinstance(decision, Argmax) else None
    return _Quantised(graph.finish(answer), _SAFETY * floor, _SAFETY * margin, score_unit)


def _quantise_inputs(graph: GraphBuilder, network: FloatNetwork) -> FixedPointValues:
    nodes = [graph.input(feature) for feature in range(len(network.box))]
    if bits := network.thresholds:
        nodes = [graph.at_least(nodes[at], int(first)) for at, first in zip(*bits, strict=True)]
    return FixedPointValues(nodes, np.zeros(len(nodes), np.int64), np.zeros((2, len(nodes))))


def _quantise_dense(
    graph: GraphBuilder, values: FixedPointValues, layer: Dense, units: Floats, whole: bool
) -> FixedPointValues:
    error, nodes, exponents = values.error @ abs(layer.weights) + layer.error, [], []
    totals = (whole_sums if whole else integer_sums)(graph, values.nodes, values.exponents, layer, units)
    error[1] += [total.error for total in totals]
    # The model's own rounding is large only far out in a wide box, so it must not cost bits everywhere.
    counted = np.minimum(error[1], _MAX_ERROR_RATIO * (error[1] - error[0])) / _ERROR_PER_UNIT
    if whole and counted.any():  # one shift for the layer
        counted[:] = np.median(counted[counted > 0])
    for at, total in enumerate(totals):
        dropped = int(math.ldexp(counted[at], -total.exponent)).bit_length()
        if layer.has_relu and math.ldexp(total.high, total.exponent) + error[1, at] <= 0:
            node, error[:, at] = graph.constant(0), 0  # it never fires, here or in the model
        else:
            node = total.node(graph, half := (1 << dropped) >> 1)
            node = graph.shift(graph.maximum(node, graph.constant(0)) if layer.has_relu else node, dropped)
            error[1, at] += math.ldexp(half, total.exponent)
        nodes.append(node)
        exponents.append(total.exponent + dropped)
    if whole and layer.layout and len(set(exponents)) == 1:
        nodes = _with_sliding_sums(graph, values, layer, totals, nodes, exponents[0])
    return FixedPointValues(nodes, np.array(exponents, np.int64), error)


def _with_sliding_sums(
    graph: GraphBuilder,
    values: FixedPointValues,
    layer: Dense,
    totals: list[IntegerSum],
    nodes: list[int],
    exponent: int,
) -> list[int]:
    """Return the same values as a convolution that holds each weight once, if all its positions agree."""
    assert layer.layout is not None
    shape, sources, targets = layer.layout
    # [group, position, filter of the group, term]
    outputs = targets.reshape(-1, shape.groups, shape.filters // shape.groups, 1).swapaxes(0, 1)
    places, outputs = np.broadcast_arrays(shape.windows[:, :, None], outputs)
    real = layer.weights[sources[places].ravel(), outputs.ravel()].reshape(places.shape)
    weights = np.rint(np.ldexp(real, values.exponents[sources[places]] - totals[0].exponent))
    kernels = np.where(places == PADDING, -np.inf, weights).max(axis=1, keepdims=True)
    agree = ((weights == kernels) | (places == PADDING)).all()
    kernels = np.where(np.isinf(kernels), 0, kernels)
    reach = max(abs(end) for at in sources for end in graph.bounds(values.nodes[at]))
    if not agree or np.abs(kernels).sum(axis=3).max() * reach >= _MAX_LAYER_SUM:
        return nodes
    dropped, ends = exponent - totals[0].exponent, np.array([graph.bounds(nodes[at]) for at in targets])
    low, high, half = int(ends.min()), int(ends.max()), (1 << dropped) >> 1
    rescale = Rescale(low, high, integers(1), integers(half - (low << dropped)), integers(dropped))
    bias = shortened(integers(*(totals[at].offset for at in targets)))
    shape = replace(
        shape, weights=shortened(kernels.astype(np.int64).ravel()), bias=bias, requantiser=rescale
    )
    return _with_layer(graph, values, layer.layout._replace(shape=shape), nodes)


def _with_layer(
    graph: GraphBuilder, values: FixedPointValues, layout: WindowLayout, nodes: list[int]
) -> list[int]:
    """Replace the layout's targets among `nodes` by the elements of its layer, which equal them."""
    shape, sources, targets = layout
    if shape.size < _MIN_POSITIONS * shape.filters and shape.groups == 1:
        return nodes
    array, nodes = shape.add_to(graph, graph.vector([values.nodes[at] for at in sources])), list(nodes)
    for at, target in enumerate(targets.tolist()):
        nodes[target] = graph.element(array, at)
    return nodes


def _quantise_clip(
    graph: GraphBuilder, values: FixedPointValues, layer: Clip, units: Floats
) -> FixedPointValues:
    nodes, exponents, error = [], [], values.error[:, layer.sources]
    for at, (source, *limits) in enumerate(zip(layer.sources.tolist(), layer.low, layer.high, strict=True)):
        number, ends = Real(values.nodes[source], int(values.exponents[source])), np.array(limits)
        if (finite := ends[np.isfinite(ends)]).any():  # the unit must hold the limits, or come close
            unit = max(common_power_of_two(finite), min(units[at], 1))
            number = in_units(graph, number, min(number.exponent, exponent_below(unit)))
        error[1, at] += np.abs(np.rint(finite / number.unit) * number.unit - finite).max(initial=0)
        low, high = np.rint(ends / number.unit).clip(-(2.0**80), 2.0**80).tolist()
        nodes.append(graph.clamp(number.node, int(low), int(high)))
        exponents.append(number.exponent)
    return FixedPointValues(nodes, np.array(exponents, np.int64), error)


def _quantise_logistic(
    graph: GraphBuilder, values: FixedPointValues, layer: Logistic, units: Floats
) -> FixedPointValues:
    nodes, exponents, error = list(values.nodes), values.exponents.copy(), values.error.copy()
    allowed = _CURVE_UNITS * float(np.median(units[layer.members]))  # the same for all, so they share tables
    for at in np.flatnonzero(layer.members):
        nodes[at], exponents[at], own = SIGMOID.of(graph, Real(nodes[at], int(exponents[at])), allowed)
        error[:, at] = np.minimum(SIGMOID.slope * error[:, at], 1) + layer.error + [0, own]
    return FixedPointValues(nodes, exponents, error)


def _quantise_pool(
    graph: GraphBuilder, values: FixedPointValues, layer: MaxPool, whole: bool
) -> FixedPointValues:
    exponents = values.exponents[layer.windows].min(axis=1)

    def counted_in(at: int, exponent: int) -> int:
        node, factor = values.nodes[at], 1 << int(values.exponents[at] - exponent)
        low, high = graph.bounds(node)
        return node if factor == 1 else graph.sum_of_parts([(factor, node)], 0, factor * low, factor * high)

    nodes = [
        reduce(graph.maximum, (counted_in(at, exponent) for at in dict.fromkeys(window)))
        for window, exponent in zip(layer.windows.tolist(), exponents.tolist(), strict=True)
    ]
    if whole and layer.layout and len(set(values.exponents[layer.layout.sources])) == 1:
        least = min(graph.bounds(values.nodes[at])[0] for at in layer.layout.sources)
        shape = replace(layer.layout.shape, padding=least, accumulation=Accumulation.MAX)
        nodes = _with_layer(graph, values, layer.layout._replace(shape=shape), nodes)
    return FixedPointValues(nodes, exponents, values.error[:, layer.windows].max(axis=2))


def _quantise_squares(graph: GraphBuilder, values: FixedPointValues, layer: Squares) -> FixedPointValues:
    nodes, exponents, error = [], [], values.error.copy()
    for at, (node, exponent) in enumerate(zip(values.nodes, values.exponents.tolist(), strict=True)):
        low, high = graph.bounds(node)
        dropped = max(0, (max(-low, high) - 1).bit_length() - _MAX_SQUARED_BITS)
        error[1, at] += math.ldexp((1 << dropped) - 1, exponent)
        nodes.append(graph.product(graph.shift(node, dropped), graph.shift(node, dropped)))
        exponents.append(2 * (exponent + dropped))
    return FixedPointValues(
        values.nodes + nodes,
        np.append(values.exponents, exponents),
        np.hstack([values.error, error * (2 * layer.radii + error)]),
    )


def _influences(layers: list[Layer], last: Dense) -> list[Floats]:
    """Return for each layer how much an error in each of its values can move the scores in all."""
    found = [abs(last.weights).sum(axis=1)]
    for layer, before in zip(layers[:0:-1], layers[-2::-1], strict=False):
        after = found[-1]
        if isinstance(layer, Dense):
            found.append(abs(layer.weights) @ after)
        elif isinstance(layer, MaxPool):
            places = layer.windows.shape[1]
            found.append(np.bincount(layer.windows.ravel(), after.repeat(places) / places, _width(before)))
        elif isinstance(layer, Clip):
            found.append(np.bincount(layer.sources, after, _width(before)))
        elif isinstance(layer, Logistic):
            found.append(np.where(layer.members, SIGMOID.slope * after, after))
        else:
            linear, squared = np.split(after, 2)
            found.append(linear + 2 * layer.radii * squared)
    return found[::-1][: len(layers)]


def _width(layer: Layer) -> int:
    if isinstance(layer, Dense):
        return len(layer.bias)
    return len(layer[0]) * (1 + isinstance(layer, Squares))


def _checked_for_overflow(graph: Graph) -> Graph:
    """Return the graph, unless a node or a partial sum may overflow 64 bits."""
    magnitudes = [max(-node.low, node.high) for node in graph]
    partial_sums = (
        abs(node.values[0])
        + sum(abs(w) * magnitudes[arg] for w, arg in zip(node.values[1:], node.args, strict=True))
        for node in graph
        if node.op is Op.SUM
    )
    if max(*magnitudes, *partial_sums, 0) >> 63:
        raise Unsupported("the model's sums need more than 64 bits at this tolerance")
    return graph
