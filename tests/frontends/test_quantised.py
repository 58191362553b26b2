"""Quantised networks give their runtimes' own integers, on boxes far too large to enumerate."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from hypothesis import given, settings
from hypothesis import strategies as st

import gatelearn as gl
from gatelearn.errors import InputError, ToolError
from gatelearn.frontends import arithmetic
from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.arithmetic.from_tflite import quantised_multiplier, rounded_twice
from gatelearn.frontends.arithmetic.staircases import Staircase
from gatelearn.frontends.routes import by_translation
from gatelearn.ir.graph import Op
from gatelearn.ir.layers import Rescale, layer_of
from gatelearn.ir.simulation import random_points
from gatelearn.wrappers.onnx_model import OnnxModel
from gatelearn.wrappers.tflite_model import TfliteModel
from tests.cli.running import run
from tests.onnx_samples import network, statically_quantised
from tests.tflite_samples import RELU, RELU6, SAME, VALID, Builder, keyword_spotter

ROWS = 3000
QUANT = "qonnx.custom_op.general.Quant"


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def translated(model, box=None, step=None):
    adapter = ModelAdapter.of(model, box or model.own_box, step)
    plan = arithmetic.plan(adapter)
    return (
        by_translation(adapter, plan, 0.0),
        plan,
        random_points(adapter.box, ROWS, np.random.default_rng(0)),
    )


def interpreted(content, rows):
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    (port,), outputs, found = interpreter.get_input_details(), interpreter.get_output_details(), []
    for row in rows.astype(port["dtype"]):
        interpreter.set_tensor(port["index"], row.reshape(port["shape"]))
        interpreter.invoke()
        found.append(np.concatenate([interpreter.get_tensor(each["index"]).ravel() for each in outputs]))
    return np.array(found)


def residual(build, x):
    inner = build.conv(build.conv(x, 3, (3, 3), activation=RELU), 2, (1, 1))
    return build.add("ADD", [x, inner], None, (0.071, -20), "Add", fusedActivationFunction=RELU)


def padded(build, x):
    wider = build.add("PAD", [x, build.numbers([[0, 0], [0, 1], [2, 1], [0, 0]])], [1, 6, 7, 2])
    return build.conv(wider, 2, (3, 3), stride=2, padding=VALID, depthwise=True)


def reduced(kind, quantisation, axes=(1, 2), shape=(1, 2)):
    return lambda build, x: build.add(kind, [x, build.numbers(axes)], shape, quantisation, "Reducer")


def with_constant(kind, options):
    def body(build, x):
        constant = build.tensor([2], scale=0.02, zero=-9, data=[100, -70])
        return build.add(kind, [x, constant], None, (0.09, 4), options)

    return body


# Each reads an image of 5 by 4 by 2.
TFLITE = {
    "dense": lambda build, x: build.dense(build.dense(x, 9, RELU), 5, per_channel=True),
    "convolution": lambda build, x: build.conv(x, 3, (3, 2), stride=2, activation=RELU6),
    "dilated": lambda build, x: build.conv(build.conv(x, 3, (2, 2), dilation=2), 2, (2, 3), padding=VALID),
    "depthwise": lambda build, x: build.conv(x, 4, (3, 3), depthwise=True),
    "max pool": lambda build, x: build.pool("MAX", build.conv(x, 3, (1, 1)), (3, 2), 2, SAME, RELU),
    "average pool": lambda build, x: build.pool("AVERAGE", x, (2, 2), 2),
    "padded average": lambda build, x: build.pool("AVERAGE", x, (3, 2), 1, SAME),
    "add": residual,
    "subtract": lambda build, x: build.add("SUB", [build.conv(x, 2, (1, 2)), x], None, (0.1, 0), "Sub"),
    "multiply": lambda build, x: build.add("MUL", [build.conv(x, 2, (1, 2)), x], None, (0.1, 0), "Mul"),
    "add a constant": with_constant("ADD", "Add"),
    "scale by a constant": with_constant("MUL", "Mul"),
    "pad": padded,
    "mean": reduced("MEAN", (0.013, -7)),
    "mean in the same scale": reduced("MEAN", None, [1], [1, 4, 2]),
    "maximum": reduced("REDUCE_MAX", None, [2], [1, 5, 2]),
    "join": lambda build, x: build.conv(
        build.add("CONCATENATION", [x, build.add("RELU", [x])], [1, 5, 4, 4], None, "Concatenation", axis=3),
        2,
        (2, 2),
    ),
    "transpose": lambda build, x: build.conv(
        build.add("TRANSPOSE", [x, build.numbers([0, 3, 1, 2])], [1, 2, 5, 4]), 2, (2, 2)
    ),
    "logistic": lambda build, x: build.add("LOGISTIC", [build.dense(x, 4)], None, (1 / 256, -128)),
    "tanh": lambda build, x: build.dense(build.add("TANH", [x], None, (1 / 128, 0)), 3),
    "leaky": lambda build, x: build.add("LEAKY_RELU", [x], None, (0.03, -80), "LeakyRelu", alpha=0.2),
    "hard swish": lambda build, x: build.add("HARD_SWISH", [x], None, (0.025, -110)),
    "to unsigned": lambda build, x: build.add("QUANTIZE", [x], None, (0.05, 120), dtype="uint8"),
}


def tflite_sample(name):
    build = Builder((5, 4, 2))
    return build.content(TFLITE[name](build, build.input))


@pytest.mark.parametrize("name", TFLITE)
def test_each_tflite_operator_gives_the_reference_kernels_codes(name):
    circuit, _, points = translated(TfliteModel(content := tflite_sample(name)))
    expected = interpreted(content, points)
    assert circuit.margin == 0 and len(np.unique(expected)) > 30
    assert (circuit.evaluate(points) == expected).all()


@pytest.mark.parametrize("name", ["dense", "convolution", "depthwise", "average pool", "mean"])
def test_tflites_sums_need_no_table_of_thresholds(name):
    graph = translated(TfliteModel(tflite_sample(name)))[0].graph
    assert {type(layer_of(node).requantiser) for node in graph if node.op is Op.LAYER} == {Rescale}


def test_a_tflite_classifier_gives_the_class_of_its_int8_softmax():
    circuit, _, points = translated(TfliteModel(content := keyword_spotter(width=6, blocks=0)))
    expected = interpreted(content, points).argmax(axis=1)
    assert circuit.margin == 0 and len(set(expected)) > 1
    assert (circuit.evaluate(points) == expected).all()


def test_logits_that_can_share_a_probability_have_a_margin():
    build = Builder((8,))
    logits = build.add("QUANTIZE", [build.input], None, (0.047, 3))
    build.graph.tensors[build.input].quantization.scale[0] = build.graph.tensors[logits].quantization.scale[
        0
    ] = 0.004
    circuit, plan, points = translated(TfliteModel(content := build.content(build.softmax(logits))))
    differs = circuit.evaluate(points) != interpreted(content, points).argmax(axis=1)
    assert differs.any() and (plan.score_margins(points[differs]) <= circuit.margin).all()
    assert circuit.margin < 0.05


def test_a_tflite_model_of_floats_takes_readings_and_gives_two_outputs_in_their_own_step():
    build = Builder((6,), "float32")
    hidden = build.dense(build.add("QUANTIZE", [build.input], None, (0.031, -5)), 5, RELU)
    ends = (
        build.add("DEQUANTIZE", [each], dtype="float32") for each in (hidden, build.add("RELU6", [hidden]))
    )
    content, rows = build.content(*ends), np.float32(normal(500, 6).round(3))
    circuit = gl.compile(content, data=rows, onnx_output="numbers", only="c")
    assert (np.float32(circuit.predict(rows)) == interpreted(content, rows)).all()
    assert gl.verify(circuit, content, data=rows).equivalent


def float_image_model(*more):
    return network(
        (2, 5, 4),
        ("a", "Conv", "x", normal(3, 2, 3, 3) / 4, normal(3), {"pads": [1, 1, 1, 1]}),
        ("b", "Relu", "a"),
        *more,
        ("flat", "Flatten", more[-1][0]),
    )


ONNX = {
    "padding": [
        ("c", "Pad", "b", [0, 0, 1, 0, 0, 0, 0, 1]),
        ("d", "Conv", "c", normal(2, 3, 3, 3), normal(2)),
    ],
    "residual": [
        ("c", "Conv", "b", normal(3, 1, 3, 1), {"group": 3, "pads": [1, 0, 1, 0]}),
        ("d", "Add", "b", "c"),
    ],
    "pools": [
        ("c", "MaxPool", "b", {"kernel_shape": [2, 2], "strides": [2, 1]}),
        ("d", "GlobalAveragePool", "c"),
    ],
    "dense": [("c", "Flatten", "b"), ("d", "Gemm", "c", normal(7, 60) / 8, normal(7), {"transB": 1})],
    "bias apart": [
        ("c", "Flatten", "b"),
        ("d", "MatMul", "c", normal(60, 5) / 8),
        ("e", "Add", "d", normal(5)),
    ],
    "curves": [
        ("c", "LeakyRelu", "a", {"alpha": 0.1}),
        ("d", "Sigmoid", "c"),
        ("e", "Concat", "d", "b", {"axis": 1}),
    ],
}
IMAGES = gl.Box.from_data(normal(50, 40), bits=12)


@pytest.mark.parametrize(("form", "activations"), [("QDQ", "QInt8"), ("QOperator", "QUInt8")])
@pytest.mark.parametrize("name", ONNX)
def test_onnxruntimes_own_quantisation_gives_its_sessions_codes(name, form, activations, tmp_path):
    content = statically_quantised(
        float_image_model(*ONNX[name]), normal(50, 2, 5, 4), tmp_path, form, activations
    )
    model = OnnxModel(content, "numbers")
    circuit, _, points = translated(model, IMAGES, model.own_step)
    options = onnxruntime.SessionOptions()
    setting = "qdqisint8allowed" if activations == "QInt8" else "x64quantprecision"
    options.add_session_config_entry(f"session.{setting}", "1")
    rows = np.float32(IMAGES.readings(points))
    (expected,) = onnxruntime.InferenceSession(content, options).run(None, {"x": rows.reshape(-1, 2, 5, 4)})
    assert circuit.margin == 0 and len(np.unique(expected)) > 30
    assert (np.float32(circuit.predict(rows)) == expected).all()


def check_within_margin(content, box, output="scores", step=None, doubtful=0.05):
    model = OnnxModel(content, output)
    circuit, plan, points = translated(model, box, step)
    expected = ModelAdapter.of(model, box, step).outputs(points)
    differs = (circuit.evaluate(points) != expected).reshape(len(points), -1).any(axis=1)
    is_inside = (
        plan.score_margins(points) <= circuit.margin if circuit.margin else np.zeros(len(points), bool)
    )
    assert len(np.unique(expected)) > 1 and not (differs & ~is_inside).any() and is_inside.mean() <= doubtful
    return circuit, differs


def quant(output, source, scale, bits, signed=1, mode="ROUND", zero=0.0):
    return (
        output,
        QUANT,
        source,
        scale,
        zero,
        float(bits),
        {"signed": signed, "narrow": signed, "rounding_mode": mode},
    )


def qonnx_sample(scale=0.25, mode="ROUND"):
    return network(
        (1, 4, 4),
        quant("a", "x", scale, 4, mode=mode),
        quant("kernels", normal(3, 1, 2, 2), np.array([1, 2, 1]).reshape(3, 1, 1, 1) * scale, 3),
        ("b", "Conv", "a", "kernels", np.rint(normal(3) * 4) * scale, {"kernel_shape": [2, 2]}),
        ("c", "Relu", "b"),
        ("d", "MaxPool", "c", {"kernel_shape": [2, 2]}),
        quant("e", "d", 2 * scale, 3, signed=0, mode=mode),
        ("f", "Reshape", "e", [1, -1]),
        ("signs", "qonnx.custom_op.general.BipolarQuant", normal(12, 7), scale),
        ("y", "MatMul", "f", "signs"),
        batch=1,
    )


@pytest.mark.parametrize("mode", ["ROUND", "FLOOR", "HALF_UP"])
def test_qonnx_with_powers_of_two_is_exact_with_its_ties(mode):
    box = gl.Box.from_data(np.tile([[-2.0], [2.0]], 16), wires={"*": ("int8", 0.125)})
    assert check_within_margin(qonnx_sample(mode=mode), box)[0].margin == 0


@pytest.mark.parametrize(("version", "widths"), [(1, [6.0, 4.0]), (2, [6.0, 1.0, 3.0])])
def test_qonnx_truncates_an_average(version, widths):
    content = network(
        (2, 4, 4),
        quant("a", "x", 0.25, 4),
        ("b", "AveragePool", "a", {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ("c", "Mul", "b", 4.0),
        ("y", "qonnx.custom_op.general.Trunc", "c", 0.25, 0.0, *widths, {"rounding_mode": "FLOOR"}),
        batch=1,
    )
    model = onnx.load_model_from_string(content)
    model.opset_import[1].version = version
    assert (
        check_within_margin(model.SerializeToString(), gl.Box([(-2, 2)] * 32), "numbers", 0.25)[0].margin == 0
    )


def test_a_binary_network_with_batch_normalisation_follows_negative_scales():
    sign = "qonnx.custom_op.general.BipolarQuant"
    content = network(
        (20,),
        ("a", sign, "x", 1.0),
        ("first", sign, normal(20, 9), 0.3),
        ("b", "MatMul", "a", "first"),
        ("c", "BatchNormalization", "b", normal(9), normal(1, 9)[0], normal(2, 9)[0], np.full(9, 1.7)),
        ("d", sign, "c", 1.0),
        quant("second", normal(9, 3), 0.37, 3),
        ("y", "Gemm", "d", "second", normal(3)),
        batch=1,
    )
    assert check_within_margin(content, gl.Box([(-9, 9)] * 20))[0].margin == 0


BYTES = gl.Box([(0, 255)] * 12)


def plain(rounding, *ending, factor=1 / 64):
    weights = np.rint(normal(12, 6) * 20)
    return network(
        (12,),
        ("a", "Gemm", "x", weights, -128 * weights.sum(axis=0)),
        ("b", "Mul", "a", factor),
        ("c", rounding, "b"),
        ("d", "Clip", "c", -20.0, 100.0),
        *ending,
    )


HEAD = "y", "MatMul", "d", np.rint(normal(6, 3) * 9)


@pytest.mark.parametrize("rounding", ["Floor", "Round", "Ceil"])
@pytest.mark.parametrize(
    ("output", "step"), [("scores", None), ("labels", None), ("numbers", 1), ("numbers", 2**-12)]
)
def test_plain_floor_round_and_clip_are_exact(rounding, output, step):
    assert check_within_margin(plain(rounding, HEAD), BYTES, output, step)[0].margin == 0


def test_float_sums_that_can_round_either_way_have_a_margin_and_no_claim_of_equivalence():
    weights = np.rint(normal(12, 6) * 20) * np.float32(0.1)
    content = network((12,), ("a", "MatMul", "x", weights), ("y", "Floor", "a"))
    circuit, differs = check_within_margin(content, BYTES, "numbers", 1, doubtful=0.6)
    assert differs.any() and 0 < circuit.margin < 0.01
    model = onnx.load_model_from_string(content)
    circuit = gl.compile(model, BYTES, onnx_output="numbers", step=1, only="c")
    assert gl.verify(circuit, model).finding == "bounded"


def test_one_quantised_logit_after_a_scaler():
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import StandardScaler

    content = network(
        (5,),
        ("a", "QuantizeLinear", "x", 0.03, np.int8(0)),
        ("b", "MatMulInteger", "a", np.int8(normal(5, 1) * 30)),
        ("c", "Cast", "b", {"to": 1}),
        ("d", "Add", "c", 0.5),
        ("y", "Sigmoid", "d"),
    )
    rows = np.rint(normal(400, 5) * 90)
    adapter = ModelAdapter.of(OnnxModel(content), gl.Box([(-300, 300)] * 5))
    scaler = Pipeline([("scale", StandardScaler())]).fit(rows)[0]
    adapter = type(adapter)(**{**vars(adapter), "steps": (scaler,), "model": None})
    circuit = by_translation(adapter, arithmetic.plan(adapter), 0.0)
    expected = adapter.final.predict(scaler.transform(rows.clip(-300, 300)))
    assert circuit.margin == 0 and 0.3 < expected.mean() < 0.7 and (circuit.predict(rows) == expected).all()


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.floats(1e-3, 2) | st.sampled_from([0.5, 2**-5]), st.integers(-128, 127), st.booleans())
def test_a_requantiser_equals_its_function_at_every_accumulator(factor, zero, in_float32):
    def function(sums):
        if in_float32:
            return (np.rint(np.float32(sums) * np.float32(factor)) + zero).clip(-128, 127).astype(np.int64)
        return (rounded_twice(sums, *quantised_multiplier(np.array([factor]))) + zero).clip(-128, 127)

    sums = np.arange(-70_000, 70_001)[:, None]
    assert (Staircase.of(function, sums[0], sums[-1]).requantiser().apply(sums) == function(sums)).all()


def test_channels_that_no_multiplier_fits_share_one_row_of_thresholds():
    factors = np.float32(np.random.default_rng(0).uniform(1, 3, 8) * 2**-15)

    def function(sums):
        return np.rint(np.float32(sums) * factors).clip(-128, 127).astype(np.int64)

    stairs = Staircase.of(function, np.full(8, -(2**22)), np.full(8, 2**22))
    requantiser, near = (
        stairs.requantiser(np.float64(factors)),
        np.vstack([stairs.sums + by for by in range(-3, 4)]),
    )
    assert requantiser.bounds.shape == (1, 255) and (requantiser.apply(near) == function(near)).all()


def refused_tflite(kind, dtype="int8"):
    build = Builder((4, 4, 4), dtype)
    return build.content(build.add(kind, [build.input], None, (1 / 128, 0), dtype=dtype))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (refused_tflite("L2_NORMALIZATION"), "L2_NORMALIZATION has no translation; these have: .*CONV_2D"),
        (refused_tflite("TANH", "float32"), "TANH does not work on int8; convert it"),
        (keyword_spotter()[:900], "damaged|can load"),
        (plain("Floor", ("e", "Erf", "d")), "Erf has no translation; these have: .*Conv"),
        (
            plain("Floor", ("e", "Tanh", "d"), (*HEAD[:2], "e", HEAD[3])),
            "not quantised; put a quantiser before it",
        ),
    ],
    ids=["operator", "floats", "cut off", "onnx operator", "float layer"],
)
def test_a_refusal_names_the_operator_and_what_would_work(model, message):
    is_onnx = model[4:8] != b"TFL3"
    with pytest.raises(InputError, match=message):
        model = onnx.load_model_from_string(model) if is_onnx else model
        gl.compile(model, BYTES if is_onnx else gl.Box([(0, 99)] * 64), onnx_output="numbers", step=1)


@pytest.mark.parametrize(("side", "message"), [(2, r"lists the shape \[1, 1, 1, 3\]"), (2**14, "reads over")])
def test_sizes_that_litert_loads_but_that_cannot_be_right_are_refused(side, message):
    build = Builder((2, 2, 2))
    pooled = build.pool("AVERAGE", build.input, (side, side), 2, SAME)
    build.shape(pooled)[-1] = 3
    with pytest.raises(InputError, match=message):
        gl.compile(build.content(pooled))


def test_readings_for_a_model_that_takes_codes_are_refused_with_the_rule():
    with pytest.raises(InputError, match=r"int8 codes, so quantise them as round\(reading / 0.04\d+\) \+ 3"):
        gl.compile(keyword_spotter(), data=normal(4, 30))


def test_a_missing_extra_is_named(monkeypatch):
    tflite, qonnx = keyword_spotter(), qonnx_sample()
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    monkeypatch.setitem(sys.modules, "qonnx.core.modelwrapper", None)
    for wrapper, content, extra in ((TfliteModel, tflite, "tflite"), (OnnxModel, qonnx, "qonnx")):
        with pytest.raises(ToolError, match=rf"gatelearn\[{extra}\]"):
            wrapper(content)


def test_a_tflite_file_compiles_to_a_vector_in_c_and_verilog_and_its_bundle_verifies(tmp_path):
    build = Builder((1, 10, 1))
    content = build.content(build.pool("MAX", build.input, (1, 2), 1, activation=RELU))
    (file := tmp_path / "net.tflite").write_bytes(content)
    run("compile", file, "-o", tmp_path / "out")
    links = run("verify", tmp_path / "out")["links"]
    assert links["model"]["finding"] == links["verilog"]["finding"] == "equivalent" and "c" in links
    circuit, rows = (
        gl.load(tmp_path / "out" / "circuit.glz"),
        np.random.default_rng(0).integers(-128, 128, (300, 10)),
    )
    assert (circuit.predict(rows) == interpreted(content, rows)).all()
    assert (tmp_path / "out" / "model.tflite").read_bytes() == content
