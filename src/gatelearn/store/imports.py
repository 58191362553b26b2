"""Machines that tmu or pyTsetlinMachine trained, as ours."""

from os import PathLike
from typing import Any
from zipfile import BadZipFile

import numpy as np

from gatelearn.errors import InputError
from gatelearn.store.imports_arrays import arrays_of
from gatelearn.tsetlin.classifier import TsetlinClassifier
from gatelearn.tsetlin.clauses import ClauseSet
from gatelearn.tsetlin.coalesced import CoalescedTsetlinClassifier
from gatelearn.tsetlin.machine import TsetlinMachine
from gatelearn.tsetlin.patches import Patch
from gatelearn.tsetlin.regressor import TsetlinRegressor


def import_machine(source: Any) -> TsetlinMachine:
    """An estimator that predicts as a trained tmu or pyTsetlinMachine model does, on rows of 0 and 1.

    `source` is that model, or the path of the .npz file that `imports_arrays.save_arrays` made of it.
    """
    if not isinstance(source, str | PathLike):
        try:
            return _machine(arrays_of(source))
        except ValueError as error:
            raise InputError(str(error)) from None
    try:
        with np.load(source, allow_pickle=False) as arrays:
            return _machine(dict(arrays))
    except (OSError, EOFError, BadZipFile, LookupError, TypeError, ValueError) as error:
        cause = "it is not one" if "pickle" in str(error) else f"{type(error).__name__}: {error}"
        raise InputError(f"expected {source} to be an .npz file from save_arrays ({cause})") from None


def _machine(arrays: dict[str, Any]) -> TsetlinMachine:
    includes, weights, T = arrays["includes"], arrays["weights"], int(arrays["T"])
    if includes.ndim != 3 or includes.shape[1] != 2 or weights.ndim != 2 or len(weights) != len(includes):
        raise InputError("expected includes as [clause, negated, bit] and weights as [clause, output]")
    if "scale" not in arrays and weights.shape[1] < 2:
        raise InputError("expected a classifier of two or more classes, got one that saw only one")
    patch, bits = _patch(arrays), includes.shape[2]
    if patch:  # they put a place's position before its window
        if bits != patch.n_bits:
            raise InputError(f"expected clauses on the {patch.n_bits} bits of a place, got {bits}")
        includes, bits = np.roll(includes, patch.window_bits, axis=2), int(np.prod(patch.image))
    voting = includes.any(axis=(1, 2))  # an empty clause gives 0
    clauses = ClauseSet.of(
        (np.flatnonzero(clause.T).tolist() for clause in includes[voting]),
        weights[voting],
        bits,
        patch=patch,
        vote_limit=T if arrays["clamp"] else None,
        T=T,
        scale=tuple(arrays["scale"]) if "scale" in arrays else None,
    )
    if clauses.scale:
        return TsetlinRegressor.from_clauses(clauses, n_clauses=len(weights), T=T)
    settings: dict[str, Any] = {"T": T, "clamp": bool(arrays["clamp"]), "patch": patch}
    if arrays["coalesced"]:
        return CoalescedTsetlinClassifier.from_clauses(clauses, n_clauses=len(weights), **settings)
    settings |= {"n_clauses": len(weights) // weights.shape[1], "weighted": bool(np.abs(weights).max() > 1)}
    return TsetlinClassifier.from_clauses(clauses, **settings)


def _patch(arrays: dict[str, Any]) -> Patch | None:
    """They take an image's first size for its width, though NumPy lays it out as the height."""
    if "patch" not in arrays:
        return None
    (across, down, channels), (wide, tall) = map(int, arrays["image"]), map(int, arrays["patch"])
    return Patch(tall, wide, image=(down, across, channels))
