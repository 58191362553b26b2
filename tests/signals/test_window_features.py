"""A pipeline that begins with `WindowFeatures` compiles to a stream that gives the pipeline's own answers."""

import json
import pickle
from copy import deepcopy

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import gatelearn as gl
from gatelearn.errors import InputError
from gatelearn.io.models import read_model


def examples(count, seed, length=32):
    """Three tones on the first channel, over an offset that changes from one example to the next."""
    generator, y = np.random.default_rng(seed), np.arange(count) % 3
    X = generator.normal(0, 0.3, (count, length, 2)) + generator.uniform(-5, 5, (count, 1, 2))
    X[:, :, 0] += np.sin(np.arange(length) * (0.4 + y[:, None]) + generator.uniform(0, 6, (count, 1)))
    return X.round(2), np.array(["slow", "middle", "fast"])[y]


TRAIN, TEST = examples(120, 0), examples(60, 1)


@pytest.fixture(scope="module")
def tree():
    return make_pipeline(gl.WindowFeatures(6), DecisionTreeClassifier(max_depth=2, random_state=0)).fit(
        *TRAIN
    )


def test_the_stream_answers_as_the_pipeline_does_window_after_window(tree):
    circuit, X = gl.compile(tree), np.vstack([TEST[0], 1000 * TEST[0]])
    assert tree.score(*TEST) > 0.9 and len(circuit.box) < 6
    assert circuit.predict(X).tolist() == circuit.predict(np.vstack(X)).tolist() == tree.predict(X).tolist()
    assert gl.verify(circuit, tree, data=X).equivalent


def test_verify_finds_another_model_and_other_features(tree):
    circuit, other = gl.compile(tree), deepcopy(tree)
    other[-1].fit(other[0].transform(TRAIN[0]), np.roll(TRAIN[1], 1))
    assert gl.verify(circuit, other).finding == "counterexample"
    assert not gl.verify(circuit, other.fit(3 * TRAIN[0] + 400, TRAIN[1])).passed


def test_a_bundle_keeps_the_pipeline(tree, tmp_path):
    report = gl.export(gl.compile(tree, data=TRAIN[0], only="c"), tmp_path / "out", tree, rows=TRAIN[0])
    assert report["links"]["model"]["finding"] == "equivalent"
    for copy in (read_model(tmp_path / "out/model.skops").item, pickle.loads(pickle.dumps(tree))):
        assert np.array_equal(copy[0].transform(TEST[0]), tree[0].transform(TEST[0]))


@pytest.mark.parametrize("final", [LogisticRegression(), gl.TsetlinClassifier(random_state=0)], ids=type)
def test_any_model_may_follow(tree, final):
    rest = make_pipeline(StandardScaler(), final).fit(tree[0].transform(TRAIN[0]), TRAIN[1])
    pipeline = make_pipeline(tree[0], *rest.named_steps.values())
    circuit = gl.compile(pipeline, data=TRAIN[0], only="c")
    assert circuit.predict(TEST[0]).tolist() == pipeline.predict(TEST[0]).tolist()
    assert gl.verify(circuit, pipeline).passed


def test_clips_of_different_lengths_and_a_quantity():
    generator = np.random.default_rng(0)
    y = generator.uniform(3, 8, 90)
    X = [(2**level * np.sin(2 * np.arange(generator.integers(20, 40)))).astype(np.int16) for level in y]
    pipeline = make_pipeline(gl.WindowFeatures(2), Ridge()).fit(X[:60], y[:60])
    circuit = gl.compile(pipeline, step=0.01, only="c")
    assert circuit.stream.is_clip and pipeline.score(X[60:], y[60:]) > 0.98
    assert np.abs(circuit.predict(X) - pipeline.predict(X)).max() < 0.011


def test_without_labels_each_channel_has_its_mean_and_energy():
    fitted = gl.WindowFeatures(4, channels=gl.Box([(-999, 999)] * 2, ["x", "y"])).fit(100 * TRAIN[0])
    assert fitted.get_feature_names_out().tolist() == ["x_mean", "y_mean", "x_swing_energy", "y_swing_energy"]
    assert fitted.descriptions_[0] == "the mean of x"


def test_refusals(tree):
    X, stale = TEST[0], deepcopy(tree[0])
    stale.recipe_ = json.dumps(json.loads(stale.recipe_) | {"digest": "0"})
    for call, message in [
        (lambda: tree.predict(X[:, :20]), "examples of 32 samples"),
        (lambda: tree.predict(X[:, :, :1]), r"\(time, 2\)"),
        (lambda: tree.predict(X * np.nan), "finite"),
        (lambda: tree.predict(X[:0]), "got none"),
        (lambda: gl.WindowFeatures(0).fit(X), "n_features"),
        (lambda: gl.compile(tree, gl.Box([(0, 1)] * 2)), "no box"),
        (lambda: gl.compile(tree[:1]), "a model after it"),
        (lambda: stale.transform(X), "fit the pipeline again"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
