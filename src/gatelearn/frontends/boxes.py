"""Choose the box that a model is compiled on.

The box is first fitted to the data, on a grid fine enough to change no answer. It may then be widened to
every value of its ports, narrowed to the model's outermost thresholds, or, for an outlier detector, given a
guard point at each end of each range.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_outlier_detector

from gatelearn.errors import InputError
from gatelearn.frontends.adapter import ModelAdapter, Ranges
from gatelearn.frontends.reference import Reference
from gatelearn.ir.box import Box, Points, Ports, port_of, port_specs
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import Graph, Op
from gatelearn.ir.outputs import rows_differ
from gatelearn.ir.quantiser import nearest_points
from gatelearn.wrappers.boosters import is_xgboost


def rows_changed(adapter: ModelAdapter, reference: Reference) -> int:
    """Count the rows that lie off the grid, and get another answer than their points do."""
    if (on_grid := reference.on_grid(adapter.box)).all():
        return 0
    points = adapter.box.quantize(reference.readings)[~on_grid]
    return int(rows_differ(reference.answers[~on_grid], adapter.answers(points)).sum())


def fit_box_to_rows(
    model: Any,
    data: Any,
    reference: Reference,
    step: float | None,
    names: Any = None,
    wires: Ports | None = None,
) -> tuple[ModelAdapter, int]:
    """Fit a box to the rows, and refine its grid until no row changes its answer or a port would overflow.

    Return the model's adapter on that box, and the number of rows whose answer still changes.
    """
    box, specs = Box.from_data(reference.readings, None, names, wires), port_specs(wires)
    chosen = {name: port_of(name, specs) for name in box.names}
    while changed := rows_changed(adapter := ModelAdapter.of(model, box, step, data), reference):
        finer = {
            feature.name: chosen[feature.name]._replace(scale=float(f"{feature.step / 10:.0e}"))
            for feature in box
            if not feature.whole and chosen[feature.name].scale is None
        }
        if not finer:
            break
        try:
            box = Box.from_data(reference.readings, None, box.names, {**specs, **finer})
        except InputError:
            break
    missing_mark = adapter.final.missing if is_xgboost(adapter.final) and not adapter.steps else None
    if missing_mark is not None and math.isfinite(missing_mark):
        features = zip(adapter.box, chosen.values(), strict=True)
        box = Box(feature if port.wire else _carrying(feature, missing_mark) for feature, port in features)
        adapter = replace(adapter, box=box)
    return adapter, changed


def _carrying(feature: Feature, reading: float) -> Feature:
    """Return the feature on a port that can also carry this reading, if there is one."""
    point = int(nearest_points([reading], feature.origin, feature.step)[0])
    ends = min(point, feature.low), max(point, feature.high), feature.missing
    if feature.categories or feature.wire.holds(*ends) or not PortType.around(*ends).holds(*ends):
        return feature
    return replace(feature, wire=PortType.around(*ends))


def ranges_of(box: Box) -> Ranges:
    return [[feature.low, feature.high] for feature in box]


def ranges_among(box: Box, points: Points) -> Ranges:
    """Return each feature's lowest and highest point among `points`, missing values apart."""
    present = np.where(points > box.each("high"), points.min(axis=0), points).clip(max=box.each("high"))
    return np.column_stack([present.min(axis=0), present.max(axis=0)]).tolist()


def whole_ports(box: Box) -> Box:
    """Return the box of every value that the ports can carry."""

    def widened(feature: Feature) -> Feature:
        if feature.categories or feature.wire.floating:
            return feature
        low, high = feature.port_range
        return replace(feature, low=low, high=high)

    return Box(map(widened, box))


def thresholds_of(graph: Graph, box: Box) -> list[list[int]] | None:
    """Return each feature's sorted thresholds, or None if the graph does more than compare its inputs."""
    found = [{feature.top} if feature.size == 2 else set[int]() for feature in box]  # a flag is its own test
    for node in graph:
        for at in (graph[arg].values[0] for arg in node.args if graph[arg].op is Op.INPUT):
            if node.op is Op.AT_LEAST:
                found[at].add(node.values[0])
            elif box.features[at].size > 2:
                return None
    return None if graph[-1].op is Op.INPUT else list(map(sorted, found))


def around_thresholds(graph: Graph, ports: Box, smallest: Box) -> Box | None:
    """Return the smallest box that holds `smallest`, and clamping to which changes no answer of the graph."""

    def widened(feature: Feature, bounds: list[int], high: int) -> Feature:
        # A bound above `high` tests for a missing value.
        ends = [end for bound in bounds if bound <= high for end in (bound - 1, bound)]
        return replace(feature, low=min([feature.low, *ends]), high=max([feature.high, *ends]))

    if (thresholds := thresholds_of(graph, ports)) is None:
        return None
    return Box(map(widened, smallest, thresholds, ports.each("high").tolist()))


def detects_outliers(adapter: ModelAdapter) -> bool:
    return isinstance(adapter.final, BaseEstimator) and is_outlier_detector(adapter.final)


def with_guard_points(adapter: ModelAdapter, keep_ports: bool) -> ModelAdapter:
    """Add a point at each end of each range. Readings beyond the box clamp to it, and it is an outlier."""

    def padded(feature: Feature) -> Feature:
        if feature.categories or feature.wire.floating:
            return feature
        ends = feature.low - 1, feature.high + 1, feature.missing
        is_default = feature.wire == PortType.holding(feature.low, feature.high, feature.missing)
        if (
            is_default
            and not (keep_ports or feature.wire.holds(*ends))
            and PortType.holding(*ends).holds(*ends)
        ):
            feature = replace(feature, wire=PortType.holding(*ends))
        low, high = np.clip(ends[:2], *feature.port_range).tolist()
        return replace(feature, low=low, high=high)

    return replace(adapter, box=Box(map(padded, adapter.box)), inlier_range=ranges_of(adapter.box))
