"""Place a pipeline's registers: make the slowest stage as quick as it can be, and then register few signals.

The cuts are placed one after another. A cell must lie before a cut if too much logic follows it for the later
stages, and may do so if it fits the delay of this stage. Between those limits, a minimum cut (by maximum
flow) finds the fewest signals to register, as in minimum-register retiming.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.aig import FALSE, Aig
from gatelearn.ir.netlist import Netlist

Mask = NDArray[np.bool_]  # over cells
Signals = NDArray[np.int64]

_BEFORE, _AFTER = 0, 1  # the source and the sink of the flow
_UNCUTTABLE = 2**30


@dataclass(frozen=True, eq=False)
class TimingGraph:
    """Cells in topological order, each with a delay. Cell 0 drives the constant and the inputs."""

    drivers: list[int]  # the cell of each signal
    reads: Sequence[Sequence[int]]  # the signals of each cell
    delays: Sequence[int]
    outputs: list[int]  # signals

    @classmethod
    def of(cls, aig: Aig) -> "TimingGraph":
        """Return the graph in which each AND has a delay of 1."""
        drivers = [0] * (1 + aig.n_inputs) + list(range(1, 1 + aig.gates))
        return cls(
            drivers, [[], *(aig.fanins >> 1).tolist()], [0] + [1] * aig.gates, (aig.outputs >> 1).tolist()
        )

    @classmethod
    def of_netlist(cls, netlist: Netlist) -> "TimingGraph":
        """Return the graph in which each cell has a delay of 1."""
        drivers = [0] * (1 + netlist.n_inputs)
        drivers += (index for index, cell in enumerate(netlist.cells, 1) for _ in range(cell.width))
        reads = [sorted({bit >> 1 for bit in chain(*cell.operands)} - {0}) for cell in netlist.cells]
        return cls(
            drivers, [[], *reads], [0] + [1] * len(reads), [literal >> 1 for literal in netlist.outputs]
        )

    def cone(self, inputs: list[int], outputs: list[int]) -> list[int]:
        """List the cells between two sets of signals, in order. Here the first after cell 0 has index 0."""
        known, pending, cells = set(inputs), list(outputs), {0}
        while pending:
            if (signal := pending.pop()) not in known and (cell := self.drivers[signal]) not in cells:
                cells.add(cell)
                pending += self.reads[cell]
        return [cell - 1 for cell in sorted(cells)[1:]]

    @cached_property
    def longest_path(self) -> int:
        return max(self._levels(np.arange(len(self.delays)) == 0).tolist())

    def stage_delay(self, count: int) -> int:
        """Return the least delay that the slowest of `count` stages can have."""
        slowest, even = max(self.delays), -(-self.longest_path // count)
        # No stage wastes as much as one cell's delay, which bounds the search.
        limits = range(max(slowest, even), even + slowest + 1)
        return limits[bisect_left(limits, True, key=lambda limit: self.stages_within(limit) <= count)]

    def stages_within(self, limit: int) -> int:
        """Return the fewest stages whose delays keep to `limit`, or else to that of the slowest cell."""
        return max(1, int(self._stages_left(max(limit, *self.delays, 1))[1:].max(initial=0)))

    def cuts(self, count: int) -> Iterator[Signals]:
        """Yield the signals to register after each stage but the last."""
        limit = self.stage_delay(count)
        left, done = self._stages_left(max(limit, 1)), np.arange(len(self.delays)) == 0
        read = np.fromiter(chain(*self.reads, self.outputs), np.int64)
        readers = np.repeat(np.arange(len(self.reads) + 1), [*map(len, self.reads), len(self.outputs)])
        is_live = np.append(left > 0, True)[readers] & (read != 0)
        read, readers, drivers = read[is_live], readers[is_live], np.array(self.drivers)
        for later in range(count - 1, 0, -1):
            must, may = done | (left > later), done | (self._levels(done) <= limit) & (left > 0)
            done = _min_cut(read, drivers, readers, must, may)
            crossing = np.unique(read[done[drivers[read]] & ~np.append(done, False)[readers]])
            yield crossing if len(crossing) else np.array([FALSE])  # a register needs a bit

    @cached_property
    def _fanins(self) -> list[set[int]]:
        return [{self.drivers[signal] for signal in signals} for signals in self.reads]

    def _stages_left(self, limit: int) -> NDArray[np.int64]:
        """Count the stages from each cell to the outputs, its own included. A cell that feeds none has 0."""
        left, after = [0] * len(self.delays), [0] * len(self.delays)  # the delay that follows in its stage
        for signal in self.outputs:
            left[self.drivers[signal]] = 1
        for cell in range(len(left) - 1, 0, -1):
            if not left[cell]:
                continue
            if (delay := after[cell] + self.delays[cell]) > limit:
                left[cell], delay = left[cell] + 1, self.delays[cell]
            for fanin in self._fanins[cell]:
                if (left[cell], delay) > (left[fanin], after[fanin]):
                    left[fanin], after[fanin] = left[cell], delay
        return np.array(left)

    def _levels(self, done: Mask) -> NDArray[np.int64]:
        """Return each cell's arrival time, counted from the cells that are `done`."""
        levels = [0] * len(self.delays)
        for cell in np.flatnonzero(~done).tolist():
            levels[cell] = self.delays[cell] + max(map(levels.__getitem__, self._fanins[cell]), default=0)
        return np.array(levels)


def _min_cut(
    read: Signals, drivers: NDArray[np.int64], readers: NDArray[np.int64], must: Mask, may: Mask
) -> Mask:
    """Return the cells before the latest minimum cut: all of `must`, and no others than `may`.

    The cell `readers[k]` reads the signal `read[k]`, and the outputs count as a last cell. A signal that
    crosses the cut costs one register, whatever its fanout.
    """
    free = np.flatnonzero(may & ~must)
    place = np.where(must, _BEFORE, _AFTER)
    place[free] = 2 + np.arange(len(free))
    sources, fanouts = place[drivers[read]], np.append(place, _AFTER)[readers]
    matters = (sources != _AFTER) & (fanouts != _BEFORE)
    sources, fanouts = sources[matters], fanouts[matters]
    signals, register = np.unique(read[matters], return_inverse=True)
    registers = 2 + len(free) + np.arange(len(signals))
    # Flow goes from a signal through its register to its fanouts. A back edge keeps a cell after its fanins.
    back = (fanouts != _AFTER) & (sources != _BEFORE)
    tails = np.concatenate([place[drivers[signals]], registers[register], fanouts[back]]).astype(np.int32)
    heads = np.concatenate([registers, fanouts, sources[back]]).astype(np.int32)
    size = 2 + len(free) + len(signals)
    from scipy.sparse import csgraph, csr_array  # slow to load, and only a pipeline needs it

    capacity = csr_array((np.ones(len(tails), np.int32), (tails, heads)), shape=(size, size))
    capacity.data[:] = np.where(capacity.indices >= 2 + len(free), 1, _UNCUTTABLE)
    residual = (capacity - csgraph.maximum_flow(capacity, _BEFORE, _AFTER).flow) > 0
    return ~np.isin(place, csgraph.breadth_first_order(residual.T, _AFTER, return_predecessors=False))
