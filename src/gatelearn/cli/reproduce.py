"""`reproduce`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from gatelearn.cli import options
from gatelearn.cli.output import progress, show
from gatelearn.errors import InputError
from gatelearn.report.devices import describe_lopez
from gatelearn.report.sources import describe_reproduction

_DESCRIBERS = {"tunheim-2022": describe_reproduction, "lopez-2018": describe_lopez}
_RUNS = 100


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
    with progress() as announce:
        if paper == "lopez-2018":
            if any(option is not None for option in (output, data, runs, jobs, cluster)):
                raise InputError("lopez-2018 times this machine, and takes only --json; drop the rest")
            from gatelearn.study import lopez

            record = lopez.reproduce(announce)
        else:
            from gatelearn.flow.cluster import on_cluster
            from gatelearn.study import tunheim

            folder, runs = output or Path(paper), _RUNS if runs is None else runs
            with on_cluster(cluster):
                record = tunheim.reproduce(folder, data, runs, jobs or -1, announce)
    if as_json:
        show(record, as_json)
    else:
        print(_DESCRIBERS[paper](record))
