"""Meet a clock on an ECP5, and check by routing that no pipeline with fewer stages does.

    python benchmarks/clock.py designs [NAME ...]
    python benchmarks/clock.py beans MODELS [SHARE]

`designs` exports five small models with `clock=100` and `clock=200`, and then routes every smaller count of
stages. `beans` approximates the XGBoost model of `approximation.py`, by default within 1%, and routes it in
five stages, with and without registers at its ports.
"""

import gzip
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from approximation import BYTES, table
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import gatelearn as gl
from gatelearn.devices.timing import meet_clock
from gatelearn.verification.bundle import open_circuit

DEVICE, CLOCKS = "ecp5", (100, 200)
# A data set, the bits to which its columns are scaled, a model, and a bus.
DESIGNS: dict[str, tuple[Callable[..., Any], int, Any, str | None]] = {
    "tree": (load_wine, 8, DecisionTreeClassifier(random_state=0), "axi-lite"),
    "forest": (load_breast_cancer, 8, RandomForestClassifier(9, max_depth=3, random_state=0), "axis"),
    "linear": (load_iris, 6, LogisticRegression(max_iter=5000), None),
    "svc": (load_iris, 3, SVC(), None),
    "network": (load_iris, 5, MLPClassifier((3,), solver="lbfgs", max_iter=5000, random_state=1), None),
}


def design(name: str) -> None:
    load, bits, model, bus = DESIGNS[name]
    X, y = load(return_X_y=True)
    X = np.rint((X - X.min(axis=0)) / np.ptp(X, axis=0) * (2**bits - 1)).astype(int)
    circuit = gl.compile(model.fit(X, y), gl.Box([(0, 2**bits - 1)] * X.shape[1]))
    megahertz: dict[int, float] = {}  # by stages; the clock that was asked for does not change a pipeline
    for clock in CLOCKS:
        with tempfile.TemporaryDirectory() as scratch:
            found = gl.export(circuit, scratch, only="hdl", on=DEVICE, clock=clock, bus=bus)["clock"]
            written, style = open_circuit(Path(scratch))
        megahertz |= {int(count): own for count, own in found["tried"].items()}
        for count in range(1, found["stages"]):
            if count not in megahertz:
                megahertz[count] = meet_clock(written, replace(style, stages=count))[1]["megahertz"]
        fewest = min((count for count, own in megahertz.items() if own >= clock), default=None)
        print(
            f"{name} at {clock}: {'met' if found['met'] else 'MISSED'}, {found['megahertz']} MHz in "
            f"{found['stages']} stages and {found['luts']:,} LUTs, by {len(found['tried'])} routes; "
            f"the fewest stages that meet it: {fewest}; MHz by stages: {dict(sorted(megahertz.items()))}",
            flush=True,
        )


def beans(folder: Path, share: float) -> None:
    import xgboost

    (rows, _), (test, labels) = (table(folder / f"beans_{part}.csv.gz") for part in ("train", "test"))
    model = gzip.decompress((folder / "beans_xgboost.json.gz").read_bytes())
    circuit = gl.compile(xgboost.Booster(model_file=bytearray(model)), BYTES, data=rows, approximate=share)
    accuracy = (circuit.predict(test) == labels).mean()
    print(f"{circuit.facts['approximation']['model']}; {accuracy:.2%} right on the test rows")
    for ports, five in (("registered", {"stages": 5}), ("unregistered", {"pipeline": 5})):
        with tempfile.TemporaryDirectory() as scratch:
            report = gl.export(circuit, scratch, only="hdl", on=DEVICE, clock=200, optimize="speed", **five)
        print(
            f"{ports} ports: {report['clock']['megahertz']} MHz, {report['clock']['luts']:,} LUT4s",
            flush=True,
        )


if __name__ == "__main__":
    if sys.argv[1] == "beans":
        beans(Path(sys.argv[2]), float(sys.argv[3]) if sys.argv[3:] else 0.01)
    else:
        for chosen in sys.argv[2:] or DESIGNS:
            design(chosen)
