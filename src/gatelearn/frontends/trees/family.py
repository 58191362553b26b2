"""Recognise a tree ensemble of scikit-learn, XGBoost, LightGBM, CatBoost or ONNX, and plan its translation.

A split on a column that is a function of one feature becomes an exact comparison of points. One on a column
that mixes features, as after PCA, compares an integer sum instead, to within a margin. This module also
follows what each library does with sparse rows, missing values and pandas categories.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from gatelearn.errors import InputError
from gatelearn.frontends.adapter import ModelAdapter, without_name_warnings
from gatelearn.frontends.columns import Columns, Dependence, Rule
from gatelearn.frontends.numerics import Floats, above
from gatelearn.frontends.plan import Link, ParsesText, Plan, Translation, Unsupported
from gatelearn.frontends.reals import Real
from gatelearn.frontends.steps import sklearn_name
from gatelearn.frontends.terms import Terms
from gatelearn.frontends.trees import from_sklearn
from gatelearn.frontends.trees.ensemble import (
    PrunedTree,
    SplitNode,
    SplitTest,
    TreeEnsemble,
    as_float32,
    point_tests,
    prune,
    with_missing_range,
)
from gatelearn.frontends.trees.from_catboost import read_catboost
from gatelearn.frontends.trees.from_lightgbm import read_lightgbm
from gatelearn.frontends.trees.from_onnx import read_onnx_trees
from gatelearn.frontends.trees.from_xgboost import read_xgboost
from gatelearn.frontends.trees.projection import Projection, distances_from_cuts
from gatelearn.frontends.trees.translation import TreeTranslator, margins_of_scores
from gatelearn.ir.box import Points
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.rows import MISSING, has_stored_zeros
from gatelearn.wrappers.boosters import LightGBMModel, XGBoostModel, is_xgboost, trained_categories
from gatelearn.wrappers.catboost import is_catboost
from gatelearn.wrappers.onnx_ml import OnnxMlNode

Reader = Callable[[ModelAdapter], TreeEnsemble]

_ROUTE = "trees"
# XGBoost and LightGBM are optional, so classes are looked up by name in the modules that are loaded already.
_READERS: list[tuple[str, tuple[str, ...], Reader]] = [
    ("sklearn.tree", ("DecisionTree", "ExtraTree"), from_sklearn.read_forest),
    ("sklearn.ensemble", ("RandomForest", "ExtraTrees"), from_sklearn.read_forest),
    ("sklearn.ensemble", ("GradientBoosting",), from_sklearn.read_boosting),
    ("sklearn.ensemble", ("HistGradientBoosting",), from_sklearn.read_histogram_boosting),
    ("xgboost", ("XGB", "XGBRF"), read_xgboost),
    ("lightgbm", ("LGBM",), read_lightgbm),
]
_OF_ANY_MEMBERS: dict[str, Reader] = {
    "AdaBoostClassifier": from_sklearn.read_adaboost,
    "BaggingClassifier": from_sklearn.read_bagging,
    "BaggingRegressor": from_sklearn.read_bagging,
    "IsolationForest": from_sklearn.read_isolation_forest,
}


def reader_for(model: Any) -> Reader | None:
    """Return the reader of a tree ensemble. Return None for any other model, and for a subclass."""
    for module, stems, reader in _READERS:
        names = (stem + task for stem in stems for task in ("Classifier", "Regressor"))
        if any(type(model) is getattr(sys.modules.get(module), name, None) for name in names):
            return reader
    if sklearn_name(model) in _OF_ANY_MEMBERS and from_sklearn.has_only_trees(model):
        return _OF_ANY_MEMBERS[sklearn_name(model)]
    if isinstance(model, OnnxMlNode) and model.operator.startswith("Tree"):
        return read_onnx_trees
    wrapped: dict[type, Reader] = {LightGBMModel: read_lightgbm, XGBoostModel: read_xgboost}
    return read_catboost if is_catboost(model) else wrapped.get(type(model))


def plan(adapter: ModelAdapter) -> Plan | None:
    """Plan the translation of trees whose sums are the answer, or whose highest sum is."""
    if (reader := reader_for(adapter.final)) is None:
        return None
    ensemble = reader(adapter)
    if adapter.classes is None and ensemble.link is not Link.IDENTITY:
        return None
    trees = PlacedTrees(adapter, ensemble)

    def translate(margin: float) -> Translation:
        graph = GraphBuilder(adapter.box)
        translator, operands, projected = trees.add_operands(graph, margin)
        found = translator.translate(graph, operands, margin)
        return found._replace(margin=max(found.margin, projected), floor=max(0.0, projected - margin))

    return Plan(_ROUTE, translate, trees.score_margins if trees.mixed or not trees.are_exact else None)


class PlacedTrees:
    """Holds an ensemble as the user calls it, with the tests that its splits come to on the box."""

    def __init__(self, adapter: ModelAdapter, ensemble: TreeEnsemble) -> None:
        codes = _category_codes(adapter)
        columns = Columns(adapter, codes)
        _check_text(columns, codes)
        _check_missing(columns)
        self.adapter, self.ensemble = adapter, _recoded(adapter, _as_called(columns, ensemble), codes)
        self._tests = point_tests(columns, self.ensemble)
        # The place of each column that mixes features, among those.
        self.mixed = {at: place for place, at in enumerate(np.flatnonzero(columns.last.sources < 0).tolist())}
        if self.mixed:
            if getattr(adapter.final, "is_categorical_", None) is not None:
                raise Unsupported(f"{type(adapter.final).__name__} has categorical splits after a projection")
            terms = Terms(columns)
            self._terms = terms.lifted(terms.of_final(np.array(list(self.mixed))))
            self._projection = Projection(self._terms.adapter, ensemble)

    def add_operands(self, graph: GraphBuilder, margin: float) -> tuple[TreeTranslator, list[int], float]:
        """Add the nodes that the trees test. Return the pruned trees, those nodes, and their margin."""
        box = self.adapter.box
        operands = [*map(graph.input, range(len(box))), *(add(graph) for add in self.ensemble.flags)]
        if not self.mixed:
            return self._unmixed, operands, 0.0
        projected = self._projection.add_to(graph, self._terms.add_terms(graph, box), margin)

        def test_of(split: SplitNode) -> SplitTest:
            if (place := self.mixed.get(split.column)) is None:
                return self._tests[Rule(*split[:3])]
            return SplitTest(len(operands) + place, projected.bounds(place, split.cuts))

        nodes = [*operands, *projected.operands]
        return self._pruned(test_of, list(map(graph.bounds, nodes))), nodes, projected.margin

    def add_scores(self, graph: GraphBuilder, allowed: float, matrix: Floats, offset: Floats) -> list[Real]:
        """Add `scores @ matrix + offset`."""
        if self.mixed:
            raise Unsupported(
                f"{type(self.adapter.final).__name__} follows a step that mixes columns, and its scores "
                "are then translated only where the highest is the answer"
            )
        translator, operands, _ = self.add_operands(graph, allowed)
        return translator.scores(graph, operands, allowed, matrix, offset)

    @cached_property
    def are_exact(self) -> bool:
        """Whether the sums of the leaves are."""
        if not self.mixed:
            return self._unmixed.is_exact
        # What can be reached depends on the margin. Sums that are exact over all leaves are so over fewer.
        trees = self.ensemble.trees
        whole = [PrunedTree({}, sorted(set(range(len(tree.values))) - set(tree.splits))) for tree in trees]
        return TreeTranslator(self.adapter, self.ensemble, whole).is_exact

    def score_margins(self, points: Points) -> Floats:
        """Return each point's distance from a tie of inexact sums, or from a mixed column's threshold."""
        adapter, rows = self.adapter, self.adapter.transformed(self.adapter.box.readings(points))
        found = np.full(len(rows), np.inf)
        if self.mixed:
            found = distances_from_cuts(
                self.ensemble, self.ensemble.cast(rows.astype(np.float64)), self.mixed
            )
        if self.are_exact:
            return found
        # scikit-learn looks for NaN by adding the rows up, which overflows on the largest float32s.
        with without_name_warnings(), np.errstate(over="ignore", invalid="ignore"):
            scores = np.asarray(self.ensemble.scores(rows), np.float64).reshape(len(rows), -1)
        return np.minimum(found, margins_of_scores(adapter, scores))

    @cached_property
    def _unmixed(self) -> TreeTranslator:
        ranges = [(feature.low, feature.top) for feature in self.adapter.box] + [(0, 1)] * len(
            self.ensemble.flags
        )
        return self._pruned(lambda split: self._tests[split[:3]], ranges)  # type: ignore[index]

    def _pruned(
        self, test_of: Callable[[SplitNode], SplitTest], ranges: Sequence[tuple[int, int]]
    ) -> TreeTranslator:
        spans = [(low, high + 1) for low, high in ranges]
        return TreeTranslator(
            self.adapter, self.ensemble, [prune(tree, test_of, spans) for tree in self.ensemble.trees]
        )


def _as_called(columns: Columns, ensemble: TreeEnsemble) -> TreeEnsemble:
    """Adjust the ensemble for what the library does with the user's container and dtype."""
    adapter, cast, scores = columns.adapter, ensemble.cast, ensemble.scores
    if is_xgboost(adapter.final) and _loses_zeros(columns):
        trees = [
            tree._replace(
                splits={at: with_missing_range(split, 0.0, above(0.0)) for at, split in tree.splits.items()}
            )
            for tree in ensemble.trees
        ]
        return ensemble._replace(trees=trees, scores=lambda rows: scores(np.where(rows == 0, np.nan, rows)))
    if (
        adapter.form.text
        and not adapter.steps
        and getattr(adapter.final, "is_categorical_", None) is not None
    ):
        return ensemble._replace(
            scores=lambda rows: scores(adapter.form.rows(adapter.box, rows.astype(float)))
        )
    if hasattr(adapter.final, "booster_") and not adapter.form.columns:
        # LightGBM casts an array of integers to float32.
        if adapter.transformed(adapter.box.readings(adapter.box.each("low")[None])).dtype.kind != "f":
            return ensemble._replace(cast=lambda values: cast(as_float32(values).astype(np.float64)))
        return ensemble
    return ensemble._replace(scores=lambda rows: scores(rows.astype(np.result_type(rows, np.float32))))


