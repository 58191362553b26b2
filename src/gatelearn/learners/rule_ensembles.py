"""Compress trees or clauses into a few weighted rules, which are fitted to the model's own class scores.

Each path from the root of a tree is a *rule*, an AND of conditions, and the ensemble is a weighted sum of all
its rules (Friedman and Popescu 2008). Few of them are needed to give nearly the same answers:

1. There is one *term*, a rule that counts for one class, for each split. Their weights are fitted.
2. Backward elimination drops the terms that gain least for their gates, once the others have made up for them
   (Hassibi and Stork 1993). Its stages are the size path.
3. The weights are rounded in turn to few binary digits, and each error is passed on to those still unrounded.
4. Rules of one weight that hold on no row together are ORed, so that they share one input of the adder.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.graph import Graph, GraphBuilder, Op, as_comparison
from gatelearn.ir.interpreter import Interpreter
from gatelearn.learners.cuts import ADDER_GATES, Integers
from gatelearn.learners.dense.network import Reals
from gatelearn.learners.dense.training import softmax
from gatelearn.learners.distillation import DistilledModel, TransferSet
from gatelearn.tables.cells import counted

Singles = NDArray[np.float32]
Rule = frozenset[int]  # of literals, each `2 * node + inverted` in the teacher's graph

_MAX_SPLITS, _MAX_TERMS = 6000, 1600
_MANY_TERMS = 700  # A fit takes time in the square of their number, so more than this are dropped fast.
_FAST_SHRINKAGE, _SHRINKAGE = 0.72, 0.92  # between the numbers of terms of two stages
_RIDGE = 4e-6  # per row
_MAX_BACKTRACKS = 8
_GATES_PER_NODE = 2.5
_CONDITION_COST, _LITERAL_COST = 0.8, 0.08  # relative to a term: a comparator, and one input of a rule's AND
_UNITS_PER_WEIGHT = (2.5, 4.0, 6.0)  # The median weight is rounded to about each of these.
_DIGIT_PRICE = 0.35  # of a second binary digit in a weight, relative to the last term that was dropped


class SplitRules(NamedTuple):
    """The rules of a split's two branches, or the one of a clause, and the class for which they count."""

    label: int
    rules: list[Rule]


def rule_students(
    teacher: Graph, rows: TransferSet, share: float, for_gates: bool
) -> Iterator[list[DistilledModel]]:
    """Yield ensembles of ever fewer rules, each at several precisions, from one well within `share` down."""
    if not (splits := splits_of(teacher, rows.task.n_classes)):
        return
    ensemble = _RuleEnsemble(teacher, rows, splits)
    while ensemble.n_terms:
        is_far, is_large = ensemble.changed_share < share / 4, ensemble.n_terms > _MANY_TERMS
        if not (is_far and is_large):
            precisions = _UNITS_PER_WEIGHT[-1:] if is_far or is_large else _UNITS_PER_WEIGHT
            yield [ensemble.rounded(units, for_gates) for units in precisions]
        ensemble.prune(int((_FAST_SHRINKAGE if is_far or is_large else _SHRINKAGE) * ensemble.n_terms))


def splits_of(graph: Graph, n_classes: int) -> list[SplitRules]:
    """Return the ANDs that a graph's scores add up, and the splits of its trees, level by level."""
    last = graph[-1]
    scores = {Op.ARGMAX: list(enumerate(last.args)), Op.AT_LEAST: [(1, at) for at in last.args]}
    level = [(label, at, Rule()) for label, at in scores.get(last.op, [(n_classes - 1, len(graph) - 1)])]
    splits: list[SplitRules] = []
    while level and len(splits) < _MAX_SPLITS:
        below: list[tuple[int, int, Rule]] = []
        for label, at, path in list(dict.fromkeys(level))[:_MAX_SPLITS]:
            op, args = graph[at][:2]
            if op is Op.SELECT:
                sides = [_tightest(graph, path | {2 * args[0] + inverted}) for inverted in (0, 1)]
                splits.append(SplitRules(label, sides))
                below += zip((label, label), args[1:], sides, strict=True)
            elif op is Op.ALL:
                splits.append(SplitRules(label, [path | {2 * arg for arg in args}]))
            elif op in (Op.SUM, Op.LOOKUP, Op.NOT):
                below += ((label, arg, path) for arg in args)
        level = below
    return [split for split in splits if split.label < n_classes][:_MAX_SPLITS]


