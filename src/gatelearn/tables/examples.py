"""Turn a user's tables into labelled examples: the rows, their labels, and the box that encodes them.

These are the calls with which the commands read their training and test data.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.ir.box import Box, Ports
from gatelearn.ir.feature import PortType
from gatelearn.ir.outputs import Labels
from gatelearn.tables.cells import Table, counted, join_words, quoted
from gatelearn.tables.columns import Dataset, choose_columns, find_column
from gatelearn.tables.labels import (
    TargetOptions,
    is_unlabelled,
    labels_like,
    quantities,
    respelled,
    unmarked_like,
)
from gatelearn.tables.layout import Layout, ReadOptions, columns_named, feature_rows, target_column
from gatelearn.tables.reading import read_tables
from gatelearn.tables.splits import RowStructure, Samples, TrainTestSplit, split_train_test, with_test_set

_MAX_FAULT_KINDS = 20  # in a column that is taken for the labels of anomalies

_MIN_STEPS = 1000
_MANY_FEATURES = 8  # With fewer, a narrow port saves more gates than a loop saves flash.


@dataclass(frozen=True)
class TableSource:
    """Tables or folders of them, and the user's choices about their columns."""

    paths: Sequence[Path]
    target: str | None = None
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    reading: ReadOptions = field(default_factory=ReadOptions)
    wires: Ports = field(default_factory=dict)
    bits: int | None = None
    max_bits: int | None = None  # in all, unless `bits` is given
    group: str | None = None
    order: str | None = None
    goal: TargetOptions = field(default_factory=TargetOptions)
    recording: str | None = None


class Examples(NamedTuple):
    """A training set, the box around its features, and the notes from reading it."""

    dataset: Dataset
    box: Box
    notes: tuple[str, ...]
    source: TableSource  # its options hold for a test table too
    labels: Labels | None = (
        None  # the classes' order or the answer's step, where an earlier bundle fixes that
    )

    def description(self) -> dict[str, Any]:
        """Return the report's entries on the columns."""
        return describe_columns(self.dataset.layout, self.dataset.left_out, self.notes)


class ScoredLabels(NamedTuple):
    """The targets of a table to score on."""

    is_labelled: NDArray[np.bool_]  # [row]
    y: NDArray[Any]  # of the labelled rows
    layout: Layout  # which now names the label column, if the table has one
    notes: tuple[str, ...]


def describe_columns(layout: Layout, left_out: dict[str, str], notes: tuple[str, ...]) -> dict[str, Any]:
    columns = {"target": layout.target, "features": layout.features, "left_out": left_out}
    return {"columns": columns, "notes": notes}


def read_examples(source: TableSource, earlier: Layout | None = None) -> Examples:
    """Read the tables, choose their columns and fit the box.

    `earlier` is the layout of the bundle that is being rebuilt.
    """
    return examples_in(*read_training_table(source, earlier))


