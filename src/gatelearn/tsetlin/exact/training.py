"""Run hardware-exact training through epochs, in kernel calls short enough for Ctrl-C.

A *driver* keeps the position in one kind of random source, serial or an LFSR bank, and calls its kernel.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.rng.bank import LFSRBank
from gatelearn.rng.ideal import Ideal
from gatelearn.rng.source import Source
from gatelearn.runtime.arrays import aligned_zeros
from gatelearn.runtime.jit import kernel
from gatelearn.tsetlin.automata import Automata, Drawn
from gatelearn.tsetlin.exact.kernels import (
    BankRegisters,
    Clocking,
    DrawBuffer,
    flag_numbers,
    train_lfsr_bank,
    train_serial,
)
from gatelearn.tsetlin.exact.state import (
    LANES,
    MISSES,
    SHUFFLE,
    STEPS,
    DrawThresholds,
    ExactState,
    StateShape,
    true_literals,
    unpair,
)
from gatelearn.tsetlin.exact.variants import VariantPrng, VariantState, train_variant
from gatelearn.tsetlin.feedback import FeedbackRule

_MIN_BUFFER = 2**12  # a shorter period is repeated, or wrapping round would be slow
_MAX_PERIOD = 2**20  # the longest period that is buffered whole
_BUFFER_SIZE = 2**17  # for a longer period: few refills, and still in cache
_WORDS_PER_CALL = 5_000_000  # of clause states: at most a tenth of a second between checks for Ctrl-C
_ROWS_PER_CALL = 2**15  # short epochs share a call
_SHUFFLE_STREAM = 2**32  # above every model's seed, so that shuffles and `Ideal()` share no numbers


def train_exact(
    source: Source,
    automata: Automata,
    rows: NDArray[np.uint64],
    targets: NDArray[Any],
    epochs: int,
    shuffle: bool | str = True,
    on_epoch: Callable[[], None] = lambda: None,
) -> Automata:
    """Return the automata after `epochs` more passes over the packed rows.

    The source continues from where the automata left it, or starts afresh if they last drew from another.
    """
    drawn = automata.drawn
    if drawn is None or drawn.source != source:
        drawn = Drawn(source, dict.fromkeys(STEPS, 0))
    machine, shape = ExactState.of(automata.states)
    counts = np.array([*(drawn.counts[name] for name in STEPS), 0], np.int64)
    design, outputs = automata.design, len(automata.weights)
    rule = design.rule(automata.n_states, shape.clauses, shape.features)
    thresholds = DrawThresholds.of(source, design.T, design.s, outputs, rule.regression)
    variant = None if design.is_classic else VariantState.of(automata, shape)
    examples: Any = (rows, targets[:, None].astype(np.int32))
    if not variant:
        examples = true_literals(rows, shape), targets
    elif not variant.draws_other_class:
        examples = rows, design.goals(targets, outputs)
    arguments = _KernelArguments(machine, shape, rule, thresholds, examples[0], examples[1], counts, variant)
    driver: _BankDriver | _SerialDriver
    if isinstance(source, LFSRBank):
        driver, clocks = _BankDriver(source, arguments, drawn.registers), source.clocks
    else:
        seeded = Ideal(automata.seed) if source == Ideal() else source
        driver, clocks = _SerialDriver(seeded, arguments, epochs * len(rows)), 1
    shuffler, in_order = Ideal(_SHUFFLE_STREAM + automata.seed), np.arange(len(rows), dtype=np.uint32)
    passes_per_row = variant.n_updates * variant.planes.matches.shape[1] if variant else 1
    rows_per_call = max(1, _WORDS_PER_CALL // (shape.clauses * shape.words * clocks * passes_per_row))
    epochs_per_call = 1 if shuffle == "source" or design.drop_clause else max(1, _ROWS_PER_CALL // len(rows))

    for first in range(0, epochs, epochs_per_call):
        orders = np.tile(in_order, (min(epochs_per_call, epochs - first), 1))
        for epoch, order in enumerate(orders, automata.epochs + first):
            if shuffle == "source":
                _shuffle(order, driver.take(len(rows) - 1), source.scale)
                counts[SHUFFLE] += len(rows) - 1
            elif shuffle:
                _shuffle(order, shuffler.numbers(len(rows) - 1, epoch << 32), shuffler.scale)
        if variant:
            variant.active[:] = automata.active_clauses(automata.epochs + first).ravel()
        for start in range(0, orders.size, rows_per_call):
            driver.train(orders.ravel()[start : start + rows_per_call])
        for _ in orders:
            on_epoch()
    totals = dict(zip(STEPS, counts.tolist(), strict=False))
    drawn = Drawn(source, totals, drawn.epochs + epochs, driver.registers())
    if variant:
        transitions = unpair(variant.transitions, shape) if design.d else None
        automata = replace(automata, weights=variant.weights, transitions=transitions)
    return replace(
        automata, states=unpair(machine.states, shape), epochs=automata.epochs + epochs, drawn=drawn
    )


class _KernelArguments(NamedTuple):
    """The arguments that all the kernels share."""

    machine: ExactState
    shape: StateShape
    rule: FeedbackRule
    thresholds: DrawThresholds
    literals: NDArray[Any]  # for a variant, the packed rows
    classes: NDArray[Any]  # for a variant, `[row, output]` of goals, or `[row, 1]` of classes
    counts: NDArray[np.int64]  # the draws of each step so far, and then the misses
    variant: VariantState | None


class _SerialDriver:
    """Train from a serial source. Its position is the count of all draws so far."""

    def __init__(self, source: Source, arguments: _KernelArguments, examples: int) -> None:
        self._source, self._arguments = source, arguments
        shape = arguments.shape
        self._draws_per_example = 4 * LANES + 2 * shape.clauses + (shape.clauses + 1) * 2 * shape.features
        if arguments.variant:
            picks = arguments.rule.fuzzy_picks if arguments.rule.L else shape.features
            self._draws_per_example = 1 + arguments.variant.n_updates * shape.clauses * (2 + 2 * picks)
        self._max_draws = examples * self._draws_per_example
        self._flag_masks = aligned_zeros((shape.words, 4, 2, LANES), np.int8)
        self._refill()

    def take(self, count: int) -> NDArray[np.uint32]:
        """Return the next numbers, for a shuffle. The caller counts them."""
        return self._source.numbers(count, self._position())

    def train(self, order: NDArray[np.uint32]) -> None:
        machine, shape, rule, thresholds, literals, classes, counts, variant = self._arguments
        while len(order):
            if not self._buffer.wraps and self._position() >= self._start + self._buffer.end:
                self._refill()
            at = (self._position() - self._start) % self._buffer.end
            if variant:
                prng = VariantPrng.of(thresholds, counts, self._buffer, at, None)
                done = train_variant(machine, shape, rule, variant, prng, literals, classes, order)
            else:
                done = train_serial(
                    machine, shape, rule, thresholds, self._buffer, at, literals, classes, order, counts
                )
            thresholds.check(self._source, counts)
            order = order[done:]

    def registers(self) -> None:
        return None

    def _position(self) -> int:
        return sum(self._arguments.counts[:MISSES].tolist())

    def _refill(self) -> None:
        period, thresholds = self._source.period, self._arguments.thresholds
        end, wraps = min(max(_BUFFER_SIZE, 4 * self._draws_per_example), self._max_draws), False
        if period and period <= min(_MAX_PERIOD, self._max_draws):
            end, wraps = -(-_MIN_BUFFER // period) * period, True
        self._start = self._position()
        numbers = self._source.numbers(end + self._draws_per_example, self._start)
        flags = np.empty(len(numbers), np.int8)
        if not self._arguments.variant:
            flag_numbers(numbers, thresholds.rare, thresholds.reward, flags)
        self._buffer: DrawBuffer = DrawBuffer(numbers, flags, end, wraps, self._flag_masks)


class _BankDriver:
    """Train from an `LFSRBank`, whose registers the kernel steps in place."""

    def __init__(
        self, bank: LFSRBank, arguments: _KernelArguments, states: NDArray[np.uint32] | None
    ) -> None:
        self._bank, self._arguments = bank, arguments
        shape = arguments.shape
        states = bank.seeds(*shape[:3]) if states is None else states
        if bank.shares_sequence:
            selectors, rows = np.hsplit(states[1:].reshape(-1, 1 + 2 * shape.features), [1])
        else:
            selectors, rows = states[1:2], states[2:].reshape(-1, 2 * shape.features)
        literals = aligned_zeros(
            (len(rows), LANES * shape.words), np.uint16 if bank.width <= 16 else np.uint32
        )
        literals[:, : 2 * shape.features] = rows
        self._registers = BankRegisters(
            states[:1].copy(),
            selectors.flatten(),
            literals,
            aligned_zeros((64, literals.shape[1]), literals.dtype),
            Clocking.of(bank.class_register, at_once=not bank.shares_sequence),
            Clocking.of(bank.selector_register, at_once=not bank.shares_sequence),
            Clocking.of(bank.register, at_once=False),
        )

    def take(self, count: int) -> NDArray[np.uint32]:
        """Draw the next numbers of register 0, for a shuffle."""
        register = replace(self._bank.class_register, seed=int(self._registers.first[0]))
        self._registers.first[:] = register.states(1, count)
        return self._bank.numbers_of(register, count)

    def train(self, order: NDArray[np.uint32]) -> None:
        machine, shape, rule, thresholds, literals, classes, counts, variant = self._arguments
        registers = self._registers
        if variant:
            prng = VariantPrng.of(thresholds, counts, None, 0, registers)
            train_variant(machine, shape, rule, variant, prng, literals, classes, order)
        else:
            train_lfsr_bank(machine, shape, rule, thresholds, registers, literals, classes, order, counts)
        thresholds.check(self._bank, counts)

    def registers(self) -> NDArray[np.uint32]:
        """Return the registers' states, in the order of `LFSRBank.seeds`."""
        first, selectors, literals = self._registers[:3]
        rows = literals[:, : 2 * self._arguments.shape.features]
        if self._bank.shares_sequence:
            return np.append(first, np.column_stack([selectors, rows]))
        return np.concatenate([first, selectors, rows.ravel()])


@kernel
def _shuffle(order: NDArray[np.uint32], numbers: NDArray[np.uint32], scale: int) -> None:
    """Shuffle by Fisher-Yates: from the last item down, swap item `i` with item `floor(u * (i + 1))`."""
    for draw in range(len(numbers)):
        last = np.uint64(len(numbers) - draw)
        product = np.uint64(numbers[draw]) * (last + np.uint64(1))
        pick = min(product >> np.uint64(32) if scale == 2**32 else product // np.uint64(scale), last)
        order[last], order[pick] = order[pick], order[last]
