"""Write a network's layers as C: for each, its weights in flash and one function that loops over them.

One nest of loops serves dense layers, convolutions, pools and element-wise layers, without the loops that
would run once. The layers' outputs share as few arrays on the stack as their lifetimes allow.
"""

import math
from collections.abc import Sequence

import numpy as np

from gatelearn.backends.c.arrays import plain_array
from gatelearn.backends.c.body import FunctionBody
from gatelearn.backends.c.expressions import (
    Value,
    arithmetic_type,
    block,
    clamped,
    constant,
    declaration,
    plus,
    shifted,
    size_of,
    storage_type,
    unsigned_type,
)
from gatelearn.backends.c.writer import Array, TranslationUnit
from gatelearn.ir.graph import Op
from gatelearn.ir.layers import (
    Accumulation,
    Axis,
    Integers,
    Layer,
    LookupTable,
    Nudge,
    Rescale,
    Thresholds,
    layer_of,
    periodic,
    shortened,
)

_WIDEST = 2**63 - 1
# Bytes and instructions on a Cortex-M0.
_CODE_OF_LAYER, _STEPS_OF_TERM, _STEPS_OF_OUTPUT = 120, 8, 50


def add_layers(body: FunctionBody, nodes: Sequence[int]) -> None:
    """Add the calls that compute these LAYER nodes in order, and record their arrays in `body.arrays`."""
    graph, layers = body.graph, {index: layer_of(body.graph[index]) for index in nodes}
    for arg in dict.fromkeys(arg for index in nodes for arg in graph[index].args):
        if graph[arg].op is Op.VECTOR and arg not in body.arrays:
            body.arrays[arg] = plain_array(body, graph[arg].args, "layer_input")
    for sharing in _shared_arrays(body, nodes):
        ctype, size = storage_type(*graph[sharing[0]][-2:]), max(layers[index].size for index in sharing)
        name = body.name("activations")
        body.lines.append(f"{ctype} {name}[{size}];")
        body.unit.stack(size * size_of(ctype))
        body.arrays |= {index: Array.local(name, ctype, *graph[index][-2:]) for index in sharing}
    numbers = {
        index: at for at, index in enumerate((at for at, node in enumerate(graph) if node.op is Op.LAYER), 1)
    }
    for index, layer in layers.items():
        arrays = [
            body.arrays[at]._replace(low=graph[at].low, high=graph[at].high)
            for at in (*graph[index].args, index)
        ]
        function = _LayerWriter(body.unit, layer, f"layer{numbers[index]}", arrays).function()
        body.lines.append(f"{function}({', '.join(array.name for array in arrays)});")


def _shared_arrays(body: FunctionBody, nodes: Sequence[int]) -> list[list[int]]:
    """Group the nodes that can lie in one array: they have one type, and each is dead before the next."""
    graph, last_read = body.graph, dict.fromkeys(nodes, 0.0)
    for index, node in enumerate(graph):
        for arg in last_read.keys() & node.args:
            last_read[arg] = max(last_read[arg], index if index in last_read else math.inf)
    groups: list[list[int]] = []
    for index in nodes:
        ctype = storage_type(*graph[index][-2:])
        free = (
            own for own in groups if last_read[own[-1]] < index and storage_type(*graph[own[0]][-2:]) == ctype
        )
        if (group := next(free, None)) is None:
            groups.append(group := [])
        group.append(index)
    return groups


def _description(layer: Layer) -> str:
    rows, columns = layer.rows, layer.columns
    if layer.accumulation is Accumulation.ADD:
        return f"adds two arrays of {layer.size}"
    if rows.size == columns.size == 1 == rows.positions == columns.positions:
        is_dense = layer.groups < layer.size or layer.terms > 1
        return (
            f"is dense, from {layer.channels} values to {layer.size}"
            if is_dense
            else f"converts each of {layer.size} values"
        )
    if layer.accumulation is Accumulation.MAX:
        kind = "max pool"
    elif layer.groups == layer.channels and (layer.weights == 1).all():
        kind = "padding" if layer.terms == 1 else "pool"
    else:
        kind = "depthwise convolution" if 1 < layer.groups == layer.channels else "convolution"
    return (
        f"is a {rows.kernel} x {columns.kernel} {kind}, from {rows.size} x {columns.size} x {layer.channels} "
        f"to {rows.positions} x {columns.positions} x {layer.filters} (rows, columns, channels)"
    )


