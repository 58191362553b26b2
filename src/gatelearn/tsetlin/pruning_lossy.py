"""Drops the clauses and literals that matter least, for as long as the score holds.

A smooth loss says what to try first, since the score itself is flat and noisy. The score alone decides.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.metrics import r2_score

from gatelearn.native.arrays import row_chunks
from gatelearn.tsetlin.clauses import ClauseSet

Rows = NDArray[np.uint64]
Floats = NDArray[np.floating[Any]]
Move = Callable[[int], ClauseSet]  # makes so many of the cheapest changes

_MOST_ROWS_RANKING = 8192
_ROUNDS = 3
_FINEST_STEP = 8  # a step this many times smaller than a full one does not repay its ranking
_LOG_ODDS_PER_T = 2.0
_GATES_PER_VOTE = 7  # a full adder
_CLAUSES_AT_ONCE, _LITERALS_AT_ONCE = 0.04, 0.25  # as shares of the clauses


def thinned(clauses: ClauseSet, rows: Rows, wanted: NDArray[Any], max_loss: float) -> ClauseSet:
    """`wanted` is `[row, output]`, as `targets` gives it."""
    start = _score(clauses, rows, wanted)
    some = np.sort(np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS_RANKING])
    # The two take turns, and each turn frees more of the loss, so that neither uses it all up.
    turns = [(_without_clauses, _CLAUSES_AT_ONCE), (_without_literals, _LITERALS_AT_ONCE)] * _ROUNDS
    for turn, (ranked, share) in enumerate(turns, 1):
        count, allowed = len(clauses), max_loss * (turn / len(turns))
        while count and len(clauses.literals):
            move = ranked(clauses, rows[some], wanted[some])
            count = min(2 * count, most := 1 + int(share * len(clauses)))
            while count and start - _score(smaller := move(count), rows, wanted) > allowed:
                count = count // 2 if count > most // _FINEST_STEP else 0
            clauses = smaller if count else clauses
    return clauses


def _without_clauses(clauses: ClauseSet, rows: Rows, wanted: NDArray[Any]) -> Move:
    lists, lengths, weights = clauses.lists(), np.diff(clauses.starts), clauses.weights
    slopes = _slopes(clauses, rows, wanted)
    costs = np.zeros(len(clauses))
    means: Any = sum(clauses.outputs(rows[part]).sum(axis=0) for part in _parts(rows, clauses)) / len(rows)
    # A regressor's votes all add, so a constant takes over what a dropped clause gave on average.
    means = means * (clauses.scale is not None)
    for part in _parts(rows, clauses):
        costs += _cost(np.float32(means) - clauses.outputs(rows[part]), weights, slopes[:, part])
    saved = lengths + _GATES_PER_VOTE * np.count_nonzero(weights, axis=1)
    order = np.flatnonzero(lengths)[np.argsort((costs / saved.clip(1))[lengths > 0], kind="stable")]

    def move(count: int) -> ClauseSet:
        dropped = order[:count]
        constant = means[dropped] @ weights[dropped] / clauses.LF + weights[lengths == 0].sum(axis=0)
        kept = np.sort(order[count:])
        return clauses.with_clauses(
            [*(lists[at] for at in kept), []], np.vstack([weights[kept], np.rint(constant).astype(np.int64)])
        )

    return move


def _without_literals(clauses: ClauseSet, rows: Rows, wanted: NDArray[Any]) -> Move:
    """At most one from each clause, since two may stand in for each other."""
    lists, slopes, best = clauses.lists(), _slopes(clauses, rows, wanted), {}
    for at, own in enumerate(lists):
        if own:
            shorter = [own[:place] + own[place + 1 :] for place in range(len(own))]
            trial = clauses.with_clauses([own, *shorter], np.zeros((len(own) + 1, clauses.n_outputs), int))
            outputs = trial.outputs(rows).astype(np.float32)
            costs = _cost(outputs[:, 1:] - outputs[:, :1], clauses.weights[at], slopes)
            best[at] = costs.min(), shorter[costs.argmin()]
    order = sorted(best, key=lambda at: best[at][0])

    def move(count: int) -> ClauseSet:
        changed = {at: best[at][1] for at in order[:count]}
        return clauses.with_clauses([changed.get(at, own) for at, own in enumerate(lists)], clauses.weights)

    return move


def _cost(changes: Floats, weights: NDArray[np.int32], slopes: Floats) -> Floats:
    """What the loss gains, to second order, by each column of changes to a clause's output."""
    first, second = changes.T @ slopes[0], np.square(changes).T @ slopes[1]
    return (first * weights + second * np.square(weights, dtype=np.float64) / 2).sum(axis=1)


def _slopes(clauses: ClauseSet, rows: Rows, wanted: NDArray[Any]) -> Floats:
    """`[derivative, row, output]`: the first and second, of the loss by each sum."""
    sums = clauses.votes(rows)
    if clauses.scale:
        low, high = clauses.scale
        errors = sums - (wanted - low) * clauses.T / (high - low or 1)
        return np.array([errors, np.ones(sums.shape)], np.float32)
    steep = _LOG_ODDS_PER_T / clauses.T
    odds = (
        expit(steep * sums) if clauses.multilabel or clauses.n_outputs == 1 else softmax(steep * sums, axis=1)
    )
    return np.array([steep * (odds - wanted), steep**2 * odds * (1 - odds)], np.float32)


def _score(clauses: ClauseSet, rows: Rows, wanted: NDArray[Any]) -> float:
    answers = clauses.answers(clauses.votes(rows))
    if clauses.scale:
        return r2_score(wanted[:, 0], answers)
    if clauses.multilabel or clauses.n_outputs == 1:
        return (answers.reshape(wanted.shape) == wanted).all(axis=1).mean()
    return wanted[np.arange(len(rows)), answers].mean()


def _parts(rows: Rows, clauses: ClauseSet) -> list[slice]:
    return row_chunks(len(rows), len(clauses), items=1 << 22)
