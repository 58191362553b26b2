"""One linear feedback shift register, whose whole state is read for each draw."""

from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.native.jit import kernel
from gatelearn.rng.linear import Orbit, power
from gatelearn.rng.polynomials import is_maximal, maximal_taps, order
from gatelearn.rng.source import Source, is_whole


@dataclass(frozen=True, repr=False)
class LFSR(Source):
    """A draw reads `state / 2**width`, and then the register is clocked. The newest bit is the lowest.

    Parameters
    ----------
    width : bits, from 3 to 32.
    taps : the powers of the feedback polynomial: (7, 6) is x^7 + x^6 + 1. None takes maximal ones.
    galois : the Galois form in place of Fibonacci's.
    seed : the first state. None is all ones.
    reverse : read the newest bit as the highest.
    clocks : clocks per draw.
    length : go back to the seed after this many draws.
    decimals, bits, rounded : cut each draw to this resolution, downwards unless `rounded`.
    any_taps : allow taps that do not give the full period.
    """

    kind = "lfsr"

    width: int
    _: KW_ONLY
    taps: Any = None  # any sequence, kept as a falling tuple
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
        return self.length or order(_orbit(self).polynomial)

    @property
    def highest(self) -> int:
        return self.scale if self.rounded and 2 * self.scale <= 2**self.width else self.scale - 1

    def clock(self, state: int) -> int:
        """The state one clock later."""
        shifted = state << 1 & 2**self.width - 1
        if self.galois:
            return shifted ^ (state >> self.width - 1) * sum(1 << self.width - t for t in self.feedback_taps)
        return shifted | sum(state >> tap - 1 for tap in self.feedback_taps) & 1

    def states(self, count: int, start: int = 0) -> NDArray[np.uint32]:
        """The register as each draw reads it, at its full resolution."""
        orbit, period = _orbit(self), self.period
        head = orbit.states(min(count, period - start % period), start % period)
        if not (rest := count - len(head)):
            return head
        lap = orbit.states(min(rest, period), 0)
        return np.concatenate([head, np.tile(lap, rest // period), lap[: rest % period]])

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


@lru_cache(maxsize=256)
def _orbit(register: LFSR) -> Orbit:
    def as_read(state: int) -> int:
        return int(f"{state:0{register.width}b}"[::-1], 2) if register.reverse else state

    matrix = np.zeros(32, np.uint32)
    matrix[: register.width] = [as_read(register.clock(as_read(1 << bit))) for bit in range(register.width)]
    return Orbit.of(power(matrix, register.clocks), as_read(register.first_state))


@kernel
def _rescale(states: NDArray[np.uint32], scale: np.uint32, half: int, width: int) -> None:
    for place in range(len(states)):
        states[place] = (np.uint64(states[place]) * np.uint64(scale) + np.uint64(half)) >> np.uint64(width)
