"""Compute a model's scores or probabilities in fixed point, for a wrapper or a link function to go on with.

scikit-learn calls what `decision_function` and `predict_proba` give a model's *response*. A `Response` holds
the raw scores, which are sums of leaves or of products, and names the link function that is still to apply.
Keeping it back lets a threshold or an argmax compare the raw scores, which takes far fewer gates.
"""

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from gatelearn.frontends import reals
from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.arithmetic.fixed_point import plan_fixed_point
from gatelearn.frontends.arithmetic.from_sklearn import reader_for
from gatelearn.frontends.arithmetic.network import Argmax, Dense, FloatNetwork
from gatelearn.frontends.columns import Columns
from gatelearn.frontends.numerics import EPSILON, FLOAT32_ROUNDOFF, Floats, as_float64
from gatelearn.frontends.plan import Link, Translation, Unsupported, refuse_unknown_settings
from gatelearn.frontends.preprocessing import NotAffine, after_step, works_in_float32
from gatelearn.frontends.reals import Real
from gatelearn.frontends.steps import members, sklearn_name
from gatelearn.frontends.svm.bounds import score_terms
from gatelearn.frontends.terms import Sums, TermModel, Terms, lifted
from gatelearn.frontends.trees import family as trees
from gatelearn.ir.box import Points
from gatelearn.ir.graph import GraphBuilder

DECISION, PROBABILITY, NUMBER = "decision_function", "predict_proba", "predict"
GENERALISED_LINEAR = ("GammaRegressor", "PoissonRegressor", "TweedieRegressor")
MAX_VECTORS = 1000  # each takes about ten thousand gates
LINK_ROUNDINGS = 32
_STEEPEST = 2.0**30  # of a calibration curve

# It takes the graph, the error allowed, and a matrix [score, result] and offsets to apply to the scores.
AddScores = Callable[[GraphBuilder, float, Floats, Floats], list[Real]]
Weights = Callable[[Points], Floats]


class Response(NamedTuple):
    """Describes `size` raw scores, and the link that makes a model's response of them.

    Two classes have one score, the second's. `rounding` bounds the library's error in the link. Where a
    response divides by a small sum, its errors grow by `1 / conditioning`, which is at most 1 at any point.
    """

    route: str
    size: int
    add: AddScores
    link: Link = Link.IDENTITY
    rounding: float = 0.0
    conditioning: Sequence[Weights] = ()

    def mapped(self, matrix: Any, offset: Any = 0.0, link: Link | None = None) -> "Response":
        """Return the response whose raw scores are `scores @ matrix + offset`. A number scales them all."""
        first = matrix * np.eye(self.size) if np.ndim(matrix) < 2 else as_float64(matrix)
        shift = offset + np.zeros(first.shape[1])

        def add(graph: GraphBuilder, allowed: float, then: Floats, added: Floats) -> list[Real]:
            return self.add(graph, allowed, first @ then, shift @ then + added)

        return self._replace(size=len(shift), add=add, link=link or self.link)

    def raw(self, graph: GraphBuilder, allowed: float) -> list[Real]:
        return self.add(graph, allowed, np.eye(self.size), np.zeros(self.size))

    def linked(self) -> "Response":
        """Return the response with its link applied."""
        if self.link is Link.IDENTITY:
            return self
        if self.link is Link.EXPONENTIAL:
            raise Unsupported("a model with a log link is translated only by itself, and not in an ensemble")

        def values(graph: GraphBuilder, allowed: float) -> list[Real]:
            if self.size > 1 and self.link is Link.SOFTMAX:
                found = reals.softmax(graph, self.raw(graph, allowed), allowed / 2)
            elif self.size > 1 and self.link is Link.SHARES_OF_SIGMOIDS:
                logs = [reals.log_sigmoid(graph, own, allowed / 2) for own in self.raw(graph, allowed / 2)]
                found = reals.softmax(graph, logs, allowed / 2)
            else:
                found = [reals.SIGMOID.of(graph, own, allowed / 2) for own in self.raw(graph, 2 * allowed)]
            return [own._replace(error=own.error + self.rounding) for own in found]

        return _of_values(self.route, self.size, values, self.conditioning)


