"""Choose features one at a time, by how far each would lower a linear model's loss for its price.

This is forward selection with Rao's score test: after each fit, one Newton step estimates what every other
candidate would gain, so no model is fitted for a candidate. The loss is the softmax's for classes, which
unlike Wilks' lambda spends nothing on classes that are already apart, and the squared error for numbers.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

Matrix = NDArray[np.float32]
Prices = Callable[[list[int]], NDArray[np.float64]]  # from the features chosen to each one's price

_RIDGE, _RIDGE_FOR_NUMBERS = 1.5e-3, 1e-4  # for each row; features have a variance of 1
_ITERATIONS = 8  # of L-BFGS after each new feature, from the weights before it
_PRICE_POWER = 0.5  # Later features reuse a costly filter, so its first user should not bear all of it.
_SETTLED = 2e-3  # a row whose errors are all smaller says nothing about the next feature


class Problem(NamedTuple):
    """Standardised candidates `[row, feature]`, targets `[row, output]`, and a weight for each row.

    The targets are one-hot if `has_classes`, and else standardised.
    """

    values: Matrix
    targets: Matrix
    weights: Matrix
    has_classes: bool

    @classmethod
    def of(
        cls, values: Matrix, y: NDArray[Any], has_classes: bool, weights: NDArray[Any] | None = None
    ) -> "Problem":
        """Return the problem of predicting `y`, which may have several columns if it holds numbers."""
        targets = y[:, None] == np.unique(y) if has_classes else standardised(y.reshape(len(y), -1))
        weights = np.ones(len(y)) if weights is None else weights / weights.mean()
        return cls(values, targets.astype(np.float32), weights.astype(np.float32), has_classes)

    def part(self, rows: NDArray[np.intp]) -> "Problem":
        return Problem(self.values[rows], self.targets[rows], self.weights[rows], self.has_classes)

    def design(self, chosen: Sequence[int]) -> Matrix:
        """Return a row of ones and the chosen features, of shape (1 + features, rows)."""
        return np.vstack([np.ones(len(self.values), np.float32), self.values[:, chosen].T])

    def error(self, step: "Step") -> float:
        """Return the weighted sum of a model's squared errors, which for classes is the Brier score."""
        errors = self.predicted(self.design(step.chosen), step.weights) - self.targets.T
        return float((errors**2).sum(axis=0) @ self.weights)

    def predicted(self, design: Matrix, weights: NDArray[np.float64]) -> Matrix:
        """Return the probabilities or numbers, of shape (outputs, rows)."""
        scores = weights.T.astype(np.float32) @ design
        if self.has_classes:
            scores = np.exp(np.maximum(scores - scores.max(axis=0), -60))
            scores /= scores.sum(axis=0)
        return scores


class Step(NamedTuple):
    """The features chosen so far, and their model's weights `[1 + feature, output]`, with the bias first."""

    chosen: list[int]
    weights: NDArray[np.float64]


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
    """Yield ever longer lists of features, until no other fits. Those of `first` that fit come first."""
    ridge = (
        max(1.0, _RIDGE * len(problem.values))
        if problem.has_classes
        else _RIDGE_FOR_NUMBERS * len(problem.values)
    )
    step = _fit(problem, Step([], np.zeros((1, problem.targets.shape[1]))), ridge)
    is_left = problem.values.any(axis=0)
    while True:
        price = prices(step.chosen)
        fits = np.isfinite(price)
        if wanted := [each for each in first if fits[each] and each not in step.chosen]:
            best = wanted[0]
        elif (is_left & fits).any():
            best = int(
                np.where(is_left & fits, _gains(problem, step, ridge) / price**_PRICE_POWER, -1).argmax()
            )
        elif step.chosen:
            return
        else:  # every feature is constant
            best = int(price.argmin())
        is_left[best] = False
        step = _fit(problem, Step([*step.chosen, best], np.pad(step.weights, ((0, 1), (0, 0)))), ridge)
        yield step


def _fit(problem: Problem, step: Step, ridge: float) -> Step:
    design, targets = problem.design(step.chosen), np.ascontiguousarray(problem.targets.T)
    weighted = design * problem.weights
    if not problem.has_classes:
        return step._replace(
            weights=np.linalg.solve(weighted @ design.T + ridge * np.eye(len(design)), weighted @ targets.T)
        )

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        predicted = problem.predicted(design, flat.reshape(step.weights.shape))
        surprise = -np.log((predicted * targets).sum(axis=0), dtype=np.float64) @ problem.weights
        return surprise + ridge / 2 * flat @ flat, (weighted @ (predicted - targets).T).ravel() + ridge * flat

    found = minimize(
        loss, step.weights.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS}
    )
    return step._replace(weights=found.x.reshape(step.weights.shape))


def _gains(problem: Problem, step: Step, ridge: float) -> NDArray[np.float64]:
    """Estimate how far each candidate would lower the loss, if the chosen features' weights moved with it."""
    design, values, weights = problem.design(step.chosen), problem.values, problem.weights
    predicted = problem.predicted(design, step.weights)
    errors = problem.targets.T - predicted
    if problem.has_classes:
        rows = np.flatnonzero(np.abs(errors).max(axis=0) > _SETTLED)
        curvature = (predicted * (1 - predicted) * weights)[:, rows]
        design, values, errors, weights = design[:, rows], values[rows], errors[:, rows], weights[rows]
    else:
        curvature = weights[None]
    errors *= weights

    # What a candidate shares with the chosen features is taken out, by least squares weighted by curvature.
    weighted = design * curvature.sum(axis=0)
    gram = weighted @ design.T + ridge * np.eye(len(design))
    shared = np.linalg.solve(gram, weighted @ values).astype(np.float32)
    own = values - design.T @ shared
    slopes = errors @ own + ridge * step.weights.T @ shared
    own *= own
    return (slopes**2 / (curvature @ own + ridge * (1 + (shared**2).sum(axis=0)))).sum(axis=0)
