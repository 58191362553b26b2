"""A decision diagram in gates. Each bit of its output is a diagram of its own, in the order that suits it."""

import numpy as np
from numpy.typing import NDArray

from gatelearn.circuit.diagram import Diagram, distinct
from gatelearn.circuit.netlist import GateBuilder, Netlist
from gatelearn.circuit.reordering import WORK, sifted

_MOST_STEPS = 6
_MOST_PAIRS = 2**21


def diagram_netlist(diagram: Diagram, output_bits: int) -> Netlist:
    """The diagram has no free leaf."""
    netlists = [_by_bits(diagram, output_bits)]
    if 2 < len(diagram.leaves) <= _MOST_STEPS:
        netlists.append(_by_steps(diagram, output_bits))
    return min(netlists, key=lambda netlist: netlist.gates)


def _by_bits(diagram: Diagram, output_bits: int) -> Netlist:
    gates = GateBuilder(len(diagram.order))
    return gates.finish(_add_each(gates, diagram, diagram.leaves >> np.arange(output_bits)[:, None] & 1))


def _by_steps(diagram: Diagram, output_bits: int) -> Netlist:
    """From whether the output reaches each of its values.

    Where classes lie side by side, each of those follows one boundary, while a bit follows several.
    """
    gates, values = GateBuilder(len(diagram.order)), diagram.leaves.tolist()
    reached = _add_each(gates, diagram, (diagram.leaves >= diagram.leaves[1:, None]).astype(np.int64))
    outputs = []
    for place in range(output_bits):
        bit = values[0] >> place & 1
        for below, value, literal in zip(values, values[1:], reached, strict=False):
            if (below ^ value) >> place & 1:
                bit = gates.choose(literal, value >> place & 1, bit)
        outputs.append(bit)
    return gates.finish(outputs)


def _add_each(gates: GateBuilder, diagram: Diagram, functions: NDArray[np.int64]) -> list[int]:
    """Each row of `functions` gives the leaves 0 or 1."""
    made: dict[tuple[int, int, int], int] = {}
    if len(diagram.leaves) <= 2:  # each is the diagram itself, whose order has been searched
        return [_add(gates, diagram.with_leaves(leaves), made) for leaves in functions]
    return [
        _add(gates, sifted(diagram.with_leaves(leaves), WORK // len(functions)), made) for leaves in functions
    ]


def _add(gates: GateBuilder, diagram: Diagram, made: dict[tuple[int, int, int], int]) -> int:
    """A choice takes three gates, but two if one branch implies the other."""
    nodes = diagram.leaves.tolist()
    for bit, level, implies in zip(
        *map(reversed, (diagram.order, diagram.levels, _implications(diagram))), strict=True
    ):
        condition, above = gates.inputs[bit], []
        for (zero, one), (rises, falls) in zip(level.tolist(), implies.tolist(), strict=True):
            low, high = nodes[zero], nodes[one]
            flip = low & 1  # a node and its inverse share their gates
            if (key := (condition, low ^ flip, high ^ flip)) not in made:
                if low == high or not (rises or falls):
                    made[key] = gates.choose(condition, high, low) ^ flip
                elif rises:
                    made[key] = gates.either(low, gates.both(condition, high)) ^ flip
                else:
                    made[key] = gates.either(high, gates.both(condition ^ 1, low)) ^ flip
            above.append(made[key] ^ flip)
        nodes = above
    return nodes[0]


def _implications(diagram: Diagram) -> list[NDArray[np.bool_]]:
    """For each node, whether its 0 branch is known to imply its 1 branch, and the reverse."""
    pairs, sources = np.zeros((0, 2), np.int64), []
    for level in diagram.levels:  # downwards: the pairs of nodes that have to be compared
        followed = pairs[:_MOST_PAIRS]
        asked = np.concatenate([level, level[followed].transpose(0, 2, 1).reshape(-1, 2)])
        span = int(level.max()) + 1
        keys, positions = distinct(asked[:, 0] * span + asked[:, 1])
        sources.append((len(pairs), positions))
        pairs = np.column_stack(np.divmod(keys, span))
    first, second = diagram.leaves[pairs].T
    known, found = np.column_stack([first <= second, first >= second]), []
    for level, (count, positions) in zip(reversed(diagram.levels), reversed(sources), strict=True):
        own, handed = np.split(known[positions], [len(level)])
        found.append(own)
        known = np.zeros((count, 2), bool)
        known[: len(handed) // 2] = handed[::2] & handed[1::2]
    return found[::-1]
