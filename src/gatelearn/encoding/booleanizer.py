"""Booleanize rows: thermometer codes for numbers, one-hot codes for categories, and local thresholds for
images.

A thermometer code has one bit for each threshold, which is set if the value reaches it. `Booleanizer` puts
its thresholds at quantiles or, given labels, greedily where they most reduce Gini impurity.
`AdaptiveBooleanizer` compares each pixel with the mean of its neighbourhood (adaptive mean thresholding).
Sparse matrices are made dense only a column or a chunk of rows at a time.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

from gatelearn.encoding.categories import as_numbers, find_categories, one_hot, with_categories
from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.ir.rows import as_rows, refuse_missing
from gatelearn.runtime.arrays import row_chunks, words_for
from gatelearn.runtime.processes import map_in_threads
from gatelearn.runtime.simd import pack_rows

_MAX_CANDIDATES = 255
_TARGET_BINS = 16
_MAX_FLOAT_CLASSES = 100  # more whole numbers than these, held as floats, are a regression target
_BINARY_THRESHOLD = 0.5
_MAX_PIXEL = 2**31
_MAX_WINDOW = 255


class Booleanizer(TransformerMixin, BaseEstimator):
    """Gives each column up to `n_thresholds` bits, each telling whether the value reaches a threshold.

    A column of 0 and 1 passes as it is. Given labels, `fit` puts thresholds where they separate the classes.
    A missing value counts as above every threshold, and a column that had any gets one more bit for them.
    With a `box`, rows are quantised first and the thresholds are in its points.
    A column of text or of pandas categories gets a bit for each category. Rows may be a SciPy sparse matrix.

    Bit `i` is `row[columns_[i]] >= thresholds_[i]`, or `==` where `equals_[i]`. A text counts as its index in
    `categories_[column]`. `binary_` marks the columns that held only 0 and 1.
    """

    def __init__(self, n_thresholds: int = 32, box: Box | None = None) -> None:
        self.n_thresholds = n_thresholds
        self.box = box

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose each column's thresholds or categories."""
        self.check_settings()
        rows = self._validated(X, reset=True)
        labels = None if y is None else np.asarray(y)
        check_consistent_length(rows, labels)
        if self.box is None and is_binary(rows):
            return self._set_thresholds([np.array([_BINARY_THRESHOLD])] * rows.shape[1])
        if self.box is None:
            texts, is_categorical = find_categories(rows)
            rows = self._checked(rows, texts, np.ones(rows.shape[1], bool), self._names)
        else:
            texts, is_categorical = None, [bool(feature.categories) for feature in self.box]
        classes, thresholds, binary = label_classes(labels), [], []
        for at, (column_values, missing, missing_threshold) in enumerate(self._columns(rows)):
            binary.append(not is_categorical[at] and is_binary(column_values))
            if is_categorical[at]:
                found = one_hot(column_values, bool(missing.any()))
            elif binary[at]:
                found = np.array([_BINARY_THRESHOLD])
            elif classes is None:
                found = quantile_thresholds(column_values, self.n_thresholds)
            else:
                found = label_thresholds(column_values, classes[~missing], self.n_thresholds)
            thresholds.append(np.append(found, missing_threshold) if missing.any() else found)
        return self._set_thresholds(thresholds, is_categorical, texts, binary)

    def fit_box(self) -> Self:
        """Space the thresholds evenly over the box, without seeing data."""
        self.check_settings()
        if self.box is None:
            raise InputError("expected a Booleanizer with a box, got one without")
        thresholds = []
        for feature in self.box:
            count = min(self.n_thresholds, feature.high - feature.low)
            even: Any = feature.low + (feature.high - feature.low + 1) * np.arange(1, count + 1) // (
                count + 1
            )
            if feature.categories:
                even = one_hot(np.arange(len(feature.categories)), feature.missing)
            thresholds.append(np.append(even, [feature.top] * feature.missing))
        self.n_features_in_ = len(self.box)
        return self._set_thresholds(thresholds, [bool(feature.categories) for feature in self.box])

    def fit_threshold(self, n_features: int, threshold: float) -> Self:
        """Give each column one bit, which says whether it reaches `threshold`, without seeing data."""
        self.n_features_in_ = n_features
        return self._set_thresholds([np.array([threshold])] * n_features)

    def transform(self, X: Any) -> NDArray[np.uint8]:
        """Return the bits `[row, bit]` as 0 and 1."""
        check_is_fitted(self)
        packed = self.pack(self.comparable(self._validated(X, reset=False)))
        return np.unpackbits(packed.view(np.uint8), axis=1, count=len(self.columns_), bitorder="little")

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return each bit's condition, on the values or, with a box, on its points."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array(self.bit_names(self.box.names if self.box and self.box.named else names), object)

    def bit_names(self, names: Any) -> list[str]:
        def condition(at: Any, cut: float, equals: bool, is_missing: bool) -> str:
            if equals:
                return f"is {self.categories_[at][int(cut)] if self.categories_[at] else f'{cut:.15g}'}"
            return "is missing" if is_missing else f">= {cut}"

        bits = zip(self.columns_, self.thresholds_, self.equals_, self._missing_bits, strict=True)
        return [f"{names[bit[0]]} {condition(*bit)}" for bit in bits]

    def comparable(self, rows: Any, names: Any = None) -> Any:
        """Convert validated rows to the numbers that thresholds apply to. Sparse rows are left for `pack`."""
        if self.box is not None and not issparse(rows):
            return self.box.quantize(rows)
        return self._checked(
            rows, self.categories_, self.gaps_, self._names if names is None else list(names)
        )

    def pack(self, comparable: Any, threads: int = 1) -> NDArray[np.uint64]:
        """Return `[row, word]`: each row's bits, 64 to a word, without ever holding a byte for each."""
        (count, width), sparse = comparable.shape, issparse(comparable)
        packed = np.empty((count, words_for(len(self.columns_))), np.uint64)
        # Packing reads all but 0 as 1.
        are_bits = comparable.dtype.kind in "bu" and self.passes_through and not (sparse and self.box)

        def fill(chunk: slice) -> None:
            rows = self.comparable(comparable[chunk].toarray()) if sparse else comparable[chunk]
            pack_rows(rows if are_bits else self._bits(rows), packed[chunk])

        map_in_threads(fill, row_chunks(count, max(width, len(self.columns_))), 1 if are_bits else threads)
        return packed

    @property
    def _missing_bits(self) -> NDArray[np.bool_]:
        """A mask of the bits that mean "is missing"."""
        if self.box is None:
            return np.isinf(self.thresholds_)
        return self.gaps_[self.columns_] & (self.thresholds_ > self.box.each("high")[self.columns_])

    @property
    def gaps_(self) -> NDArray[np.bool_]:
        """A mask of the columns that may have missing values."""
        if self.box is not None:
            return self.box.each("missing")
        return np.bincount(self.columns_[np.isinf(self.thresholds_)], minlength=self.n_features_in_) > 0

    @property
    def passes_through(self) -> bool:
        """Whether every column is its own bit."""
        one_each = np.array_equal(self.columns_, np.arange(self.n_features_in_))
        return one_each and bool((self.thresholds_ == _BINARY_THRESHOLD).all() and not self.equals_.any())

    @property
    def _names(self) -> list[str] | None:
        return list(getattr(self, "feature_names_in_", ())) or None

    def check_settings(self) -> None:
        if not isinstance(self.n_thresholds, int | np.integer) or self.n_thresholds < 1:
            raise InputError(f"expected n_thresholds of 1 or more, got {self.n_thresholds!r}")

    def _validated(self, X: Any, reset: bool) -> Any:
        return validated_rows(self, X, self.box, reset)

    @staticmethod
    def _checked(rows: Any, texts: list[list[str]], may_be_missing: NDArray[np.bool_], names: Any) -> Any:
        if issparse(rows):
            _refuse_sparse_missing(rows, may_be_missing, names)
            return rows
        if rows.dtype == object or any(texts):
            rows = as_numbers(rows, texts, names or [f"x{at}" for at in range(len(texts))])
        refuse_missing(rows, may_be_missing, names)
        return rows

    def _columns(self, rows: Any) -> Iterator[tuple[NDArray[Any], NDArray[np.bool_], float]]:
        """Yield each column's present values or points, a mask of the missing rows, and their threshold."""
        if self.box is not None and rows.shape[1] != len(self.box):
            raise InputError(f"expected {len(self.box)} features in each row, got {rows.shape[1]}")
        for at, column in enumerate(_dense_columns(rows)):
            if self.box is None:
                yield column[column == column], column != column, np.inf
            else:
                feature = self.box.features[at]
                points = Box([feature]).quantize(column[:, None])[:, 0]
                yield points[points <= feature.high], points > feature.high, feature.top

    def _set_thresholds(
        self,
        thresholds: list[NDArray[Any]],
        is_categorical: Any = None,
        texts: Any = None,
        binary: Any = None,
    ) -> Self:
        """Set the fitted attributes from a list of each column's thresholds."""
        is_categorical = np.array(is_categorical or [False] * len(thresholds))
        if not any(map(len, thresholds)):  # every column is constant, but a machine needs a bit to look at
            thresholds = [np.array([0 if is_categorical[0] else _BINARY_THRESHOLD]), *thresholds[1:]]
        self.columns_ = np.repeat(np.arange(len(thresholds)), [len(column) for column in thresholds])
        self.thresholds_ = np.concatenate(thresholds).astype(np.float64)
        self.equals_ = is_categorical[self.columns_] & ~self._missing_bits
        self.categories_: list[list[str]] = texts or [[] for _ in thresholds]
        if self.box is not None:
            self.categories_ = [list(feature.categories) for feature in self.box]
        self.binary_ = np.array(binary or [cut.tolist() == [_BINARY_THRESHOLD] for cut in thresholds])
        return self

    def _bits(self, rows: NDArray[Any]) -> NDArray[np.bool_]:
        if self.passes_through:
            return rows >= _BINARY_THRESHOLD if rows.dtype.kind == "f" else rows > 0
        seen = rows.take(self.columns_, axis=1)  # indexing would give column order, which is slow to pack
        reached = ~(seen < self.thresholds_)  # not `>=`: NaN is above every threshold
        return np.where(self.equals_, seen == self.thresholds_, reached) if self.equals_.any() else reached


