"""Where a condition on one reading turns true."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gatelearn.data.box import Box


def first_points(
    box: Box, features: NDArray[np.intp], holds: Callable[[NDArray[np.float64]], NDArray[np.bool_]]
) -> NDArray[np.int64]:
    """For each condition, the first point of its feature at which it holds, or else `high + 1`.

    `holds` takes one reading for each condition, and none may turn false again as its reading rises. If it
    uses the model's own arithmetic, no rounding can set the circuit and the model apart.
    """
    fails, first = box.each("low")[features] - 1, box.each("high")[features] + 1
    while (still_open := first - fails > 1).any():
        middle = np.where(still_open, (fails + first) // 2, box.each("low")[features])
        held = holds(box.readings(middle, features))
        fails = np.where(still_open & ~held, middle, fails)
        first = np.where(still_open & held, middle, first)
    return first
