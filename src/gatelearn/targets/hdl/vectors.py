"""What the testbenches try."""

import numpy as np
from numpy.typing import NDArray

from gatelearn.circuit.circuit import Circuit
from gatelearn.data.box import Points
from gatelearn.targets.hdl.ports import Port, input_ports, output_ports

_VECTORS_PER_CLASS = 16
_MOST_VECTORS = 512


def choose_vectors(circuit: Circuit, wires: Points) -> tuple[Points, NDArray[np.int64]]:
    """A few of the rows of wire values for each class, with the circuit's answers."""
    wires = wires[np.random.default_rng(0).permutation(len(wires))]
    answers = circuit.evaluate(circuit.box.from_wires(wires))
    order = np.argsort(answers, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(answers[order], answers[order])
    chosen = np.sort(order[rank < max(_VECTORS_PER_CLASS, 128 // len(np.unique(answers)))])[:_MOST_VECTORS]
    return wires[chosen], answers[chosen]


def packed_vectors(circuit: Circuit, wires: Points, answers: NDArray[np.int64]) -> list[tuple[int, int]]:
    """For each row, all inputs as one number and all outputs as another."""
    scores = [circuit.evaluate_scores(circuit.box.from_wires(wires))] if circuit.scores else []
    inputs = _packed(input_ports(circuit.box), wires)
    return list(zip(inputs, _packed(output_ports(circuit), np.column_stack([answers, *scores])), strict=True))


def _packed(ports: list[Port], rows: NDArray[np.int64]) -> list[int]:
    return [
        sum(value % 2**port.bits << port.low for port, value in zip(ports, row, strict=True))
        for row in rows.tolist()
    ]
