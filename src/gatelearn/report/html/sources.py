"""Render a study of random sources as a page or for a notebook, with its charts as inline SVG."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from gatelearn.report.html.chart import Chart, ChartAxis, accuracy_axis, legend, logarithmic
from gatelearn.report.html.markup import (
    Html,
    card,
    counted,
    fragment,
    note,
    number,
    page,
    percent,
    section,
    sentence,
    table,
    tag,
)
from gatelearn.report.sources import (
    COMPARISON_COLUMNS,
    REPRODUCTION_COLUMNS,
    SIZING_COLUMNS,
    TEXT_COLUMNS,
    answer_lines,
    area_chart,
    area_unit,
    comparison_rows,
    length_chart,
    table_cells,
)
from gatelearn.report.text import Record

_COLOURS = 10
_STATUSES = {"enough": "c2", "open": "hollow.c1", "worse": "rest"}


def sizing_page(record: Record) -> bytes:
    question = (
        "Which is the cheapest random source with which this machine learns as well as with ideal numbers?"
    )
    return page(
        record, "study of random sources", _advice(record), question, _sizing(record), _every_source(record)
    )


def sizing_html(record: Record) -> str:
    folded = tag("details", tag("summary", "Every source"), _table(record["table"], SIZING_COLUMNS))
    return fragment(tag("h2", _advice(record)), _sizing(record), folded)


def reproduction_page(record: Record) -> bytes:
    parts = []
    for name in dict.fromkeys(row["data"] for row in record["table"]):
        rows = [row for row in record["table"] if row["data"] == name]
        pairs = [row for row in comparison_rows(record) if row["data"] == name]
        parts += [
            section(
                name,
                _length_figure([row for row in rows if row["in_figure"]]),
                _table(pairs, COMPARISON_COLUMNS[1:]),
            ),
            section(f"{name}: every source", _table(rows, REPRODUCTION_COLUMNS[1:])),
        ]
    summary = (
        f"The paper's figures beside ours, from {counted(record['runs'], 'run')} for each source, "
        f"on the {record['data']} data. Accuracies are in percent."
    )
    return page(record, "reproduction", record["paper"], summary, parts[::2], parts[1::2])


def _advice(record: Record) -> str:
    return f"Use {record['recommended']}" if record["recommended"] else record["verdict"].capitalize()


def _sizing(record: Record) -> list[Any]:
    ideal, *sources = record["table"]
    cards = []
    if record["recommended"]:
        row = record["confirmations"][-1]
        fresh = f"Against the ideal's {percent(row['ideal'])}, in {counted(row['runs'], 'fresh run')}."
        cards += [
            card(
                "Area",
                number(row["area"]),
                area_unit(record["table"]),
                note("Of ", tag("code", row["source"]), "."),
            ),
            card("Accuracy", percent(row["mean"]), "", note(fresh)),
        ]
    else:
        runs = note(f"The mean of {counted(ideal['runs'], 'run')}.")
        cards.append(card("Accuracy with ideal numbers", percent(ideal["mean"]), "", runs))
    statuses = [row["status"] for row in sources]
    tally = ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses)))
    cards.append(card("Tried", f"{len(sources):,}", "sources", note(sentence(tally))))
    findings = tag("ul.findings", (tag("li", sentence(line.rstrip("."))) for line in answer_lines(record)))
    charts = [
        chart for chart in (_area_figure(record), _length_figure(record["table"], record["margin"])) if chart
    ]
    return [
        tag("div.cards", cards),
        section("Findings", findings),
        section("Accuracy by cost and by length", tag("div.pair", charts)) if charts else None,
    ]


def _every_source(record: Record) -> Html:
    remark = note(
        "Cheapest first. Accuracies are in percent, and passes are those through the sequence in an epoch. "
        "Enough: shown to be within the margin. Worse: shown not to be. Open: the runs cannot tell."
    )
    return section("Every source", remark, _table(record["table"], SIZING_COLUMNS, record["recommended"]))


def _table(rows: Iterable[Record], names: Sequence[str], chosen: str | None = None) -> Html:
    headers, *lines = table_cells(rows, names)
    selectors = ["td.name" if name in TEXT_COLUMNS else "td.number" for name in names]
    body = (tag("tr.chosen" if line[0] == chosen else "tr", map(tag, selectors, line)) for line in lines)
    return table(
        headers,
        body,
        (at for at, name in enumerate(names) if name not in TEXT_COLUMNS),
        ".sources" + ".sized" * (names == SIZING_COLUMNS),
    )


def _length_figure(table: Sequence[Record], margin: float = 0) -> Html | None:
    """Draw `length_chart`, with a line for each series of sources."""
    data = length_chart(table)
    if not data.points:
        return None
    chart = Chart(
        logarithmic(data.x_label, [point.x for point in data.points]),
        accuracy_axis(data.y_label, [data.ideal, data.ideal - margin, *(point.y for point in data.points)]),
    )
    ideal = 100 * data.ideal
    marks = [chart.band(100 * (data.ideal - margin), ideal), chart.horizontal("dashed", ideal)]
    key = [("dash", "ideal"), *[("swatch.band", "margin")] * bool(margin)]
    for index, (name, points) in enumerate(data.series().items()):
        selector = f"c{index % _COLOURS}" + ".hollow" * (index % 2)
        marks.append(chart.curve(selector, [(point.x, 100 * point.y) for point in points]))
        marks += [
            chart.dot(selector, point.x, 100 * point.y, f"{point.source}: {percent(point.mean)}", radius=2.8)
            for point in points
        ]
        key.append((f"dot.{selector}", name))
    return tag("figure", chart.render(data.title, marks), legend(key))


def _area_figure(record: Record) -> Html | None:
    """Draw `area_chart`, on a scale that is linear within the margin and logarithmic beyond."""
    data, margin = area_chart(record["table"]), 100 * record["margin"]
    if not data.points:
        return None
    low = 1.2 * min(-margin, *(100 * point.low for point in data.points))
    high = 1.2 * max(margin / 2, *(100 * point.high for point in data.points))
    steps = [sign * margin * times for times in (1, 3, 10, 30, 100) for sign in (-1, 1)]
    ticks = [(0.0, "0"), *((step, f"{step:+g}") for step in steps if low <= step <= high)]
    losses = ChartAxis(data.y_label, low, high, ticks, lambda y: math.asinh(y / margin))
    chart = Chart(logarithmic(data.x_label, [point.x for point in data.points]), losses)
    marks = [chart.band(-margin, 0), chart.horizontal("dashed", 0)]
    for point in data.points:
        selector, y = _STATUSES[point.series], 100 * point.y
        title = f"{point.source}: {y:+z.2f} points"
        marks.append(chart.line(f"faint.{selector}", [point.x] * 2, [100 * point.low, 100 * point.high]))
        marks.append(chart.dot(selector, point.x, y, title))
        if point.source == record["recommended"]:
            marks.append(chart.dot("ring", point.x, y, title, radius=8))
    key = [(f"dot.{selector}", status) for status, selector in _STATUSES.items()]
    key += [*[("ring", "recommended")] * bool(record["recommended"]), ("swatch.band", "margin")]
    remark = note("Bars are 95% intervals. The scale is even within the margin, and squeezed beyond it.")
    return tag("figure", chart.render(data.title, marks), legend(key), remark)
