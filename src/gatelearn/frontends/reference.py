"""Get the answers that every circuit is checked against: the user's own object, called on the user's rows.

Nothing here may use the front ends' `ModelAdapter` or `InputFormat`, or the `predict` of our wrappers, since
an adapter that is wrong agrees with itself.
"""

import json
import sys
import warnings
from copy import copy, deepcopy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.frontends.steps import features_as_objects
from gatelearn.ir.box import Box, Points
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.outputs import UNSURE, Scale, rows_differ
from gatelearn.ir.quantiser import nearest_points
from gatelearn.ir.rows import as_rows, dense
from gatelearn.wrappers.boosters import LightGBMModel, XGBoostModel
from gatelearn.wrappers.onnx_ml import OnnxMlModel, final_model_node
from gatelearn.wrappers.onnx_model import OnnxModel, as_run, is_qonnx, qonnx_executor
from gatelearn.wrappers.tflite_model import TfliteModel, interpreted, is_tflite, reference_interpreter


class Reference(NamedTuple):
    """The model's answers to the user's rows: labels, numbers in steps, or a bit for each label."""

    readings: Any  # the rows, made dense
    answers: NDArray[Any]

    @classmethod
    def of(
        cls,
        model: Any,
        data: Any,
        absent: str | None,
        step: float | None,
        missing: float | None = None,
        onnx_output: str | None = None,
    ) -> "Reference":
        """Call the model on `data`. `absent` is what the circuit, not the model, makes of a sparse row."""
        data = _as_array(data) if isinstance(data, list | tuple) else data
        if not (count := (np.shape(data) or (0,))[0]):
            got = "none" if np.shape(data) else f"a {type(data).__name__}; pass an array or a DataFrame"
            raise InputError(f"expected rows of readings in data, got {got}")
        try:
            with warnings.catch_warnings(), np.errstate(over="ignore", invalid="ignore"):
                warnings.filterwarnings("ignore", "X does not have valid feature names")
                # A step with copy=False would change the user's rows.
                answers = np.asarray(_call_model(model, deepcopy(data), missing, onnx_output))
        except Exception as error:  # pandas, LightGBM and onnxruntime have errors with no other base
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            raise InputError(
                f"the model failed on the {count:,} rows of data ({cause}); it must take them as they are, "
                "a 2-D array of rows or a table, and give one answer for each"
            ) from error
        if onnx_output == "numbers":
            return cls(dense(data, absent), nearest_points(answers, 0, step or 1))
        if answers.ndim == 2 and answers.shape[1] > 1 and np.isin(answers, (0, 1)).all():
            answers = answers.astype(np.int64) @ 2 ** np.arange(answers.shape[1])
        if answers.shape not in ((count,), (count, 1)):
            raise InputError(
                f"expected {count:,} answers, got shape {answers.shape}; the model must take a 2-D array of "
                "rows, and give one answer for each"
            )
        in_steps = step is not None and answers.dtype.kind in "iuf"
        return cls(dense(data, absent), (nearest_points(answers, 0, step) if in_steps else answers).ravel())

    def on_grid(self, box: Box) -> NDArray[np.bool_]:
        """Return whether each row is a point of the box, to the precision in which the user holds it."""
        points, rows = box.readings(box.quantize(self.readings)), as_rows(self.readings)
        own = self.readings.dtypes if hasattr(self.readings, "iloc") else [rows.dtype] * len(box)
        found = np.ones(len(rows), bool)
        for at, (feature, dtype) in enumerate(zip(box, own, strict=True)):
            if not feature.categories:
                is_float32 = getattr(dtype, "numpy_dtype", dtype) == np.float32
                point = points[:, at].astype(np.float32) if is_float32 else points[:, at]
                found &= (point == rows[:, at].astype(np.float64)) | np.isnan(point)
        return found

    def differs(self, circuit: Circuit) -> NDArray[np.bool_]:
        """Return, for each row, whether the circuit's answer differs from the model's."""
        return disagrees(circuit, circuit.box.quantize(self.readings), self.answers)


def answers_at(circuit: Circuit, points: Points) -> NDArray[Any]:
    """Return the circuit's labels, or its numbers in steps."""
    outputs = circuit.evaluate(points)
    return outputs if isinstance(circuit.labels, Scale) else circuit.labels[outputs]


def disagrees(circuit: Circuit, points: Points, expected: NDArray[Any]) -> NDArray[np.bool_]:
    """Return where the circuit's answer is not the `expected` one. "Unsure" does not count as different."""
    given = answers_at(circuit, points)
    return rows_differ(given, expected) & (given != UNSURE if circuit.provenance.reject else True)


def _as_array(rows: Any) -> NDArray[Any]:
    return np.array(rows, object) if (array := np.array(rows)).dtype.kind == "U" else array


def _call_model(model: Any, data: Any, missing: float | None, onnx_output: str | None) -> Any:
    """Return the model's answers, by its own library's call."""
    # A model that was read from a file arrives in one of our wrappers.
    if isinstance(model, XGBoostModel):
        model, missing = model.booster, model.missing if missing is None else missing
    elif isinstance(model, LightGBMModel):
        model = model.booster_
    elif isinstance(model, OnnxMlModel):
        model = model.proto
    elif isinstance(model, OnnxModel):
        model, onnx_output = model.proto, onnx_output or model.output
    elif isinstance(model, TfliteModel):
        model, onnx_output = model.content, onnx_output or model.output

    if _is_booster(model, "xgboost"):
        return _call_xgboost(model, data, np.nan if missing is None else missing)
    if _is_booster(model, "lightgbm"):
        return _call_lightgbm(model, data)
    if type(model).__name__ == "ModelProto" and final_model_node(model) is not None:
        return _call_onnx_ml(model, data)
    if type(model).__name__ == "ModelProto":
        return _call_onnx(model, data, onnx_output)
    if is_tflite(model):
        return _call_tflite(bytes(model), data, onnx_output)
    if missing is not None:
        model = copy(model)
        model.missing = missing
    if isinstance(data, np.ndarray) and data.ndim == 2 and features_as_objects(model, data.shape[1]):
        data = data.astype(object)  # as scikit-learn does with a list
    answers = getattr(model, "predict", model)(_with_column_names(model, data))
    final = model[-1] if hasattr(model, "steps") else getattr(model, "best_estimator_", model)
    is_one_hot = getattr(final, "objective", None) == "multi:softprob" and np.ndim(answers) == 2
    return answers.argmax(axis=1) if is_one_hot else answers


