"""Classify with the classic Tsetlin machine (Granmo 2018), as a scikit-learn estimator.

`TsetlinClassifier` also covers the weighted and convolutional machines. Its base class holds what the
coalesced and fuzzy classifiers share with it.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.utils import get_tags
from sklearn.utils.extmath import softmax
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import validate_data

from gatelearn.encoding.booleanizer import Booleanizer
from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.rng.source import Source
from gatelearn.tsetlin import design as settings
from gatelearn.tsetlin.design import Design
from gatelearn.tsetlin.fitting import BaseTsetlinEstimator
from gatelearn.tsetlin.inputs import dense
from gatelearn.tsetlin.one_row import row_predictor
from gatelearn.tsetlin.patches import Patch

_LOG_ODDS_PER_T = 2.0  # the least log loss in cross-validation, from 20 to 400 clauses


class BaseTsetlinClassifier(ClassifierMixin, BaseTsetlinEstimator):
    """The labels, class weights and scores of every Tsetlin classifier."""

    class_weight: Any
    one_bank = False

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Make one pass over a batch. Give `classes` if the first batch may lack one.

        One batch cannot fix the encoding of others, so a stream of anything but 0/1 columns needs an
        `encoder`. Without one, a later batch must stay inside the range of the first.
        """
        return self._partial_fit(X, y, classes)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class with the most votes, and the lowest on a tie; or a 0 or 1 for each label."""
        predictor = row_predictor(self, X)
        if predictor is not None and predictor.picks_class and (best := predictor.best(X)) is not None:
            return self.classes_[best]
        answers = self._answers(X)
        return self.classes_[answers] if answers.ndim == 1 else answers.astype(np.intp)

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return each class's vote sum.

        For two classes it is the second's sum minus the first's. For multi-label targets it is each label's
        sum plus 0.5.
        """
        scores = self._map_votes(X, self._scores)
        return (
            scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 and not self.clauses_.multilabel else scores
        )

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return a softmax of the vote sums, or each label's sigmoid. It is not calibrated."""
        squash, steepness = expit if self.clauses_.multilabel else softmax, _LOG_ODDS_PER_T / self.clauses_.T
        return self._map_votes(X, lambda votes: squash(self._scores(votes) * steepness))

    def _scores(self, votes: NDArray[Any]) -> NDArray[np.float64]:
        """Turn vote sums into scores. A label, or a single bank's second class, wins from a sum of 0."""
        if self.clauses_.multilabel:
            return votes + 0.5
        return np.insert(votes * 1.0, 0, -0.5, axis=1) if votes.shape[1] == 1 else votes * 1.0

    def _checked_labels(self, y: Any) -> NDArray[Any]:
        if y is not None and is_multilabel(y):
            if not get_tags(self).classifier_tags.multi_label:
                raise InputError(
                    f"expected one label for each row, as {type(self).__name__} has no multi-label form, "
                    "got several; use CoalescedTsetlinClassifier"
                )
            if not np.isin(y := np.asarray(dense(y)), (0, 1)).all():
                raise InputError(f"expected multi-label targets of 0 and 1, got {np.unique(y).tolist()}")
            return y.astype(bool)
        y = validate_data(type(self)(), y=y)  # on `self` it would drop the feature names
        check_classification_targets(y)
        return y

    def _read_labels(self, y: NDArray[Any], label_range: Any) -> tuple[int, dict[str, Any]]:
        if y.ndim == 2:
            self.classes_ = np.arange(y.shape[1])
            return y.shape[1], {"multilabel": True}
        self.classes_ = np.unique(y if label_range is None else label_range)
        return settings.count_outputs(len(self.classes_), self.one_bank), {}

    def _check_label_range(self, label_range: Any) -> None:
        if not np.array_equal(np.unique(label_range), np.unique(self.classes_)):
            raise InputError(f"expected the classes of the first call, {self.classes_}, got {label_range}")

    def _targets(self, y: NDArray[Any], design: Design) -> NDArray[Any]:
        if y.shape[1:] != (expected := self.classes_.shape if design.multilabel else ()):
            raise InputError(
                f"expected y of shape {(len(y), *expected)}, as in the first call, got {y.shape}"
            )
        if design.multilabel:
            return y
        if len(unknown := np.setdiff1d(y, self.classes_)):
            raise InputError(
                f"expected labels among {self.classes_.tolist()}, got {unknown.tolist()}; "
                "name every class in the first call, with classes="
            )
        return self._class_indices(y)

    def _class_indices(self, y: NDArray[Any]) -> NDArray[np.intp]:
        """Look up known labels. An imported machine's classes are in the order of its outputs, not sorted."""
        order = np.argsort(self.classes_, kind="stable")
        return order[np.searchsorted(self.classes_, y, sorter=order)]

    def _score_answers(self, y: NDArray[Any], answers: NDArray[Any]) -> float:
        from sklearn.metrics import accuracy_score  # 10 MB of imports that most fits do not need

        if y.ndim == 2:
            return accuracy_score(y, answers)
        weights = self._class_weights(targets := self._class_indices(y))[targets]
        return accuracy_score(targets, answers, sample_weight=weights)

    def _strata(self, y: NDArray[Any]) -> NDArray[Any] | None:
        return y if y.ndim == 1 else None

    def _repeats(self, targets: NDArray[Any], is_partial: bool) -> NDArray[np.float64] | None:
        """Scale the class weights so that `fit` keeps an epoch's length; `partial_fit` only drops rows."""
        if self.class_weight is None:
            return None
        if targets.ndim == 2:
            raise InputError("expected class_weight or multi-label targets, got both; leave class_weight out")
        if is_partial and self.class_weight == "balanced":
            raise InputError(
                "expected a dict as class_weight in partial_fit, got 'balanced', which needs all rows"
            )
        weights = self._class_weights(targets)
        return weights[targets] / (weights.max() if is_partial else weights[targets].mean())

    def _class_weights(self, targets: NDArray[Any]) -> NDArray[np.float64]:
        if self.class_weight == "balanced":
            return 1 / np.bincount(targets, minlength=len(self.classes_)).clip(1)
        given, names = self.class_weight or {}, self.classes_.tolist()
        if unknown := [name for name in given if name not in names]:
            raise InputError(f"expected class_weight to name classes among {names}, got {unknown}")
        return np.array([given.get(name, 1) for name in names], np.float64)


