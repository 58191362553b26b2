"""A machine's clauses in the user's own words."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.native.arrays import row_chunks
from gatelearn.report.rules import rule_table
from gatelearn.tsetlin.clauses import ClauseSet
from gatelearn.tsetlin.pruning_exact import tidied
from gatelearn.tsetlin.rules_reading import Reading
from gatelearn.tsetlin.rules_targets import output_labels, targets

_MOST_SHOWN = 40


class Rule(NamedTuple):
    label: Any  # what it votes on; None in a regressor
    weight: float  # its votes, below 0 if against; in a regressor, what it adds to the answer
    rule: str
    coverage: float | None = None  # the share of the rows on which it votes
    precision: float | None = None  # the share of those that bear its vote out
    mean: float | None = None  # in a regressor, the mean target of those rows


class Rules(list[Rule]):
    """`print` shows them all as a table, and `pandas.DataFrame(rules)` makes one."""

    def __str__(self) -> str:
        return rule_table([rule._asdict() for rule in self])

    def __repr__(self) -> str:
        rest = len(self) - _MOST_SHOWN
        return str(Rules(self[:_MOST_SHOWN])) + f"\n... and {rest:,} more; print shows all" * (rest > 0)


def rules(model: Any, X: Any = None, y: Any = None) -> Rules:
    """One rule for each clause and each label that it votes on: by label, and then heaviest first.

    With `X`, each has its coverage, and with `y` too, its precision. Equal clauses are one rule.
    """
    reading = Reading(model)
    clauses, labels = tidied(reading.clauses, reading), output_labels(model)
    if X is None and y is not None:
        raise InputError("expected rows X to go with y, got none")
    coverage: Any = [None] * len(clauses)
    means: Any = None
    if X is not None:
        rows = model.pack(X)
        wanted = np.zeros((len(rows), 0)) if y is None else targets(model, y, len(rows))
        sums = _sums_where_voting(clauses, rows, np.column_stack([np.ones(len(rows)), wanted]))
        coverage = (sums[:, 0] / len(rows)).tolist()
        with np.errstate(invalid="ignore"):  # NaN for a rule that covers no row
            means = None if y is None else sums[:, 1:] / sums[:, :1]

    found, texts = Rules(), list(map(reading.words, clauses.lists()))
    for output, label in enumerate(labels):
        own = []
        for at in np.flatnonzero(clauses.weights[:, output]):
            weight = int(clauses.weights[at, output])
            rule = Rule(label, worth(clauses, weight), texts[at], coverage[at])
            if means is not None:
                mean = float(means[at, output])
                share = mean if weight > 0 else 1 - mean
                rule = rule._replace(mean=mean) if clauses.scale else rule._replace(precision=share)
            own.append(rule)
        found += heaviest_first(own)
    return found


def worth(clauses: ClauseSet, votes: int) -> float:
    """In a regressor, votes are worth units of its target."""
    return votes * (clauses.scale[1] - clauses.scale[0]) / clauses.T if clauses.scale else votes


def heaviest_first(found: Iterable[Rule]) -> list[Rule]:
    """Those for a label before those against it."""
    return sorted(found, key=lambda r: (r.weight < 0, -abs(r.weight), -(r.coverage or 0), len(r.rule)))


def _sums_where_voting(clauses: ClauseSet, rows: NDArray[np.uint64], values: Any) -> NDArray[np.float64]:
    sums = np.zeros((len(clauses), values.shape[1]))
    for chunk in row_chunks(len(rows), len(clauses), items=1 << 23):
        sums += (clauses.outputs(rows[chunk]) > 0).T @ values[chunk]
    return sums
