"""Answer for each row, window or clip of some files with a saved model, as `gatelearn predict` does."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.api.scoring import task_of
from gatelearn.errors import InputError
from gatelearn.io import bundle, glz
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.signal_runs import run_signals, stream_of
from gatelearn.signals.reading import is_audio, read_clips, table_recordings
from gatelearn.signals.segmentation import RawRecordings
from gatelearn.tables.cells import Table, counted, join_words
from gatelearn.tables.columns import columns_like
from gatelearn.tables.examples import TableSource, with_named_columns
from gatelearn.tables.layout import Layout, ReadOptions, feature_rows
from gatelearn.tables.reading import read_tables


class Predictions(NamedTuple):
    """The answers, notes on how the data were read, and further columns with an entry for each answer.

    A signal has the columns `recording` and, unless it is clips, `time`. Anomalies have `top_feature`.
    """

    labels: list[Any]
    notes: tuple[str, ...]
    columns: dict[str, list[Any]]


def read_saved(saved: Path) -> glz.Saved:
    """Read a bundle's circuit or a .glz file, with the layout of its training data."""
    return glz.read(bundle.open_bundle(saved) / bundle.CIRCUIT if saved.is_dir() else saved)


def predict(
    saved: Path, data: Path | Sequence[Path], options: ReadOptions | None = None, recording: str | None = None
) -> Predictions:
    """Answer for the files or folders `data`. A bundle simulates its gates."""
    model, layout = read_saved(saved)
    layout = layout or layout_of(model)
    source = TableSource(
        [data] if isinstance(data, Path) else data, reading=options or ReadOptions(), recording=recording
    )
    if isinstance(model, Circuit) and model.stream:
        return _predict_signal(model, layout, source)
    if recording:
        raise InputError("--recording applies to a signal, and this model takes single rows; leave it out")
    return labels_for(model, layout, read_tables(source.paths, source.reading, layout))


def _predict_signal(circuit: Circuit, layout: Layout, source: TableSource) -> Predictions:
    """Answer for each window, with the time at which it ends.

    That is the clock's value at its last sample. Without a clock it is the seconds since the start of a WAV
    file, or else the samples since the start of the recording.
    """
    stream, table = stream_of(circuit), None
    if is_audio(source.paths):
        raw = read_clips(source.paths, layout)[0]
    else:
        table = read_tables(source.paths, source.reading, layout)
        layout = with_named_columns(layout, table, source)
        raw = table_recordings(table, layout)
    recordings = raw.quantised(stream.channels)
    run = run_signals(circuit, recordings.arrays())
    notes = [*(table.notes if table else ()), *raw.notes]
    if short := int((recordings.lengths < (stream.window or 0)).sum()):
        longest = f"the longest has {recordings.lengths.max():,}"
        if short == len(recordings):
            raise InputError(
                f"Expected a recording of at least one window, {stream.window:,} samples, but {longest}."
            )
        notes.append(f"Gave no answer for {counted(short, 'recording')} shorter than a window.")
    notes += _clamped_note(stream.channels.clamped(raw.readings), layout, "sample")

    names = _recording_names(raw, table.file if table else "")
    columns: dict[str, list[Any]] = {"recording": [names[at] for at in run.recording.tolist()]}
    if stream.window is not None:
        columns["time"] = (run.end / raw.rate if table is None and raw.rate else run.end).tolist()
    if stream.window is not None and table is not None and raw.rows is not None:
        last = raw.rows[raw.bounds[run.recording] + run.end - 1]
        columns["time"] = _times(table, layout, last) or columns["time"]
        columns["row"] = (last + 1).tolist()
    labels = circuit.labels[run.answers].tolist()
    causes = _causes(replace(circuit, stream=None), run.features, labels)
    return Predictions(labels, tuple(notes), columns | causes)


