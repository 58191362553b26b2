"""Split rows into a training set, a test set and cross-validation folds, without leakage between them.

A random split overstates accuracy when rows depend on each other. `RowStructure` records how they do, and the
split follows it:

- rows with groups (machines, people, files) are held out by whole groups;
- rows with times are tested on the latest;
- serially correlated rows without times are held out in contiguous blocks;
- independent rows are split at random, stratified by class.

Every class keeps some rows to train on. Windows that overlap are kept a window apart. For anomalies only the
healthy rows are split, and the others only score.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.tables.cells import Table, counted, quoted
from gatelearn.tables.column_roles import Grouping
from gatelearn.tables.columns import Dataset, groupings_like
from gatelearn.tables.dependence import (
    Codes,
    cluster_correlation,
    continues_across,
    dependence_span,
    factorized,
    is_class_sorted,
    strata,
)
from gatelearn.tables.layout import Layout

# Keeps the splits' random numbers apart from those of `default_rng(seed)`, which may have made the table.
_STREAM = int.from_bytes(b"split")

# A log without times is cut into blocks of this many spans, so that few rows resemble another block's.
SPANS_PER_BLOCK = 10
_MIN_BLOCKS, _MAX_BLOCKS = 25, 100
_NEAR_MATCH, _WORST_MATCH = 0.03, 0.3  # of a block's classes to the table's

_SAYS_LITTLE = "So the accuracy says little of a new machine, person or recording."

_FOLDS = 5
_ENOUGH_TO_VALIDATE = 2500  # rows
_AMPLE_TO_VALIDATE, _AMPLE_OF_A_CLASS = 30_000, 1000  # rows, beyond which scoring costs more than it tells
_MAX_TURNS = 20  # stretches of neighbouring rows in one fold
_FIRST_BLOCKS = 2  # of rows in time order, which only train


@dataclass(frozen=True, eq=False)
class RowStructure:
    """How the rows depend on each other: by group, by time, or as neighbours. Groups take precedence."""

    times: np.ndarray | None = None
    groups: np.ndarray | None = None
    name: str = "time"  # of what the rows are split by
    span: int = 0  # how many consecutive rows are worth one independent row; 0 if each is
    grouping: Grouping | None = None  # says what the numbers in `groups` stand for
    splits_groups: bool = False  # whether rows are split by their order although they have groups
    # The correlations to expect among a model's errors, within a group and within a span.
    group_correlation: float = 0.0
    span_correlation: float = 0.0
    notes: tuple[str, ...] = ()
    extents: np.ndarray | None = None  # [row, 2]: the samples that each row covers, if rows are windows
    continuous: bool = False  # the target is a quantity, so all rows count as one class

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        name = "the order of the rows" if dataset.time_column is None else quoted(dataset.time_column)
        continuous = dataset.layout.task == "regress"
        return cls.find(
            dataset.X, dataset.y, dataset.times, name, dataset.groupings, dataset.split_by, continuous
        )

    @classmethod
    def of_test(cls, layout: Layout, table: Table, X: np.ndarray, y: np.ndarray) -> Self:
        """Find the structure of a separate test table, by the columns that group the training rows."""
        groupings = [each for each in groupings_like(layout, table) if each.ids.any()]
        return cls.find(X, y, groupings=groupings, split_by="groups", continuous=layout.task == "regress")

    @classmethod
    def find(
        cls,
        X: np.ndarray,
        y: np.ndarray,
        times: np.ndarray | None = None,
        name: str = "time",
        groupings: Sequence[Grouping] = (),
        split_by: str | None = None,
        continuous: bool = False,
    ) -> Self:
        """Measure how neighbours depend on each other, and take the first grouping that can be held out.

        `split_by` is "groups" or "times" where the user chose one, and then that is what splits the rows.
        """
        classes = strata(y) if continuous else np.unique(y, return_inverse=True)[1]
        order = np.arange(len(classes)) if times is None else np.argsort(times, kind="stable")
        # Beside the readings, a quantity by which the table was sorted is seen to be the key of a sort.
        span = dependence_span(np.column_stack([X, y]) if continuous else X, classes, order)
        correlation = cluster_correlation(X, classes, np.argsort(order) // span) if span else 0.0
        structure = cls(times, name=name, span=span, span_correlation=correlation, continuous=continuous)
        groupings = [each for each in groupings if not _is_one_log(each, X, classes, span)]
        return cls.of_groups(structure.classes(y), groupings, structure, split_by, X)

    @classmethod
    def of_groups(
        cls,
        classes: Codes,
        groupings: Sequence[Grouping],
        neighbours: Self | None = None,
        split_by: str | None = None,
        X: np.ndarray | None = None,
        min_groups: int = 3,
    ) -> Self:
        """Add the first grouping that can be held out to what is known of the rows' `neighbours`."""
        structure, times = neighbours or cls(), neighbours.times if neighbours else None
        if not groupings:
            return structure
        enough = [each for each in groupings if _can_hold_out(each.ids, classes, min_groups)]
        grouping = groupings[0] if split_by or not enough else enough[0]
        has_several = grouping.ids.min() < grouping.ids.max()
        correlation = cluster_correlation(X, classes, factorized(grouping.ids)) if has_several else 1.0
        structure = replace(structure, groups=grouping.ids, grouping=grouping, group_correlation=correlation)
        if split_by == "groups" or (enough and split_by is None):
            return replace(structure, name=grouping.source)
        why = (
            "as the rows were to be split by their order" if split_by else "as there are too few to hold out"
        )
        times = np.arange(len(classes)) if times is None else times
        return replace(structure, times=times, splits_groups=True, notes=(same_groups_note(grouping, why),))

    @property
    def whole_groups(self) -> bool:
        """Whether each group stays on one side of a split."""
        return self.groups is not None and not self.splits_groups

    @property
    def are_independent(self) -> bool:
        return self.times is None and self.groups is None and not self.span

    def classes(self, y: np.ndarray) -> Codes:
        """Number the classes, each of which a split keeps on both sides."""
        return np.zeros(len(y), np.intp) if self.continuous else np.unique(y, return_inverse=True)[1]

    def part(self, rows: np.ndarray) -> Self:
        """Return the structure of a subset of the rows."""
        times, groups, extents = (
            None if each is None else each[rows] for each in (self.times, self.groups, self.extents)
        )
        return replace(self, times=times, groups=groups, extents=extents)

    def apart_from(self, held_out: np.ndarray) -> np.ndarray:
        """Return the mask of the rows that are not `held_out`, and lie at least a window from those."""
        if self.extents is None or not held_out.any():
            return ~held_out
        start, stop = self.extents.T
        starts, stops = np.sort(start[held_out]), np.sort(stop[held_out])
        length = stop - start
        return np.searchsorted(starts, stop + length) == np.searchsorted(stops, start - length, "right")

    def row_order(self, count: int, seed: int) -> np.ndarray:
        """Order the rows by time if they have one, at random if independent, and else as they come."""
        if self.times is not None:
            return np.argsort(self.times, kind="stable")
        return shuffled(count, seed) if self.are_independent else np.arange(count)

    def group_counts(self, classes: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's group, numbered in the order of holding out, and the rows `[group, class]`."""
        names, groups = np.unique(np.asarray(self.groups), return_inverse=True)
        if len(names) < 2:
            raise InputError(
                f"Expected three or more groups in {self.name}, to learn, choose and test on. "
                "Add groups, or split by row."
            )
        latest_first = self.grouping is not None and self.grouping.latest_first
        groups = len(names) - 1 - groups if latest_first else shuffled(len(names), seed)[groups]
        counts = np.zeros((len(names), classes.max() + 1), np.int64)
        np.add.at(counts, (groups, classes), 1)
        return groups, counts


def same_groups_note(grouping: Grouping, why: str) -> str:
    return f"The same groups by {grouping.source} are trained and tested on, {why}. {_SAYS_LITTLE}"


def _can_hold_out(groups: np.ndarray, classes: Codes, min_groups: int = 3) -> bool:
    """Whether there are `min_groups` groups, and most rows are of classes that can spare a group."""
    groups = factorized(groups)
    if groups.max() + 1 < min_groups:
        return False
    spare = ~np.isin(groups, _sole_groups(groups, classes))
    return bool(np.bincount(classes)[np.unique(classes[spare])].sum() > 0.7 * len(classes)) and (
        len(np.unique(classes[spare])) > min(1, classes.max())
    )


def _sole_groups(groups: Codes, classes: Codes) -> Codes:
    """Return the groups that hold all the rows of some class."""
    low, high = np.full(classes.max() + 1, groups.max() + 1), np.full(classes.max() + 1, -1)
    np.minimum.at(low, classes, groups)
    np.maximum.at(high, classes, groups)
    return low[low == high]


def shuffled(count: int, seed: int) -> np.ndarray:
    """Return a random permutation of `count` rows that depends only on the seed."""
    # Unlike Generator's methods, the raw stream is the same in every NumPy version.
    bits = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=[_STREAM]))
    return np.argsort(bits.random_raw(count), kind="stable")


