"""Read recordings from long tables, WAV files or arrays, and fit the box of their channels.

A table's columns are chosen as for any table, and its `Layout` then says which are channels, which name the
recordings and which are clocks. WAV files of any encoding are read at the full scale of 16 bits.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.ir.box import Box, Ports, port_of, port_specs
from gatelearn.ir.feature import PortType
from gatelearn.ir.quantiser import lies_on
from gatelearn.ir.rows import as_recordings, is_one_recording, present_values
from gatelearn.limits import MAX_CELLS
from gatelearn.signals.recordings import UNLABELLED
from gatelearn.signals.segmentation import RATE_TOLERANCE, RawRecordings, TimeColumn, describe_period, segment
from gatelearn.tables.binary_formats import typed_column
from gatelearn.tables.cells import Column, Table, counted, join_words, quoted
from gatelearn.tables.column_roles import COUNTS_TIME, NAMES_GROUPS, Grouping, is_named_like_group
from gatelearn.tables.columns import Dataset, by_column, by_file, columns_like, find_column, ranked
from gatelearn.tables.dependence import Codes
from gatelearn.tables.examples import TableSource, training_columns
from gatelearn.tables.labels import NORMAL, is_unlabelled, training_targets, with_label
from gatelearn.tables.layout import Layout, feature_rows, target_column
from gatelearn.tables.reading import TABLE_SUFFIX, label_of, list_files
from gatelearn.tables.timestamps import forward_filled, read_timestamps, row_times, seconds_in_unit

_WAV_SUFFIX = re.compile(r"\.wave?$", re.IGNORECASE)
_ANY_SUFFIX = re.compile(f"{_WAV_SUFFIX.pattern}|{TABLE_SUFFIX.pattern}", re.IGNORECASE)
_FULL_SCALE, _QUIET = 2**15, 64
_MAX_STEPS = 20_000  # across a channel's range, which leaves a 16-bit port its headroom
_MAX_NAMES = 16  # a column with more values may be a signal, as a motor's current `id` is
_EACH_FILE = "file"  # for --recording, where no column has that name


def is_audio(paths: Sequence[Path]) -> bool:
    """Whether most of the files, or of those in the folders, are WAV files."""
    files = list_files(paths, _ANY_SUFFIX)[0]
    return 2 * sum(bool(_WAV_SUFFIX.search(name)) for name in files) > len(files)


def signal_columns(table: Table, source: TableSource) -> Dataset:
    """Choose the channels of a training table, and the columns that cut it into recordings."""
    if table.is_flattened:
        raise InputError(
            f"Expected one sample in each row of {table.file}, found whole examples. Save the samples as "
            "(time, channels), or pass (examples, time, channels) to gatelearn.search in Python."
        )
    recording = None
    if source.recording is not None and not (
        source.recording == _EACH_FILE and _EACH_FILE not in table.names
    ):
        recording = find_column(table, source.recording, "--recording").name
        if (
            not source.goal.absent
            and recording == find_column(table, source.target or str(len(table.names)), "--target").name
        ):
            raise InputError(f"--recording names the label column {quoted(recording)}. Name another column.")
    dataset = training_columns(table, replace(source, ignore=(*source.ignore, *filter(None, [recording]))))
    layout, kept = dataset.layout, {find_column(table, name, "--keep").name for name in source.keep}
    # A table needs three groups or more, but no window may mix even two.
    columns = [table.columns[table.names.index(name)] for name in layout.features if name not in kept]
    reasons = dataset.left_out | dict.fromkeys(layout.text_features, "text, which is no signal")
    reasons |= {
        column.name: f"{NAMES_GROUPS}; to learn from it, pass --keep {column.name}"
        for column in columns
        if is_named_like_group(column) and len(np.unique(column.numbers)) <= _MAX_NAMES
    }
    channels = [at for at, name in enumerate(layout.features) if name not in reasons]
    if not channels:
        raise InputError(
            f"Expected a column of numbers in {table.file} to take for a signal, found only text."
        )
    groups = tuple(name for name in layout.groups if name != recording)
    spare = [name for name, why in reasons.items() if why.startswith(NAMES_GROUPS) and name not in groups]
    spare = [name for name in spare if _varies(table.columns[table.names.index(name)])]
    if spare and not groups:
        groups = (spare.pop(0),)
    recording = recording or (spare[-1] if spare else None)
    # Devices that log in turns have a clock that orders no table, but shows their breaks.
    clocks = dict.fromkeys(
        [*layout.clocks, *(name for name in reasons if reasons[name].startswith(COUNTS_TIME))]
    )
    reasons |= {recording: "names the recordings"} if recording else {}
    ignored = {find_column(table, name, "--ignore").name for name in source.ignore}
    layout = replace(
        layout,
        features=tuple(layout.features[at] for at in channels),
        text_features=(),
        units=layout.units and tuple(layout.units[at] for at in channels),
        groups=groups,
        clocks=tuple(name for name in clocks if name not in {*ignored, recording}),
        recording=recording,
    )
    # The windows that have no label are counted instead of the rows.
    notes = tuple(note for note in dataset.notes if "without a label" not in note)
    X = _without_missing(dataset.X[:, channels].astype(np.float64), layout.features)
    return replace(dataset, X=X, layout=layout, left_out=reasons, notes=notes)


def _varies(column: Column) -> bool:
    values = (column.cells if column.is_text.any() else column.numbers)[~column.is_missing]
    return bool((values[1:] != values[:-1]).any())


def training_mask(table: Table, layout: Layout) -> NDArray[np.bool_]:
    """Return the mask of the rows that `signal_columns` gave a label."""
    if layout.target is None:
        return np.ones(table.n_rows, bool)
    label = target_column(table, layout)
    return ~is_unlabelled(label if layout.task == "regress" else with_label(table, label)[1], layout.task)


def table_recordings(
    table: Table, layout: Layout, is_labelled: NDArray[np.bool_] | None = None, y: NDArray[Any] | None = None
) -> RawRecordings:
    """Cut a table into recordings. `y` has the label of each row that `is_labelled`."""
    if not table.n_rows:
        raise InputError(f"Expected samples in {table.file}, found only a header.")
    readings, notes = feature_rows(table, layout)
    notes = () if table.names == layout.columns else notes
    codes, labels = label_codes(table.n_rows, is_labelled, y)
    rows, wanted = np.arange(table.n_rows), [*layout.groups, *filter(None, [layout.recording])]
    named = {name: by_column(column, rows) for name, column in columns_like(layout, table, wanted).items()}
    if layout.recording and layout.recording not in named and table.recordings is None:
        notes += (f"Took {table.file} for one recording, as it has no column {quoted(layout.recording)}.",)
    own = [named.pop(layout.recording)] if layout.recording in named else []
    keys = [*ranked(list(named.values()), by_file(table, rows), None), *own]
    try:
        raw = segment(readings, codes, labels, keys, _clocks(table, layout))
    except InputError as error:
        raise InputError(f"{table.file}: {error}") from None
    _check_rate(raw, layout, table.file)
    return replace(raw, notes=(*notes, *raw.notes))


def label_codes(
    count: int, is_labelled: NDArray[np.bool_] | None, y: NDArray[Any] | None
) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """Return each sample's index among the distinct labels, or UNLABELLED, and those labels."""
    codes = np.full(count, UNLABELLED, np.int32)
    if y is None or not len(y):
        return codes, np.zeros(0)
    first = np.flatnonzero(np.append(True, y[1:] != y[:-1]))  # sorting the runs is far quicker
    labels, own = np.unique(y[first], return_inverse=True)
    codes[is_labelled] = np.repeat(own, np.diff(first, append=len(y)))
    return codes, labels


