"""`partial_fit`."""

import numpy as np
import pytest
from sklearn.datasets import load_iris

from gatelearn import Booleanizer, Box, TsetlinClassifier
from gatelearn.errors import InputError

X, y = load_iris(return_X_y=True)
BITS = Booleanizer(4).fit_transform(X)


def machine(**settings):
    return TsetlinClassifier(n_clauses=20, random_state=0, **settings)


@pytest.mark.parametrize("rows", [BITS, X])
def test_each_call_is_one_epoch_of_fit(rows):
    stream = machine()
    for _ in range(3):
        stream.partial_fit(rows, y)
    np.testing.assert_array_equal(stream.automata_.states, machine(n_epochs=3).fit(rows, y).automata_.states)


@pytest.mark.parametrize(
    "encoder", [Box.from_data(X), Booleanizer(8, Box.from_data(X)), Booleanizer().fit(X)]
)
def test_an_encoder_lets_a_stream_start_with_one_row(encoder):
    model = machine(encoder=encoder).partial_fit(X[:1], y[:1], classes=[0, 1, 2])
    for batch in np.random.default_rng(0).integers(len(X), size=(100, 30)):
        model.partial_fit(X[batch], y[batch])
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize(("first", "later"), [(X, X + 1), (X, X - 1), (BITS, BITS / 2)])
def test_without_an_encoder_readings_unlike_the_first_are_refused(first, later):
    model = machine().partial_fit(first, y)
    with pytest.raises(InputError, match="encoder=Box"):
        model.partial_fit(later, y)
    assert model.automata_.epochs == 1


def test_a_column_that_starts_as_all_zeros_is_still_a_bit():
    model = machine().partial_fit([[0, 0], [0, 0]], [0, 0], classes=[0, 1])
    for _ in range(20):
        model.partial_fit([[0, 0], [0, 1]] * 5, [0, 1] * 5)
    assert model.predict([[0, 0], [0, 1]]).tolist() == [0, 1]


def test_the_first_call_fixes_the_classes():
    model = machine().partial_fit(BITS[:100], y[:100])
    with pytest.raises(InputError, match=r"among \[0, 1\], got \[2\]"):
        model.partial_fit(BITS, y)
    with pytest.raises(InputError, match="classes of the first call"):
        model.partial_fit(BITS, y, classes=[0, 1, 2])


def test_fit_forgets_the_stream():
    model = machine().partial_fit(X[:100] / 2, y[:100]).fit(X, y)
    np.testing.assert_array_equal(model.automata_.states, machine().fit(X, y).automata_.states)
    assert model.first_batch_range_ is None
