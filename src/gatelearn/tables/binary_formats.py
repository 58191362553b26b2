"""Read Parquet and NumPy .npz files, whose values have types, into the same columns as text gives.

Sizes are checked from a file's metadata before its data is read, and nothing is unpickled. The arrays of an
.npz file are chosen by their usual names, such as `X_train` and `y`, unless the user names them.
"""

import io
import json
import math
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.limits import DAMAGE_ERRORS, array_header, check_shape, check_unpacked, read_array
from gatelearn.tables.cells import Column, Table, counted, is_number, join_words, name_words, quoted
from gatelearn.tables.records import database_for

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


_MAX_DECIMALS = 7  # a float32 holds no more digits
_TRIAL_ROWS = 64

_AS_THEY_ARE = ("BOOLEAN", "FLOAT", "DOUBLE", "TINYINT", "SMALLINT", "INTEGER", "BIGINT")
_ROWS = "read_parquet($file, hive_partitioning = false, binary_as_string = true)"

Shapes = Mapping[str, tuple[int, ...]]

_ROW_ARRAY_NAMES = re.compile(r"xs?|data|features?|images?|imgs?|inputs?|samples|arr 0")
_LABEL_ARRAY_NAMES = re.compile(r"ys?|targets?|labels?|arr 1")
_PART = re.compile(r"(train|test|val)(ing|id(ation)?)?")

_NAMES = "feature_names"


def typed_column(name: str, values: NDArray[Any], file: str) -> Column:
    """Make a column of a 1-D array. Masked entries are missing values, and `name` may be empty."""
    is_missing, values = np.ma.getmaskarray(values), np.ma.getdata(values)
    lines = np.broadcast_to(0, len(values))
    if values.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            numbers = _as_written(values) if values.dtype == np.float32 else values.astype(np.float64)
        numbers[is_missing] = np.nan
        return Column(name, bool(name), file, lines, numbers, partial(_as_cells, values, is_missing))
    if values.dtype.kind not in "USOM":
        raise InputError(
            f"Expected numbers, text or times in {file}, but {quoted(name)} holds {values.dtype}. Convert it."
        )
    texts = np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values
    if values.dtype.kind == "M":
        texts, is_missing = np.datetime_as_string(values), is_missing | np.isnat(values)
    written = [
        "" if missing else text for text, missing in zip(texts.tolist(), is_missing.tolist(), strict=True)
    ]
    cells = np.array([text.strip(" \t\u00a0") for text in written], object)
    known = {cell: _number(cell) for cell in set(cells)}
    numbers = np.fromiter(map(known.__getitem__, cells), np.float64, len(cells))
    return Column(name, bool(name), file, lines, numbers, lambda: cells)


def _number(cell: str) -> float:
    return float(cell) if cell.isascii() and is_number(cell) and "," not in cell else np.nan


def _as_written(float32s: NDArray[np.float32]) -> NDArray[np.float64]:
    """Widen float32 to the short decimals that were meant, so that float32 0.1 becomes float64 0.1.

    This is done only if every value of the column rounds back to the same float32.
    """
    float64s = float32s.astype(np.float64)
    for decimals in range(_MAX_DECIMALS + 1):
        for rows in (slice(_TRIAL_ROWS), slice(None)):
            rounded = float64s[rows].round(decimals)
            if not np.array_equal(rounded.astype(np.float32), float32s[rows], equal_nan=True):
                break
        else:
            return rounded
    return float64s


def _as_cells(values: NDArray[Any], is_missing: NDArray[np.bool_]) -> NDArray[np.object_]:
    """Write numbers as cells. Labels are often stored as floats, so 1.0 is written `1`."""
    distinct, which = np.unique(values, return_inverse=True)
    cells = np.array([str(value).removesuffix(".0") for value in distinct], object)[which]
    cells[is_missing | (cells == "nan")] = ""
    return cells


def read_parquet(content: bytes, file: str) -> Table:
    """Read a Parquet file's columns, skipping those of lists or records."""
    import duckdb

    with database_for(content) as (database, copy):
        try:
            return _read_parquet(database, {"file": copy}, file)
        except duckdb.OutOfMemoryException:
            raise
        except (duckdb.Error, UnicodeError) as error:
            cause = str(error).replace(copy, file).partition("\n")[0]
            raise InputError(
                f"{file} is a damaged or cut-off Parquet file ({cause:.200}). Copy it again."
            ) from error


