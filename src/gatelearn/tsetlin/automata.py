"""What a machine has learned, and all that it needs to learn on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gatelearn.tsetlin.clauses import ClauseSet

MOST_STATES = 2**15


@dataclass(frozen=True, eq=False)
class Automata:
    """`states[class, clause, negated, bit]` runs from `-n_states` to `n_states - 1`, and includes from 0.

    The seed and the count of epochs fix every later random choice, so training may stop and go on.
    """

    states: NDArray[np.signedinteger]
    n_states: int
    seed: int
    epochs: int = 0

    @classmethod
    def untrained(cls, classes: int, clauses: int, bits: int, n_states: int, seed: int) -> "Automata":
        """Every automaton one step short of including its literal."""
        dtype = np.int8 if n_states <= 128 else np.int16
        return cls(np.broadcast_to(dtype(-1), (classes, clauses, 2, bits)), n_states, seed)

    @cached_property
    def clauses(self) -> ClauseSet:
        classes, per_class, _, bits = self.states.shape
        found = [np.flatnonzero(bank >= 0) + index * bank.size for index, bank in enumerate(self.states)]
        clause, literal = np.divmod(np.concatenate(found), 2 * bits)
        negated, bit = np.divmod(literal, bits)
        # An empty clause gives 0 in prediction, so it is left out.
        kept, starts = np.unique(clause, return_index=True)
        return ClauseSet(
            literals=(2 * bit + negated).astype(np.uint32),
            clause_starts=np.append(starts, len(clause)),
            weights=np.where(kept % per_class % 2 == 0, 1, -1).astype(np.int32),
            class_starts=np.searchsorted(kept, per_class * np.arange(classes + 1)),
        )
