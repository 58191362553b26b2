"""Times `Circuit.predict` on linear models and networks against scikit-learn's own `predict`.

python benchmarks/interpreter.py [--only-c]

With --only-c the circuits have no gates, and their graphs keep whole weights.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from time import process_time

import numpy as np
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

import gatelearn as gl

# Each model with its features and classes.
MODELS = {
    "linear, 10-2": (LogisticRegression(), 10, 2),
    "linear, 30-6": (LogisticRegression(), 30, 6),
    "network, 12-16-3": (MLPClassifier((16,), max_iter=50, random_state=0), 12, 3),
    "network, 16-24-12-4": (MLPClassifier((24, 12), max_iter=50, random_state=0), 16, 4),
}


def seconds(call: Callable[[], object], repeats: int) -> float:
    """Return the least CPU time of a call, over five rounds."""
    times = []
    for _ in range(5):
        start = process_time()
        for _ in range(repeats):
            call()
        times.append((process_time() - start) / repeats)
    return min(times)


def main() -> None:
    print("times as fast as scikit-learn on 1, 1,000 and 100,000 rows")
    for name, (model, features, classes) in MODELS.items():
        X, y = make_classification(100_000, features, n_informative=8, n_classes=classes, random_state=21)
        X = np.rint(10 * X)
        model.fit(X[:1000], y[:1000])
        box = gl.Box.from_data(X, None)
        circuit = gl.compile(model, box, only="c") if "--only-c" in sys.argv else gl.compile(model, box)
        ratios = []
        for rows, repeats in ((1, 20), (1000, 10), (len(X), 1)):
            theirs, ours = (seconds(partial(each.predict, X[:rows]), repeats) for each in (model, circuit))
            ratios.append(f"{theirs / ours:6.2f}")
        print(f"{name:20}", *ratios, flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
