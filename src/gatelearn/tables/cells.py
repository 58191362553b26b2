"""Define a table and its columns, and which cells count as a number or as a missing value.

A missing value is an empty cell, one of `MISSING_MARKS` such as `NA` or `?`, or a spreadsheet's error such as
`#DIV/0!`. It is read as NaN. A logger's own mark, such as -200, is handled in `repairs`, and `ir.feature`
gives a missing value its code in the circuit. The helpers that quote cells in messages are here too.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from gatelearn.errors import InputError

Decimal = Literal["point", "comma"]

_FORMULA_ERRORS = "#n/a #div/0! #value! #ref! #name? #num! #null! #nv #wert! #zahl! #bezug! #valeur! #¡div/0!"
MISSING_MARKS = frozenset(
    {"", "?", "na", "n/a", "<na>", "nan", "-nan", "null", "<null>", *_FORMULA_ERRORS.split()}
)
# Among numbers these are missing values too. Among words they are categories, as in a fault of type "none".
NUMERIC_MISSING_MARKS = MISSING_MARKS | {"none", "-", "--", "."}

_NUMBER = re.compile(r"[-+\u2212]?((\d+\.?|\d*[.,]\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
_MARKED_NUMBER = re.compile(r"[-+\u2212]?\d{1,3}([.,'\u2019\s]\d{3})+([.,]\d*)?")


def is_number(cell: str) -> bool:
    """Whether the cell is a number, with a decimal point or a decimal comma."""
    return _NUMBER.fullmatch(cell) is not None


def is_numeral(cell: str) -> bool:
    """Whether the cell is a number, even one with marks between its thousands."""
    return is_number(cell) or _MARKED_NUMBER.fullmatch(cell) is not None


def folded(name: str) -> str:
    """Normalise a name for comparison, ignoring letter case, padding and how accents are composed."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def visible(text: str) -> str:
    """Remove differences that no reader sees: how accents are composed, and no-break spaces."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def name_words(name: str) -> str:
    """Split a name into lower-case words: `sampleID`, `Sample_id` and `sample (id)` all give `sample id`."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def case_variants(values: Iterable[str]) -> list[str]:
    """Return the values that differ from another only in letter case, spacing or a final full stop."""
    keys = {value: folded(value).rstrip(".") for value in values}
    counts = Counter(keys.values())
    return sorted(value for value, key in keys.items() if counts[key] > 1)


def quoted(text: str) -> str:
    """Quote text from a file, shortened to fit a one-line message."""
    line = text.replace("\n", " ")
    return f'"{line}"' if len(line) <= 60 else f'"{line[:57]}..."'


def join_words(names: Sequence[str]) -> str:
    """Quote the first 12 names for a message, and count the rest."""
    shown = ", ".join(quoted(name) for name in names[:12])
    return shown if len(names) <= 12 else f"{shown} and {len(names) - 12} more"


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in `1 row` or `1,200 rows`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


