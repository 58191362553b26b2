"""Trees and decision diagrams as packed records, and the loop that walks them."""

from collections.abc import Sequence
from itertools import accumulate, product

from gatelearn.targets.c.body import Body, indented
from gatelearn.targets.c.integers import unsigned_type
from gatelearn.targets.c.operands import Operands, lay_out
from gatelearn.targets.c.records import Records
from gatelearn.targets.c.trees import Ensemble, Fork, Tree

Run = tuple[tuple[int, int], ...]  # what a leaf adds: (tally, amount)


def walk(body: Body, ensemble: Ensemble, name: str) -> list[str]:
    """Gives the expression of each tally."""
    operands = lay_out(body, ensemble.tests, f"{name}_operands")
    codings = ["shared", "own"] + ["amount"] * (len(ensemble.nodes) == 1)
    packings = (_Packing(body, ensemble, operands, *choice) for choice in product(codings, (False, True)))
    kind, count = unsigned_type(max(ensemble.highs)), len(ensemble.nodes)
    # An initialiser would call memset, and so would a plain loop.
    clear = f"for (unsigned at = 0; at < {count}u; at++) ((volatile {kind} *){name})[at] = 0;"
    body.lines += [f"{kind} {name}[{count}];", clear if count > 1 else f"{name}[0] = 0;"]
    body.lines += min(packings, key=lambda packing: packing.size).loop(name, kind)
    return [f"{name}[{tally}]" for tally in range(count)]


class _Packing:
    """A branch below `n_leaves` names a leaf, and any other says how many forks to move on.

    A leaf is named by the `amount` that it adds, or by where its run of additions starts in a table: one
    that is `shared` by all trees, or the tree's `own` part of it.
    """

    def __init__(
        self, body: Body, ensemble: Ensemble, operands: Operands, coding: str, by_depth: bool
    ) -> None:
        self._operands, self._n_trees = operands, len(ensemble.trees)
        additions, bases, leaves = _leaf_codes(ensemble.trees, coding)
        self._n_leaves = 1 + max(map(max, leaves))
        rows = []
        for tree, codes in zip(ensemble.trees, leaves, strict=True):
            forks = _by_depth(tree.shape.forks) if by_depth else tree.shape.forks
            for at, (test, *branches) in enumerate(forks):
                moves = (codes[~to] if to < 0 else self._n_leaves + to - at - 1 for to in branches)
                rows.append((*operands.numbered[test], *moves))
        firsts = [0, *accumulate(len(tree.shape.forks) for tree in ensemble.trees[:-1])]
        self._index = unsigned_type(len(rows) + len(additions) + self._n_leaves)
        self._trees = Records(body.unit, "tree", {"first": firsts, "base": bases})
        self._forks = Records.of_rows(body.unit, "fork", "operand bound if_false if_true", rows)
        self._adds = Records.of_rows(body.unit, "leaf", "tally amount last", additions) if additions else None
        self.size = self._trees.size + self._forks.size + (self._adds.size if self._adds else 0)

    def loop(self, name: str, kind: str) -> list[str]:
        index, forks, operands = self._index, self._forks, self._operands
        bound = forks.field("bound", "unsigned" if operands.of_bits else operands.kind)
        step = [
            *forks.load("at"),
            f"const int holds = ({operands.holds(forks.field('operand'), bound)}) != 0;",
            f"branch = holds ? {forks.field('if_true', index)} : {forks.field('if_false', index)};",
            f"if (branch < {self._n_leaves}u) break;",
            f"at += branch - {self._n_leaves - 1}u;",
        ]
        lines = [*self._trees.load("tree"), f"{index} at = {self._trees.field('first', index)}, branch;"]
        lines += ["for (;;) {", *indented(step), "}"]
        if adds := self._adds:
            add = [*adds.load("at"), f"{name}[{adds.field('tally')}] += {adds.field('amount', kind)};"]
            add.append(f"if ({adds.field('last')}) break;")
            lines += [
                f"for (at = {self._trees.field('base', index)} + branch;; at++) {{",
                *indented(add),
                "}",
            ]
        else:
            lines.append(f"{name}[0] += ({kind})branch;")
        return [f"for ({index} tree = 0; tree < {self._n_trees}u; tree++) {{", *indented(lines), "}"]


def _leaf_codes(
    trees: Sequence[Tree], coding: str
) -> tuple[list[tuple[int, int, int]], list[int], list[list[int]]]:
    """The additions; and for each tree, where its own start, and the code of each leaf."""
    if coding == "amount":
        return [], [0] * len(trees), [[adds.get(0, 0) for adds in tree.adds] for tree in trees]
    additions, bases, leaves, starts = list[tuple[int, int, int]](), [], [], dict[Run, int]()
    for tree in trees:
        bases.append(len(additions) if coding == "own" else 0)
        starts = {} if coding == "own" else starts
        runs = [tuple(adds.items()) or ((0, 0),) for adds in tree.adds]
        for run in runs:
            if run not in starts:
                starts[run] = len(additions) - bases[-1]
                additions += [(*addition, int(addition == run[-1])) for addition in run]
        leaves.append([starts[run] for run in runs])
    return additions, bases, leaves


def _by_depth(forks: Sequence[Fork]) -> list[Fork]:
    """Level by level, which keeps the moves short in a bushy tree."""
    depths = [0] * len(forks)
    for at, (_, *branches) in enumerate(forks):
        for to in branches:
            if to >= 0:
                depths[to] = max(depths[to], depths[at] + 1)
    moved = {old: new for new, old in enumerate(sorted(range(len(forks)), key=depths.__getitem__))}
    return [
        Fork(test, moved.get(low, low), moved.get(high, high))
        for test, low, high in map(forks.__getitem__, moved)
    ]
