"""From an estimator's `encoder` setting to the fitted Booleanizer that it uses."""

import copy
from typing import Any

from numpy.typing import NDArray
from sklearn.base import clone

from gatelearn.data.booleanizer import Booleanizer
from gatelearn.data.box import Box
from gatelearn.errors import InputError


def fit_encoder(encoder: Any, rows: NDArray[Any], y: NDArray[Any]) -> Booleanizer:
    if not isinstance(encoder, Booleanizer | Box | None):
        raise InputError(f"expected encoder to be a Booleanizer, a Box or None, got {encoder!r}")
    if not isinstance(encoder, Booleanizer):
        return Booleanizer(box=encoder).fit(rows, y)
    if not hasattr(encoder, "thresholds_"):
        return clone(encoder).fit(rows, y)
    if encoder.n_features_in_ != rows.shape[1]:
        raise InputError(f"the encoder expects {encoder.n_features_in_} features, got {rows.shape[1]}")
    return copy.deepcopy(encoder)
