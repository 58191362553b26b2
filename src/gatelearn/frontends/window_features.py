"""Define `WindowFeatures`, the scikit-learn transformer of the window features, and take it off a pipeline.

The transformer runs a stream, so a pipeline that begins with it is that stream and then an ordinary model.
`split_pipeline` gives the two, and `compile` and `verify` treat the model as they do any other.
"""

import hashlib
import json
from dataclasses import asdict, replace
from functools import lru_cache
from numbers import Integral
from typing import Any, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from gatelearn.errors import InputError
from gatelearn.ir.aig import Part
from gatelearn.ir.box import Box, Points
from gatelearn.ir.circuit import Circuit, without_gates
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.interpreter import run_stream
from gatelearn.ir.rows import as_recordings, column_names
from gatelearn.ir.stream import Stream, with_inputs
from gatelearn.signals.aggregation import Timing
from gatelearn.signals.choice import FeaturePool, Task, features_of, kept_ranges, scaled
from gatelearn.signals.features import candidate_features, quantiles_of
from gatelearn.signals.reading import array_recordings, fit_channels

_MAX_FEW_CLASSES = 20


class WindowFeatures(TransformerMixin, BaseEstimator):
    """Chooses integer features of short signals, which `compile` turns into a stream at a pipeline's head.

    `X` is an array of (examples, time, channels), or of (examples, time) for one channel. The stream answers
    once in `time` samples, and starts each window from reset, just as `transform` starts each example.
    A list of (time, channels) arrays of different lengths gives a stream for clips.

    Parameters
    ----------
    n_features : the most features to keep. By default, the fewest that validate about as well as any number.
    task : "classify", "regress" or "anomaly". By default `y` decides, and without `y` it is "anomaly".
    channels : a `Box` with the channels' names, steps and ports. By default it is fitted to `X`.
    rate : samples a second, with which bands are described in hertz.
    random_state : the seed of the validation folds.

    Attributes
    ----------
    descriptions_ : each feature in words, in the order of `get_feature_names_out`.
    stream_ : the stream that `transform` runs.
    """

    def __init__(
        self,
        n_features: int | None = None,
        *,
        task: Task | None = None,
        channels: Box | None = None,
        rate: float | None = None,
        random_state: int = 0,
    ) -> None:
        self.n_features = n_features
        self.task = task
        self.channels = channels
        self.rate = rate
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Choose the features. With `groups`, such as each example's person, they validate on whole ones."""
        self._check_settings()
        examples = _as_examples(X)
        readings, bounds = _readings(examples, self.channels)
        task = self.task or _task_of(y)
        if task != "anomaly" and y is None:
            raise InputError(f"expected y for the task {task!r}, got none")
        channels = self.channels or fit_channels(readings, column_names(examples[0]), None, {})
        raw = array_recordings(
            examples, None if task == "anomaly" else y, groups=groups, channels=self.channels
        )
        lengths = np.diff(bounds)
        window = int(lengths[0]) if lengths.min() == lengths.max() else None
        recordings = replace(raw.quantised(channels, task == "regress"), rate=self.rate)
        windows = recordings.with_overlaps().windows(window)

        with threadpool_limits(1):  # so that the choice does not depend on the number of cores
            pool = FeaturePool(windows, task, seed=self.random_state or 0)
            allowance = pool.allowance({})
            chosen = pool.ranked(allowance, self.n_features or pool.worth_having(allowance))
        stream = pool.stream.selected(chosen)
        ranges = kept_ranges(features_of(stream, windows), task)
        # The stream is kept as the plain data that builds it, so a saved model holds no graph to distrust.
        self.recipe_ = json.dumps(
            {
                "channels": list(map(asdict, channels)),
                "quantiles": quantiles_of(windows.recordings.samples),
                "window": window,
                "lengths": [
                    int(np.median(windows.stop - windows.start)),
                    int((windows.stop - windows.start).max()),
                ],
                "rate": self.rate and float(self.rate),
                "task": task,
                "features": dict(zip(stream.box.names, ranges, strict=True)),
                "digest": _digest(scaled(stream, ranges, task)),
            }
        )
        return self

    def transform(self, X: Any) -> Points:
        """Return the features of each example, as integers of shape (examples, features)."""
        return _run(self.stream_, X)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        return np.array(self.stream_.box.names, object)

    @property
    def stream_(self) -> Stream:
        check_is_fitted(self)
        return _stream_of(self.recipe_)

    @property
    def descriptions_(self) -> list[str]:
        return [each.meaning for each in self.stream_.outputs]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _check_settings(self) -> None:
        if not (self.n_features is None or (isinstance(self.n_features, Integral) and self.n_features > 0)):
            raise InputError(
                f"expected n_features to be a whole number above 0, or None, got {self.n_features!r}"
            )
        if self.task not in (None, *get_args(Task)):
            raise InputError(f"expected a task out of {', '.join(get_args(Task))}, got {self.task!r}")
        if not isinstance(self.channels, Box | None):
            raise InputError(f"expected channels to be a gatelearn.Box, got {type(self.channels).__name__}")


