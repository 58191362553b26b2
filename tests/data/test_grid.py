import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatelearn import Box
from gatelearn.data.feature import Wire
from gatelearn.errors import InputError


@pytest.mark.parametrize("sentinel", [4294967295, 9.96921e36])
def test_a_sentinel_cannot_flatten_a_column(sentinel):
    with pytest.raises(InputError, match="stands for a gap"):
        Box.from_data(np.append(np.arange(300) / 1000, sentinel)[:, None], bits=None)


@pytest.mark.parametrize("column", [[2_000_000_000, 2_000_000_148], [0, 4_000_000_000], [-(2**31), 7]])
def test_whole_numbers_that_fit_a_wire_stay_as_they_are(column):
    (feature,) = Box.from_data(np.array(column)[:, None], bits=None)
    assert (feature.whole, [feature.low, feature.high]) == (True, column)


@pytest.mark.parametrize(
    ("column", "step"), [([-1e308, 1e308], None), ([5e-324, 1e-323], None), ([1, 2], 1e-320)]
)
def test_extreme_sizes_are_refused(column, step):
    with pytest.raises(InputError, match="rescale"):
        Box.from_data(np.array(column)[:, None], None, wires={"x0": (Wire(16, True), step)})


def test_every_kind_of_pandas_gap_is_a_gap():
    frame = pd.DataFrame(
        {"a": pd.array([1, None], "Int64"), "b": [0.5, 1], "c": np.array([None, "x"], object)}
    )
    box = Box.from_data(frame, names=frame.columns)
    assert box.each("missing").tolist() == [True, False, True]
    assert np.isnan(box.readings(box.quantize(frame))).tolist() == [
        [False, False, True],
        [True, False, False],
    ]


def test_swapped_columns_are_refused_under_any_names():
    frame = pd.DataFrame({"x0": [1, 2], "x1": [5, 6]})
    with pytest.raises(InputError, match="in that order"):
        Box.from_data(frame).quantize(frame[["x1", "x0"]])


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1))
def test_a_float32_box_keeps_every_single_and_its_order(singles):
    column = np.array([*sorted(singles), np.nan])[:, None]
    box = Box.float32(column)
    points = box.quantize(column)
    assert np.array_equal(box.readings(points), column, equal_nan=True)
    assert (np.diff(points[:, 0])[np.diff(column[:, 0]) > 0] > 0).all()
    assert (box.to_wires(points) == column.astype(np.float32).view(np.int32)).all()
    assert (box.from_wires(box.to_wires(points)) == points).all()
