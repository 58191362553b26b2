import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import gatelearn as gl
from gatelearn.errors import InputError
from gatelearn.io import glz
from gatelearn.ir.provenance import Provenance

FORMAT1 = Path(__file__).parents[1] / "fixtures" / "format1"


def stored_facts(path):
    with zipfile.ZipFile(path) as archive:
        return list(json.loads(archive.read("record.json"))["content"]["facts"].items())


def with_stored_facts(facts, path):
    record = glz.unpack((FORMAT1 / "circuit-function.glz").read_bytes())
    record["content"]["facts"] = facts
    path.write_bytes(glz.pack(record))
    return path


def test_facts_are_in_the_order_of_recording():
    first = Provenance(route="cascade", margin=0.0, absent="missing")
    later = replace(first, routes={"cascade": 7}, margin=0.5)
    assert list(later.as_facts()) == ["route", "margin", "absent", "routes"]
    assert replace(later, absent=None).as_facts() == {
        "route": "cascade",
        "margin": 0.5,
        "routes": {"cascade": 7},
    }


def test_a_setting_of_none_is_listed_beside_its_companion():
    assert Provenance().as_facts() == {}
    assert Provenance(scores=True, form={}).as_facts() == {
        "scores": True,
        "reject": None,
        "step": None,
        "form": {},
    }


def test_compile_records_the_documented_keys():
    X = np.random.default_rng(0).integers(40, size=(60, 2))
    circuit = gl.compile(LogisticRegression().fit(X, X[:, 0] > X[:, 1]), data=X, scores=True)
    assert " ".join(circuit.facts) == (
        "route margin margin_asked scores reject routes step form covers_ports data_range sampled "
        "sampled_ties sampled_inside_margin sampled_disagreeing rows rows_changed_by_grid rows_disagreeing "
        "rtl"
    )


@pytest.mark.parametrize("name", ["circuit-file", "circuit-function", "circuit-tsetlin", "ties/circuit"])
def test_the_facts_of_format_1_are_saved_again_as_they_were(name, tmp_path):
    gl.save(gl.load(FORMAT1 / f"{name}.glz"), tmp_path / "again.glz")
    assert stored_facts(tmp_path / "again.glz") == stored_facts(FORMAT1 / f"{name}.glz")


def test_unknown_keys_and_nulls_survive(tmp_path):
    facts = {"later": [1, {"a": None}], "route": None, "key_order": 3, "margin": 0.5, "other_facts": "x"}
    circuit = gl.load(with_stored_facts(facts, tmp_path / "a.glz"))
    assert (circuit.route, circuit.margin) == (None, 0.5)
    gl.save(circuit, tmp_path / "b.glz")
    assert stored_facts(tmp_path / "b.glz") == list(facts.items())


@pytest.mark.parametrize("facts", [{"margin": "wide"}, {"data_range": [3]}, {"reject": []}, {"form": 1}, [1]])
def test_facts_of_a_wrong_type_are_damage(facts, tmp_path):
    with pytest.raises(InputError, match="damaged"):
        gl.load(with_stored_facts(facts, tmp_path / "a.glz"))
