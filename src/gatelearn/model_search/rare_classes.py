"""Learn rules for rare classes, which a small model that is trained for accuracy would ignore.

A rule is a short AND of threshold conditions, grown by information gain as in Quinlan's FOIL (1990). It
overrides any other model, so that model keeps its accuracy on the common classes and the rare one costs a few
gates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.box import Box, Points
from gatelearn.ir.graph import Graph, GraphBuilder
from gatelearn.learners.task import CandidateModel, Classes, Task
from gatelearn.tables.cells import counted

MIN_CLASS_ROWS = 3  # A rule for a class with fewer rows would only memorise them.
_RARE_SHARE = 0.05  # A class is rare if it has less than this share of the rows, and half the mean class.
_MAX_RULES = 16  # The rarest classes get them.
_MAX_STEPS = 5  # conditions that are added to a rule, or tightened
_QUANTILES = (0, 0.1, 0.25, 0.5)  # of a class's own values, from either end, that are tried as thresholds
_MAX_CELLS = 500_000  # rows times features of the other classes, on which thresholds are compared


class RuleCondition(NamedTuple):
    """A threshold condition, which holds where `(point[feature] >= bound) == above`."""

    feature: int
    bound: int
    above: bool

    def holds(self, points: Points) -> NDArray[np.bool_]:
        return (points[:, self.feature] >= self.bound) == self.above


class RareClassRule(NamedTuple):
    """A rule that predicts the class `label` where all its conditions hold."""

    conditions: tuple[RuleCondition, ...]
    label: int
    gates: int  # an estimate

    def holds(self, points: Points) -> NDArray[np.bool_]:
        return _all_hold(self.conditions, points)


@dataclass(frozen=True, eq=False)
class WithRules:
    """A model whose prediction is overridden by the last of the `rules` that holds."""

    model: CandidateModel
    rules: Sequence[RareClassRule]

    @property
    def gates(self) -> int:
        return self.model.gates + sum(rule.gates for rule in self.rules)

    @property
    def luts(self) -> int | None:
        luts = getattr(self.model, "luts", None)
        return None if luts is None else luts + sum(1 + rule.gates // 4 for rule in self.rules)

    @property
    def summary(self) -> str:
        return f"{self.model.summary}, and {counted(len(self.rules), 'rare-class rule')}"

    def predict(self, points: Points) -> Classes:
        predictions = self.model.predict(points)
        for rule in self.rules:
            predictions = np.where(rule.holds(points), rule.label, predictions)
        return predictions

    def graph(self, box: Box) -> Graph:
        builder = GraphBuilder(box)
        output = builder.include(self.model.graph(box))
        for rule in self.rules:
            reached = (builder.at_least(builder.input(each.feature), each.bound) for each in rule.conditions)
            pairs = zip(reached, rule.conditions, strict=True)
            holds = builder.all_of([bit if each.above else builder.invert(bit) for bit, each in pairs])
            output = builder.select(holds, builder.constant(rule.label), output)
        return builder.finish(output)


def rare_classes(task: Task) -> list[int]:
    """Return the classes that may get a rule, the rarest first."""
    sizes = np.bincount(task.classes, minlength=task.n_classes)
    rare = (
        int(at)
        for at in np.argsort(sizes, kind="stable")
        if MIN_CLASS_ROWS <= sizes[at] < min(_RARE_SHARE * sizes.sum(), sizes[sizes > 0].mean() / 2)
    )
    return list(rare)[:_MAX_RULES]


def learn_rule(task: Task, label: int) -> RareClassRule | None:
    """Return a rule that is right more often than wrong, and finds at least half of the class."""
    is_positive = task.classes == label
    if not is_positive.any():
        return None
    positives, negatives = task.points[is_positive], np.flatnonzero(~is_positive)
    conditions: dict[tuple[int, bool], RuleCondition] = {}
    best, best_gain, size = list[RuleCondition](), 0.0, len(positives)
    for _ in range(_MAX_STEPS):
        if not len(negatives) or (condition := _best_condition(positives, task.points, negatives)) is None:
            break
        conditions[condition.feature, condition.above] = condition
        positives = positives[condition.holds(positives)]
        negatives = negatives[
            (task.points[negatives, condition.feature] >= condition.bound) == condition.above
        ]
        # A further condition must gain at least a row.
        gain = len(positives) - len(negatives) - (len(conditions) - 1) * 0.5
        if 2 * len(positives) >= size and gain > best_gain:
            best, best_gain = list(conditions.values()), gain
    if not best:
        return None
    for at in range(len(best)):
        best[at] = _widened(best[at], best[:at] + best[at + 1 :], task, is_positive)
    gates = (
        sum(task.box.features[each.feature].wire.bits for each in best) + (task.n_classes - 1).bit_length()
    )
    return RareClassRule(tuple(best), label, gates)


def _all_hold(conditions: Sequence[RuleCondition], points: Points) -> NDArray[np.bool_]:
    holds = np.ones(len(points), bool)
    for condition in conditions:
        holds &= condition.holds(points)
    return holds


def _best_condition(positives: Points, points: Points, negatives: NDArray[np.intp]) -> RuleCondition | None:
    """Return the condition with the highest information gain, or None if none gains.

    `positives` has the class's points that the rule still covers, and `negatives` the indices of other
    classes' rows that it covers.
    """
    sample = points[negatives[:: 1 + len(negatives) * points.shape[1] // _MAX_CELLS]]
    scale, ordered = len(negatives) / len(sample), np.sort(positives, axis=0).astype(np.int64)
    before, best, best_gain = np.log(len(positives) / (len(positives) + len(negatives))), None, 0.0
    for quantile in _QUANTILES:
        skipped = int(quantile * len(positives))
        for above, bounds in ((True, ordered[skipped]), (False, ordered[-1 - skipped] + 1)):
            hits, misses = (((rows >= bounds) == above).sum(axis=0) for rows in (positives, sample))
            gains = hits * (np.log(hits / (hits + scale * misses)) - before)
            if gains.max() > best_gain + 1e-9:
                feature, best_gain = int(gains.argmax()), float(gains.max())
                best = RuleCondition(feature, int(bounds[feature]), above)
    return best


def _widened(
    condition: RuleCondition, rest: Sequence[RuleCondition], task: Task, is_positive: NDArray[np.bool_]
) -> RuleCondition:
    """Move a threshold off the class's edge, to the roundest value about midway to the other classes."""
    values = task.points[:, condition.feature]
    excluded = values[_all_hold(rest, task.points) & ~condition.holds(task.points) & ~is_positive]
    if not len(excluded):
        return condition
    nearest = int(excluded.max()) + 1 if condition.above else int(excluded.min())
    low, high = sorted((nearest, condition.bound))
    origin, margin = task.box.features[condition.feature].wire.low, (high - low) // 4
    low, high = low + margin - origin, high - margin - origin
    zeros = ((low - 1) ^ high).bit_length() - 1
    return condition._replace(bound=origin + (high >> zeros << zeros))
