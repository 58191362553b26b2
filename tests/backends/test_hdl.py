"""Every hardware file, on circuits of every shape, through every tool."""

import shutil
import subprocess
from functools import cache

import numpy as np
import pytest

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.backends.hdl import verilog as hdl_files
from gatelearn.errors import InputError
from gatelearn.ir.circuit import circuit_from_graph
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.outputs import Scale
from gatelearn.ir.simulation import port_vectors, random_points
from gatelearn.opt.effort import smallest_circuit
from gatelearn.verification.hdl import hdl_checks
from gatelearn.verification.verdict import Finding
from tests.samples import random_box, random_graph, small_machine

NAMES = ["module", "a b", "A B", "valid", "温度", "--", "`include", "9\nend;", "class_index"]
LABELS = ["module", '"; */ \\', "温度", "a\nb", "// synthesis translate_off", "/* verilator"]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"install {program}")


def random_circuit(seed):
    box = random_box(seed)
    graph = random_graph(seed, box, 4 * (seed % 2))
    return circuit_from_graph(
        box, np.arange(4) if seed % 2 else Scale(graph[-1].low, graph[-1].high, 0.1), graph
    )


def constant():
    graph = GraphBuilder(box := gl.Box([(0, 9), (-3, 3)]))
    return circuit_from_graph(box, np.arange(3), graph.finish(graph.constant(2)))


def floats():
    box = gl.Box(
        [Feature.float32("x", missing=True), Feature.float32("y"), Feature("z", 0, 255, PortType(8, False))]
    )
    graph = GraphBuilder(box)
    bits = [graph.at_least(graph.input(index), edge) for index, edge in enumerate([-(2**30), 12345, 128])]
    return circuit_from_graph(box, Scale(-2, 5), graph.finish(graph.sum(zip([-2, 1, 4], bits, strict=True))))


def odd_widths():
    vectors = [
        PortType(1, False),
        PortType(1, True),
        PortType(2, False),
        PortType(12, False),
        PortType(5, True),
        PortType(31, True),
    ]
    ranges = [(0, 1), (-1, 0), (0, 1), (100, 107), (-3, 4), (-5, 2)]
    box = gl.Box(
        Feature(f"f{at}", *ends, wire, missing=wire.bits in (2, 5))
        for at, (ends, wire) in enumerate(zip(ranges, vectors, strict=True))
    )
    return smallest_circuit([circuit_from_graph(box, np.arange(3), random_graph(5, box))])


def machine(box, labels):
    return gl.compile(small_machine(box, labels=labels), scores=True)


CASES = {
    "number": (lambda: random_circuit(0), Style(pipeline=1, vhdl=True)),
    "classes": (lambda: random_circuit(1), Style("motor_2", pipeline=4, vhdl=True)),
    "odd beats": (lambda: random_circuit(2), Style(pipeline=3, beat_bits=7, vhdl=True)),
    "one wide beat": (lambda: random_circuit(3), Style(beat_bits=1100, vhdl=True)),
    "constant": (constant, Style("harness", pipeline=3, beat_bits=8, vhdl=True)),
    "floats": (floats, Style("Module", pipeline=40, vhdl=True)),
    "odd widths": (odd_widths, Style(pipeline=2, beat_bits=8, vhdl=True)),
    "lead": (lambda: machine(gl.Box([(-5, 9), (3, 20)]), ["a", "b"]), Style(beat_bits=1, vhdl=True)),
    "awkward scores": (
        lambda: machine(gl.Box([(-1, 1)] * len(NAMES), NAMES), LABELS),
        Style("tested", pipeline=2, vhdl=True),
    ),
}
every_case = pytest.mark.parametrize("case", CASES)


@cache
def written(case):
    make, style = CASES[case]
    circuit = make()
    vectors = port_vectors(circuit.box, random_points(circuit.box, 40, np.random.default_rng(0)))
    return circuit, style, hdl_files.write(circuit, style, vectors), vectors


