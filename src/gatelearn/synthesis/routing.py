"""Place and route, by nextpnr."""

import importlib.util
import json
import re
import sys
from collections.abc import Sequence

from gatelearn.errors import ToolError
from gatelearn.synthesis.tools import run, workspace

_SECONDS = 7200.0
_LAUNCH = "import sys, yowasp_nextpnr_{0} as tool; sys.exit(tool.run_nextpnr_{0}(sys.argv[1:]))"
# The placer cares most about the slowest paths, and missing the clock is no error.
_FOR_SPEED = "--freq 125 --timing-allow-fail --placer-heap-timingweight 50 --placer-heap-critexp 16"


class Overfull(ToolError):
    """Packing made more cells than the part has. `short` gives both counts for each kind."""

    def __init__(self, short: dict[str, tuple[int, int]]) -> None:
        super().__init__(f"the part has too few {' and '.join(short)}")
        self.short = short


def find_router(family: str) -> list[str]:
    if importlib.util.find_spec(f"yowasp_nextpnr_{family}") is None:
        raise ToolError(
            f"expected nextpnr for {family}, found none; run `pip install yowasp-nextpnr-{family}`"
        )
    return [sys.executable, "-c", _LAUNCH.format(family)]


def routed_period(family: str, part: Sequence[str], netlist: bytes) -> float:
    """The nanoseconds of the slowest path from register to register. It repeats exactly."""
    with workspace({"mapped.json": netlist}) as folder:
        files = "--json", "mapped.json", "--report", "routed.json"
        outcome = run([*find_router(family), *part, *_FOR_SPEED.split(), *files], folder, _SECONDS)
        if outcome.status != 0:
            uses = re.findall(r"(\w+): +(\d+)/ *(\d+) +\d+%", outcome.log)
            if short := {f"{kind} cells": (int(n), int(has)) for kind, n, has in uses if int(n) > int(has)}:
                raise Overfull(short)
            raise ToolError(f"nextpnr did not place and route the design: {outcome.complaint}")
        clocks = json.loads((folder / "routed.json").read_bytes())["fmax"]
    return 1000 / min(clock["achieved"] for clock in clocks.values())
