"""Random tables, and random models fitted to them, each with the call that its user would make.

Nothing here goes through gatelearn's adapter: the answers and the scores come from the libraries alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import xgboost
from scipy import sparse
from sklearn import ensemble, linear_model, naive_bayes, neighbors, preprocessing, svm, tree
from sklearn.base import is_regressor
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.covariance import EllipticEnvelope
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline

import gatelearn as gl
from tests.onnx_samples import chain

ROWS = 160
CATEGORIES = list("abcdef")


class Choices:
    """A seeded generator whose named choices can be fixed, and are kept for the report of a failure."""

    def __init__(self, seed, fixed):
        self.generator, self.fixed, self.chosen = np.random.default_rng(seed), fixed, {}

    def pick(self, name, *options):
        drawn = options[self.generator.integers(len(options))]
        self.chosen[name] = self.fixed.get(name, drawn)
        return self.chosen[name]

    def settings(self, **options):
        return {name: self.pick(name, *each) for name, each in options.items()}


@dataclass
class Table:
    """Readings in float64, with NaN where missing, and the format in which the user holds them."""

    readings: np.ndarray
    score: np.ndarray  # what the targets are made from
    dtypes: list[str]
    container: str
    categorical: bool  # whether the first column is a category's number
    text: bool  # whether the user holds that as a pandas category

    @classmethod
    def draw(cls, draw, family):
        generator = draw.generator
        count = draw.pick("features", *([2] if family.small else [2, 3, 4]))
        container = draw.pick("container", "array", "array", "frame", "frame", "list", "csr", "csr")
        dtype = draw.pick("dtype", *["float64", "float32"] * 3, "int64", "int32", "int16", "uint8")
        dtypes = ["float64" if container == "list" else dtype] * count
        if container == "frame" and draw.pick("mixed", False, False, True):
            dtypes[1:] = generator.choice(["float64", "float32", "int64"], count - 1).tolist()
        spread = draw.pick("spread", *([3, 8] if family.small else [4, 12, 60, 400, 5000]))
        decimals = draw.pick("decimals", 0, 1, 1, 1, 2, 3)
        multiple = draw.pick("multiple", *([1] if family.small else [1, 1, 2, 5]))
        centre = draw.pick("centre", *([0, 2] if container == "csr" else [0, 0, 2, 4, -4, 30, 3000]))

        normal = generator.normal(size=(2 * ROWS, count)).clip(-2.5, 2.5)
        readings = multiple * np.round(spread * (normal * generator.uniform(0.5, 1, count) + centre))
        for at, own in enumerate(dtypes):
            if own.startswith("float"):
                readings[:, at] /= 10**decimals
            elif not np.iinfo(own).min <= readings[:, at].min() <= readings[:, at].max() <= np.iinfo(own).max:
                readings[:, at] = np.round(25 * normal[:, at] + 100)
        if family.counts:
            readings = np.abs(readings)
        if container == "csr":
            readings[generator.random(readings.shape) < 0.25] = 0
        scaled = (readings - readings.mean(axis=0)) / readings.std(axis=0)
        if categorical := family.categories and draw.pick("categorical", False, False, True):
            readings[:, 0] = generator.integers(len(CATEGORIES), size=len(readings))
            scaled[:, 0] = np.array([1.5, -1.5, 1, -1, 1.5, -1])[readings[:, 0].astype(int)]
        score = scaled @ generator.choice([-1, -0.6, 0.7, 1], count) + 0.4 * scaled[:, 0] * scaled[:, -1]
        score += generator.normal(0, 0.5, len(score))
        if family.takes_missing and dtypes[-1].startswith("float") and draw.pick("gaps", False, False, True):
            readings[generator.random(len(readings)) < 0.15, -1] = np.nan
        text = categorical and container == "frame" and draw.pick("text", True, True, False)
        return cls(readings, score, dtypes, container, categorical, text)

    def held(self, readings):
        """The readings as the user passes them."""
        if self.container == "frame":
            columns = zip(readings.T, self.dtypes, strict=True)
            frame = pd.DataFrame({f"c{at}": column.astype(own) for at, (column, own) in enumerate(columns)})
            if self.text:
                frame["c0"] = pd.Categorical.from_codes(readings[:, 0].astype(int), CATEGORIES)
            return frame
        rows = readings.astype(self.dtypes[0])
        return {"array": np.array, "list": np.ndarray.tolist, "csr": sparse.csr_matrix}[self.container](rows)

    @property
    def X(self):
        return self.held(self.readings[:ROWS])

    def classes(self, draw, count=None):
        count = count or draw.pick("classes", 2, 2, 3)
        return np.searchsorted(np.quantile(self.score, np.arange(1, count) / count), self.score[:ROWS])

    def target(self, draw, regress):
        return 3 * self.score[:ROWS] if regress else self.classes(draw)


@dataclass
class Fitted:
    """`predict` is the user's call. `lead` tells, for classes, how far the best score is from the next."""

    model: Any
    predict: Callable
    lead: Callable | None = None
    options: dict = field(default_factory=dict)  # for compile
    knows_leads: bool = True  # False if the margin is about something else, such as a tree's thresholds
    log_link: bool = False  # the margin is relative


