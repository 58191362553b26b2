"""Choose and measure the margin of a circuit that stands for a model with floating-point scores.

The *score margin* of a point is the difference between the model's two best class scores there. A circuit
adds rounded integers, so it may answer differently where that difference is small. The circuit's own margin
is the bound above which it cannot. By default the bound is set below the score margin of every row of the
data, and of all but about 1 in 20,000 random points.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gatelearn.frontends.adapter import ModelAdapter, Ranges
from gatelearn.frontends.plan import Plan, Translation
from gatelearn.frontends.reference import disagrees
from gatelearn.frontends.registry import plan_for
from gatelearn.ir.box import Box, Points
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.simulation import random_points

_SAMPLES = 40_000
_SAMPLES_INSIDE = 2  # that the default margin may hold, so 1 in 20,000
_MAX_SAMPLES_WRONG = 40
_NOISE = 1e-9  # a score margin so far below the usual one is a tie that rounding broke
_MIN_GATES_TO_HALVE, _MIN_ROWS_TO_HALVE, _MAX_ROWS_TO_HALVE = 1000, 1000, 2000
_COARSE = 16  # a margin is coarse if it is over so many times the one that was asked for


def margin_sample(box: Box, data_range: Ranges | None) -> Points:
    """Return seeded random points, within `data_range` as most of a wide box is far from any boundary."""
    return random_points(box, _SAMPLES, np.random.default_rng(1), data_range)


def default_margin(plan: Plan, box: Box, data: Points, data_range: Ranges | None = None) -> float:
    """Return a margin below that of every row of `data` and nearly every sampled point, exact ties apart."""
    if plan.score_margins is None:
        return 0.0
    sampled = np.sort(plan.score_margins(margin_sample(box, data_range)))
    if not (sampled := sampled[(sampled > 0) & np.isfinite(sampled)]).size:
        return _NOISE
    noise = _NOISE * min(1, np.median(sampled))
    score_margins = np.append(
        plan.score_margins(data) if len(data) else [], sampled[sampled > noise][: _SAMPLES_INSIDE + 1][-1]
    )
    return _rounded_down(float(score_margins[score_margins > noise].min()))


def with_advice_to_approximate(plan: Plan, circuit: Circuit, data: Points) -> Circuit:
    """Note it if changing 1% of the answers is likely to save over half of the gates.

    Sums take gates in proportion to their bits. The circuit resolves a usual score margin down to its own,
    and an approximate one need only resolve it to that of the rows which may change.
    """
    is_large = circuit.has_gates and circuit.core_gates >= _MIN_GATES_TO_HALVE
    if not (plan.score_margins and circuit.margin and is_large and len(data) >= _MIN_ROWS_TO_HALVE):
        return circuit
    leads = plan.score_margins(data[:: 1 + len(data) // _MAX_ROWS_TO_HALVE])
    near, usual = np.quantile(leads, [0.01, 0.9], method="lower").tolist()
    if (
        circuit.scores
        or circuit.provenance.reject
        or not near > 0
        or (usual / near) ** 2 >= usual / circuit.margin
    ):
        return circuit
    advice = "If 1% of the answers may change, --approximate 0.01 is likely to save over half of the gates."
    return replace(circuit, provenance=replace(circuit.provenance, advice=advice))


def is_coarse(adapter: ModelAdapter, plan: Plan, circuit: Circuit) -> bool:
    """Return whether the margin is far above the one asked for, and costs many answers near the data."""
    asked = circuit.provenance.margin_asked
    assert plan.score_margins is not None and asked is not None
    if circuit.margin <= (limit := _COARSE * asked):
        return False
    wrong = disagreeing(adapter, circuit, margin_sample(adapter.box, adapter.data_range))
    if len(wrong) <= _MAX_SAMPLES_WRONG:
        return False
    # Clamping would not mend the errors that come from the model's own rounding within the data's range.
    limit += _on_data_range(adapter, asked)
    return bool((plan.score_margins(wrong) > limit).sum() > _MAX_SAMPLES_WRONG)


def with_margin_near_data(adapter: ModelAdapter, plan: Plan, circuit: Circuit) -> Circuit:
    """Record the margin that the checks demand within the data's range, if it is below the circuit's.

    At the far ends of whole ports, a float32 model's own rounding error can exceed every score margin among
    the data. A margin of that size would excuse any answer there.
    """
    asked = circuit.provenance.margin_asked
    assert asked is not None
    if adapter.data_range is None or circuit.margin <= _COARSE * asked:
        return circuit
    if not (isinstance(wide := plan.translate(asked), Translation) and wide.floor):
        return circuit
    margin = _COARSE * max(asked, wide.margin - wide.floor) + _on_data_range(adapter, asked)
    near = margin if margin < circuit.margin else None
    return replace(circuit, provenance=replace(circuit.provenance, margin_near_data=near))


def _on_data_range(adapter: ModelAdapter, asked: float) -> float:
    """Return the margin of a translation that covers only the data's range."""
    assert adapter.data_range is not None
    box = Box(
        own if own.categories or own.wire.floating else replace(own, low=low, high=high)
        for own, (low, high) in zip(adapter.box, adapter.data_range, strict=True)
    )
    found = plan_for(replace(adapter, box=box)).translate(asked)
    return found.margin if isinstance(found, Translation) else 0.0


def allowed_at(circuit: Circuit, points: Points) -> NDArray[np.float64]:
    """Return the margin that the checks allow at each point."""
    near, data_range = circuit.provenance.margin_near_data, circuit.provenance.data_range
    if near is None or data_range is None:
        return np.full(len(points), circuit.margin)
    low, high = np.transpose(data_range)
    is_near = ((low <= points) & (points <= high)).all(axis=1)
    return np.where(is_near, min(near, circuit.margin), circuit.margin)


def with_sample_counts(adapter: ModelAdapter, plan: Plan, circuit: Circuit) -> Circuit:
    """Record how many random points are ties, lie inside the margin, and get another answer."""
    assert plan.score_margins is not None
    points = margin_sample(adapter.box, adapter.data_range)
    score_margins = plan.score_margins(points)
    is_inside = (score_margins > 0) & (score_margins <= allowed_at(circuit, points))
    provenance = replace(
        circuit.provenance,
        sampled=len(points),
        sampled_ties=int((score_margins == 0).sum()),
        sampled_inside_margin=int(is_inside.sum()),
        sampled_disagreeing=len(disagreeing(adapter, circuit, points)),
    )
    return replace(circuit, provenance=provenance)


def disagreeing(adapter: ModelAdapter, circuit: Circuit, points: Points) -> Points:
    """Return those of `points` at which the circuit and the model give different answers."""
    return points[disagrees(circuit, points, adapter.answers(points))] if len(points) else points


def _rounded_down(margin: float) -> float:
    """Round down to two digits, so that a last bit that differs between machines changes nothing."""
    digits, exponent = f"{0.99 * margin:.6e}".split("e")
    return float(f"{digits[:3]}e{exponent}")
