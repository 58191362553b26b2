"""Fewer gates for the same function, by ABC. A result is kept only if it is smaller and proved."""

import time
from collections.abc import Sequence

from joblib import cpu_count

from gatelearn.circuit.aiger import read_aiger, write_aiger
from gatelearn.circuit.netlist import Netlist
from gatelearn.circuit.parts import Part
from gatelearn.circuit.verdict import Finding
from gatelearn.errors import ProofError, ToolError
from gatelearn.native.threads import map_in_threads
from gatelearn.synthesis.prove import prove_equal
from gatelearn.synthesis.tools import run_abc, workspace

_QUICK = "dc2; resub -K 8 -N 2; dc2"
_QUICK_SECONDS = 120.0
_PROOF_SECONDS = 60.0


def optimise(parts: Sequence[Part], effort: float = 0) -> tuple[Part, ...]:
    """`effort` is seconds of search. Without any, the result is the same on every run."""
    threads = min(cpu_count(), len(parts))
    seconds_each = effort / -(-len(parts) // threads)

    def improve(part: Part) -> Part:
        netlist = _better(part.netlist, _rewritten(part.netlist, _QUICK, _QUICK_SECONDS))
        return Part(part.pins, _better(netlist, _searched(netlist, seconds_each)))

    return tuple(map_in_threads(improve, parts, threads))


def _searched(netlist: Netlist, seconds: float) -> Netlist:
    # ABC overruns its own time limit, so it runs in short rounds under our clock.
    deadline, seed = time.monotonic() + seconds, 0
    while netlist.gates and (left := deadline - time.monotonic()) > 0:
        found = _rewritten(netlist, f"&get; &deepsyn -J 2 -S {seed % 100}; &put", left)
        netlist, seed = min(found, netlist, key=_cost), seed + 1
    return netlist


def _rewritten(netlist: Netlist, script: str, seconds: float) -> Netlist:
    if not netlist.gates:
        return netlist
    with workspace({"before.aig": write_aiger(netlist)}) as folder:
        outcome = run_abc(f"read before.aig; {script}; write after.aig", folder, seconds)
        if outcome.status is None:
            return netlist
        if outcome.status or not (folder / "after.aig").exists():
            raise ToolError(f"ABC did not optimise the circuit: {outcome.complaint}")
        return read_aiger((folder / "after.aig").read_bytes())


def _better(original: Netlist, candidate: Netlist) -> Netlist:
    if _cost(candidate) >= _cost(original):
        return original
    finding = prove_equal(original, candidate, seconds=_PROOF_SECONDS).finding
    if finding is Finding.COUNTEREXAMPLE:
        raise ProofError(
            "ABC changed the circuit's function while optimising it; try another version of pyosys"
        )
    return candidate if finding is Finding.EQUIVALENT else original


def _cost(netlist: Netlist) -> tuple[int, int]:
    return netlist.gates, netlist.depth