def _is_one_log(grouping: Grouping, X: np.ndarray, classes: Codes, span: int) -> bool:
    """Whether recordings are only short pieces of one log, as between the wraps of an 8-bit counter."""
    is_short = 5 * span * len(grouping.first_rows) > len(classes)
    return grouping.latest_first and is_short and continues_across(grouping.first_rows[1:], X, classes)


@dataclass(frozen=True, eq=False)
class SplitIndices:
    """A split as ascending row indices. Neither part is empty, and they overlap only if it says so."""

    train: np.ndarray
    test: np.ndarray
    description: str


def split_labels(y: np.ndarray, structure: RowStructure, seed: int, test_share: float = 0.2) -> SplitIndices:
    """Hold out whole groups or blocks, the latest rows, or a share of each class."""
    if not 0 < test_share < 1:
        raise InputError(f"Expected a test share between 0 and 1, found {test_share}. Try 0.2.")
    if seed < 0:
        raise InputError(f"Expected a seed of 0 or more, found {seed}.")
    classes = structure.classes(y)
    share, order = f"{100 * test_share:.3g}%", structure.row_order(len(y), seed)
    if structure.whole_groups:
        held_out, count = _some_groups(classes, structure, seed, test_share)
        description = f"{counted(count, 'whole group')} by {structure.name}"
    elif structure.are_independent:
        held_out = _last_of_each_class(order, classes, test_share)
        description = f"random {share}{' of each class' * bool(classes.any())}, seed {seed}"
    elif structure.times is None:
        held_out, description = _some_blocks(classes, structure.span, seed, test_share)
    else:
        held_out = _latest(order, structure.times, test_share)
        description = f"latest {100 * held_out.mean():.0f}% by {structure.name}"
        if problem := _split_problem(classes, held_out):
            held_out = _last_of_each_class(order, classes, test_share)
            description = f"latest {share} of each class by {structure.name}, as one cut would {problem}"
    return SplitIndices(np.flatnonzero(~held_out), np.flatnonzero(held_out), description)


