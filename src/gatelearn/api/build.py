"""Learn a circuit from a table or from recordings, and write its bundle, as `gatelearn build` does.

The steps are: read the data, keep an earlier bundle's interface, split off a test set, learn a circuit, score
it, and export it. The circuit comes from a search, or from one named model that is compiled.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gatelearn.api import signals
from gatelearn.api.export import check_ready, export
from gatelearn.api.interface import FirmwareInterface
from gatelearn.api.model_kinds import KINDS
from gatelearn.api.scoring import Criteria, name_groups, score
from gatelearn.api.search import posed
from gatelearn.api.signals import Windowing
from gatelearn.backends import Style
from gatelearn.backends.hdl.signal import signal_style
from gatelearn.errors import InputError
from gatelearn.io import bundle
from gatelearn.ir.box import Box
from gatelearn.ir.circuit import Circuit, with_stream
from gatelearn.ir.outputs import Labels
from gatelearn.ir.signal_runs import Signal
from gatelearn.ir.stream import features_read, word
from gatelearn.model_search.config import SearchConfig, recorded_budget
from gatelearn.model_search.driver import Search, run_search
from gatelearn.model_search.families import FAMILIES
from gatelearn.opt.effort import optimise_for_seconds
from gatelearn.runtime.progress import ProgressCallback, no_progress
from gatelearn.signals.reading import is_audio
from gatelearn.signals.recordings import Recordings
from gatelearn.tables.examples import (
    Examples,
    TableSource,
    examples_in,
    hold_out,
    read_test_part,
    read_training_table,
)
from gatelearn.tables.layout import columns_named
from gatelearn.tables.splits import Samples, TrainTestSplit

_AUTO = "auto"


@dataclass(frozen=True)
class SingleModel:
    """One model to train and compile, in place of a search."""

    kind: str | None = None  # as --model names it
    machine: Mapping[str, Any] = field(default_factory=dict)  # a Tsetlin machine's settings that were given
    tolerance: float | None = None
    scores: bool = False
    reject: float | None = None

    @property
    def has_settings(self) -> bool:
        """Whether it has settings that a search cannot follow."""
        return bool(self.machine) or self.tolerance is not None


class _Learned(NamedTuple):
    circuit: Circuit
    report: dict[str, Any]  # its entries in report.json
    model: Any = None  # a search has none: its circuit is the model


class _Job(NamedTuple):
    """What the user asked to have learned."""

    method: SearchConfig | SingleModel
    test: Sequence[Path]
    interface: FirmwareInterface | None
    effort: float
    seed: int
    style: Style
    progress: ProgressCallback


class _Built(NamedTuple):
    examples: Examples
    learned: _Learned
    split: TrainTestSplit  # for a signal, its rows are the features of windows
    scores: dict[str, Any]
    recordings: Sequence[Signal] = ()  # of the test, on which the C is checked too


def build(
    source: TableSource,
    folder: Path,
    method: SearchConfig | SingleModel,
    *,
    windowing: Windowing | None = None,
    test: Sequence[Path] = (),
    interface: FirmwareInterface | None = None,
    effort: float = 0,
    keep_model: bool = False,
    seed: int = 0,
    style: Style,
    progress: ProgressCallback = no_progress,
) -> dict[str, Any]:
    """Write the bundle of a circuit learned from the data, and return its report."""
    check_ready(folder, style)
    if effort and not style.needs_gates:
        option = "--fold" if style.fold else "--only c"
        raise InputError(f"--effort searches for fewer gates, and {option} makes none; drop one of them")
    if source.goal.absent and (source.target or source.goal.normal) and not test:
        raise InputError(
            "with --no-target, --target and --normal describe the labels of --test; give that too"
        )
    progress("reading")
    job = _Job(method, test, interface, effort, seed, style, progress)
    examples, recordings, windowing = _read(source, windowing or Windowing(), interface)
    built = (
        _from_table(examples, job)
        if recordings is None
        else _from_signal(examples, recordings, windowing, job)
    )

    examples, (circuit, learned, model), split, scores, tested = built
    if interface and examples.labels is not None and (difference := interface.difference(circuit)):
        raise interface.misfit(difference)
    examples = examples._replace(notes=(*examples.notes, *split.notes))
    facts = {**scores, **examples.description(), **learned, "seed": seed}
    progress("writing and checking")
    rows = circuit.box.map_points(circuit.box.numbers(split.train.X), circuit.box.readings)
    layout = replace(examples.dataset.layout, normal=scores.get("normal"))
    report = export(
        circuit,
        folder,
        model,
        layout=layout,
        facts=facts,
        rows=rows,
        recordings=tested,
        progress=progress,
        keep_model=keep_model,
        **asdict(style),
    )
    return name_groups(report, split.test_structure)


def _read(
    source: TableSource, windowing: Windowing, interface: FirmwareInterface | None
) -> tuple[Examples, Recordings | None, Windowing]:
    """Read rows or recordings, on an earlier interface. Those for an earlier stream keep its windows."""
    table, earlier = None, interface.layout if interface else None
    if not is_audio(source.paths):
        table, source = read_training_table(source, earlier)
    stream = interface.circuit.stream if interface else None
    if stream and (
        table is None or len(columns_named(table, stream.channels.names)[0]) == len(stream.channels)
    ):
        windowing = windowing.like(stream)
        source = (
            replace(source, recording=source.recording or earlier.recording) if table and earlier else source
        )
    elif table and windowing == Windowing() and not source.recording:
        examples = examples_in(table, source)
        return interface.apply(examples, source) if interface else examples, None, windowing

    windowing.check()
    examples, clips = signals.read_signal(table, source)
    examples = interface.apply(examples, source, windowing) if interface else examples
    examples, recordings = signals.training_recordings(examples, table, clips)
    if interface and examples.labels is not None:
        interface.check_rate(recordings.rate)
    return examples, recordings, windowing


def _from_table(examples: Examples, job: _Job) -> _Built:
    split = read_test_part(examples, job.test) if job.test else hold_out(examples, job.seed)
    method, criteria = _posed(job.method, examples)
    if isinstance(method, SearchConfig):
        found = run_search(examples.box, split.train, split.structure, method, job.progress)
        learned = _chosen(found, job)
    else:
        learned = _train_and_compile(examples.box, split.train, examples.labels, method, job)
    scores = score(learned.circuit, split, criteria)
    hint = signals.signal_hint(examples.dataset.y, split.structure, scores)
    return _Built(examples._replace(notes=(*examples.notes, *hint)), learned, split, scores)


def _from_signal(examples: Examples, recordings: Recordings, windowing: Windowing, job: _Job) -> _Built:
    from gatelearn.model_search.feature_selection import search_signal

    signal_style(job.style)  # it refuses what a stream cannot have
    layout, test = examples.dataset.layout, None
    if job.test:
        raw = signals.read_scored_signal(job.test, layout, recordings.labels, examples.source)
        examples = examples._replace(notes=tuple(dict.fromkeys((*examples.notes, *raw.notes))))
        test = raw.quantised(examples.box, recordings.continuous)
    healthy, name = layout.normal if layout.task == "anomaly" else None, ", ".join(p.name for p in job.test)
    # A repeat must train on the same samples, which were split before the search chose their window.
    recorded = job.method.repeat if isinstance(job.method, SearchConfig) else None
    is_auto = windowing.length == "auto" or bool(recorded and recorded.get("auto_window"))
    split_by = Windowing("auto") if is_auto else windowing
    split = signals.split_signal(recordings, test, split_by, healthy, job.seed, name)

    train, (method, criteria) = split.train.without_unlabelled(), _posed(job.method, examples)
    if isinstance(method, SearchConfig):
        found = search_signal(
            train, windowing.length, windowing.hop, method, job.progress, windowing.smoothing or 1
        )
        learned = _chosen(replace(found, record={**found.record, "auto_window": is_auto}), job)
    else:
        learned = _train_on_windows(train, windowing, examples.labels, method, job)
    job.progress("scoring")
    scores, rows, tested = signals.score_signal(
        learned.circuit, split, criteria, [recordings, *filter(None, [test])]
    )
    return _Built(examples, learned, rows, scores, tested.arrays())


def choose_method(model: SingleModel, config: SearchConfig) -> SearchConfig | SingleModel:
    """Decide from the command's options between a search and one model.

    `--model` names one model, unless an option of the search stands beside it or only the search knows that
    name. It then names the family to search, as `--family` does.
    """
    kind = model.kind
    if kind and kind != _AUTO and config.families:
        raise InputError(f"expected --model {kind} or --family, got both; leave one out")
    has_search_option = (
        config.budget.limits
        or config.seconds
        or config.balanced
        or config.costs
        or any(option is not None for option in (config.repeat, config.false_alarms, config.step))
    )
    names_search = config.families or kind == _AUTO or (kind in FAMILIES and kind not in KINDS)
    if (kind or model.has_settings) and not (has_search_option or names_search):
        return model
    if model.has_settings:
        raise InputError(
            "a search chooses the model itself, so it takes none of --clauses, -T, -s, --epochs, "
            "--thresholds and --tolerance; drop those, or the search's options"
        )
    config = replace(config, scores=model.scores, reject=model.reject)
    return config if kind in (None, _AUTO) else replace(config, families=kind)


def recorded_search(folder: Path) -> dict[str, Any]:
    """Return the record of the search that built a bundle, which is named by its folder or its report."""
    record = bundle.read_report(folder.parent if folder.name == bundle.REPORT else folder).get("search")
    if not isinstance(record, dict):
        raise InputError(f"expected --repeat to name a bundle that a search built, and {folder} is none")
    return record


def _posed(
    method: SearchConfig | SingleModel, examples: Examples
) -> tuple[SearchConfig | SingleModel, Criteria]:
    """Give the method the task that reading has settled, and say what its circuit is scored by."""
    layout = examples.dataset.layout
    if isinstance(method, SearchConfig):
        return posed(replace(method, labels=examples.labels), layout.task, layout.normal, examples.dataset.y)
    if layout.task != "classify":
        raise InputError(
            f"--model and a Tsetlin machine's options train a classifier, and the task is {layout.task}; "
            "drop them to search, or compile a model of your own"
        )
    return method, Criteria(normal=layout.normal)


def _chosen(found: Search, job: _Job) -> _Learned:
    circuit = found.circuit
    if job.effort:
        job.progress("optimising further")
        # Only flat gates are optimised, so the RTL's form is chosen again. Fewer gates may be more LUTs.
        flat = replace(circuit, provenance=replace(circuit.provenance, rtl=None))
        budget = recorded_budget(found.record)
        smaller, sizes = budget.fit(optimise_for_seconds(flat, job.effort), job.style)
        if sizes[budget.unit] <= found.best.size and not budget.excess(sizes):
            circuit = smaller
    return _Learned(circuit, found.facts)


def _train_on_windows(
    train: Recordings, windowing: Windowing, labels: Labels | None, single: SingleModel, job: _Job
) -> _Learned:
    """Train one model on chosen features of the windows, and put it behind their stream."""
    from gatelearn.model_search.feature_selection import choose_features

    stream = choose_features(train, windowing.length, windowing.hop, job.seed, job.progress)
    stream = replace(stream, smoothing=windowing.smoothing or 1)
    windows = train.windows(stream.window, stream.hop)
    X, names = signals.window_features(stream, windows), np.array(stream.box.names)
    # The stream drops the features that the circuit does not read, and the saved model must take the same.
    while True:
        box = Box(map(word, names.tolist(), X.min(axis=0).tolist(), X.max(axis=0).tolist()))
        learned = _train_and_compile(box, Samples(X, windows.y), labels, single, job)
        if len(read := features_read(learned.circuit.graph) or [0]) == len(names):
            return learned._replace(circuit=with_stream(learned.circuit, stream))
        X, names = X[:, read], names[read]


def _train_and_compile(
    box: Box, rows: Samples, labels: Labels | None, single: SingleModel, job: _Job
) -> _Learned:
    # These load scikit-learn, which a search does without.
    from gatelearn.api.compile import compile
    from gatelearn.api.train import describe_model, fit_model

    job.progress("training")
    model = fit_model(single.kind or "tsetlin", box, rows, job.seed, single.machine)
    circuit = compile(
        model,
        box,
        data=box.readings(box.quantize(rows.X)),
        tolerance=single.tolerance,
        scores=single.scores,
        reject=single.reject,
        classes=labels.tolist() if isinstance(labels, np.ndarray) else [],
        effort=job.effort,
        only=job.style.side_compiled,
        shape_for=job.style.side_shaped_for,
        fold=job.style.fold,
        n_jobs=-1,
        progress=job.progress,
    )
    return _Learned(circuit, {"model": describe_model(model)}, model)
