"""A real Dask cluster on loopback, whose worker processes these tests start."""

import os
import signal
import socket
import sys

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream
from sklearn.neighbors import KNeighborsClassifier
from typer.testing import CliRunner

import gatelearn as gl
from gatelearn.cli.main import app
from gatelearn.errors import InputError, ToolError
from gatelearn.runtime import cluster as module
from gatelearn.runtime.cluster import on_cluster
from gatelearn.sizing.runs import Experiment, Journal
from tests.samples import contents

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, processes=True, **LOOPBACK) as cluster:
        yield cluster


def worker_pids(cluster):
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        return set(client.run(os.getpid).values())


def test_a_search_runs_on_the_workers_and_gives_the_result_of_one_machine(cluster):
    X = np.random.default_rng(0).normal(size=(200, 3))
    with (
        Client(cluster, set_as_default=False) as client,
        get_task_stream(client) as tasks,
        on_cluster(cluster.scheduler_address),
    ):
        there = gl.search(X, only="c")
    assert len(tasks.data) > 10
    assert there.record == gl.search(X, only="c").record


def test_enumeration_runs_on_the_workers_and_gives_the_same_circuit(cluster, tmp_path):
    def model(rows):
        if len(rows) > 2**15:  # a chunk, not a trial
            (tmp_path / str(os.getpid())).touch()
        return (rows[:, 0] > rows[:, 1]).astype(int)

    box = gl.Box([(0, 511), (0, 511)])
    with on_cluster(cluster.scheduler_address):
        there = gl.compile(model, box, n_jobs=-1)
    enumerators = {int(path.name) for path in tmp_path.iterdir()}
    assert enumerators and enumerators <= worker_pids(cluster)
    here, points = gl.compile(model, box), np.indices((512, 512)).reshape(2, -1).T
    assert (there.gates, there.depth) == (here.gates, here.depth)
    assert np.array_equal(there.predict(points), model(points))


def test_compile_writes_the_same_bundle_from_a_cluster(cluster, tmp_path):
    joblib.dump(KNeighborsClassifier(1).fit([[0, 1], [9, 5], [3, 14]], [0, 1, 2]), tmp_path / "a.joblib")
    before = cluster.scheduler.n_tasks
    for folder, more in (("here", []), ("there", ["--cluster", cluster.scheduler_address])):
        assert cluster.scheduler.n_tasks == before
        arguments = ["compile", tmp_path / "a.joblib", "--trust-pickle", "--box", "0:15x2", *more]
        done = CliRunner().invoke(app, [*map(str, arguments), "-o", str(tmp_path / folder)])
        assert done.exit_code == 0, done.output
    assert cluster.scheduler.n_tasks > before
    assert contents(tmp_path / "here") == contents(tmp_path / "there")


def test_workers_with_other_libraries_are_refused(cluster, monkeypatch):
    monkeypatch.setattr(module, "__version__", "99")
    with pytest.raises(ToolError, match="expected gatelearn 99"), on_cluster(cluster.scheduler_address):
        pass


def small_study(**settings):
    X = np.random.default_rng(0).random((2000, 6)) < 0.5
    model = gl.TsetlinClassifier(10, T=15, s=3.9, n_epochs=2)
    y = X[:, 0] ^ X[:, 1] ^ (np.arange(2000) % 7 == 0)
    return gl.size_rng(
        model, X, y, sources=["cyclic:1", "lfsr:5", "lfsr:16"], runs=10, margin=0.1, **settings
    )


def after_runs(count, action, monkeypatch):
    add = Journal.add

    def add_and_act(journal, *run):
        add(journal, *run)
        if len(journal.outcomes) == count:
            action()

    monkeypatch.setattr(Journal, "add", add_and_act)


def test_a_study_gives_the_same_numbers_though_a_worker_is_killed(cluster, monkeypatch):
    expected, pids = small_study(n_jobs=1).record, worker_pids(cluster)
    # The workers are other processes, which this patch does not reach.
    monkeypatch.setattr(Experiment, "run", lambda *_: pytest.fail("a run was made outside the cluster"))
    after_runs(6, lambda: os.kill(min(pids), signal.SIGKILL), monkeypatch)
    with on_cluster(cluster.scheduler_address):
        assert small_study().record == expected
    assert pids - worker_pids(cluster) == {min(pids)}


def test_a_cluster_of_one_core_does_the_work():
    with LocalCluster(n_workers=1, processes=True, **LOOPBACK) as own, on_cluster(own.scheduler_address):
        pids = set(joblib.Parallel(-1)(joblib.delayed(os.getpid)() for _ in range(3)))
    assert len(pids) == 1
    assert os.getpid() not in pids


def test_a_lost_scheduler_is_an_error(monkeypatch):
    with LocalCluster(n_workers=1, processes=False, protocol="tcp", **LOOPBACK) as own:
        after_runs(2, own.close, monkeypatch)
        with pytest.raises(ToolError, match="lost"), on_cluster(own.scheduler_address):
            small_study()


def test_a_cluster_that_cannot_work_is_refused(monkeypatch):
    monkeypatch.setattr(module, "_TIMEOUT_SECONDS", 1)
    with socket.socket() as silent:  # ours, and not listening
        silent.bind(("127.0.0.1", 0))
        for address in ("", "8786", f"tcp://127.0.0.1:{silent.getsockname()[1]}"):
            with pytest.raises(InputError, match="scheduler's address"), on_cluster(address):
                pass
    with LocalCluster(n_workers=0, **LOOPBACK) as empty:
        with pytest.raises(ToolError, match="no worker"), on_cluster(empty.scheduler_address):
            pass
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(ToolError, match=r"gatelearn\[cluster\]"), on_cluster(empty.scheduler_address):
            pass
