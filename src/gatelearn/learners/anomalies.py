"""Learn an anomaly score from healthy rows alone: the `density` family.

The score is a squared Mahalanobis distance to the nearest of a few prototypes, which is a Gaussian mixture
with one shared covariance. A full covariance is too large for a small device, so it is a sparse Cholesky
factor, as in Vecchia's approximation: each feature is regressed on a few earlier ones, its *parents*, and its
*residual* is scaled to one deviation. The prototypes are k-means centres of the residuals. The smallest
detectors take the largest residual, as a control chart does, and need no multiplier.

The score grows without bound in every direction, unlike that of trees or histograms, so a reading that lies
far from the healthy ones cannot look normal. `Detector.certain_range` says from where on.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.box import Box, Points
from gatelearn.ir.graph import Graph, GraphBuilder
from gatelearn.learners.cuts import ADDER_GATES
from gatelearn.learners.task import Task, Trial
from gatelearn.tables.cells import counted

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

MAX_RESIDUAL = 2047  # Residuals saturate here, so that hundreds of squares add up within 32 bits.
_DEVIATION = 8  # a residual of one standard deviation
_PROTOTYPE_STEP = 4  # Prototypes lie on a grid of half a deviation, which adds only 2% to the variance.
_INPUT_DEVIATION = 16  # Inputs are shifted down until their deviation is less than twice this.
_WEIGHT_SHIFT = 5
_MIN_DEVIATION = 0.3  # in points; quantising alone adds this much

_RIDGE = 0.05  # No feature is taken to follow from others more closely than this share of its variance.
_WINSORISED, _TRIMMED, _TRIMMING_STEPS = 0.005, 0.1, 2  # so that glitches among healthy rows do no harm
_STRETCHES, _MIN_STRETCH_ROWS = 16, 4
_STATIONARY_SHARE = 2 / 3  # A residual drifts if less than this share of its variance lies within stretches.
_DRIFT_POWER, _MAX_DRIFT = 1.5, 100
_MIN_QUICK_CORRELATION = 0.5  # of the quick changes of two drifting features, for one to predict the other
_LASTING = 0.5  # the correlation of neighbouring rows from which an excursion counts as lasting
_USUAL_PEAK, _MAX_TAILS = 2.5, 16  # in deviations; the limit keeps a long glitch from blinding a feature
_MIN_CLUSTER_SHARE, _MIN_CLUSTER_ROWS = 0.01, 5  # A smaller cluster may be an unlabelled fault.
_PROTOTYPES = (2, 3, 4, 6, 8, 12, 16, 24, 32)
_LLOYD_STEPS = 6
_MAX_ROWS, _MAX_CLUSTERED_ROWS, _MAX_RELATED_FEATURES = 20_000, 2000, 1024
_TRIALS = [  # parents, bits of a prototype's coordinate, squared
    (2, 4, True),
    (0, 0, False),
    (1, 4, True),
    (1, 0, False),
    (0, 4, True),
    (4, 4, True),
    (2, 8, True),
    (8, 8, True),
]


@dataclass(frozen=True, eq=False)
class InputScaling:
    """How a feature's point becomes the number that is weighted."""

    box: Box
    shifts: Integers  # [feature]
    medians: Integers  # [feature]: the point that stands in for a missing value
    rarities: dict[int, Integers]  # for a feature of three or more categories: a number for each point

    def numbers(self, points: Points) -> Integers:
        numbers = np.where(self.box.each("missing") & (points > self.box.each("high")), self.medians, points)
        for at, table in self.rarities.items():
            numbers[:, at] = table[points[:, at]]
        return numbers >> self.shifts

    def node(self, builder: GraphBuilder, box: Box, at: int) -> int:
        feature, node = box.features[at], builder.input(at)
        if at in self.rarities:
            node = builder.lookup(node, self.rarities[at].tolist())
        elif feature.missing:
            node = builder.select(
                builder.at_least(node, feature.top), builder.constant(int(self.medians[at])), node
            )
        return builder.shift(node, int(self.shifts[at]))


