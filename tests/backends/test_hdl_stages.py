from itertools import combinations_with_replacement, pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.backends.hdl import verilog
from gatelearn.backends.hdl.delays import DELAYS, timing_graph
from gatelearn.backends.hdl.pipelining import cut_into_stages, join_stages
from gatelearn.backends.hdl.retiming import TimingGraph
from gatelearn.ir.circuit import circuit_from_graph
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.netlist import Netlist
from gatelearn.ir.provenance import Provenance
from gatelearn.ir.simulation import port_vectors, random_points, simulate
from gatelearn.verification.stream import check_stream
from gatelearn.verification.verdict import Finding
from tests.backends.test_hdl import needs, run, simulated
from tests.samples import random_aig

EVERY_INPUT = np.arange(32)[:, None], np.array([5])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 10_000), st.integers(0, 80), st.integers(1, 9))
def test_stages_are_balanced_and_add_up(seed, n_gates, count):
    aig = random_aig(seed, 5, n_gates)
    stages = cut_into_stages(aig, count)
    assert len(stages) == count
    assert max(stage.depth for stage in stages) <= -(-aig.depth // count)
    assert sum(stage.gates for stage in stages) == aig.gates
    assert (simulate(join_stages(stages), *EVERY_INPUT) == simulate(aig, *EVERY_INPUT)).all()


def registers_of_every_cut(aig):
    first_gate, fanins = 1 + aig.n_inputs, (aig.fanins >> 1).tolist()
    for late in product([False, True], repeat=aig.gates):
        late, levels = [False] * first_gate + list(late), [0] * first_gate
        read = set((aig.outputs >> 1).tolist())
        for signal, pair in enumerate(fanins, first_gate):
            if not late[signal] and any(late[fanin] for fanin in pair):
                break
            levels.append(1 + max(levels[fanin] * (late[fanin] == late[signal]) for fanin in pair))
            read.update(pair if late[signal] else ())
        else:
            if max(levels) <= -(-aig.depth // 2):
                yield max(1, sum(not late[signal] for signal in read - {0}))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 10_000))
def test_no_balanced_cut_has_fewer_registers(seed):
    aig = random_aig(seed, 4, 14, n_outputs=2)
    if aig.gates <= 13:
        assert len(cut_into_stages(aig, 2)[0].outputs) == min(registers_of_every_cut(aig))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 10_000), st.integers(0, 120), st.integers(1, 6), st.sampled_from(list(DELAYS)))
def test_stages_by_a_devices_delays_add_up(seed, n_gates, count, fpga):
    aig = random_aig(seed, 5, n_gates)
    timing = timing_graph(Netlist.of(aig), DELAYS[fpga])
    assert max(map(len, timing.reads)) <= DELAYS[fpga].lut_inputs
    stages = cut_into_stages(aig, count, timing)
    assert len(stages) == count
    assert (simulate(join_stages(stages), *EVERY_INPUT) == simulate(aig, *EVERY_INPUT)).all()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(1, 30), min_size=1, max_size=8), st.integers(1, 4))
def test_no_cuts_of_a_chain_make_its_slowest_stage_quicker(delays, count):
    cells = len(delays)
    timing = TimingGraph(list(range(cells + 1)), [[], *([at] for at in range(cells))], [0, *delays], [cells])

    def slowest(cuts):
        return max(sum(delays[start:stop]) for start, stop in pairwise([0, *cuts, cells]))

    least = min(map(slowest, combinations_with_replacement(range(cells + 1), count - 1)))
    assert slowest(int(signal) for (signal,) in timing.cuts(count)) == timing.stage_delay(count) == least


@pytest.mark.parametrize(
    ("form", "style"),
    [
        ({"kind": "words"}, Style(pipeline=3, beat_bits=7, vhdl=True)),
        ({"kind": "mixed", "fast": True}, Style(fpga="ecp5", clock=100, stages=4, vhdl=True)),
    ],
)
@needs("verilator")
@needs("ghdl")
def test_word_level_stages_are_clean_and_proved_in_both_languages(form, style, tmp_path):
    g = GraphBuilder(box := gl.Box([(-9, 20), (0, 63), (3, 9)]))
    weights = [(3, -5, 1), (-2, 7, 0), (1, 1, 9), (0, 4, -3)]
    rule = g.finish(
        g.argmax([g.sum(zip(row, map(g.input, range(3)), strict=True), 9 * row[0]) for row in weights])
    )
    circuit = circuit_from_graph(box, np.arange(4), rule, Provenance(rtl=form))
    files = verilog.write(circuit, style, port_vectors(box, random_points(box, 20, np.random.default_rng(0))))
    assert run("verilator --lint-only -Wall model_stream.v", files, tmp_path).stderr == ""
    assert "PASS" in simulated(".vhd", "model_stream", files, tmp_path).stdout
    for suffix in (".v", ".vhd"):
        source = files[f"model_stream{suffix}"]
        assert check_stream(circuit, source, style, suffix == ".vhd").equivalent
        changed = b" > ".join(source.rsplit(b" >= ", 1))
        assert check_stream(circuit, changed, style, suffix == ".vhd").finding is Finding.COUNTEREXAMPLE
