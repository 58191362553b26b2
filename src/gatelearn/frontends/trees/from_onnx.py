"""Read the tree ensembles of `ai.onnx.ml` into a `TreeEnsemble`.

The standard leaves open how two classes are decided, so this follows ONNX Runtime, which is the reference.
"""

import math
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.numerics import Floats, above
from gatelearn.frontends.plan import Link, Unsupported, refuse_unknown_fields
from gatelearn.frontends.trees.ensemble import SplitNode, Tree, TreeEnsemble, summed_leaves

_FIELDS = """aggregate_function base_values class_ids class_nodeids class_treeids class_weights
    classlabels_int64s classlabels_strings n_targets nodes_falsenodeids nodes_featureids nodes_hitrates
    nodes_missing_value_tracks_true nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids nodes_values
    post_transform target_ids target_nodeids target_treeids target_weights"""
_NODE_FIELDS = ("treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids")


def read_onnx_trees(adapter: ModelAdapter) -> TreeEnsemble:
    """Read a `TreeEnsembleClassifier` or a `TreeEnsembleRegressor`."""
    operator, fields, classes = adapter.final.operator, adapter.final.attributes, adapter.classes
    refuse_unknown_fields(operator, fields, _FIELDS)
    aggregate = fields.get("aggregate_function", "SUM")
    if classes is None:
        for name, allowed in (("n_targets", [1]), ("post_transform", ["NONE"])):
            if fields.get(name, allowed[0]) not in allowed:
                raise Unsupported(f"{operator} with {name}={fields[name]} has no translation")
    if aggregate not in ("SUM", "AVERAGE"):
        raise Unsupported(f"{operator} with aggregate_function={aggregate} has no translation")
    is_double = adapter.transformed(adapter.box.readings(adapter.box.each("low")[None])).dtype == np.float64
    dtype, count = np.float64 if is_double else np.float32, 1 if classes is None else len(classes)
    trees, scored = _trees(fields, "target" if classes is None else "class", count, dtype)
    divisor = len(trees) if aggregate == "AVERAGE" else 1
    base = np.array(fields.get("base_values", ()), dtype).astype(np.float64)
    bias = np.pad(base, (0, count - len(base))) * divisor
    is_positive = all((tree.values >= 0).all() for tree in trees)
    if count == 2:
        trees, bias = _for_two_classes(trees, set(fields["class_ids"]), base, is_positive, classes)
    elif not (len(base) == count or is_positive or len(scored) == count or classes is None):
        raise Unsupported(f"{operator} gives some classes no score at some leaves")
    # The runtime adds the trees in an order of its own, and gives a number as a float32.
    largest = math.fsum(np.abs(tree.values).max() for tree in trees) + np.abs(bias).max()
    error = largest * (float(np.finfo(dtype).eps) / 2 * (len(trees) + 1) + 2.0**-23)
    scores = partial(summed_leaves, trees, bias, divisor)
    link = Link.IDENTITY if classes is None else None
    return TreeEnsemble(trees, bias, scores, divisor=divisor, scaling_error=error, link=link)


def _for_two_classes(
    trees: list[Tree], weighted: set[int], base: Floats, is_positive: bool, classes: Any
) -> tuple[list[Tree], Floats]:
    """Return the trees and the bias of one score, which gives the second class if it is above 0."""
    column = max(weighted)
    if len(weighted) == 2 and (classes.dtype.kind != "U" and classes.tolist() != [0, 1]):
        raise Unsupported("ONNX Runtime ignores the labels of trees that give each of two classes a weight")
    if column == 1 and len(base) == 2:
        raise Unsupported("ONNX Runtime ignores the second class's weights if there are two base_values")
    bias = base[:1].sum() if column == 0 else 0.0
    cut = 0.5 if is_positive and len(weighted) == 1 else 0.0
    return [tree._replace(values=tree.values[:, [column]]) for tree in trees], np.array([bias - cut])


def _trees(fields: dict[str, Any], prefix: str, count: int, dtype: Any) -> tuple[list[Tree], set[int]]:
    """Return the trees, and the scores to which some tree adds at every leaf."""
    tracks_true = fields.get("nodes_missing_value_tracks_true") or [0] * len(fields["nodes_modes"])
    described = list(zip(*(fields[f"nodes_{name}"] for name in _NODE_FIELDS), tracks_true, strict=True))
    numbers: defaultdict[int, dict[int, int]] = defaultdict(dict)  # a tree's first node is its root
    for tree, node, *_ in described:
        numbers[tree][node] = len(numbers[tree])
    trees = {tree: Tree({}, np.zeros((len(own), count))) for tree, own in numbers.items()}
    for tree, node, mode, column, threshold, if_true, if_false, missing_is_true in described:
        if mode != "LEAF":
            own, value = numbers[tree], float(dtype(threshold))
            cuts = {"LT": (value,), "GTE": (value,), "LEQ": (above(value),), "GT": (above(value),)}
            kind = mode.removeprefix("BRANCH_")
            if kind not in (*cuts, "EQ", "NEQ"):
                raise Unsupported(f"an ONNX tree has the mode {mode}, which has no translation")
            right_is_true = kind in ("GT", "GTE", "EQ")
            children = (if_false, if_true) if right_is_true else (if_true, if_false)
            missing_goes_right = bool(missing_is_true or kind == "NEQ") == right_is_true
            trees[tree].splits[own[node]] = SplitNode(
                column,
                cuts.get(kind, (value, above(value))),
                missing_goes_right,
                *map(own.__getitem__, children),
            )
    leaves: defaultdict[tuple[int, int], set[int]] = defaultdict(set)
    listed = (fields[f"{prefix}_{name}"] for name in ("treeids", "nodeids", "ids", "weights"))
    for tree, node, score, weight in zip(*listed, strict=True):
        trees[tree].values[numbers[tree][node], score] += dtype(weight)
        leaves[tree, score].add(node)
    for tree in trees.values():
        reached = [child for split in tree.splits.values() for child in {split.left, split.right}]
        if len({0, *reached}) <= len(reached):
            raise Unsupported("an ONNX tree has a node with several parents")
    scored = {
        at for (tree, at), own in leaves.items() if len(own) + len(trees[tree].splits) >= len(numbers[tree])
    }
    return list(trees.values()), scored
