import numpy as np
import pytest
from scipy import sparse
from sklearn import cluster, discriminant_analysis, linear_model, naive_bayes, svm
from sklearn.base import clone, is_regressor
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestCentroid
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import gatelearn as gl
from gatelearn.frontends import arithmetic
from gatelearn.frontends.adapter import ModelAdapter, stages
from gatelearn.frontends.arithmetic import from_sklearn
from gatelearn.frontends.plan import Unsupported
from gatelearn.frontends.registry import plan_for
from gatelearn.frontends.routes import by_translation
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.simulation import every_point, random_points

pytestmark = pytest.mark.filterwarnings("ignore")

UNIT = Feature("unit", 0, 14, PortType(8, False), step=1 / 15, origin=0.01, whole=False)
BOX = gl.Box([(-9, 11), (1000, 1012), (4, 4), UNIT])
COUNTS = gl.Box([(0, 6), (0, 4), (2, 2), (0, 9)])
LABELS = {2: ["yes", "no"], 4: [7, -2, 30, 0]}

CLASSIFIERS = [
    linear_model.LogisticRegression(),
    linear_model.RidgeClassifier(),
    make_pipeline(StandardScaler(), linear_model.SGDClassifier(random_state=0)),
    make_pipeline(MinMaxScaler(), SelectKBest(k=3), linear_model.Perceptron()),
    make_pipeline(PCA(2, whiten=True), svm.LinearSVC()),
    GridSearchCV(svm.SVC(kernel="linear"), {"C": [0.1, 1]}, cv=2),
    svm.SVC(kernel="linear", break_ties=True),
    make_pipeline(StandardScaler(), svm.NuSVC(kernel="linear", nu=0.3)),
    LinearDiscriminantAnalysis(),
    NearestCentroid(),
    NearestCentroid(priors="empirical"),
    cluster.KMeans(5, random_state=0),
    make_pipeline(StandardScaler(), cluster.MiniBatchKMeans(2, random_state=0)),
    naive_bayes.GaussianNB(),
    make_pipeline(StandardScaler(), SelectKBest(k=2), naive_bayes.GaussianNB()),
    make_pipeline(PCA(2), naive_bayes.GaussianNB()),
    make_pipeline(StandardScaler(), naive_bayes.BernoulliNB(binarize=0.3)),
    make_pipeline(StandardScaler(), MLPClassifier((6, 5), random_state=0, solver="lbfgs", max_iter=30)),
    make_pipeline(PCA(3), MLPClassifier((2,), "identity", random_state=0, solver="lbfgs", max_iter=30)),
]
COUNTERS = [
    naive_bayes.MultinomialNB(),
    naive_bayes.ComplementNB(),
    naive_bayes.BernoulliNB(binarize=2),
    naive_bayes.BernoulliNB(binarize=0.0),
    naive_bayes.CategoricalNB(),
]


def fitted(model, box, classes=4, dtype=np.float64):
    """On uneven, noisy classes."""
    generator = np.random.default_rng(0)
    points = random_points(box, 200, generator)
    shares = (points - points.mean(axis=0)) / box.each("size")
    scores = shares @ generator.normal(0, 2, (len(box), classes)) + generator.normal(0, 0.2, (200, classes))
    targets = 9 * scores[:, 0] if is_regressor(model) else np.array(LABELS[classes])[scores.argmax(axis=1)]
    return clone(model).fit(box.readings(points).astype(dtype), targets)


def mistakes_within(adapter, margin):
    """Checks the promise at every point, and counts the points at which the circuit uses its margin."""
    plan, points = arithmetic.plan(adapter), np.concatenate(list(every_point(adapter.box)))
    circuit = by_translation(adapter, plan, margin)
    wrong = circuit.evaluate(points) != adapter.outputs(points)
    assert circuit.margin <= margin
    assert (plan.score_margins(points[wrong]) <= circuit.margin).all() if circuit.margin else not wrong.any()
    return wrong.sum()


def check_margins(adapter):
    points = np.concatenate(list(every_point(adapter.box)))
    margins = arithmetic.plan(adapter).score_margins(points)
    assert len(np.unique(adapter.outputs(points))) > 1
    for share in (0.9, 0.4, 0.05, 0):
        mistakes_within(adapter, 0.99 * np.quantile(margins[margins > 1e-5], share))


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("model", CLASSIFIERS + COUNTERS, ids=lambda model: " ".join(str(model).split()))
def test_a_classifier_keeps_its_margin_at_every_point(model, classes):
    box = COUNTS if model in COUNTERS else BOX
    check_margins(ModelAdapter.of(fitted(model, box, classes), box))


