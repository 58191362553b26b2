"""Readings to bits, by thermometer code."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from gatelearn.data.box import Box
from gatelearn.data.rows import as_rows, refuse_gaps
from gatelearn.data.thresholds import label_thresholds, quantile_thresholds
from gatelearn.errors import InputError
from gatelearn.native.arrays import pack_words, row_chunks, words_for
from gatelearn.native.threads import map_in_threads

_BINARY_THRESHOLD = 0.5


class Booleanizer(TransformerMixin, BaseEstimator):
    """Gives each column up to `n_thresholds` bits, each telling whether the reading reaches a threshold.

    A column of 0 and 1 passes as it is. Given labels, `fit` puts thresholds where they separate the classes.
    A gap counts as above every reading, and a column that had gaps gets one more bit for them.
    With a `box`, rows are quantised first and the thresholds are in its points.

    Bit `i` is `row[columns_[i]] >= thresholds_[i]`.
    """

    def __init__(self, n_thresholds: int = 32, box: Box | None = None) -> None:
        self.n_thresholds = n_thresholds
        self.box = box

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        self._check_settings()
        rows = validated_rows(self, X, self.box, reset=True)
        labels = None if y is None else np.asarray(y)
        check_consistent_length(rows, labels)
        if self.box is None and is_binary(rows):
            return self._adopt([np.array([_BINARY_THRESHOLD])] * rows.shape[1])
        classes = None if labels is None else np.unique(labels, return_inverse=True)[1].ravel()
        if self.box is None:
            refuse_gaps(rows, np.ones(rows.shape[1], bool), self._names)
            return self._adopt([self._cut(column, column != column, classes) for column in rows.T])
        columns = zip(self.box, self.box.quantize(rows).T, strict=True)
        return self._adopt(
            [self._cut(points, points > feature.high, classes, feature.top) for feature, points in columns]
        )

    def fit_box(self) -> Self:
        """Space the thresholds evenly over the box, without seeing data."""
        self._check_settings()
        if self.box is None:
            raise InputError("expected a Booleanizer with a box, got one without")
        cuts = []
        for feature in self.box:
            count = min(self.n_thresholds, feature.high - feature.low)
            even = feature.low + (feature.high - feature.low + 1) * np.arange(1, count + 1) // (count + 1)
            cuts.append(np.append(even, [feature.top] * feature.missing))
        self.n_features_in_ = len(self.box)
        return self._adopt(cuts)

    def transform(self, X: Any) -> NDArray[np.uint8]:
        check_is_fitted(self)
        rows = self.comparable(validated_rows(self, X, self.box, reset=False))
        return self._bits(rows).view(np.uint8)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Each bit's condition, on the readings or, with a box, on its points."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        is_gap = np.isinf(self.thresholds_)
        if self.box is not None:
            names = self.box.names if self.box.named else names
            is_gap = self.gaps_[self.columns_] & (self.thresholds_ > self.box.each("high")[self.columns_])
        bits = zip(self.columns_, self.thresholds_, is_gap, strict=True)
        conditions = [f"{names[at]} is missing" if gap else f"{names[at]} >= {cut}" for at, cut, gap in bits]
        return np.array(conditions, object)

    def comparable(self, rows: NDArray[Any], names: Any = None) -> NDArray[Any]:
        """Validated rows as the numbers that the thresholds apply to."""
        if self.box is not None:
            return self.box.quantize(rows)
        refuse_gaps(rows, self.gaps_, self._names if names is None else list(names))
        return rows

    def pack(self, comparable: NDArray[Any], threads: int = 1) -> NDArray[np.uint64]:
        """The bits of each row, 64 to a word, without ever holding a byte for each."""
        packed = np.empty((len(comparable), words_for(len(self.columns_))), np.uint64)
        are_bits = comparable.dtype.kind in "bu" and self.passes_through  # packing reads all but 0 as 1

        def fill(chunk: slice) -> None:
            packed[chunk] = pack_words(comparable[chunk] if are_bits else self._bits(comparable[chunk]))

        map_in_threads(fill, row_chunks(len(comparable), len(self.columns_)), 1 if are_bits else threads)
        return packed

    @property
    def gaps_(self) -> NDArray[np.bool_]:
        """The columns that may have gaps."""
        if self.box is not None:
            return self.box.each("missing")
        return np.bincount(self.columns_[np.isinf(self.thresholds_)], minlength=self.n_features_in_) > 0

    @property
    def passes_through(self) -> bool:
        """Whether every column is its own bit."""
        one_each = np.array_equal(self.columns_, np.arange(self.n_features_in_))
        return one_each and bool((self.thresholds_ == _BINARY_THRESHOLD).all())

    @property
    def _names(self) -> list[str] | None:
        return list(getattr(self, "feature_names_in_", ())) or None

    def _check_settings(self) -> None:
        if not isinstance(self.n_thresholds, int | np.integer) or self.n_thresholds < 1:
            raise InputError(f"expected n_thresholds of 1 or more, got {self.n_thresholds!r}")

    def _cut(
        self, column: NDArray[Any], gaps: NDArray[np.bool_], classes: Any, gap_threshold: float = np.inf
    ) -> NDArray[np.float64]:
        readings = column[~gaps]
        if is_binary(readings):
            cuts = np.array([_BINARY_THRESHOLD])
        elif classes is None:
            cuts = quantile_thresholds(readings, self.n_thresholds)
        else:
            cuts = label_thresholds(readings, classes[~gaps], self.n_thresholds)
        return np.append(cuts, gap_threshold) if gaps.any() else cuts

    def _adopt(self, cuts: list[NDArray[Any]]) -> Self:
        if not any(map(len, cuts)):  # every column is constant, but a machine needs a bit to look at
            cuts = [np.array([_BINARY_THRESHOLD]), *cuts[1:]]
        self.columns_ = np.repeat(np.arange(len(cuts)), [len(column) for column in cuts])
        self.thresholds_ = np.concatenate(cuts).astype(np.float64)
        return self

    def _bits(self, rows: NDArray[Any]) -> NDArray[np.bool_]:
        if not self.passes_through:
            return ~(rows[:, self.columns_] < self.thresholds_)  # not `>=`: a gap is above everything
        return rows >= _BINARY_THRESHOLD if rows.dtype.kind == "f" else rows > 0


def validated_rows(estimator: Any, X: Any, box: Box | None, reset: bool) -> NDArray[Any]:
    """scikit-learn's checks of shape and names. Text passes only to a box, which knows its categories."""
    if box is not None and box.named:
        X = as_rows(X, len(box), box.names)  # the box holds the names, and arrays need none
    dtype = "numeric" if box is None else None
    return validate_data(estimator, X, reset=reset, dtype=dtype, ensure_all_finite=False)


def is_binary(values: NDArray[Any]) -> bool:
    if values.dtype.kind == "b" or values.size == 0:
        return True
    if values.dtype.kind in "iu":  # seen as unsigned, a negative number is large
        return bool(values.view(values.dtype.str.replace("i", "u")).max() <= 1)
    chunks = (values[chunk] for chunk in row_chunks(len(values), values[0].size))
    return all(((chunk == 0) | (chunk == 1)).all() for chunk in chunks)
