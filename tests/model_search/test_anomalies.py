import json
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gatelearn as gl
from gatelearn.errors import InputError
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.interpreter import evaluate
from gatelearn.ir.provenance import Provenance
from gatelearn.learners.anomalies import learn_density
from gatelearn.model_search.config import SearchConfig
from gatelearn.model_search.float_ports import FixedPointFormat
from gatelearn.model_search.objectives import highest_allowed
from gatelearn.tables.examples import with_int16_ports
from gatelearn.tables.splits import Samples

FLOAT = Feature.float32("x")
NAMES = ["flow", "pressure", "current", "heat", "noise"]


def pump(rows, seed):
    """Four sensors follow the load of two modes, and the last does not."""
    random = np.random.default_rng(seed)
    load = random.normal(size=(rows, 1)) + 6 * random.integers(2, size=(rows, 1))
    readings = load * [10, -20, 3, 0.5, 0] + random.normal(size=(rows, 5)) * [3, 6, 1, 0.15, 40]
    return pd.DataFrame(readings, columns=NAMES)


HEALTHY, LATER = pump(2000, 0), pump(20_000, 1)


@pytest.fixture(scope="module")
def found():
    return gl.search(HEALTHY, only="c")


def detector_circuit(box, X, parents=2, bits=4, squared=True, level=2.0):
    task, objective = SearchConfig(task="anomaly").pose(box, Samples(X, np.zeros(len(X))))
    model = learn_density(task, parents, bits, squared)[-1]
    alarm = objective.at_level(objective.tuned(model, task, task), level)
    return objective.circuit(alarm, box, Provenance(route="learned"))


def test_new_healthy_rows_raise_alarms_at_the_rate_asked(found):
    # 1,600 held-out rows fix a rate of 1% to within 0.25 points, and one of 10% to within 0.75.
    assert np.mean(found.predict(LATER) == "anomaly") == pytest.approx(0.01, abs=0.006)
    lax = gl.search(HEALTHY, false_alarms=0.1, only="c")
    assert np.mean(lax.predict(LATER) == "anomaly") == pytest.approx(0.1, abs=0.025)


@pytest.mark.parametrize("name", NAMES[:4])
def test_a_sensor_that_leaves_the_others_is_found_and_named(found, name):
    rows = LATER[:500].copy()
    rows[name] += np.where(rows[name] > HEALTHY[name].mean(), -2, 2) * HEALTHY[name].std()  # the other mode's
    rows = rows[rows[name].between(HEALTHY[name].min(), HEALTHY[name].max())]
    assert np.mean(found.predict(rows) == "anomaly") > 0.95
    assert np.mean(found.circuit.top_features(rows) == name) > 0.9


@pytest.mark.parametrize("reading", [-1e30, -1e5, 1e5, 1e30])
def test_a_far_reading_is_an_anomaly_and_is_named(found, reading):
    for name in NAMES:
        rows = LATER[:20].assign(**{name: reading})
        assert (found.predict(rows) == "anomaly").all()
        assert (found.circuit.top_features(rows) == name).all()


@settings(max_examples=25, deadline=None)
@given(st.integers(0, 2**32 - 1), st.integers(0, 3), st.booleans(), st.sampled_from([1.0, 30.0, 1e5]))
def test_no_point_beyond_the_inlier_range_is_normal_whatever_its_other_readings(
    seed, parents, squared, level
):
    random = np.random.default_rng(seed)
    X = np.rint(random.standard_t(3, (200, 2)) @ random.normal(size=(2, 4)) * [1, 30, 1e3, 1e6]).clip(
        -1e8, 1e8
    )
    circuit = detector_circuit(gl.Box.from_data(X, bits=None), X, parents, 4 * squared, squared, level)
    low, high = np.transpose(circuit.provenance.inlier_range)
    # Along the healthy rows' own directions, the score rises most slowly.
    points = circuit.box.quantize(X.mean(axis=0) + (X - X.mean(axis=0)) * 2 ** random.uniform(0, 9, (200, 1)))
    is_far = ((points < low) | (points > high)).any(axis=1)
    assert is_far.any()
    assert circuit.evaluate(points)[is_far].all()
    assert (high - low <= 11 * np.maximum(1, np.ptp(circuit.box.quantize(X), axis=0))).all()


