"""Every form of C: strict, free of undefined behaviour, and right on a PC and on an AVR."""

import shutil
import subprocess
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.backends.c import bit_sliced, ensembles
from gatelearn.backends.c.source import source_in_form, source_text, write_header, write_source
from gatelearn.backends.c.trees import EnsembleFinder
from gatelearn.devices.harness import package_folder
from gatelearn.devices.microcontroller import run_on
from gatelearn.eda.tools import c_compiler
from gatelearn.ir.circuit import circuit_from_graph, word_level_circuit
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.outputs import Scale
from gatelearn.ir.simulation import port_sweeps, port_vectors, random_points
from gatelearn.verification import c
from gatelearn.verification.c import check_c
from tests.c_samples import STRICT, in_every_form, sample_circuit, wrong_answers
from tests.samples import random_box, random_graph, small_machine

SIZE, SPEED = Style(), Style(optimize="speed")
WIDE = gl.Box([(0, 200)] * 4)
MIXED = gl.Box(
    [
        Feature.float32("a", missing=True),
        Feature("b", -900, 900, PortType(16, True)),
        Feature("c", 0, 2**32 - 1, PortType(32, False)),
    ]
)
needs_avr = pytest.mark.skipif(
    not shutil.which("avr-gcc"), reason="install gcc-avr, avr-libc and libsimavr-dev"
)


def fitted(model, box, classes=3, **options):
    generator = np.random.default_rng(0)
    points = random_points(box, 200, generator)
    X = np.column_stack([generator.normal(size=200), points[:, 1:]]) if box is MIXED else points
    y = (X / np.abs(X).max(axis=0) @ generator.normal(size=len(box))).argsort().argsort() * classes // 200
    return gl.compile(model.fit(X, y), box, **options)


def wide_sums():
    """Leaves and weights of over 32 bits, around a rectifier."""
    box, generator = gl.Box([(-9, 9)] * 2), np.random.default_rng(0)
    graph, numbers = GraphBuilder(box), generator.integers(-(2**44), 2**44, 6).tolist()
    a, b = graph.input(0), graph.input(1)
    leaves = [graph.constant(number) for number in numbers[:3]]
    tree = graph.select(graph.at_least(a, 2), graph.select(graph.at_least(b, -3), *leaves[:2]), leaves[2])
    hidden = graph.sum([(numbers[3] >> 3, a), (numbers[4] >> 3, b), (1, tree)], numbers[5])
    rectified = graph.shift(
        graph.maximum(graph.sum([(1, graph.shift(hidden, 2)), (5, a)]), graph.constant(0)), 1
    )
    total = graph.sum([(3, rectified), (-(2**20), graph.shift(hidden, 21)), (-77, b)])
    rule = graph.finish(graph.shift(total, 17))
    return circuit_from_graph(box, Scale(rule[-1].low, rule[-1].high), rule)


def long_rules():
    generator, graph = np.random.default_rng(0), GraphBuilder(WIDE)

    def rule():
        bits = [graph.at_least(graph.input(at), 25 * int(generator.integers(1, 8))) for at in range(4)]
        return graph.all_of(graph.invert(bit) if generator.random() < 0.5 else bit for bit in bits)

    scores = [graph.sum((int(generator.choice([-1, 2])), rule()) for _ in range(40)) for _ in range(3)]
    return word_level_circuit(WIDE, np.arange(3), graph.finish(graph.argmax(scores)))


