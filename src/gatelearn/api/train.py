"""Fit one named model to a table, for `gatelearn train` and `gatelearn build --model`."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from gatelearn.api.model_kinds import ESTIMATORS, KINDS
from gatelearn.api.signals import read_scored_signal, window_features
from gatelearn.encoding.booleanizer import Booleanizer
from gatelearn.errors import InputError
from gatelearn.frontends.adapter import stages
from gatelearn.io import bundle, glz
from gatelearn.ir.box import Box
from gatelearn.ir.explanation import stream_facts
from gatelearn.runtime.progress import ProgressCallback, no_progress
from gatelearn.tables.cells import join_words
from gatelearn.tables.columns import find_column
from gatelearn.tables.examples import Examples, TableSource, examples_in, read_examples
from gatelearn.tables.reading import read_tables
from gatelearn.tables.splits import Samples
from gatelearn.tsetlin.classifier import TsetlinClassifier
from gatelearn.tsetlin.coalesced import CoalescedTsetlinClassifier
from gatelearn.tsetlin.fuzzy import FuzzyTsetlinClassifier
from gatelearn.tsetlin.patches import Patch
from gatelearn.tsetlin.regressor import TsetlinRegressor
from gatelearn.wrappers.boosters import AnyLabels

_MACHINES: dict[str, Callable[..., Any]] = {
    "classic": TsetlinClassifier,
    "weighted": partial(TsetlinClassifier, weighted=True),
    "coalesced": CoalescedTsetlinClassifier,
    "fuzzy": FuzzyTsetlinClassifier,
    "regression": TsetlinRegressor,
}


def train(
    source: TableSource,
    file: Path,
    seed: int,
    machine: Mapping[str, Any],
    progress: ProgressCallback = no_progress,
    kind: str = "classic",
    features: Path | None = None,
) -> dict[str, Any]:
    """Save a Tsetlin machine that has learned from every row of the table, and return a report on it.

    With `features`, a signal's bundle, the data are recordings, and its window features are the rows.
    """
    glz.check_replaceable(file)
    if foreign := sorted(machine.keys() - {"n_thresholds", *_MACHINES[kind]().get_params()}):
        option = "-s" if foreign[0] == "s" else f"--{foreign[0].replace('_', '-')}"
        raise InputError(f"a {kind} machine has no {option}; leave it out, or choose another --machine")
    progress("reading")
    box: Box | None
    if features:
        (box, rows, facts), layout = read_windows(source, features), None
    else:
        examples = _read_images(source) if "patch" in machine else read_examples(source)
        dataset, box = examples.dataset, None if "patch" in machine else examples.box
        rows, facts, layout = Samples(dataset.X, dataset.y), examples.description(), dataset.layout
    if "patch" in machine:
        machine = {**machine, "patch": _on_image(machine["patch"], rows.X.shape[1])}
    progress("training")
    model = _fit_tsetlin(box, rows, seed, kind, **machine)
    glz.save(model, file, layout)
    described = describe_model(model) | ({} if kind == "classic" else {"machine": kind})
    return {"train_rows": len(rows.y), **facts, "model": described}


def read_windows(source: TableSource, folder: Path) -> tuple[Box, Samples, dict[str, Any]]:
    """Read recordings as the bundle's were. Return its features of their labelled windows, and some facts."""
    circuit, layout = glz.read(bundle.open_bundle(folder) / bundle.CIRCUIT)
    if not (stream := getattr(circuit, "stream", None)) or layout is None:
        raise InputError(
            f"expected --features to name a bundle that was built from recordings, and {folder} is none; "
            "make one with `gatelearn build --window N`"
        )
    if layout.task != source.goal.task:
        raise InputError(f"expected a bundle for the task {source.goal.task}, got one for {layout.task}")
    labels = circuit.labels if layout.task == "classify" else np.array([""])
    raw = read_scored_signal(source.paths, layout, labels, source, renames=True)
    windows = raw.quantised(stream.channels, layout.task == "regress").windows(stream.window, stream.hop)
    windows.check_any("the training data")
    facts = {**stream_facts(stream), "notes": list(raw.notes)}
    return circuit.box, Samples(window_features(stream, windows), windows.y), facts


