"""TensorFlow Lite models to test on, written with the schema alone."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

TYPES = {"float32": 0, "int32": 2, "uint8": 3, "int8": 9}
SAME, VALID, RELU, RELU6 = 0, 1, 1, 3


class Builder:
    """Each method adds an operator with seeded weights, and returns the number of its output."""

    def __init__(self, shape, dtype="int8", seed=0):
        self.generator = np.random.default_rng(seed)
        self.model, self.graph = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators = [], []
        self.input = self.tensor((1, *shape), dtype, None if dtype == "float32" else 0.047, 3)

    def tensor(self, shape, dtype="int8", scale=None, zero=0, data=None, axis=0):
        tensor = schema.TensorT()
        tensor.shape, tensor.type, tensor.name = (
            list(map(int, shape)),
            TYPES[dtype],
            f"t{len(self.graph.tensors)}",
        )
        if scale is not None:
            about = tensor.quantization = schema.QuantizationParametersT()
            about.scale, about.quantizedDimension = np.atleast_1d(np.float32(scale)), axis
            about.zeroPoint = [zero] * len(about.scale)
        if data is not None:
            tensor.buffer, buffer = len(self.model.buffers), schema.BufferT()
            buffer.data = np.frombuffer(np.asarray(data, dtype).tobytes(), np.uint8)
            self.model.buffers.append(buffer)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def numbers(self, values):
        return self.tensor(np.shape(values), "int32", data=values)

    def shape(self, tensor):
        return self.graph.tensors[tensor].shape

    def quantisation(self, tensor):
        about = self.graph.tensors[tensor].quantization
        return about.scale[0], about.zeroPoint[0]

    def add(self, kind, inputs, shape=None, quantisation=None, options=None, dtype="int8", **settings):
        scale, zero = (
            (None, 0) if dtype in ("float32", "int32") else quantisation or self.quantisation(inputs[0])
        )
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator.opcodeIndex, operator.inputs = len(self.model.operatorCodes), inputs
        operator.outputs = [self.tensor(shape or self.shape(inputs[0]), dtype, scale, zero)]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")(**settings)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return operator.outputs[0]

    def _weighted(self, source, shape, axis, per_channel):
        """The inputs of a layer, and a quantisation under which few of its outputs saturate."""
        filters, scale = shape[axis], self.quantisation(source)[0]
        scales = np.float32(self.generator.uniform(0.004, 0.01, filters if per_channel else 1))
        weights = self.tensor(shape, scale=scales, data=self.generator.integers(-127, 128, shape), axis=axis)
        bias = self.tensor(
            [filters], "int32", scale * scales, data=self.generator.integers(-3000, 3000, filters)
        )
        spread = scale * 0.007 * 73 * 60 * np.sqrt(np.prod(shape) / filters)
        return [source, weights, bias], (spread / 50, int(self.generator.integers(-40, 10)))

    def dense(self, source, units, activation=0, per_channel=False):
        inputs, own = self._weighted(source, (units, np.prod(self.shape(source))), 0, per_channel)
        return self.add(
            "FULLY_CONNECTED", inputs, [1, units], own, "FullyConnected", fusedActivationFunction=activation
        )

    def _placed(self, source, kernel, stride, padding, dilation=1):
        sizes = np.array(self.shape(source)[1:3]) - (padding == VALID) * (np.array(kernel) - 1) * dilation
        return [1, *-(-sizes // stride)], {"strideH": stride, "strideW": stride, "padding": padding}

    def conv(
        self, source, filters, kernel, stride=1, padding=SAME, activation=0, dilation=1, depthwise=False
    ):
        channels, (shape, settings) = (
            self.shape(source)[3],
            self._placed(source, kernel, stride, padding, dilation),
        )
        settings |= {
            "dilationHFactor": dilation,
            "dilationWFactor": dilation,
            "fusedActivationFunction": activation,
        }
        if depthwise:
            inputs, own = self._weighted(source, (1, *kernel, filters), 3, True)
            settings["depthMultiplier"] = filters // channels
            return self.add(
                "DEPTHWISE_CONV_2D", inputs, [*shape, filters], own, "DepthwiseConv2D", **settings
            )
        inputs, own = self._weighted(source, (filters, *kernel, channels), 0, True)
        return self.add("CONV_2D", inputs, [*shape, filters], own, "Conv2D", **settings)

    def pool(self, kind, source, kernel, stride, padding=VALID, activation=0):
        shape, settings = self._placed(source, kernel, stride, padding)
        settings |= {
            "filterHeight": kernel[0],
            "filterWidth": kernel[1],
            "fusedActivationFunction": activation,
        }
        return self.add(
            f"{kind}_POOL_2D", [source], [*shape, self.shape(source)[3]], None, "Pool2D", **settings
        )

    def softmax(self, source):
        return self.add("SOFTMAX", [source], None, (1 / 256, -128), "Softmax", beta=1.0)

    def content(self, *outputs):
        self.graph.inputs, self.graph.outputs = [self.input], list(outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def keyword_spotter(shape=(6, 5, 1), width=4, classes=4, blocks=1):
    """Has the layers of MLPerf Tiny's DS-CNN."""
    build = Builder(shape)
    image = build.conv(build.input, width, (3, 2), stride=2, activation=RELU)
    for _ in range(blocks):
        image = build.conv(image, width, (3, 3), activation=RELU, depthwise=True)
        image = build.conv(image, width, (1, 1), activation=RELU)
    image = build.pool("AVERAGE", image, build.shape(image)[1:3], 1)
    flat = build.add("RESHAPE", [image, build.numbers([-1, width])], [1, width])
    return build.content(build.softmax(build.dense(flat, classes)))
