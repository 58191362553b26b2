"""Detect data leakage: find the columns that describe the recording, and not what was measured.

A model that learns from a clock, a counter, a machine's number or a copy of the label tests well and then
fails. Such columns are found by heuristics on their values, and names settle only what the values leave open:

- a group column (a machine, person or run) has few values, in runs or in turns, and explains the label or an
  offset in the readings, by intraclass correlation;
- a clock or counter rises steadily, perhaps with restarts, unlike a swept setting, along which the labels
  change gradually;
- a copy of the label divides the rows exactly as the label does.

They are left out of the features, and the groups and clocks go on to decide the split. A doubtful column
stays a feature, with a note.
"""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Self

import numpy as np

from gatelearn.tables.cells import Column, name_words, quoted
from gatelearn.tables.dependence import (
    Codes,
    Floats,
    centred,
    clipped,
    continues_across,
    dependence_span,
    factorized,
    group_means,
    has_many_long_runs,
    indicators,
    intraclass,
    is_grid,
    partial_r2,
    strata,
    within_variance,
)
from gatelearn.tables.timestamps import CounterShape, find_counter, hints_at_clock, hints_at_reading

NAMES_GROUPS, COUNTS_TIME = "names a machine, person or run", "counts like a clock"  # why one is left out

# Names only settle what the values leave open.
_ENTITY = re.compile(
    r"(machine|device|subject|person|patient|participant|user|run|session|trial|recording|experiment)"
    r"( ?(id|no|nr|num|number|name))?"
)
_IDENTIFIER = re.compile(r"(.* )?(id|uid|uuid)|unit|batch|serial( (no|number))?")
_NUMBERED = re.compile(r"(\D+)\d+")  # as in `M07` or `pump-2`
_MAX_ROWS, _MAX_CELLS, _MAX_READINGS = 20_000, 3_000_000, 16  # of the sample on which columns are judged
_FEW, _MANY, _VERY_MANY = 5, 8, 16  # distinct values
_PURE = 0.9  # the share of the label's variance that a column explains, where it all but fixes the label

_SHORT_TABLE = 50  # rows; below this, even steps are as likely a hand-made sweep as a clock
_EXPLAINS = 0.1  # the share of the labels' variance from which a column matters


@dataclass(frozen=True, eq=False)
class Grouping:
    """A division of a table's rows into machines, people, files or recordings."""

    ids: Codes  # each row's group, numbered in the order of their first rows
    source: str  # such as `"machine"` or `file`
    first_rows: Codes  # of each group
    names: tuple[str, ...] = ()  # of each group, if they have names; text from the table
    column: str = ""  # the name of the column that they come from, if any
    latest_first: bool = False  # whether the last groups are the ones to test on

    @classmethod
    def of(cls, values: np.ndarray, source: str, names: np.ndarray | None = None, column: str = "") -> Self:
        """Group rows by equal `values`. `names` has an entry for each row."""
        ids = factorized(values)
        first_rows = np.unique(ids, return_index=True)[1]
        own = () if names is None else tuple(map(str, names[first_rows]))
        return cls(ids, source, first_rows, own, column)


class ColumnRole(Enum):
    """What a column of repeated values may be, other than a feature."""

    GROUP = auto()
    LABEL_COPY = auto()
    PERHAPS_GROUP = auto()
    PERHAPS_LABEL_COPY = auto()


@dataclass(eq=False)
class ColumnFindings:
    """What `classify_columns` found. The arrays have an entry for each labelled row."""

    left_out: dict[str, str] = field(default_factory=dict)  # the reason for each column
    notes: list[str] = field(default_factory=list)
    groupings: dict[str, Grouping] = field(default_factory=dict)  # by the name of their column
    clocks: dict[str, Floats] = field(default_factory=dict)


def is_named_like_group(column: Column) -> bool:
    """Whether the name is that of a machine's, person's or recording's number. `run` may be a switch."""
    name = name_words(column.name) if column.named else ""
    return name != "run" and bool(_ENTITY.fullmatch(name) or _IDENTIFIER.fullmatch(name))


