"""From a regression machine's vote sum to its answer, rounded as the model's own doubles round."""

import numpy as np
from numpy.typing import NDArray

from gatelearn.circuit.graph import GraphBuilder
from gatelearn.data.grid import nearest_points
from gatelearn.frontends.plan import Unsupported
from gatelearn.tsetlin.clauses import ClauseSet

_MOST_SUMS = 2**22
_MOST_LOOKED_UP = 2**16
_WIDEST_BITS = 56  # leaves room for the partial sums


def rounded_answer(graph: GraphBuilder, clauses: ClauseSet, total: int, step: float) -> int:
    """The model is asked at every sum. A line of integers gives those answers, or else a table does."""
    low, high = graph.bounds(total)
    if high - low >= _MOST_SUMS:
        raise Unsupported(f"the votes have {high - low + 1:,} sums, and at most {_MOST_SUMS:,} are followed")
    rounded = nearest_points(clauses.answers(np.arange(low, high + 1)[:, None]), 0, step)
    if not (np.abs(rounded) < 2**53).all():
        raise Unsupported("the answers are over 2^53 steps from 0 (take a larger step)")
    table = rounded.astype(np.int64)
    assert clauses.scale is not None
    if line := _line_through(table - table[0], (clauses.scale[1] - clauses.scale[0]) / clauses.T / step):
        slope, start, places = line
        scaled = graph.sum([(slope, total)], start - slope * low)
        return graph.sum([(1, graph.shift(scaled, places))], int(table[0]))
    if len(table) > _MOST_LOOKED_UP:
        raise Unsupported(f"rounding breaks ties unevenly among {len(table):,} sums (take another step)")
    return graph.lookup(total, table.tolist(), low)


def _line_through(table: NDArray[np.int64], rise: float) -> tuple[int, int, int] | None:
    """The narrowest (slope, start, places) with `table[i] == (slope * i + start) >> places`."""
    steps = np.arange(len(table))
    for places in range(_WIDEST_BITS - int(abs(rise) * len(table) + 1).bit_length()):
        for slope in int(np.floor(rise * 2**places)) + np.arange(2):
            starts = (table << places) - slope * steps
            if starts.max() - starts.min() < 1 << places:
                return int(slope), int(starts.max()), places
    return None
