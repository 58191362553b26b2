from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gatelearn as gl
from gatelearn.ir.circuit import circuit_from_graph
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.interpreter import evaluate
from gatelearn.ir.prediction import FloatFilter, GraphPredictor, ReluNetwork
from gatelearn.ir.simulation import random_points
from tests.samples import random_box, random_graph


def network(seed, box, n_classes, largest, fan_in=4):
    """Shifted terms, ReLUs, clamps and pooling, with links that skip layers."""
    generator, graph = np.random.default_rng(seed), GraphBuilder(box)
    nodes = [graph.input(at) for at in range(len(box))]

    def total():
        weights = generator.integers(-largest, largest + 1, fan_in + 1).tolist()
        terms = [
            graph.shift(int(node), int(generator.integers(3))) for node in generator.choice(nodes, fan_in)
        ]
        return graph.sum(zip(weights[1:], terms, strict=True), weights[0])

    for _ in range(2):
        words = [graph.shift(total(), largest.bit_length()) for _ in range(8)]
        nodes += [graph.maximum(word, graph.constant(0)) for word in words[:3]]
        nodes += [graph.clamp(words[3], -2, 5), graph.maximum(*words[4:6]), graph.lesser(*words[6:])]
    scores = [total() for _ in range(n_classes)]
    return graph.finish(graph.argmax(scores) if n_classes > 1 else graph.at_least(scores[0], 1))


@settings(max_examples=60)
@given(
    st.integers(0, 999),
    st.sampled_from([(-3, 3), (0, 255), (-(2**20), 2**20), (2**30, 2**30 + 99)]),
    st.sampled_from([4, 60]),
    st.integers(1, 5),
    st.sampled_from([1, 9, 2**20]),
)
def test_the_prediction_is_the_graphs_own_answer(seed, bounds, width, n_classes, largest):
    box = gl.Box([bounds] * width)
    graph, points = (
        network(seed, box, n_classes, largest),
        random_points(box, 400, np.random.default_rng(seed)),
    )
    np.testing.assert_array_equal(GraphPredictor(box, graph)(points), evaluate(graph, points))


def test_the_filter_decides_most_rows_and_no_tie():
    box = gl.Box([(-(2**15), 2**15)] * 4)
    graph, points = network(1, box, 3, 9), random_points(box, 1000, np.random.default_rng(0))
    assert (FloatFilter(ReluNetwork(box, graph))(points.astype(np.float32)) >= 0).mean() > 0.95

    box = gl.Box([(0, 2**30)] * 2)
    builder = GraphBuilder(box)
    graph = builder.finish(builder.argmax([builder.input(0), builder.input(1), builder.constant(1)]))
    points = np.array([[2**29, 2**29 + 1], [7, 7], [2**29, 5], [5, 2**29]], np.float32)
    assert FloatFilter(ReluNetwork(box, graph))(points).tolist() == [-1, -1, 0, 1]


@pytest.mark.parametrize("rows", [0, 1, 300])
def test_a_graph_that_is_no_network_is_only_interpreted(rows):
    graph = random_graph(0, box := random_box(0))
    points = random_points(box, rows, np.random.default_rng(0))
    np.testing.assert_array_equal(GraphPredictor(box, graph)(box.readings(points)), evaluate(graph, points))


def test_predict_runs_a_networks_graph_while_checks_simulate_its_gates():
    box = gl.Box([(0, 255)] * 4)
    ours, other = (circuit_from_graph(box, np.arange(3), network(seed, box, 3, 999)) for seed in (0, 1))
    points, mixed = random_points(box, 200, np.random.default_rng(0)), replace(ours, parts=other.parts)
    assert (ours.evaluate(points) != other.evaluate(points)).any()
    np.testing.assert_array_equal(mixed.predict(points), ours.evaluate(points))
    np.testing.assert_array_equal(mixed.evaluate(points), other.evaluate(points))