def _of_values(
    route: str,
    count: int,
    values: Callable[[GraphBuilder, float], list[Real]],
    conditioning: Sequence[Weights],
) -> Response:
    """Return the response whose scores `values` adds. They must be small, as probabilities are."""

    def add(graph: GraphBuilder, allowed: float, matrix: Floats, offset: Floats) -> list[Real]:
        found = values(graph, allowed / 2 / (np.abs(matrix).sum(axis=0).max() or 1))
        results = []
        for weights, shift in zip(matrix.T, offset.tolist(), strict=True):
            used = np.flatnonzero(weights).tolist()
            terms = [reals.scaled(graph, found[at], weights[at], allowed / 4 / len(used)) for at in used]
            results.append(reals.total(graph, terms, shift, allowed / 4))
        return results

    return Response(route, count, add, conditioning=conditioning)


def _summed(parts: Sequence[Response], link: Link = Link.IDENTITY, roundoff: float = EPSILON) -> Response:
    """Return the response whose raw scores are the sums of the parts' raw scores."""

    def add(graph: GraphBuilder, allowed: float, matrix: Floats, offset: Floats) -> list[Real]:
        found = [part.add(graph, 0.9 * allowed / len(parts), matrix, 0 * offset) for part in parts]
        pairs = zip(zip(*found, strict=True), offset.tolist(), strict=True)
        sums = [reals.total(graph, terms, shift, 0.1 * allowed) for terms, shift in pairs]
        # The library adds them up in floating point.
        sizes = (sum(reals.magnitude(graph, own[at]) for own in found) for at in range(len(sums)))
        slack = (len(parts) + 2) * roundoff
        return [own._replace(error=own.error + slack * size) for own, size in zip(sums, sizes, strict=True)]

    conditioning = [each for part in parts for each in part.conditioning]
    return Response("ensemble", parts[0].size, add, link, max(part.rounding for part in parts), conditioning)


def _side_by_side(parts: Sequence[Response], link: Link) -> Response:
    """Return the response with one raw score from each part."""
    return _summed(
        [part.mapped(row[None]) for part, row in zip(parts, np.eye(len(parts)), strict=True)], link
    )


def response_of(adapter: ModelAdapter, method: str) -> Response:
    """Describe what a method of `adapter.final` gives, or raise `Unsupported`."""
    model, name = adapter.final, sklearn_name(adapter.final)
    if members(model) and not trees.reader_for(model):
        refuse_unknown_settings(model)
        if name == "CalibratedClassifierCV":
            return _calibrated(adapter)
        if name == "OneVsRestClassifier":
            return _one_versus_rest(adapter, method)
        if name.startswith(("Voting", "Bagging")):
            return _averaged(adapter, method)
    found = _own_scores(adapter, method)
    if found is None:
        raise Unsupported(
            f"{type(model).__name__}.{method} has no translation (that of trees, linear models, naive Bayes, "
            "discriminant analysis and networks has one)"
        )
    if found.size == 2 and adapter.classes is not None:
        found = found.mapped(
            [[0], [1]] if found.link is Link.IDENTITY and method == PROBABILITY else [[-1], [1]]
        )
    if found.link is Link.IDENTITY:
        return found
    if found.link is Link.SHARES_OF_SIGMOIDS and found.size > 1:
        found = found._replace(
            conditioning=[_unless_tiny(lambda at: expit(adapter.response(DECISION, at)).sum(axis=1))]
        )
    return found._replace(rounding=LINK_ROUNDINGS * roundoff_of(adapter, method))


def roundoff_of(adapter: ModelAdapter, method: str) -> float:
    """Return the relative error of one operation in the dtype that a method gives."""
    is_float32 = adapter.response(method, adapter.box.each("low")[None]).dtype == np.float32
    return FLOAT32_ROUNDOFF if is_float32 else EPSILON


