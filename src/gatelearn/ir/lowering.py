"""Lower the word-level graph to an AIG, which is known as bit-blasting.

Each node becomes an unsigned word and a constant base, so no gate is spent on signs, and the node's range
sets the width. Nodes are lowered level by level, so that the wide ANDs of one level can share gates. The
operators are in `arithmetic`, and trees of selects in `mux_trees`.
"""

from collections.abc import Container, Sequence
from functools import lru_cache, partial
from itertools import accumulate, groupby
from typing import NamedTuple

from gatelearn.ir import arithmetic
from gatelearn.ir.aig import FALSE, Aig, AigBuilder
from gatelearn.ir.arithmetic import Word, constant_word, mux_word, shared_ands
from gatelearn.ir.box import Box
from gatelearn.ir.graph import Graph, Node, Op, gates_of, selects_under
from gatelearn.ir.layers import expanded
from gatelearn.ir.mux_trees import select_word
from gatelearn.ir.outputs import Scale, Scores, element_bits

# These are lowered only when they are used, as they can take whichever base their user needs at no cost.
_LAZY = (Op.CONSTANT, Op.SUM, Op.SELECT, Op.VECTOR)


def split_word(bits: Sequence[int], widths: Sequence[int]) -> list[Word]:
    """Cut a list of bits into words of these widths."""
    return [list(bits[stop - width : stop]) for width, stop in zip(widths, accumulate(widths), strict=True)]


