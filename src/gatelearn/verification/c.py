"""Check the written C by compiling it on this machine and running it against the circuit, and then prove it.

A box that is small enough is enumerated, and a larger one is run on test vectors. In both cases each port is
also swept beyond the box, and the labels, the quantiser and the setters are compared with results that are
worked out here. `c_proof` then covers every value of every field, or says why it cannot.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.backends import Style
from gatelearn.backends.c.packaging import file_names, library_files, unzipped, write_cmake
from gatelearn.backends.c.source import PLAIN, declared_functions, has_quantiser, write_harness
from gatelearn.eda.tools import c_compiler, run, workspace
from gatelearn.ir.box import Box, Points
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.interpreter import Interpreter
from gatelearn.ir.layers import multiplications
from gatelearn.ir.outputs import Scale
from gatelearn.ir.simulation import every_point, in_batches, is_enumerable, port_sweeps, port_vectors
from gatelearn.verification.c_proof.proof import prove_c
from gatelearn.verification.verdict import Finding, Verdict, first_difference

_COMPILE_SECONDS, _OPTIMISING_SECONDS = 300.0, 30.0
_RUN_SECONDS = 300.0
_STUCK = 5  # the harness's exit status

# A step is a node of the graph, a gate or a multiplication, on one row. The limit bounds the check's time.
_MAX_STEPS, _MIN_ROWS = 2**34, 256
# Optimising a statement takes as long as it saves in so many steps. Any file costs as much as a short one.
_STEPS_PER_STATEMENT, _SETTLING_STATEMENTS = 10**6, 50
_MAX_SWEPT_PORTS = 1024
_FIRST_ROWS = 8192  # these are run first, as most faults show among them
_READING_CELLS = 2**20  # rows times features, to check the quantiser or the setters


class ProgramFailed(Exception):
    """The C does not compile, or does not run to its end."""


class ProgramStuck(ProgramFailed):
    """The program crashed or hung, after it had written `answers` answers."""

    def __init__(self, name: str, answers: int) -> None:
        super().__init__(f"{name} crashes or hangs")
        self.answers = answers


@dataclass(frozen=True)
class CompiledProgram:
    """The C under test, linked with the harness in a scratch folder."""

    folder: Path
    source_name: str

    def run(self, job: str, rows: NDArray[Any]) -> NDArray[np.int64]:
        """Run one job of the harness on `[row, feature]` values, and return its output as a flat array.

        The jobs `predict`, `predict_batch`, `scores` and `set` take int64 values, and `quantize` float64.
        """
        rows.tofile(self.folder / "rows.bin")
        outcome = run([str(self.folder / "harness.exe"), job], self.folder, _RUN_SECONDS)
        if outcome.status == _STUCK:
            raise ProgramStuck(self.source_name, (self.folder / "answers.bin").stat().st_size // 8)
        if outcome.status != 0:
            raise ProgramFailed(f"{self.source_name} does not run: {outcome.error_line}")
        return np.fromfile(self.folder / "answers.bin", np.int64)


def c_checks(
    circuit: Circuit, style: Style, files: Mapping[str, bytes], vectors: Points
) -> dict[str, Callable[[], Verdict]]:
    """Return the check of a bundle's C files by name, not yet run."""
    return {
        "c": lambda: _check_c_files(
            circuit, style, {name: files[name] for name in file_names(style)}, vectors
        )
    }


def _check_c_files(circuit: Circuit, style: Style, files: dict[str, bytes], vectors: Points) -> Verdict:
    """Check the source, and that the CMake file and any Arduino library build the same function."""
    name, (source, header, cmake, *library) = style.name, files.values()
    verdict = check_c(circuit, source, header, vectors, style)
    if not verdict.passed:
        return verdict
    if cmake.split() != write_cmake(style).split():
        return Verdict(Finding.UNDECIDED, f"{name}.cmake was changed, so it may build other code")
    for found in map(unzipped, library):
        later = f"{name}/README.md", f"{name}/library.json"  # than 0.2.0
        if {*found, *later} != library_files(circuit, style, source, header).keys():
            return Verdict(Finding.UNDECIDED, f"{name}_arduino.zip does not hold the files of the library")
        copies = found[f"{name}/src/{name}.c"], found[f"{name}/src/{name}.h"]
        if copies != (source, header):
            other = with_proof(check_c(circuit, *copies, vectors, style), circuit, *copies, style)
            if not other.equivalent:
                return replace(other, method=f"in {name}_arduino.zip, {other.method}")
    return with_proof(verdict, circuit, source, header, style)


def with_proof(run: Verdict, circuit: Circuit, source: bytes, header: bytes, style: Style = PLAIN) -> Verdict:
    """Add the proof to the verdict of a run. Where the proof gives up, the run's stands, and says why."""
    if not run.passed:
        return run
    is_whole = run.equivalent and not circuit.stream
    proof = prove_c(circuit, source, header, style, is_whole)
    if proof.finding is Finding.UNDECIDED:
        method = run.method if is_whole else f"{run.method}; not proved, as {proof.method}"
        return replace(run, finding=run.finding if is_whole else Finding.TESTED, method=method)
    return replace(proof, method=f"{proof.method}; also {run.method}", count=run.count) if proof else proof


