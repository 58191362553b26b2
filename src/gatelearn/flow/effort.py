"""The search for fewer gates that `effort=` pays for."""

import time
from dataclasses import replace

import numpy as np

from gatelearn.circuit.circuit import Circuit
from gatelearn.circuit.parts import split
from gatelearn.circuit.probes import every_point
from gatelearn.circuit.rewiring import Walk, make_moves
from gatelearn.circuit.simulator import simulate
from gatelearn.errors import ProofError
from gatelearn.synthesis.optimise import optimise, search

_MOST_SIGNAL_POINTS = 2**29  # bits of memory, twice over, that the walk needs
_SIGNAL_POINTS_PER_CALL = 2**35  # about a tenth of a second
_PATIENCE = 30  # moves for each gate
_SHARE_FOR_ABC = 0.1


def improved(circuit: Circuit, seconds: float) -> Circuit:
    """Where the whole box fits in memory, the walk does most of the work, and ABC gets it unstuck."""
    if circuit.netlist.n_signals * circuit.box.size > _MOST_SIGNAL_POINTS:
        return replace(circuit, parts=search(circuit.parts, seconds))
    deadline, seed = time.monotonic() + seconds, 0
    while circuit.gates and time.monotonic() < deadline:
        circuit, seed = _walked(circuit, deadline, seed), seed + 1
        turn = min(_SHARE_FOR_ABC * seconds, deadline - time.monotonic())
        circuit = replace(circuit, parts=search(optimise(circuit.parts), turn))
    return circuit


def _walked(circuit: Circuit, deadline: float, seed: int) -> Circuit:
    box = circuit.box
    points = np.concatenate(list(every_point(box)))
    codes = zip((points - box.each("low")).T, box, strict=True)
    inputs = np.array([code >> place & 1 for code, feature in codes for place in range(feature.bits)], bool)
    walk, idle = Walk.start(circuit.netlist, inputs, seed), 0
    moves = min(4096, _SIGNAL_POINTS_PER_CALL // (circuit.netlist.n_signals * box.size))
    while idle <= _PATIENCE * walk.gates and time.monotonic() < deadline:
        gates = walk.gates
        make_moves(walk, moves)
        idle = idle + moves if walk.gates == gates else 0
    found = replace(circuit, parts=tuple(split(walk.netlist())))
    before, after = (
        simulate(each.netlist, points - box.each("low"), box.each("bits")) for each in (circuit, found)
    )
    if (before != after).any():
        raise ProofError("rewiring changed the circuit's function; please report this")
    return found
