"""Simulate a chip's Verilog and C against the estimator, and count its cycles and toggles.

A `SimulationScript` holds stimuli and expected responses, which come from the estimator's hardware-exact
training. A `SimulationRunner` is a compiled testbench that runs such scripts: Icarus or Verilator for the
Verilog, and a native program for the C. Switching activity is counted in the VCD waveforms.
"""

import math
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.chip.codegen import render
from gatelearn.chip.image import dump_of
from gatelearn.chip.plan import DUMP, LEARN, LOAD, PREDICT, ChipPlan
from gatelearn.devices.harness import must_run
from gatelearn.eda.tools import c_compiler, run, workspace
from gatelearn.errors import ProofError, ToolError
from gatelearn.runtime.arrays import pack_words
from gatelearn.tsetlin.automata import Automata
from gatelearn.tsetlin.exact.training import train_exact

_SECONDS = 3600.0
_MAX_FOR_ICARUS = 2**12  # automata; beyond them, compiling with Verilator pays
_MAX_LANES_FOR_ICARUS = 8  # it is slow on the XOR networks that give each lane its numbers
_BUILDS = {
    "iverilog": ("iverilog -o sim chip_tb.v chip.v", "vvp -n sim"),
    "verilator": (
        "verilator --cc --exe --build -Wno-fatal -Wno-lint -Wno-style -DEXTERNAL_CLOCK --top-module chip_tb "
        "-MAKEFLAGS OPT_FAST=-O1 -MAKEFLAGS OPT_GLOBAL=-O1 chip_tb.v chip.v clock.cpp",
        "obj_dir/Vchip_tb",
    ),
}

GIVE, EXPECT, RESET, INTERRUPT = range(4, 8)  # a script's steps, numbered after the chip's opcodes
_MAX_WORDS = 20_000  # dumped by a bundle's script in all, though it always dumps at least twice

# Waveforms are slow to write, so toggles are counted on few examples: the automata are summed over them.
_MAX_EXAMPLES, _MAX_AUTOMATA = 50, 2**19
_UNCOUNTED = re.compile(r"^(clk|rst)$|\[")


class SimulationScript:
    """A list of stimuli and expected responses, built while a reference machine trains on them.

    Each line has three hexadecimal numbers: a step, input bits, and a label or a word. `automata` is the
    state that the chip must have after the last line. Examples are given as `bits[example, input bit]`.
    """

    def __init__(self, plan: ChipPlan) -> None:
        self.plan, self.automata = plan, plan.automata
        self.examples = 0
        self._lines: list[str] = []

    def learn(self, bits: NDArray[Any], classes: NDArray[Any]) -> None:
        source, targets = self.plan.prng.source, np.asarray(classes, np.intp)
        self.automata = train_exact(source, self.automata, pack_words(bits != 0), targets, 1, shuffle=False)
        self.examples += len(bits)
        self._add_examples(LEARN, bits, classes)

    def predict(self, bits: NDArray[Any]) -> NDArray[Any]:
        clauses = self.automata.clauses
        answers = clauses.answers(clauses.votes(pack_words(bits != 0)))
        self._add_examples(PREDICT, bits, answers)
        return answers

    def dump(self) -> None:
        self._add_image(DUMP, EXPECT)

    def load(self, automata: Automata) -> None:
        self.automata = automata
        self._add_image(LOAD, GIVE)

    def reset(self) -> None:
        """Reset the chip while it is idle, which must lose nothing."""
        self._lines.append(f"{RESET} 0 0\n")

    def interrupt(self, bits: NDArray[Any], label: int, cycles: int) -> None:
        """Reset the chip in the middle of an example, and load it as it was before."""
        self._add_examples(LEARN, bits[None], np.array([label]))
        self._lines.append(f"{INTERRUPT} 0 {cycles:x}\n")
        self.load(self.automata)

    def __bytes__(self) -> bytes:
        return "".join(self._lines).encode()

    def _add_examples(self, step: int, bits: NDArray[Any], values: NDArray[Any]) -> None:
        rows = np.packbits(bits != 0, axis=1, bitorder="little")[:, ::-1]
        pairs = zip(rows, values.tolist(), strict=True)
        self._lines += [f"{step} {row.tobytes().hex()} {value:x}\n" for row, value in pairs]

    def _add_image(self, command: int, step: int) -> None:
        words = dump_of(self.plan, self.automata).tolist()
        self._lines += [f"{command} 0 0\n", *(f"{step} 0 {word:x}\n" for word in words)]


