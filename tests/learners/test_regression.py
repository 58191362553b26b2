from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings

from gatelearn.ir.box import Box
from gatelearn.ir.circuit import word_level_circuit
from gatelearn.ir.outputs import Scale
from gatelearn.learners.dense.additive import Curve
from gatelearn.learners.task import Task
from gatelearn.learners.trees.regression import RegressionGrower
from gatelearn.model_search.budget import Budget
from gatelearn.model_search.families import size_path_of, trials_of
from tests.learners.awkward import FEATURES, awkward_task, awkward_tasks

every_family = pytest.mark.parametrize(
    "family", ["tree", "boosting", "linear", "network", "polynomial", "additive"]
)


def with_targets(task, targets):
    return replace(task, classes=0 * task.classes, n_classes=1, kind="regress", targets=targets.astype(float))


def measured(law, rows, seed=0, features=2, span=(0, 1024), box=(0, 1023), noise=0):
    rng = np.random.default_rng(seed)
    points = rng.integers(*span, (rows, features))
    task = Task(Box([box] * features), points, np.zeros(rows, np.int64), np.ones(rows), 1, seed)
    return with_targets(task, law(*points.T) + rng.normal(0, noise, rows))


def size_path(family, task, trial=0):
    return size_path_of(family, task, trials_of(family, task, Budget())[trial].settings)


def rmse(model, task):
    return np.sqrt(np.mean((model.predict(task.points) - task.targets) ** 2))


@every_family
@settings(max_examples=8, deadline=None, derandomize=True)
@given(awkward_tasks)
def test_graphs_answer_as_the_models_do_and_fit_32_bits(family, task):
    task = with_targets(task, 5000 - 300 * task.classes)
    low, top = task.box.each("low"), task.box.each("top")
    points = np.vstack(
        [task.points, low, top, np.random.default_rng(0).integers(low, top + 1, (100, len(low)))]
    )
    for trial in islice(trials_of(family, task, Budget.of(flash=60)), 2):
        models = size_path_of(family, task, trial.settings)
        for model in (models[0], models[len(models) // 2], models[-1]):
            graph = model.graph(task.box)
            assert model.summary and min(model.gates, model.flash, model.instructions) >= 0
            assert -(2**31) < graph[-1].low <= graph[-1].high < 2**31
            circuit = word_level_circuit(task.box, Scale(graph[-1].low, graph[-1].high), graph)
            assert (circuit.evaluate(points) == model.predict(points)).all()


@pytest.mark.parametrize(
    ("family", "law", "limit"),
    [
        ("linear", lambda a, b: 0.731 * a - 2.4 * b + 90_000, 0.5),
        ("polynomial", lambda a, b: a * b / 500 - a * a / 900 + b, 6),
        ("additive", lambda a, b: 300 * np.sin(a / 130) + 9000 / (b + 40), 2),
        ("network", lambda a, b: np.abs(a - b), 4),
        ("tree", lambda a, b: 700 * ((a >= 512) & (b < 256)) + 200 * (b >= 768), 1),
        ("boosting", lambda a, b: 400 * (a >= 512) + 300 * np.sin(b / 130), 20),
    ],
)
def test_each_family_learns_its_kind_of_law(family, law, limit):
    train, fresh = measured(law, 1000), measured(law, 500, seed=1)
    assert rmse(size_path(family, train)[-1], fresh) < limit


@every_family
def test_categories_and_missing_values_get_their_own_effect(family):
    task = awkward_task(FEATURES[3:5], 400, 2, seed=0)
    level, colour = task.points.T
    task = with_targets(task, np.where(level == FEATURES[3].top, -200, 20 * level) + 300 * (colour == 2))
    assert rmse(size_path(family, task)[-1], task) < 0.05 * task.targets.std()


@every_family
def test_heavy_rows_decide(family):
    task = measured(lambda a, b: 0 * a, 300)
    heavy = np.arange(300) % 2 == 0
    task = replace(task, targets=np.where(heavy, 1000.0, 0), weights=np.where(heavy, 1.98, 0.02))
    assert abs(np.median(size_path(family, task)[0].predict(task.points)) - 990) < 80


@pytest.mark.parametrize(
    ("family", "trial"), [("linear", 0), ("polynomial", 1), ("additive", 0), ("boosting", 1)]
)
def test_a_trend_goes_on_beyond_the_training_rows(family, trial):
    line = {"law": lambda a, b: 3 * a - b, "box": (0, 4095)}
    train, beyond = measured(rows=400, noise=5, **line), measured(rows=100, span=(1500, 2500), **line)
    assert rmse(size_path(family, train, trial)[-1], beyond) < 60


def test_a_curve_interpolates_its_knots_and_extends_its_ends():
    values = Curve(start=10, shift=1, width=2, knots=np.array([0, 8, 4])).values(np.arange(2, 36, 4))
    assert values.tolist() == [-8, -4, 0, 4, 8, 6, 4, 2, 0]


def test_the_first_split_is_that_of_least_squared_error():
    task = measured(lambda a, b: np.sqrt(a) * 30 + b / 4, 200, noise=50)
    grower, residuals = RegressionGrower(task, 1), task.targets - task.targets.mean()
    errors = [
        sum(residuals[side].var() * side.sum() for side in (bit, ~bit))
        for bit in grower.cuts.bits(task.points).T
    ]
    assert grower.grow(residuals, 0)[0][0, 0] == np.argmin(errors)
