"""Write gates as Verilog or VHDL expressions, and define a module's ports and the names it may not have.

Gates with a single fanout are inlined, and ORs and XORs are recovered from the AIG, since fewer wires and
operators are quicker for every tool to read.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.backends import Style
from gatelearn.backends.text import describe, in_comment, port_names, render
from gatelearn.errors import InputError
from gatelearn.ir.aig import Aig
from gatelearn.ir.box import Box
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.outputs import Scale, element_bits, is_signed, vector_size

_MAX_INLINED_LENGTH = 48  # characters

# With SystemVerilog's, since many tools read every file as that, and the words that Icarus and Verilator add.
_VERILOG = """accept_on alias always always_comb always_ff always_latch and assert assign assume automatic
before begin bind bins binsof bit bool break buf bufif0 bufif1 byte case casex casez cell chandle checker
class clocking cmos config const constraint context continue cover covergroup coverpoint cross deassign
default defparam design disable dist do edge else end endcase endchecker endclass endclocking endconfig
endfunction endgenerate endgroup endinterface endmodule endpackage endprimitive endprogram endproperty
endsequence endspecify endtable endtask enum event eventually expect export extends extern final first_match
for force foreach forever fork forkjoin function generate genvar global highz0 highz1 if iff ifnone
ignore_bins illegal_bins implements implies import incdir include initial inout input inside instance int
integer interconnect interface intersect join join_any join_none large let liblist library local localparam
logic longint macromodule mailbox matches medium modport module nand negedge nettype new nexttime nmos nor
noshowcancelled not notif0 notif1 null or output package packed parameter pmos posedge primitive priority
process program property protected pull0 pull1 pulldown pullup pulsestyle_ondetect pulsestyle_onevent pure
rand randc randcase randomize randsequence rcmos real realtime ref reg reject_on release repeat restrict
return rnmos rpmos rtran rtranif0 rtranif1 s_always s_eventually s_nexttime s_until s_until_with scalared
semaphore sequence shortint shortreal showcancelled signed small soft solve specify specparam static std
string strong strong0 strong1 struct super supply0 supply1 sync_accept_on sync_reject_on table tagged task
this throughout time timeprecision timeunit tran tranif0 tranif1 tri tri0 tri1 triand trior trireg type
typedef union unique unique0 unsigned until until_with untyped use uwire var vectored virtual void wait
wait_order wand weak weak0 weak1 while wildcard wire with within wone wor wreal xnor xor"""

# With the libraries and types that the files use, which an entity of that name would hide.
_VHDL = """abs access after alias all and architecture array assert assume assume_guarantee attribute begin
block body buffer bus case component configuration constant context cover default disconnect downto else elsif
end entity exit fairness file for force function generate generic group guarded if impure in inertial inherit
inout is label library linkage literal loop map mod nand new next nor not null of on open or others out
package parameter port postponed procedure process property protected pure range record register reject
release rem report restrict restrict_guarantee return rol ror select sequence severity shared signal sla sll
sra srl strong subtype then to transport type unaffected units until use variable vmode vprop vunit wait when
while with xnor xor ieee std work signed unsigned std_logic std_logic_vector to_unsigned"""

_OUR_SIGNALS = re.compile(
    r"class_index|value|score_\d+|code|core|inputs|outputs|unused|g\d+|rtl|(rank_)?in(_.*)?"
    r"|(input|test|tree\d+|layer\d+|output)_[a-z]+_?\d+"
)


class Dialect(NamedTuple):
    """How one language writes a constant bit, a bit of a vector, and the operators."""

    constant: str
    bit: str
    invert: str
    and_: str
    or_: str
    xor: str


VERILOG = Dialect("1'b{}", "{}[{}]", "~", "&", "|", "^")
VHDL = Dialect("'{}'", "{}({})", "not ", "and", "or", "xor")


class Expressions(NamedTuple):
    """An AIG as the text of one language."""

    wires: list[tuple[str, str]]  # each name with its expression, after those that it reads
    outputs: list[str]
    unused: list[str]  # the input bits that nothing reads
    gates: list[int]  # the number of each wire's gate


def as_expressions(aig: Aig, dialect: Dialect, vector: str | list[str], prefix: str = "g") -> Expressions:
    """Write an AIG that reads the bits of `vector`, or a list of bits. Its wires start with `prefix`."""
    operands, is_xor = _with_xors(aig)
    first_gate, fanouts = 1 + aig.n_inputs, _fanouts(aig, operands)
    if isinstance(vector, str):
        vector = [dialect.bit.format(vector, bit) for bit in range(aig.n_inputs)]
    texts, gates = [dialect.constant.format(0), *vector], list[int]()
    texts += [""] * aig.gates
    flipped = bytearray(aig.n_signals)  # where the text is the inverse of the signal
    wires: list[tuple[str, str]] = []
    signs = ("", dialect.invert)
    for signal, ((a, b), xor) in enumerate(zip(operands, is_xor, strict=True), first_gate):
        if not fanouts[signal]:
            continue
        invert_a, invert_b = a & 1 ^ flipped[a >> 1], b & 1 ^ flipped[b >> 1]
        operator, flipped[signal] = dialect.xor if xor else dialect.and_, xor
        if invert_a and invert_b:
            operator, flipped[signal], invert_a, invert_b = operator if xor else dialect.or_, 1, 0, 0
        text = f"{signs[invert_a]}{texts[a >> 1]} {operator} {signs[invert_b]}{texts[b >> 1]}"
        if fanouts[signal] == 1 and len(text) <= _MAX_INLINED_LENGTH:
            texts[signal] = f"({text})"
        else:
            texts[signal] = f"{prefix}{len(wires)}"
            wires.append((texts[signal], text))
            gates.append(signal - first_gate)
    outputs = [
        dialect.constant.format(out) if out < 2 else signs[out & 1 ^ flipped[out >> 1]] + texts[out >> 1]
        for out in aig.outputs.tolist()
    ]
    unused = [texts[signal] for signal in range(1, first_gate) if not fanouts[signal]]
    return Expressions(wires, outputs, unused, gates)


def _with_xors(aig: Aig) -> tuple[list[list[int]], list[bool]]:
    """Return each gate's operands, and whether it is their XNOR and not their AND.

    Yosys makes the same three ANDs of that XNOR again, so what it reads back needs no solver. Other tools
    may choose another three, so gates that are shared stay ANDs, and no tool counts more than we do.
    """
    fanins = aig.fanins
    inner = (fanins >> 1) - (1 + aig.n_inputs)
    left, right = (np.sort(fanins[np.maximum(inner[:, side], 0)]) for side in (0, 1))
    unshared = np.bincount(np.append(fanins, aig.outputs) >> 1)[fanins >> 1] == 1
    is_xor = ((inner >= 0) & (fanins & 1 == 1) & (left == right ^ 1) & unshared).all(axis=1)
    return np.where(is_xor[:, None], left ^ [0, 1], fanins).tolist(), is_xor.tolist()


def _fanouts(aig: Aig, operands: list[list[int]]) -> list[int]:
    """Count each signal's fanouts among the outputs, and the gates that the outputs depend on."""
    fanouts: list[int] = np.bincount(aig.outputs >> 1, minlength=aig.n_signals).tolist()
    for signal, (a, b) in zip(range(aig.n_signals - 1, 0, -1), reversed(operands), strict=False):
        if fanouts[signal]:
            fanouts[a >> 1] += 1
            fanouts[b >> 1] += 1
    return fanouts


