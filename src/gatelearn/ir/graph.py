"""Define the word-level form, a dataflow graph of integers that each have a known range.

Front ends and learners build it, and both the gates and the C are made from it. `GraphBuilder` works out each
node's range by interval arithmetic, folds a node whose range is one value into a constant, and shares equal
nodes by hash-consing. Ranges decide all bit widths, so no node can overflow.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gatelearn.ir.aig import Aig
from gatelearn.ir.box import Box

_Condition = TypeVar("_Condition")


class Op(StrEnum):
    INPUT = "input"  # the point of feature `values[0]`
    CONSTANT = "constant"  # `low`
    AT_LEAST = "at_least"  # args[0] >= values[0]
    BIT = "bit"  # bit `values[0]` of args[0] minus its `low`
    NOT = "not"
    ALL = "all"
    SELECT = "select"  # args[1] if args[0] else args[2]
    LOOKUP = "lookup"  # values[args[0] minus its `low`]
    SUM = "sum"  # values[0] + values[1] * args[0] + values[2] * args[1] + ...
    PRODUCT = "product"  # args[0] * args[1]
    SHIFT = "shift"  # args[0] / 2 ** values[0], rounded down
    MAX = "max"  # the greater of two
    MIN = "min"  # the lesser of two
    ABS = "abs"
    LOG = "log"  # `log_code(args[0], values[0])`
    ARGMAX = "argmax"  # the position of the first greatest argument
    GATES = "gates"  # the outputs of an AIG that reads the bits `args`, as an unsigned number
    # An *array* node holds several integers, and its range spans theirs. Only LAYER and ELEMENT read one.
    VECTOR = "vector"  # the array of `args`; as a graph's last node, its several outputs
    LAYER = "layer"  # the array that a network's layer makes of the arrays `args`: see `layers`
    ELEMENT = "element"  # element `values[0]` of the array args[0]


class Node(NamedTuple):
    """An integer that lies in `low..high` at every point of the box. A *bit* is one in 0..1."""

    op: Op
    args: tuple[int, ...]
    values: tuple[int, ...]
    low: int
    high: int


# A node's arguments come before it, no two nodes are alike, and each feeds the last, which is the output.
Graph = tuple[Node, ...]


class Comparison(NamedTuple):
    """The test `operand >= bound` if `reached`, and else `operand < bound`."""

    operand: int
    bound: int
    reached: bool


def as_comparison(nodes: Sequence[Node], index: int) -> Comparison | None:
    """Return the comparison with a constant that a node makes, looking through a NOT, or else None."""
    reached = nodes[index].op is not Op.NOT
    node = nodes[index if reached else nodes[index].args[0]]
    return Comparison(node.args[0], node.values[0], reached) if node.op is Op.AT_LEAST else None


class DecisionNode(NamedTuple, Generic[_Condition]):
    """A node of a decision tree, in the order of `select`. A branch is a node's index, or `~k` for leaf k."""

    condition: _Condition
    if_true: int
    if_false: int


def selects_under(nodes: Sequence[Node], root: int) -> tuple[list[int], list[int]]:
    """Return the selects of the decision diagram at `root`, parents before children, and its leaves."""
    seen, pending = {root}, [root]
    while pending:
        node = nodes[pending.pop()]
        if node.op is Op.SELECT:
            pending += (branch for branch in node.args[1:] if branch not in seen)
            seen.update(node.args[1:])
    found = sorted(seen, reverse=True)
    return [at for at in found if nodes[at].op is Op.SELECT], [
        at for at in found if nodes[at].op is not Op.SELECT
    ]


def log_code(value: int, bits: int) -> int:
    """Return a logarithm of a natural number: the place of its leading one, and then the next `bits` bits.

    Small numbers stand for themselves, as the subnormal numbers of a float do.
    """
    exponent = max(0, value.bit_length() - bits - 1)
    return (exponent << bits) + (value >> exponent)


def gate_values(aig: Aig) -> tuple[int, ...]:
    """Encode an AIG as the `values` of a GATES node: the count of outputs, the outputs, and the fanins."""
    return (len(aig.outputs), *aig.outputs.tolist(), *aig.fanins.ravel().tolist())


def gates_of(node: Node) -> Aig:
    """Decode the AIG of a GATES node."""
    outputs, fanins = np.split(np.array(node.values[1:], np.int32), [node.values[0]])
    return Aig(len(node.args), fanins.reshape(-1, 2), outputs)


