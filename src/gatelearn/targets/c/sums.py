"""Weighted sums, with the shifts before them and the rectifiers after."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from gatelearn.circuit.nodes import Graph, Op
from gatelearn.targets.c.body import Body
from gatelearn.targets.c.integers import shifted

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


def suits_tables(neurons: dict[int, Neuron], for_size: bool) -> bool:
    most = _TERMS_WORTH_PACKING if for_size else _MOST_TERMS_AS_STATEMENTS
    return sum(len(neuron.terms) for neuron in neurons.values()) > most


def sums_as_statements(body: Body, neurons: dict[int, Neuron]) -> None:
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
