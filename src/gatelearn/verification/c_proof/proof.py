"""Put the questions that prove a bundle's C: each function of a row, and a stream's reset and step.

Every question is put for `int` of 16 bits, as on an AVR, and of 32. A stream's state is assumed to lie in its
registers' ranges, which `ir.reachability` proves by induction. Which field holds which register is a hint
from the writer: a wrong one could only make the proof fail.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import product
from typing import Any

from gatelearn.backends import Style
from gatelearn.backends.c.stream_state import state_of
from gatelearn.ir.box import Box, Points
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.graph import Graph
from gatelearn.ir.layers import expanded, multiplications
from gatelearn.ir.outputs import Scale, vector_size
from gatelearn.ir.stream import Register, Stream, smoothing_graph, smoothing_registers
from gatelearn.verification.c_proof.arithmetic import Arithmetic, CodeFault, Number
from gatelearn.verification.c_proof.execution import Program
from gatelearn.verification.c_proof.memory import CObject, Pointer, State
from gatelearn.verification.c_proof.reading import (
    AVR,
    CHAR,
    ILP32,
    LP64,
    ArrayOf,
    Platform,
    PointerTo,
    Scalar,
    Struct,
    check_conditions,
    code_of,
    parse,
)
from gatelearn.verification.c_proof.solver import Solver
from gatelearn.verification.c_proof.specification import known_ranges, node_values, outputs_of, point_of
from gatelearn.verification.c_proof.terms import GaveUp, TermTable, Value
from gatelearn.verification.test_vectors import generate_test_vectors
from gatelearn.verification.verdict import Finding, Verdict

_MAX_WORK = 12_000_000  # about twenty seconds
_WORK_IF_ENUMERATED = 1_000_000  # the run on every point then stands, so little is lost
_MAX_BYTES, _MAX_MULTIPLICATIONS = 1_500_000, 50_000
# Where `long` may matter. The header's `sizeof` and long numbers serve its setters.
_LONG_TYPE = re.compile(r"\b(long|size_t|(0x[\da-f]+|\d+)u?lu?)\b", re.IGNORECASE)
_LONG_VALUE = re.compile(r"\b(sizeof|\d{10})\b")
_CLASS = "class_index"  # names the input of a fault in a label

_Units = Mapping[Platform, Sequence[Any]]


def prove_c(
    circuit: Circuit, source: bytes, header: bytes, style: Style, is_enumerated: bool = False
) -> Verdict:
    """Return `equivalent` or a counterexample, or else `undecided` with the reason as its method."""
    try:
        if style.constant_time or style.batch:
            raise GaveUp("it is bit-sliced")
        if len(source) > _MAX_BYTES or multiplications(circuit.graph) > _MAX_MULTIPLICATIONS:
            raise GaveUp("it is too large")
        files = {f"{style.name}.c": source, f"{style.name}.h": header}
        check_conditions(both := f"{code_of(header)}\n{(code := code_of(source))}")
        platforms = [ILP32, AVR, *[LP64] * bool(_LONG_TYPE.search(both) or _LONG_VALUE.search(code))]
        units = {platform: parse(f"{style.name}.c", files, platform) for platform in platforms}
        limit = _WORK_IF_ENUMERATED if is_enumerated else _MAX_WORK
        work = _Proof(circuit, style.name, units, limit).of_rows()
        if stream := circuit.stream:
            for counters in [None, *_counter_cases(stream)]:
                work = _Proof(circuit, style.name, units, work).of_stream(stream, counters)
    except GaveUp as reason:
        return Verdict(Finding.UNDECIDED, str(reason))
    except RecursionError:
        return Verdict(Finding.UNDECIDED, "its branches or loops run too deep")
    except CodeFault as fault:
        unread = {} if circuit.stream or _CLASS in fault.at else dict.fromkeys(circuit.box.names, 0)
        return Verdict(Finding.COUNTEREXAMPLE, f"in {style.name}.c, {fault}", None, unread | fault.at)
    what = "its reset, its step and its classifier" if circuit.stream else "every value of every field"
    return Verdict(Finding.EQUIVALENT, f"read back, and proved for {what}, with int of 16 or 32 bits")


# A counter's next value is `stride * n + first`, for any n from 0 to `count - 1`.
_Phases = tuple[int, int, int]


def _counter_cases(stream: Stream) -> Iterator[dict[str, _Phases]]:
    """Split the counters' values into cases, in each of which the same work is due."""
    longest = max((every for every, _ in stream.updates if every.bit_count() == 1), default=1)
    choices = []
    for period, register in stream.counters.items():
        top = longest if period == stream.hop else 1
        starts = [(2 << place, 1 << place) for place in range(top.bit_length() - 1)] + [(top, top)]
        own = [(stride, first, len(range(first, period, stride))) for stride, first in starts]
        choices.append([(register.name, case) for case in [(0, 0, 1), *own] if case[2]])
    for register in stream.waiting:
        choices.append([(register.name, (0, 0, 1)), (register.name, (1, 1, register.high))])
    yield from map(dict, product(*choices))


