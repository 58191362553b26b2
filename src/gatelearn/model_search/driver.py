"""Run a search, from training rows to a Pareto front of circuits and the choice of one of them.

1. The rows are quantised to the box and split into validation folds.
2. `schedule.explore` runs trials of the learner families, and scores every candidate model on the folds.
3. `synthesis.synthesise_front` turns the best candidates into circuits, measures them and chooses one.

The result's record holds the chosen model's recipe and a digest of its circuit. Given that record, a search
skips steps 2 and 3, learns only that model, and checks that it gets the same circuit.
"""

import hashlib
import json
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from gatelearn.backends import Style
from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.outputs import Labels, Scale
from gatelearn.learners.task import Task, TaskKind
from gatelearn.model_search.budget import Budget
from gatelearn.model_search.families import FAMILIES, default_families, named_families
from gatelearn.model_search.objectives import Classification, Objective, Regression
from gatelearn.model_search.schedule import explore
from gatelearn.model_search.synthesis import (
    Attach,
    CandidateSynthesiser,
    SynthesisedCandidate,
    synthesise_front,
)
from gatelearn.model_search.trials import Recipe, TrialRunner
from gatelearn.opt.abc_flows import optimise_circuit
from gatelearn.report.html.accuracy import search_html
from gatelearn.runtime.progress import ProgressCallback
from gatelearn.tables.splits import RowStructure, Samples, validation_folds

_RECORD_VERSION = 2  # Raise this whenever a recipe stops giving the same circuit.
_SHARE_TO_EXPLORE = 0.75  # of the time limit; the rest is for refitting and synthesis


class Point(NamedTuple):
    """One circuit on the Pareto front."""

    circuit: Circuit
    size: int  # in the budget's leading unit
    validation: float  # the score that the choice was made on, which is therefore slightly optimistic
    model: str  # a summary, such as "a tree of 12 leaves"

    @property
    def gates(self) -> int:
        return self.circuit.gates


@dataclass(frozen=True, eq=False, repr=False)
class Search:
    """The result of a search.

    `front` is the Pareto front, which rises in size and score, and `best` is the point chosen on it. `record`
    is plain data, from which `search(X, y, repeat=record)` learns the same circuit again. `scores` holds the
    test scores of `best`, under the names of `build`'s report.
    """

    front: tuple[Point, ...]
    best: Point
    record: dict[str, Any]
    scores: dict[str, Any] = field(default_factory=dict)

    @property
    def circuit(self) -> Circuit:
        return self.best.circuit

    @property
    def gates(self) -> int:
        return self.best.gates

    @property
    def accuracy(self) -> float:
        """The accuracy on the test rows, which took no part in any choice."""
        return self.scores["accuracy"]

    @property
    def facts(self) -> dict[str, Any]:
        """The entries for the report, as in `export(found.circuit, folder, facts=found.facts)`."""
        return {**self.scores, "model": {"kind": self.best.model}, "search": self.record}

    def predict(self, X: Any) -> NDArray[Any]:
        return self.circuit.predict(X)

    def _repr_html_(self) -> str:
        return search_html(self.record, self.scores)

    def __repr__(self) -> str:
        tested = f", {self.accuracy:.1%} right" if self.scores else ""
        return f"<Search: {self.best.model}, {self.gates:,} gates{tested}; {len(self.front)} on the front>"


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
    normal: Any = None  # the label that is no alarm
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
        if not (self.seconds is None or (isinstance(self.seconds, Real) and 0 < self.seconds < math.inf)):
            raise InputError(f"expected a time above 0 seconds, got {self.seconds!r}")
        if not (isinstance(self.seed, Integral) and 0 <= self.seed < 2**32):
            raise InputError(f"expected random_state to be from 0 to 2**32 - 1, got {self.seed!r}")
        if not (self.n_jobs is None or (isinstance(self.n_jobs, Integral) and self.n_jobs)):
            raise InputError(f"expected n_jobs to be a number of workers, or -1 for all, got {self.n_jobs!r}")


