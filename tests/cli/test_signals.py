"""From recordings to a bundle, and on to `predict` and `evaluate`."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

import gatelearn as gl
from gatelearn.report.text import describe
from tests.cli.running import run
from tests.samples import ROOT, gatelearn

FAN = pd.read_csv(ROOT / "examples" / "fan.csv", comment="#")
AXES = ["x", "y", "z"]
QUICK = ("--only", "c", "--family", "tree")


@pytest.fixture(scope="module", autouse=True)
def few_samples():
    """The docs' examples run the C on the whole of the made-up signals."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gatelearn.verification.signal._STRESS_SAMPLES", 2000)
        yield


@pytest.fixture(scope="module")
def fans(tmp_path_factory):
    """A folder with train.csv, test.csv and the bundle `out`, and the build's report."""
    folder = tmp_path_factory.mktemp("fans")
    FAN[FAN.fan <= 2].to_csv(folder / "train.csv", index=False)
    FAN[FAN.fan >= 7].to_csv(folder / "test.csv", index=False)
    windows = "--window", 32, "--hop", 16, "--recording", "fan", "--smooth", 3
    data = folder / "train.csv", "--test", folder / "test.csv"
    return folder, run("build", *data, *windows, *QUICK, "-o", folder / "out")


def test_the_accuracy_is_that_of_the_smoothed_answers_within_one_label(fans):
    folder, report = fans
    found = run("predict", folder / "out", folder / "test.csv")
    states = FAN[FAN.fan >= 7].state.fillna("").to_numpy()
    truths = [set(states[row - 32 : row]) for row in found["rows"]]
    right = [
        own == {label}
        for own, label in zip(truths, found["labels"], strict=True)
        if len(own) == 1 and own != {""}
    ]
    assert (report["accuracy"], report["test_rows"]) == (np.mean(right), len(right)) and np.mean(right) > 0.7
    assert report["windows"]["without_label"] == 2 * (len(truths) - len(right))
    assert sorted(group["name"] for group in report["test_groups"]) == ["7", "8"]
    assert "windows of 32 samples at 100 Hz, with an answer every 16" in describe(report)


def test_each_answer_has_its_time_and_is_pythons(fans):
    folder, _ = fans
    lines = gatelearn("predict", folder / "out", folder / "test.csv", "--csv").stdout.splitlines()
    answers = gl.load(folder / "out" / "circuit.glz").predict([FAN[FAN.fan == fan][AXES] for fan in (7, 8)])
    places = [(fan, ms) for fan in (7, 8) for ms in range(310, 12160, 160)]
    expected = [f'{fan},{ms},"{label}"' for (fan, ms), label in zip(places, answers, strict=True)]
    assert lines == ["recording,time,label", *expected]


def test_evaluate_gives_the_figures_of_build(fans):
    folder, report = fans
    test = FAN[FAN.fan >= 7]
    in_memory = gl.evaluate(folder / "out", test, recordings=test.fan)
    for found in (run("evaluate", folder / "out", folder / "test.csv"), json.loads(json.dumps(in_memory))):
        for key in ("accuracy", "balanced_accuracy", "interval", "confusion", "test_groups"):
            assert found[key] == report[key]


def test_a_rebuild_keeps_the_channels_and_the_windows(fans, tmp_path):
    folder, report = fans
    shutil.copytree(folder / "out", out := tmp_path / "out")
    rows = FAN[FAN.fan.between(3, 5) & (FAN.state != "off")][["z", "fan", "ms", "y", "x", "state"]]
    rows.to_csv(file := tmp_path / "new.csv", index=False)
    again = run("build", file, "--only", "c", "--model", "tree", "-o", out)
    assert (again["interface_hash"], again["labels"]) == (report["interface_hash"], report["labels"])
    assert (again["signal"]["smoothing"], again["links"]["model"]["finding"]) == (3, "equivalent")
    refused = gatelearn("build", file, "--window", 64, "--like", out, "-o", tmp_path / "other").stderr
    assert "it took windows of 32 samples at a hop of 16, and takes windows of 64" in refused
    rows.assign(ms=rows.ms * 2).to_csv(file, index=False)
    assert "100 samples a second, and the recordings have 50" in gatelearn("build", file, "-o", out).stderr


def test_raw_samples_without_a_window_get_a_hint(tmp_path):
    FAN[FAN.fan == 7].to_csv(file := tmp_path / "fan.csv", index=False)
    report = run("build", file, *QUICK, "-o", tmp_path / "out")
    assert any("--window auto" in note for note in report["notes"])


def test_a_chosen_window_is_repeated_on_files_that_their_names_label(tmp_path):
    (tmp_path / "logs").mkdir()
    for state in ("off", "rattling"):
        FAN[FAN.state == state][:400][["z"]].to_csv(tmp_path / "logs" / f"{state}.csv", index=False)
    command = "build", tmp_path / "logs", "--label-from", "file", "--only", "c"
    first = run(*command, "--window", "auto", "--family", "tree", "-o", tmp_path / "first")
    again = run(*command, "--repeat", tmp_path / "first", "-o", tmp_path / "again")
    assert (again["model_id"], again["test_rows"]) == (first["model_id"], first["test_rows"])
    assert run("evaluate", tmp_path / "again", tmp_path / "logs")["accuracy"] > 0.9


def tones(count, length):
    """Clips that are low or high, in turn."""
    generator = np.random.default_rng(0)
    steps = np.where(np.arange(count) % 2, 1.5, 0.2) * generator.uniform(0.9, 1.1, count)
    waves = 8000 * np.sin(steps[:, None] * np.arange(length)) + generator.normal(0, 300, (count, length))
    return waves.astype(np.int16), np.where(np.arange(count) % 2, "high", "low")


def test_a_folder_of_clips_has_one_answer_for_each(tmp_path):
    for at, (wave, label) in enumerate(zip(*tones(30, 400), strict=True)):
        (tmp_path / "clips" / label).mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / "clips" / label / f"{at}.wav", wave[: 400 - at], 8000)
    report = run("build", tmp_path / "clips", *QUICK, "-o", tmp_path / "out")
    assert (report["train_rows"], report["test_rows"], report["accuracy"]) == (24, 6, 1)
    assert gatelearn("predict", tmp_path / "out", tmp_path / "clips/low/4.wav").stdout == "4.wav\tlow\n"
    assert run("evaluate", tmp_path / "out", tmp_path / "clips/high")["confusion"]["counts"][0] == [15, 0]


def test_arrays_of_examples_are_searched_as_clips():
    waves, labels = tones(30, 128)
    found = gl.search(waves[:, :, None], labels, families="tree", only="c")
    assert found.accuracy == 1 and found.predict(waves[:, :, None]).tolist() == labels.tolist()


def test_a_quantity_and_anomalies_are_learned_from_one_log():
    generator = np.random.default_rng(0)
    loudness = 60 + 40 * np.sin(np.arange(3200) / 150)
    samples = (loudness * generator.choice([-1, 1], 3200)).round()
    found = gl.search(samples, loudness, window=16, families="tree", only="c")
    assert (
        found.scores["rmse"] < found.scores["baseline_rmse"] / 4 and "a window apart" in found.scores["split"]
    )
    assert found.scores["timeline"]["from"] >= 16 * found.scores["train_rows"]  # it shows none that trained
    test = np.append(samples[:800], 30 * samples[:800]), np.repeat(["fine", "loud"], 800)
    scores = gl.search(samples, window=16, test=test, normal="fine", only="c").scores
    assert scores["recall"] == 1 and scores["false_alarms"] < 0.2
