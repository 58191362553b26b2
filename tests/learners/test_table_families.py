from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from sklearn.datasets import load_wine

from gatelearn.ir.box import Box
from gatelearn.learners.task import Task
from gatelearn.learners.trees.boosting import network_distillation_trial
from gatelearn.learners.trees.forest import distilled_rows
from gatelearn.model_search.families import FAMILIES
from gatelearn.opt.effort import smallest_circuit
from tests.learners.awkward import FEATURES, awkward_task, awkward_tasks
from tests.learners.contract import check_trial, circuit_of, task_of

NAMES = "tree", "forest", "boosting", "linear", "network"
TREE, FOREST, BOOSTING, LINEAR, NETWORK = (FAMILIES[name] for name in NAMES)
every_family = pytest.mark.parametrize("family", [TREE, FOREST, BOOSTING, LINEAR, NETWORK], ids=NAMES)


def first_size_path(family, task):
    return family.learn(task, **next(family.trials(task, None)).settings)


def labelled(rule, rows, seed=0, features=3):
    points = np.random.default_rng(seed).integers(0, 256, (rows, features))
    return Task(Box([(0, 255)] * features), points, rule(*points.T).astype(np.int64), np.ones(rows), 2, seed)


def accuracy(model, task):
    return (model.predict(task.points) == task.classes).mean()


@every_family
@settings(max_examples=10, deadline=None, derandomize=True)
@given(awkward_tasks)
def test_gates_answer_as_the_models_do(family, task):
    for trial in islice(family.trials(task, 200), 3 if family is BOOSTING else 2):
        assert trial.seconds > 0
        assert all(model.summary and model.gates >= 0 for model in check_trial(family, task, trial))


@every_family
def test_constant_features_give_the_commonest_class(family):
    task = replace(awkward_task([FEATURES[1]], 20, 3, seed=0), classes=np.array([0] * 4 + [2] * 16))
    assert first_size_path(family, task)[-1].predict(task.points).tolist() == [2] * 20


@every_family
def test_wine_is_learnt_and_its_gates_are_foreseen(family):
    task = task_of(*load_wine(return_X_y=True))
    held = np.arange(len(task.points)) % 3 == 0
    model = first_size_path(family, task.part(~held))[-1]
    assert accuracy(model, task.part(held)) > 0.88
    assert 0.6 < model.gates / smallest_circuit([circuit_of(model, task)]).gates < 1.6


@every_family
def test_heavy_rows_decide(family):
    task = labelled(lambda a, b, c: a >= 128, 300)
    contrary = 1 - task.classes
    both = Task(
        task.box,
        np.tile(task.points, (3, 1)),
        np.concatenate([task.classes, contrary, contrary]),
        np.repeat([2.8, 0.1, 0.1], 300),
        2,
        0,
    )
    assert accuracy(first_size_path(family, both)[-1], task) > 0.93


@every_family
def test_a_middle_category_and_a_missing_value_are_found(family):
    task = awkward_task(FEATURES[3:5], 600, 2, seed=0)
    missing, colour = task.points[:, 0] == FEATURES[3].top, task.points[:, 1]
    task = replace(task, classes=(missing | (colour == 2)).astype(np.int64))
    assert accuracy(first_size_path(family, task)[-1], task) == 1


def test_a_small_tree_takes_a_round_threshold_and_a_larger_one_the_true_one():
    task = labelled(lambda a, b, c: a >= 133, 20_000)
    size_path = first_size_path(TREE, task)
    assert accuracy(size_path[0], task) > 0.97
    assert circuit_of(size_path[0], task).gates <= 3 < circuit_of(size_path[-1], task).gates
    assert accuracy(size_path[-1], task) > accuracy(size_path[0], task)


@pytest.mark.parametrize("family", [BOOSTING, LINEAR])
def test_sums_beat_a_tree_on_a_slanted_boundary(family):
    train, fresh = (labelled(lambda *x: sum(x) > 640, 400, seed, features=5) for seed in (0, 1))
    best = max(accuracy(model, fresh) for model in first_size_path(TREE, train))
    assert accuracy(first_size_path(family, train)[-1], fresh) > best + 0.04


def test_a_network_learns_what_no_line_can():
    train, fresh = (labelled(lambda a, b, c: abs(a - b) < 70, 600, seed) for seed in (0, 1))
    assert accuracy(first_size_path(LINEAR, train)[-1], fresh) < 0.8
    assert accuracy(NETWORK.learn(train, covered=1, hidden=6, steps=300, tries=2)[-1], fresh) > 0.93


def test_the_teacher_adds_points_that_follow_the_rows():
    task = labelled(lambda a, b, c: a >= 128, 200)
    rows = distilled_rows(task)
    cut = np.flatnonzero((rows.cuts.features == 0) & (rows.cuts.lows == 128))[0]
    assert len(rows.bins) > 5 * len(task.points)
    assert ((rows.bins[:, 0] > cut) == rows.classes).mean() > 0.98


def test_no_votes_are_offered_below_their_size():
    task = task_of(*load_wine(return_X_y=True))
    assert not [trial for family in (FOREST, BOOSTING, NETWORK) for trial in family.trials(task, 15)]


def test_trees_learn_a_slanted_boundary_better_from_a_network_than_from_few_rows():
    train, fresh = (labelled(lambda *x: sum(x) > 640, rows, seed, 5) for rows, seed in ((80, 0), (1000, 1)))
    taught = check_trial(BOOSTING, train, network_distillation_trial(train, 250, 1.0))[-1]
    assert accuracy(taught, fresh) > accuracy(first_size_path(BOOSTING, train)[-1], fresh) + 0.04
    assert network_distillation_trial(train, None, 1e-3) is None


def test_a_scorecard_bends_where_a_line_cannot():
    train, fresh = (labelled(lambda a, b, c: abs(a - 128) < 64, 400, seed) for seed in (0, 1))
    line, scorecard = first_size_path(LINEAR, train), LINEAR.learn(train, 1, 100, 1, 0.5, thresholds=5)
    assert accuracy(line[-1], fresh) < 0.85
    assert accuracy(scorecard[-1], fresh) > 0.97
