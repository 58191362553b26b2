"""Compile a graph to the microcode of the sequential machine that `folded` writes.

The machine has one accumulator, `total`, and a RAM of values that starts with the row's ports. It goes once
through a list of *calls*. Each runs a routine of *operations* on a total of 0, and appends the result to the
RAM, which is a ring buffer. The last calls give the outputs. Long sums are lists of *terms*, lookups read
*entries*, and trees and clauses are *splits*.

A routine's addresses count from its call's base, and equal routines are stored once. So a filter or a clause
that slides over an image is stored once, though the graph has it at every position.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

from gatelearn.backends.c.trees import EnsembleFinder, TreeShape
from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.ir.feature import FLOAT_INFINITY, Feature
from gatelearn.ir.graph import DecisionNode, Graph, GraphBuilder, Node, Op, gates_of
from gatelearn.ir.layers import expanded, multiplications
from gatelearn.ir.stream import word

MAX_MULTIPLICATIONS = 1_000_000
_MAX_SPLITS = 1_000_000
_MAX_SHORT_SUM = 3  # terms that get an operation each
_MAX_TREE_GROWTH = 2  # if a diagram's shared splits are repeated, its jumps are short
_MAX_FILLING = 2  # terms with the weights of 0, for each one without: each takes a cycle

WHAT_FOLDS = (
    "--fold takes trees, clauses, linear models, logic, and networks of up to "
    f"{MAX_MULTIPLICATIONS:,} multiplications"
)

_Row = TypeVar("_Row")


class Opcode(IntEnum):
    """What an operation does to the total. Its operand is a number, or a value of the RAM."""

    ADD = 0
    TIMES = 1
    MAX = 2
    MIN = 3
    CHALLENGE = 4  # as MAX, and the number of the challenge is kept if its operand is greater
    WINNER = 5  # becomes that number, or 0
    SHIFT = 6
    PARITY = 7  # keeps its lowest bit
    DOT = 8  # adds `weight * value` for each term, from term `number` on
    LOOK = 9  # adds `entries[weight + value]` for each term
    WALK = 10  # adds the leaf that the splits lead to, from split `number` on
    PICK = 11  # adds the value that this leaf is the address of


class Call(NamedTuple):
    start: int
    base: int


class Operation(NamedTuple):
    code: int
    reads: int
    last: int
    offset: int
    number: int


class WeightedTerm(NamedTuple):
    weight: int
    gap: int  # to the next term's value
    last: int


class Split(NamedTuple):
    """Takes the far branch if `value >= bound`, or if it `flips`, the near one.

    A branch is a leaf if it `ends` the walk, and else the distance to the next split.
    """

    offset: int
    bound: int
    flips: int
    near_ends: int
    near: int
    far_ends: int
    far: int


class Microcode(NamedTuple):
    """The tables of a graph, and the sizes that the machine needs for them. Widths include a sign bit."""

    calls: list[Call]
    operations: list[Operation]
    terms: list[WeightedTerm]
    splits: list[Split]
    entries: list[int]
    depth: int  # of the RAM, a power of two
    value_bits: int
    total_bits: int
    factor_bits: int  # of what is multiplied by a weight
    weight_bits: int
    challenges: int  # the most in one routine
    cycles: int  # of all calls, on the longest way through each tree


def signed_bits(*values: int) -> int:
    """Return the width in two's complement that holds all these values."""
    return 1 + max((max(value, ~value) for value in values), default=0).bit_length()


def compile_microcode(graph: Graph, box: Box, scores: Sequence[int], loaded: int) -> Microcode:
    """Compile a graph whose `scores` are outputs too. The RAM starts with `loaded` words, the ports first."""
    if (count := multiplications(graph)) > MAX_MULTIPLICATIONS:
        raise InputError(f"{WHAT_FOLDS}, and this one has {count:,}; write its C with --only c")
    graph, outputs = _from_ports(*expanded(graph, box, scores), box)
    routines = _Selector(graph).routines(outputs)
    sparse, dense = (_Assembler(graph, routines, loaded, fills) for fills in (False, True))
    is_dense = dense.filling() <= _MAX_FILLING and dense.term_bits() < sparse.term_bits()
    return (dense if is_dense else sparse).finish()


