"""Prove that a folded module, as written, gives the circuit's answer to every row.

Yosys reads the file back, and cuts it open at its registers, its memories and its multiplier. The proof has
two halves, and unrolls no time. First, the logic between the cuts equals `folded_cycle` from any state and on
any input, so the module is the microcoded machine specified there. Second, `microcode` runs the ROMs'
contents on that machine symbolically, and finds the circuit's graph.

Where the fields lie in a ROM's word is read from their declarations. That is only a hint: a wrong one makes
the first half fail. Nothing here shares code with the writer.
"""

import re
import time
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from gatelearn.backends import Style
from gatelearn.backends.hdl.syntax import output_ports
from gatelearn.eda.elaboration import Block, elaborate_blocks
from gatelearn.ir.aig import AigBuilder
from gatelearn.ir.arithmetic import Word
from gatelearn.ir.box import Points
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.lowering import split_word
from gatelearn.ir.outputs import from_bits
from gatelearn.verification.equivalence import check_equivalence
from gatelearn.verification.folded_cycle import ROMS, FieldHint, FieldHints, MachineCycle, UnexpectedModule
from gatelearn.verification.microcode import (
    Fault,
    ReadMachine,
    Row,
    prove_microcode,
    run_microcode,
)
from gatelearn.verification.verdict import Finding, Verdict, first_difference

_SEARCH_SECONDS = 3.0  # for a row that shows a fault, once the proof has failed
_FLAGS = ("reads", "last", "flips", "near_ends", "far_ends")
_FIELD = r"wire (signed )?\[(\d{{1,3}}):0\] {0}_{1} = (?:{0}\[\d+:(\d{{1,4}})\]|\d+'h([0-9a-f]+));"


def check_folded(circuit: Circuit, source: bytes, vectors: Points, style: Style) -> Verdict:
    """Prove the folded module. The port values `vectors` are run only to show a fault that it finds."""
    file = f"{style.name}_stream.v"
    try:
        (found, ports), blocks = elaborate_blocks(source, f"{style.name}_stream")
    except ValueError as error:
        return Verdict(Finding.UNDECIDED, f"Yosys cannot read {file} as clocked logic: {error}")
    widths = {name: pins.bits for name, pins in ports.items() if pins.direction == "input"}

    def words(bits: list[int]) -> dict[str, Word]:
        return dict(zip(widths, split_word(bits, list(widths.values())), strict=True))

    try:
        hints, gates = _field_hints(source.decode(errors="replace"), blocks), AigBuilder(found.n_inputs)
        roms = {name: _contents(name, blocks[name], own) for name, own in hints.items()}
        cycle = MachineCycle(gates, words(gates.inputs), ports, hints, roms)
        cycle.build(circuit, style.beat_bits)
        _check_blocks(blocks, cycle)
        outputs = cycle.outputs()
    except UnexpectedModule as error:
        return Verdict(Finding.UNDECIDED, f"{file} {error}")
    proof = check_equivalence(gates.finish(outputs), found)
    if proof.finding is Finding.UNDECIDED:
        return Verdict(
            proof.finding, f"{file} differs from the machine in structure, and ABC ran out of time"
        )
    if proof.inputs is not None:
        state = {
            name.removesuffix(".q"): "0b" + "".join(map(str, reversed(bits)))
            for name, bits in words(proof.inputs.tolist()).items()
        }
        return Verdict(
            proof.finding, f"{file} takes a wrong step from these inputs and registers", None, state
        )

    machine = ReadMachine(roms, cycle.bits, cycle.loaded)
    try:
        cycles = cycle.beats + cycle.loaded + prove_microcode(circuit, machine) + 2
    except Fault as fault:
        unproved = Verdict(Finding.UNDECIDED, f"the microcode of {file} {fault}")
        return unproved if (shown := _fault_among(circuit, machine, vectors, file)) is None else shown
    return Verdict(
        Finding.EQUIVALENT,
        "read back by Yosys; machine and handshake proved for every state and input; "
        f"{sum(map(len, roms.values())):,} words of ROM proved to give the circuit's answer for every port "
        f"value, within {cycles:,} cycles; nothing simulated",
    )


def _field_hints(source: str, blocks: Mapping[str, Block]) -> FieldHints:
    hints: dict[str, dict[str, FieldHint]] = {}
    for rom in ROMS.keys() & {*blocks, "calls", "operations"}:
        word, fields = ROMS[rom]
        for field in fields.split():
            if rom not in blocks or not (found := re.search(_FIELD.format(word, field), source)):
                raise UnexpectedModule(f"has no field {word}_{field}")
            signed, high, low, constant = found.groups()
            hint = FieldHint(int(high) + 1, bool(signed), int(low) if low else None, int(constant or "0", 16))
            if field in _FLAGS and hint[:2] != (1, False):
                raise UnexpectedModule(f"has a flag {word}_{field} that is not one bit")
            hints.setdefault(rom, {})[field] = hint
    return hints


def _contents(name: str, block: Block, fields: Mapping[str, FieldHint]) -> list[Row]:
    """Return the fields of each word with which a ROM starts."""
    bits, width = block.parameters.get("INIT", "x"), block.number("WIDTH")
    if not set(bits) <= {"0", "1"} or any(
        (hint.low or 0) + hint.bits > width for hint in fields.values() if hint.low is not None
    ):
        raise UnexpectedModule(f"leaves some of its {name} undefined")
    words = (int(bits[stop - width : stop], 2) for stop in range(len(bits), 0, -width))
    return [{field: hint.read(word) for field, hint in fields.items()} for word in words]


def _check_blocks(blocks: Mapping[str, Block], cycle: MachineCycle) -> None:
    """Check that the cells which were cut out are plain memories and a signed multiplier."""
    plain = {"OFFSET": 0, "RD_PORTS": 1, "RD_CLK_ENABLE": 0, "WR_PORTS": 0}
    expected = dict.fromkeys(cycle.roms_read, ("$mem_v2", plain))
    written = {"WR_PORTS": 1, "WR_CLK_ENABLE": 1, "WR_CLK_POLARITY": 1, "SIZE": 2 ** cycle.bits["target"]}
    expected["values"] = "$mem_v2", plain | written
    if "factor" in cycle.bits:
        expected["multiplier0"] = "$mul", {"A_SIGNED": 1, "B_SIGNED": 1}
    for name in sorted({*expected, *blocks}):
        kind, parameters = expected.get(name, ("", {}))
        block = blocks.get(name)
        if (
            not block
            or block.kind != kind
            or any(block.number(key) != own for key, own in parameters.items())
        ):
            raise UnexpectedModule(f"has other memories or multipliers than expected, at {name}")


def _fault_among(circuit: Circuit, machine: ReadMachine, vectors: Points, file: str) -> Verdict | None:
    """Run the microcode on some port values, and return the first counterexample."""
    stop, ports = time.monotonic() + _SEARCH_SECONDS, output_ports(circuit)
    for row in vectors[:, None] if len(machine.roms["calls"]) >= len(ports) else ():
        point = circuit.box.from_ports(row)
        scores = [circuit.evaluate_scores(point)] if circuit.scores else []
        with suppress(Fault):
            results = run_microcode(machine, row[0].tolist())[-len(ports) :]
            given = [
                from_bits(np.array([result % 2**port.bits], object), port.bits, port.signed)
                for result, port in zip(results, ports, strict=True)
            ]
            expected = np.column_stack([circuit.evaluate(point), *scores])
            fault = first_difference(circuit.box, row, file, np.column_stack(given), "the circuit", expected)
            if fault is not None:
                return fault
        if time.monotonic() > stop:
            break
    return None
