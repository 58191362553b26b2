"""Check that a circuit's gates give a model's answers.

A box that is small enough is enumerated, and the two are compared at every point. Otherwise the model is
translated again by the route that the circuit's provenance records, the gates are proved equivalent to that
translation, and circuit and model are compared on test vectors. If the circuit has a margin, only points
whose score margin is larger count. The user's own rows, if given, are compared with the model's own call.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.frontends import margins, routes
from gatelearn.frontends.adapter import InputFormat, ModelAdapter, check_predicts
from gatelearn.frontends.boxes import whole_ports
from gatelearn.frontends.enumeration import MAX_POINTS
from gatelearn.frontends.plan import Plan
from gatelearn.frontends.reference import Reference, answers_at
from gatelearn.frontends.registry import Planner
from gatelearn.frontends.window_features import split_pipeline
from gatelearn.ir.box import Points
from gatelearn.ir.circuit import Circuit, renumbered
from gatelearn.ir.outputs import UNSURE, Scale, rows_differ, vector_size
from gatelearn.ir.simulation import is_enumerable, random_points
from gatelearn.verification.approximation import verify_approximate
from gatelearn.verification.equivalence import (
    BY_CONSTRUCTION,
    CounterexampleSearch,
    compare_circuits,
    verify_exhaustively,
)
from gatelearn.verification.test_vectors import generate_test_vectors
from gatelearn.verification.verdict import Finding, Verdict, first_difference
from gatelearn.wrappers.boosters import with_predict
from gatelearn.wrappers.network_model import NetworkModel, with_output_of

_POINTS_BEYOND = 4096


def verify(circuit: Circuit, model: Any, points: Points | None = None, *, data: Any = None) -> Verdict:
    """Compare circuit and model at every point of a small box, or prove the gates equal to a new translation.

    That translation is right by construction, and is tested too: on `points`, which by default lie on both
    sides of each threshold and near each boundary. `data` are rows just as you pass them to the model; the
    circuit must give its answer to each that lies on the grid and outside the margin.
    """
    if not isinstance(circuit, Circuit):
        raise InputError(f"expected a Circuit and then its model, got {type(circuit).__name__} first")
    if signal := split_pipeline(model):
        if not signal.has_stream_of(circuit):
            return Verdict(Finding.UNDECIDED, "the circuit's window features are not those of the pipeline")
        points = None if points is None else signal.points_of(circuit, points)
        circuit, model, data = signal.classifier_of(circuit), signal.model, signal.rows(data)
    planner, provenance = Planner(adapter := as_compiled(circuit, model)), circuit.provenance
    if not provenance.approximation and (fault := _fault_beyond(circuit, adapter)) is not None:
        return fault
    if data is None and provenance.approximation:
        return verify_approximate(circuit, adapter.answers)
    if data is None:
        return _on_the_box(circuit, planner, points)
    meaning = adapter.final.output if isinstance(adapter.final, NetworkModel) else None
    reference = Reference.of(model, data, provenance.absent, adapter.step, provenance.missing, meaning)
    differs = reference.differs(circuit)
    if provenance.approximation:
        return verify_approximate(circuit, adapter.answers, differs)
    if (fault := fault_in_rows(circuit, planner, reference, differs)) is not None:
        return fault
    if not (verdict := _on_the_box(circuit, planner, points)).passed:
        return verdict
    method = f"{verdict.method}; and compared with the model's own call on {len(differs):,} rows"
    if differs.any():
        method += f", of which {differs.sum():,} differ, off the grid or inside the margin"
    return replace(verdict, method=method)


def fault_in_rows(
    circuit: Circuit, planner: Planner, reference: Reference, differs: NDArray[np.bool_]
) -> Verdict | None:
    """Return a counterexample among the rows that `differs` marks, unless grid or margin explains them."""
    if not differs.any():
        return None
    box, plan = circuit.box, planner.plan if circuit.margin else None
    points = box.quantize(reference.readings)
    wrong = differs & reference.on_grid(whole_ports(box) if circuit.provenance.covers_ports else box)
    if planner.adapter.inlier_range is not None:
        wrong &= planner.adapter.in_inlier_range(points)
    if plan and plan.score_margins and wrong.any():
        wrong[wrong] = plan.score_margins(points[wrong]) > margins.allowed_at(circuit, points[wrong])
    if not wrong.any():  # the others must at least get the model's answer at their points
        return _fault_among(circuit, planner.adapter, plan, points[differs])
    row = int(wrong.argmax())
    given, expected = answers_at(circuit, points[[row]])[0], reference.answers[row]
    method = (
        f"the circuit gives {given} where the model gives {expected}, in row {row + 1:,} of the data "
        f"({wrong.sum():,} of {len(wrong):,} rows are wrong)"
    )
    port_values = box.to_ports(points[[row]])[0].tolist()
    return Verdict(Finding.COUNTEREXAMPLE, method, None, dict(zip(box.names, port_values, strict=True)))


def _fault_beyond(circuit: Circuit, adapter: ModelAdapter) -> Verdict | None:
    """Test the claim that clamping to the box changes no answer, on rows with some features beyond it."""
    box, generator = circuit.box, np.random.default_rng(0)
    if not circuit.provenance.covers_ports or (ports := whole_ports(box)) == box:
        return None
    inside, anywhere = (
        each.readings(random_points(each, _POINTS_BEYOND, generator)) for each in (box, ports)
    )
    readings = np.where(generator.random(inside.shape) < 0.5, inside, anywhere)
    given, points = answers_at(circuit, box.quantize(readings)), ports.quantize(readings)
    expected = replace(adapter, box=ports).answers(points)
    return first_difference(ports, ports.to_ports(points), "the circuit", given, "the model", expected)


def _on_the_box(circuit: Circuit, planner: Planner, points: Points | None) -> Verdict:
    """Check every point of the box, by enumeration or by equivalence to a new translation."""
    adapter, plan = planner.adapter, planner.plan
    fault_among = partial(_fault_among, circuit, adapter, plan)

    box, was_enumerated = circuit.box, circuit.route == routes.ENUMERATION or circuit.provenance.listed
    # The model's label alone cannot check an "unsure" answer or the score outputs.
    if not (circuit.margin or _is_scored(circuit)) and (
        is_enumerable(box) or (was_enumerated and box.size <= MAX_POINTS)
    ):
        return verify_exhaustively(box, fault_among)

    points = generate_test_vectors(circuit) if points is None else points
    if (fault := fault_among(points)) is not None:
        return fault
    if plan is None:
        return Verdict(
            Finding.TESTED, f"run on {len(points):,} points; the model has no translation", len(points)
        )
    return _by_construction(circuit, _recompiled(circuit, adapter, plan), len(points), fault_among)


def as_compiled(circuit: Circuit, model: Any) -> ModelAdapter:
    """Return an adapter that calls the model as it was called when the circuit was compiled."""
    provenance, gives_classes = circuit.provenance, not isinstance(circuit.labels, Scale)
    model = with_predict(model, provenance.missing)
    check_predicts(
        model := with_output_of(model, gives_classes, vector_size(circuit.labels) > 0, provenance.step)
    )
    form = None if provenance.form is None else InputFormat(**provenance.form)
    adapter = ModelAdapter.of(model, circuit.box, provenance.step, form=form)
    only = "hdl" if provenance.covers_ports is None else provenance.only  # 0.2.0 shaped all sums for gates
    only = "c" if provenance.fold else only
    only = None if provenance.shaped_for == "both" else provenance.shaped_for or only
    return replace(adapter, only=only, data_range=provenance.data_range, inlier_range=provenance.inlier_range)


def _by_construction(
    circuit: Circuit, again: Circuit, tested: int, fault_among: CounterexampleSearch
) -> Verdict:
    """Check the circuit's equivalence to `again`, a new translation. `tested` points showed no fault."""
    method = f"{BY_CONSTRUCTION if circuit.has_gates else 'by construction'}, and tested on {tested:,} points"
    proved = Verdict(Finding.EQUIVALENT, method, tested)
    if again.margin:
        what = "float32 sums" if again.route == "quantised" else "scores"
        method = f"wherever the {what} are over {again.margin:.2g} from a tie, {method}"
        if near := circuit.provenance.margin_near_data:
            method += f", with a margin of {near:.2g} within the data's range"
        proved = replace(proved, finding=Finding.BOUNDED, method=method, margin=again.margin)
    if not isinstance(circuit.labels, Scale):
        again = renumbered(again, circuit.labels.tolist())
    same_labels = np.array_equal(again.labels, circuit.labels)  # type: ignore[arg-type]
    if same_labels and (found := compare_circuits(circuit, again, proved, fault_among)) is not None:
        return found
    if circuit.margin and circuit.provenance.form is not None and circuit.provenance.covers_ports is None:
        method = f"run on {tested:,} points; gatelearn 0.2.0 made it, and rounded the scores otherwise"
        return Verdict(Finding.TESTED, method, tested, margin=circuit.margin)
    return Verdict(Finding.UNDECIDED, f"no proof was found, and no fault in {tested:,} points")


