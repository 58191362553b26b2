"""Linear models and small networks against plain fixed-point C, on a Cortex-M0 and an AVR.

    python benchmarks/c_by_hand.py

The plain C is what an engineer writes: an array of inputs, tables of the narrowest types, two nested loops
for each layer, and sums of 32 bits unless they need 64. It takes the circuit's own integer weights, so both
give the same answers. The data are generated, and fill whole ports, so neither side clamps.
"""

import warnings
from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import Any, Literal

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.backends.c.source import write_header, write_source
from gatelearn.devices.c_forms import with_measured_form
from gatelearn.devices.microcontroller import FirmwareRun, run_on
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import Graph, Op
from gatelearn.ir.simulation import random_points

DEVICES, ROWS = ("cortex-m0", "avr"), 16
# Each model: its estimator, features, port, and classes, or 0 for a regression.
MODELS: dict[str, tuple[Any, int, str, int]] = {
    "ridge, 7 weights": (Ridge(), 7, "int16", 0),
    "logistic, 12 weights": (LogisticRegression(), 12, "uint8", 2),
    "logistic, 24 x 6": (LogisticRegression(), 24, "uint8", 6),
    "network, 6 x 8 x 1": (MLPClassifier(8, random_state=0), 6, "uint8", 2),
    "network, 16 x 16 x 4": (MLPClassifier(16, random_state=0), 16, "int8", 4),
}
TOLERANCES = None, 0.05  # the default margin, which may need sums of 64 bits, and a coarse one
PRELUDE = """#include <stdint.h>
#ifdef __AVR__
#include <avr/pgmspace.h>
#define READ(x) (sizeof(x) == 1 ? (__typeof__(x))pgm_read_byte(&(x)) : \\
                 sizeof(x) == 2 ? (__typeof__(x))pgm_read_word(&(x)) : \\
                 sizeof(x) == 4 ? (__typeof__(x))pgm_read_dword(&(x)) : \\
  (__typeof__(x))(pgm_read_dword(&(x)) | (uint64_t)pgm_read_dword((const char *)&(x) + 4) << 32))
#else
#define PROGMEM
#define READ(x) (x)
#endif
"""


def compiled(name: str, tolerance: float | None) -> Circuit:
    model, count, port, classes = MODELS[name]
    wire, generator = PortType.parse(port), np.random.default_rng(0)
    box = gl.Box(Feature(f"x{at}", wire.low, wire.high, wire) for at in range(count))
    X = random_points(box, 600, generator)
    mean, spread = X.mean(axis=0), X.std(axis=0)
    scores = (X - mean) / spread @ generator.normal(size=(count, max(1, classes)))
    with warnings.catch_warnings(action="ignore"):
        model.fit((X - mean) / spread, scores.argmax(axis=1) if classes else scores[:, 0])
    weights, bias = (
        (model.coefs_[0].T, model.intercepts_[0]) if hasattr(model, "coefs_") else (model.coef_, None)
    )
    weights /= spread
    if bias is None:
        model.intercept_ -= weights @ mean
    else:
        bias -= weights @ mean
    return gl.compile(model, box, step=None if classes else 0.1, tolerance=tolerance, only="c")


def narrowest(values: Sequence[int], least: int = 8) -> str:
    bits = 1 + max(max(values), ~min(values)).bit_length()
    return f"int{max(least, 1 << (bits - 1).bit_length())}_t"


def table(name: str, values: Sequence[int]) -> str:
    return f"static const {narrowest(values)} {name}[] PROGMEM = {{{', '.join(map(str, values))}}};"


def layers(graph: Graph, outputs: Sequence[int], features: int) -> Iterator[tuple[Sequence[int], list[Any]]]:
    """Yield each layer's inputs, and its units as (node, sum, shift), from the last layer to the first."""
    inputs = {node.values[0]: at for at, node in enumerate(graph) if node.op is Op.INPUT}
    while graph[outputs[0]].op is not Op.INPUT:
        units = []
        for node in outputs:
            total, shift = node, 0
            while graph[total].op is not Op.SUM:
                shift += graph[total].values[0] if graph[total].op is Op.SHIFT else 0
                total = max(graph[total].args, key=lambda arg: graph[arg].op is not Op.CONSTANT)
            units.append((node, total, shift))
        outputs = sorted({arg for _, total, _ in units for arg in graph[total].args})
        if graph[outputs[0]].op is Op.INPUT:
            outputs = [inputs[at] for at in range(features)]
        yield outputs, units


