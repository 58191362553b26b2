"""Each vector operation against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gatelearn.native.arrays import pack_words
from gatelearn.native.bitslices import SLICE_ROWS, SLICE_WORDS, slice_rows
from gatelearn.native.jit import kernel
from gatelearn.native.vectors import as_word, count_bits, load, lowest_bit, store, where


@kernel
def operate(left, right, results, masks):
    a, b = load(left, (0,), 64), load(right, (0,), 64)
    for index, vector in enumerate((a + b, a - 3, a & b, a | b, a ^ b, a << 1, min(a, b), max(a, 5))):
        store(results, (index, 0), vector)
    store(results, (8, 0), where(a < b, b, a))
    masks[0], masks[1], masks[2], masks[3] = a == b, a < b, a <= b, a >= 0


@kernel
def inspect_word(data, start):
    word = as_word(load(data, (start,), 8))
    return word, count_bits(word), lowest_bit(word | np.uint64(1 << 63))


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


@given(st.binary(min_size=16, max_size=16), st.integers(0, 8))
def test_a_word_may_start_at_any_byte(data, start):
    word = int.from_bytes(data[start : start + 8], "little")
    lowest = next((bit for bit in range(63) if word >> bit & 1), 63)
    assert inspect_word(np.frombuffer(data, np.uint8), start) == (word, word.bit_count(), lowest)


@pytest.mark.parametrize(("count", "start"), [(1, 0), (65, 0), (512, 0), (513, 512), (1100, 512)])
def test_slices_are_the_rows_transposed(count, start):
    bits = np.random.default_rng(count).random((count, 128)) < 0.5
    slices = np.ones((128, SLICE_WORDS), np.uint64)
    slice_from(pack_words(bits), start, slices)
    padded = np.pad(bits, ((0, SLICE_ROWS), (0, 0)))[start : start + SLICE_ROWS]
    np.testing.assert_array_equal(slices, pack_words(padded.T))
