"""Lower a stream to the gates of one clock cycle: what its Verilog is proved equal to, and what is counted.

A sample is taken in one cycle, which runs the step. It marks as *pending* the slower work that it makes due,
and each such *task* then takes a cycle of its own. So every graph reads the registers directly. The
classifier's first sums may be such tasks too, as `distributed_arithmetic` makes them.

Words are in two's complement here, unlike in `lowering`, and each node is computed modulo its width from
whatever bits its arguments hold. The gates and the Verilog then agree at every node and in every state,
reachable or not, which keeps their proof local. `reachability` shows that no reachable value wraps.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

from gatelearn.ir import arithmetic
from gatelearn.ir.aig import FALSE, TRUE, Aig, AigBuilder
from gatelearn.ir.arithmetic import Word, constant_word, mux_word
from gatelearn.ir.box import Box
from gatelearn.ir.distributed_arithmetic import Fold, fold_sums
from gatelearn.ir.graph import Graph, Node, Op, gates_of
from gatelearn.ir.input_stage import clamp_aig
from gatelearn.ir.lowering import lower, split_word
from gatelearn.ir.outputs import Labels, Scale, Scores, output_bits
from gatelearn.ir.stream import Register, Stream, smoothing_graph, smoothing_registers, writes


def width_of(holder: Node | Register) -> int:
    """Return the bits of a word that holds this range. It has a sign bit only if it can be negative."""
    return output_bits(Scale(holder.low, holder.high))


class Microstep(NamedTuple):
    """Work that takes `clocks` cycles of its own, in each of which `graph` writes registers."""

    every: int | None  # samples; None if it is due whenever an answer is
    graph: Graph | None  # None hands the features to the classifier
    clocks: int = 1


class Machine(NamedTuple):
    """A stream and its classifier as hardware. `features` gives the inputs of `core`, on `box`."""

    stream: Stream
    registers: tuple[Register, ...]
    tasks: list[Microstep]  # in the order in which they run
    features: Graph
    box: Box
    core: Aig
    fold: Fold | None  # the bit-serial sums, if any; `--fold` is another thing

    @property
    def clocks(self) -> list[range]:
        """The bits of `pending` that each task has, one for each of its clocks."""
        stops = accumulate(task.clocks for task in self.tasks)
        return [range(stop - task.clocks, stop) for task, stop in zip(self.tasks, stops, strict=True)]

    @property
    def handover(self) -> int:
        """The bit of `pending` that hands the features to the classifier."""
        return next(own[0] for own, task in zip(self.clocks, self.tasks, strict=True) if not task.graph)


def machine_of(
    stream: Stream, box: Box, labels: Labels, graph: Graph, scores: Scores | None, core: Callable[[], Aig]
) -> Machine:
    """Plan the hardware of a classifier behind its stream. Its gates, `core`, serve unless bit-serial."""
    tasks, at = (
        [Microstep(*stage) for stage in stream.stages[1:]],
        len(stream.stages if stream.is_clip else stream.updates),
    )
    if not (fold := fold_sums(stream, box, graph, scores)):
        tasks.insert(at, Microstep(None, None))
        return Machine(stream, stream.registers, tasks, stream.features, box, core(), None)
    tasks[at:at] = Microstep(None, fold.load), Microstep(None, fold.step, fold.steps), Microstep(None, None)
    rest = lower(fold.graph, fold.box, output_bits(labels), fold.scores)
    return Machine(stream, fold.registers, tasks, fold.features, fold.box, rest, fold)


class FrontState(NamedTuple):
    """The words of the registers before the classifier."""

    registers: list[Word]
    counters: list[Word]  # those of `Stream.counters`, and then of `Stream.waiting`
    pending: Word  # a bit for each clock of each task


class FrontInputs(NamedTuple):
    """What the logic before the classifier reads besides its registers."""

    sample: Word  # the ports' bits, side by side
    reset: int
    offered: int
    last: int  # the sample ends a clip
    room: int  # the classifier can take a row


class FrontStep(NamedTuple):
    """One cycle of the logic before the classifier."""

    state: FrontState  # the next one
    ready: int  # for a sample
    answers: int  # the classifier takes `codes` in this cycle
    codes: Word  # the core's inputs


def front_step(gates: AigBuilder, machine: Machine, now: FrontState, given: FrontInputs) -> FrontStep:
    """Build one cycle of the logic from the samples to the inputs of the core."""
    stream, handover, idle, runs = machine.stream, machine.handover, TRUE, []
    for at, is_pending in enumerate(now.pending):
        runs.append(gates.and_(gates.and_(idle, is_pending), given.room if at == handover else TRUE))
        idle = gates.and_(idle, is_pending ^ 1)
    ready, answers = gates.and_(idle, given.reset ^ 1), runs[handover]
    taken = gates.and_(ready, given.offered)
    restart = gates.or_(given.reset, answers if stream.is_clip else FALSE)

    codes = split_word(
        gates.embed(clamp_aig(stream.channels), given.sample), stream.channels.each("bits").tolist()
    )
    sample = [
        _plus(gates, code, channel.low, output_bits(Scale(channel.low, channel.high)))
        for code, channel in zip(codes, stream.channels, strict=True)
    ]
    registers = list(now.registers)
    enabled = [(taken, stream.step, [*now.registers[: len(stream.registers)], *sample])]
    for task, clocks in zip(machine.tasks, machine.clocks, strict=True):
        if task.graph:
            enabled.append((gates.all_of(runs[at] ^ 1 for at in clocks) ^ 1, task.graph, now.registers))
    for run, graph, inputs in enabled:
        values = lower_words(gates, graph, inputs)
        for at, node in writes(graph).items():
            registers[at] = mux_word(gates, run, values[node].cut(len(registers[at])), registers[at])

    counters, due = _count(gates, machine, now.counters, given.last)
    counters = [mux_word(gates, taken, new, old) for new, old in zip(counters, now.counters, strict=True)]
    left = [gates.and_(is_pending, run ^ 1) for is_pending, run in zip(now.pending, runs, strict=True)]
    state = FrontState(
        _with_reset(gates, restart, registers, machine.registers),
        _with_reset(gates, restart, counters, [*stream.counters.values(), *stream.waiting]),
        [gates.and_(bit, given.reset ^ 1) for bit in mux_word(gates, taken, due, left)],
    )
    values = lower_words(gates, machine.features, now.registers)
    features = zip(machine.features[-1].args, machine.box, strict=True)
    code = [bit for at, own in features for bit in _plus(gates, values[at].cut(own.bits), -own.low, own.bits)]
    return FrontStep(state, ready, answers, code)


def smoothing_step(
    gates: AigBuilder, labels: Labels, count: int, words: Sequence[Word], moves: int, reset: int
) -> list[Word]:
    """Build one cycle of smoothing: from the answer and its registers, to the smoothed one and their next."""
    graph, registers = smoothing_graph(labels, count), smoothing_registers(labels, count)
    values = lower_words(gates, graph, words)
    answer, *new = (values[at].cut(len(old)) for at, old in zip(graph[-1].args, words, strict=True))
    moved = [mux_word(gates, moves, value, old) for value, old in zip(new, words[1:], strict=True)]
    return [answer, *_with_reset(gates, reset, moved, registers)]


def stream_module(machine: Machine, labels: Labels) -> Aig:
    """Return the logic of a signal's module, from its ports and registers to its outputs and next state."""
    stream, core = machine.stream, machine.core
    groups = [
        list(map(width_of, machine.registers)),
        list(map(width_of, [*stream.counters.values(), *stream.waiting])),
        list(map(width_of, smoothing_registers(labels, stream.smoothing))),
        [machine.clocks[-1].stop, int(stream.channels.each("wire.bits").sum()), 5, core.n_inputs],
    ]
    gates = AigBuilder(sum(map(sum, groups)))
    bits = split_word(gates.inputs, list(map(sum, groups)))
    registers, counters, earlier, (pending, sample, (*control, moves), codes) = map(split_word, bits, groups)
    given = FrontInputs(sample, *control)
    step = front_step(gates, machine, FrontState(registers, counters, pending), given)
    words = [*step.state.registers, *step.state.counters, step.state.pending, [step.ready, step.answers]]
    words += [step.codes, outputs := gates.embed(core, codes)]
    if earlier:
        recent = [outputs[: output_bits(labels)], *earlier]
        words += smoothing_step(gates, labels, stream.smoothing, recent, moves, given.reset)
    return gates.finish([bit for word in words for bit in word])


