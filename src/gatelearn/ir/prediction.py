"""Predict from a word-level graph, where that is faster than simulating the gates that were made from it.

The graph of a linear model or a network spells out each product as shifts and additions. `FloatFilter` folds
those back into matrices, evaluates them in float32, and bounds the error of each class's score. Where one
score leads by more than that, the graph's answer is certain. The interpreter runs the few other rows, so the
result is exact. Computational geometry calls this a floating-point filter.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.box import Box
from gatelearn.ir.graph import Graph, Node, Op
from gatelearn.ir.interpreter import Interpreter, is_wide
from gatelearn.ir.layers import multiplications

Floats = NDArray[np.float32]

_GATES_PER_NODE, _GATES_PER_OPERAND = 40, 16  # that the simulator evaluates while the interpreter runs one
_MIN_DENSITY = (
    0.1  # of a matrix that BLAS multiplies faster than SciPy's sparse product, as a convolution's is not
)
_MIN_GATES = 2000  # with fewer, quantising the rows takes most of the time
_MIN_OPERANDS_TO_FILTER, _MIN_ROWS_TO_FILTER = 32, 64
_VALUES_AT_ONCE = 1 << 18  # of all the filter's units together, so that they stay in cache
_PIECEWISE_LINEAR = {Op.INPUT, Op.CONSTANT, Op.SUM, Op.SHIFT, Op.MAX, Op.MIN}
_FLOAT32_ERROR, _FLOAT64_ERROR = 2.0**-23, 2.0**-52  # twice the relative error of one rounding


def beats_gates(graph: Graph, gates: int) -> bool:
    """Return whether running a graph is faster than simulating so many gates that were made from it."""
    if gates < _MIN_GATES or is_wide(graph) or any(node.op is Op.GATES for node in graph):
        return False
    return _GATES_PER_NODE * len(graph) + _GATES_PER_OPERAND * _operands(graph) < gates


def _operands(graph: Graph) -> int:
    return sum(len(node.args) for node in graph) + multiplications(graph)


class GraphPredictor:
    """Gives a graph's output for rows of readings."""

    def __init__(self, box: Box, graph: Graph) -> None:
        self._box, self._graph, self.interpreter = box, graph, Interpreter(graph)

    def __call__(self, X: Any) -> NDArray[Any]:
        rows = self._box.numbers(X)
        if len(rows) < _MIN_ROWS_TO_FILTER or (screen := self._filter) is None:
            return self._box.map_points(rows, self.interpreter)
        answers = self._box.map_points(rows, screen, np.float32, screen.rows_at_once)
        if len(unsure := np.flatnonzero(answers < 0)):
            answers[unsure] = self._box.map_points(rows[unsure], self.interpreter)
        return answers

    @cached_property
    def _filter(self) -> "FloatFilter | None":
        *body, last = self._graph
        decides = last.op in (Op.ARGMAX, Op.AT_LEAST) and {node.op for node in body} <= _PIECEWISE_LINEAR
        if not decides or _operands(self._graph) < _MIN_OPERANDS_TO_FILTER or is_wide(self._graph):
            return None
        return FloatFilter(ReluNetwork(self._box, self._graph))


class AffineForm(NamedTuple):
    """A node, to within `error`, as `offset` plus a weighted sum of units."""

    weights: dict[int, float]
    offset: float
    error: float = 0.0
    size: float = 0.0  # the sum of its terms' magnitudes, had none cancelled


