"""Convert Tsetlin estimators to and from the records of `.glz` files, and import those of other libraries.

A record holds all that is needed to continue training. The kernels check no bounds, so every shape and dtype
in a record is checked on loading. `import_machine` reads models of tmu and pyTsetlinMachine, and
`machine_from_includes` any other that is given as include bits and weights.
"""

import math
from collections.abc import Sequence
from numbers import Integral
from os import PathLike
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike

from gatelearn.encoding.booleanizer import AdaptiveBooleanizer, Booleanizer
from gatelearn.errors import InputError
from gatelearn.io.glz import Record, box_from, box_record, is_of, is_vector, typed
from gatelearn.io.tsetlin_arrays import arrays_of
from gatelearn.ir.box import Box
from gatelearn.rng import LFSRBank, from_dict
from gatelearn.tsetlin.automata import Automata, Drawn
from gatelearn.tsetlin.classifier import TsetlinClassifier
from gatelearn.tsetlin.clauses import MAX_VOTES, ClauseSet
from gatelearn.tsetlin.coalesced import CoalescedTsetlinClassifier
from gatelearn.tsetlin.design import Design, check_settings, check_size
from gatelearn.tsetlin.exact.state import STEPS
from gatelearn.tsetlin.fuzzy import FuzzyTsetlinClassifier
from gatelearn.tsetlin.machine import TsetlinMachine
from gatelearn.tsetlin.patches import Patch
from gatelearn.tsetlin.regressor import TsetlinRegressor

_INPUTS = ("n_features_in_", "feature_names_in_")
_FITTED_ENCODER = (*_INPUTS, "columns_", "thresholds_", "equals_", "categories_", "binary_")
_FITTED_MACHINE = (*_INPUTS, "classes_", "T_", "s_", "first_batch_range_")
_KINDS: dict[str, Any] = {
    "classic": TsetlinClassifier,
    "coalesced": CoalescedTsetlinClassifier,
    "fuzzy": FuzzyTsetlinClassifier,
    "regressor": TsetlinRegressor,
}


def machine_record(machine: TsetlinMachine) -> Record:
    """Return a fitted estimator as plain data and arrays."""
    automata = getattr(machine, "automata_", None)
    record = {
        "kind": next(name for name, kind in _KINDS.items() if isinstance(machine, kind)),
        "settings": _settings_record(machine.get_params(deep=False)),
        "fitted": _attributes(machine, _FITTED_MACHINE),
        "encoder": _encoder_record(machine.encoder_),
    }
    if automata is None:
        return record | {"clauses": _patch_as_data(machine.clauses_.__getstate__())}
    fields, drawn = automata.__getstate__(), automata.drawn
    del fields["drawn"]
    return record | {
        "automata": fields | {"design": _patch_as_data(vars(automata.design))},
        "drawn": drawn and vars(drawn) | {"source": drawn.source.to_dict()},
    }


def machine_from(record: Record) -> TsetlinMachine:
    """Rebuild an estimator from its record, and refuse a record whose parts do not fit each other."""
    machine = _KINDS[record.get("kind", "classic")](**_settings_from(record["settings"]))
    check_settings(machine.get_params(deep=False))
    _restore(machine, record["fitted"], _FITTED_MACHINE)
    machine.encoder_ = _encoder_from(record["encoder"])
    _check_fitted(machine)
    if record.get("clauses"):
        machine.clauses_ = ClauseSet(**_patch_from_data(record["clauses"]))
        return machine
    automata = _automata_from(record, machine)
    machine.check_clauses(automata.clauses)
    machine.automata_ = automata
    return machine


def _check_fitted(machine: TsetlinMachine) -> None:
    encoder, count = machine.encoder_, machine.n_features_in_
    columns, image = encoder.columns_, getattr(encoder, "image", [count])
    encoder.check_settings()
    if not (
        is_of([count, encoder.n_features_in_], list[int])
        and is_vector(columns, "i")
        and 0 <= columns.min() <= columns.max() < count == encoder.n_features_in_ == math.prod(image)
        and is_vector(encoder.thresholds_, "f", len(columns))
        and is_vector(encoder.equals_, "b", len(columns))
        and is_vector(encoder.binary_, "b", count)
        and is_of(encoder.categories_, list[list[str]])
        and len(encoder.categories_) == count
        and (encoder.box is None or (isinstance(encoder.box, Box) and len(encoder.box) == count))
    ):
        raise ValueError("its encoder does not fit its features")
    for owner in (machine, encoder):
        names = getattr(owner, "feature_names_in_", np.full(count, ""))
        if not (is_vector(names, "OU", count) and is_of(names.tolist(), list[str])):
            raise ValueError("its names do not fit its features")
    if not (isinstance(machine, TsetlinRegressor) or is_vector(machine.classes_, "biufOUSMm")):
        raise ValueError("its classes are not a list")


