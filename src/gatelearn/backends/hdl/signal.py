"""Write the module that takes a signal one sample a handshake, and its testbench.

The stream's graphs are written word by word, so that they can be read and map to carry chains. The classifier
follows as a pipeline of gates. `ir.stream_logic` says what happens in each clock cycle.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from textwrap import fill
from typing import NamedTuple

import numpy as np

from gatelearn.backends import Style
from gatelearn.backends.hdl.folded import NO_SIGNALS
from gatelearn.backends.hdl.pipelining import Pipeline, is_registered, stage_count
from gatelearn.backends.hdl.syntax import VERILOG, as_expressions, input_ports, output_ports, packed
from gatelearn.backends.text import port_names, render
from gatelearn.errors import InputError
from gatelearn.ir.arithmetic import signed_digits
from gatelearn.ir.box import Box
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.graph import Graph, GraphBuilder, Node, Op, gates_of
from gatelearn.ir.signal_runs import Signal, run_signals, stream_of, stress_signals
from gatelearn.ir.stream import Register, smoothing_graph, smoothing_registers, state_box, word, writes
from gatelearn.ir.stream_logic import width_of

_TESTBENCH_SAMPLES = 2048
_FOLD_TITLES = (
    "The features, as the terms of the classifier's sums",
    "The sums are added one bit of each term a clock, the lowest first",
)


class _Net(NamedTuple):
    """A named vector, or a constant. A signed one is in two's complement, though it is not declared so."""

    name: str
    bits: int
    signed: bool
    constant: int | None = None

    @classmethod
    def of(cls, name: str, holder: Node | Register) -> "_Net":
        return cls(name, width_of(holder), holder.low < 0)


def _literal(value: int, bits: int) -> str:
    magnitude = f"{bits}'d{abs(value) % 2**bits}"
    return f"(-{magnitude})" if value < 0 else magnitude