def classify_columns(
    columns: Sequence[Column],
    kept: Collection[Column],
    ignored: Collection[Column],
    rows: Codes,
    y: np.ndarray,
    is_timed: bool,
    continuous: bool = False,
) -> ColumnFindings:
    """Find the groups, clocks, counters and copies of the label. `rows` are those with the labels `y`.

    The `kept` columns are features whatever they hold. The `ignored` ones still group and order the rows.
    `is_timed` says that the rows are known to be in time order, and `continuous` that `y` is a quantity.
    """
    found, classes = ColumnFindings(), strata(y) if continuous else np.unique(y, return_inverse=True)[1]
    X = np.array([_as_numbers(column)[rows] for column in columns], np.float64).T
    features = [at for at, column in enumerate(columns) if column not in ignored]
    if is_grid(X[:, features] if ignored else X):
        return found

    chosen = {*kept, *ignored}
    factors = [] if is_timed else _swept_factors(columns, X, classes, continuous)
    factors = [at for at in factors if not (continuous and np.array_equal(X[:, at], y))]
    kept = {*kept, *(columns[at] for at in factors if columns[at] not in chosen)}
    found.notes += [
        f"Took column {quoted(columns[at].name)} for a swept setting, as labels change gradually along it. "
        f"If it is a clock or a counter, the accuracy flatters: pass --ignore {columns[at].name}."
        for at in factors
        if columns[at] not in chosen
    ]
    roles = _find_roles(columns, X, rows, classes, y if continuous else None)
    for at, column in enumerate(columns):
        if column not in kept and column in roles:
            _take_role(found, column, roles[column], X[:, at], rows, column in ignored)
    numeric = [
        at
        for at, column in enumerate(columns)
        if column not in kept and column.name not in found.left_out and not column.is_text.any()
    ]
    _take_counters(found, columns, numeric, X, classes, ignored, is_timed, continuous)

    names = [columns[at].name for at in features]
    if all(name in found.left_out for name in names):
        # With nothing else to learn from, the table is more likely a function's than a log.
        notes = [
            f"Kept column {quoted(name)}, as there is no other feature, though it {found.left_out[name]}."
            for name in names
        ]
        return ColumnFindings(notes=notes)
    found.left_out = {
        name: f"{reason}; to learn from it, pass --keep {name}" for name, reason in found.left_out.items()
    }
    return found


