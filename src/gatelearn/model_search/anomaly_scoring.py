"""Choose among anomaly detectors without labels, and set the threshold for a rate of false alarms.

A detector is validated by how well it tells held-out healthy rows from generated faults: copies of training
rows in which a sensor is off, or stuck at another row's reading, or all deviations are exaggerated. Its
threshold comes from the held-out rows of all folds. Scores of different folds are made comparable by dividing
each by a high quantile of the scores on its own training rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.ir.box import Box, Points
from gatelearn.ir.circuit import Circuit, word_level_circuit
from gatelearn.ir.feature import Feature
from gatelearn.ir.graph import Graph, GraphBuilder
from gatelearn.ir.outputs import scores_of
from gatelearn.ir.provenance import Provenance
from gatelearn.learners.anomalies import MAX_RESIDUAL, Detector
from gatelearn.learners.task import CandidateModel, Task
from gatelearn.model_search.float_ports import FloatPorts
from gatelearn.model_search.objectives import Losses, Objective, Outputs, highest_allowed

LABELS = np.array(["normal", "anomaly"])
FALSE_ALARMS = 0.01  # unless the user gives a rate
MIN_HEALTHY_ROWS = 10
FAR_SPANS = (
    5  # A reading so many times the healthy range beyond that range is an anomaly, whatever its score.
)

_TYPICAL = 0.9  # the quantile of the training scores that is a fold's unit
_LIKE_THE_LAST = 0.7  # An early fold of a log has learned from too few rows to tell of the last model.
_MAX_FAULTS, _MIN_FAULTS, _MAX_TYPICAL_ROWS = 1500, 300, 2000
_MAX_WHOLE_PORT_BITS = 16
_ABOVE_ALL_CONTRIBUTIONS = 2**26


@dataclass(frozen=True, eq=False)
class Alarm:
    """A detector, with what its training rows say of its scores, and its threshold as a multiple of those."""

    detector: Detector
    typical: int
    rows: int  # that it learned from
    level: float = 1.0

    @property
    def threshold(self) -> int:
        """The lowest score that is an anomaly."""
        return math.floor(self.level * self.typical + self.detector.drift_allowance + 1e-6) + 1

    @property
    def gates(self) -> int:
        return self.detector.gates

    @property
    def flash(self) -> int:
        return self.detector.flash

    @property
    def summary(self) -> str:
        return self.detector.summary

    def predict(self, points: Points) -> Outputs:
        return self.detector.predict(points)

    def graph(self, box: Box) -> Graph:
        return self.detector.graph(box)


@dataclass(frozen=True, eq=False)
class AnomalyDetection(Objective):
    """The area under the ROC curve between healthy rows, of class 0, and generated faults, of class 1.

    False alarms are on a logarithmic axis, down to the rate that was asked for, since only low rates matter.
    """

    false_alarms: float
    healthy: NDArray[np.int64]  # [feature, 2]: the lowest and highest point of the training rows
    ports: FloatPorts
    is_signal: bool  # whether the rows are the features of windows
    metric = "separation"

    @classmethod
    def posed(
        cls, task: Task, false_alarms: float | None, is_signal: bool
    ) -> tuple[Task, "AnomalyDetection"]:
        """Return the task, in which float32 features are in fixed point, and its objective."""
        if len(task.points) < MIN_HEALTHY_ROWS:
            raise InputError(
                f"expected {MIN_HEALTHY_ROWS} or more healthy training rows, got {len(task.points)}; add rows"
            )
        ports = FloatPorts.fitted(task.box, task.points, FAR_SPANS)
        box, points = ports.converted(task.points)
        task = replace(task, box=box, points=points, kind="anomaly")
        present = np.ma.masked_greater(task.points, task.box.each("high"))
        ends = (
            present.min(axis=0).filled(task.box.each("low")),
            present.max(axis=0).filled(task.box.each("high")),
        )
        rate = FALSE_ALARMS if false_alarms is None else false_alarms
        return task, cls(rate, np.column_stack(ends), ports, is_signal)

    def validation_rows(self, train: Task, held_out: Task) -> Task:
        points = np.concatenate([held_out.points, _generated_faults(train, held_out, self.is_signal)])
        is_fault = np.arange(len(points)) >= len(held_out.points)
        return replace(
            held_out, points=points, classes=is_fault.astype(np.int64), weights=is_fault.astype(np.float64)
        )

    def tuned(self, model: CandidateModel, train: Task, held_out: Task) -> CandidateModel:
        assert isinstance(model, Detector)
        scores = model.predict(train.points[:: 1 + len(train.points) // _MAX_TYPICAL_ROWS])
        return Alarm(model, max(1, int(np.quantile(scores, _TYPICAL))), len(train.points))

    def losses(self, model: CandidateModel, outputs: Outputs, held_out: Task) -> Losses:
        """Rank each row among the healthy ones, from 0 above them all to 1 below. Ties count half."""
        healthy = np.sort(outputs[held_out.classes == 0])
        below = np.searchsorted(healthy, outputs, "left") + np.searchsorted(healthy, outputs, "right")
        above = 1 - below / (2 * len(healthy))
        return (np.log1p(above / self.false_alarms) / math.log1p(1 / self.false_alarms)).astype(np.float32)

    def level(
        self, models: Sequence[CandidateModel], outputs: Sequence[Outputs], folds: Sequence[Task]
    ) -> float:
        most_rows = max(_as_alarm(model).rows for model in models)
        relative = [
            scores[fold.classes == 0] / _as_alarm(model).typical
            for model, scores, fold in zip(models, outputs, folds, strict=True)
            if _as_alarm(model).rows >= _LIKE_THE_LAST * most_rows
        ]
        return float(highest_allowed(np.concatenate(relative), self.false_alarms))

    def at_level(self, model: CandidateModel, level: float) -> CandidateModel:
        """Set the threshold, and saturate the residuals as early as leaves room to raise it."""
        alarm = replace(_as_alarm(model), level=level)
        limit = min(
            MAX_RESIDUAL, 2 ** math.ceil(math.log2(alarm.detector.radius(3 * alarm.threshold) + 1)) - 1
        )
        return replace(alarm, detector=replace(alarm.detector, limit=limit))

    def threshold_rows(self, folds: Sequence[Task]) -> tuple[int, float]:
        return sum(int((fold.classes == 0).sum()) for fold in folds), self.false_alarms

    def outputs(self, circuit: Circuit, points: Points) -> Outputs:
        is_missing = points > self.healthy[:, 1]  # which is another point in the circuit's wider box
        points = np.where(is_missing, circuit.box.each("top"), self.ports.port_points(points))
        return circuit.evaluate_scores(points)[:, 0]

    def circuit(self, model: CandidateModel, box: Box, provenance: Provenance) -> Circuit:
        alarm = _as_alarm(model)
        detector, threshold = alarm.detector, alarm.threshold
        wide = Box(map(_widened, box, self.healthy.tolist()))
        builder = GraphBuilder(wide)
        ranges = zip(self.healthy.tolist(), *detector.certain_range(threshold), strict=True)
        guards = [_guard(builder, wide, at, *own) for at, own in enumerate(ranges)]
        any_far = builder.invert(builder.all_of(map(builder.invert, guards)))
        score = builder.weighted([(1, detector.score(builder, wide)), (threshold, any_far)])
        graph = self.ports.in_front_of(builder.finish(builder.at_least(score, threshold)), wide)
        if (scores := scores_of(graph, 1.0)) is None:
            raise InputError(
                "every reading that the ports can carry is common among the healthy rows, so none is an "
                "anomaly; add features, or allow more false alarms"
            )
        pairs = zip(detector.contributions(builder, wide), guards, strict=True)
        blames = [builder.weighted([(1, own), (_ABOVE_ALL_CONTRIBUTIONS, far)]) for own, far in pairs]
        top_feature = builder.finish(builder.argmax(blames) if len(blames) > 1 else builder.constant(0))
        inliers = [_inlier_range(*each) for each in zip(wide, self.healthy.tolist(), strict=True)]
        seen, inliers = self.ports.port_ranges(self.healthy), self.ports.port_ranges(np.array(inliers))
        provenance = replace(provenance, scores=True, data_range=seen, inlier_range=inliers)
        circuit = word_level_circuit(self.ports.ports_of(wide), LABELS, graph, provenance, scores)
        return replace(circuit, top_feature=self.ports.in_front_of(top_feature, wide))


def _as_alarm(model: CandidateModel) -> Alarm:
    assert isinstance(model, Alarm)
    return model


def _generated_faults(train: Task, held_out: Task, is_signal: bool) -> Points:
    """Return copies of training rows, of which a third each have an offset, a stuck sensor or more of all.

    As the healthy rows are held out and these are not, a detector loses by overfitting, and by drift.
    A signal's features were chosen to differ, so a fault of one channel shows in one, and only one is struck.
    """
    box, random = train.box, np.random.default_rng(train.seed)
    count, features = int(np.clip(len(held_out.points), _MIN_FAULTS, _MAX_FAULTS)), len(box)
    rows, others = train.points[random.integers(len(train.points), size=(2, count))]
    means, deviations = others.mean(axis=0), others.std(axis=0).clip(min=0.5)
    # One feature is struck, and sometimes up to a third of the others.
    is_struck = random.random((count, features)) < random.random((count, 1)) ** 2 / 3 * (not is_signal)
    is_struck[np.arange(count), random.integers(features, size=count)] = True
    offsets = deviations * random.uniform(1.5, 4, rows.shape) * random.choice([-1, 1], rows.shape)
    shifted = np.where(is_struck, rows + offsets, rows)
    exaggerated = means + (rows - means) * random.uniform(1.5, 2.5, (count, 1))
    kinds = shifted, np.where(is_struck, others, rows), shifted if is_signal else exaggerated
    faults = np.rint(np.choose(np.arange(count)[:, None] % len(kinds), kinds)).astype(np.int64)
    # Beyond the box there are no categories, and the point above it may mean a missing value.
    is_bounded = np.array([bool(feature.categories) or feature.missing for feature in box])
    return np.where(is_bounded, faults.clip(box.each("low"), box.each("high")), faults)


def _far_points(feature: Feature, healthy: list[int]) -> tuple[int, int]:
    """Return the points from which on a reading is far. A port's end is one, as farther readings go there."""
    (low, high), (lowest, highest) = healthy, feature.port_range
    margin = FAR_SPANS * max(1, high - low)
    return max(lowest, low - margin), min(highest, high + margin)