def random_script(
    plan: ChipPlan, examples: int, seed: int = 0, max_words: int = _MAX_WORDS
) -> SimulationScript:
    """Make a script that trains, predicts, dumps, and resets the chip both idle and busy.

    It dumps the state after every example, or as often as `max_words` allows.
    """
    script, generator = SimulationScript(plan), np.random.default_rng(seed)
    dumps = min(examples, max(2, max_words // plan.automata.states.size))
    for part, indices in enumerate(np.array_split(np.arange(examples), dumps)):
        bits = clause_test_vectors(script.automata, len(indices) + 1, generator)
        labels = generator.integers(plan.classes, size=len(bits))
        script.learn(bits[1:], labels[1:])
        script.predict(bits)
        if part == dumps // 3:
            script.reset()
        script.dump()
        if part == (dumps - 1) // 2:
            script.interrupt(bits[0], labels[0], int(generator.integers(3 if plan.parallel else 80)))
    return script


def clause_test_vectors(automata: Automata, count: int, generator: np.random.Generator) -> NDArray[np.bool_]:
    """Make `count` rows that each satisfy one clause, as a long clause never fires on a random row.

    With a patch, the clause's window is laid on a random image, at a position that it allows if there is one.
    """
    states = automata.states.reshape(-1, 2, automata.states.shape[3])
    includes = states[generator.integers(len(states), size=count)] >= 0
    rows = (generator.random(includes[:, 0].shape) < 0.5) & ~includes[:, 1] | includes[:, 0]
    if not (patch := automata.design.patch):
        return rows
    codes, (plain, negated) = patch.positions(), includes[..., patch.window_bits :].swapaxes(0, 1)
    forbidden = plain @ ~codes.T | negated @ codes.T
    corners = patch.corners().ravel()[np.argmin(forbidden + generator.random(forbidden.shape), axis=1)]
    images = generator.random((count, math.prod(patch.image))) < generator.random((count, 1))
    np.put_along_axis(images, corners[:, None] + patch.offsets(), rows[:, : patch.window_bits], axis=1)
    return images


@dataclass(frozen=True)
class SimulationRunner:
    """A compiled testbench for the file `name`, which `command` runs in `folder`."""

    name: str
    command: Sequence[str]
    folder: Path

    def run(self, script: bytes, *options: str) -> dict[str, int]:
        """Run a script and return the counts that the testbench prints, or raise `ProofError`."""
        (self.folder / "script.txt").write_bytes(script)
        outcome = run([*self.command, *options], self.folder, _SECONDS)
        verdict = re.search("^(PASS|FAIL).*", outcome.log, re.MULTILINE)
        result = verdict[0] if verdict else outcome.error_line
        counts = {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", result)}
        if outcome.status != 0 or not result.startswith("PASS") or counts["lines"] != script.count(b"\n"):
            raise ProofError(f"{self.name} does not match the estimator: {result}")
        return counts


def find_simulator(plan: ChipPlan) -> str:
    """Choose Icarus for a small chip and Verilator for a large or wide one, or whichever is installed."""
    small = plan.automata.states.size <= _MAX_FOR_ICARUS // (32 if plan.parallel else 1)
    small &= plan.parallel or int(plan.lanes) <= _MAX_LANES_FOR_ICARUS
    if found := next(filter(shutil.which, sorted(_BUILDS, reverse=not small)), None):
        return found
    raise ToolError("expected iverilog or verilator to check the chip, found neither; install one of them")


@contextmanager
def verilog_runner(
    plan: ChipPlan, files: Mapping[str, bytes], simulator: str, waves: bool = False
) -> Iterator[SimulationRunner]:
    """Compile `chip.v` with its testbench. Verilator can write waveforms only if `waves` is set."""
    build, command_line = (command.split() for command in _BUILDS[simulator])
    build += ["--trace", "--trace-underscore", "--trace-max-width", str(2**30)] * (
        waves and simulator == "verilator"
    )
    with _compiled("chip.v", {**files, "clock.cpp": render("clock.cpp", plan)}, build) as folder:
        yield SimulationRunner(
            "chip.v", command_line if len(command_line) > 1 else [str(folder / command_line[0])], folder
        )


@contextmanager
def c_runner(plan: ChipPlan, files: Mapping[str, bytes]) -> Iterator[SimulationRunner]:
    """Compile `chip.c` with its testbench."""
    build = [*c_compiler(), "-std=c99", "-o", "chip_tb.exe", "chip_tb.c", "chip.c"]
    with _compiled("chip.c", {**files, "chip_tb.c": render("chip_tb.c", plan)}, build) as folder:
        yield SimulationRunner("chip.c", [str(folder / "chip_tb.exe")], folder)


@contextmanager
def _compiled(name: str, files: Mapping[str, bytes], command: Sequence[str]) -> Iterator[Path]:
    with workspace(files) as folder:
        must_run(command, folder, f"{command[0]} did not compile {name}", _SECONDS)
        yield folder


def measure_activity(plan: ChipPlan, files: Mapping[str, bytes]) -> dict[str, Any]:
    """Count cycles and toggles per example, in prediction and in training, with no stream stalled.

    Each example satisfies a clause, and has the label that the model predicts for it.
    """
    count = min(_MAX_EXAMPLES, max(1, _MAX_AUTOMATA // plan.automata.states.size))
    bits = clause_test_vectors(plan.automata, count, np.random.default_rng(0))
    predicting, learning = SimulationScript(plan), SimulationScript(plan)
    learning.learn(bits, predicting.predict(bits))
    toggles, simulator = {}, find_simulator(plan)
    with verilog_runner(plan, files, simulator, waves=True) as runner:
        for name, script in (("predicting", predicting), ("learning", learning)):
            counts = runner.run(bytes(script), "+steady", "+waves")
            with (runner.folder / "chip.vcd").open() as waves:
                found = count_toggles(waves)
            toggles[name] = {"chip": round(found.total() / count, 1), "source": round(found[True] / count, 1)}
    cycles = {"mean": round(counts["cycles"] / count, 1), "worst": counts["worst"]}
    return {"simulator": simulator, "examples": count, "cycles": cycles, "toggles": toggles}


def count_toggles(waves: Iterable[str]) -> Counter[bool]:
    """Count the bit toggles in the lines of a VCD file: the PRNG's under True, the rest under False.

    A net counts once, in the outermost module that has it. The clock and the cells of memories do not count.
    """
    lines, scopes, nets = iter(waves), list[str](), dict[str, bool]()
    for words in map(str.split, lines):
        if words[:1] == ["$scope"]:
            scopes.append(words[2] if words[1] == "module" else "")
        elif words[:1] == ["$upscope"]:
            scopes.pop()
        elif words[:1] == ["$var"] and "dut" in scopes and scopes[-1] and not _UNCOUNTED.search(words[4]):
            nets.setdefault(words[3], "source" in scopes)
        elif words[:1] == ["$enddefinitions"]:
            break
    toggles, values = Counter[bool](), dict[str, int]()
    for line in lines:
        digits, net = line[1:].split() if line[:1] == "b" else (line[:1], line[1:].strip())
        if net in nets and digits.isdigit():
            value = int(digits, 2)
            toggles[nets[net]] += (value ^ values.get(net, value)).bit_count()
            values[net] = value
    return toggles
