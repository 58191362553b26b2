from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gatelearn as gl
from gatelearn.api.scoring import score, wilson_interval
from gatelearn.errors import InputError, ProofError
from gatelearn.ir.aig import split
from gatelearn.tables.splits import Samples, TrainTestSplit
from gatelearn.verification.verdict import Finding
from tests.samples import contents, random_box, small_machine

WIDE = gl.Box([(-100, 100)] * 6)


@pytest.mark.parametrize("seed", range(8))
def test_a_circuit_is_its_machine_on_every_point(seed):
    model = small_machine(random_box(seed), seed, labels=range(2 + seed % 4))
    verdict = gl.verify(circuit := gl.compile(model), model)
    assert (verdict.equivalent, verdict.count) == (True, circuit.box.size)


@pytest.mark.parametrize(
    ("labels", "settings"), [("abc", {"clamp": True, "T": 1}), ("ab", {"one_bank": True})]
)
def test_clamped_votes_and_a_lone_bank_are_compiled(labels, settings):
    model = small_machine(gl.Box([(0, 20)] * 2), labels=list(labels), **settings)
    assert gl.verify(gl.compile(model), model).equivalent


def test_a_machine_of_raw_numbers_compiles_on_any_box():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"a": generator.random(200), "b": generator.normal(size=200) * 1e4})
    frame.loc[::7, "a"] = np.nan
    model = gl.TsetlinClassifier(10, n_epochs=5, random_state=0).fit(frame, frame["b"] > 0)
    circuit = gl.compile(model, gl.Box.from_data(frame.to_numpy(), bits=6))
    assert circuit.box.names == ("a", "b")
    assert gl.verify(circuit, model).equivalent


def test_a_wide_box_is_proved_by_construction_however_its_gates_are_cut():
    model = small_machine(WIDE)
    circuit = gl.compile(model)
    assert "by construction" in gl.verify(circuit, model).method
    assert gl.verify(replace(circuit, parts=tuple(split(circuit.aig, 100))), model).equivalent


@pytest.mark.parametrize("box", [gl.Box([(0, 9)] * 2), WIDE])
def test_another_model_is_told_apart_even_without_test_points(box, tmp_path):
    circuit, other = gl.compile(small_machine(box)), small_machine(box, seed=1)
    verdict = gl.verify(circuit, other, points=box.each("low")[None])
    row = [list(verdict.counterexample.values())]
    assert verdict.finding is Finding.COUNTEREXAMPLE
    assert circuit.predict(row) != other.predict(row)
    with pytest.raises(ProofError, match="counterexample"):
        gl.export(circuit, tmp_path, other)
    assert contents(tmp_path) == {}


def test_a_box_with_other_categories_is_refused():
    frame = pd.DataFrame({"c": ["a", "b", "c", None] * 9})
    model = gl.TsetlinClassifier(4, n_epochs=2, encoder=gl.Box.from_data(frame)).fit(frame, [0, 1, 0, 0] * 9)
    with pytest.raises(InputError, match="categories"):
        gl.compile(model, gl.Box.from_data(frame[1:3]))


def test_what_cannot_be_compiled_is_named():
    with pytest.raises(InputError, match="unfitted"):
        gl.compile(gl.TsetlinClassifier(), WIDE)
    with pytest.raises(InputError, match="box of 6 features"):
        gl.compile(small_machine(WIDE), gl.Box([(0, 1)]))
    with pytest.raises(InputError, match="expected a box"):
        gl.compile(small_machine(WIDE, encoder=None))


def test_scores_count_duplicates_and_the_baseline():
    circuit = gl.compile(small_machine(gl.Box([(0, 9)] * 2), labels=[0, 1]))
    train = Samples(np.array([[0.0, 0], [1, 2], [5, 5]]), np.array([1, 1, 0]))
    X = np.array([[0.0, 0], [2, 1], [9, 9], [1, 2]])
    y = circuit.predict(X) ^ [0, 1, 0, 0]
    result = score(circuit, TrainTestSplit(train, Samples(X, y), ""))
    assert (result["accuracy"], result["baseline"]) == (0.75, y.mean())
    assert (result["without_duplicates"]["accuracy"], result["without_duplicates"]["test_rows"]) == (0.5, 2)


@pytest.mark.parametrize(("successes", "trials"), [(0, 5), (81, 263), (40, 40)])
def test_the_interval_is_wilsons(successes, trials):
    from scipy.stats import binomtest

    expected = binomtest(successes, trials).proportion_ci(method="wilson")
    assert wilson_interval(successes, trials) == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize("box", [gl.Box([(0, 15)] * 3), WIDE])
def test_a_bundle_for_speed_has_fewer_levels_and_is_still_proved(box, tmp_path):
    circuit = gl.compile(model := small_machine(box))
    report = gl.export(circuit, tmp_path, model, optimize="speed")
    assert report["depth"] < circuit.depth
    assert report["verdict"] == "equivalent"
