"""Pipelining: cut an AIG into stages of equal depth, and describe the valid/ready stream around them.

The cuts are placed one after another. A gate must lie before a cut if too much logic follows it for the later
stages, and may do so if it fits the depth of this stage. Between those limits, a minimum cut (by maximum
flow) finds the fewest signals to register, as in minimum-register retiming.

`Pipeline` is the one description from which the Verilog and the VHDL are written, and against which
`verification.hdl` proves the Verilog.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.backends import Style
from gatelearn.backends.hdl.syntax import Dialect, Expressions, as_expressions
from gatelearn.ir.aig import FALSE, Aig, AigBuilder
from gatelearn.ir.circuit import Circuit

Mask = NDArray[np.bool_]  # over signals

_BEFORE, _AFTER = 0, 1  # the source and the sink of the flow
_UNCUTTABLE = 2**30


def cut_into_stages(aig: Aig, count: int) -> list[Aig]:
    """Return `count` stages of depth at most `ceil(depth / count)`. Each reads the one before it."""
    depth, heights = -(-aig.depth // count), _heights(aig)
    done = np.arange(aig.n_signals) <= aig.n_inputs
    crossing, stages = np.arange(1, 1 + aig.n_inputs), []
    for later in range(count - 1, 0, -1):
        must, may = done | (heights > later * depth), _levels(aig, done) <= depth
        reached = _min_cut(aig, must, may & (heights > 0) | done)
        leaving = _crossing(aig, reached)
        stages.append(_stage(aig, crossing, reached & ~done, 2 * leaving))
        done, crossing = reached, leaving
    return [*stages, _stage(aig, crossing, ~done & (heights > 0), aig.outputs)]


def join_stages(stages: Sequence[Aig]) -> Aig:
    """Connect the stages into one AIG, with no registers between them."""
    gates = AigBuilder(stages[0].n_inputs)
    signals = gates.inputs
    for stage in stages:
        signals = gates.embed(stage, signals)
    return gates.finish(signals)


def _heights(aig: Aig) -> NDArray[np.int64]:
    """Count the gates on the longest path from each gate to an output, itself included."""
    heights = [0] * aig.n_signals
    for signal in (aig.outputs >> 1).tolist():
        heights[signal] = 1
    for signal, fanins in reversed(list(enumerate((aig.fanins >> 1).tolist(), 1 + aig.n_inputs))):
        for fanin in fanins if heights[signal] else ():
            heights[fanin] = max(heights[fanin], heights[signal] + 1)
    return np.array(heights)


def _levels(aig: Aig, done: Mask) -> NDArray[np.int64]:
    """Return each gate's logic level, counted from the signals that are `done`."""
    levels, rest = [0] * aig.n_signals, np.flatnonzero(~done)
    fanins = aig.fanins[rest - 1 - aig.n_inputs] >> 1
    for signal, (a, b) in zip(rest.tolist(), fanins.tolist(), strict=True):
        levels[signal] = 1 + max(levels[a], levels[b])
    return np.array(levels)


def _min_cut(aig: Aig, must: Mask, may: Mask) -> Mask:
    """Return the signals before the latest minimum cut: all of `must`, and no others than `may`.

    A signal that crosses the cut costs one register, whatever its fanout.
    """
    free = np.flatnonzero(may & ~must)
    place = np.where(must, _BEFORE, _AFTER)
    place[free] = 2 + np.arange(len(free))
    read = np.append(aig.fanins, aig.outputs) >> 1
    fanouts = np.append(place[1 + aig.n_inputs :].repeat(2), np.full(len(aig.outputs), _AFTER))
    matters = (read != 0) & (place[read] != _AFTER) & (fanouts != _BEFORE)
    read, fanouts = read[matters], fanouts[matters]
    signals, register = np.unique(read, return_inverse=True)
    registers = 2 + len(free) + np.arange(len(signals))
    # Flow goes from a signal through its register to its fanouts. A back edge keeps a gate after its fanins.
    back = (fanouts != _AFTER) & (place[read] != _BEFORE)
    tails = np.concatenate([place[signals], registers[register], fanouts[back]]).astype(np.int32)
    heads = np.concatenate([registers, fanouts, place[read][back]]).astype(np.int32)
    size = 2 + len(free) + len(signals)
    from scipy.sparse import csgraph, csr_array  # slow to load, and only a pipeline needs it

    capacity = csr_array((np.ones(len(tails), np.int32), (tails, heads)), shape=(size, size))
    capacity.data[:] = np.where(capacity.indices >= 2 + len(free), 1, _UNCUTTABLE)
    residual = (capacity - csgraph.maximum_flow(capacity, _BEFORE, _AFTER).flow) > 0
    return ~np.isin(place, csgraph.breadth_first_order(residual.T, _AFTER, return_predecessors=False))


