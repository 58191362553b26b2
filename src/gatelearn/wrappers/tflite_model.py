"""Wrap a TensorFlow Lite model as one with `predict`, which runs it on LiteRT's reference kernels.

Rows and outputs are what the interpreter takes and gives: int8 codes for a model that is int8 throughout, and
floats for one that quantises its own input or dequantises its output.
"""

import struct
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError, ToolError
from gatelearn.limits import DAMAGE_ERRORS, MAX_CELLS
from gatelearn.wrappers.network_model import NetworkModel

# By the schema's numbers.
DTYPES: dict[int, Any] = {0: np.float32, 2: np.int32, 3: np.uint8, 4: np.int64, 9: np.int8}
_KEEPS_ORDER = ("DEQUANTIZE", "EXPAND_DIMS", "QUANTIZE", "RESHAPE", "SQUEEZE")
_ONNX_NAMES = {"ARG_MAX": "ArgMax", "LOGISTIC": "Sigmoid", "SOFTMAX": "Softmax"}


def is_tflite(content: Any) -> bool:
    return isinstance(content, bytes | bytearray) and content[4:8] == b"TFL3"


def schema() -> Any:
    try:
        from ai_edge_litert import schema_py_generated
    except ImportError as error:
        raise ToolError(
            f"TensorFlow Lite models need {error.name}; install gatelearn[tflite], the tflite extra"
        ) from None
    return schema_py_generated


class TfliteModel(NetworkModel):
    """A TensorFlow Lite model. `graph` is its main subgraph, and `kinds` names that one's operators."""

    format, suffix = "TensorFlow Lite", ".tflite"

    def __init__(self, content: bytes, output: str | None = None) -> None:
        self.content = bytes(content)
        if not is_tflite(self.content):
            raise InputError("expected a TensorFlow Lite model, got bytes that do not start as one")
        try:
            self._parse()
        except (InputError, ToolError):
            raise
        except (*DAMAGE_ERRORS, AttributeError, struct.error) as error:
            raise InputError(f"expected a TensorFlow Lite model, got one that is damaged ({error})") from None
        self._interpreter = reference_interpreter(self.content)
        super().__init__(content, output)

    def _parse(self) -> None:
        self.model = schema().ModelT.InitFromPackedBuf(self.content, 0)
        graph = self.graph = self.model.subgraphs[0]
        names = {code: name for name, code in vars(schema().BuiltinOperator).items() if name.isupper()}
        codes = [max(each.builtinCode, each.deprecatedBuiltinCode) for each in self.model.operatorCodes]
        self.kinds = [
            names.get(code := codes[each.opcodeIndex], f"number {code}") for each in graph.operators
        ]
        if (
            max(np.prod(each.shape, dtype=float) for each in graph.tensors if each.shape is not None)
            > MAX_CELLS
        ):
            raise InputError(
                f"expected a TensorFlow Lite model whose tensors have at most {MAX_CELLS:,} values"
            )
        first, last = graph.tensors[graph.inputs[0]], graph.tensors[graph.outputs[0]]
        if (
            len(graph.inputs) != 1
            or first.type not in (0, 3, 9)
            or len(first.shape) < 2
            or first.shape[0] != 1
        ):
            raise InputError(
                "expected a TensorFlow Lite model with one input of float32, int8 or uint8 and a batch of 1, "
                f"got the shapes {[graph.tensors[at].shape.tolist() for at in graph.inputs]}; convert it so"
            )
        self.shape, self.dtype = tuple(first.shape[1:].tolist()), DTYPES[first.type]
        self.n_outputs, self.gives_integers = len(graph.outputs), last.type != 0

        made_by = {
            each.outputs[0]: (kind, each) for kind, each in zip(self.kinds, graph.operators, strict=True)
        }
        sources = [made_by[at][1].inputs[0] for at in graph.outputs if made_by[at][0] == "DEQUANTIZE"]
        scales = {float(graph.tensors[at].quantization.scale[0]) for at in sources}
        self.own_step = scales.pop() if len(scales) == 1 and len(sources) == self.n_outputs else None
        kind, operator = made_by[graph.outputs[0]]
        for _ in made_by:  # not `while`: the graph has not been checked for cycles yet
            if kind in _KEEPS_ORDER and operator.inputs[0] in made_by:
                kind, operator = made_by[operator.inputs[0]]
        self.last_operator = _ONNX_NAMES.get(kind, kind)
        self.n_values = int(
            np.prod(graph.tensors[operator.inputs[0]].shape if kind == "ARG_MAX" else last.shape)
        )
        self.threshold = 0.5 * (kind == "LOGISTIC")
        if self.gives_integers and last.quantization and last.quantization.scale is not None:
            self.threshold = float(
                self.threshold / last.quantization.scale[0] + last.quantization.zeroPoint[0]
            )

    def run(self, rows: NDArray[np.float64]) -> NDArray[Any]:
        return interpreted(self._interpreter, self.typed(rows), self.n_outputs if self.is_vector else 1)

    def run_operator(self, operator: Any, codes: dict[int, NDArray[Any]]) -> NDArray[Any]:
        """Run one element-wise operator alone, with these flat arrays in place of its input tensors."""
        import flatbuffers  # type: ignore[import-untyped]  # LiteRT brings it

        model, graph, alone = copy(self.model), copy(self.graph), copy(operator)
        graph.tensors = [copy(self.graph.tensors[at]) for at in (*operator.inputs, operator.outputs[0])]
        for tensor in graph.tensors:
            tensor.shape, tensor.shapeSignature, tensor.buffer = [1, len(codes[0])], None, 0
        alone.inputs, alone.outputs = graph.inputs, graph.outputs = list(codes), [len(codes)]
        graph.operators, model.subgraphs, model.buffers = [alone], [graph], [schema().BufferT()]
        model.metadata = model.metadataBuffer = model.signatureDefs = None
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        interpreter = reference_interpreter(bytes(builder.Output()))
        for at, values in codes.items():
            interpreter.set_tensor(at, values.astype(DTYPES[graph.tensors[at].type])[None])
        interpreter.invoke()
        return np.asarray(interpreter.get_tensor(len(codes))[0], np.int64)


def reference_interpreter(content: bytes) -> Any:
    """Load a model on the reference kernels. The optimised ones round otherwise, and differ by processor."""
    schema()
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    try:
        interpreter = Interpreter(
            model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
        )
        interpreter.allocate_tensors()
    except (RuntimeError, ValueError) as error:
        raise InputError(f"expected a TensorFlow Lite model that LiteRT can load, but: {error}") from None
    return interpreter


def interpreted(interpreter: Any, rows: NDArray[Any], n_outputs: int) -> NDArray[Any]:
    """Run rows of the input's shape and type one by one, and return the first outputs [row, value]."""
    (port,), found = interpreter.get_input_details(), []
    outputs = [each["index"] for each in interpreter.get_output_details()[:n_outputs]]
    for row in rows:
        interpreter.set_tensor(port["index"], row[None])
        interpreter.invoke()
        found.append(np.concatenate([interpreter.get_tensor(at) for at in outputs], axis=None))
    return np.array(found)