def first_method(model: Any, methods: Sequence[str]) -> str:
    """Return the first of the methods that a model has, as scikit-learn's wrappers choose."""
    return next((method for method in methods if hasattr(model, method)), methods[0])


def _own_scores(adapter: ModelAdapter, method: str) -> Response | None:
    """Return the response of a model that is no wrapper."""
    model, name = adapter.final, sklearn_name(adapter.final)
    if reader := trees.reader_for(model):
        ensemble = reader(adapter)
        found = Response("trees", len(ensemble.bias), trees.PlacedTrees(adapter, ensemble).add_scores)
        if method == DECISION:  # LightGBM's raw scores are not averaged
            return found.mapped(ensemble.divisor)
        return ensemble.link and found.mapped(ensemble.gain, link=ensemble.link)
    is_kernel = name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")
    has_scores = hasattr(model, "coef_") or name.endswith("NB") or name.startswith("MLP")
    if (
        not (is_kernel or has_scores or name in ("QuadraticDiscriminantAnalysis", "EllipticEnvelope"))
        or not name
    ):
        return None
    link = Link.IDENTITY if method == DECISION else _link_of(model, method)
    if link is None or (is_kernel and len(getattr(model, "classes_", ())) > 2):
        return None
    if is_kernel and model.kernel != "linear":
        # scikit-learn turns libsvm's sign round for two classes.
        return kernel_scores(adapter).mapped(1 if adapter.classes is None else -1)
    if name in ("QuadraticDiscriminantAnalysis", "EllipticEnvelope"):
        return _quadratic(adapter)._replace(link=link)
    if name in (*GENERALISED_LINEAR, "SGDOneClassSVM", "OneClassSVM"):
        return _by_network(adapter, _plain_network)._replace(link=link)
    if (read := reader_for(model)) is None:
        return None
    if adapter.classes is None:
        plain = replace(adapter, final=copy(model), step=1.0)
        if link is Link.EXPONENTIAL:
            plain.final.out_activation_ = "identity"
        # The reader ends by adding half a step.
        return _by_network(plain, lambda own: read(own)[0]).mapped(1, -0.5, link)
    return _by_network(adapter, lambda own: read(own)[0]).mapped(-1 if is_kernel else 1, link=link)


def _link_of(model: Any, method: str) -> Link | None:
    """Return what a model of scikit-learn, other than trees, applies to its scores in `method`."""
    name = sklearn_name(model)
    if method == NUMBER:
        is_log = name in GENERALISED_LINEAR and type(model._base_loss.link).__name__ == "LogLink"
        return Link.EXPONENTIAL if is_log or getattr(model, "out_activation_", "") == "exp" else Link.IDENTITY
    if name == "SGDClassifier":
        return Link.SHARES_OF_SIGMOIDS if model.loss == "log_loss" else None
    if name.startswith("LogisticRegression"):
        is_each = getattr(model, "multi_class", "") == "ovr" or model.solver == "liblinear"
        is_pair = getattr(model, "multi_class", "") == "multinomial" and len(model.classes_) == 2
        return None if is_pair else Link.SHARES_OF_SIGMOIDS if is_each else Link.SOFTMAX
    return Link.SOFTMAX if name.endswith(("NB", "DiscriminantAnalysis", "MLPClassifier")) else None


class _AllScores(Argmax):
    """Ends a network's graph with its scores, each within the margin, and decides nothing."""

    def simplified(self, layer: Dense) -> Dense:
        return layer

    def node(self, graph: GraphBuilder, scores: list[int], exponent: int) -> int:
        return graph.vector(scores)

    def margin(self, layer: Dense, before: Floats, own: Floats) -> float:
        return float((before @ abs(layer.weights) + own).max())


