"""One library's run on Fashion-MNIST, in a process of its own so that its peak memory is its own.

Usage: LIBRARY FOLDER EPOCHS THREADS. It prints "ready", trains when a line comes in, and prints JSON.
"""

import contextlib
import json
import resource
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from datasets import fashion_mnist

CLAUSES, T, S = 200, 15, 10.0
PREDICTIONS = 5


def make(library: str, epochs: int, threads: int = 1) -> tuple[Any, Callable[..., Any]]:
    """A new model and its `fit`."""
    if library == "gatelearn":
        from gatelearn import TsetlinClassifier

        # Boost is on, as it is in the peer.
        ours = TsetlinClassifier(CLAUSES, T, S, n_epochs=epochs, boost=True, n_jobs=threads, random_state=0)
        return ours, ours.fit
    from pyTsetlinMachine.tm import MultiClassTsetlinMachine  # type: ignore[import-not-found]

    peer = MultiClassTsetlinMachine(CLAUSES, T, S, indexed=library == "peer")
    return peer, partial(peer.fit, epochs=epochs)


def seconds(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e6 / 1024
    )


def main(library: str, folder: str, epochs: str, threads: str) -> None:
    (X, y), (test_X, test_y) = (fashion_mnist(Path(folder), part) for part in ("train", "t10k"))
    model, fit = make(library, epochs=1)
    warm_up = seconds(fit, X[:100], y[:100]) + seconds(model.predict, X[:100])
    model, fit = make(library, int(epochs), int(threads))
    print("ready", flush=True)
    input()
    figures = {"warm_up": warm_up, "fit": seconds(fit, X, y)}
    figures["predict"] = sorted(seconds(model.predict, test_X) for _ in range(PREDICTIONS))[PREDICTIONS // 2]
    figures["accuracy"] = float((model.predict(test_X) == test_y).mean())
    print(json.dumps(figures | {"megabytes": peak_megabytes()}))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore Ctrl-C
    with contextlib.suppress(KeyboardInterrupt):
        main(*sys.argv[1:])
