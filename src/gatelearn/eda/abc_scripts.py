"""Run ABC on an AIG: to optimise it, to solve a miter, to estimate its LUTs, and to convert BLIF and PLA.

ABC is described in Brayton and Mishchenko, "ABC: An Academic Industrial-Strength Verification Tool" (2010).
Nothing here checks its results: callers prove an optimised AIG equivalent, and simulate a counterexample.
The scripts that map to an FPGA's LUTs are in `fpga_mapping`, because Yosys runs those too.
"""

import re
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.eda.tools import run_abc, workspace
from gatelearn.errors import ToolError
from gatelearn.ir.aig import Aig, read_aiger, write_aiger

# These are the scripts for `rewrite_aig`.
QUICK = "dc2; resub -K 8 -N 2; dc2"
FRAIG_THEN_QUICK = f"ifraig; {QUICK}"  # merges equivalent nodes first
ZERO_COST_REWRITE = "resub -K 10 -N 2 -z; balance; rewrite -z; refactor -z; balance; rewrite -z; dc2"
SOP_BALANCE = "&get; &sopb -C 16 -R 1; &st; &sopb -C 16 -R 1; &st; &put"  # trades gates for levels
# Yosys's own mapping first saves gates at the price of levels, and its routed delay is longer.
FEWEST_LEVELS = "&st;&sopb -C 16 -R 1;&st;&dch;&if -K 4 -C 16"
RESTRUCTURING = (  # each rebuilds many gates at once
    "ifraig; orchestrate -K 12 -N 2 -l; resub -K 10 -N 2 -F 3 -l",
    "dch; if -a -K 4; mfs2 -a; strash; dc2",
    "resub -K 12 -N 3 -l -z; rewrite -l -z; refactor -l -z; dc2",
    "dch; if -a -K 2; mfs2 -a; strash",
)

# `iprove` does SAT sweeping (fraiging) with rewriting, and `dsat` is one plain call of the SAT solver.
# `&fraig` sweeps many small cones, such as adders that differ only inside, ten times as fast as `iprove`.
MiterEngine = Literal["iprove", "dsat", "&get; &fraig -x -C 1000; &put; iprove"]
LOCAL_SWEEP: MiterEngine = "&get; &fraig -x -C 1000; &put; iprove"

_MAPPING_SECONDS, _BLIF_SECONDS, _PLA_SECONDS = 300.0, 600.0, 10.0
_MAX_COLLAPSE_NODES = 200_000  # of the BDD from which a PLA's cubes are taken


def rewrite_aig(aig: Aig, script: str, seconds: float) -> Aig:
    """Return the script's result, which is not yet proved, or `aig` itself if the time runs out."""
    if not aig.gates:
        return aig
    with workspace({"before.aig": write_aiger(aig)}) as folder:
        outcome = run_abc(f"read before.aig; {script}; write after.aig", folder, seconds)
        if outcome.status is None:
            return aig
        if outcome.status or not (folder / "after.aig").exists():
            raise ToolError(f"ABC did not optimise the circuit: {outcome.error_line}")
        return read_aiger((folder / "after.aig").read_bytes())


class MiterAnswer(NamedTuple):
    """ABC's answer to whether a miter's output can be 1."""

    unsatisfiable: bool  # False also if ABC gave no answer
    inputs: NDArray[np.int64] | None = None  # a satisfying assignment, with 0 or 1 for each input


def solve_miter(miter: Aig, engine: MiterEngine, seconds: float) -> MiterAnswer:
    """Search for an input on which the AIG's only output is 1."""
    with workspace({"miter.aig": write_aiger(miter)}) as folder:
        log = run_abc(f"read miter.aig; strash; {engine}; write_cex input.txt", folder, seconds).log
        if re.search(r"^UNSATISFIABLE\b", log, re.MULTILINE):
            return MiterAnswer(unsatisfiable=True)
        if re.search(r"^SATISFIABLE\b", log, re.MULTILINE):
            bits = re.findall("[01]", (folder / "input.txt").read_text())
            return MiterAnswer(unsatisfiable=False, inputs=np.array(bits, np.int64))
    return MiterAnswer(unsatisfiable=False)


def lut_cost(aig: Aig, quick: bool = True) -> tuple[int, int]:
    """Map the AIG to four-input LUTs for depth, and return the numbers of levels and of LUTs.

    Unless `quick`, it is restructured first, as it is for a device.
    """
    script = "&if -K 4" if quick else FEWEST_LEVELS
    with workspace({"gates.aig": write_aiger(aig)}) as folder:
        outcome = run_abc(f"&r gates.aig; {script}; &ps", folder, _MAPPING_SECONDS)
    if not (found := re.search(r"lut = *(\d+).*?lev = *(\d+)", outcome.log)):
        raise ToolError(f"ABC did not map the circuit: {outcome.error_line}")
    return int(found[2]), int(found[1])


def blif_to_aiger(blif: bytes) -> bytes:
    """Flatten BLIF to binary AIGER with the names of its ports. Raise ValueError if the BLIF is wrong."""
    with workspace({"given.blif": blif}) as folder:
        outcome = run_abc("read_blif given.blif; strash; write_aiger -s read.aig", folder, _BLIF_SECONDS)
        # ABC ties a signal without a driver to 0, and goes on.
        if "non-driven" in outcome.log:
            names = outcome.log.partition("non-driven")[2].splitlines()[1]
            raise ValueError(f"expected a driver for every signal, got none for {names.strip():.200}")
        if not (folder / "read.aig").exists():
            raise ValueError(
                f"ABC cannot read it: {' '.join(outcome.log.split())[:300] or outcome.error_line}"
            )
        return (folder / "read.aig").read_bytes()


def collapse_to_pla(aig: Aig, max_cubes: int) -> bytes | None:
    """Return the AIG as a sum of products in a PLA file, or None if ABC gives up on its size."""
    script = f"read gates.aig; collapse -B {_MAX_COLLAPSE_NODES}; sop -d -C {max_cubes}; write_pla cubes.pla"
    with workspace({"gates.aig": write_aiger(aig)}) as folder:
        written = run_abc(script, folder, _PLA_SECONDS).status == 0 and (folder / "cubes.pla").exists()
        return (folder / "cubes.pla").read_bytes() if written else None
