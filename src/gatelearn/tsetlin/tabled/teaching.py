"""Feedback to one clause of a `Bank`, which keeps its list of literals current."""

from typing import Any

import numpy as np

from gatelearn.native.jit import step
from gatelearn.native.vectors import load, store
from gatelearn.tsetlin.feedback import Rule, feed_back, if_excluded
from gatelearn.tsetlin.tabled.bank import Bank, drop_excluded, include
from gatelearn.tsetlin.tabled.draws import Draws, rare_steps


@step
def forget(bank: Bank, rule: Rule, draws: Draws, clause: int, window: int) -> None:
    """Type I with output 0."""
    flips = load(bank.states, (clause, 0), 64) & 0
    for word in range(bank.states.shape[1] >> 6):
        rare = rare_steps(draws, window, word)
        flips = flips | move(bank, rule, clause, word, rare & 0, rare, may_rise=False)
    if flips < 0:
        drop_excluded(bank, clause)


@step
def recognise(bank: Bank, rule: Rule, draws: Draws, clause: int, window: int) -> None:
    """Type I with output 1."""
    dropped = np.uint64(0)
    for word in range(bank.states.shape[1] >> 6):
        true, rare = load(bank.true_literals, (64 * word,), 64), rare_steps(draws, window, word)
        flips = move(bank, rule, clause, word, true, rare, may_rise=True) < 0
        if flips:
            # A false literal can have been included since the clause fired, for another output.
            falling = flips & (true == 0)
            include(bank, clause, word, flips ^ falling)
            dropped |= falling
    if dropped:
        drop_excluded(bank, clause)


@step
def reject(bank: Bank, rule: Rule, clause: int) -> None:
    """Type II with output 1."""
    for word in range(bank.states.shape[1] >> 6):
        rising = if_excluded(load(bank.states, (clause, 64 * word), 64), false_literals(bank, word))
        include(bank, clause, word, move(bank, rule, clause, word, rising, rising & 0, may_rise=True) < 0)


@step
def false_literals(bank: Bank, word: int) -> Any:
    half = len(bank.real_features)
    return load(bank.true_literals, (64 * (word + half if word < half else word - half),), 64)


@step
def move(bank: Bank, rule: Rule, clause: int, word: int, rising: Any, rare: Any, may_rise: bool) -> Any:
    """Feed back to 64 automata. Gives a vector that is negative where an action flipped."""
    before = load(bank.states, (clause, 64 * word), 64)
    after = feed_back(rule, before, rising, rare, may_rise)
    store(bank.states, (clause, 64 * word), after)
    return before ^ after
