"""Boost trees with one-bit leaves and equal votes on the softmax loss: the `boosting` family.

Each tree gives one vote, or none, to one class, so a class's score is a popcount and needs no multiplier.
Each new tree goes to the class with the largest residuals and is fitted with those as row weights. All trees
share one step size, set as in AdaBoost (Freund and Schapire 1997), so no leaf value is rounded afterwards.
Backfitting may then grow each tree again against all the others.

Where the boundaries are smooth and the rows are few, a neural network learns them better, but takes many
times the gates. The trees can then learn from points that the network has labelled.
"""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.learners.cuts import ADDER_GATES, input_count, round_offsets
from gatelearn.learners.dense.training import learn_dense, training_seconds
from gatelearn.learners.task import Task, Trial
from gatelearn.learners.trees.forest import (
    TreeVote,
    VotingTree,
    distillation_seconds,
    distilled_row_count,
    distilled_rows,
    pseudo_labelled_rows,
)
from gatelearn.learners.trees.growing import BinnedRows, Tree, TreeGrower, binned_rows, cuts_of, workload_of

_GROWING_DISCOUNT = 0.5  # Trees grow at this share of the pruning price, as a poor split may lead to gains.
_FIRST_PRICE = 0.01  # of a gate, as a share of the weight
_PRICE_MOMENTUM = 0.7  # of the moving average that sets later prices
_REFIT_SHRINKAGE = 0.75  # This lowers the step, because refitting makes the trees' errors optimistic.

_SIZE_STEP = 1.5  # the ratio between the numbers of trees along a size path
_MIN_GATES_PER_TREE = 10
_TRIALS = [  # trees for each class, refits, thrift, units, distilled
    (18, 0, 0.4, 6000, False),
    (8, 0, 0.2, 5000, True),
    (12, 1, 0.4, 12_000, False),
    (60, 0, 0.4, 20_000, False),
    (27, 0, 0.3, 12_000, True),
    (40, 1, 0.4, 20_000, False),
    (12, 2, 0.3, 20_000, True),
    (18, 4, 0.3, 40_000, False),
    (200, 0, 0.5, 40_000, False),
]

_MAX_DISTILLED_ROWS = 8000  # With more rows than this, a teacher has little to add.
_DISTILLED_TREES_PER_CLASS, _DISTILLED_THRIFT, _DISTILLED_UNITS = 18, 0.3, 4000
_DISTILLED_WEIGHT, _DRIFT = 8.0, 0.15  # are passed to `pseudo_labelled_rows`
_TEACHER_UNITS, _TEACHER_RIDGE, _TEACHER_ITERATIONS = 32, 1.0, 120


def boosting_trials(task: Task, max_gates: int | None) -> Iterator[Trial]:
    """Yield trials, each cut down to the number of trees that may fit."""
    size = task.once(workload_of)
    for per_class, refits, thrift, units, distilled in _TRIALS:
        rows = distilled_row_count(task) if distilled else size.rows
        trees = _trees_within(per_class * task.n_classes, max_gates)
        if rows and trees >= _min_trees(task):
            seconds = size.seconds + trees * (1 + 3 * refits) * _fitting_seconds(task, rows, units)
            settings = {"trees": trees, "refits": refits, "thrift": thrift, "units": units}
            yield Trial(
                {**settings, "distilled": distilled}, seconds + distilled * distillation_seconds(task)
            )


def network_distillation_trial(task: Task, max_gates: int | None, seconds: float) -> Trial | None:
    """Return a trial that distils a neural network into as many trees as `seconds` allow, if enough."""
    inputs, points = input_count(task), _n_transfer_points(task)
    setup = task.once(workload_of).seconds + 1e-7 * points * inputs
    setup += 1.5 * training_seconds(task, inputs, _TEACHER_UNITS, _TEACHER_ITERATIONS, 0)
    fit = _fitting_seconds(task, len(task.points) + points, _DISTILLED_UNITS)
    trees = _trees_within(
        min(_DISTILLED_TREES_PER_CLASS * task.n_classes, int((seconds - setup) / fit)), max_gates
    )
    if len(task.points) > _MAX_DISTILLED_ROWS or trees < 2 * _min_trees(task):
        return None
    settings = {"trees": trees, "refits": 0, "thrift": _DISTILLED_THRIFT, "units": _DISTILLED_UNITS}
    return Trial({**settings, "distilled": "network"}, setup + trees * fit)


