import re
from dataclasses import replace

import numpy as np
import pytest

import gatelearn as gl
from gatelearn.chip import image
from gatelearn.chip.codegen import render, write_c, write_datasheet, write_verilog
from gatelearn.chip.plan import ChipPlan
from gatelearn.chip.simulation import SimulationScript, c_runner, random_script, verilog_runner
from gatelearn.errors import ProofError
from tests.chip.samples import machine, needs, rows

STRIDED = gl.Patch(2, 1, stride=(2, 3), image=(7, 5, 2))
# source, lanes, classes, clauses, input bits, settings
CASES = [
    ("lfsr:16", 1, 2, 4, 3, {}),
    ("lfsr:9,decimals=1,rounded,galois,reverse,clocks=3", 1, 3, 2, 2, {"boost": True, "weighted": True}),
    ("lfsr:32,length=101,bits=5,seed=123456789", 1, 4, 3, 1, {"coalesced": True, "n_states": 200}),
    ("cyclic:37,decimals=1,rounded", 1, 5, 2, 2, {"clamp": True, "T": 1}),
    ("cyclic:64", 1, 2, 4, 9, {"one_bank": True, "n_states": 1}),
    ("bank:16", 2, 3, 4, 5, {"weighted": True, "clamp": True}),
    ("bank:7,clocks=3,selector=shared", 3, 3, 2, 3, {"coalesced": True, "boost": True}),
    ("bank:8,per=automaton,selector=shared", 1, 3, 2, 3, {"n_states": 4}),
    ("bank:30,per=automaton,seed=5", 2, 2, 5, 4, {"coalesced": True}),
    ("bank:16", "all", 2, 4, 3, {}),
    (
        "bank:5,per=automaton,selector=shared",
        "all",
        3,
        2,
        2,
        {"weighted": True, "boost": True, "clamp": True},
    ),
    ("bank:9,clocks=2,selector=shared", "all", 4, 3, 2, {"coalesced": True}),
    ("bank:6,per=automaton", "all", 3, 3, 2, {"coalesced": True, "n_states": 2}),
    ("bank:6", "all", 2, 4, 2, {"one_bank": True}),
    ("bank:6", "all", 2, 2, 3, {"coalesced": True, "max_literals": 1}),
    ("bank:8", 2, 2, 4, 5, {"weighted": True, "max_literals": 2}),
    ("bank:16", 7, 3, 2, 0, {"coalesced": True, "max_literals": 3, "patch": gl.Patch(2, 2, image=(6, 4))}),
    ("bank:9,per=automaton,selector=shared", 2, 3, 2, 0, {"weighted": True, "patch": STRIDED}),
    ("lfsr:9,decimals=1,rounded", 1, 2, 3, 0, {"coalesced": True, "patch": gl.Patch(1, 2, image=(1, 14))}),
    (
        "cyclic:37,bits=3",
        1,
        2,
        2,
        0,
        {"one_bank": True, "boost": True, "patch": gl.Patch(2, 2, image=(4, 2))},
    ),
]


def plan_of(case):
    source, lanes, *shape, settings = case
    model = machine(source, *shape, **settings)
    return model, ChipPlan.of(model.automata_, model.rng, lanes)


def hardware(plan):
    return {"chip.v": write_verilog(plan), "chip_tb.v": render("chip_tb.v", plan)}


def named(case):
    return "-".join(map(str, [*case[:2], *case[-1]]))


@needs("iverilog")
@pytest.mark.parametrize("case", CASES, ids=named)
def test_the_verilog_holds_the_states_of_the_estimator_after_every_example(case):
    _, plan = plan_of(case)
    script = random_script(plan, 25, seed=1)
    with verilog_runner(plan, hardware(plan), "iverilog") as runner:
        counts = runner.run(bytes(script))
        dumped = image.read_words(plan, (runner.folder / "dump.hex").read_bytes())
    assert counts["examples"] >= 25
    assert np.array_equal(dumped, image.words_of(plan, script.automata))
    if plan.parallel and plan.outputs <= 2:
        assert counts["worst"] == (6 if plan.design.coalesced else 4)


