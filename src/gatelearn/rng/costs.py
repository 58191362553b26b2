"""What a source takes in hardware."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.rng.bank import LFSRBank
from gatelearn.rng.cyclic import Cyclic
from gatelearn.rng.lfsr import LFSR
from gatelearn.rng.source import Source

_MOST_DRAWS = 2**18
# Transistors, of which a two-input NAND has four.
_FLIP_FLOP, _XOR, _ROM_BIT, _NAND = 24, 10, 1, 4


@dataclass(frozen=True)
class Cost:
    """For one draw a cycle. The comparators that use the draws belong to the machine, and are left out."""

    rom_bits: int
    flip_flops: int
    xor_gates: int
    toggles_per_draw: float  # of flip-flops and ROM outputs, on average

    @property
    def area(self) -> float:
        """An estimate in gate equivalents: 6 for a flip-flop, 2.5 for an XOR and 0.25 for a ROM bit."""
        return (_FLIP_FLOP * self.flip_flops + _XOR * self.xor_gates + _ROM_BIT * self.rom_bits) / _NAND


def cost(source: Source, shape: tuple[int, int, int] | None = None) -> Cost:
    """A bank needs the machine's `shape`: its banks of clauses, clauses per bank and input bits."""
    if isinstance(source, LFSR):
        return _register_cost(source)
    if isinstance(source, Cyclic):
        return _table_cost(source)
    if not isinstance(source, LFSRBank):
        raise InputError(f"expected a Cyclic, an LFSR or an LFSRBank, got {source!r}, which has no hardware")
    if shape is None:
        raise InputError("expected the machine's shape, got none; give shape=(classes, clauses, input bits)")
    count, one = source.n_registers(*shape), _register_cost(source.register)
    return Cost(0, count * one.flip_flops, count * one.xor_gates, one.toggles_per_draw)


def _register_cost(register: LFSR) -> Cost:
    width = register.width
    # Each clock repeats the feedback, up to the XORs that any linear map of the state needs at most.
    feedback = min(register.clocks * (len(register.feedback_taps) - 1), width * (width - 1))
    restart = width if register.length else 0  # spots the last state and loads the seed
    return Cost(
        0, width, feedback + restart, _toggles(register.states(min(register.period, _MOST_DRAWS) + 1))
    )


def _table_cost(table: Cyclic) -> Cost:
    word, address = table.highest.bit_length(), (table.period - 1).bit_length()
    count = min(table.period, _MOST_DRAWS) + 1
    toggles = _toggles(table.numbers(count)) + _toggles(np.arange(count, dtype=np.uint32) % table.period)
    return Cost(table.period * word, address, address, toggles)


def _toggles(words: NDArray[np.unsignedinteger]) -> float:
    return float(np.bitwise_count(words[1:] ^ words[:-1]).mean())
