"""Score a circuit on test rows, for `build`, `search`, `evaluate` and `compile` alike.

Classes get accuracy, balanced accuracy and confusion counts; a quantity gets its errors in its own unit; and
alarms get recall, false alarms and the area under the ROC curve. A share has a 95% confidence interval:
Wilson's for independent rows, and for rows in groups or blocks a clustered one, after Korn and Graubard.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.circuit import Circuit
from gatelearn.ir.explanation import histogram_texts
from gatelearn.ir.outputs import UNSURE, Scale, plain_labels
from gatelearn.model_search.operating_points import alarm_scores
from gatelearn.tables.dependence import Codes, Floats, autocorrelation_time, centred, factorized
from gatelearn.tables.labels import NORMAL, TaskName
from gatelearn.tables.splits import RowStructure, TrainTestSplit

_Z_95 = 1.959964
_FEW_BLOCKS, _SPANS_PER_BLOCK = 8, 3
_MAX_LISTED = 200  # groups
# A few clusters that happen to agree must not look like certainty, so this many are added as a prior.
_PSEUDO_COUNTS = 2
_CURVE_POINTS, _PLOT_BINS = 60, 32

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Criteria:
    """What a circuit is scored by. Labels are compared as text, as options and saved files give them."""

    task: TaskName = "classify"
    normal: str | None = None  # the label that is no alarm, if alarms are scored
    costs: Mapping[str, float] | None = None  # of a wrong answer to a row of each label; the others cost 1


def task_of(circuit: Circuit) -> TaskName:
    """Return the task that a circuit's answers suit."""
    if isinstance(circuit.labels, Scale):
        return "regress"
    labels = circuit.labels.tolist()
    is_outlier_detector = labels == [-1, 1] and circuit.provenance.inlier_range
    return "anomaly" if is_outlier_detector or circuit.top_feature else "classify"


def score(
    circuit: Circuit,
    split: TrainTestSplit,
    criteria: Criteria | None = None,
    predicted: NDArray[Any] | None = None,
) -> dict[str, Any]:
    """Return the report's entries on the test rows. They hold no text from the table, apart from labels.

    The rows of a signal are its windows' features, and `predicted` are then the answers as they are smoothed.
    A split without training rows gets no entries on those.
    """
    criteria, (X, true) = criteria or Criteria(), split.test
    circuit = circuit if circuit.stream is None else replace(circuit, stream=None)
    predicted = circuit.predict(X) if predicted is None else predicted
    if criteria.task == "regress":
        figures = _score_numbers(predicted, split)
    elif criteria.task == "anomaly":
        figures = _score_anomalies(circuit, predicted, split, criteria)
    else:
        figures = _score_classes(circuit, predicted, split, criteria)
    trained = {"train_rows": len(split.train.y)} if len(split.train.y) else {}
    return {"task": criteria.task, **figures, "test_rows": len(true), **trained, "split": split.description}


def _score_classes(
    circuit: Circuit, predicted: NDArray[Any], split: TrainTestSplit, criteria: Criteria
) -> dict[str, Any]:
    known, true = np.asarray(circuit.labels), split.test.y
    if true.dtype.kind == "U" and known.dtype.kind != "U":  # among numbers, some test label is a word
        known, predicted = known.astype(str), predicted.astype(str)
    labels, tested = known.tolist(), Counter(true.tolist())
    answerable = set(labels) - {UNSURE}
    learned = set(np.unique(split.train.y).tolist()) or answerable
    figures = {
        **score_answers(predicted, split, may_reject=bool(circuit.provenance.reject)),
        **_by_class(labels, true, predicted),
        "untested": plain_labels([label for label in labels if label in learned and label not in tested]),
        "unknown_labels": {str(label): rows for label, rows in tested.items() if label not in answerable},
    }
    if len(split.train.y):
        answered = {*predicted.tolist(), *circuit.predict(split.train.X).tolist()}
        figures["never_answered"] = plain_labels([label for label in labels if label in learned - answered])
    if criteria.costs:
        costs = {str(label): float(cost) for label, cost in criteria.costs.items()}
        missed = Counter(map(str, true[predicted != true].tolist()))
        total = sum(costs.get(label, 1) * rows for label, rows in missed.items())
        figures |= {"cost": total / len(true), "total_cost": total, "costs": costs}
    if criteria.normal is not None:
        raised = ~np.isin(predicted.astype(str), [criteria.normal, UNSURE])
        scores = _alarm_scores(circuit, split.test.X, criteria.normal)
        figures |= _score_alarms(raised, scores, split, criteria.normal)
    return figures


