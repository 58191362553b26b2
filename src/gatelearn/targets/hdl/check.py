"""Proofs that the Verilog and the AIGER file, as written, are the circuit for every wire value."""

from dataclasses import replace

import numpy as np

from gatelearn.circuit.aiger import read_aiger
from gatelearn.circuit.circuit import Circuit
from gatelearn.circuit.clamp import wire_values, wrap
from gatelearn.circuit.netlist import FALSE, Netlist
from gatelearn.circuit.outputs import from_bits
from gatelearn.circuit.simulator import simulate
from gatelearn.circuit.verdict import Finding, Verdict, first_difference
from gatelearn.data.box import Points
from gatelearn.errors import ProofError
from gatelearn.synthesis.elaborate import elaborate
from gatelearn.synthesis.prove import prove_equal
from gatelearn.targets.hdl.ports import output_ports
from gatelearn.targets.hdl.verilog import PLAIN, write_harness
from gatelearn.targets.style import Style


def check_verilog(circuit: Circuit, source: bytes, wires: Points, style: Style = PLAIN) -> Verdict:
    """The rows of `wires` are tried first, since running finds most faults sooner than a solver."""
    file, harness = f"{style.name}.v", write_harness(circuit, style).encode()
    try:
        found = elaborate(
            source, harness, len(circuit.box), "tested.code", len(output_ports(circuit)), style.name
        )
    except ValueError as error:
        return Verdict(Finding.UNDECIDED, f"Yosys cannot read {file} as logic: {error}")
    return _compare(circuit, found, wires, file, "read back by Yosys, and proved for every wire value")


def check_aiger(circuit: Circuit, content: bytes, wires: Points, style: Style = PLAIN) -> Verdict:
    file = f"{style.name}.aig"
    try:
        core = read_aiger(content)
    except ValueError as error:
        return Verdict(Finding.UNDECIDED, f"cannot read {file}: {error}")
    if (core.n_inputs, len(core.outputs)) != (circuit.box.bits, len(circuit.netlist.outputs)):
        return Verdict(Finding.UNDECIDED, f"{file} has other inputs or outputs than the circuit")
    return _compare(circuit, _wrapped(circuit, core), wires, file, "read back, and proved")


def _wrapped(circuit: Circuit, core: Netlist) -> Netlist:
    """As the harness has it: wires in; each output with a spare bit, and the core's code, out."""
    ports = output_ports(circuit)
    spares = [core.outputs[port.high] if port.signed else FALSE for port in ports]
    outputs = np.insert(core.outputs, [port.high + 1 for port in ports], spares)
    return wrap(replace(core, outputs=outputs), circuit.box, show_code=True)


def _compare(circuit: Circuit, found: Netlist, wires: Points, file: str, method: str) -> Verdict:
    box, expected = circuit.box, _wrapped(circuit, circuit.netlist)
    if (fault := _fault_among(circuit, found, wires, file)) is not None:
        return fault
    if len(found.outputs) == len(expected.outputs):
        proof = prove_equal(expected, found, hints=box.bits)
    else:
        shown = len(expected.outputs) - box.bits
        ours, theirs = (replace(side, outputs=side.outputs[:shown]) for side in (expected, found))
        proof = prove_equal(ours, theirs)
    if proof.finding is Finding.UNDECIDED:
        return Verdict(
            proof.finding, f"{file} differs from the circuit in structure, and ABC ran out of time"
        )
    if proof.inputs is None:
        return Verdict(proof.finding, method)
    if (fault := _fault_among(circuit, found, wire_values(box, proof.inputs)[None], file)) is None:
        raise ProofError("the clamp's gates and its arithmetic disagree; please report this")
    return fault


def _fault_among(circuit: Circuit, found: Netlist, rows: Points, file: str) -> Verdict | None:
    box, ports = circuit.box, output_ports(circuit)
    shown = replace(found, outputs=found.outputs[: ports[-1].high + 1 + len(ports)])
    given = simulate(shown, rows, box.each("wire.bits"))
    expected = simulate(circuit.netlist, box.from_wires(rows) - box.each("low"), box.each("bits"))
    for index, port in enumerate(ports):
        ours = from_bits((expected >> port.low) & (2**port.bits - 1), port.bits, port.signed)
        theirs = from_bits(
            (given >> port.low + index) & (2 ** (port.bits + 1) - 1), port.bits + 1, port.signed
        )
        name = f"{port.name} of {file}" if index else file
        if (fault := first_difference(box, rows, name, theirs, "the circuit", ours)) is not None:
            return fault
    return None
