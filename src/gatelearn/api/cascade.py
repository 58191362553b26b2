"""Combine circuits into one: a cascade (López et al., Algorithm 3) or a majority vote."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gatelearn.api.logic_files import gates_graph
from gatelearn.errors import InputError
from gatelearn.frontends.cascade import (
    CascadeStage,
    cascade_graph,
    output_for,
    union_box,
    union_labels,
    vote_graph,
)
from gatelearn.ir.box import Box
from gatelearn.ir.circuit import Circuit, circuit_from_graph
from gatelearn.ir.graph import Graph
from gatelearn.ir.outputs import Labels
from gatelearn.ir.provenance import Provenance
from gatelearn.opt.effort import smallest_circuit


def cascade(
    principal: Circuit,
    secondary: Circuit | Mapping[Any, Circuit],
    virtual_class: Any = None,
    *,
    effort: float = 0,
) -> Circuit:
    """Return a circuit that gives the principal's answer, or the secondary's where that is `virtual_class`.

    For several virtual classes, `secondary` maps each to its circuit. Features are matched by name, or by
    position if they have none, and each circuit clamps them to its own ranges.
    """
    if isinstance(secondary, Mapping) == (virtual_class is not None):
        raise InputError(
            "expected a secondary circuit and its virtual_class, or only a mapping such as {6: secondary}"
        )
    pairs = list(secondary.items()) if isinstance(secondary, Mapping) else [(virtual_class, secondary)]
    circuits = _checked([principal, *(circuit for _, circuit in pairs)])
    virtual = [output_for(principal.labels, label) for label, _ in pairs]
    labels = union_labels([circuit.labels for circuit in circuits], virtual)
    return _joined(
        circuits, labels, lambda box, stages: cascade_graph(box, labels, stages, virtual), "cascade", effort
    )


def vote(circuits: Iterable[Circuit], *, effort: float = 0) -> Circuit:
    """Return a circuit that gives the label that most of `circuits` give, and the smallest of those that tie.

    Features are matched as in `cascade`.
    """
    voters = _checked(list(circuits) if isinstance(circuits, Iterable) else [])
    labels = union_labels([circuit.labels for circuit in voters])
    return _joined(voters, labels, lambda box, stages: vote_graph(box, labels, stages), "vote", effort)


def _checked(circuits: list[Circuit]) -> list[Circuit]:
    if not circuits:
        raise InputError("expected a list of circuits, got none")
    for circuit in circuits:
        if not isinstance(circuit, Circuit):
            raise InputError(
                f"expected a Circuit, got {type(circuit).__name__}; call gatelearn.compile first"
            )
    return circuits


def _joined(
    circuits: Sequence[Circuit],
    labels: Labels,
    join: Callable[[Box, list[CascadeStage]], Graph],
    route: str,
    effort: float,
) -> Circuit:
    """Join the circuits twice: as graphs for the word-level form, and as optimised AIGs for the gates."""
    box = union_box([circuit.box for circuit in circuits])
    words = [CascadeStage(part.box, part.labels, part.graph) for part in circuits]
    gates = [
        CascadeStage(part.box, part.labels, gates_graph(part.aig, part.box, part.labels)) for part in circuits
    ]
    absent_meanings = {part.provenance.absent for part in circuits}
    approximate = sum(bool(part.provenance.approximation) for part in circuits)
    provenance = Provenance(
        route=route,
        approximation={"stages": approximate} if approximate else None,
        margin=max(circuit.margin for circuit in circuits),
        stages=[{"route": part.route, "gates": part.gates, "margin": part.margin} for part in circuits],
        absent=absent_meanings.pop() if len(absent_meanings) == 1 else None,
    )
    joined = circuit_from_graph(box, labels, join(box, gates), provenance)
    return smallest_circuit([replace(joined, graph=join(box, words))], effort)
