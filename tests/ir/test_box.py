import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import csr_matrix

from gatelearn import Box
from gatelearn.errors import InputError
from gatelearn.ir.feature import PortType
from tests.reference.quantiser import nearest_point

SHAPES = st.tuples(st.integers(1, 30), st.integers(1, 3))
READINGS = st.floats(-1e12, 1e12, width=64) | st.integers(-300, 300).map(lambda n: n / 10)
TABLES = arrays(np.float64, SHAPES, elements=READINGS)
BITS = st.sampled_from([None, 1, 4, 8, 30])


def fitted(rows, bits):
    try:
        return Box.from_data(rows, bits)
    except InputError:  # readings that no port holds, which test_grid covers
        reject()


def test_a_box_counts_its_points():
    box = Box([(-2, 4), (-2, 2), (7, 7)])
    assert (len(box), box.size, box.bits) == (3, 7 * 5, 3 + 3 + 1)
    assert box == Box([(-2, 4), (-2, 2), (7, 7)])
    assert repr(Box([(0, 1)], names=["a"])) == "Box([(0, 1)], names=['a'])"


def test_halves_round_up_and_the_edges_clamp():
    readings = [-1e308, -2.5, -1.5, -0.5, 0.49, 0.5, 3.5, 1e308]
    assert Box([(-2, 4)]).quantize(np.c_[readings]).ravel().tolist() == [-2, -2, -1, 0, 0, 1, 4, 4]


@given(TABLES, BITS)
def test_a_fitted_box_holds_its_rows_to_half_a_step(rows, bits):
    box = fitted(rows, bits)
    assert box.clamped(rows).sum(axis=0).max() <= (0 if bits is None else 2)  # a wild reading at each end
    error = np.abs(box.readings(box.quantize(rows)) - rows) * ~box.clamped(rows)
    assert (error <= 0.5001 * box.each("step") + 4 * np.spacing(np.abs(rows).max(axis=0))).all()
    assert bits is None or box.each("bits").max() <= bits


