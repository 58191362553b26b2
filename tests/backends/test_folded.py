"""The folded module: proved, simulated and linted on circuits of every shape, and caught if changed."""

import subprocess
from functools import cache

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.backends.hdl import folded, microcode, verilog
from gatelearn.devices import fpga
from gatelearn.errors import InputError
from gatelearn.ir.circuit import word_level_circuit
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.outputs import Scale
from gatelearn.ir.simulation import port_vectors, random_points
from gatelearn.verification.folded import check_folded
from gatelearn.verification.verdict import Finding
from tests.backends.test_hdl import constant, floats
from tests.c_samples import sample_circuit
from tests.cli.running import run
from tests.ir.test_layers import BOX, LAYERS
from tests.samples import gatelearn

X = np.random.default_rng(0).integers(0, 100, (200, 4))
Y = (X[:, 0] + X[:, 1] > 100) + 1 * (X[:, 2] > X[:, 3])
SENSORS = gl.Box([(0, 99)] * 4)


@cache
def forest():
    return RandomForestClassifier(3, random_state=0).fit(X, Y)


def network():
    """Has every requantiser, and a vector for its answer."""
    graph, outputs = GraphBuilder(BOX), []
    for layer in (LAYERS[at] for at in (0, 2, 4, 5, 8)):
        array = layer.add_to(graph, graph.vector(list(map(graph.input, range(24)))))
        outputs += [graph.element(array, at) for at in range(4)]
    found = graph.finish_all([*outputs, graph.absolute(graph.input(0))])
    return word_level_circuit(BOX, Scale.of(found), found)


def convolutional(side=6):
    """Its clauses ask nothing of their position, so each is the same at all."""
    generator, patch = np.random.default_rng(0), gl.Patch(3, 3, image=(side, side))
    includes = np.zeros((4, 2, patch.n_bits), int)
    for clause in includes:
        clause[generator.integers(2, size=5), generator.permutation(9)[:5]] = 1
    weights = generator.integers(-9, 9, (4, 3))
    machine = gl.machine_from_includes(includes.reshape(4, -1), weights, patch=patch, threshold=127)
    return gl.compile(machine, gl.Box([(0, 255)] * side**2), fold=True, scores=True)


CASES = {
    "every operation": (lambda: sample_circuit(5), 7),
    "widest score first": (lambda: sample_circuit(19), None),
    "forest": (lambda: gl.compile(forest(), SENSORS, fold=True), None),
    "network": (network, 16),
    "convolutional": (convolutional, 8),
    "floats": (floats, None),
    "constant": (constant, 64),
}


@cache
def written(case):
    make, beat_bits = CASES[case]
    circuit, style = make(), Style(fold=True, beat_bits=beat_bits)
    vectors = port_vectors(circuit.box, random_points(circuit.box, 12, np.random.default_rng(0)))[:16]
    return circuit, style, verilog.write(circuit, style, vectors), vectors


def shell(command, files, folder):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    return done.stdout + done.stderr


SIMULATE = "iverilog -g2005 -Wall -o tb model_stream_tb.v model_stream.v && vvp tb"


@pytest.mark.parametrize("case", CASES)
def test_it_is_proved_passes_its_testbench_and_is_clean(case, tmp_path):
    circuit, style, files, vectors = written(case)
    assert sorted(files) == verilog.file_names(style) == ["model_stream.v", "model_stream_tb.v"]
    verdict, cycles = check_folded(circuit, files["model_stream.v"], vectors, style), _cycles(circuit, style)
    assert verdict.equivalent and f"within {cycles:,} cycles" in verdict.method, verdict
    assert shell(f"verilator --lint-only -Wall model_stream.v && {SIMULATE}", files, tmp_path)[:4] == "PASS"


def _cycles(circuit, style):
    return folded.folded_facts(circuit, style)["cycles"]


def test_sums_take_exactly_the_stated_cycles_and_dense_weights_only_their_own_bits(tmp_path):
    circuit, style = (
        gl.compile(LogisticRegression(max_iter=999).fit(X, Y), SENSORS, fold=True),
        Style(fold=True),
    )
    files = verilog.write(circuit, style, X[:4])
    assert f"the slowest in {_cycles(circuit, style)} cycles" in shell(SIMULATE, files, tmp_path)
    assert not circuit.has_gates and b"term_gap = 1'h1;" in files["model_stream.v"]


def test_a_clause_is_stored_once_for_all_its_positions():
    circuit = convolutional(side=8)
    code = microcode.compile_microcode(circuit.graph, circuit.box, (), 64)
    assert len(code.calls) > 4 * 36 and len(code.splits) <= 4 * (5 + 36)


