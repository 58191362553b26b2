"""Translate the columns that trees test after a step that mixes features, such as PCA.

Each column becomes a weighted sum of points in fixed point, with the fewest bits that keep it within the
margin. A split can then differ from the model's only where the column is within that margin of its threshold.
"""

import math
from collections.abc import Container, Sequence

import numpy as np

from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.numerics import Floats
from gatelearn.frontends.preprocessing import affine
from gatelearn.frontends.trees.ensemble import TreeEnsemble, as_float32, visits
from gatelearn.frontends.trees.translation import left_for_rounding
from gatelearn.ir.graph import GraphBuilder

_MAX_SUM_BITS = 52  # of a column's sum, so that float64 holds its bounds
_TINY = 1e-34  # more than a library flushes to 0


class Projection:
    """Models each column as `_middle + (points - _centre) @ _weights`, to within `_model_error`."""

    def __init__(self, adapter: ModelAdapter, ensemble: TreeEnsemble) -> None:
        box, (matrix, offset, error) = adapter.box, affine(adapter)
        self._centre = (box.each("low") + box.each("high")) // 2
        self._radius = (box.each("high") - self._centre)[:, None]
        self._weights = box.each("step")[:, None] * matrix
        self._middle = _column_sums(box.readings(self._centre)[:, None] * matrix) + offset
        swing = _column_sums(np.abs(self._weights) * self._radius)
        extent = np.abs(box.each("origin")) + box.each("step") * (np.abs(self._centre) + self._radius[:, 0])
        magnitude = _column_sums(extent[:, None] * np.abs(matrix)) + np.abs(offset)
        cast_error = 2.0**-23 * (np.abs(self._middle) + swing) if ensemble.cast is as_float32 else 0.0
        # The error counts twice, since a score margin is measured on another run of the same steps.
        self._model_error = 2 * error + 2.0**-48 * magnitude + cast_error + _TINY

    def add_to(self, graph: GraphBuilder, inputs: Sequence[int], margin: float) -> "ProjectedColumns":
        """Add each column to the graph as a fixed-point sum, within `margin` if the model's error allows."""
        columns = ProjectedColumns(self._middle.tolist())
        for column, model_error in enumerate(self._model_error.tolist()):
            # On whole ports the error is that of their far ends, and must not coarsen the sum near the data.
            places, error = self._fewest_places(column, min(left_for_rounding(margin, model_error), margin))
            weights = np.rint(np.ldexp(self._weights[:, column], places)).astype(np.int64).tolist()
            offset = -sum(map(math.prod, zip(weights, self._centre.tolist(), strict=True)))
            terms = zip(weights, inputs, strict=True)
            columns.operands.append(graph.weighted(terms, offset))
            columns.places.append(places)
            columns.margin = max(columns.margin, model_error + 1.0001 * error)
        return columns

    def _fewest_places(self, column: int, allowed: float) -> tuple[int, float]:
        """Return the weights' fraction bits, and how far rounding to them may move the column."""
        weights = self._weights[:, column]
        largest = math.fsum(np.abs(weights) * (np.abs(self._centre) + self._radius[:, 0]))
        top = math.frexp(largest)[1]
        for places in range(-top, _MAX_SUM_BITS - top):
            errors = np.ldexp(np.rint(np.ldexp(weights, places)), -places) - weights
            if (error := math.fsum(np.abs(errors) * self._radius[:, 0])) <= allowed:
                break
        return places, error


class ProjectedColumns:
    """Holds the columns' nodes. `operand / 2 ** places` is within `margin` of `column - middle`."""

    def __init__(self, middles: list[float]) -> None:
        self._middles = middles
        self.operands: list[int] = []
        self.places: list[int] = []
        self.margin = 0.0

    def bounds(self, column: int, cuts: Sequence[float]) -> tuple[int, ...]:
        """Return the values of a column's operand from which it counts as at or above each cut."""
        middle, scale = self._middles[column], 2.0 ** self.places[column]
        return tuple(math.ceil(min(max((cut - middle) * scale, -(2.0**60)), 2.0**60)) for cut in cuts)


def distances_from_cuts(ensemble: TreeEnsemble, columns: Floats, mixed: Container[int]) -> Floats:
    """Return for each row its least distance from a threshold of a `mixed` column on any of its paths."""
    nearest = np.full(len(columns), np.inf)
    for tree in ensemble.trees:
        for node, rows in visits(tree, columns):
            if (split := tree.splits.get(node)) and split.column in mixed:
                beyond = columns[rows, split.column] - np.array(split.cuts)[:, None]
                nearest[rows] = np.minimum(nearest[rows], np.abs(beyond).min(axis=0, initial=np.inf))
    return nearest


def _column_sums(terms: Floats) -> Floats:
    """Sum each column with one rounding, so that every machine agrees."""
    return np.array([math.fsum(column) for column in terms.T])
