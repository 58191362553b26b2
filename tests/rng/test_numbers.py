"""The sources' numbers against pylfsr and their slow twins."""

from itertools import islice

import numpy as np
import pylfsr
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatelearn.rng import LFSR, Cyclic, Ideal, LFSRBank
from tests.reference import sources as twin

RESOLUTIONS = st.sampled_from([{}, {"decimals": 1}, {"decimals": 9}, {"bits": 2}, {"bits": 31}])


@st.composite
def registers(draw, widths=st.integers(3, 32)):  # noqa: B008
    width = draw(widths)
    return LFSR(
        width,
        taps=draw(st.none() | st.sets(st.integers(1, width)).map(lambda taps: taps | {width})),
        any_taps=True,
        galois=draw(st.booleans()),
        reverse=draw(st.booleans()),
        rounded=draw(st.booleans()),
        seed=draw(st.none() | st.integers(1, 2**width - 1)),
        clocks=draw(st.sampled_from([1, 2, 3, 7])),
        length=draw(st.none() | st.integers(1, 7)),
        **draw(RESOLUTIONS),
    )


def slowly(source, count, start=0):
    return [u * source.scale for u in islice(twin.draws(source), start, start + count)]


@pytest.mark.parametrize("galois", [False, True])
@pytest.mark.parametrize("width", range(3, 33))
def test_registers_match_pylfsr(width, galois):
    ours, expected = LFSR(width, galois=galois), []
    theirs = pylfsr.LFSR(list(ours.feedback_taps), "ones", "galois" if galois else "fibonacci")
    for _ in range(150):
        newest_first = theirs.state[::-1] if galois else theirs.state
        expected.append(sum(int(bit) << place for place, bit in enumerate(newest_first)))
        theirs.next()
    assert ours.numbers(150).tolist() == expected


@pytest.mark.kernels
@given(registers(), st.sampled_from([0, 1, 40, 2200]), st.integers(0, 100))
def test_registers_match_their_twin(source, count, start):
    assert source.numbers(count, start).max(initial=0) <= source.highest
    assert source.numbers(count, start).tolist() == slowly(source, count, start)


@given(registers(st.integers(3, 9)))
def test_the_period_is_when_the_seed_comes_back(source):
    states = list(islice(twin.register_states(source), 513))
    assert source.period == (source.length or states.index(states[0], 1))


@pytest.mark.parametrize("width", range(3, 33))
def test_the_default_taps_are_maximal(width):
    source, full = LFSR(width), 2**width - 1
    assert source.period == full
    assert source.clock(int(source.numbers(1, full - 1)[0])) == full
    if width <= 20:
        assert np.bincount(source.numbers(full))[1:].tolist() == [1] * full


@given(st.integers(1, 50), RESOLUTIONS, st.booleans(), st.integers(0, 120), st.integers(0, 120))
def test_sequences_match_their_twin(length, resolution, rounded, count, start):
    source = Cyclic(length, rounded=rounded, seed=length, **resolution)
    assert source.numbers(count, start).tolist() == slowly(source, count, start)


def test_values_at_their_own_resolution_stay_as_they_are():
    assert Cyclic(values=np.arange(101) / 100, decimals=2).numbers(101).tolist() == list(range(101))


@pytest.mark.kernels
@given(st.integers(0, 2**64 - 1), st.integers(0, 100), st.integers(0, 2**62))
def test_ideal_numbers_match_their_twin(seed, count, start):
    assert Ideal(seed).numbers(count, start).tolist() == list(islice(twin.ideal_numbers(seed, start), count))


@pytest.mark.parametrize("lag", [1, 2, 16, 32])
def test_pairs_of_ideal_numbers_are_uniform(lag):
    cells = Ideal(lag).numbers(2**20) >> 26
    counts = np.bincount(64 * cells[lag:] + cells[:-lag])
    assert counts.var() / counts.mean() == pytest.approx(1, abs=0.1)  # 4.5 standard deviations of chi-square


@pytest.mark.parametrize("width", [4, 6, 8])
def test_a_bank_is_seeded_evenly_apart(width):
    bank, full = LFSRBank(width, per="automaton", seed=5, selector="shared"), 2**width - 1
    seeds, states = bank.seeds(2, 10, 12).tolist(), list(islice(twin.register_states(bank.register), full))
    assert seeds == [states[index * bank.spacing % full] for index in range(501)]
    assert len(set(seeds)) == full
