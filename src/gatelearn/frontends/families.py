"""Finds the front end for a model."""

from dataclasses import replace
from importlib import import_module

from gatelearn.frontends.plan import NeedsDoubles, Plan, Unsupported
from gatelearn.frontends.subject import Subject

# Each is a module with `plan(subject) -> Plan | None`, imported only if those before it decline.
_FAMILIES = ("tsetlin", "trees.family", "arithmetic.family", "kernels.family", "cascade_classifier_family")


def plan_for(subject: Subject) -> Plan:
    for family in _FAMILIES:
        if plan := import_module(f"gatelearn.frontends.{family}").plan(subject):
            return plan
    name = getattr(subject.final, "__name__", type(subject.final).__name__)
    raise Unsupported(f"{name} has no translation")


def as_planned(subject: Subject) -> Subject:
    """In doubles if its translation needs them, and the model takes them."""
    if subject.form.dtype != "float32" or hasattr(subject.final, "cluster_centers_"):
        return subject
    doubles = replace(subject, form=replace(subject.form, dtype="float64"))
    try:
        plan_for(subject)
    except NeedsDoubles:
        return doubles
    except Unsupported:
        pass
    return subject
