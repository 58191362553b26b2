"""Recordings are cut where they break, and no split shares a sample, a recording or a group."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from gatelearn.api.signals import (
    Windowing,
    read_scored_signal,
    read_signal,
    split_signal,
    training_recordings,
)
from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.signals.reading import array_recordings, fit_channels, is_audio, read_clips
from gatelearn.signals.recordings import UNLABELLED, Recordings
from gatelearn.tables.examples import TableSource, read_training_table
from gatelearn.tables.layout import ReadOptions
from gatelearn.tables.splits import validation_folds

NOISE = np.random.default_rng(0).integers(-99, 100, (4000, 2))


def write(path, **columns):
    rows = zip(*(np.broadcast_to(own, len(columns["x"])) for own in columns.values()), strict=True)
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in (columns, *rows)))
    return path


def read(path, **options):
    source = TableSource([path], **options)
    table, source = (None, source) if is_audio([path]) else read_training_table(source, None)
    examples, clips = read_signal(table, source)
    return training_recordings(examples, table, clips)


def states(count, run=50):
    return np.array(["a", "b"])[np.arange(count) // run % 2]


def numbered(lengths, run, groups=None, continuous=False):
    """Recordings in which each sample holds its own number."""
    count = sum(lengths)
    owner = np.repeat(np.arange(len(lengths)), lengths)
    y = np.arange(count) / 7 if continuous else np.arange(count) // run % 3
    raw = array_recordings(np.arange(count), y, owner, None if groups is None else np.array(groups)[owner])
    return raw.quantised(Box([(0, count)]), continuous)


def samples_of(windows):
    ends = windows.recordings.samples[[windows.start, windows.stop - 1], 0].T
    return {sample for first, last in ends.tolist() for sample in range(first, last + 1)}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(-1, 1), min_size=1, max_size=20), min_size=1, max_size=4), st.data())
def test_the_windows_are_those_of_a_plain_loop(parts, data):
    length, hop = data.draw(st.integers(1, 4)), data.draw(st.integers(1, 5))
    codes, bounds = np.concatenate(parts).astype(np.int32), np.cumsum([0, *map(len, parts)])
    recordings = Recordings(Box([(0, 1)]), codes[:, None], bounds, codes, np.array(["a", "b"]))
    every = [part[at : at + length] for part in parts for at in range(0, len(part) - length + 1, hop)]
    pure = [(at, "ab"[own[0]]) for at, own in enumerate(every) if set(own) in ({0}, {1})]
    windows = recordings.windows(length, hop)
    assert list(zip(windows.index.tolist(), windows.y.tolist(), strict=True)) == pure
    assert windows.n_others == len(every) - len(pure)


@pytest.mark.parametrize("run", [170, 1000, None], ids=["alternating", "in turn", "a quantity"])
@pytest.mark.parametrize(("asked", "length"), [(20, 20), ("auto", 48)])
def test_a_single_log_is_tested_a_window_apart(run, asked, length):
    split = split_signal(numbered([3000], run, continuous=not run), None, Windowing(asked, 5), None, 0)
    train, test = split.train.windows(length, 5), split.test_windows(length, 5)
    trained, tested = (np.array(sorted(samples_of(each))) for each in (train, test))
    assert np.abs(trained[:, None] - tested).min() > length
    assert 0.1 < len(test) / len(train) < 0.3
    if run == 1000:
        assert set(test.y) == {0, 1, 2}
    else:
        assert trained.max() < tested.min()
    for fold in validation_folds(train.structure.classes(train.y), np.ones(len(train)), train.structure, 0):
        assert np.abs(train.start[fold.train, None] - train.start[fold.test]).min() >= 2 * length


@pytest.mark.parametrize("groups", [None, [0, 0, 1, 1, 2, 2, 3, 3], [0] * 4 + [1] * 4, [0] * 8])
@pytest.mark.parametrize("normal", [None, 0])
def test_several_recordings_or_groups_stay_whole(groups, normal):
    split = split_signal(numbered([300] * 8, 50, groups), None, Windowing(10, 5), normal, 0)
    train, test = split.train.without_unlabelled().windows(10, 5), split.test_windows(10, 5)
    units = np.arange(8) if groups is None or not any(groups) else np.array(groups)
    trained, tested = ({units[sample // 300] for sample in samples_of(each)} for each in (train, test))
    assert trained.isdisjoint(tested) and trained | tested == set(units)
    assert set(train.y) == ({0, 1, 2} if normal is None else {0}) and set(test.y) == {0, 1, 2}
    assert len(set(test.test_structure(split.structure).groups)) == len(tested)
    owners = train.recordings.samples[train.start, 0] // 300
    for fold in validation_folds(train.y, np.ones(len(train)), train.structure, 0):
        assert set(owners[fold.train]).isdisjoint(owners[fold.test])


def test_a_long_table_is_cut_by_its_columns_and_keeps_unlabelled_samples(tmp_path):
    labels = np.where(np.arange(1200) % 100 < 10, "", states(1200))
    labels = np.where(np.arange(1200) % 100 > 94, "turn", labels)
    trial = np.arange(1200) // 200 % 2  # each person has a trial 0 and a trial 1
    file = write(tmp_path / "a.csv", who=np.arange(1200) // 400, trial=trial, x=NOISE[:1200, 0], state=labels)
    examples, recordings = read(file, group="who", recording="trial", reading=ReadOptions(missing=["turn"]))
    assert examples.box.names == ("x",) and recordings.lengths.tolist() == [200] * 6
    assert recordings.samples[:, 0].tolist() == NOISE[:1200, 0].tolist()
    assert (recordings.codes == UNLABELLED).sum() == 180 and recordings.labels.tolist() == ["a", "b"]
    assert [each.ids.tolist() for each in recordings.groupings] == [[0, 0, 1, 1, 2, 2], [*range(6)]]


TICKS = 20 * np.arange(600)
JITTER = np.random.default_rng(1).integers(-6, 7, 600)
CLOCKS = {
    "steady": (TICKS, [600]),
    "a lost sample": (TICKS + 20 * (TICKS >= 4000), [200, 400]),
    "jitter": (TICKS + JITTER + 6, [600]),
    "jitter and a pause": (TICKS + JITTER + 6 + 500 * (TICKS >= 4000), [200, 400]),
    "restarts": (TICKS % 6000, [300, 300]),
    "coarse": (TICKS // 200 * 200 + 1000 * (TICKS >= 4000), [200, 400]),
    "16 bits that overflow": ((TICKS + 60000) % 2**16, [600]),
    "32 bits that overflow, and a pause": ((TICKS - 2000 + 500 * (TICKS >= 4000)) % 2**32, [200, 400]),
    "packets": (TICKS // 200 * 200 + np.arange(600) % 10, [600]),
}


@pytest.mark.parametrize(("clock", "lengths"), CLOCKS.values(), ids=CLOCKS)
def test_a_break_in_the_clock_ends_a_recording(tmp_path, clock, lengths):
    _, recordings = read(write(tmp_path / "a.csv", time_ms=clock, x=NOISE[:600, 0], state=states(600)))
    assert recordings.lengths.tolist() == lengths and recordings.rate == pytest.approx(50, rel=0.06)


@pytest.mark.parametrize(
    ("columns", "lengths"),
    [
        ({"seq": (np.arange(768) + 9) % 256}, [768]),
        ({"seq": np.arange(768) % 256, "ms": np.arange(768) * 4}, [768]),
        ({"seq": np.arange(768) % 256, "ms": np.arange(768) % 256 * 4}, [256] * 3),
    ],
)
def test_a_packet_counter_that_overflows_ends_no_recording(tmp_path, columns, lengths):
    file = write(tmp_path / "a.csv", **columns, x=NOISE[:768, 0], state=states(768))
    assert read(file)[1].lengths.tolist() == lengths


@pytest.mark.parametrize(
    ("columns", "options", "lengths", "held_out_by"),
    [
        ({"subject": np.arange(1200) // 600}, {}, [600] * 2, "subject"),
        ({"sensor_id": np.array(["p", "q"] * 600)}, {}, [600] * 2, "sensor_id"),
        ({"subject": np.arange(1200) // 200, "trial": np.arange(1200) // 100 % 2}, {}, [100] * 12, "subject"),
        (
            {"subject": np.arange(1200) // 300, "session": np.repeat([1, 2, 3] * 4, 100)},
            {},
            [100] * 12,
            "subject",
        ),
        (
            {"who": np.arange(1200) // 400, "trial": np.arange(1200) // 200},
            {"group": "who"},
            [200] * 6,
            "who",
        ),
    ],
)
def test_columns_that_name_people_or_recordings_cut_unasked(tmp_path, columns, options, lengths, held_out_by):
    file = write(tmp_path / "a.csv", **columns, x=NOISE[:1200, 0], state=states(1200))
    examples, recordings = read(file, **options)
    assert examples.box.names == ("x",) and recordings.lengths.tolist() == lengths
    assert split_signal(recordings, None, Windowing(10), None, 0).structure.grouping.column == held_out_by


def test_a_current_called_id_is_a_channel(tmp_path):
    file = write(tmp_path / "a.csv", id=NOISE[:600, 1], x=NOISE[:600, 0], state=states(600))
    assert read(file)[0].box.names == ("id", "x")


def test_devices_that_log_in_turns_have_their_own_breaks(tmp_path):
    device, tick = np.arange(2400) % 4, np.arange(2400) // 4
    uptime = 20 * tick + 70000 * device + 900 * (tick >= 200) * (device == 1)
    file = write(tmp_path / "a.csv", device=device, up=uptime, x=NOISE[:2400, 0], state=states(2400, 200))
    assert read(file)[1].lengths.tolist() == [600, 200, 400, 600, 600]


@pytest.mark.parametrize("logs", [1, 6])
@pytest.mark.parametrize(("normal", "length"), [(None, None), (0, None), (None, 32)])
def test_examples_that_overlap_are_kept_apart_in_any_order(logs, normal, length):
    starts = np.random.default_rng(0).permutation(np.arange(0, 6000, 8))
    starts = starts[starts % (6000 // logs) <= 6000 // logs - 32]
    raw = array_recordings((starts[:, None] + np.arange(32))[:, :, None], starts // 250 % 2)
    split = split_signal(raw.quantised(Box([(0, 6000)])), None, Windowing(length), normal, 0)
    train, test = split.train.without_unlabelled().windows(length), split.test_windows(length, None)
    assert samples_of(train).isdisjoint(samples_of(test)) and min(len(train), 2 * len(test)) > 150
    first = train.recordings.samples[train.start, 0]
    for fold in validation_folds(train.y, np.ones(len(train)), train.structure, 0):
        assert np.abs(first[fold.train, None] - first[fold.test]).min() >= 32


def clips_of(X, y):
    return array_recordings(X, y).quantised(Box([(-99, 99)] * 2))


def test_copies_of_a_clip_stay_together_and_silence_is_no_copy():
    X, y = NOISE.reshape(100, 40, 2), np.arange(100) % 2
    split = split_signal(clips_of(np.tile(X, (2, 1, 1)), np.tile(y, 2)), None, Windowing(), None, 0)
    tested = split.test.windows(None).recording
    assert len(tested) == 40 and set(tested % 100).isdisjoint(split.train.windows(None).recording % 100)
    assert clips_of(np.pad(X, ((0, 0), (20, 20), (0, 0))), y).with_overlaps().places is None
    alike = split_signal(clips_of(X[y], y), None, Windowing(), None, 0)  # nothing else is there to test on
    assert "says little" in alike.notes[0]


def test_people_whose_recordings_are_copies_are_held_out_together():
    X, y = np.tile(NOISE.reshape(4, 1000, 2), (10, 1, 1)), np.tile(states(1000), (40, 1))
    recordings = array_recordings(X, y, groups=np.arange(40)).quantised(Box([(-99, 99)] * 2))
    split = split_signal(recordings, None, Windowing(10), None, 0)
    assert split.description == "1 whole group by group (overlapping ones joined)"
    assert (len(split.train.windows(10)), len(split.test_windows(10, None))) == (3000, 1000)


def test_training_loses_the_samples_that_the_test_data_repeat():
    whole = numbered([1000, 1000], 100)
    part = array_recordings(np.arange(700, 1000), np.where(np.arange(300) < 250, 1, None)).quantised(
        whole.channels
    )
    split = split_signal(whole, part, Windowing(10), None, 0)
    assert samples_of(split.train.windows(10)) == set(range(2000)) - set(range(700, 950))
    assert "repeat 250 samples of training, which were not learned from" in split.notes[0]
    assert "repeat 2,000 samples of training" in split_signal(whole, whole, Windowing(10), None, 0).notes[-1]


def test_a_spreadsheets_days_are_a_clock(tmp_path):
    days = (45000.4 + (TICKS + 500 * (TICKS >= 4000)) / 86_400_000).round(10)
    _, recordings = read(write(tmp_path / "a.csv", Time=days, x=NOISE[:600, 0], state=states(600)))
    assert recordings.lengths.tolist() == [200, 400] and recordings.rate == pytest.approx(50, rel=0.001)


def test_rows_are_put_in_time_order_and_devices_taken_apart(tmp_path):
    columns = {"timestamp": TICKS[::-1], "x": NOISE[:600, 0], "state": states(600)}
    assert read(write(tmp_path / "a.csv", **columns))[1].samples[:, 0].tolist() == NOISE[599::-1, 0].tolist()
    file = write(tmp_path / "b.csv", unit=np.arange(600) % 2, x=NOISE[:600, 0], state=states(600))
    assert read(file, recording="unit")[1].arrays()[1][:, 0].tolist() == NOISE[1:600:2, 0].tolist()


def test_a_missing_reading_is_held_and_an_empty_row_is_a_break():
    X = np.array([[np.nan, 1], [2, 3], [np.nan, 4], [np.nan, np.nan], [5, np.nan], [6, 7]])
    raw = array_recordings(X, [0, 0, None, 1, 1, 1])
    assert raw.readings.tolist() == [[2, 3], [2, 4], [6, 7]] and raw.bounds.tolist() == [0, 2, 3]
    assert raw.codes.tolist() == [0, UNLABELLED, 1] and np.isnan(X[2, 0])


def test_mixed_rates_in_tables_are_refused(tmp_path):
    columns = {"x": NOISE[:600, 0], "state": states(600)}
    slow, fast = (write(tmp_path / f"{ms}.csv", time_ms=TICKS // 20 * ms, **columns) for ms in (20, 10))
    with pytest.raises(InputError, match="100 Hz from row 1 and 50 Hz from row 601"):
        read(tmp_path)
    examples, recordings = read(slow)
    with pytest.raises(InputError, match=r"training in 10\.csv, 50 Hz, found 100 Hz"):
        read_scored_signal([fast], examples.dataset.layout, recordings.labels, examples.source)


@pytest.mark.parametrize(
    ("lengths", "window", "message"),
    [([30, 40], 64, "longest of 2 has 40"), ([300], 64, "within one label"), ([300], None, "Pass --window")],
)
def test_recordings_without_a_window_get_the_cause(lengths, window, message):
    with pytest.raises(InputError, match=message):
        split_signal(numbered(lengths, 50), None, Windowing(window), None, 0)


def test_real_samples_keep_their_decimals_within_16_bits():
    X = np.column_stack([NOISE[:, 0] / 100, NOISE[:, 0] * np.pi / 100, NOISE[:, 1]])
    channels = fit_channels(X, None, None, {})
    assert channels.each("step").tolist() == [0.01, 0.001, 1] and set(channels.each("wire.bits")) == {16}


def test_examples_may_be_an_array_or_a_list_with_labels_for_each_or_for_each_sample():
    X = NOISE[:60].reshape(3, 20, 2)
    whole = array_recordings(X, ["a", "b", "a"], groups=[7, 7, 8])
    listed = array_recordings(list(X), [["a"] * 20, ["b"] * 20, ["a"] * 20], groups=[7, 7, 8])
    for raw in (whole, listed):
        assert raw.bounds.tolist() == [0, 20, 40, 60] and raw.codes[::20].tolist() == [0, 1, 0]
        assert raw.groupings[0].ids.tolist() == [0, 0, 1] and (raw.readings == NOISE[:60]).all()
    with pytest.raises(InputError, match=r"\(time, 2\).*\(20, 1\) for recording 2"):
        array_recordings([X[0], X[1, :, :1]], ["a", "b"])
    with pytest.raises(InputError, match="each of 60 samples or of 3 examples"):
        array_recordings(X, ["a", "b"])


def test_a_file_of_whole_examples_is_not_taken_for_samples(tmp_path):
    np.savez(tmp_path / "a.npz", X=NOISE.reshape(100, 40, 2), y=states(100))
    with pytest.raises(InputError, match="found whole examples"):
        read(tmp_path / "a.npz")


TONE = np.rint(20000 * np.sin(np.arange(1000) / 9)).astype(np.int16)
ENCODINGS = {"PCM_U8": 256, "PCM_16": 0, "PCM_24": 0, "PCM_32": 0, "FLOAT": 0, "DOUBLE": 0}
ENCODINGS |= {"ULAW": 600, "ALAW": 600, "IMA_ADPCM": 600, "MS_ADPCM": 600}


@pytest.mark.parametrize(("encoding", "error"), ENCODINGS.items())
def test_every_wav_encoding_is_read_at_the_same_scale(tmp_path, encoding, error):
    soundfile.write(tmp_path / "a.WAV", TONE / 2**15, 8000, encoding, format="WAV")
    raw, _ = read_clips([tmp_path])
    assert raw.rate == 8000 and np.abs(raw.readings[100:1000, 0] - TONE[100:]).max() <= error


@pytest.fixture
def clips(tmp_path):
    for name, count in (("no/1", 300), ("no/2", 400), ("yes/1", 500), ("yes/empty", 0)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        soundfile.write(tmp_path / f"{name}.wav", TONE[:count], 8000)
    (tmp_path / "index.csv").write_text("file\nno/1.wav\n")
    return tmp_path


def test_clips_take_their_folders_names(clips):
    examples, recordings = read(clips)
    assert recordings.windows(None).y.tolist() == ["no", "no", "yes"]
    assert recordings.lengths.tolist() == [300, 400, 500] and str(examples.box.features[0].wire) == "int16"
    assert "Passed over 1 WAV file without samples." in examples.notes
    with pytest.raises(InputError, match="16,000 Hz as in training, found 8,000 Hz"):
        read_clips([clips], replace(examples.dataset.layout, rate=16000))


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [
        (TONE, 16000, "sample rate, 8,000 Hz as in no/1.wav, found 16,000 Hz in yes/2.wav"),
        (np.column_stack([TONE, TONE]), 8000, "channel count, 1 as in no/1.wav, found 2 in yes/2.wav"),
        (np.array([0, np.nan]), 8000, "finite samples in yes/2.wav"),
        (None, 0, "Expected a WAV file in yes/2.wav"),
    ],
)
def test_a_clip_that_differs_or_is_damaged_is_named(clips, samples, rate, message):
    if samples is None:
        (clips / "yes/2.wav").write_bytes(b"RIFF\0\0\0\0WAVEfmt ")
    else:
        soundfile.write(clips / "yes/2.wav", samples, rate, "FLOAT")
    with pytest.raises(InputError, match=message):
        read(clips)
