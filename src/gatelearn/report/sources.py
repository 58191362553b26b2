"""Describe a study of random sources: its text for a terminal, its tables' cells, and its charts' data.

The terminal, the HTML page and the PNG plots all take their content from here. The first row of a study's
table is the ideal source's.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from gatelearn.report.text import Record, printable

_ACCURACIES = ("mean", "p5", "p95", "min", "max")
_COST = ("area", "rom_bits", "flip_flops", "xor_gates", "toggles_per_draw", "luts", "registers", "ram_blocks")
COLUMNS = (
    *("data", "source", "period", "runs", *_ACCURACIES, "passes_per_epoch", *_COST),
    *("difference", "low", "high", "status", "failure", "conditional_bias", "biased_pair"),
)
SIZING_COLUMNS = (
    *("source", "runs", *_ACCURACIES, "difference", "passes_per_epoch"),
    *("conditional_bias", "area", "status"),
)
REPRODUCTION_COLUMNS = ("data", "source", *_ACCURACIES, "passes_per_epoch")
COMPARISON_COLUMNS = ("data", "source", "figure", "paper", "ours")
TEXT_COLUMNS = ("data", "source", "figure", "status")  # the other columns hold numbers
_TITLES = {
    "p5": "5%",
    "p95": "95%",
    "passes_per_epoch": "passes",
    "difference": "vs ideal",
    "conditional_bias": "bias",
}
_MAX_NAMED = 5


def describe_sizing(record: Record) -> str:
    """Format the table, cheapest source first, and then the recommendation."""
    return "\n".join([*_table(record["table"], SIZING_COLUMNS), "", *map(printable, answer_lines(record))])


def describe_reproduction(record: Record) -> str:
    """Format every source's accuracy, and then the paper's figures beside ours."""
    heading = f"{record['paper']}: {record['runs']:,} runs a cell, on the {record['data']} data"
    return "\n".join(
        [
            *_table(record["table"], REPRODUCTION_COLUMNS),
            "",
            heading,
            *_table(comparison_rows(record), COMPARISON_COLUMNS),
        ]
    )


def comparison_rows(record: Record) -> list[Record]:
    """Return the record's comparison with the paper, with both sides' figures as text."""
    return [
        {**row, "figure": _TITLES.get(row["figure"], row["figure"])}
        | {side: _cell(row["figure"], row[side]) or "failed" for side in ("paper", "ours")}
        for row in record["comparison"]
    ]


def answer_lines(record: Record) -> Iterator[str]:
    """Yield a sizing study's findings: notes, confirmations, undecided sources and the verdict."""
    left_out = record.get("columns", {}).get("left_out", {})
    yield from (f"left out: {name} ({reason})" for name, reason in left_out.items())
    yield from (f"note: {note}" for note in record["notes"])
    for row in record["confirmations"]:
        outcome = "confirmed" if row["passed"] else "not confirmed"
        yield f"{outcome}: {row['source']}, {row.get('failure') or _confirmation(row)}"
    within = f"within {100 * record['margin']:g} point{'' if record['margin'] == 0.01 else 's'} of the ideal"
    if undecided := record["undecided"]:
        more = f", and {len(undecided) - _MAX_NAMED} more" if len(undecided) > _MAX_NAMED else ""
        title = "cheaper, but still open" if record["recommended"] else "still open"
        yield f"{title}: {'; '.join(undecided[:_MAX_NAMED])}{more}"
    if record["recommended"]:
        area = record["confirmations"][-1]["area"]
        yield f"recommended: {record['recommended']}, area {area:,g}, the cheapest shown to be {within}"
        if "taps" in (source := record["source"]):
            yield f"taps {'/'.join(map(str, source['taps']))}, seed {source['seed']:#x}"
    elif undecided:
        yield f"too few runs: {record['runs']:,} cannot show that a source is {within}; raise the runs"
    else:
        yield f"none qualifies: no source is {within}; try longer ones, or widen the margin"


