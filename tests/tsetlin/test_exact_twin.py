"""Training from a source against its slow twins, bit for bit."""

from collections import Counter
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gatelearn.errors import InputError
from gatelearn.rng import parse
from gatelearn.runtime.arrays import pack_words
from gatelearn.tsetlin.design import Design
from gatelearn.tsetlin.exact import training
from gatelearn.tsetlin.exact.training import train_exact
from tests.reference import tsetlin_exact as twin
from tests.tsetlin.test_twin import SEEDS, STATES, as_twin, part_trained, random_bits

pytestmark = pytest.mark.kernels

SERIAL = [
    "ideal:5",
    "lfsr:16,decimals=3",
    "lfsr:32",
    "lfsr:5,galois,reverse,clocks=2",
    "lfsr:18,length=77,bits=3,rounded",
    "cyclic:1",
    "cyclic:11,decimals=1,rounded",
    "cyclic:997,decimals=1,rounded",
    "cyclic:5000",
    f"cyclic:values={'0/' * 40}0.4/1/0.6/0.999",
]
BANKS = [
    "bank:3",
    "bank:16",
    "bank:32,clocks=3,seed=9",
    "bank:8,per=automaton",
    "bank:6,per=automaton,clocks=9,selector=shared",
    "bank:16,selector=shared",
]
CASES = {
    "banks": st.integers(1, 4),
    "N": STATES,
    "T": st.sampled_from([1, 2, 5, 15, 700]),
    "s": st.sampled_from([1.0, 1.5, 2.5, 3.9, 200.0]),
    "boost": st.booleans(),
    "shuffle": st.sampled_from([True, False, "source"]),
    "seed": SEEDS,
}
# (clauses, bits, rows), around the edges of groups, masks and words
SHAPES = [(2, 1, 20), (3, 15, 9), (10, 12, 12), (16, 16, 3), (17, 17, 2), (5, 65, 2), (64, 3, 2), (131, 2, 3)]


def check(text, shape, banks, N, T, s, boost, shuffle, seed):
    (clauses, bits, count), source = shape, parse(text)
    automata = replace(part_trained(banks, clauses, bits, N, seed), design=Design(T, s, boost=boost))
    rows, labels = (
        random_bits(count, bits, seed),
        np.random.default_rng(seed).integers(max(2, banks), size=count),
    )
    rule, expected = {"T": T, "s": s, "boost": boost, "shuffle": shuffle}, as_twin(automata)
    try:
        counts = twin.train(expected, rows, labels, source, N=N, seed=seed, epochs=3, **rule)
    except twin.NoOtherClassError:
        with pytest.raises(InputError, match="longer or finer source"):
            train_exact(source, automata, pack_words(rows), labels, 3, shuffle)
        return
    for epochs in 2, 1:  # a stop must change nothing
        automata = train_exact(source, automata, pack_words(rows), labels, epochs, shuffle)
    assert as_twin(automata) == expected
    assert Counter(automata.drawn.counts) == counts


@settings(max_examples=100)
@given(text=st.sampled_from(SERIAL), shape=st.sampled_from(SHAPES), tabulated=st.booleans(), **CASES)
@example(
    text=SERIAL[7],
    shape=(10, 12, 60),
    tabulated=True,
    banks=2,
    N=100,
    T=15,
    s=3.9,
    boost=False,
    shuffle=True,
    seed=0,
)
@example(
    text=SERIAL[1],
    shape=(15, 16, 30),
    tabulated=False,
    banks=2,
    N=2,
    T=2,
    s=2.5,
    boost=True,
    shuffle=False,
    seed=1,
)
def test_one_source_matches(tabulated, **case):
    # Short buffers, so that they run out or wrap many times.
    with patch.multiple(training, _BUFFER_SIZE=1, _MIN_BUFFER=1, _MAX_PERIOD=2**20 * tabulated):
        check(**case)


# Two-byte states take the same steps as above, and would double the kernels to compile.
@settings(max_examples=30)
@given(
    text=st.sampled_from(BANKS), shape=st.sampled_from(SHAPES), **CASES | {"N": st.sampled_from([1, 2, 128])}
)
def test_a_bank_matches(**case):
    check(**case)
