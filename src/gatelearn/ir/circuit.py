"""Define `Circuit`, a compiled model: its inputs, its labels, its word-level graph and its gates.

`circuit_from_graph` lowers a graph to a circuit, and `word_level_circuit` leaves that until something asks
for gates, which C seldom does. `renumbered` gives a circuit's classes other numbers, so that a rebuild can
keep the numbers that firmware already knows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.ir.aig import Aig, AigBuilder, Part, split, stitch
from gatelearn.ir.box import Box, Points
from gatelearn.ir.graph import Graph, GraphBuilder, Node, Op
from gatelearn.ir.input_stage import InputStage, input_stage, whole_module
from gatelearn.ir.interpreter import Interpreter, StreamRun, run_stream, smoothed
from gatelearn.ir.lowering import lower
from gatelearn.ir.netlist import Netlist
from gatelearn.ir.outputs import (
    UNSURE,
    Labels,
    Scale,
    Scores,
    element_bits,
    from_bits,
    is_signed,
    output_bits,
    vector_size,
)
from gatelearn.ir.prediction import GraphPredictor, beats_gates
from gatelearn.ir.provenance import Provenance
from gatelearn.ir.reachability import check_ranges
from gatelearn.ir.rows import as_recordings, dense
from gatelearn.ir.simulation import simulate
from gatelearn.ir.stream import Stream, features_read, with_inputs, word
from gatelearn.ir.stream_logic import Machine, machine_of, stream_module
from gatelearn.ir.word_lowering import RtlForm, lower_to_words

LEARNED = "learned"  # the route of a circuit whose graph is its model
APPROXIMATE = "approximate"  # that of one whose graph stands in for a model, and changes some of its answers


@dataclass(frozen=True, eq=False, repr=False)
class Circuit:
    """A function from the points of `box` to an integer, held in two equivalent forms.

    `graph` is the word-level form. `parts` are the optimised gates of the core, in the partition in which
    they were proved. `optimised_stage` is the input stage for exactly this box and these parts, once it has
    been optimised. `labels` says what the integer means, and `provenance` how the circuit was made.
    """

    box: Box
    labels: Labels
    graph: Graph
    parts: Sequence[Part]
    provenance: Provenance = field(default_factory=Provenance)
    scores: Scores | None = None  # if the gates give these too, after the answer
    optimised_stage: InputStage | None = None
    stream: Stream | None = None  # makes the features from a signal's samples, and keeps them within `box`
    top_feature: Graph | None = None  # a detector's: the index of the feature that adds most to its score

    @property
    def has_gates(self) -> bool:
        """Whether the gates were made. If not, the graph is what is run, saved and checked."""
        return not isinstance(self.parts, _PartsOnDemand)

    @property
    def facts(self) -> dict[str, Any]:
        """How the circuit was made, as a new dictionary of plain data."""
        return self.provenance.as_facts()

    @property
    def route(self) -> str | None:
        """The method of compiling that gave the circuit."""
        return self.provenance.route

    @property
    def margin(self) -> float:
        """The circuit gives its model's answer wherever the two best scores are further apart than this.

        A margin of 0 means that it does so everywhere.
        """
        return self.provenance.margin or 0.0

    @cached_property
    def aig(self) -> Aig:
        """The core as one AIG. Its inputs are the bits of each feature's code, `point - low`."""
        return stitch(self.parts, self.box.bits)

    @cached_property
    def stage(self) -> InputStage:
        """The gates that read the ports."""
        return self.optimised_stage or input_stage(self.parts, self.box)

    @cached_property
    def module(self) -> Aig:
        """The whole module as optimised gates, from the bits of the ports to the outputs."""
        return whole_module(self.stage, self.parts, self.box)

    @property
    def rtl_form(self) -> RtlForm:
        """The form in which the module is written."""
        record = {} if self.stream else self.provenance.rtl or {}
        return RtlForm(**{name: record[name] for name in RtlForm._fields if name in record})

    @cached_property
    def netlist(self) -> Netlist | None:
        """The module as word-level RTL, if it is written so. If not, the gates of `module` are written."""
        if self.rtl_form.kind == "gates":
            return None
        return lower_to_words(self.graph, self.box, self.output_bits, self.scores, self.rtl_form)

    @cached_property
    def machine(self) -> Machine:
        """The plan of a signal's hardware."""
        assert self.stream is not None
        return machine_of(self.stream, self.box, self.labels, self.graph, self.scores, lambda: self.aig)

    @cached_property
    def hardware(self) -> Aig:
        """All logic that ships: the module, or for a signal all that lies between ports and registers."""
        if self.stream:
            return stream_module(self.machine, self.labels)
        return self.netlist.aig if self.netlist else self.module

    @property
    def gates(self) -> int:
        """The module's two-input ANDs; inverters are not counted."""
        return self._counted.gates

    @property
    def core_gates(self) -> int:
        """The ANDs of the core alone, which López et al. count."""
        return self.aig.gates

    @property
    def _counted(self) -> Aig:
        """The AIG whose gates are counted. If the ports need no gates, the core stands in for the module."""
        is_core = not (self.stream or self.netlist or self.stage.replaces or self.stage.aig.gates)
        return self.aig if is_core else self.hardware

    @property
    def depth(self) -> int:
        """The ANDs on the module's longest path."""
        return self._counted.depth

    @property
    def output_bits(self) -> int:
        return output_bits(self.labels)

    @property
    def ports(self) -> Box:
        """What a caller supplies: a row's features, or the channels of a signal's sample."""
        return self.box if self.stream is None else self.stream.channels

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the label of each row of readings, or of each window or clip of a signal.

        A signal is one recording as (time, channels), a list of those, or (examples, time, channels). The
        answers come recording by recording, in time order, and smoothed as on a device.
        """
        if self.stream is None and self._predicts_by_graph:
            return self.labels[self._predictor(dense(X, self.provenance.absent))]
        if self.stream is None:
            return self.labels[self.evaluate(self._points(X))]
        run = self._stream_run(self.stream, X)
        answers = self.evaluate(run.features)
        return self.labels[smoothed(answers, run.recording, self.labels, self.stream.smoothing)]

    def evaluate(self, points: Points) -> NDArray[np.int64]:
        """Return the output integer at each of `points`, or a row of them if the answer is a vector.

        The gates are simulated, so that a check of these answers is a check of the gates. Without gates, the
        graph is run.
        """
        if not self.has_gates:
            return self._predictor.interpreter(points)
        width, signed = element_bits(self.labels), is_signed(self.labels)
        if size := vector_size(self.labels):
            return np.column_stack([self._run(points, at * width, width, signed) for at in range(size)])
        return self._run(points, 0, width, signed)

    @cached_property
    def _predictor(self) -> GraphPredictor:
        return GraphPredictor(self.box, self.graph)

    @cached_property
    def _predicts_by_graph(self) -> bool:
        """Whether `predict` runs the graph, which for sums of products is far faster than their gates."""
        return not self.has_gates or beats_gates(self.graph, sum(part.aig.gates for part in self.parts))

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return each row's scores in the model's units. For two classes, that is the second one's lead."""
        scores = self.evaluate_scores(self._points(X))
        assert self.scores is not None
        return np.multiply(scores[:, 0] if scores.shape[1] == 1 else scores, self.scores.unit)

    def evaluate_scores(self, points: Points) -> NDArray[np.int64]:
        """Return the integer scores, of shape (rows, scores)."""
        if self.scores is None:
            raise InputError("expected a circuit that gives scores; compile it with scores=True")
        if not self.has_gates:
            return Interpreter(self.graph, self.scores.nodes)(points)
        starts = self.output_bits + self.scores.bits * np.arange(len(self.scores.nodes))
        return np.column_stack(
            [self._run(points, start, self.scores.bits, True) for start in starts.tolist()]
        )

    def top_features(self, X: Any) -> NDArray[np.str_]:
        """Return, for each row, the name of the feature that contributes most to its anomaly score."""
        if self.top_feature is None:
            raise InputError('expected an anomaly detector from a search; build one with task="anomaly"')
        return np.array(self.box.names)[Interpreter(self.top_feature)(self._points(X))]

    @staticmethod
    def _stream_run(stream: Stream, X: Any) -> StreamRun:
        readings, bounds = as_recordings(X, stream.channels.names, stream.channels.named)
        if not stream.answers_in(longest := int(np.diff(bounds).max())):
            raise InputError(
                f"expected a recording of at least one window, {stream.window:,} samples, but the longest "
                f"has {longest:,}"
            )
        return run_stream(stream, np.split(stream.channels.quantize(readings), bounds[1:-1]))

    def _points(self, X: Any) -> Points:
        """Quantise rows, or run the stream. An absent cell of a sparse row means what it did to `compile`."""
        if self.stream is not None:
            return self._stream_run(self.stream, X).features
        return self.box.quantize(dense(X, self.provenance.absent))

    def _run(self, points: Points, start: int, width: int, signed: bool) -> NDArray[np.int64]:
        """Simulate the core, and read `width` of its outputs from `start` on as an integer."""
        low, aig = self.box.each("low"), self.aig
        if width < len(aig.outputs):
            aig = replace(aig, outputs=aig.outputs[start : start + width])
        bits = simulate(aig, points - low if low.any() else points, self.box.each("bits"))
        return from_bits(bits, width, signed)

    def _repr_html_(self) -> str:
        from gatelearn.ir.explanation import explain_circuit, output_meaning, sample_points
        from gatelearn.report.html.pages import circuit_html

        box = self.box
        size = {"gates": self.gates, "depth": self.depth, "input_bits": box.bits}
        page = explain_circuit(box, self.labels, self.graph, self.evaluate, sample_points(box, self.evaluate))
        return circuit_html(
            {**size, **output_meaning(self.labels), "features": list(map(vars, box)), "page": page}
        )

    def __repr__(self) -> str:
        gives = (
            f"{self.output_bits} bits out" if isinstance(self.labels, Scale) else f"{len(self.labels)} labels"
        )
        size = f"{self.gates:,} gates, depth {self.depth}" if self.has_gates else "no gates made"
        route = f", by {self.route}" if self.route else ""
        return f"<Circuit: {len(self.box)} features in {self.box.bits} bits, {gives}, {size}{route}>"


