"""Reduce a circuit's depth at the price of more gates. The result is proved, and is the same on every run.

Two methods compete, and the one with the fewest levels of four-input LUTs wins:

- ABC's SOP balancing of each part.
- For few inputs, functional decomposition of the truth table. The inputs are split into halves A and B, the
  function becomes an OR of terms `f(A) & g(B)` with one for each distinct cofactor `g`, and each `f` and `g`
  is decomposed in turn until it fits one LUT.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, zip_longest

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from gatelearn.eda.abc_scripts import SOP_BALANCE, lut_cost, rewrite_aig
from gatelearn.errors import ProofError
from gatelearn.ir.aig import FALSE, TRUE, Aig, AigBuilder, Part, split
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.input_stage import InputStage, clamp_only_stage
from gatelearn.ir.lowering import split_word
from gatelearn.ir.simulation import simulate
from gatelearn.opt.abc_flows import if_proved, is_stage_proved
from gatelearn.runtime.processes import map_in_threads

Table = NDArray[np.bool_]  # a truth table, with an axis for each group of inputs

_LUT_INPUTS = 4
_MAX_THERMOMETER_VALUES = 6

_MAX_GROWTH = 3
_MAX_TABLE_BITS = 20  # of inputs, and of outputs
_MAX_GATES = 50_000
_MAX_GATES_MAPPED_FULLY = 3000  # the device's own mapping ranks the candidates better, but is slow
_SECONDS = 300.0


def reduce_depth(circuit: Circuit) -> Circuit:
    """Return the equivalent circuit with the fewest LUT levels, of those with up to three times the gates."""
    if not 0 < circuit.gates <= _MAX_GATES:
        return circuit
    parts = tuple(map_in_threads(_balanced, circuit.parts, cpu_count()))
    balanced = replace(circuit, parts=parts)
    candidates = [circuit, *(_with_balanced_stage(balanced, circuit.stage) if circuit.stage.replaces else [])]
    for core in (parts, *_from_truth_table(circuit)):
        # Balancing the clamps alone leaves the shape of the core as it is.
        stage = clamp_only_stage(core, circuit.box)
        candidates += _with_balanced_stage(replace(circuit, parts=core), stage)
    candidates = [candidate for candidate in candidates if candidate.gates <= _MAX_GROWTH * circuit.gates]

    def cost(module: Aig) -> tuple[int, ...]:
        on_device = lut_cost(module, quick=False)[0] if circuit.gates <= _MAX_GATES_MAPPED_FULLY else 0
        return on_device, *lut_cost(module)

    costs = list(map_in_threads(cost, [candidate.module for candidate in candidates], cpu_count()))
    return candidates[costs.index(min(costs))]


def _balanced(part: Part) -> Part:
    """Balance one part. Parts are kept apart, so that the proof against the model can go part by part."""
    return Part(part.pins, if_proved(part.aig, rewrite_aig(part.aig, SOP_BALANCE, _SECONDS)))


def _with_balanced_stage(circuit: Circuit, stage: InputStage) -> list[Circuit]:
    """Return the circuit with that stage balanced, or nothing if that cannot be proved."""
    balanced = stage._replace(aig=rewrite_aig(stage.aig, SOP_BALANCE, _SECONDS))
    candidate = replace(circuit, optimised_stage=balanced)
    return [candidate] if is_stage_proved(candidate) else []


def _from_truth_table(circuit: Circuit) -> Iterator[tuple[Part, ...]]:
    """Yield the decompositions of a core with few inputs, each checked by exhaustive simulation."""
    bits, n_outputs = circuit.box.bits, len(circuit.aig.outputs)
    if max(bits, n_outputs) > _MAX_TABLE_BITS:
        return
    codes, width = np.arange(2**bits)[:, None], np.array([bits])
    table = simulate(circuit.aig, codes, width)
    for aig in decompose(table, circuit.box.each("bits").tolist(), n_outputs, 2 * circuit.core_gates):
        if not np.array_equal(simulate(aig, codes, width), table):
            raise ProofError("flattening changed the circuit's function; use --optimize size")
        yield tuple(split(aig))


def decompose(
    table: NDArray[np.int64], widths: Sequence[int], n_outputs: int, max_functions: int
) -> Iterator[Aig]:
    """Yield AIGs that give `table[code]`, where `code` joins features of these widths in bits.

    There is one for each way of coding the outputs that needs at most `max_functions` subfunctions.
    """
    groups = _input_groups(widths)
    table = table.reshape([2**width for width in reversed(groups)]).T
    values = np.unique(table).tolist()
    for thermometer in (False, True)[: 1 + (2 < len(values) <= _MAX_THERMOMETER_VALUES)]:
        decomposer = _Decomposer(groups, max_functions)
        try:
            if thermometer:
                outputs = _thermometer_coded(decomposer, table, values, n_outputs)
            else:
                outputs = [decomposer.add(table >> place & 1 == 1) for place in range(n_outputs)]
        except _TooLarge:
            continue
        yield decomposer.gates.finish(outputs)


def _input_groups(widths: Sequence[int]) -> list[int]:
    """Return the widths of runs of inputs that fit one LUT. A feature that fits one is never split."""
    groups = [0]
    for width in widths:
        for start in range(0, width, _LUT_INPUTS):
            piece = min(_LUT_INPUTS, width - start)
            if groups[-1] + piece > _LUT_INPUTS:
                groups.append(0)
            groups[-1] += piece
    return groups


class _TooLarge(Exception):
    """A decomposition needs more subfunctions than its limit."""


class _Decomposer:
    """Build truth tables as gates by recursive decomposition, making each subfunction only once."""

    def __init__(self, groups: list[int], max_functions: int) -> None:
        self.gates, self._max_functions = AigBuilder(sum(groups)), max_functions
        self._inputs = split_word(self.gates.inputs, groups)
        self._literals: dict[tuple[tuple[int, ...], bytes], int] = {}

    def add(self, table: Table, axes: tuple[int, ...] | None = None) -> int:
        """Return the literal of a truth table over the input groups `axes`, by default all of them."""
        axes = axes or tuple(range(table.ndim))
        if table.all() or not table.any():
            return TRUE if table.all() else FALSE
        if (key := (axes, table.tobytes())) not in self._literals:
            if len(self._literals) >= self._max_functions:
                raise _TooLarge
            self._literals[key] = self._split(table, axes) if len(axes) > 1 else self._lut(table, axes[0])
        return self._literals[key]

    def any_of(self, literals: list[int]) -> int:
        """Return a balanced OR. Neighbours are joined first: they share inputs, so their wires are short."""
        while len(literals) > 1:
            pairs = zip_longest(literals[::2], literals[1::2], fillvalue=FALSE)
            literals = [self.gates.or_(*pair) for pair in pairs]
        return literals[0] if literals else FALSE

    def _lut(self, table: Table, axis: int) -> int:
        """Return a multiplexer tree for a truth table over one input group."""
        nodes = table.astype(int).tolist()
        for bit in self._inputs[axis]:
            nodes = [
                self.gates.mux(bit, one, zero) for zero, one in zip(nodes[::2], nodes[1::2], strict=True)
            ]
        return nodes[0]

    def _split(self, table: Table, axes: tuple[int, ...]) -> int:
        """Make one term for each distinct cofactor, with the partition and polarity that give the fewest."""
        half, options = len(axes) // 2, []
        for rotation in range(len(axes)):
            order = np.roll(range(len(axes)), -rotation)
            order = np.concatenate([np.sort(order[:half]), np.sort(order[half:])])
            for inverted in (False, True):
                chart = table.transpose(order) ^ inverted
                rows = chart.reshape(-1, *chart.shape[half:])
                cofactors = {row.tobytes(): row for row in rows if row.any()}
                options.append(([cofactors[key] for key in sorted(cofactors)], chart, order, inverted))
        distinct_rows, chart, order, inverted = min(options, key=lambda option: len(option[0]))
        placed, terms = tuple(axes[at] for at in order), []
        for row in distinct_rows:
            # A row that contains this one may share its term. That is free in one LUT, and LUTs then repeat.
            where = (chart >= row if half == 1 else chart == row).all(axis=tuple(range(half, len(axes))))
            terms.append(self.gates.and_(self.add(where, placed[:half]), self.add(row, placed[half:])))
        return self.any_of(terms) ^ inverted


def _thermometer_coded(
    decomposer: _Decomposer, table: NDArray[np.int64], values: list[int], n_outputs: int
) -> list[int]:
    """Build the output bits from the functions `table >= value`.

    Where classes lie side by side, a class has two boundaries, but each of those functions has only one.
    """
    gates, reached = decomposer.gates, [*(decomposer.add(table >= value) for value in values), FALSE]
    exactly = [gates.and_(own, beyond ^ 1) for own, beyond in pairwise(reached)]
    return [
        decomposer.any_of([one for one, value in zip(exactly, values, strict=True) if value >> place & 1])
        for place in range(n_outputs)
    ]
