"""Polynomials over GF(2), each an integer whose bit `k` is the coefficient of x^k."""

import math
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import combinations

_PAPER_TAPS = {12: (12, 6, 4, 1), 16: (16, 12, 3, 1), 18: (18, 7)}  # Tunheim et al. (2022)


@cache
def maximal_taps(width: int) -> tuple[int, ...]:
    """The paper's taps for its widths. Otherwise the fewest and highest that give the full period."""
    if width in _PAPER_TAPS:
        return _PAPER_TAPS[width]
    choices = ((width, *rest) for count in (1, 3) for rest in combinations(range(width - 1, 0, -1), count))
    return next(filter(is_maximal, choices))


@lru_cache(maxsize=1024)
def is_maximal(taps: tuple[int, ...]) -> bool:
    polynomial, full = sum(1 << tap for tap in taps) | 1, 2 ** max(taps) - 1
    return _power_of_x(full, polynomial) == 1 and order(polynomial) == full


@lru_cache(maxsize=1024)
def order(polynomial: int) -> int:
    """The least `n` for which x^n leaves the remainder 1: the period of a sequence with this recurrence."""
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
    """The least polynomial whose terms pick states that XOR to zero. It takes one more state than bits."""
    basis: list[tuple[int, int]] = []
    for power, state in enumerate(states):
        polynomial = 1 << power
        for vector, its_polynomial in basis:
            if state ^ vector < state:
                state, polynomial = state ^ vector, polynomial ^ its_polynomial
        if not state:
            return polynomial
        basis.append((state, polynomial))
    raise ValueError("too few states")


def _power_of_x(exponent: int, modulus: int) -> int:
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
