"""Write a pipeline's columns as weighted sums of integer *terms*, so that any sum can follow any step.

A term is a feature's point, a bit that is set on some of its pieces (a category, a bin or a missing value),
a table of a curved column, or a product of those. `Terms` builds them as a graph. The model behind them then
gets an adapter of its own, whose features are the terms and whose one step is an affine map, and is
translated like any other.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from gatelearn.frontends.adapter import InputFormat, ModelAdapter
from gatelearn.frontends.columns import ColumnBlock, Columns, Dependence
from gatelearn.frontends.numerics import EPSILON, FLOAT32_ROUNDOFF, FLOAT32_TINY, Floats, toggling_at
from gatelearn.frontends.plan import Plan, Translation, Unsupported
from gatelearn.frontends.preprocessing import (
    Affine,
    NotAffine,
    after_step,
    as_affine,
    reading_error,
    refuse_float16,
)
from gatelearn.frontends.reals import exponent_below, quadratic_pieces
from gatelearn.frontends.steps import Indices, sklearn_name
from gatelearn.ir.box import Box, Points
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import Graph, GraphBuilder
from gatelearn.ir.interpreter import Interpreter
from gatelearn.wrappers.transformers import ColumnPicker

MAX_TERMS = 4096
_MAX_TERM_BITS = 52  # so that float64 holds each exactly
_MAX_CURVE_POINTS = 2**21  # each is tried
_MAX_TABLE = 2**16
_SMALL_TABLE = 256
_CURVE_BITS = 24  # of a curved column's range
_CURVE_ERROR = 8  # in its units, where a table of quadratics stands for it
_ROWS_AT_ONCE = 2**16

# [term + 3, column]: each term's weight, and then the offset, the error, and the terms' summed magnitudes.
Sums = Floats


class TermModel(NamedTuple):
    """Holds an adapter whose features are terms, and the graph that makes them from the real features."""

    adapter: ModelAdapter
    terms: Graph

    def add_terms(self, graph: GraphBuilder, box: Box) -> list[int]:
        """Add the terms to a graph on the real `box`."""
        nodes = graph.embed_all(self.terms[:-1], [graph.input(at) for at in range(len(box))])
        return [nodes[term] for term in self.terms[-1].args]

    def plan(self, inner: Plan, box: Box) -> Plan:
        """Turn a plan on the terms into one on the real `box`."""
        interpreter, inner_margins = Interpreter(self.terms), inner.score_margins

        def translate(margin: float) -> Translation:
            found, graph = inner.translate(margin), GraphBuilder(box)
            assert isinstance(found, Translation)
            return found._replace(graph=graph.finish(graph.embed(found.graph, self.add_terms(graph, box))))

        return Plan(inner.route, translate, inner_margins and (lambda rows: inner_margins(interpreter(rows))))


class Terms:
    """Collects the terms that some of a pipeline's columns are sums of."""

    def __init__(self, columns: Columns) -> None:
        self._columns, self._adapter, self._box = columns, columns.adapter, columns.adapter.box
        self._graph = GraphBuilder(self._box)
        self._numbers: dict[tuple[int, ...], int] = {}  # of each term, by the sorted nodes that it multiplies
        self._nodes: list[int] = []
        refuse_float16(self._adapter)

    def of_final(self, wanted: Indices | None = None) -> Sums:
        """Return the columns that the final model gets, or some of them."""
        last, top = self._columns.last, self._box.readings(self._box.each("top")[None])
        wanted = np.arange(len(last.sources)) if wanted is None else wanted
        sums = self._sums(last, wanted)
        if (absent := np.isnan(last.values(top, wanted)[0]) | np.isnan(sums[-3])).any():
            name = self._box.names[last.sources[wanted[absent.argmax()]]]
            raise Unsupported(
                f"{name!r} may have missing values, which {type(self._adapter.final).__name__} cannot add up "
                "(put a SimpleImputer before it)"
            )
        return sums

    def lifted(self, sums: Sums) -> TermModel:
        """Return the model behind the terms, with these sums as its columns."""
        sums, adapter = self._padded(sums), self._adapter
        used = np.flatnonzero(sums[:-3].any(axis=1))
        nodes = [self._nodes[at] for at in used.tolist()] or [self._graph.constant(0)]
        matrix = sums[used] if len(used) else np.zeros((1, sums.shape[1]))
        wire = PortType(_MAX_TERM_BITS + 1, signed=True)
        box = Box(Feature(f"x{at}", *self._graph.bounds(node), wire) for at, node in enumerate(nodes))
        dtype: Any = np.float32 if self.is_float32(self._columns.last) else np.float64
        if not self._is_float32_input and (given := adapter.transformed(self._low_row).dtype).kind in "biu":
            dtype = given
        form, steps = InputFormat(np.dtype(dtype).name), (Affine(matrix, sums[-3], sums[-2]),)
        ranges = {"data_range": None, "inlier_range": None}
        inner = replace(adapter, box=box, steps=steps, form=form, known={}, **ranges)  # type: ignore[arg-type]
        return TermModel(inner, self._graph.finish_all(nodes))

    def product(self, first: Floats, second: Floats, roundoff: float) -> Floats:
        """Return the product of two sums, each a column of `Sums`. The model rounds it by `roundoff`."""
        factors = [(), *self._numbers]
        left, right = (
            [(factors[at], own[at - 1] if at else own[-3]) for at in (0, *1 + np.flatnonzero(own[:-3]))]
            for own in (first, second)
        )
        weights: dict[tuple[int, ...], float] = {}
        for one, weight in left:
            for other, factor in right:
                key = tuple(sorted(one + other))
                weights[key] = weights.get(key, 0.0) + weight * factor
        offset = weights.pop(())
        numbers = list(map(self._number, weights))
        found = np.zeros(len(self._nodes) + 3)
        sizes = self._size(first), self._size(second)
        found[numbers], largest = list(weights.values()), (sizes[0] + first[-2]) * (sizes[1] + second[-2])
        error = first[-2] * (sizes[1] + second[-2]) + second[-2] * sizes[0]
        found[-3:] = offset, error + (roundoff + 4 * EPSILON) * largest + FLOAT32_TINY, largest
        return found

    def side_by_side(self, parts: Sequence[Floats]) -> Sums:
        return np.column_stack([self._padded(part) for part in parts])

    def is_float32(self, block: ColumnBlock) -> bool:
        """Return whether the steps up to a block may compute in float32."""
        rows = block.rows(self._low_row)
        dtypes = rows.dtypes if hasattr(rows, "iloc") else [rows.dtype]
        return self._is_float32_input or any(dtype == np.float32 for dtype in dtypes)

    @property
    def _is_float32_input(self) -> bool:
        return np.dtype(np.float32) in self._adapter.form.number_dtypes

    @property
    def _low_row(self) -> Floats:
        return self._box.readings(self._box.each("low")[None])

    def _size(self, column: Floats) -> float:
        """Bound a sum's value. Once it is centred, that is far below the magnitudes that went into it."""
        used = np.flatnonzero(column[:-3]).tolist()
        ends = (max(map(abs, self._graph.bounds(self._nodes[at]))) * abs(column[at]) for at in used)
        return float(abs(column[-3]) + sum(ends))

    def _number(self, factors: tuple[int, ...]) -> int:
        if factors not in self._numbers:
            node = reduce(self._graph.product, factors)
            low, high = self._graph.bounds(node)
            if max(-low, high) >> _MAX_TERM_BITS:
                raise Unsupported(f"a product of the features needs over {_MAX_TERM_BITS} bits")
            if len(self._nodes) == MAX_TERMS:
                raise Unsupported(f"the steps make over {MAX_TERMS:,} products, categories and bins")
            self._numbers[factors] = len(self._nodes)
            self._nodes.append(node)
        return self._numbers[factors]

    def _padded(self, sums: Floats) -> Floats:
        """Add rows for the terms that were made after these sums."""
        return np.insert(sums, [len(sums) - 3] * (len(self._nodes) + 3 - len(sums)), 0, axis=0)

    def _of_nodes(self, nodes: Sequence[int], weights: Floats, offset: Any, error: Any) -> Sums:
        """Return `offset + nodes @ weights`."""
        numbers = [self._number((node,)) for node in nodes]
        sums = np.zeros((len(self._nodes) + 3, weights.shape[1]))
        np.add.at(sums, np.array(numbers, np.intp), weights)
        sizes = (
            np.abs([self._graph.bounds(node) for node in nodes], dtype=np.float64).reshape(-1, 2).max(axis=1)
        )
        sums[-3], sums[-1] = offset, np.abs(offset) + sizes @ np.abs(weights)
        sums[-2] = error + 4 * EPSILON * sums[-1]
        return sums

    def _sums(self, block: ColumnBlock, wanted: Indices) -> Sums:
        shapes, sources = block.shapes[wanted], block.sources[wanted]
        if (shapes == Dependence.TEXT).any():
            name = self._box.names[sources[np.argmax(shapes == Dependence.TEXT)]]
            raise Unsupported(
                f"sums need numbers, and {name!r} has categories (put an encoder before the model)"
            )
        parts = []
        for source in np.unique(sources[shapes == Dependence.CONSTANT]).tolist():
            own = np.flatnonzero((shapes == Dependence.CONSTANT) & (sources == source))
            parts.append((own, self._by_pieces(block, wanted[own], source)))
        for at in np.flatnonzero(shapes == Dependence.CURVED).tolist():
            parts.append((np.array([at]), self._by_table(block, wanted[[at]], int(sources[at]))))
        if len(rest := np.flatnonzero((shapes == Dependence.LINEAR) | (shapes == Dependence.MIXED))):
            parts.append((rest, self._by_step(block, wanted[rest])))
        return self._merged(parts, len(wanted))

    def _merged(self, parts: list[tuple[Indices, Sums]], count: int) -> Sums:
        found = np.zeros((len(self._nodes) + 3, count))
        for places, sums in parts:
            found[:, places] = self._padded(sums)
        return found

    def _values(self, block: ColumnBlock, columns: Indices, source: int, points: Points) -> Floats:
        """Return the values [point, column] of columns that depend on one feature."""
        found = []
        for some in np.split(points, range(_ROWS_AT_ONCE, len(points), _ROWS_AT_ONCE)):
            readings = self._low_row.repeat(len(some), axis=0)
            readings[:, source] = self._box.readings(some, source)
            found.append(block.values(readings, columns))
        return np.vstack(found)

    def _by_pieces(self, block: ColumnBlock, columns: Indices, source: int) -> Sums:
        """Give a bit to each set of pieces on which the columns agree, but for the first."""
        starts, lasts = self._columns.pieces(source)
        values, at_last = np.split(self._values(block, columns, source, np.append(starts, lasts)), 2)
        name = self._box.names[source]
        if np.isnan(values).any():
            raise Unsupported(f"the steps leave missing values in {name!r} (put a SimpleImputer after them)")
        if (values != at_last).any():
            raise Unsupported(f"a step bins or encodes {name!r} in a way that gatelearn cannot follow")
        rows, kinds, counts = np.unique(values, axis=0, return_inverse=True, return_counts=True)
        # The base is the kind with most pieces, such as the unknown numbers between categories.
        base, point = counts.argmax(), self._graph.input(source)
        others = [kind for kind in range(len(rows)) if kind != base]
        changes = (starts[np.diff(kinds.ravel() == kind, prepend=False)].tolist() for kind in others)
        bits = [toggling_at(self._graph, point, bounds) for bounds in changes]
        return self._of_nodes(bits, rows[others] - rows[base], rows[base], 0)

    def _by_table(self, block: ColumnBlock, column: Indices, source: int) -> Sums:
        """Tabulate a curved column, as coarsely as its values at every point allow."""
        feature, graph = self._box.features[source], self._graph
        advice = "(give it a coarser grid, with Box.from_data or --bits)"
        if feature.size > _MAX_CURVE_POINTS:
            raise Unsupported(
                f"a step curves {feature.name!r}, which has too many points for a table {advice}"
            )
        values = self._values(block, column, source, np.arange(feature.low, feature.top + 1))[:, 0]
        values, at_top = values[: feature.size - feature.missing], values[-1]
        moves = np.flatnonzero(np.diff(values))
        first, last = (int(moves[0]), int(moves[-1]) + 1) if len(moves) else (0, 0)
        values = values[first : last + 1]
        if self._adapter.covers_ports and self._adapter.data_range:
            low, high = self._adapter.data_range[source]
            if len(values) > max(_SMALL_TABLE, 2 * (high - low)):
                raise Unsupported(
                    f"a step curves {feature.name!r}, and its table would have to span the port"
                )
        unit = 2.0 ** (exponent_below(np.ptp(values) or 1.0) - _CURVE_BITS)
        places, error = _coarsest_pieces(wanted := (values - values[0]) / unit)
        if len(values) >> places > _MAX_TABLE:
            raise Unsupported(
                f"a step curves {feature.name!r}, which has too many points for a table {advice}"
            )
        clamped = graph.clamp(graph.input(source), feature.low + first, feature.low + last)
        nodes = [_table(graph, graph.weighted([(1, clamped)], -feature.low - first), wanted, places)]
        weights = [unit]
        if feature.missing:
            nodes.append(graph.at_least(graph.input(source), feature.top))
            weights.append(np.nan_to_num(at_top - values[-1]))
        return self._of_nodes(nodes, np.array(weights)[:, None], values[0], unit * error)

    def _by_step(self, block: ColumnBlock, wanted: Indices) -> Sums:
        """Work out linear and mixed columns from the block's inputs."""
        if not block.inputs:
            return self.side_by_side([self._feature(at) for at in wanted.tolist()])
        (inner, *_), step, in_float32 = block.inputs, block.step, self.is_float32(block)
        if step is None:
            assert block.origins is not None
            parts, start, origins = [], 0, block.origins[wanted]
            for own in block.inputs:
                if len(places := np.flatnonzero((start <= origins) & (origins < start + len(own.sources)))):
                    parts.append((places, self._sums(own, origins[places] - start)))
                start += len(own.sources)
            sums = self._merged(parts, len(wanted))
            if in_float32 and len(block.inputs) == 1 and not self.is_float32(inner):  # a cast
                sums[-2] += FLOAT32_ROUNDOFF * (sums[-1] + sums[-2]) + FLOAT32_TINY
            return sums
        if sklearn_name(step) == "SimpleImputer":
            return self._filled(block, wanted)
        if sklearn_name(step) == "PolynomialFeatures":
            return self._powers(
                self._sums(inner, np.arange(len(inner.sources))), step.powers_[wanted], in_float32
            )
        centre, weights, shift = as_affine(step, len(inner.sources))
        read = np.flatnonzero(weights[:, wanted].any(axis=1))
        in_float32 = in_float32 or self.is_float32(inner)
        return after_step(
            self._sums(inner, read), centre[read], weights[read][:, wanted], shift[wanted], in_float32
        )

    def _feature(self, at: int) -> Sums:
        """Return a reading, by its point's distance from the middle, which is 0 for a missing value."""
        feature, graph = self._box.features[at], self._graph
        if feature.wire.floating:
            raise Unsupported(f"{feature.name!r} is on a float32 port, and sums need evenly spaced readings")
        point, middle = graph.input(at), (feature.low + feature.high + 1) // 2
        if feature.missing:
            point = graph.select(graph.at_least(point, feature.top), graph.constant(middle), point)
        node = graph.sum_of_parts([(1, point)], -middle, feature.low - middle, feature.high - middle)
        node = node if middle or feature.missing else point
        offset = self._box.readings(np.array([middle]), at)
        return self._of_nodes([node], np.array([[feature.step]]), offset, self._reading_errors[at])

    @cached_property
    def _reading_errors(self) -> Floats:
        return reading_error(self._adapter)

    def _filled(self, block: ColumnBlock, wanted: Indices) -> Sums:
        """Correct linear columns at the points that an imputer fills."""
        assert block.origins is not None
        (inner,), origins = block.inputs, block.origins[wanted]
        columns = list(self._sums(inner, origins).T)
        for at, source in enumerate(block.sources[wanted].tolist()):
            if source < 0:
                continue
            starts, lasts = self._columns.pieces(source)
            given = self._values(inner, origins[[at]], source, starts)[:, 0]
            filled = self._values(block, wanted[[at]], source, starts)[:, 0]
            for piece in np.flatnonzero((given != filled) & ~np.isnan(filled)).tolist():
                if starts[piece] != lasts[piece]:
                    raise Unsupported(
                        f"SimpleImputer takes several points of {self._box.names[source]!r} as missing"
                    )
                point, column = self._box.each("low"), self._padded(columns[at])
                point[source] = start = int(starts[piece])
                terms = Interpreter(self._graph.finish_all(self._nodes))(point[None])[0]
                bit = toggling_at(self._graph, self._graph.input(source), [start, start + 1])
                missed = filled[piece] - column[-3] - terms @ column[:-3]
                correction = self._of_nodes([bit], np.array([[missed]]), 0, 4 * EPSILON * column[-1])
                columns[at] = self._padded(column) + correction[:, 0]
        return self.side_by_side(columns)

    def _powers(self, sums: Sums, powers: Any, in_float32: bool) -> Sums:
        """Return the products that have these `powers` [product, column] of the columns."""
        if len(powers) > MAX_TERMS:
            raise Unsupported(
                f"PolynomialFeatures makes {len(powers):,} columns, and the limit is {MAX_TERMS:,}"
            )
        roundoff = FLOAT32_ROUNDOFF if in_float32 else EPSILON

        def product(own: Any) -> Floats:
            factors = list(sums.T[np.arange(len(own)).repeat(own)]) or [np.array([1.0, 0.0, 1.0])]
            return reduce(lambda one, other: self.product(one, other, roundoff), factors)

        return self.side_by_side(list(map(product, powers.astype(np.intp))))


