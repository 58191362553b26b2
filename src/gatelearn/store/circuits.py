"""Boxes and circuits as plain records."""

from dataclasses import asdict

import numpy as np

from gatelearn.circuit.aiger import read_aiger, write_aiger
from gatelearn.circuit.circuit import Circuit
from gatelearn.circuit.nodes import Node, Op
from gatelearn.circuit.outputs import Scale
from gatelearn.circuit.parts import Part
from gatelearn.circuit.scores import Scores
from gatelearn.data.box import Box
from gatelearn.data.feature import Feature, Wire
from gatelearn.store.archive import Record


def box_record(box: Box) -> list[Record]:
    return [asdict(feature) | {"wire": str(feature.wire)} for feature in box]


def box_from(record: list[Record]) -> Box:
    entries: list[Record] = [
        entry | {"wire": Wire.parse(entry["wire"]), "categories": tuple(entry["categories"])}
        for entry in record
    ]
    return Box(Feature(**entry) for entry in entries)


def circuit_record(circuit: Circuit) -> Record:
    return {
        "box": box_record(circuit.box),
        "labels": asdict(circuit.labels) if isinstance(circuit.labels, Scale) else circuit.labels,
        "facts": dict(circuit.facts),
        "scores": circuit.scores,
        "graph": circuit.graph,
        "parts": [
            {"pins": part.pins, "gates": np.frombuffer(write_aiger(part.netlist), np.uint8)}
            for part in circuit.parts
        ],
    }


def circuit_from(record: Record) -> Circuit:
    graph = tuple(
        Node(Op(op), tuple(map(int, args)), tuple(map(int, values)), int(low), int(high))
        for op, args, values, low, high in record["graph"]
    )
    if not all(0 <= arg < index for index, node in enumerate(graph) for arg in node.args):
        raise ValueError("a node reads one that does not come before it")
    parts = tuple(Part(part["pins"], read_aiger(part["gates"].tobytes())) for part in record["parts"])
    labels = Scale(**record["labels"]) if isinstance(record["labels"], dict) else record["labels"]
    scores = record["scores"] and Scores(tuple(record["scores"][0]), *record["scores"][1:])
    circuit = Circuit(box_from(record["box"]), labels, graph, parts, record["facts"], scores)
    outputs = circuit.output_bits + (scores.bits * len(scores.nodes) if scores else 0)
    highest = labels.high if isinstance(labels, Scale) else len(labels) - 1
    if len(circuit.netlist.outputs) != outputs or graph[-1].high > highest:
        raise ValueError("its outputs do not fit its labels")
    return circuit
