"""Ctrl-C during a fit that would otherwise never end."""

import _thread
import itertools
import signal
import threading

import numpy as np
import pytest
from sklearn.datasets import load_iris

from gatelearn import TsetlinClassifier
from gatelearn.tsetlin.fast import training

X, y = load_iris(return_X_y=True)


@pytest.fixture
def press_ctrl_c_in_call(monkeypatch):
    """Arms an interrupt in the given call of the kernel, and gives the counter of calls."""

    def arm(number):
        calls, train = itertools.count(1), training.ThreadWorkspace.train

        def counted(*arguments):
            if next(calls) == number:
                _thread.interrupt_main()
            return train(*arguments)

        monkeypatch.setattr(training.ThreadWorkspace, "train", counted)
        return calls

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    yield arm
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_the_estimator_stays_as_it_was(n_jobs, press_ctrl_c_in_call):
    model = TsetlinClassifier(n_epochs=2, n_jobs=n_jobs, random_state=0).fit(X, y)
    model.set_params(n_epochs=10**9)
    attributes, states, threads = dict(vars(model)), model.automata_.states.copy(), threading.active_count()
    press_ctrl_c_in_call(10)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :2], y % 2)
    assert vars(model).keys() == attributes.keys()
    assert all(getattr(model, name) is value for name, value in attributes.items())
    np.testing.assert_array_equal(model.automata_.states, states)
    assert threading.active_count() <= threads


def test_a_long_epoch_stops_part_way_and_learns_nothing(press_ctrl_c_in_call, monkeypatch):
    model = TsetlinClassifier(n_epochs=2, random_state=0).fit(X, y)
    states = model.automata_.states.copy()
    monkeypatch.setattr(training, "_WORDS_PER_CALL", 1)
    calls = press_ctrl_c_in_call(3)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X, y)
    assert next(calls) == 4
    np.testing.assert_array_equal(model.automata_.states, states)
