"""The set of inputs on which a circuit gives its model's answer."""

import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.data.feature import Feature, Wire
from gatelearn.data.grid import fit_feature, nearest_points
from gatelearn.data.rows import as_rows, column_names, refuse_gaps
from gatelearn.errors import InputError

Points = NDArray[np.int64]  # [row, feature]


@dataclass(frozen=True, init=False)
class Box:
    """An inclusive integer range for each feature, and the quantiser that takes readings there.

    `Box([(-2, 4), (-2, 2)])` takes whole numbers; `Box.from_data` fits a grid to real ones.
    """

    features: tuple[Feature, ...]
    named: bool  # whether the names came from the user, so that a DataFrame's must match

    def __init__(
        self, ranges: Iterable[tuple[int, int] | Feature], names: Sequence[str] | None = None
    ) -> None:
        ranges = list(ranges)
        if not ranges:
            raise InputError("expected a range for each feature, got none")
        if names is not None and not len(set(names)) == len(names) == len(ranges):
            raise InputError(f"expected {len(ranges)} different names, one for each range, got {list(names)}")
        features = map(_as_feature, ranges, _default_names(len(ranges)) if names is None else names)
        object.__setattr__(self, "features", tuple(features))
        object.__setattr__(self, "named", list(self.names) != _default_names(len(ranges)))

    @classmethod
    def from_data(
        cls,
        X: Any,
        bits: int | None = 8,
        names: Sequence[str] | None = None,
        wires: Mapping[str, tuple[Wire, float | None]] | None = None,
    ) -> "Box":
        """The box around `X`, with at most `bits` bits a feature.

        `bits=None` keeps whole numbers as they are, and gives the others the power of ten that they need.
        `wires` fixes the type, and the scale unless that is None, of the features that it names.
        """
        if bits is not None and not 1 <= bits <= 30:
            raise InputError(f"expected bits from 1 to 30, got {bits}")
        rows = as_rows(X)
        names = list(names or column_names(X) or _default_names(rows.shape[1]))
        wires = wires or {}
        if unknown := sorted(set(wires) - set(names)):
            raise InputError(f"{unknown[0]!r} is not a feature; expected one of {names}")
        return cls(
            fit_feature(name, column, bits, *wires.get(name, (None, None)))
            for name, column in zip(names, rows.T, strict=True)
        )

    def __len__(self) -> int:
        return len(self.features)

    def __iter__(self) -> Iterator[Feature]:
        return iter(self.features)

    def __repr__(self) -> str:
        names = f", names={list(self.names)}" if self.named else ""
        return f"Box({[(feature.low, feature.high) for feature in self]}{names})"

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self)

    @property
    def size(self) -> int:
        """The number of points."""
        return math.prod(feature.size for feature in self)

    @property
    def bits(self) -> int:
        return sum(feature.bits for feature in self)

    def each(self, attribute: str) -> NDArray[Any]:
        """One attribute of every feature, such as "low" or "wire.bits"."""
        return np.array([operator.attrgetter(attribute)(feature) for feature in self])

    def quantize(self, X: Any) -> Points:
        """The point nearest to each row. A reading outside the box goes to its edge."""
        rows = as_rows(X, len(self), self.names if self.named else None)
        if rows.dtype.kind in "OU":
            rows = np.column_stack([_numbers(*pair) for pair in zip(self, rows.T, strict=True)])
        gaps = refuse_gaps(rows, self.each("missing"), self.names)
        points = nearest_points(rows, self.each("origin"), self.each("step"))
        np.clip(points, self.each("low"), self.each("high"), out=points)
        return (points if gaps is None else np.where(gaps, self.each("top"), points)).astype(np.int64)

    def readings(self, points: Points) -> NDArray[np.float64]:
        """The rows that the points stand for, with NaN for a gap and a category as its index."""
        readings = self.each("origin") + self.each("step") * points
        readings[points > self.each("high")] = np.nan
        return readings

    def from_wires(self, values: Points) -> Points:
        """What the Verilog and the C make of wire values."""
        gaps = self.each("missing") & (values == self.each("wire.gap_value"))
        return np.where(gaps, self.each("top"), np.clip(values, self.each("low"), self.each("high")))

    def to_wires(self, points: Points) -> Points:
        return np.where(points > self.each("high"), self.each("wire.gap_value"), points)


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
    return Feature(name, low, high, Wire.holding(low, high))


def _numbers(feature: Feature, column: NDArray[Any]) -> NDArray[np.float64]:
    index = {category: float(point) for point, category in enumerate(feature.categories)}
    try:
        return np.array([index[cell] if isinstance(cell, str) else cell for cell in column], np.float64)
    except KeyError as unknown:
        expected = f"one of {list(feature.categories)}" if feature.categories else "a number"
        raise InputError(
            f"{feature.name!r}: expected {expected}, got {str(unknown.args[0])!r}; "
            "correct that cell or train again"
        ) from None
