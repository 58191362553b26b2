"""Read a column as the target: class labels, a quantity, or the labels that tell normal rows from anomalies.

Spellings of one number, such as `1` and `1.0`, are one class. Labels become int64 if all are plain integers,
and otherwise stay text. A column that looks continuous is a quantity, and one of free text is refused.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from gatelearn.errors import InputError
from gatelearn.limits import MAX_CLASSES
from gatelearn.tables.cells import (
    Column,
    Table,
    case_variants,
    counted,
    folded,
    join_words,
    quoted,
    visible,
)

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_OTHER_TARGET = "If the labels are in another column, name it with --target."
_MANY_CLASSES, _MANY_READINGS = 20, 50  # distinct values
_TAIL_SHARE = 0.1  # of a quantity's values, which occur only once or twice
_NORMAL_WORDS = ("normal", "healthy", "ok", "good", "false")

TaskName = Literal["classify", "regress", "anomaly"]
NORMAL = "normal"  # the label of rows that come without any, and so are taken for healthy


@dataclass(frozen=True)
class TargetOptions:
    """What the user wants learned. A `task` of None is left to the other options and to the target."""

    task: TaskName | None = "classify"
    normal: str | None = None
    absent: bool = False  # the table has no target

    def __post_init__(self) -> None:
        if self.absent and self.task not in (None, "anomaly"):
            raise InputError(f"--no-target learns anomalies, and --task {self.task} needs a target; drop one")
        if self.normal is not None and self.task == "regress":
            raise InputError("--normal names a label, and --task regress learns a quantity; drop one")

    @property
    def stated_task(self) -> TaskName | None:
        return self.task or ("anomaly" if self.absent or self.normal is not None else None)


class Targets(NamedTuple):
    """The targets of the labelled rows: labels, or float64 for a quantity. Anomalies' labels are text."""

    y: np.ndarray
    task: TaskName
    normal: str | None  # the label that is no alarm, as `y` spells it
    notes: list[str]


def training_targets(column: Column, options: TargetOptions, trusted: bool) -> Targets:
    """Read the target of a training table, and settle the task. A `trusted` column may look like anything."""
    task = options.stated_task
    if task == "regress" or (task is None and not trusted and _is_quantity(column)):
        y = quantities(column)
        if not (len(y) and y.min() < y.max()):
            raise InputError(
                f"Expected a quantity that varies in column {quoted(column.name)} of {column.file}, found "
                f"{f'only {y[0]:g}' if len(y) else 'no number'}. {_OTHER_TARGET}"
            )
        return Targets(y, "regress", None, [])
    if options.absent:
        return Targets(np.full(len(column.numbers), NORMAL), "anomaly", NORMAL, [])
    if task == "anomaly" and not trusted and _is_quantity(column):
        raise InputError(
            f"Expected labels in column {quoted(column.name)} of {column.file}, found readings. If all the "
            f"rows are healthy and have no label, pass --no-target. {_OTHER_TARGET}"
        )
    y, notes = training_labels(column, trusted, min_classes=1 if task == "anomaly" else 2)
    if task is None and not trusted and y.dtype.kind == "i" and len(classes := np.unique(y)) > _MANY_CLASSES:
        notes.append(
            f"Took the {len(classes):,} whole numbers in {quoted(column.name)} for classes. "
            "If they are a quantity, pass --task regress."
        )
    normal = None
    if task == "anomaly" or options.normal is not None:
        normal, own = normal_label(y, options.normal)
        notes += own
    return Targets(y.astype(str) if task == "anomaly" else y, task or "classify", normal, notes)


