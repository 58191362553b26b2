"""No byte of a bundle, unpacked, holds a training row or the table's free text."""

import io
import re
import zipfile

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from onnx import TensorProto, helper
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    IsolationForest,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.impute import KNNImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import HuberRegressor, LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import gatelearn as gl
from gatelearn.io.models import row_holder
from gatelearn.ir.explanation import sample_points
from gatelearn.verification.bundle import verify_bundle
from tests.cli.running import run
from tests.samples import ROOT

pytestmark = pytest.mark.filterwarnings("ignore")

X = np.random.default_rng(5).integers(1000, 1016, (60, 3)).astype(float)
Y = (X[:, 0] + X[:, 1] > 2015).astype(int)


def unpacked(name, content):
    yield name, content
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.namelist():
                yield from unpacked(f"{name}/{member}", archive.read(member))


def files_with(folder, texts=(), rows=X):
    """The files that hold one of the texts, or over a tenth of the rows: an example may hit one by chance."""
    found = set()
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        for name, content in unpacked(path.name, path.read_bytes()):
            numbers = b" ".join(re.findall(rb"\b10[01]\d\b", content))
            held = sum(
                b"%d %d %d" % tuple(row) in numbers
                or any(row.astype(kind).tobytes() in content for kind in ("f8", "f4", "i8", "i4", "i2"))
                for row in rows
            )
            if held > len(rows) // 10 or any(text.encode() in content for text in texts):
                found.add(name.partition("/")[0])
    return found


@pytest.mark.parametrize("model", [SVC(gamma=0.01), KNeighborsClassifier(1)], ids=str)
def test_a_model_that_holds_rows_is_checked_but_stored_only_on_request(model, tmp_path):
    circuit = gl.compile(model.fit(X, Y), gl.Box([(1000, 1015)] * 3), data=X)
    gl.export(circuit, tmp_path, model, rows=X, keep_model=True)
    assert files_with(tmp_path) == {"model.skops"}
    assert verify_bundle(tmp_path)[0]["not_repeated"] == {}
    report = gl.export(circuit, tmp_path, model, rows=X, arduino=True, vhdl=True, pipeline=1)
    assert files_with(tmp_path) == set()
    assert report["links"]["model"]["finding"] == "equivalent"
    record, passed = verify_bundle(tmp_path)
    assert (passed, record["checked_from"], record["edited"]) == (True, "circuit", [])
    assert "--keep-model" in record["not_repeated"]["model"]


@pytest.mark.parametrize(
    "command",
    [
        "build --model svm",
        "build --model tsetlin --epochs 2",
        "size-rng --source lfsr:16 --clauses 2 --thresholds 1 --epochs 1 --runs 8 --jobs 1 --margin 0.9",
    ],
)
def test_no_folder_holds_a_row_a_title_or_a_remark(command, tmp_path):
    lines = [
        f"{a:.0f},{b:.0f},{c:.0f},Mrs Quixote {at} phoned,{label}"
        for at, ((a, b, c), label) in enumerate(zip(X, Y, strict=True))
    ]
    table, out = tmp_path / "table.csv", tmp_path / "out"
    table.write_text("\n".join(["Ward Zanzibar, confidential", "a,b,c,remark,label", *lines, ""]))
    verb, *options = command.split()
    run(verb, table, *options, "-o", out / "first")
    if verb == "size-rng":
        run("chip", out / "first", "-o", out / "chip")
    assert files_with(out, ["Zanzibar", "Quixote"]) == set()


def test_an_older_circuits_list_of_rows_is_not_written_again(tmp_path):
    old = gl.load(ROOT / "tests" / "fixtures" / "format1" / "ties" / "circuit.glz")
    rows = np.array(old.facts["exceptions"])
    report = gl.export(old, tmp_path)
    new = gl.load(tmp_path / "circuit.glz")
    assert "exceptions" not in new.facts
    assert (new.evaluate(rows) == old.evaluate(rows)).all()
    assert "19 training rows" in report["notes"][0]


TREES = {"n_estimators": 3, "random_state": 0}


@pytest.mark.parametrize(
    ("model", "holder"),
    [
        (DecisionTreeClassifier(), None),
        (RandomForestClassifier(**TREES), None),
        (ExtraTreesClassifier(**TREES), None),
        (GradientBoostingClassifier(**TREES), None),
        (HistGradientBoostingClassifier(max_iter=2), None),
        (AdaBoostClassifier(**TREES), None),
        (IsolationForest(**TREES), None),
        (XGBClassifier(**TREES), None),
        (LGBMClassifier(verbose=-1, **TREES), None),
        (GaussianNB(), None),
        (make_pipeline(StandardScaler(), PCA(2), MLPClassifier(4, max_iter=2)), None),
        (make_pipeline(make_column_transformer((OneHotEncoder(), [0])), LinearSVC()), None),
        (GridSearchCV(LogisticRegression(), {"C": [1]}, cv=2), None),
        (SVC(kernel="linear"), "SVC"),
        (BaggingClassifier(KNeighborsClassifier(), **TREES), "KNeighborsClassifier"),
        (VotingClassifier([("a", GaussianNB()), ("b", SVC())]), "SVC"),
        (make_pipeline(KNNImputer(), LinearSVC()), "KNNImputer"),
        (make_pipeline(Nystroem(n_components=5), LinearSVC()), "Nystroem"),
        (make_pipeline(QuantileTransformer(), LinearSVC()), "QuantileTransformer"),
        (CalibratedClassifierCV(LinearSVC(), method="isotonic", cv=2), "IsotonicRegression"),
        (KMeans(2), "KMeans"),
        (RandomForestClassifier(oob_score=True, **TREES), "RandomForestClassifier.oob_decision_function_"),
        (HuberRegressor(), "HuberRegressor.outliers_"),
        (RidgeCV(store_cv_results=True), "RidgeCV.cv_results_"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_only_parts_that_are_known_to_be_safe_pass(model, holder):
    assert row_holder(model.fit(X, Y), X) == holder


def test_rows_in_a_model_of_a_safe_class_are_found():
    assert row_holder(GaussianNB().fit(X, np.arange(len(X)) > 0)) == "GaussianNB"
    centroids = make_pipeline(StandardScaler(), NearestCentroid())
    assert row_holder(centroids.fit(X, Y), X) is None
    assert row_holder(centroids.fit(X, np.arange(len(X)) > 0), X) == "NearestCentroid.centroids_"
    tree = DecisionTreeClassifier().fit(X, Y)
    tree.mine = X
    assert row_holder(tree, X) == "DecisionTreeClassifier.mine"


@pytest.mark.parametrize("count", [1, 2, 9])
def test_the_pages_typical_point_is_not_the_middle_row(count):
    rows = np.arange(count)[:, None] ** 3 * [1, 2, 3]
    typical = sample_points(gl.Box([(0, 2000)] * 3), lambda points: points[:, 0], rows).typical
    assert typical.tolist() not in rows.tolist()


@pytest.mark.parametrize(("operator", "holder"), [("Relu", None), ("Exp", "Exp operator")])
def test_an_onnx_graph_passes_only_with_known_operators(operator, holder):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, 1]) for name in "xy")
    graph = helper.make_graph([helper.make_node(operator, ["x"], ["y"])], "graph", [x], [y])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    assert row_holder(model) == holder