class _PartsOnDemand(Sequence[Part]):
    """The unoptimised gates of a graph, which is lowered when they are first read."""

    def __init__(self, lowered: Callable[[], Aig]) -> None:
        self._lowered = lowered

    @cached_property
    def _parts(self) -> tuple[Part, ...]:
        return tuple(split(self._lowered()))

    def __getitem__(self, index: Any) -> Any:
        return self._parts[index]

    def __len__(self) -> int:
        return len(self._parts)


def circuit_from_graph(
    box: Box, labels: Labels, graph: Graph, provenance: Provenance | None = None, scores: Scores | None = None
) -> Circuit:
    """Lower a graph to gates, which are not optimised yet."""
    return with_gates(word_level_circuit(box, labels, graph, provenance, scores))


def word_level_circuit(
    box: Box, labels: Labels, graph: Graph, provenance: Provenance | None = None, scores: Scores | None = None
) -> Circuit:
    """Return the circuit of a graph, without making its gates."""
    provenance = provenance or Provenance()
    lowered = partial(lower, graph, box, output_bits(labels), scores, for_luts=provenance.lut_inputs == 6)
    return Circuit(box, labels, graph, _PartsOnDemand(lowered), provenance, scores)


def with_gates(circuit: Circuit) -> Circuit:
    """Lower a circuit that has no gates yet."""
    return circuit if circuit.has_gates else replace(circuit, parts=tuple(circuit.parts))


