"""Compile a model to a circuit.

`compile` is a list of passes: prepare the model, choose the box, build a candidate by each route that
applies, keep the smallest, record how the model was called, measure the margin, and check the circuit against
the model's own answers to the data. `_RouteCompiler` decides which routes to try; the routes themselves are
in `frontends.routes`.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np

from gatelearn.backends import Style
from gatelearn.backends.c.source import smallest_in_c, with_smallest_graph
from gatelearn.backends.hdl.folded import NO_SIGNALS
from gatelearn.devices.rtl_forms import as_written
from gatelearn.errors import InputError, ProofError
from gatelearn.frontends import boxes, margins, routes
from gatelearn.frontends.adapter import LARGEST_OUTPUT, ModelAdapter, absent_meaning, check_predicts, stages
from gatelearn.frontends.enumeration import BddTooLarge, refuse_if_too_large
from gatelearn.frontends.plan import ParsesText, Plan, Unsupported
from gatelearn.frontends.reference import Reference
from gatelearn.frontends.registry import Planner
from gatelearn.frontends.tsetlin import own_box
from gatelearn.frontends.window_features import split_pipeline
from gatelearn.ir.box import Box, Points, Ports
from gatelearn.ir.circuit import Circuit, renumbered, with_gates, with_stream, without_gates
from gatelearn.ir.layers import multiplications
from gatelearn.ir.outputs import vector_size
from gatelearn.ir.rows import MISSING, ZERO_IS_MISSING
from gatelearn.ir.simulation import MAX_ENUMERATED, is_enumerable
from gatelearn.opt.effort import smallest_circuit
from gatelearn.runtime.progress import ProgressCallback, no_progress, reports_compiles
from gatelearn.verification.model import fault_in_rows
from gatelearn.wrappers.boosters import is_xgboost, trained_categories, with_predict
from gatelearn.wrappers.network_model import NetworkModel, step_for, with_stated_output

MAX_MULTIPLICATIONS_LOWERED = 50_000  # by default; more take minutes, and millions of gates
_MAX_POINTS_SIMULATED = 2**24
_MAX_GATE_EVALUATIONS = 2**40  # points times gates
_MAX_EXTRA_BITS = 5  # of precision, tried one by one to break ties as the model does
_MAX_TIES_RETRIED = 8  # a try breaks each tie rightly by chance, so more ties than this are hopeless

_Candidates = list[tuple[Circuit, Planner]]


@reports_compiles
def compile(
    model: Any,
    box: Box | None = None,
    *,
    data: Any = None,
    step: float | None = None,
    tolerance: float | None = None,
    scores: bool = False,
    reject: float | None = None,
    clamp: bool | None = None,
    missing: float | None = None,
    onnx_output: str | None = None,
    classes: Sequence[Any] = (),
    only: Literal["c", "hdl"] | None = None,
    shape_for: Literal["c", "hdl"] | None = None,
    fold: bool = False,
    approximate: float | None = None,
    max_gates: int | None = None,
    max_luts: int | None = None,
    max_flash: int | None = None,
    on: str | Sequence[str] | None = None,
    cc: str | None = None,
    effort: float = 0,
    n_jobs: int | None = None,
    progress: ProgressCallback = no_progress,
) -> Circuit:
    """Return the smallest circuit found that gives the model's answer at every point of the box.

    Parameters
    ----------
    model : a fitted estimator or pipeline, anything else with `predict`, or a function of an array of rows.
    box : the inputs. Without one, it is the model's own, or is fitted to `data`.
    data : rows just as you pass them to the model. The circuit is compared with the model's answers to them.
    step : what the answers of a model that gives real numbers are rounded to.
    tolerance : for a model that adds up floating-point scores, how far apart the two best may be where the
        circuit answers otherwise. 0 demands exactness, by enumeration if need be.
    scores : whether the circuit gives the class scores too.
    reject : it answers "unsure" where the best score leads by less than this.
    clamp : whether a reading beyond the box gets the answer at its edge. If not, trees, linear models and
        networks cover every value of their ports. By default only a box that was given clamps. An outlier
        detector answers "outlier" beyond its box, unless this is True.
    missing : the reading that an XGBoost model takes for a missing value; boosters and files do not keep it.
    onnx_output : "scores", "logit", "labels", "number" or "numbers", if an ONNX or TensorFlow Lite model does
        not say what its output is.
    classes : labels whose class numbers are fixed, in that order. The model's others follow.
    only : the one side that `export` will write. For "c" no gates are made, which is the default for a
        network of over 50,000 multiplications.
    fold : whether the Verilog will keep the model in block RAM, and take many cycles for an answer. No gates
        are made, and `max_luts` counts that form.
    shape_for : the side whose size counts where both are written, as a float network's sums cannot be the
        smallest in both. It is "c" if `max_flash` is the only budget.
    approximate : the share of rows like `data` whose answer may change, such as 0.01. The circuit is then the
        smallest found within that share, which is confirmed on rows that the tuning did not see.
    max_gates, max_luts, max_flash, on, cc : a budget and where it is counted, as for `search`. It changes no
        answer: a circuit that is over it is refused.
    effort : seconds of search for fewer gates. With any, the result depends on the machine's speed.
    n_jobs : workers that enumerate the box, through joblib.
    progress : is called with a line of text at each step.
    """
    _check_arguments(box, tolerance, reject)
    if shape_for not in (None, "c", "hdl"):
        raise InputError(f'expected shape_for to be "c" or "hdl", got {shape_for!r}')
    if max_flash is not None and max_gates is None and max_luts is None:
        shape_for = shape_for or "c"
    if not Style(only=only, fold=fold).needs_gates and effort:
        what = "a folded circuit" if fold else "C alone"
        raise InputError(f"effort searches for fewer gates, and {what} has none; drop one of the two")
    goal = None
    if (approximate, max_gates, max_luts, max_flash, on or None) != (None,) * 5:
        from gatelearn.api.approximation import SizeGoal  # it loads the learners

        limits = approximate, max_gates, max_luts, max_flash, on
        goal = SizeGoal.of(
            Style(only=only, cc=cc, fold=fold), *limits, scores=scores, reject=reject, tolerance=tolerance
        )
    if signal := split_pipeline(model):
        if fold:
            raise InputError(NO_SIGNALS)
        if box is not None:
            raise InputError("expected no box with WindowFeatures; give it the channels, as channels=")
        # The box holds every value that the stream can give, so clamping to it changes no answer.
        model, box, data, clamp = signal.model, signal.head.stream_.box, signal.rows(data), True
    model, reference = _prepare_model(model, data, step, missing, onnx_output)
    if goal:
        goal.check_rows(reference)
    box = box or own_box(model)
    adapter, rows_changed = _adapt_to_box(model, box, data, reference, step_for(model, step))
    adapter = replace(adapter, only="c" if fold else only or shape_for)  # a ROM takes the tables that suit C
    compiler = _RouteCompiler(reference, tolerance, scores, reject, n_jobs, progress)
    candidates = compiler.candidates(adapter, clamp, is_box_given=box is not None)
    progress("optimising")
    is_huge = multiplications(candidates[0][0].graph) > MAX_MULTIPLICATIONS_LOWERED
    if only is None and is_huge and not fold and max_gates is None and max_luts is None:
        only = "c"
    stream = signal.head.stream_ if signal else None
    smaller = goal and goal.approximated(candidates, reference, classes, only, stream, effort, progress)
    circuit, planner = smaller or _keep_smallest(candidates, classes, effort, only != "c" and not fold)
    circuit = replace(circuit, provenance=replace(circuit.provenance, only=only, fold=fold or None))
    if adapter.only != only:
        circuit = replace(circuit, provenance=replace(circuit.provenance, shaped_for=adapter.only or "both"))
    circuit = _record_model_call(circuit, planner.adapter, missing, onnx_output)
    if circuit.margin:
        circuit = _measure_margin(circuit, planner)
    if reference is not None and not smaller:
        circuit = _check_on_rows(circuit, planner, reference, adapter.box, rows_changed)
        if planner.plan and circuit.margin:
            rows = circuit.box.quantize(reference.readings)
            circuit = margins.with_advice_to_approximate(planner.plan, circuit, rows)
    circuit = with_stream(circuit, stream) if stream else circuit
    circuit = as_written(circuit, Style(only=only))
    return goal.checked(circuit) if goal else circuit


def box_around(
    model: Any,
    data: Any,
    step: float | None,
    names: Any = None,
    wires: Ports | None = None,
    *,
    missing: float | None = None,
    onnx_output: str | None = None,
) -> Box:
    """Return the box that `compile` fits to `data`, before it is widened."""
    model, reference = _prepare_model(model, data, step, missing, onnx_output)
    if reference is None:
        raise InputError("expected rows of readings in data, got none")
    return boxes.fit_box_to_rows(model, data, reference, step_for(model, step), names, wires)[0].box


def _check_arguments(box: Box | None, tolerance: float | None, reject: float | None) -> None:
    if not 0 <= (tolerance or 0) < float("inf"):
        raise InputError(f"expected a tolerance of 0 or more, got {tolerance!r}")
    if reject is not None and not 0 < reject < float("inf"):
        raise InputError(f"expected reject to be a lead above 0, got {reject!r}")
    if not isinstance(box, Box | None):
        raise InputError(f"expected a gatelearn.Box, got {type(box).__name__}; rows of readings go in data=")


def _prepare_model(
    given: Any, data: Any, step: float | None, missing: float | None, onnx_output: str | None
) -> tuple[Any, Reference | None]:
    """Return the model as the front ends take it, and the answers of the user's own object."""
    model = with_stated_output(with_predict(given, missing), onnx_output, step)
    check_predicts(model)
    if data is None:
        return model, None
    meaning, step = model.output if isinstance(model, NetworkModel) else None, step_for(model, step)
    return model, Reference.of(given, data, absent_meaning(stages(model), data), step, missing, meaning)


