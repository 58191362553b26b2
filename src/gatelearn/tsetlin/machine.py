"""Predict with a fitted Tsetlin estimator, which is an encoder and a set of clauses."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils.validation import check_is_fitted

from gatelearn.encoding.booleanizer import Booleanizer
from gatelearn.errors import InputError
from gatelearn.runtime.arrays import row_chunks
from gatelearn.runtime.processes import map_in_threads
from gatelearn.tsetlin.automata import Automata
from gatelearn.tsetlin.clauses import ClauseSet
from gatelearn.tsetlin.inputs import checked_rows
from gatelearn.tsetlin.one_row import row_predictor
from gatelearn.tsetlin.patches import Patch

if TYPE_CHECKING:  # these load on first use, as training and prediction need none of them
    from gatelearn.tsetlin.rules import Explanation, Rules

_CELLS_PER_TASK = 2**22  # a cell is a bit or a clause, on one row
_MAX_CELLS_PER_ROW = 1024  # that count, so that a large machine's task still has 4,096 rows


class TsetlinMachine(BaseEstimator):
    """`encoder_` turns a row into bits, `clauses_` answers, and a classifier's `classes_` names the answer.

    Training keeps `automata_`, from which `clauses_` follows. Setting `clauses_` drops them, since they would
    no longer be the model, and `partial_fit` is refused from then on.
    """

    automata_: Automata
    encoder_: Booleanizer
    classes_: NDArray[Any]
    n_jobs: int | None

    @classmethod
    def from_clauses(
        cls, clauses: ClauseSet, encoder: Booleanizer | None = None, classes: Any = None, **settings: Any
    ) -> Self:
        """Make a fitted estimator from clauses. By default each column is a bit, and classes count from 0."""
        machine = cls(**settings)
        machine.encoder_ = encoder or Booleanizer().fit(np.zeros((1, clauses.n_bits), bool))
        machine.n_features_in_ = machine.encoder_.n_features_in_
        if hasattr(encoder, "feature_names_in_"):
            machine.feature_names_in_ = machine.encoder_.feature_names_in_
        if not is_regressor(machine):
            machine.classes_ = np.arange(_count_classes(clauses)) if classes is None else np.asarray(classes)
        machine.clauses_ = clauses
        return machine

    @property
    def clauses_(self) -> ClauseSet:
        if automata := vars(self).get("automata_"):
            return automata.clauses
        if "_clauses" not in vars(self):
            check_is_fitted(self)
        return self._clauses

    @clauses_.setter
    def clauses_(self, clauses: ClauseSet) -> None:
        self.check_clauses(clauses)
        self.__dict__.pop("automata_", None)
        self._clauses = clauses

    def check_clauses(self, clauses: ClauseSet) -> None:
        """Refuse clauses that do not fit the encoder and the classes."""
        if clauses.n_bits != (bits := len(self.encoder_.columns_)):
            raise InputError(f"expected clauses on the encoder's {bits} bits, got {clauses.n_bits}")
        if is_regressor(self) != (clauses.scale is not None):
            raise InputError("expected a scale on the clauses of a regressor, and on no others")
        if clauses.scale is None and _count_classes(clauses) != len(self.classes_):
            raise InputError(f"expected clauses for {len(self.classes_)} classes, got {clauses.n_outputs}")

    @property
    def vote_limit_(self) -> int | None:
        return self.clauses_.vote_limit

    def rules(self, X: Any = None, y: Any = None) -> "Rules":
        """Return the clauses as rules on the columns. `X` adds their coverage, and `y` their precision."""
        from gatelearn.tsetlin.rules import rules

        return rules(self, X, y)

    def explain(self, row: Any) -> "Explanation":
        """Return the rules that decided one row."""
        from gatelearn.tsetlin.rules import explain

        return explain(self, row)

    def prune(self, X: Any = None, y: Any = None, max_loss: float = 0) -> Self:
        """Return a smaller copy with the same answers, or within `max_loss` of the score on `X` and `y`."""
        from gatelearn.tsetlin.pruning import prune

        return prune(self, X, y, max_loss)

    def pack(self, X: Any) -> NDArray[np.uint64]:
        """Check and encode rows as `predict` does, into the packed bits that `clauses_` takes."""
        return self._map_packed(X, lambda packed: packed)

    def __sklearn_is_fitted__(self) -> bool:
        return "automata_" in vars(self) or "_clauses" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _image(self, patch: Patch | None) -> tuple[int, ...] | None:
        """Return the (height, width, channels) of the images that a convolutional machine takes."""
        if patch is None:
            return None
        height, width, _ = patch.image
        return height, width, self.encoder_.n_features_in_ // (height * width)

    def _answers(self, X: Any) -> NDArray[Any]:
        return self._map_votes(X, self.clauses_.answers)

    def _map_votes(self, X: Any, finish: Callable[[NDArray[Any]], NDArray[Any]]) -> NDArray[Any]:
        """Apply `finish` to the vote sums `[row, output]`, by the single-row path where that applies."""
        if (predictor := row_predictor(self, X)) and (votes := predictor.votes(X)) is not None:
            return finish(votes)
        clauses = self.clauses_
        return self._map_packed(X, lambda packed: finish(clauses.votes(packed)))

    def _map_packed(self, X: Any, finish: Callable[[NDArray[np.uint64]], NDArray[Any]]) -> NDArray[Any]:
        """Apply `finish` to chunks of packed rows, on threads, and join the results."""
        check_is_fitted(self)
        rows = checked_rows(self, X, self.encoder_.box, self._image(self.clauses_.patch), reset=False)
        rows = self._comparable(rows)
        cells = min(self.clauses_.n_bits + len(self.clauses_), _MAX_CELLS_PER_ROW)

        def run(chunk: slice) -> NDArray[Any]:
            return finish(self.encoder_.pack(rows[chunk]))

        chunks = row_chunks(rows.shape[0], cells, _CELLS_PER_TASK)
        return np.concatenate(map_in_threads(run, chunks, effective_n_jobs(self.n_jobs)))

    def _comparable(self, rows: NDArray[Any]) -> NDArray[Any]:
        return self.encoder_.comparable(rows, getattr(self, "feature_names_in_", None))


def _count_classes(clauses: ClauseSet) -> int:
    return clauses.n_outputs if clauses.multilabel else max(2, clauses.n_outputs)
