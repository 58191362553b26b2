"""The rules and settings that are each library's own."""

import numpy as np
import pytest
from lightgbm import Booster, LGBMClassifier, LGBMRegressor, early_stopping
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier

import gatelearn as gl
from gatelearn.frontends import routes
from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.plan import Unsupported
from gatelearn.frontends.registry import plan_for
from gatelearn.frontends.trees import from_lightgbm, from_sklearn, from_xgboost
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import Op
from gatelearn.ir.simulation import random_points
from gatelearn.wrappers.boosters import AnyLabels, LightGBMModel
from tests.frontends.test_trees import (
    BOX,
    FEW,
    HISTOGRAM,
    LGBM,
    MODELS,
    WITH_MISSING,
    XGB,
    checked,
    fitted,
    name,
    points_of,
)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (ensemble.GradientBoostingClassifier(learning_rate=0.5, **FEW), 1),
        (ensemble.HistGradientBoostingClassifier(**HISTOGRAM), 0),
        (XGBClassifier(**XGB), 0),
        (LGBMClassifier(**LGBM), 0),
    ],
    ids=name,
)
def test_each_library_has_its_rule_for_a_score_of_0(model, expected):
    circuit = checked(clone(model).fit(np.ones((8, 3)), [0, 1] * 4), BOX)
    assert (circuit.margin, circuit.predict([[0, 0, 100]])[0]) == (0, expected)


def test_the_margin_covers_float32_sums():
    generator = np.random.default_rng(0)
    rows = random_points(BOX, 200, generator)
    model = XGBRegressor(**XGB | {"n_estimators": 30}).fit(rows, generator.normal(30_000, 3, len(rows)))
    adapter, points = ModelAdapter.of(model, BOX, 0.25), points_of(BOX)
    plan = plan_for(adapter)
    circuit = routes.by_translation(adapter, plan, 1e-9)
    wrong = circuit.evaluate(points) != adapter.outputs(points)
    assert 0 <= plan.score_margins(points[wrong]).max() <= circuit.margin < 0.05


@pytest.mark.parametrize(
    "model",
    [
        ensemble.GradientBoostingClassifier(init="zero", loss="exponential", **FEW),
        ensemble.GradientBoostingRegressor(loss="huber", **FEW),
        XGBClassifier(booster="dart", rate_drop=0.5, **XGB),
        XGBRegressor(booster="dart", rate_drop=0.5, **XGB),
        XGBClassifier(objective="binary:hinge", **XGB),
        XGBClassifier(objective="multi:softmax", num_class=2, **XGB),
        XGBRFClassifier(**XGB),
        XGBRegressor(tree_method="exact", gamma=0.5, **XGB),
        LGBMClassifier(boosting_type="dart", sigmoid=0.3, **LGBM),
        LGBMClassifier(objective="multiclass", num_class=2, **LGBM),
        LGBMRegressor(boosting_type="rf", subsample=0.6, subsample_freq=1, **LGBM),
    ],
    ids=name,
)
def test_other_settings(model):
    checked(fitted(model, BOX, 2), BOX, min_promised=0.7)


@pytest.mark.parametrize(
    "model",
    [
        XGBRegressor(missing=3, **XGB),
        LGBMRegressor(zero_as_missing=True, **LGBM),
        LGBMRegressor(use_missing=False, **LGBM),
    ],
    ids=name,
)
def test_values_that_stand_for_missing_ones(model):
    checked(fitted(model, WITH_MISSING), WITH_MISSING)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (ensemble.HistGradientBoostingRegressor(categorical_features=[1], **HISTOGRAM), {}),
        (XGBRegressor(enable_categorical=True, feature_types=["q", "c"], **XGB), {}),
        (LGBMRegressor(min_data_per_group=1, cat_smooth=1, cat_l2=0, **LGBM), {"categorical_feature": [1]}),
    ],
    ids=name,
)
def test_categories_known_unknown_negative_and_fractional(model, options):
    trained = gl.Box([(0, 5), Feature("kind", 0, 40, PortType(8, False), missing=True)])
    points = points_of(trained).repeat(3, axis=0)
    target = np.random.default_rng(0).normal(size=42)[points[:, 1]] + points[:, 0] / 7
    model = clone(model).fit(trained.readings(points), target, **options)
    box = gl.Box([(0, 3), Feature("kind", -5, 150, PortType(16, True), step=0.5, missing=True, whole=False)])
    conditions = [node for node in checked(model, box, margin=1e-4).graph if node.op is Op.ALL]
    assert any(len(node.args) > 2 for node in conditions)  # several runs of categories


