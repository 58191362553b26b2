"""Work out what the header declares: the fields, macros for classes, categories and units, and two hashes.

The interface hash changes only when firmware would have to, so firmware can assert it at compile time. The
model's ID changes whenever the circuit's function does.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

from gatelearn.backends.c.expressions import arithmetic_type, storage_type
from gatelearn.backends.text import as_word, in_comment, port_names
from gatelearn.ir.box import Box
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.feature import Feature, as_fraction
from gatelearn.ir.graph import Graph
from gatelearn.ir.layers import has_layers
from gatelearn.ir.outputs import Labels, Scale, vector_size

_INT32_MAX = 2**31 - 1
_RATIO_ERROR = 1e-9

TENSOR = "in_x"  # the one field of a network's input, if that is an array


class Macro(NamedTuple):
    """One `#define`, with the text of any comment after it."""

    macro: str
    value: int | float
    remark: str = ""


def constants(circuit: Circuit, name: str) -> list[Macro]:
    """List the macros for units, missing values, classes and categories.

    Of texts that would share a macro, the one with the lowest number has it. A rebuild numbers new classes
    and categories after the old ones, so these keep their macros.
    """
    found: dict[str, Macro] = {}
    for word, value, remark in _macros(circuit):
        macro = f"{name}_{word}".upper()
        found.setdefault(macro, Macro(macro, value, remark))
    return list(found.values())


def class_macros(labels: Labels, name: str) -> list[str]:
    """Return each class's macro, or its number if it has none of its own."""
    if isinstance(labels, Scale):
        return []
    texts = list(map(str, range(len(labels))))
    owners = {macro.upper(): int(number) for macro, number, _ in reversed(list(_numbered("class", labels)))}
    for macro, number in owners.items():
        texts[number] = f"{name.upper()}_{macro}"
    return texts


def is_tensor(circuit: Circuit) -> bool:
    """Whether the input is one array: a network's features that have no names, and are otherwise alike."""
    box = circuit.box
    if box.named or circuit.stream or not has_layers(circuit.graph):
        return False
    return len({replace(feature, name="") for feature in box}) == 1


def field_names(circuit: Circuit) -> list[str]:
    """Return each feature's member of the input struct."""
    return (
        [f"{TENSOR}[{at}]" for at in range(len(circuit.box))]
        if is_tensor(circuit)
        else port_names(circuit.box)
    )


def answer_type(labels: Labels) -> str:
    """Return the C type that `predict` returns, or stores if the answer is a vector."""
    if not isinstance(labels, Scale):
        return arithmetic_type(0, len(labels) - 1)
    if vector_size(labels):
        return storage_type(labels.low, labels.high)
    return arithmetic_type(0, max(-labels.low, labels.high))


def interface_hash(circuit: Circuit) -> str:
    """Hash what firmware relies on, as a C constant. Ranges, classes and categories may grow under it."""
    labels, stream = circuit.labels, circuit.stream
    output: tuple[Any, ...] = (
        answer_type(labels),
        float(labels.step) if isinstance(labels, Scale) else "class",
    )
    output += (vector_size(labels),) * bool(vector_size(labels))
    if stream:  # its features may change under the firmware
        timing = stream.rate and float(stream.rate), stream.is_clip
        return _digest([output, timing, *port_names(stream.channels), *map(_meaning, stream.channels)])
    return _digest([output, *field_names(circuit), *map(_meaning, circuit.box)])


def model_id(circuit: Circuit) -> str:
    """Hash the function that the circuit computes, as a C constant. Optimising its gates leaves it alone."""
    labels, scores = circuit.labels, circuit.scores
    items = [
        interface_hash(circuit),
        [] if isinstance(labels, Scale) else list(map(str, labels)),
        scores and (float(scores.unit), *map(int, scores.nodes)),
        *_ranges(circuit.box),
        *_nodes(circuit.graph),
    ]
    if stream := circuit.stream:
        numbers = [
            stream.window or 0,
            stream.hop,
            stream.smoothing,
            *(each.reset for each in stream.registers),
        ]
        items += [list(map(int, numbers)), *_ranges(stream.channels), *_nodes(stream.features)]
        items += [(int(every), *_nodes(graph)) for every, graph in stream.stages]
    return _digest(items)


def _ranges(box: Box) -> Iterator[Any]:
    return ((int(each.low), int(each.top), *map(str, each.categories)) for each in box)


def _nodes(graph: Graph) -> Iterator[Any]:
    return ((node.op.name, [*map(int, node.args)], [*map(int, node.values)]) for node in graph)


def _meaning(feature: Feature) -> tuple[Any, ...]:
    """Describe what a field's values mean, for the interface hash.

    The lowest value of a signed field is never a reading, and the highest of a categorical one never a
    category. So there the missing value's code is part of the interface even before any value is missing. In
    an unsigned number it is an ordinary reading until then.
    """
    has_mark = feature.missing or feature.wire.signed or feature.categories
    unit = "category" if feature.categories else (float(feature.step), float(feature.origin) + 0.0)
    return str(feature.name), str(feature.wire), unit, feature.wire.missing_value if has_mark else None


def _digest(items: Iterable[Any]) -> str:
    return f"0x{hashlib.sha256(ascii(list(items)).encode()).hexdigest()[:8]}"


def _macros(circuit: Circuit) -> Iterator[Macro]:
    """Yield the macros without the model's prefix, and before duplicates are dropped."""
    box = circuit.stream.channels if circuit.stream else circuit.box
    fields = (
        [(TENSOR, box.features[0])] if is_tensor(circuit) else list(zip(port_names(box), box, strict=True))
    )
    for port, feature in fields:
        if not feature.categories:
            offset = feature.offset
            is_whole = offset.is_integer() and abs(offset) < 2**53
            yield Macro(f"{port}_scale", float(feature.step))
            yield from _ratio(f"{port}_scale", feature.step)
            yield Macro(f"{port}_offset", int(offset) if is_whole else offset)
            yield from () if is_whole else _ratio(f"{port}_offset", offset)
        if feature.missing and not feature.wire.floating:
            yield Macro(f"{port}_gap", feature.wire.missing_value)
    for port, feature in fields:
        yield from _numbered(f"{port}_is", feature.categories)
    if isinstance(circuit.labels, Scale):
        yield from _ratio("step", circuit.labels.step)
    else:
        yield from _numbered("class", circuit.labels)


def _ratio(word: str, value: float) -> Iterator[Macro]:
    """Give the value as a ratio of 32-bit integers, if one is right to nine digits."""
    exact = as_fraction(value)
    ratio = exact.limit_denominator(max(1, int(_INT32_MAX / max(Fraction(1), abs(exact)))))
    if abs(ratio.numerator) <= _INT32_MAX and abs(ratio - exact) <= _RATIO_ERROR * abs(exact):
        yield Macro(f"{word}_num", ratio.numerator)
        yield Macro(f"{word}_den", ratio.denominator, "" if ratio == exact else "the ratio is rounded")


def _numbered(prefix: str, texts: Any) -> Iterator[Macro]:
    for number, text in enumerate(map(str, texts)):
        if word := as_word(f"minus {text}" if text.startswith("-") else text.casefold()):
            yield Macro(f"{prefix}_{word}", number, "" if word == text else in_comment(text))
