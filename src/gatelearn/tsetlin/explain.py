"""Why a machine gave one row its answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gatelearn.errors import InputError
from gatelearn.tsetlin.pruning_exact import tidied
from gatelearn.tsetlin.rules import Rule, Rules, heaviest_first, worth
from gatelearn.tsetlin.rules_reading import Reading
from gatelearn.tsetlin.rules_targets import output_labels


@dataclass(frozen=True, repr=False)
class Explanation:
    """The weights of the `rules` of each label add up to its entry in `scores`."""

    answer: Any  # as `predict` gives it
    scores: dict[Any, float]  # each label's vote sum; a regressor's answer, under None
    rules: Rules  # those of the highest score first

    def __str__(self) -> str:
        return f"{self._heading()}\n{self.rules}"

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.rules!r}"

    def _heading(self) -> str:
        votes = ", ".join(f"{label}: {score:+}" for label, score in self.scores.items() if label is not None)
        return f"answer: {self.answer}" + f" (votes for {votes})" * bool(votes)


def explain(model: Any, row: Any) -> Explanation:
    """The rules that voted on a row: a sequence, an image, a mapping by name, or a table of one row."""
    reading = Reading(model)
    clauses, rows = tidied(reading.clauses, reading), _as_table(model, row)
    packed = model.pack(rows)
    if len(packed) != 1:
        raise InputError(f"expected one row to explain, got {len(packed)}; call explain for each")
    votes = clauses.outputs(packed)[0, :, None].astype(np.int64) * clauses.weights
    sums, answer, lists = clauses.votes(packed)[0].tolist(), model.predict(rows).tolist()[0], clauses.lists()

    found, labels = Rules(), output_labels(model)
    for output in np.argsort(np.negative(sums), kind="stable"):
        label, own = labels[output], votes[:, output].tolist()
        found += heaviest_first(
            Rule(label, worth(clauses, vote), reading.words(lists[at])) for at, vote in enumerate(own) if vote
        )
        if held_back := sums[output] - sum(own):
            found.append(Rule(label, worth(clauses, held_back), f"(the limit of {clauses.vote_limit} votes)"))
    if clauses.scale:
        found.insert(0, Rule(None, clauses.scale[0], "(the answer without votes)"))
    return Explanation(
        answer, {None: answer} if clauses.scale else dict(zip(labels, sums, strict=True)), found
    )


def _as_table(model: Any, row: Any) -> Any:
    if hasattr(row, "columns") or issparse(row):
        return row.reshape(1, -1) if row.ndim == 1 else row
    box, names = model.encoder_.box, list(getattr(model, "feature_names_in_", ()))
    known = list(box.names) if box and box.named else names
    if isinstance(row, Mapping) or (known and hasattr(row, "keys")):
        if lacking := [name for name in known if name not in row] or not known:
            wanted = (
                f"a value for each of {lacking}" if known else "a sequence, as the model has no column names"
            )
            raise InputError(f"expected {wanted}, got the keys {list(row.keys())}")
        row = [row[name] for name in known]
    cells = np.asarray(row)
    cells = np.asarray(row, object) if cells.dtype.kind == "U" else cells
    if cells.size != model.n_features_in_:
        raise InputError(f"expected one row of {model.n_features_in_} values, got shape {cells.shape}")
    if not names:
        return cells.reshape(1, -1)
    import pandas as pd  # scikit-learn warns of rows without the names that it was fitted with

    return pd.DataFrame(cells.reshape(1, -1), columns=names)
