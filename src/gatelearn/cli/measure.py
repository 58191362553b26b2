"""`measure`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from gatelearn.cli import options
from gatelearn.cli.output import progress, show
from gatelearn.report.chip import describe_chip
from gatelearn.report.devices import describe_device

_DEVICES = (
    "ice40, ecp5, ecp5-5g, cyclonev, xilinx7, cortex-m0, cortex-m4, rv32, avr or host. "
    "For a chip: up5k, ice40, ecp5 or ecp5-85."
)


def measure(
    folder: Annotated[Path, Argument(metavar="DIR", help="A bundle. Its C is compiled and run.")],
    device: Annotated[str, Option("--on", metavar="DEVICE", help=_DEVICES)],
    as_json: options.AsJson = False,
) -> None:
    """Find a bundle's size and speed on a device. Exits with 1 if it does not fit."""
    with progress() as announce:
        from gatelearn.flow import measure as flow

        record = flow.measure(folder, device, announce)
    if as_json:
        show(record, as_json)
    else:
        print(describe_chip(record) if "toggles" in record else describe_device(record))
    if not (record["fits"] and record.get("stream", record)["fits"]):
        raise Exit(1)
