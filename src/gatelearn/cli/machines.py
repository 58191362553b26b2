"""Define the commands for Tsetlin machines: `train` and `rules`."""

import re
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from gatelearn.cli import options
from gatelearn.cli.output import print_note, show, show_progress
from gatelearn.errors import InputError
from gatelearn.report.text import printable


def train(
    data: options.Tables,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The .glz file to write.")],
    target: options.Target = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    missing: options.Missing = None,
    label_from: options.LabelFrom = None,
    inputs: options.Inputs = None,
    bits: options.Bits = None,
    features: Annotated[
        Path | None,
        Option(metavar="DIR", help="A signal's bundle: learn from its window features of the recordings."),
    ] = None,
    machine: Annotated[
        Literal["classic", "weighted", "coalesced", "fuzzy", "regression"],
        Option(help="The kind of machine."),
    ] = "classic",
    patch: Annotated[
        str | None, Option(metavar="HxW", help="Convolve: the columns are pixels, and a clause sees so many.")
    ] = None,
    image: Annotated[
        str | None, Option(metavar="HxW[xC]", help="The images' shape, for --patch. Default: a square.")
    ] = None,
    clauses: options.Clauses = None,
    T: options.VoteTarget = None,
    s: options.Specificity = None,
    epochs: options.Epochs = None,
    thresholds: options.Thresholds = None,
    max_literals: Annotated[int | None, Option(metavar="N", help="Keep clauses to about N literals.")] = None,
    states: options.States = None,
    boost: options.Boost = False,
    random_start: options.RandomStart = False,
    clamp: options.Clamp = False,
    rng: Annotated[
        str | None, Option(metavar="SOURCE", help="Learn with a chip's random source, such as lfsr:16.")
    ] = None,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
) -> None:
    """Learn a Tsetlin machine from every row of a table, and save it."""
    if image and not patch:
        raise InputError("--image gives --patch the shape of the images; add --patch, or leave it out")
    if features and (patch or inputs or bits or ignore or keep):
        raise InputError(
            "--features fixes the inputs, so leave out --patch, --input, --bits, --ignore and --keep"
        )
    if patch and (inputs or bits):
        raise InputError(
            "all pixels share their thresholds, so --patch takes --thresholds, not --input or --bits"
        )
    with show_progress() as progress:
        from gatelearn.api import train as api
        from gatelearn.rng import parse
        from gatelearn.tables.examples import TableSource
        from gatelearn.tables.labels import TargetOptions
        from gatelearn.tables.layout import ReadOptions
        from gatelearn.tsetlin.patches import Patch

        wires, goal = (
            options.parse_inputs(inputs),
            TargetOptions("regress" if machine == "regression" else "classify"),
        )
        reading = ReadOptions(header, decimal, missing or (), label_from)
        source = TableSource(data, target, ignore or (), keep or (), reading, wires, bits, goal=goal)
        settings = options.given(n_clauses=clauses, T=T, s=s, n_epochs=epochs, n_thresholds=thresholds)
        settings |= options.given(max_literals=max_literals, n_states=states, boost=boost or None)
        settings |= options.given(random_start=random_start or None, clamp=clamp or None)
        settings |= options.given(rng=None if rng is None else parse(rng))
        if patch is not None:
            shape = None if image is None else _sizes(image, "--image", r"(x\d{1,6})?")
            settings["patch"] = Patch(*_sizes(patch, "--patch"), image=shape)
        report = api.train(source, output, seed, settings, progress, machine, features)
    show(report, as_json)


def rules(
    saved: Annotated[
        Path, Argument(metavar="FILE_OR_DIR", help="A machine's .glz file, or a folder that holds one.")
    ],
    data: Annotated[
        list[Path] | None, Argument(metavar="[DATA...]", help="Rows for each rule's coverage and precision.")
    ] = None,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The label column. Default: that of training.")
    ] = None,
    features: Annotated[
        Path | None,
        Option(metavar="DIR", help="The signal's bundle whose window features the machine learned from."),
    ] = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    missing: options.Missing = None,
    as_json: options.AsJson = False,
) -> None:
    """Print a Tsetlin machine's rules, the heaviest of each label first."""
    from gatelearn.api.rules import saved_rules
    from gatelearn.runtime.progress import reporting_compiles
    from gatelearn.tables.examples import TableSource
    from gatelearn.tables.layout import ReadOptions
    from gatelearn.tsetlin.rules import rule_table

    with reporting_compiles(print_note):
        source = TableSource(data or (), target, reading=ReadOptions(header, decimal, tuple(missing or ())))
        found, notes = saved_rules(saved, source, features)
    # A rule that covers no row has a precision of NaN, which JSON lacks.
    records = [
        {key: each if each == each else None for key, each in rule._asdict().items()} for rule in found
    ]
    if as_json:
        show({"rules": records, "notes": notes}, as_json)
        return
    texts = [
        {key: printable(each) if isinstance(each, str) else each for key, each in own.items()}
        for own in records
    ]
    print(rule_table(texts))
    for note in notes:
        print_note(f"note: {note}")


def _sizes(text: str, option: str, more: str = "") -> list[int]:
    if not re.fullmatch(r"\d{1,6}x\d{1,6}" + more, text.lower()):
        raise InputError(f"expected {option} as height x width, such as 10x10, got {text!r}")
    return list(map(int, text.lower().split("x")))
