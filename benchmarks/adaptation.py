"""Adapts a chip to each HAPT subject's first recording, from raw samples, and scores the later recordings.

DATA holds hapt_train.csv.gz and hapt_test.csv.gz. The chip learns each labelled window once, as it comes. The
firmware also keeps those windows' bits, and then replays them in random order. `settle` ranks settings in the
chip's twin, on folds of the training subjects. `test` makes chips with the command line, and runs their C on
the test subjects, and the Verilog on the first of them. Features and chips that are in OUT are used again.

python benchmarks/adaptation.py DATA OUT settle|test
"""

import copy
import ctypes
import itertools
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from signals import CHANNELS, HOP, SIX_ACTIVITIES, WINDOW, gatelearn
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import gatelearn as gl
from gatelearn.chip import image, sensor, simulation
from gatelearn.chip.bundle import plan_for, saved_encoder
from gatelearn.ir.interpreter import run_stream

RAM, OTHER_RAM = 8000, 450  # bytes; the second is an allowance for the features and the stack
KEPT, REPLAYS = 192, 2000  # windows that the firmware keeps, and examples that it then draws from them
SOURCE, SEEDS, FOLDS = "bank:16", 5, 3
OWN_WEIGHT = 12  # of a subject's own windows, in the reference


class Settings(NamedTuple):
    thresholds: int
    s: float
    T_per_clause: int
    T_growth: int  # from training to the chip


CHOSEN = Settings(4, 2.0, 2, 2)  # the first of `settle`

INIT, RESTART, SAMPLE, LEARN, REPLAY = range(5)
CALL = np.dtype([("samples", "<i4", len(CHANNELS)), ("step", "<i4"), ("label", "<i4")])
FIRMWARE = """#include "sensor_chip.h"
typedef struct { int32_t samples[6], step, label; } call_t;
static sensor_chip_t chip;
static struct { uint8_t row[CHIP_ROW_BYTES], label; } kept[KEPT];
static uint32_t seen, noise;

int32_t entry(const void *given) {
  const call_t *call = given;
  const int32_t *x = call->samples;
  if (call->step == 0) sensor_chip_init(&chip), seen = noise = 0;
  if (call->step == 1) sensor_chip_restart(&chip);
  if (call->step == 2) {
    const chip_encoder_sample sample = {x[0], x[1], x[2], x[3], x[4], x[5]};
    if (sensor_chip_push(&chip, &sample)) return chip.answer;
  }
  if (call->step == 3) {
    sensor_chip_learn(&chip, call->label);
    for (unsigned at = 0; at < CHIP_ROW_BYTES; at++) kept[seen % KEPT].row[at] = chip.row[at];
    kept[seen++ % KEPT].label = call->label;
  }
  if (call->step == 4) {
    noise = noise * 1664525u + 1013904223u;
    const uint32_t at = (noise >> 16) * (seen < KEPT ? seen : KEPT) >> 16;
    chip_learn(&chip.trainer, kept[at].row, kept[at].label);
  }
  return -1;
}
""".replace("KEPT", str(KEPT))
HOST = """void play(const call_t *calls, int32_t *answers, int count) {
  for (int at = 0; at < count; at++) answers[at] = entry(calls + at);
}
void save(uint8_t *saved) { chip_save(&chip.trainer, saved); }
"""


class Recording(NamedTuple):
    samples: np.ndarray
    classes: np.ndarray  # of each window, or -1 unless it lies within one basic activity


def subjects_in(path: Path, labels: list[str]) -> list[list[Recording]]:
    """Returns each subject's recordings, in the order in which they were made."""

    def recording(table: pd.DataFrame) -> Recording:
        codes = table.activity.map({label: at for at, label in enumerate(labels)}).fillna(-1).to_numpy(int)
        windows = np.lib.stride_tricks.sliding_window_view(codes, WINDOW)[::HOP]
        return Recording(table[CHANNELS].to_numpy(int), np.where(np.ptp(windows, axis=1), -1, windows[:, 0]))

    subjects = pd.read_csv(path).groupby("subject")
    return [[recording(table) for _, table in own.groupby("recording")] for _, own in subjects]