def _is_booster(model: Any, library: str) -> bool:
    return library in sys.modules and isinstance(model, sys.modules[library].Booster)


def _with_column_names(model: Any, data: Any) -> Any:
    """Give a bare array, as read from a file, the column names that the model was fitted with."""
    names = list(getattr(model, "feature_names_in_", ()))
    if not (isinstance(data, np.ndarray) and names and names[0] != "Column_0"):
        return data
    try:
        import pandas as pd
    except ImportError:
        return data
    return pd.DataFrame(data, columns=names).infer_objects()


def _call_xgboost(booster: Any, data: Any, missing: float) -> Any:
    # A DataFrame brings its own names and types.
    columns = {"feature_names": booster.feature_names, "feature_types": booster.feature_types}
    columns = {} if hasattr(data, "columns") else columns
    output = booster.predict(
        sys.modules["xgboost"].DMatrix(data, missing=missing, enable_categorical=True, **columns)
    )
    match json.loads(booster.save_config())["learner"]["objective"]["name"]:
        case "binary:logistic":
            return np.where(output > 0.5, 1, 0)
        case "binary:logitraw":
            return np.where(output > 0, 1, 0)
        case "multi:softprob":
            return np.argmax(output, axis=1)
    return output


def _call_lightgbm(booster: Any, data: Any) -> Any:
    output = booster.predict(data)
    if np.ndim(output) == 2:
        return np.argmax(output, axis=1)
    is_binary = "\nobjective=binary" in booster.model_to_string(num_iteration=1)
    return np.where(output > 0.5, 1, 0) if is_binary else output


def _call_tflite(content: bytes, data: Any, meaning: str | None) -> Any:
    interpreter = reference_interpreter(content)
    (port,), outputs = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero = port["quantization"]
    rule = f"as round(reading / {scale:.9g}) + {zero}"
    rows = _typed(data, port["dtype"], rule).reshape(-1, *port["shape"][1:])
    output = interpreted(interpreter, rows, len(outputs) if meaning == "numbers" else 1)
    if meaning in ("logit", "labels"):
        return np.where(output > TfliteModel(content).threshold, 1, 0)
    return np.argmax(output, axis=1) if meaning == "scores" and output.shape[1] > 1 else output


def _typed(data: Any, dtype: Any, rule: str = "with its input's scale") -> NDArray[Any]:
    """Return the rows in a network's type. If that is an integer, they must be its codes already."""
    rows = np.asarray(dense(data), np.float64)
    if np.issubdtype(dtype, np.integer) and (rows.astype(dtype) != rows).any():
        raise ValueError(f"it takes {np.dtype(dtype)} codes, so quantise them {rule}")
    return rows.astype(dtype)


def _call_onnx_ml(proto: Any, data: Any) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])
    (port,) = session.get_inputs()
    rows = np.asarray(dense(data)).astype(
        {"tensor(float)": "f4", "tensor(double)": "f8"}.get(port.type, "i8")
    )
    batches = rows[:, None] if port.shape[0] == 1 else [rows]
    return np.concatenate([session.run(None, {port.name: batch})[0] for batch in batches])


def _call_onnx(proto: Any, data: Any, meaning: str | None) -> Any:
    import onnxruntime
    from onnx.helper import tensor_dtype_to_np_dtype

    constants = {each.name for each in proto.graph.initializer}
    (port,) = (each for each in proto.graph.input if each.name not in constants)
    fixed, *shape = (size.dim_value for size in port.type.tensor_type.shape.dim)
    rows = _typed(data, tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)).reshape(-1, *shape)
    names = [each.name for each in proto.graph.output][: None if meaning == "numbers" else 1]
    if is_qonnx(proto):
        outputs = list(map(qonnx_executor(proto)(rows).__getitem__, names))
    else:
        options = onnxruntime.SessionOptions()
        # Fused float nodes round in other places, which would make ties depend on the runtime's version.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        content = as_run(proto).SerializeToString()
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        whole = np.resize(rows, (-(-len(rows) // fixed) * fixed, *shape)) if fixed > 0 else rows
        batches = np.array_split(whole, len(whole) // fixed if fixed > 0 else 1 + len(rows) // 4096)
        results = zip(*(session.run(names, {port.name: batch}) for batch in batches), strict=True)
        outputs = [np.concatenate(each, axis=None).reshape(len(whole), -1)[: len(rows)] for each in results]
    output = np.hstack([each.reshape(len(rows), -1) for each in outputs])
    if meaning == "numbers":
        return output
    if meaning in ("logit", "labels"):
        producers, name = {node.output[0]: node for node in proto.graph.node}, proto.graph.output[0].name
        passing = "Cast DequantizeLinear Flatten Identity QuantizeLinear Reshape Squeeze Unsqueeze"
        while producers[name].op_type in passing.split():
            name = producers[name].input[0]
        return np.where(output > (0.5 if producers[name].op_type.endswith("Sigmoid") else 0), 1, 0)
    return np.argmax(output, axis=1) if output.shape[1] > 1 else output