class AdaptiveBooleanizer(Booleanizer):
    """A bit for each pixel and channel: whether it is over `offset` above the mean of the window around it.

    `image` is (height, width[, channels]), and a row is that array in C order. The window is `window` pixels
    square, and sees the edge repeated where it leaves the image. Pixels are whole numbers, and so is all the
    arithmetic: bit `i` is `window ** 2 * pixel - sum of its window >= thresholds_[i]`.
    """

    box = None

    def __init__(self, image: tuple[int, ...], window: int = 11, offset: int = 2) -> None:
        self.image = image
        self.window = window
        self.offset = offset

    def fit(self, X: Any, y: Any = None) -> Self:
        """Nothing is learned from the images; they are only checked."""
        self.check_settings()
        rows = self._validated(X, reset=True)
        if rows.shape[1] != (pixels := math.prod(self.image)):
            raise InputError(f"expected rows of {pixels} values, as image={self.image}, got {rows.shape[1]}")
        self._set_thresholds([np.array([self.window**2 * int(self.offset) + 1])] * pixels)
        self.comparable(rows)
        return self

    def comparable(self, rows: Any, names: Any = None) -> Any:
        rows = super().comparable(rows, names)
        values = rows.data[:, None] if issparse(rows) else rows
        for chunk in row_chunks(*values.shape) if values.dtype.kind == "f" or values.itemsize > 2 else ():
            part = values[chunk].astype(np.float64)
            if (wrong := (part != np.floor(part)) | (np.abs(part) > _MAX_PIXEL)).any():
                raise InputError(
                    f"expected pixels that are whole numbers of up to 32 bits, got {part[wrong][0]}; "
                    "scale them to 0..255 and round them"
                )
        return rows

    def bit_names(self, names: Any) -> list[str]:
        return [f"{name} is bright" for name in names]

    def neighbours(self, axis: int) -> NDArray[np.intp]:
        """Return `[position, step]`: the rows (axis 0) or columns (axis 1) of the window around each."""
        size, reach = self.image[axis], self.window // 2
        return (np.arange(size)[:, None] + np.arange(-reach, reach + 1)).clip(0, size - 1)

    @property
    def passes_through(self) -> bool:
        return False

    def _validated(self, X: Any, reset: bool) -> Any:
        are_images = not issparse(X) and np.ndim(X) > 2 and np.shape(X)[1:3] == tuple(self.image[:2])
        return super()._validated(np.reshape(X, (len(X), -1)) if are_images else X, reset)

    def check_settings(self) -> None:
        sizes = self.image if isinstance(self.image, tuple | list) else ()
        if len(sizes) not in (2, 3) or not all(isinstance(n, int | np.integer) and n > 0 for n in sizes):
            raise InputError(f"expected image to be (height, width[, channels]), got {self.image!r}")
        if not isinstance(self.window, int) or self.window not in range(3, _MAX_WINDOW + 1, 2):
            raise InputError(f"expected an odd window from 3 to {_MAX_WINDOW}, got {self.window!r}")
        if not isinstance(self.offset, int | np.integer) or abs(self.offset) > _MAX_PIXEL:
            raise InputError(f"expected a whole offset of up to 32 bits, got {self.offset!r}")

    def _bits(self, rows: NDArray[Any]) -> NDArray[np.bool_]:
        wide: Any = np.int32 if rows.itemsize == 1 else np.int64
        pixels = sums = rows.reshape(len(rows), *self.image[:2], -1).astype(wide)
        for axis in (0, 1):
            sums = reduce(np.add, (sums.take(step, axis + 1) for step in self.neighbours(axis).T))
        return (self.window**2 * pixels - sums).reshape(rows.shape) >= self.thresholds_