class SignalPipeline(NamedTuple):
    """A fitted pipeline that begins with `WindowFeatures`, and `model`, which is its other steps."""

    whole: Any
    head: WindowFeatures
    model: Any

    def rows(self, data: Any) -> Any:
        """Return what the model is given for these examples, having checked that against the user's call."""
        if data is None:
            return None
        rows = self.head.transform(data)
        if not np.array_equal(self.whole.predict(data), self.model.predict(rows)):
            raise InputError(
                "the pipeline answers otherwise than its steps do one after another; expected a plain "
                "Pipeline, whose model gives the same answers each time"
            )
        return rows

    def has_stream_of(self, circuit: Circuit) -> bool:
        """Return whether a circuit's stream is that of the pipeline, for the features that it reads."""
        own = self.head.stream_
        if (
            circuit.stream is None
            or circuit.stream.smoothing > 1
            or not set(circuit.box.names) <= set(own.box.names)
        ):
            return False
        ranges = {each.name: each for each in own.box}
        expected = own.feeding(Box(ranges[name] for name in circuit.box.names))
        return _digest(expected) == _digest(circuit.stream) and expected.box == circuit.box

    def points_of(self, circuit: Circuit, points: Points) -> Points:
        """Return points of a circuit's box as those of all the features, with the unread ones lowest."""
        box = self.head.stream_.box
        whole = np.tile(box.each("low"), (len(points), 1))
        whole[:, list(map(box.names.index, circuit.box.names))] = points
        return whole

    def classifier_of(self, circuit: Circuit) -> Circuit:
        """Undo `with_stream`: return a circuit's classifier alone, with an input for each of the features."""
        box = self.head.stream_.box
        read = list(map(box.names.index, circuit.box.names))

        def widened(ranges: list[list[int]] | None) -> list[list[int]] | None:
            known = dict(zip(read, ranges or (), strict=False))
            return ranges and [known.get(at, [each.low, each.high]) for at, each in enumerate(box)]

        provenance = replace(circuit.provenance, data_range=widened(circuit.provenance.data_range))
        graph = with_inputs(circuit.graph, dict(enumerate(read)))
        whole = replace(
            circuit, box=box, graph=graph, provenance=provenance, optimised_stage=None, stream=None
        )
        if not circuit.has_gates:
            return without_gates(whole)
        outputs = sum(len(part.aig.outputs) for part in circuit.parts)
        is_read = np.repeat(np.isin(range(len(box)), read), box.each("bits"))
        pins = np.flatnonzero(np.concatenate([[True], is_read, np.ones(outputs, bool)])).astype(np.int32)
        return replace(whole, parts=tuple(Part(pins[part.pins], part.aig) for part in circuit.parts))


