"""Fit polynomials of low degree to numbers: the `polynomial` family.

A polynomial is a linear model whose inputs include products of features, so `training` fits it, prunes its
terms and rounds it. The products' factors saturate just outside the training rows, where a polynomial would
shoot off. Beyond that only the linear terms go on.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.box import Points
from gatelearn.ir.graph import GraphBuilder
from gatelearn.learners.cuts import ADDER_GATES, Integers, bit_lengths, input_count
from gatelearn.learners.dense.network import DenseNetwork, Inputs, inputs_of, shifted, shifted_node
from gatelearn.learners.dense.training import pruning_path, training_seconds
from gatelearn.learners.task import Task, Trial
from gatelearn.tables.cells import counted

Monomial = tuple[int, ...]  # the indices of its factors, in rising order

_REACH = 0.1  # of the training rows' span, beyond which a factor saturates
_MAX_MONOMIALS, _MAX_INPUTS = 220, 200
_TRIALS = [(2, 8), (3, 11), (5, 15)]  # the degree, and the bits of a factor
_RIDGE, _ITERATIONS = 10.0, 15
_BYTES_PER_FACTOR, _BYTES_PER_PRODUCT, _INSTRUCTIONS_PER_PRODUCT = 16, 12, 6


@dataclass(frozen=True, eq=False)
class PolynomialInputs:
    """The `linear` inputs, and then `monomials` of the `factors`.

    A factor is centred and shifted to a signed fraction of `bits` bits, and so is each product.
    """

    linear: Inputs
    factors: Inputs
    bits: int
    monomials: list[Monomial]

    def __len__(self) -> int:
        return len(self.linear) + len(self.monomials)

    @property
    def spans(self) -> Integers:
        return np.concatenate([self.linear.spans, np.full(len(self.monomials), 2 ** (self.bits - 1))])

    def subset(self, kept: NDArray[np.bool_]) -> "PolynomialInputs":
        linear, monomials = np.split(kept, [len(self.linear)])
        chosen = [self.monomials[at] for at in np.flatnonzero(monomials)]
        return replace(self, linear=self.linear.subset(linear), monomials=chosen)

    def table(self, points: Points) -> Integers:
        factors = shifted(self.factors.table(points) - self._centres, self._shifts).T
        values: dict[Monomial, Integers] = {(at,): factor for at, factor in enumerate(factors)}
        for product in self._products:
            values[product] = values[product[:-1]] * factors[product[-1]] >> self.bits - 1
        return np.column_stack([self.linear.table(points), *(values[each] for each in self.monomials)])

    def nodes(self, builder: GraphBuilder) -> list[int]:
        parts = zip(self.factors.nodes(builder), self._centres.tolist(), self._shifts.tolist(), strict=True)
        factors = [shifted_node(builder, builder.sum([(1, node)], -centre), by) for node, centre, by in parts]
        nodes: dict[Monomial, int] = {(at,): factor for at, factor in enumerate(factors)}
        for product in self._products:
            whole = builder.product(nodes[product[:-1]], factors[product[-1]])
            nodes[product] = builder.shift(whole, self.bits - 1)
        return [*self.linear.nodes(builder), *(nodes[each] for each in self.monomials)]

    def gates(self, shifts: Integers) -> int:
        widths = np.minimum(bit_lengths(self.factors.spans), self.bits).tolist()
        multipliers = sum(
            widths[each[-1]] * (self.bits if len(each) > 2 else widths[each[0]]) for each in self._products
        )
        ports = self.linear.gates(shifts[: len(self.linear)]) + ADDER_GATES * self.bits * self._n_factors
        return ports + (ADDER_GATES + 1) * multipliers

    @property
    def flash(self) -> int:
        return (
            self.linear.flash + _BYTES_PER_FACTOR * self._n_factors + _BYTES_PER_PRODUCT * len(self._products)
        )

    @property
    def instructions(self) -> int:
        return self.linear.instructions + _INSTRUCTIONS_PER_PRODUCT * (self._n_factors + len(self._products))

    @property
    def summary(self) -> str:
        if not self.monomials:
            return self.linear.summary
        return f"a polynomial of degree {max(map(len, self.monomials))} in {counted(len(self), 'term')}"

    @property
    def _centres(self) -> Integers:
        return (self.factors.lows + self.factors.highs + 1) // 2

    @property
    def _shifts(self) -> Integers:
        return bit_lengths(self.factors.spans) - self.bits

    @property
    def _products(self) -> list[Monomial]:
        """The monomials and those that they are made from, each after its own first part."""
        return sorted({each[:length] for each in self.monomials for length in range(2, len(each) + 1)})

    @property
    def _n_factors(self) -> int:
        return len(set[int]().union(*self.monomials))


def polynomial_trials(task: Task, max_gates: int | None) -> Iterator[Trial]:
    """Yield a trial for each degree."""
    for degree, bits in _TRIALS if input_count(task) <= _MAX_INPUTS else ():
        terms = _n_terms(task, degree)
        seconds = training_seconds(task, terms, 0, _ITERATIONS, round(2.7 * math.log(terms)) + 1)
        yield Trial({"degree": degree, "bits": bits}, seconds)


def learn_polynomial(task: Task, degree: int, bits: int) -> list[DenseNetwork]:
    """Fit all the monomials up to a `degree`, in factors of so many `bits`, and prune them down to one.

    If there would be too many, only the features that matter most to a linear model are multiplied.
    """
    linear, factors = task.once(inputs_of), inputs_of(task, _REACH)
    table = factors.table(task.points)
    standard = (table - table.mean(axis=0)) / table.std(axis=0).clip(1e-9)
    damped = standard.T @ standard + 0.01 * len(table) * np.eye(len(factors))
    effects = np.abs(np.linalg.solve(damped, standard.T @ task.targets))[: len(factors.features)]
    kept = np.isin(np.arange(len(factors)), np.argsort(-effects, kind="stable")[: _max_factors(degree)])
    factors = factors.subset(kept)
    spans = factors.spans.tolist()
    monomials = [
        each
        for length in range(2, degree + 1)
        for each in combinations_with_replacement(range(len(factors)), length)
        if all(each.count(at) <= spans[at] for at in each)  # The square of a bit is nothing new.
    ]
    inputs = PolynomialInputs(linear, factors, bits, monomials)
    return pruning_path(task, inputs, _n_terms(task, degree), 0, _RIDGE, _ITERATIONS, stages=99)


def _max_factors(degree: int) -> int:
    return max(count for count in range(1, 30) if math.comb(count + degree, degree) <= _MAX_MONOMIALS)


def _n_terms(task: Task, degree: int) -> int:
    """Return the most terms that a polynomial of this degree has, on any rows."""
    factors = min(len(task.box), _max_factors(degree))
    return input_count(task) + math.comb(factors + degree, degree) - factors - 1