def _clocks(table: Table, layout: Layout) -> list[TimeColumn]:
    """Return the table's clocks: its dates and times as one, and then its counters."""
    columns = list(columns_like(layout, table, layout.clocks).values())
    stamps = [read_timestamps(column, strict=True) for column in columns if column.is_text.any()]
    times, name, _ = row_times([each for each in stamps if each])
    clocks = [] if times is None else [TimeColumn(str(name), times, 1.0)]
    for column in columns:
        if not column.is_text.any() and np.isfinite(column.numbers).any():
            values = forward_filled(np.where(np.isfinite(column.numbers), column.numbers, np.nan))
            seconds = seconds_in_unit(column)
            only_counts = seconds is None and np.mean(np.abs(np.diff(values, prepend=np.inf)) == 1) > 0.5
            clocks.append(TimeColumn(column.name, values, seconds, not only_counts))
    return clocks


def _check_rate(raw: RawRecordings, layout: Layout, file: str) -> None:
    """Stop if recordings have another sample rate than those of training, as every filter depends on it."""
    for now, before, unit in (
        (raw.rate and 1 / raw.rate, layout.rate and 1 / layout.rate, 1.0),
        (raw.period, layout.period, None),
    ):
        if now and before and max(now / before, before / now) > RATE_TOLERANCE:
            raise InputError(
                f"Expected the sample rate of training in {file}, {describe_period(before, unit)}, found "
                f"{describe_period(now, unit)}. Resample the recordings."
            )


