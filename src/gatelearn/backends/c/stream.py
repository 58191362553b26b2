"""Write the C of a stream: its state, and the functions that take a signal one sample at a time.

`push` runs the stream's graphs, which `function.assignments` writes, under a few counters. At the end of a
window it stores the features in the state and calls the classifier's `predict`, so every other function of
the classifier works on a stream too. Each slower graph is a function of its own, or a compiler would carry
values from one to the next, and run out of registers.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from gatelearn.backends import Style
from gatelearn.backends.c.expressions import block, constant, indented, loop, unsigned_type
from gatelearn.backends.c.function import assignments
from gatelearn.backends.c.macros import answer_type, interface_hash
from gatelearn.backends.c.stream_state import Bank, State, own_field, state_of
from gatelearn.backends.c.writer import TranslationUnit, Variable
from gatelearn.backends.text import c_type, port_names, render
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.graph import Graph, Op
from gatelearn.ir.outputs import vector_size
from gatelearn.ir.signal_runs import stream_of
from gatelearn.ir.stream import (
    Stream,
    features_read,
    restricted,
    smoothing_graph,
    smoothing_registers,
    writes,
)

_MIN_CLEARED_BY_LOOP = 12  # registers, below which their own stores are shorter


def header_text(circuit: Circuit, style: Style) -> str:
    """Write the part of `NAME.h` that declares the sample, the state and the stream's functions."""
    return render("stream.h", fields=state_of(circuit).fields, **_context(circuit, style))


def source_text(unit: TranslationUnit, circuit: Circuit) -> str:
    """Write the stream's functions, which follow `predict` in `NAME.c`."""
    stream, state = stream_of(circuit), state_of(circuit)
    samples = [
        Variable(f"sample->{name}", c_type(channel.wire), channel)
        for name, channel in zip(port_names(stream.channels), stream.channels, strict=True)
    ]
    step = _writes(unit, stream.step, state.registers, samples)
    if max(features_read(stream.step), default=0) < len(state.registers):
        step.insert(0, "(void)sample;")
    functions, calls = [], []
    for every, graph in stream.updates:
        name = unit.names.fresh(f"once_in_{every}")
        functions.append(
            (name, f"The work of one sample in {every:,}.", _writes(unit, graph, state.registers))
        )
        calls.append((every, [f"{name}(state);"]))
    if stream.after_hop:
        comment = "What a hop has gathered is handed on, and cleared for the next."
        functions.append(("start_hop", comment, _after_hop(unit, stream.after_hop, state)))
    answer = [*_features(unit, circuit, state), *_classification(unit, circuit)]
    if not stream.is_clip:
        functions.append(("answer_window", "The window's features, and their answer.", answer))
    unit.helpers |= {"NOT_INLINED"} if functions else set()
    return render(
        "stream.c",
        banks=state.banks,
        resets=list(_resets(state)),
        functions=functions,
        step=step,
        slower=list(_slower_work(stream, calls)),
        answer=answer,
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
        "outputs": vector_size(circuit.labels),
    }


def _resets(state: State) -> Iterator[str]:
    singles = [field for field in state.fields if len(field.registers) == 1]
    variables = [(field.variable, field.registers[0]) for field in singles]
    for bank in state.banks:
        for array in bank.arrays:
            elements = (Variable(f"{array.variable.text}[{index}]", array.ctype) for index in bank.indices)
            variables += zip(elements, array.registers, strict=True)
    if is_cleared := sum(register.reset == 0 for _, register in variables) >= _MIN_CLEARED_BY_LOOP:
        yield "/* Being volatile, the loop calls no memset. */"
        yield "volatile unsigned char *const bytes = (unsigned char *)state;"
        yield from block("for (uint32_t at = 0u; at < sizeof(*state); at++)", ["bytes[at] = 0u;"])
    for variable, register in variables:
        if register.reset or not is_cleared:
            yield f"{variable.text} = {constant(register.reset, variable.ctype)};"


def _writes(
    unit: TranslationUnit, graph: Graph, registers: Sequence[Variable], samples: Sequence[Variable] = ()
) -> list[str]:
    """Write a graph that gives the registers their new values.

    A register that latches a value, and is read only after that, is written first and then read back. Many
    such latches then share one `if`.
    """
    fanouts, latches, nodes = Counter(arg for node in graph for arg in node.args), [], list(graph)
    for register, at in writes(graph).items():
        args = [graph[arg] for arg in graph[at].args]
        if graph[at].op is Op.SELECT and all(arg.op is Op.INPUT for arg in args):
            old = [
                arg for arg in graph[at].args[1:] if graph[arg].values == (register,) and fanouts[arg] == 1
            ]
            if old and graph[old[0]][-2:] == graph[at][-2:]:
                latches.append(register)
                nodes[at] = graph[old[0]]
    others = [register for register in writes(graph) if register not in latches]
    return [
        *_some(unit, graph, [*registers, *samples], registers, latches),
        *_some(unit, tuple(nodes), [*registers, *samples], registers, others),
    ]


