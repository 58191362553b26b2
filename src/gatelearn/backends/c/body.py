"""Write the statements of a C function, one node of the graph at a time.

`FunctionBody.value` computes a node when it is first asked for, so a function has no unused variable, and
each value is made just before its first use. The modules that write many nodes at once, as a loop or as a
tree, record where they left them with `hold`.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import permutations

from gatelearn.backends.c.expressions import (
    BOOL,
    Value,
    arithmetic_type,
    block,
    choice,
    clamped,
    common_type,
    conjunction,
    constant,
    declaration,
    equals,
    exceeds,
    loop,
    magnitude,
    magnitude_bits,
    rank,
    reaches,
    shifted,
    unsigned_type,
)
from gatelearn.backends.c.meanings import meaning, remark
from gatelearn.backends.c.reductions import Reduction, find_reduction
from gatelearn.backends.c.statements import MAX_INLINE_LENGTH, StatementList
from gatelearn.backends.c.tables import PackedTable
from gatelearn.backends.c.writer import Array, CodeCost, Option, TranslationUnit, Variable
from gatelearn.backends.text import as_word
from gatelearn.ir.feature import FLOAT_INFINITY, Feature
from gatelearn.ir.graph import Graph, Node, Op, as_comparison

_MAX_STEPS_NAMED = 8
_STEMS = {
    Op.ALL: "rule",
    Op.SELECT: "chosen",
    Op.SUM: "sum",
    Op.SHIFT: "scaled",
    Op.MAX: "max",
    Op.MIN: "min",
    Op.ABS: "magnitude",
    Op.LOG: "level",
}
# Bytes and instructions on a Cortex-M0.
_COSTS = {
    Op.AT_LEAST: (8, 3.5),
    Op.BIT: (6, 3),
    Op.SELECT: (4, 1.5),
    Op.PRODUCT: (4, 2),
    Op.SHIFT: (2, 1),
    Op.MAX: (7, 3),
    Op.MIN: (8, 3),
    Op.ABS: (6, 3),
    Op.LOG: (8, 30),
}


class FunctionBody(StatementList):
    """The statements of a function, which reads the graph's features from `inputs`.

    `features` are those of the inputs, where they have a meaning to the user. `classes` are macros for the
    values of the graph's last node.
    """

    def __init__(
        self,
        unit: TranslationUnit,
        graph: Graph,
        inputs: Sequence[Variable],
        features: Sequence[Feature] = (),
        classes: Sequence[str] = (),
    ) -> None:
        super().__init__(unit)
        self.graph, self.inputs, self.features, self.classes = graph, inputs, features, classes
        self.stems: dict[int, str] = {}  # what to call a node's variable
        self.values: dict[int, Value] = {}
        self.homes: dict[int, tuple[Array, int]] = {}  # of the nodes that lie in an array
        self.arrays: dict[int, Array] = {}  # of the nodes that are arrays
        self.overwritten: set[int] = set()  # features whose variables the function assigns to
        self.writers: Mapping[Op, Callable[[FunctionBody, int], Value]] = {}
        self.fanouts = Counter(arg for node in graph for arg in node.args)
        self._ports: dict[int, Value] = {}
        chains = (node for node in graph if node.op in (Op.MAX, Op.MIN))
        self._links = {arg for node in chains for arg in node.args if graph[arg].op is node.op}

    def hold(self, nodes: Sequence[int], array: Array, first: int = 0) -> None:
        """Record that these nodes lie in an array, from the position `first` on."""
        for at, index in enumerate(nodes, first):
            self.homes[index] = array, at
            self.values[index] = array.at(at).within(self.graph[index].low, self.graph[index].high)

    def home(self, index: int) -> tuple[Array, int] | None:
        node = self.graph[index]
        return (self.arrays[node.args[0]], node.values[0]) if node.op is Op.ELEMENT else self.homes.get(index)

    @contextmanager
    def nested(self, head: str) -> Iterator[None]:
        """Put the statements that are added into a block, and forget its variables afterwards."""
        outer = self.lines, dict(self.values), dict(self._ports)
        self.lines = []
        yield
        outer[0].extend(block(head, self.lines))
        self.lines, self.values, self._ports = outer

    def value(self, index: int) -> Value:
        """Return a node's value, after adding any statements that it still needs."""
        pending = [index]
        while pending:
            if pending[-1] in self.values:
                pending.pop()
            elif unknown := [arg for arg in self._reads(pending[-1]) if arg not in self.values]:
                pending += reversed(unknown)
            else:
                self.values[pending[-1]] = self._kept(pending[-1], self._expression(pending[-1]))
        return self.values[index]

    def last_use(self, index: int) -> Value:
        """Return a node's value for a store or a return, without a variable if nothing else reads it."""
        if index in self.values or self.fanouts[index] > 1:
            return self.value(index)
        for arg in self._reads(index):
            self.value(arg)
        return self._expression(index)

    def condition(self, index: int) -> Value:
        """Return the condition that a bit is 1."""
        value = self.value(index)
        return value if value.ctype == BOOL else equals(value, constant(0)).negated()

    def at_least(self, index: int, bound: int) -> Value:
        """Return the condition that a node reaches a bound within its range."""
        is_raw = index not in self.values and self.is_comparable(index)
        value = self.port(index) if is_raw else self.value(index)
        return value if value.ctype == BOOL and bound == 1 else reaches(value, constant(bound))

    def has_bit(self, index: int, place: int) -> Value:
        code = self.code(index)
        masked = Value(f"{code.operand} & {2**place:#x}u", code.ctype, 0, 2**place, True)
        return equals(masked, constant(0)).negated()

    def code(self, index: int) -> Value:
        """Return a node's `value - low`, which is unsigned."""
        if ~index not in self.values:
            low, high = self.graph[index][-2:]
            ctype = unsigned_type(max(high - low, abs(low)))
            code = self.typed(self.value(index), ctype)
            if low:
                text = f"{code.operand} {'-' if low > 0 else '+'} {abs(low)}u"
                code = self.declare("code", Value(text, ctype, 0, high - low, True), ctype)
            self.values[~index] = code.within(0, high - low)
        return self.values[~index]

    def feature(self, index: int) -> Feature | None:
        """Return the feature that a node must be clamped to, if it is a port."""
        node = self.graph[index]
        return self.inputs[node.values[0]].feature if node.op is Op.INPUT else None

    def is_comparable(self, index: int) -> bool:
        """Whether a node is a port that needs no clamp to be compared with a bound inside its range."""
        return (feature := self.feature(index)) is not None and not feature.missing

    def port(self, index: int) -> Value:
        """Read a port as it is. A float32 is read as the integer that sorts as it does."""
        if index not in self._ports:
            text, ctype, feature = self.inputs[self.graph[index].values[0]]
            assert feature is not None
            port = Value(text, ctype, feature.wire.field.low, feature.wire.field.high)
            if feature.wire.floating:
                self.unit.spend(self.unit.helper_cost("rank_of").plus(self.unit.code(8, 8, "int32_t")))
                self.unit.helpers.add("rank_of")
                rank_of = port._replace(text=f"rank_of(&{text})", ctype="int32_t")
                port = self.declare(f"{_stem(text)}_rank", rank_of)
            self._ports[index] = port
        return self._ports[index]

    def clamp_cost(self, index: int) -> CodeCost:
        """Estimate what it takes to keep a port in its feature's range."""
        if (feature := self.feature(index)) is None:
            return CodeCost()
        field = feature.wire.field
        ends = feature.missing + (feature.low > field.low) + (feature.high < field.high)
        return self.unit.code(ends * (7 if field.bits == 8 else 10), ends * 3.5, f"int{field.bits}_t")

    def answer(self, value: int) -> str:
        """Write a value of the graph's last node, by its class's name if it has one."""
        return self.classes[value] if self.classes else constant(value).text

    def meaning(self, operand: int, bound: int, reached: bool) -> str:
        """Say what a comparison means in the user's units, or return "" if the C says it all."""
        return meaning(self.graph, self.features, operand, bound, reached)

    def _reads(self, index: int) -> Sequence[int]:
        """Return the nodes whose values a node's expression takes."""
        node = self.graph[index]
        if comparison := as_comparison(self.graph, index):
            return () if self.is_comparable(comparison.operand) else (comparison.operand,)
        if reduction := self.reduction(index):
            return [arg for _, arg in reduction.rest]
        return () if node.op is Op.ELEMENT else node.args

    def reduction(self, index: int) -> Reduction | None:
        """Return the loop over an array that a node is best computed with, if any."""
        is_link = index in self._links and self.fanouts[index] == 1
        if is_link or not (self.homes or self.arrays) or self.graph[index].op not in (Op.SUM, Op.MAX, Op.MIN):
            return None
        return (
            None
            if self.unit.form in ("fast", "code")
            else find_reduction(self.graph, index, self.home, self.fanouts)
        )

    def _reduced(self, index: int, reduction: Reduction) -> Value:
        node, (lines, value) = self.graph[index], reduction.write(self.names, self.unit.names)
        self.lines += lines
        self.unit.spend(self.unit.code(24, 8 * len(reduction.ranges), value.ctype))
        rest = [(weight, self.values[arg]) for weight, arg in reduction.rest]
        if node.op is Op.SUM:
            return self.add_up(
                self.stems.get(index, "sum"), node.values[0], [(reduction.weight, value), *rest]
            )
        for _, other in rest:
            value = self._arithmetic(node, [self.named(value), self.named(other)])
        return value

    def _kept(self, index: int, value: Value) -> Value:
        """Give a value a variable, unless it is simple enough to be written where it is used."""
        node = self.graph[index]
        is_inline = len(value.text) <= MAX_INLINE_LENGTH and (
            node.op in (Op.AT_LEAST, Op.NOT, Op.BIT)
            or (node.op in (Op.SHIFT, Op.ALL) and self.fanouts[index] == 1 and index not in self.stems)
        )
        if is_inline or not (value.composite or node.op is Op.LOG):
            return value
        return self.declare(self._stem_of(index), value, remark=remark(self.graph, self.features, index))

    def _stem_of(self, index: int) -> str:
        """Name a node's variable after its operation, and after the input if it depends on only one."""
        source, op = index, self.graph[index].op
        for _ in range(_MAX_STEPS_NAMED):
            if (inner := varying_argument(self.graph, source)) is not None:
                source = inner
        stem = "offset" if op is Op.SUM and self.graph[index].values[1:] == (1,) else _STEMS.get(op, op)
        if self.graph[source].op is Op.INPUT:
            field = _stem(self.inputs[self.graph[source].values[0]].text)
            stem = field if source == index else f"{field}_{stem}"
        return self.stems.get(index, stem)

    def _expression(self, index: int) -> Value:
        node = self.graph[index]
        if node.op in _COSTS:
            operand = self.graph[node.args[-1]]
            self.unit.spend(self.unit.code(*_COSTS[node.op], arithmetic_type(operand.low, operand.high)))
        if comparison := as_comparison(self.graph, index):
            condition = self.at_least(comparison.operand, comparison.bound)
            return condition if comparison.reached else condition.negated()
        if reduction := self.reduction(index):
            value = self._reduced(index, reduction)
        else:
            value = (
                self.writers[node.op](self, index)
                if node.op in self.writers
                else self._operation(index, node)
            )
        return value if value.is_constant else value.within(node.low, node.high)

    def _operation(self, index: int, node: Node) -> Value:
        first = node.args[0] if node.args else index
        match node.op:
            case Op.CONSTANT:
                return constant(node.low)
            case Op.INPUT:
                return self._input(index, node)
            case Op.ELEMENT:
                return self.arrays[first].at(node.values[0])
            case Op.NOT:
                return self.condition(first).negated()
            case Op.ALL:
                return conjunction([self.condition(arg) for arg in node.args])
            case Op.BIT:
                return self.has_bit(first, node.values[0])
            case Op.SELECT if any(
                self.graph[a][:2] == (Op.NOT, (b,)) for a, b in permutations(node.args[1:])
            ):
                return self._differ(first, node.args[2])
            case Op.SELECT:
                ctype = arithmetic_type(node.low, node.high)
                branches = [self.typed(self.values[arg], ctype) for arg in node.args[1:]]
                if index == len(self.graph) - 1:
                    branches = [b._replace(text=self.answer(b.low)) if b.is_constant else b for b in branches]
                return choice(self.condition(first), *branches)
            case Op.SUM if node.values == (0, 1):
                return self.values[first]
            case Op.SUM:
                terms = [
                    (weight, self.values[arg]) for weight, arg in zip(node.values[1:], node.args, strict=True)
                ]
                return self.add_up(self.stems.get(index, "sum"), node.values[0], terms)
            case Op.SHIFT:
                value = self.named(self.values[first])
                value = value.signed() if rank(value.ctype) < rank("int") or value.ctype[0] == "u" else value
                return shifted(value, constant(min(node.values[0], magnitude_bits(value.low, value.high))))
            case Op.LOOKUP:
                table = PackedTable(self.unit, "lookup", {"entry": node.values})
                lines, record = table.load(self.named(self.code(first)), self.names)
                self.lines += lines
                self.unit.spend(table.cost)
                return record["entry"]
            case Op.ARGMAX:
                return self._argmax(index, node)
        return self._arithmetic(node, [self.named(self.values[arg]) for arg in node.args])

    def _differ(self, *bits: int) -> Value:
        """Return the exclusive OR of bits, without a branch where one is a sign or a bit of a number."""
        ctype, parts, flips = "uint32_t", [], 0
        for bit in bits:
            if self.graph[bit].op is Op.NOT:
                bit, flips = self.graph[bit].args[0], flips + 1
            op, args, values, *_ = self.graph[bit]
            is_narrow = (
                bool(args) and args[0] in self.values and magnitude_bits(*self.graph[args[0]][-2:]) < 32
            )
            if op is Op.AT_LEAST and values == (0,) and is_narrow:
                parts.append(f"({self.typed(self.values[args[0]], ctype).operand} >> 31)")
                flips += 1
            elif op is Op.BIT and is_narrow:
                parts.append(f"(({self.typed(self.code(args[0]), ctype).operand} >> {values[0]}) & 1u)")
            else:
                parts.append(self.typed(self.value(bit), ctype).operand)
        return self.declare(
            "differs", Value(" ^ ".join(parts + ["1u"] * (flips % 2)), ctype, 0, 1, True), ctype
        )

    def _arithmetic(self, node: Node, args: Sequence[Value]) -> Value:
        ctype = common_type(*args, low=node.low, high=node.high)
        a, b = sorted((args[0], args[-1]), key=lambda arg: arg.is_constant)
        match node.op:
            case Op.PRODUCT:
                return Value(f"{a.cast(ctype)} * {b.cast(ctype)}", ctype, 0, 1, True)
            case Op.MAX:
                return choice(exceeds(a, b), a.cast(ctype), b.cast(ctype))
            case Op.MIN:
                return choice(exceeds(a, b), b.cast(ctype), a.cast(ctype))
            case Op.ABS:
                return magnitude(a.cast(ctype))
            case Op.LOG:
                self.unit.spend(self.unit.helper_cost("log_code"))
                helper, wide = ("log_code", "uint32_t") if a.high < 2**32 else ("log_code64", "uint64_t")
                self.unit.helpers.add(helper)
                return Value(f"{helper}({a.converted(wide)}, {node.values[0]}u)", "int32_t", 0, 1)
        raise AssertionError(node.op)

    def _input(self, index: int, node: Node) -> Value:
        """Read an input as a point of the box: clamp a port, and map a missing value to its own point."""
        text, ctype, feature = self.inputs[node.values[0]]
        if feature is None:
            value = Value(text, ctype, node.low, node.high)
            return self.declare(_stem(text), value) if node.values[0] in self.overwritten else value
        port, ctype = self.port(index), arithmetic_type(node.low, node.high)
        low = constant(feature.low) if feature.low > port.low else None
        high = constant(feature.high) if feature.high < port.high else None
        if not (low or high or feature.missing):
            return port
        self.unit.spend(self.clamp_cost(index))
        point = clamped(port, low, high, ctype)
        if not feature.missing:
            return point
        if feature.wire.floating:
            ends = [
                reaches(port, constant(-FLOAT_INFINITY - 1)),
                reaches(port, constant(FLOAT_INFINITY + 1)).negated(),
            ]
            is_missing = conjunction(ends).negated()
        else:
            is_missing = equals(port, constant(feature.wire.missing_value))
        return choice(is_missing, constant(feature.top, ctype), point)

    def _argmax(self, index: int, node: Node) -> Value:
        """Find the first greatest argument, by a loop if they lie in an array and that is smaller."""
        scores, count = [self.named(self.values[arg]) for arg in node.args], len(node.args)
        ctype, (array, first) = common_type(*scores), self.home(node.args[0]) or (None, 0)
        is_answer = index == len(self.graph) - 1
        position = self.answer if is_answer else str
        winner = Value(self.name("winner"), arithmetic_type(0, count - 1), 0, count - 1)
        best = Value(
            self.name("best"), ctype, min(each.low for each in scores), max(each.high for each in scores)
        )

        def challenge(score: Value, place: str, is_last: bool = False) -> list[str]:
            lead = [f"{best} = {score.converted(ctype)};"] * (not is_last)
            return block(f"if ({exceeds(score, best)})", [*lead, f"{winner} = {place};"])

        def one_by_one() -> None:
            for at in range(1, count):
                self.lines += challenge(scores[at], position(at), at == count - 1)

        def in_loop() -> None:
            assert array is not None
            score = array._replace(start=array.start + first).at("at").within(best.low, best.high)
            self.lines += loop("at", count, challenge(score, f"({winner.ctype})at"), 1)

        options = [Option(self.unit.code(11 * count - 14, 4 * count - 4, ctype), one_by_one, False)]
        if (
            array
            and count > 2
            and all(self.home(arg) == (array, at) for at, arg in enumerate(node.args, first))
        ):
            options.append(Option(self.unit.code(28, 9 * count - 5, ctype), in_loop))
        self.lines += [
            "",
            f"/* The {'class with the ' * is_answer}highest score wins, and of equal ones the first. */",
            declaration(ctype, best.text, scores[0], is_const=count < 3)[0],
            f"{winner.ctype} {winner} = {position(0)};",
        ]
        self.unit.write(self.unit.cheapest(options))
        return winner


def varying_argument(graph: Graph, node: int) -> int | None:
    """Return a node's one argument that is no constant, or None."""
    args = (
        {arg for arg in graph[node].args if graph[arg].op is not Op.CONSTANT}
        if len(graph[node].args) < 3
        else ()
    )
    return min(args) if len(args) == 1 else None


def _stem(text: str) -> str:
    """Name a local variable after the field that it is read from."""
    return as_word(text.rpartition(">")[2].rpartition(".")[2])