class Whitening(NamedTuple):
    """A sparse lower-triangular map from the inputs' numbers to residuals of about equal, separate noise."""

    sources: Integers  # [feature, term]: the feature itself, and then its parents
    weights: Integers  # [feature, term]; 0 where it has fewer parents
    biases: Integers  # [feature]
    settled: Floats  # [feature]: the share of a residual's variance that is not still to come, by drift

    def residuals(self, numbers: Integers, limit: int = MAX_RESIDUAL) -> Integers:
        terms = (
            numbers[:, source] * weight for source, weight in zip(self.sources.T, self.weights.T, strict=True)
        )
        return np.clip(sum(terms, self.biases) >> _WEIGHT_SHIFT, -limit, limit)

    def inverse(self, residuals: Floats) -> Floats:
        """Return the changes of the numbers that change the residuals so, both as [row, feature]."""
        numbers = np.zeros(residuals.shape)
        for at, (sources, weights) in enumerate(zip(self.sources, self.weights, strict=True)):
            explained = numbers[:, sources[1:]] @ weights[1:]
            numbers[:, at] = (residuals[:, at] * 2**_WEIGHT_SHIFT - explained) / weights[0]
        return numbers

    def spreads(self, squared: bool) -> Floats:
        """Return the most by which each number can change, while the residuals move a distance of 1.

        The distance is Euclidean if `squared`, and else the largest of their changes.
        """
        if self.sources.shape[1] == 1:
            return 2**_WEIGHT_SHIFT / self.weights[:, 0]
        return np.linalg.norm(self.inverse(np.eye(len(self.biases))), 1 + squared, axis=0)


