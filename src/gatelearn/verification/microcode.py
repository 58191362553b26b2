"""Prove that the microcode in a folded module's ROMs computes a circuit's graph, by symbolic execution.

The graph and the microcode are both evaluated on hash-consed expressions, in which a sum is a linear form and
every choice is a comparison with a bound. Equal expressions have equal values on every input. The machine's
registers wrap round, so a value that it compares, shifts, multiplies or stores must be known to fit.
A node's range is part of the graph's meaning, as it is for the gates, and so is taken as given.

`folded` proves that the module is the machine which `_Execution` describes. Neither shares code with the
writer of the microcode.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

from gatelearn.ir.circuit import Circuit
from gatelearn.ir.feature import FLOAT_INFINITY, Feature
from gatelearn.ir.graph import Graph, Node, Op, gates_of
from gatelearn.ir.layers import expanded

# By their numbers in the field `code`.
OPERATIONS = (
    "add",
    "times",
    "max",
    "min",
    "challenge",
    "winner",
    "shift",
    "parity",
    "dot",
    "look",
    "walk",
    "pick",
)

_MAX_SHIFT = 2**12

Row = Mapping[str, int]  # the fields of one word of a ROM


class Fault(Exception):
    """The microcode is not what a proof needs. The message completes "its microcode ..."."""


class ReadMachine(NamedTuple):
    """A folded module as it was read back: its ROMs by name, and the widths of its registers and wires."""

    roms: Mapping[str, Sequence[Row]]
    bits: Mapping[str, int]
    loaded: int  # the words of RAM that a row fills


class _Value(NamedTuple):
    """A constant plus a linear form, which is given by its number. Form 0 has no terms."""

    form: int
    constant: int


_FALSE, _TRUE = _Value(0, 0), _Value(0, 1)


class _Expressions:
    """The table of linear forms over atoms. An atom has the number of the form that holds it alone."""

    def __init__(self) -> None:
        self._numbers: dict[Any, int] = {frozenset(): 0}
        self._weights: list[dict[int, int]] = [{}]
        self._ranges = [(0, 0)]
        self._steps: dict[
            int, tuple[int, int, int]
        ] = {}  # atom -> the form and bound that it tests, and its rise
        self.tables: dict[
            _Value, dict[tuple[int, tuple[int, ...]], _Value]
        ] = {}  # by key, first key, entries

    def bounds(self, value: _Value) -> tuple[int, int]:
        low, high = self._ranges[value.form]
        return low + value.constant, high + value.constant

    def narrow(self, value: _Value, low: int, high: int) -> _Value:
        """Record that a value lies in `low..high` on every input."""
        if value.form:
            least, most = self._ranges[value.form]
            self._ranges[value.form] = max(least, low - value.constant), min(most, high - value.constant)
        return value

    def atom(self, key: tuple[Any, ...], low: int, high: int) -> _Value:
        if (number := self._numbers.setdefault(key, len(self._ranges))) == len(self._ranges):
            self._weights.append({number: 1})
            self._ranges.append((low, high))
        return _Value(number, 0)

    def sum(self, terms: Iterable[tuple[int, _Value]], constant: int = 0) -> _Value:
        weights: dict[int, int] = {}
        low = high = 0
        for weight, (form, own) in terms:
            constant += weight * own
            ends = weight * self._ranges[form][0], weight * self._ranges[form][1]
            low, high = low + min(ends), high + max(ends)
            for atom, inner in self._weights[form].items():
                weights[atom] = weights.get(atom, 0) + weight * inner
        weights = {atom: weight for atom, weight in weights.items() if weight}
        if len(weights) == 1 and 1 in weights.values():
            return _Value(next(iter(weights)), constant)
        if (number := self._numbers.setdefault(frozenset(weights.items()), len(self._ranges))) == len(
            self._ranges
        ):
            self._weights.append(weights)
            self._ranges.append((low, high))
        return _Value(number, constant)

    def split(self, value: _Value, bound: int, reached: _Value, missed: _Value) -> _Value:
        """Return `reached` if `value >= bound`, and else `missed`."""
        form, bound = value.form, bound - value.constant
        if not form:
            return reached if bound <= 0 else missed
        if form in self._steps:  # a test of a test's result is that test
            form, inner, rise = self._steps[form]
            reached, missed, bound = (
                (reached if rise >= bound else missed),
                (reached if bound <= 0 else missed),
                inner,
            )
        if reached == missed:
            return reached
        rise, (low, high) = reached.constant - missed.constant, self._ranges[missed.form]
        least, most = self._ranges[reached.form]
        key = "split", form, bound, reached.form, rise, missed.form
        atom = self.atom(key, min(low, least + rise), max(high, most + rise)).form
        if not (reached.form or missed.form):
            self._steps[atom] = form, bound, rise
        return _Value(atom, missed.constant)

    def all_of(self, bits: Sequence[_Value]) -> _Value:
        return reduce(lambda rest, bit: self.split(bit, 1, rest, _FALSE), reversed(bits), _TRUE)

    def invert(self, bit: _Value) -> _Value:
        return self.split(bit, 1, _FALSE, _TRUE)

    def extreme(self, choose: Callable[[int, int], int], first: _Value, second: _Value) -> _Value:
        """Return the `max` or the `min` of two values."""
        if first.form == second.form:
            return _Value(first.form, choose(first.constant, second.constant))
        return self.atom(
            (choose, *sorted((first, second))), *map(choose, self.bounds(first), self.bounds(second))
        )

    def product(self, first: _Value, second: _Value) -> _Value:
        first, second = sorted((first, second))
        if not first.form:
            return self.sum([(first.constant, second)])
        ends = [a * b for a in self.bounds(first) for b in self.bounds(second)]
        return self.atom(("product", first, second), min(ends), max(ends))

    def shift(self, value: _Value, places: int) -> _Value:
        low, high = (end >> places for end in self.bounds(value))
        return self.atom(("shift", value, places), low, high) if value.form else _Value(0, low)

    def parity(self, value: _Value) -> _Value:
        return self.atom(("parity", value), 0, 1) if value.form else _Value(0, value.constant & 1)

    def lookup(self, key: _Value, first: int, entries: tuple[int, ...]) -> _Value:
        if not key.form:
            return _Value(0, entries[key.constant - first])
        found = self.atom(("lookup", key, first, entries), min(entries), max(entries))
        return self.tables.setdefault(key, {}).setdefault((first, entries), found)

    def challenged(self, best: _Value, winner: _Value, score: _Value, number: int) -> tuple[_Value, _Value]:
        """Return the best score and its number, after one more score."""
        lead = self.sum([(1, score), (-1, best)])
        return self.extreme(max, best, score), self.split(lead, 1, _Value(0, number), winner)


def prove_microcode(circuit: Circuit, machine: ReadMachine) -> int:
    """Return the most cycles that the calls take. Raise Fault unless they give the circuit's outputs."""
    algebra = _Expressions()
    ports = [algebra.atom(("port", at), each.wire.low, each.wire.high) for at, each in enumerate(circuit.box)]
    graph, scores = expanded(circuit.graph, circuit.box, circuit.scores.nodes if circuit.scores else ())
    values = _values_of(
        algebra, graph, [_point(algebra, *each) for each in zip(circuit.box, ports, strict=True)]
    )
    answers = graph[-1].args if graph[-1].op is Op.VECTOR else [len(graph) - 1]
    expected, execution = [values[at] for at in (*answers, *scores)], _Execution(algebra, machine, ports)
    results = execution.run()
    if results[-len(expected) :] == expected:
        return execution.cycles
    known = {*values, *ports}
    if strange := [at for at, result in enumerate(results) if result.form and result not in known]:
        raise Fault(f"computes a value in call {strange[0]} that the circuit does not have")
    raise Fault("gives other outputs than the circuit")


