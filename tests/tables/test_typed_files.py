"""Parquet and .npz give what the same table gives as text."""

import io
import json
import zipfile

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gatelearn.errors import InputError
from gatelearn.tables.binary_formats import typed_column
from gatelearn.tables.columns import choose_columns
from gatelearn.tables.labels import labels_like
from gatelearn.tables.layout import feature_rows, target_column
from gatelearn.tables.reading import read_table

X, Y = np.array([[0.1, 7], [2.5, 3], [-1.2, 4], [0.3, 9]]), np.array([3, 5, 5, 3])
FRAME = pd.DataFrame(
    {
        "when": pd.date_range("2024-01-01", periods=4, freq="h"),
        "temp °C": np.array([0.1, np.nan, -1.2, 0.3], np.float32),
        "load": pd.array([7, 3, None, 9], "Int64"),
        "as text": ["1.5", " 2", "NA", "4"],
        'a "pump"': ["old", None, "new", "old"],
        "state": ["007", "a,b", None, "007"],
    }
)


def parquet(path, query="FROM frame", options="", frame=FRAME):
    database = duckdb.connect()
    database.register("frame", frame)
    database.execute(f"COPY ({query}) TO '{path.parent / 'written'}' (FORMAT parquet{options})")
    return (path.parent / "written").rename(path)


@pytest.fixture
def npz(tmp_path):
    def save(*unnamed, **named):
        np.savez_compressed(tmp_path / "my [data].npz", *unnamed, **named)
        return tmp_path / "my [data].npz"

    return save


def test_parquet_gives_the_text_files_dataset(tmp_path):
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    text = choose_columns(read_table(tmp_path / "a.csv"))
    typed = choose_columns(read_table(parquet(tmp_path / "it's [1] *.parquet")))
    assert (typed.layout, typed.left_out) == (text.layout, {"when": "timestamps"})
    assert (repr(typed.X.tolist()), typed.y.tolist()) == (repr(text.X.tolist()), ["007", "a,b", "007"])
    assert typed.times.tolist() == text.times.tolist()
    assert typed.notes == ("Left out 1 row without a label, first on row 3.",)


def test_booleans_and_decimals_are_numbers(tmp_path):
    table = read_table(parquet(tmp_path / "a.parquet", "SELECT range = 1, 1.25::DECIMAL(9, 2) FROM range(2)"))
    assert [column.as_numbers().tolist() for column in table.columns] == [[0, 1], [1.25, 1.25]]


def test_the_index_of_pandas_is_not_taken_for_the_label(tmp_path):
    about = json.dumps({"index_columns": ["__index_level_0__"]})
    query = "SELECT 1.5 * n AS x, [n] AS list, n % 2 AS y, 7 * n AS __index_level_0__ FROM range(9) AS t(n)"
    table = read_table(parquet(tmp_path / "a.parquet", query, f", KV_METADATA {{pandas: '{about}'}}"))
    dataset = choose_columns(table)
    assert (dataset.layout.features, dataset.layout.target) == (("x",), "y")
    assert dataset.X[:3, 0].tolist() == [0, 1.5, 3]
    assert table.notes == ('Skipped columns of lists or records: "list".',)


@pytest.mark.parametrize("kind", ["parquet", "npz"])
def test_a_cut_off_file_is_refused(kind, npz, tmp_path):
    path = npz(X=X, y=Y) if kind == "npz" else parquet(tmp_path / "a.parquet")
    whole = path.read_bytes()
    for length in (40, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="damaged or cut-off"):
            read_table(path)


