"""A variant's feedback to one clause, on the draws of either kind of source."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.native.jit import step
from gatelearn.native.vectors import load, where
from gatelearn.tsetlin.feedback import Rule, fuzzy_steps, if_excluded
from gatelearn.tsetlin.sourced.machine import FORGET, LANES, REJECT, Machine, Shape, move
from gatelearn.tsetlin.sourced.odds import TYPE_I, Thresholds
from gatelearn.tsetlin.sourced.parallel import Registers, stepped
from gatelearn.tsetlin.sourced.serial import Tape

_NONE = np.zeros(0, np.uint32)
_NO_ROWS = np.zeros((0, 0), np.uint16)
_NO_REGISTERS = Registers(_NONE, _NONE, _NO_ROWS, _NO_ROWS, (0, 0, 0, 0), 0, 0)


class Dice(NamedTuple):
    """A tape or a bank of registers. The other is empty, so that one compiled kernel serves both."""

    thresholds: Thresholds
    counts: NDArray[np.int64]
    serial: bool
    numbers: NDArray[np.uint32]
    at: NDArray[np.int64]  # [1]: the place on the tape
    end: int
    wraps: bool
    registers: Registers

    @classmethod
    def of(
        cls,
        thresholds: Thresholds,
        counts: NDArray[np.int64],
        tape: Tape | None,
        at: int,
        bank: Registers | None,
    ) -> "Dice":
        numbers, end, wraps = (tape.numbers, tape.end, tape.wraps) if tape else (_NONE, 1, False)
        return cls(
            thresholds, counts, bank is None, numbers, np.array([at]), end, wraps, bank or _NO_REGISTERS
        )


@step
def draw(dice: Dice, kind: int) -> int:
    """The tape's next number, or that of register 0."""
    dice.counts[kind] += 1
    if dice.serial:
        dice.at[0] += 1
        return np.int64(dice.numbers[dice.at[0] - 1])  # type: ignore[return-value]
    state = np.int64(dice.registers.first[0])
    dice.registers.first[0] = stepped(dice.registers, state, dice.registers.clocks)
    return state  # type: ignore[return-value]


@step
def _draw_for(dice: Dice, row: int, literal: int) -> int:
    """The tape's next number, or that of a literal's register."""
    dice.counts[TYPE_I] += 1
    dice.at[0] += dice.serial
    return np.int64(dice.numbers[dice.at[0] - 1] if dice.serial else dice.registers.literals[row, literal])  # type: ignore[return-value]


@step
def teach_by_chance(
    machine: Machine, shape: Shape, rule: Rule, dice: Dice, clause: int, row: int, kind: int, included: int
) -> None:
    """Any feedback but that of deterministic automata, and a fuzzy clause's forgetting."""
    limits = dice.thresholds
    for word in range(shape.words):
        states = load(machine.states, (clause, LANES * word), LANES)
        rising = load(machine.rising, (word, kind, 0), LANES)
        rare = zeros = rising & 0
        if kind == REJECT:
            rising = if_excluded(states, rising)
        elif rule.L:
            false = load(machine.rising, (word, REJECT, 0), LANES)
            rising, rare = fuzzy_steps(rule, states, rising, false, included)
        else:
            true: int = np.int64(rising >= 1)  # type: ignore[assignment]
            falls = 0
            for place in range(min(LANES, 2 * shape.features - LANES * word)):
                literal = place ^ (true >> (place | 1) & 1)  # the true one of a pair draws first
                if not true >> literal & 1:
                    falls |= (_draw_for(dice, row, LANES * word + literal) <= limits.rare) << literal
                elif not rule.boost:
                    falls |= (_draw_for(dice, row, LANES * word + literal) > limits.reward) << literal
            rare = where(falls, zeros - 1, zeros)
        move(machine, rule, clause, word, rising, rare)


@step
def forget_some(machine: Machine, shape: Shape, rule: Rule, dice: Dice, clause: int, row: int) -> None:
    """Fuzzy Type I with a vote of 0: a plain literal and a negated one in turn."""
    for pick in range(2 * rule.forgotten):
        feature = min(
            _draw_for(dice, row, pick) * shape.features // dice.thresholds.scale, shape.features - 1
        )
        _shift(machine, rule, clause, 2 * feature + (pick & 1), -1)


@step
def teach_certainly(
    machine: Machine,
    shape: Shape,
    rule: Rule,
    dice: Dice,
    counts: NDArray[np.int16],
    clause: int,
    row: int,
    kind: int,
) -> None:
    """These automata rise by a leap and fall by one step. Each one's `d`-th transition takes a coin."""
    for literal in range(2 * shape.features):
        rises = kind != FORGET and machine.rising[literal // LANES, kind, literal % LANES] == 1
        if kind == REJECT and not (rises and machine.states[clause, literal] < 0):
            continue
        counts[clause, literal] += 1
        if counts[clause, literal] >= rule.d:
            counts[clause, literal] = 0
            if _draw_for(dice, row, literal) > dice.thresholds.coin:
                continue
        _shift(machine, rule, clause, literal, rule.leap if rises else -1)


@step
def _shift(machine: Machine, rule: Rule, clause: int, literal: int, steps: int) -> None:
    before = machine.states[clause, literal]
    after = machine.states[clause, literal] = min(max(before + steps, -rule.n_states), rule.n_states - 1)
    machine.includes[literal // LANES, clause] ^= (before ^ after < 0) << literal % LANES
