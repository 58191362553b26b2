"""A random walk among netlists that agree on given rows, which drifts towards fewer gates.

A move takes a gate, finds the rows on which flipping it would change an output, and rebuilds it from other
signals that give the same on those rows. No move adds a gate, and gates that nothing reads fall away.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.circuit.netlist import TRUE, GateBuilder, Netlist
from gatelearn.native.arrays import aligned_zeros, pack_words
from gatelearn.native.jit import kernel, step
from gatelearn.native.vectors import Vector, load, store

_LANES = 8  # words in a block of rows
_ALL_LANES = 2**_LANES - 1
_MOST_PAIRED = 128


class Walk(NamedTuple):
    fanins: NDArray[np.int64]  # [signal, 2]
    outputs: NDArray[np.int64]
    order: NDArray[np.int64]  # the signals in use, each after those it reads; then the others
    first_gate: int
    length: NDArray[np.int64]  # [1]: how many signals are in use
    seed: NDArray[np.int64]  # [1]
    values: NDArray[np.uint64]  # [signal, word of rows]; then again, with the chosen gate flipped
    wanted: NDArray[np.uint64]  # [2, word]: the rows on which that gate must be 0, and 1
    blocks: NDArray[np.int64]  # [2, :]: how many blocks of `wanted` have such a row, and where they start
    downstream: NDArray[np.bool_]  # [signal]: it is that gate, or depends on it
    used: NDArray[np.bool_]  # [signal]
    spare: NDArray[np.int64]  # working memory

    @classmethod
    def start(cls, netlist: Netlist, inputs: NDArray[np.bool_], seed: int) -> "Walk":
        """`inputs[input, row]` are the rows on which the outputs must stay as they are."""
        words = _LANES * -(-inputs.shape[1] // (64 * _LANES))
        first_gate, signals = 1 + netlist.n_inputs, netlist.n_signals
        values = aligned_zeros((2 * signals, words), np.uint64)
        values[1:first_gate] = pack_words(inputs[:, np.arange(64 * words) % inputs.shape[1]])
        return cls(
            np.concatenate([np.zeros((first_gate, 2), np.int64), netlist.fanins]),
            netlist.outputs.astype(np.int64),
            np.arange(signals),
            first_gate,
            np.array([signals]),
            np.array([seed]),
            values,
            wanted=aligned_zeros((2, words), np.uint64),
            blocks=np.zeros((2, 1 + words // _LANES), np.int64),
            downstream=np.zeros(signals, bool),
            used=np.zeros(signals, bool),
            spare=np.zeros(2 * signals, np.int64),
        )

    @property
    def gates(self) -> int:
        return int(self.length[0]) - self.first_gate

    def netlist(self) -> Netlist:
        gates = GateBuilder(self.first_gate - 1)
        new = dict(enumerate([0, *gates.inputs]))
        for gate in self.order[self.first_gate : self.length[0]].tolist():
            new[gate] = gates.both(*(new[read >> 1] ^ (read & 1) for read in self.fanins[gate].tolist()))
        return gates.finish([new[read >> 1] ^ (read & 1) for read in self.outputs.tolist()])


@kernel
def make_moves(walk: Walk, moves: int) -> None:
    walk.downstream[:] = True
    _evaluate_downstream(walk, 0)
    for _ in range(moves):
        if walk.length[0] > walk.first_gate:
            gate = walk.order[walk.first_gate + _random(walk, walk.length[0] - walk.first_gate)]
            _find_wanted(walk, gate)
            # As an AND it must cover the rows that want 1; as an inverted AND, those that want 0.
            inverted = int(_random(walk, 4) == 0)
            a, b = _other_fanins(walk, gate, 1 - inverted)
            if a >= 0:
                _rebuild(walk, gate, a, b, inverted)


@step
def _random(walk: Walk, limit: int) -> int:
    walk.seed[0] = walk.seed[0] * 6364136223846793005 + 1442695040888963407
    return ((walk.seed[0] >> 33 & 0x7FFF_FFFF) * limit) >> 31


@step
def _read(walk: Walk, literal: int, word: int) -> Vector:
    return load(walk.values, (literal >> 1, word), _LANES) ^ -(literal & 1)


@step
def _evaluate_downstream(walk: Walk, offset: int) -> None:
    """Into the values, or with an offset of all the signals, into their second copy."""
    for gate in walk.order[walk.first_gate : walk.length[0]]:
        a, b = walk.fanins[gate, 0], walk.fanins[gate, 1]
        if walk.downstream[a >> 1] or walk.downstream[b >> 1] or (walk.downstream[gate] and not offset):
            walk.downstream[gate] = True
            a, b = a + 2 * offset * walk.downstream[a >> 1], b + 2 * offset * walk.downstream[b >> 1]
            for word in range(0, walk.values.shape[1], _LANES):
                store(walk.values, (gate + offset, word), _read(walk, a, word) & _read(walk, b, word))


@step
def _find_wanted(walk: Walk, gate: int) -> None:
    offset = len(walk.fanins)
    walk.downstream[:] = False
    walk.downstream[gate] = True
    for word in range(0, walk.values.shape[1], _LANES):
        store(walk.values, (gate + offset, word), _read(walk, 2 * gate + 1, word))
    _evaluate_downstream(walk, offset)
    walk.blocks[0, 0] = walk.blocks[1, 0] = 0
    for word in range(0, walk.values.shape[1], _LANES):
        matters = _read(walk, 0, word)
        for output in walk.outputs:
            if walk.downstream[output >> 1]:
                matters = matters | (_read(walk, output, word) ^ _read(walk, output + 2 * offset, word))
        for value in range(2):
            rows = matters & _read(walk, 2 * gate + 1 - value, word)
            store(walk.wanted, (value, word), rows)
            if (rows == 0) != _ALL_LANES:
                walk.blocks[value, 0] += 1
                walk.blocks[value, walk.blocks[value, 0]] = word


@step
def _never_both(walk: Walk, value: int, a: int, b: int) -> bool:
    """On the rows that want `value`."""
    blocks = walk.blocks[value]
    for at in range(1, blocks[0] + 1):
        word = blocks[at]
        rows = load(walk.wanted, (value, word), _LANES) & _read(walk, a, word) & _read(walk, b, word)
        if (rows == 0) != _ALL_LANES:
            blocks[1], blocks[at] = word, blocks[1]  # the block that told is likely to tell again
            return False
    return True


@step
def _other_fanins(walk: Walk, gate: int, value: int) -> tuple[int, int]:
    """Two literals whose AND is 1 on the rows that want `value` and 0 on the other wanted ones, or -1."""
    old_a, old_b = walk.fanins[gate, 0], walk.fanins[gate, 1]
    walk.fanins[gate, 0] = walk.fanins[gate, 1] = 0
    _mark_used(walk)
    walk.fanins[gate, 0], walk.fanins[gate, 1] = old_a, old_b

    covers, count = walk.spare, 0
    for signal in walk.order[: walk.length[0]]:
        for literal in range(2 * signal, 2 * signal + 2 * (not walk.downstream[signal])):
            if _never_both(walk, value, literal ^ 1, literal ^ 1):
                if _never_both(walk, 1 - value, literal, literal):
                    return literal, TRUE
                at = _random(walk, count + 1)
                covers[count], covers[at] = covers[at], literal
                count += 1
    # Signals that stay in use anyway come first, since leaving the others frees their gates.
    staying = 0
    for at in range(count):
        if walk.used[covers[at] >> 1]:
            covers[at], covers[staying] = covers[staying], covers[at]
            staying += 1
    for at in range(count):
        a = covers[at]
        if at < _MOST_PAIRED or at >= staying or a in (old_a, old_b):
            for b in covers[:at]:
                is_old = (a == old_a and b == old_b) or (a == old_b and b == old_a)
                if not is_old and _never_both(walk, 1 - value, a, b):
                    return a, b
    return -1, -1


@step
def _rebuild(walk: Walk, gate: int, a: int, b: int, inverted: int) -> None:
    walk.fanins[gate, 0], walk.fanins[gate, 1] = a, b
    new = (a if b == TRUE else 2 * gate) ^ inverted
    for at in range(len(walk.outputs)):
        if walk.outputs[at] >> 1 == gate:
            walk.outputs[at] = new ^ (walk.outputs[at] & 1)
    # The new fanins may come later in the order, so all that is downstream moves to its end.
    ahead = behind = 0
    for signal in walk.order[: walk.length[0]]:
        if walk.downstream[signal]:
            walk.spare[behind] = signal
            behind += 1
            for side in range(2):
                if walk.fanins[signal, side] >> 1 == gate:
                    walk.fanins[signal, side] = new ^ (walk.fanins[signal, side] & 1)
        else:
            walk.order[ahead] = signal
            ahead += 1
    for at in range(behind):
        walk.order[ahead + at] = walk.spare[at]
    _mark_used(walk)
    kept = 0
    for signal in walk.order[: walk.length[0]]:
        walk.order[kept] = signal
        kept += walk.used[signal]
    walk.length[0] = kept
    _evaluate_downstream(walk, 0)


@step
def _mark_used(walk: Walk) -> None:
    for signal in range(len(walk.used)):
        walk.used[signal] = signal < walk.first_gate
    for output in walk.outputs:
        walk.used[output >> 1] = True
    for at in range(walk.length[0] - 1, walk.first_gate - 1, -1):
        gate = walk.order[at]
        if walk.used[gate]:
            walk.used[walk.fanins[gate, 0] >> 1] = walk.used[walk.fanins[gate, 1] >> 1] = True
