"""Circuits and reports whose pages are tested."""

import html
import json
import re
from dataclasses import replace
from functools import cache

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import gatelearn as gl
from gatelearn.api.export import description, page_facts
from gatelearn.api.scoring import Criteria
from gatelearn.api.signals import score_signal
from gatelearn.backends import Style
from gatelearn.ir.circuit import circuit_from_graph
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.simulation import random_points
from gatelearn.signals.reading import array_recordings
from gatelearn.signals.recordings import RecordingSplit
from tests import stream_samples

SCRIPT = "<script>window.ran = 1</script>"
IMAGE = '"><img src=nothing.png onerror="window.ran = 1">'
CLOSING = "</title></style></pre></svg>*/ --> {0} \u202egnp\x1b[2J"
LONG = "W" * 300
AWKWARD = (SCRIPT, IMAGE, CLOSING, LONG)
AWKWARD_BOX = gl.Box(
    [
        Feature(SCRIPT, -300, 300, PortType(16, True), step=0.01, origin=-2.5, missing=True, whole=False),
        Feature(IMAGE, 0, 3, PortType(8, False), categories=tuple(sorted(AWKWARD))),
        Feature(CLOSING, -90, -10, PortType(8, True)),
        Feature(LONG, 0, 1, PortType(8, False)),
    ]
)
SCORES = {"accuracy": 0.9, "interval": [0.85, 0.93], "baseline": 0.4, "test_rows": 200}
LINKS = {
    "model": {"finding": "bounded", "method": "by construction"},
    "verilog": {"finding": "equivalent", "method": "read back, and proved"},
    "c": {"finding": "tested", "method": "compiled, and run on 9 inputs"},
}
_LOGIC = {"fits": True, "luts": 55, "registers": 40, "levels": 4, "routed": True}
_SHORT = {"fits": False, "excess": {"flash": {"needs": 9, "has": 8}}}
DEVICES = {
    "avr": {"part": "ATmega328P", "fits": True, "flags": "-Os", "flash": 1234, "stack": 8, "ram": 0}
    | {"cycles": {"mean": 250.5, "worst": 300}},
    "ice40": {"part": "iCE40HX8K-CT256", **_LOGIC, "nanoseconds": 12.93, "megahertz": 77.3}
    | {"stream": {**_LOGIC, "nanoseconds": 5, "megahertz": 200}},
    "xilinx7": {"part": "XC7A100T", **_LOGIC, "routed": False},
    "rv32": {"part": "RV32IMC", **_SHORT},
}
_CELLS = {"luts": 900, "registers": 300, "ram_blocks": 2}
_TOGGLES = {"chip": 5000, "source": 100}
CHIP = {
    "chip": {
        "machine": "plain",
        "classes": 3,
        "clauses": 30,
        "input_bits": 16,
        "source": "LFSR(16)",
        "lanes": 1,
    },
    "examples": 32,
    "simulator": "iverilog",
    "files": {"chip.v": ""},
    "devices": {
        "up5k": {
            "part": "iCE40UP5K",
            "fits": True,
            "megahertz": 24.5,
            "examples_per_second": 40_000,
            **_CELLS,
        }
        | {"source": {**_CELLS, "area_share": 0.04}, "cycles": {"mean": 600, "worst": 900}}
        | {"toggles": {"learning": _TOGGLES, "predicting": _TOGGLES}}
    },
}


def rows_in(box, count=600):
    return box.readings(random_points(box, count, np.random.default_rng(0)))


