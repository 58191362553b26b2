"""Read and write the files of trained models, and keep training rows out of them.

`read_model` picks a reader by the file's suffix: .glz, skops, ONNX, XGBoost, LightGBM, CatBoost or pickle. A
bundle keeps a scikit-learn model as a skops file, which holds data and no code. Only the types on an
allowlist are loaded from one, and the indices in its trees are checked before any is followed.

`row_holder` tells whether a model can be stored without giving away its training rows. It too works from
allowlists, so a model that is not on them counts as holding rows.
"""

import copy
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.io import glz
from gatelearn.io.glz import zipped
from gatelearn.limits import read_limited
from gatelearn.tables.layout import Layout
from gatelearn.wrappers.boosters import with_predict, xgboost_from
from gatelearn.wrappers.catboost import catboost_from
from gatelearn.wrappers.network_model import NetworkModel
from gatelearn.wrappers.onnx_ml import OnnxMlModel
from gatelearn.wrappers.onnx_model import OnnxModel
from gatelearn.wrappers.tflite_model import TfliteModel

# Beyond what skops trusts by itself. It distrusts trees for their unchecked indices, which are checked below.
_TRUSTED = re.compile(
    r"""sklearn\.(tree\._tree\.Tree|ensemble\._hist_gradient_boosting\.predictor\.TreePredictor
                 |neural_network\._stochastic_optimizers\.\w+Optimizer
                 |calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)
                 |_loss\.(loss|link|_loss)\.\w+
                 |model_selection\._split\.\w*(KFold|Split)
                 |metrics\.(_scorer\._\w*Scorer|\w+\.\w+_(score|error|loss))
                 |feature_selection\.\w+\.(f_classif|f_regression|chi2|mutual_info_\w+))
        |xgboost\.(core\.Booster|sklearn\.XGB\w+)|lightgbm\.(basic\.Booster|sklearn\.LGBM\w+)
        |collections\.(OrderedDict|defaultdict)|numpy\.dtype
        |gatelearn\.(wrappers\.boosters\.(LightGBMModel|XGBoostModel|AnyLabels)|wrappers\.catboost\.CatBoostModel
                   |frontends\.window_features\.WindowFeatures|ir\.(box\.Box|feature\.(Feature|PortType))
                   |frontends\.cascade_classifier\.CascadeClassifier)""",
    re.VERBOSE,
)
_SCHEMA = "schema.json"
# A skops file names the module of each class. These modules have moved since a release wrote one.
_MOVED_MODULES = {"gatelearn.data.boosters": "gatelearn.wrappers.boosters"}
_SEARCH_TREES = {"kd_tree": "KDTree", "ball_tree": "BallTree"}

_PICKLES = (".pkl", ".pickle", ".joblib")
# A pickle holds private fields as well as names, so it is not migrated. This matches Python's messages.
_MISSING_FROM_GATELEARN = re.compile(r"module (named )?'gatelearn\.")

# Each of these keeps only weights, splits, statistics of whole columns, and the estimators inside it.
_SAFE_CLASSES = re.compile(
    r"""(builtins|collections|ctypes|numpy)\..*
    |sklearn\.(tree|linear_model|neural_network|naive_bayes|dummy|pipeline|multiclass|multioutput|_loss
              |compose|feature_selection|model_selection|metrics|utils|frozen|calibration)\..*
    |sklearn\.ensemble\._(forest|gb|hist_gradient_boosting|iforest|weight_boosting|bagging|voting|stacking)\..*
    |sklearn\..*\.(LinearSV[CR]|(Linear|Quadratic)DiscriminantAnalysis
                  |NearestCentroid|PCA|IncrementalPCA|TruncatedSVD
                  |SimpleImputer|MissingIndicator|(Standard|MinMax|MaxAbs|Robust)Scaler|Normalizer
                  |Binarizer|KBinsDiscretizer|PolynomialFeatures|(Function|Power)Transformer
                  |(OneHot|Ordinal|Label)Encoder|LabelBinarizer)
    |xgboost\.(core\.Booster|sklearn\.XGB\w+)|lightgbm\.(basic\.Booster|sklearn\.LGBM\w+)
    |gatelearn\.(frontends\.window_features\.WindowFeatures|ir\.(box\.Box|feature\.(Feature|PortType)))
    |gatelearn\.(tsetlin\..*|wrappers\.(boosters|catboost)\.\w+|frontends\.cascade_classifier\.\w+)""",
    re.VERBOSE,
)
# Some settings make those classes keep a value for each training row as well.
_PER_ROW = ("oob_decision_function_", "oob_prediction_", "_sample_weight", "outliers_", "inlier_mask_",
            "dual_coef_", "cv_results_", "cv_values_")  # fmt: skip
