"""Search for the best circuit for arrays in memory: `gatelearn.search`, on rows or on recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from gatelearn.api.arrays import checked_rows, checked_targets, is_continuous, one_for_each_row, row_structure
from gatelearn.api.scoring import Criteria, score
from gatelearn.api.signals import Windowing, score_signal, split_signal
from gatelearn.backends import Style
from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.ir.rows import as_rows, column_names, dense, is_one_recording
from gatelearn.model_search.budget import Budget
from gatelearn.model_search.config import SearchConfig
from gatelearn.model_search.driver import Search, run_search
from gatelearn.runtime.progress import ProgressCallback, no_progress, reports_compiles
from gatelearn.signals.reading import array_recordings, fit_channels
from gatelearn.signals.segmentation import RawRecordings
from gatelearn.tables.examples import with_int16_ports, without_anomalies
from gatelearn.tables.labels import NORMAL, TaskName, normal_label, respelled
from gatelearn.tables.splits import Samples, split_train_test, with_test_set
from gatelearn.tables.timestamps import find_counter


@reports_compiles
def search(
    X: Any,
    y: Any = None,
    *,
    task: TaskName | None = None,
    normal: Any = None,
    costs: Mapping[Any, float] | None = None,
    false_alarms: float | None = None,
    scores: bool = False,
    reject: float | None = None,
    step: float | None = None,
    max_gates: int | None = None,
    max_luts: int | None = None,
    max_flash: int | None = None,
    max_ram: int | None = None,
    max_instructions: int | None = None,
    on: str | Sequence[str] | None = None,
    only: Literal["c", "hdl"] | None = None,
    time: float | None = None,
    balanced: bool = False,
    cc: str | None = None,
    window: int | Literal["auto"] | None = None,
    hop: int | None = None,
    smoothing: int | None = None,
    recordings: Any = None,
    groups: Any = None,
    times: Any = None,
    test: tuple[Any, ...] | None = None,
    box: Box | None = None,
    families: Sequence[str] | str | None = None,
    repeat: Mapping[str, Any] | None = None,
    random_state: int = 0,
    n_jobs: int | None = -1,
    progress: ProgressCallback = no_progress,
) -> Search:
    """Find the most accurate circuit within a budget; without one, each doubling of size must earn its gain.

    Parameters
    ----------
    X : rows; or a signal, as (examples, time, channels), a list of (time, channels), or with `window` or
        `recordings` one long (time, channels).
    y : a label or a number for each row, example or sample. Samples with None or NaN are unlabelled.
        Without `y`, all of `X` is healthy, and anomalies are learned.
    task : "classify", "regress" or "anomaly". By default, a `y` with fractions is a quantity to regress.
    normal : the label of the healthy rows, from which alone anomalies are learned; or that which is no alarm.
    costs : what a wrong answer to a row of each label costs. The others cost 1.
    false_alarms : the share of normal rows that may raise an alarm.
    scores, reject, step : give the class scores; answer "unsure" below this lead; round a quantity to this.
    max_gates, max_luts, max_flash, max_ram, max_instructions : the budgets, which may be combined: the
        module's ANDs, the Verilog's LUTs, the C's bytes of flash and of RAM with the stack, and its
        instructions, for the slowest row or on average for a sample.
    on : the devices that those are counted for; by default "xilinx7" (six inputs) and "cortex-m0".
    only : "c" or "hdl", if only that will be exported.
    cc : the command of the cross compiler that the C's budgets hold for, such as "arm-none-eabi-gcc".
    time : seconds to search. Without it the work is fixed, and the same call gives the same circuit.
    balanced : count every class alike, however rare.
    window, hop : the samples in a window, or "auto", and between two answers. Without a `window`, each
        example is a clip with one answer.
    smoothing : answer with the commonest or the median of so many last answers.
    recordings : each sample's recording. No window spans two, and none is both learned from and scored on.
    groups : each row's group, such as its machine or patient. No group is both learned from and scored on.
    times : each row's time. Models are scored on rows later than those that they learned from.
        Without `groups` or `times`, whole blocks are held out if neighbouring rows are alike.
    test : `(X, y)` to score the choice on, or for a signal `(X, y, recordings)`. By default a fifth is
        set aside.
    box : the inputs, or a signal's channels. By default it is fitted to `X`, as `build` does.
    families : the learners to try. By default all but `words`, and without `time` not `tsetlin`,
        and `luts` only for wide rows or a budget of LUTs.
    repeat : an earlier search's `record`, to learn its choice again with no search.
    n_jobs : workers, through joblib. The result does not depend on it, unless there is a `time`.
    """
    budget = Budget.of(max_gates, max_luts, max_flash, on, ram=max_ram, instructions=max_instructions)
    if task is None and (y is None or normal is not None) and not costs:
        task = "anomaly"
    if task not in (None, *get_args(TaskName)) or (y is None and task != "anomaly"):
        raise InputError(f'expected a y with task="classify" or "regress", or task="anomaly"; got {task!r}')
    config = SearchConfig(
        budget,
        time,
        balanced,
        families,
        repeat,
        random_state,
        Style(only=only, cc=cc),
        n_jobs=n_jobs,
        task=task,
        normal=normal,
        costs=costs,
        false_alarms=false_alarms,
        scores=scores,
        reject=reject,
        step=step,
    )
    if not (box is None or isinstance(box, Box)):
        raise InputError(f"expected a gatelearn.Box, got {type(box).__name__}")
    X, windowing = dense(X), Windowing(window, hop, smoothing)
    is_signal = windowing != Windowing() or recordings is not None or _holds_examples(X)
    if test is not None and not (isinstance(test, tuple | list) and 2 <= len(test) <= 2 + is_signal):
        raise InputError(f"expected test to be a pair (X, y), got {type(test).__name__}")
    if not is_signal:
        return _search_rows(X, y, groups, times, test, box, config, progress)
    raw = array_recordings(X, y, recordings, groups, times, box)
    names = column_names(X if is_one_recording(X) else X[0])
    return _search_signal(raw, names, windowing, test, box, config, progress)


def posed(
    config: SearchConfig, task: TaskName, normal: str | None, y: NDArray[Any]
) -> tuple[SearchConfig, Criteria]:
    """Return the configuration for a task on the targets `y`, and what its circuit is scored by."""
    config = replace(config, task=task, normal=normal)
    recorded = config.repeat.get("options") if isinstance(config.repeat, Mapping) else None
    options = recorded if isinstance(recorded, Mapping) else config.options
    normal = options.get("normal", normal)
    if task == "classify" and (normal is not None or options.keys() & {"costs", "false_alarms"}):
        labels, counts = np.unique(y, return_counts=True)
        by_text = {str(label): label for label in labels.tolist()}
        normal = normal or list(by_text)[counts.argmax()]
        config = replace(config, normal=by_text.get(normal, normal))
    return config, Criteria(task, normal, options.get("costs"))


def _holds_examples(X: Any) -> bool:
    """Whether `X` is several recordings. A list of equally long 1-D arrays is a table's rows."""
    if is_one_recording(X):
        return False
    return not isinstance(X, list | tuple) or np.ndim(X[0]) > 1 or len(set(map(np.shape, X))) > 1