def _by_network(
    adapter: ModelAdapter, read: Callable[[ModelAdapter], FloatNetwork], terms: TermModel | None = None
) -> Response:
    """Return the values of the network that `read` makes of the adapter, or of the one behind `terms`."""
    refuse_unknown_settings(adapter.final)
    try:
        network = read(terms.adapter if terms else adapter)
    except NotAffine:
        network = read((terms := lifted(adapter)).adapter)

    def add(graph: GraphBuilder, allowed: float, matrix: Floats, offset: Floats) -> list[Real]:
        (whole := deepcopy(network)).dense(matrix, offset)
        whole.only = adapter.only
        found = plan_fixed_point("", whole, _AllScores()).translate(allowed)
        assert isinstance(found, Translation) and found.unit
        inputs = (
            terms.add_terms(graph, adapter.box) if terms else list(map(graph.input, range(len(adapter.box))))
        )
        nodes, exponent = graph.embed_all(found.graph[:-1], inputs), reals.exponent_below(found.unit)
        return [Real(nodes[score], exponent, found.margin) for score in found.graph[-1].args]

    return Response("arithmetic", len(network), add)


def _plain_network(adapter: ModelAdapter) -> FloatNetwork:
    """Read the raw score of a generalised linear model, or of a linear outlier detector."""
    model, network = adapter.final, FloatNetwork.of_columns(adapter)
    bias = as_float64(-model.offset_ if hasattr(model, "offset_") else model.intercept_)
    # libsvm adds a term for each support vector.
    vectors = np.abs(as_float64(getattr(model, "support_vectors_", np.zeros((0, len(network))))))
    error = (sum(vectors.shape) + 2) * EPSILON * (vectors @ network.magnitudes).sum()
    in_float32 = works_in_float32(adapter, model.coef_)
    error += in_float32 * FLOAT32_ROUNDOFF * np.abs(bias)
    network.dense(as_float64(model.coef_).reshape(-1, 1), bias, error, in_float32)
    return network


def _quadratic_form(
    terms: Terms, columns: Sums, centre: Any, left: Any, right: Any, in_float32: bool
) -> Sums:
    """Return the dot product of `(columns - centre) @ left` and `(columns - centre) @ right`."""
    one, other = (
        after_step(columns, as_float64(centre), as_float64(own), np.zeros(own.shape[1]), in_float32).T
        for own in (left, right)
    )
    roundoff = FLOAT32_ROUNDOFF if in_float32 else EPSILON
    products = terms.side_by_side([terms.product(*pair, roundoff) for pair in zip(one, other, strict=True)])
    return after_step(products, np.zeros(len(one)), np.ones((len(one), 1)), np.zeros(1), in_float32)


def _quadratic(adapter: ModelAdapter) -> Response:
    """Return the log-likelihoods of QDA, or how far a row is inside an `EllipticEnvelope`."""
    model, terms = adapter.final, Terms(Columns(adapter))
    columns = terms.of_final()
    if sklearn_name(model) == "EllipticEnvelope":
        precision = model.get_precision()
        forms = [(model.location_, np.eye(len(precision)), precision)]
        factor, offsets = -1.0, -np.array([model.offset_])
    else:
        with np.errstate(divide="ignore", invalid="ignore"):
            whitening = [
                own * scales**-0.5 for own, scales in zip(model.rotations_, model.scalings_, strict=True)
            ]
            offsets = np.log(model.priors_) - 0.5 * np.array([np.log(own).sum() for own in model.scalings_])
        forms, factor = list(zip(model.means_, whitening, whitening, strict=True)), -0.5
    if not (np.isfinite(offsets).all() and all(np.isfinite(form[2]).all() for form in forms)):
        raise Unsupported(f"{type(model).__name__} has a singular covariance (set reg_param above 0)")
    in_float32 = any(own.dtype == np.float32 for own in forms[0])
    squares = terms.side_by_side([_quadratic_form(terms, columns, *form, in_float32) for form in forms])
    scores = after_step(squares, 0 * offsets, factor * np.eye(len(forms)), as_float64(offsets), in_float32)
    return _by_network(adapter, FloatNetwork.of_columns, terms.lifted(scores))