def normal_label(y: np.ndarray, wanted: object = None, required: bool = True) -> tuple[str, list[str]]:
    """Return the label of the healthy rows as `y` spells it, and a note if that had to be guessed."""
    classes, counts = np.unique(y, return_counts=True)
    labels = [str(label) for label in classes.tolist()]
    if wanted is not None:
        if found := [label for label in labels if _meaning(label) == _meaning(str(wanted))]:
            return found[0], []
        if not required:  # as in a test set of faults alone
            return str(wanted), [f"No row has the normal label {quoted(str(wanted))}, so all are anomalies."]
        raise InputError(
            f"Expected rows with the normal label {quoted(str(wanted))}, found only {join_words(labels)}. "
            "Name one of those."
        )
    named = [label for label in labels if folded(label) in _NORMAL_WORDS]
    if not named and {*map(_meaning, labels)} == {0, 1}:
        named = labels
    if not (named or required) and len(labels) == 1 and _meaning(labels[0]) != 0:
        raise InputError(
            f"Expected to know which label is normal, but all rows have {quoted(labels[0])}, which may be a "
            "fault. Name the normal label with --normal, even if no row has it."
        )
    normal = named[0] if named else labels[int(counts.argmax())]
    return normal, [f"Took {quoted(normal)} for the normal label; --normal names another."]


def respelled(y: np.ndarray, wanted: object, normal: str) -> tuple[np.ndarray, list[str]]:
    """Return test labels as text in which the `wanted` label, or else a guessed one, is spelled `normal`."""
    own, notes = normal_label(y, wanted, required=False)
    return np.where(y.astype(str) == own, normal, y.astype(str)), notes


def is_unlabelled(column: Column, task: TaskName | None) -> np.ndarray:
    """Return the mask of the rows without a target. Among numbers, `-` and `None` are missing too."""
    return np.isnan(column.numbers) & ~column.is_text if task == "regress" else column.is_missing


def quantities(column: Column) -> np.ndarray:
    """Return the finite numbers of the labelled rows."""
    numbers = column.as_numbers()
    return numbers[~np.isnan(numbers)]


def training_labels(column: Column, trusted: bool, min_classes: int = 2) -> tuple[np.ndarray, list[str]]:
    """Return the labels of the labelled rows, and notes. Unless `trusted`, they must look like classes."""
    cells = column.cells[~column.is_missing].tolist()
    counts = Counter(cells)
    commonest: dict[str | int, str] = {}
    spelling = {cell: commonest.setdefault(_meaning(cell), cell) for cell, _ in counts.most_common()}
    classes = sorted(commonest.values())
    if len(classes) < min_classes:
        found = f"only {quoted(classes[0])}" if classes else "no label"
        raise InputError(
            f"Expected at least two classes in column {quoted(column.name)} of {column.file}, found {found}. "
            f"Add rows of another class, or to learn anomalies pass --task anomaly. {_OTHER_TARGET}"
        )
    if not trusted:
        _check_classes(column, classes, len(cells))
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"Expected at most {MAX_CLASSES:,} classes in column {quoted(column.name)} of {column.file}, "
            f"found {len(classes):,}. Group them into fewer. {_OTHER_TARGET}"
        )

    notes = []
    if merged := [cell for cell in counts if spelling[cell] != cell]:
        notes.append(
            f"Counted the label {quoted(merged[0])} as {quoted(spelling[merged[0]])}: they are the same."
        )
    if variants := case_variants(classes):
        notes.append(
            f"Kept labels apart that differ only in letter case or punctuation: {join_words(variants)}."
        )
    if all(_PLAIN_INTEGER.fullmatch(cell) and abs(int(cell)) < 2**63 for cell in counts):
        return _translate(cells, {cell: int(cell) for cell in counts}).astype(np.int64), notes
    return _translate(cells, spelling), notes


def labels_like(column: Column, like: np.ndarray, strict: bool = True) -> np.ndarray:
    """Return each row's label, spelled and typed as in `like`. A class that `like` lacks stays as it is.

    If `strict`, some labels must be known, and whole numbers stay whole numbers. Otherwise all may be text.
    """
    classes = np.unique(like).tolist()
    known = {_meaning(str(label)): label for label in classes}
    column = unmarked_like(column, like)
    if column.is_missing.any():
        raise column.error(
            column.is_missing, "a label", "Every test row needs one: add it, or remove the row."
        )
    cells = column.cells.tolist()
    meanings = {cell: _meaning(cell) for cell in set(cells)}
    expected = f"a label like those in training ({join_words([str(label) for label in classes])})"
    remedy = "Write the labels in the same way in both tables."
    if not cells:
        return like[:0]
    if strict and known.keys().isdisjoint(meanings.values()):
        raise column.error(np.ones(len(cells), dtype=bool), expected, remedy)
    whole = {cell: meaning for cell, meaning in meanings.items() if isinstance(meaning, int)}
    if like.dtype.kind in "iu" and len(whole) == len(meanings):
        return _translate(cells, whole).astype(np.int64)
    if like.dtype.kind in "iu" and strict:
        raise column.error(np.array([cell not in whole for cell in cells]), expected, remedy)
    return _translate(cells, {cell: known.get(meaning, cell) for cell, meaning in meanings.items()})


