"""Write `NAME_stream`, the circuit behind a valid/ready handshake, and its testbenches.

`pipelining` cuts the logic into stages, and `signal` writes the module that takes a signal's samples.
`Interface` lists the ports of this module or of a bus wrapper, for all that connects to them.
"""

from typing import NamedTuple

from gatelearn.backends import Style
from gatelearn.backends.hdl import signal
from gatelearn.backends.hdl.pipelining import Pipeline, is_registered, is_streamed
from gatelearn.backends.hdl.syntax import VERILOG, VHDL, HdlPort, input_ports, output_ports, render_with_ports
from gatelearn.errors import InputError
from gatelearn.ir.circuit import Circuit

_MAX_BEATS = 4096  # in a testbench, unless that is under two rows


class Interface(NamedTuple):
    """The name and the ports of a clocked module."""

    module: str
    clock: str
    inputs: list[HdlPort]  # without the clock
    outputs: list[HdlPort]


def plain_ports(**widths: int) -> list[HdlPort]:
    """List unsigned ports of these names and widths."""
    return [HdlPort(name, bits, False, "") for name, bits in widths.items()]


def data_ports(circuit: Circuit, style: Style) -> list[HdlPort]:
    """List the ports that carry a row, a beat or a sample into the stream."""
    return plain_ports(s_data=style.beat_bits) if style.beat_bits else input_ports(circuit.ports)


def stream_interface(circuit: Circuit, style: Style) -> Interface:
    last = plain_ports(s_last=1) if circuit.stream and circuit.stream.is_clip else []
    return Interface(
        f"{style.name}_stream",
        "clk",
        [*plain_ports(rst=1, s_valid=1, m_ready=1), *data_ports(circuit, style), *last],
        [*plain_ports(s_ready=1, m_valid=1), *output_ports(circuit)],
    )


def file_names(style: Style) -> list[str]:
    """List the files that `write` returns. Refuse a clock that no device is named for."""
    if style.clock and not style.fpga:
        raise InputError("expected --on with --clock, to name the FPGA whose delays count, such as --on ecp5")
    if style.stages and not is_registered(style):
        raise InputError("expected `stages` only with `clock`, and without `pipeline`; drop it")
    suffixes = [".v", ".vhd"][: 1 + style.vhdl] if is_streamed(style) else []
    return [style.name + form + suffix for suffix in suffixes for form in ("_stream", "_stream_tb")]


def write(circuit: Circuit, style: Style, rows: list[tuple[int, int]]) -> dict[str, bytes]:
    """Return the files by name. The testbenches take `rows` of packed inputs and their packed outputs."""
    if not (names := file_names(style)):
        return {}
    texts = [write_module(circuit, style), _write_testbench(circuit, style, rows, ".v")]
    if style.vhdl:
        texts += [write_module(circuit, style, ".vhd"), _write_testbench(circuit, style, rows, ".vhd")]
    return {name: text.encode() for name, text in zip(names, texts, strict=True)}


def write_module(circuit: Circuit, style: Style, suffix: str = ".v") -> str:
    """Write the stream module in the language of that file suffix."""
    if circuit.stream:
        return signal.write_module(circuit, style)
    pipeline, dialect = Pipeline.of(circuit, style), VERILOG if suffix == ".v" else VHDL
    return render_with_ports(
        f"model_stream{suffix}",
        circuit,
        style,
        stream=pipeline,
        stages=list(pipeline.statements(dialect)) if pipeline.netlists else pipeline.expressions(dialect),
        registered=is_registered(style),
        data=data_ports(circuit, style),
    )


def _write_testbench(circuit: Circuit, style: Style, rows: list[tuple[int, int]], suffix: str) -> str:
    if circuit.stream:
        return signal.write_testbench(circuit, style)
    pipeline = Pipeline.of(circuit, style)
    rows = rows[: max(2, _MAX_BEATS // pipeline.beats)]
    return render_with_ports(
        f"model_stream_tb{suffix}",
        circuit,
        style,
        stream=pipeline,
        vectors=rows,
        registered=is_registered(style),
    )
