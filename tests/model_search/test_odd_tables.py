import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

import gatelearn as gl
from gatelearn.errors import InputError, ToolError
from gatelearn.learners.task import Task
from gatelearn.model_search import budget, schedule
from gatelearn.model_search.budget import Budget
from gatelearn.model_search.families import size_path_of, trials_of
from gatelearn.model_search.trials import TrialRunner

X = np.random.default_rng(0).integers(100, size=(200, 3))
Y = (X[:, 0] >= 48).astype(int)


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr(schedule, "_MIN_WORK", 0.05)


def test_a_table_of_one_row_for_each_class_is_learned():
    rows, labels = np.arange(8)[:, None], np.array([3, 1, 4, 0, 5, 7, 2, 6])
    assert gl.search(rows, labels, test=(rows, labels), families="tree").accuracy == 1


def test_a_last_fold_of_one_class_does_not_hide_the_best_model():
    generator, groups = np.random.default_rng(0), np.repeat(np.arange(5), 40)
    rows = generator.integers(64, size=(4000, 2))
    labels = (rows >= 21).all(axis=1)
    rows = np.concatenate([rows[labels == group % 2][40 * group :][:40] for group in range(5)])
    found = gl.search(rows, groups % 2, groups=groups, test=(rows, groups % 2), families="tree")
    assert found.best.validation > 0.97


def test_a_model_that_gives_one_answer_once_learned_again_is_not_taken(monkeypatch):
    def learn(runner, recipe):
        return size_path_of(recipe.family, runner.task.part(np.flatnonzero(Y)), recipe.settings)

    monkeypatch.setattr(TrialRunner, "learn", learn)
    found = gl.search(X, Y, test=(X, Y), families="tree")
    assert found.accuracy > 0.9
    assert not found.record["recipe"]["all_rows"]


@pytest.mark.parametrize("labels", [Y.astype(object), pd.Series(Y > 0, dtype=object), np.array([*Y], object)])
def test_labels_held_as_objects_are_classes(labels):
    assert gl.search(X, labels, families="tree").accuracy > 0.9


def test_sparse_rows_are_learned_and_predicted():
    assert (gl.search(csr_matrix(X), Y, families="tree").predict(csr_matrix(X)) == Y).mean() > 0.9


def test_trees_tell_hundreds_of_categories_apart():
    codes = np.random.default_rng(0).integers(200, size=3000)
    assert gl.search(pd.DataFrame({"part": codes.astype(str)}), codes % 2, families="tree").accuracy > 0.95


@pytest.mark.parametrize("family", ["tree", "forest", "boosting", "linear", "network", "votes", "tsetlin"])
def test_a_trial_costs_more_with_hundreds_of_classes(family):
    box, rows = gl.Box([(0, 999)]), np.arange(1000)
    few, many = (Task(box, rows[:, None], rows % count, np.ones(1000), count, 0) for count in (2, 500))
    assert trials_of(family, many, Budget())[0].seconds > 5 * trials_of(family, few, Budget())[0].seconds


def test_a_missing_compiler_shows_before_the_search(monkeypatch):
    def refuse(*_):
        raise ToolError("no compiler")

    monkeypatch.setattr(budget, "fit_c", refuse)
    steps = []
    with pytest.raises(ToolError, match="no compiler"):
        gl.search(X, Y, max_flash=300, families="tree", progress=steps.append)
    assert not steps


def test_a_repeat_takes_no_other_budget_or_metric():
    record = gl.search(X, Y, max_gates=20, families="tree").record
    assert gl.search(X, Y, max_gates=20, repeat=record).record == record
    for options in ({"max_gates": 0}, {"max_luts": 20}, {"balanced": True}):
        with pytest.raises(InputError, match="another budget or metric"):
            gl.search(X, Y, repeat=record, **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"y": np.array([1, "a"], object)[Y]}, "of one type"),
        ({"y": np.array([b"a", b"b"])[Y]}, "whole numbers or text"),
        ({"y": pd.array([None, *Y[1:].astype(str)], "string")}, "missing values"),
        ({"groups": np.array([1, "a"], object)[Y]}, "of one type"),
        ({"times": pd.Series(["9/1/2024", "10/1/2024"] * 100)}, "numbers or dates"),
        ({"test": (X, Y.astype(str))}, "like those in y"),
        ({"test": (X[:0], Y[:0])}, "got none"),
        ({"random_state": None}, "random_state"),
        ({"random_state": 2**32}, "random_state"),
        ({"time": "5"}, "above 0"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_arguments_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        gl.search(**{"X": X, "y": Y, **options})
