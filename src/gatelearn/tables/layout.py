"""Record the columns that a model was trained on, and match another table's columns to them.

Columns are matched by name if both tables have a header, and otherwise by position. A `Layout` is saved with
its model, so that test and prediction tables are read as the training table was.
"""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal, Self

import numpy as np

from gatelearn.errors import InputError
from gatelearn.tables.cells import (
    Column,
    Decimal,
    Notation,
    Table,
    counted,
    folded,
    join_words,
    quoted,
)
from gatelearn.tables.labels import TaskName


@dataclass(frozen=True)
class ReadOptions:
    """The user's choices about reading a table. None leaves a choice to the file, or to the model."""

    header: bool | None = None
    decimal: Decimal | None = None
    missing: Sequence[str] = ()
    label_from: Literal["folder", "file"] | None = None


@dataclass(frozen=True)
class Layout:
    """The columns of a training table. `features`, `text_features` and `target` name some of `columns`."""

    columns: tuple[str, ...]
    features: tuple[str, ...]
    target: str | None
    has_header: bool
    text_features: tuple[str, ...] = ()
    # How the table was written, as in `Notation`. Layouts with the same columns are equal.
    separator: str | None = field(default=None, compare=False)
    decimal: Decimal | None = field(default=None, compare=False)
    thousands: bool = field(default=False, compare=False)
    missing: tuple[str, ...] = field(default=(), compare=False)
    units: tuple[str, ...] = field(default=(), compare=False)  # one for each feature, or none at all
    label_from: Literal["folder", "file"] | None = field(default=None, compare=False)
    # What was learned, and the columns that say how rows belong together. Later tables are scored by them.
    task: TaskName = field(default="classify", compare=False)
    normal: str | None = field(default=None, compare=False)  # the label that is no alarm
    groups: tuple[str, ...] = field(default=(), compare=False)
    clocks: tuple[str, ...] = field(default=(), compare=False)
    recording: str | None = field(default=None, compare=False)
    period: float | None = field(default=None, compare=False)  # between samples, if the unit is unknown
    rate: float | None = field(default=None, compare=False)  # samples a second

    def __post_init__(self) -> None:
        # JSON gives lists back.
        for name in ("columns", "features", "text_features", "missing", "units", "groups", "clocks"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        if self.decimal not in (None, "point", "comma") or len(self.units) not in (0, len(self.features)):
            raise ValueError("its table's decimal mark or units do not fit")

    @classmethod
    def of(cls, table: Table, features: Sequence[str], target: str | None, text: Sequence[str] = ()) -> Self:
        """Record the layout of a training table, and how the table was read."""
        unit = {column.name: column.unit for column in table.columns}
        units = tuple(unit[name] for name in features)
        columns = (table.names, tuple(features), target, table.has_header, tuple(text))
        return cls(*columns, **asdict(table.notation), units=units if any(units) else ())

    @property
    def notation(self) -> Notation:
        return Notation(self.separator, self.decimal, self.thousands, self.missing)

    def column_orders(self) -> dict[tuple[str, ...], str]:
        """Return the column orders that a table without names may have, each with its description."""
        unlabelled = tuple(name for name in self.columns if name != self.target)
        orders = {self.features: "the features alone"}
        orders.setdefault(self.columns, "all columns of the training table")
        orders.setdefault(unlabelled, "the training table's columns without the label")
        return orders


def feature_rows(
    table: Table, layout: Layout, categories: Collection[str] = ()
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the table as `[row, feature]` in the order of `layout.features`, and notes for the user.

    The model's `categories` are read as they are, even one that is spelled like a missing value.
    """
    matched, notes = match_columns(table, layout)
    text = {matched[name].name for name in layout.text_features}
    columns = [matched[name] for name in layout.features]
    for column, unit in zip(columns, layout.units, strict=False):
        if column.name not in text:
            check_unit(column, unit, "the training table")
    return stack_features(columns, text, categories), notes


def check_unit(column: Column, unit: str, source: str) -> None:
    """Raise InputError if the column has another unit than `source`. Plain numbers pass."""
    if unit and column.unit and column.unit != unit:
        raise InputError(
            f"Expected column {quoted(column.name)} of {column.file} in {quoted(unit)}, as in {source}, "
            f"found {quoted(column.unit)}. Convert it to the same unit."
        )


def target_column(table: Table, layout: Layout) -> Column:
    """Return the column of a test table that holds the labels."""
    matched, _ = match_columns(table, layout)
    if layout.target is None:
        raise InputError(f"This model names no label column, so the labels in {table.file} cannot be found.")
    if layout.target not in matched:
        raise InputError(
            f"Expected the label column {quoted(layout.target)} in {table.file}, found only "
            f"{join_words(table.names)}. Give a test table with the columns of the training table."
        )
    return matched[layout.target]


def stack_features(
    columns: Sequence[Column], text: Collection[str], known: Collection[str] = ()
) -> np.ndarray:
    """Return `[row, feature]` of float64, or of objects if any is `text`. A missing value is NaN."""
    return np.column_stack(
        [column.as_categories(known) if column.name in text else column.as_numbers() for column in columns]
    )


def match_columns(table: Table, layout: Layout) -> tuple[dict[str, Column], tuple[str, ...]]:
    """Return the table's columns under their names in the layout, and notes. No feature may be absent."""
    if table.has_header and layout.has_header:
        return _match_names(table, layout)
    orders = layout.column_orders()
    for names, description in orders.items():
        if len(names) == len(table.columns):
            note = f"Matched the columns of {table.file} by position, as {description}."
            return dict(zip(names, table.columns, strict=True)), (note,)
    options = " or ".join(f"{len(names)} ({description})" for names, description in orders.items())
    raise InputError(
        f"The model takes {counted(len(layout.features), 'feature')}, but {table.file} has "
        f"{counted(len(table.columns), 'column')}. Give it {options}, in the order used for training."
    )


def columns_named(table: Table, names: Sequence[str]) -> tuple[dict[str, Column], list[str]]:
    """Return the columns under those of `names` that they match, and the names of the other columns."""
    spare = {column.name: column for column in table.columns}
    matched = {name: spare.pop(name) for name in names if name in spare}
    unmatched = [name for name in names if name not in matched]
    wanted = [folded(name) for name in unmatched]
    offered = {name: folded(name) for name in spare}
    for name, key in zip(unmatched, wanted, strict=True):
        alike = [other for other, other_key in offered.items() if other_key == key]
        if len(alike) == 1 and wanted.count(key) == 1:
            matched[name] = spare.pop(alike[0])
    return matched, list(spare)


def _match_names(table: Table, layout: Layout) -> tuple[dict[str, Column], tuple[str, ...]]:
    matched, spare = columns_named(table, layout.columns)
    if missing := [name for name in layout.features if name not in matched]:
        raise InputError(
            f"The model takes {counted(len(layout.features), 'feature')}, and {table.file} lacks "
            f"{join_words(missing)}; its columns are {join_words(table.names)}. "
            "Add or rename the missing ones."
        )
    unused = f"Did not use the columns of {table.file} that the model does not know: {join_words(spare)}."
    return matched, (unused,) if spare else ()
