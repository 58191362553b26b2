"""Evaluate a word-level graph on many rows, and run a stream over many recordings.

A graph is assembled into instructions for a small register machine whose *slots* are vectors of int64. Each
lane holds a row, or a recording, so one dispatch serves them all. Sums wrap, which is exact because only
their results must fit. A graph with a wider node is run on Python's own integers.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.box import Points
from gatelearn.ir.graph import Graph, Node, Op, gates_of, log_code
from gatelearn.ir.layers import layer_of
from gatelearn.ir.outputs import Labels
from gatelearn.ir.stream import Stream, features_read, smoothing_graph, writes
from gatelearn.runtime.arrays import aligned_zeros, row_chunks
from gatelearn.runtime.jit import kernel, step
from gatelearn.runtime.simd import load, multiply_narrow, store, where

_LANES = 16
_WORK_PER_CALL = 1 << 24  # instructions, which take under a tenth of a second; then Ctrl-C is seen
_CELLS_PER_CALL = 1 << 13  # of one lane, read or written, so that they stay in cache
_SIGN = -(2**63)

# An instruction is (code, target, a, b, c). Capital letters are the slots that `a`, `b` and `c` name.
_ADD = 0  # A + B
_SUBTRACT = 1  # A - B
_SUM = 2  # c, plus weight * slot for the pairs in data[a:b]
_SHIFT = 3  # A >> c
_AT_LEAST = 4  # A >= c
_SELECT = 5  # B if A else C
_MAX = 6
_MIN = 7
_ABS = 8
_PRODUCT = 9
_AND = 10  # (A ^ c % 2) & (B ^ c // 2), of bits
_BIT = 11  # bit c of A - b
_GREATER = 12  # A > B
_LOOKUP = 13  # data[b + A], where A is within 0..c
_LOG = 14  # log_code(A, c)
_COPY = 15
_READ = 16  # column c of the input
_WRITE = 17  # A goes to column c of the output; b is 1 where that ends a row
_NARROW_SUM = 18  # as _SUM, where every factor fits 32 bits, which more processors multiply in vectors
_EVERY = 19  # go to instruction `target`, unless the time is b, or later by a multiple of a


class Interpreter:
    """A graph that is ready to evaluate. It gives the nodes `outputs`, and by default the graph's own.

    A network's layers are run by NumPy. The machine reads their elements as inputs, after the features.
    """

    def __init__(self, graph: Graph, outputs: Sequence[int] | None = None) -> None:
        self._is_scalar = outputs is None and graph[-1].op is not Op.VECTOR
        if outputs is None:
            outputs = [len(graph) - 1] if self._is_scalar else graph[-1].args
        self._graph, self._features = graph, 1 + max(features_read(graph), default=-1)
        elements = [index for index, node in enumerate(graph) if node.op is Op.ELEMENT]
        self._columns = {index: self._features + at for at, index in enumerate(elements)}
        scalars = list(graph)
        for index, column in self._columns.items():
            scalars[index] = graph[index]._replace(op=Op.INPUT, args=(), values=(column,))
        self._machine = _Machine(tuple(scalars), outputs)
        self._layers = {index: layer_of(node) for index, node in enumerate(graph) if node.op is Op.LAYER}
        read = {arg for index in (*self._layers, *elements) for arg in graph[index].args}
        self._vectors = {at: _Machine(tuple(scalars), graph[at].args) for at in read - self._layers.keys()}

    def __call__(self, points: Points) -> NDArray[Any]:
        """Return the output at each point of the box, of shape (rows,), or (rows, outputs) for several."""
        if points.ndim != 2 or points.shape[1] < self._features:
            raise ValueError("the rows do not fit the graph")
        if self._columns and len(points):
            cells = self._features + len(self._columns) + sum(layer.size for layer in self._layers.values())
            chunks = (self._with_elements(points[rows]) for rows in row_chunks(len(points), cells, 1 << 20))
            results = np.concatenate(list(map(self._machine, chunks)))
        else:
            results = self._machine(points)
        return results[:, 0] if self._is_scalar else results

    def _with_elements(self, points: Points) -> Points:
        table = np.zeros((len(points), self._features + len(self._columns)), np.int64)
        table[:, : self._features] = points[:, : self._features]
        arrays: dict[int, Points] = {}
        for index in sorted([*self._layers, *self._vectors, *self._columns]):
            node = self._graph[index]
            if node.op is Op.LAYER:
                arrays[index] = self._layers[index].run(*(arrays[arg] for arg in node.args))
            elif node.op is Op.VECTOR:
                arrays[index] = self._vectors[index](table)
            else:
                table[:, self._columns[index]] = arrays[node.args[0]][:, node.values[0]]
        return table


class _Machine:
    """Computes some nodes of a graph from its inputs, by way of scalar nodes only."""

    def __init__(self, graph: Graph, outputs: Sequence[int]) -> None:
        self._columns = len(outputs)
        self._is_wide = is_wide(graph)
        assembler = _Assembler(0)
        assembler.write(assembler.add(graph, outputs))
        self._program = assembler.finish(object if self._is_wide else np.int64)

    def __call__(self, points: Points) -> NDArray[Any]:
        return self._wide(points) if self._is_wide else self._narrow(points)

    def _narrow(self, points: Points) -> NDArray[np.int64]:
        code, data, slots = self._program
        memory, width = aligned_zeros((slots, _LANES), np.int64), points.shape[1]
        results = np.empty((-(-len(points) // _LANES), _LANES, self._columns), np.int64)
        for blocks in row_chunks(len(results), len(code) + len(data) + 64 * width, _WORK_PER_CALL):
            rows = np.ascontiguousarray(points[blocks.start * _LANES : blocks.stop * _LANES], np.int64)
            whole = len(rows) // _LANES
            own, inputs = results[blocks], rows[: whole * _LANES].reshape(whole, _LANES, width)
            _execute(code, data, memory, inputs, own, 0)
            if whole < len(own):
                _execute(
                    code, data, memory, np.resize(rows[whole * _LANES :], (1, _LANES, width)), own[-1:], 0
                )
        return results.reshape(len(results) * _LANES, self._columns)[: len(points)]

    def _wide(self, points: Points) -> NDArray[Any]:
        results = np.empty((len(points), self._columns), object)
        for rows in row_chunks(len(points), self._program.slots):
            _execute_wide(self._program, points[rows].astype(object), results[rows])
        fits = results.size == 0 or (results.min() >= _SIGN and results.max() <= ~_SIGN)
        return results.astype(np.int64) if fits else results


def is_wide(graph: Graph) -> bool:
    """Return whether a node needs more than 64 bits, so that the graph is run on Python's integers."""
    return any(node.low < _SIGN or node.high > ~_SIGN for node in graph)


