"""A table of examples as a function on some points of a box (López et al., Algorithm 1)."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.data.box import Box, Points
from gatelearn.data.feature import Feature, Wire
from gatelearn.errors import InputError

_LARGEST_NUMBER = 2**61


class Table(NamedTuple):
    """Different points, in the order of their `answers`, which are indices into the sorted `labels`."""

    points: Points
    answers: NDArray[np.int64]
    labels: NDArray[Any]
    facts: dict[str, int]


def settled(points: Points, y: Any) -> Table:
    """Rows at one point are settled by majority, and a tie by the smallest label."""
    labels, answers = _labels_of(y, len(points))
    votes, counts = np.unique(np.column_stack([points, answers]), axis=0, return_counts=True)
    places = np.cumsum(np.append(0, (votes[1:, :-1] != votes[:-1, :-1]).any(axis=1)))
    ranked = np.lexsort((-counts, places))
    winners = ranked[np.flatnonzero(np.diff(places, prepend=-1))]
    winners = winners[np.argsort(votes[winners, -1], kind="stable")]
    facts = {
        "rows": len(points),
        "points": len(winners),
        "contradicted_points": int((np.bincount(places) > 1).sum()),
        "overruled_rows": len(points) - int(counts[winners].sum()),
    }
    return Table(votes[winners, :-1], votes[winners, -1], labels, facts)


def from_zero(box: Box) -> Box:
    """Whole numbers are counted from 0, as in the paper, so that those below the rows are unseen too."""

    def lowered(feature: Feature) -> Feature:
        if not feature.whole or feature.low <= 0:
            return feature
        return replace(feature, low=0, wire=Wire.holding(0, feature.high, feature.missing))

    return Box(map(lowered, box))


def encode(box: Box, X: Any) -> list[str]:
    """Each row in the paper's notation: every feature's `point - low` in binary, highest bit first."""
    widths = box.each("bits").tolist()
    return [
        "".join(f"{code:0{width}b}" for code, width in zip(codes, widths, strict=True))
        for codes in (box.quantize(X) - box.each("low")).tolist()
    ]


def _labels_of(y: Any, rows: int) -> tuple[NDArray[Any], NDArray[np.intp]]:
    given = np.asarray(y)
    if not rows or given.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"expected at least one row, and one label for each, got {rows:,} rows and labels of shape "
            f"{given.shape}; write several output bits as one integer"
        )
    given = given.ravel()
    if given.dtype == object:
        if not all(isinstance(label, str) for label in given) and not all(map(np.isreal, given)):
            raise InputError("expected labels that are all text or all numbers; correct or drop the others")
        given = np.array(given.tolist())
    if given.dtype.kind not in "biufU" or (given.dtype.kind == "f" and not np.isfinite(given).all()):
        raise InputError("expected text or a finite number as each row's label; drop the rows that have none")
    labels, answers = np.unique(given, return_inverse=True)
    if labels.dtype.kind in "iu" and max(-int(labels[0]), int(labels[-1])) >= _LARGEST_NUMBER:
        raise InputError(
            f"expected integers within 2^61 of 0, got {labels[0]}..{labels[-1]}; use text labels"
        )
    return labels, answers
