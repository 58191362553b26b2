"""Compare the compiled C of random models with their users' own calls.

    python -m tests.differential SECONDS [FIRST_SEED]

It prints the seed of each failure and refusal; `python -m tests.differential 0 SEED` repeats that case. The
exit status is 1 after any failure, or if over 1 case in 50 is refused.
"""

import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from decimal import Decimal
from itertools import count
from pathlib import Path

import numpy as np

import gatelearn as gl
from gatelearn.backends import Style
from gatelearn.backends.c.source import write_header, write_source
from gatelearn.eda.tools import c_compiler
from gatelearn.errors import InputError
from gatelearn.ir.outputs import Scale
from tests.differential_models import CATEGORIES, ROWS, Choices, Table
from tests.differential_pipelines import FAMILIES

MAX_REFUSED = 0.02
MAX_NEAR_TIES = 0.03  # of the rows that differ inside the margin, so that a huge margin excuses nothing
MAX_DRAWS = 50
TIE = 1e-6  # what working out the lead from the model's outputs may lose

DRIVER = """
#include <stdio.h>
#include "model.c"
int main(void) {
  long long wires[MODEL_FEATURES];
  while (fread(wires, sizeof wires, 1, stdin)) {
    model_input input = {%s};
    printf("%%lld\\n", (long long)model_predict(&input));
  }
  return 0;
}
"""


class Case:
    """A table and a model that its library accepts. `fixed` names choices that are not left to the seed."""

    def __init__(self, seed, **fixed):
        self.seed, self.draw = seed, Choices(seed, fixed)
        name = self.draw.pick("family", *FAMILIES)
        self.family = FAMILIES[name]
        for attempts_left in reversed(range(MAX_DRAWS)):
            self.draw.chosen = {"family": name}
            self.table = Table.draw(self.draw, self.family)
            try:
                self.fitted = self.family.fit(self.draw, self.table)
                self.fitted.predict(self.table.X)
                break
            except (
                Exception
            ):  # the libraries raise many kinds, as for sparse rows for a model that takes none
                if not attempts_left:
                    raise
        self.has_box = self.draw.pick("box", *[False] * 7, True)
        self.style = Style(optimize=self.draw.pick("optimize", "size", "speed"))
        self.optimises_gates = self.draw.pick("optimise_gates", *[False] * 9, True)

    def __str__(self):
        return f"seed {self.seed}: {self.draw.chosen}"

    def compile(self):
        box = gl.Box.from_data(self.table.held(self.table.readings), None) if self.has_box else None
        # Making the gates takes most of the time, and the C is written from the word-level graph.
        only = None if self.optimises_gates and not self.family.large else "c"
        return gl.compile(self.fitted.model, box, data=self.table.X, only=only, **self.fitted.options)

    def answers(self, readings):
        """The user's call, with a number rounded to its step by the documented rule."""
        given = np.ravel(self.fitted.predict(self.table.held(readings))).astype(np.float64)
        step = self.fitted.options.get("step")
        return np.floor(given / step + 0.5) if step else given

    def leads(self, readings, given):
        """How far the model's own scores are from a tie, or its number from one that rounds to `given`."""
        rows, step = self.table.held(readings), self.fitted.options.get("step")
        if step and self.fitted.log_link:
            numbers = np.ravel(self.fitted.predict(rows)).astype(np.float64) / step
            return np.abs(np.log(numbers.clip(1e-30) / numbers.clip(given - 0.5, given + 0.5).clip(1e-30)))
        if step:
            return np.abs(np.ravel(self.fitted.predict(rows)).astype(np.float64) - step * given) - step / 2
        return self.fitted.lead(rows) if self.fitted.lead else np.full(len(readings), np.inf)


