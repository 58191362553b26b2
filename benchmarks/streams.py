"""Runs a signal's Verilog in Verilator, and its C compiled, on all of a table's or folder's windows.

Both must give Python's answers. The bundle is then measured on a Cortex-M0 and an iCE40 UP5K.

python benchmarks/streams.py BUNDLE DATA
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import gatelearn as gl
from gatelearn.api.predict import read_saved
from gatelearn.backends.hdl.syntax import input_ports, output_ports
from gatelearn.ir.signal_runs import run_signals
from gatelearn.report.devices import describe_device
from gatelearn.signals.reading import is_audio, read_clips, table_recordings
from gatelearn.tables.reading import ReadOptions, read_tables
from gatelearn.verification.bundle import open_circuit
from gatelearn.verification.signal import check_stream_c

# Each line of the input is a signal: its length, and then its samples.
DRIVER = """#include <cstdio>
#include "Vtop.h"
int main() {{
  Vtop top;
  top.m_ready = 1;
  auto tick = [&] {{
    top.clk = 0, top.eval();
    const bool taken = top.s_ready;
    if (top.m_valid && !top.rst) printf("%lld\\n", (long long)top.{answer});
    top.clk = 1, top.eval();
    return taken;
  }};
  for (long long length, value; scanf("%lld", &length) == 1;) {{
    top.rst = 1, tick(), top.rst = 0, top.s_valid = 1;
    while (length--) {{
      {reads}
      while (!tick()) {{}}
    }}
    top.s_valid = 0;
    for (int idle = 0; idle < {patience}; idle++) tick();
  }}
}}
"""


def simulated(folder: Path, signals: list[np.ndarray]) -> np.ndarray:
    circuit, style = open_circuit(folder)
    reads = [
        f'if (scanf("%lld", &value) == 1) top.{port.name} = value & {2**port.bits - 1}u;'
        for port in input_ports(circuit.stream.channels)
    ]
    reads += ["top.s_last = length == 0;"] * circuit.stream.is_clip
    patience = len(circuit.stream.stages) + style.pipeline + 4
    driver = DRIVER.format(answer=output_ports(circuit)[0].name, reads="\n".join(reads), patience=patience)
    text = "\n".join(" ".join(map(str, [len(signal), *signal.ravel().tolist()])) for signal in signals)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "driver.cpp").write_text(driver)
        build = ["verilator", "--cc", "--exe", "--build", "-Wall", "--prefix", "Vtop", "driver.cpp"]
        module = folder.resolve() / f"{style.name}_stream.v"
        subprocess.run([*build, module], cwd=scratch, check=True, stdout=subprocess.DEVNULL)
        done = subprocess.run([f"{scratch}/obj_dir/Vtop"], input=text, capture_output=True, text=True)
    return np.array(done.stdout.split(), np.int64)


def main(folder: Path, data: Path) -> None:
    (circuit, layout), style = read_saved(folder), open_circuit(folder)[1]
    if is_audio([data]):
        raw = read_clips([data], layout)[0]
    else:
        raw = table_recordings(read_tables([data], ReadOptions(), layout), layout)
    signals = raw.quantised(circuit.stream.channels).arrays()
    expected = run_signals(circuit, signals).answers % 2**circuit.output_bits

    given = simulated(folder, signals)
    agreeing = (given == expected).sum() if len(given) == len(expected) else 0
    print(f"Verilog: {len(given):,} answers, of which {agreeing:,} are Python's {len(expected):,}")
    source, header = ((folder / f"{style.name}.{suffix}").read_bytes() for suffix in "ch")
    print(f"C: {check_stream_c(circuit, source, header, style, signals)}")
    for device in ("cortex-m0", "up5k"):
        print(describe_device(gl.measure(folder, device)), flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
