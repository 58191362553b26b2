"""Fit linear models and networks in floating point, prune them and round them: the `dense` family.

A model is fitted to all its rows at once by L-BFGS, with a ridge penalty on the weights of standardised
inputs. Classes use the cross-entropy. Numbers use the logarithm of the squared error, which is the likelihood
when the noise is not known, so that one penalty suits precise and noisy targets alike.

A size path comes from pruning. Each stage removes the inputs or hidden units whose removal changes the
outputs least once the others have made up for it, as in Optimal Brain Surgeon (Hassibi and Stork 1993), and
fits the rest again. Each stage's model is rounded at several precisions.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.learners.cuts import Integers, input_count, sample_rows
from gatelearn.learners.dense.network import DenseLayer, DenseNetwork, InputSet, Reals, inputs_of
from gatelearn.learners.dense.rounding import Moments, Precision, round_layer
from gatelearn.learners.task import Task, Trial

Floats = NDArray[Any]  # float32 while a model is fitted, for speed, and else float64

_MAX_ROWS, _MAX_INPUTS = 12_000, 1500
_STAGE_RATIO = 1.45  # between the numbers of weights of two stages
_REFIT_SHARE = 0.2  # of the first fit's iterations, for each later stage
_WHITENING_FLOOR = 0.03  # is added to each direction's variance, so that noise is not magnified
_GATES_PER_WEIGHT = 20  # at the least
_MEMORY = 8  # steps from which L-BFGS estimates the curvature
_UPPER = np.triu(np.ones((_MEMORY, _MEMORY)))
_MAX_BACKTRACKS = 10
_MAX_QUICK_UNITS, _QUICK_RIDGE, _QUICK_ITERATIONS, _QUICK_STAGES = 32, 0.3, 80, 7

# The tolerance is in nats for classes, and for numbers a share of the error that the real weights leave.
_CLASS_PRECISIONS = (Precision(3, 0.6), Precision(4, 0.2), Precision(8, 0.05))
_NUMBER_PRECISIONS = (Precision(4, 0.5), Precision(8, 0.25), Precision(8, 0.08))
_LINEAR_NUMBER_PRECISIONS = (Precision(8, 1.0), Precision(16, 0.3), Precision(16, 0.08))

_TRIALS = {  # hidden units, ridge, iterations, stages
    "classify": [
        (0, 1.5, 40, 7),
        (16, 1.0, 120, 5),
        (0, 10.0, 30, 4),
        (0, 0.1, 80, 5),
        (32, 4.0, 200, 5),
        (32, 0.2, 300, 5),
        (96, 1.0, 500, 6),
    ],
    "regress": [
        (0, 1.0, 15, 12),
        (32, 4.0, 300, 7),
        (80, 3.0, 500, 4),
        (32, 15.0, 300, 5),
        (48, 0.7, 1000, 7),
        (160, 4.0, 2000, 6),
    ],
}


def dense_trials(
    task: Task, max_gates: int | None, max_flash: int | None = None, with_hidden: bool | None = None
) -> Iterator[Trial]:
    """Yield trials whose size paths pass through the budget. A network starts at no more than thrice that.

    `with_hidden` keeps only the networks, or only the linear models.
    """
    inputs, outputs = input_count(task), _n_outputs(task)
    max_weights = max(1, max_flash or (math.inf if max_gates is None else max_gates / _GATES_PER_WEIGHT))
    for hidden, ridge, iterations, stages in _TRIALS[task.kind] if inputs <= _MAX_INPUTS else ():
        if with_hidden not in (None, hidden > 0):
            continue
        if hidden and (hidden := int(min(hidden, 3 * max_weights / (min(inputs, 40) + outputs + 4)))) < 3:
            continue
        excess = max(1, _n_weights(inputs, hidden, outputs) / max_weights)
        stages = max(stages, 3 + math.ceil(math.log(excess, _STAGE_RATIO)))
        settings = {"hidden": hidden, "ridge": ridge, "iterations": iterations, "stages": stages}
        yield Trial(settings, training_seconds(task, inputs, hidden, iterations, stages))


def quick_network_trial(task: Task) -> Trial:
    """Return a short trial that shows whether a network suits the classes."""
    hidden = min(_MAX_QUICK_UNITS, 6 + 2 * task.n_classes)
    settings = {"ridge": _QUICK_RIDGE, "iterations": _QUICK_ITERATIONS, "stages": _QUICK_STAGES}
    seconds = training_seconds(task, input_count(task), hidden, _QUICK_ITERATIONS, _QUICK_STAGES)
    return Trial({"hidden": hidden, **settings}, seconds)


def training_seconds(task: Task, inputs: int, hidden: int, iterations: int, stages: int) -> float:
    """Estimate the time of `pruning_path`."""
    outputs, rows = _n_outputs(task), min(len(task.points), _MAX_ROWS)
    weights = _n_weights(inputs, hidden, outputs)
    step = 1.1e-4 + 2e-8 * weights + rows * (1e-8 + 1e-10 * weights + 1.5e-9 * hidden + 5e-9 * outputs)
    stage = (
        4.5e-3 + (inputs + hidden + outputs) * (6e-5 + rows * 6e-8) + 2e-10 * (rows + 4 * inputs) * inputs**2
    )
    return iterations * (1 + _REFIT_SHARE * stages / 2) * step + (1 + stages / 2) * stage


def learn_dense(task: Task, hidden: int, ridge: float, iterations: int, stages: int) -> list[DenseNetwork]:
    """Fit a model with so many `hidden` units, or a linear one, and prune it in so many `stages`."""
    return pruning_path(task, task.once(inputs_of), input_count(task), hidden, ridge, iterations, stages)


def pruning_path(
    task: Task, inputs: InputSet, max_inputs: int, hidden: int, ridge: float, iterations: int, stages: int
) -> list[DenseNetwork]:
    """Return the size path of a model on these inputs.

    `max_inputs` is how many there may be on any rows. It sets the stages, so that all folds have the same.
    """
    model = RealNetwork(sample_rows(task, _MAX_ROWS), inputs, hidden, ridge)
    model.fit(iterations)
    weights, smallest = float(_n_weights(max_inputs, hidden, _n_outputs(task))), _n_outputs(task)
    precisions = _CLASS_PRECISIONS
    if task.kind == "regress":
        precisions = _NUMBER_PRECISIONS if hidden else _LINEAR_NUMBER_PRECISIONS
    size_path: list[DenseNetwork] = []
    for _ in range(stages):
        is_pruned = model.prune(weights)
        if is_pruned:
            model.fit(math.ceil(_REFIT_SHARE * iterations))
        is_new = is_pruned or not size_path
        size_path[:0] = map(model.rounded, precisions) if is_new else size_path[: len(precisions)]
        if (weights := weights / _STAGE_RATIO) < smallest:
            break
    return size_path


class RealNetwork:
    """A model in training, with real weights on standardised inputs. Each layer's last column is its bias.

    `prune` and `rounded` use the activations that the last `fit` left.
    """

    def __init__(self, rows: Task, inputs: InputSet, hidden: int, ridge: float) -> None:
        self._rows, self._inputs, self._table = rows, inputs, inputs.table(rows.points)
        self._shares = (rows.weights / rows.weights.sum()).astype(np.float32)
        self._decay = ridge / len(rows.points)
        self._means = self._table.mean(axis=0)
        # The floor keeps an input that is seldom set from being magnified.
        self._scales = np.maximum(self._table.std(axis=0), np.ptp(self._table, axis=0) / 8).clip(1 / 8)
        self._centre, self._spread, outputs = 0.0, 1.0, _n_outputs(rows)
        if rows.kind == "regress":
            self._centre, self._spread = float(rows.targets.mean()), max(1.0, float(rows.targets.std()))
            self._truth = ((rows.targets[None] - self._centre) / self._spread).astype(np.float32)
        else:
            self._truth = (rows.classes == np.arange(rows.n_classes)[-outputs:, None]).astype(np.float32)
        self._layers: list[Floats] = [np.zeros((outputs, len(inputs) + 1))]
        if hidden:
            rng = np.random.default_rng(rows.seed)
            first = rng.normal(0, 0.7 / max(1, len(inputs)) ** 0.5, (hidden, len(inputs) + 1))
            first[:, -1] = rng.normal(0, 0.5, hidden)
            self._layers = [first, rng.normal(0, 0.5 / hidden**0.5, (outputs, hidden + 1))]

    def fit(self, iterations: int) -> None:
        """Improve the weights. The optimiser works on whitened inputs, where it needs far fewer steps."""
        standard = ((self._table - self._means) / self._scales).T
        variances, directions = np.linalg.eigh(standard @ standard.T / standard.shape[1])
        # Least squares has the same curvature everywhere, so exact whitening solves it in a few steps.
        is_least_squares = self._rows.kind == "regress" and len(self._layers) == 1
        deviations = np.sqrt(
            variances.clip(0) + (1e-6 + self._decay / 100 if is_least_squares else _WHITENING_FLOOR)
        )
        whitening = directions / deviations
        table = _with_ones((whitening.T @ standard).astype(np.float32))
        first, *rest = (layer.copy() for layer in self._layers)
        first[:, :-1] = first[:, :-1] @ directions * deviations
        decays = [np.ones_like(layer) for layer in self._layers]
        decays[0][:, :-1] = (whitening**2).sum(axis=0)
        for each in decays:
            each[:, -1] = 1e-3  # which keeps the bias of a class without rows finite
        decay = self._decay * _flat(decays)

        def objective(flat: Reals) -> tuple[float, Reals]:
            loss, gradients = self._loss_and_gradients(self._shaped(flat.astype(np.float32)), table)
            penalty = decay * flat
            return loss + 0.5 * float(penalty @ flat), _flat(gradients) + penalty

        self._layers = self._shaped(minimise(objective, _flat([first, *rest]), iterations))
        self._layers[0][:, :-1] = self._layers[0][:, :-1] @ whitening.T
        self._tables = self._activations(self._layers, _with_ones(standard))
        self._row_weights = self._sensitivities(self._tables[-1])

    def prune(self, max_weights: float) -> bool:
        """Remove inputs and hidden units until at most so many weights are left. Return whether any went."""
        if self._n_weights <= max_weights:
            return False
        tables = self._tables
        moments = [Moments.of(table[:-1].T, self._row_weights) for table in tables[:-1]]
        gains = [np.ones(len(self._layers[-1]))]
        if len(self._layers) > 1:
            gains.insert(0, (self._layers[1][:, :-1] ** 2).sum(axis=0) * (tables[1][:-1] > 0).mean(axis=1))
        weights = [layer[:, :-1] * each.deviations for layer, each in zip(self._layers, moments, strict=True)]
        kept = _eliminate(weights, [each.correlations for each in moments], gains, max_weights)
        for level, (layer, each) in enumerate(zip(self._layers, moments, strict=True)):
            new = weights[level] / each.deviations * kept[level]
            biases = layer[:, -1] + (layer[:, :-1] - new) @ each.means
            self._layers[level] = np.column_stack([new[:, kept[level]], biases])
        if len(kept) > 1:
            self._layers[0] = self._layers[0][kept[1]]
        self._inputs, self._table = self._inputs.subset(kept[0]), self._table[:, kept[0]]
        self._means, self._scales = self._means[kept[0]], self._scales[kept[0]]
        return True

    def rounded(self, precision: Precision) -> DenseNetwork:
        """Return the model with whole weights."""
        tables, row_weights, is_regression = self._tables, self._row_weights, self._rows.kind == "regress"
        tolerance = precision.tolerance
        if is_regression:  # Nothing is gained below the output's step.
            tolerance *= max(1, self._spread * math.sqrt(self._shares @ (tables[-1] - self._truth)[0] ** 2))
        outputs = tables[-1] * self._spread + self._centre
        first = self._layers[0][:, :-1] / self._scales
        biases, table, hidden = self._layers[0][:, -1] - first @ self._means, self._table, None
        weights = first * self._spread
        if len(self._layers) > 1:
            # A ReLU passes a factor through, so each unit is scaled to what it adds to the outputs.
            gains = self._spread * np.linalg.norm(self._layers[1][:, :-1], axis=0) + 1e-12
            share = Precision(precision.bits, tolerance * math.sqrt(len(outputs) / len(gains)))
            hidden, _, exponent = round_layer(
                table, row_weights, first * gains[:, None], biases * gains, share
            )
            table = np.maximum(hidden.table(table), 0)
            weights = self._layers[1][:, :-1] * self._spread / gains * 2.0**exponent
            weights = _corrected(weights, table, outputs, row_weights)
        biases = (outputs - weights @ table.T) @ row_weights / row_weights.sum() + 0.5 * is_regression
        precision = precision._replace(tolerance=tolerance)
        scores, offsets, exponent = round_layer(table, row_weights, weights, biases, precision)
        if is_regression:
            return _without_unread(DenseNetwork(self._inputs, hidden, scores, -exponent))
        if len(outputs) == 1:  # The first class scores 0, and wins a tie.
            both = np.vstack([0 * scores.weights, scores.weights])
            scores = DenseLayer(scores.shifts, both, np.array([0, math.ceil(offsets[0])]))
        return _without_unread(DenseNetwork(self._inputs, hidden, scores))

    @property
    def _n_weights(self) -> int:
        return sum(layer[:, :-1].size for layer in self._layers)

    def _shaped(self, flat: Floats) -> list[Floats]:
        first, last = self._layers[0], self._layers[-1]
        layers = [flat[: first.size].reshape(first.shape)]
        return layers if first is last else [*layers, flat[first.size :].reshape(last.shape)]

    @staticmethod
    def _activations(layers: list[Floats], table: Floats) -> list[Floats]:
        """Return each layer's inputs, which end in a row of ones, and then the outputs."""
        tables = [table]
        if len(layers) > 1:
            hidden = np.empty((len(layers[0]) + 1, table.shape[1]), table.dtype)
            np.maximum(np.matmul(layers[0], table, out=hidden[:-1]), 0, out=hidden[:-1])
            hidden[-1] = 1
            tables.append(hidden)
        return [*tables, layers[-1] @ tables[-1]]

    def _loss_and_gradients(self, layers: list[Floats], table: Floats) -> tuple[float, list[Floats]]:
        *tables, outputs = self._activations(layers, table)
        if self._rows.kind == "regress":
            residuals = outputs - self._truth
            errors = residuals * self._shares
            variance = float(errors[0] @ residuals[0]) + 0.1 / self._spread**2 + 1e-9
            loss, errors = 0.5 * math.log(variance), errors / variance
        else:
            probabilities, log_totals = softmax(outputs)
            loss = float((log_totals - np.einsum("cr,cr->r", outputs, self._truth)) @ self._shares)
            errors = (probabilities - self._truth) * self._shares
        gradients = [errors @ tables[-1].T]
        if len(layers) > 1:
            back = np.dot(layers[1][:, :-1].T, errors)
            back *= tables[1][:-1] > 0
            gradients.insert(0, back @ table.T)
        return loss, gradients

    def _sensitivities(self, outputs: Reals) -> Reals:
        """Return how much an error in each row's outputs matters. For classes it is most near a boundary."""
        if self._rows.kind == "regress":
            return self._rows.weights
        probabilities = softmax(outputs)[0]
        curvature = (probabilities * (1 - probabilities)).sum(axis=0)
        return self._rows.weights * (curvature + 0.1 * curvature.mean() + 1e-9)