_MIN_IN_A_MEAN = 3  # the mean of one row is that row, and with its variance the mean of two gives both
# Networks, trees and linear models. Distances to stored rows need other operators.
_SAFE_OPERATORS = """Add ArgMax ArrayFeatureExtractor AveragePool BatchNormalization Cast Clip Concat Constant
    Conv DequantizeLinear Div Dropout Flatten Gather Gemm Identity Imputer LeakyRelu LinearClassifier
    LinearRegressor LogSoftmax MatMul MaxPool Mul Normalizer QuantizeLinear Relu Reshape Scaler Shape Sigmoid
    Softmax Squeeze Sub Tanh Transpose TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor Unsqueeze
    ZipMap BipolarQuant Ceil ConvInteger Floor GlobalAveragePool GlobalMaxPool HardSigmoid IntQuant
    MatMulInteger Max Neg Pad QGemm QLinearAdd QLinearAveragePool QLinearConcat QLinearConv
    QLinearGlobalAveragePool QLinearLeakyRelu QLinearMatMul QLinearMul QLinearSigmoid QLinearSoftmax Quant
    ReduceMax ReduceMean ReduceSum Round Sign Slice Split Trunc"""
_SAFE_TFLITE_OPERATORS = """ABS ADD ARG_MAX AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D
    DEQUANTIZE ELU EXPAND_DIMS FULLY_CONNECTED GELU HARD_SWISH LEAKY_RELU LOGISTIC MAX_POOL_2D MEAN MUL PACK
    PAD QUANTIZE REDUCE_MAX RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RESHAPE SHAPE SOFTMAX SQUEEZE STRIDED_SLICE
    SUB TANH TRANSPOSE"""


def read_model(path: Path, trust_pickle: bool = False) -> glz.Saved:
    """Open a model file, of the kind that its suffix names. A pickle needs `trust_pickle`."""
    suffix = path.suffix.lower()
    if suffix == ".glz":
        return glz.read(path)
    readers: dict[str, Callable[[Path], Any]] = {
        ".skops": lambda path: decode_skops(path.read_bytes(), trust_pickle),
        ".onnx": _read_onnx,
        ".tflite": lambda path: TfliteModel(read_limited(path)),
        ".cbm": catboost_from,
        ".json": _read_json,
        ".ubj": _read_xgboost,
        ".txt": _read_lightgbm,
        **dict.fromkeys(_PICKLES, _read_pickle),
    }
    if suffix not in readers:
        raise InputError(
            "expected a model file ending in .glz, .skops, .onnx, .tflite, .json or .ubj (XGBoost), "
            f".txt (LightGBM), .cbm or .json (CatBoost), or .pkl or .joblib, got {path.name}"
        )
    if suffix in _PICKLES and not trust_pickle:
        raise InputError(
            f"{path} is a pickle, and opening one runs its code; if you trust it, pass --trust-pickle"
        )
    try:
        return glz.Saved(with_predict(readers[suffix](path)), None)
    except OSError:
        raise
    except Exception as error:  # each library has errors of its own
        if isinstance(error, ImportError | AttributeError) and _MISSING_FROM_GATELEARN.search(str(error)):
            raise InputError(
                f"{path} holds objects of another release of gatelearn, which this one cannot restore; "
                "save the machine there with gatelearn.save, as a .glz file, or fit the model again"
            ) from error
        if isinstance(error, ImportError):
            needed = error.name
            raise InputError(f"reading {path} needs the package {needed}; install it with pip") from error
        cause = (str(error).splitlines() or [type(error).__name__])[0]
        raise InputError(f"cannot read {path} as a {suffix} model: {cause:.300}") from error


def model_files(model: Any, layout: Layout | None) -> dict[str, bytes]:
    """Return the model as one of `bundle.MODELS`, or nothing if it cannot be saved as plain data."""
    model = with_predict(model)
    if type(model).__module__.startswith("gatelearn.tsetlin"):
        return {"model.glz": glz.encode(model, layout)}
    if isinstance(model, NetworkModel | OnnxMlModel):
        return {f"model{model.suffix}": model.content}
    content = encode_skops(model) if hasattr(model, "predict") else None
    return {"model.skops": content} if content else {}


