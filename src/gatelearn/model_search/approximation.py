"""Find the smallest circuit that changes at most a share of a compiled model's answers.

1. The rows are split at random. The smaller part tunes, and the rest is kept to confirm.
2. Students of several kinds are made: the same translation with narrower numbers, a few of the model's own
   rules, and trees and networks that learn from points near the tuning rows. Other such points rank them.
3. They are tested on the confirming rows, the most faithful first, until one fails. The order is fixed before
   those rows are seen, so however many are tested, the risk of confirming any wrongly is that of one test
   (fixed-sequence testing, as in Angelopoulos et al. 2021).
4. The smallest few that passed are synthesised and measured, and the smallest of those is kept.

A model answers its own training rows more surely than new ones, and a student then agrees with it there too
easily. So a student must keep to the share on jittered copies of the confirming rows as well.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from gatelearn.backends import Style
from gatelearn.backends.c.source import estimate as estimate_c
from gatelearn.frontends import routes
from gatelearn.frontends.plan import Unsupported
from gatelearn.frontends.reference import Reference, disagrees
from gatelearn.frontends.registry import Planner
from gatelearn.ir.box import Points
from gatelearn.ir.circuit import APPROXIMATE, Circuit, word_level_circuit
from gatelearn.ir.graph import Graph
from gatelearn.ir.interpreter import Interpreter
from gatelearn.ir.layers import multiplications
from gatelearn.ir.outputs import Scale, rows_differ
from gatelearn.ir.provenance import Provenance
from gatelearn.learners import distillation
from gatelearn.learners.distillation import DistilledModel, jittered
from gatelearn.learners.rule_ensembles import rule_students
from gatelearn.model_search.budget import Budget
from gatelearn.model_search.pareto import pareto_front
from gatelearn.model_search.synthesis import Attach
from gatelearn.runtime.progress import ProgressCallback
from gatelearn.verification.approximation import confirms, rows_to_confirm

_TUNING_SHARE, _MIN_TUNING_ROWS, _MAX_TUNING_ROWS = 0.3, 30, 20_000
_TEACHING_SHARE = 0.8  # of the tuning rows. All of them rank, so a student that only memorises falls back.
# Jittered points, unless the model is slow to run: those that are labelled, kept to teach, and compared on.
_LABELLED, _TRANSFER_ROWS, _COMPARED, _MIN_POINTS = 160_000, 16_000, 24_000, 4000
_MAX_OPERATIONS, _MAX_CELLS = 6e8, 1.2e7  # for the labelled points
_TEACHING_SPREAD, _COMPARING_SPREAD = 0.7, 0.5
_HIDDEN_UNITS, _WIDE = (0, 16), 48
_MAX_CLASSES, _MAX_DOUBLINGS = 64, 16

# These are in units of the share that may change.
_SURE, _WORTH_TESTING, _HOPELESS = 0.35, 1.1, 1.4
_MAX_LOST, _FEW_POINTS = 0.25, 20  # A class keeps all but this share of its points, if it has so many.
_OTHER_KIND = 1.5  # Rough sizes of different kinds of student compare only to within this ratio.
_MAX_SYNTHESISED = 3


class _Candidate(NamedTuple):
    circuit: Circuit  # without gates
    kind: int
    summary: str
    changed: float  # the share of the ranking points
    size: float  # unoptimised gates, or estimated flash


class _Answered(NamedTuple):
    """Points, with the exact circuit's outputs."""

    points: Points
    outputs: NDArray[np.int64]

    def differs(self, graph: Graph) -> NDArray[np.bool_]:
        return rows_differ(Interpreter(graph)(self.points), self.outputs)


def rows_needed(share: float) -> int:
    """Return the fewest rows of data with which a share can be tuned for and confirmed."""
    return rows_to_confirm(share) + _MIN_TUNING_ROWS