def label_classes(labels: NDArray[Any] | None) -> NDArray[np.intp] | None:
    """Return each row's class. Real targets are binned by quantile, and multi-label targets give None."""
    if labels is None or labels.size != len(labels):
        return None
    found, classes = np.unique(labels.ravel(), return_inverse=True)
    if found.dtype.kind == "f" and (len(found) > _MAX_FLOAT_CLASSES or (found != np.floor(found)).any()):
        return np.searchsorted(quantile_thresholds(labels.ravel(), _TARGET_BINS - 1), found, "right")[classes]
    return classes


def quantile_thresholds(column_values: NDArray[Any], count: int) -> NDArray[np.float64]:
    """Return up to `count` thresholds that split the rows evenly, each halfway between two values."""
    values, repeats = np.unique(column_values.astype(np.float64), return_counts=True)
    intervals = np.arange(len(values) - 1)
    if len(intervals) > count:
        # One value that fills the column must not use up the thresholds of all the others.
        weights = repeats.astype(np.float64)
        for _ in range(8):
            weights = np.minimum(weights, weights.sum() / (count + 1))
        below = np.cumsum(weights)
        wanted = below[-1] * np.arange(1, count + 1) / (count + 1)
        intervals = np.unique(np.minimum(np.searchsorted(below, wanted * (1 - 1e-9)), intervals[-1]))
    halfway = values[intervals] / 2 + values[intervals + 1] / 2
    return np.where(halfway > values[intervals], halfway, values[intervals + 1])