class TsetlinClassifier(BaseTsetlinClassifier):
    """Each class gets clauses, ANDs of conditions on the features, that vote for it or against it.

    Parameters
    ----------
    n_clauses : clauses per class. Even positions vote for the class, odd ones against.
    T : the vote sum at which a class stops learning from an example. None follows `n_clauses`.
    s : Type I feedback weakens a literal with probability `1 / s`, so a higher `s` gives longer clauses.
        None follows `n_clauses`.
    n_epochs : passes that `fit` makes. None follows the number of rows.
    n_states : states per action of each automaton.
    boost : whether a true literal of a clause that fired is always rewarded. It gives longer clauses.
    weighted : each clause learns an integer weight, from 1.
    patch : (height, width) or a `Patch`, to slide the clauses over images (rows, height, width[, channels]).
    max_literals : a clause that includes more gets Type I feedback as if its output were 0.
    drop_clause : the share of the clauses that neither vote nor learn, drawn anew for each epoch.
    d : deterministic automata, which rise by `round(s)` steps, and toss a coin for every `d`-th transition.
    class_weight : "balanced" or a dict. An epoch shows each row in proportion to its class's weight.
    validation : the share of the rows that `fit` holds out, and scores after each epoch.
    patience : stop after this many epochs without a better score, and keep the best epoch.
    rng : a `gatelearn.rng` source, to train on the numbers that a chip would have, on one thread.
    shuffle : each epoch's order: True takes it from the seed, "source" from `rng`, and False leaves it.
    random_start : start each automaton on either side of the boundary, evenly, instead of excluding.
    clamp : hold the vote sums within `-T` and `T` in prediction too.
    one_bank : for two classes, one bank of clauses, which answers the second where its sum is 0 or more.
    encoder : how values become bits: a `Booleanizer`, fitted or not, or a `Box` to quantise them to first.
        None fits a default `Booleanizer`.
    n_jobs : threads; -1 for all cores. The model does not depend on it.
    random_state : the seed. It gives the same model on any CPU.
    verbose : show a progress bar on standard error.

    Attributes
    ----------
    classes_, encoder_, clauses_, automata_, and `T_` and `s_` as they were used.
    history_ : for each epoch of the last call, its "epoch", the "seconds" so far, and any "validation" score.
    vote_limit_ : where prediction clamps the sums, or None.
    draws_ : with an `rng`, its `counts` of numbers drawn for each step, and their mean `per_epoch`.
    """

    def __init__(
        self,
        n_clauses: int = 100,
        T: int | None = None,
        s: float | None = None,
        *,
        n_epochs: int | None = None,
        n_states: int = 128,
        boost: bool = False,
        weighted: bool = False,
        patch: tuple[int, int] | Patch | None = None,
        max_literals: int | None = None,
        drop_clause: float = 0.0,
        d: int | None = None,
        class_weight: dict[Any, float] | str | None = None,
        validation: float | None = None,
        patience: int | None = None,
        rng: Source | None = None,
        shuffle: bool | str = True,
        random_start: bool = False,
        clamp: bool = False,
        one_bank: bool = False,
        encoder: Booleanizer | Box | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self._store_parameters(locals())

    def _design(self, clauses: int, bits: int) -> Design:
        T = settings.default_weighted_T(clauses) if self.weighted else settings.default_T(clauses)
        return self._design_with(
            T, settings.default_s(clauses), clamp=bool(self.clamp), weighted=bool(self.weighted)
        )
