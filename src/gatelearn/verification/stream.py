"""Prove the stream module, as written, for every state and input.

The module is sequential, but its proof unrolls no time. It has two halves. First, with the registers cut open
into inputs and outputs, the file's next-state function equals `_step` from any state and on any input: either
every register holds, or every row moves on one stage with its valid bit. So no row is lost or repeated.
Second, the stages end to end equal the circuit's module, which the check of the combinational file proves
against the core.

A signal's module is proved in the same way. Its step also holds that of `ir.stream_logic`: the reset, the
stream's graphs, their counters and any smoothing. A registered stream is either of the two between an input
register and a skid buffer.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import chain

from gatelearn.backends import Style
from gatelearn.backends.hdl.pipelining import Pipeline, is_registered, join_stages, padded, pipelined_logic
from gatelearn.backends.hdl.stream import Interface, data_ports, stream_interface
from gatelearn.backends.hdl.syntax import input_ports, output_ports
from gatelearn.backends.text import port_names
from gatelearn.eda.elaboration import ElaboratedModule, PortPins, elaborate_step, vhdl_to_verilog
from gatelearn.errors import ProofError
from gatelearn.ir import arithmetic
from gatelearn.ir.aig import FALSE, TRUE, AigBuilder
from gatelearn.ir.arithmetic import Word, constant_word, mux_word
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.input_stage import InputStage, with_clamps
from gatelearn.ir.lowering import split_word
from gatelearn.ir.signal_runs import stream_of
from gatelearn.ir.stream import Register, smoothing_registers, state_box
from gatelearn.ir.stream_logic import FrontInputs, FrontState, front_step, smoothing_step, width_of
from gatelearn.verification.equivalence import check_equivalence
from gatelearn.verification.signal import fold_holds
from gatelearn.verification.verdict import Finding, Verdict
from gatelearn.verification.word_level import netlist_holds

Words = Mapping[str, Word]  # by the name of a port or of a register
# From the inputs and the registers, it builds the outputs and the registers' next values.
Specification = Callable[[AigBuilder, Words], Words]

_BEAT_RANGE = re.compile(rb"(?im)^\s*signal\s+beat\s*:\s*\w+\s+range\s+(\d+)\s+to\s+(\d+)")
_PROVED = "data path and handshake proved for every state and input"
_PROVED_SIGNAL = "reset, features, classifier and handshake proved for every state and input"


def check_stream(circuit: Circuit, source: bytes, style: Style, is_vhdl: bool = False) -> Verdict:
    """Prove the stream module's data path and handshake. A counterexample is a state and its inputs."""
    verdict = _check_stream(circuit, source, style, is_vhdl)
    if verdict.passed or circuit.optimised_stage or circuit.stream or circuit.netlist:
        return verdict
    # A bundle of format 1 cut its pipeline from the core behind plain clamps, and so has other registers.
    plain = InputStage(with_clamps(circuit.aig, circuit.box), len(circuit.parts))
    earlier = _check_stream(replace(circuit, optimised_stage=plain), source, style, is_vhdl)
    return earlier if earlier.passed else verdict


