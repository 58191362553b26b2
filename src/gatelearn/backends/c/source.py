"""Write a circuit's C header and source, and the harness through which they are checked.

`predict` is written from the word-level graph (`function`), unless a lookup table of the answers is smaller,
or is faster and still small (`lookup_tables`). The constant-time and batch functions evaluate the gates
(`bit_sliced`). The choice is made by estimate, so that it needs no compiler, unless the circuit records the
form that measured best on its device.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from gatelearn.backends import Style
from gatelearn.backends.c import bit_sliced, stream
from gatelearn.backends.c.body import FunctionBody
from gatelearn.backends.c.expressions import arithmetic_type, constant, indented, number, size_of
from gatelearn.backends.c.function import answer_lines, array_lines, needs_inputs, new_body
from gatelearn.backends.c.heading import described_fields, heading_lines
from gatelearn.backends.c.lookup_tables import as_table, as_tiles
from gatelearn.backends.c.macros import (
    TENSOR,
    answer_type,
    class_macros,
    constants,
    field_names,
    interface_hash,
    is_tensor,
    model_id,
)
from gatelearn.backends.c.writer import (
    DEFAULT_FORMS,
    DEVICES,
    FORMS,
    Array,
    CodeCost,
    TranslationUnit,
    Variable,
)
from gatelearn.backends.text import c_string, c_type, port_names, render
from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.ir.circuit import Circuit, word_level_circuit
from gatelearn.ir.graph import Graph, Op
from gatelearn.ir.layers import has_layers
from gatelearn.ir.outputs import Scale, vector_size

PLAIN = Style()
LOOKUP, TILES = "lookup", "tiles"  # forms beside those of `writer.FORMS`

_MAX_TABLE_BITS = 2**18
_TABLE_BYTES_FOR_SPEED = 1024  # for speed, a table this small is always worth its flash
_TILES_GROWTH = 2  # two loads in place of a tree walk are worth this many times the flash
_OBSCURITY = 64  # of a table of answers, as in `writer.Option`
_BYTES_WORTH_TILING = 400
_STEPS_TO_INDEX = 12  # instructions for each feature, to find a point's entry
_MIN_FIELDS_SET_AT_ONCE = 8
_CALL = CodeCost(flash=8, ram=24, instructions=4)


class CSource(NamedTuple):
    """The public functions of a C file, as their statements by name, and all that they need."""

    unit: TranslationUnit
    form: str
    bodies: dict[str, list[str]]
    cost: CodeCost  # estimated, of `predict` and any `scores`


def write_header(circuit: Circuit, style: Style = PLAIN) -> str:
    """Write `NAME.h`: the input struct, its setters, the macros and the prototypes."""
    streamed = circuit.stream and stream.header_text(circuit, style)
    return render("model.h", model_id=model_id(circuit), streamed=streamed, **context(circuit, style))


def write_source(circuit: Circuit, style: Style = PLAIN) -> str:
    """Write `NAME.c`: the tables, and the functions that the header declares."""
    return source_text(circuit, chosen_source(circuit, style))


def write_harness(circuit: Circuit, header: bytes, style: Style = PLAIN) -> str:
    """Write the program through which `verify` calls each function that `header` declares."""
    return render("harness.c", declared=declared_functions(header, style), **context(circuit, style))


def estimate(
    graph: Graph,
    box: Box,
    device: str = "cortex-m0",
    optimize: Literal["size", "speed"] = "size",
    form: str | None = None,
) -> CodeCost:
    """Estimate what the graph takes as `predict` under a budget, without gates or a compiler."""
    circuit = word_level_circuit(box, Scale.of(graph), graph)
    return _from_graph(
        circuit,
        Style(optimize=optimize, device=device),
        form or ("small" if optimize == "size" else "fast"),
        graph,
    ).cost


def chosen_source(circuit: Circuit, style: Style) -> CSource:
    """Write the form that the circuit records for this style, or else the best by estimate."""
    if (record := recorded_form(circuit, style)) and (
        found := source_in_form(circuit, replace(style, device=record["device"]), record.get("form"))
    ):
        return found
    own = _from_graph(circuit, style, DEFAULT_FORMS[style.optimize], circuit.graph)
    return min(
        [own, *_lookups(circuit, style, own.cost)],
        key=lambda source: own.unit.price(source.cost, _OBSCURITY * (source is not own)),
    )


def smallest_in_c(circuits: Sequence[Circuit]) -> Circuit:
    """Return the circuit whose graph takes the least flash, by estimate."""
    ordered = sorted(circuits, key=lambda circuit: len(circuit.graph))
    best, flash = ordered[0], estimate(ordered[0].graph, ordered[0].box).flash if ordered[1:] else 0
    for other in ordered[1:]:  # a node takes at least a byte, so a large BDD need not be written
        if len(other.graph) < flash and (own := estimate(other.graph, other.box).flash) < flash:
            best, flash = other, own
    return best


def with_smallest_graph(circuit: Circuit, others: Sequence[Circuit]) -> Circuit:
    """Keep a circuit's gates, but take the graph that makes the smallest C among those of its function.

    `others` are circuits of the same model. Those that are exact on the same box have the same function.
    """
    labels = circuit.labels
    low, high = (labels.low, labels.high) if isinstance(labels, Scale) else (0, len(labels) - 1)
    equals = [
        other
        for other in others
        if other.graph is not circuit.graph
        and not (circuit.margin or other.margin or circuit.scores)
        and other.box == circuit.box
        and low <= other.graph[-1].low <= other.graph[-1].high <= high
    ]
    return replace(circuit, graph=smallest_in_c([circuit, *equals]).graph) if equals else circuit


def recorded_form(circuit: Circuit, style: Style) -> dict[str, str] | None:
    """Return the circuit's record of a measured form, if that was for the style's goal and device."""
    record = {key: str(value) for key, value in (circuit.provenance.c_form or {}).items()}
    is_for_device = record.get("device") in DEVICES and style.device in (None, record["device"])
    return record if is_for_device and record.get("optimize") == style.optimize else None


def all_sources(circuit: Circuit, style: Style) -> list[CSource]:
    """Write the circuit in each form that differs from those before it, starting with the style's own."""
    sources: dict[str, CSource] = {}
    for form in dict.fromkeys([DEFAULT_FORMS[style.optimize], *FORMS]):
        source = _from_graph(circuit, style, form, circuit.graph)
        sources.setdefault(repr((source.unit.definitions, source.bodies)), source)
    return [*sources.values(), *_lookups(circuit, style, next(iter(sources.values())).cost)]


