import json
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import gatelearn as gl
from gatelearn.chip import sensor
from gatelearn.chip.bundle import plan_for, saved_encoder
from gatelearn.chip.encoder import ChipEncoder
from gatelearn.cli.main import app
from gatelearn.eda.tools import c_compiler
from gatelearn.errors import InputError, ProofError
from gatelearn.io import bundle

BANK = gl.rng.LFSRBank(8)


def small_machine(box=None):
    encoder = gl.Booleanizer(3, box)
    return gl.TsetlinClassifier(2, n_epochs=2, rng=BANK, shuffle=False, encoder=encoder, random_state=0)


def tones(count, seed):
    y, noise = np.arange(count) % 2, np.random.default_rng(seed).normal(0, 40, (count, 16))
    return (100 * np.sin(np.arange(16) * (0.5 + y[:, None])) + noise).astype(np.int16)[:, :, None], y


def table():
    generator = np.random.default_rng(0)
    columns = {"t": generator.normal(0, 5, 60), "n */": generator.integers(-9, 9, 60)}
    X = pd.DataFrame(columns | {"c": generator.choice(["a", "b", "z"], 60)})
    X.loc[::7, "t"] = np.nan
    return X, (X["n */"] > 0) * 1 + (X.c == "a")


def files_in(folder):
    return {name: (folder / name).read_bytes() for name in bundle.listed_files(folder)}


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    model = make_pipeline(gl.WindowFeatures(3), small_machine()).fit(*tones(40, 0))
    gl.export_chip(model, folder := tmp_path_factory.mktemp("windows"))
    return model, folder


def test_the_c_and_the_verilog_learn_from_samples_as_the_pipeline_does(windows, tmp_path):
    (model, folder), (X, y) = windows, tones(12, 1)
    twin = gl.load(folder / "chip.glz").partial_fit(model[0].transform(X), 1 - y)
    assert not np.array_equal(twin.automata_.states, model[-1].automata_.states)
    (tmp_path / "main.c").write_text(f"""#include <stdio.h>
        #include "sensor_chip.h"
        static const int16_t samples[] = {{{", ".join(map(str, X.ravel()))}}};
        int main(void) {{
            sensor_chip_t chip;
            uint8_t saved[CHIP_SAVED_BYTES];
            sensor_chip_init(&chip);
            for (unsigned at = 0; at < {X.size}; at++) {{
                const chip_encoder_sample sample = {{samples[at]}};
                if (sensor_chip_push(&chip, &sample)) sensor_chip_learn(&chip, 1 - at / 16 % 2);
            }}
            chip_save(&chip.trainer, saved);
            return !fwrite(saved, sizeof saved, 1, stdout);
        }}""")
    strict = f"-std=c99 -Wall -Wextra -Werror -pedantic -o main main.c -I{folder}".split()
    subprocess.run([*c_compiler(), *strict, *folder.glob("*.c")], cwd=tmp_path, check=True)
    (tmp_path / "saved.bin").write_bytes(subprocess.check_output([tmp_path / "main"]))

    script = sensor.SensorScript(plan_for(model[-1]), saved_encoder(folder))
    script.feed(X.reshape(-1, 1).astype(np.int64), 1 - y)
    script.dump()
    (tmp_path / "sensor_script.txt").write_bytes(bytes(script))
    sources = [folder / name for name in (sensor.TESTBENCH, *sensor.VERILOG_FILES)]
    subprocess.run(["iverilog", "-g2005", "-o", "sim", *sources], cwd=tmp_path, check=True)
    assert subprocess.check_output(["vvp", "sim"], cwd=tmp_path).startswith(b"PASS")
    for name in "saved.bin", "dump.hex":
        assert np.array_equal(gl.read_chip(folder, tmp_path / name).automata_.states, twin.automata_.states)


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("sensor_chip.v", "s_valid ? row :", "s_valid ? ~row :"),
        ("sensor_chip.v", "has_row || s_op[1]", "1'b1"),
        ("sensor_chip.v", "s_ready && !s_valid", "s_ready"),
        ("sensor_chip.h", "chip->has_row && ", ""),
        ("sensor_chip.h", "chip->row, label)", "chip->row, 0)"),
    ],
)
def test_the_script_finds_a_fault_in_the_glue(windows, name, right, wrong):
    files, encoder = files_in(windows[1]), saved_encoder(windows[1])
    assert right.encode() in files[name]
    files[name] = files[name].replace(right.encode(), wrong.encode())
    files[sensor.TESTBENCH] = files[sensor.TESTBENCH].replace(b"1 << 22", b"1 << 12")  # its patience
    plan = plan_for(encoder.machine)
    compiled = (
        sensor.sensor_c_runner(plan, encoder, files)
        if name.endswith(".h")
        else sensor.sensor_verilog_runner(plan, files, "iverilog")
    )
    with compiled as runner, pytest.raises(ProofError, match=name):
        runner.run(files[sensor.SCRIPT])


