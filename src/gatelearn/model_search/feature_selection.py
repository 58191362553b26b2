"""Search for a signal's features and its model together, within one budget.

1. `signals.choice` ranks the candidate features by gain for cost, and finds how many are worth having.
2. Their stream is measured with a stand-in for the model, which corrects the estimated costs. The features
   are ranked again with those, and trimmed until they fit.
3. The ordinary search runs on them. Each circuit is measured with its stream, less the features that it does
   not read. Where the budget is tight, it runs again on fewer features, which leave a larger model room.
   A detector keeps as many as fit, since it is blind to a fault in any that it lacks.
"""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.ir.circuit import with_stream, word_level_circuit
from gatelearn.ir.graph import GraphBuilder
from gatelearn.ir.stream import Stream
from gatelearn.model_search.budget import Budget, Sizes
from gatelearn.model_search.config import SearchConfig
from gatelearn.model_search.driver import Search, run_search
from gatelearn.runtime.progress import ProgressCallback
from gatelearn.signals.choice import (
    NEGLIGIBLE,
    FeaturePool,
    Task,
    candidates_for,
    features_of,
    kept_ranges,
    scaled,
)
from gatelearn.signals.costs import UNITS, Allowance
from gatelearn.signals.recordings import UNLABELLED, Recordings, Windows
from gatelearn.tables.cells import join_words
from gatelearn.tables.splits import Samples

Window = int | Literal["auto"] | None

_GATES_PER_LUT = 3.0  # a first guess, which measuring corrects
_OPTIMISED = 0.8  # the share of the gates that is left after optimisation
_TIGHT, _FEWER = 0.95, 0.65  # Past this share of a limit, that share of the features is searched too.
_A_FEW_LESS, _BESIDE_DETECTOR = 0.88, 0.75
_LOOSE = 0.8  # Below this share of every limit, one measurement is enough.
_AIM = 0.96  # of each limit, as the real model may take a little more than its stand-in
_SPARE = 1.5  # Within a budget, learners get this many times the features that pay, and drop the others.
_SHARE_TO_CHOOSE = 0.4  # of a time limit, after which no more is spent on choosing features
_LENGTHS = tuple(2**power for power in range(3, 13))  # that `auto` tries
_TRIAL_ROWS, _TRIAL_FEATURES = 2500, 12  # with which a length is tried
_MIN_WINDOWS, _MIN_COVER = (
    60,
    0.7,
)  # a length must give so many windows, on this share of the labelled samples
_LONGER_MUST_GAIN = 0.85  # A longer window answers later, so it must leave at most this share of the error.
_DETECTOR_WINDOWS, _MAX_DETECTOR_LENGTH = 200, 256


def search_signal(
    train: Recordings,
    window: Window,
    hop: int | None,
    config: SearchConfig,
    progress: ProgressCallback,
    smoothing: int = 1,
) -> Search:
    """Search on the windows or clips of some recordings. Each circuit of the result has its stream."""
    start, task = time.time(), config.task or ("regress" if train.continuous else "classify")
    config = replace(config, task=task)
    if config.repeat is not None:
        return _repeat(train, window, hop, config, progress, smoothing)
    deadline = start + _SHARE_TO_CHOOSE * (config.seconds or math.inf)
    with threadpool_limits(1):
        windows = _windows(train, window, hop, config, deadline, progress)
        progress("computing window features")
        pool = FeaturePool(windows, task, _weights(windows, config), config.seed)
        progress(f"choosing among {len(pool.stream.outputs):,} window features")
        chosen, is_tight = _fitting_features(pool, config, smoothing, deadline)
    stream, values = _fitted(pool.stream.selected(chosen), windows, task, smoothing)

    def search(count: int) -> Search:
        left = config.seconds and max(config.seconds - (time.time() - start), config.seconds / 4)
        own = stream.selected(range(count)), values[:, :count]
        return _search(*own, windows, replace(config, seconds=left), progress)

    count = len(chosen)
    if task == "anomaly" and is_tight:  # It takes more than its stand-in, to guard against far readings.
        count = max(min(count, len(pool.means)), int(_BESIDE_DETECTOR * count))
    while True:
        try:
            found = search(count)
            break
        except InputError:  # nothing fits
            if count == 1 or not config.budget.limits:
                raise
            # A detector's first features are the channels' means, of which it gives up no more than it must.
            channels = len(pool.means) * (task == "anomaly" and count > len(pool.means))
            count = max(1, channels, int((_A_FEW_LESS if task == "anomaly" else _FEWER) * count))
    if task == "anomaly":
        pairs = zip(stream.channels.names, pool.means, strict=True)
        return _with_note_on(found, [name for name, mean in pairs if mean not in chosen[:count]])

    # A model's sizes come in steps, so one that just misses the budget leaves a far smaller one.
    has_missed = bool(config.budget.limits) and found.front[-1] is not found.best
    fewer = int(count * (_A_FEW_LESS if has_missed else _FEWER))
    if (has_missed or is_tight) and fewer and not config.seconds:
        with suppress(InputError):
            return max(found, search(fewer), key=lambda each: each.best.validation)
    return found


