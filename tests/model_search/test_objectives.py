"""Regression in the search: the output's step, the validation error, and repeating the choice."""

import json

import numpy as np
import pytest

import gatelearn as gl
from gatelearn.api.scoring import _rmse_interval
from gatelearn.errors import InputError
from gatelearn.ir.outputs import Scale
from gatelearn.model_search import schedule
from gatelearn.model_search.objectives import Regression
from gatelearn.tables.splits import RowStructure

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(1000, size=(1500, 3))
NOISE = 0.05
Y = 20 + 0.01 * X[:, 0] - 0.003 * X[:, 1] + RANDOM.normal(0, NOISE, len(X))


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr(schedule, "_MIN_WORK", 0.1)


def test_a_calibration_is_learned_to_its_noise_and_repeats():
    found = gl.search(X, Y, families="linear", only="c")
    chosen = found.record["front"][found.record["chosen"]]
    assert (found.record["task"], found.circuit.labels.step) == ("regress", 0.01)
    assert chosen["rmse"] == pytest.approx(NOISE, rel=0.25)
    assert found.scores["rmse"] == pytest.approx(NOISE, rel=0.25)
    again = gl.search(X, Y, only="c", repeat=json.loads(json.dumps(found.record)))
    assert (again.predict(X) == found.predict(X)).all()
    assert "RMSE 0.0" in repr(found)
    with pytest.raises(InputError, match="another budget or metric"):
        gl.search(X, Y, step=1, only="c", repeat=found.record)


@pytest.mark.parametrize(
    ("y", "step"),
    [
        (Y, 0.01),
        (Y * 1e-6, 1e-8),
        (np.rint(Y * 10), 1),  # Whole numbers this far apart lose nothing by staying whole.
        (np.rint(Y / 3), 0.01),  # Between a few grades, the fractions tell much.
    ],
)
def test_the_step_is_the_coarsest_that_costs_no_accuracy(y, step):
    assert Regression.of(y, None, None).scale.step == step


def test_an_earlier_bundle_keeps_its_step_and_range_unless_the_user_gives_a_step():
    assert Regression.of(Y, None, Scale(-5, 9000, 0.1)).scale == Scale(-5, 9000, 0.1)
    assert Regression.of(np.array([1.0, 3.2]), 0.5, Scale(-5, 9000, 0.1)).scale == Scale(2, 7, 0.5)


@pytest.mark.parametrize(("y", "words"), [(Y * 0 + 0.5, "not all equal"), (Y + 1e12, "larger --step")])
def test_targets_that_no_step_suits_are_refused(y, words):
    with pytest.raises(InputError, match=words):
        Regression.of(y, None, None)


@pytest.mark.parametrize("groups", [None, np.arange(300) // 25])
def test_the_interval_of_the_rmse_holds_the_true_one(groups):
    random, structure = np.random.default_rng(0), RowStructure(groups=groups)
    # With groups, half of the variance is an offset that a group's rows share.
    offsets = np.arange(300) if groups is None else groups
    errors = (random.normal(size=(300, 300)) + random.normal(size=(300, 300))[:, offsets]) / np.sqrt(2)
    low, high = np.transpose([_rmse_interval(own, np.sqrt(own @ own / 300), structure) for own in errors])
    assert 0.9 < np.mean((low < 1) & (high > 1)) < 0.99
    assert _rmse_interval(np.ones(1), 1, RowStructure()) is None