@pytest.mark.parametrize(
    "model", [CLASSIFIERS[at] for at in (0, 4, 10, 13, 17)], ids=lambda model: str(model)[:20]
)
def test_a_model_fitted_on_float32_keeps_its_margin(model):
    check_margins(ModelAdapter.of(fitted(model, BOX, dtype=np.float32), BOX))


# Readings far from 0, and steps that float32 resolves only a few times over, so that its rounding shows.
FAR = gl.Box([Feature(name, 300_000, 300_060, PortType(32, True), step=0.1, whole=False) for name in "ab"])


@pytest.mark.parametrize(
    "model",
    [
        linear_model.RidgeClassifier(),
        linear_model.LinearRegression(),
        make_pipeline(StandardScaler(), linear_model.LogisticRegression()),
        make_pipeline(MinMaxScaler(), svm.SVC(kernel="linear")),
        make_pipeline(PCA(2), naive_bayes.GaussianNB()),
        naive_bayes.GaussianNB(),
        NearestCentroid(),
        cluster.KMeans(5, random_state=0),
        CLASSIFIERS[17],
    ],
    ids=lambda model: " ".join(str(model).split())[:60],
)
def test_the_margin_covers_what_the_model_loses_in_float32(model):
    model, points = fitted(model, FAR, dtype=np.float32), next(every_point(FAR))
    rows, step = (points / 10).astype(np.float32), 0.01 if is_regressor(model) else None
    adapter = ModelAdapter.of(model, FAR, step, rows)
    circuit = by_translation(adapter, plan := arithmetic.plan(adapter), 1e-9)
    expected = (
        np.floor(model.predict(rows).astype(float) / step + 0.5) * step if step else model.predict(rows)
    )
    differs = ~np.isclose(circuit.predict(points / 10), expected, rtol=0, atol=1e-6)
    assert (plan.score_margins(points[differs]) <= circuit.margin).all()
    assert circuit.margin > 1e-4


def test_small_integers_meet_float32_weights_in_float32():
    box, model = gl.Box([(30_000, 30_060)] * 2), linear_model.LinearRegression()
    model, points = fitted(model, box, dtype=np.float32), next(every_point(box))
    margins = {}
    for dtype in (np.int16, np.int32):
        given = model.predict(rows := points.astype(dtype))
        adapter = ModelAdapter.of(model, box, 1e-4, rows)
        circuit = by_translation(adapter, arithmetic.plan(adapter), 1e-9)
        assert np.abs(circuit.predict(points) - given).max() <= 0.5e-4 + circuit.margin
        margins[given.dtype.name] = circuit.margin
    assert margins["float64"] < 1e-8 < 1e-5 < margins["float32"]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_bernoulli_bayes_binarizes_in_the_rows_own_dtype(container):
    box = gl.Box([Feature(name, 0, 9, PortType(8, False), step=0.1, whole=False) for name in "abc"])
    points = next(every_point(box))
    rows = container((points / 10).astype(np.float32))
    model = naive_bayes.BernoulliNB(binarize=np.float64(0.3)).fit(rows, (points >= 3).sum(axis=1) > 1)
    assert (model.predict(rows) != model.predict(points / 10)).any()
    adapter = ModelAdapter.of(model, box, None, rows)
    assert (
        by_translation(adapter, arithmetic.plan(adapter), 1e-6).predict(points / 10) == model.predict(rows)
    ).all()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "model",
    [
        *(CLASSIFIERS[at] for at in (0, 11, 13)),
        clone(CLASSIFIERS[17]).set_params(mlpclassifier__hidden_layer_sizes=(3, 2)),
    ],
    ids=["logistic", "k-means", "gaussian", "mlp"],
)
def test_whole_32_bit_ports_cost_no_accuracy_near_the_data(model, dtype):
    near, ports = gl.Box([(-90_000, 90_000)] * 2), gl.Box([(-(2**31), 2**31 - 1)] * 2)
    model, generator = fitted(model, near, dtype=dtype), np.random.default_rng(0)
    rows, far = (random_points(box, 3000, generator) for box in (near, ports))
    adapter = ModelAdapter.of(model, ports, None, rows.astype(dtype))
    plan = arithmetic.plan(adapter)
    circuit = by_translation(adapter, plan, np.quantile(plan.score_margins(rows), 0.001))
    assert (circuit.predict(rows) != model.predict(rows.astype(dtype))).sum() <= 3
    assert (
        plan.score_margins(far[circuit.predict(far) != model.predict(far.astype(dtype))]) <= circuit.margin
    ).all()