def _from_ports(graph: Graph, scores: Sequence[int], box: Box) -> tuple[Graph, list[int]]:
    """Rewrite a graph to read the ports' own values and to hold no GATES. Return it with its outputs."""
    builder = GraphBuilder(Box(word(each.name, each.wire.low, each.wire.high) for each in box))
    made: list[int] = []
    for node in graph:
        args = [made[arg] for arg in node.args]
        if node.op is Op.INPUT:
            point = _point(builder, builder.input(node.values[0]), box.features[node.values[0]])
            made.append(builder.within(point, node.low, node.high))
        elif node.op is Op.LOG:
            raise InputError(f"{WHAT_FOLDS}, and this circuit takes a logarithm; drop --fold")
        else:
            made.append(_gates(builder, node, args) if node.op is Op.GATES else builder.copy(node, args))
    answers = graph[-1].args if graph[-1].op is Op.VECTOR else [len(graph) - 1]
    return builder.finish_keeping(made[-1], [made[at] for at in (*answers, *scores)])


def _point(builder: GraphBuilder, port: int, feature: Feature) -> int:
    """Add the clamp of a port, and the test for a missing value."""
    wire, top = feature.wire, builder.constant(feature.top)
    if wire.floating:
        port = builder.select(builder.at_least(port, 0), port, builder.weighted([(-1, port)], wire.low - 1))
    point = builder.clamp(port, feature.low, feature.high)
    if not feature.missing:
        return point
    if wire.floating:
        point = builder.select(builder.at_least(port, ~FLOAT_INFINITY), point, top)
        return builder.select(builder.at_least(port, FLOAT_INFINITY + 1), top, point)
    if wire.signed:
        return builder.select(builder.at_least(port, wire.low + 1), point, top)
    return builder.select(builder.at_least(port, wire.high), top, point)


def _gates(builder: GraphBuilder, node: Node, bits: list[int]) -> int:
    """Add each gate of a GATES node as a clause of two literals."""
    aig, signals = gates_of(node), [builder.constant(0), *bits]

    def literal(number: int) -> int:
        return builder.invert(signals[number >> 1]) if number & 1 else signals[number >> 1]

    for fanins in aig.fanins.tolist():
        signals.append(builder.copy(Node(Op.ALL, (), (), 0, 1), list(map(literal, fanins))))
    places = ((1 << place, literal(number)) for place, number in enumerate(aig.outputs.tolist()))
    return builder.sum_of_parts(places, 0, node.low, node.high)


class _Step(NamedTuple):
    """An operation before addresses are known. It `reads` nodes: its operand, its terms' or its tests'."""

    code: Opcode
    number: int = 0
    reads: Sequence[int] = ()
    weights: Sequence[int] = ()  # of a DOT; a LOOK has its LOOKUP nodes here
    tree: TreeShape | None = None
    leaves: Sequence[int] = ()  # numbers of a WALK, or nodes of a PICK
    total: tuple[int, int] = (0, 0)  # its range before the step, where the step needs that exactly

    @property
    def nodes(self) -> Sequence[int]:
        return [*self.reads, *self.leaves] if self.code is Opcode.PICK else self.reads


class _Routine(NamedTuple):
    node: int
    steps: list[_Step]


