"""Save and load .glz files, which hold a circuit or a Tsetlin machine.

A file is a zip of one JSON record and the .npy arrays that it refers to; docs/file-format.md gives the keys.
It holds data only, so loading one runs no code. JSON can hold anything, so every loaded object is checked
against the type hints of its class, and a graph is checked to be well formed. Whether a circuit is right is
left to the checks of what is made from it.
"""

import io
import json
import math
import types
import zipfile
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.io.bundle import check_can_write, replace_whole
from gatelearn.ir.aig import Aig, Part, read_aiger, write_aiger
from gatelearn.ir.box import Box
from gatelearn.ir.circuit import Circuit, word_level_circuit
from gatelearn.ir.feature import Feature, PortType
from gatelearn.ir.graph import Graph, Node, Op, gates_of
from gatelearn.ir.input_stage import InputStage, stage_outputs
from gatelearn.ir.layers import array_size, check_arrays
from gatelearn.ir.outputs import Scale, Scores, vector_size
from gatelearn.ir.provenance import Provenance
from gatelearn.ir.reachability import check_ranges
from gatelearn.ir.stream import Register, Stream, Update, WindowFeature, state_box, step_box
from gatelearn.limits import DAMAGE_ERRORS, MAX_UNPACKED_BYTES, open_member, read_array, read_limited
from gatelearn.tables.layout import Layout

FORMAT_VERSION = 2

Record = dict[str, Any]
_RECORD = "record.json"
_MAX_RECORD_BYTES = 2**29

Item = TypeVar("Item")
_FLAG = int, types.NoneType  # a setting may have been given as 1 or None
_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)

# How many arguments and values each operation has; None stands for any number.
_COUNTS: dict[Op, tuple[int | None, int | None]] = {
    Op.INPUT: (0, 1),
    Op.CONSTANT: (0, 0),
    Op.AT_LEAST: (1, 1),
    Op.BIT: (1, 1),
    Op.NOT: (1, 0),
    Op.ALL: (None, 0),
    Op.SELECT: (3, 0),
    Op.LOOKUP: (1, None),
    Op.SUM: (None, None),
    Op.PRODUCT: (2, 0),
    Op.SHIFT: (1, 1),
    Op.MAX: (2, 0),
    Op.MIN: (2, 0),
    Op.ABS: (1, 0),
    Op.LOG: (1, 1),
    Op.ARGMAX: (None, 0),
    Op.GATES: (None, None),
    Op.VECTOR: (None, 0),
    Op.LAYER: (None, None),
    Op.ELEMENT: (1, 1),
}
_OPS_ON_BITS = (Op.NOT, Op.ALL, Op.GATES)
_OPS_GIVING_BITS = (Op.AT_LEAST, Op.BIT, Op.NOT, Op.ALL)


class Saved(NamedTuple):
    """The content of a .glz file."""

    item: Any
    layout: Layout | None  # of the table that it was trained on


class TooLargeError(InputError):
    """A file is past the size limits. It is not reported as damaged, so this keeps its own message."""


def save(item: Any, path: str | PathLike[str], layout: Layout | None = None) -> None:
    """Write a fitted Tsetlin machine or a circuit. It replaces no file but an earlier .glz."""
    content = encode(item, layout)
    check_replaceable(Path(path))
    replace_whole(Path(path), content)


def load(path: str | PathLike[str]) -> Any:
    """Return the Tsetlin machine or circuit that `save` wrote."""
    return read(Path(path)).item


def check_replaceable(path: Path) -> None:
    """Raise InputError unless `path` can be written, and is absent, empty or a .glz file."""
    if path.is_dir():
        raise InputError(f"expected a file name such as model.glz, but {path} is a folder")
    check_can_write(path)
    if path.exists():
        with path.open("rb") as file:
            if (start := file.read(64)) and not _has_glz_header(start):
                raise InputError(f"{path} exists and is not a .glz file; move it, or choose another name")


