"""Quantise readings uniformly, and choose each column's grid and port type from its data.

A grid is an origin and a step, and a reading goes to the nearest point. Unless the user fixes it, the grid is
the data's own decimal one if that fits the bits allowed, and otherwise an even one that outliers do not
stretch. Without a limit on bits, the step is the coarsest power of ten that keeps the quantiles apart.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.ir.feature import Feature, PortType, as_fraction
from gatelearn.runtime.jit import kernel

_MAX_POINT = 2**30  # leaves a 32-bit port room to spare
_HUGE_READING = 1e100
_QUANTILES = np.linspace(0, 1, 129)
_QUANTILES_KEPT_APART = 0.8
_FLAG, _BYTE = PortType(1, signed=False), PortType(8, signed=False)
_MIN_PIXELS = 16  # columns, for a table to be taken for images
_OUTLIER_SPANS = (4, 64)  # how many spans of the other readings away an outlier lies: see `_inlier_top`
_MAX_OUTLIER_SHARE = 0.02
_MIN_INLIERS = 8  # distinct readings
_AMPLE_POINTS = 1024  # outliers may stretch a grid that still leaves the other readings so many


class PortSpec(NamedTuple):
    """What the user fixes of a feature's port. A reading is `(value - offset) * scale`."""

    wire: PortType | None = None
    scale: float | None = None
    offset: float | None = None

    @property
    def suits_categories(self) -> bool:
        return self.scale is None and not self.offset and not (self.wire and self.wire.floating)


class Grid(NamedTuple):
    """A grid in exact integers: the reading at a point is `(start + stride * point) / divisor`."""

    start: int
    stride: int
    divisor: int

    @classmethod
    @lru_cache(maxsize=4096)
    def of(cls, origin: float, step: float) -> "Grid":
        start, stride = as_fraction(origin), as_fraction(step)
        divisor = math.lcm(start.denominator, stride.denominator)
        return cls(int(start * divisor), int(stride * divisor), divisor)

    def fits_float64(self, reach: int) -> bool:
        """Return whether float64 rounds only in the division, for points up to `reach` from 0."""
        exact_sum = abs(self.start) + self.stride * reach <= 2**53
        return exact_sum and self.divisor <= 10**22 and float(self.divisor) == self.divisor

    def readings(self, points: NDArray[Any]) -> NDArray[np.float64]:
        """Return the readings by Python's integers, which are slow, but round a quotient correctly."""
        distinct, places = np.unique(points, return_inverse=True)
        exact = [(self.start + self.stride * int(point)) / self.divisor for point in distinct.tolist()]
        return np.array(exact, np.float64)[places]


def nearest_points(readings: Any, origin: Any, step: Any) -> NDArray[np.float64]:
    """Round readings to the nearest point, and upwards from halfway. The arithmetic is float64."""
    with np.errstate(over="ignore"):  # an overflow is past the box, and is clamped like any such reading
        points = np.subtract(readings, origin, dtype=np.float64)
        points /= step
    points += 0.5
    return np.floor(points, out=points)


@kernel
def quantise_cells(readings: NDArray[np.float64], grids: NDArray[np.float64], points: NDArray[Any]) -> bool:
    """Fill `points` with `nearest_points`, clamped, in one pass. Return whether every reading was finite.

    Both arrays are flat. The rows of `grids` are the origins, steps, lows and highs, which repeat along them.
    """
    origins, steps, lows, highs, finite = grids[0], grids[1], grids[2], grids[3], True
    for start in range(0, len(readings), len(origins)):
        given, found = readings[start:], points[start:]
        for at in range(min(len(origins), len(given))):
            finite &= abs(given[at]) < np.inf
            point = np.floor((given[at] - origins[at]) / steps[at] + 0.5)
            point = point if point > lows[at] else lows[at]  # `max` would keep NaN, and not be vectorised
            found[at] = point if point < highs[at] else highs[at]
    return finite


