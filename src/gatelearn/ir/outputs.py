"""Describe a circuit's outputs: what its answer means, and the class scores behind it.

The answer is an integer, which is an index into an array of labels or a number on a `Scale`. `with_tie_bias`
and `with_reject` rewrite the last decision of a graph that compares class scores.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from gatelearn.ir.box import Box
from gatelearn.ir.graph import Graph, GraphBuilder, Op

UNSURE = "unsure"  # the answer that `reject` adds


@dataclass(frozen=True)
class Scale:
    """The output is one of the integers `low..high`, and stands for `step` times itself.

    With a `size`, the answer is a vector of so many such integers, and the graph ends in a VECTOR node.
    """

    low: int
    high: int
    step: float = 1.0
    size: int = 0

    @classmethod
    def of(cls, graph: Graph, step: float = 1.0) -> "Scale":
        """Return the scale of a graph's last node."""
        last = graph[-1]
        return cls(last.low, last.high, step, len(last.args) if last.op is Op.VECTOR else 0)

    def __getitem__(self, outputs: NDArray[Any]) -> NDArray[Any]:
        if self.step == 1:
            return outputs
        # 3 / 10 is the float64 nearest to 0.3, and 3 * 0.1 is not.
        return outputs / (1 / self.step) if (1 / self.step).is_integer() else outputs * self.step


Labels = NDArray[Any] | Scale


def plain_labels(labels: list[Any]) -> list[int | float | str]:
    """Return the labels as values that JSON can hold."""
    return [label if isinstance(label, int | float) else str(label) for label in labels]


def is_signed(labels: Labels) -> bool:
    return isinstance(labels, Scale) and labels.low < 0


def vector_size(labels: Labels) -> int:
    """Return the number of elements of an answer that is a vector, or else 0."""
    return labels.size if isinstance(labels, Scale) else 0


def output_bits(labels: Labels) -> int:
    """Return the width of the whole answer. A vector's elements lie side by side, the first lowest."""
    return element_bits(labels) * max(1, vector_size(labels))


def element_bits(labels: Labels) -> int:
    """Return the width of one integer of the answer, which is in two's complement if it can be negative."""
    if not isinstance(labels, Scale):
        return max(1, (len(labels) - 1).bit_length())
    if is_signed(labels):
        return 1 + max(~labels.low, labels.high).bit_length()
    return max(1, labels.high.bit_length())


def rows_differ(given: NDArray[Any], expected: NDArray[Any]) -> NDArray[Any]:
    """Return for each row whether two arrays of answers differ, be they single or vectors."""
    differs = given != expected
    return differs.any(axis=1) if differs.ndim > 1 else differs


def from_bits(bits: NDArray[Any], width: int, signed: bool) -> NDArray[Any]:
    """Return unsigned words of `width` bits as integers, read in two's complement if `signed`."""
    return bits - (bits >> (width - 1) << width) if signed else bits


class Scores(NamedTuple):
    """The score outputs: a graph node for each class, or for two classes one for the second's lead."""

    nodes: tuple[int, ...]
    bits: int  # of each, in two's complement
    unit: float  # what 1 is worth in the model's own scores


def scores_of(graph: Graph, unit: float) -> Scores | None:
    """Return the scores that the graph's last decision compares, or None if it ends in no such decision."""
    last = graph[-1]
    if last.op is Op.SELECT:  # as `with_reject` leaves it, with a constant on one side
        last = max((graph[branch] for branch in last.args[1:]), key=lambda node: len(node.args))
    if last.op not in (Op.ARGMAX, Op.AT_LEAST):
        return None
    ends = [end for node in last.args for end in (graph[node].low, graph[node].high)]
    return Scores(last.args, output_bits(Scale(min(-1, *ends), max(0, *ends))), unit)


def with_tie_bias(rule: Graph, box: Box, slack: int) -> Graph:
    """Bias each class by `slack` over the next, so that of scores this close the first class wins."""
    graph = GraphBuilder(box)
    nodes = graph.embed_all(rule, [graph.input(feature) for feature in range(len(box))])
    scores = [nodes[score] for score in rule[-1].args]
    if rule[-1].op is Op.AT_LEAST:
        return graph.finish(graph.at_least(scores[0], rule[-1].values[0] + slack))
    return graph.finish(graph.argmax([graph.sum([(1, own)], -at * slack) for at, own in enumerate(scores)]))


def with_reject(rule: Graph, box: Box, lead: int, unsure: int) -> Graph:
    """Return a graph that gives `unsure` where the best score is less than `lead` ahead of the next.

    `rule` must end in the comparison of its scores.
    """
    graph = GraphBuilder(box)
    nodes = graph.embed_all(rule, [graph.input(feature) for feature in range(len(box))])
    best, *others = (nodes[score] for score in rule[-1].args)
    if others:
        second = graph.lesser(best, others[0])
        best = graph.maximum(best, others[0])
        for score in others[1:]:
            best, second = graph.maximum(best, score), graph.maximum(second, graph.lesser(best, score))
        close = graph.invert(graph.at_least(graph.sum([(1, best), (-1, second)]), lead))
    else:
        close = graph.all_of([graph.at_least(best, 1 - lead), graph.invert(graph.at_least(best, lead))])
    return graph.finish(graph.select(close, graph.constant(unsure), nodes[-1]))
