"""Prove that the Verilog and AIGER files, as written, equal the circuit for every value of their ports.

Yosys elaborates the Verilog into an AIG. That is simulated on test vectors, and then proved equal to the
circuit by a combinational equivalence check, or signal by signal in `word_level`. VHDL is converted to
Verilog by GHDL first. `stream` proves the stream module.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gatelearn.backends import Style
from gatelearn.backends.hdl.pipelining import is_streamed
from gatelearn.backends.hdl.syntax import input_ports, output_ports
from gatelearn.backends.hdl.verilog import PLAIN, write_harness, write_vhdl_user
from gatelearn.eda.elaboration import elaborate, read_module, vhdl_to_verilog
from gatelearn.eda.tools import find_ghdl
from gatelearn.eda.word_cells import CellNetlist, PortPins, ports_of
from gatelearn.errors import ProofError
from gatelearn.ir.aig import FALSE, Aig, read_aiger
from gatelearn.ir.box import Points
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.input_stage import port_values, reference_stage, with_clamps
from gatelearn.ir.outputs import from_bits
from gatelearn.ir.simulation import in_batches, simulate
from gatelearn.verification.equivalence import PROOF_SECONDS, EquivalenceResult, check_equivalence
from gatelearn.verification.stream import check_stream
from gatelearn.verification.verdict import Finding, Verdict, first_difference
from gatelearn.verification.word_level import unproved_signal

_WHOLE_MODULE_SECONDS = 10.0


def hdl_checks(
    circuit: Circuit, style: Style, files: Mapping[str, bytes], vectors: Points
) -> dict[str, Callable[[], Verdict]]:
    """Return the checks of a bundle's hardware files by name, not yet run.

    The VHDL has one only where GHDL is installed.
    """
    found = {
        "verilog": lambda: check_verilog(circuit, files[f"{style.name}.v"], vectors, style),
        "aiger": lambda: check_aiger(circuit, files[f"{style.name}.aig"], vectors, style),
    }
    if style.vhdl and find_ghdl():
        found["vhdl"] = lambda: check_vhdl(circuit, files[f"{style.name}.vhd"], vectors, style)
    if is_streamed(style):
        found["stream"] = lambda: check_stream(circuit, files[f"{style.name}_stream.v"], style)
    if "vhdl" in found and is_streamed(style):
        name = f"{style.name}_stream.vhd"
        found["vhdl_stream"] = lambda: check_stream(circuit, files[name], style, is_vhdl=True)
    return found


def check_verilog(circuit: Circuit, source: bytes, vectors: Points, style: Style = PLAIN) -> Verdict:
    """Prove the combinational module equal to the circuit.

    The test vectors are simulated first, since that finds most faults sooner than a SAT solver.
    """
    file, harness = f"{style.name}.v", write_harness(circuit, style).encode()
    method = "read back by Yosys, and proved for every port value"
    try:
        if circuit.rtl_form.kind != "gates":
            return _check_cells(circuit, read_module(source, style.name), vectors, file, method)
        found = elaborate(
            source, harness, len(circuit.box), "tested.code", len(output_ports(circuit)), style.name
        )
    except ValueError as error:
        return Verdict(Finding.UNDECIDED, f"Yosys cannot read {file} as logic: {error}")
    return _compare(circuit, found, vectors, file, method)


def check_vhdl(circuit: Circuit, source: bytes, vectors: Points, style: Style = PLAIN) -> Verdict:
    """Prove the combinational entity equal to the circuit, as GHDL synthesises it."""
    file, method = f"{style.name}.vhd", "read back by GHDL and Yosys, and proved for every port value"
    try:
        sources = {"design.vhd": source, "user.vhd": write_vhdl_user(circuit, style).encode()}
        module = read_module(vhdl_to_verilog(sources, style.name), style.name, from_ghdl=True)
        return _check_cells(circuit, module, vectors, file, method, has_signs=False)
    except ValueError as error:
        return Verdict(Finding.UNDECIDED, f"GHDL and Yosys cannot read {file} as logic: {error}")


def _check_cells(
    circuit: Circuit,
    module: Mapping[str, Any],
    vectors: Points,
    file: str,
    method: str,
    has_signs: bool = True,
) -> Verdict:
    """Check a module of Yosys's JSON. Raise ValueError unless it is plain logic with the circuit's ports."""
    inputs, outputs = input_ports(circuit.box), output_ports(circuit)
    expected = {
        port.name: PortPins(direction, port.bits, port.signed and has_signs)
        for direction, ports in (("input", inputs), ("output", outputs))
        for port in ports
    }
    if odd := sorted(ports_of(module).items() ^ expected.items()):
        raise ValueError(f"it has other ports than the circuit, at {odd[0][0]:.60}")
    cells = CellNetlist(module, (port.name for port in inputs))
    found = _with_spares(circuit, cells.aig(port.name for port in outputs))
    if circuit.rtl_form.kind == "gates":
        return _compare(circuit, found, vectors, file, method)
    if (fault := _fault_among(circuit, found, vectors, file)) is not None:
        return fault
    if (signal := unproved_signal(circuit, module)) is None:
        return Verdict(Finding.EQUIVALENT, f"{method}, signal by signal")
    # A solver may still find an input that shows the fault, or prove that none reaches an output.
    verdict = _compare(circuit, found, vectors[:0], file, method, _WHOLE_MODULE_SECONDS)
    if verdict.finding is not Finding.UNDECIDED:
        return verdict
    return Verdict(verdict.finding, f"{signal:.60} of {file} was not proved to hold its value in the circuit")


def check_aiger(circuit: Circuit, content: bytes, vectors: Points, style: Style = PLAIN) -> Verdict:
    """Prove the AIGER file equal to the circuit's core."""
    file = f"{style.name}.aig"
    try:
        core = read_aiger(content)
    except ValueError as error:
        return Verdict(Finding.UNDECIDED, f"cannot read {file}: {error}")
    if (core.n_inputs, len(core.outputs)) != (circuit.box.bits, len(circuit.aig.outputs)):
        return Verdict(Finding.UNDECIDED, f"{file} has other inputs or outputs than the circuit")
    return _compare(circuit, _wrapped(circuit, core), vectors, file, "read back, and proved")


