"""Draw pseudo-random numbers inside kernels, which cannot call a NumPy `Generator`.

A generator's whole state is one 64-bit item of an array that the caller owns, `states[at]`. Seeded results
depend on every bit of these streams, so a caller cannot swap one function for another without changing them.

- Knuth's 64-bit linear congruential generator (LCG), with the constants of MMIX. Its low bits are weak, so a
  draw scales its top bits to the range by a multiplication and a shift.
- Park and Miller's "minimal standard" generator (MINSTD), with the multiplier 48271.

The random sources that users study, and that a chip holds, are in `gatelearn.rng`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.runtime.jit import step

_LCG_MULTIPLIER = np.uint64(6364136223846793005)
_LCG_INCREMENT = np.uint64(1442695040888963407)
_MINSTD_MULTIPLIER = 48271
_MINSTD_MODULUS = 2**31 - 1


@step
def random_below(states: NDArray[Any], at: int, limit: int) -> int:
    """Draw an integer in `[0, limit)` from the top 31 bits of the LCG."""
    return np.int64(_next_lcg(states, at) >> np.uint64(33)) * limit >> 31  # type: ignore[return-value]


@step
def random_below_32(states: NDArray[Any], at: int, limit: int) -> int:
    """Draw an integer in `[0, limit)` from the top 32 bits of the LCG."""
    return scaled_below(_next_lcg(states, at), limit)


@step
def scaled_below(state: np.uint64, limit: int) -> int:
    """Scale the top 32 bits of a state of the LCG to `[0, limit)`."""
    return np.int64((state >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))  # type: ignore[return-value]


@step
def lcg_after(state: np.uint64) -> np.uint64:
    """Return the LCG's next state, for a loop that keeps it in a register."""
    # Unsigned, because LLVM assumes that a signed sum never overflows, and then gets its top bit wrong.
    return state * _LCG_MULTIPLIER + _LCG_INCREMENT


@step
def next_minstd(states: NDArray[np.int64], at: int) -> int:
    """Draw the next number of MINSTD. It and the seed lie between 1 and 2**31 - 2."""
    states[at] = states[at] * _MINSTD_MULTIPLIER % _MINSTD_MODULUS
    return states[at]


@step
def _next_lcg(states: NDArray[Any], at: int) -> np.uint64:
    state = lcg_after(np.uint64(states[at]))
    states[at] = state
    return state
