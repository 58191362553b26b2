import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gatelearn.learners.task import Trial
from gatelearn.model_search.pareto import WITHOUT_BUDGET, as_good, pareto_front, spread_by_size
from gatelearn.model_search.schedule import Schedule
from gatelearn.model_search.trials import ScoredCandidate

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
    assert as_good(best, best, score_weights, WITHOUT_BUDGET)
    assert as_good(wrong_on(slice(1000, 2020)), best, score_weights, WITHOUT_BUDGET)
    assert not as_good(wrong_on(slice(0, 1020)), best, score_weights, WITHOUT_BUDGET)


def test_few_rows_do_not_excuse_a_large_loss():
    best, worse = wrong_on(slice(0, 20), 100), wrong_on(slice(20, 43), 100)
    assert not as_good(worse, best, np.full(100, 0.01), WITHOUT_BUDGET)


def test_a_family_that_lags_gets_less_work_and_a_long_trial_waits():
    short = [Trial({"n": n}, 1.0) for n in range(20)]
    schedule = Schedule({"a": [Trial({}, 50.0), *short], "b": short}, 1)
    assert [family for family, _ in schedule.take(4, 100, {})] == ["a", "b", "a", "b"]
    families = [family for family, _ in schedule.take(10, 100, {"a": 0.95, "b": 0.8})]
    assert families == ["a"] * 10
    assert schedule.take(50, 100, {"a": 0.95, "b": 0.8})[-1][1].seconds == 1
    assert schedule.spent <= 64
