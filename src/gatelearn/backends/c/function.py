"""Write a word-level graph as the body of a C function.

The nodes are scheduled in stages, and three kinds of stage take turns: single nodes, each of which is one C
expression; tree ensembles, which `ensembles` writes; and layers of weighted sums, which `sums` writes. Each
node goes into the earliest stage of its kind, so that as many trees or sums as possible share one loop.
"""

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from itertools import groupby

from gatelearn.backends.c.bit_sliced import write_gates
from gatelearn.backends.c.ensembles import add_ensemble
from gatelearn.backends.c.sums import Neuron, neuron_at, suits_tables, sums_as_statements, sums_from_tables
from gatelearn.backends.c.trees import EnsembleFinder
from gatelearn.backends.c.writer import (
    FunctionBody,
    PackedTable,
    TranslationUnit,
    Variable,
    number,
    shifted,
    wrapping_type,
)
from gatelearn.backends.text import port_names
from gatelearn.ir.box import Box
from gatelearn.ir.feature import FLOAT_INFINITY, FLOAT_MAGNITUDE, Feature, PortType
from gatelearn.ir.graph import Graph, Node, Op, as_comparison, gates_of


class _StageKind(IntEnum):
    """The kinds of stage, in the order in which they take turns."""

    SINGLE = 0
    TALLIED = 1
    SUMS = 2


def answer_lines(unit: TranslationUnit, graph: Graph, box: Box, ctype: str) -> list[str]:
    """Write the body of `predict`, which returns the graph's last node as the C type `ctype`."""
    body = _body(unit, graph, box, [len(graph) - 1], returns=True)
    return [*body.lines, f"return ({ctype}){body.values[len(graph) - 1]};"]


def score_lines(
    unit: TranslationUnit, graph: Graph, box: Box, scores: Sequence[int], ctype: str
) -> list[str]:
    """Write the body of `scores`, which stores the nodes `scores` as the C type `ctype`."""
    body = _body(unit, graph, box, scores, returns=False)
    return [*body.lines, *(f"scores[{at}] = ({ctype}){body.values[node]};" for at, node in enumerate(scores))]


def assignments(
    unit: TranslationUnit, graph: Graph, inputs: Sequence[Variable], outputs: Sequence[Variable]
) -> list[str]:
    """Write statements that store the graph's outputs, as if all at once. `inputs` are its features."""
    nodes = graph[-1].args if graph[-1].op is Op.VECTOR else [len(graph) - 1]
    box = Box(
        each.feature or Feature(f"x{at}", -(2**31), 2**31 - 1, PortType(32, True))
        for at, each in enumerate(inputs)
    )
    body = _body(unit, graph, box, nodes, False, [each.text for each in inputs])
    stores = [
        f"{to.text} = ({to.ctype}){body.values[node]};" for to, node in zip(outputs, nodes, strict=True)
    ]
    return ["{", *body.lines, *stores, "}"]


def _body(
    unit: TranslationUnit,
    graph: Graph,
    box: Box,
    outputs: Sequence[int],
    returns: bool,
    texts: Sequence[str] = (),
) -> FunctionBody:
    body, finder = FunctionBody(unit, graph, box), EnsembleFinder(graph)
    fields = texts or [f"input->{name}" for name in port_names(box)]
    stages, neurons = _stages(graph, outputs, finder)
    computed_with = {*outputs, *(arg for node in graph if node.op is not Op.AT_LEAST for arg in node.args)}
    computed_with |= set(stages if texts else ())
    if not texts and not any(graph[index].op is Op.INPUT for index in stages):
        body.lines.append("(void)input;")
    for stage, members in groupby(sorted(stages, key=stages.__getitem__), stages.__getitem__):
        if stage % len(_StageKind) == _StageKind.TALLIED:
            add_ensemble(body, finder, list(members), graph[-1] if returns else None)
        elif stage % len(_StageKind) == _StageKind.SUMS:
            layer = {index: neurons[index] for index in members}
            (sums_from_tables if suits_tables(layer, unit.for_size) else sums_as_statements)(body, layer)
        else:
            for index in members:
                body.values[index] = (
                    _read_input(body, index, fields[graph[index].values[0]], index not in computed_with)
                    if graph[index].op is Op.INPUT
                    else _expression(body, index)
                )
    return body


def _stages(
    graph: Graph, outputs: Sequence[int], finder: EnsembleFinder
) -> tuple[dict[int, int], dict[int, Neuron]]:
    """Return the stage of each node that needs a value of its own, and the neurons among those nodes.

    A node inside a tree or a neuron needs none.
    """
    fanouts = Counter([*outputs, *(arg for node in graph for arg in node.args)])
    tallied = {index for index in range(len(graph)) if finder.is_tallied(index)}
    needed, neurons, steps = set(outputs), {}, []
    for index in reversed(range(len(graph))):
        if index not in needed:
            continue
        if index in tallied:
            kind, reads = _StageKind.TALLIED, finder.reads(index)
        elif neuron := neuron_at(graph, index, fanouts, tallied):
            kind, reads, neurons[index] = _StageKind.SUMS, {term.source for term in neuron.terms}, neuron
        else:
            kind, reads = _StageKind.SINGLE, set(graph[index].args)
        needed |= reads
        steps.append((index, kind, reads))

    stages: dict[int, int] = {}
    for index, kind, reads in reversed(steps):
        earliest = max((stages[read] + (kind is _StageKind.TALLIED) for read in reads), default=0)
        stages[index] = earliest + (kind - earliest) % len(_StageKind)
    return stages, neurons


