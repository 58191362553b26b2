"""Verilog-2005: the core gate by gate, a top module that clamps its ports, and a testbench."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.circuit.circuit import Circuit
from gatelearn.circuit.netlist import Netlist
from gatelearn.circuit.outputs import Scale, is_signed
from gatelearn.data.box import Box, Points
from gatelearn.data.feature import FLOAT_INFINITY, Feature, Wire
from gatelearn.targets.text import port_names, render

_VECTORS_PER_CLASS = 16
_MOST_VECTORS = 512


class Port(NamedTuple):
    name: str
    feature: Feature
    wire_bits: str  # where it lies among all ports, as a part-select
    code_bits: str  # where its code lies among the core's inputs

    @property
    def kind(self) -> str:
        return f"{'signed ' if self.feature.wire.signed else ''}[{self.feature.wire.bits - 1}:0]"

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


class Output(NamedTuple):
    name: str
    bits: int
    sign: str

    @classmethod
    def of(cls, circuit: Circuit) -> "Output":
        name = "value" if isinstance(circuit.labels, Scale) else "class_index"
        return cls(name, circuit.output_bits, "signed " if is_signed(circuit.labels) else "")

    @property
    def kind(self) -> str:
        return f"{self.sign}[{self.bits - 1}:0]"


def ports_of(box: Box) -> list[Port]:
    def selects(attribute: str) -> list[str]:
        widths = box.each(attribute).tolist()
        return [
            f"[{stop - 1}:{stop - width}]" for width, stop in zip(widths, accumulate(widths), strict=True)
        ]

    return list(map(Port, port_names(box), box, selects("wire.bits"), selects("bits")))


def write_verilog(circuit: Circuit) -> str:
    gates, outputs = _core_lines(circuit.netlist)
    return _render("model.v", circuit, gates=gates, outputs=outputs)


def choose_vectors(circuit: Circuit, wires: Points) -> tuple[Points, NDArray[np.int64]]:
    """A few of the rows of wire values for each class, with the circuit's answers."""
    wires = wires[np.random.default_rng(0).permutation(len(wires))]
    answers = circuit.evaluate(circuit.box.from_wires(wires))
    order = np.argsort(answers, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(answers[order], answers[order])
    chosen = np.sort(order[rank < max(_VECTORS_PER_CLASS, 128 // len(np.unique(answers)))])[:_MOST_VECTORS]
    return wires[chosen], answers[chosen]


def write_testbench(circuit: Circuit, wires: Points, answers: NDArray[np.int64]) -> str:
    box = circuit.box
    digits = (box.each("wire.bits") // 4).tolist()
    vectors = [
        ([f"{4 * n}'h{value % 16**n:0{n}x}" for value, n in zip(row, digits, strict=True)], answer)
        for row, answer in zip(wires.tolist(), answers.tolist(), strict=True)
    ]
    return _render("model_tb.v", circuit, vectors=vectors)


def write_harness(circuit: Circuit) -> str:
    return _render("harness.v", circuit)


def _render(template: str, circuit: Circuit, **values: object) -> str:
    return render(template, circuit=circuit, ports=ports_of(circuit.box), output=Output.of(circuit), **values)


def _number(value: int, wire: Wire) -> str:
    return f"{'-' if value < 0 else ''}{wire.bits}'{'s' if wire.signed else ''}d{abs(value)}"


def _core_lines(netlist: Netlist) -> tuple[str, list[str]]:
    signals = ["1'b0", *(f"code[{bit}]" for bit in range(netlist.n_inputs))]
    signals += [f"g{gate}" for gate in range(netlist.gates)]
    literals = [text for signal in signals for text in (signal, f"~{signal}")]
    lines = (
        f"  wire g{gate} = {literals[a]} & {literals[b]};\n"
        for gate, (a, b) in enumerate(netlist.fanins.tolist())
    )
    return "".join(lines), [literals[output] for output in netlist.outputs.tolist()]
