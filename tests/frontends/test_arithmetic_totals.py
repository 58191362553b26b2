import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import gatelearn as gl
from gatelearn.frontends.arithmetic.network import Dense
from gatelearn.frontends.arithmetic.shift_add import integer_sums
from gatelearn.frontends.numerics import float32_error
from gatelearn.ir.circuit import circuit_from_graph
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.outputs import Scale
from gatelearn.ir.simulation import every_point
from gatelearn.ir.subexpressions import approximate_signed_digits, share_subexpressions

seeded = settings(max_examples=40, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32)


@seeded
@given(seeds, st.floats(-12, 4))
def test_each_total_is_within_its_error_and_its_range(seed, coarseness):
    generator, box = np.random.default_rng(seed), gl.Box([(-5, 20), (3, 33), (0, 1), (7, 7)])
    weights, bias, exponents = (
        generator.normal(size=(4, 3)),
        generator.normal(size=3),
        generator.integers(-3, 3, 4),
    )
    builder, points = GraphBuilder(box), next(every_point(box))
    layer = Dense(sparse.csc_array(weights), bias, np.zeros(3), 0.0)
    found = integer_sums(
        builder, list(map(builder.input, range(4))), exponents, layer, np.full(3, 2.0**coarseness)
    )
    for total, real in zip(found, (np.ldexp(points, exponents) @ weights + bias).T, strict=True):
        # A value outside the stated range would wrap.
        graph = builder.finish(total.node(builder))
        values = circuit_from_graph(box, Scale(graph[-1].low, graph[-1].high, 1.0), graph).evaluate(points)
        assert total.low <= values.min() <= values.max() <= total.high
        assert np.abs(np.ldexp(values, total.exponent) - real).max() <= total.error


def test_sharing_keeps_the_weights_with_far_fewer_additions():
    weights = np.random.default_rng(0).integers(-9999, 9999, (40, 12))
    words, sums = np.indices(weights.shape).reshape(2, -1)
    digits, rest = approximate_signed_digits(sums, words, weights.ravel() / 1, np.zeros(weights.size))
    terms, pairs = share_subexpressions(digits, [255] * 40)
    forms = list(np.eye(40, dtype=np.int64))
    for pair in pairs:
        forms.append(forms[pair.first] + (pair.sign << pair.shift) * forms[pair.second])
    found = np.zeros_like(weights)
    for total, word, shift, sign in zip(*terms, strict=True):
        found[:, total] += (sign << shift) * forms[word]
    assert not rest.any()
    assert (found == weights).all()
    assert len(terms.total) + len(pairs) < 0.75 * len(digits.total)


@seeded
@given(seeds, st.integers(1, 12))
def test_no_order_of_adding_in_float32_passes_the_bound(seed, count):
    generator = np.random.default_rng(seed)
    weights, bias = generator.normal(size=count).astype(np.float32), np.float32(generator.normal())
    low = generator.normal(size=count).astype(np.float32)
    high = low + np.float32(0.01)
    values = generator.uniform(low, high, (3000, count)).astype(np.float32)
    terms = np.column_stack([values * weights, np.full(3000, bias)])
    added = np.cumsum(generator.permuted(terms, axis=1), axis=1, dtype=np.float32)[:, -1]
    worst = np.abs(added - (values.astype(np.float64) @ weights + bias)).max()
    bound = float32_error(*(part.astype(np.float64) for part in (weights, low, high)), float(bias))
    assert bound / 10 < worst <= bound
