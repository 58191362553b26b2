"""Define the netlist of word-level RTL: adders, comparators and multiplexers, with gates between them.

A `Netlist` is an AIG whose gates may also be whole words, as in Yosys's RTLIL. Signals are numbered as in an
AIG: 0 is the constant, then come the inputs, and then each cell's output bits. An operand is a list of
literals, so slicing, joining and inverting words takes no cell. `word_lowering` makes a netlist of a graph,
and `backends.hdl.words` writes it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from gatelearn.ir import arithmetic
from gatelearn.ir.aig import FALSE, TRUE, Aig, AigBuilder
from gatelearn.ir.arithmetic import Word


class CellOp(StrEnum):
    AND = "and"  # of two bits
    WIRE = "wire"  # a name for its one operand
    ADD = "add"  # of two or three operands, modulo the width
    SUBTRACT = "subtract"  # the second operand from the first, modulo the width
    AT_LEAST = "at_least"  # whether the first operand reaches the second, both unsigned
    SIGNED_AT_LEAST = "signed_at_least"  # the same in two's complement
    SELECT = "select"  # the second operand if the first, which is one bit, and else the third


class Cell(NamedTuple):
    """One operation. Its words have one width, lowest bit first. An AND has no name and no section."""

    op: CellOp
    operands: tuple[tuple[int, ...], ...]
    name: str = ""
    section: str = ""  # the heading under which it is written, such as "Layer 2"
    signed: bool = False  # how the result is declared, which changes no bit of it
    note: str = ""  # a comment

    @property
    def width(self) -> int:
        """The number of output bits."""
        return 1 if self.op in (CellOp.AT_LEAST, CellOp.SIGNED_AT_LEAST) else len(self.operands[-1])


@dataclass(frozen=True, eq=False)
class Netlist:
    """Cells in topological order: each reads only signals before its own."""

    n_inputs: int
    cells: Sequence[Cell]
    outputs: Sequence[int]  # literals

    @classmethod
    def of(cls, aig: Aig) -> "Netlist":
        """Return the netlist that has an AIG's gates, under the same signal numbers."""
        cells = [Cell(CellOp.AND, ((a,), (b,))) for a, b in aig.fanins.tolist()]
        return cls(aig.n_inputs, cells, aig.outputs.tolist())

    @cached_property
    def starts(self) -> list[int]:
        """The signal of each cell's lowest output bit, and last the number of signals."""
        return list(accumulate((cell.width for cell in self.cells), initial=1 + self.n_inputs))

    @cached_property
    def aig(self) -> Aig:
        """The same function in gates, with ripple-carry adders. This is what `gates` counts."""
        gates = AigBuilder(self.n_inputs)
        signals = [FALSE, *gates.inputs]
        for cell in self.cells:
            signals += _cell_gates(gates, cell.op, [_mapped(signals, word) for word in cell.operands])
        return gates.finish(_mapped(signals, self.outputs))

    @cached_property
    def glue(self) -> Aig:
        """The ANDs alone, in their order.

        They read the inputs and then all bits of the other cells, and give those cells' operands and then
        the outputs.
        """
        words = [cell for cell in self.cells if cell.op is not CellOp.AND]
        is_gate = np.repeat(
            [False, False, *(cell.op is CellOp.AND for cell in self.cells)],
            [1, self.n_inputs, *np.diff(self.starts).tolist()],
        )
        signals = np.argsort(np.argsort(is_gate, kind="stable"))
        literals = (2 * signals[:, None] + [0, 1]).astype(np.int32).ravel()
        fanins = [bit for cell in self.cells if cell.op is CellOp.AND for (bit,) in cell.operands]
        outputs = [*(bit for cell in words for word in cell.operands for bit in word), *self.outputs]
        return Aig(int((~is_gate).sum()) - 1, literals[fanins].reshape(-1, 2), literals[outputs])

    def part(self, cells: Iterable[int], inputs: Sequence[int], outputs: Sequence[int]) -> "Netlist":
        """Extract the cells of these indices, from the signals `inputs` to the literals `outputs`."""
        literals = {signal: 2 * at for at, signal in enumerate(inputs, 1)} | {0: FALSE}
        kept, count = [], 1 + len(inputs)
        for index in sorted(cells):
            cell = self.cells[index]
            operands = tuple(tuple(literals[bit >> 1] ^ bit & 1 for bit in word) for word in cell.operands)
            kept.append(cell._replace(operands=operands))
            literals |= {self.starts[index] + bit: 2 * (count + bit) for bit in range(cell.width)}
            count += cell.width
        return Netlist(len(inputs), kept, [literals[bit >> 1] ^ bit & 1 for bit in outputs])


def _mapped(signals: Sequence[int], literals: Iterable[int]) -> Word:
    return [signals[literal >> 1] ^ literal & 1 for literal in literals]


def _cell_gates(gates: AigBuilder, op: CellOp, operands: list[Word]) -> Word:
    first, *others = operands
    match op:
        case CellOp.AND:
            return [gates.and_(first[0], others[0][0])]
        case CellOp.SELECT:
            return arithmetic.mux_word(gates, first[0], *others)
        case CellOp.SUBTRACT:
            return arithmetic.ripple_add(gates, first, [bit ^ 1 for bit in others[0]], TRUE)
        case CellOp.AT_LEAST | CellOp.SIGNED_AT_LEAST:
            a, b = ([*word[:-1], word[-1] ^ (op is CellOp.SIGNED_AT_LEAST)] for word in operands)
            return [arithmetic.greater(gates, b, a) ^ 1]
    for other in others:
        first = arithmetic.ripple_add(gates, first, other, FALSE)
    return first


class NetlistBuilder(AigBuilder):
    """Builds a netlist. Gates are made as in an AIG, and other cells fall under the current `section`."""

    def __init__(self, n_inputs: int) -> None:
        super().__init__(n_inputs)
        self.section = ""
        self._words: dict[int, Cell] = {}  # by their first signal

    def cell(
        self, op: CellOp, operands: Iterable[Sequence[int]], name: str, signed: bool = False, note: str = ""
    ) -> Word:
        """Add a cell, and return its outputs."""
        cell, start = (
            Cell(op, tuple(map(tuple, operands)), name, self.section, signed, note),
            len(self._levels),
        )
        self._words[start] = cell
        self._levels += [0] * cell.width
        return list(range(2 * start, 2 * (start + cell.width), 2))

    def netlist(self, outputs: Sequence[int]) -> Netlist:
        """Return the netlist of these outputs, without the cells that they do not depend on."""
        ands = {
            literal >> 1: Cell(CellOp.AND, ((key >> 32,), (key % 2**32,)))
            for key, literal in self._gates.items()
        }
        whole = Netlist(len(self.inputs), [cell for _, cell in sorted((ands | self._words).items())], outputs)
        needed, kept = {literal >> 1 for literal in outputs}, []
        for index in reversed(range(len(whole.cells))):
            if not needed.isdisjoint(range(*whole.starts[index : index + 2])):
                needed.update(bit >> 1 for word in whole.cells[index].operands for bit in word)
                kept.append(index)
        return whole.part(kept, range(1, 1 + whole.n_inputs), outputs)