@dataclass(frozen=True, eq=False)
class Detector:
    """Gives the distance from a row's residuals to the nearest prototype, squared or else Chebyshev's."""

    inputs: InputScaling
    whitening: Whitening
    prototypes: Integers  # [prototype, feature], in steps of their grid; one at the origin unless `squared`
    squared: bool
    limit: int = MAX_RESIDUAL

    @property
    def summary(self) -> str:
        relations = int(np.count_nonzero(self.whitening.weights[:, 1:]))
        target = (
            counted(len(self.prototypes), "prototype") if len(self.prototypes) > 1 else "the healthy mean"
        )
        kind = "squared distance to" if self.squared else "largest deviation from"
        return f"the {kind} {target}" + f", with {counted(relations, 'relation')}" * bool(relations)

    @cached_property
    def gates(self) -> int:
        # An adder for each signed digit, a magnitude or a square of seven bits, and the prototypes' sums.
        whitening, ports = self.whitening, self.inputs.box.each("wire.bits").clip(max=16) - self.inputs.shifts
        terms = (_digits(whitening.weights) * ports.clip(min=1)[whitening.sources]).sum() * 0.7
        residuals = len(ports) * (34 if self.squared else 12)
        return round(ADDER_GATES * (terms + residuals + 8 * _digits(self.prototypes).sum()))

    @property
    def flash(self) -> int:
        # The loops, and the tables of the terms, the biases and the prototypes.
        terms, coordinates = (
            np.count_nonzero(self.whitening.weights),
            self.prototypes.size * self.prototypes.any(),
        )
        return int(
            150
            + 3 * terms
            + 4 * len(self.inputs.box)
            + coordinates * (0.5 + 0.5 * (self.prototypes.max() > 7))
        )

    @property
    def drift_allowance(self) -> float:
        """What the score of a healthy row is expected to rise by, as the residuals wander on."""
        return self.squared * _DEVIATION**2 * float((1 - self.whitening.settled).sum())

    def predict(self, points: Points) -> Integers:
        residuals = self.whitening.residuals(self.inputs.numbers(points), self.limit)
        if not self.squared:
            return np.abs(residuals).max(axis=1)
        return _squared_distances(residuals, _PROTOTYPE_STEP * self.prototypes).min(axis=1).astype(np.int64)

    def graph(self, box: Box) -> Graph:
        builder = GraphBuilder(box)
        return builder.finish(self.score(builder, box))

    def score(self, builder: GraphBuilder, box: Box) -> int:
        """Add the score to a graph, whose box may be wider than that of training."""
        residuals = self._residuals(builder, box, self.limit)
        if not self.squared:
            return reduce(builder.maximum, map(builder.absolute, residuals))
        terms = [(1, builder.product(residual, residual)) for residual in residuals]
        # |r - c|^2 is |r|^2 less a weighted sum, so the squares are shared by all prototypes.
        nearest, *others = self._nearnesses(builder, residuals)
        for other in others:
            nearest = builder.maximum(nearest, other)
        farthest = np.square(self.limit + _PROTOTYPE_STEP * np.abs(self.prototypes)).sum(axis=1).min()
        return builder.sum_of_parts([*terms, (-2 * _PROTOTYPE_STEP, nearest)], 0, 0, int(farthest))

    def contributions(self, builder: GraphBuilder, box: Box) -> list[int]:
        """Add, for each feature, a measure of how far the score would fall if that reading alone were mended.

        These are the reconstruction-based contributions of Alcala and Qin (2009). Unlike its own residual,
        they do not blame a feature for the fault of its parent.
        """
        errors = self._residuals(builder, box, 8 * MAX_RESIDUAL)
        if len(self.prototypes) > 1:
            nearest = builder.argmax(self._nearnesses(builder, self._residuals(builder, box, self.limit)))
            centres = (builder.lookup(nearest, column.tolist()) for column in self.prototypes.T)
            pairs = zip(errors, centres, strict=True)
            errors = [builder.weighted([(1, error), (-_PROTOTYPE_STEP, centre)]) for error, centre in pairs]
        sources, weights, *_ = self.whitening
        lengths = np.sqrt(np.bincount(sources.ravel(), np.square(weights, dtype=float).ravel()))
        terms: list[list[tuple[int, int]]] = [[] for _ in errors]
        for at, term in np.argwhere(weights).tolist():
            source = sources[at, term]
            terms[source].append((round(64 * weights[at, term] / lengths[source]), errors[at]))
        return [builder.absolute(builder.weighted(own)) for own in terms]

    def radius(self, score: int) -> float:
        """Return the size that no residual can have, unless the row has at least this score."""
        distance = math.sqrt(score) if self.squared else score
        return distance + _PROTOTYPE_STEP * float(np.abs(self.prototypes).max())

    def certain_range(self, score: int) -> tuple[Floats, Floats]:
        """Return each feature's points at and beyond which a row has this score, whatever its others."""
        whitening, scales = self.whitening, 2.0**self.inputs.shifts
        if self.radius(score) > self.limit:
            return np.full(len(scales), -np.inf), np.full(len(scales), np.inf)
        # A rounded residual is within a half of this one, and Hölder's inequality gives the rest.
        centres = whitening.inverse(
            _PROTOTYPE_STEP * self.prototypes + 0.5 - whitening.biases / 2**_WEIGHT_SHIFT
        )
        distance = math.sqrt(score) + 0.5 * math.sqrt(len(scales)) if self.squared else score + 0.5
        reach = distance * whitening.spreads(self.squared)
        return (centres.min(axis=0) - reach) * scales, (centres.max(axis=0) + reach + 1) * scales

    def _residuals(self, builder: GraphBuilder, box: Box, limit: int) -> list[int]:
        numbers = [self.inputs.node(builder, box, at) for at in range(len(box))]
        low, high, residuals = builder.constant(-limit), builder.constant(limit), []
        for sources, weights, bias in zip(*(part.tolist() for part in self.whitening[:3]), strict=True):
            total = builder.sum(zip(weights, (numbers[source] for source in sources), strict=True), bias)
            residuals.append(builder.lesser(builder.maximum(builder.shift(total, _WEIGHT_SHIFT), low), high))
        return residuals

    def _nearnesses(self, builder: GraphBuilder, residuals: list[int]) -> list[int]:
        return [
            builder.sum(
                zip(centre, residuals, strict=True), -_PROTOTYPE_STEP // 2 * sum(w * w for w in centre)
            )
            for centre in self.prototypes.tolist()
        ]


