"""Read scikit-learn's trees, forests and gradient boosting into a `TreeEnsemble`.

This reads private attributes, so the version of scikit-learn has an upper bound, and a test names each one.
"""

import math
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.numerics import Floats, above
from gatelearn.frontends.plan import (
    Link,
    Unsupported,
    refuse_unknown,
    refuse_unknown_fields,
    refuse_unknown_settings,
)
from gatelearn.frontends.steps import sklearn_name
from gatelearn.frontends.trees.ensemble import (
    SplitNode,
    Tree,
    TreeEnsemble,
    as_float32,
    bitset_members,
    cuts_among,
)

_GROWING = """categorical_features ccp_alpha class_weight criterion is_categorical_ max_depth max_features
    max_features_ max_leaf_nodes min_impurity_decrease min_samples_leaf min_samples_split
    min_weight_fraction_leaf monotonic_cst n_classes_ n_outputs_ """
_TREE = _GROWING + "splitter tree_"
_FOREST = (
    _GROWING
    + """bootstrap estimator_ estimators_ max_samples n_estimators oob_decision_function_
    oob_prediction_ oob_score oob_score_"""
)
_BOOSTING = """alpha ccp_alpha criterion estimators_ init init_ learning_rate loss max_depth max_features
    max_features_ max_leaf_nodes min_impurity_decrease min_samples_leaf min_samples_split
    min_weight_fraction_leaf n_classes_ n_estimators n_estimators_ n_iter_no_change n_trees_per_iteration_
    oob_improvement_ oob_score_ oob_scores_ subsample tol train_score_ validation_fraction"""
_HISTOGRAM = """categorical_features class_weight do_early_stopping_ early_stopping interaction_cst
    is_categorical_ l2_regularization learning_rate loss max_bins max_depth max_features max_iter
    max_leaf_nodes min_samples_leaf monotonic_cst n_iter_no_change n_trees_per_iteration_ quantile scoring
    tol train_score_ validation_fraction validation_score_"""
_NODE_FIELDS = """feature impurity left_cat_bitset left_child missing_go_to_left n_node_samples right_child
    split_kind threshold weighted_n_node_samples"""
_HISTOGRAM_FIELDS = """nodes binned_left_cat_bitsets raw_left_cat_bitsets bin_threshold bitset_idx count depth
    feature_idx gain is_categorical is_leaf left missing_go_to_left num_threshold right value"""
_NUMERIC, _BITSET, _HASHED = 0, 1, 2  # the kinds of split

Categories = dict[int, list[float]]  # for a column, the values that its splits know by their indices


def read_forest(adapter: ModelAdapter) -> TreeEnsemble:
    """Read a random forest or extra trees. A single tree is a forest of one."""
    model = adapter.final
    if hasattr(model, "estimators_"):
        refuse_unknown(model, _FOREST)
    if model.n_outputs_ != 1:
        raise Unsupported(f"{type(model).__name__} with {model.n_outputs_} outputs has no translation")
    categories, cast = {}, as_float32
    if (is_categorical := getattr(model, "is_categorical_", None)) is not None:
        known = _category_readings(adapter, model._categorical_encoder.categories_)
        categories = dict(zip(np.flatnonzero(is_categorical).tolist(), known, strict=True))

        def cast(values: Floats) -> Any:
            return np.where(is_categorical, values, as_float32(values))

    trees = [_tree(member, categories) for member in getattr(model, "estimators_", [model])]
    scores = model.predict_proba if is_classifier(model) else model.predict
    return TreeEnsemble(
        trees, np.zeros(trees[0].values.shape[1]), scores, cast, divisor=len(trees), link=Link.IDENTITY
    )


def read_boosting(adapter: ModelAdapter) -> TreeEnsemble:
    model = adapter.final
    refuse_unknown(model, _BOOSTING)
    if model.init not in (None, "zero"):
        raise Unsupported(f"{type(model).__name__} with init={type(model.init).__name__} has no translation")
    trees = [
        _tree(member, {}, model.learning_rate, score)
        for stage in model.estimators_
        for score, member in enumerate(stage)
    ]
    # A compiler may fuse the scaling with the addition, and so not round the product as we do.
    scaled_exactly = math.frexp(model.learning_rate)[0] == 0.5
    return TreeEnsemble(
        trees,
        model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0],
        model.decision_function if is_classifier(model) else model.predict,
        as_float32,
        zero_is_second=True,
        scaling_error=0.0
        if scaled_exactly
        else 2.0**-52 * math.fsum(np.abs(tree.values).max() for tree in trees),
        link=Link.SOFTMAX if is_classifier(model) else Link.IDENTITY,
        gain=2.0 if model.loss == "exponential" else 1.0,
    )


