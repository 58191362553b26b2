"""Cut a long table of samples into unbroken recordings.

A recording ends where the file, the group or the recording's name changes, and where a clock restarts or
jumps by more than its usual jitter. Devices that log in turns are taken apart. A missing reading is held from
the sample before, as firmware would hold it. All recordings must have one sample rate.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.ir.quantiser import nearest_points
from gatelearn.signals.recordings import Recordings
from gatelearn.tables.cells import counted, quoted
from gatelearn.tables.column_roles import Grouping
from gatelearn.tables.dependence import Codes, Floats, factorized

RATE_TOLERANCE = 1.1  # the ratio between the sample rates of two recordings that count as the same
_DRIFT_TOLERANCE, _BLOCK = 1.4, 512  # the same between blocks of so many samples
_MIN_STEPS = 16  # from which a rate is measured
_TURN = 4  # rows; a name that changes this often is that of one of several devices which log in turns
_MAX_JITTER = 3.5  # ticks; a longer step is a break, unless it recurs as with samples that come in packets
_MIN_TURN, _LONG_TURN = 2**6, 2**16  # ticks and counts, before a counter overflows
_UNSORTED = 0.25  # the share of backward steps from which rows are not in the order of their clock


class TimeColumn(NamedTuple):
    """A column of times or sample numbers."""

    name: str
    values: Floats  # [row]
    seconds: float | None = None  # in one of its units, if that is known
    is_time: bool = True  # or else it only counts, and says nothing of the rate


@dataclass(frozen=True, eq=False)
class RawRecordings:
    """Recordings as `Recordings` describes them, whose readings are not quantised yet."""

    readings: NDArray[Any]  # [sample, channel]
    bounds: Codes
    codes: NDArray[np.int32]
    labels: NDArray[Any]
    groupings: tuple[Grouping, ...] = ()
    rate: float | None = None
    period: float | None = None  # between samples, where the clock's unit is unknown
    rows: Codes | None = None  # [sample]: its row in the table
    notes: tuple[str, ...] = ()

    def some_labels(self) -> NDArray[Any]:
        """Return each label at least once, and about in proportion to its samples."""
        counts = np.bincount(self.codes + 1, minlength=len(self.labels) + 1)[1:]
        return np.repeat(self.labels, 1 + counts // (1 + len(self.codes) // 100_000))

    def quantised(self, channels: Box, continuous: bool = False) -> Recordings:
        """Return the recordings as the port values that firmware would push."""
        fits = all(channel.wire.high < 2**31 for channel in channels)
        samples = np.empty(self.readings.shape, np.int32 if fits else np.int64)
        for at, channel in enumerate(channels):
            points = nearest_points(self.readings[:, at], channel.origin, channel.step)
            samples[:, at] = points.clip(channel.wire.low, channel.wire.high, out=points)
        labelled = self.codes, self.labels, continuous
        return Recordings(channels, samples, self.bounds, *labelled, self.groupings, self.rate)


def segment(
    readings: NDArray[Any],
    codes: NDArray[np.int32],
    labels: NDArray[Any],
    keys: Sequence[Grouping],
    clocks: Sequence[TimeColumn] = (),
) -> RawRecordings:
    """Cut rows into recordings. `keys` name them, the coarsest first, and the first clock is the main one.

    Missing `readings` are filled in place.
    """
    owner, clocks = np.zeros(len(readings), np.intp), _unwrapped(clocks)
    for key in keys:
        owner = factorized(owner * len(key.first_rows) + key.ids)
    rows, notes = _row_order(owner, next((clock for clock in clocks if clock.is_time), None))
    starts = np.diff(owner[rows], prepend=-1) != 0
    edges = np.append(np.flatnonzero(starts), len(rows))
    restarts, period, rate = np.zeros(len(rows), bool), None, None
    for clock in clocks:
        values = clock.values[rows]
        if not clock.is_time and np.mean(np.diff(values) < 0) > _UNSORTED:
            continue
        jumps = np.concatenate([_jumps(values[start:stop]) for start, stop in pairwise(edges)])
        if (new := (jumps != 0) & ~starts).any():
            row = int(rows[new.argmax()]) + 1
            notes.append(
                f"Cut the recordings at {counted(int(new.sum()), 'break')} in {quoted(clock.name)}, "
                f"first at row {row:,}."
            )
        starts, restarts = starts | new, restarts | (jumps < 0)
        if clock.is_time and period is None and (period := _period(values, starts, rows, clock)):
            rate = None if clock.seconds is None else 1 / (period * clock.seconds)

    groupings = list(keys)
    if len(keys) > 1 and owner.max() >= len(keys[-1].first_rows):  # as where each person has a trial 1
        joint = Grouping.of(owner, keys[-1].source)
        names = [keys[-1].names[at] for at in keys[-1].ids[joint.first_rows]] if keys[-1].names else ()
        groupings[-1] = replace(joint, names=tuple(names))
    if restarts.any():
        pieces = np.empty(len(rows), np.intp)
        pieces[rows] = np.cumsum(restarts | (np.diff(owner[rows], prepend=-1) != 0))
        groupings.append(replace(Grouping.of(pieces, "restarts of the clock"), latest_first=not keys))

    is_in_order = bool((np.diff(rows) > 0).all())
    readings, kept, starts, own = _without_gaps(readings if is_in_order else readings[rows], starts)
    rows, first = rows[kept], np.flatnonzero(starts)
    groupings = [replace(each, ids=each.ids[rows[first]]) for each in groupings]
    timing = rate, None if rate else period
    bounds = np.append(first, len(rows))
    return RawRecordings(
        readings, bounds, codes[rows], labels, tuple(groupings), *timing, rows, (*notes, *own)
    )


def _unwrapped(clocks: Sequence[TimeColumn]) -> list[TimeColumn]:
    """Undo the overflows of counters with a fixed number of bits, such as a packet's number or `micros()`.

    One that makes only whole turns may as well number each recording's samples, unless another clock runs on.
    """
    falls = [np.flatnonzero(np.diff(clock.values) < 0) for clock in clocks]
    clocks = list(clocks)
    for at, (clock, ends) in enumerate(zip(clocks, falls, strict=True)):
        values, steps = clock.values, np.diff(clock.values)
        if not len(ends) or not (steps > 0).any() or (values % 1).any():
            continue
        turn, tick = 2.0 ** int(np.ptp(values)).bit_length(), np.median(steps[steps > 0])
        wraps = steps + turn < 2 * tick
        is_whole = values[0] == values.min() and (values[ends] == values[-1]).all()
        # Among many restarts of a small count, one may look like an overflow by chance.
        is_likely = turn >= _MIN_TURN * tick and (turn >= _LONG_TURN or 2 * wraps.sum() > len(ends))
        if is_likely and (not is_whole or min(map(len, falls)) < len(ends)):
            clocks[at] = clock._replace(values=values + turn * np.append(0, np.cumsum(wraps)))
    return clocks


def _row_order(owner: Codes, clock: TimeColumn | None) -> tuple[Codes, list[str]]:
    """Order the rows so that each recording's are together, and in the order of time."""
    runs = np.diff(np.flatnonzero(np.diff(owner, prepend=-1, append=-1)))
    # Without a clock, a name that comes back after a long while starts another recording.
    regroups = clock is not None or np.median(runs) <= _TURN
    rows = np.argsort(owner, kind="stable") if regroups else np.arange(len(owner))
    if clock is not None:
        steps = np.diff(clock.values[rows])[np.diff(owner[rows]) == 0]
        if np.count_nonzero(steps < 0) > _UNSORTED * np.count_nonzero(steps):
            # In a log with the newest row first, rows of one tick are the newest first too.
            ties = np.arange(len(owner)) * (
                -1 if 2 * np.count_nonzero(steps < 0) > np.count_nonzero(steps) else 1
            )
            note = f"Put the samples in the order of {quoted(clock.name)}."
            return np.lexsort((ties, clock.values, owner)), [note]
    return rows, []


