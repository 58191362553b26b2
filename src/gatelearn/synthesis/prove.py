"""Whether two netlists agree on every input."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from gatelearn.circuit.aiger import write_aiger
from gatelearn.circuit.netlist import FALSE, GateBuilder, Netlist
from gatelearn.circuit.parts import Part, meet_alike
from gatelearn.circuit.simulator import simulate
from gatelearn.circuit.verdict import Finding
from gatelearn.errors import ToolError
from gatelearn.native.threads import map_in_threads
from gatelearn.synthesis.tools import run_abc, workspace

PROOF_SECONDS = 300.0

# Each engine with its share of the time. Sweeping proves alike structures at once; the plain solver is
# better at finding one rare input.
_ENGINES = (("sweep", 0.02), ("solve", 0.18), ("sweep", 0.2), ("solve", 0.6))
_SCRIPTS = {"sweep": "read miter.aig; strash; iprove", "solve": "read miter.aig; strash; dsat"}


class Proof(NamedTuple):
    finding: Finding
    inputs: NDArray[np.int64] | None = None  # the bits of a counterexample


def prove_equal(first: Netlist, second: Netlist, hints: int = 0, seconds: float = PROOF_SECONDS) -> Proof:
    """The last `hints` outputs are not compared. They are inner signals that are likely to agree.

    If they are proved to, what reads them can merge by structure, and needs no solver.
    """
    gates = GateBuilder(first.n_inputs)
    ours, theirs = gates.embed(first, gates.inputs), gates.embed(second, gates.inputs)
    cut = len(ours) - hints
    if (
        hints
        and _never(gates, gates.any_differ(ours[cut:], theirs[cut:]), seconds).finding is Finding.EQUIVALENT
    ):
        alike = zip(second.outputs[cut:].tolist(), ours[cut:], strict=True)
        theirs = gates.embed(second, gates.inputs, {old >> 1: new ^ (old & 1) for old, new in alike})
    return _never(gates, gates.any_differ(ours[:cut], theirs[:cut]), seconds)


def parts_agree(first: Sequence[Part], second: Sequence[Part]) -> bool:
    """True proves the wholes equivalent. False proves nothing: parts may differ where no input reaches."""

    def agree(pair: tuple[Part, Part]) -> bool:
        return prove_equal(pair[0].netlist, pair[1].netlist).finding is Finding.EQUIVALENT

    return meet_alike(first, second) and all(
        map_in_threads(agree, list(zip(first, second, strict=True)), cpu_count())
    )


def _never(gates: GateBuilder, literal: int, seconds: float) -> Proof:
    if literal == FALSE:
        return Proof(Finding.EQUIVALENT)
    miter = gates.finish([literal])
    if _holds(miter, zeros := np.zeros(miter.n_inputs, np.int64)):
        return Proof(Finding.COUNTEREXAMPLE, zeros)
    with workspace({"miter.aig": write_aiger(miter)}) as folder:
        for engine, share in _ENGINES:
            log = run_abc(f"{_SCRIPTS[engine]}; write_cex input.txt", folder, share * seconds).log
            if re.search(r"^UNSATISFIABLE\b", log, re.MULTILINE):
                return Proof(Finding.EQUIVALENT)
            if re.search(r"^SATISFIABLE\b", log, re.MULTILINE):
                bits = re.findall("[01]", (folder / "input.txt").read_text())
                inputs = np.array(bits, np.int64)
                if len(inputs) != miter.n_inputs or not _holds(miter, inputs):
                    raise ToolError("ABC gave a counterexample that simulation does not confirm")
                return Proof(Finding.COUNTEREXAMPLE, inputs)
    return Proof(Finding.UNDECIDED)


def _holds(miter: Netlist, inputs: NDArray[np.int64]) -> bool:
    return bool(simulate(miter, inputs[None], np.ones_like(inputs))[0])
