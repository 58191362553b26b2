"""From an estimator's `encoder` setting to the fitted Booleanizer that it uses."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from gatelearn.data.booleanizer import Booleanizer, is_binary
from gatelearn.data.box import Box
from gatelearn.errors import InputError
from gatelearn.native.arrays import row_chunks
from gatelearn.tsetlin.inputs import Rows, dense
from gatelearn.tsetlin.patches import Patch

_READINGS_SAMPLED = 2**22
_THRESHOLDS_PER_CHANNEL = 4  # by default, as a clause has automata for each of them at each pixel


def box_of(encoder: Any) -> Box | None:
    return encoder if isinstance(encoder, Box) else getattr(encoder, "box", None)


def is_fitted(encoder: Any) -> bool:
    return hasattr(encoder, "thresholds_")


def fit_encoder(encoder: Any, rows: Rows, labels: Any, patch: Patch | None, streams: bool) -> Booleanizer:
    if not isinstance(encoder, Booleanizer | Box | None):
        raise InputError(f"expected encoder to be a Booleanizer, a Box or None, got {encoder!r}")
    fresh = clone(encoder) if isinstance(encoder, Booleanizer) else Booleanizer(box=encoder)
    if patch and not isinstance(encoder, Booleanizer):
        fresh.set_params(n_thresholds=_THRESHOLDS_PER_CHANNEL)
    if is_fitted(encoder):
        fitted = copy.deepcopy(encoder)
    elif fresh.box is not None:
        fitted = fresh.fit_box() if streams or patch else fresh.fit(rows, labels)
    elif patch and type(fresh) is Booleanizer:  # a subclass knows of images itself
        fitted = _fit_on_pixels(fresh, rows, patch.image[2])
    else:
        fitted = fresh.fit(rows, labels)
    if fitted.n_features_in_ != rows.shape[1]:
        raise InputError(f"the encoder expects {fitted.n_features_in_} features, got {rows.shape[1]}")
    return fitted


def patch_on_bits(patch: Patch, encoder: Booleanizer) -> Patch:
    """From an image of channels to one of bits."""
    height, width, channels = patch.image
    depth = len(encoder.columns_) // (height * width)
    if not np.array_equal(encoder.columns_ // channels, np.repeat(np.arange(height * width), depth)):
        raise InputError(
            "expected an encoder that gives every pixel as many bits, got one that does not; "
            "with patch, give an unfitted Booleanizer, which all pixels then share"
        )
    return replace(patch, image=(height, width, depth))


def reading_range(encoder: Booleanizer, rows: Rows) -> NDArray[np.float64]:
    """`[low or high, feature]`, leaving out gaps."""
    rows = encoder.comparable(rows)
    ends = np.vstack([[np.fmin.reduce(part), np.fmax.reduce(part)] for part in _dense_parts(rows)])
    return np.array([np.fmin.reduce(ends), np.fmax.reduce(ends)], np.float64)


def covers(encoder: Booleanizer, seen: NDArray[np.float64], rows: Rows) -> bool:
    """Whether a coding that was fitted within the range `seen` suits the rows."""
    if encoder.passes_through:
        return is_binary(encoder.comparable(rows))
    low, high = reading_range(encoder, rows)
    return not ((low < seen[0]) | (high > seen[1])).any()


def _dense_parts(rows: Rows) -> Iterator[NDArray[Any]]:
    return (dense(rows[chunk]) for chunk in row_chunks(*rows.shape))


def _fit_on_pixels(encoder: Booleanizer, rows: Rows, channels: int) -> Booleanizer:
    """Every pixel gets the same thresholds, from rows that are spread through the data."""
    count, width = rows.shape
    stride, pixels = max(1, count * width // _READINGS_SAMPLED), width // channels
    encoder.fit(dense(rows[::stride]).reshape(-1, channels))
    encoder.columns_ = (channels * np.arange(pixels)[:, None] + encoder.columns_).ravel()
    for name in "thresholds_", "equals_", "binary_":
        setattr(encoder, name, np.tile(getattr(encoder, name), pixels))
    encoder.categories_, encoder.n_features_in_ = encoder.categories_ * pixels, width
    return encoder