def _wrapped(circuit: Circuit, core: Aig) -> Aig:
    """Put the core behind plain clamps, and add its input code to the outputs."""
    return with_clamps(_with_spares(circuit, core), circuit.box, show_code=True)


def _with_spares(circuit: Circuit, aig: Aig) -> Aig:
    """Extend each output port by one bit, as the harness does to catch a wrong width or sign."""
    ports = output_ports(circuit)
    spares = [aig.outputs[port.high] if port.signed else FALSE for port in ports]
    return replace(aig, outputs=np.insert(aig.outputs, [port.high + 1 for port in ports], spares))


def _prove(circuit: Circuit, found: Aig, seconds: float) -> EquivalenceResult:
    """Check the AIG that was read back against the circuit, in the form that its outputs show it to have."""
    box, (stage, replaces) = circuit.box, circuit.stage
    if len(found.outputs) == len(circuit.aig.outputs) + len(output_ports(circuit)) + box.bits:
        # It shows a code, as an AIGER file does, and as Verilog did in bundles of format 1.
        return check_equivalence(_wrapped(circuit, circuit.aig), found, hints=box.bits)
    expected = _with_spares(circuit, circuit.module)
    if (
        check_equivalence(reference_stage(circuit.parts, box, replaces), stage).finding
        is not Finding.EQUIVALENT
    ):
        expected = with_clamps(_with_spares(circuit, circuit.aig), box)  # slower, and trusts no input stage
    shown = replace(found, outputs=found.outputs[: len(expected.outputs)])
    return check_equivalence(expected, shown, seconds=seconds)


def _compare(
    circuit: Circuit, found: Aig, vectors: Points, file: str, method: str, seconds: float = PROOF_SECONDS
) -> Verdict:
    """Simulate and then prove. A counterexample of the solver's is simulated too, to confirm it."""
    if (fault := _fault_among(circuit, found, vectors, file)) is not None:
        return fault
    box, proof = circuit.box, _prove(circuit, found, seconds)
    if proof.finding is Finding.UNDECIDED:
        return Verdict(
            proof.finding, f"{file} differs from the circuit in structure, and ABC ran out of time"
        )
    if proof.inputs is None:
        return Verdict(proof.finding, method)
    if (fault := _fault_among(circuit, found, port_values(box, proof.inputs)[None], file)) is None:
        raise ProofError("the clamp's gates and its arithmetic disagree; please report this")
    return fault


def _fault_among(circuit: Circuit, found: Aig, vectors: Points, file: str) -> Verdict | None:
    """Simulate the AIG that was read back on port values, and return the first counterexample."""
    faults = (_fault_in_batch(circuit, found, rows, file) for rows in in_batches(vectors) if len(rows))
    return next((fault for fault in faults if fault is not None), None)


def _fault_in_batch(circuit: Circuit, found: Aig, rows: Points, file: str) -> Verdict | None:
    box, ports = circuit.box, output_ports(circuit)
    shown = replace(found, outputs=found.outputs[: ports[-1].high + 1 + len(ports)])
    given = simulate(shown, rows, box.each("wire.bits"))
    expected = simulate(circuit.aig, box.from_ports(rows) - box.each("low"), box.each("bits"))
    for index, port in enumerate(ports):
        ours = from_bits((expected >> port.low) & (2**port.bits - 1), port.bits, port.signed)
        theirs = from_bits(
            (given >> port.low + index) & (2 ** (port.bits + 1) - 1), port.bits + 1, port.signed
        )
        name = f"{port.name} of {file}" if index else file
        if (fault := first_difference(box, rows, name, theirs, "the circuit", ours)) is not None:
            return fault
    return None
