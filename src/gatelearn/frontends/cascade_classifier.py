"""Train and translate `CascadeClassifier`, a cascade that chooses its own virtual classes.

Cross-validation finds the classes that the principal classifier confuses. Those are merged into virtual
classes, each of which gets a secondary classifier. `plan` translates every stage with its own front end, and
joins the graphs with `gatelearn.frontends.cascade`.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils import Tags, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gatelearn.errors import InputError
from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.cascade import CascadeStage, cascade_graph
from gatelearn.frontends.plan import Plan, Translation, as_translation
from gatelearn.ir.box import Points


class CascadeClassifier(ClassifierMixin, BaseEstimator):
    """Merges the classes that a classifier confuses, and trains a second one to tell those apart.

    Parameters
    ----------
    estimator : the principal classifier; by default `SVC()`.
    secondary : the classifier for each group of merged classes; by default the same as `estimator`.
    cv : the folds of the cross-validation that finds the confused classes.
    min_confusion : two classes are merged if this share of their rows is taken for the other. The most
        confused go first, and at least two groups are left.

    Attributes
    ----------
    groups_ : the labels behind each class of `principal_`. A group of several is a virtual class.
    principal_ : predicts an index into `groups_`.
    secondaries_ : for each virtual class, the classifier that predicts an index into `classes_`.
    """

    def __init__(
        self, estimator: Any = None, secondary: Any = None, *, cv: int = 5, min_confusion: float = 0.02
    ) -> None:
        self.estimator = estimator
        self.secondary = secondary
        self.cv = cv
        self.min_confusion = min_confusion

    def fit(self, X: Any, y: Any) -> Self:
        if not (isinstance(self.cv, int | np.integer) and self.cv >= 2):
            raise InputError(f"expected cv to be 2 or more folds, got {self.cv!r}")
        if not (isinstance(self.min_confusion, int | float) and 0 < self.min_confusion <= 1):
            raise InputError(f"expected min_confusion above 0 and at most 1, got {self.min_confusion!r}")
        X, y = validate_data(self, X, y, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        self.classes_, y = np.unique(y, return_inverse=True)
        principal, secondary = self._stages()
        group_of = _merged(self._confusion(X, y), self.min_confusion)
        self.groups_ = [self.classes_[group_of == group] for group in range(group_of.max() + 1)]
        self.principal_ = clone(principal).fit(X, group_of[y])
        self.secondaries_ = {
            group: clone(secondary).fit(X[group_of[y] == group], y[group_of[y] == group])
            for group, labels in enumerate(self.groups_)
            if len(labels) > 1
        }
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
        groups = self.principal_.predict(X)
        answers = self.first_classes()[groups]
        for group, secondary in self.secondaries_.items():
            if (chosen := groups == group).any():
                answers[chosen] = secondary.predict(X[chosen])
        return self.classes_[answers]

    def first_classes(self) -> NDArray[np.intp]:
        """Return for each group the index of its first label in `classes_`."""
        return np.searchsorted(self.classes_, [labels[0] for labels in self.groups_])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = all(get_tags(stage).input_tags.allow_nan for stage in self._stages())
        return tags

    def _stages(self) -> tuple[Any, Any]:
        principal = SVC() if self.estimator is None else self.estimator
        return principal, principal if self.secondary is None else self.secondary

    def _confusion(self, X: NDArray[Any], y: NDArray[np.intp]) -> NDArray[np.float64]:
        """Return for each pair of classes the share of their rows that is taken for the other."""
        counts = np.bincount(y)
        mistakes = np.zeros((len(counts), len(counts)))
        if len(counts) > 2 and (counts > 1).sum() > 1:
            tried = counts[y] > 1  # a class of one row cannot be both learned and tested
            folds = StratifiedKFold(min(self.cv, counts.max()), shuffle=True, random_state=0)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The least populated class")
                guessed = cross_val_predict(self._stages()[0], X[tried], y[tried], cv=folds)
            np.add.at(mistakes, (y[tried], guessed), 1)
        return np.triu(mistakes + mistakes.T, 1) / np.add.outer(counts, counts)


def _merged(confusion: NDArray[np.float64], threshold: float) -> NDArray[np.intp]:
    """Return the group of each class, after merging the pairs whose confusion reaches `threshold`."""
    groups = np.arange(len(confusion))
    for a, b in sorted(np.argwhere(confusion >= threshold).tolist(), key=lambda pair: -confusion[*pair]):
        if len(set(groups)) > 2:
            groups[groups == groups[b]] = groups[a]
    return np.unique(groups, return_inverse=True)[1]


def plan(adapter: ModelAdapter, plan_stage: Callable[[ModelAdapter], Plan]) -> Plan | None:
    """Plan the translation of a `CascadeClassifier`. `plan_stage` finds the plan of each of its stages."""
    model, box = adapter.final, adapter.box
    if type(model) is not CascadeClassifier:
        return None
    adapters = [
        replace(
            ModelAdapter.of(make_pipeline(*adapter.steps, stage) if adapter.steps else stage, box),
            # The cascade hands its stages arrays, whatever it is given.
            form=adapter.form if adapter.steps else replace(adapter.form, columns=None),
            covers_ports=adapter.covers_ports,
        )
        for stage in (model.principal_, *model.secondaries_.values())
    ]
    plans, virtual = list(map(plan_stage, adapters)), list(model.secondaries_)
    # What each stage's outputs mean, as indices into the model's classes.
    meanings = [model.first_classes(), *(stage.classes_ for stage in model.secondaries_.values())]

    def translate(margin: float) -> Translation:
        found = [as_translation(box, plan.translate(margin if plan.score_margins else 0.0)) for plan in plans]
        stages = [
            CascadeStage(box, labels, graph) for labels, (graph, *_) in zip(meanings, found, strict=True)
        ]
        graph = cascade_graph(box, np.arange(len(model.classes_)), stages, virtual)
        return Translation(graph, max(translation.margin for translation in found))

    def score_margins(points: Points) -> NDArray[np.float64]:
        """Return the smallest score margin of the stages that decide each point."""
        found = plans[0].score_margins(points) if plans[0].score_margins else np.full(len(points), np.inf)
        groups = adapters[0].outputs(points)
        for group, secondary in zip(virtual, plans[1:], strict=True):
            if secondary.score_margins and (chosen := groups == group).any():
                found[chosen] = np.minimum(found[chosen], secondary.score_margins(points[chosen]))
        return found

    return Plan("cascade", translate, score_margins if any(plan.score_margins for plan in plans) else None)
