"""The word-level form as C: a sum stays a sum, and a tree stays branches."""

from collections import Counter

from gatelearn.circuit.circuit import Circuit
from gatelearn.circuit.nodes import Node, Op, as_comparison, gates_of, selects_under
from gatelearn.data.feature import FLOAT_INFINITY, FLOAT_MAGNITUDE, Feature
from gatelearn.errors import InputError
from gatelearn.targets.text import port_names


def number(value: int) -> str:
    """A decimal constant takes a type that holds it, but the lowest 32-bit one cannot be written so."""
    return "INT32_MIN" if value == -(2**31) else str(value)


def integer_type(low: int, high: int) -> str:
    """Plain `int` is the fastest type everywhere, and has 16 bits at least."""
    reach = max(-low, high)
    if reach >= 2**63:
        raise InputError(
            f"expected values that fit C's 64-bit integers, got one of {reach.bit_length()} bits"
        )
    return "int" if reach < 2**15 else "int32_t" if reach < 2**31 else "int64_t"


def _entry_type(low: int, high: int) -> str:
    if low >= 0 and high < 256:
        return "uint8_t"
    return "int16_t" if integer_type(low, high) == "int" else integer_type(low, high)


class Function:
    """The body of `model_predict`. A condition with one reader is written inside that reader."""

    def __init__(self, circuit: Circuit) -> None:
        self._graph, self._box = circuit.graph, circuit.box
        self._fields = port_names(circuit.box)
        self._readers = Counter(arg for node in self._graph for arg in node.args)
        self._computed_with = {arg for node in self._graph if node.op is not Op.AT_LEAST for arg in node.args}
        # A select that only other selects lead to is written as part of their branches.
        self._needed = {len(self._graph) - 1}
        self._needed.update(*(node.args[:1] if node.op is Op.SELECT else node.args for node in self._graph))
        self._tables: dict[tuple[int, ...], str] = {}
        self._expressions: list[str] = []
        self._lines: list[str] = []

    def lines(self) -> list[str]:
        for index, node in enumerate(self._graph):
            self._expressions.append(self._expression(index, node))
        unused = [] if any(node.op is Op.INPUT for node in self._graph) else ["(void)input;"]
        return [*unused, *self._lines, f"return {self._expressions[-1]};"]

    def _expression(self, index: int, node: Node) -> str:
        args = [self._expressions[arg] for arg in node.args]
        if comparison := as_comparison(self._graph, index):
            relation = ">=" if comparison.reached else "<"
            return f"({self._expressions[comparison.operand]} {relation} {number(comparison.bound)})"
        match node.op:
            case Op.CONSTANT:
                return number(node.low)
            case Op.INPUT:
                return self._input(index, self._box.features[node.values[0]], self._fields[node.values[0]])
            case Op.NOT:
                return f"!{args[0]}"
            case Op.ALL:
                clause = f"({' && '.join(args)})"
                return clause if self._readers[index] <= 1 else self._declare("int", f"clause{index}", clause)
            case Op.BIT:
                return f"((int)({self._code(node.args[0])} >> {node.values[0]}) & 1)"
            case Op.SELECT:
                return self._branches(index) if index in self._needed else ""
            case Op.LOOKUP:
                return f"{self._table(index, node)}[{self._code(node.args[0])}]"
            case Op.PRODUCT:
                kind = self._type_of(index, *node.args)
                return self._declare(kind, f"product{index}", f"({kind}){args[0]} * {args[1]}")
            case Op.SHIFT:
                return self._shift(index, node, args[0])
            case Op.MAX:
                kind, (a, b) = self._type_of(index, *node.args), args
                return self._declare(kind, f"max{index}", f"{a} > {b} ? {a} : {b}")
            case Op.GATES:
                return self._gates(index, node, args)
            case Op.SUM:
                return self._sum(f"sum{index}", node, args)
            case Op.ARGMAX:
                return self._argmax(index, node, args)
        raise AssertionError(node.op)

    def _declare(self, kind: str, name: str, value: str) -> str:
        self._lines.append(f"const {kind} {name} = {value};")
        return name

    def _type_of(self, *indices: int) -> str:
        nodes = [self._graph[index] for index in indices]
        return integer_type(min(node.low for node in nodes), max(node.high for node in nodes))

    def _code(self, index: int) -> str:
        """`value - low`, which is never negative."""
        node, value = self._graph[index], self._expressions[index]
        kind = integer_type(node.low, max(node.high, node.high - node.low))
        return f"(({kind}){value} - {number(node.low)})" if node.low else value

    def _shift(self, index: int, node: Node, value: str) -> str:
        operand, kind = self._graph[node.args[0]], self._type_of(index)
        # A longer shift gives the same, but may be wider than the type.
        places = min(node.values[0], max(-operand.low, operand.high).bit_length())
        # C leaves the shift of a negative number open, so that of its inverse is used.
        negative = f"{value} < 0 ? ~(~{value} >> {places}) : " if node.low < 0 else ""
        return self._declare(kind, f"shifted{index}", f"({kind})({negative}{value} >> {places})")

    def _table(self, index: int, node: Node) -> str:
        if node.values not in self._tables:
            self._tables[node.values] = f"table{index}"
            entries = ", ".join(map(number, node.values))
            self._lines.append(
                f"static const {_entry_type(node.low, node.high)} table{index}[] = {{{entries}}};"
            )
        return self._tables[node.values]

    def _branches(self, root: int) -> str:
        """Flat jumps, since compilers limit how deeply blocks may nest."""
        name, kind = f"leaf{root}", self._type_of(root)
        selects, _ = selects_under(self._graph, root)

        def take(branch: int) -> str:
            if self._graph[branch].op is Op.SELECT:
                return f"goto at{root}_{branch};"
            cast = "" if self._graph[branch].op is Op.CONSTANT else f"({kind})"
            return f"{{ {name} = {cast}{self._expressions[branch]}; goto after{root}; }}"

        self._lines.append(f"{kind} {name};")
        for index in selects:
            condition, chosen, other = self._graph[index].args
            label = f"at{root}_{index}: " if index != root else ""
            self._lines.append(
                f"{label}if ({self._expressions[condition]}) {take(chosen)} else {take(other)}"
            )
        self._lines.append(f"after{root}:;")
        return name

    def _gates(self, index: int, node: Node, args: list[str]) -> str:
        netlist, kind = gates_of(node), integer_type(0, 2 ** node.values[0] - 1)
        signals = ["0", *args]

        def read(literal: int) -> str:
            return f"({signals[literal >> 1]} ^ 1)" if literal & 1 else signals[literal >> 1]

        for gate, (a, b) in enumerate(netlist.fanins.tolist()):
            signals.append(self._declare("int", f"gate{index}_{gate}", f"{read(a)} & {read(b)}"))
        used = {*(netlist.fanins >> 1).ravel().tolist(), *(netlist.outputs >> 1).tolist()}
        self._lines += [f"(void){arg};" for signal, arg in enumerate(args, 1) if signal not in used]
        places = (
            f"({kind}){read(output)} << {place}" for place, output in enumerate(netlist.outputs.tolist())
        )
        return self._declare(
            self._type_of(index), f"gates{index}", f"({self._type_of(index)})({' | '.join(places)})"
        )

    def _input(self, index: int, feature: Feature, field: str) -> str:
        wire, value = feature.wire, f"input->{field}"
        is_gap = f"{value} == {number(wire.gap_value)}"
        if wire.floating:
            bits = self._declare("int32_t", f"bits{index}", f"bits_of(&{value})")
            is_gap = f"({bits} & {FLOAT_MAGNITUDE:#x}) > {FLOAT_INFINITY:#x}"
            value = self._declare(
                "int32_t", f"rank{index}", f"{bits} < 0 ? {bits} ^ {FLOAT_MAGNITUDE:#x} : {bits}"
            )
        # A comparison gives the same on either side of a clamp, so most inputs need none.
        clamped = feature.missing or index in self._computed_with or index == len(self._graph) - 1
        edges = [
            (feature.missing, is_gap, feature.top),
            (clamped and feature.low > wire.low, f"{value} < {number(feature.low)}", feature.low),
            (clamped and feature.high < wire.high, f"{value} > {number(feature.high)}", feature.high),
        ]
        choices = "".join(f"{condition} ? {number(point)} : " for needed, condition, point in edges if needed)
        kind = self._type_of(index) if clamped else f"{'int32' if wire.floating else wire}_t"
        return self._declare(kind, field, f"{choices}({kind}){value}" if clamped else value)

    def _sum(self, name: str, node: Node, args: list[str]) -> str:
        offset, *weights = node.values
        operands = [self._graph[arg] for arg in node.args]
        reach = sum(abs(w) * max(-arg.low, arg.high) for w, arg in zip(weights, operands, strict=True))
        kind = integer_type(0, max(abs(offset) + reach, -node.low, node.high))  # holds every partial sum
        self._lines.append(f"{kind} {name} = {number(offset)};")
        for weight, arg in zip(weights, args, strict=True):
            term = arg if abs(weight) == 1 else f"({kind}){arg} * {abs(weight)}"
            self._lines.append(f"{name} {'+' if weight > 0 else '-'}= {term};")
        return name

    def _argmax(self, index: int, node: Node, args: list[str]) -> str:
        kind = self._type_of(*node.args)
        best, winner = f"best{index}", f"winner{index}"
        self._lines += [f"{kind} {best} = {args[0]};", f"{integer_type(0, node.high)} {winner} = 0;"]
        for place, score in enumerate(args[1:], 1):
            lead = f"{best} = {score}; " if place < len(args) - 1 else ""
            self._lines.append(f"if ({score} > {best}) {{ {lead}{winner} = {place}; }}")
        return winner
