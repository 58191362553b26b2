"""Train one bank of clauses on a sequence of examples: the kernels of fast training, but for `narrow`'s.

`train_bank` serves the classic, weighted, coalesced and regression machines, on images or on wide rows. It
takes either a `view` or `deferred` feedback, and Numba compiles it for each without the other's code.
`train_fuzzy_bank` serves the fuzzy-pattern machine, whose clauses are long and must count their failed
literals, which it does by popcount on include masks.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.runtime.arrays import aligned_zeros
from gatelearn.runtime.barrier import Barrier, all_reduce
from gatelearn.runtime.jit import kernel, step
from gatelearn.runtime.prng import random_below_32
from gatelearn.runtime.simd import SLICE_ROWS, add_lanes, load, lowest_bit, popcount, popcount_lanes
from gatelearn.tsetlin.fast.bank import (
    ClauseBank,
    copy_batch,
    false_literals,
    fired_clauses,
    list_literals,
    load_batch,
    load_block,
    load_example,
    step_automata,
    type_ia_feedback,
    type_ib_feedback,
    type_ii_feedback,
    weighted_sum,
)
from gatelearn.tsetlin.fast.convolution import PatchPlanes, load_image, match_clauses, pick_position
from gatelearn.tsetlin.fast.deferred_feedback import (
    DeferredFeedback,
    catch_up,
    count_included,
    defer_type_ib,
    evaluate_run,
)
from gatelearn.tsetlin.fast.draws import DrawTables, selected_clauses, selection_window
from gatelearn.tsetlin.feedback import (
    FeedbackRule,
    correct_votes,
    fuzzy_steps,
    if_excluded,
    open_to_feedback,
    rewarded_clauses,
    reweighted,
    selection_odds,
)

_ONE = np.uint64(1)
_LANES = 4  # fuzzy clauses that are evaluated at once


class PoolShare(NamedTuple):
    """One thread's share of a pool of clauses. The threads add up their vote sums on every example."""

    first_word: int  # of its clauses
    barrier: Barrier
    sums: NDArray[np.int64]  # [update]: the vote sums of the current example


@kernel
def train_bank(
    bank: ClauseBank,
    view: PatchPlanes | None,
    deferred: DeferredFeedback | None,
    share: PoolShare,
    rule: FeedbackRule,
    draws: DrawTables,
    rows: NDArray[np.uint64],
    order: NDArray[np.int64],
    updates: NDArray[np.int32],
) -> int:
    """Train on `rows[order]`, where `updates[turn, update]` is an output and its goal.

    Returns the number of turns done, which is short of `len(order)` only if another thread stalled.
    """
    list_literals(bank)
    for turn in range(len(order)):
        example = turn % SLICE_ROWS
        if deferred is not None:
            if example == 0:
                load_batch(bank, rows, order[turn : turn + SLICE_ROWS])
            if example & 63 == 0:
                load_block(bank, example >> 6)
                for clause in range(len(bank.states)):
                    evaluate_run(bank, deferred, clause, turn == 0)
            for word in range(len(bank.fired)):
                bank.fired[word] = fired_clauses(bank, word, example)
        if view is not None:
            load_image(view, rows[order[turn]])
            match_clauses(bank, view)
        for update in range(len(share.sums)):
            share.sums[update] = vote_sum(bank, rule, updates[turn, update, 0])
        if not all_reduce(share.barrier, share.sums):
            return turn
        for update in range(len(share.sums)):
            odds, upwards = selection_odds(rule, share.sums[update], updates[turn, update, 1])
            if odds:
                output = updates[turn, update, 0]
                _update_output(
                    bank, view, deferred, rule, draws, share.first_word, example, output, odds, upwards
                )
    return len(order)


@step
def vote_sum(bank: ClauseBank, rule: FeedbackRule, output: int) -> int:
    if rule.max_weight > 1:
        return weighted_sum(bank, output)
    total = 0
    for fired in bank.fired:
        total += correct_votes(fired, _in_favour(rule))
    return total


@step
def _in_favour(rule: FeedbackRule) -> np.uint64:
    """Return the mask of the clauses that vote for their output, where weights keep their signs."""
    return ~np.uint64(0) if rule.regression else rewarded_clauses(True)


