"""Read a quantised ONNX graph: QDQ, QOperator, QONNX, or plain Floor, Round and Clip.

Each method does in NumPy what ONNX Runtime's CPU kernel or QONNX's executor does, in the same float32 steps.
The kernels that combine codes by a formula of their own (QLinearAdd, QLinearSigmoid and such) are run once on
every code instead.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto
from scipy.special import expit

from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.arithmetic.onnx_graph import (
    Index,
    OnnxReader,
    bipolar,
    linear_parameters,
    pad_widths,
    qonnx_rounding,
    quantise_linear,
    reduced_axes,
    window_axes,
)
from gatelearn.frontends.arithmetic.quantised import QuantisedNetwork
from gatelearn.frontends.arithmetic.quantised_sums import (
    Shape,
    code_of,
    dense_input,
    float_add,
    float_sums,
    integer_sums,
    max_pool,
    padded,
    plan_quantised,
    softmax_tie,
    window_counts,
)
from gatelearn.frontends.arithmetic.tensors import Tensor
from gatelearn.frontends.numerics import ACTIVATION_ROUNDINGS, FLOAT32_ROUNDOFF, is_power_of_two
from gatelearn.frontends.plan import Plan, Unsupported
from gatelearn.ir.layers import Axis
from gatelearn.wrappers.onnx_model import run_node

_CURVE_ERROR = ACTIVATION_ROUNDINGS * FLOAT32_ROUNDOFF
_NORMALISING_ROUNDINGS = 8
_UNCLIPPED_BITS = 53


def plan_quantised_onnx(adapter: ModelAdapter) -> Plan:
    model, network = adapter.final, QuantisedNetwork(adapter)
    if model.dtype == np.float64:
        raise Unsupported("the quantised ONNX graph takes float64; export it with float32")
    reader = QuantisedOnnx(model, network)
    first, *others = endings = reader.read(network.input(model.shape, model.dtype))
    if first.labels is not None:
        raise Unsupported("the ONNX operator ArrayFeatureExtractor follows a quantised network; leave it out")
    flat = [each.scores.moved(each.scores.index.ravel()) for each in endings]
    tensor, tie = network.joined(flat, 0) if others else first.scores, 0.0
    if set(first.kinds) - {"ArgMax"}:
        tie = softmax_tie(tensor.index.size, first.unit) + _CURVE_ERROR
    plan = plan_quantised(network, tensor, tie, model.threshold)
    if plan.score_margins and adapter.covers_ports and reader.sums_readings:
        raise Unsupported("the network's first float32 sums would round at the far ends of the ports")
    return plan


class QuantisedOnnx(OnnxReader[Tensor]):
    """Applies ONNX operators to the tensors of a `QuantisedNetwork`."""

    def __init__(self, model: Any, network: QuantisedNetwork) -> None:
        super().__init__(model)
        self.network, self.sums_readings = network, False

    def index_of(self, tensor: Tensor) -> Index:
        return tensor.index

    def moved(self, tensor: Tensor, index: Index) -> Tensor:
        return tensor.moved(index)

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, Tensor)

    # Quantisers.

    def QuantizeLinear(self, tensor: Tensor, scale: Any, zero: Any = None, **settings: int) -> Tensor:
        self.constants(scale, zero)
        scale, zero, low, high = linear_parameters(tensor.index.ndim, scale, zero, **settings)
        return self.network.quantised(tensor, partial(quantise_linear, low=low, high=high), scale, zero)

    def DequantizeLinear(self, tensor: Tensor, scale: Any, zero: Any = None, **settings: int) -> Tensor:
        self.constants(scale, zero)
        scale, zero, *_ = linear_parameters(tensor.index.ndim, scale, zero, **settings)
        return self.Mul(self.Sub(self.Cast(tensor), zero), scale)

    def Quant(self, tensor: Tensor, scale: Any, zero: Any, bits: Any, **settings: Any) -> Tensor:
        self.constants(scale, zero, bits)
        rounding = qonnx_rounding(bits, **settings)
        codes = self._rounded(self.Add(self.Div(tensor, scale), zero), rounding)
        return self.Mul(self.Sub(codes, zero), scale)

    IntQuant = Quant

    def Trunc(self, tensor: Tensor, scale: Any, zero: Any, bits: Any, *more: Any, **settings: Any) -> Tensor:
        """Drop low bits. Its second version names the output's scale, and clips."""
        self.constants(scale, zero, bits, *more)
        codes = self.Round(self.Add(self.Div(tensor, scale), zero))
        if len(more) == 1:
            factor, rounding = (
                np.float32(2.0 ** (bits - more[0])),
                qonnx_rounding(_UNCLIPPED_BITS, **settings),
            )
        else:
            factor, rounding = 2 ** np.rint(np.log2(more[0] / scale)), qonnx_rounding(more[1], **settings)
            scale, zero = more[0], zero / factor
        return self.Mul(self.Sub(self._rounded(self.Div(codes, factor), rounding), zero), scale)

    def BipolarQuant(self, tensor: Tensor, scale: Any) -> Tensor:
        return self.Mul(self._rounded(tensor, bipolar), scale)

    def _rounded(self, tensor: Tensor, rounding: Any) -> Tensor:
        if rounding is not bipolar:
            return self.network.quantised(tensor, rounding)
        bits = self.network.quantised(tensor, lambda values: values >= 0)  # one bit, where -1..1 needs two
        return self.Sub(self.Mul(bits, np.float32(2)), np.float32(1))

    def Floor(self, tensor: Tensor) -> Tensor:
        return self._rounded(tensor, np.floor)

    def Ceil(self, tensor: Tensor) -> Tensor:
        return self._rounded(tensor, np.ceil)

    def Round(self, tensor: Tensor) -> Tensor:
        return self._rounded(tensor, np.rint)

    def Sign(self, tensor: Tensor) -> Tensor:
        return self._rounded(tensor, np.sign)

    # Element-wise operators on floats.

    def Cast(self, tensor: Tensor, *, to: int = TensorProto.FLOAT, **_: Any) -> Tensor:
        if to != TensorProto.FLOAT:
            raise Unsupported(
                "the ONNX operator Cast makes another type than float32; round with Floor or Round"
            )
        return tensor.affine(lambda values, _: values.astype(np.float32), 0)

    def Add(self, left: Any, right: Any) -> Tensor:
        if self.is_tensor(left) and self.is_tensor(right):
            return float_add(self.network, left, right)
        tensor, constant = (left, right) if self.is_tensor(left) else (right, left)
        if constant.dtype.kind != "f":  # the bias of an integer kernel
            grid = tensor.grid and tensor.grid._replace(
                offset=tensor.grid.offset + tensor.per_element(constant)
            )
            return replace(tensor.mapped(lambda sums, bias: np.int64(sums) + bias, constant), grid=grid)
        return tensor.affine(np.add, constant, added=constant)

    def Sub(self, left: Any, right: Any) -> Tensor:
        if self.is_tensor(left) and self.is_tensor(right):
            return float_add(self.network, left, right, -1)
        return self.Add(left, -right) if self.is_tensor(left) else self.Add(self.Neg(right), left)

    def Neg(self, tensor: Tensor) -> Tensor:
        return self.Mul(tensor, np.float32(-1))

    def Mul(self, left: Any, right: Any) -> Tensor:
        tensor, constant = (left, right) if self.is_tensor(left) else (right, left)
        self._floats(constant)
        return tensor.affine(np.multiply, constant, constant)

    def Div(self, tensor: Tensor, constant: Any) -> Tensor:
        self._floats(constant)
        with np.errstate(divide="ignore"):
            return tensor.affine(np.divide, constant, 1 / np.float64(constant))

    def _floats(self, constant: Any) -> None:
        self.constants(constant)
        if constant.dtype != np.float32:
            raise Unsupported(f"the ONNX operator {self.node.op_type} works on {constant.dtype}; use float32")

    def Relu(self, tensor: Tensor) -> Tensor:
        return tensor.clipped(0, math.inf)

    def Clip(self, tensor: Tensor, low: Any = None, high: Any = None, **old: float) -> Tensor:
        self.constants(low, high)
        low = old.get("min", -math.inf) if low is None else low.item()
        return tensor.clipped(low, old.get("max", math.inf) if high is None else high.item())

    def LeakyRelu(self, tensor: Tensor, *, alpha: float = 0.01) -> Tensor:
        if alpha < 0:
            raise Unsupported("the ONNX operator LeakyRelu has a negative slope")
        return tensor.mapped(lambda values: np.where(values >= 0, values, np.float32(alpha) * values))

    def Sigmoid(self, tensor: Tensor) -> Tensor:
        return tensor.mapped(lambda values: expit(np.float64(values)), error=_CURVE_ERROR)

    def Tanh(self, tensor: Tensor) -> Tensor:
        return tensor.mapped(lambda values: np.tanh(np.float64(values)), error=_CURVE_ERROR)

    def BatchNormalization(self, tensor: Tensor, *parts: Any, epsilon: float = 1e-5, **modes: Any) -> Tensor:
        self.constants(*parts)
        if modes.get("training_mode") or not modes.get("spatial", 1):
            raise Unsupported("the ONNX operator BatchNormalization is in training mode, or is not spatial")
        scale, bias, mean, variance = (
            np.float64(part).reshape(-1, *[1] * (tensor.index.ndim - 2)) for part in parts
        )
        factor = scale / np.sqrt(variance + epsilon)
        largest = np.abs(factor) * (tensor.largest + np.abs(mean)) + np.abs(bias)
        return tensor.roughly(
            factor, bias - mean * factor, _NORMALISING_ROUNDINGS * FLOAT32_ROUNDOFF * largest
        )

    # Sums, pools and paddings on floats.

    def MatMul(self, tensor: Tensor, weights: Any, bias: Any = 0) -> Tensor:
        return self._product(tensor, weights, partial(self._float_sums, bias=bias))

    def Gemm(self, tensor: Tensor, weights: Any, bias: Any = None, **settings: Any) -> Tensor:
        self.constants(weights, bias)
        if settings.get("alpha", 1) != 1 or settings.get("beta", 1) != 1 or settings.get("transA"):
            raise Unsupported("the ONNX operator Gemm has alpha, beta or transA; fold them into its weights")
        return self.MatMul(
            tensor, weights.T if settings.get("transB") else weights, 0 if bias is None else bias
        )

    def Conv(self, tensor: Tensor, kernels: Any, bias: Any = None, **placing: Any) -> Tensor:
        self.constants(bias)
        return self._convolved(
            tensor, kernels, partial(self._float_sums, bias=0 if bias is None else bias), placing
        )

    def MaxPool(self, tensor: Tensor, *, storage_order: int = 0, **placing: Any) -> Tensor:
        image, shape = self._image(tensor, placing)
        return _channels_first(max_pool(self.network, image, shape.rows, shape.columns), tensor)

    def AveragePool(self, tensor: Tensor, *, count_include_pad: int = 0, **placing: Any) -> Tensor:
        image, shape = self._image(tensor, placing)
        channels, places = image.index.shape[-1], shape.rows.kernel * shape.columns.kernel
        sums = self._float_sums(image, shape._replace(groups=channels), np.ones((channels, places)))
        read = places if count_include_pad else window_counts(shape.rows, shape.columns)
        counts: Any = np.asarray(read, np.float32)
        if is_power_of_two(counts).all():
            return _channels_first(self.Div(sums, counts), tensor)
        # It may be a product by the rounded reciprocal.
        return _channels_first(
            sums.roughly(1 / np.float64(counts), 0, 2 * FLOAT32_ROUNDOFF * sums.largest / counts), tensor
        )

    def GlobalAveragePool(self, tensor: Tensor) -> Tensor:
        return self.AveragePool(tensor, kernel_shape=tensor.index.shape[2:])

    def GlobalMaxPool(self, tensor: Tensor) -> Tensor:
        return self.MaxPool(tensor, kernel_shape=tensor.index.shape[2:])

    def ReduceMean(self, tensor: Tensor, axes: Any = None, *, keepdims: int = 1, **_: int) -> Tensor:
        return _reduced(tensor, axes, keepdims, self.GlobalAveragePool)

    def ReduceMax(self, tensor: Tensor, axes: Any = None, *, keepdims: int = 1, **_: int) -> Tensor:
        return _reduced(tensor, axes, keepdims, self.GlobalMaxPool)

    def Pad(
        self, tensor: Tensor, pads: Any, value: Any = None, axes: Any = None, *, mode: bytes = b"constant"
    ) -> Tensor:
        self.constants(pads, value, axes)
        widths = pad_widths(tensor.index.ndim, pads, axes)
        if mode != b"constant":
            return tensor.moved(np.pad(tensor.index, widths, mode.decode()))  # type: ignore[call-overload]
        if widths[1].any():
            raise Unsupported(
                "the ONNX operator Pad adds channels to a quantised tensor; pad rows and columns only"
            )
        image, _ = self._image(tensor, {"kernel_shape": [1] * (tensor.index.ndim - 2)})
        code = code_of(image, 0 if value is None else float(np.ravel(value)[0]))
        return _channels_first(padded(self.network, image, [(0, 0), *widths[2:]][-2:], code), tensor)

    def Concat(self, *tensors: Tensor, axis: int) -> Tensor:
        if not all(map(self.is_tensor, tensors)):
            raise Unsupported("the ONNX operator Concat joins a constant to a quantised tensor")
        return self.network.joined(tensors, axis)

    def _float_sums(self, image: Tensor, shape: Shape, weights: Any, bias: Any = 0) -> Tensor:
        self.sums_readings |= image.arrays == (self.network.points,)
        return float_sums(self.network, image, shape, weights, bias)

    def _product(self, tensor: Tensor, weights: Any, add_up: Any) -> Tensor:
        self.constants(weights)
        if weights.ndim != 2:
            raise Unsupported(f"the ONNX operator {self.node.op_type} needs a matrix of weights")
        sums = add_up(*dense_input(self.network, tensor, weights.T))
        return sums.moved(sums.index.reshape(*tensor.index.shape[:-1], -1))

    def _convolved(self, tensor: Tensor, kernels: Any, add_up: Any, placing: dict[str, Any]) -> Tensor:
        self.constants(kernels)
        groups = placing.pop("group", 1)
        image, shape = self._image(tensor, {**placing, "kernel_shape": kernels.shape[2:]})
        return _channels_first(
            add_up(image, shape._replace(groups=groups), np.moveaxis(kernels, 1, -1)), tensor
        )

    def _image(self, tensor: Tensor, placing: dict[str, Any]) -> tuple[Tensor, Shape]:
        """Return a tensor [1, channel, *position] arranged as [1, row, column, channel], and its windows."""
        if tensor.index.ndim not in (3, 4) or len(tensor.index) != 1:
            raise Unsupported(f"the ONNX operator {self.node.op_type} must slide along one axis or two")
        rows, columns = [Axis(), *window_axes(tensor.index.shape[2:], **placing)][-2:]
        index = np.moveaxis(tensor.index, 1, -1).reshape(1, rows.size, columns.size, -1)
        return self.network.arranged(tensor, index), Shape(rows, columns)

    # Integer kernels.

    def MatMulInteger(
        self, tensor: Tensor, weights: Any, zero: Any = None, own_zero: Any = None, bias: Any = 0
    ) -> Tensor:
        self.constants(weights, zero, own_zero, bias)
        add_up = partial(integer_sums, self.network, bias=bias, zero=_scalar(zero))
        return self._product(tensor, _centred(weights, own_zero), add_up)

    def ConvInteger(
        self,
        tensor: Tensor,
        kernels: Any,
        zero: Any = None,
        own_zero: Any = None,
        bias: Any = 0,
        **placing: Any,
    ) -> Tensor:
        self.constants(kernels, zero, own_zero, bias)
        add_up = partial(integer_sums, self.network, bias=bias, zero=_scalar(zero))
        return self._convolved(tensor, _centred(kernels.T, own_zero).T, add_up, placing)

    def QLinearMatMul(self, tensor: Tensor, *parts: Any) -> Tensor:
        return self.QGemm(tensor, *parts[:5], None, *parts[5:])

    def QGemm(
        self, tensor: Tensor, *parts: Any, alpha: float = 1, transA: int = 0, transB: int = 0
    ) -> Tensor:
        self.constants(*parts)
        scale, zero, weights, own_scale, own_zero, bias, out_scale, out_zero = _with_omitted(parts, 8)
        if transA:
            raise Unsupported("the ONNX operator QGemm has transA")
        sums = self.MatMulInteger(
            tensor, weights.T if transB else weights, zero, own_zero, 0 if bias is None else bias
        )
        factor = np.float32(alpha) * scale * own_scale
        if out_scale is None:
            return self.Mul(self.Cast(sums), factor)
        return self._requantised(sums, factor / out_scale, out_zero)

    def QLinearConv(self, tensor: Tensor, *parts: Any, **placing: Any) -> Tensor:
        self.constants(*parts)
        scale, zero, kernels, own_scale, own_zero, out_scale, out_zero, bias = _with_omitted(parts, 8)
        sums = self.ConvInteger(tensor, kernels, zero, own_zero, 0 if bias is None else bias, **placing)
        factor = np.reshape(scale * own_scale / out_scale, (-1, *[1] * (kernels.ndim - 2)))
        return self._requantised(sums, factor, out_zero)

    def QLinearGlobalAveragePool(self, tensor: Tensor, *parts: Any, channels_last: int = 0) -> Tensor:
        self.constants(*parts)
        scale, zero, out_scale, out_zero = parts
        if channels_last:
            raise Unsupported(f"the ONNX operator {self.node.op_type} has its channels last")
        _, channels, *sizes = tensor.index.shape
        sums = self.ConvInteger(tensor, np.ones((channels, 1, *sizes), np.int8), zero, group=channels)
        return self._requantised(sums, scale / (out_scale * np.float32(math.prod(sizes))), out_zero)

    def QLinearAveragePool(
        self, tensor: Tensor, *parts: Any, channels_last: int = 0, **placing: Any
    ) -> Tensor:
        is_whole = tuple(placing["kernel_shape"]) == tensor.index.shape[2:] and not any(
            placing.get("pads", ())
        )
        if channels_last or (is_whole and not placing.get("auto_pad", b"").startswith(b"SAME")):
            return self.QLinearGlobalAveragePool(tensor, *parts, channels_last=channels_last)
        scale, zero, out_scale, out_zero = parts
        means = self.AveragePool(self.DequantizeLinear(tensor, scale, zero), **placing)
        _, out_zero, low, high = linear_parameters(0, out_scale, out_zero)
        shifted = self.Add(self.Div(means, out_scale), out_zero)
        return self.network.quantised(shifted, lambda values: np.rint(values).clip(low, high))

    def _requantised(self, sums: Tensor, factor: Any, zero: Any) -> Tensor:
        _, zero, low, high = linear_parameters(0, np.float32(1), zero)
        codes = self.network.quantised(
            sums, lambda own, by: (np.rint(own.astype(np.float32) * by) + zero).clip(low, high), factor
        )
        return replace(codes, factors=sums.per_element(np.float64(factor)))

    def QLinearAdd(self, *inputs: Any, **_: Any) -> Tensor:
        places = [at for at, value in enumerate(inputs) if self.is_tensor(value)]
        if not set(places) <= {0, 3} or (len(places) == 2 and self.node.op_type != "QLinearAdd"):
            raise Unsupported(f"the ONNX operator {self.node.op_type} must apply constants to one tensor")
        tensor, dtype = inputs[places[0]], inputs[places[0] + 2].dtype
        first = np.iinfo(dtype).min
        codes, given = np.arange(first, first + 256).astype(dtype), list(inputs)
        if len(places) == 2:
            given[0], given[3] = np.meshgrid(codes, codes, indexing="ij")
            table = run_node(self.node, given)
            return self.network.paired(tensor, inputs[3], first, table, float(inputs[4] / inputs[1]))
        if all(np.size(value) == 1 for value in inputs if not self.is_tensor(value)):
            given[places[0]] = codes
            return self.network.tabulated(tensor, first, run_node(self.node, given).reshape(256, 1))
        given[places[0]] = np.broadcast_to(codes, (*tensor.index.shape[::-1], 256)).T.copy()
        entries = np.zeros((256, tensor.size), np.int64)
        entries[:, tensor.index] = run_node(self.node, given)
        return self.network.tabulated(tensor, first, entries)

    QLinearMul = QLinearSigmoid = QLinearLeakyRelu = QLinearAdd

    def QLinearConcat(self, out_scale: Any, out_zero: Any, *parts: Any, axis: int) -> Tensor:
        values = (self.DequantizeLinear(*parts[at : at + 3]) for at in range(0, len(parts), 3))
        return self.Concat(*(self.QuantizeLinear(each, out_scale, out_zero) for each in values), axis=axis)


def _with_omitted(inputs: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    """Add None for each optional input that a node leaves off its end."""
    return inputs + (None,) * (count - len(inputs))


def _scalar(zero: Any) -> int:
    if zero is not None and zero.size > 1:
        raise Unsupported("an integer kernel has a zero point for each row of its input; use one for all")
    return 0 if zero is None else int(zero.item())


def _centred(weights: Any, zero: Any) -> Any:
    """Subtract the zero points of weights whose last axis is the filter."""
    return weights.astype(np.int64) - (0 if zero is None else zero)


def _channels_first(image: Tensor, like: Tensor) -> Tensor:
    index = np.moveaxis(image.index, -1, 1)
    return image.moved(index if like.index.ndim == 4 else index[:, :, 0])


def _reduced(tensor: Tensor, axes: Any, keepdims: int, pool: Any) -> Tensor:
    axes = reduced_axes(tensor.index.ndim, axes)
    moved = np.moveaxis(tensor.index, axes, range(-len(axes), 0))
    kept = moved.shape[: -len(axes)]
    found = pool(tensor.moved(moved.reshape(1, math.prod(kept), -1)))
    return found.moved(np.expand_dims(found.index.reshape(kept), axes if keepdims else ()))
