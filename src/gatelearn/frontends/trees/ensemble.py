"""Describe a tree ensemble in one form for every library, and restrict its trees to the box.

A `Tree` is a tree as its library has it: splits of real values, with the library's left and right children.
`point_tests` finds the integer point at which each threshold is crossed, by bisection with the library's own
arithmetic, so that the comparisons are exact. `prune` then gives a `PrunedTree`, which tests integers and has
no branch that the box cannot reach.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.frontends.columns import Columns, Rule
from gatelearn.frontends.numerics import Floats, toggling_at
from gatelearn.frontends.plan import Link
from gatelearn.ir.graph import DecisionNode, GraphBuilder

Span = tuple[int, int]  # a half-open range


class SplitNode(NamedTuple):
    """Sends a value right if it is at or above an odd number of the ascending `cuts`.

    A threshold is one cut, and a set of categories is several.
    """

    column: int
    cuts: tuple[float, ...]
    missing_goes_right: bool
    left: int
    right: int

    def goes_right(self, value: float) -> bool:
        return self.missing_goes_right if math.isnan(value) else bisect_right(self.cuts, value) % 2 == 1


class Tree(NamedTuple):
    """Holds a library's tree. Node 0 is the root, and a node without a split is a leaf."""

    splits: dict[int, SplitNode]
    values: Floats  # [node, score]: what a leaf adds to the scores from `first_score` on
    first_score: int = 0


class TreeEnsemble(NamedTuple):
    """Holds trees whose scores are `(bias + the leaves reached) / divisor`, added in `precision`.

    A classifier gives the first class with the best score, or with one score, the second class if that is
    above 0 (or at 0, with `zero_is_second`). A float32 sum is added in the order of the trees, and a float64
    sum in any order.
    """

    trees: Sequence[Tree]
    bias: Floats
    scores: Callable[[Any], NDArray[Any]]  # the library's own scores for rows
    cast: Callable[[Floats], NDArray[Any]] = np.asarray  # the library's monotonic cast of a value
    precision: type[np.floating] = np.float64
    divisor: int = 1
    zero_is_second: bool = False
    scaling_error: float = 0.0  # bounds a score's error from anything but adding, such as scaling the leaves
    link_error: float = 0.0  # scores this close may have equal probabilities after the link function
    link: Link | None = None  # what makes `predict_proba`, or a regressor's `predict`, of the scores
    gain: float = 1.0  # multiplies the scores before that
    flags: Sequence[Callable[[GraphBuilder], int]] = ()  # each adds a bit, which is a column after the others


def visits(tree: Tree, columns: Floats) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Yield each node of the tree that some of the rows [row, column] reach, with those rows' numbers."""
    pending = [(0, np.arange(len(columns)))]
    while pending:
        node, rows = pending.pop()
        yield node, rows
        if split := tree.splits.get(node):
            right = Rule(*split[:3]).holds(columns[rows, split.column])
            pending += [
                pair for pair in ((split.left, rows[~right]), (split.right, rows[right])) if len(pair[1])
            ]


def summed_leaves(trees: Sequence[Tree], bias: Floats, divisor: int, columns: Floats) -> Floats:
    """Return the scores [row, score] in float64, for a library that does not give them."""
    scores = np.tile(bias, (len(columns), 1))
    for tree in trees:
        for node, rows in visits(tree, columns):
            if node not in tree.splits:
                scores[rows, tree.first_score : tree.first_score + tree.values.shape[1]] += tree.values[node]
    return scores / divisor


def as_float32(values: Floats) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def cuts_among(edges: Iterable[float], goes_right: Callable[[float], bool]) -> tuple[float, ...]:
    """Return the cuts of a rule that is constant from each edge until just below the next."""
    cuts: list[float] = []
    for edge in sorted({-math.inf, *edges}):
        if goes_right(edge) != len(cuts) % 2:
            cuts.append(edge)
    return tuple(cuts)


