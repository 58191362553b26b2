"""Choose and scale a stream's features for some labelled windows, without a compiler or a learner.

`FeaturePool` runs every candidate over the recordings, ranks them with `selection`, and finds on validation
folds how many are worth having. `scaled` then brings each chosen feature to a few bits.
"""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.interpreter import run_stream
from gatelearn.ir.stream import Stream
from gatelearn.signals.aggregation import Timing
from gatelearn.signals.costs import MAX_FEATURES, Allowance
from gatelearn.signals.features import Candidates, candidate_features, quantiles_of
from gatelearn.signals.recordings import Windows
from gatelearn.signals.selection import Prices, Problem, Step, by_worth, forward_selection, standardised
from gatelearn.tables.splits import RowStructure, shuffled, validation_folds

Task = Literal["classify", "regress", "anomaly"]

_FEW_FEATURES = 12
_MAX_CELLS, _MIN_ROWS, _MAX_ROWS = 12_000_000, 2000, 12_000  # of the matrix that features are chosen on
_MIN_CLUSTERS, _MAX_CLUSTERS = 5, 32
_MAX_TARGETS = 128  # of the candidates, that stand for all
_LANES = 16  # pieces of recordings, which the interpreter runs side by side
_PIECE_CELLS, _MIN_PIECES = 1 << 19, 32
_WARM_UP = 2  # windows before a piece, in which its filters settle
_PATIENCE = 12  # features that may be added in a row without lowering the validation error
# The validation error may be this many times the least, plus a share of that of knowing nothing.
_TOLERANCE, _TOLERANCE_IN_BUDGET, NEGLIGIBLE = 1.12, 1.02, 0.003
_WINDOWS_PER_FEATURE = 10  # that share no sample, for a detector to learn a feature's healthy range from
# For each task: a feature's bits, the share of rows that is clamped at each end, and the margin in spans.
_SCALING: dict[Task, tuple[int, float, float]] = {
    "classify": (8, 0.002, 0.1),
    "regress": (12, 0.0, 0.5),
    "anomaly": (14, 0.0, 16.0),
}


def timing_of(windows: Windows) -> Timing:
    """Return the timing of a stream that answers for these windows."""
    if windows.length is None:
        lengths = windows.stop - windows.start
        return Timing.clips(int(np.median(lengths)), int(lengths.max()))
    hop = windows.hop or windows.length
    # Recordings of one window each started from reset, so the device's windows must too.
    is_separate = hop == windows.length and windows.recordings.lengths.max() < 2 * hop
    return Timing.separate(hop) if is_separate else Timing.sliding(windows.length, hop)


def candidates_for(windows: Windows) -> Candidates:
    """Return all the features that suit these windows. Raise InputError if there is no window."""
    recordings, _ = windows.recordings, windows.structure
    quantiles = quantiles_of(recordings.samples)
    return candidate_features(recordings.channels, quantiles, timing_of(windows), recordings.rate)


