"""Build, partition, read and write and-inverter graphs (AIGs).

An AIG is a network of two-input ANDs whose edges may be inverted. `AigBuilder` makes one with structural
hashing and constant propagation. `split` cuts a large one into parts, so that optimising and proving it take
time in proportion to its size, and `stitch` joins them again. AIGs go to ABC, come from Yosys and are saved
in the binary AIGER format (Biere, 2007), without latches.
"""

import heapq
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn import limits

# A literal is `2 * signal + inverted`. Signal 0 is the constant, then come the inputs, then the gates.
FALSE, TRUE = 0, 1

PART_GATES = 2500  # the most that `split` puts in one part

_LOW_WORD = 2**32 - 1
_SHIFTS = 7 * np.arange(5)  # AIGER writes 7 bits to a byte, whose top bit says that more follow


@dataclass(frozen=True, eq=False)
class Aig:
    """An and-inverter graph in topological order: each gate reads only signals before its own."""

    n_inputs: int
    fanins: NDArray[np.int32]  # literals, of shape (gates, 2)
    outputs: NDArray[np.int32]  # literals

    def __post_init__(self) -> None:
        # The simulator trusts this, and AIGs also come from files.
        own = 2 * np.arange(1 + self.n_inputs, self.n_signals)[:, None]
        if not (
            self.n_inputs >= 0
            and self.fanins.shape == (len(own), 2)
            and ((self.fanins >= 0) & (self.fanins < own)).all()
            and ((self.outputs >= 0) & (self.outputs < 2 * self.n_signals)).all()
        ):
            raise ValueError("a gate or an output reads a signal that does not come before it")

    @property
    def gates(self) -> int:
        return len(self.fanins)

    @property
    def n_signals(self) -> int:
        return 1 + self.n_inputs + self.gates

    @cached_property
    def depth(self) -> int:
        """The number of ANDs on the longest path from an input to an output."""
        levels = [0] * (1 + self.n_inputs)
        for left, right in (self.fanins >> 1).tolist():
            levels.append(1 + max(levels[left], levels[right]))
        return max((levels[signal] for signal in (self.outputs >> 1).tolist()), default=0)


class AigBuilder:
    """Builds an AIG by structural hashing. Every method takes and returns literals.

    A gate that exists already, or whose value a constant decides, is not made.
    """

    def __init__(self, n_inputs: int) -> None:
        self.inputs = list(range(2, 2 + 2 * n_inputs, 2))
        self._gates: dict[int, int] = {}  # by both fanins in one integer, which takes half the memory
        self._levels = [0] * (1 + n_inputs)

    def level(self, literal: int) -> int:
        """Return the number of ANDs on the longest path from an input to the literal."""
        return self._levels[literal >> 1]

    def and_(self, a: int, b: int) -> int:
        if a < b:
            a, b = b, a
        if b <= TRUE or a ^ b <= 1:
            return a if b in (TRUE, a) else FALSE
        literal = self._gates.get(key := int(a) << 32 | int(b))
        if literal is None:
            levels = self._levels
            if len(levels) > limits.MAX_GATES:  # which counts the inputs too, but saves a call for each gate
                limits.check_gates(len(self._gates) + 1)
            literal = self._gates[key] = 2 * len(levels)
            left, right = levels[a >> 1], levels[b >> 1]
            levels.append(1 + (left if left > right else right))
        return literal

    def or_(self, a: int, b: int) -> int:
        return self.and_(a ^ 1, b ^ 1) ^ 1

    def xor(self, a: int, b: int) -> int:
        """Return XOR in the form that contains `a & b`, which an adder's carry then shares."""
        return self.and_(self.and_(a, b) ^ 1, self.or_(a, b))

    def mux(self, condition: int, if_true: int, if_false: int) -> int:
        if if_true == if_false:
            return if_true
        if TRUE in (if_true, if_false):
            return self.or_(condition, if_false) if if_true == TRUE else self.or_(condition ^ 1, if_true)
        return self.or_(self.and_(condition, if_true), self.and_(condition ^ 1, if_false))

    def all_of(self, literals: Iterable[int]) -> int:
        """Return the AND of the literals, as a tree of least depth."""
        queue = sorted((self.level(literal), literal) for literal in literals) or [(0, TRUE)]
        while len(queue) > 1:
            joined = self.and_(heapq.heappop(queue)[1], heapq.heappop(queue)[1])
            heapq.heappush(queue, (self.level(joined), joined))
        return queue[0][1]

    def not_equal(self, first: Sequence[int], second: Sequence[int]) -> int:
        """Return whether two words of one width differ in any bit."""
        return self.all_of(self.xor(a, b) ^ 1 for a, b in zip(first, second, strict=True)) ^ 1

    def embed(self, aig: Aig, inputs: Sequence[int], known: Mapping[int, int] | None = None) -> list[int]:
        """Copy `aig` onto `inputs`, and return its outputs. `known` gives literals for some of its gates."""
        if len(inputs) != aig.n_inputs:
            raise ValueError(f"expected {aig.n_inputs} inputs, got {len(inputs)}")
        signals = [FALSE, *inputs]
        for a, b in aig.fanins.tolist():
            if known and len(signals) in known:
                signals.append(known[len(signals)])
            else:
                signals.append(self.and_(signals[a >> 1] ^ (a & 1), signals[b >> 1] ^ (b & 1)))
        return [signals[literal >> 1] ^ (literal & 1) for literal in aig.outputs.tolist()]

    def finish(self, outputs: Sequence[int]) -> Aig:
        """Return the AIG of these outputs, without the gates that they do not depend on."""
        first_gate = 1 + len(self.inputs)
        needed = bytearray([1]) * first_gate + bytearray(len(self._gates))
        for literal in outputs:
            needed[literal >> 1] = 1
        for key, literal in reversed(self._gates.items()):
            if needed[literal >> 1]:
                needed[key >> 33] = needed[(key & _LOW_WORD) >> 1] = 1
        kept = np.frombuffer(needed, bool)
        renumbered = (2 * (np.cumsum(kept) - 1)[:, None] + [0, 1]).astype(np.int32).ravel()
        keys = np.fromiter(self._gates, np.int64, len(self._gates))[kept[first_gate:]]
        fanins = np.column_stack([keys >> 32, keys & _LOW_WORD])
        return Aig(len(self.inputs), renumbered[fanins], renumbered[list(outputs)])


