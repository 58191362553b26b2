"""Read a delimited text file into columns."""

import re
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gatelearn.data.cells import Column, counted, quoted
from gatelearn.data.header import Head, ragged_row, read_head
from gatelearn.data.layout import Layout
from gatelearn.data.records import Records, read_records
from gatelearn.errors import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@dataclass(frozen=True, eq=False)
class Table:
    """At least one column, all of one length and with different names. It may have no rows."""

    file: str
    columns: tuple[Column, ...]
    has_header: bool
    notes: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def lines(self) -> np.ndarray:
        """The line of the file on which each row starts."""
        return self.columns[0].lines

    @property
    def n_rows(self) -> int:
        return len(self.lines)


def read_table(path: Path, layout: Layout | None = None, header: bool | None = None) -> Table:
    """Read a UTF-8 table, plain or gzipped.

    The `layout` of the model that the rows are for helps to tell a header from data in a short
    file. `header` settles that question outright.
    """
    records = read_records(Path(path))
    head = read_head(records, layout, header)
    body = "\n".join([*records.texts[head.first_row :], ""])
    database = _load(records, head, body)
    decimal_comma = _has_decimal_commas(body, records.separator)
    casts = ", ".join(_number_sql(f"c{at}", body, decimal_comma) for at in range(head.width))
    numbers = database.execute(f"SELECT {casts} FROM cells").fetchnumpy()

    given = head.names or [""] * head.width
    names, renamed = _unique_names(given)
    lines = records.lines[head.first_row :]
    columns = [
        Column(name, bool(given[at]), records.file, lines, numbers[f"c{at}"], partial(_cells, database, at))
        for at, name in enumerate(names)
    ]
    notes = [*records.notes, *head.notes, *renamed]
    if decimal_comma:
        notes.append("Read the commas in numbers as decimal commas.")

    # A separator at the end of each line makes an empty column, unless the model expects a column there.
    expected = {len(positions) for positions in layout.readings()} if layout and not head.names else set()
    while len(columns) > 1 and len(columns) not in expected and _is_blank(columns[-1]):
        columns.pop()
    if len(columns) < head.width:
        notes.append(f"Skipped {counted(head.width - len(columns), 'empty column')} at the end of the rows.")
    return Table(records.file, tuple(columns), head.names is not None, tuple(notes))


def _load(records: Records, head: Head, body: str) -> "DuckDBPyConnection":
    """An in-memory database whose table `cells` has the data as text, in columns c0, c1, ..."""
    import duckdb

    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
        }
    )
    database.execute("SET enable_progress_bar = false")
    types = ", ".join(f"c{at}: 'VARCHAR'" for at in range(head.width))
    # DuckDB gets a copy: it would take the user's file name for a pattern or an address.
    with tempfile.TemporaryDirectory(prefix="gatelearn-") as folder:
        copy = Path(folder, "rows.csv")
        copy.write_bytes(body.encode())
        try:
            database.execute(
                "CREATE TABLE cells AS FROM read_csv(?, auto_detect = false, header = false, delim = ?, "
                f"""quote = '"', escape = '"', hive_partitioning = false, columns = {{{types}}})""",
                [str(copy), records.separator],
            )
        except duckdb.InvalidInputException as error:
            raise _unreadable(records, head) from error
    if database.execute("SELECT count(*) FROM cells").fetchone() != (len(records.texts) - head.first_row,):
        raise _unreadable(records, head)
    return database


def _unreadable(records: Records, head: Head) -> InputError:
    for index in range(head.first_row, len(records.texts)):
        if len(records.cells(index)) != head.width:
            return ragged_row(records, index, head.width)
    return InputError(
        f"Expected a table in {records.file}, but its lines cannot be split into cells. "
        "Save it as CSV, with lines of less than 2 MB."
    )


def _has_decimal_commas(body: str, separator: str) -> bool:
    """One style holds for the whole file. `1,234` proves it only between semicolons: it may be 1234."""
    if ('"' if separator == "," else ",") not in body:
        return False
    edge = '"' if separator == "," else f'\n"{separator}'
    not_thousands = "" if separator == ";" else r"(?![1-9]\d{0,2},\d{3}\b)"
    number = rf"[{edge}] *[-+\u2212]?{not_thousands}\d+,\d+([eE][-+]?\d+)? *[{edge}]"
    return re.search(number, "\n" + body) is not None


def _number_sql(column: str, body: str, decimal_comma: bool) -> str:
    """SQL for the column as numbers, with NaN for all else. It cleans only what the file needs."""
    cell = column
    if not body.isascii():
        cell = f"trim(replace({cell}, '\u2212', '-'))"
    if decimal_comma:  # a point may now group thousands, so it must not pass as a decimal point
        cell = f"replace(replace({cell}, '.', '!'), ',', '.')"
    # DuckDB would read the code 1_2 as twelve.
    return f"coalesce(TRY_CAST(replace({cell}, '_', '!') AS DOUBLE), 'NaN'::DOUBLE) AS {column}"


def _cells(database: "DuckDBPyConnection", position: int) -> np.ndarray:
    query = f"SELECT trim(coalesce(c{position}, ''), ' \t\u00a0') AS cell FROM cells"
    return np.asarray(database.cursor().execute(query).fetchnumpy()["cell"], dtype=object)


def _is_blank(column: Column) -> bool:
    return not column.named and bool(np.isnan(column.numbers).all()) and not any(column.cells)


def _unique_names(given: list[str]) -> tuple[list[str], list[str]]:
    names: dict[str, None] = {}
    notes = []
    reserved = set(given)
    for number, written in enumerate(given, 1):
        name = stem = written or f"column{number}"
        copy = 1
        while name in names or (name != written and name in reserved):
            copy += 1
            name = f"{stem}_{copy}"
        if written and name != written:
            notes.append(f"Column {number} repeats the name {quoted(written)}: called it {quoted(name)}.")
        names[name] = None
    return list(names), notes
