"""The reported interval must hold what new data would get."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.stats import binomtest

import gatelearn as gl
from gatelearn.api.scoring import _occurs_in, clustered_interval, score_answers
from gatelearn.tables.columns import choose_columns
from gatelearn.tables.splits import RowStructure, Samples, split_train_test
from gatelearn.tables.splits import with_test_set as with_test_rows
from tests.logs import KINDS, drifting, noise_log, table_of


def memorised(parts):
    """The scores of the nearest neighbour, which makes the most of any leak."""
    X = np.concatenate([parts.train.X, parts.test.X])
    X = np.column_stack([np.unique(own, return_inverse=True)[1] for own in X.T])
    X, count = X / np.maximum(X.std(axis=0), 1e-9), len(parts.train.y)
    return score_answers(parts.train.y[KDTree(X[:count]).query(X[count:])[1]], parts)


def interval_of(seed, at_random=False):
    table, kind, truth = noise_log(seed)
    dataset = choose_columns(table, judge=not at_random)
    parts = split_train_test(
        Samples(dataset.X, dataset.y), RowStructure() if at_random else RowStructure.of(dataset), seed
    )
    return kind, truth, *memorised(parts)["interval"]


def coverage(seeds, **options):
    return np.mean(
        [low <= truth <= high for _, truth, low, high in (interval_of(s, **options) for s in seeds)]
    )


def test_the_interval_holds_the_true_accuracy_of_logs_of_noise():
    assert coverage(range(15 * len(KINDS))) >= 0.9


def test_a_random_split_of_the_same_logs_misleads():
    assert coverage(range(5 * len(KINDS)), at_random=True) < 0.4


def test_a_search_on_arrays_is_not_misled_by_drift():
    generator = np.random.default_rng(5)
    y = np.repeat(generator.permutation(np.arange(30) % 2), 40)
    found = gl.search(drifting(generator, 1200).round(1), y, families="tree", n_jobs=1)
    assert "neighbour" in found.scores["split"]
    assert "blocks" in found.record["validation"]
    assert found.scores["interval"][0] < 0.5 < found.scores["interval"][1]


def test_a_search_names_a_clock_among_its_features():
    X = np.column_stack([np.arange(200) / 50, np.random.default_rng(0).normal(size=200)])
    (note,) = gl.search(X, X[:, 1] > 0, families="tree", n_jobs=1).scores["notes"]
    assert '"x0" counts like a clock' in note


def test_a_table_drawn_from_the_same_seed_is_split_evenly():
    values = np.random.default_rng(0).uniform(size=2000)
    parts = split_train_test(Samples(values[:, None], values > 0.6), RowStructure(), 0)
    assert parts.train.X[~parts.train.y].max() > 0.59
    assert parts.test.X.min() < 0.05


@pytest.mark.parametrize("count", [1, 2, 4, 9])
def test_groups_that_are_right_or_wrong_as_a_whole_count_as_one_trial_each(count):
    hits = (count + 1) // 2
    right, groups = np.repeat(np.arange(count) < hits, 50), np.repeat(np.arange(count), 50)
    expected = binomtest(hits, count).proportion_ci(method="exact")
    assert clustered_interval(right, groups, 1.0) == pytest.approx(tuple(expected))


def test_many_groups_that_do_alike_give_a_narrow_interval():
    right = np.random.default_rng(0).random(4000) < 0.9
    low, high = clustered_interval(right, np.arange(4000) // 100, 0.0)
    rows = binomtest(int(right.sum()), 4000).proportion_ci(method="wilson")
    assert 0.88 < low < rows.low < rows.high < high < 0.92


def test_few_groups_that_happen_to_agree_are_no_certainty():
    low, _ = clustered_interval(np.ones(400, bool), np.arange(400) // 100, 1.0)
    assert low < 0.5


def test_a_test_table_gets_its_interval_from_its_own_groups_or_blocks():
    tables = [noise_log(seed)[0] for seed in (KINDS.index("machines") + len(KINDS) * at for at in (1, 2))]
    dataset, other = (choose_columns(table, group="iekarta") for table in tables)
    test = Samples(other.X, other.y)
    structure = RowStructure.of_test(dataset.layout, tables[1], *test)
    scores = memorised(
        with_test_rows(Samples(dataset.X, dataset.y), RowStructure.of(dataset), test, structure, "")
    )
    assert scores["interval_from"] == {"unit": "groups", "count": len(set(tables[1].columns[0].numbers))}

    unnamed = table_of({"a": other.X[:, 0], "b": other.X[:, 1], "c": other.X[:, 2], "stavoklis": other.y})
    structure = RowStructure.of_test(dataset.layout, unnamed, *test)
    scores = memorised(
        with_test_rows(Samples(dataset.X, dataset.y), RowStructure.of(dataset), test, structure, "")
    )
    assert scores["interval_from"]["unit"] == "blocks"


def test_test_groups_that_training_has_too_are_pointed_out():
    table = noise_log(KINDS.index("machines"))[0]
    dataset = choose_columns(table, group="iekarta")
    rows = Samples(dataset.X, dataset.y)
    (note,) = with_test_rows(
        rows, RowStructure.of(dataset), rows, RowStructure.of_test(dataset.layout, table, *rows), ""
    ).notes
    assert "training has" in note


@pytest.mark.parametrize("seed", range(5))
def test_duplicates_of_training_rows_are_those_that_a_set_finds(seed):
    generator = np.random.default_rng(seed)
    rows, others = (generator.choice([0, 1, np.nan], (count, 2 + seed)) for count in (60, 200))
    seen = {str(row.tolist()) for row in others}
    assert _occurs_in(rows, others).tolist() == [str(row.tolist()) in seen for row in rows]
    assert not _occurs_in(rows, others + 7)[~np.isnan(rows).all(axis=1)].any()
