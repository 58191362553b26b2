"""Choose the label, the features, the groups and the time order of a training table.

`choose_columns` first leaves out timestamps, row numbers and identifiers, which it knows by their names and
form. `column_roles` then finds, by their values, the columns that would leak the label or the recording. Each
remaining column is a numeric or a categorical feature.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gatelearn.errors import InputError
from gatelearn.tables.cells import (
    Column,
    Table,
    case_variants,
    counted,
    folded,
    join_words,
    name_words,
    quoted,
)
from gatelearn.tables.column_roles import ColumnFindings, Grouping, classify_columns
from gatelearn.tables.dependence import Codes, Floats
from gatelearn.tables.labels import TargetOptions, is_unlabelled, training_targets, with_label
from gatelearn.tables.layout import Layout, stack_features
from gatelearn.tables.timestamps import Timestamps, find_counter, forward_filled, read_timestamps, row_times

_SAVED_INDEX = re.compile(r"unnamed \d+( \d+)?")
_ROW_NUMBER = re.compile(
    r"(row|line|record|sample|seq|sequence)( ?(no|nr|num|number|index|names?))?|index|idx|no|nr|#|level 0"
)
_IDENTIFIER = re.compile(r"(.* )?(id|uid|uuid)|serial( (no|number))?")
# Thousands marks, a unit, a currency sign, an accountant's minus, or hexadecimal.
_NUMBER_WITH_TEXT = re.compile(r"[-+\u2212($€£ ]*\d[\d.,'\u2019\s]*+(-|\)|[^\d\s-]{1,6})?|0[xX][\da-fA-F]+")
_HAS_NUMBER = re.compile(r"(?<![\w-])-?\d")  # as in `<5` and `tensor(0.5)`, but not `A1` or `pump-2`
_MIN_STRETCH = 4  # rows on average; groups that change more often are logged in turns, or shuffled


@dataclass(frozen=True, eq=False)
class Dataset:
    """The labelled rows of a table. `notes` does not repeat the table's own notes, nor `left_out`."""

    X: np.ndarray
    y: np.ndarray
    layout: Layout
    times: np.ndarray | None
    time_column: str | None
    left_out: dict[str, str]
    notes: tuple[str, ...]
    groupings: tuple[Grouping, ...] = ()  # the best to hold out by comes first
    split_by: Literal["groups", "times"] | None = None  # if the user chose