def search(names=("a rule", "a tree of 4 leaves", "a tree of 12 leaves"), **others):
    front = [
        {"size": 20 * at**2, "validation": 0.95 - 0.5 / (1 + at), "model": name, "recipe": {}}
        for at, name in enumerate(names)
    ]
    settings = {"metric": "accuracy", "validation": "5 folds", "unit": "gates", "budget": 300, "tried": 40}
    return settings | {"chosen": len(front) // 2, "ended_by_clock": False, "front": front} | others


def confusion(labels):
    counts = np.random.default_rng(0).poisson(0.7, (len(labels),) * 2) + 40 * np.eye(len(labels), dtype=int)
    return {"labels": list(labels), "counts": counts.tolist()}


@cache
def awkward():
    """The circuit, its model, its rows and its facts."""
    rows = rows_in(AWKWARD_BOX)
    classes = (2 * (rows[:, 0] > -2) + (rows[:, 1] == 2) + (rows[:, 2] > -20)) % 4
    model = DecisionTreeClassifier(max_leaf_nodes=9, random_state=0).fit(rows, np.array(AWKWARD)[classes])
    facts = SCORES | {
        "confusion": confusion(AWKWARD),
        "columns": {"target": CLOSING + IMAGE, "features": AWKWARD, "left_out": {SCRIPT: IMAGE}},
        "notes": AWKWARD,
        "search": search(AWKWARD),
    }
    return gl.compile(model, AWKWARD_BOX), model, rows, facts


@cache
def regressor():
    rows = np.random.default_rng(0).normal([-3, 1e6], [1, 1e5], (600, 2))
    model = DecisionTreeRegressor(max_leaf_nodes=12, random_state=0).fit(rows, rows @ [2, 1e-5] - 9)
    return gl.compile(model, gl.Box.float32(rows), step=0.25), rows


@cache
def wide():
    """784 features and 100 classes. Two features give the class, in a pattern that does not compress."""
    box = gl.Box([(0, 255)] * 784)
    graph = GraphBuilder(box)
    key = graph.sum([(3, graph.input(300)), (1, graph.input(500))])
    answer = graph.lookup(key, np.random.default_rng(0).permutation(1021) % 100)
    return circuit_from_graph(box, np.array([f"class {at}" for at in range(100)]), graph.finish(answer))


def report_of(circuit, rows=None, model=None, **facts):
    """As `export` gives it, without the files and their checks."""
    style = Style()
    report = {**description(circuit), "style": vars(style), "links": LINKS, "files": {}, **facts}
    return json.loads(json.dumps(report | {"page": page_facts(circuit, style, model, rows)}))


@cache
def sizing():
    X = np.random.default_rng(0).random((200, 4)) < 0.5
    machine = gl.TsetlinClassifier(10, T=5, s=3.0, n_epochs=10)
    sources = ["cyclic:1", "cyclic:values=0.49/0.99,bits=7", "lfsr:16"]
    return gl.size_rng(machine, X, X[:, 0] ^ X[:, 1], sources=sources, runs=8, margin=0.05, n_jobs=1)


def reproduction():
    table = [{**row, "data": "Noisy XOR", "in_figure": True} for row in sizing().record["table"]]
    claims = [("mean", 0.993, 0.99), ("mean", "significantly worse", None), ("passes_per_epoch", 13.9, 13.8)]
    comparison = [
        {"data": "Noisy XOR", "source": "cyclic:100000,decimals=3,rounded", "figure": figure}
        | {"paper": paper, "ours": ours}
        for figure, paper, ours in claims
    ]
    record = {"paper": "tunheim-2022", "data": "generated", "runs": 8, "files": {}}
    return record | {"table": table, "comparison": comparison}


def awkward_report():
    circuit, model, rows, facts = awkward()
    return report_of(circuit, rows, model, devices=DEVICES, **facts)


def wide_report():
    circuit = wide()
    return report_of(circuit, rows_in(circuit.box), confusion=confusion(circuit.labels.tolist()), **SCORES)


def signal_report(numbers=False):
    """With a time line and groups, and the plot of a regressor or the curve of alarms."""
    circuit = stream_samples.small_circuit(scores=not numbers, numbers=numbers)
    signals = stream_samples.recordings([400] * 3)
    y = np.sin(np.arange(1200) / 40) * 99 if numbers else np.array([*AWKWARD, ""])[np.arange(1200) // 50 % 5]
    circuit = circuit if numbers else replace(circuit, labels=np.array(AWKWARD[:3]))
    test = array_recordings(signals, y).quantised(circuit.ports, numbers)
    criteria = Criteria("regress") if numbers else Criteria("classify", SCRIPT, {IMAGE: 5})
    facts, rows, _ = score_signal(circuit, RecordingSplit(test, test, "all"), criteria, [test])
    shares = {} if numbers else dict.fromkeys(("top_features", "recall_by_label"), dict.fromkeys(AWKWARD, 1))
    return report_of(circuit, rows.train.X, **facts, **shares)


def text_of(page):
    page = page.decode() if isinstance(page, bytes) else page
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", page, flags=re.DOTALL))
