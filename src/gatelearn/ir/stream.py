"""Define `Stream`, the state machine that turns a signal's samples into the features of its windows.

A stream is some registers and a few graphs. Training, the C and the Verilog all run these same graphs, so a
feature is written once. Equal reset values and equal graphs make two streams equal for all time, so
combinational proofs are enough. `reachability` proves that no register overflows, and `interpreter` runs a
stream.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import Graph, GraphBuilder, Node, Op
from gatelearn.ir.outputs import Labels, Scale, output_bits, vector_size

MAX_SMOOTHING = 15  # a vote compares each pair of answers
MAX_WINDOW = 2**31 - 1
CLASSIFIER_OPS = (Op.ARGMAX, Op.GATES, Op.VECTOR, Op.LAYER, Op.ELEMENT)  # which no stream has inside


class Register(NamedTuple):
    """An integer of the state, which starts at `reset` and never leaves `low..high`."""

    name: str
    low: int
    high: int
    reset: int = 0
    meaning: str = ""


class WindowFeature(NamedTuple):
    """An output of a stream: the name of the classifier's input, and what it measures, in words."""

    name: str
    meaning: str = ""


class Update(NamedTuple):
    """Work at a lower rate: a graph from the registers to their new values, run once in `every` samples."""

    every: int
    graph: Graph


