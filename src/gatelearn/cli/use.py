"""`predict` and `verify`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from gatelearn.cli import options
from gatelearn.cli.output import progress, show
from gatelearn.report.text import printable


def predict(
    saved: Annotated[Path, Argument(metavar="FILE_OR_DIR", help="A .glz file or a bundle.")],
    data: options.Data,
    header: options.Header = None,
    as_json: options.AsJson = False,
) -> None:
    """Print one label for each row of a table."""
    from gatelearn.flow import predict as flow

    labels, notes = flow.predict(saved, data, header)
    if as_json:
        show({"labels": labels, "notes": notes}, as_json)
        return
    sys.stderr.writelines(f"note: {printable(note)}\n" for note in notes)
    labels = [" ".join(map(str, row)) if isinstance(row, list) else row for row in labels]  # several a row
    lines = {label: f"{printable(str(label))}\n" for label in set(labels)}
    sys.stdout.write("".join(map(lines.__getitem__, labels)))


def verify(
    folder: Annotated[Path, Argument(metavar="DIR", help="A bundle. Its C is compiled and run.")],
    as_json: options.AsJson = False,
) -> None:
    """Check a bundle's files as they are now. Exits with 1 unless every check passes."""
    with progress() as announce:
        announce("checking")
        from gatelearn.flow.links import verify_bundle

        record, passed = verify_bundle(folder)
    show(record, as_json)
    if not passed:
        raise Exit(1)
