"""Run the checks of a bundle: the circuit against its model, and each written file against the circuit.

`export` runs them on a draft before it commits it, and `gatelearn verify` on the files as they are later. The
report keeps each check's verdict under `verdicts`, and the weakest of them is the bundle's verdict.

Checking C means running it. So C that differs from what this version writes for the circuit, here called
foreign, is run only if the user trusts it.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count

from gatelearn.backends import Style
from gatelearn.backends.c import packaging
from gatelearn.errors import InputError
from gatelearn.io import bundle, glz
from gatelearn.ir.box import Points
from gatelearn.ir.circuit import LEARNED, Circuit
from gatelearn.ir.signal_runs import Signal
from gatelearn.ir.simulation import port_vectors
from gatelearn.runtime.processes import map_in_threads
from gatelearn.verification.approximation import verify_approximate
from gatelearn.verification.bus import bus_checks
from gatelearn.verification.c import c_checks
from gatelearn.verification.equivalence import verify_learned
from gatelearn.verification.folded import check_folded
from gatelearn.verification.hdl import hdl_checks
from gatelearn.verification.signal import with_stream_check
from gatelearn.verification.test_vectors import generate_test_vectors
from gatelearn.verification.verdict import Finding, Verdict, weakest
from gatelearn.version import __version__

Check = Callable[[], Verdict]


class BundleFiles(dict[str, bytes]):
    """The files of a folder. Each is read once, so the C that is run is the C that was compared."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __missing__(self, name: str) -> bytes:
        return self.setdefault(name, (self._folder / name).read_bytes())


def verify_bundle(folder: Path, trust_code: bool = False) -> tuple[dict[str, Any], bool]:
    """Check the files as they are now. Give their `summary`, and whether every check passed.

    `edited` names the files that changed since they were written, and `not_repeated` says why a check that
    was made then could not be made now. Without `trust_code`, the only C that runs is what this version
    writes for the circuit.
    """
    circuit, style = open_circuit(folder)
    report, files, points = bundle.read_report(folder), BundleFiles(folder), generate_test_vectors(circuit)
    foreign = foreign_code(circuit, style, files)
    edited = bundle.edited_files(folder) | rehashed_code(folder, foreign)
    gone = {name for name in bundle.MODELS if name in edited and not (folder / name).exists()}
    checks = bundle_checks(
        files, circuit, bundled_model(folder, report["files"].keys() - gone), style, points
    )
    if gone:
        checks["model"] = lambda: Verdict(Finding.UNDECIDED, f"{min(gone)} is missing")
    not_repeated = {}
    if foreign and not trust_code:
        advice, was = "if you trust it, pass --trust-code to compile and run it", _recorded(report, "c")
        # The recorded verdict stands only while all that it spoke of is as it was.
        changed = sorted(edited & {*packaging.file_names(style), bundle.CIRCUIT, bundle.REPORT})
        refusal = f"{' and '.join(changed or foreign)} changed, so the C was not run; {advice}"
        if not changed and was is not None:
            not_repeated["c"] = f"another version of gatelearn wrote the C; {advice}"
            checks["c"] = lambda: Verdict(was.finding, f"as recorded when it was written: {was.method}")
        else:
            checks["c"] = lambda: Verdict(Finding.UNDECIDED, refusal)
    recorded_model = None if "model" in checks else _recorded(report, "model")
    if recorded_model is not None:
        not_repeated["model"] = (
            f"the bundle holds no model. It was {recorded_model.finding} when the bundle was written"
            + "; --keep-model stores the model" * bool(report.get("model_withheld"))
        )
    if style.vhdl and "vhdl" not in checks and _recorded(report, "vhdl") is not None:
        not_repeated["vhdl"] = "GHDL is not installed"
    verdicts = run_checks(checks)
    record = summary(verdicts, circuit.margin, recorded_model)
    passed = all(verdict.passed for verdict in verdicts.values())
    return record | {"edited": sorted(edited), "not_repeated": not_repeated}, passed


def open_circuit(folder: Path) -> tuple[Circuit, Style]:
    """Load a bundle's circuit, and the style in which its files were written."""
    circuit = glz.load(bundle.open_bundle(folder) / bundle.CIRCUIT)
    if not isinstance(circuit, Circuit):
        raise InputError(
            f"expected a circuit in {folder / bundle.CIRCUIT}, got a model; build the bundle again"
        )
    try:
        return circuit, Style(**bundle.read_report(folder)["style"] | {"cc": None})
    except (LookupError, TypeError):
        raise InputError(
            f"expected {folder / bundle.REPORT} as gatelearn wrote it; build the bundle again"
        ) from None


