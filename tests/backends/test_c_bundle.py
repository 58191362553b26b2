"""The C files of a bundle: their check can fail, and they go into other programs."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.backends.c import packaging
from gatelearn.backends.c.packaging import unzipped, zipped
from gatelearn.backends.c.source import write_header, write_source
from gatelearn.devices.microcontroller import run_on
from gatelearn.eda.tools import c_compiler
from gatelearn.ir.feature import Feature, PortType
from gatelearn.verification.c import c_checks, check_c
from gatelearn.verification.verdict import Finding
from tests.backends.test_c_forms import needs_avr
from tests.samples import small_machine

BOX = gl.Box(
    [
        Feature("a", -5, 9, PortType(8, True)),
        Feature("b", 3, 20, PortType(16, False), step=0.1, whole=False),
        Feature("c", 0, 6, PortType(8, True), missing=True),
    ]
)
NO_ROWS = np.zeros((0, 3), np.int64)
STYLE = Style(name="pump", batch=True, arduino=True)
LABELS = ["x", "y", "温度"]


@pytest.fixture(scope="module")
def circuit():
    return gl.compile(small_machine(BOX, labels=LABELS), scores=True)


@pytest.fixture
def files(circuit):
    return packaging.write(circuit, STYLE, NO_ROWS)


def verdict_on(circuit, files):
    return c_checks(circuit, STYLE, files, NO_ROWS)["c"]()


def changed(content, old, new):
    assert old.encode() in content
    return content.replace(old.encode(), new.encode(), 1)


def save(files, folder):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@pytest.mark.parametrize(
    ("old", "new", "finding", "words"),
    [
        ("return winner", "return !winner", Finding.COUNTEREXAMPLE, "pump.c gives"),
        ("input->in_b", "(uint8_t)input->in_b", Finding.COUNTEREXAMPLE, "pump.c gives"),
        ("return winner", "if (input->in_a == 100) return 7; return winner", Finding.COUNTEREXAMPLE, "7"),
        ("== -128", "== -127", Finding.COUNTEREXAMPLE, "pump.c gives"),
        ('= "y"', '= "Y"', Finding.COUNTEREXAMPLE, "another label"),
        (
            "READ_CHAR(label[length])",
            "READ_CHAR(label[length]) & 127",
            Finding.COUNTEREXAMPLE,
            "another label",
        ),
        ("  scores[2] = ", "  scores[2] = 1 + ", Finding.COUNTEREXAMPLE, "gives"),
        ("&inputs[done + ", "&inputs[", Finding.COUNTEREXAMPLE, "pump_predict_batch gives"),
        ("row < rows; row++", "row < rows + (rows < 9); row++", Finding.UNDECIDED, "does not run"),
        ("return winner", "return unknown", Finding.UNDECIDED, "does not compile"),
        ("return winner", "return 0 + winner", Finding.EQUIVALENT, "every point"),
    ],
)
def test_a_change_to_the_c(circuit, files, old, new, finding, words):
    assert old.encode() in files["pump.c"]
    verdict = verdict_on(circuit, files | {"pump.c": files["pump.c"].replace(old.encode(), new.encode())})
    assert (verdict.finding, words in verdict.method) == (finding, True), verdict
    assert bool(verdict.counterexample) == (finding is Finding.COUNTEREXAMPLE)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("steps + 0.5", "steps + 0.4999", "pump_quantize"),
        ("return 2;", "return 0;", "pump_quantize"),
        ("(value < low) ? low : ", "", "a setter"),
        ("(value, -127, 127)", "(value, -128, 127)", "a setter"),
        ("input->in_c = (int8_t)pump_sat", "input->in_a = (int8_t)pump_sat", "a setter"),
        ("IN_B_SCALE 0.1", "IN_B_SCALE 0.01", "PUMP_IN_B_SCALE should be 0.1"),
        ("IN_B_SCALE_DEN 10", "IN_B_SCALE_DEN 100", "PUMP_IN_B_SCALE_DEN should be 10"),
        ("INTERFACE_HASH 0x", "INTERFACE_HASH 0x1", "PUMP_INTERFACE_HASH should be"),
    ],
)
def test_a_change_to_the_header(circuit, files, old, new, words):
    verdict = verdict_on(circuit, files | {"pump.h": changed(files["pump.h"], old, new)})
    assert (verdict.passed, words in verdict.method) == (False, True), verdict


@pytest.mark.parametrize("name", ["pump", "Arduino_1"])
def test_the_library_keeps_the_rules_of_arduino_lint(circuit, name):
    library = unzipped(
        packaging.write(circuit, Style(name=name, arduino=True), NO_ROWS)[f"{name}_arduino.zip"]
    )
    expected = ["README.md", f"src/{name}.h", "examples/Predict/Predict.ino"]
    assert {f"{name}/{file}" for file in expected} < library.keys()
    fields = dict(line.split("=") for line in library[f"{name}/library.properties"].decode().splitlines())
    required = "name version author maintainer sentence paragraph category url architectures"
    assert all(fields[field] for field in required.split())
    assert re.fullmatch(r"(?i)(?!arduino)[a-z][\w .-]{0,62}", fields["name"])
    assert re.fullmatch(r"\d+\.\d+\.\d+", fields["version"])
    assert re.fullmatch(r"https://\S+", fields["url"])
    assert not fields["paragraph"].startswith(fields["sentence"])
    assert f"{name}/src/{fields['includes']}" in library
    manifest = json.loads(library[f"{name}/library.json"])  # PlatformIO's
    assert (manifest["name"], manifest["version"]) == (name, fields["version"])
    assert f"{name}/src/{manifest['headers']}" in library and 0 < len(manifest["description"]) <= 255


def test_the_library_and_the_cmake_file_are_checked_too(circuit, files):
    library = unzipped(files["pump_arduino.zip"])
    library["pump/src/pump.c"] = changed(files["pump.c"], "== -128", "== -127")
    verdict = verdict_on(circuit, files | {"pump_arduino.zip": zipped(library)})
    assert list(verdict.counterexample) == ["a", "b", "c"]
    assert "pump_arduino.zip" in verdict.method
    assert not verdict_on(circuit, files | {"pump_arduino.zip": b"no archive"}).passed
    assert not verdict_on(
        circuit, files | {"pump.cmake": changed(files["pump.cmake"], "/pump.c", "/x.c")}
    ).passed


def test_a_library_without_a_readme_passes_as_it_did(circuit, files):
    library = unzipped(files["pump_arduino.zip"])
    del library["pump/README.md"], library["pump/library.json"]
    assert verdict_on(circuit, files | {"pump_arduino.zip": zipped(library)}).passed


def test_the_same_circuit_gives_the_same_bytes(circuit, files):
    assert list(files) == ["pump.c", "pump.h", "pump.cmake", "pump_arduino.zip"]
    assert packaging.write(circuit, STYLE, NO_ROWS) == files


def two_models(circuit, folder):
    """Gives the status that their program ends with."""
    other = gl.compile(small_machine(BOX, seed=1))
    save(
        packaging.write(circuit, STYLE, NO_ROWS) | packaging.write(other, Style(name="fan"), NO_ROWS), folder
    )
    (folder / "main.c").write_text(
        '#include "pump.h"\n#include "fan.h"\nint main(void) {\n'
        "return 9 + 3 * pump_predict(&(pump_input){1, 9, 2}) + fan_predict(&(fan_input){1, 9, 2}); }"
    )
    point = np.array([[1, 9, 2]])
    return 9 + 3 * circuit.evaluate(point)[0] + other.evaluate(point)[0]


def test_two_models_link_into_one_program(circuit, tmp_path):
    expected = two_models(circuit, tmp_path)
    subprocess.run([*c_compiler(), "main.c", "pump.c", "fan.c", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "main"]).returncode == expected


@pytest.mark.skipif(not shutil.which("cmake"), reason="install cmake")
def test_cmake_builds_the_targets(circuit, tmp_path):
    expected = two_models(circuit, tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(both C)\ninclude(pump.cmake)\ninclude(fan.cmake)\n"
        "add_executable(main main.c)\ntarget_link_libraries(main PRIVATE gatelearn::pump gatelearn::fan)\n"
    )
    for arguments in (["-B", "build"], ["--build", "build"]):
        subprocess.run(["cmake", *arguments], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "build" / "main"]).returncode == expected


@needs_avr
def test_the_arduino_example_compiles_for_an_avr(files, tmp_path):
    save(unzipped(files["pump_arduino.zip"]), tmp_path)
    (tmp_path / "board.h").write_text(
        "struct Port { void begin(long) {} void println(const char *) {} } Serial;\n"
        "void delay(long) {}\nvoid loop();\nint main() { loop(); }\n"
    )
    compiler = ["avr-gcc", "-mmcu=atmega328p", "-Os", "-Wall", "-Wextra", "-Werror", "-Ipump/src"]
    compiler += ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]  # as Arduino builds
    sketch = ["-x", "c++", "-std=gnu++11", "-include", "board.h", "pump/examples/Predict/Predict.ino"]
    for arguments in (["-std=gnu11", "-c", "pump/src/pump.c"], ["pump.o", *sketch]):
        subprocess.run([*compiler, *arguments], cwd=tmp_path, check=True)


@needs_avr
def test_an_avr_reads_labels_from_flash(files):
    main = b"""#include "pump.h"
    int32_t entry(const void *row) {
      char text[PUMP_LABEL_BYTES];
      return (uint8_t)pump_label(((const char *)row)[0], text)[((const char *)row)[1]];
    }"""
    texts = [label.encode() + b"\0" for label in LABELS]
    rows = np.array([(label, at) for label, text in enumerate(texts) for at in range(len(text))], np.uint8)
    run = run_on("avr", {"pump.c": files["pump.c"], "pump.h": files["pump.h"], "main.c": main}, rows, "size")
    assert (bytes(run.answers.tolist()), run.ram) == (b"".join(texts), 0)


@pytest.mark.parametrize("wrong", ["text[length + 1u] != '\\0'", "text[length - 1u] != '\\1'"])
def test_a_label_that_is_copied_past_its_end_fails(wrong):
    circuit = gl.compile(lambda X: np.where(X[:, 0] > 1, "a", "b"), gl.Box([(0, 3)]), only="c")
    source = write_source(circuit).replace("text[length - 1u] != '\\0'", wrong)
    assert not check_c(circuit, source.encode(), write_header(circuit).encode(), np.zeros((1, 1), int)).passed