def score_answers(predicted: NDArray[Any], split: TrainTestSplit, may_reject: bool = False) -> dict[str, Any]:
    """Return the accuracy of the answers `predicted` on the test rows, with its interval."""
    true, structure = split.test.y, split.test_structure
    right = predicted == true
    share = _ShareEstimator(right, true, structure)

    def accuracy(rows: Mask) -> dict[str, Any] | None:
        if not rows.any():
            return None
        interval = share.interval(rows)
        return {"accuracy": float(right[rows].mean()), "interval": interval, "test_rows": int(rows.sum())}

    classes, counts = np.unique(split.train.y if len(split.train.y) else true, return_counts=True)
    figures = {
        **(accuracy(np.ones(len(right), bool)) or {}),
        "interval_from": share.basis,
        **_by_group(structure, lambda rows: {"accuracy": float(right[rows].mean())}, right),
        "baseline": float(np.mean(true == classes[counts.argmax()])),
    }
    if len(split.train.y):
        figures["without_duplicates"] = accuracy(~_occurs_in(split.test.X, split.train.X))
    return figures | ({"when_sure": accuracy(predicted != UNSURE)} if may_reject else {})


def _score_numbers(predicted: NDArray[Any], split: TrainTestSplit) -> dict[str, Any]:
    """Return the errors, and beside them those of always answering the mean."""
    true = split.test.y
    errors = predicted - true
    mean = float((split.train.y if len(split.train.y) else true).mean())

    def sizes(errors: Floats) -> dict[str, float]:
        worst = float(np.abs(errors).max())
        rmse = worst * math.sqrt(np.square(errors / (worst or 1)).mean())
        return {"rmse": rmse, "mae": float(np.abs(errors).mean()), "worst_error": worst}

    return {
        **(figures := sizes(errors)),
        "rmse_interval": _rmse_interval(errors, figures["rmse"], split.test_structure),
        "bias": float(errors.mean()),
        **{f"baseline_{name}": size for name, size in sizes(mean - true).items()},
        **_by_group(split.test_structure, lambda rows: sizes(errors[rows]), -np.square(errors)),
        **_regression_plot(true, predicted),
    }


def _rmse_interval(errors: Floats, rmse: float, structure: RowStructure) -> tuple[float, float] | None:
    """Return a 95% interval for the RMSE, or None if fewer than two groups, blocks or rows are independent.

    The mean square is taken for a scaled chi-squared variable, with Satterthwaite's degrees of freedom, from
    its cluster-robust variance. They are never more than those of independent, normal errors.
    """
    from scipy.special import chdtri, stdtrit  # slow to load, and classes mostly do without

    groups = None if structure.groups is None else factorized(structure.groups)
    units = [own for own in (groups, _blocks(errors, np.zeros(len(errors)), structure)) if own is not None]
    shares, ends = np.square(errors / (rmse or 1)), list[float]()
    for clusters in filter(np.any, units or [np.arange(len(errors))]):
        count = int(clusters.max()) + 1
        variance = np.square(np.bincount(clusters, shares - 1)).sum() / len(shares) ** 2 * count / (count - 1)
        variance *= (stdtrit(count - 1, 0.975) / _Z_95) ** 2  # It is itself uncertain.
        # One degree of freedom is what a single normal error has, and each cluster holds at least that.
        freedom = float(np.clip(2 / max(variance, 1e-300), 1, len(shares)))
        ends += [rmse * math.sqrt(freedom / chdtri(freedom, tail)) for tail in (0.025, 0.975)]
    return (min(ends), max(ends)) if ends else None