@step
def select_clauses(
    bank: ClauseBank,
    rule: FeedbackRule,
    draws: DrawTables,
    window: int,
    first_word: int,
    word: int,
    output: int,
    odds: int,
    upwards: bool,
) -> tuple[np.uint64, np.uint64, int]:
    """Of 64 clauses, return those that get feedback, those for which it is Type I, and their PRNG stream."""
    in_favour = load(bank.weights, (output, 64 * word), 64) >= 0 if rule.coalesced else _in_favour(rule)
    rewarded = in_favour if upwards else ~in_favour
    selected = selected_clauses(draws, window, first_word + word, odds) & bank.active[word]
    # In a pool each word of clauses draws for itself, so that the result does not depend on the threads.
    stream = word + 1 if rule.coalesced or rule.regression else 0
    return selected & open_to_feedback(bank.fired[word], rewarded), rewarded, stream


@step
def _update_output(
    bank: ClauseBank,
    view: PatchPlanes | None,
    deferred: DeferredFeedback | None,
    rule: FeedbackRule,
    draws: DrawTables,
    first_word: int,
    example: int,
    output: int,
    odds: int,
    upwards: bool,
) -> None:
    """Select clauses with the given odds, and update their weights and automata for one output."""
    window, odds = selection_window(rule, draws, bank.prng_states, odds)
    if not odds:
        return
    if deferred is not None:
        load_example(bank, example)
    for word in range(len(bank.fired)):
        pending, rewarded, stream = select_clauses(
            bank, rule, draws, window, first_word, word, output, odds, upwards
        )
        fired = bank.fired[word]
        if deferred is not None:
            pending = pending & fired | defer_type_ib(deferred, word, pending & ~fired)
        while pending:
            position = lowest_bit(pending)
            bit = _ONE << np.uint64(position)
            pending ^= bit
            clause, matched, type_i = 64 * word + position, fired & bit != 0, rewarded & bit != 0
            if matched:
                within = _within_budget(bank, deferred, rule, clause)
                bank.weights[output, clause] = reweighted(rule, bank.weights[output, clause], upwards, within)
                matched = within or not type_i
            if view is not None:
                _give_feedback(bank, view, rule, draws, clause, stream, matched, type_i)
            if deferred is not None and (matched or not fired & bit or defer_type_ib(deferred, word, bit)):
                catch_up(bank, deferred, rule, draws, clause, stream, matched, type_i)


@step
def _within_budget(
    bank: ClauseBank, deferred: DeferredFeedback | None, rule: FeedbackRule, clause: int
) -> bool:
    if bank.n_included[clause] <= rule.max_literals:
        return True
    if deferred is None:
        return False
    return count_included(bank, deferred, clause) <= rule.max_literals


@step
def _give_feedback(
    bank: ClauseBank,
    view: PatchPlanes,
    rule: FeedbackRule,
    draws: DrawTables,
    clause: int,
    stream: int,
    fired: bool,
    rewarded: bool,
) -> None:
    """Give a convolutional clause its feedback, on one of the patches that it matches."""
    if not fired:
        type_ib_feedback(
            bank, rule, draws, clause, random_below_32(bank.prng_states, stream, draws.rare_period)
        )
        return
    pick_position(bank, view, clause, stream)
    load_example(bank, 0)
    if rewarded:
        type_ia_feedback(
            bank, rule, draws, clause, random_below_32(bank.prng_states, stream, draws.rare_period)
        )
    else:
        type_ii_feedback(bank, rule, clause)


