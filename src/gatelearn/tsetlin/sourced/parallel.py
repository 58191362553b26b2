"""The kernel for a bank of registers, on the schedule that `LFSRBank` states."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.native.jit import kernel, step
from gatelearn.native.vectors import load, lowest_bit, store, where
from gatelearn.tsetlin.feedback import Rule, open_to_feedback, rewarded_clauses
from gatelearn.tsetlin.sourced.machine import (
    FORGET,
    LANES,
    RECOGNISE,
    REJECT,
    Machine,
    Shape,
    evaluate,
    kind_of_feedback,
    load_example,
    teach,
)
from gatelearn.tsetlin.sourced.odds import MISSES, OTHER_CLASS, SELECTION, TYPE_I, Thresholds


class Registers(NamedTuple):
    first: NDArray[np.uint32]  # [1]: register 0
    selectors: NDArray[np.uint32]  # [row]
    literals: NDArray[np.unsignedinteger]  # [row, literal]: in 16 bits if they fit, for twice the speed
    seen: NDArray[np.unsignedinteger]  # [64 turns, literal]: the rows as each turn read them
    shifts: tuple[int, ...]  # four, that bring each tap to bit 0; a pair of equal ones cancels
    mask: int
    clocks: int


@kernel
def learn_in_parallel(
    machine: Machine,
    shape: Shape,
    rule: Rule,
    thresholds: Thresholds,
    registers: Registers,
    literals: NDArray[np.uint32],
    classes: NDArray[np.intp],
    order: NDArray[np.uint32],
    counts: NDArray[np.int64],
) -> None:
    for row in order:
        own, example = classes[row], literals[row]
        other = own
        while shape.banks > 1 and other == own:
            if counts[MISSES] >= thresholds.patience:
                return
            state = np.int64(registers.first[0])
            other = state * shape.banks // thresholds.scale
            registers.first[0] = stepped(registers, state, registers.clocks)
            counts[OTHER_CLASS] += 1
            counts[MISSES] += 1
        counts[MISSES] = 0
        load_example(machine, shape, example)
        for turn in range(min(shape.banks, 2)):
            bank = 0 if shape.banks == 1 else other if turn else own
            rewarded = rewarded_clauses(own == 1 if shape.banks == 1 else turn == 0)
            counts[SELECTION] += shape.clauses
            counts[TYPE_I] += _teach_bank(
                machine, shape, rule, thresholds, registers, example, bank, rewarded
            )


@step
def _teach_bank(
    machine: Machine,
    shape: Shape,
    rule: Rule,
    thresholds: Thresholds,
    registers: Registers,
    example: NDArray[np.uint32],
    bank: int,
    rewarded: np.uint64,
) -> int:
    """Give each clause its turn. Gives the count of the numbers that Type I read."""
    most, read = thresholds.select[evaluate(machine, shape, rule, example, bank, rewarded)], 0
    zeros = load(machine.rising, (0, FORGET, 0), LANES) & 0
    for part in range(len(machine.fired)):
        first, turns = bank * shape.clauses + 64 * part, min(64, shape.clauses - 64 * part)
        if shape.words == 1 and registers.clocks == 1:  # constants rid the commonest case of its inner loops
            selected = _take_turns(registers, first, turns, most, np.int64(1), np.int64(1))  # type: ignore[arg-type]
        else:
            selected = _take_turns(registers, first, turns, most, shape.words, registers.clocks)
        fired = machine.fired[part]
        pending = selected & open_to_feedback(fired, rewarded)
        while pending:
            place = lowest_bit(pending)
            pending &= pending - np.uint64(1)
            kind = kind_of_feedback(fired, rewarded, place)
            for word in range(shape.words):
                numbers = load(registers.seen, (place, LANES * word), LANES)
                true = np.uint64(example[word] * (kind == RECOGNISE))
                rare = (numbers <= thresholds.rare) & ~true | ~(numbers <= thresholds.reward) & true
                rare = where(rare * (kind != REJECT), zeros - 1, zeros)
                teach(machine, rule, first + place, word, kind, rare)
            read += (2 * shape.features >> (rule.boost & (kind == RECOGNISE))) * (kind != REJECT)
    return read


@step
def _take_turns(
    registers: Registers, first: int, turns: int, most: np.uint32, words: int, clocks: int
) -> np.uint64:
    """Read and step the rows of up to 64 clauses. Gives a mask of those that are selected."""
    selected, own_rows = np.uint64(0), len(registers.selectors) > 1
    for place in range(turns):
        row = np.uint64((first + place) * own_rows)
        selector = np.int64(registers.selectors[row])
        registers.selectors[row] = stepped(registers, selector, clocks)
        selected |= np.uint64(selector <= most) << np.uint64(place)
        for word in range(words):
            numbers = load(registers.literals, (row, LANES * word), LANES)
            store(registers.seen, (place, LANES * word), numbers)
            store(registers.literals, (row, LANES * word), stepped(registers, numbers, clocks))
    return selected


@step
def stepped(registers: Registers, state: Any, clocks: int) -> Any:
    """One register, or a vector of them."""
    a, b, c, d = registers.shifts
    for _ in range(clocks):
        state = (state << 1) & registers.mask | (
            (state >> a) ^ (state >> b) ^ (state >> c) ^ (state >> d)
        ) & 1
    return state