def _find_roles(
    columns: Sequence[Column], X: np.ndarray, rows: Codes, classes: Codes, quantity: Floats | None
) -> dict[Column, ColumnRole]:
    """Find the columns that are, or may be, more than a feature.

    `X` has the `columns` as numbers, with text factorized, for the labelled `rows` of the table.
    `quantity` is the target, if it is one.
    """
    count = min(len(rows), _MAX_ROWS, max(2000, _MAX_CELLS // len(columns)))
    sample = np.sort(np.random.default_rng(0).choice(len(rows), count, replace=False))
    labels = indicators(classes[sample]) if quantity is None else clipped(quantity[sample, None])
    is_number = np.array([not column.is_text.any() for column in columns])
    measured = np.flatnonzero(is_number)[:: 1 + int(is_number.sum()) // _MAX_READINGS]
    readings = centred(clipped(X[np.ix_(sample, measured)]), classes[sample])
    roles, flags = {}, {}
    for at, column in enumerate(columns):
        if quantity is not None and np.array_equal(X[:, at], quantity):
            roles[column] = ColumnRole.LABEL_COPY
            continue
        values, codes = np.unique(X[sample, at], return_inverse=True)
        if len(values) < 2 or 2 * len(values) > len(sample):
            continue
        candidate = _GroupCandidate(column, values, codes, labels, readings[:, measured != at])
        # A setting that fixes a quantity is what a calibration learns from.
        copy = candidate.label_role(X[:, at], classes) if quantity is None else None
        if role := copy or candidate.group_role(X, at, rows, classes):
            roles[column] = role
        elif quantity is not None:
            continue
        elif 5 * len(values) <= len(sample) and len(values) <= 20 and candidate.purity() > 0.95:
            roles[column] = ColumnRole.PERHAPS_LABEL_COPY
        elif len(values) == 2:
            is_set = X[:, at] == values[1]
            if np.array_equal(is_set, classes == (marked := classes[is_set.argmax()])):
                flags[column] = marked
    if len(set(flags.values())) > classes.max() > 1 and len(classes) >= 30:  # the label, one-hot
        roles |= dict.fromkeys(flags, ColumnRole.LABEL_COPY)
    return roles


@dataclass(frozen=True, eq=False)
class _GroupCandidate:
    """A column of repeated values, on a sample of the rows in the table's order."""

    column: Column
    values: Floats  # distinct and rising
    codes: Codes  # into `values`
    labels: Floats  # [row, class]
    readings: Floats  # [row, other column], centred on each class

    def purity(self) -> float:
        """Return the share of the label's variance that this column explains."""
        return intraclass(self.labels, self.codes)

    def label_role(self, whole: Floats, classes: Codes) -> ColumnRole | None:
        """Return LABEL_COPY if the `whole` column divides the rows exactly as the classes do."""
        count = classes.max() + 1
        if len(self.values) > count or len(classes) < max(30, 5 * count) or self.purity() < _PURE:
            return None
        return ColumnRole.LABEL_COPY if np.array_equal(factorized(whole), factorized(classes)) else None

    def group_role(self, X: np.ndarray, at: int, rows: Codes, classes: Codes) -> ColumnRole | None:
        """Decide whether the column, which is `X[:, at]`, names groups."""
        count, is_text = len(self.values), bool(self.column.is_text.any())
        known = self.values[np.isfinite(self.values)]
        if count < 3 or (known != np.round(known)).any():
            return None
        name = name_words(self.column.name) if self.column.named else ""
        contiguous = np.count_nonzero(np.diff(self.codes)) < 1.5 * count
        if _ENTITY.fullmatch(name) and (contiguous or count > 3):
            return ColumnRole.GROUP
        named = bool(_IDENTIFIER.fullmatch(name)) or (is_text and self._is_numbered(rows))
        if not (named or len(self.codes) >= 4 * count):
            return None

        # Numbers that are names have no order, so what goes with one says nothing about the next.
        explained = intraclass if is_text or named else _roughness
        label_share = explained(self.labels, self.codes)
        in_turns = bool(np.mean(self.codes[count:] == self.codes[:-count]) > 0.8)
        if not (contiguous or named or label_share > 0.1 or is_text):
            return None
        fixes_label = count > self.labels.shape[1] and label_share > 0.5 and self.purity() > _PURE
        reading_share = explained(self.readings, self.codes)
        has_one_label = count > max(3, self.labels.shape[1]) and self.purity() > 0.99
        # A threshold or a band along a setting spans several of its values.
        changes = np.count_nonzero(np.diff(group_means(self.labels, self.codes).argmax(axis=1)))
        alternates = bool(changes >= max(self.labels.shape[1], (count - 1) / 2))
        signs = int(contiguous or in_turns) + (alternates and not is_text) + (is_text or _are_serials(known))
        if has_one_label and count < _MANY and signs > 1:
            return ColumnRole.GROUP
        if contiguous and count >= (3 if named else 4 if is_text else _FEW):
            borders = np.flatnonzero(np.diff(X[:, at])) + 1
            if not (named or is_text) and continues_across(borders, np.delete(X, at, axis=1), classes):
                return None  # the ticks of a coarse clock
            # Settings are round numbers, and serial numbers are not.
            is_code = is_text or np.gcd.reduce(np.diff(known).clip(0, 2**62).astype(np.int64)) == 1
            is_run = count >= _FEW and is_code and (reading_share > 0.15 or has_many_long_runs(classes))
            steps = np.diff(self.codes)
            is_unsorted = steps.min() < 0 < steps.max() and self.purity() > _PURE
            if named or fixes_label or is_run or is_unsorted:
                return ColumnRole.GROUP
        if named and count > 3 and (fixes_label or reading_share > 0.25):
            return ColumnRole.GROUP
        # A true category may go with the label and the readings too, but its rows come in no order.
        is_ordered = in_turns or np.mean(np.diff(self.codes) == 0) > 0.5
        is_informative = fixes_label or min(label_share, reading_share) > 0.3
        if count >= _MANY and is_informative and (has_one_label or is_ordered or count >= _VERY_MANY):
            return ColumnRole.GROUP
        if count >= _FEW and fixes_label and reading_share > 0.15:
            return ColumnRole.GROUP
        doubtful = (
            reading_share > 0.3
            or (count >= _MANY and fixes_label)
            or ((contiguous or named) and label_share > 0.3)
        )
        return ColumnRole.PERHAPS_GROUP if count >= _FEW and doubtful else None

    def _is_numbered(self, rows: Codes) -> bool:
        """Whether the values are one stem with different numbers, as in `M07` and `M12`."""
        matches = [
            _NUMBERED.fullmatch(cell) for cell in set(self.column.cells[rows[:: 1 + len(rows) // 2000]])
        ]
        stems = {match and match[1] for match in matches}
        return len(self.values) >= _FEW and len(stems) == 1 and None not in stems


def _are_serials(values: Floats) -> bool:
    """Whether a few whole numbers are long and mostly not round, unlike settings."""
    if not (3 < len(values) < _MANY and values[0] >= 1000 and values[-1] < 2**53):
        return False
    return bool(
        np.gcd.reduce(np.diff(values).astype(np.int64)) == 1
        and np.mean(values % 5 == 0) <= 0.5
        and np.ptp(values) > 10 * len(values)
    )


def _roughness(values: Floats, codes: Codes) -> float:
    """Return the share of variance between the groups, less what changes smoothly from one to the next.

    It is estimated from the second differences of the groups' means.
    """
    total, means, sizes = float(values.var(axis=0).sum()), group_means(values, codes), np.bincount(codes)
    noise = 1 / sizes[:-2] + 4 / sizes[1:-1] + 1 / sizes[2:]
    excess = np.square(np.diff(means, 2, axis=0)).sum(axis=1) - noise * within_variance(values, codes)
    return float(np.average(excess, weights=1 / noise)) / 6 / total if total else 0.0


def _as_numbers(column: Column) -> np.ndarray:
    return factorized(column.cells) if column.is_text.any() else column.numbers


def _swept_factors(columns: Sequence[Column], X: Floats, classes: Codes, continuous: bool) -> list[int]:
    """Return the evenly stepped columns that are an experiment's settings, though they count like clocks.

    Along a clock, labels change at once and stay. Along a setting they change gradually, as other things
    weigh in, and the setting tells what the other columns do not. A quantity always changes gradually.
    """
    factors = set[int]()
    for at, column in enumerate(columns if len(X) >= _SHORT_TABLE else ()):
        if column.is_text.any() or not (
            (counter := find_counter(X[:, at])) and counter.is_regular and counter.is_strict
        ):
            continue
        if hints_at_clock(column) or (np.diff(X[:, at]) == 1).all():
            continue
        others, inside = np.delete(np.arange(len(columns)), at), np.diff(counter.recordings) == 0
        if continuous:
            factors |= {at} if partial_r2(classes, X[:, [at]], X[:, others[:0]]) > _EXPLAINS else set()
            continue
        changes, sweeps = np.count_nonzero(np.diff(classes)[inside]), counter.restarts + 1
        # Repeated sweeps are laid over each other, in no order.
        tie_break = np.random.default_rng(0).permutation(len(X)) if counter.restarts else np.arange(len(X))
        if 2 * changes < sweeps or not _changes_gradually(classes[np.lexsort((tie_break, X[:, at]))]):
            continue
        if partial_r2(classes, X[:, [at]], X[:, others]) < _EXPLAINS:
            continue
        # The outer factors of a design stay the same during each sweep.
        outer = [
            other
            for other in (others.tolist() if counter.restarts else ())
            if not (columns[other].is_text.any() or np.diff(X[:, other])[inside].any())
            and partial_r2(classes, X[:, [other]], X[:, [at]]) > _EXPLAINS
        ]
        flickers = changes > 1.3 * classes.max() * sweeps
        if outer or (flickers and (counter.restarts or not dependence_span(X, classes))):
            factors |= {at, *outer}
    return sorted(factors)


def _changes_gradually(classes: Codes) -> bool:
    """Whether the labels alternate around one place, or all along. A few wrong labels are spread evenly."""
    changes = np.flatnonzero(np.diff(classes))
    if len(changes) < 3 * classes.max() + 2:
        return False
    low, high = np.percentile(changes, [25, 75])
    rate = len(changes) / 2 / max(1, high - low)  # per row, among the middle half of the changes
    return bool(rate > 0.25)


def _take_role(
    found: ColumnFindings, column: Column, role: ColumnRole, values: Floats, rows: Codes, ignored: bool
) -> None:
    """Record a column's role in `found`: leave it out if the role is certain, and else add a note."""
    name = quoted(column.name)
    if role is ColumnRole.GROUP:
        found.groupings[column.name] = Grouping.of(values, name, column.cells[rows], column.name)
        found.left_out[column.name] = NAMES_GROUPS
    elif role is ColumnRole.LABEL_COPY:
        found.left_out[column.name] = "repeats the label"
    elif role is ColumnRole.PERHAPS_GROUP and not ignored:
        found.notes.append(
            f"Took column {name} for a feature. If it names a machine, person or run, the accuracy "
            f"flatters: pass --group {column.name}."
        )
    elif not ignored:
        found.notes.append(
            f"Column {name} alone all but gives the label. If it was derived from the label, pass "
            f"--ignore {column.name}; if it names a machine, person or run, --group {column.name}."
        )


def _take_counters(
    found: ColumnFindings,
    columns: Sequence[Column],
    numeric: list[int],
    X: Floats,
    classes: Codes,
    ignored: Collection[Column],
    is_timed: bool,
    continuous: bool,
) -> None:
    """Record in `found` the clocks and counters among the `numeric` columns."""
    hinted = {at: hints_at_clock(columns[at]) for at in numeric}
    shapes = {at: counter for at in numeric if (counter := find_counter(X[:, at], hinted[at]))}
    readings = {at for at in numeric if hints_at_reading(columns[at]) and not hinted[at]}
    counters = [at for at in shapes if at not in readings]
    # Rows may have been numbered after a sort, so their numbers say nothing of time.
    numbered = [at for at in counters if len(X) >= _SHORT_TABLE and (np.diff(X[:, at]) == 1).all()]
    has_clock = is_timed or any(shapes[at].is_regular for at in counters if at not in numbered)
    is_log: dict[bytes, bool] = {}
    for at, counter in shapes.items():
        column = columns[at]
        if at in numbered and not hinted[at]:
            found.left_out[column.name] = "counts the rows"
            continue
        if not (counter.is_regular or counter.is_strict):
            continue
        may_count = len(X) >= _SHORT_TABLE and at not in readings
        counts = (hinted[at] and not counter.falls) or (may_count and has_clock)
        if may_count and not counts:
            if (key := np.flatnonzero(np.diff(counter.recordings)).tobytes()) not in is_log:
                is_log[key] = _is_log(X, classes, counter)
            counts = is_log[key]
        if counts:
            _take_clock(found, column, X[:, at], counter.restarts > 0)
        elif column not in ignored and not (has_clock and at in readings):
            option = "--ignore" if counter.restarts else "--order"
            found.notes.append(
                f"The rows are sorted by {quoted(column.name)}, which was taken for a reading. If it is a "
                f"clock or a counter, the accuracy flatters: pass {option} {column.name}."
            )

    # Machines that log in turns each have a clock of their own, and a log's rows may have been shuffled.
    turns = next((np.argsort(each.ids, kind="stable") for each in found.groupings.values()), None)
    for at in numeric if len(X) >= _SHORT_TABLE else ():
        if at in shapes or at in readings:
            continue
        if turns is not None and (own := find_counter(X[turns, at])) and own.is_regular:
            _take_clock(found, columns[at], None, restarts=False)
        elif continuous and not hinted[at]:  # sorted by any good feature, a quantity's strata come in runs
            continue
        elif signs := _signs_of_shuffled_clock(X[:, at], classes, hinted[at]):
            if signs > 1:
                _take_clock(found, columns[at], X[:, at], restarts=False)
            elif columns[at] not in ignored:
                found.notes.append(
                    f"Sorted by {quoted(columns[at].name)}, the labels come in runs. If it is a clock or a "
                    f"counter, the accuracy flatters: pass --order {columns[at].name}."
                )


def _take_clock(found: ColumnFindings, column: Column, values: Floats | None, restarts: bool) -> None:
    found.left_out[column.name] = COUNTS_TIME + ", and restarts" * restarts
    if values is not None:
        found.clocks[column.name] = values


def _is_log(X: Floats, classes: Codes, counter: CounterShape) -> bool:
    """Whether the other columns or the labels show a log, where one column rises in irregular steps."""
    count = counter.restarts + 1
    changes = np.diff(classes) != 0
    if count > 2 * (classes.max() + 1) and changes.sum() >= 2 * (classes.max() + 1):
        inside = np.count_nonzero(changes & (np.diff(counter.recordings) == 0))
        if inside < count / 4:  # each recording has a label of its own
            return True
    if has_many_long_runs(classes, count):
        return True
    return dependence_span(np.column_stack([counter.recordings, X]) if counter.restarts else X, classes) > 0


def _signs_of_shuffled_clock(values: Floats, classes: Codes, is_hinted: bool) -> int:
    """Count the signs of a clock in a column that hardly repeats, and by which the labels sort into runs.

    They are a clock's name, even spacing, more runs than a few thresholds give, and far more than that.
    """
    head = values[: math.isqrt(len(values)) * 4]
    if len(np.unique(head)) < 0.95 * len(head):
        return 0
    order = np.argsort(values)
    labels = classes[order]
    if 10 * np.count_nonzero(np.diff(labels)) > len(labels) or not (counter := find_counter(values[order])):
        return 0
    # Among classes of very different sizes, long runs of the commonest are no sign.
    if np.count_nonzero(np.diff(labels)) > np.count_nonzero(np.diff(classes)) / 3:
        return 0
    return is_hinted + counter.is_regular + has_many_long_runs(labels) + has_many_long_runs(labels, 4)
