"""Measure serial dependence: whether neighbouring rows resemble each other, and over how many rows.

A log has it, and a random split of a log overstates accuracy. It is detected by the lag-1 autocorrelation of
the readings, and by Cohen's kappa between successive labels. Its span is the integrated autocorrelation time.
A table that was merely sorted, by its class or by some of its columns, looks similar but has independent
rows, so whatever a sort explains is discounted.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]

_MIN_ROWS = 40
_MAX_CELLS, _MAX_ROWS, _CHUNKS = 2_000_000, 50_000, 10  # of the sample of a large table
_MAX_SORT_KEYS = 40
_MAX_SERIES = 16_384  # points from which an autocorrelation time is estimated
_LONG_RUN = 10  # rows
# Lag-1 autocorrelations. A weak one counts only within sorted classes, where it lasts for some rows.
_WEAK, _STRONG, _LASTING = 0.15, 0.45, 8
_BY_READINGS = 0.1  # the most correlation among errors that a cluster's readings are taken to cause
_RUNS = 0.3  # Cohen's kappa between each label and the next, from which labels come in runs


def dependence_span(X: np.ndarray, classes: Codes, order: Codes | None = None) -> int:
    """Return how many consecutive rows are worth one independent row, or 0 if rows are independent.

    `X` is `[row, column]`, of numbers or objects. The rows are taken in `order`, by default the table's own.
    """
    if len(classes) < _MIN_ROWS or is_grid(X):
        return 0
    order = np.arange(len(classes)) if order is None else order
    places = _sample(*X.shape)
    rows, ordered = order[places], classes[order]
    values, labels, adjacent = _as_floats(X[rows]), classes[rows], np.diff(places) == 1
    is_key, levels, tied = _sort_keys(np.column_stack([values, factorized(labels)]), adjacent)
    segments = np.concatenate([[0], np.cumsum(adjacent & ~tied)])
    others, is_sorted = np.flatnonzero(~is_key[:-1]), is_class_sorted(ordered)

    # A single sort key may be a clock or a machine's number. Then labels change along it again and again.
    in_runs = levels == 1 and has_many_long_runs(ordered)
    if tied.sum() < 0.75 * adjacent.sum():
        alike = others[_drift(clipped(values[:, others]))]
        is_strong = len(alike) > 0
    else:
        residuals = centred(clipped(values[:, others]), factorized(segments * (classes.max() + 1) + labels))
        columns, correlations = _resemblance(residuals, tied)
        # While labels are mixed, one column in many that drifts tells a model little.
        needed = 1 if is_sorted else min(len(others) / 4, 8)
        alike, is_strong = others[columns], bool(np.count_nonzero(correlations > _STRONG) >= max(1, needed))
        in_runs |= _run_strength(labels, segments, tied) > _RUNS
    in_runs &= not is_sorted
    if not (in_runs or is_strong or (is_sorted and len(alike))):
        return 0

    # Rows that look alike share their errors only as long as they share their label too.
    stride = -(-len(order) // _MAX_SERIES)
    rows = order[::stride]
    if is_sorted:
        series = centred(clipped(_as_floats(X[np.ix_(rows, alike)])), classes[rows])
    else:
        series = indicators(classes[rows])
    # Points that are a stride apart, and independent, say only that the span is no longer than that.
    time = autocorrelation_time(series)
    span = max(2, round(stride * time))
    return span if in_runs or is_strong or (span >= _LASTING and time > 1.5) else 0


def factorized(values: np.ndarray) -> Codes:
    """Number the distinct values in the order of their first appearance. Missing values count as one."""
    if len(values) > _MAX_ROWS and 4 * len(starts := np.flatnonzero(values[1:] != values[:-1]) + 1) < len(
        values
    ):
        return np.repeat(
            factorized(values[np.append(0, starts)]), np.diff(starts, prepend=0, append=len(values))
        )
    if values.dtype == object:
        seen: dict[str, int] = {}
        return np.array([seen.setdefault(str(cell), len(seen)) for cell in values.tolist()], np.intp)
    _, first, codes = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def strata(quantity: Floats) -> Codes:
    """Return each value's quintile, which stands in for a class where the target is a quantity."""
    return factorized(np.searchsorted(np.quantile(quantity, [0.2, 0.4, 0.6, 0.8]), quantity))


def is_class_sorted(classes: Codes) -> bool:
    """Whether each class comes in one run, or in two as where two sorted tables were joined."""
    return bool(np.count_nonzero(np.diff(classes)) < 2 * len(np.unique(classes)))


def is_grid(X: np.ndarray) -> bool:
    """Whether the rows list the combinations of two or more columns, as a truth table does.

    All combinations may be repeated equally often, as in a factorial experiment.
    """
    combinations, columns = 1, []
    for column in X.T:
        combinations *= int((codes := factorized(column)).max()) + 1
        if combinations > 1.5 * len(X):
            return False
        columns += [codes] * bool(codes.any())
    if len(columns) < 2:
        return False
    counts = np.bincount(np.ravel_multi_index(columns, np.max(columns, 1) + 1), minlength=combinations)
    # A few flags that are held for equally long stretches are a log's.
    return bool(counts.max() == 1 or counts.min() == counts.max() < combinations)


