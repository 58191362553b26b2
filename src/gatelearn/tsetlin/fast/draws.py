"""Precompute the random draws of fast training.

*Tables.* A shuffled sequence is compared with its probability once, in advance. A decision about many clauses
or literals is then one vector load from a *window* of that table, which starts at a random offset.

*Epoch plans.* The order of the rows and each row's other class do not depend on what has been learned, so
they too are drawn in advance. Each bank can then run through the epoch alone, with its states in cache and on
any thread, and the result equals that of training on one example at a time.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.runtime.jit import kernel, step
from gatelearn.runtime.prng import random_below_32
from gatelearn.runtime.simd import load
from gatelearn.tsetlin.design import Design
from gatelearn.tsetlin.feedback import FeedbackRule

# Both tables fit the first-level cache, and accuracy shows no gain from longer ones.
_MIN_RANKS = 1024
_MIN_RARE = 4096
MAX_RUN = 16  # the most Type Ib feedbacks that a clause defers; 8 and 32 are slower

# The row of each turn, and `[turn, update]` pairs of an output and its goal.
Updates = tuple[NDArray[np.int64], NDArray[np.int32]]


class DrawTables(NamedTuple):
    """The tables for clause selection and Type I feedback. Each repeats its start, so no window wraps."""

    ranks: NDArray[np.uint32]  # 1..2T, each as often: `rank <= k` has probability k / 2T
    rank_period: int
    rare: NDArray[np.int8]  # -1 with probability 1 / s, else 0; bytes, as AVX2 and NEON expand bits slowly
    rare_period: int


def tabulate_draws(
    generator: np.random.Generator, T: int, s: float, clause_words: int, feature_words: int
) -> DrawTables:
    """Make shuffled tables in which each outcome has exactly its share."""
    rank_window, rare_window = 64 * clause_words, 128 * feature_words
    repeats = -(-max(_MIN_RANKS, 2 * rank_window) // (2 * T))
    ranks = generator.permutation(np.tile(np.arange(1, 2 * T + 1, dtype=np.uint32), repeats))

    period = max(_MIN_RARE, 2 * rare_window, round(64 * s))
    rare = generator.permutation(np.where(np.arange(period) < round(period / s), np.int8(-1), np.int8(0)))
    return DrawTables(
        np.resize(ranks, len(ranks) + rank_window),
        len(ranks),
        np.resize(rare, period + rare_window),
        period,
    )


def tabulate_runs(generator: np.random.Generator, draws: DrawTables) -> NDArray[np.int8]:
    """Return `[step of a run, offset]`: the `rare` table, reshuffled for each step of deferred feedback."""
    steps = generator.permuted(np.tile(draws.rare[: draws.rare_period], (MAX_RUN, 1)), axis=1)
    return steps.take(np.arange(len(draws.rare)), axis=1, mode="wrap")


def first_windows(prng_state: np.uint64, draws: DrawTables, clauses: int) -> NDArray[np.int64]:
    """Draw the offset at which each clause's first run of deferred feedback starts in an epoch."""
    return np.random.default_rng(prng_state).integers(draws.rare_period, size=clauses)


@step
def selection_window(
    rule: FeedbackRule, draws: DrawTables, prng_states: NDArray[np.uint64], odds: int
) -> tuple[int, int]:
    """Draw a window of `ranks`, and return it with the odds out of 2T.

    A regressor's odds are rounded stochastically, which keeps their mean.
    """
    if rule.regression:
        odds = (2 * odds * odds + random_below_32(prng_states, 0, rule.T)) // rule.T
    return random_below_32(prng_states, 0, draws.rank_period), odds


@step
def selected_clauses(draws: DrawTables, window: int, word: int, odds: int) -> np.uint64:
    """Return a mask over 64 clauses, each set with probability `odds / 2T`."""
    return load(draws.ranks, (window + 64 * word,), 64) <= odds


