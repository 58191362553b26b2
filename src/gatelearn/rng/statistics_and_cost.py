"""Characterise a random source: its statistical quality, and an estimate of its cost in hardware.

The statistics are balance, run lengths, autocorrelation and the bias that one decision leaves on another,
measured on one period or on the first million draws. The cost is counted from the source's structure, with
no synthesis.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.rng.bank import LFSRBank
from gatelearn.rng.cyclic import Cyclic
from gatelearn.rng.lfsr import LFSR
from gatelearn.rng.source import Source

_MAX_DRAWS = 2**20
_LAGS, _MAX_TURNS = 32, 2048
_RARE, _COMMON = 200, 5  # one in so many: a well-trained clause's selection, and a literal's forgetting
_LITERALS, _MAX_LITERALS = 64, 2048  # that are compared with a selector: without a shape, and at most
_MAX_TOGGLE_DRAWS = 2**18
# Transistors, of which a two-input NAND has four.
_FLIP_FLOP, _XOR, _ROM_BIT, _NAND = 24, 10, 1, 4


@dataclass(frozen=True)
class Statistics:
    """The statistics of a source. A draw is *high* from 0.5 up, and the sample is taken as circular."""

    period: int | None
    measured: int  # draws
    mean: float
    balance: float  # the share of high draws
    runs: dict[int, int]  # how many runs of high or of low draws have each length
    autocorrelation: tuple[float, ...]  # [lag], from 0 to 32; all 1 for a constant source
    conditional_bias: float  # see `conditional_bias`
    biased_pair: str  # the two draws that have it, in words


def statistics(source: Source, shape: tuple[int, int, int] | None = None) -> Statistics:
    """Measure a source, or a bank's register 0. The machine's `shape` says how many literals a bank has."""
    if not isinstance(source, Source):
        raise InputError(
            f"expected a source such as LFSR(16), got {source!r}; gatelearn.rng.parse reads text"
        )
    draws = _sample(source) / source.scale
    high, centred = draws >= 0.5, draws - draws.mean()
    starts = np.flatnonzero(high != np.roll(high, 1))
    runs = np.diff(starts, append=starts[0] + len(draws)) if len(starts) else np.array([len(draws)])
    lengths, counts = np.unique(runs, return_counts=True)
    products = np.array([centred @ np.roll(centred, lag) for lag in range(_LAGS + 1)])
    return Statistics(
        source.period,
        len(draws),
        float(draws.mean()),
        float(high.mean()),
        dict(zip(lengths.tolist(), counts.tolist(), strict=True)),
        tuple((products / products[0] if np.ptp(draws) else np.ones(_LAGS + 1)).tolist()),
        *conditional_bias(source, shape),
    )


def conditional_bias(source: Source, shape: tuple[int, int, int] | None = None) -> tuple[float, str]:
    """Return the most that a draw which passes 0.005 shifts the chance that another passes 0.2, and the pair.

    The other is one of the next 32 draws of that register, or the draw of a literal in a selected clause. A
    bank draws a selection and a patch in each clause's turn, so with a `shape` it covers a whole example's.
    Registers of coprime periods meet in every pair of states, so they are independent and need no measuring.
    """
    if not isinstance(source, LFSRBank):
        return max(_serial_biases(source, _sample(source), "a draw", _LAGS))
    registers = {
        "a draw of a class or a patch": source.class_register,
        "a selection": source.selector_register,
    }
    lags = max(_LAGS, min(2 * shape[1], _MAX_TURNS)) if shape else _LAGS
    biases = [
        bias
        for name, register in registers.items()
        for bias in _serial_biases(
            source, source.numbers_of(register, min(register.period, _MAX_DRAWS)), name, lags
        )
    ]
    if source.shares_sequence:
        biases += _literal_biases(source, min(2 * shape[2], _MAX_LITERALS) if shape else _LITERALS)
    return max(biases)


def _serial_biases(
    source: Source, numbers: NDArray[np.uint32], name: str, lags: int
) -> Iterator[tuple[float, str]]:
    passes, rare = numbers <= source.threshold(1, _COMMON), _rare_draws(source, numbers)
    overall = passes.mean()
    for lag in range(1, lags + 1):
        bias = abs(passes[(rare + lag) % len(numbers)].mean() - overall)
        yield float(bias), f"{name} and the one {lag} later"


def _literal_biases(bank: LFSRBank, count: int) -> Iterator[tuple[float, str]]:
    numbers, neighbour = _sample(bank.selector_register), replace(bank.register, clocks=bank.spacing)
    threshold, states = bank.threshold(1, _COMMON), numbers[_rare_draws(bank, numbers)]
    overall = (numbers <= threshold).mean()
    for literal in range(count):
        states = neighbour.jumped(states, 1)
        yield float(abs((states <= threshold).mean() - overall)), f"a selection and literal {literal}"


def _rare_draws(source: Source, numbers: NDArray[np.uint32]) -> NDArray[np.intp]:
    """Return the places of the draws that pass the rare probability, or else of the lowest ones."""
    return np.flatnonzero(numbers <= max(source.threshold(1, _RARE), numbers.min()))


def delivered(source: Source, s: float) -> float:
    """Return the probability that the source really delivers for 1 / s: the share of draws that pass."""
    source = source.register if isinstance(source, LFSRBank) else source
    return float((_sample(source) <= source.feedback_thresholds(s)[0]).mean())


def _sample(source: Source) -> NDArray[np.uint32]:
    period = source.class_register.period if isinstance(source, LFSRBank) else source.period
    return source.numbers(min(period or _MAX_DRAWS, _MAX_DRAWS))


@dataclass(frozen=True)
class Cost:
    """The hardware for one draw per cycle, without the comparators, which belong to the machine."""

    rom_bits: int
    flip_flops: int
    xor_gates: int
    toggles_per_draw: float  # of flip-flops and ROM outputs, on average

    @property
    def area(self) -> float:
        """An estimate in gate equivalents: 6 for a flip-flop, 2.5 for an XOR and 0.25 for a ROM bit."""
        return (_FLIP_FLOP * self.flip_flops + _XOR * self.xor_gates + _ROM_BIT * self.rom_bits) / _NAND


def cost(source: Source, shape: tuple[int, int, int] | None = None) -> Cost:
    """Estimate a source's hardware. A bank needs the machine's `shape`: (classes, clauses, input bits)."""
    if isinstance(source, LFSR):
        return _register_cost(source)
    if isinstance(source, Cyclic):
        return _table_cost(source)
    if not isinstance(source, LFSRBank):
        raise InputError(f"expected a Cyclic, an LFSR or an LFSRBank, got {source!r}, which has no hardware")
    if shape is None:
        raise InputError("expected the machine's shape, got none; give shape=(classes, clauses, input bits)")
    count, one = source.n_registers(*shape) - 2, _register_cost(source.register)
    others = [_register_cost(register) for register in (source.class_register, source.selector_register)]
    return Cost(
        0,
        count * one.flip_flops + sum(each.flip_flops for each in others),
        count * one.xor_gates + sum(each.xor_gates for each in others),
        one.toggles_per_draw,
    )


def _register_cost(register: LFSR) -> Cost:
    width = register.width
    # Each clock repeats the feedback, up to the XORs that any linear map of the state needs at most.
    feedback = min(register.clocks * (len(register.feedback_taps) - 1), width * (width - 1))
    restart = width if register.length else 0  # spots the last state and loads the seed
    return Cost(
        0, width, feedback + restart, _toggles(register.states(min(register.period, _MAX_TOGGLE_DRAWS) + 1))
    )


def _table_cost(table: Cyclic) -> Cost:
    word, address = table.highest.bit_length(), (table.period - 1).bit_length()
    count = min(table.period, _MAX_TOGGLE_DRAWS) + 1
    toggles = _toggles(table.numbers(count)) + _toggles(np.arange(count, dtype=np.uint32) % table.period)
    return Cost(table.period * word, address, address, toggles)


def _toggles(words: NDArray[np.unsignedinteger]) -> float:
    """Return the mean Hamming distance between consecutive words."""
    return float(np.bitwise_count(words[1:] ^ words[:-1]).mean())