def split_healthy(is_healthy: NDArray[np.bool_], structure: RowStructure, seed: int) -> SplitIndices:
    """Split the healthy rows, and add the anomalies to the test rows.

    Those of a group that is trained on are left out, unless there are no others.
    """
    healthy = np.flatnonzero(is_healthy)
    own = split_labels(np.zeros(len(healthy)), structure.part(healthy), seed)
    train, is_tested = healthy[own.train], ~is_healthy
    if structure.whole_groups and structure.groups is not None:
        is_new = is_tested & ~np.isin(structure.groups, structure.groups[train])
        is_tested = is_new if is_new.any() else is_tested
    anomalies = f", and {np.count_nonzero(is_tested):,} that are not normal" * bool(is_tested.any())
    test = np.union1d(healthy[own.test], np.flatnonzero(is_tested))
    return SplitIndices(train, test, f"of the normal ones, {own.description}{anomalies}")


def _some_blocks(classes: np.ndarray, span: int, seed: int, share: float) -> tuple[np.ndarray, str]:
    """Return many blocks of a log that is long enough for them, or else one, which has the fewest borders."""
    rows, why = np.arange(len(classes)), "as neighbouring rows are alike"
    count = min(_MAX_BLOCKS, len(rows) // (SPANS_PER_BLOCK * span))
    if count >= _MIN_BLOCKS and _can_hold_out(blocks := count * rows // len(rows), classes):
        held_out, taken = _some_groups(classes, RowStructure(groups=blocks), seed, share)
        return held_out, f"{counted(taken, 'whole block')} of {counted(len(rows) // count, 'row')}, {why}"

    total, length = np.bincount(classes), max(1, round(share * len(rows)))

    def mismatch(start: int) -> float:
        """The share of the block's rows that would need another class, for the classes to mix as in all."""
        own = np.bincount(classes[start : start + length], minlength=len(total))
        return float(np.abs(own / length - total / len(rows)).sum() / 2) if (own < total).all() else 1.0

    starts = np.linspace(len(rows) - length, 0, _MAX_BLOCKS).astype(np.intp).tolist()
    mismatches = np.array([mismatch(start) for start in starts])
    start = starts[np.argmax(mismatches <= mismatches.min() + _NEAR_MATCH)]  # the latest that will do
    if mismatches.min() > _WORST_MATCH or (is_class_sorted(classes) and classes.any()):
        return _last_of_each_class(rows, classes, share), f"the last {100 * share:.3g}% of each class, {why}"
    return (start <= rows) & (rows < start + length), f"one block from row {start + 1:,}, {why}"


def _some_groups(
    classes: np.ndarray, structure: RowStructure, seed: int, share: float
) -> tuple[np.ndarray, int]:
    """Choose groups that hold about `share` of each class, but never the last group of a class.

    Return the mask of their rows, and their number.
    """
    groups, counts = structure.group_counts(classes, seed)
    total = counts.sum(axis=0)
    taken, chosen = np.zeros_like(total), list[int]()
    min_groups = 1 if len(counts) < 5 else 2  # one group alone shows nothing of how groups differ
    for group in range(len(counts)):
        after = taken + counts[group]
        nearer = np.abs(after / total - share).sum() < np.abs(taken / total - share).sum()
        # With two or three recordings of each class, one of each is worth more than the exact share.
        tests_more = (taken[counts[group] > 0] == 0).all() and (after <= 0.6 * total).all()
        if (after < total).all() and (nearer or tests_more or len(chosen) < min_groups):
            taken = after
            chosen.append(group)
    if not chosen:
        raise InputError(
            f"Expected a group in {structure.name} that can be tested on, "
            "but each holds all the rows of a class. Add groups, or split by row."
        )
    return np.isin(groups, chosen), len(chosen)


def _latest(order: np.ndarray, times: np.ndarray, share: float) -> np.ndarray:
    """Return the mask of the latest `share` of the rows."""
    wanted = max(1, round(share * len(order)))
    held_out = times >= times[order[-wanted]]
    # Rows of one moment stay together, unless the times are so coarse that training would starve.
    if np.count_nonzero(held_out) > 1.5 * wanted:
        held_out[order[:-wanted]] = False
    return held_out


def _split_problem(classes: np.ndarray, held_out: np.ndarray) -> str | None:
    """Say what is wrong with a cut at one moment, as when classes were recorded one after another."""
    if len(np.unique(classes[~held_out])) <= classes.max():
        return "leave a class out of training"
    if len(np.unique(classes[held_out])) == 1 and classes.any():
        return "test only one class"
    return None


def _last_of_each_class(order: np.ndarray, classes: np.ndarray, share: float) -> np.ndarray:
    """Return the mask of the last `share` of each class, along `order`."""
    sizes = np.bincount(classes)
    if sizes.max() == 1:
        raise InputError(
            f"Expected a class with at least two rows, to test on one of them, found "
            f"{counted(len(classes), 'row')} of different classes. Add rows, or give test rows with --test."
        )
    quotas = np.minimum(np.round(share * sizes).astype(np.intp), sizes - 1)
    if not quotas.any():
        quotas[np.argmax(sizes)] = 1
    by_class = order[np.argsort(classes[order], kind="stable")]
    held_out = np.zeros(len(classes), dtype=bool)
    for end, quota in zip(np.cumsum(sizes), quotas, strict=True):
        held_out[by_class[end - quota : end]] = True
    return held_out


def validation_folds(
    classes: np.ndarray, weights: np.ndarray, structure: RowStructure, seed: int
) -> list[SplitIndices]:
    """Return up to five folds: fewer when there are enough rows to tell models apart.

    No row is held out twice. Rows with times are validated only on later rows than they learn from.
    """
    # A rare class that weighs much makes the rows worth fewer, and so do neighbours that are alike.
    effective_rows = weights.sum() ** 2 / (weights**2).sum() / max(1, structure.span)
    wanted = range(_FOLDS)[: int(np.ceil(_FOLDS * _ENOUGH_TO_VALIDATE / effective_rows))]
    by_groups = structure.whole_groups and _has_groups_to_spare(classes, structure, seed)
    if by_groups:
        blocks = _blocks_of_groups(classes, structure, seed)
        kind, wanted = f"whole groups by {structure.name}", range(_FOLDS)
    elif structure.times is None and not structure.are_independent:
        blocks, kind = _blocks_of_neighbours(classes, structure.span), "whole blocks of neighbouring rows"
    else:
        blocks, kind = _blocks_of_each_class(structure.row_order(len(classes), seed), classes), "each class"
        kind = kind if classes.any() else "random rows"
    if structure.times is not None and not by_groups:
        parts = [(blocks < block, blocks == block) for block in range(_FIRST_BLOCKS, _FOLDS)]
        by = "" if structure.whole_groups else f" by {structure.name}"
        kind = f"{'each class,' if classes.any() else 'rows'} later{by} than the rows learned from"
    else:
        parts = [(blocks != block, blocks == block) for block in wanted]
    parts = [(train & structure.apart_from(test), test) for train, test in parts]
    parts = [(train, test) for train, test in parts if train.any() and test.any()]
    if not parts and structure.extents is not None:
        raise InputError(
            f"Expected windows enough to validate on some that share no sample with the rest, found "
            f"{len(classes):,} to train on. Record for longer, or pass a shorter --window."
        )
    if not parts:  # as in a decoder's table, no class has a row to spare
        rows = np.arange(len(classes))
        return [SplitIndices(rows, rows, "the training rows themselves")]
    description = f"{counted(len(parts), 'fold')} of {kind}"
    # Without classes, the rows may set a detector's threshold, which needs all of them.
    worth = effective_rows / len(classes) if classes.any() else 0
    folds = [(np.flatnonzero(train), _thinned(np.flatnonzero(test), classes, worth)) for train, test in parts]
    return [SplitIndices(train, test, description) for train, test in folds]


def _thinned(rows: np.ndarray, classes: np.ndarray, worth: float) -> np.ndarray:
    """Keep a random share of a very large fold, whose rows are each `worth` so many independent ones."""
    sizes = np.bincount(classes[rows])
    share = max(_AMPLE_TO_VALIDATE / max(1, worth * len(rows)), _AMPLE_OF_A_CLASS / sizes[sizes > 0].min())
    return rows if share >= 1 else rows[np.random.default_rng(_STREAM).random(len(rows)) < share]


def _blocks_of_each_class(order: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Assign folds by cutting each class into runs along `order`. A class of one row gets -1, and trains."""
    sizes = np.bincount(classes)
    by_class = order[np.argsort(classes[order], kind="stable")]
    own = classes[by_class]
    place = np.arange(len(own)) - (np.cumsum(sizes) - sizes)[own]
    blocks = np.empty(len(own), np.intp)
    blocks[by_class] = np.where(sizes[own] > 1, _FOLDS * place // sizes[own], -1)
    return blocks


def _blocks_of_neighbours(classes: np.ndarray, span: int) -> np.ndarray:
    """Assign long stretches of rows to the folds in turn. A class that is mostly in one fold is cut apart."""
    rows = np.arange(len(classes))
    turns = int(np.clip(len(rows) // (_FOLDS * SPANS_PER_BLOCK * span), 1, _MAX_TURNS)) if span else 1
    blocks = _FOLDS * turns * rows // len(rows) % _FOLDS
    counts = np.zeros((classes.max() + 1, _FOLDS), np.int64)
    np.add.at(counts, (classes, blocks), 1)
    crowded = 2 * counts.max(axis=1) > counts.sum(axis=1)
    return np.where(crowded[classes], _blocks_of_each_class(rows, classes), blocks)


def _has_groups_to_spare(classes: np.ndarray, structure: RowStructure, seed: int) -> bool:
    """Whether folds can be whole groups. With one recording of each class, a fold's class would be unseen."""
    return _can_hold_out(structure.group_counts(classes, seed)[0], classes, min_groups=2)


def _blocks_of_groups(classes: np.ndarray, structure: RowStructure, seed: int) -> np.ndarray:
    """Assign each group, the largest first, to the fold that has the least of its classes.

    A group that holds all the rows of a class gets -1, and only trains.
    """
    groups, counts = structure.group_counts(classes, seed)
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    filled, blocks = np.zeros((_FOLDS, counts.shape[1])), np.empty(len(counts), np.intp)
    blocks[sole := _sole_groups(groups, classes)] = -1
    by_size = np.argsort(-counts.sum(axis=1), kind="stable")
    for group in by_size[~np.isin(by_size, sole)]:
        blocks[group] = np.lexsort((filled.sum(axis=1), (filled * shares[group]).sum(axis=1)))[0]
        filled[blocks[group]] += shares[group]
    return blocks[groups]


class Samples(NamedTuple):
    """Readings as `[row, feature]`, and a label for each row."""

    X: NDArray[Any]
    y: NDArray[Any]


class TrainTestSplit(NamedTuple):
    """A training set and a test set, with how they were split and how each one's rows are related."""

    train: Samples
    test: Samples
    description: str
    notes: tuple[str, ...] = ()
    structure: RowStructure = RowStructure()  # among the training rows
    test_structure: RowStructure = RowStructure()


def split_train_test(
    rows: Samples, structure: RowStructure, seed: int, healthy: NDArray[np.bool_] | None = None
) -> TrainTestSplit:
    """Hold out a fifth of the rows, keeping dependent rows on the same side. Only `healthy` rows train."""
    split = (
        split_labels(rows.y, structure, seed) if healthy is None else split_healthy(healthy, structure, seed)
    )
    train, test = (Samples(rows.X[own], rows.y[own]) for own in (split.train, split.test))
    return TrainTestSplit(
        train,
        test,
        split.description,
        structure.notes,
        structure.part(split.train),
        structure.part(split.test),
    )


def with_test_set(
    train: Samples,
    structure: RowStructure,
    test: Samples,
    test_structure: RowStructure,
    description: str,
    notes: tuple[str, ...] = (),
) -> TrainTestSplit:
    """Pair training rows with test rows that the user gave, and say if they share a machine or person."""
    notes += shared_groups_note(structure.grouping, test_structure.grouping)
    return TrainTestSplit(train, test, description, notes, structure, test_structure)


def shared_groups_note(own: Grouping | None, other: Grouping | None) -> tuple[str, ...]:
    """Return a note if the training and the test rows name some of the same groups."""
    if not (own and other and own.column and own.column == other.column):
        return ()
    both = {*own.names} & {*other.names}
    note = (
        f"Of the {len(other.names):,} test groups by {own.source}, training has {len(both):,} too. "
        f"{_SAYS_LITTLE}"
    )
    return (note,) * bool(both)