def choose_columns(
    table: Table,
    target: str | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    group: str | None = None,
    order: str | None = None,
    *,
    judge: bool = True,
    options: TargetOptions | None = None,
) -> Dataset:
    """Turn a table into a data set, following the user's options.

    Columns are given by name, or by number from 1. The target defaults to the last one. Unless `judge` is
    false, the values are searched for clocks, counters, groups and copies of the label.
    """
    if not table.n_rows:
        raise InputError(
            f"Expected rows of data in {table.file}, found only a header. Add the rows to learn from."
        )
    options = options or TargetOptions()
    label = table.columns[-1] if target is None else find_column(table, target, "--target")
    if options.absent:  # a column of the same length, outside the table
        label = Column("", False, table.file, table.lines, np.zeros(table.n_rows), lambda: np.zeros(0))
    elif options.task != "regress":
        table, label = with_label(table, label)
    ignored = {find_column(table, name, "--ignore") for name in ignore}
    kept = {find_column(table, name, "--keep") for name in keep}
    if label in ignored:
        raise InputError(
            f"Column {quoted(label.name)} holds the labels, so it cannot be ignored. "
            "Name another label column with --target."
        )
    if both := sorted(column.name for column in ignored & kept):
        raise InputError(
            f"Both --ignore and --keep name {join_words(both)}. Pass each column to one of them."
        )

    y, task, normal, notes = training_targets(label, options, trusted=label in kept)
    if (unlabelled := is_unlabelled(label, task)).any():
        count, first = counted(int(unlabelled.sum()), "row"), int(np.argmax(unlabelled))
        notes.append(f"Left out {count} without a label, first on {label.place(first)}.")

    grouping, ordering = (
        None if name is None else _grouping_column(table, name, option, label)
        for name, option in ((group, "--group"), (order, "--order"))
    )
    structural = {
        column: why for column, why in ((grouping, "groups"), (ordering, "order")) if column is not None
    }
    left_out, stamps = _leave_out(table, {label, *kept, *structural}, ignored)
    left_out |= {column.name: f"the rows' {why}" for column, why in structural.items() if column not in kept}
    rows = np.flatnonzero(~unlabelled)
    stamps = stamps if ordering is None else [_as_timestamps(ordering)]
    timed = {each.name for each in stamps}
    open_columns = [
        column
        for column in table.columns
        if column is not label
        and column.name not in timed
        and (column.name not in left_out or column in ignored)
    ]
    times, time_column, time_notes = row_times(stamps)
    found = ColumnFindings()
    if judge and open_columns:
        is_timed = times is not None and bool((np.diff(times) >= 0).all())
        found = classify_columns(open_columns, kept, ignored, rows, y, is_timed, task == "regress")
    left_out = found.left_out | left_out
    left_out = {name: left_out[name] for name in table.names if name in left_out}
    features = [column for column in table.columns if column is not label and column.name not in left_out]
    if not features:
        raise _no_feature(table, label, left_out)
    text = tuple(
        column.name
        for column in features
        if (column.is_text.any() if column in kept else _holds_text(column))
    )
    notes += _feature_warnings([column for column in features if column not in kept], text)

    clocks = ({} if times is None or time_column is None else {time_column: times[rows]}) | found.clocks
    # A saved index restarts where tables were joined.
    indices = (each for each in table.columns if left_out.get(each.name) == "row numbers")
    restarts = _restarts(clocks) or _restarts({each.name: each.numbers[rows] for each in indices})
    if not clocks or (restarts is not None and ordering is None):
        times, time_column = None, None  # each recording has its own time, and the file has the order
    else:
        time_column, times = next(iter(clocks.items()))
        times = forward_filled(times)
    named = list(found.groupings.values()) if grouping is None else [by_column(grouping, rows)]
    split_by: Literal["groups", "times"] | None = None
    if grouping is not None:
        split_by, groupings = "groups", tuple(named)
    elif ordering is not None:
        split_by, groupings = "times", ranked(named, None, restarts)
    else:
        groupings = ranked(named, by_file(table, rows), restarts)
    layout = Layout.of(table, [column.name for column in features], label.name or None, text)
    counters = [name for name, why in left_out.items() if why.startswith(("row numbers", "counts the rows"))]
    counters = [*(each.name for each in stamps), *found.clocks, *counters]
    groups = tuple(each.column for each in named)
    return Dataset(
        X=stack_features(features, text)[rows],
        y=y,
        layout=replace(layout, task=task, normal=normal, groups=groups, clocks=tuple(counters)),
        times=times,
        time_column=time_column,
        left_out=left_out,
        notes=(*notes, *found.notes, *time_notes),
        groupings=groupings,
        split_by=split_by,
    )


def columns_like(layout: Layout, table: Table, wanted: Sequence[str]) -> dict[str, Column]:
    """Return those of the `wanted` columns of the training table that a later table has too."""
    names = table.names
    if not (table.has_header and layout.has_header):
        names = next((own for own in layout.column_orders() if len(own) == len(table.columns)), ())
    columns = {folded(name): column for name, column in zip(names, table.columns, strict=False)}
    return {name: columns[folded(name)] for name in wanted if folded(name) in columns}


def groupings_like(layout: Layout, table: Table) -> list[Grouping]:
    """Group the rows of a test table by its files, and by the columns that grouped the training rows."""
    rows = np.arange(table.n_rows)
    named = [
        by_column(column, rows) for column in columns_like(layout, table, sorted(layout.groups)).values()
    ]
    clocks = {
        name: stamps.values
        for name, column in columns_like(layout, table, sorted(layout.clocks)).items()
        if (stamps := read_timestamps(column, strict=False) or Timestamps(name, column.numbers)).values
        is not None
        and not stamps.clock_only
    }
    return list(ranked(named, by_file(table, rows), _restarts(clocks)))


