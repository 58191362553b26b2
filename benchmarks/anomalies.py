"""Anomaly detectors that are learned from healthy rows alone, against scikit-learn's, and on SKAB.

python benchmarks/anomalies.py tables TABLE...   the label is the last column, and "normal" is healthy
python benchmarks/anomalies.py skab FOLDER       the unpacked Skoltech Anomaly Benchmark

A table's detector has 1 kB of flash on a Cortex-M0. It learns from half of the normal rows, and is scored on
all other rows; figures are means over three such splits. SKAB's protocol learns from the first 400 rows of
each run, and scores the later rows of all runs together. Each run's stream has 2 kB, and is asked for 5% of
false alarms, unless a rate follows FOLDER. The method and that rate were settled on every other run, so the
others are also scored alone.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.covariance import EllipticEnvelope
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

import gatelearn as gl

SEEDS, SKAB_TRAINING_ROWS = range(3), 400
PEERS = {
    "IsolationForest": lambda seed: IsolationForest(random_state=seed),
    "OneClassSVM": lambda seed: make_pipeline(StandardScaler(), OneClassSVM()),
    "EllipticEnvelope": lambda seed: EllipticEnvelope(random_state=seed),
}


def one_split(X: np.ndarray, labels: np.ndarray, seed: int) -> dict[str, float]:
    normal = np.random.default_rng(seed).permutation(np.flatnonzero(labels == "normal"))
    is_train = np.isin(np.arange(len(X)), normal[: len(normal) // 2])
    train, test, is_anomaly = X[is_train], X[~is_train], labels[~is_train] != "normal"
    start = time.perf_counter()
    found = gl.search(train, test=(test, labels[~is_train]), max_flash=1024, only="c", random_state=seed)
    figures = {
        "seconds": time.perf_counter() - start,
        "flash": found.best.size,
        "false alarms, %": 100 * np.mean(found.predict(test[~is_anomaly]) == "anomaly"),
        "gatelearn": roc_auc_score(is_anomaly, found.circuit.decision_function(test)),
    }
    with warnings.catch_warnings(action="ignore"):  # of singular covariances
        for name, peer in PEERS.items():
            figures[name] = roc_auc_score(is_anomaly, -peer(seed).fit(train).score_samples(test))
    return figures


def tables(paths: list[Path]) -> None:
    rows = {}
    for path in paths:
        table = pd.read_csv(path)
        X, labels = table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].to_numpy(str)
        rows[path.name.split(".")[0]] = pd.DataFrame(one_split(X, labels, seed) for seed in SEEDS).mean()
    figures = pd.DataFrame(rows).T
    figures["best peer"] = figures[list(PEERS)].max(axis=1)
    figures.loc["mean"] = figures.mean()
    print(figures.round(3).to_string())


def is_development_run(path: Path) -> bool:
    """Return whether it is the first, third, fifth ... of its folder. Those of `other` count from 1."""
    return int(path.stem) % 2 == (path.parent.name == "other")


def skab(folder: Path, rate: float = 0.05) -> None:
    counts: dict[Path, np.ndarray] = {}
    flash = []
    for path in sorted(path for path in folder.rglob("*.csv") if "anomaly-free" not in path.name):
        run = pd.read_csv(path, sep=";")
        samples = run.drop(columns=["datetime", "anomaly", "changepoint"])
        train, later = samples[:SKAB_TRAINING_ROWS], len(run) - SKAB_TRAINING_ROWS
        # A test part of its own keeps the search from setting training rows aside.
        own_test = train, np.full(len(train), "normal")
        found = gl.search(
            train, test=own_test, window="auto", hop=1, false_alarms=rate, max_flash=2048, only="c"
        )
        truth = run["anomaly"].to_numpy()[-later:] > 0
        alarm = found.predict(samples)[-later:] == "anomaly"  # a window answers for its last sample
        flash.append(found.best.size)
        counts[path] = np.bincount(2 * truth + alarm, minlength=4)
        print(
            path.relative_to(folder),
            f"{flash[-1]} bytes; true normal, false alarms, missed, found:",
            *counts[path],
            flush=True,
        )
    unseen = [own for path, own in counts.items() if not is_development_run(path)]
    for name, runs in (("runs", list(counts.values())), ("runs that took no part in development", unseen)):
        quiet, false, missed, hits = np.sum(runs, axis=0)
        print(
            f"{len(runs)} {name}: F1 {2 * hits / (2 * hits + false + missed):.3f}, "
            f"false alarms {false / (false + quiet):.1%}, missed {missed / (missed + hits):.1%}"
        )
    print(f"at most {max(flash):,} bytes of flash")


if __name__ == "__main__":
    job, *given = sys.argv[1:]
    tables(list(map(Path, given))) if job == "tables" else skab(Path(given[0]), *map(float, given[1:]))