def _table(graph: GraphBuilder, key: int, values: Floats, places: int) -> int:
    return quadratic_pieces(graph, key, lambda keys: values[keys.astype(np.intp)], places, len(values) - 1)


def _coarsest_pieces(values: Floats) -> tuple[int, float]:
    """Return the log of the widest pieces whose quadratics follow the values, and their greatest error."""
    keys = np.arange(len(values))[:, None]
    best, box = (0, 0.5), Box([Feature("key", 0, len(values) - 1, PortType(32, signed=False))])
    # Narrower pieces than 16 points save too little to pay for their multipliers.
    for places in range(4, (len(values) - 1).bit_length()) if len(values) > _SMALL_TABLE else ():
        graph = GraphBuilder(box)
        found = Interpreter(graph.finish(_table(graph, graph.input(0), values, places)))(keys)
        if (error := float(np.abs(found - values).max())) > _CURVE_ERROR:
            break
        best = places, error
    return best


def lifted(adapter: ModelAdapter) -> TermModel:
    """Return the final model behind the terms of its columns."""
    terms = Terms(Columns(_with_own_steps(adapter)))
    return terms.lifted(terms.of_final())


def _with_own_steps(adapter: ModelAdapter) -> ModelAdapter:
    """Turn what naive Bayes does to its columns into a step, which leaves a model that only adds up."""
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.preprocessing import Binarizer, OneHotEncoder

    model = adapter.final
    if sklearn_name(model) == "BernoulliNB" and model.binarize is not None:
        step, final = Binarizer(threshold=model.binarize), copy(model)
        final.binarize = None
    elif sklearn_name(model) == "CategoricalNB":
        step, final = OneHotEncoder(categories=list(map(np.arange, model.n_categories_))), MultinomialNB()
        final.feature_log_prob_, final.class_log_prior_ = (
            np.hstack(model.feature_log_prob_),
            model.class_log_prior_,
        )
    else:
        return adapter
    step.fit(np.zeros((1, model.n_features_in_)))
    picker = ColumnPicker(range(model.n_features_in_))
    return replace(adapter, steps=(*adapter.steps, picker, step), final=final)


def through_terms(front_end: Callable[[ModelAdapter], Plan | None], adapter: ModelAdapter) -> Plan | None:
    """Plan by a front end that adds up its columns, behind terms if the steps are not one affine map."""
    try:
        return front_end(adapter)
    except NotAffine:
        inner = lifted(adapter)
    plan = front_end(inner.adapter)
    return plan and inner.plan(plan, adapter.box)
