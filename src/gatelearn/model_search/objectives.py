"""Say what a search minimises, and how a model's output becomes a circuit's answer.

An `Objective` gives each held-out row a loss, and a candidate's score is 1 less their weighted mean. So one
schedule and one rule of choice serve every task. This module has the objectives of plain classes and of
numbers. The others are in `operating_points` and `anomaly_scoring`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.ir.box import Box, Points
from gatelearn.ir.circuit import Circuit, word_level_circuit
from gatelearn.ir.outputs import Scale
from gatelearn.ir.provenance import Provenance
from gatelearn.learners.task import CandidateModel, Task

Outputs = NDArray[np.int64]  # [row]
Losses = NDArray[Any]  # [row], as floats, or as booleans that say which rows are wrong

_STEPS_PER_DEVIATION = 100  # at least, so that rounding adds under 0.3% of the target's deviation
_STEPS_IF_EXACT = 20  # A grid that holds every target may be this coarse.
_MAX_OUTPUT = 2**30
# A point of accuracy is worth a tenth of the cost, or of the squared error, which is 5% of the RMSE.
_ERROR_PER_POINT, _NEGLIGIBLE_ERROR = 10, 1e-4


class Objective:
    """The steps of a search that differ between tasks. An objective holds no rows, as workers get a copy."""

    metric: str  # the name of the score, in the record

    takes_rules: ClassVar[bool] = False  # whether rules for rare classes may be put in front of a model
    shrinks: ClassVar[bool] = False  # whether a model's gates may be approximated, which keeps only its class

    @property
    def refits(self) -> bool:
        """Whether the choice is learned again on all the training rows."""
        return True

    def validation_rows(self, train: Task, held_out: Task) -> Task:
        """Return the rows on which a fold's models are scored."""
        return held_out

    def tuned(self, model: CandidateModel, train: Task, held_out: Task) -> CandidateModel:
        """Add to a learner's model what the objective needs, such as a bias that is set on held-out rows."""
        return model

    def level(
        self, models: Sequence[CandidateModel], outputs: Sequence[Outputs], folds: Sequence[Task]
    ) -> float | None:
        """Return a setting that is pooled over all folds, if there is one. A recipe keeps it."""
        return None

    def at_level(self, model: CandidateModel, level: float) -> CandidateModel:
        """Return a tuned model with that setting."""
        return model

    def losses(self, model: CandidateModel, outputs: Outputs, held_out: Task) -> Losses:
        """Return the loss of each validation row of one fold, for which the model gave `outputs`."""
        raise NotImplementedError

    def tolerance_scale(self, score: float) -> float:
        """Return what a difference in accuracy must be multiplied by, to matter as much near this score."""
        return 1.0

    def figures(self, score: float) -> dict[str, float]:
        """Return what the record says of a validation score, besides the score itself."""
        return {}

    def threshold_rows(self, folds: Sequence[Task]) -> tuple[int, float] | None:
        """If there is a threshold, return the number of normal rows that it rests on, and its rate."""
        return None

    def circuit(self, model: CandidateModel, box: Box, provenance: Provenance) -> Circuit:
        """Return a model's circuit, without gates."""
        raise NotImplementedError

    def outputs(self, circuit: Circuit, points: Points) -> Outputs:
        """Return what a circuit gives for a model's `predict` on training rows."""
        return circuit.evaluate(points)


def relative_tolerance(score: float) -> float:
    """Return the `tolerance_scale` of a loss whose ratios matter, however small it is."""
    return _ERROR_PER_POINT * (1 - score + _NEGLIGIBLE_ERROR)


def highest_allowed(healthy: NDArray[Any], false_alarms: float) -> float:
    """Return the score that a new healthy row exceeds with at most this probability, by conformal prediction.

    With fewer held-out scores than `1 / false_alarms`, it is the highest, and the probability is greater.
    """
    above = max(1, math.floor(false_alarms * (len(healthy) + 1) + 1e-9))
    return float(np.sort(healthy)[-min(above, len(healthy))])


@dataclass(frozen=True, eq=False)
class Classification(Objective):
    """Accuracy, in which the task's weights make classes count alike, or count by their costs."""

    labels: NDArray[Any]
    metric: str = "accuracy"
    takes_rules: ClassVar[bool] = True
    shrinks: ClassVar[bool] = True

    def losses(self, model: CandidateModel, outputs: Outputs, held_out: Task) -> Losses:
        return outputs != held_out.classes

    def tolerance_scale(self, score: float) -> float:
        return min(1, relative_tolerance(score)) if self.metric == "cost" else 1

    def circuit(self, model: CandidateModel, box: Box, provenance: Provenance) -> Circuit:
        return word_level_circuit(box, self.labels, model.graph(box), provenance)


@dataclass(frozen=True)
class Regression(Objective):
    """Squared error as a share of the targets' variance, so that the score is R squared."""

    scale: Scale  # the least range that the output has, and its step
    variance: float  # of the targets, in squared steps
    metric = "r2"

    @classmethod
    def of(cls, y: NDArray[np.float64], step: float | None, earlier: Scale | None) -> "Regression":
        """Choose the output's step, unless the user or an `earlier` bundle fixes it."""
        if not np.isfinite(y).all() or not 0 < (deviation := float(y.std())) < math.inf:
            raise InputError("expected a target of finite numbers that are not all equal; check that column")
        step = step or (earlier.step if earlier else _output_step(y, deviation))
        if (largest := float(np.abs(y).max())) / step > _MAX_OUTPUT:
            raise InputError(
                f"expected targets within 2**30 steps of 0, got {largest:g} in steps of {step:g}; "
                "give a larger --step, or subtract an offset from the target"
            )
        ends = [math.floor(y.min() / step), math.ceil(y.max() / step)]
        ends += [earlier.low, earlier.high] if earlier and earlier.step == step else []
        return cls(Scale(min(ends), max(ends), step), (deviation / step) ** 2)

    def losses(self, model: CandidateModel, outputs: Outputs, held_out: Task) -> Losses:
        return (np.square(outputs - held_out.targets) / self.variance).astype(np.float32)

    def tolerance_scale(self, score: float) -> float:
        return relative_tolerance(score)

    def figures(self, score: float) -> dict[str, float]:
        return {"rmse": math.sqrt(max(0, 1 - score) * self.variance) * self.scale.step}

    def circuit(self, model: CandidateModel, box: Box, provenance: Provenance) -> Circuit:
        graph = model.graph(box)
        low, high = min(self.scale.low, graph[-1].low), max(self.scale.high, graph[-1].high)
        return word_level_circuit(box, Scale(low, high, self.scale.step), graph, provenance)


def _output_step(y: NDArray[np.float64], deviation: float) -> float:
    """Return the coarsest power of ten to which rounding costs no accuracy worth having."""
    exact = float(f"1e{math.floor(math.log10(deviation / _STEPS_IF_EXACT))}")
    if np.abs(y / exact - np.rint(y / exact)).max() < 1e-6:
        return exact
    return float(f"1e{math.floor(math.log10(deviation / _STEPS_PER_DEVIATION))}")
