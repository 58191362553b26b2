"""Weighted sums, with the shifts before them and the rectifiers after: as statements, or from tables."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from gatelearn.circuit.nodes import Graph, Op
from gatelearn.targets.c.body import Body, indented
from gatelearn.targets.c.integers import shifted, unsigned_type, wrapping
from gatelearn.targets.c.records import Records

_TERMS_WORTH_PACKING = 32
_MOST_TERMS_AS_STATEMENTS = 4000


class Term(NamedTuple):
    """`(source >> places) * weight`."""

    source: int
    places: int
    weight: int


class Neuron(NamedTuple):
    total: int  # the node of the sum
    terms: list[Term]
    rectified: bool


def neuron_at(graph: Graph, index: int, readers: Counter[int], tallied: Collection[int]) -> Neuron | None:
    node, total = graph[index], index
    if node.op is Op.MAX:
        zero, total = sorted(node.args, key=lambda arg: graph[arg].op is Op.SUM)
        if (graph[zero].low, graph[zero].high, readers[total]) != (0, 0, 1):
            return None
    if graph[total].op is not Op.SUM or total in tallied:
        return None
    terms = []
    for weight, source in zip(graph[total].values[1:], graph[total].args, strict=True):
        places = 0
        while graph[source].op is Op.SHIFT:
            source, places = graph[source].args[0], places + graph[source].values[0]
        # A longer shift gives the same, but may be wider than the type.
        terms.append(
            Term(source, min(places, max(-graph[source].low, graph[source].high).bit_length()), weight)
        )
    return Neuron(total, terms, total != index)


def add_sums(body: Body, neurons: dict[int, Neuron]) -> None:
    most = _TERMS_WORTH_PACKING if body.unit.for_size else _MOST_TERMS_AS_STATEMENTS
    if sum(len(neuron.terms) for neuron in neurons.values()) > most:
        _from_tables(body, neurons)
        return
    for index, (total, terms, rectified) in neurons.items():
        parts = [
            (weight, _source(body, source, places), (body.reach(source) >> places) + 1)
            for source, places, weight in terms
        ]
        value = body.add_up(total, body.graph[total].values[0], parts, body.type_of(total))
        kind = body.type_of(index)
        body.values[index] = (
            body.declare(kind, f"max{index}", f"{value} > 0 ? ({kind}){value} : 0") if rectified else value
        )


def _source(body: Body, source: int, places: int) -> str:
    value = body.values[source]
    return shifted(value, places, body.graph[source].low < 0) if places else value


def _from_tables(body: Body, neurons: dict[int, Neuron]) -> None:
    """Every value has a slot in one array: first those that are given, and then each sum in turn."""
    given = sorted({term.source for neuron in neurons.values() for term in neuron.terms} - neurons.keys())
    slots = {node: slot for slot, node in enumerate([*given, *neurons])}
    name, kind = f"values{min(neurons)}", body.type_of(*given, *(neuron.total for neuron in neurons.values()))
    terms = _term_records(body, list(neurons.values()), slots)
    rows = [
        (body.graph[total].values[0], int(rectified), len(its)) for total, its, rectified in neurons.values()
    ]
    sums = Records.of_rows(body.unit, "neuron", "offset rectified count", rows)
    index, unsigned = unsigned_type(len(slots) + sum(count for *_, count in rows)), wrapping(kind)

    may_be_negative = any(body.graph[node].low < 0 for node in slots)
    value = shifted("source", terms.field("right"), may_be_negative)
    add = [
        *terms.load("at"),
        f"const {kind} source = {name}[{terms.field('slot', index)}];",
        f"total += ({unsigned}){value} * {terms.field('factor', unsigned)} << {terms.field('left')};",
    ]
    each = [
        *sums.load("sum"),
        f"{unsigned} total = {sums.field('offset', unsigned)};",
        f"for (const {index} end = at + {sums.field('count', index)}; at < end; at++) {{",
        *indented(add),
        "}",
        f"{name}[{len(given)}u + sum] = {sums.field('rectified')} && ({kind})total < 0 ? 0 : ({kind})total;",
    ]
    body.lines.append(f"{kind} {name}[{len(slots)}];")
    body.lines += [f"{name}[{slots[node]}] = ({kind}){body.values[node]};" for node in given]
    body.lines += [f"for ({index} sum = 0, at = 0; sum < {len(rows)}u; sum++) {{", *indented(each), "}"]
    body.values |= {node: f"(({body.type_of(node)}){name}[{slots[node]}])" for node in neurons}


def _term_records(body: Body, neurons: Sequence[Neuron], slots: dict[int, int]) -> Records:
    """A weight is `factor << left`, where that is smaller: circuits multiply by powers of two."""
    terms = [term for neuron in neurons for term in neuron.terms]
    zeros = [(weight & -weight).bit_length() - 1 for *_, weight in terms]
    layouts = (
        [
            (slots[source], places, weight >> left, left)
            for (source, places, weight), left in zip(terms, lefts, strict=True)
        ]
        for lefts in ([0] * len(terms), [min(count, 15) for count in zeros])
    )
    tables = (Records.of_rows(body.unit, "term", "slot right factor left", rows) for rows in layouts)
    return min(tables, key=lambda table: table.size)