def test_a_reading_that_saturates_a_narrow_port_is_an_anomaly():
    X = np.random.default_rng(0).integers(10, 4080, (500, 2)).astype(float)
    circuit = detector_circuit(gl.Box.from_data(X, bits=None, wires={"*": "uint12"}), X)
    assert circuit.predict([[2000, 2000], [2000, 9999], [-50, 2000]]).tolist() == ["normal", *["anomaly"] * 2]


def test_many_features_share_one_port_type_unless_counts_need_more():
    X = np.random.default_rng(0).normal(size=(300, 8)).round(3)
    X[:, 0], X[0, 1] = X[:, 0] > 0.5, 1000
    X[:, 0] -= 1
    box = gl.Box.from_data(X, bits=None)
    assert set(box.each("wire.bits").tolist()) == {8, 16, 32}
    shared = with_int16_ports(box, X)
    assert {str(feature.wire) for feature in shared} == {"int16"}
    assert (shared.each("step") / box.each("step")).round().tolist() == [1, 10, 1, 1, 1, 1, 1, 1]
    for column in (500 * np.arange(300), 1000 + X[:, 3]):  # counts, and small changes of a large reading
        X[:, 2] = column
        box = gl.Box.from_data(X, bits=None)
        assert with_int16_ports(box, X) is box


def test_missing_values_constants_and_categories_are_scored_as_the_model_does():
    random, port = np.random.default_rng(0), PortType(16, True)
    kinds = Feature("kind", 0, 3, port, categories=("a", "b", "c", "never"))
    box = gl.Box([Feature("gappy", 0, 99, port, missing=True), Feature("fixed", 7, 7, port), kinds])
    X = np.column_stack([random.integers(100, size=400), np.full(400, 7), random.integers(3, size=400)]) * 1.0
    X[::9, 0] = np.nan
    task, _ = SearchConfig(task="anomaly").pose(box, Samples(X, X[:, 1]))
    for model in learn_density(task, 2, 4, True):
        assert (evaluate(model.graph(box), task.points) == model.predict(task.points)).all()
    rows = [[np.nan, 7, 0], [50, 7, 2], [50, 10, 2], [50, 7, 3]]
    circuit = detector_circuit(box, X, bits=0)
    assert circuit.predict(rows).tolist() == ["normal", "normal", "anomaly", "anomaly"]
    assert circuit.top_features(rows[2:]).tolist() == ["fixed", "kind"]


@settings(max_examples=40, deadline=None)
@given(st.integers(-100, 127), st.integers(8, 24), st.integers(0, 2**32 - 1))
def test_a_float_port_is_converted_as_division_and_truncation_do(exponent, bits, seed):
    random, form, box = np.random.default_rng(seed), FixedPointFormat(exponent, bits), gl.Box([FLOAT])
    near = random.normal(size=200) * 2.0 ** (exponent - random.integers(-2, 28, 200))
    readings = np.append(near, [0, -0.0, 1e-45, -1e-45, 3e38, -3e38]).clip(-3e38, 3e38).astype(np.float32)
    builder = GraphBuilder(box)
    graph = builder.finish(form.node(builder, builder.input(0)))
    steps = (int(Fraction(reading) / Fraction(2) ** (exponent - bits)) for reading in readings.tolist())
    expected = [max(1 - 2**bits, min(each, 2**bits - 1)) for each in steps]
    assert evaluate(graph, box.quantize(readings[:, None])).tolist() == expected


def test_float_ports_are_scored_by_their_readings_and_not_their_bits(tmp_path):
    X = np.random.default_rng(0).normal([0, 101_325, 5], [1e-3, 2, 1], (600, 3))
    X[::7, 2] = np.nan
    box = gl.Box.from_data(X, bits=None, wires={"*": "float32"})
    circuit = gl.search(X, box=box, only="c").circuit
    assert circuit.box == box
    normal = [[0, 101_325, 5], [1e-30, 101_327, np.nan], [-1e-3, 101_323, 4]]
    faults = [[6e-3, 101_325, 5], [-6e-3, 101_325, 5], [0, 101_340, 5], [0, -3e38, 5], [0, 101_325, -5]]
    assert circuit.predict(normal + faults).tolist() == ["normal"] * 3 + ["anomaly"] * 5
    assert circuit.top_features(faults).tolist() == ["x0", "x0", "x1", "x1", "x2"]
    gl.export(circuit, tmp_path)


