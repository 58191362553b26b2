"""Give the value of each node of a graph as a term. This is what the C is proved equal to.

A node's range is part of the graph's meaning, as it is for the gates, and so is taken as given.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gatelearn.ir.feature import FLOAT_INFINITY, Feature
from gatelearn.ir.graph import Graph, Node, Op, gates_of, selects_under
from gatelearn.verification.c_proof.terms import MAX_TABLE, GaveUp, TermTable, Value, bounds

_SIGN = 2**31


def point_of(terms: TermTable, feature: Feature, field: Value) -> Value:
    """Return the point that a field stands for. A float32 is given as its bits, without a sign."""
    if feature.wire.floating:
        is_negative = terms.at_least(field, _SIGN)
        rank = terms.select(is_negative, terms.subtract(_SIGN - 1, field), field)
        beyond = (
            terms.at_least(rank, FLOAT_INFINITY + 1),
            terms.invert(terms.at_least(rank, -1 - FLOAT_INFINITY)),
        )
        is_missing, field = terms.narrowed(terms.add(*beyond), 0, 1), rank
    else:
        is_missing = terms.is_zero(terms.add(field, -feature.wire.missing_value))
    point = terms.clamp(field, feature.low, feature.high)
    return terms.select(is_missing, feature.top, point) if feature.missing else point


def node_values(terms: TermTable, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
    """Return every node's value. The graph has no layers, and a last VECTOR gets 0."""
    values: list[Value] = []
    for node in graph:
        terms.spend(8)
        found = inputs[node.values[0]] if node.op is Op.INPUT else _value(terms, graph, node, values)
        values.append(found if node.op is Op.VECTOR else terms.narrowed(found, node.low, node.high))
    return values


def outputs_of(graph: Graph, values: Sequence[Value]) -> list[Value]:
    return [values[at] for at in graph[-1].args] if graph[-1].op is Op.VECTOR else [values[-1]]


def _value(terms: TermTable, graph: Graph, node: Node, values: Sequence[Value]) -> Value:
    args = [values[at] for at in node.args]
    match node.op:
        case Op.CONSTANT:
            return node.low
        case Op.VECTOR:
            return 0
        case Op.AT_LEAST:
            return terms.at_least(args[0], node.values[0])
        case Op.BIT:
            code = terms.add(args[0], -graph[node.args[0]].low)
            return terms.remainder(terms.quotient(code, 2 ** node.values[0]), 2)
        case Op.NOT:
            return terms.invert(args[0])
        case Op.ALL:
            return terms.all_of(args)
        case Op.SELECT:
            return terms.select(*args)
        case Op.LOOKUP if len(node.values) <= MAX_TABLE:
            return _looked_up(terms, graph, node.args[0], node.values, values)
        case Op.SUM:
            return terms.sum(_addends(terms, graph, node, values), node.values[0])
        case Op.PRODUCT:
            return terms.product(*args)
        case Op.SHIFT:
            return terms.quotient(args[0], 2 ** node.values[0])
        case Op.MAX:
            return terms.greater(*args)
        case Op.MIN:
            return terms.lesser(*args)
        case Op.ABS:
            return terms.greater(args[0], terms.subtract(0, args[0]))
        case Op.LOG:
            return terms.add(*_exponent_and_rest(terms, args[0], 2 ** node.values[0]))
        case Op.ARGMAX:
            return _argmax(terms, args)
        case Op.GATES:
            return _gates(terms, node, args)
    raise GaveUp(f"the graph has too large a {node.op}")


def known_ranges(terms: TermTable, graph: Graph, values: Sequence[Value]) -> list[Value]:
    """Return the terms of sums, and what each tree adds to all scores together. Early exits rest on those."""
    found = [values[arg] for node in graph if node.op is Op.SUM for arg in node.args]
    scores = [graph[at] for at in graph[-1].args if graph[-1].op is Op.ARGMAX and graph[at].op is Op.SUM]
    for alike, entries in _by_shape(graph, scores).values():
        if len(alike) > 1 and entries:
            total = terms.sum((weight, values[at]) for weight, at in alike)
            terms.narrowed(total, min(entries), max(entries))
            found.append(total)
    return found


def _by_shape(graph: Graph, sums: Sequence[Node]) -> dict[int, tuple[list[tuple[int, int]], list[int]]]:
    """Group weighted operands by the tree whose leaf they look up. Several come with each leaf's total."""
    groups = defaultdict[int, list[tuple[int, int]]](list)
    for node in sums:
        for weight, at in zip(node.values[1:], node.args, strict=True):
            key = graph[at].args[0] if graph[at].op is Op.LOOKUP else at
            groups[key if graph[key].op is Op.SELECT else at].append((weight, at))

    def totals(key: int, alike: Sequence[tuple[int, int]]) -> list[int]:
        if len(alike) == 1 or all(at == key for _, at in alike):
            return []
        keys = range(graph[key].low, graph[key].high + 1)
        tables = [
            [weight * each for each in (keys if at == key else graph[at].values)] for weight, at in alike
        ]
        return list(map(sum, zip(*tables, strict=False)))

    return {key: (alike, totals(key, alike)) for key, alike in groups.items()}


def _addends(
    terms: TermTable, graph: Graph, node: Node, values: Sequence[Value]
) -> Iterator[tuple[int, Value]]:
    """Yield a sum's weights and operands. Trees of one shape are one tree, whose leaves are their sums."""
    for key, (alike, entries) in _by_shape(graph, [node]).items():
        if entries:
            yield 1, _looked_up(terms, graph, key, entries, values)
        else:
            yield from ((weight, values[at]) for weight, at in alike)


def _looked_up(
    terms: TermTable, graph: Graph, key: int, entries: Sequence[int], values: Sequence[Value]
) -> Value:
    """Look a key up. If that is the number of a tree's leaf, the result is a tree of the entries."""
    first, (selects, leaves) = graph[key].low, selects_under(graph, key)
    if any(graph[at].op is not Op.CONSTANT for at in leaves):
        return terms.table(values[key], entries, first)
    found: dict[int, Value] = {at: entries[graph[at].low - first] for at in leaves}
    for at in reversed(selects):
        condition, if_true, if_false = graph[at].args
        found[at] = terms.select(values[condition], found[if_true], found[if_false])
    return found[key]


def _exponent_and_rest(terms: TermTable, value: Value, unit: int, exponent: int = 0) -> tuple[Value, Value]:
    """Halve a number until it is below `2 * unit`, and count the halvings in units."""
    if bounds(value)[1] < 2 * unit:
        return exponent, value
    is_large = terms.at_least(value, 2 * unit)
    more, rest = _exponent_and_rest(terms, terms.quotient(value, 2), unit, exponent + unit)
    return terms.select(is_large, more, exponent), terms.select(is_large, rest, value)


def _argmax(terms: TermTable, scores: Sequence[Value]) -> Value:
    best = scores[0]
    chosen: Value = 0
    for position, score in enumerate(scores[1:], 1):
        leads = terms.at_least(terms.subtract(score, best), 1)
        best, chosen = terms.select(leads, score, best), terms.select(leads, position, chosen)
    return chosen


def _gates(terms: TermTable, node: Node, bits: Sequence[Value]) -> Value:
    aig, signals = gates_of(node), [0, *bits]

    def literal(number: int) -> Value:
        return terms.invert(signals[number >> 1]) if number & 1 else signals[number >> 1]

    for fanins in aig.fanins.tolist():
        signals.append(terms.all_of(map(literal, fanins)))
    return terms.sum((2**place, literal(number)) for place, number in enumerate(aig.outputs.tolist()))
