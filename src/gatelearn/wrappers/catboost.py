"""Wrap a CatBoost model that was saved as JSON, so that it can be compiled without CatBoost installed.

Bundles store the class in skops files, by module and name.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.ir.rows import dense

CLASSIFYING = ("Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll")
EXPONENTIAL = ("Poisson", "Tweedie")  # `CatBoostRegressor.predict` gives the exponential of their score
_ESTIMATORS = ("CatBoostClassifier", "CatBoostRegressor")


def is_catboost(model: Any) -> bool:
    kind = type(model)
    return kind is CatBoostModel or (kind.__module__ == "catboost.core" and kind.__name__ in _ESTIMATORS)


def catboost_document(model: Any) -> dict[str, Any]:
    """Return the JSON form of an estimator, or of a `CatBoostModel`."""
    if isinstance(model, CatBoostModel):
        return json.loads(model.text)
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder) / "model.json"), format="json")
        return json.loads(path.read_bytes())


def loss_of(document: dict[str, Any]) -> str:
    return document["model_info"].get("params", {}).get("loss_function", {}).get("type", "RMSE")


def catboost_from(path: Path) -> Any:
    """Open a .cbm or .json file as the estimator that saved it, or without need of CatBoost if it can be."""
    kind = path.suffix.lower()[1:]
    if kind == "json":
        document = json.loads(text := path.read_text(encoding="utf-8"))
        if "oblivious_trees" in document and set(document["features_info"]) == {"float_features"}:
            return CatBoostModel(text)
    import catboost

    loss = loss_of(catboost_document(catboost.CatBoost().load_model(str(path), kind)))
    estimator = catboost.CatBoostClassifier() if loss in CLASSIFYING else catboost.CatBoostRegressor()
    return estimator.load_model(str(path), kind)


class CatBoostModel:
    """Predicts as CatBoost's estimators do, from the JSON `text` of symmetric trees on numbers."""

    def __init__(self, text: str) -> None:
        self.text, document = text, json.loads(text)
        features, info = document["features_info"]["float_features"], document["model_info"]
        self.n_features_in_, self.loss = len(features), loss_of(document)
        names = [feature.get("feature_id", "") for feature in features]
        if all(names) and names != list(map(str, range(len(names)))):
            self.feature_names_in_ = np.array(names, object)
        scores = self.scores(np.zeros((1, len(features))))
        if self.loss in CLASSIFYING:
            known = info.get("class_params", {})
            labels = known.get("class_names") or known.get("class_to_label") or range(max(2, scores.shape[1]))
            self.classes_ = np.array(labels)
            if len(self.classes_) != max(2, scores.shape[1]) or "binclass_probability_threshold" in info:
                raise InputError("it has classes or a threshold that only CatBoost can read; save it as .cbm")

    def scores(self, X: Any) -> NDArray[np.float64]:
        """Return the raw scores [row, score]."""
        document = json.loads(self.text)
        with np.errstate(over="ignore"):
            rows = np.asarray(dense(X)).astype(np.float32)
        fills = [
            own["nan_value_treatment"] == "AsTrue" for own in document["features_info"]["float_features"]
        ]
        rows = np.where(np.isnan(rows), np.where(fills, np.inf, -np.inf), rows)
        scale, bias = document.get("scale_and_bias", (1, 0))
        total: Any = np.zeros((len(rows), 1))
        for tree in document["oblivious_trees"]:
            leaves, splits = np.zeros(len(rows), np.intp), tree["splits"] or []
            for level, split in enumerate(splits):
                leaves += (rows[:, split["float_feature_index"]] > np.float32(split["border"])) << level
            total = total + np.reshape(tree["leaf_values"], (1 << len(splits), -1))[leaves]
        return scale * total + (bias or 0)

    def predict(self, X: Any) -> NDArray[Any]:
        scores = self.scores(X)
        if not hasattr(self, "classes_"):
            return np.exp(scores) if self.loss in EXPONENTIAL else scores
        return self.classes_[scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(int)]
