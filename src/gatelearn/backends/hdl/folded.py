"""Write the folded form of `--fold`: a stream module that keeps the model in ROM, and its testbench.

`microcode` fills the ROMs. This module packs their fields, sizes the registers, and renders only those parts
of the machine that the microcode uses. No gates are made. Every ROM is read into a register, so synthesis can
put it in block RAM.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from gatelearn.backends import Style
from gatelearn.backends.hdl.microcode import (
    WHAT_FOLDS,
    Call,
    Microcode,
    Opcode,
    Operation,
    Split,
    WeightedTerm,
    compile_microcode,
    signed_bits,
)
from gatelearn.backends.hdl.syntax import HdlPort, input_ports, output_ports, render_with_ports
from gatelearn.errors import InputError
from gatelearn.ir.circuit import Circuit

NO_SIGNALS = (
    f"{WHAT_FOLDS}, on rows. A signal's stream already spreads its work over the cycles between samples; "
    "drop --fold"
)
_WORDS_PER_LINE, _LINES_PER_BLOCK = 4, 16  # Yosys is slow on one long `initial` block
_TESTBENCH_CYCLES, _MAX_TESTBENCH_ROWS = 200_000, 128


class _Intake(NamedTuple):
    """How a row comes in. The register `row` takes `slots` ports at once, after `gathered` beats."""

    beat_bits: int | None
    beats: int
    gathered: int
    slots: int
    slot_bits: int
    signed: bool

    @classmethod
    def of(cls, ports: Sequence[HdlPort], beat_bits: int | None) -> "_Intake":
        signed = any(port.signed for port in ports)
        bits = max(port.bits + (signed and not port.signed) for port in ports)
        beats = -(-(ports[-1].high + 1) // beat_bits) if beat_bits else 1
        if beat_bits and beat_bits % bits == 0 and all(port[1:3] == (bits, signed) for port in ports):
            return cls(beat_bits, beats, 1, beat_bits // bits, bits, signed)  # no more than a beat is held
        return cls(beat_bits, beats, beats, len(ports), bits, signed)

    @property
    def loaded(self) -> int:
        """The words that a row fills, with the padding of its last beat."""
        return self.slots * self.beats // self.gathered


class _Nets:
    """The width and signedness of each signal, so that every expression can be written at one width."""

    def __init__(self) -> None:
        self._types: dict[str, tuple[int, bool]] = {}
        self.cut: list[str] = []  # the signals of which some bits may have no reader

    def add(self, names: str, bits: int, signed: bool = False) -> None:
        self._types |= dict.fromkeys(names.split(), (max(1, bits), signed))

    def bits(self, name: str) -> int:
        return self._types[name][0]

    def kind(self, name: str) -> str:
        bits, signed = self._types[name]
        return f"{'signed ' * signed}[{bits - 1}:0]"

    def fit(self, name: str, like: str) -> str:
        """Write a signal extended or cut to the width of another."""
        (own, signed), bits = self._types[name], self.bits(like)
        if own > bits:
            self.cut.append(name)
            return f"{name}[{bits - 1}:0]"
        return _extended(name, f"{name}[{own - 1}]" if signed else None, bits - own)


def _extended(text: str, sign: str | None, more: int) -> str:
    if not more:
        return text
    return f"{{{{{more}{{{sign}}}}}, {text}}}" if sign else f"{{{more}'d0, {text}}}"


class _Field(NamedTuple):
    name: str
    source: str  # a part of the word, or a constant


class _PackedRom(NamedTuple):
    """A ROM whose rows are read into the register `word`. A field that never changes takes no bits."""

    name: str
    word: str
    bits: int
    fields: list[_Field]
    words: list[int]

    @classmethod
    def of(
        cls, name: str, word: str, names: Sequence[str], rows: Sequence[Sequence[int]], nets: _Nets
    ) -> "_PackedRom":
        fields, words, low = [], [0] * len(rows), 0
        for field, column in zip(names, zip(*rows, strict=True), strict=True):
            least, most = min(column), max(column)
            bits = max(1, signed_bits(least, most) - (least >= 0))
            nets.add(net := f"{word}_{field}", bits, least < 0)
            if least == most and (low or field != names[-1]):
                fields.append(_Field(net, f"{bits}'h{least % 2**bits:x}"))
                continue
            fields.append(_Field(net, f"{word}[{low + bits - 1}:{low}]"))
            words = [packed | value % 2**bits << low for packed, value in zip(words, column, strict=True)]
            low += bits
        nets.add(word, low)
        return cls(name, word, low, fields, words)

    @property
    def address_bits(self) -> int:
        return max(1, (len(self.words) - 1).bit_length())

    @property
    def contents(self) -> str:
        """The `initial` blocks that fill it."""
        words = [f"{self.name}[{at}] = {self.bits}'h{word:x};" for at, word in enumerate(self.words)]
        lines = ["    " + " ".join(some) for some in _batches(words, _WORDS_PER_LINE)]
        blocks = (["  initial begin", *some, "  end"] for some in _batches(lines, _LINES_PER_BLOCK))
        return "\n".join(line for block in blocks for line in block)


def _batches(texts: list[str], size: int) -> list[list[str]]:
    return [texts[start : start + size] for start in range(0, len(texts), size)]


class _FoldedDesign(NamedTuple):
    intake: _Intake
    microcode: Microcode
    tables: dict[str, _PackedRom]
    nets: _Nets

    @property
    def cycles(self) -> int:
        """The most cycles from a row's first transfer to the next row's, if the module never has to wait."""
        return self.intake.beats + self.intake.loaded + self.microcode.cycles + 2


def file_names(style: Style) -> list[str]:
    """List the files that `write` returns. Refuse the choices that a folded module does not have."""
    for option, given in (("--pipeline", style.pipeline), ("--vhdl", style.vhdl), ("--rtl", style.rtl)):
        if given:
            raise InputError(
                f"--fold writes Verilog that takes one row at a time, and has no {option}; drop one of them"
            )
    return [f"{style.name}_stream.v", f"{style.name}_stream_tb.v"]


def write(circuit: Circuit, style: Style, rows: list[tuple[int, int]]) -> dict[str, bytes]:
    """Return the files by name. The testbench takes some `rows` of packed inputs and their packed outputs."""
    design = _design(circuit, style.beat_bits)
    rows = rows[: min(_MAX_TESTBENCH_ROWS, max(2, _TESTBENCH_CYCLES // design.cycles))]
    testbench = render_with_ports(
        "folded_tb.v", circuit, style, intake=design.intake, cycles=design.cycles, vectors=rows
    )
    return dict(
        zip(file_names(style), (write_module(circuit, style).encode(), testbench.encode()), strict=True)
    )


def write_module(circuit: Circuit, style: Style) -> str:
    """Write the module `NAME_stream`."""
    intake, microcode, tables, nets = design = _design(circuit, style.beat_bits)
    ports, used = input_ports(circuit.box), {operation.code for operation in microcode.operations}
    widened = [
        _extended(
            f"inputs[{port.high}:{port.low}]",
            f"inputs[{port.high}]" if port.signed else None,
            intake.slot_bits - port.bits,
        )
        for port in ports
    ]
    return render_with_ports(
        "folded.v",
        circuit,
        style,
        intake=intake,
        cycles=design.cycles,
        tables=tables,
        nets=nets,
        uses={code.name.lower(): code.value for code in Opcode if code in used},
        widened=widened if any(port.bits < intake.slot_bits for port in ports) else [],
    )


def folded_facts(circuit: Circuit, style: Style) -> dict[str, Any]:
    """Return the report's entry: the most cycles for a row, and the bits of ROM and RAM."""
    design = _design(circuit, style.beat_bits)
    return {
        "cycles": design.cycles,
        "rom_bits": sum(table.bits * len(table.words) for table in design.tables.values()),
        "ram_bits": design.microcode.depth * design.nets.bits("fetched"),
    }