def _holds_text(column: Column) -> bool:
    """Whether the column is text. Numbers with some text among them are an error, not categories."""
    if not column.is_text.any():
        return False
    words = column.cells[column.is_text]
    numbers = column.numbers[~np.isnan(column.numbers)]
    kinds = set(words)
    with_affixes = [word for word in kinds if _NUMBER_WITH_TEXT.fullmatch(word)]
    # A few values such as 1st, 2nd and 3rd are categories.
    readings = len(with_affixes) > 10 or any(re.search(r"\d[.,]\d", word) for word in with_affixes)
    remedy = "To learn from the column as categories, pass it to --keep; to leave it out, to --ignore."
    if readings and 2 * len(with_affixes) > len(kinds):
        raise column.error(
            column.is_text,
            "a plain number",
            "Write every number with the same unit or with none, and with one kind of decimal mark."
            f"{column.marks_hint} {remedy}",
        )
    # A few steps with a word for the last, as in 2, 3, 4, 5more, are categories too. A stray word is rare.
    levels = len(np.unique(numbers))
    steps = (
        levels + len(kinds) <= 12
        and len(words) >= max(3, len(numbers) / 20)
        and not (numbers != numbers.round()).any()
    )
    if not steps and (len(numbers) > len(words) or levels > max(10, len(kinds))):
        header = (
            " If this line is the header, pass --header." if column.is_text[0] and not column.named else ""
        )
        raise column.error(
            column.is_text,
            "a number",
            f"Correct the cell, or pass it to --missing.{column.marks_hint}{header} {remedy}",
        )
    return True


def _looks_numeric(column: Column) -> str | None:
    """Return a cell of a text column that suggests it holds numbers after all, or None."""
    kinds = list(dict.fromkeys(column.cells[column.is_text]))
    numeric = [word for word in kinds if _HAS_NUMBER.search(word)]
    if 2 * len(numeric) > len(kinds):
        return numeric[0]
    return None if np.isnan(column.numbers).all() else kinds[0]


def _reason_to_leave_out(column: Column, first: bool, has_header: bool) -> str | None:
    """Say why a column that holds no times is not a feature either. Return None if it is one."""
    name = name_words(column.name) if column.named else ""
    row_names = bool(_SAVED_INDEX.fullmatch(name)) or (first and has_header and not column.named)
    if column.is_text.any():
        cells = column.cells[~column.is_missing]
        distinct = len(set(cells))
        if (row_names or _IDENTIFIER.fullmatch(name)) and distinct >= 0.9 * len(cells):
            return "identifiers"
        if _holds_text(column) and (distinct == len(cells) >= 8 or distinct > max(20, len(cells) / 2)):
            return "free text or identifiers"
        return None

    values = column.numbers[~np.isnan(column.numbers)]
    if not len(values):
        return "empty"
    if not np.isfinite(values).all() or (values != np.round(values)).any():
        return None
    if row_names or (_ROW_NUMBER.fullmatch(name) and _distinct_share(values) == 1):
        return "row numbers"
    if len(values) >= 10 and (values[0] in (0, 1) or (first and not name)) and (np.diff(values) == 1).all():
        return "row numbers"
    if _IDENTIFIER.fullmatch(name) and _distinct_share(values) >= 0.9:
        return "identifiers"
    return None


def _may_be_identifier(column: Column) -> bool:
    """Whether the column is large integers that hardly repeat. They could also be raw counts."""
    values = column.numbers
    large_and_whole = (values >= 10_000) & (values == np.round(values))
    return len(values) >= 50 and bool(large_and_whole.all()) and _distinct_share(values) >= 0.9


def _distinct_share(values: np.ndarray) -> float:
    return len(np.unique(values)) / len(values)


def by_column(column: Column, rows: Codes) -> Grouping:
    values = column.cells if column.is_text.any() else column.numbers
    # Long serial numbers may differ only beyond a float's precision.
    values = column.cells if values.dtype != object and (np.abs(values) > 2**53).any() else values
    return Grouping.of(values[rows], quoted(column.name), column.cells[rows], column.name)


def by_file(table: Table, rows: Codes) -> Grouping | None:
    if table.recordings is None:
        return None
    files = table.recordings[rows]
    return Grouping.of(files, "file", np.array(table.files, object)[files])


def _restarts(clocks: dict[str, Floats]) -> Grouping | None:
    """Group the rows into recordings at the restarts of a clock, if any clock restarts."""
    shapes = {name: find_counter(values, is_clock=True) for name, values in clocks.items()}
    restarting = [
        (counter.restarts, name, counter.recordings)
        for name, counter in shapes.items()
        if counter and counter.restarts
    ]
    if not restarting:
        return None
    _, name, recordings = min(restarting, key=lambda each: each[0])
    return replace(Grouping.of(recordings, f"restarts of {quoted(name)}", column=name), latest_first=True)


