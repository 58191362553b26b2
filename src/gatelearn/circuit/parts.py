"""A netlist cut into parts, so that optimising and proving it take time in proportion to its size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.circuit.netlist import FALSE, GateBuilder, Netlist

PART_GATES = 2500


class Part(NamedTuple):
    """Parts meet on *pins*: 0 is the constant, then come the whole's inputs, then each part's outputs.

    The last part's outputs are those of the whole.
    """

    pins: NDArray[np.int32]  # what each input of the netlist reads
    netlist: Netlist


def split(netlist: Netlist, size: int = PART_GATES) -> list[Part]:
    """Runs of at most `size` consecutive gates."""
    first_gate = 1 + netlist.n_inputs
    count = max(1, -(-netlist.gates // size))
    edges = first_gate + netlist.gates * np.arange(count + 1) // count

    last_reader = np.zeros(netlist.n_signals, np.int64)
    np.maximum.at(last_reader, netlist.fanins >> 1, np.arange(first_gate, netlist.n_signals)[:, None])
    last_reader[netlist.outputs >> 1] = netlist.n_signals

    pin_of, next_pin = np.arange(netlist.n_signals, dtype=np.int32), first_gate
    parts = []
    for number in range(count):
        start, stop = edges[number : number + 2]
        shared = start + np.flatnonzero(last_reader[start:stop] >= stop)
        outputs = netlist.outputs if number == count - 1 else 2 * shared
        reads, piece = _piece(netlist.fanins[start - first_gate : stop - first_gate], outputs, start)
        parts.append(Part(pin_of[reads], piece))
        pin_of[shared] = next_pin + np.arange(len(shared))
        next_pin += len(shared)
    return parts


def _piece(
    fanins: NDArray[np.int32], outputs: NDArray[np.integer], start: int
) -> tuple[NDArray[np.integer], Netlist]:
    """The earlier signals that the gates from `start` read, and those gates as a netlist of their own."""
    read = np.union1d(fanins >> 1, outputs >> 1)
    earlier = np.union1d(0, read[read < start])

    def renumber(literals: NDArray[np.integer]) -> NDArray[np.int32]:
        signals = literals >> 1
        signals = np.where(signals < start, np.searchsorted(earlier, signals), signals - start + len(earlier))
        return (2 * signals + (literals & 1)).astype(np.int32)

    return earlier[1:], Netlist(len(earlier) - 1, renumber(fanins), renumber(outputs))


def stitch(parts: Sequence[Part], n_inputs: int) -> Netlist:
    gates = GateBuilder(n_inputs)
    pins, outputs = [FALSE, *gates.inputs], list[int]()
    for part in parts:
        outputs = gates.embed(part.netlist, [pins[pin] for pin in part.pins.tolist()])
        pins += outputs
    return gates.finish(outputs)


def meet_alike(first: Sequence[Part], second: Sequence[Part]) -> bool:
    """Whether the wholes are equivalent if each pair of parts is."""
    return len(first) == len(second) and all(
        np.array_equal(a.pins, b.pins) and len(a.netlist.outputs) == len(b.netlist.outputs)
        for a, b in zip(first, second, strict=True)
    )
