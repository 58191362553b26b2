"""Generate test vectors: the points of a large box at which a fault in a circuit is most likely to show.

Random points alone seldom find a threshold that is off by one. So, as in boundary-value analysis, the vectors
also include:

- corners of the box;
- pairs of points on the two sides of each comparison, searched for until the comparison changes the answer;
- a point along each branch of a BDD over input bits;
- neighbours on the two sides of a decision boundary, found by bisection.

The generator has a fixed seed, so a circuit always gets the same vectors.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.box import Points
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.graph import Op, as_comparison
from gatelearn.ir.layers import multiplications
from gatelearn.ir.outputs import rows_differ
from gatelearn.ir.simulation import CELLS_PER_BATCH, random_points

# Limits on the work. A cell is one feature of one point, and a gate run is one gate on one point.
_CELLS_SEARCHED = 2**26
_GATE_RUNS_SEARCHED = 2**37
_GATE_RUNS_PER_OPERAND = 32  # the interpreter has that many times fewer lanes than the simulator
_CELLS_KEPT = 2**22
_MAX_ROUNDS = 400
_PAIRS_PER_FACE = 4
_RANDOM_POINTS, _MIN_RANDOM_POINTS = 4096, 256
_MULTIPLICATIONS_RUN = 2**28  # by a network's layers on the random points, each of which reads every weight


class _ClauseFaces(NamedTuple):
    """A clause, or a path through a tree, is a box of its own. Each of its conditions is a face."""

    lows: Points  # [face, feature]
    highs: Points
    feature: NDArray[np.int64]  # [face]
    bound: NDArray[np.int64]  # the face lies between `bound - 1` and `bound`


def generate_test_vectors(circuit: Circuit) -> Points:
    """Return the test vectors as `[row, feature]` points of the circuit's box."""
    box, generator = circuit.box, np.random.default_rng(0)
    affordable = _MULTIPLICATIONS_RUN // (1 + multiplications(circuit.graph))
    count = min(_RANDOM_POINTS, max(_MIN_RANDOM_POINTS, affordable))
    scattered = random_points(box, count, generator)
    if ranges := circuit.provenance.data_range:  # whole ports are mostly far from the data
        near = 3 * count // 4
        scattered[:near] = random_points(box, near, generator, ranges)
    ends = generator.random((count // 8, len(box))) < 0.5
    kept = [scattered, np.where(ends, box.each("low"), box.each("top"))]
    kept += [*_across_faces(circuit, generator), _along_bit_paths(circuit, generator)]
    return np.concatenate([*kept, *_across_boundaries(circuit, generator.permutation(np.concatenate(kept)))])


def _across_boundaries(circuit: Circuit, points: Points) -> tuple[Points, Points]:
    """Bisect between points whose answers differ, until they are neighbours."""
    answers = circuit.evaluate(points[:_RANDOM_POINTS])
    changes = np.flatnonzero(rows_differ(answers[1:], answers[:-1]))
    near, far, answers = points[changes], points[changes + 1], answers[changes]
    while (np.abs(far - near) > 1).any():
        middle = near + (far - near) // 2
        same = ~rows_differ(circuit.evaluate(middle), answers)[:, None]
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    return near, far


def _across_faces(circuit: Circuit, generator: np.random.Generator) -> list[Points]:
    """Find pairs of points across each face. A wrong comparison shows only where their answers differ."""
    faces, width = _faces_of(circuit, generator), len(circuit.box)
    found, kept = np.zeros(len(faces.bound), np.int64), list[Points]()
    left = min(_CELLS_SEARCHED // width, _GATE_RUNS_SEARCHED // (1 + _work(circuit)))
    for round_ in range(_MAX_ROUNDS):
        still_open = np.flatnonzero(found < _PAIRS_PER_FACE)
        if not len(still_open) or left < 0 or sum(part.size for part in kept) > _CELLS_KEPT:
            break
        chosen = still_open.repeat(_PAIRS_PER_FACE) if round_ else still_open
        chosen = generator.permutation(chosen)[: max(1, CELLS_PER_BATCH // (2 * width))]
        lows, highs = faces.lows[chosen], faces.highs[chosen]
        pairs = np.stack([lows + (generator.random(lows.shape) * (highs - lows + 1)).astype(np.int64)] * 2)
        pairs[:, np.arange(len(chosen)), faces.feature[chosen]] = faces.bound[chosen] - np.array([[1], [0]])
        pairs = pairs.clip(circuit.box.each("low"), circuit.box.each("top"))
        differs = rows_differ(circuit.evaluate(pairs[0]), circuit.evaluate(pairs[1]))
        np.add.at(found, chosen, differs)
        kept += list(pairs[:, differs] if round_ else pairs)
        left -= 2 * len(chosen)
    return kept


def _work(circuit: Circuit) -> int:
    """Return the gate runs that one point takes, or what the graph takes in their place."""
    if circuit.has_gates:
        return circuit.core_gates
    graph = circuit.graph
    return _GATE_RUNS_PER_OPERAND * (sum(len(node.args) for node in graph) + multiplications(graph))


def _faces_of(circuit: Circuit, generator: np.random.Generator) -> _ClauseFaces:
    """Find the comparisons of inputs with constants, each with the region in which it is reached."""
    graph, box = circuit.graph, circuit.box
    # feature -> (low, high), for the features that a region narrows
    regions: dict[int, dict[int, tuple[int, int]]] = {}
    faces: list[tuple[dict[int, tuple[int, int]], int, int]] = []

    def narrow(region: dict[int, tuple[int, int]], bit: int, holds: bool) -> tuple[int, int] | None:
        comparison = as_comparison(graph, bit)
        if not comparison or (operand := graph[comparison.operand]).op is not Op.INPUT:
            return None
        feature, bound = operand.values[0], comparison.bound
        low, high = region.get(feature, (operand.low, operand.high))
        region[feature] = (
            (max(low, bound), high) if comparison.reached == holds else (low, min(high, bound - 1))
        )
        return feature, bound

    for index, node in reversed(list(enumerate(graph))):
        if node.op in (Op.ALL, Op.AT_LEAST):
            region: dict[int, tuple[int, int]] = {}
            cuts = [narrow(region, bit, True) for bit in (node.args if node.op is Op.ALL else [index])]
            faces += [(region, *cut) for cut in cuts if cut]
        elif node.op is Op.SELECT:
            for branch, holds in zip(node.args[1:], (True, False), strict=True):
                regions[branch] = dict(regions.get(index, {}))
                cut = narrow(regions[branch], node.args[0], holds)
            faces += [(regions.get(index, {}), *cut)] if cut else []

    faces = [faces[at] for at in generator.permutation(len(faces))[: _CELLS_KEPT // len(box)].tolist()]
    lows, highs = (np.tile(box.each(end), (len(faces), 1)) for end in ("low", "top"))
    for face, (region, _, _) in enumerate(faces):
        for feature, (low, high) in region.items():
            lows[face, feature], highs[face, feature] = low, high
    if ranges := circuit.provenance.data_range:  # most pairs that change the answer lie among the data
        data_low, data_high = np.transpose(ranges)
        lows, highs = np.clip(data_low, lows, highs), np.clip(data_high, lows, highs)
    return _ClauseFaces(lows, highs, *np.array([face[1:] for face in faces], np.int64).reshape(-1, 2).T)


def _along_bit_paths(circuit: Circuit, generator: np.random.Generator) -> Points:
    """Return a point that takes each branch of a BDD over input bits."""
    graph, box = circuit.graph, circuit.box
    last_edge: dict[int, int] = {}
    edges = []  # (the edge into the select, feature, bit position, value)
    for index, node in reversed(list(enumerate(graph))):
        bit = graph[node.args[0]] if node.op is Op.SELECT else node
        if node.op is Op.SELECT and bit.op is Op.BIT and graph[bit.args[0]].op is Op.INPUT:
            for branch, value in zip(node.args[1:], (1, 0), strict=True):
                edges.append((last_edge.get(index, -1), graph[bit.args[0]].values[0], bit.values[0], value))
                last_edge[branch] = len(edges) - 1
    earlier, feature, place, ones = np.array(edges, np.int64).reshape(-1, 4).T
    edge = generator.permutation(len(edges))[: _CELLS_KEPT // len(box)]
    codes, rows = random_points(box, len(edge), generator) - box.each("low"), np.arange(len(edge))
    while len(edge):
        codes[rows, feature[edge]] = (
            codes[rows, feature[edge]] & ~(1 << place[edge]) | ones[edge] << place[edge]
        )
        rows, edge = rows[earlier[edge] >= 0], earlier[edge][earlier[edge] >= 0]
    return np.minimum(codes + box.each("low"), box.each("top"))
