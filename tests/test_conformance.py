"""Every family through every target, against the model's own `predict` on every point of a small box."""

import numpy as np
import onnx
import onnxruntime
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import discriminant_analysis, ensemble, linear_model, naive_bayes, neighbors, svm, tree
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import KBinsDiscretizer, MinMaxScaler, PolynomialFeatures, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import gatelearn as gl
from gatelearn.backends.c.source import write_header, write_source
from gatelearn.backends.hdl.verilog import write_harness, write_verilog
from gatelearn.eda.elaboration import elaborate
from gatelearn.frontends import margins, routes
from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.registry import plan_for
from gatelearn.ir.circuit import with_gates
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.outputs import from_bits, is_signed
from gatelearn.ir.simulation import every_point, simulate
from gatelearn.verification.c import compiled
from gatelearn.wrappers.boosters import AnyLabels
from tests.onnx_samples import convolutional, network

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# A negative range, one in [0, 1), and one that is offset; no size is a power of two.
BOX = gl.Box([(-7, 5), Feature("x1", 0, 9, PortType(8, False), step=0.1, whole=False), (100, 110)])
COUNTS = gl.Box([(0, 6), (0, 9), (0, 4)])
IMAGE = gl.Box([(0, 1)] * 12 + [(1, 1)] * 4)
STEP = 0.25


def scaled(model):
    return make_pipeline(StandardScaler(), model)


FAMILIES = {
    "tsetlin": gl.TsetlinClassifier(8, n_epochs=5),
    "tree": tree.DecisionTreeClassifier(),
    "forest": ensemble.RandomForestClassifier(6),
    "impure extra trees": ensemble.ExtraTreesClassifier(4, max_depth=3),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=4),
    "hist boosting": ensemble.HistGradientBoostingClassifier(max_iter=4),
    "xgboost": AnyLabels(XGBClassifier(n_estimators=3, max_depth=3)),
    "lightgbm": LGBMClassifier(n_estimators=4, verbose=-1),
    "logistic": linear_model.LogisticRegression(max_iter=500),
    "linear svc": scaled(svm.LinearSVC()),
    "one-versus-one svc": svm.SVC(kernel="linear"),
    "lda": discriminant_analysis.LinearDiscriminantAnalysis(),
    "gaussian bayes": naive_bayes.GaussianNB(),
    "multinomial bayes": naive_bayes.MultinomialNB(),
    "centroid": neighbors.NearestCentroid(),
    "k-means": KMeans(3),
    "mlp": scaled(MLPClassifier((4, 3), solver="lbfgs")),
    "onnx": None,
    "rbf svc": scaled(svm.SVC()),
    "polynomial svc": scaled(svm.SVC(kernel="poly")),
    "selector": make_pipeline(MinMaxScaler(), SelectKBest(k=2), tree.DecisionTreeClassifier()),
    "projection": make_pipeline(PCA(2), linear_model.RidgeClassifier()),
    "search": GridSearchCV(tree.DecisionTreeClassifier(random_state=0), {"max_depth": [2, 4]}, cv=2),
    "cascade": gl.CascadeClassifier(tree.DecisionTreeClassifier(max_depth=2)),
    "enumerated": neighbors.KNeighborsClassifier(3),
    "bins and products": make_pipeline(
        make_union(KBinsDiscretizer(3, strategy="uniform"), PolynomialFeatures()),
        linear_model.RidgeClassifier(),
    ),
    "voting": ensemble.VotingClassifier([("a", naive_bayes.GaussianNB()), ("b", tree.ExtraTreeClassifier())]),
    "tree regressor": tree.DecisionTreeRegressor(max_depth=4),
    "forest regressor": ensemble.RandomForestRegressor(3, max_depth=3),
    "boosting regressor": ensemble.GradientBoostingRegressor(n_estimators=4),
    "xgboost regressor": XGBRegressor(n_estimators=3, max_depth=3),
    "lightgbm regressor": LGBMRegressor(n_estimators=4, verbose=-1),
    "linear regressor": linear_model.Ridge(),
    "mlp regressor": scaled(MLPRegressor(hidden_layer_sizes=3, solver="lbfgs")),
    "svr": scaled(svm.SVR()),
}


def trained(name, seed):
    box = {"multinomial bayes": COUNTS, "onnx": IMAGE}.get(name, BOX)
    generator, (points,) = np.random.default_rng(seed), every_point(box)
    X = box.readings(points[generator.integers(len(points), size=150)])
    scores = (
        StandardScaler().fit_transform(X) @ generator.normal(size=(len(box), 3))
        + generator.normal(size=(150, 3)) / 2
    )
    if name == "onnx":
        return convolutional(X, scores.argmax(axis=1), channels=2, seed=seed), box
    model = clone(FAMILIES[name])
    model.set_params(**{key: seed for key in model.get_params() if key.endswith("random_state")})
    labels = np.array(["b", "a", "c"] if seed else [1_000_000, -3])
    return model.fit(
        X, labels[scores[:, : len(labels)].argmax(axis=1)] if is_classifier(model) else scores[:, 0]
    ), box


