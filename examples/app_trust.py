"""Whether an app can be trusted, from the resources that it uses: the case study of López et al. (2018).

python examples/app_trust.py [FOLDER]

The data is generated here, from a made-up rule. It is no measurement of any app.
"""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.svm import SVC

import gatelearn as gl

BOX = gl.Box([(0, 7)] * 5, names=["heap", "stack", "cpu", "disc", "energy"])


def generate(count: int, seed: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Levels of use, and 1 for a trusted app. A full disc alone is a cache; with a busy CPU it is not."""
    generator = np.random.default_rng(seed)
    heap, stack, cpu, disc = generator.integers(0, 8, (4, count))
    energy = (0.6 * cpu + 0.2 * disc + generator.normal(0.7, 1, count)).round().clip(0, 7).astype(np.int64)
    X = np.column_stack([heap, stack, cpu, disc, energy])
    return X, ((X.sum(axis=1) < 23) & ((disc < 5) | (cpu < 5))).astype(np.int64)


def main(folder: Path | None = None) -> dict[str, float]:
    (X, y), (unseen, truth) = generate(400, seed=0), generate(2000, seed=1)
    model = SVC(C=10).fit(X, y)
    circuits = {
        "table, unseen points 0": gl.compile_table(X, y, "zero", BOX),
        "table, nearest row": gl.compile_table(X, y, "nearest", BOX),
        "SVC": gl.compile(model, BOX),
    }
    print(f"On generated data: {len(X)} rows to learn from, and {len(unseen):,} others to test on.")
    scores = {name: float((circuit.predict(unseen) == truth).mean()) for name, circuit in circuits.items()}
    for name, circuit in circuits.items():
        print(f"{name:24}{scores[name]:7.1%}{circuit.gates:7,} gates")
    print(f"The SVC and its circuit: {gl.verify(circuits['SVC'], model)}")
    if folder:
        gl.export(circuits["SVC"], folder)
    return scores


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:2]))
