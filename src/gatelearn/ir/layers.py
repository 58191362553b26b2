"""Define a network's layer as one node of the graph, which holds each weight once.

A `Layer` maps arrays of integers to an array. It accumulates over a sliding window, and then requantises each
accumulator. Dense layers, convolutions, depthwise convolutions, pools and element-wise functions differ only
in their shapes. Arrays are flat, in the order row, column, channel.

A parameter of the outputs is *periodic*: output `i` uses entry `i % len(parameter)`. So one entry serves a
whole tensor, and as many as there are filters serve one channel each.

`Layer.run` evaluates a layer on many rows, C loops over its weights, and `expanded` rewrites it as scalar
nodes, for gates and proofs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, reduce
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.box import Box
from gatelearn.ir.graph import Graph, GraphBuilder, Node, Op
from gatelearn.limits import check_gates
from gatelearn.runtime.arrays import row_chunks

Integers = NDArray[np.int64]

PADDING = -1  # in place of an input's index
MAX_ARRAY = 2**22  # elements, and inputs under all the windows of a layer
_CELLS_AT_ONCE = 2**21
_EXACT_IN_FLOAT32, _EXACT_IN_FLOAT64 = 2**24, 2**53
_MIN_GATES_PER_PRODUCT = 16


def integers(*values: int) -> Integers:
    return np.array(values, np.int64)


def periodic(parameter: NDArray[Any], size: int) -> Integers:
    """Return a periodic parameter's entry for each of `size` outputs."""
    return np.tile(parameter, -(-size // len(parameter)))[:size]


def shortest_period(values: NDArray[Any]) -> int:
    """Return the least divisor of the length after which the values repeat."""
    size = len(values)
    divisors = np.flatnonzero(size % np.arange(1, size + 1) == 0) + 1
    return next(int(each) for each in divisors if np.array_equal(values[each:], values[: size - each]))


def shortened(values: Integers) -> Integers:
    return values[: shortest_period(values)]


class Nudge(IntEnum):
    """Says when `Rescale` adds its nudge."""

    NEVER = 0
    IF_NEGATIVE = 1  # the accumulator is below 0, which rounds halves away from 0
    IF_ODD = 2  # bit `shift` of the product is set, which rounds halves to even


class Rescale(NamedTuple):
    """Gives `low + ((accumulator * multiplier + offset + nudge) >> shift)`, clamped to `low..high`.

    The four arrays are periodic and of one length. No multiplier is negative.
    """

    low: int
    high: int
    multiplier: Integers
    offset: Integers
    shift: Integers
    nudge: Integers = integers(0)
    when: Nudge = Nudge.NEVER

    @classmethod
    def clamp(cls, low: int, high: int) -> "Rescale":
        return cls(low, high, integers(1), integers(-low), integers(0))

    def apply(self, sums: Integers) -> Integers:
        multiplier, offset, shift, nudge = (periodic(each, sums.shape[-1]) for each in self[2:6])
        products = sums * multiplier
        if self.when:
            products += nudge * (sums < 0 if self.when is Nudge.IF_NEGATIVE else products >> shift & 1)
        products += offset
        products >>= shift
        return products.clip(0, self.high - self.low, out=products) + self.low

    def node(self, graph: GraphBuilder, total: int, at: int) -> int:
        multiplier, offset, shift, nudge = (int(each[at % len(each)]) for each in self[2:6])
        span = self.high - self.low
        if multiplier > 1:  # clamping first makes the multiplication narrow
            first = ((1 << shift) - 1 - offset - max(nudge, 0)) // multiplier
            last = -((offset + min(nudge, 0) - (span << shift)) // multiplier)
            total = graph.clamp(total, min(first, last), last)
        product = graph.weighted([(multiplier, total)])
        terms = [(1, product)]
        if self.when is Nudge.IF_NEGATIVE:
            terms.append((nudge, graph.invert(graph.at_least(total, 0))))
        elif self.when is Nudge.IF_ODD:
            whole = graph.shift(product, shift)
            odd = graph.bit(whole, 0)
            terms.append((nudge, graph.invert(odd) if graph.bounds(whole)[0] & 1 else odd))
        rounded = graph.shift(graph.weighted(terms, offset + (self.low << shift)), shift)
        return graph.clamp(rounded, self.low, self.high)


class Thresholds(NamedTuple):
    """Gives `low` plus the number of `bounds` that `accumulator * multiplier` reaches."""

    low: int
    bounds: Integers  # [period, step], ascending
    multiplier: Integers = integers(1)  # periodic, and positive

    @property
    def high(self) -> int:
        return self.low + self.bounds.shape[1]

    def apply(self, sums: Integers) -> Integers:
        sums = sums * periodic(self.multiplier, sums.shape[-1])
        found, period = np.empty_like(sums), len(self.bounds)
        for at, bounds in enumerate(self.bounds):
            found[..., at::period] = np.searchsorted(bounds, sums[..., at::period], side="right")
        return found + self.low

    def node(self, graph: GraphBuilder, total: int, at: int) -> int:
        bounds = (
            -(-self.bounds[at % len(self.bounds)] // self.multiplier[at % len(self.multiplier)])
        ).tolist()
        total = graph.clamp(total, bounds[0] - 1, bounds[-1])

        def among(first: int, last: int) -> int:
            if first == last:
                return graph.constant(self.low + first)
            middle = (first + last) // 2
            reached = graph.at_least(total, bounds[middle])
            return graph.select(reached, among(middle + 1, last), among(first, middle))

        return among(0, len(bounds))


class LookupTable(NamedTuple):
    """Gives `entries[accumulator - first]`, or beyond the table its nearer end."""

    first: int
    entries: Integers

    @property
    def low(self) -> int:
        return int(self.entries.min())

    @property
    def high(self) -> int:
        return int(self.entries.max())

    def apply(self, sums: Integers) -> Integers:
        return self.entries.take(sums - self.first, mode="clip")

    def node(self, graph: GraphBuilder, total: int, at: int) -> int:
        return graph.lookup(
            graph.clamp(total, self.first, self.first + len(self.entries) - 1),
            self.entries.tolist(),
            self.first,
        )


Requantiser = Rescale | Thresholds | LookupTable


class Axis(NamedTuple):
    """Places a window `positions` times along an axis of `size` inputs, starting `before` the first."""

    size: int = 1
    positions: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0

    @property
    def places(self) -> Integers:
        """The coordinates under the window, of shape (positions, kernel). Some may lie in the padding."""
        starts = np.arange(self.positions) * self.stride - self.before
        return starts[:, None] + np.arange(self.kernel) * self.dilation

    @property
    def is_padded(self) -> bool:
        last = (self.positions - 1) * self.stride + (self.kernel - 1) * self.dilation - self.before
        return self.before > 0 or last >= self.size


class Accumulation(IntEnum):
    SUM = 0  # the bias plus the window's inputs times their weights
    MAX = 1  # the greatest input of the window, with a group for each channel; no input is below the padding
    ADD = 2  # the bias plus `weights[0]` times an element of one array and `weights[1]` times another's


@dataclass(frozen=True, eq=False)
class Layer:
    """Maps an array [row, column, channel] to one [row, column, filter].

    Channels and filters are split into as many `groups`, and a filter reads only its group's channels.
    `weights` are flat and periodic over [filter, kernel row, kernel column, channel of the group], and `bias`
    is periodic. The padding holds the value `padding`. Without a requantiser, the outputs are the sums.
    """

    channels: int
    filters: int
    weights: Integers = field(default_factory=lambda: integers(1))
    bias: Integers = field(default_factory=lambda: integers(0))
    requantiser: Requantiser | None = None
    groups: int = 1
    rows: Axis = field(default_factory=Axis)
    columns: Axis = field(default_factory=Axis)
    padding: int = 0
    accumulation: Accumulation = Accumulation.SUM

    @classmethod
    def elementwise(cls, size: int, requantiser: Requantiser | None = None) -> "Layer":
        return cls(size, size, requantiser=requantiser, groups=size)

    @property
    def input_size(self) -> int:
        return self.rows.size * self.columns.size * self.channels

    @property
    def size(self) -> int:
        return self.rows.positions * self.columns.positions * self.filters

    @property
    def terms(self) -> int:
        """The number of inputs of each accumulator."""
        if self.accumulation is Accumulation.ADD:
            return 2
        return self.rows.kernel * self.columns.kernel * self.channels // self.groups

    @cached_property
    def kernels(self) -> Integers:
        """The weights, of shape (groups, filters of a group, terms)."""
        return periodic(self.weights, self.filters * self.terms).reshape(self.groups, -1, self.terms)

    @cached_property
    def windows(self) -> Integers:
        """The indices of the windows' inputs in the joined arrays, of shape (groups, positions, terms)."""
        if self.accumulation is Accumulation.ADD:
            return np.arange(2 * self.size).reshape(2, -1, self.groups).T
        rows, columns = self.rows.places[:, None, :, None], self.columns.places[:, None]
        is_inside = (rows >= 0) & (rows < self.rows.size) & (columns >= 0) & (columns < self.columns.size)
        channels = np.arange(self.channels).reshape(self.groups, 1, 1, 1, 1, -1)
        found = (rows * self.columns.size + columns)[..., None] * self.channels + channels
        return np.where(is_inside[..., None], found, PADDING).reshape(self.groups, -1, self.terms)

    def run(self, *arrays: NDArray[np.integer]) -> Integers:
        """Return the outputs of shape (rows, size), for input arrays of shape (rows, input size)."""
        sums = self.accumulate(*arrays)
        return self.requantiser.apply(sums) if self.requantiser else sums

    def accumulate(self, *arrays: NDArray[np.integer]) -> Integers:
        """Return the accumulators of shape (rows, size)."""
        windows, kernels, count = self.windows, self.kernels, len(arrays[0])
        # BLAS is far quicker than NumPy's integer products, and exact while the sums fit its mantissa.
        reach = max(
            1,
            abs(self.padding),
            *(max(-int(each.min(initial=0)), int(each.max(initial=0))) for each in arrays),
        )
        largest = reach * int(np.abs(kernels).sum(axis=2).max())
        dtype = np.float32 if largest < _EXACT_IN_FLOAT32 else float if largest < _EXACT_IN_FLOAT64 else int
        inputs = np.concatenate(
            [*arrays, np.full((count, 1), self.padding)], 1, dtype=dtype, casting="unsafe"
        )
        factors, found = kernels.astype(dtype), np.empty((count, self.size), np.int64)
        places = windows[0] if self.groups == 1 else np.ascontiguousarray(windows.T)
        for rows in row_chunks(count, windows.size, items=_CELLS_AT_ONCE):
            gathered = inputs[rows].take(places, axis=1)
            if self.accumulation is Accumulation.MAX:
                sums = gathered.max(axis=2 if self.groups == 1 else 1)
            elif self.groups == 1:
                sums = gathered.reshape(-1, self.terms) @ factors[0].T
            else:
                sums = np.einsum("rtpg,tgf->rpgf", gathered, np.ascontiguousarray(factors.transpose(2, 0, 1)))
            found[rows] = sums.reshape(-1, self.size)
        found += periodic(self.bias, self.size)
        return found

    def sum_bounds(self, low: Integers | int, high: Integers | int) -> tuple[Integers, Integers]:
        """Bound each accumulator, given the bounds of all the joined inputs or of each."""
        count = self.input_size * (1 + (self.accumulation is Accumulation.ADD))
        lows, highs = (
            np.append(np.broadcast_to(end, count), self.padding)[self.windows] for end in (low, high)
        )
        if self.accumulation is Accumulation.MAX:
            ends = lows.max(axis=2, keepdims=True), highs.max(axis=2, keepdims=True)
        else:
            kernels = self.kernels.swapaxes(1, 2)
            rising, falling = kernels.clip(min=0), kernels.clip(max=0)
            ends = lows @ rising + highs @ falling, highs @ rising + lows @ falling
        least, most = (end.swapaxes(0, 1).ravel() + periodic(self.bias, self.size) for end in ends)
        return least, most

    def add_to(self, graph: GraphBuilder, *arrays: int) -> int:
        """Add the layer's node, which reads these arrays, and return it."""
        if self.requantiser:
            return graph.layer(arrays, self._encoded(), self.requantiser.low, self.requantiser.high)
        ends = np.repeat([graph.bounds(array) for array in arrays], self.input_size, axis=0)
        low, high = self.sum_bounds(*ends.T)
        return graph.layer(arrays, self._encoded(), int(low.min()), int(high.max()))

    def scalars(self, graph: GraphBuilder, inputs: Sequence[int]) -> list[int]:
        """Add a scalar node for each output, given those of the joined arrays."""
        sources = np.array([*inputs, graph.constant(self.padding)])[self.windows].swapaxes(0, 1).tolist()
        kernels, bias, found = self.kernels.tolist(), self.bias.tolist(), list[int]()
        for groups in sources:
            for window, filters in zip(groups, kernels, strict=True):
                for weights in filters:
                    offset = bias[len(found) % len(bias)]
                    if self.accumulation is Accumulation.MAX:
                        total = graph.sum([(1, reduce(graph.maximum, window))], offset)
                    else:
                        total = graph.weighted(zip(weights, window, strict=True), offset)
                    found.append(
                        self.requantiser.node(graph, total, len(found)) if self.requantiser else total
                    )
        return found

    def _encoded(self) -> tuple[int, ...]:
        """Return a node's `values`: the shape, then each array after its length."""
        shape = [self.accumulation, self.channels, self.filters, self.groups, self.padding]
        arrays: list[Sequence[int] | Integers] = [
            [*shape, *self.rows, *self.columns],
            self.weights,
            self.bias,
        ]
        match self.requantiser:
            case Rescale(low, high, multiplier, offset, shift, nudge, when):
                arrays += [[low, high, when], multiplier, offset, shift, nudge]
            case Thresholds(low, bounds, multiplier):
                arrays += [[low, len(bounds)], bounds.ravel(), multiplier]
            case LookupTable(first, entries):
                arrays += [[first], entries]
        return tuple(value for array in arrays for value in (len(array), *np.asarray(array).tolist()))


def layer_of(node: Node) -> Layer:
    """Decode the layer of a LAYER node."""
    values = iter(node.values)
    shape, weights, bias, *rest = (np.fromiter(islice(values, count), np.int64, count) for count in values)
    accumulation, channels, filters, groups, padding, *axes = shape.tolist()
    requantiser: Requantiser | None = None
    match rest[0].tolist() if rest else []:
        case [low, high, when]:
            _, multiplier, offset, shift, nudge = rest
            requantiser = Rescale(low, high, multiplier, offset, shift, nudge, Nudge(when))
        case [low, period]:
            requantiser = Thresholds(low, rest[1].reshape(period, -1), rest[2])
        case [first]:
            requantiser = LookupTable(first, rest[1])
    rows, columns = Axis(*axes[:6]), Axis(*axes[6:])
    return Layer(
        channels,
        filters,
        weights,
        bias,
        requantiser,
        groups,
        rows,
        columns,
        padding,
        Accumulation(accumulation),
    )


def has_layers(graph: Graph) -> bool:
    return any(node.op is Op.LAYER for node in graph)


def multiplications(graph: Graph) -> int:
    """Count the terms of all the layers' accumulators."""
    return sum(layer.size * layer.terms for _, layer in _layers(graph))


def _layers(graph: Graph) -> Iterator[tuple[int, Layer]]:
    return ((index, layer_of(node)) for index, node in enumerate(graph) if node.op is Op.LAYER)


def expanded(graph: Graph, box: Box, kept: Sequence[int] = ()) -> tuple[Graph, list[int]]:
    """Return the same function without layers, and the new indices of the scalar nodes `kept`.

    Only its last node can be an array. A graph without layers is returned as it is.
    """
    if not has_layers(graph):
        return graph, list(kept)
    check_gates(_MIN_GATES_PER_PRODUCT * multiplications(graph))
    builder, layers = GraphBuilder(box), dict(_layers(graph))
    made: list[list[int]] = []
    for index, node in enumerate(graph):
        args = [scalar for arg in node.args for scalar in made[arg]] if node.op is not Op.ELEMENT else []
        if node.op is Op.LAYER:
            made.append(layers[index].scalars(builder, args))
        elif node.op is Op.ELEMENT:
            made.append([builder.within(made[node.args[0]][node.values[0]], node.low, node.high)])
        else:
            made.append(args if node.op is Op.VECTOR else [builder.copy(node, args)])
    last = builder.vector(made[-1]) if graph[-1].op is Op.VECTOR else made[-1][0]
    return builder.finish_keeping(last, [made[index][0] for index in kept])


def array_size(node: Node) -> int:
    """Return the number of elements of a node, or 0 if it is a scalar."""
    return layer_of(node).size if node.op is Op.LAYER else len(node.args) if node.op is Op.VECTOR else 0


def check_arrays(graph: Graph) -> None:
    """Raise ValueError unless arrays are read only as such, and each layer fits its inputs."""
    layers = dict(_layers(graph))
    sizes = [layers[at].size if at in layers else array_size(node) for at, node in enumerate(graph)]
    for index, node in enumerate(graph):
        read = [sizes[arg] for arg in node.args]
        if node.op is Op.LAYER:
            fits = index < len(graph) - 1 and _is_well_formed(layers[index], read)
        else:
            fits = 0 <= node.values[0] < read[0] if node.op is Op.ELEMENT else not any(read)
        if not fits:
            raise ValueError(f"node {index} does not fit the arrays that it reads")


def _is_well_formed(layer: Layer, sizes: list[int]) -> bool:
    counts = [layer.channels, layer.filters, layer.groups, *layer.rows[:5], *layer.columns[:5]]
    if min(*counts, len(layer.weights), len(layer.bias)) < 1 or layer.size > MAX_ARRAY:
        return False
    is_summed = layer.accumulation is Accumulation.SUM
    arrays = [part for part in layer.requantiser or () if isinstance(part, np.ndarray)]
    return (
        sizes == [layer.input_size] * (1 + (layer.accumulation is Accumulation.ADD))
        and layer.channels % layer.groups == layer.filters % layer.groups == 0
        and (is_summed or layer.channels == layer.filters == layer.groups)
        and layer.size // layer.filters * layer.groups * layer.terms <= MAX_ARRAY
        and all(array.size for array in arrays)
        and not (isinstance(layer.requantiser, Thresholds) and layer.requantiser.multiplier.min() < 1)
        and not (isinstance(layer.requantiser, Rescale) and (layer.requantiser.shift >> 6).any())
    )
