"""Prove two AIGs equal on every input, or find a counterexample: combinational equivalence checking (CEC).

`check_equivalence` builds a *miter*. Both AIGs read the same inputs, each pair of outputs goes into an XOR,
and the XORs go into one OR. The AIGs are equivalent exactly if that output can never be 1. Structural hashing
often shows this by itself. Otherwise ABC decides it, by SAT sweeping and plain SAT solving (Mishchenko,
Chatterjee, Brayton and Een, "Improvements to Combinational Equivalence Checking", 2006). A counterexample is
confirmed by simulation. If the time runs out or ABC says nothing, the result is UNDECIDED, never a proof.

`compare_circuits` applies this to two `Circuit`s on one box (the ranges of their features), by the cheapest
method that works: exhaustive simulation, then CEC part by part, then CEC of the wholes. `verification.model`
checks a circuit against a user's model, and `verification.hdl` checks the written Verilog; both build on this
module.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from gatelearn.eda.abc_scripts import LOCAL_SWEEP, MiterEngine, solve_miter
from gatelearn.errors import ToolError
from gatelearn.ir.aig import FALSE, Aig, AigBuilder, Part, same_boundaries
from gatelearn.ir.box import Box, Points
from gatelearn.ir.circuit import Circuit, circuit_from_graph
from gatelearn.ir.input_stage import port_values, with_clamps
from gatelearn.ir.interpreter import Interpreter
from gatelearn.ir.outputs import rows_differ
from gatelearn.ir.simulation import every_point, is_enumerable, simulate
from gatelearn.runtime.processes import map_in_threads
from gatelearn.verification.verdict import Finding, Verdict, first_difference

PROOF_SECONDS = 300.0

# ABC's engines take turns, each with its share of the time. SAT sweeping (`iprove`) proves similar structures
# at once, and the plain SAT solver (`dsat`) is better at finding one rare counterexample.
_ENGINES: tuple[tuple[MiterEngine, float], ...] = (
    ("iprove", 0.02),
    ("dsat", 0.18),
    ("iprove", 0.2),
    ("dsat", 0.6),
)

# This takes some points, and returns the verdict for a counterexample among them, or None.
CounterexampleSearch = Callable[[Points], Verdict | None]
BY_CONSTRUCTION = "by construction, with each optimised part proved"


class EquivalenceResult(NamedTuple):
    """The outcome of a check: EQUIVALENT, COUNTEREXAMPLE or UNDECIDED."""

    finding: Finding
    inputs: NDArray[np.int64] | None = None  # the bits of a counterexample


def check_equivalence(
    first: Aig, second: Aig, hints: int = 0, seconds: float = PROOF_SECONDS, local: bool = False
) -> EquivalenceResult:
    """Check that two AIGs give the same outputs on every input, within about `seconds` for each miter.

    The last `hints` outputs need not agree. They are cut points: inner signals that are likely to be equal.
    Only if all are proved equal are they merged, and the logic after them may then match by structure.
    `local` says that the AIGs are expected to differ in many places, and in each only for a few levels.
    """
    gates = AigBuilder(first.n_inputs)
    ours, theirs = gates.embed(first, gates.inputs), gates.embed(second, gates.inputs)
    cut = len(ours) - hints
    if hints and _check_miter(gates, ours[cut:], theirs[cut:], seconds).finding is Finding.EQUIVALENT:
        merged = zip(second.outputs[cut:].tolist(), ours[cut:], strict=True)
        theirs = gates.embed(second, gates.inputs, {old >> 1: new ^ (old & 1) for old, new in merged})
    return _check_miter(gates, ours[:cut], theirs[:cut], seconds, local)


def _check_miter(
    gates: AigBuilder, ours: Sequence[int], theirs: Sequence[int], seconds: float, local: bool = False
) -> EquivalenceResult:
    """Build the miter of two lists of literals, and decide whether its output can be 1."""
    differs = gates.not_equal(ours, theirs)
    if differs == FALSE:  # structural hashing has merged the two sides
        return EquivalenceResult(Finding.EQUIVALENT)
    miter = gates.finish([differs])
    if _satisfies(miter, zeros := np.zeros(miter.n_inputs, np.int64)):  # this settles a constant miter too
        return EquivalenceResult(Finding.COUNTEREXAMPLE, zeros)
    for engine, share in ((LOCAL_SWEEP, 0.2), *_ENGINES) if local else _ENGINES:
        unsatisfiable, inputs = solve_miter(miter, engine, share * seconds)
        if unsatisfiable:
            return EquivalenceResult(Finding.EQUIVALENT)
        if inputs is not None:
            if len(inputs) != miter.n_inputs or not _satisfies(miter, inputs):
                raise ToolError("ABC gave a counterexample that simulation does not confirm")
            return EquivalenceResult(Finding.COUNTEREXAMPLE, inputs)
    return EquivalenceResult(Finding.UNDECIDED)


def _satisfies(miter: Aig, inputs: NDArray[np.int64]) -> bool:
    """Simulate the miter on one assignment of its inputs, and return whether its output is 1."""
    return bool(simulate(miter, inputs[None], np.ones_like(inputs))[0])


def parts_equivalent(first: Sequence[Part], second: Sequence[Part]) -> bool:
    """Check two partitioned AIGs part by part, in parallel.

    True proves the wholes equivalent. False proves nothing: parts may differ on inputs that never occur.
    """

    def agree(pair: tuple[Part, Part]) -> bool:
        return check_equivalence(pair[0].aig, pair[1].aig).finding is Finding.EQUIVALENT

    return same_boundaries(first, second) and all(
        map_in_threads(agree, list(zip(first, second, strict=True)), cpu_count())
    )


def compare_circuits(
    circuit: Circuit, reference: Circuit, proved: Verdict, find_counterexample: CounterexampleSearch
) -> Verdict | None:
    """Return the verdict `proved` if the circuit's gates are equivalent to the reference's on the box.

    Where they differ, return what `find_counterexample` says of those points. None means undecided.
    """
    box = circuit.box
    if not circuit.has_gates:
        return _compare_graphs(circuit, reference, proved, find_counterexample)
    if is_enumerable(box) and len(circuit.aig.outputs) == len(reference.aig.outputs):
        # Optimisation may have rebuilt the circuit, and SAT is slow to match adders of different structure.
        points = next(differences(circuit, reference), None)
        return proved if points is None else find_counterexample(points)
    if parts_equivalent(reference.parts, circuit.parts):
        return proved
    result = check_equivalence(with_clamps(reference.aig, box), with_clamps(circuit.aig, box))
    if result.inputs is None:
        return proved if result.finding is Finding.EQUIVALENT else None
    return find_counterexample(box.from_ports(port_values(box, result.inputs)[None]))


def _compare_graphs(
    circuit: Circuit, reference: Circuit, proved: Verdict, find_counterexample: CounterexampleSearch
) -> Verdict | None:
    """Do the job of `compare_circuits` without gates: by structure, or else on every point."""
    if (circuit.graph, circuit.scores) == (reference.graph, reference.scores):
        return proved
    if not is_enumerable(circuit.box) or circuit.output_bits != reference.output_bits:
        return None
    pair = [Interpreter(each.graph) for each in (circuit, reference)]
    scores = [Interpreter(each.graph, each.scores.nodes) for each in (circuit, reference) if each.scores]
    if len(scores) == 1:
        return None
    for points in every_point(circuit.box):
        for ours, theirs in filter(None, (pair, scores)):
            if (differs := rows_differ(ours(points), theirs(points))).any():
                return find_counterexample(points[differs])
    return proved


def verify_learned(circuit: Circuit) -> Verdict:
    """Verify a learned circuit, whose model is its own word-level graph, against an AIG built from it."""
    if not circuit.has_gates:
        return Verdict(Finding.EQUIVALENT, "the circuit is the model")
    box = circuit.box
    reference = circuit_from_graph(box, circuit.labels, circuit.graph, circuit.provenance)

    def find_counterexample(points: Points) -> Verdict | None:
        given, expected = circuit.evaluate(points), reference.evaluate(points)
        return first_difference(box, box.to_ports(points), "the circuit", given, "the model", expected)

    if is_enumerable(box):
        return verify_exhaustively(box, find_counterexample)
    found = compare_circuits(
        circuit, reference, Verdict(Finding.EQUIVALENT, BY_CONSTRUCTION), find_counterexample
    )
    return Verdict(Finding.UNDECIDED, "no proof was found") if found is None else found


def verify_exhaustively(box: Box, find_counterexample: CounterexampleSearch) -> Verdict:
    """Search every point of the box, and return the first counterexample, or else EQUIVALENT."""
    proved = Verdict(Finding.EQUIVALENT, f"run on every point ({box.size:,})", box.size)
    return next(
        (verdict for verdict in map(find_counterexample, every_point(box)) if verdict is not None), proved
    )


def differences(first: Circuit, second: Circuit) -> Iterator[Points]:
    """Simulate two circuits exhaustively, and yield non-empty batches of the points where they differ.

    Every output is compared, the scores included.
    """
    box = first.box
    for points in every_point(box):
        codes = points - box.each("low")
        ours, theirs = (simulate(each.aig, codes, box.each("bits")) for each in (first, second))
        if (differs := ours != theirs).any():
            yield points[differs]
