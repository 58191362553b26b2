"""Defer Type Ib feedback, and apply a run of it in one pass.

Nine in ten feedbacks are Type Ib (Type I with output 0), and few of them change a clause's output. A *run* is
the Type Ib feedback that a clause has had since its last feedback of another type, up to `MAX_RUN` times. The
run's draws are one window of a table, chosen when it starts. Three things are therefore known in advance:

- the total decrement of each automaton at each length of the run, which is added once when the run ends;
- each included literal's *lifetime*, the last length at which it is still included;
- the clause's outputs at each length.

Until the run ends, the clause's states and its list of literals stay as they were at its start.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.runtime.arrays import aligned_zeros, words_for
from gatelearn.runtime.jit import kernel, step
from gatelearn.runtime.prng import random_below_32
from gatelearn.runtime.simd import add_saturating, load, popcount, store, where
from gatelearn.tsetlin.fast.bank import END, ClauseBank, drop_excluded, false_literals, include, set_outputs
from gatelearn.tsetlin.fast.draws import MAX_RUN, DrawTables, rare_steps
from gatelearn.tsetlin.feedback import FeedbackRule, feed_back, if_excluded

_ONE = np.uint64(1)


class DeferredFeedback(NamedTuple):
    """The tables of runs, and each clause's current run."""

    totals: NDArray[np.int8]  # [length, offset in the table]: the steps of a run so far
    survivals: NDArray[np.uint8]  # [state, offset]: the lifetime of a literal in that state
    expired: NDArray[np.uint64]  # [lifetime, length]: all ones where the length is the greater
    windows: NDArray[np.uint32]  # [clause]
    lengths: NDArray[np.uint8]  # [clause], padded to whole words; all the rest is working memory
    lifetimes: NDArray[np.uint8]  # [clause]: one for each literal of its list
    future_outputs: NDArray[np.uint64]  # [clause, length]: its outputs on the current block
    due: NDArray[np.uint8]  # [clause]: the next length at which those change, or the run ends

    @classmethod
    def of(cls, rare: NDArray[np.int8], clauses: int, literals: int) -> "DeferredFeedback":
        totals = np.cumsum(np.insert(rare, 0, 0, axis=0), axis=0, dtype=np.int8)
        states = range(1 - totals.min())  # the last survives any run
        expired, padded = aligned_zeros((MAX_RUN, MAX_RUN), np.uint64), 64 * words_for(clauses)
        expired[np.triu_indices(MAX_RUN, 1)] = ~np.uint64(0)
        return cls(
            totals,
            survivals=np.array(
                [(totals[1:MAX_RUN] >= -state).sum(axis=0, dtype=np.uint8) for state in states]
            ),
            expired=expired,
            windows=aligned_zeros((clauses,), np.uint32),
            lengths=aligned_zeros((padded,), np.uint8),
            lifetimes=aligned_zeros((clauses, literals + 64), np.uint8),  # an odd number of cache lines each
            future_outputs=aligned_zeros((clauses, MAX_RUN), np.uint64),
            due=aligned_zeros((padded,), np.uint8),
        )


@step
def defer_type_ib(deferred: DeferredFeedback, word: int, clauses: np.uint64) -> np.uint64:
    """Lengthen the runs of the clauses in a mask of 64. Returns those that must now `catch_up`."""
    lengths = load(deferred.lengths, (64 * word,), 64)
    lengths = where(clauses, lengths + 1, lengths)
    store(deferred.lengths, (64 * word,), lengths)
    return clauses & (lengths == load(deferred.due, (64 * word,), 64))


@step
def count_included(bank: ClauseBank, deferred: DeferredFeedback, clause: int) -> int:
    """Count the literals that a clause would include if its run were applied now."""
    count = 0
    for index in range(bank.n_included[clause]):
        count += deferred.lifetimes[clause, index] >= deferred.lengths[clause]
    return count


