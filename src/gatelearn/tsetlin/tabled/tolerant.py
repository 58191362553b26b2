"""The default kernel of a fuzzy machine. Its clauses are long, so it counts failed literals on bit masks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.native.arrays import aligned_zeros
from gatelearn.native.bitslices import SLICE_ROWS
from gatelearn.native.jit import kernel, step
from gatelearn.native.vectors import add_lanes, count_bits, count_lane_bits, load, lowest_bit
from gatelearn.tsetlin.feedback import (
    Rule,
    fuzzy_steps,
    if_excluded,
    judge,
    open_to_feedback,
    rewarded_clauses,
)
from gatelearn.tsetlin.tabled.bank import Bank, copy_batch, load_example
from gatelearn.tsetlin.tabled.draws import Draws, next_window, selected_clauses, selection_window
from gatelearn.tsetlin.tabled.teaching import false_literals, move

_LANES = 4
_ONE = np.uint64(1)


class Masks(NamedTuple):
    includes: NDArray[np.int64]  # [group of clauses, literal word, clause]
    signs: NDArray[np.int64]  # [clause]: its weight, or 0 if it is padding or dropped

    @classmethod
    def of(cls, clauses: int, literals: int) -> "Masks":
        groups = -(-clauses // _LANES)
        return cls(
            aligned_zeros((groups, literals // 64, _LANES), np.int64),
            aligned_zeros((groups * _LANES,), np.int64),
        )


@kernel
def train_fuzzy_bank(
    bank: Bank,
    masks: Masks,
    rule: Rule,
    draws: Draws,
    bits: int,
    rows: NDArray[np.uint64],
    order: NDArray[np.int64],
    lessons: NDArray[np.int32],
) -> None:
    for clause in range(len(bank.states)):
        masks.signs[clause] = bank.weights[0, clause] * (
            np.int64(bank.awake[clause >> 6]) >> (clause & 63) & 1
        )
        _read_includes(bank, masks, clause)
    for turn in range(len(order)):
        example = turn % SLICE_ROWS
        if example == 0:
            copy_batch(bank, rows, order[turn : turn + SLICE_ROWS])
        odds, upwards = judge(rule, _evaluate(bank, masks, rule, example), lessons[turn, 0, 1])
        if not odds:
            continue
        (window, odds), rewarded = (
            selection_window(rule, draws, bank.cursors, odds),
            rewarded_clauses(upwards),
        )
        loaded = False
        for word in range(len(bank.fired)):
            fired = bank.fired[word]
            pending = selected_clauses(draws, window, word, odds) & bank.awake[word]
            pending &= open_to_feedback(fired, rewarded)
            if pending & fired and not loaded:
                load_example(bank, example)
                loaded = True
            while pending:
                position = lowest_bit(pending)
                bit = _ONE << np.uint64(position)
                pending ^= bit
                if fired & bit:
                    _fit(bank, masks, rule, 64 * word + position, rewarded & bit != 0)
                else:
                    _forget(bank, masks, rule, 64 * word + position, bits)


@step
def _evaluate(bank: Bank, masks: Masks, rule: Rule, example: int) -> int:
    """Fill `fired`, and give the sum of the votes."""
    words, row = len(bank.real_features), bank.batch[example]
    total = zeros = load(masks.signs, (0,), _LANES) & 0
    fired = np.uint64(0)
    for group in range(len(masks.includes)):
        includes, votes = masks.includes[group], zeros + rule.LF
        for word in range(words):
            plain, negated = load(includes, (word, 0), _LANES), load(includes, (words + word, 0), _LANES)
            votes = votes - count_lane_bits(plain & ~row[word] | negated & row[word])
        total = total + max(votes, 0) * load(masks.signs, (_LANES * group,), _LANES)
        shift = np.uint64(_LANES * group & 63)
        fired = (fired if shift else np.uint64(0)) | (votes >= 1) << shift
        bank.fired[_LANES * group >> 6] = fired
    return add_lanes(total)


@step
def _fit(bank: Bank, masks: Masks, rule: Rule, clause: int, rewarded: bool) -> None:
    """Type I or Type II, with a vote above 0."""
    included = bank.n_included[clause]
    for word in range(bank.states.shape[1] >> 6):
        states, false = load(bank.states, (clause, 64 * word), 64), false_literals(bank, word)
        if rewarded:
            rising, rare = fuzzy_steps(
                rule, states, load(bank.true_literals, (64 * word,), 64), false, included
            )
        else:
            rising, rare = if_excluded(states, false), false & 0
        move(bank, rule, clause, word, rising, rare, may_rise=True)
    _read_includes(bank, masks, clause)


@step
def _forget(bank: Bank, masks: Masks, rule: Rule, clause: int, bits: int) -> None:
    """Type I with a vote of 0."""
    states, half = bank.states[clause], bank.states.shape[1] >> 1
    for pick in range(2 * rule.forgotten):
        literal = np.uint64(half * (pick & 1) + next_window(bank.cursors, 0, bits))
        state = states[literal]
        states[literal] = max(state - 1, -rule.n_states)
        if state == 0:
            masks.includes[clause // _LANES, literal >> 6, clause % _LANES] ^= 1 << (np.int64(literal) & 63)
            bank.n_included[clause] -= 1


@step
def _read_includes(bank: Bank, masks: Masks, clause: int) -> None:
    count = 0
    for word in range(bank.states.shape[1] >> 6):
        includes = load(bank.states, (clause, 64 * word), 64) >= 0
        masks.includes[clause // _LANES, word, clause % _LANES] = includes
        count += count_bits(includes)
    bank.n_included[clause] = count
