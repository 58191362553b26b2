"""Run a search, from training rows to a Pareto front of circuits and the choice of one of them.

1. `SearchConfig.pose` makes a task and an objective of the rows, which are split into validation folds.
2. `schedule.explore` runs trials of the learner families, and scores every candidate model on the folds.
3. `synthesis` chooses a candidate that fits, and turns it and a few others into measured circuits.

The result's record holds the chosen model's recipe and a digest of its circuit. Given that record, a search
skips steps 2 and 3, learns only that model, and checks that it gets the same circuit.
"""

import hashlib
import json
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.ir.circuit import Circuit
from gatelearn.model_search.config import SearchConfig, recorded_budget
from gatelearn.model_search.schedule import TimeLimit, explore
from gatelearn.model_search.synthesis import (
    CandidateSynthesiser,
    SynthesisedCandidate,
    choose,
    is_far_smaller,
    seconds_to_deliver,
    shortlist,
    synthesise_front,
)
from gatelearn.model_search.trials import Clock, Recipe, TrialRunner
from gatelearn.report.html.accuracy import search_html
from gatelearn.runtime.progress import ProgressCallback
from gatelearn.tables.splits import RowStructure, Samples, validation_folds

_RECORD_VERSION = 3  # Raise this whenever a recipe stops giving the same circuit.
_SHARE_TO_FINISH = 1.12  # of a time limit, by which the last synthesis is expected to end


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
        if "accuracy" not in self.scores:
            raise AttributeError("only a classifier has an accuracy; see `scores` for this task's figures")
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
        forms = {"rmse": "RMSE {:.4g}", "false_alarms": "{:.1%} false alarms", "accuracy": "{:.1%} right"}
        tested = [
            form.format(self.scores[name])
            for name, form in forms.items()
            if self.scores.get(name) is not None
        ]
        size = recorded_budget(self.record).describe(self.record["sizes"])
        return f"<Search: {', '.join([self.best.model, size, *tested])}; {len(self.front)} on the front>"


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


def _search(
    box: Box, rows: Samples, structure: RowStructure, config: SearchConfig, progress: ProgressCallback
) -> Search:
    start, seconds = time.time(), config.seconds
    synthesiser = _make_synthesiser(box, rows, structure, config)
    runner = synthesiser.runner
    budget = replace(synthesiser.budget, overhead=synthesiser.overhead())
    synthesiser = replace(synthesiser, budget=budget)
    families, clock, limit = config.families_for(runner.task, timed=False), Clock(), None
    if seconds is not None:
        more = [name for name in config.families_for(runner.task, timed=True) if name not in families]
        limit = TimeLimit(
            start, seconds, more, partial(seconds_to_deliver, synthesiser=synthesiser, clock=clock)
        )
    explored = explore(runner, families, budget, clock, limit, config.n_jobs, progress)
    if not explored.candidates:
        raise InputError(
            f"{', '.join(families)} found nothing to learn from in these rows; try other families"
        )

    progress("optimising")
    clock.deadline = start + _SHARE_TO_FINISH * (seconds or math.inf)
    candidates, untimed = (shortlist(each, budget) for each in (explored.candidates, explored.untimed))
    choice = choose(candidates, untimed, synthesiser, clock)
    circuit = synthesiser.with_gates_to_ship(choice.circuit, choice.candidate.model, clock)
    front, best = synthesise_front(candidates, choice, synthesiser, clock, config.n_jobs)
    if best is not choice:
        circuit = synthesiser.with_gates_to_ship(best.circuit, best.candidate.model, clock)
    chosen = next(at for at, each in enumerate(front) if each is best)
    points = tuple(_point(each._replace(circuit=circuit) if each is best else each) for each in front)

    notes = [*_threshold_note(runner, structure), *_smaller_circuit_note(front, best, config)]
    notes += ["These sizes are estimates; `gatelearn measure` counts them."] * budget.is_gateless
    record = {
        "version": _RECORD_VERSION,
        "task": runner.task.kind,
        "metric": runner.objective.metric,
        "options": config.options,
        "validation": runner.folds[0].description,
        "unit": (unit := next(iter(best.sizes))),
        "budget": budget.limit,
        "device": budget.device_of(unit),
        "limits": dict(budget.limits),
        "devices": budget.devices,
        "sizes": dict(best.sizes),
        "tried": len(explored.candidates),
        "ended_by_clock": explored.ended_by_clock,
        "recipe": best.candidate.recipe._asdict(),
        "circuit": _digest(best.circuit),
        "chosen": chosen,
        "front": [
            {"size": size, "validation": score, "model": model, **runner.objective.figures(score)}
            for _, size, score, model in points
        ],
        "notes": notes,
    }
    return Search(points, points[chosen], record)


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
        config = config.as_recorded(record)
        synthesiser, budget = _make_synthesiser(box, rows, structure, config), config.budget
        entry, digest = record["front"][record["chosen"]], record["circuit"]
        model = synthesiser.learn(recipe)
    except (LookupError, TypeError) as error:
        raise InputError(
            f"expected the record of a search to repeat, as it was written ({error!r})"
        ) from error
    circuit, sizes = synthesiser.circuit(model, recipe)
    if _digest(circuit) != digest:
        raise InputError(
            "the recorded choice gave another circuit; repeat it with the same rows, columns and seed, "
            "and the same versions, or search again"
        )
    if excess := budget.excess(sizes):
        raise InputError(
            f"with these output options the recorded choice takes {budget.describe(excess)}, over its budget "
            f"of {budget.describe(budget.limits)}; give the options that it was built with, or search again"
        )
    circuit = synthesiser.with_gates_to_ship(circuit, model, Clock())
    best = Point(circuit, next(iter(sizes.values())), entry["validation"], entry["model"])
    return Search((best,), best, dict(record))


