"""Give a network from a file `predict`, by what its outputs mean.

A file does not always say whether its outputs are class scores, a logit, several labels or numbers. The
wrappers infer that where the last operator shows it, and otherwise the user states it.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.rows import dense

OUTPUTS = ("scores", "logit", "labels", "number", "numbers")
_SOFTMAXES = ("Softmax", "LogSoftmax", "QLinearSoftmax")


class NetworkModel:
    """Takes flat rows, and runs them in the format's own runtime.

    `output` is one of `OUTPUTS`, and says what the values mean. It is None until it is known, and `predict`
    refuses until then. "numbers" are the values of all the outputs, and the others are about the first.
    `classes_` is 0..k-1, and is absent for numbers.
    """

    format: str
    suffix: str
    content: bytes
    shape: tuple[int, ...]  # of one row
    dtype: Any
    n_outputs: int
    n_values: int  # of the first output, or of what its argmax reads
    last_operator: str  # by ONNX's name, without those that only reshape or quantise
    threshold: float = 0.0  # a logit or a label holds above it
    own_step: float | None = None  # of outputs that were quantised and are floats again
    gives_integers: bool = False
    output: str | None = None

    def __init__(self, content: bytes, output: str | None = None) -> None:
        """A subclass reads the file first, and then calls this."""
        self.n_features_in_ = math.prod(self.shape)
        self.output = self._checked(output) if output else self._inferred_output()
        self.multilabel, self.is_vector = self.output == "labels", self.output == "numbers"
        if self.output not in (None, "number", "numbers"):
            self.classes_ = np.arange(max(self.n_values, 2))

    def __reduce__(self) -> tuple[type["NetworkModel"], tuple[bytes, str | None]]:
        return type(self), (self.content, self.output)

    @property
    def own_box(self) -> Box | None:
        """The box of every code, if the input is an integer."""
        if not np.issubdtype(self.dtype, np.integer):
            return None
        port = PortType.parse(np.dtype(self.dtype).name)
        return Box(Feature(f"x{at}", port.low, port.high, port) for at in range(self.n_features_in_))

    def run(self, rows: NDArray[np.float64]) -> NDArray[Any]:
        """Return the values [row, value] of the outputs that count."""
        raise NotImplementedError

    def predict(self, X: Any) -> NDArray[Any]:
        if self.output is None:
            raise self.ambiguity()
        rows = np.asarray(dense(X), np.float64)
        if rows.ndim != 2 or rows.shape[1] != self.n_features_in_:
            raise InputError(f"expected rows of {self.n_features_in_} readings, got shape {rows.shape}")
        outputs = self.run(rows if len(rows) else np.zeros((1, rows.shape[1])))[: len(rows)]
        if self.is_vector:
            return outputs
        if self.output == "number" or self.last_operator == "ArgMax":
            return outputs[:, 0]
        if self.output == "scores":
            return outputs.argmax(axis=1)
        holds = (outputs > self.threshold).astype(np.int64)
        return holds if self.multilabel else holds[:, 0]

    def typed(self, rows: NDArray[np.float64]) -> NDArray[Any]:
        """Return rows in the shape and type of the input. An integer input takes its nearest value."""
        if np.issubdtype(self.dtype, np.integer):
            rows = np.rint(rows).clip(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        return rows.astype(self.dtype).reshape(len(rows), *self.shape)

    def ambiguity(self) -> InputError:
        """Return the error to raise for a model whose `output` is not known."""
        numbers = f"{_option('numbers')} and step=0.1 (--step 0.1) or such for a vector of"
        if self.n_values > 1:
            return InputError(
                f"the {self.format} model gives {self.n_values} values that end in no softmax or argmax, "
                f"so it does not say what they mean; pass {_option('scores')} if the highest is the class, "
                f"{_option('labels')} if each is a yes or a no, or {numbers} numbers"
            )
        others = self.n_outputs - 1
        number = f"{_option('number')} and " if others else ""
        return InputError(
            f"the {self.format} model gives one value{f', and {others} more outputs,' if others else ''} and "
            f"does not say what it means; pass {_option('logit')} if it decides between two classes, or "
            f"{number}step=0.1 (--step 0.1) or such if it is a number to round"
            + (f". Those are about the first output; pass {numbers} them all" if others else "")
        )

    def _inferred_output(self) -> str | None:
        if self.last_operator == "ArgMax" or (self.n_values > 1 and self.last_operator in _SOFTMAXES):
            return "scores"
        if self.last_operator == "Sigmoid" and self.n_values == self.n_outputs == 1:
            return "logit"
        return None if not self.gives_integers else "number" if self.n_values == 1 else "numbers"

    def _checked(self, output: str) -> str:
        if output not in OUTPUTS:
            raise InputError(f"expected onnx_output to be one of {list(OUTPUTS)}, got {output!r}")
        if output != "scores" and self.last_operator in ("ArgMax", *_SOFTMAXES):
            raise InputError(
                f"the {self.format} model ends in {self.last_operator}, so expected no {_option(output)}"
            )
        if output == "number" and self.n_values > 1:
            raise InputError(
                f"expected an {self.format} model that gives one number, got {self.n_values}; "
                f"pass {_option('numbers')} for a vector"
            )
        is_misfit = (output in ("scores", "labels")) != (self.n_values > 1)
        if is_misfit and output != "numbers" and self.last_operator != "ArgMax":
            expected = "one value" if self.n_values > 1 else "several values"
            raise InputError(
                f"{_option(output)} is for {expected}, and the {self.format} model gives {self.n_values}"
            )
        return output


def with_stated_output(model: Any, output: str | None, step: float | None) -> Any:
    """Return the network with the output meaning that the user states. A `step` implies numbers."""
    if not isinstance(model, NetworkModel):
        if output is not None:
            raise InputError(
                f"{_option(output)} is for ONNX and TensorFlow Lite models, got {type(model).__name__}; "
                "leave it out"
            )
        return model
    if output is None and model.output is None:
        if step is None or model.n_outputs > 1:
            raise model.ambiguity()
        output = "number" if model.n_values == 1 else "numbers"
    return model if output in (None, model.output) else type(model)(model.content, output)


def with_output_of(model: Any, gives_classes: bool, is_vector: bool, step: float | None) -> Any:
    """Return the network with the output meaning that a circuit was compiled with.

    The meaning is recovered from whether the circuit gives classes or a vector, and from its `step`.
    """
    if not isinstance(model, NetworkModel):
        return model
    if is_vector:
        output = "numbers"
    elif model.n_values > 1:
        output = "scores" if gives_classes else "labels"
    else:
        output = "number" if not gives_classes else "scores" if model.last_operator == "ArgMax" else "logit"
    return with_stated_output(model, output, step)


def step_for(model: Any, step: float | None) -> float | None:
    """Return the step that the user gave, or else that of a network's quantised numbers."""
    is_numeric = isinstance(model, NetworkModel) and model.output in ("number", "numbers")
    return model.own_step if step is None and is_numeric else step


def _option(output: str) -> str:
    return f'onnx_output="{output}" (--onnx-output {output})'
