"""Write layers of weighted sums as tables of weights and a multiply-accumulate loop.

A sum with the shift and the clamp after it, such as a ReLU, is called a unit here, whether it comes from a
network or from a linear model. A layer becomes a dense matrix, or a sparse list of terms, or is left to be
written as straight code, whichever is cheapest. Sums that read one another in a long chain, as shared
subexpressions do, may all go into one sparse list.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from gatelearn.backends.c.arrays import (
    Gathering,
    Scaling,
    ScalingTable,
    copied,
    in_place,
    reading_cost,
)
from gatelearn.backends.c.body import FunctionBody, varying_argument
from gatelearn.backends.c.expressions import (
    Value,
    arithmetic_type,
    block,
    constant,
    declaration,
    loop,
    magnitude_bits,
    shifted,
    size_of,
    storage_type,
    unsigned_type,
)
from gatelearn.backends.c.statements import WeightedValue, product_cost, sum_bits, sum_cost, type_of_bits
from gatelearn.backends.c.tables import PackedTable, index
from gatelearn.backends.c.writer import Array, CodeCost, Names, Option, commented
from gatelearn.backends.text import in_comment
from gatelearn.ir.graph import Graph, Op

_MAX_TERMS_AS_STATEMENTS = 4000  # a compiler's time grows faster than a function's length
_MAX_DENSE_GROWTH = 16  # entries of a matrix for each weight that is not 0
_MAX_REMARKS = 64
_OBSCURITY = 48  # of a matrix whose columns are not plainly the operands, as in `Option`
_MAX_REDUCTIONS = 2  # sums of a layer that may each be a loop of its own

Layer = Mapping[int, Scaling]  # the units, by the nodes that they give


def find_units(graph: Graph, tallied: Collection[int], outputs: Collection[int]) -> dict[int, Scaling]:
    """Find each sum that is not `tallied`, with the steps that only it feeds."""
    readers: dict[int, set[int]] = {at: {-1} for at in outputs}
    for at, node in enumerate(graph):
        for arg in node.args:
            readers.setdefault(arg, set()).add(at)
    units = {}
    for at, node in enumerate(graph):
        if node.op is not Op.SUM or node.values[1:] == (1,) or at in tallied:
            continue
        last, unit = at, Scaling.of(graph, at)
        while (
            len(its := readers.get(last, ())) == 1
            and min(its) >= 0
            and varying_argument(graph, min(its)) == last
        ):
            if (longer := unit.then(graph, min(its))) is None:
                break
            last, unit = min(its), longer
        units[last] = unit
    return units


def add_units(body: FunctionBody, units: Layer, reads: Mapping[int, Collection[int]]) -> None:
    """Add the loops that pay for some units. `reads` gives the units that each depends on, among others."""
    levels: dict[int, int] = {}
    for node in sorted(units):
        levels[node] = 1 + max((levels.get(read, 0) for read in reads[node]), default=0)

    def kind(node: int) -> tuple[int, bool, bool]:
        return levels[node], units[node].of_magnitude, units[node].squared

    layers = [{node: units[node] for node in nodes} for _, nodes in groupby(sorted(units, key=kind), kind)]
    if len(layers) > 2 and not any(unit.of_magnitude or unit.squared for unit in units.values()):
        # Each layer is priced as if its operands had to be copied, as those of a chain mostly must be.
        parts = [body.unit.cheapest(_options(body, layer)) for layer in layers]
        apart = Option(CodeCost().plus(*(part.cost.plus(part.later) for part in parts)), lambda: None, False)
        if (chain := _sparse(body, dict(sorted(units.items())))) and body.unit.cheapest(
            [apart, chain]
        ) is chain:
            body.unit.write(chain)
            return
    for layer in layers:
        reductions = (body.reduction(unit.base) for unit in layer.values())
        if len(layer) > _MAX_REDUCTIONS or not all(
            each and len(each.rest) < len(each.ranges) for each in reductions
        ):
            body.unit.write(body.unit.cheapest(_options(body, layer)))


def _options(body: FunctionBody, layer: Layer) -> list[Option]:
    graph, unit = body.graph, body.unit
    sources = list(dict.fromkeys(arg for each in layer.values() for arg in graph[each.base].args))
    count = sum(len(graph[each.base].args) for each in layer.values())
    options = [_sparse(body, layer)] if len(layer) > 1 else []
    for gathering in (in_place(body, sources), copied(body, sources, "operands")):
        if gathering and len(layer) * _extent(gathering.places) <= _MAX_DENSE_GROWTH * count and count > 1:
            options += [_dense(body, layer, sources, gathering, is_scaled) for is_scaled in (False, True)]
    if count <= _MAX_TERMS_AS_STATEMENTS or not any(options):
        sums = (sum_cost(unit, *_terms(graph, each)) for each in layer.values())
        steps = sum(
            bool(each.places) + 3 * ((each.low > each.least) + (each.high < each.most))
            for each in layer.values()
        )
        later = reading_cost(body, sources).plus(*sums, unit.code(2.4 * steps, steps))
        options.append(Option(CodeCost(), lambda: None, False, later))
    return [option for option in options if option]


def _extent(places: Sequence[int]) -> int:
    return max(places) - min(places) + 1


def _ranged(graph: Graph, node: int, places: int = 0) -> Value:
    return Value("", "", graph[node].low >> places, graph[node].high >> places)


def _terms(graph: Graph, unit: Scaling) -> tuple[int, list[WeightedValue]]:
    bias, *weights = graph[unit.base].values
    return bias + unit.offset, [
        (weight, _ranged(graph, arg)) for weight, arg in zip(weights, graph[unit.base].args, strict=True)
    ]


def _accumulator(
    layer: Layer, rows: Sequence[tuple[int, Sequence[WeightedValue]]], gathering: Gathering
) -> str | None:
    """Return the type for the loop's sums, which holds any operand too, or None if there is none."""
    ends = [
        gathering.low,
        gathering.high,
        *(each.most + 1 << each.places for each in layer.values() if each.of_magnitude),
    ]
    bits = max(sum_bits(0, [(1, Value("", "", min(ends), max(ends)))]), *(sum_bits(*row) for row in rows))
    return type_of_bits(bits) if bits <= 64 else None


