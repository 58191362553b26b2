"""Give every front end one view of a user's model: checked against its box, and called in one way.

`ModelAdapter` takes pipelines and search wrappers apart, and maps the box's points to the model's answers. A
model's answers may depend on the dtype and the container of its rows (an array, a DataFrame or a sparse
matrix). `InputFormat` records those from the user's data, and builds every row that the model is given in the
same format.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, issparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.pipeline import Pipeline

from gatelearn.errors import InputError
from gatelearn.frontends.steps import accepted_readings, features_as_objects
from gatelearn.frontends.steps import stages as stages
from gatelearn.ir.box import Box, Points
from gatelearn.ir.graph import Graph
from gatelearn.ir.outputs import Labels, Scale
from gatelearn.ir.quantiser import nearest_points
from gatelearn.ir.rows import MISSING, ZERO_IS_MISSING, column_names, dense, has_stored_zeros
from gatelearn.wrappers.boosters import AnyLabels, LightGBMModel, XGBoostModel, is_xgboost
from gatelearn.wrappers.catboost import is_catboost
from gatelearn.wrappers.network_model import NetworkModel
from gatelearn.wrappers.onnx_ml import OnnxMlNode

_ZERO = "zero"

LARGEST_OUTPUT = 2**53
_MAX_LABELS = 53
_FLOAT32_MAX = np.finfo(np.float32).max
_OUTLIER = -1

Ranges = list[list[int]]  # each feature's lowest and highest point


@dataclass(frozen=True)
class InputFormat:
    """Describes the dtype and container of a model's rows, as plain data that a circuit can store."""

    dtype: str = "float64"  # of the columns of numbers, as one array
    columns: list[Any] | None = None  # if the rows are a DataFrame
    categoricals: dict[str, list[Any]] | None = None  # its pandas categories, in their order
    text: bool = False  # whether a category is its text, and not its index
    dtypes: list[str] | None = None  # of each column, if they differ
    absent: str | None = None  # if the rows are sparse: what an absent cell means
    open_categories: bool = False  # whether a number that is no pandas category is handed over, or is NaN
    nones: list[int] | None = None  # the columns of text in which a missing value is None, and not NaN
    objects: list[int] | None = None  # the columns of numbers that an encoder takes only as objects

    @classmethod
    def of(
        cls, model: Any, stages: Sequence[Any], names: Sequence[str], box: Box, data: Any
    ) -> "InputFormat":
        """Infer the format from `data`, or without data from the model. `names` are the model's feature
        names.
        """
        final, absent = stages[-1], absent_meaning(stages, data)
        is_frame = hasattr(data, "iloc")
        dtypes = list(data.dtypes) if is_frame else [_array_dtype(model, final, box, data)]
        numbers = list(map(_number_dtype, dtypes))
        present = [dtype for dtype in numbers if dtype is not None]
        common = np.result_type(*present or [np.dtype(np.float64)])
        each = [
            (common if dtype is None and common.kind == "f" else np.dtype(dtype)).name for dtype in numbers
        ]
        per_column = each if set(each) != {common.name} and present else None
        if type(final).__module__.startswith("gatelearn.tsetlin") and final is model:
            return cls(common.name, dtypes=per_column)  # its box knows the names and the categories
        columns = None if absent else column_names(data) or names or _column_numbers(data)
        categoricals = {
            name: dtype.categories.tolist()
            for name, dtype in zip(column_names(data) or (), dtypes, strict=False)
            if hasattr(dtype, "categories")
        }
        # XGBoost refuses a category that it was not trained on.
        inner = final.get_params().values() if categoricals and hasattr(final, "get_params") else ()
        objects = [
            at
            for at in features_as_objects(model, len(box))
            if not box.features[at].categories and (not is_frame or dtypes[at] == np.dtype(object))
        ]
        return cls(
            common.name,
            list(columns) if columns and find_spec("pandas") else None,
            categoricals or None,
            len(present) < len(dtypes) and any(feature.categories for feature in box),
            per_column,
            absent,
            bool(categoricals) and not any(map(is_xgboost, (final, *inner))),
            _columns_with_none(data) or None,
            objects or None,
        )

    @property
    def sparse(self) -> bool:
        return self.absent is not None

    @property
    def number_dtypes(self) -> set[np.dtype[Any]]:
        """The dtypes of the user's numeric columns."""
        return set(map(np.dtype, self.dtypes or [self.dtype]))

    def numbers(self, box: Box, readings: NDArray[np.float64]) -> NDArray[Any]:
        """Return readings [row, feature] as one array, rounded as the user's columns would hold them."""
        if self.dtypes:
            return np.column_stack(self._cells(box, readings))
        return readings.astype(self._dtype_holding(self.dtype, box, slice(None)), copy=False)

    def rows(self, box: Box, readings: NDArray[np.float64]) -> Any:
        """Return readings [row, feature] in the user's container."""
        if not (self.columns or self.text):
            numbers = self.numbers(box, readings)
            if self.absent == MISSING:
                stored = np.nonzero(~np.isnan(readings))
                return csr_matrix((numbers[stored], stored), numbers.shape)
            return csr_matrix(numbers) if self.sparse else numbers.astype(object) if self.objects else numbers
        cells = self._cells(box, readings)
        for at, feature in enumerate(box):
            if self.text and feature.categories:
                names = np.array([*feature.categories, None if at in (self.nones or ()) else np.nan], object)
                cells[at] = names[np.nan_to_num(readings[:, at], nan=-1).astype(np.intp)]
        if not self.columns:
            return np.column_stack(cells)
        import pandas as pd

        frame = pd.DataFrame(dict(zip(self.columns, cells, strict=True)))
        for at in (*(self.nones or ()), *(self.objects or ())):  # pandas would make NaN of a None among text
            frame.isetitem(at, pd.Series(cells[at], dtype=object))
        for name, categories in (self.categoricals or {}).items():
            known = pd.Index(categories)
            if self.open_categories and known.dtype.kind in "iuf":
                unseen = pd.Index(frame[name].dropna()).difference(known)
                known = known.append(unseen) if len(unseen) else known
            frame[name] = pd.Categorical.from_codes(known.get_indexer(frame[name]), known)
        return frame

    def _cells(self, box: Box, readings: NDArray[np.float64]) -> list[NDArray[Any]]:
        if not self.dtypes:
            return list(self.numbers(box, readings).T)
        return [
            readings[:, at].astype(self._dtype_holding(dtype, box, at))
            for at, dtype in enumerate(self.dtypes)
        ]

    def _dtype_holding(self, name: str, box: Box, features: int | slice) -> Any:
        """Return the user's dtype, or a wider one if the box has readings that it cannot hold."""
        dtype = np.dtype(name)
        if dtype.kind == "f":
            return np.promote_types(dtype, np.float32)
        whole, missing, floating, low, high = (
            box.each(attribute)[features]
            for attribute in ("whole", "missing", "wire.floating", "low", "high")
        )
        is_integer = np.all(whole & ~missing & ~floating)
        lowest, highest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if is_integer and lowest <= int(np.min(low)) and int(np.max(high)) <= highest:
            return dtype
        # A wider column must not make a float32 table float64.
        return np.float32 if self.dtype == "float32" else np.int64 if is_integer else np.float64


