"""Grow, prune and evaluate one decision tree, with a price on gates.

This is CART (Breiman et al. 1984) on binned rows, with histograms for finding splits. It differs in what a
split costs: its gain in impurity must exceed the price of its multiplexer and its comparator, and a cut that
is already in use is free. Pruning is cost-complexity pruning with gates as the complexity. Row weights are
rounded to integers, so that their sums are exact.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.encoding.categories import MAX_CATEGORIES
from gatelearn.ir.box import Points
from gatelearn.learners.cuts import MAX_CUTS, Cuts, Integers, cheap_cuts
from gatelearn.learners.task import Task
from gatelearn.runtime.arrays import row_chunks
from gatelearn.runtime.jit import kernel, step
from gatelearn.runtime.prng import next_minstd

# A tree has shape [node, 2], with the root first. A split holds its CUT, and its child is NEXT + the cut's
# bit: if_false is NEXT and if_true is NEXT + 1. A leaf holds -1 as its CUT and its class as NEXT.
Tree = Integers
# A growing tree has more fields: its majority CLASS, the weight of its ERRORS, the GATES that its cut added,
# and the START and STOP of its slice of the rows.
CUT, NEXT, CLASS, ERRORS, GATES, START, STOP = range(7)
_FIELDS = 7
_DONE, _MADE, _SEED = range(3)  # the entries of `GrowthState.state`

_MAX_LEAVES = 1 << 14
_CELLS_PER_CALL = 30_000_000  # The kernel then returns, so that Ctrl-C is seen.


class BinnedRows(NamedTuple):
    """Training rows as bin numbers, with duplicates merged and their weights added."""

    cuts: Cuts
    bins: NDArray[np.uint8]
    classes: Integers
    weights: NDArray[np.float64]


def binned_rows(task: Task) -> BinnedRows:
    """Choose the cuts for a task, and bin its rows."""
    return merged_rows(cheap_cuts(task, max(63, len(task.points) // 500), MAX_CATEGORIES), task)


def merged_rows(cuts: Cuts, task: Task) -> BinnedRows:
    """Bin a task's rows with the given cuts, and merge the rows with equal bins and class."""
    bins = cuts.bins(task.points)
    _, first, which = np.unique(_hashes(bins) + task.classes, return_index=True, return_inverse=True)
    weights = np.bincount(which, task.weights).astype(np.float64)
    return BinnedRows(cuts, bins[first], task.classes[first], weights)


def _hashes(rows: NDArray[np.integer]) -> Integers:
    factors = np.random.default_rng(0).integers(2**63, size=rows.shape[1])
    return np.concatenate([rows[chunk] @ factors for chunk in row_chunks(*rows.shape)])


class TreeWorkload(NamedTuple):
    """The sizes from which a trial's time is estimated."""

    rows: int  # the number of distinct rows
    columns: int
    cuts: int
    seconds: float  # the time to bin the rows


def workload_of(task: Task) -> TreeWorkload:
    """Measure a task's sizes without binning it."""
    sizes, categories = task.box.each("size"), np.array([len(feature.categories) for feature in task.box])
    rows, columns = len(np.unique(_hashes(task.points))), int(categories.clip(1, MAX_CATEGORIES).sum())
    return TreeWorkload(
        rows, columns, int((sizes - 1).clip(0, 63).sum()), columns * (7e-5 + 4e-8 * len(task.points))
    )


def class_cost_factor(task: Task) -> float:
    """Return how much many classes slow down growing, which counts every class at each cut."""
    return max(1, task.n_classes / 16)