def _settled(config: SearchConfig, y: NDArray[Any]) -> tuple[TaskName, str | None, Any, list[str]]:
    """Return the task, the normal label as text, that of the test rows if it is known, and notes."""
    task = config.task or ("regress" if is_continuous(y) else "classify")
    if task == "regress" and config.normal is not None:
        raise InputError('normal names a label, and task="regress" learns a quantity; drop one')
    if task == "anomaly" and (y.astype(str) == NORMAL).all():
        return task, NORMAL, config.normal, []
    if task != "anomaly" and config.normal is None:
        return task, None, None, []
    normal, notes = normal_label(y, config.normal)
    return task, normal, normal, notes


def _search_rows(
    X: Any,
    y: Any,
    groups: Any,
    times: Any,
    test: tuple[Any, ...] | None,
    box: Box | None,
    config: SearchConfig,
    progress: ProgressCallback,
) -> Search:
    count = len(as_rows(X))
    if not count:
        raise InputError("expected rows to learn from and to test on, got none")
    labels = np.full(count, NORMAL) if y is None else one_for_each_row(y, count, "labels")
    task, normal, wanted, notes = _settled(config, labels)
    healthy = labels.astype(str) == normal if task == "anomaly" else None
    if box is None:
        fitted = X if healthy is None or healthy.all() else without_anomalies(as_rows(X), healthy)
        box = Box.from_data(fitted, bits=None, names=column_names(X))
        box = with_int16_ports(box, fitted) if task == "anomaly" else box
    # An anomaly must not be clamped to the healthy range before it is scored.
    rows = checked_rows(
        box, X, labels if healthy is None else labels.astype(str), task, clamp=healthy is None
    )
    structure = row_structure(rows, times, groups, task)
    config, criteria = posed(config, task, normal, rows.y)
    if test is None:
        parts = split_train_test(rows, structure, config.seed, healthy)
    else:
        own = checked_rows(box, test[0], test[1], task, clamp=healthy is None)
        own = own._replace(y=_test_labels(own.y, rows.y, criteria, wanted))
        train, kept = (
            (rows, structure)
            if healthy is None
            else (Samples(rows.X[healthy], rows.y[healthy]), structure.part(healthy))
        )
        parts = with_test_set(
            train, kept, own, row_structure(own, None, None, task), "the rows given as test"
        )
    found = run_search(box, parts.train, parts.structure, config, progress)
    notes += _clock_notes(box, rows)
    return replace(found, scores=score(found.circuit, parts, criteria) | ({"notes": notes} if notes else {}))