@pytest.mark.parametrize("step", [0.1, 1, 3])
@pytest.mark.parametrize(
    "model",
    [
        linear_model.Lasso(0.1),
        svm.SVR(kernel="linear"),
        make_pipeline(StandardScaler(), MLPRegressor(hidden_layer_sizes=5, random_state=0, solver="lbfgs")),
    ],
    ids=["Lasso", "SVR", "MLPRegressor"],
)
def test_a_regressor_keeps_its_margin_at_every_point(model, step):
    check_margins(ModelAdapter.of(fitted(model, BOX), BOX, step))


def test_every_listed_linear_model_is_read():
    names = f"{from_sklearn._LINEAR_CLASSIFIERS} {from_sklearn._LINEAR_REGRESSORS}".split()
    box = gl.Box([(-5, 5), (0, 6)])
    quick = {"cv": 2, "max_subpopulation": 50, "Cs": 2}
    for name, kind in {**vars(linear_model), **vars(svm), **vars(discriminant_analysis)}.items():
        if name in names:
            names.remove(name)
            model = fitted(kind(**{key: quick[key] for key in quick.keys() & kind().get_params()}), box)
            assert (
                mistakes_within(ModelAdapter.of(model, box, 0.25 if is_regressor(model) else None), 1e-7) == 0
            )
    assert not names


def test_a_coarse_margin_is_used_and_saves_gates():
    adapter = ModelAdapter.of(fitted(CLASSIFIERS[0], BOX), BOX)
    assert mistakes_within(adapter, 1.0) > 0
    coarse, fine = (by_translation(adapter, arithmetic.plan(adapter), margin).gates for margin in (1.0, 1e-6))
    assert 3 * coarse < fine


def test_the_margin_has_a_floor_in_the_models_own_rounding():
    adapter = ModelAdapter.of(fitted(CLASSIFIERS[0], BOX), BOX)
    for margin in (0, 1e-30):
        assert 1e-14 < by_translation(adapter, arithmetic.plan(adapter), margin).margin < 1e-9


@pytest.mark.parametrize(
    "box", [gl.Box([(-7, 12)]), gl.Box([(3, 3)]), gl.Box([(2**30, 2**30 + 40), (0, 1)])], ids=str
)
@pytest.mark.parametrize(
    "model", [CLASSIFIERS[1], CLASSIFIERS[9], CLASSIFIERS[17]], ids=["ridge", "centroid", "mlp"]
)
def test_one_feature_one_point_and_far_ranges(model, box):
    wider = gl.Box([(feature.low - 2, feature.high + 2) for feature in box])
    adapter = ModelAdapter.of(fitted(model, wider), box)
    floor = by_translation(adapter, arithmetic.plan(adapter), 0).margin
    mistakes_within(adapter, max(floor * 2, 0.01))


@pytest.mark.parametrize("classes", [2, 4])
def test_small_whole_weights_are_exact_with_their_ties(classes):
    box, model = gl.Box([(-4, 5), (0, 6), (-3, 3)]), linear_model.Perceptron()
    model, generator = fitted(model, box, classes), np.random.default_rng(1)
    model.coef_ = generator.integers(-3, 4, model.coef_.shape) / 2
    model.intercept_ = generator.integers(-1, 2, len(model.coef_)) / 1
    adapter = ModelAdapter.of(model, box)
    scores = model.decision_function(box.readings(next(every_point(box))))
    assert (scores == 0).any() if classes == 2 else (np.diff(np.sort(scores))[:, -1] == 0).any()
    assert by_translation(adapter, arithmetic.plan(adapter), 5.0).margin == 0
    assert mistakes_within(adapter, 5.0) == 0


@pytest.mark.parametrize(("step", "exact"), [(0.5, True), (4, True), (0.1, False), (1 / 3, False)])
def test_a_regressor_is_exact_only_if_its_step_is(step, exact):
    box = gl.Box([(-4, 5), (0, 6)])
    model = fitted(linear_model.Ridge(), box)
    model.coef_, model.intercept_ = np.array([0.75, -3]), 0.25
    adapter = ModelAdapter.of(model, box, step)
    assert (by_translation(adapter, arithmetic.plan(adapter), 1e-3).margin == 0) == exact
    mistakes_within(adapter, 1e-3)