def learn_boosting(
    task: Task, trees: int, refits: int, thrift: float, units: int, distilled: bool | Literal["network"]
) -> list[TreeVote]:
    """Boost up to so many `trees` in all, and return the ensemble at each size after `refits` backfits.

    The trees learn from the rows alone, or are `distilled` from a forest, or from a "network".
    """
    rows = task.once(
        _network_rows if distilled == "network" else distilled_rows if distilled else binned_rows
    )
    grower = TreeGrower(rows, 2, task.seed, _column_share(rows.bins.shape[1]))
    trainer, size_path = BoostingTrainer(rows, task.n_classes, grower, thrift, units), []
    n_sizes = 1 + int(math.log(max(1, trees / _min_trees(task)), _SIZE_STEP))
    for size in sorted({round(trees / _SIZE_STEP**index) for index in range(n_sizes)}):
        trainer.rescale(_REFIT_SHRINKAGE if refits else 1)
        trainer.extend(size)
        for _ in range(refits):
            trainer.refit()
        size_path.append(trainer.ensemble())
    return size_path


class _BoostedTree(NamedTuple):
    label: int
    tree: Tree
    votes: NDArray[np.bool_]  # [row]: whether it votes
    error: float  # its weighted error rate when it was fitted
    gates: float


class BoostingTrainer:
    """An ensemble in training. A class's log-odds are `bias + step * (votes - trees / 2)`.

    The price of a gate follows `thrift` times what recent trees gained per gate. `units` is passed to
    `TreeGrower.grow`.
    """

    def __init__(
        self, rows: BinnedRows, n_classes: int, grower: TreeGrower, thrift: float, units: int
    ) -> None:
        self._rows, self._grower, self._thrift, self._units = rows, grower, thrift, units
        self._members: list[_BoostedTree] = []
        self._truth = rows.classes == np.arange(n_classes)[:, None]
        self._totals = np.bincount(rows.classes, rows.weights, n_classes)
        self._margins = np.zeros(self._truth.shape)  # [class, row]: the votes less half of the class's trees
        self._step, self._biases = 2.0, np.log(self._totals / self._totals.sum() + 1e-9)
        self._odds = _exp(self._margins + self._biases[:, None])
        self._prices = np.full(n_classes, _FIRST_PRICE)
        # Each class's residual weight at its last fit, or -1 if it gets no trees, as the first of two does.
        self._residual_totals = (
            np.where(self._totals > 0, np.inf, -1) if n_classes > 2 else np.array([-1, np.inf])
        )

    def rescale(self, shrinkage: float) -> None:
        """Set the step as AdaBoost would for a tree of the mean error, times `shrinkage`."""
        if self._members:
            error = min(0.48, float(np.mean([member.error for member in self._members])))
            self._step = shrinkage * math.log((1 - error) / (error + 0.01))
            self._odds = _exp(self._step * self._margins + self._biases[:, None])

    def extend(self, size: int) -> None:
        """Add trees until there are `size`, or until too many fits have found none."""
        for _ in range(2 * (size - len(self._members)) + 2):  # A fit may find no tree worth its gates.
            if len(self._members) < size:
                self._fit(int(self._residual_totals.argmax()), [])

    def refit(self) -> None:
        """Grow each tree again against all the others, and keep the better of the old and the new."""
        members, self._members = self._members, []
        for member in members:
            self._apply(member, -1)
            self._fit(member.label, [member.tree])

    def ensemble(self) -> TreeVote:
        """Return the ensemble as it is now, with its biases rounded to whole votes."""
        for label in np.flatnonzero(self._residual_totals >= 0).tolist():
            self._residuals(label)
        rows, labels = self._rows, [member.label for member in self._members]
        halves = np.bincount(labels, minlength=len(self._biases)) / 2
        votes, offsets = self._margins + halves[:, None], self._biases / self._step - halves
        voters = [VotingTree(member.tree, (-1, member.label)) for member in self._members]
        return TreeVote(
            rows.cuts, voters, round_offsets(votes, offsets, rows.classes, rows.weights), "boosted tree"
        )

    def _fit(self, label: int, alternatives: list[Tree]) -> None:
        """Grow a tree for a class, and add the best of it and the `alternatives`, unless that is one leaf."""
        grower, truth, price = self._grower, self._truth[label], self._prices[label]
        weights = self._residuals(label)
        self._residual_totals[label] = total = weights.sum()
        grower.grow(truth.astype(np.int64), weights, _GROWING_DISCOUNT * price, self._units)
        found = []
        for tree in (*alternatives, grower.pruned(price)[0]):
            votes = grower.predict(tree) > 0
            error = (weights * (votes != truth)).sum() / (total or 1)
            found.append(_BoostedTree(label, tree, votes, error, grower.gates_added(tree)))
        best = min(found, key=lambda member: member.error + price * member.gates)
        gain_per_gate = 0.0
        if len(best.tree) == 1:
            self._residual_totals[label] /= 2
        else:
            gain_per_gate = max(0, 0.5 - best.error) / (ADDER_GATES + best.gates)
            self._members.append(best)
            self._apply(best, 1)
        self._prices[label] = _PRICE_MOMENTUM * price + (1 - _PRICE_MOMENTUM) * self._thrift * gain_per_gate

    def _residuals(self, label: int) -> NDArray[np.float64]:
        """Take a Newton step on a class's bias, and return the rows' weighted absolute residuals."""
        odds, weights, total = self._odds[label], self._rows.weights, self._odds.sum(axis=0)
        probabilities = odds / total
        expected = weights * probabilities
        change = (self._totals[label] - expected.sum()) / ((expected * (1 - probabilities)).sum() + 1e-9)
        change = max(-1, min(1, change))
        self._biases[label] += change
        total += odds * math.expm1(change)
        odds *= math.exp(change)
        return weights * np.abs(self._truth[label] - odds / total)

    def _apply(self, member: _BoostedTree, sign: int) -> None:
        """Add a tree's votes and cuts to the ensemble, or with a `sign` of -1, remove them."""
        margins = self._margins[member.label]
        margins += sign * (member.votes - 0.5)
        self._odds[member.label] = _exp(self._step * margins + self._biases[member.label])
        self._grower.uses[cuts_of(member.tree)] += sign