def run_search(
    box: Box, rows: Samples, structure: RowStructure, config: SearchConfig, progress: ProgressCallback
) -> Search:
    """Search on the training rows, or repeat the recorded choice if `config.repeat` is given."""
    # Trials already run in parallel, and single-threaded BLAS gives the same sums on any number of cores.
    with threadpool_limits(1):
        if config.repeat is None:
            return _search(box, rows, structure, config, progress)
        progress("learning the recorded choice")
        return _repeat(box, rows, structure, config, config.repeat)


def recorded_budget(record: Mapping[str, Any]) -> Budget:
    """Return the budget that a recorded search was run with."""
    return Budget.of(**record["limits"], on=record["devices"])


def _search(
    box: Box, rows: Samples, structure: RowStructure, config: SearchConfig, progress: ProgressCallback
) -> Search:
    start, budget, seconds = time.time(), config.budget, config.seconds
    synthesiser = _make_synthesiser(box, rows, structure, config)
    budget = replace(budget, overhead=synthesiser.overhead())
    synthesiser, objective = replace(synthesiser, budget=budget), synthesiser.runner.objective
    deadline = None if seconds is None else start + _SHARE_TO_EXPLORE * seconds
    families = _families(synthesiser.runner.task, config)
    explored = explore(synthesiser.runner, families, budget, deadline, config.n_jobs, progress)
    if not explored.candidates:
        raise InputError(
            f"{', '.join(families)} found nothing to learn from in these rows; try other families"
        )
    end = start + (seconds or math.inf)
    front, choice = synthesise_front(explored.candidates, synthesiser, end, config.n_jobs, progress)
    chosen, points = next(at for at, each in enumerate(front) if each is choice), tuple(map(_point, front))
    record = {
        "version": _RECORD_VERSION,
        "task": synthesiser.runner.task.kind,
        "metric": objective.metric,
        "validation": synthesiser.runner.folds[0].description,
        "unit": budget.unit,
        "budget": budget.limit,
        "device": budget.device_of(budget.unit),
        "limits": dict(budget.limits),
        "devices": budget.devices,
        "sizes": dict(choice.sizes),
        "tried": len(explored.candidates),
        "ended_by_clock": explored.ended_by_clock,
        "recipe": choice.candidate.recipe._asdict(),
        "circuit": _digest(choice.circuit),
        "chosen": chosen,
        "front": [
            {"size": size, "validation": score, "model": model, **objective.figures(score)}
            for _, size, score, model in points
        ],
    }
    return _delivered(points, chosen, record, config.style)


def _families(task: Task, config: SearchConfig) -> list[str]:
    """Return the families to search, which must all know the kind of task."""
    able = [name for name, family in FAMILIES.items() if task.kind in family.tasks]
    if config.families is None:
        usual = default_families(len(task.box), config.budget, timed=config.seconds is not None)
        return [name for name in usual if name in able]
    if unable := [name for name in named_families(config.families) if name not in able]:
        raise InputError(f"expected families for --task {task.kind}, out of {', '.join(able)}; got {unable}")
    return named_families(config.families)


def _delivered(points: Sequence[Point], chosen: int, record: dict[str, Any], style: Style) -> Search:
    """Give the choice its gates, if it was measured only as C and the files need them."""
    best = points[chosen]
    if style.needs_gates and not best.circuit.has_gates:
        best = best._replace(circuit=optimise_circuit(best.circuit))
    return Search((*points[:chosen], best, *points[chosen + 1 :]), best, record)


