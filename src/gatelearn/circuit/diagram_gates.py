"""A decision diagram in gates."""

from gatelearn.circuit.diagram import Diagram
from gatelearn.circuit.netlist import GateBuilder, Netlist


def diagram_netlist(diagram: Diagram, output_bits: int) -> Netlist:
    gates, diagram = GateBuilder(len(diagram.order)), diagram.filled()
    outputs = []
    for place in range(output_bits):
        nodes = (diagram.leaves >> place & 1).tolist()
        for bit, level in zip(reversed(diagram.order), reversed(diagram.levels), strict=True):
            nodes = [gates.choose(gates.inputs[bit], nodes[one], nodes[zero]) for zero, one in level.tolist()]
        outputs.append(nodes[0])
    return gates.finish(outputs)