def _jumps(times: Floats) -> NDArray[np.int8]:
    """Return 1 for each sample that follows a gap, -1 for each that follows a restart, and else 0."""
    steps = np.diff(times, prepend=times[0])
    if not (steps > 0).any():
        return -(steps < 0).astype(np.int8)
    tick = float(np.median(steps[steps > 0]))
    near = steps[(steps > 0) & (steps <= _MAX_JITTER * tick)]
    usual = max(np.quantile(near, 0.98, method="lower"), np.quantile(steps, 0.94, method="lower"))
    return (steps > usual + max(tick, usual - tick) / 2).astype(np.int8) - (steps <= -tick)


def _period(times: Floats, starts: NDArray[np.bool_], rows: Codes, clock: TimeColumn) -> float | None:
    """Return the time between samples, or None if too few tell. Raise InputError if it is not one."""
    for is_first, tolerance in (
        (starts | (np.arange(len(times)) % _BLOCK == 0), _DRIFT_TOLERANCE),
        (starts, RATE_TOLERANCE),
    ):
        first = np.flatnonzero(is_first)
        last = np.append(first[1:], len(times)) - 1
        ticks = np.cumsum(np.diff(times, prepend=times[0]) > 0)
        told = ticks[last] - ticks[first] >= _MIN_STEPS
        if not told.any():
            periods = np.zeros(0)
            continue
        first, last = first[told], last[told]
        periods = (times[last] - times[first]) / (last - first)
        # A coarse clock may be a tick off at either end.
        slack = 1 + 1 / (ticks[last] - ticks[first])
        fast, slow = int((periods * slack).argmin()), int((periods / slack).argmax())
        if periods[slow] / slack[slow] > tolerance * periods[fast] * slack[fast]:
            found = " and ".join(
                f"{describe_period(periods[at], clock.seconds)} from row {rows[first[at]] + 1:,}"
                for at in sorted((fast, slow))
            )
            raise InputError(
                f"Expected one sample rate by {quoted(clock.name)}, found {found}. Resample the recordings "
                "to the device's rate. If that column is not the time of sampling, pass it to --ignore."
            )
    return float(f"{np.average(periods, weights=last - first):.6g}") if len(periods) else None


