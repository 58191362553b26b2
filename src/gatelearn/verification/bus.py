"""Check a bus wrapper, its driver's header, the clock constraints and the FuseSoC core, as written.

A wrapper is proved like the stream, one clock from any state, against a state machine that is built here. The
stream has a proof of its own, so a stub takes its place, with a register behind each port: the wrapper must
give the stream the right values, whatever the stream gives it. Nothing is simulated or run.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial

from gatelearn.backends import Style
from gatelearn.backends.hdl import bus, project
from gatelearn.backends.hdl.bus import WORD_BITS, Framing, RegisterMap
from gatelearn.backends.hdl.stream import Interface, data_ports, stream_interface
from gatelearn.backends.hdl.syntax import HdlPort, output_ports
from gatelearn.ir.aig import FALSE, TRUE, AigBuilder
from gatelearn.ir.arithmetic import Word, at_least, constant_word, mux_word
from gatelearn.ir.circuit import Circuit
from gatelearn.verification.stream import Words, check_step, cleared, equals, plus, skid_registers, skid_step
from gatelearn.verification.verdict import Finding, Verdict

_PROVED = "{} proved for every state and input, whatever the stream does"
_PROVED_AXIS = _PROVED.format("wiring, framing and handshake")
_PROVED_LITE = (
    _PROVED.format("registers and handshake") + "; the header's offsets match, but its C was not run"
)
_C_COMMENT, _HASH_COMMENT = rb"(?s)/\*.*?\*/", rb"(?m)^#[^\n\\]*$"


def bus_checks(
    circuit: Circuit, style: Style, files: Mapping[str, bytes]
) -> dict[str, Callable[[], Verdict]]:
    """Return the checks of these files by name, not yet run."""
    checks: dict[str, Callable[[], Verdict]] = {}
    if style.bus:
        checks["bus"] = partial(check_wrapper, circuit, style, files)
    if project.file_names(style):
        checks["project"] = partial(check_project, circuit, style, files)
    return checks


def check_wrapper(circuit: Circuit, style: Style, files: Mapping[str, bytes]) -> Verdict:
    """Prove the wrapper, and read any header back. A counterexample is a state and its inputs."""
    stream, top = stream_interface(circuit, style), bus.top_interface(circuit, style)
    if style.bus == "axis":
        claim, registers, specify = _PROVED_AXIS, _axis_registers(circuit, style), _axis_step
    else:
        claim, registers, specify = _PROVED_LITE, _lite_registers(circuit), _lite_step
        if fault := _header_fault(circuit, style, files):
            return Verdict(Finding.UNDECIDED, fault)
    ports = [*stream.inputs, *stream.outputs]
    registers |= {_stubbed(port.name): port.bits for port in ports}

    def specify_with_stub(gates: AigBuilder, now: Words) -> Words:
        # To the specification, the stream's outputs are more inputs, and its inputs more outputs.
        given = {port.name: now[_stubbed(port.name)] for port in stream.outputs}
        step = given | specify(gates, {**now, **given}, circuit, style)
        return step | {_stubbed(port.name): step[port.name] for port in ports}

    return check_step(files[f"{top.module}.v"] + _stub(stream), top, registers, specify_with_stub, claim)


def _stubbed(port: str) -> str:
    return f"stream.at_{port}"


def _stub(stream: Interface) -> bytes:
    """Write a module with a register behind each port, so that cutting the registers exposes the ports."""
    ports = [("input", port) for port in stream.inputs] + [("output", port) for port in stream.outputs]
    declared = "".join(f", {direction} wire {port.kind} {port.name}" for direction, port in ports)
    lines = ["", f"module {stream.module} (input wire clk{declared});"]
    for direction, (name, bits, *_) in ports:
        lines += [f"reg [{bits - 1}:0] at_{name};", f"always @(posedge clk) at_{name} <= {name};"]
        lines += [f"assign {name} = at_{name};"] * (direction == "output")
    return "\n".join([*lines, "endmodule\n"]).encode()


def _extended(word: Word, port: HdlPort, bits: int) -> Word:
    return [*word, *[word[-1] if port.signed else FALSE] * (bits - len(word))]


def _any(gates: AigBuilder, *literals: int) -> int:
    return gates.all_of(literal ^ 1 for literal in literals) ^ 1


def _axis_registers(circuit: Circuit, style: Style) -> dict[str, int]:
    frame, registers = Framing.of(circuit, style), skid_registers(bus.answer_fields(circuit)[-1].high + 3)
    if frame.beats:
        registers |= {"fault": 2, "owed": frame.owed_bits, "entered": 1, "dropping": 1, "restart": 1}
        registers |= {"beat": frame.counter_bits, "silent": frame.silent.bit_length()}
    return {name: bits for name, bits in registers.items() if bits}


def _axis_step(gates: AigBuilder, now: Words, circuit: Circuit, style: Style) -> dict[str, Word]:
    """Build one clock cycle of the AXI4-Stream wrapper."""
    frame, reset, (answered,) = Framing.of(circuit, style), now["aresetn"][0] ^ 1, now["m_valid"]
    fields = zip(output_ports(circuit), bus.answer_fields(circuit), strict=True)
    answer = [bit for port, field in fields for bit in _extended(now[port.name], port, field.bits)]
    if frame.beats:
        step, reports = _framing_step(gates, now, frame)
        reply = [*cleared(gates, answer, answered ^ 1), *cleared(gates, now["fault"], answered)]
    else:
        step = {"rst": [reset], "s_valid": now["s_axis_tvalid"], "s_last": now["s_axis_tlast"]}
        step["s_axis_tready"], reports, reply = now["s_ready"], FALSE, [*answer, FALSE, FALSE]
    step |= {port.name: now["s_axis_tdata"][port.low : port.high + 1] for port in data_ports(circuit, style)}
    step |= skid_step(gates, now, gates.or_(answered, reports), reply, now["m_axis_tready"][0], reset)
    step |= {"m_axis_tdata": now["result"][:-2], "m_axis_tuser": now["result"][-2:]}
    return step | {"m_axis_tvalid": now["filled"], "m_axis_tlast": [TRUE], "m_ready": now["room"]}


def _framing_step(gates: AigBuilder, now: Words, frame: Framing) -> tuple[dict[str, Word], int]:
    """Build the part that counts beats and answers. Also return whether it reports a fault in this cycle."""
    assert frame.beats
    (offered,), (marked,), (dropping,) = now["s_axis_tvalid"], now["s_axis_tlast"], now["dropping"]
    beat, silent, owed, reset = now.get("beat", []), now.get("silent", []), now["owed"], now["aresetn"][0] ^ 1
    restarts = gates.or_(reset, now["restart"][0])
    blocked = _any(gates, *now["fault"], dropping, now["restart"][0], owed[-1])
    ready = gates.and_(now["s_ready"][0], blocked ^ 1)
    taken, last = gates.and_(offered, ready), equals(gates, beat, frame.beats - 1)
    short, long = gates.and_(marked, last ^ 1), gates.and_(last, marked ^ 1)
    right = gates.or_(short, long) ^ 1
    reports = gates.and_(_any(gates, *now["fault"]), equals(gates, owed, 0))
    reported = gates.and_(reports, now["room"][0])

    ends_row, waits = gates.and_(taken, equals(gates, beat, frame.answering)), _any(gates, *silent)
    (entered,), leaves = now["entered"], gates.and_(*now["m_valid"], *now["room"])
    more = mux_word(gates, entered, plus(gates, owed, 1), owed)
    drops = gates.or_(gates.and_(dropping, gates.and_(offered, marked) ^ 1), gates.and_(taken, long))
    step = {
        "rst": [restarts],
        "s_valid": [gates.all_of([offered, blocked ^ 1, right])],
        "s_axis_tready": [gates.or_(dropping, ready)],
        "restart": cleared(gates, [reported], reset),
        "fault": cleared(
            gates, mux_word(gates, taken, [short, long], now["fault"]), gates.or_(reset, reported)
        ),
        "dropping": cleared(gates, [drops], reset),
        "entered": [gates.all_of([ends_row, right, waits ^ 1, restarts ^ 1])],
        "owed": cleared(gates, mux_word(gates, leaves, plus(gates, more, -1), more), restarts),
    }
    if beat:
        following = mux_word(gates, taken, cleared(gates, plus(gates, beat, 1), last), beat)
        step["beat"] = cleared(gates, following, restarts)
    if silent:
        fewer = mux_word(gates, gates.and_(ends_row, waits), plus(gates, silent, -1), silent)
        step["silent"] = mux_word(gates, restarts, constant_word(frame.silent, len(silent)), fewer)
    return step, reports


def _lite_registers(circuit: Circuit) -> dict[str, int]:
    layout = RegisterMap.of(circuit)
    flags = ["offered", "busy", "done", "restart", "writes", "written", "write_failed"]
    flags += ["reads", "fetched", "read_failed", *["last"] * bool(circuit.stream and circuit.stream.is_clip)]
    return dict.fromkeys(flags, 1) | {
        "inputs": sum(port.bits for port in layout.inputs.values()),
        "result": sum(port.bits for port in layout.outputs.values()),
        "write_index": layout.index_bits,
        "read_index": layout.index_bits,
        "read_data": WORD_BITS,
    }


def _lite_step(gates: AigBuilder, now: Words, circuit: Circuit, style: Style) -> dict[str, Word]:
    """Build one clock cycle of the AXI4-Lite wrapper."""
    layout, reset, data = RegisterMap.of(circuit), now["aresetn"][0] ^ 1, now["s_axi_wdata"]
    (writes,), (busy,), (done,), (ready,) = now["writes"], now["busy"], now["done"], now["s_ready"]
    chosen = {index: equals(gates, now["write_index"], index) for index in (bus.CONTROL, *layout.inputs)}
    start, clear, restart = cleared(
        gates, data[:3], gates.and_(chosen[bus.CONTROL], now["s_axi_wstrb"][0]) ^ 1
    )
    needs_idle = _any(gates, start, *(chosen[index] for index in layout.inputs))
    fails = gates.or_(_any(gates, *chosen.values()) ^ 1, gates.and_(needs_idle, busy))
    start, clear, restart = cleared(gates, [start, clear, restart], gates.or_(writes ^ 1, fails))
    inputs = []
    for index, port in layout.inputs.items():
        loads = [gates.all_of([writes, busy ^ 1, chosen[index], strobe]) for strobe in now["s_axi_wstrb"]]
        inputs += [
            gates.mux(loads[at // 8], data[at], now["inputs"][port.low + at]) for at in range(port.bits)
        ]

    restarts, starts = gates.or_(reset, now["restart"][0]), gates.and_(start, restart ^ 1)
    answered = gates.and_(now["m_valid"][0], done ^ 1)
    # A sample may get no answer, so a signal is busy only until the stream takes it.
    finishes, clears = (ready, clear) if circuit.stream else (answered, gates.or_(start, clear))
    answer = [bit for port in layout.outputs.values() for bit in now[port.name]]

    def flag(name: str, sets: int, unsets: int) -> Word:
        return cleared(gates, [gates.or_(sets, gates.and_(now[name][0], unsets ^ 1))], restarts)

    step = {
        "inputs": cleared(gates, inputs, reset),
        "result": cleared(gates, mux_word(gates, answered, answer, now["result"]), reset),
        "restart": cleared(gates, [restart], reset),
        "offered": flag("offered", starts, ready),
        "busy": flag("busy", starts, finishes),
        "done": flag("done", answered, clears),
        "write_failed": mux_word(gates, writes, [fails], now["write_failed"]),
        "rst": [restarts],
        "s_valid": now["offered"],
        "m_ready": [done ^ 1],
    }
    if "last" in now:
        step |= {"last": mux_word(gates, starts, [data[3]], now["last"]), "s_last": now["last"]}
    step |= {port.name: now["inputs"][port.low : port.high + 1] for port in layout.inputs.values()}
    return step | _lite_handshakes(gates, now) | _lite_read(gates, now, layout)


def _lite_handshakes(gates: AigBuilder, now: Words) -> dict[str, Word]:
    """Build both directions' handshakes. A request is accepted a clock later, and its response held."""
    step, reset = {}, now["aresetn"][0] ^ 1
    for way, accepts, responds, requests, response in (
        ("write", "writes", "written", ["aw", "w"], "b"),
        ("read", "reads", "fetched", ["ar"], "r"),
    ):
        (accepting,), (responding,) = now[accepts], now[responds]
        asked = gates.all_of(now[f"s_axi_{channel}valid"][0] for channel in requests)
        waits = gates.and_(responding, now[f"s_axi_{response}ready"][0] ^ 1)
        step[accepts] = cleared(gates, [asked], _any(gates, reset, accepting, responding))
        step[responds] = cleared(gates, [gates.or_(accepting, waits)], reset)
        step[f"{way}_index"] = now[f"s_axi_{requests[0]}addr"][2:]
        step |= {f"s_axi_{channel}ready": [accepting] for channel in requests}
        step[f"s_axi_{response}valid"] = [responding]
        step[f"s_axi_{response}resp"] = [FALSE, *now[f"{way}_failed"]]  # OKAY or SLVERR
    return step


