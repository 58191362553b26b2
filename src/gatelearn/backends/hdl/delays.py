"""Estimate the delays of a netlist on an FPGA, so that a pipeline's registers can be placed by them.

The gates are covered with LUTs by priority cuts (Mishchenko, Cho, Chatterjee and Brayton, "Combinational and
Sequential Mapping with Priority Cuts", 2007): first for delay, and then for area where there is slack. A
register then never splits a LUT. Adders and comparators are carry chains. The cover is only a guide, and
synthesis maps each stage again. It is made here and not by ABC, so that `verify` finds the same stages.
"""

from collections import Counter
from itertools import chain, product
from typing import NamedTuple

from gatelearn.backends.hdl.retiming import TimingGraph
from gatelearn.ir.netlist import Cell, CellOp, Netlist

_QUICKEST_CUTS, _SMALLEST_CUTS = 4, 2  # that are kept for each gate


class Delays(NamedTuple):
    """The typical delays of an FPGA in picoseconds, each with the wire that leads to its cell."""

    lut_inputs: int
    register: int  # from the clock to the output, and the setup time
    lut: int
    fanout: int  # more for each doubling of a signal's fanout
    carry_chain: int  # into one, and out of it
    carry: int  # for each bit


# Those of the parts that nextpnr routes only start its search. The last two are guesses that nothing checks.
DELAYS = {
    "ice40": Delays(4, 1200, 1100, 150, 1500, 150),
    "up5k": Delays(4, 3200, 3000, 400, 4000, 340),
    "ecp5": Delays(4, 900, 650, 80, 1300, 30),
    "ecp5-5g": Delays(4, 750, 550, 70, 1100, 25),
    "cyclonev": Delays(6, 900, 800, 100, 1400, 30),
    "xilinx7": Delays(6, 800, 700, 100, 1300, 30),
}


class _Cut(NamedTuple):
    """The inputs of a LUT that could give a gate's value."""

    arrival: int
    area_flow: float  # its share of the LUTs in its cone
    leaves: tuple[int, ...]


def timing_graph(netlist: Netlist, delays: Delays) -> TimingGraph:
    """Return the netlist's cells with their delays. A gate inside a LUT reads nothing, and has none."""
    wiring = TimingGraph.of_netlist(netlist)
    reads = _covered(netlist, list(map(list, wiring.reads[1:])), wiring.outputs, delays)

    fanouts = Counter(chain(*reads))
    for cell, signals in zip(netlist.cells, reads, strict=True):
        if cell.op is CellOp.SELECT and signals:
            fanouts[cell.operands[0][0] >> 1] += cell.width - 1
    own = [
        _delay(cell, delays)
        + delays.fanout
        * (max(map(fanouts.__getitem__, signals)).bit_length() - 1)
        * (cell.op is not CellOp.WIRE)
        if signals
        else 0
        for cell, signals in zip(netlist.cells, reads, strict=True)
    ]
    return TimingGraph(wiring.drivers, [[], *reads], [0, *own], wiring.outputs)


def _delay(cell: Cell, delays: Delays) -> int:
    bits = len(cell.operands[-1])
    match cell.op:
        case CellOp.WIRE:
            return 0
        case CellOp.AND | CellOp.SELECT:
            return delays.lut
        case CellOp.ADD | CellOp.SUBTRACT:  # the next adder starts on the low bits, so half the carries count
            return delays.carry_chain + delays.carry * bits // 2 + delays.lut * (len(cell.operands) - 2)
    return delays.carry_chain + delays.carry * bits


def _covered(netlist: Netlist, reads: list[list[int]], outputs: list[int], delays: Delays) -> list[list[int]]:
    """Return what each cell reads once the gates are LUTs. A cell that is not needed then reads nothing."""
    cuts, arrivals, flows = _priority_cuts(netlist, reads, outputs, delays)
    required = dict.fromkeys(outputs, max(arrivals[signal] for signal in outputs))
    covered: list[list[int]] = [[] for _ in reads]
    for index in reversed(range(len(reads))):
        cell, signals = netlist.cells[index], range(*netlist.starts[index : index + 2])
        if not (times := [required[signal] for signal in signals if signal in required]):
            continue
        covered[index], time = reads[index], min(times)
        if cell.op is CellOp.AND:
            # A signal that another LUT already reads costs nothing more.
            in_time = (cut.leaves for cut in cuts[signals[0]] if cut.arrival <= time)
            covered[index] = list(
                min(in_time, key=lambda own: sum(flows[at] for at in own if at not in required))
            )
        for signal in covered[index]:
            required[signal] = min(required.get(signal, time), time - _delay(cell, delays))
    return covered


def _priority_cuts(
    netlist: Netlist, reads: list[list[int]], outputs: list[int], delays: Delays
) -> tuple[dict[int, list[_Cut]], list[int], list[float]]:
    """Return the best few cuts of each gate, and each signal's earliest arrival and least area flow."""
    fanouts, cuts = Counter(chain(*reads, outputs)), dict[int, list[_Cut]]()
    arrivals, flows = [0] * netlist.starts[-1], [0.0] * netlist.starts[-1]
    for cell, start, signals in zip(netlist.cells, netlist.starts, reads, strict=False):
        if cell.op is not CellOp.AND:
            arrival = max(map(arrivals.__getitem__, signals), default=0) + _delay(cell, delays)
            arrivals[start : start + cell.width] = [arrival] * cell.width
            continue
        sides = [[(signal,), *(cut.leaves for cut in cuts.get(signal, ()))] for signal in signals]
        unions = {
            tuple(sorted(own)) for pair in product(*sides) if len(own := {*chain(*pair)}) <= delays.lut_inputs
        }
        found = sorted(
            _Cut(
                max(map(arrivals.__getitem__, leaves), default=0) + delays.lut,
                1 + sum(map(flows.__getitem__, leaves)),
                leaves,
            )
            for leaves in unions
        )
        smallest = sorted(found[_QUICKEST_CUTS:], key=lambda cut: cut.area_flow)[:_SMALLEST_CUTS]
        cuts[start] = found[:_QUICKEST_CUTS] + smallest
        arrivals[start] = found[0].arrival
        flows[start] = min(cut.area_flow for cut in cuts[start]) / max(1, fanouts[start])
    return cuts, arrivals, flows
