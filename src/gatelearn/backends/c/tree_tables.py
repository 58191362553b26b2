"""Pack trees into tables, and write the loop that walks them.

Splits are stored in one of two ways.

- *Preorder*, for trees. A split records only how many splits lie under its first branch. That tells where the
  second branch starts, whether either is a leaf, and the position of each leaf, so no link is stored.
- *Linked*, for small trees, clauses and decision diagrams. A branch is a leaf's code, or a move forward.

A leaf's code stands for what it adds: one amount, a row with an amount for every tally, or a run of
`(tally, amount)` pairs. Equal rows and runs are stored once.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, product
from typing import NamedTuple

from gatelearn.backends.c.arrays import copied, in_place, listed
from gatelearn.backends.c.body import FunctionBody
from gatelearn.backends.c.expressions import (
    Value,
    block,
    choice,
    constant,
    declaration,
    equals,
    indented,
    loop,
    reaches,
    unsigned_type,
)
from gatelearn.backends.c.tables import PackedTable, Record, index
from gatelearn.backends.c.trees import AdditiveEnsemble, OperandTest, ScoringTree, TreeShape
from gatelearn.backends.c.writer import Array, CodeCost, Names, TranslationUnit

_MAX_LINKED_TREES = 200  # splits
_MAX_GROWTH = 2  # of the splits, when shared ones are written out for each parent

# Writes the statement that adds an amount to a tally.
AddTo = Callable[[Value, Value], str]


class Operands(NamedTuple):
    """The operands that an ensemble tests, in an array, so that a table can refer to each by its position."""

    numbered: dict[OperandTest, tuple[int, int]]  # test -> (the position of its operand, its bound)
    of_bits: bool  # every test is of a bit, and its bound is the bit's place
    write: Callable[[], Array]
    cost: CodeCost
    later: CodeCost

    @classmethod
    def of(cls, body: FunctionBody, tests: Sequence[OperandTest]) -> "Operands":
        distinct = list(dict.fromkeys(tests))
        nodes = list(dict.fromkeys(test.operand for test in distinct))
        if not any(test.of_bit for test in distinct):
            found = in_place(body, nodes, compared=True) or copied(body, nodes, "operands")
            places = dict(zip(nodes, found.places, strict=True))
            numbered = {test: (places[test.operand], test.bound) for test in distinct}
            return cls(numbered, False, found.write, found.cost, found.later)
        if all(test.of_bit for test in distinct):
            numbered = {test: (nodes.index(test.operand), test.bound) for test in distinct}
            ctype = unsigned_type(max(body.graph[node].high - body.graph[node].low for node in nodes))

            def codes() -> Array:
                return listed(body, list(map(body.code, nodes)), "codes", ctype)

            return cls(numbered, True, codes, CodeCost(), body.unit.code(5 * len(nodes), 2 * len(nodes)))

        keys = {
            key: at for at, key in enumerate(dict.fromkeys(t if t.of_bit else t.operand for t in distinct))
        }
        numbered = {t: (keys[t], 1) if t.of_bit else (keys[t.operand], t.bound) for t in distinct}

        def mixed() -> Array:
            values = [body.value(key) if isinstance(key, int) else body.has_bit(*key[:2]) for key in keys]
            return listed(body, values, "operands")

        return cls(numbered, False, mixed, CodeCost(), body.unit.code(10 * len(keys), 4 * len(keys)))

    def holds(self, operand: Value, bound: Value) -> Value:
        if not self.of_bits:
            return reaches(operand, bound)
        bit = Value(f"({operand} >> {index(bound).operand}) & 1u", operand.ctype, 0, 1, True)
        return equals(bit, constant(0)).negated()


class _Leaves(NamedTuple):
    """One way to store what the leaves add. `write` takes a leaf's code and its tree's record."""

    codes: list[list[int]]  # [tree, leaf]
    columns: dict[str, list[int]]  # of the table of trees
    cost: CodeCost
    write: Callable[[Value, Record, Names, AddTo], list[str]]
    meaning: str


def _leaf_codings(unit: TranslationUnit, ensemble: AdditiveEnsemble) -> Iterator[_Leaves]:
    trees, count, ctype = ensemble.trees, len(ensemble.nodes), ensemble.ctype
    step = unit.code(4 if count == 1 else 12, (2 if count == 1 else 6) * len(trees), ctype)
    if all(len(tallies := tree.tallies) == 1 for tree in trees):
        tallies = [tree.tallies[0] for tree in trees]
        amounts = [[sum(adds.values()) for adds in tree.adds] for tree in trees]
        if min(map(min, amounts)) >= 0:
            yield _Leaves(amounts, {"tally": tallies}, step, _add_code, "what it adds")
        distinct = sorted(set().union(*amounts))
        table, numbers = (
            PackedTable(unit, "leaf", {"amount": distinct}, len(trees)),
            {a: n for n, a in enumerate(distinct)},
        )

        def add_entry(code: Value, tree: Record, names: Names, add_to: AddTo) -> list[str]:
            lines, leaf = table.load(code, names, "The distinct amounts that leaves add.")
            return [*lines, add_to(tree["tally"], leaf["amount"])]

        codes = [[numbers[amount] for amount in own] for own in amounts]
        yield _Leaves(
            codes, {"tally": tallies}, step.plus(table.cost), add_entry, "the position of its amount"
        )
    else:
        yield _as_rows(unit, ensemble)
    if count > 1 or any(tree.shape.is_clause for tree in trees):
        yield from (_as_runs(unit, trees, is_shared, step) for is_shared in (True, False))


def _add_code(code: Value, tree: Record, names: Names, add_to: AddTo) -> list[str]:
    return [add_to(tree["tally"], code)]


def _as_rows(unit: TranslationUnit, ensemble: AdditiveEnsemble) -> _Leaves:
    count, rows = len(ensemble.nodes), dict[tuple[int, ...], int]()
    if count * sum(len(tree.adds) for tree in ensemble.trees) > 2**22:
        return _as_runs(unit, ensemble.trees, True, CodeCost())
    codes = [
        [rows.setdefault(tuple(adds.get(at, 0) for at in range(count)), len(rows)) for adds in tree.adds]
        for tree in ensemble.trees
    ]
    reads = count * len(ensemble.trees)
    table = PackedTable(
        unit, "leaf", {"amount": [amount for row in rows for amount in row]}, reads, ["amount"]
    )

    def add_row(code: Value, tree: Record, names: Names, add_to: AddTo) -> list[str]:
        row = code.cast(unsigned_type(count * len(rows)))
        lines, leaf = table.load(
            f"(({row} * {count}u) + word)", names, f"Rows of {count} amounts that leaves add."
        )
        return loop("word", count, [*lines, add_to(Value("word", "unsigned", 0, count - 1), leaf["amount"])])

    return _Leaves(
        codes, {}, table.cost.plus(unit.code(24, 9 * reads, ensemble.ctype)), add_row, "its row of amounts"
    )


def _as_runs(unit: TranslationUnit, trees: Sequence[ScoringTree], is_shared: bool, step: CodeCost) -> _Leaves:
    """List each leaf's additions. Unless all the trees share them, codes count from a tree's first."""
    additions, bases, codes, starts = list[tuple[int, int, int]](), [], [], dict[object, int]()
    for tree in trees:
        bases.append(0 if is_shared else len(additions))
        starts = starts if is_shared else {}
        runs = [tuple(adds.items()) or ((0, 0),) for adds in tree.adds]
        for run in runs:
            if run not in starts:
                starts[run] = len(additions) - bases[-1]
                additions += [(*addition, int(addition != run[-1])) for addition in run]
        codes.append([starts[run] for run in runs])
    reads = sum(sum(max(1, len(adds)) for adds in tree.adds) / len(tree.adds) for tree in trees)
    table = PackedTable.of_rows(unit, "leaf", "tally amount more", additions, reads, "amount")
    has_runs = any(more for *_, more in additions)

    def add_run(code: Value, tree: Record, names: Names, add_to: AddTo) -> list[str]:
        ctype, going = unsigned_type(len(additions)), names.fresh("goes_on")
        if any(bases):
            code = Value(
                f"{code.cast(ctype)} + {index(tree['base']).operand}", ctype, 0, len(additions), True
            )
        first, entry = declaration(ctype, names.fresh("addition"), code, is_const=not has_runs)
        lines, leaf = table.load(
            entry.text, names, "What leaves add." + " A leaf's run goes on while `more` is 1." * has_runs
        )
        lines.append(add_to(leaf["tally"], leaf["amount"]))
        if not has_runs:
            return [first, *lines]
        lines += [f"{going} = {leaf['more']};", f"{entry}++;"]
        return [first, f"unsigned {going};", "do {", *indented(lines), f"}} while ({going} != 0u);"]

    cost = table.cost.plus(
        step, unit.code(10 * has_runs, 9 * (reads - len(trees)) + 3 * len(trees) * has_runs)
    )
    return _Leaves(codes, {"base": bases}, cost, add_run, "the position of its first addition")


class TreeWalk(NamedTuple):
    """Tables of an ensemble. `write` returns the loop that adds every tree's leaf to the tallies."""

    cost: CodeCost
    write: Callable[[Array, Names, AddTo], list[str]]