def _lite_read(gates: AigBuilder, now: Words, layout: RegisterMap) -> dict[str, Word]:
    words = {
        bus.STATUS: [*now["busy"], *now["done"]],
        bus.INTERFACE: constant_word(layout.interface, WORD_BITS),
        bus.MODEL: constant_word(layout.model, WORD_BITS),
    }
    for ports, register in ((layout.inputs, now["inputs"]), (layout.outputs, now["result"])):
        for index, port in ports.items():
            value = _extended(register[port.low : port.high + 1], port, port.bits + WORD_BITS)
            for at, low in enumerate(range(0, port.bits, WORD_BITS), index):
                words[at] = value[low : low + WORD_BITS]
    data, (reads,) = constant_word(0, WORD_BITS), now["reads"]
    for index, word in words.items():
        data = mux_word(gates, equals(gates, now["read_index"], index), word, data)
    return {
        "read_data": mux_word(gates, reads, data, now["read_data"]),
        "read_failed": mux_word(
            gates, reads, [at_least(gates, now["read_index"], layout.words)], now["read_failed"]
        ),
        "s_axi_rdata": now["read_data"],
    }


def _header_fault(circuit: Circuit, style: Style, files: Mapping[str, bytes]) -> str | None:
    """Say how the header's macros differ from the proved registers, or its code from the driver's."""
    file, layout = f"{bus.wrapper_name(style)}.h", RegisterMap.of(circuit)
    indices = {"CONTROL": bus.CONTROL, "STATUS": bus.STATUS, "INTERFACE": bus.INTERFACE, "MODEL": bus.MODEL}
    indices |= {port.name.upper(): index for index, port in (layout.inputs | layout.outputs).items()}
    expected = {name: 4 * index for name, index in indices.items()}
    expected |= {"START": 1, "CLEAR": 2, "RESET": 4, "BUSY": 1, "DONE": 2}
    expected |= {"INTERFACE_HASH": layout.interface, "MODEL_ID": layout.model}
    code = re.sub(_C_COMMENT, b"", files[file]).decode(errors="replace")
    found = dict(re.findall(rf"(?m)^#define {style.name.upper()}_LITE_(\w+) (0x[0-9a-f]+)u\s*$", code))
    if wrong := [name for name, value in expected.items() if int(found.get(name, "-1"), 16) != value]:
        return f"{file} gives another value for {style.name.upper()}_LITE_{wrong[0]} than the Verilog has"
    return _other_text(file, files[file], bus.write(circuit, style)[file], _C_COMMENT)