def minimise(objective: Callable[[Reals], tuple[float, Reals]], start: Reals, iterations: int) -> Reals:
    """Minimise a function that gives its value and gradient, by compact L-BFGS (Byrd et al. 1994).

    SciPy's takes longer to import than most fits take, and brings a BLAS whose threads change its sums.
    """
    point, (value, gradient) = start, objective(start)
    moves = changes = np.zeros((0, len(start)))  # the last steps, and what they did to the gradient
    for _ in range(iterations):
        if len(moves):
            products = moves @ changes.T
            inverse = np.linalg.inv(products * _UPPER[: len(moves), : len(moves)])
            factors = inverse @ (moves @ gradient)
            step = (factors @ changes - gradient) * (products[-1, -1] / (changes[-1] @ changes[-1]))
            step -= (products.diagonal() * factors + changes @ step) @ inverse @ moves
        else:
            step = -gradient / (1 + np.linalg.norm(gradient))
        for _ in range(_MAX_BACKTRACKS):
            new_value, new_gradient = objective(point + step)
            if new_value < value + 1e-4 * (gradient @ step):
                break
            step *= 0.3
        else:
            break
        if step @ (change := new_gradient - gradient) > 1e-12:
            moves = np.concatenate([moves[1 - _MEMORY :], step[None]])
            changes = np.concatenate([changes[1 - _MEMORY :], change[None]])
        point, value, gradient = point + step, new_value, new_gradient
    return point