def _adapt_to_box(
    model: Any, box: Box | None, data: Any, reference: Reference | None, step: float | None
) -> tuple[ModelAdapter, int]:
    """Return the model's adapter on `box`, or else on a box fitted to the data.

    The number of rows whose answer the box's grid changes is returned with it.
    """
    if box is None:
        if reference is None:
            raise InputError("expected a box, or rows to fit one to; pass gatelearn.Box(ranges), or data=X")
        return boxes.fit_box_to_rows(model, data, reference, step)
    adapter = ModelAdapter.of(model, box, step, data)
    if reference is None:
        return adapter, 0
    rows_changed = boxes.rows_changed(adapter, reference)
    if box == boxes.whole_ports(box):  # such as another circuit's box, which does not say where the data lie
        adapter = replace(adapter, data_range=boxes.ranges_among(box, box.quantize(reference.readings)))
    return adapter, rows_changed


def _keep_smallest(
    candidates: _Candidates, classes: Sequence[Any], effort: float, needs_gates: bool
) -> tuple[Circuit, Planner]:
    """Number the classes as asked, and return the candidate with the fewest gates, or else the least C."""
    form = with_gates if needs_gates else without_gates
    circuits = [renumbered(form(circuit), classes) for circuit, _ in candidates]
    best = (
        with_smallest_graph(smallest_circuit(circuits, effort), circuits)
        if needs_gates
        else smallest_in_c(circuits)
    )
    return best, next(planner for circuit, planner in candidates if circuit.box == best.box)


