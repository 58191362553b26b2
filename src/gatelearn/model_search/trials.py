"""Cross-validate trials: learn on each fold's training rows, and score on the rows that it holds out.

A trial is one setting of one family, and gives a *size path*: a list of models, the smallest first. Models at
the same index of each fold's path are pooled into one `ScoredCandidate`. It keeps its loss on each held-out
row, so that two candidates can be compared row by row, and a `Recipe` from which it can be learned again.
"""

import math
import os
import platform
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from gatelearn.learners.task import CandidateModel, Task, Trial
from gatelearn.model_search.families import WITH_RULES, size_path_of
from gatelearn.model_search.objectives import Losses, Objective, Outputs
from gatelearn.model_search.rare_classes import (
    MIN_CLASS_ROWS,
    RareClassRule,
    WithRules,
    learn_rule,
    rare_classes,
)
from gatelearn.tables.splits import SplitIndices

MIN_RECALL = 0.5  # A model "finds" a class if it has at least this recall on it.
_MIN_RECALL_AFTER_REFIT = 0.3  # It must keep more than this on those classes when refitted on all rows.
_TICK = 0.01  # Times shorter than this say little of a pace.
_MAX_RULE_SUBSETS = 3  # partial sets of rare-class rules that are tried besides the full set


class Recipe(NamedTuple):
    """All that is needed, besides the rows and the seed, to learn a model again.

    The fields' names, and the keys of `settings`, are stored in reports and must not change.
    """

    family: str
    settings: Mapping[str, Any]
    rung: int  # the model's index in the trial's size path
    all_rows: bool = False  # whether to learn from all training rows, and not those of the last fold
    thorough: bool = False  # whether the circuit gets the full optimisation
    hurried: bool = False  # whether its gates are left as they are lowered, for lack of time
    level: float | None = None  # what the objective pooled over the folds, such as a detector's threshold


class ScoredCandidate(NamedTuple):
    """A model with its cross-validation results."""

    recipe: Recipe
    model: CandidateModel  # the one learned on the last fold
    losses: Losses  # [held-out row], fold after fold
    score: float  # 1 less the weighted mean of the losses, such as the accuracy or R squared
    varies: bool  # whether it gives more than one answer
    seconds: float  # the estimated time of its trial
    recalls: NDArray[np.float64] = np.zeros(0)  # [class]; NaN for a class with too few rows to judge
    tolerance_scale: float = 1.0  # the difference in score that matters as much as 1 in accuracy

    @property
    def finds(self) -> frozenset[int]:
        """The classes whose recall is at least `MIN_RECALL`."""
        return frozenset(np.flatnonzero(self.recalls >= MIN_RECALL).tolist())


@dataclass
class Clock:
    """A deadline, as a value of `time.time()`, and the ratios of real to estimated seconds seen so far."""

    deadline: float = math.inf
    dropped_trials: int = 0
    _paces: dict[str, list[float]] = field(default_factory=dict)  # by family
    _begun: set[str] = field(default_factory=set)

    def record(self, family: str, estimated: float, seconds: float) -> None:
        self._paces.setdefault(family, []).append((seconds + _TICK) / (estimated + _TICK))

    def pace(self, family: str) -> float:
        """Return a family's ratio, or else that of all. It is a median, as a first call loads kernels."""
        return statistics.median_low(self._paces[family]) if family in self._paces else self.usual_pace

    @property
    def usual_pace(self) -> float:
        return statistics.median(map(statistics.median_low, [*self._paces.values()] or [[1.0]]))

    def has(self, seconds: float) -> bool:
        """Return whether work of so many seconds would end in time."""
        return time.time() + seconds < self.deadline

    def admits(self, family: str, trial: Trial, waves: int) -> bool:
        """Return whether to run a fold. A trial that was begun goes on, as part of one is worth nothing."""
        key = repr((family, trial.settings))
        if is_admitted := self.has(0 if key in self._begun else waves * trial.seconds * self.pace(family)):
            self._begun.add(key)
        return is_admitted


class _Turn(NamedTuple):
    """When and where one fold of a trial is run."""

    clock: Clock
    waves: int  # the runs, one after another, that its trial takes
    process: tuple[str, int]  # the search's own


class _FoldResult(NamedTuple):
    size_path: Sequence[CandidateModel]
    predictions: list[Outputs]  # [model][held-out row]
    seconds: float
    process: tuple[str, int]


