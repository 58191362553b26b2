"""Compile kernels with Numba on first use, and cache them on disk.

A *kernel* (`@kernel`) is a compiled function that Python calls. It releases the GIL and cannot allocate. A
*step* (`@step`) is a function that is inlined into kernels.

The module changes three things in Numba, through private parts that `tests/runtime/test_numba_internals.py`
lists:

- The cache. Loading a cached kernel runs its code, so the cache is never in a folder that any user could
  fill. Entries have checksums, and a change to any step invalidates them. Loading one does without Numba's
  implementations of Python and NumPy, which take a quarter of a second to import.
- The pipeline. Numba optimises each step and emits machine code for it, and then does both again inside
  every caller. Here only kernels are optimised and emitted, and passes for what they cannot use are left out.
- Signals. Ctrl-C and SIGTERM are deferred while LLVM runs, where they would be lost.
"""

import _thread
import gc
import hashlib
import os
import pickle
import re
import signal
import stat
import tempfile
import threading
import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

import numba
from llvmlite.binding import Linkage, create_pass_builder, create_pipeline_tuning_options
from numba.core import caching, event, serialize
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).parents[1]
_HOLDS_COMPILED_CODE = re.compile(rb"\n *(@kernel|@step|(from|import) numba)\b")
_MODULE_PREFIX = "gatelearn."
_RETRY_SECONDS = 0.01
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_UNUSED_PASSES = {"nopython_rewrites", "inline_closure_likes"}  # for array expressions, and comprehensions

_cache_setting_lock = threading.Lock()

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile an entry point from Python. It cannot allocate, which spares it all reference counting."""
    compiler = _RolledKernelCompiler if hasattr(function, "has_short_loops") else _KernelCompiler
    compiled = numba.njit(nogil=True, pipeline_class=compiler, **_OPTIONS)(function)
    if compiled is function:  # NUMBA_DISABLE_JIT is set
        return function
    _cache_on_disk(compiled)
    compiled.compile = _interrupts_outside_llvm()(_gc_paused()(compiled.compile))
    return compiled


def short_loops(function: Function) -> Function:
    """Tell `@kernel`, above this, that the loops run a few times each, so that LLVM does not unroll them."""
    vars(function)["has_short_loops"] = True
    return function


def step(function: Function) -> Function:
    """Mark a function that kernels call. It is inlined into each of them."""
    return numba.extending.register_jitable(forceinline=True, pipeline_class=_StepCompiler, **_OPTIONS)(
        function
    )


@contextmanager
def on_compile(started: Callable[[str, bool], None], finished: Callable[[], None]) -> Iterator[None]:
    """Call `started(name, is_cached)` and `finished()` around each kernel that compiles inside the block.

    If blocks are nested, only the outermost has an effect.
    """
    if _CompileListener.is_installed:
        yield
        return
    _CompileListener.is_installed = True
    try:
        with event.install_listener("numba:compile", _CompileListener(started, finished)):
            yield
    finally:
        _CompileListener.is_installed = False


class _CompileListener(event.Listener):
    """Pass on the compilation of our kernels, but not that of their steps or of the user's own code."""

    is_installed = False

    def __init__(self, started: Callable[[str, bool], None], finished: Callable[[], None]) -> None:
        self._started, self._finished, self._kernel = started, finished, None

    def on_start(self, compilation: Any) -> None:
        dispatcher = compilation.data["dispatcher"]
        name = f"{dispatcher.py_func.__module__}.{dispatcher.py_func.__name__}"
        if self._kernel is None and name.startswith(_MODULE_PREFIX):
            self._kernel = dispatcher
            self._started(name.removeprefix(_MODULE_PREFIX), bool(dispatcher.stats.cache_path))

    def on_end(self, compilation: Any) -> None:
        if compilation.data["dispatcher"] is self._kernel:
            self._kernel = None
            self._finished()


def _cache_on_disk(compiled: Any) -> None:
    """Cache a kernel in `cache_folder()`. If there is none, each run compiles it anew.

    Numba's `CACHE_DIR` also serves other libraries, so it is restored.
    """
    config: Any = numba.config
    if folder := cache_folder():
        with _cache_setting_lock, suppress(RuntimeError):  # the function has no file
            previous, config.CACHE_DIR = config.CACHE_DIR, str(folder)
            try:
                compiled.enable_caching()
                compiled._cache.__class__ = _KernelCache  # Numba has no hook for these
                compiled._cache._cache_file.__class__ = _CheckedFiles
            finally:
                config.CACHE_DIR = previous


