"""Time compiling a random forest of 1,000 trees to gates, and take the peak memory.

    python benchmarks/large_forest.py TABLE

TABLE is a CSV file with a header and the class last, such as beans_train.csv.gz. The time is that of this
process and of the tools that it starts. The memory includes the forest itself.
"""

import os
import resource
import sys

import pandas as pd
from sklearn.ensemble import RandomForestClassifier

import gatelearn as gl

TREES, DEPTH, ROWS = 1000, 6, 2000


def cpu_seconds() -> float:
    return sum(os.times()[:4])


if __name__ == "__main__":
    table = pd.read_csv(sys.argv[1]).sample(frac=1, random_state=0)
    X, y = table.iloc[:, :-1].to_numpy(), table.iloc[:, -1].to_numpy()
    forest = RandomForestClassifier(TREES, max_depth=DEPTH, random_state=0).fit(X[:ROWS], y[:ROWS])
    start = cpu_seconds()
    circuit = gl.compile(forest, data=X[:ROWS])
    seconds = cpu_seconds() - start
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    differing = (circuit.predict(X[ROWS:]) != forest.predict(X[ROWS:])).sum()
    print(
        f"{sum(tree.tree_.node_count for tree in forest.estimators_):,} nodes, {circuit.gates:,} gates, "
        f"{seconds:.1f} CPU seconds, {peak / 1024:,.0f} MB; "
        f"{differing} of {len(X) - ROWS:,} other rows differ"
    )
