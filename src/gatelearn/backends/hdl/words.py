"""Write a netlist as Verilog or VHDL statements, with one named signal for each word-level cell.

Every operand has its operator's width, so no tool has to extend one. The gates between the cells are written
by `syntax.as_expressions`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from gatelearn.backends.hdl.syntax import VERILOG, Dialect, HdlPort, as_expressions
from gatelearn.ir.aig import TRUE
from gatelearn.ir.netlist import Cell, CellOp, Netlist

_ADDERS = {CellOp.ADD: " + ", CellOp.SUBTRACT: " - "}
_VHDL_INTEGER_BITS = 31


class Statement(NamedTuple):
    """A signal with its type and its value. A `heading` starts a section, and a `note` is a comment."""

    name: str
    kind: str
    expression: str
    heading: str = ""
    note: str = ""


class Statements(NamedTuple):
    """A netlist as the text of one language."""

    wires: list[Statement]  # each after those that it reads
    outputs: list[str]  # the value of each output word
    unused: list[str]  # the slices that nothing reads


class _Bit(NamedTuple):
    """A literal of the netlist's glue, with its text."""

    literal: int
    text: str


def as_statements(
    netlist: Netlist, dialect: Dialect, inputs: Sequence[HdlPort], outputs: Sequence[int], prefix: str = "g"
) -> Statements:
    """Write a netlist that reads the vectors `inputs`, side by side, and gives words of the widths `outputs`.

    In VHDL the inputs are `signed` or `unsigned`, and the outputs are `unsigned`. The names of the wires
    between gates start with `prefix`.
    """
    cells = [cell for cell in netlist.cells if cell.op is not CellOp.AND]
    vectors = [*inputs, *(HdlPort(cell.name, cell.width, cell.signed, "") for cell in cells)]
    scalars = {cell.name for cell in cells if _is_scalar(cell)}
    places = [(vector, bit) for vector in vectors for bit in range(vector.bits)]
    names = [own.name if own.name in scalars else dialect.bit.format(own.name, bit) for own, bit in places]
    writer = (_VerilogWords if dialect is VERILOG else _VhdlWords)(places)
    logic = as_expressions(netlist.glue, dialect, names, prefix)
    bits = map(_Bit, netlist.glue.outputs.tolist(), logic.outputs)

    gate_wires = dict(zip(logic.gates, logic.wires, strict=True))
    wires, pending, gates, section = list[Statement](), list[Statement](), 0, ""
    for cell in netlist.cells:
        if cell.op is CellOp.AND:
            if wire := gate_wires.get(gates):
                pending.append(Statement(wire[0], writer.scalar, wire[1]))
            gates += 1
            continue
        # Gates go under the heading of the cell that follows them.
        pending.append(writer.statement(cell, [list(islice(bits, len(word))) for word in cell.operands]))
        wires += [pending[0]._replace(heading=cell.section * (cell.section != section)), *pending[1:]]
        pending, section = [], cell.section

    words = [writer.word(list(islice(bits, width))) for width in outputs]
    unread = set(logic.unused)
    unused = [_Bit(2 * signal, name) for signal, name in enumerate(names, 1) if name in unread]
    return Statements(wires + pending, words, list(map(writer.piece, writer.runs(unused))))


def _is_scalar(cell: Cell) -> bool:
    return cell.width == 1 and cell.op not in _ADDERS


class _Words(ABC):
    """Writes words as slices, constants and single bits, joined. `places` says where each signal lies."""

    scalar: str  # the type of one bit

    def __init__(self, places: Sequence[tuple[HdlPort, int]]) -> None:
        self._places = places

    def runs(self, bits: Sequence[_Bit]) -> Iterator[list[_Bit]]:
        """Cut a word into constants, slices of one polarity, and repetitions of one bit."""
        run = list[_Bit]()
        for bit in bits:
            if run and not self._continues(run, bit.literal):
                yield run
                run = []
            run.append(bit)
        yield from filter(None, [run])

    def _continues(self, run: list[_Bit], literal: int) -> bool:
        first, last = run[0].literal, run[-1].literal
        if min(last, literal) <= TRUE:
            return max(last, literal) <= TRUE
        if literal == last:
            return first == last
        is_next = literal == first + 2 * len(run) == last + 2 and literal >> 1 <= len(self._places)
        return is_next and self._places[(literal >> 1) - 1][1] > 0

    def piece(self, run: list[_Bit]) -> str:
        """Write one of the `runs`."""
        first, last = run[0].literal, run[-1].literal
        if first <= TRUE:
            return self._constant(run)
        if first == last:
            return self._repeated(run[0].text, len(run)) if len(run) > 1 else run[0].text
        vector, low = self._places[(first >> 1) - 1]
        return self._slice(vector, low, low + len(run) - 1, bool(first & 1))

    @abstractmethod
    def word(self, bits: Sequence[_Bit]) -> str: ...

    @abstractmethod
    def statement(self, cell: Cell, operands: list[list[_Bit]]) -> Statement: ...

    @abstractmethod
    def _constant(self, run: list[_Bit]) -> str: ...

    @abstractmethod
    def _repeated(self, text: str, count: int) -> str: ...

    @abstractmethod
    def _slice(self, vector: HdlPort, low: int, high: int, inverted: bool) -> str: ...


