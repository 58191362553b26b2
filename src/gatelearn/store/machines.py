"""Tsetlin machines as plain records, with all that they need to train on."""

from numbers import Integral
from typing import Any

import numpy as np

from gatelearn.data.booleanizer import Booleanizer
from gatelearn.data.box import Box
from gatelearn.store.archive import Record
from gatelearn.store.circuits import box_from, box_record
from gatelearn.tsetlin.automata import Automata
from gatelearn.tsetlin.classifier import TsetlinClassifier
from gatelearn.tsetlin.settings import check_settings

_INPUTS = ("n_features_in_", "feature_names_in_")
_FITTED_ENCODER = (*_INPUTS, "columns_", "thresholds_")
_FITTED_MACHINE = (*_INPUTS, "classes_", "T_", "s_", "first_batch_range_")


def machine_record(machine: TsetlinClassifier) -> Record:
    automata, settings = machine.automata_, machine.get_params(deep=False)
    # A generator is not data. The seed that was drawn from it is kept with the automata.
    seed = machine.random_state if isinstance(machine.random_state, Integral) else None
    # How a run was shown or threaded is no part of the model, and must not change its bytes.
    del settings["n_jobs"], settings["verbose"]
    return {
        "settings": settings | {"encoder": _encoder_record(machine.encoder), "random_state": seed},
        "fitted": _attributes(machine, _FITTED_MACHINE),
        "encoder": _encoder_record(machine.encoder_),
        "automata": {name: getattr(automata, name) for name in ("states", "n_states", "seed", "epochs")},
    }


def machine_from(record: Record) -> TsetlinClassifier:
    settings = record["settings"]
    machine = TsetlinClassifier(**settings | {"encoder": _encoder_from(settings["encoder"])})
    check_settings(machine.get_params(deep=False))
    _restore(machine, record["fitted"], _FITTED_MACHINE)
    machine.encoder_, machine.automata_ = _encoder_from(record["encoder"]), Automata(**record["automata"])

    # The kernels trust these shapes.
    states, columns = machine.automata_.states, machine.encoder_.columns_
    if not (
        states.dtype in (np.int8, np.int16)
        and (states.shape[0], *states.shape[2:]) == (len(machine.classes_), 2, len(columns))
        and columns.shape == machine.encoder_.thresholds_.shape
        and 0 <= columns.min() <= columns.max() < machine.n_features_in_
    ):
        raise ValueError("its automata do not fit its classes and its encoder")
    return machine


def _encoder_record(encoder: Booleanizer | Box | None) -> Any:
    if not isinstance(encoder, Booleanizer):
        return encoder and box_record(encoder)
    settings = encoder.get_params(deep=False) | {"box": _encoder_record(encoder.box)}
    return {"settings": settings, "fitted": _attributes(encoder, _FITTED_ENCODER)}


def _encoder_from(record: Any) -> Any:
    if not isinstance(record, dict):
        return record and box_from(record)
    encoder = Booleanizer(**record["settings"] | {"box": _encoder_from(record["settings"]["box"])})
    _restore(encoder, record["fitted"], _FITTED_ENCODER)
    return encoder


def _attributes(estimator: Any, names: tuple[str, ...]) -> Record:
    return {name: getattr(estimator, name) for name in names if hasattr(estimator, name)}


def _restore(estimator: Any, attributes: Record, names: tuple[str, ...]) -> None:
    vars(estimator).update({name: attributes[name] for name in names if name in attributes})
