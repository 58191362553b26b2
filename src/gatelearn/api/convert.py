"""Compile a model file or a logic file into a bundle, as `gatelearn compile` does."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from gatelearn.api.compile import MAX_MULTIPLICATIONS_LOWERED, box_around, compile
from gatelearn.api.evaluate import evaluate_compiled
from gatelearn.api.export import check_ready, export
from gatelearn.api.interface import FirmwareInterface
from gatelearn.api.logic_files import read_circuit
from gatelearn.api.model_columns import rows_as_trained
from gatelearn.backends import Style
from gatelearn.errors import InputError
from gatelearn.frontends.adapter import check_predicts, feature_names
from gatelearn.frontends.tsetlin import own_box
from gatelearn.io.models import read_model
from gatelearn.ir.box import Box, port_of, port_specs
from gatelearn.ir.circuit import Circuit
from gatelearn.opt.effort import with_optimised_stage
from gatelearn.runtime.progress import ProgressCallback
from gatelearn.tables.cells import Table, counted
from gatelearn.tables.columns import choose_columns
from gatelearn.tables.examples import TableSource
from gatelearn.tables.layout import Layout, feature_rows
from gatelearn.tables.reading import read_tables
from gatelearn.wrappers.boosters import is_xgboost

_LOGIC_FILES = (".aig", ".aag", ".blif", ".pla")


def convert(
    file: Path,
    folder: Path,
    source: TableSource | None,
    box: Box | None,
    *,
    style: Style,
    trust_pickle: bool,
    progress: ProgressCallback,
    missing: Sequence[str] = (),
    keep_model: bool = False,
    interface: FirmwareInterface | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Write the bundle and give its report. `missing` lists marks, and `settings` go to `compile`."""
    check_ready(folder, style)
    if file.resolve().parent == folder.resolve():
        raise InputError(f"a bundle in {folder} could replace {file.name} itself; choose another folder")
    progress("reading")
    is_logic = file.suffix.lower() in _LOGIC_FILES
    model, layout = (read_circuit(file, box), None) if is_logic else read_model(file, trust_pickle)
    if isinstance(model, Circuit):
        if source or (box and not is_logic) or missing or any(settings.values()):
            raise InputError(f"{file.name} is a circuit already, so it takes no options for compiling")
        progress("writing and checking")
        change = interface and interface.difference(model)
        facts: dict[str, Any] = (
            {"notes": (interface.new_interface_note(change),)} if interface and change else {}
        )
        circuit = with_optimised_stage(model) if model.has_gates and style.needs_gates else model
        return export(circuit, folder, layout=layout, facts=facts, progress=progress, **asdict(style))

    check_predicts(model)
    settings["missing"], marks = _restated(model, missing)
    box, data, notes, kept = box or own_box(model), None, tuple[str, ...](), None
    if source is not None:
        source = replace(source, reading=replace(source.reading, missing=marks))
        table = read_tables(source.paths, source.reading, layout, training=True)
        data, layout, notes = _rows_for(model, table, source, layout)
        if (restated := settings["missing"]) is not None:  # the reader suggests it, as it stays a reading
            notes = tuple(note for note in notes if not note.endswith(f"--missing={restated:.15g}."))
        names = layout.features
        is_fitted = box is None and interface is not None and interface.circuit.box.names == names
        if interface and is_fitted and not interface.other_request(names, source):
            fresh = Box.from_data(data, source.bits, names, source.wires)
            kept, box = interface, interface.box_for(data, fresh, source)
            settings["clamp"] = bool(settings.get("clamp") or source.bits)
        elif source.bits is not None:
            box = Box.from_data(data, source.bits, layout.features, source.wires)
        elif box is None or source.wires:
            stated = {name: settings.get(name) for name in ("missing", "onnx_output")}
            box = box_around(model, data, settings["step"], layout.features, source.wires, **stated)
            settings["clamp"] = bool(settings.get("clamp"))
    elif marks:
        raise InputError(
            f"--missing {marks[0]} is neither XGBoost's own setting nor a mark in a table; give --data too"
        )
    from gatelearn.frontends.window_features import split_pipeline  # it loads scikit-learn

    if box is None and not split_pipeline(model):
        raise InputError(
            "expected --data or --box, to know the inputs that the circuit must cover; "
            "give the training table as --data, or ranges such as --box temp=-40:125,rpm=0:900"
        )
    known = getattr(model, "classes_", ())
    classes = interface.shared_labels(box or interface.circuit.box, known) if interface else []
    settings["only"] = style.side_compiled
    if settings.get("max_gates") is None and settings.get("max_luts") is None:
        settings["shape_for"] = style.side_shaped_for
    first: dict[str, Any] = settings | {"fold": style.fold}
    if style.fold and style.beat_bits:  # beats need fewer LUTs than `compile` would count
        first |= {"max_luts": None, "on": [own for own in settings.get("on") or () if own != style.fpga]}
    circuit = compile(model, box, data=data, classes=classes, n_jobs=-1, progress=progress, **first)
    if any(settings.get(f"max_{unit}") is not None for unit in ("gates", "luts", "flash")):
        from gatelearn.api.approximation import SizeGoal  # it loads the learners

        circuit = SizeGoal.of(style, **settings).checked_as_written(circuit)
    if circuit.provenance.only != settings["only"]:
        style = replace(style, only="c")
        notes += (
            f"Only the C was written, as the network has over {MAX_MULTIPLICATIONS_LOWERED:,} "
            "multiplications; --only hdl writes its Verilog, and --fold a form for block RAM.",
        )
    if kept and source and not source.bits:
        _check_grid_suffices(kept, circuit, source)
    if interface and (change := interface.difference(circuit)):
        if kept and classes:
            raise kept.misfit(change)
        notes += (interface.new_interface_note(change),)
    progress("writing and checking")
    if cause := circuit.provenance.clamps_because:
        notes += (f"Readings beyond the data are clamped, since {cause}.",)
    facts = {"notes": notes} if notes else {}
    if source and layout:
        scores = evaluate_compiled(circuit, layout, table, source)
        facts = {**scores, "notes": tuple(dict.fromkeys((*notes, *scores.get("notes", ()))))}
    return export(
        circuit,
        folder,
        model,
        layout=layout,
        facts=facts,
        rows=data,
        keep_model=keep_model,
        progress=progress,
        **asdict(style),
    )


