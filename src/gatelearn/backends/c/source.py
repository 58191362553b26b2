"""Write a circuit's C header and source, and the harness through which they are checked.

`predict` is written from the word-level graph (`function`), unless a lookup table of the answers is smaller,
or is faster and still small (`lookup_tables`). The constant-time and batch functions evaluate the gates
(`bit_sliced`).
"""

import re
from typing import Any, Literal, NamedTuple

from gatelearn.backends import Style
from gatelearn.backends.c import bit_sliced
from gatelearn.backends.c.function import answer_lines, score_lines
from gatelearn.backends.c.lookup_tables import as_table, as_tiles
from gatelearn.backends.c.macros import answer_type, constants, interface_hash, model_id
from gatelearn.backends.c.writer import BYTES_PER_LINE, Cost, TranslationUnit, integer_type, literal, number
from gatelearn.backends.text import c_type, port_names, render
from gatelearn.ir.box import Box
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.graph import Graph
from gatelearn.ir.outputs import Scale

PLAIN = Style()
_MAX_TABLE_BITS = 2**18
_TABLE_BYTES_FOR_SPEED = 1024  # for speed, a table this small is always worth its flash
_TILES_GROWTH = 2  # two loads in place of a tree walk are worth this many times the flash
_NODES_PER_FEATURE = 6  # below this, a graph is quicker than computing an index into a table


def write_header(circuit: Circuit, style: Style = PLAIN) -> str:
    """Write `NAME.h`: the input struct, its setters, the macros and the prototypes."""
    return render("model.h", model_id=model_id(circuit), **context(circuit, style))


def write_source(circuit: Circuit, style: Style = PLAIN) -> str:
    """Write `NAME.c`: the tables, and the functions that the header declares."""
    values = context(circuit, style)
    ctype, score_type, scores = values["answer_type"], values["score_type"], circuit.scores
    if style.constant_time:
        bodies = {"predict": bit_sliced.constant_time_answer(unit := TranslationUnit(style), circuit, ctype)}
    else:
        unit, lines = _best_answer(circuit, style, ctype)
        bodies = {"predict": lines}
    if scores and style.constant_time:
        bodies["scores"] = bit_sliced.constant_time_scores(unit, circuit, score_type)
    elif scores:
        bodies["scores"] = score_lines(unit, circuit.graph, circuit.box, scores.nodes, score_type)
    if style.batch:
        bodies["batch"] = bit_sliced.batch(unit, circuit, ctype)
    code = "".join([*unit.definitions, *(line for lines in bodies.values() for line in lines)])
    return render("model.c", definitions=unit.definitions, bodies=bodies, code=code, **values)


def estimate(
    graph: Graph, box: Box, device: str = "cortex-m0", optimize: Literal["size", "speed"] = "size"
) -> Cost:
    """Estimate what the graph takes as the C function `predict`, without gates or a compiler."""
    lines = answer_lines(unit := TranslationUnit(Style(optimize=optimize)), graph, box, "int")
    return Cost(unit.size + BYTES_PER_LINE * len(lines), 32, 4 * len(graph))


def write_harness(circuit: Circuit, header: bytes, style: Style = PLAIN) -> str:
    """Write the program through which `verify` calls each function that `header` declares."""
    return render("harness.c", has_setters=has_setters(header, style), **context(circuit, style))


class Setter(NamedTuple):
    """A function of the header that stores an integer in a field, saturated to `low..high`."""

    function: str
    field: str
    field_type: str
    value_type: str
    low: int
    high: int


def setters(box: Box, name: str) -> list[Setter]:
    """List a setter for each integer field. Its range leaves out the code for a missing value."""
    return [
        Setter(
            f"{name}_set_{field}",
            field,
            c_type(port),
            "int32_t" if port.high < 2**31 else "int64_t",
            port.low + (feature.missing and port.signed),
            port.high - (feature.missing and not port.signed),
        )
        for field, feature in zip(port_names(box), box, strict=True)
        if not (port := feature.wire).floating
    ]


def has_setters(header: bytes, style: Style) -> bool:
    """Whether the header has setters. One of 0.2.0 has none, and nor has one with only float fields."""
    return re.search(rb"\bvoid %b_set_in_\w+\(" % style.name.encode(), header) is not None


def has_quantiser(circuit: Circuit) -> bool:
    """Whether the header needs `quantize`, as some feature's readings are not its port's integers."""
    return not circuit.box.each("whole").all()


def context(circuit: Circuit, style: Style) -> dict[str, Any]:
    """Return the variables that the templates of the C files use."""
    labels = circuit.labels
    texts = [] if isinstance(labels, Scale) else [str(label).encode() for label in labels]
    return {
        "circuit": circuit,
        "style": style,
        "name": style.name,
        "NAME": style.name.upper(),
        "fields": list(zip(port_names(circuit.box), circuit.box, strict=True)),
        "constants": constants(circuit, style.name),
        "interface_hash": interface_hash(circuit),
        "setters": setters(circuit.box, style.name),
        "has_quantiser": has_quantiser(circuit),
        "answer_type": answer_type(labels),
        "score_type": circuit.scores and integer_type(0, 2 ** (circuit.scores.bits - 1) - 1),
        "label_bytes": 1 + max(map(len, texts), default=0),
        "number": number,
        "literal": literal,
    }


def _best_answer(circuit: Circuit, style: Style, ctype: str) -> tuple[TranslationUnit, list[str]]:
    """Write `predict` from the graph, or from a lookup table if that is smaller, or faster and small."""

    def written(graph: Graph) -> tuple[TranslationUnit, list[str], int]:
        lines = answer_lines(unit := TranslationUnit(style), graph, circuit.box, ctype)
        return unit, lines, unit.size + BYTES_PER_LINE * len(lines)

    unit, lines, size = written(circuit.graph)
    if not unit.for_size:
        is_slow = len(circuit.graph) > _NODES_PER_FEATURE * len(circuit.box)
        size = max(size, _TABLE_BYTES_FOR_SPEED) * is_slow
    if circuit.box.size * circuit.output_bits <= min(8 * size, _MAX_TABLE_BITS):
        table_unit, table_lines, table_size = written(as_table(circuit))
        if table_size < size:
            return table_unit, table_lines
    if not unit.for_size and size and (tiles := as_tiles(circuit, 8 * _TILES_GROWTH * size)) is not None:
        return written(tiles)[:2]
    return unit, lines