def source_text(circuit: Circuit, source: CSource) -> str:
    """Add the functions whose cost no form is chosen by, and write the file. A source can be written once."""
    unit, bodies = source.unit, dict(source.bodies)
    values = context(circuit, unit.style)
    if unit.style.batch:
        bodies["batch"] = bit_sliced.batch(unit, circuit, _inputs(circuit), values["answer_type"])
    if circuit.top_feature is not None:
        bodies["top_feature"] = answer_lines(_body(unit, circuit, circuit.top_feature), "int")
    streamed = circuit.stream and stream.source_text(unit, circuit)
    if not isinstance(circuit.labels, Scale):
        unit.helpers.add("READ_TEXT")
    graphs = [circuit.graph, circuit.top_feature or ()]
    graphs += (
        [circuit.stream.features, *(graph for _, graph in circuit.stream.stages)] if circuit.stream else []
    )
    if source.form == TILES or any(node.op in (Op.SHIFT, Op.LAYER) for graph in graphs for node in graph):
        unit.helpers.add("signed_shift")
    texts = {name: "\n".join(indented(lines)) for name, lines in bodies.items()}
    heading = "\n".join(f" * {line}".rstrip() for line in heading_lines(circuit, unit.style))
    return render("model.c", heading=heading, prelude=unit.text(), bodies=texts, streamed=streamed, **values)