def fit_feature(
    name: str, column: NDArray[Any], bits: int | None, port: PortSpec, narrow: PortType | None
) -> Feature:
    """Return the feature that covers a column: as `port` says, in `bits` bits, or as fine as it needs.

    `narrow` is the column's entry in `narrow_port_types`.
    """
    (present, missing), (port_type, step, offset) = _present(name, column), port
    if holds_text(present):
        if not port.suits_categories:
            raise InputError(f"{name!r} holds text categories, so expected an integer port without a scale")
        categories = _categories(present)
        high = len(categories) - 1
        port_type = port_type or PortType.holding(0, 2 * high, missing)  # with room for as many new ones
        return Feature(name, 0, high, port_type, missing=missing, categories=categories)

    readings = _as_readings(name, present)
    if port_type is not None and port_type.floating:
        if step is not None or offset:
            raise InputError(
                f"{name!r}: expected no scale or offset for a float32 port, got {step or offset}"
            )
        return Feature.float32(name, missing)
    if offset and step is None:
        raise InputError(f"{name!r}: expected a scale beside the offset {offset}; write 1 if there is none")
    sizes = (float(np.abs(readings).max()), step or 0, abs(offset or 0))
    if not all(size == 0 or 1 / _HUGE_READING < size < _HUGE_READING for size in sizes):
        raise InputError(f"{name!r}: expected readings and a scale from 1e-100 to 1e100 in size; rescale it")
    ends = None
    if step is not None:
        origin = float(-as_fraction(offset or 0) * as_fraction(step))
    elif bits is not None:
        origin, step, ends = _grid_in(readings, 2**bits - missing, port_type, missing)
    else:
        origin, step = (0.0, 1.0) if _are_port_values(readings, missing) else _needed_grid(name, readings)
    low, high = ends or _ends(readings, origin, step)
    whole = (origin, step) == (0, 1) and lies_on(readings, 1.0)
    if port_type is None and whole and narrow == _FLAG:
        port_type = PortType(1 + missing, signed=False)
    elif port_type is None and whole and not missing:
        port_type = narrow
    port_type = port_type or PortType.around(low, high, missing)
    return Feature(name, low, high, port_type, step, origin, missing, whole=whole)


def refit_feature(old: Feature, column: NDArray[Any]) -> Feature:
    """Return the feature that covers a column on `old`'s port and grid. New categories get new numbers."""
    present, missing = _present(old.name, column)
    missing |= old.missing
    if bool(old.categories) != holds_text(present):
        kinds = ("text categories", "numbers") if old.categories else ("numbers", "text")
        raise InputError(f"{old.name!r}: expected {kinds[0]} as before, got {kinds[1]}")
    if old.categories:
        categories = _categories(present, old.categories)
        return replace(old, high=len(categories) - 1, missing=missing, categories=categories)
    readings = _as_readings(old.name, present)
    if old.wire.floating:
        return replace(old, missing=missing)
    if np.abs(readings).max() >= _HUGE_READING:
        raise InputError(f"{old.name!r}: expected readings below 1e100 in size; rescale it")
    low, high = _ends(readings, old.origin, old.step)
    return replace(old, low=low, high=high, missing=missing, whole=old.whole and lies_on(readings, 1.0))


def holds_text(column: NDArray[Any]) -> bool:
    return column.dtype == object and any(isinstance(cell, str) for cell in column)


def narrow_port_types(rows: NDArray[Any], dtypes: Sequence[Any]) -> list[PortType | None]:
    """Find the columns that need no sign and no room, should they be whole: flags, and bytes.

    The pixels in an image's corners stay dark, so a wide table is also judged as a whole.
    """
    lowest, highest = np.full((2, len(dtypes)), np.nan)
    for at, column in enumerate(rows.T):
        with suppress(TypeError, ValueError):  # text, or no rows
            readings = column.astype(np.float64)
            lowest[at], highest[at] = np.fmin.reduce(readings), np.fmax.reduce(readings)
    is_bool, is_uint8 = (np.array([dtype == kind for dtype in dtypes]) for kind in (np.bool_, np.uint8))
    flags = is_bool | ((lowest == 0) & (highest == 1))
    bytes_ = (is_uint8 & ~flags) | ((lowest == 0) & (highest == 255))
    if len(dtypes) >= _MIN_PIXELS and lowest.min() >= 0:
        if highest.max() <= 1 and flags.mean() >= 0.25:
            return [_FLAG] * len(dtypes)
        if highest.max() <= 255 and np.mean(bytes_ & (highest > 1)) >= 0.25:
            return [_BYTE] * len(dtypes)
    return [_FLAG if flag else _BYTE if byte else None for flag, byte in zip(flags, bytes_, strict=True)]


def _present(name: str, column: NDArray[Any]) -> tuple[NDArray[Any], bool]:
    """Return the cells that are not missing, and whether any is."""
    present = column[column == column]  # NaN is a missing value
    if len(present) == 0:
        raise InputError(f"{name!r} has no readings, only missing values; leave it out")
    return present, len(present) < len(column)


def _categories(cells: NDArray[Any], known: tuple[str, ...] = ()) -> tuple[str, ...]:
    return (*known, *sorted(set(map(str, cells)) - set(known)))


def _as_readings(name: str, cells: NDArray[Any]) -> NDArray[np.float64]:
    try:
        readings = cells.astype(np.float64)
    except (TypeError, ValueError):
        kind = type(cells[0]).__name__
        raise InputError(f"{name!r}: expected numbers or text, got {kind}; leave that column out") from None
    if not np.isfinite(readings).all():
        raise InputError(f"{name!r}: expected finite readings, got an infinite one; remove or replace it")
    return readings


def _ends(readings: NDArray[np.float64], origin: float, step: float) -> tuple[int, int]:
    low, high = nearest_points([readings.min(), readings.max()], origin, step)
    return int(low), int(high)


def _are_port_values(readings: NDArray[np.float64], missing: bool) -> bool:
    low, high = int(readings.min()), int(readings.max())
    return lies_on(readings, 1.0) and PortType(32, signed=low < 0).holds(low, high, missing)


