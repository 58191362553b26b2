import pickle
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

import gatelearn as gl
from gatelearn.errors import InputError, ToolError
from gatelearn.frontends import arithmetic
from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.arithmetic import from_onnx, onnx_graph
from gatelearn.frontends.plan import Unsupported
from gatelearn.frontends.routes import by_translation
from gatelearn.ir.graph import Op
from gatelearn.ir.layers import layer_of
from gatelearn.ir.simulation import every_point, random_points
from gatelearn.wrappers.network_model import with_stated_output
from gatelearn.wrappers.onnx_model import OnnxModel
from tests.onnx_samples import chain, convolutional, model_of, network

normal = np.random.default_rng(0).standard_normal
HALVE = {"kernel_shape": [2, 2], "strides": [2, 2]}
PADDED = {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1], "strides": [2, 1]}


def conv(*shape, **attributes):
    return "Conv", normal(shape), normal(shape[0]), attributes


# Each takes a row of shape (2, 3, 3).
BODIES = {
    "padding and strides": [conv(2, 2, 2, 2, pads=[1, 0, 0, 1], strides=[2, 1]), ("Relu",)],
    "groups and dilations": [conv(4, 1, 2, 2, group=2, dilations=[2, 1]), ("Relu",)],
    "same upper": [conv(1, 2, 2, 2, auto_pad="SAME_UPPER"), ("Relu",)],
    "same lower": [conv(1, 2, 2, 2, auto_pad="SAME_LOWER", strides=[2, 2]), ("Relu",)],
    "pool then rectify": [conv(3, 2, 2, 2), ("MaxPool", HALVE), ("Relu",)],
    "pool of inputs": [("Sub", 1.3), ("MaxPool", PADDED), ("Dropout",)],
    "averages": [conv(2, 2, 1, 1), ("Relu",), ("AveragePool", PADDED)],
    "averages with padding": [("AveragePool", PADDED | {"count_include_pad": 1})],
    "global average": [conv(3, 2, 2, 2), ("Relu",), ("GlobalAveragePool",)],
    "global maximum": [conv(3, 2, 2, 2), ("GlobalMaxPool",), ("Identity",)],
    "mean": [conv(3, 2, 2, 2), ("Relu",), ("ReduceMean", {"axes": [-1, 2], "keepdims": 0})],
    "normalised": [
        ("Div", 3.0),
        conv(2, 2, 2, 2),
        ("BatchNormalization", [1.3, -0.8], [0.4, 0.9], normal(2), [0.7, 2.0]),
        ("Relu",),
    ],
    "channels last": [
        ("Mul", normal(3)),
        ("Transpose", {"perm": [0, 3, 1, 2]}),
        conv(3, 3, 2, 2),
        ("Relu",),
        ("Transpose", {"perm": [0, 2, 3, 1]}),
    ],
    "relu6": [conv(3, 2, 2, 2), ("Clip", 0.0, 6.0), ("MaxPool", HALVE), ("Relu",)],
    "hard sigmoid": [conv(3, 2, 2, 2), ("HardSigmoid",), ("Clip", 0.13)],
    "leaky": [conv(3, 2, 2, 2), ("LeakyRelu", {"alpha": 0.2})],
    "tanh": [conv(3, 2, 3, 3), ("Mul", 0.2), ("Tanh",)],
    "sigmoid": [conv(2, 2, 3, 2), ("Sigmoid",), ("Neg",)],
    "padding": [("Pad", [0, 0, 1, 0, 0, 0, 0, 1], 0.5), ("MaxPool", HALVE)],
    "reflection": [("Pad", [0, 0, 1, 0, 0, 0, 0, 1], {"mode": "reflect"}), conv(1, 2, 3, 3)],
    "maximum": [conv(3, 2, 2, 2), ("ReduceMax", {"axes": [1, 3]})],
    "dense": [
        ("Reshape", [-1, 18]),
        ("Gemm", normal((18, 5)), normal(5), {"alpha": 0.3, "beta": 2.0}),
        ("Relu",),
        ("MatMul", normal((5, 4))),
        ("Add", normal(4)),
        ("Relu",),
    ],
}
BOX = gl.Box([(-2, 3)] * 18)


