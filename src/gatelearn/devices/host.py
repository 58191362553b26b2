"""Time a bundle's C on this machine, in nanoseconds of processor time per prediction.

The clock is read inside the compiled program. Latency is timed with calls that depend on each other, and
throughput with a batch.
"""

import platform
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.backends import Style
from gatelearn.backends.c.macros import answer_type
from gatelearn.devices.harness import (
    as_structs,
    check_answers,
    must_run,
    program,
    random_vectors,
    wrong_stream,
)
from gatelearn.devices.microcontroller import LEVELS
from gatelearn.eda.tools import c_compiler, workspace
from gatelearn.ir.box import Points
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.signal_runs import noise, run_signals, stream_of, typical_length

_MAX_ROWS = 2**16  # too many for a branch predictor to learn
_MIN_ROWS = 256
_MAX_STEPS, _MAX_CELLS = 2**28, 2**22  # rows times graph nodes, and rows times features
_JOB = """#include "{name}.h"
typedef {name}_{row} row;
typedef {answer} answer;
static void prepare(void) {{}}
static void answer_all(const row *rows, size_t count, answer *answers) {{ {body} }}
"""
# Each row's address has a false dependency on the last answer, so the processor cannot overlap two calls.
ONE_BY_ONE = """static volatile size_t zero;
  for (size_t at = 0, mask = zero, last = 0; at < count; at++)
    last = (size_t)(answers[at] = {predict}(rows + at + (last & mask)));"""
_IN_A_LOOP = "for (size_t at = 0; at < count; at++) answers[at] = {predict}(rows + at);"
_BIT_SLICED = "{predict}_batch(rows, count, answers);"
_WINDOWS = """{name}_state state;
  {name}_init(&state);
  for (size_t at = 0; at < count; at++) if ({name}_push(&state, rows + at)) answers[at] = state.answer;"""
_ONE_CLIP = """{name}_state state;
  {name}_init(&state);
  for (size_t at = 0; at < count; at++) {name}_push(&state, rows + at);
  answers[count - 1] = {name}_finish(&state);"""


class HostTiming(NamedTuple):
    nanoseconds: float  # for each row: the median of several rounds
    answers: NDArray[np.int64]


def measure_host(circuit: Circuit, style: Style, sources: Mapping[str, bytes]) -> dict[str, Any]:
    """Return the report's figures for this machine."""
    figures = {"part": platform.machine(), "fits": True, "flags": LEVELS[style.optimize]}
    if circuit.stream:
        return figures | _time_stream(circuit, style, sources)
    count = min(_MAX_ROWS, _MAX_STEPS // len(circuit.graph), _MAX_CELLS // len(circuit.box))
    vectors = random_vectors(circuit.box, max(count, _MIN_ROWS))
    return figures | {
        "nanoseconds": {
            "single": time_c(circuit, style, sources, vectors, batch=False),
            "batch": time_c(circuit, style, sources, vectors, batch=True),
        },
        "bit_sliced": style.batch,
        "rows_checked": len(vectors),
    }


def _time_stream(circuit: Circuit, style: Style, sources: Mapping[str, bytes]) -> dict[str, Any]:
    """Time `push` on noise, with the classifier's share, and check the answers."""
    stream = stream_of(circuit)
    length = max(typical_length(stream), 0 if stream.is_clip else _MAX_ROWS)
    samples = noise(stream, length, np.random.default_rng(0))
    body = (_ONE_CLIP if stream.is_clip else _WINDOWS).format(name=style.name)
    job = _JOB.format(name=style.name, row="sample", answer=answer_type(circuit.labels), body=body)
    rows = as_structs(stream.channels, samples)
    timing = time_job({**sources, "gatelearn-job.h": job.encode()}, rows, LEVELS[style.optimize])
    run = run_signals(circuit, [samples])
    if not np.array_equal(timing.answers[run.end - 1], run.answers):
        raise wrong_stream("this machine")
    return {"nanoseconds_per_sample": round(timing.nanoseconds, 2), "samples_checked": length}


def time_c(
    circuit: Circuit, style: Style, sources: Mapping[str, bytes], vectors: Points, batch: bool
) -> float:
    """Return the nanoseconds per row of a circuit's C, and check its answers."""
    form = ONE_BY_ONE if not batch else _BIT_SLICED if style.batch else _IN_A_LOOP
    body, kind = form.format(predict=f"{style.name}_predict"), answer_type(circuit.labels)
    job = {"gatelearn-job.h": _JOB.format(name=style.name, row="input", answer=kind, body=body).encode()}
    timing = time_job({**sources, **job}, as_structs(circuit.box, vectors), LEVELS[style.optimize])
    check_answers(circuit, vectors, timing.answers, "this machine")
    return round(timing.nanoseconds, 2)


def time_job(
    sources: Mapping[str, bytes], rows: NDArray[Any], level: str, libraries: Sequence[str] = ()
) -> HostTiming:
    """Compile a job with the stopwatch at the optimisation `level`, and time it on `rows`.

    `sources` must have the header that `programs/stopwatch.c` describes. Each `.c` file is its own
    translation unit.
    """
    files = {**sources, "gatelearn-stopwatch.c": program("stopwatch.c")}
    with workspace({**files, "rows.bin": rows.tobytes()}) as folder:
        units = (name for name in files if name.endswith(".c"))
        must_run(
            [*c_compiler(), level, "-o", "job.exe", *units, *libraries], folder, "the C does not compile"
        )
        rounds = must_run([str(folder / "job.exe"), str(len(rows))], folder, "the program does not run")
        return HostTiming(median(map(float, rounds.split())), np.fromfile(folder / "answers.bin", np.int64))


def object_bytes(style: Style, sources: Mapping[str, bytes]) -> int:
    """Return the size of the C's object file, which is a little more than its code and constants take."""
    with workspace(sources) as folder:
        command = [*c_compiler(), LEVELS[style.optimize], "-g0", "-c", "-o", "model.o", f"{style.name}.c"]
        must_run(command, folder, "the C does not compile")
        return (folder / "model.o").stat().st_size
