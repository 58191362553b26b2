"""Cross-compile C for a microcontroller, run it on a simulated core, and measure flash, RAM and speed.

Cortex-M and RISC-V programs are compiled by Zig's Clang and run in the Unicorn emulator, which counts
instructions but not cycles. Their stack use is found by painting the stack. The ATmega328P is compiled by
avr-gcc and run in simavr, which counts cycles too. The user's own GCC may stand in for either.
`run_on` takes any C; `firmware` measures a bundle's with it.
"""

import importlib.util
import shutil
from collections.abc import Mapping, Sequence
from ctypes.util import find_library
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.devices.harness import (
    check_capacity,
    must_run,
    package_folder,
    program,
)
from gatelearn.eda.tools import c_compiler, split_command, workspace
from gatelearn.errors import InputError, ToolError

MAX_INSTRUCTIONS = 10**8  # in one call

FLASH_START, RAM_START = 0x0800_0000, 0x2000_0000  # as in programs/memory.ld
_ROW_START, _STACK_START, _RETURN_ADDRESS = 0x3000_0000, 0x3800_0000, 0x0400_0000
_STACK_BYTES, _PAGE, _PAINT = 2**20, 4096, b"\xa5"

AVR_PART = "ATmega328P"
_AVR_CAPACITY = {"bytes of flash": 32_768, "bytes of RAM": 2048}
_AVR_RAM_START = 0x80_0100
# The linker gets more room than the part has, so that it is known by how much a program is too large.
_AVR_OPTIONS = (
    "-mmcu=atmega328p",
    "-std=gnu11",
    "-nostartfiles",
    "-Wl,--defsym=__TEXT_REGION_LENGTH__=0x7F0000,--defsym=__DATA_REGION_LENGTH__=0xFF00",
)
_AVR_INSTALL = "run `sudo apt install gcc-avr avr-libc libsimavr-dev`"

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
    target: str  # Zig's target triple
    cpu: str
    headers: str  # the folder of musl's headers for it
    options: tuple[str, ...]  # that select it in the user's compiler


_CORES = {
    "cortex-m0": _Core(
        "Cortex-M0", "thumb-freestanding-eabi", "cortex_m0", "arm-linux-musl", ("-mcpu=cortex-m0", "-mthumb")
    ),
    "cortex-m4": _Core(
        "Cortex-M4", "thumb-freestanding-eabi", "cortex_m4", "arm-linux-musl", ("-mcpu=cortex-m4", "-mthumb")
    ),
    "rv32": _Core(
        "RV32IMC",
        "riscv32-freestanding-none",
        "generic_rv32+m+c",
        "riscv32-linux-musl",
        ("-march=rv32imc", "-mabi=ilp32"),
    ),
}


PARTS = {**{device: core.name for device, core in _CORES.items()}, "avr": AVR_PART}


class FirmwareRun(NamedTuple):
    """The size of a program, and what each call of it took and returned."""

    flash: int  # bytes of code, constants and initial values, with every library function that is called
    stack: int  # bytes, the most that any row used
    ram: int  # bytes of static variables
    instructions: NDArray[np.int64]  # [row]
    answers: NDArray[np.int64]  # [row]
    cycles: NDArray[np.int64] | None = None  # [row], where the simulator knows them


class FirmwareImage(NamedTuple):
    """A linked program as it lies in memory, with its bytes of flash and its entry address."""

    code: bytes  # from the start of flash
    variables: bytes  # from the start of RAM
    flash: int
    entry: int