def _number(bits: Sequence[_Bit]) -> int:
    return sum(bit.literal << place for place, bit in enumerate(bits))


def _is_constant(bits: Sequence[_Bit]) -> bool:
    return all(bit.literal <= TRUE for bit in bits)


class _VerilogWords(_Words):
    scalar = ""

    def word(self, bits: Sequence[_Bit], signed: bool = False) -> str:
        if signed and _is_constant(bits):
            value = _number(bits) - (bits[-1].literal << len(bits))
            return f"{'-' * (value < 0)}{len(bits)}'sd{abs(value)}"
        pieces = list(map(self.piece, self.runs(bits)))
        return pieces[0] if len(pieces) == 1 else f"{{{', '.join(reversed(pieces))}}}"

    def statement(self, cell: Cell, operands: list[list[_Bit]]) -> Statement:
        if cell.op is CellOp.SELECT:
            if_true, if_false = (self.word(word, cell.signed) for word in operands[1:])
            expression = f"{operands[0][0].text} ? {if_true} : {if_false}"
        elif cell.op is CellOp.SIGNED_AT_LEAST:
            sides = (
                self.word(own, True) if _is_constant(own) else f"$signed({self.word(own)})"
                for own in operands
            )
            expression = " >= ".join(sides)
        else:
            expression = _ADDERS.get(cell.op, " >= ").join(map(self.word, operands))
        kind = "signed " * cell.signed + f"[{cell.width - 1}:0] " * (not _is_scalar(cell))
        return Statement(cell.name, kind, expression, note=cell.note)

    def _constant(self, run: list[_Bit]) -> str:
        is_ones = all(bit.literal for bit in run)
        return f"{len(run)}'b{_number(run):b}" if is_ones else f"{len(run)}'d{_number(run)}"

    def _repeated(self, text: str, count: int) -> str:
        return f"{{{count}{{{text}}}}}"

    def _slice(self, vector: HdlPort, low: int, high: int, inverted: bool) -> str:
        return "~" * inverted + vector.name + f"[{high}:{low}]" * (high - low + 1 < vector.bits)


class _VhdlWords(_Words):
    scalar = "std_logic"

    def word(self, bits: Sequence[_Bit]) -> str:
        if _is_constant(bits) and len(bits) <= _VHDL_INTEGER_BITS:
            return f"to_unsigned({_number(bits)}, {len(bits)})"
        pieces = list(map(self.piece, self.runs(bits)))
        if len(pieces) == 1 and len(bits) > 1 and not _is_constant(bits):
            return pieces[0]
        return f"unsigned'({'0 => ' * (len(bits) == 1)}{' & '.join(reversed(pieces))})"

    def statement(self, cell: Cell, operands: list[list[_Bit]]) -> Statement:
        def value(bits: list[_Bit]) -> str:
            if _is_scalar(cell):
                return bits[0].text
            return f"signed({self.word(bits)})" if cell.signed else self.word(bits)

        if cell.op is CellOp.SELECT:
            expression = f"{value(operands[1])} when {operands[0][0].text} = '1' else {value(operands[2])}"
        elif cell.op in (CellOp.AT_LEAST, CellOp.SIGNED_AT_LEAST):
            side = "signed({})" if cell.op is CellOp.SIGNED_AT_LEAST else "{}"
            expression = f"'1' when {' >= '.join(side.format(self.word(own)) for own in operands)} else '0'"
        else:
            expression = _ADDERS.get(cell.op, "").join(map(value, operands))
        kind = f"{'signed' if cell.signed else 'unsigned'}({cell.width - 1} downto 0)"
        return Statement(cell.name, self.scalar if _is_scalar(cell) else kind, expression, note=cell.note)

    def _constant(self, run: list[_Bit]) -> str:
        return f'"{_number(run):0{len(run)}b}"' if len(run) > 1 else run[0].text

    def _repeated(self, text: str, count: int) -> str:
        return f"unsigned'({count - 1} downto 0 => {text})"

    def _slice(self, vector: HdlPort, low: int, high: int, inverted: bool) -> str:
        text = vector.name + f"({high} downto {low})" * (high - low + 1 < vector.bits)
        return "not " * inverted + (f"unsigned({text})" if vector.signed else text)
