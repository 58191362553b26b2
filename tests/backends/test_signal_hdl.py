"""The Verilog of a signal: linted, simulated against Python, and proved."""

import subprocess

import pytest

from gatelearn.backends import Style
from gatelearn.backends.hdl.signal import signal_style, write_module, write_testbench
from gatelearn.errors import InputError
from gatelearn.ir.signal_runs import stress_signals
from gatelearn.verification.hdl import check_stream
from gatelearn.verification.signal import fold_holds
from gatelearn.verification.verdict import Finding
from tests.backends.test_hdl import needs
from tests.stream_samples import SHAPES, heavy_circuit, shaped_circuit, small_stream

STYLE = Style(pipeline=1)


def simulate(folder, circuit, module, style=STYLE):
    (folder / "model_stream.v").write_text(module)
    (folder / "tb.v").write_text(write_testbench(circuit, style, stress_signals(circuit.stream, 300)))
    subprocess.run(["iverilog", "-o", "tb", "tb.v", "model_stream.v"], cwd=folder, check=True)
    return subprocess.run(["vvp", "tb"], cwd=folder, capture_output=True, text=True)


@needs("iverilog")
@needs("verilator")
@pytest.mark.parametrize("shape", SHAPES)
def test_the_module_is_clean_gives_pythons_answers_and_is_proved(shape, tmp_path):
    circuit, style = shaped_circuit(shape), Style(pipeline=1 + (shape == "clips"))
    module = write_module(circuit, style)
    assert simulate(tmp_path, circuit, module, style).stdout.startswith("PASS")
    lint = ["verilator", "--lint-only", "-Wall", "model_stream.v"]
    assert subprocess.run(lint, cwd=tmp_path, capture_output=True, text=True).stderr == ""
    assert check_stream(circuit, module.encode(), style).equivalent


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("reg_earlier <= 15'd7", "reg_earlier <= 15'd6"),
        ("reg_most <= 8'd0;\n        reg_rises", "reg_most <= 8'd1;\n        reg_rises"),
        (" && advance;", ";"),
        ("m_valid && m_ready", "m_valid || m_ready"),
    ],
)
def test_a_changed_token_is_caught(old, new):
    module = write_module(circuit := shaped_circuit("smoothed"), STYLE)
    assert module.count(old) == 1
    assert check_stream(circuit, module.replace(old, new).encode(), STYLE).finding is Finding.COUNTEREXAMPLE


@needs("iverilog")
@pytest.mark.parametrize(("old", "new"), [("reg_energy} +", "reg_energy} -"), ("= full[1]", "= 1'b0")])
def test_the_testbench_can_fail(old, new, tmp_path):
    module = write_module(circuit := shaped_circuit("smoothed"), STYLE)
    run = simulate(tmp_path, circuit, module.replace(old, new))
    assert "FAIL" in run.stdout and run.returncode == 1


def test_heavy_sums_are_folded_and_a_wrong_fold_is_found():
    circuit = heavy_circuit(small_stream())
    machine = circuit.machine
    assert machine.fold and fold_holds(circuit) and not shaped_circuit("smoothed").machine.fold
    assert circuit.gates < circuit.core_gates
    vars(circuit)["machine"] = machine._replace(fold=machine.fold._replace(steps=machine.fold.steps - 1))
    assert not fold_holds(circuit)


def test_a_signal_always_gets_a_stream_and_only_in_verilog():
    assert signal_style(Style()).pipeline == 1 and signal_style(Style(only="c")).pipeline is None
    for style in (Style(vhdl=True), Style(beat_bits=8)):
        with pytest.raises(InputError, match="for a signal"):
            signal_style(style)
