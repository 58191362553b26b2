"""Shrink a circuit with ABC's rewriting scripts. A result is kept only if it is smaller and proved equal.

A circuit's *core* reads the features' codes, and is cut into parts that are optimised and proved one by one.
Its *input stage* turns the ports' values into those codes, and may replace the first parts of the core.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from joblib import cpu_count

from gatelearn.eda.abc_scripts import FRAIG_THEN_QUICK, QUICK, ZERO_COST_REWRITE, rewrite_aig
from gatelearn.errors import ProofError
from gatelearn.ir.aig import PART_GATES, Aig, Part, split, stitch
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.input_stage import InputStage, reference_stage
from gatelearn.runtime.processes import map_in_threads
from gatelearn.verification.equivalence import check_equivalence
from gatelearn.verification.verdict import Finding

_QUICK_SECONDS, _PROOF_SECONDS = 120.0, 60.0
_SMALL_STAGE = 600  # gates
_MAX_ROUNDS = 4  # of rewriting a small stage
_MAX_RUNS = 24  # of neighbouring parts
# A part takes a third of a second, and the trees of a forest shrink by only a tenth. So in a circuit of more
# parts than this, a run goes on only while its parts shrink to under that share, as comparators do.
_MANY_PARTS, _LARGE_GAIN = 128, 0.75
_MAX_SIZE_RATIO = 0.99  # a pass that leaves more of the gates than this is not worth repeating


def optimise_circuit(circuit: Circuit) -> Circuit:
    """Optimise the core, and then the input stage. The result is the same on every run."""
    better = replace(circuit, parts=optimise_parts(circuit.parts), optimised_stage=None)
    if not circuit.stage.aig.gates and not circuit.stage.replaces:
        return better
    # Optimising dissolves the core's comparators, so the stage from before it is often the better start.
    starts = [better.stage]
    if _added_gates(circuit, circuit.stage) < _added_gates(better, better.stage):
        starts = [circuit.stage, *starts * (better.stage.aig.gates <= _SMALL_STAGE)]
    best = min(map(rewrite_stage, starts), key=partial(_added_gates, better))
    return with_best_stage(better, [_rewrite_to_fixed_point(best), best])


def optimise_parts(parts: Sequence[Part]) -> tuple[Part, ...]:
    """Run ABC's quick script on the parts, in parallel. The result is the same on every run."""

    def improve(run: Sequence[Part]) -> list[Part]:
        first = _quick_pass(run[0])
        if len(parts) > _MANY_PARTS:
            done = [first]
            while len(done) < len(run) and done[-1].aig.gates < _LARGE_GAIN * run[len(done) - 1].aig.gates:
                done.append(_quick_pass(run[len(done)]))
            return [*done, *run[len(done) :]]
        # Neighbouring parts are alike: if the first hardly shrinks, as in adders, the others are skipped.
        gains = first.aig.gates < _MAX_SIZE_RATIO * run[0].aig.gates
        return [first, *(map(_quick_pass, run[1:]) if gains else run[1:])]

    length = 1 + len(parts) // (_MAX_RUNS // 2 if len(parts) > _MANY_PARTS else _MAX_RUNS)
    runs = [parts[start : start + length] for start in range(0, len(parts), length)]
    return tuple(chain.from_iterable(map_in_threads(improve, runs, cpu_count())))


def _quick_pass(part: Part) -> Part:
    return Part(part.pins, _if_smaller_and_proved(part.aig, rewrite_aig(part.aig, QUICK, _QUICK_SECONDS)))


def _if_smaller_and_proved(original: Aig, candidate: Aig) -> Aig:
    return if_proved(original, candidate) if _cost(candidate) < _cost(original) else original


def if_proved(original: Aig, candidate: Aig) -> Aig:
    """Return the candidate if it is proved equivalent, and the original if the check is undecided.

    Raise ProofError if there is a counterexample.
    """
    # Rewriting is local. The general engines can take minutes on multipliers that the sweep proves at once.
    finding = check_equivalence(original, candidate, seconds=_PROOF_SECONDS, local=True).finding
    if finding is Finding.COUNTEREXAMPLE:
        raise ProofError(
            "optimising changed the circuit's function; try another version of pyosys, and report this"
        )
    return candidate if finding is Finding.EQUIVALENT else original


def rewrite_stage(stage: InputStage) -> InputStage:
    """Return what ABC makes of the stage, not yet proved."""

    def rewrite(part: Part) -> Part:
        return Part(part.pins, _rewrite_if_smaller(part.aig, FRAIG_THEN_QUICK))

    parts = list(map_in_threads(rewrite, split(stage.aig, 2 * PART_GATES), cpu_count()))
    return stage._replace(aig=stitch(parts, stage.aig.n_inputs))


def _rewrite_to_fixed_point(stage: InputStage) -> InputStage:
    """Rewrite a small stage until it stops shrinking. Each of its gates is a large share of the module."""
    aig = stage.aig
    for _ in range(_MAX_ROUNDS if aig.gates <= _SMALL_STAGE else 0):
        before, aig = aig.gates, _rewrite_if_smaller(aig, ZERO_COST_REWRITE)
        if aig.gates >= _MAX_SIZE_RATIO * before:
            break
    return stage._replace(aig=aig)


def _rewrite_if_smaller(aig: Aig, script: str) -> Aig:
    return min(aig, rewrite_aig(aig, script, _QUICK_SECONDS), key=_cost)


def with_best_stage(circuit: Circuit, stages: Sequence[InputStage]) -> Circuit:
    """Return the circuit with the stage that adds the fewest gates, of its own and those that are proved."""
    for stage in sorted(stages, key=partial(_added_gates, circuit)):
        candidate = replace(circuit, optimised_stage=stage)
        if _added_gates(circuit, stage) < _added_gates(circuit, circuit.stage) and is_stage_proved(candidate):
            return candidate
    return circuit


def is_stage_proved(circuit: Circuit) -> bool:
    """Prove the circuit's input stage equivalent to the plain clamps and the parts that it replaces."""
    aig, replaces = circuit.stage
    return if_proved(reference_stage(circuit.parts, circuit.box, replaces), aig) is aig


def _added_gates(circuit: Circuit, stage: InputStage) -> int:
    """Count the stage's gates less those that it replaces, without the work of joining a large module."""
    return stage.aig.gates - sum(part.aig.gates for part in circuit.parts[: stage.replaces])


def _cost(aig: Aig) -> tuple[int, int]:
    return aig.gates, aig.depth
