"""Each family's translation against its own `predict`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import Booster, LGBMClassifier, LGBMRegressor, early_stopping
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, MinMaxScaler, PolynomialFeatures, StandardScaler
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier

import gatelearn as gl
from gatelearn.circuit.nodes import Op
from gatelearn.circuit.probes import every_point, random_points
from gatelearn.data.boosters import AnyLabels, LightGBMModel
from gatelearn.data.feature import Feature, Wire
from gatelearn.errors import InputError
from gatelearn.flow import routes
from gatelearn.frontends.families import plan_for
from gatelearn.frontends.plan import Unsupported
from gatelearn.frontends.subject import Subject
from gatelearn.frontends.trees import family

SEEDED = {"random_state": 0}
FEW = {"n_estimators": 5, **SEEDED}
XGB = {"n_jobs": 1, "max_depth": 4, "min_child_weight": 0, **FEW}
LGBM = {"n_jobs": 1, "verbose": -1, "min_child_samples": 2, "min_data_in_bin": 1, "num_leaves": 12, **FEW}
HISTOGRAM = {"max_iter": 5, "min_samples_leaf": 2, "max_leaf_nodes": 12, **SEEDED}
MODELS = [
    tree.DecisionTreeClassifier(**SEEDED),
    tree.ExtraTreeClassifier(max_depth=5, **SEEDED),
    ensemble.RandomForestClassifier(**FEW),
    ensemble.ExtraTreesClassifier(max_depth=5, **FEW),
    ensemble.GradientBoostingClassifier(**FEW),
    ensemble.HistGradientBoostingClassifier(**HISTOGRAM),
    XGBClassifier(**XGB),
    LGBMClassifier(learning_rate=0.5, **LGBM),
    tree.DecisionTreeRegressor(**SEEDED),
    tree.ExtraTreeRegressor(max_depth=5, **SEEDED),
    ensemble.RandomForestRegressor(**FEW),
    ensemble.ExtraTreesRegressor(max_depth=5, **FEW),
    ensemble.GradientBoostingRegressor(**FEW),
    ensemble.HistGradientBoostingRegressor(**HISTOGRAM),
    XGBRegressor(**XGB),
    LGBMRegressor(**LGBM),
]
BOX = gl.Box([(-7, 5), (0, 10), (100, 105)])
GAPS = gl.Box(
    [Feature("a", -6, 6, Wire(8, True), missing=True), Feature("b", 0, 9, Wire(8, False), missing=True)]
)


def name(model):
    return type(model).__name__


every_model = pytest.mark.parametrize("model", MODELS, ids=name)


def points_of(box):
    return np.concatenate(list(every_point(box)))


def fitted(model, box, n_classes=3, seed=0, points=None, **options):
    """On noisy labels, so that the trees are irregular. A point has one label, so leaves can be pure."""
    generator = np.random.default_rng(seed)
    points = np.unique(random_points(box, 200, generator) if points is None else points, axis=0)
    ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in points.T])
    target = np.sin(ranks @ generator.normal(size=len(box))) + generator.normal(0, 0.2, len(points))
    final = model[-1] if hasattr(model, "steps") else model
    if is_classifier(final):
        target = target.argsort().argsort() * n_classes // len(target)
        target = target if isinstance(final, XGBClassifier) else np.array([-4, 3, 10, 11, 70])[target]
    return clone(model).fit(box.readings(points).repeat(2, axis=0), target.repeat(2), **options)


def checked(model, box, points=None, margin=1e-3, step=0.05, least_promised=0.9):
    """The translation, once it has kept its promise at each of the points."""
    subject = Subject.of(model, box, None if hasattr(model, "classes_") else step)
    plan, points = plan_for(subject), points_of(box) if points is None else points
    circuit = routes.translated(subject, plan, margin)
    promised = plan.gaps(points) > circuit.margin if circuit.margin else np.ones(len(points), bool)
    assert circuit.margin <= margin
    assert promised.mean() >= least_promised
    np.testing.assert_array_equal(circuit.evaluate(points)[promised], subject.outputs(points)[promised])
    return circuit


@every_model
def test_every_point_of_negative_and_uneven_ranges(model):
    for n_classes in (2, 5) if is_classifier(model) else (0,):
        checked(fitted(model, BOX, n_classes), BOX)


@every_model
def test_one_feature_between_0_and_1(model):
    box = gl.Box([Feature("share", 0, 99, Wire(8, False), step=0.01, whole=False)])
    checked(fitted(model, box), box)


@every_model
def test_singles_are_too_coarse_past_2_to_the_24(model):
    box = gl.Box([(2**24 - 6, 2**24 + 40), (-(2**25) - 20, -(2**25) + 6)])
    checked(fitted(model, box), box, least_promised=0.7)


@every_model
def test_float32_wires_on_both_sides_of_every_value(model):
    generator = np.random.default_rng(0)
    rows = generator.normal(size=(60, 2)) * [1, 1e30]
    rows[:8, 0] = [0, -0.0, 1e-35, -1e-35, 2e-35, 1e-45, -1e-45, 0.1]
    box = gl.Box.float32(rows)
    trained = box.quantize(rows)
    model = fitted(model, box, points=trained)
    circuit = checked(model, box, trained)
    # Not from the circuit alone: splits lie at or halfway between the values, and at 0.
    ordered = np.sort(rows, axis=0)
    edges = [*box.quantize(np.concatenate([rows, (ordered[1:] + ordered[:-1]) / 2])).ravel()]
    edges += [node.values[0] for node in circuit.graph if node.op is Op.AT_LEAST]
    values = np.concatenate([np.add.outer(edges, [-1, 0, 1]).ravel(), box.each("low"), box.each("high")])
    with np.errstate(over="ignore", invalid="ignore"):
        checked(model, box, generator.choice(values, (30_000, 2)).clip(box.each("low"), box.each("high")))


@every_model
@pytest.mark.parametrize("seen_in_training", [True, False])
def test_gaps_go_where_the_library_sends_them(model, seen_in_training):
    whole = gl.Box([(-6, 6), (0, 9)])
    if name(model).startswith("GradientBoosting"):
        with pytest.raises(InputError, match="allows gaps in 'a'"):
            checked(fitted(model, whole), GAPS)
    else:
        checked(fitted(model, GAPS if seen_in_training else whole), GAPS)


@every_model
def test_trees_of_one_leaf(model):
    labels = np.arange(9) % 3 // 2 if is_classifier(model) else np.full(9, -2.5)
    assert checked(clone(model).fit(np.ones((9, 3)), labels), BOX).gates == 0


@every_model
def test_a_wide_margin_is_kept_with_fewer_gates(model):
    model = fitted(model, BOX)
    fine, coarse = checked(model, BOX, margin=1e-4), checked(model, BOX, margin=0.02, least_promised=0.1)
    assert coarse.gates < fine.gates if fine.margin else coarse.gates == fine.gates


@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeClassifier(max_depth=3),
        tree.DecisionTreeRegressor(max_depth=6),
        ensemble.RandomForestClassifier(4, **SEEDED),
        ensemble.ExtraTreesClassifier(6, **SEEDED),
        XGBRegressor(**XGB | {"n_estimators": 1}),
        LGBMRegressor(**LGBM | {"n_estimators": 1}),
    ],
    ids=name,
)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_lone_trees_and_pure_forests_are_exact_ties_included(model, n_classes):
    assert checked(fitted(model, BOX, n_classes), BOX).margin == 0


@settings(max_examples=25)
@given(st.integers(2, 10), st.sampled_from([1, 0.1, 0.2, 0.3, 0.25, 0.04, 2, 7]), st.integers(0, 99))
def test_a_forest_of_whole_leaves_rounds_halves_as_the_model_does(n_trees, step, seed):
    generator = np.random.default_rng(seed)
    rows = np.unique(random_points(BOX, 30, generator), axis=0)
    model = ensemble.RandomForestRegressor(n_trees, **SEEDED).fit(rows, generator.integers(-9, 30, len(rows)))
    assert checked(model, BOX, step=step).margin == 0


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


def test_the_margin_covers_sums_of_singles():
    generator = np.random.default_rng(0)
    rows = random_points(BOX, 200, generator)
    model = XGBRegressor(**XGB | {"n_estimators": 30}).fit(rows, generator.normal(30_000, 3, len(rows)))
    subject, points = Subject.of(model, BOX, 0.25), points_of(BOX)
    plan = plan_for(subject)
    circuit = routes.translated(subject, plan, 1e-9)
    wrong = circuit.evaluate(points) != subject.outputs(points)
    assert 0 <= plan.gaps(points[wrong]).max() <= circuit.margin < 0.05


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
    checked(fitted(model, BOX, 2), BOX, least_promised=0.7)


@pytest.mark.parametrize(
    "model",
    [
        XGBRegressor(missing=3, **XGB),
        LGBMRegressor(zero_as_missing=True, **LGBM),
        LGBMRegressor(use_missing=False, **LGBM),
    ],
    ids=name,
)
def test_values_that_stand_for_gaps(model):
    checked(fitted(model, GAPS), GAPS)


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
    trained = gl.Box([(0, 5), Feature("kind", 0, 40, Wire(8, False), missing=True)])
    points = points_of(trained).repeat(3, axis=0)
    target = np.random.default_rng(0).normal(size=42)[points[:, 1]] + points[:, 0] / 7
    model = clone(model).fit(trained.readings(points), target, **options)
    box = gl.Box([(0, 3), Feature("kind", -5, 150, Wire(16, True), step=0.5, missing=True, whole=False)])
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


def test_branches_outside_the_box_cost_nothing():
    rows = np.arange(100)[:, None]
    model = tree.DecisionTreeClassifier().fit(rows, rows[:, 0] // 10)
    circuit = checked(model, gl.Box([(42, 57)]))
    assert [node.values for node in circuit.graph if node.op is Op.AT_LEAST] == [(50,)]


def test_a_thousand_trees_and_a_tree_deeper_than_the_stack():
    box = gl.Box([(0, 5), (0, 4)])
    assert checked(fitted(ensemble.ExtraTreesClassifier(1000, **SEEDED), box), box).margin == 0
    rows = np.arange(1500)[:, None]
    deep = tree.DecisionTreeClassifier().fit(rows, rows[:, 0] % 3)
    assert deep.get_depth() > 1000
    checked(deep, gl.Box([(0, 1499)]))


@pytest.mark.parametrize(
    "steps",
    [[StandardScaler()], [MinMaxScaler(clip=True), SelectKBest(k=2)], [StandardScaler(), Binarizer()]],
)
def test_scalers_and_selectors_stay_exact(steps):
    wider = gl.Box([(-9, 7), (-1, 12), (99, 106)])
    assert checked(fitted(make_pipeline(*steps, tree.ExtraTreeClassifier(**SEEDED)), BOX), wider).margin == 0


def test_gaps_pass_through_a_scaler():
    assert checked(fitted(make_pipeline(StandardScaler(), MODELS[2]), GAPS), GAPS).margin == 0


@every_model
def test_projections_are_bounded(model):
    model = fitted(make_pipeline(StandardScaler(), PCA(2), model), BOX)
    fine = checked(model, BOX, margin=1e-4, least_promised=0.6)
    coarse = checked(model, BOX, margin=0.01, least_promised=0.1)
    assert 0 < fine.margin < coarse.margin
    assert coarse.gates < fine.gates


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (ensemble.GradientBoostingRegressor(init=LinearRegression(), **FEW), "init=LinearRegression"),
        (ensemble.HistGradientBoostingRegressor(loss="poisson", **HISTOGRAM), "poisson"),
        (XGBRegressor(objective="count:poisson", **XGB), "count:poisson"),
        (XGBRegressor(booster="gblinear", **FEW), "gblinear"),
        (XGBClassifier(multi_strategy="multi_output_tree", **XGB), "multi_output_tree"),
        (LGBMClassifier(objective="multiclassova", **LGBM), "multiclassova"),
        (LGBMClassifier(pred_early_stop=True, **LGBM), "pred_early_stop"),
        (LGBMRegressor(linear_tree=True, **LGBM), "linear_tree"),
        (LGBMRegressor(reg_sqrt=True, **LGBM), "reg_sqrt"),
        (make_pipeline(PolynomialFeatures(), tree.DecisionTreeRegressor()), "PolynomialFeatures"),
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


def test_a_subclass_is_not_taken_for_its_parent():
    class DecisionTreeClassifier(tree.DecisionTreeClassifier):
        pass

    assert family.plan(Subject.of(fitted(DecisionTreeClassifier(), BOX), BOX)) is None


@pytest.mark.parametrize(("model", "finding"), [(MODELS[2], "equivalent"), (MODELS[6], "bounded")])
def test_a_box_too_wide_to_list_from_end_to_end(model, finding, tmp_path):
    box = gl.Box([(-500, 500)] * 4)
    rows = random_points(box, 40, np.random.default_rng(1))
    model = fitted(model, box, points=rows)
    circuit = gl.compile(model, box, data=rows)
    assert (circuit.route, gl.verify(circuit, model).finding) == ("trees", finding)
    np.testing.assert_array_equal(circuit.predict(rows), model.predict(rows))
    gl.export(circuit, tmp_path / "out")
    assert (tmp_path / "out" / "model.c").exists()