class TreeGrower:
    """Grows one tree after another on the same rows, reusing its memory.

    A split considers a random `share` of the columns, and each gain is lowered by a random fraction of up to
    `noise`.
    """

    def __init__(
        self, rows: BinnedRows, n_classes: int, seed: int, share: float = 1, noise: float = 0
    ) -> None:
        cuts, columns, capacity = rows.cuts, rows.bins.shape[1], 2 * min(len(rows.bins), _MAX_LEAVES)
        self.uses = np.zeros(len(cuts), np.int64)  # The caller marks here the cuts that are paid for.
        self._rng, self._gates, self._unit = np.random.default_rng(seed), cuts.gates, 1.0
        column_of = np.repeat(np.arange(columns), np.diff(cuts.starts))
        self._tests = np.column_stack(
            [column_of, np.arange(len(column_of)) - cuts.starts[column_of] + 1, 0 * column_of + MAX_CUTS]
        )
        self._costs, self._pruned = np.empty(capacity), np.empty((capacity, 2), np.int64)
        self._growth = GrowthState(
            bins=rows.bins,
            starts=cuts.starts,
            classes=rows.classes,
            weights=rows.classes,
            rows=rows.classes,
            gates=cuts.gates,
            columns=np.arange(columns),
            n_drawn=min(columns, math.ceil(share * columns)),
            split_gates=split_gates(n_classes),
            price=0.0,
            noise=float(noise),
            nodes=np.zeros((capacity, _FIELDS), np.int64),
            state=np.array([0, 0, self._rng.integers(1, 2**31 - 1)]),
            counts=np.zeros((3, n_classes), np.int64),
            histogram=np.zeros((len(cuts) + columns) * n_classes, np.int64),
        )

    def grow(self, classes: Integers, weights: NDArray[np.float64], price: float, units: int) -> None:
        """Grow a tree in which each gate gains at least `price`, as a share of the total weight.

        The weights are rounded stochastically to integers that add up to about `units`. With few units most
        light rows get 0, so this also subsamples.
        """
        integer_weights = (weights * (units / (weights.sum() or 1)) + self._rng.random(len(weights))).astype(
            np.int64
        )
        rows, gates, self._unit = (
            (integer_weights > 0).nonzero()[0],
            self._gates * (self.uses == 0),
            1 / units,
        )
        growth = self._growth._replace(
            classes=classes, weights=integer_weights, rows=rows, gates=gates, price=float(price * units)
        )
        growth.state[_DONE], growth.state[_MADE] = 0, 1
        growth.nodes[0, START], growth.nodes[0, STOP] = 0, len(rows)
        while not _grow_nodes(growth):
            pass

    def pruned(self, price: float) -> tuple[Tree, float]:
        """Return the last tree pruned at this price of a gate, and its weighted error rate."""
        growth = self._growth
        length, errors = _prune_nodes(
            growth.nodes[: growth.state[_MADE]],
            growth.split_gates,
            price / self._unit,
            self._costs,
            self._pruned,
        )
        return self._pruned[:length].copy(), errors * self._unit

    def unpruned(self) -> Tree:
        """Return the last tree as it was grown, with each leaf's own index as its class."""
        tree = self._growth.nodes[: self._growth.state[_MADE], [CUT, NEXT]]
        leaves = np.flatnonzero(tree[:, CUT] < 0)
        tree[leaves, NEXT] = leaves
        return np.ascontiguousarray(tree)

    def predict(self, tree: Tree) -> Integers:
        """Return a tree's class on each training row, from the bins, which is faster than from points."""
        return _predict_leaves(tree, self._tests, self._growth.bins)

    def gates_added(self, tree: Tree) -> float:
        """Estimate the gates that a tree adds to those of the cuts already in use."""
        cuts = cuts_of(tree)
        return self._growth.split_gates * len(cuts) + self._gates[cuts] @ (self.uses[cuts] == 0)


def predict_tree(tree: Tree, cuts: Cuts, points: Points) -> Integers:
    """Return the tree's class at each point."""
    return _predict_leaves(tree, cuts.tests, np.ascontiguousarray(points, np.int64))


def _predict_leaves(tree: Tree, tests: Integers, table: NDArray[np.integer]) -> Integers:
    predictions = np.empty(len(table), np.int64)
    _route_rows(tree, tests, table, np.arange(len(table)), np.empty_like(tree), predictions)
    return predictions


def cuts_of(tree: Tree) -> Integers:
    """Return the cut of each of the tree's splits."""
    return tree[tree[:, CUT] >= 0, CUT]


def split_gates(n_classes: int) -> float:
    """Return the average gates of a split, without those of its cut."""
    return 1.6 if n_classes == 2 else 3.0


