"""Translate the models whose answer is a decision on other scores or answers.

These are scikit-learn's wrappers and ensembles, outlier detectors, QDA, and regressors with a log link. Each
is a short adapter: it gets a `Response`, or its members' own plans, and adds a threshold, an argmax, a
rounding, a vote or a median. A point's score margin is measured on the library's own response.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy.special import logit

from gatelearn.frontends import reals, svm
from gatelearn.frontends.adapter import LARGEST_OUTPUT, ModelAdapter
from gatelearn.frontends.arithmetic.fixed_point import plan_fixed_point
from gatelearn.frontends.arithmetic.network import Argmax, FloatNetwork, OneVsOneVotes, RoundedScore
from gatelearn.frontends.numerics import EPSILON, Floats, common_power_of_two, toggling_at
from gatelearn.frontends.plan import (
    Link,
    Plan,
    Translation,
    Unsupported,
    as_translation,
    refuse_unknown_fields,
    refuse_unknown_settings,
)
from gatelearn.frontends.responses import (
    DECISION,
    GENERALISED_LINEAR,
    LINK_ROUNDINGS,
    NUMBER,
    PROBABILITY,
    Response,
    first_method,
    kernel_scores,
    member_weights,
    response_of,
    roundoff_of,
    scoring_method,
)
from gatelearn.frontends.steps import members, sklearn_name
from gatelearn.frontends.terms import through_terms
from gatelearn.frontends.trees import family as trees
from gatelearn.frontends.trees.translation import margins_of_scores
from gatelearn.ir.box import Points
from gatelearn.ir.graph import GraphBuilder
from gatelearn.wrappers.onnx_ml import OnnxMlNode

PlanMember = Callable[[ModelAdapter], Plan]
Margins = Callable[[Points], Floats]
Decide = Callable[[GraphBuilder, float], tuple[int, float, float | None]]  # the answer, its margin and unit

_FINEST_MARGIN = 2.0**-40
_TINY_PROBABILITY = 1e-30  # float32 holds less only roughly
_SIGMOID_UNDERFLOW = -746.0
_EXACT_VOTE_BITS = 40
_MAX_POINTS_ENUMERATED = 2**24
_LINEAR_FIELDS = """classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform
    targets"""
_DETECTORS = ("EllipticEnvelope", "IsolationForest", "OneClassSVM", "SGDOneClassSVM")


def plan(adapter: ModelAdapter, plan_member: PlanMember) -> Plan | None:
    """Plan the translation of such a model, or return None. `plan_member` finds a member's own plan."""
    model, name = adapter.final, sklearn_name(adapter.final)
    if trees.reader_for(model) and name not in _DETECTORS:  # the trees' own front end leaves it the links
        return _rounded(adapter, response_of(adapter, NUMBER))
    if isinstance(model, OnnxMlNode):
        return through_terms(_onnx_linear, adapter)
    if name in _DETECTORS:
        return _detector(adapter)
    if name == "QuadraticDiscriminantAnalysis":
        return _best(
            adapter, response_of(adapter, DECISION), lambda points: adapter.response(DECISION, points)
        )
    if name in GENERALISED_LINEAR or getattr(model, "out_activation_", None) == "exp":
        return _rounded(adapter, response_of(adapter, NUMBER))
    if not (parts := members(model)):
        return None
    refuse_unknown_settings(model)
    if name in ("FixedThresholdClassifier", "TunedThresholdClassifierCV"):
        return _with_threshold(adapter)
    if name == "OneVsRestClassifier":
        return _one_versus_rest(adapter)
    if name in ("VotingRegressor", "BaggingRegressor"):
        return _rounded(adapter, response_of(adapter, NUMBER))
    if name == "AdaBoostRegressor":
        return _median(adapter, plan_member)
    has_probabilities = name != "AdaBoostClassifier" and hasattr(parts[0][-1], PROBABILITY)
    if name == "CalibratedClassifierCV" or (has_probabilities and getattr(model, "voting", "soft") == "soft"):
        return _best(adapter, response_of(adapter, PROBABILITY), lambda at: adapter.response(PROBABILITY, at))
    return _vote(adapter, plan_member)