def has_many_long_runs(classes: Codes, stretches: int = 1) -> bool:
    """Whether long runs of labels change more often than thresholds would, along so many sorted stretches."""
    starts = np.flatnonzero(np.diff(classes, prepend=-1))
    long = classes[starts[np.diff(starts, append=len(classes)) >= _LONG_RUN]]
    return bool(np.count_nonzero(np.diff(long)) > 2 * len(np.unique(classes)) * stretches)


def continues_across(borders: Codes, X: np.ndarray, classes: Codes) -> bool:
    """Whether the rows at `borders` follow on from those before them, as where a counter only wraps."""
    if len(borders) < 4:
        return False
    borders = borders[:: 1 + len(borders) * X.shape[1] // _MAX_CELLS]
    rows, count = np.concatenate([borders - 1, borders]), len(borders)
    chance = float(np.square(np.bincount(classes) / len(classes)).sum())
    kappa = (np.mean(classes[borders] == classes[borders - 1]) - chance) / max(1 - chance, 1e-9)
    if kappa > max(_RUNS, 2.5 / np.sqrt(count)) and not is_class_sorted(classes):
        return True
    values = centred(clipped(_as_floats(X[rows])), classes[rows])
    values = values[:, values.any(axis=0)]
    correlations = 1 - np.square(values[:count] - values[count:]).sum(axis=0) / np.square(values).sum(axis=0)
    return bool(len(correlations) and np.median(correlations) > max(0.6, 1 - 0.02 * count))


def autocorrelation_time(series: Floats) -> float:
    """Return the integrated autocorrelation time of `[row, column]`, pooled over the columns: 1 or more."""
    spectrum = np.fft.rfft(series - series.mean(axis=0), 2 * len(series), axis=0)
    covariances = np.fft.irfft(np.square(np.abs(spectrum)).sum(axis=1))[: len(series)]
    if covariances[0] < 1e-9:
        return 1.0
    correlations = covariances[1:] / covariances[0]
    # The correlations add up to -1/2, so one of them ends the sum.
    return 1 + 2 * float(correlations[: np.argmax(correlations < 0.05)].sum())


def indicators(classes: Codes) -> Floats:
    """Return `[row, class]` of 0 and 1, for the commonest classes."""
    return (classes[:, None] == np.argsort(-np.bincount(classes), kind="stable")[:16]).astype(np.float64)


def clipped(values: Floats) -> Floats:
    """Scale each column to unit variance, with outliers clipped and missing values set to the median."""
    values = np.where(np.isfinite(values), values, np.nan)
    ordered, known = np.sort(values, axis=0), np.maximum(0, (~np.isnan(values)).sum(axis=0) - 1)
    low, middle, high = (
        np.nan_to_num(ordered[np.round(share * known).astype(np.intp), np.arange(values.shape[1])])
        for share in (0.02, 0.5, 0.98)
    )
    values = np.where(np.isnan(values), middle, values.clip(low, high))
    values = (values / 2 - middle / 2) / np.where(high > low, high / 2 - low / 2, 1)  # no square overflows
    return values / np.where(high > low, values.std(axis=0), 1)


def group_means(values: Floats, groups: Codes) -> Floats:
    """Return `[group, column]`."""
    sums = np.zeros((groups.max() + 1, values.shape[1]))
    for at, column in enumerate(values.T):
        sums[:, at] = np.bincount(groups, column)
    return sums / np.maximum(1, np.bincount(groups))[:, None]


def centred(values: Floats, groups: Codes) -> Floats:
    """Subtract each group's mean."""
    return np.round(values - group_means(values, groups)[groups], 9)  # a constant leaves exactly 0


def intraclass(values: Floats, groups: Codes) -> float:
    """Return the share of the columns' variance that lies between the groups, beyond chance."""
    total = float(values.var(axis=0, ddof=1).sum())
    return 1 - within_variance(values, groups) / total if total else 0.0


def within_variance(values: Floats, groups: Codes) -> float:
    """Return the variance within the groups, summed over the columns. Every group must have a row."""
    return float(np.square(centred(values, groups)).sum() / max(1, len(groups) - groups.max() - 1))


def partial_r2(classes: Codes, added: Floats, given: Floats) -> float:
    """Return the share of the labels' variance that the `added` columns explain, of what `given` leaves.

    Both are `[row, column]`. The fits are linear, and what chance would explain is taken off.
    """
    rows, columns = (
        slice(None, None, 1 + len(classes) // _MAX_SERIES),
        slice(None, None, 1 + given.shape[1] // 32),
    )
    labels, design, left = indicators(classes[rows]), np.ones((len(classes[rows]), 1)), []
    for values in (given[rows, columns], added[rows]):
        design = np.column_stack([design, clipped(values)])
        left.append(float(np.square(labels - design @ np.linalg.lstsq(design, labels, rcond=None)[0]).sum()))
    chance = (added.shape[1] + 4) / max(1, len(labels) - design.shape[1])
    return 1 - left[1] / left[0] - chance if left[0] > 1e-6 else 0.0


def cluster_correlation(X: np.ndarray | None, classes: Codes, clusters: Codes) -> float:
    """Return how alike a model's errors may be expected to be within a cluster, from 0 to 1.

    A cluster with one label is easily right or wrong as a whole. Readings of its own add a little, and are
    assumed where `X` is None.
    """
    by_labels = intraclass(indicators(classes), clusters)
    if X is None:
        return max(by_labels, _BY_READINGS)
    rows = _sample(*X.shape)
    own, columns = factorized(clusters[rows]), slice(None, None, 1 + X.shape[1] // 64)
    readings = centred(clipped(_as_floats(X[rows, columns])), classes[rows])
    return max(0.0, by_labels, min(_BY_READINGS, intraclass(readings, own)))


def _sample(rows: int, columns: int) -> Codes:
    """Return all rows of a small table, and stretches from all over a large one."""
    wanted = min(_MAX_ROWS, max(2000, _MAX_CELLS // max(1, columns)))
    if rows <= wanted:
        return np.arange(rows)
    starts = np.linspace(0, rows - wanted // _CHUNKS, _CHUNKS).astype(np.intp)
    return (starts[:, None] + np.arange(wanted // _CHUNKS)).ravel()


def _as_floats(X: np.ndarray) -> Floats:
    if X.dtype.kind not in "OUS":
        return X.astype(np.float64)
    columns = (
        factorized(column) if any(isinstance(cell, str | bytes) for cell in column) else column
        for column in X.T
    )
    return np.array(list(columns), np.float64).reshape(X.shape[::-1]).T


def _sort_keys(
    values: Floats, adjacent: NDArray[np.bool_]
) -> tuple[NDArray[np.bool_], int, NDArray[np.bool_]]:
    """Find the columns by which the rows are sorted, one within another. The last column is the label.

    Returns which columns are keys, how many levels of the sort have a feature, and which neighbours tie.
    """
    rises, falls = values[1:] > values[:-1], values[1:] < values[:-1]
    is_key, levels, tied = np.zeros(values.shape[1], bool), 0, adjacent.copy()
    for _ in range(_MAX_SORT_KEYS):
        keys = rises[tied].any(axis=0) != falls[tied].any(axis=0)
        if not keys.any():
            break
        changes = tied & (rises[:, keys] | falls[:, keys]).any(axis=1)
        # A flag that is set once is no level of a sort.
        levels += bool(keys[:-1].any() and changes.sum() > 1)
        is_key |= keys
        tied &= ~changes
    return is_key, levels, tied


def _resemblance(residuals: Floats, pairs: NDArray[np.bool_]) -> tuple[Codes, Floats]:
    """Return up to eight columns whose value says most about the next row's, and their autocorrelations."""
    before, after = residuals[:-1][pairs], residuals[1:][pairs]
    power = (np.square(before) + np.square(after)).sum(axis=0) / 2
    correlations = (before * after).sum(axis=0) / np.maximum(power, 1e-9)
    # A column that is nearly constant has fewer pairs that count, so chance goes further.
    effective = np.square(power) / np.maximum(np.square(np.square(before)).sum(axis=0), 1e-9)
    thresholds = np.maximum(max(_WEAK, 4.5 / np.sqrt(len(before))), 2.5 / np.sqrt(np.maximum(1, effective)))
    strongest = np.argsort(thresholds - correlations, kind="stable")[:8]
    columns = strongest[correlations[strongest] > thresholds[strongest]]
    return columns, correlations[columns]


def _drift(values: Floats) -> Codes:
    """Return up to eight columns that differ more at a lag of 4 than at 1.

    Noise around a function of the sort key differs alike at both.
    """
    steps = np.diff(values, axis=0)
    near, far = np.square(steps).mean(axis=0), np.square(values[4:] - values[:-4]).mean(axis=0)
    # Without noise, a smooth function of the key grows with the lag too, but it hardly ever turns.
    turns = (steps[1:] * steps[:-1] < 0).mean(axis=0) > 0.02
    return np.flatnonzero(turns & (far > near * (1 + max(0.4, 8 / np.sqrt(len(values))))))[:8]


def _run_strength(labels: Codes, segments: Codes, pairs: NDArray[np.bool_]) -> float:
    """Return Cohen's kappa between each label and the next, against chance within each segment."""
    cells = factorized(segments * (labels.max() + 1) + labels)
    chance = (np.bincount(cells)[cells] - 1) / np.maximum(1, np.bincount(segments)[segments] - 1)
    expected = float((1 - chance[1:][pairs]).sum())
    # With few changes to expect, two rare labels side by side prove nothing.
    changes = np.count_nonzero(np.diff(labels)[pairs])
    return 1 - changes / expected if expected - changes > 3 * np.sqrt(expected) else 0.0
