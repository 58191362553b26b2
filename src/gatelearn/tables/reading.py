"""Read a table of any supported format, from one file, several files or folders.

A file's content tells its format. Delimited text, spreadsheets and ARFF become CSV `records`; the header is
found, stray lines are dropped, and DuckDB parses the cells. Parquet and .npz files are read by
`binary_formats`. Several files are then stacked, and each counts as one recording. Whatever is skipped or
guessed on the way gets a note in the table.
"""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gatelearn.errors import InputError
from gatelearn.limits import check_shape, gunzipped, read_limited
from gatelearn.tables.binary_formats import read_npz, read_parquet, typed_column
from gatelearn.tables.cells import Column, Decimal, Notation, Table, counted, folded, join_words, quoted
from gatelearn.tables.header import read_header
from gatelearn.tables.layout import Layout, ReadOptions, check_unit, columns_named
from gatelearn.tables.numerals import affix, find_notation, is_keyed, number_sql, read_quantities, without_key
from gatelearn.tables.records import (
    Records,
    arff_records,
    database_for,
    decoded,
    is_arff,
    is_workbook,
    read_records,
    workbook_records,
)
from gatelearn.tables.repairs import likely_sentinels, stray_records, without_odd_rows, without_sentinels

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


TABLE_SUFFIX = re.compile(
    r"\.(csv|tsv|tab|txt|log|dat|data|tra|tes|arff|xls[xmb]?|ods|parquet|npz)(\.gz)?$", re.IGNORECASE
)
_CELLS_AT_ONCE = 2**22  # DuckDB holds a copy of what it converts
_PADDING = " \t\u00a0"
_MANY_ROWS, _FEW_CELLS = 20_000, 64
_NOT_DATA = re.compile(r"[.~]|__MACOSX|(readme|licen[cs]e|notes)\.", re.IGNORECASE)


def read_tables(
    paths: Sequence[Path],
    options: ReadOptions,
    layout: Layout | None = None,
    *,
    training: bool | None = None,
    like: Notation | None = None,
) -> Table:
    """Read files and folders as one table, in which each file is a recording.

    The `layout` of the model that the rows are for tells how its training table was read, and helps
    to find the header of a short file. Of an .npz file with a training and a test part, the first is
    read if `training`, by default if there is no `layout`. A new training table may be written `like` an
    earlier one.
    """
    files, notes = list_files(paths)
    known = layout.notation if layout else like or Notation()
    missing = tuple(dict.fromkeys([*known.missing, *(mark.strip() for mark in options.missing)]))
    tables, n_rows = [], 0
    for name, path in files.items():
        table = _read_file(
            path, name, layout, options, known, layout is None if training is None else training
        )
        table = _with_values(
            replace(table, notation=replace(table.notation, missing=missing)), layout, options
        )
        tables.append(table)
        is_open = not known.decimal or known is like  # a new training table may be written otherwise
        if table.notation.thousands > known.thousands or (table.notation.decimal and is_open):
            known = table.notation
        check_shape(n_rows := n_rows + table.n_rows, len(table.columns), name)
    given = Path(paths[0]).resolve().name
    table = _concatenate_tables(tables, given if len(paths) == 1 else f"{given} and {len(paths) - 1} more")
    table = replace(table, columns=tuple(without_sentinels(column, missing) for column in table.columns))
    notes += [] if layout else likely_sentinels(table.columns)
    if options.label_from:
        labels = {name: label_of(path, options.label_from) for name, path in files.items()}
        table = _with_unique_names(_with_label_column(table, labels))
    notation = replace(table.notation if layout or not known.decimal else known, missing=missing)
    return replace(table, notes=(*table.notes, *notes), notation=notation)


def read_table(
    path: Path,
    layout: Layout | None = None,
    header: bool | None = None,
    decimal: Decimal | None = None,
    *,
    training: bool | None = None,
) -> Table:
    """Read one file or folder, as `read_tables` does."""
    return read_tables([path], ReadOptions(header, decimal), layout, training=training)