def _crossing(aig: Aig, done: Mask) -> NDArray[np.int64]:
    """List the `done` signals that later gates or outputs read: at least one, as a register needs a bit."""
    read = np.unique(np.append(aig.fanins[~done[1 + aig.n_inputs :]], aig.outputs) >> 1)
    crossing = read[done[read] & (read != 0)].astype(np.int64)
    return crossing if len(crossing) else np.array([FALSE])


def _stage(aig: Aig, inputs: NDArray[np.int64], gates: Mask, outputs: NDArray[np.integer]) -> Aig:
    """Extract the `gates` as an AIG of their own, from the signals `inputs` to the literals `outputs`."""
    signals = np.append(inputs, np.flatnonzero(gates))
    renumbered = np.zeros((aig.n_signals, 2), np.int32)
    renumbered[signals] = 2 * np.arange(1, 1 + len(signals))[:, None] + [0, 1]
    renumbered[0] = 0, 1
    literals = renumbered.ravel()
    return Aig(len(inputs), literals[aig.fanins[gates[1 + aig.n_inputs :]]], literals[outputs])


class Pipeline(NamedTuple):
    """A pipeline behind a valid/ready handshake.

    Each stage ends in a register. All registers advance together, and stall while a result waits to be taken.
    """

    stages: list[Aig]
    beat_bits: int | None  # of `s_data`; without it, the features have a port each

    @classmethod
    def of(cls, circuit: Circuit, style: Style) -> "Pipeline":
        whole = pipelined_logic(circuit)
        first, *others = cut_into_stages(whole, stage_count(style))
        if style.beat_bits and (padding := -whole.n_inputs % style.beat_bits):
            first = padded(first, whole.n_inputs + padding)
        return cls([first, *others], style.beat_bits)

    @property
    def input_bits(self) -> int:
        """The bits of a row, with the padding of its last beat."""
        return self.stages[0].n_inputs

    @property
    def beats(self) -> int:
        """The number of transfers that one row takes."""
        return self.input_bits // (self.beat_bits or self.input_bits)

    @property
    def counter_bits(self) -> int:
        return (self.beats - 1).bit_length()

    def expressions(self, dialect: Dialect) -> list[Expressions]:
        """Write each stage as expressions over the register before it."""
        return [
            as_expressions(stage, dialect, f"held{before}" if before else "inputs", f"g{before + 1}_")
            for before, stage in enumerate(self.stages)
        ]


def pipelined_logic(circuit: Circuit) -> Aig:
    """Return what a pipeline is cut from. A signal's features need no clamps, so there it is the core."""
    return circuit.machine.core if circuit.stream else circuit.module


def is_streamed(style: Style) -> bool:
    return bool(style.pipeline or style.beat_bits or style.clock or style.bus or style.fold)


def is_registered(style: Style) -> bool:
    """Whether the stream has registers at all of its ports, which make its latency two clocks longer."""
    return bool(style.clock and not style.pipeline and not style.fold)


def stage_count(style: Style) -> int:
    return style.pipeline or style.stages or 1


def padded(aig: Aig, n_inputs: int) -> Aig:
    """Widen an AIG to `n_inputs` inputs, of which it ignores the new ones."""
    gates = AigBuilder(n_inputs)
    return gates.finish(gates.embed(aig, gates.inputs[: aig.n_inputs]))
