"""Find the timestamps, clocks and counters of a table, and the order of the rows that they give.

Dates and times of day are parsed into seconds that sort. A numeric column is a counter if it only rises, or
only falls, apart from restarts and jitter. It is told from a reading by which the table was sorted by its
steady rate: the steps of a sorted random sample vary far more than a clock's.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from gatelearn.tables.cells import Column, name_words, quoted
from gatelearn.tables.dependence import Codes, Floats

DAY = 86_400.0

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_CLOCK = re.compile(
    r"(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)? ?(?:[a-z]{1,4})?(?:([-+])(\d\d):?(\d\d)?)?",
    re.IGNORECASE,
)
_DOTTED = re.compile(r"^(\d\d?)\.(\d\d)\.(\d\d(?:[.,]\d+)?)$")  # 18.00.00
_DATES = [
    re.compile(rf"(?:[a-z]{{3,9}},? )??{date}(?:(?:T|,? +|_)(?P<clock>\d.*))?", re.IGNORECASE)
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4}|\d\d(?= )|(?<=\.\d\d\.)\d\d)",
        r"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/](?P<year>\d{4}|\d\d)",
        rf"(?P<day>\d\d?)\.?[- ](?P<month>{_MONTH})[- ](?P<year>\d{{4}}|\d\d)",
        rf"(?P<month>{_MONTH}) (?P<day>\d\d?),? (?P<year>\d{{4}})",
    )
]
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d{8}T\d")

_ALWAYS_TIME = re.compile(r"(time ?stamp|date ?time|date|unix ?time)( (s|ms|us|ns|utc))?")
# These also name measured durations, so the values have to rise with the rows as well.
_TIME_IF_RISING = re.compile(r"(time|elapsed( time)?|uptime|millis|micros)( (s|sec|seconds|ms|us|ns))?")
# Irregular events and a sorted reading rise alike. Only there does a name decide.
_CLOCK_NAME = re.compile(
    r"(t|ts|ms|time|millis|uptime|zeit|temps|tiempo|tijd|ticks?|clock|counter|seq|时间|時間)( (s|sec|ms|us))?"
)
# So do a clock and an evenly stepped sweep.
_READING_NAME = re.compile(
    r"(.* )?(temp|temperature?|volts?|voltage|current|pressure|speed|rpm|freq|frequency|angle|load|force"
    r"|humidity|dose|age|weight|distance|level|setpoint)"
    r"( (?!(id|idx|no|nr|num|cnt|seq|ms|sec|day)\b)\w{1,3}( \w{1,2})?)?"  # a unit
)
_UNIX_WORDS = {"time", "timestamp", "stamp", "date", "datetime", "epoch", "unix", "utc", "ts", "t", "at"}
_UNIX_SECONDS = (6e8, 2.5e9)  # 1989 to 2049
_UNIX_UNITS = (1, 1e3, 1e6, 1e9)
_SECONDS_IN = {
    "s": 1.0,
    "sec": 1.0,
    "seconds": 1.0,
    "ms": 1e-3,
    "millis": 1e-3,
    "us": 1e-6,
    "micros": 1e-6,
    "ns": 1e-9,
}
_RECENT_SECONDS, _EXCEL_DAYS = (1.25e9, 2.2e9), (40_000, 51_000)  # 2009 to 2039
_MIN_TICKS = 16  # distinct values in an average recording; a shorter cycle is a setting
# The spread of a clock's rate, as a share of that of sorted random numbers. More ticks allow more.
_REGULAR_IF_COARSE, _REGULAR, _REGULAR_IF_LONG = 0.35, 0.55, 0.75
_FEW_RATES = 150
_SHORTEST_STEPS = 30  # so many steps near the shortest, in a random sample, come with some ties


@dataclass(frozen=True, eq=False)
class Timestamps:
    """A column of times, in seconds if they were text. `clock_only` times have no date."""

    name: str
    values: np.ndarray | None  # NaN where missing; None if day and month cannot be told apart
    clock_only: bool = False


@dataclass(frozen=True, eq=False)
class CounterShape:
    """A column that only counts up, or only down, apart from restarts and a little jitter."""

    recordings: Codes  # each row's; a restart begins the next
    is_regular: bool  # whether it moves at a steadier rate than a sorted random sample does
    is_strict: bool  # whether it never steps back within a recording
    falls: bool

    @property
    def restarts(self) -> int:
        return int(self.recordings[-1])


def read_timestamps(column: Column, strict: bool) -> Timestamps | None:
    """Return the column's times, or None. Other text among them is an error if `strict`, else missing."""
    if not column.is_text.any():
        return Timestamps(column.name, column.numbers) if _holds_numeric_times(column) else None
    filled = np.flatnonzero(~np.isnan(column.numbers) | column.is_text)
    sample = column.cells[filled[:: max(1, len(filled) // 50)]]
    if 2 * sum(map(is_time, sample)) <= len(sample):
        return None

    clock_only = 2 * np.count_nonzero(~np.isnan(clock_seconds(sample))) > len(sample)
    if clock_only:
        parses = [clock_seconds(column.cells)]
    else:
        parses = [date_seconds(column.cells, day_first) for day_first in (True, False)]
    failures = [np.count_nonzero(np.isnan(parse)) for parse in parses]
    parses = [parse for parse, count in zip(parses, failures, strict=True) if count == min(failures)]
    stray = np.isnan(parses[0]) & (column.is_text | ~np.isnan(column.numbers))
    if strict and stray.any():
        raise column.error(stray, "a date or time", "Correct the cell, or pass the column to --ignore.")
    return Timestamps(column.name, _agreed_parse(parses), bool(clock_only))


def row_times(found: Sequence[Timestamps]) -> tuple[np.ndarray | None, str | None, list[str]]:
    """Return a sortable time for each row, the name of the column that it comes from, and notes."""
    notes = [
        f"The dates in {quoted(stamps.name)} can be read day first or month first, so they do not order "
        "the rows. Write them as 2024-02-01 to test on the latest rows, or give those to --test."
        for stamps in found
        if stamps.values is None
    ]
    usable = [(stamps, forward_filled(stamps.values)) for stamps in found if stamps.values is not None]
    dates = [(stamps.name, values) for stamps, values in usable if not stamps.clock_only]
    clocks = [(stamps.name, values) for stamps, values in usable if stamps.clock_only]
    if dates:
        name, times = dates[0]
        if clocks and not (times % DAY).any():
            times = times + clocks[0][1]
    elif clocks and not notes:
        name, times = clocks[0]
        midnights = np.diff(times, prepend=times[0]) < 0
        if midnights.mean() < 0.1:  # a log that runs through several days, not shuffled rows
            times = times + DAY * np.cumsum(midnights)
    else:
        return None, None, notes
    return (times, name, notes) if times.min() < times.max() else (None, None, notes)


def find_counter(values: Floats, is_clock: bool = False) -> CounterShape | None:
    """Return the shape of a column that counts. One that `is_clock` may restart after a few rows."""
    min_ticks = 4 if is_clock else _MIN_TICKS
    known = np.isfinite(values)
    if 2 * np.count_nonzero(known) < max(len(values), 2 * min_ticks):
        return None
    halves = (values if known.all() else forward_filled(np.where(known, values, np.nan))) / 2  # no overflow
    steps = np.diff(halves)
    ups, downs = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if falls := bool(downs > ups):
        halves, steps, ups, downs = -halves, -steps, downs, ups
    if ups < min_ticks - 1 or downs > ups / (4 if is_clock else 8):
        return None
    restarts = steps < -(min_ticks / 2) * np.median(steps[steps > 0])
    if ups < (min_ticks - 1) * (np.count_nonzero(restarts) + 1):
        return None
    recordings = np.concatenate([[0], np.cumsum(restarts)])
    ticks = np.flatnonzero(steps) + 1
    is_strict = bool(np.count_nonzero(restarts) == downs)
    is_regular = _is_regular(halves, ticks, recordings) or (is_strict and _never_ties(steps[~restarts]))
    return CounterShape(recordings, is_regular, is_strict, falls)


def is_time(cell: str) -> bool:
    """Whether the cell is a date, a time of day, or both."""
    return not all(np.isnan([_clock(_with_colons(cell)), _date(cell, True), _date(cell, False)]))


def clock_seconds(cells: np.ndarray) -> np.ndarray:
    """Return seconds since midnight, with NaN where a cell is not a time of day."""
    # 10.03.04 is a time or a date. In dates the last field is the year, which changes least.
    dotted = [found for found in map(_DOTTED.match, cells) if found]
    dates = len({found[3] for found in dotted}) < len({found[1] for found in dotted}) and all(
        not np.isnan(_date(found[0], True)) for found in dotted
    )
    if dotted and not dates:
        cells = np.array([_with_colons(cell) for cell in cells], object)
    return np.array([_clock(cell) for cell in cells], dtype=np.float64)


def date_seconds(cells: np.ndarray, day_first: bool) -> np.ndarray:
    """Return seconds since 1970, with NaN where a cell is not a date. `day_first` settles 01/02/2024."""
    return np.array([_date(cell, day_first) for cell in cells], dtype=np.float64)


def _with_colons(cell: str) -> str:
    return _DOTTED.sub(r"\1:\2:\3", cell)


def _clock(cell: str) -> float:
    match = _CLOCK.fullmatch(cell)
    if match is None:
        return np.nan
    hour, minute, second, half, sign, zone_hour, zone_minute = match.groups("")
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    zone = int(f"{sign}1") * (60 * int(zone_hour or 0) + int(zone_minute or 0))
    return 60 * (60 * hours + int(minute) - zone) + float(second.replace(",", ".") or 0)


def _date(cell: str, day_first: bool) -> float:
    if _ISO_DATE.match(cell):
        try:
            moment = datetime.fromisoformat(cell)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        except ValueError:
            pass  # the patterns below allow more, such as a zone's name
    match = next(filter(None, (pattern.fullmatch(cell) for pattern in _DATES)), None)
    if match is None:
        return np.nan
    parts = match.groupdict("")
    if "first" in parts:
        parts["day" if day_first else "month"] = parts["first"]
        parts["month" if day_first else "day"] = parts["second"]
    year = int(parts["year"])
    if year < 100:
        year += 2000 if year < 69 else 1900  # the POSIX rule
    try:
        month = parts["month"]
        number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
        midnight = datetime(year, number, int(parts["day"]), tzinfo=UTC).timestamp()
    except ValueError:
        return np.nan
    return midnight + (_clock(_with_colons(parts["clock"])) if parts["clock"] else 0.0)


def hints_at_reading(column: Column) -> bool:
    """Whether a column's name is that of a quantity that is measured or set."""
    return column.named and _READING_NAME.fullmatch(name_words(column.name)) is not None


def hints_at_clock(column: Column) -> bool:
    """Whether a column's name, or the size of its values, would make it a clock if it rises."""
    values = column.numbers[np.isfinite(column.numbers)]
    if len(values):
        low, high = values.min(), values.max()
        if any(_RECENT_SECONDS[0] * unit <= low and high < _RECENT_SECONDS[1] * unit for unit in _UNIX_UNITS):
            return True
        if _are_excel_days(low, high, values):
            return True
    # A capital T alone is as often a temperature.
    return column.named and column.name != "T" and _CLOCK_NAME.fullmatch(name_words(column.name)) is not None


def seconds_in_unit(column: Column) -> float | None:
    """Return the seconds in one unit of a numeric clock, if its name or the size of a Unix time tells."""
    words = name_words(f"{column.name} {column.unit}").split() if column.named else []
    if named := [_SECONDS_IN[word] for word in words if word in _SECONDS_IN]:
        return named[-1]
    low, high = np.nanmin(column.numbers), np.nanmax(column.numbers)
    if _are_excel_days(low, high, column.numbers):
        return DAY
    fits = (
        unit for unit in _UNIX_UNITS if _RECENT_SECONDS[0] * unit <= low <= high < _RECENT_SECONDS[1] * unit
    )
    return next((1 / unit for unit in fits), None)


def _are_excel_days(low: float, high: float, values: Floats) -> bool:
    return bool(_EXCEL_DAYS[0] <= low and high < min(_EXCEL_DAYS[1], low + 3660) and (values % 1 > 0).any())


def _is_regular(values: Floats, ticks: Codes, recordings: Codes) -> bool:
    """Whether a column rises at a steadier rate than a sorted random sample would.

    Over `k` rows, the rate of such a sample varies by `1 / sqrt(k)`, and a clock's by far less. Quartiles
    ignore a log's pauses. Rates are taken between changes, so a coarse clock is regular too.
    """
    reach = int(np.clip(len(ticks) // (25 * (recordings[-1] + 1)), 1, 4))
    start, end = ticks[:-reach], ticks[reach:]
    valid = (recordings[start] == recordings[end]) & (values[end] > values[start])
    if not valid.any():
        return False
    rows = (end - start)[valid]
    # Few rates of whole numbers often coincide, so a rough column must not pass on its quartiles alone.
    if len(rows) < _FEW_RATES and _ties_and_skips(np.diff(values)[np.diff(recordings) == 0]):
        return False
    low, high = np.percentile(np.log((values[end] - values[start])[valid] / rows), [25, 75])
    limit = np.clip(1 - 8 / np.sqrt(len(rows)), _REGULAR, _REGULAR_IF_LONG)
    if len(rows) < 50 and reach == 1 and np.median(rows) >= 5:
        limit = _REGULAR_IF_COARSE  # as a few counts of a random sample are often even by chance
    return bool((high - low) / 1.35 * np.sqrt(np.median(rows)) < limit)


def _ties_and_skips(steps: Floats) -> bool:
    """Whether the steps both repeat values and skip some, as a sorted random sample does.

    A coarse clock only repeats, and a fast one only skips.
    """
    rises = steps[steps > 0]
    return bool(np.mean(steps == 0) > 0.1 and np.mean(rises / 1.5 > rises.min()) > 0.1)


def _never_ties(steps: Floats) -> bool:
    """Whether the steps have a clear minimum above 0, as a loop's period has and a random sample's not."""
    return bool(steps.min() > 0 and np.count_nonzero(steps / 2 <= steps.min()) >= _SHORTEST_STEPS)


def _rises(values: np.ndarray) -> bool:
    return bool((np.diff(values[~np.isnan(values)]) >= 0).all())


def _agreed_parse(parses: list[np.ndarray]) -> np.ndarray | None:
    """Choose between the day-first and month-first parses, or return None if they cannot be told apart.

    Only the order matters, so they conflict only if they sort differently.
    """
    if np.array_equal(np.argsort(parses[0], kind="stable"), np.argsort(parses[-1], kind="stable")):
        return parses[0]
    return next((parse for parse in parses if _rises(parse) or _rises(-parse)), None)


def forward_filled(values: np.ndarray) -> np.ndarray:
    """Replace each NaN by the value above it, and leading ones by the first value."""
    known = ~np.isnan(values)
    return values[np.maximum.accumulate(np.where(known, np.arange(len(values)), np.argmax(known)))]


def _holds_numeric_times(column: Column) -> bool:
    values = column.numbers[~np.isnan(column.numbers)]
    if not len(values) or np.isinf(values).any():
        return False
    low, high = values.min(), values.max()
    unix = any(_UNIX_SECONDS[0] * unit <= low and high < _UNIX_SECONDS[1] * unit for unit in _UNIX_UNITS)
    if not column.named:
        return unix and low < high and _rises(values)
    name = name_words(column.name)
    if _ALWAYS_TIME.fullmatch(name) or (unix and not _UNIX_WORDS.isdisjoint(name.split())):
        return True
    return _TIME_IF_RISING.fullmatch(name) is not None and low < high and _rises(values)
