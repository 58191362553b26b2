"""List a saved Tsetlin machine's rules, as `gatelearn rules` does."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from gatelearn.api.predict import layout_of
from gatelearn.api.train import read_windows
from gatelearn.errors import InputError
from gatelearn.frontends.adapter import feature_names, without_name_warnings
from gatelearn.io import bundle, glz
from gatelearn.ir.circuit import Circuit
from gatelearn.tables.cells import Table, counted, join_words
from gatelearn.tables.examples import TableSource, read_test_labels, with_named_columns
from gatelearn.tables.labels import TargetOptions
from gatelearn.tables.layout import Layout, feature_rows
from gatelearn.tables.reading import read_tables
from gatelearn.tsetlin.rules import Rules, rules

_MACHINES = ("model.glz", "machine.glz", "chip.glz")  # in a bundle, a study and a chip's folder


def saved_rules(
    saved: Path, source: TableSource, features: Path | None = None
) -> tuple[Rules, tuple[str, ...]]:
    """Return the rules, and notes. With tables, each rule has its coverage, and with labels its precision.

    The tables are labelled recordings if `features`, or else `saved`, is a signal's bundle.
    """
    if saved.is_dir():
        features = features or (saved if "channels" in bundle.read_report(saved) else None)
        names = [name for name in _MACHINES if name in bundle.listed_files(saved)]
        if not names:
            raise InputError(
                f"expected a Tsetlin machine in {saved}, found none; {bundle.PAGE} explains a circuit"
            )
        saved = saved / names[0]
    model, layout = glz.read(saved)
    if isinstance(model, Circuit):
        raise InputError(f"expected a Tsetlin machine, but {saved} is a circuit; give what `train` wrote")
    if not source.paths:
        return rules(model), ()
    if features:
        return _rules_on_windows(model, source, features)
    layout = layout or layout_of(model)
    table = read_tables(source.paths, source.reading, layout)
    layout, y, notes = with_named_columns(layout, table, source), None, table.notes
    if source.target or _has_labels(table, layout):
        like: Any = getattr(model, "classes_", np.zeros(0))
        labels = read_test_labels(table, layout, like, source, strict=False)
        table, layout, y, notes = (
            table.rows(labels.is_labelled),
            labels.layout,
            labels.y,
            notes + labels.notes,
        )
    box = model.encoder_.box or ()
    X, matching = feature_rows(table, layout, {name for feature in box for name in feature.categories})
    with without_name_warnings():  # the layout has matched the names
        return rules(model, X, y), (*notes, *matching)


def _rules_on_windows(model: Any, source: TableSource, features: Path) -> tuple[Rules, tuple[str, ...]]:
    goal = TargetOptions("regress" if is_regressor(model) else "classify")
    box, windows, facts = read_windows(replace(source, goal=goal), features)
    names = feature_names(model) or box.names
    if unknown := [name for name in names if name not in box.names]:
        raise InputError(
            f"expected {features} to have the machine's window features, but it lacks {join_words(unknown)}; "
            "give --features the bundle that the machine learned from"
        )
    X, notes = windows.X[:, list(map(box.names.index, names))], list(facts["notes"])
    is_known = np.isin(windows.y, getattr(model, "classes_", windows.y))
    if not is_known.any():
        raise InputError(f"expected labels among {model.classes_.tolist()}, but no window has one of them")
    if not is_known.all():
        notes.append(
            f"Left out {counted(int((~is_known).sum()), 'window')} with a label that training lacked."
        )
    with without_name_warnings():
        return rules(model, X[is_known], windows.y[is_known]), tuple(notes)


def _has_labels(table: Table, layout: Layout) -> bool:
    if table.has_header and layout.has_header:
        return layout.target in table.names
    return layout.target is not None and len(table.columns) == len(layout.columns)
