"""Learn single decision trees and small random forests: the `tree` and `forest` families.

The `tree` family grows and prunes many trees at different prices of a gate, and keeps the best of each size.
The `forest` family takes a majority vote of trees that are grown on randomly weighted rows (Breiman 2001),
which suits noisy labels. Its trees share their cuts, since a cut in use costs no more gates.

Both can learn by distillation. A larger forest, the teacher, labels many synthetic points near the training
rows, and the small model learns from those points as well as the rows.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.box import Box, Points
from gatelearn.ir.graph import Graph, GraphBuilder
from gatelearn.learners.cuts import Cuts, Integers, decision_gates
from gatelearn.learners.task import CandidateModel, Classes, Task, Trial, best_of_each_size
from gatelearn.learners.trees.growing import (
    CUT,
    NEXT,
    BinnedRows,
    Tree,
    TreeGrower,
    binned_rows,
    class_cost_factor,
    cuts_of,
    merged_rows,
    predict_tree,
    split_gates,
    workload_of,
)
from gatelearn.tables.cells import counted

_LEFT_BY_OPTIMISING = 0.76  # the share of a tree's gates that remains after optimisation
_BYTES_PER_BRANCH, _BYTES_TO_WALK, _BYTES_PER_OPERAND, _BYTES_PER_CLASS = 9, 140, 4, 8
_INSTRUCTIONS_PER_LEVEL = 40

_TREE_TRIALS = [(1, False), (1, True), (6, False), (4, True), (24, False)]  # tries, distilled
_MAX_PRICE = 0.05  # of a gate, as a share of all rows
_MIN_PRICE = 0.08  # of a gate, in rows
_PRICE_STEP = 3.0  # the ratio between the prices at which trees are grown
_PRUNINGS = (1.0, 0.6, 0.35, 0.2)  # Each tree is pruned at these fractions of that price.

# These are the trees, the price of a gate in rows, and whether the rows are distilled.
_FOREST_TRIALS = [(27, 0.3, False), (9, 0.15, True), (39, 0.12, False), (19, 0.25, True), (81, 0.2, False)]
_SIZES = (3, 5, 7, 9, 13, 19, 27, 39, 57, 81)  # trees, along a forest's size path
_MIN_GATES_PER_VOTE = 8
_VOTE_LOG_ODDS = 1.5  # In reweighting, a vote is worth this over the square root of the number of trees.

_TEACHER_TREES, _TEACHER_PRICE = 39, 0.1
_POINTS_PER_ROW, _MAX_POINTS, _MAX_CELLS = 8, 30_000, 4_000_000  # limits on the synthetic points
_SYNTHETIC_WEIGHT = 2.0  # the total weight of the synthetic points, relative to that of the rows
_SPREAD = 0.2  # the deviation of a move towards another row, and the probability of swapping a category
_SWAP_PROBABILITY = 0.05  # of a numeric feature


@dataclass(frozen=True, eq=False)
class SingleTree:
    """A model that is one tree."""

    cuts: Cuts
    tree: Tree
    n_classes: int

    @cached_property
    def gates(self) -> int:
        return round(_gates([self.tree], self.cuts, self.n_classes))

    @cached_property
    def flash(self) -> int:
        return trees_flash([self.tree], self.cuts)

    @cached_property
    def instructions(self) -> int:
        return trees_instructions([self.tree])

    @property
    def summary(self) -> str:
        return f"a tree of {leaves_text([self.tree])}"

    def predict(self, points: Points) -> Classes:
        return predict_tree(self.tree, self.cuts, points)

    def graph(self, box: Box) -> Graph:
        builder = GraphBuilder(box)
        return builder.finish(add_tree(builder, self.tree, self.cuts))


class VotingTree(NamedTuple):
    """A tree of an ensemble, and the classes for which it votes."""

    tree: Tree
    votes_for: tuple[int, ...]  # for each output of the tree, the class that gets its vote, or -1 for none


@dataclass(frozen=True, eq=False)
class TreeVote:
    """An ensemble that predicts the class with the most votes plus offset. Ties go to the first class."""

    cuts: Cuts
    voters: Sequence[VotingTree]
    offsets: Integers
    kind: str  # what the summary calls one tree

    @cached_property
    def gates(self) -> int:
        bits = np.zeros(len(self.offsets) + 1, np.int64)
        for tree, votes_for in self.voters:
            bits[[votes_for[output] for output in {child for cut, child in tree.tolist() if cut < 0}]] += 1
        n_outputs = max((len(voter.votes_for) for voter in self.voters), default=2)
        trees = [voter.tree for voter in self.voters]
        return round(_gates(trees, self.cuts, n_outputs) + decision_gates(bits[:-1], bits[:-1]))

    @cached_property
    def flash(self) -> int:
        return trees_flash([tree for tree, _ in self.voters], self.cuts) + _BYTES_PER_CLASS * len(
            self.offsets
        )

    @cached_property
    def instructions(self) -> int:
        return trees_instructions([tree for tree, _ in self.voters])

    @property
    def summary(self) -> str:
        leaves = leaves_text([tree for tree, _ in self.voters])
        return f"{counted(len(self.voters), self.kind)} of {leaves} in all"

    def predict(self, points: Points) -> Classes:
        scores = np.tile(
            np.append(0, self.offsets), len(points)
        )  # An extra first column takes the votes for -1.
        starts = 1 + np.arange(len(points)) * (len(self.offsets) + 1)
        for tree, votes_for in self.voters:
            scores[starts + np.take(votes_for, predict_tree(tree, self.cuts, points))] += 1
        return scores.reshape(-1, len(self.offsets) + 1)[:, 1:].argmax(axis=1)

    def graph(self, box: Box) -> Graph:
        builder = GraphBuilder(box)
        votes: list[list[tuple[int, int]]] = [[] for _ in self.offsets]
        for tree, votes_for in self.voters:
            output = add_tree(builder, tree, self.cuts)
            for label in set(votes_for) - {-1}:
                votes[label].append((1, builder.lookup(output, [voted == label for voted in votes_for])))
        return builder.finish(builder.argmax(list(map(builder.sum, votes, self.offsets.tolist()))))


def tree_trials(task: Task, max_gates: int | None) -> Iterator[Trial]:
    """Yield trials with more and more tries, with and without distillation."""
    size = task.once(workload_of)
    for tries, distilled in _TREE_TRIALS:
        rows = distilled_row_count(task) if distilled else size.rows
        if rows:
            growths = tries * math.log(_MAX_PRICE / _MIN_PRICE * rows + 1, _PRICE_STEP)
            seconds = size.seconds + class_cost_factor(task) * growths * (
                4e-4 + rows * (5e-8 + 1.2e-8 * size.columns)
            )
            seconds += distilled * distillation_seconds(task)
            yield Trial({"tries": tries, "distilled": distilled}, seconds)


def learn_tree(task: Task, tries: int, distilled: bool) -> list[SingleTree]:
    """Grow trees at falling prices, `tries` times over with noisy gains, and return the best of each size."""
    rows = task.once(distilled_rows if distilled else binned_rows)
    n_rows = max(2, len(task.points), len(rows.bins))
    plain, noisy = (TreeGrower(rows, task.n_classes, task.seed, noise=noise) for noise in (0, 0.3))
    pool = []
    for attempt, grower in enumerate([plain] + [noisy] * (tries - 1)):
        price = _MAX_PRICE * _PRICE_STEP ** (attempt / tries)
        while price * n_rows >= _MIN_PRICE:
            grower.grow(rows.classes, rows.weights, price, 256 * n_rows)
            pool += [grower.pruned(price * part) for part in _PRUNINGS]
            price /= _PRICE_STEP
    pool.append(plain.pruned(1))  # a single leaf
    distinct = {tree.tobytes(): (SingleTree(rows.cuts, tree, task.n_classes), error) for tree, error in pool}
    tie_break = _MIN_PRICE / n_rows / 8
    return best_of_each_size([(each, error + tie_break * each.gates) for each, error in distinct.values()])


def forest_trials(task: Task, max_gates: int | None) -> Iterator[Trial]:
    """Yield trials, each cut down to the number of trees that may fit."""
    size = task.once(workload_of)
    for trees, price, distilled in _FOREST_TRIALS:
        rows = distilled_row_count(task) if distilled else size.rows
        if max_gates is not None:
            trees = min(trees, max_gates // (_MIN_GATES_PER_VOTE * task.n_classes))
        if rows and trees >= _SIZES[0]:
            seconds = (
                size.seconds + _bagging_seconds(task, trees, rows) + distilled * distillation_seconds(task)
            )
            yield Trial({"trees": trees, "price": price, "distilled": distilled}, seconds)


def learn_forest(task: Task, trees: int, price: float, distilled: bool) -> list[TreeVote]:
    """Grow so many `trees`, and return ensembles of the first 3, 5, 7 and so on. `price` is in rows."""
    if distilled:
        found = _reweighted_trees(task, task.once(distilled_rows), trees, price)
    else:
        found = _bagged_trees(task, trees, price)
    return [_majority_vote(task, found[:size]) for size in _SIZES if size <= trees]


def distilled_rows(task: Task) -> BinnedRows:
    """Return the training rows together with synthetic points that a teacher forest has labelled."""
    teacher = _majority_vote(task, _bagged_trees(task, _TEACHER_TREES, _TEACHER_PRICE))
    return pseudo_labelled_rows(task, teacher, _n_points(task), _SYNTHETIC_WEIGHT)


def pseudo_labelled_rows(
    task: Task, teacher: CandidateModel, count: int, weight: float, drift: float = 0
) -> BinnedRows:
    """Add so many points that the teacher has labelled, which together weigh `weight` times the rows.

    A synthetic point starts from one row. Each feature moves a little along the line to another row, or
    occasionally takes that row's value. `drift` is the deviation of a further move that all features share.
    """
    rng = np.random.default_rng(task.seed)
    origin, other = rng.choice(len(task.points), (2, count), p=task.weights / task.weights.sum())
    start, end = task.points[origin], task.points[other]
    high = task.box.each("high")
    ordered = np.array([not feature.categories and feature.size > 2 for feature in task.box])
    shares = rng.normal(0, _SPREAD, start.shape) + (drift and rng.normal(0, drift, (count, 1)))
    moved = np.rint(start + shares * (end - start)).astype(np.int64)
    moved = np.where(ordered & (start <= high) & (end <= high), moved.clip(task.box.each("low"), high), start)
    points = np.where(rng.random(start.shape) < np.where(ordered, _SWAP_PROBABILITY, _SPREAD), end, moved)
    augmented = replace(
        task,
        points=np.concatenate([task.points, points]),
        classes=np.concatenate([task.classes, teacher.predict(points)]),
        weights=np.concatenate([task.weights, np.full(count, weight * task.weights.sum() / count)]),
    )
    return merged_rows(task.once(binned_rows).cuts, augmented)


def distilled_row_count(task: Task) -> int:
    """Estimate the rows of `distilled_rows`, or return 0 if the task has too many rows to gain from it."""
    points = _n_points(task)
    return len(task.points) + points if points >= len(task.points) else 0


def distillation_seconds(task: Task) -> float:
    """Estimate the time of `distilled_rows`."""
    return _bagging_seconds(task, _TEACHER_TREES, len(task.points)) + _n_points(task) * (
        3e-8 * _TEACHER_TREES + 8e-8 * task.once(workload_of).columns
    )


def _n_points(task: Task) -> int:
    return max(1, min(_POINTS_PER_ROW * len(task.points), _MAX_POINTS, _MAX_CELLS // len(task.box)))


def _bagged_trees(task: Task, trees: int, price: float) -> list[Tree]:
    """Grow trees on exponentially distributed row weights (the Bayesian bootstrap). `price` is in rows."""
    rows, rng, n_rows = task.once(binned_rows), np.random.default_rng(task.seed), len(task.points)
    grower = TreeGrower(rows, task.n_classes, task.seed, _column_share(rows.bins.shape[1]), noise=0.5)
    draws = (rows.weights * rng.exponential(size=len(rows.weights)) for _ in range(trees))
    return [_next_tree(grower, rows, weights, price / n_rows, 16 * n_rows) for weights in draws]


def _reweighted_trees(task: Task, rows: BinnedRows, trees: int, price: float) -> list[Tree]:
    """Grow trees that weight each row by the softmax error of the vote so far. This suits clean labels."""
    grower = TreeGrower(rows, task.n_classes, task.seed, 1.5 * _column_share(rows.bins.shape[1]), noise=0.3)
    votes, row_indices, found = np.zeros((task.n_classes, len(rows.bins))), np.arange(len(rows.bins)), []
    for count in range(trees):
        odds = np.exp(votes * (_VOTE_LOG_ODDS / max(1, count) ** 0.5))
        weights = rows.weights * (1 - odds[rows.classes, row_indices] / odds.sum(axis=0))
        found.append(_next_tree(grower, rows, weights, price / len(task.points), len(row_indices)))
        votes[grower.predict(found[-1]), row_indices] += 1
    return found


def _next_tree(
    grower: TreeGrower, rows: BinnedRows, weights: NDArray[np.float64], price: float, units: int
) -> Tree:
    """Grow and prune a tree, and mark its cuts as free for later trees."""
    grower.grow(rows.classes, weights, price, units)
    tree, _ = grower.pruned(price)
    grower.uses[cuts_of(tree)] = 1
    return tree


def _majority_vote(task: Task, trees: list[Tree]) -> TreeVote:
    """Combine trees into an ensemble in which each has one vote."""
    votes_for, offsets = tuple(range(task.n_classes)), np.zeros(task.n_classes, np.int64)
    if task.n_classes == 2:  # It is enough to count the second class's votes.
        votes_for, offsets[0] = (-1, 1), len(trees) // 2
    return TreeVote(
        task.once(binned_rows).cuts, [VotingTree(tree, votes_for) for tree in trees], offsets, "voting tree"
    )


def _bagging_seconds(task: Task, trees: int, rows: int) -> float:
    """Estimate the time to grow so many trees of a forest."""
    columns = task.once(workload_of).columns
    return (
        class_cost_factor(task)
        * trees
        * (1.5e-4 + rows * (1.5e-7 + 2.5e-8 * columns * _column_share(columns)))
    )


def _column_share(columns: int) -> float:
    """Return the share of the columns that each split considers."""
    return min(2 / 3, 1.5 / max(1, columns) ** 0.5)


def add_tree(builder: GraphBuilder, tree: Tree, cuts: Cuts) -> int:
    """Add a tree to a graph, and return the node of its output."""
    nodes = [0] * len(tree)
    for at, (cut, child) in reversed(list(enumerate(tree.tolist()))):
        if cut < 0:
            nodes[at] = builder.constant(child)
        else:
            nodes[at] = builder.select(cuts.node(builder, cut), nodes[child + 1], nodes[child])
    return nodes[0]


def _gates(trees: Sequence[Tree], cuts: Cuts, n_outputs: int) -> float:
    """Estimate the optimised gates of trees that share their cuts."""
    used = [cuts_of(tree).tolist() for tree in trees]
    mux_gates = split_gates(n_outputs) * sum(max(0, len(tree_cuts) - 1) for tree_cuts in used)
    all_cuts = {cut for tree_cuts in used for cut in tree_cuts}
    return _LEFT_BY_OPTIMISING * (mux_gates + cuts.gates_together(all_cuts)) + cuts.port_gates(all_cuts)


def trees_flash(trees: Sequence[Tree], cuts: Cuts) -> int:
    """Estimate the bytes of the trees' C, as branches or as packed tables, whichever is smaller."""
    nodes = np.concatenate([np.array([[-1, 0]]), *trees])
    used, leaves = cuts_of(nodes), nodes[nodes[:, CUT] < 0, NEXT]
    if not len(used):
        return _BYTES_PER_BRANCH
    features, branches = len(np.unique(cuts.features[used])), np.ptp(leaves) + max(map(len, trees)) // 4
    bits = math.log2(features) + math.log2(1 + np.ptp(cuts.lows[used])) + 1.5 * math.log2(1 + branches)
    tables = _BYTES_TO_WALK + _BYTES_PER_OPERAND * features + 1.5 * len(trees) + len(used) * bits / 8
    return round(min(_BYTES_PER_BRANCH * (len(used) + len(trees)), tables))


def trees_instructions(trees: Sequence[Tree]) -> int:
    """Estimate the instructions that walk the trees."""
    return round(_INSTRUCTIONS_PER_LEVEL * sum(math.log2(1 + len(tree) // 2) for tree in trees))


def leaves_text(trees: Sequence[Tree]) -> str:
    """Return the number of leaves, such as "12 leaves"."""
    count = sum(len(tree) // 2 + 1 for tree in trees)
    return "1 leaf" if count == 1 else f"{count:,} leaves"
