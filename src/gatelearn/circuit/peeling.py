"""Reshapes a tree whose leaves repeat, so that finding the leaf reached takes fewer gates.

Following paths costs three gates for each place where a leaf stands. To *peel* a leaf is to work out from
below whether it is the one reached, which mostly costs one gate a fork, and to test that first, once.
"""

from typing import NamedTuple

from gatelearn.circuit.netlist import FALSE, TRUE, GateBuilder

_GATES_PER_PLACE = 3


class Fork(NamedTuple):
    """A branch is the index of an earlier fork, or for leaf number `n`, `~n`."""

    condition: int
    chosen: int
    other: int


def peeled(gates: GateBuilder, forks: list[Fork]) -> tuple[list[Fork], int]:
    """Forks that lead to the same leaves as the last of `forks`, and their root. Some are not reached."""
    tree, new = _Tree(gates), list[int]()
    for condition, *branches in forks:
        new.append(tree.simplified(tree.fork(condition, *(at if at < 0 else new[at] for at in branches))))
    return tree.forks, new[-1]


class _Tree:
    def __init__(self, gates: GateBuilder) -> None:
        self._gates = gates
        self.forks: list[Fork] = []
        # Under each fork: leaf -> the places where it stands, and the gates that peeling it takes.
        self._tallies: list[dict[int, tuple[int, int]]] = []

    def fork(self, condition: int, chosen: int, other: int) -> int:
        if chosen == other:
            return chosen
        tally: dict[int, tuple[int, int]] = {}
        for branch in (chosen, other):
            for leaf, (places, cost) in (self._tallies[branch] if branch >= 0 else {branch: (1, 0)}).items():
                cost += branch >= 0
                if leaf in tally:  # two ANDs need an OR
                    places, cost = places + tally[leaf][0], cost + tally[leaf][1] + (min(chosen, other) >= 0)
                tally[leaf] = places, cost
        self.forks.append(Fork(condition, chosen, other))
        self._tallies.append(tally)
        return len(self.forks) - 1

    def simplified(self, root: int) -> int:
        """With leaves peeled while that costs no more. A peel that breaks even often helps higher up."""
        peels = []
        while root >= 0:
            savings = [
                (_GATES_PER_PLACE * (places - 1) - cost, leaf)
                for leaf, (places, cost) in self._tallies[root].items()
                if places > 1
            ]
            saving, leaf = max(savings, default=(-1, 0))
            if saving < 0:
                break
            reached, root = self._peel(root, leaf)
            peels.append((reached, leaf))
        for reached, leaf in reversed(peels):
            root = self.fork(reached, leaf, root)
        return root

    def _peel(self, root: int, leaf: int) -> tuple[int, int]:
        """Whether the leaf is reached, and the tree without it."""
        above, pending = {root}, [root]
        while pending:
            for branch in self.forks[pending.pop()][1:]:
                if branch >= 0 and branch not in above and leaf in self._tallies[branch]:
                    above.add(branch)
                    pending.append(branch)
        reached, rest = {leaf: TRUE}, dict[int, int]()
        for at in sorted(above):
            condition, *branches = self.forks[at]
            reached[at] = self._gates.choose(condition, *(reached.get(branch, FALSE) for branch in branches))
            others = [rest.get(branch, branch) for branch in branches if branch != leaf]
            rest[at] = self.fork(condition, others[0], others[-1])
        return reached[root], rest[root]
