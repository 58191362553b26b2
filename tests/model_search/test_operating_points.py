"""Operating points are checked against the Bayes rule of two Gaussian classes, which is known."""

import json

import numpy as np
import pytest
from scipy.stats import norm

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.errors import InputError
from gatelearn.model_search import schedule
from gatelearn.model_search.config import SearchConfig
from gatelearn.model_search.driver import run_search
from gatelearn.model_search.operating_points import alarm_scores
from gatelearn.runtime.progress import no_progress
from gatelearn.tables.splits import RowStructure, Samples

SHIFT, PRIOR = 2.0, 0.2  # of the faults' mean in deviations, and their share


def machine(rows, seed, labels=("ok", "worn")):
    random = np.random.default_rng(seed)
    faults = np.where(random.random(rows) < PRIOR, random.integers(1, len(labels), rows), 0)
    X = random.normal(size=(rows, 2)) + SHIFT * (faults[:, None] == [1, 2])
    return np.rint(16 * X), np.array(labels)[faults]


TRAIN, (X, Y) = machine(4000, 0), machine(40_000, 1)
LOG_ODDS = SHIFT * X[:, 0] / 16 - SHIFT**2 / 2 + np.log(PRIOR / (1 - PRIOR))


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr(schedule, "_MIN_WORK", 0.15)


def search(train=TRAIN, **options):
    return gl.search(*train, test=train, **{"families": "linear", "only": "c", **options})


def rates(found, X=X, y=Y):
    alarms = ~np.isin(found.predict(X), ["ok", "unsure"])
    return alarms[y == "ok"].mean(), alarms[y != "ok"].mean()


def cost(answers, miss):
    return np.mean(np.where(Y == "ok", 1, miss) * (answers != Y))


def test_costs_give_about_the_bayes_risk():
    found = search(costs={"worn": 20}, families="tree")
    assert found.record["metric"] == "cost"
    assert cost(found.predict(X), 20) < 1.08 * cost(np.where(-np.log(20) < LOG_ODDS, "worn", "ok"), 20)


@pytest.mark.parametrize("labels", [("ok", "worn"), ("ok", "bent"), ("ok", "worn", "bent")])
def test_false_alarms_are_as_asked_whichever_class_is_normal(labels):
    found, (rows, y) = search(machine(4000, 0, labels), false_alarms=0.05), machine(40_000, 1, labels)
    false_alarms, recall = rates(found, rows, y)
    assert 0.02 < false_alarms < 0.075  # 640 held-out rows fix it to within 0.9 points
    assert recall > norm.sf(norm.isf(false_alarms / (len(labels) - 1)) - SHIFT) - 0.04
    scores, least = alarm_scores(found.circuit, rows, "ok")
    is_tie = (scores == 0) & (len(labels) > 2)
    assert ((scores >= least) == (found.predict(rows) != "ok"))[~is_tie].all()


def test_the_cost_is_minimised_within_the_rate():
    # The Bayes rule for a cost of 20 raises 36% false alarms, and that for a cost of 1 raises 4.5%.
    assert 0.06 < rates(search(costs={"worn": 20}, false_alarms=0.1))[0] < 0.13
    assert 0.02 < rates(search(costs={"worn": 1}, false_alarms=0.3))[0] < 0.09


@pytest.mark.parametrize("family", ["tree", "linear", "boosting"])
def test_scores_are_log_odds(family):
    found = search(scores=True, families=family)
    scores = found.circuit.decision_function(X)
    assert ((scores > 0) == (found.predict(X) == "worn")).all()
    assert np.mean(1 / (1 + np.exp(-scores))) == pytest.approx(PRIOR, abs=0.05)
    assert np.mean(np.log1p(np.exp(np.where(Y == "ok", scores, -scores)))) < 0.36  # the prior's is 0.5


