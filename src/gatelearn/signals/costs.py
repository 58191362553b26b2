"""Estimate what each feature of a stream adds to those already chosen, so that shared work counts once.

A stream is cut into *parts*: its registers, and the nodes of each stage. A feature needs the parts that it
depends on, through any number of registers. The prices of the parts are those of Thumb code and of ripple
adders. They only rank features; a search corrects their totals by measuring.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gatelearn.ir.graph import Graph, Node, Op
from gatelearn.ir.stream import Stream, writes

# The columns of every array of costs. Instructions are the mean for a sample.
UNITS = ("flash", "ram", "instructions", "gates")
Costs = NDArray[np.float64]

MAX_FEATURES = 96  # that are chosen
_FLASH_POWER = 0.15  # Without a budget, few features matter more than cheap ones.
_BASE = np.array([140.0, 70.0, 25.0, 100.0])  # of any stream: its counter, its reset and its calls
# For a node: its instructions, and its gates for each bit of its widest operand.
_PRICES = {
    Op.INPUT: (1.3, 0),
    Op.CONSTANT: (0.5, 0),
    Op.AT_LEAST: (1, 0.5),
    Op.BIT: (2, 0),
    Op.NOT: (0, 0),
    Op.SELECT: (1.5, 3),
    Op.SHIFT: (1, 0),
    Op.MAX: (3, 7),
    Op.MIN: (3, 7),
    Op.ABS: (3, 7),
    Op.LOG: (4, 12),
    Op.PRODUCT: (1, 90),
    Op.LOOKUP: (3, 30),
}
_ADDER_GATES = 7  # a bit
_LOG_INSTRUCTIONS = 50  # in the function that all logarithms share


class CostModel:
    """The parts of a stream, with the cost of each and the features that need it."""

    def __init__(self, stream: Stream, samples_per_answer: int) -> None:
        registers = len(stream.registers)
        costs = [_register_cost(each.low, each.high, each.reset) for each in stream.registers]
        reads: list[list[int]] = [[] for _ in costs]

        def add(graph: Graph, every: int) -> int:
            first = len(costs)
            for node in graph[:-1]:
                costs.append(_node_cost(graph, node, every))
                is_register = node.op is Op.INPUT and node.values[0] < registers
                reads.append([node.values[0]] if is_register else [first + arg for arg in node.args])
            return first

        for every, graph in stream.stages:
            first = add(graph, every)
            for register, node in writes(graph).items():
                reads[register].append(first + node)
                costs[register] = costs[register] + [3, 0, 1.3 / every, 0]
        first = add(stream.features, samples_per_answer)
        cones = [_cone(reads, first + node) for node in stream.features[-1].args]
        parts, ends = np.concatenate(cones), np.cumsum([0, *map(len, cones)])
        self._needs = csr_array((np.ones(len(parts)), parts, ends), shape=(len(cones), len(costs)))
        self._cones, self._costs = cones, np.array(costs)

    def total(self, chosen: Iterable[int]) -> Costs:
        """Return the cost of the stream of these features."""
        return _BASE + self._costs[self._users(chosen) > 0].sum(axis=0)

    def marginal(self, chosen: list[int]) -> Costs:
        """Return what each feature adds to the others of `chosen`, of shape (features, units)."""
        users = self._users(chosen)[:, None]
        costs = self._needs @ (self._costs * (users == 0))
        for feature in chosen:
            costs[feature] = (self._costs[cone := self._cones[feature]] * (users[cone] == 1)).sum(axis=0)
        return costs

    def _users(self, chosen: Iterable[int]) -> NDArray[np.intp]:
        users = np.zeros(len(self._costs), np.intp)
        for feature in chosen:
            users[self._cones[feature]] += 1
        return users


class Allowance(NamedTuple):
    """What a set of features may cost, together with the model that reads them.

    `limits` is infinite in a unit that is free. The model takes `per_feature` for each feature, and `scale`
    corrects the estimate of the whole.
    """

    model: CostModel
    limits: Costs
    per_feature: Costs
    scale: Costs

    @classmethod
    def of(cls, stream: Stream, length: int, outputs: int, limits: Mapping[str, float]) -> "Allowance":
        """Return the allowance beside a linear model of so many outputs. `length` is a typical clip's."""
        every = length if stream.is_clip else stream.hop
        per_feature = np.array([12 + outputs, 2, (8 + 8 * outputs) / every, 70 * outputs])
        bounds = np.array([limits.get(unit, np.inf) for unit in UNITS], float)
        return cls(CostModel(stream, every), bounds, per_feature, np.ones(len(UNITS)))

    def used(self, chosen: list[int]) -> Costs:
        return self.scale * (self.model.total(chosen) + len(chosen) * self.per_feature)

    def prices(self, chosen: list[int]) -> NDArray[np.float64]:
        """Return the share of the limits that each feature takes, or infinity if it does not fit.

        Without a limit, the price rises a little with the flash. Some first feature always fits.
        """
        added = self.scale * (self.model.marginal(chosen) + self.per_feature)
        if np.isinf(self.limits).all():
            return added[:, 0] ** _FLASH_POWER
        used, limits = self.used(chosen), np.maximum(self.limits, 1)
        # The unit that is running out weighs most. In a loose budget, that is the number of features.
        prices = added @ ((used / limits) ** 2 / limits) + (1 + len(chosen)) ** 2 / MAX_FEATURES**3
        fits = np.asarray((used + added <= limits).all(axis=1))
        fits[chosen] = True
        if not chosen and not fits.any():
            fits = prices <= np.quantile(prices, 0.1)
        return np.where(fits, prices, np.inf)


def _cone(reads: list[list[int]], root: int) -> NDArray[np.intp]:
    seen, pending = {root}, [root]
    while pending:
        new = set(reads[pending.pop()]) - seen
        seen |= new
        pending += new
    return np.array(sorted(seen))


def _register_cost(low: int, high: int, reset: int) -> Costs:
    bits = (high - low).bit_length()
    return np.array([6 * (reset != 0), 1 if bits <= 8 else 2 if bits <= 16 else 4, 0, 3 * bits], float)


def _node_cost(graph: Graph, node: Node, every: int) -> Costs:
    widths = sorted((each.high - each.low).bit_length() for each in (graph[arg] for arg in node.args))
    if node.op is Op.SUM:
        adders = len(node.args) - 1 + (node.values[0] != 0)
        instructions = float(adders + sum(abs(weight) != 1 for weight in node.values[1:]))
        gates = float(_ADDER_GATES * adders * (widths[0] + widths[-1]) / 2)
    else:
        instructions, per_bit = _PRICES[node.op]
        gates = per_bit * max(widths, default=0)
    table = 2 * len(node.values) if node.op is Op.LOOKUP else 0
    run = instructions + _LOG_INSTRUCTIONS * (node.op is Op.LOG)
    return np.array([2 * instructions + table, 0, run / every, gates])