def _eliminate(
    weights: list[Reals], correlations: list[Reals], gains: list[Reals], max_weights: float
) -> list[NDArray[np.bool_]]:
    """Remove, one by one, the layers' inputs that cost least for the weights saved. Return those kept.

    `weights` apply to inputs of unit variance, and are updated in place. `gains` say how much the squared
    error of each layer's outputs matters.
    """
    inverses, outputs = list(map(np.linalg.inv, correlations)), len(weights[-1])
    kept = [np.ones(len(inverse), bool) for inverse in inverses]
    while _n_weights(*_counts(kept), outputs) > max_weights:
        inputs, hidden = _counts(kept)
        saved = [hidden or 1, inputs + outputs]
        costs = [
            np.where(its & (its.sum() > 1), gain @ own**2 / inverse.diagonal().clip(1e-9) / count, np.inf)
            for its, gain, own, inverse, count in zip(kept, gains, weights, inverses, saved, strict=False)
        ]
        least, level = min((cost.min(initial=np.inf), level) for level, cost in enumerate(costs))
        if least == np.inf:
            break
        at = int(costs[level].argmin())
        column = inverses[level][at] / inverses[level][at, at]
        weights[level] -= np.outer(weights[level][:, at], column)
        inverses[level] -= np.outer(inverses[level][at], column)
        kept[level][at] = False
        if level:
            gains[0][at] = 0
    return kept


