"""Describe a quantised network's tensor as a layer that is not in the graph yet, and a function of its sums.

Element-wise operators only extend that function, in the runtime's own arithmetic. Where the runtime's result
is known only within an error bound, the function can be asked for either side of it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.frontends.numerics import FLOAT32_ROUNDOFF, Floats, common_power_of_two
from gatelearn.frontends.plan import Unsupported
from gatelearn.ir.layers import (
    Integers,
    Layer,
    shortest_period,
)

# Maps integers [side, point, element] to numbers, given the elements' indices and the `sides` [side, 1, 1] of
# the error bound to take: -1 for the lowest that the runtime may give, 0 for the middle, 1 for the highest.
Function = Callable[[NDArray[Any], Integers, Floats], NDArray[Any]]

MIDDLE, BOTH_SIDES = np.zeros((1, 1, 1)), np.array([-1.0, 1.0]).reshape(2, 1, 1)
MAX_ACCUMULATOR = 2**52


class Quantisation(NamedTuple):
    """Says that each element's value is within `slack` of `scale * code + offset`."""

    scale: Floats
    offset: Floats
    slack: Floats

    @classmethod
    def of_integers(cls, size: int) -> "Quantisation":
        return cls(np.ones(size), np.zeros(size), np.zeros(size))


def unchanged(codes: NDArray[Any], at: Integers, sides: Floats) -> NDArray[Any]:
    return codes


