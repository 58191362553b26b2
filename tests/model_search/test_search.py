import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification

import gatelearn as gl
from gatelearn.api.measure import measure
from gatelearn.eda.fpga_mapping import count_luts
from gatelearn.errors import InputError
from gatelearn.ir.aig import split
from gatelearn.model_search import budget, schedule, synthesis
from gatelearn.model_search.budget import Budget
from gatelearn.model_search.families import FAMILIES
from gatelearn.verification.equivalence import verify_learned
from tests.samples import MOTOR

FRAME = pd.read_csv(MOTOR, comment="#")[:600]
X, Y = FRAME.iloc[:, :-1], FRAME["state"]
QUICK = {"families": ["tree", "linear"]}


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr(schedule, "_MIN_WORK", 0.5)
    monkeypatch.setattr(synthesis, "_FRONT_POINTS", 3)


def test_the_front_rises_and_the_best_is_the_most_accurate_that_fits():
    found = gl.search(X, Y, max_gates=60, **QUICK)
    sizes, scores = zip(*((point.circuit.gates, point.validation) for point in found.front), strict=True)
    assert (np.diff(sizes) > 0).all()
    assert (np.diff(scores) > 0).all()
    assert sizes[0] < found.gates <= 60 < sizes[-1]
    assert found.best is [point for point in found.front if point.size <= 60][-1]
    assert found.accuracy > 0.9


@pytest.mark.parametrize("family", [name for name, each in FAMILIES.items() if "classify" in each.tasks])
def test_each_family_gives_a_proved_bundle(family, tmp_path):
    generator = np.random.default_rng(0)
    bits = generator.integers(2, size=(1000, 12))
    found = gl.search(bits, bits[:, :5].sum(axis=1) > 2, families=family, max_gates=400)
    report = gl.export(found.circuit, tmp_path, facts=found.facts)
    assert (report["verdict"], report["c_verdict"], report["checked_from"]) == ("equivalent",) * 2 + (
        "model",
    )
    assert report["accuracy"] > 0.8
    assert report["gates"] <= 400


def test_test_rows_take_no_part_in_any_choice():
    train, (rows, labels) = (X[:400], Y[:400]), (X[400:], Y[400:].to_numpy())
    honest = gl.search(*train, test=(rows, labels), **QUICK)
    spoilt = gl.search(*train, test=(rows * 2, np.roll(labels, 1)), **QUICK)
    assert honest.record == spoilt.record
    assert honest.accuracy == (honest.predict(rows) == labels).mean() > spoilt.accuracy


def test_labels_that_are_noise_are_not_reported_as_learned():
    noise = np.random.default_rng(0).integers(2, size=len(X))
    assert gl.search(X, noise, max_gates=5000, **QUICK).accuracy < 0.62


def test_the_result_does_not_depend_on_the_workers():
    assert gl.search(X, Y, n_jobs=1, **QUICK).record == gl.search(X, Y, n_jobs=3, **QUICK).record


def test_a_search_that_the_clock_ended_can_be_repeated():
    found = gl.search(X, Y, time=0.01, **QUICK)
    record = json.loads(json.dumps(found.record))
    assert record["ended_by_clock"]
    again = gl.search(X, Y, repeat=record)
    assert (again.circuit.graph, again.facts) == (found.circuit.graph, found.facts)
    with pytest.raises(InputError, match="same rows"):
        gl.search(X * [1, -1, 1, -1], Y, repeat=record)


def test_a_circuit_is_shrunk_to_a_budget_that_no_model_fits_well(monkeypatch):
    monkeypatch.setattr(schedule, "_SHRINKING_WORK", 20)
    octets = gl.Box.from_data(X).quantize(X)
    octets = 255 * (octets - octets.min(axis=0)) // np.ptp(octets, axis=0)  # bytes need no clamps
    found = gl.search(octets, Y, max_gates=25, families="linear")
    assert found.record["recipe"]["family"] == "shrunk"
    assert found.gates <= 25
    assert found.accuracy > 0.9
    again = gl.search(octets, Y, repeat=json.loads(json.dumps(found.record)))
    assert again.circuit.graph == found.circuit.graph


def test_a_circuit_that_just_misses_the_budget_is_squeezed(monkeypatch):
    monkeypatch.setattr(budget, "_SQUEEZE_STEPS", 10_000)
    circuit = gl.search(X, Y, families="forest").circuit
    assert Budget.of(circuit.gates).squeeze(circuit) is circuit
    smaller = Budget.of(circuit.gates - 1).squeeze(circuit)
    assert smaller.gates < circuit.gates
    assert verify_learned(smaller).equivalent


