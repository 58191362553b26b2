"""Build the graph of a quantised network from layers, with the very integers that its runtime computes.

When a sum needs a tensor's integers, the tensor's function is traced as a staircase, and becomes the
requantiser of its layer.

Where the runtime adds up floats, their order is its own, so a sum is known only within an error bound. If no
step of the staircase lies that close to a possible accumulator, the translation is exact all the same.
Otherwise the bound becomes the circuit's margin.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.arithmetic.staircases import MAX_STEPS, Staircase
from gatelearn.frontends.arithmetic.tensors import (
    BOTH_SIDES,
    MAX_ACCUMULATOR,
    MIDDLE,
    Function,
    Quantisation,
    Tensor,
    rounded_to_float32,
    unchanged,
)
from gatelearn.frontends.columns import column_sources
from gatelearn.frontends.numerics import Floats
from gatelearn.frontends.plan import Unsupported
from gatelearn.ir.box import Points
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.layers import (
    MAX_ARRAY,
    Accumulation,
    Axis,
    Integers,
    Layer,
    LookupTable,
    Requantiser,
    periodic,
    shortened,
    shortest_period,
)

_MAX_TRANSPOSED_CHANNELS = 16
_CELLS_AT_ONCE = 2**21
_PAIR_BITS = range(8, 23)


class _Step(NamedTuple):
    """Makes the array `node` from `arrays`, by a layer or else by picking elements of them."""

    node: int
    arrays: tuple[int, ...]
    action: Layer | Integers
    doubtful: Function | None = None  # the layer's head, if its two sides can differ


class QuantisedNetwork:
    """Adds tensors to a graph as layers. `margin` is 0 while every code is certain to be the runtime's."""

    def __init__(self, adapter: ModelAdapter) -> None:
        self.adapter, self.graph, self.margin = adapter, GraphBuilder(adapter.box), 0.0
        self._steps: list[_Step] = []
        self._finished: dict[tuple[Layer, Function], tuple[int, Integers, Integers]] = {}

    def input(self, shape: Sequence[int], dtype: Any) -> Tensor:
        """Return the model's input: the readings after any preprocessing, as it gets them in `dtype`."""
        adapter, box, size = self.adapter, self.adapter.box, len(self.adapter.box)
        if box.each("missing").any():
            raise Unsupported("a quantised network takes no missing values, and the box has some")
        if (sources := column_sources(adapter)) is None or sources.tolist() != list(range(size)):
            raise Unsupported("a quantised network can follow only scalers; put other steps into its graph")
        self.points = self.graph.vector([self.graph.input(feature) for feature in range(size)])
        low, high = box.each("low"), box.each("high")

        def readings(points: NDArray[Any], at: Integers, sides: Floats) -> NDArray[Any]:
            rows = box.readings(points.astype(np.int64), at)
            with np.errstate(over="ignore"):
                if adapter.steps:  # then `at` is every feature
                    rows = adapter.transformed(rows.reshape(-1, size)).reshape(rows.shape)
                elif adapter.form.dtype == "float32":
                    rows = rows.astype(np.float32)
                if np.issubdtype(dtype, np.integer):
                    return np.rint(rows).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
                return rows.astype(dtype)

        kinds = [
            (one.step, one.origin, one.wire.floating, one.high if one.wire.floating else 0) for one in box
        ]
        is_alike = len(set(kinds)) == 1 and not adapter.steps
        grid: Quantisation | None = None
        if not (adapter.steps or box.each("wire.floating").any()):
            exact = Quantisation(box.each("step") + 0.0, box.each("origin") + 0.0, np.zeros(size))
            grid = rounded_to_float32(exact, low, high)
        tensor = self._of_array(self.points, low, high, np.arange(size).reshape(1, *shape))
        if is_alike:  # any feature's readings serve, if they are not taken for missing beyond its range
            widest, each = int(high.argmax()), readings

            def readings(points: NDArray[Any], at: Integers, sides: Floats) -> NDArray[Any]:
                return each(points, 0 * at + widest, sides)

        tensor = replace(tensor, tail=readings, tail_period=1 if is_alike else size, grid=grid)
        return tensor.as_codes() if np.issubdtype(dtype, np.integer) else tensor

    def quantised(self, tensor: Tensor, function: Callable[..., Any], *constants: Any) -> Tensor:
        """Apply a monotonic function that gives whole numbers, which become the codes."""
        if tensor.grid is None and tensor.head is not unchanged:
            tensor = self.finished(tensor)  # a curve is cheaper on few codes than on many accumulators
        return tensor.mapped(function, *constants).as_codes()

    def finished(self, tensor: Tensor) -> Tensor:
        """Add the tensor's layer to the graph, and return the same values on the array of its codes."""
        if (key := (tensor.layer, tensor.head)) not in self._finished:
            self._finished[key] = self._add_layer(tensor), *tensor.code_bounds
        found = self._of_array(*self._finished[key], tensor.index)
        return replace(
            found, grid=tensor.grid, tail=tensor.tail, tail_period=tensor.tail_period, error=tensor.error
        )

    def arranged(self, tensor: Tensor, index: Integers) -> Tensor:
        """Return the finished tensor of the elements `index`, which lie in its array in that order."""
        tensor, order = self.finished(tensor), index.ravel()
        if np.array_equal(order, np.arange(tensor.size)):
            return tensor.moved(index)
        channels = index.shape[-1]
        planes = np.arange(tensor.size).reshape(channels, -1) if tensor.size % channels == 0 else order[None]
        if channels <= _MAX_TRANSPOSED_CHANNELS and np.array_equal(order, planes.T.ravel()):
            # Planes become channels by a convolution that reads one place of each.
            rows, columns = Axis(channels, kernel=channels), Axis(planes.shape[1], planes.shape[1])
            layer = Layer(1, channels, np.eye(channels, dtype=np.int64).ravel(), rows=rows, columns=columns)
            array = self._add(_Step(0, tensor.arrays, layer))
        else:
            array = self._picked([tensor], order)
        found = self._of_array(array, tensor.low[order], tensor.high[order], np.arange(index.size))
        return _with_values_of(found.moved(found.index.reshape(index.shape)), tensor, order)

    def joined(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        """Concatenate tensors."""
        parts = list(map(self.finished, tensors))
        starts = np.cumsum([0, *(part.size for part in parts)])
        index = np.concatenate([part.index + at for part, at in zip(parts, starts, strict=False)], axis)

        def tail(codes: NDArray[Any], at: Integers, sides: Floats) -> NDArray[Any]:
            values = np.empty(np.broadcast_shapes(codes.shape, sides.shape), np.float32)
            for part, start in zip(parts, starts, strict=False):
                own = (start <= at) & (at < start + part.size)
                values[..., own] = part.tail(codes[..., own], at[own] - start, sides)
            return values

        grids = [part.grid for part in parts if part.grid]
        low, high = np.hstack([(part.low, part.high) for part in parts])
        return replace(
            self._of_array(self._picked(parts, np.arange(starts[-1])), low, high, index),
            grid=Quantisation(*np.hstack(grids)) if len(grids) == len(parts) else None,
            tail=tail,
            tail_period=int(starts[-1]),
            error=max(part.error for part in parts),
        )

    def applied(self, layer: Layer, *tensors: Tensor) -> Tensor:
        """Return a layer's accumulators, as [1, row, column, filter], on the codes of finished tensors."""
        if max(layer.size, layer.size // layer.filters * layer.groups * layer.terms) > MAX_ARRAY:
            raise Unsupported(f"a layer has over {MAX_ARRAY:,} outputs, or inputs under its windows")
        low, high = np.hstack([(tensor.low, tensor.high) for tensor in tensors])
        if np.abs(layer.kernels).sum(axis=2).max() * float(max(-low.min(), high.max())) >= MAX_ACCUMULATOR:
            raise Unsupported("a layer's sums need more than 52 bits; use narrower inputs")
        layer = replace(layer, weights=shortened(layer.weights), bias=shortened(layer.bias))
        index = np.arange(layer.size).reshape(1, layer.rows.positions, layer.columns.positions, -1)
        arrays = tuple(tensor.arrays[0] for tensor in tensors)
        return Tensor(
            layer, arrays, *layer.sum_bounds(low, high), index, Quantisation.of_integers(layer.size)
        )

    def moved_by(self, layer: Layer, image: Tensor) -> Tensor:
        """Apply a max pool or a padding to an arranged image. Each channel keeps the meaning of its codes."""
        ends = image.tail(np.stack([image.low, image.high])[None], np.arange(image.size), MIDDLE)[0]
        falls = layer.accumulation is Accumulation.MAX and (ends[0] > ends[1]).any()
        if layer.channels % image.tail_period or falls:
            raise Unsupported(
                "a pool or a padding follows a scale that is negative, or not one for each channel"
            )
        return _with_values_of(self.applied(layer, image), image, np.arange(layer.size) % layer.channels)

    def tabulated(self, tensor: Tensor, first: int, entries: Integers) -> Tensor:
        """Apply any function of the codes, given as `entries` [code - first, element]."""
        tensor, entries = self.finished(tensor), entries.astype(np.int64)
        steps = np.diff(entries, axis=0)
        if ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)).all():
            return replace(
                self._of_array(tensor.arrays[0], tensor.low, tensor.high, tensor.index),
                head=lambda codes, at, sides: entries[codes - first, at % entries.shape[1]],
                head_period=math.lcm(*map(shortest_period, entries)),
            )
        (column,) = entries.T
        return self._with_requantiser(tensor, LookupTable(first, column))

    def paired(self, left: Tensor, right: Tensor, first: int, table: Integers, ratio: float) -> Tensor:
        """Combine two tensors' codes by `table[left - first, right - first]`, which is close to a sum.

        `ratio` is the weight of a right code against that of a left one. With a fine enough such sum, the
        table is a staircase of it. Otherwise the whole table is stored.
        """
        left, right = self.aligned(left, right)
        codes, table = first + np.arange(len(table)), table.astype(np.int64)
        for bits in _PAIR_BITS:
            weights = np.rint(np.array([1, ratio]) / max(1, abs(ratio)) * 2**bits).astype(np.int64)
            sums = np.add.outer(weights[0] * codes, weights[1] * codes).ravel()
            order = np.lexsort((-table.ravel(), sums))
            sums, results = sums[order], table.ravel()[order]
            if (np.diff(results) >= 0).all():
                total = self.applied(added(left.size, weights // np.gcd(*weights)), left, right)
                sums //= np.gcd(*weights)
                return replace(
                    total.moved(left.index),
                    head=lambda own, at, sides: results[np.searchsorted(sums, own).clip(max=len(sums) - 1)],  # noqa: B023
                )
        total = self.applied(added(left.size, np.array([len(table), 1])), left, right)
        return self._with_requantiser(
            total.moved(left.index), LookupTable(first * (len(table) + 1), table.ravel())
        )

    def aligned(self, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        """Return two tensors of one shape as finished arrays whose elements correspond."""
        if left.index.shape != right.index.shape:
            raise Unsupported("two quantised tensors of different shapes are combined; make them alike")
        order = np.argsort(left.index.ravel(), kind="stable")
        index = np.argsort(order).reshape(left.index.shape)
        first, second = (
            self.arranged(each, each.index.ravel()[order]).moved(index) for each in (left, right)
        )
        return first, second

    def is_doubtful(self, points: Points, array: int) -> tuple[NDArray[np.bool_], Integers]:
        """Return whether any of the runtime's codes at each point may not be ours, and ours in `array`."""
        largest = max((step.action.size for step in self._steps), default=1)
        doubts, outputs = [], []
        for rows in np.array_split(points, 1 + len(points) * largest // _CELLS_AT_ONCE):
            arrays, doubt = {self.points: rows}, np.zeros(len(rows), bool)
            for node, reads, action, doubtful in self._steps:
                inputs = [arrays[each] for each in reads]
                if not isinstance(action, Layer):
                    arrays[node] = np.hstack(inputs)[:, action]
                    continue
                sums = action.accumulate(*inputs)
                arrays[node] = action.requantiser.apply(sums) if action.requantiser else sums
                if doubtful:
                    sides = doubtful(sums[None], np.arange(action.size), BOTH_SIDES)
                    doubt |= (sides != arrays[node]).any(axis=(0, 2))
            doubts.append(doubt)
            outputs.append(arrays[array])
        return np.concatenate(doubts), np.vstack(outputs)

    def with_inexact_requantiser(self, tensor: Tensor, requantiser: Requantiser, error: float) -> Tensor:
        """Finish a tensor with a requantiser that follows its head only to within `error`."""
        self.margin = max(self.margin, error)
        return self._with_requantiser(tensor, requantiser, tensor.head)

    def _with_requantiser(
        self, tensor: Tensor, requantiser: Requantiser, head: Function | None = None
    ) -> Tensor:
        array = self._add(_Step(0, tensor.arrays, replace(tensor.layer, requantiser=requantiser), head))
        low, high = (np.full(tensor.size, end) for end in (requantiser.low, requantiser.high))
        return self._of_array(array, low, high, tensor.index)

    def _add_layer(self, tensor: Tensor) -> int:
        layer, doubtful = tensor.layer, None
        if tensor.head is not unchanged:
            at, period = np.arange(tensor.head_period), tensor.head_period
            low, high = (
                tensor.low.reshape(-1, period).min(axis=0),
                tensor.high.reshape(-1, period).max(axis=0),
            )
            ends = tensor.head(np.stack([low, high])[None], at, MIDDLE)[0]
            if np.ptp(ends) * period > MAX_STEPS:
                raise Unsupported(f"a quantiser has {int(np.ptp(ends)):,} levels; clip it to fewer")
            # A falling function is a rising one of the negated sum.
            signs = np.where(ends[0] > ends[1], -1, 1)
            if (signs < 0).any():
                if layer.accumulation is Accumulation.MAX or layer.filters % period:
                    plain = self.finished(replace(tensor, head=unchanged))
                    return self._add_layer(replace(plain, head=tensor.head, head_period=period))
                layer = _negated(layer, periodic(signs, layer.filters))

            def head(sums: NDArray[Any], at: Integers, sides: Floats) -> NDArray[Any]:
                return tensor.head(sums * signs[at % period], at, sides).astype(np.int64)

            first, last = np.sort(np.stack([low, high]) * signs, axis=0)
            stairs = Staircase.of(lambda sums: head(sums[None], at, MIDDLE)[0], first, last)
            if tensor.error and (head(stairs.sums[None], at, BOTH_SIDES) != stairs.codes + stairs.low).any():
                self.margin, doubtful = max(self.margin, tensor.error), head
            if not stairs.is_identity:
                factors = None if tensor.factors is None else tensor.factors[:period]
                layer = replace(layer, requantiser=stairs.requantiser(factors))
        if _only_copies(layer) and not doubtful:
            return tensor.arrays[0]
        return self._add(_Step(0, tensor.arrays, layer, doubtful))

    def _add(self, step: _Step) -> int:
        assert isinstance(step.action, Layer)
        self._steps.append(step._replace(node=step.action.add_to(self.graph, *step.arrays)))
        return self._steps[-1].node

    def _picked(self, tensors: Sequence[Tensor], order: Integers) -> int:
        elements = [
            element for tensor in tensors for element in self.elements(tensor, np.arange(tensor.size))
        ]
        node = self.graph.vector([elements[at] for at in order.tolist()])
        self._steps.append(_Step(node, tuple(tensor.arrays[0] for tensor in tensors), order))
        return node

    def elements(self, tensor: Tensor, order: Integers) -> list[int]:
        """Return the scalar nodes of these elements of a finished tensor."""
        return [self.graph.element(tensor.arrays[0], at) for at in order.tolist()]

    @staticmethod
    def _of_array(array: int, low: Integers, high: Integers, index: Integers) -> Tensor:
        return Tensor(
            Layer.elementwise(len(low)), (array,), low, high, index, Quantisation.of_integers(len(low))
        )


def added(size: int, weights: Integers) -> Layer:
    """Return the layer that adds two arrays, with periodic weights [element, array]."""
    return Layer(size, size, weights, groups=size, accumulation=Accumulation.ADD)


def _with_values_of(tensor: Tensor, source: Tensor, origins: Integers) -> Tensor:
    """Give each element's code the meaning that it had in `source`, as the element `origins` names."""
    own = source.grid
    return replace(
        tensor,
        grid=own
        and Quantisation(own.scale[origins], own.offset[origins], np.full(tensor.size, own.slack.max())),
        tail=lambda codes, at, sides: source.tail(codes, origins[at], sides),
        tail_period=shortest_period(origins % source.tail_period),
        error=source.error,
    )


def _negated(layer: Layer, signs: Integers) -> Layer:
    weights = layer.kernels.reshape(layer.filters, -1) * signs[:, None]
    bias = periodic(layer.bias, layer.size) * periodic(signs, layer.size)
    return replace(layer, weights=shortened(weights.ravel()), bias=shortened(bias))


def _only_copies(layer: Layer) -> bool:
    is_elementwise = layer.terms == 1 and layer.size == layer.input_size == layer.groups
    return is_elementwise and not layer.requantiser and (layer.weights == 1).all() and not layer.bias.any()
