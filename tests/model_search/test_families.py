"""Which families a search tries, and how users add their own."""

import json
from typing import NamedTuple

import numpy as np
import pytest

import gatelearn as gl
from gatelearn.errors import InputError
from gatelearn.ir.graph import GraphBuilder
from gatelearn.learners.task import Trial
from gatelearn.model_search import driver
from gatelearn.model_search.budget import Budget
from gatelearn.model_search.families import FAMILIES, default_families, register_family, size_path_of
from tests.learners.contract import task_of

X = np.random.default_rng(0).integers(100, size=(300, 3))
Y = X[:, 1] >= 48
QUICK = ["tree", "forest", "boosting", "linear", "network", "dense", "graph", "votes", "counts"]


class Threshold(NamedTuple):
    feature: int
    gates: int = 4
    summary: str = "one comparison"

    def predict(self, points):
        return (points[:, self.feature] >= 48).astype(np.int64)

    def graph(self, box):
        builder = GraphBuilder(box)
        return builder.finish(builder.at_least(builder.input(self.feature), 48))


def trials(task, max_gates):
    return [Trial({"feature": at}, 1e-6) for at in range(len(task.box))]


def learn(task, feature):
    return [Threshold(feature)]


@pytest.fixture(autouse=True)
def forget_the_family():
    yield
    FAMILIES.pop("threshold", None)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, QUICK),
        ({"max_luts": 50}, [*QUICK, "luts"]),
        ({"time": 5}, [*QUICK, "luts", "tsetlin"]),
        ({"families": ["words", "tree", "words"]}, ["words", "tree"]),
    ],
)
def test_words_is_tried_only_when_named(options, expected, monkeypatch):
    tried, explore = [], driver.explore

    def explore_one(runner, families, budget, clock, limit, *rest):
        tried.extend([*families, *(limit.families if limit else ())])
        return explore(runner, ["threshold"], budget, clock, None, *rest)

    register_family("threshold", trials, learn)
    monkeypatch.setattr(driver, "explore", explore_one)
    gl.search(X, Y, **options)
    assert tried == expected


def test_a_registered_family_is_searched_and_repeats_while_it_is_registered():
    register_family("threshold", trials, learn)
    found = gl.search(X, Y, families="threshold")
    assert (found.best.model, found.accuracy) == ("one comparison", 1)
    record = json.loads(json.dumps(found.record))
    assert gl.search(X, Y, repeat=record).circuit.graph == found.circuit.graph
    del FAMILIES["threshold"]
    with pytest.raises(InputError, match="'threshold'; register that family first"):
        gl.search(X, Y, repeat=record)


def test_registering_again_replaces_a_family_and_may_make_it_a_default():
    register_family("threshold", trials, learn)
    built_in = default_families(3, Budget(), timed=False)
    assert "threshold" not in built_in
    register_family("threshold", trials, learn, by_default=True)
    assert default_families(3, Budget(), timed=False) == [*built_in, "threshold"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("tree", trials, learn), "built-in 'tree'"),
        (("shrunk", trials, learn), "built-in 'shrunk'"),
        (("", trials, learn), "a name for the family"),
        (("threshold", [], learn), "got list and function"),
    ],
)
def test_a_bad_family_is_refused(arguments, message):
    before = dict(FAMILIES)
    with pytest.raises(InputError, match=message):
        register_family(*arguments)
    assert before == FAMILIES


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("graph", {"work": 0.001, "forks": 8}),
        ("words", {"most_gates": 50}),
        ("luts", {"voters": 1, "branches": 0, "slots": 4, "levels": 1, "sweeps": 10, "rungs": 1}),
    ],
)
def test_settings_that_older_reports_store_still_learn(family, settings):
    bits = np.random.default_rng(0).integers(2, size=(200, 6))
    model = size_path_of(family, task_of(bits, bits[:, 2]), settings)[-1]
    assert (model.predict(bits) == bits[:, 2]).all()
