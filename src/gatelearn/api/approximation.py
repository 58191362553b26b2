"""Meet what `compile` is asked about size: a share of answers that may change, and a budget.

The share is searched for in `model_search.approximation`. A budget alone changes no answer: the circuit is
measured against it, and refused if it is over.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

from gatelearn.backends import Style
from gatelearn.devices.fpga import folded_luts
from gatelearn.devices.harness import DoesNotFit
from gatelearn.errors import InputError
from gatelearn.frontends.reference import Reference
from gatelearn.frontends.registry import Planner
from gatelearn.ir.circuit import Circuit, renumbered, with_stream, without_gates
from gatelearn.ir.stream import Stream
from gatelearn.model_search.approximation import Approximator, rows_needed
from gatelearn.model_search.budget import Budget
from gatelearn.opt.effort import optimise_for_seconds
from gatelearn.runtime.progress import ProgressCallback
from gatelearn.verification.approximation import fingerprint

_MAX_SHARE = 0.5


@dataclass(frozen=True)
class SizeGoal:
    """The share of rows whose answers may change, or None, and the budget for the files of `style`."""

    share: float | None
    budget: Budget
    style: Style

    @classmethod
    def of(
        cls,
        style: Style,
        approximate: float | None = None,
        max_gates: int | None = None,
        max_luts: int | None = None,
        max_flash: int | None = None,
        on: str | Sequence[str] | None = None,
        **others: Any,
    ) -> "SizeGoal":
        """Check the arguments of `compile`."""
        (budget := Budget.of(max_gates, max_luts, max_flash, on)).check_style(style)
        if approximate is None:
            return cls(None, budget, style)
        if not (isinstance(approximate, Real) and 0 < float(approximate) < _MAX_SHARE):
            raise InputError(
                f"expected approximate to be a share above 0 and below {_MAX_SHARE}, such as 0.01 for "
                f"1%, got {approximate!r}"
            )
        if others.get("scores") or others.get("reject") or others.get("tolerance") == 0:
            raise InputError(
                "an approximate circuit is not exact, and its scores are not the model's; drop "
                "--approximate, or else --scores, --reject and --tolerance 0"
            )
        return cls(float(approximate), budget, style)

    def check_rows(self, reference: Reference | None) -> None:
        """Refuse to approximate on too few rows to confirm the share."""
        rows = 0 if reference is None else len(reference.answers)
        if self.share and rows < (needed := rows_needed(self.share)):
            advice = "add rows, or allow a larger share" if rows else "pass them as data= (--data)"
            raise InputError(
                f"expected at least {needed:,} rows like those that the circuit will get, to confirm that at "
                f"most {100 * self.share:g}% change their answer, got {rows or 'none'}; {advice}"
            )

    def approximated(
        self,
        candidates: Sequence[tuple[Circuit, Planner]],
        reference: Reference | None,
        classes: Sequence[Any],
        only: Literal["c", "hdl"] | None,
        stream: Stream | None,
        effort: float,
        progress: ProgressCallback,
    ) -> tuple[Circuit, Planner] | None:
        """Return a smaller circuit within the share, if there is a share and one is confirmed."""
        if self.share is None or reference is None:
            return None
        style = replace(self.style, only=only)
        exact, planner = min(candidates, key=lambda each: len(each[0].graph))

        def attach(circuit: Circuit) -> Circuit:
            return with_stream(circuit, stream) if stream else circuit

        search = Approximator(exact, planner, reference, self.share, self.budget, style, attach, progress)
        if (circuit := search.run()) is None:
            return None
        circuit = replace(
            circuit, provenance=replace(circuit.provenance, data_range=planner.adapter.data_range)
        )
        record = {**(circuit.provenance.approximation or {})}
        record["fingerprint"] = fingerprint(circuit, planner.adapter.answers)
        circuit = replace(circuit, provenance=replace(circuit.provenance, approximation=record))
        if not style.needs_gates:
            return renumbered(without_gates(circuit), classes), planner
        return optimise_for_seconds(renumbered(circuit, classes), effort), planner

    def checked(self, circuit: Circuit) -> Circuit:
        """Return the circuit with the form of C that fits, or refuse one that is over the budget."""
        is_exact = circuit.provenance.approximation is None
        if self.share and is_exact:
            advice = (
                f"No smaller circuit was confirmed to change at most {100 * self.share:g}% of the rows, so "
                "this one is not approximate. More rows, or a larger share, may allow one."
            )
            circuit = replace(circuit, provenance=replace(circuit.provenance, advice=advice))
        if not self.budget.limits:
            return circuit
        if self.style.fold and "luts" in self.budget.limits:
            try:
                folded_luts(self.budget.fpga, circuit, self.style)
            except DoesNotFit as error:
                raise InputError(
                    f"folded, {error}; name a larger FPGA with --on, or shrink the model"
                ) from None
        circuit, sizes = self.budget.fit(
            circuit if circuit.stream else self.budget.squeeze(circuit), self.style
        )
        if not (excess := self.budget.excess(sizes)):
            return circuit
        which, advice = (
            (f"smallest circuit found within a share of {self.share:g}", "a larger share with --approximate")
            if self.share
            else ("circuit", "some answers to change, with --approximate 0.01 (approximate=0.01) and data")
        )
        if "luts" in excess and not (self.style.fold or circuit.stream):
            advice += (
                "; or keep the model in block RAM with --fold (fold=True), at many cycles for each answer"
            )
        elif "luts" in excess and self.style.fold and not self.style.beat_bits:
            advice += "; or take the row in beats with --beat-bits, so that no register holds all of it"
        limits = {unit: self.budget.limits[unit] for unit in excess}
        raise InputError(
            f"the {which} takes {self.budget.describe(excess)}, over its budget of "
            f"{self.budget.describe(limits)}; raise the budget, or allow {advice}"
        )

    def checked_as_written(self, circuit: Circuit) -> Circuit:
        """Check again if the style changes a size, since `compile` measures the plain files."""
        style = self.style
        return (
            self.checked(circuit)
            if style.optimize == "speed"
            or style.constant_time
            or style.batch
            or style.rtl
            or (style.fold and style.beat_bits)
            else circuit
        )