def evaluate(graph: Graph, points: Points) -> NDArray[Any]:
    """Return a graph's output at each point of its box: of shape (rows,), or (rows, outputs) for a VECTOR."""
    return Interpreter(graph)(points)


class StreamRun(NamedTuple):
    """What a stream gives, with a row for each window or clip, recording by recording and in time order."""

    features: Points
    recording: NDArray[np.int64]
    end: NDArray[np.int64]  # the samples of its recording up to the window's end


def run_stream(stream: Stream, recordings: Sequence[NDArray[np.integer]]) -> StreamRun:
    """Run a stream from reset over each recording, which holds port values of shape (samples, channels)."""
    if not all(each.shape[1:] == (len(stream.channels),) and each.dtype.kind in "iu" for each in recordings):
        raise ValueError(f"expected recordings of integers in {len(stream.channels)} channels")
    lengths = np.array([len(each) for each in recordings], np.int64)
    counts = np.array([stream.answers_in(length) for length in lengths.tolist()], np.int64)
    firsts, owners = np.cumsum(counts) - counts, np.repeat(np.arange(len(counts)), counts)
    features = np.empty((len(owners), len(stream.outputs)), np.int64)

    program, by_length = _stream_program(stream), np.argsort(lengths, kind="stable")
    read_clips = Interpreter(stream.features) if stream.is_clip else None
    for start in range(0, len(recordings), _LANES):
        group = by_length[start : start + _LANES]
        states, done = np.empty((len(group), len(stream.registers)), np.int64), 0
        for time, windows, registers in _run_lanes(stream, program, [recordings[at] for at in group]):
            states[lengths[group] == time] = registers[: len(group)][lengths[group] == time]
            for lane in np.flatnonzero(lengths[group] >= time) if len(windows) else ():
                features[firsts[group[lane]] + done :][: len(windows)] = windows[:, lane]
            done += len(windows)
        if read_clips:
            features[group] = read_clips(states)
    if stream.window is None:
        return StreamRun(features, owners, lengths)
    return StreamRun(features, owners, stream.window + stream.hop * (np.arange(len(owners)) - firsts[owners]))