def read_histogram_boosting(adapter: ModelAdapter) -> TreeEnsemble:
    model = adapter.final
    refuse_unknown(model, _HISTOGRAM)
    links = {"IdentityLink": Link.IDENTITY, "LogLink": Link.EXPONENTIAL}
    if (link := Link.SOFTMAX if is_classifier(model) else links.get(type(model._loss.link).__name__)) is None:
        raise Unsupported(f"{type(model).__name__} with loss={model.loss!r} has no translation")
    columns, categories = list(range(model.n_features_in_)), []
    if model.is_categorical_ is not None:  # those columns come first, each as an index into its categories
        columns = np.argsort(~model.is_categorical_, kind="stable").tolist()
        categories = _category_readings(
            adapter, model._preprocessor.named_transformers_["encoder"].categories_
        )
    trees = [
        _histogram_tree(predictor, score, columns, categories)
        for stage in model._predictors
        for score, predictor in enumerate(stage)
    ]
    scores = model.decision_function if is_classifier(model) else model.predict
    return TreeEnsemble(trees, model._baseline_prediction.ravel(), scores, link=link)


def has_only_trees(model: Any) -> bool:
    """Return whether the members of AdaBoost or of bagging are all plain decision trees."""
    return all(
        sklearn_name(member).startswith(("DecisionTree", "ExtraTreeC", "ExtraTreeR"))
        and getattr(member, "is_categorical_", None) is None
        and member.n_outputs_ == 1
        for member in model.estimators_
    )


def read_bagging(adapter: ModelAdapter) -> TreeEnsemble:
    """Read bagged trees as a forest. Each may have seen only some of the columns and of the classes."""
    model, trees = adapter.final, []
    refuse_unknown_settings(model)
    count = 1 if adapter.classes is None else len(adapter.classes)
    for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        tree = _on_columns(_tree(member, {}), columns)
        scores = np.eye(count)[np.asarray(getattr(member, "classes_", [0]), np.intp)]
        trees.append(tree._replace(values=tree.values @ scores))
    method = model.predict_proba if is_classifier(model) else model.predict
    return TreeEnsemble(trees, np.zeros(count), method, as_float32, divisor=len(trees), link=Link.IDENTITY)


def read_adaboost(adapter: ModelAdapter) -> TreeEnsemble:
    """Read AdaBoost's SAMME. A leaf adds its tree's weight to one class, and takes as much from the rest."""
    model, trees = adapter.final, []
    refuse_unknown_settings(model)
    if (count := len(model.classes_)) < 2:
        raise Unsupported("AdaBoostClassifier saw only one class")
    votes = np.array([[-2.0], [2.0]]) if count == 2 else (count * np.eye(count) - 1) / (count - 1)
    for member, weight in zip(model.estimators_, model.estimator_weights_, strict=False):
        tree = _tree(member, {})
        classes = np.searchsorted(model.classes_, member.classes_)[tree.values.argmax(axis=1)]
        trees.append(tree._replace(values=votes[classes] * weight / model.estimator_weights_.sum()))
    return TreeEnsemble(
        trees,
        np.zeros(votes.shape[1]),
        model.decision_function,
        as_float32,
        scaling_error=2.0**-48,
        link=Link.SOFTMAX,
        gain=1 / (count - 1),
    )


def read_isolation_forest(adapter: ModelAdapter) -> TreeEnsemble:
    """Read the mean length of the paths, less the length from which a row is an inlier.

    The library's decision is a power of 2 of that, which moves more slowly.
    """
    from sklearn.ensemble._iforest import _average_path_length

    model, trees = adapter.final, []
    refuse_unknown_settings(model)
    scale = len(model.estimators_) * _average_path_length([model._max_samples])[0]
    if not (scale > 0 and model.offset_ < 0):
        raise Unsupported("IsolationForest has one sample to a tree, or an offset_ that no score is below")
    for at, (member, columns) in enumerate(zip(model.estimators_, model.estimators_features_, strict=True)):
        tree, lengths = (
            _tree(member, {}),
            model._decision_path_lengths[at] + model._average_path_length_per_tree[at],
        )
        tree = tree if model._max_features == model.n_features_in_ else _on_columns(tree, columns)
        trees.append(tree._replace(values=(lengths[:, None] - 1) / scale))
    return TreeEnsemble(
        trees, np.log2([-model.offset_]), model.decision_function, as_float32, scaling_error=2.0**-46
    )