def _read_file(
    path: Path, file: str, layout: Layout | None, options: ReadOptions, known: Notation, training: bool
) -> Table:
    """Read one file. `FILE.npz:X,y` chooses arrays, and `FILE.xlsx:NAME` a sheet."""
    part = ""
    if not path.exists() and (found := re.fullmatch(r"(.*\.(?:npz|xls[xmb]?|ods)):(.*)", str(path))):
        path, part, file = Path(found[1]), found[2], file.removesuffix(f":{found[2]}")
    try:
        content = read_limited(path, remedy="Give a sample of the rows, or save them as Parquet.")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the path of a table.") from error
    if content.startswith(b"\x1f\x8b"):
        content = gunzipped(content, file)
    if is_workbook(content):
        records = workbook_records(content, file, part, options.decimal)
        table = _read_delimited(records, layout, options, Notation())
        return replace(table, notation=replace(table.notation, separator=None, thousands=False))
    if content.startswith((b"PK\3\4", b"PK\5\6")):
        return read_npz(content, file, [name.strip() for name in part.split(",") if part], training)
    if content.startswith(b"PAR1") and b"\0" in content:  # a header may start so too
        return read_parquet(content, file)
    text, notes = decoded(content, file)
    del content  # a long log is held in several forms, and each goes as soon as the next is made
    if is_arff(text):
        records, label = arff_records(text, file)
        table = _read_delimited(records, layout, ReadOptions(header=True), Notation())
        table = replace(table, columns=tuple(sorted(table.columns, key=lambda column: column.name == label)))
    else:
        hint = options.decimal or (known.decimal if known.separator != "," else None)
        records = read_records(text, file, hint)
        del text
        table = _read_delimited(records, layout, options, known)
    return replace(table, notes=(*notes, *table.notes))


def _with_values(table: Table, layout: Layout | None, options: ReadOptions) -> Table:
    """Take the names out of `name:value` cells, and read the numbers that are not plain."""
    if any(map(is_keyed, table.columns)):
        columns = tuple(map(without_key, table.columns))
        names = {folded(column.name) for column in columns}
        # A model that does not know the names may have learned the whole cells as categories.
        if not layout or all(folded(name) in names for name in layout.text_features):
            has_header = table.has_header or all(column.named for column in columns[:-1] or columns)
            note = "Took the columns' names out of cells such as name:value."
            changed = any(new is not old for new, old in zip(columns, table.columns, strict=True))
            table = replace(
                table, columns=columns, has_header=has_header, notes=table.notes + (note,) * changed
            )
    table = _with_unique_names(table)
    read = [read_quantities(column, table.notation, bool(options.decimal)) for column in table.columns]
    notes = (*table.notes, *(note for _, own in read for note in own))
    return replace(table, columns=tuple(column for column, _ in read), notes=notes)


def _with_unique_names(table: Table) -> Table:
    """Name the unnamed columns by position, and number any repeated names."""
    given = table.names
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
    columns = (
        c if c.name == name else replace(c, name=name) for c, name in zip(table.columns, names, strict=True)
    )
    return replace(table, columns=tuple(columns), notes=(*table.notes, *notes))