def _record_model_call(
    circuit: Circuit, adapter: ModelAdapter, missing: float | None, onnx_output: str | None
) -> Circuit:
    """Record how the model was called, which `verify` and `Circuit.predict` need to know."""
    absent = adapter.form.absent if adapter.form.absent in (MISSING, ZERO_IS_MISSING) else None
    if not (absent or adapter.steps) and is_xgboost(adapter.final) and adapter.final.missing != 0:
        absent = MISSING  # in case the circuit is given sparse rows later
    provenance = replace(
        circuit.provenance,
        step=adapter.step,
        form=asdict(adapter.form),
        covers_ports=adapter.covers_ports,
        absent=absent,
        data_range=adapter.data_range,
        inlier_range=adapter.inlier_range,
        missing=None if missing is None or math.isnan(missing) else float(missing),
        onnx_output=onnx_output,
    )
    return replace(circuit, provenance=provenance)


def _measure_margin(circuit: Circuit, planner: Planner) -> Circuit:
    """Record the margin near the data, and how many random points lie inside the margin."""
    adapter, plan = planner.adapter, planner.plan
    assert plan is not None
    return margins.with_sample_counts(adapter, plan, margins.with_margin_near_data(adapter, plan, circuit))


def _check_on_rows(
    circuit: Circuit, planner: Planner, reference: Reference, first_box: Box, rows_changed: int
) -> Circuit:
    """Compare the circuit with the model's own answers to the data, and record the counts.

    `rows_changed` was counted on `first_box`, which may have been widened since.
    """
    differs = reference.differs(circuit)
    if (fault := fault_in_rows(circuit, planner, reference, differs)) is not None:
        raise ProofError(
            f"the circuit disagrees with the model's own answers to data, so it was not kept ({fault}). "
            "Unless the model's answer to a row depends on the call or on the other rows, this is a fault in "
            "gatelearn; please report it"
        )
    if rows_changed and planner.adapter.box != first_box:
        rows_changed = boxes.rows_changed(planner.adapter, reference)
    provenance = replace(
        circuit.provenance,
        rows=len(differs),
        rows_changed_by_grid=rows_changed,
        rows_disagreeing=int(differs.sum()),
    )
    return replace(circuit, provenance=provenance)