def lies_on(readings: NDArray[np.float64], step: float) -> bool:
    # The tolerance lets 0.3 pass for three steps of 0.1; whole numbers get none.
    tolerance = 0 if step == 1 else 1e-4
    return bool(np.abs(readings / step - nearest_points(readings, 0, step)).max() <= tolerance)


def _grid_in(
    readings: NDArray[np.float64], points: int, port_type: PortType | None, missing: bool
) -> tuple[float, float, tuple[int, int]]:
    """Return the origin, step and ends of a grid of at most `points` points.

    It is the readings' own decimal grid if that fits, and else an even one. Outliers do not stretch it:
    they are clamped to one more point beyond the others, if the user's `port_type` has room for it.
    """
    below = above = False
    if (step := _decimal_step(readings, points)) is None:
        lowest, highest = _inlier_range(readings, points)
        if points > 4:
            below, above = bool(readings.min() < lowest), bool(readings.max() > highest)
        readings, points = readings[(lowest <= readings) & (readings <= highest)], points - below - above
        step = _decimal_step(readings, points)
    origin = 0.0
    if step is None:
        origin = float(readings.min())
        step = float((as_fraction(readings.max()) - as_fraction(origin)) / max(1, points - 1)) or 1.0
    low, high = _ends(readings, origin, step)
    ends = low - below, high + above
    return origin, step, ends if port_type is None or port_type.holds(*ends, missing) else (low, high)


def _decimal_step(readings: NDArray[np.float64], points: int) -> float | None:
    """Return the coarsest step of 1, 0.1, ... on which all readings lie within `points` points, or None."""
    lowest, highest = float(readings.min()), float(readings.max())
    for decimals in range(10):
        step = float(f"1e-{decimals}")
        fits = (highest - lowest) / step < points - 0.5 and max(-lowest, highest) / step <= _MAX_POINT
        if fits and (decimals == 0 or max(-lowest, highest) >= step) and lies_on(readings, step):
            return step
    return None


def _inlier_range(readings: NDArray[np.float64], points: int) -> tuple[float, float]:
    """Return the range without its outliers, if those would leave the rest few of the points."""
    values, counts = np.unique(readings, return_counts=True)
    if len(values) > _MIN_INLIERS:
        lowest, highest = -_inlier_top(-values[::-1], counts[::-1]), _inlier_top(values, counts)
        if (highest - lowest) / (values[-1] - values[0]) < min(1 / _OUTLIER_SPANS[0], _AMPLE_POINTS / points):
            return lowest, highest
    return values[0], values[-1]


def _inlier_top(values: NDArray[np.float64], counts: NDArray[np.intp]) -> float:
    """Return the highest of the sorted, distinct `values` that is not an outlier.

    A single row is an outlier if it lies a few spans beyond the rest, or more where those have a heavy tail.
    Several rows may be a rare class, so they must lie very far off and share at most two values, as glitches
    and a logger's marks do.
    """
    near, far = _OUTLIER_SPANS
    for n_outliers in (2, 1):
        rows, rest = counts[-n_outliers:].sum(), values[2:-n_outliers]  # the lowest two may be outliers too
        span, quartiles = rest[-1] - rest[0], np.quantile(rest, [0.25, 0.75])
        spans = far if rows > 1 else np.clip(span / (quartiles[1] - quartiles[0]), near, far)
        if (
            rows <= max(1, _MAX_OUTLIER_SHARE * counts.sum())
            and values[-n_outliers] - rest[-1] > spans * span
        ):
            return float(rest[-1])
    return float(values[-1])


def _needed_grid(name: str, readings: NDArray[np.float64]) -> tuple[float, float]:
    """Return the origin and step of the coarsest power-of-ten grid that keeps the quantiles apart."""
    lowest, highest = float(readings.min()), float(readings.max())
    reach = max(-lowest, highest)
    span = highest - lowest or reach
    # Quantiles of the distinct readings, so that a column that is mostly 0 still resolves the rest.
    quantiles = np.unique(np.quantile(np.unique(readings), _QUANTILES, method="lower"))
    needed = _QUANTILES_KEPT_APART * len(quantiles) if len(quantiles) > 100 else len(quantiles)
    exponent = math.floor(math.log10(span))
    while (kept := len(np.unique(nearest_points(quantiles, 0, 10.0**exponent)))) < needed:
        if span / 10.0 ** (exponent - 1) > _MAX_POINT:
            if kept > len(quantiles) / 2:
                break
            outlier = max(lowest, highest, key=lambda end: abs(end - np.median(readings)))
            raise InputError(
                f"{name!r}: no 32-bit port reaches {outlier:g} and also tells the other readings apart; if "
                "that marks a missing value, empty its cell, or else choose a float32 port "
                "(--input NAME:float32)"
            )
        exponent -= 1
    step = float(f"1e{exponent}")
    return (0.0 if reach / step <= _MAX_POINT else lowest), step
