"""Random float and quantised networks, each with the call to its format's own runtime."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from scipy import sparse

from tests.differential_models import Family, Fitted, lead_of
from tests.onnx_samples import network, statically_quantised
from tests.tflite_samples import RELU, SAME, Builder

FLOAT_LAYERS = ("relu6", "leaky", "tanh", "sigmoid", "skip", "padding", "maximum")
QUANTISED_FORMS = ("QDQ", "QOperator", "QONNX", "floor", "tflite")
QUANT = "qonnx.custom_op.general.Quant"


def as_array(rows):
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows, np.float32)


def image_of(draw, table):
    """The lines that make an image "a", of 1 by 2 by 2, of a row."""
    readings, normal = table.readings, draw.generator.standard_normal
    return [
        ("centred", "Sub", "x", readings.mean(axis=0)),
        ("scaled", "Div", "centred", readings.std(axis=0)),
        ("flat", "Gemm", "scaled", normal((readings.shape[1], 4)), normal(4) / 3),
        ("a", "Reshape", "flat", [-1, 1, 2, 2]),
    ]


def scores_of(session, batch=None):
    def scores(rows):
        rows = as_array(rows)
        batches = np.resize(rows, (-(-len(rows) // batch), batch, rows.shape[1])) if batch else [rows]
        return np.vstack([session.run(None, {"x": each})[0] for each in batches])[: len(rows)]

    return scores


def float_network(draw, table):
    normal, batch = draw.generator.standard_normal, draw.pick("batch", None, 64)
    bodies = {
        "relu6": [("c", "Mul", "a", 4.0), ("b", "Clip", "c", 0.0, 6.0)],
        "leaky": [("b", "LeakyRelu", "a", {"alpha": 0.1})],
        "tanh": [("b", "Tanh", "a")],
        "sigmoid": [("b", "Sigmoid", "a")],
        "skip": [("c", "Conv", "a", normal((1, 1, 1, 1))), ("d", "Relu", "c"), ("b", "Add", "a", "d")],
        "padding": [("c", "Pad", "a", [0, 0, 1, 0, 0, 0, 0, 1]), ("b", "Conv", "c", normal((1, 1, 2, 2)))],
        "maximum": [("c", "Conv", "a", normal((2, 1, 1, 1))), ("b", "ReduceMax", "c", {"axes": [3]})],
    }
    lines = [*image_of(draw, table), *bodies[draw.pick("layer", *FLOAT_LAYERS)], ("e", "Flatten", "b")]
    head = "y", "MatMul", "e", normal((4, 3))
    content = network(table.readings.shape[1:], *lines, head, batch=batch or "rows")
    scores = scores_of(onnxruntime.InferenceSession(content), batch)
    return Fitted(
        onnx.load_model_from_string(content),
        lambda rows: scores(rows).argmax(axis=1),
        lambda rows: lead_of(scores(rows)),
        {"onnx_output": "scores"},
    )


def by_onnxruntime(draw, table, form):
    normal = draw.generator.standard_normal
    content = network(
        table.readings.shape[1:],
        *image_of(draw, table),
        ("b", "Conv", "a", normal((2, 1, 2, 2)), normal(2), {"pads": [1, 1, 1, 1]}),
        ("c", "AveragePool", "b", {"kernel_shape": [2, 2]}),
        ("d", "Flatten", "c"),
        ("y", "Gemm", "d", normal((8, 3)), normal(3) / 3),
    )
    with tempfile.TemporaryDirectory() as folder:
        content = statically_quantised(content, table.readings, Path(folder), form)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnx.load_model_from_string(content), scores_of(onnxruntime.InferenceSession(content, options))


def with_roundings(draw, table, form):
    """Whole weights between two roundings, which are QONNX's quantisers or else `Floor` and `Clip`."""

    def rounded(output, source, scale):
        if form == "QONNX":
            settings = {"signed": 1, "narrow": 0, "rounding_mode": "ROUND"}
            return [(output, QUANT, source, scale, 0.0, 5.0, settings)]
        return [
            (f"{output}1", "Div", source, scale),
            (f"{output}2", "Floor", f"{output}1"),
            (output, "Clip", f"{output}2", -16.0, 15.0),
        ]

    whole, count = partial(draw.generator.uniform, -4, 4), table.readings.shape[1]
    content = network(
        (count,),
        *image_of(draw, table)[:2],
        *rounded("a", "scaled", 0.25),
        ("b", "MatMul", "a", np.rint(whole((count, 4)))),
        *rounded("c", "b", 2.0),
        ("y", "MatMul", "c", np.rint(whole((4, 3)))),
        batch=256,
    )
    model = onnx.load_model_from_string(content)
    return model, scores_of(
        Executor(model) if form == "QONNX" else onnxruntime.InferenceSession(content), 256
    )


class Executor:
    """Gives QONNX's executor the call of a session."""

    def __init__(self, model):
        from qonnx.core.modelwrapper import ModelWrapper
        from qonnx.transformation.infer_shapes import InferShapes

        model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", 1, [256, 3]))
        del model.graph.value_info[:]
        self.model = ModelWrapper(model, make_deepcopy=True).transform(InferShapes())

    def run(self, _, inputs):
        from qonnx.core.onnx_exec import execute_onnx

        return list(execute_onnx(self.model, inputs).values())


def tflite(draw, table, _):
    build = Builder(table.readings.shape[1:], "float32", draw.generator)
    codes = build.add("QUANTIZE", [build.input], None, (np.abs(table.readings).max() / 120, 0))
    image = build.add("RESHAPE", [build.dense(codes, 8), build.numbers([1, 2, 2, 2])], [1, 2, 2, 2])
    inner = build.conv(build.conv(image, 2, (2, 2), activation=RELU), 2, (2, 1), depthwise=True)
    joined = build.add("ADD", [image, inner], None, (2 * build.quantisation(image)[0], 0), "Add")
    pooled = build.pool(draw.pick("pool", "MAX", "AVERAGE"), joined, (2, 2), 1, SAME)
    content = build.content(build.dense(pooled, 3))
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()

    def run(row):
        interpreter.set_tensor(build.input, row[None])
        interpreter.invoke()
        return interpreter.get_tensor(build.graph.outputs[0])[0]

    return content, lambda rows: np.array(list(map(run, as_array(rows))))


def quantised_network(draw, table):
    form = draw.pick("form", *QUANTISED_FORMS)
    make = {"tflite": tflite, "QONNX": with_roundings, "floor": with_roundings}.get(form, by_onnxruntime)
    model, scores = make(draw, table, form)
    # Only an average pool in ONNX adds up floats, whose distance from a rounding boundary no output shows.
    options, knows_leads = {"onnx_output": "scores"}, make is not by_onnxruntime
    return Fitted(model, lambda rows: scores(rows).argmax(axis=1), None, options, knows_leads)


NETWORKS = {
    "float network": Family(float_network, large=True),
    "quantised network": Family(quantised_network, large=True),
}
