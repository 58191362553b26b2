"""A smaller machine that answers as well."""

import copy
from numbers import Real
from typing import Any

from gatelearn.errors import InputError
from gatelearn.tsetlin.pruning_exact import simplified
from gatelearn.tsetlin.pruning_lossy import thinned
from gatelearn.tsetlin.rules_reading import Reading
from gatelearn.tsetlin.rules_targets import targets


def prune(model: Any, X: Any = None, y: Any = None, max_loss: float = 0) -> Any:
    """A new estimator with fewer clauses and literals, which cannot be trained on.

    By default it gives the model's answer on every input. With a `max_loss` above 0, it drops what it can
    while `score(X, y)` falls by no more than that: 0.01 is one point of accuracy, or of a regressor's R².
    """
    reading = Reading(model)
    if not (isinstance(max_loss, Real) and 0 <= float(max_loss) < 1):
        raise InputError(f"expected max_loss from 0 to below 1, such as 0.01 for one point, got {max_loss!r}")
    if max_loss and (X is None or y is None):
        raise InputError("expected rows X and labels y to measure max_loss on; pass both")
    clauses = simplified(reading.clauses, reading)
    if max_loss:
        if len(rows := model.pack(X)) < 2:
            raise InputError("expected rows to measure max_loss on, got only one; pass more")
        clauses = simplified(thinned(clauses, rows, targets(model, y, len(rows)), float(max_loss)), reading)
    pruned = copy.copy(model)
    pruned.clauses_ = clauses  # which drops the automata before they would be copied
    return copy.deepcopy(pruned)