@dataclass(frozen=True, eq=False)
class Stream:
    """A causal map from a recording to the features of each of its windows, or of the whole as one clip.

    The registers start at their reset values. Each sample is clamped to `channels`, and then for sample
    number t, counted from 1, and with `phase = t - window`:

    1. `step` gives the new registers from the registers and the sample, on `step_box`.
    2. Each of `updates` runs in turn, if its `every` divides `phase`.
    3. If `hop` divides `phase`, then `features` is read unless `phase` is negative, and `after_hop` runs.

    Without a `window`, the phase is t, and `features` is read once, from the state at the end of the clip.

    Each graph ends in a VECTOR node, and gives a register that it leaves alone as that register's input. A
    node's range holds on the whole box, so an output may have a wider range than its register.
    `reachability.check_ranges` proves that no recording takes a register out of its own.

    The classifier's answers are smoothed over the last `smoothing` windows, as `smoothing_graph` says.
    """

    channels: Box
    registers: tuple[Register, ...]
    step: Graph
    features: Graph
    after_hop: Graph | None
    outputs: tuple[WindowFeature, ...]
    hop: int
    window: int | None
    rate: float | None = None  # samples a second
    updates: tuple[Update, ...] = ()
    smoothing: int = 1

    def __post_init__(self) -> None:
        for channel in self.channels:
            if channel.missing or channel.wire.floating:
                raise InputError(f"{channel.name!r}: expected a channel of integers without missing values")
        if not all(length is None or 1 <= length <= MAX_WINDOW for length in (self.hop, self.window)):
            raise InputError(
                f"expected a window and hop of 1 to {MAX_WINDOW:,} samples, got {self.window} and {self.hop}"
            )
        if not 1 <= self.smoothing <= (1 if self.is_clip else MAX_SMOOTHING):
            raise InputError(
                f"expected smoothing over 1 to {MAX_SMOOTHING} windows, and none for clips, which have one "
                f"answer each; got {self.smoothing}"
            )
        if not (self.rate is None or 0 < self.rate < float("inf")):
            raise InputError(f"expected a sample rate above 0, got {self.rate}")
        if not all(update.every >= 1 and self.hop % update.every == 0 for update in self.updates):
            raise ValueError(f"the period of each update must divide the hop, {self.hop}")
        if not all(each.low <= each.reset <= each.high and each.low < each.high for each in self.registers):
            raise ValueError("a register has only one value, or a reset value outside its range")
        for named in (self.registers, self.outputs):
            if not len({each.name for each in named}) == len(named) > 0:
                raise ValueError("a stream needs registers and features, each with a name of its own")
        _check_fit(self.features, self.state_box, len(self.outputs))
        for at, (_, graph) in enumerate(self.stages):
            _check_fit(graph, self.state_box if at else self.step_box, len(self.registers))

    @property
    def is_clip(self) -> bool:
        return self.window is None

    @property
    def counters(self) -> dict[int, Register]:
        """The counters that time the slower work, by their periods. Work is due when its counter wraps to 0.

        The low bits of the hop's counter serve the periods that are powers of two.
        """
        periods = [every for every, _ in self.updates if every.bit_count() > 1]
        if self.window or self.after_hop or self.updates:
            periods.append(self.hop)
        return {
            period: Register(
                f"phase{period}", 0, period - 1, -(self.window or 0) % period, f"samples, modulo {period}"
            )
            for period in sorted(set(periods) - {1})
        }

    @property
    def waiting(self) -> list[Register]:
        """The counter of the hops that end before the first window does, if there are any."""
        hops = (self.window - 1) // self.hop if self.window else 0
        return [Register("hops_to_wait", 0, hops, hops, "until the first window is full")] if hops else []

    @property
    def stages(self) -> tuple[Update, ...]:
        """All graphs that write registers, in the order in which they run. `step` is the first."""
        last = [Update(self.hop, self.after_hop)] if self.after_hop else []
        return (Update(1, self.step), *self.updates, *last)

    @cached_property
    def state_box(self) -> Box:
        return state_box(self.registers)

    @cached_property
    def step_box(self) -> Box:
        return step_box(self.registers, self.channels)

    @cached_property
    def box(self) -> Box:
        """The range of each feature."""
        nodes = (self.features[at] for at in self.features[-1].args)
        pairs = zip(self.outputs, nodes, strict=True)
        return Box(word(output.name, node.low, node.high) for output, node in pairs)

    def answers_in(self, samples: int) -> int:
        """Return how many answers a recording of this length gets."""
        return 1 if self.window is None else max(0, (samples - self.window) // self.hop + 1)

    def selected(self, features: Iterable[int]) -> "Stream":
        """Return the stream of these features, in this order, without the state that they do not need."""
        features = list(features)
        needed = reduce(or_, (self._feature_reads[at] for at in features), 0) or 1
        live: list[int] = []
        while len(live) < needed.bit_count():
            live = [at for at in range(len(self.registers)) if needed >> at & 1]
            needed = reduce(or_, (self._register_reads[at] for at in live), needed)
        inputs = [*live, *range(len(self.registers), len(self.step_box))]
        numbers = {old: new for new, old in enumerate(inputs)}
        updates = (Update(every, restricted(graph, live, numbers)) for every, graph in self.updates)
        after_hop = self.after_hop and restricted(self.after_hop, live, numbers)
        return replace(
            self,
            registers=tuple(self.registers[at] for at in live),
            step=restricted(self.step, live, numbers),
            features=restricted(self.features, features, numbers),
            after_hop=after_hop if after_hop and writes(after_hop) else None,
            outputs=tuple(self.outputs[at] for at in features),
            updates=tuple(update for update in updates if writes(update.graph)),
        )

    def feeding(self, box: Box) -> "Stream":
        """Return the stream of the features that `box` names, each clamped to its range there."""
        for feature in box:
            if feature.name not in self.box.names:
                raise InputError(f"expected one of the stream's features, got {feature.name!r}")
            if (feature.step, feature.origin, feature.missing, feature.wire.floating) != (1, 0, False, False):
                raise InputError(
                    f"{feature.name!r}: expected the classifier to read the stream's integers as they are, "
                    "but it has a grid of its own; give it a box of whole numbers"
                )
        stream = self.selected(map(self.box.names.index, box.names))
        graph = GraphBuilder(stream.state_box)
        nodes = graph.embed_all(stream.features[:-1], list(map(graph.input, range(len(stream.registers)))))
        clamped = [
            graph.lesser(graph.maximum(nodes[at], graph.constant(feature.low)), graph.constant(feature.high))
            for at, feature in zip(stream.features[-1].args, box, strict=True)
        ]
        return replace(stream, features=graph.finish_all(clamped))

    @cached_property
    def _feature_reads(self) -> list[int]:
        return _reads(self.features, len(self.registers))

    @cached_property
    def _register_reads(self) -> list[int]:
        stages = (_reads(graph, len(self.registers)) for _, graph in self.stages)
        return [reduce(or_, masks) for masks in zip(*stages, strict=True)]


def word(name: str, low: int, high: int) -> Feature:
    """Return an integer of this range on the narrowest port that holds it."""
    bits = output_bits(Scale(low, high))
    if bits > 32:
        raise InputError(
            f"{name!r}: expected at most 32 bits, got {bits}; use a shorter window or narrower channels"
        )
    return Feature(name, low, high, PortType(bits, signed=low < 0))


def state_box(registers: Sequence[Register]) -> Box:
    """Return the box of the graphs that read only the registers."""
    return Box(word(register.name, register.low, register.high) for register in registers)


def step_box(registers: Sequence[Register], channels: Box) -> Box:
    """Return the box of the step: the registers, and then the channels."""
    return Box([*state_box(registers), *channels])


def writes(graph: Graph) -> dict[int, int]:
    """Return the node that gives the new value of each register that a graph changes."""
    return {
        register: at
        for register, at in enumerate(graph[-1].args)
        if (graph[at].op, graph[at].values) != (Op.INPUT, (register,))
    }


def restricted(graph: Graph, outputs: Sequence[int], inputs: Mapping[int, int]) -> Graph:
    """Return the graph of some of a graph's outputs, whose inputs take the new numbers in `inputs`."""
    ends = [graph[-1].args[at] for at in outputs]
    needed = set(ends)
    for index in range(max(ends), -1, -1):
        if index in needed:
            needed.update(graph[index].args)
    new = {old: at for at, old in enumerate(sorted(needed))}
    nodes = [graph[old]._replace(args=tuple(new[arg] for arg in graph[old].args)) for old in new]
    low, high = min(graph[at].low for at in ends), max(graph[at].high for at in ends)
    return with_inputs((*nodes, Node(Op.VECTOR, tuple(new[at] for at in ends), (), low, high)), inputs)


def with_inputs(graph: Graph, inputs: Mapping[int, int]) -> Graph:
    """Return a graph whose inputs take the new numbers in `inputs`."""
    return tuple(
        node._replace(values=(inputs[node.values[0]],)) if node.op is Op.INPUT else node for node in graph
    )


def features_read(graph: Graph) -> list[int]:
    """Return the numbers of the inputs that a graph reads, in rising order."""
    return sorted({node.values[0] for node in graph if node.op is Op.INPUT})


def smoothing_registers(labels: Labels, count: int) -> list[Register]:
    """Return the state that smoothing over `count` answers needs: a flag, and the earlier answers."""
    if count == 1:
        return []
    _, low, high, *_ = _answer(labels)
    earlier = [Register(f"earlier{age}", low, high, low, f"answer {age} back") for age in range(1, count)]
    return [Register("started", 0, 1, 0, "whether there has been an answer"), *earlier]


def smoothing_graph(labels: Labels, count: int) -> Graph:
    """Return the graph from an answer and `smoothing_registers` to the smoothed answer and their new values.

    For classes, that is the commonest of the last `count` answers, and of equally common ones the newest.
    For numbers it is the median, and of two middle ones the greater. A recording's first answer stands in
    for those before it.
    """
    graph = GraphBuilder(state_box([_answer(labels), *smoothing_registers(labels, count)]))
    newest, started, *earlier = map(graph.input, range(count + 1))
    answers = [newest, *(graph.select(started, answer, newest) for answer in earlier)]
    state = [graph.constant(1), *answers[:-1]]

    def at_least(first: int, second: int, lead: int = 0) -> int:
        return graph.at_least(graph.sum([(1, first), (-1, second)]), lead)

    if isinstance(labels, Scale):
        for last in range(count - 1, count // 2 - 1, -1):  # a bubble sort, as far as the middle
            for at in range(last):
                pair = answers[at], answers[at + 1]
                answers[at : at + 2] = graph.lesser(*pair), graph.maximum(*pair)
        return graph.finish_all([answers[count // 2], *state])

    # Only older answers vote for one, so each class has its whole count at its newest answer.
    votes = [
        graph.sum(
            (1, graph.all_of([at_least(own, older), graph.invert(at_least(own, older, 1))]))
            for older in answers[age + 1 :]
        )
        for age, own in enumerate(answers)
    ]
    best, most = answers[0], votes[0]
    for answer, own in zip(answers[1:], votes[1:], strict=True):
        best, most = graph.select(at_least(own, most, 1), answer, best), graph.maximum(own, most)
    return graph.finish_all([best, *state])


def _answer(labels: Labels) -> Register:
    if vector_size(labels):
        raise InputError("expected one answer for each window to smooth, got a vector")
    low, high = (labels.low, labels.high) if isinstance(labels, Scale) else (0, len(labels) - 1)
    return Register("answer", low, high, low)


def _reads(graph: Graph, registers: int) -> list[int]:
    """Return a bit mask for each output, of the registers that it depends on."""
    masks: list[int] = []
    for node in graph[:-1]:
        own = 1 << node.values[0] if node.op is Op.INPUT and node.values[0] < registers else 0
        masks.append(reduce(or_, (masks[arg] for arg in node.args), own))
    return [masks[at] for at in graph[-1].args]


def _check_fit(graph: Graph, box: Box, outputs: int) -> None:
    if graph[-1].op is not Op.VECTOR or len(graph[-1].args) != outputs:
        raise ValueError(f"expected a graph of {outputs} outputs, from finish_all")
    for node in graph[:-1]:
        if node.op in CLASSIFIER_OPS:
            raise ValueError(f"a stream's graphs have no {node.op} node")
        if not -(2**63) < node.low <= node.high < 2**63:
            raise ValueError(
                f"a stream computes in at most 64 bits, but a node spans {node.low}..{node.high}"
            )
        if node.op is Op.INPUT:
            feature = box.features[node.values[0]]
            if (node.low, node.high) != (feature.low, feature.high):
                raise ValueError(f"a graph reads {feature.name!r} with a range other than its own")
