"""The hardware files of a bundle, and their checks."""

from collections.abc import Callable, Mapping

from gatelearn.circuit.circuit import Circuit
from gatelearn.circuit.verdict import Verdict
from gatelearn.data.box import Points
from gatelearn.targets.hdl.aig import write_core
from gatelearn.targets.hdl.check import check_aiger, check_verilog
from gatelearn.targets.hdl.names import check_name
from gatelearn.targets.hdl.vectors import choose_vectors
from gatelearn.targets.hdl.verilog import write_testbench, write_verilog
from gatelearn.targets.style import Style


def file_names(style: Style) -> list[str]:
    check_name(style)
    return [style.name + ending for ending in (".v", "_tb.v", ".aig")]


def write(circuit: Circuit, style: Style, wires: Points) -> dict[str, bytes]:
    check_name(style)
    return {
        f"{style.name}.v": write_verilog(circuit, style).encode(),
        f"{style.name}_tb.v": write_testbench(circuit, *choose_vectors(circuit, wires), style).encode(),
        f"{style.name}.aig": write_core(circuit),
    }


def checks(
    circuit: Circuit, style: Style, files: Mapping[str, bytes], wires: Points
) -> dict[str, Callable[[], Verdict]]:
    return {
        "verilog": lambda: check_verilog(circuit, files[f"{style.name}.v"], wires, style),
        "aiger": lambda: check_aiger(circuit, files[f"{style.name}.aig"], wires, style),
    }
