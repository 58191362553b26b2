"""The Tsetlin machine as a scikit-learn classifier."""

from typing import Any

from gatelearn.data.booleanizer import Booleanizer
from gatelearn.data.box import Box
from gatelearn.rng.source import Source
from gatelearn.tsetlin import settings
from gatelearn.tsetlin.classifying import Classifier
from gatelearn.tsetlin.design import Design
from gatelearn.tsetlin.patches import Patch


class TsetlinClassifier(Classifier):
    """Each class gets clauses, ANDs of conditions on the features, that vote for it or against it.

    Parameters
    ----------
    n_clauses : clauses per class. Even positions vote for the class, odd ones against.
    T : the vote sum at which a class stops learning from an example. None follows `n_clauses`.
    s : a literal is forgotten with probability `1 / s`, so a higher `s` gives longer clauses.
        None follows `n_clauses`.
    n_epochs : passes that `fit` makes. None follows the number of rows.
    n_states : states per action of each automaton.
    boost : whether a true literal of a clause that fired is always rewarded. It gives longer clauses.
    weighted : each clause learns a whole weight, from 1.
    patch : (height, width) or a `Patch`, to slide the clauses over images (rows, height, width[, channels]).
    max_literals : a clause that includes more only forgets under Type I feedback.
    drop_clause : the share of the clauses that sit out each epoch.
    d : deterministic automata, which rise by `round(s)` steps, and toss a coin for every `d`-th transition.
    class_weight : "balanced" or a dict. An epoch shows each row in proportion to its class's weight.
    validation : the share of the rows that `fit` holds out, and scores after each epoch.
    patience : stop after this many epochs without a better score, and keep the best epoch.
    rng : a `gatelearn.rng` source, to train on the numbers that a chip would have, on one thread.
    shuffle : each epoch's order: True takes it from the seed, "source" from `rng`, and False leaves it.
    random_start : start each automaton on either side of the boundary, evenly, instead of excluding.
    clamp : hold the vote sums within `-T` and `T` in prediction too.
    one_bank : for two classes, one bank of clauses, which answers the second where its sum is 0 or more.
    encoder : how readings become bits: a `Booleanizer`, fitted or not, or a `Box` to quantise them to first.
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
        self._keep(locals())

    def _design(self, clauses: int, bits: int) -> Design:
        T = settings.default_weighted_T(clauses) if self.weighted else settings.default_T(clauses)
        return self._design_with(
            T, settings.default_s(clauses), clamp=bool(self.clamp), weighted=bool(self.weighted)
        )
