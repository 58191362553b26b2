"""Reads scikit-learn's trees, forests and gradient boosting."""

import math
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gatelearn.frontends.plan import Unsupported
from gatelearn.frontends.trees.ensemble import Ensemble, Split, Tree, above, as_single, cuts_among, members


def read_forest(model: Any) -> Ensemble:
    """A tree on its own is a forest of one."""
    if model.n_outputs_ != 1:
        raise Unsupported(f"{type(model).__name__} with {model.n_outputs_} outputs has no translation")
    trees = [_tree(member.tree_) for member in getattr(model, "estimators_", [model])]
    scores = model.predict_proba if is_classifier(model) else model.predict
    return Ensemble(trees, np.zeros(trees[0].values.shape[1]), scores, as_single, divisor=len(trees))


def read_boosting(model: Any) -> Ensemble:
    if model.init not in (None, "zero"):
        raise Unsupported(f"{type(model).__name__} with init={type(model.init).__name__} has no translation")
    trees = [
        _tree(member.tree_, model.learning_rate, score)
        for stage in model.estimators_
        for score, member in enumerate(stage)
    ]
    # A compiler may fuse the scaling with the addition, and so not round the product as we do.
    scaled_exactly = math.frexp(model.learning_rate)[0] == 0.5
    return Ensemble(
        trees,
        model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0],
        model.decision_function if is_classifier(model) else model.predict,
        as_single,
        zero_is_second=True,
        slack=0.0 if scaled_exactly else 2.0**-52 * math.fsum(np.abs(tree.values).max() for tree in trees),
    )


def read_histogram_boosting(model: Any) -> Ensemble:
    if not is_classifier(model) and type(model._loss.link).__name__ != "IdentityLink":
        raise Unsupported(f"{type(model).__name__} with loss={model.loss!r} has no translation")
    columns, categories = list(range(model.n_features_in_)), []
    if model.is_categorical_ is not None:  # those columns come first, each as an index into its categories
        columns = np.argsort(~model.is_categorical_, kind="stable").tolist()
        categories = model._preprocessor.named_transformers_["encoder"].categories_
        if any(known.dtype.kind not in "biuf" for known in categories):
            raise Unsupported(f"{type(model).__name__} with categories that are text has no translation")
    trees = [
        _histogram_tree(predictor, score, columns, categories)
        for stage in model._predictors
        for score, predictor in enumerate(stage)
    ]
    scores = model.decision_function if is_classifier(model) else model.predict
    return Ensemble(trees, model._baseline_prediction.ravel(), scores)


def _tree(tree: Any, scale: float = 1.0, score: int = 0) -> Tree:
    fields = (tree.feature, tree.threshold, tree.missing_go_to_left, tree.children_left, tree.children_right)
    splits = {
        node: Split(column, (above(threshold),), not gap_goes_left, left, right)
        for node, (column, threshold, gap_goes_left, left, right) in enumerate(
            zip(*(field.tolist() for field in fields), strict=True)
        )
        if left >= 0
    }
    return Tree(splits, scale * tree.value[:, 0], score)


def _histogram_tree(predictor: Any, score: int, columns: list[int], categories: list[Any]) -> Tree:
    splits = {}
    for at in np.flatnonzero(predictor.nodes["is_leaf"] == 0).tolist():
        node = predictor.nodes[at]
        column, gap_goes_right = node["feature_idx"], not node["missing_go_to_left"]
        cuts: tuple[float, ...] = (above(node["num_threshold"]),)
        if node["is_categorical"]:
            on_left = members(predictor.raw_left_cat_bitsets[node["bitset_idx"]].tolist())
            cuts = _category_cuts(categories[column].astype(float).tolist(), on_left, gap_goes_right)
        splits[at] = Split(columns[column], cuts, gap_goes_right, int(node["left"]), int(node["right"]))
    return Tree(splits, predictor.nodes["value"][:, None], score)


def _category_cuts(known: list[float], on_left: set[int], gap_goes_right: bool) -> tuple[float, ...]:
    """Any value but a known category counts as a gap."""
    sides = {value: at not in on_left for at, value in enumerate(known) if not math.isnan(value)}
    return cuts_among((*sides, *map(above, sides)), lambda value: sides.get(value, gap_goes_right))
