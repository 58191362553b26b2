"""Synthesise a search's best candidates, measure them, and choose the circuit to deliver.

Synthesis is too slow for hundreds of candidates, so they are ranked by estimated size, with the rules of
`model_search.pareto`. A few points spread along the estimated Pareto front are synthesised to show the
trade-off. The choice is refitted on all training rows and optimised thoroughly. If it then misses the budget,
its family's estimates are corrected and the next best is tried.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from joblib import cpu_count, effective_n_jobs

from gatelearn.backends import Style
from gatelearn.errors import InputError, ProofError
from gatelearn.ir.circuit import LEARNED, Circuit, with_gates, word_level_circuit
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.outputs import Scale
from gatelearn.ir.provenance import Provenance
from gatelearn.learners.task import CandidateModel
from gatelearn.model_search.budget import Budget, Sizes
from gatelearn.model_search.pareto import (
    ABOUT_AS_SMALL,
    WITHIN_BUDGET,
    WITHOUT_BUDGET,
    family_fronts,
    pareto_front,
    smallest_as_good,
    spread_by_size,
)
from gatelearn.model_search.trials import Recipe, ScoredCandidate, TrialRunner
from gatelearn.runtime.processes import map_in_threads
from gatelearn.runtime.progress import ProgressCallback

_FRONT_POINTS = 8  # candidates that are synthesised for the front, besides the choice
_MAX_ROWS_CHECKED = 4096
_MAX_GATES_OPTIMISED = 3000  # A larger circuit is optimised only if it is the choice.
_FEW_POINTS, _FAR_SMALLER, _LARGE_GATES = 0.035, 4, 1000
_LAST_TRIES = 3  # the smallest candidates that are still measured once none is likely to fit
_ESTIMATE_MARGIN = 0.9  # A family's next size may be this much below what its last measurement suggests.

# Puts in front of a classifier the part of a signal's stream that it reads.
Attach = Callable[[Circuit], Circuit]


class SynthesisedCandidate(NamedTuple):
    """A candidate with its optimised circuit."""

    candidate: ScoredCandidate  # with the recipe and the model that gave this circuit
    circuit: Circuit
    sizes: Sizes  # as measured, the budget's leading unit first

    @property
    def size(self) -> int:
        return next(iter(self.sizes.values()))


@dataclass(frozen=True, eq=False)
class CandidateSynthesiser:
    """Turns the candidates of one search into circuits, and measures them against its budget."""

    runner: TrialRunner
    budget: Budget
    style: Style
    attach: Attach | None = None
    _size_paths: dict[str, Sequence[CandidateModel]] = field(default_factory=dict)

    def estimate(self, candidate: ScoredCandidate) -> float:
        return self.budget.estimate(candidate.model)

    def learn(self, recipe: Recipe) -> CandidateModel:
        """Learn a recipe's model again. Its whole size path is cached, for other recipes of that trial."""
        key = repr((recipe.family, recipe.settings, recipe.all_rows))
        if key not in self._size_paths:
            self._size_paths[key] = self.runner.learn(recipe)
        model = self._size_paths[key][min(recipe.rung, len(self._size_paths[key]) - 1)]
        return self.runner.tuned(model, recipe)

    def circuit(self, model: CandidateModel, thorough: bool) -> Circuit:
        """Return a model's circuit, checked against it on training rows.

        It has optimised gates if the budget counts them, or if its C is written from them.
        """
        task = self.runner.task
        circuit = self.runner.objective.circuit(model, task.box, self._provenance)
        if self._makes_gates:
            circuit = with_gates(circuit)
            if thorough or circuit.gates <= _MAX_GATES_OPTIMISED:
                circuit = self.budget.optimise(circuit)
        points = task.points[:: 1 + len(task.points) // _MAX_ROWS_CHECKED]
        if (self.runner.objective.outputs(circuit, points) != model.predict(points)).any():
            raise ProofError(f"the gates of {model.summary} give other answers; please report this")
        circuit = self.attach(circuit) if self.attach else circuit
        return self.budget.squeeze(circuit) if thorough else circuit

    def overhead(self) -> Sizes:
        """Measure what the smallest model takes: the setters, and for a signal all its features.

        This also reports a missing compiler before the search starts.
        """
        if not (self.budget.counts_c or (self.attach and self.budget.limits)):
            return {}
        builder = GraphBuilder(box := self.runner.task.box)
        # The stream keeps only the features that are read, so each is compared with its highest point.
        read = (builder.at_least(builder.input(at), feature.top) for at, feature in enumerate(box))
        graph = builder.finish(builder.all_of(read if self.attach else ()))
        circuit = word_level_circuit(box, Scale(0, 1), graph, self._provenance)
        return self.budget.measure(self.attach(circuit) if self.attach else circuit, self.style)

    @property
    def _makes_gates(self) -> bool:
        style = self.style
        return (self.budget.counts_gates and style.needs_gates) or style.constant_time or style.batch

    @property
    def _provenance(self) -> Provenance:
        lut_inputs = self.budget.lut_inputs or None
        return Provenance(route=LEARNED, lut_inputs=lut_inputs, only=self.style.side_compiled)

    def synthesise(self, candidate: ScoredCandidate) -> SynthesisedCandidate:
        """Synthesise and measure a candidate as it was learned on the last fold."""
        circuit = self.circuit(candidate.model, candidate.recipe.thorough)
        return SynthesisedCandidate(candidate, circuit, self.measure(candidate.model, circuit))

    def measure(self, model: CandidateModel, circuit: Circuit) -> Sizes:
        """Measure a model's circuit. With no budget and no gates to write, its estimate stands in."""
        if self.budget.limits or self.style.needs_gates:
            return self.budget.measure(circuit, self.style)
        return {"gates": model.gates}

    def finalise(self, candidate: ScoredCandidate) -> SynthesisedCandidate:
        """Refit a candidate on all training rows, and synthesise it thoroughly.

        The last fold's model is kept if the refitted one is constant or loses a class.
        """
        if self.runner.objective.refits:
            model = self.learn(recipe := candidate.recipe._replace(all_rows=True))
            still_varies = not candidate.varies or self.runner.varies(model)
            if still_varies and self.runner.keeps_classes(model, candidate.finds):
                candidate = candidate._replace(recipe=recipe, model=model)
        return self.synthesise(candidate._replace(recipe=candidate.recipe._replace(thorough=True)))


def synthesise_front(
    candidates: Sequence[ScoredCandidate],
    synthesiser: CandidateSynthesiser,
    deadline: float,
    n_jobs: int | None,
    progress: ProgressCallback,
) -> tuple[list[SynthesisedCandidate], SynthesisedCandidate]:
    """Return the Pareto front by measured size, and the point chosen on it.

    After `deadline`, a value of `time.time()`, only the choice is still synthesised.
    """
    budget, estimate = synthesiser.budget, synthesiser.estimate
    # A model that predicts one class for every row is no classifier, however small it is.
    candidates = [each for each in candidates if each.varies] or candidates

    def synthesise_in_time(candidate: ScoredCandidate) -> SynthesisedCandidate | None:
        return synthesiser.synthesise(candidate) if time.time() < deadline else None

    progress("optimising")
    estimated_front = pareto_front(candidates, estimate, lambda each: each.score)
    # The other points come first, because refitting the choice may take all the time that is left.
    synthesised = filter(
        None,
        map_in_threads(
            synthesise_in_time,
            spread_by_size(estimated_front, estimate, _FRONT_POINTS)[::-1],
            min(effective_n_jobs(n_jobs), cpu_count()),  # a cluster does not synthesise
        ),
    )
    if not budget.limits:
        choice = synthesiser.finalise(
            smallest_as_good(candidates, estimate, synthesiser.runner.score_weights, WITHOUT_BUDGET)
        )
    else:
        choice = _best_that_fits(candidates, synthesiser)

    # Once measured, another point may be about as small as the choice and score more, and then replaces it.
    # Larger points that fit the budget are left out, since their lead was just judged to be chance.
    def may_replace(other: SynthesisedCandidate) -> bool:
        return other.size <= ABOUT_AS_SMALL * choice.size and not budget.excess(other.sizes)

    def may_join_front(other: SynthesisedCandidate) -> bool:
        """Leave out the choice's own candidate, and any that would hide the choice but cannot replace it."""
        if other.candidate.losses is choice.candidate.losses:
            return False
        if other.size <= choice.size and other.candidate.score < choice.candidate.score:
            return True
        if may_replace(other):
            return other.candidate.finds >= choice.candidate.finds
        return other.size > choice.size and (not budget.limits or bool(budget.excess(other.sizes)))

    kept = [choice, *filter(may_join_front, synthesised)]
    points = pareto_front(kept, lambda each: each.size, lambda each: each.candidate.score)
    return points, [each for each in points if may_replace(each)][-1]


def is_far_smaller(size: float, small: ScoredCandidate, large_size: float, large: ScoredCandidate) -> bool:
    """Return whether a model is so much smaller than a large one, and so near, that users should know."""
    is_near = large.score - small.score <= _FEW_POINTS * large.tolerance_scale
    return is_near and large_size >= max(_FAR_SMALLER * size, _LARGE_GATES)


def _best_that_fits(
    candidates: Sequence[ScoredCandidate], synthesiser: CandidateSynthesiser
) -> SynthesisedCandidate:
    """Synthesise the best candidates that are likely to fit, one by one, until one does."""
    budget, estimate = synthesiser.budget, synthesiser.estimate
    size_ratios = {each.recipe.family: budget.min_size_ratios for each in candidates}
    remaining = family_fronts(candidates, estimate)
    misses, last_tries = [], _LAST_TRIES
    while remaining:
        likely = [each for each in remaining if budget.may_fit(each.model, size_ratios[each.recipe.family])]
        if not likely and (last_tries := last_tries - 1) < 0:
            break
        pick = smallest_as_good(
            likely or [min(remaining, key=estimate)],
            estimate,
            synthesiser.runner.score_weights,
            WITHIN_BUDGET,
        )
        synthesised = synthesiser.finalise(pick)
        if not (excess := budget.excess(synthesised.sizes)):
            return synthesised
        for unit, size in excess.items():
            estimated = max(1, budget.estimate(synthesised.candidate.model, unit))
            own = size - budget.overhead.get(unit, 0)
            size_ratios[pick.recipe.family][unit] = _ESTIMATE_MARGIN * own / estimated
        misses.append(excess)
        remaining = [each for each in remaining if each is not pick]
    nearest = min(
        misses, key=lambda sizes: max(size / (budget.limits[unit] + 1) for unit, size in sizes.items())
    )
    raise InputError(
        f"nothing fits {budget.describe(budget.limits)}; the smallest model found takes "
        f"{budget.describe(nearest)}. Raise the budget, or give the search more time"
    )
