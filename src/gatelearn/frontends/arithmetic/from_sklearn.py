"""Read scikit-learn's linear models, naive Bayes and multi-layer perceptrons into a `FloatNetwork`.

Linear models, linear SVMs and nearest centroids are one dense layer. The log-likelihoods of naive Bayes are
linear in the columns, in their squares, or in bits made from them. Each reader also bounds the error with
which scikit-learn computes the same scores, since the margin must cover it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.arithmetic.network import (
    Argmax,
    FloatNetwork,
    InputBits,
    NetworkAndDecision,
    OneVsOneVotes,
    RoundedScore,
)
from gatelearn.frontends.columns import column_sources
from gatelearn.frontends.numerics import (
    ACTIVATION_ROUNDINGS,
    EPSILON,
    FLOAT32_ROUNDOFF,
    Floats,
    as_float64,
    first_points,
)
from gatelearn.frontends.plan import Unsupported
from gatelearn.frontends.preprocessing import NotAffine, affine, works_in_float32

_LINEAR_CLASSIFIERS = """LinearDiscriminantAnalysis LinearSVC LogisticRegression LogisticRegressionCV
    PassiveAggressiveClassifier Perceptron RidgeClassifier RidgeClassifierCV SGDClassifier"""
_LINEAR_REGRESSORS = """ARDRegression BayesianRidge ElasticNet ElasticNetCV HuberRegressor Lars LarsCV Lasso
    LassoCV LassoLars LassoLarsCV LassoLarsIC LinearRegression LinearSVR OrthogonalMatchingPursuit
    OrthogonalMatchingPursuitCV PassiveAggressiveRegressor QuantileRegressor Ridge RidgeCV SGDRegressor
    TheilSenRegressor"""


def reader_for(model: Any) -> Callable[[ModelAdapter], NetworkAndDecision] | None:
    """Return the reader for one of scikit-learn's own classes, or None.

    Classes are matched by name, since not every supported version of scikit-learn has them all.
    """
    kind = type(model)
    if not kind.__module__.startswith("sklearn.") or getattr(model, "kernel", "linear") != "linear":
        return None
    readers = (
        (_LINEAR_CLASSIFIERS, _read_linear_classifier),
        (_LINEAR_REGRESSORS, _read_linear_regressor),
        ("NuSVC NuSVR SVC SVR", _read_linear_svm),
        ("KMeans MiniBatchKMeans NearestCentroid", _read_centroids),
        ("MLPClassifier MLPRegressor", _read_mlp),
        ("GaussianNB", _read_gaussian_nb),
        ("ComplementNB MultinomialNB", _read_multinomial_nb),
        ("BernoulliNB", _read_bernoulli_nb),
        ("CategoricalNB", _read_categorical_nb),
    )
    return next((reader for names, reader in readers if kind.__name__ in names.split()), None)


def _read_linear_classifier(adapter: ModelAdapter) -> NetworkAndDecision:
    network = _scores(adapter)
    if len(network) == 1:
        network.dense([[0, 1]])  # the second class if above 0
    if len(network) != len(adapter.final.classes_) or _is_multilabel(adapter.final):
        raise Unsupported(f"{type(adapter.final).__name__} gives several labels for each row")
    return network, Argmax()


def _read_linear_regressor(adapter: ModelAdapter) -> NetworkAndDecision:
    network = _scores(adapter)
    return network, RoundedScore.after(network, adapter.step)


def _read_linear_svm(adapter: ModelAdapter) -> NetworkAndDecision:
    """Read a linear SVM. libsvm adds a term for each support vector, so it rounds more than `coef_` would."""
    model, network = adapter.final, FloatNetwork.of_columns(adapter)
    vectors, duals = (
        np.abs(as_float64(model.support_vectors_)),
        np.abs(as_float64(model.dual_coef_)).sum(axis=0),
    )
    magnitude = duals @ vectors @ network.magnitudes + np.abs(model.intercept_).max()
    error = (sum(vectors.shape) + 2) * EPSILON * magnitude
    weights, bias = as_float64(model.coef_).T, as_float64(model.intercept_)
    if adapter.classes is None:
        network.dense(weights, bias, error)
        return network, RoundedScore.after(network, adapter.step)
    count = len(adapter.classes)
    if count == 2:  # scikit-learn turns libsvm's sign round, for two classes only
        weights, bias = -weights, -bias
    if break_ties := model.break_ties and count > 2:
        # Sums s are compared as votes + s / (3 * (|s| + 1)), where rounding hides a small difference.
        largest = count * (network.magnitudes @ np.abs(weights) + np.abs(bias)).max()
        error += 3 * (1 + largest) ** 2 * EPSILON
    network.dense(weights, bias, error)
    return network, OneVsOneVotes(count, break_ties)


def _read_centroids(adapter: ModelAdapter) -> NetworkAndDecision:
    """Read k-means or `NearestCentroid`. The nearest centre has the highest `2 * row @ c - c @ c`."""
    model, network = adapter.final, FloatNetwork.of_columns(adapter)
    if (metric := getattr(model, "metric", "euclidean")) != "euclidean":
        raise Unsupported(f"NearestCentroid(metric={metric!r}) is not linear")
    if adapter.step is not None:
        raise Unsupported(f"{type(model).__name__} gives the numbers of clusters, which take no step")
    is_k_means = hasattr(model, "cluster_centers_")
    centres = model.cluster_centers_ if is_k_means else model.centroids_
    rounding = FLOAT32_ROUNDOFF if works_in_float32(adapter, centres) else EPSILON
    spreads, bias = np.ones(len(network)), np.zeros(len(centres))
    if not np.isclose(getattr(model, "class_prior_", 1 / len(centres)), 1 / len(centres)).all():
        spreads = as_float64(np.where(model.within_class_std_dev_ != 0, model.within_class_std_dev_, 1))
        bias = 2 * _logarithm(model.class_prior_)
    centres, magnitudes = as_float64(centres) / spreads, network.magnitudes / spreads
    magnitude = (np.abs(centres) * (np.abs(centres) + 2 * magnitudes)).sum(axis=1) + np.abs(bias)
    if not is_k_means:  # k-means leaves out the row's own square, which is in every distance
        magnitude += magnitudes @ magnitudes
    error = (len(network) + 8) * rounding * magnitude
    network.dense((2 * centres / spreads).T, bias - (centres**2).sum(axis=1), error)
    return network, Argmax()


def _read_mlp(adapter: ModelAdapter) -> NetworkAndDecision:
    model, name = adapter.final, type(adapter.final).__name__
    if len(model.coefs_) > 1 and model.activation not in ("identity", "logistic", "relu", "tanh"):
        raise Unsupported(f"{name}(activation={model.activation!r}) has no translation")
    if model.out_activation_ == "exp":
        raise Unsupported(f"{name}(loss='poisson') ends in an exponential")
    if model.out_activation_ == "logistic" and (model.n_outputs_ > 1 or len(model.classes_) != 2):
        raise Unsupported(f"{name} does not choose one of several labels")
    network, in_float32 = FloatNetwork.of_columns(adapter), works_in_float32(adapter, model.coefs_[0])
    for number, (weights, bias) in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        if number and model.activation == "relu":
            network.relu()
        elif number and model.activation != "identity":
            getattr(network, model.activation)(np.ones(len(network), bool), in_float32)
        network.dense(weights, bias, in_float32=in_float32)
    if adapter.classes is None:
        return network, RoundedScore.after(network, adapter.step)
    if len(network) == 1:
        network.dense([[0, 1]])
    network.scale(1, error=ACTIVATION_ROUNDINGS * (FLOAT32_ROUNDOFF if in_float32 else EPSILON))
    return network, Argmax()


def _read_multinomial_nb(adapter: ModelAdapter) -> NetworkAndDecision:
    model, network = adapter.final, FloatNetwork.of_columns(adapter)
    has_prior = type(model).__name__ == "MultinomialNB"
    in_float32 = works_in_float32(adapter, model.feature_log_prob_)
    network.dense(
        model.feature_log_prob_.T, model.class_log_prior_ if has_prior else 0, in_float32=in_float32
    )
    return network, Argmax()


def _read_gaussian_nb(adapter: ModelAdapter) -> NetworkAndDecision:
    """Read `GaussianNB`. Each column is squared once, about the middle of its range, for all classes."""
    model, (network, slopes, middles, column_errors) = adapter.final, _centred(adapter)
    if not (model.var_ > 0).all():
        raise Unsupported("GaussianNB has a variance of 0")
    bias = _logarithm(model.class_prior_) + [-0.5 * np.sum(np.log(2.0 * np.pi * row)) for row in model.var_]
    means, curvature = as_float64(model.theta_), -0.5 / as_float64(model.var_)
    apart = middles - means
    furthest = np.abs(apart) + np.abs(slopes) * network.magnitudes + column_errors
    error = -(2 * curvature * column_errors * furthest).sum(axis=1)
    rounding = EPSILON + FLOAT32_ROUNDOFF * works_in_float32(adapter, model.theta_)
    error += (len(slopes) + 8) * rounding * (np.abs(bias) - (curvature * furthest**2).sum(axis=1))
    network.squares()
    network.dense(
        np.hstack([2 * curvature * slopes * apart, curvature * slopes**2]).T,
        bias + (curvature * apart**2).sum(axis=1),
        error,
    )
    return network, Argmax()


def _read_bernoulli_nb(adapter: ModelAdapter) -> NetworkAndDecision:
    model = adapter.final
    if model.binarize is None:
        network = FloatNetwork.of_columns(adapter)
    else:
        network = _threshold_network(
            adapter, np.arange(model.n_features_in_), lambda columns: columns > model.binarize
        )
    absent = np.log(1 - np.exp(model.feature_log_prob_))
    weights, bias = (model.feature_log_prob_ - absent).T, model.class_log_prior_ + absent.sum(axis=1)
    network.dense(weights, bias, in_float32=works_in_float32(adapter, weights))
    return network, Argmax()


def _read_categorical_nb(adapter: ModelAdapter) -> NetworkAndDecision:
    """Read `CategoricalNB` on a thermometer code: each category adds its difference from the one before."""
    model, box = adapter.final, adapter.box
    tables = [as_float64(table).T for table in model.feature_log_prob_]
    columns = np.repeat(np.arange(len(tables)), [len(table) - 1 for table in tables])
    categories = np.concatenate([np.arange(1, len(table)) for table in tables])
    network = _threshold_network(adapter, columns, lambda values: values >= categories)
    lowest, highest = adapter.transformed(box.readings(np.stack([box.each("low"), box.each("high")])))
    for column in np.flatnonzero((lowest <= -1) | (highest >= model.n_categories_)):
        raise Unsupported(
            f"CategoricalNB knows the categories 0..{len(tables[column]) - 1} of column {column + 1}, "
            f"but the box reaches {lowest[column]:g}..{highest[column]:g}"
        )
    magnitude = sum(np.abs(table).sum(axis=0) for table in tables) + np.abs(model.class_log_prior_)
    network.dense(
        np.vstack([np.diff(table, axis=0) for table in tables]),
        model.class_log_prior_ + sum(table[0] for table in tables),
        (len(tables) + 2) * EPSILON * magnitude,
    )
    return network, Argmax()


def _logarithm(probabilities: Any) -> Floats:
    """Take logarithms in the probabilities' own precision. That of 0 is refused later, by the network."""
    with np.errstate(divide="ignore"):
        return as_float64(np.log(probabilities))