def with_head(body, scores=3, ending=(), output=None, **options):
    """The scores are centred, so that every class occurs."""
    body, generator = [*body, ("Flatten",)], np.random.default_rng(1)
    model = OnnxModel(chain((2, 3, 3), body))
    features = model.run(BOX.readings(random_points(BOX, 200, generator)))
    weights = generator.normal(size=(scores, features.shape[1]))
    head = ("Gemm", weights, -weights @ features.mean(axis=0), {"transB": 1})
    model = OnnxModel(chain((2, 3, 3), [*body, head, *ending], **options), output)
    return model if model.output else OnnxModel(model.content, "scores" if scores > 1 else "number")


def check_margins(model, step=None):
    """On all of a small box, and on a sample of a wide one."""
    small = gl.Box([(-2, 3) if at % 4 == 0 else (at % 3, at % 3) for at in range(18)])
    wide = random_points(BOX, 5000, np.random.default_rng(2))
    for box, points in ((small, next(every_point(small))), (BOX, wide)):
        adapter = ModelAdapter.of(model, box, step)
        expected = adapter.outputs(points)
        for margin, only in ((2.0, "hdl"), (2.0, "c"), (0.01, "c"), (0.01, "hdl")):
            plan = arithmetic.plan(replace(adapter, only=only))
            circuit = by_translation(adapter, plan, margin)
            assert circuit.margin <= margin
            assert (plan.score_margins(points[circuit.evaluate(points) != expected]) <= circuit.margin).all()
    assert len(np.unique(expected)) > 1
    assert (plan.score_margins(points) > circuit.margin).mean() > 0.8


@pytest.mark.parametrize("name", BODIES)
def test_each_operator_keeps_the_margin(name):
    check_margins(with_head(BODIES[name]))


@pytest.mark.parametrize("name", BODIES)
def test_the_runtimes_own_rounding_is_within_the_floor(name):
    model = with_head(BODIES[name], scores=1)
    adapter, points = ModelAdapter.of(model, BOX, 1.0), random_points(BOX, 5000, np.random.default_rng(0))
    network, _ = from_onnx.read_onnx(adapter)
    worst = np.abs(network.run(points)[:, 0] - 0.5 - model.predict(BOX.readings(points))).max()
    assert worst <= arithmetic.plan(adapter).translate(0).margin < 1000 * worst


@pytest.mark.parametrize(
    ("scores", "ending", "options"),
    [
        (3, [("Softmax",)], {"batch": 1}),
        (3, [("Reshape", [7, 3]), ("Softmax",)], {"batch": 7}),
        (3, [("LogSoftmax",), ("Identity",)], {"opset": 11}),
        (
            4,
            [("Softmax",), ("ArgMax", {"axis": 1, "keepdims": 0}), ("Cast", {"to": onnx.TensorProto.INT32})],
            {},
        ),
        (1, [("Sigmoid",), ("Reshape", [-1])], {}),
        (3, [("Relu",), ("Add", [0.3, 0.1, 0.7])], {}),
    ],
)
def test_each_ending_gives_classes(scores, ending, options):
    model = with_head(BODIES["pool then rectify"], scores, ending, **options)
    assert model.classes_.tolist() == list(range(max(2, scores)))
    assert model.n_features_in_ == 18
    check_margins(model)


@pytest.mark.parametrize("opset", [11, 13, 21])
def test_axes_are_attributes_or_inputs_by_the_opset(opset):
    axes = {"axes": [2, 3]} if opset < 13 else [2, 3]
    mean = ("ReduceMean", {"axes": [2, 3]} if opset < 18 else [2, 3])
    body = [conv(3, 2, 2, 2), ("Relu",), mean, ("Squeeze", axes), ("Unsqueeze", axes), ("Reshape", [0, -1])]
    check_margins(OnnxModel(chain((2, 3, 3), body, opset=opset), "scores"))


def test_a_model_in_float64_has_a_lower_floor():
    model = OnnxModel(chain((18,), [("MatMul", normal((18, 3)))], dtype=np.float64), "scores")
    assert arithmetic.plan(ModelAdapter.of(model, BOX)).translate(0).margin < 1e-10
    check_margins(model)


