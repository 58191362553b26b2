import threading
import time
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifier

import gatelearn as gl
from gatelearn.eda.abc_scripts import RESTRUCTURING, rewrite_aig
from gatelearn.errors import InputError, ProofError
from gatelearn.ir.aig import Aig, split
from gatelearn.ir.circuit import circuit_from_graph
from gatelearn.ir.simulation import every_point
from gatelearn.opt import abc_flows, effort
from gatelearn.opt.abc_flows import if_proved
from gatelearn.opt.care_sets import ResubstitutionState
from gatelearn.opt.effort import optimise_for_seconds, optimise_for_steps
from gatelearn.verification import equivalence
from gatelearn.verification.equivalence import parts_equivalent
from tests.samples import random_aig, random_box, random_graph


def inside(rows):
    return (rows**2).sum(axis=1) < 300


@pytest.fixture(scope="module")
def disc():
    return gl.compile(inside, gl.Box([(-20, 20), (-10, 12)]))


@pytest.fixture(scope="module")
def wide():
    X = np.random.default_rng(0).integers(64, size=(100, 6))
    forest = RandomForestClassifier(3, random_state=0).fit(X, X[:, :3].argmax(axis=1))
    return gl.compile(forest, gl.Box([(0, 63)] * 6)), forest


def test_steps_save_gates_and_repeat_exactly(disc, wide):
    for circuit, model in ((disc, inside), wide):
        first, second = (optimise_for_steps(circuit, 20_000) for _ in range(2))
        assert first.gates < circuit.gates
        assert np.array_equal(first.aig.fanins, second.aig.fanins)
        assert gl.verify(first, model).equivalent


@settings(max_examples=15)
@given(st.integers(0, 2**32 - 1))
def test_any_circuit_keeps_its_answers(seed):
    box = random_box(seed)
    circuit = circuit_from_graph(box, np.arange(3), random_graph(seed, box))
    smaller, (points,) = optimise_for_steps(circuit, 3000), every_point(box)
    assert smaller.gates <= circuit.gates
    assert (smaller.evaluate(points) == circuit.evaluate(points)).all()


def test_a_box_too_large_for_rows_is_still_checked_on_every_point():
    def on_top(rows):
        return rows[:, 0] * 3 > rows[:, 1] * 5 + 40

    circuit = gl.compile(on_top, gl.Box([(0, 255)] * 2))
    smaller = optimise_for_steps(circuit, 20_000)
    assert smaller.gates < circuit.gates
    assert gl.verify(smaller, on_top).equivalent


def test_seconds_give_a_proved_circuit_and_leave_no_thread(disc):
    threads, circuit = set(threading.enumerate()), gl.compile(inside, disc.box, effort=1)
    assert set(threading.enumerate()) <= threads
    assert circuit.gates < disc.gates
    assert gl.verify(circuit, inside).equivalent


@pytest.mark.parametrize(
    "search", [lambda each: optimise_for_seconds(each, 1), lambda each: optimise_for_steps(each, 30_000)]
)
def test_a_wide_circuit_keeps_its_parts(wide, search):
    parts = tuple(split(wide[0].aig, wide[0].core_gates // 3))
    circuit = replace(wide[0], parts=parts, optimised_stage=None)
    smaller = search(circuit)
    assert smaller.gates < circuit.gates
    assert parts_equivalent(circuit.parts, smaller.parts)


def test_scores_rebuilt_as_a_whole_are_verified_without_a_solver(monkeypatch):
    X = np.random.default_rng(0).integers(-7, 8, (100, 3))
    model = RidgeClassifier().fit(X, X.argmax(axis=1))
    circuit = gl.compile(model, gl.Box([(-7, 7)] * 3), scores=True)
    circuit = replace(circuit, provenance=replace(circuit.provenance, rtl=None))
    smaller = optimise_for_steps(circuit, 10_000)
    for name in ("parts_equivalent", "check_equivalence"):  # on a little more, they take minutes
        monkeypatch.delattr(equivalence, name)
    assert smaller.gates < circuit.gates
    assert gl.verify(smaller, model).finding.value in ("equivalent", "bounded")

    outputs = smaller.aig.outputs.copy()
    outputs[-1] ^= 1  # the last score's sign, which changes no label
    wrong = replace(smaller, parts=tuple(split(replace(smaller.aig, outputs=outputs))))
    assert gl.verify(wrong, model).finding.value == "undecided"


def test_the_rows_of_a_large_box_take_a_few_bytes_for_each_input():
    circuit = gl.compile(lambda rows: rows[:, 0] > 50, gl.Box([(0, 129)] * 3))
    tracemalloc.start()
    try:
        assert effort._start_as_whole(circuit) is not ResubstitutionState.on_all_inputs
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * circuit.box.bits * circuit.box.size


def test_a_wrong_result_is_caught(disc, wide, monkeypatch):
    def nothing(state, *_):
        return Aig(
            state.aig.first_gate - 1, np.zeros((0, 2), np.int32), np.zeros(len(state.aig.outputs), np.int32)
        )

    monkeypatch.setattr(effort, "anneal", nothing)
    for circuit in (disc, wide[0]):
        with pytest.raises(ProofError, match="changed"):
            optimise_for_steps(circuit, 1)


def test_a_result_without_a_proof_is_dropped(wide, monkeypatch):
    for module in (effort, abc_flows):
        monkeypatch.setattr(module, "if_proved", lambda original, _: original)
    assert optimise_for_steps(wide[0], 20_000) is optimise_for_seconds(wide[0], 0.2) is wide[0]


def test_no_budget_or_no_gates_change_nothing(disc):
    constant = gl.compile(lambda rows: rows[:, 0] > 9, gl.Box([(0, 3)]))
    assert optimise_for_steps(disc, 0) is optimise_for_seconds(disc, 0) is disc
    assert optimise_for_steps(constant, 100) is optimise_for_seconds(constant, 100) is constant


@pytest.mark.parametrize("search", [optimise_for_seconds, optimise_for_steps])
@pytest.mark.parametrize("budget", [-1, float("nan"), float("inf")])
def test_a_bad_budget_is_refused(disc, search, budget):
    with pytest.raises(InputError, match="0 or more"):
        search(disc, budget)


@pytest.mark.parametrize("script", RESTRUCTURING)
def test_abc_runs_each_script(script):
    aig = random_aig(1, 8, 200, 10)
    found = rewrite_aig(aig, script, 60)
    assert found is not aig
    assert if_proved(aig, found) is found


def test_an_error_in_one_run_stops_the_other():
    def start(aig, seed):
        if seed == 0:
            raise MemoryError
        return ResubstitutionState.on_all_inputs(aig, seed)

    with pytest.raises(MemoryError):  # or else the other takes hours
        next(
            effort.Portfolio(start).best_per_round(
                random_aig(1, 8, 200, 10), time.monotonic() + 10**6, threads=2
            )
        )
