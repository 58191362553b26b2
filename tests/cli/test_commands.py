import json
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest

import gatelearn as gl
from tests.samples import MOTOR, contents, gatelearn, gatelearn_process

QUICK = ("--clauses", 10, "--epochs", 10)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built") / "my bundle"
    done = gatelearn("build", MOTOR, "-o", folder, "--json", "--input", "temperature:int16:0.01", *QUICK)
    assert done.returncode == 0, done.stderr
    return folder, json.loads(done.stdout)


def test_build_reports_what_it_wrote(built):
    folder, report = built
    assert report == json.loads((folder / "report.json").read_text())
    assert report["accuracy"] > report["baseline"] + 0.3
    assert (report["verdict"], report["c_verdict"]) == ("equivalent", "equivalent")
    assert report["gates"] == gl.load(folder / "circuit.glz").gates
    assert "input wire signed [15:0] in_temperature" in (folder / "model.v").read_text()


def test_the_same_table_and_seed_give_the_same_bytes(built, tmp_path):
    done = gatelearn_process("build", MOTOR, "-o", tmp_path, "--input", "temperature:int16:0.01", *QUICK)
    assert contents(tmp_path) == contents(built[0])
    for words in (
        "speed, vibration",
        "random 20%",
        "95% interval",
        "commonest class",
        "no duplicate",
        "depth",
    ):
        assert words in done.stdout


def test_predict_gives_one_label_a_row_from_a_bundle_or_its_model(built, tmp_path):
    folder, frame = built[0], pd.read_csv(MOTOR, comment="#")
    frame[frame.columns[::-1]].to_csv(tmp_path / "reordered.csv", index=False, sep=";")
    expected = gl.load(folder / "model.glz").predict(frame.iloc[:, :-1]).tolist()
    assert gatelearn("predict", folder, tmp_path / "reordered.csv").stdout.splitlines() == expected
    assert (
        json.loads(gatelearn("predict", folder / "model.glz", MOTOR, "--json").stdout)["labels"] == expected
    )


def test_verify_reads_the_files_as_they_are(built, tmp_path):
    folder = shutil.copytree(built[0], tmp_path / "copy")
    assert gatelearn("verify", folder).returncode == 0
    (folder / "model.v").write_text((folder / "model.v").read_text().replace("index[0] = ", "index[0] = !"))
    (folder / "model.aig").unlink()
    done = gatelearn("verify", folder, "--json")
    findings = [link["finding"] for link in json.loads(done.stdout)["links"].values()]
    assert (done.returncode, findings) == (1, ["equivalent", "counterexample", "undecided", "equivalent"])


def test_text_missing_values_and_times_go_through_build_and_train(tmp_path):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=200, freq="h")})
    frame["温度"] = np.where(generator.random(200) < 0.2, np.nan, generator.integers(20, size=200))
    frame["mode"] = generator.choice(["on", "off"], 200)
    frame["label"] = np.where(frame["温度"].isna(), "壊れた", frame["mode"])
    frame.to_csv(table := tmp_path / "t.csv", index=False)
    report = json.loads(gatelearn("build", table, "-o", tmp_path / "out", "--json").stdout)
    assert (report["accuracy"], report["c_verdict"]) == (1, "equivalent")
    assert (report["columns"]["left_out"], report["split"]) == (
        {"when": "timestamps"},
        'latest 20% by "when"',
    )
    assert gatelearn("train", table, "-o", tmp_path / "m.glz").returncode == 0
    assert gatelearn("predict", tmp_path / "m.glz", table).stdout.splitlines() == frame["label"].tolist()


@pytest.mark.parametrize(
    ("command", "table", "words"),
    [
        ("predict BUNDLE TABLE", "speed,vibration,current,temperature\n1000,,2,40\n", "missing value"),
        ("predict BUNDLE TABLE", "1000,2\n1100,3\n", "takes 4 features"),
        ("predict CUT TABLE", "1,2,3,4\n", "cut off"),
        ("build TABLE -o OUT", "a,y\n3,x\n2,x\n7,x\n", "class"),
        ("build TABLE -o OUT", "", "empty"),
        ("build TABLE -o OUT --target nope", "a,y\n1,x\n2,z\n", "no column"),
        ("build TABLE -o OUT --input a:real", "a,y\n1,x\n2,z\n", "NAME:TYPE"),
        ("build OUT -o OUT", "", "No such file"),
        ("train TABLE -o TABLE", "a,y\n1,x\n2,z\n", "not a .glz"),
        ("verify OUT", "", "expected a bundle"),
    ],
)
def test_bad_input_gets_one_clear_line(built, tmp_path, command, table, words):
    paths = {
        "BUNDLE": built[0],
        "TABLE": tmp_path / "t.csv",
        "OUT": tmp_path / "out",
        "CUT": tmp_path / "c.glz",
    }
    paths["TABLE"].write_text(table)
    paths["CUT"].write_bytes((built[0] / "model.glz").read_bytes()[:500])
    before = contents(tmp_path)
    done = gatelearn(*(paths.get(word, word) for word in command.split()))
    assert (done.returncode, done.stdout, contents(tmp_path)) == (1, "", before)
    assert "Traceback" not in done.stderr
    assert words.lower() in done.stderr.splitlines()[-1].lower()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_build_leaves_the_earlier_bundle(built, tmp_path, stop):
    folder = shutil.copytree(built[0], tmp_path / "copy")
    command = [
        sys.executable,
        "-m",
        "gatelearn",
        "build",
        MOTOR,
        "-o",
        folder,
        "--seed",
        "1",
        "--epochs",
        "5",
    ]
    hear = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores SIGINT
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=hear) as process:
        while process.poll() is None and not list(folder.glob(".gatelearn-draft-*")):
            time.sleep(0.01)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert contents(folder) == contents(built[0])


def test_help_loads_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "gatelearn", "--help"], capture_output=True
    )
    assert b"build" in done.stdout
    assert not any(name in done.stderr for name in (b"numpy", b"numba", b"sklearn", b"duckdb"))


def test_predict_takes_text_columns_for_a_machine_saved_from_python(tmp_path):
    frame = pd.DataFrame({"mode": ["on", "off", "idle"] * 20, "level": range(60)})
    gl.save(model := gl.TsetlinClassifier(10, random_state=0).fit(frame, frame["mode"]), tmp_path / "a.glz")
    frame.to_csv(tmp_path / "t.csv", index=False)
    printed = gatelearn("predict", tmp_path / "a.glz", tmp_path / "t.csv").stdout
    assert printed.split() == model.predict(frame).tolist()