def _regression_plot(true: Floats, predicted: NDArray[Any]) -> dict[str, Any]:
    """Return a coarse histogram of the answers against the true values, between round ends."""
    low, high = min(true.min(), predicted.min()), max(true.max(), predicted.max())
    if not low < high:
        return {}
    unit = 10.0 ** math.floor(math.log10((high - low) / 10))
    ends = [math.floor(low / unit - 0.5) * unit, math.ceil(high / unit + 0.5) * unit]
    counts = np.histogram2d(predicted, true, _PLOT_BINS, [ends, ends])[0]
    return {"regression_plot": {"from": ends[0], "to": ends[1], "density": histogram_texts(counts, 1)}}


def _score_anomalies(
    circuit: Circuit, predicted: NDArray[Any], split: TrainTestSplit, criteria: Criteria
) -> dict[str, Any]:
    (X, true), normal = split.test, criteria.normal or NORMAL
    is_learned = predicted.dtype.kind == "U"  # or else scikit-learn's, whose outliers are -1 and score low
    raised, is_fault = predicted == ("anomaly" if is_learned else -1), true.astype(str) != normal
    scores = None if circuit.scores is None else circuit.decision_function(X) * (1 if is_learned else -1)
    right = raised == is_fault

    def figures(rows: Codes) -> dict[str, float]:
        parts = {"recall": rows[is_fault[rows]], "false_alarms": rows[~is_fault[rows]]}
        return {name: float(raised[own].mean()) for name, own in parts.items() if len(own)}

    kinds, kind = np.unique(true[is_fault], return_inverse=True)
    found = zip(kinds.tolist(), np.bincount(kind, raised[is_fault]) / np.bincount(kind), strict=True)
    causes = Counter(circuit.top_features(X[raised]).tolist() if circuit.top_feature and raised.any() else ())
    return {
        **_score_alarms(raised, scores, split, normal),
        **_by_group(split.test_structure, figures, right),
        **(
            {"recall_by_label": {str(label): float(share) for label, share in found}}
            if len(kinds) > 1
            else {}
        ),
        "top_features": dict(causes.most_common()),
    }


def _alarm_scores(circuit: Circuit, X: NDArray[Any], normal: str) -> NDArray[Any] | None:
    """Return by how much the best other class leads the normal one, if the circuit gives scores."""
    labels = {str(label): label for label in np.asarray(circuit.labels).tolist()}
    return alarm_scores(circuit, X, labels[normal])[0] if circuit.scores and normal in labels else None


def _score_alarms(raised: Mask, scores: Floats | None, split: TrainTestSplit, normal: str) -> dict[str, Any]:
    """Return the shares of the faults and of the normal rows that raise an alarm, and the ROC curve."""
    is_fault = split.test.y.astype(str) != normal
    share = _ShareEstimator(raised, is_fault, split.test_structure)
    figures: dict[str, Any] = {
        "normal": normal,
        "fault_rows": int(is_fault.sum()),
        "interval_from": share.basis,
    }
    for name, rows in (("recall", is_fault), ("false_alarms", ~is_fault)):
        if rows.any():
            figures |= {name: float(raised[rows].mean()), f"{name}_interval": share.interval(rows)}
    if scores is not None and 0 < is_fault.sum() < len(is_fault):
        false_alarms, recall = roc_curve(scores, is_fault)
        area = float(np.sum(np.diff(false_alarms) * (recall[1:] + recall[:-1])) / 2)
        # The points are evenly spaced along the curve as it is drawn, with the low rates spread out.
        length = np.sqrt(false_alarms) + recall
        shown = np.unique(np.searchsorted(length, np.linspace(0, 2, _CURVE_POINTS)).clip(0, len(length) - 1))
        figures |= {"auc": area, "roc": np.column_stack([false_alarms, recall])[shown].round(5).tolist()}
    return figures


