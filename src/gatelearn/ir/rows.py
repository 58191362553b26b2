"""Check and convert the rows or the recordings that users hand to a box, a model or a circuit."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError

MISSING, ZERO_IS_MISSING = "missing", "zero is missing"  # what an absent cell of a sparse row may mean
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)")


def column_names(X: Any) -> list[str] | None:
    """Return a DataFrame's column names, or None unless it has some and all are text."""
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def dense(X: Any, absent: str | None = None) -> Any:
    """Return sparse rows as an array, and any others as they are.

    Absent cells become 0, or NaN if `absent` is "missing". With "zero is missing", the circuit itself reads 0
    as a missing value, so no row can store a true 0.
    """
    if not hasattr(X, "toarray"):
        return X
    if absent == ZERO_IS_MISSING and has_stored_zeros(X):
        raise InputError(
            "expected sparse rows without stored zeros, as in the data that the circuit was compiled with, "
            "since XGBoost tells them from absent cells; call eliminate_zeros(), or compile with such rows"
        )
    if absent != MISSING:
        return X.toarray()
    rows, stored = X.toarray().astype(np.result_type(X.dtype, np.float32)), X.tocoo()
    is_absent = np.ones(rows.shape, bool)
    is_absent[stored.row, stored.col] = False
    rows[is_absent] = np.nan
    return rows


def has_stored_zeros(X: Any) -> bool:
    return not X.tocoo().data.all()


def as_rows(
    X: Any, count: int | None = None, names: Sequence[str] | None = None, strict: bool = True
) -> NDArray[Any]:
    """Return `X` as a 2-D array of `count` columns, with NaN for each missing value.

    A DataFrame's columns must be `names`, in order. If not `strict`, they may also be other names.
    """
    rows = np.asarray(X)
    if rows.dtype.kind in "UO":  # NumPy makes text of the numbers in a mixed list
        rows = X.to_numpy(object, na_value=np.nan) if hasattr(X, "to_numpy") else np.asarray(X, dtype=object)
        rows = np.where(np.equal(rows, np.array(None)), np.nan, rows)
    if rows.ndim != 2:
        raise InputError(f"expected a 2-D array of rows, got shape {rows.shape}; write one row as [row]")
    if count is not None and rows.shape[1] != count:
        raise InputError(f"expected {count} features in each row, got {rows.shape[1]}")
    given = column_names(X)
    if (
        names is not None
        and given is not None
        and given != list(names)
        and (strict or set(given) == set(names))
    ):
        raise InputError(f"expected the columns {list(names)}, in that order, got {given}")
    return rows


def is_one_recording(X: Any) -> bool:
    """Whether a signal is one array of samples, and not a 3-D array or a list of arrays."""
    if isinstance(X, list | tuple):
        return not len(X) or np.ndim(X[0]) < (1 if hasattr(X[0], "shape") else 2)
    return np.ndim(X) < 3


def as_recordings(
    X: Any, names: Sequence[str] | None = None, strict: bool = True
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return a signal's samples as `[sample, channel]`, and the bounds of its recordings among them.

    `X` is one recording, a list of them, or an array of (examples, time, channels). A recording with one
    channel may be 1-D. `names` and `strict` are as for `as_rows`.
    """
    parts: list[NDArray[Any]] = []
    for own in [X] if is_one_recording(X) else X:
        own = np.asarray(own)[:, None] if np.ndim(own) == 1 else own
        count = len(names) if names else parts[0].shape[1] if parts else None
        if np.ndim(own) != 2 or count not in (None, np.shape(own)[1]) or not np.size(own):
            raise InputError(
                f"expected each recording as (time, {count or 'channels'}) with at least one sample, got "
                f"shape {np.shape(own)} for recording {len(parts) + 1}; give all the same channels"
            )
        parts.append(as_rows(own, count, names, strict))
    if not parts:
        raise InputError("expected recordings, got none")
    samples = np.concatenate(parts)
    try:
        samples = samples if samples.dtype.kind in "iuf" else samples.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"expected numbers for a signal's samples: {error}; leave that column out") from None
    return samples, np.cumsum([0, *map(len, parts)])


def present_values(values: NDArray[Any], name: str) -> tuple[NDArray[np.bool_], NDArray[Any]]:
    """Return the mask of the entries of a 1-D array that are not missing, and those entries in one type."""
    if values.dtype != object:
        present = values == values
        return present, values[present]
    # A missing value is None, or is not equal to itself, or as in pandas does not say.
    present = np.array(
        [cell is not None and isinstance(same := cell == cell, bool | np.bool_) and same for cell in values],
        bool,
    )
    cells = values[present].tolist()
    if len({isinstance(cell, str) for cell in cells}) > 1:
        raise InputError(f"expected {name} of one type, got text among other values; make them all text")
    typed = np.array(cells)
    return present, typed if typed.ndim == 1 else values[present]


def refuse_missing(
    rows: NDArray[Any], allowed: NDArray[np.bool_], names: Sequence[str] | None, first_row: int = 0
) -> NDArray[np.bool_] | None:
    """Return a mask of the missing values, or None if there is none.

    Raise InputError for infinity, and for a missing value in a column that `allowed` does not mark.
    """
    if rows.dtype.kind != "f" or np.isfinite(rows).all():
        return None
    is_missing = np.isnan(rows)
    wrong = np.isinf(rows) | (is_missing & ~allowed)
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        place = f"row {first_row + row + 1}, column {names[column] if names else int(column) + 1!r}"
        if is_missing[row, column]:
            raise InputError(
                f"{place}: expected a reading, got a missing value (NaN), and training had none in this "
                "column; fill it in, or train on rows that have such missing values"
            )
        raise InputError(f"{place}: expected a finite reading, got infinity; correct that cell")
    return is_missing


def with_text_restored(X: Any, categories: Sequence[Sequence[str]]) -> Any:
    """Turn numbers in a DataFrame's categorical columns back into text.

    pandas reads a column of the texts `1` and `2` as numbers, which must not pass for category indices.
    """
    if not (hasattr(X, "iloc") and hasattr(X, "columns") and len(X.columns) == len(categories)):
        return X
    for at, texts in enumerate(categories):
        by_value = {float(text): text for text in texts if _NUMBER.fullmatch(text)}
        if by_value and X.dtypes.iloc[at].kind in "iuf":
            X = X.copy()
            X.isetitem(
                at, X.iloc[:, at].astype(object).map(lambda n, known=by_value: known.get(n, str(n)), "ignore")
            )
    return X
