"""The C of a signal: run against Python, shipped in a bundle, and measured."""

import io
import re
import subprocess
import zipfile

import pytest

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.backends.c.source import write_header, write_source
from gatelearn.backends.c.stream_state import state_of
from gatelearn.devices.firmware import measure_c
from gatelearn.eda.tools import c_compiler
from gatelearn.errors import InputError, ProofError
from gatelearn.ir.signal_runs import run_signals
from gatelearn.verification.bundle import verify_bundle
from gatelearn.verification.signal import check_stream_c
from gatelearn.verification.verdict import Finding
from tests.backends.test_hdl import needs
from tests.stream_samples import SHAPES, alike_circuit, recordings, shaped_circuit

STYLE = Style()
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror", "-fsyntax-only"]


def sources(circuit):
    return {
        "model.c": write_source(circuit, STYLE).encode(),
        "model.h": write_header(circuit, STYLE).encode(),
    }


@pytest.fixture(scope="module", autouse=True)
def few_samples():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gatelearn.verification.signal._STRESS_SAMPLES", 2000)
        patch.setattr("gatelearn.devices.firmware._STRESS_SAMPLES", 100)
        yield


@pytest.mark.parametrize("shape", [*SHAPES, "alike"])
def test_the_c_is_clean_and_gives_pythons_answers(shape, tmp_path):
    files = sources(circuit := alike_circuit() if shape == "alike" else shaped_circuit(shape))
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    subprocess.run([*c_compiler(), *STRICT, "model.c"], cwd=tmp_path, check=True)
    verdict = check_stream_c(circuit, *files.values(), STYLE)
    assert verdict.finding is Finding.TESTED and "sanitizer" in verdict.method


def test_features_of_one_shape_share_a_loop_unless_they_share_a_register():
    assert [sorted(bank.features) for bank in state_of(alike_circuit()).banks] == [
        [1, 3, 5, 7, 9],
        [2, 4, 6, 8],
    ]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (r"reg_most = 0", "reg_most = 255", "the feature 'most'"),
        (r"hops_to_wait = 1", "hops_to_wait = 0", "at other samples"),
        (r"started = 0", "started = 1", "for the answer"),
        (r"int ready = 0;", "volatile int over = sample->in_x * 99999; int ready = 0;", "does not run"),
    ],
)
def test_a_changed_token_is_caught(old, new, said):
    source, header = sources(circuit := shaped_circuit("smoothed")).values()
    changed = re.sub(old.encode(), new.encode(), source)
    verdict = check_stream_c(circuit, changed, header, STYLE)
    assert not verdict.passed and said in verdict.method


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signal")
    return folder, gl.export(shaped_circuit("smoothed"), folder, recordings=recordings([99]), arduino=True)


def test_a_bundle_is_proved_and_run_on_the_recordings(bundle):
    _, report = bundle
    assert report["links"]["stream"]["finding"] == "equivalent"
    assert "recordings, square waves and noise" in report["links"]["c"]["method"]


def test_the_usage_example_prints_pythons_labels(bundle, tmp_path):
    (folder, report), circuit, signals = bundle, shaped_circuit("smoothed"), recordings([200])
    (tmp_path / "main.c").write_text(report["page"]["calls"]["c"])
    subprocess.run(
        [*c_compiler(), "-I", folder, "main.c", folder / "model.c", "-o", "main"], cwd=tmp_path, check=True
    )
    text = " ".join(map(str, signals[0].ravel()))
    printed = subprocess.run([tmp_path / "main"], input=text, capture_output=True, text=True).stdout.split()
    assert printed == circuit.labels[run_signals(circuit, signals).answers].tolist()
    assert len(set(printed)) == 3


@needs("g++")
def test_the_sketch_samples_at_the_rate_and_prints_each_window(bundle, tmp_path):
    zipfile.ZipFile(io.BytesIO((bundle[0] / "model_arduino.zip").read_bytes())).extractall(tmp_path)
    (tmp_path / "main.cpp").write_text("""#include <stdint.h>
        #include <stdio.h>
        static uint32_t now = 0u - 500000u; // the clock wraps on the way
        static uint32_t micros() { return now += 100; }
        struct { void begin(long) {} void println(const char *) { printf("%u ", now / 1000); } } Serial;
        #include "model/examples/Stream/Stream.ino"
        int main() { setup(); for (int at = 0; at < 48; at++) loop(); }""")
    subprocess.run(["g++", "-Imodel/src", "main.cpp", "-xc", "model/src/model.c"], cwd=tmp_path, check=True)
    times = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True).stdout.split()
    assert times[2:] == ["140", "300", "460"]


def test_measure_counts_the_state_and_the_classifiers_share(bundle):
    figures = gl.measure(bundle[0], "cortex-m0")
    circuit = shaped_circuit("smoothed")
    assert figures["ram"] >= sum(feature.wire.field.bits // 8 for feature in circuit.stream.state_box)
    worst = figures["instructions"]["worst"]
    assert worst / circuit.stream.hop < figures["instructions_per_sample"] < worst / 2
    assert gl.measure(bundle[0], "host")["nanoseconds_per_sample"] > 0


@needs("avr-gcc")
def test_a_clip_is_right_where_int_has_16_bits_and_a_wrong_answer_gives_no_figures():
    files = sources(circuit := shaped_circuit("clips"))
    assert measure_c("avr", circuit, STYLE, files)["cycles"]["mean"] > 50
    files["model.c"] = files["model.c"].replace(b"return state->answer", b"return 1 + state->answer")
    with pytest.raises(ProofError, match="other answers"):
        measure_c("avr", circuit, STYLE, files)


def test_verify_runs_the_stream_and_only_a_written_side_is_measured(tmp_path):
    gl.export(shaped_circuit("clips"), tmp_path, only="c")
    record, passed = verify_bundle(tmp_path)
    assert passed and "square waves and noise" in record["links"]["c"]["method"]
    with pytest.raises(InputError, match="--only c"):
        gl.measure(tmp_path, "up5k")
