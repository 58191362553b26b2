"""Turn a circuit with few inputs into a graph that looks its answer up.

`as_table` stores the answer at every point of the box. `as_tiles` is a two-level table, like a page table:
the box is cut into tiles whose sides are powers of two, and equal tiles are stored once. Decision regions are
mostly large, so few tiles differ.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.circuit import Circuit
from gatelearn.ir.graph import Graph, GraphBuilder
from gatelearn.ir.simulation import every_point

_MAX_INPUT_BITS = 22
# Points times gates, or times nodes where there are no gates, to enumerate the answers.
_MAX_GATE_RUNS, _MAX_NODE_RUNS = 2**37, 2**29


def as_table(circuit: Circuit) -> Graph:
    """Return a graph that indexes one table of all the answers, in row-major order."""
    box, graph = circuit.box, GraphBuilder(circuit.box)
    sizes = box.each("size").tolist()
    strides = [math.prod(sizes[at + 1 :]) for at in range(len(box))]
    start = -sum(stride * feature.low for stride, feature in zip(strides, box, strict=True))
    place = graph.sum(((stride, graph.input(at)) for at, stride in enumerate(strides)), start)
    answers = np.concatenate([circuit.evaluate(points) for points in every_point(box)])
    return graph.finish(graph.lookup(place, answers.tolist()))


def as_tiles(circuit: Circuit, max_bits: int) -> Graph | None:
    """Return the smallest two-level table, or None if it needs over `max_bits` or the box is too large.

    The features' high bits select a tile, and their low bits an entry in it.
    """
    box, widths = circuit.box, circuit.box.each("bits")
    work = circuit.core_gates / _MAX_GATE_RUNS if circuit.has_gates else len(circuit.graph) / _MAX_NODE_RUNS
    if widths.max() < 2 or box.bits > _MAX_INPUT_BITS or box.size * work > 1:
        return None
    answers = np.concatenate([circuit.evaluate(points) for points in every_point(box)])
    answers = answers.reshape([size for size in box.each("size").tolist() if size > 1])
    varying = np.flatnonzero(box.each("size") > 1).tolist()
    options = []
    for shift in range(1, int(widths.max())):
        shifts = np.minimum(widths[varying], shift).tolist()
        chosen, tiles = _tiled(answers, shifts)
        bits = (
            chosen.size * (8 if len(tiles) <= 2**8 else 16 if len(tiles) <= 2**16 else 32)
            + tiles.size * circuit.output_bits
        )
        options.append((bits, shifts, chosen, tiles))
    bits, shifts, chosen, tiles = min(options, key=lambda option: option[0])
    if bits > max_bits:
        return None

    graph, high, low = GraphBuilder(box), [], []
    for axis, (feature, shift) in enumerate(zip(varying, shifts, strict=True)):
        code = graph.sum([(1, graph.input(feature))], -box.features[feature].low)
        high.append((math.prod(chosen.shape[axis + 1 :]), upper := graph.shift(code, shift)))
        rest = graph.sum_of_parts([(1, code), (-(2**shift), upper)], 0, 0, 2**shift - 1)
        low.append((2 ** sum(shifts[axis + 1 :]), rest))
    tile = graph.lookup(graph.sum(high), chosen.ravel().tolist())
    return graph.finish(graph.lookup(graph.weighted([(tiles.shape[1], tile), *low]), tiles.ravel().tolist()))


def _tiled(answers: NDArray[np.int64], shifts: Sequence[int]) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """Cut the answers into tiles of sides `2**shifts`. Return each tile's index, and the distinct tiles."""
    sides = [2**shift for shift in shifts]
    padded = np.pad(
        answers, [(0, -size % side) for size, side in zip(answers.shape, sides, strict=True)], "edge"
    )
    counts = [size // side for size, side in zip(padded.shape, sides, strict=True)]
    split = padded.reshape([length for pair in zip(counts, sides, strict=True) for length in pair])
    rows = split.transpose(*range(0, split.ndim, 2), *range(1, split.ndim, 2)).reshape(-1, math.prod(sides))
    whole = np.ascontiguousarray(rows).view(np.dtype((np.void, rows.shape[1] * rows.itemsize))).ravel()
    _, first, chosen = np.unique(whole, return_index=True, return_inverse=True)
    return chosen.reshape(counts), rows[first]
