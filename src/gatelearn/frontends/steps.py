"""Take a model apart: a pipeline into its stages, a transformer into branches, an ensemble into members.

Nothing here refuses a model. The front ends check each part's settings when they translate it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.validation import check_is_fitted

from gatelearn.errors import InputError
from gatelearn.wrappers.boosters import AnyLabels
from gatelearn.wrappers.onnx_ml import OnnxMlModel
from gatelearn.wrappers.transformers import ColumnPicker

Indices = NDArray[np.intp]

ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
_WRAPPING_LIBRARIES = ("sklearn.", "imblearn.")


def sklearn_name(estimator: Any) -> str:
    """Return the name of the estimator's class if scikit-learn defines it, and else "".

    Matching by name imports nothing, and suits classes that not every supported version has.
    """
    kind = type(estimator)
    return kind.__name__ if kind.__module__.startswith("sklearn.") else ""


def stages(model: Any) -> list[Any]:
    """Return the fitted estimators that rows pass through at prediction, in order."""
    if isinstance(model, Pipeline) and _only_passes_rows_on(model):
        steps = [step for _, step in model.steps if step not in (None, "passthrough")]
        if any(kind.__module__.startswith("imblearn.") for kind in type(model).__mro__):
            steps = [step for step in steps if not hasattr(step, "fit_resample")]  # samplers only train
        return [stage for step in steps for stage in stages(step)]
    if isinstance(model, AnyLabels):  # the indices are what a translation gives anyway
        return stages(model.estimator_)
    if isinstance(model, OnnxMlModel):
        return model.stages
    if sklearn_name(model) == "FrozenEstimator" and not {"predict", "transform"} & vars(model).keys():
        return stages(model.estimator)
    if hasattr(model, "best_estimator_") and _only_passes_rows_on(model):
        return stages(model.best_estimator_)
    if sklearn_name(model) == "FixedThresholdClassifier":  # it needs no fitting if its estimator has had it
        stages(members(model)[0][-1])
    elif isinstance(model, BaseEstimator):
        try:
            check_is_fitted(model)
        except NotFittedError:
            raise InputError(
                f"expected a fitted model, got an unfitted {type(model).__name__}; call fit"
            ) from None
    return [model]


def _only_passes_rows_on(wrapper: Any) -> bool:
    """Return whether its `predict` and `transform` are its library's own."""
    methods = {"predict", "transform"}
    owners = (kind for kind in type(wrapper).__mro__ if methods & vars(kind).keys())
    are_own = [kind.__module__.startswith(_WRAPPING_LIBRARIES) for kind in owners]
    return bool(are_own) and all(are_own) and not methods & vars(wrapper).keys()


def members(model: Any) -> list[list[Any]]:
    """Return the estimators inside one of scikit-learn's wrappers or ensembles.

    Each comes last in a list, after any step by which the ensemble converts its rows.
    """
    match sklearn_name(model):
        case "FixedThresholdClassifier" | "TunedThresholdClassifierCV":
            return [[getattr(model, "estimator_", model.estimator)]]
        case "CalibratedClassifierCV":
            return [[fold.estimator] for fold in model.calibrated_classifiers_]
        case "OneVsRestClassifier" | "VotingClassifier" | "VotingRegressor":
            return [[member] for member in model.estimators_]
        case "AdaBoostClassifier" | "AdaBoostRegressor":
            return [[ColumnPicker(range(model.n_features_in_)), member] for member in model.estimators_]
        case "BaggingClassifier" | "BaggingRegressor":
            pairs = zip(model.estimators_features_, model.estimators_, strict=True)
            return [[ColumnPicker(columns), member] for columns, member in pairs]
    return []


def branches(step: Any, count: int) -> list[tuple[list[Any], Indices]] | None:
    """Return the steps of each branch of a transformer that joins several, and which columns it reads.

    The result is None for any other step. `count` is the number of columns that the step is given.
    """
    if sklearn_name(step) == "ColumnTransformer" and not step.transformer_weights:
        read = step._transformer_to_input_indices
        used = [
            (inner, read[name]) for name, inner, _ in step.transformers_ if inner != "drop" and read[name]
        ]
        return [(stages(inner), np.array(columns, np.intp)) for inner, columns in used]
    if type(step) is FeatureUnion and not step.transformer_weights:
        inners = [inner for _, inner in step.transformer_list if inner != "drop"]
        return [([] if inner == "passthrough" else stages(inner), np.arange(count)) for inner in inners]
    return None


