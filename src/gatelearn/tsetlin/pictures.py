"""The clauses of a machine for images, as pictures."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from gatelearn.data.conditions import Column
from gatelearn.errors import InputError
from gatelearn.rng.source import is_whole
from gatelearn.tsetlin.patches import Patch
from gatelearn.tsetlin.pruning_exact import tidied
from gatelearn.tsetlin.rules_reading import Reading
from gatelearn.tsetlin.rules_targets import output_labels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PICTURES = 400


def pictures(model: Any, image: Any = None, *, labels: Any = None, count: int = 8) -> "Figure":
    """A Matplotlib figure with a row for each label: the `count` heaviest clauses that vote for it.

    A machine without patches needs `image`, (height, width[, channels]), unless its encoder has one.
    """
    reading = Reading(model)
    clauses, known = tidied(reading.clauses, reading), output_labels(model)
    labels = known if labels is None else list(np.ravel(labels).tolist())
    if not labels or not set(labels) <= set(known):
        raise InputError(f"expected labels among {known}, got {labels}")
    if not (is_whole(count) and 1 <= count * len(labels) <= _MOST_PICTURES):
        raise InputError(
            f"expected 1 to {_MOST_PICTURES} pictures, got {count!r} for each of {len(labels)} labels"
        )
    shape, lists = _shape(reading, image or getattr(model.encoder_, "image", None)), clauses.lists()

    def picture(at: int, weight: int) -> dict[str, Any]:
        levels, caption = np.full(math.prod(shape), np.nan), [f"{weight:+}"]
        asked = list(map(reading.mask, lists[at])) if clauses.LF > 1 else reading.masks(lists[at]).items()
        for column, mask in asked:
            if column < len(levels):
                levels[column] = _level(reading.columns[column], mask)
            else:
                caption.append(reading.columns[column].words(mask))
        return {"levels": levels.reshape(shape), "caption": caption}

    rows = {}
    for label in labels:
        weights = clauses.weights[:, known.index(label)]
        order = np.lexsort((-np.diff(clauses.starts), -weights))[:count]
        rows[label] = [picture(at, int(weights[at])) for at in order if weights[at] > 0]
    from gatelearn.report.clauses import clause_figure  # which loads Matplotlib

    return clause_figure(rows)


def _shape(reading: Reading, image: Any) -> tuple[int, ...]:
    if patch := reading.clauses.patch:
        return patch.height, patch.width, (len(reading.columns) - 2) // (patch.height * patch.width)
    shape = Patch(1, 1, image=image).image
    if shape is None or math.prod(shape) != len(reading.columns):
        raise InputError(
            f"expected image=(height, width[, channels]) of {len(reading.columns)} values, got {image}"
        )
    return shape


def _level(column: Column, mask: int) -> float:
    """The middle of what it allows, from 0 for the darkest cell to 1 for the brightest."""
    cells = [cell for cell in range(len(column.cells)) if mask >> cell & 1]
    return float(np.mean(cells)) / max(1, len(column.cells) - 1) if cells else np.nan
