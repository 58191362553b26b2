"""Draw charts as inline SVG, and with them the picture of a circuit's decision regions.

Coordinates are percentages, so a chart fits any width while its text keeps its size. Pages do not use
Matplotlib, which would add a second to every build and could not follow the reader's dark theme.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from statistics import median_low
from typing import Any, NamedTuple

from gatelearn.report.html.markup import Html, answer, note, number, reading, section, short, tag
from gatelearn.report.text import Record

_MAX_TICKS = 6
_SI_PREFIXES = ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1, ""))

COLOURS, _BANDS = 10, 7
_MAX_FIXED_SHOWN, _MAX_CATEGORY_TICKS = 8, 5
_SIDE, _MIN_ROOM = 48, 4  # in cells: the grid on which labels are placed, and the square that one needs
_MAX_MARK_LENGTH = 3
_NO_BREAK_EQUALS = "\xa0=\xa0"


class ChartAxis(NamedTuple):
    """An axis with (value, label) ticks. It is linear in `transform(value)`."""

    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    transform: Callable[[float], float] = float

    def at(self, value: float) -> float:
        """Return a value's position from 0 to 100. A value past an end is clamped to it."""
        share = (self.transform(value) - self.transform(self.low)) / (
            self.transform(self.high) - self.transform(self.low)
        )
        return round(100 * min(max(share, 0), 1), 2)


def linear(title: str, low: float, high: float, unit: str = "", min_step: float = 0) -> ChartAxis:
    """Make a linear axis, with ticks at a multiple of 1, 2 or 5."""
    power = 10.0 ** math.floor(math.log10((high - low) / _MAX_TICKS))
    max_ticks = _MAX_TICKS if max(abs(low), abs(high)) < 1e4 else _MAX_TICKS // 2  # long numbers need room
    step = max(
        min_step, next(power * n for n in (1, 2, 5, 10, 20, 50) if (high - low) / power / n <= max_ticks)
    )
    values = (step * count for count in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1))
    return ChartAxis(title, low, high, [(value, number(value, 12) + unit) for value in values])


def accuracy_axis(title: str, shares: Sequence[float]) -> ChartAxis:
    """Make an axis in percent, a little wider than the range of `shares`."""
    low, high = 100 * min(shares), 100 * max(shares)
    padding = max((high - low) / 12, 0.5)
    axis = linear(title, low - padding, high + padding, "%")
    return axis._replace(ticks=[tick for tick in axis.ticks if 0 <= tick[0] <= 100.001])


