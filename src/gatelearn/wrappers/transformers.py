"""Give the steps inside ensembles and ONNX graphs the interface of a scikit-learn transformer."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray


class ColumnPicker:
    """Converts rows to an array, unless they are sparse, and keeps some of the columns."""

    def __init__(self, columns: Iterable[int], dtype: Any = None) -> None:
        self.columns, self.dtype = np.array(list(columns), np.intp), dtype

    def transform(self, X: Any) -> Any:
        if hasattr(X, "tocsr") and self.dtype is None:
            return X.tocsr()[:, self.columns]
        return np.asarray(X.toarray() if hasattr(X, "toarray") else X, self.dtype)[:, self.columns]


class AffineStep:
    """Computes `(rows - centre) @ weights` in the rows' dtype. Weights on one axis scale each column."""

    def __init__(self, centre: NDArray[Any], weights: NDArray[Any]) -> None:
        self.centre, self.weights = centre, weights

    def transform(self, X: NDArray[Any]) -> NDArray[Any]:
        centred, weights = X - self.centre.astype(X.dtype), self.weights.astype(X.dtype)
        return centred * weights if weights.ndim == 1 else centred @ weights
