"""Make training rows for a student from a compiled model, its teacher, and train small students on them.

This is knowledge distillation (Hinton et al. 2015).

The teacher can label any number of points. `jittered` makes them near the user's rows, and `transfer_set`
keeps mostly those near a decision boundary, where a student's small errors change answers. The teacher's
class scores, where its graph compares any, tell the student how near each point is.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gatelearn.ir.box import Box, Points
from gatelearn.ir.graph import Graph, Op
from gatelearn.ir.interpreter import Interpreter
from gatelearn.learners.cuts import bit_lengths
from gatelearn.learners.dense.network import DenseNetwork, Inputs, Reals, inputs_of
from gatelearn.learners.dense.rounding import Precision
from gatelearn.learners.dense.training import RealNetwork
from gatelearn.learners.task import Task
from gatelearn.learners.trees.boosting import learn_boosting
from gatelearn.learners.trees.forest import SingleTree, TreeVote, learn_tree
from gatelearn.runtime.arrays import row_chunks

_NEIGHBOURS, _MAX_COMPARED = 10, 3000  # A row's neighbours are sought among so many rows.
_SWAP_PROBABILITY = 0.25  # that a category or a missing value comes from a neighbour

_NEAR_SHARES, _MAX_NEAR = 4, 0.25  # So many times the share of rows that may change lie within one nat.
_FAR_DENSITY = 0.03  # Points far from every boundary are kept this often, relative to those on one.
_HARD_LEAD = 5.0  # in nats, of the answer of a teacher without scores
_MIN_PROBABILITY = 0.02  # of a class, for which a network gets a row

_TREES_PER_CLASS, _MAX_TREES, _MAX_INPUTS = 27, 300, 1500
_ITERATIONS, _REFIT_ITERATIONS, _RIDGE, _STAGE_RATIO = 250, 50, 0.05, 1.13
_PRECISIONS = tuple(
    map(
        Precision._make,
        [(3, 0.5), (4, 0.4), (4, 0.25), (5, 0.35), (5, 0.25), (5, 0.18), (6, 0.15), (8, 0.05)],
    )
)


class DistilledModel(NamedTuple):
    """A smaller model, with a rough size that ranks it among those of its kind."""

    graph: Graph
    size: float
    summary: str


class TransferSet(NamedTuple):
    """A task whose classes are the teacher's answers, with the teacher's scores as probabilities."""

    task: Task
    probabilities: Reals  # [row, class]

    def as_weighted_rows(self) -> Task:
        """Return a task with the same cross-entropy, which has a row for each likely class of each point."""
        is_kept = self.probabilities >= np.minimum(_MIN_PROBABILITY, self.probabilities.max(axis=1))[:, None]
        rows, classes = np.nonzero(is_kept)
        weights = self.task.weights[rows] * self.probabilities[rows, classes]
        return replace(self.task.part(rows), classes=classes, weights=weights / weights.mean())


def jittered(box: Box, rows: Points, count: int, spread: float, generator: np.random.Generator) -> Points:
    """Return points that are each a row, moved by about `spread` times the way between two of its neighbours.

    So they keep to the directions in which the rows vary there.
    """
    rows, high = rows[generator.permutation(len(rows))[:count]], box.each("high")
    is_ordered = np.array([not feature.categories and feature.size > 2 for feature in box])
    scaled = ((rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-9)).astype(np.float32)
    others, wanted = scaled[:_MAX_COMPARED], min(_NEIGHBOURS, len(rows) - 1)
    norms = np.square(others).sum(axis=1)
    neighbours = np.concatenate(
        [
            np.argpartition(norms - 2 * scaled[chunk] @ others.T, wanted)[:, : wanted + 1]
            for chunk in row_chunks(len(rows), len(others))
        ]
    )
    origin = np.arange(count) % len(rows)
    start, pairs = rows[origin], rows[neighbours[origin, generator.integers(wanted + 1, size=(2, count))]]
    first, second = pairs[0], pairs[1]
    moves = spread * generator.uniform(0.5, 1.5, (count, 1)) * (first - second)
    moved = (start + np.rint(moves).astype(np.int64)).clip(box.each("low"), high)
    can_move = is_ordered & (start <= high) & (first <= high) & (second <= high)
    return np.where(
        can_move, moved, np.where(generator.random(start.shape) < _SWAP_PROBABILITY, first, start)
    )


def transfer_set(
    teacher: Graph, box: Box, points: Points, n_classes: int, share: float, count: int
) -> TransferSet:
    """Label the points, and keep about `count` of them, with weights that make up for those dropped."""
    last = teacher[-1]
    has_scores = (last.op is Op.ARGMAX and len(last.args) == n_classes) or (
        last.op is Op.AT_LEAST and n_classes == 2
    )
    values = Interpreter(teacher, (len(teacher) - 1, *(last.args if has_scores else ())))(points)
    classes, scores = values[:, 0], values[:, 1:].astype(np.float64)
    if not has_scores:
        scores = _HARD_LEAD * (classes[:, None] == np.arange(n_classes))
    elif last.op is Op.AT_LEAST:
        scores = np.column_stack([np.full(len(points), last.values[0] - 0.5), scores])
    else:
        scores[np.arange(len(points)), classes] += 0.5  # A tie has a winner.
    scores -= scores.max(axis=1, keepdims=True)
    leads = -np.partition(scores, -2, axis=1)[:, -2]
    nat = float(np.quantile(leads, min(_MAX_NEAR, _NEAR_SHARES * share))) if has_scores else 1.0

    density = _FAR_DENSITY + 1 / (1 + (leads / (2 * nat)) ** 4)
    chances = np.minimum(1, density * (count / density.sum()))
    kept = np.random.default_rng(0).random(len(points)) < chances
    weights, odds = 1 / chances[kept], np.exp(np.maximum(scores[kept] / nat, -30))
    task = Task(box, points[kept], classes[kept], weights / weights.mean(), n_classes, 0)
    return TransferSet(task, odds / odds.sum(axis=1, keepdims=True))


def tree_students(rows: TransferSet, for_gates: bool) -> Iterator[list[DistilledModel]]:
    """Yield single trees of all sizes."""
    yield _students(learn_tree(rows.task, tries=2, distilled=False), rows.task.box, for_gates)


def boosted_students(rows: TransferSet, for_gates: bool) -> Iterator[list[DistilledModel]]:
    """Yield boosted trees of all sizes."""
    trees = min(_MAX_TREES, _TREES_PER_CLASS * rows.task.n_classes)
    path = learn_boosting(rows.task, trees, refits=1, thrift=0.3, units=20_000, distilled=False)
    yield _students(path, rows.task.box, for_gates)


def network_students(rows: TransferSet, hidden: int, for_gates: bool) -> Iterator[list[DistilledModel]]:
    """Fit a network, or with no `hidden` units a linear model. Yield its roundings after each pruning."""
    task = rows.as_weighted_rows()
    if not 0 < len(inputs := _aligned(inputs_of(task, reach=0), task.box)) <= _MAX_INPUTS:
        return
    outputs = task.n_classes if task.n_classes > 2 else 1
    model = RealNetwork(task, inputs, hidden, _RIDGE)
    weights = float(hidden * (len(inputs) + outputs) or len(inputs) * outputs)
    model.fit(_ITERATIONS if hidden else _REFIT_ITERATIONS)
    yield _students(map(model.rounded, _PRECISIONS), task.box, for_gates)
    while (weights := weights / _STAGE_RATIO) >= outputs + bool(hidden):
        if model.prune(weights):
            model.fit(_REFIT_ITERATIONS)
            yield _students(map(model.rounded, _PRECISIONS), task.box, for_gates)


def _students(
    models: Iterable[SingleTree | TreeVote | DenseNetwork], box: Box, for_gates: bool
) -> list[DistilledModel]:
    return [
        DistilledModel(each.graph(box), each.gates if for_gates else each.flash, each.summary)
        for each in models
    ]


def _aligned(inputs: Inputs, box: Box) -> Inputs:
    """Widen each input's bounds to round numbers, or to its whole range, where clamping is cheap or free."""
    low, high = (box.each(end)[inputs.features] for end in ("low", "high"))
    spans = inputs.highs - inputs.lows
    places, is_most = (bit_lengths(spans) - 1).clip(0), 3 * spans > high - low
    lows = np.maximum(low, inputs.lows >> places << places)
    highs = np.minimum(high, inputs.highs | ((1 << places) - 1))
    return replace(inputs, lows=np.where(is_most, low, lows), highs=np.where(is_most, high, highs))
