"""Wrap an ONNX graph as a model with `predict`, which runs it in ONNX Runtime, or QONNX in its own executor.

A graph runs node by node as it is written, since fused float nodes round in other places. The exception is a
quantised graph that ONNX Runtime turns into integer kernels: that is what a default session computes.
"""

import re
import tempfile
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError, ToolError
from gatelearn.limits import MAX_CELLS
from gatelearn.wrappers.network_model import NetworkModel

_INPUT_TYPES = {1: np.float32, 2: np.uint8, 3: np.int8, 11: np.float64}  # by ONNX's numbers
_KEEPS_VALUES = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_REQUANTISES = ("DequantizeLinear", "QuantizeLinear")
_FLOAT_SUMS = ("Conv", "Gemm", "MatMul")
_FLOAT_KERNEL = re.compile(r"(?!Q).*(Conv|Gemm|MatMul)(?!Integer$).*")
# Without the first setting, unsigned times signed bytes saturate on x86 processors that lack VNNI. It breaks
# the kernels of signed bytes alone, which do not saturate. The last is the default on Arm.
_FUSION_SETTINGS: tuple[list[str], ...] = (["x64quantprecision"], [], ["qdqisint8allowed"])
_ROWS_AT_ONCE = 4096
_QONNX_ROWS = 1024  # its executor needs fixed shapes

Runner = Callable[[NDArray[Any]], list[Any]]


class OnnxModel(NetworkModel):
    """An ONNX model. `proto` is its graph as given, and `as_run` the graph whose answers count."""

    format, suffix = "ONNX", ".onnx"

    def __init__(self, content: bytes, output: str | None = None) -> None:
        self.content = bytes(content)
        self.proto = parse_model(self.content)
        self.input_name, self.shape, self.dtype, self.batch = _input_of(self.proto.graph)
        self.as_run = as_run(self.proto)
        names = [each.name for each in self.proto.graph.output]
        self.n_outputs, self.output_names = len(names), names if output == "numbers" else names[:1]
        self._run = _runner(self.as_run, self.output_names)

        last = _maker(self.as_run, names[0], _KEEPS_VALUES + _REQUANTISES)
        self.last_value = "" if last is None else last.output[0]
        self.last_operator = "" if last is None else last.op_type.replace("QLinearSigmoid", "Sigmoid")
        zeros = np.zeros((1, np.prod(self.shape)))
        values = self._values(self._run, zeros)[0][0]
        self.gives_integers, self._is_one_choice = values.dtype.kind != "f", True
        if self.last_operator == "ArgMax":
            if len(values) != 1:
                raise InputError(f"expected an ONNX model with one answer for each row, got {len(values)}")
            values = self._values(_runner(self.as_run, last.input[:1]), zeros)[0][0]
        elif self.last_operator.endswith("Softmax") and not self.gives_integers:
            # A softmax along one of several axes makes several choices, and its shares add up to as many.
            shares = np.exp(values) if self.last_operator == "LogSoftmax" else values
            self._is_one_choice = shares.sum() < 1.5
        self.n_values, self.threshold = len(values), 0.5 * (self.last_operator == "Sigmoid")
        self.own_step = _own_step(self.as_run, self.output_names)
        super().__init__(content, output)

    def run(self, rows: NDArray[np.float64]) -> NDArray[Any]:
        return np.hstack(self._values(self._run, rows))

    def _inferred_output(self) -> str | None:
        found = super()._inferred_output()
        return found if self._is_one_choice and (found != "numbers" or self.n_outputs == 1) else None

    def _values(self, run: Runner, rows: NDArray[np.float64]) -> list[NDArray[Any]]:
        """Return the values [row, value] of each output."""
        fixed = 0 if is_qonnx(self.proto) else self.batch
        typed, count, found = self.typed(rows), fixed or _ROWS_AT_ONCE, []
        try:
            for batch in np.split(typed, range(count, len(typed), count)):
                whole = np.resize(batch, (fixed or len(batch), *self.shape))
                found.append([np.asarray(each).reshape(len(whole), -1)[: len(batch)] for each in run(whole)])
        except Exception as error:  # onnxruntime's errors share no other base
            raise InputError(f"expected an ONNX model that answers each row, but: {error}") from None
        return list(map(np.concatenate, zip(*found, strict=True)))


