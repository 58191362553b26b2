"""Ctrl-C while a kernel compiles."""

import _thread
import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_RETRY_SECONDS = 0.01


@contextmanager
def interrupts_outside_llvm() -> Iterator[None]:
    """Put Ctrl-C off while LLVM runs: its callbacks swallow the exception, and Numba then fails."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return

    def handle(number: int, frame: FrameType | None) -> None:
        modules = (caller.f_globals.get("__name__", "") for caller, _ in traceback.walk_stack(frame))
        if any(module.startswith("llvmlite.binding") for module in modules):
            threading.Timer(_RETRY_SECONDS, _thread.interrupt_main).start()
        else:
            handler(number, frame)

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
