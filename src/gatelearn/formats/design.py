"""What every format holds: gates, and the names of their ports."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from gatelearn.circuit.netlist import Netlist

MOST_PORTS = 2**16


class Design(NamedTuple):
    netlist: Netlist
    inputs: list[str]
    outputs: list[str]

    @classmethod
    def named(cls, netlist: Netlist, symbols: Mapping[str, str]) -> "Design":
        """`symbols` has names under keys such as `i0` and `o3`. The other ports get stand-ins."""
        check_ports(netlist.n_inputs, len(netlist.outputs))
        inputs = [symbols.get(f"i{at}") or f"x{at}" for at in range(netlist.n_inputs)]
        outputs = [symbols.get(f"o{at}") or f"y[{at}]" for at in range(len(netlist.outputs))]
        return cls(netlist, inputs, outputs)

    def with_plain_names(self) -> "Design":
        """For formats whose names are words. Only an output that is an input may share its name."""
        plain = [re.sub(r"[\s\x00-\x1f#\\=]|^\.|^$", "_", name) for name in (*self.inputs, *self.outputs)]
        names, count = all_different(plain), len(self.inputs)
        passed = {(name, 2 + 2 * at) for at, name in enumerate(names[:count])}
        for at, literal in enumerate(self.netlist.outputs.tolist(), count):
            if (plain[at], literal) in passed:
                passed.remove((plain[at], literal))
                names[at] = plain[at]
        return Design(self.netlist, names[:count], names[count:])


def all_different(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for number, name in enumerate(names):
        while name in taken:
            name = f"{name}_{number}"
        taken[name] = None
    return list(taken)


def check_ports(n_inputs: int, n_outputs: int) -> None:
    if not (0 < n_inputs <= MOST_PORTS and 0 < n_outputs <= MOST_PORTS):
        raise ValueError(
            f"expected 1 to {MOST_PORTS:,} inputs and as many outputs, got {n_inputs:,} and {n_outputs:,}"
        )


def refuse_latches(where: str) -> ValueError:
    return ValueError(f"expected a circuit without latches, got {where}; export only its combinational logic")


def statements(content: bytes) -> Iterator[tuple[int, list[str]]]:
    """The number and the words of each line, without comments. A final backslash continues a line."""
    words: list[str] = []
    for number, line in enumerate(content.decode("utf-8-sig").splitlines(), 1):
        text = line.partition("#")[0].rstrip()
        words += text.removesuffix("\\").split()
        if words and not text.endswith("\\"):
            yield number, words
            words = []
    if words:
        raise ValueError("it is cut off: its last line ends with a backslash")