def unmarked_like(column: Column, like: np.ndarray) -> Column:
    """Undo `--missing` in a test table's label column, where the mark is one of the classes `like`."""
    if column.unmarked is None:
        return column
    known = {_meaning(str(label)) for label in np.unique(like).tolist()}
    return column.unmarked if {*map(_meaning, column.unmarked.cells[column.is_missing])} <= known else column


def with_label(table: Table, label: Column) -> tuple[Table, Column]:
    """Undo `--missing` in the label column where the mark must be a class: 0, or one of only two."""
    written = label.unmarked
    if written is None or not (
        (written.numbers[label.is_missing] == 0).any() or len({*written.cells[~written.is_missing]}) == 2
    ):
        return table, label
    return replace(table, columns=tuple(written if own is label else own for own in table.columns)), written


def _meaning(cell: str) -> str | int:
    """Return the key by which labels are compared: `1`, `1.0` and `1,0` are the same number."""
    match = re.fullmatch(r"([-+]?[0-9]{1,19})(?:[.,]([0-9]*))?", cell)
    if match is None:
        return visible(cell)
    whole, fraction = match[1], (match[2] or "").rstrip("0")
    if fraction:
        return f"{whole}.{fraction}"
    # As an int, so that long codes which share a float stay apart.
    return int(whole) if abs(int(whole)) < 2**63 else cell


def _translate(cells: list[str], labels: dict[str, str] | dict[str, int]) -> np.ndarray:
    position = {cell: index for index, cell in enumerate(labels)}
    return np.array(list(labels.values()))[np.fromiter(map(position.__getitem__, cells), np.intp)]


def _check_classes(column: Column, classes: list[str], n_rows: int) -> None:
    """Raise InputError if the labels look continuous, like free text, or like numbers with a typo."""
    numbers = column.numbers[~np.isnan(column.numbers)]
    insist = "If these are the classes, pass the column to --keep."
    if np.isinf(numbers).any():
        raise column.error(np.isinf(column.numbers), "a label", f"Correct the cell. {insist}")
    if _are_too_many(numbers, len(classes), n_rows):
        kind = "a continuous quantity" if len(numbers) == n_rows else "free text"
        raise InputError(
            f"Expected class labels in column {quoted(column.name)} of {column.file}, found {len(classes):,} "
            f"different values in {counted(n_rows, 'row')}, which looks like {kind}. {_OTHER_TARGET} "
            f"Otherwise group the values into classes first, or learn a quantity with build --task regress. "
            f"{insist}"
        )
    words = np.isnan(column.numbers) & ~column.is_missing
    if len(numbers) >= 10 and 0 < np.count_nonzero(words) <= max(1, n_rows // 100):
        raise column.error(words, "a number like the other labels", f"Correct or empty the cell. {insist}")


def _is_quantity(column: Column) -> bool:
    """Whether the column is numbers, of too many values for classes. A stray word is left for the reader."""
    numbers = column.numbers[np.isfinite(column.numbers)]
    is_numeric = len(numbers) > 10 * np.count_nonzero(column.is_text)
    counts = np.unique(numbers, return_counts=True)[1]
    # Whole readings thin out towards the ends of their range, and numbered classes have rows to learn from.
    has_tails = len(counts) > _MANY_READINGS and np.mean(counts <= 2) >= _TAIL_SHARE
    return bool(is_numeric and (has_tails or _are_too_many(numbers, len(counts), len(numbers))))


def _are_too_many(numbers: np.ndarray, n_values: int, n_rows: int) -> bool:
    fractions = bool((numbers != np.round(numbers)).any())
    if n_values > _MANY_CLASSES and (fractions or 2 * n_values > n_rows):
        return True
    return fractions and n_values == n_rows > 4
