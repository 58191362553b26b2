"""Read an ONNX graph of floats into a `FloatNetwork`.

A *tensor* here is symbolic: for one row, it holds the indices of the network's latest values. Reshapes and
transposes therefore only move indices, and convolutions, pools and matrix products become sparse dense layers
or max pools. The values that a skip connection still needs are carried through each layer unchanged.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import helper
from scipy import sparse

from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.arithmetic.network import (
    Argmax,
    FloatNetwork,
    LabelledArgmax,
    NetworkAndDecision,
    RoundedScore,
    ScoreSigns,
    WindowLayout,
    refuse_if_too_many,
)
from gatelearn.frontends.arithmetic.onnx_graph import Index, OnnxReader, pad_widths, reduced_axes, window_axes
from gatelearn.frontends.numerics import (
    ACTIVATION_ROUNDINGS,
    EPSILON,
    FLOAT32_ROUNDOFF,
    as_float64,
    is_power_of_two,
)
from gatelearn.frontends.plan import Unsupported
from gatelearn.ir.layers import Axis, Layer

_PADDING = -1
_NORMALISING_ROUNDINGS = 8


class IndexTensor(np.ndarray):
    """Holds indices of values. Its type tells it from a constant."""


def read_onnx(adapter: ModelAdapter) -> NetworkAndDecision:
    """Read the layers that lead to the graph's outputs, and the decision that they stand for."""
    model, network = adapter.final, FloatNetwork.of_columns(adapter)
    if not np.issubdtype(model.dtype, np.floating):
        raise Unsupported("the ONNX graph takes integers and dequantises none; export it with a float input")
    reader = FloatOnnx(model, network)
    # Readings round on their way into the model's type, unless it holds them all.
    fits = network.quantum and (network.magnitudes < network.quantum / reader.rounding).all()
    network.scale(1, error=0 if fits else reader.rounding * network.magnitudes)
    first, *_ = endings = reader.read(np.arange(len(network)).reshape(1, *model.shape).view(IndexTensor))
    reader.live = {}
    reader.scaled(np.concatenate([each.scores for each in endings], axis=None).view(IndexTensor), 1)
    if model.output in ("number", "numbers") and first.labels is None:
        if any(each.kinds for each in endings):
            raise Unsupported(
                "an output of the ONNX graph is a softmax or an argmax, which gives only a class"
            )
        return network, RoundedScore.after(network, adapter.step, model.is_vector)
    if len(network) == 1:
        network.dense([[0, 1]])
    if set(first.kinds) - {"ArgMax"}:
        network.scale(1, error=ACTIVATION_ROUNDINGS * reader.rounding)
    if first.labels is not None:
        return network, LabelledArgmax(tuple(first.labels.tolist()))
    return network, ScoreSigns() if model.multilabel else Argmax()


