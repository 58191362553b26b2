"""The compact predictor against its slow twin, and as the whole of a model."""

import copy
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gatelearn as gl
from gatelearn.errors import InputError
from gatelearn.runtime.arrays import pack_words
from gatelearn.tsetlin.clauses import ClauseSet
from gatelearn.tsetlin.patches import Patch
from tests.reference import clauses as twin

PATCHES = [
    Patch(2, 2, image=(4, 4)),
    Patch(1, 1, image=(1, 1)),
    Patch(2, 3, stride=(2, 1), image=(7, 5, 2)),
    Patch(3, 2, stride=(2, 3), image=(3, 9, 3)),
    Patch(1, 2, image=(8, 70)),
]
KINDS = [{}, *({"LF": LF} for LF in (2, 3, 8, 75, 300)), *({"patch": patch} for patch in PATCHES)]


@pytest.mark.kernels
@given(
    kind=st.sampled_from(KINDS),
    count=st.sampled_from([1, 2, 65, 513]),
    limit=st.sampled_from([None, 5]),
    seed=st.integers(0, 2**32),
)
def test_outputs_and_votes_match(kind, count, limit, seed):
    generator, patch = np.random.default_rng(seed), kind.get("patch")
    bits = math.prod(patch.image) if patch else int(generator.choice([1, 64, 130]))
    lengths = generator.integers(3 * kind.get("LF", 2), size=generator.choice([0, 1, 9, 70]))
    lists = [generator.integers(2 * (patch.n_bits if patch else bits), size=length) for length in lengths]
    clauses = ClauseSet.of(lists, generator.integers(-3, 4, (len(lists), 3)), bits, vote_limit=limit, **kind)
    distinct, picks = generator.random((3, bits)) < 0.5, generator.integers(3, size=count)
    for name in "outputs", "votes":
        expected = np.array([getattr(twin, name)(clauses, row) for row in distinct])
        np.testing.assert_array_equal(getattr(clauses, name)(pack_words(distinct[picks])), expected[picks])


@pytest.mark.kernels
@pytest.mark.parametrize("total", [2**15 - 1, 2**15, 1 - 2**15, -1 - 2**15, 2**31 - 1])
def test_sums_on_each_side_of_16_bits_are_exact(total):
    clauses = ClauseSet.of([[0], [0]], [[total // 2], [total - total // 2]], 1)
    votes = clauses.votes(pack_words(np.array([[True], [False]])))
    assert (votes.dtype, votes.tolist()) == (np.int32, [[total], [0]])


def test_a_model_is_its_clauses(tmp_path):
    xor = ClauseSet.of([[0, 3], [1, 2], []], [[1], [1], [-1]], 2)
    rows, labels = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "unlike", "unlike", "same"]
    assert gl.TsetlinClassifier.from_clauses(xor).predict(rows).tolist() == [0, 1, 1, 0]
    trained = gl.TsetlinClassifier(2, n_epochs=1).fit(rows, labels)
    model = copy.copy(trained)
    model.clauses_ = xor
    gl.save(model, tmp_path / "a.glz")
    assert gl.load(tmp_path / "a.glz").predict(rows).tolist() == labels
    with pytest.raises(InputError, match="pruned or imported"):
        model.partial_fit(rows, labels)
    assert trained.partial_fit(rows, labels).automata_.epochs == 2
    assert model.fit(rows, labels).clauses_ is not xor


@pytest.mark.parametrize(
    ("lists", "weights", "rest", "message"),
    [
        ([[4]], [[1]], {}, "literals below 4"),
        ([[-1]], [[1]], {}, "literals below 4"),
        ([[0]], [[0.5]], {}, "whole"),
        ([[0]], [1], {}, r"\[clause, output\]"),
        ([[0]], [[1], [1]], {}, "row of weights"),
        ([[0]], [[2**30]], {"LF": 2}, "32 bits"),
        ([[0]], [[1]], {"patch": Patch(1, 1, image=(2, 2))}, "image has n_bits"),
        ([[0]], [[1, 1]], {"scale": (0, 1)}, "one output"),
    ],
)
def test_clauses_that_the_kernels_could_not_trust_are_refused(lists, weights, rest, message):
    with pytest.raises(InputError, match=message):
        ClauseSet.of(lists, weights, 2, **rest)