def smoothed(answers: NDArray[Any], recording: NDArray[np.int64], labels: Labels, count: int) -> NDArray[Any]:
    """Return a classifier's integer answers as a stream smooths them. `recording` is as in `StreamRun`."""
    if count == 1:
        return answers
    firsts = np.searchsorted(recording, recording)
    recent = np.maximum(np.arange(len(answers))[:, None] - np.arange(count), firsts[:, None])
    points = np.insert(answers[recent], 1, 1, axis=1)  # as if each recording had started
    return evaluate(smoothing_graph(labels, count), points)[:, 0]


class _Program(NamedTuple):
    code: NDArray[Any]  # of shape (instructions, 5)
    data: NDArray[Any]
    slots: int


def _stream_program(stream: Stream) -> _Program:
    """Assemble one sample's work. The registers keep the first slots."""
    assembler = _Assembler(len(stream.registers))

    def add_stage(every: int, graph: Graph) -> None:
        jump = assembler.begin(every, (stream.window or 0) % every)
        assembler.assign(graph)
        assembler.end(jump)

    for every, graph in stream.stages[: 1 + len(stream.updates)]:
        add_stage(every, graph)
    if stream.window:
        jump = assembler.begin(stream.hop, stream.window)
        assembler.write(assembler.add(stream.features, stream.features[-1].args))
        assembler.end(jump)
    if stream.after_hop:
        add_stage(stream.hop, stream.after_hop)
    return assembler.finish(np.int64)


