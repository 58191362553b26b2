"""A fixed sample of `tests/differential.py`, in which a refusal fails too.

For a longer run on other seeds: `python -m tests.differential SECONDS [FIRST_SEED]`.
"""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.errors import ProofError
from tests import differential
from tests.differential import Case, Ports, check, run_c
from tests.differential_models import MODELS, ROWS
from tests.differential_networks import FLOAT_LAYERS, QUANTISED_FORMS
from tests.differential_pipelines import PIPELINES

pytestmark = pytest.mark.filterwarnings("ignore")

TENTHS = {"container": "array", "decimals": 1, "multiple": 2, "step": None}
WIDE = {"container": "array", "spread": 5000, "multiple": 5}
BOOSTER = {"family": "xgboost booster"}
# Random draws meet these too seldom for a short run, so the choices that matter are fixed.
HARD_CASES = {
    "decimals on thresholds": {"family": "histogram boosting", "dtype": "float64", "spread": 12, **TENTHS},
    "float32 on thresholds": {
        "family": "histogram boosting",
        "dtype": "float32",
        "spread": 60,
        "features": 4,
        **TENTHS,
    },
    "float32 binarized": {
        "family": "bernoulli bayes",
        "dtype": "float32",
        "numpy_threshold": True,
        "spread": 60,
        "features": 4,
        "centre": 2,
        **TENTHS,
    },
    "float32 sums": {"family": "linear", "dtype": "float32", **WIDE},
    "float32 network": {"family": "mlp", "dtype": "float32", **WIDE},
    "absent cells": {"family": "xgboost", "container": "csr", "step": None, "missing": np.nan},
    "columns by name": {"family": "threshold", "container": "frame", "step": "columns"},
    "early stopping": {**BOOSTER, "objective": "binary:logistic", "early_stopping": True},
    "raw logits": {**BOOSTER, "objective": "binary:logitraw", "early_stopping": False},
    "missing restated": {**BOOSTER, "missing": 2, "dtype": "int16", "spread": 4, "centre": 0},
    "categorical splits": {"family": "tree", "categorical": True, "container": "array"},
    "several labels": {"family": "onnx", "ending": "labels"},
    "one logit": {"family": "onnx", "ending": "logit"},
    "replaced predict": {"family": "overridden", "kind": "instance"},
    "lenient detector": {"family": "outlier detector", "kind": "envelope", "lenient": True},
    "encoder of a list": {"family": "encoded", "container": "list", "categorical": True},
    "explicit box": {"family": "linear", "box": True},
}


@pytest.mark.parametrize(("seed", "family"), list(enumerate([*MODELS, *MODELS, *PIPELINES, *PIPELINES])))
def test_the_c_gives_the_users_own_answers(seed, family):
    case = Case(seed, family=family, optimise_gates=False)
    print(case)
    check(case, case.compile())


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", HARD_CASES)
def test_a_hard_case(name, seed):
    case = Case(seed, **{"box": False, "optimise_gates": False, **HARD_CASES[name]})
    print(case)
    check(case, case.compile())


@pytest.mark.parametrize(("seed", "kind"), list(enumerate([*FLOAT_LAYERS, *QUANTISED_FORMS])))
def test_a_network_on_a_box_too_large_to_enumerate(seed, kind):
    family = "float network" if kind in FLOAT_LAYERS else "quantised network"
    case = Case(seed, family=family, layer=kind, form=kind, features=4, centre=0, box=False)
    print(case)
    circuit = case.compile()
    assert circuit.box.size >= 2**32 and len(set(case.answers(case.table.readings))) > 1
    check(case, circuit)


def test_a_model_that_no_adapter_can_follow_stops_the_run():
    case = Case(0, family="enumerated", container="frame", box=False)
    rows = case.table.X.set_axis(np.arange(ROWS) - ROWS)
    with pytest.raises(ProofError, match="rows are wrong"):
        gl.compile(lambda frame: (frame["c0"] > frame["c1"]) ^ (frame.index < 0), data=rows)


def test_one_wild_reading_leaves_the_grid_fine():
    table = Case(
        0, family="linear", dtype="float64", container="array", spread=60, decimals=1, multiple=1
    ).table
    learned, unseen = np.split(table.readings.copy(), [ROWS])
    learned[7] = 65535
    model = RandomForestClassifier(3, max_depth=3, random_state=0).fit(learned, table.score[:ROWS] > 0)
    circuit = gl.compile(model, gl.Box.from_data(learned))
    given = run_c(circuit, Style(), Ports(circuit.box, table).port_values(unseen))
    assert (given == model.predict(unseen)).mean() > 0.97


def test_a_long_run_reports_wrong_answers_and_refusals(monkeypatch, capsys):
    monkeypatch.setattr(differential, "Case", lambda seed: Case(seed, family="tree", optimise_gates=False))
    assert differential.main(0, 5) == 0
    monkeypatch.setattr(differential, "run_c", lambda *given: run_c(*given)[::-1])
    assert differential.main(0, 5) == 1
    assert "FAILED seed 5" in capsys.readouterr().out
    monkeypatch.setattr(Case, "compile", lambda case: gl.compile(case.fitted.model))
    assert differential.main(0, 5) == 1
    assert "refused seed 5" in capsys.readouterr().out
