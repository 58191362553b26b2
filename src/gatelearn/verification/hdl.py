"""Prove that the Verilog and AIGER files, as written, equal the circuit for every value of their ports.

Yosys elaborates the Verilog into an AIG. That is simulated on test vectors, and then proved equal to the
circuit by a combinational equivalence check.

The stream module is sequential, but its proof unrolls no time. It has two halves. First, with the registers
cut open into inputs and outputs, the file's next-state function equals `_step` from any state and on any
input: either every register holds, or every row moves on one stage with its valid bit. So no row is lost or
repeated. Second, the stages end to end equal the circuit's module, which the check of the combinational file
proves against the core.

A signal's module is proved in the same way. Its step also holds that of `ir.stream_logic`: the reset, the
stream's graphs, their counters and any smoothing.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import chain

import numpy as np

from gatelearn.backends import Style
from gatelearn.backends.hdl.pipelining import Pipeline, is_streamed, join_stages, padded, pipelined_logic
from gatelearn.backends.hdl.syntax import input_ports, output_ports
from gatelearn.backends.hdl.verilog import PLAIN, write_harness
from gatelearn.backends.text import port_names
from gatelearn.eda.elaboration import PortPins, elaborate, elaborate_step
from gatelearn.errors import ProofError
from gatelearn.ir import arithmetic
from gatelearn.ir.aig import FALSE, TRUE, Aig, AigBuilder, read_aiger
from gatelearn.ir.arithmetic import Word, constant_word, mux_word
from gatelearn.ir.box import Points
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.input_stage import InputStage, port_values, reference_stage, with_clamps
from gatelearn.ir.lowering import split_word
from gatelearn.ir.outputs import from_bits
from gatelearn.ir.signal_runs import stream_of
from gatelearn.ir.simulation import simulate
from gatelearn.ir.stream import Register, smoothing_registers, state_box
from gatelearn.ir.stream_logic import FrontInputs, FrontState, front_step, smoothing_step, width_of
from gatelearn.verification.equivalence import EquivalenceResult, check_equivalence
from gatelearn.verification.signal import fold_holds
from gatelearn.verification.verdict import Finding, Verdict, first_difference

_Words = Mapping[str, Word]  # by the name of a port, or of a register's pin

_PROVED = "read back by Yosys; data path and handshake proved for every state and input"
_PROVED_SIGNAL = (
    "read back by Yosys; reset, features, classifier and handshake proved for every state and input"
)


def hdl_checks(
    circuit: Circuit, style: Style, files: Mapping[str, bytes], vectors: Points
) -> dict[str, Callable[[], Verdict]]:
    """Return the checks of a bundle's hardware files by name, not yet run.

    The VHDL has none: only a system package can read it, and a report must not depend on those.
    """
    found = {
        "verilog": lambda: check_verilog(circuit, files[f"{style.name}.v"], vectors, style),
        "aiger": lambda: check_aiger(circuit, files[f"{style.name}.aig"], vectors, style),
    }
    if is_streamed(style):
        found["stream"] = lambda: check_stream(circuit, files[f"{style.name}_stream.v"], style)
    return found


def check_verilog(circuit: Circuit, source: bytes, vectors: Points, style: Style = PLAIN) -> Verdict:
    """Prove the combinational module equal to the circuit.

    The test vectors are simulated first, since that finds most faults sooner than a SAT solver.
    """
    file, harness = f"{style.name}.v", write_harness(circuit, style).encode()
    try:
        found = elaborate(
            source, harness, len(circuit.box), "tested.code", len(output_ports(circuit)), style.name
        )
    except ValueError as error:
        return Verdict(Finding.UNDECIDED, f"Yosys cannot read {file} as logic: {error}")
    return _compare(circuit, found, vectors, file, "read back by Yosys, and proved for every port value")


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


def check_stream(circuit: Circuit, source: bytes, style: Style) -> Verdict:
    """Prove the stream module's data path and handshake. A counterexample is a state and its inputs."""
    verdict = _check_stream(circuit, source, style)
    if verdict.passed or circuit.optimised_stage or circuit.stream:
        return verdict
    # A bundle of format 1 cut its pipeline from the core behind plain clamps, and so has other registers.
    plain = InputStage(with_clamps(circuit.aig, circuit.box), len(circuit.parts))
    earlier = _check_stream(replace(circuit, optimised_stage=plain), source, style)
    return earlier if earlier.passed else verdict


def _wrapped(circuit: Circuit, core: Aig) -> Aig:
    """Put the core behind plain clamps, and add its input code to the outputs."""
    return with_clamps(_with_spares(circuit, core), circuit.box, show_code=True)


def _with_spares(circuit: Circuit, aig: Aig) -> Aig:
    """Extend each output port by one bit, as the harness does to catch a wrong width or sign."""
    ports = output_ports(circuit)
    spares = [aig.outputs[port.high] if port.signed else FALSE for port in ports]
    return replace(aig, outputs=np.insert(aig.outputs, [port.high + 1 for port in ports], spares))


