"""Time narrow Tsetlin machines against pyTsetlinMachine, and builds of wide and long tables.

python benchmarks/speed.py [PART ...] [--earlier SRC]

SRC is the `src` folder of an earlier version, which then runs beside this one. All inputs are generated.
Times are CPU seconds, with those of outside programs. `interpreter.py` times `Circuit.predict`.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from machines import Job, run, size
from sklearn.datasets import make_classification

Versions = dict[str, dict[str, str]]  # each one's environment variables

# Bits, classes and clauses per class. The wide machines show that nothing was lost there.
NARROW = [
    (32, 2, 100),
    (48, 4, 50),
    (96, 6, 200),
    (160, 12, 100),
    (240, 26, 100),
    (384, 3, 200),
    (512, 10, 100),
]
WIDE = [(784, 10, 200), (2048, 2, 100)]
TRAINING_ROWS, EPOCHS, TEST_ROWS, ROUNDS = 10_000, 10, 20_000, 3
# Rows, columns, informative columns, classes and options.
TABLES = {
    "the first build": (1000, 8, 5, 3, ""),
    "compiling what only wide tables use": (150, 64, 5, 3, "--model luts"),
    "1,000 columns": (2000, 1000, 30, 4, ""),
    "a million rows": (1_000_000, 10, 7, 2, ""),
}


def machines(shapes: list[tuple[int, int, int]], versions: Versions, with_peer: bool) -> Iterator[str]:
    """Give each version's speed over the peer's faster mode, or else over the last version's."""
    columns = " | ".join(f"fit, {name} | predict | accuracy" for name in versions)
    yield f"| bits, classes, clauses | {columns} | the peer's accuracy"
    ratios = []
    for bits, classes, clauses in shapes:
        job = Job("classic", size(clauses, round(clauses**0.5), 5.0), TRAINING_ROWS, EPOCHS, 0, TEST_ROWS)
        data = f"readings:{bits}:{classes}"
        ours = [run(job, data, environment=environment, rounds=ROUNDS) for environment in versions.values()]
        peers = [run(job, data, "pytsetlinmachine", indexed=mode) for mode in (True, False) if with_peer]
        fit, predict = (min(peer[key] for peer in peers or ours[-1:]) for key in ("fit", "predict"))
        ratios.append([(fit / own["fit"], predict / own["predict"]) for own in ours])
        cells = [
            f"{a:.3g}x | {b:.3g}x | {own['score']:.1%}" for (a, b), own in zip(ratios[-1], ours, strict=True)
        ]
        scores = ", ".join(f"{peer['score']:.1%}" for peer in peers)
        yield f"| {bits}, {classes}, {clauses} | {' | '.join(cells)} | {scores}"
    means = np.apply_along_axis(geometric_mean, 0, np.array(ratios))
    yield f"| geometric mean | {' | '.join(f'{a:.3g}x | {b:.3g}x | ' for a, b in means)} |"


def builds(versions: Versions) -> Iterator[str]:
    """Run a default `build` on each table in turn, starting from an empty kernel cache."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, (*shape, options) in TABLES.items():
            table = write_table(Path(scratch, "table.csv"), *shape)
            for version, environment in versions.items():
                cache = {"NUMBA_CACHE_DIR": str(Path(scratch, version))}
                yield f"{name}, {version}: {build(table, options, os.environ | environment | cache)}"


def write_table(path: Path, rows: int, columns: int, informative: int, classes: int) -> Path:
    X, y = make_classification(rows, columns, n_informative=informative, n_classes=classes, random_state=21)
    header = ",".join([*(f"sensor{at}" for at in range(columns)), "label"])
    np.savetxt(path, np.c_[X, y], ["%.2f"] * columns + ["%d"], ",", header=header, comments="")
    return path


def build(table: Path, options: str, environment: dict[str, str]) -> str:
    start, folder = time.perf_counter(), tempfile.mkdtemp(dir=table.parent)
    command = [sys.executable, "-m", "gatelearn", "build", table, "-o", folder, *options.split()]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as child:
        assert child.stdout
        printed, (_, status, used) = child.stdout.read(), os.wait4(child.pid, 0)
    if status:
        raise SystemExit(printed)
    gigabytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    accuracy, gates = (
        re.search(rf"^{name} +([\d.,%]+)", printed, re.MULTILINE) for name in ("accuracy", "circuit")
    )
    assert accuracy
    assert gates
    times = f"{time.perf_counter() - start:.1f} s, {used.ru_utime + used.ru_stime:.1f} CPU s"
    return f"{times}, {gigabytes:.2f} GB; {accuracy[1]} right in {gates[1]} gates"


PARTS: dict[str, Callable[[Versions], Iterator[str]]] = {
    "narrow-machines": lambda versions: machines(NARROW, versions, with_peer=True),
    "wide-machines": lambda versions: machines(WIDE, versions, with_peer=False),
    "builds": builds,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--earlier", type=Path)
    options = parser.parse_args()
    versions: Versions = {"now": {}}
    if options.earlier:
        versions["earlier"] = {"PYTHONPATH": str(options.earlier.resolve())}
    for part in options.parts:
        for line in PARTS[part](versions):
            print(line, flush=True)


if __name__ == "__main__":
    main()
