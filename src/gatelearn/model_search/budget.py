"""Define a budget of gates, LUTs, flash, RAM or instructions, in any mix, and measure circuits against it.

Measuring needs synthesis or a C compiler, so the search ranks candidates by `Budget.estimate` and calls
`Budget.measure` on only a few.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Literal

from gatelearn.backends import Style
from gatelearn.devices.c_forms import fit_c
from gatelearn.devices.fpga import FPGAS, folded_luts
from gatelearn.devices.harness import DoesNotFit
from gatelearn.devices.microcontroller import PARTS
from gatelearn.devices.rtl_forms import as_written, fitted_to_budget
from gatelearn.eda.fpga_mapping import count_luts, lut_inputs_of
from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.ir.circuit import Circuit, with_gates
from gatelearn.ir.input_stage import clamp_aig
from gatelearn.learners.task import CandidateModel
from gatelearn.opt.abc_flows import optimise_circuit
from gatelearn.opt.effort import optimise_for_steps

Unit = Literal["flash", "luts", "gates", "instructions", "ram"]
Sizes = Mapping[Unit, int]
Estimates = Mapping[Unit, float]

# The first of these that has a limit is the one in which a Pareto front is drawn.
_UNIT_NAMES: dict[Unit, str] = {
    "flash": "bytes of flash",
    "luts": "LUTs",
    "gates": "gates",
    "instructions": "instructions",
    "ram": "bytes of RAM",
}
_C_UNITS: tuple[Unit, ...] = ("flash", "ram", "instructions")
_DEFAULT_FPGA, _DEFAULT_MICROCONTROLLER = "xilinx7", "cortex-m0"
_TOO_LARGE = 10**9  # the size in each unit of a program that the part cannot hold

_GATES_PER_LUT = {4: 2.5, 6: 4.0}  # by the number of LUT inputs
_GATES_PER_BYTE, _MAX_GATES_PER_BYTE = 4, 10
_MIN_INSTRUCTIONS_PER_BYTE = 0.02  # A tree runs little of its code.
# The lowest ratio of a measured size to its estimate.
_MIN_SIZE_RATIO: dict[Unit, float] = {
    "gates": 0.6,
    "luts": 0.5,
    "flash": 0.6,
    "instructions": 0.15,
    "ram": 0.3,
}
_LUT_TARGET = 0.96  # Learners aim at this share of a LUT budget, as counts run a little over estimates.
# A circuit of up to so many gates, and up to this ratio over its budget, gets so many annealing steps.
_MAX_SQUEEZED_GATES, _NEAR_MISS, _SQUEEZE_STEPS = 2000, 1.15, 200_000


@dataclass(frozen=True)
class Budget:
    """Limits on the size of a circuit, which must all hold, and the devices on which they are counted.

    RAM is the static variables and the stack together. Instructions are those of the slowest call, or for a
    signal the mean for each sample.
    """

    limits: Sizes = field(default_factory=dict)
    fpga: str = _DEFAULT_FPGA
    microcontroller: str = _DEFAULT_MICROCONTROLLER
    # What is taken whatever the model, by the setters or by a signal's features. Estimates leave it out.
    overhead: Sizes = field(default_factory=dict, compare=False)
    # With neither limits nor gates to write, models are priced by their estimated flash.
    is_gateless: bool = field(default=False, compare=False)

    @classmethod
    def of(
        cls,
        gates: int | None = None,
        luts: int | None = None,
        flash: int | None = None,
        on: str | Sequence[str] | None = None,
        *,
        ram: int | None = None,
        instructions: int | None = None,
    ) -> "Budget":
        """Check the user's options. `on` names an FPGA, a microcontroller, or one of each."""
        given = {"gates": gates, "luts": luts, "flash": flash, "ram": ram, "instructions": instructions}
        limits: dict[Unit, int] = {}
        for unit, name in _UNIT_NAMES.items():
            if (limit := given[unit]) is not None:
                if not (isinstance(limit, Integral) and limit >= 0):
                    raise InputError(f"expected a whole number of {name}, 0 or more, got {limit!r}")
                limits[unit] = int(limit)
        devices = [on] if isinstance(on, str) else list(dict.fromkeys(on or ()))
        known = [*FPGAS] * ("luts" in limits) + [*PARTS] * bool(limits.keys() & _C_UNITS)
        if unknown := [device for device in devices if device not in known]:
            wanted = "a budget of LUTs or flash, RAM or instructions with it"
            expected = f"one of {', '.join(known)}" if known else wanted
            raise InputError(f"got the device {unknown[0]!r}, and expected {expected}")
        fpgas, parts = ([device for device in devices if device in kind] for kind in (FPGAS, PARTS))
        if len(fpgas) > 1 or len(parts) > 1:
            raise InputError(f"expected at most one FPGA and one microcontroller, got {', '.join(devices)}")
        return cls(limits, next(iter(fpgas), _DEFAULT_FPGA), next(iter(parts), _DEFAULT_MICROCONTROLLER))

    @property
    def units(self) -> list[Unit]:
        """The units that are measured: those with a limit, or else gates."""
        return [unit for unit in _UNIT_NAMES if unit in self.limits] or ["gates"]

    @property
    def unit(self) -> Unit:
        """The leading unit, in which models are ranked. RAM hardly grows with a model, so flash stands in."""
        return "flash" if self.is_gateless or self.units == ["ram"] else self.units[0]

    @property
    def limit(self) -> int | None:
        """The limit in the leading unit."""
        return self.limits.get(self.unit)

    @property
    def counts_gates(self) -> bool:
        """Whether measuring needs the gates, and not only the C."""
        return any(unit not in _C_UNITS for unit in self.units)

    @property
    def counts_c(self) -> bool:
        return any(unit in _C_UNITS for unit in self.units)

    @property
    def devices(self) -> list[str]:
        """The devices on which something is counted."""
        return list(dict.fromkeys(filter(None, map(self.device_of, self.units))))

    def device_of(self, unit: Unit) -> str | None:
        return self.microcontroller if unit in _C_UNITS else self.fpga if unit == "luts" else None

    @property
    def lut_inputs(self) -> int:
        """The number of inputs of the FPGA's LUTs, or 0 if LUTs are not limited."""
        return lut_inputs_of(FPGAS[self.fpga].family) if "luts" in self.limits else 0

    def room(self, unit: Unit) -> int | None:
        """Return what a limit leaves for the model. That is never nothing, as overhead may be pruned."""
        if (limit := self.limits.get(unit)) is None:
            return None
        return max(limit // 8, limit - self.overhead.get(unit, 0))

    @property
    def max_flash(self) -> int | None:
        """The bytes of flash that are left for the model."""
        return self.room("flash")

    @property
    def max_gates(self) -> int | None:
        """The limits as a rough number of gates, with which learners skip what cannot fit."""
        gates_per: dict[Unit, float] = {"gates": 1, "flash": _MAX_GATES_PER_BYTE}
        gates_per["luts"] = _GATES_PER_LUT.get(self.lut_inputs, 0)
        rooms = ((self.room(unit), gates) for unit, gates in gates_per.items())
        return min((round(room * gates) for room, gates in rooms if room is not None), default=None)

    def core_luts(self, box: Box) -> int | None:
        """Return the six-input LUTs left for the model after the input clamps, if those are limited.

        At least half of the budget is left, because a small model reads few features and needs few clamps.
        """
        if (room := self.room("luts")) is None or self.lut_inputs != 6:
            return None
        return max(room // 2, int(_LUT_TARGET * room) - count_luts(clamp_aig(box)))

    def check_style(self, style: Style) -> None:
        """Refuse a limit on files that are not written."""
        if style.fold and "gates" in self.limits:
            raise InputError("--max-gates limits gates, and --fold makes none; use --max-luts")
        for unit in self.limits:
            if not style.writes("c" if unit in _C_UNITS else "hdl"):
                raise InputError(
                    f"--max-{unit} limits files that --only {style.only} leaves out; drop one of the two"
                )

    def describe(self, sizes: Sizes) -> str:
        """Return sizes as text, such as "260 bytes of flash, 16 bytes of RAM on cortex-m0, 300 gates"."""
        by_device: dict[str | None, list[str]] = {}
        for unit, size in sizes.items():
            by_device.setdefault(self.device_of(unit), []).append(f"{size:,} {_UNIT_NAMES[unit]}")
        return ", ".join(", ".join(own) + f" on {device}" * bool(device) for device, own in by_device.items())

    def estimates(self, model: CandidateModel) -> Estimates:
        """Return a model's sizes by its own quick estimates, without overhead. Only gates must be given."""
        luts = getattr(model, "luts", None) if self.lut_inputs == 6 else None
        flash = getattr(model, "flash", None) if self.counts_c or self.is_gateless else None
        flash = model.gates / _GATES_PER_BYTE if flash is None else flash
        return {
            "gates": model.gates,
            "luts": model.gates / _GATES_PER_LUT[self.lut_inputs or 6] if luts is None else luts,
            "flash": flash,
            "instructions": getattr(model, "instructions", None) or _MIN_INSTRUCTIONS_PER_BYTE * flash,
            "ram": 0,
        }

    def estimate(self, model: CandidateModel) -> float:
        """Return a model's own estimate in the leading unit."""
        return self.estimates(model)[self.unit]

    @property
    def min_size_ratios(self) -> dict[Unit, float]:
        """For each limit, the lowest likely ratio of a model's measured size to its estimate."""
        return {unit: _MIN_SIZE_RATIO[unit] for unit in self.limits}

    def has_room(self, estimates: Estimates, ratios: Estimates) -> bool:
        """Return whether a model fits, if its sizes are these multiples of its estimates."""
        return all(ratio * estimates[unit] <= (self.room(unit) or 0) for unit, ratio in ratios.items())

    def may_fit(self, model: CandidateModel) -> bool:
        return self.has_room(self.estimates(model), self.min_size_ratios)

    def excess(self, sizes: Sizes) -> dict[Unit, int]:
        """Return those of the measured sizes that are over their limits."""
        return {unit: sizes[unit] for unit, limit in self.limits.items() if sizes[unit] > limit}

    def optimise(self, circuit: Circuit) -> Circuit:
        """Make and minimise the gates. Where LUTs are counted and gates are not, they stay as lowered."""
        keeps_shape = self.lut_inputs and "gates" not in self.limits
        return with_gates(circuit) if keeps_shape else optimise_circuit(circuit)

    def squeeze(self, circuit: Circuit) -> Circuit:
        """Optimise harder, at the cost of depth, a small circuit that just misses a budget of gates."""
        limit = self.limits.get("gates")
        if limit is None or not limit < circuit.gates <= min(_NEAR_MISS * limit, _MAX_SQUEEZED_GATES):
            return circuit
        return optimise_for_steps(circuit, _SQUEEZE_STEPS)

    def fit(self, circuit: Circuit, style: Style) -> tuple[Circuit, Sizes]:
        """Give a circuit the forms of C and RTL that suit the limits, and measure what `export` would write.

        The sizes are in the leading unit, and then in all others that have limits.
        """
        sizes: dict[Unit, float] = {}
        fpga = self.fpga if "luts" in self.limits and not style.fold else None
        if fpga or "gates" in self.limits:
            written, luts = fitted_to_budget(circuit, style, fpga, "gates" in self.limits)
        else:
            written, luts = as_written(circuit, style), 0
        if written.provenance.rtl != circuit.provenance.rtl:
            circuit = replace(circuit, provenance=written.provenance)
        if "gates" in self.units:
            sizes["gates"] = written.gates
        if "luts" in self.units and style.fold:
            try:
                sizes["luts"] = folded_luts(self.fpga, circuit, style)
            except DoesNotFit:
                sizes["luts"] = _TOO_LARGE
        elif "luts" in self.units:
            sizes["luts"] = luts
        if self.counts_c:
            flash, ram, instructions = map(self.limits.get, _C_UNITS)
            written, cost = fit_c(written, style, self.microcontroller, flash, ram, instructions)
            circuit = replace(circuit, provenance=written.provenance)
            sizes |= zip(_C_UNITS, cost, strict=True)
        units = dict.fromkeys([self.unit, *self.units])
        return circuit, {unit: math.ceil(min(sizes[unit], _TOO_LARGE)) for unit in units}

    def measure(self, circuit: Circuit, style: Style) -> Sizes:
        return self.fit(circuit, style)[1]
