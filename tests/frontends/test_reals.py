"""Each operation's stated error, against NumPy at every point of a small box."""

import numpy as np
import pytest
from scipy import special

import gatelearn as gl
from gatelearn.frontends import reals
from gatelearn.frontends.reals import Real
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.interpreter import Interpreter
from gatelearn.ir.simulation import every_point

LINE, PLANE = gl.Box([(-(2**15), 2**15)]), gl.Box([(-90, 90), (-70, 110)])
XS, YS = np.array([-9.3, -2, -1.99, 0.5, 0.6, 11]), np.array([0, 0.1, 0.6, 0.6, 0.9, 1])
OPERATIONS = {
    "sigmoid": (reals.SIGMOID.of, special.expit),
    "log sigmoid": (reals.log_sigmoid, special.log_expit),
    "scaled": (lambda graph, x, allowed: reals.scaled(graph, x, -0.37, allowed), lambda x: -0.37 * x),
    "interpolated": (
        lambda graph, x, allowed: reals.interpolated(graph, x, XS, YS, allowed),
        lambda x: np.interp(x, XS, YS),
    ),
}


def values(graph, node, box):
    points = np.vstack(list(every_point(box)))
    return points, Interpreter(graph.finish(node))(points)


@pytest.mark.parametrize("allowed", [1e-2, 1e-6])
@pytest.mark.parametrize("exponent", [-10, -2])
@pytest.mark.parametrize("name", OPERATIONS)
def test_a_function_is_within_its_error(name, exponent, allowed):
    graph, (add, function) = GraphBuilder(LINE), OPERATIONS[name]
    found = add(graph, Real(graph.input(0), exponent), allowed)
    points, given = values(graph, found.node, LINE)
    error = np.abs(given * found.unit - function(points[:, 0] * 2.0**exponent)).max()
    assert error <= found.error <= max(allowed, 1e-4 * (name == "scaled"))


@pytest.mark.parametrize("allowed", [1e-2, 1e-6])
def test_a_softmax_is_within_its_error(allowed):
    graph = GraphBuilder(PLANE)
    scores = [Real(graph.input(0), -3), Real(graph.input(1), -4), Real(graph.constant(1), 0)]
    found = reals.softmax(graph, scores, allowed)[0]
    points, given = values(graph, found.node, PLANE)
    expected = special.softmax(np.column_stack([points / [8, 16], np.ones(len(points))]), axis=1)[:, 0]
    assert np.abs(given * found.unit - expected).max() <= found.error <= allowed


@pytest.mark.parametrize("allowed", [1e-2, 1e-6])
def test_a_power_is_rounded_from_within_its_error(allowed):
    graph = GraphBuilder(LINE)
    node, error = reals.rounded_power(graph, Real(graph.input(0), -10), allowed)
    points, given = values(graph, node, LINE)
    low, high = (np.floor(2 ** (points[:, 0] / 1024 + side * error) + 0.5) for side in (-1, 1))
    assert ((low <= given) & (given <= high)).all() and error <= allowed
