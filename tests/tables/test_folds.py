import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gatelearn.errors import InputError
from gatelearn.tables.splits import RowStructure, split_labels, validation_folds


def rows(seed, count=120):
    generator = np.random.default_rng(seed)
    return generator.integers(3, size=count), generator.permutation(count), generator.integers(12, size=count)


def folds(classes, structure=None, weights=None):
    return validation_folds(
        classes, np.ones(len(classes)) if weights is None else weights, structure or RowStructure(), 0
    )


@given(st.integers(0, 1000))
def test_no_row_is_held_out_twice_or_learned_where_it_is_held_out(seed):
    classes, times, groups = rows(seed)
    for structure in (RowStructure(), RowStructure(times), RowStructure(groups=groups)):
        found = folds(classes, structure)
        held_out = np.concatenate([fold.test for fold in found])
        assert len(set(held_out)) == len(held_out) >= len(classes) / 2
        assert not any(set(fold.train) & set(fold.test) for fold in found)


@given(st.integers(0, 1000))
def test_a_group_stays_on_one_side(seed):
    classes, times, groups = rows(seed)
    structure = RowStructure(times, groups)
    test = split_labels(classes, structure, seed)
    assert set(classes[test.train]) == {0, 1, 2}
    assert len(test.test) < len(classes) / 2
    for split in (test, *folds(classes, structure)):
        assert not set(groups[split.train]) & set(groups[split.test])


@given(st.integers(0, 1000))
def test_rows_in_time_order_are_scored_after_those_learned(seed):
    classes, times, _ = rows(seed)
    for fold in folds(classes, RowStructure(times)):
        for own in range(3):
            learned, scored = (times[part][classes[part] == own] for part in (fold.train, fold.test))
            assert learned.max() < scored.min()


def test_many_rows_need_one_fold_unless_a_rare_class_weighs_much():
    classes = (np.arange(20_000) < 100).astype(int)
    assert len(folds(classes)) == 1
    assert len(folds(classes, weights=np.where(classes, 100, 0.5))) == 5


def test_classes_of_one_row_each_are_compared_on_themselves():
    (fold,) = folds(np.arange(3))
    assert fold.train.tolist() == fold.test.tolist() == [0, 1, 2]
    assert "themselves" in fold.description


def test_too_few_groups_are_refused():
    with pytest.raises(InputError, match="more groups"):
        folds(np.array([0, 1, 0, 1]), RowStructure(groups=np.zeros(4)))
    with pytest.raises(InputError, match="all the rows of a class"):
        split_labels(np.array([0, 1, 0, 1]), RowStructure(groups=np.array([0, 1, 0, 1])), 0)


def test_a_very_large_fold_is_thinned_unless_a_rare_class_or_a_threshold_needs_it():
    def held_out(classes):
        (fold,) = validation_folds(classes, np.ones(len(classes)), RowStructure(), 0)
        assert len(fold.train) == 320_000
        return np.bincount(classes[fold.test])

    rows = np.arange(400_000)
    np.testing.assert_allclose(held_out((rows % 4 == 0) * 1), [22_500, 7500], rtol=0.05)
    assert held_out((rows % 100 == 0) * 1).tolist() == [79_200, 800]
    assert held_out(rows * 0).tolist() == [80_000]
