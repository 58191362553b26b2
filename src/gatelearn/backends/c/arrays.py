"""Put a loop's operands into an array, or find the array that they lie in already.

Input fields of one type are read in place, by their position. Fields that must be clamped or scaled first are
copied by a loop over a table of their ranges, and other values by a statement each. A `Scaling` describes the
steps that such a loop can take, and the loops of `sums` take the same steps after each sum.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gatelearn.backends.c.body import FunctionBody, varying_argument
from gatelearn.backends.c.expressions import (
    Value,
    arithmetic_type,
    clamped,
    common_type,
    declaration,
    loop,
    magnitude,
    magnitude_bits,
    shifted,
    size_of,
    storage_type,
)
from gatelearn.backends.c.tables import PackedTable, index
from gatelearn.backends.c.writer import Array, CodeCost, Names, TranslationUnit
from gatelearn.ir.graph import Graph, Op

_OBSCURITY = 64  # of the loop that copies fields, as in `Option`


class Scaling(NamedTuple):
    """The value `(x + offset) >> places`, which lies in `least..most`, and is then clamped to `low..high`.

    `x` is the node `base`, or its magnitude. The result may be squared.
    """

    base: int
    least: int
    most: int
    low: int
    high: int
    offset: int = 0
    places: int = 0
    of_magnitude: bool = False
    squared: bool = False

    @classmethod
    def of(cls, graph: Graph, base: int) -> "Scaling":
        return cls(base, *graph[base][-2:], *graph[base][-2:])

    def _moved(self, move: Callable[[int], int]) -> "Scaling":
        least, most, low, high = map(move, self[1:5])
        return self._replace(least=least, most=most, low=low, high=high)

    def then(self, graph: Graph, step: int) -> "Scaling | None":
        """Add the node `step`, whose one argument that is no constant is this value, or return None."""
        node, ends = graph[step], self[1:5]
        bound = next((graph[arg].low for arg in node.args if graph[arg].op is Op.CONSTANT), None)
        if self.squared:
            return None
        if node.op is Op.SHIFT:
            places = min(node.values[0], magnitude_bits(self.least, self.most))
            return self._moved(lambda end: end >> places)._replace(places=self.places + places)
        if node.op is Op.SUM and node.values[1:] == (1,) and not (self.of_magnitude and node.values[0]):
            moved = self._moved(lambda end: end + node.values[0])
            return moved._replace(offset=self.offset + (node.values[0] << self.places))
        if node.op in (Op.MAX, Op.MIN) and bound is not None:
            nearer = max if node.op is Op.MAX else min
            return self._replace(low=nearer(self.low, bound), high=nearer(self.high, bound))
        if node.op is Op.ABS and not (self.places or self.of_magnitude) and ends[:2] == ends[2:]:
            return Scaling(
                self.base, node.low, node.high, node.low, node.high, self.offset, of_magnitude=True
            )
        return self._replace(squared=True) if node.op is Op.PRODUCT and len(set(node.args)) == 1 else None


class ScalingTable:
    """The shifts and clamps of a loop's values. All take the magnitude or none, and so with squares."""

    def __init__(self, unit: TranslationUnit, stem: str, scalings: Sequence[Scaling], ctype: str) -> None:
        self._scalings, self._unit_names = scalings, unit.names
        columns = {"shift": [each.places for each in scalings]}
        if lows := _bounds([(each.low, each.least) for each in scalings]):
            columns["low"] = lows
        if highs := _bounds([(-each.high, -each.most) for each in scalings]):
            columns["high"] = [-high for high in highs]
        self._table = PackedTable(unit, stem, columns, len(scalings))
        steps = (
            any(columns["shift"]) + 3 * (len(columns) - 1 + scalings[0].of_magnitude) + scalings[0].squared
        )
        self.cost = self._table.cost.plus(unit.code(2.4 * steps, steps * len(scalings), ctype))

    def apply(self, value: Value, at: str, names: Names) -> tuple[list[str], Value]:
        """Write the statements that scale the signed variable `value`, to which the offset was added."""
        scalings = self._scalings
        lines, record = self._table.load(at, names)

        def declared(stem: str, found: Value, ctype: str | None = None) -> Value:
            if not found.composite:
                return found
            line, variable = declaration(
                ctype or common_type(found), names.fresh(stem, self._unit_names), found
            )
            lines.append(line)
            return variable

        if scalings[0].of_magnitude:
            value = declared("magnitude", magnitude(value), value.ctype)
        value = shifted(value, index(declared("places", record["shift"])))
        value = declared(
            "scaled", value.within(min(s.least for s in scalings), max(s.most for s in scalings))
        )
        low, high = (declared(f"{end}est", record[end]) if end in record else None for end in ("low", "high"))
        ends = min(each.low for each in scalings), max(each.high for each in scalings)
        if low or high:
            value = declared("clamped", clamped(value, low, high, arithmetic_type(*ends)).within(*ends))
        if scalings[0].squared:
            ctype = arithmetic_type(0, largest := max(-ends[0], ends[1]) ** 2)
            value = declared(
                "square", Value(f"{value.cast(ctype)} * {value.cast(ctype)}", ctype, 0, largest, True)
            )
        return lines, value


