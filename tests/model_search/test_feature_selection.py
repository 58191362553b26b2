"""The search on a signal chooses features and a model together, for each task and within each budget."""

from dataclasses import replace

import numpy as np
import pytest

from gatelearn.backends import Style
from gatelearn.errors import InputError
from gatelearn.model_search import feature_selection
from gatelearn.model_search.budget import Budget
from gatelearn.model_search.config import SearchConfig
from gatelearn.model_search.driver import Point, Search
from gatelearn.model_search.feature_selection import choose_features, search_signal
from gatelearn.runtime.progress import no_progress
from gatelearn.signals.choice import FeaturePool, features_of
from gatelearn.signals.reading import array_recordings, fit_channels

QUICK = SearchConfig(families="dense", style=Style(only="c"), n_jobs=1)


def recordings(X, y, continuous=False):
    X = np.rint(X).astype(np.int16)
    return array_recordings(X, y).quantised(fit_channels(X, ["a", "b"], None, {}), continuous)


def in_and_out_of_phase(seed, stretch=256, noise=40):
    """Only the relation of the two channels tells the classes apart."""
    generator, y = np.random.default_rng(seed), np.repeat(np.arange(24) % 2, stretch)
    wave = generator.normal(0, 100, len(y))
    return np.column_stack([wave, wave * (2 * y - 1)]) + generator.normal(0, noise, (len(y), 2)), y


TRAIN, (X_TEST, Y_TEST) = recordings(*in_and_out_of_phase(0)), in_and_out_of_phase(1)


def test_few_features_are_chosen_and_the_record_repeats():
    found = search_signal(TRAIN, 32, 32, QUICK, no_progress)
    assert len(found.circuit.box) <= 2 and "_vs_b_" in found.circuit.box.names[0]
    assert (found.predict(X_TEST) == Y_TEST[::32]).mean() > 0.97
    again = search_signal(TRAIN, "auto", None, replace(QUICK, repeat=found.record), no_progress)
    assert (again.circuit.graph, again.circuit.stream.step) == (
        found.circuit.graph,
        found.circuit.stream.step,
    )
    with pytest.raises(InputError, match="a window of 32"):
        search_signal(TRAIN, 64, 32, replace(QUICK, repeat=found.record), no_progress)


def test_budgets_hold_together():
    config = replace(QUICK, budget=Budget.of(flash=420, ram=120, instructions=70))
    found = search_signal(recordings(*in_and_out_of_phase(0, 96, 70)), 32, 16, config, no_progress)
    assert not config.budget.excess(config.budget.measure(found.circuit, config.style))
    assert found.best.validation > 0.8


def test_auto_takes_a_longer_window_only_where_it_helps():
    clear, faint = (recordings(*in_and_out_of_phase(0, 128, noise)) for noise in (1, 90))
    short, long = (choose_features(each, "auto", None, 0, no_progress) for each in (clear, faint))
    assert (short.window, short.hop) == (8, 4) and long.window >= 32


def test_a_quantity_is_read_from_an_energy():
    generator = np.random.default_rng(0)
    level = 6 + 2 * np.sin(np.arange(8000) / 150)
    X = generator.normal(size=(8000, 2)) * np.column_stack([2**level, np.full(8000, 50)])
    config = replace(QUICK, families="linear")
    found = search_signal(recordings(X[:6000], level[:6000], True), 32, 32, config, no_progress)
    assert np.std(found.predict(X[6000:]) - level[6031::32]) < 0.35


def test_a_detector_sees_a_change_in_any_channel():
    X = np.random.default_rng(0).normal(0, 20, (12_000, 2))
    config = replace(QUICK, task="anomaly", families=None)
    circuit, healthy = (
        search_signal(recordings(X[:8000], None), 32, 32, config, no_progress).circuit,
        X[8000:],
    )
    usual = max(set(answers := circuit.predict(healthy).tolist()), key=answers.count)
    assert answers.count(usual) > 0.9 * len(answers)
    for faulty in (healthy + np.array([0, 60]), healthy * [4, 1], healthy + np.array([30_000, 0])):
        assert (circuit.predict(faulty) != usual).mean() > 0.95


def test_a_pool_in_pieces_sees_what_a_device_does():
    pool = FeaturePool(windows := TRAIN.windows(32, 16), "classify")
    chosen = list(map(pool.stream.box.names.index, ["a_mean", "b_by2_slope_energy", "a_slope_vs_b_slope"]))
    assert np.array_equal(pool._values[:, chosen], features_of(pool.stream.selected(chosen), windows))


def test_a_detector_keeps_every_feature_that_fits_and_names_a_channel_that_does_not(monkeypatch):
    tried, room = [], 3

    def search(stream, *_):
        tried.append(len(stream.box))
        if tried[-1] > room:
            raise InputError("nothing fits")
        return Search((Point(None, 1, 0, ""), Point(None, 2, 1, "")), None, {"notes": []})

    monkeypatch.setattr(feature_selection, "_search", search)
    monkeypatch.setattr(feature_selection, "_fitting_features", lambda pool, *_: ([*pool.means, 1, 2], False))
    config = replace(QUICK, task="anomaly", budget=Budget.of(flash=500))
    assert search_signal(TRAIN, 32, 32, config, no_progress).record["notes"] == []
    assert tried == [4, 3]
    room = 1
    assert 'the level of "b"' in search_signal(TRAIN, 32, 32, config, no_progress).record["notes"][0]
