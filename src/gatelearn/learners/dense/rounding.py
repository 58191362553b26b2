"""Round a layer's real weights to few bits, with little change to its outputs on the training rows.

Two errors are traded. Rounding a weight costs more the more its input varies, and dropping an input's low
bits costs more the larger its weights are. Each input gets the shift that makes their sum least, and the
layer gets the coarsest unit that keeps the total within a tolerance.

The inputs' weights are then rounded in turn, and each error is passed on to the inputs that are correlated
with it and not yet rounded, as in GPTQ (Frantar et al. 2023).
"""

from typing import NamedTuple

import numpy as np

from gatelearn.learners.cuts import Integers
from gatelearn.learners.dense.network import DenseLayer, Reals, shifted

_DAMPING = 1e-4  # is added to the diagonal of the correlations, as inputs may be collinear
_OCTAVES = 24  # of units that are tried, below the largest change of an output
_MAX_LEFT_SHIFT = 14
_CLIPPING = 1.15  # An input's largest weight may be this much over the limit, and the others make up for it.
_OVER_FLOOR = 1.3  # The variance of the error may be this many times the least that the bits allow.


class Precision(NamedTuple):
    """How finely a layer is rounded."""

    bits: int  # of a weight, with its sign
    tolerance: float  # the deviation of the error that is accepted at an output


class Moments(NamedTuple):
    """The weighted means, deviations and damped correlations of a table's columns."""

    means: Reals
    deviations: Reals
    correlations: Reals

    @classmethod
    def of(cls, table: Integers | Reals, row_weights: Reals) -> "Moments":
        shares = row_weights / row_weights.sum()
        centred = (table - (means := shares @ table)) * np.sqrt(shares)[:, None]
        covariances = centred.T @ centred
        deviations = np.sqrt(covariances.diagonal()) + 1e-9
        correlations = covariances / np.outer(deviations, deviations)
        np.fill_diagonal(correlations, 1 + _DAMPING)
        return cls(means, deviations, correlations)


def round_layer(
    inputs: Integers, row_weights: Reals, weights: Reals, biases: Reals, precision: Precision
) -> tuple[DenseLayer, Reals, int]:
    """Return a layer whose sums are about `(inputs @ weights.T + biases) / 2**exponent`.

    Its offsets before rounding come second, and the exponent third.
    """
    moments, limit = Moments.of(inputs, row_weights), 2 ** (precision.bits - 1) - 1
    # The inputs that matter most come first, while there are others left to take their errors.
    order = np.argsort(-np.abs(weights).max(axis=0) * moments.deviations, kind="stable")
    feedback = np.linalg.cholesky(np.linalg.inv(moments.correlations[np.ix_(order, order)])).T
    feedback /= moments.deviations[order]
    unexplained = np.empty(len(order))
    unexplained[order] = 1 / feedback.diagonal()  # each input's deviation, given those that come after it
    # In theory only that part of an error stays. But the weights that take the rest are limited too.
    deviations = unexplained**0.7 * moments.deviations**0.3
    shifts, exponent = _shifts_and_exponent(weights, deviations, limit, precision.tolerance)

    steps, rest = 2.0 ** (exponent - shifts), weights[:, order].T.copy()
    whole = np.zeros(weights.shape, np.int64)
    for place, at in enumerate(order.tolist()):
        whole[:, at] = np.minimum(np.maximum(np.rint(rest[place] / steps[at]), -limit), limit)
        error = (rest[place] - whole[:, at] * steps[at]) / feedback[place, place]
        rest[place + 1 :] -= feedback[place, place + 1 :, None] * error
    means = row_weights @ shifted(inputs, shifts) / row_weights.sum()
    offsets = (weights @ moments.means + biases) / 2.0**exponent - whole @ means
    return DenseLayer(shifts, whole, np.rint(offsets).astype(np.int64)), offsets, exponent


def _shifts_and_exponent(
    weights: Reals, deviations: Reals, limit: int, tolerance: float
) -> tuple[Integers, int]:
    """Choose each input's shift, and the highest exponent at which the outputs' error is tolerable."""
    sizes = np.sqrt((weights**2).mean(axis=0)) + 1e-30
    largest = np.abs(weights).max(axis=0) + 1e-30
    top = int(np.ceil(np.log2(max(tolerance, (sizes * deviations).max(initial=0)))))
    exponents = top - np.arange(_OCTAVES)[:, None]
    units = 2.0**exponents

    def variances(shifts: Reals) -> Reals:
        return ((units / 2**shifts * deviations) ** 2 + sizes**2 * (4 ** shifts.clip(0) - 1)) / 12

    balanced = np.rint(np.log2(units * deviations / sizes) / 2).clip(0, np.log2(1 + 2 * deviations).round())
    balanced *= variances(balanced) < variances(0 * balanced)
    shifts = np.minimum(balanced, np.floor(np.log2(_CLIPPING * limit * units / largest)))
    totals = variances(shifts).sum(axis=1) + units[:, 0] ** 2 / 12  # The offsets are rounded too.
    totals[1:][shifts[1:].min(axis=1, initial=0) < -_MAX_LEFT_SHIFT] = np.inf
    at = int((totals <= max(tolerance**2, _OVER_FLOOR * totals.min())).argmax())
    return shifts[at].astype(np.int64), int(exponents[at, 0])
