"""What firmware relies on: fields of any width, setters, units, the interface hash, and no floating point."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.backends.c import packaging
from gatelearn.backends.c.macros import constants, interface_hash, model_id
from gatelearn.backends.c.source import PLAIN
from gatelearn.devices.firmware import measure_c
from gatelearn.devices.microcontroller import run_on
from gatelearn.eda.tools import c_compiler
from gatelearn.ir.circuit import circuit_from_graph
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.outputs import Scale
from gatelearn.verification.c import c_checks
from tests.backends.test_c_forms import STRICT
from tests.samples import ROOT

VOLTS = Feature("volts", 0, 4095, PortType(12, False), step=0.001, origin=-2.048, whole=False)
TEMP = Feature("temp", 10, 120, PortType(16, True))
MODE = Feature("mode", 0, 1, PortType(8, False), categories=("on", "A+"))
FLAG = Feature("flag", 0, 1, PortType(1, False))
FEATURES = [VOLTS, TEMP, MODE, FLAG]


def threshold(features=FEATURES, labels=("cold", "hot"), bound=60):
    """Whether the second feature reaches the bound."""
    graph = GraphBuilder(box := gl.Box(features))
    labels = labels if isinstance(labels, Scale) else np.array(labels)
    return circuit_from_graph(box, labels, graph.finish(graph.at_least(graph.input(1), bound)))


def with_change(feature, **changes):
    return threshold([replace(each, **changes) if each is feature else each for each in FEATURES])


def files_of(circuit, style=PLAIN):
    return packaging.write(circuit, style, np.zeros((0, len(circuit.box)), np.int64))


def printed(files, body, folder):
    main = f'#include <stdio.h>\n#include "model.h"\nint main(void) {{ {body} return 0; }}\n'
    for name, content in (files | {"main.c": main.encode()}).items():
        (folder / name).write_bytes(content)
    subprocess.run([*c_compiler(), *STRICT, "main.c", "model.c", "-o", "main"], cwd=folder, check=True)
    return subprocess.run([folder / "main"], capture_output=True, text=True, check=True).stdout.split()


@pytest.mark.parametrize("style", [Style(), Style(optimize="speed", constant_time=True, batch=True)])
@pytest.mark.parametrize(
    ("feature", "answers"),
    [
        (Feature("a", 0, 1, PortType(1, False)), {0: 0, 1: 1, 2: 1, 128: 1}),
        (Feature("a", 0, 1, PortType(2, False), missing=True), {2: 1, 3: 2, 4: 1, 7: 1}),
        (Feature("a", -4, 3, PortType(3, True)), {-128: -4, -5: -4, -1: -1, 4: 3, 8: 3}),
        (Feature("a", -3, 3, PortType(3, True), missing=True), {-12: -3, -5: -3, -4: 4, 4: 3}),
        (Feature("a", 0, 4095, PortType(12, False)), {4095: 4095, 4096: 4095, 65535: 4095}),
        (Feature("a", -9, 9, PortType(31, True)), {-(2**31) + 1: -9, 2**30: 9, 5: 5}),
    ],
)
def test_a_field_beyond_its_port_saturates(feature, answers, style, tmp_path):
    graph = GraphBuilder(box := gl.Box([feature]))
    circuit = circuit_from_graph(box, Scale(feature.low, feature.top), graph.finish(graph.input(0)))
    files = files_of(circuit, style)
    body = "".join(f'printf("%d ", model_predict(&(model_input){{{value}}}));' for value in answers)
    assert printed(files, body, tmp_path) == list(map(str, answers.values()))
    assert c_checks(circuit, style, files, np.zeros((0, 1), np.int64))["c"]().equivalent


def test_the_check_finds_a_narrow_field_that_wraps():
    circuit = threshold([MODE, FLAG], bound=1)
    files = files_of(circuit)
    files["model.c"] = files["model.c"].replace(b"input->in_flag", b"(input->in_flag & 1)")
    verdict = c_checks(circuit, Style(), files, np.zeros((0, 2), np.int64))["c"]()
    assert verdict.counterexample["flag"] > 1


def test_setters_saturate_and_macros_give_the_units(tmp_path):
    wide = Feature("wide", 0, 9, PortType(32, False), missing=True)
    circuit = threshold([VOLTS, replace(TEMP, missing=True), FLAG, wide])
    calls = {"volts": [-4, 77, 4096], "temp": [-4, -32768, 70000], "flag": [256], "wide": [-1, 2**40]}
    body = "model_input input;" + "".join(
        f'model_set_in_{name}(&input, {value}); printf("%lld ", (long long)input.in_{name});'
        for name, values in calls.items()
        for value in values
    )
    body += f"\n#if MODEL_INTERFACE_HASH == {interface_hash(circuit)} && MODEL_IN_VOLTS_OFFSET == 2048\n"
    body += 'printf("%g %d/%d", MODEL_IN_VOLTS_SCALE, MODEL_IN_VOLTS_SCALE_NUM, MODEL_IN_VOLTS_SCALE_DEN);'
    expected = "0 77 4095 -4 -32767 32767 1 0 4294967294 0.001 1/1000"
    assert printed(files_of(circuit), body + "\n#endif\n", tmp_path) == expected.split()


@pytest.mark.parametrize(("step", "origin"), [(1 / 3, 0.5), (np.pi / 255, -np.e), (2500.0, 0.0)])
def test_any_unit_has_a_form_in_32_bit_integers(step, origin):
    found = {macro: value for macro, value, _ in constants(with_change(TEMP, step=step, origin=origin), "m")}
    for macro, value in (("M_IN_TEMP_SCALE", step), ("M_IN_TEMP_OFFSET", -origin / step)):
        ratio = found.get(f"{macro}_NUM", found[macro]), found.get(f"{macro}_DEN", 1)
        assert all(type(part) is int and abs(part) < 2**31 for part in ratio)
        assert ratio[0] / ratio[1] == pytest.approx(value, rel=1e-9)


def test_the_hash_and_the_macros_outlive_the_model(tmp_path):
    first = threshold()
    rebuilt = [
        threshold(bound=70),
        threshold(labels=("cold", "hot", "Hot")),
        with_change(TEMP, low=-40),
        with_change(TEMP, missing=True),
        with_change(MODE, high=2, categories=("on", "A+", "A-")),
        with_change(MODE, missing=True),
    ]
    assert {interface_hash(circuit) for circuit in rebuilt} == {interface_hash(first)}
    assert len({model_id(circuit) for circuit in [first, *rebuilt]}) == 1 + len(rebuilt)
    assert all(set(constants(first, "m")) <= set(constants(circuit, "m")) for circuit in rebuilt)
    gl.save(first, tmp_path / "first.glz")
    assert files_of(gl.load(tmp_path / "first.glz")) == files_of(first)


def test_the_hash_changes_with_what_firmware_relies_on():
    circuits = [
        threshold(),
        threshold([MODE, TEMP, VOLTS, FLAG]),
        threshold(labels=Scale(0, 1)),
        threshold(labels=Scale(0, 1, 0.5)),
        with_change(TEMP, name="heat"),
        with_change(TEMP, wire=PortType(12, True)),
        with_change(TEMP, step=0.1),
        with_change(VOLTS, origin=0.0),
        with_change(VOLTS, high=4094, missing=True),
        with_change(MODE, categories=()),
    ]
    assert len(set(map(interface_hash, circuits))) == len(circuits)


def test_the_quantiser_is_linked_only_where_it_is_called(tmp_path):
    files = files_of(threshold())
    assert printed(files, "", tmp_path) == []
    assert b"model_quantize" not in (tmp_path / "main").read_bytes()
    assert b"double" not in files["model.c"]
    body = "model_input input; model_quantize((double[]){0.5, 61, 0, 1}, &input);"
    body += 'printf("%d %d", input.in_volts, model_predict(&input));'
    assert printed(files, body, tmp_path) == ["2548", "1"]


@pytest.mark.parametrize("bundle", ["bundle", "lightgbm", "xgboost"])
def test_a_program_for_the_header_of_0_2_0_still_builds(bundle, tmp_path):
    """It uses each macro, field and function of that header, with the value or the type that it had."""
    folder = ROOT / "tests" / "fixtures" / "format1" / bundle
    old = re.sub(r"(?s)/\*.*?\*/", "", (folder / "model.h").read_text())
    macros = re.findall(r"#define (MODEL_\w+) (.+)", old)
    fields = re.findall(r"(\w+) (in_\w+);", old)
    functions = re.findall(r"(?m)^(\w[^(\n]*?)(model_\w+)(\(.*\));", old)
    assert macros and fields and functions
    body = ["model_input input = {0};"]
    body += [f'if ({macro} != {value}) puts("{macro}");' for macro, value in macros]
    body += [f"{{ {ctype} *field = &input.{name}; (void)field; }}" for ctype, name in fields]
    body += [f"{{ {result}(*call){given} = {name}; (void)call; }}" for result, name, given in functions]
    assert printed(files_of(gl.load(folder / "circuit.glz")), "\n".join(body), tmp_path) == []


def test_flash_counts_the_setters_too():
    circuit = threshold()
    sources = {name: files_of(circuit)[name] for name in ("model.c", "model.h")}
    calls = "".join(f"model_set_in_{each.name}(&input, values[{at}]);" for at, each in enumerate(FEATURES))
    main = f"""#include "model.h"
    int32_t entry(const int32_t *values) {{ model_input input; {calls} return model_predict(&input); }}"""
    run = run_on(
        "cortex-m0", sources | {"main.c": main.encode()}, np.array([[0, 61, 0, 0]], np.int32), "size"
    )
    assert run.answers.tolist() == [1]
    assert (
        abs(measure_c("cortex-m0", circuit, Style(), sources)["flash"] - run.flash) <= 12
    )  # its stack frame
