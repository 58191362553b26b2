"""Model a linear feedback shift register (LFSR), Fibonacci or Galois, whose whole state is each draw.

Clocking an LFSR multiplies its state by a matrix over GF(2). `StateSequence` jumps ahead to any draw with
that matrix's repeated squares, and then generates states with SIMD from their linear recurrence. The period
is the order of that recurrence's polynomial, and taps are maximal if their polynomial is primitive.

A polynomial over GF(2) is an integer whose bit `k` is the coefficient of x^k.
"""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cache, lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.rng.source import Source, is_whole
from gatelearn.runtime.jit import kernel, step
from gatelearn.runtime.simd import load, store

_PAPER_TAPS = {12: (12, 6, 4, 1), 16: (16, 12, 3, 1), 18: (18, 7)}  # Tunheim et al. (2022)

_LANES = 64
_BITS = np.arange(32, dtype=np.uint32)
Matrix = NDArray[np.uint32]  # 32 columns over GF(2): column k is the image of the state 1 << k


@dataclass(frozen=True, repr=False)
class LFSR(Source):
    """A linear feedback shift register, which shifts new bits in at the low end.

    A draw reads `state / 2**width`, and then the register is clocked.

    Parameters
    ----------
    width : bits, from 3 to 32.
    taps : the powers of the feedback polynomial: (7, 6) is x^7 + x^6 + 1. None takes maximal ones.
    galois : the Galois form in place of Fibonacci's.
    seed : the first state. None is all ones.
    reverse : read the newest bit as the highest.
    clocks : clocks per draw.
    length : go back to the seed after this many draws.
    decimals, bits, rounded : quantise each draw to this resolution, by truncation unless `rounded`.
    any_taps : allow taps that do not give the full period.
    """

    kind = "lfsr"

    width: int
    _: KW_ONLY
    taps: Any = None  # any sequence, kept as a tuple in descending order
    galois: bool = False
    seed: int | None = None
    reverse: bool = False
    clocks: int = 1
    length: int | None = None
    decimals: int | None = None
    bits: int | None = None
    rounded: bool = False
    any_taps: bool = False

    def __post_init__(self) -> None:
        self._check_whole("width", 3, 32)
        self._check_whole("seed", 1, 2**self.width - 1, optional=True)  # 0 would stay 0 for ever
        self._check_whole("clocks", 1, 2**32)
        self._check_whole("length", 1, 2**self.width - 1, optional=True)
        self._check_flags("galois", "reverse", "any_taps")
        self._check_resolution(self.decimals, self.bits)
        if self.taps is not None:
            self._check_taps()

    @property
    def feedback_taps(self) -> tuple[int, ...]:
        return self.taps or maximal_taps(self.width)

    @property
    def first_state(self) -> int:
        return self.seed or 2**self.width - 1

    @property
    def scale(self) -> int:
        return 10**self.decimals if self.decimals else 2 ** (self.bits or self.width)

    @property
    def period(self) -> int:
        return self.length or order(_state_sequence(self).polynomial)

    @property
    def highest(self) -> int:
        return self.scale if self.rounded and 2 * self.scale <= 2**self.width else self.scale - 1

    def clock(self, state: int) -> int:
        """Return the state one clock later."""
        shifted = state << 1 & 2**self.width - 1
        if self.galois:
            return shifted ^ (state >> self.width - 1) * sum(1 << self.width - t for t in self.feedback_taps)
        return shifted | sum(state >> tap - 1 for tap in self.feedback_taps) & 1

    def states(self, count: int, start: int = 0) -> NDArray[np.uint32]:
        """Return the register's state at `count` draws from draw `start` on, before any quantisation."""
        sequence, period = _state_sequence(self), self.period
        head = sequence.states(min(count, period - start % period), start % period)
        if not (rest := count - len(head)):
            return head
        cycle = sequence.states(min(rest, period), 0)
        return np.concatenate([head, np.tile(cycle, rest // period), cycle[: rest % period]])

    def jumped(self, states: NDArray[np.uint32], steps: int) -> NDArray[np.uint32]:
        """Return each of these states as it is so many draws later, without a restart."""
        jumps = _state_sequence(self).jumps
        for bit in range(steps.bit_length()):
            states = _multiply(jumps[bit], states) if steps >> bit & 1 else states
        return states

    def numbers(self, count: int, start: int = 0) -> NDArray[np.uint32]:
        numbers = self.states(count, start)
        if self.scale != 2**self.width:
            _rescale(numbers, np.uint32(self.scale), self.rounded << self.width - 1, self.width)
        return numbers

    def _check_taps(self) -> None:
        taps = list(self.taps) if np.iterable(self.taps) else [self.taps]
        in_range = all(is_whole(tap) and 1 <= tap <= self.width for tap in taps)
        if not (in_range and self.width in taps and len(set(taps)) == len(taps)):
            raise InputError(
                f"expected distinct taps from 1 to {self.width}, with {self.width} among them, "
                f"such as {maximal_taps(self.width)}, got {self.taps!r}"
            )
        self._set("taps", tuple(sorted(map(int, taps), reverse=True)))
        if not (self.any_taps or is_maximal(self.taps)):
            raise InputError(
                f"expected taps that give the full period, such as {maximal_taps(self.width)}, "
                f"got {self.taps}; set any_taps to use them all the same"
            )


@cache
def maximal_taps(width: int) -> tuple[int, ...]:
    """Return the taps of Tunheim et al. for their widths, or else the fewest and highest maximal ones."""
    if width in _PAPER_TAPS:
        return _PAPER_TAPS[width]
    choices = ((width, *rest) for count in (1, 3) for rest in combinations(range(width - 1, 0, -1), count))
    return next(filter(is_maximal, choices))


@lru_cache(maxsize=1024)
def is_maximal(taps: tuple[int, ...]) -> bool:
    """Tell whether the taps give the full period of 2^width - 1, that is, a primitive polynomial."""
    polynomial, full = sum(1 << tap for tap in taps) | 1, 2 ** max(taps) - 1
    return _power_of_x(full, polynomial) == 1 and order(polynomial) == full


@lru_cache(maxsize=1024)
def order(polynomial: int) -> int:
    """Return the least n with x^n = 1 modulo the polynomial, which is the period of its recurrence."""
    degree = polynomial.bit_length() - 1
    multiples = [2**degree - 1]
    if _power_of_x(multiples[0], polynomial) != 1:
        # A factor of degree d has an order that divides 2^d - 1, and repeated factors add a power of two.
        multiples = [32, *(2**d - 1 for d in range(1, degree + 1))]
    result = math.lcm(*multiples)
    for prime in set().union(*map(_primes_of, multiples)):
        while result % prime == 0 and _power_of_x(result // prime, polynomial) == 1:
            result //= prime
    return result


def recurrence(states: Iterable[int]) -> int:
    """Find the minimal polynomial of a sequence of states, by Gaussian elimination over GF(2).

    Its terms pick states that XOR to zero. It needs at most one more state than a state has bits.
    """
    basis: list[tuple[int, int]] = []
    for power, state in enumerate(states):
        polynomial = 1 << power
        for vector, vector_polynomial in basis:
            if state ^ vector < state:
                state, polynomial = state ^ vector, polynomial ^ vector_polynomial
        if not state:
            return polynomial
        basis.append((state, polynomial))
    raise ValueError("too few states")


def _power_of_x(exponent: int, modulus: int) -> int:
    """Return x^exponent modulo a polynomial, by square and multiply."""
    result, length = 1, modulus.bit_length()
    for bit in f"{exponent:b}":
        result = int(f"{result:b}", 4) << int(bit)  # squaring spreads the bits out
        while (excess := result.bit_length() - length) >= 0:
            result ^= modulus << excess
    return result


@cache
def _primes_of(number: int) -> set[int]:
    primes, divisor = set(), 2
    while divisor * divisor <= number:
        while number % divisor == 0:
            primes.add(divisor)
            number //= divisor
        divisor += 1
    return primes | {number} - {1}


class StateSequence(NamedTuple):
    """The sequence of states that repeated multiplication by a GF(2) matrix makes from a seed."""

    seed: int
    jumps: NDArray[np.uint32]  # [k]: the matrix of 2^k steps
    polynomial: int  # the minimal polynomial of the sequence
    lags: NDArray[np.int64]  # a state is the XOR of those that lie this far back

    @classmethod
    def of(cls, matrix: Matrix, seed: int) -> "StateSequence":
        states, jumps = [seed], [matrix]
        for _ in range(32):
            states.append(int(_multiply(matrix, np.uint32(states[-1]))))
            jumps.append(_multiply(jumps[-1], jumps[-1]))
        polynomial = recurrence(states)
        degree = polynomial.bit_length() - 1
        lags = [degree - power for power in range(degree) if polynomial >> power & 1]
        return cls(seed, np.array(jumps), polynomial, np.array(lags, np.int64))

    def states(self, count: int, start: int) -> NDArray[np.uint32]:
        """Return `count` states from step `start` on, which must be below 2^32."""
        states = np.empty(count + _LANES, np.uint32)
        _fill_states(self.seed, self.jumps, self.lags, start, states)
        return states[:count]


@lru_cache(maxsize=256)
def _state_sequence(register: LFSR) -> StateSequence:
    """Build the sequence of states as draws read them: every `clocks` clocks, and reversed if asked."""

    def as_read(state: int) -> int:
        return int(f"{state:0{register.width}b}"[::-1], 2) if register.reverse else state

    matrix = np.zeros(32, np.uint32)
    matrix[: register.width] = [as_read(register.clock(as_read(1 << bit))) for bit in range(register.width)]
    return StateSequence.of(matrix_power(matrix, register.clocks), as_read(register.first_state))


def matrix_power(matrix: Matrix, exponent: int) -> Matrix:
    result = np.uint32(1) << _BITS
    for bit in f"{exponent:b}":
        result = _multiply(result, result)
        if bit == "1":
            result = _multiply(matrix, result)
    return result


def _multiply(matrix: Matrix, states: NDArray[np.uint32] | np.uint32) -> NDArray[np.uint32]:
    return np.bitwise_xor.reduce((np.expand_dims(states, -1) >> _BITS & 1) * matrix, axis=-1)


@kernel
def _fill_states(
    state: int, jumps: NDArray[np.uint32], lags: NDArray[np.int64], start: int, out: NDArray[np.uint32]
) -> None:
    """Jump ahead by `start` steps, and fill `out` with states. Its last `_LANES` entries are padding."""
    for bit in range(32):
        if start >> bit & 1:
            state = _apply(jumps[bit], state)
    count, degree = len(out) - _LANES, lags[0]
    for index in range(min(count, degree)):
        out[index], state = state, _apply(jumps[0], state)
    for index in range(degree, min(count, degree * _LANES)):
        state = 0
        for lag in lags:
            state ^= out[index - lag]
        out[index] = state
    # Over GF(2), p(x)^64 = p(x^64): the recurrence also holds between whole vectors of states.
    for index in range(degree * _LANES, count, _LANES):
        states = load(out, (0,), _LANES) & 0
        for lag in lags:
            states = states ^ load(out, (index - lag * _LANES,), _LANES)
        store(out, (index,), states)


@step
def _apply(matrix: Matrix, state: int) -> int:
    result = 0
    for bit in range(32):
        result ^= matrix[bit] * (state >> bit & 1)
    return result


@kernel
def _rescale(states: NDArray[np.uint32], scale: np.uint32, half: int, width: int) -> None:
    """Quantise `width`-bit states to `scale` levels in place. `half` is the offset for rounding."""
    for index in range(len(states)):
        states[index] = (np.uint64(states[index]) * np.uint64(scale) + np.uint64(half)) >> np.uint64(width)
