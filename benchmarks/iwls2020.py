"""`gl.search` on the problems of the IWLS 2020 contest, against boosted trees of any size.

python benchmarks/iwls2020.py FOLDER [--time SECONDS] [--only ex00 ...] [--with words] [--part valid]

It reports the default search. `--with words` adds the family that was fitted to this contest's arithmetic
problems, and `--without FAMILY` leaves one out.

It learns from the train and valid files, and the test files only score. `--part valid` learns from the train
files alone and scores on the valid files, for development.
"""

import argparse
import gzip
import time
from pathlib import Path

import numpy as np
from datasets import Labelled
from sklearn.ensemble import HistGradientBoostingClassifier

import gatelearn as gl
from gatelearn.model_search.budget import Budget
from gatelearn.model_search.families import FAMILIES, default_families

MAX_GATES = 5000  # the contest's rule


def read(folder: Path, name: str, *parts: str) -> Labelled:
    texts = (gzip.decompress((folder / f"{name}.{part}.pla.gz").read_bytes()) for part in parts)
    lines = [line.replace(b" ", b"") for text in texts for line in text.splitlines() if line[:1].isdigit()]
    table = np.frombuffer(b"".join(lines), np.uint8).reshape(len(lines), -1) - ord("0")
    return table[:, :-1], table[:, -1]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--time", type=float)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--with", dest="extra", choices=FAMILIES)
    parser.add_argument("--without", choices=FAMILIES)
    parser.add_argument("--part", choices=["test", "valid"], default="test")
    given = parser.parse_args()
    names = given.only or sorted(path.name.partition(".")[0] for path in given.folder.glob("*.train.pla.gz"))
    print("| problem | inputs | circuit | boosted trees | gates | seconds | model |\n" + "|---" * 7 + "|")
    results = []
    for name in names:
        train = read(given.folder, name, "train", *["valid"] * (given.part == "test"))
        default = default_families(train[0].shape[1], Budget.of(MAX_GATES), timed=given.time is not None)
        families = [each for each in FAMILIES if each in (*default, given.extra) and each != given.without]
        scored, start = read(given.folder, name, given.part), time.perf_counter()
        found = gl.search(*train, test=scored, max_gates=MAX_GATES, time=given.time, families=families)
        seconds = time.perf_counter() - start
        peer = HistGradientBoostingClassifier(random_state=0).fit(*train).score(*scored)
        results.append((found.accuracy, peer, found.gates))
        print(
            f"| {name} | {train[0].shape[1]} | {found.accuracy:.1%} | {peer:.1%} | {found.gates:,} | "
            f"{seconds:.0f} | {found.best.model} |",
            flush=True,
        )
    ours, theirs, gates = np.array(results).T
    changes = f" with {given.extra}" * bool(given.extra) + f" without {given.without}" * bool(given.without)
    print(f"\ndefault search{changes}: mean accuracy {ours.mean():.2%} against {theirs.mean():.2%}; ", end="")
    print(f"{gates.mean():,.0f} gates on average, and at most {gates.max():,.0f}")


if __name__ == "__main__":
    main()