class Ports:
    """The inputs as the header describes them. Port values are float64, with NaN where missing."""

    def __init__(self, box, table):
        self.features = list(box)
        self.grids = [(Decimal(repr(each.origin)), Decimal(repr(each.step))) for each in box]
        ends, missing_values = [], []
        for feature, dtype, (origin, step) in zip(box, table.dtypes, self.grids, strict=True):
            bits, signed = feature.wire.bits, feature.wire.signed
            low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
            missing_values.append(low if signed else high)
            low, high = low + (feature.missing and signed), high - (feature.missing and not signed)
            if not dtype.startswith("float"):  # the user can pass no other readings
                least, most = (
                    int((end - origin) / step) for end in (np.iinfo(dtype).min, np.iinfo(dtype).max)
                )
                low, high = max(low, least), min(high, most)
            ends.append((low, high))
        self.low, self.high = np.array(ends, np.float64).T
        self.missing_values = np.array(missing_values)
        if table.categorical:  # the libraries refuse, or cannot hold, other numbers for a category
            self.low[0], self.high[0] = 0, len(CATEGORIES) - 1 if table.text else min(self.high[0], 100)

    def readings(self, port_values):
        """The decimals that a user would type."""
        columns = [
            [float(origin + step * int(value)) if value == value else np.nan for value in column.tolist()]
            for column, (origin, step) in zip(port_values.T, self.grids, strict=True)
        ]
        return np.array(columns).T

    def port_values(self, readings):
        origins, steps = np.array(self.grids, np.float64).T
        return np.floor((readings - origins) / steps + 0.5).clip(self.low, self.high)


def run_c(circuit, style, port_values):
    """The label, or the number of steps, that `model_predict` gives for each row of port values."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.h").write_text(write_header(circuit, style))
        (folder / "model.c").write_text(write_source(circuit, style))
        (folder / "main.c").write_text(
            DRIVER % ", ".join(f"wires[{at}]" for at in range(port_values.shape[1]))
        )
        subprocess.run([*c_compiler(), "-o", "main", "main.c"], cwd=folder, check=True)
        given = subprocess.check_output([folder / "main"], input=port_values.astype(np.int64).tobytes())
    outputs = np.array(given.split(), np.int64)
    return outputs if isinstance(circuit.labels, Scale) else circuit.labels[outputs].astype(np.float64)


def boundary_rows(case, ports, rows):
    """Neighbouring grid points with different answers, found by bisection with the user's call."""
    generator = case.draw.generator
    near = rows[generator.integers(len(rows), size=150)]
    far = np.where(generator.random(near.shape) < 0.5, rows[generator.integers(len(rows), size=150)], near)
    far = np.where(np.isnan(near + far), near, far)
    answers = case.answers(ports.readings(near))
    while np.nanmax(np.abs(far - near)) > 1:
        middle = np.floor((near + far) / 2)
        same = (case.answers(ports.readings(middle)) == answers)[:, None]
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    return np.vstack([near, far])


def rows_beyond(case, ports, rows):
    """Just past the data, far past it, and at the ends of the ports."""
    generator, least, most = case.draw.generator, np.nanmin(rows, axis=0), np.nanmax(rows, axis=0)
    starts = rows[generator.integers(len(rows), size=300)]
    past = np.ceil((most - least) * generator.choice([1e-9, 0.2, 2, 50, 1e9], starts.shape))
    moved = np.where(generator.random(starts.shape) < 0.5, least - past, most + past)
    return np.where(generator.random(starts.shape) < 0.5, moved, starts).clip(ports.low, ports.high)


def expectations(case, circuit, ports, port_values, learned):
    """The readings that the model is asked about, its answers, and a second right answer or else the same."""
    beyond = "clamps" if case.has_box and case.family.beyond == "covers" else case.family.beyond
    beyond = "clamps" if case.family.may_clamp and circuit.facts.get("clamps_because") else beyond
    low, high = np.array([(feature.low, feature.high) for feature in circuit.box]).T
    readings = ports.readings(port_values.clip(low, high) if beyond == "clamps" else port_values)
    answers = case.answers(readings)
    if beyond != "outlier":
        return readings, answers, answers
    answers[((port_values < low) | (port_values > high)).any(axis=1)] = -1
    is_new = ((port_values < learned.min(axis=0)) | (port_values > learned.max(axis=0))).any(axis=1)
    return readings, answers, np.where(is_new, -1, answers)


