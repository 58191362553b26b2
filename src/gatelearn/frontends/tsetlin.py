"""A Tsetlin machine is logic already: comparators, clauses, counts and an argmax."""

from dataclasses import replace
from typing import Any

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


def box_for(model: Any, box: Box | None) -> Box:
    """The given box, checked against the model and with its names; else the model's own."""
    if not isinstance(model, TsetlinClassifier):
        raise InputError(f"expected a TsetlinClassifier, got {type(model).__name__}")
    if not model.__sklearn_is_fitted__():
        raise InputError("expected a fitted model, got an unfitted TsetlinClassifier; call fit first")
    own = model.encoder_.box
    box = box or own or (Box([(0, 1)] * model.n_features_in_) if model.encoder_.passes_through else None)
    if box is None:
        raise InputError("expected a box for a model of real-valued columns; pass gatelearn.Box.from_data(X)")
    if len(box) != model.n_features_in_:
        raise InputError(
            f"expected a box of {model.n_features_in_} features, as the model has, got {len(box)}"
        )
    names = own.names if own and own.named else tuple(getattr(model, "feature_names_in_", box.names))
    if box.named and box.names != names:
        raise InputError(
            f"expected a box of the features {list(names)}, in that order, got {list(box.names)}"
        )
    return Box(replace(feature, name=name) for feature, name in zip(box, names, strict=True))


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