def label_thresholds(
    column_values: NDArray[Any], classes: NDArray[np.intp], count: int
) -> NDArray[np.float64]:
    """Return up to `count` thresholds, each in turn the one that most reduces Gini impurity."""
    candidates = quantile_thresholds(column_values, max(count, _MAX_CANDIDATES))
    if len(candidates) <= count:
        return candidates
    n_classes = int(classes.max()) + 1
    cells = np.searchsorted(candidates, column_values, side="right") * n_classes + classes
    counts = np.bincount(cells, minlength=(len(candidates) + 1) * n_classes).reshape(-1, n_classes)

    chosen: list[int] = []
    queue = [_best_cut(counts, 0, len(counts))]
    while queue and len(chosen) < count:
        _, start, cut, stop = heapq.heappop(queue)
        chosen.append(cut - 1)
        for part in ((start, cut), (cut, stop)):
            if part[1] - part[0] > 1:
                heapq.heappush(queue, _best_cut(counts, *part))
    return candidates[sorted(chosen)]


def _best_cut(counts: NDArray[np.intp], start: int, stop: int) -> tuple[float, int, int, int]:
    """Return the best split of `counts[start:stop]` by bin, as a heap entry (-gain, start, cut, stop)."""

    def purity(sides: NDArray[np.intp]) -> NDArray[np.float64]:
        return (sides**2).sum(axis=-1) / sides.sum(axis=-1)  # sums of integers: the same on any CPU

    running = np.cumsum(counts[start:stop], axis=0)
    left, whole = running[:-1], running[-1]
    gains = purity(left) + purity(whole - left) - purity(whole)
    best = int(np.argmax(gains))
    return -float(gains[best]), start, start + best + 1, stop


