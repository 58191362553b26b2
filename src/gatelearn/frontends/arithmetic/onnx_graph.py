"""Walk an ONNX graph, and hand each operator to a reader.

The walk does what every reader needs. It folds constants, moves a tensor's indices through reshapes,
transposes and slices, and refuses operators and attributes that it does not know. A final softmax or argmax
is recorded as an `Ending` and not computed, since it keeps the order of the scores.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, defs, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from gatelearn.frontends.plan import Unsupported, refuse_unknown_fields
from gatelearn.ir.layers import Axis

Index = NDArray[np.int64]
T = TypeVar("T")

_QUANTISER = re.compile(r"Ceil|Floor|Round|Sign|Trunc|MultiThreshold|Q.*|.*(Integer|Quant|uantizeLinear)")
_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft", "qonnx.custom_op.general", "finn.custom_op.general")
_RESHAPING = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_MOVING = (*_RESHAPING, "Gather", "Slice", "Split", "Transpose")
# Exporters compute shapes and quantise weights with these.
_ON_CONSTANTS = (
    *_MOVING,
    *("Cast", "Concat", "Constant", "Shape"),
    *("Add", "Ceil", "Clip", "Div", "Floor", "Mul", "Neg", "Round", "Sign", "Sub"),
)
_SOFTMAXES = ("LogSoftmax", "QLinearSoftmax", "Softmax")
_OLDEST_OPSET, _NEWEST_OPSET = 7, 28  # 7 changed how operators broadcast, and 29 changed Gemm
_PLACING = "auto_pad dilations kernel_shape pads strides"
# The attributes of the operators that are read. ONNX's evaluator runs those that only move values.
_ATTRIBUTES = {
    "ArgMax": "axis keepdims select_last_index",
    "AveragePool": f"{_PLACING} ceil_mode count_include_pad",
    "BatchNormalization": "epsilon momentum spatial training_mode",
    "Cast": "round_mode saturate to",
    "Clip": "max min",
    "Dropout": "ratio seed",
    "Gemm": "alpha beta transA transB",
    "HardSigmoid": "alpha beta",
    "MaxPool": f"{_PLACING} ceil_mode storage_order",
    "Pad": "mode pads value",
    "QGemm": "alpha transA transB",
    "QLinearAveragePool": f"{_PLACING} ceil_mode channels_last count_include_pad",
    "QLinearGlobalAveragePool": "channels_last",
    "QLinearSoftmax": "axis opset",
    "Scaler": "offset scale",
    **dict.fromkeys(("Concat", "LogSoftmax", "QLinearConcat", "Softmax"), "axis"),
    **dict.fromkeys(("Conv", "ConvInteger", "QLinearConv"), f"{_PLACING} group"),
    **dict.fromkeys(
        ("DequantizeLinear", "QuantizeLinear"), "axis block_size output_dtype precision saturate"
    ),
    **dict.fromkeys(("IntQuant", "Quant", "Trunc"), "narrow rounding_mode signed"),
    **dict.fromkeys(("LeakyRelu", "QLinearLeakyRelu"), "alpha"),
    **dict.fromkeys(("ReduceMax", "ReduceMean", "ReduceSum"), "axes keepdims noop_with_empty_axes"),
}
_ADVICE = {
    "DynamicQuantizeLinear": "quantise with fixed scales, as onnxruntime's quantize_static does",
    "MultiThreshold": "compile the QONNX graph from before FINN's conversion",
}

_ROUNDINGS: dict[str, Callable[[Any], Any]] = {
    "ROUND": np.rint,
    "HALF_EVEN": np.rint,
    "CEIL": np.ceil,
    "FLOOR": np.floor,
    "DOWN": np.trunc,
    "UP": lambda values: np.sign(values) * np.ceil(np.abs(values)),
    "HALF_UP": lambda values: np.sign(values) * np.floor(np.abs(values) + 0.5),
    "HALF_DOWN": lambda values: np.sign(values) * np.ceil(np.abs(values) - 0.5),
}


def linear_parameters(
    rank: int, scale: Any, zero: Any, axis: int = 1, **modes: int
) -> tuple[Any, Any, int, int]:
    """Return a linear quantiser's scale and zero point, shaped to broadcast, and the range of its codes."""
    stated = modes.get("output_dtype", 0)
    if zero is None:
        zero = np.zeros((), helper.tensor_dtype_to_np_dtype(stated or TensorProto.UINT8))
    kind = zero.dtype.name
    if modes.get("block_size") or modes.get("precision") or scale.dtype != np.float32 or "int" not in kind:
        raise Unsupported(
            "an ONNX quantiser works in blocks, or not from float32 to integers; use int8 tensors"
        )
    bits, shape = int(kind.partition("int")[2]), [-1] + [1] * (rank - 1 - axis % max(rank, 1))
    low = 0 if kind.startswith("u") else -(2 ** (bits - 1))
    scale, zero = (part.reshape(shape if part.size > 1 else ()) for part in (scale, zero))
    return scale, zero.astype(np.float32), low, low + 2**bits - 1


