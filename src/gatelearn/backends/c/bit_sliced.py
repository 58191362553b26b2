"""Write an AIG as bit-sliced C: one bitwise AND for each gate, and no branch on the data.

Each signal lives in a slot of an array of words, and a slot is reused after its last reader. With one row in
bit 0 of each word, this gives the constant-time functions. With 64 rows transposed into the bits of a
`uint64_t`, it gives the batch function. A small AIG becomes straight-line statements, and a large one a
packed table of gates with a loop that interprets it.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from gatelearn.backends.c.body import FunctionBody
from gatelearn.backends.c.expressions import (
    Value,
    arithmetic_type,
    block,
    constant,
    loop,
    size_of,
    unsigned_type,
)
from gatelearn.backends.c.tables import PackedTable, index
from gatelearn.backends.c.writer import CodeCost, Names, Option, TranslationUnit, Variable
from gatelearn.ir.aig import Aig, AigBuilder
from gatelearn.ir.arithmetic import constant_word, mux_word
from gatelearn.ir.box import Box
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.graph import gates_of
from gatelearn.ir.lowering import split_word
from gatelearn.ir.outputs import is_signed

_MAX_GATES_AS_STATEMENTS = 20_000
_GATES_PER_PART = 500


class GateCode(NamedTuple):
    """C that evaluates an AIG in an array of words.

    The caller declares `word array[slots]`, stores the inputs from slot 1 on, and then makes the `calls`.
    `outputs` has each output's element of the array, and whether it is inverted. `mask` keeps its lowest bit.
    """

    slots: int
    calls: list[str]
    outputs: list[tuple[str, bool]]
    mask: str = "1u"

    def number(
        self, name: str, start: int, width: int, signed: bool, lane: str = ""
    ) -> tuple[list[str], Value]:
        """Write the integer that `width` outputs from `start` form, lowest bit first, with no branch."""
        high, lines = 2 ** (width - signed) - 1, list[str]()
        ctype, unsigned = arithmetic_type(-signed * (high + 1), high), unsigned_type(high)
        bits = [
            f"{'~' * inverted}({unsigned}){f'({word} >> {lane})' if lane else word} & {self.mask}"
            for word, inverted in self.outputs[start : start + width]
        ]
        for place, bit in enumerate(bits[: width - signed]):
            lines.append(f"{name} |= ({bit}) << {place};" if place else f"{unsigned} {name} = {bit};")
        if not signed:
            return lines, Value(name, unsigned, 0, high)
        lines.append(f"const {unsigned} {name}_sign = {bits[-1]};")
        text = f"({ctype}){name}_sign * ({ctype}){constant(-high - 1)}"
        return lines, Value(f"({ctype}){name} + ({text})" if high else text, ctype, -high - 1, high, True)


def gates_value(body: FunctionBody, node: int) -> Value:
    """Add the statements of a GATES node, and return its value."""
    args, array = body.graph[node].args, body.name("signals")
    gates = write_gates(body.unit, gates_of(body.graph[node]), "uint8_t", array)
    inputs = [body.converted(body.value(arg), "uint8_t") for arg in args]
    body.lines += ["/* The inputs of a network of logic gates, whose outputs are the bits of a number. */"]
    body.lines.append(f"uint8_t {array}[{gates.slots}];")
    for slot, (arg, text) in enumerate(zip(args, inputs, strict=True), 1):
        body.add(f"{array}[{slot}] = {text};", body.meaning(arg, 1, True))
    lines, value = gates.number(body.name("output"), 0, body.graph[node].high.bit_length(), False)
    body.lines += [*gates.calls, *lines]
    body.unit.spend(body.unit.code(8 * (len(args) + len(lines)), 4 * (len(args) + len(lines))))
    return value


def constant_time_answer(
    unit: TranslationUnit, circuit: Circuit, inputs: Sequence[Variable], ctype: str
) -> list[str]:
    """Write the body of a `predict` function that takes the same steps on every input."""
    gates, lines = _one_row(unit, circuit, inputs, slice(circuit.output_bits))
    last, answer = gates.number("answer", 0, circuit.output_bits, is_signed(circuit.labels))
    return [*lines, *last, f"return {answer.converted(ctype)};"]


def constant_time_scores(
    unit: TranslationUnit, circuit: Circuit, inputs: Sequence[Variable], ctype: str
) -> list[str]:
    """Write the body of a `scores` function that takes the same steps on every input."""
    assert circuit.scores is not None
    (gates, lines), bits = (
        _one_row(unit, circuit, inputs, slice(circuit.output_bits, None)),
        circuit.scores.bits,
    )
    for at in range(len(circuit.scores.nodes)):
        last, score = gates.number(f"score_{at}", at * bits, bits, True)
        lines += [*last, f"scores[{at}] = {score.converted(ctype)};"]
    return lines


def batch(unit: TranslationUnit, circuit: Circuit, inputs: Sequence[Variable], ctype: str) -> list[str]:
    """Write the body of `predict_batch`, which transposes and evaluates 64 rows at a time."""
    form, unit.form = unit.form, "fast"
    gates = _gates(unit, circuit, slice(circuit.output_bits), "uint64_t")
    unit.form = form
    unit.helpers.add("transpose")
    fields = _input_fields(unit, circuit, inputs)
    parts = [
        f"({field} >> {place})" if place else field for field, bits in fields for place in range(0, bits, 8)
    ]
    gather = [
        f"const {unit.style.name}_input *const input = &inputs[done + ((row < rows) ? row : 0u)];",
        *(f"bytes[{at}][row] = (uint8_t){part};" for at, part in enumerate(parts)),
    ]
    last, answer = gates.number("answer", 0, circuit.output_bits, is_signed(circuit.labels), "lane")
    lane = "const unsigned lane = ((row % 8u) * 8u) + (row / 8u);"
    each = [
        "const unsigned rows = ((count - done) < 64u) ? (unsigned)(count - done) : 64u;",
        *loop("row", 64, gather),
        *block(
            f"for (size_t at = 0u; at < {len(parts)}u; at++)",
            ["transpose(bytes[at], &words[1u + (8u * at)]);"],
        ),
        *gates.calls,
        *block(
            "for (unsigned row = 0u; row < rows; row++)",
            [lane, *last, f"answers[done + row] = {answer.converted(ctype)};"],
        ),
        "done += rows;",
    ]
    arrays = [f"uint8_t bytes[{len(parts)}][64];", f"uint64_t words[{gates.slots}];", "size_t done = 0u;"]
    return [*arrays, *block("while (done < count)", each)]


def write_gates(unit: TranslationUnit, aig: Aig, word: str, array: str) -> GateCode:
    """Allocate slots for the signals, and add the functions that evaluate the gates to `unit`.

    `word` is the C type of a slot, and `array` the name of the caller's array.
    """
    fanins, outputs, first = aig.fanins.tolist(), aig.outputs.tolist(), aig.n_inputs + 1
    last_read = {literal >> 1: gate for gate, pair in enumerate(fanins) for literal in pair}
    last_read |= {literal >> 1: len(fanins) for literal in [0, *outputs]}
    slots, free, count = list(range(first)), list[int](), first
    for gate, pair in enumerate(fanins):  # a slot is used again once its last reader has run
        free += {slots[literal >> 1]: None for literal in pair if last_read[literal >> 1] == gate}
        slots.append(free.pop() if free else count)
        count = max(count, slots[-1] + 1)

    calls = [f"{array}[0] = 0u;"]

    def call(lines: Sequence[str]) -> None:
        comment = "Logic gates. The lowest bit of each word is a signal." if word == "uint8_t" else ""
        calls.append(f"{unit.function('gates', f'{word} words[]', lines, comment)}({array});")

    def as_statements() -> None:
        for start in range(0, len(fanins), _GATES_PER_PART):
            stop, lines = min(start + _GATES_PER_PART, len(fanins)), []
            for signal in range(first + start, first + stop):
                a, b = (
                    "~" * (literal & 1)
                    + (
                        f"g{literal >> 1}"
                        if literal >> 1 >= first + start
                        else f"words[{slots[literal >> 1]}]"
                    )
                    for literal in fanins[signal - first]
                )
                lines.append(f"const {word} g{signal} = ({word})({a} & {b});")
                if last_read.get(signal, stop) >= stop:
                    lines.append(f"words[{slots[signal]}] = g{signal};")
            call(lines)

    options = []
    if len(fanins) <= _MAX_GATES_AS_STATEMENTS:
        options.append(Option(unit.code(10 + 6 * len(fanins), 6 + 3 * len(fanins)), as_statements, False))
    if len(fanins) > 1:
        rows = [
            (slots[first + gate], slots[a >> 1], a & 1, slots[b >> 1], b & 1)
            for gate, (a, b) in enumerate(fanins)
        ]
        table = PackedTable.of_rows(unit, "gate", "target a not_a b not_b", rows, len(rows))
        cost = table.cost.plus(unit.code(40, 14 * len(rows)))
        options.append(Option(cost, lambda: call(_interpreter(table, len(rows), word))))
    unit.write(unit.cheapest(options))
    unit.spend(CodeCost(ram=count * size_of(word)))
    return GateCode(count, calls, [(f"{array}[{slots[at >> 1]}]", bool(at & 1)) for at in outputs])


def _interpreter(table: PackedTable, count: int, word: str) -> list[str]:
    """Write the loop that evaluates a packed table of `count` gates."""
    lines, gate = table.load(
        "at", Names(), "AND gates: where each reads its inputs, which it inverts, and its output."
    )
    wide = "uint64_t" if word == "uint64_t" else "unsigned"
    for name in "ab":
        mask = f"({word})(({wide})0u - {gate[f'not_{name}'].cast(wide)})"
        lines.append(f"const {word} input_{name} = ({word})(words[{index(gate[name])}] ^ {mask});")
    return loop("at", count, [*lines, f"words[{index(gate['target'])}] = ({word})(input_a & input_b);"])


def _one_row(
    unit: TranslationUnit, circuit: Circuit, inputs: Sequence[Variable], outputs: slice
) -> tuple[GateCode, list[str]]:
    """Write the statements that spread one row's bits over the slots and evaluate the gates."""
    gates, fields = _gates(unit, circuit, outputs, "uint8_t"), _input_fields(unit, circuit, inputs)
    starts = accumulate((bits for _, bits in fields), initial=1)
    spreads = [
        f"spread({field}, {bits}u, &words[{start}]);"
        for (field, bits), start in zip(fields, starts, strict=False)
    ]
    unit.helpers.add("spread")
    hidden = [  # avr-gcc -O2 does so
        "volatile unsigned one = 1u; /* a compiler may branch on what it knows to be one bit */",
        "const unsigned lowest_bit = one;",
    ]
    lines = [f"uint8_t words[{gates.slots}];", *spreads, *gates.calls, *hidden]
    return gates._replace(mask="lowest_bit"), lines