class _SignedWord(NamedTuple):
    """A word, and whether its top bit is a sign."""

    word: Word
    signed: bool

    def cut(self, width: int) -> Word:
        """Return the value modulo `2 ** width`."""
        return [*self.word, *[self.word[-1] if self.signed else FALSE] * width][:width]

    def biased(self, width: int) -> Word:
        """Return `value + 2 ** (width - 1)`, which compares as an unsigned number."""
        *rest, sign = self.cut(width)
        return [*rest, sign ^ 1]


def lower_words(gates: AigBuilder, graph: Graph, inputs: Sequence[Word]) -> list[_SignedWord]:
    """Return the word of each node but the last. Each input has the width of its range."""
    values: list[_SignedWord] = []
    for node in graph[:-1]:
        args = [values[arg] for arg in node.args]
        word = inputs[node.values[0]] if node.op is Op.INPUT else _operation(gates, graph, node, args)
        values.append(_SignedWord(_SignedWord(word, False).cut(width_of(node)), node.low < 0))
    return values


def _operation(gates: AigBuilder, graph: Graph, node: Node, args: list[_SignedWord]) -> Word:
    width, common = width_of(node), 1 + max((len(arg.word) for arg in args), default=0)
    match node.op:
        case Op.CONSTANT:
            return constant_word(node.low, width)
        case Op.SUM:
            terms = [
                (sign, ([FALSE] * shift + arg.cut(width))[:width])
                for weight, arg in zip(node.values[1:], args, strict=True)
                for shift, sign in arithmetic.signed_digits(weight)
            ]
            return _plus(gates, _in_turn(gates, terms, width), node.values[0], width)
        case Op.PRODUCT:
            whole, (*rest, top) = args[0].cut(width), args[1].word
            signs = [*[1] * len(rest), -1 if args[1].signed else 1]
            rows = (
                ([FALSE] * at + [gates.and_(bit, own) for own in whole])
                for at, bit in enumerate([*rest, top])
            )
            return _in_turn(gates, list(zip(signs, rows, strict=True)), width)
        case Op.SHIFT:
            places = min(node.values[0], common)
            return args[0].cut(places + width)[places:]
        case Op.AT_LEAST:
            return [arithmetic.at_least(gates, args[0].biased(common), node.values[0] + 2 ** (common - 1))]
        case Op.MAX | Op.MIN:
            first, second = args if node.op is Op.MAX else args[::-1]
            wins = arithmetic.greater(gates, first.biased(common), second.biased(common))
            return mux_word(gates, wins, args[0].cut(width), args[1].cut(width))
        case Op.ABS:
            sign = args[0].cut(common)[-1]
            flipped = [gates.xor(bit, sign) for bit in args[0].cut(width)]
            return arithmetic.weighted_sum(gates, [(1, flipped), (1, [sign])], 0, width)
        case Op.LOG:
            return arithmetic.logarithm(gates, args[0].word, node.values[0])
        case Op.SELECT:
            return mux_word(gates, args[0].word[0], args[1].cut(width), args[2].cut(width))
        case Op.NOT:
            return [args[0].word[0] ^ 1]
        case Op.ALL:
            return [gates.all_of(arg.word[0] for arg in args)]
        case Op.BIT:
            count = node.values[0] + 1
            return _plus(gates, args[0].cut(count), -graph[node.args[0]].low, count)[-1:]
        case Op.GATES:
            return gates.embed(gates_of(node), [arg.word[0] for arg in args])
        case Op.LOOKUP:  # a key outside its range finds the last entry
            key, found = graph[node.args[0]], constant_word(node.values[-1], width)
            for value, entry in zip(range(key.low, key.high), node.values, strict=False):
                other = gates.not_equal(args[0].word, constant_word(value, len(args[0].word)))
                found = mux_word(gates, other, found, constant_word(entry, width))
            return found
    raise AssertionError(node.op)


