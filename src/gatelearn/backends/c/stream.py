"""Write the C of a stream: its state, and the functions that take a signal one sample at a time.

`push` runs the stream's graphs, which `function.assignments` writes, under a few counters. At the end of a
window it stores the features in the state and calls the classifier's `predict`, so every other function of
the classifier works on a stream too.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gatelearn.backends import Style
from gatelearn.backends.c.expressions import indented, number, storage_type
from gatelearn.backends.c.function import assignments
from gatelearn.backends.c.macros import answer_type, interface_hash
from gatelearn.backends.c.writer import TranslationUnit, Variable
from gatelearn.backends.text import c_type, port_names, render
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.graph import Graph
from gatelearn.ir.signal_runs import stream_of
from gatelearn.ir.stream import Register, Stream, features_read, smoothing_graph, smoothing_registers


class _Field(NamedTuple):
    """A field of the state."""

    name: str
    register: Register

    @property
    def ctype(self) -> str:
        return storage_type(self.register.low, self.register.high)

    @property
    def variable(self) -> Variable:
        return Variable(f"state->{self.name}", self.ctype)

    def constant(self, value: int) -> str:
        return number(value) + "u" * self.ctype.startswith("u")

    def store(self, value: int) -> str:
        return f"state->{self.name} = {self.constant(value)};"

    def add(self, sign: str) -> str:
        return f"state->{self.name} = ({self.ctype})(state->{self.name} {sign} {self.constant(1)});"


def header_text(circuit: Circuit, style: Style) -> str:
    """Write the part of `NAME.h` that declares the sample, the state and the stream's functions."""
    return render("stream.h", fields=_layout(circuit), **_context(circuit, style))


def source_text(unit: TranslationUnit, circuit: Circuit) -> str:
    """Write the stream's functions, which follow `predict` in `NAME.c`."""
    stream = stream_of(circuit)
    registers = [field.variable for field in _registers(stream)]
    samples = [
        Variable(f"sample->{name}", c_type(channel.wire), channel)
        for name, channel in zip(port_names(stream.channels), stream.channels, strict=True)
    ]
    features = [
        Variable(f"state->features.{name}", c_type(feature.wire))
        for name, feature in zip(port_names(circuit.box), circuit.box, strict=True)
    ]

    def update(graph: Graph) -> list[str]:
        return assignments(unit, graph, registers, registers)

    step = assignments(unit, stream.step, [*registers, *samples], registers)
    if max(features_read(stream.step), default=0) < len(registers):
        step.insert(0, "(void)sample;")
    updates = [(every, update(graph)) for every, graph in stream.updates]
    answer = assignments(unit, stream.features, registers, features)
    answer += _classification(unit, circuit)
    after_hop = update(stream.after_hop) if stream.after_hop else []
    return render(
        "stream.c",
        resets=[field.store(field.register.reset) for field in _layout(circuit)],
        step=step,
        slower=list(_slower_work(stream, updates, bool(after_hop))),
        answer=answer,
        after_hop=after_hop,
        **_context(circuit, unit.style),
    ).rstrip("\n")


def sketch(circuit: Circuit, style: Style) -> str:
    """Write an Arduino sketch that samples at the stream's rate, and prints each answer."""
    return render("Stream.ino", interface_hash=interface_hash(circuit), **_context(circuit, style))


def usage_example(circuit: Circuit, style: Style) -> str:
    """Write a short program that reads samples as text, and prints each answer."""
    return render("stream_example.c", **_context(circuit, style)).rstrip("\n")


def write_harness(circuit: Circuit, style: Style) -> str:
    """Write the program through which `verify` pushes signals."""
    return render("stream_harness.c", **_context(circuit, style))


def _context(circuit: Circuit, style: Style) -> dict[str, Any]:
    """Return the variables that the templates of a stream's C use."""
    stream = stream_of(circuit)
    return {
        "circuit": circuit,
        "stream": stream,
        "name": style.name,
        "NAME": style.name.upper(),
        "answer_type": answer_type(circuit.labels),
        "channels": list(zip(port_names(stream.channels), stream.channels, strict=True)),
        "features": port_names(circuit.box),
    }