def _confirmation(row: Record) -> str:
    points = [f"{100 * row[name]:+.2f}" for name in ("difference", "low", "high")]
    return (
        f"{row['mean']:.2%} against the ideal's {row['ideal']:.2%} in {row['runs']:,} fresh runs on other "
        f"test rows: {points[0]} points ({100 * row['confidence']:.3g}% interval {points[1]} to {points[2]})"
    )


def table_cells(rows: Iterable[Record], names: Sequence[str]) -> list[list[str]]:
    """Format the columns `names` of the rows as text, below a row of headers."""
    headers = [_TITLES.get(name, name) for name in names]
    return [headers, *([_cell(name, row.get(name)) for name in names] for row in _with_failures(rows))]


def _table(rows: Iterable[Record], names: Sequence[str]) -> Iterator[str]:
    lines = table_cells(rows, names)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = ["<" if name in TEXT_COLUMNS else ">" for name in names]
    for line in lines:
        yield "  ".join(f"{c:{side}{w}}" for c, side, w in zip(line, sides, widths, strict=True)).rstrip()


def _with_failures(rows: Iterable[Record]) -> Iterator[Record]:
    return ({**row, "mean": "failed"} if "failure" in row else row for row in rows)


def _cell(name: str, value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if name == "difference":
        return f"{100 * value:+z.1f}"
    if name == "conditional_bias":
        return f"{value:.2f}"
    if name in _ACCURACIES:
        return f"{100 * value:.1f}"
    return f"{value:.3g}" if name == "passes_per_epoch" and value < 100 else f"{value:,.0f}"


class ChartPoint(NamedTuple):
    """One source on a chart. `y` and its 95% interval from `low` to `high` are fractions, not percentages."""

    source: str
    series: str
    x: float
    y: float
    low: float
    high: float
    mean: float  # the source's own mean accuracy


class SourceChart(NamedTuple):
    """The data and labels of a chart of sources, which `plots` draws as PNG and `html.sources` as SVG."""

    title: str
    x_label: str
    y_label: str
    ideal: float  # the y of the ideal source, below which the margin lies
    points: list[ChartPoint]
    failed: list[float]  # the x of each source that cannot train the machine

    def series(self) -> dict[str, list[ChartPoint]]:
        """Group the points by series, in the order of their names, and sort each series by x."""
        ordered = sorted(self.points, key=attrgetter("series", "x"))
        return {name: list(points) for name, points in groupby(ordered, attrgetter("series"))}


def length_chart(table: Sequence[Record]) -> SourceChart:
    """Chart accuracy against the period of each source, as Figures 5 and 6 of Tunheim et al. (2022) do.

    A point is the ideal's mean plus the paired difference. That is the source's own mean unless it had
    fewer runs, whose splits may have been easier or harder.
    """
    labels = "Accuracy by length", "length of the sequence, in draws", "mean test accuracy"
    return _chart(labels, table, table[0]["mean"], x="period", series="series")


def area_chart(table: Sequence[Record]) -> SourceChart:
    """Chart each source's paired difference from the ideal against its area, with a series per status."""
    labels = "Accuracy by cost", f"area, in {area_unit(table)}", "accuracy minus the ideal's, in points"
    return _chart(labels, table, 0, x="area", series="status")


def area_unit(table: Sequence[Record]) -> str:
    return "logic cells" if any("luts" in row for row in table) else "gate equivalents"


def _chart(
    labels: tuple[str, str, str], table: Sequence[Record], ideal: float, x: str, series: str
) -> SourceChart:
    """`x` and `series` name the columns that place and group the sources."""
    points = [
        ChartPoint(
            source=row["source"],
            series=row[series],
            x=row[x],
            y=ideal + row["difference"],
            low=ideal + row["low"],
            high=ideal + row["high"],
            mean=row["mean"],
        )
        for row in table
        if "difference" in row
    ]
    return SourceChart(*labels, ideal, points, [row[x] for row in table if "failure" in row])
