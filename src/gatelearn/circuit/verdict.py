"""What a check found, and how."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any


class Finding(StrEnum):
    """From the strongest to the worst."""

    EQUIVALENT = "equivalent"
    TESTED = "tested"
    UNDECIDED = "undecided"
    COUNTEREXAMPLE = "counterexample"


@dataclass(frozen=True)
class Verdict:
    finding: Finding
    method: str
    count: int | None = None  # of the inputs that were run
    counterexample: dict[str, Any] | None = None  # each feature's wire value, or its reading

    @property
    def equivalent(self) -> bool:
        return self.finding is Finding.EQUIVALENT

    @property
    def passed(self) -> bool:
        """No fault was found, and the check ran to its end. Only `equivalent` is a proof."""
        return self.finding in (Finding.EQUIVALENT, Finding.TESTED)

    def __bool__(self) -> bool:
        return self.equivalent

    def __str__(self) -> str:
        at = "" if self.counterexample is None else f" at {self.counterexample}"
        return f"{self.finding}: {self.method}{at}"


def weakest(verdicts: Iterable[Verdict]) -> Verdict:
    """A chain is as strong as this link."""
    return max(verdicts, key=lambda verdict: list(Finding).index(verdict.finding))
