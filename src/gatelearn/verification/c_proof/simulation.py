"""Evaluate terms at many points at once, and at every case where there are few.

A field has 256 values or more, but a term may read it only through a clamp or a few comparisons. One value
then stands for all that those treat alike. That proves a table of answers equal to the graph behind it.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.verification.c_proof.terms import Atom, Kind, Linear, Term, Value, bounds, cone

SAFE = 2**61  # 64 bits hold such numbers and their differences; a partial sum may wrap round and back
_SLOWDOWN = 30  # of Python's integers, which stand in where 64 bits may be too few
_OPERATIONS_PER_ATOM = 8
_MAX_CELLS = 2**23  # points times atoms, held at once
_MAX_CASES = 2**20

Numbers = NDArray[Any]


class Cone(NamedTuple):
    """All that some values depend on. `atoms` come after those that they read."""

    atoms: list[Atom]
    variables: list[Atom]
    roots: Sequence[Value]
    dtype: np.dtype[Any]
    operations: int  # for one point
    batch: int  # points that may be simulated at once

    @classmethod
    def of(cls, roots: Sequence[Value]) -> "Cone":
        atoms = sorted(cone(roots), key=lambda atom: atom.number)
        values = [*roots, *(arg for atom in atoms for arg in atom.args)]
        linears = {value.linear for value in values if isinstance(value, Term)}
        weights = [weight for linear in linears for weight in linear.weights.values()]
        ends = [end for value in values for end in (*bounds(value), getattr(value, "offset", 0))]
        for atom in atoms:
            ends += [atom.low, atom.high, *[atom.data] * (atom.kind in (Kind.STEP, Kind.QUOTIENT))]
            ends += [end for vertex in atom.data for end in vertex] if atom.kind is Kind.POLYLINE else ()
        is_narrow = max(map(abs, [*weights, *ends])) < SAFE
        slowdown = 1 if is_narrow else _SLOWDOWN
        return cls(
            atoms,
            [atom for atom in atoms if not atom.args],
            roots,
            np.dtype(np.int64 if is_narrow else object),
            slowdown * (1 + len(weights) + _OPERATIONS_PER_ATOM * len(atoms)),
            max(1, _MAX_CELLS // (slowdown * (1 + len(atoms)))),
        )

    def cases(self, limit: int) -> list[list[int]] | None:
        """Return values of each variable that stand for all, or None if they make over `limit` points."""
        limit, found = (
            min(limit, _MAX_CASES),
            {atom: [range(atom.low, atom.low + 1)] for atom in self.variables},
        )
        readers = [(root, None) for root in self.roots] + [(arg, a) for a in self.atoms for arg in a.args]
        for value, reader in readers:
            weights = value.linear.weights if isinstance(value, Term) else {}
            is_alone = isinstance(value, Term) and not value.offset and list(weights.values()) == [1]
            for variable in filter(found.get, weights):
                if is_alone and reader and reader.kind is Kind.STEP:
                    found[variable].append(range(reader.data, reader.data + 1))
                elif is_alone and reader and reader.kind is Kind.POLYLINE:
                    found[variable] += [
                        range(a[0], b[0] + 1) for a, b in pairwise(reader.data) if a[1] != b[1]
                    ]
                else:
                    found[variable].append(range(variable.low, variable.high + 1))
        cases = []
        for variable, runs in found.items():
            if any(run.stop - run.start > limit for run in runs):
                return None
            cases.append(sorted({x for run in set(runs) for x in run if variable.low <= x <= variable.high}))
            limit //= len(cases[-1])
        return cases if limit and cases else None

    def simulations(self, cases: Sequence[Sequence[int]]) -> Iterator["Simulation"]:
        """Yield every combination of the variables' cases, in batches."""
        columns, count = [np.array(own, self.dtype) for own in cases], math.prod(map(len, cases))
        for start in range(0, count, self.batch):
            numbers, rows = np.arange(start, min(count, start + self.batch)), []
            for column in columns:
                numbers, place = np.divmod(numbers, len(column))
                rows.append(column[place])
            yield Simulation(self.atoms, np.array(rows, self.dtype))


class Simulation:
    """The values of `atoms`, in the order of a `Cone`, at `points` of shape (variables, points)."""

    def __init__(self, atoms: Sequence[Atom], points: Numbers) -> None:
        self.points, self.values, self._sums = points, dict[Atom, Numbers](), dict[Linear, Numbers]()
        rows = iter(points)
        for atom in atoms:
            self.values[atom] = self._of_atom(atom) if atom.args else next(rows)

    def of(self, value: Value) -> Numbers:
        if isinstance(value, int):
            return np.full(self.points.shape[1], value, self.points.dtype)
        if (total := self._sums.get(value.linear)) is None:
            total = self.of(0)
            for atom, weight in value.linear.weights.items():
                total += weight * self.values[atom]
            self._sums[value.linear] = total
        return total + value.offset

    def counterexample(self, first: Value, second: Value, facts: Sequence[Value]) -> dict[str, int] | None:
        """Return a point at which two values differ, and every sum and fact lies in its range, or None.

        Some ranges in a stream's step hold only for the states that can be reached.
        """
        if not (is_fault := self.of(first) != self.of(second)).any():
            return None
        for fact in facts:
            if isinstance(fact, Term) and fact.linear.weights.keys() <= self.values.keys():
                with suppress(OverflowError):  # the type was chosen without its weights
                    self.of(fact)
        for linear, total in self._sums.items():
            is_fault &= (linear.low <= total) & (total <= linear.high)
        at, variables = is_fault.argmax(), (atom for atom in self.values if not atom.args)
        return {atom.data: int(self.values[atom][at]) for atom in variables} if is_fault[at] else None

    def _of_atom(self, atom: Atom) -> Numbers:
        x, *others = map(self.of, atom.args)
        match atom.kind:
            case Kind.STEP:
                return (x >= atom.data).astype(np.int64).astype(x.dtype)
            case Kind.QUOTIENT:
                return x // atom.data
            case Kind.POLYLINE:
                xs, ys = np.array(atom.data, x.dtype).T
                at = np.searchsorted(xs[1:-1], x, "right")
                return ys[at] + (x - xs[at]) * (np.diff(ys) // np.diff(xs))[at]
            case _:
                return x * others[0]
