"""What a patch adds to a chip. `test_conformance` compares its Verilog with the estimator."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gatelearn as gl
from gatelearn.chip.bundle import plan_for
from gatelearn.chip.codegen import write_c, write_datasheet
from gatelearn.chip.plan import ChipPlan
from gatelearn.chip.simulation import (
    SimulationScript,
    c_runner,
    clause_test_vectors,
    random_script,
    verilog_runner,
)
from gatelearn.eda.tools import c_compiler
from gatelearn.errors import InputError, ProofError
from gatelearn.runtime.arrays import pack_words
from tests.chip.samples import machine, needs
from tests.chip.test_conformance import hardware

PATCH = gl.Patch(2, 2, image=(4, 3))


@st.composite
def patches(draw):
    image = tuple(draw(st.integers(1, most)) for most in (7, 7, 2))
    sizes = (draw(st.integers(1, side)) for side in image[:2])
    return gl.Patch(*sizes, stride=(draw(st.integers(1, 3)), draw(st.integers(1, 3))), image=image)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(patches(), st.sampled_from(["bank:12", "lfsr:12,bits=4,rounded"]), st.booleans())
def test_the_c_learns_on_any_image(patch, source, coalesced):
    plan = plan_for(machine(source, 3, 4, coalesced=coalesced, patch=patch, max_literals=4))
    with c_runner(plan, write_c(plan)) as runner:
        assert runner.run(bytes(random_script(plan, 30)))["lines"]


def test_the_script_notices_a_chip_that_always_learns_from_the_first_match():
    plan = plan_for(machine(patch=PATCH))
    files = write_c(plan)
    files["chip.c"], count = re.subn(rb"number \* count", b"number * 0", files["chip.c"])
    assert count == 1
    with c_runner(plan, files) as runner, pytest.raises(ProofError, match="FAIL at line"):
        runner.run(bytes(random_script(plan, 32)))


def test_a_test_vector_holds_a_long_clause_at_the_one_position_that_it_allows():
    patch = gl.Patch(4, 4, stride=2, image=(12, 10))
    automata = machine(coalesced=True, patch=patch).automata_
    seen = np.append(np.random.default_rng(0).random(16) < 0.5, patch.positions()[9])
    states = np.broadcast_to(np.stack([seen, ~seen]).astype(np.int8) - 1, automata.states.shape)
    automata = replace(automata, states=states, weights=np.ones_like(automata.weights))
    images = clause_test_vectors(automata, 20, np.random.default_rng(0))
    assert (automata.clauses.votes(pack_words(images)) == 2).all()


@needs("iverilog")
def test_grey_images_give_a_bundle_whose_dump_trains_on(tmp_path):
    generator = np.random.default_rng(0)
    X, y = generator.integers(3, size=(30, 3, 3)), generator.integers(2, size=30)
    model = gl.CoalescedTsetlinClassifier(
        3, n_epochs=1, patch=(2, 2), max_literals=3, rng=gl.rng.LFSRBank(12), random_state=0
    ).fit(X, y)
    report = gl.export_chip(model, tmp_path, lanes=2)
    assert report["chip"]["input_bits"] == len(model.encoder_.columns_) == 18
    assert "| 17 | `" in (tmp_path / "chip.md").read_text()
    strict = "-std=c99 -Wall -Wextra -Werror -pedantic -c chip.c -o chip.o"
    subprocess.run([*c_compiler(), *strict.split()], cwd=tmp_path, check=True)
    read = gl.read_chip(model, tmp_path / "image.hex")
    assert np.array_equal(*(each.partial_fit(X, y).automata_.states for each in (read, model)))


@needs("iverilog")
def test_cycles_are_as_the_page_says():
    """Empty clauses fire everywhere, so a selected one gets feedback and picks a patch."""
    model = machine(one_bank=True, patch=PATCH)
    empty = replace(model.automata_, states=np.full_like(model.automata_.states, -3))
    plan = ChipPlan.of(empty, model.rng, 2)
    page = write_datasheet(plan, [], []).decode()
    fixed, each = map(int, re.search(r"example takes (\d+) cycles, (\d+) more", page).groups())
    least, most = map(int, re.search(r"(\d+) to (\d+) for each that picks", page).groups())
    extras = set()
    with verilog_runner(plan, hardware(plan), "iverilog") as runner:
        script, spent = SimulationScript(plan), 0
        for _ in range(12):
            script.load(replace(empty, drawn=script.automata.drawn))
            script.learn(np.ones((1, 12), bool), np.ones(1, int))
            before, spent = spent, runner.run(bytes(script), "+steady")["cycles"]
            extras.add(spent - before - fixed)
    allowed = (range(n * (each + least), n * (each + most) + 2) for n in range(3))
    assert {0} < extras <= set().union(*allowed)


def test_the_patch_and_the_budget_are_part_of_the_fingerprint():
    turned = gl.Patch(2, 2, image=(3, 4))
    models = machine(patch=PATCH), machine(patch=turned), machine(patch=PATCH, max_literals=2)
    assert len({plan_for(model).identity for model in models}) == 3


@pytest.mark.parametrize(
    ("patch", "lanes", "words"),
    [
        (PATCH, "all", "lanes from 1 to the 7 bits of a patch"),
        (PATCH, 8, "lanes from 1 to the 7 bits of a patch"),
        (gl.Patch(1, 300, image=(1, 600)), 1, "at most 65,536 as a chip's window bits tested at once"),
    ],
)
def test_what_is_too_wide_is_refused(patch, lanes, words):
    with pytest.raises(InputError, match=words):
        plan_for(machine(patch=patch), lanes)
