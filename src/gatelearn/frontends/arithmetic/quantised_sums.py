"""Apply a quantised network's sums, and end it in an answer.

A runtime has integer kernels, which add up codes exactly, and float kernels, which add up dequantised values.
`integer_sums` and `float_sums` give either as a layer of integer weights; the second also bounds what float32
may make of it. `plan_quantised` turns the last tensor into classes, labels or numbers.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.frontends.arithmetic.quantised import QuantisedNetwork, added
from gatelearn.frontends.arithmetic.staircases import MAX_STEPS
from gatelearn.frontends.arithmetic.tensors import BOTH_SIDES, Quantisation, Tensor
from gatelearn.frontends.numerics import (
    EPSILON,
    FLOAT32_ROUNDOFF,
    Floats,
    as_float64,
    common_power_of_two,
    float32_error,
)
from gatelearn.frontends.plan import Plan, Translation, Unsupported
from gatelearn.ir.box import Points
from gatelearn.ir.layers import Accumulation, Axis, Integers, Layer, Rescale, periodic, shortest_period
from gatelearn.ir.quantiser import nearest_points

ROUTE = "quantised"
_MAX_LEVELS = 256  # of weights whose unit is searched for
_WEIGHT_BITS = 20  # that other weights are rounded to
_SCORE_BITS = 60
_SHARE_SLOP = 1.25  # of a quantised probability's unit, for its rounding and the runtime's approximations


class Shape(NamedTuple):
    """Places the windows of a convolution or a pool."""

    rows: Axis
    columns: Axis
    groups: int = 1


def dense_input(
    network: QuantisedNetwork, tensor: Tensor, weights: NDArray[Any]
) -> tuple[Tensor, Shape, Any]:
    """Prepare the product of a tensor's last axis with weights [filter, input], as a 1 by 1 convolution.

    A single row of inputs stays as it lies, and the weights are put in its order.
    """
    index = tensor.index.reshape(-1, weights.shape[1])
    if len(index) == 1 and np.array_equal(np.sort(index[0]), np.arange(tensor.size)):
        return network.finished(tensor), Shape(Axis(), Axis()), weights[:, np.argsort(index[0])]
    return network.arranged(tensor, index), Shape(Axis(), Axis(len(index), len(index))), weights


def _layer(image: Tensor, shape: Shape, weights: NDArray[Any], **more: Any) -> Layer:
    channels = image.size // (shape.rows.size * shape.columns.size)
    layer = Layer(channels, len(weights), weights.ravel(), **shape._asdict(), **more)
    if layer.input_size != image.size or layer.filters * layer.terms != weights.size:
        raise Unsupported("a layer's weights do not fit its input")
    return layer


def integer_sums(
    network: QuantisedNetwork, image: Tensor, shape: Shape, weights: Any, bias: Any = 0, zero: int = 0
) -> Tensor:
    """Return `bias` plus each sum of `weight * (code - zero)`, for weights [filter, row, column, channel]."""
    weights = np.asarray(weights, np.int64).reshape(len(weights), -1)
    bias = np.asarray(bias, np.int64).ravel() - zero * weights.sum(axis=1)
    is_padded = shape.rows.is_padded or shape.columns.is_padded
    return network.applied(_layer(image, shape, weights, bias=bias, padding=zero * is_padded), image)


def max_pool(network: QuantisedNetwork, image: Tensor, rows: Axis, columns: Axis) -> Tensor:
    channels, least = image.index.shape[-1], network.graph.bounds(image.arrays[0])[0]
    layer = Layer(channels, channels, groups=channels, rows=rows, columns=columns, padding=least)
    return network.moved_by(replace(layer, accumulation=Accumulation.MAX), image)


def padded(network: QuantisedNetwork, image: Tensor, widths: Any, code: int) -> Tensor:
    """Pad the rows and columns of an arranged image with a code, by `widths` [axis, side]."""
    sizes, channels = image.index.shape[1:3], image.index.shape[-1]
    rows, columns = (
        Axis(size, size + int(before + after), before=int(before))
        for size, (before, after) in zip(sizes, widths, strict=True)
    )
    layer = Layer(channels, channels, groups=channels, rows=rows, columns=columns, padding=code)
    return network.moved_by(layer, image)


def window_counts(rows: Axis, columns: Axis) -> Integers:
    """Count the inputs under each window [row, column, 1] that are not padding."""
    inside = (((axis.places >= 0) & (axis.places < axis.size)).sum(axis=1) for axis in (rows, columns))
    return np.outer(*inside)[..., None]


def code_of(image: Tensor, value: float) -> int:
    """Return the code that stands for a value in every element."""
    scale, offset, slack = grid_of(image, "a padding")
    code = round((value - offset[0]) / scale[0])
    if (np.abs(scale * code + offset - value) > slack).any():
        raise Unsupported(
            f"a padding of {value:g} is not among the quantised values; quantise with a zero point"
        )
    return code


def grid_of(tensor: Tensor, reader: str) -> Quantisation:
    if tensor.grid is None:
        raise Unsupported(f"{reader} reads values that are not quantised; put a quantiser before it")
    return tensor.grid


def float_sums(network: QuantisedNetwork, image: Tensor, shape: Shape, weights: Any, bias: Any = 0) -> Tensor:
    """Return the float32 sums of `weights * value`, in any order. The weights are as in `integer_sums`."""
    weights = np.asarray(weights, np.float64).reshape(len(weights), -1)
    is_padded = shape.rows.is_padded or shape.columns.is_padded
    layer = _layer(image, shape, weights, padding=code_of(image, 0) if is_padded else 0)
    return _float_layer(network, layer, [image], bias)


def float_add(network: QuantisedNetwork, left: Tensor, right: Tensor, sign: int = 1) -> Tensor:
    left, right = network.aligned(left, right)
    layer = added(left.size, np.array([1.0, sign]))
    return _float_layer(network, layer, [left, right], 0).moved(left.index)


def _float_layer(network: QuantisedNetwork, layer: Layer, tensors: list[Tensor], bias: Any) -> Tensor:
    """Apply a layer whose weights are still real numbers."""
    scale, offset, slack = np.hstack([grid_of(tensor, "a sum") for tensor in tensors])
    low, high = np.hstack([(tensor.low, tensor.high) for tensor in tensors])
    windows, weights = layer.windows, layer.kernels.reshape(layer.filters, -1)
    bias = np.asarray(bias, np.float64).ravel() + np.zeros(layer.filters)
    if not np.isfinite(weights).all() or not np.isfinite(bias).all():
        raise Unsupported("a layer has a weight that is not finite")

    def per_term(values: NDArray[Any], padding: float, reduce: Any = np.max) -> Floats:
        """Reduce the values of each term's inputs over the positions, to [filter, term]."""
        found = reduce(np.append(values, padding)[windows], axis=1)
        return found.repeat(layer.filters // layer.groups, axis=0)

    scales, offsets = (per_term(part, -np.inf) for part in (scale, offset))
    if any(
        (per_term(part, np.inf, np.min) < each).any() for part, each in ((scale, scales), (offset, offsets))
    ):
        raise Unsupported("a convolution reads values whose scale is not one for each channel")
    is_read = np.isfinite(scales)  # a term may lie in the padding at every position
    weights, scales, offsets = weights * is_read, np.where(is_read, scales, 0), np.where(is_read, offsets, 0)
    units = _units(weights * scales)
    whole = np.rint(weights * scales / units[:, None]).astype(np.int64)
    constant = bias + (weights * offsets).sum(axis=1)
    carried = np.rint(constant / units)

    ends = scale * np.stack([low, high]) + offset
    least, most = per_term(ends.min(axis=0) - slack, 0, np.min), per_term(ends.max(axis=0) + slack, 0)
    # What the integer weights miss is counted from the code of 0, so that a zero point does not enlarge it.
    missed = weights * scales - whole * units[:, None]
    zeros = np.divide(-offsets, scales, out=np.zeros_like(scales), where=scales != 0)
    reach = np.divide(np.maximum(-least, most), np.abs(scales), out=np.zeros_like(scales), where=scales != 0)
    rest = constant - carried * units + (missed * zeros).sum(axis=1)
    error = (np.abs(missed) * reach + np.abs(weights) * per_term(slack, 0)).sum(axis=1)
    magnitude = (np.abs(weights) * np.maximum(-least, most)).sum(axis=1) + np.abs(bias)
    quantum = common_power_of_two(np.append(scale, offset)) * common_power_of_two(as_float64(weights))
    if error.any() or magnitude.max() > min(quantum, common_power_of_two(bias)) / FLOAT32_ROUNDOFF:
        rows, places = np.unique(np.column_stack([weights, least, most, bias]), axis=0, return_inverse=True)
        filters = zip(*np.hsplit(rows[:, :-1], 3), rows[:, -1], strict=True)
        error += np.array([float32_error(*each) for each in filters])[places.ravel()]
        error += (layer.terms + 4) * EPSILON * (magnitude + np.abs(constant))

    found = network.applied(replace(layer, weights=whole.ravel(), bias=carried.astype(np.int64)), *tensors)
    grid = Quantisation(*(as_float64(periodic(part, layer.size)) for part in (units, rest, error)))

    def values(sums: NDArray[Any], at: Integers, sides: Floats) -> NDArray[Any]:
        return (sums * grid.scale[at] + grid.offset[at] + sides * grid.slack[at]).astype(np.float32)

    period = math.lcm(*map(shortest_period, grid))
    return replace(found, grid=grid, tail=values, tail_period=period, error=float(error.max()))


def _units(weights: Floats) -> Floats:
    """Return for each filter the unit of which its weights are multiples: one for all, if there is one."""
    if (common := _unit(weights)) is not None:
        return np.full(len(weights), common)
    return np.array([_unit(row) or 2.0 ** (np.frexp(np.abs(row).max())[1] - _WEIGHT_BITS) for row in weights])


def _unit(weights: Floats) -> float | None:
    sizes = np.unique(np.abs(weights))
    if not sizes[-1]:
        return 1.0
    if sizes[-1] <= 2**_WEIGHT_BITS * (quantum := common_power_of_two(sizes)):
        return float(np.gcd.reduce((sizes / quantum).astype(np.int64))) * quantum
    levels = np.arange(1, _MAX_LEVELS + 1)
    for sample in (sizes[:: 1 + len(sizes) // 16], sizes):
        counts = np.outer(levels, sample / sizes[-1])
        levels = levels[(np.abs(counts - np.rint(counts)) <= 4 * FLOAT32_ROUNDOFF * counts).all(axis=1)]
    if not len(levels):
        return None
    counts = np.rint(sizes / sizes[-1] * levels[0])
    return float(sizes @ counts / (counts @ counts))


def softmax_tie(classes: int, unit: float) -> float:
    """Return the lead beyond which the best score surely has the only highest probability, counted in `unit`.

    That probability is at least `1 / classes`.
    """
    if (share := _SHARE_SLOP * unit * classes) >= 1:
        raise Unsupported(
            f"a softmax in steps of {unit:.2g} cannot tell {classes} classes apart; "
            "export the model without it"
        )
    return -math.log1p(-share)


def plan_quantised(network: QuantisedNetwork, tensor: Tensor, tie: float = 0.0, above: float = 0.0) -> Plan:
    """End the network as its model's output is meant.

    Scores that are `tie` apart or closer may tie in a final softmax. A logit holds `above` a value.
    """
    adapter, graph = network.adapter, network.graph
    meaning, unit, score_margin = adapter.final.output, None, 0.0
    if meaning == "scores":
        tensor = network.finished(tensor)
        scores, unit, score_margin = _integer_scores(network, tensor, tie)
        answer = graph.argmax(scores)
    else:
        is_number = meaning in ("number", "numbers")
        tensor = (
            _in_steps(network, tensor) if is_number else network.quantised(tensor, lambda own: own > above)
        )
        tensor = network.finished(tensor)
        elements = network.elements(tensor, tensor.index.ravel())
        bits = ((1 << place, element) for place, element in enumerate(elements))
        answer = graph.vector(elements) if meaning == "numbers" else graph.sum(bits)
    found = Translation(graph.finish(answer), margin := max(network.margin, score_margin), unit)

    def score_margins(points: Points) -> Floats:
        is_doubtful, codes = network.is_doubtful(points, tensor.arrays[0])
        margins = np.full(len(points), np.inf)
        if score_margin and tensor.grid:
            ranked = np.sort((codes * tensor.grid.scale + tensor.grid.offset)[:, tensor.index.ravel()])
            margins = ranked[:, -1] - ranked[:, -2]
        return np.where(is_doubtful, np.minimum(margins, network.margin), margins)

    return Plan(ROUTE, lambda _: found, score_margins if margin else None)


def _in_steps(network: QuantisedNetwork, tensor: Tensor) -> Tensor:
    """Round the values to the adapter's step."""
    step = network.adapter.step or 1.0
    found = network.quantised(tensor, partial(nearest_points, origin=0, step=step))
    low, high = found.code_bounds
    if tensor.grid is None or (high.max() - low.min()) * found.head_period <= MAX_STEPS // 16:
        return found
    # There are too many steps to trace, so the grid is followed as closely as 64 bits allow.
    tensor = network.finished(tensor)
    found, (scale, offset, slack) = (
        tensor.mapped(partial(nearest_points, origin=0, step=step)),
        grid_of(tensor, ""),
    )
    if (scale <= 0).any():
        raise Unsupported("the output has a negative scale and very many levels; use a coarser step")
    reach, first = np.maximum(-tensor.low, tensor.high), int(low.min())
    shift = _SCORE_BITS - int((reach * scale + np.abs(offset)).max() / step + abs(first) + 1).bit_length()
    real = np.ldexp([scale / step, offset / step + 0.5 - first], shift)
    multiplier, start = np.rint(real).astype(np.int64)
    error = slack + np.ldexp(step * (np.abs(real[0] - multiplier) * reach + np.abs(real[1] - start)), -shift)
    dropped = min(
        shift, int(math.log2(common_power_of_two(np.ldexp([multiplier, start], -shift).ravel()))) + shift
    )
    period = math.lcm(shortest_period(multiplier), shortest_period(start))
    parts = multiplier >> dropped, start >> dropped, 0 * start + shift - dropped, 0 * start
    rescale = Rescale(first, int(high.max()), *(part[:period] for part in parts))
    return network.with_inexact_requantiser(found.as_codes(), rescale, float(error.max()))


def _integer_scores(network: QuantisedNetwork, tensor: Tensor, tie: float) -> tuple[list[int], float, float]:
    """Return integer scores that rank as the model's, their unit, and the margin where they may not."""
    order = tensor.index.ravel()
    scale, offset, slack = (part[order] for part in grid_of(tensor, "the choice of a class"))
    reach, doubt = np.maximum(-tensor.low, tensor.high)[order], slack[:, None] + slack + tie
    unit = float(np.abs(scale).min()) or 1.0
    # On one grid, which of two classes wins depends on the whole part of the distance between their offsets.
    apart = (offset[:, None] - offset) / unit
    clearance = np.abs(apart - np.rint(apart))
    sides = tensor.tail(np.stack([tensor.low, tensor.high])[None], np.arange(tensor.size), BOTH_SIDES)
    is_one_function = tensor.tail_period == 1 and (sides == sides[0]).all()
    ties_are_exact = (clearance == 0) & (is_one_function | (doubt == tie) | np.eye(len(order), dtype=bool))
    is_exact = (scale == unit).all() and (np.where(ties_are_exact, 1, clearance) * unit > doubt).all()
    largest = (reach * np.abs(scale) + np.abs(offset)).max() / unit
    for bits in range(max(1, _SCORE_BITS - int(largest).bit_length())):
        weights, starts = np.rint(np.ldexp([scale, offset], bits) / unit).astype(np.int64)
        own = math.ldexp(unit, -bits)
        error = np.abs(weights * own - scale) * reach + np.abs(starts * own - offset)
        if (
            (starts[:, None] - starts >> bits == np.floor(apart)).all()
            if is_exact
            else error.max() <= slack.max()
        ):
            break
    terms = zip(weights.tolist(), network.elements(tensor, order), starts.tolist(), strict=True)
    scores = [network.graph.sum([(weight, element)], start) for weight, element, start in terms]
    return scores, own, 0.0 if is_exact else float(2 * (error + slack).max() + tie)
