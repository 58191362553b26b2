"""Choose features one at a time, by how far each would lower a linear model's loss for its price.

This is forward selection, and backward elimination to order the result. Rao's score test estimates what each
candidate would gain, and Wald's test what each chosen feature is still worth, so one fit serves them all. The
loss is the softmax's for classes, which spends nothing on classes that are already apart, and the squared
error for numbers.

Windows of one person or one stretch of time are alike, so a feature can gain much by telling those apart. A
gain therefore counts only as far as different *clusters* of rows agree on it.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

Matrix = NDArray[np.float32]
Floats = NDArray[np.float64]
# From the features chosen to the price of adding each other one, which may be infinite, or of keeping it.
Prices = Callable[[list[int]], Floats]

_RIDGE, _RIDGE_FOR_NUMBERS = 1.5e-3, 1e-4  # for each row; features have a variance of 1
_ITERATIONS = 8  # of L-BFGS after each change, from the weights before it
_SETTLED = 2e-3  # a row whose errors are all smaller says nothing about the next feature
_UNCONFIRMED = 0.02  # the share of a gain that counts although the clusters disagree


class Step(NamedTuple):
    """The features chosen so far, and their model's weights `[1 + feature, output]`, with the bias first."""

    chosen: list[int]
    weights: Floats


class Problem(NamedTuple):
    """Standardised candidates `[row, feature]`, targets `[row, output]`, and each row's weight and cluster.

    The targets are one-hot if `has_classes`, and else standardised.
    """

    values: Matrix
    targets: Matrix
    weights: Matrix
    clusters: NDArray[np.intp]
    has_classes: bool

    @classmethod
    def of(
        cls, values: Matrix, y: NDArray[Any], weights: Floats, clusters: NDArray[np.intp], has_classes: bool
    ) -> "Problem":
        """Return the problem of predicting `y`, which may have several columns if it holds numbers."""
        targets = y[:, None] == np.unique(y) if has_classes else standardised(y.reshape(len(y), -1))
        weights = weights / weights.mean()
        return cls(values, targets.astype(np.float32), weights.astype(np.float32), clusters, has_classes)

    @property
    def ridge(self) -> float:
        rows = len(self.values)
        return max(1.0, _RIDGE * rows) if self.has_classes else _RIDGE_FOR_NUMBERS * rows

    def part(self, rows: NDArray[np.intp]) -> "Problem":
        own = self.values[rows], self.targets[rows], self.weights[rows], self.clusters[rows]
        return Problem(*own, self.has_classes)

    def design(self, chosen: Sequence[int]) -> Matrix:
        """Return a row of ones and the chosen features, of shape (1 + features, rows)."""
        return np.vstack([np.ones(len(self.values), np.float32), self.values[:, chosen].T])

    def error(self, step: Step) -> float:
        """Return the weighted sum of a model's squared errors, which for classes is the Brier score.

        Class scores are doubled first, so that a right answer that the ridge has made timid costs little.
        """
        errors = (
            self.predicted(self.design(step.chosen), step.weights * (1 + self.has_classes)) - self.targets.T
        )
        return float((errors**2).sum(axis=0) @ self.weights)

    def predicted(self, design: Matrix, weights: Floats) -> Matrix:
        """Return the probabilities or numbers, of shape (outputs, rows)."""
        scores = weights.T.astype(np.float32) @ design
        if self.has_classes:
            scores = np.exp(np.maximum(scores - scores.max(axis=0), -60))
            scores /= scores.sum(axis=0)
        return scores

    def curvature(self, predicted: Matrix) -> Matrix:
        """Return the loss's second derivative by each score. For numbers, one row serves all outputs."""
        return predicted * (1 - predicted) * self.weights if self.has_classes else self.weights[None]


def standardised(values: NDArray[Any]) -> Matrix:
    """Return each column with a mean of 0, and a variance of 1 unless it is constant."""
    result = np.empty(values.shape, np.float32)
    for start in range(0, values.shape[1], 64):
        columns = values[:, start : start + 64].astype(np.float64)
        columns -= columns.mean(axis=0)
        spread = columns.std(axis=0)
        result[:, start : start + 64] = columns / np.where(spread > 0, spread, 1)
    return result


