import json
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import gatelearn as gl
from gatelearn.api.predict import labels_for
from gatelearn.errors import InputError
from gatelearn.tables.labels import labels_like
from gatelearn.tables.layout import Layout, ReadOptions, feature_rows, target_column
from gatelearn.tables.reading import read_table, read_tables

LAYOUT = Layout(("id", "temp", "state", "load"), ("temp", "load"), "state", True)


@pytest.fixture
def read(tmp_path):
    def read(text, layout=LAYOUT):
        path = tmp_path / "rows.csv"
        path.write_text(text, encoding="utf-8")
        return read_table(path, layout)

    return read


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("id,temp,state,load\n9,1.5,on,20\n", None),
        (" LOAD ,Temp\n20,1.5\n", None),
        ("load,remark,temp\n20,fine,1.5\n", '"remark"'),
        ("9,1.5,on,20\n", "all columns"),
        ("9,1.5,on,20,\n", "all columns"),
        ("9,1.5,20\n", "without the label"),
        ("1.5,20\n", "features alone"),
    ],
)
def test_one_row_in_each_arrangement(read, text, note):
    rows, notes = feature_rows(read(text), LAYOUT)
    assert rows.dtype == np.float64
    assert rows.tolist() == [[1.5, 20]]
    assert note in notes[0] if note else notes == ()


def test_a_model_without_names_goes_by_position(read):
    layout = Layout(("column1", "column2"), ("column1", "column2"), None, False)
    assert feature_rows(read("b,a\n1,2\n", layout), layout)[0].tolist() == [[1, 2]]
    assert feature_rows(read("b,a\n", layout), layout)[0].shape == (0, 2)


def test_header_only(read):
    table = read("temp,load,state\n")
    assert feature_rows(table, LAYOUT)[0].shape == (0, 2)
    assert labels_like(target_column(table, LAYOUT), np.array([0, 1])).shape == (0,)


def test_a_missing_value_in_the_last_cell_is_no_trailing_separator(read):
    np.testing.assert_array_equal(feature_rows(read("1.5,\n"), LAYOUT)[0], [[1.5, np.nan]])


def test_names_that_are_numbers(read):
    layout = Layout(("400", "550"), ("400", "550"), None, True)
    assert feature_rows(read("550,400\n1,2\n", layout), layout)[0].tolist() == [[2, 1]]


def test_names_that_differ_in_case_match_exactly(read):
    layout = Layout(("t", "T"), ("t", "T"), None, True)
    assert feature_rows(read("T,t\n1,2\n", layout), layout)[0].tolist() == [[2, 1]]


def test_text_features_stay_text(read):
    layout = replace(LAYOUT, text_features=("load",))
    assert feature_rows(read("1.5,007\n", layout), layout)[0].tolist() == [[1.5, "007"]]
    layout = replace(LAYOUT, text_features=("temp", "load"))
    assert feature_rows(read("hot,high\n", layout), layout)[0].tolist() == [["hot", "high"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3,4,5\n", "takes 2 features.*has 5 columns"),
        ("1\n", "takes 2 features.*has 1 column"),
        ("temp,weight\n1,2\n", 'lacks "load"'),
        ("temp,LOAD,Load\n1,2,3\n", 'lacks "load"'),
        ("temp,load\n1,2\n3,high\n", 'row 2.*"load".*"high"'),
        ("temp,load\n1,1e999\n", 'row 1.*"load".*finite'),
    ],
)
def test_rows_that_do_not_fit(read, text, message):
    with pytest.raises(InputError, match=message):
        feature_rows(read(text), LAYOUT)


@pytest.mark.parametrize(
    ("written", "like", "expected"),
    [
        (["1.0", "7"], [0, 1], [1, 7]),
        (["1", "2"], ["1.0", "2.0"], ["1.0", "2.0"]),
        (["007", "007"], ["007", "x"], ["007", "007"]),
        (["on", "standby"], ["on", "off"], ["on", "standby"]),
    ],
)
def test_labels_compare_with_training(read, written, like, expected):
    table = read("temp,load,state\n" + "".join(f"1,2,{label}\n" for label in written))
    assert labels_like(target_column(table, LAYOUT), np.array(like)).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("temp,load\n1,2\n", 'label column "state"'),
        ("temp,load,state\n1,2,0\n1,2,\n", "row 2.*expected a label"),
        ("temp,load,state\n1,2,0\n1,2,on\n", "row 2.*like those in training"),
        ("temp,load,state\n1,2,5\n", "like those in training"),
    ],
)
def test_labels_that_do_not_fit(read, text, message):
    with pytest.raises(InputError, match=message):
        labels_like(target_column(read(text), LAYOUT), np.array([0, 1]))