def without_gates(circuit: Circuit) -> Circuit:
    """Drop a circuit's gates, or any that it would make from an earlier graph."""
    bare = word_level_circuit(circuit.box, circuit.labels, circuit.graph, circuit.provenance, circuit.scores)
    return replace(circuit, parts=bare.parts, optimised_stage=None)


def with_stream(circuit: Circuit, stream: Stream) -> Circuit:
    """Put a classifier behind the stream whose features its box names. Both lose what it does not read."""
    if size := vector_size(circuit.labels):
        raise InputError(
            f"expected one answer for each window, got a model of {size} outputs; compile each alone"
        )
    read = features_read(circuit.graph) or [0]
    if circuit.top_feature is not None:  # it reads and names only features that the score reads
        builder = GraphBuilder(circuit.box)
        places = np.searchsorted(read, range(len(circuit.box))).clip(max=len(read) - 1)
        named = builder.finish(builder.lookup(builder.include(circuit.top_feature), places.tolist()))
        circuit = replace(circuit, top_feature=with_inputs(named, {old: new for new, old in enumerate(read)}))
    features = [circuit.box.features[at] for at in read]
    check_ranges(stream := stream.feeding(Box(features)))
    ranges = {name: getattr(circuit.provenance, name) for name in ("data_range", "inlier_range")}
    changes: dict[str, Any] = {name: own and [own[at] for at in read] for name, own in ranges.items()}
    pruned = replace(
        circuit,
        box=Box(word(feature.name, feature.low, feature.high) for feature in features),
        graph=with_inputs(circuit.graph, {old: new for new, old in enumerate(read)}),
        provenance=replace(circuit.provenance, **changes),
        optimised_stage=None,
        stream=stream,
    )
    if not circuit.has_gates:
        return without_gates(pruned)
    # The pin of a bit that goes becomes the constant.
    outputs = sum(len(part.aig.outputs) for part in circuit.parts)
    is_read = np.repeat(np.isin(range(len(circuit.box)), read), circuit.box.each("bits"))
    stays = np.concatenate([[False], is_read, np.ones(outputs, bool)])
    pins = (np.cumsum(stays) * stays).astype(np.int32)
    return replace(pruned, parts=tuple(Part(pins[part.pins], part.aig) for part in circuit.parts))


