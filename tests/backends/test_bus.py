"""The bus wrappers, the registered stream inside them, and the files that bring them into a project."""

import json
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from cocotb_tools.runner import get_results, get_runner

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.backends.hdl import bus, project, stream
from gatelearn.backends.hdl.syntax import input_ports, output_ports, packed
from gatelearn.backends.registry import source_names
from gatelearn.eda.tools import c_compiler
from gatelearn.errors import InputError
from gatelearn.ir.circuit import circuit_from_graph
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.outputs import Scale
from gatelearn.ir.signal_runs import run_signals
from gatelearn.ir.simulation import port_vectors, random_points
from gatelearn.verification.bus import check_project, check_wrapper
from gatelearn.verification.stream import check_stream
from gatelearn.verification.verdict import Finding
from tests.backends.test_hdl import needs, run
from tests.samples import small_machine
from tests.stream_samples import recordings, small_circuit, small_stream

SHORT, LONG = 1, 2
CLOCKED = {"fpga": "ecp5", "clock": 150}


def classifier():
    return gl.compile(small_machine(gl.Box([(-300, 900), (3, 20)]), labels=["a", "*/", "c"]), scores=True)


def wide_number():
    """Ports of odd widths and a float, and an answer that takes two registers."""
    box = gl.Box(
        [
            Feature("x", -1500, 1500, PortType(13, True)),
            Feature("y", 2, 20, PortType(5, False)),
            Feature.float32("z"),
        ]
    )
    g = GraphBuilder(box)
    rule = g.finish(g.sum([(2**24, g.input(0)), (2, g.input(1)), (1, g.at_least(g.input(2), 12345))]))
    return circuit_from_graph(box, Scale.of(rule), rule)


CASES = {
    "beats": (classifier, Style(bus="axis", beat_bits=8, stages=3, **CLOCKED)),
    "rows": (wide_number, Style(bus="axis", pipeline=2)),
    "windows": (
        lambda: small_circuit(small_stream(13, 6, 3, 3), True),
        Style(bus="axis", stages=2, **CLOCKED),
    ),
    "clips": (lambda: small_circuit(small_stream(None, 8, 4)), Style(bus="axis", pipeline=1)),
    "lite rows": (wide_number, Style(bus="axi-lite", pipeline=24)),
    "lite clips": (
        lambda: small_circuit(small_stream(None, 8, 4)),
        Style(bus="axi-lite", stages=1, **CLOCKED),
    ),
}


@cache
def written(case):
    make, style = CASES[case]
    circuit = make()
    rows = [] if circuit.stream else list(zip(*packed_rows(circuit, 20), strict=True))
    files = stream.write(circuit, style, rows) | bus.write(circuit, style) | project.write(circuit, style)
    return circuit, style, files


def rows_of(circuit, count):
    """Port values, some out of range, and the values of the output ports."""
    rows = port_vectors(circuit.box, random_points(circuit.box, count, np.random.default_rng(0)))
    rows = np.random.default_rng(0).permutation(rows)[:count]
    points = circuit.box.from_ports(rows)
    return rows, np.column_stack(
        [circuit.evaluate(points), *([circuit.evaluate_scores(points)] if circuit.scores else [])]
    )


def packed_rows(circuit, count):
    rows, outputs = rows_of(circuit, count)
    return packed(input_ports(circuit.box), rows), packed(output_ports(circuit), outputs)


def outputs_of(circuit, signal):
    found = run_signals(circuit, [signal])
    return np.column_stack(
        [found.answers, *([circuit.evaluate_scores(found.features)] if circuit.scores else [])]
    )


