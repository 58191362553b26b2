import numpy as np
import pytest

import gatelearn as gl
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.interpreter import Interpreter, evaluate, run_stream, smoothed
from gatelearn.ir.outputs import Scale
from gatelearn.ir.simulation import random_points
from tests.reference.logic import node_values
from tests.reference.stream import smooth, stream_features
from tests.samples import random_box, random_graph
from tests.stream_samples import recordings, small_stream


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(12))
def test_every_node_matches_the_twin(seed):
    graph = random_graph(seed, box := random_box(seed), 3 * (seed % 2))
    points = random_points(box, 3 * seed, np.random.default_rng(seed))
    expected = [node_values(graph, point) for point in points]
    assert Interpreter(graph, range(len(graph)))(points).tolist() == expected
    assert evaluate(graph, points).tolist() == [values[-1] for values in expected]


@pytest.mark.kernels
@pytest.mark.parametrize("weight", [1, 2**32 - 1, 2**90 + 1])
def test_values_near_and_past_64_bits_are_exact(weight):
    box = gl.Box([(-(2**31), 2**31 - 1), (-3, 3)])
    g = GraphBuilder(box)
    x, y = g.sum([(weight, g.input(0))], 5), g.input(1)
    tests = [g.at_least(x, weight), g.invert(g.bit(x, 30)), g.at_least(y, 0)]
    words = [g.shift(x, 200), g.shift(x, 7), g.logarithm(g.absolute(x), 3), g.lesser(x, y), g.maximum(x, y)]
    words += [g.select(g.all_of(tests), x, y), g.lookup(y, range(7, 0, -1), -3), g.product(y, words[1])]
    graph = g.finish_all([*words, g.argmax(words[3:]), g.sum([(1, words[0]), (-1, y), (1, tests[0])])])
    points = np.array([(x, y) for x in (-(2**31), -16, -1, 0, 1, 15, 16, 2**31 - 1) for y in (-3, 0, 3)])
    assert evaluate(graph, points).tolist() == [node_values(graph, point)[-1] for point in points]


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("window", "hop", "every"), [(16, 8, 2), (7, 6, 3), (3, 4, 4), (1, 1, 1), (None, 6, 2)]
)
def test_a_stream_matches_the_twin(window, hop, every, monkeypatch):
    monkeypatch.setattr("gatelearn.ir.interpreter._CELLS_PER_CALL", 27)
    stream, signals = small_stream(window, hop, every), recordings([40, 0, 16, 15, 40, *range(14)])
    expected = [stream_features(stream, signal) for signal in signals]
    run = run_stream(stream, signals)
    assert run.features.tolist() == [row for rows in expected for row in rows]
    assert run.recording.tolist() == [at for at, rows in enumerate(expected) for _ in rows]
    ends = [range(window, len(signal) + 1, hop) if window else [len(signal)] for signal in signals]
    assert run.end.tolist() == [end for own in ends for end in own]


@pytest.mark.parametrize("count", [1, 2, 3, 6])
@pytest.mark.parametrize("labels", [np.arange(4), Scale(-1, 3)])
def test_smoothing_matches_the_twin(count, labels):
    is_number = isinstance(labels, Scale)
    parts = [np.random.default_rng(size).integers(-is_number, 4, size) for size in (90, 1, 5)]
    found = smoothed(np.concatenate(parts), np.repeat([0, 2, 3], [90, 1, 5]), labels, count)
    assert found.tolist() == [each for part in parts for each in smooth(part.tolist(), count, is_number)]
