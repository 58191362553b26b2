"""Studies of random sources, as PNG plots. A table's first row is the ideal source's."""

import io
from collections.abc import Sequence
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gatelearn.report.text import Record

_MARKERS = "osD^v"  # so that lines differ in grey too
_STATUS_COLOURS = {"enough": "tab:green", "open": "tab:orange", "worse": "tab:gray"}


def accuracy_by_length(table: Sequence[Record], title: str, margin: float | None = None) -> bytes:
    """A line for each series of sources, as in Figures 5 and 6 of Tunheim et al.

    A point is the ideal's mean plus the paired difference. That is the source's own mean unless it had
    fewer runs, whose splits may have been easier or harder.
    """
    ideal, *rows = table
    axes = _axes(title, "length of the sequence, in draws", "mean test accuracy, %")
    names = sorted({row["series"] for row in rows if "mean" in row})
    for name, marker in zip(names, cycle(_MARKERS)):
        series = (row for row in rows if row["series"] == name and "mean" in row)
        points = sorted((row["period"], 100 * (ideal["mean"] + row["difference"])) for row in series)
        axes.plot(*zip(*points, strict=True), marker=marker, markersize=4, linewidth=1.2, label=name)
    if failed := [row["period"] for row in rows if "failure" in row]:
        foot = axes.get_xaxis_transform()
        axes.plot(failed, [0.02] * len(failed), "rx", transform=foot, label="cannot train")
    _mark_ideal(axes, 100 * ideal["mean"], margin)
    return _png(axes)


def loss_by_area(table: Sequence[Record], margin: float, recommended: str | None) -> bytes:
    """Each source's 95% interval. The scale is linear within the margin, and logarithmic beyond."""
    unit = "logic cells" if any("luts" in row for row in table) else "gate equivalents"
    axes = _axes("Accuracy by cost", f"area, in {unit}", "accuracy minus the ideal's, in points")
    axes.set_yscale("symlog", linthresh=100 * margin)
    axes.yaxis.set_major_formatter("{x:g}")
    for status, colour in _STATUS_COLOURS.items():
        if rows := [row for row in table if row.get("status") == status]:
            areas, gaps = [row["area"] for row in rows], [100 * row["difference"] for row in rows]
            reach = [100 * (row["high"] - row["difference"]) for row in rows]
            axes.errorbar(areas, gaps, reach, fmt="o", ms=3, elinewidth=0.6, color=colour, label=status)
    for row in table:
        if row["source"] == recommended:
            axes.plot(row["area"], 100 * row["difference"], "k*", ms=12, zorder=5, label=recommended)
    _mark_ideal(axes, 0, margin)
    return _png(axes)


def _axes(title: str, across: str, up: str) -> Axes:
    axes = Figure(figsize=(8.5, 4.5), layout="constrained").subplots()
    axes.set(title=title, xlabel=across, ylabel=up, xscale="log")
    axes.grid(alpha=0.3)
    return axes


def _mark_ideal(axes: Axes, level: float, margin: float | None) -> None:
    axes.axhline(level, color="black", linestyle="--", linewidth=1, label="ideal")
    if margin:
        axes.axhspan(level - 100 * margin, level, color="black", alpha=0.1, label="margin")


def _png(axes: Axes) -> bytes:
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small", frameon=False)
    file, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(file, format="png", dpi=120)
    return file.getvalue()
