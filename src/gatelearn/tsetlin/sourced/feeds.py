"""A source at work: each feed keeps its place in one kind of source, and runs that kind's kernel."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.native.arrays import aligned_zeros
from gatelearn.rng.bank import LFSRBank
from gatelearn.rng.source import Source
from gatelearn.tsetlin.feedback import Rule
from gatelearn.tsetlin.sourced.machine import LANES, Machine, Shape
from gatelearn.tsetlin.sourced.odds import MISSES, Thresholds
from gatelearn.tsetlin.sourced.parallel import Registers, learn_in_parallel
from gatelearn.tsetlin.sourced.serial import Tape, flag_numbers, learn_serially
from gatelearn.tsetlin.sourced.variant_feedback import Dice
from gatelearn.tsetlin.sourced.variant_view import Variant
from gatelearn.tsetlin.sourced.variants import learn_variant

_LEAST_TAPE = 2**12  # or wrapping round would take a share of the time
_MOST_PERIOD = 2**20  # that is tabulated whole
_STRETCH = 2**17  # of a longer source, made at once: few calls, and yet in cache


class Lesson(NamedTuple):
    """What all kernels work on."""

    machine: Machine
    shape: Shape
    rule: Rule
    thresholds: Thresholds
    literals: NDArray[Any]  # for a variant, the packed rows
    classes: NDArray[Any]  # for a variant, `[row, output]` of goals, or `[row, 1]` of classes
    counts: NDArray[np.int64]  # the draws of each step so far, and then the misses
    variant: Variant | None


class SerialFeed:
    """Its place in the source is the count of all draws so far."""

    def __init__(self, source: Source, lesson: Lesson, examples: int) -> None:
        self._source, self._lesson = source, lesson
        shape = lesson.shape
        self._room = 4 * LANES + 2 * shape.clauses + (shape.clauses + 1) * 2 * shape.features  # per example
        if lesson.variant:
            picks = lesson.rule.forgotten if lesson.rule.L else shape.features
            self._room = 1 + lesson.variant.lessons * shape.clauses * (2 + 2 * picks)
        self._most_draws = examples * self._room
        self._picks = aligned_zeros((shape.words, 4, 2, LANES), np.int8)
        self._wind()

    def take(self, count: int) -> NDArray[np.uint32]:
        return self._source.numbers(count, self._place())

    def learn(self, order: NDArray[np.uint32]) -> None:
        machine, shape, rule, thresholds, literals, classes, counts, variant = self._lesson
        while len(order):
            if not self._tape.wraps and self._place() >= self._start + self._tape.end:
                self._wind()
            at = (self._place() - self._start) % self._tape.end
            if variant:
                dice = Dice.of(thresholds, counts, self._tape, at, None)
                done = learn_variant(machine, shape, rule, variant, dice, literals, classes, order)
            else:
                done = learn_serially(
                    machine, shape, rule, thresholds, self._tape, at, literals, classes, order, counts
                )
            thresholds.check(self._source, counts)
            order = order[done:]

    def registers(self) -> None:
        return None

    def _place(self) -> int:
        return sum(self._lesson.counts[:MISSES].tolist())

    def _wind(self) -> None:
        period, thresholds = self._source.period, self._lesson.thresholds
        end, wraps = min(max(_STRETCH, 4 * self._room), self._most_draws), False
        if period and period <= min(_MOST_PERIOD, self._most_draws):
            end, wraps = -(-_LEAST_TAPE // period) * period, True
        self._start = self._place()
        numbers = self._source.numbers(end + self._room, self._start)
        flags = np.empty(len(numbers), np.int8)
        if not self._lesson.variant:
            flag_numbers(numbers, thresholds.rare, thresholds.reward, flags)
        self._tape: Tape = Tape(numbers, flags, end, wraps, self._picks)


class BankFeed:
    def __init__(self, bank: LFSRBank, lesson: Lesson, states: NDArray[np.uint32] | None) -> None:
        self._bank, self._lesson = bank, lesson
        shape = lesson.shape
        states = bank.seeds(*shape[:3]) if states is None else states
        rows = states[1:].reshape(-1, 1 + 2 * shape.features)
        literals = aligned_zeros(
            (len(rows), LANES * shape.words), np.uint16 if bank.width <= 16 else np.uint32
        )
        literals[:, : 2 * shape.features] = rows[:, 1:]
        shifts = (*(tap - 1 for tap in bank.register.feedback_taps), 0, 0)[:4]
        first, selectors = states[:1].copy(), rows[:, 0].copy()
        seen = aligned_zeros((64, literals.shape[1]), literals.dtype)
        self._registers = Registers(first, selectors, literals, seen, shifts, bank.scale - 1, bank.clocks)

    def take(self, count: int) -> NDArray[np.uint32]:
        numbers = replace(self._bank, seed=int(self._registers.first[0])).numbers(count + 1)
        self._registers.first[0] = numbers[-1]
        return numbers[:-1]

    def learn(self, order: NDArray[np.uint32]) -> None:
        machine, shape, rule, thresholds, literals, classes, counts, variant = self._lesson
        registers = self._registers
        if variant:
            dice = Dice.of(thresholds, counts, None, 0, registers)
            learn_variant(machine, shape, rule, variant, dice, literals, classes, order)
        else:
            learn_in_parallel(machine, shape, rule, thresholds, registers, literals, classes, order, counts)
        thresholds.check(self._bank, counts)

    def registers(self) -> NDArray[np.uint32]:
        """In the order of `LFSRBank.seeds`."""
        first, selectors, literals = self._registers[:3]
        return np.append(first, np.column_stack([selectors, literals[:, : 2 * self._lesson.shape.features]]))