def validated_rows(estimator: Any, X: Any, box: Box | None, reset: bool) -> Any:
    """Run scikit-learn's checks of shape and names. Returns numbers, an object array or a CSR matrix."""
    if box is not None and box.named and not issparse(X):
        X = as_rows(X, len(box), box.names)  # the box holds the names, and arrays need none
    if box is None and (cells := with_categories(X)) is not None:
        rows = check_array(cells, dtype=None, ensure_all_finite=False, estimator=estimator)
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        is_plain = reset and not any(find_categories(rows)[1])
        return rows.astype(np.float64) if is_plain else rows
    dtype = "numeric" if box is None else None
    rows = validate_data(estimator, X, reset=reset, dtype=dtype, accept_sparse="csr", ensure_all_finite=False)
    return _without_duplicates(rows) if issparse(rows) else rows


def is_binary(values: Any) -> bool:
    """Tell whether every value is 0 or 1."""
    values = values.data if issparse(values) else values
    if values.dtype == object:
        return False
    if values.dtype.kind == "b" or values.size == 0:
        return True
    if values.dtype.kind in "iu":  # seen as unsigned, a negative number is large
        return bool(values.view(values.dtype.str.replace("i", "u")).max() <= 1)
    chunks = (values[chunk] for chunk in row_chunks(len(values), values[0].size))
    return all(((chunk == 0) | (chunk == 1)).all() for chunk in chunks)


def _without_duplicates(rows: Any) -> Any:
    """Return a CSR matrix with at most one entry for each cell, leaving the caller's own unchanged."""
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def _dense_columns(rows: Any) -> Iterator[NDArray[Any]]:
    if not issparse(rows):
        yield from rows.T
        return
    columns = rows.tocsc()
    for start, stop in zip(columns.indptr, columns.indptr[1:], strict=False):
        column = np.zeros(rows.shape[0], rows.dtype)
        column[columns.indices[start:stop]] = columns.data[start:stop]
        yield column


def _refuse_sparse_missing(rows: Any, allowed: NDArray[np.bool_], names: Sequence[str] | None) -> None:
    odd = np.flatnonzero(~np.isfinite(rows.data))
    if len(wrong := odd[np.isinf(rows.data[odd]) | ~allowed[rows.indices[odd]]]):
        row, column = np.searchsorted(rows.indptr, wrong[0], "right"), int(rows.indices[wrong[0]])
        raise InputError(
            f"row {row}, column {names[column] if names else column + 1!r}: expected a finite value, or a "
            f"missing value (NaN) in a column that had some in training, got {rows.data[wrong[0]]}; "
            "correct that cell"
        )
