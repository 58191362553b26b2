"""Runs gates on 512 rows at a time."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gatelearn.circuit.netlist import Netlist
from gatelearn.native.arrays import aligned_zeros, words_for
from gatelearn.native.bitslices import SLICE_ROWS, SLICE_WORDS, slice_rows
from gatelearn.native.jit import kernel, step
from gatelearn.native.vectors import Vector, load, store, where

_WIDEST = 62
_GATE_ROWS_PER_CALL = 1 << 34  # about a tenth of a second, after which Ctrl-C is seen


def simulate(netlist: Netlist, values: NDArray[np.int64], widths: NDArray[np.int64]) -> NDArray[np.int64]:
    """The outputs, as one number a row, when the inputs are the low `widths` bits of each row's values."""
    if values.shape[1] != len(widths) or widths.sum() != netlist.n_inputs:
        raise ValueError("the rows do not fit the netlist")
    if len(netlist.outputs) > _WIDEST:  # as Python's own integers
        low, high = (replace(netlist, outputs=outputs) for outputs in np.split(netlist.outputs, [_WIDEST]))
        return simulate(low, values, widths) + (simulate(high, values, widths).astype(object) << _WIDEST)
    packed = np.zeros((SLICE_ROWS, words_for(netlist.n_inputs)), np.uint64)
    gates, outputs, slots = _in_slots(netlist)
    signals = aligned_zeros((slots + 64, SLICE_WORDS), np.uint64)
    results = np.zeros(-(-len(values) // SLICE_ROWS) * SLICE_ROWS, np.int64)
    values = np.ascontiguousarray(values, np.int64)
    rows_per_call = SLICE_ROWS * max(1, _GATE_ROWS_PER_CALL // (SLICE_ROWS * netlist.n_signals))
    for start in range(0, len(values), rows_per_call):
        rows = slice(start, start + rows_per_call)
        _run(gates, outputs, values[rows], widths, packed, signals, results[rows])
    return results[: len(values)]


def _in_slots(netlist: Netlist) -> tuple[NDArray[np.uint32], NDArray[np.uint32], int]:
    """Gates as (literal, literal, slot). A slot is reused after its last reader, to stay in cache."""
    slot_of, free = np.arange(netlist.n_signals, dtype=np.uint32), np.empty(netlist.n_signals, np.uint32)
    readers = np.bincount(np.append(netlist.fanins, netlist.outputs) >> 1, minlength=netlist.n_signals)
    gates = np.empty((netlist.gates, 3), np.uint32)
    slots = _assign_slots(np.ascontiguousarray(netlist.fanins), readers, slot_of, free, gates)
    return gates, 2 * slot_of[netlist.outputs >> 1] + (netlist.outputs & 1).astype(np.uint32), slots


@kernel
def _assign_slots(
    fanins: NDArray[np.int32],
    readers: NDArray[np.int64],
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
            readers[signal] -= 1
            if readers[signal] == 0 and signal >= first_gate:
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
            both = _read(signals, gates[gate, 0]) & _read(signals, gates[gate, 1])
            store(signals, (gates[gate, 2], 0), both)
        for word in range(SLICE_WORDS):
            numbers = load(results, (start + 64 * word,), 64)
            for place in range(len(outputs)):
                bits = signals[outputs[place] >> 1, word]
                numbers = where(~bits if outputs[place] & 1 else bits, numbers | (1 << place), numbers)
            store(results, (start + 64 * word,), numbers)


@step
def _read(signals: NDArray[np.uint64], literal: int) -> Vector:
    return load(signals, (literal >> 1, 0), SLICE_WORDS) ^ -(np.int64(literal) & 1)


@step
def _pack(values: NDArray[np.int64], widths: NDArray[np.int64], words: NDArray[np.uint64]) -> None:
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