@dataclass(frozen=True)
class _RouteCompiler:
    """Builds a candidate circuit by each route that the model and the user's settings allow."""

    reference: Reference | None
    tolerance: float | None
    scores: bool
    reject: float | None
    n_jobs: int | None
    progress: ProgressCallback

    @property
    def _is_scored(self) -> bool:
        return bool(self.scores or self.reject)

    def candidates(self, adapter: ModelAdapter, clamp: bool | None, is_box_given: bool) -> _Candidates:
        """Return unoptimised circuits, which treat readings beyond the box as `compile`'s `clamp` says."""
        if boxes.detects_outliers(adapter) and not clamp:
            return self._on_box(Planner(boxes.with_guard_points(adapter, keep_ports=clamp is False)))
        if is_box_given if clamp is None else clamp:
            return self._on_box(Planner(adapter))
        return self._on_ports(adapter)

    def _on_box(self, planner: Planner) -> _Candidates:
        """Translate the model on its adapter's box, or enumerate the box if it has no translation."""
        if self.reference is None and isinstance(planner.outcome, ParsesText):
            raise InputError(
                f"{planner.outcome}, so expected data= to show whether it learned text or indices"
            )
        try:
            return self._with_alternatives(planner, self._translated(planner))
        except Unsupported as unsupported:
            if getattr(planner.adapter.final, "is_vector", False):
                raise  # enumeration gives one answer
            if self._is_scored:
                raise InputError(
                    f"{unsupported}, and enumeration gives no scores; drop scores and reject"
                ) from None
            return [(self._enumerated(planner.adapter, str(unsupported)), planner)]

    def _on_ports(self, adapter: ModelAdapter) -> _Candidates:
        """Cover every value of the ports. A model that cannot be translated that far keeps its box."""
        ports, data_range = boxes.whole_ports(adapter.box), adapter.data_range or boxes.ranges_of(adapter.box)
        wide = replace(adapter, box=ports, covers_ports=True, data_range=data_range)
        try:
            return self._covering(Planner(wide), adapter.box)
        except InputError as cause:
            candidates = self._on_box(planner := Planner(adapter))
            if planner.plan is None or planner.plan.gives_bdd or wide.box == adapter.box:
                return candidates
            self.progress(f"clamping to the range of the data, since {cause}")
            return [
                (replace(one, provenance=replace(one.provenance, clamps_because=str(cause))), planner)
                for one, _ in candidates
            ]

    def _covering(self, wide: Planner, data_box: Box) -> _Candidates:
        """Translate the model on whole ports, or raise `Unsupported` if that cannot be done precisely."""
        circuit, ports = self._translated(wide), wide.adapter.box
        assert wide.plan is not None
        if max(-circuit.graph[-1].low, circuit.graph[-1].high) >= LARGEST_OUTPUT:
            raise Unsupported("the answers at the ends of the ports would pass 2^53 steps")
        inner = None
        if not self._is_scored and data_box.size <= _MAX_POINTS_SIMULATED:
            inner = boxes.around_thresholds(circuit.graph, ports, data_box)
        if inner and circuit.margin:  # rounding may have merged two leaves, and lost their threshold
            inner = boxes.around_thresholds(
                routes.by_translation(wide.adapter, wide.plan, 0.0).graph, ports, data_box
            )
        max_points = _MAX_POINTS_SIMULATED if not circuit.margin or self.tolerance == 0 else MAX_ENUMERATED
        if inner and inner != ports and inner.size <= max_points:
            # Clamping to that box changes no answer, and it is small enough to simulate on every point.
            narrow = Planner(replace(wide.adapter, box=inner))
            own = self._translated(narrow)
            alternatives = [pair for pair in self._with_alternatives(narrow, own) if pair[0] is not own]
            return (
                alternatives
                if alternatives and circuit.margin and not self.tolerance
                else [(circuit, wide), *alternatives]
            )
        if circuit.margin and self.tolerance == 0 and not is_enumerable(ports):
            raise Unsupported("tolerance=0 needs a box that can be enumerated")
        if circuit.margin and margins.is_coarse(wide.adapter, wide.plan, circuit):
            raise Unsupported("sums of 64 bits cannot both span the ports and resolve the data")
        return self._with_alternatives(wide, circuit)

    def _translated(self, planner: Planner) -> Circuit:
        """Translate the model's own structure, with scores or a reject answer if they were asked for."""
        if isinstance(plan := planner.outcome, Unsupported):
            raise plan
        self.progress(f"translating {plan.route}")
        adapter, rows = planner.adapter, self._rows(planner.adapter.box)
        margin = self.tolerance or margins.default_margin(plan, adapter.box, rows, adapter.data_range)
        if self._is_scored:
            circuit = routes.with_scores(adapter, plan, margin, self.scores, self.reject)
            if self.tolerance == 0 and circuit.margin:
                raise InputError(
                    "scores and reject need integer scores, and these cannot be exact; drop tolerance=0"
                )
            return circuit
        circuit = routes.by_translation(adapter, plan, margin)
        guesses_codes = None in trained_categories(adapter.final).values()
        if guesses_codes and len(margins.disagreeing(adapter, circuit, rows)):
            raise Unsupported("the data's pandas categories are not those that the model was trained on")
        return circuit

    def _with_alternatives(self, planner: Planner, circuit: Circuit) -> _Candidates:
        """Add the routes that visit every point. An exact circuit replaces one that has a margin."""
        adapter, plan, box = planner.adapter, planner.plan, circuit.box
        assert plan is not None
        found: list[Circuit | None] = [circuit]
        if self._is_scored or vector_size(circuit.labels):
            pass
        elif not circuit.margin:
            is_cheap = (
                box.size <= _MAX_POINTS_SIMULATED and box.size * circuit.core_gates <= _MAX_GATE_EVALUATIONS
            )
            with suppress(BddTooLarge):
                if is_cheap and not plan.gives_bdd:
                    bdd = routes.as_bdd(adapter, circuit, self.n_jobs, any_size=False)
                    found.append(with_smallest_graph(bdd, [circuit]) if bdd and not adapter.only else bdd)
        elif self.tolerance == 0 or is_enumerable(box):
            name = type(adapter.final).__name__
            cause = f"{name} adds up floating-point scores, so only enumeration is exact"
            exact = self._enumerated(adapter, cause)
            if self.tolerance:
                found.append(exact)
            else:
                is_smaller = (adapter.only != "hdl" and smallest_in_c([circuit, exact]) is circuit) or (
                    adapter.only != "c" and circuit.core_gates < exact.core_gates
                )
                found = [exact, routes.made_exact(adapter, circuit, exact) if is_smaller else None]
        elif self.tolerance is None:
            found = [self._with_ties_resolved(adapter, plan, circuit)]
        return [(each, planner) for each in found if each is not None]

    def _with_ties_resolved(self, adapter: ModelAdapter, plan: Plan, circuit: Circuit) -> Circuit:
        """Find a circuit that breaks the ties among the data as the model does, without storing any row."""
        rows, margin = np.unique(self._rows(adapter.box), axis=0), circuit.provenance.margin_asked
        assert margin is not None
        wrong = len(margins.disagreeing(adapter, circuit, rows))
        with suppress(Unsupported):
            first = (
                routes.with_ties_to_first(adapter, plan, margin) if wrong and plan.route == "trees" else None
            )
            if first and (count := len(margins.disagreeing(adapter, first, rows))) < wrong:
                circuit, wrong = first, count
        for bits in range(1, 1 + _MAX_EXTRA_BITS):  # each extra bit rounds the scores differently
            if not 0 < wrong <= _MAX_TIES_RETRIED:
                break
            with suppress(Unsupported):
                finer = routes.by_translation(adapter, plan, margin / 2**bits)
                if (count := len(margins.disagreeing(adapter, finer, rows))) < wrong:
                    circuit, wrong = finer, count
        with suppress(Unsupported, BddTooLarge):
            if wrong and (exact := routes.by_cells(adapter, plan)):
                return exact
        return circuit

    def _enumerated(self, adapter: ModelAdapter, cause: str) -> Circuit:
        """Call the model at every point. `cause` says why, in the error for a box that is too large."""
        refuse_if_too_large(adapter.answers, adapter.box, cause)
        return routes.by_enumeration(adapter, self.n_jobs, self.progress)

    def _rows(self, box: Box) -> Points:
        """Return the data as points of `box`, of shape (rows, features)."""
        if self.reference is None:
            return np.zeros((0, len(box)), np.int64)
        return box.quantize(self.reference.readings)
