"""A decision diagram that knows some points."""

import numpy as np
from numpy.typing import NDArray

from gatelearn.circuit.diagram import FREE, Diagram, core_inputs, distinct, interleaved
from gatelearn.circuit.graph import GraphBuilder
from gatelearn.circuit.nodes import Graph
from gatelearn.data.box import Box, Points


def from_points(box: Box, points: Points, outputs: NDArray[np.int64], elsewhere: int) -> Diagram:
    """It gives each of the points, which all differ, its output."""
    bits, codes = interleaved(box), points - box.each("low")
    nodes, count, levels = np.zeros(len(points), np.int64), 1, []
    for feature, place in bits:
        taken, nodes = distinct(2 * nodes + (codes[:, feature] >> place & 1))
        branches = np.full(2 * (count + 1), len(taken))  # each level ends with a node for all other points
        branches[taken] = np.arange(count := len(taken))
        levels.append(branches.reshape(-1, 2))
    leaves = np.full(count + 1, elsewhere)
    leaves[nodes] = outputs
    return Diagram.reduce(core_inputs(box, bits), levels, leaves)


def with_exceptions(rule: Graph, box: Box, points: Points, outputs: NDArray[np.int64]) -> Graph:
    """The rule, but for these points."""
    graph = GraphBuilder(box)
    usual = graph.embed(rule, [graph.input(feature) for feature in range(len(box))])
    diagram = from_points(box, points, outputs, FREE)
    return graph.finish(
        diagram.add_to(graph, lambda output: usual if output == FREE else graph.constant(output))
    )
