import numpy as np
import pytest
from hypothesis import given, settings
from scipy.optimize import rosen, rosen_der
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gatelearn.ir.box import Box
from gatelearn.ir.circuit import word_level_circuit
from gatelearn.learners.dense.rounding import Precision, round_layer
from gatelearn.learners.dense.training import dense_trials, learn_dense, minimise
from gatelearn.learners.task import Task
from tests.learners.awkward import awkward_tasks
from tests.learners.contract import circuit_of, task_of


def accuracy(model, task):
    return (model.predict(task.points) == task.classes).mean()


def labelled(rule, rows, seed, features):
    points = np.random.default_rng(seed).integers(90, 140, (rows, features))
    return Task(Box([(0, 255)] * features), points, rule(*points.T).astype(np.int64), np.ones(rows), 2, seed)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(awkward_tasks)
def test_graphs_and_gates_answer_as_the_models_do(task):
    low, top = task.box.each("low"), task.box.each("top")
    points = np.vstack(
        [task.points, low, top, np.random.default_rng(0).integers(low, top + 1, (200, len(low)))]
    )
    for hidden in (0, 3):
        size_path = learn_dense(task, hidden, 1.0, 20, 2)
        for model in size_path:
            circuit = word_level_circuit(task.box, np.arange(task.n_classes), model.graph(task.box))
            assert (circuit.evaluate(points) == model.predict(points)).all()
        assert (circuit_of(size_path[0], task).evaluate(points) == size_path[0].predict(points)).all()


def test_four_and_eight_bits_lose_nothing_against_logistic_regression():
    task = task_of(*load_digits(return_X_y=True))
    train, test = task.part(np.arange(0, 1797, 2)), task.part(np.arange(1, 1797, 2))
    peer = make_pipeline(StandardScaler(), LogisticRegression()).fit(train.points, train.classes)
    *_, four, eight = learn_dense(train, 0, 1.5, 40, 1)
    assert four.scores.bits == 4 < eight.scores.bits <= 8
    assert min(accuracy(four, test), accuracy(eight, test)) > peer.score(test.points, test.classes) - 0.007


def test_pruning_keeps_the_inputs_that_matter():
    train, fresh = (labelled(lambda *x: x[2] - x[7] > 3, 400, seed, 10) for seed in (0, 1))
    model = next(each for each in reversed(learn_dense(train, 0, 1.0, 40, 7)) if len(each.inputs) == 2)
    assert model.inputs.features.tolist() == [2, 7]
    assert accuracy(model, fresh) > 0.97


def test_a_network_learns_what_no_line_can():
    train, fresh = (labelled(lambda a, b, c: abs(a - b) < 14, 400, seed, 3) for seed in (0, 1))
    size_path = learn_dense(train, 12, 0.3, 120, 5)
    assert len(size_path[2].hidden.offsets) <= 4
    assert min(accuracy(size_path[2], fresh), accuracy(size_path[-1], fresh)) > 0.96


@pytest.mark.parametrize("flash", [150, 600])
def test_each_size_path_reaches_below_the_budget(flash):
    task = task_of(*load_digits(return_X_y=True)).part(np.arange(100))
    for trial in list(dense_trials(task, None, flash))[:2]:
        smallest = learn_dense(task, **{**trial.settings, "iterations": 10})[0]
        assert sum(layer.weights.size for layer in smallest.layers) <= flash / 2


def test_correlated_inputs_make_up_for_each_others_rounding():
    rng = np.random.default_rng(0)
    inputs = np.rint(rng.normal(0, 300, (500, 1)) + rng.normal(0, 30, (500, 24))).astype(np.int64)
    weights = rng.normal(0, 0.01, (5, 24))
    layer, _, exponent = round_layer(inputs, np.ones(500), weights, np.zeros(5), Precision(4, 0.01))
    steps = 2.0 ** (exponent - layer.shifts)
    error = layer.table(inputs) * 2.0**exponent - inputs @ weights.T
    error_of_nearest = inputs @ (np.rint(weights / steps) * steps - weights).T
    assert np.abs(layer.weights).max() <= 7
    assert np.sqrt(np.mean(error**2)) < 0.5 * error_of_nearest.std()


def test_rosenbrocks_valley_is_followed_to_its_minimum():
    found = minimise(lambda x: (rosen(x), rosen_der(x)), np.zeros(6), 100)
    assert np.allclose(found, 1, atol=1e-4)
