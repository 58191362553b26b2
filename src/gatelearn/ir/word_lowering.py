"""Lower a graph to a netlist of word-level RTL, in which each node is a named signal that holds its value.

A signal's name ends in an underscore and its node's index, which is how a proof finds its cut points. Sums
become trees of adders, and maxima, minima and argmax become comparisons and selects. Tables, products and
other logic stay gates, as `lowering` makes them. So do, unless the form is "words", the parts on which gates
take fewer LUTs: comparisons with constants, decision trees, and counts of single bits.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, count, groupby
from typing import Literal, NamedTuple

from gatelearn.ir import arithmetic
from gatelearn.ir.adder_trees import AdderTrees, WeightedSum
from gatelearn.ir.aig import FALSE, TRUE
from gatelearn.ir.arithmetic import Word, constant_word
from gatelearn.ir.box import Box
from gatelearn.ir.feature import Feature
from gatelearn.ir.graph import Graph, Node, Op
from gatelearn.ir.input_stage import clamp_aig
from gatelearn.ir.layers import expanded
from gatelearn.ir.lowering import is_copy, lower_cone, signal_bits, split_word
from gatelearn.ir.netlist import CellOp, Netlist, NetlistBuilder
from gatelearn.ir.outputs import Scores

_MAX_COMPARED_AT_ONCE = 6  # scores, which take a comparator for each pair
_UNNAMED = (Op.CONSTANT, Op.NOT, Op.BIT, Op.VECTOR)
_ACTIVATIONS = (Op.MAX, Op.MIN, Op.ABS, Op.LOOKUP, Op.SELECT, Op.AT_LEAST, Op.PRODUCT)
_NOUNS = {Op.INPUT: "clamped", Op.AT_LEAST: "reaches", Op.SELECT: "node", Op.LOOKUP: "table"}


class RtlForm(NamedTuple):
    """How a module is written. "gates" is the flat, optimised AIG, and has no netlist."""

    kind: Literal["gates", "mixed", "words"] = "gates"
    ternary: bool = False  # adders may have three operands, which saves carry cells
    counters: bool = False  # sums that stay gates are shaped for six-input LUTs
    fast: bool = False  # sums of single bits stay gates, and argmax compares several scores at once


class _Section(NamedTuple):
    """A part of the module. Sections are written in their order, which is topological."""

    stage: int  # an index into `_STAGES`
    number: int = 0

    @property
    def stem(self) -> str:
        return _STAGES[self.stage][0].format(self.number)

    @property
    def heading(self) -> str:
        return _STAGES[self.stage][1].format(self.number)


_STAGES = (
    ("input", "The inputs, clamped to their ranges"),
    ("test", "Tests of the inputs"),
    ("tree{}", "Tree {}"),
    ("layer{}", "Layer {}"),
    ("output", "The first of the highest scores"),
)
_INPUTS, _TESTS, _TREES, _LAYERS, _OUTPUT = range(len(_STAGES))


class _Value(NamedTuple):
    """An integer as a word, which is in two's complement if `signed`."""

    bits: Word
    signed: bool

    @classmethod
    def of(cls, node: Node, bits: Word) -> "_Value":
        return cls(bits, node.low < 0)

    @classmethod
    def constant(cls, value: int) -> "_Value":
        return cls(constant_word(value, max(value, ~value).bit_length() + (value <= 0)), value < 0)

    def resized(self, width: int) -> Word:
        return (self.bits + [self.bits[-1] if self.signed else FALSE] * width)[:width]

    @property
    def from_zero(self) -> tuple[Word, int]:
        """An unsigned word, and the offset that makes it this value."""
        *rest, top = self.bits
        return [*rest, top ^ self.signed], -self.signed << len(rest)


class _Contender(NamedTuple):
    """The best of some scores in an argmax, its position among all, and a node that has its range."""

    score: _Value
    position: _Value
    bounds: Node