def changed(case, ending, old, new):
    _, style, files, _ = written(case)
    assert old.encode() in files[style.name + ending]
    return files | {style.name + ending: files[style.name + ending].replace(old.encode(), new.encode(), 1)}


def run(command, files, folder):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)


def simulated(suffix, stem, files, folder):
    """By the command that the testbench's own heading gives."""
    command = next(line for line in files[f"{stem}_tb{suffix}"].decode().splitlines() if line[2:5] == "   ")
    return run(command[5:].replace("iverilog", "iverilog -g2005 -Wall"), files, folder)


@every_case
def test_every_verilog_file_is_proved(case):
    circuit, style, files, vectors = written(case)
    assert sorted(files) == sorted(hdl_files.file_names(style))
    assert all(content.isascii() for name, content in files.items() if not name.endswith(".aig"))
    verdicts = {name: check() for name, check in hdl_checks(circuit, style, files, vectors).items()}
    assert set(verdicts) == {
        "verilog",
        "aiger",
        "stream",
        *["vhdl", "vhdl_stream"] * bool(shutil.which("ghdl")),
    }
    assert [str(verdict) for verdict in verdicts.values() if not verdict.equivalent] == []


@every_case
@pytest.mark.parametrize(
    "suffix", [pytest.param(".v", marks=needs("iverilog")), pytest.param(".vhd", marks=needs("ghdl"))]
)
def test_the_testbenches_pass(case, suffix, tmp_path):
    _, style, files, _ = written(case)
    for stem in (style.name, f"{style.name}_stream"):
        done = simulated(suffix, stem, files, tmp_path)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        assert "PASS" in done.stdout
        assert len(done.stdout.splitlines()) == 1


@needs("verilator")
@every_case
def test_verilator_has_no_complaint(case, tmp_path):
    _, style, files, _ = written(case)
    for stem in (style.name, f"{style.name}_stream"):
        for sources in (f"{stem}.v", f"--timing {stem}_tb.v {stem}.v"):
            done = run(f"verilator --lint-only -Wall {sources}", files, tmp_path)
            assert (done.returncode, done.stderr) == (0, "")


