"""Bound a kernel SVM's scores over a cell of its box, and decide the output where the bounds allow.

Each score is expanded around the cell's centre as a second-order Taylor polynomial, with a bound on how far
what libsvm computes can be from it. Bounding each support vector's term alone would be far too loose, since
the terms mostly cancel. Here they cancel inside the polynomial, and in the remainder too wherever the kernel
has a feature space: by Cauchy-Schwarz, the remainder is at most the score's norm there times the remainder of
the feature map.
"""

import math
from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.bdd.mtbdd import DONT_CARE
from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.numerics import EPSILON, Floats, as_float64
from gatelearn.frontends.plan import Unsupported
from gatelearn.frontends.preprocessing import affine
from gatelearn.ir.quantiser import nearest_points

_OTHER_ROUNDINGS = 64  # beside the terms of sums: more than any formula here has, exp and tanh included

_GRAM_VECTORS = 2048
_WIDE_RADIUS = 0.25  # in kernel widths; narrower cells are better off with the quadratic

UNDECIDED = DONT_CARE + 1  # the bounds allow more than one output
_LARGEST_OUTPUT = 2**52  # past it the model itself is called, and is refused if need be
_TIE_ROUNDING = 2**-40  # for each class, in adding up votes and confidences


class KernelSvm(NamedTuple):
    """Describes an SVM's scores as functions of the codes of its box.

    A score is its intercept, plus its weights times the kernel between a row and its support vectors. The row
    is `codes @ matrix + offset` to within `error`, where `codes` are those of the features `used`.
    `magnitude` bounds the sum of the absolute terms of each column.
    """

    vectors: Floats  # [vector, column]
    terms: list[tuple[NDArray[np.intp], Floats]]  # for each score, its vectors and their weights
    intercepts: Floats
    used: NDArray[np.intp]
    matrix: Floats  # [used feature, column]
    offset: Floats
    error: Floats
    magnitude: Floats

    @classmethod
    def of(cls, adapter: ModelAdapter) -> "KernelSvm":
        box, svm = adapter.box, adapter.final
        matrix, offset, error = affine(adapter)
        low, step = box.each("low"), box.each("step")
        extent = np.abs(box.each("origin")) + step * (np.abs(low) + 2.0 ** box.each("bits"))
        magnitude = extent @ np.abs(matrix) + np.abs(offset)
        used = np.flatnonzero(matrix.any(axis=1) & (box.each("size") > 1))
        return cls(
            as_float64(svm.support_vectors_).reshape(-1, len(offset)),
            score_terms(svm),
            as_float64(svm._intercept_),  # the public one has its sign turned for two classes
            used,
            (step[:, None] * matrix)[used],
            box.readings(low) @ matrix + offset,
            error + (len(box) + _OTHER_ROUNDINGS) * EPSILON * magnitude,
            magnitude,
        )

    @property
    def weight_sums(self) -> Floats:
        """The sum of the absolute weights of each score."""
        return np.array([np.abs(weights).sum() for _, weights in self.terms])

    def sums(self, values: Floats, factors: Floats | None = None, signed: bool = True) -> Floats:
        """Return weighted sums [score, cell, factor] of values[vector, cell] * factors[vector, factor]."""
        factors = np.ones((len(values), 1)) if factors is None else factors
        return np.stack(
            [
                (values if len(own) == len(values) else values[own]).T
                @ (factors[own] * (weights if signed else np.abs(weights))[:, None])
                for own, weights in self.terms
            ]
        )


def score_terms(svm: Any) -> list[tuple[NDArray[np.intp], Floats]]:
    """Return the vectors and weights of each score. libsvm has a score for each pair of classes."""
    weights = as_float64(svm._dual_coef_)
    if not hasattr(svm, "classes_"):
        return [(np.arange(weights.size), weights.ravel())]
    if len(svm.n_support_) != len(svm.classes_) or len(weights) != len(svm.classes_) - 1:
        raise Unsupported(f"{type(svm).__name__} has a class that was given no weight")
    own = np.split(np.arange(weights.shape[1]), np.cumsum(svm.n_support_)[:-1])
    return [
        (np.append(own[i], own[j]), np.append(weights[j - 1, own[i]], weights[i, own[j]]))
        for i, j in combinations(range(len(own)), 2)
    ]


class TaylorExpansion(NamedTuple):
    """Holds a quadratic for each score and cell, and a bound on its error within the cell.

    An expander makes one, without the intercepts, from centres [cell, feature] and the cells' half widths.
    """

    coefficients: Floats  # [score, cell, monomial]
    error: Floats  # [score, cell]


def monomials(rows: Floats) -> Floats:
    """Return 1, each column, and the product of each ordered pair of columns."""
    return np.hstack([np.ones((len(rows), 1)), rows, _outer(rows, rows)])


