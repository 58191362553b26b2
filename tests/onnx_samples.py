"""ONNX networks to test on, made without a training framework."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper, shape_inference
from sklearn.linear_model import LogisticRegression

from gatelearn.wrappers.onnx_model import OnnxModel


def chain(shape, layers, batch="rows", opset=17, dtype=np.float32):
    """The bytes of a model. Each layer is (operator, constant inputs..., attributes if any)."""
    nodes, constants = [], []
    for number, (operator, *given) in enumerate(layers):
        attributes = given.pop() if given and isinstance(given[-1], dict) else {}
        names = [f"constant{number}_{at}" for at in range(len(given))]
        for name, value in zip(names, map(np.asarray, given), strict=True):
            constants.append(
                numpy_helper.from_array(value.astype(dtype) if value.dtype.kind == "f" else value, name)
            )
        nodes.append(helper.make_node(operator, [f"t{number}", *names], [f"t{number + 1}"], **attributes))
    return model_of(nodes, constants, [batch, *shape], opset, dtype)


def model_of(nodes, constants, shape, opset=17, dtype=np.float32):
    """Its input is called t0, and its output is the last node's."""
    kind = TensorProto.FLOAT if dtype == np.float32 else TensorProto.DOUBLE
    inputs = [helper.make_tensor_value_info("t0", kind, shape)]
    outputs = [helper.make_empty_tensor_value_info(nodes[-1].output[0])]
    graph = helper.make_graph(nodes, "sample", inputs, outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    return model.SerializeToString()


def convolutional(rows, labels, channels=4, seed=0):
    """For square images and the labels 0..k-1, with k above 2: seeded 3x3 convolutions, a rectifier, 2x2
    pooling, and a dense layer fitted to the labels."""

    generator, side = np.random.default_rng(seed), round(rows.shape[1] ** 0.5)
    body = [
        ("Div", float(np.abs(rows).max())),
        ("Conv", generator.normal(size=(channels, 1, 3, 3)), generator.normal(0.5, 0.1, channels)),
        ("Relu",),
        ("MaxPool", {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ("Flatten",),
    ]
    session = onnxruntime.InferenceSession(chain((1, side, side), body))
    (features,) = session.run(None, {"t0": rows.reshape(-1, 1, side, side).astype(np.float32)})
    head = LogisticRegression(max_iter=2000).fit(features.astype(np.float64), labels)
    ending = [("Gemm", head.coef_, head.intercept_, {"transB": 1}), ("Softmax",)]
    return OnnxModel(chain((1, side, side), body + ending))


def network(shape, *lines, outputs=None, batch="rows", opset=17, kind=TensorProto.FLOAT):
    """The bytes of a model that may branch. Each line is (output, operator, inputs..., attributes if any).

    An input is the name of a value, where "x" is the model's, or a constant.
    """
    nodes, constants = [], []
    for output, operator, *given in lines:
        attributes, names = given.pop() if isinstance(given[-1], dict) else {}, []
        for value in given:
            names.append(value if isinstance(value, str) else f"constant{len(constants)}")
            if not isinstance(value, str):
                value = np.asarray(value)
                constants.append(
                    numpy_helper.from_array(
                        np.float32(value) if value.dtype.kind == "f" else value, names[-1]
                    )
                )
        domain, _, operator = operator.rpartition(".")
        nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
    inputs = [helper.make_tensor_value_info("x", kind, [batch, *shape])]
    ends = list(map(helper.make_empty_tensor_value_info, outputs or nodes[-1].output))
    domains = {"": opset} | {node.domain: 1 for node in nodes if node.domain}
    imports = [helper.make_opsetid(*each) for each in domains.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "sample", inputs, ends, constants), opset_imports=imports, ir_version=8
    )
    return shape_inference.infer_shapes(model).SerializeToString()


def statically_quantised(content, rows, folder, form="QDQ", activations="QUInt8", per_channel=True):
    """The bytes of a float model after onnxruntime's own post-training quantisation."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        batches = iter([{"x": np.float32(rows)}])

        def get_next(self):
            return next(self.batches, None)

    (folder / "float.onnx").write_bytes(content)
    options = {
        "quant_format": quantization.QuantFormat[form],
        "activation_type": quantization.QuantType[activations],
    }
    quantization.quantize_static(
        folder / "float.onnx", folder / "int8.onnx", Reader(), per_channel=per_channel, **options
    )
    return (folder / "int8.onnx").read_bytes()