class _Selector:
    """Chooses each node's operations. A node with one reader stays in the total, where that reader can."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._finder = graph, EnsembleFinder(graph)
        self._bits = {
            (node.args[0], node.values[0]): at for at, node in enumerate(graph) if node.op is Op.BIT
        }

    def routines(self, outputs: Sequence[int]) -> list[_Routine]:
        """Return the routines in the order of their calls."""
        graph, readers, steps, splits = self._graph, Counter(outputs), dict[int, list[_Step]](), 0
        for index in reversed(range(len(graph))):
            if readers[index] and graph[index].op is not Op.INPUT:
                steps[index] = list(self._steps(index))
                readers.update(node for step in steps[index] for node in step.nodes)
                splits += sum(len(step.reads) for step in steps[index] if step.tree and step.tree.leaves)
                if splits > _MAX_SPLITS:
                    raise InputError(
                        f"expected trees of at most {_MAX_SPLITS:,} splits for --fold, got more; use a "
                        "smaller model, or --approximate"
                    )
        last = [_Routine(at, [_Step(Opcode.ADD, reads=[at])]) for at in outputs]
        for own in (*map(steps.__getitem__, sorted(steps)), *(routine.steps for routine in last)):
            first = own[0].reads[0] if own[0].code is Opcode.ADD and own[0].reads else -1
            if first in steps and readers[first] == 1:
                own[:1] = steps.pop(first)
        return [*_layer_by_layer(steps), *last]

    def _steps(self, index: int) -> Iterator[_Step]:
        """Yield the steps that make a node's value out of a total of 0."""
        graph, node = self._graph, self._graph[index]
        if node.op in (Op.SELECT, Op.ALL, Op.AT_LEAST, Op.NOT):
            yield from self._walk(index)
        elif node.op is Op.SUM:
            yield from self._sum(node.values[0], list(zip(node.values[1:], node.args, strict=True)))
        elif node.op is Op.LOOKUP:
            yield from self._sum(0, [(1, index)])
        elif node.op is Op.CONSTANT:
            yield _Step(Opcode.ADD, node.low)
        elif node.op is Op.ABS:
            yield from self._sum(0, [(-1, node.args[0])])
            yield _Step(Opcode.MAX, reads=node.args, total=(-node.high, node.high))
        elif node.op is Op.ARGMAX:
            yield self._with(Opcode.ADD, node.args[0])
            for arg in node.args[1:]:
                yield self._with(Opcode.CHALLENGE, arg)._replace(total=graph[node.args[0]][-2:])
            yield _Step(Opcode.WINNER)
        else:
            # The later node goes first, as it is more often one that only this reads.
            first, *others = sorted(node.args, key=lambda at: (graph[at].op is Op.CONSTANT, -at))
            low, high = graph[first][-2:]
            yield self._with(Opcode.ADD, first)
            if others:
                code = {Op.MAX: Opcode.MAX, Op.MIN: Opcode.MIN, Op.PRODUCT: Opcode.TIMES}[node.op]
                yield self._with(code, others[0])._replace(total=(low, high))
            elif node.op is Op.SHIFT:
                yield _Step(Opcode.SHIFT, node.values[0], total=(low, high))
            else:
                yield from [_Step(Opcode.ADD, -low)] * bool(low)
                yield _Step(Opcode.SHIFT, node.values[0], total=(0, high - low))
                yield _Step(Opcode.PARITY)

    def _with(self, code: Opcode, operand: int) -> _Step:
        node = self._graph[operand]
        return _Step(code, node.low) if node.op is Op.CONSTANT else _Step(code, reads=[operand])

    def _sum(self, offset: int, terms: Sequence[tuple[int, int]]) -> Iterator[_Step]:
        graph = self._graph
        tables = [at for weight, at in terms if weight == 1 and graph[at].op is Op.LOOKUP]
        terms = [(weight, at) for weight, at in terms if weight != 1 or graph[at].op is not Op.LOOKUP]
        if len(terms) <= _MAX_SHORT_SUM and sum(weight != 1 for weight, _ in terms) <= 1:
            for weight, at in sorted(terms, key=lambda term: (term[0] == 1, -term[1])):
                yield self._with(Opcode.ADD, at)
                yield from [_Step(Opcode.TIMES, weight, total=graph[at][-2:])] * (weight != 1)
        else:
            yield _Step(Opcode.DOT, reads=[at for _, at in terms], weights=[weight for weight, _ in terms])
        if tables:
            yield _Step(Opcode.LOOK, reads=[graph[at].args[0] for at in tables], weights=tables)
        if offset:
            yield _Step(Opcode.ADD, offset)

    def _walk(self, root: int) -> Iterator[_Step]:
        tree, low = self._finder.shape(root), self._graph[root].low
        tests = (split.condition for split in tree.splits)
        reads = [self._bits[test[:2]] if test.of_bit else test.operand for test in tests]
        if tree.is_clause:
            yield _Step(Opcode.WALK, reads=reads, tree=tree, leaves=(0, 1))
        elif self._finder.picks(root):
            yield _Step(Opcode.PICK, reads=reads, tree=tree, leaves=tree.leaves)
        else:
            leaves = [self._graph[leaf].low - low for leaf in tree.leaves]
            yield _Step(Opcode.WALK, reads=reads, tree=tree, leaves=leaves)
            yield from [_Step(Opcode.ADD, low)] * bool(low)


