"""The search against three untuned peers on some tables, as means over random splits.

A third of the rows are the test rows. Classes are searched without a budget, and compared with a random
forest, HistGradientBoosting and a scaled SVC with C = 10. Numbers are searched within 2 kB on a Cortex-M0,
and compared with scaled ridge regression, a random forest and HistGradientBoosting. Each table is held
against its best peer. It fails if a target is missed.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble, metrics
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import gatelearn as gl
from gatelearn.model_search.driver import Search
from gatelearn.tables.examples import TableSource, read_examples
from gatelearn.tables.labels import TargetOptions
from gatelearn.tables.layout import ReadOptions

MAX_GAP, MAX_BALANCED_GAP, MAX_GATES = 0.4, 1.0, 300
MAX_FLASH, MAX_RMSE_RATIO = 2048, 1.1
# The air-quality log also has the readings of reference analysers, which a device would not have.
AIR_QUALITY = {
    "target": "CO(GT)",
    "ignore": ["Date", "Time", "NMHC(GT)", "C6H6(GT)", "NOx(GT)", "NO2(GT)"],
    "reading": ReadOptions(missing=["-200"]),
}


class Split(NamedTuple):
    found: Search
    seconds: float  # of CPU, without ABC's and the C compiler's
    truth: NDArray[Any]
    predictions: list[NDArray[Any]]  # the circuit's, and then each peer's


def peers(task: str) -> list[Any]:
    if task == "classify":
        trees = ensemble.RandomForestClassifier, ensemble.HistGradientBoostingClassifier
    else:
        trees = ensemble.RandomForestRegressor, ensemble.HistGradientBoostingRegressor
    smooth = make_pipeline(SimpleImputer(), StandardScaler(), SVC(C=10) if task == "classify" else Ridge())
    return [*(kind(random_state=0) for kind in trees), smooth]


def splits(path: Path, task: Any, count: int, **options: Any) -> Iterator[Split]:
    columns: dict[str, Any] = AIR_QUALITY if path.name.startswith("AirQuality") else {}
    examples = read_examples(TableSource([path], goal=TargetOptions(task), **columns))
    box, X, y = examples.box, examples.dataset.X, examples.dataset.y
    # The peers get the readings as they were written, and a column for each category.
    codes = zip(box, X.T, box.quantize(X).T, strict=True)
    numbers = np.column_stack(
        [np.eye(each.size)[code] if each.categories else own.astype(float) for each, own, code in codes]
    )
    for seed in range(count):
        strata = y if task == "classify" else None
        train, test = train_test_split(np.arange(len(y)), test_size=1 / 3, random_state=seed, stratify=strata)
        start = time.process_time()
        found = gl.search(X[train], y[train], task=task, test=(X[test], y[test]), box=box, **options)
        seconds = time.process_time() - start
        theirs = [peer.fit(numbers[train], y[train]).predict(numbers[test]) for peer in peers(task)]
        yield Split(found, seconds, y[test], [found.predict(X[test]), *theirs])


def mean_scores(runs: list[Split], metric: Any) -> NDArray[np.float64]:
    return np.mean([[metric(run.truth, each) for each in run.predictions] for run in runs], axis=0)


def classes(tables: list[Path], count: int) -> bool:
    print(
        "| table | accuracy | best peer | balanced | best peer | gates | seconds | models |\n"
        + "|---" * 8
        + "|"
    )
    gaps, gates = [], []
    for path in tables:
        runs = list(splits(path, "classify", count))
        kinds = metrics.accuracy_score, metrics.balanced_accuracy_score
        scores = 100 * np.array([mean_scores(runs, metric) for metric in kinds])
        ours, best = scores[:, 0], scores[:, 1:].max(axis=1)
        gaps.append(best - ours)
        gates.append(geometric_mean(max(1, run.found.gates) for run in runs))
        print_row(
            path, runs, *(f"{score:.2f}" for score in np.column_stack([ours, best]).flat), f"{gates[-1]:,.0f}"
        )
    (gap, balanced_gap), size = np.mean(gaps, axis=0), geometric_mean(gates)
    print(f"\n{gap:.2f} points behind the best peer, {balanced_gap:.2f} balanced, in {size:,.0f} gates")
    return gap <= MAX_GAP and balanced_gap <= MAX_BALANCED_GAP and size <= MAX_GATES


def numbers(tables: list[Path], count: int) -> bool:
    print("| table | RMSE | best peer | ratio | most bytes | seconds | models |\n" + "|---" * 7 + "|")
    ratios = []
    for path in tables:
        runs = list(splits(path, "regress", count, max_flash=MAX_FLASH, only="c"))
        ours, *theirs = mean_scores(runs, metrics.root_mean_squared_error)
        ratios.append(ours / min(theirs))
        flash = max(run.found.best.size for run in runs)
        print_row(path, runs, f"{ours:.4g}", f"{min(theirs):.4g}", f"{ratios[-1]:.3f}", f"{flash:,}")
    print(f"\n{geometric_mean(ratios):.3f} times the best peer's RMSE, as a geometric mean")
    return geometric_mean(ratios) <= MAX_RMSE_RATIO


def print_row(path: Path, runs: list[Split], *figures: str) -> None:
    families = ", ".join(run.found.record["recipe"]["family"] for run in runs)
    cells = path.name.split(".")[0], *figures, f"{np.mean([run.seconds for run in runs]):.1f}", families
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["classes", "numbers"])
    parser.add_argument("tables", type=Path, nargs="+", help="CSV files with the target in the last column")
    parser.add_argument("--splits", type=int, default=3)
    options = parser.parse_args()
    met = (classes if options.job == "classes" else numbers)(options.tables, options.splits)
    print("ok" if met else "MISSED")
    return met


if __name__ == "__main__":
    sys.exit(not main())
