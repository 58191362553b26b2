"""Translate pruned trees into a graph: selects find each leaf, lookups give its scores, and sums decide.

The leaf values are rounded to fixed point. If the library adds them without rounding, enough fraction bits
are kept to be exact, ties included. Otherwise the fewest bits are kept for which our rounding error, plus a
bound on the library's own, stays within the margin. An exact regression sum is converted to output steps so
that halves round as they do in the model's float64.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.frontends.adapter import LARGEST_OUTPUT, ModelAdapter
from gatelearn.frontends.numerics import Floats, common_power_of_two, fit_multiply_shift
from gatelearn.frontends.plan import Translation, Unsupported
from gatelearn.frontends.reals import Real
from gatelearn.frontends.trees.ensemble import PrunedTree, TreeEnsemble
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.quantiser import nearest_points

_MAX_BITS = 60  # leaves room in 64 for a difference of two scores
_EXTRA_ERROR_SHARE = 1 / 8  # of the model's own error: what rounding may add if that fills the margin

_MAX_OUTPUTS = 2**16
_MAX_SUM_RANGE = 2**29
_MAX_SUM = 2**48  # below it, float64 finds to within 1 the sum at which an output starts

Integers = NDArray[np.int64]


class LeafTerms(NamedTuple):
    """Holds the reachable leaves as the terms of the scores. The bias is the first, as a tree of one leaf."""

    tables: list[Floats]  # each [leaf, score], for the scores from its entry in `firsts` on
    firsts: list[int]

    @classmethod
    def of(cls, ensemble: TreeEnsemble, pruned: Sequence[PrunedTree]) -> "LeafTerms":
        tables = [tree.values[kept.leaves] for tree, kept in zip(ensemble.trees, pruned, strict=True)]
        terms = cls([ensemble.bias[None], *tables], [0, *(tree.first_score for tree in ensemble.trees)])
        if not np.isfinite(terms.max_magnitude):
            raise Unsupported("trees with leaves that are not finite have no translation")
        return terms

    @property
    def n_scores(self) -> int:
        return self.tables[0].shape[1]

    @property
    def max_magnitude(self) -> float:
        """A bound on the magnitude of any partial sum of any score."""
        return float(self.magnitudes().cumsum(axis=0).max())

    def magnitudes(self) -> Floats:
        """Return the largest magnitude of each [term, score]."""
        return self._by_score([np.abs(table).max(axis=0) for table in self.tables])

    def times(self, factor: float) -> "LeafTerms":
        return self._replace(tables=[table * factor for table in self.tables])

    def as_difference(self) -> "LeafTerms":
        """Return two scores as one, the second minus the first, which halves the adders."""
        signs = np.array([-1.0, 1.0])
        tables = [
            (table * signs[first : first + table.shape[1]]).sum(axis=1, keepdims=True)
            for table, first in zip(self.tables, self.firsts, strict=True)
        ]
        return LeafTerms(tables, [0] * len(tables))

    def rounded(self, places: int) -> list[NDArray[np.int64]]:
        """Return the tables in fixed point, with `places` fraction bits."""
        return [np.rint(np.ldexp(table, places)).astype(np.int64) for table in self.tables]

    def rounding_error(self, places: int) -> float:
        """Bound how far `rounded` moves the difference of two scores, or a lone score."""
        errors = [np.ldexp(np.rint(np.ldexp(table, places)), -places) - table for table in self.tables]
        highest = self._by_score([error.max(axis=0) for error in errors]).cumsum(axis=0)[-1]
        lowest = self._by_score([error.min(axis=0) for error in errors]).cumsum(axis=0)[-1]
        if self.n_scores == 1:
            return float(max(highest[0], -lowest[0]))
        return float((highest[:, None] - lowest)[~np.eye(self.n_scores, dtype=bool)].max())

    def fewest_places(self, allowed: float, whole: bool) -> int:
        """Return the fewest fraction bits whose rounding error is within `allowed`, or all that fit.

        The count may be negative, unless `whole` numbers must be kept.
        """
        top = math.frexp(self.max_magnitude)[1]
        # Each term is at most half a unit off. That says where to start, and coarser units may do as well.
        fewest = 0 if whole else -top
        places = max(fewest, min(math.frexp(len(self.tables) / allowed)[1], _MAX_BITS - top))
        while places > fewest and self.rounding_error(places - 1) <= allowed:
            places -= 1
        return places

    def _by_score(self, rows: list[Floats]) -> Floats:
        """Spread one row for each term into [term, score], with 0 where a term adds nothing."""
        spread = np.zeros((len(rows), self.n_scores))
        for term, (row, first) in enumerate(zip(rows, self.firsts, strict=True)):
            spread[term, first : first + len(row)] = row
        return spread


def _lossless_places(ensemble: TreeEnsemble, terms: LeafTerms) -> int | None:
    """Return the fraction bits that hold every term exactly, or None if the library rounds.

    It must add the terms without rounding, and its link function must keep different sums apart.
    """
    places = 1 - math.frexp(common_power_of_two(np.concatenate([table.ravel() for table in terms.tables])))[1]
    room = np.finfo(ensemble.precision).nmant - 2  # two bits spare, for the division
    fits = (
        math.frexp(terms.max_magnitude)[1] + places <= room
        and 2.0**-places > ensemble.link_error * ensemble.divisor
    )
    return places if fits and not ensemble.scaling_error else None


def _library_error(ensemble: TreeEnsemble, terms: LeafTerms) -> float:
    """Bound how far a sum, in the library's arithmetic and in our float64, is from the true one."""
    magnitudes = terms.magnitudes()
    error = ensemble.scaling_error + 2.0**-52 * (len(magnitudes) + 8) * terms.max_magnitude
    if ensemble.precision is np.float32:
        # An addition is off by at most half the spacing at its result, which earlier errors may have raised.
        results = magnitudes.cumsum(axis=0) * (1 + 2.0**-22 * len(magnitudes)) + ensemble.scaling_error
        halves = np.spacing(results.astype(np.float32)).astype(np.float64) / 2
        error += float(np.where(magnitudes > 0, halves, 0).cumsum(axis=0).max())
    return error


