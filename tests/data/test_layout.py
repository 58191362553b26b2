import json
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest

from gatelearn.data.layout import Layout, feature_rows, label_column
from gatelearn.data.table import read_table
from gatelearn.errors import InputError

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
    assert label_column(table, LAYOUT, np.array([0, 1])).shape == (0,)


def test_a_gap_in_the_last_cell_is_no_trailing_separator(read):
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
    assert label_column(table, LAYOUT, np.array(like)).tolist() == expected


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
        label_column(read(text), LAYOUT, np.array([0, 1]))


def test_layout_survives_json():
    assert Layout(**json.loads(json.dumps(asdict(LAYOUT)))) == LAYOUT


def test_import_is_light():
    code = "import sys, gatelearn.data.layout; assert not {'duckdb', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
