"""Pipelining: cut the logic into stages of equal delay, and describe the valid/ready stream around them.

The delay is that on the style's FPGA, as `delays` estimates it, or else the number of ANDs. `retiming`
chooses the signals to register. `Pipeline` is the one description from which the Verilog and the VHDL are
written, and against which `verification.stream` proves the Verilog.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.backends import Style
from gatelearn.backends.hdl.delays import DELAYS, timing_graph
from gatelearn.backends.hdl.retiming import Signals, TimingGraph
from gatelearn.backends.hdl.syntax import Dialect, Expressions, HdlPort, as_expressions
from gatelearn.backends.hdl.words import Statements, as_statements
from gatelearn.ir.aig import Aig, AigBuilder
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.netlist import Netlist

_USUAL_FPGA = "xilinx7"  # for word-level logic, if none is named


def cut_into_stages(aig: Aig, count: int, timing: TimingGraph | None = None) -> list[Aig]:
    """Return `count` stages, each of which reads the one before it.

    They are balanced by `timing`, and without it have a depth of at most `ceil(depth / count)`.
    """
    wiring = TimingGraph.of(aig)
    cones = _cones(wiring, timing or wiring, count, aig.n_inputs, aig.outputs)
    return [_stage(aig, inputs, np.array(cells, np.int64), outputs) for inputs, cells, outputs in cones]


def cut_netlist(netlist: Netlist, count: int, timing: TimingGraph) -> list[Netlist]:
    """Do the same for word-level logic, whose adders and comparators stay whole."""
    cones = _cones(
        TimingGraph.of_netlist(netlist), timing, count, netlist.n_inputs, np.array(netlist.outputs)
    )
    return [netlist.part(cells, inputs.tolist(), outputs.tolist()) for inputs, cells, outputs in cones]


def _cones(
    wiring: TimingGraph, timing: TimingGraph, count: int, n_inputs: int, outputs: NDArray[np.integer]
) -> Iterator[tuple[Signals, list[int], NDArray[np.integer]]]:
    """Yield each stage's input signals, cells and output literals. A gate may lie in LUTs of two stages."""
    registers = [np.arange(1, 1 + n_inputs), *timing.cuts(count)]
    for inputs, literals in zip(
        registers, [*(2 * signals for signals in registers[1:]), outputs], strict=True
    ):
        yield inputs, wiring.cone(inputs.tolist(), (literals >> 1).tolist()), literals


def join_stages(stages: Sequence[Aig]) -> Aig:
    """Connect the stages into one AIG, with no registers between them."""
    gates = AigBuilder(stages[0].n_inputs)
    signals = gates.inputs
    for stage in stages:
        signals = gates.embed(stage, signals)
    return gates.finish(signals)


def _stage(aig: Aig, inputs: Signals, gates: NDArray[np.int64], outputs: NDArray[np.integer]) -> Aig:
    """Extract the `gates` as an AIG of their own, from the signals `inputs` to the literals `outputs`."""
    signals = np.append(inputs, 1 + aig.n_inputs + gates)
    renumbered = np.zeros((aig.n_signals, 2), np.int32)
    renumbered[signals] = 2 * np.arange(1, 1 + len(signals))[:, None] + [0, 1]
    renumbered[0] = 0, 1
    literals = renumbered.ravel()
    return Aig(len(inputs), literals[aig.fanins[gates]], literals[outputs])


class WordStage(NamedTuple):
    """A word-level stage as text. `fields` are the slices of its register, one for each of the outputs."""

    logic: Statements
    fields: list[HdlPort]


class Pipeline(NamedTuple):
    """A pipeline behind a valid/ready handshake.

    Each stage ends in a register. All registers advance together, and stall while a result waits to be taken.
    """

    stages: list[Aig]
    beat_bits: int | None  # of `s_data`; without it, the features have a port each
    netlists: Sequence[Netlist] = ()  # the stages as they are written, if that is word by word

    @classmethod
    def of(cls, circuit: Circuit, style: Style) -> "Pipeline":
        count, netlists = stage_count(style), []
        if netlist := circuit.netlist:
            netlists = cut_netlist(netlist, count, device_timing(circuit, style.fpga or _USUAL_FPGA))
            first, *others = (own.aig for own in netlists)
        else:
            timing = device_timing(circuit, style.fpga) if style.fpga and count > 1 else None
            first, *others = cut_into_stages(pipelined_logic(circuit), count, timing)
        if style.beat_bits and (padding := -first.n_inputs % style.beat_bits):
            first = padded(first, first.n_inputs + padding)
        return cls([first, *others], style.beat_bits, netlists)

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

    def statements(self, dialect: Dialect) -> Iterator[WordStage]:
        """Write each of the `netlists` as statements over the register before it."""
        for before, netlist in enumerate(self.netlists):
            source = HdlPort(f"held{before}" if before else "row", netlist.n_inputs, False, "")
            drivers = TimingGraph.of_netlist(netlist).drivers
            ends = np.cumsum(
                [0, *(len(list(run)) for _, run in groupby(drivers[at >> 1] for at in netlist.outputs))]
            )
            fields = [HdlPort("", high - low, False, "", low) for low, high in pairwise(ends.tolist())]
            widths = [field.bits for field in fields]
            yield WordStage(as_statements(netlist, dialect, [source], widths, f"g{before + 1}_"), fields)


@lru_cache(maxsize=1)  # a search for the fewest stages cuts one circuit many times
def device_timing(circuit: Circuit, fpga: str) -> TimingGraph:
    """Return the delays, in picoseconds, of what a pipeline is cut from."""
    return timing_graph(circuit.netlist or Netlist.of(pipelined_logic(circuit)), DELAYS[fpga])


def pipelined_logic(circuit: Circuit) -> Aig:
    """Return what a pipeline is cut from. A signal's features need no clamps, so there it is the core."""
    if circuit.stream:
        return circuit.machine.core
    return netlist.aig if (netlist := circuit.netlist) else circuit.module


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