def softmax(logits: Floats) -> tuple[Floats, Floats]:
    """Return the probabilities of `logits[class, row]`, and the logarithm of each row's divisor.

    A single logit is the second class's, against 0.
    """
    highest = np.maximum(logits[0], 0) if len(logits) == 1 else logits.max(axis=0)
    odds = np.exp(np.maximum(logits - highest, -30))  # Subnormal numbers would be slow.
    totals = odds[0] + np.exp(-np.minimum(highest, 30)) if len(logits) == 1 else odds.sum(axis=0)
    return odds / totals, highest + np.log(totals)


def _corrected(weights: Reals, table: Integers, outputs: Reals, row_weights: Reals) -> Reals:
    """Adjust weights by least squares, so that on the rounded inputs `table` they give `outputs` again."""
    means, deviations, correlations = Moments.of(table, row_weights)
    covariances = (outputs - weights @ table.T) * (row_weights / row_weights.sum()) @ (table - means)
    scales = np.maximum(deviations, 0.1 * deviations.max())  # A unit that is seldom active keeps its weights.
    damped = correlations * np.outer(deviations, deviations) + np.diag(1e-3 * scales**2 + 1e-6)
    return weights + np.linalg.solve(damped, covariances.T).T


def _without_unread(model: DenseNetwork) -> DenseNetwork:
    """Drop the hidden units and the inputs whose weights were all rounded to 0."""
    layers, read = [], np.ones(len(model.scores.offsets), bool)
    for shifts, weights, offsets in reversed(model.layers):
        weights, offsets = weights[read], offsets[read]
        read = np.count_nonzero(weights, axis=0) > 0
        layers.append(DenseLayer(shifts[read], weights[:, read], offsets))
    return DenseNetwork(
        model.inputs.subset(read), layers[1] if model.hidden else None, layers[0], model.output_shift
    )


def _with_ones(table: Floats) -> Floats:
    return np.vstack([table, np.ones((1, table.shape[1]), table.dtype)])


def _flat(layers: list[Floats]) -> Reals:
    return np.concatenate(layers, axis=None, dtype=np.float64)


def _counts(kept: list[NDArray[np.bool_]]) -> tuple[int, int]:
    """Return the numbers of inputs and of hidden units."""
    return int(kept[0].sum()), int(kept[1].sum()) if len(kept) > 1 else 0


def _n_weights(inputs: int, hidden: int, outputs: int) -> int:
    return hidden * (inputs + outputs) or inputs * outputs


def _n_outputs(task: Task) -> int:
    return task.n_classes if task.n_classes > 2 else 1
