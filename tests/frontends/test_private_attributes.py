"""The private attributes of scikit-learn and LightGBM that gatelearn reads, each by name.

If one fails after an upgrade, find where the attribute went before raising the bound in pyproject.toml.
"""

from operator import attrgetter

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingRegressor, IsolationForest
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import PoissonRegressor, RidgeClassifier
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

X = np.random.default_rng(0).integers(4, size=(30, 2))
Y = (X[:, 0] > X[:, 1]).astype(int)

READ = [
    (GradientBoostingClassifier(n_estimators=1), "_raw_predict_init"),
    (
        HistGradientBoostingRegressor(max_iter=1, categorical_features=[0]),
        "_baseline_prediction _loss.link _predictors _preprocessor.named_transformers_",
    ),
    (KNeighborsClassifier(algorithm="kd_tree"), "_fit_method _fit_X _tree"),
    (LGBMClassifier(n_estimators=1, verbose=-1), "_other_params"),
    (make_column_transformer((StandardScaler(), [0])), "_transformer_to_input_indices"),
    (RidgeClassifier(), "_label_binarizer.y_type_"),
    (IsolationForest(n_estimators=1), "_average_path_length_per_tree _decision_path_lengths _max_features"),
    (IsolationForest(n_estimators=1), "_max_samples"),
    (OneHotEncoder(), "_n_features_outs"),
    (PoissonRegressor(), "_base_loss.link"),
    (TunedThresholdClassifierCV(RidgeClassifier(), cv=2), "_curve_scorer._get_pos_label"),
    (SelectKBest(k=1), "_transform"),
    (SVC(), "_dual_coef_ _gamma _intercept_"),
]
if "categorical_features" in DecisionTreeClassifier().get_params():  # from scikit-learn 1.10
    READ.append((DecisionTreeClassifier(categorical_features=[0]), "_categorical_encoder.categories_"))


@pytest.mark.parametrize(
    ("model", "name"),
    [
        pytest.param(model, name, id=f"{type(model).__name__}.{name}")
        for model, names in READ
        for name in names.split()
    ],
)
def test_a_private_attribute_is_where_it_is_read(model, name):
    assert attrgetter(name)(clone(model).fit(X, Y)) is not None
