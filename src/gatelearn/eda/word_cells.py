"""Turn the word-level cells of a module that Yosys has read into gates, and keep its adders and names.

Sums that share other subexpressions are beyond a SAT solver, so a proof needs the adders as adders. This
module therefore gives the meaning of Yosys's cells itself, by its manual, and refuses any cell or value that
word-level RTL has no use for.
"""

from collections.abc import Callable, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from gatelearn.ir import arithmetic
from gatelearn.ir.aig import FALSE, TRUE, Aig, AigBuilder
from gatelearn.ir.arithmetic import Word

_ADDERS = ("$add", "$sub")
_COMPARISONS = {"$gt": (False, False), "$lt": (True, False), "$le": (False, True), "$ge": (True, True)}
_BITWISE: dict[str, Callable[[AigBuilder, int, int], int]] = {
    "$and": AigBuilder.and_,
    "$or": AigBuilder.or_,
    # These are the three ANDs that Yosys makes of it.
    "$xor": lambda gates, a, b: gates.or_(gates.and_(a, b ^ 1), gates.and_(a ^ 1, b)),
}

_Net = int | str  # a number, or a constant such as "0"


class PortPins(NamedTuple):
    """The direction, width and signedness of a module's port."""

    direction: str
    bits: int
    signed: bool = False


class Adder(NamedTuple):
    """The word `total` is `first + second + carry`, modulo its width."""

    first: Word
    second: Word
    carry: int
    total: Word


class CellNetlist:
    """A module of Yosys's JSON, as gates whose first inputs are the bits of the ports `inputs`.

    With `cuts_adders`, the adders are listed in topological order and are not built. Their totals are then
    further inputs. Raise ValueError for what is not plain combinational logic.
    """

    def __init__(self, module: Mapping[str, Any], inputs: Iterable[str], cuts_adders: bool = False) -> None:
        self._module, self._cuts_adders = module, cuts_adders
        nets = [net for name in inputs for net in module["ports"][name]["bits"]]
        cells = list(module["cells"].values())
        free = sum(len(cell["connections"]["Y"]) for cell in cells if cell["type"] in _ADDERS) * cuts_adders
        self.gates, self.adders = AigBuilder(len(nets) + free), list[Adder]()
        self._free = iter(self.gates.inputs[len(nets) :])
        self._literals: dict[_Net, int] = dict(zip(nets, self.gates.inputs, strict=False))
        self._literals |= {"0": FALSE, "1": TRUE}
        for cell in _in_order(cells):
            outputs = cell["connections"]["Y"]
            self._literals.update(zip(outputs, self._cell(cell) + [FALSE] * len(outputs), strict=False))

    @property
    def names(self) -> list[str]:
        """The signals that the source names, other than its ports."""
        nets, ports = self._module["netnames"], self._module["ports"]
        return [name for name, net in nets.items() if not net["hide_name"] and name not in ports]

    def word(self, name: str) -> Word:
        """Return the literals of a named signal or a port."""
        return self._word(self._module["netnames"][name]["bits"])

    def aig(self, outputs: Iterable[str]) -> Aig:
        return self.gates.finish([bit for name in outputs for bit in self.word(name)])

    def _word(self, nets: Iterable[_Net]) -> Word:
        try:
            return [self._literals[net] for net in nets]
        except KeyError:
            raise ValueError("it holds an x, a z or a wire without a driver") from None

    def _cell(self, cell: Mapping[str, Any]) -> Word:
        gates, kind, pins = self.gates, cell["type"], cell["connections"]
        operands = [self._word(pins[pin]) for pin in "AB" if pin in pins]
        if kind == "$mux":
            return arithmetic.mux_word(gates, self._word(pins["S"])[0], operands[1], operands[0])
        signed = all(int(cell["parameters"].get(f"{pin}_SIGNED", "0"), 2) for pin in "AB" if pin in pins)
        width = max(map(len, operands)) if kind in _COMPARISONS else len(pins["Y"])
        words = [(word + [word[-1] if signed else FALSE] * width)[:width] for word in operands]
        if kind in ("$logic_and", "$logic_or"):
            a, b = (gates.all_of(bit ^ 1 for bit in word) ^ 1 for word in operands)
            return [gates.and_(a, b) if kind == "$logic_and" else gates.or_(a, b)]
        if kind in ("$eq", "$ne"):
            width = max(map(len, operands))
            words = [(word + [word[-1] if signed else FALSE] * width)[:width] for word in operands]
            return [gates.not_equal(*words) ^ (kind == "$eq")]
        if kind in _BITWISE:
            return [_BITWISE[kind](gates, a, b) for a, b in zip(*words, strict=True)]
        if kind in _COMPARISONS:
            swaps, inverts = _COMPARISONS[kind]
            left, right = ([*word[:-1], word[-1] ^ signed] for word in (words[::-1] if swaps else words))
            return [arithmetic.greater(gates, left, right) ^ inverts]
        if kind in _ADDERS:
            subtracts = int(kind == "$sub")
            return self._sum(words[0], [bit ^ subtracts for bit in words[1]], subtracts)
        match kind:
            case "$pos" | "$buf" | "$_BUF_" | "$not":
                return [bit ^ (kind == "$not") for bit in words[0]]
            case "$neg":
                return arithmetic.ripple_add(gates, [FALSE] * width, [bit ^ 1 for bit in words[0]], TRUE)
            case "$reduce_and":
                return [gates.all_of(operands[0])]
            case "$reduce_or" | "$reduce_bool" | "$logic_not":
                return [gates.all_of(bit ^ 1 for bit in operands[0]) ^ (kind != "$logic_not")]
        raise ValueError(f"it holds an operation of the kind {kind:.40}, which gatelearn does not write")

    def _sum(self, first: Word, second: Word, carry: int) -> Word:
        if not self._cuts_adders:
            return arithmetic.ripple_add(self.gates, first, second, carry)
        self.adders.append(Adder(first, second, carry, [next(self._free) for _ in first]))
        return self.adders[-1].total


def ports_of(module: Mapping[str, Any]) -> dict[str, PortPins]:
    """List the ports of a module of Yosys's JSON, in their order."""
    ports = module["ports"].items()
    return {name: PortPins(port["direction"], len(port["bits"]), "signed" in port) for name, port in ports}


def _in_order(cells: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Sort cells so that each follows those that it reads."""
    for cell in cells:
        if not (cell["type"].startswith("$") and {"A", "Y"} <= cell["connections"].keys()):
            raise ValueError(f"it holds a cell of the kind {cell['type']:.40}, which is not plain logic")
    drivers = {net: at for at, cell in enumerate(cells) for net in cell["connections"]["Y"]}
    fanins = {
        at: {drivers[net] for pin in "ABS" for net in cell["connections"].get(pin, ()) if net in drivers}
        for at, cell in enumerate(cells)
    }
    try:
        return [cells[at] for at in TopologicalSorter(fanins).static_order()]
    except CycleError:
        raise ValueError("it holds a logic loop") from None
