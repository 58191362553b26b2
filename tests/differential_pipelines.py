"""Random pipelines, wrappers, ensembles and exported models, each with the call that its user would make."""

from dataclasses import replace

import lightgbm
import numpy as np
import onnxruntime
import xgboost
from scipy import sparse
from sklearn import (
    calibration,
    ensemble,
    linear_model,
    model_selection,
    naive_bayes,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import is_regressor
from sklearn.compose import make_column_transformer
from sklearn.covariance import EllipticEnvelope
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

from tests.differential_models import (
    MODELS,
    ROWS,
    Family,
    Fitted,
    decisions,
    either,
    estimator,
    lead_of,
    log_likelihoods,
    steps_for,
)
from tests.differential_networks import NETWORKS


def probabilities(model, rows):
    return model.predict_proba(rows)


def raw_scores(model, rows):
    return model.predict(rows, output_margin=True)


def final_model(draw):
    """A model of each way of reading columns, with the call that gives its scores."""
    models = {
        "logistic": (linear_model.LogisticRegression(max_iter=30), decisions),
        "ridge": (linear_model.Ridge(), None),
        "gaussian": (naive_bayes.GaussianNB(var_smoothing=1e-3), log_likelihoods),
        "bernoulli": (naive_bayes.BernoulliNB(binarize=0.3), log_likelihoods),
        "forest": (ensemble.RandomForestClassifier(3, max_depth=4, random_state=0), probabilities),
        "xgboost": (xgboost.XGBClassifier(n_estimators=3, max_depth=3, n_jobs=1), raw_scores),
    }
    return models[draw.pick("final", *models)]


def encoded(draw, table):
    """The everyday table: an encoder on the categories, and an imputer and perhaps more on the numbers."""
    first, *others = [f"c{at}" if table.container == "frame" else at for at in range(len(table.dtypes))]
    encoders = {
        "one-hot": preprocessing.OneHotEncoder(handle_unknown="ignore"),
        "dropping": preprocessing.OneHotEncoder(
            drop="first", handle_unknown="infrequent_if_exist", max_categories=4
        ),
        "ordinal": preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        "target": preprocessing.TargetEncoder(),
    }
    bins = preprocessing.KBinsDiscretizer(
        3, strategy="uniform", encode=draw.pick("bins", "onehot", "ordinal")
    )
    encoder = encoders[draw.pick("encoder", *encoders)] if table.categorical else bins
    imputer = SimpleImputer(**draw.settings(strategy=("mean", "constant"), add_indicator=(False, True)))
    numbers = make_pipeline(imputer, draw.pick("scaler", "passthrough", preprocessing.MaxAbsScaler()))
    threshold = draw.pick("sparse_threshold", 0, 1)
    step = make_column_transformer((encoder, [first]), (numbers, others), sparse_threshold=threshold)
    return estimator(draw, table, *final_model(draw), steps=[step])


def curved(draw, table):
    curves = {
        "quantiles": preprocessing.QuantileTransformer(n_quantiles=20),
        "normal": preprocessing.QuantileTransformer(n_quantiles=20, output_distribution="normal"),
        "power": preprocessing.PowerTransformer(),
        "arcsinh": preprocessing.FunctionTransformer(np.arcsinh),
        "absolute": preprocessing.FunctionTransformer(np.abs),
        "clip": preprocessing.MinMaxScaler(clip=True),
    }
    return estimator(draw, table, *final_model(draw), steps=[curves[draw.pick("curve", *curves)]])


def quadratic(draw, table):
    if draw.pick("kind", "polynomial", "discriminant") == "discriminant":
        return estimator(draw, table, QuadraticDiscriminantAnalysis(), decisions, projections=True)
    products = preprocessing.PolynomialFeatures(**draw.settings(interaction_only=(False, True)))
    model = either(draw, linear_model.LogisticRegression(max_iter=30), linear_model.Ridge())
    return estimator(
        draw, table, model, decisions, steps=[SimpleImputer(), preprocessing.StandardScaler(), products]
    )


def member(draw, table, name="member"):
    """A classifier with probabilities, in a pipeline of its own."""
    models = {
        "logistic": linear_model.LogisticRegression(max_iter=30),
        "lda": LinearDiscriminantAnalysis(),
        "bayes": naive_bayes.GaussianNB(),
        "forest": ensemble.RandomForestClassifier(4, max_depth=3, random_state=0),
        "boosting": ensemble.GradientBoostingClassifier(n_estimators=3, random_state=0),
        "adaboost": ensemble.AdaBoostClassifier(n_estimators=3, random_state=0),
        "xgboost": xgboost.XGBClassifier(n_estimators=3, max_depth=2, n_jobs=1),
        "lightgbm": lightgbm.LGBMClassifier(n_estimators=3, num_leaves=4, verbose=-1, n_jobs=1),
    }
    return make_pipeline(*steps_for(draw, table, False), models[draw.pick(name, *models)])


def threshold(draw, table):
    inner, y = member(draw, table), table.classes(draw, 2)
    method = draw.pick("response_method", "predict_proba", "decision_function")
    if draw.pick("tuned", False, False, True):
        model = model_selection.TunedThresholdClassifierCV(inner, response_method=method, cv=2, thresholds=9)
        cut, positive = model.fit(table.X, y).best_threshold_, 1
    else:
        cut, positive = draw.pick("threshold", 0.25, 0.6), draw.pick("pos_label", 0, 1)
        inner = FrozenEstimator(inner.fit(table.X, y)) if draw.pick("frozen", False, True) else inner
        model = model_selection.FixedThresholdClassifier(
            inner, threshold=cut, pos_label=positive, response_method=method
        )
        model.fit(table.X, y)

    def lead(rows):
        given = getattr(model, method)(rows).astype(np.float64)
        return np.abs((given[:, positive] if given.ndim == 2 else given * (2 * positive - 1)) - cut)

    return Fitted(model, model.predict, lead)


def calibrated(draw, table):
    settings = draw.settings(method=("sigmoid", "sigmoid", "isotonic"), ensemble=(True, False))
    model = calibration.CalibratedClassifierCV(member(draw, table), cv=2, **settings)
    y = table.classes(draw, 2 if settings["method"] == "isotonic" else None)
    return estimator(draw, table, model, probabilities, steps=[], y=y)


def one_versus_rest(draw, table):
    if draw.pick("kind", "wrapper", "wrapper", "lightgbm") == "lightgbm":
        model = lightgbm.LGBMClassifier(n_estimators=3, objective="multiclassova", verbose=-1, n_jobs=1)
        return estimator(draw, table, model, probabilities, y=table.classes(draw, 3))

    def scores(model, rows):
        if hasattr(model, "decision_function"):
            return model.decision_function(rows)
        given = np.column_stack([own.predict_proba(rows)[:, 1] for own in model.estimators_])
        return given - 0.5

    return estimator(draw, table, OneVsRestClassifier(member(draw, table)), scores, steps=[])


def voting(draw, table):
    kind, weights = (
        draw.pick("voting", "soft", "hard", "numbers"),
        draw.pick("weights", None, [2, 1, 2], [0.3, 0.5, 0.4]),
    )
    if kind == "numbers":
        parts = (
            linear_model.Ridge(),
            tree.DecisionTreeRegressor(max_depth=3),
            xgboost.XGBRegressor(n_estimators=2, n_jobs=1),
        )
        return estimator(
            draw, table, ensemble.VotingRegressor(list(zip("abc", parts, strict=True)), weights=weights)
        )
    model = ensemble.VotingClassifier(
        [(name, member(draw, table, name)) for name in "abc"], voting=kind, weights=weights
    )
    return replace(
        estimator(draw, table, model, kind == "soft" and probabilities, steps=[]), knows_leads=kind == "soft"
    )


def resampled(draw, table):
    """AdaBoost and bagging, of trees and of other models."""
    kind = getattr(
        ensemble, draw.pick("kind", "AdaBoost", "Bagging") + either(draw, "Classifier", "Regressor")
    )
    is_tree, regresses = draw.pick("trees", True, True, False), is_regressor(kind())
    inners = (
        (naive_bayes.GaussianNB(), tree.DecisionTreeClassifier(max_depth=3)),
        (linear_model.Ridge(), tree.DecisionTreeRegressor(max_depth=3)),
    )
    model = kind(inners[regresses][is_tree], n_estimators=4, random_state=0)
    if is_bagging := "max_features" in model.get_params():
        model.set_params(**draw.settings(max_features=(1.0, 0.7), bootstrap_features=(False, True)))
    fitted = estimator(draw, table, model, probabilities if is_bagging else decisions)
    return replace(fitted, knows_leads=is_bagging or (is_tree and not regresses))


def log_link(draw, table):
    models = {
        "poisson": linear_model.PoissonRegressor(),
        "gamma": linear_model.GammaRegressor(),
        "tweedie": linear_model.TweedieRegressor(power=1.5),
        "histogram": ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=4, learning_rate=0.5),
        "xgboost": xgboost.XGBRegressor(objective="reg:gamma", n_estimators=4, max_depth=3, n_jobs=1),
        "lightgbm": lightgbm.LGBMRegressor(objective="tweedie", n_estimators=4, verbose=-1, n_jobs=1),
    }
    model, y = models[draw.pick("kind", *models)], 4 * np.exp(table.score[:ROWS] / 2)
    return replace(estimator(draw, table, model, steps=[preprocessing.StandardScaler()], y=y), log_link=True)