@cache
def cache_folder() -> Path | None:
    """Return the first writable cache folder, or None.

    Its name is a digest of all sources with compiled code, because Numba notices a change to a kernel's own
    file but not to the files of its steps.
    """
    sources = (path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))
    digest = hashlib.sha256(b"".join(filter(_HOLDS_COMPILED_CODE.search, sources))).hexdigest()[:16]
    for parent in _cache_parents():
        with suppress(OSError):
            (folder := parent / f"kernels-{digest}").mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


def _cache_parents() -> Iterator[Path]:
    """Yield the folders that may hold the cache, in order of preference."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen)
    yield _PACKAGE / "__pycache__"
    with suppress(RuntimeError):  # the user has no home
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gatelearn"
    with suppress(OSError):
        if hasattr(os, "getuid") and (private := _private_in(Path(tempfile.gettempdir()))):
            yield private


def _private_in(shared: Path) -> Path | None:
    """Return our own folder in `shared`, or None if another user owns it, can write in it or can swap it."""
    (folder := shared / f"gatelearn-cache-{os.getuid()}").mkdir(0o700, exist_ok=True)
    own, around = folder.lstat(), shared.stat()
    is_private = own.st_uid == os.getuid() and stat.S_ISDIR(own.st_mode) and not own.st_mode & 0o077
    stays = around.st_uid in (0, os.getuid()) and (
        around.st_mode & stat.S_ISVTX or not around.st_mode & 0o022
    )
    return folder if is_private and stays else None


class _KernelCache(caching.FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # all that machine code needs of `target_context.refresh()`
        return self._load_overload(sig, target_context)


class _CheckedFiles(caching.IndexDataCacheFile):
    """Numba's index and data files for one kernel. A damaged file is a cache miss, and is written again.

    Damaged machine code would crash the process, so each entry has a checksum. It also holds its own key,
    since a new index gives the old files' names to other signatures.
    """

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # unpickling garbage may raise anything
            checksum, content = super().load(key)
            if checksum == zlib.crc32(content):
                saved_key, data = pickle.loads(content)
                return data if saved_key == key else None
        return None

    def save(self, key: Any, data: Any) -> None:
        content = serialize.dumps((key, data))
        with suppress(OSError):  # on a full disk the kernel still runs
            super().save(key, (zlib.crc32(content), content))

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):
            return dict(super()._load_index())
        return {}


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Skip the per-function passes, which the passes over the whole kernel repeat."""

    def relink(self, before: tuple[Linkage, ...], after: Linkage) -> None:
        """Change the linkage of each function that has one of the linkages in `before`."""
        for function in self.get_defined_functions():
            if function.linkage in before:
                function.linkage = after


class _StepLibrary(_Library):
    def _optimize_final_module(self) -> None:
        # LLVM inlines a function with this linkage, but emits no machine code for it.
        self.relink((Linkage.external, Linkage.linkonce_odr), Linkage.available_externally)


class _KernelLibrary(_Library):
    unrolls = True

    def _optimize_final_module(self) -> None:
        self.relink((Linkage.available_externally,), Linkage.linkonce_odr)  # to keep what is not inlined
        # Level 0 only inlines the steps. Without it, each would be optimised again at every depth of calls.
        for level in sorted({0, int(numba.config.OPT)}):
            tuning = create_pipeline_tuning_options(level)
            tuning.loop_vectorization = tuning.loop_unrolling = bool(level) and self.unrolls
            builder = create_pass_builder(self._codegen._tm, tuning)
            builder.getModulePassManager().run(self._final_module, builder)


class _RolledKernelLibrary(_KernelLibrary):
    unrolls = False


class _KernelCompiler(Compiler):
    """Numba's pipeline, less the unused passes, emitting into one of the libraries above."""

    library_class: type[_Library] = _KernelLibrary

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = self.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0].name() not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]


class _RolledKernelCompiler(_KernelCompiler):
    library_class = _RolledKernelLibrary


class _StepCompiler(_KernelCompiler):
    library_class = _StepLibrary


@contextmanager
def _interrupts_outside_llvm() -> Iterator[None]:
    """Defer SIGINT and SIGTERM while LLVM runs: its callbacks swallow the exception, and Numba then fails."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    in_python = {number: handler for number, handler in handlers.items() if callable(handler)}
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(number: int, frame: FrameType | None) -> None:
        modules = (caller.f_globals.get("__name__", "") for caller, _ in traceback.walk_stack(frame))
        if any(module.startswith("llvmlite.binding") for module in modules):
            threading.Timer(_RETRY_SECONDS, _thread.interrupt_main, [number]).start()
        else:
            in_python[signal.Signals(number)](number, frame)

    for number in in_python:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in in_python.items():
            signal.signal(number, handler)


@contextmanager
def _gc_paused() -> Iterator[None]:
    """Pause the garbage collector, which would scan Numba's millions of objects again and again."""
    collecting = gc.isenabled()
    if collecting:  # else another thread is compiling, and will put it back
        gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
