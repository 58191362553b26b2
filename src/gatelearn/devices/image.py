"""A linked program as it lies in a microcontroller's memory, and what running it took."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.devices.tools import package_folder

MOST_INSTRUCTIONS = 10**8  # in one call


class Run(NamedTuple):
    flash: int  # bytes of code, constants and initial values, with every library function that is called
    stack: int  # bytes, the most that any row used
    ram: int  # bytes of static variables
    instructions: NDArray[np.int64]  # [row]
    answers: NDArray[np.int64]  # [row]
    cycles: NDArray[np.int64] | None = None  # [row], where the simulator knows them


class Image(NamedTuple):
    code: bytes  # from the start of flash
    variables: bytes  # from the start of RAM
    flash: int
    entry: int


def read_image(path: Path, flash_start: int, ram_start: int) -> Image:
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
        return Image(bytes(code), bytes(variables), len(code) + initial, elf["e_entry"])
