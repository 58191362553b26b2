"""Bit slicing: one vector holds one bit of 512 rows, so one instruction works on them all."""

import numpy as np
from numpy.typing import NDArray

from gatelearn.native.jit import step
from gatelearn.native.vectors import load, store

SLICE_WORDS = 8
SLICE_ROWS = 64 * SLICE_WORDS


@step
def slice_rows(rows: NDArray[np.uint64], start: int, slices: NDArray[np.uint64]) -> None:
    """Turn the packed rows from `start` into `slices[bit, word]`. Rows past the end read as 0."""
    for word in range(rows.shape[1]):
        square = slices[64 * word :]
        for offset in range(SLICE_ROWS):
            row = start + offset
            square[offset & 63, offset >> 6] = rows[row, word] if row < len(rows) else np.uint64(0)
        _transpose_squares(square)


@step
def _transpose_squares(square: NDArray[np.uint64]) -> None:
    """Transpose eight 64 x 64 bit matrices, side by side, by swapping ever smaller corners."""
    size, lower_halves = 32, np.uint64(0xFFFF_FFFF)
    while size:
        for upper in range(64):
            if not upper & size:
                first = load(square, (upper, 0), SLICE_WORDS)
                second = load(square, (upper + size, 0), SLICE_WORDS)
                difference = ((first >> size) ^ second) & lower_halves
                store(square, (upper, 0), first ^ (difference << size))
                store(square, (upper + size, 0), second ^ difference)
        size >>= 1
        lower_halves ^= lower_halves << np.uint64(size)
