"""Chooses the form of an ensemble of trees, and turns its tallies into the values of its nodes."""

from collections.abc import Sequence

from gatelearn.circuit.nodes import Node, Op
from gatelearn.targets.c.body import Body
from gatelearn.targets.c.branches import MOST_FORKS_TOGETHER, branches
from gatelearn.targets.c.masks import masks, suits_masks
from gatelearn.targets.c.trees import Ensemble, Finder
from gatelearn.targets.c.walk import walk

_FORKS_WORTH_PACKING = 10  # fewer are smaller as jumps than with the loop that would walk them
_MOST_FORKS_AS_JUMPS = 20_000
_MOST_PICKED_IN_TURN = 4


def add_tallied(body: Body, finder: Finder, nodes: Sequence[int], answer: Node | None) -> None:
    """`answer` is the node that the function returns, if it may do so early."""
    ensemble, name = finder.ensemble(nodes), f"tally{nodes[0]}"
    if not body.unit.for_size and suits_masks(ensemble):
        tallies = masks(body, ensemble, name)
    elif _suits_branches(ensemble, body.unit.for_size):
        decides = (
            answer is not None
            and answer.op in (Op.AT_LEAST, Op.ARGMAX)
            and sorted(answer.args) == sorted(nodes)
            and not any(body.graph[node].op is not Op.SUM or finder.other_terms(node) for node in nodes)
        )
        tallies = branches(body, ensemble, name, answer if decides and not body.unit.for_size else None)
    else:
        tallies = walk(body, ensemble, name)

    for index, offset, tally in zip(nodes, ensemble.offsets, tallies, strict=True):
        kind = body.type_of(index)
        if body.graph[index].op is Op.SELECT and (picks := finder.picks(index)):
            body.values[index] = _picked(
                body, index, tally, [f"({kind}){body.values[pick]}" for pick in picks]
            )
        else:
            others = [
                (weight, body.values[arg], body.reach(arg)) for weight, arg in finder.other_terms(index)
            ]
            body.values[index] = body.add_up(index, offset, [(1, tally, 0), *others], kind)


def _suits_branches(ensemble: Ensemble, for_size: bool) -> bool:
    forks = [len(tree.shape.forks) for tree in ensemble.trees]
    if for_size:
        return sum(forks) < _FORKS_WORTH_PACKING * min(2, len(forks))
    return sum(forks) <= _MOST_FORKS_AS_JUMPS and max(forks) <= MOST_FORKS_TOGETHER


def _picked(body: Body, index: int, position: str, values: Sequence[str]) -> str:
    kind, name = body.type_of(index), f"picked{index}"
    if len(values) > _MOST_PICKED_IN_TURN:
        body.declare(kind, f"{name}[]", f"{{{', '.join(values)}}}")
        return f"{name}[{position}]"
    choices = "".join(f"{position} == {at}u ? {value} : " for at, value in enumerate(values[:-1]))
    return body.declare(kind, name, choices + values[-1])
