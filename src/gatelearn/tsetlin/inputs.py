"""From what a user hands over (a table, images or a sparse matrix) to flat rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gatelearn.data.booleanizer import validated_rows
from gatelearn.data.box import Box
from gatelearn.data.rows import with_text_restored
from gatelearn.errors import InputError
from gatelearn.tsetlin.patches import Patch

Rows = Any  # a 2-D array, or a CSR matrix


def checked_rows(estimator: Any, X: Any, box: Box | None, image: tuple[int, ...] | None, reset: bool) -> Rows:
    """`image` is the (height, width, channels) that a convolutional machine takes."""
    if image and len(shape := np.shape(X)) > 1:
        if shape[1:] not in (image, (math.prod(image),)) and (*shape[1:], 1) != image:
            raise InputError(
                f"expected images of {image} or flat rows of {math.prod(image):,}, got X of shape {shape}"
            )
        X = X if len(shape) == 2 else np.reshape(X, (shape[0], math.prod(image)))
    if not reset and hasattr(X, "iloc"):
        X = with_text_restored(X, estimator.encoder_.categories_)
    return validated_rows(estimator, X, box, reset)


def dense(rows: Rows) -> NDArray[Any]:
    return rows.toarray() if sparse.issparse(rows) else rows


def patch_on(setting: Any, X: Any) -> Patch | None:
    """The `patch` setting, with the image of `X` if it names none."""
    if setting is None:
        return None
    if not (isinstance(setting, Patch) or (isinstance(setting, tuple | list) and len(setting) == 2)):
        raise InputError(f"expected patch to be (height, width), a gatelearn.Patch or None, got {setting!r}")
    patch = setting if isinstance(setting, Patch) else Patch(*setting)
    if patch.image:
        return patch
    if len(shape := np.shape(X)) not in (3, 4):
        raise InputError(
            f"expected images for patch, as X of shape (rows, height, width[, channels]), got {shape}; give "
            f"flat rows their shape with patch=Patch({patch.height}, {patch.width}, image=(height, width))"
        )
    return replace(patch, image=shape[1:])
