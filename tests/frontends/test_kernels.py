from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

import gatelearn as gl
from gatelearn.errors import InputError
from gatelearn.frontends import routes
from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.plan import Unsupported
from gatelearn.frontends.svm import bounds, branch_and_bound, plan
from gatelearn.frontends.svm.bounds import UNDECIDED, decided_outputs
from gatelearn.frontends.svm.branch_and_bound import Cells
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.simulation import every_point, random_points
from tests.reference import kernels as reference

KERNELS = ["rbf", "poly", "sigmoid"]
BOX = gl.Box([(-20, 30), (5, 44)])
BYTES = gl.Box([(0, 255)] * 3)


def data(box, classes=2, rows=80, seed=0):
    """Readings and labels with a curved, noisy boundary; without `classes`, numbers."""
    generator = np.random.default_rng(seed)
    points = random_points(box, rows, generator)
    shares = (points - box.each("low")) / box.each("size")
    y = np.sin(3 * shares @ generator.normal(size=len(box))) + generator.normal(0, 0.1, rows)
    return box.readings(points), y.argsort().argsort() * classes // rows if classes else y


def random_adapter(seed, kernel):
    generator = np.random.default_rng(seed)

    def one(*items):
        return items[generator.integers(len(items))]

    count, features = int(generator.integers(1, 5)), []
    for at in range(count):
        low, size = one(-300, -3, 0, 1000), int(generator.integers(3, 2 ** (12 // count) + 2))
        grid = one({}, {"step": 0.013, "origin": 0.4, "whole": False})
        features.append(Feature(f"f{at}", low, low + size - 1, PortType(16, True), **grid))
    box, classes = gl.Box(features), one(0, 2, 3, 5)
    options = {
        "kernel": kernel,
        "gamma": one("scale", 0.05, 1.0, 1.0 if kernel == "poly" else 30.0),
        "coef0": one(0.0, 1.0, -0.7),
        "degree": one(0, 1, 2, 3, 3, 4, 5),
        "max_iter": 5000,
    }
    if not classes:
        svm = one(SVR(**options), NuSVR(**options))
    elif kernel == "rbf" and one(True, False):
        svm = NuSVC(nu=0.9, break_ties=one(True, False), **options)
    else:
        svm = SVC(C=one(1, 100), break_ties=one(True, False), **options)
    steps = one(
        [],
        [StandardScaler()],
        [MinMaxScaler()],
        [StandardScaler(), PCA(max(1, count - 1))],
        [StandardScaler(), GaussianRandomProjection(5, random_state=0)],
    )
    if not steps:
        svm.set_params(gamma="scale" if kernel == "rbf" else 1e-6)
    model = make_pipeline(*steps, svm).fit(*data(box, classes, seed=seed))
    return ModelAdapter.of(model, box, None if classes else one(0.5, 0.02))


def assert_exact(adapter, depths=()):
    """Once filled, a BDD is the only one for its function."""
    expected = reference.listed(adapter).without_dont_cares()
    for found in [
        plan(adapter).translate(0),
        *(branch_and_bound.build_bdd(Cells(adapter), depth) for depth in depths),
    ]:
        found = found.without_dont_cares()
        assert (found.order, found.leaves.tolist()) == (expected.order, expected.leaves.tolist())
        assert all(map(np.array_equal, found.levels, expected.levels))


fitted_loosely = pytest.mark.filterwarnings("ignore:Solver terminated early", "ignore:The number of comp")


@fitted_loosely
@pytest.mark.parametrize("kernel", KERNELS)
@settings(max_examples=15)
@given(seed=st.integers(0, 2**32), share=st.floats(0, 1))
def test_splitting_to_any_depth_gives_the_enumerated_bdd(kernel, seed, share):
    adapter = random_adapter(seed, kernel)
    assert_exact(adapter, [round(share * adapter.box.bits)])


@fitted_loosely
@pytest.mark.parametrize("kernel", KERNELS)
@settings(max_examples=25)
@given(seed=st.integers(0, 2**32))
def test_libsvm_is_within_the_error_of_each_expansion(kernel, seed):
    adapter, generator = random_adapter(seed, kernel), np.random.default_rng(seed)
    cells, box = Cells(adapter), adapter.box
    for widest in (0, 1, 4, 4096):
        half = np.minimum(widest, (box.each("size") - 1) // 2)
        centre = generator.integers(half, box.each("size") - half)
        offsets = generator.integers(-half, half, (200, len(box)), endpoint=True)
        coefficients, error = cells.expand(centre[None].astype(float), half.astype(float))
        scores = reference.scores(adapter, box.each("low") + centre + offsets)
        assert (np.abs(coefficients[:, 0] @ bounds.monomials(offsets).T - scores) <= error).all()


@pytest.mark.parametrize(
    ("kernel", "weights"), [("rbf", [-1, 3, -3, 1]), ("poly", [0, 0, 0, 1]), ("sigmoid", [0, 0, 0, 1])]
)
def test_the_remainder_is_nearly_reached_by_the_worst_weights(kernel, weights):
    """So that a bound that is a little too small fails here."""
    box = gl.Box([(-30, 30)])
    svm = SVR(kernel=kernel, gamma=0.01).fit([[1], [2], [3], [4]], [0, 9, 0, 9])
    svm._dual_coef_[:] = weights
    adapter, centres = ModelAdapter.of(svm, box, 1), np.arange(1.0, 60)[:, None]
    coefficients, error = Cells(adapter).expand(centres, np.ones(1))
    scores = reference.scores(adapter, centres.astype(np.int64) - 29)
    assert 0.9 < (np.abs(coefficients.sum(axis=2) - scores) / error).max() <= 1


@given(st.integers(2, 5), st.integers(0, 2**32))
def test_a_decided_vote_is_the_only_possible_one(count, seed):
    adapter = SimpleNamespace(classes=range(count), final=SimpleNamespace(break_ties=False))
    ends = np.random.default_rng(seed).choice([-2, -1, 0, 1, 2], (count * (count - 1) // 2, 30))
    low, high = ends - 0.5, ends + 0.5
    for output, *limits in zip(decided_outputs(adapter, low, high), low.T, high.T, strict=True):
        if output != UNDECIDED or (limits[0] * limits[1] > 0).all():
            assert reference.possible_winners(count, *limits) == {output}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("break_ties", [False, True])
@pytest.mark.parametrize("labels", [[0, 1, 1, 0], [0, 1, 2, 3]])
def test_scores_that_tie_along_whole_lines(kernel, break_ties, labels):
    X = [[-3, -3], [-3, 3], [3, -3], [3, 3]]
    model = SVC(kernel=kernel, degree=2, coef0=0.5, break_ties=break_ties, tol=1e-14).fit(X, labels)
    assert_exact(ModelAdapter.of(model, gl.Box([(-16, 15)] * 2)), [0, 5, 10])


def test_ties_are_broken_only_when_the_model_breaks_them():
    X, y = data(BOX, 6, seed=3)
    plain, breaking = (ModelAdapter.of(SVC(break_ties=on).fit(X, y), BOX) for on in (False, True))
    points = next(every_point(BOX))
    assert (plain.outputs(points) != breaking.outputs(points)).any()
    assert_exact(plain, [8])
    assert_exact(breaking, [8])


@pytest.mark.parametrize("labels", [[7, -2], ["no", "yes"], [True, False], [30, 10, 20], ["c", "a", "b"]])
def test_the_gates_give_the_models_own_labels(labels):
    X, y = data(BOX, len(labels))
    adapter = ModelAdapter.of(model := SVC().fit(X, np.array(labels)[y]), BOX)
    circuit, rows = routes.by_translation(adapter, plan(adapter), 0), BOX.readings(next(every_point(BOX)))
    assert circuit.predict(rows).tolist() == model.predict(rows).tolist()


@pytest.mark.parametrize(
    "ranges",
    [[(-500, 499)], [(4, 4), (-9, 60)], [(0, 1)] * 10, [(0, 2), (0, 900)], [(2**24 - 20, 2**24 + 20)] * 2],
)
def test_boxes_of_any_shape(ranges):
    box = gl.Box(ranges)
    assert_exact(ModelAdapter.of(SVC().fit(*data(box, 3)), box), [0, 4])


def test_models_with_one_answer():
    X, y = data(BOX, 0)
    assert_exact(ModelAdapter.of(SVC().fit(*data(BOX)), gl.Box([(3, 3), (7, 7)])))
    for kernel in KERNELS:
        model = SVR(kernel=kernel, epsilon=100).fit(X, y)
        assert not len(model.support_)
        assert_exact(ModelAdapter.of(model, BOX, 0.01))


def test_models_fitted_in_other_ways():
    X, y = data(BOX, 3)
    assert_exact(ModelAdapter.of(SVC().fit(csr_matrix(X), y), BOX))
    assert_exact(ModelAdapter.of(SVR().fit(csr_matrix(X), y), BOX, 0.1))
    assert_exact(ModelAdapter.of(SVC(class_weight="balanced").fit(X.astype(np.float32), y), BOX))
    assert_exact(ModelAdapter.of(GridSearchCV(SVC(), {"C": [1, 10]}, cv=2).fit(X, y), BOX))


def test_work_done_in_small_pieces_is_joined(monkeypatch):
    monkeypatch.setattr(branch_and_bound, "_POINTS_AT_ONCE", 64)
    monkeypatch.setattr(bounds, "_GRAM_VECTORS", 16)
    monkeypatch.setattr(branch_and_bound, "_KERNELS_PER_PREDICT", 500)
    assert_exact(ModelAdapter.of(SVR().fit(*data(BOX, 0)), BOX, 0.05), [7])


def assert_exact_near_the_boundary(adapter, starts):
    """On both sides of where the answer changes between pairs of the points."""
    bdd, (near, far) = plan(adapter).translate(0), np.split(starts, 2)
    first = adapter.outputs(near)
    assert (first != adapter.outputs(far)).sum() > 20
    while np.abs(near - far).max() > 1:
        middle = (near + far) // 2
        same = (adapter.outputs(middle) == first)[:, None]
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    points = np.concatenate([starts, near, far])
    assert np.array_equal(reference.walked(bdd, adapter.box, points), adapter.outputs(points))


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_large_box_calls_the_model_at_few_points(kernel, monkeypatch):
    model = make_pipeline(StandardScaler(), SVC(kernel=kernel)).fit(*data(BYTES, seed=1))
    adapter, evaluated, outputs = ModelAdapter.of(model, BYTES), [], ModelAdapter.outputs
    assert_exact_near_the_boundary(adapter, random_points(BYTES, 2000, np.random.default_rng(0)))
    monkeypatch.setattr(
        ModelAdapter, "outputs", lambda *given: evaluated.append(len(given[1])) or outputs(*given)
    )
    plan(adapter).translate(0)
    assert sum(evaluated) < BYTES.size / 100


def test_room_far_from_every_vector_costs_nothing():
    X, y = data(BOX)
    box = gl.Box([(-(2**29), 2**29)] * 2)
    starts = random_points(gl.Box([(-90, 90)] * 2), 2000, np.random.default_rng(0))
    assert_exact_near_the_boundary(ModelAdapter.of(SVC().fit(X, y), box), starts)


def test_features_that_a_selector_drops_are_not_split():
    box = gl.Box([(0, 100)] * 16)
    model = make_pipeline(SelectKBest(k=2), SVC()).fit(*data(box))
    assert_exact_near_the_boundary(
        ModelAdapter.of(model, box), random_points(box, 2000, np.random.default_rng(0))
    )


@pytest.mark.parametrize(
    ("ranges", "step", "reason"),
    [
        ([(0, 100)] * 16, None, "reads 112 bits"),
        ([(0, 255)] * 7, None, "crosses over 2,097,152 sub-boxes"),
        ([(0, 1)] * 60, None, "crosses over 2,097,152 sub-boxes"),
        ([(0, 255)] * 3, 1e-7, "needs a BDD of about"),
    ],
)
def test_too_much_is_refused_before_splitting(ranges, step, reason):
    box = gl.Box(ranges)
    model = (SVR() if step else SVC()).fit(*data(box, 0 if step else 2))
    with pytest.raises(Unsupported, match=reason):
        plan(ModelAdapter.of(model, box, step))


def test_compile_says_why_a_box_is_refused():
    box = gl.Box([(0, 100)] * 16)
    with pytest.raises(InputError, match=r"SVC\(kernel='poly'\) reads 112 bits.*fewer bits"):
        gl.compile(SVC(kernel="poly").fit(*data(box)), box)


@pytest.mark.parametrize(("limit", "reason"), [("MAX_CELLS", "sub-boxes"), ("MAX_NODES", "nodes")])
def test_splitting_stops_if_the_estimate_was_wrong(limit, reason, monkeypatch):
    found = plan(ModelAdapter.of(SVC().fit(*data(BYTES)), BYTES))
    monkeypatch.setattr(branch_and_bound, limit, 20)
    with pytest.raises(Unsupported, match=reason):
        found.translate(0)


def test_other_models_are_left_alone():
    class Own(SVC):
        pass

    for model in (SVC(kernel="linear"), Own(), LogisticRegression()):
        assert plan(ModelAdapter.of(model.fit(*data(BOX)), BOX)) is None


@pytest.mark.parametrize(
    ("model", "feature", "reason"),
    [
        (SVC(kernel=lambda a, b: a @ b.T), BOX.features[0], "kernel of its own"),
        (make_pipeline(Normalizer(), SVC()), BOX.features[0], "Normalizer"),
        (SVC(), Feature("x0", 0, 9, PortType(8, True), missing=True), "missing values"),
        (SVC(), Feature.float32("x0"), "float32"),
    ],
)
def test_what_cannot_be_bounded_is_named(model, feature, reason):
    with pytest.raises(Unsupported, match=reason):
        plan(ModelAdapter.of(model.fit(*data(BOX, rows=20)), gl.Box([feature, BOX.features[1]])))


def test_a_class_without_weight_is_named():
    X, y = data(BOX, 3)
    with pytest.raises(Unsupported, match="no weight"):
        plan(ModelAdapter.of(SVC().fit(X, y, sample_weight=y != 1), BOX))


@pytest.mark.parametrize(("svm", "step"), [(SVC(), None), (SVR(), 0.25)])
def test_from_model_to_files(svm, step, tmp_path):
    X, y = load_iris(return_X_y=True)
    circuit = gl.compile(svm.fit(X, y), gl.Box.from_data(X, bits=2), step=step)
    assert (circuit.route, circuit.margin) == ("kernel SVM", 0)
    assert gl.verify(circuit, svm).equivalent
    gl.export(circuit, tmp_path)
    assert (tmp_path / "model.v").exists()
