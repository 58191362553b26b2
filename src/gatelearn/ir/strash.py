"""Hash the structure of a whole AIG at once ("strashing"), as `AigBuilder` does gate by gate.

A million gates take `AigBuilder` seconds and hundreds of megabytes, and a large circuit is joined from its
parts several times.
"""

import numpy as np
from numpy.typing import NDArray

from gatelearn.runtime.jit import kernel

Literals = NDArray[np.int32]


def strash(n_inputs: int, fanins: Literals, outputs: Literals) -> tuple[Literals, Literals]:
    """Return the fanins and outputs without the gates that repeat, are constant or are dead."""
    first_gate, fanins = 1 + n_inputs, np.array(fanins, np.int32, order="C")
    literals = 2 * np.arange(first_gate + len(fanins), dtype=np.int32)
    table, needed = np.zeros(2 << len(fanins).bit_length(), np.int32), np.zeros(len(literals), np.bool_)
    outputs, needed[:first_gate] = np.array(outputs, np.int32), True
    count = _strash(fanins, outputs, literals, table, needed, first_gate)
    numbers = 2 * (np.cumsum(needed, dtype=np.int32) - 1)
    kept = fanins[:count][needed[first_gate : first_gate + count]]
    return numbers[kept >> 1] + (kept & 1), numbers[outputs >> 1] + (outputs & 1)


@kernel
def _strash(
    fanins: Literals,
    outputs: Literals,
    literals: Literals,
    table: Literals,
    needed: NDArray[np.bool_],
    first: int,
) -> int:
    """Rewrite `fanins` and `outputs` in place, mark the signals that are needed, and count the gates left.

    `table` is open-addressed, and holds a gate's number plus 1.
    """
    count, mask = 0, len(table) - 1
    for gate in range(len(fanins)):
        left = np.int64(literals[fanins[gate, 0] >> 1] ^ (fanins[gate, 0] & 1))
        right = np.int64(literals[fanins[gate, 1] >> 1] ^ (fanins[gate, 1] & 1))
        a, b = max(left, right), min(left, right)
        if b == 1 or b == a:
            literals[first + gate] = a
        elif b == 0 or b == a ^ 1:
            literals[first + gate] = 0
        else:
            slot = (a * 0x2545F491 + b * 0x3C6EF373) >> 13 & mask
            while table[slot] and (fanins[table[slot] - 1, 0] != a or fanins[table[slot] - 1, 1] != b):
                slot = (slot + 1) & mask
            if not table[slot]:
                fanins[count, 0], fanins[count, 1] = a, b
                count += 1
                table[slot] = count
            literals[first + gate] = 2 * (first + table[slot] - 1)
    for at in range(len(outputs)):
        outputs[at] = literals[outputs[at] >> 1] ^ (outputs[at] & 1)
        needed[outputs[at] >> 1] = True
    for gate in range(count - 1, -1, -1):
        if needed[first + gate]:
            needed[fanins[gate, 0] >> 1] = needed[fanins[gate, 1] >> 1] = True
    return count
