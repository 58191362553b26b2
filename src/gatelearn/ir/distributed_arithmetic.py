"""Add the sums of a signal's classifier bit-serially, by distributed arithmetic (Peled and Liu, 1974).

A window has many clocks to spare, so its sums need not be added in one. The operands are loaded into shift
registers. Each clock then adds up the weights of those whose lowest bit is set, and halves what was there
before. That takes as many clocks as an operand has bits, and about that many times fewer adders.
"""

from typing import NamedTuple

from gatelearn.ir.aig import Aig, AigBuilder
from gatelearn.ir.arithmetic import signed_digits, weighted_sum
from gatelearn.ir.box import Box
from gatelearn.ir.graph import Graph, GraphBuilder, Node, Op
from gatelearn.ir.outputs import Scores
from gatelearn.ir.stream import CLASSIFIER_OPS, Register, Stream, state_box, word

_MIN_TERMS = 4
_MIN_SAVING = 256  # full adders
_ADDERS_PER_REGISTER_BIT = 1.5
_MAX_BITS = 31


class Fold(NamedTuple):
    """A classifier whose first sums are added bit by bit, in registers that follow the stream's own.

    `load` runs once and `step` runs `steps` times. `features` then gives the inputs of `graph`, the rest of
    the classifier, on `box`: the nodes `sums` of the whole one, and any features that the rest reads too.
    """

    registers: tuple[Register, ...]  # the stream's, one for each of `operands`, and one for each of `sums`
    load: Graph
    step: Graph
    steps: int
    features: Graph
    box: Box
    graph: Graph
    scores: Scores | None
    operands: list[int]
    sums: list[int]


def fold_sums(stream: Stream, box: Box, graph: Graph, scores: Scores | None) -> Fold | None:
    """Fold a classifier on `box` behind its stream, or return None if that would not save enough."""
    sums = _first_sums(graph)
    operands = sorted({arg for index in sums for arg in graph[index].args})
    if not sums or not _pays(graph, operands, sums):
        return None
    steps = max(_code_bits(graph[index]) for index in operands)
    shifting = [
        Register(
            f"operand{at}", 0, 2 ** _code_bits(graph[index]) - 1, 0, "a term's bits that are still to add"
        )
        for at, index in enumerate(operands)
    ]
    totals = [
        Register(f"sum{at}", 0, sum(map(abs, graph[index].values[1:])) << steps, 0, "a sum of the classifier")
        for at, index in enumerate(sums)
    ]
    ends = [*(total.high for total in totals), *(end for index in sums for end in graph[index][-2:])]
    if max(map(abs, ends)).bit_length() > _MAX_BITS:
        return None
    registers = (*stream.registers, *shifting, *totals)

    state = GraphBuilder(state_box(registers))
    old = list(map(state.input, range(len(registers))))
    own, codes, earlier = (
        old[: len(stream.registers)],
        old[len(stream.registers) : -len(sums)],
        old[-len(sums) :],
    )
    features = state.embed_all(stream.features[:-1], own)
    inputs = [features[at] for at in stream.features[-1].args]
    values = state.embed_all(graph[: max(operands) + 1], inputs)
    loaded = [state.weighted([(1, values[index])], -graph[index].low) for index in operands]

    bits = {index: state.bit(code, 0) for index, code in zip(operands, codes, strict=True)}
    later, whole = [], []
    for index, total in zip(sums, earlier, strict=True):
        node = graph[index]
        offset, *weights = node.values
        plane = state.gates(_plane(weights), [bits[arg] for arg in node.args], sum(map(abs, weights)))
        later.append(state.weighted([(1, state.shift(total, 1)), (1 << (steps - 1), plane)]))
        for weight, arg in zip(weights, node.args, strict=True):
            offset += weight * graph[arg].low + min(weight, 0) * (2**steps - 1)
        whole.append(state.weighted([(1, total)], offset))

    read, rest_box, rest, rest_scores = _rest(box, graph, sums, scores)
    return Fold(
        registers,
        state.finish_all([*own, *loaded, *[state.constant(0)] * len(sums)]),
        state.finish_all([*own, *(state.shift(code, 1) for code in codes), *later]),
        steps,
        state.finish_all([*whole, *(inputs[at] for at in read)]),
        rest_box,
        rest,
        rest_scores,
        operands,
        sums,
    )


def _code_bits(node: Node) -> int:
    return (node.high - node.low).bit_length()


def _plane(weights: list[int]) -> Aig:
    """Return the gates that add up the weights whose bits are set, less the sum of all negative weights."""
    gates, least = AigBuilder(len(weights)), sum(min(weight, 0) for weight in weights)
    terms = [(weight, [bit]) for weight, bit in zip(weights, gates.inputs, strict=True)]
    return gates.finish(weighted_sum(gates, terms, -least, sum(map(abs, weights)).bit_length()))


def _first_sums(graph: Graph) -> list[int]:
    """Find the long sums whose operands each depend on one feature."""
    sources: list[frozenset[int] | None] = []
    sums = []
    for index, node in enumerate(graph):
        found = [sources[arg] for arg in node.args]
        if None in found or node.op in CLASSIFIER_OPS:
            sources.append(None)
            continue
        united = frozenset(node.values if node.op is Op.INPUT else ()).union(*filter(None, found))
        sources.append(united if len(united) <= 1 else None)
        if node.op is Op.SUM and len(united) >= _MIN_TERMS:
            sums.append(index)
    return sums


def _pays(graph: Graph, operands: list[int], sums: list[int]) -> bool:
    """Estimate whether the adders that folding saves outweigh its registers."""
    saved = sum(
        len(signed_digits(weight)) * (_code_bits(graph[arg]) - 1)
        for index in sums
        for weight, arg in zip(graph[index].values[1:], graph[index].args, strict=True)
    )
    bits = [_code_bits(graph[index]) for index in (*operands, *sums)]
    return max(bits) <= _MAX_BITS and saved - _ADDERS_PER_REGISTER_BIT * sum(bits) >= _MIN_SAVING


def _rest(
    box: Box, graph: Graph, sums: list[int], scores: Scores | None
) -> tuple[list[int], Box, Graph, Scores | None]:
    """Return what follows the sums: the features that it reads too, its box, its graph and its scores."""
    kept = scores.nodes if scores else ()
    needed = {len(graph) - 1, *kept}
    for index in reversed(range(len(graph))):
        if index in needed and index not in sums:
            needed.update(graph[index].args)
    inputs = [index for index in sorted(needed) if graph[index].op is Op.INPUT]
    read = [graph[index].values[0] for index in inputs]
    totals = (
        word(f"sum {at} of the classifier", graph[index].low, graph[index].high)
        for at, index in enumerate(sums)
    )
    builder = GraphBuilder(rest_box := Box([*totals, *(box.features[at] for at in read)]))
    new = {index: builder.input(at) for at, index in enumerate([*sums, *inputs])}
    for index in sorted(needed - new.keys()):
        new[index] = builder.copy(graph[index], [new[arg] for arg in graph[index].args])
    rest, nodes = builder.finish_keeping(new[len(graph) - 1], [new[index] for index in kept])
    return read, rest_box, rest, scores and scores._replace(nodes=tuple(nodes))
