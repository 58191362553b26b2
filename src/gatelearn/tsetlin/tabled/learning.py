"""The default kernel: one bank of clauses through a run of examples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.native.bitslices import SLICE_ROWS
from gatelearn.native.jit import kernel, step
from gatelearn.native.meeting import Meeting, add_across
from gatelearn.native.vectors import load, lowest_bit
from gatelearn.tsetlin.feedback import (
    Rule,
    judge,
    open_to_feedback,
    rewarded_clauses,
    reweighted,
    right_votes,
)
from gatelearn.tsetlin.tabled.bank import (
    Bank,
    evaluate,
    fired_clauses,
    list_literals,
    load_batch,
    load_block,
    load_example,
    weighted_sum,
)
from gatelearn.tsetlin.tabled.draws import Draws, next_window, selected_clauses, selection_window
from gatelearn.tsetlin.tabled.places import Places, load_image, match_clauses, pick_place
from gatelearn.tsetlin.tabled.teaching import forget, recognise, reject

_ONE = np.uint64(1)


class Share(NamedTuple):
    """One thread's part in a pool of clauses, whose sums it adds to the others' on every example."""

    first_word: int  # of its clauses
    meeting: Meeting
    sums: NDArray[np.int64]  # [lesson]


@kernel
def train_bank(
    bank: Bank,
    places: Places | None,
    share: Share,
    rule: Rule,
    draws: Draws,
    rows: NDArray[np.uint64],
    order: NDArray[np.int64],
    lessons: NDArray[np.int32],
) -> int:
    """`lessons[turn, lesson]` is an output and its goal. Gives the turns done, before any stall."""
    list_literals(bank)
    for turn in range(len(order)):
        example = turn % SLICE_ROWS if places is None else 0
        if places is None:
            if example == 0:
                load_batch(bank, rows, order[turn : turn + SLICE_ROWS])
            if example & 63 == 0:
                load_block(bank, example >> 6)
            for word in range(len(bank.fired)):
                bank.fired[word] = fired_clauses(bank, word, example)
        else:
            load_image(places, rows[order[turn]])
            match_clauses(bank, places)
        for lesson in range(len(share.sums)):
            share.sums[lesson] = _sum(bank, rule, lessons[turn, lesson, 0])
        if not add_across(share.meeting, share.sums):
            return turn
        for lesson in range(len(share.sums)):
            odds, upwards = judge(rule, share.sums[lesson], lessons[turn, lesson, 1])
            if odds:
                output = lessons[turn, lesson, 0]
                _learn(bank, places, rule, draws, share.first_word, example, output, odds, upwards)
    return len(order)


@step
def _sum(bank: Bank, rule: Rule, output: int) -> int:
    if rule.most_weight > 1:
        return weighted_sum(bank, output)
    total = 0
    for fired in bank.fired:
        total += right_votes(fired, _in_favour(rule))
    return total


@step
def _in_favour(rule: Rule) -> np.uint64:
    """Of 64 clauses whose weights keep their signs."""
    return ~np.uint64(0) if rule.regression else rewarded_clauses(True)


@step
def _learn(
    bank: Bank,
    places: Places | None,
    rule: Rule,
    draws: Draws,
    first_word: int,
    example: int,
    output: int,
    odds: int,
    upwards: bool,
) -> None:
    window, odds = selection_window(rule, draws, bank.cursors, odds)
    if not odds:
        return
    if places is None:
        load_example(bank, example)
    for word in range(len(bank.fired)):
        # In a pool each word of clauses draws for itself, so that any thread may take it.
        cursor = word + 1 if rule.coalesced or rule.regression else 0
        in_favour = load(bank.weights, (output, 64 * word), 64) >= 0 if rule.coalesced else _in_favour(rule)
        fired, rewarded = bank.fired[word], in_favour if upwards else ~in_favour
        pending = selected_clauses(draws, window, first_word + word, odds) & bank.awake[word]
        pending &= open_to_feedback(fired, rewarded)
        while pending:
            position = lowest_bit(pending)
            bit = _ONE << np.uint64(position)
            pending ^= bit
            clause = 64 * word + position
            listed = bank.n_included[clause]
            if fired & bit:
                within = listed <= rule.max_literals
                bank.weights[output, clause] = reweighted(rule, bank.weights[output, clause], upwards, within)
                if within or not rewarded & bit:
                    if places is not None:
                        pick_place(bank, places, clause, cursor)
                        load_example(bank, example)
                    if rewarded & bit:
                        recognise(
                            bank, rule, draws, clause, next_window(bank.cursors, cursor, draws.chance_period)
                        )
                    else:
                        reject(bank, rule, clause)
                    if places is None and bank.n_included[clause] != listed:
                        evaluate(bank, clause)
                    continue
            forget(bank, rule, draws, clause, next_window(bank.cursors, cursor, draws.chance_period))