class RbfExpander:
    """Expands the RBF kernel, in coordinates where it is exp(-|x - s|^2), centred on the vectors."""

    def __init__(self, model: KernelSvm, gamma: float) -> None:
        scale, middle = math.sqrt(gamma), model.vectors.sum(axis=0) / max(1, len(model.vectors))
        self.model, self.vectors = model, scale * (model.vectors - middle)
        self.matrix, self.offset = scale * model.matrix, scale * (model.offset - middle)
        self.factors = monomials(self.vectors @ self.matrix.T)
        self.farthest = np.linalg.norm(self.vectors, axis=1).max(initial=0)
        self.input_error = scale * np.linalg.norm(model.error + 4 * EPSILON * np.abs(middle))
        self.norms = _norms(
            model,
            lambda own: np.exp(-_squared_distances(self.vectors[own], self.vectors[own])),
            _rounding(model, (2 * self.farthest) ** 2),
        )

    def __call__(self, centres: Floats, half: Floats) -> TaylorExpansion:
        model, rows, gram = self.model, centres @ self.matrix + self.offset, self.matrix @ self.matrix.T
        squares = _squared_distances(self.vectors, rows)
        moments = model.sums(np.exp(-squares), self.factors)
        value, first, second = np.split(moments, [1, 1 + len(half)], axis=2)
        # A step h multiplies a kernel by exp(2 g.h - h.gram.h), where g = matrix @ (s - x).
        own = rows @ self.matrix.T
        slope = first - value * own
        curve = 2 * (second - _outer(own, first) - _outer(slope, own)) - value * gram.ravel()
        coefficients = np.concatenate([value, 2 * slope, curve], axis=2)

        radius = math.sqrt(half @ np.abs(gram) @ half)
        stride = half @ np.linalg.norm(self.matrix, axis=1)
        span = np.linalg.norm(rows, axis=1) + self.farthest + stride
        weight_sums, rounding = model.weight_sums[:, None], _rounding(model, span**2)
        # The feature map's third derivative along a unit vector has the norm sqrt(120).
        error = self.norms[:, None] * (math.sqrt(120) / 6 * radius**3)
        error = error + weight_sums * (
            4 * rounding * (1 + span * stride) ** 2 + self.input_error
        )  # slopes are under 1
        if radius > _WIDE_RADIUS:  # far from every vector, a cell of any size is flat
            nearest = np.maximum(np.sqrt(np.maximum(squares - rounding, 0)) - radius - self.input_error, 0)
            tails = model.sums(np.exp(-(nearest**2)), signed=False)[..., 0]
            coefficients[tails < error] = 0
            error = np.minimum(error, tails)
        return TaylorExpansion(coefficients, error)


class _DotProductExpander:
    """Expands a kernel that is a function of t = gamma * x.s + coef0, which is linear in the codes."""

    def __init__(self, model: KernelSvm, gamma: float, coef0: float) -> None:
        self.model, scaled = model, gamma * model.vectors
        self.slopes, self.starts = scaled @ model.matrix.T, scaled @ model.offset + coef0
        self.factors = np.split(monomials(self.slopes), [1, 1 + len(model.used)], axis=1)
        self.largest = (np.abs(scaled) @ (model.magnitude + model.error)).max(initial=0) + abs(coef0)
        self.input_error = (np.abs(scaled) @ model.error).max(initial=0) + _rounding(model, self.largest, 0)

    def products(self, centres: Floats) -> Floats:
        return self.slopes @ centres.T + self.starts[:, None]

    def coefficients(self, *taylor: Floats) -> Floats:
        """Return the quadratic, from the first three coefficients of each kernel's series in t."""
        return np.concatenate(list(map(self.model.sums, taylor, self.factors)), axis=2)


class PolynomialExpander(_DotProductExpander):
    """Expands the polynomial kernel."""

    def __init__(self, model: KernelSvm, gamma: float, coef0: float, degree: int) -> None:
        super().__init__(model, gamma, coef0)
        self.gamma, self.shift, self.degree = gamma, abs(coef0), degree
        # The feature map is a tensor power of (sqrt(gamma) x, sqrt(|coef0|)); the sign goes to the weights.
        vectors = model.vectors
        longest = gamma * (vectors**2).sum(axis=1).max(initial=0) + self.shift
        self.norms = _norms(
            model,
            lambda own: (gamma * vectors[own] @ vectors[own].T + self.shift) ** degree,
            _rounding(model, degree + 1) * longest**degree,
        )

    def __call__(self, centres: Floats, half: Floats) -> TaylorExpansion:
        model, degree, products = self.model, self.degree, self.products(centres)
        powers = [products ** max(degree - 2, 0)]
        for order in (1, 0):
            powers.insert(0, powers[0] * products if degree > order else powers[0])
        coefficients = self.coefficients(*(math.comb(degree, order) * powers[order] for order in range(3)))

        radius = np.sqrt(self.gamma * half @ np.abs(model.matrix @ model.matrix.T) @ half)
        rows = np.abs(centres @ model.matrix + model.offset) + model.error
        lengths = np.sqrt(self.gamma * (rows**2).sum(axis=1) + self.shift) + radius
        remainder = math.comb(degree, 3) * lengths ** max(degree - 3, 0) * radius**3
        steepest = degree * (self.largest + self.input_error) ** max(degree - 1, 0)
        slack = steepest * self.input_error + _rounding(model, degree + 1) * self.largest**degree
        return TaylorExpansion(
            coefficients, np.outer(self.norms, remainder) + model.weight_sums[:, None] * slack
        )


