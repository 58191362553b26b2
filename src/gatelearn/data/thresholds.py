"""Where to cut a column of readings into a thermometer code."""

import heapq
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CANDIDATES = 255
_TARGET_BINS = 16
_MOST_FLOAT_CLASSES = 100  # more whole numbers than these, held as floats, are amounts


def label_classes(labels: NDArray[Any] | None) -> NDArray[np.intp] | None:
    """Each row's class. Real targets are binned by quantile, and rows of several labels tell nothing."""
    if labels is None or labels.size != len(labels):
        return None
    found, classes = np.unique(labels.ravel(), return_inverse=True)
    if found.dtype.kind == "f" and (len(found) > _MOST_FLOAT_CLASSES or (found != np.floor(found)).any()):
        return np.searchsorted(quantile_thresholds(labels.ravel(), _TARGET_BINS - 1), found, "right")[classes]
    return classes


def quantile_thresholds(readings: NDArray[Any], count: int) -> NDArray[np.float64]:
    """At most `count` cuts that share the rows evenly, each halfway between two distinct readings."""
    values, repeats = np.unique(readings.astype(np.float64), return_counts=True)
    gaps = np.arange(len(values) - 1)
    if len(gaps) > count:
        # One reading that fills the column must not use up the cuts of all the others.
        weights = repeats.astype(np.float64)
        for _ in range(8):
            weights = np.minimum(weights, weights.sum() / (count + 1))
        below = np.cumsum(weights)
        wanted = below[-1] * np.arange(1, count + 1) / (count + 1)
        gaps = np.unique(np.minimum(np.searchsorted(below, wanted * (1 - 1e-9)), gaps[-1]))
    halfway = values[gaps] / 2 + values[gaps + 1] / 2
    return np.where(halfway > values[gaps], halfway, values[gaps + 1])


def label_thresholds(readings: NDArray[Any], classes: NDArray[np.intp], count: int) -> NDArray[np.float64]:
    """At most `count` cuts, each in turn the one that best separates the classes (by Gini impurity)."""
    candidates = quantile_thresholds(readings, max(count, _CANDIDATES))
    if len(candidates) <= count:
        return candidates
    n_classes = int(classes.max()) + 1
    cells = np.searchsorted(candidates, readings, side="right") * n_classes + classes
    counts = np.bincount(cells, minlength=(len(candidates) + 1) * n_classes).reshape(-1, n_classes)

    chosen: list[int] = []
    queue = [_best_cut(counts, 0, len(counts))]
    while queue and len(chosen) < count:
        _, start, cut, stop = heapq.heappop(queue)
        chosen.append(cut - 1)
        for part in ((start, cut), (cut, stop)):
            if part[1] - part[0] > 1:
                heapq.heappush(queue, _best_cut(counts, *part))
    return candidates[sorted(chosen)]


def _best_cut(counts: NDArray[np.intp], start: int, stop: int) -> tuple[float, int, int, int]:
    def purity(sides: NDArray[np.intp]) -> NDArray[np.float64]:
        return (sides**2).sum(axis=-1) / sides.sum(axis=-1)  # sums of integers: the same on any CPU

    running = np.cumsum(counts[start:stop], axis=0)
    left, whole = running[:-1], running[-1]
    gains = purity(left) + purity(whole - left) - purity(whole)
    best = int(np.argmax(gains))
    return -float(gains[best]), start, start + best + 1, stop