def _onnx_linear(adapter: ModelAdapter) -> Plan:
    """Plan a `LinearClassifier` or a `LinearRegressor`. A label is chosen before any `post_transform`."""
    operator, fields = adapter.final.operator, adapter.final.attributes
    refuse_unknown_fields(operator, fields, _LINEAR_FIELDS)
    network = FloatNetwork.of_columns(adapter)
    weights = np.reshape(fields["coefficients"], (-1, len(network))).T
    network.dense(weights, fields.get("intercepts", 0), in_float32=True)
    if adapter.classes is None:
        if (link := fields.get("post_transform", "NONE")) != "NONE":
            raise Unsupported(f"{operator} with post_transform={link} has no translation")
        return plan_fixed_point("arithmetic", network, RoundedScore.after(network, adapter.step))
    if len(network) == 1:
        network.dense([[0, 1]])
    if len(network) != len(adapter.classes):
        raise Unsupported(f"{operator} has {len(network)} scores for {len(adapter.classes)} labels")
    return plan_fixed_point("arithmetic", network, Argmax())


def _planned(adapter: ModelAdapter, response: Response, decide: Decide, margins: Margins) -> Plan:
    def translate(margin: float) -> Translation:
        graph = GraphBuilder(adapter.box)
        answer, proved, unit = decide(graph, max(margin, _FINEST_MARGIN))
        # What passes the margin that was asked for is the model's own rounding.
        return Translation(graph.finish(answer), 1.0001 * proved, unit, max(0.0, proved - margin))

    def score_margins(points: Points) -> Floats:
        found = margins(points)
        weights = [np.minimum(1, weigh(points)) for weigh in response.conditioning]
        return found * np.min(weights, axis=0) if weights else found

    return Plan(response.route, translate, score_margins)


def _distances(adapter: ModelAdapter, method: str, cut: float = 0.0) -> Margins:
    """Return the function that measures how far a response, or the second class's, is from `cut`."""
    return lambda points: np.abs(
        adapter.response(method, points).reshape(len(points), -1)[:, -1].astype(np.float64) - cut
    )


def _cut_adder(response: Response, cut: float, tie_is_second: bool) -> Decide:
    """Return a function that adds the test of one score against `cut`."""
    slope = 1.0
    if response.link is not Link.IDENTITY and 0 < cut < 1:  # a sigmoid's slope is at most a quarter
        lead, slope, rounding = response.mapped(1, -logit(cut)), 0.25, response.rounding
    else:
        lead, rounding = response.linked().mapped(1, -cut), EPSILON * (1 + abs(cut))

    def decide(graph: GraphBuilder, margin: float) -> tuple[int, float, float | None]:
        (score,) = lead.raw(graph, allowed := 0.45 * margin / slope)
        # Averages of votes often meet the cut exactly, so what may be a tie goes the model's way.
        slack = int(min(score.error, allowed) / score.unit)
        answer = graph.at_least(score.node, -slack if tie_is_second else slack + 1)
        return answer, slope * (score.error + slack * score.unit) + rounding, score.unit

    return decide


def _thresholded(
    adapter: ModelAdapter, response: Response, cut: float, tie_is_second: bool, margins: Margins
) -> Plan:
    return _planned(adapter, response, _cut_adder(response, cut, tie_is_second), margins)


def _with_threshold(adapter: ModelAdapter) -> Plan:
    """Plan a classifier whose positive class is given from a threshold on."""
    model, member = adapter.final, adapter.of_member(*members(adapter.final)[0])
    method = model.response_method
    method = first_method(member.final, [PROBABILITY, DECISION]) if method == "auto" else method
    if hasattr(model, "best_threshold_"):
        cut, positive = model.best_threshold_, model._curve_scorer._get_pos_label()
    else:
        cut, positive = model.threshold, model.pos_label
        cut = (0.5 if method == PROBABILITY else 0.0) if cut == "auto" else cut
    if member.classes is None or len(member.classes) != 2:
        raise Unsupported(f"{type(model).__name__} needs a classifier of two classes")
    is_second = positive is None or positive == member.classes[1]
    if roundoff_of(member, method) > EPSILON and type(cut) is float:
        cut = np.float32(cut)  # as NumPy compares them
    cut = float(cut) if is_second else (method == PROBABILITY) - float(cut)
    response = response_of(member, method)._replace(route="ensemble")
    return _thresholded(adapter, response, cut, bool(is_second), _distances(member, method, cut))