def _layer_by_layer(steps: dict[int, list[_Step]]) -> list[_Routine]:
    """Order the routines so that a layer's outputs lie side by side, after its intermediate values."""
    reads = {node: {at for step in steps[node] for at in step.nodes} & steps.keys() for node in sorted(steps)}
    layers, heights = dict[int, int](), dict.fromkeys(steps, 0)
    for node, args in reads.items():
        is_layer = any(step.code is Opcode.DOT for step in steps[node])
        layers[node] = is_layer + max(map(layers.__getitem__, args), default=0)
    for node, args in reversed(reads.items()):
        heights |= {at: max(heights[at], heights[node] + 1) for at in args if layers[at] == layers[node]}
    return [_Routine(at, steps[at]) for at in sorted(steps, key=lambda at: (layers[at], -heights[at], at))]


class _Rom(Generic[_Row]):
    """A table in which each run of rows is stored once."""

    def __init__(self) -> None:
        self.rows: list[_Row] = []
        self._starts: dict[tuple[_Row, ...], int] = {}

    def add(self, rows: Sequence[_Row]) -> int:
        """Return the address of the first row."""
        if (start := self._starts.setdefault(tuple(rows), len(self.rows))) == len(self.rows):
            self.rows += rows
        return start


class _Assembler:
    """Gives the routines their addresses, and fills the tables.

    If it `fills`, the values that a sum skips get weights of 0, so that a dense layer needs no gaps.
    """

    def __init__(self, graph: Graph, routines: Sequence[_Routine], loaded: int, fills: bool) -> None:
        self._graph, self._routines, self._loaded, self._fills = graph, routines, loaded, fills
        self._homes = {at: node.values[0] for at, node in enumerate(graph) if node.op is Op.INPUT}
        for address, routine in enumerate(routines, loaded):
            self._homes.setdefault(routine.node, address)
        self._operations, self._splits, self._entries = _Rom[Operation](), _Rom[Split](), _Rom[int]()
        self._terms, self._cycles = _Rom[WeightedTerm](), 0

    def filling(self) -> float:
        """Return by what factor weights of 0 would lengthen the sums."""
        steps = (step for routine in self._routines for step in routine.steps if step.code is Opcode.DOT)
        sums = [[self._homes[at] for at in step.reads] for step in steps]
        return sum(max(own) - min(own) + 1 for own in sums) / max(1, sum(map(len, sums)))

    def term_bits(self) -> int:
        """Return the size of the table of terms."""
        terms = _Rom[WeightedTerm]()
        for step in (step for routine in self._routines for step in routine.steps):
            if step.code in (Opcode.DOT, Opcode.LOOK):
                terms.add(self._term_list(step))
        columns = [set(column) for column in zip(*terms.rows, strict=True)]
        return len(terms.rows) * sum(signed_bits(*column) for column in columns if len(column) > 1)

    def finish(self) -> Microcode:
        graph, calls, reach = self._graph, [], max(2, self._loaded)
        for address, (_, steps) in enumerate(self._routines, self._loaded):
            base = min((self._homes[at] for step in steps for at in step.nodes), default=address)
            operations = [self._operation(step, base) for step in steps]
            calls.append(
                Call(self._operations.add([*operations[:-1], operations[-1]._replace(last=1)]), base)
            )
            reach = max(reach, address - base)
        depth = 1 << (reach - 1).bit_length()

        steps = [step for routine in self._routines for step in routine.steps]
        factors = [end for step in steps if step.code is Opcode.TIMES for end in step.total]
        weights = [term.weight for term in self._terms.rows]
        for step in steps:
            if step.code in (Opcode.DOT, Opcode.TIMES):
                ends = [end for at in step.reads for end in graph[at][-2:]]
                (factors if step.code is Opcode.DOT else weights).extend([step.number, *ends])
        values = signed_bits(*(end for at in self._homes for end in graph[at][-2:]))
        exact = [end for step in steps for end in (*step.total, step.number)]
        return Microcode(
            [call._replace(base=call.base % depth) for call in calls],
            self._operations.rows,
            self._terms.rows,
            self._splits.rows,
            self._entries.rows,
            depth,
            values,
            max(values, signed_bits(*exact, *weights)),
            signed_bits(*factors),
            signed_bits(*weights),
            max(sum(step.code is Opcode.CHALLENGE for step in routine.steps) for routine in self._routines),
            self._cycles + len(calls),
        )

    def _operation(self, step: _Step, base: int) -> Operation:
        offset = min((self._homes[at] - base for at in step.reads), default=0)
        self._cycles += 4 if step.code is Opcode.TIMES else 2
        if step.code in (Opcode.DOT, Opcode.LOOK):
            self._cycles += 1 + len(terms := self._term_list(step))
            return Operation(step.code, 0, 0, offset, self._terms.add(terms))
        if step.tree:
            picks = step.code is Opcode.PICK
            self._cycles += 2 * (1 + max(step.tree.depths)) + picks
            leaves = [self._homes[at] - base for at in step.leaves] if picks else step.leaves
            tests = (
                (self._homes[at] - base, 1 if split.condition.of_bit else split.condition.bound)
                for at, split in zip(step.reads, step.tree.splits, strict=True)
            )
            return Operation(
                step.code, picks, 0, 0, self._splits.add(_splits(step.tree, list(tests), leaves))
            )
        return Operation(step.code, bool(step.reads), 0, offset, step.number)

    def _term_list(self, step: _Step) -> list[WeightedTerm]:
        graph, weights = self._graph, step.weights
        if step.code is Opcode.LOOK:
            weights = [self._entries.add(graph[at].values) - graph[graph[at].args[0]].low for at in weights]
        terms = sorted(zip(map(self._homes.__getitem__, step.reads), weights, strict=True))
        if self._fills and step.code is Opcode.DOT:
            filled = dict.fromkeys(range(terms[0][0], terms[-1][0] + 1), 0)
            for address, weight in terms:
                filled[address] += weight
            terms = list(filled.items())
        return [
            *(
                WeightedTerm(weight, following - address, 0)
                for (address, weight), (following, _) in pairwise(terms)
            ),
            WeightedTerm(terms[-1][1], 1, 1),
        ]


