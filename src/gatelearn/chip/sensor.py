"""Join a chip to its encoder, and simulate and measure the whole, from raw inputs to learned states.

The glue keeps the last row of bits. Each new row is predicted, and the host may then name its label. A
`SensorScript` holds raw inputs with what the estimator makes of them, and both testbenches play it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.backends.hdl.syntax import input_ports, output_ports, packed
from gatelearn.chip import encoder as encoder_files
from gatelearn.chip import image
from gatelearn.chip.codegen import render
from gatelearn.chip.encoder import ChipEncoder
from gatelearn.chip.plan import DUMP, LEARN, LOAD, PREDICT, ChipPlan, stream_ports
from gatelearn.chip.simulation import EXPECT, GIVE, RESET, SimulationRunner, SimulationScript, verilog_runner
from gatelearn.devices.harness import DoesNotFit, as_structs, must_run
from gatelearn.devices.microcontroller import LEVELS, PARTS, run_on
from gatelearn.eda.tools import c_compiler, workspace
from gatelearn.errors import ProofError
from gatelearn.ir.box import Points
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.interpreter import run_stream
from gatelearn.ir.signal_runs import stress_signals, typical_length
from gatelearn.ir.simulation import port_vectors
from gatelearn.runtime.progress import ProgressCallback
from gatelearn.verification.test_vectors import generate_test_vectors

TOP = "sensor_chip"
VERILOG, HEADER, TESTBENCH, SCRIPT = FILES = f"{TOP}.v", f"{TOP}.h", f"{TOP}_tb.v", "sensor_script.txt"
VERILOG_FILES = VERILOG, encoder_files.VERILOG, "chip.v"
C_FILES = HEADER, encoder_files.HEADER, encoder_files.SOURCE, "chip.h", "chip.c"
MEASURED_FILES = *VERILOG_FILES, *C_FILES, encoder_files.SAVED
MICROCONTROLLERS = tuple(PARTS)

INPUT, ANSWER, TEACH, MEET = range(8, 12)  # steps, numbered after those of a chip's own script
UNLABELLED = -1

_SIGNALS, _ROWS = 4, 24  # made up for a bundle's script
_COMPILE_SECONDS = 300.0
# `call` is 0 to start a recording, 1 for an input, 2 to end a clip, and from 3 on to learn a label.
_ENTRY = """#include "sensor_chip.h"
typedef struct {{ chip_encoder_{kind} given; uint32_t call; }} row;
static sensor_chip_t chip;
static bool started;
int32_t entry(const void *given) {{
  const row *own = given;
  if (!started) sensor_chip_init(&chip);
  started = true;
  if (own->call >= 3) return sensor_chip_learn(&chip, (unsigned)(own->call - 3)) ? -1 : -2;
  if (own->call == 0) sensor_chip_restart(&chip);
  {calls}
  return -1;
}}
"""
_CALLS = {
    "readings": "if (own->call == 1) return (int32_t)sensor_chip_predict(&chip, &own->given);",
    "windows": "if (own->call == 1 && sensor_chip_push(&chip, &own->given)) return (int32_t)chip.answer;",
    "clips": "if (own->call == 1) sensor_chip_push(&chip, &own->given);\n"
    "  if (own->call == 2) return (int32_t)sensor_chip_finish(&chip);",
}


class SensorScript:
    """Raw inputs and the expected responses, built while the machine's twin learns from them.

    Each line has three hexadecimal numbers: a step, the ports' bits or a label, and a value. The Verilog's
    testbench sends the inputs as early as it can, and only waits for the other steps at a `MEET`.
    """

    def __init__(self, plan: ChipPlan, encoder: ChipEncoder) -> None:
        self.plan, self.encoder, self.twin = plan, encoder, SimulationScript(plan)
        self._last = np.zeros((0, 0), np.uint8)  # the row that the glue holds
        self._lines: list[tuple[int, int, int]] = []

    def feed(self, values: Points, labels: NDArray[Any] | None = None) -> NDArray[np.int64]:
        """Send a recording, a clip or rows of `[input, port]` values, and return the answers.

        Each answer is followed by learning its entry of `labels`, unless that is `UNLABELLED`. A recording
        of windows needs a `reset` before the next.
        """
        circuit = self.encoder.circuit
        points, ends = circuit.ports.from_ports(values), np.arange(1, 1 + len(values))
        if circuit.stream:
            points, _, ends = run_stream(circuit.stream, [points])
        inputs = [(INPUT, word, 0) for word in packed(input_ports(circuit.ports), values)]
        if self.encoder.takes == "clips":
            inputs[-1] = INPUT, inputs[-1][1], 1
        labels, answers, sent = np.full(len(ends), UNLABELLED) if labels is None else labels, [], 0
        rows = self.encoder.bits(points) if len(points) else ()
        for row, end, label in zip(rows, ends.tolist(), labels.tolist(), strict=True):
            self._last = row[None]
            answers.append(int(self.twin.predict(self._last)[0]))
            step, data = (ANSWER, 0) if label == UNLABELLED else (TEACH, label)
            self._lines += [*inputs[sent:end], (step, data, answers[-1])]
            if label != UNLABELLED:
                self.twin.learn(self._last, np.array([label]))
            sent = end
        self._lines += [*inputs[sent:], (MEET, 0, 0)]
        return np.array(answers, np.int64)

    def predict_again(self) -> None:
        self._command([(PREDICT, 0, int(self.twin.predict(self._last)[0]))])

    def dump(self) -> None:
        """Compare all that was learned: the Verilog's word by word, and the C's by its checksum."""
        saved = image.as_saved(self.plan, image.words_of(self.plan, self.twin.automata))
        self._command([(DUMP, 0, int.from_bytes(saved[-4:], "little")), *self._image(EXPECT)])

    def load_start(self) -> None:
        """Go back to the model that the chip started with."""
        self.twin.automata = self.plan.automata
        self._command([(LOAD, 0, 0), *self._image(GIVE)])

    def reset(self) -> None:
        """Start a new recording. There is then no row, so a label must change nothing."""
        self._command([(RESET, 0, 0), (LEARN, 0, 0)])

    def __bytes__(self) -> bytes:
        return "".join(f"{step:x} {data:x} {value:x}\n" for step, data, value in self._lines).encode()

    def calls(self) -> list[tuple[int, int, int]]:
        """List the calls of `_ENTRY` that play the script, each with the ports' bits and its result."""
        calls: list[tuple[int, int, int]] = []
        for step, data, value in self._lines:
            if step == INPUT:
                calls += [(1, data, -1), *[(2, 0, -1)] * value]
            if step in (ANSWER, TEACH):
                calls[-1] = *calls[-1][:2], value
            if step in (TEACH, RESET):
                calls.append((3 + data if step == TEACH else 0, 0, -1))
        return calls

    def _command(self, lines: list[tuple[int, int, int]]) -> None:
        self._lines += [*lines, (MEET, 0, 0)]

    def _image(self, step: int) -> list[tuple[int, int, int]]:
        return [(step, 0, word) for word in image.dump_of(self.plan, self.twin.automata).tolist()]


