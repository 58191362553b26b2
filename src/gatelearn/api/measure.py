"""Measure a bundle's size and speed on an FPGA, a microcontroller, this computer or in standard cells."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from gatelearn.backends.registry import source_names
from gatelearn.devices.asic import ASIC, measure_asic
from gatelearn.devices.firmware import measure_c
from gatelearn.devices.fpga import FPGAS, measure_fpga
from gatelearn.devices.harness import DoesNotFit
from gatelearn.devices.host import measure_host
from gatelearn.devices.microcontroller import PARTS
from gatelearn.errors import InputError
from gatelearn.io import bundle
from gatelearn.runtime.progress import ProgressCallback, no_progress
from gatelearn.verification.bundle import BundleFiles, foreign_code, open_circuit, rehashed_code

DEVICES = (*FPGAS, *PARTS, "host")


def measure(
    folder: str | PathLike[str],
    device: str | None = None,
    announce: ProgressCallback = no_progress,
    cc: str | None = None,
    liberty: str | PathLike[str] | None = None,
) -> dict[str, Any]:
    """Return the figures of the bundle's files on `device`, and add them to its report under `devices`.

    `cc` is the command of the cross compiler to use for a microcontroller. In place of a device, `liberty`
    names a library of standard cells, whose figures go under "asic".
    """
    folder = Path(folder)
    if (device is None) == (liberty is None):
        raise InputError(
            f"expected a device (--on) or a Liberty file (--liberty), got {'both' if device else 'neither'}"
        )
    device = ASIC if device is None else device
    is_hardware = liberty is not None or device in FPGAS
    if cc and device not in PARTS:
        raise InputError(f"expected --cc with one of {', '.join(PARTS)}, got {device!r}; drop it")
    if "chip" in bundle.read_report(folder):
        if liberty is not None:
            raise InputError(f"expected a circuit's bundle for --liberty, and {folder} is a chip's; use --on")
        from gatelearn.chip.measure import measure_chip  # it loads scikit-learn

        return measure_chip(folder, device, announce, cc)
    if liberty is None and device not in DEVICES:
        raise InputError(f"expected a device out of {', '.join(DEVICES)}, got {device!r}")
    hashes = bundle.checked_files(bundle.open_bundle(folder))
    circuit, style = open_circuit(folder)
    if not style.writes("hdl" if is_hardware else "c"):
        raise InputError(
            f"expected {'Verilog' if is_hardware else 'C'} to measure on {device}, but {folder} was "
            f"built with --only {style.only}; build it again without that"
        )
    # Only these are compared with what gatelearn writes, so no other is compiled, whatever the report lists.
    sources = source_names(style)
    names = [*(name for name in hashes if Path(name).name == name), *sources]
    written = BundleFiles(folder)
    rehashed = rehashed_code(folder, () if is_hardware else foreign_code(circuit, style, written))
    if changed := sorted(({*names, bundle.REPORT} - bundle.untouched_files(folder)) | rehashed):
        raise InputError(
            f"{folder / changed[0]} is missing or was changed since its checks; build the bundle again"
        )
    bundle.check_amendable(folder)

    def files(*suffixes: str) -> dict[str, bytes]:
        return {name: written[name] for name in sources if name.endswith(suffixes)}

    try:
        if liberty is not None:
            figures = measure_asic(Path(liberty), circuit, style, files(".v"), announce)
        elif device in FPGAS:
            figures = measure_fpga(device, circuit, style, files(".v"), announce)
        elif device in PARTS:
            announce(f"compiling and running for {device}")
            figures = measure_c(device, circuit, replace(style, cc=cc), files(".c", ".h"))
        else:
            announce("compiling and timing")
            figures = measure_host(circuit, style, files(".c", ".h"))
    except DoesNotFit as error:
        figures = error.record
    if bundle.checked_files(folder) != hashes:
        raise InputError(f"{folder} was built again while it was measured; measure it again")
    bundle.amend_report(folder, "devices", {device: figures})
    return {"device": device, **figures}
