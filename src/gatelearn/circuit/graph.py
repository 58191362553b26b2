"""The word-level form: what front ends build, and what gates and C are made from."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from gatelearn.data.box import Box


class Op(StrEnum):
    INPUT = "input"  # the point of feature `values[0]`
    CONSTANT = "constant"  # `low`
    AT_LEAST = "at_least"  # args[0] >= values[0]
    NOT = "not"
    ALL = "all"
    SUM = "sum"  # values[0] + values[1] * args[0] + values[2] * args[1] + ...
    ARGMAX = "argmax"  # the position of the first greatest argument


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
    """`operand >= bound`, or if not `reached`, `operand < bound`."""

    operand: int
    bound: int
    reached: bool


def as_comparison(nodes: Sequence[Node], index: int) -> Comparison | None:
    reached = nodes[index].op is not Op.NOT
    node = nodes[index if reached else nodes[index].args[0]]
    return Comparison(node.args[0], node.values[0], reached) if node.op is Op.AT_LEAST else None


class GraphBuilder:
    """Makes nodes, named by their index, and folds away what their ranges already decide."""

    def __init__(self, box: Box) -> None:
        self._box = box
        self._nodes: list[Node] = []
        self._index: dict[Node, int] = {}

    def input(self, feature: int) -> int:
        bounds = self._box.features[feature]
        return self._add(Op.INPUT, (), (feature,), bounds.low, bounds.top)

    def constant(self, value: int) -> int:
        return self._add(Op.CONSTANT, (), (), value, value)

    def at_least(self, operand: int, bound: int) -> int:
        node = self._nodes[operand]
        return self._add(Op.AT_LEAST, (operand,), (bound,), int(node.low >= bound), int(node.high >= bound))

    def invert(self, bit: int) -> int:
        node = self._nodes[bit]
        return (
            node.args[0] if node.op is Op.NOT else self._add(Op.NOT, (bit,), (), 1 - node.high, 1 - node.low)
        )

    def all_of(self, bits: Iterable[int]) -> int:
        """Of the comparisons on one operand, only the tightest from each side stays."""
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

    def sum(self, terms: Iterable[tuple[int, int]], offset: int = 0) -> int:
        """`offset` plus `weight * operand` for each (weight, operand)."""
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
        ends = [(weights[arg] * self._nodes[arg].low, weights[arg] * self._nodes[arg].high) for arg in args]
        low, high = offset + sum(map(min, ends)), offset + sum(map(max, ends))
        return self._add(Op.SUM, args, (offset, *(weights[arg] for arg in args)), low, high)

    def argmax(self, scores: Sequence[int]) -> int:
        if len(scores) == 2:  # one sum is cheaper than two and their comparison
            return self.at_least(self.sum([(1, scores[1]), (-1, scores[0])]), 1)
        return self._add(Op.ARGMAX, tuple(scores), (), 0, len(scores) - 1)

    def finish(self, output: int) -> Graph:
        """The nodes that the output depends on."""
        needed = {output}
        for index in range(output, -1, -1):
            if index in needed:
                needed.update(self._nodes[index].args)
        renumbered = {old: new for new, old in enumerate(sorted(needed))}
        nodes = (self._nodes[old] for old in renumbered)
        return tuple(node._replace(args=tuple(renumbered[arg] for arg in node.args)) for node in nodes)

    def _add(self, op: Op, args: tuple[int, ...], values: tuple[int, ...], low: int, high: int) -> int:
        node = Node(op, args, values, low, high) if low < high else Node(Op.CONSTANT, (), (), low, low)
        if node not in self._index:
            self._index[node] = len(self._nodes)
            self._nodes.append(node)
        return self._index[node]