def _some(
    unit: TranslationUnit,
    graph: Graph,
    inputs: Sequence[Variable],
    outputs: Sequence[Variable],
    chosen: Sequence[int],
) -> list[str]:
    """Write the statements that store the chosen outputs of a graph."""
    if not chosen:
        return []
    part = restricted(graph, chosen, {at: at for at in range(len(inputs))})
    return assignments(unit, part, inputs, [outputs[at] for at in chosen])


def _elements(bank: Bank, state: str) -> list[Variable]:
    return [Variable(f"{state}->{array.name}[at]", array.ctype) for array in bank.arrays]


def _after_hop(unit: TranslationUnit, graph: Graph, state: State) -> list[str]:
    singles = [register for register in writes(graph) if register not in state.in_banks]
    lines = _some(unit, graph, state.registers, state.registers, singles)
    if banks := [bank for bank in state.banks if writes(bank.after_hop)]:
        lines.append(
            f"volatile {unit.style.name}_state *const own = state; /* so that no memcpy is called */"
        )
    for bank in banks:
        elements = _elements(bank, "own")
        lines += loop("at", len(bank.features), assignments(unit, bank.after_hop, elements, elements))
    return lines


def _features(unit: TranslationUnit, circuit: Circuit, state: State) -> list[str]:
    """Write the statements that store the features in the state."""
    fields = [
        Variable(f"state->features.{name}", c_type(feature.wire))
        for name, feature in zip(port_names(circuit.box), circuit.box, strict=True)
    ]
    singles = sorted(set(range(len(fields))).difference(*(bank.features for bank in state.banks)))
    lines = _some(unit, stream_of(circuit).features, state.registers, fields, singles)
    if state.banks:
        lines.append("unsigned char *const fields = (unsigned char *)&state->features; /* a byte each */")
    for bank in state.banks:
        places = unit.table(
            "feature_places", bank.features, "The field that each feature of a loop goes to.", ctype="uint8_t"
        )
        field = Variable(f"fields[{places.at('at')}]", "uint8_t")
        lines += loop(
            "at", len(bank.features), assignments(unit, bank.feature, _elements(bank, "state"), [field])
        )
    return lines


def _classification(unit: TranslationUnit, circuit: Circuit) -> list[str]:
    """Write the statements that turn the features into the state's answer. A vector is left to the caller."""
    if vector_size(circuit.labels):
        return []
    count, ctype = stream_of(circuit).smoothing, answer_type(circuit.labels)
    lines = [f"state->answer = {unit.style.name}_predict(&state->features);"]
    if count > 1:
        history = map(own_field, smoothing_registers(circuit.labels, count))
        words = [Variable("state->answer", ctype), *(field.variable for field in history)]
        lines += assignments(unit, smoothing_graph(circuit.labels, count), words, words)
    return lines


def _slower_work(stream: Stream, updates: Sequence[tuple[int, list[str]]]) -> Iterator[str]:
    """Write the counters, and the work that they make due. Rarer work nests in the test of commoner work."""
    counters = {period: own_field(register) for period, register in stream.counters.items()}

    def nested(work: Sequence[tuple[int, list[str]]], outer: int) -> Iterator[str]:
        while work:
            every, lines = work[0]
            count = next((at for at, (period, _) in enumerate(work) if period % every), len(work))
            if every == outer:
                yield from lines
                work = work[1:]
                continue
            phase = counters.get(every, counters[stream.hop]).name
            is_due = f"{phase} == 0u" if every in counters else f"({phase} & {every - 1}u) == 0u"
            yield from block(f"if ({is_due})", nested(work[:count], every))
            work = work[count:]

    for period, field in counters.items():
        kind = unsigned_type(period)
        old = f"({kind})state->{field.name}"
        masked, wrapped = f"({old} + 1u) & {period - 1}u", f"({old} == {period - 1}u) ? 0u : ({old} + 1u)"
        yield f"const {kind} {field.name} = {masked if period.bit_count() == 1 else wrapped};"
        yield f"state->{field.name} = ({field.ctype}){field.name};"
    at_hop = [] if stream.is_clip else ["answer_window(state);", "ready = 1;"]
    for field in map(own_field, stream.waiting):
        waits = block(f"if (state->{field.name} > {field.constant(0)})", [f"state->{field.name}--;"])
        at_hop = [*waits[:-1], "} else {", *indented(at_hop), "}"]
    at_hop += ["start_hop(state);"] * bool(stream.after_hop)
    yield from nested([*updates, *[(stream.hop, at_hop)] * bool(at_hop)], 1)
