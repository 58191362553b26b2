"""Share a search's time among the learner families, and run their trials in rounds.

Each trial has a cost in seconds, which comes from a formula and never from a clock. `Schedule` deals the work
out by weighted fair queueing: the next trial is from the family that will then have had the least work for
its weight. After each round, families that trail the best score get lower weights. Under a budget, the two
that do best within it then get most of the work. Without one, a quick network is always tried. If weighted
sums lead, one trial distils a network into trees. One late trial shrinks the best small model by approximate
logic synthesis. Finally, rules for rare classes are added to the models on each family's Pareto front.
"""

import itertools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from joblib import effective_n_jobs

from gatelearn.learners.approximation import annealing
from gatelearn.learners.dense.training import quick_network_trial
from gatelearn.learners.task import Trial
from gatelearn.learners.trees.boosting import network_distillation_trial
from gatelearn.model_search.budget import Budget
from gatelearn.model_search.families import SHRUNK, trials_of
from gatelearn.model_search.pareto import family_fronts, net_scores
from gatelearn.model_search.trials import Clock, ScoredCandidate, TrialRunner
from gatelearn.runtime.progress import ProgressCallback

# Without a time limit, a search does a fixed amount of work, in estimated seconds of one core.
_MIN_WORK, _WORK_PER_CELL = 4.0, 1e-6
_PLAIN_WORK = 0.75  # of the former, for classes without a budget, where further trials win mostly by chance
# With a budget, all families share a part of that work. The best two are then brought up to these shares of
# it, so the leader runs what it would if it were searched alone. Shrinking gets its work in addition.
_SHARED_WORK, _LEADERS_WORK, _SHRINKING_WORK = 0.7, (1.0, 0.35), 1.5
_ROUNDS = (0.25, 0.4, 1.0)  # the share of the remaining work that each round takes
_MIN_RESERVE, _MAX_RESERVE = 0.12, 0.4  # the shares of a time limit that are kept back for synthesis
_LEAST_SYNTHESIS = 1.0  # in seconds; any untimed search spends as much on its front
_MIN_SECONDS_TO_ADD = 4  # Further families join only with so much time left, as their libraries load slowly.
_DISTILLING_WORK = 0.4  # the share of the work that may go to distilling a network, in the last round
_QUICK_NETWORK_WORK = 0.2  # the share of the work that a first network may take, in the second round
_MIN_WEIGHT = 0.1  # of the worst family, against 1 for the best

_SMALL_GATES = 450  # Under a larger budget, a model is shrunk only to make it fit.
_MAX_START_GATES = 1200  # of the model to shrink, unless the budget is large
_SHRINK_RATIO, _SHRINK_SIZES = 1.4, 7  # the ratio between target sizes, and their number
_MIN_EFFORT = 0.25  # Shrinking is skipped if there is time for less than this share of a full run.


class TimeLimit(NamedTuple):
    """What a search has, or must do, only when it is given a time."""

    start: float  # a value of `time.time()`
    seconds: float
    families: Sequence[str]  # that join those of an untimed search
    reserve: Callable[
        [Sequence[ScoredCandidate]], float
    ]  # the seconds that delivering one of these will take


class Exploration(NamedTuple):
    """All the candidates of a search, and whether the time limit left trials untried."""

    candidates: list[ScoredCandidate]
    untimed: list[ScoredCandidate]  # of a timed search: those of an untimed one, if there was time for all
    ended_by_clock: bool


