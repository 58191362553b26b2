"""Define `Box`, the set of inputs on which a circuit gives its model's answer.

An input has three forms, and a box converts between them. A *reading* is the user's number or category. A
*point* is the integer that it is quantised to, within the feature's range. A *port value* is what the
Verilog port or the C field carries, which the circuit clamps to a point.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gatelearn.errors import InputError
from gatelearn.ir.feature import FLOAT_INFINITY, FLOAT_MAGNITUDE, Feature, PortType
from gatelearn.ir.quantiser import (
    Grid,
    PortSpec,
    fit_feature,
    holds_text,
    narrow_port_types,
    nearest_points,
    quantise_cells,
    refit_feature,
)
from gatelearn.ir.rows import as_rows, column_names, dense, refuse_missing, with_text_restored
from gatelearn.limits import MAX_FEATURES, check_features
from gatelearn.runtime.arrays import row_chunks

Points = NDArray[np.int64]  # of shape (rows, features)
_Type = PortType | str | None
# For each feature's name, or "*": its port's type, alone or with a scale and an offset.
Ports = Mapping[str, _Type | tuple[_Type, float | None] | tuple[_Type, float | None, float | None]]
_CELLS_AT_ONCE = 1 << 16  # which stay in the second-level cache
_MIN_ROWS_AT_ONCE = 256
_CELLS_PER_LOOP = 512  # of the quantiser's inner loop, which spans several rows so that it fills its vectors


@dataclass(frozen=True, init=False)
class Box:
    """An inclusive integer range for each feature, and the quantiser that takes readings there.

    `Box([(-2, 4), (-2, 2)])` takes whole numbers; `Box.from_data` fits a grid to real ones.
    """

    features: tuple[Feature, ...]

    def __init__(
        self, ranges: Iterable[tuple[int, int] | Feature], names: Sequence[str] | None = None
    ) -> None:
        ranges = list(islice(ranges, MAX_FEATURES + 1))
        check_features(len(ranges))
        if not ranges:
            raise InputError("expected a range for each feature, got none")
        if names is not None and not len(set(names)) == len(names) == len(ranges):
            raise InputError(f"expected {len(ranges)} different names, one for each range, got {list(names)}")
        features = tuple(map(_as_feature, ranges, _default_names(len(ranges))))
        if names is not None:
            features = tuple(
                replace(feature, name=name) for feature, name in zip(features, names, strict=True)
            )
        object.__setattr__(self, "features", features)

    @classmethod
    def from_data(
        cls,
        X: Any,
        bits: int | None = 8,
        names: Sequence[str] | None = None,
        wires: Ports | None = None,
        like: "Box | None" = None,
    ) -> "Box":
        """Return the box around `X`, with at most `bits` bits for each column of numbers.

        `bits=None` keeps whole numbers as they are, and gives the others the power of ten that they need.
        `wires` maps a feature's name to its port's type, such as "uint12" or "float32", or to `(type, scale)`
        or `(type, scale, offset)`. A reading is `(value - offset) * scale`, and None leaves the choice to the
        data. The name `*` stands for all other features, but for categories only if it gives no more than an
        integer type.
        A feature that the box `like` has too keeps its type, scale, offset and category numbers.
        """
        if bits is not None and not 1 <= bits <= 30:
            raise InputError(f"expected bits from 1 to 30, got {bits}")
        rows = as_rows(dense(X))
        check_features(rows.shape[1])
        names = (column_names(X) or _default_names(rows.shape[1])) if names is None else list(names)
        if not len(set(names)) == len(names) == rows.shape[1]:
            raise InputError(f"expected {rows.shape[1]} different names, one for each column, got {names}")
        specs = port_specs(wires)
        if unknown := sorted(set(specs) - {*names, "*"}):
            raise InputError(f"{unknown[0]!r} is not a feature; expected one of {names}")
        kept, common = {old.name: old for old in like or ()}, specs.get("*", PortSpec())
        narrows = narrow_port_types(rows, list(getattr(X, "dtypes", [rows.dtype] * len(names))))

        def fitted(name: str, column: NDArray[Any], narrow: PortType | None) -> Feature:
            if name in kept:
                return refit_feature(kept[name], column)
            default = common if common.suits_categories or not holds_text(column) else PortSpec()
            return fit_feature(name, column, bits, specs.get(name, default), narrow)

        return cls(map(fitted, names, rows.T, narrows))

    @classmethod
    def float32(cls, X: Any) -> "Box":
        """Return the box of every finite float32 in each column, and of missing values where `X` has them."""
        names = column_names(X) or _default_names(as_rows(dense(X)).shape[1])
        return cls.from_data(X, names=names, wires=dict.fromkeys(names, "float32"))

    def __len__(self) -> int:
        return len(self.features)

    def __iter__(self) -> Iterator[Feature]:
        return iter(self.features)

    def __repr__(self) -> str:
        names = f", names={list(self.names)}" if self.named else ""
        return f"Box({[(feature.low, feature.high) for feature in self]}{names})"

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self)

    @cached_property
    def named(self) -> bool:
        """Whether the names are more than the stand-ins `x0, x1, ...`."""
        return list(self.names) != _default_names(len(self))

    @property
    def size(self) -> int:
        """The number of points."""
        return math.prod(feature.size for feature in self)

    @property
    def bits(self) -> int:
        """The number of the core's input bits."""
        return sum(feature.bits for feature in self)

    def each(self, attribute: str) -> NDArray[Any]:
        """Return one attribute of every feature, such as "low" or "wire.bits", as an array."""
        if attribute not in self._attributes:
            self._attributes[attribute] = np.array(list(map(operator.attrgetter(attribute), self)))
        return self._attributes[attribute].copy()

    @cached_property
    def _attributes(self) -> dict[str, NDArray[Any]]:
        return {}

    def quantize(self, X: Any) -> Points:
        """Return the point nearest to each row. A reading outside the box is clamped to its edge."""
        rows = self.numbers(X)
        points = np.empty(rows.shape, np.int64)
        for chunk in row_chunks(len(rows), rows.shape[1], _CELLS_AT_ONCE):
            self._quantise(rows[chunk], chunk.start, points[chunk])
        return points

    def map_points(
        self,
        rows: NDArray[Any],
        function: Callable[[NDArray[Any]], NDArray[Any]],
        dtype: DTypeLike = np.int64,
        at_once: int = 0,
    ) -> NDArray[Any]:
        """Quantise rows of `numbers`, `at_once` at a time, and apply `function` while they are in cache."""
        size, results = at_once or max(_MIN_ROWS_AT_ONCE, _CELLS_AT_ONCE // len(self)), []
        buffer = np.empty(rows[:size].shape, dtype)
        for start in range(0, max(1, len(rows)), size):
            self._quantise(readings := rows[start : start + size], start, points := buffer[: len(readings)])
            results.append(function(points))
        return np.concatenate(results)

    def _quantise(self, readings: NDArray[Any], first_row: int, points: NDArray[Any]) -> None:
        if (grids := self._repeated_grids) is not None:
            cells = readings.astype(np.float64, "C", "same_kind", copy=False)
            if quantise_cells(cells.ravel(), grids, points.ravel()):
                return
        is_missing = refuse_missing(readings, self.each("missing"), self.names, first_row)
        nearest = self.nearest(readings)
        points[:] = nearest if is_missing is None else np.where(is_missing, self.each("top"), nearest)

    @cached_property
    def _repeated_grids(self) -> NDArray[np.float64] | None:
        """The grids as `quantise_cells` takes them, or None if a port is float32 and so has none."""
        if self.each("wire.floating").any():
            return None
        grids = np.array([self.each(name) for name in ("origin", "step", "low", "high")], np.float64)
        return np.tile(grids, -(-_CELLS_PER_LOOP // len(self)))

    def clamped(self, X: Any) -> NDArray[np.bool_]:
        """Return, for each cell of `X`, whether its reading lies outside the box and so goes to its edge."""
        rows = self.numbers(X)
        is_missing, outside = (
            refuse_missing(rows, self.each("missing"), self.names),
            np.empty(rows.shape, bool),
        )
        for chunk in row_chunks(len(rows), rows.shape[1], _CELLS_AT_ONCE):
            points = self._unclamped(rows[chunk], slice(None))
            outside[chunk] = (points < self.each("low")) | (points > self.each("high"))
        return outside if is_missing is None else outside & ~is_missing

    def numbers(self, X: Any) -> NDArray[Any]:
        """Return the rows as numbers, with NaN for a missing value. Absent sparse cells are 0."""
        X = with_text_restored(X, [feature.categories for feature in self]) if hasattr(X, "iloc") else X
        rows = as_rows(dense(X), len(self), self.names, strict=self.named)
        if rows.dtype.kind in "OU":
            rows = np.column_stack([_category_indices(*pair) for pair in zip(self, rows.T, strict=True)])
        return rows

    def nearest(self, readings: NDArray[Any], features: Any = slice(None)) -> NDArray[np.float64]:
        """Quantise readings without the checks of `quantize`. `features` is as in `readings`."""
        points, low, high = self._unclamped(readings, features), self.each("low"), self.each("high")
        return np.minimum(np.maximum(points, low[features], out=points), high[features], out=points)

    def _unclamped(self, readings: NDArray[Any], features: Any) -> NDArray[np.float64]:
        origin, step, floating = (self.each(name)[features] for name in ("origin", "step", "wire.floating"))
        points = nearest_points(readings, origin, step)
        if floating.any():
            with np.errstate(over="ignore"):
                points = np.where(
                    floating, _float_order(readings.astype(np.float32).view(np.int32), True), points
                )
        return points

    def readings(self, points: Points, features: Any = slice(None)) -> NDArray[np.float64]:
        """Return the rows that the points stand for. A missing value is NaN, and a category is its index.

        `features` says whose points lie along the last axis, if not each feature's in turn.
        """
        high, floating = (self.each(name)[features] for name in ("high", "wire.floating"))
        in_float64, in_integers = self._grids
        start, stride, divisor = in_float64[:, features]
        readings = (start + stride * points) / divisor
        for at, grid in in_integers.items():
            own = np.broadcast_to(np.arange(len(self))[features] == at, readings.shape)
            readings[own] = grid.readings(np.broadcast_to(points, readings.shape)[own])
        if floating.any():
            float_bits = _float_order(np.where(floating, np.minimum(points, high), 0), True).astype(np.int32)
            readings = np.where(floating, float_bits.view(np.float32), readings)
        readings[points > high] = np.nan
        return readings

    @cached_property
    def _grids(self) -> tuple[NDArray[np.float64], dict[int, Grid]]:
        """Each feature's `Grid` as a float64 column, and the decimal grids that float64 would round."""
        in_float64, in_integers = np.empty((3, len(self))), {}
        for at, feature in enumerate(self):
            grid = Grid.of(feature.origin, feature.step)
            fits = grid.fits_float64(max(-feature.low, feature.top))
            in_float64[:, at] = grid if fits else (feature.origin, feature.step, 1)
            # Only a short decimal step needs exact readings, as users type those and expect them back.
            if not fits and float(f"{feature.step:.12g}") == feature.step:
                in_integers[at] = grid
        return in_float64, in_integers

    def from_ports(self, values: Points) -> Points:
        """Return the points that the Verilog and the C make of port values, by clamping them."""
        floating, missing = self.each("wire.floating"), self.each("missing")
        points = np.clip(_float_order(values, floating), self.each("low"), self.each("high"))
        if missing.any():
            is_nan = values & FLOAT_MAGNITUDE > FLOAT_INFINITY
            is_missing = np.where(floating, is_nan, values == self.each("wire.missing_value"))
            np.copyto(points, self.each("top"), where=is_missing & missing)
        return points

    def to_ports(self, points: Points, beyond: Points | int = 0) -> Points:
        """Return the port values of the points, or of those that lie so many steps `beyond` them."""
        values = _float_order(points + beyond, self.each("wire.floating"))
        is_missing = points > self.each("high")
        return np.where(is_missing, self.each("wire.missing_value"), values) if is_missing.any() else values


def port_of(name: str, specs: Mapping[str, PortSpec]) -> PortSpec:
    """Return what the user fixed of a feature's port, by its name or by `*`."""
    return specs.get(name, specs.get("*", PortSpec()))


def port_specs(wires: Ports | None) -> dict[str, PortSpec]:
    """Return the entries of `Box.from_data`'s `wires` in one form, with types given as text parsed."""
    specs = {}
    for name, entry in (wires or {}).items():
        fields: list[Any] = list(entry) if isinstance(entry, tuple | list) else [entry]
        if fields and isinstance(fields[0], str):
            fields[0] = PortType.parse(fields[0])
        kinds = zip(fields, (PortType, Real, Real), strict=False)
        if len(fields) > 3 or not all(field is None or isinstance(field, kind) for field, kind in kinds):
            raise InputError(
                f"{name!r}: expected a port type, (type, scale) or (type, scale, offset), such as "
                f'("uint12", 0.01), got {entry!r:.80}'
            )
        specs[name] = PortSpec(*fields)
    return specs


def _float_order(values: NDArray[Any], floating: Any) -> NDArray[Any]:
    """Turn float32 bit patterns into integers that sort as the floats do. It is its own inverse."""
    return np.where(floating & (values < 0), values ^ FLOAT_MAGNITUDE, values) if np.any(floating) else values


def _default_names(count: int) -> list[str]:
    return [f"x{index}" for index in range(count)]


def _as_feature(bounds: tuple[int, int] | Feature, name: str) -> Feature:
    if isinstance(bounds, Feature):
        return bounds
    try:
        low, high = map(operator.index, bounds)
    except (TypeError, ValueError):
        raise InputError(
            f"expected a pair of integers for {name!r}, got {bounds!r}; for real numbers use Box.from_data"
        ) from None
    return Feature(name, low, high, PortType.holding(low, high))


def _category_indices(feature: Feature, column: NDArray[Any]) -> NDArray[np.float64]:
    """Return a column as numbers, with each text replaced by the index of its category."""
    index = {category: float(point) for point, category in enumerate(feature.categories)}
    try:
        return np.array([index[cell] if isinstance(cell, str) else cell for cell in column], np.float64)
    except KeyError as unknown:
        expected = f"one of {list(feature.categories)}" if feature.categories else "a number"
        raise InputError(
            f"{feature.name!r}: expected {expected}, got {str(unknown.args[0])!r}; "
            "correct that cell or train again"
        ) from None
