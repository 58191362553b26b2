"""Quantised networks as Verilog: gatelearn against da4ml, on the same weights and through the same flow.

    python benchmarks/word_level.py MODELS PYTHON [NAME ...]

MODELS holds beans_floor_clip.onnx, and PYTHON is that of an environment with da4ml 0.6.0. The two other
networks have seeded weights. Inputs are unsigned bytes, a hidden layer gives `clip(sum >> shift, 0, 255)`,
and the argmax is counted too. Inverters count as LUTs. da4ml's logic is also run on some rows, to see that
it gives the same answers.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

import gatelearn as gl
from gatelearn.eda.tools import written_by_yosys

# ABC's own check of its mapping takes many minutes on carry chains, and changes nothing.
FLOW = (
    "scratchpad -set abc9.verify 0; scratchpad -set abc9.script +&st;&dch;&if,-W,300 ; "
    "synth_xilinx -flatten -noiopad -noclkbuf -nodsp -nosrl -nowidelut -top model"
)
SEEDED = {"24-12-3, 4-bit weights": ((24, 12, 3), 4), "8-12-12-4, 6-bit weights": ((8, 12, 12, 4), 6)}

PEER = """
import json, sys
import numpy as np
from da4ml.codegen import RTLModel
from da4ml.trace import FixedVariableArrayInput, comb_trace

layers, rows = json.load(sys.stdin)
given = FixedVariableArrayInput(len(layers[0][0]))
values = given.quantize(0, 8, 0)
for weights, bias, shift in layers:
    values = values @ np.array(weights, np.float32) + np.array(bias, np.float32)
    if shift:
        values = (values * 2.0**-shift).relu(f=0).quantize(0, 8, 0, overflow_mode="SAT")
logic = comb_trace(given, values)
RTLModel(logic, "peer", sys.argv[1]).write()
formats = [[int(each) for each in field] for field in np.array(logic.out_kifs)]
print(json.dumps([formats, [np.array(logic(row)).tolist() for row in rows]]))
"""


class Dense(NamedTuple):
    weights: Any  # [input, output]
    bias: Any
    shift: int  # 0 for the last layer, which has no activation


def seeded_layers(sizes: tuple[int, ...], bits: int) -> list[Dense]:
    """Draw bell-shaped weights, and biases and shifts that spread each neuron over its range."""
    generator, limit, layers = np.random.default_rng(0), 2 ** (bits - 1) - 1, []
    for number, shape in enumerate(pairwise(sizes), 2):
        weights = np.rint(generator.normal(0, limit / 3, shape)).clip(-limit, limit)
        bias = np.rint(generator.normal(0, 64 * limit, shape[1])) - 96 * weights.sum(axis=0)
        layers.append(Dense(weights, bias, (bits - 1) * (number < len(sizes))))
    return layers


def beans_layers(models: Path) -> list[Dense]:
    graph = onnx.load(models / "beans_floor_clip.onnx").graph
    arrays = {own.name: numpy_helper.to_array(own) for own in graph.initializer}
    return [
        Dense(arrays["W1"], arrays["b1"], round(-np.log2(arrays["k"].item()))),
        Dense(arrays["W2"], arrays["b2"], 0),
    ]


def as_onnx(layers: list[Dense]) -> Any:
    """Build the operators of beans_floor_clip.onnx round these layers."""
    nodes, arrays, name = [], {"low": 0, "high": 255}, "x"
    for at, (weights, bias, shift) in enumerate(layers):
        arrays |= {f"W{at}": weights, f"b{at}": bias} | ({f"k{at}": 2.0**-shift} if shift else {})
        steps = [
            ("Gemm", f"W{at}", f"b{at}"),
            ("Relu",),
            ("Mul", f"k{at}"),
            ("Floor",),
            ("Clip", "low", "high"),
        ]
        for op, *others in steps if shift else steps[:1]:
            nodes.append(helper.make_node(op, [name, *others], [name := f"{op}{at}"]))
    ports = (("x", len(layers[0].weights)), (name, len(layers[-1].bias)))
    given, found = ([helper.make_tensor_value_info(own, 1, ["n", size])] for own, size in ports)
    constants = [numpy_helper.from_array(np.array(array, np.float32), own) for own, array in arrays.items()]
    graph = helper.make_graph(nodes, "network", given, found, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def mapped(sources: dict[str, bytes]) -> tuple[int, int]:
    """Return the LUTs and the CARRY4 cells."""
    script = f"read_verilog -sv {' '.join(sources)}; {FLOW}; write_json mapped.json"
    module = json.loads(written_by_yosys(script, sources, "mapped.json", "map"))["modules"]["model"]
    cells = Counter(cell["type"].rstrip("123456") for cell in module["cells"].values())
    return cells["LUT"] + cells["INV"], cells["CARRY"]


def with_argmax(n_inputs: int, formats: list[list[int]]) -> str:
    """Write a module round da4ml's, which picks the first highest of its packed scores by a tournament."""
    width = 1 + max(formats[1])
    low, lines, contenders = 0, [], []
    for at, (signed, whole, fraction) in enumerate(zip(*formats, strict=True)):
        top = low + signed + whole + fraction - 1
        bits = f"$signed(scores[{top}:{low}])" if signed else f"scores[{top}:{low}]"
        lines.append(f"wire signed [{width - 1}:0] s{at} = {bits} <<< {-fraction};")
        low, contenders = top + 1, [*contenders, (f"s{at}", f"4'd{at}")]
    while len(contenders) > 1:
        winners = []
        for (a, a_index), (b, b_index) in zip(contenders[::2], contenders[1::2], strict=False):
            lines.append(f"wire signed [{width - 1}:0] {a}{b} = {a} >= {b} ? {a} : {b};")
            winners.append((a + b, f"({a} >= {b} ? {a_index} : {b_index})"))
        contenders = winners + contenders[2 * len(winners) :]
    return "\n".join([
        f"module model (input [{8 * n_inputs - 1}:0] x, output [3:0] y);",
        f"wire [{low - 1}:0] scores; peer network (.model_inp(x), .model_out(scores));",
        *lines,
        f"assign y = {contenders[0][1]}; endmodule",
    ])  # fmt: skip