def test_balanced_accuracy_finds_a_rare_class():
    generator = np.random.default_rng(0)
    rows = generator.integers(64, size=(4000, 2))
    rare = (rows[:, 0] >= 48) & (generator.random(4000) < 0.2)
    plain, balanced = (gl.search(rows, rare, balanced=each, **QUICK).scores for each in (False, True))
    assert balanced["balanced_accuracy"] > 0.85 > 0.6 > plain["balanced_accuracy"]
    assert plain["accuracy"] > balanced["accuracy"]


def test_groups_keep_a_model_from_learning_who_a_row_is_from():
    generator = np.random.default_rng(0)
    groups = generator.integers(40, size=1200)
    labels = generator.integers(2, size=40)[groups]
    rows = np.column_stack([groups, labels ^ (generator.random(1200) < 0.2)])
    assert gl.search(rows, labels, families="tree").accuracy > 0.97
    found = gl.search(rows, labels, groups=groups, families="tree")
    assert 0.7 < found.accuracy < 0.9
    assert found.best.validation < 0.9


def test_times_put_the_latest_rows_last():
    found = gl.search(X, Y, times=pd.date_range("2024-01-01", periods=len(X), freq="h"), **QUICK)
    assert found.scores["split"] == "latest 20% by time"
    assert "later by time" in found.record["validation"]


def test_a_budget_of_flash_holds_as_measured(tmp_path):
    found = gl.search(X, Y, max_flash=260, families="tree")
    gl.export(found.circuit, tmp_path)
    assert measure(tmp_path, "cortex-m0")["flash"] == found.best.size <= 260


def test_a_budget_of_luts_holds():
    found = gl.search(X, Y, max_luts=50, on="ice40", **QUICK)
    assert found.best.size == count_luts(found.circuit.module, 4) <= 50
    assert found.accuracy > 0.8


def test_a_circuit_of_wide_luts_is_proved_and_mapped_as_it_was_counted(tmp_path):
    rows = np.random.default_rng(0).integers(256, size=(800, 24))
    found = gl.search(rows, (rows >= 128).sum(axis=1) > 12, max_luts=60, families="luts")
    assert gl.export(found.circuit, tmp_path)["verdict"] == "equivalent"
    assert found.best.size <= 60
    assert measure(tmp_path, "xilinx7")["luts"] == pytest.approx(found.best.size, rel=0.15)


def test_a_budget_that_nothing_fits_names_the_smallest_size():
    with pytest.raises(
        InputError, match=r"nothing fits 4 bytes of flash on cortex-m0; the smallest .* takes \d+"
    ):
        gl.search(X, Y, max_flash=4, families="tree")


@pytest.mark.parametrize("bits", [2, 30])
def test_gates_that_differ_from_what_was_learned_are_caught(bits):
    rows = np.random.default_rng(0).integers(2**bits, size=(300, 2))
    circuit = gl.search(rows, rows[:, 0] > rows[:, 1], families="tree").circuit
    assert verify_learned(circuit).equivalent
    inverted = replace(circuit.aig, outputs=circuit.aig.outputs ^ 1)
    assert verify_learned(replace(circuit, parts=tuple(split(inverted)))).finding == "counterexample"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_luts": 10, "on": ["ice40", "xilinx7"]}, "at most one FPGA"),
        ({"max_gates": 2.5}, "whole number"),
        ({"max_luts": 10, "on": "avr"}, "ice40"),
        ({"on": "avr"}, "LUTs or flash"),
        ({"time": 0}, "above 0"),
        ({"families": ["svm"]}, "tree"),
        ({"groups": [1, 2]}, "one for each row"),
        ({"times": np.full(len(X), np.nan)}, "missing values"),
        ({"test": X}, "pair"),
        ({"repeat": {}}, "record"),
        ({"y": X["current"], "task": "classify"}, "a class for each row"),
        ({"y": np.zeros(len(X), int)}, "two or more classes"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        gl.search(**{"X": X, "y": Y, **options})


def test_c_alone_is_priced_by_its_flash_and_not_by_gates_that_are_never_written(monkeypatch):
    monkeypatch.setattr(schedule, "_MIN_WORK", 2.5)
    rows, y = make_classification(4000, 8, n_informative=5, n_classes=3, random_state=0)
    rows = np.rint(100 * rows)
    options = {"test": (rows[800:], y[800:]), "only": "c", "families": ["forest", "boosting", "dense"]}
    found = gl.search(rows[:800], y[:800], **options)
    assert found.record["recipe"]["family"] == "dense"
    assert found.best.size < 600
