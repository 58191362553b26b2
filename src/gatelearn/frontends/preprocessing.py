"""Compose the linear steps of a pipeline into one affine map, and bound the rounding error of computing it.

Scalers, selectors and projections such as PCA are linear. Any other step raises `NotAffine`, as do missing
values and categories, and `terms` then takes over.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.numerics import (
    EPSILON,
    FLOAT32_ROUNDOFF,
    FLOAT32_TINY,
    Floats,
    as_float64,
    common_power_of_two,
)
from gatelearn.frontends.plan import Unsupported, refuse_unknown_settings
from gatelearn.frontends.steps import branches, columns_kept, imputed_columns, sklearn_name
from gatelearn.wrappers.transformers import AffineStep

_OTHER_ROUNDINGS = 4  # centring and scaling, beside the terms of a dot product


class NotAffine(Unsupported):
    """The columns that the final model gets are no affine map of the features' points."""


class Affine(NamedTuple):
    """Says that each column is `readings @ matrix + offset`, to within its `error`."""

    matrix: Floats  # [feature, column]
    offset: Floats
    error: Floats


def affine(adapter: ModelAdapter) -> Affine:
    """Return the steps as one affine map, with an error bound that holds throughout the box."""
    if adapter.steps and isinstance(adapter.steps[0], Affine):  # as `terms` leaves it
        return adapter.steps[0]
    count = len(adapter.box)
    # The rounding error follows the magnitude of the terms, however much of them cancels.
    columns = np.vstack([np.eye(count), np.zeros(count), reading_error(adapter), _magnitudes(adapter)])
    found = _compose(adapter.steps, columns, _may_be_float32(adapter))
    _refuse_uneven(adapter)
    return Affine(found[:-3], found[-3], found[-2])


def works_in_float32(adapter: ModelAdapter, weights: Any) -> bool:
    """Return whether NumPy may combine the columns of `adapter.final` with `weights` in float32."""
    narrow = any(np.can_cast(dtype, np.float32) for dtype in adapter.form.number_dtypes)
    return narrow and weights.dtype == np.float32


def _may_be_float32(adapter: ModelAdapter) -> bool:
    """Return whether any step may compute in float32.

    Scalers keep the rows' float32 and make float64 of integers. A projection that was fitted in float32 also
    makes float32 of integers of up to 16 bits.
    """

    def projects_in_float32(step: Any) -> bool:
        if (parts := branches(step, 0)) is not None:
            return any(projects_in_float32(each) for inner, _ in parts for each in inner)
        weights = getattr(step, "components_", getattr(step, "scalings_", None))
        return weights is not None and works_in_float32(adapter, weights)

    return np.dtype(np.float32) in adapter.form.number_dtypes or any(map(projects_in_float32, adapter.steps))


def _magnitudes(adapter: ModelAdapter) -> Floats:
    box = adapter.box
    return np.abs(box.readings(np.stack([box.each("low"), box.each("high")]))).max(axis=0)


def reading_error(adapter: ModelAdapter) -> Floats:
    """Bound how far float32 rows are from each feature's readings."""
    magnitude = _magnitudes(adapter)
    if np.dtype(np.float32) not in adapter.form.number_dtypes:
        return np.zeros(len(magnitude))
    quanta = np.array(
        [common_power_of_two(np.array([feature.origin, feature.step], float)) for feature in adapter.box]
    )
    return np.where(magnitude <= quanta / FLOAT32_ROUNDOFF, 0, FLOAT32_ROUNDOFF * magnitude + FLOAT32_TINY)


def _compose(steps: Sequence[Any], columns: Floats, in_float32: bool) -> Floats:
    for step in steps:
        count, name = columns.shape[1], sklearn_name(step)
        if (kept := columns_kept(step, count)) is not None:
            if getattr(step, "dtype", None) is not None:
                raise NotAffine("a step casts the columns")
            columns = columns[:, kept]
        elif (
            name == "SimpleImputer" and step.missing_values != step.missing_values and not step.add_indicator
        ):
            columns = columns[:, imputed_columns(step)]
        elif (parts := branches(step, count)) is not None:
            columns = np.hstack([_compose(inner, columns[:, at], in_float32) for inner, at in parts])
        else:
            columns = after_step(columns, *as_affine(step, count), in_float32)
        if name and not hasattr(step, "get_support"):
            refuse_unknown_settings(step)
    return columns