def by_da4ml(layers: list[Dense], python: str, circuit: gl.Circuit, folder: Path) -> tuple[int, int]:
    rows = np.random.default_rng(0).integers(0, 256, (50, len(circuit.box)))
    job = json.dumps(
        [[(own.weights.tolist(), own.bias.tolist(), own.shift) for own in layers], rows.tolist()]
    )
    done = subprocess.run(
        [python, "-c", PEER, folder], input=job, stdout=subprocess.PIPE, text=True, check=True
    )
    formats, scores = json.loads(done.stdout.splitlines()[-1])
    assert np.array_equal(np.argmax(scores, axis=1), circuit.predict(rows))
    unused = ("lookup_table.v", "peer_wrapper.v")
    sources = {file.name: file.read_bytes() for file in folder.glob("src/**/*.v") if file.name not in unused}
    return mapped(sources | {"model.v": with_argmax(len(circuit.box), formats).encode()})


def main(models: Path, python: str, *names: str) -> None:
    networks = {"beans_floor_clip.onnx": beans_layers(models)}
    networks |= {name: seeded_layers(*shape) for name, shape in SEEDED.items()}
    print("| network | LUTs | CARRY4 | da4ml's LUTs | its CARRY4 | share |\n|---|---|---|---|---|---|")
    for name, layers in networks.items():
        if names and not name.startswith(names):
            continue
        model = onnx.load(models / name) if name.endswith(".onnx") else as_onnx(layers)
        circuit = gl.compile(
            model, gl.Box([(0, 255)] * len(layers[0].weights)), onnx_output="scores", only="hdl"
        )
        with tempfile.TemporaryDirectory() as scratch:
            report = gl.export(circuit, Path(scratch, "bundle"), model, on="xilinx7")
            assert report["verdict"] == "equivalent"
            ours = mapped({"model.v": Path(scratch, "bundle", "model.v").read_bytes()})
            peers = by_da4ml(layers, python, circuit, Path(scratch, "peer"))
        print(
            f"| {name} | {' | '.join(f'{n:,}' for n in (*ours, *peers))} | {ours[0] / peers[0]:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
