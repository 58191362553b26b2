"""Explain a circuit for its report: feature influence, decision regions and rules.

All three are measured on a sample of points, which are the user's rows if there are any. Influence counts how
often each feature changes the answer. The decision regions are the answers over the two most influential
features, with the others held at a typical point. The rules are read from the graph itself, if it is a small
tree, a rule list or a vote among clauses. The results are plain data for report.json.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.ir.box import Box, Points
from gatelearn.ir.conditions import Condition, GraphConditions, as_bitset, conjunction
from gatelearn.ir.graph import Graph, Op
from gatelearn.ir.outputs import Labels, Scale, plain_labels, rows_differ, vector_size
from gatelearn.ir.simulation import random_points
from gatelearn.ir.stream import Stream

Evaluate = Callable[[Points], NDArray[np.int64]]

_SAMPLE_CELLS, _MIN_SAMPLE, _MAX_SAMPLE = 2**18, 256, 4096  # the first is points times features
_MIN_ROWS = 5  # the typical point of fewer would give a row away

_PAIRS_PER_POINT = 8  # that are drawn, since most pairs may have the same answer

_MAX_CELLS, _MIN_ACROSS, _MAX_ACROSS = 2**20, 16, 80
_MAX_CLASSES, _BANDS = 10, 7
# The picture must not give the rows away: few bins, few levels, and no mark for a row or two.
_DENSITY_BINS, _DENSITY_LEVELS, _MIN_ROWS_MARKED = 16, 3, 3

_MAX_EDGES = 50_000  # a larger graph is not read
_MAX_PATHS = 40
_MAX_CLAUSES, _MAX_PER_CLASS = 24, 3
_MAX_CONDITIONS = 12  # that are shown of a clause

_MAX_INPUTS, _MIN_OF_MANY, _MAX_OF_MANY = 32, 4, 12  # of more inputs than the first, only a few are shown


class PointSample(NamedTuple):
    """The points on which a circuit is explained, with its answers to them."""

    points: Points
    answers: NDArray[np.int64]
    typical: Points  # one point
    from_rows: bool  # or else the points are random
    near_data: bool  # the points lie where the data do, which may be a small part of the box


def explain_circuit(
    box: Box, labels: Labels, graph: Graph, evaluate: Evaluate, sample: PointSample
) -> dict[str, Any]:
    """Return the influence of the inputs, the decision regions and the rules.

    `inputs` has every feature in its order, or of many features, those that change the answer most often.
    """
    counts = influence_counts(evaluate, sample, isinstance(labels, Scale))
    ranking = np.argsort(-counts, kind="stable").tolist()
    shown = ranking[: np.clip(np.count_nonzero(counts), _MIN_OF_MANY, _MAX_OF_MANY)]
    typical = box.readings(sample.typical).tolist()
    return {
        "from_rows": sample.from_rows,
        "sampled": len(sample.points),
        "pairs": int(counts.sum()),
        "inputs": [
            {"feature": at, "tips": int(counts[at]), "typical": typical[at]}
            for at in (range(len(box)) if len(box) <= _MAX_INPUTS else shown)
        ],
        "regions": None
        if vector_size(labels)
        else decision_regions(box, labels, evaluate, sample, ranking[:2]),
        "rules": None if vector_size(labels) else extract_rules(graph, box, labels, sample),
    }


def output_meaning(labels: Labels) -> dict[str, Any]:
    """Return the report's entry on what the answer means: a scale, or labels."""
    if isinstance(labels, Scale):
        return {"output": {name: value for name, value in asdict(labels).items() if name != "size" or value}}
    return {"labels": plain_labels(labels.tolist())}


def stream_facts(stream: Stream | None) -> dict[str, Any]:
    """Return the report's entry on how a signal is cut into windows, and on its features in words."""
    if stream is None:
        return {}
    shape = {"window": stream.window, "hop": stream.hop, "smoothing": stream.smoothing, "rate": stream.rate}
    return {"signal": {**shape, "features": {each.name: each.meaning for each in stream.outputs}}}


