"""A Tsetlin machine is logic already: comparators, clauses, counts and an argmax."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.circuit.graph import GraphBuilder
from gatelearn.data.booleanizer import Booleanizer
from gatelearn.data.box import Box
from gatelearn.errors import InputError
from gatelearn.frontends.bisection import first_points
from gatelearn.frontends.plan import Plan, Translation, Unsupported
from gatelearn.frontends.subject import Subject
from gatelearn.tsetlin.classifier import TsetlinClassifier


def plan(subject: Subject) -> Plan | None:
    if not isinstance(subject.final, TsetlinClassifier):
        return None
    if subject.steps:
        raise Unsupported(f"{type(subject.steps[0]).__name__} before a Tsetlin machine has no translation")
    _check_box(subject.final.encoder_, subject.box)
    return Plan("clauses", lambda _: _translate(subject.final, subject.box))


def own_box(model: Any) -> Box | None:
    """The box that a machine was given, or the one that 0/1 columns imply."""
    if not isinstance(model, TsetlinClassifier):
        return None
    binary = Box([(0, 1)] * model.n_features_in_) if model.encoder_.passes_through else None
    return model.encoder_.box or binary


def _translate(model: TsetlinClassifier, box: Box) -> Translation:
    graph, clauses, encoder = GraphBuilder(box), model.automata_.clauses, model.encoder_

    def reaches(readings: NDArray[np.float64]) -> NDArray[np.bool_]:
        seen = readings if encoder.box is None else encoder.box.nearest(readings, encoder.columns_)
        return seen >= encoder.thresholds_

    # A gap is above every threshold, and so is its point.
    bounds = first_points(box, encoder.columns_, reaches)
    literals = []
    for feature, bound in zip(encoder.columns_.tolist(), bounds.tolist(), strict=True):
        bit = graph.at_least(graph.input(feature), bound)
        literals += [bit, graph.invert(bit)]
    votes = [
        graph.sum(
            (weight, graph.all_of(literals[literal] for literal in included))
            for weight, included in clauses.of_class(index)
        )
        for index in range(clauses.n_classes)
    ]
    if limit := model.vote_limit_:
        least, most = graph.constant(-limit), graph.constant(limit)
        votes = [graph.minimum(graph.maximum(total, least), most) for total in votes]
    if len(votes) == 1:  # a lone bank stands for the second class, which wins from a sum of 0
        votes = [graph.constant(-1), *votes]
    return Translation(graph.finish(graph.argmax(votes)), unit=1.0)


def _check_box(encoder: Booleanizer, box: Box) -> None:
    if (unexpected := box.each("missing") & ~encoder.gaps_).any():
        name = box.names[int(unexpected.argmax())]
        raise InputError(
            f"the box allows gaps in {name!r}, but the model saw none there; train it on such rows"
        )
    for feature, own in zip(box, encoder.box or (), strict=False):
        if feature.categories != own.categories:
            raise InputError(
                f"{feature.name!r}: expected the model's categories {list(own.categories)}, "
                f"got {list(feature.categories)}; compile on the box that it was trained with"
            )
