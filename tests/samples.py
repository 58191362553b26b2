"""Seeded things to test on."""

import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import pytest

import gatelearn as gl
from gatelearn.cli.main import run_command
from gatelearn.ir.aig import AigBuilder
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import GraphBuilder

ROOT = Path(__file__).parents[1]
MOTOR = ROOT / "examples" / "motor.csv"


def gatelearn(*arguments):
    """Run a command in this process, which saves seconds of imports, and give what a shell would see."""
    with (
        redirect_stdout(StringIO()) as out,
        redirect_stderr(StringIO()) as err,
        pytest.raises(SystemExit) as end,
    ):
        run_command([*map(str, arguments)])
    status, message = (
        (1, f"{end.value.code}\n") if isinstance(end.value.code, str) else (end.value.code or 0, "")
    )
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue() + message)


def gatelearn_process(*arguments, **options):
    command = [sys.executable, "-m", "gatelearn", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def random_aig(seed, n_inputs, n_gates, n_outputs=3):
    generator, gates = np.random.default_rng(seed), AigBuilder(n_inputs)
    literals = [0, *gates.inputs]
    for _ in range(n_gates):
        a, b = (literals[at] ^ int(generator.integers(2)) for at in generator.integers(len(literals), size=2))
        literals.append(gates.xor(a, b) if generator.random() < 0.4 else gates.and_(a, b))
    return gates.finish(literals[-n_outputs:])


def random_box(seed, n_features=3, longest=9):
    """Negative, offset and one-point ranges, gaps, and ranges that touch an end of their wire."""
    generator, features = np.random.default_rng(seed), []
    for number in range(n_features):
        wire = PortType(int(generator.choice([8, 16, 32])), bool(generator.integers(2)))
        span, missing = int(generator.integers(longest)), bool(generator.random() < 0.3)
        least, most = wire.low + (missing and wire.signed), wire.high - span - (missing and not wire.signed)
        low = int(generator.choice([least, most, max(least, -3), 5]))
        features.append(Feature(f"f{number}", low, low + span, wire, missing=missing))
    return gl.Box(features)


def random_graph(seed, box, n_classes=3):
    """With every operation. Without `n_classes`, its output is a number."""
    generator, graph = np.random.default_rng(seed), GraphBuilder(box)

    def one(items):
        return items[generator.integers(len(items))]

    def some(items, most):
        return [one(items) for _ in range(generator.integers(1, most + 1))]

    def weighted(terms):
        return graph.sum(
            ((int(generator.integers(-9, 10)), term) for term in terms), int(generator.integers(-9, 9))
        )

    def tree(depth, leaves):
        return (
            graph.select(one(bits), tree(depth - 1, leaves), tree(depth - 1, leaves))
            if depth
            else one(leaves)
        )

    def looked_up(key):
        low, high = graph.bounds(key)
        return graph.lookup(key, generator.integers(-40, 300, high - low + 1), low)

    inputs = [graph.input(index) for index in range(len(box))]
    bits = [
        graph.at_least(word, int(generator.integers(feature.low, feature.top + 2)))
        for word, feature in zip(inputs * 4, box.features * 4, strict=True)
    ]
    bits += [graph.invert(bit) for bit in bits] + graph.code_bits()
    bits += [graph.all_of(some(bits, 4)) for _ in range(12)]
    words = [graph.sum([(1, word)], -feature.low - 2) for word, feature in zip(inputs, box, strict=True)]
    constants = [graph.constant(value) for value in range(-2, 3)]
    words += [
        looked_up(one(words)),
        looked_up(tree(2, constants)),
        tree(2, constants),
        tree(2, words + constants),
    ]
    words += [graph.gates(random_aig(seed, 4, 9), [one(bits) for _ in range(4)])]
    words += [graph.product(one(words), one(words)), graph.product(words[0], words[0])]
    for _ in range(2):
        words += [
            graph.maximum(weighted(some(words, 3)), one(constants)),
            graph.minimum(one(words), one(words)),
        ]
        words += [
            graph.maximum(one(words), one(words)),
            graph.shift(words[-2], 1),
            graph.shift(one(words), 2),
        ]
        bits += [graph.at_least(one(words), 1), graph.bit(one(words), 1)]
    scores = [weighted(some(bits, 8) + some(words, 4)) for _ in range(n_classes or 1)]
    return graph.finish(graph.argmax(scores) if n_classes else one([scores[0], *words]))


def small_machine(box, seed=0, labels=(0, 1, 2), rows=300, **settings):
    """Trained on a rule that uses every feature."""
    generator = np.random.default_rng(seed)
    points = generator.integers(box.each("low"), box.each("top"), (rows, len(box)), endpoint=True)
    shares = (points - box.each("low")) / box.each("size")
    classes = (shares @ generator.normal(size=len(box))).argsort().argsort() * len(labels) // rows
    settings = {"n_clauses": 10, "n_epochs": 10, "random_state": seed, "encoder": box} | settings
    return gl.TsetlinClassifier(**settings).fit(box.readings(points), np.array(labels)[classes])
