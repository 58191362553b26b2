"""The estimators among scikit-learn's own tools."""

import os
import pickle
import subprocess
import sys

import numpy as np
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gatelearn import Booleanizer, TsetlinClassifier

CHECK_ESTIMATORS = """
import gatelearn as gl
from sklearn.utils.estimator_checks import check_estimator

for estimator in (
    gl.TsetlinClassifier(n_epochs=20),
    gl.CoalescedTsetlinClassifier(n_epochs=20),
    gl.FuzzyTsetlinClassifier(n_epochs=20),
    gl.TsetlinRegressor(n_epochs=20),
    gl.Booleanizer(),
):
    for result in check_estimator(estimator, on_skip=None, on_fail=None):
        print(result["status"], estimator, result["check_name"], repr(result["exception"]))
"""


def test_every_estimator_check_runs_and_passes():
    # One check skips itself unless SciPy finds this variable on import, so it takes a fresh process.
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    output = subprocess.check_output([sys.executable, "-c", CHECK_ESTIMATORS], env=environment, text=True)
    assert "TsetlinClassifier(n_epochs=20) check_classifiers_train" in output
    assert "Booleanizer() check_transformer_general" in output
    assert [line for line in output.splitlines() if not line.startswith("passed")] == []


def test_the_defaults_learn_a_raw_table():
    scores = cross_val_score(TsetlinClassifier(random_state=0), *load_wine(return_X_y=True), cv=3)
    assert scores.mean() > 0.9


def test_a_booleanizer_in_a_pipeline_is_the_one_inside_fit():
    X, y = load_iris(return_X_y=True)
    inside = make_pipeline(StandardScaler(), TsetlinClassifier(random_state=0)).fit(X, y)
    outside = make_pipeline(StandardScaler(), Booleanizer(), TsetlinClassifier(random_state=0)).fit(X, y)
    np.testing.assert_array_equal(inside.decision_function(X), outside.decision_function(X))
    assert outside.score(X, y) > 0.9


def test_a_grid_search_reaches_the_encoder():
    model = TsetlinClassifier(n_epochs=20, encoder=Booleanizer(), random_state=0)
    grid = {"n_clauses": np.array([2, 40]), "encoder__n_thresholds": [1, 8]}
    search = GridSearchCV(model, grid, cv=3, error_score="raise").fit(*load_iris(return_X_y=True))
    assert search.best_params_ == {"n_clauses": 40, "encoder__n_thresholds": 8}
    assert len(search.best_estimator_.encoder_.thresholds_) == 4 * 8


def test_a_pickled_model_learns_on_as_the_original_does():
    X, y = load_iris(return_X_y=True)
    model = TsetlinClassifier(n_epochs=2, random_state=0).fit(X, y)
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(*(each.partial_fit(X, y).automata_.states for each in (model, copy)))