def check(case, circuit):
    """Fail on any row where the C and the model part, unless its scores are within the stated margin."""
    ports = Ports(circuit.box, case.table)
    learned, unseen = np.split(ports.port_values(case.table.readings), [ROWS])
    beyond = rows_beyond(case, ports, learned)
    groups = {
        "training": learned,
        "unseen": unseen,
        "boundary": boundary_rows(case, ports, np.vstack([learned, unseen])),
        "beyond": beyond,
        "far boundary": boundary_rows(case, ports, beyond),
    }
    port_values = np.vstack(list(groups.values()))
    kinds = np.repeat(list(groups), [len(rows) for rows in groups.values()])
    given = run_c(circuit, case.style, np.where(np.isnan(port_values), ports.missing_values, port_values))
    readings, expected, also_right = expectations(case, circuit, ports, port_values, learned)
    differs = (given != expected) & (given != also_right)
    leads = case.leads(readings, given) if circuit.margin else np.full(len(port_values), np.inf)
    if circuit.margin and not case.fitted.knows_leads:  # so only the share of rows that differ is checked
        leads = np.full(len(port_values), circuit.margin + TIE)
    wrong = differs & ~(leads <= circuit.margin + TIE)
    first = wrong.argmax()
    assert not wrong.any(), (
        f"wrong rows {dict(Counter(kinds[wrong].tolist()))}; "
        f"at {ports.readings(port_values[[first]])[0].tolist()} "
        f"the C gives {given[first]} and the model {expected[first]}, with a lead of {leads[first]:.3g} "
        f"against a margin of {circuit.margin:.3g}, by {circuit.route} on {circuit.box}"
    )
    # Far out, a float32 number is coarser than its step.
    for kind in ["unseen"] if case.fitted.options.get("step") else ["unseen", "beyond"]:
        excused = (differs & (leads > TIE))[kinds == kind].mean()
        assert excused <= MAX_NEAR_TIES, f"{excused:.0%} of {kind} rows differ, margin {circuit.margin:.3g}"
    if not case.has_box:  # the grid must keep the answers to the rows as they were passed
        moved = int((given[:ROWS] != case.answers(case.table.readings[:ROWS]))[~differs[:ROWS]].sum())
        assert moved <= circuit.facts["rows_changed_by_grid"], f"the grid changes {moved} rows, uncounted"


def outcome_of(case):
    try:
        try:
            circuit = case.compile()
        except InputError as refusal:
            print(f"refused {case}\n  {refusal}", flush=True)
            return "refused"
        if cause := circuit.facts.get("clamps_because"):  # it declines to cover its ports, and says so
            case.family = case.family._replace(beyond="clamps")
        check(case, circuit)
        if cause:
            if case.family.may_clamp:
                return "passed"
            print(f"refused whole ports {case}\n  {cause}", flush=True)
            return "refused"
    except Exception as error:
        cause = error if isinstance(error, AssertionError) else traceback.format_exc(-3)
        print(f"FAILED {case}\n  {cause}", flush=True)
        return "failed"
    return "passed"


def main(seconds, first_seed=1000):
    warnings.simplefilter("ignore")
    outcomes, deadline = Counter(), time.monotonic() + seconds
    for seed in count(first_seed):
        outcomes[outcome_of(Case(seed))] += 1
        if time.monotonic() > deadline:
            break
    print(f"seeds {first_seed} to {seed}: {dict(outcomes)}")
    return int(outcomes["failed"] > 0 or outcomes["refused"] > MAX_REFUSED * outcomes.total())


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