class GrowthState(NamedTuple):
    """The arrays and settings of the kernel that grows a tree."""

    bins: NDArray[np.uint8]  # [row, column]
    starts: Integers  # as in `Cuts`
    classes: Integers
    weights: Integers
    rows: Integers  # row indices, of which each node owns a slice
    gates: Integers  # [cut]: the gates that it would add, which are 0 once it is used
    columns: Integers  # a permutation, whose first `n_drawn` a split considers
    n_drawn: int
    split_gates: float
    price: float  # of a gate, in the weights' units
    noise: float
    nodes: Integers
    state: Integers  # the nodes done, the nodes made, and the PRNG's state
    counts: Integers  # [3, class]: the node's class weights, their numbering, and the weights below a cut
    histogram: Integers  # [bin, class of the node], flattened; all 0 between nodes


@kernel
def _grow_nodes(g: GrowthState) -> bool:
    """Split nodes breadth first for a limited time, and return whether the tree is finished."""
    cells = 0
    while g.state[_DONE] < g.state[_MADE] and cells < _CELLS_PER_CALL:
        at = g.state[_DONE]
        start, stop = g.nodes[at, START], g.nodes[at, STOP]
        n_present = _count_classes(g, at, start, stop)
        g.nodes[at, CUT] = -1
        if g.nodes[at, ERRORS] > g.price * g.split_gates and g.state[_MADE] + 2 <= len(g.nodes):
            _draw_columns(g)
            _fill_histogram(g, start, stop, n_present)
            column, cut = _best_cut(g, n_present)
            if cut >= 0:
                _split(g, at, column, cut)
            cells += (stop - start + 64) * g.n_drawn
        g.state[_DONE] += 1
    return g.state[_DONE] == g.state[_MADE]


@step
def _count_classes(g: GrowthState, at: int, start: int, stop: int) -> int:
    """Set a node's majority class and errors, and return how many classes it has.

    Those classes are numbered densely in `counts[1]`, and their weights are put in `counts[0]` under the
    new numbers.
    """
    for label in range(g.counts.shape[1]):
        g.counts[0, label] = 0
    for position in range(start, stop):
        g.counts[0, g.classes[g.rows[position]]] += g.weights[g.rows[position]]
    n_present, total, majority = 0, 0, -1
    for label in range(g.counts.shape[1]):
        weight = g.counts[0, label]
        total += weight
        if weight > majority:
            majority, g.nodes[at, CLASS] = weight, label
        g.counts[0, n_present], g.counts[1, label] = weight, n_present
        n_present += weight > 0
    g.nodes[at, ERRORS] = total - majority
    return n_present


@step
def _draw_columns(g: GrowthState) -> None:
    """Draw `n_drawn` columns, by a partial Fisher-Yates shuffle."""
    for position in range(g.n_drawn):
        other = position + next_minstd(g.state, _SEED) % (len(g.columns) - position)
        g.columns[position], g.columns[other] = g.columns[other], g.columns[position]


@step
def _fill_histogram(g: GrowthState, start: int, stop: int, n_present: int) -> None:
    for position in range(start, stop):
        row = np.uint64(g.rows[position])  # An unsigned index spares Numba's test for a negative one.
        label, weight = g.counts[1, g.classes[row]], g.weights[row]
        for drawn in range(g.n_drawn):
            column = np.uint64(g.columns[drawn])
            slot = g.starts[column] + np.int64(column) + g.bins[row, column]
            g.histogram[np.uint64(slot * n_present + label)] += weight


@step
def _best_cut(g: GrowthState, n_present: int) -> tuple[int, int]:
    """Return the (column, cut) whose gain most exceeds its gates' price, or -1s. Clear the histogram."""
    total, impurity = 0, 0.0
    for label in range(n_present):
        total += g.counts[0, label]
    for label in range(n_present):
        impurity += _impurity(g.counts[0, label], total)
    best, best_column, best_cut = 0.0, -1, -1
    for drawn in range(g.n_drawn):
        column, below, gain = g.columns[drawn], 0, 0.0
        for label in range(n_present):
            g.counts[2, label] = 0
        for cut in range(g.starts[column], g.starts[column + 1] + 1):
            before = below
            for label in range(n_present):
                slot = np.uint64((cut + column) * n_present + label)
                below += g.histogram[slot]
                g.counts[2, label] += g.histogram[slot]
                g.histogram[slot] = 0
            if below == total:
                break
            if below > before:
                gain = impurity
                for label in range(n_present):
                    left = g.counts[2, label]
                    gain -= _impurity(left, below) + _impurity(g.counts[0, label] - left, total - below)
                if g.noise:
                    gain *= 1 - g.noise * (next_minstd(g.state, _SEED) / 0x7FFF_FFFF)
            net_gain = gain - g.price * (g.split_gates + g.gates[cut])
            if net_gain > best:
                best, best_column, best_cut = net_gain, column, cut
    return best_column, best_cut