class FloatOnnx(OnnxReader[Any]):
    """Appends ONNX operators to a network."""

    skips_final_sigmoid = True

    def __init__(self, model: Any, network: FloatNetwork) -> None:
        super().__init__(model)
        self.network, self.in_float32 = network, model.dtype == np.float32
        self.rounding = FLOAT32_ROUNDOFF if self.in_float32 else EPSILON

    def index_of(self, tensor: Any) -> Index:
        return np.asarray(tensor)

    def moved(self, tensor: Any, index: Index) -> Any:
        return index.view(IndexTensor)

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, IndexTensor)

    def Cast(self, tensor: Any, *, to: int, **_: Any) -> Any:
        if to != helper.np_dtype_to_tensor_dtype(np.dtype(self.model.dtype)):
            raise Unsupported("the ONNX operator Cast changes the type of a layer")
        return tensor

    def Relu(self, tensor: Any) -> Any:
        if self.live:
            return self.Clip(tensor, 0)
        self.network.relu()
        return tensor

    def Clip(self, tensor: Any, low: Any = None, high: Any = None, **old: float) -> Any:
        self.constants(low, high)
        high = old.get("max", np.inf) if high is None else np.ravel(high)[0]
        low = min(high, old.get("min", -np.inf) if low is None else np.ravel(low)[0])
        # Exporters write the largest float for no limit.
        low, high = (math.copysign(np.inf, end) if abs(end) > 1e38 else end for end in (low, high))
        carried = self._carry(tensor.size)
        ends = (
            np.append(np.full(tensor.size, end), np.full(len(carried), free))
            for end, free in ((low, -np.inf), (high, np.inf))
        )
        self.network.clip(np.append(np.asarray(tensor), carried), *ends)
        return _numbered(tensor.shape)

    def HardSigmoid(self, tensor: Any, *, alpha: float = 0.2, beta: float = 0.5) -> Any:
        return self.Clip(self.scaled(tensor, alpha, beta), 0, 1)

    def LeakyRelu(self, tensor: Any, *, alpha: float = float(np.float32(0.01))) -> Any:
        return self._activated(tensor, partial(self.network.leaky_relu, slope=alpha))

    def Sigmoid(self, tensor: Any) -> Any:
        return self._activated(tensor, self.network.logistic)

    def Tanh(self, tensor: Any) -> Any:
        return self._activated(tensor, self.network.tanh)

    def _activated(self, tensor: Any, apply: Callable[..., None]) -> Any:
        if self.live:  # a skip connection may need the values as they are
            tensor = self.Clip(tensor)
        apply(np.isin(np.arange(len(self.network)), tensor), in_float32=self.in_float32)
        return tensor

    def Add(self, left: Any, right: Any, sign: int = 1) -> Any:
        if self.is_tensor(left) and self.is_tensor(right):
            return self.sums(np.stack(np.broadcast_arrays(left, right), axis=-1), [1, sign])
        if self.is_tensor(left):
            return self.scaled(left, 1, sign * as_float64(right))
        return self.scaled(right, sign, left)

    def Sub(self, left: Any, right: Any) -> Any:
        return self.Add(left, right, -1)

    def Neg(self, tensor: Any) -> Any:
        return self.scaled(tensor, -1)

    def Mul(self, left: Any, right: Any) -> Any:
        return self.scaled(left, right) if self.is_tensor(left) else self.scaled(right, left)

    def Div(self, tensor: Any, divisors: Any) -> Any:
        self.constants(divisors)
        with np.errstate(divide="ignore"):
            factors = 1 / as_float64(divisors)
        # It may be a product by the rounded reciprocal.
        error = ~is_power_of_two(divisors) * self.rounding * np.abs(factors) * self.network.magnitudes[tensor]
        return self.scaled(tensor, factors, 0, error)

    def Scaler(self, tensor: Any, *, offset: Any, scale: Any) -> Any:
        return self.Mul(self.Sub(tensor, as_float64(offset)), as_float64(scale))

    def Concat(self, *tensors: Any, axis: int) -> Any:
        if not all(map(self.is_tensor, tensors)):
            raise Unsupported("the ONNX operator Concat joins a constant to a layer")
        return np.concatenate(tensors, axis).view(IndexTensor)

    def Pad(
        self, tensor: Any, pads: Any, value: Any = None, axes: Any = None, *, mode: bytes = b"constant"
    ) -> Any:
        self.constants(pads, value, axes)
        filling = {"constant_values": _PADDING} if mode == b"constant" else {}
        padded = np.pad(tensor, pad_widths(tensor.ndim, pads, axes), mode.decode(), **filling)  # type: ignore[call-overload]
        return self.scaled(padded, 1, (padded == _PADDING) * (0 if value is None else np.ravel(value)[0]))

    def MatMul(self, tensor: Any, weights: Any, bias: Any = 0, error: Any = 0) -> Any:
        self.constants(weights, bias)
        if weights.ndim > 2:
            raise Unsupported("the ONNX operator MatMul has a batch of weights")
        if weights.ndim == 1:
            return self.MatMul(tensor, weights[:, None])[..., 0]
        return self.sums(tensor[..., None, :], weights.T, bias, error)

    def Gemm(
        self, tensor: Any, weights: Any, bias: Any = 0, *, alpha: float = 1, beta: float = 1, **flips: int
    ) -> Any:
        self.constants(weights, bias)
        bias = 0 if bias is None else bias
        tensor = tensor.T if flips.get("transA") else tensor
        weights, bias = (
            alpha * as_float64(weights.T if flips.get("transB") else weights),
            beta * as_float64(bias),
        )
        magnitude = self.network.magnitudes[tensor] @ np.abs(weights) + np.abs(bias)
        # Partial sums of the unscaled products round at other places.
        roundings = 0 if alpha == beta == 1 else 2 * (len(weights) + 2)
        return self.MatMul(tensor, weights, bias, roundings * self.rounding * magnitude)

    def Conv(self, tensor: Any, kernels: Any, bias: Any = 0, *, group: int = 1, **placing: Any) -> Any:
        self.constants(kernels, bias)
        bias = 0 if bias is None else bias
        placing["kernel_shape"] = kernels.shape[2:]
        windows, layout = _windows(tensor, **placing)[0], _layout(tensor, placing, len(kernels), group)
        places = windows.shape[1:-1]
        # [group, 1, place, input] against [group, kernel, 1, input]
        windows = windows.reshape(group, kernels.shape[1], math.prod(places), -1).swapaxes(1, 2)
        kernels = kernels.reshape(group, len(kernels) // group, 1, -1)
        bias = (as_float64(bias) + np.zeros(group * kernels.shape[1])).reshape(group, -1, 1)
        windows = windows.reshape(group, 1, math.prod(places), -1)
        return self.sums(windows, kernels, bias, layout=layout).reshape(1, -1, *places)

    def MaxPool(self, tensor: Any, *, storage_order: int = 0, **placing: Any) -> Any:
        windows = _windows(tensor, **placing)
        windows = np.where(windows == _PADDING, windows.max(axis=-1, keepdims=True), windows)
        if (windows == _PADDING).any():
            raise Unsupported("the ONNX operator MaxPool has a window of padding alone")
        return self._maxima(windows, _layout(tensor, placing))

    def _maxima(self, windows: Any, layout: WindowLayout | None = None) -> Any:
        own = np.asarray(windows).reshape(-1, windows.shape[-1])
        self.network.pool(
            np.vstack([own, self._carry(len(own))[:, None].repeat(own.shape[1], axis=1)]), layout
        )
        return _numbered(windows.shape[:-1])

    def Max(self, *tensors: Any) -> Any:
        limits = [each for each in tensors if not self.is_tensor(each)]
        if any(each.size > 1 for each in limits):
            raise Unsupported("the ONNX operator Max has a constant of several values; use one")
        found = self._maxima(np.stack(np.broadcast_arrays(*filter(self.is_tensor, tensors)), axis=-1))
        return self.Clip(found, max(limits)) if limits else found

    def AveragePool(self, tensor: Any, *, count_include_pad: int = 0, **placing: Any) -> Any:
        windows = _windows(tensor, **placing)
        counts = windows.shape[-1] if count_include_pad else (windows != _PADDING).sum(axis=-1)
        return self.Div(self.sums(windows, 1, layout=_layout(tensor, placing)), as_float64(counts))

    def GlobalAveragePool(self, tensor: Any) -> Any:
        return self.AveragePool(tensor, kernel_shape=tensor.shape[2:])

    def GlobalMaxPool(self, tensor: Any) -> Any:
        return self.MaxPool(tensor, kernel_shape=tensor.shape[2:])

    def ReduceSum(self, tensor: Any, axes: Any = None, *, keepdims: int = 1, **_: int) -> Any:
        return self.sums(_reduced(tensor, axes, keepdims), 1)

    def ReduceMean(self, tensor: Any, axes: Any = None, *, keepdims: int = 1, **_: int) -> Any:
        windows = _reduced(tensor, axes, keepdims)
        return self.Div(self.sums(windows, 1), as_float64(windows.shape[-1]))

    def ReduceMax(self, tensor: Any, axes: Any = None, *, keepdims: int = 1, **_: int) -> Any:
        return self._maxima(_reduced(tensor, axes, keepdims))

    def BatchNormalization(self, tensor: Any, *parts: Any, epsilon: float = 1e-5, **modes: Any) -> Any:
        self.constants(*parts)
        if modes.get("training_mode") or not modes.get("spatial", 1):
            raise Unsupported("the ONNX operator BatchNormalization is in training mode, or is not spatial")
        scale, bias, mean, variance = (
            as_float64(part).reshape(-1, *[1] * (tensor.ndim - 2)) for part in parts
        )
        factors = scale / np.sqrt(variance + epsilon)
        magnitude = np.abs(factors) * (self.network.magnitudes[tensor] + np.abs(mean)) + np.abs(bias)
        error = _NORMALISING_ROUNDINGS * self.rounding * magnitude
        return self.scaled(tensor, factors, bias - mean * factors, error)

    def scaled(self, tensor: Any, factors: Any, bias: Any = 0, error: Any = 0) -> Any:
        self.constants(factors, bias)
        tensor, factors, _ = np.broadcast_arrays(tensor, factors, bias)
        return self.sums(tensor[..., None], factors[..., None], bias, error)

    def sums(
        self, inputs: Any, weights: Any, bias: Any = 0, error: Any = 0, layout: WindowLayout | None = None
    ) -> Any:
        """Append the sums of `inputs * weights` along the last axis, as a dense layer."""
        inputs, weights = np.broadcast_arrays(inputs, as_float64(weights))
        shape, kept = inputs.shape[:-1], (inputs != _PADDING) & (weights != 0)
        refuse_if_too_many(int(kept.sum()))
        outputs = np.arange(math.prod(shape)).reshape(shape)
        places = inputs[kept], np.broadcast_to(outputs[..., None], inputs.shape)[kept]
        matrix = sparse.csc_array((weights[kept], places), (len(self.network), outputs.size))
        if matrix.nnz < kept.sum():  # their roundings would go uncounted
            raise Unsupported("an ONNX operator adds up copies of one value")
        bias, error = (np.broadcast_to(part, shape).ravel() for part in (bias, error))
        if len(carried := self._carry(outputs.size)):
            matrix = sparse.hstack([matrix, sparse.eye_array(len(self.network), format="csc")[:, carried]])
        bias, error = (np.pad(part, (0, len(carried))) for part in (bias, error))
        self.network.dense(matrix, bias, error, self.in_float32, layout)
        return _numbered(shape)

    def _carry(self, start: int) -> Index:
        """Return the values that later nodes read, and number them from `start`, as the next layer must."""
        carried = np.unique(
            np.concatenate([np.zeros(0, np.int64), *(each.scores for each in self.live.values())], None)
        )
        for name, each in self.live.items():
            self.live[name] = each._replace(
                scores=(start + np.searchsorted(carried, each.scores)).view(IndexTensor)
            )
        return np.asarray(carried)


def _numbered(shape: tuple[int, ...]) -> Any:
    return np.arange(math.prod(shape)).reshape(shape).view(IndexTensor)


def _reduced(tensor: Any, axes: Any, keepdims: int) -> Any:
    """Return the inputs of each result of a reduction, along the last axis."""
    axes = reduced_axes(tensor.ndim, axes)
    moved = np.moveaxis(tensor, axes, range(-len(axes), 0))
    return np.expand_dims(moved.reshape(*moved.shape[: -len(axes)], -1), axes if keepdims else ())


def _layout(tensor: Any, placing: dict[str, Any], filters: int = 0, groups: int = 0) -> WindowLayout | None:
    """Describe a convolution, or without `filters` a pool, that slides along one axis or two."""
    if tensor.ndim > 4 or len(tensor) > 1:
        return None
    channels, (rows, columns) = tensor.shape[1], [Axis(), *window_axes(tensor.shape[2:], **placing)][-2:]
    shape = Layer(channels, filters or channels, groups=groups or channels, rows=rows, columns=columns)
    targets = np.arange(shape.size).reshape(shape.filters, -1).T.ravel()
    return WindowLayout(shape, np.moveaxis(np.asarray(tensor), 1, -1).ravel(), targets)


def _windows(tensor: Any, **placing: Any) -> Any:
    """Return the inputs of each sliding window, as [batch, channel, *position, input]."""
    axes, windows = window_axes(tensor.shape[2:], **placing), np.asarray(tensor)
    refuse_if_too_many(math.prod(axis.positions * axis.kernel for axis in axes))
    for at, axis in reversed(list(enumerate(axes, 2))):
        padded = np.insert(windows, axis.size, _PADDING, axis=at)
        places = np.where((axis.places >= 0) & (axis.places < axis.size), axis.places, axis.size)
        windows = np.moveaxis(padded.take(places, axis=at), at + 1, tensor.ndim)
    return windows.reshape(*windows.shape[: tensor.ndim], -1)