def _prove(circuit: Circuit, found: Aig) -> EquivalenceResult:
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
    return check_equivalence(expected, replace(found, outputs=found.outputs[: len(expected.outputs)]))


def _compare(circuit: Circuit, found: Aig, vectors: Points, file: str, method: str) -> Verdict:
    """Simulate and then prove. A counterexample of the solver's is simulated too, to confirm it."""
    if (fault := _fault_among(circuit, found, vectors, file)) is not None:
        return fault
    box, proof = circuit.box, _prove(circuit, found)
    if proof.finding is Finding.UNDECIDED:
        return Verdict(
            proof.finding, f"{file} differs from the circuit in structure, and ABC ran out of time"
        )
    if proof.inputs is None:
        return Verdict(proof.finding, method)
    if (fault := _fault_among(circuit, found, port_values(box, proof.inputs)[None], file)) is None:
        raise ProofError("the clamp's gates and its arithmetic disagree; please report this")
    return fault


def _fault_among(circuit: Circuit, found: Aig, rows: Points, file: str) -> Verdict | None:
    """Simulate the AIG that was read back on port values, and return the first counterexample."""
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


def _check_stream(circuit: Circuit, source: bytes, style: Style) -> Verdict:
    file, stream = f"{style.name}_stream.v", Pipeline.of(circuit, style)
    try:
        found, ports = elaborate_step(source, f"{style.name}_stream")
    except ValueError as error:
        return Verdict(Finding.UNDECIDED, f"Yosys cannot read {file} as clocked logic: {error}")
    if odd := sorted(ports.items() ^ _ports(circuit, stream).items()):
        return Verdict(
            Finding.UNDECIDED, f"{file} has other ports or registers than expected, at {odd[0][0]}"
        )

    whole = padded(pipelined_logic(circuit), stream.input_bits)
    if check_equivalence(whole, join_stages(stream.stages)).finding is not Finding.EQUIVALENT:
        raise ProofError("the pipeline's stages do not add up to the circuit; please report this")
    if circuit.stream and not fold_holds(circuit):
        raise ProofError("the folded sums are not the classifier's; please report this")

    def words(bits: list[int]) -> dict[str, Word]:
        widths = {name: pins.bits for name, pins in ports.items() if pins.direction == "input"}
        return dict(zip(widths, split_word(bits, list(widths.values())), strict=True))

    gates = AigBuilder(found.n_inputs)
    step = (_signal_step if circuit.stream else _step)(gates, words(gates.inputs), circuit, stream)
    outputs = [bit for name, pins in ports.items() if pins.direction == "output" for bit in step[name]]
    proof = check_equivalence(gates.finish(outputs), found, local=bool(circuit.stream))
    if proof.finding is Finding.UNDECIDED:
        return Verdict(proof.finding, f"{file} differs from the stream in structure, and ABC ran out of time")
    if proof.inputs is None:
        return Verdict(proof.finding, _PROVED_SIGNAL if circuit.stream else _PROVED)
    state = {
        name.removesuffix(".q"): "0b" + "".join(map(str, reversed(bits)))
        for name, bits in words(proof.inputs.tolist()).items()
    }
    return Verdict(proof.finding, f"{file} takes a wrong step from these inputs and registers", None, state)


def _registers(circuit: Circuit, stream: Pipeline) -> dict[str, int]:
    """Return the width of each register that the stream module must have."""
    registers = {f"held{number}": len(stage.outputs) for number, stage in enumerate(stream.stages, 1)}
    registers["full"] = len(stream.stages) + bool(circuit.stream)
    if circuit.stream:
        registers |= {"inputs": stream.input_bits, "pending": circuit.machine.clocks[-1].stop}
        registers |= {own.name: width_of(own) for group in _signal_registers(circuit) for own in group}
    if stream.beat_bits and stream.beats > 1:
        registers |= {"beat": stream.counter_bits, "earlier": stream.input_bits - stream.beat_bits}
    return registers


def _ports(circuit: Circuit, stream: Pipeline) -> dict[str, PortPins]:
    """List the ports of the stream module when each register is cut into its `.q`, `.d` and clock `.c`."""
    ports = {name: PortPins("input", 1) for name in ("clk", "rst", "s_valid", "m_ready")}
    ports |= {name: PortPins("output", 1) for name in ("s_ready", "m_valid")}
    ports |= {port.name: PortPins("output", port.bits, port.signed) for port in output_ports(circuit)}
    if stream.beat_bits:
        ports["s_data"] = PortPins("input", stream.beat_bits)
    else:
        box = circuit.stream.channels if circuit.stream else circuit.box
        ports |= {port.name: PortPins("input", port.bits, port.signed) for port in input_ports(box)}
    if circuit.stream and circuit.stream.is_clip:
        ports["s_last"] = PortPins("input", 1)
    for name, bits in _registers(circuit, stream).items():
        ports |= {f"{name}.q": PortPins("input", bits), f"{name}.d": PortPins("output", bits)}
        ports[f"{name}.c"] = PortPins("output", 1)
    return ports


