"""Images and sparse matrices."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

import gatelearn as gl
from gatelearn.errors import InputError


def bright_spots(count):
    """Dim images with a bright pixel somewhere. The label is its channel."""
    generator = np.random.default_rng(0)
    images, labels = generator.integers(0, 2, (count, 5, 7, 2)) * 40, generator.integers(2, size=count)
    images[np.arange(count), *generator.integers(5, size=(2, count)), labels] = 200
    return images, labels


IMAGES, LABELS = bright_spots(400)


def machine(**settings):
    return gl.TsetlinClassifier(10, **{"n_epochs": 10, "patch": (2, 3), "random_state": 0} | settings)


def test_a_pattern_is_found_where_it_was_never_seen():
    model = machine(patch=(1, 1), n_epochs=30).fit(IMAGES, LABELS)
    assert model.score(IMAGES[:, :, ::-1], LABELS) > 0.9
    assert model.clauses_.patch.image == (5, 7, 4)


def test_flat_rows_take_their_shape_from_the_patch():
    flat = IMAGES.reshape(len(IMAGES), -1)
    model, other = (
        machine().fit(IMAGES, LABELS),
        machine(patch=gl.Patch(2, 3, image=(5, 7, 2))).fit(flat, LABELS),
    )
    np.testing.assert_array_equal(model.decision_function(flat), other.decision_function(IMAGES))
    assert model.partial_fit(IMAGES, LABELS).n_features_in_ == 70


@pytest.mark.parametrize(
    ("settings", "rows", "message"),
    [
        ({}, IMAGES.reshape(400, -1), "give flat rows their shape"),
        ({"patch": (6, 1)}, IMAGES, "fits images of 5 by 7"),
        ({"patch": 3}, IMAGES, "patch to be"),
        ({"patch": (0, 1)}, IMAGES, "whole numbers from 1"),
        ({"patch": gl.Patch(2, 2, image=(7, 5, 2))}, IMAGES, r"images of \(7, 5, 2\)"),
        ({"encoder": gl.Booleanizer().fit(IMAGES.reshape(400, -1))}, IMAGES, "every pixel as many bits"),
    ],
)
def test_bad_geometry_is_refused(settings, rows, message):
    with pytest.raises(InputError, match=message):
        machine(**settings).fit(rows, LABELS)


def test_images_of_another_shape_are_refused():
    with pytest.raises(InputError, match=r"images of \(5, 7, 2\)"):
        machine().fit(IMAGES, LABELS).predict(IMAGES.swapaxes(1, 2))


def test_sparse_readings_get_the_thresholds_of_dense_ones():
    X, y = load_iris(return_X_y=True)
    X[X < 2] = 0
    one, other = (machine(patch=None).fit(rows, y) for rows in (X, sparse.csr_array(X)))
    np.testing.assert_array_equal(one.encoder_.thresholds_, other.encoder_.thresholds_)
    np.testing.assert_array_equal(one.decision_function(X), other.decision_function(sparse.csr_array(X)))


def test_a_sparse_matrix_is_never_dense_all_at_once():
    rows = sparse.eye_array(6000, dtype=np.float32, format="csr")
    model = machine(patch=None, n_epochs=1)
    model.fit(rows[:9], np.arange(9) % 2).predict(rows[:9])  # compiling takes memory too
    tracemalloc.start()
    model.fit(rows, np.arange(6000) % 2).predict(rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * 6000**2 / 3
