"""Back ends write a circuit as source files: C99 in `c`, and Verilog, VHDL and AIGER in `hdl`.

`registry` lists them, and the package `verify` checks what they wrote. `Style` holds the options that they
all take. `--help` imports it, so this file must import nothing that is slow to load.
"""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from gatelearn.errors import InputError

MICROCONTROLLERS = ("cortex-m0", "cortex-m4", "rv32", "avr")
FPGA_NAMES = ("ice40", "up5k", "ecp5", "ecp5-5g", "cyclonev", "xilinx7")
_OPTIONS_OF = {
    "c": ("constant_time", "batch", "arduino", "cc"),
    "hdl": ("pipeline", "beat_bits", "vhdl", "rtl", "clock", "bus", "fold"),
}


@dataclass(frozen=True)
class Style:
    """The user's choices about the files of a bundle. None of them changes what the circuit computes."""

    name: str = "model"  # starts every file name, C name and module name
    optimize: Literal["size", "speed"] = "size"
    constant_time: bool = False  # the C takes the same steps on every input
    batch: bool = False  # the C also has a bit-sliced function for many rows
    arduino: bool = False
    pipeline: int | None = None  # stages of registers, behind a valid/ready stream
    beat_bits: int | None = None  # the stream takes its input over several beats of this width
    vhdl: bool = False
    only: Literal["c", "hdl"] | None = None  # the one side to write and check
    device: str | None = None  # the microcontroller on which the forms of the C are measured
    cc: str | None = None  # the command of the cross compiler that measures
    fpga: str | None = None  # the FPGA for which the RTL's form and registers are chosen
    clock: float | None = None  # the frequency in MHz that the stream must meet on that FPGA
    stages: int | None = None  # between the registered ports of that stream; `export` finds the fewest
    bus: Literal["axis", "axi-lite"] | None = None  # the wrapper round the stream
    rtl: Literal["words", "mixed", "gates"] | None = (
        None  # the RTL's form; by default, the one that costs least
    )
    fold: bool = False  # the model stays in block RAM, and an answer takes several cycles

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9]){0,23}", self.name):
            raise InputError(
                f"expected a name of up to 24 letters and digits, such as motor_2, got {self.name!r}"
            )
        if self.optimize not in ("size", "speed"):
            raise InputError(f"expected to optimize for size or speed, got {self.optimize!r}")
        for option in ("pipeline", "beat_bits", "stages"):
            if (value := getattr(self, option)) is not None and not (
                isinstance(value, int) and 1 <= value <= 4096
            ):
                raise InputError(f"expected {option} to be a whole number from 1 to 4096, got {value!r}")
        if self.device not in (None, *MICROCONTROLLERS):
            raise InputError(f"expected a device out of {', '.join(MICROCONTROLLERS)}, got {self.device!r}")
        if self.fpga not in (None, *FPGA_NAMES):
            raise InputError(f"expected an FPGA out of {', '.join(FPGA_NAMES)}, got {self.fpga!r}")
        if self.bus not in (None, "axis", "axi-lite"):
            raise InputError(f"expected the bus axis or axi-lite, got {self.bus!r}")
        if self.clock is not None and not (isinstance(self.clock, int | float) and 1 <= self.clock <= 1000):
            raise InputError(f"expected a clock from 1 to 1,000 MHz, got {self.clock!r}")
        if self.rtl not in (None, "words", "mixed", "gates"):
            raise InputError(f"expected rtl to be words, mixed or gates, got {self.rtl!r}")
        if self.only not in (None, *_OPTIONS_OF):
            raise InputError(f'expected only to be "c" or "hdl", got {self.only!r}')
        for side, options in _OPTIONS_OF.items():
            if not self.writes(side) and (given := [name for name in options if getattr(self, name)]):
                raise InputError(
                    f"--{given[0].replace('_', '-')} shapes files that --only {self.only} leaves out; "
                    "drop one of the two"
                )

    def on(self, devices: str | Sequence[str] | None) -> "Style":
        """Return the style for the devices that `--on` names: an FPGA, a microcontroller, or one of each."""
        names = [devices] if isinstance(devices, str) else list(dict.fromkeys(devices or ()))
        known = *FPGA_NAMES, *MICROCONTROLLERS
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"got the device {unknown[0]!r}, and expected one of {', '.join(known)}")
        fpgas, parts = ([name for name in names if name in kind] for kind in (FPGA_NAMES, MICROCONTROLLERS))
        if len(fpgas) > 1 or len(parts) > 1:
            raise InputError(f"expected at most one FPGA and one microcontroller, got {', '.join(names)}")
        return replace(self, fpga=next(iter(fpgas), self.fpga), device=next(iter(parts), self.device))

    def record(self) -> dict[str, Any]:
        """Return the choices for the report. A bundle names no program, as opening it must run none."""
        return {name: value for name, value in asdict(self).items() if name != "cc"}

    def writes(self, side: str) -> bool:
        """Whether the bundle has the files of "c" or of "hdl"."""
        return self.only in (None, side)

    @property
    def needs_gates(self) -> bool:
        """Whether any file is written from the gates, as bit-sliced C is."""
        return (self.writes("hdl") and not self.fold) or self.constant_time or self.batch

    @property
    def side_shaped_for(self) -> Literal["c"] | None:
        """The `shape_for` to compile with: "c" if only a microcontroller is named, and its C is not gates."""
        is_for_c = (self.device or self.cc) and not (self.fpga or self.constant_time or self.batch)
        return "c" if is_for_c else None

    @property
    def side_compiled(self) -> Literal["c", "hdl"] | None:
        """The `only` to compile with, which is not "c" if the C is written from gates."""
        return None if self.only == "c" and self.needs_gates else self.only