def lower(
    graph: Graph, box: Box, output_bits: int, scores: Scores | None = None, for_luts: bool = False
) -> Aig:
    """Return the core, which reads each feature's `point - low`, and gives the last node and then any scores.

    Several outputs share `output_bits` equally, the first lowest. `for_luts` shapes the sums for six-input
    LUTs, at the price of more gates.
    """
    graph, score_nodes = expanded(graph, box, scores.nodes if scores else ())
    lowering = _Lowering(graph, [(feature.bits, None) for feature in box], for_luts)
    outputs = graph[-1].args if graph[-1].op is Op.VECTOR else (len(graph) - 1,)
    words = [(node, output_bits // len(outputs)) for node in outputs]
    if scores:
        words += [(node, scores.bits) for node in score_nodes]
    return lowering.gates.finish([bit for node, width in words for bit in lowering.word(node, 0, width)])


def signal_bits(node: Node) -> int:
    """Return the width of a node's own value in binary, which has a sign bit only if it can be negative."""
    return element_bits(Scale(node.low, node.high))


def is_copy(node: Node) -> bool:
    """Return whether a node is its argument under another range."""
    return node.op is Op.SUM and node.values == (0, 1)


def lower_cone(
    graph: Graph, root: int, cuts: Container[int], for_luts: bool = False
) -> tuple[list[int], Aig]:
    """Lower the nodes between `root` and the nearest `cuts` or inputs. Return those nodes, and the gates.

    The gates read and give values in `signal_bits`, and not offsets from the low ends of the ranges.
    """
    inner, leaves, pending = {root}, set[int](), [root]
    while pending:
        for arg in graph[pending.pop()].args:
            if arg in cuts or graph[arg].op is Op.INPUT:
                leaves.add(arg)
            elif arg not in inner:
                inner.add(arg)
                pending.append(arg)
    read, order = sorted(leaves), sorted(inner)
    place = {index: at for at, index in enumerate(read + order)}
    cone = [graph[index]._replace(op=Op.INPUT, args=(), values=(place[index],)) for index in read]
    for node in map(graph.__getitem__, order):
        if (
            is_copy(node) and (source := cone[place[node.args[0]]]).op is Op.INPUT
        ):  # so that no offset is added
            cone.append(source._replace(low=node.low, high=node.high))
        else:
            cone.append(node._replace(args=tuple(place[arg] for arg in node.args)))
    return read, _cone_gates(tuple(cone), len(read), for_luts)


@lru_cache(maxsize=1024)
def _cone_gates(cone: Graph, n_leaves: int, for_luts: bool) -> Aig:
    lowering = _Lowering(cone, [(signal_bits(leaf), leaf.low < 0) for leaf in cone[:n_leaves]], for_luts)
    return lowering.gates.finish(lowering.word(len(cone) - 1, 0, signal_bits(cone[-1])))


def _by_level(graph: Graph) -> list[tuple[int, Op, int]]:
    """Return (level, operation, node) for each node, sorted. The nodes of a level are independent."""
    levels: list[int] = []
    for node in graph:
        # An inverter is free, and must not put like ANDs in different levels.
        after = max((levels[arg] // 2 * 2 + 1 for arg in node.args), default=0)
        levels.append(after + (node.op is not Op.NOT))
    return sorted(
        (level, node.op, index) for index, (level, node) in enumerate(zip(levels, graph, strict=True))
    )


class _OffsetWord(NamedTuple):
    """The integer `base + word`."""

    base: int
    word: Word


class _Lowering:
    """Holds the AIG under construction, and the words of the nodes that have been lowered."""

    def __init__(self, graph: Graph, inputs: Sequence[tuple[int, bool | None]], for_luts: bool) -> None:
        """Lower the graph. Each input has its bits, and whether it is signed, or None if it is a code."""
        widths, self._is_signed = [bits for bits, _ in inputs], [is_signed for _, is_signed in inputs]
        self.gates = AigBuilder(sum(widths))
        self._sum = partial(arithmetic.weighted_sum, self.gates, for_luts=for_luts)
        self._graph = graph
        self._features = split_word(self.gates.inputs, widths)
        self._lowered: dict[int, _OffsetWord] = {}
        self._words: dict[tuple[int, int, int], Word] = {}
        for (_, op), level in groupby(_by_level(graph), key=lambda entry: entry[:2]):
            self._add(op, [index for *_, index in level])

    def _add(self, op: Op, indices: list[int]) -> None:
        """Lower the nodes of one level that have this operation."""
        if op is Op.ALL:
            groups = [list(map(self._bit, self._graph[index].args)) for index in indices]
            for index, bit in zip(indices, shared_ands(self.gates, groups), strict=True):
                self._lowered[index] = _OffsetWord(0, [bit])
        elif op not in _LAZY:
            self._lowered.update((index, self._lower(self._graph[index])) for index in indices)

    def word(self, index: int, base: int, width: int | None = None) -> Word:
        """Return `value - base`, modulo `2 ** width`. Without a width, `base` is at most the node's `low`."""
        width = (self._graph[index].high - base).bit_length() if width is None else width
        if (index, base, width) not in self._words:
            self._words[index, base, width] = self._new_word(index, base, width)
        return self._words[index, base, width]

    def _new_word(self, index: int, base: int, width: int) -> Word:
        node = self._graph[index]
        if node.op is Op.CONSTANT:
            return constant_word(node.low - base, width)
        if node.op is Op.SELECT:
            selects, leaves = selects_under(self._graph, index)
            words = {leaf: self.word(leaf, base, width) for leaf in leaves}
            return select_word(self.gates, self._graph, selects, words, self._bit)
        (offset, *weights), args = (node.values, node.args) if node.op is Op.SUM else ((0, 1), (index,))
        operands = list(zip(weights, map(self._with_own_base, args), strict=True))
        offset += sum(weight * operand.base for weight, operand in operands)
        terms = ((weight, operand.word) for weight, operand in operands)
        return self._sum(terms, offset - base, width)

    def _with_own_base(self, index: int) -> _OffsetWord:
        low = self._graph[index].low
        return self._lowered.get(index) or _OffsetWord(low, self.word(index, low))

    def _bit(self, index: int) -> int:
        base, word = self._lowered.get(index, (None, []))
        return word[0] if base == 0 else self.word(index, 0, 1)[0]

    def _with_common_base(self, indices: Sequence[int]) -> tuple[int, list[Word]]:
        """Return one base, and the nodes' words relative to it, so that they can be compared."""
        base = min(self._lowered[at].base if at in self._lowered else self._graph[at].low for at in indices)
        return base, [self.word(index, base) for index in indices]

    def _lower(self, node: Node) -> _OffsetWord:
        gates, first = self.gates, node.args[0] if node.args else 0
        match node.op:
            case Op.INPUT:
                word, is_signed = self._features[node.values[0]], self._is_signed[node.values[0]]
                if is_signed:
                    return _OffsetWord(-1 << len(word) - 1, [*word[:-1], word[-1] ^ 1])
                return _OffsetWord(node.low if is_signed is None else 0, word)
            case Op.NOT:
                return _OffsetWord(0, [self._bit(first) ^ 1])
            case Op.BIT:
                return _OffsetWord(0, [self.word(first, self._graph[first].low)[node.values[0]]])
            case Op.AT_LEAST:
                base, word = self._with_own_base(first)
                return _OffsetWord(0, [arithmetic.at_least(gates, word, node.values[0] - base)])
            case Op.SHIFT:
                base = self._lowered[first].base if first in self._lowered else self._graph[first].low
                (places,) = node.values
                return _OffsetWord(
                    base >> places, self.word(first, base >> places << places)[places:] or [FALSE]
                )
            case Op.PRODUCT:
                return self._product(node)
            case Op.MAX:
                return self._maximum(node)
            case Op.MIN:
                base, (a, b) = self._with_common_base(node.args)
                lesser = mux_word(gates, arithmetic.greater(gates, a, b), b, a)
                return _OffsetWord(base, lesser[: (node.high - base).bit_length()])
            case Op.ABS:
                *rest, sign = self.word(first, 0, node.high.bit_length() + 1)
                flipped = [gates.xor(bit, sign) for bit in rest]
                return _OffsetWord(0, self._sum([(1, flipped), (1, [sign])], 0, len(rest)))
            case Op.LOG:
                code = arithmetic.logarithm(gates, self.word(first, 0), node.values[0])
                return _OffsetWord(0, code[: node.high.bit_length()])
            case Op.ARGMAX:
                return _OffsetWord(0, arithmetic.argmax(gates, self._with_common_base(node.args)[1]))
            case Op.LOOKUP:
                return self._lookup(node)
            case Op.GATES:
                return _OffsetWord(0, gates.embed(gates_of(node), list(map(self._bit, node.args))))
        raise AssertionError(node.op)

    def _product(self, node: Node) -> _OffsetWord:
        (a_base, a), (b_base, b) = map(self._with_own_base, node.args)
        terms = [(a_base, b), (b_base, a), *arithmetic.partial_products(self.gates, a, b)]
        width = (node.high - node.low).bit_length()
        return _OffsetWord(node.low, self._sum(terms, a_base * b_base - node.low, width))

    def _maximum(self, node: Node) -> _OffsetWord:
        floor, other = sorted(node.args, key=lambda arg: self._graph[arg].op is not Op.CONSTANT)
        if self._graph[floor].op is not Op.CONSTANT:
            base, (a, b) = self._with_common_base(node.args)
            return _OffsetWord(base, mux_word(self.gates, arithmetic.greater(self.gates, a, b), a, b))
        # The maximum with a constant is a ReLU: the sign of the difference masks its other bits.
        width = max(node.low - self._graph[other].low - 1, node.high - node.low).bit_length()
        *rest, below = self.word(other, node.low, width + 1)
        kept = rest[: (node.high - node.low).bit_length()]
        return _OffsetWord(node.low, [self.gates.and_(bit, below ^ 1) for bit in kept])

    def _lookup(self, node: Node) -> _OffsetWord:
        (key,), width = node.args, (node.high - node.low).bit_length()
        entries = [constant_word(value - node.low, width) for value in node.values]
        selects, leaves = selects_under(self._graph, key)
        if all(self._graph[leaf].op is Op.CONSTANT for leaf in leaves):  # the key's bits are never needed
            words = {leaf: entries[self._graph[leaf].low - self._graph[key].low] for leaf in leaves}
            return _OffsetWord(node.low, select_word(self.gates, self._graph, selects, words, self._bit))
        for bit in self.word(key, self._graph[key].low):
            pairs = zip(entries[::2], [*entries[1::2], entries[-1]], strict=False)
            entries = [mux_word(self.gates, bit, odd, even) for even, odd in pairs]
        return _OffsetWord(node.low, entries[0])
