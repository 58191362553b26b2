"""Wrap an ONNX graph that ends in the trees or the linear model of `ai.onnx.ml`, as a pipeline.

skl2onnx, onnxmltools and CatBoost write such graphs. The first output is the answer: a label, or a number.
The nodes before the model become steps, so that the front ends treat the graph as they do scikit-learn's
pipelines. `predict` runs the whole graph in ONNX Runtime.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.ir.rows import dense
from gatelearn.wrappers.onnx_model import open_session, parse_model
from gatelearn.wrappers.transformers import AffineStep, ColumnPicker

_MODELS = ("TreeEnsembleClassifier", "TreeEnsembleRegressor", "LinearClassifier", "LinearRegressor")
_KEEPS_VALUES = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze")
_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}
_FLOAT_TYPES = {1: np.float32, 11: np.float64}  # by their numbers in `TensorProto`


def final_model_node(proto: Any) -> Any:
    """Return the node of trees or of a linear model whose answer is the graph's first output, or None."""
    made_by = {node.output[0]: node for node in proto.graph.node if node.output}
    node = made_by.get(proto.graph.output[0].name) if proto.graph.output else None
    for _ in made_by:  # not `while`: the graph has not been checked for cycles yet
        # Casting a number or a text changes it.
        if node is not None and node.op_type in _KEEPS_VALUES and node.input:
            inner = made_by.get(node.input[0])
            keeps = node.op_type != "Cast" or inner is None or not inner.op_type.endswith("Regressor")
            node = inner if keeps or _attributes(node)["to"] in _FLOAT_TYPES else None
    return node if node is not None and node.op_type in _MODELS else None


def _attributes(node: Any) -> dict[str, Any]:
    """Return a node's attributes as Python values. `name_as_tensor` is listed as `name`."""
    from onnx import helper, numpy_helper

    found = {}
    for attribute in node.attribute:
        value = helper.get_attribute_value(attribute)
        if attribute.name.endswith("_as_tensor"):
            value = numpy_helper.to_array(value).tolist()
        elif attribute.type == attribute.STRINGS:
            value = [text.decode() for text in value]
        found[attribute.name.removesuffix("_as_tensor")] = value.decode() if type(value) is bytes else value
    return found


class OnnxMlModel:
    """Takes rows of numbers, and gives the graph's first output.

    `operator` and `attributes` describe the node that answers. A classifier has `classes_`.
    """

    suffix = ".onnx"

    def __init__(self, content: bytes) -> None:
        self.content = bytes(content)
        self.proto, self._session = parse_model(self.content), open_session(self.content)
        self._node = final_model_node(self.proto)
        self.operator, self.attributes = self._node.op_type, _attributes(self._node)
        inputs = self._session.get_inputs()
        batch, *shape = inputs[0].shape or [0]
        is_table = (
            len(shape) == 1 and isinstance(shape[0], int) and (batch == 1 or not isinstance(batch, int))
        )
        if len(inputs) != 1 or inputs[0].type not in _INPUT_TYPES or not is_table:
            raise InputError(
                "expected an ONNX model with one input, of numbers in rows and columns, got "
                f"{[(each.type, each.shape) for each in inputs]}; export it so, or compile the pipeline"
            )
        self._input, self._takes_one_row = inputs[0].name, batch == 1
        self.dtype, self.n_features_in_ = _INPUT_TYPES[inputs[0].type], shape[0]
        if self.operator.endswith("Classifier"):
            labels = next((own for name, own in self.attributes.items() if "labels" in name and own), [0, 1])
            self.classes_ = np.array(labels)

    def __reduce__(self) -> tuple[type["OnnxMlModel"], tuple[bytes]]:
        return type(self), (self.content,)

    def predict(self, X: Any) -> NDArray[Any]:
        rows, output = np.asarray(dense(X)).astype(self.dtype), [self.proto.graph.output[0].name]
        try:
            batches = rows[:, None] if self._takes_one_row else [rows]
            answers = np.concatenate([self._session.run(output, {self._input: own})[0] for own in batches])
        except Exception as error:  # onnxruntime's errors share no other base
            raise InputError(f"expected an ONNX model that answers each row, but: {error}") from None
        return answers.astype(str) if answers.dtype == object else answers

    @cached_property
    def stages(self) -> list[Any]:
        """The steps from the input to the node that answers, and then that node."""
        from onnx import numpy_helper

        made_by = {node.output[0]: node for node in self.proto.graph.node}
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in self.proto.graph.initializer}
        chain, name = [], self._node.input[0]
        while name in made_by:
            chain.append(made_by[name])
            name = chain[-1].input[0] if chain[-1].input else ""
        steps: list[Any] = [ColumnPicker(range(self.n_features_in_), self.dtype)]
        row = steps[0].transform(np.zeros((1, self.n_features_in_)))
        for node in reversed(chain):
            operands = [constants.get(name) for name in node.input[1:]]
            step = None if any(each is None for each in operands) else _as_step(node, operands, row)
            if step is None or name != self._input:
                return [OnnxMlNode(self, node.op_type)]
            steps.append(step)
            row = step.transform(row)
        if self.operator.startswith("Linear"):
            steps.append(ColumnPicker(range(row.shape[1]), np.float32))
        return [*steps, OnnxMlNode(self)]


class OnnxMlNode:
    """Stands for the node that answers. `unread` names an operator before it that did not become a step."""

    def __init__(self, model: OnnxMlModel, unread: str | None = None) -> None:
        self.operator, self.attributes, self.unread = model.operator, model.attributes, unread


def _as_step(node: Any, operands: list[Any], row: NDArray[Any]) -> Any:
    """Return the transformer that computes what the node does on rows like `row`, or None."""
    settings, count = _attributes(node), row.shape[1]
    zeros, ones, is_float = np.zeros(count), np.ones(count), row.dtype.kind == "f"
    is_per_column = bool(operands) and operands[0].shape in ((), (1,), (count,), (1, count))
    match node.op_type:
        case "Identity":
            return ColumnPicker(range(count))
        case "Cast" if settings["to"] in _FLOAT_TYPES:
            return ColumnPicker(range(count), _FLOAT_TYPES[settings["to"]])
        case "ArrayFeatureExtractor":
            return ColumnPicker(operands[0].ravel())
        case "Scaler" if row.dtype == np.float32:
            return AffineStep(zeros + settings.get("offset", 0), ones * settings.get("scale", 1))
        case "Sub" | "Add" if is_float and is_per_column:
            return AffineStep(zeros + operands[0].ravel() * (1 if node.op_type == "Sub" else -1), ones)
        case "Mul" if is_float and is_per_column:
            return AffineStep(zeros, ones * operands[0].ravel())
        case "MatMul" if is_float and operands[0].ndim == 2:
            return AffineStep(zeros, operands[0])
        case "Imputer" if is_float and "imputed_value_floats" in settings:
            from sklearn.impute import SimpleImputer

            fills = (zeros + settings["imputed_value_floats"]).astype(row.dtype)[None]
            mark = settings.get("replaced_value_float", 0.0)
            return None if (fills == mark).any() else SimpleImputer(missing_values=mark).fit(fills)
    return None