def check_c(circuit: Circuit, source: bytes, header: bytes, vectors: Points, style: Style = PLAIN) -> Verdict:
    """Run the C on every point if the box can be enumerated, and else on the port values `vectors`."""
    box, declared = circuit.box, declared_functions(header, style)
    each = 4 * circuit.gates if style.constant_time else len(circuit.graph) + multiplications(circuit.graph)
    max_rows = max(_MIN_ROWS, _MAX_STEPS // max(1, each))
    enumerated = is_enumerable(box) and box.size <= max_rows
    sweeps = _spread(_field_sweeps(box), max_rows)
    if circuit.stream:  # whose features never leave the box, and so are not clamped
        vectors, sweeps = box.to_ports(box.from_ports(vectors)), sweeps[:0]
    batches: Iterable[Points] = (
        (box.to_ports(points) if circuit.stream else port_vectors(box, points) for points in every_point(box))
        if enumerated
        else np.split(vectors := _spread(vectors, max_rows), [_FIRST_ROWS])
    )
    steps, count = each * ((box.size if enumerated else len(vectors)) + len(sweeps)), 0
    is_optimised = steps > _STEPS_PER_STATEMENT * max(_SETTLING_STATEMENTS, source.count(b";"))
    try:
        with compiled(circuit, source, header, is_optimised, style) as program:
            for rows in filter(len, chain.from_iterable(map(in_batches, chain(batches, [sweeps])))):
                if (fault := next(_wrong_answers(circuit, style, program, rows, declared), None)) is not None:
                    return fault
                count += len(rows)
            jobs = [job for job, function in (("set", "set_in"), ("set_fields",) * 2) if function in declared]
            faults = chain(_other_faults(circuit, style, program), _wrong_setters(box, style, program, jobs))
            if (fault := next(faults, None)) is not None:
                return fault
    except ProgramFailed as error:
        return Verdict(Finding.UNDECIDED, str(error))
    if enumerated:
        beyond = " and on samples beyond" * bool(len(sweeps))
        return Verdict(Finding.EQUIVALENT, f"compiled, and run on every point ({box.size:,}){beyond}", count)
    return Verdict(
        Finding.TESTED, f"compiled, and run on {count:,} test vectors that toggle each condition", count
    )


def _spread(rows: Points, limit: int) -> Points:
    """Return at most `limit` of the rows, evenly spaced."""
    return rows[:: max(1, -(-len(rows) // limit))]


@contextmanager
def compiled(
    circuit: Circuit, source: bytes, header: bytes, optimised: bool = False, style: Style = PLAIN
) -> Iterator[CompiledProgram]:
    """Compile the C with its harness. The program is deleted when the block ends."""
    name = style.name  # which never starts with an underscore
    files = {
        f"{name}.c": source,
        f"{name}.h": header,
        "_harness.c": write_harness(circuit, header, style).encode(),
    }
    command = [*c_compiler(), "-std=c99", "-o", "harness.exe", "_harness.c", f"{name}.c"]
    with workspace(files) as folder:
        outcome = run([*command, "-O2"], folder, _OPTIMISING_SECONDS) if optimised else None
        if outcome is None or outcome.status is None:
            outcome = run([*command, "-O0"], folder, _COMPILE_SECONDS)
        if outcome.status != 0:
            raise ProgramFailed(f"{name}.c does not compile: {outcome.error_line}")
        yield CompiledProgram(folder, f"{name}.c")


def _field_sweeps(box: Box) -> Points:
    """Sweep each port, and each C field too where some are wider than their ports."""
    if len(box) > _MAX_SWEPT_PORTS:  # a sweep takes a row for each port, so all move at once
        ends = box.each("wire.field.low"), box.each("wire.field.high")
        return np.random.default_rng(0).integers(*ends, (_READING_CELLS // len(box), len(box)), endpoint=True)
    fields = Box(replace(feature, wire=feature.wire.field) for feature in box)
    return port_sweeps(box) if fields == box else np.concatenate([port_sweeps(box), port_sweeps(fields)])


def _wrong_answers(
    circuit: Circuit, style: Style, program: CompiledProgram, rows: Points, declared: Collection[str]
) -> Iterator[Verdict]:
    """Yield counterexamples among the rows, for `predict` and each other function of a row."""
    points = circuit.box.from_ports(rows)
    answers = circuit.evaluate(points).reshape(len(rows), -1)
    jobs = {"predict": answers} | ({"predict_batch": answers} if style.batch else {})
    if circuit.scores:
        jobs["scores"] = circuit.evaluate_scores(points)
    if "predict_at" in declared:  # at the model's threshold, at the row's score, and just above that
        jobs["predict_at"] = np.column_stack([answers, np.ones(len(rows), int), np.zeros(len(rows), int)])
    if circuit.top_feature is not None:
        jobs["top_feature"] = Interpreter(circuit.top_feature)(points).reshape(-1, 1)
    for job, expected in jobs.items():
        try:
            given = program.run(job, rows)
        except ProgramStuck as stuck:
            if job != "predict" or stuck.answers >= expected.size:
                raise
            at = dict(zip(circuit.box.names, rows[stuck.answers // expected.shape[1]].tolist(), strict=True))
            yield Verdict(Finding.COUNTEREXAMPLE, str(stuck), None, at)
            return
        if given.size != expected.size:
            raise ProgramFailed(f"{program.source_name} ends the program")
        who = program.source_name if job == "predict" else f"{style.name}_{job}"
        for column, wanted in zip(given.reshape(expected.shape).T, expected.T, strict=True):
            if (fault := first_difference(circuit.box, rows, who, column, "the circuit", wanted)) is not None:
                yield fault


def _other_faults(circuit: Circuit, style: Style, program: CompiledProgram) -> Iterator[Verdict]:
    """Yield counterexamples for the labels' texts and for the quantiser."""
    written = program.run("labels", np.empty(0)).astype(np.uint8).tobytes().split(b"\0")[:-1]
    labels = [] if isinstance(circuit.labels, Scale) else [str(label).encode() for label in circuit.labels]
    for index, (text, label) in enumerate(zip_longest(written, labels)):
        if text != label:
            yield Verdict(
                Finding.COUNTEREXAMPLE,
                f"{program.source_name} has another label",
                None,
                {"class_index": index},
            )
    if has_quantiser(circuit):
        box = circuit.box
        readings, expected = _quantiser_cases(box)
        given = program.run("quantize", readings)
        if given.size != expected.size:
            raise ProgramFailed(f"{program.source_name} ends the program")
        for row in readings[(given.reshape(expected.shape) != expected).any(axis=1)]:
            at = dict(zip(box.names, map(str, row.tolist()), strict=True))
            yield Verdict(
                Finding.COUNTEREXAMPLE, f"{style.name}_quantize rounds these readings otherwise", None, at
            )


def _wrong_setters(
    box: Box, style: Style, program: CompiledProgram, jobs: Sequence[str]
) -> Iterator[Verdict]:
    """Yield counterexamples for the setters.

    A setter must store the port's nearest value that is not the code for a missing value.
    """
    if not jobs:
        return
    integers = Box(feature for feature in box if not feature.wire.floating)
    low, high, missing_value, missing = map(
        integers.each, ("wire.low", "wire.high", "wire.missing_value", "missing")
    )
    powers = np.outer([1, -1], 2 ** np.arange(34)).reshape(-1, 1) + np.zeros_like(low)
    edges = np.vstack([powers, low, high, integers.each("low"), integers.each("high")])
    count = min(1024, max(8, _READING_CELLS // len(integers)))
    inside = np.random.default_rng(0).integers(low, high, (count, len(integers)), endpoint=True)
    limit = np.where(high < 2**31, 2**31, 2**62)  # of the setter's parameter
    values = np.vstack([edges - 1, edges, edges + 1, inside]).clip(-limit, limit - 1)
    expected = values.clip(low, high)
    expected += (missing & (expected == missing_value)) * np.where(missing_value == low, 1, -1)
    for job in jobs:
        given = program.run(job, values)
        if given.size != expected.size:
            raise ProgramFailed(f"{program.source_name} ends the program")
        for row, column in np.argwhere(given.reshape(expected.shape) != expected):
            at = {integers.names[column]: int(values[row, column])}
            yield Verdict(
                Finding.COUNTEREXAMPLE, f"a setter of {style.name}.h stores another value", None, at
            )


def _quantiser_cases(box: Box) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return readings on and beside the rounding boundaries, and each row's status and port values."""
    low, high, origin, step = (box.each(name) for name in ("low", "high", "origin", "step"))
    count = min(4096, max(8, _READING_CELLS // (4 * len(box))))
    spread = np.round(np.linspace(low, high, count))
    boundaries = origin + step * np.concatenate([spread - 0.5, [high + 0.5, high + 9, low - 9]])
    largest = np.full((1, len(box)), np.finfo(float).max)
    readings = np.concatenate(
        [
            boundaries,
            np.nextafter(boundaries, np.inf),
            np.nextafter(boundaries, -np.inf),
            origin + step * spread,
            largest,
            -largest,
        ]
    )
    spoiled = _spread(np.arange(len(box)), max(2, _READING_CELLS // len(box)))[:, None] == np.arange(len(box))
    odd = np.concatenate([np.where(spoiled, value, origin) for value in (np.nan, np.inf, -np.inf)])
    readings = np.concatenate([readings, odd])
    refused = np.isinf(readings) | (np.isnan(readings) & ~box.each("missing"))
    status = np.where(refused.any(axis=1), refused.argmax(axis=1) + 1, 0)
    vectors = box.to_ports(box.quantize(np.where(refused, origin, readings)))
    return readings, np.column_stack([status, vectors * (status == 0)[:, None]])
