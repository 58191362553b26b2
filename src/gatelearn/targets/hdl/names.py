"""The names that a module or an entity cannot have."""

import re

from gatelearn.errors import InputError
from gatelearn.targets.style import Style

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
while with xnor xor ieee std work signed unsigned std_logic std_logic_vector"""

_OUR_SIGNALS = re.compile(
    r"class_index|value|score_\d+|code|core|inputs|outputs|unused|g\d+|rtl|(rank_)?in(_.*)?"
)


def check_name(style: Style) -> None:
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