class Family(NamedTuple):
    fit: Callable[[Choices, Table], Fitted]
    beyond: str = "covers"  # or "clamps" or "outlier": what a reading past the data gets
    small: bool = False  # its box is enumerated
    takes_missing: bool = False
    categories: bool = False
    counts: bool = False  # it is fitted to no reading below 0
    may_clamp: bool = False  # where a curve or an exponential cannot span the ports
    large: bool = False  # its gates take too long to optimise in a random run


def lead_of(scores):
    scores = np.asarray(scores, np.float64).reshape(len(scores), -1)
    return np.abs(scores[:, 0]) if scores.shape[1] == 1 else np.diff(np.sort(scores)[:, -2:])[:, 0]


def steps_for(draw, table, projections):
    dense = table.container != "csr"
    steps = {
        "standard": preprocessing.StandardScaler(with_mean=dense),
        "minmax": preprocessing.MinMaxScaler() if dense else preprocessing.MaxAbsScaler(),
        "robust": preprocessing.RobustScaler(with_centering=dense),
        "select": SelectKBest(k=2),
        "impute": SimpleImputer(strategy="median"),
        "columns": make_column_transformer(
            (preprocessing.MaxAbsScaler(), ["c1"] if table.container == "frame" else [1]),
            remainder="passthrough",
        ),
    }
    if projections:
        steps |= {"pca": PCA(2, whiten=True, random_state=0), "svd": TruncatedSVD(2, random_state=0)}
    name = None if table.categorical else draw.pick("step", *[None] * 5, *steps)
    return [steps[name]] if name else []


def estimator(draw, table, final, scores=None, *, steps=None, projections=False, y=None, **fitting):
    """`scores(final, rows)` gives the class scores of rows that have passed the steps."""
    steps = steps_for(draw, table, projections) if steps is None else steps
    model = make_pipeline(*steps, final) if steps else final
    draw.chosen["model"] = type(final).__name__
    model.fit(table.X, table.target(draw, is_regressor(final)) if y is None else y, **fitting)
    if is_regressor(final):
        return Fitted(model, model.predict, options={"step": draw.pick("answer_step", 1, 0.5, 0.1)})

    def lead(rows):
        return lead_of(scores(final, model[:-1].transform(rows) if isinstance(model, Pipeline) else rows))

    return Fitted(model, model.predict, scores and lead)


def decisions(model, rows):
    return model.decision_function(rows)


def either(draw, classifier, regressor):
    return regressor if draw.pick("regress", False, False, True) else classifier


def categories_if_taught(table, model):
    if table.categorical and "categorical_features" in model.get_params():
        model.set_params(categorical_features=[0])
    return model


def one_tree(draw, table):
    kind = either(draw, tree.DecisionTreeClassifier, tree.DecisionTreeRegressor)
    model = kind(random_state=0, **draw.settings(max_depth=(3, 6), splitter=("best", "best", "random")))
    return estimator(draw, table, categories_if_taught(table, model))


def forest(draw, table):
    kind = draw.pick("kind", "RandomForest", "ExtraTrees") + either(draw, "Classifier", "Regressor")
    model = getattr(ensemble, kind)(random_state=0, **draw.settings(n_estimators=(3, 4), max_depth=(2, 4)))
    return estimator(draw, table, categories_if_taught(table, model), lambda m, rows: m.predict_proba(rows))


