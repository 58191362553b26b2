"""Times `Circuit.predict` without gates against scikit-learn's own `predict`.

python benchmarks/interpreter.py
"""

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
    X, y = make_classification(100_000, 20, n_informative=12, n_classes=4, random_state=0)
    X = np.rint(10 * X)
    models = {
        "linear": LogisticRegression(),
        "16 units": MLPClassifier((16,), max_iter=30, random_state=0),
        "32 and 16 units": MLPClassifier((32, 16), max_iter=30, random_state=0),
    }
    print("times as fast as scikit-learn on 1, 1,000 and 100,000 rows")
    for name, model in models.items():
        circuit = gl.compile(model.fit(X[:1000], y[:1000]), gl.Box.from_data(X, None), only="c")
        ratios = []
        for rows, repeats in ((1, 50), (1000, 20), (len(X), 1)):
            theirs, ours = (seconds(partial(each.predict, X[:rows]), repeats) for each in (model, circuit))
            ratios.append(f"{theirs / ours:6.2f}")
        print(f"{name:16}", *ratios, flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
