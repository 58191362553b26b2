"""Define what a front end returns, and keep each front end to the settings that it was written for.

A `Plan` translates a model without enumerating its box. The result is exact, or comes with a proved margin:
it may differ from the model only where the model's own scores are within that margin of another answer.

A new release of a library may add a setting or a field that changes the answers. The `refuse_unknown`
functions raise `Unsupported` for any name that is not on an allowlist, so that such a model is enumerated or
refused.
"""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.bdd.mtbdd import Mtbdd
from gatelearn.bdd.reordering import sift
from gatelearn.errors import InputError
from gatelearn.ir.box import Box, Points
from gatelearn.ir.graph import Graph, GraphBuilder

# The settings and fitted attributes of scikit-learn 1.6 to 1.10. Each is either followed by a front end, or
# has no effect on `predict` and `transform`: read those methods before adding a name. The trees have lists of
# their own.
_COMMON = "classes_ feature_names_in_ n_features_in_ n_jobs random_state verbose warm_start"

# By the package of scikit-learn that the estimator comes from.
_KNOWN = {
    "cluster": """algorithm batch_size cluster_centers_ compute_labels copy_x inertia_ init init_size labels_
        max_iter max_no_improvement n_clusters n_init n_iter_ n_steps_ reassignment_ratio tol""",
    "compose": """force_int_remainder_cols output_indices_ remainder sparse_output_ sparse_threshold
        transformer_weights transformers transformers_ verbose_feature_names_out""",
    "calibration": "calibrated_classifiers_ cv ensemble estimator method",
    "covariance": """assume_centered contamination covariance_ dist_ location_ offset_ precision_
        raw_covariance_ raw_location_ raw_support_ store_precision support_ support_fraction""",
    "decomposition": """algorithm batch_size batch_size_ components_ copy explained_variance_
        explained_variance_ratio_ fun fun_args iterated_power max_iter mean_ mixing_ n_components
        n_components_ n_iter n_iter_ n_oversamples n_samples_ n_samples_seen_ noise_variance_
        power_iteration_normalizer singular_values_ svd_solver tol var_ w_init whiten whiten_solver
        whitening_""",
    "discriminant_analysis": """coef_ covariance_ covariance_estimator explained_variance_ratio_ intercept_
        means_ n_components priors priors_ reg_param rotations_ scalings_ shrinkage solver store_covariance
        tol xbar_""",
    "ensemble": """algorithm bootstrap bootstrap_features contamination estimator estimator_ estimator_errors_
        estimator_weights_ estimators estimators_ estimators_features_ flatten_transform le_ learning_rate
        loss max_features max_samples max_samples_ n_classes_ n_estimators named_estimators_ offset_
        oob_decision_function_ oob_prediction_ oob_score oob_score_ voting weights""",
    "impute": """add_indicator copy error_on_new features features_ fill_value indicator_ keep_empty_features
        missing_values sparse statistics_ strategy""",
    "linear_model": """active_ alpha alpha_ alpha_1 alpha_2 alpha_init alpha_per_target alphas alphas_ average
        best_score_ breakdown_ C C_ class_weight coef_ coef_path_ coefs_paths_ compute_score copy copy_X
        criterion criterion_ Cs Cs_ cv cv_alphas_ cv_results_ cv_values_ dual dual_gap_ early_stopping eps
        epsilon eta0 fit_intercept fit_path gcv_mode intercept_ intercept_scaling jitter l1_ratio l1_ratio_
        l1_ratios l1_ratios_ lambda_ lambda_1 lambda_2 lambda_init learning_rate loss loss_function_ max_iter
        max_n_alphas max_subpopulation mse_path_ multi_class n_alphas n_iter_ n_iter_no_change n_nonzero_coefs
        n_nonzero_coefs_ n_subpopulation_ n_subsamples noise_variance noise_variance_ outliers_ penalty
        positive power_t precompute quantile rank_ refit scale_ scores_ scoring selection shuffle sigma_
        singular_ solver solver_ solver_options store_cv_results store_cv_values t_ threshold_lambda tol
        use_legacy_attributes validation_fraction X_offset_ X_scale_ link nu offset_ power""",
    "model_selection": """best_score_ best_threshold_ cv cv_results_ estimator estimator_ pos_label refit
        response_method scoring store_cv_results threshold thresholds""",
    "multiclass": "estimator estimators_ label_binarizer_",
    "naive_bayes": """alpha binarize category_count_ class_count_ class_log_prior_ class_prior class_prior_
        epsilon_ feature_all_ feature_count_ feature_log_prob_ fit_prior force_alpha min_categories
        n_categories_ norm priors theta_ var_ var_smoothing""",
    "neighbors": """centroids_ class_prior_ deviations_ metric priors shrink_threshold
        within_class_std_dev_""",
    "neural_network": """activation alpha batch_size best_loss_ best_validation_score_ beta_1 beta_2 coefs_
        early_stopping epsilon hidden_layer_sizes intercepts_ learning_rate learning_rate_init loss loss_
        loss_curve_ max_fun max_iter momentum n_iter_ n_iter_no_change n_layers_ n_outputs_ nesterovs_momentum
        out_activation_ power_t shuffle solver t_ tol validation_fraction validation_scores_""",
    "pipeline": "transformer_list transformer_weights verbose_feature_names_out",
    "preprocessing": """accept_sparse center_ check_inverse clip copy data_max_ data_min_ data_range_
        feature_names_out feature_range func inv_kw_args inverse_func kw_args max_abs_ mean_ min_
        n_samples_seen_ quantile_range scale_ threshold unit_variance validate var_ with_centering with_mean
        with_scaling with_std bin_edges_ categories categories_ cv degree drop drop_idx_ dtype encode
        encoded_missing_value encodings_ feature_name_combiner handle_unknown ignore_implicit_zeros
        include_bias interaction_only lambdas_ max_categories method min_frequency n_bins n_bins_
        n_output_features_ n_quantiles n_quantiles_ order output_distribution quantile_method quantiles_
        references_ shuffle smooth sparse_output standardize strategy subsample target_mean_ target_type
        target_type_ unknown_value""",
    "random_projection": """components_ compute_inverse_components dense_output density density_ eps
        inverse_components_ n_components n_components_""",
    "svm": """break_ties C cache_size class_weight class_weight_ coef0 coef_ decision_function_shape degree
        dual dual_coef_ epsilon fit_intercept fit_status_ gamma intercept_ intercept_scaling kernel loss
        max_iter multi_class n_iter_ n_support_ nu offset_ penalty probability shape_fit_ shrinking support_
        support_vectors_ tol""",
}


