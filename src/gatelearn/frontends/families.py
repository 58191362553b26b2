"""Finds the front end for a model."""

from importlib import import_module

from gatelearn.frontends.plan import Plan, Unsupported
from gatelearn.frontends.subject import Subject

# Each is a module with `plan(subject) -> Plan | None`, imported only if those before it decline.
_FAMILIES = ("tsetlin", "trees.family", "arithmetic.family", "kernels.family", "cascade_classifier_family")


def plan_for(subject: Subject) -> Plan:
    for family in _FAMILIES:
        if plan := import_module(f"gatelearn.frontends.{family}").plan(subject):
            return plan
    name = getattr(subject.final, "__name__", type(subject.final).__name__)
    raise Unsupported(f"{name} has no translation")