def _read_delimited(records: Records, layout: Layout | None, options: ReadOptions, known: Notation) -> Table:
    """Turn the records of a text file into a table.

    `known` is the notation of the training table, or of the file before this one.
    """
    head = read_header(records, layout, options.header)
    check_shape(len(records.texts) - head.first_row, head.width, records.file)
    strays, stray_notes = stray_records(records, head)
    texts, lines = records.texts[head.first_row :], records.lines[head.first_row :]
    if strays:
        rows = np.array(strays) - head.first_row
        texts, lines = np.delete(np.array(texts, object), rows).tolist(), np.delete(lines, rows)
    body = "\n".join([*texts, ""])
    database = _load(body, records, head.width, len(lines))
    notation, mark_notes = find_notation(body, records.separator, options.decimal, known, records.file)
    del body, texts
    numbers: dict[str, np.ndarray] = {}
    batch = max(1, _CELLS_AT_ONCE // max(1, len(lines)))
    for first in range(0, head.width, batch):
        own = range(first, min(first + batch, head.width))
        casts = (f"{number_sql(f'c{at}', notation.decimal)} AS c{at}" for at in own)
        numbers |= database.execute(f"SELECT {', '.join(casts)} FROM cells").fetchnumpy()
    cells = partial(_cells, database, n_rows=len(lines))
    columns = [
        Column(name, bool(name), records.file, lines, numbers[f"c{at}"], partial(cells, at), unit)
        for at, (name, unit) in enumerate(zip(head.names or [""] * head.width, head.units, strict=True))
    ]
    notes = [*records.notes, *head.notes, *stray_notes, *mark_notes]

    # A separator at the end of each line makes an empty column, unless the model expects a column there.
    expected = (
        {len(positions) for positions in layout.column_orders()} if layout and not head.names else set()
    )
    while len(columns) > 1 and len(columns) not in expected and _is_blank(columns[-1]):
        columns.pop()
    if len(columns) < head.width:
        notes.append(f"Skipped {counted(head.width - len(columns), 'empty column')} at the end of the rows.")

    # A model's features are never second-guessed: each row of them gets its answer.
    ends_in_label = not layout or (columns[-1].name or layout.columns[: len(columns)][-1]) == layout.target
    text = layout.text_features if layout else ()
    columns, row_notes = without_odd_rows(columns, records, strays, ends_in_label, text)
    return Table(records.file, tuple(columns), head.names is not None, (*notes, *row_notes), notation)


def _load(body: str, records: Records, width: int, n_rows: int) -> "DuckDBPyConnection":
    """Load the data as text into the table `cells` of an in-memory database, as columns c0, c1, ..."""
    import duckdb

    types = ", ".join(f"c{at}: 'VARCHAR'" for at in range(width))
    with database_for(body.encode()) as (database, copy), suppress(duckdb.InvalidInputException):
        database.execute(
            "CREATE TEMP TABLE cells AS FROM read_csv(?, auto_detect = false, header = false, delim = ?, "
            f"""quote = '"', escape = '"', hive_partitioning = false, columns = {{{types}}})""",
            [copy, records.separator],
        )
        if database.execute("SELECT count(*) FROM cells").fetchone() == (n_rows,):
            return database
    raise InputError(
        f"Expected a table in {records.file}, but its lines cannot be split into cells. "
        "Save it as CSV, with lines of less than 2 MB."
    )


def _cells(database: "DuckDBPyConnection", position: int, n_rows: int) -> np.ndarray:
    cell = f"coalesce(c{position}, '')"
    # Labels repeat, and a string for each row would take more time and memory than all the numbers.
    distinct = f"SELECT DISTINCT {cell} AS cell FROM cells LIMIT {_FEW_CELLS + 1}"
    if n_rows < _MANY_ROWS or len(few := database.execute(distinct).fetchnumpy()["cell"]) > _FEW_CELLS:
        trimmed = database.execute(f"SELECT trim({cell}, '{_PADDING}') AS cell FROM cells")
        return np.asarray(trimmed.fetchnumpy()["cell"], dtype=object)
    places = database.execute(f"SELECT list_position(?, {cell}) - 1 AS place FROM cells", [few.tolist()])
    return np.array([text.strip(_PADDING) for text in few], object)[places.fetchnumpy()["place"]]


def _is_blank(column: Column) -> bool:
    return not column.named and bool(np.isnan(column.numbers).all()) and not "".join(column.cells).strip(",;")


def list_files(
    paths: Sequence[Path], suffix: re.Pattern[str] = TABLE_SUFFIX
) -> tuple[dict[str, Path], list[str]]:
    """Expand folders into their tables. Return each file once, under its shortest unique path, and notes."""
    found: list[Path] = []
    skipped: list[Path] = []
    for path in map(Path, paths):
        inside = _tables_in(path, suffix, skipped) if path.is_dir() else [path]
        if not inside:
            raise InputError(
                f"Expected tables in the folder {path}, found no file such as .csv, .txt or .xlsx. "
                "Give another folder, or name the files."
            )
        found += inside
    if not found:
        raise InputError("Expected a table, got no path. Give a file or a folder.")
    files = list({path.resolve(): Path(os.path.normpath(path.absolute())) for path in found}.values())
    root = os.path.commonpath([path.parent for path in files])
    notes = [f"Read {counted(len(files), 'file')}."] * (len(found) > 1)
    if skipped:
        notes.append(
            f"Passed over what is hidden, empty or no table: {join_words([p.name for p in skipped])}."
        )
    if len(files) == 1:
        return {files[0].name: found[0]}, notes
    return {path.relative_to(root).as_posix(): path for path in files}, notes


def _tables_in(folder: Path, suffix: re.Pattern[str], skipped: list[Path]) -> list[Path]:
    """Return the tables at any depth, with log2 before log10, and add all else to `skipped`."""
    try:
        entries = sorted(
            folder.iterdir(), key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path.name)
        )
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}. Give the path of a table.") from error
    found = []
    for path in entries:
        wanted = not _NOT_DATA.match(path.name)
        is_loop = path.is_symlink() and folder.resolve().is_relative_to(path.resolve())
        if wanted and path.is_dir() and not is_loop and not (path / "circuit.glz").exists():  # no bundle
            found += _tables_in(path, suffix, skipped)
        elif wanted and suffix.search(path.name) and path.is_file() and path.stat().st_size:
            found.append(path)
        else:
            skipped.append(path)
    return found


