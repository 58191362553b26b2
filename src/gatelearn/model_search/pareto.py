"""Find the Pareto front of size against validation score, and choose a model on it.

A model is on the front if no other is at least as small and at least as accurate; of exact ties, the first is
kept. `pareto_front` sorts by size and keeps each model that scores more than all before it, so the front
rises strictly in both. A size is in the budget's unit (gates, LUTs or bytes of flash), and a score is the
weighted accuracy on held-out rows.

Without a budget, `best_for_its_size` asks each doubling of size to earn a set gain in score. With one, the
top of the front is wanted, but it owes part of its lead to chance, because it is the best of many. So
`smallest_as_good` takes the smallest model that is statistically as good, as the one-standard-error rule of
CART does (Breiman et al. 1984). The test is paired: it uses the rows on which the two models differ. Accuracy
hardly notices a rare class, so both prefer a somewhat larger model that finds classes that theirs misses.

`model_search.synthesis` applies this to estimated sizes to pick the models worth synthesising, and then
builds the front that users see, `Search.front`, from their measured sizes.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gatelearn.model_search.trials import MIN_RECALL, ScoredCandidate

Item = TypeVar("Item")

ABOUT_AS_SMALL = 1.1  # Sizes within this ratio count as equal, so the better score wins.
# To find classes that the choice misses, a model may have this many times its gates, plus so many per class.
_CLASS_FACTOR, _CLASS_GATES = 2, 40
# Twice the gates must gain this times `sqrt(error * (1 - error))` in accuracy: 0.8 points at 10% errors.
_PRICE_OF_CLASSES = 0.027
_PRICE_OF_OTHER_TASKS = 0.006  # in the objective's own points; for numbers it is 3% of the RMSE
_FREE_GATES = 30  # are added to every size, since halving a handful of gates is worth nothing
# Among candidates within so many doublings' price of the best value, mean recall has this share of the score.
_CLOSE_DOUBLINGS, _RECALL_SHARE = 4, 0.3
_RECALL_STEP = 0.2  # the difference in recall that counts as gaining or losing a class


class ScoreTolerance(NamedTuple):
    """How far a smaller model may trail the best and still be chosen. The tighter of the two bounds holds."""

    standard_errors: float  # of the paired difference
    score: float  # in accuracy, from 0 to 1


# A user who gives a budget wants it spent, so a smaller model must be very nearly as good.
WITHIN_BUDGET = ScoreTolerance(1, 0.002)
_FOR_A_CLASS = ScoreTolerance(1, 0.005)  # what one more class may cost, without a budget


def pareto_front(
    items: Iterable[Item], size: Callable[[Item], float], score: Callable[[Item], float]
) -> list[Item]:
    """Return the items that score more than every smaller one, the smallest first."""
    kept: list[Item] = []
    for item in sorted(items, key=lambda item: (size(item), -score(item))):
        if not kept or score(item) > score(kept[-1]):
            kept.append(item)
    return kept


def family_fronts(
    candidates: Sequence[ScoredCandidate], size: Callable[[ScoredCandidate], float]
) -> list[ScoredCandidate]:
    """Join the Pareto fronts of the separate families, since estimates compare well only within a family."""
    fronts = []
    for family in dict.fromkeys(each.recipe.family for each in candidates):
        members = (each for each in candidates if each.recipe.family == family)
        fronts += pareto_front(members, size, lambda each: each.score)
    return fronts


def spread_by_size(items: list[Item], size: Callable[[Item], float], count: int) -> list[Item]:
    """Thin a front to at most `count` items, evenly spaced in log size and including both ends."""
    sizes = np.log2([size(item) + 4 for item in items])
    marks = np.searchsorted(sizes, np.linspace(sizes[0], sizes[-1], count) + 1e-9) - 1
    return [items[at] for at in np.unique(marks)]


def best_for_its_size(
    candidates: Iterable[ScoredCandidate],
    size: Callable[[ScoredCandidate], float],
    score_weights: NDArray[np.float64],
) -> ScoredCandidate:
    """Choose the candidate whose score is highest once each doubling of its gates has been paid for.

    Under plain accuracy, the mean recall of the classes helps to decide between those that come close.
    """
    candidates = list(candidates)
    values, price = net_scores(candidates, size)
    if np.isfinite(candidates[0].recalls).any() and not np.ptp(score_weights):
        leads = np.array([np.nanmean(each.recalls) - each.score for each in candidates])
        is_close = values >= values.max() - _CLOSE_DOUBLINGS * price
        values = np.where(is_close, values + _RECALL_SHARE * leads, -np.inf)
    choice = candidates[int(values.argmax())]
    return _with_more_classes(choice, choice, candidates, size, score_weights, _FOR_A_CLASS)


def net_scores(
    candidates: Sequence[ScoredCandidate], size: Callable[[ScoredCandidate], float]
) -> tuple[NDArray[np.float64], float]:
    """Return each candidate's score less a price for each doubling of its gates, and that price."""
    best = max(candidates, key=lambda each: each.score)
    price = _PRICE_OF_OTHER_TASKS * best.tolerance_scale
    if len(best.recalls):
        error = min(0.5, 1 - best.score + 1 / len(best.losses))  # Even a score of 1 leaves room for an error.
        price = _PRICE_OF_CLASSES * math.sqrt(error * (1 - error))
    doublings = np.log2([1 + size(each) / _FREE_GATES for each in candidates])
    return np.array([each.score for each in candidates]) - price * doublings, price