def test_a_model_is_refitted_and_keeps_its_log_odds_unless_a_rate_rests_on_held_out_rows():
    found = search(scores=True, reject=1, families="dense")
    assert found.record["recipe"]["all_rows"]
    assert np.polyfit(LOG_ODDS, found.circuit.decision_function(X), 1)[0] == pytest.approx(1, abs=0.15)
    assert search(repeat=json.loads(json.dumps(found.record))).circuit.graph == found.circuit.graph
    assert not search(false_alarms=0.05).record["recipe"]["all_rows"]


def test_unsure_answers_go_with_a_budget_and_a_rate_and_repeat(tmp_path):
    options = {"reject": 1, "false_alarms": 0.05, "max_gates": 300, "only": None}
    found = search(**options)
    answers, scores = found.predict(X), found.circuit.decision_function(X)
    assert ((answers == "unsure") == (np.abs(scores) < 1)).all()
    assert 0.03 < np.mean(answers == "unsure") < 0.5
    assert rates(found)[0] < 0.05
    report = gl.export(found.circuit, tmp_path, facts=found.facts)
    assert (report["verdict"], report["gates"] <= 300) == ("equivalent", True)
    record = json.loads(json.dumps(found.record))
    assert search(repeat=record, only=None).circuit.graph == found.circuit.graph
    with pytest.raises(InputError, match="another budget or metric"):
        search(repeat=record, reject=2, only=None)


def test_a_model_that_is_never_sure_does_not_win_where_few_rows_are_clear():
    rows = np.random.default_rng(0).normal(size=(6000, 6))
    y = np.where(rows[:, :5].sum(axis=1) + 2.2 * rows[:, 5] > 0, "worn", "ok")
    rows = np.rint(16 * rows[:, :5])
    answers = search((rows[:1500], y[:1500]), reject=2, families=["tree", "dense"]).predict(rows[1500:])
    sure = answers != "unsure"
    assert sure.mean() > 0.15  # The Bayes rule is sure of 24%.
    assert np.mean((answers == y[1500:])[sure]) > 0.88


def test_an_unsure_fault_is_missed_in_the_recall_that_is_searched_for():
    found = search(reject=2, false_alarms=0.01, families=["tree", "dense"])
    assert found.best.validation == pytest.approx(rates(found)[1], abs=0.08)
    assert np.mean(found.predict(X) == Y) > 0.5


def test_a_tree_s_leaves_give_the_odds_of_three_classes():
    rows, y = machine(40_000, 1, labels := ("ok", "worn", "bent"))
    found = search(machine(4000, 0, labels), scores=True, families="tree")
    odds = np.exp(found.circuit.decision_function(rows))
    shares = (odds / odds.sum(axis=1, keepdims=True)).mean(axis=0)
    assert shares == pytest.approx([np.mean(y == label) for label in found.circuit.labels], abs=0.03)
    assert np.mean(found.predict(rows) == y) > 0.83  # always "ok" gives 0.8


def test_a_rebuild_with_reject_keeps_its_labels():
    labels = np.array(["worn", "ok", "unsure"], object)
    config = SearchConfig(labels=labels, reject=1, families="linear", style=Style(only="c"))
    found = run_search(gl.Box.from_data(TRAIN[0]), Samples(*TRAIN), RowStructure(), config, no_progress)
    assert found.circuit.labels.tolist() == labels.tolist()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"costs": {"cracked": 5}}, "out of .*worn"),
        ({"costs": {"worn": -1}}, "such as fault=20"),
        ({"costs": [20]}, "such as fault=20"),
        ({"false_alarms": 5}, "between 0 and 1"),
        ({"reject": float("nan")}, "above 0"),
        ({"reject": 1e6}, "lower --reject"),
        ({"step": 0.1}, "--step is for --task regress"),
        ({"task": "anomaly", "normal": "ok", "reject": 1}, "--reject is for --task classify"),
        ({"task": "anomaly", "normal": "ok"}, "out of density"),
    ],
)
def test_bad_operating_points_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        search(machine(300, 0), **options)
