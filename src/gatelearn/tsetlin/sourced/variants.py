"""The kernel for every machine but the plain classic one, on any source."""

import numpy as np
from numpy.typing import NDArray

from gatelearn.native.jit import kernel, step
from gatelearn.native.vectors import load, store
from gatelearn.tsetlin.feedback import Rule, judge, reweighted
from gatelearn.tsetlin.sourced.machine import FORGET, LANES, RECOGNISE, REJECT, Machine, Shape, load_example
from gatelearn.tsetlin.sourced.odds import MISSES, OTHER_CLASS, SELECTION
from gatelearn.tsetlin.sourced.parallel import Registers, stepped
from gatelearn.tsetlin.sourced.variant_feedback import (
    Dice,
    draw,
    forget_some,
    teach_by_chance,
    teach_certainly,
)
from gatelearn.tsetlin.sourced.variant_view import Variant, count_included, evaluate, look, matching_place

_MISSES_PER_CALL = 2**24  # for Ctrl-C, as a poor source may spend most of its period on one other class


@kernel
def learn_variant(
    machine: Machine,
    shape: Shape,
    rule: Rule,
    variant: Variant,
    dice: Dice,
    rows: NDArray[np.uint64],
    targets: NDArray[np.int32],
    order: NDArray[np.uint32],
) -> int:
    """Learn from the rows of `order`. Gives how many it came to."""
    done = missed = 0
    while done < len(order) and dice.counts[MISSES] < dice.thresholds.patience:
        if dice.at[0] >= dice.end:
            if not dice.wraps or missed > _MISSES_PER_CALL:
                break
            dice.at[0] %= dice.end
        goals, own, other = targets[order[done]], 0, 0
        if variant.draws_other_class:
            own, other = goals[0], draw(dice, OTHER_CLASS) * len(variant.weights) // dice.thresholds.scale
            if other == own or other == len(variant.weights):
                dice.counts[MISSES] += 1
                missed += 1
                continue
            dice.counts[MISSES] = 0
        look(variant, rows[order[done]])
        load_example(machine, shape, variant.views[0])
        selections = dice.at[0]
        dice.at[0] += variant.lessons * shape.clauses * dice.serial
        dice.counts[SELECTION] += variant.lessons * shape.clauses
        for turn in range(variant.lessons):
            lesson = turn ^ (dice.serial and other < own)  # on a tape, the lower class learns first
            if variant.draws_other_class:
                output, goal = other if lesson else own, 1 - lesson
            else:
                output, goal = lesson, goals[lesson]
            first = 0 if rule.coalesced else output * shape.clauses
            if turn == 0 or not rule.coalesced:
                evaluate(machine, shape, rule, variant, first)
            at = selections + lesson * shape.clauses
            _give_lesson(machine, shape, rule, variant, dice, at, first, variant.weights[output], goal)
        done += 1
    return done


@step
def _give_lesson(
    machine: Machine,
    shape: Shape,
    rule: Rule,
    variant: Variant,
    dice: Dice,
    selections: int,
    first: int,
    weights: NDArray[np.int32],
    goal: int,
) -> None:
    total = 0
    for index in range(shape.clauses):
        total += variant.votes[index] * weights[index]
    odds, upwards = judge(rule, total, goal)
    most = -1 if rule.regression and odds == 0 else np.int64(dice.thresholds.select[odds])
    for index in range(shape.clauses):
        clause, fired, rewarded = first + index, variant.votes[index] > 0, (weights[index] >= 0) == upwards
        row = clause if len(dice.registers.selectors) > 1 else 0
        number = dice.numbers[selections + index] if dice.serial else dice.registers.selectors[row]
        pick = draw(dice, SELECTION) if variant.convolves and not dice.serial else 0
        if number <= most and variant.awake[clause] and (fired or rewarded):
            included = count_included(machine, clause)
            within = included <= rule.max_literals
            kind = REJECT if not rewarded else RECOGNISE if fired and within else FORGET
            if fired:
                weights[index] = reweighted(rule, weights[index], upwards, within)
            if variant.convolves and kind != FORGET:
                pick = draw(dice, SELECTION) if dice.serial else pick
                place = matching_place(variant, index, pick, dice.thresholds.scale)
                load_example(machine, shape, variant.views[place])
            if rule.d:
                teach_certainly(machine, shape, rule, dice, variant.transitions, clause, row, kind)
            elif rule.L and kind == FORGET:
                forget_some(machine, shape, rule, dice, clause, row)
            else:
                teach_by_chance(machine, shape, rule, dice, clause, row, kind, included)
        if not dice.serial:
            _step_row(dice.registers, row, shape.words)


@step
def _step_row(registers: Registers, row: int, words: int) -> None:
    registers.selectors[row] = stepped(registers, np.int64(registers.selectors[row]), registers.clocks)
    for word in range(words):
        numbers = load(registers.literals, (row, LANES * word), LANES)
        store(registers.literals, (row, LANES * word), stepped(registers, numbers, registers.clocks))
