"""Give a searched classifier an operating point: scores in log-odds, a limit on false alarms, and "unsure".

The scores are read off the model's graph, whatever its family. Their unit is found on held-out rows, by
temperature scaling (Guo et al. 2017). A model that is refitted has no such rows, so it gets the unit at which
its scores on its training rows spread as widely, in log-odds, as those of the folds' models on theirs.

An *alarm* is any answer but the normal class, and it is made rarer or commoner by a bias on that class's
score. The rate holds only for the model whose held-out rows set the bias, so that one is never refitted.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.ir.box import Box, Points
from gatelearn.ir.circuit import Circuit, word_level_circuit
from gatelearn.ir.graph import Graph, GraphBuilder, Op, selects_under
from gatelearn.ir.interpreter import Interpreter
from gatelearn.ir.outputs import UNSURE, scores_of, with_reject
from gatelearn.ir.provenance import Provenance
from gatelearn.learners.task import CandidateModel, Task
from gatelearn.model_search.objectives import Classification, Losses, Outputs, highest_allowed

ScoreTable = NDArray[np.int64]  # [row, class]

_LEAF_STEPS = 4  # of a tree's scores, for a factor of e in the odds
_MAX_LEAF_ROWS, _MAX_SCALING_CELLS = 20_000, 20_000
_MAX_SPREAD_ROWS = 500
_BISECTIONS = 9


@dataclass(frozen=True, eq=False)
class ScoredModel:
    """A classifier as a graph that ends in a vector of class scores, with its operating point."""

    model: CandidateModel
    box: Box
    scores: Graph
    unit: float = 1.0  # the log-odds that a score of 1 is worth
    biases: tuple[int, ...] = ()  # [class]
    lead: int = 0  # a smaller one is unsure
    growth: float = 1.0  # of the model's size, where scores had to be added
    spread: float = 0.0  # the deviation of a training row's scores, as a root mean square over those rows

    @property
    def gates(self) -> int:
        return round(self.growth * self.model.gates)

    @property
    def flash(self) -> int | None:
        return (flash := getattr(self.model, "flash", None)) and round(self.growth * flash)

    @property
    def summary(self) -> str:
        return self.model.summary

    def class_scores(self, points: Points) -> ScoreTable:
        return Interpreter(self.scores)(points) + (self.biases or 0)

    def predict(self, points: Points) -> Outputs:
        scores = self.class_scores(points)
        second, best = np.partition(scores, -2, axis=1)[:, -2:].T
        return np.where(best - second < self.lead, scores.shape[1], scores.argmax(axis=1))

    def graph(self, box: Box) -> Graph:
        builder = GraphBuilder(box)
        nodes = builder.embed_all(self.scores[:-1], list(map(builder.input, range(len(box)))))
        pairs = zip(self.scores[-1].args, self.biases, strict=True)
        graph = builder.finish(builder.argmax([builder.sum([(1, nodes[at])], bias) for at, bias in pairs]))
        return with_reject(graph, box, self.lead, len(self.biases)) if self.lead else graph


@dataclass(frozen=True, eq=False)
class OperatingPoint(Classification):
    """The weighted accuracy of a classifier with scores, or with the metric "recall" that on faults alone.

    By Chow's rule, an unsure answer loses what an answer at the lead `reject` is expected to. That alone
    would let a tiny model that is never sure come close to the best, so it is averaged with the loss of the
    class that leads. For recall, a fault that gets "unsure" is missed, as it raises no alarm.
    """

    normal: int = 0  # the class that is no alarm
    false_alarms: float | None = None
    gives_scores: bool = False
    reject: float | None = None
    takes_rules = shrinks = False

    def __post_init__(self) -> None:
        if self.reject is not None and UNSURE in self.labels.tolist():
            raise InputError(
                f"reject adds the answer {UNSURE!r}, which is a label already; rename that class"
            )

    @property
    def refits(self) -> bool:
        return self.false_alarms is None

    def validation_rows(self, train: Task, held_out: Task) -> Task:
        if self.metric != "recall":
            return held_out
        # The threshold settles what the normal rows lose, so they only break ties.
        return replace(
            held_out, weights=held_out.weights * np.where(held_out.classes == self.normal, 1e-3, 1)
        )

    def tuned(self, model: CandidateModel, train: Task, held_out: Task) -> CandidateModel:
        scored = _with_scores(model, train)
        scores = scored.class_scores(held_out.points)
        biases = [0] * train.n_classes
        if self.false_alarms is not None:
            biases[self.normal] = self._bias(scores, held_out, self.false_alarms)
        else:
            own = scored.class_scores(train.points[:: 1 + len(train.points) // _MAX_SPREAD_ROWS])
            scored = replace(scored, spread=math.sqrt(own.var(axis=1).mean()))
        unit = _log_odds_unit(scores, held_out.classes, train)
        return self._with_unit(replace(scored, biases=tuple(biases)), unit)

    def level(
        self, models: Sequence[CandidateModel], outputs: Sequence[Outputs], folds: Sequence[Task]
    ) -> float | None:
        """Return the median spread of the folds' scores, in log-odds."""
        spreads = [own.unit * own.spread for own in map(_as_scored, models) if own.spread]
        return float(np.median(spreads)) if spreads else None

    def at_level(self, model: CandidateModel, level: float) -> CandidateModel:
        scored = _as_scored(model)
        return self._with_unit(scored, level / scored.spread) if scored.spread else scored

    def _with_unit(self, scored: ScoredModel, unit: float) -> ScoredModel:
        """Set the unit, to three digits, and the lead that `reject` then comes to."""
        scored = replace(scored, unit=float(f"{unit:.3g}"), lead=0)
        is_binary = len(scored.biases) == 2
        if self.reject is None or (is_binary and scored.graph(scored.box)[-1].op is Op.CONSTANT):
            return scored
        return replace(scored, lead=math.ceil(self.reject / scored.unit - 1e-9))

    def losses(self, model: CandidateModel, outputs: Outputs, held_out: Task) -> Losses:
        wrong, unsure = outputs != held_out.classes, outputs == len(self.labels)
        if self.reject is None or self.metric == "recall" or not unsure.any():
            return wrong
        guesses = _as_scored(model).class_scores(held_out.points[unsure]).argmax(axis=1)
        doubt, losses = 1 / (1 + math.exp(min(self.reject, 30))), wrong.astype(np.float32)
        losses[unsure] = (doubt + (guesses != held_out.classes[unsure])) / 2
        return losses

    def threshold_rows(self, folds: Sequence[Task]) -> tuple[int, float] | None:
        rows = int((folds[-1].classes == self.normal).sum())
        return None if self.false_alarms is None else (rows, self.false_alarms)

    def circuit(self, model: CandidateModel, box: Box, provenance: Provenance) -> Circuit:
        graph, labels = model.graph(box), self.labels
        if (scores := scores_of(graph, _as_scored(model).unit)) is None or graph[-1].low == graph[-1].high:
            raise InputError(
                "no model was found that gives more than one answer at this operating point; "
                "lower --reject, or allow more --false-alarms"
            )
        if self.reject is not None:
            labels = np.array([*labels.tolist(), UNSURE], object)
        provenance = replace(provenance, scores=self.gives_scores, reject=self.reject)
        return word_level_circuit(box, labels, graph, provenance, scores if self.gives_scores else None)

    def _bias(self, scores: ScoreTable, held_out: Task, false_alarms: float) -> int:
        """Return the bias of the normal class that loses least, of those that keep to the rate."""
        leads, suspects = _alarm_leads(scores, self.normal)
        is_normal = held_out.classes == self.normal
        # A row raises an alarm if its lead is over the bias, or equal to it and its class comes first.
        leads = leads + (suspects < self.normal)
        least = int(highest_allowed(leads[is_normal], false_alarms)) if is_normal.any() else 0
        if self.metric == "recall":
            return least
        biases, places = np.unique(np.append(leads, least).clip(min=least), return_inverse=True)
        gains = held_out.weights * ((suspects == held_out.classes) * 1.0 - is_normal)
        best = int(np.cumsum(np.bincount(places[:-1], gains, len(biases))).argmin())
        # Every bias up to the next lead is as good, and the middle is safest.
        return int(biases[best] + biases[min(best + 1, len(biases) - 1)]) // 2


