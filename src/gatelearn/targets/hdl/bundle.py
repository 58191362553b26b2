"""The hardware files of a bundle, and their checks."""

from collections.abc import Callable, Mapping

from gatelearn.circuit.circuit import Circuit
from gatelearn.circuit.verdict import Verdict
from gatelearn.data.box import Points
from gatelearn.targets.hdl.aig import write_core
from gatelearn.targets.hdl.check import check_aiger, check_verilog
from gatelearn.targets.hdl.verilog import choose_vectors, write_testbench, write_verilog
from gatelearn.targets.style import Style


def file_names(style: Style) -> list[str]:
    return ["model.v", "model_tb.v", "model.aig"]


def write(circuit: Circuit, style: Style, wires: Points) -> dict[str, bytes]:
    return {
        "model.v": write_verilog(circuit).encode(),
        "model_tb.v": write_testbench(circuit, *choose_vectors(circuit, wires)).encode(),
        "model.aig": write_core(circuit),
    }


def checks(
    circuit: Circuit, style: Style, files: Mapping[str, bytes], wires: Points
) -> dict[str, Callable[[], Verdict]]:
    return {
        "verilog": lambda: check_verilog(circuit, files["model.v"], wires),
        "aiger": lambda: check_aiger(circuit, files["model.aig"], wires),
    }