def made_up_inputs(circuit: Circuit) -> list[Points]:
    """Return a few signals of square waves and noise, or a few batches of rows beside the thresholds."""
    if stream := circuit.stream:
        return stress_signals(stream, _SIGNALS * typical_length(stream))[:_SIGNALS]
    rows = np.random.default_rng(0).permutation(port_vectors(circuit.box, generate_test_vectors(circuit)))
    return np.array_split(rows[:_ROWS], _SIGNALS)


def random_sensor_script(plan: ChipPlan, encoder: ChipEncoder, loads: bool = True) -> SensorScript:
    """Make a script that labels most answers at random, and uses every command. It ends with a dump."""
    script, generator, stream = SensorScript(plan, encoder), np.random.default_rng(0), encoder.circuit.stream
    for at, values in enumerate(inputs := made_up_inputs(encoder.circuit)):
        labels = generator.integers(
            plan.classes, size=stream.answers_in(len(values)) if stream else len(values)
        )
        labels[1::3] = UNLABELLED
        script.feed(values, labels)
        if at == 0 and loads:
            script.predict_again()
            script.dump()
            script.load_start()
        if at < len(inputs) - 1 and not (at and encoder.takes == "clips"):  # a clip's end starts the next
            script.reset()
    script.dump()
    return script


def sensor_ports(plan: ChipPlan, circuit: Circuit) -> list[tuple[str, int, bool]]:
    """List the ports of the whole, as `stream_ports` does those of the chip alone."""
    last = [("x_last", 1, True)] * bool(circuit.stream and circuit.stream.is_clip)
    raw = [(port.name, port.bits, True) for port in input_ports(circuit.ports)]
    return [("x_valid", 1, True), ("x_ready", 1, False), *last, *raw, *_kept_ports(plan)]


def _kept_ports(plan: ChipPlan) -> list[tuple[str, int, bool]]:
    return [port for port in stream_ports(plan) if port[0] != "s_features"]


def sensor_context(plan: ChipPlan, encoder: ChipEncoder) -> dict[str, Any]:
    """Return the variables that the glue's templates use, besides those of `render`."""
    circuit = encoder.circuit
    return {
        "takes": encoder.takes,
        "stream": circuit.stream,
        "channels": list(zip(input_ports(circuit.ports), circuit.ports, strict=True)),
        "row_bytes": output_ports(circuit),
        "item": {"readings": "row", "windows": "window", "clips": "clip"}[encoder.takes],
        "others": _kept_ports(plan),
    }


def write_sensor(plan: ChipPlan, encoder: ChipEncoder, datasheet: bytes) -> dict[str, bytes]:
    """Return the files that raw inputs add to a chip's bundle, and its `datasheet` with their section."""
    context = sensor_context(plan, encoder)
    return {
        **encoder.files(),
        **{name: render(name, plan, **context) for name in (VERILOG, HEADER, TESTBENCH)},
        SCRIPT: bytes(random_sensor_script(plan, encoder)),
        "chip.md": datasheet + render(f"{TOP}.md", plan, **context),
    }