def source_in_form(circuit: Circuit, style: Style, form: str | None) -> CSource | None:
    """Write the circuit in one form, or return None if it has no such form."""
    if form in FORMS:
        return _from_graph(circuit, style, form, circuit.graph)
    own = _from_graph(circuit, style, DEFAULT_FORMS[style.optimize], circuit.graph)
    return next((source for source in _lookups(circuit, style, own.cost) if source.form == form), None)


def _lookups(circuit: Circuit, style: Style, own: CodeCost) -> Iterator[CSource]:
    """Yield the tables of answers that may beat code of the cost `own`."""
    box, for_speed = circuit.box, style.optimize == "speed"
    if style.constant_time or vector_size(circuit.labels) or has_layers(circuit.graph):
        return
    room = max(own.flash, _TABLE_BYTES_FOR_SPEED * for_speed)
    is_dear = own.instructions > _STEPS_TO_INDEX * len(box) if for_speed else own.flash > _BYTES_WORTH_TILING
    if box.size * circuit.output_bits <= min(8 * room, _MAX_TABLE_BITS):
        yield _from_graph(circuit, style, "small", as_table(circuit))._replace(form=LOOKUP)
    elif is_dear and (tiles := as_tiles(circuit, int(8 * room * (_TILES_GROWTH if for_speed else 1)))):
        yield _from_graph(circuit, style, "balanced" if for_speed else "small", tiles)._replace(form=TILES)


def _from_graph(circuit: Circuit, style: Style, form: str, graph: Graph) -> CSource:
    """Write `predict` from a graph of the circuit's answer, and any `scores` from the circuit's own."""
    unit, scores, inputs = TranslationUnit(style, form), circuit.scores, _inputs(circuit)
    ctype, bodies = answer_type(circuit.labels), {}
    if vector_size(circuit.labels) and (style.constant_time or style.batch):
        raise InputError(
            "--constant-time and --batch need an answer that is one number, not a vector; drop them"
        )
    if style.constant_time:
        bodies["predict"] = bit_sliced.constant_time_answer(unit, circuit, inputs, ctype)
        if scores:
            bodies["scores"] = bit_sliced.constant_time_scores(unit, circuit, inputs, _score_type(circuit))
        return CSource(unit, form, bodies, unit.cost.plus(_CALL))

    body = _body(unit, circuit, graph, class_macros(circuit.labels, style.name))
    if scores:
        ends = [end for node in scores.nodes for end in circuit.graph[node][-2:]]
        array = Array.local("scores", _score_type(circuit), min(ends), max(ends))
        bodies["scores"] = array_lines(_body(unit, circuit, circuit.graph, body.classes), scores.nodes, array)
        unit.spend(_CALL)
        if graph is circuit.graph and form != "fast" and not needs_inputs(graph, scores.nodes):
            body.lines += [
                f"{array.ctype} scores[{style.name.upper()}_SCORES];",
                f"{style.name}_scores(input, scores);",
            ]
            body.hold(scores.nodes, array)
            unit.spend(CodeCost(8, len(scores.nodes) * size_of(array.ctype), 4))
        else:  # only `predict` is timed
            unit.cost = unit.cost._replace(instructions=0)
    if vector_size(circuit.labels):
        bodies["predict"] = array_lines(body, graph[-1].args, Array.local("outputs", ctype, *graph[-1][-2:]))
    else:
        bodies["predict"] = answer_lines(body, ctype)
    return CSource(unit, form, bodies, unit.cost.plus(_CALL))


def _inputs(circuit: Circuit) -> list[Variable]:
    """List the fields of the input struct. A stream keeps its features in range, so they need no clamp."""
    return [
        Variable(f"input->{field}", c_type(feature.wire), None if circuit.stream else feature)
        for field, feature in zip(field_names(circuit), circuit.box, strict=True)
    ]


