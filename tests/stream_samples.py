"""Hand-made streams, circuits on them, and recordings to feed them."""

from functools import cache

import numpy as np

import gatelearn as gl
from gatelearn.ir.circuit import circuit_from_graph, with_stream, word_level_circuit
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.interpreter import run_stream
from gatelearn.ir.outputs import Scale, scores_of
from gatelearn.ir.stream import Register, Stream, Update, WindowFeature, state_box, step_box

CHANNELS = gl.Box([Feature("x", -2000, 2000, PortType(16, True)), Feature("y", 0, 255, PortType(8, False))])


def small_stream(window=16, hop=8, every=2, smoothing=1):
    """With a filter, accumulators, extremes, a counter that wraps, work at a lower rate and a swap."""
    registers = (
        Register("low", -8000, 8000, 0, "x below a 25th of the rate"),
        Register("energy", 0, 4000 * hop, 0, "the sum of the magnitude of x above that */ \\"),
        Register("earlier", 0, 4000 * hop, 7, "the same of the hop before"),
        Register("least", -2000, 2000, 2000),
        Register("most", 0, 255),
        Register("rises", 0, hop),
        Register("last", 0, 255, 3),
        Register("turn", 0, 2),
        Register("slow", -16000, 16000),
        Register("total", -8000 * (hop // every), 8000 * (hop // every)),
        Register("int", -5, 300, -5, "named as a keyword"),
        Register("other", -5, 300, 300),
    )

    def graph_of(box, changes):
        graph = GraphBuilder(box)
        old = {name: graph.input(at) for at, name in enumerate(box.names)}
        new = changes(graph, old)
        return graph.finish_all([new.get(register.name, old[register.name]) for register in registers])

    def step(g, old):
        high = g.sum([(1, old["x"]), (-1, g.shift(old["low"], 2))])
        rose = g.at_least(g.sum([(1, old["y"]), (-1, old["last"])]), 1)
        return {
            "low": g.sum([(1, old["low"]), (1, high)]),
            "energy": g.sum([(1, old["energy"]), (1, g.absolute(high))]),
            "least": g.lesser(old["least"], old["x"]),
            "most": g.maximum(old["most"], old["y"]),
            "rises": g.select(rose, g.sum([(1, old["rises"])], 1), old["rises"]),
            "last": old["y"],
            "turn": g.select(g.at_least(old["turn"], 2), g.constant(0), g.sum([(1, old["turn"])], 1)),
        }

    def slower(g, old):
        is_turn = g.at_least(old["turn"], 1)
        return {
            "slow": g.sum([(1, old["slow"]), (1, old["low"]), (-1, g.shift(old["slow"], 1))]),
            "total": g.sum([(1, old["total"]), (1, old["low"])]),
            "int": g.select(is_turn, old["other"], old["int"]),
            "other": g.select(is_turn, old["last"], old["other"]),
        }

    def after_hop(g, old):
        zero = g.constant(0)
        cleared = dict.fromkeys(["energy", "most", "rises", "total"], zero)
        swapped = {"int": old["other"], "other": old["int"]}
        return {**cleared, **swapped, "earlier": old["energy"], "least": g.constant(2000)}

    g = GraphBuilder(box := state_box(registers))
    old = {name: g.input(at) for at, name in enumerate(box.names)}
    features = {
        "energy": g.logarithm(g.sum([(1, old["energy"]), (1, old["earlier"])]), 3),
        "least": g.shift(old["least"], 5),
        "most": g.shift(old["most"], 2),
        "rises": old["rises"],
        "slow": g.shift(g.sum([(3, old["slow"]), (-1, old["total"])], 11), 10),
        "mixed": g.product(g.lookup(old["turn"], [-3, 1, 2]), g.shift(old["int"], 5)),
    }
    return Stream(
        CHANNELS,
        registers,
        graph_of(step_box(registers, CHANNELS), step),
        g.finish_all(list(features.values())),
        graph_of(box, after_hop),
        tuple(WindowFeature(name, f"the {name} of the window") for name in features),
        hop,
        window,
        50.0,
        (Update(every, graph_of(box, slower)),),
        smoothing,
    )


def recordings(lengths, seed=0):
    """Noise whose level and loudness drift, and which at times leaves the channels' box."""
    generator, made = np.random.default_rng(seed), []
    for length in lengths:
        level, loudness = np.repeat(generator.random((2, length // 11 + 1, 2)), 11, axis=1)[:, :length]
        shares = np.clip(level + loudness**3 * generator.normal(size=(length, 2)), 0, 1)
        made.append((shares * [5000, 255] - [2500, 0]).astype(np.int16))
    return made


def small_circuit(stream=None, scores=False, numbers=False):
    """A linear model on a stream, whose classes are about equally common on `recordings`."""
    stream = stream or small_stream()
    rows = run_stream(stream, recordings(range(60, 90))).features
    middle, spread = np.median(rows, axis=0).astype(int), rows.std(axis=0) + 1
    box = gl.Box(zip(rows.min(axis=0), rows.max(axis=0), strict=True), stream.box.names)
    graph, sums = GraphBuilder(box), []
    for weights in np.rint(np.random.default_rng(1).normal(size=(3, len(box))) * 40 / spread).astype(int):
        terms = [(int(weight), graph.input(at)) for at, weight in enumerate(weights)]
        sums.append(graph.sum(terms, -int(weights @ middle)))
    rule = graph.finish(graph.shift(sums[0], 3) if numbers else graph.argmax(sums))
    labels = Scale(rule[-1].low, rule[-1].high, 0.5) if numbers else np.array(["rest", "walk", "run"])
    circuit = circuit_from_graph(box, labels, rule, scores=scores_of(rule, 1.0) if scores else None)
    return with_stream(circuit, stream)


def random_words(box, seed):
    """A builder on the box, and nodes of every operation that a stream may have."""
    generator, g = np.random.default_rng(seed), GraphBuilder(box)
    words = [g.input(at) for at in range(len(box))]

    def one():
        small = [at for at in words if max(map(abs, g.bounds(at))) < 300]
        return small[generator.integers(len(small))]

    def number(size):
        return int(generator.integers(-size, size + 1))

    def test():
        low, high = g.bounds(operand := one())
        return g.at_least(operand, int(generator.choice([0, generator.integers(low, high + 1)])))

    for _ in range(2):
        low, high = g.bounds(key := g.shift(one(), 2))
        words += [g.weighted([(number(7), one()), (-1, one())], number(40)), g.sum([(-3, one())])]
        words += [g.absolute(one()), g.shift(one(), 9), g.product(one(), one()), g.bit(one(), 1), key]
        words += [g.maximum(one(), one()), g.lesser(one(), one()), g.lesser(one(), g.constant(number(5)))]
        words += [g.select(g.all_of([test(), g.invert(test())]), one(), one()), test()]
        words += [
            g.logarithm(g.absolute(one()), seed % 3),
            g.lookup(key, generator.integers(-9, 9, high - low + 1), low),
        ]
    return g, words


def random_circuit(seed):
    """Its registers hold the last sample, and its answer is the sum of `random_words` of them."""
    ports = [PortType(6, True), PortType(5, False), PortType(32, True)]
    ends = [(-9 - seed, 20), (0, 31), (-6, -2)]
    channels = gl.Box(Feature(f"c{at}", *ends[at], port) for at, port in enumerate(ports))
    registers = tuple(Register(f"r{at}", low, high, low) for at, (low, high) in enumerate(ends))
    step = GraphBuilder(step_box(registers, channels))
    g, words = random_words(state_box(registers), seed)
    graphs = step.finish_all([step.input(3 + at) for at in range(3)]), g.finish_all(words), None
    stream = Stream(
        channels, registers, *graphs, tuple(WindowFeature(f"f{at}") for at in range(len(words))), 1, 1
    )
    g = GraphBuilder(stream.box)
    rule = g.finish(g.sum((1, g.input(at)) for at in range(len(words))))
    return with_stream(circuit_from_graph(stream.box, Scale.of(rule), rule), stream)


def heavy_circuit(stream):
    """Its sums are worth folding. They read one feature shifted, and its answer also reads one directly."""
    rows = run_stream(stream, recordings(range(60, 90))).features
    g, generator, sums = GraphBuilder(stream.box), np.random.default_rng(0), []
    terms = [g.shift(g.input(at), at == 1) for at in range(len(stream.box))]
    middle = np.median(rows, axis=0).astype(int) >> (np.arange(len(terms)) == 1)
    for weights in generator.integers(-999, 999, (6, len(terms))):
        sums.append(g.sum(zip(weights.tolist(), terms, strict=True), -int(weights @ middle)))
    rule = g.finish(g.argmax([*sums, g.sum([(999, g.input(3))])]))
    return with_stream(
        word_level_circuit(stream.box, np.arange(7), rule, scores=scores_of(rule, 1.0)), stream
    )


def alike_circuit():
    """Five counts and five energies, each over two hops. The last feature reads the first count again."""
    highs = [high for at in range(5) for high in (8, 8, 8 * 2000 * (at + 5), 8 * 2000 * (at + 5))]
    registers = tuple(Register(f"r{at}", 0, high) for at, high in enumerate(highs))
    g, state = GraphBuilder(step_box(registers, CHANNELS)), GraphBuilder(state_box(registers))
    step, after_hop, features = list(map(g.input, range(20))), [], []
    for at in range(10):
        gathered, kept = state.input(2 * at), state.input(2 * at + 1)
        total = state.sum([(1, gathered), (1, kept)])
        term = (at // 2 + 5, g.absolute(g.input(20))) if at % 2 else (1, g.at_least(g.input(21), 20 * at + 9))
        step[2 * at] = g.sum([(1, step[2 * at]), term])
        after_hop += [state.constant(0), gathered]
        features.append(state.logarithm(total, 3) if at % 2 else total)
    graphs = g.finish_all(step), state.finish_all([*features, state.input(1)]), state.finish_all(after_hop)
    stream = Stream(CHANNELS, registers, *graphs, tuple(WindowFeature(f"f{at}") for at in range(11)), 8, 16)
    g = GraphBuilder(stream.box)
    rule = g.finish(g.sum((at + 1, g.input(at)) for at in range(11)))
    return with_stream(word_level_circuit(stream.box, Scale.of(rule), rule), stream)


SHAPES = {
    "smoothed": lambda: small_circuit(small_stream(smoothing=3), scores=True),
    "odd periods": lambda: small_circuit(small_stream(13, 6, 3, smoothing=4), numbers=True),
    "clips": lambda: heavy_circuit(small_stream(None, 8, 4)),
    "every operation": lambda: random_circuit(1),
}


@cache
def shaped_circuit(shape):
    return SHAPES[shape]()
