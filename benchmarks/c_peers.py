"""Flash and instructions on a Cortex-M0, against the best of emlearn's modes and m2cgen.

    pip install emlearn==0.23.2 m2cgen==0.10.0
    python benchmarks/c_peers.py TABLES [CACHE]

TABLES holds the files that c_peers_cases.py names. Models and the peers' figures are kept in the folder
CACHE, if one is given. Every mode's figures go to standard error. A row that loses only to modes that answer
wrongly is compiled again, with `approximate=` at the lowest of their rates on the table's unseen rows.
"""

import sys
from collections import defaultdict
from itertools import chain, product
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
from c_peers_cases import MODELS, TABLES, TIMED_ROWS, Case, make_case
from c_peers_tools import Code, ours, peers
from joblib import Memory
from numpy.typing import NDArray

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.devices.c_forms import with_measured_form
from gatelearn.devices.microcontroller import run_on
from gatelearn.eda.tools import c_compiler, run, workspace
from gatelearn.errors import ToolError

SVC_ROWS = 8  # a peer takes millions of instructions for each, and nearly the same for all
ON_HOST = """#include <stdint.h>
#include <stdio.h>
int32_t entry(const void *row);
int main(void) {
  static double row[64];
  FILE *rows = fopen("rows.bin", "rb");
  while (fread(row, ROW_BYTES, 1, rows)) printf("%d\\n", (int)entry(row));
}"""


class Figures(NamedTuple):
    flash: int  # at -Os
    instructions: float  # at -O2, the mean over rows that the model did not learn from
    wrong: int  # points where it disagrees with the model
    share: float  # of the table's unseen rows, on which it does


def on_host(code: Code, rows: NDArray[Any]) -> NDArray[np.int64]:
    with workspace({**code.sources, "host.c": ON_HOST.encode(), "rows.bin": rows.tobytes()}) as folder:
        build = [*c_compiler(), "-w", "-I.", f"-DROW_BYTES={rows[0].nbytes}", "host.c", "main.c", "-lm"]
        if (built := run([*build, "-o", "host.exe"], folder, 600)).status != 0:
            raise ToolError(built.error_line)
        return np.array(run([str(folder / "host.exe")], folder, 600).log.split(), np.int64)


def measure(small: Code, fast: Code, case: Case, timed: int) -> Figures:
    rows = np.ascontiguousarray(case.points, small.dtype)
    answers = on_host(small, rows)
    assert fast == small or (on_host(fast, rows) == answers).all()
    for_size = run_on("cortex-m0", small.sources, rows[:2], "size")
    for_speed = run_on("cortex-m0", fast.sources, rows[:timed], "speed")
    assert (for_size.answers == answers[:2]).all()
    assert (for_speed.answers == answers[:timed]).all()
    differs = answers != case.model.predict(case.points)
    share = float(differs[: len(case.unseen)].mean())
    return Figures(for_size.flash, float(for_speed.instructions.mean()), int(differs.sum()), share)


def case_and_peers(folder: Path, table: str, kind: str, timed: int) -> tuple[Case, dict[str, Any]]:
    case = make_case(folder, table, kind)
    codes = peers(case.model, len(case.box))
    return case, {mode: tuple(measure(code, code, case, timed)) for mode, code in codes.items()}


def own_figures(case: Case, timed: int, **settings: Any) -> Figures:
    """As `compile --only c --on cortex-m0` writes it, for size and for speed."""
    circuit = gl.compile(case.model, case.box, data=case.learnt, only="c", n_jobs=1, **settings)
    styles = (Style(optimize=goal, device="cortex-m0") for goal in ("size", "speed"))
    small, fast = (ours(with_measured_form(circuit, style), style) for style in styles)
    return measure(small, fast, case, timed)


def disagreements(theirs: dict[str, Figures], tool: str) -> str:
    """From the tool's best mode to its worst."""
    counts = [figures.wrong for mode, figures in theirs.items() if mode.startswith(tool)]
    return " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)})) if counts else "no C"


def main(folder: Path, cache: Path | None = None) -> None:
    prepare, ratios = Memory(cache, verbose=0).cache(case_and_peers), defaultdict(list)
    print("| model | table | approximate | flash | peers | instructions | peers | wrong | emlearn | m2cgen |")
    print("|---" * 10 + "|")
    for kind, table in product(MODELS, TABLES):
        case, kept = prepare(folder, table, kind, timed := SVC_ROWS if kind == "svc" else TIMED_ROWS)
        theirs = {mode: Figures(*figures) for mode, figures in kept.items()}
        own = own_figures(case, timed)
        winners = [
            each for each in theirs.values() if each.flash < own.flash or each.instructions < own.instructions
        ]
        if share := min((each.share for each in winners), default=0):
            own = own_figures(case, timed, approximate=share)
        for mode, figures in {"gatelearn": own, **theirs}.items():
            print(f"  {kind}, {table}, {mode}: {figures}", file=sys.stderr)
        flash, instructions, *_ = map(min, zip(*theirs.values(), strict=True))
        ratios[kind].append((own.flash / flash, own.instructions / instructions))
        print(
            f"| {kind} | {table} | {f'{share:.1%}' if share else 'no'} | {own.flash:,} | {flash:,} | "
            f"{own.instructions:,.0f} | {instructions:,.0f} | {own.wrong} | "
            f"{disagreements(theirs, 'emlearn')} | {disagreements(theirs, 'm2cgen')} |",
            flush=True,
        )
    print("\n| geometric mean of ours over the best peer's | flash | instructions |\n|---|---|---|")
    for kind, pairs in {**ratios, "all": list(chain(*ratios.values()))}.items():
        means = (f"{geometric_mean(column):.2g}" for column in zip(*pairs, strict=True))
        print(f"| {kind} | {' | '.join(means)} |")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
