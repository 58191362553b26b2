"""Word-level RTL: what its netlist computes, its files in every tool, its proof, and when it is chosen."""

import re
import subprocess
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.backends.hdl import verilog
from gatelearn.backends.hdl.syntax import input_ports, output_ports
from gatelearn.devices.rtl_forms import as_written, fitted_to_budget
from gatelearn.eda.elaboration import read_module
from gatelearn.eda.word_cells import CellNetlist
from gatelearn.ir.circuit import circuit_from_graph
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.layers import Layer, Rescale, integers
from gatelearn.ir.netlist import CellOp
from gatelearn.ir.outputs import Scale, from_bits, is_signed, scores_of
from gatelearn.ir.simulation import port_vectors, random_points, simulate
from gatelearn.ir.word_lowering import RtlForm
from gatelearn.verification.hdl import check_verilog, check_vhdl
from gatelearn.verification.verdict import Finding
from gatelearn.verification.word_level import netlist_holds, unproved_signal
from tests.c_samples import sample_circuit

FORMS = st.builds(RtlForm, st.sampled_from(["mixed", "words"]), st.booleans(), st.booleans(), st.booleans())
WORDS = RtlForm("words", ternary=True)


def in_form(circuit, form):
    return replace(circuit, provenance=replace(circuit.provenance, rtl=form._asdict()))


def vectors_for(circuit):
    return port_vectors(circuit.box, random_points(circuit.box, 60, np.random.default_rng(0)))


@cache
def network():
    """A quantised 5-4-3 network on too many points to list, with its scores. One input is clamped."""
    generator, graph = np.random.default_rng(1), GraphBuilder(box := gl.Box([(0, 255)] * 4 + [(-100, 90)]))
    rescale = Rescale(0, 31, integers(1), integers(0), integers(7))
    hidden = Layer(5, 4, generator.integers(-60, 61, 20), generator.integers(0, 999, 4), rescale)
    last = Layer(4, 3, generator.integers(-15, 16, 12), generator.integers(-99, 99, 3))
    scores = last.add_to(graph, hidden.add_to(graph, graph.vector([graph.input(at) for at in range(5)])))
    nodes = graph.finish(graph.argmax([graph.element(scores, at) for at in range(3)]))
    return circuit_from_graph(box, np.arange(3), nodes, scores=scores_of(nodes, 1.0))


def one_sum(weights, ranges, offset=0):
    graph = GraphBuilder(box := gl.Box(ranges))
    nodes = graph.finish(graph.sum(zip(weights, map(graph.input, range(len(box))), strict=False), offset))
    return circuit_from_graph(box, Scale.of(nodes), nodes)


def assert_computes_its_graph(circuit):
    vectors = vectors_for(circuit)
    bits = simulate(circuit.netlist.aig, vectors, circuit.box.each("wire.bits"))
    expected = circuit.evaluate(circuit.box.from_ports(vectors))
    assert np.array_equal(from_bits(bits, circuit.output_bits, is_signed(circuit.labels)), expected)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), FORMS)
def test_a_netlist_computes_its_graph(seed, form):
    assert_computes_its_graph(in_form(sample_circuit(seed), form))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.integers(-300, 300), st.integers(-200, 200), st.integers(0, 9)), min_size=1, max_size=7
    ),
    st.integers(-5000, 5000),
    FORMS,
)
def test_adders_compute_any_weighted_sum(terms, offset, form):
    ranges = [(low, low + 2**bits) if bits else (0, 1) for _, low, bits in terms]
    assert_computes_its_graph(in_form(one_sum([term[0] for term in terms], ranges, offset), form))