@lru_cache(maxsize=1)
def _design(circuit: Circuit, beat_bits: int | None) -> _FoldedDesign:
    if circuit.stream:
        raise InputError(NO_SIGNALS)
    inputs, outputs, nets = input_ports(circuit.box), output_ports(circuit), _Nets()
    intake, scores = _Intake.of(inputs, beat_bits), circuit.scores.nodes if circuit.scores else ()
    code = compile_microcode(circuit.graph, circuit.box, scores, intake.loaded)
    tables = {
        name: _PackedRom.of(name, word, fields, rows, nets)
        for name, word, fields, rows in (
            ("calls", "call", Call._fields, code.calls),
            ("operations", "operation", Operation._fields, code.operations),
            ("terms", "term", WeightedTerm._fields, code.terms),
            ("splits", "split", Split._fields, code.splits),
            ("entries", "entry", ("value",), [[entry] for entry in code.entries]),
        )
        if rows
    }
    addresses = {name: table.address_bits for name, table in tables.items()}
    values, result = (
        max(code.value_bits, intake.slot_bits + (not intake.signed)),
        max(p.bits for p in outputs),
    )
    row_bits = intake.gathered * beat_bits if beat_bits else inputs[-1].high + 1
    branches = [branch for split in code.splits for branch in (split.near, split.far)]
    shifts = [operation.number for operation in code.operations if operation.code is Opcode.SHIFT]
    for names, bits in {
        "inputs": row_bits,
        "earlier": row_bits - (beat_bits or 0),
        "beat": (intake.gathered - 1).bit_length(),
        "row": intake.slots * intake.slot_bits,
        "slot": (intake.slots - 1).bit_length(),
        "target base pointer": (code.depth - 1).bit_length(),
        "call_at": addresses["calls"],
        "operation_at": addresses["operations"],
        "term_at": addresses.get("terms", 0),
        "key": addresses.get("entries", 0),
        "split_at near far": max(addresses.get("splits", 0), max(branches, default=0).bit_length()),
        "challenger winner": code.challenges.bit_length(),
        "places": max(shifts, default=0).bit_length(),
        "result": result,
        "answer": result * len(outputs),
    }.items():
        nets.add(names, bits)
    nets.add("port", intake.slot_bits, intake.signed)
    nets.add("fetched bound", values, signed=True)
    nets.add("total operand product", max(code.total_bits, values), signed=True)
    nets.add("weight", code.weight_bits, signed=True)
    nets.add("factor", code.factor_bits, signed=True)
    return _FoldedDesign(intake, code, tables, nets)