def explore(
    runner: TrialRunner,
    families: Sequence[str],
    budget: Budget,
    clock: Clock,
    limit: TimeLimit | None,
    n_jobs: int | None,
    progress: ProgressCallback,
) -> Exploration:
    """Run rounds of trials until a fixed amount of work is spent, and then for the rest of any time limit.

    Without a limit, the result depends on neither the clock nor the number of cores. With one, the same
    rounds come first, so a search that has the time finds all that an untimed one does.
    """
    schedule = Schedule(
        {family: trials_of(family, runner.task, budget) for family in families}, runner.passes
    )
    found: list[ScoredCandidate] = []

    def keep_back(share: float) -> float:
        """Move the deadline, to leave synthesis at least this share of the time. Return what is left."""
        if limit is not None:
            reserve = min(limit.reserve(found), _MAX_RESERVE * limit.seconds) if found else 0
            reserve = max(reserve, min(_LEAST_SYNTHESIS, _MAX_RESERVE / 2 * limit.seconds))
            clock.deadline = limit.start + limit.seconds - max(share * limit.seconds, reserve)
        return clock.deadline - time.time()

    def run_round(work: float, to_shrink: float = 0, longest: float = math.inf, top_up: float = 0) -> bool:
        """Run trials worth `work` seconds, none longer than `longest`. Return whether there were any."""
        progress(f"searching, {len(found):,} models so far" if found else "searching")
        best = _best_scores(found, budget)
        trials = schedule.top_up(top_up, best)
        if not found:  # At least one trial must run, however little time there is.
            work = max(work, schedule.cheapest())
        if shrinking := shrinking_trial(found, runner, budget, to_shrink):
            trials.append((SHRUNK, shrinking))
            work -= runner.passes * shrinking.seconds
        trials += schedule.take(work, longest, best)
        found.extend(runner.run(trials, n_jobs, clock))
        if trials and not found and clock.dropped_trials:
            found.extend(runner.run([min(trials, key=lambda each: each[1].seconds)], n_jobs, Clock()))
        return bool(trials)

    def with_rules(old: Sequence[ScoredCandidate]) -> list[ScoredCandidate]:
        """Return the candidates with rules, of those on the families' fronts that are not among the `old`."""
        fronts, done = family_fronts(found, lambda each: budget.estimate(each.model)), set(map(id, old))
        is_late = limit is not None and time.time() > limit.start + limit.seconds
        return [] if is_late else runner.with_rules([each for each in fronts if id(each) not in done])

    is_plain = runner.task.kind == "classify" and not budget.limits
    work = _MIN_WORK * (_PLAIN_WORK if is_plain else 1) + _WORK_PER_CELL * runner.task.points.size
    for share in _ROUNDS:
        keep_back(0)
        left = work * (_SHARED_WORK if budget.limits else 1) - schedule.spent
        if is_plain and share == _ROUNDS[1]:
            # A family is judged by its first trial, and a linear model says little of a network.
            network = quick_network_trial(runner.task)
            if runner.passes * network.seconds <= _QUICK_NETWORK_WORK * work:
                schedule.promote("dense", network)
        if share == 1 and (trial := distilling_trial(found, runner, budget, _DISTILLING_WORK * work)):
            schedule.promote("boosting", trial)
        run_round(share * left)
    if budget.limits:
        keep_back(0)
        run_round(0, top_up=work)
        keep_back(0)
        run_round(0, to_shrink=_SHRINKING_WORK * work)
    untimed = [*found, *(ruled := with_rules([]))]
    if limit is None:
        return Exploration(untimed, [], False)

    had_time, cores = not clock.dropped_trials, effective_n_jobs(n_jobs)
    for family in limit.families if keep_back(_MIN_RESERVE) > _MIN_SECONDS_TO_ADD else ():
        schedule.add(family, trials_of(family, runner.task, budget))
    for round_number in itertools.count():
        if (left := keep_back(_MIN_RESERVE) / clock.usual_pace) <= 0:
            break
        # Shrinking starts from the best small model, so it waits for the first of these rounds.
        to_shrink = (round_number == 1) * left * min(0.6 * cores, runner.passes)
        if (
            not run_round((1 if round_number else _ROUNDS[1]) * left * cores, to_shrink, left)
            and round_number
        ):
            break
    candidates = [*found, *ruled, *with_rules(untimed)]
    return Exploration(candidates, untimed * had_time, bool(clock.dropped_trials) or not schedule.finished)