def _inlier_range(feature: Feature, healthy: list[int]) -> list[int]:
    if feature.categories:
        return [feature.low, feature.high]
    low, high = _far_points(feature, healthy)
    return [min(low + 1, healthy[0]), max(high - 1, healthy[1])]


def _widened(feature: Feature, healthy: list[int]) -> Feature:
    """Widen a feature to its far points, or to the whole of a narrow port, which saves the clamps."""
    if feature.categories:
        return feature
    is_narrow = feature.wire.bits <= _MAX_WHOLE_PORT_BITS
    low, high = feature.port_range if is_narrow else _far_points(feature, healthy)
    return replace(feature, low=low, high=high)


def _guard(builder: GraphBuilder, box: Box, at: int, healthy: list[int], low: float, high: float) -> int:
    """Return a bit that says a feature is far, on each side where the score is not certain to say so."""
    feature, point = box.features[at], builder.input(at)
    lowest, highest = _inlier_range(feature, healthy)
    inside = [builder.at_least(point, lowest)] if lowest - 1 > low else []
    if highest + 1 < high:
        is_present = builder.invert(builder.at_least(point, feature.high + 1))
        inside.append(builder.invert(builder.all_of([builder.at_least(point, highest + 1), is_present])))
    return builder.invert(builder.all_of(inside))
