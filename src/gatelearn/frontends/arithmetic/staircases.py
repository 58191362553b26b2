"""Find the integer requantiser that equals a runtime's rounding at every accumulator.

Whatever a runtime does after a sum (a float32 product, two integer roundings, a batch normalisation,
a clip), the result is a monotonic step function of the accumulator: a *staircase*. Bisection finds each step
with the runtime's own arithmetic. A multiplication and a shift that is right on both sides of every step is
then right everywhere, and the narrowest such is taken. If there is none, the steps are kept as thresholds.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.frontends.numerics import Floats, common_power_of_two
from gatelearn.ir.layers import Integers, LookupTable, Nudge, Requantiser, Rescale, Thresholds

MAX_STEPS = 2**22  # of all the channels together
_FEW_STEPS = 3  # so many comparisons are cheaper than a multiplication
_MAX_TABLE = 1024
_SLOPE_BISECTIONS = 52
_PRODUCT_BITS = 61
_FAR = 2**62


class Staircase(NamedTuple):
    """Lists each channel's rising function on the two sides of every step, and at the ends of its range."""

    low: int
    bounds: Integers  # [step, channel]: the first accumulator that gives over `low + step`
    sums: Integers  # [point, channel]
    codes: Integers  # [point, channel], less `low`

    @classmethod
    def of(cls, function: Callable[[Integers], Integers], first: Integers, last: Integers) -> "Staircase":
        """Trace a function of accumulators [point, channel], which lie in `first..last` for each channel."""
        ends = function(np.stack([first, last]))
        low, wanted = int(ends.min()), np.arange(ends.min() + 1, ends.max() + 1)[:, None]
        below, bounds = (np.tile(end, (len(wanted), 1)) for end in (first - 1, last + 1))
        while (unresolved := bounds - below > 1).any():
            middle = ((below + bounds) // 2).clip(first, last)
            reached = function(middle) >= wanted
            below = np.where(unresolved & ~reached, middle, below)
            bounds = np.where(unresolved & reached, middle, bounds)
        sums = np.vstack([below, bounds, first, last, 0 * first - 1, 0 * first]).clip(first, last)
        return cls(low, bounds, sums, function(sums) - low)

    @property
    def is_identity(self) -> bool:
        return bool((self.codes + self.low == self.sums).all())

    def requantiser(self, factors: Floats | None = None) -> Requantiser:
        """Return the cheapest form that is exact. The channels may be one function of `factors * sum`."""
        steps, channels = self.bounds.shape
        if not steps:
            return Rescale.clamp(self.low, self.low)
        for when in Nudge if steps > _FEW_STEPS else ():
            if found := self._rescale(when):
                return found
        thresholds = Thresholds(self.low, self.bounds.T)
        first, last = int(self.sums.min()), int(self.sums.max())
        if channels == 1 and steps > _FEW_STEPS and last - first < min(_MAX_TABLE, 4 * steps):
            return LookupTable(first, thresholds.apply(np.arange(first, last + 1)))
        return (factors is not None and channels > 2 and self._shared_thresholds(factors)) or thresholds

    def _shared_thresholds(self, factors: Floats) -> Thresholds | None:
        """Return one row of thresholds on the exact products, if that serves all the channels."""
        multiplier, (first, last) = factors / common_power_of_two(factors), self.sums[-4:-2]
        if multiplier.min() < 1 or ((np.abs(self.sums) + 1) * multiplier).max() >= _FAR:
            return None
        whole = multiplier.astype(np.int64)
        bounds = (self.bounds * whole).min(axis=1, where=self.bounds <= last, initial=_FAR)
        fits = ((self.bounds - 1) * whole < bounds[:, None]) | (self.bounds == first)
        return Thresholds(self.low, bounds[None], whole) if fits.all() else None

    def _rescale(self, when: Nudge) -> Rescale | None:
        """Find for each channel the least shift at which a multiplier and an offset fit every point."""
        steps, channels = self.bounds.shape
        slopes, found = self._slopes(when), np.zeros((4, channels), np.int64)
        sizes = np.abs(self.sums).max(axis=0) * slopes + steps + 1
        pending = np.arange(channels)
        for shift in range(_PRODUCT_BITS - int(sizes.max()).bit_length()):
            for rounded in (np.floor, np.ceil):
                multiplier = rounded(np.ldexp(slopes[pending], shift)).astype(np.int64)
                offset, nudge, fits = self._offsets(pending, multiplier, shift, when)
                found[:, pending[fits]] = np.array([multiplier, offset, 0 * offset + shift, nudge])[:, fits]
                if not len(pending := pending[~fits]):
                    multiplier, offset, shifts, nudge = found
                    return Rescale(self.low, self.low + steps, multiplier, offset, shifts, nudge, when)
        return None

    def _offsets(
        self, channels: Integers, multiplier: Integers, shift: int, when: Nudge
    ) -> tuple[Integers, Integers, NDArray[np.bool_]]:
        """Return the offset and the nudge of each of these channels, and whether they fit."""
        sums, codes = self.sums[:, channels], self.codes[:, channels]
        products = sums * multiplier
        least = np.where(codes > 0, (codes << shift) - products, -_FAR)
        most = np.where(codes < len(self.bounds), (codes + 1 << shift) - 1 - products, _FAR)
        nudged = products >> shift & 1 == 1 if when is Nudge.IF_ODD else (sums < 0) & bool(when)
        (low, high), (nudged_low, nudged_high) = (
            (least.max(axis=0, where=own, initial=-_FAR), most.min(axis=0, where=own, initial=_FAR))
            for own in (~nudged, nudged)
        )
        offset = np.clip(np.clip(0, nudged_low, nudged_high), low, high)
        nudge = np.clip(offset, nudged_low, nudged_high) - offset
        # With a larger nudge the function could fall between the points.
        rises = (np.abs(nudge) if when is Nudge.IF_ODD else nudge) <= multiplier
        return offset, nudge, (low <= high) & (nudged_low <= nudged_high) & rises

    def _slopes(self, when: Nudge) -> Floats:
        """Return the slopes that leave the offsets most room. That room is concave, so bisection finds it."""
        steps, channels = self.bounds.shape
        is_odd = np.append(np.tile(np.arange(steps) % 2, 2), [0] * 4)[:, None] == 1
        nudged = is_odd if when is Nudge.IF_ODD else (self.sums < 0) & bool(when)
        groups = np.stack([~nudged, nudged] if when else [~nudged])
        floors = np.where(groups & (self.codes > 0), self.codes, -np.inf)
        ceilings = np.where(groups & (self.codes < steps), self.codes + 1, np.inf)
        sums, each = self.sums.astype(np.float64), np.arange(channels)
        low, high = np.zeros(channels), np.full(channels, steps + 1.0)
        for _ in range(_SLOPE_BISECTIONS):
            products = sums * (slopes := (low + high) / 2)
            least, most = floors - products, ceilings - products
            group = (most.min(axis=1) - least.max(axis=1)).argmin(axis=0)
            under, over = least[group, :, each].argmax(axis=1), most[group, :, each].argmin(axis=1)
            is_too_flat = sums[under, each] > sums[over, each]
            low, high = np.where(is_too_flat, slopes, low), np.where(is_too_flat, high, slopes)
        return (low + high) / 2