def tree_walks(unit: TranslationUnit, ensemble: AdditiveEnsemble, operands: Operands) -> Iterator[TreeWalk]:
    """Yield the ways to pack an ensemble."""
    shapes = [tree.shape for tree in ensemble.trees]
    visits, stored = sum(shape.mean_path for shape in shapes), sum(len(shape.splits) for shape in shapes)
    codings = list(_leaf_codings(unit, ensemble))
    written_out = sum(shape.sizes[0] for shape in shapes)
    if written_out <= _MAX_GROWTH * stored:
        splits, leaves = _preorder(shapes, operands)
        table = PackedTable.of_rows(unit, "split", "operand bound below", splits, visits, "operand bound")
        yield from (_in_preorder(unit, operands, table, leaves, coding, visits) for coding in codings)
    # Links take more bits than preorder, but a shorter loop.
    if written_out > stored or stored <= _MAX_LINKED_TREES or any(shape.is_clause for shape in shapes):
        for coding, by_depth in product(codings, (False, True)):
            yield _linked(unit, shapes, operands, coding, visits, by_depth)


def _preorder(
    shapes: Sequence[TreeShape], operands: Operands
) -> tuple[list[tuple[int, ...]], list[list[int]]]:
    """Return all the splits and each tree's leaves, with the branch of a test that fails first."""
    splits, leaves = list[tuple[int, ...]](), list[list[int]]()
    for shape in shapes:
        pending, sizes = [0], shape.sizes
        leaves.append([])
        while pending:
            if (at := pending.pop()) < 0:
                leaves[-1].append(~at)
                continue
            test, if_true, if_false = shape.splits[at]
            splits.append((*operands.numbered[test], sizes[if_false] if if_false >= 0 else 0))
            pending += [if_true, if_false]
    return splits, leaves