def read_clips(paths: Sequence[Path], layout: Layout | None = None) -> tuple[RawRecordings, list[Path]]:
    """Read WAV files as unlabelled recordings, and return their paths too. `layout` is that of training."""
    files, notes = list_files(paths, _WAV_SUFFIX)
    clips, rates, total = {}, {}, 0
    for name, path in files.items():
        samples, rate = _read_wav(path, name, MAX_CELLS - total)
        if len(samples):
            clips[name], rates[name], total = samples, rate, total + samples.size
    if not clips:
        raise InputError(f"Expected samples in {join_words(list(files))}, found only empty WAV files.")
    if empty := [name for name in files if name not in clips]:
        notes.append(f"Passed over {counted(len(empty), 'WAV file')} without samples.")
    widths = {name: samples.shape[1] for name, samples in clips.items()}
    _check_alike(widths, layout and len(layout.features), "channel count", "{}", "Convert it")
    rate = _check_alike(rates, layout and layout.rate, "sample rate", "{:,.0f} Hz", "Resample it")
    readings = np.concatenate(list(clips.values()))
    if max(int(readings.max()), -int(readings.min())) < _QUIET:
        notes.append("The clips are so quiet that 16 bits keep little of them. Record them with more gain.")
    bounds = np.cumsum([0, *map(len, clips.values())])
    grouping = Grouping.of(np.arange(len(clips)), "file", np.array(list(clips), object))
    unlabelled = label_codes(len(readings), None, None)
    raw = RawRecordings(readings, bounds, *unlabelled, (grouping,), rate, notes=tuple(notes))
    return raw, [files[name] for name in clips]


def _read_wav(path: Path, name: str, room: int) -> tuple[NDArray[np.int16], float]:
    """Return a file's samples as `[sample, channel]`, and its sample rate."""
    import soundfile

    try:
        with path.open("rb") as opened, soundfile.SoundFile(opened) as file:
            if file.frames * file.channels > room:
                raise InputError(
                    f"Expected at most {MAX_CELLS:,} samples in all, found more by {name}. Give fewer."
                )
            samples, rate = file.read(file.frames, "float32", always_2d=True), file.samplerate
    except soundfile.LibsndfileError as error:
        raise InputError(f"Expected a WAV file in {name}, but: {error.error_string} Save it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the path of a WAV file.") from None
    if not np.isfinite(samples).all():
        raise InputError(f"Expected finite samples in {name}, found NaN or infinity. Save it again.")
    scaled = np.rint(samples.clip(-1, 1) * _FULL_SCALE)
    return np.minimum(scaled, _FULL_SCALE - 1).astype(np.int16), float(rate)


