"""Simulate an AIG, and generate the points to simulate it on.

The simulator is bit-parallel: each signal is a 512-bit vector with one bit for each row, so a gate is one
vector AND. The points are either every point of a box, or random and edge-case test vectors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.aig import Aig
from gatelearn.ir.box import Box, Points
from gatelearn.runtime.arrays import aligned_zeros, row_chunks, words_for
from gatelearn.runtime.jit import kernel, step
from gatelearn.runtime.simd import SLICE_ROWS, SLICE_WORDS, load, read_literal, slice_rows, store, where

_MAX_OUTPUT_BITS = 62  # that one pass gives, as an int64
_GATE_ROWS_PER_CALL = 1 << 34  # about a tenth of a second, after which Ctrl-C is seen

MAX_ENUMERATED = 2**22
CELLS_PER_BATCH = 2**21  # a cell is one feature of one point
_SWEPT_CELLS = 2**22


def simulate(aig: Aig, values: NDArray[np.int64], widths: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the AIG's outputs for each row, as one unsigned number.

    `values` has shape (rows, words). The inputs are the low `widths[k]` bits of each word k, lowest first.
    """
    if values.shape[1] != len(widths) or widths.sum() != aig.n_inputs:
        raise ValueError("the rows do not fit the AIG")
    if len(aig.outputs) > _MAX_OUTPUT_BITS:  # as Python's own integers
        low, high = (replace(aig, outputs=outputs) for outputs in np.split(aig.outputs, [_MAX_OUTPUT_BITS]))
        return simulate(low, values, widths) + (
            simulate(high, values, widths).astype(object) << _MAX_OUTPUT_BITS
        )
    packed = np.zeros((SLICE_ROWS, words_for(aig.n_inputs)), np.uint64)
    gates, outputs, slots = _in_slots(aig)
    signals = aligned_zeros((slots + 64, SLICE_WORDS), np.uint64)
    results = np.zeros(-(-len(values) // SLICE_ROWS) * SLICE_ROWS, np.int64)
    values = np.ascontiguousarray(values, np.int64)
    rows_per_call = SLICE_ROWS * max(1, _GATE_ROWS_PER_CALL // (SLICE_ROWS * aig.n_signals))
    for start in range(0, len(values), rows_per_call):
        rows = slice(start, start + rows_per_call)
        _run(gates, outputs, values[rows], widths, packed, signals, results[rows])
    return results[: len(values)]


def _in_slots(aig: Aig) -> tuple[NDArray[np.uint32], NDArray[np.uint32], int]:
    """Return the gates as (literal, literal, slot), the output literals, and the number of slots.

    A slot holds one signal's vector. It is reused after its last fanout, to stay in cache.
    """
    slot_of, free = np.arange(aig.n_signals, dtype=np.uint32), np.empty(aig.n_signals, np.uint32)
    fanouts = np.bincount(np.append(aig.fanins, aig.outputs) >> 1, minlength=aig.n_signals)
    gates = np.empty((aig.gates, 3), np.uint32)
    slots = _assign_slots(np.ascontiguousarray(aig.fanins), fanouts, slot_of, free, gates)
    return gates, 2 * slot_of[aig.outputs >> 1] + (aig.outputs & 1).astype(np.uint32), slots


@kernel
def _assign_slots(
    fanins: NDArray[np.int32],
    fanouts: NDArray[np.int64],
    slot_of: NDArray[np.uint32],
    free: NDArray[np.uint32],
    gates: NDArray[np.uint32],
) -> int:
    slots = first_gate = len(slot_of) - len(fanins)
    n_free = 0
    for gate in range(len(fanins)):
        for side in range(2):
            signal = fanins[gate, side] >> 1
            gates[gate, side] = 2 * slot_of[signal] + (fanins[gate, side] & 1)
            fanouts[signal] -= 1
            if fanouts[signal] == 0 and signal >= first_gate:
                free[n_free] = slot_of[signal]
                n_free += 1
        if n_free == 0:
            free[0], n_free, slots = slots, 1, slots + 1
        n_free -= 1
        gates[gate, 2] = slot_of[first_gate + gate] = free[n_free]
    return slots


@kernel
def _run(
    gates: NDArray[np.uint32],
    outputs: NDArray[np.uint32],
    values: NDArray[np.int64],
    widths: NDArray[np.int64],
    packed: NDArray[np.uint64],
    signals: NDArray[np.uint64],
    results: NDArray[np.int64],
) -> None:
    for start in range(0, len(values), SLICE_ROWS):
        for row in range(min(SLICE_ROWS, len(values) - start)):
            _pack(values[start + row], widths, packed[row])
        slice_rows(packed, 0, signals[1:])
        for gate in range(len(gates)):
            product = read_literal(signals, gates[gate, 0], 0) & read_literal(signals, gates[gate, 1], 0)
            store(signals, (gates[gate, 2], 0), product)
        for word in range(SLICE_WORDS):
            numbers = load(results, (start + 64 * word,), 64)
            for place in range(len(outputs)):
                bits = signals[outputs[place] >> 1, word]
                numbers = where(~bits if outputs[place] & 1 else bits, numbers | (1 << place), numbers)
            store(results, (start + 64 * word,), numbers)


@step
def _pack(values: NDArray[np.int64], widths: NDArray[np.int64], words: NDArray[np.uint64]) -> None:
    """Concatenate the low `widths` bits of one row's values into 64-bit words."""
    pending, filled, word = np.uint64(0), 0, 0
    for index in range(len(widths)):
        bits = np.uint64(values[index] & ((1 << widths[index]) - 1))
        pending |= bits << np.uint64(filled)
        filled += widths[index]
        if filled >= 64:
            words[word] = pending
            filled, word = filled - 64, word + 1
            pending = bits >> np.uint64(widths[index] - filled)
    if filled:
        words[word] = pending


def is_enumerable(box: Box) -> bool:
    """Return whether the box is small enough to call a model at every point as a matter of course."""
    return box.size <= MAX_ENUMERATED


def every_point(box: Box) -> Iterator[Points]:
    """Yield all points of the box in lexicographic order, in batches of shape (rows, features)."""
    batch, sizes = max(1, CELLS_PER_BATCH // len(box)), box.each("size")
    for start in range(0, box.size, batch):
        rest = np.arange(start, min(box.size, start + batch))
        points = np.empty((len(rest), len(box)), np.int64)
        for feature in reversed(range(len(box))):
            rest, points[:, feature] = np.divmod(rest, sizes[feature])
        yield points + box.each("low")


def in_batches(rows: Points) -> list[Points]:
    """Split rows into at least one batch, so that the arrays made from a batch take little memory."""
    return [rows[batch] for batch in row_chunks(len(rows), rows.shape[1], CELLS_PER_BATCH)] or [rows]


def port_vectors(box: Box, points: Points) -> Points:
    """Return the points as port values, with more test vectors for the clamps.

    A point on an edge of the box is repeated just past the edge, at the port's end, and between the two.
    In a very wide box nearly all points are on some edge, and only every few of them are repeated.
    """
    low, high, missing, signed = (box.each(name) for name in ("low", "high", "missing", "wire.signed"))
    lowest, highest = box.each("wire.low") + (missing & signed), box.each("wire.high") - (missing & ~signed)
    at_high, at_low = (points == high) & (highest != high), (points == low) & (lowest < low)
    edges, generator = np.flatnonzero((at_high | at_low).any(axis=1)), np.random.default_rng(0)
    edges = edges[:: 1 + len(edges) * len(box) // CELLS_PER_BATCH]
    vectors = np.empty((len(points) + 3 * len(edges), len(box)), np.int64)
    inside, beyond = vectors[: len(points)], vectors[len(points) :].reshape(3, len(edges), len(box))
    for chunk in row_chunks(*points.shape):
        inside[chunk] = box.to_ports(points[chunk])
    for chunk in row_chunks(len(edges), len(box)):
        rows = edges[chunk]
        headroom = np.where(at_low[rows], lowest - low, at_high[rows] * (highest - high))
        between = (headroom * generator.random(headroom.shape)).astype(np.int64)
        for copy, by in zip(beyond, (np.sign(headroom), headroom, between), strict=True):
            copy[chunk] = box.to_ports(points[rows], by)
    return vectors


def random_points(
    box: Box, count: int, generator: np.random.Generator, ranges: Sequence[Sequence[int]] | None = None
) -> Points:
    """Draw points uniformly from the box, missing values included.

    `ranges`, a lowest and a highest point for each feature, narrows the draw.
    """
    low, high = (box.each("low"), box.each("high")) if ranges is None else np.transpose(ranges)
    points = generator.integers(low, high + box.each("missing"), (count, len(box)), endpoint=True)
    return np.where(points > high, box.each("top"), points)


def port_sweeps(box: Box) -> Points:
    """Return port values in which each port in turn sweeps its range, in as many steps as memory allows."""
    generator, sweeps = np.random.default_rng(0), []
    for index, feature in enumerate(box):
        count = min(2**feature.wire.bits, 2**16, max(2, _SWEPT_CELLS // len(box) ** 2))
        sweeps.append(box.to_ports(random_points(box, count, generator)))
        sweeps[-1][:, index] = np.linspace(feature.wire.low, feature.wire.high, count).round()
    return np.concatenate(sweeps)