def _run_lanes(
    stream: Stream, program: _Program, recordings: Sequence[NDArray[np.integer]]
) -> Iterator[tuple[int, Points, Points]]:
    """Run recordings side by side. Yield the time, the new windows and the registers, at each one's end too.

    Windows have the shape (windows, lanes, features), and registers (lanes, registers).
    """
    code, data, slots = program
    memory = aligned_zeros((slots, _LANES), np.int64)
    registers = memory[: len(stream.registers)].T
    registers[:] = [register.reset for register in stream.registers]
    cells = len(stream.channels) + len(stream.outputs) // stream.hop
    block = max(1, min(_WORK_PER_CALL // len(code), _CELLS_PER_CALL // cells))
    samples = np.zeros((block, _LANES, len(stream.channels)), np.int64)
    windows = np.empty((block // stream.hop + 1, _LANES, len(stream.outputs)), np.int64)
    low, high, lengths = stream.channels.each("low"), stream.channels.each("high"), list(map(len, recordings))

    yield 0, windows[:0], registers
    for start, stop in pairwise(sorted({*range(0, max(lengths), block), *lengths})):
        for lane, recording in enumerate(recordings):
            if len(recording) >= stop:
                samples[: stop - start, lane] = np.clip(recording[start:stop], low, high)
        count = _execute(code, data, memory, samples[: stop - start], windows, start)
        yield stop, windows[:count], registers


class _Assembler:
    """Turns graphs into instructions. A slot is reused after its last reader, to stay in cache.

    The first `registers` inputs of each graph are the first slots, and the others are read from the input.
    """

    def __init__(self, registers: int) -> None:
        self._registers = self._slots = registers
        self._code: list[tuple[int, int, int, int, int]] = []
        self._data: list[int] = []
        self._free: list[int] = []

    def add(self, graph: Graph, outputs: Sequence[int], registers: Sequence[int] = ()) -> list[int]:
        """Add the instructions that compute some nodes, and return their slots.

        An output goes straight to its place in `registers`, if that one's old value has no reader left.
        """
        self._free = list(range(self._registers, self._slots))
        readers, homes = Counter(outputs), dict(zip(outputs, registers, strict=False))
        for index in reversed(range(len(graph))):
            if readers[index]:
                readers.update(graph[index].args)
        inputs = {graph[index].values[0]: index for index in readers if graph[index].op is Op.INPUT}
        slots: dict[int, int] = {}
        for index in sorted(readers):
            node = graph[index]
            slots[index] = self._node(graph, node, [slots[arg] for arg in node.args])
            for arg in node.args:
                readers[arg] -= 1
                if not readers[arg] and slots[arg] >= self._registers:
                    self._free.append(slots[arg])
            if index in homes and node.op is not Op.INPUT and not readers[inputs.get(homes[index], -1)]:
                self._free.append(slots[index])
                slots[index] = homes[index]
                self._code[-1] = (self._code[-1][0], homes[index], *self._code[-1][2:])
        return [slots[at] for at in outputs]

    def assign(self, graph: Graph) -> None:
        """Add a graph that gives the registers their new values, all at once."""
        nodes = writes(graph)
        slots = self.add(graph, list(nodes.values()), list(nodes))
        moves = {register: slot for register, slot in zip(nodes, slots, strict=True) if slot != register}
        # The last register goes first, which is the order that a delay line needs.
        saved = {at: self._emit(_COPY, slot) for at, slot in moves.items() if slot in moves and slot > at}
        self._code += [(_COPY, at, saved.get(at, moves[at]), 0, 0) for at in sorted(moves, reverse=True)]

    def write(self, slots: Sequence[int]) -> None:
        self._code += [(_WRITE, 0, slot, int(at == len(slots) - 1), at) for at, slot in enumerate(slots)]

    def begin(self, every: int, first: int) -> int:
        """Start instructions that run at the time `first` and then once in `every`, up to `end`."""
        self._code.append((_EVERY, 0, every, first, 0))
        return len(self._code) - 1

    def end(self, jump: int) -> None:
        self._code[jump] = (_EVERY, len(self._code), *self._code[jump][2:])

    def finish(self, dtype: type) -> _Program:
        arrays = [np.array(self._code, object).reshape(-1, 5), np.array(self._data, object)]
        if dtype is not object:
            arrays = [((each - _SIGN) % 2**64 + _SIGN).astype(np.int64) for each in arrays]
        return _Program(arrays[0], arrays[1], max(1, self._slots))

    def _emit(self, code: int, a: int = 0, b: int = 0, c: int = 0, target: int | None = None) -> int:
        """Add an instruction, and return its target, which is by default a free slot."""
        if target is None and self._free:
            target = self._free.pop()
        elif target is None:
            target, self._slots = self._slots, self._slots + 1
        self._code.append((code, target, a, b, c))
        return target

    def _sum(
        self, offset: int, terms: Sequence[tuple[int, int]], target: int | None = None, code: int = _SUM
    ) -> int:
        """Add `offset` plus weight * slot for each term. A short sum of units needs no multiplication."""
        terms = sorted(terms, reverse=True)
        if offset == 0 and len(terms) > 1 and terms[0][0] == 1 and {abs(term[0]) for term in terms} == {1}:
            total = terms[0][1]
            for weight, slot in terms[1:]:
                total = target = self._emit(_ADD if weight > 0 else _SUBTRACT, total, slot, target=target)
            return total
        start = len(self._data)
        self._data += [value for term in terms for value in term]
        return self._emit(code, start, len(self._data), offset, target)

    def _node(self, graph: Graph, node: Node, args: list[int]) -> int:
        match node.op:
            case Op.INPUT:
                (number,) = node.values
                return number if number < self._registers else self._emit(_READ, c=number - self._registers)
            case Op.CONSTANT:
                return self._sum(node.low, [])
            case Op.SUM:
                offset, *weights = node.values
                factors = [*weights, *(end for arg in node.args for end in (graph[arg].low, graph[arg].high))]
                code = _NARROW_SUM if all(abs(factor) < 2**31 for factor in factors) else _SUM
                return self._sum(offset, list(zip(weights, args, strict=True)), code=code)
            case Op.NOT:
                return self._emit(_AND, args[0], args[0], 3)
            case Op.ALL:
                every = self._emit(_AND, args[0], args[-1])
                for bit in args[1:-1]:
                    self._emit(_AND, every, bit, target=every)
                return every
            case Op.AT_LEAST:
                return self._emit(_AT_LEAST, args[0], c=node.values[0])
            case Op.BIT:
                return self._emit(_BIT, args[0], graph[node.args[0]].low, node.values[0])
            case Op.SHIFT:
                operand = graph[node.args[0]]  # a longer shift than this gives the same
                places = min(node.values[0], max(~operand.low, operand.high).bit_length())
                return self._emit(_SHIFT, args[0], c=places)
            case Op.LOG:
                return self._emit(_LOG, args[0], c=node.values[0])
            case Op.LOOKUP:
                key = self._sum(-graph[node.args[0]].low, [(1, args[0])])
                self._data += node.values
                return self._emit(_LOOKUP, key, len(self._data) - len(node.values), len(node.values) - 1, key)
            case Op.ARGMAX:
                return self._argmax(args)
            case Op.GATES:
                return self._gates(node, args)
        plain = {Op.SELECT: _SELECT, Op.MAX: _MAX, Op.MIN: _MIN, Op.ABS: _ABS, Op.PRODUCT: _PRODUCT}
        return self._emit(plain[node.op], *args)

    def _argmax(self, scores: list[int]) -> int:
        winner, best, ahead, place = (self._emit(_COPY, scores[0]) for _ in range(4))
        self._sum(0, [], winner)
        for at, score in enumerate(scores[1:], 1):
            self._emit(_GREATER, score, best, target=ahead)
            self._emit(_MAX, score, best, target=best)
            self._emit(_SELECT, ahead, self._sum(at, [], place), winner, winner)
        self._free += (best, ahead, place)
        return winner

    def _gates(self, node: Node, bits: list[int]) -> int:
        aig, slots = gates_of(node), [self._sum(0, []), *bits]
        readers = np.bincount(np.append(aig.fanins, aig.outputs) >> 1).tolist()
        for a, b in aig.fanins.tolist():
            slots.append(self._emit(_AND, slots[a >> 1], slots[b >> 1], a % 2 + b % 2 * 2))
            for signal in (a >> 1, b >> 1):
                readers[signal] -= 1
                if not readers[signal] and signal > len(bits):
                    self._free.append(slots[signal])
        outputs = list(enumerate(aig.outputs.tolist()))
        terms = [((1 - literal % 2 * 2) << place, slots[literal >> 1]) for place, literal in outputs]
        return self._sum(sum(literal % 2 << place for place, literal in outputs), terms)


@kernel
def _execute(
    code: NDArray[np.int64],
    data: NDArray[np.int64],
    memory: NDArray[np.int64],
    inputs: NDArray[np.int64],
    outputs: NDArray[np.int64],
    time: int,
) -> int:
    """Run the program once for each of `inputs[time, lane, column]`. Return the rows of `outputs` written."""
    written = 0
    for row in range(len(inputs)):
        at = 0
        while at < len(code):
            own = code[np.uint64(at)]
            kind, target, a, b, c = own[0], own[1], own[2], own[3], own[4]
            at += 1
            if kind == _ADD:
                _put(memory, target, _get(memory, a) + _get(memory, b))
            elif kind == _SUBTRACT:
                _put(memory, target, _get(memory, a) - _get(memory, b))
            elif kind == _COPY:
                _put(memory, target, _get(memory, a))
            elif kind == _SUM:
                total = (_get(memory, target) & 0) + c
                for term in range(a, b, 2):
                    weight, slot = data[np.uint64(term)], data[np.uint64(term + 1)]
                    total = total + _get(memory, slot) * weight
                _put(memory, target, total)
            elif kind == _NARROW_SUM:
                total = (_get(memory, target) & 0) + c
                for term in range(a, b, 2):
                    weight, slot = data[np.uint64(term)], data[np.uint64(term + 1)]
                    total = total + multiply_narrow(_get(memory, slot), weight)
                _put(memory, target, total)
            elif kind == _SHIFT:  # vectors shift in zeros, so the sign is carried round it
                bias = np.int64(np.uint64(1) << np.uint64(63 - c))
                _put(memory, target, ((_get(memory, a) ^ _SIGN) >> c) - bias)
            elif kind == _AT_LEAST:
                _put_mask(memory, target, _get(memory, a) >= c)
            elif kind == _GREATER:
                _put_mask(memory, target, _get(memory, b) < _get(memory, a))
            elif kind == _SELECT:
                _put(memory, target, where(_get(memory, a) == 0, _get(memory, c), _get(memory, b)))
            elif kind == _MAX:
                _put(memory, target, max(_get(memory, a), _get(memory, b)))
            elif kind == _MIN:
                _put(memory, target, min(_get(memory, a), _get(memory, b)))
            elif kind == _ABS:
                _put(memory, target, max(_get(memory, a), _get(memory, a) * -1))
            elif kind == _PRODUCT:
                _put(memory, target, _get(memory, a) * _get(memory, b))
            elif kind == _AND:
                _put(memory, target, (_get(memory, a) ^ (c & 1)) & (_get(memory, b) ^ (c >> 1)))
            elif kind == _BIT:
                _put(memory, target, ((_get(memory, a) - b) >> c) & 1)
            elif kind == _LOOKUP:
                for lane in range(_LANES):
                    memory[target, lane] = data[b + min(max(memory[a, lane], 0), c)]
            elif kind == _LOG:
                rest, exponent = _get(memory, a), _get(memory, a) & 0
                for power in range(5, -1, -1):
                    is_short = rest >> (1 << power) < 1 << c
                    rest = where(is_short, rest, rest >> (1 << power))
                    exponent = where(is_short, exponent, exponent + (1 << power))
                _put(memory, target, (exponent << c) + rest)
            elif kind == _READ:
                for lane in range(_LANES):
                    memory[np.uint64(target), lane] = inputs[row, lane, np.uint64(c)]
            elif kind == _WRITE:
                for lane in range(_LANES):
                    outputs[np.uint64(written), lane, np.uint64(c)] = memory[np.uint64(a), lane]
                written += b
            else:
                late = time + row + 1 - b
                if late < 0 or (late % a if a & (a - 1) else late & (a - 1)):
                    at = target
    return written


@step
def _get(memory: NDArray[np.int64], slot: int) -> Any:
    return load(memory, (slot, 0), _LANES)


@step
def _put(memory: NDArray[np.int64], slot: int, vector: Any) -> None:
    store(memory, (slot, 0), vector)


@step
def _put_mask(memory: NDArray[np.int64], slot: int, mask: Any) -> None:
    zeros = _get(memory, slot) & 0
    _put(memory, slot, where(mask, zeros + 1, zeros))


def _execute_wide(program: _Program, inputs: NDArray[Any], outputs: NDArray[Any]) -> None:
    """Run the program of one graph on arrays of Python's integers, with a lane for each row."""
    memory, data = np.zeros((program.slots, len(inputs)), object), program.data
    meanings = {
        _ADD: lambda a, b, c: memory[a] + memory[b],
        _SUBTRACT: lambda a, b, c: memory[a] - memory[b],
        _SUM: lambda a, b, c: c + sum(data[at] * memory[data[at + 1]] for at in range(a, b, 2)),
        _SHIFT: lambda a, b, c: memory[a] >> c,
        _AT_LEAST: lambda a, b, c: (memory[a] >= c) * 1,
        _SELECT: lambda a, b, c: np.where(memory[a], memory[b], memory[c]),
        _MAX: lambda a, b, c: np.maximum(memory[a], memory[b]),
        _MIN: lambda a, b, c: np.minimum(memory[a], memory[b]),
        _ABS: lambda a, b, c: abs(memory[a]),
        _PRODUCT: lambda a, b, c: memory[a] * memory[b],
        _AND: lambda a, b, c: (memory[a] ^ c % 2) & (memory[b] ^ c // 2),
        _BIT: lambda a, b, c: (memory[a] - b) >> c & 1,
        _GREATER: lambda a, b, c: (memory[a] > memory[b]) * 1,
        _LOOKUP: lambda a, b, c: data[b + memory[a].astype(np.int64)],
        _LOG: lambda a, b, c: [log_code(value, c) for value in memory[a]],
        _COPY: lambda a, b, c: memory[a],
        _READ: lambda a, b, c: inputs[:, c],
    }
    for kind, target, a, b, c in program.code.tolist():
        if kind == _WRITE:
            outputs[:, c] = memory[a]
        else:
            memory[target] = meanings[_SUM if kind == _NARROW_SUM else kind](a, b, c)  # type: ignore[no-untyped-call]
