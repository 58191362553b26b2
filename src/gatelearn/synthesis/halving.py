"""A truth table as wide, flat logic: an OR of `f(half of the inputs) & g(the other half)`, and so on down."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, zip_longest

import numpy as np
from numpy.typing import NDArray

from gatelearn.circuit.lowering import split_word
from gatelearn.circuit.netlist import FALSE, TRUE, GateBuilder, Netlist

Table = NDArray[np.bool_]  # with an axis for each group of inputs

_LUT_INPUTS = 4
_MOST_STEPS = 6


class _TooLarge(Exception):
    pass


def halved(answers: NDArray[np.int64], widths: Sequence[int], n_outputs: int, most: int) -> Iterator[Netlist]:
    """Netlists that give `answers[code]`, for features of these widths, out of at most `most` functions."""
    groups = _groups(widths)
    answers = answers.reshape([2**width for width in reversed(groups)]).T
    values = np.unique(answers).tolist()
    for by_steps in (False, True)[: 1 + (2 < len(values) <= _MOST_STEPS)]:
        halves = _Halves(groups, most)
        try:
            if by_steps:
                outputs = _by_steps(halves, answers, values, n_outputs)
            else:
                outputs = [halves.add(answers >> place & 1 == 1) for place in range(n_outputs)]
        except _TooLarge:
            continue
        yield halves.gates.finish(outputs)


def _groups(widths: Sequence[int]) -> list[int]:
    """Runs of inputs that fit one LUT, and that split no feature which would."""
    groups = [0]
    for width in widths:
        for start in range(0, width, _LUT_INPUTS):
            piece = min(_LUT_INPUTS, width - start)
            if groups[-1] + piece > _LUT_INPUTS:
                groups.append(0)
            groups[-1] += piece
    return groups


def _by_steps(halves: "_Halves", answers: NDArray[np.int64], values: list[int], n_outputs: int) -> list[int]:
    """Where classes lie side by side, a class has two boundaries, but `answer >= class` has one."""
    gates, reached = halves.gates, [*(halves.add(answers >= value) for value in values), FALSE]
    exactly = [gates.both(own, beyond ^ 1) for own, beyond in pairwise(reached)]
    return [
        halves.any_of([one for one, value in zip(exactly, values, strict=True) if value >> place & 1])
        for place in range(n_outputs)
    ]


class _Halves:
    def __init__(self, groups: list[int], most: int) -> None:
        self.gates, self._most = GateBuilder(sum(groups)), most
        self._inputs = split_word(self.gates.inputs, groups)
        self._made: dict[tuple[tuple[int, ...], bytes], int] = {}

    def add(self, table: Table, axes: tuple[int, ...] | None = None) -> int:
        axes = axes or tuple(range(table.ndim))
        if table.all() or not table.any():
            return TRUE if table.all() else FALSE
        if (key := (axes, table.tobytes())) not in self._made:
            if len(self._made) >= self._most:
                raise _TooLarge
            self._made[key] = self._split(table, axes) if len(axes) > 1 else self._lut(table, axes[0])
        return self._made[key]

    def any_of(self, literals: list[int]) -> int:
        """Neighbours are joined first: they read alike signals, so their wires can be short."""
        while len(literals) > 1:
            pairs = zip_longest(literals[::2], literals[1::2], fillvalue=FALSE)
            literals = [self.gates.either(*pair) for pair in pairs]
        return literals[0] if literals else FALSE

    def _lut(self, table: Table, axis: int) -> int:
        nodes = table.astype(int).tolist()
        for bit in self._inputs[axis]:
            nodes = [
                self.gates.choose(bit, one, zero) for zero, one in zip(nodes[::2], nodes[1::2], strict=True)
            ]
        return nodes[0]

    def _split(self, table: Table, axes: tuple[int, ...]) -> int:
        """One term for each different row, with the halves and the polarity that leave the fewest."""
        half, options = len(axes) // 2, []
        for turn in range(len(axes)):
            order = np.roll(range(len(axes)), -turn)
            order = np.concatenate([np.sort(order[:half]), np.sort(order[half:])])
            for inverted in (False, True):
                turned = table.transpose(order) ^ inverted
                rows = turned.reshape(-1, *turned.shape[half:])
                kinds = {row.tobytes(): row for row in rows if row.any()}
                options.append(([kinds[key] for key in sorted(kinds)], turned, order, inverted))
        kinds_of_row, turned, order, inverted = min(options, key=lambda option: len(option[0]))
        placed, terms = tuple(axes[at] for at in order), []
        for row in kinds_of_row:
            # Any row that holds this one may share its term. That is free in one LUT, and makes LUTs alike.
            where = (turned >= row if half == 1 else turned == row).all(axis=tuple(range(half, len(axes))))
            terms.append(self.gates.both(self.add(where, placed[:half]), self.add(row, placed[half:])))
        return self.any_of(terms) ^ inverted
