"""C99 files: the header, the source, and the harness that checks them."""

from gatelearn.circuit.circuit import Circuit
from gatelearn.circuit.outputs import Scale
from gatelearn.targets.c.function import Function, integer_type, number
from gatelearn.targets.text import port_names, render


def write_header(circuit: Circuit) -> str:
    return render("model.h", **_context(circuit))


def write_source(circuit: Circuit) -> str:
    return render("model.c", body=Function(circuit).lines(), **_context(circuit))


def write_harness(circuit: Circuit) -> str:
    return render("harness.c", **_context(circuit))


def has_quantiser(circuit: Circuit) -> bool:
    return not circuit.box.each("whole").all()


def _context(circuit: Circuit) -> dict[str, object]:
    labels = circuit.labels
    ends = (labels.low, labels.high) if isinstance(labels, Scale) else (0, len(labels) - 1)
    return {
        "circuit": circuit,
        "fields": list(zip(port_names(circuit.box), circuit.box, strict=True)),
        "has_quantiser": has_quantiser(circuit),
        "answer_type": integer_type(*ends),
        "number": number,
    }