class _Proof:
    """One set of terms, in which the graph is evaluated once and the C on each platform."""

    def __init__(self, circuit: Circuit, name: str, units: _Units, max_work: float) -> None:
        self._circuit, self._name, self._units = circuit, name, units
        self._terms = TermTable(max_work)
        self._solver = Solver(self._terms)
        self._arithmetic = Arithmetic(self._terms, self._solver)

    def of_rows(self) -> float:
        """Prove the functions of a row, and return the work that is left."""
        circuit, box = self._circuit, self._circuit.box
        if circuit.stream:  # the proof of the step shows that the features lie in the box
            points = fields = [self._terms.variable(each.name, each.low, each.high) for each in box]
        else:
            fields, points = self._fields(box)
        self._solver.hints = cache(self._test_vectors)
        graph, nodes = expanded(circuit.graph, box, circuit.scores.nodes if circuit.scores else ())
        values = self._values(graph, points)
        expected = {"predict": outputs_of(graph, values)}
        if circuit.scores:
            expected["scores"] = [values[at] for at in nodes]
        if circuit.top_feature:
            expected["top_feature"] = self._values(circuit.top_feature, points)[-1:]
        for platform in self._units:
            with self._on(platform) as program:
                for job, wanted in expected.items():
                    self._check_row(program, job, fields, wanted)
                if program.defines(f"{self._name}_predict_at") and circuit.scores:
                    kind = [None, *program.parameter_types(f"{self._name}_predict_at")][-1]
                    if not isinstance(kind, Scalar):
                        raise GaveUp(f"{self._name}_predict_at has other parameters")
                    bound = self._terms.variable(f"threshold, as {kind}", *kind.ends)
                    reaches = self._terms.at_least(self._terms.subtract(expected["scores"][0], bound), 0)
                    self._check_row(program, "predict_at", fields, [reaches], bound)
                if program.defines(f"{self._name}_label") and not isinstance(circuit.labels, Scale):
                    self._check_labels(program, circuit.labels.tolist())
        return self._terms.max_work - self._terms.work

    def _test_vectors(self) -> dict[str, Points]:
        """Return the values of each field, which for a float32 are its bits."""
        box, points = self._circuit.box, generate_test_vectors(self._circuit)
        columns = points.T if self._circuit.stream else box.to_ports(points).T
        return {
            each.name: column % 2**32 if each.wire.floating else column
            for each, column in zip(box, columns, strict=True)
        }

    @contextmanager
    def _on(self, platform: Platform) -> Iterator[Program]:
        """Yield the program on one platform, and name that in any fault."""
        try:
            yield Program(self._units[platform], platform, self._arithmetic)
        except CodeFault as fault:
            where = {AVR: ", where int has 16 bits", LP64: ", where long has 64 bits"}.get(platform, "")
            raise CodeFault(f"{fault}{where}", fault.at) from None

    def _fields(self, box: Box) -> tuple[list[Value], list[Value]]:
        """Return a variable for each field, over its whole type, and the points that they stand for."""
        if len(set(box.names)) < len(box):  # they would be one variable
            raise GaveUp("two features have one name")
        types = [
            Scalar(32, False) if each.wire.floating else Scalar(each.wire.field.bits, each.wire.signed)
            for each in box
        ]
        fields = [
            self._terms.variable(name, *ctype.ends) for name, ctype in zip(box.names, types, strict=True)
        ]
        return fields, [point_of(self._terms, *pair) for pair in zip(box, fields, strict=True)]

    def _values(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        values = node_values(self._terms, graph, inputs)
        self._solver.facts += known_ranges(self._terms, graph, values)
        return values

    def _object(
        self, program: Program, function: str, at: int, values: Sequence[Value] | None = None
    ) -> tuple[CObject, Any]:
        """Make what a function's pointer parameter points to, holding these values."""
        types = program.parameter_types(function)
        if at >= len(types) or not isinstance(pointer := types[at], PointerTo):
            raise GaveUp(f"{function} has other parameters")
        variable = CObject(("the input", "the sample")[min(at, 1)], pointer.target)
        kinds = variable.layout[1]
        if values is not None and not (
            len(values) == len(kinds)
            and all(
                isinstance(kind, Scalar) and kind.ends[0] <= low and high <= kind.ends[1]
                for kind, (low, high) in zip(kinds, map(self._arithmetic.ends, values), strict=True)
            )
        ):
            raise GaveUp(f"the fields that {function} takes have other types")
        return variable, None if values is None else tuple(values)

    def _check_row(
        self, program: Program, job: str, fields: Sequence[Value], wanted: Sequence[Value], *more: Value
    ) -> None:
        function = f"{self._name}_{job}"
        row, held = self._object(program, function, 0, fields)
        state, types = {row: held}, program.parameter_types(function)
        if len(types) == 2 and isinstance(types[1], PointerTo):
            outputs = CObject("the outputs", ArrayOf(types[1].target, len(wanted)))
            state[outputs] = (None,) * len(wanted)
            program.call(function, state, [row.address, outputs.address])
            given = state[outputs]
        elif len(types) == 1 + len(more):
            given = [program.call(function, state, [row.address, *more])]
        else:
            raise GaveUp(f"{function} has other parameters")
        self._compare(state[row], held, f"{function} changes its input")
        self._compare(given, wanted, f"{function} gives another answer than the circuit")

    def _check_labels(self, program: Program, labels: Sequence[Any]) -> None:
        """Prove that each class's label is copied whole, into a buffer of the declared length."""
        match program.declared_types(function := f"{self._name}_label"):
            case [Scalar(ends=(_, most)), ArrayOf(element) as ctype] if (
                element == CHAR and len(labels) <= most + 1
            ):
                text = CObject("the text", ctype)
            case _:
                raise GaveUp(f"{function} has other parameters")
        for index, label in enumerate(labels):
            state, wanted = {text: (None,) * ctype.length}, (*str(label).encode().partition(b"\0")[0], 0)
            try:
                returned = program.call(function, state, [index, text.address])
            except CodeFault as fault:
                raise CodeFault(str(fault), {_CLASS: index}) from None
            if returned != text.address or state[text][: len(wanted)] != wanted:
                raise CodeFault(f"{function} gives another label", {_CLASS: index})

    def _compare(self, given: Sequence[Any], wanted: Sequence[Value], fault: str) -> None:
        if len(given) != len(wanted) or not all(isinstance(own, Number) for own in given):
            raise GaveUp("an output may be left unset, or is no number")
        for own, expected in zip(given, wanted, strict=True):
            if (at := self._solver.difference(self._arithmetic.plain(own), expected)) is not None:
                raise CodeFault(fault, at)

    def of_stream(self, stream: Stream, counters: Mapping[str, _Phases] | None) -> float:
        """Prove one step with the counters in one case, or with None the reset and a clip's end."""
        terms, circuit = self._terms, self._circuit
        history = smoothing_registers(circuit.labels, stream.smoothing)
        old = {  # a channel may have a register's name
            each: terms.variable(f"the state's {each.name}", each.low, each.high)
            for each in (*stream.registers, *history)
        }
        answer = terms.variable("the classifier's answer", circuit.graph[-1].low, circuit.graph[-1].high)
        new, fields, is_read = dict(old), list[Value](), stream.is_clip and counters is None
        if counters is not None:
            fields, points = self._fields(stream.channels)
            due = self._count(stream, counters, old, new)
            for at, (every, graph) in enumerate(stream.stages[: 1 + len(stream.updates)]):
                if due(every):
                    self._advance(graph, stream.registers, new, points if at == 0 else ())
            is_read = (
                not stream.is_clip and due(stream.hop) and all(old[each] == 0 for each in stream.waiting)
            )
        features, smoothed = list[Value](), answer
        if is_read:
            features = outputs_of(
                stream.features, self._values(stream.features, [new[each] for each in stream.registers])
            )
            if history:
                graph = smoothing_graph(circuit.labels, stream.smoothing)
                smoothed, *later = outputs_of(
                    graph, self._values(graph, [answer, *(new[each] for each in history)])
                )
                new.update(zip(history, later, strict=True))
        if counters is not None and stream.after_hop and due(stream.hop):
            self._advance(stream.after_hop, stream.registers, new, ())
        for platform in self._units:
            with self._on(platform) as program:
                if counters is None:
                    self._check_reset(program)
                if counters is not None or is_read:
                    self._check_step(
                        program, old, new, fields, (features, answer, smoothed) if is_read else None
                    )
        return terms.max_work - terms.work

    def _count(
        self,
        stream: Stream,
        cases: Mapping[str, _Phases],
        old: dict[Register, Value],
        new: dict[Register, Value],
    ) -> Callable[[int], bool]:
        """Set the counters before and after the sample. Return a test of whether a period is due."""
        terms = self._terms

        def value(register: Register) -> Value:
            stride, first, count = cases[register.name]
            return terms.sum([(stride, terms.variable(f"the place of {register.name}", 0, count - 1))], first)

        for period, register in stream.counters.items():
            new[register] = own = value(register)
            old[register] = period - 1 if own == 0 else terms.add(own, -1)

        def due(every: int) -> bool:
            if every == 1:
                return True
            if every in stream.counters:
                return cases[stream.counters[every].name][1] == 0
            return cases[stream.counters[stream.hop].name][1] % every == 0

        for register in stream.waiting:
            old[register] = own = value(register)
            new[register] = terms.add(own, -1) if due(stream.hop) and own != 0 else own
        return due

    def _advance(
        self, graph: Graph, registers: Sequence[Register], held: dict[Register, Value], more: Sequence[Value]
    ) -> None:
        outputs = outputs_of(graph, self._values(graph, [*(held[each] for each in registers), *more]))
        for register, value in zip(registers, outputs, strict=True):
            held[register] = self._terms.narrowed(value, register.low, register.high)

    def _state(self, program: Program, function: str) -> tuple[CObject, list[Any], dict[Any, int]]:
        """Return the state with anything in it, and the index there of each register and of each member."""
        variable = CObject("the state", self._object(program, function, 0)[0].ctype)
        (offsets, kinds), ctype = variable.layout, variable.ctype
        fields = state_of(self._circuit).fields
        results = ["features"] if vector_size(self._circuit.labels) else ["features", "answer"]
        if not (
            isinstance(ctype, Struct) and {*results, *(each.name for each in fields)} <= ctype.members.keys()
        ):
            raise GaveUp("the state has other fields")
        places: dict[Any, int] = {name: offsets.index(offset) for name, (offset, _) in ctype.members.items()}
        places |= {
            each: places[field.name] + at for field in fields for at, each in enumerate(field.registers)
        }
        if max(places.values()) >= len(kinds):
            raise GaveUp("the state has other fields")
        held = [
            self._terms.variable(f"what was in field {at}, as {kind}", *kind.ends)
            if isinstance(kind, Scalar)
            else None
            for at, kind in enumerate(kinds)
        ]
        return variable, held, places

    def _check_reset(self, program: Program) -> None:
        variable, held, places = self._state(program, function := f"{self._name}_init")
        program.call(function, state := {variable: tuple(held)}, [variable.address])
        registers = [each for each in places if isinstance(each, Register)]
        given = [state[variable][places[each]] for each in registers]
        self._compare(given, [each.reset for each in registers], f"{function} sets another state")

    def _check_step(
        self,
        program: Program,
        old: Mapping[Register, Value],
        new: Mapping[Register, Value],
        sample: Sequence[Value],
        window: tuple[Sequence[Value], Value, Value] | None,
    ) -> None:
        """Prove `push`, or with no sample `finish`. `window` is the features, and two answers."""
        function = f"{self._name}_{'push' if sample else 'finish'}"
        variable, held, places = self._state(program, function)
        for register, value in old.items():
            kind = variable.layout[1][places[register]]
            if not (
                isinstance(kind, Scalar) and kind.ends[0] <= register.low <= register.high <= kind.ends[1]
            ):
                raise GaveUp(f"the state's field for {register.name} is too narrow")
            held[places[register]] = value
        state, arguments = {variable: tuple(held)}, [variable.address]
        if sample:
            given, values = self._object(program, function, 1, sample)
            state[given] = values
            arguments.append(given.address)
        first, count, box = places["features"], len(self._circuit.box), self._circuit.box

        def predict(state: State, pointers: list[Pointer]) -> Value:
            if not window or (pointers[0].variable, pointers[0].start, pointers[0].offset) != (
                variable,
                variable.layout[0][first],
                0,
            ):
                raise GaveUp(f"{function} calls the classifier when no window ends")
            self._compare(state[variable][first:][:count], window[0], f"{function} gives other features")
            return window[1]

        for value, feature in zip(window[0], box, strict=True) if window else ():
            self._arithmetic.require(value, feature.low, feature.high, f"{feature.name} leaves its range")
        if has_answer := not vector_size(self._circuit.labels):  # the caller asks for a vector itself
            program.stand_ins[f"{self._name}_predict"] = predict
        returned = program.call(function, state, arguments)
        wanted: dict[int, Value] = dict(enumerate(held)) | {
            places[each]: value for each, value in new.items()
        }
        if window:
            wanted |= dict(enumerate(window[0], first)) | (
                {places["answer"]: window[2]} if has_answer else {}
            )
        self._compare(
            state[variable],
            list(wanted.values()),
            f"{function} leaves another state than the circuit",
        )
        if returned is not None:
            expected = int(bool(window)) if sample or not window else window[2]
            self._compare([returned], [expected], f"{function} returns another value")
