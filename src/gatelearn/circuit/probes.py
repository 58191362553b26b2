"""The points at which a circuit is run against something else: all of them, or those that tell most."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.circuit.circuit import Circuit
from gatelearn.circuit.graph import Op, as_comparison
from gatelearn.data.box import Box, Points

MOST_LISTED = 2**22
_CELLS_PER_BATCH = 2**21  # a cell is one feature of one point
_CELLS_SEARCHED = 2**26
_CELLS_KEPT = 2**23
_MOST_ROUNDS = 400
_PAIRS_PER_FACE = 4
_RANDOM_POINTS = 4096


def is_listable(box: Box) -> bool:
    return box.size <= MOST_LISTED


def every_point(box: Box) -> Iterator[Points]:
    batch, sizes = max(1, _CELLS_PER_BATCH // len(box)), box.each("size")
    for start in range(0, box.size, batch):
        rest = np.arange(start, min(box.size, start + batch))
        points = np.empty((len(rest), len(box)), np.int64)
        for feature in reversed(range(len(box))):
            rest, points[:, feature] = np.divmod(rest, sizes[feature])
        yield points + box.each("low")


def wires_around(box: Box, points: Points) -> Points:
    """The points as wire values; and those on an edge again: just past it, at the wire's end, and between."""
    low, high, gaps, signed = (box.each(name) for name in ("low", "high", "missing", "wire.signed"))
    least, most = box.each("wire.low") + (gaps & signed), box.each("wire.high") - (gaps & ~signed)
    wires = box.to_wires(points)
    room = np.where(points == high, most - high, 0)
    room = np.where((points == low) & (least < low), least - low, room)
    edges, room = wires[room.any(axis=1)], room[room.any(axis=1)]
    between = (room * np.random.default_rng(0).random(room.shape)).astype(np.int64)
    return np.concatenate([wires, edges + np.sign(room), edges + room, edges + between])


class _Faces(NamedTuple):
    """A clause is a box of its own, and each of its comparisons is a face of that box."""

    lows: Points  # [clause, feature]
    highs: Points
    clause: NDArray[np.int64]  # [face]
    feature: NDArray[np.int64]
    bound: NDArray[np.int64]  # the face lies between `bound - 1` and `bound`


def telling_points(circuit: Circuit) -> Points:
    """Random points, and pairs that straddle each comparison of each clause while the rest of it holds.

    A wrong comparison shows only where its clause tips the vote, so the search goes on for each face until
    it has pairs whose labels differ.
    """
    box, generator = circuit.box, np.random.default_rng(0)
    low, top = box.each("low"), box.each("top")
    scattered = generator.integers(low, top, (_RANDOM_POINTS, len(box)), endpoint=True)
    corners = np.where(generator.random((_RANDOM_POINTS // 8, len(box))) < 0.5, low, top)
    kept = [scattered, corners]

    faces = _faces_of(circuit)
    found = np.zeros(len(faces.clause), np.int64)
    pairs_per_batch = max(1, _CELLS_PER_BATCH // (2 * len(box)))
    searched = 0
    for _ in range(_MOST_ROUNDS):
        still_open = np.flatnonzero(found < _PAIRS_PER_FACE)
        if not len(still_open) or searched > _CELLS_SEARCHED or sum(part.size for part in kept) > _CELLS_KEPT:
            break
        chosen = generator.permutation(still_open.repeat(_PAIRS_PER_FACE))[:pairs_per_batch]
        pairs = _straddle(faces, chosen, generator)
        tipped = circuit.evaluate(pairs[0]) != circuit.evaluate(pairs[1])
        np.add.at(found, chosen, tipped)
        untried = np.isin(np.arange(len(chosen)), np.unique(chosen, return_index=True)[1]) & (searched == 0)
        kept += list(pairs[:, tipped | untried])
        searched += pairs.size
    return np.concatenate(kept)


def _straddle(faces: _Faces, chosen: NDArray[np.int64], generator: np.random.Generator) -> NDArray[np.int64]:
    lows, highs = faces.lows[faces.clause[chosen]], faces.highs[faces.clause[chosen]]
    inside = lows + (generator.random(lows.shape) * (highs - lows + 1)).astype(np.int64)
    pairs = np.stack([inside, inside])
    pairs[:, np.arange(len(chosen)), faces.feature[chosen]] = faces.bound[chosen] - np.array([[1], [0]])
    return pairs


def _faces_of(circuit: Circuit) -> _Faces:
    graph = circuit.graph
    clauses = [node.args for node in graph if node.op is Op.ALL]
    clauses += [(index,) for index, node in enumerate(graph) if node.op is Op.AT_LEAST]
    lows, highs = (np.tile(circuit.box.each(end), (len(clauses), 1)) for end in ("low", "top"))
    faces = []
    for clause, bits in enumerate(clauses):
        for comparison in (as_comparison(graph, bit) for bit in bits):
            if comparison and graph[comparison.operand].op is Op.INPUT:
                feature = graph[comparison.operand].values[0]
                if comparison.reached:
                    lows[clause, feature] = comparison.bound
                else:
                    highs[clause, feature] = comparison.bound - 1
                faces.append((clause, feature, comparison.bound))
    return _Faces(lows, highs, *np.array(faces, np.int64).reshape(-1, 3).T)