def left_for_rounding(margin: float, model_error: float) -> float:
    """Return the error that rounding to fixed point may add, after the model's own.

    It is a little under what is left of the margin, since the error is itself computed in float64.
    """
    return 0.999 * (margin - model_error) if margin > model_error else _EXTRA_ERROR_SHARE * model_error


def _can_round(low: int, high: int, unit: float, divisor: int, step: float) -> bool:
    """Return whether `_in_steps` can convert sums in `low..high`."""
    largest, slope = max(-low, high, 1), unit / divisor / step
    return (
        high - low < _MAX_SUM_RANGE
        and max(1, high - low) * slope < _MAX_OUTPUTS
        and largest * max(1.0, slope) < _MAX_SUM
    )


def _in_steps(graph: GraphBuilder, total: int, unit: float, divisor: int, step: float) -> int:
    """Add the node for `total * unit / divisor`, rounded to steps exactly as a prediction is."""
    low, high = graph.bounds(total)
    slope = unit / divisor / step

    def output(sums: Integers) -> Integers:
        return nearest_points(sums * unit / divisor, 0, step).astype(np.int64)

    lowest, highest = output(np.array([low, high])).tolist()
    starts = _starts(output, np.arange(lowest, highest + 2), slope)
    # Both functions are monotonic, so if they agree on either side of each start, they agree everywhere.
    sums = np.concatenate([starts, starts - 1]).clip(low, high)
    wanted, counted = output(sums) - lowest, graph.sum([(1, total)], -low)
    span_bits = (high - low).bit_length()

    if fitted := fit_multiply_shift(sums - low, wanted, slope, min(2 * span_bits + 2, 44)):
        scaled = graph.sum([(fitted.weight, counted)], fitted.offset)
        return graph.sum([(1, graph.shift(scaled, fitted.places))], lowest)

    # Some halves round up and others down. Estimate the output or one more, and let a table settle which.
    places = span_bits + 3
    offset = round((low * slope - lowest + 1) * 2**places)
    guess = graph.shift(graph.sum([(round(slope * 2**places), counted)], offset), places)
    start = graph.lookup(guess, starts.clip(low, high + 1).tolist())
    reached = graph.at_least(graph.sum([(1, total), (-1, start)]), 0)
    return graph.sum([(1, guess), (1, reached)], lowest - 1)