def _in_preorder(
    unit: TranslationUnit,
    operands: Operands,
    splits: PackedTable,
    leaves: Sequence[Sequence[int]],
    coding: _Leaves,
    visits: float,
) -> TreeWalk:
    codes = [own[leaf] for own, order in zip(coding.codes, leaves, strict=True) for leaf in order]
    count, ctype = len(leaves), unsigned_type(len(codes))
    leaf_table = PackedTable(unit, "leaf", {"code": codes}, count)
    trees = PackedTable(unit, "tree", {"size": [len(order) - 1 for order in leaves], **coding.columns}, count)

    def write(array: Array, names: Names, add_to: AddTo) -> list[str]:
        leaf, last = map(names.fresh, ("leaf", "last_leaf"))
        lines, tree = trees.load("tree", names, "The trees. `size` counts a tree's splits.")
        meaning = (
            "The splits of each tree, in preorder. `below` counts those under the branch where a test fails."
        )
        step, split = splits.load("at", Names(names), meaning)
        below, size = index(split["below"]).operand, index(tree["size"]).operand
        holds = operands.holds(array.at(index(split["operand"])), split["bound"])
        skip = [f"at += {below};", f"{leaf} += {below} + 1u;"]
        step += [
            "at++;",
            f"if ({holds}) {{",
            *indented(skip),
            "} else {",
            f"  {last} = {leaf} + {below};",
            "}",
        ]
        first = names.fresh("first_leaf") if count > 1 else "0u"
        lines += [
            "/* Each split narrows the range of leaves, until one is left. */",
            f"{ctype} {leaf} = {first};",
            f"{ctype} {last} = {f'{leaf} + ' * (count > 1)}{size};",
            f"{ctype} at = {leaf}{' - tree' * (count > 1)};",
            *[f"{first} = {last} + 1u;"] * (count > 1),
            *block(f"while ({leaf} < {last})", step),
        ]
        loads, record = leaf_table.load(leaf, names, f"Each leaf's code, which is {coding.meaning}.")
        lines += [*loads, *coding.write(record["code"], tree, names, add_to)]
        return block("", lines) if count == 1 else [f"{ctype} {first} = 0u;", *loop("tree", count, lines)]

    code = unit.code(50 + 18 * (count > 1), 15 * visits + 12 * count)
    return TreeWalk(code.plus(splits.cost, leaf_table.cost, trees.cost, coding.cost), write)