def _registers(stream: Stream) -> list[_Field]:
    return list(map(_Field, port_names(stream.state_box, "reg"), stream.registers))


def _own(registers: Sequence[Register]) -> list[_Field]:
    return [_Field(register.name, register) for register in registers]


def _layout(circuit: Circuit) -> list[_Field]:
    """Order the state's fields: those of each sample first, and narrow ones before wide ones.

    Short loads reach only so many items into a struct, on a Cortex-M0 and on an AVR.
    """
    stream = stream_of(circuit)
    registers, periods = _registers(stream), dict.fromkeys(range(len(stream.registers)), stream.hop + 1)
    for every, graph in sorted(stream.stages, reverse=True):
        idle = {at for at in graph[-1].args if not any(at in node.args for node in graph[:-1])}
        used = features_read(tuple(node for at, node in enumerate(graph) if at not in idle))
        periods.update(dict.fromkeys(used, every))
    ranked = [(1, field) for field in _own(list(stream.counters.values()))]
    ranked += [(periods[at], field) for at, field in enumerate(registers)]
    rest = [*stream.waiting, *smoothing_registers(circuit.labels, stream.smoothing)]
    ranked += [(stream.hop + 1, field) for field in _own(rest)]

    def place(entry: tuple[int, _Field]) -> tuple[bool, int]:
        every, field = entry
        return every >= max(2, stream.hop), int(field.ctype.removeprefix("u")[3:-2])

    return [field for _, field in sorted(ranked, key=place)]


def _classification(unit: TranslationUnit, circuit: Circuit) -> list[str]:
    """Write the statements that turn the features into the state's answer."""
    count, ctype = stream_of(circuit).smoothing, answer_type(circuit.labels)
    lines = [f"state->answer = {unit.style.name}_predict(&state->features);"]
    if count > 1:
        history = _own(smoothing_registers(circuit.labels, count))
        words = [Variable("state->answer", ctype), *(field.variable for field in history)]
        lines += assignments(unit, smoothing_graph(circuit.labels, count), words, words)
    return lines


def _slower_work(stream: Stream, updates: Sequence[tuple[int, list[str]]], after_hop: bool) -> Iterator[str]:
    """Write the counters, and the work that they make due. Rarer work nests in the test of commoner work."""
    counters = {period: _Field(each.name, each) for period, each in stream.counters.items()}

    def is_due(every: int) -> str:
        field = counters.get(every, counters[stream.hop])
        mask = f"((uint32_t)state->{field.name} & {every - 1}u) == 0u"
        return f"state->{field.name} == {field.constant(0)}" if every in counters else mask

    def nested(work: Sequence[tuple[int, list[str]]], outer: int) -> Iterator[str]:
        while work:
            every, lines = work[0]
            count = next((at for at, (period, _) in enumerate(work) if period % every), len(work))
            if every == outer:
                yield from lines
                work = work[1:]
            else:
                yield f"if ({is_due(every)}) {{ /* once in {every:,} samples */"
                yield from indented(nested(work[:count], every))
                yield "}"
                work = work[count:]

    for period, field in counters.items():
        if period.bit_count() == 1:
            following = f"((uint32_t)state->{field.name} + 1u) & {period - 1}u"
            yield f"state->{field.name} = ({field.ctype})({following});"
        else:
            yield f"if (state->{field.name} == {field.constant(period - 1)}) {{"
            yield from (f"  {field.store(0)}", "} else {", f"  {field.add('+')}", "}")
    at_hop = [] if stream.is_clip else ["answer_window(state);", "ready = 1;"]
    for field in _own(stream.waiting):
        condition = f"if (state->{field.name} > {field.constant(0)}) {{"
        at_hop = [condition, f"  {field.add('-')}", "} else {", *indented(at_hop), "}"]
    at_hop += ["start_hop(state);"] * after_hop
    yield from nested([*updates, *[(stream.hop, at_hop)] * bool(at_hop)], 1)
