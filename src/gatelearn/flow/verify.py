"""Whether a circuit's gates give a model's answers."""

import warnings
from typing import Any

import numpy as np

from gatelearn.circuit.circuit import Circuit
from gatelearn.circuit.clamp import wire_values, wrap
from gatelearn.circuit.lowering import lower
from gatelearn.circuit.parts import split
from gatelearn.circuit.probes import every_point, is_listable, telling_points
from gatelearn.circuit.verdict import Finding, Verdict, first_difference
from gatelearn.data.box import Points
from gatelearn.frontends import tsetlin
from gatelearn.synthesis.prove import parts_agree, prove_equal


def verify(circuit: Circuit, model: Any, points: Points | None = None) -> Verdict:
    """Compare on every point if the box can be listed. Else prove the gates equal to the model's translation.

    That translation is exact by construction, and is tested too: on `points`, which by default lie on both
    sides of each threshold.
    """
    box = tsetlin.box_for(model, circuit.box)
    if is_listable(box):
        faults = (_fault_among(circuit, model, batch) for batch in every_point(box))
        proved = Verdict(Finding.EQUIVALENT, f"run on every point ({box.size:,})", box.size)
        return next((fault for fault in faults if fault is not None), proved)
    points = telling_points(circuit) if points is None else points
    if (fault := _fault_among(circuit, model, points)) is not None:
        return fault
    if np.array_equal(model.classes_, circuit.labels):
        translated = lower(tsetlin.translate(model, box), box, circuit.output_bits)
        method = f"by construction, with each optimised part proved, and tested on {len(points):,} points"
        if parts_agree(split(translated), circuit.parts):
            return Verdict(Finding.EQUIVALENT, method, len(points))
        proof = prove_equal(wrap(translated, box), wrap(circuit.netlist, box))
        if proof.finding is Finding.EQUIVALENT:
            return Verdict(proof.finding, method, len(points))
        if proof.inputs is not None:
            found = box.from_wires(wire_values(box, proof.inputs)[None])
            if (fault := _fault_among(circuit, model, found)) is not None:
                return fault
    return Verdict(Finding.UNDECIDED, f"no proof was found, and no fault in {len(points):,} points")


def _fault_among(circuit: Circuit, model: Any, points: Points) -> Verdict | None:
    box = circuit.box
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        expected = model.predict(box.readings(points))
    given = circuit.labels[circuit.evaluate(points)]
    return first_difference(box, box.to_wires(points), "the circuit", given, "the model", expected)