@pytest.mark.parametrize("case", CASES, ids=named)
def test_the_c_learns_as_partial_fit_does_and_its_saved_state_trains_on(case):
    model, plan = plan_of(case)
    X, y = rows(plan.classes, plan.row_bits, 60)
    script = SimulationScript(plan)
    for at in range(40):
        script.learn(X[at : at + 1], y[at : at + 1])
        script.dump()
    assert np.array_equal(script.predict(X), model.partial_fit(X[:40], y[:40]).predict(X))
    with c_runner(plan, write_c(plan)) as runner:
        runner.run(bytes(random_script(plan, 100)))
        runner.run(bytes(script))
        saved = (runner.folder / "saved.bin").read_bytes()
    resumed, _ = plan_of(case)
    resumed.automata_ = image.automata_from(plan, image.read_words(plan, saved))
    ours, theirs = (each.partial_fit(X[40:], y[40:]).automata_ for each in (resumed, model))
    assert np.array_equal(ours.states, theirs.states)
    assert np.array_equal(ours.weights, theirs.weights)


def test_the_c_restores_a_state_that_names_only_its_shape_and_source():
    _, plan = plan_of(CASES[0])
    unnamed = image.as_saved(
        replace(plan, identity=image.fingerprint(plan)), image.words_of(plan, plan.automata)
    )
    files = write_c(plan) | {"chip.c": _with_start(write_c(plan)["chip.c"], unnamed)}
    with c_runner(plan, files) as runner:
        assert runner.run(bytes(random_script(plan, 4)))["lines"]


def _with_start(source, saved):
    source, count = re.subn(
        rb"(start\[\w*\] = \{)[^}]*", rb"\g<1>" + ",".join(map(str, saved)).encode(), source
    )
    assert count == 1
    return source


@needs("iverilog")
def test_a_wrong_tap_fails_in_the_verilog_and_in_the_c():
    model, plan = plan_of(CASES[0])
    right = ChipPlan.of(model.automata_, gl.rng.LFSR(16, taps=(16, 12, 3, 1)))
    wrong = ChipPlan.of(model.automata_, gl.rng.LFSR(16, taps=(16, 12, 4, 1), any_taps=True))
    assert np.array_equal(image.words_of(right, plan.automata), image.words_of(wrong, plan.automata))
    script = bytes(random_script(right, 10))
    for runner in verilog_runner(wrong, hardware(wrong), "iverilog"), c_runner(wrong, write_c(wrong)):
        with runner as built, pytest.raises(ProofError, match="FAIL at line"):
            built.run(script)


@needs("verilator")
def test_a_long_run_in_verilator_takes_weights_to_their_limits():
    model, plan = plan_of(("bank:11", 2, 3, 6, 5, {"coalesced": True}))
    edges = np.random.default_rng(0).choice([-plan.max_weight, plan.max_weight], (3, 6)).astype(np.int32)
    plan = ChipPlan.of(replace(model.automata_, weights=edges), model.rng, 2)
    script = bytes(random_script(plan, 300))
    with verilog_runner(plan, hardware(plan), "verilator") as runner:
        assert runner.run(script)["examples"] >= 300
    with c_runner(plan, write_c(plan)) as runner:
        runner.run(script)


@needs("iverilog")
def test_cycles_are_as_the_page_says():
    for lanes, source, fixed, each in (2, "bank:8", 18, 2), (1, "lfsr:8", 22, 6):
        _, plan = plan_of((source, lanes, 2, 4, 3, {"one_bank": True}))
        page = write_datasheet(plan, [], []).decode()
        assert f"An example takes {fixed} cycles, {each} more for each clause" in page
        with verilog_runner(plan, hardware(plan), "iverilog") as runner:
            for label in range(6):
                script = SimulationScript(plan)
                script.learn(*(part[label : label + 1] for part in rows(2, 3, 6)))
                cycles = runner.run(bytes(script), "+steady")["cycles"]
                assert cycles - fixed in {each * taught + write for taught in range(5) for write in (0, 1)}
