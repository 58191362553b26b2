"""Training against pyTsetlinMachine on Fashion-MNIST: speed, memory, threads, Ctrl-C and compile time.

Run it on a quiet machine of two cores or more. It fails if a target is missed.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from datasets import FASHION_MNIST
from peers import peer_python

WORKER = Path(__file__).with_name("training_worker.py")
EPOCHS = 5
ROUNDS = 5
EQUAL_ACCURACY = 0.01  # about the spread between seeds
EQUAL_GAIN = 0.95  # about the spread between rounds

Figures = dict[str, float]
Check = tuple[str, bool]


class Run:
    """A worker that has read its data and waits for `go`."""

    def __init__(
        self,
        folder: Path,
        library: str = "gatelearn",
        epochs: int = EPOCHS,
        threads: int = 1,
        **variables: str,
    ) -> None:
        python = sys.executable if library == "gatelearn" else peer_python()
        self.process = subprocess.Popen(
            [python, WORKER, library, folder, str(epochs), str(threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | variables,
            text=True,
        )
        if self._line() != "ready":
            raise SystemExit(f"{library} did not start")

    def go(self) -> "Run":
        print(file=self.process.stdin, flush=True)
        return self

    def figures(self) -> Figures:
        line = self._line()
        self.process.wait()
        return json.loads(line)

    def _line(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline().strip()


def against_peer(folder: Path) -> Iterator[Check]:
    """The peer runs as it comes, and with `indexed=False`. Ours runs before, between and after."""
    runs = []
    print(f"{'':16}{f'fit, {EPOCHS} epochs':>14}{'predict':>13}{'accuracy':>10}{'peak memory':>13}")
    for library in "gatelearn", "peer", "gatelearn", "peer-unindexed", "gatelearn":
        runs.append(run := Run(folder, library).go().figures())
        print(
            f"{library:16}{run['fit']:12.2f} s{1000 * run['predict']:10.1f} ms{run['accuracy']:10.2%}"
            f"{run['megabytes']:10.0f} MB",
            flush=True,
        )
    ours, peers = {key: median(run[key] for run in runs[::2]) for key in runs[0]}, runs[1::2]
    for key, target in ("fit", 25), ("predict", 100):
        for mode, peer in zip(("its defaults", "indexed=False"), peers, strict=True):
            ratio = peer[key] / ours[key]
            yield f"{key} {ratio:.1f}x faster than the peer with {mode} (target {target}x)", ratio >= target
    lead = ours["accuracy"] - max(peer["accuracy"] for peer in peers)
    yield f"accuracy {100 * lead:+.2f} points (target {-100 * EQUAL_ACCURACY:+.0f})", lead >= -EQUAL_ACCURACY
    share = ours["megabytes"] / min(peer["megabytes"] for peer in peers)
    yield f"peak memory {share:.2f} of the peer's (target 1)", share <= 1


def two_threads(folder: Path) -> Iterator[Check]:
    """Two processes share nothing, so their gain is all that the second core has to give."""
    alone, threads, processes = [], [], []
    for _ in range(ROUNDS):
        alone.append(Run(folder).go().figures()["fit"])
        threads.append(Run(folder, threads=2).go().figures()["fit"])
        pair = [run.go() for run in [Run(folder), Run(folder)]]
        processes.append(max(run.figures()["fit"] for run in pair) / 2)
    by_threads, by_processes = median(alone) / median(threads), median(alone) / median(processes)
    gains = f"two threads gain {by_threads:.2f}x, two processes {by_processes:.2f}x"
    yield f"{gains} (target {EQUAL_GAIN:.0%} of that)", by_threads >= EQUAL_GAIN * by_processes


def ctrl_c(folder: Path) -> Iterator[Check]:
    """From the signal to the end of the process, at several moments of a fit."""
    for threads in 1, 2:
        waits = []
        for delay in 0.02, 0.3, 1.0:
            process = Run(folder, epochs=10**6, threads=threads).go().process
            time.sleep(delay)
            start = time.perf_counter()
            process.send_signal(signal.SIGINT)
            process.wait()
            waits.append(time.perf_counter() - start)
        yield f"Ctrl-C with n_jobs={threads}: {max(waits):.2f} s at worst (target 1 s)", max(waits) <= 1


def compile_time(folder: Path) -> Iterator[Check]:
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (
            Run(folder, epochs=1, NUMBA_CACHE_DIR=cache).go().figures()["warm_up"] for _ in range(2)
        )
    yield f"first fit and predict: {cold:.1f} s compiling, {warm:.1f} s from the cache", warm < cold


PARTS = {"compile": compile_time, "peer": against_peer, "threads": two_threads, "ctrl-c": ctrl_c}


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FASHION_MNIST, help="the folder of the four idx files")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    options = parser.parse_args()
    all_met = True
    for part in options.only:
        for text, met in PARTS[part](options.data):
            print("ok    " if met else "MISSED", text, flush=True)
            all_met &= met
    return all_met


if __name__ == "__main__":
    sys.exit(not main())