def _best(adapter: ModelAdapter, response: Response, scores: Margins) -> Plan:
    """Plan the first class with the highest response. `scores` gives the library's [point, class]."""
    is_raw = response.link is not Link.IDENTITY

    def margins(points: Points) -> Floats:
        own = scores(points).astype(np.float64).reshape(len(points), -1)
        # No link makes the logarithms differ by more than the raw scores do.
        return margins_of_scores(adapter, np.log(own.clip(min=_TINY_PROBABILITY)) if is_raw else own)

    if response.size == 1:
        is_decision = sklearn_name(adapter.final) == "QuadraticDiscriminantAnalysis"
        lead = response.mapped(1, link=Link.IDENTITY) if is_raw or is_decision else response.mapped(2, -1)
        compare = _cut_adder(lead, 0.0, False)

        def decide(graph: GraphBuilder, margin: float) -> tuple[int, float, float | None]:
            answer, proved, unit = compare(graph, margin)
            return answer, proved + 4 * response.rounding, unit

        return _planned(adapter, response, decide, margins)
    # Votes often tie, so each class is then biased over the next by what rounding may have cost it.
    may_tie = not is_raw and response.route != "arithmetic"
    spread = 2 * response.size if may_tie else 2

    def choose(graph: GraphBuilder, margin: float) -> tuple[int, float, float | None]:
        found = reals.aligned(graph, response.raw(graph, allowed := 0.99 * margin / spread))
        error, unit = max(own.error for own in found), found[0].unit
        slack = may_tie * int(2 * min(error, allowed) / unit)
        nodes = [graph.weighted([(1, own.node)], -at * slack) for at, own in enumerate(found)]
        if response.link in (Link.SIGMOIDS, Link.SHARES_OF_SIGMOIDS) and response.rounding:
            # Far out, the library's sigmoids are exactly 1 or 0, and the first of those classes wins.
            ends = _SIGMOID_UNDERFLOW, np.log(2 * LINK_ROUNDINGS / response.rounding)
            nodes = [graph.clamp(node, *(int(end / unit) for end in ends)) for node in nodes]
        return graph.argmax(nodes), 2 * (error + response.rounding) + (len(found) - 1) * slack * unit, unit

    return _planned(
        adapter, response._replace(conditioning=() if is_raw else response.conditioning), choose, margins
    )


def _one_versus_rest(adapter: ModelAdapter) -> Plan:
    model = adapter.final
    own = [adapter.of_member(*parts) for parts in members(model)]
    methods = [scoring_method(member.final) for member in own]
    if len(own) > 1 and not model.multilabel_:

        def scores(points: Points) -> Floats:
            given = (member.response(method, points) for member, method in zip(own, methods, strict=True))
            return np.column_stack([each.reshape(len(points), -1)[:, -1] for each in given])

        return _best(adapter, response_of(adapter, NUMBER), scores)
    cut = 0.0 if methods[0] == DECISION else 0.5
    responses = list(map(response_of, own, methods))
    adders = [_cut_adder(response, cut, False) for response in responses]
    distances = [_distances(member, method, cut) for member, method in zip(own, methods, strict=True)]

    def decide(graph: GraphBuilder, margin: float) -> tuple[int, float, float | None]:
        bits, proved, units = zip(*(add(graph, margin) for add in adders), strict=True)
        answer = graph.sum((1 << place, bit) for place, bit in enumerate(bits))
        return answer, max(proved), None if model.multilabel_ else units[0]

    whole = responses[0]._replace(
        route="ensemble", conditioning=[c for r in responses for c in r.conditioning]
    )
    return _planned(adapter, whole, decide, lambda points: np.min([own(points) for own in distances], axis=0))