def split_pipeline(model: Any) -> SignalPipeline | None:
    """Return the parts of a pipeline that begins with `WindowFeatures`, and None for any other model."""
    steps = _steps(model)
    if not any(isinstance(step, WindowFeatures) for _, step in steps):
        return None
    (_, head), *rest = steps
    if (
        type(head) is not WindowFeatures
        or not rest
        or any(isinstance(each, WindowFeatures) for _, each in rest)
    ):
        raise InputError("expected one plain WindowFeatures at the head of a Pipeline, with a model after it")
    check_is_fitted(head)
    named = [(f"step{at}", step) for at, (_, step) in enumerate(rest)]
    return SignalPipeline(model, head, Pipeline(named) if len(rest) > 1 else rest[0][1])


def _steps(model: Any) -> list[tuple[str, Any]]:
    """Return the steps in order, through a search's best estimator and pipelines at the head."""
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, Pipeline):
        return [("", model)]
    steps = [(name, step) for name, step in model.steps if not (step is None or isinstance(step, str))]
    return [*_steps(steps[0][1]), *steps[1:]] if steps else []


def _task_of(y: Any) -> Task:
    if y is None:
        return "anomaly"
    y = np.asarray(y)
    is_quantity = y.dtype.kind in "iuf" and len(np.unique(y)) > max(_MAX_FEW_CLASSES, len(y) // 4)
    return "regress" if is_quantity or type_of_target(y) == "continuous" else "classify"


def _as_examples(X: Any) -> Any:
    """Return `X` in a form that `as_recordings` reads as several recordings."""
    if isinstance(X, list | tuple) or getattr(X, "dtype", None) == np.object_:
        return [each if hasattr(each, "shape") else np.asarray(each) for each in X]
    if np.ndim(X) not in (2, 3):
        raise InputError(f"expected examples as (examples, time, channels), got shape {np.shape(X)}")
    return np.atleast_3d(X)


def _readings(examples: Any, channels: Box | None) -> tuple[NDArray[Any], NDArray[np.intp]]:
    if not len(examples) or not np.ndim(examples[0]):
        raise InputError("expected examples, each an array of (time, channels), got none")
    names = channels.names if channels else None
    readings, bounds = as_recordings(examples, names, bool(channels and channels.named))
    if not np.isfinite(readings).all():
        raise InputError(
            "expected finite samples, got a missing or infinite one; fill it, or drop that example"
        )
    return readings, bounds


def _run(stream: Stream, X: Any) -> Points:
    readings, bounds = _readings(_as_examples(X), stream.channels)
    if stream.window is not None and (others := set(np.diff(bounds).tolist()) - {stream.window}):
        raise InputError(
            f"expected examples of {stream.window:,} samples, as in fit, got one of {min(others):,}; "
            "cut them alike, or fit on clips of different lengths"
        )
    return run_stream(stream, np.split(stream.channels.quantize(readings), bounds[1:-1])).features


@lru_cache(16)
def _stream_of(recipe: str) -> Stream:
    fields = json.loads(recipe)
    channels = Box(
        Feature(**each | {"wire": PortType(**each["wire"]), "categories": tuple(each["categories"])})
        for each in fields["channels"]
    )
    timing = Timing.separate(fields["window"]) if fields["window"] else Timing.clips(*fields["lengths"])
    stream = candidate_features(channels, fields["quantiles"], timing, fields["rate"]).stream
    if fields["features"].keys() <= set(stream.box.names):
        stream = stream.selected(map(stream.box.names.index, fields["features"]))
        stream = scaled(stream, list(fields["features"].values()), fields["task"])
    if _digest(stream) != fields["digest"]:
        raise InputError("another version of gatelearn fitted these window features; fit the pipeline again")
    return stream


def _digest(stream: Stream) -> str:
    """Hash all that decides a stream's features."""
    channels = [(each.low, each.high, float(each.step), float(each.origin)) for each in stream.channels]
    registers = [(each.low, each.high, each.reset) for each in stream.registers]
    content = [channels, registers, stream.window, stream.hop, stream.stages, stream.features]
    return hashlib.sha256(json.dumps(content, default=int).encode()).hexdigest()
