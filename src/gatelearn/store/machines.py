"""Tsetlin machines as plain records, with all that they need to train on."""

from numbers import Integral
from typing import Any

import numpy as np

from gatelearn.data.booleanizer import Booleanizer
from gatelearn.data.box import Box
from gatelearn.rng import LFSRBank, from_dict
from gatelearn.store.archive import Record
from gatelearn.store.circuits import box_from, box_record
from gatelearn.tsetlin.automata import Automata, Drawn
from gatelearn.tsetlin.classifier import TsetlinClassifier
from gatelearn.tsetlin.clauses import ClauseSet
from gatelearn.tsetlin.patches import Patch
from gatelearn.tsetlin.settings import check_settings
from gatelearn.tsetlin.sourced.odds import STEPS

_INPUTS = ("n_features_in_", "feature_names_in_")
_FITTED_ENCODER = (*_INPUTS, "columns_", "thresholds_")
_FITTED_MACHINE = (*_INPUTS, "classes_", "T_", "s_", "first_batch_range_")


def machine_record(machine: TsetlinClassifier) -> Record:
    automata, settings = getattr(machine, "automata_", None), machine.get_params(deep=False)
    # A generator is not data. The seed that was drawn from it is kept with the automata.
    seed = machine.random_state if isinstance(machine.random_state, Integral) else None
    # How a run was shown or threaded is no part of the model, and must not change its bytes.
    del settings["n_jobs"], settings["verbose"]
    settings["rng"], drawn = machine.rng and machine.rng.to_dict(), automata and automata.drawn
    return {
        "settings": settings | {"encoder": _encoder_record(machine.encoder), "random_state": seed},
        "fitted": _attributes(machine, _FITTED_MACHINE),
        "encoder": _encoder_record(machine.encoder_),
        "clauses": None if automata else _clauses_record(machine.clauses_),
        "automata": automata
        and {name: getattr(automata, name) for name in ("states", "n_states", "seed", "epochs")},
        "drawn": drawn and vars(drawn) | {"source": drawn.source.to_dict()},
    }


def machine_from(record: Record) -> TsetlinClassifier:
    settings = record["settings"]
    rng = settings.get("rng") and from_dict(settings["rng"])
    machine = TsetlinClassifier(**settings | {"encoder": _encoder_from(settings["encoder"]), "rng": rng})
    check_settings(machine.get_params(deep=False))
    _restore(machine, record["fitted"], _FITTED_MACHINE)
    drawn = _drawn_from(record["drawn"], record["automata"]["states"]) if record.get("drawn") else None
    machine.encoder_ = _encoder_from(record["encoder"])
    if clauses := record.get("clauses"):
        machine.clauses_ = ClauseSet(**clauses | {"patch": clauses["patch"] and Patch(**clauses["patch"])})
        return machine
    reading = {"T": machine.T_, "vote_limit": machine.T_ if machine.clamp else None}
    machine.automata_ = Automata(**record["automata"], drawn=drawn, reading=reading)

    # The kernels trust these shapes.
    states, columns = machine.automata_.states, machine.encoder_.columns_
    if not (
        states.dtype in (np.int8, np.int16)
        and len(machine.classes_) == max(2, len(states))
        and states.size
        and states.shape[2:] == (2, len(columns))
        and columns.shape == machine.encoder_.thresholds_.shape
        and 0 <= columns.min() <= columns.max() < machine.n_features_in_
    ):
        raise ValueError("its automata do not fit its classes and its encoder")
    return machine


def _clauses_record(clauses: ClauseSet) -> Record:
    return clauses.__getstate__() | {"patch": clauses.patch and vars(clauses.patch)}


def _drawn_from(record: Record, states: Any) -> Drawn:
    drawn = Drawn(from_dict(record["source"]), record["counts"], record["epochs"], record["registers"])
    if not all(isinstance(drawn.counts[step], int) and 0 <= drawn.counts[step] < 2**60 for step in STEPS):
        raise ValueError("its counts of draws are not counts")
    if isinstance(bank := drawn.source, LFSRBank):
        banks, clauses, _, bits = states.shape
        registers, count = np.asarray(drawn.registers), bank.n_registers(banks, clauses, bits)
        # The kernel takes a class from a register, and trusts it.
        if registers.dtype != np.uint32 or registers.shape != (count,) or int(registers.max()) >= bank.scale:
            raise ValueError("its registers do not fit its source")
    return drawn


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