def run_microcode(machine: ReadMachine, ports: Sequence[int]) -> list[int]:
    """Return the result of every call, for one row of port values."""
    execution = _Execution(_Expressions(), machine, [_Value(0, port) for port in ports])
    return [result.constant for result in execution.run()]


def _point(algebra: _Expressions, feature: Feature, port: _Value) -> _Value:
    """Return the point that a port stands for. A float32 is given as its bits, with a sign."""
    wire, top = feature.wire, _Value(0, feature.top)
    if wire.floating:
        port = algebra.split(port, 0, port, algebra.sum([(-1, port)], -(2**31) - 1))
    point = port if feature.low == wire.low else algebra.extreme(max, port, _Value(0, feature.low))
    point = point if feature.high == wire.high else algebra.extreme(min, point, _Value(0, feature.high))
    point = _Value(0, feature.low) if feature.low == feature.high else point
    if not feature.missing:
        return point
    if wire.floating:
        return algebra.split(
            port, FLOAT_INFINITY + 1, top, algebra.split(port, -1 - FLOAT_INFINITY, point, top)
        )
    mark = wire.missing_value  # at one end of the port's range
    return algebra.split(port, mark + 1, point, top) if wire.signed else algebra.split(port, mark, top, point)


def _values_of(algebra: _Expressions, graph: Graph, points: Sequence[_Value]) -> list[_Value]:
    values: list[_Value] = []
    for node in graph:
        args, low = [values[at] for at in node.args], graph[node.args[0]].low if node.args else 0
        value = points[node.values[0]] if node.op is Op.INPUT else _value_of(algebra, node, args, low)
        values.append(algebra.narrow(value, node.low, node.high))
    return values


