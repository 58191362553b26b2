"""Synthesise a search's best candidates, measure them, and choose the circuit to deliver.

Synthesis is too slow for hundreds of candidates, so they are ranked by estimated size, with the rules of
`model_search.pareto`. The choice is refitted on all training rows and optimised thoroughly. If it then misses
the budget, its family's estimates are corrected and the next best is tried. A few other points, spread along
the estimated Pareto front, are synthesised to show the trade-off.

Where only the C is limited, a candidate gets no gates, and the C writer estimates it before it is measured.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from joblib import cpu_count, effective_n_jobs

from gatelearn.backends import Style
from gatelearn.backends.c.source import estimate as estimate_c
from gatelearn.errors import InputError, ProofError
from gatelearn.ir.circuit import LEARNED, Circuit, with_gates, word_level_circuit
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.outputs import Scale
from gatelearn.ir.provenance import Provenance
from gatelearn.learners.task import CandidateModel
from gatelearn.model_search.budget import Budget, Estimates, Sizes, Unit
from gatelearn.model_search.pareto import (
    ABOUT_AS_SMALL,
    best_for_its_size,
    family_fronts,
    pareto_front,
    smallest_as_good,
    spread_by_size,
)
from gatelearn.model_search.trials import Clock, Recipe, ScoredCandidate, TrialRunner
from gatelearn.opt.abc_flows import optimise_circuit
from gatelearn.runtime.processes import map_in_threads

_FRONT_POINTS = 8  # candidates that are synthesised for the front, besides the choice
_MAX_ROWS_CHECKED = 4096
_MAX_GATES_OPTIMISED = 3000  # A larger circuit is optimised only if it is the choice.
_GRACE_SECONDS = 0.7  # A better model is worth this much synthesis, even once the time is up.
_FEW_GATES = 500
_FEW_POINTS, _FAR_SMALLER, _LARGE_GATES = 0.035, 4, 1000
_LAST_TRIES = 3  # the smallest candidates that are still measured once none is likely to fit
_MAX_REFINEMENTS = 12  # of estimates of flash, in a search without a budget
_USUAL_TRIES = 3  # before a candidate fits
_ESTIMATE_MARGIN = 0.93  # A family's next size may be this much below what its last measurement suggests.
_HURRIED_RATIO = 1.2  # Once the time is up, a size is expected to be at least this multiple of its estimate.
# What synthesis takes on one core: for any circuit, for each gate that is lowered and optimised, and for each
# byte of flash, which stands for the nodes of the graph. Those of trees are slow to lower.
_SECONDS_PER_CIRCUIT, _SECONDS_TO_LOWER, _SECONDS_TO_OPTIMISE, _SECONDS_PER_BYTE = 0.25, 1e-5, 3e-4, 7e-5

# Puts in front of a classifier the part of a signal's stream that it reads.
Attach = Callable[[Circuit], Circuit]


class SynthesisedCandidate(NamedTuple):
    """A candidate with its circuit."""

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
    _estimates: dict[int, tuple[CandidateModel, Estimates]] = field(default_factory=dict)

    def estimates(self, model: CandidateModel) -> Estimates:
        """Return a model's own estimates, or those of `refine`."""
        return self._estimates[id(model)][1] if id(model) in self._estimates else self.budget.estimates(model)

    def is_final(self, model: CandidateModel, unit: Unit) -> bool:
        """Return whether `refine` would leave the estimate in that unit as it is."""
        return unit in ("gates", "luts") or id(model) in self._estimates

    def refine(self, model: CandidateModel) -> bool:
        """If the C is what counts, get the C writer's slower estimates. Return whether they are new."""
        if not (self.budget.counts_c or self.budget.is_gateless) or id(model) in self._estimates:
            return False
        estimates = {**self.budget.estimates(model), **self._estimate_c(self._word_level(model))}
        self._estimates[id(model)] = model, estimates  # The entry keeps the model, and so its id.
        return True

    def estimate(self, candidate: ScoredCandidate) -> float:
        """Estimate a candidate's size in the budget's leading unit."""
        return self.estimates(candidate.model)[self.budget.unit]

    def learn(self, recipe: Recipe) -> CandidateModel:
        """Learn a recipe's model again. Its whole size path is cached, for other recipes of that trial."""
        if (key := _trial_of(recipe)) not in self._size_paths:
            self._size_paths[key] = self.runner.learn(recipe)
        size_path = self._size_paths[key]
        return self.runner.tuned(size_path[min(recipe.rung, len(size_path) - 1)], recipe)

    def circuit(self, model: CandidateModel, recipe: Recipe) -> tuple[Circuit, Sizes]:
        """Return a model's circuit, checked against it on training rows, and its sizes.

        It has optimised gates if the budget counts them, or if its C is written from them.
        """
        task, circuit = self.runner.task, self._word_level(model)
        if self._makes_gates:
            circuit = with_gates(circuit)
            if recipe.thorough or (circuit.gates <= _MAX_GATES_OPTIMISED and not recipe.hurried):
                circuit = self.budget.optimise(circuit)
        points = task.points[:: 1 + len(task.points) // _MAX_ROWS_CHECKED]
        if (self.runner.objective.outputs(circuit, points) != model.predict(points)).any():
            raise ProofError(f"the circuit of {model.summary} gives other answers; please report this")
        circuit = self.attach(circuit) if self.attach else circuit
        if self.budget.is_gateless:  # With no limit to keep, no compiler is needed.
            return circuit, {"flash": round(self._estimate_c(circuit)["flash"] + _stream_flash(circuit))}
        return self.budget.fit(self.budget.squeeze(circuit) if recipe.thorough else circuit, self.style)

    def with_gates_to_ship(self, circuit: Circuit, model: CandidateModel, clock: Clock) -> Circuit:
        """Give gates to a circuit that was measured only as C, and optimise them if there is time."""
        if circuit.has_gates or not self.style.needs_gates:
            return circuit
        in_time = model.gates <= _FEW_GATES or clock.has(_gate_seconds(model, True))
        return optimise_circuit(circuit) if in_time else with_gates(circuit)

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

    def seconds(self, model: CandidateModel, optimised: bool) -> float:
        """Estimate the time of `circuit`."""
        if not self._makes_gates:
            return _SECONDS_PER_CIRCUIT + model.gates * _SECONDS_TO_LOWER
        return _gate_seconds(model, optimised)

    def is_in_time(self, model: CandidateModel, clock: Clock, optimised: bool) -> bool:
        return clock.has(self.seconds(model, optimised))

    def synthesise(self, candidate: ScoredCandidate) -> SynthesisedCandidate:
        """Synthesise and measure a candidate's model as it is."""
        return SynthesisedCandidate(candidate, *self.circuit(candidate.model, candidate.recipe))

    def finalise(self, candidate: ScoredCandidate, clock: Clock) -> SynthesisedCandidate:
        """Refit a candidate on all training rows, and synthesise it thoroughly, as far as there is time.

        The last fold's model is kept if the refitted one is constant or loses a class.
        """
        recipe = candidate.recipe._replace(all_rows=True)
        refitting = 0 if _trial_of(recipe) in self._size_paths else _refitting_seconds(candidate, clock)
        if self.runner.objective.refits and clock.has(refitting + self.seconds(candidate.model, False)):
            model = self.learn(recipe)
            still_varies = not candidate.varies or self.runner.varies(model)
            if still_varies and self.runner.keeps_classes(model, candidate.finds):
                candidate = candidate._replace(recipe=recipe, model=model)
        thorough = self.is_in_time(candidate.model, clock, True)
        # A budget of gates may need them optimised, and a few hundred take no time.
        hurried = not (thorough or self.budget.limits or candidate.model.gates <= _FEW_GATES)
        recipe = candidate.recipe._replace(thorough=thorough, hurried=hurried)
        return self.synthesise(candidate._replace(recipe=recipe))

    def _word_level(self, model: CandidateModel) -> Circuit:
        return self.runner.objective.circuit(model, self.runner.task.box, self._provenance)

    def _estimate_c(self, circuit: Circuit) -> dict[Unit, float]:
        cost = estimate_c(circuit.graph, circuit.box, self.budget.microcontroller, self.style.optimize)
        return {"flash": cost.flash, "ram": cost.ram, "instructions": cost.instructions}

    @property
    def _makes_gates(self) -> bool:
        style = self.style
        return (self.budget.counts_gates and style.needs_gates) or style.constant_time or style.batch

    @property
    def _provenance(self) -> Provenance:
        lut_inputs = self.budget.lut_inputs or None
        return Provenance(route=LEARNED, lut_inputs=lut_inputs, only=self.style.side_compiled)


def _gate_seconds(model: CandidateModel, optimised: bool) -> float:
    per_gate = _SECONDS_TO_LOWER + optimised * _SECONDS_TO_OPTIMISE
    flash = getattr(model, "flash", None) or model.gates
    return _SECONDS_PER_CIRCUIT + model.gates * per_gate + flash * _SECONDS_PER_BYTE


def _stream_flash(circuit: Circuit) -> float:
    """Estimate the bytes of the C that computes a signal's features."""
    if (stream := circuit.stream) is None:
        return 0
    from gatelearn.signals.costs import UNITS, CostModel  # it loads SciPy, which a table does without

    return float(CostModel(stream, stream.hop).total(range(len(stream.outputs)))[UNITS.index("flash")])


def _refitting_seconds(candidate: ScoredCandidate, clock: Clock) -> float:
    return candidate.seconds * clock.pace(candidate.recipe.family)


def seconds_to_deliver(
    candidates: Sequence[ScoredCandidate], synthesiser: CandidateSynthesiser, clock: Clock
) -> float:
    """Estimate the real seconds that refitting and synthesising the likely choice will take."""
    budget, weights = synthesiser.budget, synthesiser.runner.score_weights
    fitting = [each for each in candidates if budget.may_fit(each.model)] or candidates
    rule, tries = (smallest_as_good, _USUAL_TRIES) if budget.limits else (best_for_its_size, 1)
    pick = rule(fitting, lambda each: budget.estimate(each.model), weights)
    return tries * (_refitting_seconds(pick, clock) + synthesiser.seconds(pick.model, True))


def _trial_of(recipe: Recipe) -> str:
    return repr((recipe.family, recipe.settings, recipe.all_rows))


def choose(
    candidates: Sequence[ScoredCandidate],
    untimed: Sequence[ScoredCandidate],
    synthesiser: CandidateSynthesiser,
    clock: Clock,
) -> SynthesisedCandidate:
    """Return the best candidate that fits the budget, or without one the best for its size.

    `untimed` are the candidates that a search without a time limit would have had. The choice among those is
    not given up for a smaller model that scores less.
    """
    if synthesiser.budget.limits:
        return _best_that_fits(candidates, untimed, synthesiser, clock)
    pick = _pick(candidates, untimed, synthesiser, clock)
    for _ in range(_MAX_REFINEMENTS):
        if not (synthesiser.is_in_time(pick.model, clock, False) and synthesiser.refine(pick.model)):
            break
        pick = _pick(candidates, untimed, synthesiser, clock)
    return synthesiser.finalise(pick, clock)


class _SizeRatios:
    """For each family and limit, the lowest ratio of measured to estimated size that is still expected."""

    def __init__(self, synthesiser: CandidateSynthesiser) -> None:
        self._synthesiser, self._budget = synthesiser, synthesiser.budget
        self._shared = self._budget.min_size_ratios
        if synthesiser.attach and "instructions" in self._shared:  # A hop's samples share the classifier's.
            self._shared["instructions"] = 0
        self._missed: dict[tuple[str, Unit], float] = {}

    def may_fit(self, candidate: ScoredCandidate, at_least: float) -> bool:
        ratios = {unit: self._ratio(candidate, unit) for unit in self._shared}
        ratios = {unit: ratio and max(ratio, at_least) for unit, ratio in ratios.items()}
        return self._budget.has_room(self._synthesiser.estimates(candidate.model), ratios)

    def correct(self, candidate: ScoredCandidate, sizes: Sizes) -> None:
        """Learn from the sizes that a candidate came to once it was refitted, as its neighbours may too."""
        for unit, limit in self._budget.limits.items():
            own = sizes[unit] - self._budget.overhead.get(unit, 0)
            ratio = (
                _ESTIMATE_MARGIN * max(0, own) / max(1, self._synthesiser.estimates(candidate.model)[unit])
            )
            if sizes[unit] > limit:  # Each miss asks for a smaller model, or every size might be tried.
                ratio = max(ratio, self._ratio(candidate, unit) / _ESTIMATE_MARGIN)
                self._missed[candidate.recipe.family, unit] = ratio
            else:
                self._shared[unit] = min(self._shared[unit], ratio)

    def _ratio(self, candidate: ScoredCandidate, unit: Unit) -> float:
        if not self._synthesiser.is_final(
            candidate.model, unit
        ):  # What was learned holds for other estimates.
            return self._shared[unit]
        return self._missed.get((candidate.recipe.family, unit), self._shared[unit])


def _best_that_fits(
    candidates: Sequence[ScoredCandidate],
    untimed: Sequence[ScoredCandidate],
    synthesiser: CandidateSynthesiser,
    clock: Clock,
) -> SynthesisedCandidate:
    """Synthesise the best candidates that are likely to fit, one by one, until one does.

    If that one turns out smaller than any was expected to, better ones may fit too, and the search goes on.
    """
    budget, ratios, were_untimed = synthesiser.budget, _SizeRatios(synthesiser), set(map(id, untimed))
    remaining, misses, last_tries = list(candidates), list[Sizes](), _LAST_TRIES
    best: SynthesisedCandidate | None = None
    while remaining and (best is None or synthesiser.is_in_time(best.candidate.model, clock, True)):
        at_least = _HURRIED_RATIO if misses and not clock.has(0) else 0
        likely = [each for each in remaining if ratios.may_fit(each, at_least)]
        if not likely and (best or not last_tries):
            break
        pool = likely or [min(remaining, key=synthesiser.estimate)]
        pick = _pick(pool, [each for each in pool if id(each) in were_untimed], synthesiser, clock)
        if best and pick.score <= best.candidate.score:
            break
        if synthesiser.refine(pick.model):
            continue
        last_tries -= not likely
        synthesised = synthesiser.finalise(pick, clock)
        ratios.correct(pick, synthesised.sizes)
        if excess := budget.excess(synthesised.sizes):
            misses.append(excess)
            remaining = [each for each in remaining if each is not pick]
        else:
            best = synthesised
    if best:
        return best
    nearest = min(
        misses, key=lambda sizes: max(size / (budget.limits[unit] + 1) for unit, size in sizes.items())
    )
    raise InputError(
        f"nothing fits {budget.describe(budget.limits)}; the smallest model found takes "
        f"{budget.describe(nearest)}. Raise the budget, or give the search more time"
    )


def _pick(
    candidates: Sequence[ScoredCandidate],
    untimed: Sequence[ScoredCandidate],
    synthesiser: CandidateSynthesiser,
    clock: Clock,
) -> ScoredCandidate:
    """Apply the rule of choice, and pass over a large model that there is no time to turn into gates."""
    weights, estimate = synthesiser.runner.score_weights, synthesiser.estimate
    rule = smallest_as_good if synthesiser.budget.limits else best_for_its_size
    while True:
        picks = (rule(pool, estimate, weights) for pool in (candidates, untimed) if pool)
        pick = max(picks, key=lambda each: each.score)
        model, gates = pick.model, pick.model.gates
        if synthesiser.is_in_time(model, clock, False) or synthesiser.seconds(model, False) <= _GRACE_SECONDS:
            return pick
        candidates, untimed = (
            [each for each in pool if each.recipe.family != pick.recipe.family or each.model.gates < gates]
            for pool in (candidates, untimed)
        )
        if not candidates:
            return pick


def shortlist(candidates: Sequence[ScoredCandidate], budget: Budget) -> list[ScoredCandidate]:
    """Keep the candidates that vary. Under a budget, they must be on their family's front in some unit."""
    # A model that gives one answer for every row is no classifier, however small it is.
    candidates = [each for each in candidates if each.varies] or list(candidates)
    if not budget.limits:
        return candidates

    def fronts(unit: Unit) -> list[ScoredCandidate]:
        return family_fronts(candidates, lambda each: budget.estimates(each.model)[unit])

    return list({id(each): each for unit in budget.units for each in fronts(unit)}.values())


def synthesise_front(
    candidates: Sequence[ScoredCandidate],
    choice: SynthesisedCandidate,
    synthesiser: CandidateSynthesiser,
    clock: Clock,
    n_jobs: int | None,
) -> tuple[list[SynthesisedCandidate], SynthesisedCandidate]:
    """Return the Pareto front by measured size, and the point chosen on it. Late points are left out."""
    budget, estimate = synthesiser.budget, synthesiser.estimate
    estimated_front = pareto_front(candidates, estimate, lambda each: each.score)
    # A far smaller model that is nearly as good comes first, as users are told of it.
    own = choice.candidate
    hinted = [each for each in estimated_front if is_far_smaller(estimate(each), each, estimate(own), own)]
    spread = spread_by_size(estimated_front, estimate, _FRONT_POINTS - bool(hinted))
    wanted = {id(each): each for each in (*hinted[:1], *spread) if each.losses is not own.losses}

    def synthesise_in_time(candidate: ScoredCandidate) -> SynthesisedCandidate | None:
        optimised = candidate.model.gates <= _MAX_GATES_OPTIMISED
        return (
            synthesiser.synthesise(candidate)
            if synthesiser.is_in_time(candidate.model, clock, optimised)
            else None
        )

    threads = min(effective_n_jobs(n_jobs), cpu_count())  # A cluster does not synthesise.
    others = filter(None, map_in_threads(synthesise_in_time, list(wanted.values()), threads))

    # Once measured, another point may be about as small as the choice and score more, and then replaces it.
    # Larger points that fit the budget are left out, since their lead was just judged to be chance.
    def may_replace(other: SynthesisedCandidate) -> bool:
        return other.size <= ABOUT_AS_SMALL * choice.size and not budget.excess(other.sizes)

    def may_join_front(other: SynthesisedCandidate) -> bool:
        """Leave out any that would hide the choice but cannot replace it."""
        if other.size < choice.size and other.candidate.score < own.score:
            return True
        if may_replace(other):
            return other.candidate.finds >= own.finds
        return other.size > choice.size and (not budget.limits or bool(budget.excess(other.sizes)))

    def front_of(kept: list[SynthesisedCandidate]) -> tuple[list[SynthesisedCandidate], SynthesisedCandidate]:
        points = pareto_front(kept, lambda each: each.size, lambda each: each.candidate.score)
        return points, [each for each in points if may_replace(each)][-1]

    points, best = front_of([choice, *filter(may_join_front, others)])
    if best is choice or not synthesiser.is_in_time(best.candidate.model, clock, True):
        return points, best
    refitted = synthesiser.finalise(best.candidate, clock)
    if not may_replace(refitted):
        return points, best
    return front_of([refitted if each is best else each for each in points])


def is_far_smaller(size: float, small: ScoredCandidate, large_size: float, large: ScoredCandidate) -> bool:
    """Return whether a model is so much smaller than a large one, and so near, that users should know."""
    is_near = large.score - small.score <= _FEW_POINTS * large.tolerance_scale
    return is_near and large_size >= max(_FAR_SMALLER * size, _LARGE_GATES)
