"""Budgets that are combined, the time limit, and the hint at a smaller circuit."""

from typing import NamedTuple

import numpy as np
import pytest

import gatelearn as gl
from gatelearn.api.measure import measure
from gatelearn.errors import InputError
from gatelearn.extend import GraphBuilder, Trial
from gatelearn.model_search import budget, driver, schedule, synthesis
from gatelearn.model_search.budget import Budget
from gatelearn.model_search.families import FAMILIES, Family
from gatelearn.model_search.trials import Clock

X = np.random.default_rng(0).integers(256, size=(1500, 6))
Y = ((X[:, 0] - 128) ** 2 + (X[:, 1] - 128) ** 2 < 100**2).astype(int)


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    monkeypatch.setattr(schedule, "_MIN_WORK", 0.1)
    monkeypatch.setattr(schedule, "_SHRINKING_WORK", 0)
    monkeypatch.setattr(synthesis, "_FRONT_POINTS", 2)


def test_all_limits_hold_together_as_measured(tmp_path):
    limits = {"max_gates": 150, "max_luts": 60, "max_flash": 400, "max_ram": 64, "max_instructions": 60}
    found = gl.search(X, Y, families="tree", on=["rv32", "ice40"], **limits)
    report = gl.export(found.circuit, tmp_path, facts=found.facts)
    figures, sizes = measure(tmp_path, "rv32"), found.record["sizes"]
    measured = (
        report["gates"],
        figures["flash"],
        figures["ram"] + figures["stack"],
        figures["instructions"]["worst"],
    )
    assert measured == tuple(sizes[unit] for unit in ("gates", "flash", "ram", "instructions"))
    assert all(size <= limits[f"max_{unit}"] for unit, size in sizes.items())
    assert len(sizes) == 5
    assert found.accuracy > 0.8


def test_a_search_for_c_alone_makes_no_gates(monkeypatch):
    monkeypatch.setattr(budget, "optimise_circuit", None)
    monkeypatch.setattr(synthesis, "optimise_circuit", None)
    found = gl.search(X, Y, families="tree", max_instructions=45, only="c")
    assert not any(point.circuit.has_gates for point in found.front)
    assert found.record["unit"] == "instructions"
    assert found.best.size <= 45
    assert found.accuracy > 0.7


def test_sizes_are_described_with_each_device_once():
    both = Budget.of(300, 40, 2048, ["avr", "ice40"], ram=64)
    assert (
        both.describe(both.limits)
        == "2,048 bytes of flash, 64 bytes of RAM on avr, 40 LUTs on ice40, 300 gates"
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_gates": 10, "only": "c"}, "--max-gates limits files that --only c leaves out"),
        ({"max_ram": 10, "only": "hdl"}, "--max-ram limits files"),
        ({"max_ram": -1}, "whole number of bytes of RAM"),
        ({"max_flash": 10, "on": ["avr", "rv32"]}, "one microcontroller"),
    ],
)
def test_bad_budgets_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        gl.search(X, Y, **options)


class Table(NamedTuple):
    """The commoner class in each cell of a grid over the first two features."""

    bits: int
    answers: np.ndarray
    summary: str = "a table"

    @property
    def gates(self):
        return 4**self.bits

    def predict(self, points):
        return self.answers[cells(points, self.bits)]

    def graph(self, box):
        graph = GraphBuilder(box)
        row, column = (graph.shift(graph.input(at), 8 - self.bits) for at in range(2))
        return graph.finish(graph.lookup(graph.sum([(2**self.bits, row), (1, column)]), self.answers))


def cells(points, bits):
    return (points[:, 0] >> 8 - bits << bits) + (points[:, 1] >> 8 - bits)


def learn_tables(task):
    votes = 2 * task.classes - 1
    return [Table(bits, (np.bincount(cells(task.points, bits), votes, 4**bits) > 0) * 1) for bits in (1, 5)]