def gradient_boosting(draw, table):
    kind = either(draw, ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
    settings = draw.settings(max_depth=(2, 3), init=(None, "zero"), subsample=(1.0, 0.7))
    model = kind(n_estimators=4, learning_rate=0.5, random_state=0, **settings)
    return estimator(draw, table, categories_if_taught(table, model), decisions)


def histogram_boosting(draw, table):
    kind = either(draw, ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
    settings = draw.settings(max_bins=(255, 255, 16), max_leaf_nodes=(4, 8))
    model = kind(max_iter=4, learning_rate=0.5, min_samples_leaf=4, random_state=0, **settings)
    return estimator(draw, table, categories_if_taught(table, model), decisions)


def projected_trees(draw, table):
    model = either(draw, tree.DecisionTreeClassifier, tree.DecisionTreeRegressor)(max_depth=3, random_state=0)
    projection = draw.pick("projection", PCA, TruncatedSVD)(2, random_state=0)
    return replace(estimator(draw, table, model, steps=[projection]), knows_leads=False)


def xgboost_estimator(draw, table):
    settings = draw.settings(
        tree_method=("hist", "approx") if table.categorical else ("hist", "approx", "exact"),
        missing=(np.nan, np.nan, 0, 3),
        num_parallel_tree=(1, 1, 2),
        base_score=(None, 0.3),
    )
    if table.categorical:
        settings |= {"enable_categorical": True, "feature_types": ["c"] + ["q"] * (len(table.dtypes) - 1)}
    kind = either(draw, xgboost.XGBClassifier, xgboost.XGBRegressor)
    model = kind(n_estimators=4, max_depth=3, n_jobs=1, **settings)
    return estimator(draw, table, model, lambda m, rows: m.predict(rows, output_margin=True))


def xgboost_booster(draw, table):
    objectives = "binary:logistic binary:logitraw binary:hinge multi:softprob multi:softmax reg:squarederror"
    objective = draw.pick("objective", *objectives.split())
    settings = {"objective": objective, "max_depth": 3, "nthread": 1, "eta": 0.6}
    if objective.startswith("multi"):
        settings["num_class"] = draw.pick("classes", 2, 3)
    regress = objective.startswith("reg")
    y = 3 * table.score[:ROWS] if regress else table.classes(draw, settings.get("num_class", 2))
    missing, stopping = draw.pick("missing", np.nan, np.nan, 2), {}
    matrix = partial(xgboost.DMatrix, missing=missing)
    if draw.pick("early_stopping", False, True):  # on shuffled targets, so that it stops before the end
        watched = matrix(table.X, draw.generator.permutation(y))
        stopping = {"evals": [(watched, "watched")], "early_stopping_rounds": 3, "verbose_eval": False}
    booster = xgboost.train(settings, matrix(table.X, y), 5, **stopping)

    def predict(rows):
        given = booster.predict(matrix(rows))
        if objective.startswith("binary"):
            return given > (0 if objective == "binary:logitraw" else 0.5)
        return given.argmax(axis=1) if given.ndim == 2 else given

    def lead(rows):
        return lead_of(booster.predict(matrix(rows), output_margin=True))

    options = {"step": 0.5 if regress else None, "missing": None if np.isnan(missing) else missing}
    return Fitted(booster, predict, lead, options)


def lightgbm_settings(draw):
    fixed = {"num_leaves": 6, "learning_rate": 0.5, "min_child_samples": 4, "min_data_per_group": 4}
    drawn = draw.settings(zero_as_missing=(False, False, True), use_missing=(True, True, False))
    return fixed | drawn | draw.settings(max_bin=(255, 15)) | {"verbose": -1, "n_jobs": 1}


def lightgbm_estimator(draw, table):
    kind = either(draw, lightgbm.LGBMClassifier, lightgbm.LGBMRegressor)
    model = kind(n_estimators=4, **lightgbm_settings(draw))
    fitting = {"categorical_feature": [0]} if table.categorical else {}
    return estimator(draw, table, model, lambda m, rows: m.predict(rows, raw_score=True), **fitting)


def lightgbm_booster(draw, table):
    objective = draw.pick("objective", "binary", "multiclass", "regression", "huber")
    count = {"binary": 2, "multiclass": 3}.get(objective)
    settings = lightgbm_settings(draw) | {"objective": objective, "num_class": 3 if count == 3 else 1}
    y = table.classes(draw, count) if count else 3 * table.score[:ROWS]
    rows = np.array(table.X) if table.container == "list" else table.X
    learned = lightgbm.Dataset(rows, y, categorical_feature=[0] if table.categorical else "auto")
    stopping = {}
    if draw.pick("early_stopping", False, True):
        watched = learned.create_valid(rows, draw.generator.permutation(y))
        stopping = {"valid_sets": [watched], "callbacks": [lightgbm.early_stopping(2, verbose=False)]}
    booster = lightgbm.train(settings, learned, 4, keep_training_booster=True, **stopping)

    def predict(rows):
        given = booster.predict(rows)
        return given.argmax(axis=1) if count == 3 else given > 0.5 if count else given

    options = {} if count else {"step": 0.5}
    return Fitted(booster, predict, lambda rows: lead_of(booster.predict(rows, raw_score=True)), options)


def linear(draw, table):
    models = {
        "logistic": linear_model.LogisticRegression(max_iter=30),
        "ridge": linear_model.RidgeClassifier(),
        "sgd": linear_model.SGDClassifier(random_state=0, max_iter=20),
        "perceptron": linear_model.Perceptron(random_state=0, max_iter=20),
        "liblinear": svm.LinearSVC(max_iter=50),
        "lda": LinearDiscriminantAnalysis(),
        "least squares": linear_model.LinearRegression(),
        "lasso": linear_model.Lasso(0.01),
        "huber": linear_model.HuberRegressor(),
    }
    return estimator(draw, table, models[draw.pick("kind", *models)], decisions, projections=True)


def linear_svm(draw, table):
    def pairwise(model, rows):
        return np.abs(model.decision_function(rows)).reshape(rows.shape[0], -1).min(axis=1)

    model = either(draw, svm.SVC(kernel="linear", decision_function_shape="ovo"), svm.SVR(kernel="linear"))
    return estimator(draw, table, model, pairwise, steps=[preprocessing.MaxAbsScaler()])


def centroids(draw, table):
    def closeness(model, rows):
        centres = model.centroids_ if hasattr(model, "centroids_") else model.cluster_centers_
        rows = rows.toarray() if sparse.issparse(rows) else np.asarray(rows)
        return -((rows.astype(np.float64)[:, None] - centres) ** 2).sum(axis=2)

    nearest = draw.pick("kind", "nearest", "k-means") == "nearest"
    model = neighbors.NearestCentroid() if nearest else KMeans(3, n_init=1, random_state=0)
    return estimator(draw, table, model, closeness, projections=True)


def log_likelihoods(model, rows):
    return model.predict_joint_log_proba(rows)


def gaussian_bayes(draw, table):
    return estimator(draw, table, naive_bayes.GaussianNB(), log_likelihoods, projections=True)


def counting_bayes(draw, table):
    model = getattr(naive_bayes, draw.pick("kind", "MultinomialNB", "ComplementNB"))()
    return estimator(draw, table, model, log_likelihoods)


def bernoulli_bayes(draw, table):
    threshold = np.quantile(table.readings[:, 0], draw.pick("quantile", 0.4, 0.6), method="lower")
    # NumPy compares float32 rows with a Python float in float32, and with its own float64 in float64.
    threshold = threshold if draw.pick("numpy_threshold", False, True) else float(threshold)
    return estimator(draw, table, naive_bayes.BernoulliNB(binarize=threshold), log_likelihoods, steps=[])


def perceptrons(draw, table):
    def logits(model, rows):
        with np.errstate(divide="ignore"):
            return np.log(model.predict_proba(rows).astype(np.float64))

    settings = draw.settings(hidden_layer_sizes=((3,), (2, 2)), activation=("relu", "relu", "identity"))
    model = either(draw, MLPClassifier, MLPRegressor)(solver="lbfgs", max_iter=15, random_state=1, **settings)
    scaler = [preprocessing.StandardScaler(with_mean=table.container != "csr")]
    return estimator(draw, table, model, logits, steps=scaler if draw.pick("scaled", True, False) else [])


def onnx_network(draw, table):
    ending = draw.pick("ending", "Softmax", "ArgMax", "Sigmoid", "scores", "logit", "labels", "number")
    width, normal = 1 if ending in ("Sigmoid", "logit", "number") else 3, draw.generator.standard_normal
    readings = table.readings
    layers = [("Sub", readings.mean(axis=0)), ("Div", readings.std(axis=0))]
    layers += [("Gemm", normal((readings.shape[1], 3)), normal(3) / 3), ("Relu",)]
    layers += [("Gemm", normal((3, width)), normal(width) / 3)]
    last = {"Softmax": [("Softmax",)], "Sigmoid": [("Sigmoid",)], "ArgMax": [("ArgMax", {"axis": 1})]}
    shape, opset = readings.shape[1:], draw.pick("opset", 11, 13, 17, 21)
    content = chain(shape, layers + last.get(ending, []), opset=opset)
    whole, scoring = map(onnxruntime.InferenceSession, (content, chain(shape, layers)))

    def run(session, rows):
        rows = rows.toarray() if sparse.issparse(rows) else rows
        return session.run(None, {"t0": np.asarray(rows, np.float32)})[0]

    def predict(rows):
        given = run(whole, rows)
        if ending in ("Softmax", "scores"):
            return given.argmax(axis=1)
        if ending in ("ArgMax", "number"):
            return given[:, 0]
        return (given > (0.5 if ending == "Sigmoid" else 0)) @ 2 ** np.arange(width)

    def lead(rows):
        scores = run(scoring, rows)
        return np.abs(scores).min(axis=1) if ending == "labels" else lead_of(scores)

    options = {"step": 0.25} if ending == "number" else {} if ending in last else {"onnx_output": ending}
    return Fitted(onnx.load_model_from_string(content), predict, lead, options)


def tsetlin(draw, table):
    kind = draw.pick("kind", "TsetlinClassifier", "CoalescedTsetlinClassifier", "TsetlinRegressor")
    return estimator(draw, table, getattr(gl, kind)(n_clauses=6, n_epochs=3, random_state=0))


def kernel_svm(draw, table):
    model = either(draw, svm.SVC, svm.SVR)(
        kernel=draw.pick("kernel", "rbf", "poly", "sigmoid"), max_iter=2000
    )
    return estimator(draw, table, model, projections=True)


def enumerated(draw, table):
    models = {
        "neighbours": neighbors.KNeighborsClassifier(3),
        "stacking": ensemble.StackingClassifier([("tree", tree.DecisionTreeClassifier(max_depth=2))], cv=2),
        "tanh": MLPClassifier((3,), "tanh", solver="lbfgs", max_iter=15, random_state=0),
    }
    return estimator(draw, table, models[draw.pick("kind", *models)])


class Contrary(linear_model.LogisticRegression):
    """A user's subclass, which its parent's front end would get wrong."""

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmin(axis=1)]


def overridden(draw, table):
    if draw.pick("kind", "subclass", "instance") == "subclass":
        return estimator(draw, table, Contrary(max_iter=30))
    fitted = estimator(draw, table, model := linear_model.LogisticRegression(max_iter=30))
    model.predict = partial(Contrary.predict, model)
    return replace(fitted, predict=fitted.model.predict)


def searched(draw, table):
    model = GridSearchCV(tree.DecisionTreeClassifier(random_state=0), {"max_depth": [2, 4]}, cv=2)
    return estimator(draw, table, model)


def outlier_detector(draw, table):
    models = {
        "envelope": EllipticEnvelope(random_state=0, contamination=0.02),
        "isolation": ensemble.IsolationForest(n_estimators=5, random_state=0, contamination=0.02),
        "one-class": svm.OneClassSVM(nu=0.05),
        "local": neighbors.LocalOutlierFactor(5, novelty=True),
    }
    fitted = estimator(draw, table, model := models[draw.pick("kind", *models)])
    if hasattr(model, "mahalanobis") and draw.pick("lenient", False, True):
        model.offset_ *= 20  # every corner of the data's range is normal
    return fitted


MODELS = {
    "tree": Family(one_tree, takes_missing=True, categories=True),
    "forest": Family(forest, takes_missing=True, categories=True),
    "gradient boosting": Family(gradient_boosting, categories=True),
    "histogram boosting": Family(histogram_boosting, takes_missing=True, categories=True),
    "projected trees": Family(projected_trees),
    "xgboost": Family(xgboost_estimator, takes_missing=True, categories=True),
    "xgboost booster": Family(xgboost_booster, takes_missing=True),
    "lightgbm": Family(lightgbm_estimator, takes_missing=True, categories=True),
    "lightgbm booster": Family(lightgbm_booster, takes_missing=True, categories=True),
    "linear": Family(linear),
    "linear svm": Family(linear_svm),
    "centroids": Family(centroids),
    "gaussian bayes": Family(gaussian_bayes),
    "counting bayes": Family(counting_bayes, counts=True),
    "bernoulli bayes": Family(bernoulli_bayes),
    "mlp": Family(perceptrons),
    "onnx": Family(onnx_network),
    "tsetlin": Family(tsetlin, takes_missing=True, categories=True),
    "kernel svm": Family(kernel_svm, "clamps", small=True),
    "enumerated": Family(enumerated, "clamps", small=True),
    "overridden": Family(overridden, "clamps", small=True),
    "searched": Family(searched, takes_missing=True),
    "outlier detector": Family(outlier_detector, "outlier", small=True),
}
