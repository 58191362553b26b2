from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gatelearn.learners.task import Trial
from gatelearn.model_search.pareto import (
    ScoreTolerance,
    as_good,
    best_for_its_size,
    pareto_front,
    spread_by_size,
)
from gatelearn.model_search.schedule import Schedule
from gatelearn.model_search.trials import ScoredCandidate

LOOSE = ScoreTolerance(3, 0.01)
PAIRS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=1)


@given(PAIRS)
def test_the_front_is_what_nothing_beats(pairs):
    beaten = {a for a in pairs for b in pairs if b != a and b[0] <= a[0] and b[1] >= a[1]}
    assert pareto_front(pairs, lambda pair: pair[0], lambda pair: pair[1]) == sorted(set(pairs) - beaten)


@given(st.sets(st.integers(0, 10**6), min_size=1))
def test_a_thinned_front_keeps_its_ends(sizes):
    kept = spread_by_size(sorted(sizes), float, 5)
    assert (kept[0], kept[-1]) == (min(sizes), max(sizes))
    assert len(kept) <= 5


def wrong_on(rows, count=10_000):
    correct = np.ones(count, bool)
    correct[rows] = False
    return ScoredCandidate(None, None, ~correct, correct.mean(), True, 1.0)


def test_models_are_told_apart_by_the_rows_where_they_differ():
    best, score_weights = wrong_on(slice(0, 1000)), np.full(10_000, 1e-4)
    assert as_good(best, best, score_weights, LOOSE)
    assert as_good(wrong_on(slice(1000, 2020)), best, score_weights, LOOSE)
    assert not as_good(wrong_on(slice(0, 1020)), best, score_weights, LOOSE)


def test_few_rows_do_not_excuse_a_large_loss():
    best, worse = wrong_on(slice(0, 20), 100), wrong_on(slice(20, 43), 100)
    assert not as_good(worse, best, np.full(100, 0.01), LOOSE)


def test_a_family_that_lags_gets_less_work_and_a_long_trial_waits():
    short = [Trial({"n": n}, 1.0) for n in range(20)]
    schedule = Schedule({"a": [Trial({}, 50.0), *short], "b": short}, 1)
    assert [family for family, _ in schedule.take(4, 100, {})] == ["a", "b", "a", "b"]
    families = [family for family, _ in schedule.take(10, 100, {"a": 0.95, "b": 0.8})]
    assert families == ["a"] * 10
    assert schedule.take(50, 100, {"a": 0.95, "b": 0.8})[-1][1].seconds == 1
    assert schedule.spent <= 64


def test_the_leader_gets_the_work_that_it_would_get_alone():
    trials = [Trial({"n": n}, seconds) for n, seconds in enumerate([1, 2, 30, 4, 3])]
    together, alone = Schedule(dict.fromkeys("abc", trials), 1), Schedule({"b": trials}, 1)
    taken = together.take(4, 100, {}) + together.top_up(10, {"a": 0.91, "b": 0.92, "c": 0.8})
    assert [each for each in taken if each[0] == "b"] == alone.take(10, 100, {})
    assert [family for family, _ in taken].count("c") == 1


def chosen_gates(*points, weights=None):
    """Each point is (gates, errors in 10,000 rows), and then any recalls."""
    candidates = [
        wrong_on(slice(errors))._replace(
            model=SimpleNamespace(gates=gates), recalls=np.array(recalls or [1 - errors / 1e4] * 2)
        )
        for gates, errors, *recalls in points
    ]
    weights = np.full(10_000, 1e-4) if weights is None else weights
    return best_for_its_size(candidates, lambda each: each.model.gates, weights).model.gates


def test_each_doubling_of_size_must_earn_its_price():
    assert chosen_gates((500, 1150), (2000, 1000), (64_000, 900)) == 2000
    assert chosen_gates((500, 1050), (2000, 1000)) == 500
    assert chosen_gates((500, 60), (2000, 10)) == 2000  # the same half point, where errors are rare
    assert chosen_gates((100, 1), (30_000, 0), (60_000, 0)) == 100


def test_recall_decides_only_close_calls_and_only_under_plain_accuracy():
    close, far = (100, 1020, 0.9, 0.7), (100, 1400, 0.86, 0.86)
    assert chosen_gates((99, 1000, 0.91, 0.6), close) == 100
    assert chosen_gates((99, 1000, 0.91, 0.6), far) == 99
    assert chosen_gates((99, 1000, 0.91, 0.6), close, weights=np.linspace(0, 2e-4, 10_000)) == 99


def test_a_promoted_trial_runs_next_unless_its_family_is_left_out():
    schedule = Schedule({"a": [Trial({}, 1.0)] * 5, "b": []}, 1)
    schedule.promote("b", Trial({}, 2.0))
    schedule.promote("c", Trial({}, 2.0))
    assert [family for family, _ in schedule.take(3, 100, {"a": 0.9, "b": 0.1})] == ["b", "a"]
