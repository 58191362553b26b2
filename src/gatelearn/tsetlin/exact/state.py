"""Lay out the automata and the probabilities for hardware-exact training.

All classes' automata train together, because a shared source makes each class's draws depend on the others'.
A word holds 16 features as 32 literals, each feature before its negation, which is the order of the draws.
Each probability becomes an integer threshold on the source's numbers, and the chip uses the same ones.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.rng.bank import LFSRBank
from gatelearn.rng.source import Source
from gatelearn.runtime.arrays import aligned_zeros, pack_words
from gatelearn.runtime.jit import step
from gatelearn.runtime.simd import load, store, where
from gatelearn.tsetlin.feedback import FeedbackRule, correct_votes, feed_back

LANES = 32  # literals in a word
GROUP = 16  # clauses that are evaluated at once
TYPE_IB, TYPE_IA, TYPE_II = 0, 1, 2  # Type I with output 0, Type I with output 1, and Type II
LITERALS_OF_BYTE = ((2 - (np.arange(256)[:, None] >> np.arange(8) & 1)) @ 4 ** np.arange(8)).astype(np.uint16)

STEPS = ("other_class", "selection", "type_i", "shuffle")
OTHER_CLASS, SELECTION, TYPE_I, SHUFFLE = range(len(STEPS))
MISSES = len(STEPS)  # kept after the counts: the draws in a row that gave no other class


class StateShape(NamedTuple):
    """A machine's sizes. `clauses` and `groups` are per bank, and `words` is per clause."""

    banks: int
    clauses: int
    features: int
    words: int
    groups: int


