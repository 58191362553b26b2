"""Search by simulation for an input at which two terms differ, which the SMT solver may never find.

A weight or a bias that is off by one moves a decision boundary by far less than one step of any input. The
two terms then differ only where a large sum all but equals its bound, which is a subset-sum problem. So the
search bisects to the boundaries of comparisons that only one of the terms makes, and takes a cloud of points
round each. Where the sum is linear, the point `p + q - r` has the residual of `p` plus that of `q` less that
of `r`, so choosing `r` by its residual brings the cloud about a hundred times closer in each round.

It can only find a fault. The seed is fixed, so it repeats.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gatelearn.verification.c_proof.simulation import SAFE, Cone, Numbers, Simulation
from gatelearn.verification.c_proof.terms import Kind, Value, cone

_STARTS, _CLOUD, _ROUNDS = 1024, 128, 8  # points, points round each boundary, and rounds of differencing
_TRIES_PER_POINT = 4  # of `p + q - r`, before one is simulated
_MAX_CLOUDS = 64
_MAX_OPERATIONS = 2**31  # of the simulation, in all: a few seconds


def find_difference(
    first: Value, second: Value, hints: Mapping[str, Numbers], facts: Sequence[Value] = (), restarts: int = 8
) -> dict[str, int] | None:
    """Return values of the variables at which two terms differ, or None if none were found.

    `hints` holds telling points, as a column for each variable that it names. The others start at random.
    """
    search = _BoundarySearch(first, second, seed=restarts)
    for simulated in search.simulations(hints, restarts):
        if (at := simulated.counterexample(first, second, facts)) is not None:
            return at
    return None


class _BoundarySearch:
    def __init__(self, first: Value, second: Value, seed: int) -> None:
        self._answer, self._generator = second, np.random.default_rng(seed)
        self.cone = own = Cone.of([first, second])
        unshared = cone([first]) ^ cone([second])
        self._edges = [a for a in self.cone.atoms if a in unshared and a.kind in (Kind.STEP, Kind.QUOTIENT)]

        self._lows, self._highs = (
            np.array([[getattr(atom, end)] for atom in self.cone.variables], self.cone.dtype)
            for end in ("low", "high")
        )
        self._points_left = _MAX_OPERATIONS // own.operations
        self._clouds = min(max(1, own.batch // _CLOUD), _MAX_CLOUDS)

    def simulations(self, hints: Mapping[str, Numbers], restarts: int) -> Iterator[Simulation]:
        """Yield each batch of points that is tried."""
        for _ in range(restarts):
            if self._points_left < 0 or not self.cone.variables:
                return
            yield (starts := self._simulated(self._starts(hints)))
            if self._edges and (pairs := self._across_boundaries(starts)):
                yield from self._closing_in(*pairs)

    def _simulated(self, points: Numbers) -> Simulation:
        self._points_left -= max(points.shape[1], _STARTS)  # fewer take about as long
        return Simulation(self.cone.atoms, np.clip(points, self._lows, self._highs))

    def _starts(self, hints: Mapping[str, Numbers]) -> Numbers:
        count, generator = min(_STARTS, self._clouds * _CLOUD), self._generator
        picked, rows = generator.integers(len(next(iter(hints.values()), [0])), size=count), []
        for atom in self.cone.variables:
            if atom.data in hints:
                rows.append(hints[atom.data][picked])
            else:  # of every magnitude
                drawn = generator.integers(max(atom.low, -SAFE), min(atom.high, SAFE), count, endpoint=True)
                rows.append(drawn >> generator.integers(0, (atom.high - atom.low).bit_length(), count))
        return np.array(rows).astype(self.cone.dtype)

    def _across_boundaries(self, starts: Simulation) -> tuple[Simulation, Simulation] | None:
        """Bisect between points with different answers, until they are neighbours."""
        answers = starts.of(self._answer)
        # Each answer is drawn equally often, since the fault may lie in a rare class.
        _, kinds, counts = np.unique(answers, return_inverse=True, return_counts=True)
        ends = self._generator.choice(len(kinds), (2, 4 * self._clouds), p=1 / counts[kinds] / len(counts))
        ends = ends[:, answers[ends[0]] != answers[ends[1]]]
        if not ends.size:
            return None
        near, far, own = starts.points[:, ends[0]], starts.points[:, ends[1]], answers[ends[0]]
        while np.abs(far - near).max() > 1:
            stays = self._simulated(middle := near + (far - near) // 2).of(self._answer) == own
            near, far = np.where(stays, middle, near), np.where(stays, far, middle)
        return self._simulated(near), self._simulated(far)

    def _closing_in(self, near: Simulation, far: Simulation) -> Iterator[Simulation]:
        """Bring a cloud round each pair ever closer to the last unshared comparison that parts the two."""
        flips = np.array([near.values[atom] != far.values[atom] for atom in self._edges])
        if not (pairs := np.flatnonzero(flips.any(axis=0))[: self._clouds].tolist()):
            return
        edges = [self._edges[np.flatnonzero(flips[:, pair])[-1]] for pair in pairs]
        levels = [
            atom.data * (1 if atom.kind is Kind.STEP else max(near.values[atom][at], far.values[atom][at]))
            for atom, at in zip(edges, pairs, strict=True)
        ]
        shape = len(self.cone.variables), len(pairs), _CLOUD
        points = near.points[:, pairs, None] + self._generator.integers(-1, 2, shape).astype(self.cone.dtype)
        for _ in range(_ROUNDS):
            yield (found := self._simulated(points.reshape(shape[0], -1)))
            sums = {atom: found.of(atom.args[0]).reshape(shape[1:]) for atom in set(edges)}
            points = found.points.reshape(shape).copy()
            for at, (atom, level) in enumerate(zip(edges, levels, strict=True)):
                # The boundary lies between the residuals -1 and 0, so both are aimed at.
                points[:, at] = self._differenced(points[:, at], (sums[atom][at] - level).astype(float) + 0.5)

    def _differenced(self, cloud: Numbers, residuals: NDArray[np.float64]) -> Numbers:
        """Return the points `p + q - r` whose residuals promise to be least."""
        order = np.argsort(residuals)
        p, q = self._generator.integers(_CLOUD, size=(2, _TRIES_PER_POINT * _CLOUD))
        wanted = residuals[p] + residuals[q]
        r = order[np.searchsorted((residuals[order][1:] + residuals[order][:-1]) / 2, wanted)]
        promise = np.where((r == p) | (r == q), np.inf, np.abs(wanted - residuals[r]))
        best = np.argsort(promise, kind="stable")[:_CLOUD]
        return cloud[:, p[best]] + cloud[:, q[best]] - cloud[:, r[best]]