def ranked(named: list[Grouping], files: Grouping | None, restarts: Grouping | None) -> tuple[Grouping, ...]:
    """Order the groupings from the best to hold out by.

    The coarsest comes first, since one person's runs resemble each other. That is the one in the fewest
    stretches, as each person may number their runs from 1. Files come last unless each holds whole groups,
    since one machine may have many files.
    """
    ranked = sorted(named, key=lambda each: len(each.first_rows))
    changes = {each: np.count_nonzero(np.diff(each.ids)) for each in named}
    if all(_MIN_STRETCH * count < len(each.ids) for each, count in changes.items()):
        ranked.sort(key=changes.__getitem__)
    if files is not None:
        holds_groups = all((files.ids[each.first_rows][each.ids] == files.ids).all() for each in ranked)
        is_coarser = all(len(files.first_rows) < len(each.first_rows) for each in ranked)
        ranked.insert(0 if holds_groups and is_coarser else len(ranked), files)
    return (*ranked, *([] if restarts is None else [restarts]))


def _grouping_column(table: Table, wanted: str, option: str, label: Column) -> Column:
    column = find_column(table, wanted, option)
    if column is label:
        raise InputError(f"{option} names the label column {quoted(label.name)}. Name another column.")
    if (is_missing := column.is_missing & ~label.is_missing).any():
        raise column.error(is_missing, f"a value for {option}", "Fill the cell, or delete the row.")
    return column


def _as_timestamps(column: Column) -> Timestamps:
    if not column.is_text.any():
        return Timestamps(column.name, column.numbers)
    if (stamps := read_timestamps(column, strict=True)) is None:
        raise column.error(column.is_text, "a number, a date or a time", "Give --order another column.")
    return stamps


def find_column(table: Table, wanted: str, option: str) -> Column:
    """Find a column by name or number. An exact name wins, so a column named `3` can be reached."""
    if wanted in table.names:
        return table.columns[table.names.index(wanted)]
    key = folded(wanted)
    alike = [column for column in table.columns if folded(column.name) == key]
    if len(alike) == 1:
        return alike[0]
    if key.isdecimal() and 1 <= int(key) <= len(table.columns):
        return table.columns[int(key) - 1]
    raise InputError(
        f"{option}: {table.file} has no column {quoted(wanted)}. "
        f"Give a number from 1 to {len(table.columns)}, or one of {join_words(table.names)}."
    )


def _leave_out(
    table: Table, used: set[Column], ignored: set[Column]
) -> tuple[dict[str, str], list[Timestamps]]:
    """Return the reason for each column that is not a feature, and the time columns among them."""
    left_out = {}
    time_columns = []
    for column in table.columns:
        if column in used:
            continue
        # An ignored time column still orders the rows: a random split of a time series flatters the model.
        if stamps := read_timestamps(column, strict=column not in ignored):
            time_columns.append(stamps)
        if column in ignored:
            left_out[column.name] = "ignored on request"
        elif stamps:
            left_out[column.name] = "timestamps"
        elif reason := _reason_to_leave_out(column, column is table.columns[0], table.has_header):
            left_out[column.name] = reason
    return left_out, time_columns


def _feature_warnings(features: list[Column], text: tuple[str, ...]) -> list[str]:
    """Return notes on what may be a mistake in a feature, but is too uncertain to act on."""
    notes = []
    for column in features:
        name = quoted(column.name)
        if column.name in text and (variants := case_variants(set(column.cells[~column.is_missing]))):
            notes.append(
                f"Column {name} has categories that differ only in letter case: {join_words(variants)}."
            )
        elif column.name in text and _looks_numeric(column):
            notes.append(
                f"Took column {name} for categories, which have no order, as it holds text beside its "
                "numbers. If it holds readings, write them as plain numbers; "
                "if not, pass it to --keep."
            )
        elif column is features[0] and not column.named and _may_be_identifier(column):
            notes.append(f"Column {name} may be an identifier. If it is, pass --ignore {column.name}.")
    return notes


def _no_feature(table: Table, label: Column, left_out: dict[str, str]) -> InputError:
    start = f"Expected at least one feature in {table.file}"
    start += f" beside the label {quoted(label.name)}" * bool(label.name)
    if not left_out:
        return InputError(
            f"{start}, found no other column. Separate cells by commas, semicolons, tabs or spaces."
        )
    reasons = ", ".join(f"{quoted(name)} ({reason})" for name, reason in left_out.items())
    return InputError(f"{start}, but all were left out: {reasons}. Ignore fewer, or pass one to --keep.")