def check_step(
    source: bytes,
    interface: Interface,
    registers: Mapping[str, int],
    specify: Specification,
    claim: str,
    *,
    local: bool = False,
    words: bool = False,
    is_vhdl: bool = False,
) -> Verdict:
    """Prove that a module has these ports and registers of these widths, and that each clock is as specified.

    `claim` words the verdict if it is. `local` is that of `check_equivalence`, and `words` that of
    `elaborate_step`.
    """
    file, pins = interface.module + (".vhd" if is_vhdl else ".v"), _pins(interface, registers)
    reader = "GHDL and Yosys" if is_vhdl else "Yosys"
    try:
        if is_vhdl:
            found, found_pins = _elaborate_vhdl(source, interface.module, pins)
        else:
            found, found_pins = elaborate_step(source, interface.module, words)
    except ValueError as error:
        return Verdict(Finding.UNDECIDED, f"{reader} cannot read {file} as clocked logic: {error}")
    # GHDL drops a register that nothing reads. It is then a free input of the specification alone.
    dropped = {name for name in pins if is_vhdl and "." in name and name not in found_pins}
    if odd := sorted({name for name, _ in found_pins.items() ^ pins.items()} - dropped):
        return Verdict(Finding.UNDECIDED, f"{file} has other ports or registers than expected, at {odd[0]}")
    widths = {
        name.removesuffix(".q"): own.bits
        for name, own in (found_pins | pins).items()
        if own.direction == "input"
    }

    def by_name(bits: list[int]) -> dict[str, Word]:
        return dict(zip(widths, split_word(bits, list(widths.values())), strict=True))

    gates = AigBuilder(sum(widths.values()))
    step = specify(gates, now := by_name(gates.inputs))
    expected = [
        now[interface.clock] if name.endswith(".c") else step[name.removesuffix(".d")]
        for name, pin in found_pins.items()
        if pin.direction == "output"
    ]
    found = found if found.n_inputs == len(gates.inputs) else padded(found, len(gates.inputs))
    proof = check_equivalence(gates.finish(list(chain(*expected))), found, local=local)
    if proof.finding is Finding.UNDECIDED:
        return Verdict(proof.finding, f"{file} differs from its plan in structure, and ABC ran out of time")
    if proof.inputs is None:
        return Verdict(proof.finding, f"read back by {reader}; {claim}")
    state = {
        name: "0b" + "".join(map(str, bits[::-1])) for name, bits in by_name(proof.inputs.tolist()).items()
    }
    return Verdict(proof.finding, f"{file} takes a wrong step from these inputs and registers", None, state)


def _elaborate_vhdl(source: bytes, entity: str, expected: Mapping[str, PortPins]) -> ElaboratedModule:
    """Read VHDL through GHDL, which numbers the registers and drops the ports' signs. Restore both."""
    verilog = vhdl_to_verilog({f"{entity}.vhd": source}, entity)
    aig, pins = elaborate_step(verilog, entity, from_ghdl=True)
    copies = re.findall(r"(?m)^ *assign (\w+) = (\w+); // \(signal\)", verilog.decode())
    signals = {number: name for name in expected for copy, number in copies if f"{copy}.q" == name.lower()}
    ports = {name.lower(): name for name in expected}
    renamed = {}
    for name, own in pins.items():
        stem, dot, pin = name.partition(".")
        name = (
            signals.get(stem, stem).removesuffix(".q") + dot + pin if dot else ports.get(name.lower(), name)
        )
        renamed[name] = own._replace(signed=expected.get(name, own).signed)
    if len(renamed) < len(pins):
        raise ValueError("two of its registers have one name")
    return ElaboratedModule(aig, renamed)


def _pins(interface: Interface, registers: Mapping[str, int]) -> dict[str, PortPins]:
    """List the ports of a module when each register is cut into its `.q`, `.d` and clock `.c`."""
    pins = {interface.clock: PortPins("input", 1)}
    for direction, ports in (("input", interface.inputs), ("output", interface.outputs)):
        pins |= {port.name: PortPins(direction, port.bits, port.signed) for port in ports}
    for name, bits in registers.items():
        pins |= {f"{name}.q": PortPins("input", bits), f"{name}.d": PortPins("output", bits)}
        pins[f"{name}.c"] = PortPins("output", 1)
    return pins


def skid_registers(bits: int) -> dict[str, int]:
    return {"room": 1, "filled": 1, "result": bits, "spare": bits}


def skid_step(
    gates: AigBuilder, now: Words, arrives: int, data: Word, ready: int, reset: int
) -> dict[str, Word]:
    """Build one clock of a queue of two places: `result` if `filled`, and then `spare` unless `room`."""
    (room,), (filled,) = now["room"], now["filled"]
    stays = gates.and_(filled, ready ^ 1)
    has_next = gates.or_(room ^ 1, arrives)
    following = mux_word(gates, room, data, now["spare"])
    return {
        "result": mux_word(gates, stays, now["result"], following),
        "spare": following,
        "filled": [gates.and_(gates.or_(stays, has_next), reset ^ 1)],
        "room": [gates.all_of([stays, has_next, reset ^ 1]) ^ 1],
    }


def equals(gates: AigBuilder, word: Word, value: int) -> int:
    return gates.not_equal(word, constant_word(value, len(word))) ^ 1


def plus(gates: AigBuilder, word: Word, amount: int) -> Word:
    """Add a constant, modulo the word's width."""
    return arithmetic.weighted_sum(gates, [(1, word)], amount, len(word))


