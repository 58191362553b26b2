"""Labelled rows, in the terms of a machine's clauses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from gatelearn.errors import InputError


def output_labels(model: Any) -> list[Any]:
    """What each output's votes are for."""
    clauses = model.clauses_
    return [None] if clauses.scale else model.classes_.tolist()[-clauses.n_outputs :]


def targets(model: Any, y: Any, count: int) -> NDArray[Any]:
    """`[row, output]`: whether the row has that output's label, or a regressor's number."""
    clauses, given = model.clauses_, np.asarray(y.toarray() if issparse(y) else y)
    shapes = [(count, clauses.n_outputs)] if clauses.multilabel else [(count,), (count, 1)]
    if given.shape not in shapes:
        raise InputError(f"expected y of shape {shapes[0]}, to go with X, got {given.shape}")
    given = given.reshape(count, -1)
    if clauses.scale:
        if given.dtype.kind not in "biuf" or not np.isfinite(given).all():
            raise InputError("expected finite numbers in y, as the model is a regressor; correct the others")
        return given.astype(np.float64)
    known = [0, 1] if clauses.multilabel else model.classes_.tolist()
    if unknown := set(given.ravel().tolist()) - set(known):
        raise InputError(f"expected labels among {known}, got {min(unknown, key=str)!r}; leave such rows out")
    return given == 1 if clauses.multilabel else given == model.classes_[-clauses.n_outputs :]