def _value_of(algebra: _Expressions, node: Node, args: Sequence[_Value], low: int) -> _Value:
    """Return a node's value. `low` is that of its first argument."""
    match node.op:
        case Op.CONSTANT | Op.VECTOR:
            return _Value(0, node.low)
        case Op.AT_LEAST:
            return algebra.split(args[0], node.values[0], _TRUE, _FALSE)
        case Op.BIT:
            return algebra.parity(algebra.shift(algebra.sum([(1, args[0])], -low), node.values[0]))
        case Op.NOT:
            return algebra.invert(args[0])
        case Op.ALL:
            return algebra.all_of(args)
        case Op.SELECT:
            return algebra.split(args[0], 1, args[1], args[2])
        case Op.LOOKUP:
            return algebra.lookup(args[0], low, node.values)
        case Op.SUM:
            return algebra.sum(zip(node.values[1:], args, strict=True), node.values[0])
        case Op.PRODUCT:
            return algebra.product(*args)
        case Op.SHIFT:
            return algebra.shift(args[0], node.values[0])
        case Op.MAX | Op.MIN:
            return algebra.extreme(max if node.op is Op.MAX else min, *args)
        case Op.ABS:
            negated = algebra.narrow(algebra.sum([(-1, args[0])]), -node.high, node.high)
            return algebra.extreme(max, args[0], negated)
        case Op.ARGMAX:
            best, winner = args[0], _FALSE
            for number, score in enumerate(args[1:], 1):
                best, winner = algebra.challenged(best, winner, score, number)
            return winner
        case Op.GATES:
            aig, literals = gates_of(node), [_FALSE, _TRUE]
            literals += (literal for bit in args for literal in (bit, algebra.invert(bit)))
            for first, second in aig.fanins.tolist():
                literals += [
                    gate := algebra.all_of([literals[first], literals[second]]),
                    algebra.invert(gate),
                ]
            return algebra.sum((2**place, literals[at]) for place, at in enumerate(aig.outputs.tolist()))
    raise Fault(f"cannot compute a {node.op}")