def _search_signal(
    raw: RawRecordings,
    names: list[str] | None,
    windowing: Windowing,
    test: tuple[Any, ...] | None,
    channels: Box | None,
    config: SearchConfig,
    progress: ProgressCallback,
) -> Search:
    from gatelearn.model_search.feature_selection import search_signal

    windowing.check()
    y = raw.some_labels()
    task, normal, wanted, notes = _settled(config, y)
    labels = checked_targets(raw.labels, task)
    raw = replace(raw, labels=labels.astype(str) if task == "anomaly" else labels)
    healthy = normal if task == "anomaly" else None
    if channels is None:
        is_fitted = np.append(raw.labels == healthy, False)[raw.codes] if healthy else slice(None)
        channels = fit_channels(raw.readings[is_fitted], names, None, {})
    config, criteria = posed(config, task, normal, y)
    read = [raw.quantised(channels, task == "regress")]
    if test is not None:
        own = array_recordings(test[0], test[1], test[2] if len(test) > 2 else None, channels=channels)
        labels = _test_labels(checked_targets(own.labels, task), raw.labels, criteria, wanted)
        read.append(replace(own, labels=labels).quantised(channels, task == "regress"))
    split = split_signal(read[0], read[1] if test else None, windowing, healthy, config.seed, "the test data")
    train = split.train.without_unlabelled()
    found = search_signal(train, windowing.length, windowing.hop, config, progress, windowing.smoothing or 1)
    scores = score_signal(found.circuit, split, criteria, read).facts
    notes += [*raw.notes, *split.notes]
    return replace(found, scores=scores | ({"notes": notes} if notes else {}))


def _test_labels(y: NDArray[Any], train: NDArray[Any], criteria: Criteria, wanted: Any) -> NDArray[Any]:
    """Check the test labels against those of training. `wanted` is the normal one, as the caller wrote it."""
    if criteria.task == "anomaly":
        return respelled(y, wanted, str(criteria.normal))[0]
    if criteria.task == "classify" and set(known := np.unique(train).tolist()).isdisjoint(
        given := y.tolist()
    ):
        raise InputError(
            f"expected test labels like those in y, such as {known[0]!r}, got {given[0]!r}; "
            "write the labels in the same way in both"
        )
    return y


def _clock_notes(box: Box, rows: Samples) -> list[str]:
    """Name the features that count like a clock. They stay, since the caller chose the columns of `X`."""
    return [
        f'Feature "{name}" counts like a clock. If it is one, the accuracy flatters: take it out of X, '
        "and pass it as times."
        for name, feature, column in zip(box.names, box, rows.X.T, strict=True)
        if not feature.categories and (counter := find_counter(column.astype(float))) and counter.is_regular
    ]