def _read_parquet(database: "DuckDBPyConnection", copy: dict[str, str], file: str) -> Table:
    # The footer gives the sizes.
    sizes = "max(row_group_num_rows) AS n, count(*) AS width, sum(total_uncompressed_size) AS size"
    groups = f"SELECT {sizes} FROM parquet_metadata($file) GROUP BY row_group_id"
    totals = database.execute(f"SELECT sum(n), max(width), sum(size) FROM ({groups})", copy).fetchall()[0]
    rows, width, size = (total or 0 for total in totals)
    check_shape(rows, width, file)
    check_unpacked(size, file)

    types = {row[0]: row[1] for row in database.execute(f"DESCRIBE FROM {_ROWS}", copy).fetchall()}
    nested = [
        name for name, kind in types.items() if kind.endswith("]") or kind.startswith(("STRUCT", "MAP"))
    ]
    if len(nested) == len(types):
        raise InputError(f"Expected numbers or text in {file}, found only lists or records. Flatten them.")
    # pandas keeps its index in the last columns, where it would pass for the label.
    index = _pandas_index(database, copy)
    names = sorted((name for name in types if name not in nested), key=lambda name: name not in index)
    place = {name: at for at, name in enumerate(types, 1)}
    casts = {name: "" if types[name].removeprefix("U") in _AS_THEY_ARE else "::VARCHAR" for name in names}
    # One long text that every row repeats takes no room in the file.
    if texts := [f"coalesce(sum(strlen(#{place[name]})), 0)" for name in names if types[name] == "VARCHAR"]:
        check_unpacked(
            sum(database.execute(f"SELECT {', '.join(texts)} FROM {_ROWS}", copy).fetchall()[0]), file
        )
    wanted = ", ".join(f"#{place[name]}{casts[name]} AS c{place[name]}" for name in names)
    values = database.execute(f"SELECT {wanted} FROM {_ROWS}", copy).fetchnumpy().values()
    columns = [
        typed_column("" if name.startswith("__index_level_") else name.strip(), column, file)
        for name, column in zip(names, values, strict=True)
    ]
    notes = (f"Skipped columns of lists or records: {join_words(nested)}.",) if nested else ()
    return Table(file, tuple(columns), True, notes)


def _pandas_index(database: "DuckDBPyConnection", copy: dict[str, str]) -> list[str]:
    found = database.execute("SELECT value FROM parquet_kv_metadata($file) WHERE key = 'pandas'", copy)
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return [name for name in json.loads(found.fetchall()[0][0])["index_columns"] if isinstance(name, str)]
    return []


def _choose_arrays(shapes: Shapes, file: str, training: bool) -> tuple[list[str], list[str]]:
    """Return the names of the arrays that form the table, with the labels last, and notes."""
    parts: dict[str, tuple[list[str], list[str]]] = {}
    for name in shapes:
        words = name_words(name)
        part = found[1] if (found := _PART.search(words)) else ""
        for names, pattern in zip(
            parts.setdefault(part, ([], [])), (_ROW_ARRAY_NAMES, _LABEL_ARRAY_NAMES), strict=True
        ):
            if pattern.fullmatch(_PART.sub("", words).strip()) and shapes[name]:
                names.append(name)
    parts = {part: pair for part, pair in parts.items() if pair[0]}

    # Columns saved one by one, among which `x` and `y` are as likely to be readings.
    if all(len(shape) == 1 for shape in shapes.values()) and len(set(shapes.values())) == 1 >= len(parts):
        labels = [name for name in shapes if _LABEL_ARRAY_NAMES.fullmatch(name_words(name))]
        last = labels if len(labels) == 1 and not {"x", "y", "z"} <= {*map(name_words, shapes)} else []
        columns = sorted(shapes, key=last.__contains__)
        in_doubt = training and columns != list(shapes) and len(shapes) > 2 and name_words(last[0]) == "y"
        return columns, [
            f"Took {join_words(last)} for the labels, unless --target names others."
        ] if in_doubt else []
    if len(shapes) == 1 and all(shapes.values()):
        return list(shapes), []

    order = ("train",) if training else ("test", "val")
    part = next(iter(parts)) if len(parts) == 1 else next((part for part in order if part in parts), None)
    if part is None or ("" in parts and len(parts) > 1) or max(map(len, parts[part])) > 1:
        raise _unclear_arrays(shapes, file, "Cannot tell which arrays are the rows and the labels")
    rows, labels = parts[part]
    if training and not labels:
        raise _unclear_arrays(shapes, file, "Cannot tell which array holds the labels")
    notes = []
    if len(parts) > 1:
        other = f"To test on its test rows, pass --test {file}." if training and "test" in parts else ""
        notes = [
            f"Read {join_words(rows + labels)} of {file}; "
            f"{file}:ROWS,LABELS names other arrays. {other}".strip()
        ]
    return rows + labels, notes


