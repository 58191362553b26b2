"""Define the result of a check: what it found, and by which method."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from numpy.typing import NDArray

from gatelearn.ir.box import Box, Points
from gatelearn.ir.outputs import rows_differ

_MAX_SHOWN_CHARACTERS = 1000  # of a counterexample in a message


class Finding(StrEnum):
    """What a check can find, from the strongest result to the worst.

    - `equivalent`: the answers are proved equal on every input.
    - `bounded`: they are proved equal wherever the two best scores are further apart than a margin.
    - `tested`: they were equal on every test vector.
    - `approximate`: the circuit was allowed to change a share of the model's answers, and that was measured.
    - `undecided`: the check could not run to its end.
    - `counterexample`: they differ on some input.
    """

    EQUIVALENT = "equivalent"
    BOUNDED = "bounded"
    TESTED = "tested"
    APPROXIMATE = "approximate"
    UNDECIDED = "undecided"
    COUNTEREXAMPLE = "counterexample"


@dataclass(frozen=True)
class Verdict:
    """The result of one check. It is true only if its finding is `equivalent`."""

    finding: Finding
    method: str
    count: int | None = None  # of the inputs that were run
    counterexample: dict[str, Any] | None = None  # each feature's port value, or its reading
    margin: float | None = None  # of a bounded one: it holds where the two best scores are further apart

    @property
    def equivalent(self) -> bool:
        return self.finding is Finding.EQUIVALENT

    @property
    def passed(self) -> bool:
        """Whether the check ran to its end and found no fault. Only `equivalent` proves every answer."""
        return self.finding not in (Finding.UNDECIDED, Finding.COUNTEREXAMPLE)

    def record(self) -> dict[str, Any]:
        """Return the verdict as plain data, for JSON."""
        return asdict(self) | {"finding": self.finding.value}

    def __bool__(self) -> bool:
        return self.equivalent

    def __str__(self) -> str:
        at = "" if self.counterexample is None else f" at {self.counterexample}"
        if len(at) > _MAX_SHOWN_CHARACTERS:  # as the registers of a pipeline are
            at = f"{at[:_MAX_SHOWN_CHARACTERS]} and {len(at) - _MAX_SHOWN_CHARACTERS:,} more characters"
        return f"{self.finding}: {self.method}{at}"


def weakest(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the verdict with the worst finding, which is all that the checks show together."""
    return max(verdicts, key=lambda verdict: list(Finding).index(verdict.finding))


def first_difference(
    box: Box, vectors: Points, name: str, given: NDArray[Any], other_name: str, expected: NDArray[Any]
) -> Verdict | None:
    """Return a counterexample at the first of `vectors` where the two results differ, or None."""
    differs = rows_differ(given, expected)
    if not differs.any():
        return None
    row = differs.argmax()
    at, where = (row,), ""
    if given.ndim > 1:
        at = row, (output := (given[row] != expected[row]).argmax())  # type: ignore[assignment]
        where = f", in output {output}" if given.shape[1] > 1 else ""
    method = f"{name} gives {given[at]} where {other_name} gives {expected[at]}{where}"
    return Verdict(
        Finding.COUNTEREXAMPLE, method, None, dict(zip(box.names, vectors[row].tolist(), strict=True))
    )