class _Weights(NamedTuple):
    """How a dense layer's weights are stored."""

    values: list[int]  # [unit, operand]
    packed: PackedTable | None
    cost: CodeCost


def _stored(body: FunctionBody, values: list[int]) -> _Weights:
    """Store weights as a plain matrix, unless packing them pays."""
    unit, packed = body.unit, PackedTable(body.unit, "layer", {"weight": values}, len(values), ["weight"])
    plain = unit.code(10, 3 * len(values)).plus(
        CodeCost(len(values) * size_of(storage_type(min(values), max(values))))
    )
    is_packed = unit.price(packed.cost) + 8 < unit.price(plain) or min(values) == max(values)
    return _Weights(values, packed, packed.cost) if is_packed else _Weights(values, None, plain)


def _dense(
    body: FunctionBody, layer: Layer, sources: Sequence[int], gathering: Gathering, is_scaled: bool
) -> Option | None:
    """Plan a matrix of weights. If it `is_scaled`, a power of two is taken out of each column."""
    graph, unit = body.graph, body.unit
    first, width = min(gathering.places), _extent(gathering.places)
    columns = {node: place - first for node, place in zip(sources, gathering.places, strict=True)}
    ranges = [constant(0)] * width
    for node, column in columns.items():
        ranges[column] = _ranged(graph, node)
    matrix = [[0] * width for _ in layer]
    for row, each in zip(matrix, layer.values(), strict=True):
        for weight, arg in zip(graph[each.base].values[1:], graph[each.base].args, strict=True):
            row[columns[arg]] = weight
    biases = [graph[each.base].values[0] + each.offset for each in layer.values()]
    rows = [(bias, list(zip(row, ranges, strict=True))) for bias, row in zip(biases, matrix, strict=True)]
    ctype = _accumulator(layer, rows, gathering)
    factors = [
        min((weight & -weight for weight in column if weight), default=1)
        for column in zip(*matrix, strict=True)
    ]
    if ctype is None or (is_scaled and (max(factors) == 1 or len(layer) == 1)):
        return None
    factors = factors if is_scaled else [1] * width
    weights = _stored(
        body, [weight // factor for row in matrix for weight, factor in zip(row, factors, strict=True)]
    )
    scales = PackedTable(unit, "operand", {"power": [factor.bit_length() - 1 for factor in factors]}, width)
    ends = [
        end * factor for each, factor in zip(ranges, factors, strict=True) for end in (each.low, each.high)
    ]
    count, scaled_range = (
        len(layer) * width,
        (min(gathering.low, *ends), max(gathering.high, *ends, *factors)),
    )
    # The product of 32 bits is widened afterwards where it fits, as small processors have no wider one.
    is_narrow = ctype == "int64_t" and all(sum_bits(0, [term]) <= 32 for _, terms in rows for term in terms)
    is_narrow = is_narrow and arithmetic_type(*scaled_range) != "int64_t"
    cost = weights.cost.plus(gathering.cost, unit.code(16, 5 * count), unit.code(4, 2 * count, ctype))
    if is_scaled:
        cost = cost.plus(
            scales.cost,
            unit.code(22, 9 * width, ctype),
            CodeCost(ram=width * size_of(storage_type(*scaled_range))),
        )
    if ctype == "int64_t" and not is_narrow:
        cost = cost.plus(product_cost(unit, count))

    def accumulate(operands: Array, total: str, names: Names) -> list[str]:
        lines: list[str] = []
        if weights.packed:
            wide = unsigned_type(count)
            position = (
                "at" if len(layer) == 1 else f"(({'(uint32_t)' * (wide != 'unsigned')}unit * {width}u) + at)"
            )
            lines, record = weights.packed.load(
                position, names, "The weights, a unit's after the last unit's."
            )
            weight = record["weight"]
        elif len(layer) == 1:
            remarks = _remarks(body, columns, width)
            weight = unit.table("weights", weights.values, "The weight of each operand.", remarks=remarks).at(
                "at"
            )
        else:
            are_classes = tuple(layer) == graph[-1].args and len(body.classes) == len(layer)
            remarks = list(body.classes) * are_classes
            comment = "The weights: a row for each unit, and a column for each operand."
            weight = unit.table("weights", weights.values, comment, columns=width, remarks=remarks).at(
                "unit", "at"
            )
        return loop("at", width, [*lines, *_added(total, ctype, weight, operands.at("at"), names, is_narrow)])

    def write() -> None:
        operands = gathering.write()
        operands = operands._replace(start=operands.start + first)
        if is_scaled:
            operands = _scaled(body, operands, scales, width, scaled_range)
        if len(layer) > 1:
            units.write(partial(accumulate, operands), f"a weighted sum of {width:,} operands")
            return
        (only,) = layer.values()
        total = body.name(body.stems.get(only.base, "sum"))
        start = f"{ctype} {total} = {constant(biases[0])};"
        comment = commented(f"A bias, plus a weighted sum of {width:,} operands.")
        body.lines += [*comment, start, *accumulate(operands, total, Names(body.names))]
        body.values[only.base] = Value(total, ctype, *graph[only.base][-2:])

    if len(layer) > 1:
        units = _UnitLoop(body, layer, ctype, biases)
        cost = cost.plus(units.cost)
    else:
        (only,) = layer.values()
        if only.offset:  # the steps after a lone sum are written one by one, and add the offset themselves
            return _dense(body, {only.base: Scaling.of(graph, only.base)}, sources, gathering, is_scaled)
    return Option(
        cost, write, later=gathering.later, obscurity=_OBSCURITY * (is_scaled or width > len(sources))
    )


def _remarks(body: FunctionBody, columns: Mapping[int, int], width: int) -> list[str]:
    """Name the feature behind each column, where there is one."""
    remarks = [""] * width
    for node, column in columns.items():
        while (inner := varying_argument(body.graph, node)) is not None:
            node = inner
        if body.graph[node].op is Op.INPUT and body.features:
            remarks[column] = in_comment(body.features[body.graph[node].values[0]].name)
    return remarks if any(remarks) and width <= _MAX_REMARKS else []


def _scaled(
    body: FunctionBody, operands: Array, scales: PackedTable, width: int, ends: tuple[int, int]
) -> Array:
    """Add an array of the operands times their columns' powers of two."""
    array, ctype = (
        Array.local(body.name("scaled_operands"), storage_type(*ends), *ends),
        arithmetic_type(*ends),
    )
    names, unsigned = Names(body.names), "unsigned" if ctype == "int" else f"u{ctype}"
    lines, record = scales.load("at", names, "Each column of weights counts in a power of two.")
    factor, product = names.fresh("factor"), Value(names.fresh("scaled"), ctype, *ends)
    lines += [
        f"const {unsigned} {factor} = ({unsigned})1u << {index(record['power']).operand};",
        f"const {ctype} {product} = ({ctype}){factor} * {operands.at('at').cast(ctype)};",
        f"{array.at('at')} = {product.converted(array.ctype)};",
    ]
    body.lines += [f"{array.ctype} {array.name}[{width}];", *loop("at", width, lines)]
    return array


def _added(
    total: str, ctype: str, weight: Value, operand: Value, names: Names, is_narrow: bool = False
) -> list[str]:
    """Write the multiply-accumulate."""
    lines, factors, product_type = [], [], "int32_t" if is_narrow else ctype
    for stem, factor in (("factor", weight), ("operand", operand)):
        if not factor.can_cast(product_type):
            line, factor = declaration(factor.ctype, names.fresh(stem), factor)
            lines.append(line)
        factors += [] if (factor.low, factor.high) == (1, 1) else [factor.cast(product_type).operand]
    product = " * ".join(factors)
    if is_narrow:
        lines.append(f"const int32_t {(name := names.fresh('product'))} = {product};")
        product = name
    return [*lines, f"{total} += {product};"]


class _UnitLoop:
    """The loop over a layer's units, which starts each sum at its bias, scales it, and stores it."""

    def __init__(self, body: FunctionBody, layer: Layer, ctype: str, biases: Sequence[int]) -> None:
        self._body, self._layer, self._ctype = body, layer, ctype
        self._biases = PackedTable(body.unit, "unit", {"bias": biases}, len(layer))
        self._scaling = ScalingTable(body.unit, "unit", list(layer.values()), ctype)
        self._low = min(body.graph[node].low for node in layer)
        self._high = max(body.graph[node].high for node in layer)
        stack = CodeCost(ram=len(layer) * size_of(storage_type(self._low, self._high)))
        self.cost = self._biases.cost.plus(self._scaling.cost, body.unit.code(22, 9 * len(layer)), stack)

    def write(
        self, accumulate: Callable[[str, Names], list[str]], what: str, array: Array | None = None
    ) -> None:
        """Add the loop. `accumulate` writes the inner one, and the results go to `array` or a new one."""
        body, layer, first = self._body, self._layer, next(iter(self._layer.values()))
        steps = ["its magnitude is taken"] * first.of_magnitude
        steps += ["it is scaled down"] * any(each.places for each in layer.values())
        is_relu = all(each.low >= 0 for each in layer.values()) and any(
            each.least < 0 for each in layer.values()
        )
        steps += ["it is clamped" + " (a ReLU)" * is_relu] * any(
            each[1:3] != each[3:5] for each in layer.values()
        )
        steps += ["it is squared"] * first.squared
        then = f" Then {', and '.join(steps)}." if steps else ""
        body.lines += commented(f"{len(layer):,} units. Each is a bias, plus {what}.{then}")
        if array is None:
            stem = "class_scores" if tuple(layer) == body.graph[-1].args else "units"
            array = Array.local(body.name(stem), storage_type(self._low, self._high), self._low, self._high)
            body.lines.append(f"{array.ctype} {array.name}[{len(layer)}];")
        names = Names(body.names)
        lines, record = self._biases.load("unit", names)
        bias = record["bias"]
        if len(lines) == 1 and not bias.composite:  # the table's entry needs no variable of its own
            lines, bias = (
                [],
                bias._replace(text=lines[0].partition(" = ")[2][:-1], composite=" & " in lines[0]),
            )
        line, total = declaration(self._ctype, names.fresh("sum"), bias, is_const=False)
        lines += [line, *accumulate(total.text, Names(names))]
        steps, value = self._scaling.apply(total.within(-1, 1), "unit", names)
        body.lines += loop(
            "unit", len(layer), [*lines, *steps, f"{array.at('unit')} = {value.converted(array.ctype)};"]
        )
        body.hold(list(layer), array._replace(start=0), array.start)


def _sparse(body: FunctionBody, layer: Layer) -> Option | None:
    """Plan a list of terms, each a weight times an operand shifted right. A unit may read earlier ones."""
    graph, unit = body.graph, body.unit
    terms: list[list[tuple[int, int, int]]] = []
    for each in layer.values():
        terms.append([])
        for weight, source in zip(graph[each.base].values[1:], graph[each.base].args, strict=True):
            places = 0
            while graph[source].op is Op.SHIFT and source not in layer and not body.home(source):
                source, places = graph[source].args[0], places + graph[source].values[0]
            terms[-1].append((source, min(places, magnitude_bits(*graph[source][-2:])), weight))
    sources = list(dict.fromkeys(source for own in terms for source, _, _ in own))
    outer = [source for source in sources if source not in layer]
    is_chain = len(outer) < len(sources)
    gathering = (not is_chain and in_place(body, outer)) or copied(
        body, outer, "operands", list(layer) * is_chain
    )
    slots = dict(zip(outer, gathering.places, strict=True)) | {
        node: at for at, node in enumerate(layer, len(outer))
    }
    biases = [graph[each.base].values[0] + each.offset for each in layer.values()]
    rows = [
        (bias, [(weight, _ranged(graph, source, places)) for source, places, weight in own])
        for bias, own in zip(biases, terms, strict=True)
    ]
    if (ctype := _accumulator(layer, rows, gathering)) is None:
        return None
    records = [(slots[source], places, weight) for own in terms for source, places, weight in own]
    table = PackedTable.of_rows(unit, "term", "source shift weight", records, len(records), "shift weight")
    counts = PackedTable(unit, "unit", {"terms": list(map(len, terms))}, len(layer))
    units = _UnitLoop(body, layer, ctype, biases)
    cost = table.cost.plus(counts.cost, units.cost, gathering.cost, unit.code(20, 7 * len(records)))
    cost = cost.plus(
        unit.code(6, 3 * len(records), ctype), product_cost(unit, len(records) * (ctype == "int64_t"))
    )

    def write() -> None:
        operands, at, position = gathering.write(), body.name("next_term"), unsigned_type(len(records))

        def accumulate(total: str, names: Names) -> list[str]:
            outer_lines, own = counts.load("unit", names)
            lines, term = table.load(at, names, "The terms of each unit in turn.")
            operand = operands.at(index(term["source"])).cast(ctype)
            operand = shifted(operand, index(term["shift"])).within(-1, 1)
            lines += [*_added(total, ctype, term["weight"], operand, names), f"{at}++;"]
            head = f"for ({position} term = 0u; term < {index(own['terms']).operand}; term++)"
            return [*outer_lines, *block(head, lines)]

        body.lines.append(f"{position} {at} = 0u;")
        units.write(
            accumulate, "its terms of the table", operands._replace(start=len(outer)) if is_chain else None
        )

    return Option(cost, write, later=gathering.later, obscurity=2 * _OBSCURITY)
