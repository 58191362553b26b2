"""The form in which a model is handed rows. Its answers may depend on it, so it follows the user's data."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.data.box import Box
from gatelearn.data.rows import column_names


@dataclass(frozen=True)
class Form:
    """Plain data, so that a circuit can keep it for later checks."""

    dtype: str = "float64"  # of the columns of numbers
    columns: list[str] | None = None  # if the rows are a DataFrame
    categoricals: dict[str, list[Any]] | None = None  # its pandas categories, in their order
    text: bool = False  # whether a category is its text, and not its index

    @classmethod
    def of(cls, model: Any, final: Any, box: Box, data: Any) -> "Form":
        if type(final).__module__.startswith("gatelearn.tsetlin") and final is model:
            return cls()  # its box knows the names and the categories
        columns = column_names(data) or list(getattr(model, "feature_names_in_", ())) or None
        dtypes = list(getattr(data, "dtypes", [np.asarray(data).dtype]))
        categoricals = {
            name: dtype.categories.tolist()
            for name, dtype in zip(column_names(data) or (), dtypes, strict=False)
            if hasattr(dtype, "categories")
        }
        numbers = [dtype for dtype in dtypes if isinstance(dtype, np.dtype) and dtype.kind in "biuf"]
        singles = np.result_type(np.int8, *numbers) == np.float32 or box.each("wire.floating").all()
        if hasattr(final, "cluster_centers_"):  # k-means takes only what it was fitted on
            singles = final.cluster_centers_.dtype == np.float32
        is_function = not hasattr(model, "predict")
        whole = is_function and (box.each("whole") & ~box.each("missing") & ~box.each("wire.floating")).all()
        # Only steps and categories look at a DataFrame, and arrays are quicker.
        is_frame = (categoricals or final is not model or is_function) and find_spec("pandas")
        return cls(
            "float32" if singles else "int64" if whole else "float64",
            list(map(str, columns)) if columns and is_frame else None,
            categoricals or None,
            text=len(numbers) < len(dtypes) and any(feature.categories for feature in box),
        )

    def rows(self, box: Box, readings: NDArray[np.float64]) -> Any:
        numbers = readings.astype(self.dtype, copy=False)
        if not (self.columns or self.text):
            return numbers
        cells = list(numbers.T)
        for at, feature in enumerate(box):
            if self.text and feature.categories:
                names = np.array([*feature.categories, np.nan], object)
                cells[at] = names[np.nan_to_num(readings[:, at], nan=-1).astype(np.intp)]
        if not self.columns:
            return np.column_stack(cells)
        import pandas as pd

        frame = pd.DataFrame(dict(zip(self.columns, cells, strict=True)))
        for name, categories in (self.categoricals or {}).items():
            frame[name] = pd.Categorical.from_codes(pd.Index(categories).get_indexer(frame[name]), categories)
        return frame