def _bounds(pairs: Sequence[tuple[int, int]]) -> list[int]:
    """Given each value's lower bound and unclamped minimum, choose bounds that are alike if they can be."""
    needed = {low for low, least in pairs if low > least}
    loosest = min(needed, default=0)
    return [low if low > least else min(loosest, least) for low, least in pairs] if needed else []


class Gathering(NamedTuple):
    """A way to have nodes in an array. `places` are their positions, and `write` returns the array."""

    places: list[int]
    low: int
    high: int
    write: Callable[[], Array]
    cost: CodeCost = CodeCost()
    later: CodeCost = CodeCost()  # as in `Option`


def in_place(body: FunctionBody, nodes: Sequence[int], compared: bool = False) -> Gathering | None:
    """Find the one array that holds all the nodes. Ports that are only `compared` need no clamp."""
    homes = [body.home(node) for node in nodes]
    if (home := homes[0]) and all(each and each[0] == home[0] for each in homes):
        return Gathering([each[1] for each in homes if each], home[0].low, home[0].high, lambda: home[0])

    def is_raw(node: int) -> bool:
        return body.graph[node].op is Op.INPUT and (
            (compared and body.is_comparable(node)) or not body.clamp_cost(node).flash
        )

    if not (all(map(is_raw, nodes)) and (fields := _fields(body))):
        return None
    places = [body.graph[node].values[0] for node in nodes]
    return Gathering(places, fields.low, fields.high, lambda: _used(body, fields))


def copied(
    body: FunctionBody, nodes: Sequence[int], stem: str, more: Sequence[int] = (), in_order: bool = False
) -> Gathering:
    """Plan a new array of the nodes, with room after them for the nodes `more`."""
    graph, unit, fields = body.graph, body.unit, _fields(body)
    low, high = min(graph[at].low for at in (*nodes, *more)), max(graph[at].high for at in (*nodes, *more))
    ctype, size = storage_type(low, high), len(nodes) + len(more)
    scalings = {node: found for node in nodes if fields and (found := _field_scaling(body, node, fields))}
    looped = list(scalings) if in_order else sorted(scalings, key=lambda at: graph[scalings[at].base].values)

    def by_statements(some: Sequence[int]) -> tuple[CodeCost, CodeCost]:
        return unit.code(4.5 * len(some), 2.2 * len(some)), reading_cost(body, some)

    fill: Callable[[Array], None] | None = None
    cost, later = by_statements(nodes)
    if fields and len(looped) > 1 and not (in_order and len(looped) < len(nodes)):
        loop_cost, write_loop = _field_loop(body, fields, [scalings[node] for node in looped])
        rest = by_statements([node for node in nodes if node not in scalings])
        if unit.form == "tables" or unit.price(loop_cost.plus(*rest), _OBSCURITY) < unit.price(
            cost.plus(later)
        ):
            fill, cost, later = write_loop, loop_cost.plus(rest[0]), rest[1]
    order = [*looped, *(node for node in nodes if node not in scalings)] if fill else list(nodes)
    places = {node: at for at, node in enumerate(order)}

    def write() -> Array:
        array = Array.local(body.name(stem), ctype, low, high)
        body.lines.append(f"{ctype} {array.name}[{size}];")
        if fill:
            fill(array)
        for node in order[len(looped) if fill else 0 :]:
            value = body.converted(body.last_use(node), ctype)
            body.add(
                f"{array.at(places[node])} = {value};",
                body.meaning(node, 1, True) * _is_condition(graph, node),
            )
        body.hold(order, array)
        return array

    return Gathering(
        [places[node] for node in nodes],
        low,
        high,
        write,
        cost.plus(CodeCost(ram=size * size_of(ctype))),
        later,
    )


def plain_array(body: FunctionBody, nodes: Sequence[int], stem: str) -> Array:
    """Return an array with a name, which holds the nodes in their order from its first element on."""
    found = in_place(body, nodes)
    is_named = body.home(nodes[0]) or (_fields(body) or Array.local("", "", 0, 0)).name
    if not (found and is_named and found.places == list(range(len(nodes)))):
        if len(set(nodes)) < len(nodes):
            return listed(body, [body.value(node) for node in nodes], stem)
        found = copied(body, nodes, stem, in_order=True)
    body.unit.spend(found.cost)
    return found.write()


