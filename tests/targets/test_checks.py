"""The checks must be able to fail."""

import numpy as np
import pytest

import gatelearn as gl
from gatelearn.circuit.verdict import Finding
from gatelearn.data.feature import Feature, Wire
from gatelearn.flow.routes import translated
from gatelearn.frontends.families import plan_for
from gatelearn.frontends.subject import Subject
from gatelearn.targets.c.check import check_c
from gatelearn.targets.c.source import write_header, write_source
from gatelearn.targets.hdl import aig, verilog
from gatelearn.targets.hdl.check import check_aiger, check_verilog
from tests.samples import small_machine

BOX = gl.Box(
    [
        Feature("a", -5, 9, Wire(8, True)),
        Feature("b", 3, 20, Wire(16, False), step=0.1, whole=False),
        Feature("c", 0, 6, Wire(8, True), missing=True),
    ]
)
NO_ROWS = np.zeros((0, 3), np.int64)  # which leaves the search to the solver


@pytest.fixture(scope="module")
def circuit():
    subject = Subject.of(small_machine(BOX, labels=["x", "y", "z"]), BOX)
    return translated(subject, plan_for(subject), 0)


def changed(text, old, new):
    assert old in text
    return text.replace(old, new, 1).encode()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("in_a > 8'sd9", "in_a > 8'sd19"),
        ("input wire signed [7:0] in_a", "input wire [7:0] in_a"),
        ("input wire [15:0] in_b", "input wire [14:0] in_b"),
        ("in_c == -8'sd128", "in_c == -8'sd127"),
        ("output wire [1:0]", "output wire signed [1:0]"),
        ("class_index[1] = ", "class_index[1] = (code[8:0] == 9'd77) ^ "),
    ],
)
def test_a_fault_in_the_verilog_comes_with_its_input(circuit, old, new):
    source = changed(verilog.write_verilog(circuit), old, new)
    verdict = check_verilog(circuit, source, NO_ROWS)
    assert verdict.finding is Finding.COUNTEREXAMPLE
    assert list(verdict.counterexample) == ["a", "b", "c"]


@pytest.mark.parametrize(("old", "new"), [("in_a > 8'sd9", "in_a >= 8'sd9"), ("code", "renamed")])
def test_a_harmless_change_to_the_verilog_is_proved_so(circuit, old, new):
    assert check_verilog(
        circuit, verilog.write_verilog(circuit).replace(old, new).encode(), NO_ROWS
    ).equivalent


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("endmodule", ""),
        ("wire g5 =", "reg g5 ="),
        ("input wire signed [7:0] in_a", "output wire signed [7:0] in_a"),
        ("input wire signed [7:0] in_a", "inout wire signed [7:0] in_a"),
        ("  wire g5 =", "`ifndef SYNTHESIS\nassign g5 = 0;\n`endif\nwire g5 ="),
        ("  wire g5 =", "// synthesis translate_off\nassign g5 = 0;\n// synthesis translate_on\nwire g5 ="),
        ("assign class_index[1] =", "wire spare ="),
        ("assign class_index[1] =", "assign class_index[1] = class_index[1] ^"),
        ("assign class_index[1] =", "assign class_index[1] = 1'bx &"),
        ("assign class_index[1] =", "assign class_index[1] = code[0]; assign class_index[1] ="),
        ("module model (", "module model (input wire extra,"),
    ],
)
def test_verilog_that_is_no_plain_logic_never_passes(circuit, old, new):
    source = changed(verilog.write_verilog(circuit), old, new).replace(
        b"in_a > 8", b"extra + in_a > 8", "extra" in new
    )
    assert not check_verilog(circuit, source, NO_ROWS).passed


def test_another_or_a_cut_off_aiger_file_fails(circuit):
    other = aig.write_core(gl.compile(small_machine(BOX, seed=1)))
    assert check_aiger(circuit, other, NO_ROWS).finding is Finding.COUNTEREXAMPLE
    assert check_aiger(circuit, other[:40], NO_ROWS).finding is Finding.UNDECIDED


@pytest.mark.parametrize("fault", ["for (;;) {}", "*(volatile int *)0 = 0;"])
def test_c_that_hangs_or_crashes_comes_with_its_input(circuit, fault):
    start = "model_predict(const model_input *input) {"
    source = changed(write_source(circuit), start, f"{start} if (input->in_a == 4) {fault}")
    verdict = check_c(circuit, source, write_header(circuit).encode(), NO_ROWS)
    assert (verdict.finding, verdict.counterexample["a"]) == (Finding.COUNTEREXAMPLE, 4)
