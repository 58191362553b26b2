"""The Tsetlin machine as a scikit-learn classifier."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.extmath import softmax
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from gatelearn.data.booleanizer import Booleanizer, is_binary, validated_rows
from gatelearn.data.box import Box
from gatelearn.errors import InputError
from gatelearn.rng.source import Source
from gatelearn.tsetlin import settings
from gatelearn.tsetlin.automata import Automata, Drawn
from gatelearn.tsetlin.encoders import fit_encoder
from gatelearn.tsetlin.machine import TsetlinMachine
from gatelearn.tsetlin.progress import progress_bar
from gatelearn.tsetlin.sourced.training import train_from
from gatelearn.tsetlin.training import train

_LOG_ODDS_PER_T = 2.0  # the least log loss in cross-validation, from 20 to 400 clauses


class TsetlinClassifier(ClassifierMixin, TsetlinMachine):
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
    classes_, encoder_, automata_, and `T_` and `s_` as they were used.
    vote_limit_ : where prediction clamps the sums, or None.
    draws_ : with an `rng`, its `counts` of numbers drawn for each step, and their mean `per_epoch`.
    """

    first_batch_range_: NDArray[np.float64] | None  # [low or high, feature], where one batch fixed the coding

    def __init__(
        self,
        n_clauses: int = 100,
        T: int | None = None,
        s: float | None = None,
        *,
        n_epochs: int | None = None,
        n_states: int = 128,
        boost: bool = False,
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
        self.n_clauses = n_clauses
        self.T = T
        self.s = s
        self.n_epochs = n_epochs
        self.n_states = n_states
        self.boost = boost
        self.rng = rng
        self.shuffle = shuffle
        self.random_start = random_start
        self.clamp = clamp
        self.one_bank = one_bank
        self.encoder = encoder
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Learn afresh. If it fails or is interrupted, the estimator stays as it was."""
        with self._all_or_nothing():
            rows, y = self._validated(X, y, reset=True)
            self._start(np.unique(y), fit_encoder(self.encoder, rows, y))
            self._learn(rows, y, self.n_epochs or settings.default_epochs(len(rows)))
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Make one pass over a batch. Give `classes` if the first batch may lack one.

        One batch cannot fix the coding of others, so a stream of anything but 0/1 columns needs an `encoder`.
        Without one, a later batch must stay inside the readings of the first.
        """
        with self._all_or_nothing():
            first = not self.__sklearn_is_fitted__()
            if not (first or hasattr(self, "automata_")):
                raise InputError("expected automata for partial_fit, but a pruned or imported model has none")
            rows, y = self._validated(X, y, reset=first)
            if first:
                self._start_stream(rows, y, np.unique(y if classes is None else classes))
            elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
                raise InputError(f"expected the classes of the first call, {self.classes_}, got {classes}")
            elif not self._coding_covers(rows):
                raise InputError(
                    "expected readings like those of the first batch, which fixed the coding, got others; "
                    "start again with encoder=Box(...) or a fitted Booleanizer"
                )
            self._learn(rows, y, epochs=1)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the most votes; the lowest wins a tie."""
        winners = self._map_votes(X, self.clauses_.answers)
        return self.classes_[winners]

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Each class's vote sum; for two classes, the second's minus the first's."""
        votes = self._map_votes(X, _scores)
        return votes[:, 1] - votes[:, 0] if len(self.classes_) == 2 else votes

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A softmax of the vote sums. It ranks as they do, and is not calibrated."""
        return self._map_votes(X, lambda votes: softmax(_scores(votes) * (_LOG_ODDS_PER_T / self.clauses_.T)))

    @property
    def draws_(self) -> Drawn | None:
        return self.automata_.drawn

    @property
    def _box(self) -> Box | None:
        return self.encoder if isinstance(self.encoder, Box) else getattr(self.encoder, "box", None)

    def _validated(self, X: Any, y: Any, reset: bool) -> tuple[NDArray[Any], NDArray[Any]]:
        settings.check_settings(self.get_params(deep=False))
        y = validate_data(TsetlinClassifier(), y=y)  # on `self` it would drop the feature names
        rows = validated_rows(self, X, self._box, reset)
        check_consistent_length(rows, y)
        check_classification_targets(y)
        return rows, y

    def _start_stream(self, rows: NDArray[Any], y: NDArray[Any], classes: NDArray[Any]) -> None:
        is_fitted = hasattr(self.encoder, "thresholds_")
        if self._box is not None and not is_fitted:
            encoder = Booleanizer(box=self._box) if isinstance(self.encoder, Box) else clone(self.encoder)
            self._start(classes, encoder.fit_box())
            return
        self._start(classes, fit_encoder(self.encoder, rows, y))
        if not is_fitted:
            self.first_batch_range_ = np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)], np.float64)

    def _coding_covers(self, rows: NDArray[Any]) -> bool:
        if self.first_batch_range_ is None:
            return True
        if self.encoder_.passes_through:
            return is_binary(rows)
        low, high = self.first_batch_range_
        return not ((rows < low) | (rows > high)).any()

    def _start(self, classes: NDArray[Any], encoder: Booleanizer) -> None:
        shape = settings.count_banks(len(classes), self.one_bank), int(self.n_clauses), len(encoder.columns_)
        settings.check_size(*shape, self.rng)
        seed = int(check_random_state(self.random_state).randint(2**32, dtype=np.int64))
        self.classes_, self.encoder_ = classes, encoder
        self.first_batch_range_ = None
        vars(self).pop("_clauses", None)
        self.automata_ = Automata.untrained(*shape, int(self.n_states), seed)
        if self.random_start:
            self.automata_ = self.automata_.at_random_start()

    def _learn(self, rows: NDArray[Any], y: NDArray[Any], epochs: int) -> None:
        if len(unknown := np.setdiff1d(y, self.classes_)):
            raise InputError(
                f"expected labels among {self.classes_.tolist()}, got {unknown.tolist()}; "
                "name every class in the first call, with classes="
            )
        clauses, threads = self.automata_.states.shape[1], effective_n_jobs(self.n_jobs)
        self.T_ = int(self.T or settings.default_T(clauses))
        self.s_ = float(self.s or settings.default_s(clauses))
        reading = {"T": self.T_, "vote_limit": self.T_ if self.clamp else None}
        run: Any = partial(train, threads=threads) if self.rng is None else partial(train_from, self.rng)
        with progress_bar(epochs, self.verbose) as advance:
            self.automata_ = run(
                replace(self.automata_, reading=reading),
                self.encoder_.pack(self._comparable(rows), threads),
                np.searchsorted(self.classes_, y),
                T=self.T_,
                s=self.s_,
                boost=bool(self.boost),
                epochs=epochs,
                shuffle=self.shuffle,
                on_epoch=advance,
            )

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise


def _scores(votes: NDArray[Any]) -> NDArray[np.float64]:
    """A lone bank stands for the second class, which wins from a sum of 0."""
    return np.insert(votes * 1.0, 0, -0.5, axis=1) if votes.shape[1] == 1 else votes * 1.0
