import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import gatelearn as gl
from gatelearn.errors import InputError
from gatelearn.verification.verdict import Finding

WINE = load_wine(return_X_y=True)


@pytest.fixture(scope="module")
def logistic():
    return make_pipeline(StandardScaler(), LogisticRegression()).fit(*WINE)


@pytest.mark.parametrize(
    "function",
    [
        lambda rows: rows[:, 0] * rows[:, 1] - 7,
        lambda rows: np.where(rows[:, 0] > rows[:, 1], "left", "right"),
        lambda rows: rows.sum(axis=1) > 0,
        lambda rows: np.full(len(rows), 1_000_000),
    ],
)
def test_any_function_is_enumerated_and_exported(function, tmp_path):
    rows, steps = np.array([[a, b] for a in range(-5, 6) for b in range(-2, 9)]), []
    circuit = gl.compile(function, gl.Box([(-5, 5), (-2, 8)]), progress=steps.append)
    assert (circuit.route, circuit.predict(rows).tolist()) == ("listing", function(rows).tolist())
    assert "enumerating, 100%" in steps
    assert gl.export(circuit, tmp_path, function)["c_verdict"] == "equivalent"


def test_the_smaller_route_wins_and_is_named():
    X, y = load_iris(return_X_y=True)
    circuit = gl.compile(LogisticRegression(max_iter=500).fit(X, y), gl.Box.from_data(X, bits=6))
    assert circuit.margin == 0
    assert circuit.gates == circuit.facts["routes"][circuit.route] == min(circuit.facts["routes"].values())


def test_the_grid_is_refined_until_no_row_changes():
    X = np.append(np.linspace(0, 1, 400), 0.50001)[:, None]
    X[200] = 0.50002
    model = DecisionTreeClassifier().fit(X, X[:, 0] > 0.500015)
    circuit = gl.compile(model, data=X)
    assert (circuit.predict(X) == model.predict(X)).all()
    assert gl.compile(model, gl.Box.from_data(X), data=X).facts["rows_changed_by_grid"] > 0


def test_floating_point_scores_on_a_wide_box_are_bounded(logistic, tmp_path):
    circuit = gl.compile(logistic, data=WINE[0])
    verdict, facts = gl.verify(circuit, logistic), circuit.facts
    assert (verdict.finding, verdict.margin, verdict.equivalent) == (Finding.BOUNDED, circuit.margin, False)
    assert facts["sampled_inside_margin"] < facts["sampled"] / 10_000
    assert (circuit.predict(WINE[0]) == logistic.predict(WINE[0])).all()

    loose = gl.compile(logistic, circuit.box, data=WINE[0], tolerance=2)
    assert loose.gates < circuit.gates / 2
    assert circuit.margin < loose.margin <= 2
    assert 0 < loose.facts["sampled_disagreeing"] <= loose.facts["sampled_inside_margin"]
    assert gl.export(loose, tmp_path, logistic)["verdict"] == "bounded"

    other = make_pipeline(StandardScaler(), LogisticRegression(C=0.01)).fit(*WINE)
    assert gl.verify(circuit, other).finding is Finding.COUNTEREXAMPLE


def test_what_no_route_can_finish_is_refused_with_its_cause(logistic):
    box = gl.Box.from_data(WINE[0])
    normalised = make_pipeline(Normalizer(), LinearRegression()).fit(*WINE)
    with pytest.raises(InputError, match=r"KNeighborsClassifier.*about 2\^\d+ points.*fewer bits"):
        gl.compile(KNeighborsClassifier().fit(*WINE), box)
    with pytest.raises(InputError, match="Normalizer"):
        gl.compile(normalised, box, step=1)
    with pytest.raises(InputError, match="only enumeration is exact"):
        gl.compile(logistic, box, tolerance=0)
    with pytest.raises(InputError, match="unfitted LogisticRegression"):
        gl.compile(make_pipeline(StandardScaler().fit(WINE[0]), LogisticRegression()), box)
    with pytest.raises(InputError, match="step="):
        gl.compile(lambda rows: rows[:, 0] / 2, gl.Box([(0, 3)]))
    with pytest.raises(InputError, match="one answer for each"):
        gl.compile(lambda rows: 1, gl.Box([(0, 3)]))