FAMILIES = {
    "rules": long_rules,
    "wide": wide_sums,
    "forest": lambda: fitted(RandomForestClassifier(7, random_state=0), WIDE, scores=True),
    "boosted": lambda: fitted(
        GradientBoostingClassifier(n_estimators=8, random_state=0), WIDE, 2, scores=True
    ),
    "unsure": lambda: fitted(RandomForestClassifier(3, max_depth=3, random_state=0), WIDE, reject=0.3),
    "regression": lambda: fitted(RandomForestRegressor(3, max_depth=4, random_state=0), MIXED, 50, step=0.5),
    "mixed": lambda: fitted(DecisionTreeClassifier(max_depth=2, random_state=0), MIXED),
    "network": lambda: fitted(MLPClassifier(3, tol=1, random_state=0), WIDE),
    "clauses": lambda: gl.compile(small_machine(WIDE, n_clauses=30), scores=True),
    "diagram": lambda: gl.compile(lambda X: (X**2).sum(axis=1) // 900 % 3, gl.Box([(-20, 20), (3, 60)])),
    "tiny": lambda: gl.compile(lambda X: (X[:, 0] * 7 + X[:, 1] ** 3) % 5 % 2, gl.Box([(-5, 6), (3, 11)])),
}


@cache
def circuit_of(case):
    if case in FAMILIES:  # with the graph that is made for gates, but without seconds of ABC on those
        with patch("gatelearn.api.compile.smallest_circuit", lambda circuits, _: circuits[0]):
            return FAMILIES[case]()
    box = random_box(case)
    graph = random_graph(case, box, 4 * (case % 2))
    return circuit_from_graph(box, np.arange(4) if case % 2 else Scale(graph[-1].low, graph[-1].high), graph)


def vectors_of(circuit, count):
    return port_vectors(circuit.box, random_points(circuit.box, count, np.random.default_rng(1)))


@pytest.fixture
def sanitised(monkeypatch):
    """A trap needs no runtime library. Whole sweeps of the ports would take long under it."""
    options = "-fsanitize=undefined -fsanitize-undefined-trap-on-error"
    monkeypatch.setattr(c, "port_sweeps", lambda box: port_sweeps(box)[::97])
    monkeypatch.setenv("CC", f"{' '.join(c_compiler())} {options}")


def assert_right_and_strict(circuit, style, folder, form=None):
    header = write_header(circuit, style)
    text = (
        source_text(circuit, source_in_form(circuit, style, form)) if form else write_source(circuit, style)
    )
    verdict = check_c(circuit, text.encode(), header.encode(), vectors_of(circuit, 2000), style)
    assert verdict.passed, verdict
    (folder / "model.c").write_text(text)
    (folder / "model.h").write_text(header)
    zig = package_folder("ziglang", "ziglang")
    for compiler in (c_compiler(), [zig / "zig", "clang", "-ffreestanding", f"-isystem{zig}/lib/include"]):
        subprocess.run([*compiler, *STRICT, "-fsyntax-only", "model.c"], cwd=folder, check=True)
    return text


def cases(seeds, device=None):
    circuits = {seed: circuit_of(seed) if seed in FAMILIES else sample_circuit(seed) for seed in seeds}
    return [
        (name, files, circuit)
        for seed, circuit in circuits.items()
        for name, files in in_every_form(circuit, f"case{seed}", device)
    ]


def run_there(device, circuit, style, count=40):
    vectors, box = vectors_of(circuit, count), circuit.box
    types = ["i4" if feature.wire.floating else str(feature.wire) for feature in box]
    rows = np.rec.fromarrays(vectors.T, np.dtype(",".join(types), align=device != "avr"))
    files = {
        "model.c": write_source(circuit, style),
        "model.h": write_header(circuit, style),
        "main.c": '#include "model.h"\nint32_t entry(const void *row) { return model_predict(row); }',
    }
    run = run_on(device, {name: text.encode() for name, text in files.items()}, rows, style.optimize)
    assert run.answers.tolist() == circuit.evaluate(box.from_ports(vectors)).astype(np.int32).tolist()
    return run


def test_random_graphs_in_every_form(tmp_path):
    found = cases([*range(18), "wide"])
    assert wrong_answers(found, tmp_path) == []
    text = "".join(files[".c"] for _, files, _ in found)
    for words in (
        "in preorder",
        "if_false",
        "run goes on",
        "a row for each unit",
        "terms of each unit",
    ):
        assert words in text


def test_the_run_of_many_forms_can_fail(tmp_path):
    name, files, circuit = cases(["wide"])[0]
    assert wrong_answers([(name, files | {".c": files[".c"].replace(">> 17", ">> 16")}, circuit)], tmp_path)


@pytest.mark.parametrize(
    ("family", "for_size", "for_speed"),
    [
        ("forest", "in preorder", "return MODEL_CLASS_2;"),
        ("boosted", "if_false", "return MODEL_CLASS_0;"),
        ("unsure", " : MODEL_CLASS_UNSURE", " : MODEL_CLASS_UNSURE"),
        ("regression", "rank_of", "} else if ("),
        ("network", "sum", " -= "),
        ("clauses", "split", "rules adds"),
        ("rules", "rule_masks", "rule_masks"),
        ("diagram", "split", "lookup"),
        ("tiny", "lookup", "lookup"),
    ],
)
def test_each_family_takes_the_form_that_suits_it(family, for_size, for_speed, sanitised, tmp_path):
    assert for_size in assert_right_and_strict(circuit_of(family), SIZE, tmp_path)
    assert for_speed in assert_right_and_strict(circuit_of(family), SPEED, tmp_path)


@pytest.mark.parametrize("case", ["forest", "regression"])
def test_long_code_is_cut_into_functions(case, sanitised, tmp_path, monkeypatch):
    longest = max(tree.shape.sizes[0] for tree in trees_of(circuit_of(case)))
    monkeypatch.setattr(ensembles, "_MAX_SPLITS_PER_FUNCTION", longest)
    assert "NOT_INLINED" in assert_right_and_strict(circuit_of(case), SPEED, tmp_path, "fast")


def trees_of(circuit):
    finder = EnsembleFinder(circuit.graph)
    return finder.ensemble(list(filter(finder.is_tallied, range(len(circuit.graph))))).trees


@pytest.mark.parametrize(("case", "style"), [(0, SIZE), (1, SPEED), ("boosted", SPEED), ("mixed", SIZE)])
def test_constant_time_and_batches(case, style, sanitised, tmp_path, monkeypatch):
    monkeypatch.setattr(bit_sliced, "_GATES_PER_PART", 100)
    assert_right_and_strict(circuit_of(case), replace(style, constant_time=True, batch=True), tmp_path)


@pytest.mark.parametrize("device", ["cortex-m0", "rv32", pytest.param("avr", marks=needs_avr)])
@pytest.mark.parametrize("style", [SIZE, SPEED])
def test_constant_time_takes_the_same_instructions_on_every_input(device, style):
    circuit = circuit_of("unsure")
    assert len(set(run_there(device, circuit, replace(style, constant_time=True), 12).instructions)) == 1
    assert len(set(run_there(device, circuit, style, 12).instructions)) > 1


@needs_avr
@pytest.mark.parametrize("style", [SIZE, SPEED])
@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {"wide", "tiny", "clauses", "boosted", "mixed"}))
def test_families_on_an_avr_keep_their_constants_in_flash(family, style):
    assert run_there("avr", circuit_of(family), style).ram == 0


@needs_avr
@pytest.mark.parametrize("seeds", [[0, 2], [1, 3], [6, 9, "wide"]])
def test_random_graphs_where_int_has_16_bits(seeds):
    found = [case for case in cases(seeds, "avr") if len(case[1][".c"]) < 12_000]
    assert wrong_answers(found, device="avr", count=16) == []


def test_of_trees_that_add_alike_the_shallow_one_is_written_first():
    builder = GraphBuilder(box := gl.Box([(0, 99)] * 4))
    low, high = builder.constant(0), builder.constant(8)
    tests = [builder.at_least(builder.input(at), 50) for at in range(4)]
    deep = builder.select(tests[0], builder.select(tests[1], high, low), builder.select(tests[2], low, high))
    total = builder.sum([(1, deep), (1, builder.select(tests[3], high, low))])
    circuit = word_level_circuit(box, np.arange(2), builder.finish(builder.at_least(total, 8)))
    source = source_in_form(circuit, Style(optimize="speed"), "fast")
    text = "\n".join(source.bodies["predict"])
    assert source.unit.exits_early and text.index("in_x3") < text.index("return") < text.index("in_x0")
