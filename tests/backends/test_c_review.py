"""What a reviewer sees of the C: its heading, its trees and tables, MISRA's rules, and the choice of form."""

import json
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.backends.c.source import estimate, source_in_form, source_text, write_header, write_source
from gatelearn.devices import c_forms
from gatelearn.devices.c_forms import fit_c, with_measured_form
from gatelearn.errors import ToolError
from gatelearn.ir.circuit import word_level_circuit
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.outputs import scores_of
from gatelearn.verification.bundle import verify_bundle
from gatelearn.verification.c import check_c
from tests.backends.test_c_forms import circuit_of, needs_avr, vectors_of
from tests.c_samples import sample_circuit
from tests.stream_samples import shaped_circuit

# docs/c.md gives the reasons. Rule 11.3 is the third, which cppcheck reports as the advisory 11.5.
DEVIATIONS = {"10.1"}
ADVISORY = {"1.2", "2.3", "2.4", "2.5", "2.7", "5.9", "8.7", "8.9", "10.5", "11.4", "11.5", "12.1", "15.5"}
BOX = gl.Box(
    [
        Feature("heat */", 0, 900, PortType(16, True), step=0.1, whole=False),
        Feature("mode", 0, 2, PortType(8, False), categories=("idle", "run", "purge")),
    ]
)


def small_tree():
    graph = GraphBuilder(BOX)
    busy = graph.select(graph.at_least(graph.input(1), 1), graph.constant(2), graph.constant(1))
    root = graph.select(graph.at_least(graph.input(0), 452), busy, graph.constant(0))
    return word_level_circuit(BOX, np.array(["ok", "warm", "too hot"]), graph.finish(root))


def test_a_small_tree_is_nested_ifs_in_the_users_units():
    text = write_source(small_tree())
    assert (
        """
  if (input->in_heat < 452) { /* "heat \\u{2a}/" < 45.2 */
    return MODEL_CLASS_OK;
  } else if (input->in_mode < 1u) { /* "mode" is "idle" */
    return MODEL_CLASS_WARM;
  } else {
    return MODEL_CLASS_TOO_HOT;
  }
"""
        in text
    )
    assert not re.search(r"goto|READ_U?INT|typedef", text)


def test_a_linear_model_is_a_table_of_named_weights():
    X = np.random.default_rng(0).integers(0, 256, (50, 9))
    model = Ridge().fit(X, X @ np.linspace(-3.3, 4.1, 9))
    text = write_source(gl.compile(model, gl.Box([(0, 255)] * 9), step=1, tolerance=0.1, only="c"))
    assert len(re.findall(r'\d, /\* "x\d" \*/', text)) == 9
    assert re.search(r"sum \+= \(int32_t\)READ_INT\d+\(weights\[at\]\) \* ", text)


def test_a_small_networks_hidden_units_are_named():
    graph = GraphBuilder(box := gl.Box([(0, 99)] * 2))
    sums = (graph.sum([(2, graph.input(0)), (-weight, graph.input(1))], 1) for weight in (1, 3))
    units = [graph.shift(graph.maximum(each, graph.constant(0)), 2) for each in sums]
    rule = graph.finish(graph.at_least(graph.sum(zip((1, -3), units, strict=True)), 5))
    text = write_source(word_level_circuit(box, np.array(["no", "yes"]), rule))
    assert "/* Hidden unit 2 is a weighted sum through a ReLU. */" in text
    assert "const int hidden_2 = hidden_2_relu >> 2;" in text


def test_the_heading_tells_the_models_story_and_verify_writes_it_again(tmp_path):
    facts = {
        "model": {"kind": "a tree */ #error"},
        "columns": {"target": "state"},
        "train_rows": 1600,
        "accuracy": 0.995,
        "test_rows": 400,
    }
    report = gl.export(small_tree(), tmp_path, facts=facts, only="c")
    heading = " ".join((tmp_path / "model.c").read_text().partition("*/")[0].replace(" * ", " ").split())
    for words in (
        "Model: a tree",
        '1,600 rows, to predict "state"',
        "99.5% right, on 400 rows",
        '2 for "too hot"',
    ):
        assert words in heading
    assert report["model_id"] in heading and str(tmp_path) not in heading
    record, passed = verify_bundle(tmp_path)
    assert passed and not record["not_repeated"]


def test_a_signals_heading_gives_its_window_hop_and_smoothing():
    circuit = shaped_circuit("smoothed")
    stream, heading = circuit.stream, write_source(circuit).partition("*/")[0]
    for words in (f"windows of {stream.window} ", f"every {stream.hop},", f"last {stream.smoothing}"):
        assert words in heading


def test_gates_from_a_bdd_leave_the_tree_to_the_c():
    box = gl.Box([(0, 15)] * 3)
    X = np.random.default_rng(0).integers(0, 16, (300, 3))
    circuit = gl.compile(DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, X.sum(axis=1) > 21), box)
    assert "diagram" in circuit.provenance.routes
    assert "A decision tree of" in write_source(circuit)


