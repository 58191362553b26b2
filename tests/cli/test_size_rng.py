import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

from gatelearn.chip.bundle import machine_file, source_named
from gatelearn.cli.main import app
from gatelearn.errors import InputError
from gatelearn.io import glz
from tests.samples import MOTOR, gatelearn_process

SMALL = ["--clauses", "10", "--epochs", "2", "--thresholds", "4"]


def test_worker_processes_give_the_numbers_of_one(tmp_path):
    arguments = ["size-rng", str(MOTOR), *SMALL, "--source", "lfsr:16", "--source", "cyclic:1", "--json"]
    arguments += ["--runs", "6", "--margin", "0.2"]
    done = gatelearn_process(*arguments, "--jobs", "2", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    alone = CliRunner().invoke(app, [*arguments, "--jobs", "1", "-o", str(tmp_path / "alone")])
    assert json.loads(done.stdout) == json.loads(alone.stdout)
    assert json.loads(done.stdout)["recommended"] == "lfsr:16"
    for name in ("length.png", "area.png"):
        assert imread(tmp_path / "rng-study" / name).std() > 0.05


def test_a_table_with_times_is_tested_on_its_latest_rows(tmp_path):
    readings = np.random.default_rng(0).integers(0, 9, 100)
    times = pd.date_range("2020-01-01", periods=100)
    pd.DataFrame({"time": times, "a": readings, "high": readings > 4}).to_csv(tmp_path / "a.csv", index=False)
    arguments = ["size-rng", str(tmp_path / "a.csv"), *SMALL, "--source", "cyclic:1", "--jobs", "1"]
    done = CliRunner().invoke(app, [*arguments, "-o", str(tmp_path / "out")], catch_exceptions=False)
    assert done.exit_code == 1
    assert 'Tested on latest 20% by "time"' in done.stdout
    assert done.stdout.splitlines()[-1].startswith("none qualifies")
    with pytest.raises(InputError, match="found none"):
        machine_file(tmp_path / "out")


def test_a_study_keeps_the_machine_that_it_sized(tmp_path):
    arguments = ["size-rng", str(MOTOR), *SMALL, "--states", "50", "--source", "lfsr:16", "--jobs", "1"]
    arguments += ["--runs", "6", "--margin", "0.2", "-o", str(tmp_path)]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    machine, layout = glz.read(machine_file(tmp_path))
    assert (machine.rng, machine.n_states, layout.target) == (source_named(str(tmp_path)), 50, "state")
    rows = pd.read_csv(MOTOR, comment="#")
    assert machine.score(rows[list(layout.features)].to_numpy(), rows["state"]) > 0.7
