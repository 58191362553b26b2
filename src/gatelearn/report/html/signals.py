"""Render what is particular to a signal: a test recording on a time line, and the features in words."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from gatelearn.report.html.chart import COLOURS, Chart, ChartAxis, legend, linear, raster
from gatelearn.report.html.markup import Html, counted, meter, note, section, sentence, short, table, tag
from gatelearn.report.text import Record, window_summary

_LETTERS = "0123456789"


def timeline_section(record: Record) -> Html | None:
    """Draw the true labels of one test recording above the answers that a device would give."""
    if not ((timeline := record.get("timeline")) and "signal" in record):
        return None
    rate = record["signal"]["rate"]
    time = linear("seconds" if rate else "samples", *(timeline[end] / (rate or 1) for end in ("from", "to")))
    figure = _labels(record, time) if "labels" in timeline else _numbers(timeline, time)
    summary = (
        "Each answer is drawn over the samples since the one before it, so a device knows it a little later. "
        "Where no truth is drawn, there is no label to test on."
    )
    return section("A test recording", note(summary), figure)


def _labels(record: Record, time: ChartAxis) -> Html:
    timeline = record["timeline"]
    names, own = timeline["labels"], list(map(str, record.get("labels", ())))
    # A class has the colour that it has among the decision regions.
    order = list(dict.fromkeys([*own, *names])) if len({*own, *names}) <= COLOURS else names
    places = [order.index(name) for name in names]
    letters = [_LETTERS[place] if place < COLOURS else "+" for place in places]
    true, given = (
        "".join("." if at is None else letters[at] for at in timeline[side]) for side in ("true", "given")
    )
    selectors = {letter: f"c{letter}" for letter in _LETTERS} | {"+": "rest"}
    chart = Chart(time, ChartAxis("", 0, 9, [(7, "true"), (2, "given")]))
    marks = raster([true] * 4 + ["." * len(true)] + [given] * 4, selectors)
    key = [
        (f"swatch.c{letter}", short(name))
        for letter, name in sorted(zip(letters, names, strict=True))
        if letter != "+"
    ]
    key += [("swatch.rest", "other labels")] * ("+" in letters)
    return tag(
        "figure", chart.render("True and given labels over time", marks, selector="strip"), legend(key)
    )


def _numbers(timeline: Record, time: ChartAxis) -> Html:
    values = [value for side in ("true", "given") for value in timeline[side] if value is not None]
    room = (max(values) - min(values)) / 20 or max(1, abs(values[0]) / 100)
    chart = Chart(time, linear("", min(values) - room, max(values) + room))
    marks = [
        chart.curve(colour, points)
        for side, colour in (("true", "rest"), ("given", "c0"))
        for points in _stretches(timeline[side], time)
    ]
    key = legend([("dot.rest", "true"), ("dot.c0", "given")])
    return tag("figure", chart.render("True and given values over time", marks), key)


def _stretches(values: Sequence[float | None], time: ChartAxis) -> Iterator[list[tuple[float, float]]]:
    """Yield the runs of known values, each with its time."""
    step = (time.high - time.low) / len(values)
    for is_known, run in groupby(enumerate(values), lambda pair: pair[1] is not None):
        if is_known:
            yield [(time.low + (at + 0.5) * step, value or 0) for at, value in run]


def window_features_section(record: Record) -> Html | None:
    """List the features that the stream computes, in words, the most influential first."""
    if not (signal := record.get("signal")):
        return None
    page, meanings = record["page"], signal["features"]
    tips = {record["features"][each["feature"]]["name"]: each["tips"] for each in page["inputs"]}
    # A detector's sample is healthy rows, whose few alarms say nothing of what faults look like.
    tips = tips if page["pairs"] and record.get("task") != "anomaly" else {}

    def row(name: str) -> Html:
        words = tag("td", short(meanings[name] or name, 200), tag("code.below", short(name)))
        if name not in tips:
            return tag("tr.stacks", words, tag("td") if tips else None)
        share = tips[name] / page["pairs"]
        return tag("tr.stacks", words, tag("td.number", f"{share:.0%}", meter(share), data_name="influence"))

    summary = (
        f"{sentence(window_summary(signal))} The model reads {counted(len(meanings), 'feature')} of each.",
        " Influence is how often one tipped the answer, among pairs with different answers." * bool(tips),
    )
    rows = map(row, sorted(meanings, key=lambda name: -tips.get(name, 0)))
    return section("Features", note(summary), table(("feature", "influence")[: 1 + bool(tips)], rows, (1,)))
