"""Find the additive tree ensembles in a word-level graph, for `ensembles` and `tree_tables` to write.

A tree of selects is a decision tree, or a decision diagram if it shares nodes. A clause is a chain of splits
with two leaves. A sum of such terms is an ensemble: each leaf adds amounts to tallies, with one tally (an
accumulator) for each sum. A tree's lowest amount moves into the tally's start, so that some leaves add
nothing, and a tree that feeds several sums is walked once.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gatelearn.backends.c.expressions import arithmetic_type
from gatelearn.ir.graph import DecisionNode, Graph, Op, selects_under

_MAX_SELECTS_AS_EXPRESSIONS = 3


class OperandTest(NamedTuple):
    """The test `operand >= bound`, or if `of_bit`, whether bit `bound` of the operand's code is set."""

    operand: int
    bound: int
    of_bit: bool = False


class TreeShape(NamedTuple):
    """The splits of a tree, with the root first. Every branch leads to a later split, or to a leaf."""

    splits: list[DecisionNode[OperandTest]]
    leaves: list[int]  # nodes of the graph; a clause has none, and its leaves 0 and 1 are its values

    @property
    def is_clause(self) -> bool:
        return not self.leaves

    @property
    def sizes(self) -> list[int]:
        """The number of splits under each split and with it, once shared ones are written out in full."""
        sizes = [0] * len(self.splits)
        for at, (_, *branches) in reversed(list(enumerate(self.splits))):
            sizes[at] = 1 + sum(sizes[to] for to in branches if to >= 0)
        return sizes

    @property
    def depths(self) -> list[int]:
        """The number of splits above each split, on the longest way to it."""
        depths = [0] * len(self.splits)
        for at, (_, *branches) in enumerate(self.splits):
            for to in branches:
                if to >= 0:
                    depths[to] = max(depths[to], depths[at] + 1)
        return depths

    @property
    def mean_path(self) -> float:
        """The splits that a walk passes, if it takes each branch half of the time."""
        shares = [1.0] + [0.0] * (len(self.splits) - 1)
        for at, (_, *branches) in enumerate(self.splits):
            for to in branches:
                if to >= 0:
                    shares[to] += shares[at] / 2
        return sum(shares)


class ScoringTree(NamedTuple):
    """A tree, and what each of its leaves adds to the tallies."""

    shape: TreeShape
    adds: list[dict[int, int]]  # for each leaf: tally -> an amount that is not 0

    @property
    def tallies(self) -> list[int]:
        return sorted(set().union(*self.adds))

    def span(self, tally: int) -> tuple[int, int]:
        """Return the least and the most that the tree adds to a tally. Some leaf adds 0."""
        amounts = [adds.get(tally, 0) for adds in self.adds]
        return min(amounts), max(amounts)


class AdditiveEnsemble(NamedTuple):
    """Trees that add to one tally for each of the graph's `nodes`.

    A tally starts at its offset. A node's value is its tally, plus those of its terms that are not trees.
    """

    nodes: Sequence[int]
    offsets: list[int]
    trees: list[ScoringTree]

    @property
    def ranges(self) -> list[tuple[int, int]]:
        """The lowest and the highest value that each tally can have, at any time."""
        ranges = [(offset, offset) for offset in self.offsets]
        for tree in self.trees:
            for tally in tree.tallies:
                (low, high), (least, most) = ranges[tally], tree.span(tally)
                ranges[tally] = low + least, high + most
        return ranges

    @property
    def ctype(self) -> str:
        """The type that holds every tally and every amount."""
        ends = [end for ends in self.ranges for end in ends]
        ends += [abs(amount) for tree in self.trees for adds in tree.adds for amount in adds.values()]
        return arithmetic_type(min(ends), max(ends))

    @property
    def tests(self) -> list[OperandTest]:
        return [split.condition for tree in self.trees for split in tree.shape.splits]


