"""Compile network files, and count the rows on which the written C and the format's own runtime differ.

    python benchmarks/networks.py MODELS [NAME ...]

MODELS holds the files named below, and beans_train.csv.gz. Half of the 100,000 rows are uniform in the
input's range, and half lie near the data. Quantised outputs are compared value by value, and float ones by
their class. Flash is for a Cortex-M4, as a share of the model's file.
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import gatelearn as gl
from gatelearn.verification.c import compiled
from gatelearn.wrappers.onnx_model import is_qonnx, qonnx_executor
from gatelearn.wrappers.tflite_model import reference_interpreter

ROWS, BATCH = 100_000, 10_000
# What each model's outputs are compiled as.
MODELS = {
    "ad01_int8.tflite": "numbers",
    "beans_onnxruntime_qdq.onnx": "numbers",
    "beans_onnxruntime_qoperator.onnx": "numbers",
    "beans_brevitas_qcdq.onnx": "scores",
    "beans_brevitas_qonnx.onnx": "scores",
    "beans_floor_clip.onnx": "scores",
    "beans_float.onnx": "scores",
    "six_mlp_leaky.onnx": "scores",
    "six_mlp_tanh.onnx": "scores",
}


def rows_for(file: Path) -> Any:
    generator = np.random.default_rng(0)
    if file.suffix == ".tflite":  # spectra are smooth, and mostly in the upper half of the codes
        near = generator.normal(generator.uniform(-20, 70, (ROWS // 2, 1)), 12, (ROWS // 2, 640))
        return np.vstack([near.clip(-128, 127), generator.uniform(-128, 128, near.shape)]).astype(np.int8)
    data = np.loadtxt(file.parent / "beans_train.csv.gz", delimiter=",", skiprows=1, usecols=range(16))
    near = generator.choice(data, ROWS // 2) + generator.integers(-8, 9, (ROWS // 2, 16))
    rows = np.vstack([near.clip(0, 255), generator.integers(0, 256, near.shape)])
    rows = (
        rows[:, :6] if file.name.startswith("six") else (rows - 128) / 64 if "brevitas" in file.name else rows
    )
    return np.float32(rows)


def outputs_of(file: Path, rows: Any) -> Any:
    """Run the model on LiteRT's reference kernels, in qonnx, or in ONNX Runtime."""
    if file.suffix == ".tflite":
        interpreter = reference_interpreter(file.read_bytes())
        (port,), (output,) = interpreter.get_input_details(), interpreter.get_output_details()
        interpreter.resize_tensor_input(port["index"], rows.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(port["index"], rows)
        interpreter.invoke()
        return interpreter.get_tensor(output["index"])
    if is_qonnx(proto := onnx.load(file)):
        return qonnx_executor(proto)(rows)[proto.graph.output[0].name]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if "qcdq" in file.name:  # the optimiser would round its float biases, which changes the model
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if "qdq" in file.name:  # or its sums saturate on x86 processors without VNNI
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(file, options)
    (port,) = session.get_inputs()
    batches = rows[:, None] if port.shape[0] == 1 else [rows]
    return np.vstack([session.run(None, {port.name: batch})[0] for batch in batches])


def measure(file: Path, folder: Path) -> str:
    rows, meaning, start = rows_for(file), MODELS[file.name], time.process_time()
    model, data = (file.read_bytes(), None) if file.suffix == ".tflite" else (onnx.load(file), rows[::50])
    circuit = gl.compile(model, data=data, onnx_output=meaning, only="c")
    report = gl.export(circuit, folder, model)
    seconds, wrong = time.process_time() - start, 0
    with compiled(
        circuit, (folder / "model.c").read_bytes(), (folder / "model.h").read_bytes(), True
    ) as program:
        for batch in np.split(rows, ROWS // BATCH):
            given = program.run("predict", circuit.box.to_ports(circuit.box.quantize(batch))).reshape(
                BATCH, -1
            )
            expected = outputs_of(file, batch)
            expected = expected if meaning == "numbers" else expected.argmax(axis=1)[:, None]
            wrong += (np.float32(circuit.labels[given]) != expected).any(axis=1).sum()
    flash = gl.measure(folder, "cortex-m4")["flash"]
    return (
        f"| {file.name} | {report['links']['model']['finding']} | {wrong:,} | {seconds:.1f} s "
        f"| {flash:,} B, {flash / file.stat().st_size:.3f} |"
    )


if __name__ == "__main__":
    print("| model | verdict | rows that differ | compile and export | flash |\n|---|---|---|---|---|")
    for name in sys.argv[2:] or MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(Path(sys.argv[1], name), Path(scratch, "bundle")), flush=True)
