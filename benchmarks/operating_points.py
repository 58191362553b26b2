"""The cost of a classifier in 1 kB of an AVR's flash, where a miss costs 20 false alarms, against LightGBM.

python benchmarks/operating_points.py TABLE   the label is the last column, "normal" or one other

LightGBM has its defaults and the same row weights. A third of the rows test, in each of three splits. The
last columns are those of a second search, which is held to 1% false alarms.
"""

import sys

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.model_selection import train_test_split

import gatelearn as gl
from gatelearn.model_search.driver import Search

MISS, FALSE_ALARMS, SEEDS = 20, 0.01, range(3)


def one_split(X: np.ndarray, y: np.ndarray, seed: int) -> dict[str, float]:
    train, test, y_train, y_test = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=seed)
    costs = dict.fromkeys(set(y.tolist()) - {"normal"}, MISS)

    def cost(answers: np.ndarray) -> float:
        return 1000 * float(np.mean(np.where(y_test == "normal", 1, MISS) * (answers != y_test)))

    def search(**options: float) -> Search:
        return gl.search(
            train,
            y_train,
            test=(test, y_test),
            costs=costs,
            max_flash=1024,
            on="avr",
            only="c",
            random_state=seed,
            **options,
        )

    peer = LGBMClassifier(verbose=-1, random_state=seed)
    peer.fit(train, y_train, sample_weight=np.where(y_train == "normal", 1, MISS))
    found, limited = search(), search(false_alarms=FALSE_ALARMS)
    return {
        "LightGBM, cost per 1,000 rows": cost(peer.predict(test)),
        "gatelearn": cost(found.predict(test)),
        "flash": found.best.size,
        "within the rate": cost(limited.predict(test)),
        "false alarms, %": 100 * np.mean(limited.predict(test[y_test == "normal"]) != "normal"),
    }


if __name__ == "__main__":
    table = pd.read_csv(sys.argv[1])
    X, y = table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].to_numpy(str)
    figures = pd.DataFrame(one_split(X, y, seed) for seed in SEEDS)
    figures.loc["mean"] = figures.mean()
    print(figures.round(2).to_string())