def alarm_scores(circuit: Circuit, X: Any, normal: Any) -> tuple[NDArray[np.int64], int]:
    """Return each row's integer alarm score, and the least one that is an alarm, as the C has them.

    For classes, the score is the lead of the best other class over `normal`. A tie may be an alarm too.
    """
    scores = circuit.evaluate_scores(circuit.box.quantize(X))
    if circuit.top_feature is not None:
        return scores[:, 0], circuit.graph[-1].values[0]
    normal_class = np.asarray(circuit.labels).tolist().index(normal)
    if scores.shape[1] == 1:
        scores = np.insert(scores, 0, 0, axis=1)
    return _alarm_leads(scores, normal_class)[0], int(normal_class < scores.shape[1] - 1)


def _as_scored(model: CandidateModel) -> ScoredModel:
    assert isinstance(model, ScoredModel)
    return model


def _alarm_leads(scores: ScoreTable, normal: int) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
    """Return the lead of the best class other than the normal one, and that class."""
    others = np.delete(scores, normal, axis=1)
    suspects = others.argmax(axis=1)
    return others.max(axis=1) - scores[:, normal], suspects + (suspects >= normal)


def _with_scores(model: CandidateModel, train: Task) -> ScoredModel:
    """Take the scores that a model's graph compares. A model without any gets them from its training rows."""
    graph, builder = model.graph(train.box), GraphBuilder(train.box)
    nodes = builder.embed_all(graph, list(map(builder.input, range(len(train.box)))))
    last = graph[-1]
    if last.op is Op.ARGMAX and len(last.args) == train.n_classes:
        return ScoredModel(model, train.box, builder.finish_all([nodes[at] for at in last.args]))
    if last.op is Op.AT_LEAST and train.n_classes == 2:
        # The boundary lies halfway between two whole numbers, and that must be a log-odds of 0.
        lead = builder.weighted([(2, nodes[last.args[0]])], 1 - 2 * last.values[0])
        return ScoredModel(model, train.box, builder.finish_all([builder.constant(0), lead]))
    scores = _leaf_scores(graph, builder, nodes, train)
    return ScoredModel(model, train.box, builder.finish_all(scores), growth=1 + 0.25 * train.n_classes)