def _settings_record(settings: Record) -> Record:
    # How a run was shown or threaded is no part of the model, and must not change its bytes.
    del settings["n_jobs"], settings["verbose"]
    if isinstance(weights := settings.get("class_weight"), dict):  # the keys of JSON are text
        settings["class_weight"] = list(weights.items())
    # A generator is not data. The seed that was drawn from it is kept with the automata.
    seed = settings["random_state"] if isinstance(settings["random_state"], Integral) else None
    rng, encoder = settings["rng"] and settings["rng"].to_dict(), _encoder_record(settings["encoder"])
    return _patch_as_data(settings) | {"rng": rng, "encoder": encoder, "random_state": seed}


def _settings_from(record: Record) -> Record:
    settings = _patch_from_data(record)
    if isinstance(weights := settings.get("class_weight"), list):
        settings["class_weight"] = dict(weights)
    return settings | {
        "rng": record.get("rng") and from_dict(record["rng"]),
        "encoder": _encoder_from(record["encoder"]),
    }


def _patch_as_data(fields: Record) -> Record:
    return {name: vars(value) if isinstance(value, Patch) else value for name, value in fields.items()}


def _patch_from_data(record: Record) -> Record:
    pairs = {name: tuple(record[name]) for name in ("patch", "scale") if isinstance(record.get(name), list)}
    return (
        record
        | pairs
        | ({"patch": Patch(**record["patch"])} if isinstance(record.get("patch"), dict) else {})
    )


def _automata_from(record: Record, machine: Any) -> Automata:
    fields = record["automata"]
    banks, clauses, sides, bits = (states := fields["states"]).shape
    check_size(banks, clauses, bits, None)
    if "design" in fields:
        design = typed(Design(**_patch_from_data(fields["design"])))
    else:  # a classic machine from before there were others
        design = Design(machine.T_, machine.s_, boost=machine.boost, clamp=machine.clamp)
        fields = fields | {"weights": Automata.untrained(design, banks, clauses, bits, 1, 0).weights}
    drawn = _drawn_from(record["drawn"], states) if record.get("drawn") else None
    automata = typed(Automata(**fields | {"design": design, "drawn": drawn}))
    weights, transitions = automata.weights, automata.transitions
    # The kernels trust these shapes.
    if not (
        states.dtype in (np.int8, np.int16)
        and states.size
        and sides == 2
        and 1 <= automata.n_states <= np.iinfo(states.dtype).max + 1
        and (design.patch is None or design.patch.n_bits == bits)
        and weights.dtype == np.int32
        and weights.shape[1:] == (clauses,)
        and banks == (1 if design.coalesced else len(weights))
        and design.coalesced == isinstance(machine, CoalescedTsetlinClassifier)
        and abs(weights).max() <= MAX_VOTES // clauses
        and (transitions is None or (transitions.dtype == np.int16 and transitions.shape == states.shape))
    ):
        raise ValueError("its automata do not fit its classes and its encoder")
    return automata


def _drawn_from(record: Record, states: Any) -> Drawn:
    drawn = typed(Drawn(from_dict(record["source"]), record["counts"], record["epochs"], record["registers"]))
    if not all(isinstance(drawn.counts[step], int) and 0 <= drawn.counts[step] < 2**60 for step in STEPS):
        raise ValueError("its counts of draws are not counts")
    if isinstance(bank := drawn.source, LFSRBank):
        banks, clauses, _, bits = states.shape
        registers, count = np.asarray(drawn.registers), bank.n_registers(banks, clauses, bits)
        # The kernel takes a class from a register, and trusts it.
        if registers.dtype != np.uint32 or registers.shape != (count,) or not bank.holds(registers):
            raise ValueError("its registers do not fit its source")
    return drawn


def _encoder_record(encoder: Booleanizer | Box | None) -> Any:
    if not isinstance(encoder, Booleanizer):
        return encoder and box_record(encoder)
    settings = encoder.get_params(deep=False) | {"box": _encoder_record(encoder.box)}
    return {"settings": settings, "fitted": _attributes(encoder, _FITTED_ENCODER)}


def _encoder_from(record: Any) -> Any:
    if not isinstance(record, dict):
        return None if record is None else box_from(record)
    settings, fitted = dict(record["settings"]), record["fitted"]
    box = _encoder_from(settings.pop("box"))
    encoder: Booleanizer = (
        AdaptiveBooleanizer(tuple(settings.pop("image")), **settings)
        if "image" in settings
        else Booleanizer(**settings, box=box)
    )
    if fitted and "equals_" not in fitted:  # from before categories had bits of their own
        count = fitted["n_features_in_"]
        texts = [list(feature.categories) for feature in box] if box else [[] for _ in range(count)]
        equals, binary = np.zeros(len(fitted["columns_"]), bool), np.zeros(count, bool)
        fitted = fitted | {"equals_": equals, "categories_": texts, "binary_": binary}
    _restore(encoder, fitted, _FITTED_ENCODER)
    return encoder


