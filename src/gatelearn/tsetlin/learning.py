"""The default kernel: one bank of clauses through a whole epoch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.native.bitslices import SLICE_ROWS
from gatelearn.native.jit import kernel, step
from gatelearn.native.vectors import load, lowest_bit, store
from gatelearn.tsetlin.bank import (
    Bank,
    drop_excluded,
    evaluate,
    fired_clauses,
    include,
    list_literals,
    load_batch,
    load_block,
    load_example,
)
from gatelearn.tsetlin.draws import Draws, next_window, rare_steps, selected_clauses
from gatelearn.tsetlin.feedback import Rule, feed_back, open_to_feedback, rewarded_clauses, right_votes

_ONE = np.uint64(1)


@kernel
def train_bank(
    bank: Bank, rule: Rule, draws: Draws, rows: NDArray[np.uint64], visits: NDArray[np.int64]
) -> None:
    """Learn from each visit in turn. A visit is `2 * row + 1` for the bank's own class, else `2 * row`."""
    list_literals(bank)
    for start in range(0, len(visits), SLICE_ROWS):
        batch = visits[start : start + SLICE_ROWS]
        load_batch(bank, rows, batch)
        for example in range(len(batch)):
            if example & 63 == 0:
                load_block(bank, example >> 6)
            _learn(bank, rule, draws, example, batch[example] & 1 == 1)


@step
def _learn(bank: Bank, rule: Rule, draws: Draws, example: int, own_class: bool) -> None:
    rewarded, odds = rewarded_clauses(own_class), rule.T
    for word in range(len(bank.real_clauses)):
        odds -= right_votes(fired_clauses(bank, word, example), rewarded)
    if odds <= 0:
        return
    window = next_window(bank.cursor, draws.rank_period)
    load_example(bank, example)
    for word in range(len(bank.real_clauses)):
        fired = fired_clauses(bank, word, example)
        pending = selected_clauses(draws, window, word, odds) & bank.real_clauses[word]
        pending &= open_to_feedback(fired, rewarded)
        while pending:
            position = lowest_bit(pending)
            bit = _ONE << np.uint64(position)
            pending ^= bit
            clause = 64 * word + position
            if not fired & bit:
                _forget(bank, rule, draws, clause)
                continue
            listed = bank.n_included[clause]
            if rewarded & bit:
                _recognise(bank, rule, draws, clause)
            else:
                _reject(bank, rule, clause)
            if bank.n_included[clause] != listed:
                evaluate(bank, clause)


@step
def _forget(bank: Bank, rule: Rule, draws: Draws, clause: int) -> None:
    """Type I with output 0."""
    window = next_window(bank.cursor, draws.chance_period)
    flips = load(bank.states, (clause, 0), 64) & 0
    for word in range(bank.states.shape[1] >> 6):
        rare = rare_steps(draws, window, word)
        flips = flips | _move(bank, rule, clause, word, rare & 0, rare, may_rise=False)
    if flips < 0:
        drop_excluded(bank, clause)


@step
def _recognise(bank: Bank, rule: Rule, draws: Draws, clause: int) -> None:
    """Type I with output 1."""
    window = next_window(bank.cursor, draws.chance_period)
    for word in range(bank.states.shape[1] >> 6):
        true, rare = load(bank.true_literals, (64 * word,), 64), rare_steps(draws, window, word)
        include(bank, clause, word, _move(bank, rule, clause, word, true, rare, may_rise=True) < 0)


@step
def _reject(bank: Bank, rule: Rule, clause: int) -> None:
    """Type II with output 1. No false literal is included, or the clause had not fired."""
    half = len(bank.real_features)
    for word in range(2 * half):
        negations = word + half if word < half else word - half
        false = load(bank.true_literals, (64 * negations,), 64)
        include(bank, clause, word, _move(bank, rule, clause, word, false, false & 0, may_rise=True) < 0)


@step
def _move(bank: Bank, rule: Rule, clause: int, word: int, rising: Any, rare: Any, may_rise: bool) -> Any:
    """Feed back to 64 automata. Gives a vector that is negative where an action flipped."""
    before = load(bank.states, (clause, 64 * word), 64)
    after = feed_back(rule, before, rising, rare, may_rise)
    store(bank.states, (clause, 64 * word), after)
    return before ^ after
