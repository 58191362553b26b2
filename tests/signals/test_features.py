"""The window features measure what they say, and none can overflow."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from gatelearn.ir.box import Box
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.interpreter import run_stream
from gatelearn.ir.reachability import check_ranges
from gatelearn.signals.aggregation import Timing
from gatelearn.signals.costs import CostModel
from gatelearn.signals.features import candidate_features, quantiles_of


def library(timing, names="a", port="int16", low=-500, high=500, rate=None):
    channels = Box(Feature(name, low, high, PortType.parse(port)) for name in names)
    return candidate_features(channels, [[low, (low + high) // 2, high]] * len(channels), timing, rate).stream


def features(stream, *recordings):
    run = run_stream(stream, [np.rint(each).astype(int).reshape(len(each), -1) for each in recordings])
    return dict(zip(stream.box.names, run.features.T, strict=True))


def octaves(code):
    """Undo a logarithm: eight steps to the octave, and 8 stands for 8."""
    return code / 8 + 2


@pytest.mark.parametrize(
    ("window", "hop", "covered"),
    [(32, 16, 32), (32, 32, 32), (30, 20, 30), (16, 48, 16), (35, 11, 33), (4, 1, 4)],
)
def test_statistics_and_counts_are_those_of_the_window(window, hop, covered):
    x = np.random.default_rng(0).integers(-400, 600, (300, 2))
    found = features(library(Timing.sliding(window, hop), "ab"), x)

    def windows(values):
        return sliding_window_view(values, window)[::hop, -covered:]

    a, (a_falls, b_falls) = x[:, 0], (np.diff(x, axis=0, prepend=x[:1]) < 0).T
    expected = {
        "a_mean": windows(a).sum(axis=1),
        "a_max": windows(a).max(axis=1),
        "a_min": windows(a).min(axis=1),
        "a_last": windows(a)[:, -1],
        "a_below0": windows(a < 0).sum(axis=1),
        "a_below0_lag1": windows(np.diff(a < 0, prepend=False)).sum(axis=1),
        "a_slope_neg_lag2": windows(a_falls != np.append([False, False], a_falls[:-2])).sum(axis=1),
        "a_slope_vs_b_slope": windows(a_falls != b_falls).sum(axis=1),
    }
    for name, values in expected.items():
        assert found[name].tolist() == values.tolist(), name
    slopes = windows(np.abs(np.diff(a, prepend=a[0]))).sum(axis=1)
    assert np.abs(octaves(found["a_slope_energy"]) - np.log2(slopes)).max() < 0.22


@pytest.mark.parametrize(
    "timing",
    [
        *(
            Timing.sliding(*each)
            for each in [(1, 1), (128, 64), (100, 25), (60, 1), (101, 307), (2**17, 2**4)]
        ),
        *map(Timing.separate, [2, 97, 1024]),
        *(Timing.clips(*each) for each in [(5, 9), (1000, 90_000)]),
    ],
    ids=lambda timing: f"{timing.length}-{timing.hop}",
)
def test_no_recording_overflows_a_word(timing):
    ports = [("int16", -9, 9), ("uint32", 2**20, 2**32 - 1)]
    channels = Box(Feature(port, low, high, PortType.parse(port)) for port, low, high in ports)
    stream = candidate_features(channels, [[low, high, high] for _, low, high in ports], timing).stream
    check_ranges(stream)
    for graph in (stream.features, *(graph for _, graph in stream.stages)):
        assert all(node.op == "input" or -(2**31) <= node.low <= node.high < 2**31 for node in graph[:-1])


def test_overlapping_windows_have_a_slot_for_each_block():
    found = features(library(Timing.sliding(32, 8)), np.repeat([1, 2, 3, 4, 5], 8))
    assert [found[f"a_mean_part{part}"].tolist() for part in (1, 4)] == [[8, 16], [32, 40]]
    assert found["a_swing_energy_part1"][0] == 0 < found["a_swing_energy_part2"][0]


def test_an_offset_makes_no_transient():
    stream, x = library(Timing.sliding(64, 32)), np.random.default_rng(0).integers(-3, 4, 200)
    plain, raised = features(stream, x), features(stream, x + 20_000)
    moving = [name for name in plain if "swing" in name or "slope" in name]
    assert len(moving) > 20 and all(plain[name].tolist() == raised[name].tolist() for name in moving)


def test_sums_fade_where_a_window_has_too_many_hops():
    stream = library(Timing.sliding(96, 1))
    found = features(stream, np.repeat([300, 100], 300))
    mean, greatest = found["a_mean"] / found["a_mean"][0] * 300, found["a_max"]
    assert np.ptp(mean[:200]) == 0 and 100 < mean[300] < 115 and abs(mean[-1] - 100) < 1
    assert greatest[204] == 300 and greatest[-1] == 100
    assert len(stream.selected([stream.box.names.index("a_max")]).registers) == 1


def test_each_band_of_the_bank_hears_its_own_tone():
    stream = library(Timing.sliding(512, 512), rate=8000)
    tones = [8000 * np.sin(np.arange(512) * np.pi * (band + 0.5) / 16) for band in range(8)]
    found = features(stream, *tones)
    energies = np.array([found[f"a_band{band + 1}of16_energy"] for band in range(8)])
    assert energies.argmax(axis=0).tolist() == list(range(8))
    assert dict(stream.outputs)["a_band3of16_energy"] == "the log energy of a from 500 to 750 Hz"


def test_a_word_is_the_same_after_silence_and_at_another_loudness():
    time = np.arange(1024)
    word = np.append(8000 * np.sin(0.3 * time), 3000 * np.sin(2.0 * time))
    hiss = np.random.default_rng(0).normal(0, 20, 1280)
    found = features(library(Timing.clips(2048, 4000)), word, np.append(hiss, word), word / 8, word[::-1])
    for name in ("a_band1of4_onset1", "a_band3of4_onset10", "a_band3of4_last24db"):
        plain, late, quiet, backwards = found[name]
        assert abs(late - plain) <= 1 and abs(quiet - plain) <= 1 and plain - backwards > 16, name


def test_a_clips_mean_does_not_depend_on_its_length():
    found = features(library(Timing.clips(100, 200)), *(np.full(length, 400) for length in (64, 160, 5000)))
    assert np.ptp(found["a_mean"]) < 0.02 * found["a_mean"].min()


def test_channel_names_become_distinct_identifiers():
    names = library(Timing.sliding(8, 8), ["a x", "A-x", "3°"]).box.names
    assert len(set(names)) == len(names) and all(name.isidentifier() and name.isascii() for name in names)


def test_quantiles_do_not_keep_step_with_a_period():
    assert quantiles_of(np.tile([[-5], [0], [7]], (60_000, 1))) == [[-5, 0, 7]]


def test_a_shared_filter_is_paid_for_once():
    stream = library(Timing.sliding(128, 64))
    model = CostModel(stream, 64)
    first, second = map(stream.box.names.index, ["a_by4_swing_energy", "a_by4_swing_neg"])
    added = model.marginal([first])[second]
    assert (added < model.marginal([])[second] / 2).all()
    assert np.allclose(model.total([first, second]), model.total([first]) + added)
    assert np.allclose(model.marginal([first, second])[second], added)