class Link(Enum):
    """Names the function that turns a model's raw scores into its probabilities, or into its number.

    Two classes have one score, which is the second's. Its `SOFTMAX` is the sigmoid.
    """

    IDENTITY = auto()
    SOFTMAX = auto()
    SIGMOIDS = auto()  # of each score by itself
    SHARES_OF_SIGMOIDS = auto()  # each of those, divided by their sum
    EXPONENTIAL = auto()


class Translation(NamedTuple):
    """Holds a graph whose last node is the model's output wherever the score margin exceeds `margin`.

    A margin of 0 promises the model's output at every point, ties included.
    """

    graph: Graph
    margin: float = 0.0
    unit: float | None = None  # the model's score for one unit of the integer class scores, if there are any
    floor: float = 0.0  # the part of the margin that is the model's own rounding, if that grows with the box


def as_translation(box: Box, found: Translation | Mtbdd) -> Translation:
    """Return what a plan gives as a graph, which another can include."""
    if isinstance(found, Translation):
        return found
    graph = GraphBuilder(box)
    return Translation(graph.finish(sift(found.without_dont_cares()).add_to(graph)))


class Plan(NamedTuple):
    """Describes how a front end translates one model. `route` names the method in reports.

    `translate` takes the margin to stay within, and may prove a smaller one. It gives a larger one only if
    the model's own rounding error leaves no choice.

    `score_margins` maps points [row, feature] to how far each is from another answer, in the margin's units:
    most often the best score minus the second best. A plan that is always exact has none.
    """

    route: str
    translate: Callable[[float], Translation | Mtbdd]
    score_margins: Callable[[Points], NDArray[np.float64]] | None = None
    gives_bdd: bool = False  # `translate` gives an exact BDD of the outputs, so enumeration adds nothing


class Unsupported(InputError):
    """The model is of a known family, but has a step or setting that only enumeration can follow."""


class ParsesText(Unsupported):
    """The model reads categories such as "10" as numbers. It may have learned those, or their indices."""


def refuse_unknown(estimator: Any, known: str) -> None:
    """Raise `Unsupported` for a setting or fitted attribute that is not among the words of `known`.

    One that is None is unused, and passes. So do private attributes, and notes that a user has attached.
    A method that was replaced on the instance never passes.
    """
    kind, names = type(estimator), {*known.split(), *_COMMON.split()}
    settings = estimator.get_params(deep=False)
    for name, value in vars(estimator).items():
        if value is None or name in names:
            continue
        if callable(value) and callable(getattr(kind, name, None)):
            raise Unsupported(f"{kind.__name__} has had its method {name} replaced, so it has no translation")
        if name in settings or (name.endswith("_") and not name.startswith("_")):
            what = "setting" if name in settings else "fitted attribute"
            raise Unsupported(f"{kind.__name__} has the {what} {name}, which gatelearn cannot translate")


def refuse_unknown_fields(owner: str, fields: Iterable[str], known: str) -> None:
    """Raise `Unsupported` for a field of a node or a model file that is not among the words of `known`."""
    if unknown := sorted(set(fields) - set(known.split())):
        raise Unsupported(f"{owner} has the field {unknown[0]}, which gatelearn cannot translate")


def refuse_unknown_settings(estimator: Any) -> None:
    """Raise `Unsupported` if one of scikit-learn's own estimators holds anything that is not listed here."""
    refuse_unknown(estimator, _KNOWN[type(estimator).__module__.split(".")[1]])