def check_sensor(
    plan: ChipPlan,
    encoder: ChipEncoder,
    files: Mapping[str, bytes],
    simulator: str,
    announce: ProgressCallback,
) -> dict[str, Any]:
    """Prove the encoder and simulate the whole, as written. Return the report's entry, or raise."""
    announce("proving the encoder")
    verdicts, script = encoder.check(files), files[SCRIPT]
    announce("checking the whole, from raw inputs")
    with sensor_c_runner(plan, encoder, files) as runner:
        runner.run(script)
    with sensor_verilog_runner(plan, files, simulator) as runner:
        runner.run(script)
    steps = Counter(int(line.split()[0], 16) for line in script.splitlines())
    stream = encoder.circuit.stream
    return {
        "takes": encoder.takes,
        "ports": [port.name for port in input_ports(encoder.circuit.ports)],
        **({"window": stream.window, "hop": stream.hop} if stream and stream.window else {}),
        "links": {name: verdict.record() for name, verdict in verdicts.items()},
        "inputs": steps[INPUT],
        "examples": steps[TEACH],
    }


def whole_verilog(files: Mapping[str, bytes]) -> bytes:
    return b"\n".join(files[name] for name in VERILOG_FILES)


@contextmanager
def sensor_verilog_runner(
    plan: ChipPlan, files: Mapping[str, bytes], simulator: str
) -> Iterator[SimulationRunner]:
    """Compile the three modules with their testbench."""
    sources = {"chip.v": whole_verilog(files), "chip_tb.v": files[TESTBENCH]}
    with verilog_runner(plan, sources, simulator) as runner:
        yield replace(runner, name=VERILOG, command=[*runner.command, "+script=script.txt"])


@contextmanager
def sensor_c_runner(
    plan: ChipPlan, encoder: ChipEncoder, files: Mapping[str, bytes]
) -> Iterator[SimulationRunner]:
    """Compile the C of the whole with its testbench."""
    sources = {name: files[name] for name in C_FILES}
    sources["main.c"] = render(f"{TOP}_tb.c", plan, **sensor_context(plan, encoder))
    command = [*c_compiler(), "-std=c99", "-o", "main.exe", *(name for name in sources if name[-1] == "c")]
    with workspace(sources) as folder:
        must_run(command, folder, f"{command[0]} did not compile {HEADER}", _COMPILE_SECONDS)
        yield SimulationRunner(HEADER, [str(folder / "main.exe")], folder)


def measure_made_up(
    plan: ChipPlan, encoder: ChipEncoder, files: Mapping[str, bytes], device: str, cc: str | None = None
) -> dict[str, Any]:
    """Return the figures on a microcontroller for made-up inputs and labels, or say that it does not fit."""
    try:
        return measure_on_microcontroller(random_sensor_script(plan, encoder, loads=False), files, device, cc)
    except DoesNotFit as error:
        return error.record


def measure_on_microcontroller(
    script: SensorScript, files: Mapping[str, bytes], device: str, cc: str | None = None
) -> dict[str, Any]:
    """Play a script's inputs and labels on a simulated microcontroller, and check each answer.

    The figures cover `init`, `restart`, `learn` and the calls that take inputs, with one `sensor_chip_t`.
    """
    box, takes, is_padded = script.encoder.circuit.ports, script.encoder.takes, device != "avr"
    calls, words, expected = zip((0, 0, -1), *script.calls(), strict=True)
    values = np.array([[word >> port.low & 2**port.bits - 1 for port in input_ports(box)] for word in words])
    bits = box.each("wire.bits")
    given = as_structs(box, values - (values >> bits - 1 << bits) * box.each("wire.signed"), is_padded)
    rows = np.zeros(len(calls), np.dtype([("given", given.dtype), ("call", "<u4")], align=is_padded))
    rows["given"], rows["call"] = given, calls

    entry = _ENTRY.format(kind="input" if takes == "readings" else "sample", calls=_CALLS[takes])
    sources = {name: files[name] for name in C_FILES} | {"gatelearn-entry.c": entry.encode()}
    run = run_on(device, sources, rows, "size", cc)
    if run.answers.tolist() != list(expected):
        raise ProofError(f"the C on {device} gives other answers than the estimator; make the chip again")
    kinds = {"input": np.isin(calls, (1, 2)) & (run.answers < 0), "answer": run.answers >= 0}
    kinds["example"] = rows["call"] >= 3
    return {
        "part": PARTS[device],
        "fits": True,
        "flags": LEVELS["size"],
        "flash": run.flash,
        "ram": run.ram,
        "stack": run.stack,
        "instructions_per": {
            name: {"mean": round(float(own.mean()), 1), "worst": int(own.max())}
            for name, chosen in kinds.items()
            if len(own := run.instructions[chosen])
        },
    }