def _is_scored(circuit: Circuit) -> bool:
    return bool(circuit.provenance.scores or circuit.provenance.reject)


def _recompiled(circuit: Circuit, adapter: ModelAdapter, plan: Plan) -> Circuit:
    """Translate the model again, by the route and with the settings that the circuit records."""
    provenance, margin = circuit.provenance, circuit.provenance.margin_asked or 0.0
    if _is_scored(circuit):
        return routes.with_scores(adapter, plan, margin, bool(provenance.scores), provenance.reject)
    if circuit.route == routes.CELLS and (again := routes.by_cells(adapter, plan)):
        return again
    if provenance.ties_to_first and (again := routes.with_ties_to_first(adapter, plan, margin)):
        return again
    again = routes.by_translation(adapter, plan, margin)
    if circuit.route == routes.BDD and not again.margin:
        return routes.as_bdd(adapter, again) or again
    # Only circuits saved by 0.2.0 have exceptions.
    return routes.patched(adapter, again, np.array(provenance.exceptions or [], np.int64))


def _fault_among(
    circuit: Circuit, adapter: ModelAdapter, plan: Plan | None, points: Points
) -> Verdict | None:
    """Return the first of `points` outside the margin at which circuit and model differ, if there is one."""
    given, expected = answers_at(circuit, points), adapter.answers(points)
    if circuit.provenance.reject:
        points, given, expected = (rows[given != UNSURE] for rows in (points, given, expected))
    if circuit.margin and plan and plan.score_margins and (differs := rows_differ(given, expected)).any():
        counts = plan.score_margins(points[differs]) > margins.allowed_at(circuit, points[differs])
        points, given, expected = (rows[differs][counts] for rows in (points, given, expected))
    box = circuit.box
    return first_difference(box, box.to_ports(points), "the circuit", given, "the model", expected)
