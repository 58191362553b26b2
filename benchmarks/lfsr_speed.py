"""Seconds per run from each random source, and a Noisy XOR run from LFSR(16) against pyTsetlinMachine.

The settings are those of Tunheim et al. (2022). It fails if the target is missed.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from datasets import Labelled, bit_table
from peers import peer_python

TARGET = 10
XOR = {"n_clauses": 10, "T": 15, "s": 3.9, "boost": False, "n_epochs": 200}
IRIS = {"n_clauses": 100, "T": 10, "s": 3.0, "boost": True, "n_epochs": 500}
PAPER = {"n_states": 100, "random_start": True, "clamp": True}
SOURCES = [
    "lfsr:16",
    "lfsr:16,decimals=3",
    "lfsr:12,decimals=3",
    "lfsr:32",
    "cyclic:50000,decimals=3,rounded",
    "ideal",
    "bank:16",
    "bank:16,per=automaton",
    "bank:8,per=automaton",
]
Split = tuple[Labelled, Labelled]


def noisy_xor(folder: Path) -> Split:
    return bit_table(folder / "NoisyXORTrainingData.txt"), bit_table(folder / "NoisyXORTestData.txt")


def iris_splits(folder: Path, runs: int) -> Iterator[Split]:
    X, y = bit_table(folder / "BinaryIrisData.txt")
    for seed in range(runs):
        test, train = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) // 5])
        yield (X[train], y[train]), (X[test], y[test])


def seconds(fit: Callable[..., Any], rows: Labelled) -> float:
    """Of CPU time, which other work on the machine disturbs least."""
    start = time.process_time()
    fit(*rows)
    return time.process_time() - start


def ours(text: str, settings: dict[str, Any], splits: list[Split]) -> tuple[float, float, float]:
    """The median seconds, and the mean accuracy and draws per epoch."""
    from gatelearn import TsetlinClassifier
    from gatelearn.rng import parse

    runs = []
    for seed, (train, test) in enumerate(splits):
        model = TsetlinClassifier(**settings, **PAPER, rng=parse(text), random_state=seed)
        runs.append((seconds(model.fit, train), model.score(*test), model.draws_.per_epoch))
    times, scores, draws = np.transpose(runs)
    return median(times), scores.mean(), draws.mean()


def peer(folder: Path, indexed: bool) -> float:
    from pyTsetlinMachine.tm import MultiClassTsetlinMachine  # type: ignore[import-not-found]

    size = XOR["n_clauses"], XOR["T"], XOR["s"]
    model = MultiClassTsetlinMachine(*size, boost_true_positive_feedback=0, indexed=indexed)
    return seconds(partial(model.fit, epochs=XOR["n_epochs"]), noisy_xor(folder)[0])


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds Granmo's Noisy XOR and Binary Iris files")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_peer:
        print(*(min(peer(options.folder, indexed) for _ in range(2)) for indexed in (True, False)))
        return True

    xor, iris = [noisy_xor(options.folder)] * options.runs, list(iris_splits(options.folder, options.runs))
    print(f"{'':32}{'Noisy XOR':>36}{'Binary Iris':>36}")
    for text in SOURCES:
        cells = ours(text, XOR, xor), ours(text, IRIS, iris)
        print(f"{text:32}", *("{:9.3f} s{:8.1%}{:10,.0f} draws".format(*cell) for cell in cells), flush=True)
    theirs = subprocess.check_output([peer_python(), __file__, options.folder, "--as-peer"], text=True)
    (indexed, plain), mine = map(float, theirs.split()), ours("lfsr:16", XOR, xor)[0]
    ratio = min(indexed, plain) / mine
    print(f"pyTsetlinMachine: {indexed:.2f} s, and {plain:.2f} s with indexed=False; lfsr:16: {mine:.3f} s")
    print("ok    " if ratio >= TARGET else "MISSED", f"{ratio:.1f}x its faster mode (target {TARGET}x)")
    return ratio >= TARGET


if __name__ == "__main__":
    sys.exit(not main())
