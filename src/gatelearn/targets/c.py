"""C99 from the word-level form: a sum stays a sum, and a clause stops at its first false condition."""

from collections import Counter

from gatelearn.circuit.circuit import Circuit
from gatelearn.circuit.graph import Node, Op, as_comparison
from gatelearn.data.feature import Feature
from gatelearn.targets.text import port_names, render


def write_header(circuit: Circuit) -> str:
    return render("model.h", **_context(circuit))


def write_source(circuit: Circuit) -> str:
    return render("model.c", body=_Function(circuit).lines(), **_context(circuit))


def write_harness(circuit: Circuit) -> str:
    return render("harness.c", **_context(circuit))


def has_quantiser(circuit: Circuit) -> bool:
    return not circuit.box.each("whole").all()


def _context(circuit: Circuit) -> dict[str, object]:
    return {
        "circuit": circuit,
        "fields": list(zip(port_names(circuit.box), circuit.box, strict=True)),
        "has_quantiser": has_quantiser(circuit),
        "index_type": "int" if len(circuit.labels) <= 2**15 else "int32_t",
        "number": number,
    }


def number(value: int) -> str:
    """A decimal constant takes a type that holds it, but the lowest 32-bit one cannot be written so."""
    return "INT32_MIN" if value == -(2**31) else str(value)


def integer_type(low: int, high: int) -> str:
    """Plain `int` is the fastest type everywhere, and has 16 bits at least."""
    reach = max(-low, high)
    return "int" if reach < 2**15 else "int32_t" if reach < 2**31 else "int64_t"


class _Function:
    """The body of `model_predict`. A condition with one reader is written inside that reader."""

    def __init__(self, circuit: Circuit) -> None:
        self._graph, self._box = circuit.graph, circuit.box
        self._fields = port_names(circuit.box)
        self._readers = Counter(arg for node in self._graph for arg in node.args)
        self._computed_with = {arg for node in self._graph if node.op is not Op.AT_LEAST for arg in node.args}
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
            case Op.SUM:
                return self._sum(f"sum{index}", node, args)
            case Op.ARGMAX:
                return self._argmax(index, node, args)
        raise AssertionError(node.op)

    def _declare(self, kind: str, name: str, value: str) -> str:
        self._lines.append(f"const {kind} {name} = {value};")
        return name

    def _input(self, index: int, feature: Feature, field: str) -> str:
        wire, value = feature.wire, f"input->{field}"
        # A comparison gives the same on either side of a clamp, so most inputs need none.
        clamped = index in self._computed_with or index == len(self._graph) - 1
        edges = [
            (feature.missing, "==", wire.gap_value, feature.top),
            (clamped and feature.low > wire.low, "<", feature.low, feature.low),
            ((clamped or feature.missing) and feature.high < wire.high, ">", feature.high, feature.high),
        ]
        choices = "".join(
            f"{value} {relation} {number(edge)} ? {number(point)} : "
            for needed, relation, edge, point in edges
            if needed
        )
        kind = integer_type(min(wire.low, feature.low), max(wire.high, feature.top))
        return self._declare(kind, field, f"{choices}({kind}){value}" if choices else value)

    def _sum(self, name: str, node: Node, args: list[str]) -> str:
        offset, *weights = node.values
        operands = [self._graph[arg] for arg in node.args]
        reach = sum(abs(w) * max(-arg.low, arg.high) for w, arg in zip(weights, operands, strict=True))
        kind = integer_type(0, abs(offset) + reach)  # holds every partial sum
        self._lines.append(f"{kind} {name} = {number(offset)};")
        for weight, arg in zip(weights, args, strict=True):
            term = arg if abs(weight) == 1 else f"({kind}){abs(weight)} * {arg}"
            self._lines.append(f"{name} {'+' if weight > 0 else '-'}= {term};")
        return name

    def _argmax(self, index: int, node: Node, args: list[str]) -> str:
        scores = [self._graph[arg] for arg in node.args]
        kind = integer_type(min(score.low for score in scores), max(score.high for score in scores))
        best, winner = f"best{index}", f"winner{index}"
        self._lines += [f"{kind} {best} = {args[0]};", f"{integer_type(0, node.high)} {winner} = 0;"]
        for place, score in enumerate(args[1:], 1):
            lead = f"{best} = {score}; " if place < len(args) - 1 else ""
            self._lines.append(f"if ({score} > {best}) {{ {lead}{winner} = {place}; }}")
        return winner