def extended_labels(known: Sequence[Any], labels: Sequence[Any]) -> NDArray[Any]:
    """Return `known` in its order, and then the other `labels`. Labels that are written alike are one."""
    united = list({str(label): label for label in (*known, *labels)}.values())
    return np.array(united, object if len(set(map(type, united))) > 1 else None)


def renumbered(circuit: Circuit, known: Sequence[Any]) -> Circuit:
    """Return a circuit with the same answers, whose first classes are `known`, in that order."""
    if isinstance(circuit.labels, Scale):
        return circuit
    own = circuit.labels.tolist()
    labels = extended_labels(known, own)
    names = list(map(str, labels.tolist()))
    numbers = [names.index(str(label)) for label in own]
    if numbers == list(range(len(labels))):
        return circuit

    scores = circuit.scores
    if scores is not None:
        if len(scores.nodes) < 3 or len(own) < len(labels) or (UNSURE in names[:-1]):
            raise InputError(
                f"expected a score for each of the classes {names}, in that order, but the model has only "
                f"those of {own}; drop the scores, or pass --new-interface and update the firmware"
            )
        order = np.argsort(numbers[: len(scores.nodes)]).tolist()
        scores = scores._replace(nodes=tuple(scores.nodes[at] for at in order))

    answer = circuit.graph[-1]
    table = tuple(numbers[answer.low : answer.high + 1])
    if len(table) > 1:
        last = Node(Op.LOOKUP, (len(circuit.graph) - 1,), table, min(table), max(table))
        graph = (*circuit.graph, last)
    else:
        graph = (Node(Op.CONSTANT, (), (), table[0], table[0]),)

    if not circuit.has_gates:
        return without_gates(replace(circuit, labels=labels, graph=graph, scores=scores))

    # The gates are kept and not lowered again, as those of a BDD are smaller than its graph's.
    old_numbers = Box([(0, len(own) - 1)])
    lookup = GraphBuilder(old_numbers)
    decoder = lower(lookup.finish(lookup.lookup(lookup.input(0), numbers)), old_numbers, output_bits(labels))
    gates = AigBuilder(circuit.box.bits)
    outputs = gates.embed(circuit.aig, gates.inputs)
    answer_bits, score_bits = outputs[: circuit.output_bits], outputs[circuit.output_bits :]
    if scores is not None:
        score_bits = np.reshape(score_bits, (-1, scores.bits))[order].ravel().tolist()
    parts = tuple(split(gates.finish([*gates.embed(decoder, answer_bits), *score_bits])))
    return replace(circuit, labels=labels, graph=graph, parts=parts, scores=scores, optimised_stage=None)