def check_project(circuit: Circuit, style: Style, files: Mapping[str, bytes]) -> Verdict:
    """Read the core file and any constraints back. They must name this bundle's files, module and clock."""
    top, written = bus.top_interface(circuit, style), project.write(circuit, style)
    core, *constraints = written
    listed = [name.decode() for name in re.findall(rb'(?m)^ +- "(?:!?\w+ \? \()?([\w.]+)\)?"', files[core])]
    if listed != [*project.rtl_names(style), f"{style.name}_stream_tb.v", *constraints]:
        return Verdict(Finding.UNDECIDED, f"{core} lists other files than the bundle's")
    if not any(
        re.search(rf"(?m)^module {top.module}\b".encode(), text) for text in [files[n] for n in listed]
    ):
        return Verdict(Finding.UNDECIDED, f"the files of {core} hold no module {top.module}")
    for name in constraints:
        clock = re.search(rb"(?m)^create_clock .*-period (\d+\.\d+) \[get_ports (\w+)\]", files[name])
        slack = 1000 / (style.clock or 1) - float(clock[1]) if clock else -1
        if not (clock and clock[2].decode() == top.clock and -1e-9 <= slack < 0.001):
            return Verdict(Finding.UNDECIDED, f"{name} does not hold {top.clock} to {style.clock:g} MHz")
    for name, content in written.items():
        if fault := _other_text(name, files[name], content, _HASH_COMMENT):
            return Verdict(Finding.UNDECIDED, fault)
    facts = "files, top module and clock" if constraints else "files and top module"
    return Verdict(
        Finding.TESTED, f"read back as text: the {facts} are the bundle's; no tool was run on them"
    )


def _other_text(name: str, found: bytes, expected: bytes, comment: bytes) -> str | None:
    """Say so if two texts differ in more than their comments, empty lines and the ends of their lines."""
    ours, theirs = (
        [line.rstrip() for line in re.sub(comment, b"", text).splitlines() if line.strip()]
        for text in (expected, found)
    )
    return None if ours == theirs else f"{name} is not what this version writes for the circuit"