def listed(body: FunctionBody, values: Sequence[Value], stem: str, ctype: str | None = None) -> Array:
    """Add an array of any values, with a statement for each."""
    low, high = min(value.low for value in values), max(value.high for value in values)
    array = Array.local(body.name(stem), ctype or storage_type(low, high), low, high)
    texts = [body.converted(value, array.ctype) for value in values]
    body.lines += [f"{array.ctype} {array.name}[{len(values)}];"]
    for at, text in enumerate(texts):
        body.add(f"{array.at(at)} = {text};")
    body.unit.spend(body.unit.code(4.5 * len(values), 2.2 * len(values)))
    body.unit.stack(len(values) * size_of(array.ctype))
    return array


def reading_cost(body: FunctionBody, nodes: Sequence[int]) -> CodeCost:
    """Estimate the statements that clamp and scale those of the nodes that come straight from ports."""
    costs, seen = [], set[int]()
    for node in nodes:
        at: int | None = node
        while at is not None and at not in seen and at not in body.values:
            seen.add(at)
            op = body.graph[at].op
            costs.append(
                body.clamp_cost(at) if op is Op.INPUT else body.unit.code(2 if op is Op.SHIFT else 6, 2)
            )
            at = varying_argument(body.graph, at) if op in (Op.SHIFT, Op.SUM, Op.MAX, Op.MIN) else None
    return CodeCost().plus(*costs)


def _is_condition(graph: Graph, node: int) -> bool:
    return graph[node].op in (Op.AT_LEAST, Op.NOT, Op.ALL)


def _fields(body: FunctionBody) -> Array | None:
    """Return the input struct as an array, if its fields have one type."""
    first = body.inputs[0]
    if not body.features or any(each.ctype != first.ctype for each in body.inputs):
        return None
    field = body.features[0].wire.field
    ranges = [field] if first.feature else body.features
    low, high = min(each.low for each in ranges), max(each.high for each in ranges)
    if first.text.endswith("[0]") and not field.floating:
        return Array.local(first.text.removesuffix("[0]"), first.ctype, low, high)
    return Array("", "field_at(input, {})", "int32_t" if field.floating else first.ctype, low, high)


def _used(body: FunctionBody, fields: Array) -> Array:
    if not fields.name:
        body.unit.field_type = body.inputs[0].ctype
        body.unit.helpers |= {"rank_of"} if body.unit.field_type == "float" else set()
    return fields


def _field_scaling(body: FunctionBody, node: int, fields: Array) -> Scaling | None:
    """Describe a node as a scaling of an input field, or return None if it is not one."""
    graph, steps = body.graph, list[int]()
    while (inner := varying_argument(graph, node)) is not None and graph[node].op in (
        Op.SHIFT,
        Op.SUM,
        Op.MAX,
        Op.MIN,
    ):
        node, steps = inner, [node, *steps]
    if graph[node].op is not Op.INPUT or body.features[graph[node].values[0]].missing:
        return None
    scaling: Scaling | None = Scaling.of(graph, node)
    if scaling and body.feature(node):
        scaling = scaling._replace(least=fields.low, most=fields.high)
    for step in steps:
        scaling = scaling and scaling.then(graph, step)
    return scaling


def _field_loop(
    body: FunctionBody, fields: Array, scalings: Sequence[Scaling]
) -> tuple[CodeCost, Callable[[Array], None]]:
    """Plan the loop that copies fields to the start of an array."""
    unit, count = body.unit, len(scalings)
    positions = [body.graph[each.base].values[0] for each in scalings]
    is_run = positions == list(range(positions[0], positions[0] + count))
    offsets = [each.offset for each in scalings]
    table = PackedTable(
        unit, "operand", {"field": [0] * count if is_run else positions, "offset": offsets}, count
    )
    ends = [
        end for each in scalings for end in (each.least << each.places, (each.most + 1 << each.places) - 1)
    ]
    if body.feature(scalings[0].base) is None:
        ends += [end for each in scalings for end in body.graph[each.base][-2:]]
    else:
        ends += [fields.low, fields.high]
    ctype = arithmetic_type(min(*ends, *offsets), max(*ends, *offsets))
    scaling = ScalingTable(unit, "operand", scalings, ctype)

    def write(array: Array) -> None:
        names = Names(body.names)
        lines, record = table.load("at", names)
        source = _used(body, fields)
        field = source._replace(start=positions[0]).at("at") if is_run else source.at(index(record["field"]))
        value = field.cast(ctype)
        if any(offsets):
            value = value._replace(text=f"{value} + {record['offset'].cast(ctype).operand}", composite=True)
        line, value = declaration(ctype, names.fresh("reading"), value.within(min(ends), max(ends)))
        steps, value = scaling.apply(value, "at", names)
        body.lines += ["/* Each operand is a field, scaled and kept within its range. */"]
        body.lines += loop(
            "at", count, [*lines, line, *steps, f"{array.at('at')} = {value.converted(array.ctype)};"]
        )

    return table.cost.plus(scaling.cost, unit.code(18, 7 * count)), write
