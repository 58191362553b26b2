"""Write a wrapper that puts the stream on a bus: AXI4-Stream, or AXI4-Lite with a C header for its driver.

A wrapper is a file of its own. It relies only on the stream's ports, on answers that come in order, and on a
reset that drops them all. `Framing` and `RegisterMap` are the descriptions from which the files are written,
and against which `verification.bus` proves them.
"""

from typing import NamedTuple

from gatelearn.backends import Style
from gatelearn.backends.c.macros import interface_hash, model_id
from gatelearn.backends.hdl.pipelining import stage_count
from gatelearn.backends.hdl.stream import Interface, data_ports, plain_ports, stream_interface
from gatelearn.backends.hdl.syntax import HdlPort, input_ports, output_ports
from gatelearn.backends.text import render
from gatelearn.errors import InputError
from gatelearn.ir.box import Points
from gatelearn.ir.circuit import Circuit

WORD_BITS = 32
CONTROL, STATUS, INTERFACE, MODEL, _FIRST_INPUT = range(5)  # the indices of the AXI4-Lite registers
_ROWS_BESIDE_STAGES = 8  # more than a stream holds in the registers of its ports and features


class Framing(NamedTuple):
    """How the frames of AXI4-Stream carry a stream's transfers."""

    beats: int | None  # to a frame; a clip may have any number
    answering: int  # the beat of a frame, from 0, that leads to an answer
    silent: int  # the frames after a reset that lead to none, as a signal's first window is not yet full
    read_bits: int  # of a beat
    owed_bits: int  # of the counter of answers under way, whose top bit holds up the input

    @classmethod
    def of(cls, circuit: Circuit, style: Style) -> "Framing":
        read_bits, signal = data_ports(circuit, style)[-1].high + 1, circuit.stream
        owed_bits = (stage_count(style) + _ROWS_BESIDE_STAGES).bit_length() + 1
        if signal is None:
            beats = -(-(input_ports(circuit.box)[-1].high + 1) // read_bits)
            return cls(beats, beats - 1, 0, read_bits, owed_bits)
        if signal.window is None:
            return cls(None, 0, 0, read_bits, owed_bits)
        silent, answering = divmod(signal.window - 1, signal.hop)
        return cls(signal.hop, answering, silent, read_bits, owed_bits)

    @property
    def data_bits(self) -> int:
        return _in_whole_bytes(self.read_bits)

    @property
    def counter_bits(self) -> int:
        return ((self.beats or 1) - 1).bit_length()


class RegisterMap(NamedTuple):
    """The 32-bit registers of AXI4-Lite. Each port stands under the index of its lowest word."""

    inputs: dict[int, HdlPort]
    outputs: dict[int, HdlPort]
    words: int
    interface: int  # the values of the two registers that identify the hardware
    model: int

    @classmethod
    def of(cls, circuit: Circuit) -> "RegisterMap":
        # The inputs come first, so that they stay in place when scores are added.
        inputs = dict(enumerate(input_ports(circuit.ports), _FIRST_INPUT))
        outputs, words = {}, _FIRST_INPUT + len(inputs)
        for port in output_ports(circuit):
            outputs[words] = port
            words += -(-port.bits // WORD_BITS)
        return cls(inputs, outputs, words, int(interface_hash(circuit), 16), int(model_id(circuit), 16))

    @property
    def index_bits(self) -> int:
        return (self.words - 1).bit_length()


def answer_fields(circuit: Circuit) -> list[HdlPort]:
    """List the output ports as they lie in `m_axis_tdata`: side by side, each extended to whole bytes."""
    fields: list[HdlPort] = []
    for port in output_ports(circuit):
        fields.append(
            port._replace(bits=_in_whole_bytes(port.bits), low=fields[-1].high + 1 if fields else 0)
        )
    return fields


def _in_whole_bytes(bits: int) -> int:
    return -(-bits // 8) * 8


def wrapper_name(style: Style) -> str:
    return f"{style.name}_{str(style.bus).replace('-', '_')}"


def top_interface(circuit: Circuit, style: Style) -> Interface:
    """Return the outermost clocked module: the bus wrapper, or else the stream."""
    if style.bus is None:
        return stream_interface(circuit, style)
    if style.bus == "axis":
        given, answer = Framing.of(circuit, style).data_bits, answer_fields(circuit)[-1].high + 1
        inputs = plain_ports(s_axis_tdata=given, s_axis_tvalid=1, s_axis_tlast=1, m_axis_tready=1)
        outputs = plain_ports(
            s_axis_tready=1, m_axis_tdata=answer, m_axis_tvalid=1, m_axis_tlast=1, m_axis_tuser=2
        )
    else:
        address = RegisterMap.of(circuit).index_bits + 2
        inputs = plain_ports(
            awaddr=address, awprot=3, awvalid=1, wdata=WORD_BITS, wstrb=4, wvalid=1, bready=1
        )
        inputs += plain_ports(araddr=address, arprot=3, arvalid=1, rready=1)
        outputs = plain_ports(
            awready=1, wready=1, bresp=2, bvalid=1, arready=1, rdata=WORD_BITS, rresp=2, rvalid=1
        )
        inputs, outputs = (
            [port._replace(name=f"s_axi_{port.name}") for port in own] for own in (inputs, outputs)
        )
    return Interface(wrapper_name(style), "aclk", [*plain_ports(aresetn=1), *inputs], outputs)


def file_names(style: Style) -> list[str]:
    """List the files that `write` returns. Refuse beats that the bus cannot carry."""
    if style.bus == "axi-lite" and style.beat_bits:
        raise InputError("expected no --beat-bits with --bus axi-lite, which has a register for each input")
    if style.bus == "axis" and style.beat_bits and style.beat_bits % 8:
        raise InputError(
            f"expected --beat-bits in whole bytes for AXI4-Stream, got {style.beat_bits}; "
            f"try {_in_whole_bytes(style.beat_bits)}"
        )
    suffixes = {None: [], "axis": [".v"], "axi-lite": [".v", ".h"]}[style.bus]
    return [wrapper_name(style) + suffix for suffix in suffixes]


def write(circuit: Circuit, style: Style, vectors: Points | None = None) -> dict[str, bytes]:
    """Return the files by name. A wrapper has no testbench, and takes no `vectors`."""
    if not (names := file_names(style)):
        return {}
    values = {
        "circuit": circuit,
        "name": style.name,
        "interface": top_interface(circuit, style),
        "inputs": input_ports(circuit.ports),
        "outputs": output_ports(circuit),
        "data": data_ports(circuit, style),
        "frame": Framing.of(circuit, style),
        "fields": answer_fields(circuit),
        "registers": RegisterMap.of(circuit),
    }
    return {name: render(name.removeprefix(f"{style.name}_"), **values).encode() for name in names}