def scored_circuit():
    """With a threshold to move, a top feature, and eight fields of one type."""
    graph = GraphBuilder(box := gl.Box([(-50, 50)] * 8))
    parts = [graph.absolute(graph.sum([(at + 1, graph.input(at))], at)) for at in range(8)]
    rule = graph.finish(graph.at_least(graph.sum((1, part) for part in parts), 700))
    circuit = word_level_circuit(box, np.array(["ok", "odd"]), rule, scores=scores_of(rule, 1.0))
    return replace(circuit, top_feature=graph.finish(graph.argmax(parts)))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("", "", "compiled"),
        ("scores[0] >= threshold", "scores[0] > threshold", "model_predict_at"),
        ("THRESHOLD 700", "THRESHOLD 701", "should be 700"),
        ("values[at]", "values[0]", "a setter"),
        ("winner = 7;", "winner = 6;", "model_top_feature"),
    ],
)
def test_the_further_functions_are_checked(old, new, words):
    circuit = scored_circuit()
    source = source_text(circuit, source_in_form(circuit, Style(), "code"))
    files = (text.replace(old, new).encode() for text in (source, write_header(circuit)))
    verdict = check_c(circuit, *files, vectors_of(circuit, 500))
    assert (verdict.passed, words in verdict.method) == (not old, True), verdict


@pytest.mark.skipif(not shutil.which("cppcheck"), reason="install cppcheck")
def test_misra_has_only_the_documented_deviations(tmp_path):
    samples = [
        (replace(small_tree(), labels=np.array(["温度 ok", "b", "c"])), {}, "plain"),
        (small_tree(), {"batch": True, "constant_time": True}, "tables"),
        (circuit_of("regression"), {}, "smallest"),
        (circuit_of("unsure"), {}, "fast"),
        (circuit_of("tiny"), {}, "lookup"),
        (scored_circuit(), {}, "tables"),
        (circuit_of("rules"), {}, "fast"),
        (circuit_of("network"), {}, "plain"),
        (shaped_circuit("smoothed"), {}, "plain"),
        *((sample_circuit(seed), {}, "tables") for seed in (0, 4)),
    ]
    for at, (circuit, choices, form) in enumerate(samples):
        style = Style(name=f"sample{at}", **choices)
        (tmp_path / f"{style.name}.c").write_text(source_text(circuit, source_in_form(circuit, style, form)))
        (tmp_path / f"{style.name}.h").write_text(write_header(circuit, style))
    options = (
        "--addon=misra --std=c99 -q -U__AVR__ -U__cplusplus -U__GNUC__ -DDBL_MANT_DIG=53 --platform=unix32"
    )
    command = ["cppcheck", *options.split(), "--template={id} {file}:{line} {code}", "."]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    found = re.findall(r"^(?:misra-c2012-)?(\S+) (\S+\.[ch]:\d+ .*)", log, re.MULTILINE)
    assert [each for each in found if each[0] not in ADVISORY | DEVIATIONS] == []
    assert (shifts := [line for rule, line in found if rule in DEVIATIONS]) and all(
        ">>" in line for line in shifts
    )


def test_limits_choose_the_form_and_the_circuit_records_it():
    circuit = circuit_of("boosted")
    small, small_cost = fit_c(circuit, Style(), "cortex-m0")
    quick, quick_cost = fit_c(circuit, Style(), "cortex-m0", max_instructions=small_cost.instructions / 2)
    assert quick_cost.instructions <= small_cost.instructions / 2 and quick_cost.flash > small_cost.flash
    assert "while" in write_source(small).partition("model_labels")[0]
    assert "while" not in write_source(quick).partition("model_labels")[0]
    assert 0.6 < estimate(circuit.graph, circuit.box).flash / small_cost.flash < 1.1  # which has setters too


def test_without_the_tools_the_estimate_chooses(monkeypatch):
    monkeypatch.setattr(c_forms, "can_measure", lambda device, cc: False)
    assert with_measured_form(circuit := small_tree(), Style(device="rv32")) is circuit


@needs_avr
def test_the_users_compiler_counts_and_no_bundle_names_it(tmp_path):
    gl.export(small_tree(), tmp_path, only="c", device="avr", cc="avr-gcc")
    assert "avr-gcc" not in (tmp_path / "report.json").read_text()
    assert json.loads((tmp_path / "report.json").read_text())["compiled"]["c_form"]["device"] == "avr"
    own, unoptimised = gl.measure(tmp_path, "avr"), gl.measure(tmp_path, "avr", cc="avr-gcc -O0")
    assert unoptimised["flash"] > own["flash"] and unoptimised["compiler"] == "avr-gcc"
    with pytest.raises(ToolError, match="give --cc a cross compiler"):
        gl.measure(tmp_path, "avr", cc="no-such-gcc")