def describe_period(period: float, seconds: float | None) -> str:
    return f"a step of {period:.4g}" if seconds is None else f"{1 / (period * seconds):,.5g} Hz"


def _without_gaps(
    readings: NDArray[Any], starts: NDArray[np.bool_]
) -> tuple[NDArray[Any], NDArray[np.bool_], NDArray[np.bool_], list[str]]:
    """Hold each channel's last reading where one is missing. Drop the rows that have none, or none to hold.

    Return the readings, the mask of the rows kept, which of those start a recording, and notes.
    """
    kept = np.ones(len(readings), bool)
    if readings.dtype.kind != "f" or not (is_missing := np.isnan(readings)).any():
        return readings, kept, starts, []
    places, is_empty = np.arange(len(readings)), is_missing.all(axis=1)
    first = np.maximum.accumulate(np.where(starts | np.roll(is_empty, 1), places, 0))
    for column, gaps in zip(readings.T, is_missing.T, strict=True):
        latest = np.maximum.accumulate(np.where(gaps, -1, places))
        kept &= latest >= first
        column[:] = column[latest]
    kept &= ~is_empty
    if not kept.any():
        raise InputError(
            "Expected a reading of each channel in some recording, found none. Ignore empty ones."
        )
    held, dropped = int(is_missing[kept].sum()), int((~kept).sum())
    notes = [
        f"Held the last reading in place of {counted(held, 'missing one')}, as firmware must too."
    ] * bool(held)
    notes += [f"Cut the recordings at {counted(dropped, 'row')} without readings."] * bool(dropped)
    return readings[kept], kept, (starts | ~np.roll(kept, 1))[kept], notes
