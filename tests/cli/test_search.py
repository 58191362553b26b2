import subprocess
import sys

import pandas as pd
import pytest

from gatelearn.errors import InputError
from gatelearn.model_search import schedule, synthesis
from tests.cli.running import run
from tests.samples import MOTOR, contents

FRAME = pd.read_csv(MOTOR, comment="#")[:300]


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr(schedule, "_MIN_WORK", 0.2)
    monkeypatch.setattr(synthesis, "_FRONT_POINTS", 3)


@pytest.fixture
def table(tmp_path):
    extra = {"unit": [f"m{row % 9}" for row in range(300)], "sample": [row * 7 % 300 for row in range(300)]}
    pd.DataFrame(extra).join(FRAME).to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


def test_a_timed_search_is_built_again_byte_for_byte(table, tmp_path):
    first = run("build", table, "--max-gates", 50, "--time", 0.2, "-o", tmp_path / "a")
    assert first["search"]["ended_by_clock"]
    assert first["gates"] <= 50
    run("build", table, "--repeat", tmp_path / "a", "-o", tmp_path / "b")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert run("verify", tmp_path / "b")["checked_from"] == "model"


def test_a_search_loads_neither_scikit_learn_nor_matplotlib(table, tmp_path):
    program = (
        "import runpy; from gatelearn.model_search import schedule, synthesis;"
        "schedule._MIN_WORK, synthesis._FRONT_POINTS = 1.5, 2;"
        "runpy.run_module('gatelearn', run_name='__main__')"
    )
    command = [sys.executable, "-X", "importtime", "-c", program, "build", table, "-o", tmp_path / "a"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert loaded & {"sklearn", "matplotlib", "numba"} == {"numba"}


def test_the_budget_holds_for_the_gates_that_are_written(table, tmp_path):
    report = run(
        "build", table, "--model", "tree", "--max-gates", 40, "--optimize", "speed", "-o", tmp_path / "a"
    )
    assert 0 < report["gates"] == report["search"]["front"][report["search"]["chosen"]]["size"] <= 40


def test_family_searches_those_families_and_model_trains_one(table, tmp_path):
    report = run("build", table, "--family", "tree", "--family", "linear", "-o", tmp_path / "a")
    assert report["search"]["recipe"]["family"] in ("tree", "linear")
    assert all("tree" in each["model"] or "linear" in each["model"] for each in report["search"]["front"])
    assert "search" not in run("build", table, "--model", "tree", "-o", tmp_path / "b")
    with pytest.raises(InputError, match="--model tree or --family"):
        run("build", table, "--model", "tree", "--family", "linear", "-o", tmp_path / "c")
    with pytest.raises(InputError, match="families to search"):
        run("build", table, "--family", "svm", "-o", tmp_path / "c")


def test_a_repeat_keeps_to_the_recorded_budget(table, tmp_path):
    run("build", table, "--model", "tree", "--max-flash", 220, "-o", tmp_path / "a")
    with pytest.raises(InputError, match="over its budget of 220 bytes"):
        run("build", table, "--repeat", tmp_path / "a", "--constant-time", "-o", tmp_path / "b")


@pytest.mark.parametrize(
    ("option", "column", "split"),
    [("--group", "unit", '2 whole groups by "unit"'), ("--order", "sample", 'latest 20% by "sample"')],
)
def test_a_column_that_ties_rows_is_no_feature(table, tmp_path, option, column, split):
    report = run("build", table, "--model", "tree", "--balanced", option, column, "-o", tmp_path / "a")
    assert report["split"] == split
    assert column in report["search"]["validation"]
    assert column not in report["columns"]["features"]
    assert sum(map(sum, report["confusion"]["counts"])) == report["test_rows"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--max-gates 100 --clauses 10", "chooses the model itself"),
        ("--model auto --tolerance 0.1", "chooses the model itself"),
        ("--model svm --max-gates 100", "families to search"),
        ("--repeat nowhere", "a search built"),
        ("--group state", "label column"),
        ("--order unit", "a number, a date or a time"),
    ],
)
def test_options_that_do_not_go_together_are_refused(table, tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        run("build", table, *options.split(), "-o", tmp_path / "a")