def roc_curve(scores: Floats, is_fault: Mask) -> tuple[Floats, Floats]:
    """Return the false alarms and the recall at each threshold, from none to all."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    normal, faults = (np.cumsum(np.bincount(ranks + 1, own)) / own.sum() for own in (~is_fault, is_fault))
    return normal, faults


class _ShareEstimator:
    """Gives intervals for the share of `hits` among some of the test rows."""

    def __init__(self, hits: Mask, true: NDArray[Any], structure: RowStructure) -> None:
        self.hits, self.structure = hits, structure
        self.groups = None if structure.groups is None else factorized(structure.groups)
        self.blocks = _blocks(hits, true, structure)

    @property
    def basis(self) -> dict[str, Any]:
        """What the intervals count as independent, and how many of those there are."""
        units = {"groups": self.groups, "blocks": self.blocks, "rows": np.arange(len(self.hits))}
        return next(
            {"unit": name, "count": int(own.max()) + 1} for name, own in units.items() if own is not None
        )

    def interval(self, rows: Mask) -> tuple[float, float]:
        interval = wilson_interval(int(self.hits[rows].sum()), int(rows.sum()))
        for clusters, expected in (
            (self.groups, self.structure.group_correlation),
            (self.blocks, self.structure.span_correlation),
        ):
            if clusters is not None:
                low, high = clustered_interval(self.hits[rows], factorized(clusters[rows]), expected)
                interval = min(low, interval[0]), max(high, interval[1])
        return interval


def name_groups(report: dict[str, Any], structure: RowStructure) -> dict[str, Any]:
    """Add the test groups' names to a report. They may be people's, so they are added after it is saved."""
    grouping = structure.grouping
    if grouping is None or not grouping.names:
        return report
    named = [{"name": grouping.names[each["group"] - 1], **each} for each in report["test_groups"]]
    return {**report, "test_groups": named}


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval. Unlike the normal approximation, it holds near 0 and 1."""
    centre = successes + _Z_95**2 / 2
    reach = _Z_95 * math.sqrt(successes * (trials - successes) / trials + _Z_95**2 / 4)
    return max(0.0, (centre - reach) / (trials + _Z_95**2)), min(1.0, (centre + reach) / (trials + _Z_95**2))


def clustered_interval(right: NDArray[np.bool_], clusters: Codes, expected: float) -> tuple[float, float]:
    """Return a 95% interval for the share of `right` rows, where only whole clusters are independent.

    It is Clopper and Pearson's on the effective number of rows, after Korn and Graubard. That number
    lies between the clusters and the rows, by the intraclass correlation of being right. The estimate of the
    correlation is drawn towards the `expected` one, which matters where the clusters are few.
    """
    from scipy.special import betaincinv, stdtrit  # slow to load, and independent rows do without

    sizes, hits, share = np.bincount(clusters), np.bincount(clusters, right), float(right.mean())
    rows, count = len(right), len(sizes)
    size = float(np.square(sizes).sum() / rows)  # of the cluster of an average row
    correlation = expected
    freedom = rows / size - 1
    if count > 1 and size > 1:
        variance = np.square(hits - share * sizes).sum() / rows * (freedom + 1) / freedom
        design_effect = variance / (share * (1 - share)) if 0 < share < 1 else 1
        seen = np.clip((design_effect - 1) / (size - 1), 0, 1)
        evidence = freedom * 4 * share * (1 - share)  # without mistakes, nothing shows how they cluster
        correlation = max(seen, (evidence * seen + _PSEUDO_COUNTS * expected) / (evidence + _PSEUDO_COUNTS))
    effective = (
        rows / (1 + (size - 1) * correlation) * (_Z_95 / stdtrit(freedom + _PSEUDO_COUNTS, 0.975)) ** 2
    )
    effective = max(effective, rows / size)
    good, bad = share * effective, (1 - share) * effective
    low = float(betaincinv(good, bad + 1, 0.025)) if good else 0.0
    return low, float(betaincinv(good + 1, bad, 0.975)) if bad else 1.0