def _loses_zeros(columns: Columns) -> bool:
    """Return whether the final model gets sparse rows without their zeros, which XGBoost takes as missing."""
    adapter = columns.adapter
    if not issparse(adapter.through_steps(adapter.box.readings(adapter.box.each("low")[None]))):
        return False
    if (columns.last.sources < 0).any():
        raise Unsupported("XGBoost gets sparse rows from steps that mix columns (make them dense)")
    if adapter.form.absent == MISSING:
        return False

    def stores_zeros(readings: Floats) -> Floats:
        return np.full((len(readings), 1), has_stored_zeros(adapter.through_steps(readings)))

    if columns.at_ends(stores_zeros, np.arange(len(adapter.box)))[0].any():
        raise Unsupported(
            "a step fills the missing values of sparse rows with 0, which XGBoost tells from absent cells"
        )
    return True


def _check_text(columns: Columns, codes: dict[int, list[Any]]) -> None:
    """Refuse a model that parses a category's text as a number, since a translation reads its index."""
    adapter, model = columns.adapter, columns.adapter.final
    is_text = columns.last.shapes == Dependence.TEXT
    if not adapter.steps and (is_categorical := getattr(model, "is_categorical_", None)) is not None:
        is_text &= ~is_categorical
    for source in columns.last.sources[is_text].tolist():
        name = adapter.box.names[source]
        takes_text = not adapter.steps and source in getattr(model, "get_cat_feature_indices", list)()
        if not (takes_text or source in codes or name in (adapter.form.categoricals or ())):
            raise ParsesText(f"{type(model).__name__} reads the text of {name!r} as numbers")


