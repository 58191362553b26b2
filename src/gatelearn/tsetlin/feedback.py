"""The learning rule, on masks of clauses and vectors of automata, whatever the source of its draws."""

from typing import Any, NamedTuple

import numpy as np

from gatelearn.native.jit import step
from gatelearn.native.vectors import add_saturating, count_bits

_VOTES_FOR = np.uint64(0x5555_5555_5555_5555)


class Rule(NamedTuple):
    T: int
    n_states: int
    boost: bool


@step
def rewarded_clauses(own_class: bool) -> np.uint64:
    """The clauses that get Type I. The others get Type II."""
    return _VOTES_FOR if own_class else ~_VOTES_FOR


@step
def right_votes(fired: np.uint64, rewarded: np.uint64) -> int:
    """A clause is selected with probability `(T - right votes) / 2T`."""
    return count_bits(fired & rewarded) - count_bits(fired & ~rewarded)


@step
def open_to_feedback(fired: np.uint64, rewarded: np.uint64) -> np.uint64:
    """Type II does nothing to a clause that did not fire."""
    return rewarded | fired


@step
def feed_back(rule: Rule, states: Any, rising: Any, rare: Any, may_rise: bool) -> Any:
    """The states after feedback. `rising` is 0 or 1, and `rare` is -1 with probability `1 / s`, or else 0.

    Type I with output 0: none is rising, so any literal may step down.
    Type I with output 1: the true literals are rising, and the false ones, all excluded, may step down.
    Type II with output 1: the false literals are rising, and none is rare.
    """
    if rule.boost:
        rare = rare & (rising - 1)  # without this, a rare step cancels a true literal's reward
    states = max(add_saturating(states, rising + rare), -rule.n_states)
    return min(states, rule.n_states - 1) if may_rise else states
