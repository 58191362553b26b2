"""Forward selection takes what is useful, cheap and true of every cluster."""

from itertools import islice

import numpy as np
import pytest

from gatelearn.signals.selection import Problem, by_worth, forward_selection, standardised

ROWS = 1200


def problem(columns, y, has_classes=True, clusters=None):
    clusters = np.arange(ROWS) % 10 if clusters is None else clusters
    return Problem.of(standardised(np.column_stack(columns)), y, np.ones(ROWS), clusters, has_classes)


def chosen(posed, count, prices=None):
    prices = np.ones(posed.values.shape[1]) if prices is None else np.array(prices, float)
    return list(islice(forward_selection(posed, lambda _: prices), count))[-1]


@pytest.mark.parametrize("has_classes", [True, False])
def test_it_takes_what_adds_and_not_a_copy(has_classes):
    a, b, *noise = np.random.default_rng(0).normal(size=(8, ROWS))
    y = 2 * a + b
    posed = problem(
        [*noise[1:], a, a + 0.1 * noise[0], b], np.digitize(y, [-1, 1]) if has_classes else y, has_classes
    )
    first, second = chosen(posed, 2).chosen
    assert first in (5, 6) and second == 7


def test_prices_decide_between_equals_and_end_the_list():
    a, b = np.random.default_rng(0).normal(size=(2, ROWS))
    posed = problem([a, a, b], a + b > 0)
    assert chosen(posed, 9, [3, 1, np.inf]).chosen == [1, 0]


def test_a_gain_within_one_cluster_loses_to_a_smaller_one_in_all():
    generator, clusters = np.random.default_rng(0), np.arange(ROWS) // 200
    y = generator.integers(2, size=ROWS)
    columns = [(2 * y - 1) * (clusters == 0), y + 2.2 * generator.normal(size=ROWS)]
    assert chosen(problem(columns, y), 1).chosen == [0]
    assert chosen(problem(columns, y, clusters=clusters), 1).chosen == [1]


def test_a_feature_that_others_have_replaced_is_ordered_last():
    a, b, noise = np.random.default_rng(0).normal(size=(3, ROWS))
    posed = problem([a + b + 0.5 * noise, a, b], a + b, has_classes=False)
    step = chosen(posed, 3)
    assert step.chosen[0] == 0 and by_worth(posed, lambda _: np.ones(3), step)[-1] == 0


def test_constant_features_still_give_one():
    assert chosen(problem([np.ones(ROWS)] * 2, np.arange(ROWS) % 2), 5, [2, 1]).chosen == [1]