def _in_turn(gates: AigBuilder, terms: list[tuple[int, Word]], width: int) -> Word:
    """Add signed terms two at a time, those that add first, as carry chains do."""
    total = constant_word(0, width)
    for term in sorted(terms, key=lambda term: -term[0]):
        total = arithmetic.weighted_sum(gates, [(1, total), term], 0, width)
    return total


def _plus(gates: AigBuilder, word: Word, constant: int, width: int) -> Word:
    return arithmetic.weighted_sum(gates, [(1, word)], constant, width)


def _with_reset(
    gates: AigBuilder, reset: int, words: list[Word], registers: Sequence[Register]
) -> list[Word]:
    pairs = zip(words, registers, strict=True)
    return [
        mux_word(gates, reset, constant_word(register.reset, len(word)), word) for word, register in pairs
    ]


def _count(gates: AigBuilder, machine: Machine, now: list[Word], last: int) -> tuple[list[Word], Word]:
    """Return the counters after one more sample, and whether that sample makes each task due."""
    stream = machine.stream
    phases = dict(zip(stream.counters, now, strict=False))

    def ends(period: int) -> int:
        word = (phases.get(period) or phases.get(stream.hop, []))[: (period - 1).bit_length()]
        return gates.not_equal(word, constant_word(period - 1, len(word))) ^ 1

    counters = [
        [gates.and_(bit, ends(period) ^ 1) for bit in _plus(gates, word, 1, len(word))]
        for period, word in phases.items()
    ]
    is_answered = last if stream.is_clip else ends(stream.hop)
    for hops in now[len(phases) :]:
        is_full = gates.all_of(bit ^ 1 for bit in hops)
        fewer = _plus(gates, hops, -1, len(hops))
        counters.append(mux_word(gates, gates.and_(is_answered, is_full ^ 1), fewer, hops))
        is_answered = gates.and_(is_answered, is_full)
    due = [[ends(task.every) if task.every else is_answered] * task.clocks for task in machine.tasks]
    return counters, [bit for word in due for bit in word]