def _body(unit: TranslationUnit, circuit: Circuit, graph: Graph, classes: Sequence[str] = ()) -> FunctionBody:
    return new_body(unit, graph, _inputs(circuit), circuit.box.features, classes)


def _score_type(circuit: Circuit) -> str:
    return arithmetic_type(0, 2 ** (circuit.scores.bits - 1) - 1) if circuit.scores else ""


class Setter(NamedTuple):
    """A function of the header that stores an integer in a field, saturated to `low..high`."""

    function: str
    field: str
    field_type: str
    value_type: str
    low: int
    high: int


def setters(circuit: Circuit, name: str) -> list[Setter]:
    """List a setter for each integer field. Its range leaves out the code for a missing value."""
    if circuit.stream or is_tensor(circuit):
        return []
    return [
        Setter(
            f"{name}_set_{field}",
            field,
            c_type(port),
            "int32_t" if port.high < 2**31 else "int64_t",
            port.low + (feature.missing and port.signed),
            port.high - (feature.missing and not port.signed),
        )
        for field, feature in zip(port_names(circuit.box), circuit.box, strict=True)
        if not (port := feature.wire).floating
    ]


def declared_functions(header: bytes, style: Style) -> set[str]:
    """Return which optional functions a header declares. One of 0.2.0 has none of them."""
    pattern = rf"^(?:static inline )?\w+ {style.name}_(set_in|set_fields|predict_at|top_feature)\w*\("
    return set(re.findall(pattern, header.decode(errors="replace"), re.MULTILINE))


def has_quantiser(circuit: Circuit) -> bool:
    """Whether the header needs `quantize`, as some feature's readings are not its port's integers."""
    return not (circuit.stream or circuit.box.each("whole").all())


def threshold(circuit: Circuit) -> int | None:
    """Return the bound at which a lone score gives the second class, if that decides the answer."""
    answer, scores = circuit.graph[-1], circuit.scores
    return answer.values[0] if scores and answer.op is Op.AT_LEAST and scores.nodes == answer.args else None


def literal(value: float) -> str:
    """Write a macro's value so that it stays whole in any expression, and an integer also in `#if`."""
    return f"({value + 1} - 1)" if value == -(2**31) else f"({value})" if value < 0 else str(value)


def _label_literal(label: Any) -> str:
    """Write a label as a string, which MISRA has end after an escape sequence unless another follows."""
    return re.sub(r'(\\[0-7]{3})(?=[^\\"])', r'\1" "', c_string(label))


def context(circuit: Circuit, style: Style) -> dict[str, Any]:
    """Return the variables that the templates of the C files use."""
    labels, found = circuit.labels, setters(circuit, style.name)
    texts = [] if isinstance(labels, Scale) else [str(label).encode() for label in labels]
    are_alike = (
        len(found) == len(circuit.box) >= _MIN_FIELDS_SET_AT_ONCE and len({each[2:] for each in found}) == 1
    )
    return {
        "circuit": circuit,
        "style": style,
        "name": style.name,
        "NAME": style.name.upper(),
        "fields": list(zip(field_names(circuit), circuit.box, strict=True)),
        "members": described_fields(circuit),
        "tensor": TENSOR * is_tensor(circuit),
        "outputs": vector_size(labels),
        "constants": constants(circuit, style.name),
        "interface_hash": interface_hash(circuit),
        "setters": found,
        "common_setter": found[0] if are_alike else None,
        "has_quantiser": has_quantiser(circuit),
        "answer_type": answer_type(labels),
        "score_type": _score_type(circuit),
        "threshold": threshold(circuit),
        "label_bytes": 1 + max(map(len, texts), default=0),
        "number": number,
        "constant": constant,
        "literal": literal,
        "label_literal": _label_literal,
    }