@pytest.fixture
def speckled(monkeypatch):
    """Rows whose class is one comparison's, but for 2% of the cells of a fine grid."""
    monkeypatch.setitem(FAMILIES, "tables", Family(lambda task, max_gates: [Trial({}, 0.01)], learn_tables))
    monkeypatch.setattr(synthesis, "_LARGE_GATES", 50)
    rows = np.random.default_rng(0).integers(256, size=(20_000, 2))
    return rows, (rows[:, 0] >= 128) ^ (np.random.default_rng(1).random(1024) < 0.02)[cells(rows, 5)]


def test_a_far_smaller_circuit_a_few_points_behind_is_pointed_out(speckled, monkeypatch):
    monkeypatch.setattr(
        synthesis, "smallest_as_good", lambda found, *_: max(found, key=lambda each: each.score)
    )
    found = gl.search(*speckled, families="tables")
    small, large = found.front
    (note,) = found.record["notes"]
    assert f"{small.gates} gates is {100 * (large.validation - small.validation):.1f} points behind" in note
    asked = int(note.split("--max-gates ")[1].split()[0])
    assert gl.search(*speckled, families="tables", max_gates=asked).gates == small.gates


def test_when_the_time_is_up_the_choice_is_neither_refitted_nor_joined_by_others(speckled):
    hurried, unhurried = (gl.search(*speckled, families="tables", time=each) for each in (1e-3, 1e6))
    assert (hurried.record["recipe"]["all_rows"], len(hurried.front)) == (False, 1)
    assert (unhurried.record["recipe"]["all_rows"], len(unhurried.front)) == (True, 2)


def test_gates_that_no_budget_counts_are_optimised_only_if_there_is_time(monkeypatch):
    optimised = []
    monkeypatch.setattr(synthesis, "optimise_circuit", lambda own: optimised.append(own) or own)
    monkeypatch.setattr(synthesis, "_FEW_GATES", 0)
    for seconds, count in ((1e-3, 0), (None, 1)):
        found = gl.search(X[:200], Y[:200], families="tree", max_flash=5000, time=seconds)
        assert len(optimised) == count
        assert count or found.circuit.has_gates


def test_the_clock_learns_each_family_s_usual_pace():
    clock = Clock()
    for family, seconds in [("slow", 9000), ("slow", 400), ("slow", 400), ("quick", 50), ("usual", 200)]:
        clock.record(family, 100, seconds)
    assert [clock.pace(family) for family in ("slow", "quick", "new")] == pytest.approx([4, 0.5, 2], rel=1e-3)


def test_a_timed_search_has_all_that_an_untimed_one_finds_and_chooses_no_worse(monkeypatch):
    explorations, trials = [], [Trial({"tries": tries, "distilled": False}, 0.02) for tries in (1, 1, 2)]
    monkeypatch.setitem(FAMILIES, "tree", FAMILIES["tree"]._replace(trials=lambda *_, **hints: trials))
    monkeypatch.setattr(
        driver, "explore", lambda *given: explorations.append(schedule.explore(*given)) or explorations[-1]
    )
    untimed, timed = (
        gl.search(X[:200], Y[:200], families="tree", only="c", time=each) for each in (None, 1e6)
    )
    recipes = [
        [each.recipe for each in pool] for pool in (explorations[0].candidates, explorations[1].untimed)
    ]
    assert recipes[0] == recipes[1]
    assert timed.record["tried"] > untimed.record["tried"]
    assert timed.best.validation >= untimed.best.validation


def test_a_trial_that_would_overrun_is_not_started(speckled, monkeypatch):
    def learn(task, seconds):
        assert seconds < 1
        return learn_tables(task)

    trials = [Trial({"seconds": seconds}, seconds) for seconds in (1e7, 0.01)]
    monkeypatch.setitem(FAMILIES, "tables", Family(lambda task, max_gates: trials, learn))
    monkeypatch.setattr(schedule, "_MIN_WORK", 1e9)
    assert gl.search(*speckled, families="tables", only="c", time=1e4).record["ended_by_clock"]
