import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatelearn.circuit.aiger import read_aiger, read_named_aiger, write_aiger
from gatelearn.circuit.netlist import Netlist
from gatelearn.circuit.parts import split, stitch
from gatelearn.circuit.simulator import simulate
from tests.reference.logic import run_gates
from tests.samples import random_netlist

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.lists(st.integers(1, 33), min_size=1, max_size=6), st.sampled_from([0, 1, 63, 513]))
def test_the_simulator_matches_its_twin(seed, widths, rows):
    netlist = random_netlist(seed, sum(widths), 40)
    values = np.random.default_rng(seed).integers(-(2**40), 2**40, (rows, len(widths)))
    assert simulate(netlist, values, np.array(widths)).tolist() == [
        run_gates(netlist, row, widths) for row in values
    ]


@given(seeds, st.integers(1, 40))
def test_parts_stitch_back_to_the_whole(seed, size):
    netlist = random_netlist(seed, 6, 80)
    parts = split(netlist, size)
    whole = stitch(parts, 6)
    assert max(part.netlist.gates for part in parts) <= size
    assert whole.fanins.tolist() == netlist.fanins.tolist()
    assert whole.outputs.tolist() == netlist.outputs.tolist()


@given(seeds, st.integers(1, 20_000), st.integers(0, 50))
def test_aiger_round_trips(seed, n_inputs, n_gates):
    netlist = random_netlist(seed, n_inputs, n_gates, 1)
    again, names = read_named_aiger(write_aiger(netlist, ["a b"], ["out"]))
    assert (again.fanins.tolist(), again.outputs.tolist()) == (
        netlist.fanins.tolist(),
        netlist.outputs.tolist(),
    )
    assert names == {"i0": "a b", "o0": "out"}


def test_aiger_is_as_the_format_defines_it():
    both = Netlist(2, np.array([[4, 2]], np.int32), np.array([6], np.int32))
    assert write_aiger(both) == b"aig 3 2 0 1 1\n6\n\x02\x02"


def test_cut_off_aiger_is_refused():
    content = write_aiger(random_netlist(0, 5, 30))
    for length in range(len(content)):
        with pytest.raises(ValueError, match="AIGER"):
            read_aiger(content[:length])


def test_a_gate_cannot_read_itself():
    with pytest.raises(ValueError, match="before"):
        Netlist(1, np.array([[4, 2]], np.int32), np.array([4], np.int32))
