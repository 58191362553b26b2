"""A layer gives the same integers by definition, in the interpreter, as gates and as C."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import gatelearn as gl
from gatelearn.backends.c.source import write_header, write_source
from gatelearn.ir.circuit import with_gates, word_level_circuit
from gatelearn.ir.graph import GraphBuilder, Op
from gatelearn.ir.layers import (
    Accumulation,
    Axis,
    Layer,
    LookupTable,
    Nudge,
    Rescale,
    Thresholds,
    check_arrays,
    integers,
)
from gatelearn.ir.outputs import Scale
from gatelearn.ir.simulation import random_points, simulate
from gatelearn.verification.c import check_c

BOX = gl.Box([(-8, 7)] * 24)
draw = np.random.default_rng(0).integers
ROWS, COLUMNS = Axis(3, 2, 2, 2, before=1), Axis(4, 3, 2, dilation=2)
AWAY = Rescale(-9, 20, integers(3, 5), integers(80, 150), integers(3, 4), integers(-2, -4), Nudge.IF_NEGATIVE)
TO_EVEN = Rescale(0, 15, integers(1), integers(33), integers(2), integers(1), Nudge.IF_ODD)
WIDE = Rescale(-100, 27, integers(2**30 + 12345), integers(2**39), integers(33))
LAYERS = [
    Layer(24, 4, draw(-3, 4, 96), draw(-9, 9, 4), AWAY),
    Layer(24, 2, draw(-99, 99, 48), requantiser=WIDE),
    Layer(2, 2, draw(-3, 4, 16), draw(-9, 9, 12), TO_EVEN, 1, ROWS, COLUMNS, padding=-3),
    Layer(2, 4, draw(-3, 4, 16), groups=2, rows=ROWS, columns=COLUMNS, padding=2),
    Layer(
        4,
        2,
        draw(-3, 4, 4),
        requantiser=Thresholds(-2, np.sort(draw(-20, 20, (2, 5)))),
        groups=2,
        columns=Axis(6, 6),
    ),
    Layer(2, 2, groups=2, rows=ROWS, columns=COLUMNS, padding=-8, accumulation=Accumulation.MAX),
    Layer(2, 2, groups=2, rows=Axis(3, 5, before=1), columns=Axis(4, 4), padding=5),
    Layer(24, 24, integers(2, -1, 1, 3), groups=24, accumulation=Accumulation.ADD),
    Layer.elementwise(24, LookupTable(-6, draw(-200, 200, 11))),
    Layer.elementwise(24, Thresholds(0, integers(-9, 4)[None], integers(1, 3, 2**40))),
]


def by_definition(layer, values, others):
    def entry(parameter, at):
        return int(parameter[at % len(parameter)])

    rows, columns, width, found = layer.rows, layer.columns, layer.channels // layer.groups, []
    for row, column, own in itertools.product(
        range(rows.positions), range(columns.positions), range(layer.filters)
    ):
        window, at = [], len(found)
        for down, across, channel in itertools.product(
            range(rows.kernel), range(columns.kernel), range(width)
        ):
            y = row * rows.stride + down * rows.dilation - rows.before
            x = column * columns.stride + across * columns.dilation - columns.before
            channel += own // (layer.filters // layer.groups) * width
            is_inside = 0 <= y < rows.size and 0 <= x < columns.size
            window.append(
                values[(y * columns.size + x) * layer.channels + channel] if is_inside else layer.padding
            )
        window += [others[at]] if layer.accumulation is Accumulation.ADD else []
        total = sum(
            entry(layer.weights, own * len(window) + term) * value for term, value in enumerate(window)
        )
        total = max(window) if layer.accumulation is Accumulation.MAX else total + entry(layer.bias, at)
        match layer.requantiser:
            case Rescale(low, high, multiplier, offset, shift, nudge, when):
                product, unit = total * entry(multiplier, at), 2 ** entry(shift, at)
                product += entry(nudge, at) * [0, total < 0, product // unit % 2][when]
                total = min(high, low + max(0, (product + entry(offset, at)) // unit))
            case Thresholds(low, bounds, multiplier):
                total = low + sum(total * entry(multiplier, at) >= bounds[at % len(bounds)])
            case LookupTable(first, entries):
                total = entries[min(max(total - first, 0), len(entries) - 1)]
        found.append(total)
    return found


@pytest.fixture(scope="module")
def circuit():
    graph, outputs = GraphBuilder(BOX), []
    inputs = list(map(graph.input, range(24)))
    for layer in LAYERS:
        arrays = [inputs, inputs[::-1]][: 1 + (layer.accumulation is Accumulation.ADD)]
        array = layer.add_to(graph, *map(graph.vector, arrays))
        outputs += [graph.element(array, at) for at in range(layer.size)]
    found = graph.finish_all(outputs)
    return word_level_circuit(BOX, Scale.of(found), found)


def test_the_interpreter_the_gates_and_the_c_follow_the_definition(circuit):
    points = random_points(BOX, 150, np.random.default_rng(0))
    expected = [
        [each for layer in LAYERS for each in by_definition(layer, row, row[::-1])] for row in points.tolist()
    ]
    assert (circuit.evaluate(points) == expected).all()

    aig, width = with_gates(circuit).aig, circuit.output_bits // len(expected[0])
    for at, column in enumerate(np.transpose(expected)):
        word = replace(aig, outputs=aig.outputs[at * width : (at + 1) * width])
        assert (simulate(word, points + 8, BOX.each("bits")) == column % 2**width).all()

    source, header = write_source(circuit).encode(), write_header(circuit).encode()
    assert check_c(circuit, source, header, points).passed
    assert not check_c(circuit, source.replace(b"sum < 0", b"sum < 9"), header, points).passed


def test_a_circuit_with_layers_is_saved_whole(circuit, tmp_path):
    gl.save(circuit, tmp_path / "layers.glz")
    loaded = gl.load(tmp_path / "layers.glz")
    assert (loaded.graph, loaded.labels) == (circuit.graph, circuit.labels)


@pytest.mark.parametrize(
    ("op", "place", "value"),
    [(Op.ELEMENT, 0, 999), (Op.LAYER, 2, 23), (Op.LAYER, 4, 0), (Op.LAYER, 3, 2**40)],
)
def test_a_node_that_does_not_fit_its_arrays_is_refused(circuit, op, place, value):
    at, node = next((at, node) for at, node in enumerate(circuit.graph) if node.op is op)
    damaged = node._replace(values=(*node.values[:place], value, *node.values[place + 1 :]))
    with pytest.raises(ValueError, match="does not fit"):
        check_arrays((*circuit.graph[:at], damaged, *circuit.graph[at + 1 :]))
