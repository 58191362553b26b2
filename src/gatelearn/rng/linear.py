"""Any stretch of a linear register's states, without the states before it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.native.jit import kernel, step
from gatelearn.native.vectors import load, store
from gatelearn.rng.polynomials import recurrence

_LANES = 64
_BITS = np.arange(32, dtype=np.uint32)
Matrix = NDArray[np.uint32]  # [bit]: what a state with only that bit becomes


class Orbit(NamedTuple):
    """The states that a matrix over GF(2) makes of a seed."""

    seed: int
    jumps: NDArray[np.uint32]  # [k]: the matrix of 2^k steps
    polynomial: int  # of the states' recurrence
    lags: NDArray[np.int64]  # a state is the XOR of those that lie this far back

    @classmethod
    def of(cls, matrix: Matrix, seed: int) -> "Orbit":
        states, jumps = [seed], [matrix]
        for _ in range(32):
            states.append(int(_times(matrix, np.uint32(states[-1]))))
            jumps.append(_times(jumps[-1], jumps[-1]))
        polynomial = recurrence(states)
        degree = polynomial.bit_length() - 1
        lags = [degree - power for power in range(degree) if polynomial >> power & 1]
        return cls(seed, np.array(jumps), polynomial, np.array(lags, np.int64))

    def states(self, count: int, start: int) -> NDArray[np.uint32]:
        """`start` is below 2^32."""
        states = np.empty(count + _LANES, np.uint32)
        _walk(self.seed, self.jumps, self.lags, start, states)
        return states[:count]


def power(matrix: Matrix, exponent: int) -> Matrix:
    result = np.uint32(1) << _BITS
    for bit in f"{exponent:b}":
        result = _times(result, result)
        if bit == "1":
            result = _times(matrix, result)
    return result


def _times(matrix: Matrix, states: NDArray[np.uint32] | np.uint32) -> NDArray[np.uint32]:
    return np.bitwise_xor.reduce((np.expand_dims(states, -1) >> _BITS & 1) * matrix, axis=-1)


@kernel
def _walk(
    state: int, jumps: NDArray[np.uint32], lags: NDArray[np.int64], start: int, out: NDArray[np.uint32]
) -> None:
    for bit in range(32):
        if start >> bit & 1:
            state = _apply(jumps[bit], state)
    count, degree = len(out) - _LANES, lags[0]
    for place in range(min(count, degree)):
        out[place], state = state, _apply(jumps[0], state)
    for place in range(degree, min(count, degree * _LANES)):
        state = 0
        for lag in lags:
            state ^= out[place - lag]
        out[place] = state
    # Over GF(2), p(x)^64 = p(x^64): the recurrence also holds between whole vectors of states.
    for place in range(degree * _LANES, count, _LANES):
        states = load(out, (0,), _LANES) & 0
        for lag in lags:
            states = states ^ load(out, (place - lag * _LANES,), _LANES)
        store(out, (place,), states)


@step
def _apply(matrix: Matrix, state: int) -> int:
    result = 0
    for bit in range(32):
        result ^= matrix[bit] * (state >> bit & 1)
    return result
