"""An ATmega328P, by gcc-avr and simavr."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gatelearn.devices.fit import demand_room
from gatelearn.devices.image import MOST_INSTRUCTIONS, Run, read_image
from gatelearn.devices.tools import must_run, program
from gatelearn.errors import ToolError
from gatelearn.synthesis.tools import c_compiler, workspace

PART = "ATmega328P"
_ROOM = {"bytes of flash": 32_768, "bytes of RAM": 2048}
_RAM_START = 0x80_0100
_INSTALL = "run `sudo apt install gcc-avr avr-libc libsimavr-dev`"


def run_avr(folder: Path, arguments: Sequence[str], rows: Sequence[bytes]) -> Run:
    """`arguments` name the sources in `folder`, and how to compile them."""
    if not shutil.which("avr-gcc"):
        raise ToolError(f"expected avr-gcc, found none; {_INSTALL}")
    # The linker gets more room than the part has, so that it is known by how much a program is too large.
    room = "-Wl,--defsym=__TEXT_REGION_LENGTH__=0x7F0000,--defsym=__DATA_REGION_LENGTH__=0xFF00"
    command = ["avr-gcc", "-mmcu=atmega328p", "-std=gnu11", "-nostartfiles", room]
    must_run([*command, *arguments, "-lm"], folder, "the C does not compile for avr")
    image = read_image(folder / "program.elf", 0, _RAM_START)
    needs = {"bytes of flash": image.flash, "bytes of RAM": len(image.variables) + len(rows[0])}
    demand_room(PART, needs, _ROOM)

    files = {"flash.bin": image.code, "ram.bin": image.variables, "rows.bin": b"".join(rows)}
    with workspace({"avr.c": program("avr.c"), **files}) as bench:
        build = [*c_compiler(), "-O1", "-o", "avr.exe", "avr.c", "-lsimavr"]
        must_run(build, bench, f"expected simavr's library; {_INSTALL}. The compiler said")
        numbers = map(str, (image.entry, len(rows[0]), MOST_INSTRUCTIONS))
        must_run([str(bench / "avr.exe"), *numbers], bench, "the program does not run")
        answers, instructions, cycles, stacks = np.fromfile(bench / "calls.bin", np.int64).reshape(-1, 4).T
    stack = int(stacks.max())
    demand_room(PART, {"bytes of RAM": needs["bytes of RAM"] + stack}, _ROOM)
    return Run(image.flash, stack, len(image.variables), instructions, answers, cycles)
