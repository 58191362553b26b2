"""From the word-level form to gates."""

from collections.abc import Sequence
from itertools import accumulate, groupby

from gatelearn.circuit import arithmetic
from gatelearn.circuit.arithmetic import Word
from gatelearn.circuit.graph import Graph, Op
from gatelearn.circuit.netlist import FALSE, GateBuilder, Netlist
from gatelearn.circuit.sharing import shared_ands
from gatelearn.data.box import Box


def split_word(bits: Sequence[int], widths: Sequence[int]) -> list[Word]:
    return [list(bits[stop - width : stop]) for width, stop in zip(widths, accumulate(widths), strict=True)]


def lower(graph: Graph, box: Box, output_bits: int) -> Netlist:
    """The core: it reads each feature's `point - low` and gives the last node, lowest bits first."""
    lowering = _Lowering(graph, box)
    for (_, op), stage in groupby(_in_stages(graph), key=lambda entry: entry[:2]):
        lowering.add(op, [index for *_, index in stage])
    output = lowering.counted_from(0, len(graph) - 1)
    return lowering.gates.finish((output + [FALSE] * output_bits)[:output_bits])


def _in_stages(graph: Graph) -> list[tuple[int, Op, int]]:
    """(stage, operation, node), sorted. The nodes of a stage do not depend on each other."""
    stages: list[int] = []
    for node in graph:
        # An inverter is free, and must not put like ANDs in different stages.
        stages.append(
            max((stages[arg] // 2 * 2 + 1 for arg in node.args), default=0) + (node.op is not Op.NOT)
        )
    return sorted(
        (stage, node.op, index) for index, (stage, node) in enumerate(zip(stages, graph, strict=True))
    )


class _Lowering:
    """Holds each node as the unsigned word `value - low`."""

    def __init__(self, graph: Graph, box: Box) -> None:
        self.gates = GateBuilder(box.bits)
        self._graph = graph
        self._features = split_word(self.gates.inputs, [feature.bits for feature in box])
        self._words: dict[int, Word] = {}

    def add(self, op: Op, indices: list[int]) -> None:
        if op is Op.ALL:
            groups = [[self._words[arg][0] for arg in self._graph[index].args] for index in indices]
            self._words.update(zip(indices, ([bit] for bit in shared_ands(self.gates, groups)), strict=True))
        elif op is not Op.SUM:  # a sum waits for its reader, who says what to count it from
            self._words.update((index, self._word_of(index)) for index in indices)

    def counted_from(self, base: int, index: int) -> Word:
        """The word `value - base`, for a base of at most the node's `low`."""
        node = self._graph[index]
        if node.op is not Op.SUM and base == node.low:
            return self._words[index]
        (offset, *weights), args = (node.values, node.args) if node.op is Op.SUM else ((0, 1), (index,))
        offset += sum(weight * self._graph[arg].low for weight, arg in zip(weights, args, strict=True))
        terms = zip(weights, (self._words[arg] for arg in args), strict=True)
        return arithmetic.weighted_sum(self.gates, terms, offset - base, (node.high - base).bit_length())

    def _word_of(self, index: int) -> Word:
        node = self._graph[index]
        match node.op:
            case Op.INPUT:
                return self._features[node.values[0]]
            case Op.CONSTANT:
                return []
            case Op.NOT:
                return [self._words[node.args[0]][0] ^ 1]
            case Op.AT_LEAST:
                low = self._graph[node.args[0]].low
                word = self.counted_from(low, node.args[0])
                return [arithmetic.at_least(self.gates, word, node.values[0] - low)]
            case Op.ARGMAX:
                base = min(self._graph[arg].low for arg in node.args)
                return arithmetic.argmax(self.gates, [self.counted_from(base, arg) for arg in node.args])
        raise AssertionError(node.op)