def _gates(unit: TranslationUnit, circuit: Circuit, outputs: slice, word: str) -> GateCode:
    module = replace(circuit.module, outputs=circuit.module.outputs[outputs])
    return write_gates(unit, _on_fields(module, circuit.box), word, "words")


def _on_fields(module: Aig, box: Box) -> Aig:
    """Put gates before the module that saturate each C field to its port, which may be narrower."""
    widths = box.each("wire.field.bits").tolist()
    gates, ports = AigBuilder(sum(widths)), []
    for feature, field in zip(box, split_word(gates.inputs, widths), strict=True):
        port = feature.wire
        sign = field[-1] if port.signed else 0
        spare = field[port.bits - port.signed :]
        low, high = (constant_word(end, port.bits) for end in (feature.low, feature.high))
        overflows = gates.not_equal(spare, [sign] * len(spare))
        ports += mux_word(gates, overflows, mux_word(gates, sign, low, high), field[: port.bits])
    return gates.finish(gates.embed(module, ports))


def _input_fields(
    unit: TranslationUnit, circuit: Circuit, inputs: Sequence[Variable]
) -> list[tuple[str, int]]:
    """List the bits of each field of the input struct, as an unsigned expression, and their number."""
    if circuit.box.each("wire.floating").any():
        unit.helpers.add("bits_of")
    return [
        (f"bits_of(&{text})" if ctype == "float" else f"(uint32_t){text}", feature.wire.field.bits)
        for (text, ctype, _), feature in zip(inputs, circuit.box, strict=True)
    ]