def detector(draw, table):
    models = {
        "envelope": EllipticEnvelope(random_state=0),
        "isolation": ensemble.IsolationForest(n_estimators=5, random_state=0, max_samples=32, max_features=2),
        "one-class": svm.OneClassSVM(nu=0.05),
        "sgd": linear_model.SGDOneClassSVM(random_state=0),
    }
    model = models[draw.pick("kind", *models)]
    return estimator(draw, table, model, decisions, steps=[preprocessing.MaxAbsScaler()])


def catboost_estimator(draw, table):
    import catboost  # it takes a second

    kind = either(draw, catboost.CatBoostClassifier, catboost.CatBoostRegressor)
    policies = ("SymmetricTree",) * 2 + ("Lossguide",) * (not table.categorical)
    settings = draw.settings(grow_policy=policies, nan_mode=("Min", "Max"), one_hot_max_size=(2, 9))
    settings["cat_features"] = [0] if table.categorical and (table.text or "int" in table.dtypes[0]) else None
    model = kind(iterations=5, depth=3, verbose=0, thread_count=1, allow_writing_files=False, **settings)
    regresses = kind is catboost.CatBoostRegressor
    model.fit(table.X, table.target(draw, regresses))
    options = {"step": 0.5} if regresses else {}
    return Fitted(model, model.predict, lambda rows: lead_of(model.predict(rows, "RawFormulaVal")), options)


