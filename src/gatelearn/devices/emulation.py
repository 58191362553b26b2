"""Runs a 32-bit program in Unicorn, and counts its instructions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gatelearn.devices.image import MOST_INSTRUCTIONS, Image, Run
from gatelearn.devices.tools import package_folder
from gatelearn.errors import ToolError

FLASH_START, RAM_START = 0x0800_0000, 0x2000_0000  # as in programs/memory.ld
_ROW, _STACK, _HOME = 0x3000_0000, 0x3800_0000, 0x0400_0000
_STACK_BYTES, _PAGE, _PAINT = 2**20, 4096, b"\xa5"


class Machine:
    """A core with the image in its memory. `device` is cortex-m0, cortex-m4 or rv32."""

    def __init__(self, device: str, image: Image, row_bytes: int) -> None:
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
        fixed, free = (
            unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC,
            unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE,
        )
        for start, content, access in (
            (_HOME, bytes(4), fixed),
            (FLASH_START, image.code, fixed),
            (RAM_START, image.variables, free),
            (_ROW, bytes(row_bytes), free),
            (_STACK, _PAINT * _STACK_BYTES, free),
        ):
            self.core.mem_map(start, (len(content) // _PAGE + 1) * _PAGE, access)
            self.core.mem_write(start, content)

    def call(self, row: bytes) -> int:
        from unicorn import UcError

        self.core.mem_write(_ROW, row)
        values = _ROW, _STACK + _STACK_BYTES, _HOME + self.thumb
        for register, value in zip(self._registers, values, strict=True):
            self.core.reg_write(register, value)
        try:
            self.core.emu_start(self._entry, _HOME)
        except UcError as error:
            raise ToolError(f"the program does not run: {error}") from None
        return (self.core.reg_read(self._registers[0]) + 2**31) % 2**32 - 2**31

    def stack_used(self) -> int:
        """Down to the lowest word that was written."""
        return -(-len(self.core.mem_read(_STACK, _STACK_BYTES).lstrip(_PAINT)) // 4) * 4


def emulate(device: str, image: Image, rows: Sequence[bytes]) -> Run:
    machine = Machine(device, image, len(rows[0]))
    from unicorn import UC_HOOK_BLOCK

    lengths: dict[tuple[int, int], int] = {}
    count = 0

    def enter(_core: Any, address: int, size: int, _data: None) -> None:
        nonlocal count
        if (length := lengths.get((address, size))) is None:
            start = address - FLASH_START
            length = lengths[address, size] = _instructions(image.code[start : start + size], machine.thumb)
        count += length
        if count > MOST_INSTRUCTIONS:
            raise ToolError("the program does not run: it does not return")

    machine.core.hook_add(UC_HOOK_BLOCK, enter, begin=FLASH_START, end=FLASH_START + len(image.code))
    calls = np.empty((2, len(rows)), np.int64)
    for index, row in enumerate(rows):
        count = 0
        answer = machine.call(row)
        calls[:, index] = count, answer
    return Run(image.flash, machine.stack_used(), len(image.variables), calls[0], calls[1])


def _instructions(block: bytes, thumb: bool) -> int:
    """Each has two bytes or four, and its first two say which."""
    at = count = 0
    while at < len(block):
        is_long = block[at + 1] >= 0xE8 if thumb else block[at] & 3 == 3
        at, count = at + (4 if is_long else 2), count + 1
    return count