def by_hand(circuit: Circuit) -> str:
    graph, last = circuit.graph, circuit.graph[-1]
    outputs = last.args if last.op in (Op.ARGMAX, Op.AT_LEAST) else [len(graph) - 1]
    found = list(layers(graph, outputs, len(circuit.box)))[::-1]
    tables, lines = [], [f"const {circuit.box.features[0].wire}_t *x0 = row;"]
    for at, (inputs, units) in enumerate(found):
        rows = [dict(zip(graph[total].args, graph[total].values[1:], strict=True)) for _, total, _ in units]
        biases, shifts = [graph[total].values[0] for _, total, _ in units], [shift for *_, shift in units]
        tables += [
            table(f"w{at}", [row.get(node, 0) for row in rows for node in inputs]),
            table(f"b{at}", biases),
        ]
        tables += [table(f"s{at}", shifts)] * (len(set(shifts)) > 1)
        wide = narrowest([end for _, total, _ in units for end in graph[total][-2:]], 32)
        stored = narrowest([end for node, *_ in units for end in graph[node][-2:]])
        bias = biases[0] if len(units) == 1 else f"READ(b{at}[j])"
        lines += [
            f"{stored} x{at + 1}[{len(units)}];",
            f"for (int j = 0; j < {len(units)}; j++) {{ {wide} sum = {bias};",
            f"for (int i = 0; i < {len(inputs)}; i++)",
            f"  sum += ({wide})READ(w{at}[j * {len(inputs)} + i]) * x{at}[i];",
            "if (sum < 0) sum = 0;" * (at < len(found) - 1),
            f"x{at + 1}[j] = sum >> {f'READ(s{at}[j])' if len(set(shifts)) > 1 else shifts[0]}; }}",
        ]
    scores = f"x{len(found)}"
    if last.op is Op.ARGMAX:
        lines.append(f"int best = 0; for (int j = 1; j < {len(outputs)}; j++)")
        lines.append(f"  if ({scores}[j] > {scores}[best]) best = j;\nreturn best;")
    else:
        lines.append(f"return {scores}[0]{f' >= {last.values[0]}' if last.op is Op.AT_LEAST else ''};")
    return "\n".join([PRELUDE, *tables, "int32_t entry(const void *row) {", *lines, "}"])


def runs(circuit: Circuit, device: str, goal: Literal["size", "speed"]) -> list[FirmwareRun]:
    """Ours, as `--on DEVICE` writes it, and the plain C."""
    style, points = (
        Style(optimize=goal, device=device),
        random_points(circuit.box, ROWS, np.random.default_rng(1)),
    )
    ours = {
        "model.h": write_header(circuit, style),
        "main.c": write_source(with_measured_form(circuit, style), style)
        + "int32_t entry(const void *row) { return model_predict(row); }",
    }
    rows, found = points.astype(str(circuit.box.features[0].wire)), []
    for sources in (ours, {"main.c": by_hand(circuit)}):
        found.append(run_on(device, {name: text.encode() for name, text in sources.items()}, rows, goal))
        assert (found[-1].answers == circuit.evaluate(points)).all()
    return found


def main() -> None:
    print("| model | margin | device | flash | by hand | instructions | by hand | for speed | by hand |")
    print("|---" * 9 + "|")
    ratios: dict[str, list[list[float]]] = {device: [] for device in DEVICES}
    for name in MODELS:
        for tolerance in TOLERANCES:
            circuit = compiled(name, tolerance)
            for device in DEVICES:
                small, fast = (runs(circuit, device, goal) for goal in ("size", "speed"))
                figures = [run.flash for run in small] + [run.instructions.mean() for run in (*small, *fast)]
                ratios[device].append(list(np.divide(figures[::2], figures[1::2])))
                cells = " | ".join(f"{figure:,.0f}" for figure in figures)
                print(f"| {name} | {circuit.margin:.1g} | {device} | {cells} |", flush=True)
    print(
        "\n| ours over plain C: geometric mean, worst | flash | instructions | for speed |\n|---|---|---|---|"
    )
    for device, rows in ratios.items():
        cells = " | ".join(f"{geometric_mean(each):.2f}, {max(each):.2f}" for each in zip(*rows, strict=True))
        print(f"| {device} | {cells} |")


if __name__ == "__main__":
    main()
