"""Prove by induction that no recording takes a stream's registers out of their ranges.

The hypothesis is that every register lies in its range. Two arguments then bound what is written next.

- Affine arithmetic (Comba and Stolfi, 1993) keeps each value as a linear form in the inputs and in rounding
  errors. So it sees that the low-pass `s + x - (s >> k)` contracts, which intervals do not.
- An accumulator grows by a bounded amount each time it is written, and a slower graph clears it.

The arithmetic is exact. A filter whose state rotates, such as a resonator, fits no box, and must saturate.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction

from gatelearn.ir.graph import Graph, Node, Op, log_code
from gatelearn.ir.stream import Stream, writes

_Range = tuple[int, int]
_Form = dict[int, Fraction | int]  # a coefficient for each symbol, which is the node that brought it in
_ONE = -1  # the symbol of the constant term


def check_ranges(stream: Stream) -> None:
    """Raise ValueError unless each node's range and each register's is proved to hold for any recording."""
    _Analysis(stream.features)
    stages = [(every, _Analysis(graph), writes(graph)) for every, graph in stream.stages]
    for at, register in enumerate(stream.registers):
        own = [(every, analysis, nodes[at]) for every, analysis, nodes in stages if at in nodes]
        start = (register.reset, register.reset)
        low, high = _hull([start, *(analysis.ranges[node] for _, analysis, node in own)])

        cases = [(every, *analysis.cases(node, at)) for every, analysis, node in own]
        if period := min((every for every, _, changes in cases if not changes), default=None):
            least, most = _hull([start, *(value for _, values, _ in cases for value in values)])
            for every, _, changes in cases:
                fall, rise = _hull([(0, 0), *changes])
                times = -(-period // every)
                least, most = least + times * fall, most + times * rise
            low, high = max(low, least), min(high, most)

        if low < register.low or high > register.high:
            raise ValueError(
                f"the register {register.name!r} holds {register.low}..{register.high}, "
                f"but is only proved to stay in {low}..{high}"
            )


def _hull(ranges: Iterable[_Range]) -> _Range:
    lows, highs = zip(*ranges, strict=True)
    return min(lows), max(highs)


def _meet(first: _Range, second: _Range) -> _Range:
    return max(first[0], second[0]), min(first[1], second[1])


def _combined(terms: Iterable[tuple[Fraction | int, _Form]]) -> _Form:
    total: _Form = defaultdict(int)
    for weight, form in terms:
        for symbol, coefficient in form.items():
            total[symbol] += weight * coefficient
    return total


class _Analysis:
    """The linear form and the range of each node of a graph. It checks the ranges that the nodes state."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._symbols: dict[int, _Range] = {_ONE: (1, 1)}
        self._forms: list[_Form] = []
        self.ranges: list[_Range] = []
        for index, node in enumerate(graph[:-1]):
            self._symbols[index] = found = self._interval(node)
            self._forms.append(form := self._form(index, node))
            low, high = _meet(found, self._range_of(form))
            if low < node.low or high > node.high:
                raise ValueError(f"a node states {node.low}..{node.high}, but may reach {low}..{high}")
            self.ranges.append((low, high))

    def cases(self, root: int, register: int) -> tuple[list[_Range], list[_Range]]:
        """Return the ranges of the values that a node may give a register, and of what it may add instead."""
        values, changes, pending, seen = [], [], [root], {root}
        while pending:
            node = self._graph[index := pending.pop()]
            if node.op in (Op.SELECT, Op.MAX, Op.MIN):
                pending += set(node.args[-2:]) - seen
                seen.update(node.args[-2:])
                continue
            form = self._forms[index]
            if own := [at for at in form if form[at] == 1 and self._is_input(at, register)]:
                changes.append(self._range_of({**form, own[0]: 0}))
            else:
                values.append(self.ranges[index])
        return values, changes

    def _is_input(self, symbol: int, number: int) -> bool:
        return symbol != _ONE and self._graph[symbol][:3] == (Op.INPUT, (), (number,))

    def _range_of(self, form: _Form) -> _Range:
        """Bound a form whose value is an integer."""
        ends = [[weight * end for end in self._symbols[symbol]] for symbol, weight in form.items()]
        return math.ceil(sum(map(min, ends))), math.floor(sum(map(max, ends)))

    def _form(self, index: int, node: Node) -> _Form:
        forms = [self._forms[arg] for arg in node.args]
        match node.op:
            case Op.CONSTANT:
                return {_ONE: node.low}
            case Op.SUM:
                return _combined(zip(node.values, [{_ONE: 1}, *forms], strict=True))
            case Op.SHIFT if node.values[0] < 64:
                self._symbols[index] = (0, 2 ** node.values[0] - 1)  # the bits that are dropped
                scale = Fraction(1, 2 ** node.values[0])
                return _combined([(scale, forms[0]), (-scale, {index: 1})])
        return {index: 1}

    def _interval(self, node: Node) -> _Range:
        """Bound a node by the ranges of its arguments."""
        args = [self.ranges[arg] for arg in node.args]
        match node.op:
            case Op.SUM:
                ends = [
                    (weight * a, weight * b) for weight, (a, b) in zip(node.values[1:], args, strict=True)
                ]
                return node.values[0] + sum(map(min, ends)), node.values[0] + sum(map(max, ends))
            case Op.SHIFT:
                return args[0][0] >> node.values[0], args[0][1] >> node.values[0]
            case Op.PRODUCT:
                products = [a * b for a in args[0] for b in args[1]]
                return max(0, min(products)) if len(set(node.args)) == 1 else min(products), max(products)
            case Op.MAX | Op.MIN:
                pick = max if node.op is Op.MAX else min
                return pick(args[0][0], args[1][0]), pick(args[0][1], args[1][1])
            case Op.ABS:
                return max(0, args[0][0], -args[0][1]), max(-args[0][0], args[0][1])
            case Op.LOG:
                return log_code(args[0][0], node.values[0]), log_code(args[0][1], node.values[0])
            case Op.LOOKUP:
                return min(node.values), max(node.values)
            case Op.SELECT:
                return _hull(self._branch(node, side) for side in (1, 2))
            case Op.INPUT | Op.CONSTANT:
                return node.low, node.high
        return 0, 1

    def _branch(self, select: Node, side: int) -> _Range:
        """Bound a branch of a select where it is taken, which is what keeps a wrapping counter in range."""
        condition, branch = self._graph[select.args[0]], select.args[side]
        if condition.op is not Op.AT_LEAST:
            return self.ranges[branch]
        (operand,), (bound,) = condition.args, condition.values
        low, high = self.ranges[operand]
        low, high = (max(low, bound), high) if side == 1 else (low, min(high, bound - 1))
        below, above = self._range_of(_combined([(1, self._forms[branch]), (-1, self._forms[operand])]))
        return _meet(self.ranges[branch], (low + below, high + above)) if low <= high else self.ranges[branch]
