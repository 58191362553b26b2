import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gatelearn as gl
from gatelearn.chip.bundle import plan_for
from gatelearn.chip.imported import with_automata
from gatelearn.errors import InputError
from tests.chip.samples import machine, rows

EVERY_ROW = np.arange(16)[:, None] >> np.arange(4) & 1


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32), st.integers(1, 3), st.integers(0, 7), st.booleans(), st.booleans(), st.booleans()
)
def test_clauses_with_automata_give_the_same_sums_and_learn_on(seed, outputs, count, shared, pooled, clamp):
    generator = np.random.default_rng(seed)
    literals = [generator.permutation(8)[: generator.integers(4)] for _ in range(count)]
    weights = generator.integers(-3, 4, (count, outputs))
    weights *= shared | (np.arange(outputs) == generator.integers(outputs, size=(count, 1)))
    clauses = gl.ClauseSet.of(literals, weights, 4, vote_limit=2 if clamp else None)
    kind = gl.CoalescedTsetlinClassifier if pooled else gl.TsetlinClassifier
    model = kind.from_clauses(clauses, n_states=int(generator.choice([1, 2, 128, 300])), rng=gl.rng.LFSR(9))

    started = with_automata(model)
    assert np.array_equal(started.decision_function(EVERY_ROW), model.decision_function(EVERY_ROW))
    assert not hasattr(model, "automata_")
    assert np.isin(started.automata_.states, plan_for(started).states).all()
    started.partial_fit(EVERY_ROW, EVERY_ROW[:, 0])


def test_a_classic_machine_gets_its_banks_and_its_settings_back(tmp_path):
    trained = machine(classes=3, clauses=6, bits=4, T=None, s=None).partial_fit(*rows(3, 4, 200))
    stripped = type(trained)(**trained.get_params())
    vars(stripped).update(vars(trained))
    stripped.clauses_ = trained.clauses_
    gl.save(with_automata(stripped), tmp_path / "a.glz")
    started = gl.load(tmp_path / "a.glz")
    assert started.automata_.design == trained.automata_.design
    assert started.automata_.states.shape == trained.automata_.states.shape
    assert np.array_equal(started.automata_.weights, trained.automata_.weights)


def test_other_kinds_are_refused():
    X, y = rows(2, 4, 30)
    with pytest.raises(InputError, match="FuzzyTsetlinClassifier"):
        with_automata(gl.FuzzyTsetlinClassifier(2, n_epochs=1).fit(X, y).prune())


@pytest.mark.parametrize("classes", [["z", "a"], ["b", "c", "a"], [2, 1, 0]])
def test_classes_that_are_not_sorted_learn_on_as_the_chip_numbers_them(classes):
    includes, weights = np.eye(8, dtype=int)[: len(classes)], np.eye(len(classes), dtype=int)
    named, numbered = (
        with_automata(gl.machine_from_includes(includes, weights, classes=own)) for own in (classes, None)
    )
    X, y = rows(len(classes), 4, 50)
    named.partial_fit(X, np.array(classes)[y], classes)
    numbered.partial_fit(X, y)
    assert np.array_equal(named.automata_.states, numbered.automata_.states)
    assert np.array_equal(named.automata_.weights, numbered.automata_.weights)


@pytest.mark.parametrize(
    "settings", [{"drop_clause": 0.3}, {"d": 2}, {"class_weight": {0: 2}}, {"shuffle": "source"}]
)
def test_a_pruned_machine_starts_a_chip_however_it_was_trained(settings):
    pruned = machine(clauses=4, bits=4, **settings).prune()
    assert np.array_equal((started := with_automata(pruned)).predict(EVERY_ROW), pruned.predict(EVERY_ROW))
    assert plan_for(started).classes == 2
    assert pruned.get_params().items() >= settings.items()
