"""Which machine it is, and how it learns: every setting resolved, as plain data."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.tsetlin.clauses import MOST_VOTES
from gatelearn.tsetlin.feedback import Rule
from gatelearn.tsetlin.patches import Patch


@dataclass(frozen=True)
class Design:
    """A machine has *banks* of clauses, and *outputs* that sum votes: a bank each, unless it is coalesced.

    An example gives *lessons*, each to one output: its sum should be high, or low, or a given number.
    """

    T: int
    s: float  # a fuzzy machine's S
    _: KW_ONLY
    boost: bool = False
    clamp: bool = False
    weighted: bool = False
    coalesced: bool = False
    multilabel: bool = False
    scale: tuple[float, float] | None = None  # a regressor's
    patch: Patch | None = None
    max_literals: int | None = None
    drop_clause: float = 0.0
    d: int | None = None
    L: int | None = None  # a fuzzy machine's
    LF: int = 1

    @property
    def is_classic(self) -> bool:
        """Whether it learns by the plain rule, with no variant."""
        return self == Design(self.T, self.s, boost=self.boost, clamp=self.clamp)

    def draws_other_class(self, outputs: int) -> bool:
        """Whether an example teaches its own class and one other. If not, it teaches every output."""
        return outputs > 1 and not (self.multilabel or self.L)

    def goals(self, targets: NDArray[Any], outputs: int) -> NDArray[np.int32]:
        """`[row, output]`, if every output is taught: 1 for high, 0 for low, or a regressor's sum."""
        goals = targets[:, None] == np.arange(outputs) if self.L else targets.reshape(len(targets), -1)
        return np.ascontiguousarray(goals, np.int32)

    def rule(self, n_states: int, clauses: int, bits: int) -> Rule:
        return Rule(
            self.T,
            n_states,
            self.boost,
            most_weight=MOST_VOTES // clauses if self.weighted or self.coalesced else 1,
            coalesced=self.coalesced,
            regression=self.scale is not None,
            max_literals=self.max_literals or 2 * bits,
            L=self.L or 0,
            LF=self.LF,
            forgotten=round(bits / self.s),
            d=self.d or 0,
            leap=round(self.s),
        )

    def reading(self) -> dict[str, Any]:
        """The keywords of its `ClauseSet`."""
        shared = {name: getattr(self, name) for name in ("patch", "LF", "T", "scale", "multilabel")}
        return shared | {"vote_limit": self.T if self.clamp else None}