class ExactState(NamedTuple):
    """The automata and their working memory. Clauses are numbered consecutively across the banks."""

    states: NDArray[np.signedinteger]  # [clause, literal]; all the rest is working memory
    includes: NDArray[np.uint32]  # [word, clause]: a bit for each literal
    real_clauses: NDArray[np.uint64]  # [64 clauses of a bank]: leaves out the padding
    fired: NDArray[np.uint64]  # [64 clauses of a bank], on the current example
    rising: NDArray[np.int8]  # [word, kind of feedback, literal]: 0 or 1, on the current example

    @classmethod
    def of(cls, states: NDArray[np.signedinteger]) -> tuple["ExactState", StateShape]:
        """Lay out a copy of `states[bank, clause, negated, feature]`."""
        banks, clauses, _, features = states.shape
        shape = StateShape(banks, clauses, features, -(-2 * features // LANES), -(-clauses // GROUP))
        paired = pair(states, shape)
        includes = aligned_zeros((shape.words, banks * clauses + GROUP), np.uint32)
        includes[:, :-GROUP] = np.packbits(paired >= 0, axis=1, bitorder="little").view(np.uint32).T
        real = pack_words(np.ones(clauses, bool))
        fired = aligned_zeros(real.shape, np.uint64)
        return cls(paired, includes, real, fired, aligned_zeros((shape.words, 4, LANES), np.int8)), shape


def pair(array: NDArray[Any], shape: StateShape) -> NDArray[Any]:
    """Rearrange `[bank, clause, negated, feature]` into `[clause, literal]`, padded with -1."""
    paired = aligned_zeros((shape.banks * shape.clauses, LANES * shape.words), array.dtype)
    paired[:, 2 * shape.features :] = -1
    paired[:, : 2 * shape.features] = array.swapaxes(2, 3).reshape(len(paired), -1)
    return paired


def unpair(paired: NDArray[Any], shape: StateShape) -> NDArray[Any]:
    """Undo `pair`."""
    return paired[:, : 2 * shape.features].reshape(shape.banks, shape.clauses, -1, 2).swapaxes(2, 3).copy()


def true_literals(rows: NDArray[np.uint64], shape: StateShape) -> NDArray[np.uint32]:
    """Expand packed rows into `[row, word]`, with a bit for each literal. Padding features are false."""
    return np.ascontiguousarray(LITERALS_OF_BYTE[rows.view(np.uint8)[:, : 2 * shape.words]]).view(np.uint32)


@step
def load_example(machine: ExactState, shape: StateShape, literals: NDArray[np.uint32]) -> None:
    """Expand an example to a byte per literal, so that feedback is an addition. Padding never rises."""
    zeros = load(machine.rising, (0, TYPE_IB, 0), LANES) & 0
    for word in range(shape.words):
        real = (1 << min(LANES, 2 * shape.features - LANES * word)) - 1
        store(machine.rising, (word, TYPE_IA, 0), where(literals[word] & real, zeros + 1, zeros))
        store(machine.rising, (word, TYPE_II, 0), where(~literals[word] & real, zeros + 1, zeros))


@step
def evaluate(
    machine: ExactState, shape: StateShape, rule: FeedbackRule, literals: Any, bank: int, rewarded: np.uint64
) -> int:
    """Fill `fired`, and return the odds, from 0 to 2T, that a clause of the bank is selected."""
    votes = 0
    for part in range((shape.groups + 3) >> 2):
        fired = np.uint64(0)
        for group in range(min(4, shape.groups - 4 * part)):
            first = np.uint64(bank * shape.clauses + 64 * part + GROUP * group)
            failed = load(machine.includes, (0, first), GROUP) & ~literals[0]
            for word in range(1, shape.words):
                failed = failed | (load(machine.includes, (word, first), GROUP) & ~literals[word])
            fired |= (failed == 0) << np.uint64(GROUP * group)
        fired &= machine.real_clauses[part]
        machine.fired[part] = fired
        votes += correct_votes(fired, rewarded)
    return min(max(rule.T - votes, 0), 2 * rule.T)


@step
def kind_of_feedback(fired: np.uint64, rewarded: np.uint64, position: int) -> np.uint64:
    """Return `TYPE_IB`, `TYPE_IA` or `TYPE_II` for a clause that is open to feedback, without a branch."""
    one, shift = np.uint64(1), np.uint64(position)
    return (fired >> shift & one) + (~rewarded >> shift & one)


@step
def give_feedback(
    machine: ExactState, rule: FeedbackRule, clause: int, word: int, kind: np.uint64, rare: Any
) -> None:
    """Give one kind of feedback to a word of a clause's automata."""
    step_automata(machine, rule, clause, word, load(machine.rising, (word, kind, 0), LANES), rare)


@step
def step_automata(
    machine: ExactState, rule: FeedbackRule, clause: int, word: int, rising: Any, rare: Any
) -> None:
    """Apply `feed_back` to a word of a clause's automata, and update its include mask."""
    at = np.uint64(clause), LANES * word
    states = feed_back(rule, load(machine.states, at, LANES), rising, rare, may_rise=True)
    store(machine.states, at, states)
    machine.includes[word, at[0]] = states >= 0


class DrawThresholds(NamedTuple):
    """Each probability of training as a threshold. A draw passes if it is at most the threshold."""

    select: NDArray[np.uint32]  # [odds]: for odds / 2T, or in regression (odds / T)^2
    rare: int  # for 1 / s
    reward: int  # for (s - 1) / s
    coin: int  # for 1 / 2
    class_starts: NDArray[np.int64]  # [class]: the least number that gives it, with the scale last
    scale: int
    max_misses: int  # after this many draws in a row without one, no other class will ever come

    @classmethod
    def of(cls, source: Source, T: int, s: float, classes: int, squared: bool = False) -> "DrawThresholds":
        # Python's integers, as a square times the scale can pass 64 bits.
        odds = (np.arange(T + 1).astype(object) ** 2, T * T) if squared else (np.arange(2 * T + 1), 2 * T)
        return cls(
            source.threshold(*odds).astype(np.uint32),
            *source.feedback_thresholds(s),
            int(source.threshold(1, 2)),
            -(-np.arange(classes + 1, dtype=np.int64) * source.scale // classes),
            source.scale,
            (source.class_register if isinstance(source, LFSRBank) else source).period or 2**62,
        )

    def check(self, source: Source, counts: NDArray[np.int64]) -> None:
        """Raise an error if a whole period of the source gave no class but the example's own."""
        if counts[MISSES] >= self.max_misses:
            raise InputError(
                f"expected {source!r} to give a class other than an example's own, but no draw of its "
                f"period of {self.max_misses:,} does; use a longer or finer source"
            )
