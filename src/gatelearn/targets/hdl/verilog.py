"""Verilog-2005: the core in gates, a top module that clamps its ports, and a testbench."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.circuit.circuit import Circuit
from gatelearn.data.box import Points
from gatelearn.data.feature import FLOAT_INFINITY, Feature, Wire
from gatelearn.targets.hdl.logic import VERILOG, spell
from gatelearn.targets.hdl.ports import render_with_ports
from gatelearn.targets.hdl.vectors import packed_vectors
from gatelearn.targets.style import Style
from gatelearn.targets.text import port_names

PLAIN = Style()


class Clamp(NamedTuple):
    """From a port to its part of the core's code."""

    name: str
    feature: Feature
    code_bits: str  # where its code lies among the core's inputs, as a part-select

    @property
    def value(self) -> str:
        """The name of the integer that rises with the reading."""
        return f"rank_{self.name}" if self.feature.wire.floating else self.name

    @property
    def code(self) -> str:
        """The expression for `clamped value - low`."""
        feature, wire = self.feature, self.feature.wire
        is_nan = f"{self.name}[30:0] > 31'h{FLOAT_INFINITY:x}"
        edges = [
            (
                feature.missing,
                is_nan if wire.floating else f"{self.name} == {_number(wire.gap_value, wire)}",
                feature.top,
            ),
            (feature.low > wire.low, f"{self.value} < {_number(feature.low, wire)}", feature.low),
            (feature.high < wire.high, f"{self.value} > {_number(feature.high, wire)}", feature.high),
        ]
        choices = "".join(
            f"{condition} ? {feature.bits}'d{point - feature.low} : "
            for needed, condition, point in edges
            if needed
        )
        shift = feature.low % 2**feature.bits
        return f"{choices}{self.value}[{feature.bits - 1}:0]" + (
            f" - {feature.bits}'d{shift}" if shift else ""
        )


def write_verilog(circuit: Circuit, style: Style = PLAIN) -> str:
    box, widths = circuit.box, circuit.box.each("bits").tolist()
    selects = [f"[{stop - 1}:{stop - width}]" for width, stop in zip(widths, accumulate(widths), strict=True)]
    clamps = list(map(Clamp, port_names(box), box, selects))
    core = spell(circuit.netlist, VERILOG, "code")
    return render_with_ports("model.v", circuit, style, clamps=clamps, core=core)


def write_testbench(circuit: Circuit, wires: Points, answers: NDArray[np.int64], style: Style = PLAIN) -> str:
    return render_with_ports("model_tb.v", circuit, style, vectors=packed_vectors(circuit, wires, answers))


def write_harness(circuit: Circuit, style: Style = PLAIN) -> str:
    return render_with_ports("harness.v", circuit, style)


def _number(value: int, wire: Wire) -> str:
    return f"{'-' if value < 0 else ''}{wire.bits}'{'s' if wire.signed else ''}d{abs(value)}"