def _expression(body: FunctionBody, index: int) -> str:
    """Return the C expression of a single node, after adding any statements that it needs."""
    node = body.graph[index]
    args = [body.values[arg] for arg in node.args]
    if comparison := as_comparison(body.graph, index):
        relation = ">=" if comparison.reached else "<"
        return f"({body.values[comparison.operand]} {relation} {number(comparison.bound)})"
    match node.op:
        case Op.CONSTANT:
            return f"({number(node.low)})" if node.low < 0 else number(node.low)
        case Op.NOT:
            return f"(!{args[0]})"
        case Op.ALL:
            return body.declare("int", f"clause{index}", " && ".join(args))
        case Op.BIT:
            return f"((int)({body.code(node.args[0])} >> {node.values[0]} & 1u))"
        case Op.LOOKUP:
            table, ctype = PackedTable(body.unit, "table", {"entry": node.values}), body.type_of(index)
            return body.declare(
                ctype, f"entry{index}", table.field("entry", ctype, at=body.code(node.args[0]))
            )
        case Op.PRODUCT:
            ctype = body.type_of(index)
            return body.declare(
                ctype,
                f"product{index}",
                f"({ctype})(({wrapping_type(ctype)}){args[0]} * ({wrapping_type(ctype)}){args[1]})",
            )
        case Op.SHIFT:
            # A longer shift gives the same, but may be wider than the type.
            places, ctype = min(node.values[0], body.max_abs(node.args[0]).bit_length()), body.type_of(index)
            return body.declare(
                ctype, f"shifted{index}", f"({ctype}){shifted(args[0], places, node.low < 0)}"
            )
        case Op.MAX:
            ctype, (a, b) = body.type_of(index), args
            return body.declare(ctype, f"max{index}", f"({ctype})({a} > {b} ? {a} : {b})")
        case Op.GATES:
            return _gates(body, index, node, args)
        case Op.ARGMAX:
            return _argmax(body, index, node, args)
    raise AssertionError(node.op)


def _read_input(body: FunctionBody, index: int, field: str, only_compared: bool) -> str:
    """Read an input field as a point of the box: clamp it, and map a missing value to its own point.

    A float32 is read as the integer that sorts as it does, so that no floating-point code is linked.
    """
    feature = body.box.features[body.graph[index].values[0]]
    port, value, ctype = feature.wire, field, body.type_of(index)
    is_missing = f"{value} == {number(port.missing_value)}"
    if port.floating:
        bits = body.declare("int32_t", f"bits{index}", f"bits_of(&{value})")
        is_missing = f"({bits} & {FLOAT_MAGNITUDE:#x}) > {FLOAT_INFINITY:#x}"
        value = body.declare(
            "int32_t", f"rank{index}", f"{bits} < 0 ? {bits} ^ {FLOAT_MAGNITUDE:#x} : {bits}"
        )
    if only_compared and not feature.missing:  # a comparison gives the same on either side of a clamp
        body.unclamped.add(index)
        return value
    edges = [
        (feature.missing, is_missing, feature.top),
        (feature.low > port.field.low, f"{value} < {number(feature.low)}", feature.low),
        (feature.high < port.field.high, f"{value} > {number(feature.high)}", feature.high),
    ]
    choices = "".join(f"{condition} ? {number(point)} : " for needed, condition, point in edges if needed)
    return body.declare(ctype, f"point{index}", f"{choices}({ctype}){value}")


def _gates(body: FunctionBody, index: int, node: Node, args: list[str]) -> str:
    array, ctype = f"signals{index}", body.type_of(index)
    gates = write_gates(body.unit, gates_of(node), "uint8_t", array, body.unit.for_size)
    body.lines.append(f"uint8_t {array}[{gates.slots}];")
    body.lines += [*(f"{array}[{slot}] = (uint8_t){arg};" for slot, arg in enumerate(args, 1)), *gates.calls]
    return body.declare(
        ctype,
        f"gates{index}_value",
        gates.number(0, node.high.bit_length(), ctype, wrapping_type(ctype), False),
    )


def _argmax(body: FunctionBody, index: int, node: Node, args: list[str]) -> str:
    best, winner = f"best{index}", f"winner{index}"
    body.lines += [f"{body.type_of(*node.args)} {best} = {args[0]};", f"{body.type_of(index)} {winner} = 0;"]
    for place, score in enumerate(args[1:], 1):
        lead = f"{best} = {score}; " if place < len(args) - 1 else ""
        body.lines.append(f"if ({score} > {best}) {{ {lead}{winner} = {place}; }}")
    return winner