@needs("ghdl")
@every_case
def test_the_vhdl_is_of_1993(case, tmp_path):
    _, style, files, _ = written(case)
    name = style.name
    done = run(f"ghdl -a --std=93 -Wunused -Werror {name}.vhd {name}_stream.vhd", files, tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert run(f"ghdl --synth --std=93 {name}_stream", {}, tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("suffix", "form", "old", "new"),
    [
        pytest.param(".v", *change, marks=needs("iverilog"))
        for change in [
            ("", "value[0] = ", "value[0] = 1'b1 ^ "),
            ("_stream", "if (advance) held3", "held3"),
            ("_stream", "!m_valid || m_ready", "1'b1"),
            ("_stream", "taken = s_valid && ", "taken = "),
            ("_stream", "taken && last", "1'b0"),
            ("_stream", "if (rst) beat", "if (rst && beat === 'bx) beat"),
        ]
    ]
    + [
        pytest.param(".vhd", *change, marks=needs("ghdl"))
        for change in [
            ("", "outputs(0) <= ", "outputs(0) <= '0'; -- "),
            ("_stream", "if advance = '1'", "if true"),
            ("_stream", "s_valid and ready", "ready"),
            ("_stream", "rst = '1' or enters", "enters"),
        ]
    ],
)
def test_the_testbenches_can_fail(suffix, form, old, new, tmp_path):
    done = simulated(suffix, f"model{form}", changed("odd beats", form + suffix, old, new), tmp_path)
    assert done.returncode == 1
    assert "FAIL" in done.stdout


@pytest.mark.parametrize(
    ("old", "new", "finding"),
    [
        ("if (advance) held2", "held2", Finding.COUNTEREXAMPLE),
        ("!m_valid || m_ready", "1'b1", Finding.COUNTEREXAMPLE),
        ("advance && !rst", "advance", Finding.COUNTEREXAMPLE),
        ("if (rst) full", "if (1'b0) full", Finding.COUNTEREXAMPLE),
        ("if (rst) beat", "if (1'b0) beat", Finding.COUNTEREXAMPLE),
        ("if (taken) earlier", "if (s_valid) earlier", Finding.COUNTEREXAMPLE),
        ("next1[0] = ", "next1[0] = (inputs[19:0] == 20'd77) ^ ", Finding.COUNTEREXAMPLE),
        ("posedge clk) if (advance) held1", "negedge clk) if (advance) held1", Finding.COUNTEREXAMPLE),
        (
            "posedge clk)\n    if (rst) full",
            "posedge clk or posedge rst)\n    if (rst) full",
            Finding.UNDECIDED,
        ),
        ("@(posedge clk) if (advance) held1", "@* if (advance) held1", Finding.UNDECIDED),
        ("[6:0] s_data", "[7:0] s_data", Finding.UNDECIDED),
        ("assign next1[0]", "assign #20 next1[0]", Finding.UNDECIDED),
        ("assign next1[0]", "always @* next1[0]", Finding.UNDECIDED),
        ("held1 <= next1", "held1 = next1", Finding.UNDECIDED),
        ("= next1;", "= next1; wire [1:0] spare = s_data[0:1];", Finding.UNDECIDED),
        ("!m_valid || m_ready", "m_valid ? m_ready : 1'b1", Finding.EQUIVALENT),
        ("  reg ", '  (* keep = "true" *) reg ', Finding.EQUIVALENT),
    ],
)
def test_a_change_to_the_stream(old, new, finding):
    circuit, style, _, vectors = written("odd beats")
    check = hdl_checks(circuit, style, changed("odd beats", "_stream.v", old, new), vectors)["stream"]
    assert check().finding is finding


@needs("ghdl")
@pytest.mark.parametrize(
    ("form", "old", "new", "complaint"),
    [
        ("", "process (inputs)", "process (outputs)", "reads inputs"),
        ("_stream", "process (clk)", "process (rst)", "reads clk"),
        ("_stream", "process (held1)", "process (held2)", "reads held1"),
        ("_stream", "advance = '1'", "advance = 'H'", "'H'"),
        ("_stream", "held1 <= next1", "held1 <= next1 after 20 ns", "after"),
        ("_stream", "range 0 to ", "range 1 to ", "cannot count"),
    ],
)
def test_vhdl_that_synthesises_right_and_simulates_wrong_is_refused(form, old, new, complaint):
    circuit, style, _, vectors = written("odd beats")
    checks = hdl_checks(circuit, style, changed("odd beats", f"{form}.vhd", old, new), vectors)
    verdict = checks[f"vhdl{form}"]()
    assert (verdict.finding, complaint in verdict.method) == (Finding.UNDECIDED, True)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("score_5[1] = ", "score_5[1] = (inputs[8:0] == 9'd1) ^ ", "score_5 of tested.v gives"),
        ("output wire signed", "output wire", "score_0 of tested.v gives"),
        ("assign inputs[7:0] = ", "wire loose; assign inputs[7:0] = loose ? 8'd0 : ", "cannot read"),
        ("assign inputs[7:0] = ", "assign inputs[7:0] = class_index[0] ? 8'd0 : ", "cannot read"),
    ],
)
def test_the_proof_covers_the_scores_and_loops(old, new, complaint):
    circuit, style, _, vectors = written("awkward scores")
    verdict = hdl_checks(circuit, style, changed("awkward scores", ".v", old, new), vectors[:0])["verilog"]()
    assert not verdict.passed
    assert complaint in verdict.method


@pytest.mark.parametrize(
    "style", [Style("module"), Style("logic"), Style("Entity", vhdl=True), Style("value"), Style("in_f0")]
)
def test_a_name_that_a_tool_would_reject_is_refused(style):
    with pytest.raises(InputError, match=f"try my_{style.name}"):
        hdl_files.file_names(style)
