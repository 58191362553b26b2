"""Fit single trees and boosted trees to numbers: the `tree` and `boosting` families of regression.

The trees are grown by the classifiers' kernel. Each row counts towards two classes, with the weights `M - r`
and `M + r` for its residual `r`. When `M` is large, a split's gain in impurity is its gain in squared error,
divided by `M`.

Boosting (Friedman 2001) fits each tree to what the rounded trees before it leave, so rounding errors do not
add up. It may start from a linear model, which follows a trend in few bytes, and beyond the training rows.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gatelearn.encoding.categories import MAX_CATEGORIES
from gatelearn.ir.box import Box, Points
from gatelearn.ir.graph import Graph, GraphBuilder
from gatelearn.learners.cuts import ADDER_GATES, Cuts, Integers, cheap_cuts, input_count, sample_rows
from gatelearn.learners.dense.network import DenseNetwork, Reals
from gatelearn.learners.dense.training import learn_dense, training_seconds
from gatelearn.learners.task import Task, Trial, best_of_each_size
from gatelearn.learners.trees.forest import add_tree, leaves_text, trees_flash, trees_instructions
from gatelearn.learners.trees.growing import (
    CUT,
    NEXT,
    BinnedRows,
    Tree,
    TreeGrower,
    cuts_of,
    predict_tree,
    workload_of,
)
from gatelearn.tables.cells import counted

_MAX_ROWS, _MAX_LINEAR_INPUTS = 50_000, 200
_GATES_PER_LEAF_BIT = 0.75
_TYPICAL_GATES = 3  # of a split with its cut, by which a price for a split becomes one for a gate

_MAX_TREE_SPLITS, _PRICE_STEP = 1500, 1.6
_UNITS_PER_DEVIATION = 32  # of a boosted tree's leaves, in the deviation of the first residuals
_SIZE_STEP, _MIN_SPLITS = 1.25, 12  # along the size path of boosting
_MIN_BYTES_PER_SPLIT, _MIN_GATES_PER_SPLIT = 2.2, 3
_BOOSTING_TRIALS = [  # splits in all, splits in a tree, learning rate, whether a linear model comes first
    (700, 6, 0.5, False),
    (700, 12, 0.5, True),
    (1500, 4, 0.25, False),
    (2500, 24, 0.25, True),
    (8000, 16, 0.1, False),
]


@dataclass(frozen=True, eq=False)
class TreeSum:
    """A model that predicts `offset + unit * (the sum of its trees' leaves)`, plus its `linear` model."""

    cuts: Cuts
    trees: Sequence[Tree]
    unit: int
    offset: int
    linear: DenseNetwork | None = None

    @cached_property
    def gates(self) -> int:
        used = {cut for tree in self.trees for cut in cuts_of(tree).tolist()}
        bits = [int(np.ptp(tree[tree[:, CUT] < 0, NEXT])).bit_length() for tree in self.trees]
        leaves = sum(len(tree) // 2 * width for tree, width in zip(self.trees, bits, strict=True))
        gates = self.cuts.gates_together(used) + self.cuts.port_gates(used) + _GATES_PER_LEAF_BIT * leaves
        gates += ADDER_GATES * (sum(bits) - max(bits, default=0) * (self.linear is None))
        return round(gates) + (self.linear.gates if self.linear else 0)

    @cached_property
    def flash(self) -> int:
        return trees_flash(self.trees, self.cuts) + (self.linear.flash if self.linear else 0)

    @cached_property
    def instructions(self) -> int:
        return trees_instructions(self.trees) + (self.linear.instructions if self.linear else 0)

    @property
    def summary(self) -> str:
        if len(self.trees) == 1 and not self.linear:
            return f"a tree of {leaves_text(self.trees)}"
        trees = f"{counted(len(self.trees), 'boosted tree')} of {leaves_text(self.trees)} in all"
        return f"a linear model and {trees}" if self.linear else trees

    def predict(self, points: Points) -> Integers:
        total = sum(
            (predict_tree(tree, self.cuts, points) for tree in self.trees), np.zeros(len(points), np.int64)
        )
        return self.offset + self.unit * total + (self.linear.predict(points) if self.linear else 0)

    def graph(self, box: Box) -> Graph:
        builder = GraphBuilder(box)
        total = builder.sum((1, add_tree(builder, tree, self.cuts)) for tree in self.trees)
        terms = [(self.unit, total), *([(1, builder.include(self.linear.graph(box)))] if self.linear else [])]
        # The trees are added up before they are scaled, which keeps their leaves narrow.
        return builder.finish(
            builder.sum_of_parts(terms, self.offset, *builder.bounds(builder.sum(terms, self.offset)))
        )


class RegressionGrower:
    """Grows one regression tree after another on a task's rows, each on a random `share` of the columns."""

    def __init__(self, task: Task, share: float) -> None:
        self.rows = sample_rows(task, _MAX_ROWS)
        self.cuts, bins = task.once(_binned)
        self._classes = np.repeat([0, 1], len(bins))
        doubled = BinnedRows(self.cuts, np.vstack([bins, bins]), self._classes, np.ones(len(self._classes)))
        self._grower = TreeGrower(doubled, 2, task.seed, share)

    def grow(self, residuals: Reals, price: float) -> tuple[Tree, Integers]:
        """Grow a tree whose splits each gain about `price` of the mean squared error.

        Return it, with its own index in each leaf, and the leaf of each row.
        """
        weights, reach = self.rows.weights, 2 * np.abs(residuals).max() + 1e-9
        doubled = np.concatenate([weights * (reach - residuals), weights * (reach + residuals)])
        self._grower.grow(self._classes, doubled, price / (2 * reach**2 * _TYPICAL_GATES) + 1e-13, 2**44)
        tree = self._grower.unpruned()
        return tree, self._grower.predict(tree)[: len(residuals)]

    def pay_for(self, tree: Tree) -> None:
        """Make a tree's cuts free for later trees."""
        self._grower.uses[cuts_of(tree)] = 1

    def means(self, tree: Tree, leaves: Integers, residuals: Reals, prior_rows: float) -> Reals:
        """Return each leaf's mean residual, as if it had so many more rows whose residuals are 0."""
        sums, sizes = (
            np.bincount(leaves, each, len(tree))
            for each in (self.rows.weights * residuals, self.rows.weights)
        )
        return sums / (sizes + prior_rows)


