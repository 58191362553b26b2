"""The limits of a machine's settings, and the defaults that follow its size."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from gatelearn.errors import InputError
from gatelearn.rng.bank import LFSRBank
from gatelearn.rng.source import Source
from gatelearn.tsetlin.automata import MOST_STATES

MOST_AUTOMATA = 2**32
MOST_REGISTERS = 2**26
_FLAGS = ("random_start", "clamp", "one_bank")
_RANGES: dict[str, tuple[type, float, float]] = {
    "n_clauses": (Integral, 2, 2**20),
    "T": (Integral, 1, 2**20),
    "s": (Real, 1, 10_000),
    "n_epochs": (Integral, 1, 2**31),
    "n_states": (Integral, 1, MOST_STATES),
}
_MAY_BE_NONE = ("T", "s", "n_epochs")


def check_settings(settings: dict[str, Any]) -> None:
    for name, (kind, least, most) in _RANGES.items():
        value: Any = settings[name]
        if value is None and name in _MAY_BE_NONE:
            continue
        is_number = isinstance(value, kind) and not isinstance(value, bool)
        if not (is_number and least <= value <= most):
            number = "a whole number" if kind is Integral else "a number"
            raise InputError(f"expected {name} to be {number} from {least} to {most:,}, got {value!r}")
    for name in _FLAGS:
        if not isinstance(settings[name], bool | np.bool_):
            raise InputError(f"expected {name} to be True or False, got {settings[name]!r}")
    rng, shuffle = settings["rng"], settings["shuffle"]
    if not isinstance(rng, Source | None):
        raise InputError(
            f"expected rng to be None or a source such as gatelearn.rng.LFSR(16), got {rng!r}; "
            "gatelearn.rng.parse reads one from text, and a seed goes in random_state"
        )
    if shuffle not in (True, False, "source") or (shuffle == "source" and rng is None):
        raise InputError(f"expected shuffle to be True, False or, with an rng, 'source', got {shuffle!r}")


def count_banks(classes: int, one_bank: bool) -> int:
    if classes < 2:
        raise InputError("expected labels of at least two classes, got one class; add rows of another")
    if one_bank and classes > 2:
        raise InputError(f"expected two classes for one_bank, got {classes}; leave it off")
    return 1 if one_bank else classes


def check_size(classes: int, clauses: int, bits: int, rng: Source | None) -> None:
    if isinstance(rng, LFSRBank) and (registers := rng.n_registers(classes, clauses, bits)) > MOST_REGISTERS:
        raise InputError(
            f"expected at most {MOST_REGISTERS:,} registers, but {rng!r} needs {registers:,}; "
            "use per='literal' or a smaller machine"
        )
    if (automata := classes * clauses * 2 * bits) > MOST_AUTOMATA:
        raise InputError(
            f"expected at most {MOST_AUTOMATA:,} automata, but {classes:,} classes of {clauses:,} clauses on "
            f"{bits:,} bits need {automata:,}; use fewer clauses or thresholds"
        )


def default_T(clauses: int) -> int:
    return max(2, round(math.sqrt(clauses)))


def default_s(clauses: int) -> float:
    """A clause covers about `1 / s` of its class, so only many clauses can afford to be narrow."""
    return round(5 * (clauses / 100) ** 0.3, 1)


def default_epochs(rows: int) -> int:
    """Enough passes to see about half a million examples."""
    return min(200, max(10, 500_000 // rows))
