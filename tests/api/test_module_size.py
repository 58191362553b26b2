"""What is counted is what is written."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import RidgeClassifier
from sklearn.tree import DecisionTreeClassifier

import gatelearn as gl
from gatelearn.api import build
from gatelearn.backends import Style
from gatelearn.backends.hdl.verilog import write_verilog
from gatelearn.devices.rtl_forms import as_written
from gatelearn.eda.tools import run_abc, workspace, written_by_yosys
from gatelearn.errors import InputError
from gatelearn.io.glz import circuit_from, circuit_record
from gatelearn.ir.input_stage import with_clamps
from gatelearn.model_search.budget import Budget
from gatelearn.opt.effort import optimise_for_steps, with_optimised_stage
from gatelearn.verification.hdl import check_verilog
from gatelearn.verification.verdict import Finding

X, y = load_breast_cancer(return_X_y=True)
X = X[:, 20:26]


def recounted(verilog):
    """The ANDs that Yosys finds, and those that ABC leaves of them."""
    script = "read_verilog model.v; synth -flatten -noabc -top model; aigmap; write_aiger model.aig"
    aiger = written_by_yosys(script, {"model.v": verilog}, "model.aig", "read it")
    with workspace({"model.aig": aiger}) as folder:
        log = run_abc("read model.aig; strash; print_stats; dc2; print_stats", folder, 60).log
    return tuple(map(int, re.findall(r"and = *(\d+)", log)))


@pytest.fixture(scope="module")
def found():
    return gl.search(X, y, max_gates=60, families=["tree", "linear"], n_jobs=1)


@pytest.fixture(scope="module")
def tree():
    return gl.compile(DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, y), gl.Box.from_data(X))


def test_the_report_and_the_budget_count_the_written_module(found, tmp_path):
    gl.export(found.circuit, tmp_path, facts=found.facts)
    report = json.loads((tmp_path / "report.json").read_text())
    as_read, optimised = recounted((tmp_path / "model.v").read_bytes())
    assert 0 < as_read == report["gates"] == found.best.size <= 60
    assert report["gates"] <= 1.05 * optimised
    assert report["core_gates"] == found.circuit.aig.gates
    assert report["wrapper_gates"] == report["gates"] - report["core_gates"]


def test_a_sum_is_counted_with_its_clamps():
    circuit = gl.compile(RidgeClassifier().fit(X, y), gl.Box.from_data(X))
    flat = as_written(circuit, Style(rtl="gates"))
    as_read, optimised = recounted(write_verilog(flat).encode())
    assert flat.core_gates < as_read == flat.gates <= 1.05 * optimised

    # Yosys expands `+` into more ANDs than a ripple-carry adder has, so only the optimised count compares.
    _, optimised = recounted(write_verilog(circuit).encode())
    assert circuit.rtl_form.kind == "mixed"
    assert flat.gates > circuit.gates == pytest.approx(optimised, rel=0.05)


def test_effort_can_make_flat_gates_smaller_than_the_adders(monkeypatch):
    rows = np.random.default_rng(0).integers(-7, 8, (100, 3))
    circuit = gl.compile(RidgeClassifier().fit(rows, rows.argmax(axis=1)), gl.Box([(-7, 7)] * 3), scores=True)
    assert circuit.rtl_form.kind == "mixed"
    monkeypatch.setattr(build, "optimise_for_seconds", lambda own, _: optimise_for_steps(own, 100_000))
    monkeypatch.setattr(build, "recorded_budget", lambda _: Budget.of(gates=circuit.gates))
    search = SimpleNamespace(circuit=circuit, record=None, best=SimpleNamespace(size=circuit.gates), facts={})
    job = SimpleNamespace(effort=1, progress=print, style=Style())
    assert build._chosen(search, job).circuit.gates < circuit.gates


def test_a_saved_circuit_keeps_its_module(tree, tmp_path):
    gl.save(tree, tmp_path / "circuit.glz")
    again = gl.load(tmp_path / "circuit.glz")
    assert write_verilog(again) == write_verilog(tree)
    assert with_optimised_stage(again) is again


def test_a_circuit_of_format_1_gets_a_small_module(tree):
    record = circuit_record(tree)
    del record["input_stage"]
    assert (
        with_optimised_stage(circuit_from(record)).gates <= tree.gates < with_clamps(tree.aig, tree.box).gates
    )


@pytest.mark.parametrize("replaces", [-1, 0, 2, 0.5])
def test_a_stage_that_does_not_fit_is_refused(tree, replaces):
    record = circuit_record(tree)
    record["input_stage"]["replaces"] = replaces
    with pytest.raises(ValueError, match="input stage"):
        circuit_from(record)


def test_a_wrong_stage_fails_the_check_of_its_own_verilog(tree):
    aig = replace(tree.stage.aig, outputs=tree.stage.aig.outputs ^ 1)
    wrong = replace(tree, optimised_stage=tree.stage._replace(aig=aig))
    verdict = check_verilog(wrong, write_verilog(wrong).encode(), np.zeros((0, len(tree.box)), np.int64))
    assert verdict.finding is Finding.COUNTEREXAMPLE


def test_a_search_of_the_first_release_is_refused_with_the_way_out(found):
    record = {key: value for key, value in found.record.items() if key != "version"}
    with pytest.raises(InputError, match=r"gatelearn compile circuit\.glz"):
        gl.search(X, y, repeat=record)