def _unclear_arrays(shapes: Shapes, file: str, problem: str) -> InputError:
    """Make an error that lists the file's arrays, and says how to name the right ones."""
    arrays = [f"{name} ({' x '.join(map(str, shape))})" for name, shape in shapes.items()]
    return InputError(
        f"{problem} in {file}, which holds {join_words(arrays) or 'nothing'}. "
        f"Name the arrays after the file, as in {file}:ROWS,LABELS."
    )


def read_npz(content: bytes, file: str, wanted: list[str], training: bool) -> Table:
    """Read the `wanted` arrays side by side, or else those that `_choose_arrays` finds."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            arrays, names, notes = _read_arrays(archive, file, wanted, training)
    except InputError:
        raise
    except DAMAGE_ERRORS as error:
        raise InputError(
            f"{file} is a damaged or cut-off .npz file ({error!s:.200}). Copy it again."
        ) from error

    *_, (last, labels) = arrays.items()
    if len(arrays) > 1 and labels.ndim == 2 and labels.shape[1] > 1 and (training or _is_one_hot(labels)):
        if not _is_one_hot(labels):
            raise InputError(
                f"Expected one label for each row in {quoted(last)} of {file}, found {labels.shape[1]}. "
                f"If the labels are another array, name it last, as in {file}:ROWS,LABELS."
            )
        arrays[last] = labels.argmax(axis=1)
        notes.append(f"Read {quoted(last)} as one-hot labels, numbered from 0.")
    columns = [column for name, array in arrays.items() for column in _columns(name, array, names, file)]
    has_header, is_flattened = (
        all(column.named for column in columns),
        any(a.ndim > 2 for a in arrays.values()),
    )
    return Table(file, tuple(columns), has_header, tuple(notes), is_flattened=is_flattened)


def _read_arrays(
    archive: zipfile.ZipFile, file: str, wanted: list[str], training: bool
) -> tuple[dict[str, NDArray[Any]], list[str], list[str]]:
    """Return the chosen arrays, any feature names that the file has, and notes."""
    members = archive.namelist()
    if not all(member.endswith(".npy") for member in members):
        raise InputError(
            f"Expected a table in {file}, found a zip of other files, such as a model. "
            "Unpack it, or save the table as CSV."
        )
    forms = {member.removesuffix(".npy"): array_header(archive, member) for member in members}
    shapes = {name: shape for name, (shape, _) in forms.items() if name != _NAMES}
    chosen, notes = (wanted, []) if wanted else _choose_arrays(shapes, file, training)
    if absent := [name for name in chosen if not shapes.get(name)]:
        raise _unclear_arrays(shapes, file, f"Found no array of rows named {quoted(absent[0])}")
    widths = [math.prod(shapes[name][1:]) * len(forms[name][1].names or [name]) for name in chosen]
    if len({shapes[name][0] for name in chosen}) > 1 or not all(widths):
        raise _unclear_arrays(
            shapes, file, f"Expected as many rows in each of {', '.join(chosen)}, and some columns,"
        )
    if pickled := [name for name in chosen if forms[name][1].hasobject]:
        raise InputError(
            f"{quoted(pickled[0])} in {file} is pickled, and opening that would run code. "
            "Save it as numbers or as text, with .astype(float) or .astype(str)."
        )
    check_shape(shapes[chosen[0]][0], sum(widths), file)
    has_names = _NAMES in forms and forms[_NAMES][0] == (widths[0],) and forms[_NAMES][1].kind == "U"
    if _NAMES in forms and not has_names and len(shapes[chosen[0]]) > 1:
        notes.append(
            f"Left {quoted(_NAMES)} unused, so columns go by position. "
            f"Save {counted(widths[0], 'name')} there, with .astype(str)."
        )
    read = [f"{name}.npy" for name in chosen + [_NAMES] * has_names]
    check_unpacked(sum(archive.getinfo(member).file_size for member in read), file)
    names = read_array(archive, f"{_NAMES}.npy").tolist() if has_names else []
    return {name: read_array(archive, f"{name}.npy") for name in chosen}, names, notes


def _is_one_hot(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "biuf" and bool(
        (((array == 1).sum(1) == 1) & ((array != 0).sum(1) == 1)).all()
    )


def _columns(name: str, array: NDArray[Any], names: list[str], file: str) -> list[Column]:
    """Split an array into columns. An image is flattened to a row, in C order."""
    if array.dtype.names:
        if array.ndim > 1 or any(array.dtype[field].shape for field in array.dtype.names):
            raise InputError(f"Expected one value in each field of {quoted(name)} in {file}. Flatten it.")
        return [typed_column(field, array[field], file) for field in array.dtype.names]
    width = math.prod(array.shape[1:])
    names = [name] if width == 1 else names if len(names) == width else [""] * width
    columns = np.ascontiguousarray(array.reshape(len(array), width).T)
    return [typed_column(own, values, file) for own, values in zip(names, columns, strict=True)]