class _Wires:
    """Writes graphs as wires. Every operand has its operator's width, so no tool has to extend one."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._unread: dict[str, set[int]] = {}

    def declared(self, net: _Net) -> _Net:
        self._unread[net.name] = set(range(net.bits))
        return net

    def cut(self, net: _Net, width: int, low: int = 0) -> str:
        """Write `width` bits of a value from bit `low` on. Below bit 0 there are zeros."""
        if net.constant is not None:
            return _literal(net.constant >> low if low >= 0 else net.constant << -low, width)
        own = range(max(low, 0), min(low + width, net.bits))
        above, below = low + width - max(low, net.bits), min(-low, width)
        self._unread[net.name] -= {*own, *[net.bits - 1] * (above > 0 and net.signed)}
        parts = []
        if above > 0:
            sign = f"{net.name}[{net.bits - 1}]"
            parts.append(
                f"{above}'d0" if not net.signed else sign if above == 1 else f"{{{above}{{{sign}}}}}"
            )
        if own:
            span = f"[{own[-1]}:{own[0]}]" if len(own) > 1 else f"[{own[0]}]"
            parts.append(net.name + span * (len(own) < net.bits))
        if below > 0:
            parts.append(f"{below}'d0")
        return f"{{{', '.join(parts)}}}" if len(parts) > 1 else parts[0]

    def plus(self, net: _Net, constant: int, width: int) -> str:
        return self.cut(net, width) + _offset(constant, width)

    def add(self, stem: str, graph: Graph, inputs: Sequence[_Net]) -> list[_Net]:
        """Write a wire for each node of a graph, and return the nets of its outputs."""
        nets: list[_Net] = []
        for index, node in enumerate(graph[:-1]):
            net = _Net.of(f"{stem}_{index}", node)
            if node.op is Op.INPUT:
                nets.append(inputs[node.values[0]])
            elif node.op is Op.CONSTANT:
                nets.append(net._replace(constant=node.low))
            else:
                nets.append(
                    self.wire(net, self._expression(graph, node, net, [nets[at] for at in node.args]))
                )
        return [nets[at] for at in graph[-1].args]

    def wire(self, net: _Net, expression: str) -> _Net:
        self._lines.append(f"wire [{net.bits - 1}:0] {net.name} = {expression};")
        return self.declared(net)

    def take_lines(self) -> list[str]:
        lines, self._lines = self._lines, []
        return lines

    def unread(self) -> Iterator[str]:
        """List the bits that nothing reads, such as those that a shift drops."""
        for name, bits in self._unread.items():
            lows, highs = (sorted(bit for bit in bits if bit + side not in bits) for side in (-1, 1))
            yield from (f"{name}[{high}:{low}]" for low, high in zip(lows, highs, strict=True))

    def _expression(self, graph: Graph, node: Node, net: _Net, args: list[_Net]) -> str:
        width, cut = net.bits, self.cut
        match node.op:
            case Op.SUM:
                terms = [
                    (sign, cut(arg, width, -shift))
                    for weight, arg in zip(node.values[1:], args, strict=True)
                    for shift, sign in signed_digits(weight)
                ]
                return _sum(terms) + _offset(node.values[0], width)
            case Op.PRODUCT:  # as rows of a multiplier, since a solver cannot match two kinds of them
                rows = [
                    (
                        -1 if args[1].signed and at == args[1].bits - 1 else 1,
                        f"({cut(args[1], 1, at)} ? {cut(args[0], width, -at)} : {width}'d0)",
                    )
                    for at in range(args[1].bits)
                ]
                return _sum(rows, "\n    ")
            case Op.SHIFT:
                return cut(args[0], width, node.values[0])
            case Op.AT_LEAST if node.values[0] == 0 and args[0].signed:
                return f"!{cut(args[0], 1, args[0].bits - 1)}"
            case Op.AT_LEAST:
                return self._compared(args[0], ">=", args[0]._replace(constant=node.values[0]))
            case Op.MAX | Op.MIN:
                wins = self._compared(args[0], ">" if node.op is Op.MAX else "<", args[1])
                return f"{wins} ? {cut(args[0], width)} : {cut(args[1], width)}"
            case Op.ABS:
                sign = cut(args[0], 1, args[0].bits)
                carry = f"{{{width - 1}'d0, {sign}}}" if width > 1 else sign
                return f"({cut(args[0], width)} ^ {{{width}{{{sign}}}}}) + {carry}"
            case Op.LOG:
                return self._logarithm(args[0], node.values[0], width)
            case Op.SELECT:
                return f"{cut(args[0], 1)} ? {cut(args[1], width)} : {cut(args[2], width)}"
            case Op.NOT:
                return f"!{cut(args[0], 1)}"
            case Op.ALL:
                return " && ".join(cut(arg, 1) for arg in args)
            case Op.BIT if graph[node.args[0]].low == 0:
                return cut(args[0], 1, node.values[0])
            case Op.BIT:
                code = _Net(f"{net.name}_code", node.values[0] + 1, False)
                self.wire(code, self.plus(args[0], -graph[node.args[0]].low, code.bits))
                return cut(code, 1, code.bits - 1)
            case Op.GATES:
                bits = _Net(f"{net.name}_in", len(args), False)
                vector = cut(self.wire(bits, _joined([cut(arg, 1) for arg in args])), bits.bits)
                logic = as_expressions(gates_of(node), VERILOG, vector, f"{net.name}_g")
                self._lines += [f"wire {name} = {expression};" for name, expression in logic.wires]
                return _joined(logic.outputs)
            case Op.LOOKUP:
                key, keys = args[0], range(graph[node.args[0]].low, graph[node.args[0]].high)
                entries = (
                    f"\n    {cut(key, key.bits)} == {_literal(value, key.bits)} ? {_literal(entry, width)} :"
                    for value, entry in zip(keys, node.values, strict=False)
                )
                return f"{''.join(entries)} {_literal(node.values[-1], width)}"
        raise AssertionError(node.op)

    def _compared(self, first: _Net, relation: str, second: _Net) -> str:
        signed = first.signed or second.signed
        width = max(net.bits + (signed and not net.signed) for net in (first, second))
        sides = (self.cut(net, width) for net in (first, second))
        return f" {relation} ".join(f"$signed({side})" if signed else side for side in sides)

    def _logarithm(self, operand: _Net, bits: int, width: int) -> str:
        """Write a priority encoder: the place of the leading one, and then the bits after it."""
        choices = []
        for place in range(operand.bits - 1, bits, -1):
            parts = [
                _literal(place - bits + 1, width - bits),
                *[self.cut(operand, bits, place - bits)] * (bits > 0),
            ]
            choices.append(f"\n    {self.cut(operand, 1, place)} ? {{{', '.join(parts)}}} :")
        return f"{''.join(choices)} {{{width - bits - 1}'d0, {self.cut(operand, bits + 1)}}}"


def _sum(terms: list[tuple[int, str]], space: str = " ") -> str:
    text = space.join(
        f"{'+' if sign > 0 else '-'} {term}" for sign, term in sorted(terms, key=lambda term: -term[0])
    )
    return text.removeprefix("+ ")


def _joined(bits: list[str]) -> str:
    """Write the vector of these bits, of which the first is the lowest."""
    return "{\n" + fill(", ".join(reversed(bits)), 108, initial_indent="    ", subsequent_indent="    ") + "}"


def _offset(constant: int, width: int) -> str:
    return f" {'+' if constant > 0 else '-'} {_literal(abs(constant), width)}" if constant % 2**width else ""


class _Block(NamedTuple):
    """The wires of one graph, and what it stores under the signal `enable`."""

    title: str
    enable: str
    lines: list[str]
    stores: list[tuple[str, str]]


def signal_style(style: Style) -> Style:
    """Return the style of a signal's bundle, whose hardware is always a stream. Refuse what it cannot be."""
    if style.fold:
        raise InputError(NO_SIGNALS)
    for option, is_given in (("--vhdl", style.vhdl), ("--beat-bits", style.beat_bits)):
        if is_given:
            raise InputError(
                f"expected no {option} for a signal, which gets Verilog with a port for each channel; drop it"
            )
    return replace(style, pipeline=style.pipeline or 1) if style.writes("hdl") and not style.clock else style