def cleared(gates: AigBuilder, word: Word, clear: int) -> Word:
    return [gates.and_(bit, clear ^ 1) for bit in word]


def _check_stream(circuit: Circuit, source: bytes, style: Style, is_vhdl: bool) -> Verdict:
    pipeline, interface = Pipeline.of(circuit, style), stream_interface(circuit, style)
    # GHDL gives an integer every value of its bits, where a simulator stops at the end of its range.
    for low, high in _BEAT_RANGE.findall(source) if is_vhdl else ():
        if int(low) > 0 or int(high) < pipeline.beats - 1:
            return Verdict(Finding.UNDECIDED, f"{interface.module}.vhd cannot count {pipeline.beats} beats")
    whole = padded(pipelined_logic(circuit), pipeline.input_bits)
    words = bool(pipeline.netlists)
    joined = check_equivalence(whole, join_stages(pipeline.stages), local=words)
    if joined.finding is not Finding.EQUIVALENT or (words and not netlist_holds(circuit)):
        raise ProofError("the pipeline's stages do not add up to the circuit; please report this")
    if circuit.stream and not fold_holds(circuit):
        raise ProofError("the folded sums are not the classifier's; please report this")

    def specify(gates: AigBuilder, now: Words) -> Words:
        if is_registered(style):
            return _registered_step(gates, now, circuit, style, pipeline)
        advance = gates.or_(now["full"][-1] ^ 1, now["m_ready"][0])
        if circuit.stream:
            return _signal_step(gates, now, circuit, pipeline, advance)
        return _step(gates, now, circuit, pipeline, advance, gates.and_(advance, now["rst"][0] ^ 1))

    claim, registers = _PROVED_SIGNAL if circuit.stream else _PROVED, _registers(circuit, style, pipeline)
    return check_step(
        source,
        interface,
        registers,
        specify,
        claim,
        local=bool(circuit.stream or words),
        words=words,
        is_vhdl=is_vhdl,
    )


def _registers(circuit: Circuit, style: Style, pipeline: Pipeline) -> dict[str, int]:
    """Return the width of each register that the stream module must have."""
    registers = {f"held{number}": len(stage.outputs) for number, stage in enumerate(pipeline.stages, 1)}
    registers["full"] = len(pipeline.stages) + bool(circuit.stream)
    if circuit.stream:
        registers |= {"inputs": pipeline.input_bits, "pending": circuit.machine.clocks[-1].stop}
        registers |= {own.name: width_of(own) for group in _signal_registers(circuit) for own in group}
    if pipeline.beat_bits and pipeline.beats > 1:
        registers |= {"beat": pipeline.counter_bits, "earlier": pipeline.input_bits - pipeline.beat_bits}
    if is_registered(style):
        registers |= {"ready": 1, "offered": 1} | skid_registers(output_ports(circuit)[-1].high + 1)
        registers |= {f"given_{name}": bits for name, bits in _transferred(circuit, style).items()}
    return registers


def _transferred(circuit: Circuit, style: Style) -> dict[str, int]:
    """Return the width of each port that a transfer into the stream carries."""
    last = {"s_last": 1} if circuit.stream and circuit.stream.is_clip else {}
    return {port.name: port.bits for port in data_ports(circuit, style)} | last


def _registered_step(
    gates: AigBuilder, now: Words, circuit: Circuit, style: Style, pipeline: Pipeline
) -> dict[str, Word]:
    """Build a clock cycle of a stream that reads an input register, and writes to a skid buffer."""
    (reset,), (ready,), (room,), (offered,) = now["rst"], now["ready"], now["room"], now["offered"]
    names, outputs = _transferred(circuit, style), output_ports(circuit)
    inner = {**now, **{name: now[f"given_{name}"] for name in names}, "s_valid": [offered], "m_ready": [room]}
    if circuit.stream:
        step = _signal_step(gates, inner, circuit, pipeline, room)
    else:
        step = _step(gates, inner, circuit, pipeline, room, room)
    answer = [bit for port in outputs for bit in step[port.name]]
    step |= skid_step(gates, now, step["m_valid"][0], answer, now["m_ready"][0], reset)
    holds = gates.or_(gates.and_(now["s_valid"][0], ready), gates.and_(offered, step["s_ready"][0] ^ 1))
    step |= {f"given_{name}": mux_word(gates, ready, now[name], now[f"given_{name}"]) for name in names}
    # A row leaves the input register in any clock with `room`, but a sample may have to wait for slower work.
    will_be_free = [holds ^ 1] if circuit.stream else step["room"]
    step |= {"ready": cleared(gates, will_be_free, reset), "offered": cleared(gates, [holds], reset)}
    step |= {port.name: now["result"][port.low : port.high + 1] for port in outputs}
    return step | {"s_ready": [ready], "m_valid": now["filled"]}


