"""One box for several circuits, and what each of them reads of it."""

from collections.abc import Sequence
from dataclasses import replace

from gatelearn.circuit.graph import GraphBuilder
from gatelearn.data.box import Box
from gatelearn.data.feature import Feature, Wire
from gatelearn.errors import InputError


def united_box(boxes: Sequence[Box]) -> Box:
    """Features are matched by name, and those of a box without names by position."""
    names = list(dict.fromkeys(name for box in boxes if box.named for name in box.names)) or boxes[0].names
    alike: dict[str, list[Feature]] = {name: [] for name in names}
    for box in boxes:
        if not box.named and len(box) != len(names):
            raise InputError(
                f"expected {len(names)} features in a circuit whose features have no names, got {len(box)}; "
                "to join circuits that read different features, name them, as in Box(ranges, names)"
            )
        for name, feature in zip(box.names if box.named else names, box, strict=True):
            alike[name].append(feature)
    return Box(_united(name, features) for name, features in alike.items())


def inputs_for(graph: GraphBuilder, whole: Box, part: Box) -> list[int]:
    """The part's points, clamped to its own ranges as its quantiser would."""
    inputs = []
    for position, own in enumerate(part):
        at = whole.names.index(own.name) if part.named else position
        feature, point = whole.features[at], graph.input(at)
        if (own.low, own.high) != (feature.low, feature.high):
            inside = clamped(graph, point, own.low, own.high)
            point = graph.select(graph.at_least(point, feature.high + 1), graph.constant(own.top), inside)
        inputs.append(point)
    return inputs


def clamped(graph: GraphBuilder, node: int, low: int, high: int) -> int:
    if graph.bounds(node)[0] < low:
        node = graph.maximum(node, graph.constant(low))
    return graph.minimum(node, graph.constant(high)) if graph.bounds(node)[1] > high else node


def _united(name: str, features: Sequence[Feature]) -> Feature:
    if len(grids := list(dict.fromkeys(map(_grid, features)))) > 1:
        raise InputError(
            f"{name!r}: expected one grid in every circuit, got {grids[0]} and {grids[1]}; no quantiser "
            "rounds as both do, so compile them on one box, as in compile(model, principal.box)"
        )
    low, high = min(feature.low for feature in features), max(feature.high for feature in features)
    missing = all(feature.missing for feature in features)
    wires = [feature.wire for feature in features if feature.wire.holds(low, high, missing)]
    wire = max(wires, key=lambda wire: (wire.bits, wire.signed), default=Wire.holding(low, high, missing))
    whole = all(feature.whole for feature in features)
    return replace(features[0], name=name, low=low, high=high, wire=wire, missing=missing, whole=whole)


def _grid(feature: Feature) -> str:
    if feature.categories:
        return f"the categories {list(feature.categories)}"
    if feature.wire.floating:
        return "float32"
    return f"steps of {float(feature.step)!r} from {float(feature.origin) + 0.0!r}"
