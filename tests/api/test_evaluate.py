"""Each task is read, split and scored as it should be, by `build`, `evaluate` and `compile` alike."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.tree import DecisionTreeClassifier

import gatelearn as gl
from gatelearn.api.scoring import Criteria, score
from gatelearn.errors import InputError
from gatelearn.ir.circuit import word_level_circuit
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.outputs import Scale, scores_of
from gatelearn.report.text import describe
from gatelearn.tables.examples import TableSource, hold_out, read_examples
from gatelearn.tables.labels import TargetOptions
from gatelearn.tables.splits import Samples, TrainTestSplit
from tests.cli.running import run
from tests.samples import gatelearn

RANDOM = np.random.default_rng(0)
A, B = RANDOM.integers(0, 100, (2, 400))
LEVEL = (A / 10 + RANDOM.normal(0, 0.2, 400)).round(2)
STATE = np.where(A + RANDOM.integers(-19, 20, 400) > 75, "worn", "ok")
QUICK = ("--only", "c", "--family", "tree")
BOX = gl.Box([(0, 99), (0, 99)], names=["a", "b"])


def table(folder, name="data.csv", **columns):
    pd.DataFrame(columns).to_csv(folder / name, index=False)
    return folder / name


def examples(file, *goal, **options):
    return read_examples(TableSource([file], goal=TargetOptions(*(goal or [None])), **options))


def threshold(labels):
    builder = GraphBuilder(BOX)
    graph = builder.finish(builder.at_least(builder.sum([(1, builder.input(0))], -70), 0))
    return word_level_circuit(BOX, np.array(labels), graph, scores=scores_of(graph, 1))


def test_errors_are_scikit_learns():
    builder = GraphBuilder(BOX)
    circuit = word_level_circuit(BOX, Scale(0, 99, 0.1), builder.finish(builder.input(0)))
    X = np.column_stack([A, B])
    found = score(
        circuit, TrainTestSplit(Samples(X[:9], LEVEL[:9]), Samples(X, LEVEL), ""), Criteria("regress")
    )
    for prefix, given in (("", A / 10), ("baseline_", np.full(400, LEVEL[:9].mean()))):
        assert found[f"{prefix}rmse"] == pytest.approx(metrics.root_mean_squared_error(LEVEL, given))
        assert found[f"{prefix}mae"] == pytest.approx(metrics.mean_absolute_error(LEVEL, given))
        assert found[f"{prefix}worst_error"] == pytest.approx(metrics.max_error(LEVEL, given))


def test_alarms_and_costs_are_scikit_learns():
    X, worn = np.column_stack([A, B]), STATE == "worn"
    found = gl.evaluate(threshold(["ok", "worn"]), X, STATE, normal="ok", costs={"worn": 20})
    (_, false), (missed, _) = metrics.confusion_matrix(worn, A >= 70)
    assert missed and found["auc"] == pytest.approx(metrics.roc_auc_score(worn, A))
    assert found["recall"] == pytest.approx(metrics.recall_score(worn, A >= 70))
    assert (found["false_alarms"], found["cost"]) == (false / (~worn).sum(), (false + 20 * missed) / 400)
    assert found["roc"][0] == [0, 0] and found["roc"][-1] == [1, 1]


def test_evaluate_names_unknown_labels_far_readings_and_each_group(tmp_path):
    gl.save(threshold([0, 1]), tmp_path / "c.glz")
    labels = ["0", "1", "0", "dry", "", "1"]
    file = table(tmp_path, b=[1, 1, 1, 500, 1, -3], site=[*"xxxyyy"], a=[5, 80, 90, 5, 5, 99], y=labels)
    found = run("evaluate", tmp_path / "c.glz", file, "--target", "y", "--group", "site")
    assert found == json.loads(json.dumps(gl.evaluate(tmp_path / "c.glz", file, target="y", groups="site")))
    assert (found["accuracy"], found["unknown_labels"], found["out_of_range"]) == (0.6, {"dry": 1}, {"b": 2})
    assert [(each["name"], each["accuracy"]) for each in found["test_groups"]] == [("y", 0.5), ("x", 2 / 3)]
    assert all(part in describe(found) for part in ('answer: "dry"', "2 of b", "1 row of data.csv without"))
    assert "no label column" in gatelearn("evaluate", tmp_path / "c.glz", file).stderr


@pytest.mark.parametrize(
    ("target", "options", "task"),
    [
        (LEVEL, {}, "regress"),
        (LEVEL, {"keep": ["y"]}, "classify"),
        (np.arange(400) % 60, {}, "classify"),
        (A + B, {}, "regress"),
        (STATE, {}, "classify"),
    ],
)
def test_a_continuous_target_is_regressed(tmp_path, target, options, task):
    assert examples(table(tmp_path, a=A, y=target), **options).dataset.layout.task == task


def test_a_calibration_keeps_its_sweep_and_loses_a_copy_of_the_target(tmp_path):
    code, bath = np.tile(np.arange(0, 4000, 50), 6), np.repeat([0, 10, 20, 30, 40, 50], 80)
    volts = (code / 1000 + bath / 20 + RANDOM.normal(0, 0.01, 480)).round(3)
    found = examples(table(tmp_path, code=code, bath=bath, copy=volts, volts=volts))
    assert found.box.names == ("code", "bath")


def test_a_table_sorted_by_its_quantity_is_tested_over_its_whole_range(tmp_path):
    order = np.argsort(LEVEL)
    split = hold_out(examples(table(tmp_path, a=A[order], b=B[order], y=LEVEL[order])), 0)
    assert split.description == "random 20%, seed 0"


def test_anomalies_only_score(tmp_path):
    far = np.where(STATE == "ok", A / 10, 1e4 + A / 7)
    found = examples(
        table(tmp_path, a=far, b=B, unit=np.arange(400) // 40, y=STATE), None, "ok", group="unit"
    )
    split = hold_out(found, 0)
    assert found.box.features[0].high == A[STATE == "ok"].max() and set(split.train.y) == {"ok"}
    assert set(split.test.y) == {"ok", "worn"} and split.test.X.max() > 1e4
    assert set(split.structure.groups).isdisjoint(split.test_structure.groups)


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        (("anomaly",), "pass --no-target"),
        (("regress", None, True), "drop one"),
        (("classify",), "--task regress"),
    ],
)
def test_a_task_that_the_target_does_not_suit_gets_advice(tmp_path, goal, message):
    with pytest.raises(InputError, match=message):
        examples(table(tmp_path, a=A, y=LEVEL), *goal)


def test_a_regressor_is_built_evaluated_and_rebuilt_on_its_step(tmp_path):
    marked, out = np.where(np.arange(400) % 10, LEVEL, -200), tmp_path / "out"
    train = table(tmp_path, a=A[:300], b=B[:300], y=marked[:300])
    test = table(tmp_path, "test.csv", a=A[300:], b=B[300:], y=marked[300:])
    built = run("build", train, "--test", test, "--missing", "-200", *QUICK, "-o", out)
    again = run("evaluate", out, test)
    assert (built["train_rows"], built["test_rows"]) == (270, 90)
    assert built["rmse"] == again["rmse"] < built["baseline_rmse"] / 5
    assert "Answers against true values" in (out / "report.html").read_text()
    whole = table(tmp_path, a=A, b=B, y=A // 10)
    rebuilt = run("build", whole, *QUICK, "-o", out)
    assert rebuilt["task"] == "regress" and rebuilt["interface_hash"] == built["interface_hash"]


def test_healthy_rows_alone_are_scored_on_labelled_ones(tmp_path):
    out, broken = tmp_path / "out", np.arange(400) % 8 == 0
    test = table(tmp_path, "test.csv", a=B, b=np.where(broken, 3000, A), fault=broken * 1)
    built = run("build", table(tmp_path, a=A, b=B), "--no-target", "--test", test, "--only", "c", "-o", out)
    assert (built["recall"], built["auc"], built["fault_rows"]) == (1, 1, 50) and built["false_alarms"] < 0.06
    assert run("evaluate", out, test)["false_alarms"] == built["false_alarms"]
    faults = np.column_stack([B, 0 * A + 3000])
    with pytest.raises(InputError, match='all rows have "jam", which may be a fault'):
        gl.evaluate(out, faults, ["jam"] * 400)
    assert gl.evaluate(out, faults, ["jam"] * 400, normal="ok")["recall"] == 1
    assert "Recall against false alarms" in (out / "report.html").read_text()
    assert gatelearn("predict", out, test).stdout.startswith("anomaly\tb\n")
    found = gl.search(np.column_stack([B, np.where(broken, 3000, A)]), broken, normal=False, only="c")
    assert found.scores["recall"] == 1 and found.scores["top_features"]["x1"] >= 50


@pytest.mark.parametrize(("last", "is_scored"), [(STATE, True), (LEVEL, False)])
def test_compile_scores_a_table_that_has_labels(tmp_path, last, is_scored):
    import skops.io

    X = pd.DataFrame({"a": A, "b": B})
    skops.io.dump(model := DecisionTreeClassifier(max_depth=1).fit(X, STATE), tmp_path / "m.skops")
    file = table(tmp_path, a=A, b=B, y=last)
    report = run("compile", tmp_path / "m.skops", "--data", file, "--only", "c", "-o", tmp_path / "out")
    assert report.get("accuracy") == (model.score(X, STATE) if is_scored else None)
