"""Choose the form of a module's RTL by what it costs on its target.

Flat gates are optimised as a whole. Word-level RTL shares subexpressions, and has adders that an FPGA maps
to its carry chains. For an FPGA the form with fewer LUTs is taken, or under `optimize="speed"` the one with
the shorter path. Without one, as for an ASIC, it is the form with fewer gates.
"""

from dataclasses import replace

from gatelearn.backends import Style
from gatelearn.backends.hdl.pipelining import device_timing
from gatelearn.backends.hdl.stream import Interface
from gatelearn.backends.hdl.syntax import input_ports, output_ports
from gatelearn.backends.hdl.verilog import write_verilog
from gatelearn.devices.fpga import FPGAS, map_between_registers
from gatelearn.eda.fpga_mapping import count_luts, lut_inputs_of
from gatelearn.errors import InputError
from gatelearn.ir.adder_trees import MIN_WORD_BITS
from gatelearn.ir.aig import TRUE
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.graph import Op
from gatelearn.ir.lowering import signal_bits
from gatelearn.ir.netlist import Cell, CellOp, Netlist
from gatelearn.ir.word_lowering import RtlForm
from gatelearn.opt.depth import reduce_depth

# An estimate is rough, so word-level RTL must promise to save this many LUTs, and this share of them.
_MIN_LUTS_SAVED, _MIN_SHARE_SAVED = 32, 0.05
_LUTS_PER_BIT_COMPARED = {4: 1.0, 6: 0.7}  # by the number of LUT inputs


def as_written(circuit: Circuit, style: Style) -> Circuit:
    """Return the circuit whose RTL is written in this style. A form that was fitted to a budget stays."""
    record, flat = circuit.provenance.rtl or {}, _flat(circuit, style)
    if record.get("budget") and record.get("optimize") == style.optimize and not (style.rtl or style.fold):
        return replace(flat, provenance=circuit.provenance)
    return _cheapest(flat, style, style.fpga)


def fitted_to_budget(
    circuit: Circuit, style: Style, fpga: str | None, limits_gates: bool
) -> tuple[Circuit, int]:
    """Choose the form for a budget of gates, or else of LUTs. Return it with its LUTs on `fpga`, or 0.

    Those of word-level RTL are counted by Yosys, as `measure` counts them.
    """
    flat, luts = _flat(circuit, style), 0
    best = _cheapest(flat, style, None if limits_gates else fpga)
    if fpga:
        luts = _word_level_luts(fpga, best, style) if best.netlist else 0
        if not (best.netlist and (limits_gates or style.rtl or style.optimize == "speed")):
            flat_luts = count_luts(flat.hardware, lut_inputs_of(FPGAS[fpga].family))
            best, luts = (best, luts) if best.netlist and luts < flat_luts else (flat, flat_luts)
    if _has_sums(circuit) and not (circuit.stream or style.fold):
        record = {**best.rtl_form._asdict(), "budget": True, "optimize": style.optimize}
        best = replace(best, provenance=replace(best.provenance, rtl=record))
    return best, luts


def _word_level_luts(fpga: str, circuit: Circuit, style: Style) -> int:
    top = Interface(style.name, "", input_ports(circuit.box), output_ports(circuit))
    files = {f"{style.name}.v": write_verilog(circuit, style).encode()}
    return map_between_registers(fpga, top, files, fewest_luts=False, carry_chains=True).luts


def _flat(circuit: Circuit, style: Style) -> Circuit:
    flat = _in_form(circuit, None) if circuit.provenance.rtl else circuit
    return reduce_depth(flat) if style.optimize == "speed" and flat.has_gates else flat


def _in_form(circuit: Circuit, form: RtlForm | None) -> Circuit:
    return replace(circuit, provenance=replace(circuit.provenance, rtl=form and form._asdict()))


def _cheapest(flat: Circuit, style: Style, fpga: str | None) -> Circuit:
    if style.rtl in ("words", "mixed") and (flat.stream or style.fold):
        what = "a signal, whose features are always words and whose classifier is always gates"
        raise InputError(
            f"expected no --rtl {style.rtl} for {what if flat.stream else 'a folded model'}; drop it"
        )
    if style.rtl == "gates" or flat.stream or style.fold or not (flat.has_gates and style.writes("hdl")):
        return flat
    family = FPGAS[fpga].family if fpga else None
    lut_inputs = lut_inputs_of(family) if family else flat.provenance.lut_inputs
    # Only Xilinx's LUTs take a carry-save adder and the logic of the chain together.
    form = RtlForm(style.rtl or "mixed", ternary=family in (None, "xilinx7"), counters=lut_inputs == 6)
    if style.optimize == "speed":
        forms = [form._replace(fast=True), form] if style.rtl or (fpga and _has_sums(flat)) else []
        candidates = [*[flat] * (not style.rtl), *(_in_form(flat, each) for each in forms)]
        if not (fpga and forms):
            return candidates[0]
        return min(candidates, key=lambda each: device_timing(each, fpga).longest_path)

    words = _in_form(flat, form)
    if style.rtl:
        return words
    if not _has_sums(flat, products_only=not fpga) or not (netlist := words.netlist):
        return flat
    if not any(cell.op in (CellOp.ADD, CellOp.SUBTRACT) for cell in netlist.cells):
        return flat
    if words.gates < flat.gates:
        return words
    if not (fpga and lut_inputs):
        return flat
    flat_luts = count_luts(flat.module, lut_inputs)
    saved = flat_luts - estimated_luts(netlist, lut_inputs, counts_chain=family != "xilinx7")
    return words if saved >= max(_MIN_LUTS_SAVED, _MIN_SHARE_SAVED * flat_luts) else flat


def _has_sums(circuit: Circuit, products_only: bool = False) -> bool:
    """Return whether adders could pay. To save gates, they must multiply words by constants."""

    def is_product(weight: int, arg: int) -> bool:
        return abs(weight).bit_count() > 1 and signal_bits(circuit.graph[arg]) >= MIN_WORD_BITS

    sums = (node for node in circuit.graph if node.op is Op.SUM and len(node.args) > 1)
    return any(node.op is Op.LAYER for node in circuit.graph) or any(
        not products_only or any(map(is_product, node.values[1:], node.args)) for node in sums
    )


def estimated_luts(netlist: Netlist, lut_inputs: int, counts_chain: bool) -> int:
    """Estimate a netlist's LUTs. With `counts_chain`, each bit of a carry chain takes one."""

    def luts(cell: Cell) -> float:
        heights = [sum(bit > TRUE for bit in column) for column in zip(*cell.operands, strict=False)]
        match cell.op:
            case CellOp.ADD | CellOp.SUBTRACT if counts_chain:
                return cell.width
            case CellOp.ADD | CellOp.SUBTRACT:
                ones = sum(word.count(TRUE) for word in cell.operands) * (max(heights) < 2)
                return ones + (len(heights) - heights.count(0) - heights.count(1)) * (len(cell.operands) - 1)
            case CellOp.SELECT:
                return sum(max(pair) > TRUE for pair in zip(*cell.operands[1:], strict=True))
            case CellOp.AT_LEAST | CellOp.SIGNED_AT_LEAST:
                return _LUTS_PER_BIT_COMPARED[lut_inputs] * heights.count(2)
        return 0

    return count_luts(netlist.glue, lut_inputs) + round(sum(map(luts, netlist.cells)))
