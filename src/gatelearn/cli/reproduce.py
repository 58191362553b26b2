"""`reproduce`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from gatelearn.cli import options
from gatelearn.cli.output import progress, show
from gatelearn.report.sources import describe_reproduction


def reproduce(
    paper: Annotated[Literal["tunheim-2022"], Argument(metavar="PAPER", help="tunheim-2022.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="For the files. Default: the paper's name.")
    ] = None,
    data: Annotated[
        Path | None, Option("--data", metavar="DIR", help="The original data files. Default: make the data.")
    ] = None,
    runs: Annotated[int, Option(help="Runs for each cell.")] = 100,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    as_json: options.AsJson = False,
) -> None:
    """Rerun a paper's experiments, and print its figures beside ours."""
    with progress() as announce:
        from gatelearn.flow.cluster import on_cluster
        from gatelearn.study import tunheim

        with on_cluster(cluster):
            record = tunheim.reproduce(output or Path(paper), data, runs, jobs or -1, announce)
    if as_json:
        show(record, as_json)
    else:
        print(describe_reproduction(record))
