"""The steps that `build`, `search`, `evaluate` and `predict` share on signals.

A signal's circuit is a stream and a classifier. Its rows are the features of its windows, so once the stream
has run, it is scored as a table's circuit is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.api.scoring import Criteria, score
from gatelearn.errors import InputError
from gatelearn.ir.box import Points
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.interpreter import run_stream
from gatelearn.ir.signal_runs import SignalRun, run_signals, stream_of
from gatelearn.ir.stream import MAX_SMOOTHING, MAX_WINDOW, Stream
from gatelearn.signals.reading import (
    clip_labels,
    fit_channels,
    is_audio,
    read_clips,
    signal_columns,
    table_recordings,
    training_clips,
    training_mask,
    with_clip_labels,
)
from gatelearn.signals.recordings import (
    UNLABELLED,
    Recordings,
    RecordingSplit,
    Windows,
    healthy_only,
    split_recordings,
)
from gatelearn.signals.segmentation import RawRecordings
from gatelearn.tables.cells import Table, counted, join_words
from gatelearn.tables.columns import Dataset
from gatelearn.tables.examples import (
    Examples,
    TableSource,
    read_labelled_table,
    read_test_labels,
    rows_to_fit,
    with_named_columns,
)
from gatelearn.tables.labels import NORMAL
from gatelearn.tables.layout import Layout
from gatelearn.tables.splits import RowStructure, Samples, TrainTestSplit, shared_groups_note

_TIMELINE_CELLS = 400
_SPLIT_LENGTH = 32  # of the windows by which the recordings are split, before the search chooses a length


@dataclass(frozen=True)
class Windowing:
    """How a signal is cut into windows. Without a `length`, each recording is a clip."""

    length: int | Literal["auto"] | None = None
    hop: int | None = None
    smoothing: int | None = None

    def __post_init__(self) -> None:
        for name, value, least, most in (
            ("window", None if self.length == "auto" else self.length, 2, MAX_WINDOW),
            ("hop", self.hop, 1, MAX_WINDOW),
            ("smoothing", self.smoothing, 1, MAX_SMOOTHING),
        ):
            if value is not None and not (isinstance(value, Integral) and least <= value <= most):
                auto = ', or "auto"' * (name == "window")
                raise InputError(f"expected a {name} of {least} to {most:,}{auto}, got {value!r}")

    def check(self) -> None:
        if self.length is None and (self.hop or (self.smoothing or 1) > 1):
            raise InputError(
                "--hop and --smooth apply to windows, and a clip has one answer; give --window too"
            )

    def like(self, stream: Stream) -> "Windowing":
        """Fill what the user left open from an earlier stream. A hop is kept only with its window."""
        if stream.window is None or self.length not in (None, "auto", stream.window):
            return self
        return Windowing(stream.window, self.hop or stream.hop, self.smoothing or stream.smoothing)


class ScoredSignal(NamedTuple):
    """The report's entries on a signal's test windows, and the windows' features as a table's split."""

    facts: dict[str, Any]
    split: TrainTestSplit
    tested: Recordings


def read_signal(table: Table | None, source: TableSource) -> tuple[Examples, RawRecordings | None]:
    """Choose the channels of a long table and fit their box. Without a `table`, read WAV clips too."""
    clips, dataset = training_clips(source) if table is None else (None, signal_columns(table, source))
    channels = fit_channels(rows_to_fit(dataset), dataset.layout.features, source.bits, source.wires)
    notes = *(table.notes if table else ()), *dataset.notes
    return Examples(dataset, channels, notes, source), clips


def training_recordings(
    examples: Examples, table: Table | None, clips: RawRecordings | None
) -> tuple[Examples, Recordings]:
    """Cut and quantise the recordings, now that their channels are settled. The examples lose their rows."""
    dataset, layout = examples.dataset, examples.dataset.layout
    if clips is None:
        assert table is not None
        clips = table_recordings(table, layout, training_mask(table, layout), dataset.y)
    layout = replace(layout, rate=clips.rate, period=clips.period)
    dataset = Dataset(np.zeros(0), clips.some_labels(), layout, None, None, dataset.left_out, ())
    recordings = clips.quantised(examples.box, layout.task == "regress")
    return examples._replace(dataset=dataset, notes=(*examples.notes, *clips.notes)), recordings


def read_scored_signal(
    paths: Sequence[Path], layout: Layout, like: NDArray[Any], source: TableSource, renames: bool = False
) -> RawRecordings:
    """Read labelled recordings to score on. `like` are the labels of training.

    If `renames`, the columns that `source` names take the place of those of training.
    """
    if is_audio(paths):
        raw, files = read_clips(paths, layout)
        table = clip_labels(files, source.reading.label_from or layout.label_from, Path(paths[0]).name)
        target = layout.target and table.names[0]
        own = Layout((target,) if target else (), (), target, True, task=layout.task, normal=layout.normal)
        labels = read_test_labels(table, own, like, source, strict=False)
        return replace(with_clip_labels(raw, labels.is_labelled, labels.y), notes=(*raw.notes, *labels.notes))
    table = read_labelled_table(paths, source.reading, layout)
    layout = with_named_columns(layout, table, source) if renames else layout
    labels = read_test_labels(table, layout, like, source, strict=False)
    raw = table_recordings(table, labels.layout, labels.is_labelled, labels.y)
    return replace(raw, notes=(*table.notes, *labels.notes, *raw.notes))


def split_signal(
    recordings: Recordings,
    test: Recordings | None,
    windowing: Windowing,
    normal: Any,
    seed: int,
    name: str = "",
) -> RecordingSplit:
    """Pair the recordings with those called `name` to `test` on, or else hold some out.

    For anomalies, `normal` is the only label that trains.
    """
    length, hop = windowing.length, windowing.hop
    if length == "auto":
        runs = np.diff(np.union1d(recordings.bounds, np.flatnonzero(np.diff(recordings.codes)) + 1))
        longest = recordings.lengths.max() if recordings.continuous else runs.max()
        length, hop = int(np.clip(longest // 8, 2, _SPLIT_LENGTH)), None
    recordings = recordings.with_overlaps()
    if test is None:
        return split_recordings(recordings.windows(length, hop), seed, normal)
    train, notes = (recordings if normal is None else healthy_only(recordings, normal)).apart_from(test)
    if (
        normal is None
        and not train.continuous
        and not np.isin(test.labels.astype(str), train.labels.astype(str)).any()
    ):
        raise InputError(
            f"Expected labels like those in training ({join_words(train.labels.astype(str).tolist())}) in "
            f"{name}, found {join_words(test.labels.astype(str).tolist())}. Write them alike in both."
        )
    for part, where in ((train, "the training data"), (test, name)):  # this should show before the search
        part.windows(length, hop).check_any(where)
    shared = (shared_groups_note(own, other) for own in train.groupings[:1] for other in test.groupings[:1])
    return RecordingSplit(train, test, f"all of {name}", (*next(shared, ()), *notes))


def window_features(stream: Stream, windows: Windows) -> Points:
    """Return the features of the labelled windows."""
    return run_stream(stream, windows.recordings.arrays()).features[windows.index]


def score_signal(
    circuit: Circuit, split: RecordingSplit, criteria: Criteria, read: Sequence[Recordings]
) -> ScoredSignal:
    """Score the answers as a device gives them. `read` are all the recordings, before any split."""
    stream = stream_of(circuit)
    shape = stream.window, stream.hop
    windows = split.test_windows(*shape)
    windows.check_any("the test data")
    run = run_signals(circuit, windows.recordings.arrays())
    answers = circuit.labels[run.answers]
    test = Samples(run.features[windows.index], windows.y)
    trained = split.train.without_unlabelled().windows(*shape)
    train = Samples(window_features(stream, trained) if len(trained) else test.X[:0], trained.y)
    rows = TrainTestSplit(
        train, test, split.description, split.notes, RowStructure(), windows.test_structure(split.structure)
    )
    facts = score(circuit, rows, criteria, answers[windows.index])
    facts.pop("without_duplicates", None)  # a few coarse features are often equal in unrelated windows
    facts["windows"] = {
        "without_label": sum(each.windows(*shape).n_others for each in read),
        "short_recordings": sum(int((each.lengths < (stream.window or 0)).sum()) for each in read),
    }
    if stream.window is not None:
        facts["timeline"] = _timeline(windows, run, answers, criteria)
    return ScoredSignal(facts, rows, windows.recordings)


def _timeline(windows: Windows, run: SignalRun, answers: NDArray[Any], criteria: Criteria) -> dict[str, Any]:
    """Return the true and the given labels along the tested part of the most varied test recording.

    Each is read at evenly spaced times, and an answer stands for the hop that it ends. There are no samples.
    """
    recordings, classes = windows.recordings, np.unique(windows.y, return_inverse=True)[1]
    pairs = np.unique(np.column_stack([windows.recording, classes * (not recordings.continuous)]), axis=0)
    chosen = np.lexsort((np.bincount(windows.recording), np.bincount(pairs[:, 0])))[-1]
    own, origin = windows.recording == chosen, recordings.bounds[chosen]
    first, last = int(windows.start[own][0] - origin), int(windows.stop[own][-1] - origin)
    times = np.linspace(first, last - 1, min(last - first, _TIMELINE_CELLS)).astype(np.intp)
    names = recordings.labels
    if criteria.task == "anomaly":
        names = np.where(names == criteria.normal, NORMAL, "anomaly")
    codes, is_own = recordings.codes[origin + times].tolist(), run.recording == chosen
    true = [None if code == UNLABELLED else names[code].item() for code in codes]
    given = answers[is_own][np.searchsorted(run.end[is_own], times, "right")].tolist()
    if recordings.continuous:
        true = [value and float(f"{value:.4g}") for value in true]
        return {"from": first, "to": last, "true": true, "given": given}
    labels = list(dict.fromkeys(str(label) for label in (*true, *given) if label is not None))
    true, given = (
        [label if label is None else labels.index(str(label)) for label in side] for side in (true, given)
    )
    return {"from": first, "to": last, "labels": labels, "true": true, "given": given}


def signal_hint(y: NDArray[Any], structure: RowStructure, facts: dict[str, Any]) -> tuple[str, ...]:
    """Suggest windows where a table's labels hold for long runs of rows, and single rows tell them poorly."""
    runs = np.diff(np.flatnonzero(y[1:] != y[:-1]), prepend=-1, append=len(y) - 1)
    is_log = structure.span or structure.times is not None or structure.groups is not None
    is_log = is_log or len(runs) > 2 * len(np.unique(y))
    if facts.get("accuracy", facts.get("auc", 1)) >= 0.95 or not is_log or np.median(runs) < _SPLIT_LENGTH:
        return ()
    return (
        f"A label holds for {counted(int(np.median(runs)), 'row')} on end. If the rows are a signal's raw "
        "samples, one alone says little: pass --window auto, or a length such as --window 64.",
    )