FORMS = {
    "X and y": {"y": Y, "X": X},
    "scikit-learn": {"data": X, "target": Y, "target_names": np.array(["a", "b"])},
    "singles, and labels as floats": {"features": X.astype("f4"), "labels": Y.astype("f4")[:, None]},
    "Keras": {"x_test": X[:2] + 1, "x_train": X, "y_test": Y[:2], "y_train": Y},
    "MedMNIST": {
        "train_images": X[:, None, :, None],
        "train_labels": Y,
        "val_images": X[:1],
        "val_labels": Y[:1],
    },
    "unnamed": {"arr_0": np.asfortranarray(X).astype(">f8"), "arr_1": Y},
    "one matrix": {"log": np.column_stack([X, Y])},
    "column by column": {"label": Y, "temp": X[:, 0], "load": X[:, 1]},
    "records": {"log": np.rec.fromarrays([*X.T, Y.astype("S1")], names="temp,load,state")},
}


@pytest.mark.parametrize("form", FORMS)
def test_npz_habits(form, npz):
    dataset = choose_columns(read_table(npz(**FORMS[form])))
    assert (dataset.X.tolist(), dataset.y.tolist()) == (X.tolist(), Y.tolist())


def test_a_model_gets_the_test_part_unless_others_are_named(npz):
    path = npz(**FORMS["Keras"])
    training = read_table(path)
    assert "pass --test my [data].npz" in training.notes[0]
    layout = choose_columns(training).layout
    test = read_table(path, layout)
    assert feature_rows(test, layout)[0].tolist() == (X[:2] + 1).tolist()
    assert labels_like(target_column(test, layout), Y).tolist() == [3, 5]
    assert feature_rows(read_table(f"{path}:x_train", layout), layout)[0].tolist() == X.tolist()
    assert read_table(path, layout, training=True).n_rows == 4


def test_names_and_one_hot_labels(npz):
    table = read_table(npz(X=X, y=np.eye(2)[[1, 0, 0, 1]], feature_names=["temp", "load"]))
    assert (table.names, table.has_header) == (("temp", "load", "y"), True)
    assert (choose_columns(table).y.tolist(), "one-hot" in table.notes[0]) == ([1, 0, 0, 1], True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"a": X, "b": Y}, r'"a \(4 x 2\)", "b \(4\)".*npz:ROWS,LABELS'),
        ({"X": X, "data": X, "y": Y}, "Cannot tell which arrays"),
        ({"X": X, "kind": Y}, "which array holds the labels"),
        ({"X": X, "y": Y[:3]}, "as many rows"),
        ({"X": X, "y": X}, "one label for each row"),
        ({"X": X, "y": Y.astype(object)}, '"y" in .* is pickled'),
        ({"X": X * 1j, "y": Y}, "complex128"),
        ({}, "holds nothing"),
    ],
)
def test_npz_that_needs_a_word_from_the_user(content, message, npz):
    with pytest.raises(InputError, match=message):
        read_table(npz(**content))


def test_naming_the_arrays_settles_it(npz):
    path = npz(a=X, b=Y, notes=np.array([{}], object))
    assert choose_columns(read_table(f"{path}:a,b")).y.tolist() == Y.tolist()
    with pytest.raises(InputError, match='no array of rows named "c"'):
        read_table(f"{path}:a,c")


def test_a_spreadsheet_is_named_as_one(tmp_path):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    (tmp_path / "a.xlsx").write_bytes(content.getvalue())
    with pytest.raises(InputError, match=r"spreadsheet.*CSV"):
        read_table(tmp_path / "a.xlsx")


@given(arrays(np.float32, st.integers(1, 80)))
def test_a_float32_stays_the_same_float32(float32s):
    numbers = typed_column("a", float32s, "a.npz").numbers
    assert np.array_equal(numbers.astype(np.float32), float32s, equal_nan=True)


@pytest.mark.parametrize("names", [np.array(["temp", "load"], object), np.array(["temp"])])
def test_names_that_cannot_be_used_get_a_note(names, npz):
    table = read_table(npz(X=X, y=Y, feature_names=names))
    assert (table.has_header, "Save 2 names" in table.notes[0]) == (False, True)


def test_a_y_among_other_columns_gets_a_note(npz):
    assert "--target" in read_table(npz(x=X[:, 0], y=X[:, 1], kind=Y)).notes[0]
    assert read_table(npz(x=X[:, 0], load=X[:, 1], y=Y)).notes == ()
