"""Builds streams for HAPT and the spoken digits with the command line, and measures them on a Cortex-M0.

DATA holds hapt_train.csv.gz, hapt_test.csv.gz and fsdd.tar.xz. The bundles stay in OUT, where `streams.py`
can simulate the Verilog of `six`. `peer` builds emlearn's forest on the usual window statistics, and then a
stream in half of its flash, RAM and instructions. `tenfold` builds on the training recordings, once and ten
times over.

python benchmarks/signals.py DATA OUT [six accelerometer twelve digits peer tenfold]
"""

import ctypes
import json
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from peers import EMLEARN, peer_python

from gatelearn.devices.microcontroller import run_on

WINDOW, HOP = 128, 64
CHANNELS = ["ax", "ay", "az", "gx", "gy", "gz"]
TRANSITIONS = ["stand_to_sit", "sit_to_stand", "sit_to_lie", "lie_to_sit", "stand_to_lie", "lie_to_stand"]
WINDOWS = ["--window", WINDOW, "--hop", HOP, "--group", "subject", "--recording", "recording"]
SIX_ACTIVITIES = [*WINDOWS, *(f"--missing={name}" for name in TRANSITIONS)]
C_ONLY = ["--only", "c"]


def budget(flash: int, ram: int, instructions: int) -> list[Any]:
    return ["--max-flash", flash, "--max-ram", ram, "--max-instructions", instructions]


def gatelearn(*arguments: Any) -> tuple[dict[str, Any], str]:
    """Returns a command's JSON, and its time and memory in words."""
    start, command = time.time(), [sys.executable, "-m", "gatelearn", *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    seconds = usage.ru_utime + usage.ru_stime
    return json.loads(
        output
    ), f"{time.time() - start:.0f} s, {seconds:.0f} CPU s, {usage.ru_maxrss / 2**20:.2f} GB"


def build(bundle: Path, *arguments: Any) -> None:
    report, took = gatelearn("build", *arguments, "-o", bundle, "--new-interface")
    size, _ = gatelearn("measure", bundle, "--on", "cortex-m0")
    print(
        f"{bundle.name}: {report['accuracy']:.1%} ({report['balanced_accuracy']:.1%} balanced) in "
        f"{size['flash']:,} B of flash, {size['ram'] + size['stack']:,} B of RAM and "
        f"{size['instructions_per_sample']:.0f} instructions a sample; {report['model']['kind']}; {took}",
        flush=True,
    )


def windows_of(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the windows that lie within one basic activity, with their activities and subjects."""
    found = []
    for _, recording in pd.read_csv(path).groupby("recording"):
        samples, labels = recording[CHANNELS].to_numpy(np.int16), recording.activity.fillna("").to_numpy(str)
        for start in range(0, len(samples) - WINDOW + 1, HOP):
            own = labels[start : start + WINDOW]
            if own[0] not in ("", *TRANSITIONS) and (own == own[0]).all():
                found.append((samples[start : start + WINDOW], own[0], recording.subject.iloc[0]))
    return tuple(map(np.array, zip(*found, strict=True)))


def peer(train: Path, test: Path, folder: Path) -> list[int]:
    """Returns the least flash, RAM and instructions a sample among emlearn's forms of its forest."""
    folder.mkdir(parents=True, exist_ok=True)
    windows, labels, subjects = windows_of(train)
    names, classes = np.unique(labels, return_inverse=True)
    np.savez(folder / "windows.npz", windows=windows, classes=classes, groups=subjects, hop=HOP)
    subprocess.run([peer_python(EMLEARN), Path(__file__).with_name("signals_peer.py"), folder], check=True)

    windows, labels, _ = windows_of(test)
    headers, sizes = {path.name: path.read_bytes() for path in folder.glob("*.h")}, []
    for form in ("inline", "loadable"):
        source, library = folder / f"{form}.c", folder.resolve() / f"{form}.so"
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", "-I", folder, source, "-o", library, "-lm"], check=True
        )
        entry = ctypes.CDLL(library).entry
        answers = [[entry(sample.tobytes()) for sample in window][-1] for window in windows]

        some = slice(None, None, len(windows) // 16)
        run = run_on(
            "cortex-m0", {**headers, "main.c": source.read_bytes()}, np.vstack(windows[some]), "size"
        )
        assert run.answers[WINDOW - 1 :: WINDOW].tolist() == answers[some]
        sizes.append([run.flash, run.ram + run.stack, run.instructions[WINDOW:].mean()])
        print(
            f"emlearn {form}: {np.mean(names[answers] == labels):.1%} in {sizes[-1][0]:,} B of flash, "
            f"{sizes[-1][1]:,} B of RAM and {sizes[-1][2]:.0f} instructions a sample",
            flush=True,
        )
    return np.min(sizes, axis=0).astype(int).tolist()


def repeated(train: Path, path: Path, times: int) -> Path:
    """Writes the recordings so many times over, each time as new ones, with a count of noise."""
    table, generator = pd.read_csv(train), np.random.default_rng(0)
    for turn in range(times):
        copy = table.assign(recording=table.recording + 100 * turn)
        copy[CHANNELS] += generator.integers(-1, 2, (len(table), len(CHANNELS)))
        copy.to_csv(path, index=False, header=not turn, mode="a" if turn else "w")
    return path


def main(data: Path, out: Path, cases: list[str]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    train, test, small = data / "hapt_train.csv.gz", data / "hapt_test.csv.gz", budget(2048, 512, 300)
    hapt = [train, "--test", test]
    if "six" in cases:
        build(out / "six", *hapt, *SIX_ACTIVITIES, *small)
    if "accelerometer" in cases:
        ignored = [f"--ignore={name}" for name in CHANNELS[3:]]
        build(out / "accelerometer", *hapt, *SIX_ACTIVITIES, *ignored, *small, *C_ONLY)
    if "twelve" in cases:
        build(out / "twelve", *hapt, *WINDOWS, *small, *C_ONLY)
    if "digits" in cases:
        with tarfile.open(data / "fsdd.tar.xz") as archive:
            archive.extractall(out, filter="data")
        build(
            out / "digits", out / "fsdd/train", "--test", out / "fsdd/test", *budget(4096, 1024, 250), *C_ONLY
        )
    if "peer" in cases:
        halves = [size // 2 for size in peer(train, test, out / "emlearn")]
        build(out / "half_of_emlearn", *hapt, *SIX_ACTIVITIES, *budget(*halves), *C_ONLY)
    for times in (1, 10) if "tenfold" in cases else ():
        table = repeated(train, out / "repeated.csv", times)
        _, took = gatelearn("build", table, *SIX_ACTIVITIES, *small, *C_ONLY, "-o", out / f"times{times}")
        print(f"the samples {times} times over: {took}", flush=True)
        table.unlink()


if __name__ == "__main__":
    all_cases = ["six", "accelerometer", "twelve", "digits", "peer", "tenfold"]
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or all_cases)
