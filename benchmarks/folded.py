"""Fold two models that are too large to unroll, simulate them on their test sets, and route them.

    python benchmarks/folded.py forest TABLES [DEVICE]
    python benchmarks/folded.py convcotm MODEL MNIST [DEVICE]

TABLES holds pendigits.tra and pendigits.tes. MODEL holds Tunheim's ie.txt and wclassK.txt, and MNIST is
Keras's mnist.npz. A row arrives a byte at a time. The simulation needs Verilator and a C++ compiler. Times
are CPU seconds, of this process and the tools that it starts.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Labelled, pixels
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

import gatelearn as gl
from gatelearn.report.devices import describe_device

# It reads rows of bytes, and prints each row's answer and its cycles. Nothing stalls.
DRIVER = """#include <cstdio>
#include "Vmodel_stream.h"
int main() {
  Vmodel_stream m;
  auto tick = [&] { m.clk = 0; m.eval(); m.clk = 1; m.eval(); };
  m.rst = 1; tick(); m.rst = 0; m.m_ready = 1; m.eval();
  for (unsigned char row[BYTES]; fread(row, BYTES, 1, stdin);) {
    long cycles = 1;
    for (int sent = 0; !m.m_valid; cycles++) {
      if ((m.s_valid = sent < BYTES)) m.s_data = row[sent];
      sent += m.s_valid && m.s_ready;
      tick();
    }
    printf("%d %ld\\n", m.class_index, cycles);
    tick();
  }
}
"""


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def forest(tables: Path) -> tuple[Any, gl.Box, Labelled]:
    train, test = (np.loadtxt(tables / f"pendigits.{part}", int, delimiter=",") for part in ("tra", "tes"))
    model = RandomForestClassifier(100, random_state=0).fit(train[:, :-1], train[:, -1])
    return model, gl.Box([(0, 100)] * 16), (test[:, :-1], test[:, -1])


def convcotm(folder: Path, mnist: Path) -> tuple[Any, gl.Box, Labelled]:
    includes = np.array(list(map(int, "".join((folder / "ie.txt").read_text().split())))).reshape(128, -1)
    weights = [[int(bits, 2) for bits in (folder / f"wclass{k}.txt").read_text().split()] for k in range(10)]
    model = gl.machine_from_includes(
        includes,
        np.array(weights, np.uint8).view(np.int8).T,
        patch=gl.Patch(10, 10, image=(28, 28)),
        positions_first=True,
        threshold=75,
    )
    images, labels = pixels(mnist, "test")
    return model, gl.Box([(0, 255)] * 28 * 28), (images.reshape(len(images), -1), labels)


def simulate(bundle: Path, rows: NDArray[Any], scratch: Path) -> NDArray[np.int64]:
    """Return the answer and the cycles of each row, from the bundle's Verilog in Verilator."""
    (scratch / "driver.cpp").write_text(DRIVER)
    options = "-Wall --cc --exe --build -O3 --x-assign fast -MAKEFLAGS OPT_FAST=-O2"
    sources = [bundle / "model_stream.v", "driver.cpp", "-CFLAGS", f"-DBYTES={rows.shape[1]}"]
    subprocess.run(
        ["verilator", *options.split(), *sources], cwd=scratch, check=True, stdout=subprocess.DEVNULL
    )
    program = scratch / "obj_dir" / "Vmodel_stream"
    done = subprocess.run([program], input=rows.astype(np.uint8).tobytes(), capture_output=True, check=True)
    return np.array(done.stdout.split(), np.int64).reshape(-1, 2).T


def main(model: Any, box: gl.Box, test: Labelled, device: str | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        bundle, start = Path(scratch) / "bundle", cpu_seconds()
        circuit = gl.compile(model, box, only="hdl", fold=True)
        report = gl.export(circuit, bundle, model, beat_bits=8)
        print(
            f"written and checked in {cpu_seconds() - start:.0f} s: {report['verdict']}; {report['folded']}"
        )
        print(report["links"]["stream"]["method"], flush=True)
        (rows, labels), start = test, cpu_seconds()
        answers, cycles = simulate(bundle, rows, Path(scratch))
        found = circuit.labels[answers]
        print(
            f"simulated in {cpu_seconds() - start:.0f} s: {(found == labels).mean():.2%} of {len(rows):,} "
            f"rows right, {(found != model.predict(rows)).sum()} unlike the model; "
            f"{cycles.mean():,.0f} cycles on average, {cycles.max():,} at most",
            flush=True,
        )
        if device:
            print(describe_device(gl.measure(bundle, device)))


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    load, count = {"forest": (forest, 1), "convcotm": (convcotm, 2)}[name]
    main(*load(*map(Path, arguments[:count])), next(iter(arguments[count:]), None))  # type: ignore[operator]
