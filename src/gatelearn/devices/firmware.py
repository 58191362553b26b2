"""Measure any circuit's C on a microcontroller: a classifier's by the call, and a stream's by the sample.

A classifier's flash includes filling the input, and any `scores`; its instructions are `predict`'s.
Its mean is over random points of the box, and its worst case also covers points on boundaries and outside.

A stream's flash is all that `init`, `push` and `finish` link, and its static RAM is its state. Its mean is
over whole hops of noise, once answers have begun, so it includes the share of the features and the
classifier. For clips, that share is one `finish` a second.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.backends import Style
from gatelearn.backends.c.source import context, declared_functions
from gatelearn.backends.text import render
from gatelearn.devices.harness import as_structs, check_answers, measurement_vectors, wrong_stream
from gatelearn.devices.microcontroller import (
    LEVELS,
    PARTS,
    FirmwareRun,
    compiler_name,
    run_on,
)
from gatelearn.errors import ProofError
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.layers import multiplications
from gatelearn.ir.outputs import vector_size
from gatelearn.ir.signal_runs import Signal, noise, run_signals, stream_of, stress_signals, typical_length

_MAX_ROWS, _FEW_ROWS = 1000, 16
_MAX_STEPS = 2**21  # rows times graph nodes
_MAX_SETTERS = 32  # a wider input, such as an image, is copied from a buffer
_MEAN_SAMPLES, _STRESS_SAMPLES, _FEW_SAMPLES = 256, 768, 32
_LOUDNESS = 0.25
# One function makes every call, as the emulator has one entry. Its few instructions count as the caller's.
_ENTRY = """#include "{name}.h"
typedef struct {{ {name}_sample sample; uint8_t call; }} row;
static {name}_state state;
__attribute__((section(".text.entry"))) int32_t entry(const void *given) {{
  const row *own = given;
  if (own->call == 0) return {push};
  if (own->call == 1) return {answer};
  {name}_init(&state);
  return 0;
}}
"""
# It counts in flash, as the linker keeps the entry's whole section, but is not run.
_SCORE = """__attribute__((used, section(".text.entry"))) void score(void *scores) {{
  {name}_scores(&state.features, scores);
}}
"""


# A run, what gives the mean and the worst of its counts, and how much was checked.
_Measured = tuple[FirmwareRun, Callable[[NDArray[np.int64]], dict[str, float]], dict[str, int]]


class _Call(IntEnum):
    PUSH = 0
    ANSWER = 1
    INIT = 2


def measure_c(
    device: str, circuit: Circuit, style: Style, sources: Mapping[str, bytes], quick: bool = False
) -> dict[str, Any]:
    """Return the report's figures for a bundle's C, in one compilation, and check its answers.

    With `quick` there are few rows or samples, so only the flash and the static RAM are exact.
    """
    measure = _of_stream if circuit.stream else _of_rows
    run, spread, counts = measure(device, circuit, style, sources, quick)
    return {
        "part": PARTS[device],
        "fits": True,
        "flags": LEVELS[style.optimize],
        **({"compiler": compiler_name(style.cc)} if style.cc else {}),
        "flash": run.flash,
        "stack": run.stack,
        "ram": run.ram,
        **({"instructions_per_sample": spread(run.instructions)["mean"]} if circuit.stream else {}),
        "instructions": spread(run.instructions),
        **({} if run.cycles is None else {"cycles": spread(run.cycles)}),
        **counts,
    }


def _of_rows(
    device: str, circuit: Circuit, style: Style, sources: Mapping[str, bytes], quick: bool
) -> _Measured:
    affordable = _MAX_STEPS // (len(circuit.graph) + multiplications(circuit.graph))
    count = _FEW_ROWS if quick else min(max(affordable, _FEW_ROWS), _MAX_ROWS)
    vectors = measurement_vectors(circuit, count)

    def spread(counts: NDArray[np.int64]) -> dict[str, float]:
        return {"mean": round(float(counts[:count].mean()), 1), "worst": int(counts.max())}

    return _run_rows(device, circuit, style, sources, vectors), spread, {"rows_checked": len(vectors)}


def _run_rows(
    device: str, circuit: Circuit, style: Style, sources: Mapping[str, bytes], vectors: NDArray[np.int64]
) -> FirmwareRun:
    """Link the documented way from a sensor's integers to the answer, and run it on the vectors."""
    declared = declared_functions(sources[f"{style.name}.h"], style)
    entry = render("entry.c", declared=declared, max_setters=_MAX_SETTERS, **context(circuit, style))
    rows = as_structs(circuit.box, vectors, device != "avr")
    run = run_on(device, {**sources, "gatelearn-entry.c": entry.encode()}, rows, style.optimize, style.cc)
    if not vector_size(circuit.labels):
        check_answers(circuit, vectors, run.answers, device)
        return run
    # `entry` gives one number, so it hashes the vector.
    digests = np.zeros(len(vectors), np.uint32)
    for column in circuit.evaluate(circuit.box.from_ports(vectors)).T:
        digests = digests * np.uint32(33) + column.astype(np.uint32)
    if (digests != run.answers.astype(np.uint32)).any():
        raise ProofError(f"the C on {device} gives other answers than the circuit; build the bundle again")
    return run