def density_trials(task: Task, max_gates: int | None) -> Iterator[Trial]:
    """Yield trials with more or fewer parents, each of which has a size path over the prototypes."""
    rows, features = min(len(task.points), _MAX_ROWS), len(task.box)
    most_parents = features - 1 if features <= _MAX_RELATED_FEATURES else 0
    for parents, bits, squared in dict.fromkeys((min(own, most_parents), *rest) for own, *rest in _TRIALS):
        relations = bool(parents) * features * (2e-4 * (1 + parents) + 3e-10 * rows * features)
        clusters = bool(bits) * (0.01 + min(rows, _MAX_CLUSTERED_ROWS) * (8e-6 + 3e-7 * features))
        seconds = 2e-3 + 6e-8 * rows * features * (2 + parents) + relations + clusters
        yield Trial({"parents": parents, "bits": bits, "squared": squared}, seconds)


def learn_density(task: Task, parents: int, bits: int, squared: bool) -> list[Detector]:
    """Fit the whitening, and return detectors with ever more prototypes, of `bits` bits a coordinate."""
    inputs, numbers, deviations = task.once(_prepared)
    whitening = _fit_whitening(numbers, deviations, parents)
    size_path = [Detector(inputs, whitening, np.zeros((1, len(task.box)), np.int64), squared)]
    if bits:
        rows = np.random.default_rng(task.seed).permutation(len(numbers))[:_MAX_CLUSTERED_ROWS]
        for centres in _cluster(whitening.residuals(numbers[rows]) / _PROTOTYPE_STEP):
            rounded = np.rint(centres).clip(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1).astype(np.int64)
            size_path.append(Detector(inputs, whitening, np.unique(rounded, axis=0), squared))
    return size_path