def _splits(tree: TreeShape, tests: Sequence[tuple[int, int]], leaves: Sequence[int]) -> list[Split]:
    """Lay a tree out so that one branch of each split is near: a leaf, or if it can be, the next split."""
    nodes = [DecisionNode(test, *split[1:]) for test, split in zip(tests, tree.splits, strict=True)]
    if not tree.is_clause and (sizes := tree.sizes)[0] <= _MAX_TREE_GROWTH * len(nodes):
        shared, nodes, pending = nodes, [], [0]
        while pending:  # in preorder, with the smaller subtree first
            test, *branches = shared[pending.pop()]
            inner = sorted((sizes[to], side) for side, to in enumerate(branches) if to >= 0)
            pending += (branches[side] for _, side in reversed(inner))
            place = len(nodes) + 1
            for size, side in inner:
                branches[side], place = place, place + size
            nodes.append(DecisionNode(test, *branches))
    rows = []
    for at, (test, *branches) in enumerate(nodes):
        if_true, if_false = ((1, leaves[~to]) if to < 0 else (0, to - at) for to in branches)
        flips = (-if_true[0], if_true[1]) < (-if_false[0], if_false[1])
        near, far = (if_true, if_false) if flips else (if_false, if_true)
        rows.append(Split(*test, flips, *near, *far))
    return rows