def kernel_scores(adapter: ModelAdapter) -> Response:
    """Return libsvm's scores under the RBF kernel, with an exponential for each support vector."""
    model, terms = adapter.final, Terms(Columns(adapter))
    vectors, gamma = as_float64(model.support_vectors_), float(model._gamma)
    if model.kernel != "rbf" or not 0 < len(vectors) <= MAX_VECTORS:
        raise Unsupported(
            f"{type(model).__name__}(kernel={model.kernel!r}) has {len(vectors):,} support vectors, and sums "
            f"follow only the RBF kernel, with at most {MAX_VECTORS:,}"
        )
    columns, middle, ones = terms.of_final(), vectors.mean(axis=0), np.eye(vectors.shape[1])
    vectors = vectors - middle
    # The row's own square is in every distance, so it is a sum of its own.
    norm = terms.lifted(_quadratic_form(terms, columns, middle, ones, ones, False))
    dots = terms.lifted(after_step(columns, middle, 2 * vectors.T, -(vectors**2).sum(axis=1), False))
    own, shared = (_by_network(adapter, FloatNetwork.of_columns, each) for each in (dots, norm))

    def kernels(graph: GraphBuilder, allowed: float) -> list[Real]:
        (square,), products = (
            shared.mapped(-gamma).raw(graph, allowed / 4),
            own.mapped(gamma).raw(graph, allowed / 4),
        )
        exponents = (reals.total(graph, [square, product], 0, allowed) for product in products)
        found = (reals.DECAY.of(graph, exponent, allowed / 2) for exponent in exponents)
        return [
            kernel._replace(error=kernel.error + (len(vectors) + len(ones)) * EPSILON) for kernel in found
        ]

    weights = np.zeros((len(vectors), len(intercepts := as_float64(model._intercept_))))
    for score, (used, duals) in enumerate(score_terms(model)):
        weights[used, score] = duals
    return _of_values("arithmetic", len(vectors), kernels, ()).mapped(weights, intercepts)


def _member_adapters(adapter: ModelAdapter) -> list[ModelAdapter]:
    """Return the members of a wrapper that adds up their responses. Each must know every class."""
    found = [adapter.of_member(*parts) for parts in members(adapter.final)]
    if adapter.classes is not None and sklearn_name(adapter.final) != "OneVsRestClassifier":
        for member in found:
            if member.classes is None or len(member.classes) != len(adapter.classes):
                raise Unsupported(
                    f"a member of {type(adapter.final).__name__} was not trained on every class"
                )
    return found


def member_weights(model: Any) -> Floats:
    """Return the weight of each member of an ensemble that votes or averages."""
    given = getattr(model, "estimator_weights_", None)
    if getattr(model, "weights", None) is not None:
        given = [
            weight for (_, own), weight in zip(model.estimators, model.weights, strict=True) if own != "drop"
        ]
    return np.ones(len(model.estimators_)) if given is None else as_float64(given)[: len(model.estimators_)]


def _averaged(adapter: ModelAdapter, method: str) -> Response:
    weights = member_weights(adapter.final)
    pairs = zip(_member_adapters(adapter), weights / weights.sum(), strict=True)
    parts = [response_of(member, method).linked().mapped(weight) for member, weight in pairs if weight]
    return _summed(parts, roundoff=roundoff_of(adapter, method))


def scoring_method(model: Any) -> str:
    """Return the method by which `OneVsRestClassifier` and calibration score with a member."""
    return first_method(model, [DECISION, PROBABILITY]) if np.size(getattr(model, "classes_", ())) else NUMBER


def _one_versus_rest(adapter: ModelAdapter, method: str) -> Response:
    """Return the members' scores side by side. For `predict` they are what it compares."""
    own = _member_adapters(adapter)
    parts = [response_of(each, scoring_method(each.final) if method == NUMBER else method) for each in own]
    link = (
        Link.SIGMOIDS
        if all(part.link not in (Link.IDENTITY, Link.EXPONENTIAL) for part in parts)
        else Link.IDENTITY
    )
    found = _side_by_side(parts if link is Link.SIGMOIDS else [part.linked() for part in parts], link)
    if method != PROBABILITY or len(parts) == 1 or adapter.final.multilabel_:
        return found
    return _as_shares(found, lambda at: np.sum([each.response(method, at)[:, 1] for each in own], axis=0))