def _of_stream(
    device: str, circuit: Circuit, style: Style, sources: Mapping[str, bytes], quick: bool
) -> _Measured:
    stream = stream_of(circuit)
    warm_up = stream.window or 0
    length = warm_up + stream.hop * -(-(_FEW_SAMPLES if quick else _MEAN_SAMPLES) // stream.hop)
    signals = [
        noise(stream, length, np.random.default_rng(0), _LOUDNESS),
        *([] if quick else stress_signals(stream, _STRESS_SAMPLES)),
    ]
    run, calls = _run_signals(device, circuit, style, sources, signals)
    is_counted = calls != _Call.INIT if stream.is_clip else calls == _Call.PUSH

    def spread(counts: NDArray[np.int64]) -> dict[str, float]:
        own = counts[is_counted]
        finish = own[length] / typical_length(stream) if stream.is_clip else 0
        return {"mean": round(float(own[warm_up:length].mean() + finish), 1), "worst": int(own.max())}

    return run, spread, {"samples_checked": sum(map(len, signals))}


def _run_signals(
    device: str, circuit: Circuit, style: Style, sources: Mapping[str, bytes], signals: Sequence[Signal]
) -> tuple[FirmwareRun, NDArray[np.int64]]:
    """Run the signals, and check when each answer comes and what it is. Return each row's call too."""
    stream, expected, name = stream_of(circuit), run_signals(circuit, signals), style.name
    firsts = np.cumsum([0, *map(len, signals)])
    ends = firsts[expected.recording] + expected.end
    places = np.append(ends, firsts[:-1])
    others = np.repeat([_Call.ANSWER, _Call.INIT], [len(ends), len(signals)])
    calls = np.insert(np.full(firsts[-1], _Call.PUSH), places, others)
    samples = as_structs(
        stream.channels, np.insert(np.concatenate(signals), places, 0, axis=0), device != "avr"
    )
    rows = np.zeros(len(calls), np.dtype([("sample", samples.dtype), ("call", "u1")], align=device != "avr"))
    rows["sample"], rows["call"] = samples, calls

    push = f"{name}_push(&state, &own->sample)"
    push, answer = (f"{push}, 0", f"{name}_finish(&state)") if stream.is_clip else (push, "state.answer")
    entry = (_ENTRY + _SCORE * bool(circuit.scores)).format(name=name, push=push, answer=answer).encode()
    run = run_on(device, {**sources, "gatelearn-entry.c": entry}, rows, style.optimize, style.cc)
    ready = 1 + np.flatnonzero(run.answers[calls == _Call.PUSH])
    if not np.array_equal(run.answers[calls == _Call.ANSWER], expected.answers.astype(np.int32)) or not (
        stream.is_clip or np.array_equal(ready, ends)
    ):
        raise wrong_stream(device)
    return run, calls