def _blocks(right: NDArray[Any], true: NDArray[Any], structure: RowStructure) -> Codes | None:
    """Return each test row's block, or None if neither neighbours nor their errors are alike.

    `right` says which answers are right, or for a quantity holds their errors.
    """
    if structure.are_independent:
        return None
    order = structure.row_order(len(right), 0)
    errors = centred(right[order, None].astype(np.float64), factorized(true[order]))
    span = max(structure.span, autocorrelation_time(errors))
    if span < 2:
        return None
    # Blocks of several spans are more nearly independent, where there are rows enough for them.
    spans, blocks = len(right) / span, np.empty(len(right), np.intp)
    blocks[order] = (
        int(max(1, min(spans, _FEW_BLOCKS), spans / _SPANS_PER_BLOCK)) * np.arange(len(right)) // len(right)
    )
    return blocks


def _by_group(
    structure: RowStructure, figures: Callable[[Codes], dict[str, float]], merit: NDArray[Any]
) -> dict[str, Any]:
    """List the test groups, the least mean `merit` first. Each has its number and first row, from 1."""
    if structure.groups is None or structure.grouping is None:
        return {}
    groups, clusters = np.unique(structure.groups, return_inverse=True)
    sizes = np.bincount(clusters)
    members = np.split(np.argsort(clusters, kind="stable"), np.cumsum(sizes)[:-1])
    listed = [
        {
            "group": int(groups[at]) + 1,
            "first_row": int(structure.grouping.first_rows[groups[at]]) + 1,
            "test_rows": int(sizes[at]),
            **figures(members[at]),
        }
        for at in np.argsort(np.bincount(clusters, merit) / sizes, kind="stable")[:_MAX_LISTED]
    ]
    return {"test_groups": listed, "test_group_count": len(groups)}


def _by_class(known: list[Any], true: NDArray[Any], predicted: NDArray[Any]) -> dict[str, Any]:
    """Return balanced accuracy and the confusion counts `[true, predicted]`, with any new test labels."""
    index = {label: at for at, label in enumerate(dict.fromkeys([*known, *true.tolist()]))}
    counts = np.zeros((len(index), len(index)), np.int64)
    np.add.at(counts, tuple([index[label] for label in side.tolist()] for side in (true, predicted)), 1)
    sizes = counts.sum(axis=1)
    return {
        "balanced_accuracy": float(np.mean(counts.diagonal()[sizes > 0] / sizes[sizes > 0])),
        "confusion": {"labels": plain_labels(list(index)), "counts": counts.tolist()},
    }


def _occurs_in(rows: NDArray[Any], others: NDArray[Any]) -> NDArray[np.bool_]:
    """Return whether each of `rows` occurs among `others`. Missing values count as equal."""
    left = np.arange(len(rows) + len(others))  # the rows of both that, so far, match one of the other side
    identity = np.zeros(len(left), np.int64)
    for own, other in zip(rows.T, others.T, strict=True):
        column = np.concatenate([own, other])[left]
        values = np.unique(column.astype(str) if column.dtype == object else column, return_inverse=True)[1]
        identity = np.unique(identity * len(column) + values, return_inverse=True)[1]
        sides = [
            np.bincount(identity[side], minlength=len(left)) for side in (left < len(rows), left >= len(rows))
        ]
        matched = np.minimum(*sides)[identity] > 0
        left, identity = left[matched], identity[matched]
    return np.isin(np.arange(len(rows)), left)
