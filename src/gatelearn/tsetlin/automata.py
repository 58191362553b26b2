"""What a machine has learned, and all that it needs to learn on."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.rng.source import Source
from gatelearn.tsetlin.clauses import ClauseSet

MOST_STATES = 2**15


@dataclass(frozen=True, eq=False)
class Drawn:
    """How far training has come in a source. A serial one stands at the sum of the counts."""

    source: Source
    counts: dict[str, int]  # the numbers that each step has drawn
    epochs: int = 0
    registers: NDArray[np.uint32] | None = None  # a bank's, in the order of its seeds

    @property
    def per_epoch(self) -> float:
        return sum(self.counts.values()) / self.epochs


@dataclass(frozen=True, eq=False)
class Automata:
    """`states[class, clause, negated, bit]` runs from `-n_states` to `n_states - 1`, and includes from 0.

    The seed, the count of epochs and `drawn` fix every later random choice, so training may stop and go on.
    """

    states: NDArray[np.signedinteger]
    n_states: int
    seed: int
    epochs: int = 0
    drawn: Drawn | None = None
    reading: dict[str, Any] = field(default_factory=dict)  # the keywords of its `ClauseSet`

    @classmethod
    def untrained(cls, classes: int, clauses: int, bits: int, n_states: int, seed: int) -> "Automata":
        """Every automaton one step short of including its literal."""
        dtype = np.int8 if n_states <= 128 else np.int16
        return cls(np.broadcast_to(dtype(-1), (classes, clauses, 2, bits)), n_states, seed)

    def at_random_start(self) -> "Automata":
        """Each automaton on either side of the boundary, evenly."""
        generator = np.random.default_rng([0, self.seed, 1])
        return replace(self, states=generator.integers(-1, 1, self.states.shape, self.states.dtype))

    @cached_property
    def clauses(self) -> ClauseSet:
        classes, per_class = self.states.shape[:2]
        # One class at a time, as a barely trained machine includes half its literals.
        literals, lengths = zip(*map(_included, self.states), strict=True)
        kept = np.flatnonzero(lengths)  # an empty clause gives 0 in prediction, so it is left out
        weights = np.zeros((len(kept), classes), np.int32)
        weights[np.arange(len(kept)), kept // per_class] = np.where(kept % per_class % 2 == 0, 1, -1)
        starts = np.append(0, np.cumsum(np.ravel(lengths)[kept]))
        return ClauseSet(np.concatenate(literals), starts, weights, self.states.shape[3], **self.reading)


def _included(bank: NDArray[np.signedinteger]) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
    """The literals of one clause after another, and how many each has."""
    includes = bank >= 0
    codes = 2 * np.arange(bank.shape[2], dtype=np.uint32) + np.array([[0], [1]], np.uint32)
    return np.broadcast_to(codes, bank.shape)[includes], np.count_nonzero(includes, axis=(1, 2))
