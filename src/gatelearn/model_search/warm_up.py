"""Compile a search's kernels on the spare cores, during the first `build` after installing.

Numba compiles one kernel at a time in a process. So other processes learn a tiny task with the families that
the search reaches last, and leave their kernels in the cache, where the search then finds them. Nothing
depends on these processes: if one fails or is late, the search compiles the kernel itself.
"""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
from joblib import cpu_count

from gatelearn.ir.box import Box
from gatelearn.ir.circuit import circuit_from_graph
from gatelearn.ir.graph import GraphBuilder
from gatelearn.learners.task import Task
from gatelearn.model_search.budget import Budget
from gatelearn.model_search.families import size_path_of, trials_of
from gatelearn.runtime.jit import cache_folder
from gatelearn.runtime.processes import child_process_group

_GATES = "gates"  # stands for the kernels that build and simulate an AIG
_JOBS = ("graph", "votes", _GATES, "linear")  # the search itself starts with trees, and then linear models
_MARKER = "warmed-up"


@contextmanager
def compiling_in_background() -> Iterator[list["subprocess.Popen[bytes]"]]:
    """Yield the processes that compile, which end with the block. After the first time there are none."""
    workers: list[subprocess.Popen[bytes]] = []
    with ExitStack() as stack:
        if (count := min(cpu_count() - 1, len(_JOBS))) and _is_first_run():
            group, silent = stack.enter_context(child_process_group()), subprocess.DEVNULL
            for first in range(count):
                # -P keeps the user's working folder off the module path.
                command = [sys.executable, "-P", "-m", __name__, *_JOBS[first::count]]
                with suppress(OSError):
                    worker = subprocess.Popen(
                        command, stdin=silent, stdout=silent, stderr=silent, process_group=group
                    )
                    stack.enter_context(worker)  # which waits for it, once it has been killed
                    stack.callback(worker.kill)
                    workers.append(worker)
        yield workers


def _is_first_run() -> bool:
    """Return True once for each cache folder."""
    with suppress(OSError):
        if folder := cache_folder():
            (folder / _MARKER).touch(exist_ok=False)
            return True
    return False


def warm_up(jobs: Sequence[str]) -> None:
    """Call the kernels of these families, with the types that a search gives them."""
    box, points = Box([(0, 15)] * 3), np.random.default_rng(0).integers(16, size=(200, 3))
    task = Task(box, points, points.sum(axis=1) // 16, np.ones(len(points)), n_classes=3, seed=0)
    for job in jobs:
        if job == _GATES:
            graph = GraphBuilder(box)
            largest = graph.finish(graph.argmax([graph.input(at) for at in range(len(box))]))
            circuit_from_graph(box, np.arange(len(box)), largest).evaluate(points)
        else:
            for model in size_path_of(job, task, trials_of(job, task, Budget())[0].settings):
                model.predict(points)


if __name__ == "__main__":
    warm_up(sys.argv[1:])