def run_on(
    device: str,
    sources: Mapping[str, bytes],
    rows: NDArray[Any],
    optimize: Literal["size", "speed"],
    cc: str | None = None,
) -> FirmwareRun:
    """Cross-compile any C for a microcontroller, and run it on a simulated one for each row.

    The C must define `int32_t entry(const void *row)`. The linker drops whatever `entry` does not reach.
    Floating point is done in software, and its library counts in flash and in instructions.

    Parameters
    ----------
    device : "cortex-m0", "cortex-m4", "rv32" or "avr".
    sources : the files' contents as bytes, by name. Each `.c` file is compiled, and the others can be
        included.
    rows : an array with one row per call. `entry` gets a pointer to the row's raw bytes, so the dtype must be
        the one that the C reads.
    optimize : "size" for -Os, or "speed" for -O2.
    cc : the command of a GCC for that device, such as "arm-none-eabi-gcc", with any options. These
        come last, so they may change the level of optimisation, or add "-lm -lc" on a 32-bit core.

    Returns
    -------
    A named tuple. `flash`, `stack` and `ram` are in bytes, and `stack` is the most that any row used.
    `instructions` and `answers` are int64 arrays with an entry per row. So is `cycles` on the AVR; on other
    devices it is None.

    Raises
    ------
    InputError : the device is unknown, or there are no rows.
    ToolError : a tool is missing, the C does not compile, or a call crashes or exceeds 10^8 instructions.
    GatelearnError : the program needs more flash or RAM than the AVR has.
    """
    if device not in PARTS:
        raise InputError(f"expected one of {', '.join(PARTS)}, got {device!r}")
    if not rows.size:
        raise InputError("expected at least one row to run on, got none")
    packed = [row.tobytes() for row in np.ascontiguousarray(rows).reshape(len(rows), -1).view(np.uint8)]
    arguments = [LEVELS[optimize], *_LINKING, "-I.", *(name for name in sources if name.endswith(".c"))]
    if device == "avr":
        with workspace(sources) as folder:
            return _run_avr(folder, _command(cc or "avr-gcc", [*_AVR_OPTIONS, *arguments, "-lm"]), packed)
    support = {f"gatelearn-{name}": program(name) for name in ("memory.ld", "memory.c", "maths.c")}
    arguments.append("-Wl,-T,gatelearn-memory.ld")
    if cc:
        command = _command(
            cc, [*_CORES[device].options, "-nostdlib", *arguments, "gatelearn-memory.c", "-lgcc"]
        )
    else:
        command = [*_zig_cc(_CORES[device]), *arguments, "gatelearn-maths.c"]
    with workspace({**sources, **support}) as folder:
        must_run(command, folder, f"the C does not compile for {device}{f' with {cc}' * bool(cc)}")
        return emulate(device, _read_image(folder / "program.elf", FLASH_START, RAM_START), packed)


def can_measure(device: str, cc: str | None = None) -> bool:
    """Whether the tools for a device are installed. A compiler that the user names is expected to be."""
    modules = ["elftools"] if device == "avr" else ["elftools", "unicorn", "ziglang"]
    has_programs = device != "avr" or (shutil.which("avr-gcc") and find_library("simavr"))
    return bool(cc or (has_programs and all(map(importlib.util.find_spec, modules))))


def _command(cc: str, arguments: Sequence[str]) -> list[str]:
    """Return a compiler's command, with the user's own options last."""
    name, *options = split_command(cc) or [cc]
    if not (found := shutil.which(name)):
        advice = _AVR_INSTALL if name == "avr-gcc" else "give --cc a cross compiler's name or path"
        raise ToolError(f"expected {name}, found none; {advice}")
    return [str(Path(found).absolute()), *arguments, *options]


def compiler_name(cc: str) -> str:
    """Name the user's compiler for the report, without its folder."""
    return Path(_command(cc, [])[0]).name


def _zig_cc(core: _Core) -> list[str]:
    """Return the compiler's command. A bare-metal target has no math.h or string.h, so those are musl's."""
    zig = package_folder("ziglang", "ziglang")
    headers = (f"-isystem{zig / 'lib/libc/include' / name}" for name in (core.headers, "generic-musl"))
    # Zig's own defaults keep a frame pointer and unwind tables, which firmware has no use for.
    bare = "-g0", "-fomit-frame-pointer", "-fno-unwind-tables", "-fno-sanitize=undefined", "-fbuiltin"
    return [str(zig / "zig"), "cc", "-target", core.target, f"-mcpu={core.cpu}", *bare, *headers]


def _read_image(path: Path, flash_start: int, ram_start: int) -> FirmwareImage:
    """Read the allocated sections of an ELF file. Initial values of variables count as flash too."""
    package_folder("elftools", "pyelftools")
    from elftools.elf.constants import SH_FLAGS
    from elftools.elf.elffile import ELFFile

    code, variables, initial = bytearray(), bytearray(), 0
    with path.open("rb") as stream:
        elf = ELFFile(stream)
        for section in sorted(elf.iter_sections(), key=lambda section: section["sh_addr"]):
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section["sh_size"]:
                in_ram = section["sh_addr"] >= ram_start
                memory, start = (variables, ram_start) if in_ram else (code, flash_start)
                memory += bytes(section["sh_addr"] - start - len(memory)) + section.data()
                initial += section["sh_size"] * (in_ram and section["sh_type"] != "SHT_NOBITS")
        return FirmwareImage(bytes(code), bytes(variables), len(code) + initial, elf["e_entry"])