def parse_model(content: bytes) -> Any:
    try:
        import onnx
        import onnxruntime  # noqa: F401
    except ImportError as error:
        raise ToolError(f"ONNX models need {error.name}; install gatelearn[onnx], the onnx extra") from None
    try:
        proto = onnx.load_model_from_string(content)
    except Exception as error:  # protobuf's, which is not our dependency
        raise InputError(f"expected an ONNX model, got bytes that are not one ({error})") from None
    if not proto.graph.output:
        raise InputError("expected an ONNX model, got bytes that describe no graph with an output")
    pending = [proto]
    while pending:
        message = pending.pop()
        if isinstance(message, onnx.TensorProto) and message.data_location == onnx.TensorProto.EXTERNAL:
            raise InputError(
                f"expected an ONNX model in one file, but {message.name!r} is kept in another; "
                "read it with onnx.load, which brings that in"
            )
        for field, value in message.ListFields():
            if field.message_type:
                pending += [value] if hasattr(value, "ListFields") else value
    return proto


def open_session(content: bytes, optimised_into: Path | None = None, settings: Sequence[str] = ()) -> Any:
    """Load a model in ONNX Runtime, unoptimised unless a file for the optimised graph is named."""
    import onnxruntime

    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = (
        levels.ORT_ENABLE_EXTENDED if optimised_into else levels.ORT_DISABLE_ALL
    )
    options.optimized_model_filepath = str(optimised_into or "")
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    for name in settings:
        options.add_session_config_entry(f"session.{name}", "1")
    try:
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(f"expected an ONNX model that onnxruntime can load, but: {error}") from None


def as_run(proto: Any) -> Any:
    """Return the graph of integer kernels that ONNX Runtime makes of a quantised one, or else `proto`.

    A graph stays as it is if float sums would remain, or if one has a float bias, which would be rounded.
    """
    made_by = {name: node.op_type for node in proto.graph.node for name in node.output}
    biases = [
        name for node in proto.graph.node if node.op_type in _FLOAT_SUMS for name in node.input[2:] if name
    ]
    is_quantised = any(
        kind.endswith(("Linear", "Integer")) or kind.startswith("QL") for kind in made_by.values()
    )
    if not is_quantised or is_qonnx(proto) or any(made_by.get(name) != "DequantizeLinear" for name in biases):
        return proto
    with tempfile.TemporaryDirectory() as folder:
        for settings in _FUSION_SETTINGS:
            with suppress(InputError):
                open_session(proto.SerializeToString(), path := Path(folder, "optimised.onnx"), settings)
                fused = parse_model(path.read_bytes())
                if not any(_FLOAT_KERNEL.fullmatch(node.op_type) for node in fused.graph.node):
                    return fused
    return proto


def is_qonnx(proto: Any) -> bool:
    return any(node.domain.endswith(".custom_op.general") for node in proto.graph.node)