@pytest.mark.parametrize(
    "old, new",
    [
        ("fetched >= bound", "fetched > bound"),
        ("answering && !m_ready", "answering && m_ready"),
        ("reg signed [8:0] total", "reg [8:0] total"),
        (
            "always @(posedge clk) begin\n    if (loading ||",
            "always @(negedge clk) begin\n    if (loading ||",
        ),
        ("split_offset = split[", "split_offset = ~split["),
        ("calls[1] =", "calls[0] ="),
        ("values[0:", "values[1:"),
        ("is_final <= is_last_call", "is_final = is_last_call"),
        ("reg is_final", "wire is_final"),
        ("wire is_empty", "reg is_empty"),
        ("initial begin", "initial #900 begin"),
        ("  wire arrives = taken;", "  wire arrives = taken;\n  assign taken = s_valid;"),
    ],
)
def test_a_change_to_the_machine_is_caught(old, new):
    circuit, style, files, vectors = written("forest")
    source = files["model_stream.v"].decode()
    assert old in source
    assert not check_folded(circuit, source.replace(old, new, 1).encode(), vectors, style).passed


@pytest.mark.parametrize("rom", ["calls", "operations", "terms", "splits", "entries"])
def test_a_changed_bit_in_any_rom_is_caught(rom):
    circuit, style, files, vectors = written("forest")
    before, word, after = files["model_stream.v"].decode().partition(f" {rom}[1] = ")
    width, _, rest = after.partition("'h")
    digits, _, rest = rest.partition(";")
    source = f"{before}{word}{width}'h{int(digits, 16) ^ 1:x};{rest}"
    verdict = check_folded(circuit, source.encode(), vectors, style)
    assert not verdict.passed and ("microcode" in verdict.method or verdict.counterexample), verdict


def test_microcode_that_overflows_is_not_proved(monkeypatch, tmp_path):
    def narrower(*arguments):
        code = microcode.compile_microcode(*arguments)
        return code._replace(factor_bits=code.factor_bits - 2)

    monkeypatch.setattr(folded, "compile_microcode", narrower)
    circuit, style = (
        gl.compile(LogisticRegression(max_iter=999).fit(X, Y), SENSORS, fold=True),
        Style(fold=True),
    )
    files = verilog.write(circuit, style, X[:20])
    verdict = check_folded(circuit, files["model_stream.v"], X[:20], style)
    assert verdict.finding is Finding.UNDECIDED and "may overflow" in verdict.method
    assert "a wrong result" in shell(SIMULATE, files, tmp_path)


def test_the_commands_fold_within_a_budget_and_verify(tmp_path):
    gl.save(
        gl.machine_from_includes([[1, 0, 0, 1], [0, 1, 1, 0]], [[0, 2], [3, -1]], threshold=75),
        tmp_path / "m.glz",
    )
    start = (
        "compile",
        tmp_path / "m.glz",
        "--box",
        "0:255x2",
        "--only",
        "hdl",
        "--on",
        "ecp5",
        "-o",
        tmp_path / "out",
    )
    assert "--fold" in gatelearn(*start, "--max-luts", 0).stderr
    report = run(*start, "--fold", "--max-luts", 900)
    assert report["verdict"] == "equivalent" and "gates" not in report and report["folded"]["cycles"] > 0
    assert "circuit > stream" in gatelearn("verify", tmp_path / "out").stdout
    assert "LUTs on ecp5, over its budget of 9" in gatelearn(*start, "--fold", "--max-luts", 9).stderr


def test_a_budget_refuses_a_model_for_which_the_part_has_too_little_ram(monkeypatch):
    monkeypatch.setitem(fpga._BLOCKS, "up5k", (0, 0))
    with pytest.raises(InputError, match=r"folded, it does not fit.*RAM blocks"):
        gl.compile(forest(), SENSORS, fold=True, max_luts=2000, on="up5k")


def test_what_cannot_fold_is_refused_with_what_can(tmp_path, monkeypatch):
    graph = GraphBuilder(SENSORS)
    found = graph.finish(graph.logarithm(graph.input(0), 1))
    with pytest.raises(InputError, match=r"takes trees, clauses.*a logarithm"):
        gl.export(word_level_circuit(SENSORS, Scale.of(found), found), tmp_path / "out", fold=True)
    with pytest.raises(InputError, match="has no --pipeline"):
        gl.export(written("forest")[0], tmp_path / "out", pipeline=2)
    with pytest.raises(InputError, match="--fold makes none"):
        gl.compile(forest(), SENSORS, fold=True, max_gates=10)
    monkeypatch.setattr(microcode, "MAX_MULTIPLICATIONS", 10)
    with pytest.raises(InputError, match=r"takes trees, clauses.*this one has"):
        gl.export(network(), tmp_path / "out", fold=True)
    assert not (tmp_path / "out").exists()
