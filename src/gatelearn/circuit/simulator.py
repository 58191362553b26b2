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
    words = words_for(netlist.n_inputs)
    packed = np.zeros((SLICE_ROWS, words), np.uint64)
    signals = aligned_zeros((netlist.n_signals + 64, SLICE_WORDS), np.uint64)
    results = np.zeros(-(-len(values) // SLICE_ROWS) * SLICE_ROWS, np.int64)
    values = np.ascontiguousarray(values, np.int64)
    fanins, outputs = netlist.fanins.view(np.uint32), netlist.outputs.view(np.uint32)
    rows_per_call = SLICE_ROWS * max(1, _GATE_ROWS_PER_CALL // (SLICE_ROWS * netlist.n_signals))
    for start in range(0, len(values), rows_per_call):
        rows = slice(start, start + rows_per_call)
        _run(netlist.n_inputs, fanins, outputs, values[rows], widths, packed, signals, results[rows])
    return results[: len(values)]


@kernel
def _run(
    n_inputs: int,
    fanins: NDArray[np.uint32],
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
        for gate in range(len(fanins)):
            both = _read(signals, fanins[gate, 0]) & _read(signals, fanins[gate, 1])
            store(signals, (1 + n_inputs + gate, 0), both)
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