def write_module(circuit: Circuit, style: Style) -> str:
    """Write `NAME_stream`: the stream's registers, the classifier's pipeline and any smoothing."""
    stream, wires, labels = stream_of(circuit), _Wires(), circuit.labels
    machine = circuit.machine
    names = port_names(state_box(machine.registers), "reg")
    registers = [wires.declared(net) for net in map(_Net.of, names, machine.registers)]
    given = "given_" * is_registered(style)
    ports = [wires.declared(_Net(given + port.name, *port[1:3])) for port in input_ports(stream.channels)]

    def block(title: str, enable: str, stem: str, graph: Graph, inputs: Sequence[_Net]) -> _Block:
        values = wires.add(stem, graph, inputs)
        stores = [(names[at], wires.cut(values[at], registers[at].bits)) for at in writes(graph)]
        return _Block(title, enable, wires.take_lines(), stores)

    nearest, sample = wires.add("clamp", _clamps(stream.channels), ports), []
    for name, net, own in zip(port_names(stream.channels, "sample"), nearest, stream.channels, strict=True):
        point = _Net.of(name, Register(name, own.low, own.high))
        sample.append(net if net[1:] == point[1:] else wires.wire(point, wires.cut(net, point.bits)))
    blocks = [
        block("Each sample", "taken", "step", stream.step, [*registers[: len(stream.registers)], *sample])
    ]
    for (every, graph, count), (first, *_) in zip(machine.tasks, machine.clocks, strict=True):
        title = f"Once in {every:,} samples" if every else _FOLD_TITLES[count > 1]
        enable = f"|runs[{first + count - 1}:{first}]" if count > 1 else f"runs[{first}]"
        blocks += [block(title, enable, f"task{first}", graph, registers)] if graph else []

    features = zip(wires.add("feature", machine.features, registers), machine.box, strict=True)
    meanings = dict(stream.outputs)
    codes = [
        (wires.plus(net, -own.low, own.bits), meanings.get(own.name) or own.name) for net, own in features
    ]
    feature_lines, pipeline = wires.take_lines(), Pipeline.of(circuit, style)

    smoothing, earlier = None, smoothing_registers(labels, stream.smoothing)
    answer = output_ports(circuit)[0]
    if earlier:
        nets = [_Net("answer", answer.bits, answer.signed), *(_Net.of(own.name, own) for own in earlier)]
        values = wires.add(
            "smooth", smoothing_graph(labels, stream.smoothing), list(map(wires.declared, nets))
        )
        stores = [(net.name, wires.cut(value, net.bits)) for net, value in zip(nets, values, strict=True)]
        smoothing = _Block("", "", wires.take_lines(), stores)

    def declarations(
        own_names: Sequence[str], own: Sequence[Register]
    ) -> list[tuple[str, int, str, Register]]:
        return [
            (name, width_of(each), _literal(each.reset, width_of(each)), each)
            for name, each in zip(own_names, own, strict=True)
        ]

    counters = [*stream.counters.values(), *stream.waiting]
    return render(
        "signal.v",
        circuit=circuit,
        stream=stream,
        name=style.name,
        inputs=input_ports(stream.channels),
        outputs=output_ports(circuit),
        registers=declarations([*names, *(each.name for each in counters)], [*machine.registers, *counters]),
        earlier=declarations([each.name for each in earlier], earlier),
        machine=machine,
        blocks=blocks,
        feature_lines=feature_lines,
        codes=codes,
        stages=pipeline.expressions(VERILOG),
        smoothing=smoothing,
        unread=list(wires.unread()),
        registered=is_registered(style),
    )


def _clamps(channels: Box) -> Graph:
    """Return the graph from the ports to the points of the channels."""
    graph = GraphBuilder(Box(word(own.name, own.wire.low, own.wire.high) for own in channels))
    return graph.finish_all(
        [
            graph.lesser(graph.maximum(graph.input(at), graph.constant(own.low)), graph.constant(own.high))
            for at, own in enumerate(channels)
        ]
    )


def write_testbench(circuit: Circuit, style: Style, recordings: Sequence[Signal] | None = None) -> str:
    """Write a testbench that expects Python's answers for recordings, by default for made-up ones."""
    stream = stream_of(circuit)
    signals = stress_signals(stream, _TESTBENCH_SAMPLES) if recordings is None else recordings
    signals = [signal for signal in signals if len(signal)]
    run, inputs, outputs = run_signals(circuit, signals), input_ports(stream.channels), output_ports(circuit)
    scores = [circuit.evaluate_scores(run.features)] if circuit.scores else []
    bits, samples = inputs[-1].high + 1, packed(inputs, np.concatenate(signals))
    for end in np.cumsum(list(map(len, signals))).tolist():
        samples[end - 1] |= 1 << bits
    return render(
        "signal_tb.v",
        stream=stream,
        name=style.name,
        inputs=inputs,
        outputs=outputs,
        samples=samples,
        expected=packed(outputs, np.column_stack([run.answers, *scores])),
        ends=(np.cumsum([0, *map(len, signals)])[run.recording] + run.end).tolist(),
        patience=32 * (circuit.machine.clocks[-1].stop + stage_count(style) + 2),
        registered=is_registered(style),
        is_made_up=recordings is None,
    )
