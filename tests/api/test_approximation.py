"""`compile` with `approximate=`, and with a budget."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
import skops.io
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import GradientBoostingClassifier, IsolationForest
from sklearn.linear_model import LogisticRegression, Ridge
from typer.testing import CliRunner

import gatelearn as gl
from gatelearn.cli.main import app
from gatelearn.errors import InputError
from gatelearn.ir.interpreter import Interpreter
from gatelearn.learners.distillation import jittered, transfer_set
from gatelearn.learners.rule_ensembles import _WeightEliminator, rule_students
from gatelearn.model_search import approximation
from gatelearn.report.text import describe
from gatelearn.verification.approximation import confirms, rows_to_confirm
from gatelearn.verification.bundle import verify_bundle

BOX, SHARE = gl.Box([(0, 255)] * 5), 0.03


def table(rows, seed):
    generator = np.random.default_rng(seed)
    X = generator.normal(128, 40, (rows, 5)).clip(0, 255).round()
    score = (X - 128) @ [1, -0.7, 0.4, 0.02, 0] + generator.normal(0, 8, rows)
    return X, np.array(["low", "mid", "high"])[np.digitize(score, [-25, 25])]


(X, y), (NEW, _) = table(1500, 0), table(20_000, 1)
STUMPS = GradientBoostingClassifier(n_estimators=3, max_depth=2, learning_rate=1).fit(X, y == "high")


@pytest.fixture(scope="module", autouse=True)
def _few_points():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "_LABELLED": 8000,
            "_TRANSFER_ROWS": 1500,
            "_COMPARED": 3000,
            "_HIDDEN_UNITS": (0,),
        }.items():
            patch.setattr(approximation, name, value)
        yield


@pytest.fixture(scope="module")
def model():
    return LinearDiscriminantAnalysis().fit(X, y)


@pytest.fixture(scope="module")
def exact(model):
    return gl.compile(model, BOX, data=X, only="hdl")


@pytest.fixture(scope="module")
def small(model):
    return gl.compile(model, BOX, data=X, approximate=SHARE, classes=["mid", "low", "high"])


def test_the_share_holds_on_new_rows_in_under_half_the_gates(model, exact, small):
    assert 0 < (small.predict(NEW) != model.predict(NEW)).mean() <= SHARE
    assert small.gates < exact.gates / 2
    assert small.box == exact.box and small.labels.tolist() == ["mid", "low", "high"]
    record = small.facts["approximation"]
    assert record["rows"] == 1050 and confirms(record["changed"], 1050, SHARE)


def test_the_default_is_exact_and_says_what_approximating_would_save(model, exact):
    assert (exact.predict(X) == model.predict(X)).all() and "approximation" not in exact.facts
    assert "--approximate 0.01" in exact.facts["advice"]


def test_tuning_sees_no_confirming_row(model, monkeypatch):
    seen = []
    monkeypatch.setattr(approximation, "jittered", lambda *args: seen.append(args[1]) or jittered(*args))
    circuit = gl.compile(model, BOX, data=X, approximate=SHARE, only="c")
    ranking, teaching, confirming = seen
    assert not {*map(tuple, confirming)} & {*map(tuple, ranking), *map(tuple, teaching)}
    changed = (circuit.predict(confirming) != model.predict(confirming)).sum()
    assert circuit.facts["approximation"]["changed"] == changed and not circuit.has_gates


@pytest.mark.parametrize(("rows", "share"), [(299, 0.01), (1000, 0.03), (6000, 0.01)])
def test_a_share_is_confirmed_by_the_binomial_tail(rows, share):
    tail = np.cumsum([math.comb(rows, k) * share**k * (1 - share) ** (rows - k) for k in range(70)])
    assert [confirms(k, rows, share) for k in range(70)] == (tail <= 0.05).tolist()
    assert confirms(0, rows_to_confirm(share), share) and not confirms(0, rows_to_confirm(share) - 1, share)


def test_a_bundle_never_claims_the_original(model, small, tmp_path):
    report = gl.export(small, tmp_path / "out", model, rows=X)
    assert (report["verdict"], report["c_verdict"]) == ("approximate", "approximate")
    assert report["links"]["verilog"]["finding"] == "equivalent"
    measured = f"{small.facts['approximation']['changed']} of 1,050"
    page, source = ((tmp_path / "out" / name).read_text() for name in ("report.html", "model.c"))
    assert all(
        measured in " ".join(text.replace("*", "").split()) for text in (describe(report), page, source)
    )
    assert "gives the model" not in page
    gl.export(small, tmp_path / "bare", only="c")
    record, passed = verify_bundle(tmp_path / "bare")
    assert passed and record["verdict"] == "approximate"


def test_verify_tells_the_original_from_another_model(model, small):
    verdict = gl.verify(small, model, data=NEW)
    assert verdict.finding == "approximate" and verdict.passed and not verdict
    assert f"{(small.predict(NEW) != model.predict(NEW)).sum()} of the 20,000" in verdict.method
    assert gl.verify(small, model).finding == "approximate"
    other = LinearDiscriminantAnalysis().fit(X[:, ::-1], y)
    assert gl.verify(small, other).finding == "undecided"
    assert gl.verify(small, other, data=NEW).finding == "counterexample"


def test_verify_finds_gates_that_are_not_the_approximate_model(model, exact, small):
    assert (
        gl.verify(replace(small, parts=exact.parts, optimised_stage=None), model).finding == "counterexample"
    )


def test_a_vote_of_approximate_circuits_is_approximate(small, tmp_path):
    assert gl.export(gl.vote([small] * 3), tmp_path / "out", only="c")["verdict"] == "approximate"


@pytest.mark.parametrize("classes", [2, 3])
def test_rules_stand_in_for_boosted_trees(classes):
    boosted = GradientBoostingClassifier(n_estimators=10, random_state=0).fit(
        X, y if classes > 2 else y == "mid"
    )
    teacher = gl.compile(boosted, BOX, only="c").graph
    points = jittered(BOX, BOX.quantize(X), 10_000, 0.7, np.random.default_rng(0))
    stages = rule_students(
        teacher, transfer_set(teacher, BOX, points, classes, SHARE, 3000), SHARE, for_gates=True
    )
    new = BOX.quantize(NEW[:4000])
    expected = Interpreter(teacher)(new)
    close = [
        each
        for stage in stages
        for each in stage
        if (Interpreter(each.graph)(new) != expected).mean() < SHARE
    ]
    assert (
        min(int(each.summary.split()[0]) for each in close) < sum(node.op == "select" for node in teacher) / 2
    )


def test_weight_elimination_solves_the_constrained_problem():
    generator = np.random.default_rng(0)
    root, start = generator.normal(size=(9, 6)), generator.normal(size=6)
    eliminator = _WeightEliminator(np.linalg.inv(hessian := root.T @ root), start)
    eliminator.fix(1, 0)
    eliminator.fix(0, 2)
    free = start[2:] - np.linalg.solve(hessian[2:, 2:], hessian[2:, :2] @ ([2, 0] - start[:2]))
    assert eliminator.weights == pytest.approx([2, 0, *free])
    assert eliminator.variances[2:] == pytest.approx(np.linalg.inv(hessian[2:, 2:]).diagonal())


def test_jitter_keeps_to_categories_and_missing_values():
    rows = np.array([[at % 50 or np.nan, "abcd"[at % 4]] for at in range(200)], object)
    box = gl.Box.from_data(rows)
    points = jittered(box, box.quantize(rows), 2000, 1.0, np.random.default_rng(0))
    assert (points >= box.each("low")).all() and (points <= box.each("top")).all()
    assert 0.01 < (points[:, 0] > box.features[0].high).mean() < 0.05


def test_a_number_changes_if_it_comes_to_another_step():
    ridge = Ridge().fit(X, X @ [0.31, -0.17, 0.05, 0.013, 0.7])
    circuit = gl.compile(ridge, BOX, data=X, step=1, approximate=SHARE, only="hdl")
    errors = circuit.predict(NEW) - np.floor(ridge.predict(NEW) + 0.5)
    assert circuit.route == "approximate" and 0 < (errors != 0).mean() <= SHARE


def test_a_rare_class_is_not_given_up():
    rare = LogisticRegression(max_iter=500).fit(X, X[:, 0] + X[:, 1] > 375)
    circuit = gl.compile(rare, BOX, data=X, approximate=0.05, only="c")
    assert rare.predict(NEW).mean() < 0.025 and circuit.predict(NEW)[rare.predict(NEW)].mean() > 0.6


def test_an_outlier_detector_still_flags_far_readings():
    forest = IsolationForest(n_estimators=4, max_samples=32, contamination=0.01, random_state=0).fit(X)
    assert gl.compile(forest, data=X, approximate=SHARE, only="c").predict([[5000] * 5]) == [-1]


def test_a_circuit_that_cannot_shrink_stays_exact():
    circuit = gl.compile(lambda rows: rows[:, 0] >= 128, gl.Box([(0, 255)]), data=X[:, :1], approximate=SHARE)
    assert "approximation" not in circuit.facts and "No smaller circuit" in circuit.facts["advice"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"approximate": 0.01}, "at least 329 rows .* got none"),
        ({"approximate": 0.01, "data": X[:328]}, "at least 329 rows .* got 328"),
        *(({"approximate": share, "data": X}, "such as 0.01") for share in (0, 1, math.nan, "1%")),
        ({"approximate": 0.01, "data": X, "scores": True}, "scores are not the model's"),
        ({"max_gates": 100, "only": "c"}, "leaves out"),
        ({"max_gates": 5}, r"takes [\d,]+ gates, over its budget of 5 gates.*--approximate"),
        ({"max_luts": 1, "data": X, "approximate": SHARE}, "LUTs on xilinx7, over .* a larger share"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(InputError, match=message):
        gl.compile(STUMPS, BOX, **settings)


def test_a_budget_alone_changes_nothing():
    plain = gl.compile(STUMPS, BOX)
    assert gl.compile(STUMPS, BOX, max_gates=plain.gates).graph == plain.graph


def test_the_command_approximates_within_a_budget(tmp_path):
    skops.io.dump(STUMPS, tmp_path / "model.skops")
    np.savetxt(tmp_path / "rows.csv", X, "%d", ",")
    files = [tmp_path / "model.skops", "--data", tmp_path / "rows.csv", "-o", tmp_path / "out"]
    options = "--approximate 0.2 --max-luts 900 --on ice40 --only hdl --json"
    result = CliRunner().invoke(app, ["compile", *map(str, files), *options.split()])
    assert json.loads(result.stdout)["verdict"] == "approximate"


def test_repeating_the_rows_adds_no_confidence():
    assert not confirms(3, 400, 0.01) and confirms(300, 40_000, 0.01)
    assert not confirms(300, 40_000, 0.01, distinct=400)
    assert confirms(0, 40_000, 0.01, distinct=400) and not confirms(0, 40_000, 0.01, distinct=298)


def test_copies_of_the_tuning_rows_confirm_nothing():
    model = LogisticRegression().fit(X, X[:, 0] > np.median(X[:, 0]))
    circuit = gl.compile(model, data=np.tile(X[:20], (150, 1)), approximate=0.02, only="c")
    assert circuit.route != "approximate"