def _with_note_on(found: Search, unwatched: list[str]) -> Search:
    """Name the channels whose level a detector does not watch."""
    if not unwatched:
        return found
    note = f"The budget has no room to watch the level of {join_words(unwatched)}; raise it for that."
    return replace(found, record=found.record | {"notes": [*found.record["notes"], note]})


def choose_features(
    train: Recordings, window: Window, hop: int | None, seed: int, progress: ProgressCallback
) -> Stream:
    """Return the stream of the features that pay for themselves, for a model that is not searched for."""
    task: Task = "regress" if train.continuous else "classify"
    with threadpool_limits(1):
        windows = _windows(train, window, hop, SearchConfig(seed=seed, task=task), math.inf, progress)
        progress("choosing window features")
        pool = FeaturePool(windows, task, seed=seed)
        allowance = pool.allowance({})
        chosen = pool.ranked(allowance, pool.worth_having(allowance))
    return _fitted(pool.stream.selected(chosen), windows, task, 1)[0]


def _search(
    stream: Stream,
    values: NDArray[np.int64],
    windows: Windows,
    config: SearchConfig,
    progress: ProgressCallback,
) -> Search:
    config = replace(config, attach=partial(with_stream, stream=stream))
    found = run_search(stream.box, Samples(values, windows.y), windows.structure, config, progress)
    signal = {"window": windows.length, "hop": windows.hop, "features": list(stream.box.names)}
    return replace(found, record=found.record | {"signal": signal})


def _repeat(
    train: Recordings,
    window: Window,
    hop: int | None,
    config: SearchConfig,
    progress: ProgressCallback,
    smoothing: int,
) -> Search:
    """Build the recorded features again, and repeat the recorded search on them."""
    try:
        signal = (config.repeat or {})["signal"]
        length, own_hop, names = signal["window"], signal["hop"], list(signal["features"])
    except (LookupError, TypeError) as error:
        raise InputError("expected the record of a search on a signal to repeat; search again") from error
    if window not in (length, "auto") or hop not in (own_hop, None):
        raise InputError(
            f"the recorded choice was made for a window of {length} and a hop of {own_hop}; "
            "give those, or search again"
        )
    windows = train.windows(length, own_hop)
    candidates = candidates_for(windows).stream
    if unknown := sorted(set(names) - set(candidates.box.names)):
        raise InputError(
            f"these recordings do not give the recorded feature {unknown[0]!r}; "
            "repeat it with the same recordings and versions, or search again"
        )
    stream = candidates.selected(map(candidates.box.names.index, names))
    return _search(*_fitted(stream, windows, config.task or "classify", smoothing), windows, config, progress)


def _fitted(stream: Stream, windows: Windows, task: Task, smoothing: int) -> tuple[Stream, NDArray[np.int64]]:
    """Return the stream as it ships, and its features of the windows."""
    ranges = kept_ranges(features_of(stream, windows), task)
    stream = replace(scaled(stream, ranges, task), smoothing=smoothing)
    return stream, features_of(stream, windows)


def _weights(windows: Windows, config: SearchConfig) -> NDArray[np.float64] | None:
    """Return what an error on each window costs, as the search will count it."""
    if config.task != "classify" or not len(windows):
        return None
    return config.pose(Box([(0, 1)]), Samples(np.zeros((len(windows), 1)), windows.y))[0].weights


