"""The word-level form as a C function: its nodes in stages, and each stage in the form that suits it."""

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from itertools import groupby

from gatelearn.circuit.nodes import Graph, Op
from gatelearn.data.box import Box
from gatelearn.targets.c.body import Body, Unit
from gatelearn.targets.c.operations import expression, read_input
from gatelearn.targets.c.sum_tables import sums_from_tables
from gatelearn.targets.c.sums import Neuron, neuron_at, suits_tables, sums_as_statements
from gatelearn.targets.c.tallies import add_tallied
from gatelearn.targets.c.trees import Finder
from gatelearn.targets.text import port_names


class _Kind(IntEnum):
    """Stages take turns in this order."""

    SINGLE = 0
    TALLIED = 1
    SUMS = 2


def answer_lines(unit: Unit, graph: Graph, box: Box, kind: str) -> list[str]:
    body = _body(unit, graph, box, [len(graph) - 1], returns=True)
    return [*body.lines, f"return ({kind}){body.values[len(graph) - 1]};"]


def score_lines(unit: Unit, graph: Graph, box: Box, scores: Sequence[int], kind: str) -> list[str]:
    body = _body(unit, graph, box, scores, returns=False)
    return [*body.lines, *(f"scores[{at}] = ({kind}){body.values[node]};" for at, node in enumerate(scores))]


def _body(unit: Unit, graph: Graph, box: Box, outputs: Sequence[int], returns: bool) -> Body:
    body, finder, fields = Body(unit, graph, box), Finder(graph), port_names(box)
    stages, neurons = _stages(graph, outputs, finder)
    computed_with = {*outputs, *(arg for node in graph if node.op is not Op.AT_LEAST for arg in node.args)}
    if not any(graph[index].op is Op.INPUT for index in stages):
        body.lines.append("(void)input;")
    for stage, members in groupby(sorted(stages, key=stages.__getitem__), stages.__getitem__):
        if stage % len(_Kind) == _Kind.TALLIED:
            add_tallied(body, finder, list(members), graph[-1] if returns else None)
        elif stage % len(_Kind) == _Kind.SUMS:
            layer = {index: neurons[index] for index in members}
            (sums_from_tables if suits_tables(layer, unit.for_size) else sums_as_statements)(body, layer)
        else:
            for index in members:
                body.values[index] = (
                    read_input(body, index, fields[graph[index].values[0]], index not in computed_with)
                    if graph[index].op is Op.INPUT
                    else expression(body, index)
                )
    return body


def _stages(graph: Graph, outputs: Sequence[int], finder: Finder) -> tuple[dict[int, int], dict[int, Neuron]]:
    """The earliest stage of each node whose value is needed; forms absorb the others."""
    readers = Counter([*outputs, *(arg for node in graph for arg in node.args)])
    tallied = {index for index in range(len(graph)) if finder.is_tallied(index)}
    needed, neurons, steps = set(outputs), {}, []
    for index in reversed(range(len(graph))):
        if index not in needed:
            continue
        if index in tallied:
            kind, reads = _Kind.TALLIED, finder.reads(index)
        elif neuron := neuron_at(graph, index, readers, tallied):
            kind, reads, neurons[index] = _Kind.SUMS, {term.source for term in neuron.terms}, neuron
        else:
            kind, reads = _Kind.SINGLE, set(graph[index].args)
        needed |= reads
        steps.append((index, kind, reads))

    stages: dict[int, int] = {}
    for index, kind, reads in reversed(steps):
        earliest = max((stages[read] + (kind is _Kind.TALLIED) for read in reads), default=0)
        stages[index] = earliest + (kind - earliest) % len(_Kind)
    return stages, neurons
