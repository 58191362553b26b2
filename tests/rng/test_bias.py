"""One decision of a bank says nothing about another, and `statistics` finds it where it does."""

import math

import numpy as np
import pytest

import gatelearn as gl
from gatelearn.rng import LFSR, Ideal, LFSRBank, from_dict, parse, statistics
from tests.samples import ROOT

TURNS = 2**21


def forgetting_when_selected(bank, literals):
    """Each literal's chance of passing 0.2, in the turns whose selector passes 0.005."""
    selected = bank.numbers_of(bank.selector_register, TURNS) <= bank.scale * 0.005
    seeds = bank.seeds(1, 1, literals // 2)[2:].tolist()
    return np.array(
        [(LFSR(16, seed=seed).numbers(TURNS)[selected] <= bank.scale * 0.2).mean() for seed in seeds]
    )


def test_a_rare_selection_leaves_every_literal_its_chance():
    assert np.abs(forgetting_when_selected(LFSRBank(16), 64) - 0.2).max() < 0.03


def test_the_bias_of_a_shared_selector_is_reported():
    bank = LFSRBank(16, selector="shared", clocks=16)  # so that its neighbouring draws are not the worst
    worst = np.abs(forgetting_when_selected(bank, 64) - 0.2)
    found = statistics(bank, (1, 1, 32))
    assert found.conditional_bias >= worst.max() - 0.01 > 0.1
    assert statistics(bank, (1, 1, 784)).biased_pair.startswith("a selection and literal")


def test_neighbouring_draws():
    one_clock = statistics(LFSR(16))
    assert (round(one_clock.conditional_bias, 2), one_clock.biased_pair[:6]) == (0.8, "a draw")
    assert statistics(Ideal()).conditional_bias < 0.03
    assert statistics(LFSRBank(16)).conditional_bias < 0.06


def test_a_second_draw_of_the_negative_class_is_even():
    classes = LFSRBank(16).numbers(2**19 - 1).astype(np.int64) * 10 >> 16
    after_own = np.bincount(classes[1:][classes[:-1] == 3]) / (classes == 3).sum()
    assert np.abs(after_own - 0.1).max() < 0.005


@pytest.mark.parametrize("width", range(3, 33))
def test_the_three_periods_are_coprime(width):
    bank = LFSRBank(width)
    registers = bank.register, bank.class_register, bank.selector_register
    periods = [register.period for register in registers]
    assert periods == [2**register.width - 1 for register in registers]
    assert math.lcm(*periods) == math.prod(periods)


def test_saved_banks_keep_their_selector():
    shared = parse("bank:12,selector=shared")
    assert from_dict({"kind": "bank", "width": 12}) == shared != parse("bank:12")
    assert from_dict(LFSRBank(12).to_dict()) == LFSRBank(12)
    assert gl.load(ROOT / "tests/fixtures/format1/chip/chip.glz").rng == shared


@pytest.mark.parametrize(("text", "is_biased"), [("bank:16", False), ("bank:16,selector=shared", True)])
def test_the_negative_class_says_nothing_about_a_patch(text, is_biased):
    """Register 0 draws both. Of five matches, each of 256 turns should pick the first a fifth of the time."""
    bank = parse(text)
    numbers = bank.numbers(bank.class_register.period)
    lowest_class, first_match = np.flatnonzero(numbers < bank.scale / 10), numbers < bank.scale / 5
    chances = np.array([first_match.take(lowest_class + turn, mode="wrap").mean() for turn in range(1, 257)])
    assert (np.abs(chances - 0.2).max() > 0.005) == is_biased


def test_a_shape_covers_every_turn_of_an_example():
    bank = LFSRBank(12)
    assert statistics(bank).conditional_bias < 0.2 < 0.7 < statistics(bank, (1, 32, 4)).conditional_bias
