"""The wrapper in gates: from any wire values to the core's code."""

import numpy as np
from numpy.typing import NDArray

from gatelearn.circuit import arithmetic
from gatelearn.circuit.arithmetic import Word, choose_word, constant_word
from gatelearn.circuit.lowering import split_word
from gatelearn.circuit.netlist import GateBuilder, Netlist
from gatelearn.data.box import Box
from gatelearn.data.feature import FLOAT_INFINITY, Feature


def clamp_netlist(box: Box) -> Netlist:
    """Its inputs are the wires in two's complement, and its outputs are the core's inputs."""
    widths = [feature.wire.bits for feature in box]
    gates = GateBuilder(sum(widths))
    wires = zip(box, split_word(gates.inputs, widths), strict=True)
    return gates.finish([bit for feature, wire in wires for bit in _clamp(gates, feature, wire)])


def wrap(core: Netlist, box: Box, show_code: bool = False) -> Netlist:
    """The core behind its clamp. With `show_code`, what the core reads follows as more outputs."""
    clamp = clamp_netlist(box)
    gates = GateBuilder(clamp.n_inputs)
    code = gates.embed(clamp, gates.inputs)
    return gates.finish(gates.embed(core, code) + code * show_code)


def wire_values(box: Box, bits: NDArray[np.int64]) -> NDArray[np.int64]:
    """The numbers that the clamp's input bits spell."""
    words = split_word(bits.tolist(), box.each("wire.bits").tolist())
    unsigned = np.array([sum(bit << place for place, bit in enumerate(word)) for word in words])
    return np.where(unsigned > box.each("wire.high"), unsigned - 2 ** box.each("wire.bits"), unsigned)


def _clamp(gates: GateBuilder, feature: Feature, wire: Word) -> Word:
    def code_of(point: int) -> Word:
        return constant_word(point - feature.low, feature.bits)

    *magnitude, sign = wire
    if feature.wire.floating:
        present = arithmetic.at_least(gates, magnitude, FLOAT_INFINITY + 1) ^ 1
        wire = [*(gates.differ(bit, sign) for bit in magnitude), sign]
    else:
        present = gates.any_differ(wire, constant_word(feature.wire.gap_value, len(wire)))

    def reaches(value: int) -> int:
        unsigned = [*wire[:-1], sign ^ feature.wire.signed]
        return arithmetic.at_least(gates, unsigned, value - feature.wire.low)

    code = arithmetic.weighted_sum(gates, [(1, wire)], -feature.low, feature.bits)
    code = choose_word(gates, reaches(feature.low), code, code_of(feature.low))
    code = choose_word(gates, reaches(feature.high + 1), code_of(feature.high), code)
    return choose_word(gates, present, code, code_of(feature.top)) if feature.missing else code