def _linked(
    unit: TranslationUnit,
    shapes: Sequence[TreeShape],
    operands: Operands,
    coding: _Leaves,
    visits: float,
    by_depth: bool,
) -> TreeWalk:
    """Link the splits. Ordering them `by_depth` keeps the moves short in a bushy diagram."""
    n_codes, rows, count = 1 + max(map(max, coding.codes)), [], len(shapes)
    for shape, codes in zip(shapes, coding.codes, strict=True):
        order = sorted(range(len(shape.splits)), key=shape.depths.__getitem__ if by_depth else None)
        moved = {old: new for new, old in enumerate(order)}
        for at, (test, if_true, if_false) in enumerate(map(shape.splits.__getitem__, order)):
            moves = (codes[~to] if to < 0 else n_codes - 1 + moved[to] - at for to in (if_false, if_true))
            rows.append((*operands.numbered[test], *moves))
    firsts = [0, *accumulate(len(shape.splits) for shape in shapes[:-1])]
    ctype = unsigned_type(len(rows) + n_codes)
    trees = PackedTable(unit, "tree", {"first": firsts, **coding.columns}, count)
    splits = PackedTable.of_rows(
        unit, "split", "operand bound if_false if_true", rows, visits, "operand bound"
    )

    def write(array: Array, names: Names, add_to: AddTo) -> list[str]:
        branch = Value(names.fresh("branch"), ctype, 0, max(1, n_codes - 1))
        lines, tree = trees.load("tree", names, "The trees. `first` is the position of a tree's root.")
        meaning = (
            f"The splits. A branch under {n_codes} is a leaf's code, which is {coding.meaning}. "
            f"Any other, less {n_codes - 1}, is how many splits to move on."
        )
        step, split = splits.load("at", Names(names), meaning)
        holds = operands.holds(array.at(index(split["operand"])), split["bound"])
        taken = choice(holds, *(split[name].cast(ctype) for name in ("if_true", "if_false")))
        step = [f"at += {branch} - {n_codes - 1}u;", *step, f"{branch} = {taken};"]
        lines += [f"{ctype} at = {index(tree['first'])};", f"{ctype} {branch} = {n_codes - 1}u;"]
        lines += ["do {", *indented(step), f"}} while ({branch} >= {n_codes}u);"]
        lines += coding.write(branch, tree, names, add_to)
        return block("", lines) if count == 1 else loop("tree", count, lines)

    code = unit.code(16 + 16 * (count > 1), 9 * visits + 6 * count)
    return TreeWalk(code.plus(splits.cost, trees.cost, coding.cost), write)