class _Execution:
    """Runs the calls on expressions, and counts their cycles on the longest way through each walk."""

    def __init__(self, algebra: _Expressions, machine: ReadMachine, ports: Sequence[_Value]) -> None:
        self._algebra, self._roms, self._bits, self.cycles = algebra, machine.roms, machine.bits, 0
        self._depth, self._base, self._first = 2 ** machine.bits["target"], 0, machine.loaded
        self._ram = dict(enumerate(ports))

    def run(self) -> list[_Value]:
        results = []
        for target, call in enumerate(self._roms["calls"], self._first):
            self._base = call["base"]
            self._ram[target % self._depth] = total = self._fitted(self._routine(call["start"]), "fetched")
            self.cycles += 1
            results.append(total)
        return results

    def _routine(self, start: int) -> _Value:
        algebra, total, winner, challenges = self._algebra, _FALSE, _FALSE, 0
        for operation in self._rows("operations", start):
            code, number = OPERATIONS[operation["code"]], operation["number"]
            if code == "pick" and not operation["reads"]:
                raise Fault("picks a value that it does not read")
            is_read = operation["reads"] and code != "pick"
            operand = self._read(operation["offset"]) if is_read else _Value(0, number)
            self.cycles += 2
            if code in ("max", "min", "challenge", "shift"):
                self._fitted(total, "total")
                self._fitted(operand, "total")
            match code:
                case "add":
                    total = algebra.sum([(1, total), (1, operand)])
                case "times":
                    total = algebra.product(self._fitted(total, "factor"), self._fitted(operand, "weight"))
                    self.cycles += 2
                case "max" | "min":
                    total = algebra.extreme(max if code == "max" else min, total, operand)
                case "challenge":
                    challenges = (challenges + 1) % 2 ** self._bits["winner"]
                    total, winner = algebra.challenged(total, winner, operand, challenges)
                case "winner":
                    total = winner
                case "shift":
                    if not 0 <= number <= _MAX_SHIFT:
                        raise Fault(f"shifts by {number} places")
                    total = algebra.shift(total, number)
                case "parity":
                    total = algebra.parity(total)
                case "dot" | "look":
                    total = algebra.sum(
                        [(1, total), *self._terms(number, operation["offset"], code == "look")]
                    )
                case _:
                    total = algebra.sum([(1, total), (1, self._walk(number, code == "pick"))])
        return total

    def _terms(self, start: int, offset: int, looks: bool) -> Iterator[tuple[int, _Value]]:
        self.cycles += 1
        for term in self._rows("terms", start):
            weight = self._fitted(_Value(0, term["weight"]), "weight").constant
            value = self._read(offset)  # even under a weight of 0, as a simulator's x would spread
            if looks:
                yield 1, self._entry(value, weight)
            elif weight:
                yield weight, self._fitted(value, "factor")
            offset += term["gap"]
            self.cycles += 1

    def _entry(self, key: _Value, start: int) -> _Value:
        """Return the entry at `start + key`. If the key varies, that must be one of the graph's lookups."""
        size = 2 ** (max(2, len(self._roms["entries"])) - 1).bit_length()

        def entries(first: int, count: int) -> tuple[int, ...]:
            return tuple(row["value"] for row in self._roms["entries"][(start + first) % size :][:count])

        if not key.form and (found := entries(key.constant, 1)):
            return _Value(0, found[0])
        for (first, own), value in self._algebra.tables.get(key, {}).items():
            if entries(first, len(own)) == own:
                return value
        raise Fault("looks up a table that the circuit does not have")

    def _walk(self, root: int, picks: bool) -> _Value:
        """Return the leaf, or the value that it `picks`. Every branch must lead to a later split."""
        reached, pending = dict[int, tuple[_Value, int, list[tuple[int, int]]]](), [root]
        while pending:
            if (at := pending.pop()) in reached:
                continue
            split = self._row("splits", at)
            value, bound = (
                self._read(split["offset"]),
                self._fitted(_Value(0, split["bound"]), "fetched").constant,
            )
            branches = [(split[f"{side}_ends"], split[side]) for side in ("far", "near")]
            if not all(1 - ends <= to < 2 ** self._bits["split_at"] for ends, to in branches):
                raise Fault(f"has a branch out of range in split {at}")
            branches = branches[::-1] if split["flips"] else branches
            reached[at] = value, bound, branches if value.form else [branches[value.constant < bound]] * 2
            pending += (at + to for ends, to in reached[at][2] if not ends)
        values, depths = dict[int, _Value](), dict[int, int]()
        for at in sorted(reached, reverse=True):
            value, bound, branches = reached[at]
            ways = (
                (self._read(to) if picks else _Value(0, to)) if ends else values[at + to]
                for ends, to in branches
            )
            values[at] = self._algebra.split(value, bound, *ways)
            depths[at] = 1 + max(0 if ends else depths[at + to] for ends, to in branches)
        self.cycles += 2 * depths[root] + picks
        return values[root]

    def _rows(self, rom: str, at: int) -> Iterator[Row]:
        """Yield a ROM's rows up to the next that is marked as the last."""
        while not (row := self._row(rom, at))["last"]:
            yield row
            at += 1
        yield row

    def _row(self, rom: str, at: int) -> Row:
        if not 0 <= at < len(self._roms[rom]):
            raise Fault(f"reads past the end of its {rom}")
        return self._roms[rom][at]

    def _read(self, offset: int) -> _Value:
        if (value := self._ram.get((self._base + offset) % self._depth)) is None:
            raise Fault("reads a value before it is stored")
        return value

    def _fitted(self, value: _Value, register: str) -> _Value:
        """Return a value that is known to fit a signed register."""
        (low, high), limit = self._algebra.bounds(value), 2 ** (self._bits[register] - 1)
        if low < -limit or high >= limit:
            raise Fault(f"may overflow the {self._bits[register]} bits of {register}")
        return value
