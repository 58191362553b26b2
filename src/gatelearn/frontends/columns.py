"""Trace a pipeline's columns back to the features, and find exactly where a column crosses a threshold.

Most steps make each column from one feature: scalers, imputers, encoders, bins and quantiles. A feature's
points then fall into *pieces*, on each of which all its columns are monotonic. A missing value is a piece,
and so is a category. No step's arithmetic is repeated here. The pieces and the crossings are found by
bisection, calling the steps themselves, so no rounding can set the circuit and the model apart.

The trace is a graph of `ColumnBlock`s, from which `terms` works out the columns that mix several features.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.numerics import Floats, above, first_points, values_at
from gatelearn.frontends.plan import Unsupported, refuse_unknown_settings
from gatelearn.frontends.steps import (
    ENCODERS,
    Indices,
    branches,
    columns_kept,
    imputed_columns,
    numbers_among,
    sklearn_name,
)
from gatelearn.ir.box import Points
from gatelearn.ir.rows import dense
from gatelearn.wrappers.transformers import AffineStep

Transform = Callable[[Floats], Any]  # from readings [row, feature] to rows of columns

SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
PROJECTIONS = """PCA IncrementalPCA FastICA TruncatedSVD GaussianRandomProjection SparseRandomProjection
    LinearDiscriminantAnalysis""".split()  # noqa: SIM905
_BINNERS = ("Binarizer", "KBinsDiscretizer")
_RISING = """arcsinh arctan cbrt ceil exp exp2 expm1 floor log log10 log1p log2 rint sign sqrt tanh trunc"""
_TURNING_AT_ZERO = "absolute fabs negative square"
_WOBBLE = 64  # points on each side of a crossing, within which a rounded curve may cross again


class Dependence(IntEnum):
    """Says how a column depends on the features. A step can only move a column further down this list."""

    LINEAR = 0  # in one feature's reading, but for single points that an imputer fills
    CURVED = 1  # monotonic on each piece
    CONSTANT = 2  # on each piece
    TEXT = 3  # a category that no encoder has turned into numbers
    MIXED = 4  # a polynomial in several columns


@dataclass(frozen=True, eq=False)
class ColumnBlock:
    """Describes the columns at one place in a pipeline.

    They are what `step` makes of the one block in `inputs`. Without a step they are the inputs' columns side
    by side, of which `origins` picks some, and without inputs they are the features.
    """

    rows: Transform  # in the container that the next step gets
    sources: Indices  # each column's feature, or -1 if it is mixed
    shapes: NDArray[np.intp]
    inputs: tuple["ColumnBlock", ...] = ()
    step: Any = None
    origins: Indices | None = None  # each column's input column, unless the step mixes them

    def values(self, readings: Floats, columns: Indices) -> Floats:
        """Return some of the columns, which must be numbers, as float64."""
        return np.asarray(_safe_indexing(dense(self.rows(readings)), columns, axis=1), np.float64)


class Rule(NamedTuple):
    """Holds where a column is at or above an odd number of the ascending `cuts`, and `if_missing` at NaN."""

    column: int
    cuts: tuple[float, ...]
    if_missing: bool

    def holds(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        return np.where(
            np.isnan(values), self.if_missing, np.searchsorted(self.cuts, values, "right") % 2 == 1
        )


class Columns:
    """Traces the columns that `adapter.final` gets. A step that it does not know raises `Unsupported`.

    `edges` lists, by feature, readings that must each be a piece. `are_rising` says that every column is a
    rising function of one feature, missing values apart.
    """

    def __init__(self, adapter: ModelAdapter, edges: Mapping[int, Iterable[Any]] | None = None) -> None:
        self.adapter, box = adapter, adapter.box
        self._starts = [{feature.low, *[feature.top] * feature.missing} for feature in box]
        self.are_rising = True
        self.last = self._through(adapter.steps, self._features(edges or {}))

    def pieces(self, feature: int) -> tuple[Points, Points]:
        """Return the first and the last point of each of a feature's pieces."""
        starts = np.array(sorted(self._starts[feature]), np.int64)
        return starts, np.append(starts[1:] - 1, self.adapter.box.features[feature].top)

    def at_ends(self, transform: Transform, sources: Indices) -> tuple[Floats, Floats]:
        """Return the values [piece, column] at the pieces' first and last points.

        A column whose feature has fewer pieces than another's repeats its last.
        """
        box = self.adapter.box
        pieces = {feature: self.pieces(feature) for feature in set(sources.tolist()) - {-1}}
        count = max((len(starts) for starts, _ in pieces.values()), default=1)
        points = np.tile(box.each("low"), (2, count, 1))
        for feature, ends in pieces.items():
            points[:, :, feature] = np.array(ends)[:, np.arange(count).clip(max=len(ends[0]) - 1)]
        first, last = np.split(
            np.asarray(transform(box.readings(points.reshape(-1, len(box)))), np.float64), 2
        )
        return first, last

    def bounds(self, rules: Iterable[Rule], transform: Transform) -> dict[Rule, tuple[int, ...]]:
        """Return for each rule the sorted points of its feature at which its truth changes, from false.

        `transform` gives the columns as the model compares them.
        """
        rules, sources = list(set(rules)), self.last.sources
        first, last = ends = self.at_ends(transform, sources)
        cuts = sorted({(rule.column, cut) for rule in rules for cut in rule.cuts})
        crossings = dict(zip(cuts, self._crossings(self.last, transform, ends, cuts), strict=True))
        starts = {source: self.pieces(source)[0] for source in set(sources.tolist()) - {-1}}

        found = {}
        for rule in rules:
            own = starts[sources[rule.column]]
            before = np.append(0, rule.holds(last[: len(own) - 1, rule.column]))
            changes = set(own[rule.holds(first[: len(own), rule.column]) != before].tolist())
            for cut in rule.cuts:
                changes.symmetric_difference_update(crossings[rule.column, cut])
            found[rule] = tuple(sorted(changes))
        return found

    def _crossings(
        self,
        block: ColumnBlock,
        transform: Transform,
        ends: tuple[Floats, Floats],
        cuts: list[tuple[int, float]],
    ) -> list[list[int]]:
        """Return for each (column, cut) the points inside pieces at which `column >= cut` changes."""
        box, found = self.adapter.box, [list[int]() for _ in cuts]
        columns, levels = np.array([at for at, _ in cuts], np.intp), np.array([cut for _, cut in cuts])
        spans = {source: np.transpose(self.pieces(source)) for source in set(block.sources[columns].tolist())}
        was_reached = ends[0][:, columns] >= levels
        jobs = [
            (at, *spans[block.sources[columns[at]]][piece], was_reached[piece, at])
            for piece, at in np.argwhere(was_reached != (ends[1][:, columns] >= levels)).tolist()
            if piece < len(spans[block.sources[columns[at]]])
        ]
        owners, lows, highs, falls = np.array(jobs, np.int64).reshape(-1, 4).T
        columns, levels, features = columns[owners], levels[owners], block.sources[columns[owners]]
        firsts = first_points(
            box, features, columns, transform, lambda values: (values >= levels) != falls, lows + 1, highs
        )
        is_curved = block.shapes[columns] == Dependence.CURVED
        for owner, point in zip(owners[~is_curved].tolist(), firsts[~is_curved].tolist(), strict=True):
            found[owner].append(point)
        if is_curved.any():
            near = (firsts[:, None] + np.arange(-_WOBBLE, _WOBBLE)).clip(lows[:, None], highs[:, None])[
                is_curved
            ]
            sources, read = (own[is_curved].repeat(2 * _WOBBLE) for own in (features, columns))
            values = values_at(box, sources, read, transform)(near.ravel()).reshape(near.shape)
            for job, place in np.argwhere(np.diff(values >= levels[is_curved, None])).tolist():
                found[owners[is_curved][job]].append(int(near[job, place + 1]))
        return found

    def _cut(self, block: ColumnBlock, cuts: Mapping[int, Iterable[float]]) -> None:
        """Start a piece wherever one of the block's columns crosses one of its `cuts`."""
        varying = np.array([at for at in cuts if block.shapes[at] <= Dependence.CURVED], np.intp)
        pairs = [(place, float(cut)) for place, at in enumerate(varying.tolist()) for cut in cuts[at]]
        if not pairs:
            return
        own = ColumnBlock(
            partial(block.values, columns=varying), block.sources[varying], block.shapes[varying]
        )
        crossings = self._crossings(own, own.rows, self.at_ends(own.rows, own.sources), pairs)
        for (place, _), points in zip(pairs, crossings, strict=True):
            self._starts[own.sources[place]].update(points)

    def _isolate(self, block: ColumnBlock, values: Mapping[int, Iterable[Any]]) -> None:
        """Make a piece of the points at which a column has one of its `values`, as float64 or as float32."""

        def around(numbers: Floats) -> set[float]:
            with np.errstate(over="ignore"):
                both = {*numbers.tolist(), *numbers.astype(np.float32).tolist()}
            return both | set(map(above, both))

        self._cut(block, {at: around(numbers_among(own)) for at, own in values.items()})

    def _features(self, edges: Mapping[int, Iterable[Any]]) -> ColumnBlock:
        adapter, box, form = self.adapter, self.adapter.box, self.adapter.form
        shapes = np.full(len(box), Dependence.LINEAR, np.intp)
        numbers = ColumnBlock(
            lambda rows: form.numbers(box, adapter.accepted(rows)), np.arange(len(box)), shapes
        )
        # A frame's categories of numbers turn any other number into a missing value.
        closed = {
            at: form.categoricals[name]
            for at, name in enumerate(form.columns or ())
            if form.categoricals and name in form.categoricals and not form.open_categories
        }
        for values in (adapter.known, closed, edges):
            self._isolate(numbers, values)
        shapes = shapes.copy()
        shapes[[*adapter.known, *(closed if adapter.steps else ())]] = Dependence.CONSTANT
        for at, feature in enumerate(box):
            if form.text and feature.categories:
                self._starts[at].update(range(feature.low, feature.top + 1))
                shapes[at] = Dependence.TEXT
        return ColumnBlock(adapter.rows, numbers.sources, shapes)

    def _through(self, steps: Sequence[Any], block: ColumnBlock) -> ColumnBlock:
        for step in steps:
            block = self._after(step, block)
        return block

    def _after(self, step: Any, block: ColumnBlock) -> ColumnBlock:
        count, name = len(block.sources), sklearn_name(step)

        def rows(readings: Floats) -> Any:
            return self._applied(step, block.rows(readings))

        if (kept := columns_kept(step, count)) is not None:
            if name == "FunctionTransformer":
                refuse_unknown_settings(step)
            picked = _picked(block, kept, rows)
            if getattr(step, "dtype", None) is np.int64:  # which drops the fraction of any other reading
                is_whole = self.adapter.box.each("whole")[picked.sources]
                return replace(
                    picked, shapes=np.maximum(picked.shapes, np.where(is_whole, 0, Dependence.CURVED))
                )
            return picked
        if (parts := branches(step, count)) is not None:
            refuse_unknown_settings(step)
            inputs = tuple(self._through(inner, _picked(block, columns)) for inner, columns in parts)
            sources, shapes = np.hstack([[part.sources, part.shapes] for part in inputs])
            return ColumnBlock(rows, sources, shapes, inputs, None, np.arange(len(sources)))
        is_matrix = isinstance(step, AffineStep) and step.weights.ndim == 2
        if is_matrix or name in (*PROJECTIONS, "PolynomialFeatures"):
            if name:
                refuse_unknown_settings(step)
            width = step.weights.shape[1] if is_matrix else len(step.get_feature_names_out())
            self.are_rising = False
            return ColumnBlock(rows, np.full(width, -1), np.full(width, Dependence.MIXED), (block,), step)
        origins, shapes = self._one_to_one(step, block)
        if name:
            refuse_unknown_settings(step)
        was = block.shapes[origins]
        if ((was == Dependence.MIXED) & (shapes != Dependence.LINEAR)).any():
            raise Unsupported(
                f"the step {name} follows one that mixes columns, and is translated only before such a step"
            )
        # Bins would parse a text as a number.
        is_encoded = (was == Dependence.TEXT) & (shapes == Dependence.CONSTANT) & (name not in _BINNERS)
        after = np.where(is_encoded, Dependence.CONSTANT, np.maximum(was, shapes))
        made = ColumnBlock(rows, block.sources[origins], after, (block,), step, origins)
        if shapes is Dependence.CURVED:
            self._check_defined(step, block, made)
        return made

    def _one_to_one(self, step: Any, block: ColumnBlock) -> tuple[Indices, Any]:
        """Cut the pieces that a step needs. Return each new column's input column, and the step's shapes."""
        name, every = sklearn_name(step), np.arange(len(block.sources))
        function = step.func.__name__ if isinstance(getattr(step, "func", None), np.ufunc) else ""
        if isinstance(step, AffineStep):
            self.are_rising &= bool((step.weights >= 0).all())
            return every, Dependence.LINEAR
        if name in SCALERS:
            return every, Dependence.CURVED if getattr(step, "clip", False) else Dependence.LINEAR
        if name in ("QuantileTransformer", "PowerTransformer") or (
            name == "FunctionTransformer" and function in f"{_RISING} {_TURNING_AT_ZERO}".split()
        ):
            if getattr(step, "kw_args", None):
                raise Unsupported(f"{name} is translated only without kw_args")
            # The absent cells of sparse rows stay 0.
            if function in _TURNING_AT_ZERO.split() or self.adapter.form.sparse:
                self._isolate(block, dict.fromkeys(every.tolist(), (0.0,)))
                self.are_rising = False
            return every, Dependence.CURVED
        if name in _BINNERS:
            return self._binned(step, block), Dependence.CONSTANT
        if name in ("SimpleImputer", "MissingIndicator"):
            return self._imputed(step, block)
        if name in ENCODERS:
            self._isolate(block, dict(enumerate(step.categories_)))
            self.are_rising = False
            widths = step._n_features_outs if name == "OneHotEncoder" else 1
            is_per_class = name == "TargetEncoder" and step.target_type_ == "multiclass"
            return every.repeat(len(step.classes_) if is_per_class else widths), Dependence.CONSTANT
        raise Unsupported(
            f"the step {_named(step)} has no translation (scalers, "
            "selectors, SimpleImputer, encoders, bins, quantiles, powers, monotonic NumPy functions, "
            "polynomials and linear projections have one)"
        )

    def _binned(self, step: Any, block: ColumnBlock) -> Indices:
        """Start a piece at each bin. Return the input column of each column that the step gives."""
        every, numbering = np.arange(len(block.sources)), copy(step)
        bins = getattr(step, "n_bins_", np.full(len(every), 2))
        is_one_hot, numbering.encode = getattr(step, "encode", "ordinal") != "ordinal", "ordinal"
        numbers = replace(block, rows=lambda readings: self._applied(numbering, block.rows(readings)))
        self._cut(numbers, {at: range(1, count) for at, count in enumerate(bins.tolist())})
        self.are_rising &= not is_one_hot
        return every.repeat(bins) if is_one_hot else every

    def _imputed(self, step: Any, block: ColumnBlock) -> tuple[Indices, Any]:
        """Make a piece of the mark for a missing value. The filled columns come first, and then any flags."""
        is_imputer, mark = sklearn_name(step) == "SimpleImputer", step.missing_values
        filled = imputed_columns(step) if is_imputer else np.zeros(0, np.intp)
        indicator = step.indicator_ if is_imputer else step
        flags = np.zeros(0, np.intp) if indicator is None else indicator.features_
        if len(numbers_among([mark])):
            if (block.shapes == Dependence.MIXED).any():
                raise Unsupported(f"{sklearn_name(step)} looks for {mark} after a step that mixes columns")
            self._isolate(block, dict.fromkeys(range(len(block.sources)), (mark,)))
            self.are_rising = False
        return np.append(filled, flags), np.repeat(
            [Dependence.LINEAR, Dependence.CONSTANT], [len(filled), len(flags)]
        )

    def _applied(self, step: Any, rows: Any) -> Any:
        try:
            return self.adapter.applied(step, rows)
        except ValueError as error:
            cause = str(error).partition("\n")[0]
            raise Unsupported(f"the step {type(step).__name__} fails within the box ({cause})") from None

    def _check_defined(self, step: Any, given: ColumnBlock, made: ColumnBlock) -> None:
        """Raise `Unsupported` if a curve leaves the numbers within the box, as a logarithm does at 0."""
        if not len(curved := np.flatnonzero(made.shapes == Dependence.CURVED)):
            return
        before, after = (
            np.isfinite(self.at_ends(partial(own.values, columns=curved), own.sources))
            for own in (given, made)
        )
        if (lost := (before & ~after).any(axis=(0, 1))).any():
            name = self.adapter.box.names[made.sources[curved[lost.argmax()]]]
            raise Unsupported(f"the step {_named(step)} gives no finite number for some readings of {name!r}")


def _named(step: Any) -> str:
    function = getattr(getattr(step, "func", None), "__name__", None)
    return type(step).__name__ + (f"({function})" if function else "")


def _picked(block: ColumnBlock, columns: Indices, rows: Transform | None = None) -> ColumnBlock:
    def picked(readings: Floats) -> Any:
        return _safe_indexing(block.rows(readings), columns, axis=1)

    return ColumnBlock(rows or picked, block.sources[columns], block.shapes[columns], (block,), None, columns)


def column_sources(adapter: ModelAdapter) -> Indices | None:
    """Return the feature behind each column of `adapter.final`, or None unless each rises with one."""
    try:
        columns = Columns(adapter)
    except Unsupported:
        return None
    return columns.last.sources if columns.are_rising else None
