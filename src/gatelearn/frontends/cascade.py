"""Classifiers joined into one graph: cascades (López et al., Algorithm 3) and votes."""

from collections.abc import Sequence
from typing import NamedTuple

from gatelearn.circuit.graph import GraphBuilder
from gatelearn.circuit.nodes import Graph
from gatelearn.circuit.outputs import Labels, Scale
from gatelearn.data.box import Box
from gatelearn.frontends.cascade_boxes import inputs_for
from gatelearn.frontends.cascade_labels import relabelled


class Stage(NamedTuple):
    box: Box
    labels: Labels
    graph: Graph

    def add_to(self, graph: GraphBuilder, box: Box, labels: Labels) -> tuple[int, int]:
        """Its own output, and the same as one of `labels`."""
        output = graph.embed(self.graph, inputs_for(graph, box, self.box))
        return output, relabelled(graph, output, self.labels, labels)


def cascade_graph(box: Box, labels: Labels, stages: Sequence[Stage], virtual: Sequence[int]) -> Graph:
    """Where the first stage's output is `virtual[i]`, stage `i + 1` answers."""
    graph = GraphBuilder(box)
    (selector, answer), *others = (stage.add_to(graph, box, labels) for stage in stages)
    for output, (_, other) in zip(virtual, others, strict=True):
        answer = graph.select(_equal(graph, selector, graph.constant(output)), other, answer)
    return graph.finish(answer)


def vote_graph(box: Box, labels: Labels, stages: Sequence[Stage]) -> Graph:
    """The commonest answer, and the smallest of those that tie."""
    graph = GraphBuilder(box)
    votes = [stage.add_to(graph, box, labels)[1] for stage in stages]
    low, high = (labels.low, labels.high) if isinstance(labels, Scale) else (0, len(labels) - 1)
    # Votes are counted for each label, or for each voter's answer if that takes fewer counts.
    options = list(map(graph.constant, range(low, high + 1))) if high - low < len(votes) else votes
    counts = [graph.sum((1, _equal(graph, vote, option)) for vote in votes) for option in options]
    best, most = options[0], counts[0]
    for option, count in zip(options[1:], counts[1:], strict=True):
        smaller = graph.at_least(graph.sum([(1, best), (-1, option)]), 1)
        wins = graph.at_least(graph.sum([(1, count), (-1, most), (1, smaller)]), 1)
        best, most = graph.select(wins, option, best), graph.select(wins, count, most)
    return graph.finish(best)


def _equal(graph: GraphBuilder, first: int, second: int) -> int:
    value, highest = graph.bounds(second)
    if value != highest:
        first, value = graph.sum([(1, min(first, second)), (-1, max(first, second))]), 0
    return graph.all_of([graph.at_least(first, value), graph.invert(graph.at_least(first, value + 1))])
