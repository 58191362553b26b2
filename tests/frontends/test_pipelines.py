"""Pipelines, wrappers and exported models on boxes too large to enumerate, against their own calls."""

import joblib
import numpy as np
import onnx
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from onnx import helper
from sklearn import calibration, ensemble, linear_model, naive_bayes, preprocessing, svm
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import gatelearn as gl
from gatelearn.cli.main import app
from gatelearn.errors import InputError
from gatelearn.io.models import decode_skops, encode_skops, read_model, row_holder
from gatelearn.ir.circuit import with_gates

pytestmark = pytest.mark.filterwarnings("ignore")

_generator = np.random.default_rng(0)
X = _generator.integers(256, size=(400, 5))
SCORES = (X - 128) / 70 @ _generator.normal(size=(5, 3)) + _generator.normal(size=(400, 3)) / 2
Y = SCORES.argmax(axis=1)
FRAME = pd.DataFrame(
    {
        "speed": np.where(np.arange(400) % 7, X[:, 0], np.nan),
        "load": X[:, 1],
        "colour": pd.Series(np.array(["red", "green", "blue", None], object)[X[:, 2] // 64], dtype=object),
        "cylinders": np.array([3, 4, 6, 8])[X[:, 3] // 64],
        "heat": X[:, 4] * 1.0,
    }
)
TRAIN = slice(150)


def everyday(final, encoder=None):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    steps = (numbers, ["speed", "load"]), (encoder or preprocessing.OneHotEncoder(), ["colour", "cylinders"])
    return make_pipeline(make_column_transformer(*steps, remainder="passthrough"), final)


def logistic():
    return linear_model.LogisticRegression(max_iter=40)


def agrees(model, rows, **options):
    """Compile on the first rows, and demand the model's answer on all, and a proof."""
    circuit = gl.compile(model, data=rows[TRAIN], only="c", **options)
    assert circuit.box.size > 2**32 and circuit.route != "listing"
    assert circuit.predict(rows).tolist() == np.ravel(model.predict(rows)).tolist()
    return circuit


@pytest.mark.parametrize(
    "model",
    [
        everyday(logistic()),
        everyday(ensemble.RandomForestClassifier(3, random_state=0), preprocessing.OrdinalEncoder()),
        everyday(gl.TsetlinClassifier(6, n_epochs=2, random_state=0)),
    ],
    ids=lambda model: type(model[-1]).__name__,
)
def test_a_frame_with_text_and_gaps(model):
    circuit = agrees(model.fit(FRAME[TRAIN], Y[TRAIN]), FRAME)
    assert gl.verify(circuit, model, data=FRAME).passed
    # The encoder refuses these numbers, so each stands for the nearest that it knows.
    for refused, known in ((7, 6), (9, 8), (-5, 3)):
        given = circuit.predict(FRAME.assign(cylinders=refused))
        assert given.tolist() == model.predict(FRAME.assign(cylinders=known)).tolist()


def test_the_gates_of_a_pipeline_give_its_answers():
    model = calibration.CalibratedClassifierCV(everyday(logistic()), cv=2).fit(FRAME[TRAIN], Y[TRAIN] == 0)
    circuit = gl.compile(model, data=FRAME[TRAIN], only="c", tolerance=0.02, clamp=True)
    gates = with_gates(circuit)
    assert gates.has_gates and gates.predict(FRAME).tolist() == circuit.predict(FRAME).tolist()
    clear = np.abs(model.predict_proba(FRAME[TRAIN]) - 0.5)[:, 0] > circuit.margin / 2
    assert (gates.predict(FRAME[TRAIN]) == model.predict(FRAME[TRAIN]))[clear].all() and clear.mean() > 0.9


def test_a_sampler_does_nothing_at_prediction():
    from imblearn.over_sampling import RandomOverSampler
    from imblearn.pipeline import make_pipeline as sampling_pipeline

    model = sampling_pipeline(preprocessing.StandardScaler(), RandomOverSampler(random_state=0), logistic())
    agrees(model.fit(X, Y), X)
    assert row_holder(model) is not None


def test_categorical_bayes_follows_an_encoder():
    rows = pd.DataFrame(np.array(list("abcdefgh"))[np.hstack([X // 32, X % 8, X // 8 % 8])]).add_prefix("c")
    agrees(make_pipeline(preprocessing.OrdinalEncoder(), naive_bayes.CategoricalNB()).fit(rows, Y), rows)


@pytest.mark.parametrize("container", [np.ndarray.tolist, np.asarray, pd.DataFrame])
def test_an_encoder_that_was_fitted_on_objects_gets_objects(container):
    rows = container(np.column_stack([X[:, 0] // 64, X[:, 1:]]).astype(object))
    steps = make_column_transformer((preprocessing.OneHotEncoder(), [0]), remainder="passthrough")
    agrees(make_pipeline(steps, linear_model.RidgeClassifier()).fit(rows, Y), rows)


def test_products_of_float32_readings_far_from_zero_keep_a_margin_that_means_something():
    rows = np.float32(12 + X[:, :3] // 16 / 1000)
    steps = preprocessing.StandardScaler(), preprocessing.PolynomialFeatures()
    model = make_pipeline(*steps, linear_model.Ridge()).fit(rows, SCORES[:, 0] * SCORES[:, 1])
    circuit = gl.compile(model, data=rows, step=0.5, only="c")
    assert circuit.facts.get("margin_near_data", circuit.margin) < 0.05
    assert circuit.predict(rows) == pytest.approx(model.predict(rows), abs=0.251)


def test_sigmoids_that_saturate_tie_as_in_the_model():
    model = calibration.CalibratedClassifierCV(logistic(), cv=2, ensemble=False).fit(X // 32, Y)
    circuit = gl.compile(model, data=X // 32, only="c")
    tied = X[(model.predict_proba(X) == 0.5).sum(axis=1) == 2]
    assert len(tied) > 40 and (circuit.predict(tied) == model.predict(tied)).mean() > 0.95


def test_an_imputer_goes_before_a_kernel_svm_whose_bundle_says_that_it_holds_rows(tmp_path):
    rows = FRAME[["speed", "load", "heat"]].assign(more=X[:, 2], most=X[:, 3])
    model = make_pipeline(SimpleImputer(), preprocessing.StandardScaler(), svm.SVC()).fit(rows[:8], Y[:8] > 0)
    circuit = agrees(model, rows, box=gl.Box.from_data(rows, None))
    (note,) = gl.export(circuit, tmp_path)["notes"]
    assert f"{len(model[-1].support_)} support vectors, which are training rows" in note


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_support_vectors_of_a_member_are_counted(kernel):
    model = OneVsRestClassifier(svm.SVC(kernel=kernel)).fit(X[:6], np.arange(6) % 3)
    count = sum(len(each.support_) for each in model.estimators_) if kernel == "rbf" else None
    assert gl.compile(model, data=X, only="c").facts.get("support_vectors") == count


def test_one_versus_rest_gives_a_bit_for_each_label():
    model = OneVsRestClassifier(logistic()).fit(X, (SCORES > 0).astype(int))
    assert (gl.compile(model, data=X, only="c").predict(X) == model.predict(X) @ [1, 2, 4]).all()


@pytest.mark.parametrize("method", ["isotonic", "temperature"])
def test_several_classes_are_calibrated(method):
    inner = make_pipeline(preprocessing.StandardScaler(), logistic())
    agrees(calibration.CalibratedClassifierCV(inner, cv=2, method=method).fit(X, Y), X)


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ([KNNImputer()], r"KNNImputer has no translation \(scalers, .*SimpleImputer"),
        ([preprocessing.FunctionTransformer(np.sin)], r"FunctionTransformer\(sin\)"),
        (
            [PCA(3), preprocessing.QuantileTransformer(n_quantiles=9)],
            "QuantileTransformer follows one that mixes",
        ),
    ],
)
def test_a_refusal_names_the_step(steps, named):
    with pytest.raises(InputError, match=named):
        gl.compile(make_pipeline(*steps, logistic()).fit(X, Y), data=X)


def from_the_command_line(model, frame, folder):
    joblib.dump(model, folder / "model.joblib")
    frame.assign(label=Y).to_csv(folder / "rows.csv", index=False)
    arguments = (
        "compile",
        folder / "model.joblib",
        "--data",
        folder / "rows.csv",
        "--trust-pickle",
        "--only",
        "c",
    )
    app([*map(str, arguments), "-o", str(folder / "bundle")], standalone_mode=False)
    return gl.load(folder / "bundle" / "circuit.glz")


@pytest.mark.parametrize("kind", ["encoder", "lightgbm", "xgboost", "catboost"])
def test_categories_work_from_the_command_line(kind, tmp_path):
    frame = FRAME.assign(colour=FRAME["colour"].fillna("007").astype(str))
    held = frame.assign(colour=pd.Categorical(frame["colour"], ["red", "007", "unseen", "green", "blue"]))
    held["cylinders"] = held["cylinders"].astype("category")
    if kind == "encoder":
        model, held = everyday(logistic()), frame
    elif kind == "lightgbm":
        model = LGBMClassifier(n_estimators=2, min_data_per_group=5, verbose=-1, n_jobs=1)
    elif kind == "xgboost":
        model = XGBClassifier(n_estimators=2, max_depth=3, enable_categorical=True, n_jobs=1)
    else:
        model, held = catboost_classifier(cat_features=["colour", "cylinders"]), frame
    labels = Y ^ (frame["colour"] == "red") * (frame["cylinders"] > 4)
    circuit = from_the_command_line(model.fit(held, labels), frame, tmp_path)
    assert circuit.predict(frame).tolist() == np.ravel(model.predict(held)).tolist()


def catboost_classifier(**settings):
    from catboost import CatBoostClassifier

    return CatBoostClassifier(
        iterations=8, depth=3, verbose=0, thread_count=1, allow_writing_files=False, **settings
    )


@pytest.mark.parametrize("suffix", ["json", "cbm", "onnx"])
@pytest.mark.parametrize("labels", [np.array(["b", "a", "c"])[Y], (Y > 0).astype(int)], ids=["three", "two"])
def test_catboost_files(suffix, labels, tmp_path):
    rows = FRAME[["speed", "load", "heat"]].assign(more=X[:, 2], most=X[:, 3]).to_numpy()
    model = catboost_classifier(nan_mode="Max").fit(rows, labels)
    model.save_model(str(path := tmp_path / f"model.{suffix}"), format=suffix)
    read = read_model(path)[0]
    agrees(read, rows)
    if suffix != "onnx" or len(model.classes_) > 2:  # ONNX Runtime decides two classes in its own way
        assert np.ravel(read.predict(rows)).tolist() == np.ravel(model.predict(rows)).tolist()


def onnx_stump(mode, weights, tracks_true=0, before=None):
    node = helper.make_node(
        "TreeEnsembleClassifier", ["Z" if before else "X"], ["label", "scores"], domain="ai.onnx.ml",
        nodes_treeids=[0] * 3, nodes_nodeids=[0, 1, 2], nodes_modes=[f"BRANCH_{mode}", "LEAF", "LEAF"],
        nodes_featureids=[0] * 3, nodes_values=[4.0, 0, 0], nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 0, 0], nodes_missing_value_tracks_true=[tracks_true, 0, 0],
        class_treeids=[0, 0], class_nodeids=[1, 2], class_ids=[0, 0], class_weights=weights,
        classlabels_strings=["no", "yes"],
    )  # fmt: skip
    ports = [("X", onnx.TensorProto.FLOAT, [None, 5]), ("label", onnx.TensorProto.STRING, [None])]
    nodes = [helper.make_node(before, ["X"], ["Z"])] if before else []
    graph = helper.make_graph(
        [*nodes, node], "stump", *([helper.make_tensor_value_info(*port)] for port in ports)
    )
    opsets = [helper.make_opsetid("ai.onnx.ml", 1), helper.make_opsetid("", 13)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


@pytest.mark.parametrize("tracks_true", [0, 1])
@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
def test_each_mode_of_an_onnx_split(mode, tracks_true):
    rows = np.column_stack([[3, 4, 5, np.nan], X[:4, 1:] * 1000])
    proto = onnx_stump(mode, [0.7, 0.4] if tracks_true else [0.3, -0.2], tracks_true)
    circuit = gl.compile(proto, data=rows, only="c")
    assert circuit.facts["rows_disagreeing"] == 0 and set(circuit.predict(rows)) == {"no", "yes"}


def test_a_box_of_too_few_features_is_refused():
    with pytest.raises(InputError, match="expected a box of 5 features"):
        gl.compile(onnx_stump("LEQ", [0.7, 0.4]), gl.Box([(0, 9)]))


def test_an_unknown_onnx_operator_is_named():
    with pytest.raises(InputError, match="operator Sin has no translation before TreeEnsembleClassifier"):
        gl.compile(onnx_stump("LEQ", [0.7, 0.4], before="Sin"), data=X)


@pytest.mark.parametrize(
    ("model", "holder"),
    [
        (calibration.CalibratedClassifierCV(logistic(), cv=2), None),
        (QuadraticDiscriminantAnalysis(), None),
        (linear_model.PoissonRegressor(), None),
        (make_pipeline(preprocessing.QuantileTransformer(n_quantiles=9), logistic()), "QuantileTransformer"),
        (svm.OneClassSVM(), "OneClassSVM"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_which_models_may_hold_rows(model, holder):
    assert row_holder(model.fit(X / 256, Y), X) == holder
    assert (decode_skops(encode_skops(model)).predict(X / 256) == model.predict(X / 256)).all()


@pytest.mark.parametrize("positions_first", [False, True])
def test_a_machine_is_imported_from_include_bits(positions_first):
    generator, patch = np.random.default_rng(1), gl.Patch(2, 3, image=(4, 6))
    includes, weights = generator.random((20, 22)) < 0.25, generator.integers(-9, 9, (20, 3))
    includes[0] = False
    images = generator.integers(70, 82, (60, 4, 6))
    held = np.zeros((60, 20), bool)
    for down, across in np.ndindex(3, 4):
        window = images[:, down : down + 2, across : across + 3].reshape(60, -1) > 75
        place = np.tile([*(down > np.arange(2)), *(across > np.arange(3))], (60, 1))
        bits = np.hstack([place, window] if positions_first else [window, place])
        held |= (np.hstack([bits, ~bits])[:, None] >= includes).all(axis=2) & includes.any(axis=1)
    machine = gl.machine_from_includes(
        includes, weights, patch=patch, positions_first=positions_first, threshold=75
    )
    rows, expected = images.reshape(60, -1), (held @ weights).argmax(axis=1)
    assert len(set(expected)) > 1 and (machine.predict(rows) == expected).all()
    assert (gl.compile(machine, gl.Box([(0, 255)] * 24), only="c").predict(rows) == expected).all()
    for wrong in ((includes[:, 1:], weights), (includes, weights / 2), (includes * 2, weights)):
        with pytest.raises(InputError, match=r"expected (includes|weights) as"):
            gl.machine_from_includes(*wrong)