@dataclass(frozen=True, eq=False)
class Approximator:
    """Searches for students of `exact`, the circuit that `planner` made. `attach` adds a signal's stream."""

    exact: Circuit
    planner: Planner
    reference: Reference
    share: float
    budget: Budget
    style: Style
    attach: Attach
    progress: ProgressCallback

    def run(self) -> Circuit | None:
        """Return the smallest confirmed student, or None if there is none that may beat the exact circuit."""
        points, generator = self.exact.box.quantize(self.reference.readings), np.random.default_rng(0)
        count = max(_MIN_TUNING_ROWS, round(_TUNING_SHARE * len(points)))
        count = min(count, _MAX_TUNING_ROWS, len(points) - rows_to_confirm(self.share))
        tuning, confirming = np.split(generator.permutation(len(points)), [count])
        distinct = np.unique(points, axis=0, return_inverse=True)[1].ravel()
        confirming = confirming[~np.isin(distinct[confirming], distinct[tuning])]  # a copy confirms nothing
        if len(np.unique(distinct[confirming])) < rows_to_confirm(self.share):
            return None
        teaching = tuning[: round(_TEACHING_SHARE * count)]
        with threadpool_limits(1):  # so that the sums, and the circuit, are the same on any number of cores
            compared = self._answered(points[tuning], generator)
            kinds = enumerate(self._students(points[teaching], compared.points, generator))
            candidates = [each for kind, stages in kinds for each in self._front(kind, stages, compared)]
            self.progress("confirming the share")
            rows, answers = points[confirming], self.reference.answers[confirming]
            confirmed = list(self._confirmed(candidates, rows, answers, self._answered(rows, generator)))
        return self._smallest(confirmed) if confirmed else None

    def _students(
        self, rows: Points, compared: Points, generator: np.random.Generator
    ) -> Iterator[Iterable[list[DistilledModel]]]:
        """Yield each kind of student as its stages, which get ever smaller."""
        yield self._narrower_translations(compared)
        # A student of an outlier detector would take far readings for normal ones.
        if not self._n_classes or self.planner.adapter.inlier_range is not None:
            return
        box, teacher, for_gates = self.exact.box, self.exact.graph, self._counts_gates
        points = jittered(box, rows, self._affordable(_LABELLED), _TEACHING_SPREAD, generator)
        transfer = distillation.transfer_set(
            teacher, box, points, self._n_classes, self.share, _TRANSFER_ROWS
        )
        self.progress("approximating by rules and trees")
        yield rule_students(teacher, transfer, self.share, for_gates)
        yield distillation.tree_students(transfer, for_gates)
        yield distillation.boosted_students(transfer, for_gates)
        self.progress("approximating by networks")
        for hidden in _HIDDEN_UNITS:
            yield distillation.network_students(transfer, hidden, for_gates)
        # A wide student is of use only for a larger network, which has far more operations than nodes.
        if self._operations > max(4 * len(teacher), _WIDE * (len(box) + self._n_classes)):
            yield distillation.network_students(transfer, _WIDE, for_gates)

    def _narrower_translations(self, points: Points) -> Iterator[list[DistilledModel]]:
        """Translate again with ever wider margins, from one that no more than the share can lie inside."""
        plan, last = self.planner.plan, self.exact.graph
        if plan is None or plan.score_margins is None:
            return
        self.progress("approximating by narrower numbers")
        leads = plan.score_margins(points)
        if not len(leads := leads[(leads > 0) & np.isfinite(leads)]):
            return
        margin, repeats = float(np.quantile(leads, self.share)), 0
        for doubling in range(_MAX_DOUBLINGS):
            with suppress(Unsupported):
                graph = routes.by_translation(self.planner.adapter, plan, margin * 2**doubling).graph
                if (repeats := (repeats + 1) * (graph == last)) > 2:
                    return
                if not repeats:
                    yield [DistilledModel(last := graph, -doubling, "the model with narrower numbers")]

    def _front(
        self, kind: int, stages: Iterable[list[DistilledModel]], compared: _Answered
    ) -> list[_Candidate]:
        """Return those of one kind of student that are worth testing, and that no smaller one matches."""
        found: list[tuple[DistilledModel, float]] = []
        for stage in stages:
            differs = [compared.differs(student.graph) for student in stage]
            for student, own in zip(stage, differs, strict=True):
                if own.mean() <= _WORTH_TESTING * self.share and self._keeps_classes(own, compared):
                    found.append((student, float(own.mean())))
            if not any(own.mean() <= _HOPELESS * self.share for own in differs):
                break
        front = pareto_front(found, lambda each: each[0].size, lambda each: -max(each[1], _SURE * self.share))
        return [
            _Candidate(
                circuit := self._circuit(student.graph), kind, student.summary, changed, self._size(circuit)
            )
            for student, changed in front
        ]

    def _keeps_classes(self, differs: NDArray[np.bool_], compared: _Answered) -> bool:
        """Return whether no class is given up, as a rare one could be within the share."""
        if not self._n_classes:
            return True
        counts, lost = np.bincount(compared.outputs), np.bincount(compared.outputs, differs)
        return bool(((lost <= max(_MAX_LOST, 2 * self.share) * counts) | (counts < _FEW_POINTS)).all())

    def _confirmed(
        self, candidates: Sequence[_Candidate], rows: Points, answers: NDArray[np.generic], near: _Answered
    ) -> Iterator[_Candidate]:
        """Test the candidates in a fixed order, and record its count in each until the first that fails."""
        tested: list[_Candidate] = []
        distinct = len(np.unique(rows, axis=0))
        for each in sorted(candidates, key=lambda each: (each.changed, each.size)):
            if any(each.size > old.size * (1 if old.kind == each.kind else _OTHER_KIND) for old in tested):
                continue
            tested.append(each)
            changed = int(disagrees(each.circuit, rows, answers).sum())
            if not confirms(changed, len(rows), self.share, distinct):
                return
            if near.differs(each.circuit.graph).mean() <= self.share:
                record = {"share": self.share, "rows": len(rows), "changed": changed, "model": each.summary}
                provenance = replace(each.circuit.provenance, approximation=record)
                yield each._replace(circuit=replace(each.circuit, provenance=provenance))

    def _smallest(self, confirmed: Sequence[_Candidate]) -> Circuit | None:
        """Synthesise the smallest of each kind, and return the one that measures least."""
        by_size = sorted(confirmed, key=lambda each: each.size)
        limit = _OTHER_KIND * by_size[0].size
        if by_size[0].size >= self._size(self.exact):
            return None
        kinds = {each.kind: each for each in reversed(by_size) if each.size <= limit}
        finalists = sorted(kinds.values(), key=lambda each: each.size)[:_MAX_SYNTHESISED]
        self.progress("optimising")
        circuits = [
            self.budget.optimise(each.circuit) if self.style.needs_gates else each.circuit
            for each in finalists
        ]
        if len(circuits) == 1 or not (self.budget.limits or self.style.needs_gates):
            return circuits[0]

        def cost(circuit: Circuit) -> tuple[bool, int]:
            sizes = self.budget.measure(self.attach(circuit), self.style)
            return bool(self.budget.excess(sizes)), sizes[self.budget.unit]

        return min(circuits, key=cost)

    def _circuit(self, graph: Graph) -> Circuit:
        labels = self.exact.labels
        labels = Scale.of(graph, labels.step) if isinstance(labels, Scale) else labels
        provenance = Provenance(route=APPROXIMATE, lut_inputs=self.budget.lut_inputs or None)
        return word_level_circuit(self.exact.box, labels, graph, provenance)

    def _size(self, circuit: Circuit) -> float:
        if self._counts_gates:
            return self.attach(circuit).gates
        return estimate_c(circuit.graph, circuit.box, self.budget.microcontroller).flash

    def _answered(self, rows: Points, generator: np.random.Generator) -> _Answered:
        """Return points near the rows, enough for the share to be told from half of it."""
        count = self._affordable(max(_COMPARED, math.ceil(50 / self.share)))
        points = jittered(self.exact.box, rows, count, _COMPARING_SPREAD, generator)
        return _Answered(points, Interpreter(self.exact.graph)(points))

    def _affordable(self, points: int) -> int:
        most = min(_MAX_OPERATIONS / self._operations, _MAX_CELLS / len(self.exact.box))
        return int(min(points, max(_MIN_POINTS, most)))

    @cached_property
    def _operations(self) -> int:
        """What the exact graph takes for one point."""
        return (
            sum(1 + len(node.args) for node in self.exact.graph) // 3 + 1 + multiplications(self.exact.graph)
        )

    @property
    def _counts_gates(self) -> bool:
        return self.style.needs_gates and self.budget.unit != "flash"

    @property
    def _n_classes(self) -> int:
        """The number of answers, or 0 if they are no classes that a student could learn."""
        if isinstance(labels := self.exact.labels, Scale):
            count = 0 if labels.size or labels.low < 0 else labels.high + 1
        else:
            count = len(labels)
        return count if 2 <= count <= _MAX_CLASSES else 0