def decode_skops(content: bytes, trust_all: bool = False) -> Any:
    """Load a skops file. Types that are not on the allowlist are refused, unless `trust_all`."""
    import skops.io

    content = _with_current_modules(content)  # first, so that the types checked are the types loaded
    types = skops.io.get_untrusted_types(data=content)
    if not trust_all and (unknown := [name for name in types if not _TRUSTED.fullmatch(name)]):
        raise InputError(
            f"it holds {', '.join(unknown)}, which may run code; if you trust it, pass --trust-pickle"
        )
    model = skops.io.loads(content, trusted=types)
    _check_trees(model)
    for searcher in _neighbour_searchers(model):
        _build_search_tree(searcher)
    return model


def encode_skops(model: Any) -> bytes | None:
    """Return the model as a skops file, or None if it holds anything that `decode_skops` would refuse.

    The same model always gives the same bytes.
    """
    import skops.io
    from skops.io.exceptions import UnsupportedTypeException

    try:
        # A search tree has unchecked indices, so it is left out, and `decode_skops` builds it again.
        if _neighbour_searchers(model):
            for searcher in _neighbour_searchers(model := copy.deepcopy(model)):
                searcher._tree = None
        content = skops.io.dumps(model)
    except (UnsupportedTypeException, TypeError):
        return None
    if not all(map(_TRUSTED.fullmatch, skops.io.get_untrusted_types(data=content))):
        return None

    # skops names objects and members by their addresses.
    ids: dict[int, int] = {}
    names: dict[str, str] = {}
    members: dict[str, bytes] = {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:

        def rename(state: dict[str, Any]) -> dict[str, Any]:
            if isinstance(state.get("__id__"), int):
                state["__id__"] = ids.setdefault(state["__id__"], len(ids) + 1)
            if isinstance(old := state.get("file"), str):
                state["file"] = names.setdefault(old, f"{len(names)}.{old.rpartition('.')[2]}")
                members[state["file"]] = (
                    _without_padding(archive.read(old)) if old.endswith(".npy") else archive.read(old)
                )
            return state

        schema = json.loads(archive.read(_SCHEMA), object_hook=rename)
    return zipped({_SCHEMA: json.dumps(schema).encode(), **members})


def _with_current_modules(content: bytes) -> bytes:
    """Migrate a skops file whose classes are named by the modules of an earlier release."""

    def migrate(state: dict[str, Any]) -> dict[str, Any]:
        if isinstance(module := state.get("__module__"), str):
            state["__module__"] = _MOVED_MODULES.get(module, module)
        return state

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        schema = archive.read(_SCHEMA)
        if not any(module.encode() in schema for module in _MOVED_MODULES):
            return content
        members = {name: archive.read(name) for name in archive.namelist()}
    return zipped({**members, _SCHEMA: json.dumps(json.loads(schema, object_hook=migrate)).encode()})


def _neighbour_searchers(model: Any) -> list[Any]:
    """Return the estimators in the model that find neighbours through a k-d tree or a ball tree."""
    return [
        item for item, _ in _parts(model) if getattr(item, "__dict__", {}).get("_fit_method") in _SEARCH_TREES
    ]


def _build_search_tree(searcher: Any) -> None:
    import sklearn.neighbors

    tree = getattr(sklearn.neighbors, _SEARCH_TREES[searcher._fit_method])
    metric = {"metric": searcher.effective_metric_, **searcher.effective_metric_params_}
    searcher._tree = tree(searcher._fit_X, searcher.leaf_size, **metric)


def _without_padding(member: bytes) -> bytes:
    """Zero the padding between the fields of a tree's nodes, which holds whatever lay in memory."""
    array = np.load(io.BytesIO(member))
    if not array.dtype.names:
        return member
    clean = np.zeros(array.shape, array.dtype)
    for name in array.dtype.names:
        clean[name] = array[name]
    return member[: len(member) - clean.nbytes] + clean.view(np.uint8).tobytes()


def _check_trees(model: Any) -> None:
    """Refuse a tree whose indices would make scikit-learn read out of bounds, or loop."""
    for item, features in _parts(model):
        if type(item).__name__ == "Tree":
            inner = item.children_left != -1
            _check_nodes(inner, item.children_left, item.children_right, item.feature, features)
        elif type(item).__name__ == "TreePredictor":
            nodes = item.nodes
            _check_nodes(nodes["is_leaf"] == 0, nodes["left"], nodes["right"], nodes["feature_idx"], features)
            if (nodes["bitset_idx"][nodes["is_categorical"] != 0] >= len(item.raw_left_cat_bitsets)).any():
                raise InputError("a tree in it points outside its categories")


def _check_nodes(inner: NDArray[np.bool_], left: Any, right: Any, feature: Any, features: int) -> None:
    children, read = np.stack([left, right])[:, inner], feature[inner]
    forwards = (children > np.flatnonzero(inner)) & (children < len(inner))
    if not (len(inner) and forwards.all() and ((read >= 0) & (read < features)).all()):
        raise InputError("a tree in it points outside its nodes or features")


def _parts(model: Any) -> Iterator[tuple[Any, int]]:
    """Yield every object inside the model, with the feature count of the nearest estimator around it."""
    pending, seen = [(model, 0)], set()
    while pending:
        item, features = pending.pop()
        if id(item) not in seen:
            seen.add(id(item))
            yield item, features
            inside = item if isinstance(item, dict) else getattr(item, "__dict__", {})
            children = [*inside.values(), *(item if isinstance(item, list | tuple) else ())]
            children += list(item.flat) if isinstance(item, np.ndarray) and item.dtype == object else []
            pending += ((child, inside.get("n_features_in_", features)) for child in children)


def _read_pickle(path: Path) -> Any:
    import joblib

    return joblib.load(path)


def _read_onnx(path: Path) -> Any:
    import onnx

    return onnx.load(path)  # with the weights that PyTorch keeps in a file beside it


def _read_json(path: Path) -> Any:
    return (catboost_from if b'"features_info"' in path.read_bytes() else _read_xgboost)(path)


def _read_xgboost(path: Path) -> Any:
    if not (content := bytearray(path.read_bytes())):
        raise InputError("it is empty")
    return xgboost_from(content)


def _read_lightgbm(path: Path) -> Any:
    import lightgbm

    # LightGBM ends the process on a file that is cut off among its trees.
    if "\nend of trees\n" not in (text := path.read_text(encoding="utf-8")):
        raise InputError("it is cut off, or is not from LightGBM")
    return lightgbm.Booster(model_str=text)


def row_holder(model: Any, rows: Any = None) -> str | None:
    """Name the part of the model that may hold training rows, or give None if it is known to hold none.

    Given the training `rows`, an array of their shape counts too, as does a class mean among them.
    """
    model = with_predict(model)
    if isinstance(model, TfliteModel):
        unknown = set(model.kinds) - set(_SAFE_TFLITE_OPERATORS.split())
        return f"{min(unknown)} operator" if unknown else None
    if isinstance(model, OnnxModel | OnnxMlModel):
        unknown = {node.op_type for node in model.proto.graph.node} - set(_SAFE_OPERATORS.split())
        return f"{min(unknown)} operator" if unknown else None
    if type(model).__module__.startswith("gatelearn.tsetlin"):  # `machine_record` lists what is saved
        return None
    shape = getattr(rows, "shape", None)
    for part, _ in _parts(model):
        name = type(part).__name__
        if not _SAFE_CLASSES.fullmatch(f"{type(part).__module__}.{name}") or _averages_few_rows(part):
            return name
        for attribute, value in getattr(part, "__dict__", {}).items():
            if isinstance(value, np.ndarray) and (attribute in _PER_ROW or value.shape == shape):
                return f"{name}.{attribute}"
    return None if shape is None else _mean_among(rows, model)


def _mean_among(rows: Any, model: Any) -> str | None:
    """Name the final step's class means if one is a row, as that of a class with one row is."""
    steps = getattr(model, "steps", [("", model)])
    final = steps[-1][1]
    if not (name := next((name for name in ("means_", "centroids_") if hasattr(final, name)), None)):
        return None
    with suppress(ValueError, TypeError):  # the model cannot take these rows, so nothing is known
        seen = np.asarray(model[:-1].transform(rows) if len(steps) > 1 else rows, float)
        if not any(np.isclose(seen, mean, 1e-9, 0).all(axis=1).any() for mean in getattr(final, name)):
            return None
    return f"{type(final).__name__}.{name}"


def _averages_few_rows(part: Any) -> bool:
    """Return whether this is naive Bayes with a class so small that its statistics reveal its rows."""
    counts = getattr(part, "__dict__", {}).get("class_count_")
    return counts is not None and counts.min() < _MIN_IN_A_MEAN