def encode(item: Any, layout: Layout | None = None) -> bytes:
    """Return the bytes of a .glz file."""
    if isinstance(item, Circuit):
        kind, content = "circuit", circuit_record(item)
    else:
        # Machines need scikit-learn, which takes a second to import, and circuits do not.
        from gatelearn.io.tsetlin import machine_record
        from gatelearn.tsetlin.machine import TsetlinMachine

        if not isinstance(item, TsetlinMachine):
            raise InputError(f"expected a Tsetlin machine or a Circuit to save, got {type(item).__name__}")
        if not item.__sklearn_is_fitted__():
            raise InputError("expected a fitted model to save, got an unfitted one; call fit first")
        kind, content = "tsetlin", machine_record(item)
    header = {"format": "gatelearn", "version": FORMAT_VERSION, "kind": kind}
    return pack(header | {"layout": layout and asdict(layout), "content": content})


def read(path: Path) -> Saved:
    """Return the content of a .glz file, or raise InputError if it is damaged, too large or too new."""
    content = read_limited(path, MAX_UNPACKED_BYTES)
    try:
        record = unpack(content)
        if (version := record["version"]) <= FORMAT_VERSION:
            item = _item_from(record)
            return Saved(item, None if record["layout"] is None else _layout_from(record["layout"], item))
    except TooLargeError as error:
        raise InputError(f"{path}: {error}") from None
    except (*DAMAGE_ERRORS, AttributeError) as error:
        state = "cut off or damaged" if _has_glz_header(content) else "not one"
        raise InputError(
            f"expected a .glz file, but {path} is {state} ({error!s:.200}); copy it again, or train anew"
        ) from error
    raise InputError(
        f"expected format {FORMAT_VERSION} or older, but {path} has {version}; upgrade gatelearn"
    )


def _item_from(record: Record) -> Any:
    if record["kind"] == "circuit":
        return circuit_from(record["content"])
    if record["kind"] != "tsetlin":
        raise ValueError(f"it holds a {record['kind']!r}, which this version does not know")
    from gatelearn.io.tsetlin import machine_from

    return machine_from(record["content"])


def _layout_from(record: Record, item: Any) -> Layout:
    layout = typed(Layout(**record))
    count = len(item.ports) if isinstance(item, Circuit) else item.n_features_in_
    if len(layout.features) != count or not {*layout.text_features} <= {*layout.features} <= {
        *layout.columns
    }:
        raise ValueError("its table's columns do not fit its features")
    return layout


def pack(record: Record) -> bytes:
    """Return a record as a zip, with a member for each array. The same record gives the same bytes."""
    members: dict[str, bytes] = {}

    def to_json(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"{type(value).__name__} is not plain data")
        if value.dtype == object:
            return {"$objects": value.tolist()}
        name, buffer = f"{len(members)}.npy", io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        members[name] = buffer.getvalue()
        return {"$array": name}

    text = json.dumps(record, default=to_json, separators=(",", ":"))
    members = {_RECORD: text.encode(), **members}
    _check_sizes({name: len(member) for name, member in members.items()})  # write nothing that cannot be read
    return zipped(members)


def zipped(members: dict[str, bytes]) -> bytes:
    """Return a zip of the members, without time stamps."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def unpack(content: bytes) -> Record:
    """Return the record that `pack` wrote, with its arrays in place."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _check_sizes({entry.filename: entry.file_size for entry in archive.infolist()})
        array = cache(partial(read_array, archive))  # a record may name one many times

        def from_json(entry: Record) -> Any:
            if "$array" in entry:
                return array(entry["$array"])
            return np.array(entry["$objects"], object) if "$objects" in entry else entry

        with open_member(archive, _RECORD) as member:
            return json.loads(member.read(archive.getinfo(_RECORD).file_size), object_hook=from_json)


def _check_sizes(sizes: dict[str, int]) -> None:
    if sum(sizes.values()) > MAX_UNPACKED_BYTES or sizes.get(_RECORD, 0) > _MAX_RECORD_BYTES:
        raise TooLargeError(
            f"expected a .glz file to unpack to at most {MAX_UNPACKED_BYTES:,} bytes, "
            f"{_MAX_RECORD_BYTES:,} of them JSON, got {sum(sizes.values()):,}; use a smaller model"
        )


def _has_glz_header(start: bytes) -> bool:
    """Return whether a file that begins with these bytes is a .glz file, whole or cut off."""
    return start.startswith(b"PK") and start[30:].startswith(_RECORD.encode())


def typed(item: Item) -> Item:
    """Return a dataclass or named tuple as it is, or raise TypeError if a field does not fit its hint."""
    for name, hint in _hints(type(item)).items():
        if hasattr(item, name) and not is_of(getattr(item, name), hint):
            raise TypeError(f"{type(item).__name__}.{name} is {getattr(item, name)!r:.40}")
    return item


