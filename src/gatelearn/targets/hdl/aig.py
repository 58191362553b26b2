"""The core as binary AIGER, with its bits named."""

from gatelearn.circuit.aiger import write_aiger
from gatelearn.circuit.circuit import Circuit
from gatelearn.targets.text import port_names


def write_core(circuit: Circuit) -> bytes:
    features = zip(port_names(circuit.box), circuit.box, strict=True)
    inputs = [f"{name}[{bit}]" for name, feature in features for bit in range(feature.bits)]
    return write_aiger(circuit.netlist, inputs, [f"class_index[{bit}]" for bit in range(circuit.output_bits)])