def test_one_plain_output_is_a_regressor():
    model = with_head(BODIES["dense"], scores=1)
    assert not hasattr(model, "classes_")
    check_margins(model, step=0.3)
    with pytest.raises(InputError, match=r"step=0\.1"):
        gl.compile(model, BOX)


@pytest.mark.parametrize(
    ("scores", "ending", "output"), [(1, [], "logit"), (3, [], "labels"), (3, [("Sigmoid",)], "labels")]
)
def test_logits_and_labels_keep_the_margin(scores, ending, output):
    check_margins(with_head(BODIES["dense"], scores, ending, output))


SMALL = gl.Box([(-3, 3)] * 2)
WEIGHTS = np.array([[0.9, -0.4, 0.1], [0.35, 0.7, -1.3]])


def small_file(width, *ending, shape=(2,)):
    return onnx.load_model_from_string(chain(shape, [("MatMul", WEIGHTS[:, :width]), ("Add", 0.02), *ending]))


@pytest.mark.parametrize(
    ("width", "ending", "options", "expected"),
    [
        (3, [], {"onnx_output": "scores"}, lambda values: values.argmax(axis=1)),
        (3, [("Sigmoid",)], {"onnx_output": "scores"}, lambda values: values.argmax(axis=1)),
        (3, [], {"onnx_output": "labels"}, lambda values: (values > 0) @ [1, 2, 4]),
        (3, [("Sigmoid",)], {"onnx_output": "labels"}, lambda values: (values > 0) @ [1, 2, 4]),
        (1, [], {"onnx_output": "logit"}, lambda values: values[:, 0] > 0),
        (1, [], {"step": 1}, lambda values: np.round(values[:, 0])),
        (1, [("Sigmoid",)], {}, lambda values: values[:, 0] > 0),
        (1, [("Sigmoid",)], {"onnx_output": "number", "step": 1}, lambda values: values[:, 0] > 0),
        (3, [("LogSoftmax",)], {}, lambda values: values.argmax(axis=1)),
    ],
)
def test_the_stated_meaning_gives_the_answer_and_is_kept_for_verify(width, ending, options, expected):
    model, points = small_file(width, *ending), next(every_point(SMALL))
    circuit = gl.compile(model, SMALL, **options)
    assert (circuit.predict(points) == expected(points @ WEIGHTS[:, :width] + 0.02)).all()
    assert gl.verify(circuit, model).equivalent


def with_second_output(model):
    model.graph.output.add(name="t1")
    return model


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (small_file(3), {}, "3 values that end in no softmax or argmax.*--onnx-output scores"),
        (small_file(3, ("Sigmoid",)), {}, "--onnx-output labels"),
        (small_file(1), {}, r"--onnx-output logit.*--step 0\.1"),
        (small_file(2), {"step": 0.1, "onnx_output": "number"}, "one number, got 2.*--onnx-output numbers"),
        (with_second_output(small_file(1)), {"step": 0.1}, "1 more outputs.*--onnx-output number"),
        (with_second_output(small_file(1, ("Sigmoid",))), {}, "--onnx-output logit"),
        (small_file(3), {"onnx_output": "logit"}, "is for one value"),
        (small_file(1), {"onnx_output": "scores"}, "is for several values"),
        (small_file(3, ("Softmax",)), {"onnx_output": "labels"}, "ends in Softmax"),
        (small_file(3), {"onnx_output": "argmax"}, "one of"),
        (lambda rows: rows[:, 0], {"onnx_output": "logit"}, "is for ONNX and TensorFlow Lite models"),
    ],
)
def test_a_meaning_is_never_guessed(model, options, message):
    with pytest.raises(InputError, match=message):
        gl.compile(model, SMALL, **options)


def test_a_softmax_for_each_of_two_heads_is_no_choice_of_one_class():
    model = OnnxModel(small_file(3, ("Softmax",), shape=(2, 2)).SerializeToString())
    for call in (lambda: with_stated_output(model, None, None), lambda: model.predict(np.zeros((1, 4)))):
        with pytest.raises(InputError, match="6 values"):
            call()


