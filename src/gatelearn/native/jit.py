"""How kernels are compiled: on first use, cached on disk, free of the GIL."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

import numba

from gatelearn.native.interrupts import interrupts_outside_llvm

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """An entry point from Python. It cannot allocate, which spares it all reference counting."""
    compiled = numba.njit(nogil=True, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable, so each run compiles anew
        compiled.enable_caching()
    compiled.compile = interrupts_outside_llvm()(compiled.compile)
    return compiled


def step(function: Function) -> Function:
    """A part of a kernel, compiled into its caller."""
    return numba.extending.register_jitable(
        _nrt=False, error_model="numpy", forceinline=True, no_cfunc_wrapper=True
    )(function)