def _scores(adapter: ModelAdapter) -> FloatNetwork:
    model, network = adapter.final, FloatNetwork.of_columns(adapter)
    in_float32 = works_in_float32(adapter, model.coef_)
    # An intercept that is a Python float is rounded to the dtype of the products.
    error = (
        in_float32
        * FLOAT32_ROUNDOFF
        * np.abs(as_float64(model.intercept_))
        * (type(model.intercept_) is float)
    )
    network.dense(np.atleast_2d(as_float64(model.coef_)).T, model.intercept_, error, in_float32)
    return network


def _is_multilabel(model: Any) -> bool:
    return getattr(getattr(model, "_label_binarizer", None), "y_type_", "").startswith("multilabel")


def _centred(adapter: ModelAdapter) -> tuple[FloatNetwork, Floats, Floats, Floats]:
    """Return a network whose values are centred on 0, and each column's slope, middle and error.

    A column is within its error of `slope * value + middle`.
    """
    box, sources = adapter.box, column_sources(adapter)
    if sources is None:
        network = FloatNetwork.of_columns(adapter)
        middles = (network.low + network.high) / 2
        network.scale(1, -middles)
        return network, np.ones(len(middles)), middles, np.zeros(len(middles))
    # The points themselves are squared, since they have far fewer bits than scaled readings.
    (matrix, offset, error), network = affine(adapter), FloatNetwork(box)
    centres, factors = (box.each("low") + box.each("high")) // 2, matrix[sources, np.arange(len(sources))]
    magnitude = (
        np.abs(factors) * (np.abs(box.each("origin")) + box.each("step") * network.magnitudes)[sources]
    )
    network.dense(np.eye(len(box))[:, sources], -centres[sources])
    middles = box.readings(centres)[sources] * factors + offset
    return (
        network,
        box.each("step")[sources] * factors,
        middles,
        error + 4 * EPSILON * (magnitude + np.abs(offset)),
    )


def _threshold_network(
    adapter: ModelAdapter, columns: NDArray[np.intp], holds: Callable[[Floats], NDArray[np.bool_]]
) -> FloatNetwork:
    """Return a network whose inputs say whether each of these columns meets its condition."""
    box, sources, name = adapter.box, column_sources(adapter), type(adapter.final).__name__
    if sources is None:
        steps = ", ".join(type(step).__name__ for step in adapter.steps)
        raise NotAffine(f"{name} can follow only scalers and selectors, not {steps}")
    if box.each("missing").any() or adapter.known:
        raise NotAffine(f"{name} takes no missing values, and the box has some")
    features = sources[columns]
    return FloatNetwork(
        box, InputBits(features, first_points(box, features, columns, adapter.transformed, holds))
    )