@dataclass(frozen=True, eq=False)
class Tensor:
    """One row's tensor. `index` has its shape, and holds the number of each entry's element.

    `layer` reads the graph's `arrays`, and gives each element an accumulator in `low..high`. `head` makes an
    integer *code* of that, and `tail` makes the runtime's value of the code. Both are monotonic, and are the
    same for elements that lie a period apart.
    """

    layer: Layer
    arrays: tuple[int, ...]
    low: Integers
    high: Integers
    index: Integers
    grid: Quantisation | None  # None once the values are no longer evenly spaced
    head: Function = unchanged
    tail: Function = unchanged
    head_period: int = 1
    tail_period: int = 1
    error: float = 0.0  # the largest bound that the functions' sides stand for
    factors: Floats | None = (
        None  # if each element's head is one function of its factor times its accumulator
    )

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def code_bounds(self) -> tuple[Integers, Integers]:
        ends = self.head(np.stack([self.low, self.high])[None], np.arange(self.size), BOTH_SIDES)
        return ends.min(axis=(0, 1)).astype(np.int64), ends.max(axis=(0, 1)).astype(np.int64)

    @property
    def largest(self) -> float:
        """A bound on the magnitude of the values."""
        return float(
            np.abs(self.tail(np.stack(self.code_bounds)[None], np.arange(self.size), BOTH_SIDES)).max()
        )

    def moved(self, index: Integers) -> "Tensor":
        return replace(self, index=index)

    def per_element(self, constant: Any) -> NDArray[Any]:
        """Return an operator's constant, which broadcasts to the tensor, as one value for each element."""
        constant = np.asarray(constant)
        if np.broadcast_shapes(constant.shape, self.index.shape)[-self.index.ndim :] != self.index.shape:
            raise Unsupported("a constant is larger than the quantised tensor that it is applied to")
        spread = np.broadcast_arrays(constant, self.index)[0].reshape(self.index.shape)
        found = np.full(self.size, constant.flat[0])
        found[self.index] = spread
        if (found[self.index] != spread).any() or not np.isfinite(found).all():
            raise Unsupported("a constant is not finite, or differs between copies of one value")
        return found

    def mapped(self, function: Callable[..., Any], *constants: Any, error: Any = 0.0) -> "Tensor":
        """Apply a monotonic function of the values and of constants. The runtime's is within `error`."""
        (*own, bound), before = map(self.per_element, (*constants, error)), self.tail

        def tail(codes: NDArray[Any], at: Integers, sides: Floats) -> NDArray[Any]:
            with np.errstate(over="ignore"):
                values = function(before(codes, at, sides), *(each[at] for each in own))
            return (np.sort(values, axis=0) + sides * bound[at]).astype(np.float32) if bound.any() else values

        period = math.lcm(self.tail_period, *map(shortest_period, (*own, bound)))
        return replace(
            self, tail=tail, tail_period=period, grid=None, error=max(self.error, float(bound.max()))
        )

    def affine(
        self, function: Callable[..., Any], constant: Any, factor: Any = 1, added: Any = 0
    ) -> "Tensor":
        """Apply one float32 operation with a constant, which stands for `factor * value + added`."""
        found = self.mapped(function, constant)
        if self.grid is None:
            return found
        factor, added = self.per_element(np.float64(factor)), self.per_element(np.float64(added))
        grid = Quantisation(
            self.grid.scale * factor, self.grid.offset * factor + added, self.grid.slack * abs(factor)
        )
        return replace(found, grid=rounded_to_float32(grid, *self.code_bounds))

    def roughly(self, factor: Any, added: Any, error: Any) -> "Tensor":
        """Apply `factor * value + added`, where the runtime's result is only known to be within `error`."""
        found = self.mapped(lambda values, by, more: values * by + more, factor, added, error=error)
        if self.grid is None:
            return found
        factor, added, error = map(self.per_element, (factor, added, error))
        scale, offset, slack = self.grid
        return replace(
            found, grid=Quantisation(scale * factor, offset * factor + added, slack * abs(factor) + error)
        )

    def clipped(self, least: float, most: float) -> "Tensor":
        """Clip the values. They stay evenly spaced if the bounds are among them."""
        found = self.mapped(lambda values: values.clip(least, most))
        if self.grid is None or (self.grid.scale <= 0).any():
            return found
        (scale, offset, slack), before = self.grid, self.head
        ends = ((np.array([[least], [most]]) - offset) / scale).clip(-MAX_ACCUMULATOR, MAX_ACCUMULATOR)
        misses, ends = (np.abs(ends - np.rint(ends)) * scale).max(axis=0), np.rint(ends).astype(np.int64)
        low, high = self.code_bounds
        is_cut = np.stack([ends[0] > low, ends[1] < high])
        values = found.tail(np.where(is_cut, ends, low)[None], np.arange(self.size), BOTH_SIDES)
        limits = np.array([[least], [most]], np.float32)
        if (misses > slack).any() or (is_cut & (values != limits).all(axis=0)).any():
            return found
        return replace(
            found,
            head=lambda sums, at, sides: before(sums, at, sides).clip(*ends[:, at]),
            head_period=math.lcm(self.head_period, *map(shortest_period, ends)),
            grid=Quantisation(scale, offset, slack + misses),
        )

    def as_codes(self) -> "Tensor":
        """Take the values, which an operator has just made whole, for the codes."""
        head, tail = self.head, self.tail
        return replace(
            self,
            head=lambda sums, at, sides: np.float64(tail(head(sums, at, sides), at, sides)).clip(
                -MAX_ACCUMULATOR, MAX_ACCUMULATOR
            ),
            tail=lambda codes, at, sides: codes.astype(np.float32),
            head_period=math.lcm(self.head_period, self.tail_period),
            tail_period=1,
            grid=Quantisation.of_integers(self.size),
        )


def rounded_to_float32(grid: Quantisation, low: Integers, high: Integers) -> Quantisation:
    """Add the slack of rounding the values to float32, unless it holds them all."""
    ends = np.abs(grid.scale * np.stack([low, high]) + grid.offset).max(axis=0) + grid.slack
    quantum = common_power_of_two(np.append(grid.scale, grid.offset))
    is_exact = (ends <= quantum / FLOAT32_ROUNDOFF) & (grid.slack == 0)
    half_spacing = np.ldexp(FLOAT32_ROUNDOFF, np.frexp(ends)[1] - 1)
    return grid._replace(slack=grid.slack + np.where(is_exact, 0, half_spacing))