@step
def rare_steps(draws: DrawTables, window: int, word: int) -> Any:
    """Return a vector over 64 literals, each -1 with probability `1 / s` and otherwise 0."""
    return load(draws.rare, (window + 64 * word,), 64)


class EpochPlan(NamedTuple):
    """The random choices of one epoch. A *turn* is a position in `order`."""

    order: NDArray[np.int64]  # the rows, shuffled
    banks: NDArray[np.unsignedinteger]  # [turn, 2]: the other class, then the row's own
    prng_states: NDArray[np.uint64]  # the seed of each bank; in a pool, then of each 64 clauses

    def visits(self, design: Design) -> list[NDArray[np.int64]]:
        """List each bank's rows in order: `2 * row + 1` for a row of its own class, else `2 * row`."""
        if len(self.prng_states) == 1:  # a lone bank stands for class 1
            return [2 * self.order + self.banks[:, 1]]
        if design.L:
            return [2 * self.order + (self.banks[:, 1] == bank) for bank in range(len(self.prng_states))]
        banks, visits = self.banks.ravel(), np.empty(self.banks.size, np.int64)
        ends = np.zeros(len(self.prng_states), np.int64)
        _sort_visits(self.order, banks, ends, visits)
        return [visits[start:stop] for start, stop in pairwise([0, *ends.tolist()])]

    def pooled_updates(self, design: Design, targets: NDArray[Any], outputs: int, turns: slice) -> Updates:
        """Return the updates of some turns, for a machine whose outputs share one pool of clauses."""
        order = self.order[turns]
        if design.draws_other_class(outputs):
            return order, _paired(self.banks[turns, ::-1], np.array([1, 0]))
        return order, _paired(np.arange(outputs), design.goals(targets[order], outputs))


@kernel
def _sort_visits(
    order: NDArray[np.int64],
    banks: NDArray[np.unsignedinteger],
    ends: NDArray[np.int64],
    visits: NDArray[np.int64],
) -> None:
    """Fill `visits` by a counting sort on the banks, and `ends`, from zeros, with where each bank's end."""
    for bank in banks:
        ends[bank] += 1
    start = 0
    for bank in range(len(ends)):
        ends[bank], start = start, start + ends[bank]
    for at in range(len(banks)):
        visits[ends[banks[at]]] = 2 * order[at >> 1] + (at & 1)
        ends[banks[at]] += 1


def bank_updates(visits: NDArray[np.int64]) -> Updates:
    """Turn one bank's `visits` into its updates."""
    updates = np.zeros((len(visits), 1, 2), np.int32)
    updates[:, 0, 1] = visits & 1
    return visits >> 1, updates


def _paired(outputs: Any, goals: NDArray[Any]) -> NDArray[np.int32]:
    updates = np.empty((*np.broadcast_shapes(np.shape(outputs), goals.shape), 2), np.int32)
    updates[..., 0], updates[..., 1] = outputs, goals
    return updates


def generator_for(seed: int, epoch: int | None) -> np.random.Generator:
    """Return an epoch's own generator, or with None that of the tables."""
    return np.random.default_rng([0 if epoch is None else epoch + 1, seed])


def plan_epoch(
    seed: int, epoch: int, classes: NDArray[Any], n_classes: int, shuffle: bool = True, streams: int = 0
) -> EpochPlan:
    """Draw an epoch's plan, with `streams` PRNG seeds, or by default one for each class."""
    generator = generator_for(seed, epoch)
    order = generator.permutation(len(classes)) if shuffle else np.arange(len(classes))
    banks = np.empty((len(classes), 2), np.min_scalar_type(n_classes))
    other, own = banks.T
    other[:] = generator.integers(max(1, n_classes - 1), size=len(classes))
    own[:] = classes[order] if classes.ndim == 1 else 0
    other += other >= own
    return EpochPlan(order, banks, generator.integers(2**64, size=streams or n_classes, dtype=np.uint64))
