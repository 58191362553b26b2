"""Build a circuit from a model by one of several routes.

A model is either translated from its own structure, or enumerated: called at every point of the box, or once
in each cell between its thresholds, with the answers stored in a multi-terminal BDD. Each route gives the
same gates every time, so that `verify` can repeat it. `api.compile` chooses among them.
"""

import math
from dataclasses import replace

import numpy as np

from gatelearn.bdd.mtbdd import Mtbdd, with_exceptions
from gatelearn.bdd.reordering import sift
from gatelearn.bdd.to_aig import circuit_from_bdd
from gatelearn.errors import InputError
from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.boxes import thresholds_of
from gatelearn.frontends.enumeration import enumerate_box, with_outputs
from gatelearn.frontends.plan import Plan
from gatelearn.frontends.steps import support_vectors
from gatelearn.ir.box import Box, Points
from gatelearn.ir.circuit import Circuit, word_level_circuit
from gatelearn.ir.graph import GraphBuilder, Op
from gatelearn.ir.outputs import UNSURE, Scale, scores_of, with_reject, with_tie_bias
from gatelearn.ir.provenance import Provenance
from gatelearn.ir.simulation import every_point
from gatelearn.runtime.progress import ProgressCallback, no_progress

# The names of routes are stored in files.
ENUMERATION = "listing"  # the model is called at every point
BDD = "diagram"  # an exact translation is simulated at every point, and rebuilt from its BDD
CELLS = "cells"  # the model is called once in each cell between its thresholds

_MAX_CELLS = 2**18
_MAX_EXCEPTIONS = 4096
_MIN_GATES_PER_NODE = 0.25  # a BDD seldom comes to fewer, for each node that it has before reordering


def by_translation(adapter: ModelAdapter, plan: Plan, margin: float) -> Circuit:
    """Translate the model's own structure, with integer arithmetic precise enough for `margin`."""
    found, provenance = plan.translate(margin), Provenance(route=plan.route)
    if isinstance(found, Mtbdd):
        return circuit_from_bdd(adapter.box, adapter.labels, found, provenance)
    if plan.score_margins:
        provenance = _with_margin(provenance, adapter, found.margin, margin)
    return word_level_circuit(adapter.box, adapter.labels(found.graph), found.graph, provenance)


def _with_margin(provenance: Provenance, adapter: ModelAdapter, margin: float, asked: float) -> Provenance:
    """Record the margin. A kernel SVM that has one is translated as sums, which hold its support vectors."""
    vectors = support_vectors(adapter.final) or None
    return replace(provenance, margin=margin, margin_asked=asked, support_vectors=vectors)


def with_ties_to_first(adapter: ModelAdapter, plan: Plan, margin: float) -> Circuit | None:
    """Translate so that scores which tie in the model go to the first class, as its argmax has it.

    Votes such as 1/3 + 2/3 and 1/2 + 1/2 tie in a forest, and come apart when each leaf is rounded.
    """
    if adapter.classes is None:
        return None
    found = plan.translate(margin / len(adapter.classes))
    if isinstance(found, Mtbdd) or found.unit is None or found.graph[-1].op not in (Op.ARGMAX, Op.AT_LEAST):
        return None
    graph = with_tie_bias(found.graph, adapter.box, math.floor(found.margin / found.unit))
    provenance = Provenance(
        route=plan.route, margin=found.margin * len(adapter.classes), margin_asked=margin, ties_to_first=True
    )
    return word_level_circuit(adapter.box, adapter.labels(graph), graph, provenance)


def with_scores(
    adapter: ModelAdapter, plan: Plan, margin: float, scores: bool, reject: float | None
) -> Circuit:
    """Translate with the class scores as outputs, or with the answer "unsure" for a lead under `reject`."""
    found = plan.translate(margin)
    if isinstance(found, Mtbdd) or found.unit is None or not scores_of(found.graph, found.unit):
        raise InputError(
            f"scores and reject need class scores, and the {plan.route} route has none for this model"
        )
    graph, labels = found.graph, adapter.labels(found.graph)
    if reject is not None:
        labels = np.arange(labels.high + 1) if isinstance(labels, Scale) else labels
        if UNSURE in labels.tolist():
            raise InputError(
                f"reject adds the answer {UNSURE!r}, which is a label already; rename that class"
            )
        graph = with_reject(graph, adapter.box, math.ceil(reject / found.unit - 1e-9), len(labels))
        labels = np.array([*labels.tolist(), UNSURE], object)
    provenance = _with_margin(Provenance(route=plan.route), adapter, found.margin, margin)
    provenance = replace(provenance, scores=bool(scores), reject=reject)
    outputs = scores_of(graph, found.unit) if scores else None
    if graph[-1].low == graph[-1].high:
        raise InputError(f"no score leads by {reject}, so every answer would be {UNSURE!r}; lower reject")
    return word_level_circuit(adapter.box, labels, graph, provenance, outputs)


