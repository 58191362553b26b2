"""The cost of a classifier in 1 kB of an AVR's flash, where a miss costs 20 false alarms, against LightGBM.

python benchmarks/operating_points.py TABLE   the label is the last column, "normal" or one other

LightGBM has its defaults and the same row weights. A third of the rows test, in each of three splits. Costs
are for 1,000 rows.
"""

import sys

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.model_selection import train_test_split

import gatelearn as gl

MISS, SEEDS = 20, range(3)


def one_split(X: np.ndarray, y: np.ndarray, seed: int) -> dict[str, float]:
    train, test, y_train, y_test = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=seed)

    def cost(answers: np.ndarray) -> float:
        return 1000 * float(np.mean(np.where(y_test == "normal", 1, MISS) * (answers != y_test)))

    peer = LGBMClassifier(verbose=-1, random_state=seed)
    peer.fit(train, y_train, sample_weight=np.where(y_train == "normal", 1, MISS))
    costs = dict.fromkeys(set(y.tolist()) - {"normal"}, MISS)
    budget = {"max_flash": 1024, "on": "avr", "only": "c"}
    found = gl.search(train, y_train, test=(test, y_test), costs=costs, random_state=seed, **budget)
    return {
        "LightGBM": cost(peer.predict(test)),
        "gatelearn": cost(found.predict(test)),
        "flash": found.best.size,
    }


if __name__ == "__main__":
    table = pd.read_csv(sys.argv[1])
    X, y = table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].to_numpy(str)
    figures = pd.DataFrame(one_split(X, y, seed) for seed in SEEDS).astype(float)
    figures.loc["mean"] = figures.mean()
    print(figures.round(1).to_string())
