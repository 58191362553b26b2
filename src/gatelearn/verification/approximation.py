"""Check an approximate circuit: prove its gates equal to its own graph, and count the answers that changed.

No proof relates such a circuit to the original model, so its finding is never better than `approximate`. A
share is judged by the exact binomial test, which assumes that the rows are independent draws.
"""

import hashlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.box import Points
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.simulation import random_points
from gatelearn.report.text import changes_summary
from gatelearn.verification.equivalence import verify_learned
from gatelearn.verification.verdict import Finding, Verdict

RISK = 0.05  # that a circuit is confirmed, though it changes more than its share of new rows
_RISK_OF_REFUTING = 0.001  # that rows refute a circuit which keeps to its share
_FINGERPRINT_POINTS = 512


def rows_to_confirm(share: float) -> int:
    """Return the fewest rows that can confirm a share, which they do if none of them changes."""
    return math.ceil(math.log(RISK) / math.log1p(-share))


def confirms(changed: int, rows: int, share: float, distinct: int | None = None) -> bool:
    """Return whether so few changed rows would be unlikely, if the true share were above `share`.

    Repeated rows weigh in the share, but are no further evidence: the sample is as large as the `distinct`.
    """
    from scipy.special import bdtr  # slow to load, and a bundle is checked without

    sample = distinct or rows
    return bool(bdtr(-(-changed * sample // rows), sample, share) <= RISK)


def fingerprint(circuit: Circuit, answers: Callable[[Points], NDArray[Any]]) -> str:
    """Hash a model's answers at seeded points, to know it again without keeping it or any row."""
    generator, ranges = np.random.default_rng(0), circuit.provenance.data_range
    points = random_points(circuit.box, _FINGERPRINT_POINTS, generator, ranges)
    return hashlib.sha256(repr(answers(points).tolist()).encode()).hexdigest()[:16]


def verify_approximate(
    circuit: Circuit,
    answers: Callable[[Points], NDArray[Any]] | None = None,
    differs: NDArray[np.bool_] | None = None,
) -> Verdict:
    """Check the gates against the approximate model, and then whatever is given of the original.

    `answers` calls the original at points, and `differs` marks the user's rows on which the two disagree.
    """
    record = circuit.provenance.approximation or {}
    if not (own := verify_learned(circuit)).equivalent:
        return own
    method, is_confirmed = f"proved equal to the approximate model, which {changes_summary(record)}", False
    if differs is not None:
        from scipy.special import bdtrc

        changed, rows, share = int(differs.sum()), len(differs), record.get("share", 1)
        found = f"{changed:,} of the {rows:,} rows given ({changed / rows:.2%}) get another answer"
        if bdtrc(changed - 1, rows, share) < _RISK_OF_REFUTING:
            excess = (
                f"{found}, which is more than {100 * share:g}%; row {differs.argmax() + 1:,} is the first"
            )
            return Verdict(Finding.COUNTEREXAMPLE, excess, rows)
        method, is_confirmed = f"{method}; {found}", "share" in record and confirms(changed, rows, share)
    if answers and not is_confirmed and record.get("fingerprint") != fingerprint(circuit, answers):
        return Verdict(
            Finding.UNDECIDED,
            "this is not the model that was approximated; give enough rows to compare them on",
        )
    return Verdict(Finding.APPROXIMATE, method, record.get("rows"))
