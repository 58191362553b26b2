"""Find the front end that translates a model.

A front end is a function from a `ModelAdapter` to a `Plan`. It returns None for a model of another family,
and raises `Unsupported` for one of its own that it cannot follow, whose box is then enumerated instead.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

from gatelearn.errors import InputError
from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.plan import Plan, Unsupported

FrontEnd = Callable[[ModelAdapter], Plan | None]

_registered: list[FrontEnd] = []


def plan_for(adapter: ModelAdapter) -> Plan:
    """Return the plan of the first front end that knows the model, or raise `Unsupported`."""
    if adapter.inlier_range is not None:
        from gatelearn.frontends.decisions import guarded

        return guarded(adapter, plan_for(replace(adapter, inlier_range=None)))
    if unread := getattr(adapter.final, "unread", None):
        raise Unsupported(
            f"the ONNX operator {unread} has no translation before {adapter.final.operator} (Scaler, "
            "Imputer, casts, and arithmetic with constants have one); compile the pipeline that was exported"
        )
    for front_end in (*_registered, *_built_in()):
        if plan := front_end(adapter):
            return plan
    name = getattr(adapter.final, "__name__", type(adapter.final).__name__)
    raise Unsupported(f"{name} has no translation")


def register_front_end(plan: FrontEnd) -> FrontEnd:
    """Let `compile` and `verify` translate another family of models, in this process.

    `plan` takes a `ModelAdapter`, and returns a `Plan`, or None for a model that it does not know. It is
    tried before every earlier front end, the built-in ones included. It is returned, so this can decorate it.
    """
    if not callable(plan):
        raise InputError(f"expected a function from a ModelAdapter to a Plan or None, got {plan!r:.80}")
    _registered.insert(0, plan)
    return plan


def _built_in() -> list[FrontEnd]:
    # These load much of scikit-learn, which a command that translates nothing should not wait for.
    from gatelearn.frontends import arithmetic, cascade_classifier, decisions, terms, tsetlin
    from gatelearn.frontends.trees import family as trees

    return [
        tsetlin.plan,
        trees.plan,
        decisions.kernel_svm_plan,
        partial(decisions.plan, plan_member=plan_for),
        partial(terms.through_terms, arithmetic.plan),
        partial(cascade_classifier.plan, plan_stage=plan_for),
    ]


class Planner:
    """Plans a model's translation on first use, and only once, since planning can take seconds."""

    def __init__(self, adapter: ModelAdapter) -> None:
        self.adapter = adapter

    @cached_property
    def outcome(self) -> Plan | Unsupported:
        """The plan, or the reason why there is none."""
        try:
            return plan_for(self.adapter)
        except Unsupported as unsupported:
            return unsupported

    @property
    def plan(self) -> Plan | None:
        return self.outcome if isinstance(self.outcome, Plan) else None
