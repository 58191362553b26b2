"""Any C, cross-compiled for a microcontroller and run on a simulated one."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.devices import avr
from gatelearn.devices.emulation import FLASH_START, RAM_START, emulate
from gatelearn.devices.image import Run, read_image
from gatelearn.devices.tools import must_run, package_folder, program
from gatelearn.errors import InputError
from gatelearn.synthesis.tools import workspace

LEVELS = {"size": "-Os", "speed": "-O2"}
_LINKING = (
    "-ffunction-sections",
    "-fdata-sections",
    "-Wl,--gc-sections,-e,entry",
    "-DNDEBUG",
    "-o",
    "program.elf",
)


class _Core(NamedTuple):
    name: str
    target: str
    cpu: str
    headers: str


_CORES = {
    "cortex-m0": _Core("Cortex-M0", "thumb-freestanding-eabi", "cortex_m0", "arm-linux-musl"),
    "cortex-m4": _Core("Cortex-M4", "thumb-freestanding-eabi", "cortex_m4", "arm-linux-musl"),
    "rv32": _Core("RV32IMC", "riscv32-freestanding-none", "generic_rv32+m+c", "riscv32-linux-musl"),
}
PARTS = {**{device: core.name for device, core in _CORES.items()}, "avr": avr.PART}


def run_on(
    device: str, sources: Mapping[str, bytes], rows: NDArray[Any], optimize: Literal["size", "speed"]
) -> Run:
    """Call `int32_t entry(const void *row)` on the bytes of each row, with floating point in software.

    Each `.c` file of `sources` is compiled, and the others can be included. What `entry` does not reach is
    dropped. Raises DoesNotFit if the program is too large for the AVR.
    """
    if device not in PARTS:
        raise InputError(f"expected one of {', '.join(PARTS)}, got {device!r}")
    if not rows.size:
        raise InputError("expected at least one row to run on, got none")
    packed = [row.tobytes() for row in np.ascontiguousarray(rows).reshape(len(rows), -1).view(np.uint8)]
    arguments = [LEVELS[optimize], *_LINKING, "-I.", *(name for name in sources if name.endswith(".c"))]
    if device == "avr":
        with workspace(sources) as folder:
            return avr.run_avr(folder, arguments, packed)
    support = {"gatelearn-memory.ld": program("memory.ld"), "gatelearn-maths.c": program("maths.c")}
    with workspace({**sources, **support}) as folder:
        command = [*_zig_cc(_CORES[device]), *arguments, "gatelearn-maths.c", "-Wl,-T,gatelearn-memory.ld"]
        must_run(command, folder, f"the C does not compile for {device}")
        return emulate(device, read_image(folder / "program.elf", FLASH_START, RAM_START), packed)


def _zig_cc(core: _Core) -> list[str]:
    """A bare-metal target has no math.h or string.h, so those are musl's."""
    zig = package_folder("ziglang", "ziglang")
    headers = (f"-isystem{zig / 'lib/libc/include' / name}" for name in (core.headers, "generic-musl"))
    # Zig's own defaults keep a frame pointer and unwind tables, which firmware has no use for.
    bare = "-g0", "-fomit-frame-pointer", "-fno-unwind-tables", "-fno-sanitize=undefined", "-fbuiltin"
    return [str(zig / "zig"), "cc", "-target", core.target, f"-mcpu={core.cpu}", *bare, *headers]
