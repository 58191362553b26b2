"""Estimators around what the boosting libraries' own do not cover."""

import json
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from gatelearn.data.onnx_model import OnnxModel


def with_predict(model: Any) -> Any:
    """A library's raw model as one whose `predict` takes rows and gives labels. Any other stays as it is."""
    kind = f"{type(model).__module__.partition('.')[0]}.{type(model).__name__}"
    if kind == "lightgbm.Booster":
        return LightGBMModel(model)
    if kind.endswith(".ModelProto"):
        return OnnxModel(model.SerializeToString())
    if kind != "xgboost.Booster":
        return model
    import xgboost

    objective = json.loads(model.save_config())["learner"]["objective"]["name"]
    wrapper = (
        xgboost.XGBClassifier() if objective.startswith(("binary:", "multi:")) else xgboost.XGBRegressor()
    )
    wrapper.load_model(model.save_raw())
    return wrapper


class LightGBMModel:
    """A booster from a model file, which knows no labels. It answers as LightGBM's estimators do."""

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
