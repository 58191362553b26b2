"""Write an ensemble of decision trees or clauses as C, in the cheapest of three ways.

- Branches: a tree is nested `if`s, and a clause is one. For speed, the function returns as soon as the
  remaining trees cannot change the answer.
- Tables, which one loop walks: see `tree_tables`.
- Bit masks, for many clauses over few operands: each operand's value selects a mask of the clauses that it
  leaves true, and ANDing the masks evaluates 32 clauses at once. QuickScorer (Lucchese et al., 2015) uses
  masks in a like way for trees.

Every way adds to the ensemble's tallies (see `trees`), which then give the values of the graph's nodes.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from gatelearn.backends.c.arrays import listed
from gatelearn.backends.c.body import FunctionBody
from gatelearn.backends.c.expressions import (
    Value,
    arithmetic_type,
    block,
    choice,
    conjunction,
    constant,
    indented,
    loop,
    reaches,
    size_of,
    unsigned_type,
)
from gatelearn.backends.c.statements import remarked
from gatelearn.backends.c.tables import PackedTable, index
from gatelearn.backends.c.tree_tables import Operands, TreeWalk, tree_walks
from gatelearn.backends.c.trees import AdditiveEnsemble, EnsembleFinder, OperandTest, ScoringTree
from gatelearn.backends.c.writer import Array, CodeCost, Names, Option, commented
from gatelearn.ir.graph import Op

_MAX_MASKED_OPERANDS = 24  # with more, a clause's first false condition is found sooner by itself
_MAX_MASK_BITS = 2**22
_DE_BRUIJN = 0x077CB531  # times a power of two, its top five bits differ for each power

_MAX_DEPTH = 60  # C99 promises 127 levels of blocks, and an `if` takes two
_MAX_SPLITS_AS_BRANCHES = 20_000
_MAX_SPLITS_PER_FUNCTION = 3000
_LINES_PER_PART = 1000
_MAX_EXITS = 16
_MAX_EXITS_OF_VOTES = 4  # fewer, since each one tests every class
_MAX_STARTS_AS_STATEMENTS = 8
_OBSCURITY = 32  # of tables beside branches, as in `Option`

# Returns the condition of a test, and what it means where it holds and where it fails.
_Tester = Callable[[OperandTest], tuple[Value, str, str]]


def add_ensemble(body: FunctionBody, finder: EnsembleFinder, nodes: Sequence[int], returns: bool) -> bool:
    """Add the statements that compute the tallied `nodes`. Return whether they return the answer too.

    If the function `returns` the graph's last node, they may do so at a leaf, or early.
    """
    writer = _EnsembleWriter(body, finder, finder.ensemble(nodes), returns)
    if writer.ensemble.trees:
        body.unit.write(body.unit.cheapest(writer.options()))
    else:
        writer.finish(list(map(constant, writer.ensemble.offsets)))
    return writer.has_returned


class _EnsembleWriter:
    def __init__(
        self, body: FunctionBody, finder: EnsembleFinder, ensemble: AdditiveEnsemble, returns: bool
    ) -> None:
        self.body, self.finder, self.ensemble, self.returns = body, finder, ensemble, returns
        self.ctype, self.ranges, self.has_returned = ensemble.ctype, ensemble.ranges, False
        self.are_classes = bool(body.classes) and body.graph[-1].op is Op.ARGMAX
        self.are_classes &= tuple(ensemble.nodes) == body.graph[-1].args

    def options(self) -> list[Option]:
        ensemble, unit = self.ensemble, self.body.unit
        shapes, count = [tree.shape for tree in ensemble.trees], len(ensemble.nodes)
        sizes = [shape.sizes[0] for shape in shapes]
        start = unit.code(4 * min(count, _MAX_STARTS_AS_STATEMENTS), 2 * count, self.ctype)
        start = start.plus(CodeCost(ram=count * size_of(self.ctype) * (count > 1)))
        options = []
        if (
            sum(sizes) <= _MAX_SPLITS_AS_BRANCHES
            and max(sizes) <= _MAX_SPLITS_PER_FUNCTION
            and all(shape.is_clause or max(shape.depths) < _MAX_DEPTH for shape in shapes)
        ):
            options.append(Option(self._cost_of_branches(sizes).plus(start), self._write_branches, False))
        operands = Operands.of(self.body, ensemble.tests)
        if all(shape.is_clause for shape in shapes) and (walk := _masks(self.body, ensemble, operands)):
            options.append(self._walking(operands, walk, start))
        # A walk of tables is never the faster one.
        if not options or unit.form not in ("fast", "code") or sum(sizes) > 2 * len(ensemble.tests):
            options += [self._walking(operands, walk, start) for walk in tree_walks(unit, ensemble, operands)]
        return options

    def finish(self, tallies: Sequence[Value]) -> None:
        """Give each node its value, from its tally."""
        body = self.body
        for node, tally in zip(self.ensemble.nodes, tallies, strict=True):
            if body.graph[node].op is Op.SELECT and (picks := self.finder.picks(node)):
                value = listed(body, list(map(body.value, picks)), "choices").at(tally)
            elif others := [(weight, body.value(arg)) for weight, arg in self.finder.other_terms(node)]:
                value = body.named(body.add_up("sum", 0, [(1, tally), *others]))
            else:
                value = tally
            body.values[node] = value if value.is_constant else value.within(*body.graph[node][-2:])

    def _describe(self) -> list[str]:
        trees, count = self.ensemble.trees, len(self.ensemble.nodes)
        splits, clauses = len(self.ensemble.tests), sum(tree.shape.is_clause for tree in trees)
        goal = "the classes' scores" if self.are_classes else "the score" if count == 1 else "the scores"
        if clauses == len(trees):
            each = f"Each of {clauses:,} rules" if clauses > 1 else "A rule"
            return commented(f"{each} adds its vote to {goal} if all its conditions hold.")
        if len(trees) > 1:
            return commented(f"Each of {len(trees):,} trees adds its leaf's value to {goal}.")
        kind = "tree" if trees[0].shape.sizes[0] == splits else "diagram"
        return commented(f"A decision {kind} of {splits:,} split{'s' * (splits > 1)}.")

    def _declare_tallies(self, is_array: bool = False) -> tuple[Array | None, list[Value]]:
        """Add the tallies at their starts. An initialiser or a plain loop would call memset or memcpy."""
        body, offsets = self.body, self.ensemble.offsets
        if len(offsets) == 1 and not is_array:
            tally = Value(body.name("score"), self.ctype, *self.ranges[0])
            body.lines.append(f"{self.ctype} {tally} = {constant(offsets[0])};")
            return None, [tally]
        ends = [end for ends in self.ranges for end in ends]
        array = Array.local(body.name("votes"), self.ctype, min(ends), max(ends))
        tallies = [
            array.at(body.classes[at] if self.are_classes else at).within(*ends)
            for at, ends in enumerate(self.ranges)
        ]
        body.lines.append(f"{self.ctype} {array.name}[{len(offsets)}];")
        if len(offsets) <= _MAX_STARTS_AS_STATEMENTS:
            body.lines += [
                f"{tally} = {constant(offset)};" for tally, offset in zip(tallies, offsets, strict=True)
            ]
        else:
            table, alias = (
                PackedTable(body.unit, "vote", {"start": offsets}, len(offsets)),
                body.name("starts"),
            )
            lines, record = table.load("at", Names(body.names))
            body.lines.append(
                f"volatile {self.ctype} *const {alias} = {array.name}; /* so that no memset is called */"
            )
            body.lines += loop(
                "at", len(offsets), [*lines, f"{alias}[at] = {record['start'].converted(self.ctype)};"]
            )
            body.unit.spend(table.cost)
        return array, tallies

    def _hold(self, array: Array | None) -> None:
        """Record that the tallies which are nodes' values lie in the array."""
        for at, node in enumerate(self.ensemble.nodes):
            if array and self.body.graph[node].op is Op.SUM and not self.finder.other_terms(node):
                self.body.homes[node] = array, at

    def _walking(self, operands: Operands, walk: TreeWalk, start: CodeCost) -> Option:
        def write() -> None:
            source = operands.write()
            self.body.lines += self._describe()
            array, tallies = self._declare_tallies()

            def add_to(tally: Value, amount: Value) -> str:
                target = array.at(index(tally)) if array else tallies[0]
                return f"{target} += {amount.cast(self.ctype)};"

            names = Names(self.body.names)
            self.body.lines += walk.write(source, names, add_to)
            self.body.names |= {name for name in names if name.startswith(("first", "masks"))}
            self.finish(tallies)
            self._hold(array)

        return Option(walk.cost.plus(operands.cost, start), write, later=operands.later, obscurity=_OBSCURITY)

    def _cost_of_branches(self, sizes: Sequence[int]) -> CodeCost:
        unit, costs = self.body.unit, []
        for tree, size in zip(self.ensemble.trees, sizes, strict=True):
            bounds = [split.condition.bound for split in tree.shape.splits]
            each = 5.2 + 4 * sum(not 0 <= bound < 256 for bound in bounds) / len(bounds)
            amounts = [amount for adds in tree.adds for amount in adds.values()]
            add = (
                2
                + 4 * (len(self.ensemble.nodes) > 1)
                + 4 * sum(abs(at) > 255 for at in amounts) / len(amounts)
            )
            leaves, adds = (1 if tree.shape.is_clause else size + 1), len(amounts) / len(tree.adds)
            costs.append(unit.code(each * size + leaves - 1, 3.4 * tree.shape.mean_path + 1))
            stores = len(amounts) if len(tree.adds) < 2 + (leaves == 1) else adds * leaves
            costs.append(unit.code(add * stores, add / 2 * adds, self.ctype))
        return CodeCost().plus(*costs)

    def _test(self, test: OperandTest) -> tuple[Value, str, str]:
        body = self.body
        if test.of_bit:
            return body.has_bit(test.operand, test.bound), "", ""
        meanings = (body.meaning(test.operand, test.bound, reached) for reached in (True, False))
        return body.at_least(test.operand, test.bound), next(meanings), next(meanings)

    def _write_branches(self) -> None:
        body, ensemble, graph = self.body, self.ensemble, self.body.graph
        has_sums = any(graph[node].op is Op.SUM for node in ensemble.nodes)
        if (
            not has_sums
            and all(len(tree.tallies) == 1 for tree in ensemble.trees)
            and len(ensemble.trees) == len(ensemble.nodes)
        ):
            for tree in ensemble.trees:
                self._write_choice(tree)
            return
        trees = sorted(ensemble.trees, key=_sway_per_test, reverse=True)
        if len(ensemble.tests) > _MAX_SPLITS_PER_FUNCTION:
            self._write_parts(trees)
            return
        tests = {test: self._test(test) for test in ensemble.tests}  # their operands' statements come first
        body.lines += self._describe()
        array, tallies = self._declare_tallies()
        exits = self._early_exits(trees, tallies)
        for at, tree in enumerate(trees):
            body.lines += [f"/* Tree {at + 1} */"] * (len(trees) > 1 and not tree.shape.is_clause)
            body.lines += _branches(tree, tests.__getitem__, partial(_additions, tree, tallies))
            body.lines += exits.get(at, [])
        self.finish(tallies)
        self._hold(array)

    def _write_choice(self, tree: ScoringTree) -> None:
        """Write a tree whose leaves are a node's values, and not terms of a sum."""
        body, (tally,) = self.body, tree.tallies
        node, offset = self.ensemble.nodes[tally], self.ensemble.offsets[tally]
        ctype, is_answer = arithmetic_type(*body.graph[node][-2:]), node == len(body.graph) - 1
        picks = self.finder.picks(node) if body.graph[node].op is Op.SELECT else []
        numbers = [offset + adds.get(tally, 0) for adds in tree.adds]
        values = [body.value(picks[number]) if picks else constant(number) for number in numbers]
        texts = [
            body.answer(value.low) if is_answer and value.is_constant else body.converted(value, ctype)
            for value in values
        ]
        tests = {split.condition: self._test(split.condition) for split in tree.shape.splits}
        body.lines += self._describe() if len(self.ensemble.trees) == 1 else []
        if is_answer and self.returns:
            self.has_returned, start = True, "return"
        else:
            body.values[node] = Value(body.name("chosen"), ctype, *body.graph[node][-2:])
            body.lines.append(f"{ctype} {body.values[node]};")
            start = f"{body.values[node]} ="
        body.lines += _branches(tree, tests.__getitem__, lambda leaf: [f"{start} {texts[leaf]};"])

    def _write_parts(self, trees: Sequence[ScoringTree]) -> None:
        """Spread the trees over several functions, to keep the compiler's time down."""
        body, ensemble = self.body, self.ensemble
        tester: _Tester = self._test
        source, parameter = "input", f"const {body.unit.style.name}_input *input"
        if not all(
            not test.of_bit
            and body.is_comparable(test.operand)
            and test.operand not in body.values
            and body.inputs[body.graph[test.operand].values[0]].ctype != "float"
            for test in ensemble.tests
        ):
            operands = Operands.of(body, ensemble.tests)
            held = operands.write()
            body.unit.spend(operands.cost)
            if held.name.isidentifier():
                source, parameter = held.name, f"const {held.ctype} {held.name}[]"

            def tester(test: OperandTest) -> tuple[Value, str, str]:
                place, bound = operands.numbered[test]
                return operands.holds(held.at(place), constant(bound)), "", ""

        body.lines += self._describe()
        array, tallies = self._declare_tallies(is_array=True)
        assert array is not None
        exits, lines = self._early_exits(trees, tallies), list[str]()
        for at, tree in enumerate(trees):
            lines += _branches(tree, tester, partial(_additions, tree, tallies))
            if len(lines) >= _LINES_PER_PART or at in exits or at == len(trees) - 1:
                part = body.unit.function("add_trees", f"{parameter}, {self.ctype} {array.name}[]", lines)
                body.lines += [f"{part}({source}, {array.name});", *exits.get(at, [])]
                lines = []
        self.finish(tallies)
        self._hold(array)

    def _early_exits(self, trees: Sequence[ScoringTree], tallies: Sequence[Value]) -> dict[int, list[str]]:
        """Map a tree's position to the early returns that follow it, if the tallies decide the answer."""
        body, nodes, answer = self.body, self.ensemble.nodes, self.body.graph[-1]
        if not (
            self.returns
            and body.unit.form in ("fast", "balanced")
            and answer.op in (Op.AT_LEAST, Op.ARGMAX)
            and sorted(answer.args) == sorted(nodes)
            and not any(body.graph[node].op is not Op.SUM or self.finder.other_terms(node) for node in nodes)
        ):
            return {}
        exits, offsets = defaultdict[int, list[str]](list), self.ensemble.offsets

        def add_exit(at: int, condition: Value, given: int) -> None:
            exits[at] += block(f"if ({condition})", [f"return {body.answer(given)};"])

        if answer.op is Op.AT_LEAST:
            lows, highs = (
                list(accumulate(ends)) for ends in zip(*(tree.span(0) for tree in trees), strict=True)
            )
            for at, (low, high) in enumerate(zip(lows[:-1], highs[:-1], strict=True)):
                enough, hopeless = (answer.values[0] - rest for rest in (lows[-1] - low, highs[-1] - high))
                if offsets[0] + low < enough <= offsets[0] + high:
                    add_exit(at, reaches(tallies[0], constant(enough)), 1)
                if offsets[0] + low < hopeless <= offsets[0] + high:
                    add_exit(at, reaches(tallies[0], constant(hopeless)).negated(), 0)
        elif all(low == offset for (low, _), offset in zip(self.ranges, offsets, strict=True)):
            # Tallies only grow, so a class wins once it has over half of all that the classes can come to.
            so_far = list(accumulate(max(sum(adds.values()) for adds in tree.adds) for tree in trees))
            half = min(offsets) + (sum(offsets) - len(offsets) * min(offsets) + so_far[-1]) // 2
            for at, reached in enumerate(so_far[:-1]):
                for tally, node, offset in zip(tallies, nodes, offsets, strict=True):
                    if offset <= half < min(offset + reached, tally.high):
                        add_exit(at, reaches(tally, constant(half + 1)), answer.args.index(node))
        possible, limit = sorted(exits), _MAX_EXITS if answer.op is Op.AT_LEAST else _MAX_EXITS_OF_VOTES
        body.unit.exits_early |= bool(possible)
        comment = "/* The rest may be unable to change the answer. */"
        return {at: [comment, *exits[at]] for at in possible[:: len(possible) // limit + 1]}


def _sway_per_test(tree: ScoringTree) -> float:
    """Trees that add the most for the tests that they take go first, so that an early exit comes sooner."""
    return max(sum(map(abs, adds.values())) for adds in tree.adds) / (1 + tree.shape.mean_path)


def _additions(tree: ScoringTree, tallies: Sequence[Value], leaf: int) -> list[str]:
    return [
        f"{tallies[at]} {'-' if amount < 0 else '+'}= {abs(amount)};"
        for at, amount in tree.adds[leaf].items()
    ]


def _branches(tree: ScoringTree, tester: _Tester, at_leaf: Callable[[int], list[str]]) -> list[str]:
    """Write a tree as nested `if`s, or a clause as one."""

    def side(test: OperandTest, holds: bool) -> tuple[Value, str]:
        condition, *meanings = tester(test)
        return condition if holds else condition.negated(), meanings[not holds]

    if tree.shape.is_clause:
        conditions, meanings = zip(
            *(side(test, if_false == ~0) for test, _, if_false in tree.shape.splits), strict=True
        )
        head = remarked(f"if ({conjunction(conditions)}) {{", " and ".join(meanings) * all(meanings))
        return [*head, *indented(at_leaf(1)), "}"]

    def nested(to: int) -> tuple[list[str], bool]:
        """Return the lines, and whether they are an `if` with a last `else`, which may follow an `else`."""
        if to < 0:
            return at_leaf(~to), False
        test, if_true, if_false = tree.shape.splits[to]
        sides = [(False, *nested(if_false)), (True, *nested(if_true))]
        # A leaf goes first, so that the other branch can be an `else if`. An empty branch is left out.
        (holds, first, _), (_, second, is_chain) = sorted(sides, key=lambda side: (not side[1], side[2]))
        if not first:
            return [], False
        condition, meaning = side(test, holds)
        lines = [*remarked(f"if ({condition}) {{", meaning), *indented(first)]
        if is_chain and second[0].startswith("if"):
            return [*lines, f"}} else {second[0]}", *second[1:]], True
        return [*lines, *(["} else {", *indented(second)] if second else []), "}"], bool(second)

    return nested(0)[0]


def _masks(body: FunctionBody, ensemble: AdditiveEnsemble, operands: Operands) -> TreeWalk | None:
    """Plan to evaluate the clauses 32 at a time, or return None if they have too many operands.

    The loop visits only the true clauses. It finds each set bit by a de Bruijn multiplication, so the table
    of votes is stored in that order.
    """
    unit, bounds = body.unit, defaultdict[int, list[int]](list)
    for operand, bound in sorted(set(operands.numbered.values())):
        bounds[operand].append(bound)
    votes = [(tree, tally) for tree in ensemble.trees for tally in tree.tallies]
    words, rows = -(-len(votes) // 32), sum(len(its) + 1 for its in bounds.values())
    if operands.of_bits or len(bounds) > _MAX_MASKED_OPERANDS or 32 * words * rows > _MAX_MASK_BITS:
        return None

    # operand -> [how many of its bounds it reaches, vote]
    kept = {at: np.tile(np.arange(32 * words) < len(votes), (len(its) + 1, 1)) for at, its in bounds.items()}
    records = [(votes[0][1], votes[0][0].adds[1][votes[0][1]])] * 32 * words
    for vote, (tree, tally) in enumerate(votes):
        for test, _, if_false in tree.shape.splits:
            operand, bound = operands.numbered[test]
            reached = bounds[operand].index(bound) + 1
            kept[operand][slice(reached) if if_false == ~0 else slice(reached, None), vote] = False
        records[vote // 32 * 32 + ((_DE_BRUIJN << vote % 32) % 2**32 >> 27)] = tally, tree.adds[1][tally]
    true_votes = sum(2.0 ** -min(len(tree.shape.splits), 4) for tree, _ in votes)
    table = PackedTable.of_rows(unit, "vote", "tally amount", records, true_votes)

    def write(source: Array, names: Names, add_to: Callable[[Value, Value], str]) -> list[str]:
        lines, masks = ["/* Each operand's value picks a mask of the rules that it leaves true. */"], []
        for operand, its_masks in kept.items():
            entries = np.packbits(its_masks, bitorder="little").view("<u4").tolist()
            row = names.fresh(f"masks_of_{operand}")
            lines.append(f"const unsigned {row} = {_bounds_reached(source.at(operand), bounds[operand])};")
            masks.append(unit.table("rule_masks", entries, ctype="uint32_t", columns=words).at(row, "word"))
        steps, vote = table.load(
            "at", names, "The votes of each 32 rules, in the order of a de Bruijn sequence."
        )
        steps = [
            f"const uint32_t hashed = (held & (~held + 1u)) * {_DE_BRUIJN:#x}u; /* of the lowest set bit */",
            f"const {unsigned_type(32 * words)} at = (32u * word) + (unsigned)(hashed >> 27);",
            *steps,
            add_to(vote["tally"], vote["amount"]),
            "held &= held - 1u;",
        ]
        held = [f"uint32_t held = {masks[0]};", *(f"held &= {mask};" for mask in masks[1:])]
        return [*lines, *loop("word", words, [*held, *block("while (held != 0u)", steps)])]

    searches = sum(len(its).bit_length() for its in bounds.values())
    code = unit.code(
        50 + 8 * rows + 8 * len(bounds), 3.5 * searches + words * (4 * len(bounds) + 6) + 16 * true_votes
    )
    return TreeWalk(code.plus(table.cost, CodeCost(4 * words * rows)), write)


def _bounds_reached(value: Value, bounds: Sequence[int], passed: int = 0) -> Value:
    """Write a binary search that counts the bounds which a value reaches."""
    if not bounds:
        return constant(passed, "unsigned")
    middle = len(bounds) // 2
    below = _bounds_reached(value, bounds[:middle], passed)
    above = _bounds_reached(value, bounds[middle + 1 :], passed + middle + 1)
    return choice(reaches(value, constant(bounds[middle])).negated(), below, above)