def _prepared(task: Task) -> tuple[InputScaling, Integers, Floats]:
    """Return the inputs, their numbers on evenly spaced rows in order, and the numbers' deviations."""
    box, points = task.box, task.points[:: 1 + len(task.points) // _MAX_ROWS]
    medians = np.take_along_axis(
        np.sort(points, axis=0), (points <= box.each("high")).sum(axis=0)[None] // 2, 0
    )[0]
    medians = medians.clip(max=box.each("high"))  # Missing values sort last.
    rarities = {}
    for at, feature in enumerate(box):
        if len(feature.categories) > 2:  # As for a Gaussian, a square is twice the log of the odds.
            counts = np.bincount(points[:, at], minlength=feature.size) + 0.1
            rarities[at] = np.rint(_INPUT_DEVIATION * np.sqrt(2 * np.log(counts.max() / counts))).astype(
                np.int64
            )
    numbers = InputScaling(box, np.zeros(len(box), np.int64), medians.astype(np.int64), rarities).numbers(
        points
    )
    deviations = np.clip(numbers, *np.quantile(numbers, [_WINSORISED, 1 - _WINSORISED], axis=0)).std(axis=0)
    deviations = np.where(deviations > 0, deviations, numbers.std(axis=0)).clip(min=_MIN_DEVIATION)
    deviations[list(rarities)] = np.maximum(deviations[list(rarities)], _INPUT_DEVIATION)
    shifts = np.log2(deviations / _INPUT_DEVIATION).clip(min=0).astype(np.int64)
    return (
        InputScaling(box, shifts, medians.astype(np.int64), rarities),
        numbers >> shifts,
        deviations / 2.0**shifts,
    )


def _fit_whitening(numbers: Integers, deviations: Floats, parents: int) -> Whitening:
    """Fit the regressions to all rows but the farthest, by the concentration steps of the MCD estimator."""
    standard, kept = numbers / deviations, np.ones(len(numbers), bool)
    # A column that hardly varies still has its stated deviation, of which the ridge makes up the rest.
    ridges = np.maximum(_RIDGE, 1 - standard.var(axis=0))
    for _ in range(1 + _TRIMMING_STEPS):
        means = standard[kept].mean(axis=0)
        centred = standard - means
        sources, weights = _regressions(centred[kept], ridges, parents)
        residuals = sum(
            centred[:, source] * weight for source, weight in zip(sources.T, weights.T, strict=True)
        )
        distances = np.square(residuals).sum(axis=1)
        kept = distances <= np.quantile(distances, 1 - _TRIMMED)
    growth, tails = _drift(np.asarray(residuals)), _tails(np.asarray(residuals))
    weights *= _DEVIATION * 2**_WEIGHT_SHIFT / deviations[sources] / np.sqrt(growth * tails)[:, None]
    weights[:, 0] = weights[:, 0].clip(min=1)
    weights = np.rint(weights)
    biases = 2 ** (_WEIGHT_SHIFT - 1) - (weights * (means * deviations)[sources]).sum(axis=1)
    return Whitening(sources, weights.astype(np.int64), np.rint(biases).astype(np.int64), 1 / growth)


def _regressions(centred: Floats, ridges: Floats, parents: int) -> tuple[Integers, Floats]:
    """Choose each feature's parents by forward selection, and return a whitening's sources and weights."""
    features = centred.shape[1]
    sources, weights = (
        np.repeat(np.arange(features)[:, None], 1 + parents, axis=1),
        np.zeros((features, 1 + parents)),
    )
    if not parents:
        return sources, 1 / np.sqrt(np.square(centred).mean(axis=0) + ridges)[:, None]
    covariance = centred.T @ centred / len(centred) + np.diag(ridges)
    # Neighbouring rows of a log are alike, and so worth fewer, by Bartlett's formula for a correlation.
    lagged = (np.einsum("ij,ij->j", centred[1:], centred[:-1]) / len(centred) / covariance.diagonal()).clip(
        min=0
    )
    is_spurious = _spurious_relations(centred)
    for at in range(features):
        alike = lagged[at] * lagged[: at + 1]
        rows = (len(centred) * (1 - alike) / (1 + alike)).clip(min=3)
        # A parent must explain more than chance would, by the Bayesian information criterion.
        least_gains = (np.log((at + 1) * rows) / rows).clip(min=0.02) + is_spurious[at, : at + 1]
        chosen, factors = [at], np.zeros((0, at + 1))  # the rows of a Cholesky factor, pivoted on the parents
        while len(chosen) <= min(parents, at):
            shared = covariance[at, : at + 1] - factors[:, at] @ factors
            variances = (covariance.diagonal()[: at + 1] - np.square(factors).sum(axis=0)).clip(min=1e-9)
            gains = np.square(shared) / variances / variances[at]
            gains[chosen] = gains[gains < least_gains] = 0
            if not gains.any():
                break
            chosen.append(best := int(gains.argmax()))
            factor = (covariance[best, : at + 1] - factors[:, best] @ factors) / math.sqrt(variances[best])
            factors = np.vstack([factors, factor])
        precision = np.linalg.inv(covariance[np.ix_(chosen, chosen)])[0]
        sources[at, : len(chosen)], weights[at, : len(chosen)] = chosen, precision / math.sqrt(precision[0])
    return sources, weights


def _drift(residuals: Floats) -> Floats:
    """Return the factor by which each residual's variance is likely to grow, as it wanders on.

    A residual that varies far less within short stretches of a log than over all of it, as a temperature does
    while a machine warms up, has not shown its range yet. This is a variance ratio test, and for independent
    rows the factor is 1.
    """
    if len(residuals) < _STRETCHES * _MIN_STRETCH_ROWS:
        return np.ones(residuals.shape[1])
    within = np.mean([block.var(axis=0, ddof=1) for block in np.array_split(residuals, _STRETCHES)], axis=0)
    ratios = _STATIONARY_SHARE * residuals.var(axis=0) / (within + 1e-9)
    return (ratios**_DRIFT_POWER).clip(1, _MAX_DRIFT)


def _spurious_relations(centred: Floats) -> NDArray[np.bool_]:
    """Return [feature, feature]: whether both drift, and their quicker changes do not bear a relation out.

    Any two trends are correlated, but only for as long as both happen to go on.
    """
    drifts = _drift(centred) > 1
    is_spurious = np.outer(drifts, drifts)
    if drifts.any():
        stretches = np.array_split(centred[:, drifts], _STRETCHES)
        steps = np.concatenate([np.diff(block[:: 1 + len(block) // 8], axis=0) for block in stretches])
        steps -= steps.mean(axis=0)
        steps /= np.linalg.norm(steps, axis=0) + 1e-9
        is_spurious[np.ix_(drifts, drifts)] = np.abs(steps.T @ steps) < _MIN_QUICK_CORRELATION
    return is_spurious


def _tails(residuals: Floats) -> Floats:
    """Return the factor by which each residual's variance must grow, for its excursions to look usual.

    Where neighbouring rows are alike, an excursion lasts. It is then no glitch, and will come again. If it
    were scored as one, the threshold would have to rise over it, and hide the faults of all other features.
    """
    lasts = np.einsum("ij,ij->j", residuals[1:], residuals[:-1]) > _LASTING * np.square(residuals).sum(axis=0)
    peaks = np.quantile(np.abs(residuals), 1 - _WINSORISED, axis=0)
    return np.where(lasts, np.square(peaks / _USUAL_PEAK).clip(1, _MAX_TAILS), 1)


def _cluster(rows: Floats) -> Iterator[Floats]:
    """Yield ever more k-means centres, by splitting the widest clusters, as Linde, Buzo and Gray do."""
    centres, nearest = rows.mean(axis=0)[None], np.zeros(len(rows), np.intp)
    fewest = max(_MIN_CLUSTER_ROWS, _MIN_CLUSTER_SHARE * len(rows))
    for count in (count for count in _PROTOTYPES if 2 * count * fewest <= len(rows)):
        offsets = rows - centres[nearest]
        widths = np.bincount(nearest, np.linalg.norm(offsets, axis=1), len(centres))
        for widest in np.argsort(-widths, kind="stable")[: count - len(centres)]:
            step = _principal_step(offsets[nearest == widest])
            centres = np.vstack([centres, centres[widest] + step])
            centres[widest] -= step
        for _ in range(_LLOYD_STEPS):
            members = _squared_distances(rows, centres).argmin(axis=1) == np.arange(len(centres))[:, None]
            members = members[members.sum(axis=1) >= fewest]
            centres = members @ rows / members.sum(axis=1)[:, None]
        nearest = _squared_distances(rows, centres).argmin(axis=1)
        yield centres


def _principal_step(offsets: Floats) -> Floats:
    """Return about the direction in which a cluster is longest, by power iteration, as a short step."""
    directions = offsets / (np.linalg.norm(offsets, axis=1, keepdims=True) + 1)  # An outlier must not lead.
    step = directions[: 1 + len(directions) // 2].sum(axis=0) + 1e-3
    for _ in range(4):
        step = directions @ step @ directions
        step /= np.linalg.norm(step) + 1e-12
    return step


def _squared_distances(rows: NDArray[np.number], centres: NDArray[np.number]) -> Floats:
    """Return [row, centre]. For residuals it is exact, as their sums stay far below 2**53."""
    a, b = rows.astype(np.float64, copy=False), centres.astype(np.float64)
    return np.einsum("ij,ij->i", a, a)[:, None] - 2 * (a @ b.T) + np.square(b).sum(axis=1)


def _digits(weights: Integers) -> Integers:
    """Count the digits of each weight's canonical signed-digit form."""
    return np.bitwise_count(np.abs(weights) ^ 3 * np.abs(weights)).astype(np.int64)
