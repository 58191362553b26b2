"""Read a CatBoost model into a `TreeEnsemble`, through its JSON form.

A split on categories compares a hash or a target statistic, often of several features together. Those are
not worked out here: CatBoost is asked which way each combination of the box's categories goes.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.columns import Columns, Rule
from gatelearn.frontends.numerics import Floats, above, toggling_at
from gatelearn.frontends.plan import Link, Unsupported, refuse_unknown_fields
from gatelearn.frontends.trees.ensemble import SplitNode, Tree, TreeEnsemble, as_float32
from gatelearn.ir.graph import GraphBuilder
from gatelearn.wrappers.catboost import (
    CLASSIFYING,
    EXPONENTIAL,
    CatBoostModel,
    catboost_document,
    loss_of,
)

_WITHOUT_LINK = ("RMSE", "MAE", "MAPE", "Quantile", "Expectile", "Huber", "Lq", "LogCosh")
_FIELDS = """ctr_data features_info model_info oblivious_trees scale_and_bias trees float_features
    categorical_features ctrs cat_features_hash"""
_MAX_COMBINATIONS = 2**14


def read_catboost(adapter: ModelAdapter) -> TreeEnsemble:
    """Read an estimator or a wrapped file, and refuse a loss or a kind of feature that is not followed."""
    model, name = adapter.final, type(adapter.final).__name__
    if {"predict", "predict_proba"} & vars(model).keys():
        raise Unsupported(f"{name} may predict in its own way, so it has no translation")
    if (
        getattr(model, "get_text_feature_indices", list)()
        or getattr(model, "get_embedding_feature_indices", list)()
    ):
        raise Unsupported(f"{name} has text or embedding features, which have no translation")
    document = catboost_document(model)
    refuse_unknown_fields(name, (*document, *document["features_info"]), _FIELDS)
    loss, classifies = loss_of(document), adapter.classes is not None
    if loss not in (CLASSIFYING if classifies else (*_WITHOUT_LINK, *EXPONENTIAL)):
        raise Unsupported(f"{name} with loss_function={loss!r} has no translation")
    if float(document["model_info"].get("binclass_probability_threshold", 0.5)) != 0.5:
        raise Unsupported(f"{name} has its own probability threshold (use FixedThresholdClassifier for that)")

    splits, (scale, bias) = (
        _Splits(adapter, document["features_info"]),
        document.get("scale_and_bias", (1, 0)),
    )
    if "oblivious_trees" in document:
        trees = [_symmetric_tree(tree, at, splits) for at, tree in enumerate(document["oblivious_trees"])]
    else:
        trees = [_nested_tree(tree, splits) for tree in document["trees"]]
    count = trees[0].values.shape[1]
    if adapter.classes is not None and max(2, count) != len(adapter.classes):
        raise Unsupported(f"{name} has classes that it was not trained on")

    def scores(rows: Floats) -> Floats:
        if isinstance(model, CatBoostModel):
            return model.scores(rows)
        has_categories = "categorical_features" in document["features_info"] and not adapter.steps
        return model.predict(adapter.rows(rows.astype(float)) if has_categories else rows, "RawFormulaVal")

    links = {"MultiClassOneVsAll": Link.SIGMOIDS, **dict.fromkeys(EXPONENTIAL, Link.EXPONENTIAL)}
    trees = [tree._replace(values=scale * tree.values) for tree in trees]
    return TreeEnsemble(
        trees,
        np.zeros(count) + (bias or 0),
        scores,
        as_float32,
        scaling_error=2.0**-50 * math.fsum(np.abs(tree.values).max() for tree in trees),
        link=links.get(loss, Link.SOFTMAX if classifies else Link.IDENTITY),
        flags=splits.flags,
    )


class _Splits:
    """Reads splits. One on categories becomes a flag, which is a column after the model's own."""

    def __init__(self, adapter: ModelAdapter, features: dict[str, Any]) -> None:
        self._adapter, self.flags = adapter, list[Callable[[GraphBuilder], int]]()
        self._numbers, categories = (
            features.get("float_features", []),
            features.get("categorical_features", []),
        )
        self._categories = [feature["flat_feature_index"] for feature in categories]
        self._columns: dict[int, int] = {}
        # A split's index counts the numbers' borders, then the one-hot values, then the statistics' borders.
        self._reads: list[Any] = [None for feature in self._numbers for _ in feature["borders"] or ()]
        for at, feature in enumerate(categories):
            self._reads += [[{"cat_feature_index": at}]] * len(feature.get("values", ()))
        for statistic in features.get("ctrs", ()):
            self._reads += [statistic["elements"]] * len(statistic["borders"])

    def rule(self, split: dict[str, Any], tree: int | None = None, level: int = 0) -> Rule:
        """Return what sends a row right, for a split at this level of this symmetric tree."""
        if "float_feature_index" in split:
            feature = self._numbers[split["float_feature_index"]]
            cut = above(float(np.float32(split["border"])))
            return Rule(feature["flat_feature_index"], (cut,), feature["nan_value_treatment"] == "AsTrue")
        if tree is None or self._adapter.steps:
            raise Unsupported(
                "CatBoost's splits on categories are translated only in symmetric trees, with no step "
                "before them"
            )
        if (index := split["split_index"]) not in self._columns:
            self._columns[index] = len(self._adapter.box) + len(self.flags)
            self.flags.append(self._flag(self._reads[index], tree, level))
        return Rule(self._columns[index], (1.0,), False)

    def _flag(self, elements: list[dict[str, Any]], tree: int, level: int) -> Callable[[GraphBuilder], int]:
        """Tabulate a split over the pieces of the features that it reads."""
        adapter, box = self._adapter, self._adapter.box
        starts: dict[int, Any] = {}
        rules = [self.rule(element) for element in elements if "float_feature_index" in element]
        bounds = (
            Columns(adapter).bounds(rules, lambda rows: as_float32(adapter.transformed(rows)))
            if rules
            else {}
        )
        for rule, own in bounds.items():
            starts[rule.column] = sorted({box.features[rule.column].low, *own, *starts.get(rule.column, ())})
        for element in (element for element in elements if "cat_feature_index" in element):
            feature = box.features[at := self._categories[element["cat_feature_index"]]]
            starts[at] = range(feature.low, feature.top + 1)
        if math.prod(map(len, starts.values())) > _MAX_COMBINATIONS:
            raise Unsupported(
                f"a split of CatBoost reads over {_MAX_COMBINATIONS:,} combinations of "
                f"{[box.names[at] for at in starts]} (train with a lower max_ctr_complexity)"
            )
        points = np.tile(box.each("low"), (math.prod(map(len, starts.values())), 1))
        points[:, list(starts)] = list(product(*starts.values()))
        leaves = adapter.final.calc_leaf_indexes(adapter.rows(box.readings(points)), tree, tree + 1, 1)
        table = leaves[:, 0] >> level & 1

        def add(graph: GraphBuilder) -> int:
            terms, stride = [], 1
            for at, own in reversed(starts.items()):
                point = graph.input(at)
                if isinstance(own, range):
                    terms.append((stride, graph.sum([(1, point)], -own.start)))
                else:
                    terms += [(stride, toggling_at(graph, point, [start])) for start in own[1:]]
                stride *= len(own)
            return graph.lookup(graph.sum(terms), table.tolist())

        return add


def _symmetric_tree(tree: dict[str, Any], number: int, splits: _Splits) -> Tree:
    """Read a tree with one split for each level. The last split gives the top bit of a leaf's number."""
    rules = [splits.rule(split, number, level) for level, split in enumerate(tree["splits"] or ())][::-1]
    leaves = np.reshape(tree["leaf_values"], (1 << len(rules), -1))
    inner = range(len(leaves) - 1)
    nodes = {
        node: SplitNode(*rules[(node + 1).bit_length() - 1], 2 * node + 1, 2 * node + 2) for node in inner
    }
    return Tree(nodes, np.vstack([0 * leaves[1:], leaves]))


def _nested_tree(root: dict[str, Any], splits: _Splits) -> Tree:
    nodes, found = [root], {}
    for at, node in enumerate(nodes):  # the list grows as it is read
        if "split" in node:
            found[at] = SplitNode(*splits.rule(node["split"]), len(nodes), len(nodes) + 1)
            nodes += [node["left"], node["right"]]
    zeros = 0 * np.atleast_1d(nodes[-1]["value"])
    return Tree(found, np.array([zeros + node.get("value", 0.0) for node in nodes], np.float64))
