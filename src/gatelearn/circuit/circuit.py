"""A classifier as logic."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.circuit.graph import Graph
from gatelearn.circuit.netlist import Netlist
from gatelearn.circuit.parts import Part, stitch
from gatelearn.circuit.simulator import simulate
from gatelearn.data.box import Box, Points


def index_bits(labels: NDArray[Any]) -> int:
    return max(1, (len(labels) - 1).bit_length())


@dataclass(frozen=True, eq=False, repr=False)
class Circuit:
    """A function from the points of `box` to an index into `labels`, in two forms that agree.

    `graph` is the word-level form. `parts` are its optimised gates, cut as they were proved.
    """

    box: Box
    labels: NDArray[Any]
    graph: Graph
    parts: tuple[Part, ...]

    @cached_property
    def netlist(self) -> Netlist:
        """The core, which reads each feature's `point - low`."""
        return stitch(self.parts, self.box.bits)

    @property
    def gates(self) -> int:
        """The core's two-input ANDs; inverters are not counted."""
        return self.netlist.gates

    @property
    def depth(self) -> int:
        """The ANDs on the core's longest path."""
        return self.netlist.depth

    @property
    def output_bits(self) -> int:
        return index_bits(self.labels)

    def predict(self, X: Any) -> NDArray[Any]:
        """The label of each row of readings, by running the gates."""
        return self.labels[self.evaluate(self.box.quantize(X))]

    def evaluate(self, points: Points) -> NDArray[np.int64]:
        """The label index at each point of the box."""
        return simulate(self.netlist, points - self.box.each("low"), self.box.each("bits"))

    def __repr__(self) -> str:
        return (
            f"<Circuit: {len(self.box)} features in {self.box.bits} bits, {len(self.labels)} labels, "
            f"{self.gates:,} gates, depth {self.depth}>"
        )