class Emulator:
    """A Unicorn core with the image in its memory. `device` is cortex-m0, cortex-m4 or rv32."""

    def __init__(self, device: str, image: FirmwareImage, row_bytes: int) -> None:
        package_folder("unicorn", "unicorn")
        import unicorn
        from unicorn import arm_const as arm
        from unicorn import riscv_const as riscv

        self.thumb, self._entry = device != "rv32", image.entry
        self.core: Any
        if self.thumb:
            self.core = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
            self.core.ctl_set_cpu_model(getattr(arm, f"UC_CPU_ARM_{device.upper().replace('-', '_')}"))
            self._registers = arm.UC_ARM_REG_R0, arm.UC_ARM_REG_SP, arm.UC_ARM_REG_LR
        else:
            self.core = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
            self._registers = riscv.UC_RISCV_REG_A0, riscv.UC_RISCV_REG_SP, riscv.UC_RISCV_REG_RA
        read_execute, read_write = (
            unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC,
            unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE,
        )
        for start, content, access in (
            (_RETURN_ADDRESS, bytes(4), read_execute),
            (FLASH_START, image.code, read_execute),
            (RAM_START, image.variables, read_write),
            (_ROW_START, bytes(row_bytes), read_write),
            (_STACK_START, _PAINT * _STACK_BYTES, read_write),
        ):
            self.core.mem_map(start, (len(content) // _PAGE + 1) * _PAGE, access)
            self.core.mem_write(start, content)

    def call(self, row: bytes) -> int:
        """Call the entry function with a pointer to `row`, and return its int32 result."""
        from unicorn import UcError

        self.core.mem_write(_ROW_START, row)
        values = _ROW_START, _STACK_START + _STACK_BYTES, _RETURN_ADDRESS + self.thumb
        for register, value in zip(self._registers, values, strict=True):
            self.core.reg_write(register, value)
        try:
            self.core.emu_start(self._entry, _RETURN_ADDRESS)
        except UcError as error:
            raise ToolError(f"the program does not run: {error}") from None
        return (self.core.reg_read(self._registers[0]) + 2**31) % 2**32 - 2**31

    def stack_used(self) -> int:
        """Return the bytes of stack down to the lowest word whose paint was overwritten."""
        return -(-len(self.core.mem_read(_STACK_START, _STACK_BYTES).lstrip(_PAINT)) // 4) * 4


def emulate(device: str, image: FirmwareImage, rows: Sequence[bytes]) -> FirmwareRun:
    """Run the image on each row, and count its instructions a basic block at a time."""
    emulator = Emulator(device, image, len(rows[0]))
    from unicorn import UC_HOOK_BLOCK

    lengths: dict[tuple[int, int], int] = {}
    count = 0

    def enter(_core: Any, address: int, size: int, _data: None) -> None:
        nonlocal count
        if (length := lengths.get((address, size))) is None:
            start = address - FLASH_START
            length = lengths[address, size] = _count_instructions(
                image.code[start : start + size], emulator.thumb
            )
        count += length
        if count > MAX_INSTRUCTIONS:
            raise ToolError("the program does not run: it does not return")

    emulator.core.hook_add(UC_HOOK_BLOCK, enter, begin=FLASH_START, end=FLASH_START + len(image.code))
    calls = np.empty((2, len(rows)), np.int64)
    for index, row in enumerate(rows):
        count = 0
        answer = emulator.call(row)
        calls[:, index] = count, answer
    return FirmwareRun(image.flash, emulator.stack_used(), len(image.variables), calls[0], calls[1])


def _count_instructions(block: bytes, thumb: bool) -> int:
    """Count a block's instructions. Each has two bytes or four, and its first two say which."""
    at = count = 0
    while at < len(block):
        is_long = block[at + 1] >= 0xE8 if thumb else block[at] & 3 == 3
        at, count = at + (4 if is_long else 2), count + 1
    return count


def _run_avr(folder: Path, command: Sequence[str], rows: Sequence[bytes]) -> FirmwareRun:
    """Compile in `folder` with this command, and run each row in simavr."""
    must_run(command, folder, "the C does not compile for avr")
    image = _read_image(folder / "program.elf", 0, _AVR_RAM_START)
    needs = {"bytes of flash": image.flash, "bytes of RAM": len(image.variables) + len(rows[0])}
    check_capacity(AVR_PART, needs, _AVR_CAPACITY)

    files = {"flash.bin": image.code, "ram.bin": image.variables, "rows.bin": b"".join(rows)}
    with workspace({"avr.c": program("avr.c"), **files}) as bench:
        build = [*c_compiler(), "-O1", "-o", "avr.exe", "avr.c", "-lsimavr"]
        must_run(build, bench, f"expected simavr's library; {_AVR_INSTALL}. The compiler said")
        numbers = map(str, (image.entry, len(rows[0]), MAX_INSTRUCTIONS))
        must_run([str(bench / "avr.exe"), *numbers], bench, "the program does not run")
        answers, instructions, cycles, stacks = np.fromfile(bench / "calls.bin", np.int64).reshape(-1, 4).T
    stack = int(stacks.max())
    check_capacity(AVR_PART, {"bytes of RAM": needs["bytes of RAM"] + stack}, _AVR_CAPACITY)
    return FirmwareRun(image.flash, stack, len(image.variables), instructions, answers, cycles)