def _rounded(adapter: ModelAdapter, response: Response) -> Plan:
    """Plan a regressor. With a log link, margins are in the logarithm, and so are relative."""
    step, is_log = adapter.step or 1.0, response.link is Link.EXPONENTIAL
    if response.size != 1:
        raise Unsupported(f"{type(adapter.final).__name__} with several outputs has no translation")

    def decide(graph: GraphBuilder, margin: float) -> tuple[int, float, float | None]:
        if is_log:
            (power,) = response.mapped(1 / np.log(2), -np.log2(step)).raw(graph, margin / 2)
            answer, error = reals.rounded_power(graph, power, margin / 2)
            return answer, error * np.log(2) + response.rounding, None
        (steps,) = response.linked().mapped(1 / step, 0.5).raw(graph, 0.99 * margin / step)
        if (size := reals.magnitude(graph, steps)) >= LARGEST_OUTPUT:
            raise Unsupported(f"step={step} may give outputs past 2^53 steps; use a larger one")
        return reals.in_units(graph, steps, 0).node, step * (steps.error + 2 * EPSILON * size), None

    def margins(points: Points) -> Floats:
        numbers = adapter.response(NUMBER, points).astype(np.float64).reshape(-1, 1)
        if not is_log:
            return margins_of_scores(adapter, numbers)
        steps = (numbers[:, 0] / step).clip(_TINY_PROBABILITY, LARGEST_OUTPUT)
        below, above = (np.floor(steps + 0.5) + side for side in (-0.5, 0.5))
        return np.minimum(np.log(above / steps), np.log(steps / below.clip(min=_TINY_PROBABILITY**2)))

    return _planned(adapter, response, decide, margins)


def _joined(
    adapter: ModelAdapter,
    plans: Sequence[Plan],
    combine: Callable[[GraphBuilder, list[int], list[int]], int],
    leads: Margins,
) -> Plan:
    """Plan an ensemble that `combine` makes of its members' answers and their weights as integers.

    `leads` gives the share of the weight by which a point's answer wins.
    """
    weights = member_weights(adapter.final)
    quantum = common_power_of_two(weights)
    are_exact = weights.sum() / quantum < 2**_EXACT_VOTE_BITS

    def translate(margin: float) -> Translation:
        found = [
            as_translation(adapter.box, own.translate(margin if own.score_margins else 0.0)) for own in plans
        ]
        unit, proved = quantum, max(own.margin for own in found)
        if not are_exact:
            unit = 2.0 ** reals.exponent_below(max(margin, _FINEST_MARGIN) * weights.sum() / len(weights))
        whole, graph = np.rint(weights / unit), GraphBuilder(adapter.box)
        if not are_exact:
            proved = max(
                proved, np.abs(whole * unit - weights).sum() / weights.sum() + 4 * len(whole) * EPSILON
            )
        answer = combine(graph, [graph.include(own.graph) for own in found], whole.astype(np.int64).tolist())
        return Translation(graph.finish(answer), proved, floor=max(own.floor for own in found))

    measures = [own.score_margins for own in plans if own.score_margins] + [leads] * (not are_exact)

    def score_margins(points: Points) -> Floats:
        return reduce(np.minimum, (measure(points) for measure in measures))

    return Plan("ensemble", translate, score_margins if measures else None)


def _vote(adapter: ModelAdapter, plan_member: PlanMember) -> Plan:
    """Plan the class with the greatest weight of votes, and the first of several."""
    own, classes = [adapter.of_member(*parts) for parts in members(adapter.final)], adapter.classes
    assert classes is not None
    # AdaBoost's members know the labels, and the others their indices.
    is_named = sklearn_name(adapter.final) == "AdaBoostClassifier"
    meanings = [
        adapter.outputs_for(np.asarray(each.classes)) if is_named else np.asarray(each.classes, int)
        for each in own
    ]

    def combine(graph: GraphBuilder, answers: list[int], weights: list[int]) -> int:
        def votes(label: int) -> list[tuple[int, int]]:
            triples = zip(weights, answers, meanings, strict=True)
            return [
                (weight, graph.lookup(answer, (known == label).tolist())) for weight, answer, known in triples
            ]

        return graph.argmax([graph.sum(votes(label)) for label in range(len(classes))])

    def leads(points: Points) -> Floats:
        weights, votes = member_weights(adapter.final), np.zeros((len(points), len(classes)))
        for member, weight, known in zip(own, weights, meanings, strict=True):
            votes[np.arange(len(points)), known[member.outputs(points)]] += weight
        return Argmax().score_margins(votes) / weights.sum()

    return _joined(adapter, list(map(plan_member, own)), combine, leads)


