import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import decomposition, preprocessing, random_projection
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

import gatelearn as gl
from gatelearn.frontends.adapter import ModelAdapter
from gatelearn.frontends.columns import column_sources
from gatelearn.frontends.plan import Unsupported
from gatelearn.frontends.preprocessing import affine
from gatelearn.ir.simulation import every_point

BOX = gl.Box([(-5, 6), (3, 3), (1000, 1012), (0, 9)])
POINTS = np.concatenate(list(every_point(BOX)))


def adapter_of(steps, dtype=np.float64, box=BOX, data=None):
    rows = np.random.default_rng(0).permutation(POINTS)[:200].astype(dtype)
    labels = (rows[:, 0] > 0).astype(int) + (rows[:, 3] > 4)
    return ModelAdapter.of(make_pipeline(*steps, RidgeClassifier()).fit(rows, labels), box, None, data)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("fitted_on", "called_on"),
    [
        ("float64", "float64"),
        ("float32", "float64"),
        ("float32", "float32"),
        ("float64", "float32"),
        ("float32", "int16"),
    ],
)
@pytest.mark.parametrize(
    "steps",
    [
        [],
        [preprocessing.StandardScaler()],
        [preprocessing.StandardScaler(with_mean=False), preprocessing.StandardScaler(with_std=False)],
        [preprocessing.MinMaxScaler((-3, 2)), VarianceThreshold()],
        [preprocessing.MaxAbsScaler(), preprocessing.RobustScaler()],
        [preprocessing.RobustScaler(with_centering=False), decomposition.PCA(2)],
        [decomposition.PCA(3, whiten=True), SelectKBest(k=2)],
        [decomposition.IncrementalPCA(2, whiten=True)],
        [decomposition.TruncatedSVD(2, random_state=0)],
        [VarianceThreshold(), decomposition.FastICA(2, random_state=0)],
        [random_projection.GaussianRandomProjection(3, random_state=0)],
        [random_projection.SparseRandomProjection(3, random_state=0)],
        [LinearDiscriminantAnalysis()],
        [VarianceThreshold(), LinearDiscriminantAnalysis(solver="eigen", n_components=1)],
    ],
    ids=str,
)
def test_the_affine_map_is_within_its_error_at_every_point(steps, fitted_on, called_on):
    adapter, readings = adapter_of(steps, fitted_on, data=POINTS.astype(called_on)), BOX.readings(POINTS)
    matrix, offset, error = affine(adapter)
    found = readings.astype(np.longdouble) @ matrix + offset
    rows = POINTS.astype(called_on)
    assert (np.abs(found - (adapter.model[:-1].transform(rows) if steps else rows)) <= error).all()
    assert (error < (1e-9 if called_on == "float64" else 1e-2)).all()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, pd.DataFrame])
@pytest.mark.parametrize("steps", [[], [preprocessing.StandardScaler(with_mean=False)]], ids=str)
def test_the_error_covers_decimals_rounded_to_float32(steps, container):
    box = gl.Box.from_data(POINTS / 10)
    rows = container((POINTS / 10).astype(np.float32))
    adapter = adapter_of(steps, box=box, data=rows)
    matrix, offset, error = affine(adapter)
    given = adapter.model[:-1].transform(rows) if steps else rows
    lost = np.abs(
        POINTS / 10 @ matrix + offset - (given.toarray() if sparse.issparse(given) else np.array(given))
    )
    assert (lost <= error).all()
    assert lost.max() > error.max() / 50


def test_columns_are_traced_through_scalers_and_selectors():
    steps = [VarianceThreshold(), preprocessing.MinMaxScaler(clip=True), SelectKBest(k=2)]
    assert column_sources(adapter_of(steps)).tolist() == [0, 3]
    assert column_sources(adapter_of([])).tolist() == [0, 1, 2, 3]
    assert column_sources(adapter_of([decomposition.PCA(2)])) is None


@pytest.mark.parametrize(
    ("step", "named"),
    [
        (preprocessing.MinMaxScaler(clip=True), r"MinMaxScaler\(clip=True\)"),
        (preprocessing.Normalizer(), "Normalizer"),
        (type("Mine", (preprocessing.StandardScaler,), {})(), "Mine"),
        (type("Negated", (VarianceThreshold,), {"_transform": lambda self, rows: -rows})(), "Negated"),
    ],
)
def test_other_steps_are_named(step, named):
    with pytest.raises(Unsupported, match=named):
        affine(adapter_of([step]))


def test_uneven_boxes_are_refused():
    with pytest.raises(Unsupported, match="float32"):
        affine(adapter_of([], box=gl.Box.float32(POINTS)))
    with pytest.raises(Unsupported, match="missing values"):
        affine(adapter_of([], box=gl.Box.from_data(np.vstack([POINTS, [np.nan] * 4]))))