def tree_trials(task: Task, max_gates: int | None) -> Iterator[Trial]:
    """Yield the one trial of single trees."""
    yield Trial({}, task.once(workload_of).seconds + 0.02 + 20 * _growing_seconds(task, 64))


def learn_tree(task: Task) -> list[TreeSum]:
    """Grow trees at falling prices, and return the best of each size."""
    grower, pool = RegressionGrower(task, 1), []
    rows = grower.rows
    mean = np.average(rows.targets, weights=rows.weights)
    error = price = float(np.average((rows.targets - mean) ** 2, weights=rows.weights))
    while True:
        tree, leaves = grower.grow(rows.targets - mean, price)
        means = mean + grower.means(tree, leaves, rows.targets - mean, 1e-9)
        error = float(np.average((rows.targets - means[leaves]) ** 2, weights=rows.weights))
        unit = 2 ** int(math.log2(max(1, error**0.5)))  # Rounding then adds at most 4% to the RMSE.
        pool.append((TreeSum(grower.cuts, [_with_leaves(tree, means / unit)], unit, 0), error))
        price /= _PRICE_STEP
        # A split that gains less than a few rows' error is likely to fit noise.
        if price * len(leaves) < 4 * error + 0.1 or len(tree) > 2 * _MAX_TREE_SPLITS:
            return best_of_each_size(pool)


def boosting_trials(task: Task, max_gates: int | None, max_flash: int | None = None) -> Iterator[Trial]:
    """Yield trials, each cut down to the number of splits that may fit."""
    limit = max_flash / _MIN_BYTES_PER_SPLIT if max_flash else (max_gates or math.inf) / _MIN_GATES_PER_SPLIT
    for splits, per_tree, rate, linear in _BOOSTING_TRIALS:
        linear &= input_count(task) <= _MAX_LINEAR_INPUTS
        # Fewer trees must take longer steps.
        splits, rate = (
            int(min(splits, limit)),
            round(min(0.9, rate * max(1, splits / max(1, limit)) ** 0.5), 2),
        )
        if splits >= _MIN_SPLITS:
            seconds = task.once(workload_of).seconds + splits / per_tree * _growing_seconds(task, per_tree)
            seconds += linear * training_seconds(task, input_count(task), 0, 15, 1)
            yield Trial({"splits": splits, "per_tree": per_tree, "rate": rate, "linear": linear}, seconds)


def learn_boosting(task: Task, splits: int, per_tree: int, rate: float, linear: bool) -> list[TreeSum]:
    """Boost trees of about `per_tree` splits, and return the ensembles on the way to so many `splits`."""
    grower = RegressionGrower(task, _column_share(task))
    rows, base = grower.rows, learn_dense(task, 0, 1.0, 15, 1)[-2] if linear else None
    residuals = rows.targets - (base.predict(rows.points) if base else 0)
    offset = round(np.average(residuals, weights=rows.weights))
    residuals = residuals - offset
    unit, price = (
        2 ** int(math.log2(max(1, residuals.std() / _UNITS_PER_DEVIATION))),
        residuals.var() / 8 / per_tree,
    )
    n_sizes, trees, made, size_path = 1 + int(math.log(splits / _MIN_SPLITS, _SIZE_STEP)), list[Tree](), 0, []
    for size in (splits / _SIZE_STEP**down for down in reversed(range(n_sizes))):
        while made < size:
            tree, leaves = grower.grow(residuals, price)
            price *= ((len(tree) // 2 + 1) / (per_tree + 1)) ** 0.5  # This steers the trees' size.
            tree = _with_leaves(tree, grower.means(tree, leaves, residuals, 3) * rate / unit)
            made += max(1, len(tree) // 2)
            if np.ptp(steps := tree[leaves, NEXT]):
                residuals -= unit * steps
                grower.pay_for(tree)
                trees.append(tree)
        shift = round(np.average(residuals, weights=rows.weights))
        size_path.append(TreeSum(grower.cuts, list(trees), unit, offset + shift, base))
    return size_path


def _binned(task: Task) -> tuple[Cuts, NDArray[np.uint8]]:
    rows = sample_rows(task, _MAX_ROWS)
    cuts = cheap_cuts(rows, max(63, len(rows.points) // 30), MAX_CATEGORIES)
    return cuts, cuts.bins(rows.points)


def _with_leaves(tree: Tree, values: Reals) -> Tree:
    """Return the tree with each leaf's entry of `values`, rounded."""
    return np.column_stack(
        [tree[:, CUT], np.where(tree[:, CUT] < 0, np.rint(values).astype(np.int64), tree[:, NEXT])]
    )


def _column_share(task: Task) -> float:
    return min(0.7, 6 / task.once(workload_of).columns ** 0.5)


def _growing_seconds(task: Task, splits: int) -> float:
    size, rows = task.once(workload_of), min(len(task.points), _MAX_ROWS)
    return (
        1.5e-4
        + rows * (6e-8 + math.log2(1 + splits) * (1e-8 + 3e-9 * size.columns))
        + 4e-8 * splits * size.cuts
    )