def test_a_few_glitches_among_the_healthy_rows_do_not_blind_the_detector():
    X = np.random.default_rng(0).normal(0, 20, (1000, 3)).round()
    X[::300, 1] = 9999
    circuit = detector_circuit(gl.Box.from_data(X, bits=None), X)
    assert circuit.predict([[0, 0, 0], [0, 140, 0]]).tolist() == ["normal", "anomaly"]


def test_a_reading_that_is_still_drifting_may_drift_on():
    random = np.random.default_rng(0)
    log = np.column_stack([np.arange(1000) + random.normal(0, 5, 1000), random.normal(0, 20, 1000)]).round()
    circuit = gl.search(log[:400], times=np.arange(400), only="c").circuit
    assert np.mean(circuit.predict(log[400:]) == "anomaly") < 0.05
    assert np.mean(circuit.predict(log[400:] + np.array([0, 120])) == "anomaly") > 0.9


def residual_sources(*columns):
    X = np.column_stack(columns).round()
    task, _ = SearchConfig(task="anomaly").pose(gl.Box.from_data(X, bits=None), Samples(X, X[:, 0]))
    whitening = learn_density(task, 1, 0, True)[0].whitening
    return whitening.sources[1][whitening.weights[1] != 0].tolist()


def test_two_trends_are_related_only_if_their_quick_changes_are():
    trend, (a, b, c) = np.arange(800), np.random.default_rng(0).normal(0, 20, (3, 800))
    assert residual_sources(trend + a, 2 * trend + b) == [1]
    assert residual_sources(trend + a, 2 * (trend + a) + c) == [1, 0]


def test_lasting_excursions_of_one_channel_do_not_hide_a_fault_of_another():
    random = np.random.default_rng(0)
    log = random.normal(0, 20, (3000, 2)).round()
    log[np.arange(3000) % 100 < 6, 0] += 160
    circuit = gl.search(log[:1500], times=np.arange(1500), only="c").circuit
    assert np.mean(circuit.predict(log[1500:]) == "anomaly") < 0.03
    assert np.mean(circuit.predict(log[1500:] + np.array([0, 110])) == "anomaly") > 0.9


def test_labelled_anomalies_only_score():
    labels = np.where(np.arange(700) < 600, "ok", "bad")
    near, far = (pd.concat([HEALTHY[:600], LATER[:100] * scale]) for scale in (1, 50))
    mild, gross = (gl.search(X, labels, normal="ok", only="c") for X in (near, far))
    assert mild.record == gross.record
    assert gross.scores["auc"] > 0.99 > 0.65 > mild.scores["auc"]


def test_a_detector_repeats_and_its_bundle_is_checked(found, tmp_path):
    again = gl.search(HEALTHY, only="c", repeat=json.loads(json.dumps(found.record)))
    assert (again.circuit.graph, again.circuit.top_feature) == (
        found.circuit.graph,
        found.circuit.top_feature,
    )
    gl.export(found.circuit, tmp_path, facts=found.facts)
    saved, rows = gl.load(tmp_path / "circuit.glz"), LATER[:50] * 3
    assert (saved.top_features(rows) == found.circuit.top_features(rows)).all()
    assert "model_top_feature" in (tmp_path / "model.h").read_text()
    with pytest.raises(InputError, match="anomaly detector"):
        replace(saved, top_feature=None).top_features(rows)


def test_too_few_rows_for_the_rate_are_pointed_out():
    assert "may be 2.4% and not 1%" in gl.search(HEALTHY[:50], only="c").record["notes"][0]
    with pytest.raises(InputError, match="healthy training rows"):
        gl.search(HEALTHY[:8])


@given(st.integers(1, 300), st.sampled_from([0.01, 0.05, 0.5]))
def test_the_threshold_leaves_a_new_score_the_chance_asked_for(count, rate):
    # A new score is as likely to fall into any of the count + 1 gaps.
    gaps_above = count - highest_allowed(np.arange(count), rate)
    assert gaps_above == 1 or gaps_above / (count + 1) <= rate + 1e-9
    assert (gaps_above + 1) / (count + 1) > rate