def clauses_that_fit(bits: int, classes: int) -> int:
    return (RAM - OTHER_RAM - KEPT * (1 + -(-bits // 8))) // (2 * bits + 4 * classes)


def replay_order(count: int) -> list[int]:
    """Returns the labelled windows that the firmware replays, of so many."""
    held, noise, order = {at % KEPT: at for at in range(count)}, 0, []
    for _ in range(REPLAYS):
        noise = (noise * 1664525 + 1013904223) % 2**32
        order.append(held[(noise >> 16) * len(held) >> 16])
    return order


def labelled_rows(circuit: gl.Circuit, recordings: list[Recording]) -> tuple[np.ndarray, np.ndarray]:
    X = run_stream(circuit.stream, [each.samples for each in recordings]).features
    y = np.concatenate([each.classes for each in recordings])
    return X[y >= 0], y[y >= 0]


def settle(circuit: gl.Circuit, subjects: list[list[Recording]]) -> None:
    parts = [(labelled_rows(circuit, own[:1]), labelled_rows(circuit, own[1:])) for own in subjects]
    errors: dict[Settings, np.ndarray] = {}
    for thresholds, s, factor in itertools.product((3, 4, 5), (1.5, 2.0), (1, 2)):
        clauses = clauses_that_fit(thresholds * len(circuit.box), len(circuit.labels))
        for seed, fold in itertools.product(range(SEEDS), range(FOLDS)):
            others = [rows for at, own in enumerate(parts) if at % FOLDS != fold for rows in own]
            encoder = gl.Booleanizer(thresholds, circuit.box)
            model = gl.CoalescedTsetlinClassifier(clauses, factor * clauses, s, boost=True, encoder=encoder)
            model.set_params(random_state=seed).fit(*map(np.concatenate, zip(*others, strict=True)))
            for growth, ((X, y), (later, truth)) in itertools.product((1, 2), parts[fold::FOLDS]):
                twin = copy.copy(model).set_params(
                    T=growth * model.T, rng=gl.rng.parse(SOURCE), shuffle=False
                )
                wrong = [np.sum(twin.predict(later) != truth)]
                for order in slice(None), replay_order(len(y)):
                    wrong.append(np.sum(twin.partial_fit(X[order], y[order]).predict(later) != truth))
                key = Settings(thresholds, s, factor, growth)
                errors[key] = errors.get(key, 0) + np.array([*wrong, len(truth)])
    for settings, counts in sorted(errors.items(), key=lambda item: item[1][2]):
        print(f"{settings}: {summary(counts)}")


def summary(counts: np.ndarray) -> str:
    before, once, replayed, total = counts
    after = (
        f"{1 - wrong / total:.2%} {when} ({1 - wrong / before:.0%} of the errors removed)"
        for wrong, when in ((once, "after one pass"), (replayed, "after the replay"))
    )
    return f"{1 - before / total:.2%} before, {', '.join(after)}"


def calls_for(recording: Recording, learns: bool) -> np.ndarray:
    """Returns the calls that push a recording's samples, and if it `learns`, name each window's label."""
    calls = np.zeros(1 + len(recording.samples), CALL)
    calls["step"], calls["samples"][1:] = [RESTART] + [SAMPLE] * len(recording.samples), recording.samples
    taught = np.flatnonzero(recording.classes >= 0) if learns else np.zeros(0, int)
    labels = only(LEARN, len(taught))
    labels["label"] = recording.classes[taught]
    return np.insert(calls, 1 + WINDOW + HOP * taught, labels)


def only(step: int, count: int = 1) -> np.ndarray:
    calls = np.zeros(count, CALL)
    calls["step"] = step
    return calls


class Firmware:
    """A chip's C, compiled for this machine."""

    def __init__(self, folder: Path) -> None:
        self.folder, source = folder, folder.with_suffix(".c")
        source.write_text(FIRMWARE + HOST)
        library = folder.resolve().with_suffix(".so")
        command = ["cc", "-O2", "-shared", "-fPIC", "-I", folder, source, *folder.glob("*.c"), "-o", library]
        subprocess.run(command, check=True)
        self.library = ctypes.CDLL(library)

    def play(self, *calls: np.ndarray) -> np.ndarray:
        joined = np.concatenate(calls)
        answers = np.zeros(len(joined), np.int32)
        self.library.play(joined.ctypes, answers.ctypes, len(joined))
        return answers

    def errors(self, recordings: list[Recording]) -> int:
        answers = self.play(*(calls_for(each, learns=False) for each in recordings))
        truth = np.concatenate([each.classes for each in recordings])
        return int(np.sum((answers[answers >= 0] != truth)[truth >= 0]))

    def state(self, size: int) -> gl.CoalescedTsetlinClassifier:
        self.library.save(saved := ctypes.create_string_buffer(size))
        self.folder.with_suffix(".bin").write_bytes(saved.raw)
        return gl.read_chip(self.folder, self.folder.with_suffix(".bin"))


def adapt(firmware: Firmware, subject: list[Recording]) -> list[int]:
    """Returns the errors on the later recordings at each stage, and the windows that count."""
    (first, *later), counts = subject, []
    for calls in only(INIT), calls_for(first, learns=True), only(REPLAY, REPLAYS):
        firmware.play(calls)
        counts.append(firmware.errors(later))
    return [*counts, sum(int(np.sum(each.classes >= 0)) for each in later)]


def check_verilog(firmware: Firmware, first: Recording) -> None:
    """Runs the whole on the samples and the trainer on the replay, and compares their dumps with the C."""
    folder, encoder = firmware.folder, saved_encoder(firmware.folder)
    files, plan = {path.name: path.read_bytes() for path in folder.iterdir()}, plan_for(encoder.machine)
    whole, replay = sensor.SensorScript(plan, encoder), simulation.SimulationScript(plan)
    whole.feed(first.samples, first.classes)
    whole.dump()
    X, y = labelled_rows(encoder.circuit, [first])
    replay.load(whole.twin.automata)
    replay.learn(encoder.bits(X)[order := replay_order(len(y))], y[order])
    replay.dump()
    firmware.play(only(INIT))
    for compiled, script, calls in (
        (sensor.sensor_verilog_runner, whole, calls_for(first, learns=True)),
        (simulation.verilog_runner, replay, only(REPLAY, REPLAYS)),
    ):
        with compiled(plan, files, "verilator") as runner:
            runner.run(bytes(script))
            dumped = gl.read_chip(folder, runner.folder / "dump.hex").automata_
        firmware.play(calls)
        saved = firmware.state(image.saved_bytes(plan)).automata_
        assert np.array_equal(dumped.states, saved.states) and np.array_equal(dumped.weights, saved.weights)
        changed = np.sum(saved.states != plan.automata.states)
        print(f"{runner.name} holds the C's states, of which {changed:,} of {saved.states.size:,} have moved")


def measure_ram(firmware: Firmware, first: Recording) -> None:
    calls = np.concatenate([only(INIT), calls_for(first, learns=True)[:4000], only(REPLAY, 40)])
    sources = {name: (firmware.folder / name).read_bytes() for name in sensor.C_FILES}
    run = gl.run_on("cortex-m0", sources | {"main.c": FIRMWARE.encode()}, calls, "size")
    assert np.array_equal(run.answers, firmware.play(calls))
    sample, example = (run.instructions[calls["step"] == step].mean() for step in (SAMPLE, LEARN))
    print(
        f"Cortex-M0: {run.ram + run.stack:,} B of RAM ({run.stack} of them stack), {run.flash:,} B of flash, "
        f"{sample:,.0f} instructions a sample and {example:,.0f} an example"
    )


def test(train: Path, features: Path, circuit: gl.Circuit, subjects: list[list[Recording]]) -> None:
    clauses = clauses_that_fit(CHOSEN.thresholds * len(circuit.box), len(circuit.labels))
    T, counts = CHOSEN.T_per_clause * clauses, []
    machine = ["--machine", "coalesced", "--boost", "--clauses", clauses, "--thresholds", CHOSEN.thresholds]
    print(f"{len(circuit.box)} features, {clauses} clauses, {CHOSEN}")
    for seed in range(SEEDS):
        model, folder = features.with_name(f"model{seed}.glz"), features.with_name(f"chip{seed}")
        settings = [*machine, "-T", T, "-s", CHOSEN.s, "--seed", seed]
        learning = ["--rng", SOURCE, "-T", CHOSEN.T_growth * T]
        if not (folder / "chip.glz").exists():
            gatelearn("train", train, "--features", features, *settings, "-o", model)
            gatelearn("chip", model, "--features", features, *learning, "-o", folder)
        assert gl.load(model).classes_.tolist() == circuit.labels.tolist()
        firmware = Firmware(folder)
        counts.append([adapt(firmware, subject) for subject in subjects])
        print(f"seed {seed}: {summary(np.sum(counts[-1], axis=0))}", flush=True)
        if seed == 0:
            measure_ram(firmware, subjects[0][0])
            check_verilog(firmware, subjects[0][0])
    for at, own in enumerate(by_subject := np.sum(counts, axis=0), 1):
        print(f"test subject {at} of {len(subjects)}: {summary(own)}")
    print(f"all seeds, {by_subject[:, 3].sum() // SEEDS:,} windows: {summary(by_subject.sum(axis=0))}")
    draws = np.random.default_rng(0).choice(by_subject, (10_000, len(subjects))).sum(axis=1)
    low, high = np.quantile(1 - draws[:, 2] / draws[:, 0], [0.025, 0.975])
    gained = np.sum(by_subject[:, 2] < by_subject[:, 0])
    print(f"{gained} of {len(subjects)} subjects gain; resampling them, {low:.0%} to {high:.0%} is removed")


def reference(circuit: gl.Circuit, trained: list[list[Recording]], subjects: list[list[Recording]]) -> None:
    """Shows what a first recording is worth to a model that is fitted anew, with no budget."""
    X, y = labelled_rows(circuit, [each for own in trained for each in own])
    scaled, counts = StandardScaler().fit(X).transform, np.zeros(3)
    general = LogisticRegression(max_iter=1000).fit(scaled(X), y)
    for first, *later in subjects:
        (own, labels), (rows, truth) = labelled_rows(circuit, [first]), labelled_rows(circuit, later)
        weights = np.repeat([1, OWN_WEIGHT], [len(y), len(labels)])
        refitted = clone(general).fit(scaled(np.vstack([X, own])), np.append(y, labels), weights)
        counts += *(np.sum(each.predict(scaled(rows)) != truth) for each in (general, refitted)), len(truth)
    before, after, total = counts
    print(
        f"logistic regression: {1 - before / total:.2%} before, {1 - after / total:.2%} after "
        f"({1 - after / before:.0%} of the errors removed)"
    )


def main(data: Path, out: Path, job: str) -> None:
    train, features = data / "hapt_train.csv.gz", out / "features"
    if not features.exists():
        gatelearn("build", train, *SIX_ACTIVITIES, "--clauses", 10, "--only", "c", "-o", features)
    circuit = gl.load(features / "circuit.glz")
    trained = subjects_in(train, circuit.labels.tolist())
    if job == "settle":
        settle(circuit, trained)
    else:
        test(
            train,
            features,
            circuit,
            tested := subjects_in(data / "hapt_test.csv.gz", circuit.labels.tolist()),
        )
        reference(circuit, trained, tested)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
