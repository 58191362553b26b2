"""Give automata to a machine that has only clauses, so that it can start a chip.

An imported or pruned machine knows which literals its clauses include, but not how firmly. Each automaton is
put halfway into its action, so the machine answers as before, and a few examples do not undo it.
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.tsetlin import design as settings
from gatelearn.tsetlin.automata import Automata
from gatelearn.tsetlin.classifier import TsetlinClassifier
from gatelearn.tsetlin.clauses import MAX_VOTES, ClauseSet
from gatelearn.tsetlin.coalesced import CoalescedTsetlinClassifier


def with_automata(model: Any) -> Any:
    """Return an estimator that answers as `model` does, and can learn on.

    A classic or weighted machine gets its banks back, filled up with empty clauses. If some clause votes for
    several classes, as pruning can arrange, it becomes a coalesced machine.
    """
    clauses = model.clauses_
    if not isinstance(model, TsetlinClassifier | CoalescedTsetlinClassifier) or clauses.LF > 1:
        raise InputError(
            f"expected a classic, weighted or coalesced classifier, got a {type(model).__name__}, "
            "which the chip does not have"
        )
    clauses = _without_constants(clauses)
    has_banks = isinstance(model, TsetlinClassifier) and (np.count_nonzero(clauses.weights, axis=1) < 2).all()
    includes, weights = _in_banks(clauses) if has_banks else _in_one_pool(clauses)
    count = weights.shape[1]
    if (heaviest := int(np.abs(weights).max())) > MAX_VOTES // count:
        raise InputError(f"expected weights of at most {MAX_VOTES // count:,}, got {heaviest:,}; scale them")

    machine = copy.copy(model) if has_banks else _as_coalesced(model)
    if has_banks:
        machine.weighted = bool(model.weighted or heaviest > 1)
    machine.n_clauses, machine.clamp = count, clauses.vote_limit is not None
    # The settings that training chose stand, though a pruned machine has fewer clauses than chose them.
    machine.T = clauses.vote_limit or model.T or getattr(model, "T_", None)
    machine.s = model.s or getattr(model, "s_", None)
    # These only shaped the training that is over, and a chip has none of them.
    machine.set_params(drop_clause=0.0, d=None, class_weight=None, shuffle=bool(model.shuffle))
    settings.check_settings(machine.get_params(deep=False))
    design = machine._design(count, clauses.clause_bits)
    design = replace(design, patch=clauses.patch, multilabel=clauses.multilabel)

    n_states = int(machine.n_states)
    start = Automata.untrained(design, len(weights), count, clauses.clause_bits, n_states, seed=0)
    states = np.where(includes, n_states // 2, -1 - n_states // 2).astype(start.states.dtype)
    del machine._clauses
    machine.automata_ = replace(start, states=states, weights=weights)
    machine.T_, machine.s_, machine.first_batch_range_ = design.T, design.s, None
    return machine


def _without_constants(clauses: ClauseSet) -> ClauseSet:
    """Split each empty clause, which always votes, into a bit and its negation. Empty automata never vote."""
    parts = [[own] if len(own) else [[0], [1]] for own in clauses.lists()]
    weights = np.repeat(clauses.weights, list(map(len, parts)), axis=0)
    return clauses.with_clauses([own for part in parts for own in part], weights)


def _in_banks(clauses: ClauseSet) -> tuple[NDArray[np.bool_], NDArray[np.int32]]:
    """Return `includes[bank, clause, negated, bit]` and the weights. Odd clauses vote against."""
    sides = [[np.flatnonzero(sign * own > 0) for sign in (1, -1)] for own in clauses.weights.T]
    count = 2 * max(1, *(len(side) for pair in sides for side in pair))
    settings.check_size(len(sides), count, clauses.clause_bits, None)
    given, includes = _includes(clauses), np.zeros((len(sides), count, 2, clauses.clause_bits), bool)
    weights = np.tile(np.array([1, -1], np.int32), (len(sides), count // 2))
    for bank, pair in enumerate(sides):
        for against, side in enumerate(pair):
            places = against + 2 * np.arange(len(side))
            includes[bank, places], weights[bank, places] = given[side], clauses.weights[side, bank]
    return includes, weights


def _in_one_pool(clauses: ClauseSet) -> tuple[NDArray[np.bool_], NDArray[np.int32]]:
    """Return the same for one bank that all classes share, of at least two clauses."""
    spare = 0, max(0, 2 - len(clauses))
    includes = np.pad(_includes(clauses), [spare, (0, 0), (0, 0)])
    return includes[None], np.ascontiguousarray(np.pad(clauses.weights.T, [(0, 0), spare]))


def _includes(clauses: ClauseSet) -> NDArray[np.bool_]:
    """Return `[clause, negated, bit]`."""
    includes = np.zeros((len(clauses), 2, clauses.clause_bits), bool)
    owners = np.repeat(np.arange(len(clauses)), np.diff(clauses.starts))
    includes[owners, clauses.literals & 1, clauses.literals >> 1] = True
    return includes


def _as_coalesced(model: Any) -> Any:
    shared = CoalescedTsetlinClassifier().get_params(deep=False)
    machine: Any = CoalescedTsetlinClassifier(**{name: getattr(model, name) for name in shared})
    machine.__dict__.update({name: own for name, own in vars(model).items() if "_" in (name[0], name[-1])})
    return machine