def _check_missing(columns: Columns) -> None:
    """Refuse a box with missing values if they would reach a model that takes none."""
    adapter, model = columns.adapter, columns.adapter.final
    if not isinstance(model, BaseEstimator) or get_tags(model).input_tags.allow_nan:
        return
    missing = np.isnan(
        adapter.transformed(adapter.box.readings(adapter.box.each("top")[None]))[0].astype(float)
    )
    if missing.any():  # no imputer has filled them
        name = adapter.box.names[columns.last.sources[missing.argmax()]]
        raise InputError(
            f"the box allows missing values in {name!r}, "
            f"but {type(model).__name__} takes none; use a box without them"
        )


def _category_codes(adapter: ModelAdapter) -> dict[int, list[Any]]:
    """Return, by feature, the pandas categories whose codes a booster splits on, in that order."""
    model, form = adapter.final, adapter.form
    given = {
        at: own for at, name in enumerate(form.columns or ()) if (own := (form.categoricals or {}).get(name))
    }
    trained = trained_categories(model)
    if trained and adapter.steps:
        raise Unsupported(
            f"{type(model).__name__} splits on pandas categories after other steps (encode them in a "
            "step, or hand it the DataFrame itself)"
        )
    if trained and not given:
        raise InputError(
            f"{type(model).__name__} was trained on pandas categories, so expected such a DataFrame as "
            "data=, or its table as --data"
        )
    if adapter.steps or not (hasattr(model, "booster_") or is_xgboost(model)):
        return {}
    # Both libraries recode a frame by the categories that they have kept.
    known = list(trained.values()) if len(trained) == len(given) else [None] * len(given)
    return {at: own or given[at] for at, own in zip(given, known, strict=True)}


def _recoded(adapter: ModelAdapter, ensemble: TreeEnsemble, codes: dict[int, list[Any]]) -> TreeEnsemble:
    """Put the lookup of each category's code before the ensemble. Any other value is missing."""
    tables = {}
    for at, categories in codes.items():
        texts = adapter.box.features[at].categories
        readings = (
            [texts.index(own) if own in texts else np.nan for own in map(str, categories)]
            if texts
            else categories
        )
        tables[at] = np.array(readings, np.float64)

    def recode(rows: Floats) -> Floats:
        rows = rows.astype(np.float64)
        for at, readings in tables.items():
            matches = rows[:, [at]] == readings
            rows[:, at] = np.where(matches.any(axis=1), matches.argmax(axis=1), np.nan)
        return rows

    if not codes:
        return ensemble
    cast, scores = ensemble.cast, ensemble.scores
    return ensemble._replace(cast=lambda rows: cast(recode(rows)), scores=lambda rows: scores(recode(rows)))