def _check_grid_suffices(kept: FirmwareInterface, circuit: Circuit, source: TableSource) -> None:
    """Stop if the kept units change answers that a finer grid, chosen afresh, would keep."""
    ports = (port_of(name, port_specs(source.wires)) for name in circuit.box.names)
    can_refine = any(
        port.scale is None and not field.whole for port, field in zip(ports, circuit.box, strict=True)
    )
    changed = circuit.provenance.rows_changed_by_grid or 0
    if can_refine and changed > (kept.circuit.provenance.rows_changed_by_grid or 0):
        raise kept.misfit(f"rounding to its units changes the model's answer on {counted(changed, 'row')}")


def _restated(model: Any, marks: Sequence[str]) -> tuple[float | None, tuple[str, ...]]:
    """Split the marks into XGBoost's `missing`, which stays a reading, and those that the reader empties.

    The first mark that is a number restates that setting, unless the model has kept its own.
    """
    if is_xgboost(model) and (model.missing is None or math.isnan(model.missing)):
        for at, mark in enumerate(marks):
            with suppress(ValueError):
                return float(mark), (*marks[:at], *marks[at + 1 :])
    return None, tuple(marks)


def _rows_for(
    model: Any, table: Table, source: TableSource, layout: Layout | None
) -> tuple[NDArray[Any], Layout, tuple[str, ...]]:
    """Read the model's features: by name if it knows any, else every column, else all but the label."""
    names = feature_names(model)
    if not table.n_rows:
        raise InputError(f"expected rows of readings in {table.file}, found only a header")
    notes = table.notes
    if layout is None and names and table.has_header:
        spelled = {name.replace(" ", "_"): name for name in table.names}  # as LightGBM keeps them
        names = tuple(name if name in table.names else spelled.get(name, name) for name in names)
        if absent := [name for name in names if name not in table.names]:
            raise InputError(
                f"the model takes a column {absent[0]!r}, but {table.file} has only {list(table.names)}; "
                "give the table that it was trained on"
            )
        rows, layout, matching = rows_as_trained(model, table, Layout.of(table, names, None), len(names))
        return rows, layout, (*notes, *matching)
    if layout is None:
        count = getattr(model, "n_features_in_", None)
        layout = Layout.of(table, table.names, None)
        if source.target or source.ignore or count not in (None, len(table.names)):
            label = source.target or str(len(table.names))
            dataset = choose_columns(table, label, source.ignore, [*source.keep, label], judge=False)
            layout = dataset.layout
            left_out = {str(layout.target): "the label", **dataset.left_out}
            notes += tuple(f"Left out {name}: {why}." for name, why in left_out.items())
        rows, typed, matching = rows_as_trained(model, table, layout, count)
        if count not in (None, len(layout.features)) or not {*layout.text_features} <= {*typed.text_features}:
            raise InputError(
                f"the model takes {count} columns of numbers, but {table.file} gives "
                f"{list(layout.features)}; choose them with --target, --ignore and --keep"
            )
        if names:
            text = tuple(
                new for new, old in zip(names, layout.features, strict=True) if old in typed.text_features
            )
            rows = rows.set_axis(list(names), axis=1) if hasattr(rows, "iloc") else rows
            return rows, Layout(names, names, None, has_header=True, text_features=text), notes
        return rows, typed, (*notes, *matching)
    rows, matching = feature_rows(table, layout)
    return rows, layout, (*notes, *matching)
