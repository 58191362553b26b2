"""Proofs that the Verilog and the AIGER file, as written, are the circuit for every wire value."""

from dataclasses import replace

import numpy as np

from gatelearn.circuit.aiger import read_aiger
from gatelearn.circuit.circuit import Circuit
from gatelearn.circuit.clamp import wire_values, wrap
from gatelearn.circuit.netlist import FALSE, Netlist
from gatelearn.circuit.outputs import from_bits, is_signed
from gatelearn.circuit.simulator import simulate
from gatelearn.circuit.verdict import Finding, Verdict, first_difference
from gatelearn.data.box import Points
from gatelearn.errors import ProofError
from gatelearn.synthesis.elaborate import elaborate
from gatelearn.synthesis.prove import prove_equal
from gatelearn.targets.hdl.verilog import write_harness


def check_verilog(circuit: Circuit, source: bytes, wires: Points) -> Verdict:
    """The rows of `wires` are tried first, since running finds most faults sooner than a solver."""
    try:
        found = elaborate(source, write_harness(circuit).encode(), len(circuit.box), watch="tested.code")
    except ValueError as error:
        return Verdict(Finding.UNDECIDED, f"Yosys cannot read model.v as logic: {error}")
    return _compare(circuit, found, wires, "model.v", "read back by Yosys, and proved for every wire value")


def check_aiger(circuit: Circuit, content: bytes, wires: Points) -> Verdict:
    try:
        core = read_aiger(content)
    except ValueError as error:
        return Verdict(Finding.UNDECIDED, f"cannot read model.aig: {error}")
    if (core.n_inputs, len(core.outputs)) != (circuit.box.bits, circuit.output_bits):
        return Verdict(Finding.UNDECIDED, "model.aig has other inputs or outputs than the circuit")
    return _compare(circuit, _wrapped(circuit, core), wires, "model.aig", "read back, and proved")


def _wrapped(circuit: Circuit, core: Netlist) -> Netlist:
    """As the harness has it: wires in; the answer, a spare bit and the core's code out."""
    spare = core.outputs[-1] if is_signed(circuit.labels) else np.int32(FALSE)
    return wrap(replace(core, outputs=np.append(core.outputs, spare)), circuit.box, show_code=True)


def _compare(circuit: Circuit, found: Netlist, wires: Points, file: str, method: str) -> Verdict:
    box, expected = circuit.box, _wrapped(circuit, circuit.netlist)
    answer = replace(found, outputs=found.outputs[: circuit.output_bits + 1])

    def fault_among(rows: Points) -> Verdict | None:
        given = from_bits(
            simulate(answer, rows, box.each("wire.bits")), len(answer.outputs), is_signed(circuit.labels)
        )
        return first_difference(box, rows, file, given, "the circuit", circuit.evaluate(box.from_wires(rows)))

    if (fault := fault_among(wires)) is not None:
        return fault
    if len(found.outputs) == len(expected.outputs):
        proof = prove_equal(expected, found, hints=box.bits)
    else:
        proof = prove_equal(replace(expected, outputs=expected.outputs[: len(answer.outputs)]), answer)
    if proof.finding is Finding.UNDECIDED:
        return Verdict(
            proof.finding, f"{file} differs from the circuit in structure, and ABC ran out of time"
        )
    if proof.inputs is None:
        return Verdict(proof.finding, method)
    if (fault := fault_among(wire_values(box, proof.inputs)[None])) is None:
        raise ProofError("the clamp's gates and its arithmetic disagree; please report this")
    return fault
