"""The ports that every hardware form of a circuit has."""

from collections.abc import Iterable
from typing import NamedTuple

from gatelearn.circuit.circuit import Circuit
from gatelearn.circuit.outputs import Scale, is_signed
from gatelearn.data.box import Box
from gatelearn.targets.style import Style
from gatelearn.targets.text import describe, in_comment, port_names, render


class Port(NamedTuple):
    name: str
    bits: int
    signed: bool
    meaning: str
    low: int = 0  # its first bit when all inputs, or all outputs, lie side by side

    @property
    def high(self) -> int:
        return self.low + self.bits - 1

    @property
    def kind(self) -> str:
        return f"{'signed ' if self.signed else ''}[{self.bits - 1}:0]"

    @property
    def vhdl_type(self) -> str:
        return "signed" if self.signed else "unsigned"


def input_ports(box: Box) -> list[Port]:
    return _side_by_side(
        Port(name, feature.wire.bits, feature.wire.signed, describe(feature))
        for name, feature in zip(port_names(box), box, strict=True)
    )


def output_ports(circuit: Circuit) -> list[Port]:
    """The answer, and then any scores."""
    labels, scores = circuit.labels, circuit.scores
    name = "value" if isinstance(labels, Scale) else "class_index"
    ports = [Port(name, circuit.output_bits, is_signed(labels), "the answer")]
    if scores is not None and not isinstance(labels, Scale):
        owners = [f"the score of {in_comment(label)}" for label in labels[: len(scores.nodes)]]
        if len(owners) == 1:
            owners = [f"the lead of {in_comment(labels[1])} over {in_comment(labels[0])}"]
        ports += [
            Port(f"score_{index}", scores.bits, True, f"{owner}, in units of {float(scores.unit)!r}")
            for index, owner in enumerate(owners)
        ]
    return _side_by_side(ports)


def render_with_ports(template: str, circuit: Circuit, style: Style, **values: object) -> str:
    inputs, outputs = input_ports(circuit.box), output_ports(circuit)
    widths = {"input_bits": inputs[-1].high + 1, "output_bits": outputs[-1].high + 1}
    return render(
        template, circuit=circuit, name=style.name, inputs=inputs, outputs=outputs, **widths, **values
    )


def _side_by_side(ports: Iterable[Port]) -> list[Port]:
    placed: list[Port] = []
    for port in ports:
        placed.append(port._replace(low=placed[-1].high + 1 if placed else 0))
    return placed