@dataclass(frozen=True, eq=False)
class Column:
    """A column, held both as numbers and as text. The caller decides which of the two it is."""

    name: str
    named: bool  # False where the file gives no name, and `name` is made from the position
    file: str
    lines: np.ndarray  # the line of the file on which each row starts; 0 if it has no lines
    numbers: np.ndarray  # float64; NaN where the cell is not a number
    load_cells: Callable[[], np.ndarray] = field(repr=False)
    unit: str = ""  # as in `25.3°C`, or from a row of units
    key: str = ""  # what was taken off the start of each cell, as in `temp:25.3`
    files: np.ndarray | None = None  # the name of each row's file, in a table of several
    unmarked: "Column | None" = None  # the column before `--missing` emptied some of its cells

    @cached_property
    def cells(self) -> np.ndarray:
        """The cells as written, without padding. Clean numbers never need them, so they load on demand."""
        return self.load_cells()

    @cached_property
    def is_missing(self) -> np.ndarray:
        """The mask of the rows with a missing value, by the marks that hold in a column of text."""
        return self._holds_one_of(MISSING_MARKS)

    @cached_property
    def is_text(self) -> np.ndarray:
        """The mask of the rows that hold neither a number nor a missing value."""
        return np.isnan(self.numbers) & ~self._holds_one_of(NUMERIC_MISSING_MARKS)

    def _holds_one_of(self, spellings: frozenset[str]) -> np.ndarray:
        found = np.isnan(self.numbers)
        if found.any():
            cells = self.cells[found].tolist()
            marks = {cell for cell in set(cells) if cell.lower() in spellings}
            found[found] = np.fromiter(map(marks.__contains__, cells), bool, len(cells)) if marks else False
        return found

    def as_numbers(self) -> np.ndarray:
        """Return finite float64 readings, with NaN for missing values. `false` and `true` are 0 and 1."""
        if self.is_text.any():
            truths = [{"false": 0, "true": 1}.get(cell.lower(), -1) for cell in self.cells[~self.is_missing]]
            if min(truths) >= 0:
                numbers = np.full(len(self.is_missing), np.nan)
                numbers[~self.is_missing] = truths
                return numbers
            remedy = (
                f"Correct the cell, or pass it to --missing if it marks a missing value.{self.marks_hint}"
            )
            raise self.error(self.is_text, "a number", remedy)
        if (infinite := np.isinf(self.numbers)).any():
            raise self.error(infinite, "a finite number", "Correct the cell, or empty it if it is missing.")
        return self.numbers

    def as_categories(self, known: Collection[str] = ()) -> np.ndarray:
        """Return an object array of `str`, with NaN for missing values.

        A cell that looks the same as one of the `known` categories is spelled as that one.
        """
        spellings = {visible(name.removeprefix(self.key)): name for name in sorted(known)}
        categories: dict[str, str | float] = {}
        for cell, _ in Counter(self.cells).most_common():
            alike = np.nan if cell.lower() in MISSING_MARKS else spellings.setdefault(visible(cell), cell)
            categories[cell] = cell if cell in known else alike
        return np.array([categories[cell] for cell in self.cells], object)

    def rows(self, kept: np.ndarray) -> "Column":
        """Return the column with only the rows `kept`."""
        return replace(
            self,
            lines=self.lines[kept],
            numbers=self.numbers[kept],
            load_cells=lambda: self.cells[kept],
            files=None if self.files is None else self.files[kept],
            unmarked=self.unmarked and self.unmarked.rows(kept),
        )

    @property
    def marks_hint(self) -> str:
        """Advice on how to have the first text cell read as a number, or an empty string."""
        row = int(np.argmax(self.is_text))
        if self.lines[row] and _MARKED_NUMBER.match(self.cells[row]):
            return " If it has thousands marks, name the decimal mark: --decimal point or --decimal comma."
        return f" The other cells are in {quoted(self.unit)}." if self.unit else ""

    def place(self, row: int) -> str:
        """Say where a row is in its file, for a message."""
        if self.files is not None:
            number = np.count_nonzero(self.files[: row + 1] == self.files[row])
            return f"{self.files[row]}, " + (
                f"line {self.lines[row]}" if self.lines[row] else f"row {number}"
            )
        return f"line {self.lines[row]} (row {row + 1})" if self.lines[row] else f"row {row + 1}"

    def error(self, bad: np.ndarray, expected: str, remedy: str) -> InputError:
        """Make an error about the first of the rows in the mask `bad`."""
        row, count = int(np.argmax(bad)), int(np.count_nonzero(bad))
        found = quoted(self.cells[row]) if self.cells[row] else "an empty cell"
        others = f" (and {counted(count - 1, 'more such cell')})" if count > 1 else ""
        place = f"{self.file}, {self.place(row)}" if self.files is None else self.place(row)
        return InputError(
            f"{place}, column {quoted(self.name)}: expected {expected}, found {found}{others}. {remedy}"
        )


@dataclass(frozen=True)
class Notation:
    """How a table's values were written. A model keeps it, to read later tables in the same way."""

    separator: str | None = None  # None for a file that is not text
    decimal: Decimal | None = None  # None unless the user or the numbers settled it
    thousands: bool = False  # whether the other mark grouped thousands
    missing: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Table:
    """One or more columns of the same length, which may be 0.

    The names all differ once `read_table` returns it. `file` names the whole table in messages.
    """

    file: str
    columns: tuple[Column, ...]
    has_header: bool
    notes: tuple[str, ...]
    notation: Notation = Notation()
    files: tuple[str, ...] = ()  # the files with rows, if there are several
    recordings: np.ndarray | None = None  # each row's index in `files`, if there are several
    is_flattened: bool = False  # each row was an array of several dimensions

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def lines(self) -> np.ndarray:
        """The line of the file on which each row starts, or 0 if it has no lines."""
        return self.columns[0].lines

    @property
    def n_rows(self) -> int:
        return len(self.lines)

    def rows(self, kept: np.ndarray) -> "Table":
        """Return the table with only the rows `kept`."""
        recordings = None if self.recordings is None else self.recordings[kept]
        return replace(
            self, columns=tuple(column.rows(kept) for column in self.columns), recordings=recordings
        )