def _make_synthesiser(
    box: Box, rows: Samples, structure: RowStructure, config: SearchConfig
) -> CandidateSynthesiser:
    """Make the task, the objective and the folds that all trials share."""
    if config.task == "anomaly" and structure.times is not None:  # A detector looks for drift along its rows.
        order = structure.row_order(len(rows.X), config.seed)
        rows, structure = Samples(rows.X[order], rows.y[order]), structure.part(order)
    task, objective = config.pose(box, rows)
    folds = validation_folds(task.classes, task.weights, structure, config.seed)
    budget = replace(config.budget, is_gateless=not (config.budget.limits or config.style.needs_gates))
    return CandidateSynthesiser(TrialRunner(task, folds, objective), budget, config.style, config.attach)


def _threshold_note(runner: TrialRunner, structure: RowStructure) -> list[str]:
    """Say so if the held-out normal rows are too few to show the rate of false alarms."""
    rows, rate = runner.objective.threshold_rows(runner.validation_tasks) or (1, 1)
    if rate * (1 + (independent := rows // max(1, structure.span))) >= 1:
        return []
    worth = f", worth {independent:,} independent ones" * (independent < rows)
    return [
        f"The threshold rests on {rows:,} held-out normal rows{worth}, so false alarms may be "
        f"{100 / (independent + 1):.2g}% and not {100 * rate:.2g}%; add rows."
    ]


def _smaller_circuit_note(
    front: Sequence[SynthesisedCandidate], choice: SynthesisedCandidate, config: SearchConfig
) -> list[str]:
    """Without a budget, point out a far smaller circuit that is only a little behind."""
    near = [
        each for each in front if is_far_smaller(each.size, each.candidate, choice.size, choice.candidate)
    ]
    if config.budget.limits or not near or not config.style.needs_gates:
        return []
    small, large = near[0].candidate.score, choice.candidate.score
    behind = f"is {100 * (large - small):.1f} points behind"
    if config.task == "regress":
        behind = f"has {math.sqrt((1 - small) / max(1 - large, 1e-12)) - 1:.0%} more error"
    size = near[0].size
    budget = round(float(f"{1.1 * size:.2g}"))  # refitting may add a few gates
    return [f"A circuit of {size:,} gates {behind}; --max-gates {budget} asks for that size."]


def _point(synthesised: SynthesisedCandidate) -> Point:
    candidate = synthesised.candidate
    return Point(synthesised.circuit, synthesised.size, candidate.score, candidate.model.summary)


def _digest(circuit: Circuit) -> str:
    """Hash the graph, which fixes every answer. The gates and the C follow from it and the output options."""
    numbers = [
        [node.op, *map(int, (*node.args, *node.values, node.low, node.high))] for node in circuit.graph
    ]
    return hashlib.sha256(json.dumps(numbers).encode()).hexdigest()[:16]