def test_an_encoder_with_another_threshold_is_refused(windows):
    encoder = saved_encoder(windows[1])
    encoder.machine.encoder_.thresholds_[1] += 1
    with pytest.raises(ProofError, match="other bits than the machine"):
        encoder.check(files_in(windows[1]))


def test_it_is_measured_whole_on_a_microcontroller(windows):
    figures = gl.measure(windows[1], "cortex-m0")
    assert figures["ram"] > windows[0][-1].automata_.states.size
    assert figures["instructions_per"].keys() == {"input", "answer", "example"}
    assert b"bytes of RAM" in (windows[1] / "report.html").read_bytes()


def test_clips_end_with_their_last_sample(tmp_path):
    X, y = tones(40, 0)
    clips = [clip[: 10 + at % 7] for at, clip in enumerate(X)]
    model = make_pipeline(gl.WindowFeatures(2, rate=20), small_machine()).fit(clips, y)
    assert gl.export_chip(model, tmp_path)["raw"]["takes"] == "clips"


def test_readings_may_be_floats_gaps_and_texts_and_the_plain_chip_stays(tmp_path):
    X, y = table()
    gl.save(model := small_machine().fit(X, y), tmp_path / "a.glz")
    arguments = ["chip", str(tmp_path / "a.glz"), "-o", str(tmp_path / "raw"), "--raw", "--json"]
    report = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    assert {link["finding"] for link in report["raw"]["links"].values()} == {"equivalent"}
    circuit = gl.load(tmp_path / "raw" / "chip_encoder.glz")
    bits = np.unpackbits(circuit.predict(X).astype(np.uint8), axis=1, bitorder="little")
    assert np.array_equal(bits[:, : report["chip"]["input_bits"]], model.encoder_.transform(X.to_numpy()))

    plain = gl.export_chip(tmp_path / "raw", tmp_path / "raw", raw=False)["files"]
    assert {path.name for path in (tmp_path / "raw").iterdir()} == {*plain, "report.json"}
    assert {name for name in plain if plain[name] != report["files"][name]} == {"chip.md", "report.html"}


def test_a_box_gives_integer_ports():
    X, y = table()
    box = gl.Box.from_data(X)
    for model, raw in (small_machine(box).fit(X, y), True), (small_machine().fit(X, y), box):
        encoder = ChipEncoder.of(model, raw)
        assert encoder.circuit.box == box
        assert encoder._check_bits().passed


def test_features_are_matched_by_name(windows):
    head, (X, y) = windows[0][0], tones(40, 0)
    frame = pd.DataFrame(head.transform(X), columns=head.get_feature_names_out()).iloc[:, [2, 0]]
    model = small_machine().fit(frame, y)
    smoothed = replace(
        circuit := saved_encoder(windows[1]).circuit, stream=replace(circuit.stream, smoothing=3)
    )
    for raw in head, smoothed:
        given = ChipEncoder.of(model, raw).circuit.predict(X)
        assert np.array_equal(given[:, 0], model.pack(frame)[:, 0])


def test_an_imported_machine_starts_a_chip_with_the_given_settings(tmp_path):
    model = gl.machine_from_includes([[1, 0, 0, 1], [0, 1, 0, 0]], [[2, -1], [-1, 1]], classes=["a", "b"])
    gl.export_chip(model, tmp_path, rng=BANK, T=4, s=1.5)
    learned, X = gl.read_chip(tmp_path, tmp_path / "image.hex"), np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert (learned.T_, learned.s_) == (4, 1.5)
    assert np.array_equal(learned.decision_function(X), model.decision_function(X))


def test_what_does_not_fit_together_is_refused(windows, tmp_path):
    X, y = table()
    model, plain = small_machine().fit(X, y), small_machine().fit(X[["n */"]].to_numpy(), y)
    adaptive = (
        small_machine().set_params(encoder=gl.AdaptiveBooleanizer((2, 2), 3)).fit(np.eye(4), [0, 1] * 2)
    )
    for complaint, given, options in (
        ("got one on", model, {"raw": windows[1]}),
        ("on the 3 window features", plain, {"raw": windows[0][0]}),
        ("found neither", model, {"raw": tmp_path}),
        ("expected raw to be", model, {"raw": X}),
        ("box of 3 features", model, {"raw": gl.Box([(0, 1)])}),
        ("a pipeline of other steps", make_pipeline(StandardScaler(), plain), {}),
        (r"Box\(\[\(0, 255\)\] \* 4", adaptive, {"raw": True}),
        ("expected s to be", model, {"s": 0}),
        ("clamps its sums", small_machine().set_params(clamp=True).fit(X, y), {"T": 9}),
    ):
        with pytest.raises(InputError, match=complaint):
            gl.export_chip(given, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())