def _read_images(source: TableSource) -> Examples:
    """Read a table of pixels. A column that never changes, as at the edge of the images, must stay."""
    table = read_tables(source.paths, source.reading)
    label = table.columns[-1] if source.target is None else find_column(table, source.target, "--target")
    others = {label, *(find_column(table, name, "--ignore") for name in source.ignore)}
    pixels = [column.name for column in table.columns if column not in others]
    examples = examples_in(table, replace(source, keep=[*source.keep, *pixels]))
    # All pixels share one encoding, so a column of text would make a category of every grey level.
    if 0 < len(texts := examples.dataset.layout.text_features) < len(pixels):
        raise InputError(
            f"expected pixels that are numbers, got text in {join_words(texts)}; correct those cells, "
            "or leave out with --ignore what is no pixel"
        )
    return examples


def _on_image(patch: Patch, columns: int) -> Patch:
    """Give the patch the shape of the images, which by default are square and of one channel."""
    image = patch.image or (math.isqrt(columns),) * 2
    if math.prod(image) != columns:
        expected = f"{math.prod(image):,} pixels" if patch.image else "a square number of pixels"
        raise InputError(
            f"expected {expected}, got {columns:,} columns; give the shape as --image HxW or HxWxCHANNELS, "
            "and leave other columns out with --ignore"
        )
    return replace(patch, image=image)


def fit_model(kind: str, box: Box, rows: Samples, seed: int, machine: Mapping[str, Any]) -> Any:
    """Fit a model of this kind to the rows, rounded to the box. `machine` sets a Tsetlin machine."""
    if kind == "tsetlin":
        return _fit_tsetlin(box, rows, seed, **machine)
    if kind not in ESTIMATORS:
        raise InputError(f"expected --model to be one of auto, {', '.join(KINDS)}; got {kind!r}")
    if machine:
        raise InputError(f"--clauses, -T, -s, --epochs and --thresholds set a Tsetlin machine, not {kind}")

    model = _new_estimator(kind, seed)
    if (has_missing := box.each("missing")).any() and not get_tags(model).input_tags.allow_nan:
        name = box.names[int(has_missing.argmax())]
        raise InputError(
            f"{name!r} has missing values, which {kind} cannot learn from; ignore it, or use --model forest"
        )
    model = make_pipeline(StandardScaler(), model) if ESTIMATORS[kind].needs_scaling else model
    model = AnyLabels(model) if kind == "xgboost" else model
    with warnings.catch_warnings():  # the test accuracy says how well it converged
        warnings.simplefilter("ignore", ConvergenceWarning)
        try:
            return model.fit(box.readings(box.quantize(rows.X)), rows.y)
        except ValueError as error:
            raise InputError(f"{kind} cannot learn from these rows: {error}") from error


def describe_model(model: Any) -> dict[str, Any]:
    """Return the report's entry for a fitted model: its kind, and a Tsetlin machine's shape and settings."""
    if not hasattr(model, "automata_"):
        return {"kind": " > ".join(type(stage).__name__ for stage in stages(model))}
    classes, clauses, _, bits = model.automata_.states.shape
    design = model.automata_.design
    pooled = design.coalesced or design.scale
    shape = {"clauses": clauses} if pooled else {"classes": classes, "clauses per class": clauses}
    settings = {"conditions": bits, "T": model.T_, **({} if design.L else {"s": model.s_})}
    return {"kind": "tsetlin", **shape, **settings, "epochs": model.automata_.epochs}


def _new_estimator(kind: str, seed: int) -> Any:
    module, _, name = ESTIMATORS[kind].path.rpartition(".")
    try:
        estimator = getattr(import_module(module), name)(**ESTIMATORS[kind].settings)
    except ImportError:
        raise InputError(f"--model {kind} needs its library; run `pip install {module}`") from None
    return estimator.set_params(random_state=seed) if "random_state" in estimator.get_params() else estimator


def _fit_tsetlin(
    box: Box | None,
    rows: Samples,
    seed: int,
    kind: str = "classic",
    n_thresholds: int | None = None,
    **settings: Any,
) -> Any:
    encoder = box if n_thresholds is None else Booleanizer(n_thresholds, box)
    return _MACHINES[kind](encoder=encoder, random_state=seed, n_jobs=-1, **settings).fit(*rows)
