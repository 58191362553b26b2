"""An ONNX file as a model with `predict`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError, ToolError

_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}
_KEEPS_VALUES = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_ROWS_AT_ONCE = 4096


class OnnxModel:
    """Takes flat rows, and answers from the graph's first output.

    With k scores, an ArgMax over k, or one Sigmoid (k = 2), `classes_` is 0..k-1. With one plain output there
    is no `classes_`, and the answer is that number.
    """

    def __init__(self, content: bytes) -> None:
        self.content = bytes(content)
        self.proto = _parsed(self.content)
        made_by = {name: node for node in self.proto.graph.node for name in node.output}
        last = made_by.get(self.proto.graph.output[0].name)
        for _ in made_by:  # not `while`: the graph has not been checked for cycles yet
            if last is not None and last.op_type in _KEEPS_VALUES and last.input:
                last = made_by.get(last.input[0])
        self._ending = "" if last is None else last.op_type
        self._session = _session(self.content)
        self._input, self.shape, self.dtype, self._batch = _input_of(self._session)
        self.n_features_in_ = math.prod(self.shape)

        zeros = np.zeros((1, self.n_features_in_))
        count = self._outputs(self._session, zeros).shape[1]
        if last is not None and self._ending == "ArgMax":
            if count != 1:
                raise InputError(f"expected an ONNX model with one answer for each row, got {count}")
            scores = _parsed(self.content)
            scores.graph.ClearField("output")
            scores.graph.output.add(name=last.input[0])
            count = self._outputs(_session(scores.SerializeToString()), zeros).shape[1]
        if count > 1 or self._ending == "Sigmoid":
            self.classes_ = np.arange(max(count, 2))

    def __reduce__(self) -> tuple[type["OnnxModel"], tuple[bytes]]:
        return type(self), (self.content,)

    def predict(self, X: Any) -> NDArray[Any]:
        rows = np.asarray(X, np.float64)
        if rows.ndim != 2 or rows.shape[1] != self.n_features_in_:
            raise InputError(f"expected rows of {self.n_features_in_} readings, got shape {rows.shape}")
        if not len(rows):
            return np.zeros(0, np.int64)
        batches = np.split(rows, range(self._batch, len(rows), self._batch))
        outputs = np.concatenate([self._outputs(self._session, batch) for batch in batches])
        if outputs.shape[1] > 1:
            return outputs.argmax(axis=1)
        return (outputs[:, 0] > 0.5).astype(np.int64) if self._ending == "Sigmoid" else outputs[:, 0]

    def _outputs(self, session: Any, rows: NDArray[np.float64]) -> NDArray[Any]:
        given = {self._input: rows.astype(self.dtype).reshape(len(rows), *self.shape)}
        try:
            outputs = session.run([session.get_outputs()[0].name], given)[0]
            return np.asarray(outputs).reshape(len(rows), -1)
        except Exception as error:  # onnxruntime's errors share no other base
            raise InputError(f"expected an ONNX model that answers each row, but: {error}") from None


def _parsed(content: bytes) -> Any:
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


def _session(content: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Fusing nodes rounds in other places, so the answers would depend on the runtime's version.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(f"expected an ONNX model that onnxruntime can load, but: {error}") from None


def _input_of(session: Any) -> tuple[str, tuple[int, ...], Any, int]:
    """Its name, the shape of one row, its type, and the most rows that it takes at once."""
    inputs = session.get_inputs()
    batch, *shape = inputs[0].shape if len(inputs) == 1 and inputs[0].shape else [0]
    fixed = shape and all(isinstance(size, int) and size > 0 for size in shape)
    if not fixed or inputs[0].type not in _INPUT_TYPES or (isinstance(batch, int) and batch != 1):
        raise InputError(
            "expected an ONNX model with one input of floats, whose first axis is the batch (free, or 1) and "
            f"whose others are fixed, got {[(each.type, each.shape) for each in inputs]}; export it so"
        )
    return inputs[0].name, tuple(shape), _INPUT_TYPES[inputs[0].type], 1 if batch == 1 else _ROWS_AT_ONCE