def _step(
    gates: AigBuilder, now: Words, circuit: Circuit, pipeline: Pipeline, advance: int, ready: int
) -> dict[str, Word]:
    """Build the specification of one clock cycle: the outputs, and each register's next value."""
    taken, last, loads = gates.and_(now["s_valid"][0], ready), TRUE, {}
    sources = (
        ["earlier", "s_data"] if pipeline.beat_bits else [port.name for port in input_ports(circuit.box)]
    )
    row = [bit for name in sources for bit in now.get(name, ())]
    if pipeline.beats > 1:
        last = equals(gates, beat := now["beat"], pipeline.beats - 1)
        following = cleared(gates, plus(gates, beat, 1), last)
        loads["beat"] = cleared(gates, mux_word(gates, taken, following, beat), now["rst"][0])
        loads["earlier"] = mux_word(gates, taken, row[pipeline.beat_bits :], now["earlier"])
    step = _pipeline_step(gates, now, circuit, pipeline, advance, gates.and_(taken, last), row)
    return step | loads | {"s_ready": [ready]}


def _signal_step(
    gates: AigBuilder, now: Words, circuit: Circuit, pipeline: Pipeline, advance: int
) -> dict[str, Word]:
    """Build the same specification for the module that takes a signal's samples."""
    stream, (reset,) = stream_of(circuit), now["rst"]
    names = [[own.name for own in group] for group in _signal_registers(circuit)]
    registers, counters, earlier = ([now[name] for name in group] for group in names)
    sample = [bit for port in input_ports(stream.channels) for bit in now[port.name]]
    given = FrontInputs(sample, reset, now["s_valid"][0], now.get("s_last", [FALSE])[0], advance)
    front = front_step(gates, circuit.machine, FrontState(registers, counters, now["pending"]), given)
    step = _pipeline_step(gates, now, circuit, pipeline, advance, front.answers, now["inputs"])
    if earlier:
        answer, moves = output_ports(circuit)[0].name, gates.and_(*step["m_valid"], *now["m_ready"])
        words = [step[answer], *earlier]
        step[answer], *earlier = smoothing_step(gates, circuit.labels, stream.smoothing, words, moves, reset)
    values = chain(front.state.registers, front.state.counters, earlier)
    step |= dict(zip(chain(*names), values, strict=True))
    inputs = mux_word(gates, front.answers, front.codes, now["inputs"])
    return step | {"pending": front.state.pending, "inputs": inputs, "s_ready": [front.ready]}


def _signal_registers(circuit: Circuit) -> list[list[Register]]:
    """List a signal's registers as the module names them: the stream's, its counters and smoothing's."""
    stream, registers = circuit.machine[:2]
    names = zip(port_names(state_box(registers), "reg"), registers, strict=True)
    return [
        [register._replace(name=name) for name, register in names],
        [*stream.counters.values(), *stream.waiting],
        smoothing_registers(circuit.labels, stream.smoothing),
    ]


def _pipeline_step(
    gates: AigBuilder, now: Words, circuit: Circuit, pipeline: Pipeline, advance: int, enters: int, row: Word
) -> dict[str, Word]:
    """Build the pipeline's part of a cycle, in which `row` goes in if it `enters`."""
    full = now["full"]
    loads = {"full": cleared(gates, mux_word(gates, advance, [enters, *full[:-1]], full), now["rst"][0])}
    for number, stage in enumerate(pipeline.stages, 1):
        held = now[f"held{number}"]
        loads[f"held{number}"], row = mux_word(gates, advance, gates.embed(stage, row), held), held
    outputs = {port.name: row[port.low : port.high + 1] for port in output_ports(circuit)}
    return loads | outputs | {"m_valid": [full[-1]]}
