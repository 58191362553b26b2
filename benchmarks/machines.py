"""Each machine against its fastest peer from PyPI, with the same rows, settings and epochs, on one thread.

Times are CPU seconds through each library's public interface. The score is accuracy, or R^2. Ours also runs
for five times the epochs, to show the score against time. It fails if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from datasets import FASHION_MNIST
from peers import GREEN_TSETLIN, peer_python

WORKER = Path(__file__).with_name("machines_worker.py")
ONE_ROW_TARGET, LONGER, ROUNDS = 5, 5, 3
EQUAL_GAIN = 0.85  # what two threads must reach of two processes' gain


class Job(NamedTuple):
    kind: str
    settings: dict[str, Any]
    rows: int  # the first so many, since the peers are slow
    epochs: int
    target: float
    test_rows: int = 10_000
    # Of a fuzzy machine: Tsetlin.jl's published times for an epoch and a prediction, in those of "classic".
    julia: tuple[float, float] | None = None


def size(n_clauses: int, T: int, s: float, **rest: Any) -> dict[str, Any]:
    return {"n_clauses": n_clauses, "T": T, "s": s} | rest


JOBS = {
    "classic": Job("classic", size(200, 15, 10.0), 60_000, 3, 25),
    "classic-2000": Job("classic", size(2000, 50, 10.0), 10_000, 2, 25, 1000),
    "weighted": Job("classic", size(200, 500, 10.0, weighted=True), 20_000, 3, 25),
    "weighted-2000": Job("classic", size(2000, 5000, 10.0, weighted=True), 5000, 2, 25, 1000),
    "regression": Job("regression", size(200, 100, 2.0), 20_000, 5, 25),
    "regression-2000": Job("regression", size(2000, 1000, 2.0), 20_000, 2, 25, 2000),
    "convolutional": Job("classic", size(200, 500, 5.0, weighted=True, patch=(10, 10)), 10_000, 1, 20, 1000),
    "convolutional-2000": Job(
        "classic", size(2000, 5000, 5.0, weighted=True, patch=(10, 10)), 2000, 1, 20, 200
    ),
    "coalesced": Job("coalesced", size(500, 625, 10.0), 60_000, 2, 4),
    "fuzzy": Job(
        "fuzzy", {"n_clauses": 20, "T": 20, "S": 400, "L": 150, "LF": 75}, 60_000, 6, 2, julia=(0.077, 0.0097)
    ),
    "fuzzy-200": Job(
        "fuzzy", {"n_clauses": 200, "T": 28, "S": 200, "L": 16, "LF": 8}, 60_000, 6, 2, julia=(0.63, 0.1)
    ),
}


def run(
    job: Job,
    data: str,
    library: str = "gatelearn",
    environment: dict[str, str] | None = None,
    rounds: int = 1,
    **mode: Any,
) -> dict[str, float]:
    """Run a job in a process of its own. The times are the medians of so many `rounds`."""
    pythons = {"pytsetlinmachine": peer_python, "green_tsetlin": lambda: peer_python(GREEN_TSETLIN)}
    python = pythons[library]() if library in pythons else sys.executable
    order = job._asdict() | {"data": data, "library": library, "mode": mode, "rounds": rounds}
    command, variables = [python, WORKER, json.dumps(order)], os.environ | (environment or {})
    return json.loads(subprocess.check_output(command, text=True, env=variables).splitlines()[-1])


def shown(name: str, figures: dict[str, float]) -> dict[str, float]:
    times = f"fit {figures['fit']:7.3f} s, predict {1e3 * figures['predict']:8.1f} ms"
    print(
        f"  {name:32}{times}, one row {1e6 * figures['one row']:8.1f} us, score {figures['score']:.2%}",
        flush=True,
    )
    return figures


def check(text: str, ratio: float, target: float) -> bool:
    print("ok    " if ratio >= target else "MISSED", f"{text}: {ratio:.2f}x (target {target}x)", flush=True)
    return ratio >= target


def against_peer(job: Job, data: str) -> bool:
    ours = shown("gatelearn", run(job, data))
    if job.julia:
        unit = JOBS["classic"]
        peer = shown('pyTsetlinMachine, "classic"', run(unit, data, "pytsetlinmachine"))
        julia = job.julia[0] * peer["fit"] / unit.epochs * job.epochs, job.julia[1] * peer["predict"]
        ratios = {"fit": julia[0] / ours["fit"], "predict": julia[1] / ours["predict"]}
        return min(check(f"{key}, by Tsetlin.jl's ratio", ratio, job.target) for key, ratio in ratios.items())
    shown(f"gatelearn, {LONGER * job.epochs} epochs", run(job._replace(epochs=LONGER * job.epochs), data))
    library = "green_tsetlin" if job.kind == "coalesced" else "pytsetlinmachine"
    peers = [shown(library, run(job, data, library))]
    if job.kind == "classic" and "patch" not in job.settings:
        peers.append(shown(f"{library}, indexed=False", run(job, data, library, indexed=False)))
    targets = {"fit": job.target, "one row": ONE_ROW_TARGET} | (
        {"predict": 4} if job.kind == "coalesced" else {}
    )
    best = {key: min(peer[key] for peer in peers) for key in targets}
    return min(check(key, best[key] / ours[key], target) for key, target in targets.items())


def two_threads(job: Job, data: str) -> bool:
    """In wall time. Two processes share nothing, so their gain is all that the second core has to give."""
    alone, threads, processes = [], [], []
    with ThreadPoolExecutor(2) as pool:
        for _ in range(ROUNDS):
            alone.append(run(job, data)["wall"])
            threads.append(run(job, data, threads=2)["wall"])
            processes.append(max(pool.map(lambda _: run(job, data)["wall"], range(2))) / 2)
    gain, possible = (median(alone) / median(times) for times in (threads, processes))
    return check(
        f"two threads gain {gain:.2f}x, of two processes' {possible:.2f}x", gain / possible, EQUAL_GAIN
    )


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument(
        "--data", default=str(FASHION_MNIST), help='a folder of idx files, mnist.npz or "table"'
    )
    parser.add_argument(
        "--threads", action="store_true", help="time two threads against two processes instead"
    )
    options = parser.parse_args()
    all_met = True
    for name in options.jobs:
        job = JOBS[name]
        data = "table" if job.kind == "regression" else options.data
        print(
            f"{name}: {job.rows:,} rows of {Path(data).name}, {job.epochs} epochs; {job.test_rows:,} to test"
        )
        all_met &= (two_threads if options.threads else against_peer)(job, data)
    return all_met


if __name__ == "__main__":
    sys.exit(not main())