class HdlPort(NamedTuple):
    """A data port of the module. `meaning` is the comment beside it."""

    name: str
    bits: int
    signed: bool
    meaning: str
    low: int = 0  # its first bit when all inputs, or all outputs, lie side by side

    @property
    def high(self) -> int:
        return self.low + self.bits - 1

    @property
    def kind(self) -> str:
        """The port's type in Verilog, such as `signed [7:0]`."""
        return f"{'signed ' if self.signed else ''}[{self.bits - 1}:0]"

    @property
    def vhdl_type(self) -> str:
        return "signed" if self.signed else "unsigned"


def input_ports(box: Box) -> list[HdlPort]:
    """List a port for each feature."""
    return _side_by_side(
        HdlPort(name, feature.wire.bits, feature.wire.signed, describe(feature))
        for name, feature in zip(port_names(box), box, strict=True)
    )


def output_ports(circuit: Circuit) -> list[HdlPort]:
    """List the port of the answer, or one for each element of a vector, and then those of any scores."""
    labels, scores = circuit.labels, circuit.scores
    name = "value" if isinstance(labels, Scale) else "class_index"
    names = {f"{name}_{at}": f"output {at}" for at in range(vector_size(labels))} or {name: "the answer"}
    ports = [HdlPort(own, element_bits(labels), is_signed(labels), meaning) for own, meaning in names.items()]
    if scores is not None and not isinstance(labels, Scale):
        owners = [f"the score of {in_comment(label)}" for label in labels[: len(scores.nodes)]]
        if len(owners) == 1:
            owners = [f"the lead of {in_comment(labels[1])} over {in_comment(labels[0])}"]
        ports += [
            HdlPort(f"score_{index}", scores.bits, True, f"{owner}, in units of {float(scores.unit)!r}")
            for index, owner in enumerate(owners)
        ]
    return _side_by_side(ports)


def render_with_ports(template: str, circuit: Circuit, style: Style, **values: object) -> str:
    """Render a hardware template, with the ports and their total widths among its variables."""
    inputs, outputs = input_ports(circuit.box), output_ports(circuit)
    widths = {"input_bits": inputs[-1].high + 1, "output_bits": outputs[-1].high + 1}
    return render(
        template, circuit=circuit, name=style.name, inputs=inputs, outputs=outputs, **widths, **values
    )


def packed(ports: list[HdlPort], rows: NDArray[np.int64]) -> list[int]:
    """Return each row of the ports' values as one integer, with the first port in the lowest bits."""
    return [
        sum(value % 2**port.bits << port.low for port, value in zip(ports, row, strict=True))
        for row in rows.tolist()
    ]


def _side_by_side(ports: Iterable[HdlPort]) -> list[HdlPort]:
    placed: list[HdlPort] = []
    for port in ports:
        placed.append(port._replace(low=placed[-1].high + 1 if placed else 0))
    return placed


def check_name(style: Style) -> None:
    """Raise InputError if the module's name is a reserved word, or clashes with one of its signals."""
    name = style.name
    for clashes, what in (
        (name in _VERILOG.split(), "a word that Verilog or SystemVerilog reserves"),
        (style.vhdl and name.lower() in _VHDL.split(), "a word that VHDL reserves"),
        (_OUR_SIGNALS.fullmatch(name.lower()), "a name that is kept for the module's own signals"),
    ):
        if clashes:
            raise InputError(
                f"expected a name for a hardware module, got {name!r}, {what}; try my_{name[:21].rstrip('_')}"
            )