def examples_in(table: Table, source: TableSource) -> Examples:
    """Choose the columns of a training table, and fit the box."""
    dataset = training_columns(table, source)
    X = rows_to_fit(dataset)
    box = Box.from_data(X, bits=source.bits, names=dataset.layout.features, wires=source.wires)
    if dataset.layout.task == "anomaly" and source.bits is None and not source.wires:
        box = with_int16_ports(box, X)
    notes = [*table.notes, *dataset.notes]
    if source.bits is None and box.bits > (source.max_bits or box.bits):
        bits = max(1, (source.max_bits or 0) // len(box))
        box = Box.from_data(X, bits, box.names, source.wires)
        notes.append(
            f"Gave each feature at most {counted(bits, 'bit')}, as this model needs; --bits sets that."
        )
    return Examples(dataset, box, tuple(notes), source)


def training_columns(table: Table, source: TableSource) -> Dataset:
    """Choose a training table's columns. With no target, `source.target` names that of the test table."""
    target = None if source.goal.absent else source.target
    dataset = choose_columns(
        table, target, source.ignore, source.keep, source.group, source.order, options=source.goal
    )
    return replace(dataset, layout=replace(dataset.layout, label_from=source.reading.label_from))


def rows_to_fit(dataset: Dataset) -> NDArray[Any]:
    """Return the rows that the box is fitted to."""
    layout = dataset.layout
    return dataset.X if layout.task != "anomaly" else without_anomalies(dataset.X, dataset.y == layout.normal)


def with_int16_ports(box: Box, X: Any) -> Box:
    """Give all the features of a detector int16 ports, if they are numbers that allow it.

    A detector reads every feature, and C that can loop over fields of one type is hundreds of bytes smaller.
    Real readings that needed 32 bits get a coarser step, if that leaves their range a thousand.
    """
    wires: dict[str, tuple[str, float]] = {}
    for feature in box:
        coarser = 1
        while PortType.around(feature.low // coarser, feature.high // coarser, feature.missing).bits > 16:
            coarser *= 10
        loses_detail = coarser > 1 and (feature.whole or feature.size < _MIN_STEPS * coarser)
        if feature.categories or feature.origin or not feature.wire.signed or loses_detail:
            return box
        wires[feature.name] = "int16", float(f"{coarser * feature.step:.12g}")
    return Box.from_data(X, None, box.names, wires) if len(box) >= _MANY_FEATURES else box


def without_anomalies(X: NDArray[Any], healthy: NDArray[np.bool_]) -> NDArray[Any]:
    """Give the other rows healthy readings. They keep categories and missing values, so as to be scored."""
    X = X.copy()
    for column in X.T:
        known = column == column
        if (own := column[healthy & known]).size and not isinstance(own[0], str):
            column[~healthy & known] = own[0]
    return X


def read_training_table(source: TableSource, earlier: Layout | None) -> tuple[Table, TableSource]:
    """Read a table. One with the `earlier` one's features gets its decimal mark, marks, target and task."""
    if earlier is None:
        return read_tables(source.paths, source.reading), source
    marks = () if source.reading.missing else earlier.missing
    table = read_tables(source.paths, source.reading, like=replace(earlier.notation, missing=marks))
    if len(columns_named(table, earlier.features)[0]) < len(earlier.features):
        return read_tables(source.paths, source.reading), source
    if source.target is None and table.has_header and earlier.target in table.names:
        source = replace(source, target=earlier.target)
    notes = [f"Took {join_words(marks)} for missing, as the last build did; --missing replaces that."]
    notes = notes if marks else []
    has_target = earlier.target is None or (source.target or table.names[-1]) == earlier.target
    if source.goal.stated_task is None and earlier.task != "classify" and has_target:
        source = replace(source, goal=goal_of(earlier))
        notes.append(f"Kept --task {earlier.task} from the last build; --task replaces that.")
    return replace(table, notes=(*table.notes, *notes)), source


def goal_of(layout: Layout) -> TargetOptions:
    """Return the options that ask for the task of an earlier build."""
    is_absent = layout.target is None and layout.task == "anomaly"
    return TargetOptions(layout.task, None if is_absent else layout.normal, is_absent)


def hold_out(examples: Examples, seed: int) -> TrainTestSplit:
    """Split the examples into a training set and a test set."""
    dataset = examples.dataset
    return split_train_test(Samples(dataset.X, dataset.y), RowStructure.of(dataset), seed, _healthy(dataset))


def read_test_part(examples: Examples, paths: Sequence[Path]) -> TrainTestSplit:
    """Pair all the examples, for training, with a test set that is read from `paths`."""
    dataset, source = examples.dataset, examples.source
    table = read_tables(paths, source.reading, dataset.layout)
    strict = dataset.layout.task == "classify"
    test, test_structure, notes = scored_rows(table, dataset.layout, examples.box, dataset.y, source, strict)
    train, structure = Samples(dataset.X, dataset.y), RowStructure.of(dataset)
    if (healthy := _healthy(dataset)) is not None:
        train, structure = Samples(train.X[healthy], train.y[healthy]), structure.part(healthy)
    return with_test_set(train, structure, test, test_structure, f"all of {table.file}", notes)


def read_labelled_table(paths: Sequence[Path], options: ReadOptions, layout: Layout) -> Table:
    """Read a table to score on. Where the labels of training were names of files or folders, so are these."""
    table = read_tables(paths, options, layout)
    if layout.label_from and not options.label_from and len(table.columns) < len(layout.columns):
        has_labels = table.has_header and layout.target in table.names
        return (
            table
            if has_labels
            else read_tables(paths, replace(options, label_from=layout.label_from), layout)
        )
    return table


def with_named_columns(layout: Layout, table: Table, source: TableSource) -> Layout:
    """Follow the user, where a later table has its labels, groups or recordings in other columns."""

    def named(wanted: str, option: str) -> str:
        column = find_column(table, wanted, option)
        if table.has_header and layout.has_header:
            return column.name
        names = next((own for own in layout.column_orders() if len(own) == len(table.columns)), table.names)
        return names[table.columns.index(column)]

    changes: dict[str, Any] = {}
    if source.target is not None and layout.target is not None:
        changes["target"] = named(source.target, "--target")
    if source.group is not None:
        changes["groups"] = (named(source.group, "--group"),)
    if source.recording is not None:
        changes["recording"] = named(source.recording, "--recording")
    if table.has_header and layout.has_header:
        added = [changes.get("target"), *changes.get("groups", ()), changes.get("recording")]
        changes["columns"] = tuple(dict.fromkeys((*layout.columns, *filter(None, added))))
    return replace(layout, **changes)


def scored_rows(
    table: Table, layout: Layout, box: Box, like: NDArray[Any], source: TableSource, strict: bool
) -> tuple[Samples, RowStructure, tuple[str, ...]]:
    """Return the labelled rows of a table to score on, how they depend on each other, and notes."""
    labels = read_test_labels(table, layout, like, source, strict)
    notes = (*table.notes, *labels.notes)
    if not labels.is_labelled.all():
        notes += (
            f"Left out {counted(int((~labels.is_labelled).sum()), 'row')} of {table.file} without a label.",
        )
        table = table.rows(labels.is_labelled)
    X, matching = feature_rows(table, labels.layout, {name for each in box for name in each.categories})
    try:
        box.quantize(X)  # a bad cell should show now, not after training
    except InputError as error:
        raise InputError(f"{table.file}: {error}") from None
    structure = RowStructure.of_test(labels.layout, table, X, labels.y)
    return Samples(X, labels.y), structure, (*notes, *matching)


def read_test_labels(
    table: Table, layout: Layout, like: NDArray[Any], source: TableSource, strict: bool
) -> ScoredLabels:
    """Read the targets of a table to score on, in a form that compares with the training labels `like`.

    If `strict`, every row needs a label, and some label must be known.
    """
    if not table.n_rows:
        raise InputError(f"expected rows to test on in {table.file}, got only a header")
    is_new = layout.target is None
    layout, notes = _with_target(layout, table, source.target) if is_new else (layout, ())
    if layout.target is None and layout.task == "anomaly":
        note = f"Took every row of {table.file} for normal. If a column has labels, name it with --target."
        return ScoredLabels(
            np.ones(table.n_rows, bool), np.full(table.n_rows, layout.normal), layout, (note,)
        )
    column = target_column(table, layout)
    column = column if layout.task == "regress" else unmarked_like(column, like)
    is_labelled = ~is_unlabelled(column, layout.task) | strict
    if not is_labelled.any():
        raise InputError(
            f"Expected labels in column {quoted(column.name)} of {table.file}, found none. Add some."
        )
    if layout.task == "regress":
        return ScoredLabels(is_labelled, quantities(column), layout, notes)
    y = labels_like(column if is_labelled.all() else column.rows(is_labelled), like, strict)
    if layout.task == "anomaly" and (is_new or source.goal.normal not in (None, layout.normal)):
        y, guess = respelled(y, source.goal.normal, str(layout.normal))
        notes += tuple(guess)
    return ScoredLabels(is_labelled, y, layout, notes)


def _with_target(layout: Layout, table: Table, wanted: str | None) -> tuple[Layout, tuple[str, ...]]:
    """Find the labels for a model that names none: the `wanted` column, or the only one that is new."""
    by_name = table.has_header and layout.has_header
    if wanted is not None:
        column = find_column(table, wanted, "--target")
    elif by_name and len(spare := columns_named(table, layout.columns)[1]) == 1:
        column = table.columns[table.names.index(spare[0])]
    elif not by_name and len(table.columns) == len(layout.columns) + 1:
        column = table.columns[-1]
    else:
        return layout, ()
    if wanted is None and layout.task == "anomaly" and len(set(column.cells)) > _MAX_FAULT_KINDS:
        return layout, ()
    columns, at, target = list(layout.columns), table.columns.index(column), column.name
    if not by_name and len(columns) == len(table.columns):
        target = columns[at]
    elif not (by_name and target in columns):
        columns.insert(at, target := target + "_" * (target in columns))
    if target in layout.features:
        raise InputError(
            f"--target names {quoted(target)}, which the model takes as a feature. Name another."
        )
    note = f"Took column {quoted(column.name)} of {table.file} for the labels; --target names another."
    return replace(layout, columns=tuple(columns), target=target), (note,) * (wanted is None)


def _healthy(dataset: Dataset) -> NDArray[np.bool_] | None:
    return dataset.y == dataset.layout.normal if dataset.layout.task == "anomaly" else None