def _check_alike(values: dict[str, Any], trained: Any, what: str, form: str, remedy: str) -> Any:
    """Return the one value that all files have, which must be that of training if there was any."""
    usual = trained or Counter(values.values()).most_common(1)[0][0]
    if others := [name for name, value in values.items() if value != usual]:
        source = "training" if trained else next(name for name, value in values.items() if value == usual)
        raise InputError(
            f"Expected one {what}, {form.format(usual)} as in {source}, found "
            f"{form.format(values[others[0]])} in {others[0]}"
            + f" and others in {len(others) - 1:,} more" * (len(others) > 1)
            + f". {remedy}."
        )
    return usual


def clip_labels(files: Sequence[Path], label_from: str | None, name: str) -> Table:
    """Return a table with one row for each clip, and its label from its folder's or its own name."""
    cells = np.array([label_of(path, label_from or "folder") for path in files], object)
    return Table(name, (typed_column("label", cells, name),), True, ())


def with_clip_labels(raw: RawRecordings, is_labelled: NDArray[np.bool_], y: NDArray[Any]) -> RawRecordings:
    codes, labels = label_codes(len(is_labelled), is_labelled, y)
    return replace(raw, codes=np.repeat(codes, np.diff(raw.bounds)), labels=labels)


def training_clips(source: TableSource) -> tuple[RawRecordings, Dataset]:
    """Read labelled WAV files. The data set has two rows for each: its least and its greatest samples."""
    column_options = source.ignore or source.keep or source.group or source.order or source.recording
    if column_options or source.target or source.reading.missing:
        raise InputError("WAV files have no columns to name or mark; their labels come from --label-from")
    raw, files = read_clips(source.paths)
    label_from = source.reading.label_from or "folder"
    label = clip_labels(files, label_from, Path(source.paths[0]).resolve().name).columns[0]
    if len(set(label.cells)) < 2 and source.goal.stated_task != "anomaly":
        raise InputError(
            f"Expected WAV files of two or more labels, found only {quoted(label.cells[0])}, from the "
            f"{label_from}'s name. Put each class in a folder of its own, or pass --task anomaly."
        )
    y, task, normal, notes = training_targets(label, source.goal, trusted=source.goal.task is None)
    is_labelled = ~is_unlabelled(label, task) | source.goal.absent
    count = raw.readings.shape[1]
    names = ("audio",) if count == 1 else tuple(f"audio{at + 1}" for at in range(count))
    target = None if source.goal.absent else label.name
    layout = Layout((*names, *filter(None, [target])), names, target, True, label_from=label_from, task=task)
    layout = replace(layout, normal=NORMAL if source.goal.absent else normal, rate=raw.rate)
    ends = [end.reduceat(raw.readings, raw.bounds[:-1])[is_labelled] for end in (np.minimum, np.maximum)]
    dataset = Dataset(np.concatenate(ends), np.tile(y, 2), layout, None, None, {}, tuple(notes))
    return with_clip_labels(raw, is_labelled, y), dataset


def fit_channels(X: NDArray[Any], names: Sequence[str] | None, bits: int | None, wires: Ports) -> Box:
    """Return the box of a signal's channels, whose samples are `X`.

    Real readings keep their own decimals, as far as 16 bits hold them: features sum and subtract samples, so
    they gain from steps that are too fine to matter in a single reading. Samples of int16 keep that type.
    """
    names = names or [f"x{at}" for at in range(X.shape[1])]
    specs = port_specs(wires)
    if floating := [name for name, spec in specs.items() if spec.wire and spec.wire.floating]:
        raise InputError(f"{floating[0]!r}: expected an integer port for a signal, such as int16:0.001")
    if bits is not None:
        return Box.from_data(X, bits, names, wires)
    if not np.isfinite(ends := np.array([X.min(axis=0), X.max(axis=0)], np.float64)).all():
        raise InputError("expected finite samples, got an infinite one; remove or replace it")
    for name, column, (low, high) in zip(names, X.T, ends.T.tolist(), strict=True):
        spec = port_of(name, specs)
        if spec.scale is None and not spec.offset and not lies_on(column, 1.0):
            finest = math.ceil(math.log10((high - low or abs(high)) / _MAX_STEPS))
            steps = [float(f"1e{exponent}") for exponent in range(finest + 4, finest - 1, -1)]
            step = next((step for step in steps if lies_on(column, step) and step < high - low), steps[-1])
            if max(-low, high) / step < 2**30:
                spec = spec._replace(scale=step)
        elif not any(spec) and X.dtype == np.int16:
            spec = spec._replace(wire=PortType(16, signed=True))
        specs[name] = spec
    is_settled = all(
        specs[name].scale or lies_on(column, 1.0) for name, column in zip(names, X.T, strict=True)
    )
    return Box.from_data(ends if is_settled else X, None, names, specs)


