"""`rng=` and the paper's other options, as a user meets them."""

import _thread
import signal

import numpy as np
import pytest
from sklearn.base import clone

import gatelearn as gl
from gatelearn.errors import InputError
from gatelearn.io import glz
from gatelearn.rng import LFSR, Cyclic, Ideal, LFSRBank
from gatelearn.tsetlin.design import Design
from gatelearn.tsetlin.exact import training

X = np.random.default_rng(0).random((2000, 12)) < 0.5
y = X[:, 0] ^ X[:, 1]
SOURCES = [
    Ideal(),
    LFSR(16, decimals=3),
    LFSR(32),
    Cyclic(50_000),
    LFSRBank(16),
    LFSRBank(16, per="automaton"),
]


def machine(**settings):
    return gl.TsetlinClassifier(10, 15, 3.9, **{"n_epochs": 3, "random_state": 0} | settings)


@pytest.mark.parametrize("one_bank", [False, True])
@pytest.mark.parametrize("rng", [None, *SOURCES], ids=str)
def test_it_learns(rng, one_bank):
    model = clone(machine(rng=rng, one_bank=one_bank, random_start=True))
    model.set_params(n_clauses=30, T=5, n_epochs=20).fit(X, y)
    assert model.score(X, y) > 0.95
    assert len(model.automata_.states) == 2 - one_bank


@pytest.mark.parametrize("shuffle", [True, False, "source"])
@pytest.mark.parametrize("rng", SOURCES, ids=str)
def test_saving_and_training_on_is_never_stopping(rng, shuffle, tmp_path):
    settings = {"rng": rng, "shuffle": shuffle, "clamp": True, "one_bank": shuffle is False}
    gl.save(machine(n_epochs=2, **settings).fit(X, y), tmp_path / "a.glz")
    loaded, whole = gl.load(tmp_path / "a.glz"), machine(**settings).fit(X, y)
    assert (loaded.rng, loaded.vote_limit_) == (rng, 15)
    np.testing.assert_array_equal(loaded.partial_fit(X, y).automata_.states, whole.automata_.states)
    assert loaded.draws_.counts == whole.draws_.counts


@pytest.mark.parametrize("rng", [LFSR(16), LFSRBank(8)], ids=str)
def test_a_stream_row_by_row_is_one_unshuffled_epoch_whatever_the_seed(rng):
    stream = machine(rng=rng, shuffle=False, random_state=1)
    for row in range(30):
        stream.partial_fit(X[row : row + 1], y[row : row + 1], classes=[False, True])
    whole = machine(rng=rng, shuffle=False, n_epochs=1).fit(X[:30], y[:30])
    np.testing.assert_array_equal(stream.automata_.states, whole.automata_.states)


def test_ideal_follows_the_seed_unless_it_has_its_own():
    def differ(rng):
        one, two = (machine(rng=rng, shuffle=False, random_state=seed).fit(X, y) for seed in (0, 1))
        return (one.automata_.states != two.automata_.states).any()

    assert differ(Ideal())
    assert not differ(Ideal(0))


def test_draws_are_counted_from_the_start_of_the_source():
    model = machine(rng=LFSRBank(8)).fit(X, y).set_params(rng=LFSR(16)).partial_fit(X, y)
    assert model.draws_.counts["selection"] == 20 * len(X)
    assert model.draws_.per_epoch == sum(model.draws_.counts.values())
    assert machine().fit(X, y).draws_ is None


@pytest.mark.parametrize(
    "rng", [Cyclic(values=[0.1, 0.2]), Cyclic(values=[1]), LFSRBank(3, clocks=7, selector="shared")], ids=str
)
def test_a_source_without_another_class_is_an_error(rng):
    with pytest.raises(InputError, match="longer or finer"):
        machine(rng=rng).fit(X, y)


def test_a_random_start_is_even():
    start = (
        machine().fit(X, y).automata_.untrained(Design(1, 1.0), 2, 100, 100, 100, 0).at_random_start().states
    )
    assert set(start.ravel()) == {-1, 0}
    assert start.mean() == pytest.approx(-0.5, abs=0.01)


def test_clamping_changes_only_the_sums():
    free, clamped = (
        gl.TsetlinClassifier(40, 2, n_epochs=2, clamp=on, random_state=0) for on in (False, True)
    )
    sums = free.fit(X, y + 1 * X[:, 2]).decision_function(X)
    assert abs(sums).max() > 2
    np.testing.assert_array_equal(clamped.fit(X, y + 1 * X[:, 2]).decision_function(X), sums.clip(-2, 2))


def test_one_bank_answers_the_second_class_from_a_sum_of_0():
    model = machine(one_bank=True).fit(X, X[:, ::-1].sum(axis=1) % 2)
    sums = model.automata_.clauses.votes(model.encoder_.pack(X))[:, 0]
    assert {-1, 0} <= set(sums)
    np.testing.assert_array_equal(model.decision_function(X), sums + 0.5)
    np.testing.assert_array_equal(model.predict(X), sums >= 0)
    np.testing.assert_array_equal(model.predict_proba(X).argmax(axis=1), sums >= 0)
    with pytest.raises(InputError, match="two classes for one_bank"):
        model.fit(X, np.arange(len(X)) % 3)


def test_too_many_registers_are_refused():
    with pytest.raises(InputError, match="per='literal'"):
        gl.TsetlinClassifier(2**20, rng=SOURCES[-1]).fit(X, np.arange(len(X)) % 3)


def test_registers_that_do_not_fit_are_refused(tmp_path):
    gl.save(machine(rng=LFSRBank(8)).fit(X, y), path := tmp_path / "a.glz")
    record = glz.unpack(path.read_bytes())
    record["content"]["drawn"]["registers"][2] = 256
    path.write_bytes(glz.pack(record))
    with pytest.raises(InputError, match="registers do not fit"):
        gl.load(path)


@pytest.mark.parametrize(("rng", "name"), [(LFSR(16), "train_serial"), (LFSRBank(8), "train_lfsr_bank")])
def test_ctrl_c_part_way_through_an_epoch_moves_nothing(rng, name, monkeypatch):
    model, kernel, calls = machine(rng=rng, n_epochs=2).fit(X, y), getattr(training, name), []

    def interrupted(*arguments):
        calls.append(kernel(*arguments))
        _thread.interrupt_main()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, name, interrupted)
        patch.setattr(training, "_WORDS_PER_CALL", 100)
        model.partial_fit(X, y)
    signal.signal(signal.SIGINT, before)
    assert len(calls) == 1
    whole = machine(rng=rng).fit(X, y)
    np.testing.assert_array_equal(model.partial_fit(X, y).automata_.states, whole.automata_.states)