def _median(adapter: ModelAdapter, plan_member: PlanMember) -> Plan:
    """Plan the weighted median of AdaBoost. Rounding is monotonic, so each member is rounded first."""
    own = [adapter.of_member(*parts, step=adapter.step) for parts in members(adapter.final)]

    def combine(graph: GraphBuilder, answers: list[int], weights: list[int]) -> int:
        """Find the greatest number below which lies less than half of the weight, from its top bit down."""
        lows, highs = zip(*map(graph.bounds, answers), strict=True)
        found = graph.constant(min(lows))
        for place in reversed(range((max(highs) - min(lows)).bit_length())):
            reached = (
                graph.at_least(graph.weighted([(1, each), (-1, found)]), 1 << place) for each in answers
            )
            fits = graph.at_least(graph.weighted(zip(weights, reached, strict=True)), sum(weights) // 2 + 1)
            found = graph.sum([(1, found), (1 << place, fits)])
        return graph.within(found, min(lows), min(max(highs), graph.bounds(found)[1]))

    def leads(points: Points) -> Floats:
        weights, answers = (
            member_weights(adapter.final),
            np.column_stack([each.outputs(points) for each in own]),
        )
        below = np.cumsum(weights[np.argsort(answers, axis=1)], axis=1)
        return np.abs(2 * below / weights.sum() - 1).min(axis=1)

    return _joined(adapter, list(map(plan_member, own)), combine, leads)


def kernel_svm_plan(adapter: ModelAdapter) -> Plan | None:
    """Plan a kernel SVM exactly, by branch and bound, or else an RBF kernel on a large box as sums."""
    try:
        return svm.plan(adapter)
    except Unsupported as cause:
        if (
            adapter.covers_ports
            or adapter.final.kernel != "rbf"
            or adapter.box.size <= _MAX_POINTS_ENUMERATED
        ):
            raise
        try:
            return _kernel_sums(adapter)
        except Unsupported as other:
            raise Unsupported("; ".join(dict.fromkeys(map(str, (cause, other))))) from None


def _kernel_sums(adapter: ModelAdapter) -> Plan:
    model = adapter.final
    if sklearn_name(model) == "OneClassSVM":
        return _detector(adapter)
    if adapter.classes is None:
        return _rounded(adapter, kernel_scores(adapter))
    pairs, votes = kernel_scores(adapter), OneVsOneVotes(len(adapter.classes), False)
    if model.break_ties and len(adapter.classes) > 2:
        raise Unsupported(f"{type(model).__name__}(break_ties=True) is translated only on a smaller box")
    (pairwise := copy(model)).decision_function_shape = "ovo"

    def decide(graph: GraphBuilder, margin: float) -> tuple[int, float, float | None]:
        found = pairs.raw(graph, 0.99 * margin)
        return votes.node(graph, [own.node for own in found], 0), max(own.error for own in found), None

    def margins(points: Points) -> Floats:
        scores = replace(adapter, final=pairwise).response(DECISION, points).reshape(len(points), -1)
        return votes.score_margins(scores * (-1 if scores.shape[1] == 1 else 1))

    return _planned(adapter, pairs, decide, margins)


def _detector(adapter: ModelAdapter) -> Plan:
    """Plan an outlier detector, which gives -1 where its decision is below 0, and else 1."""
    inside = _thresholded(adapter, response_of(adapter, DECISION), 0.0, True, _distances(adapter, DECISION))

    def translate(margin: float) -> Translation:
        found, graph = as_translation(adapter.box, inside.translate(margin)), GraphBuilder(adapter.box)
        return found._replace(
            graph=graph.finish(graph.lookup(graph.include(found.graph), (-1, 1))), unit=None
        )

    return inside._replace(translate=translate)


def guarded(adapter: ModelAdapter, plan: Plan) -> Plan:
    """Make a detector's plan answer "outlier" beyond the adapter's `inlier_range`."""
    ranges, margins = adapter.inlier_range, plan.score_margins
    assert ranges is not None

    def translate(margin: float) -> Translation:
        found, graph = as_translation(adapter.box, plan.translate(margin)), GraphBuilder(adapter.box)
        inside = []
        for at, (feature, (low, high)) in enumerate(zip(adapter.box, ranges, strict=True)):
            inside.append(toggling_at(graph, graph.input(at), [low, high + 1, feature.high + 1]))
        answer = graph.select(graph.all_of(inside), graph.include(found.graph), graph.constant(-1))
        return found._replace(graph=graph.finish(answer))

    def score_margins(points: Points) -> Floats:
        assert margins is not None
        return np.where(adapter.in_inlier_range(points), margins(points), np.inf)

    return Plan(plan.route, translate, margins and score_margins, plan.gives_bdd)
