"""The C files of a bundle, and their check."""

from collections.abc import Callable, Mapping

from gatelearn.circuit.circuit import Circuit
from gatelearn.circuit.verdict import Verdict
from gatelearn.data.box import Points
from gatelearn.targets.c.check import check_c
from gatelearn.targets.c.source import write_header, write_source
from gatelearn.targets.style import Style


def file_names(style: Style) -> list[str]:
    return ["model.c", "model.h"]


def write(circuit: Circuit, style: Style, wires: Points) -> dict[str, bytes]:
    return {"model.c": write_source(circuit).encode(), "model.h": write_header(circuit).encode()}


def checks(
    circuit: Circuit, style: Style, files: Mapping[str, bytes], wires: Points
) -> dict[str, Callable[[], Verdict]]:
    return {"c": lambda: check_c(circuit, files["model.c"], files["model.h"], wires)}
