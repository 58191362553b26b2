"""List the families of learners that a search can try, and choose those that it tries by default.

A family is a pair of functions, whose contract is stated in `gatelearn.learners.task`. Users add their own
with `register_family`. One more kind of trial belongs to no family: `SHRUNK` takes a model of any family and
makes its circuit smaller by approximate logic synthesis.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from inspect import signature
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gatelearn.errors import InputError
from gatelearn.ir.lowering import lower
from gatelearn.ir.outputs import output_bits
from gatelearn.learners import anomalies, decision_graphs, formulas, symmetric_functions, word_arithmetic
from gatelearn.learners.approximation import annealing
from gatelearn.learners.dense import additive, polynomials
from gatelearn.learners.dense import training as dense
from gatelearn.learners.linear import training as linear
from gatelearn.learners.luts import training as luts
from gatelearn.learners.task import CandidateModel, Task, TaskKind, Trial
from gatelearn.learners.trees import boosting, forest, regression
from gatelearn.model_search.budget import Budget

# Recipes store these two in place of a family's name, for models that are made from another family's.
SHRUNK = "shrunk"
WITH_RULES = "with rules"

_SUPERVISED: tuple[TaskKind, ...] = ("classify", "regress")
_MIN_FEATURES_FOR_LUTS = 64  # in a search without a time limit or a budget of LUTs


class Family(NamedTuple):
    """A family of learners. Unless `by_default` is set, a search tries it only when it is named."""

    trials: Callable[..., Iterable[Trial]]
    learn: Callable[..., Sequence[CandidateModel]]
    by_default: bool = True
    tasks: tuple[TaskKind, ...] = ("classify",)


# The Tsetlin family is imported on first use, because it loads scikit-learn and a default search does not.
def _tsetlin_trials(task: Task, max_gates: int | None) -> Iterable[Trial]:
    from gatelearn.learners.tsetlin import tsetlin_trials

    return tsetlin_trials(task, max_gates)


def _learn_tsetlin(task: Task, clauses: int, cuts: int) -> Sequence[CandidateModel]:
    from gatelearn.learners.tsetlin import learn_tsetlin

    return learn_tsetlin(task, clauses, cuts)


FAMILIES = {
    "tree": Family(forest.tree_trials, forest.learn_tree, tasks=_SUPERVISED),
    "forest": Family(forest.forest_trials, forest.learn_forest),
    "boosting": Family(boosting.boosting_trials, boosting.learn_boosting, tasks=_SUPERVISED),
    "linear": Family(linear.linear_trials, linear.learn_linear, tasks=_SUPERVISED),
    "network": Family(linear.network_trials, linear.learn_network, tasks=_SUPERVISED),
    "dense": Family(
        dense.dense_trials,
        dense.learn_dense,
    ),
    "polynomial": Family(polynomials.polynomial_trials, polynomials.learn_polynomial, tasks=("regress",)),
    "additive": Family(additive.additive_trials, additive.learn_additive, tasks=("regress",)),
    "graph": Family(decision_graphs.graph_trials, decision_graphs.learn_graph),
    "votes": Family(formulas.votes_trials, formulas.learn_votes),
    "counts": Family(symmetric_functions.counts_trials, symmetric_functions.learn_counts),
    # Its operators were chosen for the IWLS 2020 contest's problems, and ordinary data seldom has them.
    "words": Family(word_arithmetic.words_trials, word_arithmetic.learn_words, by_default=False),
    "luts": Family(luts.luts_trials, luts.learn_luts),
    "tsetlin": Family(_tsetlin_trials, _learn_tsetlin),
    "density": Family(anomalies.density_trials, anomalies.learn_density, tasks=("anomaly",)),
}
# For numbers, these families have other learners.
_REGRESSORS = {
    "tree": Family(regression.tree_trials, regression.learn_tree),
    "boosting": Family(regression.boosting_trials, regression.learn_boosting),
    "linear": Family(partial(dense.dense_trials, with_hidden=False), dense.learn_dense),
    "network": Family(partial(dense.dense_trials, with_hidden=True), dense.learn_dense),
}
_RESERVED_NAMES = frozenset([*FAMILIES, SHRUNK, WITH_RULES])


def register_family(
    name: str,
    trials: Callable[[Task, int | None], Iterable[Trial]],
    learn: Callable[..., Sequence[CandidateModel]],
    *,
    by_default: bool = False,
) -> None:
    """Add a family of learners, which `search(X, y, families=name)` then tries.

    `trials(task, max_gates)` lists the settings worth trying, and `learn(task, **settings)` returns models,
    the smallest first. With `by_default`, the family also joins every search that names no family.
    Registering a name again replaces that family. The built-in families cannot be replaced.
    """
    if not (isinstance(name, str) and name):
        raise InputError(f"expected a name for the family, such as 'stump', got {name!r}")
    if name in _RESERVED_NAMES:
        raise InputError(f"expected a new name for the family, got the built-in {name!r}; choose another")
    if not (callable(trials) and callable(learn)):
        raise InputError(
            "expected the functions trials(task, max_gates) and learn(task, **settings), "
            f"got {type(trials).__name__} and {type(learn).__name__}"
        )
    FAMILIES[name] = Family(trials, learn, by_default)


def named_families(names: Sequence[str] | str) -> list[str]:
    """Check the names that the user gave, and return each of them once."""
    wanted = [names] if isinstance(names, str) else list(names)
    if not wanted or set(wanted) - set(FAMILIES):
        raise InputError(f"expected families to search out of {', '.join(FAMILIES)}; got {wanted}")
    return list(dict.fromkeys(wanted))


def default_families(n_features: int, budget: Budget, timed: bool) -> list[str]:
    """Return the families that a search tries when the user names none.

    A search without a time limit takes a few seconds, so it leaves out the families that seldom repay the
    time that their kernels take to compile.
    """
    suits_luts = n_features >= _MIN_FEATURES_FOR_LUTS or "luts" in budget.limits
    left_out = () if timed else ("tsetlin",) if suits_luts else ("tsetlin", "luts")
    return [name for name, family in FAMILIES.items() if family.by_default and name not in left_out]


def learner_of(family: str, task: Task) -> Family:
    """Return the functions with which a family learns this kind of task."""
    return _REGRESSORS[family] if task.kind == "regress" and family in _REGRESSORS else FAMILIES[family]


def trials_of(family: str, task: Task, budget: Budget) -> list[Trial]:
    """Return a family's trials for the budget. If none can fit, one still shows how small the family gets."""
    trials = learner_of(family, task).trials
    hints = {"max_luts": budget.core_luts(task.box)} if family == "luts" else {}
    if "max_flash" in signature(trials).parameters:
        hints["max_flash"] = budget.max_flash
    return list(trials(task, budget.max_gates, **hints)) or list(islice(trials(task, None), 1))


def size_path_of(family: str, task: Task, settings: Mapping[str, Any]) -> Sequence[CandidateModel]:
    """Run one trial on the task's rows, and return its models, the smallest first."""
    if family == SHRUNK:
        return _shrunk(task, **settings)
    if family not in FAMILIES:
        raise InputError(
            f"expected a recipe of one of {', '.join(FAMILIES)}, got one of {family!r}; "
            "register that family first, with gatelearn.extend.register_family"
        )
    return learner_of(family, task).learn(task, **settings)


def _shrunk(
    task: Task, family: str, settings: Mapping[str, Any], rung: int, sizes: list[int], effort: float
) -> Sequence[CandidateModel]:
    """Learn the model at index `rung` of a trial's size path, and shrink its AIG to each of the `sizes`."""
    if not (size_path := size_path_of(family, task, settings)[: rung + 1]):
        return []
    aig = lower(size_path[-1].graph(task.box), task.box, output_bits(np.arange(task.n_classes)))
    return annealing.shrink(task, aig, sizes, effort)