def _recording_names(raw: RawRecordings, file: str) -> list[str]:
    """Name each recording by its file and its values in the columns that cut it."""
    parts = [[each.names[at] for at in each.ids.tolist()] for each in raw.groupings if each.names]
    return ["/".join(own) for own in zip(*parts, strict=True)] if parts else [file] * (len(raw.bounds) - 1)


def _times(table: Table, layout: Layout, rows: NDArray[np.intp]) -> list[Any]:
    """Return the clock at these rows: its date and time as they are written, or else its number."""
    clocks = list(columns_like(layout, table, layout.clocks).values())
    if texts := [clock.cells[rows].tolist() for clock in clocks if clock.is_text.any()]:
        return [" ".join(parts) for parts in zip(*texts, strict=True)]
    numbers = clocks[0].numbers[rows].tolist() if clocks else []
    return [None if not np.isfinite(time) else int(time) if time.is_integer() else time for time in numbers]


def _causes(circuit: Circuit, rows: NDArray[Any], labels: list[Any]) -> dict[str, list[Any]]:
    """Return the column that names the feature which contributes most to each anomaly."""
    if not (labels and circuit.top_feature):
        return {}
    causes = np.full(len(labels), None, object)
    if (raised := np.array(labels) == "anomaly").any():
        causes[raised] = circuit.top_features(rows[raised]).tolist()
    return {"top_feature": causes.tolist()}


def labels_for(model: Any, layout: Layout, table: Table) -> Predictions:
    box = model.box if isinstance(model, Circuit) else model.encoder_.box
    rows, notes = feature_rows(table, layout, {name for feature in box or () for name in feature.categories})
    try:
        with warnings.catch_warnings():  # the layout has matched the names
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            labels = model.predict(rows).tolist() if len(rows) else []
    except InputError as error:
        raise InputError(f"{table.file}: {error}") from None
    if not (isinstance(model, Circuit) and len(rows)):
        return Predictions(labels, (*table.notes, *notes), {})
    # An outlier detector answers for a far reading as such, and does not clamp it.
    clamped = [] if task_of(model) == "anomaly" else _clamped_note(out_of_range(model, rows), layout, "row")
    return Predictions(labels, (*table.notes, *notes, *clamped), _causes(model, rows, labels))


def out_of_range(circuit: Circuit, rows: NDArray[Any]) -> NDArray[np.bool_]:
    """Return, for each cell, whether it is answered as if its reading lay at the end of its range."""
    outside = circuit.box.clamped(rows)
    if circuit.provenance.covers_ports:  # the answer is the model's own as far as the port reaches
        for at, feature in enumerate(circuit.box):
            if outside[:, at].any():
                points = np.rint((rows[:, at].astype(float) - feature.origin) / feature.step)
                outside[:, at] &= (points < feature.wire.low) | (points > feature.wire.high)
    return outside


def _clamped_note(outside: NDArray[np.bool_], layout: Layout, unit: str) -> list[str]:
    if not outside.any():
        return []
    names = [layout.features[at] for at in np.flatnonzero(outside.any(axis=0))]
    return [
        f"Clamped {outside.any(axis=1).sum():,} of {counted(len(outside), unit)} to the circuit's range "
        f"in {join_words(names)}."
    ]


def layout_of(model: Any) -> Layout:
    """Return the columns to expect for a model that was saved from Python, and so has no layout."""
    box = model.ports if isinstance(model, Circuit) else model.encoder_.box
    rate = model.stream.rate if isinstance(model, Circuit) and model.stream else None
    text = () if box is None else tuple(feature.name for feature in box if feature.categories)
    if box is not None and (box.named or not hasattr(model, "feature_names_in_")):
        return Layout(box.names, box.names, None, box.named, text, rate=rate)
    names = tuple(getattr(model, "feature_names_in_", [f"x{at}" for at in range(model.n_features_in_)]))
    text = tuple(name for name, own in zip(names, model.encoder_.categories_, strict=True) if own)
    return Layout(names, names, None, hasattr(model, "feature_names_in_"), text)
