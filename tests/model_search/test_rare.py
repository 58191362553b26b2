"""A search must not give up a class that a few more gates would find."""

import numpy as np
import pytest

import gatelearn as gl
from gatelearn.learners.task import Task, Trial
from gatelearn.model_search import schedule, synthesis
from gatelearn.model_search.objectives import Classification
from gatelearn.model_search.rare_classes import learn_rule
from gatelearn.model_search.trials import Clock, TrialRunner
from gatelearn.report.html.accuracy import accuracy_card
from gatelearn.report.text import describe
from gatelearn.tables.splits import RowStructure, validation_folds


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr(schedule, "_MIN_WORK", 0.4)
    monkeypatch.setattr(synthesis, "_FRONT_POINTS", 2)


def readings(seed, rare, count=2000):
    """Two common classes on either side of a slanted line, and a few rows of fire that `rare` changes."""
    X = np.random.default_rng(seed).normal(50, 8, (count, 3)).round()
    y = np.where(X[:, 0] + X[:, 2] > 100, "run", "idle").astype("U4")
    y[1000:1008] = "fire"
    X[1000:1008] = rare(X[1000:1008])
    return X, y


def high(X):
    return X + np.array([0, 70, 0])


def in_a_corner(X):
    return X * [1, 0.1, 0.1] + [0, 68, 23]


@pytest.mark.parametrize(("rare", "families"), [(high, "tree"), (in_a_corner, "linear")])
def test_a_rare_class_is_found_and_the_choice_repeats(rare, families):
    X, y = readings(0, rare)
    found = gl.search(X, y, families=families, n_jobs=1)
    fresh = readings(1, rare)[0]
    assert np.mean(found.predict(fresh[1000:1008]) == "fire") >= 0.5
    assert np.count_nonzero(found.predict(fresh) == "fire") <= 12
    assert found.scores["never_answered"] == []
    assert gl.search(X, y, repeat=found.record).gates == found.gates


def test_a_class_that_the_latest_rows_lack_is_found_and_said_to_be_untested():
    X, y = readings(0, high)
    found = gl.search(X, y, times=np.arange(len(y)), families="tree", n_jobs=1)
    assert set(found.predict(X[1000:1008])) == {"fire"}
    assert found.scores["untested"] == ["fire"]
    for text in (describe(found.scores), accuracy_card(found.scores).replace("&quot;", '"')):
        assert 'test rows have no "fire"' in text
        assert "only 2 of the 3 classes" in text


def test_a_class_that_cannot_be_found_is_named():
    found = gl.search(*readings(0, lambda X: X), families="tree", n_jobs=1)
    assert found.scores["never_answered"] == ["fire"]
    assert 'never answers "fire"' in describe(found.scores)
    assert "never answers" in accuracy_card(found.scores)


def test_a_class_in_one_group_is_found():
    X, y = readings(0, high)
    found = gl.search(X, y, groups=np.arange(len(y)) // 200, families="tree", n_jobs=1)
    assert np.count_nonzero(found.predict(X[1000:1008]) == "fire") >= 7


def test_a_rule_cuts_at_a_round_code_well_between_the_classes():
    points = np.concatenate([np.arange(100), [200, 210, 220]])[:, None]
    task = Task(gl.Box([(0, 255)]), points, (points[:, 0] > 150).astype(np.int64), np.ones(103), 2, 0)
    assert [tuple(each) for each in learn_rule(task, 1).conditions] == [(0, 128, True)]


def test_a_budget_that_holds_only_one_of_the_rules_gets_that_one():
    X = np.random.default_rng(0).integers(0, 200, (2000, 7))
    y = (X[:, 0] >= 128).astype(int)
    X[:80, 1], y[:80] = 250, 2
    for at in range(2, 7):
        X[100 * at :][:10, at], y[100 * at :][:10] = 201, at + 1
    task = Task(gl.Box([(0, 255)] * 7), X, y, np.ones(2000), 8, 0)
    runner = TrialRunner(
        task, validation_folds(y, task.weights, RowStructure(), 0), Classification(np.arange(8))
    )
    plain = runner.run([("tree", Trial({"tries": 1, "distilled": False}, 1.0))], 1, Clock())
    ruled = runner.with_rules([next(each for each in plain if each.finds == {0, 1})])
    assert (ruled[0].finds, ruled[-1].finds) == ({0, 1, 2}, set(range(8)))
    assert ruled[0].model.gates < ruled[-1].model.gates