class _LayerWriter:
    """Writes one layer's function. `arrays` are its inputs, and then its output."""

    def __init__(self, unit: TranslationUnit, layer: Layer, stem: str, arrays: Sequence[Array]) -> None:
        self.unit, self.layer, self.stem = unit, layer, stem
        names = ("left", "right", "out") if len(arrays) == 3 else ("in", "out")
        *self.inputs, self.output = (
            Array.local(name, *each[2:5]) for name, each in zip(names, arrays, strict=True)
        )
        steps = layer.requantiser.bounds.size if isinstance(layer.requantiser, Thresholds) else 0
        reach = max(
            (axis.positions * axis.stride + axis.kernel * axis.dilation)
            for axis in (layer.rows, layer.columns)
        )
        self.index_type = unsigned_type(
            max(layer.input_size, layer.size, layer.filters * layer.terms, steps, reach)
        )
        self.counts = {
            "row": layer.rows.positions,
            "column": layer.columns.positions,
            "filter": layer.filters,
            "down": layer.rows.kernel,
            "across": layer.columns.kernel,
            "channel": layer.channels // layer.groups,
        }

    def function(self) -> str:
        layer = self.layer
        lines, total = self._accumulated()
        more, result = self._requantised(total)
        lines += [*more, f"{self.output.at(self._place)} = {result.converted(self.output.ctype)};"]
        for counter in ("filter", "column", "row"):
            lines = self._loop(counter, lines)
        parameters = [
            *(f"const {each.ctype} {each.name}[]" for each in self.inputs),
            f"{self.output.ctype} out[]",
        ]
        steps = layer.size * (layer.terms * _STEPS_OF_TERM + _STEPS_OF_OUTPUT)
        self.unit.spend(self.unit.code(_CODE_OF_LAYER, steps, "int32_t"))
        comment = f"Layer {self.stem.removeprefix('layer')} {_description(layer)}."
        return self.unit.function(self.stem, ", ".join(parameters), lines, comment)

    def _loop(self, counter: str, lines: list[str]) -> list[str]:
        count = self.counts[counter]
        return (
            block(f"for ({self.index_type} {counter} = 0u; {counter} < {count}u; {counter}++)", lines)
            if count > 1
            else lines
        )

    def _index(self, **strides: int) -> str:
        """Write a sum of counters times their strides."""
        used = {name: stride for name, stride in strides.items() if self.counts.get(name, 2) > 1}
        terms = [name if stride == 1 else f"({name} * {stride}u)" for name, stride in used.items()]
        return " + ".join(terms) if len(terms) > 1 else terms[0].strip("()") if terms else "0u"

    @property
    def _place(self) -> str:
        filters = self.layer.filters
        return self._index(row=self.layer.columns.positions * filters, column=filters, filter=1)

    def _in_period(self, period: int) -> str:
        """Write the index of the output's entry of a periodic parameter."""
        index, size = (
            (self._index(filter=1), self.layer.filters)
            if self.layer.filters % period == 0
            else (self._place, self.layer.size)
        )
        return index if period == size else f"{index if index.isidentifier() else f'({index})'} % {period}u"

    def _parameter(self, stem: str, values: Integers) -> Value:
        if len(values := shortened(values)) == 1:
            return constant(int(values[0]))
        return self.unit.constants(f"{self.stem}_{stem}", values.tolist()).at(self._in_period(len(values)))

    def _weight(self, term: str) -> Value:
        """Return the filter's weight for a term."""
        kernels = self.layer.kernels.reshape(self.layer.filters, -1)
        if self.layer.terms == 1:
            return self._parameter("weights", kernels[:, 0])
        if (kernels == kernels[0, 0]).all():
            return constant(int(kernels[0, 0]))
        is_shared = (kernels == kernels[0]).all()
        table = self.unit.constants(
            f"{self.stem}_weights", (kernels[0] if is_shared else kernels).ravel().tolist()
        )
        return table.at(term if is_shared else f"{self._index(filter=self.layer.terms).join('()')} + {term}")

    def _accumulated(self) -> tuple[list[str], Value]:
        """Write the statements that leave the accumulator in `sum`."""
        layer, (source, *_) = self.layer, self.inputs
        ends = np.repeat([each[3:5] for each in self.inputs], layer.input_size, axis=0)
        low, high = layer.sum_bounds(*ends.T)
        kernels = layer.kernels.reshape(layer.filters, -1)
        # Inputs are counted from the padding's value, so that the padding adds nothing and is skipped.
        zero = layer.padding * (
            layer.accumulation is Accumulation.SUM and (layer.rows.is_padded or layer.columns.is_padded)
        )
        bias = periodic(layer.bias, layer.size) + zero * periodic(kernels.sum(axis=1), layer.size)
        reach = int(np.abs(ends - zero).max())
        largest = max(reach, int(np.abs(bias).max()) + reach * int(np.abs(kernels).sum(axis=1).max()))
        ctype = arithmetic_type(-largest, largest)

        def product(weight: Value, value: Value) -> str:
            text = (
                f"({value.cast(ctype)} {'-' if zero > 0 else '+'} {abs(zero)})"
                if zero
                else value.cast(ctype).text
            )
            return text if weight.is_constant and weight.low == 1 else f"{weight.cast(ctype)} * {text}"

        if layer.accumulation is Accumulation.ADD:
            weights = (
                self._parameter(f"{each.name}_weights", own)
                for each, own in zip(self.inputs, kernels.T, strict=True)
            )
            steps = [
                f"sum += {product(weight, each.at(self._place))};"
                for weight, each in zip(weights, self.inputs, strict=True)
            ]
        elif layer.accumulation is Accumulation.MAX:
            bias = np.array([min(source.low, layer.padding)])
            value = source.at(self._input_index).cast(ctype)
            steps = self._window(block(f"if ({value} > sum)", [f"sum = {value};"]))
        else:
            term = self._index(
                down=layer.columns.kernel * self.counts["channel"], across=self.counts["channel"], channel=1
            )
            steps = self._window([f"sum += {product(self._weight(term), source.at(self._input_index))};"])
        start = f"{ctype} sum = {self._parameter('bias', bias).converted(ctype)};"
        return [start, *steps], Value("sum", ctype, int(low.min()), int(high.max()))

    def _axes(self) -> tuple[tuple[Axis, str, str, str], ...]:
        return (self.layer.rows, "y", "row", "down"), (self.layer.columns, "x", "column", "across")

    @property
    def _input_index(self) -> str:
        layer, terms = self.layer, []
        for (axis, name, outer, inner), stride in zip(
            self._axes(), (layer.columns.size * layer.channels, layer.channels), strict=True
        ):
            if axis.is_padded:
                place = f"({name} - {axis.before}u)" if axis.before else name
                terms.append(place if stride == 1 else f"({place} * {stride}u)")
            else:
                terms.append(self._index(**{outer: axis.stride * stride, inner: axis.dilation * stride}))
        each, width = layer.filters // layer.groups, self.counts["channel"]
        if layer.groups > 1:
            group = "filter" if each == 1 else f"(filter / {each}u)"
            terms.append(group if width == 1 else f"({group} * {width}u)")
        terms = [term for term in (*terms, self._index(channel=1)) if term != "0u"]
        return (
            " + ".join(
                f"({term})" if "*" in term and term[0] != "(" and terms[1:] else term for term in terms
            )
            or "0u"
        )

    def _window(self, lines: list[str]) -> list[str]:
        """Put statements in the loops over the window, which leave out the padding."""
        lines = self._loop("channel", lines)
        for axis, name, outer, inner in reversed(self._axes()):
            if axis.is_padded:
                tests = [f"{name} >= {axis.before}u"] * bool(axis.before)
                tests += [f"{name} < {axis.before + axis.size}u"] * bool(axis.places.max() >= axis.size)
                place = self._index(**{outer: axis.stride, inner: axis.dilation})
                condition = tests[0] if len(tests) == 1 else " && ".join(f"({test})" for test in tests)
                lines = [f"const {self.index_type} {name} = {place};", *block(f"if ({condition})", lines)]
            lines = self._loop(inner, lines)
        return lines

    def _requantised(self, total: Value) -> tuple[list[str], Value]:
        match requantiser := self.layer.requantiser:
            case Rescale():
                return self._rescaled(total, requantiser)
            case Thresholds():
                return self._counted(total, requantiser)
            case LookupTable(first, entries):
                table = self.unit.constants(f"{self.stem}_table", entries.tolist())
                last = first + len(entries) - 1
                low = constant(first) if total.low < first else None
                key = clamped(total, low, constant(last) if total.high > last else None, total.ctype)
                line, key = declaration(total.ctype, "key", key) if key.composite else ("", key)
                return [line] * bool(line), table.at(plus(key, -first))
        return [], total

    def _scaled(self, total: Value, multipliers: Integers, ctype: str) -> str:
        factor = (
            "" if (multipliers == 1).all() else f" * {self._parameter('multiplier', multipliers).cast(ctype)}"
        )
        return f"{ctype} scaled = {total.cast(ctype)}{factor};"

    def _rescaled(self, total: Value, rescale: Rescale) -> tuple[list[str], Value]:
        if rescale.low == rescale.high:
            return ["(void)sum;"], constant(rescale.low)
        offsets = rescale.offset + (rescale.low << rescale.shift)
        largest = max(-total.low, total.high) * int(rescale.multiplier.max())
        largest = min(
            _WIDEST,
            max(
                largest + int((np.abs(offsets) + np.abs(rescale.nudge)).max()), 1 << int(rescale.shift.max())
            ),
        )
        ctype = arithmetic_type(-largest, largest)
        lines, scaled = (
            [self._scaled(total, rescale.multiplier, ctype)],
            Value("scaled", ctype, -largest, largest),
        )
        offset, shift = self._parameter("offset", offsets), self._parameter("shift", rescale.shift)
        shift = shift if shift.is_constant else shift.cast("unsigned")
        if rescale.when and rescale.nudge.any():
            bit = shifted(scaled.cast("uint64_t" if "64" in ctype else "uint32_t"), shift)
            is_negative = rescale.when is Nudge.IF_NEGATIVE
            condition = "sum < 0" if is_negative else f"({bit.operand} & 1u) != 0u"
            remark = f"/* Halves round {'away from 0' if is_negative else 'to even'}. */"
            lines += [
                remark,
                *block(
                    f"if ({condition})", [f"scaled += {self._parameter('nudge', rescale.nudge).cast(ctype)};"]
                ),
            ]
        if offsets.any():
            lines.append(f"scaled += {offset.cast(ctype)};")
        if (code := shifted(scaled, shift)).composite:
            line, code = declaration(ctype, "code", code)
            lines.append(line)
        return lines, clamped(
            code, constant(rescale.low), constant(rescale.high), arithmetic_type(rescale.low, rescale.high)
        )

    def _counted(self, total: Value, thresholds: Thresholds) -> tuple[list[str], Value]:
        """Count the thresholds that the sum reaches, by binary search."""
        period, steps = thresholds.bounds.shape
        table = self.unit.constants(f"{self.stem}_thresholds", thresholds.bounds.ravel().tolist())
        start = f"(({self._in_period(period)}) * {steps}u) + " if period > 1 else ""
        largest = min(_WIDEST, max(-total.low, total.high) * int(thresholds.multiplier.max()))
        ctype = arithmetic_type(min(-largest, table.low), max(largest, table.high))
        bound = table.at(f"{start}(next - 1u)").cast(ctype)
        reaches = f"(next <= {steps}u) && (scaled >= {bound})"
        places, counter = steps.bit_length(), unsigned_type(max(2 * steps, thresholds.bounds.size))
        search = [
            f"const {counter} next = reached + (({counter}){1 << places - 1}u >> halving);",
            *block(f"if ({reaches})", ["reached = next;"]),
        ]
        lines = [
            f"const {self._scaled(total, thresholds.multiplier, ctype)}",
            f"{counter} reached = 0u;",
            *block(f"for (unsigned halving = 0u; halving < {places}u; halving++)", search),
        ]
        ctype = arithmetic_type(thresholds.low, max(thresholds.high, steps))
        added = f" {'-' if thresholds.low < 0 else '+'} {abs(thresholds.low)}" * bool(thresholds.low)
        return lines, Value(f"({ctype})reached{added}", ctype, thresholds.low, thresholds.high, bool(added))