class Schedule:
    """A weighted fair queue of each family's trials. A trial costs `passes` times its seconds."""

    def __init__(self, trials: Mapping[str, Sequence[Trial]], passes: float) -> None:
        self._waiting = {family: list(queue) for family, queue in trials.items()}
        self._passes = passes
        self._spent = dict.fromkeys(trials, 0.0)
        self._promoted: list[tuple[str, Trial]] = []

    @property
    def spent(self) -> float:
        return sum(self._spent.values())

    @property
    def finished(self) -> bool:
        return not any(self._waiting.values())

    def add(self, family: str, trials: Sequence[Trial]) -> None:
        self._waiting[family], self._spent[family] = list(trials), 0.0

    def promote(self, family: str, trial: Trial) -> None:
        """Add a trial that the next `take` returns whatever the weights, if its family is searched."""
        if family in self._waiting:
            self._waiting[family].append(trial)
            self._promoted.append((family, trial))

    def cheapest(self) -> float:
        """Return the cost of the cheapest waiting trial, in seconds."""
        return min((self._seconds(trial) for queue in self._waiting.values() for trial in queue), default=0)

    def take(self, seconds: float, longest: float, best: Mapping[str, float]) -> list[tuple[str, Trial]]:
        """Remove and return (family, trial) pairs that cost at most `seconds` together.

        No trial takes over `longest` seconds on one fold. `best` has each family's best score so far.
        """
        taken, self._promoted = [self._take(*each) for each in self._promoted], []
        seconds -= sum(self._seconds(trial) for _, trial in taken)
        while True:
            heads = []
            for family, queue in self._waiting.items():
                fitting = (
                    each for each in queue if self._seconds(each) <= seconds and each.seconds <= longest
                )
                if trial := next(fitting, None):
                    virtual_time = (self._spent[family] + self._seconds(trial)) / _weight(family, best)
                    heads.append((virtual_time, family, trial))
            if not heads:
                return taken
            _, family, trial = min(heads, key=lambda head: head[0])
            seconds -= self._seconds(trial)
            taken.append(self._take(family, trial))

    def top_up(self, seconds: float, best: Mapping[str, float]) -> list[tuple[str, Trial]]:
        """Remove and return the trials that bring the leaders' work up to their shares of `seconds`."""
        leaders = sorted(self._waiting.keys() & best.keys(), key=lambda family: (-best[family], family))
        taken = []
        for family, share in zip(leaders, _LEADERS_WORK, strict=False):
            for trial in list(self._waiting[family]):
                if self._spent[family] + self._seconds(trial) <= share * seconds:
                    taken.append(self._take(family, trial))
        return taken

    def _take(self, family: str, trial: Trial) -> tuple[str, Trial]:
        self._waiting[family].remove(trial)
        self._spent[family] += self._seconds(trial)
        return family, trial

    def _seconds(self, trial: Trial) -> float:
        return self._passes * trial.seconds


def _weight(family: str, best: Mapping[str, float]) -> float:
    """Return a family's weight, which is a half if it makes a fifth more errors than the leader."""
    if family not in best:
        return 1.0
    leader = max(best.values())
    deficit = (leader - best[family]) / (0.2 * (1 - leader) + 0.002)
    return max(_MIN_WEIGHT, 1 / (1 + deficit**2))


def distilling_trial(
    found: Sequence[ScoredCandidate], runner: TrialRunner, budget: Budget, work: float
) -> Trial | None:
    """Return a trial that distils a network into boosted trees, if weighted sums do better here than trees.

    It is no help in C, where the network itself is smaller.
    """
    sums, trees = (
        max((each.score for each in found if each.recipe.family in families), default=0)
        for families in (("linear", "network", "dense"), ("tree", "forest", "boosting"))
    )
    if runner.task.kind != "classify" or budget.is_gateless or not budget.counts_gates or sums <= trees:
        return None
    return network_distillation_trial(runner.task, budget.max_gates, work / runner.passes)


def shrinking_trial(
    found: Sequence[ScoredCandidate], runner: TrialRunner, budget: Budget, work: float
) -> Trial | None:
    """Return a trial that shrinks the best small model within `work` seconds, if that may help.

    It never helps a budget of flash, because the C code of bare gates is seldom small.
    """
    limit = budget.max_gates
    ceiling = (
        _MAX_START_GATES if limit is None or limit <= _SMALL_GATES else max(_MAX_START_GATES, 1.5 * limit)
    )
    starts = [each for each in found if each.model.gates <= ceiling]
    if budget.counts_c or budget.is_gateless or not runner.objective.shrinks or not starts:
        return None
    start = max(starts, key=lambda each: (each.score, -each.model.gates))
    gates = start.model.gates
    if limit is not None and limit > _SMALL_GATES and gates <= limit:
        return None
    top = min(gates, _SMALL_GATES if limit is None else limit)
    sizes = sorted(
        {int(top / _SHRINK_RATIO**down) for down in range(_SHRINK_SIZES if top <= _SMALL_GATES else 1)}
    )
    seconds = annealing.seconds(runner.task, gates)
    effort = round(min(1.0, (work / runner.passes - start.seconds) / seconds), 2)
    if effort < _MIN_EFFORT:
        return None
    family, settings, index, *_ = start.recipe
    shrinking = {"family": family, "settings": settings, "rung": index, "sizes": sizes, "effort": effort}
    return Trial(shrinking, start.seconds + effort * seconds)


def _best_scores(found: Sequence[ScoredCandidate], budget: Budget) -> dict[str, float]:
    """Return each family's best score among models that may fit, or without a budget, net of size."""
    if not found:
        return {}
    if budget.limits:
        scores = [each.score * budget.may_fit(each.model) for each in found]
    else:
        scores = net_scores(found, lambda each: budget.estimate(each.model))[0].tolist()
    best: dict[str, float] = {}
    for each, score in zip(found, scores, strict=True):
        best[each.recipe.family] = max(best.get(each.recipe.family, 0), score)
    return best
