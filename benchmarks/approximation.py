"""Compile two models of the dry beans with `approximate=0.01`, and count their six-input LUTs.

    python benchmarks/approximation.py MODELS [NAME ...]

MODELS holds the files named below, beans_train.csv.gz and beans_test.csv.gz. The training rows are `data`,
and the test rows are only scored. The written Verilog, argmax included, is mapped by the flow with which the
peers were counted.
"""

import gzip
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import xgboost

import gatelearn as gl
from gatelearn.eda.tools import written_by_yosys

SHARE, BYTES = 0.01, gl.Box([(0, 255)] * 16)
# The best peer on each model, and its LUTs.
MODELS = {"beans_xgboost.json.gz": ("TreeLUT", 2466), "beans_float.onnx": ("da4ml", 3311)}
FLOW = (
    "read_verilog model.v; scratchpad -set abc9.script +&st;&dch;&if,-W,300 ; "
    "synth_xilinx -flatten -noiopad -noclkbuf -nodsp -nosrl -nowidelut -top model; tee -o cells.txt stat"
)


def table(file: Path) -> tuple[Any, Any]:
    cells = np.loadtxt(file, np.float32, delimiter=",", skiprows=1)
    return cells[:, :-1], cells[:, -1]


def approximated(file: Path, rows: Any) -> gl.Circuit:
    if file.suffix == ".onnx":
        return gl.compile(onnx.load(file), BYTES, data=rows, onnx_output="scores", approximate=SHARE)
    booster = xgboost.Booster(model_file=bytearray(gzip.decompress(file.read_bytes())))
    return gl.compile(booster, BYTES, data=rows, approximate=SHARE)


def luts(circuit: gl.Circuit) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        gl.export(circuit, folder := Path(scratch) / "bundle", only="hdl")
        files = {"model.v": (folder / "model.v").read_bytes()}
    cells = written_by_yosys(FLOW, files, "cells.txt", "map the Verilog").decode()
    return sum(map(int, re.findall(r"(\d+) +LUT\d", cells)))


def main(folder: Path, names: list[str]) -> None:
    (rows, _), (test, labels) = (table(folder / f"beans_{part}.csv.gz") for part in ("train", "test"))
    for name in names or MODELS:
        start, (peer, peer_luts) = time.process_time(), MODELS[name]
        circuit = approximated(folder / name, rows)
        seconds, record, count = time.process_time() - start, circuit.facts["approximation"], luts(circuit)
        print(
            f"{name}: {record['model']}; {count:,} LUTs, {count / peer_luts:.2f} of {peer}'s; "
            f"{circuit.gates:,} gates; {record['changed']} of {record['rows']:,} confirming rows changed; "
            f"{(circuit.predict(test) == labels).mean():.2%} right on the test rows; {seconds:.0f} CPU s"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
