"""The tables and models on which C is compared. Models learn from whole numbers, which all tools take."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import gatelearn as gl
from gatelearn.ir.box import Box, Points
from gatelearn.ir.simulation import random_points

TRAINING_ROWS, TIMED_ROWS, UNSEEN_ROWS, RANDOM_POINTS = 1000, 200, 2000, 5000
SVC_BITS, SVC_FEATURES = 18, 8  # a kernel machine needs a coarse box: so many bits, over the last features
# Each table: its file, the lines before its rows, and its columns with the label last.
TABLES: dict[str, tuple[str, int, range]] = {
    "banknote": ("banknote_authentication.csv", 0, range(5)),
    "skin": ("Skin_NonSkin.txt.gz", 1, range(4)),
    "occupancy": ("occupancy_datatraining.txt", 1, range(2, 8)),
    "cancer": ("breast-cancer-wisconsin.data", 0, range(1, 11)),
    "wine": ("winequality-red.csv", 0, range(12)),
}


def _network(X: Points, y: Points) -> MLPClassifier:
    """Standardising is folded into the first layer, since the peers take no pipeline."""
    mean, spread = X.mean(axis=0), X.std(axis=0)
    with warnings.catch_warnings(action="ignore"):
        model = MLPClassifier(16, learning_rate_init=0.01, random_state=0).fit((X - mean) / spread, y)
    model.coefs_[0] /= spread[:, None]
    model.intercepts_[0] -= mean @ model.coefs_[0]
    return model


def _linear(X: Points, y: Points) -> LogisticRegression:
    mean, spread = X.mean(axis=0), X.std(axis=0)
    model = LogisticRegression().fit((X - mean) / spread, y)
    model.coef_ /= spread
    model.intercept_ -= model.coef_ @ mean
    return model


MODELS: dict[str, Callable[[Points, Points], Any]] = {
    "tree": DecisionTreeClassifier(max_depth=8, random_state=0).fit,
    "forest": RandomForestClassifier(20, max_depth=6, random_state=0).fit,
    "boosted": LGBMClassifier(n_estimators=20, num_leaves=8, n_jobs=1, random_state=0, verbose=-1).fit,
    "linear": _linear,
    "network": _network,
    "svc": lambda X, y: SVC(gamma=1 / (X.shape[1] * X.var())).fit(X, y),
}


class Case(NamedTuple):
    model: Any
    box: Box
    learnt: Points
    unseen: Points  # other rows of the table
    points: Points  # those, and then random points


def make_case(folder: Path, table: str, kind: str) -> Case:
    name, skipped, columns = TABLES[table]
    rows = np.genfromtxt(str(folder / name), delimiter=",", skip_header=skipped, usecols=columns)
    generator = np.random.default_rng(0)
    rows = generator.permutation(rows[~np.isnan(rows).any(axis=1)])
    rows = rows[:, -1 - SVC_FEATURES :] if kind == "svc" else rows
    grid = gl.Box.from_data(rows[:, :-1], bits=SVC_BITS // (rows.shape[1] - 1) if kind == "svc" else 7)
    X, y = grid.quantize(rows[:, :-1]) - grid.each("low"), np.unique(rows[:, -1], return_inverse=True)[1]
    box, learnt = (
        gl.Box([(0, feature.size - 1) for feature in grid]),
        slice(TIMED_ROWS, TIMED_ROWS + TRAINING_ROWS),
    )
    model = MODELS[kind](X[learnt], y[learnt])
    unseen = np.delete(X, learnt, axis=0)[:UNSEEN_ROWS]
    points = np.concatenate([unseen, random_points(box, RANDOM_POINTS, generator)])
    return Case(model, box, X[learnt], unseen, points)
