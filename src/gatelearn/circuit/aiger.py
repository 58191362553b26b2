"""Binary AIGER, without latches: how netlists reach ABC, come from Yosys, and are saved."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gatelearn.circuit.netlist import Netlist

_SHIFTS = 7 * np.arange(5)  # a number is written 7 bits to a byte, whose top bit says that more follow


def write_aiger(netlist: Netlist, input_names: Sequence[str] = (), output_names: Sequence[str] = ()) -> bytes:
    header = f"aig {netlist.n_signals - 1} {netlist.n_inputs} 0 {len(netlist.outputs)} {netlist.gates}\n"
    outputs = "".join(f"{literal}\n" for literal in netlist.outputs.tolist())
    larger, smaller = netlist.fanins.max(axis=1), netlist.fanins.min(axis=1)
    deltas = np.column_stack([_gate_literals(netlist.n_inputs, netlist.gates) - larger, larger - smaller])
    rests = deltas.reshape(-1, 1) >> _SHIFTS
    body = ((rests & 127) | ((rests > 127) << 7))[(rests > 0) | (_SHIFTS == 0)].astype(np.uint8)
    symbols = [f"i{index} {name}\n" for index, name in enumerate(input_names)]
    symbols += [f"o{index} {name}\n" for index, name in enumerate(output_names)]
    return (header + outputs).encode() + body.tobytes() + "".join(symbols).encode()


def read_aiger(content: bytes) -> Netlist:
    """Raises ValueError for anything but a whole combinational netlist."""
    return read_named_aiger(content)[0]


def read_named_aiger(content: bytes) -> tuple[Netlist, dict[str, str]]:
    """The netlist, and the names of those ports that have one, under keys such as `i0` and `o3`."""
    header = re.match(rb"aig (\d{1,9}) (\d{1,9}) 0 (\d{1,9}) (\d{1,9})(?: 0){0,4}\n", content)
    if not header:
        raise ValueError("expected binary AIGER without latches")
    last_signal, n_inputs, n_outputs, n_gates = map(int, header.groups())
    *lines, rest = content[header.end() :].split(b"\n", n_outputs)
    body = np.frombuffer(rest, np.uint8)
    ends = np.flatnonzero(body < 128)[: 2 * n_gates] + 1
    if last_signal != n_inputs + n_gates or len(lines) < n_outputs or len(ends) < 2 * n_gates:
        raise ValueError("the AIGER data is cut off, or its header is wrong")
    lengths = np.diff(ends, prepend=0)
    if (lengths > len(_SHIFTS)).any() or not all(line.isdigit() and int(line) < 2**31 for line in lines):
        raise ValueError("the AIGER data holds a literal that is out of range")
    deltas = np.zeros(2 * n_gates, np.int64)
    for place, shift in enumerate(_SHIFTS):
        longer = lengths > place
        deltas[longer] |= (body[(ends - lengths)[longer] + place] & 127).astype(np.int64) << shift
    fanins = _gate_literals(n_inputs, n_gates)[:, None] - np.cumsum(deltas.reshape(-1, 2), axis=1)
    outputs = np.array(list(map(int, lines)), np.int32)
    symbols = ("\n" + rest[ends.max(initial=0) :].decode(errors="replace")).split("\nc\n")[0]
    names = dict(re.findall(r"^([io]\d+) (.*)$", symbols, re.MULTILINE))
    return Netlist(n_inputs, np.maximum(fanins, -1).astype(np.int32), outputs), names


def _gate_literals(n_inputs: int, n_gates: int) -> NDArray[np.int64]:
    return 2 * (1 + n_inputs + np.arange(n_gates, dtype=np.int64))