def exported(draw, table):
    """A pipeline as skl2onnx writes it, run by ONNX Runtime. The scores are those of the original."""
    from skl2onnx import to_onnx

    models = {
        "forest": (ensemble.RandomForestClassifier(3, max_depth=3, random_state=0), probabilities),
        "boosting": (ensemble.GradientBoostingClassifier(n_estimators=3, random_state=0), decisions),
        "logistic": (linear_model.LogisticRegression(max_iter=30), decisions),
        "tree": (tree.DecisionTreeRegressor(max_depth=4), None),
        "ridge": (linear_model.Ridge(), None),
    }
    model, scores = models[name := draw.pick("kind", *models)]
    steps = [[], [preprocessing.StandardScaler()], [SimpleImputer()], [PCA(2)]]
    steps = steps[draw.pick("steps", *range(3 + (name in ("logistic", "ridge"))))]

    def array(rows):
        return np.asarray(rows.toarray() if sparse.issparse(rows) else rows, np.float32)

    fitted = estimator(draw, replace(table, container="array"), model, scores, steps=steps)
    proto = to_onnx(
        fitted.model, array(table.X)[:1], options=None if is_regressor(model) else {"zipmap": False}
    )
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    return Fitted(proto, lambda rows: session.run(None, {"X": array(rows)})[0], None, fitted.options, False)


PIPELINES = {
    "encoded": Family(encoded, takes_missing=True, categories=True, large=True),
    "curved": Family(curved, may_clamp=True, large=True),
    "quadratic": Family(quadratic, takes_missing=True, may_clamp=True, large=True),
    "threshold": Family(threshold),
    "calibrated": Family(calibrated, large=True),
    "one versus rest": Family(one_versus_rest, large=True),
    "voting": Family(voting, large=True),
    "resampled": Family(resampled, large=True),
    "log link": Family(log_link, may_clamp=True),
    "detector": Family(detector, "outlier", large=True),
    "catboost": Family(catboost_estimator, takes_missing=True, categories=True, may_clamp=True),
    "exported": Family(exported, takes_missing=True),
}
FAMILIES = MODELS | PIPELINES | NETWORKS
