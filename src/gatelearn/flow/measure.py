"""From a bundle to its figures on a device."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from gatelearn.devices.firmware import measure_firmware
from gatelearn.devices.fit import DoesNotFit
from gatelearn.devices.fpga import FPGAS, measure_fpga
from gatelearn.devices.host import measure_host
from gatelearn.devices.microcontroller import PARTS
from gatelearn.errors import InputError
from gatelearn.flow.links import open_circuit
from gatelearn.store import bundle

DEVICES = (*FPGAS, *PARTS, "host")


def measure(folder: Path, device: str, announce: Callable[[str], None] = lambda _: None) -> dict[str, Any]:
    """The figures of the bundle's files as they are now. They also go into its report, under `devices`."""
    if device not in DEVICES:
        raise InputError(f"expected a device out of {', '.join(DEVICES)}, got {device!r}")
    circuit, style = open_circuit(folder)
    names = [name for name in bundle.listed_files(folder) if Path(name).name == name]

    def files(*suffixes: str) -> dict[str, bytes]:
        return {name: (folder / name).read_bytes() for name in names if name.endswith(suffixes)}

    try:
        if device in FPGAS:
            figures = measure_fpga(device, circuit, style, files(".v"), announce)
        elif device in PARTS:
            announce(f"compiling and running for {device}")
            figures = measure_firmware(device, circuit, style, files(".c", ".h"))
        else:
            announce("compiling and timing")
            figures = measure_host(circuit, style, files(".c", ".h"))
    except DoesNotFit as error:
        figures = error.record
    bundle.amend_report(folder, "devices", {device: figures})
    return {"device": device, **figures}