def _as_shares(parts: Response, totals: Weights) -> Response:
    """Return the response that divides probabilities by their sum, which the library finds to be `totals`."""
    if parts.link is Link.SIGMOIDS:
        conditioning = [*parts.conditioning, _unless_tiny(totals)]
        return parts._replace(link=Link.SHARES_OF_SIGMOIDS, conditioning=conditioning)

    def values(graph: GraphBuilder, allowed: float) -> list[Real]:
        found = parts.raw(graph, allowed / 2 / (parts.size + 1))
        positive = [own._replace(node=graph.maximum(own.node, graph.constant(0))) for own in found]
        return reals.shares(graph, positive, allowed / 2)

    return _of_values(parts.route, parts.size, values, [*parts.conditioning, totals])


def _unless_tiny(totals: Weights) -> Weights:
    """Return the conditioning of shares of sigmoids, which is lost only where the library's underflow."""

    def weights(points: Points) -> Floats:
        found = totals(points)
        return as_float64(found > np.finfo(found.dtype).tiny * 2.0**30)

    return weights


def _calibrated(adapter: ModelAdapter) -> Response:
    """Return the mean of the folds' calibrated probabilities."""
    pairs = zip(_member_adapters(adapter), adapter.final.calibrated_classifiers_, strict=True)
    folds = [_calibrated_fold(member, fold.method, fold.calibrators) for member, fold in pairs]
    if len(folds) == 1:
        return folds[0]._replace(route="ensemble")
    return _summed([fold.linked().mapped(1 / len(folds)) for fold in folds])


def _calibrated_fold(member: ModelAdapter, kind: str, calibrators: list[Any]) -> Response:
    scores = response_of(member, method := scoring_method(member.final)).linked()

    def totals(points: Points) -> Floats:
        given = member.response(method, points).T
        return np.sum([one.predict(own) for one, own in zip(calibrators, given, strict=True)], axis=0)

    roundoff = roundoff_of(member, method)
    if kind == "temperature" and method == DECISION:
        found = scores.mapped(float(calibrators[0].beta_) * (2 if scores.size == 1 else 1), link=Link.SOFTMAX)
        return found._replace(rounding=LINK_ROUNDINGS * roundoff)
    if kind == "sigmoid":
        slopes, offsets = (np.array([-getattr(own, name) for own in calibrators]) for name in ("a_", "b_"))
        link = Link.SOFTMAX if scores.size == 1 else Link.SIGMOIDS
        found = scores.mapped(slopes, offsets, link)._replace(rounding=LINK_ROUNDINGS * roundoff)
    elif kind == "isotonic":
        found = _isotonic(scores, calibrators, roundoff)
    else:
        raise Unsupported(f"CalibratedClassifierCV(method={kind!r}) of {method} has no translation")
    return found if scores.size == 1 else _as_shares(found, totals)


def _isotonic(scores: Response, calibrators: list[Any], roundoff: float) -> Response:
    curves = [(as_float64(own.X_thresholds_), as_float64(own.y_thresholds_)) for own in calibrators]
    slopes = [max(1.0, float(np.abs(np.diff(ys) / np.diff(xs)).max(initial=0))) for xs, ys in curves]
    if max(slopes) > _STEEPEST or any((np.diff(ys) < 0).any() for _, ys in curves):
        raise Unsupported("CalibratedClassifierCV(method='isotonic') has a jump (method='sigmoid' has none)")

    def values(graph: GraphBuilder, allowed: float) -> list[Real]:
        found = []
        for score, (xs, ys), slope in zip(
            scores.raw(graph, allowed / 2 / max(slopes)), curves, slopes, strict=True
        ):
            own = reals.interpolated(
                graph, reals.coarsened(graph, score, allowed / 8 / slope), xs, ys, allowed / 4
            )
            found.append(own._replace(error=own.error + 8 * roundoff * (1 + slope * np.abs(xs).max() / 8)))
        return found

    return _of_values(scores.route, scores.size, values, scores.conditioning)
