"""Check the user's choices for a search, and pose them on training rows as a task with an objective."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from gatelearn.backends import Style
from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.ir.outputs import UNSURE, Labels, Scale
from gatelearn.learners.task import Task, TaskKind
from gatelearn.model_search.anomaly_scoring import AnomalyDetection
from gatelearn.model_search.budget import Budget
from gatelearn.model_search.families import FAMILIES, default_families, named_families
from gatelearn.model_search.objectives import Classification, Objective, Regression
from gatelearn.model_search.operating_points import OperatingPoint
from gatelearn.model_search.synthesis import Attach
from gatelearn.tables.cells import join_words
from gatelearn.tables.splits import Samples

# The choices that shape the objective, with the tasks that take each. A record keeps them for `repeat`.
_OPTIONS: dict[str, tuple[TaskKind, ...]] = {
    "balanced": ("classify",),
    "costs": ("classify",),
    "false_alarms": ("classify", "anomaly"),
    "scores": ("classify", "anomaly"),
    "reject": ("classify",),
    "step": ("regress",),
}
_MAX_COST_RATIO = 1e6


@dataclass(frozen=True)
class SearchConfig:
    """The user's choices, as `gatelearn.search` describes them."""

    budget: Budget = field(default_factory=Budget)
    seconds: float | None = None
    balanced: bool = False
    families: Sequence[str] | str | None = None
    repeat: Mapping[str, Any] | None = None
    seed: int = 0
    style: Style = field(default_factory=Style)
    n_jobs: int | None = -1
    labels: Labels | None = None  # an earlier bundle's scale, or labels in order with all those of the rows
    task: TaskKind | None = None  # None is "classify"; the readers of data decide before a search
    normal: Any = None  # the label that is no alarm; by default the commonest
    costs: Mapping[Any, float] | None = None  # of missing a row of each label; the others cost 1
    false_alarms: float | None = None
    scores: bool = False
    reject: float | None = None
    step: float | None = None  # of a regressor's output
    attach: Attach | None = None  # for a signal; every circuit is measured and returned with its stream

    def __post_init__(self) -> None:
        self.budget.check_style(self.style)
        if self.task not in (None, *get_args(TaskKind)):
            raise InputError(f"expected a task out of {', '.join(get_args(TaskKind))}, got {self.task!r}")
        if self.families is not None:
            named_families(self.families)
        if not (self.seconds is None or _is_between(self.seconds, 0, math.inf)):
            raise InputError(f"expected a time above 0 seconds, got {self.seconds!r}")
        if not (isinstance(self.seed, Integral) and 0 <= self.seed < 2**32):
            raise InputError(f"expected random_state to be from 0 to 2**32 - 1, got {self.seed!r}")
        if not (self.n_jobs is None or (isinstance(self.n_jobs, Integral) and self.n_jobs)):
            raise InputError(f"expected n_jobs to be a number of workers, or -1 for all, got {self.n_jobs!r}")
        if not (self.false_alarms is None or _is_between(self.false_alarms, 0, 1)):
            raise InputError(
                f"expected a rate of false alarms between 0 and 1, such as 0.01, got {self.false_alarms!r}"
            )
        for name, value in (("reject", self.reject), ("step", self.step)):
            if not (value is None or _is_between(value, 0, math.inf)):
                raise InputError(f"expected {name} to be a number above 0, got {value!r}")
        if self.costs is not None and not (
            isinstance(self.costs, Mapping)
            and all(_is_between(cost, 1 / _MAX_COST_RATIO, _MAX_COST_RATIO) for cost in self.costs.values())
        ):
            raise InputError(
                f"expected labels with costs between 1e-6 and 1e6, such as fault=20, got {self.costs!r}"
            )
        for name in self.options if self.task else ():
            if self.task not in _OPTIONS.get(name, (self.task,)):
                raise InputError(
                    f"--{name.replace('_', '-').replace('costs', 'cost')} is for --task "
                    f"{' or '.join(_OPTIONS[name])}, and the task is {self.task}; drop it, or name the task"
                )

    @property
    def options(self) -> dict[str, Any]:
        """The choices that were made about the objective, as plain data."""
        values = {name: value for name in _OPTIONS if (value := getattr(self, name))}
        plain = {name: float(value) for name, value in values.items() if name != "costs"}
        options: dict[str, Any] = plain | dict.fromkeys(sorted(plain.keys() & {"balanced", "scores"}), True)
        if self.costs:
            options["costs"] = {str(label): float(cost) for label, cost in self.costs.items()}
        if self.false_alarms and self.normal is not None and self.task != "anomaly":
            options["normal"] = str(self.normal)
        return options

    def as_recorded(self, record: Mapping[str, Any]) -> "SearchConfig":
        """Return the choices with a record's budget and objective, unless they ask for others."""
        budget, options = recorded_budget(record), record["options"]
        if (
            self.budget not in (Budget(), budget)
            or (self.task or "classify") != record["task"]
            or any(options.get(name) != value for name, value in self.options.items())
        ):
            raise InputError(
                "the recorded choice was made for another budget or metric; leave those out, or search again"
            )
        return replace(self, budget=budget, **options)

    def families_for(self, task: Task, timed: bool) -> list[str]:
        """Return the families to search, which must all know the kind of task."""
        able = [name for name, family in FAMILIES.items() if task.kind in family.tasks]
        if self.families is None:
            usual = default_families(len(task.box), self.budget, timed)
            return [name for name in usual if name in able]
        if unable := [name for name in named_families(self.families) if name not in able]:
            raise InputError(
                f"expected families for --task {task.kind}, out of {', '.join(able)}; got {', '.join(unable)}"
            )
        return named_families(self.families)

    def pose(self, box: Box, rows: Samples) -> tuple[Task, Objective]:
        """Quantise the rows, and give them classes and weights, or targets."""
        count = len(rows.X)
        task = Task(box, box.quantize(rows.X), np.zeros(count, np.int64), np.ones(count), 1, self.seed)
        if self.task == "anomaly":
            return AnomalyDetection.posed(task, self.false_alarms, is_signal=self.attach is not None)
        if self.task == "regress":
            y, earlier = rows.y.astype(np.float64), self.labels if isinstance(self.labels, Scale) else None
            regression = Regression.of(y, self.step, earlier)
            return replace(task, kind="regress", targets=y / regression.scale.step), regression
        return self._classification(task, rows.y)

    def _classification(self, task: Task, y: NDArray[Any]) -> tuple[Task, Objective]:
        labels, classes = np.unique(y, return_inverse=True)
        if len(labels) < 2:
            raise InputError(f"expected two or more classes to learn, got only {labels.tolist()}")
        if isinstance(self.labels, np.ndarray):
            # An earlier bundle's "unsure" is no class, and the objective adds it again.
            known = (
                self.labels[self.labels != UNSURE]
                if self.reject and UNSURE not in labels.tolist()
                else self.labels
            )
            numbers = {label: number for number, label in enumerate(known.tolist())}
            labels, classes = known, np.array([numbers[label] for label in labels.tolist()])[classes]
        counts = np.bincount(classes, minlength=len(labels))
        normal = int(counts.argmax()) if self.normal is None else _class_of(self.normal, labels, "normal")

        metric, weights = (
            ("balanced", 1 / counts.clip(min=1)) if self.balanced else ("accuracy", np.ones(len(labels)))
        )
        for label, cost in (self.costs or {}).items():
            metric = "cost"
            weights[_class_of(label, labels, "a cost")] *= cost
        if self.false_alarms is not None and not self.costs:
            # Halfway to balanced classes, a learner's own boundary is about where a low rate will put it.
            metric, on_normal = "recall", weights[normal] * counts[normal]
            weights[normal] *= math.sqrt((weights @ counts - on_normal) / max(on_normal, 1e-9))
        weights = (weights * (len(classes) / (weights @ counts)))[classes]
        task = replace(task, classes=classes.astype(np.int64), weights=weights, n_classes=len(labels))
        if not (scores := bool(self.scores or self.false_alarms)) and self.reject is None:
            return task, Classification(labels, metric)
        return task, OperatingPoint(labels, metric, normal, self.false_alarms, scores, self.reject)


def recorded_budget(record: Mapping[str, Any]) -> Budget:
    """Return the budget that a recorded search was run with."""
    return Budget.of(**record["limits"], on=record["devices"])


def _is_between(value: Any, low: float, high: float) -> bool:
    return isinstance(value, Real) and low < float(value) < high


def _class_of(label: Any, labels: NDArray[Any], purpose: str) -> int:
    """Return the number of a label that the user gave, as itself or as text."""
    names = [str(each) for each in labels.tolist()]
    if label in labels.tolist():
        return int(labels.tolist().index(label))
    if str(label) not in names:
        raise InputError(f"expected a label for {purpose} out of {join_words(names)}, got {label!r}")
    return names.index(str(label))
