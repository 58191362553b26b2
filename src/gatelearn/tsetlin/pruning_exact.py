"""Rewrites of a set of clauses that change no answer on any input."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.tsetlin.clauses import ClauseSet
from gatelearn.tsetlin.rules_reading import Reading

Pool = dict[tuple[int, ...], NDArray[np.int64]]  # literals -> weights


def tidied(clauses: ClauseSet, reading: Reading) -> ClauseSet:
    """The same sums, without idle literals, clauses that never vote, or two clauses alike."""
    shortened = (_shortest(literals, reading) for literals in clauses.lists())
    return _clause_set(clauses, _pooled(zip(shortened, clauses.weights, strict=True)))


def simplified(clauses: ClauseSet, reading: Reading) -> ClauseSet:
    """The same answers, and the same differences between the sums of two classes."""
    is_contest = clauses.n_outputs == 2 and not (clauses.multilabel or clauses.vote_limit)
    before = None
    while before != (size := (len(clauses), len(clauses.literals))):
        before, clauses = size, tidied(clauses, reading)
        weights = clauses.weights.astype(np.int64)
        if is_contest:  # a vote against one class is a vote for the other
            weights = np.maximum(0, weights - weights[:, ::-1])
        pool = _pooled(zip(map(tuple, clauses.lists()), weights, strict=True))
        clauses = _clause_set(clauses, pool if clauses.patch or clauses.LF > 1 else _joined(pool, reading))
    return clauses


def _shortest(literals: list[int], reading: Reading) -> tuple[int, ...] | None:
    """None for a clause that never votes."""
    if (LF := reading.clauses.LF) == 1:
        masks = reading.masks(literals)
        return reading.literals(masks) if all(masks.values()) else None
    # Each failure counts, so only a literal that cannot fail may go.
    kept, by_column = [], defaultdict(list)
    for literal in sorted(literals):
        at, mask = reading.mask(literal)
        if mask != reading.columns[at].everything:
            kept.append(literal)
            by_column[at].append(mask)
    fewest_failures = sum(
        min(sum(~mask >> cell & 1 for mask in masks) for cell in range(len(reading.columns[at].cells)))
        for at, masks in by_column.items()
    )
    return tuple(kept) if fewest_failures < LF else None


def _joined(pool: Pool, reading: Reading) -> Pool:
    """Two clauses of one weight that differ in one column, and do not overlap there, may be one clause."""
    families = defaultdict(list)
    for literals, weights in pool.items():
        masks, weighed = reading.masks(literals), weights.tobytes()
        # A sum of hashes stands for the other columns, since listing them each time would be quadratic.
        whole = sum(map(hash, masks.items()))
        for at, mask in masks.items():
            families[weighed, at, whole - hash((at, mask))].append((literals, masks))
    left, made = dict(pool), []
    for (_, at, _), family in families.items():
        for (first, a), (second, b) in combinations(family, 2):
            if first in left and second in left and not a[at] & b[at]:
                union = {at: a[at] | b[at]}
                if a | union == b | union and reading.columns[at].literals_for(union[at]) is not None:
                    made.append((reading.literals(a | union), left.pop(first)))
                    del left[second]
    return _pooled([*left.items(), *made])


def _pooled(clauses: Iterable[tuple[tuple[int, ...] | None, NDArray[Any]]]) -> Pool:
    pool: Pool = {}
    for literals, weights in clauses:
        if literals is not None:
            pool[literals] = pool.get(literals, 0) + weights.astype(np.int64)
    return {literals: weights for literals, weights in pool.items() if weights.any()}


def _clause_set(like: ClauseSet, pool: Pool) -> ClauseSet:
    return like.with_clauses(pool, np.array(list(pool.values()), np.int64).reshape(-1, like.n_outputs))
