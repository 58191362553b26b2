"""Say in the user's names and units what a condition on the inputs means, for a comment beside its C.

Each function returns "" where the C says as much, or where the inputs are not `features` that the user knows.
"""

from collections.abc import Sequence

import numpy as np

from gatelearn.backends.text import in_comment
from gatelearn.ir.feature import FLOAT_MAGNITUDE, Feature
from gatelearn.ir.graph import Graph, Op, as_comparison

_MAX_CATEGORIES_NAMED = 4


def meaning(graph: Graph, features: Sequence[Feature], operand: int, bound: int, reached: bool) -> str:
    """Say that a node reaches a bound, or that it does not."""
    node = graph[operand]
    if node.op is not Op.INPUT or not features:
        return remark(graph, features, operand, reached) if bound == 1 and node.op is not Op.INPUT else ""
    low, high = (bound, node.high) if reached else (node.low, bound - 1)
    return _between(features[node.values[0]], low, high)


def remark(graph: Graph, features: Sequence[Feature], index: int, holds: bool = True) -> str:
    """Say that a condition holds or fails, or what stands for a missing input."""
    node = graph[index]
    if not features:
        return ""
    if node.op is Op.INPUT:
        return f"Within its range, or {node.high} if it is missing." * features[node.values[0]].missing
    if comparison := as_comparison(graph, index):
        is_input = graph[comparison.operand].op is Op.INPUT
        return meaning(graph, features, *comparison[:2], comparison.reached == holds) if is_input else ""
    if node.op is Op.NOT:
        return remark(graph, features, node.args[0], not holds)
    spans: dict[int, tuple[int, int]] = {}
    for arg in node.args if node.op is Op.ALL else ():
        if not ((each := as_comparison(graph, arg)) and graph[each.operand].op is Op.INPUT):
            return ""
        low, high = spans.get(each.operand, graph[each.operand][-2:])
        spans[each.operand] = (each.bound, high) if each.reached else (low, each.bound - 1)
    texts = [_between(features[graph[at].values[0]], *span) for at, span in spans.items()]
    text = " and ".join(texts) * all(texts)
    return f"not ({text})" if text and not holds else text


def _between(feature: Feature, low: int, high: int) -> str:
    """Say in the user's units that a feature's point lies in `low..high`, or "" if the C says as much."""
    name, is_missing, high = in_comment(feature.name), high > feature.high, min(high, feature.high)
    if low > high:
        return f"{name} is missing"
    if feature.categories:
        inside, outside = (
            feature.categories[low : high + 1],
            feature.categories[:low] + feature.categories[high + 1 :],
        )
        verb, named = (
            ("is", inside) if 0 < len(inside) <= len(outside) or not outside else ("is not", outside)
        )
        text = (
            f"{name} {verb} {' or '.join(map(in_comment, named))}"
            if len(named) <= _MAX_CATEGORIES_NAMED
            else ""
        )
    elif (low, high) == (feature.low, feature.high):
        text = f"{name} is not missing"
    elif (feature.origin, feature.step) == (0, 1) and not (feature.wire.floating or feature.missing):
        text = ""
    else:
        above, below = (low > feature.low), (high < feature.high)
        start, stop = _reading(feature, low), _reading(feature, high + 1)
        text = (
            f"{start} <= {name} < {stop}"
            if above and below
            else f"{name} >= {start}"
            if above
            else f"{name} < {stop}"
        )
    return f"{text} (or is missing)" if text and is_missing else text


def _reading(feature: Feature, point: int) -> str:
    if feature.wire.floating:
        return str(np.int32(point ^ (point >> 31 & FLOAT_MAGNITUDE)).view(np.float32))
    return f"{feature.origin + feature.step * point:.12g}"