def test_an_unknown_attribute_or_version_of_an_operator_is_named(monkeypatch):
    model = with_head(BODIES["dense"], opset=17)
    monkeypatch.setattr(onnx_graph, "_NEWEST_OPSET", 14)  # no operator here changed from 14 to 17
    assert arithmetic.plan(ModelAdapter.of(model, BOX))
    monkeypatch.setattr(onnx_graph, "_NEWEST_OPSET", 13)
    with pytest.raises(Unsupported, match="Relu of opset 17"):
        arithmetic.plan(ModelAdapter.of(model, BOX))
    monkeypatch.undo()
    model.proto.graph.node[1].attribute.append(helper.make_attribute("gamma", 2.0))
    with pytest.raises(Unsupported, match="Gemm has the field gamma"):
        arithmetic.plan(ModelAdapter.of(model, BOX))


def test_whole_weights_are_exact_with_their_ties():
    generator, box = np.random.default_rng(0), gl.Box([(-1, 1)] * 9)
    kernels, weights = generator.integers(-2, 3, (2, 1, 2, 2)) / 1, generator.integers(-1, 2, (2, 3)) / 1
    layers = [
        ("Div", 4.0),
        ("Conv", kernels),
        ("Relu",),
        ("MaxPool", HALVE),
        ("Flatten",),
        ("MatMul", weights),
    ]
    adapter, points = (
        ModelAdapter.of(OnnxModel(chain((1, 3, 3), layers), "scores"), box),
        next(every_point(box)),
    )
    circuit = by_translation(adapter, arithmetic.plan(adapter), 1.0)
    assert circuit.margin == 0
    assert (circuit.evaluate(points) == adapter.outputs(points)).all()


def test_a_shape_that_the_graph_works_out_is_followed():
    def constant(name, value):
        return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(value)))

    nodes = [
        constant("zero", [0]),
        constant("rest", [-1]),
        helper.make_node("Shape", ["t0"], ["shape"]),
        helper.make_node("Gather", ["shape", "zero"], ["rows"]),
        helper.make_node("Concat", ["rows", "rest"], ["flat"], axis=0),
        helper.make_node("Reshape", ["t0", "flat"], ["t1"]),
        helper.make_node("MatMul", ["t1", "weights"], ["t2"]),
    ]
    weights = numpy_helper.from_array(normal((18, 3)).astype(np.float32), "weights")
    check_margins(OnnxModel(model_of(nodes, [weights], ["rows", 2, 3, 3]), "scores"))


@pytest.mark.parametrize(
    ("body", "ending", "named"),
    [
        ([("Erf",)], [], "Erf has no translation; these have: Add, .*Tanh"),
        ([("MaxPool", HALVE | {"ceil_mode": 1})], [], "ceil_mode"),
        ([], [("Softmax",), ("Mul", [1.0, 2.0, 3.0])], "Softmax comes before Mul"),
        ([], [("ArgMax", {"axis": 1, "select_last_index": 1})], "ArgMax"),
    ],
)
def test_other_operators_are_named(body, ending, named):
    with pytest.raises(Unsupported, match=named):
        arithmetic.plan(ModelAdapter.of(with_head(body, ending=ending), BOX))


@pytest.mark.parametrize("activation", ["Relu", "Tanh", "LeakyRelu"])
def test_skip_connections_keep_the_margin(activation):
    content = network(
        (18,),
        ("a", "MatMul", "x", normal((18, 4)) / 4),
        ("b", activation, "a"),
        ("c", "Gemm", "b", normal((4, 4)), normal(4)),
        ("d", "Max", "c", "b"),
        ("e", "Sub", "a", "d"),
        ("f", "Slice", "x", [0], [9], [1], [4]),
        ("g", "Concat", "e", "f", "b", {"axis": 1}),
        ("y", "MatMul", "g", normal((11, 3))),
    )
    check_margins(OnnxModel(content, "scores"))