def forward_selection(problem: Problem, prices: Prices, first: Sequence[int] = ()) -> Iterator[Step]:
    """Yield a list of one feature, then of two, and so on until no other fits.

    Those of `first` that fit come first.
    """
    step = _fit(problem, Step([], np.zeros((1, problem.targets.shape[1]))))
    is_left = np.asarray(problem.values.any(axis=0))
    while True:
        fits = np.isfinite(price := prices(step.chosen))
        if wanted := [each for each in first if fits[each] and each not in step.chosen]:
            best = wanted[0]
        elif (is_left & fits).any():
            best = int(np.where(is_left & fits, _gains(problem, step) / price, -1).argmax())
        elif step.chosen:
            return
        else:  # every feature is constant
            best = int(price.argmin())
        is_left[best] = False
        yield (step := _fit(problem, Step([*step.chosen, best], np.pad(step.weights, ((0, 1), (0, 0))))))


def by_worth(problem: Problem, prices: Prices, step: Step, first: Sequence[int] = ()) -> list[int]:
    """Order a step's features by backward elimination, so that the last ones are the cheapest to lose."""
    gone: list[int] = []
    while len(step.chosen) > 1 and not (is_kept := np.isin(step.chosen, first)).all():
        worth = np.where(is_kept, np.inf, _losses(problem, step) / prices(step.chosen)[step.chosen])
        at, chosen = int(worth.argmin()), step.chosen
        gone.append(chosen[at])
        step = _fit(problem, Step(chosen[:at] + chosen[at + 1 :], np.delete(step.weights, 1 + at, 0)))
    return step.chosen + gone[::-1]


def _fit(problem: Problem, step: Step) -> Step:
    design, targets, ridge = problem.design(step.chosen), problem.targets.T.copy(), problem.ridge
    weighted = design * problem.weights
    if not problem.has_classes:
        gram = weighted @ design.T + ridge * np.eye(len(design))
        return step._replace(weights=np.linalg.solve(gram, weighted @ targets.T).astype(np.float64))

    def loss(flat: Floats) -> tuple[float, Floats]:
        predicted = problem.predicted(design, flat.reshape(step.weights.shape))
        surprise = -np.log((predicted * targets).sum(axis=0), dtype=np.float64) @ problem.weights
        return surprise + ridge / 2 * flat @ flat, (weighted @ (predicted - targets).T).ravel() + ridge * flat

    found = minimize(
        loss, step.weights.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS}
    )
    return step._replace(weights=found.x.reshape(step.weights.shape))


def _losses(problem: Problem, step: Step) -> Floats:
    """Estimate how far the loss would rise without each chosen feature, if the others' weights moved."""
    design = problem.design(step.chosen)
    curvature, ridge = problem.curvature(problem.predicted(design, step.weights)), problem.ridge
    variances = []
    for own in curvature:
        rows = np.flatnonzero(own > _SETTLED / 4)
        gram = (design[:, rows] * own[rows]) @ design[:, rows].T
        variances.append(np.linalg.inv(gram + ridge * np.eye(len(design))).diagonal())
    return (step.weights**2 / np.transpose(variances)).sum(axis=1)[1:]


def _gains(problem: Problem, step: Step) -> Floats:
    """Estimate how far each candidate would lower the loss, if the chosen features' weights moved with it."""
    design, ridge = problem.design(step.chosen), problem.ridge
    predicted = problem.predicted(design, step.weights)
    errors = problem.targets.T - predicted
    rows = np.flatnonzero(np.abs(errors).max(axis=0) > _SETTLED * problem.has_classes)
    rows = rows[np.argsort(problem.clusters[rows], kind="stable")]
    curvature, errors = problem.curvature(predicted)[:, rows], (errors * problem.weights)[:, rows]
    design, own = design[:, rows], problem.values[rows]

    # What a candidate shares with the chosen features is taken out, by least squares weighted by curvature.
    weighted = design * curvature.sum(axis=0)
    gram = weighted @ design.T + ridge * np.eye(len(design))
    shared = (np.linalg.inv(gram) @ (weighted @ own)).astype(np.float32)
    own -= design.T @ shared

    # The square of a sum of slopes, less each cluster's own square, is the products of different clusters'.
    slopes, alone = ridge * step.weights.T @ shared, np.zeros((1, 1))
    for start, stop in pairwise([0, *1 + np.flatnonzero(np.diff(problem.clusters[rows])), len(rows)]):
        slope = errors[:, start:stop] @ own[start:stop]
        slopes, alone = slopes + slope, alone + slope**2
    own *= own
    stiffness = curvature @ own + ridge * (1 + (shared**2).sum(axis=0))
    gains, confirmed = ((each / stiffness).sum(axis=0) for each in (slopes**2, slopes**2 - alone))
    return np.maximum(confirmed, _UNCONFIRMED * gains)
