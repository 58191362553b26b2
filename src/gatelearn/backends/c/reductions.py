"""Find the sums, maxima and minima that run over an array, and write each as one loop.

A sum may be of the elements' squares or magnitudes, as a distance is. A maximum or minimum is a chain of
nodes with two arguments each.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from gatelearn.backends.c.expressions import (
    Value,
    block,
    common_type,
    constant,
    declaration,
    exceeds,
    loop,
    magnitude,
)
from gatelearn.backends.c.writer import Array, Names
from gatelearn.ir.graph import Graph, Op

_MIN_LENGTH = 4

Home = Callable[[int], tuple[Array, int] | None]  # gives a node's array and its position there


class Reduction(NamedTuple):
    """A run of an array's elements within a node. A sum is `weight` times their total, plus the `rest`."""

    op: Op  # MAX or MIN; or for a sum, what is done to each element: PRODUCT, ABS or nothing (SUM)
    array: Array  # from the run's first element on
    ranges: list[tuple[int, int]]  # of what each element gives
    weight: int
    rest: list[tuple[int, int]]  # the (weight, node) of the other arguments

    def write(self, names: Names, outer: Names) -> tuple[list[str], Value]:
        """Return the loop, and the variable that it leaves its result in."""
        lows, highs = zip(*self.ranges, strict=True)
        element = self.array.at("at")
        if self.op in (Op.MAX, Op.MIN):
            is_max, ctype = self.op is Op.MAX, common_type(element)
            name = names.fresh("greatest" if is_max else "least", outer)
            start, best = declaration(ctype, name, self.array.at(0), is_const=False)
            better = exceeds(element, best) if is_max else exceeds(best, element)
            step = block(f"if ({better})", [f"{best} = {element.converted(ctype)};"])
            return [start, *loop("at", len(lows), step, 1)], best
        low, high = sum(min(0, end) for end in lows), sum(max(0, end) for end in highs)
        ctype = common_type(element, low=low, high=high)
        stem = {Op.PRODUCT: "squares", Op.ABS: "magnitudes"}.get(self.op, "total")
        start, total = declaration(ctype, names.fresh(stem, outer), constant(0), is_const=False)
        read, element = declaration(ctype, Names(names).fresh("element", outer), element)
        term = (
            f"{element} * {element}"
            if self.op is Op.PRODUCT
            else magnitude(element)
            if self.op is Op.ABS
            else element
        )
        return [start, *loop("at", len(lows), [read, f"{total} += {term};"])], total.within(
            sum(lows), sum(highs)
        )


def find_reduction(graph: Graph, index: int, home: Home, fanouts: Mapping[int, int]) -> Reduction | None:
    """Return the longest run among the arguments of a SUM, or of a chain of MAX or MIN, or None."""
    node = graph[index]
    if node.op is Op.SUM:
        terms = list(zip(node.values[1:], node.args, strict=True))
    else:
        terms, pending = [], list(node.args)
        while pending:
            if graph[arg := pending.pop()].op is node.op and fanouts[arg] == 1:
                pending += graph[arg].args
            else:
                terms.append((1, arg))
    runs = defaultdict[tuple[Op, int, Array], dict[int, int]](dict)
    for weight, arg in terms:
        op, element = node.op, arg
        if (
            op is Op.SUM
            and not home(arg)
            and graph[arg].op in (Op.PRODUCT, Op.ABS)
            and len({*graph[arg].args}) == 1
        ):
            op, element = graph[arg].op, graph[arg].args[0]
        if found := home(element):
            runs[op, weight, found[0]][found[1]] = arg
    for (op, weight, array), run in sorted(runs.items(), key=lambda entry: -len(entry[1])):
        if _MIN_LENGTH <= len(run) == max(run) - min(run) + 1:
            taken, ranges = set(run.values()), [graph[arg][-2:] for arg in run.values()]
            rest = [term for term in terms if term[1] not in taken]
            return Reduction(op, array._replace(start=array.start + min(run)), ranges, weight, rest)
    return None
