"""Write the hardware files of a bundle: Verilog-2005, VHDL on request, their testbenches, and AIGER.

The combinational module is the circuit's word-level netlist, or its AIG with the input clamps. The stream
module is the same logic, pipelined, and for a signal the whole way from samples to answers, which `stream`
writes. The testbenches check themselves on a few test vectors of each class. The AIGER file holds the core.
`file_names` and `write` are this back end's entries in `registry`.
"""

import numpy as np
from numpy.typing import NDArray

from gatelearn.backends import Style
from gatelearn.backends.hdl import folded, stream
from gatelearn.backends.hdl.syntax import (
    VERILOG,
    VHDL,
    Dialect,
    Expressions,
    as_expressions,
    check_name,
    input_ports,
    output_ports,
    packed,
    render_with_ports,
)
from gatelearn.backends.hdl.words import Statements, as_statements
from gatelearn.backends.text import port_names
from gatelearn.ir.aig import write_aiger
from gatelearn.ir.box import Points
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.simulation import in_batches

_VECTORS_PER_CLASS = 16
_MAX_VECTORS = 512

PLAIN = Style()


def file_names(style: Style) -> list[str]:
    """List the files that `write` returns. Refuse a name that a module cannot have."""
    check_name(style)
    if style.fold:
        stream.file_names(style)  # it refuses a clock without a device
        return folded.file_names(style)
    suffixes = [".v", ".vhd"] if style.vhdl else [".v"]
    names = [style.name + form + suffix for suffix in suffixes for form in ("", "_tb")]
    return [*names, *stream.file_names(style), f"{style.name}.aig"]


def write(circuit: Circuit, style: Style, vectors: Points) -> dict[str, bytes]:
    """Return the files by name. The testbenches take some of the `[row, feature]` port values `vectors`."""
    check_name(style)
    if style.fold:
        return folded.write(circuit, style, _packed_vectors(circuit, *_choose_vectors(circuit, vectors)))
    files = {
        f"{style.name}.v": write_verilog(circuit, style).encode(),
        f"{style.name}.aig": write_core(circuit),
    }

    def add(ending: str, **values: object) -> None:
        files[style.name + ending] = render_with_ports(f"model{ending}", circuit, style, **values).encode()

    rows = _packed_vectors(circuit, *_choose_vectors(circuit, vectors))
    files |= stream.write(circuit, style, rows)
    if style.vhdl:
        add(".vhd", logic=_logic(circuit, VHDL))
    for suffix in [".v", ".vhd"][: 1 + style.vhdl]:
        add(f"_tb{suffix}", vectors=rows)
    return files


def write_verilog(circuit: Circuit, style: Style = PLAIN) -> str:
    """Write the combinational module."""
    return render_with_ports("model.v", circuit, style, logic=_logic(circuit, VERILOG))


def _logic(circuit: Circuit, dialect: Dialect) -> Expressions | Statements:
    if circuit.netlist is None:
        return as_expressions(circuit.module, dialect, "inputs")
    widths = [port.bits for port in output_ports(circuit)]
    return as_statements(circuit.netlist, dialect, input_ports(circuit.box), widths)


def write_testbench(
    circuit: Circuit, vectors: Points, answers: NDArray[np.int64], style: Style = PLAIN
) -> str:
    """Write a Verilog testbench that expects `answers` for the port values `vectors`."""
    return render_with_ports("model_tb.v", circuit, style, vectors=_packed_vectors(circuit, vectors, answers))


def write_harness(circuit: Circuit, style: Style = PLAIN) -> str:
    """Write the wrapper through which Yosys reads the module back, with one input and one output vector."""
    return render_with_ports("harness.v", circuit, style)


def write_vhdl_user(circuit: Circuit, style: Style = PLAIN) -> str:
    """Write VHDL that connects to the entity, so that analysing it checks the types of the ports."""
    return render_with_ports("model_tb.vhd", circuit, style, vectors=[(0, 0)])


def write_core(circuit: Circuit) -> bytes:
    """Write the core as binary AIGER, with its input and output bits named."""
    features = zip(port_names(circuit.box), circuit.box, strict=True)
    inputs = [f"{name}[{bit}]" for name, feature in features for bit in range(feature.bits)]
    outputs = [f"{port.name}[{bit}]" for port in output_ports(circuit) for bit in range(port.bits)]
    return write_aiger(circuit.aig, inputs, outputs)


def _choose_vectors(circuit: Circuit, vectors: Points) -> tuple[Points, NDArray[np.int64]]:
    """Choose a few of the test vectors for each class. Return them with the circuit's answers."""
    shuffled, batches = np.random.default_rng(0).permutation(len(vectors)), in_batches(vectors)
    answers = np.concatenate([circuit.evaluate(circuit.box.from_ports(rows)) for rows in batches])[shuffled]
    if answers.ndim > 1:  # a vector has no classes
        return vectors[shuffled[:_MAX_VECTORS]], answers[:_MAX_VECTORS]
    order = np.argsort(answers, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(answers[order], answers[order])
    chosen = np.sort(order[rank < max(_VECTORS_PER_CLASS, 128 // len(np.unique(answers)))])[:_MAX_VECTORS]
    return vectors[shuffled[chosen]], answers[chosen]


def _packed_vectors(circuit: Circuit, vectors: Points, answers: NDArray[np.int64]) -> list[tuple[int, int]]:
    """Pack each test vector's inputs into one integer, and its expected outputs into another."""
    scores = [circuit.evaluate_scores(circuit.box.from_ports(vectors))] if circuit.scores else []
    inputs = packed(input_ports(circuit.box), vectors)
    return list(zip(inputs, packed(output_ports(circuit), np.column_stack([answers, *scores])), strict=True))
