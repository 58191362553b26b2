"""From a model to a circuit."""

from typing import Any

from gatelearn.circuit.circuit import Circuit, index_bits
from gatelearn.circuit.lowering import lower
from gatelearn.circuit.parts import split
from gatelearn.data.box import Box
from gatelearn.errors import InputError
from gatelearn.frontends import tsetlin
from gatelearn.synthesis.optimise import optimise


def compile(model: Any, box: Box | None = None, *, effort: float = 0) -> Circuit:
    """The circuit that gives the model's label at every point of the box.

    A model that was trained on a box, or on 0/1 columns, needs none. `effort` is seconds of search for
    fewer gates; with any, the result depends on the machine's speed.
    """
    if not 0 <= effort < float("inf"):
        raise InputError(f"expected effort to be 0 or more seconds, got {effort!r}")
    box = tsetlin.box_for(model, box)
    graph = tsetlin.translate(model, box)
    netlist = lower(graph, box, index_bits(model.classes_))
    return Circuit(box, model.classes_, graph, optimise(split(netlist), effort))