class GraphBuilder:
    """Builds a graph. Methods take and return node indices, and fold away what ranges already decide."""

    def __init__(self, box: Box) -> None:
        self._box = box
        self._nodes: list[Node] = []
        self._index: dict[Node, int] = {}

    def bounds(self, index: int) -> tuple[int, int]:
        return self._nodes[index].low, self._nodes[index].high

    def input(self, feature: int) -> int:
        bounds = self._box.features[feature]
        return self._add(Op.INPUT, (), (feature,), bounds.low, bounds.top)

    def constant(self, value: int) -> int:
        return self._add(Op.CONSTANT, (), (), value, value)

    def at_least(self, operand: int, bound: int) -> int:
        node = self._nodes[operand]
        return self._add(Op.AT_LEAST, (operand,), (bound,), int(node.low >= bound), int(node.high >= bound))

    def bit(self, operand: int, place: int) -> int:
        """Return one bit of `operand - low`, which for an input is the core's code."""
        low, high = self.bounds(operand)
        return self._add(Op.BIT, (operand,), (place,), 0, min(1, (high - low) >> place))

    def code_bits(self) -> list[int]:
        """Return the core's input bits, in its order."""
        features = enumerate(self._box)
        return [self.bit(self.input(at), place) for at, feature in features for place in range(feature.bits)]

    def invert(self, bit: int) -> int:
        node = self._nodes[bit]
        return (
            node.args[0] if node.op is Op.NOT else self._add(Op.NOT, (bit,), (), 1 - node.high, 1 - node.low)
        )

    def all_of(self, bits: Iterable[int]) -> int:
        """Return the AND of bits. Of the comparisons on one operand, only the tightest on each side stays."""
        others: set[int] = set()
        floors: dict[int, tuple[int, int]] = {}
        ceilings: dict[int, tuple[int, int]] = {}
        for bit in bits:
            if self._nodes[bit].high == 0:
                return self.constant(0)
            if comparison := as_comparison(self._nodes, bit):
                side, tightest = (floors, max) if comparison.reached else (ceilings, min)
                found = (comparison.bound, bit)
                side[comparison.operand] = tightest(side.get(comparison.operand, found), found)
            elif self._nodes[bit].low == 0:
                others.add(bit)
        if any(operand in floors and floors[operand][0] >= bound for operand, (bound, _) in ceilings.items()):
            return self.constant(0)
        kept = sorted(others | {bit for side in (floors, ceilings) for _, bit in side.values()})
        return kept[0] if len(kept) == 1 else self._add(Op.ALL, tuple(kept), (), int(not kept), 1)

    def select(self, condition: int, if_true: int, if_false: int) -> int:
        node = self._nodes[condition]
        if node.op is Op.NOT:
            return self.select(node.args[0], if_false, if_true)
        if if_true == if_false or node.op is Op.CONSTANT:
            return if_true if node.low else if_false
        a, b = self._nodes[if_true], self._nodes[if_false]
        return self._add(
            Op.SELECT, (condition, if_true, if_false), (), min(a.low, b.low), max(a.high, b.high)
        )

    def lookup(self, key: int, table: Sequence[int], first_key: int = 0) -> int:
        """Return `table[key - first_key]`."""
        low, high = self.bounds(key)
        if low < first_key or high - first_key >= len(table):
            raise ValueError(f"the table does not cover the keys {low}..{high}")
        entries = tuple(map(int, table[low - first_key : high - first_key + 1]))
        if entries == tuple(range(low, high + 1)):
            return key
        return self._add(Op.LOOKUP, (key,), entries, min(entries), max(entries))

    def product(self, first: int, second: int) -> int:
        for constant, other in ((first, second), (second, first)):
            if self._nodes[constant].op is Op.CONSTANT:
                return self.sum([(self._nodes[constant].low, other)])
        ends = [a * b for a in self.bounds(first) for b in self.bounds(second)]
        low = max(0, min(ends)) if first == second else min(ends)
        return self._add(Op.PRODUCT, tuple(sorted((first, second))), (), low, max(ends))

    def shift(self, operand: int, places: int) -> int:
        """Return `operand / 2 ** places`, rounded down."""
        low, high = self.bounds(operand)
        return (
            self._add(Op.SHIFT, (operand,), (places,), low >> places, high >> places) if places else operand
        )

    def maximum(self, first: int, second: int) -> int:
        a, b = self._nodes[first], self._nodes[second]
        if first == second or a.low >= b.high or b.low >= a.high:
            return first if a.low >= b.high else second
        return self._add(Op.MAX, tuple(sorted((first, second))), (), max(a.low, b.low), max(a.high, b.high))

    def minimum(self, first: int, second: int) -> int:
        return self.sum([(-1, self.maximum(self.sum([(-1, first)]), self.sum([(-1, second)])))])

    def clamp(self, operand: int, low: int, high: int) -> int:
        """Return the value of `low..high` that is nearest to the operand."""
        return self.lesser(self.maximum(operand, self.constant(low)), self.constant(high))

    def within(self, operand: int, low: int, high: int) -> int:
        """Return the same value under the range `low..high`, in which the caller knows it to lie."""
        return (
            operand
            if self.bounds(operand) == (low, high)
            else self._add(Op.SUM, (operand,), (0, 1), low, high)
        )

    def vector(self, elements: Sequence[int]) -> int:
        ends = [end for element in elements for end in self.bounds(element)] or [0]
        return self._add(Op.VECTOR, tuple(elements), (), min(ends), max(ends))

    def layer(self, arrays: Sequence[int], encoded: tuple[int, ...], low: int, high: int) -> int:
        """Return the array of a layer. `Layer.add_to` calls this."""
        return self._add(Op.LAYER, tuple(arrays), encoded, low, high)

    def element(self, array: int, at: int, bounds: tuple[int, int] | None = None) -> int:
        """Return an element of an array, which the caller may know to have tighter `bounds`."""
        if self._nodes[array].op is Op.VECTOR:
            return self._nodes[array].args[at]
        return self._add(Op.ELEMENT, (array,), (at,), *(bounds or self.bounds(array)))

    def copy(self, node: Node, args: Sequence[int]) -> int:
        """Add a node of another graph on the same box, with new arguments of the same ranges."""
        return self._add(node.op, tuple(args), node.values, node.low, node.high)

    def lesser(self, first: int, second: int) -> int:
        """Return the minimum as one node, where `minimum` writes it with sums that fold into others."""
        a, b = self._nodes[first], self._nodes[second]
        if first == second or a.low >= b.high or b.low >= a.high:
            return second if a.low >= b.high else first
        return self._add(Op.MIN, tuple(sorted((first, second))), (), min(a.low, b.low), min(a.high, b.high))

    def absolute(self, operand: int) -> int:
        low, high = self.bounds(operand)
        if low >= 0 or high <= 0:
            return operand if low >= 0 else self.sum([(-1, operand)])
        return self._add(Op.ABS, (operand,), (), 0, max(-low, high))

    def logarithm(self, operand: int, bits: int) -> int:
        """Return `log_code(operand, bits)`, of an operand that is never negative."""
        low, high = self.bounds(operand)
        if low < 0:
            raise ValueError(f"a logarithm needs an operand of 0 or more, got {low}..{high}")
        if high < 2 << bits:
            return operand
        return self._add(Op.LOG, (operand,), (bits,), log_code(low, bits), log_code(high, bits))

    def gates(self, aig: Aig, bits: Sequence[int], high: int | None = None) -> int:
        """Return an AIG's outputs as an unsigned number, which the caller may know to be at most `high`."""
        high = 2 ** len(aig.outputs) - 1 if high is None else high
        return self._add(Op.GATES, tuple(bits), gate_values(aig), 0, high)

    def sum(self, terms: Iterable[tuple[int, int]], offset: int = 0) -> int:
        """Return `offset` plus `weight * operand` for each (weight, operand)."""
        weights: Counter[int] = Counter()
        for weight, operand in terms:
            node = self._nodes[operand]
            if node.op is Op.CONSTANT:
                offset += weight * node.low
            elif node.op is Op.SUM:
                offset += weight * node.values[0]
                for inner_weight, inner in zip(node.values[1:], node.args, strict=True):
                    weights[inner] += weight * inner_weight
            else:
                weights[operand] += weight
        args = tuple(sorted(operand for operand, weight in weights.items() if weight))
        if offset == 0 and [weights[arg] for arg in args] == [1]:
            return args[0]
        ends = [(weights[arg] * self._nodes[arg].low, weights[arg] * self._nodes[arg].high) for arg in args]
        low, high = offset + sum(map(min, ends)), offset + sum(map(max, ends))
        return self._add(Op.SUM, args, (offset, *(weights[arg] for arg in args)), low, high)

    def sum_of_parts(self, terms: Iterable[tuple[int, int]], offset: int, low: int, high: int) -> int:
        """Return a sum that the caller knows to lie in `low..high`, without flattening inner sums."""
        weights: Counter[int] = Counter()
        for weight, operand in terms:
            if self._nodes[operand].op is Op.CONSTANT:
                offset += weight * self._nodes[operand].low
            else:
                weights[operand] += weight
        args = tuple(sorted(operand for operand, weight in weights.items() if weight))
        if not args:
            return self.constant(offset)
        return self._add(Op.SUM, args, (offset, *(weights[arg] for arg in args)), low, high)

    def weighted(self, terms: Iterable[tuple[int, int]], offset: int = 0) -> int:
        """Return what `sum` does, without flattening inner sums, so that each is added up once."""
        terms = list(terms)
        ends = [(weight * self._nodes[at].low, weight * self._nodes[at].high) for weight, at in terms]
        if offset == 0 and [weight for weight, _ in terms] == [1]:
            return terms[0][1]
        return self.sum_of_parts(terms, offset, offset + sum(map(min, ends)), offset + sum(map(max, ends)))

    def argmax(self, scores: Sequence[int]) -> int:
        if len(scores) == 2:  # one sum is cheaper than two and their comparison
            return self.at_least(self.sum([(1, scores[1]), (-1, scores[0])]), 1)
        return self._add(Op.ARGMAX, tuple(scores), (), 0, len(scores) - 1)

    def embed(self, graph: Graph, inputs: Sequence[int]) -> int:
        """Copy a graph, and return its output. `inputs` replace its features, within their ranges."""
        return self.embed_all(graph, inputs)[-1]

    def embed_all(self, graph: Graph, inputs: Sequence[int]) -> list[int]:
        """Copy a graph as `embed` does, and return the copy of every node."""
        new: list[int] = []
        for node in graph:
            args = tuple(new[arg] for arg in node.args)
            if node.op is Op.INPUT:
                new.append(self._widened(inputs[node.values[0]], node.low, node.high))
            else:
                new.append(self._add(node.op, args, node.values, node.low, node.high))
        return new

    def include(self, graph: Graph) -> int:
        """Add the nodes of a finished graph on the same box, and give its output."""
        made: list[int] = []
        for node in graph:
            made.append(self.copy(node, [made[arg] for arg in node.args]))
        return made[-1]

    def _widened(self, operand: int, low: int, high: int) -> int:
        """Return the same value under a wider range, as bits and lookups count from an operand's `low`."""
        own_low, own_high = self.bounds(operand)
        if own_low < low or own_high > high:
            raise ValueError(f"an input of {own_low}..{own_high} leaves the range {low}..{high}")
        return self.within(operand, low, high)

    def finish(self, output: int) -> Graph:
        """Return the graph of `output`, without the nodes that it does not depend on."""
        return self.finish_keeping(output, ())[0]

    def finish_keeping(self, output: int, kept: Sequence[int]) -> tuple[Graph, list[int]]:
        """Return the graph of `output`, and the indices in it of the nodes `kept`, which it depends on."""
        needed = {output, *kept}
        for index in range(max(needed), -1, -1):
            if index in needed:
                needed.update(self._nodes[index].args)
        renumbered = {old: new for new, old in enumerate([*sorted(needed - {output}), output])}
        nodes = (self._nodes[old] for old in renumbered)
        graph = tuple(node._replace(args=tuple(renumbered[arg] for arg in node.args)) for node in nodes)
        return graph, [renumbered[index] for index in kept]

    def finish_all(self, outputs: Sequence[int]) -> Graph:
        """Return a graph with several outputs, which are the arguments of its last node."""
        return self.finish(self.vector(outputs))

    def _add(self, op: Op, args: tuple[int, ...], values: tuple[int, ...], low: int, high: int) -> int:
        is_constant = low >= high and op is not Op.VECTOR and op is not Op.LAYER
        node = Node(Op.CONSTANT, (), (), low, low) if is_constant else Node(op, args, values, low, high)
        if node not in self._index:
            self._index[node] = len(self._nodes)
            self._nodes.append(node)
        return self._index[node]
