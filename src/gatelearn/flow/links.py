"""The chain of checks from a model to the files of its bundle."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from joblib import cpu_count

from gatelearn.circuit.circuit import Circuit
from gatelearn.circuit.probes import wires_around
from gatelearn.circuit.telling import telling_points
from gatelearn.circuit.verdict import Finding, Verdict, weakest
from gatelearn.data.box import Points
from gatelearn.errors import InputError
from gatelearn.flow.verify import verify
from gatelearn.native.threads import map_in_threads
from gatelearn.store import bundle, glz
from gatelearn.store.models import BUNDLED, read_model
from gatelearn.targets.c_check import check_c
from gatelearn.targets.gate_check import check_aiger, check_verilog


def verify_bundle(folder: Path) -> dict[str, Verdict]:
    """Each link's verdict on the files as they are now. It compiles and runs the folder's C."""
    circuit = glz.load(bundle.open_bundle(folder) / bundle.CIRCUIT)
    if not isinstance(circuit, Circuit):
        raise InputError(
            f"expected a circuit in {folder / bundle.CIRCUIT}, got a model; build the bundle again"
        )
    names = bundle.listed_files(folder) or [path.name for path in folder.iterdir()]
    model = next((read_model(folder / name).item for name in BUNDLED if name in names), None)
    return check_links(folder, circuit, model, telling_points(circuit))


def check_links(folder: Path, circuit: Circuit, model: Any, points: Points) -> dict[str, Verdict]:
    wires = wires_around(circuit.box, points)

    def of_files(check: Callable[..., Verdict], *names: str) -> Verdict:
        if lost := [name for name in names if not (folder / name).is_file()]:
            return Verdict(Finding.UNDECIDED, f"{lost[0]} is missing")
        return check(circuit, *((folder / name).read_bytes() for name in names), wires)

    checks = {} if model is None else {"model": partial(verify, circuit, model, points)}
    checks["verilog"] = partial(of_files, check_verilog, "model.v")
    checks["c"] = partial(of_files, check_c, "model.c", "model.h")
    checks["aiger"] = partial(of_files, check_aiger, "model.aig")
    verdicts = map_in_threads(lambda check: check(), list(checks.values()), cpu_count())
    return dict(zip(checks, verdicts, strict=True))


def summary(links: dict[str, Verdict]) -> dict[str, Any]:
    """`verdict` is the weakest link on the way to the Verilog, and `c_verdict` on the way to the C."""
    start = [links["model"]] if "model" in links else []
    return {
        "verdict": weakest([*start, links["verilog"]]).finding.value,
        "c_verdict": weakest([*start, links["c"]]).finding.value,
        "links": {name: verdict.record() for name, verdict in links.items()},
    }