@pytest.mark.parametrize(
    ("seed", "form"), [(None, WORDS), (4, RtlForm("mixed", fast=True)), (7, WORDS), (8, RtlForm("mixed"))]
)
def test_both_languages_are_clean_and_proved_signal_by_signal(seed, form, tmp_path):
    circuit = in_form(network() if seed is None else lowered_sample(seed), form)
    files = verilog.write(circuit, Style(vhdl=True), vectors := vectors_for(circuit))
    for verdict in (
        check_verilog(circuit, files["model.v"], vectors),
        check_vhdl(circuit, files["model.vhd"], vectors),
    ):
        assert verdict.equivalent and "signal by signal" in verdict.method
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    script = (
        "verilator --lint-only -Wall model.v && ghdl -a --std=93 -Wunused -Werror model.vhd && "
        "iverilog -g2005 -Wall model.v model_tb.v && vvp a.out"
    )
    done = subprocess.run(script, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and "PASS" in done.stdout


def test_vhdl_with_constants_of_over_32_bits_is_proved(tmp_path):
    circuit = one_sum([2**20 + 1, -3], [(-(2**30), 2**30), (0, 999)], 2**45 + 12345)
    report = gl.export(circuit, tmp_path, only="hdl", rtl="words", vhdl=True, pipeline=2)
    assert {report["links"][name]["finding"] for name in ("vhdl", "vhdl_stream")} == {"equivalent"}


def lowered_sample(seed):
    own = sample_circuit(seed)
    return circuit_from_graph(own.box, own.labels, own.graph)


def test_a_network_has_a_section_for_each_layer_and_shares_its_subexpressions():
    circuit = in_form(network(), WORDS)
    text = verilog.write_verilog(circuit)
    headings = [line[5:] for line in text.splitlines() if line.startswith("  // ")]
    assert [heading for heading in headings if "Layer" in heading] == ["Layer 1", "Layer 2"]
    assert len(re.findall(r"wire .*layer1_sum_\d+ =", text)) == 4 and not re.search(r"wire g\d", text)
    shared = [cell.name for cell in circuit.netlist.cells if "shared" in cell.name]
    assert shared and all(len(re.findall(rf"\b{name}\b", text)) > 1 for name in shared)
    assert circuit.gates == circuit.netlist.aig.gates < network().gates
    assert netlist_holds(circuit)


def test_the_proof_alone_refuses_every_changed_cell_that_changes_a_signal():
    """Yosys reads the file once, and each change is made to its cells, so that no test vector helps."""
    circuit = in_form(network(), WORDS)
    module = read_module(verilog.write_verilog(circuit).encode(), "model")
    inputs, outputs = (
        [port.name for port in own] for own in (input_ports(circuit.box), output_ports(circuit))
    )
    vectors, generator = vectors_for(circuit), np.random.default_rng(0)

    def answers(module):
        return simulate(CellNetlist(module, inputs).aig(outputs), vectors, circuit.box.each("wire.bits"))

    assert unproved_signal(circuit, module) is None
    others, faulty = {"$add": "$sub", "$sub": "$add", "$ge": "$lt", "$not": "$pos"}, 0
    for name in generator.permutation(list(module["cells"]))[:16]:
        cell = module["cells"][name]
        if cell["type"] in others and generator.random() < 0.5:
            cell = cell | {"type": others[cell["type"]]}
        else:
            cell = cell | {"connections": cell["connections"] | {"A": ["1", *cell["connections"]["A"][1:]]}}
        changed = module | {"cells": module["cells"] | {name: cell}}
        if not np.array_equal(answers(changed), answers(module)):
            faulty += 1
            assert unproved_signal(circuit, changed) is not None, name
    assert faulty >= 8


def test_an_adder_that_overflows_at_one_corner_is_refused():
    circuit = in_form(one_sum([1, 1, 1], [(0, 255)] * 3), RtlForm("words"))
    text = verilog.write_verilog(circuit)
    name, operands = re.search(r"wire \[8:0\] (\w+) = (.*);", text).groups()
    narrow = f"wire [7:0] narrow = {operands}; wire [8:0] {name} = {{1'b0, narrow}};"
    module = read_module(text.replace(f"wire [8:0] {name} = {operands};", narrow).encode(), "model")
    assert unproved_signal(circuit, module).startswith("layer1_sum")


@pytest.mark.parametrize(
    ("suffix", "old", "new"),
    [
        (".v", " + ", " - "),
        (".v", "'sd91", "'sd19"),
        (".v", "input wire signed", "input wire"),
        (".v", " + ", " * "),
        (".vhd", " + ", " - "),
        (".vhd", ": in signed", ": in unsigned"),
    ],
)
def test_a_changed_token_is_caught(suffix, old, new):
    circuit = in_form(network(), WORDS)
    text = verilog.write(circuit, Style(vhdl=True), vectors := vectors_for(circuit))[
        f"model{suffix}"
    ].decode()
    assert old in text
    check = check_verilog if suffix == ".v" else check_vhdl
    assert not check(circuit, text.replace(old, new, 1).encode(), vectors).passed


def test_a_graph_that_is_not_the_gates_proves_nothing():
    ours, other = (one_sum([3, 5, 7], [(0, 255)] * 3, offset) for offset in (0, 1))
    circuit = in_form(replace(ours, graph=other.graph), WORDS)
    source = verilog.write_verilog(circuit).encode()
    assert check_verilog(circuit, source, vectors_for(circuit)[:0]).finding is Finding.COUNTEREXAMPLE


def test_the_form_is_chosen_by_the_cost_on_the_target():
    plain = one_sum([1] * 12, [(0, 255)] * 12)  # nothing is shared, but carry chains halve its LUTs
    assert as_written(plain, Style()).netlist is None
    chained = as_written(plain, Style(fpga="ecp5"))
    assert {len(cell.operands) for cell in chained.netlist.cells if cell.op is CellOp.ADD} == {2}
    assert as_written(network(), Style()).gates < network().gates
    assert as_written(network(), Style(rtl="gates")).netlist is None
    assert as_written(one_sum([1] * 40, [(0, 1)] * 40), Style(fpga="xilinx7")).netlist is None

    fitted, _ = fitted_to_budget(network(), Style(), None, limits_gates=True)
    assert as_written(fitted, Style(fpga="ecp5")).gates == fitted.gates  # a budget's form stays


def test_a_bundle_counts_the_form_that_it_holds_and_verifies(tmp_path):
    report = gl.export(network(), tmp_path, only="hdl", on="xilinx7")
    assert report["compiled"]["rtl"]["kind"] == "mixed" and report["verdict"] == "equivalent"
    assert f"{report['gates']} two-input ANDs" in (tmp_path / "model.v").read_text()
    assert report["gates"] == gl.load(tmp_path / "circuit.glz").netlist.aig.gates < network().gates