def qonnx_executor(proto: Any) -> Callable[[NDArray[Any]], dict[str, NDArray[Any]]]:
    """Return a function from any number of rows to the graph's outputs by name, as QONNX computes them."""
    try:
        from qonnx.core.modelwrapper import ModelWrapper
        from qonnx.core.onnx_exec import execute_onnx
        from qonnx.transformation.change_batchsize import ChangeBatchSize
        from qonnx.transformation.infer_shapes import InferShapes
    except ImportError as error:
        raise ToolError(
            f"QONNX models need {error.name}; install gatelearn[qonnx], the qonnx extra"
        ) from None
    name, shape, *_ = _input_of(proto.graph)
    count = max(1, min(_QONNX_ROWS, _QONNX_ROWS**2 // 16 // int(np.prod(shape))))
    try:
        with warnings.catch_warnings(action="ignore"):
            model = ModelWrapper(proto, make_deepcopy=True)
            model.graph.input.sort(key=lambda each: each.name != name)
            for output in model.graph.output:  # its shape is inferred anew
                output.type.tensor_type.elem_type = output.type.tensor_type.elem_type or 1
                output.type.tensor_type.shape.dim.add()
            model = model.transform(ChangeBatchSize(count))
            for output in model.graph.output:
                output.type.tensor_type.ClearField("shape")
            model = model.transform(InferShapes())
    except Exception as error:  # it raises the base class
        raise InputError(f"expected a QONNX model that qonnx can load, but: {error}") from None

    def execute(rows: NDArray[Any]) -> dict[str, NDArray[Any]]:
        batches = (np.resize(rows[at : at + count], (count, *shape)) for at in range(0, len(rows), count))
        with warnings.catch_warnings(action="ignore"):
            found = [execute_onnx(model, {name: batch}) for batch in batches]
        return {key: np.concatenate([each[key] for each in found])[: len(rows)] for key in found[0]}

    return execute


def run_node(node: Any, inputs: Sequence[Any]) -> NDArray[Any]:
    """Run one node in ONNX Runtime. An input that is None is left out."""
    from onnx import helper, numpy_helper

    given = {f"input{at}": np.asarray(value) for at, value in enumerate(inputs) if value is not None}
    names = [name if (name := f"input{at}") in given else "" for at in range(len(inputs))]
    alone = helper.make_node(node.op_type, names, ["output"], domain=node.domain)
    alone.attribute.extend(node.attribute)
    constants = [numpy_helper.from_array(value, name) for name, value in given.items()]
    graph = helper.make_graph([alone], "node", [], [helper.make_empty_tensor_value_info("output")], constants)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    return np.asarray(open_session(model.SerializeToString()).run(None, {})[0])


def _runner(proto: Any, outputs: Sequence[str]) -> Runner:
    """Return a function from a batch to these values of the graph, which need not be its outputs."""
    if not set(outputs) <= {each.name for each in proto.graph.output}:
        proto = parse_model(proto.SerializeToString())
        proto.graph.ClearField("output")
        for name in outputs:
            proto.graph.output.add(name=name)
    if is_qonnx(proto):
        execute = qonnx_executor(proto)
        return lambda rows: list(map(execute(rows).get, outputs))
    session = open_session(proto.SerializeToString())
    name = _input_of(proto.graph)[0]
    return lambda rows: session.run(list(outputs), {name: rows})


def _maker(proto: Any, name: str, skipped: Sequence[str]) -> Any:
    """Return the node that makes a value, looking through the `skipped` operators, or None."""
    made_by = {name: node for node in proto.graph.node for name in node.output}
    last = made_by.get(name)
    for _ in made_by:  # not `while`: the graph has not been checked for cycles yet
        if last is not None and last.op_type in skipped and last.input:
            last = made_by.get(last.input[0])
    return last


def _own_step(proto: Any, outputs: Sequence[str]) -> float | None:
    """Return the one scale by which all these outputs were dequantised, if there is one."""
    from onnx.numpy_helper import to_array

    constants, scales = {each.name: each for each in proto.graph.initializer}, set[float]()
    for last in (_maker(proto, name, _KEEPS_VALUES) for name in outputs):
        if (
            last is None
            or last.op_type not in ("DequantizeLinear", "IntQuant", "Quant")
            or last.input[1] not in constants
        ):
            return None
        scales.update(to_array(constants[last.input[1]]).ravel().tolist())
    return scales.pop() if len(scales) == 1 else None


def _input_of(graph: Any) -> tuple[str, tuple[int, ...], Any, int]:
    """Return the input's name, the shape of one row, its dtype, and the batch size, or 0 if that is free."""
    constants = {each.name for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in constants]
    shapes = [[size.dim_value for size in each.type.tensor_type.shape.dim] for each in inputs]
    kinds = [each.type.tensor_type.elem_type for each in inputs]
    if len(inputs) != 1 or len(shapes[0]) < 2 or min(shapes[0][1:]) < 1 or kinds[0] not in _INPUT_TYPES:
        raise InputError(
            "expected an ONNX model with one input of floats or bytes, whose first axis is the batch and "
            f"whose others are fixed, got the shapes {shapes}, where 0 is free, with "
            f"ONNX's types {kinds}; export it so"
        )
    batch, *shape = shapes[0]
    if np.prod(shapes[0], where=np.array(shapes[0]) > 0, dtype=float) > MAX_CELLS // 16:
        raise InputError(f"expected an ONNX input of at most {MAX_CELLS // 16:,} values, got {shapes[0]}")
    return inputs[0].name, tuple(shape), _INPUT_TYPES[kinds[0]], max(batch, 0)