def absent_meaning(stages: Sequence[Any], data: Any) -> str | None:
    """Return what an absent cell of sparse `data` means to the model, or None if the rows are dense.

    To XGBoost it is a missing value. Rows that store no zeros have lost them all, so there 0 means missing.
    """
    if not issparse(data):
        return None
    *steps, final = stages
    if not is_xgboost(final):
        return _ZERO
    rows = data.tocsr()[:1]
    for step in steps:
        rows = step.transform(rows)
    if not issparse(rows):
        return _ZERO
    return MISSING if has_stored_zeros(data) else ZERO_IS_MISSING


def _columns_with_none(data: Any) -> list[int]:
    """Return the columns that hold None, which an encoder tells from NaN."""
    if hasattr(data, "iloc"):
        columns = [data.iloc[:, at].to_numpy() for at in range(data.shape[1])]
    else:
        columns = list(data.T) if isinstance(data, np.ndarray) and data.ndim == 2 else []
    return [at for at, own in enumerate(columns) if own.dtype == object and any(cell is None for cell in own)]


def _column_numbers(data: Any) -> list[int]:
    """Return the labels of a DataFrame whose columns are numbered, as from a file without a header."""
    return data.columns.tolist() if hasattr(data, "iloc") and data.columns.dtype.kind in "iu" else []