class EnsembleFinder:
    """Recognises the trees and ensembles of one graph. Nodes are given by their index in it."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._shapes: dict[int, TreeShape] = {}

    def shape(self, root: int) -> TreeShape:
        """Return the tree under a select, or the chain of splits of a clause or a single condition."""
        if root not in self._shapes:
            node = self._graph[root]
            if node.op is Op.SELECT:
                selects, leaves = selects_under(self._graph, root)
                at = {index: place for place, index in enumerate(selects)}
                at |= {index: ~place for place, index in enumerate(leaves)}
                branches = (self._graph[index].args for index in selects)
                shape = TreeShape(
                    [self._split(bit, at[if_true], at[if_false]) for bit, if_true, if_false in branches],
                    leaves,
                )
            else:
                bits = node.args if node.op is Op.ALL else (root,)
                following = [*range(1, len(bits)), ~1]
                shape = TreeShape(
                    [self._split(bit, to, ~0) for bit, to in zip(bits, following, strict=True)], []
                )
            self._shapes[root] = shape
        return self._shapes[root]

    def root_of(self, term: int) -> int | None:
        """Return the root of the tree whose leaf alone decides a term of a sum, or None."""
        node = self._graph[term]
        if node.op in (Op.ALL, Op.AT_LEAST, Op.NOT):
            return term
        root = node.args[0] if node.op is Op.LOOKUP else term
        return root if self._graph[root].op is Op.SELECT and not self.picks(root) else None

    def picks(self, root: int) -> list[int]:
        """Return the leaves of a select, unless all are constants. Its tally is then an index into them."""
        leaves = self.shape(root).leaves
        return leaves if any(self._graph[leaf].op is not Op.CONSTANT for leaf in leaves) else []

    def is_tallied(self, index: int) -> bool:
        """Whether the node is computed from a tally: a tree, or a sum with a tree or a clause in it."""
        node = self._graph[index]
        if node.op is Op.SUM:
            terms = (arg for arg in node.args if self._graph[arg].op not in (Op.AT_LEAST, Op.NOT))
            return any(map(self.root_of, terms))
        if node.op is Op.SELECT:
            return len(self.shape(index).splits) > _MAX_SELECTS_AS_EXPRESSIONS or not self.picks(index)
        return node.op is Op.LOOKUP and self.root_of(index) is not None

    def other_terms(self, index: int) -> list[tuple[int, int]]:
        """List the `(weight, node)` terms of a sum that are not trees."""
        return [(weight, arg) for weight, arg in self._terms(index) if arg != index and not self.root_of(arg)]

    def reads(self, index: int) -> set[int]:
        """Return the nodes whose values must be known before a tallied node is computed."""
        roots = [self._root(index, arg) for _, arg in self._terms(index)]
        operands = {split.condition.operand for root in roots if root for split in self.shape(root).splits}
        picks = self.picks(index) if self._graph[index].op is Op.SELECT else []
        return {*operands, *picks, *(arg for _, arg in self.other_terms(index))}

    def ensemble(self, nodes: Sequence[int]) -> AdditiveEnsemble:
        """Gather the trees of several tallied nodes into one ensemble."""
        offsets = [self._graph[index].values[0] if self._graph[index].op is Op.SUM else 0 for index in nodes]
        amounts: dict[int, dict[int, Counter[int]]] = {}  # root -> tally -> leaf -> amount
        for tally, index in enumerate(nodes):
            for weight, arg in self._terms(index):
                if root := self._root(index, arg):
                    column = amounts.setdefault(root, {}).setdefault(tally, Counter())
                    column.update(dict(enumerate(weight * value for value in self._at_leaves(root, arg))))
        trees = []
        for root, columns in amounts.items():
            trees.append(ScoringTree(self.shape(root), [{} for _ in self._at_leaves(root, root)]))
            for tally, column in columns.items():
                # A clause adds its vote when it holds, whatever the vote's sign.
                offsets[tally] += (base := column[0] if trees[-1].shape.is_clause else min(column.values()))
                for leaf, amount in column.items():
                    if amount != base:
                        trees[-1].adds[leaf][tally] = amount - base
        return AdditiveEnsemble(nodes, offsets, [tree for tree in trees if tree.tallies])

    def _root(self, index: int, term: int) -> int | None:
        return index if self._graph[index].op is Op.SELECT else self.root_of(term)

    def _terms(self, index: int) -> list[tuple[int, int]]:
        node = self._graph[index]
        return list(zip(node.values[1:], node.args, strict=True)) if node.op is Op.SUM else [(1, index)]

    def _at_leaves(self, root: int, term: int) -> Sequence[int]:
        """Return the value of `term` at each leaf of the tree at `root`."""
        if (shape := self.shape(root)).is_clause or self.picks(root):
            return range(len(shape.leaves) or 2)
        values, low = [self._graph[leaf].low for leaf in shape.leaves], self._graph[root].low
        return values if term == root else [self._graph[term].values[value - low] for value in values]

    def _split(self, bit: int, if_true: int, if_false: int) -> DecisionNode[OperandTest]:
        if (node := self._graph[bit]).op is Op.NOT:
            return self._split(node.args[0], if_false, if_true)
        is_test = node.op in (Op.AT_LEAST, Op.BIT)
        test = (
            OperandTest(node.args[0], node.values[0], node.op is Op.BIT) if is_test else OperandTest(bit, 1)
        )
        return DecisionNode(test, if_true, if_false)