def as_bytes(ports, rows):
    return [value.to_bytes(ports[-1].high // 8 + 1, "little") for value in packed(ports, np.asarray(rows))]


def answers(circuit, outputs):
    """Each output in whole bytes, with its sign."""
    sizes = [-(-port.bits // 8) for port in output_ports(circuit)]
    return [
        [
            b"".join(
                (value % 256**size).to_bytes(size, "little") for value, size in zip(row, sizes, strict=True)
            ).hex(),
            0,
        ]
        for row in outputs.tolist()
    ]


def flagged(circuit, fault):
    return [answers(circuit, np.zeros((1, len(output_ports(circuit))), int))[0][0], fault]


def simulate(case, bench, job, folder):
    _, style, files = written(case)
    for name, content in (files | {"job.json": json.dumps(job).encode()}).items():
        (folder / name).write_bytes(content)
    shutil.copy(Path(__file__).with_name("bus_benches.py"), folder)
    runner, top = get_runner("icarus"), bus.wrapper_name(style)
    sources = [folder / name for name in project.rtl_names(style)]
    runner.build(sources=sources, hdl_toplevel=top, build_dir=folder, timescale=("1ns", "1ns"))
    settings = {
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }  # a quicker start
    results = runner.test("bus_benches", top, test_dir=folder, testcase=bench, extra_env=settings)
    assert get_results(results) == (1, 0)


@pytest.mark.parametrize("case", CASES)
def test_every_file_is_proved_or_read_back(case):
    circuit, style, files = written(case)
    assert check_stream(circuit, files["model_stream.v"], style).equivalent
    assert check_wrapper(circuit, style, files).equivalent
    assert check_project(circuit, style, files).finding is Finding.TESTED


@needs("verilator")
@needs("iverilog")
@pytest.mark.parametrize("case", CASES)
def test_verilator_has_no_complaint_and_the_testbench_passes(case, tmp_path):
    _, style, files = written(case)
    done = run(f"verilator --lint-only -Wall {' '.join(project.rtl_names(style))}", files, tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    if style.stages:
        assert run(
            "iverilog -o tb model_stream_tb.v model_stream.v && vvp tb", {}, tmp_path
        ).stdout.startswith("PASS")


@needs("iverilog")
@pytest.mark.parametrize("case", ["beats", "rows"])
def test_a_short_or_long_row_is_flagged_in_its_turn_and_the_next_is_right(case, tmp_path):
    circuit, style, _ = written(case)
    rows, outputs = rows_of(circuit, 80)
    right, expected = as_bytes(input_ports(circuit.box), rows), answers(circuit, outputs)
    frames, generator, beat = list(right), np.random.default_rng(0), 1 if style.beat_bits else len(right[0])
    beats = len(right[0]) // beat
    for at in [0, *generator.choice(79, 25)]:
        length = generator.choice([count for count in range(1, 2 * beats + 3) if count != beats])
        frames[at] = (right[at] * 4)[: length * beat]
        expected[at] = flagged(circuit, SHORT if length < beats else LONG)
    job = {"frames": [own.hex() for own in frames], "answers": expected}
    simulate(case, "axis", job | {"at_full_rate": [own.hex() for own in right[:20]]}, tmp_path)


@needs("iverilog")
def test_a_signal_starts_again_after_a_short_or_long_hop(tmp_path):
    circuit, frames, expected = written("windows")[0], [], []
    # So many hops of 6 samples, and then a frame of that length, whose last or sixth beat is not passed on.
    plan = [(6, 3), (0, 1), (5, 7), (1, 13), (4, 1), (7, 0)]
    for (hops, length), signal in zip(plan, recordings([60] * 6), strict=True):
        samples = as_bytes(input_ports(circuit.ports), signal)
        frames += [samples[6 * at : 6 * at + 6] for at in range(hops)] + [
            samples[6 * hops :][:length]
        ] * bool(length)
        expected += answers(circuit, outputs_of(circuit, signal[: 6 * hops + max(0, min(length, 6) - 1)]))
        expected += [flagged(circuit, SHORT if length < 6 else LONG)] * bool(length)
    assert len(expected) > 20
    job = {"frames": [b"".join(frame).hex() for frame in frames], "answers": expected, "at_full_rate": []}
    simulate("windows", "axis", job, tmp_path)


@needs("iverilog")
def test_tlast_ends_a_clip(tmp_path):
    circuit, clips = written("clips")[0], recordings([1, 20, 1, 1, 33, 2, 9, 17])
    frames = [b"".join(as_bytes(input_ports(circuit.ports), clip)).hex() for clip in clips]
    expected = [answers(circuit, outputs_of(circuit, clip))[0] for clip in clips]
    simulate("clips", "axis", {"frames": frames, "answers": expected, "at_full_rate": []}, tmp_path)


DRIVER = """#include <stdint.h>
static uint32_t (*bus_read)(uint32_t);
static void (*bus_write)(uint32_t, uint32_t);
#define MODEL_LITE_READ(base, offset) bus_read((uint32_t)(base) + (offset))
#define MODEL_LITE_WRITE(base, offset, value) bus_write((uint32_t)(base) + (offset), value)
#include "model_axi_lite.h"
int drive(uint32_t (*read)(uint32_t), void (*write)(uint32_t, uint32_t), int64_t *found) {
  model_lite_output output;
  int count = 0;
  bus_read = read;
  bus_write = write;
  if (!model_lite_matches(0)) return 0;
  model_lite_reset(0);
  CALLS
  return count;
}
"""


@needs("iverilog")
@pytest.mark.parametrize("case", ["lite rows", "lite clips"])
def test_the_header_drives_the_registers(case, tmp_path):
    circuit, _, files = written(case)
    calls, keep = [], f"found[count++] = output.{output_ports(circuit)[0].name};"
    if circuit.stream:
        outputs = [outputs_of(circuit, clip).item() for clip in recordings([9, 1, 4])]
        for clip in recordings([9, 1, 4]):
            for left, (x, y) in zip(range(len(clip), 0, -1), clip, strict=True):
                calls += [
                    f"while (!model_lite_start(0, &(model_lite_input){{{x}, {y}}}, {int(left == 1)})) {{}}"
                ]
            calls += ["while (!model_lite_poll(0, &output)) {}", keep]
    else:  # the last two rows do not fit their ports
        rows = [(-1500, 2, -1.5), (77, 20, 3.0), (1501, 7, 0.0), (8200, 33, 1e9), (-8200, 255, 0.0)]
        outputs = circuit.predict(np.array(rows)).astype(np.int64).tolist()
        for x, y, z in rows:
            calls += [f"model_lite_predict(0, &(model_lite_input){{{x}, {y}, {z}f}}, &output);", keep]
    flags = "-std=c99 -Wall -Wextra -Wconversion -pedantic -Werror -shared -fPIC -o driver.so"
    source = {"driver.c": DRIVER.replace("CALLS", "\n  ".join(calls)).encode()}
    done = run(f"{' '.join(c_compiler())} {flags} driver.c", files | source, tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    job = {
        "outputs": outputs,
        "is_slow": not circuit.stream,
        "unmapped": 4 * bus.RegisterMap.of(circuit).words,
    }
    simulate(case, "axi_lite", job, tmp_path)


@pytest.mark.parametrize(
    ("case", "file", "old", "new"),
    [
        ("beats", "_stream.v", "if (room) spare", "if (moves) spare"),
        ("beats", "_stream.v", "!rst && room_next", "!rst && room"),
        ("beats", "_axis.v", "s_axis_tlast == last", "s_axis_tlast >= last"),
        ("beats", "_axis.v", ".m_ready(room)", ".m_ready(room_next)"),
        ("beats", "_axis.v", ".clk(aclk)", ".clk(!aclk)"),
        ("windows", "_axis.v", "silent <= 2'd2", "silent <= 2'd1"),
        ("lite rows", "_axi_lite.v", "s_axi_wstrb[1]", "s_axi_wstrb[0]"),
        ("lite rows", "_axi_lite.v", "!s_axi_rready", "!s_axi_bready"),
        ("lite rows", "_axi_lite.v", "wire rst", "reg rst"),
        ("lite rows", "_axi_lite.v", "wire s_axi_bvalid", "reg s_axi_bvalid"),
        ("lite rows", "_axi_lite.h", "IN_Y 0x014u", "IN_Y 0x018u"),
        ("lite rows", "_axi_lite.h", "!= 0u", "== 0u"),
        ("beats", ".sdc", "6.666", "6.667"),
        ("beats", ".xdc", "get_ports aclk", "get_ports clk"),
        ("beats", ".core", '"model_axis.v"', '"model.v"'),
        ("beats", ".core", "tool: icarus", "tool: vivado"),
    ],
)
def test_a_changed_token_is_caught(case, file, old, new):
    circuit, style, files = written(case)
    assert old.encode() in files["model" + file]
    files = files | {"model" + file: files["model" + file].replace(old.encode(), new.encode(), 1)}
    if file == "_stream.v":
        verdict = check_stream(circuit, files["model_stream.v"], style)
    else:
        verdict = (check_wrapper if "axi" in file else check_project)(circuit, style, files)
    is_logic = file.endswith(".v") and "reg" not in new
    assert verdict.finding is (Finding.COUNTEREXAMPLE if is_logic else Finding.UNDECIDED)


@needs("verilator")
@needs("iverilog")
def test_fusesoc_lints_and_simulates_the_core_and_gives_vivado_the_constraint(tmp_path):
    def fusesoc(*options):
        command = [
            sys.executable,
            "-m",
            "fusesoc.main",
            "--config",
            "own.conf",
            "--cores-root",
            ".",
            "run",
            *options,
        ]
        done = subprocess.run(
            [*command, "gatelearn:models:model"], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run("true", written("beats")[2] | {"own.conf": b"[main]\ncache_root = cache\n"}, tmp_path)
    fusesoc("--target", "lint")
    assert "PASS" in fusesoc("--target", "sim")
    fusesoc("--setup", "--tool", "vivado")
    script = next(tmp_path.glob("build/*/*vivado/gatelearn_models_model_0.tcl")).read_text()
    assert "read_xdc" in script and "model.sdc" not in script and "set_property top model_axis" in script


@pytest.mark.parametrize(
    ("choices", "advice"),
    [
        ({"clock": 100}, "--on ecp5"),
        ({"stages": 2}, "only with `clock`"),
        ({"bus": "axis", "beat_bits": 12}, "try 16"),
        ({"bus": "axi-lite", "beat_bits": 8}, "no --beat-bits"),
    ],
)
def test_options_that_do_not_go_together_are_refused(choices, advice):
    with pytest.raises(InputError, match=advice):
        source_names(Style(**choices))