def _without_missing(X: NDArray[np.float64], names: Sequence[str]) -> NDArray[np.float64]:
    """Put another reading in the place of each missing one. A stream has no mark for those."""
    for name, column in zip(names, X.T, strict=True):
        if (gaps := np.isnan(column)).all():
            raise InputError(f"{name!r} has no readings, only missing values; leave it out")
        column[gaps] = column[gaps.argmin()]
    return X


def array_recordings(
    X: Any, y: Any, recordings: Any = None, groups: Any = None, times: Any = None, channels: Box | None = None
) -> RawRecordings:
    """Read the arguments of `gatelearn.search`.

    `X` is one long array of samples, or several examples. Each other argument has an entry for each sample,
    or for each example. A label that is None, NaN or empty leaves its samples unlabelled.
    """
    readings, bounds = as_recordings(
        X, channels.names if channels else None, channels is not None and channels.named
    )
    lengths = np.diff(bounds)

    def for_each_sample(values: Any, name: str) -> tuple[NDArray[Any], Codes | int]:
        """Return the values, and how often each is repeated."""
        if isinstance(values, list | tuple) and len(values) == len(lengths) and np.ndim(values[0]):
            values = np.concatenate(values)
        array = np.asarray(values, object if isinstance(values, list | tuple) else None)
        if array.shape == (len(lengths),) and not is_one_recording(X):
            return array, lengths
        if array.shape in ((len(readings),), (len(lengths), lengths[0])) and array.size == len(readings):
            return array.ravel(), 1
        raise InputError(
            f"expected {name} for each of {counted(len(readings), 'sample')}"
            + f" or of {counted(len(lengths), 'example')}" * (not is_one_recording(X))
            + f", got shape {array.shape}"
        )

    values, repeats = (np.array([NORMAL]), len(readings)) if y is None else for_each_sample(y, "a label")
    is_labelled, known = present_values(values, "labels")
    if known.dtype.kind == "U":
        is_labelled[is_labelled.copy()], known = known != "", known[known != ""]
    if not len(known):
        raise InputError(
            "expected some labelled samples, got only missing labels; for anomalies, leave y out"
        )
    codes, labels = label_codes(len(values), is_labelled, known)
    keys = []
    for given, name in ((groups, "group"), (recordings, "recording")):
        if given is not None:
            values, times_each = for_each_sample(given, f"a {name}")
            if not (present := present_values(values, f"{name}s"))[0].all():
                raise InputError(f"expected {name}s without missing values; fill them, or drop those samples")
            values = np.repeat(present[1], times_each)
            keys.append(Grouping.of(values, name, values, name))
    if len(lengths) > 1:
        keys.append(Grouping.of(np.repeat(np.arange(len(lengths)), lengths), "example"))
    clocks = []
    if times is not None:
        values = np.repeat(*for_each_sample(times, "a time"))
        values = np.array(values.tolist()) if values.dtype == object else values
        if values.dtype.kind not in "iufMm" or (values != values).any():
            raise InputError("expected times as numbers or datetime64, without missing values; convert them")
        is_dated = values.dtype.kind in "Mm"
        values = (values - values[0]) / np.timedelta64(1, "s") if is_dated else values.astype(np.float64)
        clocks.append(TimeColumn("times", values, 1.0 if is_dated else None))
    return segment(readings, np.repeat(codes, repeats), labels, keys, clocks)