@dataclass(frozen=True, eq=False)
class TrialRunner:
    """Runs trials on the validation folds of one task."""

    task: Task
    folds: Sequence[SplitIndices]
    objective: Objective

    @cached_property
    def fold_tasks(self) -> list[Task]:
        """The training rows of each fold."""
        return [self.task.part(fold.train) for fold in self.folds]

    @cached_property
    def validation_tasks(self) -> list[Task]:
        """The rows on which each fold's models are scored."""
        pairs = zip(self.fold_tasks, self.folds, strict=True)
        return [self.objective.validation_rows(train, self.task.part(fold.test)) for train, fold in pairs]

    @cached_property
    def score_weights(self) -> NDArray[np.float64]:
        """The weight of each held-out row in a score. The weights add up to 1."""
        weights = np.concatenate([each.weights for each in self.validation_tasks])
        return weights / weights.sum()

    @cached_property
    def _held_out(self) -> NDArray[np.intp]:
        return np.concatenate([fold.test for fold in self.folds])

    @cached_property
    def _class_sizes(self) -> NDArray[np.intp]:
        return np.bincount(self.task.classes, minlength=self.task.n_classes)

    @cached_property
    def _unvalidated(self) -> NDArray[np.intp]:
        """The rows of classes that no fold holds out, whose recall is measured on training rows."""
        return np.flatnonzero(~np.isin(self.task.classes, self.task.classes[self._held_out]))

    @cached_property
    def _rules(self) -> dict[int, tuple[RareClassRule, NDArray[np.intp]]]:
        """For each rare class: the last fold's rule, and the held-out rows where their fold's holds."""
        usable = {}
        for label in rare_classes(self.task):
            if rule := learn_rule(self.fold_tasks[-1], label):
                rules = [*(learn_rule(part, label) for part in self.fold_tasks[:-1]), rule]
                holds = [
                    fold_rule.holds(fold.points) if fold_rule else np.zeros(len(fold.points), bool)
                    for fold_rule, fold in zip(rules, self.validation_tasks, strict=True)
                ]
                usable[label] = rule, np.flatnonzero(np.concatenate(holds))
        return usable

    @property
    def passes(self) -> float:
        """The cost of a trial on all folds, relative to one run on all the rows."""
        return sum(len(fold.train) for fold in self.folds) / len(self.task.classes)

    def run(
        self, trials: Sequence[tuple[str, Trial]], n_jobs: int | None, clock: Clock
    ) -> list[ScoredCandidate]:
        """Run (family, trial) pairs in threads or on a cluster, and return a candidate for each model.

        Without a deadline the longest go first, which keeps the workers busy. With one, each family's
        shortest does, and a trial that would end late is dropped. The order of the candidates is the same.
        """
        trials = sorted(trials, key=lambda each: -each[1].seconds)
        folds, workers = len(self.folds), effective_n_jobs(n_jobs)
        order = list(range(len(trials)))
        if clock.deadline < math.inf:
            earlier = [
                sum(other == family for other, _ in trials[at + 1 :]) for at, (family, _) in enumerate(trials)
            ]
            order.sort(key=lambda at: (earlier[at], -at))
        jobs = [(at, fold) for at in order for fold in range(folds)]
        results = Parallel(n_jobs, prefer="threads", batch_size=1)(
            delayed(_run_fold)(
                *trials[at],
                self.fold_tasks[fold],
                self.validation_tasks[fold],
                self.objective,
                _Turn(clock, math.ceil(folds / workers), _this_process()),
            )
            for at, fold in jobs
        )
        by_job, candidates = dict(zip(jobs, results, strict=True)), []
        for at, (family, trial) in enumerate(trials):
            own = [result for fold in range(folds) if (result := by_job[at, fold])]
            clock.dropped_trials += len(own) < folds
            for result in own:
                if result.process != _this_process():  # It told only its own copy of the clock.
                    clock.record(family, trial.seconds, result.seconds)
            if len(own) == folds and all(result.size_path for result in own):
                candidates += self._pooled(family, trial, own)
        return candidates

    def learn(self, recipe: Recipe) -> Sequence[CandidateModel]:
        """Learn the size path of a recipe again."""
        task, settings = self.task if recipe.all_rows else self.fold_tasks[-1], recipe.settings
        if recipe.family != WITH_RULES:
            return size_path_of(recipe.family, task, settings)
        rules = [rule for label in settings["classes"] if (rule := learn_rule(task, label))]
        size_path = size_path_of(settings["family"], task, settings["settings"])
        return [WithRules(each, rules) for each in size_path] if rules else size_path

    def tuned(self, model: CandidateModel, recipe: Recipe) -> CandidateModel:
        """Tune a model that was learned again, as that of the last fold was."""
        train = self.task if recipe.all_rows else self.fold_tasks[-1]
        model = self.objective.tuned(model, train, self.validation_tasks[-1])
        return model if recipe.level is None else self.objective.at_level(model, recipe.level)

    def with_rules(self, candidates: Sequence[ScoredCandidate]) -> list[ScoredCandidate]:
        """Return new candidates that add rare-class rules to these, wherever the rules help."""
        if not self.objective.takes_rules:
            return []
        truth, usable = self.task.classes[self._held_out], self._rules
        # A budget may hold only some of the rules, so those with the most rows per gate come first.
        order = sorted(usable, key=lambda label: -self._class_sizes[label] / usable[label][0].gates)
        improved, validated = [], set(truth.tolist())
        for candidate in candidates:
            correct, applied, subsets = ~candidate.losses, list[RareClassRule](), []
            for label in order:
                rule, rows = usable[label]
                gain = (
                    self.score_weights[rows] @ (truth[rows] == label)
                    - self.score_weights[rows] @ correct[rows]
                )
                # If no held-out row has the class, the most that its rule can show is no loss.
                if candidate.recalls[label] < 1 and (gain > 0 or (gain == 0 and label not in validated)):
                    correct, applied = correct.copy(), [*applied, rule]
                    correct[rows] = truth[rows] == label
                    subsets.append((applied, correct))
            for applied, correct in [*subsets[:-1][:_MAX_RULE_SUBSETS], *subsets[-1:]]:
                family, settings, index, *_ = candidate.recipe
                ruled = {"family": family, "settings": settings, "classes": [rule.label for rule in applied]}
                model, recipe = WithRules(candidate.model, applied), Recipe(WITH_RULES, ruled, index)
                # Rules do not make a classifier of a model that is constant on the common classes.
                varies = candidate.varies or len(applied) + 1 >= int(np.count_nonzero(self._class_sizes))
                improved.append(self._scored(recipe, model, ~correct, correct, varies, candidate.seconds))
        return improved

    def keeps_classes(self, model: CandidateModel, classes: frozenset[int]) -> bool:
        """Return whether the model still finds each of the classes, on all the training rows."""
        if not classes:
            return True
        hits = np.bincount(self.task.classes, model.predict(self.task.points) == self.task.classes)
        return all(hits[each] > _MIN_RECALL_AFTER_REFIT * self._class_sizes[each] for each in classes)

    def varies(self, model: CandidateModel) -> bool:
        """Return whether the model gives more than one answer on the training rows."""
        return bool(np.ptp(model.predict(self.task.points)))

    def _pooled(self, family: str, trial: Trial, folds: list[_FoldResult]) -> list[ScoredCandidate]:
        """Pool the folds' models by index. The last model of a shorter path stands in for those it lacks."""
        candidates = []
        for index, model in enumerate(folds[-1].size_path):
            predictions = [fold.predictions[min(index, len(fold.predictions) - 1)] for fold in folds]
            models = [fold.size_path[min(index, len(fold.size_path) - 1)] for fold in folds]
            losses = np.concatenate(
                list(map(self.objective.losses, models, predictions, self.validation_tasks))
            )
            # An unsure answer loses under a half if the right class leads.
            correct = losses < 0.5 if self.task.kind == "classify" else None
            if (level := self.objective.level(models, predictions, self.validation_tasks)) is not None:
                model = self.objective.at_level(model, level)
                if self.task.kind == "classify":  # At that level, it may be unsure of every row.
                    predictions[-1] = model.predict(self.validation_tasks[-1].points)
            recipe = Recipe(family, dict(trial.settings), index, level=level)
            # A small fold, or one group, may hold only one class.
            varies = bool(
                np.ptp(predictions[-1]) or (np.ptp(np.concatenate(predictions)) and self.varies(model))
            )
            candidates.append(self._scored(recipe, model, losses, correct, varies, trial.seconds))
        return candidates

    def _scored(
        self,
        recipe: Recipe,
        model: CandidateModel,
        losses: Losses,
        correct: NDArray[np.bool_] | None,
        varies: bool,
        seconds: float,
    ) -> ScoredCandidate:
        # Equal scores must be equal numbers, in whatever order the rows were added up.
        score = round(1 - math.fsum((self.score_weights * losses)[losses != 0].tolist()), 12)
        recalls = np.zeros(0) if correct is None else self._recalls(model, correct)
        scale = self.objective.tolerance_scale(score)
        return ScoredCandidate(recipe, model, losses, score, varies, seconds, recalls, scale)

    def _recalls(self, model: CandidateModel, hits: NDArray[np.bool_]) -> NDArray[np.float64]:
        truth = self.task.classes[self._held_out]
        if len(rows := self._unvalidated):
            hits = np.concatenate([hits, model.predict(self.task.points[rows]) == self.task.classes[rows]])
            truth = np.concatenate([truth, self.task.classes[rows]])
        found, sizes = (np.bincount(truth, each, self.task.n_classes) for each in (hits, None))
        return np.where(self._class_sizes >= MIN_CLASS_ROWS, found / np.maximum(1, sizes), np.nan)


def _run_fold(
    family: str, trial: Trial, train: Task, held_out: Task, objective: Objective, turn: _Turn
) -> _FoldResult | None:
    if not turn.clock.admits(family, trial, turn.waves):
        return None
    if turn.process != _this_process():
        # Single-threaded BLAS gives the same sums everywhere. It stays so, as a worker's trials overlap.
        threadpool_limits(1)
    start = time.time()
    size_path = [
        objective.tuned(model, train, held_out) for model in size_path_of(family, train, trial.settings)
    ]
    predictions = [model.predict(held_out.points) for model in size_path]
    turn.clock.record(family, trial.seconds, seconds := time.time() - start)
    return _FoldResult(size_path, predictions, seconds, _this_process())


def _this_process() -> tuple[str, int]:
    return platform.node(), os.getpid()
