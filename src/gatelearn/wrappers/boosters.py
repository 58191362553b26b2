"""Wrap the raw boosters of XGBoost and LightGBM as estimators, whose `predict` gives labels.

Bundles store these classes in skops files, by module and name. If one moves, add it to the migration in
`gatelearn.io.models`.
"""

import json
import math
import re
from copy import copy
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from gatelearn.errors import InputError
from gatelearn.wrappers.onnx_ml import OnnxMlModel, final_model_node
from gatelearn.wrappers.onnx_model import OnnxModel
from gatelearn.wrappers.tflite_model import TfliteModel, is_tflite


def with_predict(model: Any, missing: float | None = None) -> Any:
    """Wrap a library's raw model so that `predict` takes rows and gives labels. Return any other as it is.

    `missing` restates the reading that XGBoost takes for a missing value, which boosters and files lose.
    """
    # A subclass inherits the booster's own `predict`, which takes no plain rows or gives no labels.
    kinds = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(model).__mro__}
    if "xgboost.Booster" in kinds:
        model = XGBoostModel(model)
    elif "lightgbm.Booster" in kinds:
        model = LightGBMModel(model)
    elif type(model).__name__ == "ModelProto":
        model = (OnnxModel if final_model_node(model) is None else OnnxMlModel)(model.SerializeToString())
    elif is_tflite(model):
        model = TfliteModel(model)
    if missing is None:
        return model
    if not is_xgboost(model):
        raise InputError(
            f"missing= restates that setting of an XGBoost model, got {type(model).__name__}; leave it out"
        )
    if not isinstance(missing, Real) or math.isinf(missing):
        raise InputError(f"expected missing to be a number, such as -999, got {missing!r}")
    model = copy(model)
    model.missing = float(missing)
    return model


def is_xgboost(model: Any) -> bool:
    return isinstance(model, XGBoostModel) or callable(getattr(type(model), "get_booster", None))


def trained_categories(model: Any) -> dict[int, list[Any] | None]:
    """Return the pandas categories that a booster was trained on, by column, in the order of their codes.

    They are None where XGBoost has not kept them: before its version 3.1, and for text that is not ASCII.
    Plain codes that are declared as categorical have none.
    """
    if hasattr(model, "booster_"):
        known = model.booster_.pandas_categorical or []
        listed = re.search(
            r"^\[categorical_feature: ([\d,]*)", model.booster_.model_to_string(1), re.MULTILINE
        )
        columns = sorted(map(int, re.findall(r"\d+", listed[1] if listed else "")))
        # If other columns were declared as well, the file does not say which had pandas categories.
        return dict(zip(columns if len(columns) == len(known) else range(-len(known), 0), known, strict=True))
    booster = model.get_booster() if is_xgboost(model) else None
    if booster is None or not (booster.feature_names and "c" in (booster.feature_types or ())):
        return {}
    boosted = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    stored = boosted.get("gbtree", boosted)["model"].get("cats")
    columns = [at for at, kind in enumerate(booster.feature_types) if kind == "c"]
    if stored is None or not stored["enc"]:
        return dict.fromkeys(columns if stored is None else ())

    def decoded(values: list[int], offsets: list[int] | None = None, **_: Any) -> list[Any] | None:
        if offsets is None or min(values, default=0) < 0:
            return None if offsets else values
        return [bytes(values[start:stop]).decode() for start, stop in pairwise(offsets)]

    return {at: decoded(**stored["enc"][at]) for at in columns}


def xgboost_from(content: bytearray) -> Any:
    """Open a file as the kind of object that saved it: only an estimator stops at its best iteration."""
    import xgboost

    booster = xgboost.Booster(model_file=content)
    kinds = {"classifier": xgboost.XGBClassifier, "regressor": xgboost.XGBRegressor}
    if (kind := json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")) not in kinds:
        return booster
    estimator = kinds[kind]()
    estimator.load_model(content)
    return estimator


class XGBoostModel:
    """Wraps a raw XGBoost booster. It predicts with all of the trees, and gives the best-scoring class."""

    def __init__(self, booster: Any) -> None:
        self.booster, self.n_features_in_, self.missing = booster, booster.num_features(), math.nan
        if booster.feature_names:
            self.feature_names_in_ = np.array(booster.feature_names, object)
        learner = json.loads(booster.save_config())["learner"]
        self.objective = learner["objective"]["name"]
        if self.objective.startswith(("binary:", "multi:")):
            self.classes_ = np.arange(max(2, int(learner["learner_model_param"]["num_class"])))

    def get_booster(self) -> Any:
        return self.booster

    def predict(self, X: Any, output_margin: bool = False) -> NDArray[Any]:
        import xgboost

        has_categories = any(hasattr(dtype, "categories") for dtype in getattr(X, "dtypes", ()))
        types = None if has_categories else self.booster.feature_types
        rows = xgboost.DMatrix(X, missing=self.missing, feature_types=types, enable_categorical=True)
        values = self.booster.predict(rows, output_margin=output_margin, validate_features=False)
        if output_margin or not hasattr(self, "classes_"):
            return values
        if self.objective.startswith("multi:"):
            return values.argmax(axis=1) if values.ndim == 2 else values.astype(np.int64)
        return (values > (0 if self.objective == "binary:logitraw" else 0.5)).astype(np.int64)


class LightGBMModel:
    """Wraps a raw LightGBM booster. It predicts as LightGBM's estimators do, with the labels `0..k-1`."""

    def __init__(self, booster: Any) -> None:
        self.booster_, self.n_features_in_ = booster, booster.num_feature()
        self.feature_names_in_ = np.array(booster.feature_name(), object)
        if booster.dump_model(num_iteration=1).get("objective", "").startswith(("binary", "multiclass")):
            self.classes_ = np.arange(max(2, booster.num_model_per_iteration()))

    def predict(self, X: Any) -> NDArray[Any]:
        scores = self.booster_.predict(X)
        if not hasattr(self, "classes_"):
            return scores
        return (scores if scores.ndim == 2 else np.column_stack([1 - scores, scores])).argmax(axis=1)


class AnyLabels(ClassifierMixin, BaseEstimator):
    """Lets a classifier that demands the labels `0..k-1`, as XGBoost does, take any."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_, indices = np.unique(y, return_inverse=True)
        self.estimator_ = clone(self.estimator).fit(X, indices)
        self.n_features_in_ = self.estimator_.n_features_in_
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        return self.classes_[self.estimator_.predict(X)]