def columns_kept(step: Any, count: int) -> Indices | None:
    """Return which of `count` columns a step passes on unchanged, or None if it does more than choose."""
    if isinstance(step, ColumnPicker):
        return step.columns
    if sklearn_name(step) == "FunctionTransformer" and step.func is None:
        return np.arange(count)
    if not hasattr(step, "get_support"):
        return None
    from sklearn.feature_selection import SelectorMixin

    # A selector's settings only choose the columns, so anyone's will do while its methods are scikit-learn's.
    are_own = (
        name not in vars(step) and getattr(type(step), name, None) is getattr(SelectorMixin, name)
        for name in ("transform", "_transform")
    )
    return step.get_support(indices=True) if all(are_own) else None


def imputed_columns(imputer: Any) -> Indices:
    """Return the columns that a `SimpleImputer` gives, before any indicators. It drops those it never saw."""
    return np.flatnonzero((imputer.statistics_ == imputer.statistics_) | imputer.keep_empty_features)


def numbers_among(values: Any) -> NDArray[np.float64]:
    """Return the values that are numbers, sorted, without text and missing values."""
    numbers = [value for value in values if isinstance(value, int | float | np.number | np.bool_)]
    return np.unique(np.array([value for value in numbers if value == value], np.float64))


def encoded_features(model: Any, count: int) -> list[tuple[int, Any, list[Any]]]:
    """Return each feature that reaches an encoder unchanged, with that encoder and the readings it knows.

    Those include an imputer's mark for a missing value.
    """
    found: list[tuple[int, Any, list[Any]]] = []
    marks: dict[int, Any] = {}

    def follow(steps: Sequence[Any], sources: Indices) -> Indices | None:
        """Return the feature that each column still is, or -1. None means that no column is one."""
        for step in steps:
            if (kept := columns_kept(step, len(sources))) is not None:
                sources = sources[kept]
            elif (parts := branches(step, len(sources))) is not None:
                joined = [follow(inner, sources[columns]) for inner, columns in parts]
                if any(part is None for part in joined):
                    return None
                sources = np.concatenate([part for part in joined if part is not None])
            elif sklearn_name(step) == "SimpleImputer":
                marks.update(dict.fromkeys(sources.tolist(), step.missing_values))
                flags = len(step.indicator_.features_) if step.add_indicator else 0
                sources = np.append(sources[imputed_columns(step)], np.full(flags, -1))
            else:
                if sklearn_name(step) in ENCODERS:
                    pairs = zip(sources.tolist(), step.categories_, strict=True)
                    found.extend((at, step, [*own, marks.get(at)]) for at, own in pairs if at >= 0)
                for *before, member in members(step):
                    follow([*before, *stages(member)], sources)
                return None
        return sources

    if (getattr(model, "n_features_in_", None) or count) == count:  # else the caller will refuse its input
        follow(stages(model), np.arange(count))
    return found


def features_as_objects(model: Any, count: int) -> list[int]:
    """Return the features whose encoder was fitted on objects, as from a list, and fails on plain numbers."""
    found = encoded_features(model, count)
    return sorted({at for at, step, _ in found if any(own.dtype == object for own in step.categories_)})


def support_vectors(model: Any) -> int:
    """Count the support vectors of a model and its members, which are training rows, unless it is linear."""
    final = stages(model)[-1]
    if hasattr(final, "support_vectors_") and final.kernel != "linear":
        return int(final.support_vectors_.shape[0])
    inside = [parts[-1] for parts in members(final)]
    if hasattr(final, "principal_"):  # a cascade
        inside = [final.principal_, *final.secondaries_.values()]
    return sum(map(support_vectors, inside))


def accepted_readings(model: Any, count: int) -> dict[int, NDArray[np.float64]]:
    """Return, by feature, the only numbers for which the model's encoders raise no error."""
    known: dict[int, NDArray[np.float64]] = {}
    for source, encoder, readings in encoded_features(model, count):
        is_text = any(isinstance(reading, str) for reading in readings)
        if getattr(encoder, "handle_unknown", None) == "error" and not is_text:
            known[source] = np.intersect1d(known.get(source, own := numbers_among(readings)), own)
    return {source: readings for source, readings in known.items() if len(readings)}
