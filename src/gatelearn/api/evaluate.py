"""Score a circuit on new labelled tables or recordings: `gatelearn evaluate`, and `gatelearn.evaluate`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.api.arrays import checked_rows, checked_targets, row_structure
from gatelearn.api.predict import layout_of, out_of_range, read_saved
from gatelearn.api.scoring import Criteria, name_groups, score, task_of
from gatelearn.api.signals import read_scored_signal, score_signal
from gatelearn.errors import InputError
from gatelearn.io import bundle
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.explanation import stream_facts
from gatelearn.ir.outputs import UNSURE, vector_size
from gatelearn.ir.rows import column_names
from gatelearn.signals.reading import array_recordings
from gatelearn.signals.recordings import RecordingSplit
from gatelearn.signals.segmentation import RawRecordings
from gatelearn.tables.cells import Table
from gatelearn.tables.examples import TableSource, read_labelled_table, scored_rows, with_named_columns
from gatelearn.tables.labels import NORMAL, TargetOptions, respelled
from gatelearn.tables.layout import Layout
from gatelearn.tables.splits import RowStructure, Samples, TrainTestSplit


class Evaluation(NamedTuple):
    """A report's entries, which name no group, and the structure that has the groups' names."""

    facts: dict[str, Any]
    structure: RowStructure


class _Subject(NamedTuple):
    """A circuit, and what its bundle remembers of the data and the costs."""

    circuit: Circuit
    layout: Layout
    criteria: Criteria

    @classmethod
    def of(
        cls, circuit: Circuit, layout: Layout | None, normal: Any, costs: Mapping[Any, float] | None
    ) -> "_Subject":
        if vector_size(circuit.labels):
            raise InputError("expected a circuit with one answer for each row, got one that gives a vector")
        task, layout = task_of(circuit), layout or layout_of(circuit)
        own = layout.normal if layout.task == task else None
        if task == "classify" and normal is not None:
            own = str(normal)
            if own not in (names := np.asarray(circuit.labels).astype(str).tolist()):
                raise InputError(f"expected the normal label to be one of {names}, got {own!r}")
        elif task == "anomaly" and own is None:
            own, layout = NORMAL, replace(layout, target=None)
        costs = {str(label): cost for label, cost in costs.items()} if costs else None
        return cls(circuit, replace(layout, task=task, normal=own), Criteria(task, own, costs))

    @property
    def labels(self) -> NDArray[Any]:
        """The labels that the data are expected to have."""
        if self.criteria.task != "classify":
            return np.array([self.criteria.normal or ""])
        return np.array([label for label in np.asarray(self.circuit.labels).tolist() if label != UNSURE])


def evaluate(
    circuit: Any,
    data: Any,
    y: Any = None,
    *,
    target: str | None = None,
    groups: Any = None,
    recordings: Any = None,
    times: Any = None,
    normal: Any = None,
    costs: Mapping[Any, float] | None = None,
) -> dict[str, Any]:
    """Score a circuit on labelled data, and return the figures under the names of `build`'s report.

    They include each group's figures, the labels that the circuit does not know, and the readings that lie
    outside its range.

    Parameters
    ----------
    circuit : a `Circuit`, a search's result, or the path of a bundle or of a circuit's .glz file.
    data : rows or recordings, as `search` takes them; or the paths of tables, WAV files or folders.
    y : the labels of arrays. A DataFrame may hold them in the column `target` instead.
    target : the label column. By default it is that of training.
    groups, recordings, times : as for `search`; with paths, the first two are names of columns.
    normal, costs : the label that is no alarm, and the cost of missing each label. A bundle remembers both.
    """
    paths = [data] if isinstance(data, str | PathLike) else data
    if isinstance(paths, list | tuple) and paths and all(isinstance(path, str | PathLike) for path in paths):
        names = (target, groups, recordings)
        if (
            y is not None
            or times is not None
            or not all(name is None or isinstance(name, str) for name in names)
        ):
            raise InputError("expected files to hold their own labels, groups and times; name those columns")
        goal = TargetOptions(None, None if normal is None else str(normal))
        source = TableSource(list(map(Path, paths)), target, group=groups, goal=goal, recording=recordings)
        return evaluate_files(circuit, source, costs)

    subject = _open(circuit, normal, costs)
    if columns := column_names(data):
        y = data[name] if y is None and (name := target or subject.layout.target) in columns else y
        data = data[list(ports.names)] if {*(ports := subject.circuit.ports).names} <= {*columns} else data
    task, wanted = subject.criteria.task, subject.criteria.normal if normal is None else normal
    if y is None and task != "anomaly":
        raise InputError("expected labels to score by; give y, or a DataFrame with the column `target`")

    def labelled(y: NDArray[Any]) -> NDArray[Any]:
        known = wanted if wanted != NORMAL else None
        return respelled(y, known, str(subject.criteria.normal))[0] if task == "anomaly" else y

    if subject.circuit.stream is None:
        rows = checked_rows(subject.circuit.box, data, y, task, clamp=False)
        rows = rows._replace(y=labelled(rows.y))
        found = _on_rows(subject, rows, row_structure(rows, times, groups, task), "the rows given")
    else:
        raw = array_recordings(data, y, recordings, groups, times, subject.circuit.ports)
        found = _on_signal(
            subject, replace(raw, labels=labelled(checked_targets(raw.labels, task))), "the recordings given"
        )
    return name_groups(*found)


def evaluate_files(
    saved: Any, source: TableSource, costs: Mapping[Any, float] | None = None
) -> dict[str, Any]:
    """Score a circuit on files, which are read as its training data were unless `source` says otherwise."""
    subject = _open(saved, source.goal.normal, costs)
    if subject.circuit.stream is None:
        if source.recording:
            raise InputError(
                "--recording applies to a signal, and this circuit takes single rows; use --group"
            )
        table = read_labelled_table(source.paths, source.reading, subject.layout)
        return name_groups(*_on_table(subject, table, source))
    raw = read_scored_signal(source.paths, subject.layout, subject.labels, source, renames=True)
    return name_groups(*_on_signal(subject, raw, ", ".join(Path(path).name for path in source.paths)))


def evaluate_compiled(circuit: Circuit, layout: Layout, table: Table, source: TableSource) -> dict[str, Any]:
    """Return the report's entries on the table that a model is compiled with, if that has labels.

    A column that the user did not name as the target counts only if it suits the circuit's answers.
    """
    is_given = source.target is not None
    if not is_given and layout.target is None and table.names[-1] in {*layout.columns} - {*layout.features}:
        source = replace(source, target=table.names[-1])
    elif not is_given and task_of(circuit) == "anomaly":
        source = replace(source, target=layout.target)
    try:
        facts = _on_table(_Subject.of(circuit, layout, None, None), table, source).facts
    except InputError as error:
        return {"notes": [f"The circuit was not scored: {error}"]} if is_given else {}
    suits = {
        "classify": 2 * sum(facts.get("unknown_labels", {}).values()) < facts["test_rows"],
        "regress": facts.get("rmse", 0) < facts.get("baseline_rmse", 0),
        "anomaly": 0 < 2 * facts.get("fault_rows", 0) < facts["test_rows"],
    }
    if not (is_given or suits[facts["task"]]):
        return {}
    note = f"The scores are on {table.file}. If the model learned from those rows, new data will score worse."
    return {**facts, "notes": [*facts["notes"], note]}


def _open(saved: Any, normal: Any, costs: Mapping[Any, float] | None) -> _Subject:
    layout = None
    if isinstance(saved, str | PathLike):
        path = Path(saved)
        saved, layout = read_saved(path)
        remembered = bundle.read_report(path).get("costs") if path.is_dir() else None
        costs = costs or (remembered if isinstance(remembered, dict) else None)
    elif isinstance(scores := getattr(saved, "scores", None), dict):  # the result of a search
        saved, costs = saved.circuit, costs or scores.get("costs")
        normal = scores.get("normal") if normal is None and scores.get("task") == "classify" else normal
        if scores.get("task") == "anomaly" and scores["normal"] != NORMAL:
            layout = replace(layout_of(saved), task="anomaly", normal=scores["normal"])
    if not isinstance(saved, Circuit):
        raise InputError(
            f"expected a circuit or a bundle to evaluate, got {type(saved).__name__}; compile it first"
        )
    return _Subject.of(saved, layout, normal, costs)


def _on_table(subject: _Subject, table: Table, source: TableSource) -> Evaluation:
    layout = with_named_columns(subject.layout, table, source)
    rows, structure, notes = scored_rows(
        table, layout, subject.circuit.box, subject.labels, source, strict=False
    )
    return _on_rows(subject, rows, structure, table.file, notes)


def _on_rows(
    subject: _Subject, rows: Samples, structure: RowStructure, name: str, notes: Sequence[str] = ()
) -> Evaluation:
    none = Samples(rows.X[:0], rows.y[:0])
    split = TrainTestSplit(none, rows, f"all of {name}", test_structure=structure)
    facts = score(subject.circuit, split, subject.criteria)
    outside = _counted(out_of_range(subject.circuit, rows.X), subject.circuit)
    return Evaluation({**facts, "out_of_range": outside, "notes": list(notes)}, structure)


def _on_signal(subject: _Subject, raw: RawRecordings, name: str) -> Evaluation:
    circuit = subject.circuit
    test = raw.quantised(circuit.ports, subject.criteria.task == "regress")
    split = RecordingSplit(test.labelled_only(np.zeros(1, bool)), test, f"all of {name}")
    facts, rows, _ = score_signal(circuit, split, subject.criteria, [test])
    outside = _counted(circuit.ports.clamped(raw.readings), circuit)
    facts |= {**stream_facts(circuit.stream), "out_of_range": outside, "notes": list(raw.notes)}
    return Evaluation(facts, rows.test_structure)


def _counted(outside: NDArray[np.bool_], circuit: Circuit) -> dict[str, int]:
    """Count each input's readings that are `outside` its range."""
    counts = outside.sum(axis=0).tolist()
    return {name: count for name, count in zip(circuit.ports.names, counts, strict=True) if count}
