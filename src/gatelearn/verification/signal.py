"""Check a stream's C by compiling it on this machine, and pushing signals through it and through the graphs.

The signals are full-scale square waves and noise, and any recordings at hand. The moment, the features and
the answer of each window are compared. Where the compiler has sanitizers, an overflow or an access out of
bounds is a fault too. `fold_holds` checks the one rewrite of the classifier that a stream's Verilog may have.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gatelearn.backends import Style
from gatelearn.backends.c.stream import write_harness
from gatelearn.eda.tools import c_compiler, run, workspace
from gatelearn.ir.box import Points
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.interpreter import Interpreter, evaluate
from gatelearn.ir.signal_runs import Signal, SignalRun, run_signals, stream_of, stress_signals
from gatelearn.ir.simulation import random_points
from gatelearn.ir.stream import state_box
from gatelearn.verification.verdict import Finding, Verdict

_STRESS_SAMPLES = 2**17
_FOLD_STATES = 4096
_MAX_RECORDED_CELLS = 2**25
_COMPILE_SECONDS, _RUN_SECONDS = 900.0, 300.0
# The second needs no run-time library, which a small toolchain lacks.
_SANITIZERS = (
    ("-fsanitize=undefined", "-fno-sanitize-recover=all"),
    ("-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"),
    (),
)


def with_stream_check(
    check_classifier: Callable[[], Verdict],
    circuit: Circuit,
    style: Style,
    files: Mapping[str, bytes],
    recordings: Sequence[Signal] = (),
) -> Verdict:
    """Run the check of the C, whose proof covers the stream too, and then push signals through it."""
    if not (classifier := check_classifier()).passed:
        return classifier
    found = check_stream_c(circuit, files[f"{style.name}.c"], files[f"{style.name}.h"], style, recordings)
    method = f"{classifier.method}; the stream was {found.method}"
    return replace(found, finding=classifier.finding, method=method) if found.passed else found


def check_stream_c(
    circuit: Circuit, source: bytes, header: bytes, style: Style, recordings: Sequence[Signal] = ()
) -> Verdict:
    """Run the C on made-up signals and on the `recordings`, of which a few million samples are taken."""
    stream, name = stream_of(circuit), style.name
    room = _MAX_RECORDED_CELLS // len(stream.channels) - np.cumsum([0, *map(len, recordings)])
    recorded = [signal[:left] for signal, left in zip(recordings, room.tolist(), strict=False) if left > 0]
    signals = [*stress_signals(stream, _STRESS_SAMPLES), *recorded]
    files = {f"{name}.c": source, f"{name}.h": header, "_harness.c": write_harness(circuit, style).encode()}
    with workspace(files) as folder:
        for flags in _SANITIZERS:
            command = [
                *c_compiler(),
                "-std=c99",
                "-O0",
                *flags,
                "-o",
                "harness.exe",
                "_harness.c",
                f"{name}.c",
            ]
            if (outcome := run(command, folder, _COMPILE_SECONDS)).status == 0:
                break
        else:
            return Verdict(Finding.UNDECIDED, f"{name}.c does not compile: {outcome.error_line}")
        _write_signals(folder / "samples.bin", signals)
        if (outcome := run([str(folder / "harness.exe")], folder, _RUN_SECONDS)).status != 0:
            return Verdict(Finding.UNDECIDED, f"{name}_push does not run: {outcome.error_line}")
        given = np.fromfile(folder / "answers.bin", np.int64)
    count = sum(map(len, signals))
    fault = _first_fault(circuit, name, signals, run_signals(circuit, signals), given)
    if fault is not None:
        return fault
    kinds = "recordings, square waves and noise" if recorded else "square waves and noise"
    sanitizer = ", under the sanitizer" if flags else ""
    return Verdict(Finding.TESTED, f"run on {count:,} samples of {kinds}{sanitizer}", count)


def fold_holds(circuit: Circuit) -> bool:
    """Check that a folded classifier is the circuit's own. It is so by construction, and this tests it.

    The steps are linear in the operands' bits, so each bit is tried alone, besides none and all of them. The
    whole is then run from random states.
    """
    if not (fold := circuit.machine.fold):
        return True
    stream, graph, generator = stream_of(circuit), circuit.graph, np.random.default_rng(0)
    step, box = Interpreter(fold.step), state_box(fold.registers)
    codes = slice(len(stream.registers), len(stream.registers) + len(fold.operands))

    def after_steps(states: Points) -> Points:
        for _ in range(fold.steps):
            states = step(states)
        return evaluate(fold.features, states)

    loaded = evaluate(fold.load, states := random_points(box, _FOLD_STATES, generator))
    features = evaluate(stream.features, states)
    outputs = Interpreter(fold.graph, fold.scores.nodes) if fold.scores else None
    inputs = after_steps(loaded)
    if not np.array_equal(evaluate(fold.graph, inputs), circuit.evaluate(features)) or (
        outputs and not np.array_equal(outputs(inputs), circuit.evaluate_scores(features))
    ):
        return False

    highest, units = box.each("high")[codes], np.eye(len(fold.operands), dtype=np.int64)
    tried = np.vstack([0 * highest, highest, *((units << place) & highest for place in range(fold.steps))])
    states = np.tile(loaded[0], (len(tried), 1))
    states[:, codes] = tried
    operands = dict(zip(fold.operands, (tried + [graph[at].low for at in fold.operands]).T, strict=True))
    return all(
        np.array_equal(found, offset + np.dot(weights, [operands[arg] for arg in args]))
        for found, (_, args, (offset, *weights), *_) in zip(
            after_steps(states).T, map(graph.__getitem__, fold.sums), strict=False
        )
    )


def _write_signals(path: Path, signals: Sequence[Signal]) -> None:
    with path.open("wb") as file:
        for signal in signals:
            np.append(len(signal), signal).astype(np.int64).tofile(file)


def _first_fault(
    circuit: Circuit, name: str, signals: Sequence[Signal], expected: SignalRun, given: Signal
) -> Verdict | None:
    """Compare the harness's rows with the circuit's, and describe the first difference."""
    ends = np.cumsum([0, *map(len, signals)])[expected.recording] + expected.end
    wanted = np.column_stack([ends, expected.answers, expected.features])
    shared = min(given.size, wanted.size)
    wrong = np.flatnonzero(given[:shared] != wanted.ravel()[:shared])
    if not len(wrong) and given.size == wanted.size:
        return None
    row = min(int(wrong[0]) if len(wrong) else shared, wanted.size - 1) // wanted.shape[1]
    at = {"signal": int(expected.recording[row]), "sample": int(expected.end[row])}
    own = given[row * wanted.shape[1] :][: wanted.shape[1]]
    if not len(wrong) or len(own) < wanted.shape[1] or own[0] != wanted[row, 0]:
        return Verdict(
            Finding.COUNTEREXAMPLE, f"{name}_push answers at other samples than the circuit", None, at
        )
    column = np.flatnonzero(own != wanted[row])[-1]  # a wrong feature explains a wrong answer
    feature = column - wanted.shape[1] + len(circuit.box)
    what = "the answer" if feature < 0 else f"the feature {circuit.box.names[feature]!r}"
    method = f"{name}.c gives {own[column]} for {what} where the circuit gives {wanted[row, column]}"
    return Verdict(Finding.COUNTEREXAMPLE, method, None, at)
