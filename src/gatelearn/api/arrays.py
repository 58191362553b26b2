"""Check the labelled arrays that `gatelearn.search` and `gatelearn.evaluate` take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.ir.rows import as_rows, dense, present_values, with_text_restored
from gatelearn.tables.column_roles import Grouping
from gatelearn.tables.labels import NORMAL, TaskName
from gatelearn.tables.splits import RowStructure, Samples


def checked_rows(box: Box, X: Any, y: Any, task: TaskName, clamp: bool) -> Samples:
    """Return the rows, on the box's grid if `clamp`, with their targets. Rows without a `y` are normal."""
    readings = box.readings(box.quantize(dense(X)))
    if not len(readings):
        raise InputError("expected rows to learn from and to test on, got none")
    if not clamp:
        readings = as_rows(with_text_restored(dense(X), [feature.categories for feature in box]))
    labels = np.full(len(readings), NORMAL) if y is None else one_for_each_row(y, len(readings), "labels")
    return Samples(readings, checked_targets(labels, task))


def checked_targets(y: NDArray[Any], task: TaskName) -> NDArray[Any]:
    """Return a quantity as float64, and labels as they are."""
    if task == "regress":
        if y.dtype.kind not in "biuf" or not np.isfinite(y).all():
            raise InputError(f"expected a finite number for each row in y, got {y.dtype} such as {y[0]!r}")
        return y.astype(np.float64)
    if y.dtype.kind not in "biufU" or is_continuous(y):
        raise InputError(
            "expected a class for each row in y, as whole numbers or text; "
            'for a real quantity, pass task="regress"'
        )
    return y


def is_continuous(y: NDArray[Any]) -> bool:
    return y.dtype.kind == "f" and bool((y != np.round(y)).any() or np.isinf(y).any())


def row_structure(rows: Samples, times: Any, groups: Any, task: TaskName) -> RowStructure:
    """Find how the rows depend on each other, following the caller's `times` and `groups`."""
    count = len(rows.y)
    if times is not None and (times := one_for_each_row(times, count, "times")).dtype.kind in "SU":
        raise InputError(  # text sorts by its letters, and 10/1 would come before 9/1
            f"expected times as numbers or dates, got the text {times[0].item()!r}; "
            "convert them, as with pandas.to_datetime"
        )
    names = None if groups is None else one_for_each_row(groups, count, "groups")
    groupings = [] if names is None else [Grouping.of(names, "group", names)]
    return RowStructure.find(
        *rows, times, groupings=groupings, split_by="groups", continuous=task == "regress"
    )


def one_for_each_row(values: Any, count: int, name: str) -> NDArray[Any]:
    array = np.asarray(values)
    if array.shape != (count,):
        raise InputError(f"expected {count:,} {name}, one for each row, got shape {array.shape}")
    present, typed = present_values(array, name)
    if not present.all():
        raise InputError(f"expected {name} without missing values; fill them, or drop those rows")
    return typed