def test_a_convolution_holds_its_weights_once_where_only_c_is_written():
    body = [("Div", 3.0), conv(3, 2, 2, 2, pads=[1, 1, 0, 0]), ("Relu",), ("MaxPool", PADDED)]
    graph = gl.compile(with_head(body), BOX, only="c").graph
    assert [len(layer_of(node).weights) for node in graph if node.op is Op.LAYER] == [24, 1]


def test_several_outputs_are_one_vector():
    lines = ("a", "MatMul", "x", normal((18, 3))), ("b", "Relu", "a"), ("c", "MatMul", "b", normal((3, 2)))
    content, points = (
        network((18,), *lines, outputs=["c", "b"]),
        random_points(BOX, 500, np.random.default_rng(0)),
    )
    model = onnx.load_model_from_string(content)
    circuit = gl.compile(model, BOX, data=points, onnx_output="numbers", step=0.25, only="c")
    expected = np.hstack(onnxruntime.InferenceSession(content).run(None, {"x": np.float32(points)}))
    assert np.abs(circuit.predict(points) - expected).max() <= 0.125 + circuit.margin < 0.126
    assert gl.verify(circuit, model, data=points).finding == "bounded"


def test_a_scikit_learn_export_gives_its_own_labels():
    content = network(
        (18,),
        ("a", "ai.onnx.ml.Scaler", "x", {"offset": [0.5] * 18, "scale": [0.7] * 18}),
        ("b", "MatMul", "a", normal((18, 3))),
        ("c", "Softmax", "b"),
        ("d", "ArgMax", "c", {"axis": 1}),
        ("e", "ai.onnx.ml.ArrayFeatureExtractor", [4, 7, 30], "d"),
        ("y", "Reshape", "e", [-1]),
    )
    check_margins(OnnxModel(content))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("activation", ["tanh", "logistic"])
def test_scikit_learns_curved_activations_keep_the_margin(activation):
    rows = random_points(BOX, 100, np.random.default_rng(0))
    model = MLPClassifier((3, 3), activation, solver="lbfgs", max_iter=15, random_state=0)
    check_margins(model.fit(rows, rows[:, 0] > rows[:, 4]))


def test_a_product_of_layers_and_a_huge_network_are_refused():
    nodes = [helper.make_node("Relu", ["t0"], ["t1"]), helper.make_node("Mul", ["t0", "t1"], ["t2"])]
    with pytest.raises(Unsupported, match="Mul must apply constants"):
        arithmetic.plan(ModelAdapter.of(OnnxModel(model_of(nodes, [], ["rows", 18]), "scores"), BOX))
    with pytest.raises(Unsupported, match="54,000 multiplications"):
        arithmetic.plan(
            ModelAdapter.of(OnnxModel(chain((18,), [("MatMul", normal((18, 3000)))]), "scores"), BOX)
        )


def test_a_convolutional_network_compiles_and_verifies():
    rows, labels = load_digits(n_class=3, return_X_y=True)
    rows = rows.reshape(-1, 8, 8)[:, 2:6, 2:6].reshape(-1, 16)
    model = pickle.loads(pickle.dumps(convolutional(rows, labels, channels=2)))
    circuit = gl.compile(model, gl.Box([(0, 16)] * 16), data=rows, tolerance=0.01)
    assert 0 < circuit.margin <= 0.01
    assert (circuit.predict(rows) == model.predict(rows)).mean() > 0.99
    assert gl.verify(circuit, model).finding == "bounded"


def test_bad_files_and_rows_are_refused(monkeypatch):
    content = chain((3,), [("MatMul", normal((3, 2)))])
    apart = onnx.load_model_from_string(content)
    onnx.external_data_helper.set_external_data(apart.graph.initializer[0], "weights.bin")
    for bad, message in [
        (b"", "no graph"),
        (content[:40], "not one"),
        (apart.SerializeToString(), "kept in another"),
        (chain((3,), [("Unheard",)]), "can load"),
        (chain(("width",), [("Relu",)]), "others are fixed"),
    ]:
        with pytest.raises(InputError, match=message):
            OnnxModel(bad)
    with pytest.raises(InputError, match="rows of 3 readings"):
        OnnxModel(content, "scores").predict(np.zeros((2, 4)))
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ToolError, match=r"gatelearn\[onnx\]"):
        OnnxModel(content)