def test_layout_survives_json():
    layout = replace(LAYOUT, separator=";", decimal="comma", missing=("-200",), units=("V", ""))
    assert asdict(Layout(**json.loads(json.dumps(asdict(layout))))) == asdict(layout)


@pytest.fixture
def after_training(tmp_path, read):
    def rows(training, text, **options):
        (tmp_path / "training.csv").write_text(training, encoding="utf-8")
        table = read_tables([tmp_path / "training.csv"], ReadOptions(**options))
        layout = Layout.of(table, table.names[:-1], table.names[-1])
        return feature_rows(read(text, layout), layout)[0].ravel().tolist()

    return rows


THOUSANDS, COMMAS = "rpm\tstate\n2.701\ton\n950\toff\n", "rpm\tstate\n2,701\ton\n0,5\toff\n"


@pytest.mark.parametrize(
    ("training", "text", "expected"),
    [
        (THOUSANDS, THOUSANDS, [2701, 950]),
        (THOUSANDS, "rpm\n2.701\n", [2701]),
        (THOUSANDS, "rpm;state\n2.701;on\n0,5;on\n", [2701, 0.5]),
        (THOUSANDS, "rpm\tstate\n2701.5\ton\n", [2701.5]),
        (THOUSANDS, "rpm,state\n2.701,on\n0.5,on\n", [2.701, 0.5]),
        (COMMAS, "rpm\tstate\n2,701\ton\n", [2.701]),
        (COMMAS, "rpm\n2,701\n3,5\n", [2.701, 3.5]),
        (COMMAS, "rpm,state\n2.701,on\n", [2.701]),
    ],
)
def test_the_decimal_mark_is_remembered(after_training, training, text, expected):
    assert after_training(training, text, decimal="comma") == expected


@pytest.mark.parametrize(
    ("training", "text"),
    [
        (THOUSANDS, "rpm,state\n2.701,on\n"),
        (THOUSANDS, "rpm\tstate\n2.701\ton\n0.5\ton\n"),
        (COMMAS, "rpm\tstate\n2.701\ton\n"),
    ],
)
def test_a_remembered_mark_is_not_forced_on_a_file_written_otherwise(after_training, training, text):
    with pytest.raises(InputError, match="Pass --decimal"):
        after_training(training, text, decimal="comma")


def test_missing_marks_and_units_are_remembered(after_training):
    training = "temp,state\n1.5°C,on\n-200,off\n"
    np.testing.assert_array_equal(
        after_training(training, "temp\n-200.0\n3\n", missing=["-200"]), [np.nan, 3]
    )
    with pytest.raises(InputError, match='in "°C", as in the training table, found "°F"'):
        after_training(training, "temp\n70°F\n", missing=["-200"])


@pytest.mark.parametrize(
    "cells", [["10 kg", "20 kg"], ["0x1F", "0x20"], ["load:1", "load:2"], ["#REF!", "a"]]
)
@pytest.mark.parametrize("header", ["load\n", ""])
def test_what_a_model_learned_as_categories_stays_so(read, cells, header):
    name = header.strip() or "column1"
    layout = Layout((name,), (name,), None, bool(header), (name,))
    table = read(header + "".join(f'"{cell}"\n' for cell in cells), layout)
    assert feature_rows(table, layout, cells)[0].ravel().tolist() == cells


def test_a_word_above_numbers_is_no_unit_in_a_column_of_categories(read):
    layout = Layout(("seats",), ("seats",), None, True, ("seats",))
    assert read("seats\nmore\n2\n4\n", layout).n_rows == read("more\n2\n4\n", layout).n_rows == 3


def test_predict_counts_clamped_rows(read):
    X = np.arange(10.0)[:, None]
    circuit = gl.compile(DecisionTreeClassifier().fit(X, X[:, 0] > 4), gl.Box([(0, 9)]))
    layout = Layout(("temp",), ("temp",), None, True)
    labels, notes, _ = labels_for(circuit, layout, read("temp\n-900\n3\n900\n", layout))
    assert labels == [False, False, True]
    assert notes == ('Clamped 2 of 3 rows to the circuit\'s range in "temp".',)
    assert labels_for(circuit, layout, read("temp\n3\n", layout))[1] == ()
    circuit = replace(circuit, provenance=replace(circuit.provenance, covers_ports=True))
    assert "1 of 2 rows" in labels_for(circuit, layout, read("temp\n12\n900\n", layout))[1][0]


def test_import_is_light():
    code = "import sys, gatelearn.tables.layout; assert not {'duckdb', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
