"""Every kind of Tsetlin machine from the command line, and its rules."""

import numpy as np
import pandas as pd
import pytest

import gatelearn as gl
from gatelearn.api.train import read_windows
from gatelearn.tables.examples import TableSource
from tests.cli.running import run
from tests.samples import MOTOR, gatelearn

QUICK = ("--clauses", 10, "--epochs", 10)


@pytest.mark.parametrize(
    ("kind", "machine"),
    [
        ("weighted", gl.TsetlinClassifier),
        ("coalesced", gl.CoalescedTsetlinClassifier),
        ("fuzzy", gl.FuzzyTsetlinClassifier),
    ],
)
def test_each_kind_is_trained_saved_and_explained(kind, machine, tmp_path):
    report = run("train", MOTOR, "-o", file := tmp_path / "a.glz", "--machine", kind, *QUICK)
    model, frame = gl.load(file), pd.read_csv(MOTOR, comment="#")
    assert (type(model), report["model"]["machine"]) == (machine, kind)
    assert getattr(model, "weighted", False) == (kind == "weighted")
    expected = gl.rules(model, frame.iloc[:, :-1], frame.iloc[:, -1])
    assert gatelearn("rules", file, MOTOR).stdout == f"{expected}\n"
    assert [rule["rule"] for rule in run("rules", file)["rules"]] == [rule.rule for rule in gl.rules(model)]


def test_regression(tmp_path):
    x = np.arange(300) * 7 % 100
    pd.DataFrame({"x": x, "y": x * 0.37 + np.arange(300) % 3}).to_csv(
        table := tmp_path / "t.csv", index=False
    )
    run("train", table, "-o", file := tmp_path / "a.glz", "--machine", "regression", "--epochs", 20)
    assert np.abs(run("predict", file, table)["labels"] - x * 0.37).mean() < 4
    assert any(rule["mean"] for rule in run("rules", file, table)["rules"])


def test_a_patch_keeps_every_pixel(tmp_path):
    generator = np.random.default_rng(0)
    images, y = np.zeros((300, 4, 6), int), generator.integers(2, size=300)
    for image, is_down, (row, column) in zip(images, y, generator.integers(3, size=(300, 2)), strict=True):
        image[row, column] = image[row + is_down, column + 1 - is_down] = 200
    np.savetxt(table := tmp_path / "t.csv", np.column_stack([images.reshape(300, -1), y]), "%d", ",")
    arguments = "train", table, "-o", tmp_path / "a.glz", "--patch", "2x2", "--clauses", 20, "--epochs", 30
    assert "--image" in gatelearn(*arguments).stderr
    run(*arguments, "--image", "4x6")
    assert np.mean(run("predict", tmp_path / "a.glz", table)["labels"] == y) > 0.95


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--machine", "fuzzy", "-s", 3), "a fuzzy machine has no -s"),
        (("--machine", "regression", "--patch", "2x2"), "has no --patch"),
        (("--patch", "2"), "height x width"),
        (("--patch", "1x1", "--image", "9x9"), "81 pixels"),
    ],
)
def test_settings_that_do_not_apply_are_named(options, words, tmp_path):
    assert words in gatelearn("train", MOTOR, "-o", tmp_path / "a.glz", *options).stderr


def test_text_among_pixels_is_refused(tmp_path):
    arguments = "--patch", "1x1", "--target", "speed", "--image", "2x2"
    frame = pd.read_csv(MOTOR, comment="#", nrows=50).assign(speed=[0, 1] * 25)
    frame.to_csv(table := tmp_path / "t.csv", index=False)
    assert 'got text in "state"' in gatelearn("train", table, "-o", tmp_path / "a.glz", *arguments).stderr


def test_rules_of_a_signal_are_scored_on_recordings(tmp_path):
    fan, folder, file = MOTOR.with_name("fan.csv"), tmp_path / "fan", tmp_path / "a.glz"
    small = "--clauses", 2, "--thresholds", 2, "--epochs", 2
    run("build", fan, "--model", "tsetlin", "--window", 32, *small, "--only", "c", "-o", folder)
    assert any(rule["precision"] for rule in run("rules", folder, fan)["rules"])

    run("train", fan, "--features", folder, *small, "-o", file)
    windows = read_windows(TableSource([fan]), folder)[1]
    assert gatelearn("rules", file, fan, "--features", folder).stdout == f"{gl.load(file).rules(*windows)}\n"
    run("train", MOTOR, *small, "-o", file)
    assert 'lacks "speed"' in gatelearn("rules", file, fan, "--features", folder).stderr