def patched(adapter: ModelAdapter, circuit: Circuit, points: Points) -> Circuit:
    """Return the circuit, changed to give the model's own answer at `points`."""
    if not len(points):
        return circuit
    points = np.unique(points, axis=0)
    graph = with_exceptions(circuit.graph, adapter.box, points, adapter.outputs(points))
    return word_level_circuit(adapter.box, adapter.labels(graph), graph, circuit.provenance)


def made_exact(adapter: ModelAdapter, circuit: Circuit, exact: Circuit) -> Circuit | None:
    """Patch the circuit wherever it differs from `exact`, or return None if that is at too many points.

    The points come from simulating the whole box, so they reveal nothing about the data.
    """
    wrong: list[Points] = []
    for points in every_point(adapter.box):
        wrong.append(points[circuit.evaluate(points) != exact.evaluate(points)])
        if sum(map(len, wrong)) > _MAX_EXCEPTIONS:
            return None
    circuit = patched(adapter, circuit, np.concatenate(wrong))
    return replace(circuit, provenance=replace(circuit.provenance, margin=0.0, listed=True))


def by_enumeration(
    adapter: ModelAdapter, n_jobs: int | None = None, progress: ProgressCallback = no_progress
) -> Circuit:
    """Call the model at every point of the box, and build the circuit from the BDD of its answers."""
    bdd, answers = enumerate_box(adapter.answers, adapter.box, n_jobs, progress)
    if adapter.classes is None and answers.dtype != np.int64:  # a function whose labels were not known
        adapter = replace(adapter, classes=answers)
    return circuit_from_bdd(
        adapter.box,
        adapter.labels,
        with_outputs(bdd, adapter.outputs_for(answers)),
        Provenance(route=ENUMERATION),
    )


def by_cells(adapter: ModelAdapter, plan: Plan) -> Circuit | None:
    """Enumerate the cells of a model that only compares its inputs with thresholds.

    That is exact on any box, ties included. The result is None for other models, and for too many cells.
    """
    box, finest = adapter.box, plan.translate(0.0)  # so that rounding merges no two leaves
    thresholds = None if isinstance(finest, Mtbdd) else thresholds_of(finest.graph, box)
    if thresholds is None or (cells := Box((0, len(own)) for own in thresholds)).size > _MAX_CELLS:
        return None
    corners = [np.array([feature.low, *own]) for feature, own in zip(box, thresholds, strict=True)]

    def outputs(ranks: Points) -> Points:
        return adapter.outputs(np.column_stack(list(map(np.take, corners, ranks.T))))

    inner, graph = GraphBuilder(cells), GraphBuilder(box)
    table = inner.finish(
        sift(with_outputs(*enumerate_box(outputs, cells)).without_dont_cares()).add_to(inner)
    )
    ranks = [
        graph.sum((1, graph.at_least(graph.input(at), bound)) for bound in own)
        for at, own in enumerate(thresholds)
    ]
    found = graph.finish(graph.embed(table, ranks))
    return word_level_circuit(box, adapter.labels(found), found, Provenance(route=CELLS))


def as_bdd(
    adapter: ModelAdapter, exact: Circuit, n_jobs: int | None = None, any_size: bool = True
) -> Circuit | None:
    """Rebuild an exact circuit from its BDD. Unless `any_size`, return None if that cannot be smaller."""
    bdd = with_outputs(*enumerate_box(exact.evaluate, adapter.box, n_jobs))
    if not any_size and _MIN_GATES_PER_NODE * bdd.size > exact.core_gates:
        return None
    return circuit_from_bdd(adapter.box, adapter.labels, bdd, Provenance(route=BDD))