def with_missing_range(split: SplitNode, start: float, stop: float) -> SplitNode:
    """Return the split with the values from `start` until just below `stop` treated as missing."""

    def goes_right(value: float) -> bool:
        return split.goes_right(math.nan if start <= value < stop else value)

    return split._replace(cuts=cuts_among((*split.cuts, start, stop), goes_right))


def bitset_members(words: Iterable[int]) -> set[int]:
    """Return the members of a bit set that is stored in 32-bit words."""
    return {32 * at + place for at, word in enumerate(words) for place in range(32) if word >> place & 1}


class SplitTest(NamedTuple):
    """Is true if an integer operand is at or above an odd number of the sorted `bounds`."""

    operand: int
    bounds: tuple[int, ...]


class PrunedTree(NamedTuple):
    """Holds the part of a `Tree` that the box can reach. Nodes and leaves keep their numbers in that tree."""

    nodes: dict[int, DecisionNode[SplitTest]]  # a parent comes before its children
    leaves: list[int]

    def add_to(self, graph: GraphBuilder, operands: Sequence[int], numbers: Sequence[int]) -> int:
        """Add the tree as selects that give one of `numbers` for each leaf. Equal leaves are merged."""
        made = {~leaf: graph.constant(number) for leaf, number in zip(self.leaves, numbers, strict=True)}
        for node, (test, if_true, if_false) in reversed(self.nodes.items()):
            condition = toggling_at(graph, operands[test.operand], test.bounds)
            made[node] = graph.select(condition, made[if_true], made[if_false])
        return made[0 if self.nodes else ~0]


def prune(tree: Tree, test_of: Callable[[SplitNode], SplitTest], spans: Sequence[Span]) -> PrunedTree:
    """Drop the branches that no operands within `spans` can reach.

    A split that always goes one way stays, with a test that is never true.
    """
    pruned = PrunedTree({}, [])
    pending: list[tuple[int, Mapping[int, list[Span]]]] = [(0, {})]
    while pending:
        node, region = pending.pop()
        if (split := tree.splits.get(node)) is None:
            pruned.leaves.append(node)
            continue
        operand, bounds = test_of(split)
        pieces = [
            (bisect_right(bounds, piece[0]) % 2, piece)
            for start, stop in region.get(operand) or [spans[operand]]
            for piece in pairwise(sorted({start, stop, *(at for at in bounds if start < at < stop)}))
        ]
        # Only the bounds at which the side changes within the region are worth comparing with.
        kept = tuple(piece[0] for (before, _), (side, piece) in pairwise(pieces) if side != before)
        children, lowest = (split.left, split.right), pieces[0][0]
        branches = [child if child in tree.splits else ~child for child in children]
        pruned.nodes[node] = DecisionNode(
            SplitTest(operand, kept), branches[lowest ^ bool(kept)], branches[lowest]
        )
        for side, child in enumerate(children):
            if narrowed := [piece for its_side, piece in pieces if its_side == side]:
                pending.append((child, {**region, operand: narrowed}))
    return pruned


def point_tests(columns: Columns, ensemble: TreeEnsemble) -> dict[Rule, SplitTest]:
    """Return the exact test of a feature's point, or of a flag, for each rule that does not mix features."""
    sources, count = columns.last.sources.tolist(), len(columns.adapter.box)

    def compared(readings: Floats) -> Floats:
        return ensemble.cast(columns.adapter.transformed(readings).astype(np.float64)).astype(np.float64)

    rules = set(map(Rule._make, {split[:3] for tree in ensemble.trees for split in tree.splits.values()}))
    flagged = {rule for rule in rules if rule.column >= len(sources)}
    bounds = columns.bounds((rule for rule in rules - flagged if sources[rule.column] >= 0), compared)
    tests = {rule: SplitTest(sources[rule.column], own) for rule, own in bounds.items()}
    return tests | {rule: SplitTest(count + rule.column - len(sources), (1,)) for rule in flagged}
