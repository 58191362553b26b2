"""Seeded graphs of the shapes that the C writer rolls into loops, and a program that runs many at once."""

import re
import subprocess
from dataclasses import replace
from functools import reduce

import numpy as np

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.backends.c.source import all_sources, source_text, write_header
from gatelearn.backends.text import c_type, port_names
from gatelearn.devices.microcontroller import run_on
from gatelearn.eda.tools import c_compiler
from gatelearn.ir.circuit import word_level_circuit
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.outputs import Scale
from gatelearn.ir.simulation import port_vectors, random_points
from tests.samples import random_box, random_graph

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror"]
SANITISED = ["-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]  # a trap needs no runtime library
MAX_FEATURES = 12


def any_box(generator):
    """Of one port type or several, on whole ports or a part of them."""
    count, kind = int(generator.integers(2, MAX_FEATURES + 1)), generator.integers(5)
    wires = [
        PortType(int(generator.choice([8, 12, 16, 32])), bool(generator.integers(2))) for _ in range(count)
    ]
    features = []
    for at, wire in enumerate(wires if kind == 0 else wires[:1] * count):
        low, high = wire.low, wire.high
        if kind != 1:
            low = int(generator.integers(low, high - 100) if kind == 2 else max(low, -40))
            high = min(high - 1, low + int(generator.choice([1, 90, 3000])))
        missing = kind == 0 and generator.random() < 0.3 and wire.holds(low, high, True)
        features.append(Feature(f"f{at}", low, high, wire, step=0.5, missing=bool(missing)))
    return gl.Box(features)


def weights(generator, count, bits, zeros):
    drawn = generator.integers(-(2**bits), 2**bits + 1, count) * (generator.random(count) >= zeros)
    return drawn.tolist()


def layers(generator, graph, box):
    """Dense and sparse layers, with scaled inputs and every step that a unit can take."""
    bits, zeros = int(generator.choice([1, 3, 7, 14, 20])), generator.choice([0, 0.1, 0.7])
    nodes = [graph.input(at) for at in range(len(box))]
    if generator.random() < 0.5:
        nodes = [
            graph.weighted([(1, node)], -graph.bounds(node)[0] * int(generator.integers(2))) for node in nodes
        ]
        nodes = [graph.shift(node, int(generator.integers(3))) for node in nodes]
    for _ in range(generator.integers(3)):
        powers = (1 << generator.integers(0, generator.choice([1, 6]), len(nodes))).tolist()
        step, units = generator.integers(5), []
        for _ in range(generator.integers(1, 9)):
            row = np.multiply(weights(generator, len(nodes), bits, zeros), powers).tolist()
            unit = graph.weighted(zip(row, nodes, strict=True), int(generator.integers(-999, 999)))
            unit = (
                graph.absolute(unit)
                if step == 0
                else graph.maximum(unit, graph.constant(0))
                if step < 3
                else unit
            )
            low, high = graph.bounds(unit)
            unit = graph.shift(unit, max(int(generator.integers(3)), max(-low, high).bit_length() - 15))
            unit = graph.clamp(unit, -100, 300) if step in (2, 3) else unit
            units.append(graph.product(unit, unit) if step == 3 and bits < 8 else unit)
        nodes = units
    scores = [
        graph.weighted(
            zip(weights(generator, len(nodes), bits, zeros), nodes, strict=True), int(generator.integers(99))
        )
        for _ in range(generator.choice([1, 1, 3, 6]))
    ]
    if generator.random() < 0.3 and max(max(map(abs, graph.bounds(node))) for node in nodes) < 2**20:
        squares = [(1, graph.product(node, node)) for node in nodes]
        return [graph.weighted([*squares, (-8, reduce(graph.maximum, scores))])]
    return scores


def trees(generator, graph, box):
    """Forests, boosted trees, decision diagrams and clauses."""
    kind, count, bits = (
        generator.integers(4),
        int(generator.choice([1, 3, 10])),
        generator.choice([1, 6, 18, 40]),
    )

    def test():
        at = int(generator.integers(len(box)))
        feature = box.features[at]
        bit = graph.at_least(graph.input(at), int(generator.integers(feature.low, feature.top)) + 1)
        return graph.invert(bit) if generator.random() < 0.5 else bit

    def tree(depth):
        if depth == 0 or generator.random() < 0.1:
            return graph.constant(int(generator.integers(6)))
        return graph.select(test(), tree(depth - 1), tree(depth - 1))

    def diagram():
        level = [graph.constant(leaf) for leaf in range(6)]
        for _ in range(6):
            level = [
                graph.select(test(), *map(int, generator.choice(level, 2, replace=False))) for _ in range(4)
            ]
        return level[0]

    terms = [[] for _ in range(count)]
    for at in range(generator.choice([1, 4, 12]) * (6 if kind == 3 else 1)):
        if kind == 3:
            clause = graph.all_of([test() for _ in range(3)])
            terms[at % count].append((weights(generator, 1, min(bits, 6), 0)[0], clause))
            continue
        leaf = diagram() if kind == 2 else tree(4)
        for own in terms if kind == 0 else [terms[at % count]]:
            own.append((1, graph.lookup(leaf, weights(generator, 6, bits, 0.4))))
    return [graph.sum(own, int(generator.integers(9))) for own in terms]


def sample_circuit(seed):
    """Return layers, trees, or a graph with every operation, by turns. It has no gates."""
    generator = np.random.default_rng(seed)
    if seed % 3 == 2:
        graph = random_graph(seed, box := random_box(seed), 4 * (seed % 2))
        return word_level_circuit(box, np.arange(4) if seed % 2 else Scale.of(graph), graph)
    builder = GraphBuilder(box := any_box(generator))
    scores = (trees if seed % 3 else layers)(generator, builder, box)
    if len(scores) > 1:
        labels = np.array([f"c{at}" for at in range(len(scores))])
        return word_level_circuit(box, labels, builder.finish(builder.argmax(scores)))
    if generator.random() < 0.5:
        graph = builder.finish(builder.at_least(scores[0], sum(builder.bounds(scores[0])) // 2))
        return word_level_circuit(box, np.array(["no", "yes"]), graph)
    graph = builder.finish(builder.shift(scores[0], int(generator.integers(3))))
    return word_level_circuit(box, Scale.of(graph), graph)


def in_every_form(circuit, name, device=None):
    """Yield a name and the files of each form that differs. Large forms of small graphs are among them."""
    style = Style(name="any", device=device)
    for at, source in enumerate(all_sources(circuit, style)):
        texts = {".c": source_text(circuit, source), ".h": write_header(circuit, style)}
        own = f"{name}f{at}"
        yield (
            own,
            {
                end: re.sub(r"any(?=[_.])", own, text).replace("ANY_", f"{own.upper()}_")
                for end, text in texts.items()
            },
        )


def wrong_answers(cases, folder=None, device=None, count=200):
    """Run each (name, files, circuit) on rows of any values of its fields. Return the names that go wrong."""
    sources, calls, rows, expected, names = {}, [], [], [], []
    for at, (name, files, circuit) in enumerate(cases):
        sources |= {name + suffix: text for suffix, text in files.items()}
        generator, box = np.random.default_rng(at), circuit.box
        vectors = port_vectors(box, random_points(box, count, generator))
        ends = box.each("wire.field.low"), box.each("wire.field.high")
        anything = generator.integers(*ends, (count // 4, len(box)), endpoint=True)
        corners = np.where(generator.random((count // 2, len(box))) < 0.5, *ends)
        vectors = np.vstack([generator.permutation(vectors)[:count], anything, corners])
        fields = gl.Box(replace(feature, wire=feature.wire.field) for feature in box)
        answers = circuit.evaluate(box.from_ports(vectors) if fields == box else _clamped(box, vectors))
        expected += ((answers ^ answers >> 32) & 0xFFFFFFFF).tolist()
        names += [name] * len(vectors)
        rows.append(np.pad(np.insert(vectors, 0, at, axis=1), ((0, 0), (0, MAX_FEATURES - len(box)))))
        stores = "".join(
            f"input.{field} = ({c_type(feature.wire)})row[{place}]; "
            for place, (field, feature) in enumerate(zip(port_names(box), box, strict=True), 1)
        )
        calls.append(f"case {at}: {{ {name}_input input; {stores}answer = {name}_predict(&input); break; }}")
    sources["entry.c"] = "".join(f'#include "{name}.h"\n' for name in dict.fromkeys(names)) + (
        "int32_t entry(const void *given) {\n const uint32_t *row = given; int64_t answer = 0;\n"
        f"switch (row[0]) {{ {' '.join(calls)} }}\n return (int32_t)(answer ^ answer >> 32); }}\n"
    )
    words = np.vstack(rows).astype(np.uint32)
    if device:
        given = run_on(device, {name: text.encode() for name, text in sources.items()}, words, "size").answers
    else:
        given = _on_host(sources, words, folder)
    assert len(given) == len(names), f"{names[len(given)]} has undefined behaviour"
    return sorted({name for name, a, b in zip(names, given, expected, strict=True) if a % 2**32 != b})


def _clamped(box, vectors):
    """Return the points of fields that may be wider than their ports."""
    is_missing = box.each("missing") & (vectors == box.each("wire.missing_value"))
    return np.where(is_missing, box.each("top"), vectors.clip(box.each("low"), box.each("high")))


def _on_host(sources, words, folder):
    sources["main.c"] = (
        "#include <stdint.h>\n#include <stdio.h>\nint32_t entry(const void *row);\nint main(void) {\n"
        f"uint32_t row[{words.shape[1]}]; setvbuf(stdout, NULL, _IOLBF, 0);\n"
        'while (fread(row, sizeof row, 1, stdin)) printf("%ld\\n", (long)entry(row));\n}\n'
    )
    for name, text in sources.items():
        (folder / name).write_text(text)
    programs = [name for name in sources if name.endswith(".c")]
    subprocess.run([*c_compiler(), *STRICT, *SANITISED, *programs, "-o", "main"], cwd=folder, check=True)
    return list(
        map(int, subprocess.run([folder / "main"], input=words.tobytes(), capture_output=True).stdout.split())
    )