def is_of(value: Any, hint: Any) -> bool:
    """Return whether a value from JSON fits a type hint. Lists pass for tuples, and integers for floats."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (types.UnionType, Union):
        return any(is_of(value, choice) for choice in arguments)
    if origin in (tuple, list):
        return isinstance(value, tuple | list) and all(is_of(each, arguments[0]) for each in value)
    if hint is float and isinstance(value, int):  # JSON does not keep 1.0 from 1
        return abs(value) <= 2**53
    kind = origin or hint
    return hint is Any or not isinstance(kind, type) or isinstance(value, _FLAG if kind is bool else kind)


def is_vector(value: Any, kinds: str, length: int | None = None) -> bool:
    """Return whether `value` is a 1-D array whose `dtype.kind` is among `kinds`."""
    is_one = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in kinds
    return is_one and length in (None, len(value))


def check_graph(graph: Graph, box: Box) -> None:
    """Raise ValueError unless the graph is in topological order, and each node fits its operation."""
    for index, node in enumerate(graph):
        if not all(0 <= arg < index for arg in node.args):
            raise ValueError("a node reads one that does not come before it")
        counts = zip((len(node.args), len(node.values)), _COUNTS[node.op], strict=True)
        if not (all(count in (None, found) for found, count in counts) and _fits(node, graph, box)):
            raise ValueError(f"node {index} does not fit its operation")
    check_arrays(graph)


def _fits(node: Node, graph: Graph, box: Box) -> bool:
    args = [graph[arg] for arg in node.args]
    bits = args if node.op in _OPS_ON_BITS else args[:1] if node.op is Op.SELECT else []
    if node.low > node.high or any(
        bit.low < 0 or bit.high > 1 for bit in bits + [node] * (node.op in _OPS_GIVING_BITS)
    ):
        return False
    match node.op:
        case Op.CONSTANT:
            return node.low == node.high
        case Op.INPUT:
            feature = box.features[node.values[0]]
            return node.values[0] >= 0 and (node.low, node.high) == (feature.low, feature.top)
        case Op.SUM:
            return len(node.values) == len(args) + 1
        case Op.BIT:
            return 0 <= node.values[0] < (args[0].high - args[0].low).bit_length()
        case Op.SHIFT:
            return 0 <= node.values[0] < 2**20
        case Op.LOG:
            return args[0].low >= 0 and 0 <= node.values[0] < args[0].high.bit_length() - 1
        case Op.LOOKUP:
            return len(node.values) > args[0].high - args[0].low
        case Op.ARGMAX:
            return bool(args)
        case Op.GATES:
            return len(gates_of(node).outputs) > 0
    return True


def box_record(box: Box) -> list[Record]:
    return [asdict(feature) | {"wire": str(feature.wire)} for feature in box]


def box_from(record: list[Record]) -> Box:
    entries: list[Record] = [
        entry
        | {
            "name": str(entry["name"]) if isinstance(entry["name"], int) else entry["name"],
            "wire": PortType.parse(entry["wire"]),
            "categories": tuple(entry["categories"]),
        }
        for entry in record
    ]
    box = Box(typed(Feature(**entry)) for entry in entries)
    if not all(math.isfinite(feature.origin) and feature.missing in (False, True) for feature in box):
        raise ValueError("a feature of its box has no grid")
    return box


def circuit_record(circuit: Circuit) -> Record:
    return {
        "box": box_record(circuit.box),
        "labels": asdict(circuit.labels) if isinstance(circuit.labels, Scale) else circuit.labels,
        "facts": circuit.facts,
        "scores": circuit.scores,
        "graph": circuit.graph,
        **(_gates_record(circuit) if circuit.has_gates else {}),
        **({"stream": stream_record(circuit.stream)} if circuit.stream else {}),
        **({"top_feature": circuit.top_feature} if circuit.top_feature else {}),
    }


def stream_record(stream: Stream) -> Record:
    return {name: getattr(stream, name) for name in _hints(Stream)} | {
        "channels": box_record(stream.channels)
    }


def stream_from(record: Record) -> Stream:
    """Return the stream of a record, or raise unless it is well formed and no register overflows."""
    channels = box_from(record["channels"])
    registers = tuple(typed(Register(*entry)) for entry in record["registers"])
    state = state_box(registers)
    pieces: Record = {
        "channels": channels,
        "registers": registers,
        "step": _graph_from(record["step"], step_box(registers, channels)),
        "features": _graph_from(record["features"], state),
        "after_hop": None if record["after_hop"] is None else _graph_from(record["after_hop"], state),
        "outputs": tuple(typed(WindowFeature(*entry)) for entry in record["outputs"]),
        "updates": tuple(
            typed(Update(every, _graph_from(graph, state))) for every, graph in record["updates"]
        ),
    }
    check_ranges(stream := typed(Stream(**(record | pieces))))
    return stream


def _graph_from(record: list[Any], box: Box) -> Graph:
    graph = tuple(
        Node(Op(op), tuple(map(int, args)), tuple(map(int, values)), int(low), int(high))
        for op, args, values, low, high in record
    )
    check_graph(graph, box)
    return graph


def _gates_record(circuit: Circuit) -> Record:
    stage = circuit.stage
    return {
        "parts": [{"pins": part.pins, "gates": _as_array(part.aig)} for part in circuit.parts],
        "input_stage": {"replaces": stage.replaces, "gates": _as_array(stage.aig)},
    }


def _as_array(aig: Aig) -> NDArray[np.uint8]:
    return np.frombuffer(write_aiger(aig), np.uint8)


def _stage_from(record: Record, parts: tuple[Part, ...], box: Box) -> InputStage:
    aig, replaces = read_aiger(record["gates"].tobytes()), record["replaces"]
    if not (
        isinstance(replaces, int)
        and 0 <= replaces <= len(parts)
        and aig.n_inputs == box.each("wire.bits").sum()
        and len(aig.outputs) == stage_outputs(parts, box, replaces)
    ):
        raise ValueError("its input stage does not fit its ports and its parts")
    return InputStage(aig, replaces)


def circuit_from(record: Record) -> Circuit:
    """Return the circuit of a record, or raise if its pieces do not fit together."""
    box, labels = box_from(record["box"]), record["labels"]
    graph = _graph_from(record["graph"], box)
    labels = typed(Scale(**labels)) if isinstance(labels, dict) else labels
    if not (0 < abs(labels.step) < np.inf if isinstance(labels, Scale) else labels.ndim):
        raise ValueError("its labels are neither a list nor a scale")
    scores = record["scores"]
    scores = None if scores is None else typed(Scores(tuple(scores[0]), *scores[1:]))
    if scores and not (scores.bits > 0 and all(0 <= node < len(graph) for node in scores.nodes)):
        raise ValueError("its scores are not nodes")
    provenance = typed(Provenance.from_facts(record["facts"]))
    highest = labels.high if isinstance(labels, Scale) else len(labels) - 1
    if graph[-1].high > highest or array_size(graph[-1]) != vector_size(labels):
        raise ValueError("its outputs do not fit its labels")
    circuit = word_level_circuit(box, labels, graph, provenance, scores)
    if "top_feature" in record:
        circuit = replace(circuit, top_feature=(top := _graph_from(record["top_feature"], box)))
        if array_size(top[-1]) or not 0 <= top[-1].low <= top[-1].high < len(box):
            raise ValueError("its top feature is not one of its features")
    if "stream" in record:
        circuit = replace(circuit, stream=(stream := stream_from(record["stream"])))
        if stream.box.names != box.names or not all(
            own.low <= given.low <= given.high <= own.high for own, given in zip(box, stream.box, strict=True)
        ):
            raise ValueError("its stream does not give its features")
    return _with_saved_gates(circuit, record) if "parts" in record else circuit


def _with_saved_gates(circuit: Circuit, record: Record) -> Circuit:
    parts = tuple(Part(part["pins"], read_aiger(part["gates"].tobytes())) for part in record["parts"])
    if not all(is_vector(part.pins, "iu") and part.pins.min(initial=0) >= 0 for part in parts):
        raise ValueError("its parts do not meet on pins")
    stage, scores = record.get("input_stage"), circuit.scores  # format 1 has no stage
    circuit = replace(
        circuit, parts=parts, optimised_stage=_stage_from(stage, parts, circuit.box) if stage else None
    )
    if len(circuit.aig.outputs) != circuit.output_bits + (scores.bits * len(scores.nodes) if scores else 0):
        raise ValueError("its outputs do not fit its labels")
    return circuit