def test_circular_votes_go_as_in_libsvm():
    generator, box = np.random.default_rng(3), gl.Box([(-30, 30), (-30, 30)])
    rows, labels = generator.normal(0, 9, (25, 2)), np.arange(25) % 5
    adapters = [
        ModelAdapter.of(svm.SVC(kernel="linear", break_ties=way).fit(rows, labels), box)
        for way in (False, True)
    ]
    points = next(every_point(box))
    assert (adapters[0].outputs(points) != adapters[1].outputs(points)).any()
    for adapter in adapters:
        check_margins(adapter)


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (NearestCentroid(metric="manhattan"), "manhattan"),
        (make_pipeline(PCA(2), naive_bayes.BernoulliNB()), "PCA"),
        (naive_bayes.GaussianNB(var_smoothing=0), "variance of 0"),
        (naive_bayes.MultinomialNB(class_prior=[0, 0.5, 0.25, 0.25]), "not below"),
    ],
)
def test_what_has_no_translation_is_named(model, named):
    with pytest.raises(Unsupported, match=named):
        arithmetic.plan(ModelAdapter.of(fitted(model, COUNTS), COUNTS))


def test_float16_rows_have_no_translation():
    rows = next(every_point(COUNTS)).astype(np.float16)
    with pytest.raises(Unsupported, match="float16"):
        arithmetic.plan(ModelAdapter.of(fitted(CLASSIFIERS[2], COUNTS), COUNTS, None, rows))


@pytest.mark.parametrize(
    "model",
    [*CLASSIFIERS[:5], CLASSIFIERS[13], CLASSIFIERS[17], svm.SVC()],
    ids=lambda model: str(model)[:20],
)
def test_an_unknown_attribute_of_any_stage_is_named(model):
    model = fitted(model, COUNTS)
    for stage in stages(model):
        if not isinstance(stage, SelectKBest):
            stage.novelty_ = 1.0
            with pytest.raises(
                Unsupported, match=f"{type(stage).__name__} has the fitted attribute novelty_"
            ):
                plan_for(ModelAdapter.of(model, COUNTS))
            del stage.novelty_


@pytest.mark.parametrize(
    "model",
    [CLASSIFIERS[0], svm.SVC(), gl.TsetlinClassifier(4, n_epochs=1)],
    ids=["linear", "svm", "tsetlin"],
)
def test_a_replaced_predict_is_enumerated(model):
    model, points = fitted(model, COUNTS), next(every_point(COUNTS))
    model.predict = lambda rows: np.where(np.asarray(rows)[:, 0] % 2, 7, 30)
    assert (gl.compile(model, COUNTS).predict(points) == np.where(points[:, 0] % 2, 7, 30)).all()
    with pytest.raises(Unsupported, match="predict"):
        plan_for(ModelAdapter.of(model, COUNTS))


def test_categories_that_the_model_never_saw_are_refused():
    with pytest.raises(Unsupported, match=r"0\.\.6 of column 1"):
        arithmetic.plan(
            ModelAdapter.of(fitted(COUNTERS[-1], COUNTS), gl.Box([(0, 7), (0, 4), (2, 2), (0, 9)]))
        )


def test_other_models_are_left_alone():
    class LogisticRegression(linear_model.LogisticRegression):
        pass

    for model in (fitted(svm.SVC(), COUNTS), fitted(LogisticRegression(), COUNTS), lambda rows: rows[:, 0]):
        assert arithmetic.plan(ModelAdapter.of(model, COUNTS)) is None


def test_a_wide_box_compiles_verifies_and_exports(tmp_path):
    rows, labels = load_digits(n_class=3, return_X_y=True)
    rows, box = rows[:, 18:24], gl.Box([(0, 16)] * 6)
    model = MLPClassifier((2,), solver="lbfgs", max_iter=50, random_state=1).fit(rows, labels > 0)
    circuit = gl.compile(model, box, data=rows)
    assert (circuit.predict(rows) == model.predict(rows)).all()
    assert circuit.facts["sampled_inside_margin"] < circuit.facts["sampled"] / 10_000
    assert gl.verify(circuit, model).finding == "bounded"
    gl.export(circuit, tmp_path)
    assert (tmp_path / "model.c").stat().st_size
