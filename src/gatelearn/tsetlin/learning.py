"""The learning rule, on vectors, for one bank of clauses.

Literals come in words of 64: first every feature, then every negation. A state is stored as its distance
from the lowest state that includes, so `state >= 0` is the include mask.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.native.jit import kernel, step
from gatelearn.native.vectors import count_bits, load, lowest_bit, store, where
from gatelearn.tsetlin.draws import Draws, next_window, rare_literals, selected_clauses

BLOCK = 8  # examples that share one pass over the include masks
TILE = 4  # clauses that share one pass over the block
_NONE = np.uint64(0)
_ONE = np.uint64(1)
_VOTES_FOR = np.uint64(0x5555_5555_5555_5555)


class Rule(NamedTuple):
    T: int
    n_states: int
    boost: bool


class Bank(NamedTuple):
    """One class's automata, and the working memory to train them."""

    states: NDArray[np.signedinteger]  # [clause, literal]
    includes: NDArray[np.uint64]  # [clause, literal word], padded to whole tiles
    real_literals: NDArray[np.uint64]  # [literal word]: leaves out the padding of each half
    real_clauses: NDArray[np.uint64]  # [clause word]: likewise
    false_literals: NDArray[np.uint64]  # [literal word, example of the block]
    outputs: NDArray[np.uint8]  # [clause]: one bit for each example of the block
    cursor: NDArray[np.uint64]  # [1]: the state of the random source


@kernel
def train_bank(
    bank: Bank, rule: Rule, draws: Draws, rows: NDArray[np.uint64], visits: NDArray[np.int64]
) -> None:
    """Learn from each visit in turn. A visit is `2 * row + 1` for the bank's own class, else `2 * row`."""
    for start in range(0, len(visits), BLOCK):
        count = min(BLOCK, len(visits) - start)
        for example in range(count):
            _spread_literals(bank, example, rows, visits[start + example] >> 1)
        for clause in range(0, len(bank.states), TILE):
            _evaluate_tile(bank, clause)
        for example in range(count):
            _learn(bank, rule, draws, example, visits[start + example] & 1 == 1)


@step
def _spread_literals(bank: Bank, example: int, rows: NDArray[np.uint64], row: int) -> None:
    words = rows.shape[1]
    for word in range(words):
        bank.false_literals[word, example] = rows[row, word] ^ bank.real_literals[word]
        bank.false_literals[words + word, example] = rows[row, word]


@step
def _evaluate(bank: Bank, clause: int) -> None:
    """A clause's output on every example of the block. An empty clause gives 1."""
    includes = bank.includes[clause]
    failed = load(bank.false_literals, (0, 0), BLOCK) & 0
    for word in range(len(includes)):
        failed = failed | (load(bank.false_literals, (word, 0), BLOCK) & includes[word])
    bank.outputs[clause] = failed == 0


@step
def _evaluate_tile(bank: Bank, first: int) -> None:
    """`_evaluate` for four clauses at once, which halves the loads."""
    includes = bank.includes[first:]
    a = b = c = d = load(bank.false_literals, (0, 0), BLOCK) & 0
    for word in range(includes.shape[1]):
        false = load(bank.false_literals, (word, 0), BLOCK)
        a, b = a | (false & includes[0, word]), b | (false & includes[1, word])
        c, d = c | (false & includes[2, word]), d | (false & includes[3, word])
    outputs = bank.outputs[first:]
    outputs[0], outputs[1], outputs[2], outputs[3] = a == 0, b == 0, c == 0, d == 0


@step
def _fired(bank: Bank, word: int, example: int) -> np.uint64:
    silent = (load(bank.outputs, (64 * word,), 64) & (1 << example)) == 0
    return bank.real_clauses[word] & ~silent


@step
def _learn(bank: Bank, rule: Rule, draws: Draws, example: int, own_class: bool) -> None:
    rewarded = _VOTES_FOR if own_class else ~_VOTES_FOR  # these get Type I, the others Type II
    right_votes = 0
    for word in range(len(bank.real_clauses)):
        fired = _fired(bank, word, example)
        right_votes += count_bits(fired & rewarded) - count_bits(fired & ~rewarded)
    odds = rule.T - right_votes
    if odds <= 0:
        return
    window = next_window(bank.cursor, draws.rank_period)
    for word in range(len(bank.real_clauses)):
        fired = _fired(bank, word, example)
        # Type II does nothing to a clause that did not fire.
        pending = selected_clauses(draws, window, word, odds) & bank.real_clauses[word] & (rewarded | fired)
        while pending:
            position = lowest_bit(pending)
            bit = _ONE << np.uint64(position)
            pending ^= bit
            clause = 64 * word + position
            if not fired & bit:
                changed = _forget(bank, rule, draws, clause)
            elif rewarded & bit:
                changed = _recognise(bank, rule, draws, clause, example)
            else:
                changed = _reject(bank, rule, clause, example)
            if changed:
                _evaluate(bank, clause)


@step
def _forget(bank: Bank, rule: Rule, draws: Draws, clause: int) -> np.uint64:
    """Type I with output 0: any literal may step down."""
    window = next_window(bank.cursor, draws.chance_period)
    changed = _NONE
    for word in range(bank.includes.shape[1]):
        changed |= _move(bank, rule, clause, word, _NONE, rare_literals(draws, window, word))
    return changed


@step
def _recognise(bank: Bank, rule: Rule, draws: Draws, clause: int, example: int) -> np.uint64:
    """Type I with output 1: true literals step up, and false ones may step down."""
    window = next_window(bank.cursor, draws.chance_period)
    changed = _NONE
    for word in range(bank.includes.shape[1]):
        false = bank.false_literals[word, example]
        true = false ^ bank.real_literals[word]
        rare = rare_literals(draws, window, word)
        changed |= _move(bank, rule, clause, word, true if rule.boost else true & ~rare, false & rare)
    return changed


@step
def _reject(bank: Bank, rule: Rule, clause: int, example: int) -> np.uint64:
    """Type II with output 1: false literals step up. None is included, or the clause had not fired."""
    changed = _NONE
    for word in range(bank.includes.shape[1]):
        changed |= _move(bank, rule, clause, word, bank.false_literals[word, example], _NONE)
    return changed


@step
def _move(bank: Bank, rule: Rule, clause: int, word: int, up: np.uint64, down: np.uint64) -> np.uint64:
    """Step 64 automata, saturating at both ends. Gives the literals whose action changed."""
    states = load(bank.states, (clause, 64 * word), 64)
    states = where(up, min(states, rule.n_states - 2) + 1, states)
    states = where(down, max(states, 1 - rule.n_states) - 1, states)
    store(bank.states, (clause, 64 * word), states)
    included = states >= 0
    changed = included ^ bank.includes[clause, word]
    bank.includes[clause, word] = included
    return changed
