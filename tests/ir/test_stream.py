from dataclasses import replace

import numpy as np
import pytest

import gatelearn as gl
from gatelearn.errors import InputError
from gatelearn.io import glz
from gatelearn.ir.aig import AigBuilder
from gatelearn.ir.circuit import circuit_from_graph, with_stream, word_level_circuit
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.interpreter import evaluate, run_stream
from gatelearn.ir.lowering import lower, split_word
from gatelearn.ir.outputs import Scale, from_bits, output_bits
from gatelearn.ir.reachability import check_ranges
from gatelearn.ir.signal_runs import run_signals, stress_signals
from gatelearn.ir.simulation import every_point, simulate
from gatelearn.ir.stream import Register, Stream, WindowFeature, state_box, step_box, word
from gatelearn.ir.stream_logic import lower_words
from tests.reference.stream import stream_features
from tests.stream_samples import CHANNELS, random_words, recordings, small_circuit, small_stream


def one_register(low, high, step, cleared=False):
    registers = (Register("r", low, high),)
    g, state = GraphBuilder(step_box(registers, CHANNELS)), GraphBuilder(state_box(registers))
    after_hop = state.finish_all([state.constant(0)]) if cleared else None
    graphs = g.finish_all([step(g, g.input(0), g.input(1))]), state.finish_all([state.input(0)]), after_hop
    return Stream(CHANNELS, registers, *graphs, (WindowFeature("r"),), 10, 10)


def low_pass(g, r, x):
    return g.sum([(1, r), (1, x), (-1, g.shift(r, 3))])


def positive_part(g, r, x):
    return g.select(g.at_least(x, 0), g.sum([(1, r), (1, x)]), r)


def wrapping(g, r, x):
    return g.select(g.at_least(following := g.sum([(1, r)], 1), 7), g.constant(0), following)


@pytest.mark.parametrize(
    ("step", "cleared", "low", "high"),
    [
        (low_pass, False, -16000, 16000),
        (lambda g, r, x: g.sum([(1, r), (1, x)]), True, -20000, 20000),
        (positive_part, True, 0, 20000),
        (lambda g, r, x: g.lesser(g.sum([(1, r), (1, g.absolute(x))]), g.constant(99)), False, 0, 99),
        (lambda g, r, x: g.maximum(r, x), False, 0, 2000),
        (wrapping, False, 0, 6),
    ],
)
def test_a_tight_range_is_proved_and_a_narrower_one_is_not(step, cleared, low, high):
    check_ranges(stream := one_register(low, high, step, cleared))
    seen = [row for signal in stress_signals(stream, 300) for row in stream_features(stream, signal)]
    assert max(seen)[0] > 0.8 * high
    with pytest.raises(ValueError, match="only proved to stay"):
        check_ranges(one_register(low, high - 1, step, cleared))


def test_an_accumulator_that_nothing_clears_has_no_range():
    with pytest.raises(ValueError, match="only proved to stay"):
        check_ranges(one_register(0, 2**31, positive_part))


def test_a_false_claim_of_a_node_is_found():
    check_ranges(one_register(-16000, 16000, lambda g, r, x: g.within(low_pass(g, r, x), -16000, 16000)))
    with pytest.raises(ValueError, match="a node states"):
        check_ranges(one_register(-16000, 16000, lambda g, r, x: g.within(low_pass(g, r, x), -16000, 15999)))


@pytest.mark.parametrize(
    "change",
    [
        {"window": 0},
        {"smoothing": 16},
        {"window": None, "smoothing": 2},
        {"rate": 0.0},
        {"channels": gl.Box([Feature("x", 0, 9, PortType(8, False), missing=True)])},
    ],
)
def test_bad_settings_are_refused(change):
    with pytest.raises(InputError, match="expected"):
        replace(small_stream(), **change)


def test_selecting_features_keeps_their_values_and_drops_the_rest():
    stream, signals = small_stream(), recordings([50])
    few = stream.selected([3, 0])
    assert few.state_box.names == ("low", "energy", "earlier", "rises", "last")
    assert not few.updates and stream.selected([5]).updates
    assert (run_stream(few, signals).features == run_stream(stream, signals).features[:, [3, 0]]).all()


@pytest.mark.parametrize("made", [circuit_from_graph, word_level_circuit])
def test_a_classifier_and_its_stream_lose_what_is_not_read(made):
    stream, signals = small_stream(), recordings([200])
    g = GraphBuilder(
        box := gl.Box([(0, 8), (-20, 20), (0, 120), (0, 63)], ["rises", "least", "energy", "most"])
    )
    rule = g.finish(g.sum([(1, g.input(1)), (3, g.input(3))]))
    circuit = with_stream(made(box, Scale.of(rule), rule), stream)
    assert circuit.box.names == circuit.stream.state_box.names == ("least", "most")
    least, most = run_stream(stream, signals).features[:, 1:3].T
    assert least.min() < -20
    assert (run_signals(circuit, signals).answers == least.clip(-20, 20) + 3 * most).all()
    assert circuit.gates > circuit.core_gates + 3 * (12 + 8)


def test_a_classifier_with_a_grid_of_its_own_is_refused():
    g = GraphBuilder(box := gl.Box([Feature("most", 0, 9, PortType(8, False), step=4.0)]))
    with pytest.raises(InputError, match="grid of its own"):
        with_stream(word_level_circuit(box, Scale(0, 9), g.finish(g.input(0))), small_stream())


def test_a_stream_is_saved_whole_and_an_overflowing_one_is_not_loaded(tmp_path):
    circuit, path = small_circuit(small_stream(smoothing=3)), tmp_path / "signal.glz"
    gl.save(circuit, path)
    loaded = gl.load(path)
    assert glz.encode(loaded) == path.read_bytes()
    assert all(
        getattr(loaded.stream, name) == getattr(circuit.stream, name) for name in Stream.__annotations__
    )
    for key, value in [("hop", 16), ("smoothing", "3"), ("outputs", []), ("updates", [[3, []]])]:
        record = glz.unpack(glz.encode(circuit))
        record["content"]["stream"][key] = value
        path.write_bytes(glz.pack(record))
        with pytest.raises(InputError):
            gl.load(path)


@pytest.mark.parametrize("seed", range(8))
def test_both_lowerings_give_every_node(seed):
    box = gl.Box(word(f"x{at}", *ends) for at, ends in enumerate([(-9 - seed, 20), (3, 14 + seed), (-6, -2)]))
    g, words = random_words(box, seed)
    graph, points = g.finish_all(words), next(every_point(box))
    expected, widths = evaluate(graph, points), box.each("wire.bits")
    gates = AigBuilder(int(widths.sum()))
    values = lower_words(gates, graph, split_word(gates.inputs, widths.tolist()))
    for column, at, own in zip(expected.T, graph[-1].args, words, strict=True):
        signed, width = graph[at].low < 0, output_bits(Scale(graph[at].low, graph[at].high))
        wrapping = simulate(gates.finish(values[at].word), points, widths)
        offset = simulate(lower(g.finish(own), box, width), points - box.each("low"), box.each("bits"))
        assert (from_bits(wrapping, width, signed) == column).all()
        assert np.array_equal(wrapping, offset)
