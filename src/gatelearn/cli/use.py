"""Define the commands that use a bundle: `predict`, `evaluate`, `verify` and `measure`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from gatelearn.cli import options
from gatelearn.cli.output import csv_cell, is_formula, print_note, show, show_progress
from gatelearn.errors import InputError
from gatelearn.report.devices import describe_chip, describe_device
from gatelearn.report.text import printable

_DEVICES = (
    "ice40, ecp5, ecp5-5g, cyclonev, xilinx7, cortex-m0, cortex-m4, rv32, avr or host. "
    "For a chip: up5k, ice40, ecp5 or ecp5-85."
)


def predict(
    saved: Annotated[Path, Argument(metavar="FILE_OR_DIR", help="A .glz file or a bundle.")],
    data: options.Tables,
    header: options.Header = None,
    decimal: options.Decimal = None,
    missing: options.Missing = None,
    recording: options.Recording = None,
    as_csv: Annotated[
        bool, Option("--csv", help="Print CSV with a header, which is safe to open in a spreadsheet.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Print one label for each row of the tables, or for each window of recordings, with its time."""
    if as_csv and as_json:
        raise InputError("expected --csv or --json, got both; leave one out")
    from gatelearn.api import predict as api
    from gatelearn.runtime.progress import reporting_compiles
    from gatelearn.tables.layout import ReadOptions

    with reporting_compiles(print_note):
        reading = ReadOptions(header, decimal, tuple(missing or ()))
        labels, notes, columns = api.predict(saved, data, reading, recording)
    if as_json:
        show(
            {"labels": labels, **{f"{name}s": own for name, own in columns.items()}, "notes": notes}, as_json
        )
        return
    labels = [" ".join(map(str, row)) if isinstance(row, list) else row for row in labels]  # several a row
    texts = {label: printable(str(label)) for label in set(labels)}
    if not as_csv and (formulas := sorted(filter(is_formula, texts.values()))):
        notes = (*notes, f"A spreadsheet would run the label {formulas[0]!r}; pass --csv to open it in one.")
    sys.stderr.writelines(f"note: {printable(note)}\n" for note in notes)
    cell = csv_cell if as_csv else str
    shown = {label: cell(text) for label, text in texts.items()}
    table: dict[str, list[str]] = {
        name: [cell(printable(str(each))) if each is not None else "" for each in columns[name]]
        for name in ("recording", "time")
        if name in columns
    }
    table["label"] = list(map(shown.__getitem__, labels))
    if "top_feature" in columns:
        table["top_feature"] = [cell(printable(each)) if each else "" for each in columns["top_feature"]]
    if as_csv:
        lines = [",".join(table), *map(",".join, zip(*table.values(), strict=True))]
    else:
        lines = ["\t".join(row).rstrip("\t") for row in zip(*table.values(), strict=True)]
    sys.stdout.write("\n".join([*lines, ""]))


def evaluate(
    saved: Annotated[Path, Argument(metavar="DIR", help="A bundle, or a circuit's .glz file.")],
    data: options.Tables,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The label column. Default: that of training.")
    ] = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    missing: options.Missing = None,
    label_from: options.LabelFrom = None,
    group: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Score each value of this. Default: the groups of training."),
    ] = None,
    recording: options.Recording = None,
    normal: Annotated[
        str | None, Option(metavar="LABEL", help="The label that is no alarm. Default: that of training.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a bundle on new labelled tables or recordings."""
    from gatelearn.api.evaluate import evaluate_files
    from gatelearn.runtime.progress import reporting_compiles
    from gatelearn.tables.examples import TableSource
    from gatelearn.tables.labels import TargetOptions
    from gatelearn.tables.layout import ReadOptions

    reading, goal = (
        ReadOptions(header, decimal, tuple(missing or ()), label_from),
        TargetOptions(None, normal),
    )
    with reporting_compiles(print_note):
        source = TableSource(data, target, reading=reading, group=group, goal=goal, recording=recording)
        record = evaluate_files(saved, source)
    show(record, as_json)


def verify(
    folder: Annotated[Path, Argument(metavar="DIR", help="A bundle.")],
    trust_code: Annotated[
        bool, Option("--trust-code", help="Compile and run C that was edited, or that another version wrote.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Check a bundle's files as they are now. Exits with 1 unless every check passes."""
    with show_progress() as progress:
        progress("checking")
        from gatelearn.verification.bundle import verify_bundle

        record, passed = verify_bundle(folder, trust_code)
    show(record, as_json)
    if not passed:
        raise Exit(1)


def measure(
    folder: Annotated[Path, Argument(metavar="DIR", help="A bundle. Its C is compiled and run.")],
    device: Annotated[str | None, Option("--on", metavar="DEVICE", help=_DEVICES)] = None,
    liberty: Annotated[
        Path | None, Option(metavar="FILE", help="A library of standard cells, in place of a device.")
    ] = None,
    cc: options.Compiler = None,
    as_json: options.AsJson = False,
) -> None:
    """Find a bundle's size and speed on a device. Exits with 1 if it does not fit."""
    with show_progress() as progress:
        from gatelearn.api import measure as api

        record = api.measure(folder, device, progress, cc, liberty)
    if as_json:
        show(record, as_json)
    else:
        is_chip = record.keys() & {"toggles", "instructions_per"}
        print(describe_chip(record) if is_chip else describe_device(record))
    if not (record["fits"] and record.get("stream", record)["fits"]):
        raise Exit(1)
