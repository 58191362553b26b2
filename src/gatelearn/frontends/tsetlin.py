"""A Tsetlin machine is logic already: comparators, clauses, counts and an argmax."""

import numpy as np
from numpy.typing import NDArray

from gatelearn.circuit.graph import Graph, GraphBuilder
from gatelearn.data.booleanizer import Booleanizer
from gatelearn.data.box import Box
from gatelearn.data.grid import nearest_points
from gatelearn.errors import InputError
from gatelearn.tsetlin.classifier import TsetlinClassifier


def translate(model: TsetlinClassifier, box: Box) -> Graph:
    graph, clauses = GraphBuilder(box), model.automata_.clauses
    literals = []
    for feature, bound in zip(
        model.encoder_.columns_.tolist(), _bounds(model.encoder_, box).tolist(), strict=True
    ):
        bit = graph.at_least(graph.input(feature), bound)
        literals += [bit, graph.invert(bit)]
    votes = [
        graph.sum(
            (weight, graph.all_of(literals[literal] for literal in included))
            for weight, included in clauses.of_class(index)
        )
        for index in range(clauses.n_classes)
    ]
    return graph.finish(graph.argmax(votes))


def own_box(model: TsetlinClassifier) -> Box | None:
    """The box that the model was given, or the one that 0/1 columns imply."""
    if model.encoder_.box is None and model.encoder_.passes_through:
        return Box([(0, 1)] * model.n_features_in_)
    return model.encoder_.box


def _bounds(encoder: Booleanizer, box: Box) -> NDArray[np.int64]:
    """For each bit, the first point that sets it, or `high + 1`, which is the gap's point if there is one.

    It is found by bisection with the model's own arithmetic, so no rounding can set the two apart.
    """
    if (unexpected := box.each("missing") & ~encoder.gaps_).any():
        name = box.names[int(unexpected.argmax())]
        raise InputError(
            f"the box allows gaps in {name!r}, but the model saw none there; train it on such rows"
        )

    def per_bit(of: Box, *attributes: str) -> list[NDArray[np.int64]]:
        return [of.each(attribute)[encoder.columns_] for attribute in attributes]

    low, high, origin, step = per_bit(box, "low", "high", "origin", "step")
    unset, first_set = low - 1, high + 1
    while (still_open := first_set - unset > 1).any():
        middle = (unset + first_set) // 2
        seen = origin + step * middle
        if encoder.box is not None:
            points = nearest_points(seen, *per_bit(encoder.box, "origin", "step"))
            seen = np.clip(points, *per_bit(encoder.box, "low", "high"))
        is_set = seen >= encoder.thresholds_
        unset = np.where(still_open & ~is_set, middle, unset)
        first_set = np.where(still_open & is_set, middle, first_set)
    return first_set
