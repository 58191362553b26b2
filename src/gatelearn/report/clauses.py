"""Clauses as small pictures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from gatelearn.report.text import Record

_FREE = "0.93"
_COLOURS = colormaps["RdYlBu_r"].with_extremes(bad=_FREE)  # its middle is not grey
_INCHES = 1.15


def clause_figure(rows: Mapping[Any, Sequence[Record]]) -> Figure:
    """Each picture has `levels[down, across, channel]`, from 0 to 1 or NaN, and the lines of a `caption`."""
    every = [picture for row in rows.values() for picture in row]
    lines = max((len(picture["caption"]) for picture in every), default=1)
    channels = every[0]["levels"].shape[2] if every else 1
    across = max(1, *map(len, rows.values()))
    size = max(5, _INCHES * across * min(channels, 3)), (_INCHES + 0.13 * lines) * len(rows) + 0.4
    figure = Figure(figsize=size, layout="constrained")
    for (label, row), frames in zip(
        rows.items(), figure.subplots(len(rows), across, squeeze=False), strict=True
    ):
        for axes in frames[len(row) :]:
            axes.set_axis_off()
        for axes, picture in zip(frames, row, strict=False):
            levels = picture["levels"]
            axes.imshow(
                np.hstack(list(levels.transpose(2, 0, 1))), _COLOURS, vmin=0, vmax=1, interpolation="nearest"
            )
            for channel in range(1, channels):
                axes.axvline(channel * levels.shape[1] - 0.5, color="black", linewidth=0.8)
            axes.set(xticks=[], yticks=[])
            axes.set_xlabel("\n".join(picture["caption"]), fontsize=7, labelpad=2)
        frames[0].set_ylabel(
            "" if label is None else str(label), rotation=0, ha="right", va="center", parse_math=False
        )
    keys: dict[str, Any] = {"must be high": _COLOURS(1.0), "must be low": _COLOURS(0.0), "free": _FREE}
    handles = [Patch(facecolor=colour, edgecolor="0.5", label=text) for text, colour in keys.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=3, frameon=False, fontsize=8)
    return figure