@step
def _impurity(weight: int, total: int) -> float:
    """Return one class's term of the impurity. The square root gave smaller trees than Gini or entropy."""
    return math.sqrt(float(weight) * (total - weight))


@step
def _split(g: GrowthState, at: int, column: int, cut: int) -> None:
    start, stop, child = g.nodes[at, START], g.nodes[at, STOP], g.state[_MADE]
    middle = _partition(g.bins, column, cut - g.starts[column] + 1, MAX_CUTS, g.rows, start, stop)
    g.nodes[at, CUT], g.nodes[at, NEXT], g.nodes[at, GATES] = cut, child, g.gates[cut]
    g.nodes[child, START], g.nodes[child, STOP] = start, middle
    g.nodes[child + 1, START], g.nodes[child + 1, STOP] = middle, stop
    g.gates[cut] = 0
    g.state[_MADE] += 2


@kernel
def _prune_nodes(
    nodes: Integers, split_gates: float, price: float, costs: NDArray[np.float64], tree: Integers
) -> tuple[int, int]:
    """Write to `tree` the subtree of least `errors + price * gates`. Return its length and its errors."""
    for at in range(len(nodes) - 1, -1, -1):
        costs[at], child = nodes[at, ERRORS], nodes[at, NEXT]
        if nodes[at, CUT] >= 0:
            cost = costs[child] + costs[child + 1] + price * (split_gates + nodes[at, GATES])
            if cost < costs[at]:
                costs[at] = cost
    tree[0, NEXT], done, made, errors = 0, 0, 1, 0
    while done < made:
        at = tree[done, NEXT]  # Until a node is done, this field holds its index in `nodes`.
        if costs[at] < nodes[at, ERRORS]:
            tree[done, CUT], tree[done, NEXT] = nodes[at, CUT], made
            tree[made, NEXT], tree[made + 1, NEXT] = nodes[at, NEXT], nodes[at, NEXT] + 1
            made += 2
        else:
            tree[done, CUT], tree[done, NEXT] = -1, nodes[at, CLASS]
            errors += nodes[at, ERRORS]
        done += 1
    return made, errors


@kernel
def _route_rows(
    tree: Integers,
    tests: Integers,
    table: NDArray[np.integer],
    rows: Integers,
    spans: Integers,
    predictions: Integers,
) -> None:
    """Write each row's class to `predictions`, by partitioning `rows` at each split without branching.

    `tests[cut]` is (column of `table`, low, high), and `spans` is scratch space for each node's slice of
    `rows`.
    """
    spans[0, 0], spans[0, 1] = 0, len(rows)
    for at in range(len(tree)):
        cut, child, start, stop = tree[at, CUT], tree[at, NEXT], spans[at, 0], spans[at, 1]
        if cut < 0:
            for position in range(start, stop):
                predictions[rows[position]] = child
        else:
            middle = _partition(table, tests[cut, 0], tests[cut, 1], tests[cut, 2], rows, start, stop)
            spans[child, 0], spans[child, 1] = start, middle
            spans[child + 1, 0], spans[child + 1, 1] = middle, stop


@step
def _partition(
    table: NDArray[np.integer], column: int, low: int, high: int, rows: Integers, start: int, stop: int
) -> int:
    """Move to the front the rows whose value is outside `low..high`, and return where the others start."""
    middle = np.uint64(start)
    for position in range(middle, np.uint64(stop)):
        row = rows[position]
        rows[position], rows[middle] = rows[middle], row
        value = table[np.uint64(row), np.uint64(column)]
        middle += np.uint64((value < low) | (value > high))
    return np.int64(middle)  # type: ignore[return-value]