def test_early_stopping_drops_the_later_trees():
    generator = np.random.default_rng(0)
    rows, noise = random_points(BOX, 200, generator), generator.normal(size=200)
    target, settings = rows[:, 0] / 4 + noise, {"n_estimators": 50, "learning_rate": 0.5}
    train, held_out = (rows[:100], target[:100]), [(rows[100:], target[100:])]
    first = XGBRegressor(early_stopping_rounds=3, **XGB | settings).fit(
        *train, eval_set=held_out, verbose=False
    )
    second = LGBMRegressor(**LGBM | settings).fit(
        *train, eval_X=rows[100:], eval_y=target[100:], callbacks=[early_stopping(3, verbose=False)]
    )
    assert first.best_iteration + 1 < first.get_booster().num_boosted_rounds()
    assert 0 < second.best_iteration_ < 50
    checked(first, BOX)
    checked(second, BOX)


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (ensemble.GradientBoostingRegressor(init=LinearRegression(), **FEW), "init=LinearRegression"),
        (XGBRegressor(objective="survival:cox", **XGB), "survival:cox"),
        (XGBRegressor(booster="gblinear", **FEW), "gblinear"),
        (XGBClassifier(multi_strategy="multi_output_tree", **XGB), "multi_output_tree"),
        (LGBMClassifier(pred_early_stop=True, **LGBM), "pred_early_stop"),
        (LGBMRegressor(linear_tree=True, **LGBM), "linear_tree"),
        (LGBMRegressor(reg_sqrt=True, **LGBM), "reg_sqrt"),
        (make_pipeline(Normalizer(), tree.DecisionTreeRegressor()), "Normalizer"),
    ],
)
def test_what_cannot_be_translated_is_named(model, named):
    rows = points_of(BOX)
    with pytest.raises(Unsupported, match=named):
        checked(clone(model).fit(rows, rows[:, 1] % 3), BOX)


@pytest.mark.parametrize("model", [MODELS[7], MODELS[15]], ids=name)
def test_a_lightgbm_model_from_its_text(model):
    text = fitted(model, BOX).booster_.model_to_string()
    checked(LightGBMModel(Booster(model_str=text)), BOX)


def test_xgboost_with_any_labels():
    circuit = checked(fitted(AnyLabels(MODELS[6]), BOX), BOX)
    assert circuit.labels.tolist() == [-4, 3, 10]


@pytest.mark.parametrize("model", [MODELS[at] for at in (0, 2, 4, 5, 6, 7)], ids=name)
def test_an_attribute_of_a_later_release_is_refused(model):
    model = fitted(model, BOX)
    model.note, model.unused_ = "a user's own", None
    checked(model, BOX)
    model.oblique_splits_ = True
    with pytest.raises(Unsupported, match="fitted attribute oblique_splits_"):
        checked(model, BOX)


def test_a_setting_that_was_not_taught_is_refused(monkeypatch):
    monkeypatch.setattr(from_sklearn, "_TREE", from_sklearn._TREE.replace("splitter", ""))
    with pytest.raises(Unsupported, match="setting splitter"):
        checked(fitted(MODELS[2], BOX), BOX)


@pytest.mark.parametrize(
    ("model", "module", "known", "field"),
    [
        (MODELS[0], from_sklearn, "_NODE_FIELDS", "missing_go_to_left"),
        (MODELS[5], from_sklearn, "_HISTOGRAM_FIELDS", "is_categorical"),
        (MODELS[6], from_xgboost, "_TREE_FIELDS", "split_type"),
        (MODELS[7], from_lightgbm, "_TREE_FIELDS", "is_linear"),
    ],
)
def test_a_node_field_that_was_not_taught_is_refused(model, module, known, field, monkeypatch):
    monkeypatch.setattr(module, known, getattr(module, known).replace(field, ""))
    with pytest.raises(Unsupported, match=f"field {field}"):
        checked(fitted(model, BOX), BOX)


@pytest.mark.parametrize(
    ("model", "n_classes"), [(MODELS[0], 2), (MODELS[1], 3), (MODELS[2], 2), (MODELS[3], 3), (MODELS[8], 0)]
)
def test_categorical_splits_in_the_releases_that_have_them(model, n_classes):
    settings = {"categorical_features": [1]} if "categorical_features" in model.get_params() else {}
    trained = gl.Box(
        [(0, 5), Feature("kind", -3, 40, PortType(8, True), step=0.1, missing=True, whole=False)]
    )
    model = fitted(clone(model).set_params(**settings), trained, n_classes)
    checked(
        model, gl.Box([(0, 5), Feature("kind", -9, 90, PortType(8, True), 0.05, missing=True, whole=False)])
    )
