"""Define the commands for research on learning chips: `size-rng`, `chip` and `reproduce`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from gatelearn.backends import MICROCONTROLLERS
from gatelearn.cli import options
from gatelearn.cli.output import print_note, show, show_progress
from gatelearn.errors import InputError
from gatelearn.report.devices import describe_chip, describe_lopez
from gatelearn.report.sources import describe_reproduction, describe_sizing

_SHUFFLES = {"seed": True, "source": "source", "none": False}

_FILE = "A Tsetlin machine: a .glz file, or the folder of a size-rng study, a chip or a bundle."
_LANES = "Input bits of a clause that learn in a cycle, or all for all clauses at once. Default: 1."
_RNG = "The random source, such as bank:16, or the folder of a size-rng study. Default: the model's."
_LEARNED = "What a chip dumped or its C saved. Then the output is the model with it, as a .glz file."
_RAW = "Also write sensor_chip, which takes raw readings or samples. Default: for a signal's bundle."
_FEATURES = "The signal's bundle, or chip, whose window features the machine learned from. Implies --raw."
_ON = "Measure it on up5k, ice40, ecp5 or ecp5-85; with raw inputs also on cortex-m0, cortex-m4, rv32 or avr."

_DESCRIBERS = {"tunheim-2022": describe_reproduction, "lopez-2018": describe_lopez}
_RUNS = 100


def size_rng(
    data: options.Tables,
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="For the table, the plots and the finished runs.")
    ] = Path("rng-study"),
    target: options.Target = None,
    test: Annotated[Path | None, Option(metavar="DATA", help="Test on this, not on fifths of DATA.")] = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    missing: options.Missing = None,
    label_from: options.LabelFrom = None,
    inputs: options.Inputs = None,
    bits: options.Bits = None,
    clauses: options.Clauses = None,
    T: options.VoteTarget = None,
    s: options.Specificity = None,
    epochs: options.Epochs = None,
    thresholds: options.Thresholds = None,
    states: options.States = None,
    boost: options.Boost = False,
    random_start: options.RandomStart = False,
    clamp: options.Clamp = False,
    shuffle: Annotated[Literal["seed", "source", "none"], Option(help="What orders each epoch.")] = "seed",
    sources: Annotated[
        list[str] | None,
        Option(
            "--source",
            metavar="SOURCE",
            help="One to try, such as lfsr:12,clocks=4, or a kind to sweep: cyclic, lfsr or bank. "
            "May be repeated. Default: cyclic and lfsr.",
        ),
    ] = None,
    on: Annotated[
        str | None, Option(metavar="DEVICE", help="Rank by synthesised cost on up5k, ice40, ecp5 or ecp5-85.")
    ] = None,
    margin: Annotated[float, Option(help="The accuracy that may be lost; 0.01 is one point.")] = 0.01,
    runs: Annotated[int, Option(help="The most runs for one source, and those of a confirmation.")] = 100,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    as_json: options.AsJson = False,
) -> None:
    """Find the cheapest random source that trains a Tsetlin machine well. Exits with 1 if it finds none."""
    with show_progress() as progress:
        from gatelearn.runtime.cluster import on_cluster
        from gatelearn.sizing.study import size_for_table
        from gatelearn.tables.examples import TableSource
        from gatelearn.tables.layout import ReadOptions

        wires = options.parse_inputs(inputs)
        reading = ReadOptions(header, decimal, tuple(missing or ()), label_from)
        table = TableSource(data, target, ignore or (), keep or (), reading, wires, bits)
        machine = {"n_clauses": clauses, "T": T, "s": s, "n_epochs": epochs, "n_states": states}
        flags = {"boost": boost, "random_start": random_start, "clamp": clamp, "shuffle": _SHUFFLES[shuffle]}
        study = {"sources": sources or None, "margin": margin, "runs": runs, "seed": seed, "folder": output}
        with on_cluster(cluster):
            record = size_for_table(
                table, test, machine | flags, thresholds, on=on, n_jobs=jobs or -1, progress=progress, **study
            )
    if as_json:
        show(record, as_json)
    else:
        print(describe_sizing(record))
    if not record["recommended"]:
        raise Exit(1)
    print_note(
        f"wrote {output / 'report.html'} and the sized machine, which `gatelearn chip` takes as {output}"
    )


def chip(
    file: Annotated[Path, Argument(metavar="FILE", help=_FILE)],
    output: options.Folder,
    lanes: Annotated[str | None, Option(metavar="N", help=_LANES)] = None,
    rng: Annotated[str | None, Option(metavar="SOURCE", help=_RNG)] = None,
    raw: Annotated[bool | None, Option("--raw/--no-raw", help=_RAW)] = None,
    features: Annotated[Path | None, Option(metavar="DIR", help=_FEATURES)] = None,
    T: Annotated[int | None, Option("-T", help="The T with which it learns. Default: the model's.")] = None,
    s: Annotated[float | None, Option("-s", help="The s with which it learns. Default: the model's.")] = None,
    device: Annotated[str | None, Option("--on", metavar="DEVICE", help=_ON)] = None,
    learned: Annotated[Path | None, Option(metavar="FILE", help=_LEARNED)] = None,
    as_json: options.AsJson = False,
) -> None:
    """Write Verilog and C that go on learning exactly as the model does. Exits with 1 if it does not fit."""
    if learned and (lanes or device or features or (raw, T, s) != (None, None, None)):
        raise InputError("--learned makes no chip, so it takes only --rng and --output; leave the others out")
    if features and raw is False:
        raise InputError("expected --features or --no-raw, got both; leave one out")
    with show_progress() as progress:
        from gatelearn.chip.bundle import export_chip, machine_file, read_chip, source_named, takes_raw
        from gatelearn.chip.measure import measure_chip, part_named
        from gatelearn.io import glz

        source = None if rng is None else source_named(rng)
        if learned:
            glz.save(read_chip(file, learned, rng=source), output, glz.read(machine_file(file)).layout)
            record = {"saved": str(output)}
        else:
            if device and not (device in MICROCONTROLLERS and takes_raw(file, features or raw)):
                part_named(device)
            width = 1 if lanes is None else int(lanes) if lanes.isdecimal() else lanes
            settings = options.given(rng=source, raw=features or raw, T=T, s=s)
            record = export_chip(file, output, lanes=width, announce=progress, **settings)
            if device:
                record |= measure_chip(output, device, progress)
    if as_json:
        show(record, as_json)
    else:
        print(describe_chip(record))
    if not record.get("fits", True):
        raise Exit(1)


def reproduce(
    paper: Annotated[
        Literal["tunheim-2022", "lopez-2018"], Argument(metavar="PAPER", help="tunheim-2022 or lopez-2018.")
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="For the files. Default: the paper's name.")
    ] = None,
    data: Annotated[
        Path | None, Option("--data", metavar="DIR", help="The original data files. Default: make the data.")
    ] = None,
    runs: Annotated[int | None, Option(help=f"Runs for each cell. Default: {_RUNS}.")] = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    as_json: options.AsJson = False,
) -> None:
    """Rerun a paper's experiments, and print its figures beside ours. lopez-2018 takes only --json."""
    with show_progress() as progress:
        if paper == "lopez-2018":
            if any(option is not None for option in (output, data, runs, jobs, cluster)):
                raise InputError("lopez-2018 times this machine, and takes only --json; drop the rest")
            from gatelearn.papers import lopez

            record = lopez.reproduce(progress)
        else:
            from gatelearn.papers import tunheim
            from gatelearn.runtime.cluster import on_cluster

            folder, runs = output or Path(paper), _RUNS if runs is None else runs
            with on_cluster(cluster):
                record = tunheim.reproduce(folder, data, runs, jobs or -1, progress)
    if as_json:
        show(record, as_json)
    else:
        print(_DESCRIBERS[paper](record))
