"""Train one bank of clauses on narrow rows, without a branch that depends on an automaton.

Where a clause's states are a few vectors, keeping a list of its literals costs more than its feedback does,
in mispredicted branches. Here each feedback stores the clause's include masks, and every example is tested
against all of them. Type II feedback takes no draw, so the two types have a loop each.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.runtime.arrays import aligned_zeros, words_for
from gatelearn.runtime.barrier import all_reduce
from gatelearn.runtime.jit import kernel, short_loops, step
from gatelearn.runtime.prng import lcg_after, scaled_below
from gatelearn.runtime.simd import SLICE_ROWS, load, lowest_bit, popcount, store
from gatelearn.tsetlin.fast.bank import ClauseBank, copy_batch, load_example
from gatelearn.tsetlin.fast.draws import DrawTables, rare_steps, selection_window
from gatelearn.tsetlin.fast.kernels import PoolShare, select_clauses, vote_sum
from gatelearn.tsetlin.feedback import FeedbackRule, feed_back, if_excluded, reweighted, selection_odds

Masks = NDArray[np.uint64]  # [literal word, clause]: the included literals

_GROUP = 32  # clauses that are evaluated at once
_ONE = np.uint64(1)


def empty_masks(clauses: int, literals: int) -> Masks:
    # An odd number of cache lines each, or a clause's masks would compete for one cache set.
    return aligned_zeros((words_for(literals), _GROUP * -(-clauses // _GROUP) + 8), np.uint64)


@kernel
@short_loops
def train_narrow_bank(
    bank: ClauseBank,
    masks: Masks,
    share: PoolShare,
    rule: FeedbackRule,
    draws: DrawTables,
    rows: NDArray[np.uint64],
    order: NDArray[np.int64],
    updates: NDArray[np.int32],
) -> int:
    """Train as `train_bank` does, and return the number of turns done."""
    literals = 0
    for real in bank.real_features:
        literals += 2 * popcount(real)
    counts_or_weighs = rule.max_weight > 1 or rule.max_literals < literals
    for clause in range(len(bank.states)):
        for word in range(len(masks)):
            masks[word, clause] = load(bank.states, (clause, 64 * word), 64) >= 0
    for turn in range(len(order)):
        example = turn % SLICE_ROWS
        if example == 0:
            copy_batch(bank, rows, order[turn : turn + SLICE_ROWS])
        _evaluate(bank, masks, example)
        for update in range(len(share.sums)):
            share.sums[update] = vote_sum(bank, rule, updates[turn, update, 0])
        if not all_reduce(share.barrier, share.sums):
            return turn
        load_example(bank, example)
        for update in range(len(share.sums)):
            output = updates[turn, update, 0]
            odds, upwards = selection_odds(rule, share.sums[update], updates[turn, update, 1])
            if not odds:
                continue
            window, odds = selection_window(rule, draws, bank.prng_states, odds)
            for word in range(len(bank.fired)):
                selected, rewarded, stream = select_clauses(
                    bank, rule, draws, window, share.first_word, word, output, odds, upwards
                )
                fired = rising = selected & bank.fired[word]
                if counts_or_weighs:
                    rising = _reweigh(bank, masks, rule, word, fired, output, upwards)
                _type_i_feedback(bank, masks, rule, draws, word, selected & rewarded, rising, stream)
                _type_ii_feedback(bank, masks, rule, word, fired & ~rewarded)
    return len(order)


@step
def _evaluate(bank: ClauseBank, masks: Masks, example: int) -> None:
    """Fill `fired`."""
    words, fired = len(bank.real_features), np.uint64(0)
    for group in range(masks.shape[1] // _GROUP):
        failed = load(masks, (0, 0), _GROUP) & 0
        for word in range(words):
            plain = load(masks, (word, _GROUP * group), _GROUP)
            negated = load(masks, (words + word, _GROUP * group), _GROUP)
            failed = failed | plain ^ (plain ^ negated) & bank.batch[example, word]
        fired = fired | (failed == 0) << np.uint64(_GROUP) if group & 1 else failed == 0
        bank.fired[group >> 1] = fired & bank.active[group >> 1]


@step
def _reweigh(
    bank: ClauseBank,
    masks: Masks,
    rule: FeedbackRule,
    word: int,
    clauses: np.uint64,
    output: int,
    upwards: bool,
) -> np.uint64:
    """Update the weights of selected clauses that fired. Returns those within the literal budget."""
    within_budget = np.uint64(0)
    while clauses:
        position, included = np.uint64(lowest_bit(clauses)), 0
        clause = np.uint64(64 * word) + position
        for part in range(len(masks)):
            included += popcount(masks[part, clause])
        within = included <= rule.max_literals
        bank.weights[output, clause] = reweighted(rule, bank.weights[output, clause], upwards, within)
        within_budget |= np.uint64(within) << position
        clauses &= clauses - _ONE
    return within_budget


@step
def _type_i_feedback(
    bank: ClauseBank,
    masks: Masks,
    rule: FeedbackRule,
    draws: DrawTables,
    word: int,
    clauses: np.uint64,
    fired: np.uint64,
    stream: int,
) -> None:
    half, prng_state = len(bank.real_features), bank.prng_states[stream]
    while clauses:
        prng_state = lcg_after(prng_state)
        position = np.uint64(lowest_bit(clauses))
        clause = np.uint64(64 * word) + position  # an unsigned index needs no test for wrapping
        window, output = scaled_below(prng_state, draws.rare_period), fired >> position & _ONE
        for plain in range(half):
            for_plain = load(bank.true_literals, (64 * plain,), 64) & output
            for_negated = load(bank.true_literals, (64 * (half + plain),), 64) & output
            _step(bank, masks, rule, clause, plain, for_plain, rare_steps(draws, window, plain))
            _step(
                bank, masks, rule, clause, half + plain, for_negated, rare_steps(draws, window, half + plain)
            )
        clauses &= clauses - _ONE
    bank.prng_states[stream] = prng_state


@step
def _type_ii_feedback(
    bank: ClauseBank, masks: Masks, rule: FeedbackRule, word: int, clauses: np.uint64
) -> None:
    half = len(bank.real_features)
    while clauses:
        clause = np.uint64(64 * word + lowest_bit(clauses))
        for plain in range(half):
            _raise_excluded(bank, masks, rule, clause, plain, half + plain)
            _raise_excluded(bank, masks, rule, clause, half + plain, plain)
        clauses &= clauses - _ONE


@step
def _raise_excluded(
    bank: ClauseBank, masks: Masks, rule: FeedbackRule, clause: np.uint64, word: int, opposite: int
) -> None:
    rising = if_excluded(
        load(bank.states, (clause, 64 * word), 64), load(bank.true_literals, (64 * opposite,), 64)
    )
    _step(bank, masks, rule, clause, word, rising, rising & 0)


@step
def _step(
    bank: ClauseBank, masks: Masks, rule: FeedbackRule, clause: np.uint64, word: int, rising: Any, rare: Any
) -> None:
    """Update 64 automata, and their include mask."""
    states = feed_back(rule, load(bank.states, (clause, 64 * word), 64), rising, rare, True)
    store(bank.states, (clause, 64 * word), states)
    masks[np.uint64(word), clause] = states >= 0