def _step(gates: AigBuilder, now: _Words, circuit: Circuit, stream: Pipeline) -> dict[str, Word]:
    """Build the specification of one clock cycle: the outputs, and each register's next value."""
    (reset,), (offered,) = now["rst"], now["s_valid"]
    ready = gates.and_(_advances(gates, now), reset ^ 1)
    taken, last, loads = gates.and_(offered, ready), TRUE, {}
    sources = (
        ["earlier.q", "s_data"] if stream.beat_bits else [port.name for port in input_ports(circuit.box)]
    )
    row = [bit for name in sources for bit in now.get(name, ())]
    if stream.beats > 1:
        beat = now["beat.q"]
        last = gates.not_equal(beat, constant_word(stream.beats - 1, len(beat))) ^ 1
        following = [
            gates.and_(bit, last ^ 1) for bit in arithmetic.weighted_sum(gates, [(1, beat)], 1, len(beat))
        ]
        loads["beat"] = [gates.and_(bit, reset ^ 1) for bit in mux_word(gates, taken, following, beat)]
        loads["earlier"] = mux_word(gates, taken, row[stream.beat_bits :], now["earlier.q"])
    step = _pipeline_step(gates, now, circuit, stream, gates.and_(taken, last), row)
    return step | _clocked(now, loads) | {"s_ready": [ready]}


def _signal_step(gates: AigBuilder, now: _Words, circuit: Circuit, pipeline: Pipeline) -> dict[str, Word]:
    """Build the same specification for the module that takes a signal's samples."""
    stream, (reset,), advance = stream_of(circuit), now["rst"], _advances(gates, now)
    names = [[own.name for own in group] for group in _signal_registers(circuit)]
    registers, counters, earlier = ([now[f"{name}.q"] for name in group] for group in names)
    sample = [bit for port in input_ports(stream.channels) for bit in now[port.name]]
    given = FrontInputs(sample, reset, now["s_valid"][0], now.get("s_last", [FALSE])[0], advance)
    front = front_step(gates, circuit.machine, FrontState(registers, counters, now["pending.q"]), given)
    step = _pipeline_step(gates, now, circuit, pipeline, front.answers, now["inputs.q"])
    if earlier:
        answer, moves = output_ports(circuit)[0].name, gates.and_(*step["m_valid"], *now["m_ready"])
        words = [step[answer], *earlier]
        step[answer], *earlier = smoothing_step(gates, circuit.labels, stream.smoothing, words, moves, reset)
    values = chain(front.state.registers, front.state.counters, earlier)
    loads = dict(zip(chain(*names), values, strict=True))
    loads |= {
        "pending": front.state.pending,
        "inputs": mux_word(gates, front.answers, front.codes, now["inputs.q"]),
    }
    return step | _clocked(now, loads) | {"s_ready": [front.ready]}


def _signal_registers(circuit: Circuit) -> list[list[Register]]:
    """List a signal's registers as the module names them: the stream's, its counters and smoothing's."""
    stream, registers = circuit.machine[:2]
    names = zip(port_names(state_box(registers), "reg"), registers, strict=True)
    return [
        [register._replace(name=name) for name, register in names],
        [*stream.counters.values(), *stream.waiting],
        smoothing_registers(circuit.labels, stream.smoothing),
    ]


def _advances(gates: AigBuilder, now: _Words) -> int:
    return gates.or_(now["full.q"][-1] ^ 1, now["m_ready"][0])


def _pipeline_step(
    gates: AigBuilder, now: _Words, circuit: Circuit, pipeline: Pipeline, enters: int, row: Word
) -> dict[str, Word]:
    """Build the pipeline's part of a cycle, in which `row` goes in if it `enters`."""
    advance, full = _advances(gates, now), now["full.q"]
    moved = mux_word(gates, advance, [enters, *full[:-1]], full)
    loads = {"full": [gates.and_(bit, now["rst"][0] ^ 1) for bit in moved]}
    for number, stage in enumerate(pipeline.stages, 1):
        held = now[f"held{number}.q"]
        loads[f"held{number}"], row = mux_word(gates, advance, gates.embed(stage, row), held), held
    outputs = {port.name: row[port.low : port.high + 1] for port in output_ports(circuit)}
    return _clocked(now, loads) | outputs | {"m_valid": [full[-1]]}


def _clocked(now: _Words, loads: _Words) -> dict[str, Word]:
    """Return the pins of registers that take these values at each rising edge of the clock."""
    return {
        f"{name}.{pin}": word for name, own in loads.items() for pin, word in (("d", own), ("c", now["clk"]))
    }