class IncludeMasks(NamedTuple):
    """A fuzzy bank's included literals as bit masks, interleaved for vector loads."""

    includes: NDArray[np.int64]  # [group of clauses, literal word, clause]
    signs: NDArray[np.int64]  # [clause]: its weight, or 0 if it is padding or dropped

    @classmethod
    def of(cls, clauses: int, literals: int) -> "IncludeMasks":
        groups = -(-clauses // _LANES)
        return cls(
            aligned_zeros((groups, literals // 64, _LANES), np.int64),
            aligned_zeros((groups * _LANES,), np.int64),
        )


@kernel
def train_fuzzy_bank(
    bank: ClauseBank,
    masks: IncludeMasks,
    rule: FeedbackRule,
    draws: DrawTables,
    bits: int,
    rows: NDArray[np.uint64],
    order: NDArray[np.int64],
    updates: NDArray[np.int32],
) -> None:
    """Train a fuzzy bank on `rows[order]`, where `updates[turn, 0, 1]` is the goal."""
    for clause in range(len(bank.states)):
        masks.signs[clause] = bank.weights[0, clause] * (
            np.int64(bank.active[clause >> 6]) >> (clause & 63) & 1
        )
        _update_masks(bank, masks, clause)
    for turn in range(len(order)):
        example = turn % SLICE_ROWS
        if example == 0:
            copy_batch(bank, rows, order[turn : turn + SLICE_ROWS])
        odds, upwards = selection_odds(rule, _evaluate_fuzzy(bank, masks, rule, example), updates[turn, 0, 1])
        if not odds:
            continue
        (window, odds), rewarded = (
            selection_window(rule, draws, bank.prng_states, odds),
            rewarded_clauses(upwards),
        )
        loaded = False
        for word in range(len(bank.fired)):
            fired = bank.fired[word]
            pending = selected_clauses(draws, window, word, odds) & bank.active[word]
            pending &= open_to_feedback(fired, rewarded)
            if pending & fired and not loaded:
                load_example(bank, example)
                loaded = True
            while pending:
                position = lowest_bit(pending)
                bit = _ONE << np.uint64(position)
                pending ^= bit
                if fired & bit:
                    _fuzzy_feedback(bank, masks, rule, 64 * word + position, rewarded & bit != 0)
                else:
                    _fuzzy_type_ib(bank, masks, rule, 64 * word + position, bits)


@step
def _evaluate_fuzzy(bank: ClauseBank, masks: IncludeMasks, rule: FeedbackRule, example: int) -> int:
    """Fill `fired`, and return the vote sum."""
    words, row = len(bank.real_features), bank.batch[example]
    total = zeros = load(masks.signs, (0,), _LANES) & 0
    fired = np.uint64(0)
    for group in range(len(masks.includes)):
        includes, votes = masks.includes[group], zeros + rule.LF
        for word in range(words):
            plain, negated = load(includes, (word, 0), _LANES), load(includes, (words + word, 0), _LANES)
            votes = votes - popcount_lanes(plain & ~row[word] | negated & row[word])
        total = total + max(votes, 0) * load(masks.signs, (_LANES * group,), _LANES)
        shift = np.uint64(_LANES * group & 63)
        fired = (fired if shift else np.uint64(0)) | (votes >= 1) << shift
        bank.fired[_LANES * group >> 6] = fired
    return add_lanes(total)


@step
def _fuzzy_feedback(
    bank: ClauseBank, masks: IncludeMasks, rule: FeedbackRule, clause: int, rewarded: bool
) -> None:
    """Give Type I or Type II feedback to a clause whose vote is above 0."""
    included = bank.n_included[clause]
    for word in range(bank.states.shape[1] >> 6):
        states, false = load(bank.states, (clause, 64 * word), 64), false_literals(bank, word)
        if rewarded:
            rising, rare = fuzzy_steps(
                rule, states, load(bank.true_literals, (64 * word,), 64), false, included
            )
        else:
            rising, rare = if_excluded(states, false), false & 0
        step_automata(bank, rule, clause, word, rising, rare, may_rise=True)
    _update_masks(bank, masks, clause)


@step
def _fuzzy_type_ib(bank: ClauseBank, masks: IncludeMasks, rule: FeedbackRule, clause: int, bits: int) -> None:
    """Give Type I feedback to a clause whose vote is 0: decrement a few random literals."""
    states, half = bank.states[clause], bank.states.shape[1] >> 1
    for pick in range(2 * rule.fuzzy_picks):
        literal = np.uint64(half * (pick & 1) + random_below_32(bank.prng_states, 0, bits))
        state = states[literal]
        states[literal] = max(state - 1, -rule.n_states)
        if state == 0:
            masks.includes[clause // _LANES, literal >> 6, clause % _LANES] ^= 1 << (np.int64(literal) & 63)
            bank.n_included[clause] -= 1


@step
def _update_masks(bank: ClauseBank, masks: IncludeMasks, clause: int) -> None:
    """Recompute a clause's include masks and its count of literals from its states."""
    count = 0
    for word in range(bank.states.shape[1] >> 6):
        includes = load(bank.states, (clause, 64 * word), 64) >= 0
        masks.includes[clause // _LANES, word, clause % _LANES] = includes
        count += popcount(includes)
    bank.n_included[clause] = count
