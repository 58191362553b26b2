"""The word-level form: what front ends build, and what gates and C are made from."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from gatelearn.circuit.netlist import Netlist


class Op(StrEnum):
    INPUT = "input"  # the point of feature `values[0]`
    CONSTANT = "constant"  # `low`
    AT_LEAST = "at_least"  # args[0] >= values[0]
    BIT = "bit"  # bit `values[0]` of args[0] minus its `low`
    NOT = "not"
    ALL = "all"
    SELECT = "select"  # args[1] if args[0] else args[2]
    LOOKUP = "lookup"  # values[args[0] minus its `low`]
    SUM = "sum"  # values[0] + values[1] * args[0] + values[2] * args[1] + ...
    PRODUCT = "product"  # args[0] * args[1]
    SHIFT = "shift"  # args[0] / 2 ** values[0], rounded down
    MAX = "max"  # the greater of two
    ARGMAX = "argmax"  # the position of the first greatest argument
    GATES = "gates"  # the outputs of a netlist that reads the bits `args`, as an unsigned number


class Node(NamedTuple):
    """An integer that lies in `low..high` at every point of the box. A *bit* is one in 0..1."""

    op: Op
    args: tuple[int, ...]
    values: tuple[int, ...]
    low: int
    high: int


# A node's arguments come before it, no two nodes are alike, and each feeds the last, which is the output.
Graph = tuple[Node, ...]


class Comparison(NamedTuple):
    """`operand >= bound`, or if not `reached`, `operand < bound`."""

    operand: int
    bound: int
    reached: bool


def as_comparison(nodes: Sequence[Node], index: int) -> Comparison | None:
    reached = nodes[index].op is not Op.NOT
    node = nodes[index if reached else nodes[index].args[0]]
    return Comparison(node.args[0], node.values[0], reached) if node.op is Op.AT_LEAST else None


def selects_under(nodes: Sequence[Node], root: int) -> tuple[list[int], list[int]]:
    """The diagram that starts at `root`: its selects, with each before those it leads to, and its leaves."""
    seen, pending = {root}, [root]
    while pending:
        node = nodes[pending.pop()]
        if node.op is Op.SELECT:
            pending += (branch for branch in node.args[1:] if branch not in seen)
            seen.update(node.args[1:])
    found = sorted(seen, reverse=True)
    return [at for at in found if nodes[at].op is Op.SELECT], [
        at for at in found if nodes[at].op is not Op.SELECT
    ]


def gate_values(netlist: Netlist) -> tuple[int, ...]:
    return (len(netlist.outputs), *netlist.outputs.tolist(), *netlist.fanins.ravel().tolist())


def gates_of(node: Node) -> Netlist:
    outputs, fanins = np.split(np.array(node.values[1:], np.int32), [node.values[0]])
    return Netlist(len(node.args), fanins.reshape(-1, 2), outputs)