def after_step(columns: Floats, centre: Floats, weights: Floats, shift: Floats, in_float32: bool) -> Floats:
    """Apply `(columns - centre) @ weights + shift`.

    The rows of `columns` are each input's weight, and then the offset, the error and the magnitude.
    """
    matrix, (offset, error, magnitude) = columns[:-3], columns[-3:]
    magnitude = (magnitude + error + np.abs(centre)) @ np.abs(weights) + np.abs(shift)
    # An epsilon is two roundings: the step's own, and ours in composing it.
    roundings = np.count_nonzero(weights, axis=0) + _OTHER_ROUNDINGS
    error = error @ np.abs(weights) + roundings * EPSILON * magnitude
    if in_float32:
        error += roundings * (FLOAT32_ROUNDOFF * magnitude + FLOAT32_TINY)
    return np.vstack([matrix @ weights, (offset - centre) @ weights + shift, error, magnitude])


def _refuse_uneven(adapter: ModelAdapter) -> None:
    """Raise `NotAffine` unless the readings are evenly spaced numbers, as sums of points need."""
    for feature in adapter.box:
        if feature.missing or feature.wire.floating:
            what = "may have missing values" if feature.missing else "is on a float32 port"
            raise NotAffine(f"{feature.name!r} {what}, and sums need evenly spaced readings")
    if adapter.form.text or adapter.form.categoricals or adapter.known:
        raise NotAffine("sums need numbers, and the rows have categories")
    refuse_float16(adapter)


def refuse_float16(adapter: ModelAdapter) -> None:
    if np.dtype(np.float16) in adapter.form.number_dtypes:
        raise Unsupported("float16 rows are rounded too coarsely for an error bound (pass float32 rows)")


def as_affine(step: Any, count: int) -> tuple[Floats, Floats, Floats]:
    """Return the centre, weights and shift with which the step is `(rows - centre) @ weights + shift`."""
    centre, weights, shift = _parameters(step, np.ones(count))
    weights = as_float64(np.diag(weights) if weights.ndim == 1 else weights)
    return centre + np.zeros(count), weights, shift + np.zeros(weights.shape[1])


def _parameters(step: Any, ones: Floats) -> tuple[Any, Any, Any]:
    if isinstance(step, AffineStep):
        return step.centre, step.weights, 0
    match name := sklearn_name(step):
        case "MinMaxScaler" | "MaxAbsScaler" if getattr(step, "clip", False):
            raise NotAffine(f"{name}(clip=True) is not linear")
        case "StandardScaler":
            return step.mean_ if step.with_mean else 0, ones / (step.scale_ if step.with_std else 1), 0
        case "RobustScaler":
            scale = step.scale_ if step.with_scaling else 1
            return step.center_ if step.with_centering else 0, ones / scale, 0
        case "MinMaxScaler":
            return 0, step.scale_, step.min_
        case "MaxAbsScaler":
            return 0, ones / step.scale_, 0
        case "PCA" | "IncrementalPCA":
            # In the precision that it was fitted in, as its own transform works these out.
            scale = np.sqrt(step.explained_variance_)
            floored = as_float64(np.maximum(scale, np.finfo(scale.dtype).eps))
            scale = floored if step.whiten else np.ones(len(scale))
            weights = step.components_.T / scale
            if step.components_.dtype == np.float64:
                return step.mean_, weights, 0
            return 0, weights, -(step.mean_[None] @ step.components_.T)[0] / scale
        case "FastICA":
            return step.mean_ if step.whiten else 0, step.components_.T, 0
        case "TruncatedSVD" | "GaussianRandomProjection" | "SparseRandomProjection":
            return 0, step.components_.T, 0
        case "LinearDiscriminantAnalysis" if step.solver != "lsqr":
            kept = len(step.get_feature_names_out())
            return step.xbar_ if step.solver == "svd" else 0, step.scalings_[:, :kept], 0
    raise NotAffine(f"the step {type(step).__name__} is not a scaler, a selector or a linear projection")
