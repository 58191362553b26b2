"""Read a LightGBM model into a `TreeEnsemble`, through its text form, which keeps every digit."""

import math
import re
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
    bitset_members,
    cuts_among,
    with_missing_range,
)

_CLASSIFYING = ("binary", "cross_entropy", "multiclass", "multiclassova")
_LOG_LINK = ("poisson", "gamma", "tweedie")
_WITHOUT_LINK = ("regression", "regression_l1", "huber", "fair", "quantile", "mape", "custom")
_ZERO = float(np.float32(1e-35))  # a value no further from 0 is read as 0
_LINK_ERROR = 2.0**-49  # several roundings of float64 near 1, in a sigmoid or a softmax
_CATEGORICAL, _DEFAULT_LEFT = 1, 2  # flags of a decision type; the bits above say what counts as missing
_MISSING_NONE, _MISSING_ZERO, _MISSING_NAN = 0, 1, 2
_SETTINGS = """boosting_type class_weight colsample_bytree fitted_ importance_type learning_rate max_depth
    min_child_samples min_child_weight min_split_gain n_estimators num_leaves objective pred_early_stop
    predict_disable_shape_check reg_alpha reg_lambda subsample subsample_for_bin subsample_freq"""
_FIELDS = """tree version num_class num_tree_per_iteration label_index max_feature_idx objective sigmoid
    average_output feature_names monotone_constraints feature_infos tree_sizes"""
_TREE_FIELDS = """Tree num_leaves num_cat split_feature split_gain threshold decision_type left_child
    right_child leaf_value leaf_weight leaf_count internal_value internal_weight internal_count
    cat_boundaries cat_threshold is_linear shrinkage"""


def read_lightgbm(adapter: ModelAdapter) -> TreeEnsemble:
    """Read an estimator or a wrapped booster, and refuse an objective or setting that is not followed."""
    model = adapter.final
    name, booster, classifies = type(model).__name__, model.booster_, hasattr(model, "classes_")
    if not type(booster).__module__.startswith("lightgbm.") or "predict" in vars(booster):
        raise Unsupported(f"{type(booster).__name__} may predict in its own way, so it has no translation")
    if hasattr(model, "get_params"):
        # Of the keywords that go on to the library, those for training show in the model's text.
        training = (keyword for keyword in model._other_params if "pred" not in keyword)
        refuse_unknown(model, " ".join([_SETTINGS, *training]))
    text = booster.model_to_string().partition("end of trees")[0]  # it stops at the best iteration
    header, *blocks = (
        dict(line.partition("=")[::2] for line in block.splitlines() if line)
        for block in re.split(r"\n(?=Tree=)", text)
    )
    objective, *options = header.get("objective", "custom").split()
    settings = dict(option.partition(":")[::2] for option in options)
    if objective not in (_CLASSIFYING if classifies else _WITHOUT_LINK + _LOG_LINK):
        raise Unsupported(f"{name} with objective={objective!r} has no translation")
    for setting, used in (
        ("reg_sqrt", "sqrt" in settings),
        ("linear_tree", any(block.get("is_linear") == "1" for block in blocks)),
        ("pred_early_stop", getattr(model, "pred_early_stop", False)),
    ):
        if used:
            raise Unsupported(f"{name} with {setting}=True has no translation")
    refuse_unknown_fields(name, (*header, *settings), _FIELDS)
    refuse_unknown_fields(f"a tree of {name}", (field for block in blocks for field in block), _TREE_FIELDS)

    n_scores = int(header["num_tree_per_iteration"])
    divisor = len(blocks) // n_scores if "average_output" in header else 1
    gain, is_each = float(settings.get("sigmoid", 1)), objective == "multiclassova"
    link = Link.SOFTMAX if classifies else Link.EXPONENTIAL if objective in _LOG_LINK else Link.IDENTITY
    return TreeEnsemble(
        [_tree(block, at % n_scores) for at, block in enumerate(blocks)],
        np.zeros(n_scores),
        partial(_log_probabilities, booster, gain) if is_each else partial(_scores, booster, divisor),
        lambda values: np.where(np.abs(values) <= _ZERO, 0.0, values),
        divisor=divisor,
        scaling_error=_LINK_ERROR * is_each,  # sigmoids that saturate tie, so no sum is exact
        link_error=_LINK_ERROR / gain if classifies else 0.0,
        link=Link.SIGMOIDS if is_each else link,
        gain=gain,
    )


def _log_probabilities(booster: Any, gain: float, rows: Floats) -> Floats:
    """Return scores that tie where the classes' sigmoids do, and never differ by more than the raw ones."""
    return np.log(booster.predict(rows).clip(min=1e-300)) / gain


def _scores(booster: Any, divisor: int, rows: Floats) -> Floats:
    return booster.predict(rows, raw_score=True) / divisor  # raw scores are not averaged


def _tree(block: dict[str, str], score: int) -> Tree:
    """Read one tree. The file numbers splits up from 0 and leaves down from -1; here leaves follow splits."""

    def integers(field: str) -> list[int]:
        return list(map(int, block.get(field, "").split()))

    thresholds = list(map(float, block.get("threshold", "").split()))
    starts, words = integers("cat_boundaries"), integers("cat_threshold")
    fields = map(integers, ("split_feature", "decision_type", "left_child", "right_child"))
    splits = {}
    for node, (threshold, column, kind, *children) in enumerate(zip(thresholds, *fields, strict=True)):
        left, right = (child if child >= 0 else len(thresholds) + ~child for child in children)
        split = SplitNode(column, (above(threshold),), not kind & _DEFAULT_LEFT, left, right)
        if kind >> 2 not in (_MISSING_NONE, _MISSING_ZERO, _MISSING_NAN):
            raise Unsupported(f"LightGBM's decision_type {kind} has no translation")
        if kind & _CATEGORICAL:
            on_left = bitset_members(words[starts[int(threshold)] : starts[int(threshold) + 1]])
            split = split._replace(cuts=_category_cuts(on_left), missing_goes_right=True)
        elif kind >> 2 == _MISSING_NONE:  # a missing value is then read as 0
            split = split._replace(missing_goes_right=threshold < 0)
        elif kind >> 2 == _MISSING_ZERO:
            split = with_missing_range(split, 0.0, above(0.0))
        splits[node] = split
    values = [0.0] * len(splits) + list(map(float, block["leaf_value"].split()))
    return Tree(splits, np.array(values)[:, None], score)


def _category_cuts(on_left: set[int]) -> tuple[float, ...]:
    """Return the cuts of a categorical split. LightGBM rounds a value towards 0 to its category."""
    edges = (above(-1.0), *on_left, *(category + 1 for category in on_left))
    return cuts_among(edges, lambda value: math.isinf(value) or int(value) not in on_left)
