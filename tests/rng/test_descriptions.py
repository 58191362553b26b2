"""Sources as text and data, their statistics and their cost."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatelearn.errors import InputError
from gatelearn.rng import LFSR, Cost, Cyclic, Ideal, LFSRBank, cost, delivered, from_dict, parse, statistics
from tests.rng.test_numbers import registers

OTHERS = [
    Ideal(),
    Ideal(1),
    Cyclic(np.int64(7), bits=4, rounded=True, seed=3),
    Cyclic(values=[0.5]),
    Cyclic(values=np.array([1e-9, 1, 0, 1 / 3])),
    LFSRBank(8, per="automaton", clocks=2),
]


@given(registers() | st.sampled_from(OTHERS))
def test_every_form_reads_back(source):
    assert parse(str(source)) == source
    assert from_dict(json.loads(json.dumps(source.to_dict()))) == source
    assert hash(pickle.loads(pickle.dumps(source))) == hash(source)


def test_only_what_was_set_is_shown():
    assert str(LFSR(16, decimals=3, galois=True)) == "lfsr:16,galois,decimals=3"
    assert repr(parse(" LFSR:7, taps=6/7, seed=0x1f")) == "LFSR(width=7, taps=(7, 6), seed=31)"
    assert repr(Cyclic(values=np.zeros(5000))) == "Cyclic(values=<5,000 numbers>)"


def test_a_capture_is_read_from_a_file(tmp_path):
    (tmp_path / "noise.txt").write_text("0.25, 0.5\n0.125\n")
    assert parse(f"cyclic:values=@{tmp_path}/noise.txt,bits=3").numbers(4).tolist() == [2, 4, 1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mersenne", "such as lfsr:16"),
        ("lfsr", "expected a width"),
        ("lfsr:33", "from 3 to 32"),
        ("lfsr:8,seed=0", "seed .* from 1 to 255"),
        ("bank:8,seed=256", "seed .* from 1 to 255"),
        ("lfsr:8,taps=8/7", "full period"),
        ("lfsr:4,taps=4/3/2/1", "full period"),  # irreducible, but of order 5
        ("lfsr:8,taps=7/6", "with 8 among them"),
        ("lfsr:8,bits=2,decimals=2", "leave one out"),
        ("lfsr:8,galois=2", "True or False"),
        ("lfsr:8,colour=red", "among width, taps"),
        ("lfsr:8,width=9", "twice"),
        ("bank:8,per=clause", "'literal' or 'automaton'"),
        ("cyclic", "length"),
        ("cyclic:1e12", "length"),
        ("cyclic:2,values=0/1", "leave one out"),
        ("cyclic:values=0/255", "full scale"),
        ("cyclic:values=0/nan", "from 0 to 1"),
        ("cyclic:values=a/b", "list of numbers"),
        ("cyclic:values=@no-such-file", "text file"),
    ],
)
def test_bad_sources_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


def test_a_maximal_register_has_the_balance_and_the_runs_of_theory():
    found = statistics(LFSR(7))
    assert (found.period, found.measured, found.mean, found.balance) == (127, 127, 0.5, 64 / 127)
    assert found.runs == {1: 32, 2: 16, 3: 8, 4: 4, 5: 2, 6: 1, 7: 1}
    assert statistics(LFSR(7, bits=1)).autocorrelation[:3] == pytest.approx([1, -1 / 126, -1 / 126])


def test_more_clocks_part_neighbouring_draws():
    assert statistics(LFSR(16)).autocorrelation[1] == pytest.approx(0.5, abs=0.01)
    assert statistics(LFSR(16, clocks=8)).autocorrelation[1] == pytest.approx(0, abs=0.01)


def test_a_constant_source_has_statistics():
    found = statistics(Cyclic(values=[0.1] * 3, decimals=1))
    assert (found.runs, set(found.autocorrelation)) == ({3: 1}, {1})


def test_a_coarse_source_delivers_another_probability():
    tenths = Cyclic(values=np.arange(10) / 10, decimals=1)
    assert [delivered(tenths, s) for s in (3.9, 2.5, 1)] == [0.3, 0.5, 1]
    assert delivered(Ideal(), 3.9) == pytest.approx(1 / 3.9, abs=0.002)


def test_costs():
    assert cost(LFSR(16)) == Cost(0, 16, 3, pytest.approx(8, abs=0.001))
    assert cost(LFSR(18, clocks=4)).area == 18 * 6 + 4 * 2.5
    assert cost(Cyclic(50_000, decimals=3)).rom_bits == 500_000
    assert cost(Cyclic(values=[0, 0.75], bits=2)) == Cost(4, 1, 1, 3)
    assert cost(LFSRBank(16), (2, 10, 12)).flip_flops == 19 + 17 + 16 * 24
    assert cost(LFSRBank(8, per="automaton", selector="shared"), (2, 10, 12)).flip_flops == 8 * 501
    for source in Ideal(), LFSRBank(8):
        with pytest.raises(InputError):
            cost(source)
