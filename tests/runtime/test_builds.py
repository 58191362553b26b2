"""The kernels on other builds: with bounds checks on a CPU without vector extensions, and with no JIT.

The twin tests that are marked `kernels` run again in a process of their own, which then checks that they
called every kernel. Compilation takes most of the time, so each group is a test that xdist can schedule.
One build serves for both settings, since no kernel's source or indices depend on the CPU.
"""

import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src" / "gatelearn"

# The modules that start with any of the prefixes, and where their marked tests are.
GROUPS = {
    "runtime rng ir": "runtime/test_simd.py runtime/test_prng.py rng ir",
    "opt": "opt",
    "learners": "learners",
    "tsetlin.clauses tsetlin.one_row": "tsetlin/test_clauses.py tsetlin/test_one_row.py",
    "tsetlin.fast tsetlin.feedback": (
        "tsetlin/test_twin.py tsetlin/test_variant_twin.py::test_the_default_draws_match "
        "tsetlin/test_variant_twin.py::test_wide_rows_match_through_long_runs_and_many_blocks"
    ),
    "tsetlin.exact": "tsetlin/test_exact_twin.py tsetlin/test_variant_twin.py::test_a_source_matches",
}
RUN_AND_CHECK = """
import sys, pytest
from tests.runtime.test_builds import kernels_not_called

status = pytest.main(["-q", "-p", "no:cacheprovider", "-m", "kernels", *sys.argv[2:]])
missed = kernels_not_called(sys.argv[1])
sys.exit(status or (f"no test that is marked `kernels` calls {missed}" if missed else 0))
"""
LOAD_PAST_THE_END = """
import numpy as np
from gatelearn.runtime.jit import kernel
from gatelearn.runtime.simd import load

kernel(lambda array: load(array, (1,), 8) == 0)(np.zeros(16, np.uint8)[:8])
"""
IMPORT_EVERYTHING = """
import importlib, pkgutil, gatelearn

for module in pkgutil.walk_packages(gatelearn.__path__, "gatelearn."):
    if not module.name.endswith("__main__"):
        print(importlib.import_module(module.name).__name__)
"""


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)


def compiled_modules(group=None):
    """The modules with kernels or steps, in one group or in all of gatelearn."""
    paths = [path for path in SOURCE.rglob("*.py") if re.search(rb"\n *@(kernel|step)\b", path.read_bytes())]
    names = {".".join(path.relative_to(SOURCE).with_suffix("").parts) for path in paths}
    return {name for name in names if group is None or name.startswith(tuple(group.split()))}


def kernels_not_called(group):
    """The group's kernels that this process has not run, directly or inside another kernel."""
    modules = [import_module(f"gatelearn.{name}") for name in compiled_modules(group)]
    kernels = {
        value.py_func: value
        for module in modules
        for value in vars(module).values()
        if hasattr(value, "py_func") and value.py_func.__module__ == module.__name__
    }
    # A kernel that is only called by a cached one gets no signature of its own.
    pending, reached = [function for function, kernel in kernels.items() if kernel.signatures], set()
    while pending:
        reached.add(function := pending.pop())
        for name in function.__code__.co_names:
            callee = function.__globals__.get(name)
            callee = getattr(callee, "py_func", callee)
            if hasattr(callee, "__code__") and callee not in reached:
                pending.append(callee)
    return sorted(f"{function.__module__}.{function.__name__}" for function in kernels.keys() - reached)


def test_every_module_with_compiled_code_is_in_a_group():
    assert "opt.sat" in compiled_modules()
    assert compiled_modules() - set().union(*map(compiled_modules, GROUPS)) == set()


def test_a_kernel_that_no_test_calls_is_named():
    run = python("-c", RUN_AND_CHECK, "rng.ideal", "tests/runtime/test_prng.py", "-k", "minstd")
    assert run.returncode == 1
    assert "calls ['gatelearn.rng.ideal." in run.stderr


@pytest.mark.parametrize("group", GROUPS)
def test_the_kernels_match_their_twins(group):
    tests = [f"tests/{path}" for path in GROUPS[group].split()]
    run = python("-c", RUN_AND_CHECK, group, *tests, NUMBA_BOUNDSCHECK="1", NUMBA_CPU_NAME="generic")
    assert run.returncode == 0, run.stdout + run.stderr


def test_the_checked_build_checks_the_last_lane():
    assert "IndexError" in python("-c", LOAD_PAST_THE_END, NUMBA_BOUNDSCHECK="1").stderr


def test_every_module_imports_without_the_jit():
    run = python("-c", IMPORT_EVERYTHING, NUMBA_DISABLE_JIT="1")
    assert run.returncode == 0, run.stderr
    assert {f"gatelearn.{name}" for name in compiled_modules()} <= set(run.stdout.split())
