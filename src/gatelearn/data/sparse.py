"""SciPy's sparse rows, which are never made dense all at once."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from gatelearn.errors import InputError


def without_repeats(rows: Any) -> Any:
    """A CSR matrix in which each stored value is a whole cell. The caller's own stays as it is."""
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def dense_columns(rows: Any) -> Iterator[NDArray[Any]]:
    if not issparse(rows):
        yield from rows.T
        return
    columns = rows.tocsc()
    for start, stop in zip(columns.indptr, columns.indptr[1:], strict=False):
        column = np.zeros(rows.shape[0], rows.dtype)
        column[columns.indices[start:stop]] = columns.data[start:stop]
        yield column


def refuse_sparse_gaps(rows: Any, allowed: NDArray[np.bool_], names: Sequence[str] | None) -> None:
    odd = np.flatnonzero(~np.isfinite(rows.data))
    if len(wrong := odd[np.isinf(rows.data[odd]) | ~allowed[rows.indices[odd]]]):
        row, column = np.searchsorted(rows.indptr, wrong[0], "right"), int(rows.indices[wrong[0]])
        raise InputError(
            f"row {row}, column {names[column] if names else column + 1!r}: expected a finite reading, or a "
            f"gap (NaN) in a column that had gaps in training, got {rows.data[wrong[0]]}; correct that cell"
        )