def _fitting_features(
    pool: FeaturePool, config: SearchConfig, smoothing: int, deadline: float
) -> tuple[list[int], bool]:
    """Return the features that are worth having and fit beside a linear model, and whether they barely do."""
    budget = config.budget
    limits: dict[str, float] = {unit: _AIM * limit for unit, limit in budget.limits.items()}
    if "luts" in limits:
        limits["gates"] = min(limits.get("gates", math.inf), _GATES_PER_LUT * limits["luts"])
    allowance = pool.allowance(limits)
    if not limits:
        return pool.ranked(allowance, pool.worth_having(allowance, deadline)), False

    def shares(chosen: Sequence[int]) -> NDArray[np.float64]:
        stream = replace(pool.scaled(chosen), smoothing=smoothing)
        return _shares(budget, _measure(stream, pool.outputs, config))

    def corrected(chosen: list[int], measured: NDArray[np.float64]) -> Allowance:
        ratios = np.where(
            measured > 0, measured * np.nan_to_num(allowance.limits, posinf=0) / allowance.used(chosen), 1
        )
        return allowance._replace(scale=allowance.scale * ratios.clip(0.2, 5))

    trial = pool.ranked(allowance, 32)
    allowance = corrected(trial, shares(trial))
    wanted = pool.worth_having(allowance, deadline)
    wanted = wanted if pool.task == "anomaly" else int(_SPARE * wanted)
    chosen = pool.ranked(allowance, wanted)
    if (allowance.used(chosen) < _LOOSE * allowance.limits).all():
        return chosen, False
    # The estimate is corrected once more, and the last few features are chosen again with it.
    allowance = corrected(chosen, measured := shares(chosen))
    if (again := pool.ranked(allowance, wanted, chosen[: len(chosen) * 3 // 4])) != chosen:
        chosen, measured = again, shares(again)
    while measured.max() > 1 and len(chosen) > 1:
        chosen = chosen[: max(1, min(len(chosen) - 1, math.ceil(len(chosen) / measured.max())))]
        measured = shares(chosen)
    # A larger model takes flash and gates, but little RAM and few instructions a sample.
    return chosen, bool(measured[np.isin(UNITS, ["flash", "gates"])].max() > _TIGHT)


def _measure(stream: Stream, outputs: int, config: SearchConfig) -> Sizes:
    """Measure a stream with a dense linear model of arbitrary weights, which stands in for the real one."""
    graph, most = GraphBuilder(stream.box), 2 if config.budget.counts_gates else 100
    weights = np.random.default_rng(0).integers(-most, most + 1, (outputs, len(stream.outputs)))
    weights[0] |= 1
    scores = [
        graph.sum(zip(row, map(graph.input, range(len(row))), strict=True), sum(row))
        for row in weights.tolist()
    ]
    answer = (
        graph.argmax(scores)
        if outputs > 1
        else graph.at_least(scores[0], sum(graph.bounds(scores[0])) // 2 + 1)
    )
    circuit = word_level_circuit(stream.box, np.arange(max(2, outputs)), graph.finish(answer))
    return config.budget.measure(with_stream(circuit, stream), config.style)


def _shares(budget: Budget, sizes: Sizes) -> NDArray[np.float64]:
    """Return the share that is used of what is aimed at, by `signals.costs`' units. LUTs count as gates."""
    shares: dict[str, float] = {
        unit: sizes[unit] / max(1, _AIM * limit) for unit, limit in budget.limits.items()
    }
    shares["gates"] = max(_OPTIMISED * shares.get("gates", 0), shares.get("luts", 0))
    return np.array([shares.get(unit, 0) for unit in UNITS])


def _windows(
    train: Recordings,
    window: Window,
    hop: int | None,
    config: SearchConfig,
    deadline: float,
    progress: ProgressCallback,
) -> Windows:
    """Cut the windows. For "auto", a length is doubled for as long as that clearly lowers the error."""
    if window != "auto":
        return train.windows(window, hop)
    options = list(_possible_windows(train, hop))
    if (
        config.task == "anomaly"
    ):  # Without labels no length can be scored, so it is one that gives enough rows.
        most = min(_MAX_DETECTOR_LENGTH, int((train.codes != UNLABELLED).sum()) // _DETECTOR_WINDOWS)
        return [options[0], *(each for each in options if (each.length or 0) <= most)][-1]

    best, least, misses = options[0], math.inf, 0
    for windows in options if len(options) > 1 else ():
        progress(f"trying windows of {windows.length:,} samples")
        pool = FeaturePool(
            windows, config.task or "classify", _weights(windows, config), config.seed, _TRIAL_ROWS
        )
        error = pool.validation_errors(pool.allowance({}), _TRIAL_FEATURES).min()
        if error + NEGLIGIBLE < _LONGER_MUST_GAIN * least:
            best, least, misses = windows, error, 0
        # While little is learned, the lengths may still be too short for anything to show.
        elif (misses := misses + (least < 0.5)) == 2:
            break
        if time.time() > deadline:
            break
    return best


def _possible_windows(train: Recordings, hop: int | None) -> Iterator[Windows]:
    """Yield the shortest windows, and those of each longer length that leaves enough, of every class."""
    labelled = int((train.codes != UNLABELLED).sum())
    shortest = min(_LENGTHS[0], int(train.lengths.max()))
    yield (first := train.windows(shortest, hop or max(1, shortest // 2)))
    for length in _LENGTHS[1:]:
        windows = train.windows(length, hop or length // 2)
        if labelled < _MIN_WINDOWS * length // 2 or not len(windows):
            return
        covered = min(length, windows.hop or length) / (windows.hop or length)  # a long hop skips samples
        if train.covered(windows.start, windows.stop).sum() < _MIN_COVER * covered * labelled:
            return
        if not train.continuous and len(np.unique(windows.y)) < len(np.unique(first.y)):
            return
        yield windows