@step
def catch_up(
    bank: ClauseBank,
    deferred: DeferredFeedback,
    rule: FeedbackRule,
    draws: DrawTables,
    clause: int,
    stream: int,
    fired: bool,
    rewarded: bool,
) -> None:
    """Bring a clause's outputs up to date, and end its run if that is full or the clause fired.

    A clause that fired gets its Type Ia or Type II feedback in the same pass over the states.
    """
    if not fired and deferred.lengths[clause] < MAX_RUN:
        _publish_outputs(bank, deferred, clause)
        return
    states, steps = bank.states[clause], deferred.totals[deferred.lengths[clause], deferred.windows[clause] :]
    if not fired:
        _flush(rule, states, steps)
    elif rewarded:
        window = random_below_32(bank.prng_states, stream, draws.rare_period)
        for word in range(len(states) >> 6):
            true, rare = load(bank.true_literals, (64 * word,), 64), rare_steps(draws, window, word)
            _store_states(
                bank, clause, word, feed_back(rule, _flushed(rule, states, steps, word), true, rare, True)
            )
    else:
        for word in range(len(states) >> 6):
            settled = _flushed(rule, states, steps, word)
            rising = if_excluded(settled, false_literals(bank, word))
            _store_states(bank, clause, word, feed_back(rule, settled, rising, rising & 0, True))
    deferred.windows[clause], deferred.lengths[clause] = (
        random_below_32(bank.prng_states, stream, draws.rare_period),
        0,
    )
    drop_excluded(bank, clause)
    evaluate_run(bank, deferred, clause, True)


@kernel
def flush_all(rule: FeedbackRule, states: NDArray[np.signedinteger], deferred: DeferredFeedback) -> None:
    """Apply every clause's deferred feedback."""
    for clause in range(len(states)):
        _flush(rule, states[clause], deferred.totals[deferred.lengths[clause], deferred.windows[clause] :])
        deferred.lengths[clause] = 0


@step
def _flush(rule: FeedbackRule, states: NDArray[np.signedinteger], steps: NDArray[np.int8]) -> None:
    for word in range(len(states) >> 6):
        store(states, (64 * word,), _flushed(rule, states, steps, word))


@step
def _flushed(
    rule: FeedbackRule, states: NDArray[np.signedinteger], steps: NDArray[np.int8], word: int
) -> Any:
    """Return 64 states with their deferred steps added."""
    return max(add_saturating(load(states, (64 * word,), 64), load(steps, (64 * word,), 64)), -rule.n_states)


@step
def _store_states(bank: ClauseBank, clause: int, word: int, after: Any) -> None:
    """Store 64 states, and list the literals that they newly include."""
    risen = load(bank.states, (clause, 64 * word), 64) & (after ^ -1) < 0
    store(bank.states, (clause, 64 * word), after)
    include(bank, clause, word, risen)


@step
def evaluate_run(bank: ClauseBank, deferred: DeferredFeedback, clause: int, new_list: bool) -> None:
    """Compute a clause's outputs on the block for every length of its run."""
    literals, lifetimes, states = bank.included[clause], deferred.lifetimes[clause], bank.states[clause]
    window, safe = np.uint64(deferred.windows[clause]), np.uint64(len(deferred.survivals) - 1)
    future_outputs, index = load(deferred.expired, (0, 0), MAX_RUN) | -1, np.uint64(0)
    while literals[index] != END:
        literal = literals[index]
        if new_list:
            lifetimes[index] = deferred.survivals[min(np.uint64(states[literal]), safe), window + literal]
        future_outputs = future_outputs & (
            load(deferred.expired, (lifetimes[index], 0), MAX_RUN) | bank.block[literal]
        )
        index += _ONE
    store(deferred.future_outputs, (clause, 0), future_outputs)
    _publish_outputs(bank, deferred, clause)


@step
def _publish_outputs(bank: ClauseBank, deferred: DeferredFeedback, clause: int) -> None:
    """Store a clause's outputs for its run's current length, and the length at which they next change.

    Outputs only gain bits as a run goes on, so `future_outputs` is sorted.
    """
    outputs = deferred.future_outputs[clause, deferred.lengths[clause]]
    deferred.due[clause] = popcount(load(deferred.future_outputs, (clause, 0), MAX_RUN) <= outputs)
    set_outputs(bank, clause, outputs)
