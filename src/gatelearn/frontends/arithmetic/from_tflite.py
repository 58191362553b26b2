"""Read a TensorFlow Lite model of int8 tensors, with the integers of LiteRT's reference kernels.

Convolutions scale their sums by a 31-bit multiplier and round twice, as gemmlowp does. Dense layers round
once, in float64. The element-wise kernels are run once on every code, or pair of codes.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.arithmetic.quantised import QuantisedNetwork
from gatelearn.frontends.arithmetic.quantised_sums import (
    Shape,
    dense_input,
    integer_sums,
    max_pool,
    padded,
    plan_quantised,
    softmax_tie,
    window_counts,
)
from gatelearn.frontends.arithmetic.tensors import Tensor
from gatelearn.frontends.plan import Plan, Unsupported
from gatelearn.ir.layers import Axis, Integers
from gatelearn.limits import MAX_CELLS
from gatelearn.wrappers.tflite_model import DTYPES, TfliteModel

_ON_CODES = (
    *("ABS", "ELU", "GELU", "HARD_SWISH", "LEAKY_RELU", "LOGISTIC", "QUANTIZE", "TANH"),
    *("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"),
)
_ON_PAIRS = ("ADD", "MUL", "SUB")
_RESHAPING = ("EXPAND_DIMS", "RESHAPE", "SQUEEZE")
_AFTER_SOFTMAX = (*_RESHAPING, "ARG_MAX", "DEQUANTIZE", "QUANTIZE")
# Keras computes a Reshape's target with these, and the file holds the result as a tensor's shape.
_ON_SHAPES = ("PACK", "SHAPE", "STRIDED_SLICE")
_FUSED = {0: (-math.inf, math.inf), 1: (0, math.inf), 2: (-1, 1), 3: (0, 6)}  # by the schema's numbers
_SAME = 0
_ADVICE = "convert it with inference in int8 (TFLITE_BUILTINS_INT8), or export it as ONNX"


def plan_tflite(adapter: ModelAdapter) -> Plan:
    model, network = adapter.final, QuantisedNetwork(adapter)
    reader = _Reader(model, network)
    for kind, operator in zip(model.kinds, model.graph.operators, strict=True):
        reader.add(kind, operator)
    outputs = [reader.tensors[at] for at in model.graph.outputs[: None if model.is_vector else 1]]
    flat = [tensor.moved(tensor.index.ravel()) for tensor in outputs]
    if reader.tie and model.output != "scores":
        raise Unsupported(
            "the TensorFlow Lite operator SOFTMAX gives only a class; convert the model without it"
        )
    return plan_quantised(
        network, network.joined(flat, 0) if flat[1:] else flat[0], reader.tie, model.threshold
    )


def rounded_half_away(values: Any) -> Any:
    whole = np.trunc(values)
    return whole + np.sign(values) * (np.abs(values - whole) >= 0.5)


def quantised_multiplier(real: Any) -> tuple[Integers, Integers]:
    """Return the 31-bit mantissas and the exponents of factors."""
    fractions, exponents = np.frexp(real)
    mantissas = rounded_half_away(np.ldexp(fractions, 31)).astype(np.int64)
    carries = mantissas >> 31
    return np.where(exponents + carries < -31, 0, mantissas >> carries), (exponents + carries).clip(
        min=-31
    ).astype(np.int64)


def rounded_twice(sums: Integers, mantissa: Integers, exponent: Integers) -> Integers:
    """Multiply and keep the high word, with halves upwards, and then shift, with halves away from 0."""
    left, right = exponent.clip(min=0), (-exponent).clip(min=0)
    high = ((sums.astype(np.int64) << left) * mantissa + (1 << 30)) >> 31
    return np.where(right > 0, (high + (1 << right >> 1) - (high < 0)) >> right, high)


class _Reader:
    """Applies operators to the tensors of a `QuantisedNetwork`, with a method named after each.

    A tensor's values are its codes, until a DEQUANTIZE. After a SOFTMAX, which keeps their order, they stay
    the logits, and `tie` says how close two may be before they share a probability.
    """

    def __init__(self, model: TfliteModel, network: QuantisedNetwork) -> None:
        self.model, self.network, self.tie = model, network, 0.0
        self.tensors = {int(model.graph.inputs[0]): network.input(model.shape, model.dtype)}
        self._ended: set[int] = set()

    def add(self, kind: str, operator: Any) -> None:
        self.kind, self.operator, self.options = kind, operator, operator.builtinOptions
        first, output = int(operator.inputs[0]), int(operator.outputs[0])
        if kind == "SHAPE" or (kind in _ON_SHAPES and first not in self.tensors):
            return
        method: Callable[[], Tensor] | None = getattr(self, kind, None)
        if first in self._ended:
            if kind not in _AFTER_SOFTMAX or (kind == "QUANTIZE" and self._scale(0) != self._scale()):
                raise Unsupported(f"the TensorFlow Lite operator {kind} follows a softmax or an argmax")
            self._ended.add(output)
            self.tensors[output] = self.tensors[first]
            return
        method = self._on_codes if kind in _ON_CODES else self._on_pairs if kind in _ON_PAIRS else method
        if method is None and kind not in _RESHAPING:
            known = sorted(
                [*_ON_CODES, *_ON_PAIRS, *_RESHAPING, *(name for name in dir(self) if name.isupper())]
            )
            raise Unsupported(
                f"the TensorFlow Lite operator {kind} has no translation; these have: {', '.join(known)}"
            )
        found = method() if method else self._tensor(0)
        if output not in self._ended:
            if found.index.size != np.prod(shape := self._about().shape):
                raise Unsupported(
                    f"the TensorFlow Lite operator {kind} gives {found.index.size:,} values, and the file "
                    f"lists the shape {shape.tolist()}; convert the model again, with fixed shapes"
                )
            found = found.moved(found.index.reshape(shape))
        self.tensors[output] = found

    def _about(self, place: int | None = None) -> Any:
        """Return the file's description of an input, or of the output."""
        return self.model.graph.tensors[
            self.operator.outputs[0] if place is None else self.operator.inputs[place]
        ]

    def _tensor(self, place: int) -> Tensor:
        if (at := int(self.operator.inputs[place])) not in self.tensors or at in self._ended:
            raise Unsupported(
                f"the TensorFlow Lite operator {self.kind} must read a layer, not constants or a softmax"
            )
        return self.tensors[at]

    def _constant(self, place: int) -> NDArray[Any]:
        buffer = self.model.model.buffers[(about := self._about(place)).buffer]
        data = self.model.content[buffer.offset : buffer.offset + buffer.size]  # if it follows the flatbuffer
        data = data if buffer.data is None else buffer.data.tobytes()
        if not data or about.sparsity or about.type not in DTYPES:
            raise Unsupported(
                f"the TensorFlow Lite operator {self.kind} needs dense constants of 8 bits or more"
            )
        return np.frombuffer(data, DTYPES[about.type]).reshape(() if about.shape is None else about.shape)

    def _scale(self, place: int | None = None) -> Any:
        """Return the float32 scale of a tensor of bytes, which weights may have for each filter."""
        about = self._about(place)
        if about.type not in (3, 9) or about.quantization is None or about.quantization.scale is None:
            raise Unsupported(f"the TensorFlow Lite operator {self.kind} does not work on int8; {_ADVICE}")
        scales = about.quantization.scale
        return scales if len(scales) > 1 else scales[0]

    def _zero(self, place: int | None = None) -> int:
        self._scale(place)
        return int(self._about(place).quantization.zeroPoint[0])

    def _codes(self, place: int | None = None) -> Integers:
        self._scale(place)
        return np.arange(256) + np.iinfo(DTYPES[self._about(place).type]).min

    def _limits(self) -> tuple[int, int]:
        """Return the range of the output's codes, within that of the fused activation."""
        if (ends := _FUSED.get(getattr(self.options, "fusedActivationFunction", 0))) is None:
            raise Unsupported(
                f"the TensorFlow Lite operator {self.kind} has a fused activation other than a ReLU"
            )
        with np.errstate(invalid="ignore"):
            codes = rounded_half_away(np.array(ends, np.float32) / self._scale()) + self._zero()
        low, high = codes.clip(*self._codes()[[0, -1]])
        return int(low), int(high)

    def _clamped(
        self, sums: Tensor, function: Callable[..., Any], *constants: Any, zero: int | None = None
    ) -> Tensor:
        zero, (low, high) = self._zero() if zero is None else zero, self._limits()
        return self.network.quantised(sums, lambda *own: (function(*own) + zero).clip(low, high), *constants)

    def _sums(self, image: Tensor, shape: Shape, weights: NDArray[Any]) -> tuple[Tensor, Any]:
        """Return a layer's accumulators, and the factor from them to its output's codes."""
        factor = np.float64(self._scale(0)) * np.float64(self._scale(1)) / np.float64(self._scale())
        if self._about(0).type != 9 or self._zero(1):
            raise Unsupported(f"the TensorFlow Lite operator {self.kind} works on uint8; {_ADVICE}")
        bias = self._constant(2) if len(self.operator.inputs) > 2 and self.operator.inputs[2] >= 0 else 0
        sums = integer_sums(self.network, image, shape, weights, bias, self._zero(0))
        if max(-sums.low.min(), sums.high.max()) * max(1, 2 * np.max(factor)) >= 2**31:
            raise Unsupported(f"the sums of the TensorFlow Lite operator {self.kind} can overflow 32 bits")
        return sums, factor

    def _image(self) -> Tensor:
        tensor = self._tensor(0)
        if tensor.index.ndim != 4 or len(tensor.index) != 1:
            raise Unsupported(f"the TensorFlow Lite operator {self.kind} must read one image")
        return self.network.arranged(tensor, tensor.index)

    def _windows(self, *kernel: int) -> tuple[Axis, Axis]:
        if np.prod([*kernel, *self._about().shape], dtype=float) > MAX_CELLS:
            raise Unsupported(f"the TensorFlow Lite operator {self.kind} reads over {MAX_CELLS:,} values")

        def along(at: int, letter: str) -> Axis:
            size, positions = int(self._about(0).shape[at]), int(self._about().shape[at])
            stride = getattr(self.options, f"stride{letter}")
            dilation = getattr(self.options, f"dilation{letter}Factor", 1)
            needed = (positions - 1) * stride + (kernel[at - 1] - 1) * dilation + 1 - size
            before = max(0, needed) // 2 * (self.options.padding == _SAME)
            return Axis(size, positions, int(kernel[at - 1]), stride, dilation, before)

        return along(1, "H"), along(2, "W")

    def FULLY_CONNECTED(self) -> Tensor:
        self._scale(1)
        sums, factor = self._sums(*dense_input(self.network, self._tensor(0), self._constant(1)))
        return self._clamped(sums, lambda own, by: rounded_half_away(own * by), factor)

    def CONV_2D(self) -> Tensor:
        return self._convolved(self._constant(1))

    def DEPTHWISE_CONV_2D(self) -> Tensor:
        return self._convolved(self._constant(1).transpose(3, 1, 2, 0))

    def _convolved(self, kernels: NDArray[Any]) -> Tensor:
        image = self._image()
        shape = Shape(*self._windows(*kernels.shape[1:3]), image.index.shape[-1] // kernels.shape[-1])
        sums, factor = self._sums(image, shape, kernels)
        return self._clamped(sums, rounded_twice, *quantised_multiplier(factor))

    def MAX_POOL_2D(self) -> Tensor:
        windows = self._windows(self.options.filterHeight, self.options.filterWidth)
        return self._clamped(max_pool(self.network, self._image(), *windows), np.positive, zero=0)

    def AVERAGE_POOL_2D(self) -> Tensor:
        image, (rows, columns) = (
            self._image(),
            self._windows(self.options.filterHeight, self.options.filterWidth),
        )
        channels = image.index.shape[-1]
        ones = np.ones((channels, rows.kernel * columns.kernel))
        sums = integer_sums(self.network, image, Shape(rows, columns, channels), ones)
        return self._clamped(
            sums, lambda own, count: rounded_half_away(own / count), window_counts(rows, columns), zero=0
        )

    def _reduced(self) -> tuple[Tensor, Axis]:
        """Return the input as an image whose one row runs over the reduced axes, and that row's window."""
        index = (tensor := self._tensor(0)).index
        axes = sorted({int(axis) % index.ndim for axis in self._constant(1).ravel()})
        count = math.prod(index.shape[axis] for axis in axes)
        moved = np.moveaxis(index, axes, range(len(axes))).reshape(1, 1, count, -1)
        return self.network.arranged(tensor, moved), Axis(count, kernel=count)

    def MEAN(self) -> Tensor:
        image, window = self._reduced()
        channels, count = image.index.shape[-1], window.size
        shape, ones = Shape(Axis(), window, channels), np.ones((channels, count))
        sums = integer_sums(self.network, image, shape, ones, zero=self._zero(0))
        # The division by the count is folded into the multiplier.
        mantissa, exponent = quantised_multiplier(np.float64(self._scale(0)) / np.float64(self._scale()))
        shift = min(count.bit_length() - 1, 32, 31 + int(exponent))
        return self._clamped(sums, rounded_twice, (mantissa << shift) // count, exponent - shift)

    def REDUCE_MAX(self) -> Tensor:
        image, window = self._reduced()
        return max_pool(self.network, image, Axis(), window)

    def PAD(self) -> Tensor:
        tensor, widths = self._tensor(0), self._constant(1)
        if tensor.index.ndim not in (3, 4) or widths[[0, -1]].any():
            raise Unsupported(
                "the TensorFlow Lite operator PAD pads the batch or the channels; pad rows and columns only"
            )
        image = self.network.arranged(tensor, tensor.index.reshape(1, -1, *tensor.index.shape[-2:]))
        return padded(self.network, image, widths[-3:-1], self._zero())

    def CONCATENATION(self) -> Tensor:
        places = range(len(self.operator.inputs))
        if any((self._scale(at), self._zero(at)) != (self._scale(), self._zero()) for at in places):
            raise Unsupported(f"the TensorFlow Lite operator CONCATENATION rescales its inputs; {_ADVICE}")
        return self.network.joined(list(map(self._tensor, places)), self.options.axis)

    def TRANSPOSE(self) -> Tensor:
        return self._tensor(0).moved(self._tensor(0).index.transpose(self._constant(1)))

    def DEQUANTIZE(self) -> Tensor:
        zero, scale = np.float32(self._zero(0)), self._scale(0)
        return (
            self._tensor(0)
            .affine(partial(np.subtract, dtype=np.float32), zero, added=-zero)
            .affine(np.multiply, scale, scale)
        )

    def SOFTMAX(self) -> Tensor:
        tensor = self._tensor(0)
        if not 1 < tensor.index.size == tensor.index.shape[-1] or self.options.beta <= 0:
            raise Unsupported("the TensorFlow Lite operator SOFTMAX is not over all of a row's scores")
        self.tie = softmax_tie(tensor.index.size, float(self._scale())) / self.options.beta
        self._ended.add(int(self.operator.outputs[0]))
        return self.DEQUANTIZE()

    def ARG_MAX(self) -> Tensor:
        tensor = self._tensor(0)
        if tensor.index.size != tensor.index.shape[self._constant(1).item()]:
            raise Unsupported("the TensorFlow Lite operator ARG_MAX is not over all of a row's scores")
        self._ended.add(int(self.operator.outputs[0]))
        return tensor

    def _on_codes(self) -> Tensor:
        if self.kind == "QUANTIZE" and self._about(0).type == 0:
            return self._clamped(self._tensor(0), lambda own, by: rounded_half_away(own / by), self._scale())
        codes, _ = self._codes(0), self._scale()
        entries = self.model.run_operator(self.operator, {0: codes})
        return self.network.tabulated(self._tensor(0), codes[0], entries[:, None])

    def _on_pairs(self) -> Tensor:
        codes, run = self._codes(0), partial(self.model.run_operator, self.operator)
        table = run({0: codes.repeat(len(codes)), 1: np.tile(codes, len(codes))}).reshape(len(codes), -1)
        variables = [at for at in (0, 1) if int(self.operator.inputs[at]) in self.tensors]
        if len(variables) == 2:
            ratio = float(self._scale(1) / self._scale(0)) * (-1 if self.kind == "SUB" else 1)
            return self.network.paired(self._tensor(0), self._tensor(1), codes[0], table, ratio)
        tensor = self._tensor(place := max(variables, default=0))
        others = tensor.per_element(self._constant(1 - place)).astype(np.int64) - codes[0]
        return self.network.tabulated(tensor, codes[0], (table.T if place else table)[:, others])
