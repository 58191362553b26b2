"""A tree over integers, without the branches that the box cannot reach."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

from gatelearn.circuit.graph import GraphBuilder
from gatelearn.frontends.trees.ensemble import Split, Tree

Span = tuple[int, int]  # from the first until just below the second


class Test(NamedTuple):
    """True if the operand reaches an odd number of the bounds, which never fall."""

    operand: int
    bounds: tuple[int, ...]


class Pruned(NamedTuple):
    forks: dict[int, tuple[Test, int, int]]  # node -> its test, and the node if true and if false; root first
    leaves: list[int]

    def add_to(self, graph: GraphBuilder, operands: Sequence[int], numbers: Sequence[int]) -> int:
        """As selects that give a number for each of `leaves`. Leaves with equal numbers become one."""
        made = dict(zip(self.leaves, map(graph.constant, numbers), strict=True))
        for node, (test, chosen, other) in reversed(self.forks.items()):
            made[node] = graph.select(_condition(graph, operands, test), made[chosen], made[other])
        return made[0]


def prune(tree: Tree, test_of: Callable[[Split], Test], spans: Sequence[Span]) -> Pruned:
    """`spans` are the operands' ranges. A split that is decided keeps a test that is never true."""
    pruned = Pruned({}, [])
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
        pruned.forks[node] = Test(operand, kept), children[lowest ^ bool(kept)], children[lowest]
        for side, child in enumerate(children):
            if narrowed := [piece for its_side, piece in pieces if its_side == side]:
                pending.append((child, {**region, operand: narrowed}))
    return pruned


def _condition(graph: GraphBuilder, operands: Sequence[int], test: Test) -> int:
    reached = [graph.at_least(operands[test.operand], bound) for bound in test.bounds]
    if len(reached) == 1:
        return reached[0]
    runs = zip_longest(reached[::2], reached[1::2], fillvalue=graph.constant(0))
    outside = (graph.invert(graph.all_of([start, graph.invert(stop)])) for start, stop in runs)
    return graph.invert(graph.all_of(outside))
