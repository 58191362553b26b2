"""Model a bank of LFSRs that give many random numbers per cycle, as parallel training hardware needs."""

import itertools
import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.rng.lfsr import LFSR, maximal_taps
from gatelearn.rng.source import Source

# A register of prime width has a period that is coprime with that of every other width but its multiples,
# and with any number of clocks below its width.
_PRIME_WIDTHS = (5, 7, 11, 13, 17, 19, 23, 29, 31)


@dataclass(frozen=True, repr=False)
class LFSRBank(Source):
    """Fibonacci LFSRs with maximal taps, whose numbers have `width` bits.

    Register 0 picks the negative class, and shuffles if asked to; it steps after each draw. A *row* has a
    register for each literal, in the order feature 0, its negation, feature 1, and so on. Those have evenly
    spaced seeds, and a step is `clocks` clocks. An example gives a *turn* to each clause of its own class, in
    order, and then to each clause of the negative class. In its turn a clause reads the selector and one
    row, and then both step, whether or not the clause was selected. So no step depends on what was learned.

    per="literal" : all clauses share one row.
    per="automaton" : each clause has a row of its own, class by class and in clause order.
    selector="own" : register 0 and the one selector each have a polynomial and period of their own, so that
        a draw of one says nothing about another's.
    selector="shared" : register 0, and a selector at the head of each row, are phases of the literals'
        sequence. That is cheaper, but a rare selection then fixes some literals' draws.
    """

    kind = "bank"

    width: int
    _: KW_ONLY
    per: str = "literal"
    seed: int | None = None  # None is all ones
    clocks: int = 1
    selector: str = "own"

    def __post_init__(self) -> None:
        self._check_whole("width", 3, 32)
        self._check_whole("seed", 1, 2**self.width - 1, optional=True)
        self._check_whole("clocks", 1, 64)
        if self.per not in ("literal", "automaton"):
            raise InputError(f"expected per to be 'literal' or 'automaton', got {self.per!r}")
        if self.selector not in ("own", "shared"):
            raise InputError(f"expected selector to be 'own' or 'shared', got {self.selector!r}")

    @property
    def shares_sequence(self) -> bool:
        return self.selector == "shared"

    @property
    def register(self) -> LFSR:
        """The first register of the literals' sequence, from which the others differ only in their seeds."""
        return LFSR(self.width, seed=self.seed, clocks=self.clocks)

    @property
    def class_register(self) -> LFSR:
        """Register 0."""
        return self.register if self.shares_sequence else self._own_register(1)

    @property
    def selector_register(self) -> LFSR:
        """The first selector."""
        if not self.shares_sequence:
            return self._own_register(0)
        return replace(self.register, seed=int(self._phases(2)[1]))

    def _own_register(self, rank: int) -> LFSR:
        """Return a register of the next prime width, or the one after, whose top bits are the number.

        A step is as many clocks as its lowest tap. That many new bits take one XOR of shifted words, and
        leave a draw almost no bit of the one before.
        """
        wider = [width for width in _PRIME_WIDTHS if width > self.width]
        width = [*wider, *(width for width in _PRIME_WIDTHS[::-1] if width < self.width)][rank]
        seed = 1 + (self.register.first_state - 1) % (2**width - 1)
        return LFSR(width, seed=seed, clocks=maximal_taps(width)[-1])

    @property
    def scale(self) -> int:
        return 2**self.width

    @property
    def period(self) -> int:
        """The period of the literals' registers."""
        return self.register.period

    @property
    def spacing(self) -> int:
        """The number of clocks from each literal's seed to the next one's.

        It is the golden section of the period, which keeps any number of registers far apart. It is then
        raised until it is coprime with the period, so that no two share a seed while there are states left.
        """
        period = 2**self.width - 1
        golden = (math.isqrt(5 * period**2) - period) // 2
        return next(clocks for clocks in itertools.count(golden) if math.gcd(clocks, period) == 1)

    def numbers(self, count: int, start: int = 0) -> NDArray[np.uint32]:
        """Return the numbers of register 0."""
        return self.numbers_of(self.class_register, count, start)

    def numbers_of(self, register: LFSR, count: int, start: int = 0) -> NDArray[np.uint32]:
        """Return one register's numbers, which are the top `width` bits of its states."""
        states = register.states(count, start).astype(np.uint64)
        return (states << np.uint64(self.width) >> np.uint64(register.width)).astype(np.uint32)

    def n_registers(self, classes: int, clauses: int, features: int) -> int:
        """Count the registers for a machine with `clauses` per class, on `features` input bits."""
        rows = 1 if self.per == "literal" else classes * clauses
        return 1 + (rows if self.shares_sequence else 1) + rows * 2 * features

    def seeds(self, classes: int, clauses: int, features: int) -> NDArray[np.uint32]:
        """Return every register's first state: register 0, a selector of its own, and then row after row."""
        count = self.n_registers(classes, clauses, features)
        if self.shares_sequence:
            return self._phases(count)
        own = np.array([self.class_register.first_state, self.selector_register.first_state], np.uint32)
        return np.append(own, self._phases(count - 2))

    def holds(self, states: NDArray[np.uint32]) -> bool:
        """Tell whether states in the order of `seeds` fit their registers."""
        widths = self.class_register.width, self.selector_register.width, self.width
        highest = int(states[0]), int(states[1]), int(states[2:].max(initial=0))
        return all(state < 2**width for state, width in zip(highest, widths, strict=True))

    def to_dict(self) -> dict[str, Any]:
        """Return the settings as JSON data. A record without `selector` is read as a shared one."""
        return super().to_dict() | {"selector": self.selector}

    def _phases(self, count: int) -> NDArray[np.uint32]:
        return replace(self.register, clocks=self.spacing).states(count)
