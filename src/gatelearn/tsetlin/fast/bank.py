"""Evaluate one bank of clauses, and give its automata Type I and Type II feedback.

Literals come in words of 64: first every feature, then every negation. A state is stored as its distance from
the lowest state that includes, so `state >= 0` is the include mask.

A wide clause includes few of its literals, so it is evaluated from a list of them, which feedback keeps up to
date. That is bit-sliced over an image's positions, or over a *block* of 64 examples from a *batch* of 512.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.runtime.arrays import aligned_zeros, pack_words, words_for
from gatelearn.runtime.jit import step
from gatelearn.runtime.simd import (
    SLICE_ROWS,
    SLICE_WORDS,
    add_lanes,
    load,
    lowest_bit,
    slice_rows,
    store,
    where,
)
from gatelearn.tsetlin.fast.draws import DrawTables, rare_steps
from gatelearn.tsetlin.feedback import FeedbackRule, feed_back, if_excluded

_ONE = np.uint64(1)
# Lists end in a sentinel: a loop of known length would be unrolled, and short lists then mispredict more.
END = np.uint32(2**32 - 1)


class ClauseBank(NamedTuple):
    """One bank's automata and weights, with the working memory for training them."""

    states: NDArray[np.signedinteger]  # [clause, literal]
    weights: NDArray[np.int32]  # [output, clause], padded to whole words; all the rest is working memory
    real_features: NDArray[np.uint64]  # [feature word]: leaves out the padding
    active: NDArray[np.uint64]  # [clause word]: leaves out the padding and the dropped clauses
    fired: NDArray[np.uint64]  # [clause word]: on the current example, before any feedback
    included: NDArray[np.uint32]  # [clause]: its literals, in no order, and then END
    n_included: NDArray[np.uint32]  # [clause]
    batch: NDArray[np.uint64]  # [example, feature word]
    slices: NDArray[np.uint64]  # [feature, block of the batch]: a bit for each example
    block: NDArray[np.uint64]  # [literal]: a bit for each example of the current block
    outputs: NDArray[np.int8]  # [byte, clause]: a bit for each example of the current block
    true_literals: NDArray[np.int8]  # [literal]: 0 or 1, for the current example
    prng_states: NDArray[np.uint64]  # the bank's own PRNG state, then one for each clause word

    @classmethod
    def of(cls, states: NDArray[np.signedinteger], weights: NDArray[np.int32], bits: int) -> "ClauseBank":
        """Allocate the working memory. `states` and `weights` are shared, not copied."""
        clauses, literals = states.shape
        return cls(
            states,
            weights,
            real_features=pack_words(np.ones(bits, bool)),
            active=aligned_zeros((words_for(clauses),), np.uint64),
            fired=aligned_zeros((words_for(clauses),), np.uint64),
            # An odd number of cache lines each, or the lists' starts would compete for a few cache sets.
            included=aligned_zeros((clauses, literals + 16), np.uint32),
            n_included=aligned_zeros((clauses,), np.uint32),
            batch=aligned_zeros((SLICE_ROWS, words_for(bits)), np.uint64),
            slices=aligned_zeros((literals // 2, SLICE_WORDS), np.uint64),
            block=aligned_zeros((literals,), np.uint64),
            outputs=aligned_zeros((8, 64 * words_for(clauses)), np.int8),
            true_literals=aligned_zeros((literals,), np.int8),
            prng_states=aligned_zeros((1 + words_for(clauses),), np.uint64),
        )


@step
def list_literals(bank: ClauseBank) -> None:
    """Rebuild every clause's list of included literals from its states."""
    for clause in range(len(bank.states)):
        bank.n_included[clause], bank.included[clause, 0] = 0, END
        for word in range(bank.states.shape[1] >> 6):
            include(bank, clause, word, load(bank.states, (clause, 64 * word), 64) >= 0)


@step
def include(bank: ClauseBank, clause: int, word: int, literals: np.uint64) -> None:
    """Add a word's literals to a clause's list."""
    while literals:
        count = bank.n_included[clause]
        bank.included[clause, count] = 64 * word + lowest_bit(literals)
        bank.included[clause, count + _ONE] = END
        bank.n_included[clause] = count + _ONE
        literals &= literals - _ONE


@step
def load_batch(bank: ClauseBank, rows: NDArray[np.uint64], order: NDArray[np.int64]) -> None:
    """Copy up to 512 packed rows in the given order, and bit-slice them."""
    copy_batch(bank, rows, order)
    slice_rows(bank.batch, 0, bank.slices)


@step
def copy_batch(bank: ClauseBank, rows: NDArray[np.uint64], order: NDArray[np.int64]) -> None:
    for example in range(len(order)):
        row = rows[order[example]]
        for word in range(len(row)):
            bank.batch[example, word] = row[word]


@step
def load_block(bank: ClauseBank, block: int) -> None:
    """Make 64 examples of the batch the current block."""
    features = len(bank.slices)
    for feature in range(features):
        bank.block[feature] = bank.slices[feature, block]
        bank.block[features + feature] = ~bank.slices[feature, block]


@step
def load_example(bank: ClauseBank, example: int) -> None:
    """Expand an example to a byte per literal, so that feedback is an addition. Padding is 0."""
    words = len(bank.real_features)
    zeros = load(bank.true_literals, (0,), 64) & 0
    for word in range(words):
        true = bank.batch[example, word]
        store(bank.true_literals, (64 * word,), where(true, zeros + 1, zeros))
        false = true ^ bank.real_features[word]
        store(bank.true_literals, (64 * (words + word),), where(false, zeros + 1, zeros))


@step
def drop_excluded(bank: ClauseBank, clause: int) -> None:
    """Remove the newly excluded literals from a clause's list."""
    literals, states, index, kept = bank.included[clause], bank.states[clause], np.uint64(0), np.uint64(0)
    while literals[index] != END:
        literal = literals[kept] = literals[index]
        kept += np.uint64(states[literal] >= 0)
        index += _ONE
    literals[kept], bank.n_included[clause] = END, kept


@step
def set_outputs(bank: ClauseBank, clause: int, output: np.uint64) -> None:
    """Store a clause's 64 outputs by byte, so that one load reads 64 clauses on one example."""
    for byte in range(8):
        bank.outputs[byte, clause] = output >> np.uint64(8 * byte)


@step
def fired_clauses(bank: ClauseBank, word: int, example: int) -> np.uint64:
    """Return a mask of the outputs of 64 clauses on one example of the current block."""
    silent = (load(bank.outputs, (example >> 3 & 7, 64 * word), 64) & (1 << (example & 7))) == 0
    return bank.active[word] & ~silent


@step
def weighted_sum(bank: ClauseBank, output: int) -> int:
    """Sum an output's weights over the clauses that fired."""
    total = load(bank.weights, (output, 0), 32) & 0
    for half in range(2 * len(bank.fired)):
        fired = bank.fired[half >> 1] >> np.uint64(32 * (half & 1))
        total = total + where(fired, load(bank.weights, (output, 32 * half), 32), total & 0)
    return add_lanes(total)


@step
def type_ib_feedback(
    bank: ClauseBank, rule: FeedbackRule, draws: DrawTables, clause: int, window: int
) -> None:
    """Give Type I feedback to a clause whose output is 0."""
    flips = load(bank.states, (clause, 0), 64) & 0
    for word in range(bank.states.shape[1] >> 6):
        rare = rare_steps(draws, window, word)
        flips = flips | step_automata(bank, rule, clause, word, rare & 0, rare, may_rise=False)
    if flips < 0:
        drop_excluded(bank, clause)


@step
def type_ia_feedback(
    bank: ClauseBank, rule: FeedbackRule, draws: DrawTables, clause: int, window: int
) -> None:
    """Give Type I feedback to a clause whose output is 1."""
    dropped = np.uint64(0)
    for word in range(bank.states.shape[1] >> 6):
        true, rare = load(bank.true_literals, (64 * word,), 64), rare_steps(draws, window, word)
        flips = step_automata(bank, rule, clause, word, true, rare, may_rise=True) < 0
        if flips:
            # A false literal can have been included since the clause fired, for another output.
            falling = flips & (true == 0)
            include(bank, clause, word, flips ^ falling)
            dropped |= falling
    if dropped:
        drop_excluded(bank, clause)


@step
def type_ii_feedback(bank: ClauseBank, rule: FeedbackRule, clause: int) -> None:
    """Give Type II feedback to a clause whose output is 1."""
    for word in range(bank.states.shape[1] >> 6):
        rising = if_excluded(load(bank.states, (clause, 64 * word), 64), false_literals(bank, word))
        include(
            bank, clause, word, step_automata(bank, rule, clause, word, rising, rising & 0, may_rise=True) < 0
        )


@step
def false_literals(bank: ClauseBank, word: int) -> Any:
    """Return 1 for each of 64 literals that is false on the current example."""
    half = len(bank.real_features)
    return load(bank.true_literals, (64 * (word + half if word < half else word - half),), 64)


@step
def step_automata(
    bank: ClauseBank, rule: FeedbackRule, clause: int, word: int, rising: Any, rare: Any, may_rise: bool
) -> Any:
    """Update 64 automata. Returns a vector that is negative where an action flipped."""
    before = load(bank.states, (clause, 64 * word), 64)
    after = feed_back(rule, before, rising, rare, may_rise)
    store(bank.states, (clause, 64 * word), after)
    return before ^ after
