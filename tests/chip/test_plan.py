import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gatelearn as gl
from gatelearn.chip import image
from gatelearn.chip.bundle import plan_for
from gatelearn.chip.prng import ChipPrng, apply_map
from gatelearn.chip.simulation import find_simulator
from gatelearn.errors import InputError
from tests.chip.samples import machine, needs, rows

seeded = settings(max_examples=25, deadline=None, derandomize=True)


@seeded
@given(st.integers(3, 10), st.integers(1, 4), st.booleans(), st.integers(0, 10**4))
def test_a_limit_on_states_passes_the_same_draws_as_the_threshold(width, decimals, rounded, threshold):
    source = gl.rng.LFSR(width, decimals=decimals, rounded=rounded)
    threshold %= source.scale + 1
    passed = source.states(source.period) <= ChipPrng(source, 1, 2, 1).limit(threshold)
    assert np.array_equal(passed, source.numbers(source.period) <= threshold)


@seeded
@given(st.integers(3, 32), st.integers(0, 3), st.integers(0, 6))
def test_each_register_of_a_bank_is_a_map_of_the_first_selector(width, turn, place):
    bank = gl.rng.LFSRBank(width, per="automaton", selector="shared")
    seeds = bank.seeds(1, 4, 3).tolist()
    assert (
        apply_map(ChipPrng(bank, 1, 4, 3).clause_jump(turn, place), seeds[1]) == seeds[1 + 7 * turn + place]
    )


@pytest.mark.parametrize(
    ("made", "lanes", "words"),
    [
        ({"source": "lfsr:16"}, "all", "one number at a time.*bank:16"),
        ({"source": "cyclic:100"}, 2, "one number at a time.*bank:16"),
        ({}, 3, "lanes from 1 to the 2"),
        ({}, 0, "lanes from 1"),
        ({}, "many", "lanes from 1"),
        ({"source": "ideal"}, 1, "has hardware"),
        ({"drop_clause": 0.5}, 1, "with drop_clause"),
        ({"drop_clause": 0.5, "d": 2}, 1, "with drop_clause, d"),
        ({"shuffle": "source"}, 1, "without shuffle='source'"),
        ({"class_weight": {0: 1}}, 1, "without class_weight"),
        ({"T": 2**15 + 1}, 1, "at most 32,768 as a chip's T"),
    ],
)
def test_what_the_chip_lacks_is_refused_by_name(made, lanes, words):
    with pytest.raises(InputError, match=words):
        plan_for(machine(**made), lanes)


def test_a_source_that_never_gives_another_class_is_refused():
    with pytest.raises(InputError, match="1 of the 2 classes"):
        plan_for(machine().set_params(rng=gl.rng.Cyclic(values=[0.1, 0.2])))


def test_regression_is_refused():
    with pytest.raises(InputError, match="with regression"):
        plan_for(gl.TsetlinRegressor(2, rng=gl.rng.LFSR(8), n_epochs=1).fit(*rows(3, 2, 9)))


@pytest.mark.parametrize(
    "other",
    [{"source": "bank:9"}, {"s": 3.5}, {"T": 2}, {"random_state": 1}, {"labels": ["on", "off"]}],
    ids=str,
)
def test_a_dump_names_its_chip_wherever_it_lies(other, tmp_path):
    model, stranger = machine(), machine(**{name: other[name] for name in other.keys() - {"labels"}})
    stranger.classes_ = np.array(other.get("labels", stranger.classes_))
    plan, later = plan_for(model), machine().partial_fit(*rows(2, 2, 50))
    gl.save(later, tmp_path / "later.glz")
    words = image.words_of(plan, plan.automata)
    for content in image.as_text(image.dump_of(plan, plan.automata)), image.as_saved(plan, words):
        (dump := tmp_path / "dump").write_bytes(content)
        read = gl.read_chip(gl.load(tmp_path / "later.glz"), dump)
        assert np.array_equal(read.automata_.states, model.automata_.states)
        with pytest.raises(InputError, match="another chip"):
            gl.read_chip(stranger, dump)


def test_only_a_dump_without_a_name_is_judged_by_the_chip_beside_it(tmp_path):
    plan, dump = plan_for(model := machine()), tmp_path / "dump"
    gl.save(machine(s=3.5), tmp_path / "chip.glz")
    words = image.words_of(plan, plan.automata)
    for named in image.as_text(image.dump_of(plan, plan.automata)), image.as_saved(plan, words):
        dump.write_bytes(named)
        assert np.array_equal(gl.read_chip(model, dump).automata_.states, model.automata_.states)
    dump.write_bytes(image.as_text(words))
    with pytest.raises(InputError, match="lies beside a chip of another"):
        gl.read_chip(model, dump)


def test_a_damaged_image_is_refused():
    plan = plan_for(machine())
    words = image.words_of(plan, plan.automata)
    saved = image.as_saved(plan, words)
    for content, message in (
        (image.as_text(words[1:]), "the 19 words"),
        (image.as_text(np.append(np.uint32(3), words[1:])), "states from -3 to 2, got 3"),
        (image.as_text(np.append(words[:-1], np.uint32(0))), "a register from 1 to 255, got 0"),
        (bytes([saved[0] ^ 1]) + saved[1:], "checksum"),
        (b"xxxxxxxx\n", "hexadecimal"),
        (b"-1\n", "hexadecimal"),
    ):
        with pytest.raises(InputError, match=message):
            image.automata_from(plan, image.read_words(plan, content))


@pytest.mark.parametrize("change", [{"max_literals": None}, {"T": None}, {"s": None}, {"clamp": True}])
def test_a_setting_with_which_the_estimator_would_learn_otherwise_is_refused(change):
    with pytest.raises(InputError, match=f"{next(iter(change))} was changed"):
        plan_for(machine(max_literals=2).set_params(**change))


def test_an_image_of_a_shared_selector_names_the_source_that_reads_it(tmp_path):
    plan, model = plan_for(machine("bank:8,selector=shared")), machine("bank:8")
    words = image.words_of(plan, plan.automata)
    for content in image.as_text(words), image.as_saved(plan, words):
        (file := tmp_path / "learned").write_bytes(content)
        with pytest.raises(InputError, match="is now called bank:8,selector=shared"):
            gl.read_chip(model, file)
        read = gl.read_chip(model, file, rng="bank:8,selector=shared")
        assert np.array_equal(read.automata_.states, plan.automata.states)


@needs("iverilog")
@needs("verilator")
def test_many_lanes_are_simulated_with_verilator():
    model = machine(bits=16)
    found = [find_simulator(plan_for(model, lanes)) for lanes in (1, "all", 16)]
    assert found == ["iverilog", "iverilog", "verilator"]
