"""`--only c` where there is no pyosys, shell, process group or file lock, as on Windows."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import skops.io
from sklearn.tree import DecisionTreeClassifier

import gatelearn as gl
from gatelearn.eda.tools import c_compiler, split_command
from gatelearn.errors import ToolError
from tests.cli.running import run
from tests.samples import ROOT

MOTOR = pd.read_csv(ROOT / "examples" / "motor.csv", comment="#")[:200]
ROWS = MOTOR.drop(columns="state")
TREE = DecisionTreeClassifier(max_depth=3, random_state=0).fit(ROWS, MOTOR.state)


@pytest.fixture(autouse=True)
def without_posix(monkeypatch, tmp_path):
    start = subprocess.Popen.__init__

    def started(self, command, *arguments, **given):
        assert Path(command[0]).name not in ("sh", "yosys", "yosys-abc")
        assert given.get("process_group") is None
        assert not any(map(given.get, ("shell", "preexec_fn", "start_new_session", "pass_fds")))
        start(self, command, *arguments, **given)

    monkeypatch.setattr(subprocess.Popen, "__init__", started)
    monkeypatch.setattr("gatelearn.runtime.processes._SHELL", str(tmp_path / "no-shell"))
    for module in ("pyosys", "fcntl", "resource", "pwd"):
        monkeypatch.setitem(sys.modules, module, None)
    for name in ("killpg", "fork", "getuid", "setsid", "sched_getaffinity"):
        monkeypatch.delattr(os, name, raising=False)
    monkeypatch.delattr(signal, "SIGKILL")
    for name in ("GATELEARN_ABC", "GATELEARN_YOSYS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def table(tmp_path):
    MOTOR.to_csv(tmp_path / "motor.csv", index=False)
    return tmp_path / "motor.csv"


def assert_proved_c_alone(report):
    assert report["links"]["c"]["finding"] == "equivalent" and "read back" in report["links"]["c"]["method"]
    assert "model.c" in report["files"] and "model.v" not in report["files"]


def test_a_table_is_built_within_a_budget_and_its_bundle_is_used(table, tmp_path):
    out = tmp_path / "out"
    assert_proved_c_alone(
        run("build", table, "--only", "c", "--family", "tree", "--max-flash", 200, "-o", out)
    )
    assert len(run("predict", out, table)["labels"]) == len(MOTOR)
    assert run("evaluate", out, table)["accuracy"] > 0.6
    assert run("verify", out)["links"]["c"]["finding"] == "equivalent"
    assert gl.measure(out, "cortex-m0")["flash"] <= 200


def test_a_signal_is_built(tmp_path):
    fan = pd.read_csv(ROOT / "examples" / "fan.csv", comment="#")
    fan[fan.fan <= 3].drop(columns=["y", "z"]).to_csv(file := tmp_path / "fan.csv", index=False)
    windows = "--window", 32, "--hop", 32, "--recording", "fan"
    assert_proved_c_alone(
        run("build", file, *windows, "--only", "c", "--model", "tree", "-o", tmp_path / "out")
    )


def test_a_model_is_compiled(table, tmp_path):
    skops.io.dump(TREE, model := tmp_path / "tree.skops")
    assert_proved_c_alone(run("compile", model, "--data", table, "--only", "c", "-o", tmp_path / "out"))


def test_gates_are_refused_with_the_way_to_c_alone():
    with pytest.raises(ToolError, match="no pyosys; for C alone, give `--only c`"):
        gl.compile(TREE, data=ROWS)


def test_a_compilers_path_keeps_its_backslashes_and_spaces(tmp_path, monkeypatch):
    assert split_command(r'"C:\Program Files\gcc.exe" -IC:\inc') == [r"C:\Program Files\gcc.exe", r"-IC:\inc"]
    (program := tmp_path / "my cc").touch(0o700)
    monkeypatch.setenv("CC", str(program))
    assert c_compiler() == [str(program)]