def sample_points(box: Box, evaluate: Evaluate, rows: Any = None, ranges: Any = None) -> PointSample:
    """Sample the rows, or else draw points within `ranges`, each feature's lowest and highest point."""
    generator, count = (
        np.random.default_rng(0),
        int(np.clip(_SAMPLE_CELLS // len(box), _MIN_SAMPLE, _MAX_SAMPLE)),
    )
    if rows is None or len(points := box.quantize(_sample_rows(rows, count, generator))) < _MIN_ROWS:
        points = random_points(box, count, generator, ranges)
        low, high = (box.each("low"), box.each("high")) if ranges is None else np.transpose(ranges)
        return PointSample(points, evaluate(points), (low + high + 1) // 2, False, ranges is not None)
    return PointSample(points, evaluate(points), _typical(box, points), from_rows=True, near_data=True)


def _sample_rows(rows: Any, count: int, generator: np.random.Generator) -> Any:
    is_list = isinstance(rows, list | tuple)
    shape = (len(rows),) if is_list else getattr(rows, "shape", ())
    if not (shape and shape[0]):
        got = "none" if shape else type(rows).__name__
        raise InputError(f"expected rows to be a table of readings, got {got}; or leave rows out")
    chosen = generator.permutation(shape[0])[:count]
    if is_list:
        return [rows[at] for at in chosen]
    return rows.tocsr()[chosen].toarray() if hasattr(rows, "tocsr") else getattr(rows, "iloc", rows)[chosen]


def _typical(box: Box, points: Points) -> Points:
    """Return each feature's interquartile mean, missing values apart, or its commonest category.

    Medians would reveal the middle row wherever the columns rise together.
    """
    readings = box.readings(np.minimum(np.sort(points, axis=0), box.each("high")))  # missing values sort last
    counts = np.maximum((points <= box.each("high")).sum(axis=0), 1)
    ranks, trimmed = np.arange(len(points))[:, None], (counts + 1) // 4
    means = readings.mean(axis=0, where=(trimmed <= ranks) & (ranks < counts - trimmed))
    typical = box.nearest(means).astype(np.int64)
    for at, feature in enumerate(box):
        if feature.categories:
            typical[at] = np.bincount(points[:, at])[: len(feature.categories)].argmax()
    return np.minimum(typical, box.each("high"))


def influence_counts(evaluate: Evaluate, sample: PointSample, is_number: bool) -> NDArray[np.int64]:
    """Count how often each feature is the one that changes the answer.

    A point is turned into one with another answer, feature by feature in a random order. Bisection finds the
    step at which the answer changes, so the cost grows with the logarithm of the number of features.
    """
    points, answers = sample.points, sample.answers
    generator, (count, width) = np.random.default_rng(0), points.shape
    starts, ends = generator.integers(count, size=(2, _PAIRS_PER_POINT * max(count, 256)))
    pairs = np.flatnonzero(rows_differ(answers[starts], answers[ends]))[: max(count, 256)]
    if not len(pairs):
        return np.zeros(width, np.int64)
    starts, ends = starts[pairs], ends[pairs]
    first, last = points[starts], points[ends]
    order = generator.permuted(np.tile(np.arange(width), (len(pairs), 1)), axis=1)
    near, far = np.zeros(len(pairs), np.int64), np.full(len(pairs), width)
    while (far - near > 1).any():
        middle = (near + far) // 2
        given = evaluate(np.where(order < middle[:, None], last, first))
        # A number has changed once it is over half way.
        gone, left = (np.abs(given - answers[at]).reshape(len(at), -1).sum(axis=1) for at in (starts, ends))
        stays = gone <= left if is_number else gone == 0
        near, far = np.where(stays, middle, near), np.where(stays, far, middle)
    return np.bincount((order == near[:, None]).argmax(axis=1), minlength=width)


class _RegionAxis(NamedTuple):
    feature: int
    points: Points  # of the cells, rising
    edges: tuple[float, float]  # as readings


def decision_regions(
    box: Box, labels: Labels, evaluate: Evaluate, sample: PointSample, features: Sequence[int]
) -> dict[str, Any] | None:
    """Return a picture of the answers over one or two features, or None.

    `cells` has a text for each row, the top one first. A digit is an index into `key`, and a dot any other.
    There is no picture if it would have one colour, or if an axis has no range but that of all floats.
    A constant feature gets no axis.
    """
    if not sample.from_rows and box.each("wire.floating")[list(features)].any():
        return None
    side = int(np.clip(math.isqrt(_MAX_CELLS // len(box)), _MIN_ACROSS, _MAX_ACROSS))
    axes = [_axis(box, sample, feature, side) for feature in features]
    if not (axes := [axis for axis in axes if len(axis.points) > 1 and axis.edges[0] < axis.edges[1]]):
        return None
    grids = np.meshgrid(*(axis.points for axis in axes))
    points = np.tile(sample.typical, (grids[0].size, 1))
    for axis, grid in zip(axes, grids, strict=True):
        points[:, axis.feature] = grid.ravel()
    answers = evaluate(points).reshape(-1, len(axes[0].points))
    if answers.min() == answers.max():
        return None
    key, places = _bands(labels, answers) if isinstance(labels, Scale) else _classes(answers)
    return {
        "axes": [{"feature": axis.feature, "from": axis.edges[0], "to": axis.edges[1]} for axis in axes],
        "key": key,
        "cells": _texts(places),
        "density": _density(box, sample, axes) if sample.from_rows else [],
    }


def _axis(box: Box, sample: PointSample, at: int, side: int) -> _RegionAxis:
    """Return an axis of at most `side` cells for one feature, over the range of the sample."""
    feature, column = box.features[at], sample.points[:, at]
    low, high = feature.low, feature.high
    column = column[column <= high]
    if sample.near_data and len(column) and not feature.categories and high - low >= side:
        start, stop = np.percentile(box.readings(column, at), [1, 99])  # past these, tails squeeze the rest
        room = (stop - start) / 8 or (max(abs(start), 1) if feature.wire.floating else math.inf)
        low, high = box.nearest(np.array([start - room, stop + room]), at).astype(np.int64).tolist()
    start, stop = box.readings(np.array([low, high]), at).tolist()
    if feature.wire.floating or high - low >= side:
        middles = start + (stop - start) * (np.arange(side) + 0.5) / side
        return _RegionAxis(at, box.nearest(middles, at).astype(np.int64), (start, stop))
    return _RegionAxis(at, np.arange(low, high + 1), (start - feature.step / 2, stop + feature.step / 2))


def _classes(answers: NDArray[np.int64]) -> tuple[list[Any], NDArray[np.int64]]:
    """Return the classes with the largest areas, and each cell's index among them, or -1."""
    areas = np.bincount(answers.ravel())
    shown = np.sort(np.argsort(-areas, kind="stable")[: min(_MAX_CLASSES, np.count_nonzero(areas))])
    places = np.full(len(areas), -1)
    places[shown] = np.arange(len(shown))
    return shown.tolist(), places[answers]


def _bands(scale: Scale, answers: NDArray[np.int64]) -> tuple[list[Any], NDArray[np.int64]]:
    """Return the least and greatest number in each band of a regressor's answers, and each cell's band."""
    bands = ((answers - answers.min()) / (np.ptp(answers) + 1) * _BANDS).astype(np.int64)
    bands = bands if len(np.unique(answers)) > _BANDS else answers
    used, places = np.unique(bands, return_inverse=True)
    key = [scale[np.sort(answers[bands == band])[[0, -1]]].tolist() for band in used]
    return key, places.reshape(answers.shape)


def _density(box: Box, sample: PointSample, axes: Sequence[_RegionAxis]) -> list[str]:
    """Return a coarse histogram of the rows, without the bins that have too few to show."""
    readings = np.column_stack([box.readings(sample.points[:, axis.feature], axis.feature) for axis in axes])
    max_bins = min(_DENSITY_BINS, max(2, math.isqrt(len(readings) // _MIN_ROWS_MARKED)))
    # Bins that hold now one point and now two would show stripes that the rows do not have.
    bins = [len(axis.points) if len(axis.points) < 2 * max_bins else max_bins for axis in axes]
    whole = readings[~np.isnan(readings).any(axis=1)]
    counts = np.atleast_2d(np.histogramdd(whole, bins, [axis.edges for axis in axes])[0].T)
    return histogram_texts(counts, _MIN_ROWS_MARKED)


def histogram_texts(counts: NDArray[Any], least: int) -> list[str]:
    """Write 2-D counts as a text for each row, the last first: a few levels, and a dot for under `least`."""
    levels = np.ceil(_DENSITY_LEVELS * np.sqrt(counts / max(counts.max(), 1))).astype(np.int64)
    return _texts(np.where(counts < least, -1, levels))


def _texts(digits: NDArray[np.int64]) -> list[str]:
    return ["".join(row) for row in np.array(list("0123456789."))[digits[::-1]].tolist()]


def extract_rules(graph: Graph, box: Box, labels: Labels, sample: PointSample) -> dict[str, Any] | None:
    """Return the graph's rules, or None if it is too large or of another shape.

    `kind` is "tree" if just one rule holds at each point, "list" if the first that holds answers, or
    "votes". Each rule `gives` an output integer, and `covers` a share of the sample.
    """
    if sum(len(node.args) for node in graph) > _MAX_EDGES:
        return None
    conditions = GraphConditions(graph, box, sample.points)
    paths = _paths(graph, conditions, len(sample.points))
    return paths if paths or isinstance(labels, Scale) else _voting_clauses(graph, conditions, sample)


def _paths(graph: Graph, conditions: GraphConditions, count: int) -> dict[str, Any] | None:
    """Return a rule for each path from the root of a small tree of selects to a leaf."""
    leaves: list[tuple[Condition, int]] = []
    kind = "tree"
    # Each entry is the condition of a path so far, and its next node or else its answer.
    pending: list[tuple[Condition, int | None, int]] = [({}, len(graph) - 1, 0)]
    while pending:
        held, index, answer = pending.pop()
        if not all(held.values()):
            continue
        if len(leaves) + len(pending) >= _MAX_PATHS:
            return None
        if index is None or (node := graph[index]).op is Op.CONSTANT:
            leaves.append((held, answer if index is None else node.low))
            continue
        is_select = node.op is Op.SELECT
        if (test := conditions.by_node.get(node.args[0] if is_select else index)) is None:
            return None
        if (negation := conditions.negation(test)) is None:
            kind = "list"
        if_true, if_false = node.args[1:] if is_select else (None, None)
        pending += [(conjunction(held, negation or {}), if_false, 0), (conjunction(held, test), if_true, 1)]

    shown, taken = [], 0
    for held, answer in leaves:
        rows = conditions.points_where(held) & ~taken
        taken |= rows
        shown.append({"when": conditions.describe(held), "gives": answer, "covers": _share(rows, count)})
    if kind == "tree":
        shown.sort(key=lambda rule: (rule["gives"], -rule["covers"]))  # type: ignore[operator]
    return {"kind": kind, "total": len(shown), "shown": shown}


def _voting_clauses(graph: Graph, conditions: GraphConditions, sample: PointSample) -> dict[str, Any] | None:
    """Return, for each class, the clauses in its favour that best cover its points, chosen greedily."""
    if not (class_weights := _class_weights(graph)) or any(
        bit not in conditions.by_node for weights in class_weights for bit in weights
    ):
        return None
    clauses = {
        bit: conditions.points_where(conditions.by_node[bit]) for weights in class_weights for bit in weights
    }
    sizes = np.bincount(sample.answers, minlength=len(class_weights))
    each = int(np.clip(_MAX_CLAUSES // len(class_weights), 1, _MAX_PER_CLASS))
    shown = []
    for answer in sorted(np.argsort(-sizes, kind="stable")[:_MAX_CLAUSES].tolist()):
        own = left = as_bitset(sample.answers == answer)
        unused = [bit for bit, weight in class_weights[answer].items() if weight > 0]
        for _ in range(min(each, len(unused))):
            gains = [(clauses[bit] & left).bit_count() - (clauses[bit] & ~own).bit_count() for bit in unused]
            best = unused.pop(gains.index(max(gains)))
            if not (rows := clauses[best]) & left or (max(gains) <= 0 and left != own):
                break
            left &= ~rows
            texts = conditions.describe(conditions.by_node[best])
            shown.append(
                {
                    "when": texts[:_MAX_CONDITIONS],
                    "more": len(texts[_MAX_CONDITIONS:]),
                    "gives": answer,
                    "covers": _share(rows, len(sample.points)),
                    "wins": _share(rows & own, rows.bit_count()),
                }
            )
    return {"kind": "votes", "total": len(clauses), "shown": shown} if shown else None


def _class_weights(graph: Graph) -> list[dict[int, int]]:
    """Return, for each class, the weight of each node in its score."""

    def terms(index: int) -> dict[int, int]:
        node = graph[index]
        if node.op is Op.SUM:
            return dict(zip(node.args, node.values[1:], strict=True))
        return {} if node.op is Op.CONSTANT else {index: 1}

    last = graph[-1]
    if last.op is Op.ARGMAX:
        return list(map(terms, last.args))
    if last.op is Op.AT_LEAST and graph[last.args[0]].op is Op.SUM:
        lead = terms(last.args[0])
        return [{bit: -weight for bit, weight in lead.items()}, lead]
    return []


def _share(rows: int, count: int) -> float:
    return round(rows.bit_count() / count, 4)