class FeaturePool:
    """The values of all candidate features on some of the windows, and the choice among them."""

    def __init__(
        self,
        windows: Windows,
        task: Task,
        weights: NDArray[np.float64] | None = None,
        seed: int = 0,
        max_rows: int = _MAX_ROWS,
    ) -> None:
        self.windows, self.task, self._seed = windows, task, seed
        self.stream, means, energies = candidates_for(windows)
        count = min(max_rows, max(_MIN_ROWS, _MAX_CELLS // len(self.stream.outputs)))
        classes = np.unique(windows.y, return_inverse=True)[1] * (task == "classify")
        self._rows, shares = _sample(classes, count, seed)
        self._classes = classes[self._rows]

        self._values = _values(self.stream, windows, self._rows)
        values = self._values.copy()
        for column, own in zip(values.T, self.stream.box, strict=True):
            low, high = (
                _kept_range(column, task) if _is_wide(own.low, own.high, task) else (own.low, own.high)
            )
            np.clip(column, max(low, own.low), min(high, own.high), out=column)
        matrix = standardised(values)
        self.means = means  # the feature that is each channel's mean
        self._first = [*means, *energies] if task == "anomaly" else []
        # Without labels, the features that tell most about all the others are best.
        y = matrix[:, :: 1 + matrix.shape[1] // _MAX_TARGETS] if task == "anomaly" else windows.y[self._rows]
        weights = 1 / shares if weights is None else weights[self._rows] / shares
        clusters = _clusters(windows.structure.part(self._rows), self._classes)
        self._problem = Problem.of(matrix, y, weights, clusters, task == "classify")

    def allowance(self, limits: Mapping[str, float]) -> Allowance:
        """Return what the features may cost within these limits, beside a linear model."""
        return Allowance.of(self.stream, timing_of(self.windows).length, self.outputs, limits)

    @property
    def outputs(self) -> int:
        """The weights that a model is likely to have for each feature."""
        classes = self._problem.targets.shape[1]
        return {"classify": classes if classes > 2 else 1, "regress": 2, "anomaly": 6}[self.task]

    def ranked(self, allowance: Allowance, count: int, kept: Sequence[int] = ()) -> list[int]:
        """Return up to `count` features that fit together, `kept` among them, with the least useful last."""

        def longest(prices: Prices) -> Step:
            return list(islice(forward_selection(self._problem, prices, [*kept, *self._first]), count))[-1]

        last = longest(allowance.prices)
        if len(last.chosen) < _FEW_FEATURES and np.isfinite(allowance.limits).any():
            # Cheap and weak features may have filled a small budget, or list, that strong ones use better.
            strong = longest(lambda chosen: np.where(np.isinf(allowance.prices(chosen)), np.inf, 1))
            last = min(last, strong, key=self._problem.error)
        return by_worth(self._problem, allowance.prices, last, self._first)

    def scaled(self, chosen: Sequence[int]) -> Stream:
        """Return the stream of some features, scaled by the windows of the pool."""
        return scaled(
            self.stream.selected(chosen), kept_ranges(self._values[:, chosen], self.task), self.task
        )

    def worth_having(self, allowance: Allowance, deadline: float = math.inf) -> int:
        """Return how many features pay for themselves: the fewest that validate about as well as any."""
        if self.task == "anomaly":
            apart = len(self.windows) * (self.windows.hop or 1) // (self.windows.length or 1)
            return max(len(self._first), min(2 * len(self._first) + 4, apart // _WINDOWS_PER_FEATURE))
        errors = self.validation_errors(allowance, MAX_FEATURES, deadline)
        tolerance = _TOLERANCE if np.isinf(allowance.limits).all() else _TOLERANCE_IN_BUDGET
        return 1 + int(np.argmax(errors <= tolerance * errors.min() + NEGLIGIBLE))

    def validation_errors(
        self, allowance: Allowance, count: int, deadline: float = math.inf
    ) -> NDArray[np.float64]:
        """Return the error of 1, 2, ... features that were chosen without the rows they are scored on.

        It is a share of the error of knowing nothing. Past the `deadline`, a dozen features are enough.
        """
        problem, structure = self._problem, self.windows.structure.part(self._rows)
        folds = validation_folds(self._classes, problem.weights.astype(np.float64), structure, self._seed)
        paths = [forward_selection(problem.part(fold.train), allowance.prices) for fold in folds]
        held_out = [problem.part(fold.test) for fold in folds]
        centre = np.average(problem.targets, 0, problem.weights)
        baseline = sum(((each.targets - centre) ** 2).sum(axis=1) @ each.weights for each in held_out)
        errors: list[float] = []
        for steps in islice(_in_step(paths), count):
            errors.append(sum(map(Problem.error, held_out, steps)) / max(baseline, 1e-9))
            if len(errors) > _PATIENCE and (
                min(errors[:-_PATIENCE]) <= _TOLERANCE_IN_BUDGET * min(errors) + NEGLIGIBLE
                or time.time() > deadline
            ):
                break
        return np.array(errors)


def features_of(stream: Stream, windows: Windows) -> NDArray[np.int64]:
    """Return the features that a device computes for each window, of shape (windows, features)."""
    return run_stream(stream, windows.recordings.arrays()).features[windows.index]


def kept_ranges(values: NDArray[np.integer[Any]], task: Task) -> list[tuple[int, int]]:
    """Return the range that scaling keeps of each column."""
    return [_kept_range(column, task) for column in values.T]


def scaled(stream: Stream, ranges: Sequence[Sequence[int]], task: Task) -> Stream:
    """Return the stream with each wide feature shifted and clamped to a few bits that span its range."""
    graph, bits = GraphBuilder(stream.state_box), _SCALING[task][0]
    nodes = graph.embed_all(stream.features[:-1], list(map(graph.input, range(len(stream.registers)))))
    outputs = []
    for at, (low, high) in zip(stream.features[-1].args, ranges, strict=True):
        node, (floor, ceiling) = nodes[at], graph.bounds(nodes[at])
        if _is_wide(floor, ceiling, task):
            places = max(0, (high - low).bit_length() - bits)
            offset = ((low + high) // 2 >> places) - (1 << bits - 1)
            node = graph.weighted([(1, graph.shift(node, places))], -offset)
            node = graph.lesser(graph.maximum(node, graph.constant(0)), graph.constant((1 << bits) - 1))
        outputs.append(node)
    return replace(stream, features=graph.finish_all(outputs))


def _is_wide(low: int, high: int, task: Task) -> bool:
    """Return whether a feature needs scaling. The C reads features of one type in a loop."""
    return low < 0 or high.bit_length() > _SCALING[task][0]


def _kept_range(column: NDArray[Any], task: Task) -> tuple[int, int]:
    _, tail, margin = _SCALING[task]
    low, high = map(int, np.quantile(column, [tail, 1 - tail]))
    if low == high:  # a rare event is all that this feature shows
        low, high = int(column.min()), int(column.max())
    room = math.ceil(margin * (high - low))
    return low - room, high + room


def _sample(classes: NDArray[np.intp], count: int, seed: int) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return about `count` ascending rows, of which rare classes keep theirs, and the share kept of each."""
    sizes = np.bincount(classes)
    kept = np.minimum(sizes, np.maximum(-(-sizes * count // len(classes)), count // (4 * len(sizes))))
    rows = np.flatnonzero(_rank_in_class(classes, shuffled(len(classes), seed)) < kept[classes])
    return rows, (kept / sizes)[classes[rows]]


def _clusters(structure: RowStructure, classes: NDArray[np.intp]) -> NDArray[np.intp]:
    """Number the rows that are alike: by group if there are several, and else by stretch of each class."""
    if structure.groups is not None and structure.whole_groups:
        groups = np.unique(structure.groups, return_inverse=True)[1]
        if groups.max() + 1 >= _MIN_CLUSTERS:
            return groups % _MAX_CLUSTERS
    return (
        _rank_in_class(classes, np.arange(len(classes))) * 2 * _MIN_CLUSTERS // np.bincount(classes)[classes]
    )


def _rank_in_class(classes: NDArray[np.intp], order: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return each row's place among those of its class, when all are taken in this order."""
    order, sizes = order[np.argsort(classes[order], kind="stable")], np.bincount(classes)
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[classes[order]]
    return ranks


def _values(stream: Stream, windows: Windows, rows: NDArray[np.intp]) -> NDArray[np.int32]:
    """Return the features of some windows. Long recordings are run in pieces, which bounds the memory."""
    recordings, start, stop = windows.recordings, windows.start[rows], windows.stop[rows]
    first, answer = start, np.zeros(len(rows), np.intp)
    if stream.window is not None:
        origin = recordings.bounds[windows.recording[rows]]
        warm_up = -(-_WARM_UP * stream.window // stream.hop)
        most = min(_PIECE_CELLS // len(stream.outputs), len(recordings.samples) // stream.hop // _MIN_PIECES)
        size, number = max(most, 4 * warm_up), (start - origin) // stream.hop
        first = origin + np.maximum(0, number // size * size - warm_up) * stream.hop
        answer = (start - first) // stream.hop
    firsts, begins = np.unique(first, return_index=True)
    ends = np.append(begins[1:], len(rows))

    values = np.empty((len(rows), len(stream.outputs)), np.int32)
    by_length = np.argsort(stop[ends - 1] - firsts, kind="stable")
    batch = _LANES if stream.window is not None and answer.any() else 16 * _LANES
    for group in np.split(by_length, range(batch, len(by_length), batch)):
        run = run_stream(stream, [recordings.samples[firsts[at] : stop[ends[at] - 1]] for at in group])
        for at, offset in zip(group, np.searchsorted(run.recording, range(len(group))), strict=True):
            values[begins[at] : ends[at]] = run.features[offset + answer[begins[at] : ends[at]]]
    return values


def _in_step(paths: Sequence[Iterator[Step]]) -> Iterator[list[Step]]:
    """Yield each path's next step until all have ended. A path that has ended repeats its last."""
    steps = [next(path) for path in paths]
    while True:
        yield steps
        following = [next(path, step) for path, step in zip(paths, steps, strict=True)]
        if all(new is old for new, old in zip(following, steps, strict=True)):
            return
        steps = following