def _repeat(
    box: Box, rows: Samples, structure: RowStructure, config: SearchConfig, record: Mapping[str, Any]
) -> Search:
    """Learn the recorded choice again, and check that its circuit is the same and still fits."""
    try:
        recipe = Recipe(**record["recipe"])
        if record.get("version") != _RECORD_VERSION:
            raise InputError(
                "that search was recorded by another version of gatelearn, which chose its rows and counted "
                "its gates differently, so it cannot be repeated; to write the same circuit again, run "
                "`gatelearn compile circuit.glz` on the file in its bundle, or else search again"
            )
        budget, balanced = recorded_budget(record), record["metric"] == "balanced"
        if config.budget not in (Budget(), budget) or config.balanced > balanced:
            raise InputError(
                "the recorded choice was made for another budget or metric; leave those out, or search again"
            )
        synthesiser = _make_synthesiser(
            box, rows, structure, replace(config, balanced=balanced, budget=budget)
        )
        entry, digest = record["front"][record["chosen"]], record["circuit"]
        model = synthesiser.learn(recipe)
    except (LookupError, TypeError) as error:
        raise InputError(
            f"expected the record of a search to repeat, as it was written ({error!r})"
        ) from error
    if _digest(circuit := synthesiser.circuit(model, recipe.thorough)) != digest:
        raise InputError(
            "the recorded choice gave another circuit; repeat it with the same rows, columns and seed, "
            "and the same versions, or search again"
        )
    if excess := budget.excess(sizes := synthesiser.measure(model, circuit)):
        raise InputError(
            f"with these output options the recorded choice takes {budget.describe(excess)}, over its budget "
            f"of {budget.describe(budget.limits)}; give the options that it was built with, or search again"
        )
    best = Point(circuit, sizes[budget.unit], entry["validation"], entry["model"])
    return _delivered([best], 0, dict(record), config.style)


def _make_synthesiser(
    box: Box, rows: Samples, structure: RowStructure, config: SearchConfig
) -> CandidateSynthesiser:
    """Make the task, the objective and the folds that all trials share."""
    pose = {"classify": _classification, "regress": _regression}[config.task or "classify"]
    task, objective = pose(box, rows, config)
    folds = validation_folds(task.classes, task.weights, structure, config.seed)
    return CandidateSynthesiser(
        TrialRunner(task, folds, objective), config.budget, config.style, config.attach
    )


def _classification(box: Box, rows: Samples, config: SearchConfig) -> tuple[Task, Objective]:
    """Number the classes and weight the rows."""
    labels, classes, counts = np.unique(rows.y, return_inverse=True, return_counts=True)
    if len(labels) < 2:
        raise InputError(f"expected two or more classes to learn, got only {labels.tolist()}")
    weights = (counts.mean() / counts)[classes] if config.balanced else np.ones(len(classes))
    if isinstance(config.labels, np.ndarray):
        numbers = {label: number for number, label in enumerate(config.labels.tolist())}
        labels, classes = config.labels, np.array([numbers[label] for label in labels.tolist()])[classes]
    task = Task(box, box.quantize(rows.X), classes.astype(np.int64), weights, len(labels), config.seed)
    return task, Classification(labels, "balanced" if config.balanced else "accuracy")


def _regression(box: Box, rows: Samples, config: SearchConfig) -> tuple[Task, Objective]:
    y, earlier = rows.y.astype(np.float64), config.labels if isinstance(config.labels, Scale) else None
    objective = Regression.of(y, config.step, earlier)
    targets, classes = y / objective.scale.step, np.zeros(len(y), np.int64)
    return Task(
        box, box.quantize(rows.X), classes, np.ones(len(y)), 1, config.seed, "regress", targets
    ), objective


def _point(synthesised: SynthesisedCandidate) -> Point:
    candidate = synthesised.candidate
    return Point(synthesised.circuit, synthesised.size, candidate.score, candidate.model.summary)


def _digest(circuit: Circuit) -> str:
    """Hash the graph, which fixes every answer. The gates and the C follow from it and the output options."""
    numbers = [
        [node.op, *map(int, (*node.args, *node.values, node.low, node.high))] for node in circuit.graph
    ]
    return hashlib.sha256(json.dumps(numbers).encode()).hexdigest()[:16]
