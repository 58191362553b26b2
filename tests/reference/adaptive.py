"""The slow twin of `AdaptiveBooleanizer`: one pixel at a time, in fractions."""

from fractions import Fraction

import numpy as np


def bits(image, window, offset):
    height, width, _ = image.shape
    steps = range(-(window // 2), window // 2 + 1)
    found = []
    for down, across, channel in np.ndindex(image.shape):
        around = [
            int(image[min(max(down + a, 0), height - 1), min(max(across + b, 0), width - 1), channel])
            for a in steps
            for b in steps
        ]
        found.append(int(image[down, across, channel]) > Fraction(sum(around), len(around)) + offset)
    return found