def _network_rows(task: Task) -> BinnedRows:
    teacher = learn_dense(task, _TEACHER_UNITS, _TEACHER_RIDGE, _TEACHER_ITERATIONS, 1)[-1]
    return pseudo_labelled_rows(task, teacher, _n_transfer_points(task), _DISTILLED_WEIGHT, _DRIFT)


def _n_transfer_points(task: Task) -> int:
    return min(16 * len(task.points), _MAX_DISTILLED_ROWS)


def _trees_within(trees: int, max_gates: int | None) -> int:
    return trees if max_gates is None else min(trees, max_gates // _MIN_GATES_PER_TREE)


def _fitting_seconds(task: Task, rows: int, units: int) -> float:
    """Estimate the time to fit one tree."""
    size = task.once(workload_of)
    growth = min(rows, units / 2) * _column_share(size.columns) * (5e-9 * size.columns + 1e-10 * size.cuts)
    return 1.5e-4 + rows * (4e-8 + 1e-9 * task.n_classes) + growth


def _exp(logarithms: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(np.maximum(np.minimum(logarithms, 300), -300))


def _min_trees(task: Task) -> int:
    return 1 if task.n_classes == 2 else task.n_classes


def _column_share(columns: int) -> float:
    """Return the share of the columns that each split considers."""
    return min(1, 6 / max(1, columns) ** 0.5)