def _attributes(estimator: Any, names: tuple[str, ...]) -> Record:
    return {name: getattr(estimator, name) for name in names if hasattr(estimator, name)}


def _restore(estimator: Any, attributes: Record, names: tuple[str, ...]) -> None:
    vars(estimator).update({name: attributes[name] for name in names if name in attributes})


def import_machine(source: Any) -> TsetlinMachine:
    """Return an estimator that predicts as a trained tmu or pyTsetlinMachine model does, on rows of 0 and 1.

    `source` is that model, or the path of the .npz file that `save_arrays` made of it.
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


def machine_from_includes(
    includes: ArrayLike,
    weights: ArrayLike,
    *,
    patch: Patch | None = None,
    positions_first: bool = False,
    threshold: float | None = None,
    classes: Sequence[Any] | None = None,
) -> CoalescedTsetlinClassifier:
    """Return a classifier from the include bits and the weights of a Tsetlin machine trained anywhere.

    Parameters
    ----------
    includes : [clause, literal] of 0 and 1: each clause's plain literals, and then its negated ones. A clause
        that includes nothing gives 0.
    weights : [clause, class] of whole numbers. A clause of a classic machine has 1 or -1 for its own class,
        and 0 for the others. The first class with the highest sum wins.
    patch : the window of a convolutional machine, with its `image`. `Patch` says in which order its bits are.
    positions_first : whether the bits of the window's row and column come before those of its pixels.
    threshold : a reading above it is the bit 1. Without one, rows hold the bits themselves.
    classes : the labels, which are 0, 1, ... by default.
    """
    includes, weights = np.asarray(includes), np.asarray(weights)
    if (
        includes.ndim != 2
        or includes.shape[1] % 2
        or not includes.size
        or not np.isin(includes, (0, 1)).all()
    ):
        raise InputError(
            "expected includes as [clause, literal] of 0 and 1, with the plain literals and then as many "
            f"negated ones, got {includes.dtype} of shape {includes.shape}"
        )
    is_whole = weights.dtype.kind in "iuf" and ((np.abs(weights) <= MAX_VOTES) & (weights % 1 == 0)).all()
    if weights.ndim != 2 or len(weights) != len(includes) or weights.shape[1] < 2 or not is_whole:
        raise InputError(
            f"expected weights as [clause, class] of whole numbers, for {len(includes)} clauses and two or "
            f"more classes, got {weights.dtype} of shape {weights.shape}"
        )
    if patch is not None and (not isinstance(patch, Patch) or patch.image is None):
        raise InputError(f"expected a patch such as Patch(10, 10, image=(28, 28)), got {patch!r}")
    sides = includes.reshape(len(includes), 2, -1).astype(bool)
    clauses = _clause_set(sides, weights.astype(np.int64), patch, positions_first)
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"expected a finite threshold, got {threshold}")
    cut = None if threshold is None else math.nextafter(threshold, math.inf)
    encoder = None if cut is None else Booleanizer().fit_threshold(clauses.n_bits, cut)
    return CoalescedTsetlinClassifier.from_clauses(
        clauses, encoder, classes, n_clauses=len(weights), patch=patch
    )


def _clause_set(
    includes: Any, weights: Any, patch: Patch | None, positions_first: bool, **rest: Any
) -> ClauseSet:
    """Return the clauses of `includes[clause, negated, bit]`, without the empty ones, which give 0."""
    bits = includes.shape[2]
    if patch:
        if bits != patch.n_bits:
            raise InputError(f"expected clauses on the {patch.n_bits} bits of a patch, got {bits}")
        includes, bits = (
            np.roll(includes, patch.window_bits * positions_first, axis=2),
            math.prod(patch.image),
        )
    voting = includes.any(axis=(1, 2))
    literals = (np.flatnonzero(clause.T).tolist() for clause in includes[voting])
    return ClauseSet.of(literals, weights[voting], bits, patch=patch, **rest)


def _machine(arrays: dict[str, Any]) -> TsetlinMachine:
    """Build an estimator from the arrays that `arrays_of` gives."""
    includes, weights, T = arrays["includes"], arrays["weights"], int(arrays["T"])
    if includes.ndim != 3 or includes.shape[1] != 2 or weights.ndim != 2 or len(weights) != len(includes):
        raise InputError("expected includes as [clause, negated, bit] and weights as [clause, output]")
    if "scale" not in arrays and weights.shape[1] < 2:
        raise InputError("expected a classifier of two or more classes, got one that saw only one")
    clauses = _clause_set(
        includes,
        weights,
        patch := _patch(arrays),
        positions_first=True,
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
    """Read the patch. Both libraries take an image's first size as its width, where NumPy has the height."""
    if "patch" not in arrays:
        return None
    (across, down, channels), (wide, tall) = map(int, arrays["image"]), map(int, arrays["patch"])
    return Patch(tall, wide, image=(down, across, channels))
