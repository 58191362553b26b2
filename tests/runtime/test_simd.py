"""Each vector operation against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gatelearn.runtime.arrays import pack_words
from gatelearn.runtime.jit import kernel
from gatelearn.runtime.simd import (
    SLICE_ROWS,
    SLICE_WORDS,
    add_saturating,
    load,
    lowest_bit,
    pack_rows,
    popcount,
    read_literal,
    slice_rows,
    store,
    where,
)

pytestmark = pytest.mark.kernels


@kernel
def operate(left, right, results, masks):
    a, b = load(left, (0,), 64), load(right, (0,), 64)
    for index, vector in enumerate((a + b, a - 3, a & b, a | b, a ^ b, a << 1, min(a, b), max(a, 5))):
        store(results, (index, 0), vector)
    store(results, (8, 0), where(a < b, b, a))
    masks[0], masks[1], masks[2], masks[3] = a == b, a < b, a <= b, a >= 0


@kernel
def add_steps(values, steps):
    store(values, (0,), add_saturating(load(values, (0,), 64), load(steps, (0,), 64)))


@kernel
def inspect_mask(mask):
    return popcount(mask), lowest_bit(mask)


@kernel
def slice_from(rows, start, slices):
    slice_rows(rows, start, slices)


@pytest.mark.parametrize("dtype", [np.int8, np.uint32])
@given(data=st.data())
def test_lanes_compute_as_numpy_does(dtype, data):
    a, b = data.draw(arrays(dtype, (2, 64)))
    results, masks = np.zeros((9, 64), dtype), np.zeros(4, np.uint64)
    operate(a, b, results, masks)
    expected = [
        a + b,
        a - 3,
        a & b,
        a | b,
        a ^ b,
        a << 1,
        np.minimum(a, b),
        np.maximum(a, 5),
        np.maximum(a, b),
    ]
    np.testing.assert_array_equal(results, expected)
    np.testing.assert_array_equal(masks, pack_words(np.array([a == b, a < b, a <= b, a >= 0]))[:, 0])


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_a_saturating_sum_stops_at_the_limits(dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = np.resize(np.array([least, least + 1, 0, most - 1, most], dtype), 64)
    steps = np.resize(np.array([-2, -1, 0, 1], np.int8), 64) * np.repeat(np.int8([1, -1]), 32)
    expected = np.clip(values.astype(int) + steps, least, most)
    add_steps(values, steps)
    np.testing.assert_array_equal(values, expected)


@given(st.integers(1, 2**64 - 1))
def test_bits_are_counted_and_found(mask):
    assert inspect_mask(np.uint64(mask)) == (mask.bit_count(), (mask & -mask).bit_length() - 1)


@pytest.mark.parametrize(("count", "start"), [(1, 0), (65, 0), (512, 0), (513, 512), (1100, 512)])
def test_slices_are_the_rows_transposed(count, start):
    bits = np.random.default_rng(count).random((count, 128)) < 0.5
    slices = np.ones((128, SLICE_WORDS), np.uint64)
    slice_from(pack_words(bits), start, slices)
    padded = np.pad(bits, ((0, SLICE_ROWS), (0, 0)))[start : start + SLICE_ROWS]
    np.testing.assert_array_equal(slices, pack_words(padded.T))


@kernel
def copy_literal(slices, literal, word, result):
    store(result, (0,), read_literal(slices, literal, word))


@pytest.mark.parametrize("dtype", [np.uint32, np.int64])
def test_a_literal_is_its_signal_or_the_inverse(dtype):
    slices = np.random.default_rng(0).integers(2**64, size=(3, 16), dtype=np.uint64)
    result = np.zeros(8, np.uint64)
    for literal, expected in (2, slices[1, 8:]), (5, ~slices[2, 8:]):
        copy_literal(slices, dtype(literal), 8, result)
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("width", [1, 7, 63, 64, 65, 200])
def test_rows_are_packed_as_numpy_packs_them(width):
    cells = np.random.default_rng(width).choice(np.array([0, 0, 1, 128], np.uint8), (400, width))
    for bits in (cells, cells > 0, cells[::-1], cells[:9], cells.astype(np.uint16)):
        pack_rows(bits, packed := np.full_like(pack_words(bits), 99))
        np.testing.assert_array_equal(packed, pack_words(bits))
