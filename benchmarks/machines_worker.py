"""One library's run of one job, in that library's environment. It takes JSON and prints JSON."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from datasets import Labelled, narrow_table, pixels

ONE_ROW_SECONDS = 0.1


class Model(NamedTuple):
    fit: Callable[[Any, Any], Any]
    predict: Callable[[Any], Any]
    predict_one: Callable[[Any], Any]  # of a table of one row


def gatelearn(kind: str, settings: dict[str, Any], epochs: int, threads: int = 1) -> Model:
    import gatelearn as gl

    classes = {"coalesced": gl.CoalescedTsetlinClassifier, "fuzzy": gl.FuzzyTsetlinClassifier}
    make = gl.TsetlinRegressor if kind == "regression" else classes.get(kind, gl.TsetlinClassifier)
    boost = {} if kind == "fuzzy" else {"boost": True}  # as in the peers
    model = make(**settings, **boost, n_epochs=epochs, n_jobs=threads, random_state=0)
    return Model(model.fit, model.predict, model.predict)


def pytsetlinmachine(kind: str, settings: dict[str, Any], epochs: int, **mode: bool) -> Model:
    from pyTsetlinMachine import tm  # type: ignore[import-not-found]

    size, weighted = [settings[name] for name in ("n_clauses", "T", "s")], settings.get("weighted", False)
    if "patch" in settings:
        model = tm.MultiClassConvolutionalTsetlinMachine2D(
            *size, settings["patch"], weighted_clauses=weighted
        )
    else:
        make = tm.RegressionTsetlinMachine if kind == "regression" else tm.MultiClassTsetlinMachine
        model = make(*size, weighted_clauses=weighted, **mode)
    return Model(lambda X, y: model.fit(X, y, epochs=epochs), model.predict, model.predict)


def green_tsetlin(_: str, settings: dict[str, Any], epochs: int) -> Model:
    import green_tsetlin as gt  # type: ignore[import-not-found]

    predictors = []

    def fit(X: Any, y: Any) -> None:
        size = X.shape[1], settings["n_clauses"], int(y.max()) + 1
        machine = gt.TsetlinMachine(
            *size, s=settings["s"], threshold=settings["T"], boost_true_positives=True
        )
        trainer = gt.Trainer(
            machine,
            "uniform",
            seed=1,
            n_epochs=epochs,
            progress_bar=False,
            load_best_state=False,
            early_exit_acc=2,
        )
        trainer.set_train_data(X, y.astype(np.uint32))
        trainer.set_eval_data(X[:2], y[:2].astype(np.uint32))  # it insists on some
        trainer.train()
        predictors.append(machine)

    def predict_one(row: Any) -> Any:
        if len(predictors) == 1:
            predictors.append(predictors[0].get_predictor())
        return predictors[1].predict(row)

    return Model(fit, lambda X: np.array([predict_one(row) for row in X]), lambda X: predict_one(X[0]))


def readings(count: int, bits: int, classes: int, seed: int) -> Labelled:
    """Each class is two Gaussian clusters in a few sensors, with 8-bit thermometer codes."""
    layout, generator, sensors = (
        np.random.default_rng([bits, classes]),
        np.random.default_rng(seed),
        bits // 8,
    )
    centres = 2 * layout.normal(size=(classes, 2, sensors))
    centres *= layout.random(centres.shape) < 6 / sensors
    y = generator.integers(classes, size=count)
    values = centres[y, generator.integers(2, size=count)] + generator.normal(size=(count, sensors))
    return (values[:, :, None] > np.linspace(-3, 3, 8)).reshape(count, -1).astype(np.uint8), y


def read(job: dict[str, Any], part: str, count: int) -> Labelled:
    if job["data"].startswith("readings:"):
        bits, classes = map(int, job["data"].split(":")[1:])
        return readings(count, bits, classes, seed=int(part == "test"))
    if job["data"] == "table":
        X, numbers = narrow_table(count, seed=int(part == "test"))
        return X, numbers if job["kind"] == "regression" else np.digitize(numbers, [12, 17])
    images, y = (array[:count] for array in pixels(Path(job["data"]), part))
    X = (images > 75).astype(np.uint8)
    return X if "patch" in job["settings"] else X.reshape(len(X), -1), y


def timed(
    function: Callable[..., Any], *arguments: Any, clock: Callable[[], float] = time.process_time
) -> float:
    start = clock()
    function(*arguments)
    return clock() - start


def main(job: dict[str, Any]) -> dict[str, float]:
    (X, y), (test_X, test_y) = read(job, "train", job["rows"]), read(job, "test", job["test_rows"])
    make = {each.__name__: each for each in (gatelearn, pytsetlinmachine, green_tsetlin)}[job["library"]]
    if job["library"] == "gatelearn":  # compile, or read the cache
        make(job["kind"], job["settings"], 1).fit(X[:500], y[:500]).predict(X[:500])
    model, start = make(job["kind"], job["settings"], job["epochs"], **job["mode"]), time.perf_counter()
    figures = {"fit": timed(model.fit, X, y), "wall": time.perf_counter() - start}
    figures["fit"] = median([figures["fit"], *(timed(model.fit, X, y) for _ in range(job["rounds"] - 1))])
    answers, once = model.predict(test_X), [timed(model.predict_one, test_X[:1])]
    figures["predict"] = median(timed(model.predict, test_X) for _ in range(job["rounds"]))
    start = time.perf_counter()
    while time.perf_counter() < start + ONE_ROW_SECONDS:
        once.append(timed(model.predict_one, test_X[len(once) % len(test_X)][None], clock=time.perf_counter))
    explained = 1 - np.mean((answers - test_y) ** 2) / np.var(test_y)
    score = explained if job["kind"] == "regression" else np.mean(answers == test_y)
    return figures | {"one row": float(np.median(once[1:])), "score": float(score)}


if __name__ == "__main__":
    print(json.dumps(main(json.loads(sys.argv[1]))))