@given(TABLES, BITS, st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_quantising_keeps_the_order_and_stays_inside(rows, bits, readings):
    box = fitted(rows[:, :1], bits)
    points = box.quantize(np.c_[sorted(readings)]).ravel()
    assert (np.diff([box.features[0].low, *points, box.features[0].high]) >= 0).all()


@given(arrays(np.int64, SHAPES, elements=st.integers(-(2**30), 2**30)))
def test_whole_numbers_are_their_own_points(rows):
    box = Box.from_data(rows, bits=None)
    np.testing.assert_array_equal(box.quantize(rows), rows)
    assert box.each("whole").all()


@given(TABLES, BITS)
def test_points_and_missing_values_survive_the_ports(rows, bits):
    rows = np.vstack([rows, np.full(rows.shape[1], np.nan)])
    box = fitted(rows, bits)
    points = box.quantize(rows)
    values = box.to_ports(points)
    assert ((box.each("wire.low") <= values) & (values <= box.each("wire.high"))).all()
    np.testing.assert_array_equal(box.from_ports(values), points)
    np.testing.assert_array_equal(np.isnan(box.readings(points)), np.isnan(rows))


def test_a_port_value_outside_clamps():
    assert Box([(-2, 4)]).from_ports(np.array([[-128], [3], [127]])).ravel().tolist() == [-2, 3, 4]


def test_decimals_keep_their_own_grid():
    box = Box.from_data([[0.1], [0.3], [2.5]])
    assert box.quantize([[0.3], [2.5]]).ravel().tolist() == [3, 25]


@pytest.mark.parametrize("entry", ["uint12", ("uint12", None), ("UINT12", 0.5), ["uint12", 0.5, 2048]])
def test_a_port_type_may_be_text(entry):
    rest = () if isinstance(entry, str) else entry[1:]
    for name in ("x0", "*"):
        box = Box.from_data([[1], [40]], wires={name: entry})
        assert box == Box.from_data([[1], [40]], wires={name: (PortType(12, signed=False), *rest)})
        assert str(box.features[0].wire) == "uint12"


@pytest.mark.parametrize("entry", ["int33", "", 12, (12, 0.1), ("int8", "0.1"), ("int8", 1, 0, 0), np.int16])
def test_a_wrong_port_is_refused(entry):
    with pytest.raises(InputError, match="expected a port type"):
        Box.from_data([[1], [40]], wires={"x0": entry})


def test_a_given_port_and_scale_are_kept():
    rows = pd.DataFrame({"temp": [-3.25, 21.5]})
    box = Box.from_data(rows, wires={"temp": (PortType.parse("int16"), 0.01)})
    assert box.quantize(rows).ravel().tolist() == [-325, 2150]
    with pytest.raises(InputError, match="wider type"):
        Box.from_data(rows, wires={"temp": (PortType.parse("int8"), 0.01)})


def test_text_becomes_categories():
    box = Box.from_data([["red", 1], ["blue", 2]])
    assert box.quantize([["blue", 2], ["red", 1]]).tolist() == [[0, 2], [1, 1]]
    with pytest.raises(InputError, match=r"one of \['blue', 'red'\], got 'green'"):
        box.quantize([["green", 1]])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Box([]), "got none"),
        (lambda: Box([(2, 1)]), "low <= high"),
        (lambda: Box([(0.5, 1)]), "pair of integers"),
        (lambda: Box([(0, 2**40)]), "wider type"),
        (lambda: Box([(0, 1), (0, 1)], names=["a", "a"]), "different names"),
        (lambda: Box.from_data([[1]], bits=0), "bits from 1 to 30"),
        (lambda: Box.from_data([[np.nan]]), "only missing values"),
        (lambda: Box.from_data([[np.inf]]), "finite"),
        (lambda: Box.from_data([[1]], wires={"b": (PortType(8, True), None)}), "not a feature"),
        (lambda: Box([(0, 1)]).quantize([0]), "2-D"),
        (lambda: Box([(0, 1)]).quantize([[0, 1]]), "expected 1 features"),
        (lambda: Box([(0, 1)]).quantize([[np.nan]]), "training had none"),
        (lambda: Box([(0, 1)], names=["a"]).quantize(pd.DataFrame({"b": [0]})), "expected the columns"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_column_of_dates_is_named():
    frame = pd.DataFrame({"level": [1.0, 2.0], "when": pd.date_range("2024-01-01", periods=2)})
    with pytest.raises(InputError, match="'when': expected numbers or text, got Timestamp"):
        Box.from_data(frame)


@pytest.mark.parametrize(("scale", "offset"), [(0.001, 2048), (3.3 / 4095, 2048), (1 / 3, 2047.5), (0.1, -3)])
def test_an_offset_is_the_port_value_of_zero(scale, offset):
    values = np.array([[0], [7], [2048], [4095]])
    box = Box.from_data(
        rows := (values - offset) * scale, wires={"x0": (PortType.parse("uint12"), scale, offset)}
    )
    np.testing.assert_array_equal(box.quantize(rows), values)
    assert box.features[0].offset == offset


def test_a_star_stands_for_the_columns_that_it_suits():
    frame = pd.DataFrame({"a": [0.5, 1.5], "b": [1, 2], "c": ["x", "y"]})
    box = Box.from_data(frame, wires={"*": (PortType(12, False), 0.5), "b": (PortType(3, True), None)})
    assert [(str(feature.wire), feature.step) for feature in box] == [
        ("uint12", 0.5),
        ("int3", 1),
        ("uint8", 1),
    ]
    assert (
        Box.from_data(frame, wires={"*": (PortType(12, False), None)}).each("wire.bits").tolist() == [12] * 3
    )


@pytest.mark.parametrize("text", ["uint0", "int33", "uint08", "int", "float16"])
def test_a_type_that_no_port_has_is_refused(text):
    with pytest.raises(InputError, match="1 to 32 bits"):
        PortType.parse(text)


def test_a_box_like_another_keeps_its_units_and_category_numbers():
    old = Box.from_data([[20.5, "red", np.nan], [30.1, "white", 3]], bits=None)
    new = Box.from_data(rows := [[-4, "blue", 2], [120, "white", 5]], bits=None, like=old)
    assert new.each("wire").tolist() == old.each("wire").tolist()
    assert new.features[1].categories == ("red", "white", "blue")
    assert new.features[2].missing
    assert new.quantize(rows).tolist() == [
        [round(-4 / old.features[0].step), 2, 2],
        [120 / old.features[0].step, 1, 5],
    ]
    with pytest.raises(InputError, match="wider type"):
        Box.from_data([[1e9, "red", 3]], like=old)
    with pytest.raises(InputError, match="text categories as before"):
        Box.from_data([[20, 1, 3]], like=old)


def test_only_readings_that_round_to_no_point_count_as_clamped():
    box = Box.from_data([[0, 0], [9, np.nan], [5, 9]])
    found = box.clamped([[-0.4, 9.4], [-0.6, np.nan], [3, 10]])
    assert found.tolist() == [[False, False], [True, False], [False, True]]


def test_sparse_rows_are_read_as_dense_ones():
    rows = np.array([[0, 2.5], [3, 0]])
    box = Box.from_data(csr_matrix(rows))
    assert box == Box.from_data(rows)
    np.testing.assert_array_equal(box.quantize(csr_matrix(rows)), box.quantize(rows))


@pytest.mark.kernels
@pytest.mark.parametrize("width", [1, 3, 20, 600])
def test_quantising_matches_the_twin(width, monkeypatch):
    monkeypatch.setattr("gatelearn.ir.box._CELLS_AT_ONCE", 1500)
    generator = np.random.default_rng(width)
    rows = generator.normal(0, 10.0 ** generator.integers(-2, 4, width), (4000 // width, width)).round(2)
    rows[0, 0] = np.nan
    box = Box.from_data(rows[:3] if width > 1 else rows[:30], 6)
    rows[1], rows[2] = 1e308, box.each("origin") + box.each("step") * (box.each("low") + 0.5)
    expected = [list(map(nearest_point, box, row)) for row in rows.tolist()]
    assert box.quantize(rows).tolist() == box.quantize(np.asfortranarray(rows)).tolist() == expected
    assert box.map_points(rows, np.copy, np.float32, at_once=2).tolist() == expected


@pytest.mark.parametrize(("cell", "words"), [(np.nan, "missing value"), (-np.inf, "infinity")])
def test_a_bad_reading_is_named_by_its_row_in_the_whole_table(cell, words):
    rows = np.zeros((70_000, 2))
    rows[69_000, 1] = cell
    with pytest.raises(InputError, match=f"row 69001, column 'x1'.*{words}"):
        Box([(0, 1)] * 2).quantize(rows)
