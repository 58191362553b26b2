import signal

import pytest

from gatelearn.learners import decision_graphs, formulas
from gatelearn.model_search import warm_up


@pytest.fixture
def cores(tmp_path, monkeypatch):
    monkeypatch.setattr(warm_up, "cache_folder", lambda: tmp_path)
    return lambda count: monkeypatch.setattr(warm_up, "cpu_count", lambda: count)


def test_only_the_first_run_starts_workers_and_they_end_with_it(cores):
    cores(3)
    with pytest.raises(KeyboardInterrupt), warm_up.compiling_in_background() as workers:
        raise KeyboardInterrupt
    assert [worker.returncode for worker in workers] == [-signal.SIGKILL] * 2
    assert sorted(job for worker in workers for job in worker.args[4:]) == sorted(warm_up._JOBS)
    with warm_up.compiling_in_background() as workers:
        assert not workers


def test_no_worker_starts_without_a_spare_core_a_cache_or_python(cores, monkeypatch):
    for count, name, value in (
        (1, "cpu_count", lambda: 1),
        (2, "sys.executable", "/no/python"),
        (2, "cache_folder", lambda: None),
    ):
        cores(count)
        monkeypatch.setattr(f"{warm_up.__name__}.{name}", value)
        with warm_up.compiling_in_background() as workers:
            assert not workers


def test_every_job_runs_its_kernels():
    warm_up.warm_up(warm_up._JOBS)
    assert decision_graphs._grow_splits.signatures
    assert formulas.update_formulas.signatures
