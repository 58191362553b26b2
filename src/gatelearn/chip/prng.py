"""Describe the chip's PRNG (pseudo-random number generator) for both its Verilog and its C.

Training a Tsetlin machine draws random numbers to pick a negative class, to select the clauses that get
feedback, and to decide for each literal whether Type I feedback moves its automaton. The chip must draw
exactly the numbers that the estimator draws from its `gatelearn.rng` source. There are three kinds:

- `Cyclic` is a ROM of stored numbers and an address counter. It is serial: it gives one number at a time.
- `LFSR` is one linear feedback shift register, whose whole state is the number. It is serial too.
- `LFSRBank` is many LFSRs, read in parallel. Register 0 picks the negative class, and a selector selects
  each clause. The others have the same taps and form rows, with one register per literal. All clauses share
  one row, or each clause has its own. A row steps once each time that a clause reads it.

The chip does not store a bank's registers. Clocking an LFSR multiplies its state by a matrix M over GF(2), so
jumping ahead by n clocks is the constant matrix M^n, which is a network of XOR gates. Each register of a row
is seeded `spacing` clocks after the one before it, and a shared row, or all rows of one class, step together,
so their distances never change. The chip therefore keeps only register 0, the selector and a *head* (for each
class, if clauses have their own rows), which is the state one spacing before the first literal's. It derives
every other register by such a jump. With `selector="shared"`, a row's head is its selector.

Nor does the chip divide. A draw passes a probability if its raw number is at most a constant limit, which
`ChipPrng.limit` works out beforehand, so a test is one comparator.

This module computes those matrices and limits, and converts the stored registers to and from the estimator's
state. `chip.rtl.prng` builds the hardware from them, and `templates/chip.c.jinja` the C.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.rng import LFSR, Cyclic, LFSRBank
from gatelearn.tsetlin.automata import Drawn
from gatelearn.tsetlin.exact.state import STEPS

LinearMap = tuple[int, ...]  # the columns of a matrix over GF(2): column k is the image of state 1 << k
_SEARCH_CHUNK = 2**22  # LFSR states generated at a time, when looking for one of them


@dataclass(frozen=True)
class ChipPrng:
    """A random source, with the shape of the machine that draws from it."""

    source: LFSR | LFSRBank | Cyclic
    banks: int  # groups of clauses: one per class, or one in all for a coalesced machine
    clauses: int  # per bank
    features: int  # input bits; a clause has two literals for each

    @property
    def serial(self) -> bool:
        """Whether the source gives one number at a time, as a ROM or a single LFSR does."""
        return not isinstance(self.source, LFSRBank)

    @property
    def shares_row(self) -> bool:
        """Whether the source is a bank with one row of registers, which all clauses read in turn."""
        return isinstance(self.source, LFSRBank) and self.source.per == "literal"

    @property
    def selector(self) -> LFSR | None:
        """A bank's selector, unless the heads of its rows select."""
        is_own = isinstance(self.source, LFSRBank) and not self.source.shares_sequence
        return self.source.selector_register if isinstance(self.source, LFSRBank) and is_own else None

    @property
    def first(self) -> LFSR:
        """The register that draws the negative class: the only one, or a bank's register 0."""
        assert not isinstance(self.source, Cyclic)
        return self.source.class_register if isinstance(self.source, LFSRBank) else self.source

    @property
    def bits(self) -> int:
        """The width of a raw number, which is a word of the ROM or the whole state of an LFSR."""
        return self.source.highest.bit_length() if isinstance(self.source, Cyclic) else self.source.width

    def limit(self, threshold: int) -> int:
        """Convert a threshold on the source's scale to the highest raw number that passes it.

        An LFSR's draws may be quantised to fewer decimals or bits. Quantising is monotonic, so it folds into
        the limit and costs no logic.
        """
        if isinstance(source := self.source, LFSR):
            half = source.rounded << source.width - 1
            threshold = ((int(threshold) + 1 << source.width) - half - 1) // source.scale
        return min(int(threshold), 2**self.bits - 1)

    @cached_property
    def step(self) -> LinearMap:
        """The matrix that takes an LFSR, or a bank's row, from one draw to the next."""
        return jump_of(self.source.register if isinstance(self.source, LFSRBank) else self.first, 1)

    def jump(self, steps: int = 0, offset: int = 0) -> LinearMap:
        """Return the matrix from a bank's register to the one `offset` further on, `steps` draws later."""
        bank = self.source
        assert isinstance(bank, LFSRBank)
        clocks = (steps * bank.clocks + offset * bank.spacing) % (bank.scale - 1)
        return jump_of(LFSR(self.bits), clocks)

    def clause_jump(self, count: int, offset: int = 0) -> LinearMap:
        """Return the matrix from a clause's head to a register of the clause `count` later.

        `offset` is the register's index in its row: 0 is the head, and literal k is 1 + k. A shared row
        has stepped `count` times by then. Otherwise the later clause's row lies `count` rows further on.
        """
        if self.shares_row:
            return self.jump(count, offset)
        return self.jump(0, count * self._row_length + offset)

    @property
    def register_ranges(self) -> list[range]:
        """The valid values of each register that the chip stores.

        A ROM stores its address. An LFSR stores its state, and a counter if it restarts after `length` draws.
        A bank stores register 0, any selector of its own, and its heads.
        """
        source = self.source
        if isinstance(source, Cyclic):
            return [range(source.period)]
        states = range(1, 2**self.bits)
        if isinstance(source, LFSR):
            return [states, range(source.length)] if source.length else [states]
        own = [range(1, 2**register.width) for register in (self.first, self.selector) if register]
        return own + [states] * (1 if self.shares_row else self.banks)

    def registers(self, drawn: Drawn | None) -> list[int]:
        """Return the values of the stored registers, given the estimator's PRNG state `drawn`."""
        source, drawn = self.source, self._state_or_fresh(drawn)
        if isinstance(source, LFSRBank):
            shape = self.banks, self.clauses, self.features
            states = source.seeds(*shape) if drawn.registers is None else drawn.registers
            start = 2 if self.selector else 1
            heads = states[start :: self.clauses * self._row_length].tolist()
            back = self.jump(offset=1 - start)
            return [*states[:start].tolist(), *(apply_map(back, head) for head in heads)]
        position = sum(drawn.counts.values()) % source.period
        if isinstance(source, Cyclic):
            return [position]
        return [int(source.states(1, position)[0]), position][: len(self.register_ranges)]

    def to_drawn(self, registers: list[int], previous: Drawn | None) -> Drawn:
        """Return the estimator's PRNG state for these register values: the inverse of `registers`.

        The chip does not count its draws, so the distance that a serial source has moved since `previous`,
        modulo its period, is added to the count of Type I draws.
        """
        source, previous = self.source, self._state_or_fresh(previous)
        if isinstance(source, LFSRBank):
            count = self._row_length * (1 if self.shares_row else self.clauses)
            start = 2 if self.selector else 1
            rows = [
                LFSR(self.bits, seed=head, clocks=source.spacing).states(count, start - 1)
                for head in registers[start:]
            ]
            states: NDArray[np.uint32] = np.concatenate([np.array(registers[:start], np.uint32), *rows])
            return replace(previous, registers=states)
        position = (
            self._position_of(registers[0])
            if isinstance(source, LFSR) and not source.length
            else registers[-1]
        )
        moved = (position - sum(previous.counts.values())) % source.period
        return replace(previous, counts=previous.counts | {"type_i": previous.counts["type_i"] + moved})

    def _position_of(self, state: int) -> int:
        """Find how many draws after its seed the LFSR is in `state`, by a linear search."""
        lfsr = self.first
        for start in range(0, lfsr.period, _SEARCH_CHUNK):
            states = lfsr.states(min(_SEARCH_CHUNK, lfsr.period - start), start)
            if len(found := np.flatnonzero(states == state)):
                return start + int(found[0])
        raise InputError(f"expected a state that {lfsr} reaches, got {state:#x}; read the chip out again")

    def _state_or_fresh(self, drawn: Drawn | None) -> Drawn:
        """Return `drawn`, or the seed state if it belongs to another source, as training does."""
        return drawn if drawn and drawn.source == self.source else Drawn(self.source, dict.fromkeys(STEPS, 0))

    @property
    def _row_length(self) -> int:
        return 2 * self.features + (not self.selector)


def jump_of(register: LFSR, steps: int) -> LinearMap:
    """Return the matrix that takes a register so many draws on."""
    return tuple(register.jumped(np.uint32(1) << np.arange(register.width, dtype=np.uint32), steps).tolist())


def apply_map(columns: LinearMap, state: int) -> int:
    """Multiply an LFSR state by a matrix over GF(2): XOR the columns that its set bits pick."""
    result = 0
    for bit, column in enumerate(columns):
        result ^= column * (state >> bit & 1)
    return result