def quantise_linear(values: Any, scale: Any, zero: Any, low: int, high: int) -> Any:
    return (np.rint(values / scale) + zero).clip(low, high)


def qonnx_rounding(
    bits: Any, signed: int = 1, narrow: int = 0, rounding_mode: bytes = b"ROUND"
) -> Callable[[Any], Any]:
    """Return what QONNX's Quant does between scaling a value and scaling it back."""
    mode = rounding_mode.decode(errors="replace").upper()
    if np.size(bits) != 1 or mode not in _ROUNDINGS:
        raise Unsupported(
            f"QONNX's Quant has several widths or the rounding {mode}; use one width, and ROUND"
        )
    if (levels := 2 ** int(np.ravel(bits)[0])) == 2 and signed:
        return bipolar
    low, high = (narrow - levels // 2, levels // 2 - 1) if signed else (0, levels - 1 - narrow)
    return lambda values: _ROUNDINGS[mode](values.clip(low, high))


def bipolar(values: Any) -> Any:
    return np.where(values >= 0, np.float32(1), np.float32(-1))


def _quantised_constant(
    kind: str, values: Any, scale: Any, zero: Any = None, *bits: Any, **settings: Any
) -> Any:
    if kind == "BipolarQuant":
        return bipolar(values) * scale
    if bits:
        return (qonnx_rounding(*bits, **settings)(values / scale + zero) - zero) * scale
    if kind == "DequantizeLinear":
        scale, zero, *_ = linear_parameters(
            values.ndim, scale, 0 * values.ravel()[0] if zero is None else zero, **settings
        )
        return (values.astype(np.float32) - zero) * scale
    found = quantise_linear(values, *linear_parameters(values.ndim, scale, zero, **settings))
    return found.astype(np.int32 if zero is None else zero.dtype)


def window_axes(
    sizes: Sequence[int],
    kernel_shape: Any,
    strides: Any = None,
    pads: Any = None,
    dilations: Any = None,
    auto_pad: bytes = b"NOTSET",
    ceil_mode: int = 0,
) -> list[Axis]:
    """Place a sliding window along each spatial axis, from the attributes of a convolution or a pool."""
    size, ones = np.array(sizes), [1] * len(sizes)
    strides, dilations = np.array(strides or ones), np.array(dilations or ones)
    spans = (np.array(kernel_shape) - 1) * dilations + 1
    before, after = np.reshape(pads if pads and auto_pad == b"NOTSET" else [0] * 2 * len(ones), (2, -1))
    if auto_pad.startswith(b"SAME"):
        needed = (size - 1) // strides * strides + spans - size
        if (needed < 0).any() or (dilations > 1).any():
            raise Unsupported("ONNX's auto_pad comes with dilations, or with strides wider than the kernel")
        before = (needed + (auto_pad == b"SAME_LOWER")) // 2
        after = needed - before
    if ceil_mode and ((size + before + after - spans) % strides).any():
        raise Unsupported("ONNX's ceil_mode adds windows that overhang")
    positions = (size + before + after - spans) // strides + 1
    return [
        Axis(*map(int, one))
        for one in zip(size, positions, kernel_shape, strides, dilations, before, strict=True)
    ]


def pad_widths(rank: int, pads: Any, axes: Any) -> Index:
    """Return the widths [axis, side] of ONNX's Pad."""
    widths = np.zeros((rank, 2), np.int64)
    widths[slice(None) if axes is None else axes] = np.reshape(pads, (2, -1)).T
    if (widths < 0).any() or widths[0].any():
        raise Unsupported("the ONNX operator Pad crops, or pads the batch; crop with Slice")
    return widths


def reduced_axes(rank: int, axes: Any) -> list[int]:
    found = sorted(int(axis) % rank for axis in (() if axes is None else axes))
    if not found or 0 in found:
        raise Unsupported("an ONNX reduction has no axes, or runs over the batch")
    return found


def needed_nodes(graph: Any, outputs: Sequence[str]) -> list[Any]:
    """Return the nodes that these outputs depend on, in order."""
    names, nodes = set(outputs), []
    for node in reversed(graph.node):
        if names.intersection(node.output):
            names.update(filter(None, node.input))
            nodes.append(node)
    return nodes[::-1]


def is_quantised(model: Any) -> bool:
    """Return whether the graph rounds anything that depends on its input, and not only its weights."""
    variables = {model.input_name}
    for node in needed_nodes(model.as_run.graph, model.output_names):
        if variables.intersection(node.input) and node.op_type != "Shape":
            if _QUANTISER.fullmatch(node.op_type):
                return True
            variables.update(node.output)
    return False


class Ending(NamedTuple, Generic[T]):
    """A tensor of scores, and the operators after it that keep their order."""

    scores: T
    kinds: tuple[str, ...] = ()
    unit: float = 0.0  # that a softmax's results are rounded to
    labels: NDArray[Any] | None = None  # that the argmax picks from


class OnnxReader(Generic[T]):
    """Reads a model's graph. A subclass has a method for each operator that it knows, named after it.

    A method takes the node's inputs in order, which are tensors, constants or None, and then its attributes
    by name. Meanwhile `live` holds the tensors that later nodes read.
    """

    skips_final_sigmoid = False

    def __init__(self, model: Any) -> None:
        self.model, graph = model, model.as_run.graph
        self.live: dict[str, Ending[T]] = {}
        self._constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self._shapes: dict[str, Index] = {}
        imports = model.as_run.opset_import
        self._version = max((each.version for each in imports if each.domain in _DOMAINS[:2]), default=0)

    def index_of(self, tensor: T) -> Index:
        raise NotImplementedError

    def moved(self, tensor: T, index: Index) -> T:
        raise NotImplementedError

    def is_tensor(self, value: Any) -> bool:
        raise NotImplementedError

    def read(self, first: T) -> list[Ending[T]]:
        """Return the model's outputs, given the tensor of its input."""
        model = self.model
        nodes = needed_nodes(model.as_run.graph, model.output_names)
        readers = Counter([*model.output_names, *(name for node in nodes for name in node.input)])
        self._keep(model.input_name, Ending(first))
        for node in nodes:
            given = {name: self.live[name] for name in node.input if name in self.live}
            readers.subtract(node.input)
            self.live = {name: tensor for name, tensor in self.live.items() if readers[name] > 0}
            self._add(node, given)
        if not all(name in self.live for name in model.output_names):
            raise Unsupported("an output of the ONNX graph does not depend on its input")
        return [self.live[name] for name in model.output_names]

    def _keep(self, name: str, ending: Ending[T]) -> None:
        self.live[name], self._shapes[name] = ending, np.array(self.index_of(ending.scores).shape)

    def _add(self, node: Any, given: dict[str, Ending[T]]) -> None:
        kind = node.op_type if node.domain in _DOMAINS else f"{node.domain}.{node.op_type}"
        settings = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        inputs: list[Any] = [
            given[name].scores if name in given else self._constants.get(name) for name in node.input
        ]
        if kind == "Shape" and given:
            self._constants[node.output[0]] = self._shapes[node.input[0]][
                settings.get("start") : settings.get("end")
            ]
        elif not given and kind in _ON_CONSTANTS:
            self._constants.update(zip(node.output, self._evaluated(node, inputs), strict=True))
        elif not given and kind.endswith(("Quant", "QuantizeLinear", "DequantizeLinear")):
            self._refuse_unknown(node, kind, settings)
            self._constants[node.output[0]] = _quantised_constant(kind, *inputs, **settings)
        elif ended := next((each for each in given.values() if each.kinds), None):
            self._keep(node.output[0], self._after(ended, node, kind, inputs, settings))
        elif kind in _MOVING and list(given) == node.input[:1]:
            tensor, *constants = inputs
            if kind == "Reshape" and constants[0][0] == self.model.batch:  # the tensor is that of one row
                constants[0] = np.append(1, constants[0][1:])
            moved = self._evaluated(node, [self.index_of(tensor), *constants])
            for name, index in zip(node.output, moved, strict=True):
                self._keep(name, Ending(self.moved(tensor, index)))
        elif kind in (*_SOFTMAXES, "ArgMax") or (kind == "Sigmoid" and self._skips(node)):
            self._keep(node.output[0], self._after(Ending(inputs[0]), node, kind, inputs, settings))
        elif given and kind[0].isupper() and hasattr(self, kind):
            self._refuse_unknown(node, kind, settings)
            self.node = node
            self._keep(node.output[0], Ending(getattr(self, kind)(*inputs, **settings)))
        else:
            known = ", ".join(name for name in dir(self) if name[0].isupper())
            raise Unsupported(
                f"the ONNX operator {kind} has no translation; {_ADVICE.get(kind, f'these have: {known}')}"
            )

    def _skips(self, sigmoid: Any) -> bool:
        is_last = sigmoid.output[0] == self.model.last_value
        return is_last and self.skips_final_sigmoid and self.model.output in ("logit", "labels")

    def _after(self, ending: Ending[T], node: Any, kind: str, inputs: list[Any], settings: Any) -> Ending[T]:
        """Record an operator at the end of the graph."""
        has_chosen = "ArgMax" in ending.kinds
        if kind in _RESHAPING or (kind == "Cast" and (has_chosen or settings["to"] == TensorProto.FLOAT)):
            if kind != "Cast" and not has_chosen:
                (index,) = self._evaluated(node, [self.index_of(ending.scores), *inputs[1:]])
                return ending._replace(scores=self.moved(ending.scores, index))
            return ending
        self._refuse_unknown(node, kind, settings)
        if kind == "ArrayFeatureExtractor" and has_chosen and inputs[0].dtype.kind in "iu":
            return ending._replace(labels=inputs[0].ravel())
        if kind in ("QuantizeLinear", "DequantizeLinear") and ending.kinds[-1] in _SOFTMAXES[1:]:
            return ending._replace(unit=max(ending.unit, _share_unit(*inputs[1:])))
        if has_chosen or (ending.kinds and kind != "ArgMax"):
            raise Unsupported(f"the ONNX operator {ending.kinds[0]} comes before {kind}, and not at the end")
        index = self.index_of(ending.scores)
        axis = settings.get("axis", 0 if kind == "ArgMax" else -1 if self._version >= 13 else 1)
        if not (kind == "Sigmoid" or 1 < index.size == index.shape[axis]) or settings.get(
            "select_last_index"
        ):
            raise Unsupported(f"the ONNX operator {kind} is not over all of a row's scores, first to last")
        if kind == "QLinearSoftmax":
            scores = self.DequantizeLinear(*inputs[:3])  # type: ignore[attr-defined]
            return Ending(scores, (kind,), _share_unit(*inputs[3:]))
        return ending._replace(kinds=(*ending.kinds, kind))

    def _refuse_unknown(self, node: Any, kind: str, settings: dict[str, Any]) -> None:
        is_described = _OLDEST_OPSET <= self._version <= defs.onnx_opset_version()
        if node.domain in _DOMAINS[:2] and not (
            is_described and defs.get_schema(kind, self._version).since_version <= _NEWEST_OPSET
        ):
            raise Unsupported(f"the ONNX operator {kind} of opset {self._version} has no translation")
        refuse_unknown_fields(f"the ONNX operator {kind}", settings, _ATTRIBUTES.get(kind, ""))

    def _evaluated(self, node: Any, inputs: list[Any]) -> list[Any]:
        given = {name: value for name, value in zip(node.input, inputs, strict=True) if name}
        # A bare node would be run by the newest opset's rules.
        ends = (list(map(helper.make_empty_tensor_value_info, names)) for names in (given, node.output))
        graph = helper.make_graph([node], node.op_type, *ends)
        return list(
            map(np.asarray, ReferenceEvaluator(graph, opsets={node.domain: self._version}).run(None, given))
        )

    def constants(self, *values: Any) -> None:
        """Refuse an operator whose weights or settings are computed from the input."""
        if any(map(self.is_tensor, values)):
            raise Unsupported(f"the ONNX operator {self.node.op_type} must apply constants to one tensor")

    def Dropout(self, tensor: T, ratio: Any = None, is_training: Any = None, **_: Any) -> T:
        if is_training:
            raise Unsupported("the ONNX operator Dropout is in training mode")
        return tensor


def _share_unit(scale: Any, zero: Any = None) -> float:
    """Return the step of quantised probabilities, which must reach above a half for the best to stand out."""
    scale, zero, _, high = linear_parameters(1, scale, zero)
    if scale.size > 1 or (high - 2 - zero) * scale <= 0.5:
        raise Unsupported(
            "the probabilities after a softmax are clipped below a half; export the model without it"
        )
    return float(scale)
