import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gatelearn as gl
from gatelearn.errors import InputError
from gatelearn.tsetlin.clauses import ClauseSet
from gatelearn.tsetlin.coalesced import CoalescedTsetlinClassifier
from gatelearn.tsetlin.fuzzy import FuzzyTsetlinClassifier
from gatelearn.tsetlin.patches import Patch
from gatelearn.tsetlin.pruning import prune
from gatelearn.tsetlin.regressor import TsetlinRegressor
from tests.machine_samples import KINDS, random_machine

X = np.random.default_rng(0).integers(0, 10, (500, 6))
Y = (X[:, 0] > 4).astype(int) + (X[:, 1] + X[:, 2] > 9)
SMALL = {"n_clauses": 40, "n_epochs": 10, "random_state": 0}


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12)
@given(seed=st.integers(0, 9999), has_box=st.booleans())
def test_exact_pruning_changes_no_score_anywhere(kind, seed, has_box):
    model, _, rows = random_machine(kind, seed, has_box)
    pruned = prune(model)
    assert len(pruned.clauses_) < len(model.clauses_)
    for beyond in (0, -9.9, 0.26, 99):
        moved = rows + np.eye(rows.shape[1])[0] * beyond if isinstance(rows, np.ndarray) else rows
        for ask in ("predict", "decision_function")[: 1 if model.clauses_.scale else 2]:
            np.testing.assert_array_equal(getattr(pruned, ask)(moved), getattr(model, ask)(moved))


@pytest.mark.parametrize(
    ("lists", "weights", "left"),
    [
        ([[0, 2, 4]], [[0, 1]], [[4]]),  # implied
        ([[4, 1]], [[0, 1]], []),  # contradictory
        ([[2], [0, 2]], [[0, 1], [0, -1]], []),  # cancelling
        ([[2], [2]], [[1, 0], [0, 1]], []),  # for both classes
        ([[2, 6], [2, 7]], [[0, 1], [-1, 0]], [[2]]),  # either way
        ([[0, 3], [2, 5]], [[0, 1], [0, 1]], [[0, 5]]),  # side by side
        ([[1], [4]], [[0, 1], [0, 1]], [[1], [4]]),  # apart
    ],
)
def test_each_exact_rewrite(lists, weights, left):
    encoder = gl.Booleanizer().fit([[0, 0], [1, 1], [2, 0], [3, 1]])
    model = gl.TsetlinClassifier.from_clauses(ClauseSet.of(lists, weights, 4), encoder)
    assert prune(model).clauses_.lists() == left


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (gl.TsetlinClassifier(**SMALL), np.array(list("abc"))[Y]),
        (gl.TsetlinClassifier(one_bank=True, weighted=True, **SMALL), Y > 0),
        (gl.TsetlinClassifier(patch=Patch(1, 2, image=(2, 3)), clamp=True, **SMALL), Y),
        (CoalescedTsetlinClassifier(**SMALL), X[:, :3] > 4),
        (FuzzyTsetlinClassifier(**SMALL), Y),
        (TsetlinRegressor(**SMALL), X[:, 0] + X[:, 1] / 2),
    ],
)
def test_lossy_pruning_shrinks_within_its_loss(model, y, tmp_path):
    before = model.fit(X, y).predict(X)
    gl.save(prune(model, X, y, max_loss=0.02), tmp_path / "a.glz")
    pruned = gl.load(tmp_path / "a.glz")
    assert pruned.score(X, y) >= model.score(X, y) - 0.02
    assert len(pruned.clauses_.literals) < 0.7 * len(prune(model).clauses_.literals)
    np.testing.assert_array_equal(model.predict(X), before)
    model.partial_fit(X, y)
    with pytest.raises(InputError, match="pruned"):
        pruned.partial_fit(X, y)


def test_a_machine_pruned_to_nothing_still_answers_and_compiles():
    model = gl.TsetlinClassifier(**SMALL).fit(X, Y)
    pruned = prune(model, X, Y, max_loss=0.99)
    assert len(pruned.clauses_.literals) == gl.compile(pruned, data=X).gates == 0
    assert len(set(pruned.predict(X))) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((X, Y, loss), "max_loss from 0") for loss in (-0.1, 1, np.nan, "1%")]
    + [((X, None, 0.1), "pass both"), ((X[:1], Y[:1], 0.1), "only one"), ((X, Y + 1, 0.1), "labels among")],
)
def test_bad_requests_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        prune(gl.TsetlinClassifier(**SMALL).fit(X, Y), *arguments)