def _on_columns(tree: Tree, columns: Any) -> Tree:
    splits = {node: split._replace(column=int(columns[split.column])) for node, split in tree.splits.items()}
    return tree._replace(splits=splits)


def _category_readings(adapter: ModelAdapter, categories: list[Any]) -> list[list[float]]:
    """Return each categorical column's values as readings. A text is its index in the box, if it has one."""
    found = []
    for column, known in zip(np.flatnonzero(adapter.final.is_categorical_), categories, strict=True):
        if not any(isinstance(value, str) for value in known):
            found.append(known.astype(float).tolist())
        elif adapter.steps or not adapter.form.text:
            name = type(adapter.final).__name__
            raise Unsupported(f"{name} splits on text, which is translated only with no step before it")
        else:
            points = {text: float(at) for at, text in enumerate(adapter.box.features[column].categories)}
            found.append([points.get(value, math.nan) for value in known])
    return found


def _tree(member: Any, categories: Categories, scale: float = 1.0, score: int = 0) -> Tree:
    name = type(member).__name__
    if not type(member).__module__.startswith("sklearn.tree."):
        raise Unsupported(f"the member {name} may predict in its own way, so it has no translation")
    refuse_unknown(member, _TREE)
    nodes = member.tree_.__getstate__()["nodes"]
    refuse_unknown_fields(f"a node of {name}", nodes.dtype.names, _NODE_FIELDS)
    kinds = nodes["split_kind"] if "split_kind" in nodes.dtype.names else np.full(len(nodes), _NUMERIC)
    fields = (
        nodes[field] for field in ("feature", "threshold", "missing_go_to_left", "left_child", "right_child")
    )
    splits = {}
    for node, (kind, column, threshold, missing_goes_left, left, right) in enumerate(
        zip(*(field.tolist() for field in (kinds, *fields)), strict=True)
    ):
        if left < 0:
            continue
        cuts: tuple[float, ...] = (above(threshold),)
        if kind != _NUMERIC or column in categories:
            if column not in categories or kind not in (_NUMERIC, _BITSET, _HASHED):
                raise Unsupported(f"{name} has split_kind={kind}, which gatelearn cannot translate")
            on_left = _on_left(kind, threshold, nodes["left_cat_bitset"][node], len(categories[column]))
            cuts = _category_cuts(categories[column], on_left, not missing_goes_left)
        splits[node] = SplitNode(column, cuts, not missing_goes_left, left, right)
    return Tree(splits, scale * member.tree_.value[:, 0], score)


def _on_left(kind: int, threshold: float, words: Any, count: int) -> set[int]:
    """Return the indices of the categories that a split sends left."""
    if kind == _BITSET:
        return bitset_members(words.tolist())
    indices = np.arange(count, dtype=np.uint32)
    if kind == _NUMERIC:
        return set(np.flatnonzero(indices <= threshold).tolist())
    mixed = words[0] ^ indices  # Wellons' "lowbias32", as in scikit-learn's `mix_uint32`
    mixed = (mixed ^ mixed >> 16) * np.uint32(0x7FEB352D)
    mixed = (mixed ^ mixed >> 15) * np.uint32(0x846CA68B)
    return set(np.flatnonzero((mixed ^ mixed >> 16) & 1).tolist())


def _histogram_tree(predictor: Any, score: int, columns: list[int], categories: list[Any]) -> Tree:
    fields = (*vars(predictor), *predictor.nodes.dtype.names)
    refuse_unknown_fields("a tree of HistGradientBoosting", fields, _HISTOGRAM_FIELDS)
    splits = {}
    for at in np.flatnonzero(predictor.nodes["is_leaf"] == 0).tolist():
        node = predictor.nodes[at]
        column, missing_goes_right = node["feature_idx"], not node["missing_go_to_left"]
        cuts: tuple[float, ...] = (above(node["num_threshold"]),)
        if node["is_categorical"]:
            on_left = bitset_members(predictor.raw_left_cat_bitsets[node["bitset_idx"]].tolist())
            cuts = _category_cuts(categories[column], on_left, missing_goes_right)
        splits[at] = SplitNode(
            columns[column], cuts, missing_goes_right, int(node["left"]), int(node["right"])
        )
    return Tree(splits, predictor.nodes["value"][:, None], score)


def _category_cuts(known: list[float], on_left: set[int], missing_goes_right: bool) -> tuple[float, ...]:
    """Return the cuts of a categorical split. Any value but a known category counts as missing."""
    sides = {value: at not in on_left for at, value in enumerate(known) if not math.isnan(value)}
    return cuts_among((*sides, *map(above, sides)), lambda value: sides.get(value, missing_goes_right))
