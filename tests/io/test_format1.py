"""Files that the first release saved. They are never made anew: a failure here is a break for users."""

import json
import shutil

import numpy as np
import pytest

import gatelearn as gl
from gatelearn.api.predict import predict
from gatelearn.chip.bundle import read_chip, source_named
from gatelearn.verification.bundle import verify_bundle
from tests.samples import ROOT

SAVED = ROOT / "tests" / "fixtures" / "format1"
CASES = [json.loads(line) for line in (SAVED / "answers.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_it_opens_and_answers_as_it_did(case):
    labels, *_ = predict(SAVED / case["file"], SAVED / case["table"])
    assert json.dumps(labels[:30]) == json.dumps(case["labels"])  # so that 1, 1.0 and true differ


def test_the_bundle_still_verifies(tmp_path):
    record, passed = verify_bundle(shutil.copytree(SAVED / "bundle", tmp_path / "bundle"))
    assert (passed, record["verdict"], record["checked_from"]) == (True, "equivalent", "model")


def test_a_pipeline_that_was_cut_behind_plain_clamps_still_verifies(tmp_path):
    record, passed = verify_bundle(shutil.copytree(SAVED / "stream", tmp_path / "stream"))
    assert (passed, record["links"]["stream"]["finding"]) == (True, "equivalent")


def test_a_machine_trains_on():
    model, X = gl.load(SAVED / "classic.glz"), np.loadtxt(SAVED / "numbers.csv", delimiter=",")
    assert model.partial_fit(X, model.predict(X)).automata_.epochs == 21


@pytest.mark.parametrize("dump", ["image.hex", "saved.bin"])
def test_a_chips_dump_is_read_back(dump):
    model = gl.load(SAVED / "chip" / "chip.glz")
    assert (read_chip(model, SAVED / "chip" / dump).automata_.states == model.automata_.states).all()


def test_a_study_still_names_its_source():
    assert source_named(str(SAVED / "study")) == gl.rng.LFSR(12, taps=(12, 6, 4, 1), seed=4095)
