"""Read XGBoost's estimators and boosters into a `TreeEnsemble`, through their JSON form."""

import json
import math
from functools import partial
from typing import Any

import numpy as np

from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.numerics import Floats, above
from gatelearn.frontends.plan import Link, Unsupported, refuse_unknown, refuse_unknown_fields
from gatelearn.frontends.trees.ensemble import (
    SplitNode,
    Tree,
    TreeEnsemble,
    as_float32,
    cuts_among,
    with_missing_range,
)
from gatelearn.wrappers.boosters import XGBoostModel

_CLASSIFYING = ("binary:logistic", "reg:logistic", "binary:hinge", "multi:softmax", "multi:softprob")
_WITHOUT_LINK = (
    "reg:squarederror",
    "reg:squaredlogerror",
    "reg:pseudohubererror",
    "reg:absoluteerror",
    "reg:quantileerror",
)
_LINKS = {
    **dict.fromkeys(_WITHOUT_LINK, Link.IDENTITY),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), Link.EXPONENTIAL),
    **dict.fromkeys(("binary:logistic", "reg:logistic", "multi:softmax", "multi:softprob"), Link.SOFTMAX),
}
_LINK_ERROR = 2.0**-20  # several roundings of float32 near 1, in a sigmoid or a softmax
_SETTINGS = """base_score booster callbacks colsample_bylevel colsample_bynode colsample_bytree device
    early_stopping_rounds enable_categorical eval_metric evals_result_ feature_types feature_weights gamma
    grow_policy importance_type interaction_constraints learning_rate max_bin max_cat_threshold
    max_cat_to_onehot max_delta_step max_depth max_leaves min_child_weight missing monotone_constraints
    multi_strategy n_classes_ n_estimators num_parallel_tree objective reg_alpha reg_lambda sampling_method
    scale_pos_weight subsample tree_method validate_parameters verbosity"""
_FIELDS = """attributes feature_names feature_types gradient_booster learner_model_param objective
    base_score boost_from_average num_class num_feature num_target gbtree model name weight_drop
    cats gbtree_model_param iteration_indptr tree_info trees"""
_TREE_FIELDS = """base_weights categories categories_nodes categories_segments categories_sizes default_left
    id left_children loss_changes parents right_children split_conditions split_indices split_type
    sum_hessian tree_param num_deleted num_feature num_nodes size_leaf_vector"""
_SPLIT_TYPES = {0, 1}  # a threshold, and a set of categories


def read_xgboost(adapter: ModelAdapter) -> TreeEnsemble:
    """Read an estimator or a wrapped booster, and refuse an objective or setting that is not followed."""
    model = adapter.final
    booster, is_raw, classifies = model.get_booster(), type(model) is XGBoostModel, hasattr(model, "classes_")
    name = type(booster if is_raw else model).__name__
    if not type(booster).__module__.startswith("xgboost.") or "predict" in vars(booster):
        raise Unsupported(f"{name} may predict in its own way, so it has no translation")
    if not is_raw:
        refuse_unknown(model, _SETTINGS)
    learner = json.loads(booster.save_config())["learner"]
    if (kind := learner["gradient_booster"]["name"]) not in ("gbtree", "dart"):
        raise Unsupported(f"{name} with booster={kind!r} has no translation")
    objective = learner["objective"]["name"]
    # The estimator cuts a raw score at 0.5, as if it were a probability.
    classifying = (*_CLASSIFYING, "binary:logitraw") if is_raw else _CLASSIFYING
    if objective not in (
        classifying if classifies else [name for name in _LINKS if not name.startswith("multi")]
    ):
        raise Unsupported(f"{name} with objective={objective!r} has no translation")
    if int(learner["learner_model_param"]["num_target"]) > 1:
        raise Unsupported(f"{name} with several outputs has no translation")
    if hasattr(model, "best_iteration"):
        booster = booster[: model.best_iteration + 1]

    document = json.loads(booster.save_raw("json"))
    boosted = document["learner"]["gradient_booster"]
    forest = boosted.get("gbtree", boosted)["model"]
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in forest["trees"]):
        raise Unsupported(f"{name} with multi_strategy='multi_output_tree' has no translation")
    parts = document["learner"], document["learner"]["learner_model_param"], boosted, forest
    refuse_unknown_fields(name, (field for part in parts for field in part), _FIELDS)
    for tree in forest["trees"]:
        refuse_unknown_fields(f"a tree of {name}", (*tree, *tree["tree_param"]), _TREE_FIELDS)
        if not set(tree["split_type"]) <= _SPLIT_TYPES:
            raise Unsupported(f"{name} has a split_type that is neither a threshold nor a set of categories")
    dropout = boosted.get("weight_drop") or forest.get("weight_drop")
    weights = np.array(dropout or [1] * len(forest["trees"]), np.float32).tolist()
    missing_value = math.nan if model.missing is None else float(np.float32(model.missing))
    trees = [
        _tree(*described, missing_value)
        for described in zip(forest["trees"], forest["tree_info"], weights, strict=True)
    ]

    for tree in forest["trees"]:
        tree["split_conditions"] = [0.0] * len(tree["split_conditions"])
    bias = _base_scores(type(booster)(model_file=bytearray(json.dumps(document), "ascii")))
    # With dropout, each leaf has the bias added and taken off again, and is then scaled.
    scaled = math.fsum(np.abs(tree.values).max() + np.abs(bias).max() for tree in trees) if dropout else 0.0
    scores = partial(model.predict, output_margin=True)
    link_error = _LINK_ERROR if classifies else 0.0
    return TreeEnsemble(
        trees,
        bias,
        scores,
        as_float32,
        np.float32,
        scaling_error=2.0**-22 * scaled,
        link_error=link_error,
        link=_LINKS.get(objective),
    )


def _base_scores(emptied: Any) -> Floats:
    """Return the starting scores, by running a booster whose leaves are all 0.

    Files hold them before the link function, whose rounding only the library knows.
    """
    row = np.zeros((1, emptied.num_features()))
    return emptied.inplace_predict(row, predict_type="margin", validate_features=False).astype(float).ravel()


def _tree(tree: dict[str, Any], score: int, weight: float, missing_value: float) -> Tree:
    numbers = np.array(tree["split_conditions"], np.float32).astype(float)  # thresholds, and leaves' values
    segments = zip(
        tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
    )
    on_right = {node: set(tree["categories"][start : start + size]) for node, start, size in segments}
    splits = {}
    for node, (left, right) in enumerate(zip(tree["left_children"], tree["right_children"], strict=True)):
        if left >= 0:
            cuts = _category_cuts(on_right[node]) if node in on_right else (float(numbers[node]),)
            split = SplitNode(tree["split_indices"][node], cuts, not tree["default_left"][node], left, right)
            splits[node] = (
                split
                if math.isnan(missing_value)
                else with_missing_range(split, missing_value, above(missing_value))
            )
    numbers[list(splits)] = 0
    return Tree(splits, weight * numbers[:, None], score)


def _category_cuts(on_right: set[int]) -> tuple[float, ...]:
    """Return the cuts of a categorical split. XGBoost rounds a value down to its category."""
    return cuts_among((*on_right, *(category + 1 for category in on_right)), on_right.__contains__)