def _leaf_scores(graph: Graph, builder: GraphBuilder, nodes: list[int], train: Task) -> list[int]:
    """Put in each leaf of a tree or decision diagram the log-odds of the training rows that reach it.

    A leaf that is no constant, such as the whole graph of another kind of model, has them for each answer.
    """
    root, n_classes = len(graph) - 1, train.n_classes
    selects, leaves = selects_under(graph, root)
    train = train.part(np.arange(0, len(train.points), 1 + len(train.points) // _MAX_LEAF_ROWS))
    watched = sorted({*leaves, *(graph[at].args[0] for at in selects)})
    values = dict(zip(watched, Interpreter(graph, watched)(train.points).T, strict=True))
    totals = np.bincount(train.classes, train.weights, n_classes) + 1e-3
    prior = totals / totals.sum() * n_classes / 2

    table: list[list[float]] = []  # [leaf, class]

    def leaf(at: int, rows: NDArray[np.intp]) -> int:
        """Return the lead of the second of two classes, or else a row of the table, so the tree is one."""
        low, answers = graph[at].low, graph[at].high - graph[at].low + 1
        cells = (values[at][rows] - low) * n_classes + train.classes[rows]
        counts = np.bincount(cells, train.weights[rows], answers * n_classes).reshape(answers, n_classes)
        odds = _LEAF_STEPS * np.log(counts + prior)
        if n_classes == 2:
            return builder.lookup(nodes[at], np.rint(odds[:, 1] - odds[:, 0]).tolist(), low)
        table.extend(np.rint(odds - odds.max(axis=1, keepdims=True)).tolist())
        return builder.sum([(1, nodes[at])], len(table) - answers - low)

    arrivals = {at: [np.zeros(0, np.intp)] for at in selects} | {root: [np.arange(len(train.points))]}
    made: dict[tuple[int, int], int] = {}  # by select, and by the value of its condition
    for at in selects:
        condition, if_true, if_false = graph[at].args
        rows = np.concatenate(arrivals.pop(at))
        for bit, branch in enumerate((if_false, if_true)):
            if branch in arrivals:
                arrivals[branch].append(rows[values[condition][rows] == bit])
            else:
                made[at, bit] = leaf(branch, rows[values[condition][rows] == bit])
    copies = {} if selects else {root: leaf(root, np.arange(len(train.points)))}
    for at in reversed(selects):
        condition, if_true, if_false = graph[at].args
        sides = (
            copies[own] if own in copies else made[at, bit] for bit, own in ((1, if_true), (0, if_false))
        )
        copies[at] = builder.select(nodes[condition], *sides)
    if n_classes == 2:
        return [builder.constant(0), copies[root]]
    return [builder.lookup(copies[root], column) for column in np.transpose(table).tolist()]


def _log_odds_unit(scores: ScoreTable, classes: NDArray[np.int64], train: Task) -> float:
    """Return the factor at which a softmax of the scores fits the classes best.

    Rows are weighted as in training. Labels are smoothed by one row's worth, so that the factor is finite.
    """
    every = 1 + scores.size // _MAX_SCALING_CELLS
    gaps, classes = (scores - scores.max(axis=1, keepdims=True))[::every].astype(np.float64), classes[::every]
    sizes = np.bincount(train.classes, minlength=train.n_classes)
    weights = ((np.bincount(train.classes, train.weights, train.n_classes) + 1e-9) / sizes.clip(min=1))[
        classes
    ]
    smoothing = 1 / (len(gaps) + 2)
    target = weights @ ((1 - smoothing) * gaps[np.arange(len(gaps)), classes] + smoothing * gaps.mean(axis=1))
    # The mean gap that the softmax expects rises with the factor, so bisection finds it.
    low, high = np.log(np.array([1e-2, 1e3]) / (1 - gaps.mean()))
    for _ in range(_BISECTIONS):
        odds = np.exp(math.exp(middle := (low + high) / 2) * gaps)
        expected = weights @ ((odds * gaps).sum(axis=1) / odds.sum(axis=1))
        low, high = (middle, high) if expected < target else (low, middle)
    return math.exp(high)