def _array_dtype(model: Any, final: Any, box: Box, data: Any) -> Any:
    if data is not None:
        return data.dtype if issparse(data) else np.asarray(data).dtype
    if hasattr(final, "cluster_centers_"):  # k-means takes only what it was fitted on
        return final.cluster_centers_.dtype
    if any(feature.categories for feature in box):
        return np.dtype(object)
    if box.each("wire.floating").all():
        return np.dtype(np.float32)
    return np.dtype(np.float64 if hasattr(model, "predict") else np.int64)


def _number_dtype(dtype: Any) -> np.dtype[Any] | None:
    dtype = getattr(dtype, "numpy_dtype", dtype)  # pandas' nullable columns
    return dtype if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else None


@dataclass(frozen=True, eq=False)
class ModelAdapter:
    """Wraps a model together with its box. `model` is the preprocessing `steps` followed by `final`.

    The model's *output* at a point is an index into `classes`, or without those, its number in units of
    `step`. A multi-label model's output has a bit for each label, with the first label lowest. A model
    that `is_vector` has a row of numbers.

    `covers_ports` is set once the box has been widened to the range of its ports, and `data_range` then says
    where the data lie. `inlier_range` is an outlier detector's own box: every point beyond it is an outlier.
    `known` lists, by feature, the only readings that an encoder accepts. Any other stands for the nearest.
    """

    model: Any
    box: Box
    steps: tuple[Any, ...]
    final: Any
    classes: NDArray[Any] | None
    step: float | None
    form: InputFormat
    covers_ports: bool = False
    data_range: Ranges | None = None
    inlier_range: Ranges | None = None
    known: dict[int, NDArray[np.float64]] = field(default_factory=dict)
    only: str | None = None  # "c" or "hdl", if only that side will be written

    @classmethod
    def of(
        cls,
        model: Any,
        box: Box,
        step: float | None = None,
        data: Any = None,
        form: InputFormat | None = None,
    ) -> "ModelAdapter":
        """Check the model against the box and `step`. Its rows will be like `data`, or in `form`."""
        *steps, final = stages(model)
        classes = _classes_of(model)
        if step is not None and (classes is not None or not 0 < step < float("inf")):
            raise InputError(
                f"expected a step above 0, and only for a model that gives numbers, got {step!r}"
            )
        if step is None and classes is None and _is_regressor(final):
            raise InputError(
                f"{type(final).__name__} gives real numbers; round them with step=0.1 (--step 0.1) or such"
            )
        if classes is not None and _is_multilabel(final):
            if len(classes) > _MAX_LABELS:
                raise InputError(f"expected at most {_MAX_LABELS} labels, got {len(classes)}; split them up")
            classes = None
        if classes is not None and np.ndim(classes[0]):
            raise InputError("expected a model with one output, got one with several; compile one for each")
        classes = None if classes is None else np.asarray(classes)
        is_guessed = data is None and form is None
        form = form or InputFormat.of(model, [*steps, final], feature_names(model), box, data)
        adapter = cls(model, _matched(box, model), tuple(steps), final, classes, step, form)
        adapter = replace(adapter, known=accepted_readings(model, len(box)))
        if is_guessed and form.text and hasattr(model, "predict") and not adapter._accepts_format():
            # No rows show how it was trained, and it refuses text.
            on_indices = replace(adapter, form=replace(form, text=False))
            return on_indices if on_indices._accepts_format() else adapter
        return adapter

    def of_member(self, *parts: Any, step: float | None = None) -> "ModelAdapter":
        """Return the adapter of an estimator inside `final`. `parts` ends with it, after any more steps."""
        *steps, final = (*self.steps, *parts[:-1], *stages(parts[-1]))
        classes = _classes_of(parts[-1])
        member = replace(self, steps=tuple(steps), final=final, classes=classes, step=step, inlier_range=None)
        return replace(member, model=None)

    def accepted(self, readings: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return a copy of the readings, in which each that an encoder would refuse is the nearest known."""
        readings = readings.copy()
        for at, known in self.known.items():
            nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, readings[:, at])]
            readings[:, at] = np.where(np.isnan(readings[:, at]), np.nan, nearest)
        return readings

    def rows(self, readings: NDArray[np.float64]) -> Any:
        """Return the readings as the model is given them."""
        return self.form.rows(self.box, self.accepted(readings))

    def transformed(self, readings: NDArray[Any]) -> NDArray[Any]:
        """Return the rows that `final` receives for these readings, dense and in their own dtype."""
        if not self.steps:
            return self.form.numbers(self.box, readings)
        rows = self.through_steps(readings)
        return np.asarray(dense(rows, MISSING if self.form.absent == MISSING else None))

    def response(self, method: str, points: Points) -> NDArray[Any]:
        """Return what a method of `final`, such as "predict_proba", gives at each point."""
        with without_name_warnings(), np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            return np.asarray(getattr(self.final, method)(self.through_steps(self.box.readings(points))))

    def answers(self, points: Points) -> NDArray[Any]:
        """Return the model's answer at each point: its own label, or a number in units of `step`."""
        if self.inlier_range is None:
            return self._answers_to(self.box.readings(points))
        inside, answers = self.in_inlier_range(points), np.full(len(points), _OUTLIER)
        if inside.any():
            answers[inside] = self._answers_to(self.box.readings(points[inside]))
        return answers

    def in_inlier_range(self, points: Points) -> NDArray[np.bool_]:
        """Return whether each point is within `inlier_range`. A missing value is within any range."""
        assert self.inlier_range is not None
        low, high = np.transpose(self.inlier_range)
        return ((low <= points) & ((points <= high) | (points > self.box.each("high")))).all(axis=1)

    def applied(self, step: Any, rows: Any) -> Any:
        """Apply one preprocessing step.

        On a float32 port a scaler can overflow, and the model would refuse the row. Here the value saturates.
        """
        with without_name_warnings(), np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            rows = step.transform(rows)
        saturates = self.box.each("wire.floating").any() and _are_floats(rows)
        return rows.clip(-_FLOAT32_MAX, _FLOAT32_MAX) if saturates else rows

    def through_steps(self, readings: NDArray[Any]) -> Any:
        """Return the rows that `final` receives, in their container."""
        rows = self.rows(readings)
        for step in self.steps:
            rows = self.applied(step, rows)
        return rows

    def _predicted(self, readings: NDArray[np.float64]) -> Any:
        saturates = self.steps and self.box.each("wire.floating").any() and hasattr(self.final, "predict")
        if self.model is None or (saturates and not _has_any_labels(self.model)):
            return self.final.predict(self.through_steps(readings))
        return getattr(self.model, "predict", self.model)(self.rows(readings))

    def _answers_to(self, rows: NDArray[np.float64]) -> NDArray[Any]:
        advice = "it must take a 2-D array of rows, from anywhere in the box, and give one answer for each"
        try:
            # scikit-learn sums the rows to look for infinities, which overflows on the largest float32s.
            with without_name_warnings(), np.errstate(over="ignore", invalid="ignore"):
                answers = np.asarray(self._predicted(rows))
        except Exception as error:
            is_refusal = isinstance(error, ArithmeticError | LookupError | TypeError | ValueError)
            if not (is_refusal or type(error).__name__ == "CatBoostError"):
                raise
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            raise InputError(f"the model failed on {len(rows):,} rows ({cause}); {advice}") from error
        if getattr(self.final, "is_vector", False):
            return self._in_steps(answers)
        if _is_multilabel(self.final):
            answers = answers.astype(np.int64) @ (1 << np.arange(answers.shape[1]))
        elif is_xgboost(self.final) and self.final.objective == "multi:softprob" and answers.ndim == 2:
            answers = answers.argmax(axis=1)  # with two classes, XGBClassifier gives a flag for each
        if answers.shape not in ((len(rows),), (len(rows), 1)):
            raise InputError(f"expected {len(rows):,} answers, got shape {answers.shape}; {advice}")
        if answers.dtype == object and len(kinds := {type(answer).__name__ for answer in answers.flat}) > 1:
            raise InputError(f"expected answers of one type, got {sorted(kinds)}; give every case a label")
        answers = answers.ravel()
        return (
            answers
            if self.classes is not None or answers.dtype.kind not in "iuf"
            else self._in_steps(answers)
        )

    def outputs(self, points: Points) -> NDArray[np.int64]:
        """Return the integer that the circuit must give at each point."""
        return self.outputs_for(self.answers(points))

    def outputs_for(self, answers: NDArray[Any]) -> NDArray[np.int64]:
        """Convert answers to outputs."""
        if self.classes is None:
            return answers
        order = np.argsort(self.classes)
        found = order[np.searchsorted(self.classes, answers, sorter=order).clip(max=len(order) - 1)]
        if (unknown := self.classes[found] != answers).any():
            raise InputError(f"expected labels among the model's classes_, got {answers[unknown][0]!r}")
        return found

    def labels(self, graph: Graph) -> Labels:
        return Scale.of(graph, self.step or 1.0) if self.classes is None else self.classes

    def _accepts_format(self) -> bool:
        """Return whether the model accepts rows in this format.

        Every category is tried, since scikit-learn accepts those whose text reads as a number.
        """
        last_categories = np.array([max(len(feature.categories), 1) - 1 for feature in self.box])
        try:
            self.answers(
                self.box.each("low")
                + np.minimum(np.arange(last_categories.max() + 1)[:, None], last_categories)
            )
        except InputError:
            return False
        return True

    def _in_steps(self, numbers: NDArray[Any]) -> NDArray[np.int64]:
        rounded = numbers if self.step is None else nearest_points(numbers, 0, self.step)
        if not (fits := np.abs(rounded) < LARGEST_OUTPUT).all():
            raise InputError(f"expected answers within 2^53 steps of 0, got {numbers[~fits][0]}")
        if rounded.dtype.kind == "f" and (fraction := rounded != np.floor(rounded)).any():
            raise InputError(
                f"expected labels or whole numbers, got {numbers[fraction][0]}; pass step= to round"
            )
        return rounded.astype(np.int64)


def _classes_of(model: Any) -> Any:
    classes = getattr(model, "classes_", None)
    return classes if classes is None or len(classes) else None  # CatBoost's regressor lists none


def _has_any_labels(model: Any) -> bool:
    return isinstance(model[-1] if isinstance(model, Pipeline) else model, AnyLabels)


def _are_floats(rows: Any) -> bool:
    dtypes = rows.dtypes if hasattr(rows, "iloc") else [rows.dtype] if isinstance(rows, np.ndarray) else []
    return {dtype.kind for dtype in dtypes} == {"f"}


def check_predicts(model: Any) -> None:
    """Raise `InputError` unless the model is fitted and has `predict`, or is a function."""
    stages(model)
    if isinstance(model, type) or not callable(getattr(model, "predict", model)):
        raise InputError(f"expected a model with predict, or a function of rows, got {model!r:.80}")


@contextmanager
def without_name_warnings() -> Iterator[None]:
    """Silence scikit-learn's warnings about feature names and categories, which the box has settled."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        warnings.filterwarnings("ignore", "Found unknown categories|Skipping features without")
        yield


def _is_multilabel(model: Any) -> bool:
    return getattr(getattr(model, "clauses_", model), "multilabel", getattr(model, "multilabel_", False))


def _is_regressor(model: Any) -> bool:
    return (
        is_regressor(model)
        if isinstance(model, BaseEstimator)
        else isinstance(model, LightGBMModel | XGBoostModel | OnnxMlNode)
        or is_catboost(model)
        or (isinstance(model, NetworkModel) and not model.gives_integers)
    )


def feature_names(model: Any) -> tuple[str, ...]:
    """Return the feature names that the user gave the model, if any."""
    own = getattr(getattr(model, "encoder_", None), "box", None)
    names = own.names if own and own.named else tuple(map(str, getattr(model, "feature_names_in_", ())))
    names = names or tuple(getattr(model, "feature_names_", None) or () if is_catboost(model) else ())
    stand_ins = (tuple(f"{prefix}{at}" for at in range(len(names))) for prefix in ("Column_", ""))
    return () if names in stand_ins else names  # as LightGBM and CatBoost make them up


def _matched(box: Box, model: Any) -> Box:
    """Return the box with the model's feature names, after checking that the two agree."""
    if (count := getattr(model, "n_features_in_", None) or len(box)) != len(box):
        raise InputError(f"expected a box of {count} features, as the model has, got {len(box)}")
    if not (names := feature_names(model)):
        return box
    # LightGBM keeps names with their spaces replaced.
    if box.named and [name.replace(" ", "_") for name in box.names] != [
        name.replace(" ", "_") for name in names
    ]:
        raise InputError(
            f"expected a box of the features {list(names)}, in that order, got {list(box.names)}"
        )
    return box if box.named else Box(box, names)
