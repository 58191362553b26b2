"""Any function of a box as a decision diagram, by asking it at every point (López et al., Algorithm 2)."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray

from gatelearn.circuit.diagram import FREE, Diagram, Level, core_inputs, distinct, distinct_pairs, interleaved
from gatelearn.data.box import Box, Points
from gatelearn.errors import InputError

MOST_POINTS = 2**32
MOST_SECONDS = 3600
MOST_NODES = 2**21
_CHUNK_BITS = 16
_TRIAL_POINTS = 512

Function = Callable[[Points], NDArray[Any]]


class TooIrregular(InputError):
    """The diagram would be larger than `MOST_NODES`."""


class Listing(NamedTuple):
    """Each leaf is an index into `answers`, or is free where a code lies outside the box."""

    diagram: Diagram
    answers: NDArray[Any]


def refuse_if_too_large(function: Function, box: Box, cause: str) -> None:
    size = f"{box.size:,} points" if box.size < 10**15 else f"about 2^{box.size.bit_length() - 1} points"
    advice = "use fewer bits (Box.from_data, --bits) or features, or a model that has a translation"
    if box.size > MOST_POINTS:
        raise InputError(f"{cause}, and its box has {size}, where at most 2^32 can be listed; {advice}")
    if box.size > 2**_CHUNK_BITS:
        points = np.tile(box.each("low"), (_TRIAL_POINTS, 1))
        # The difference leaves out what a call costs whatever its size.
        seconds = [min(_timed(function, rows) for _ in range(2)) for rows in (points[:1], points)]
        if (needed := (seconds[1] - seconds[0]) * box.size / _TRIAL_POINTS) > MOST_SECONDS:
            raise InputError(
                f"{cause}, and listing its {size} would take {needed / 3600:.1f} hours; {advice}"
            )


def list_box(
    function: Function, box: Box, n_jobs: int | None = None, advance: Callable[[float], None] = lambda _: None
) -> Listing:
    """Memory holds a few chunks and the diagram. `advance` is told the share that is done."""
    bits = interleaved(box)
    outer, inner = bits[:-_CHUNK_BITS], bits[-_CHUNK_BITS:]
    corners, tree = _chunk_corners(box, outer)
    tasks = (delayed(_list_chunk)(function, box, inner, corner) for corner in corners)
    forest = _Forest(len(inner))
    for done, chunk in enumerate(Parallel(n_jobs, prefer="threads", return_as="generator")(tasks), 1):
        forest.add(chunk)
        advance(done / len(corners))
    forest.add(
        Listing(Diagram((), (np.zeros((1, 2), np.int64),) * len(inner), np.array([FREE])), forest.answers)
    )
    forest.merge()
    levels = [*tree[:-1], np.array(forest.roots)[tree[-1]], *forest.levels] if tree else forest.levels
    if not tree:
        levels[0] = levels[0][forest.roots]
    leaves = np.append(np.arange(len(forest.answers)), FREE)
    return Listing(Diagram.reduce(core_inputs(box, bits), levels, leaves), forest.answers)


def _timed(function: Function, points: Points) -> float:
    start = time.perf_counter()
    function(points)
    return time.perf_counter() - start


def _chunk_corners(box: Box, bits: list[tuple[int, int]]) -> tuple[Points, list[Level]]:
    """The lowest code of each chunk that touches the box, and the tree that leads to them.

    The last node of each level stands for all that is outside.
    """
    corners, tree = np.zeros((1, len(box)), np.int64), []
    for feature, place in bits:
        corners = corners.repeat(2, axis=0)
        corners[1::2, feature] += 1 << place
        inside = corners[:, feature] < box.features[feature].size
        corners = corners[inside]
        branches = np.where(inside, np.cumsum(inside) - 1, len(corners))
        tree.append(np.append(branches, [len(corners)] * 2).reshape(-1, 2))
    return corners, tree


def _list_chunk(function: Function, box: Box, bits: list[tuple[int, int]], corner: Points) -> Listing:
    codes = np.empty((2 ** len(bits), len(box)), np.int64)
    codes[0] = corner
    inside, sizes = np.ones(len(codes), bool), box.each("size")
    for rank, (feature, place) in enumerate(reversed(bits)):
        half = 1 << rank
        codes[half : 2 * half] = codes[:half]
        codes[half : 2 * half, feature] += 1 << place
    for feature in np.flatnonzero(codes[-1] >= sizes).tolist():
        inside &= codes[:, feature] < sizes[feature]
    given = function((codes if inside.all() else codes[inside]) + box.each("low"))
    answers, positions = distinct(given) if given.dtype == np.int64 else np.unique(given, return_inverse=True)
    table = np.full(len(codes), len(answers))
    table[inside] = positions
    diagram = Diagram.from_table(range(len(bits)), table)
    return Listing(
        replace(diagram, leaves=np.where(diagram.leaves < len(answers), diagram.leaves, FREE)), answers
    )


class _Forest:
    """The chunks' diagrams, sharing their nodes. The last level points into `answers`, or past it if free."""

    def __init__(self, depth: int) -> None:
        self.levels = [np.zeros((0, 2), np.int64)] * depth
        self.answers: NDArray[Any] = np.zeros(0)
        self.roots: list[int] = []
        self._waiting: list[Listing] = []
        self._waiting_nodes = 0

    def add(self, chunk: Listing) -> None:
        self._waiting.append(chunk)
        self._waiting_nodes += sum(map(len, chunk.diagram.levels))
        if len(self._waiting) == 1 and not self.roots:
            self.answers = chunk.answers[:0]
        if self._waiting_nodes > MOST_NODES // 4:
            self.merge()

    def merge(self) -> None:
        answers = np.unique(np.concatenate([self.answers, *(chunk.answers for chunk in self._waiting)]))
        renumbered = [np.append(np.searchsorted(answers, self.answers), len(answers))]
        for diagram, own in self._waiting:
            places = np.append(np.searchsorted(answers, own), len(answers))
            renumbered.append(places[np.where(diagram.leaves == FREE, -1, diagram.leaves)])
        for depth in reversed(range(len(self.levels))):
            levels = [self.levels[depth], *(chunk.diagram.levels[depth] for chunk in self._waiting)]
            pairs = np.concatenate([new[level] for new, level in zip(renumbered, levels, strict=True)])
            self.levels[depth], nodes = distinct_pairs(pairs)
            renumbered = np.split(nodes, np.cumsum(list(map(len, levels)))[:-1])
        self.roots = np.concatenate([renumbered[0][self.roots], *renumbered[1:]]).tolist()
        self.answers, self._waiting, self._waiting_nodes = answers, [], 0
        if sum(map(len, self.levels)) > MOST_NODES:
            raise TooIrregular(
                f"expected answers that fit a diagram of {MOST_NODES:,} nodes, but these are too irregular; "
                "use fewer bits or features, or a coarser step"
            )