def smallest_as_good(
    candidates: Iterable[ScoredCandidate],
    size: Callable[[ScoredCandidate], float],
    score_weights: NDArray[np.float64],
    tolerance: ScoreTolerance = WITHIN_BUDGET,
) -> ScoredCandidate:
    """Choose the best-scoring candidate that is about as small as the smallest one as good as the best."""
    candidates = list(candidates)
    front = pareto_front(candidates, size, lambda each: each.score)
    smallest = next(each for each in front if as_good(each, front[-1], score_weights, tolerance))
    choice = [each for each in front if size(each) <= ABOUT_AS_SMALL * size(smallest)][-1]
    return _with_more_classes(choice, front[-1], candidates, size, score_weights, tolerance)


def _with_more_classes(
    choice: ScoredCandidate,
    best: ScoredCandidate,
    candidates: Sequence[ScoredCandidate],
    size: Callable[[ScoredCandidate], float],
    score_weights: NDArray[np.float64],
    tolerance: ScoreTolerance,
) -> ScoredCandidate:
    """Return the choice, or a somewhat larger candidate that finds more classes and is as good as `best`."""

    def gained(candidate: ScoredCandidate) -> int:
        """Count the classes that the candidate gains over the choice, less those that it loses."""
        lead = candidate.recalls - choice.recalls
        more, less = (lead >= _RECALL_STEP) & (candidate.recalls >= MIN_RECALL), lead <= -_RECALL_STEP
        return int(more.sum()) - int(less.sum())

    alternatives = [
        each
        for each in candidates
        if gained(each) > 0
        and each.model.gates <= _CLASS_FACTOR * choice.model.gates + _CLASS_GATES * gained(each)
        and as_good(each, best, score_weights, tolerance)
    ]
    max_gained = max(map(gained, alternatives), default=0)
    alternatives = [each for each in alternatives if gained(each) == max_gained]
    # Among those that gain the most classes, take the smallest whose total recall is near the highest.
    max_recall = max((np.nansum(each.recalls) for each in alternatives), default=0.0)
    near_max = (each for each in alternatives if np.nansum(each.recalls) > max_recall - _RECALL_STEP / 2)
    return min(near_max, key=lambda each: (size(each), -each.score), default=choice)


def as_good(
    candidate: ScoredCandidate,
    best: ScoredCandidate,
    score_weights: NDArray[np.float64],
    tolerance: ScoreTolerance,
) -> bool:
    """Return whether a candidate trails the best by no more than the tolerance.

    `score_weights` has the weight of each held-out row, and adds up to 1.
    """
    deficit = best.score - candidate.score
    differences = candidate.losses.astype(np.float64) - best.losses
    standard_error = math.sqrt(float(((score_weights * (differences - deficit)) ** 2).sum()))
    return deficit <= min(tolerance.standard_errors * standard_error, tolerance.score * best.tolerance_scale)