def bundle_checks(
    files: Mapping[str, bytes],
    circuit: Circuit,
    model: Any,
    style: Style,
    points: Points,
    rows: Any = None,
    recordings: Sequence[Signal] = (),
) -> dict[str, Check]:
    """Return every check by its name, not yet run.

    `points` are test vectors in the box. `rows` are readings on which the model is checked too.
    """
    checks: dict[str, Check] = {}
    if model is not None:
        checks["model"] = partial(_check_model, circuit, model, points, rows)
    elif circuit.provenance.approximation:
        checks["model"] = partial(verify_approximate, circuit)
    elif circuit.route == LEARNED:
        checks["model"] = partial(verify_learned, circuit)
    vectors = port_vectors(circuit.box, points)
    if style.writes("hdl"):
        if style.fold:
            checks["stream"] = lambda: check_folded(circuit, files[f"{style.name}_stream.v"], vectors, style)
        else:
            checks |= hdl_checks(circuit, style, files, vectors)
        checks |= bus_checks(circuit, style, files)
    if style.writes("c"):
        checks |= c_checks(circuit, style, files, vectors)
        if circuit.stream:
            checks["c"] = partial(with_stream_check, checks["c"], circuit, style, files, recordings)
    return checks


def _check_model(circuit: Circuit, model: Any, points: Points, rows: Any) -> Verdict:
    from gatelearn.verification.model import verify  # it loads scikit-learn

    if rows is not None:
        with suppress(InputError):  # rows for the page need not be in the form that the model takes
            return verify(circuit, model, points, data=rows)
    return verify(circuit, model, points)


def run_checks(checks: Mapping[str, Check]) -> dict[str, Verdict]:
    """Run the checks in threads. One whose file is missing is undecided."""

    def run(check: Check) -> Verdict:
        try:
            return check()
        except FileNotFoundError as error:
            return Verdict(Finding.UNDECIDED, f"{Path(error.filename).name} is missing")

    return dict(zip(checks, map_in_threads(run, list(checks.values()), cpu_count()), strict=True))


def summary(verdicts: dict[str, Verdict], margin: float, recorded: Verdict | None = None) -> dict[str, Any]:
    """Combine the checks' verdicts into the report's entries.

    `verdict` is the weakest on the way from the model to the Verilog, and `c_verdict` on the way to the C.
    Without a model they start from the circuit. They then claim no more than its `margin` allows, nor than
    the verdict on the model that was `recorded` when the bundle was written. A bundle without Verilog has the
    C's verdict under both names, and one without C has no `c_verdict`.
    """
    unchecked = Verdict(Finding.BOUNDED if margin else Finding.EQUIVALENT, "not checked")
    start = verdicts.get("model", unchecked if recorded is None else weakest([unchecked, recorded]))
    hardware = ("verilog", "stream", "vhdl", "vhdl_stream", "bus")
    written = [verdicts[name] for name in hardware if name in verdicts] or [verdicts["c"]]
    return {
        "verdict": weakest([start, *written]).finding.value,
        **({"c_verdict": weakest([start, verdicts["c"]]).finding.value} if "c" in verdicts else {}),
        "checked_from": "model" if "model" in verdicts else "circuit",
        "links": {name: verdict.record() for name, verdict in verdicts.items()},
    }


def foreign_code(circuit: Circuit, style: Style, files: Mapping[str, bytes]) -> list[str]:
    """List the files whose C differs from what this version writes for the circuit. No hash is trusted."""
    foreign: list[str] = []
    if not style.writes("c"):
        return foreign
    for name, content in packaging.write(circuit, style, np.zeros((0, len(circuit.box)), np.int64)).items():
        with suppress(FileNotFoundError):  # its check says so
            if packaging.code_in(name, files[name]) != packaging.code_in(name, content):
                foreign.append(name)
    return foreign


def rehashed_code(folder: Path, foreign: Collection[str]) -> set[str]:
    """Return the `foreign` files whose hashes in the report were rewritten to match them."""
    edited, report = bundle.edited_files(folder), bundle.read_report(folder)
    is_ours = (report.get("version"), report.get("format")) == (__version__, bundle.FORMAT)
    # Another version, circuit or style explains other C.
    return {*foreign} - edited if is_ours and edited.isdisjoint([bundle.CIRCUIT, bundle.REPORT]) else set()


def _recorded(report: Mapping[str, Any], check: str) -> Verdict | None:
    """Return the verdict that the report records for a check, or None."""
    with suppress(LookupError, TypeError, ValueError):
        return Verdict(Finding(report["links"][check]["finding"]), str(report["links"][check]["method"]))
    return None


def bundled_model(folder: Path, names: Collection[str]) -> Any:
    """Load the model if its file is among `names`, and else return None."""
    if not (name := next((name for name in bundle.MODELS if name in names), None)):
        return None
    from gatelearn.io.models import read_model  # it loads scikit-learn

    return read_model(folder / name).item