def _starts(output: Callable[[Integers], Integers], outputs: Integers, slope: float) -> Integers:
    """Return for each of `outputs` the least sum that gives it or more."""
    near = np.ceil((outputs - 0.5) / slope).clip(-2 * _MAX_SUM, 2 * _MAX_SUM).astype(np.int64)
    window = near[:, None] + np.arange(-2, 3)
    return window[:, 0] + (output(window) < outputs[:, None]).sum(axis=1)


def margins_of_scores(adapter: ModelAdapter, scores: Floats) -> Floats:
    """Return how far each row of scores [row, score] is from another answer."""
    if adapter.classes is None:
        step = adapter.step or 1.0
        shifted = scores[:, 0] / step + 0.5
        return np.abs(shifted - np.rint(shifted)) * step
    return np.abs(scores[:, 0]) if scores.shape[1] == 1 else np.diff(np.sort(scores)[:, -2:])[:, 0]


@dataclass(frozen=True)
class TreeTranslator:
    """Adds an ensemble's pruned trees, their sums and the decision to a graph."""

    adapter: ModelAdapter
    ensemble: TreeEnsemble
    pruned: Sequence[PrunedTree]

    @property
    def is_exact(self) -> bool:
        return self._leaf_outputs is not None or self._exact_places is not None

    def translate(self, graph: GraphBuilder, operands: Sequence[int], margin: float) -> Translation:
        """Finish the graph within `margin`. `operands` are the nodes that the trees test."""
        if self._leaf_outputs is not None:
            return Translation(graph.finish(self.pruned[0].add_to(graph, operands, self._leaf_outputs)))
        terms, divisor, places = self._terms, self.ensemble.divisor, self._exact_places
        classifies, proved = self.adapter.classes is not None, 0.0
        if terms.n_scores == 2:
            terms = terms.as_difference()
        if places is None:
            unit = 1 / divisor if classifies else self._step  # of the terms, in the model's scores
            if not classifies:
                terms = terms.times(1 / (divisor * unit))
                terms.tables[0] += 0.5
            places = terms.fewest_places(
                left_for_rounding(margin, self._model_error) / unit, whole=not classifies
            )
            proved = self._model_error + 1.0001 * unit * terms.rounding_error(places)

        sums = self._sums(graph, operands, terms.rounded(places), terms.firsts)
        if len(sums) > 1:
            output = graph.argmax(sums)
        elif classifies:
            output = graph.at_least(sums[0], 0 if self.ensemble.zero_is_second else 1)
        elif proved:
            output = graph.shift(sums[0], places)
        else:
            output = _in_steps(graph, sums[0], 2.0**-places, divisor, self._step)
        return Translation(graph.finish(output), proved, 2.0**-places / divisor if classifies else None)

    def scores(
        self, graph: GraphBuilder, operands: Sequence[int], allowed: float, matrix: Floats, offset: Floats
    ) -> list[Real]:
        """Add `scores @ matrix + offset`, for something other than an argmax to go on with."""
        own, divisor = LeafTerms.of(self.ensemble, self.pruned), self.ensemble.divisor
        tables = [
            table @ matrix[first : first + table.shape[1]] / divisor
            for table, first in zip(own.tables, own.firsts, strict=True)
        ]
        tables[0] += offset
        firsts = [0] * len(tables)
        each = [LeafTerms([table[:, [at]] for table in tables], firsts) for at in range(len(offset))]
        wanted = (terms.fewest_places(0.9 * allowed, whole=False) for terms in each if terms.max_magnitude)
        places = min(
            max(wanted, default=0), _MAX_BITS - math.frexp(max(terms.max_magnitude for terms in each))[1]
        )
        inherited = np.abs(matrix).sum(axis=0) * _library_error(self.ensemble, own) / divisor
        sums = self._sums(graph, operands, LeafTerms(tables, firsts).rounded(places), firsts)
        return [
            Real(
                node,
                -places,
                terms.rounding_error(places) + 2.0**-50 * len(tables) * terms.max_magnitude + error,
            )
            for node, terms, error in zip(sums, each, inherited.tolist(), strict=True)
        ]

    def _sums(
        self, graph: GraphBuilder, operands: Sequence[int], tables: list[NDArray[np.int64]], firsts: list[int]
    ) -> list[int]:
        scores = [[graph.constant(bias)] for bias in tables[0][0].tolist()]
        for tree, table, first in zip(self.pruned, tables[1:], firsts[1:], strict=True):
            rows, numbers = np.unique(table, axis=0, return_inverse=True)
            leaf = tree.add_to(graph, operands, numbers.ravel().tolist())
            for score, column in enumerate(rows.T.tolist(), first):
                scores[score].append(graph.lookup(leaf, column))
        return [graph.sum((1, term) for term in terms) for terms in scores]

    @property
    def _step(self) -> float:
        return self.adapter.step or 1.0

    @cached_property
    def _terms(self) -> LeafTerms:
        terms = LeafTerms.of(self.ensemble, self.pruned)
        if (
            self.adapter.classes is None
            and terms.max_magnitude / self.ensemble.divisor >= LARGEST_OUTPUT * self._step
        ):
            raise Unsupported(f"step={self._step} may give outputs past 2^53 steps; use a larger one")
        return terms

    @cached_property
    def _model_error(self) -> float:
        """The margin that the model's own rounding needs, however many bits are kept."""
        error = _library_error(self.ensemble, self._terms) / self.ensemble.divisor
        rounding = 2.0**-50 * self._step if self.adapter.classes is None else self.ensemble.link_error
        return min(2, self._terms.n_scores) * error + rounding

    @cached_property
    def _exact_places(self) -> int | None:
        places = _lossless_places(self.ensemble, self._terms)
        if places is None or self.adapter.classes is not None:
            return places
        tables = self._terms.rounded(places)
        low, high = (sum(int(end(table)) for table in tables) for end in (np.min, np.max))
        return places if _can_round(low, high, 2.0**-places, self.ensemble.divisor, self._step) else None

    @cached_property
    def _leaf_outputs(self) -> list[int] | None:
        """Each leaf's output for a lone tree, or None if sums are needed.

        A lone tree needs them only if a leaf is so near a tie that rounding may decide it.
        """
        ensemble, classes = self.ensemble, self.adapter.classes
        if classes is not None and len(classes) == 1 and self.pruned:
            return [0] * len(self.pruned[0].leaves)
        if len(self.pruned) != 1:
            return None
        scores = ensemble.bias + self._terms.tables[1]
        rounds = ensemble.bias.any() or ensemble.scaling_error or ensemble.link_error
        if rounds and (margins_of_scores(self.adapter, scores) <= self._model_error).any():
            return None
        outputs: NDArray[Any]
        if classes is None:
            outputs = nearest_points(scores[:, 0], 0, self._step)
        elif scores.shape[1] == 1:
            outputs = scores[:, 0] >= 0 if ensemble.zero_is_second else scores[:, 0] > 0
        else:
            outputs = scores.argmax(axis=1)
        return outputs.astype(np.int64).tolist()