class Part(NamedTuple):
    """One part of a partitioned AIG.

    Parts are joined by numbered *pins*: 0 is the constant, then come the inputs of the whole, and then each
    part's outputs. The last part's outputs are those of the whole.
    """

    pins: NDArray[np.int32]  # what each input of the AIG reads
    aig: Aig


def split(aig: Aig, size: int = PART_GATES) -> list[Part]:
    """Partition an AIG into runs of at most `size` consecutive gates."""
    first_gate = 1 + aig.n_inputs
    count = max(1, -(-aig.gates // size))
    edges = first_gate + aig.gates * np.arange(count + 1) // count

    last_fanout = np.zeros(aig.n_signals, np.int64)
    np.maximum.at(last_fanout, aig.fanins >> 1, np.arange(first_gate, aig.n_signals)[:, None])
    last_fanout[aig.outputs >> 1] = aig.n_signals

    pin_of, next_pin = np.arange(aig.n_signals, dtype=np.int32), first_gate
    parts = []
    for number in range(count):
        start, stop = edges[number : number + 2]
        shared = start + np.flatnonzero(last_fanout[start:stop] >= stop)
        outputs = aig.outputs if number == count - 1 else 2 * shared
        reads, piece = _extract_part(aig.fanins[start - first_gate : stop - first_gate], outputs, start)
        parts.append(Part(pin_of[reads], piece))
        pin_of[shared] = next_pin + np.arange(len(shared))
        next_pin += len(shared)
    return parts


def _extract_part(
    fanins: NDArray[np.int32], outputs: NDArray[np.integer], start: int
) -> tuple[NDArray[np.integer], Aig]:
    """Return the earlier signals that the gates from `start` read, and those gates as an AIG of their own."""
    read = np.union1d(fanins >> 1, outputs >> 1)
    earlier = np.union1d(0, read[read < start])

    def renumber(literals: NDArray[np.integer]) -> NDArray[np.int32]:
        signals = literals >> 1
        signals = np.where(signals < start, np.searchsorted(earlier, signals), signals - start + len(earlier))
        return (2 * signals + (literals & 1)).astype(np.int32)

    return earlier[1:], Aig(len(earlier) - 1, renumber(fanins), renumber(outputs))


def stitch(parts: Sequence[Part], n_inputs: int) -> Aig:
    """Join parts into one AIG. This is the inverse of `split`."""
    from gatelearn.ir.strash import strash  # it loads Numba

    limits.check_gates(sum(part.aig.gates for part in parts))
    pins = np.zeros(1 + n_inputs + sum(len(part.aig.outputs) for part in parts), np.int32)
    pins[: 1 + n_inputs] = 2 * np.arange(1 + n_inputs)
    fanins, outputs, next_pin, next_gate = [np.zeros((0, 2), np.int32)], pins[:0], 1 + n_inputs, 1 + n_inputs
    for read, aig in parts:
        if len(read) != aig.n_inputs:
            raise ValueError(f"expected {aig.n_inputs} inputs, got {len(read)}")
        own = 2 * np.arange(next_gate, next_gate + aig.gates)
        literals = np.concatenate([[FALSE], pins[:next_pin][read], own]).astype(np.int32)
        fanins.append(literals[aig.fanins >> 1] ^ (aig.fanins & 1))
        outputs = pins[next_pin : next_pin + len(aig.outputs)] = literals[aig.outputs >> 1] ^ (
            aig.outputs & 1
        )
        next_pin, next_gate = next_pin + len(outputs), next_gate + aig.gates
    return Aig(n_inputs, *strash(n_inputs, np.vstack(fanins), outputs))


def same_boundaries(first: Sequence[Part], second: Sequence[Part]) -> bool:
    """Return whether two partitions have the same pins, so that they can be compared part by part."""
    return len(first) == len(second) and all(
        np.array_equal(a.pins, b.pins) and len(a.aig.outputs) == len(b.aig.outputs)
        for a, b in zip(first, second, strict=True)
    )


def write_aiger(aig: Aig, input_names: Sequence[str] = (), output_names: Sequence[str] = ()) -> bytes:
    """Return the AIG as binary AIGER, with a symbol table if names are given."""
    header = f"aig {aig.n_signals - 1} {aig.n_inputs} 0 {len(aig.outputs)} {aig.gates}\n"
    outputs = "".join(f"{literal}\n" for literal in aig.outputs.tolist())
    larger, smaller = aig.fanins.max(axis=1), aig.fanins.min(axis=1)
    deltas = np.column_stack([_gate_literals(aig.n_inputs, aig.gates) - larger, larger - smaller])
    rests = deltas.reshape(-1, 1) >> _SHIFTS
    body = ((rests & 127) | ((rests > 127) << 7))[(rests > 0) | (_SHIFTS == 0)].astype(np.uint8)
    symbols = [f"i{index} {name}\n" for index, name in enumerate(input_names)]
    symbols += [f"o{index} {name}\n" for index, name in enumerate(output_names)]
    return (header + outputs).encode() + body.tobytes() + "".join(symbols).encode()


def read_aiger(content: bytes) -> Aig:
    """Parse binary AIGER. Raise ValueError for anything but a whole combinational AIG."""
    return read_named_aiger(content)[0]


def read_named_aiger(content: bytes) -> tuple[Aig, dict[str, str]]:
    """Parse binary AIGER, and also return its symbol table, under keys such as `i0` and `o3`."""
    header = re.match(rb"aig (\d{1,9}) (\d{1,9}) 0 (\d{1,9}) (\d{1,9})(?: 0){0,4}\n", content)
    if not header:
        raise ValueError("expected binary AIGER without latches")
    last_signal, n_inputs, n_outputs, n_gates = map(int, header.groups())
    *lines, rest = content[header.end() :].split(b"\n", n_outputs)
    body = np.frombuffer(rest, np.uint8)
    ends = np.flatnonzero(body < 128)[: 2 * n_gates] + 1
    if last_signal != n_inputs + n_gates or len(lines) < n_outputs or len(ends) < 2 * n_gates:
        raise ValueError("the AIGER data is cut off, or its header is wrong")
    lengths = np.diff(ends, prepend=0)
    if (lengths > len(_SHIFTS)).any() or not all(line.isdigit() and int(line) < 2**31 for line in lines):
        raise ValueError("the AIGER data holds a literal that is out of range")
    deltas = np.zeros(2 * n_gates, np.int64)
    for place, shift in enumerate(_SHIFTS):
        longer = lengths > place
        deltas[longer] |= (body[(ends - lengths)[longer] + place] & 127).astype(np.int64) << shift
    fanins = _gate_literals(n_inputs, n_gates)[:, None] - np.cumsum(deltas.reshape(-1, 2), axis=1)
    outputs = np.array(list(map(int, lines)), np.int32)
    symbols = ("\n" + rest[ends.max(initial=0) :].decode(errors="replace")).split("\nc\n")[0]
    names = dict(re.findall(r"^([io]\d+) (.*)$", symbols, re.MULTILINE))
    return Aig(n_inputs, np.maximum(fanins, -1).astype(np.int32), outputs), names


def _gate_literals(n_inputs: int, n_gates: int) -> NDArray[np.int64]:
    return 2 * (1 + n_inputs + np.arange(n_gates, dtype=np.int64))