def logarithmic(title: str, values: Sequence[float]) -> ChartAxis:
    """Make an axis in log(1 + value), so that it can show 0 too."""
    low, high = (min(values) + 1) / 1.4 - 1, (max(values) + 1) * 1.4 - 1
    decades = range(math.ceil(math.log10(high + 1)) + 1)
    for firsts in ((1, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [n for n in (0, *(first * 10**d for d in decades for first in firsts)) if low <= n <= high]
        if len(ticks) <= _MAX_TICKS + 1:
            break
    ticks = ticks[:: math.ceil(len(ticks) / (_MAX_TICKS + 1)) or 1]
    return ChartAxis(title, low, high, [(tick, _si_label(tick)) for tick in ticks], math.log1p)


def _si_label(count: int) -> str:
    if count >= 1e12:
        return f"{count:.0e}".replace("+", "")
    return next((f"{count / size:g}{letter}" for size, letter in _SI_PREFIXES if count >= size), "0")


class Chart(NamedTuple):
    """A pair of axes. Its methods take data coordinates and give marks, which `render` puts in a frame."""

    x_axis: ChartAxis
    y_axis: ChartAxis

    def dot(self, selector: str, x: float, y: float, title: str, radius: float = 3.5) -> Html:
        place = {"cx": f"{self.x_axis.at(x)}%", "cy": self._from_top(y)}
        return tag(f"circle.{selector}", tag("title", title), r=radius, **place)

    def line(self, selector: str, xs: Sequence[float], ys: Sequence[float]) -> Html:
        (x1, x2), (y1, y2) = (f"{self.x_axis.at(x)}%" for x in xs), map(self._from_top, ys)
        return tag(f"line.{selector}", x1=x1, x2=x2, y1=y1, y2=y2)

    def horizontal(self, selector: str, y: float) -> Html:
        return self.line(selector, (self.x_axis.low, self.x_axis.high), (y, y))

    def vertical(self, selector: str, x: float) -> Html:
        return self.line(selector, (x, x), (self.y_axis.low, self.y_axis.high))

    def band(self, low: float, high: float) -> Html:
        height = f"{self.y_axis.at(high) - self.y_axis.at(low):.2f}%"
        return tag("rect.band", width="100%", y=self._from_top(high), height=height)

    def curve(self, selector: str, points: Iterable[tuple[float, float]]) -> Html:
        places = " ".join(f"{self.x_axis.at(x)},{self._from_top(y)[:-1]}" for x, y in points)
        return stretched(100, 100, tag(f"polyline.{selector}", points=places))

    def render(self, description: str, *marks: Any, selector: str = "ruled") -> Html:
        lines = [self.horizontal("rule", y) for y, _ in self.y_axis.ticks] if selector == "ruled" else None
        labels = (
            [
                tag("text.across", text, x=f"{self.x_axis.at(x)}%", y="100%", dy=17)
                for x, text in self.x_axis.ticks
            ],
            [tag("text.up", text, x=-7, y=self._from_top(y)) for y, text in self.y_axis.ticks],
        )
        frame = tag("rect.frame", width="100%", height="100%")
        picture = tag("svg", lines, marks, frame, labels, role="img", aria_label=description)
        margin = max((len(text) for _, text in self.y_axis.ticks), default=0)
        return tag(
            f"div.chart.{selector}",
            tag("p.axis", short(self.y_axis.title)),
            tag("div.plot", picture, style=f"margin-left:{margin + 1.5}ch"),
            tag("p.axis.last", short(self.x_axis.title)),
        )

    def _from_top(self, y: float) -> str:
        return f"{100 - self.y_axis.at(y):.5g}%"


def stretched(width: int, height: int, *content: Any) -> Html:
    return tag("svg", content, viewBox=f"0 0 {width} {height}", preserveAspectRatio="none")


def raster(rows: Sequence[str], selectors: dict[str, str]) -> Html:
    """Draw a grid of letters, each with its selector. Runs of equal cells and of equal rows are merged."""
    paths: dict[str, list[str]] = {letter: [] for letter in selectors}
    top = 0
    for row, alike in groupby(rows):
        left, height = 0, len(list(alike))
        for letter, run in groupby(row):
            width = len(list(run))
            paths.get(letter, []).append(f"M{left} {top}h{width}v{height}h-{width}z")
            left += width
        top += height
    shapes = (tag(f"path.{selectors[letter]}", d="".join(path)) for letter, path in paths.items() if path)
    return stretched(len(rows[0]), len(rows), shapes)


def legend(entries: Iterable[tuple[str, Any]]) -> Html:
    """Make a legend from pairs of a mark's classes and its meaning."""
    return tag("ul.legend", (tag("li", tag(f"span.{selector}"), text) for selector, text in entries))


def regions_section(record: Record) -> Html | None:
    """Draw the circuit's answers over its two most influential features, with the rows' density."""
    if not (found := record["page"]["regions"]):
        return None
    axes = [_axis(record["features"][axis["feature"]], axis["from"], axis["to"]) for axis in found["axes"]]
    chart = Chart(axes[0], axes[1] if len(axes) > 1 else ChartAxis("", 0, 1, []))
    key = _key(record, found["key"])
    if any("." in row for row in found["cells"]):
        key["."] = ("rest", "", "other classes")
    picture = chart.render(
        "The circuit's answer over " + " and ".join(short(axis.title) for axis in axes),
        raster(found["cells"], {letter: f"region.{selector}" for letter, (selector, *_) in key.items()}),
        density_dots(found["density"]),
        (
            tag("text.mark", key[letter][1], x=f"{x:.1%}", y=f"{y:.1%}")
            for letter, (x, y) in _label_positions(found["cells"]).items()
            if key[letter][1]
        ),
        selector="map" if len(axes) > 1 else "strip",
    )
    entries = [
        tag("li", tag(f"span.swatch.region.{selector}", mark), text) for selector, mark, text in key.values()
    ]
    if any(row.strip(".") for row in found["density"]):
        entries.append(tag("li", tag("span.swatch", "•"), "where the rows lie"))
    aside = tag("div", tag("ul.legend", entries), note(_fixed_features_note(record)))
    return section("Decision regions", tag("figure.beside", picture, aside))


def _axis(feature: Record, low: float, high: float) -> ChartAxis:
    if not (categories := feature["categories"]):
        is_whole = feature["whole"] and str(feature["wire"]) != "float32"
        return linear(feature["name"], low, high, min_step=is_whole)
    ticks = [(at, short(name, 10)) for at, name in enumerate(categories)]
    return ChartAxis(feature["name"], low, high, ticks[:: math.ceil(len(ticks) / _MAX_CATEGORY_TICKS)])


def _key(record: Record, key: Sequence[Any]) -> dict[str, tuple[str, str, str]]:
    """Give each letter its colour, a short mark that identifies it without colour, and its meaning."""
    if "labels" not in record:
        bands = (round(at * (_BANDS - 1) / (len(key) - 1)) for at in range(len(key)))
        spans = (" to ".join(dict.fromkeys(map(number, ends))) for ends in key)
        entries = [(f"b{band}", "", span) for band, span in zip(bands, spans, strict=True)]
    else:
        colours = key if len(record["labels"]) <= COLOURS else range(len(key))
        names = [answer(record, output) for output in key]
        are_marks = all(0 < len(name) <= _MAX_MARK_LENGTH for name in names)
        entries = [
            (f"c{colour}", name, "") if are_marks else (f"c{colour}", str(output), name)
            for colour, output, name in zip(colours, key, names, strict=True)
        ]
    return {str(at): entry for at, entry in enumerate(entries)}


def density_dots(density: Sequence[str], selector: str = "density") -> Iterator[Html]:
    """Draw a histogram whose rows are texts, as a dot for each digit that grows with it."""
    for line, row in enumerate(density):
        for column, horizontal in enumerate(row):
            if horizontal != ".":
                x, y = f"{(column + 0.5) / len(row):.1%}", f"{(line + 0.5) / len(density):.1%}"
                yield tag(f"circle.{selector}", cx=x, cy=y, r=f"{1.2 * int(horizontal):.1f}")


def _label_positions(cells: Sequence[str]) -> dict[str, tuple[float, float]]:
    """Find the centre of each letter's largest square, by dynamic programming, if a mark fits there."""
    places = [(at + 0.5) / _SIDE for at in range(_SIDE)]
    rows = ["".join(cells[int(y * len(cells))][int(x * len(cells[0]))] for x in places) for y in places]
    squares: dict[str, list[tuple[int, int, int]]] = {}
    above = [0] * (_SIDE + 1)
    for line, row in enumerate(rows):
        sides = [0]
        for column, letter in enumerate(row):
            before = row[column - 1] + rows[line - 1][column - 1 : column + 1]
            sides.append(1 + min(sides[-1], *above[column : column + 2]) if before == letter * 3 else 1)
            squares.setdefault(letter, []).append((sides[-1], column + 1, line + 1))
        above = sides
    middles = {}
    for letter, own in squares.items():
        largest = max(own)[0]
        side, right, bottom = median_low(square for square in own if square[0] == largest)
        if side >= _MIN_ROOM:
            middles[letter] = (right - side / 2) / _SIDE, (bottom - side / 2) / _SIDE
    return middles


def _fixed_features_note(record: Record) -> str:
    page, features = record["page"], record["features"]
    render = [axis["feature"] for axis in page["regions"]["axes"]]
    if not (others := len(features) - len(render)):
        return "The circuit's own answers."
    held = [
        _NO_BREAK_EQUALS.join([short(features[at]["name"]), reading(features[at], each["typical"])])
        for each in sorted(page["inputs"], key=lambda each: -each["tips"])
        if (at := each["feature"]) not in render
    ][:_MAX_FIXED_SHOWN]
    where = "the rows' typical value" if page["from_rows"] else "the middle of the range"
    more = f", and {others - len(held):,} more" * (others > len(held))
    return (
        "The circuit's own answers over the two features with the most influence. "
        f"The rest are held at {where}: {', '.join(held)}{more}."
    )