def _tightest(graph: Graph, rule: Rule) -> Rule:
    """Drop each comparison that another of the rule implies."""
    kept: dict[tuple[int, bool | None], tuple[int, int]] = {}
    for literal in rule:
        if test := as_comparison(graph, literal >> 1):
            is_floor = test.reached != bool(literal & 1)
            own = test.bound if is_floor else -test.bound, literal
            kept[test.operand, is_floor] = max(kept.get((test.operand, is_floor), own), own)
        else:
            kept[literal, None] = 0, literal
    return Rule(literal for _, literal in kept.values())


class _RuleEnsemble:
    """Terms with real weights. The first are the classes' offsets, whose rule is empty, and these stay."""

    def __init__(self, teacher: Graph, rows: TransferSet, splits: list[SplitRules]) -> None:
        self._teacher, self._task = teacher, rows.task
        self._targets = rows.probabilities.T.astype(np.float32)  # [class, row]
        self._shares = (rows.task.weights / rows.task.weights.sum()).astype(np.float32)
        nodes = sorted({literal >> 1 for split in splits for rule in split.rules for literal in rule})
        points = rows.task.points
        evaluate, step = Interpreter(teacher, nodes), 8 * (1 + 2**19 // len(nodes))
        packed = [
            np.packbits(evaluate(points[at : at + step]).T > 0, 1) for at in range(0, len(points), step)
        ]
        self._conditions = dict(zip(nodes, np.hstack(packed), strict=True))
        self._offsets = n_classes = rows.task.n_classes
        # One branch of each split spans the trees. The rarer one is the easier to do without.
        rarer = ((min(rules, key=self._support), label) for label, rules in splits)
        terms = [term for term in dict.fromkeys(rarer) if self._support(term[0])][:_MAX_TERMS]
        self._rules = [Rule()] * n_classes + [rule for rule, _ in terms]
        self._classes = np.array([*range(n_classes), *(label for _, label in terms)])
        self._weights, self._price = np.zeros(len(self._rules)), 0.0
        self._fit()

    @property
    def n_terms(self) -> int:
        return len(self._rules) - self._offsets

    @property
    def changed_share(self) -> float:
        """The share of the training rows whose answer is not the teacher's."""
        return float(self._shares @ (self._probabilities.argmax(axis=0) != self._task.classes))

    def prune(self, count: int) -> None:
        """Drop terms until `count` are left, and fit the weights again."""
        eliminator = _WeightEliminator(self._inverse, self._weights)
        uses = Counter(literal >> 1 for rule in self._rules for literal in rule)
        costs = self._costs(uses)
        for dropped in range(self.n_terms - count):
            if dropped % 8 == 7:
                costs = self._costs(uses)
            losses = np.where(
                eliminator.is_free, eliminator.weights**2 / eliminator.variances / costs, np.inf
            )
            at = self._offsets + int(losses[self._offsets :].argmin())
            self._price = float(losses[at])
            eliminator.fix(at, 0)
            uses.subtract(literal >> 1 for literal in self._rules[at])
        kept = eliminator.is_free
        self._rules = [rule for rule, stays in zip(self._rules, kept, strict=True) if stays]
        self._classes, self._weights = self._classes[kept], eliminator.weights[kept]
        self._fit()

    def rounded(self, units: float, merges: bool) -> DistilledModel:
        """Round the weights, the median to about so many `units`, and build the graph."""
        builder = GraphBuilder(self._task.box)
        literal = partial(_copied_literal, self._teacher, builder, {})
        whole = self._whole_weights(units).tolist()
        columns: defaultdict[tuple[int, int], list[Rule]] = defaultdict(list)
        for rule, label, weight in list(zip(self._rules, self._classes.tolist(), whole, strict=True))[
            self._offsets :
        ]:
            for part in _powers_of_two(weight) if merges or not weight else [weight]:
                columns[label, part].append(rule)
        terms: list[list[tuple[int, int]]] = [[] for _ in range(self._offsets)]
        for (label, weight), rules in columns.items():
            for group in self._exclusive_groups(rules) if merges else ([rule] for rule in rules):
                fails = [builder.invert(builder.all_of(map(literal, sorted(rule)))) for rule in group]
                terms[label].append((weight, builder.invert(builder.all_of(fails))))
        graph = builder.finish(builder.argmax(list(map(builder.sum, terms, whole))))
        count = len({rule for rules in columns.values() for rule in rules})
        gates = _GATES_PER_NODE * len(graph) + ADDER_GATES * sum(map(len, terms))
        return DistilledModel(graph, gates, counted(count, "weighted rule"))

    def _whole_weights(self, units: float) -> Integers:
        """Round the largest weights first, each to one binary digit unless more are worth their gates."""
        sizes = np.abs(self._weights[self._offsets :])
        unit = float(np.median(sizes)) / units + 1e-9 if len(sizes) else 1e-3
        eliminator = _WeightEliminator(self._inverse, self._weights / unit)
        for at in (self._offsets + np.argsort(-sizes, kind="stable")).tolist():
            weight, price = (
                eliminator.weights[at],
                _DIGIT_PRICE * self._price / unit**2 * eliminator.variances[at],
            )
            power = 1 << max(0, int(abs(weight)).bit_length() - 1)
            options = (0, power, 2 * power, power + power // 2, round(abs(weight)))
            size = min(options, key=lambda size: (size - abs(weight)) ** 2 + price * size.bit_count())
            eliminator.fix(at, size if weight > 0 else -size)
        # Only the differences between the offsets matter.
        eliminator.weights[: self._offsets] -= eliminator.weights[0]
        for at in range(self._offsets):
            eliminator.fix(at, round(eliminator.weights[at]))
        return np.rint(eliminator.weights).astype(np.int64)

    def _exclusive_groups(self, rules: list[Rule]) -> list[list[Rule]]:
        """Colour the rules greedily, so that no two of a group hold on the same training row."""
        masks = {rule: int.from_bytes(self._bits(rule).tobytes()) for rule in rules}
        groups: list[list[Rule]] = []
        covered: list[int] = []
        for rule in sorted(rules, key=lambda rule: -masks[rule].bit_count()):
            at = next((at for at, mask in enumerate(covered) if not mask & masks[rule]), len(groups))
            if at == len(groups):
                groups.append([])
                covered.append(0)
            groups[at].append(rule)
            covered[at] |= masks[rule]
        return groups

    def _fit(self) -> None:
        """Take a damped Newton step, and keep the inverse of its Hessian.

        Weights of 0 are first fitted to the teacher's scores, by least squares.
        """
        table, members = self._table(self._rules), self._members
        if not self._weights.any():
            centred = self._targets * (
                np.log(self._targets) - (self._targets * np.log(self._targets)).sum(axis=0)
            )
            moments = (table @ (centred * self._shares).T)[members.T]
            self._weights = np.linalg.solve(self._hessian(table, members, self._targets), moments)
        loss, probabilities = self._loss(table, self._weights)
        errors = table @ ((probabilities - self._targets) * self._shares).T
        self._inverse = np.linalg.inv(self._hessian(table, members, probabilities))
        move = -self._inverse @ (errors[members.T] + _RIDGE * self._weights)
        for _ in range(_MAX_BACKTRACKS):
            if (tried := self._loss(table, self._weights + move))[0] < loss:
                self._weights, probabilities = self._weights + move, tried[1]
                break
            move /= 3
        self._probabilities = probabilities

    @property
    def _members(self) -> NDArray[np.bool_]:
        """Whether each term counts for each class, with shape [class, term]."""
        return self._classes == np.arange(self._offsets)[:, None]

    def _scores(self, table: Singles, weights: Reals) -> Singles:
        return (self._members * weights).astype(np.float32) @ table

    def _loss(self, table: Singles, weights: Reals) -> tuple[float, Singles]:
        """Return the penalised cross-entropy, and the probabilities."""
        probabilities, log_totals = softmax(scores := self._scores(table, weights))
        losses = (log_totals - (scores * self._targets).sum(axis=0)).astype(np.float64)
        return float(losses @ self._shares + _RIDGE / 2 * weights @ weights), probabilities

    def _hessian(self, table: Singles, members: NDArray[np.bool_], probabilities: Singles) -> Reals:
        """Sum over each pair of classes, on the few rows at which both are likely."""
        hessian, terms = _RIDGE * np.eye(len(table)), list(map(np.flatnonzero, members))
        for second in range(1, self._offsets):
            products = probabilities[:second] * probabilities[second]
            for first in np.flatnonzero(products.max(axis=1) > 1e-3).tolist():
                rows, pair = np.flatnonzero(products[first] > 1e-3), np.append(terms[first], terms[second])
                scaled = table[pair].take(rows, 1) * np.sqrt(products[first, rows] * self._shares[rows])
                scaled[len(terms[first]) :] *= -1
                hessian[np.ix_(pair, pair)] += scaled @ scaled.T
        return hessian

    def _bits(self, rule: Rule) -> NDArray[np.uint8]:
        """Return where a rule holds, packed."""
        bits = np.full((len(self._shares) + 7) // 8, 255, np.uint8)
        for literal in rule:
            bits &= ~self._conditions[literal >> 1] if literal & 1 else self._conditions[literal >> 1]
        return bits

    def _table(self, rules: list[Rule]) -> Singles:
        """Return where the rules hold, with shape [rule, row]."""
        packed = np.array(list(map(self._bits, rules)))
        return np.unpackbits(packed, axis=1, count=len(self._shares)).astype(np.float32)

    def _support(self, rule: Rule) -> int:
        return int(np.bitwise_count(self._bits(rule)).sum())

    def _costs(self, uses: Counter[int]) -> Reals:
        """Return what each term costs, with its share of the comparators that others use too."""
        shares = {node: _LITERAL_COST + _CONDITION_COST / max(1, count) for node, count in uses.items()}
        return np.array([1 + sum(shares[literal >> 1] for literal in rule) for rule in self._rules])


class _WeightEliminator:
    """Fixes the weights of a quadratic loss one by one, and moves the free ones to their new optimum."""

    def __init__(self, inverse_hessian: NDArray[np.floating], weights: Reals) -> None:
        self.weights, self.variances = weights.copy(), inverse_hessian.diagonal().clip(1e-12)
        self.is_free = np.ones(len(weights), bool)
        # The inverse is downdated lazily, by a Cholesky factor with a row for each fixed weight.
        self._inverse, self._factor, self._fixed = inverse_hessian, np.empty(inverse_hessian.shape), 0

    def fix(self, at: int, value: float) -> None:
        done = self._factor[: self._fixed]
        column = (self._inverse[at] - done[:, at] @ done) * self.is_free
        pivot = max(column[at], 1e-12)
        self.weights += column * ((value - self.weights[at]) / pivot)
        self.variances = (self.variances - column**2 / pivot).clip(1e-12)
        self._factor[self._fixed] = column / pivot**0.5
        self.weights[at], self.is_free[at], self._fixed = value, False, self._fixed + 1


def _powers_of_two(weight: int) -> list[int]:
    sign, size = (1, weight) if weight > 0 else (-1, -weight)
    return [sign << place for place in range(size.bit_length()) if size >> place & 1]


def _copied_literal(graph: Graph, builder: GraphBuilder, copies: dict[int, int], literal: int) -> int:
    """Add a node of `graph` to the builder, with all that it depends on."""
    needed, pending = set(), [literal >> 1]
    while pending:
        if (at := pending.pop()) not in copies and at not in needed:
            needed.add(at)
            pending += graph[at].args
    for at in sorted(needed):
        copies[at] = builder.copy(graph[at], [copies[arg] for arg in graph[at].args])
    return builder.invert(copies[literal >> 1]) if literal & 1 else copies[literal >> 1]
