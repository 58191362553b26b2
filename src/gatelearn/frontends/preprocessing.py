"""What the steps of a pipeline do to the readings before the final model sees them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA, FastICA, IncrementalPCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectorMixin
from sklearn.preprocessing import Binarizer, MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection

from gatelearn.data.box import Box
from gatelearn.frontends.plan import Unsupported
from gatelearn.frontends.subject import Subject

Floats = NDArray[np.float64]

_RISING = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler, Binarizer)
_PROJECTIONS = (TruncatedSVD, GaussianRandomProjection, SparseRandomProjection)
_EPSILON = float(np.finfo(np.float64).eps)  # two roundings: the step's own, and ours in composing it
_OTHER_ROUNDINGS = 4  # centring and scaling, beside the terms of a dot product


class Affine(NamedTuple):
    """`readings @ matrix + offset`, to within `error` in each column."""

    matrix: Floats  # [feature, column]
    offset: Floats
    error: Floats


def column_sources(subject: Subject) -> NDArray[np.intp] | None:
    """The feature behind each column of `subject.final`, if no column ever falls as its feature rises."""
    sources = np.arange(len(subject.box))
    for step in subject.steps:
        if _is_selector(step):
            sources = sources[step.get_support()]
        elif type(step) not in _RISING:
            return None
    return sources


def affine(subject: Subject) -> Affine:
    """What `subject.final` is given, everywhere in the box."""
    box = subject.box
    refuse_uneven(box)
    matrix, offset, error = np.eye(len(box)), np.zeros(len(box)), np.zeros(len(box))
    # Rounding goes by the size of the terms, however much of them cancels.
    reach = np.abs(box.readings(np.stack([box.each("low"), box.each("high")]))).max(axis=0)
    for step in subject.steps:
        if _is_selector(step):
            matrix, offset, error, reach = (
                part[..., step.get_support()] for part in (matrix, offset, error, reach)
            )
            continue
        centre, weights, shift = _described(step, len(offset))
        weights = floats(weights)
        matrix, offset = matrix @ weights, (offset - centre) @ weights + shift
        reach = (reach + error + np.abs(centre)) @ np.abs(weights) + np.abs(shift)
        roundings = np.count_nonzero(weights, axis=0) + _OTHER_ROUNDINGS
        error = error @ np.abs(weights) + roundings * _EPSILON * reach
    return Affine(matrix, offset, error)


def refuse_uneven(box: Box) -> None:
    """Arithmetic on points follows arithmetic on readings only if those are evenly spaced numbers."""
    for feature in box:
        if feature.missing or feature.wire.floating:
            what = "may have gaps" if feature.missing else "is on a float32 wire"
            raise Unsupported(f"{feature.name!r} {what}, and sums need evenly spaced readings")


def floats(values: Any) -> Floats:
    """A model's array in doubles, be it sparse or of singles."""
    return np.array(values.toarray() if hasattr(values, "toarray") else values, np.float64)


def _is_selector(step: Any) -> bool:
    return isinstance(step, SelectorMixin) and type(step).transform is SelectorMixin.transform


def _described(step: Any, count: int) -> tuple[Any, Any, Any]:
    """The step as `(rows - centre) @ weights + shift`."""
    kind, ones = type(step), np.ones(count)
    if kind in _RISING and getattr(step, "clip", False):
        raise Unsupported(f"{kind.__name__}(clip=True) is not linear")
    if kind is StandardScaler:
        return step.mean_ if step.with_mean else 0, np.diag(ones / (step.scale_ if step.with_std else 1)), 0
    if kind is RobustScaler:
        scale = step.scale_ if step.with_scaling else 1
        return step.center_ if step.with_centering else 0, np.diag(ones / scale), 0
    if kind is MinMaxScaler:
        return 0, np.diag(step.scale_), step.min_
    if kind is MaxAbsScaler:
        return 0, np.diag(ones / step.scale_), 0
    if kind in (PCA, IncrementalPCA):
        # In the precision that it was fitted in, as its own transform works these out.
        scale = np.sqrt(step.explained_variance_)
        scale = floats(np.maximum(scale, np.finfo(scale.dtype).eps)) if step.whiten else np.ones(len(scale))
        weights = step.components_.T / scale
        if step.components_.dtype == np.float64:
            return step.mean_, weights, 0
        return 0, weights, -(step.mean_[None] @ step.components_.T)[0] / scale
    if kind is FastICA:
        return step.mean_ if step.whiten else 0, step.components_.T, 0
    if kind in _PROJECTIONS:
        return 0, step.components_.T, 0
    if kind is LinearDiscriminantAnalysis and step.solver != "lsqr":
        kept = len(step.get_feature_names_out())
        return step.xbar_ if step.solver == "svd" else 0, step.scalings_[:, :kept], 0
    raise Unsupported(f"the step {kind.__name__} is not a scaler, a selector or a linear projection")
