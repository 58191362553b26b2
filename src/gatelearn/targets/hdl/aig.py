"""The core as binary AIGER, with its bits named."""

from gatelearn.circuit.aiger import write_aiger
from gatelearn.circuit.circuit import Circuit
from gatelearn.targets.hdl.ports import output_ports
from gatelearn.targets.text import port_names


def write_core(circuit: Circuit) -> bytes:
    features = zip(port_names(circuit.box), circuit.box, strict=True)
    inputs = [f"{name}[{bit}]" for name, feature in features for bit in range(feature.bits)]
    outputs = [f"{port.name}[{bit}]" for port in output_ports(circuit) for bit in range(port.bits)]
    return write_aiger(circuit.netlist, inputs, outputs)
