"""Provide what all device measurements share: outside tools, test vectors, and checks of answers and fit."""

import importlib.util
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.eda.tools import run
from gatelearn.errors import GatelearnError, ProofError, ToolError
from gatelearn.ir.box import Box, Points
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.simulation import port_vectors, random_points
from gatelearn.verification.test_vectors import generate_test_vectors
from gatelearn.verification.verdict import first_difference

_SECONDS = 1800.0


def program(name: str) -> bytes:
    """Read one of the C sources or linker scripts in `programs/`."""
    return (files("gatelearn.devices") / "programs" / name).read_bytes()


def package_folder(module: str, package: str) -> Path:
    """Locate an optional package without importing it, or raise `ToolError` with how to install it."""
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        raise ToolError(f"expected {package}, found none; run `pip install {package}`")
    return Path(spec.origin).parent


def must_run(command: Sequence[str], folder: Path, failure: str, seconds: float = _SECONDS) -> str:
    """Run a command and return its output, or raise `ToolError` with a message that starts with `failure`."""
    outcome = run(command, folder, seconds)
    if outcome.status != 0:
        raise ToolError(f"{failure}: {outcome.error_line}")
    return outcome.log


def random_vectors(box: Box, count: int) -> Points:
    """Return the port values of `count` seeded random points of the box, as `[row, feature]`."""
    return box.to_ports(random_points(box, count, np.random.default_rng(0)))


def measurement_vectors(circuit: Circuit, count: int) -> Points:
    """Return `count` random vectors, and then at most as many on boundaries and outside the box."""
    box, generator = circuit.box, np.random.default_rng(0)
    test_vectors = generator.permutation(generate_test_vectors(circuit))[:count]
    return np.concatenate(
        [random_vectors(box, count), generator.permutation(port_vectors(box, test_vectors))[:count]]
    )


def as_structs(box: Box, vectors: Points, padded: bool = True) -> NDArray[Any]:
    """Lay the vectors out as an array of the C's input struct. An AVR does not pad its structs."""
    types = [f"<{'i' if feature.wire.signed else 'u'}{feature.wire.field.bits // 8}" for feature in box]
    structs = np.zeros(
        len(vectors), np.dtype([(f"f{at}", kind) for at, kind in enumerate(types)], align=padded)
    )
    for at, column in enumerate(vectors.T):
        structs[f"f{at}"] = column
    return structs


def check_answers(circuit: Circuit, vectors: Points, answers: NDArray[np.int64], where: str) -> None:
    """Raise `ProofError` unless the answers from the device `where` are the circuit's."""
    expected = circuit.evaluate(circuit.box.from_ports(vectors))
    fault = first_difference(circuit.box, vectors, f"the C on {where}", answers, "the circuit", expected)
    if fault is not None:
        raise ProofError(f"{fault}; run `gatelearn verify`, or build the bundle again")


def wrong_stream(where: str) -> ProofError:
    """Return the error for a stream's C whose answers on the device `where` are not the circuit's."""
    return ProofError(
        f"the C on {where} gives a signal other answers than the circuit; run `gatelearn verify`"
    )


class DoesNotFit(GatelearnError):
    """A design needs more of some resource than the part has. `record` says so as JSON data."""

    def __init__(self, part: str, shortfalls: Mapping[str, tuple[int, int]]) -> None:
        """`shortfalls` maps each resource that runs out to the amounts needed and available."""
        reasons = (
            f"it needs {needs:,} {name} and has {has:,}, so {needs - has:,} too many"
            for name, (needs, has) in shortfalls.items()
        )
        super().__init__(f"it does not fit the {part}: {'; '.join(reasons)}")
        self.record = {
            "part": part,
            "fits": False,
            "excess": {name: {"needs": needs, "has": has} for name, (needs, has) in shortfalls.items()},
        }


def check_capacity(part: str, needs: Mapping[str, int], capacity: Mapping[str, int]) -> None:
    """Raise `DoesNotFit` if any resource's need exceeds the part's capacity."""
    if shortfalls := {
        name: (count, capacity[name]) for name, count in needs.items() if count > capacity[name]
    }:
        raise DoesNotFit(part, shortfalls)
