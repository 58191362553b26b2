"""ANDs that have inputs in common, built so that they share gates."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

from gatelearn.circuit.netlist import GateBuilder


def shared_ands(gates: GateBuilder, groups: Sequence[Sequence[int]]) -> list[int]:
    """The AND of each group. A pair of literals that several hold becomes one gate, commonest first."""
    members = [set(group) for group in groups]
    holders: defaultdict[int, set[int]] = defaultdict(set)
    for index, group in enumerate(members):
        for literal in group:
            holders[literal].add(index)

    def best_partner(literal: int) -> tuple[int, int, int]:
        counts: defaultdict[int, int] = defaultdict(int)
        for index in holders[literal]:
            for other in members[index]:
                counts[other] -= 1
        counts[literal] = 0
        saving, partner = min((count, other) for other, count in counts.items())
        return saving, literal, partner

    # Counts only fall, so an entry is an upper bound, and is checked when it reaches the top.
    queue = sorted(map(best_partner, list(holders)))
    while queue and queue[0][0] <= -2:
        saving, literal, partner = heapq.heappop(queue)
        common = holders[literal] & holders[partner]
        if len(common) == -saving:
            pair = gates.both(literal, partner)
            for index in common:
                members[index] -= {literal, partner}
                members[index].add(pair)
            holders[literal] -= common
            holders[partner] -= common
            holders[pair] |= common
            heapq.heappush(queue, best_partner(pair))
        heapq.heappush(queue, best_partner(literal))
    return [gates.all_of(group) for group in members]
