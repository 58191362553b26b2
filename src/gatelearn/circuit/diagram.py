"""Decision diagrams over the core's input bits, as one array for each level."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from gatelearn.circuit.graph import GraphBuilder
from gatelearn.data.box import Box

Level = NDArray[np.int64]  # [node, value of the level's bit]: a node of the next level, or a leaf
FREE = np.iinfo(np.int64).min  # a leaf whose value does not matter


@dataclass(frozen=True, eq=False)
class Diagram:
    """Every path visits every level, from the one node of the first. No two nodes of a level are alike.

    A node whose branches are the same makes no decision, and costs nothing.
    """

    order: tuple[int, ...]  # the core input that each level reads
    levels: tuple[Level, ...]
    leaves: NDArray[np.int64]

    @classmethod
    def reduce(cls, order: Sequence[int], levels: Sequence[Level], leaves: NDArray[np.int64]) -> "Diagram":
        """From levels whose nodes may repeat or be unreachable. The first level starts with the root."""
        reached, kept = np.zeros(1, np.int64), []
        for level in levels:
            reached, renumbered = distinct(level[reached])
            kept.append(renumbered)
        leaves, merged = distinct(leaves[reached])
        for depth in reversed(range(len(kept))):
            kept[depth], merged = distinct_pairs(merged[kept[depth]])
        return cls(tuple(order), tuple(kept), leaves)

    @classmethod
    def from_table(cls, order: Sequence[int], table: NDArray[np.int64]) -> "Diagram":
        """The first bit of `order` is the highest bit of a position in the table."""
        leaves, nodes = distinct(table)
        levels = []
        for _ in order:
            level, nodes = distinct_pairs(nodes.reshape(-1, 2))
            levels.append(level)
        return cls(tuple(order), tuple(reversed(levels)), leaves)

    @property
    def size(self) -> int:
        """The number of decisions."""
        return sum(int(np.count_nonzero(level[:, 0] != level[:, 1])) for level in self.levels)

    def with_leaves(self, leaves: NDArray[np.int64]) -> "Diagram":
        return Diagram.reduce(self.order, self.levels, leaves)

    def filled(self) -> "Diagram":
        """Without free leaves: a branch that leads only to them follows its sibling."""
        free, levels = self.leaves == FREE, []
        for level in reversed(self.levels):
            levels.append(np.where(free[level], level[:, ::-1], level))
            free = free[level].all(axis=1)
        return Diagram.reduce(self.order, levels[::-1], np.where(self.leaves == FREE, 0, self.leaves))

    def add_to(self, graph: GraphBuilder, leaf: Callable[[int], int] | None = None) -> int:
        """As selects. `leaf` gives the node for a leaf's value, if not the constant."""
        bits, nodes = graph.code_bits(), list(map(leaf or graph.constant, self.leaves.tolist()))
        for bit, level in zip(reversed(self.order), reversed(self.levels), strict=True):
            nodes = [graph.select(bits[bit], nodes[one], nodes[zero]) for zero, one in level.tolist()]
        return nodes[0]


def interleaved(box: Box) -> list[tuple[int, int]]:
    """(feature, place) for each input bit: every feature's highest, then every second highest, and so on."""
    widths = box.each("bits").tolist()
    return [
        (at, width - rank)
        for rank in range(1, max(widths) + 1)
        for at, width in enumerate(widths)
        if width >= rank
    ]


def core_inputs(box: Box, bits: Sequence[tuple[int, int]]) -> list[int]:
    starts = [0, *accumulate(box.each("bits").tolist())]
    return [starts[feature] + place for feature, place in bits]


def distinct(values: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The different values, sorted, and the position of each value among them."""
    if values.size and values.min() >= 0 and (most := int(values.max())) < 8 * values.size:  # no need to sort
        present = np.zeros(most + 1, bool)
        present[values] = True
        return np.flatnonzero(present), (np.cumsum(present) - 1)[values]
    found, positions = np.unique(values, return_inverse=True)
    return found, positions.reshape(values.shape)


def distinct_pairs(pairs: Level) -> tuple[Level, NDArray[np.int64]]:
    span = int(pairs.max()) + 1
    keys, positions = distinct(pairs[:, 0] * span + pairs[:, 1])
    return np.column_stack(np.divmod(keys, span)), positions
