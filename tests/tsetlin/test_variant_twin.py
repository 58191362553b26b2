"""Every variant against its slow twin, bit for bit, on the default draws and on each kind of source."""

import math
from collections import Counter
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatelearn.rng import parse
from gatelearn.runtime.arrays import pack_words
from gatelearn.tsetlin.automata import Automata
from gatelearn.tsetlin.design import Design
from gatelearn.tsetlin.exact import training
from gatelearn.tsetlin.fast import training as fast_training
from gatelearn.tsetlin.fitting import train
from tests.reference import tsetlin_variants as twin
from tests.tsetlin.test_clauses import PATCHES
from tests.tsetlin.test_twin import SEEDS, as_twin, part_trained, random_bits

pytestmark = pytest.mark.kernels

KINDS = {
    "classic": {},
    "weighted": {"weighted": True},
    "coalesced": {"coalesced": True},
    "multilabel": {"coalesced": True, "multilabel": True},
    "regression": {"scale": (0.0, 1.0)},
    "weighted regression": {"scale": (0.0, 1.0), "weighted": True},
    "fuzzy": {"L": 4, "LF": 3},
}
SOURCES = [
    "ideal:5",
    "lfsr:16",
    "cyclic:997,decimals=1,rounded",
    "bank:16,clocks=3,selector=shared",
    "bank:8,per=automaton",
]


def case(kind, seed, is_exact):
    """A part-trained machine with settings picked by the seed, its rows and its targets."""
    generator = np.random.default_rng(seed)

    def pick(*choices):
        return choices[generator.integers(len(choices))]

    design = Design(pick(2, 15, 700), pick(1.0, 2.5, 3.9), drop_clause=pick(0.0, 0.3), **KINDS[kind])
    clauses, bits = pick((2, 1), (5, 65), (10, 16), (17, 7), (65, 3), (131, 2))
    if not design.L:
        design = replace(design, boost=pick(False, True), max_literals=pick(None, 1, 3))
        design = replace(design, d=pick(None, None, 1, 3) if is_exact else None)
    if not (design.L or design.scale) and (patch := pick(None, None, None, *PATCHES)):
        clauses = 3 if patch.n_bits > 50 else min(clauses, 65)
        design, bits = replace(design, patch=patch), patch.n_bits
    outputs = 1 if design.scale else pick(2, 3) if design.coalesced or design.L else pick(1, 2, 3)
    N, count = pick(1, 3, 128), pick(2, 5) if design.patch or is_exact else pick(3, 20, 70)
    automata = Automata.untrained(design, outputs, clauses, bits, N, seed)
    automata = replace(automata, states=part_trained(len(automata.states), clauses, bits, N, seed).states)
    shape = (count, outputs) if design.multilabel else count
    top = design.T + 1 if design.scale else 2 if design.multilabel else max(2, outputs)
    row_bits = math.prod(design.patch.image) if design.patch else bits
    return automata, random_bits(count, row_bits, seed), generator.integers(top, size=shape)


def assert_same(automata, machine):
    assert as_twin(automata) == machine.states
    assert automata.weights.tolist() == machine.weights


@pytest.mark.parametrize(
    ("kind", "deferred"),
    [(kind, False) for kind in KINDS] + [(kind, True) for kind in KINDS if kind != "fuzzy"],
)
@settings(max_examples=12)
@given(seed=SEEDS, threads=st.integers(1, 3))
def test_the_default_draws_match(kind, deferred, seed, threads):
    automata, rows, targets = case(kind, seed, is_exact=False)
    machine = twin.Machine(automata)
    twin.train(machine, rows, targets, 3, deferred)
    with (
        mock.patch.object(fast_training, "_MIN_SHARE", 1),
        mock.patch.object(fast_training, "_WORDS_PER_CALL", 10**9 * (seed % 2)),
        mock.patch.object(fast_training, "_MIN_BITS_TO_DEFER", 1 if deferred else 512),
    ):
        for epochs in 2, 1:  # a stop must change nothing
            automata = train(automata, pack_words(rows), targets, epochs=epochs, threads=threads)
    assert_same(automata, machine)


@pytest.mark.parametrize(
    ("kind", "s", "N", "budget"),
    [("classic", 1.0, 128, None), ("weighted", 4.0, 2, 300), ("coalesced", 10.0, 200, 40)],
)
def test_wide_rows_match_through_long_runs_and_many_blocks(kind, s, N, budget):
    """From the untrained state, a clause includes half its literals at once, and then forgets for long."""
    rows = random_bits(8, 513, 0)[picks := np.random.default_rng(0).integers(8, size=140)]
    start = Automata.untrained(Design(20, s, max_literals=budget, **KINDS[kind]), 2, 4, 513, N, 0)
    machine = twin.Machine(start)
    twin.train(machine, rows, picks % 2, 2, deferred=True)
    assert_same(train(start, pack_words(rows), picks % 2, epochs=2), machine)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=15)
@given(seed=SEEDS, text=st.sampled_from(SOURCES))
def test_a_source_matches(kind, seed, text):
    (automata, rows, targets), source = case(kind, seed, is_exact=True), parse(text)
    machine = twin.Machine(automata)
    counts = twin.train_exact(source, machine, rows, targets, 3)
    with mock.patch.multiple(
        training, _BUFFER_SIZE=1, _MIN_BUFFER=1
    ):  # buffers that run out or wrap many times
        for epochs in 2, 1:
            automata = train(automata, pack_words(rows), targets, epochs=epochs, rng=source, shuffle="source")
    assert_same(automata, machine)
    assert Counter(automata.drawn.counts) == counts