class ReluNetwork:
    """A piecewise linear graph as layers of *units*, and the class scores that are sums of them.

    The first units are the features. Each later one is `max(sum, -offset)` of an `AffineForm`, which is its
    ReLU less the offset. A maximum or minimum of two nodes is one of them, plus or minus a ReLU.
    """

    def __init__(self, box: Box, graph: Graph) -> None:
        self.sizes: list[float] = np.maximum(-box.each("low"), box.each("top")).astype(float).tolist()
        self.errors = [_FLOAT32_ERROR * size for size in self.sizes]  # of each unit in float32
        self.depths = [0] * len(box)
        self.layers: list[dict[int, AffineForm]] = [{unit: AffineForm({}, 0) for unit in range(len(box))}]
        forms: list[AffineForm] = []
        for node in graph[:-1]:
            forms.append(self._form(graph, node, [forms[arg] for arg in node.args]))
        self.scores = [forms[arg] for arg in graph[-1].args]
        if graph[-1].op is Op.AT_LEAST:
            self.scores = [AffineForm({}, 0), _combined([(1, self.scores[0])], 0.5 - graph[-1].values[0])]

    def depths_read(self, forms: Iterable[AffineForm]) -> list[int]:
        return sorted({self.depths[unit] for form in forms for unit in form.weights})

    def error_of(self, form: AffineForm) -> float:
        """Bound the distance from a node to its sum in float32, in whatever order that is added up."""
        terms = [(abs(weight), unit) for unit, weight in form.weights.items()]
        inherited = sum(weight * self.errors[unit] for weight, unit in terms)
        size = sum(weight * self.sizes[unit] for weight, unit in terms) + inherited + abs(form.offset)
        return form.error + inherited + (len(terms) + 4) * _FLOAT32_ERROR * size

    def _form(self, graph: Graph, node: Node, args: list[AffineForm]) -> AffineForm:
        match node.op:
            case Op.INPUT:
                return AffineForm({node.values[0]: 1}, 0, size=self.sizes[node.values[0]])
            case Op.CONSTANT:
                return _combined([], node.low)
            case Op.SUM:
                return _combined(list(zip(node.values[1:], args, strict=True)), node.values[0])
            case Op.SHIFT:  # rounding down takes less than 1 off
                shifted = _combined([(0.5 ** node.values[0], args[0])], -0.5)
                return shifted._replace(error=shifted.error + 0.5)
        # The shorter form is the one that is carried past the ReLU. It is mostly a constant.
        longer, shorter = (0, 1) if len(args[0].weights) >= len(args[1].weights) else (1, 0)
        sign, first, second = (
            1 if node.op is Op.MAX else -1,
            graph[node.args[longer]],
            graph[node.args[shorter]],
        )
        highest = first.high - second.low if sign > 0 else second.high - first.low
        excess = self._relu(_combined([(sign, args[longer]), (-sign, args[shorter])]), highest)
        return _combined([(1, args[shorter]), (sign, excess)])

    def _relu(self, form: AffineForm, highest: int) -> AffineForm:
        unit, depth = len(self.sizes), 1 + max(self.depths_read([form]), default=0)
        if depth == len(self.layers):
            self.layers.append({})
        self.layers[depth][unit] = form
        self.errors.append(self.error_of(form))
        self.sizes.append(max(0, highest) + abs(form.offset))
        self.depths.append(depth)
        return AffineForm({unit: 1}, form.offset, size=self.sizes[unit] + abs(form.offset))


def _combined(terms: Sequence[tuple[float, AffineForm]], offset: float = 0) -> AffineForm:
    """Return `offset` plus a weighted sum of forms. Its error includes that of this float64 arithmetic."""
    weights, error, size = defaultdict[int, float](float), 0.0, float(abs(offset))
    for factor, form in terms:
        for unit, weight in form.weights.items():
            weights[unit] += factor * weight
        offset += factor * form.offset
        error += abs(factor) * form.error
        size += abs(factor) * form.size
    return AffineForm(weights, offset, error + (len(terms) + 2) * _FLOAT64_ERROR * size, size)


class _Sums(NamedTuple):
    """Some forms as matrices."""

    weights: dict[int, Any]  # for each layer that they read: [form, unit of that layer], dense or sparse
    offsets: Floats  # [form, 1]

    @classmethod
    def of(cls, network: ReluNetwork, forms: Sequence[AffineForm]) -> "_Sums":
        from scipy.sparse import csr_array  # a tenth of a second that other predictions do without

        weights = {}
        for depth in network.depths_read(forms) or [0]:
            places = {unit: place for place, unit in enumerate(network.layers[depth])}
            cells = [
                (row, places[unit], weight)
                for row, form in enumerate(forms)
                for unit, weight in form.weights.items()
                if unit in places
            ]
            rows, columns, values = np.reshape(cells, (-1, 3)).T
            matrix = csr_array(
                (values, (rows.astype(int), columns.astype(int))), (len(forms), len(places)), np.float32
            )
            weights[depth] = (
                matrix.toarray() if matrix.nnz > _MIN_DENSITY * len(forms) * len(places) else matrix
            )
        return cls(weights, np.array([[form.offset] for form in forms], np.float32))

    def without_offsets(self, layers: Sequence[Floats]) -> Floats:
        total, *others = (weights @ layers[depth] for depth, weights in self.weights.items())
        for other in others:
            total += other
        return total


class FloatFilter:
    """Gives the class of each point, or -1 where float32 cannot tell it."""

    def __init__(self, network: ReluNetwork) -> None:
        self._layers = [_Sums.of(network, list(layer.values())) for layer in network.layers[1:]]
        self._scores = _Sums.of(network, network.scores)
        self._lead = np.float32(2 * max(map(network.error_of, network.scores)))
        classes = np.arange(len(network.scores), dtype=np.float32)
        self._tally = np.stack([np.ones_like(classes), classes])
        self.rows_at_once = max(
            _MIN_ROWS_TO_FILTER, _VALUES_AT_ONCE // (len(network.sizes) + 2 * len(classes))
        )

    def __call__(self, points: Floats) -> NDArray[np.int64]:
        layers = [points.T]
        for layer in self._layers:
            sums = layer.without_offsets(layers)
            layers.append(np.maximum(sums, -layer.offsets, out=sums))
        scores = self._scores.without_offsets(layers)
        scores += self._scores.offsets
        contenders = scores >= scores.max(axis=0) - self._lead
        counts, classes = self._tally @ contenders.astype(np.float32)
        return np.where(counts == 1, classes, -1).astype(np.int64)