def through_every_target(circuit, points, folder, is_proved):
    """`export` writes the same files, and spends as long again on proving them."""
    if is_proved:
        gl.export(circuit, folder)
    else:
        gl.save(circuit, folder / "circuit.glz")
        for name, write in {
            "model.c": write_source,
            "model.h": write_header,
            "model.v": write_verilog,
        }.items():
            (folder / name).write_text(write(circuit))
    box, port_values = circuit.box, circuit.box.to_ports(points)
    yield circuit.evaluate(points)
    yield gl.load(folder / "circuit.glz").evaluate(points)
    with compiled(circuit, (folder / "model.c").read_bytes(), (folder / "model.h").read_bytes()) as program:
        yield program.run("predict", port_values)
    read_back = elaborate(
        (folder / "model.v").read_bytes(), write_harness(circuit).encode(), len(box), "none"
    )
    yield from_bits(
        simulate(read_back, port_values, box.each("wire.bits")),
        len(read_back.outputs),
        is_signed(circuit.labels),
    )
    for suffix in ("aig", "aag", "blif"):
        gl.write_circuit(circuit, folder / f"copy.{suffix}")
        yield gl.read_circuit(folder / f"copy.{suffix}", box, circuit.labels).evaluate(points)


def cases():
    """Each classifier with two classes (seed 0) and three, and each regressor. One of each is also proved."""
    for at, (name, model) in enumerate(FAMILIES.items()):
        seeds = [at % 2] if model is not None and is_regressor(model) else [0, 1]
        yield from ((name, seed, seed == at % 2) for seed in seeds)


@pytest.mark.parametrize(("name", "seed", "is_proved"), list(cases()))
def test_no_mismatch(name, seed, is_proved, tmp_path):
    model, box = trained(name, seed)
    step = STEP if name != "onnx" and is_regressor(model) else None
    (points,) = every_point(box)
    expected = model.predict(box.readings(points))
    expected = expected if step is None else np.floor(expected.astype(float) / step + 0.5) * step

    circuit = gl.compile(model, box, step=step)
    assert circuit.predict(box.readings(points)).tolist() == expected.tolist()
    assert gl.verify(circuit, model).equivalent

    # On so small a box a BDD often wins, so the back ends get the family's own translation.
    if name != "enumerated":
        adapter = ModelAdapter.of(model, box, step)
        plan = plan_for(adapter)
        own = routes.by_translation(adapter, plan, margins.default_margin(plan, box, points))
        wrong = margins.disagreeing(adapter, own, points)
        assert not len(wrong) or (own.margin > 0 and plan.score_margins(wrong).max() <= own.margin)
        circuit = routes.patched(adapter, own, wrong)
    for outputs in through_every_target(with_gates(circuit), points, tmp_path, is_proved):
        assert circuit.labels[outputs].tolist() == expected.tolist()


def test_no_mismatch_in_a_vector(tmp_path):
    # Weights in halves, so that every output is a whole number of steps.
    first, second = (np.random.default_rng(0).integers(-4, 5, (3, n)).astype(np.float32) / 2 for n in (3, 2))
    content = network((3,), ("a", "MatMul", "x", first), ("b", "Relu", "a"), ("y", "MatMul", "b", second))
    (points,) = every_point(COUNTS)
    (expected,) = onnxruntime.InferenceSession(content).run(None, {"x": np.float32(points)})
    steps = (expected / STEP).tolist()

    circuit = gl.compile(onnx.load_model_from_string(content), COUNTS, onnx_output="numbers", step=STEP)
    gl.export(circuit, tmp_path)
    assert gl.load(tmp_path / "circuit.glz").predict(points).tolist() == expected.tolist()
    source, header, verilog = ((tmp_path / f"model.{suffix}").read_bytes() for suffix in "chv")
    with compiled(circuit, source, header) as program:
        assert program.run("predict", points).reshape(-1, 2).tolist() == steps
    read_back = elaborate(verilog, write_harness(circuit).encode(), len(COUNTS), "none", n_outputs=2)
    word, width = simulate(read_back, points, COUNTS.each("wire.bits")), len(read_back.outputs) // 2
    elements = np.column_stack([word % 2**width, word >> width])
    assert from_bits(elements, width, is_signed(circuit.labels)).tolist() == steps