def label_of(path: Path, label_from: str) -> str:
    """Return the name of the file's folder, or of the file itself, as a class label."""
    if label_from == "folder":
        return Path(os.path.normpath(path.absolute())).parent.name
    return Path(path.name.removesuffix(".gz")).stem


def _with_label_column(table: Table, labels: Mapping[str, str]) -> Table:
    """Add a last column, with the label that each row's file has in `labels`."""
    of_files = np.array([labels[name] for name in table.files or labels], object)
    cells = of_files[np.zeros(table.n_rows, int) if table.recordings is None else table.recordings]
    label = replace(typed_column("label", cells, table.file), lines=table.lines, files=table.columns[0].files)
    return replace(table, columns=(*table.columns, label))


def _concatenate_tables(tables: Sequence[Table], name: str) -> Table:
    """Put the rows of the files below each other. Columns go by name, or by position without a header."""
    if len(tables) == 1:
        return tables[0]
    notes: dict[str, list[str]] = {}
    for table in tables:
        for note in table.notes + ("Found no rows.",) * (not table.n_rows):
            notes.setdefault(re.sub(r"\d+", "", note), []).append(f"{table.file}: {note}")
    summary = (
        own[0] + f" Likewise in {counted(len(own) - 1, 'more file')}." * (len(own) > 1)
        for own in notes.values()
    )
    tables = [table for table in tables if table.n_rows] or tables[:1]
    reference = next((table for table in tables if table.has_header), tables[0])
    recordings = np.repeat(np.arange(len(tables)), [table.n_rows for table in tables])
    files = tuple(table.file for table in tables)
    origin = np.array(files, object)[recordings], np.concatenate([table.lines for table in tables])
    parts = zip(*(_columns_like(table, reference) for table in tables), strict=True)
    columns = (
        _stacked(first, own, name, *origin) for first, own in zip(reference.columns, parts, strict=True)
    )
    several = (files, recordings) if len(files) > 1 else (files, None)
    return Table(name, tuple(columns), reference.has_header, tuple(summary), reference.notation, *several)


def _columns_like(table: Table, reference: Table) -> Sequence[Column]:
    """Return the columns of `table` in the order of those of `reference`."""
    if not table.has_header and len(table.columns) == len(reference.columns):
        return table.columns
    matched, spare = columns_named(table, reference.names)
    lacking = [name for name in reference.names if name not in matched]
    if table.has_header and not spare and not lacking:
        return [matched[name] for name in reference.names]
    differences = [
        f"{verb} {join_words(names)}" for verb, names in (("lacks", lacking), ("adds", spare)) if names
    ]
    found = " and ".join(differences) if table.has_header else f"has {len(table.columns)}"
    raise InputError(
        f"Expected the {counted(len(reference.columns), 'column')} of {reference.file} in every file, but "
        f"{table.file} {found}. Give all files the same columns, or leave that one out."
    )


def _stacked(
    first: Column, parts: Sequence[Column], name: str, files: np.ndarray, lines: np.ndarray
) -> Column:
    """Concatenate one column's parts from all the files, which must agree on its unit."""
    with_unit = next((part for part in parts if part.unit), first)
    numbers = np.concatenate([part.numbers for part in parts])

    def load_cells() -> np.ndarray:
        return np.concatenate([part.cells for part in parts])

    column = Column(
        first.name, first.named, name, lines, numbers, load_cells, with_unit.unit, first.key, files
    )
    if len({part.unit for part in parts}) > 1 and len(set(column.cells)) <= 12:
        # A few values such as `1st` in one file and `2nd` in another are categories, as within one file.
        words = np.array([bool(affix(cell)) for cell in column.cells], bool)
        if words.any():
            return replace(column, numbers=np.where(words, np.nan, numbers), unit="")
    for part in parts:
        check_unit(part, with_unit.unit, with_unit.file)
    return column