class SigmoidExpander(_DotProductExpander):
    """Expands the sigmoid kernel. It has no feature space, so each vector's remainder is bounded alone."""

    def __call__(self, centres: Floats, half: Floats) -> TaylorExpansion:
        model, products = self.model, self.products(centres)
        values, strides = np.tanh(products), (np.abs(self.slopes) @ half)[:, None]
        slopes = 1 - values**2
        # The third derivative of tanh is within 2, and within 16 exp(-2 |t|).
        thirds = np.minimum(2, 16 * np.exp(-2 * np.maximum(np.abs(products) - strides - self.input_error, 0)))
        slack = (1 + strides.max(initial=0)) ** 2 * (self.input_error + _rounding(model, 1))
        error = model.sums(thirds, strides**3 / 6, signed=False)[..., 0] + model.weight_sums[:, None] * slack
        return TaylorExpansion(self.coefficients(values, slopes, -values * slopes), error)


def _rounding(model: KernelSvm, product: float | Floats, term: float = 1) -> Floats:
    """Bound libsvm's rounding error and ours together, in a dot product and a sum of terms of these sizes."""
    features, columns = model.matrix.shape
    in_product, in_sum = columns + features + _OTHER_ROUNDINGS, len(model.vectors) + (features + 1) ** 2
    return 2 * EPSILON * (in_product * np.asarray(product) + (in_sum + _OTHER_ROUNDINGS) * term)


def _norms(model: KernelSvm, gram: Callable[[NDArray[np.intp]], Floats], rounding: Floats) -> Floats:
    """Bound each score's norm in feature space. Many vectors are taken in groups, whose norms are added."""
    norms = np.zeros(len(model.terms))
    for score, (own, weights) in enumerate(model.terms):
        for group in range(groups := -(-len(own) // _GRAM_VECTORS)):
            some = weights[group::groups]
            norms[score] += np.sqrt(
                some @ gram(own[group::groups]) @ some + rounding * np.abs(some).sum() ** 2
            )
    return norms


def _squared_distances(some: Floats, others: Floats) -> Floats:
    squares = some @ (-2 * others.T)
    squares += (some**2).sum(axis=1)[:, None]
    squares += (others**2).sum(axis=1)
    return squares


def _outer(some: Floats, others: Floats) -> Floats:
    products = some[..., :, None] * others[..., None, :]
    return products.reshape(*products.shape[:-2], some.shape[-1] ** 2)


def decided_outputs(adapter: ModelAdapter, low: Floats, high: Floats) -> NDArray[np.int64]:
    """Return each cell's output, or `UNDECIDED`, given bounds [score, cell] on its scores.

    A bound that is NaN decides nothing.
    """
    if adapter.classes is None and adapter.step is None:  # an outlier detector
        return np.where(low[0] > 0, 1, np.where(high[0] < 0, -1, UNDECIDED))
    if adapter.classes is None:
        lowest, highest = (nearest_points(bound[0], 0, adapter.step) for bound in (low, high))
        return np.where(
            (lowest == highest) & (np.abs(lowest) < _LARGEST_OUTPUT), lowest.astype(np.int64), UNDECIDED
        )
    count = len(adapter.classes)
    if count == 2:
        return np.where(low[0] > 0, 0, np.where(high[0] < 0, 1, UNDECIDED))

    pairs = list(combinations(range(count), 2))
    lowest, highest = (
        np.zeros((count, low.shape[1]), np.int32),
        np.full((count, low.shape[1]), count - 1, np.int32),
    )
    for (first, second), above, below in zip(pairs, low > 0, high < 0, strict=True):
        lowest[first] += above
        highest[second] -= above
        lowest[second] += below
        highest[first] -= below
    if adapter.final.break_ties:
        lowest, highest = (
            lowest + _confidence(pairs, low, high, -1),
            highest + _confidence(pairs, high, low, 1),
        )
    else:  # the first class wins a tie
        ranks = np.arange(count, dtype=np.int32)[:, None]
        lowest, highest = lowest * count - ranks, highest * count - ranks
    beaten = highest < lowest.max(axis=0)
    outputs = np.zeros(low.shape[1], np.int64)
    for index in range(1, count):
        outputs += index * ~beaten[index]
    return np.where(beaten.sum(axis=0, dtype=np.int32) == count - 1, outputs, UNDECIDED)


def _confidence(pairs: list[tuple[int, int]], towards: Floats, against: Floats, side: int) -> Floats:
    """Bound, on the given side, the tie-breaking term that scikit-learn adds to each class's votes.

    It adds in the same order, and rounding is monotonic, so the sums need no slack.
    """
    sums = np.zeros((pairs[-1][1] + 1, towards.shape[1]))
    for (first, second), gain, loss in zip(pairs, towards, against, strict=True):
        sums[first] += gain
        sums[second] -= loss
    return sums / (3 * (np.abs(sums) + 1)) + side * len(sums) * _TIE_ROUNDING