@lru_cache(maxsize=2)  # a circuit is copied several times on its way to a bundle
def lower_to_words(graph: Graph, box: Box, output_bits: int, scores: Scores | None, form: RtlForm) -> Netlist:
    """Return the whole module, from the bits of the ports to the outputs, which lie as in `lower`."""
    graph, score_nodes = expanded(graph, box, scores.nodes if scores else ())
    outputs = graph[-1].args if graph[-1].op is Op.VECTOR else (len(graph) - 1,)
    words = [(node, output_bits // len(outputs)) for node in outputs]
    words += [(node, scores.bits) for node in score_nodes] if scores else []
    lowering = _WordLowering(graph, box, form, [node for node, _ in words])
    return lowering.builder.netlist([bit for at, width in words for bit in lowering.value(at).resized(width)])


def _is_sum(node: Node) -> bool:
    return node.op is Op.SUM and not is_copy(node)


def _sections(graph: Graph) -> list[_Section]:
    """Place each node. A layer begins with the sums that read several activations of the layer before."""
    branches = {arg for node in graph if node.op is Op.SELECT for arg in node.args[1:]}
    roots = [at for at, node in enumerate(graph) if node.op is Op.SELECT and at not in branches]
    trees = {root: number for number, root in enumerate(roots, 1)}
    for index in reversed(range(len(graph))):
        for arg in graph[index].args[1:] if graph[index].op is Op.SELECT else ():
            trees[arg] = min(trees.get(arg, len(roots)), trees[index])

    sections, origins, activated = list[_Section](), list[int](), list[bool]()
    for index, node in enumerate(graph):
        section = max((sections[arg] for arg in node.args), default=_Section(_INPUTS))
        latest = [arg for arg in node.args if sections[arg] == section]
        is_sum = _is_sum(node) and len(node.args) > 1
        if node.op is Op.ARGMAX:
            section = _Section(_OUTPUT)
        elif is_sum and section.stage == _LAYERS:
            is_new = len({origins[arg] for arg in latest if activated[arg]}) > 1
            section = _Section(_LAYERS, section.number + is_new)
        elif _is_sum(node):
            section = max(section, _Section(_LAYERS, 1))
        elif node.args:
            section = max(
                section, _Section(_TREES, trees[index]) if node.op is Op.SELECT else _Section(_TESTS)
            )
        sections.append(section)
        origins.append(origins[latest[0]] if latest and not is_sum else index)
        activated.append(node.op in _ACTIVATIONS or (not is_sum and any(activated[arg] for arg in latest)))
    return sections


def _decision_trees(graph: Graph, outputs: Sequence[int]) -> tuple[set[int], set[int]]:
    """Return the selects whose leaves are all constant, and those of them whose value no word must hold."""
    trees, read = set[int](), set(outputs)
    for index, node in enumerate(graph):
        if node.op is Op.SELECT and all(
            arg in trees or graph[arg].op is Op.CONSTANT for arg in node.args[1:]
        ):
            trees.add(index)
        read.update(node.args[:1] if index in trees else () if node.op is Op.LOOKUP else node.args)
    return trees, trees - read


class _WordLowering:
    """Holds the netlist under construction, and the values of the nodes that have names."""

    def __init__(self, graph: Graph, box: Box, form: RtlForm, outputs: Sequence[int]) -> None:
        widths = [feature.wire.bits for feature in box]
        self.builder = NetlistBuilder(sum(widths))
        self._graph, self._box, self._form = graph, box, form
        self._ports = split_word(self.builder.inputs, widths)
        self._adders = AdderTrees(self.builder, form.ternary)
        self._named: dict[int, _Value] = {}
        self._numbers, self._stem = count(), ""
        self._trees, inner = _decision_trees(graph, outputs) if form.kind == "mixed" else (set(), set())

        sections, depths = _sections(graph), list[int]()
        for node in graph:  # sums of one depth do not read each other, and can share subexpressions
            depths.append(max((depths[arg] for arg in node.args), default=0) + _is_sum(node))
        order = sorted(
            (sections[index], depths[index], not _is_sum(node), index)
            for index, node in enumerate(graph)
            if not (node.op in _UNNAMED or is_copy(node) or index in inner)
        )
        for (section, _, is_other), group in groupby(order, key=lambda entry: entry[:3]):
            self.builder.section, self._stem = section.heading, section.stem
            indices = [entry[3] for entry in group]
            for index in indices if is_other else self._add_sums(indices):
                self._named[index] = _Value.of(graph[index], self._lower(index))

    def value(self, index: int) -> _Value:
        node = self._graph[index]
        if is_copy(node):
            return self.value(node.args[0])
        if node.op is Op.CONSTANT:
            return _Value.constant(node.low)
        return self._named.get(index) or _Value.of(node, self._as_gates(index))

    def _as_gates(self, index: int) -> Word:
        leaves, aig = lower_cone(self._graph, index, self._named, self._form.counters)
        return self.builder.embed(aig, [bit for leaf in leaves for bit in self._named[leaf].bits])

    def _name(self, index: int) -> str:
        op = self._graph[index].op
        return f"{self._stem}_{_NOUNS.get(op, op.value)}_{index}"

    def _inner_name(self, noun: str) -> str:
        return f"{self._stem}_{noun}{next(self._numbers)}"

    def _wire(self, index: int, bits: Word) -> Word:
        return self.builder.cell(CellOp.WIRE, [bits], self._name(index), self._graph[index].low < 0)

    def _add_sums(self, indices: Sequence[int]) -> list[int]:
        """Lower sums to adders, and return the indices of those that are left to be gates."""
        sums: dict[int, WeightedSum] = {}
        for index in indices:
            node = self._graph[index]
            terms = [
                (weight, *self.value(arg).from_zero)
                for weight, arg in zip(node.values[1:], node.args, strict=True)
            ]
            offset = node.values[0] + sum(weight * base for weight, _, base in terms)
            total = WeightedSum(
                [(weight, tuple(word)) for weight, word, _ in terms], offset, signal_bits(node)
            )
            is_count = self._form.fast and all(len(word) == 1 for _, word in total.terms)
            if self._form.kind == "words" or (total.suits_adders and not is_count):
                sums[index] = total
        for index, bits in zip(sums, self._adders.add(list(sums.values()), self._stem), strict=True):
            self._named[index] = _Value.of(self._graph[index], self._wire(index, bits))
        return [index for index in indices if index not in sums]

    def _lower(self, index: int) -> Word:
        node, name = self._graph[index], self._name(index)
        match node.op:
            case Op.INPUT:
                return self._input(index)
            case Op.AT_LEAST:
                return [self._reaches(self._compared(node.args[0]), node.values[0], name)]
            case Op.SHIFT:
                (places,), operand = node.values, self.value(node.args[0])
                return self._wire(index, operand.resized(places + signal_bits(node))[places:])
            case Op.SELECT if index not in self._trees:
                condition, if_true, if_false = map(self.value, node.args)
                return self._select(condition.bits[0], if_true, if_false, node, name)
            case Op.MAX | Op.MIN:
                return self._extreme(node, name)
            case Op.ARGMAX:
                return self._wire(index, self._argmax(node))
        return self._wire(index, self._as_gates(index))

    def _input(self, index: int) -> Word:
        node = self._graph[index]
        feature, bits = self._box.features[node.values[0]], self._ports[node.values[0]]
        if not _is_plain(feature):
            code = self.builder.embed(clamp_aig(Box([feature])), bits)
            return self._wire(
                index, arithmetic.weighted_sum(self.builder, [(1, code)], node.low, signal_bits(node))
            )
        port = value = _Value(bits, feature.wire.signed)
        ends = [(node.low, node.low, 1)] * (node.low > feature.wire.low)
        ends += [(node.high, node.high + 1, 0)] * (node.high < feature.wire.high)
        for number, (end, bound, is_below) in enumerate(ends, 1):
            is_beyond = self._reaches(port, bound, self._inner_name("reaches")) ^ is_below
            name = self._name(index) if number == len(ends) else self._inner_name("floored")
            value = _Value.of(node, self._select(is_beyond, _Value.constant(end), value, node, name))
        return value.bits

    def _compared(self, index: int) -> _Value:
        """Return what to compare with a constant in a node's range. An input needs no clamp for that."""
        node = self._graph[index]
        if node.op is Op.INPUT and _is_plain(feature := self._box.features[node.values[0]]):
            return _Value(self._ports[node.values[0]], feature.wire.signed)
        return self.value(index)

    def _reaches(self, operand: _Value, bound: int, name: str) -> int:
        word, base = operand.from_zero
        is_bit_test = bound == 0 if operand.signed else bound & bound - 1 == 0
        if (self._form.kind == "words" or is_bit_test) and 0 < bound - base < 2 ** len(word):
            return self._at_least(operand, _Value.constant(bound), name)
        reached = arithmetic.at_least(self.builder, word, bound - base)
        return self.builder.cell(CellOp.WIRE, [[reached]], name, note=f"at least {bound}")[0]

    def _at_least(self, first: _Value, second: _Value, name: str) -> int:
        signed = first.signed or second.signed
        width = max(len(own.bits) + (signed and not own.signed) for own in (first, second))
        op = CellOp.SIGNED_AT_LEAST if signed else CellOp.AT_LEAST
        return self.builder.cell(op, [first.resized(width), second.resized(width)], name)[0]

    def _select(self, condition: int, if_true: _Value, if_false: _Value, holder: Node, name: str) -> Word:
        """Make a select that is as wide as the range of `holder`."""
        words = [value.resized(signal_bits(holder)) for value in (if_true, if_false)]
        operands = [[condition & ~1], *(words[::-1] if condition & 1 else words)]
        return self.builder.cell(CellOp.SELECT, operands, name, holder.low < 0)

    def _extreme(self, node: Node, name: str) -> Word:
        args = sorted(node.args, key=lambda arg: self._graph[arg].op is Op.CONSTANT)
        (first, second), limit, is_min = map(self.value, args), self._graph[args[1]], node.op is Op.MIN
        if limit.op is Op.CONSTANT:
            is_above = self._reaches(first, limit.low + is_min, self._inner_name("reaches"))
        else:
            is_above = self._at_least(first, second, self._inner_name("reaches"))
        return self._select(is_above ^ is_min, first, second, node, name)

    def _argmax(self, node: Node) -> Word:
        """Make a tournament, in which the earlier of two equal scores wins."""
        contenders = [
            _Contender(self.value(arg), _Value.constant(at), self._graph[arg])
            for at, arg in enumerate(node.args)
        ]
        while len(contenders) > (_MAX_COMPARED_AT_ONCE if self._form.fast else 1):
            pairs = zip(contenders[::2], contenders[1::2], strict=False)
            winners = [self._winner(early, late, node) for early, late in pairs]
            contenders = winners + contenders[2 * len(winners) :]
        return self._first_greatest(contenders, signal_bits(node))

    def _keeps(self, early: _Contender, late: _Contender) -> int:
        """Return whether the earlier score is at least the later. Ranges may decide that."""
        if early.bounds.low >= late.bounds.high or late.bounds.low > early.bounds.high:
            return TRUE if early.bounds.low >= late.bounds.high else FALSE
        return self._at_least(early.score, late.score, self._inner_name("keeps"))

    def _winner(self, early: _Contender, late: _Contender, argmax: Node) -> _Contender:
        if (keeps := self._keeps(early, late)) in (TRUE, FALSE):
            return early if keeps == TRUE else late
        a, b = early.bounds, late.bounds
        best = a._replace(low=max(a.low, b.low), high=max(a.high, b.high))
        score = self._select(keeps, early.score, late.score, best, self._inner_name("best"))
        position = self._select(keeps, early.position, late.position, argmax, self._inner_name("index"))
        return _Contender(_Value.of(best, score), _Value(position, False), best)

    def _first_greatest(self, contenders: Sequence[_Contender], width: int) -> Word:
        """Compare all pairs of scores at once, and return the index that goes with the first greatest."""
        gates, beats = self.builder, [list[int]() for _ in contenders]
        for (first, early), (second, late) in combinations(enumerate(contenders), 2):
            beats[first].append(keeps := self._keeps(early, late))
            beats[second].append(keeps ^ 1)
        wins = list(map(gates.all_of, beats))
        return [
            gates.all_of(gates.and_(win, bit) ^ 1 for win, bit in zip(wins, bits, strict=True)) ^ 1
            for bits in zip(*(own.position.resized(width) for own in contenders), strict=True)
        ]


def _is_plain(feature: Feature) -> bool:
    return not (feature.wire.floating or feature.missing)
