"""List a saved Tsetlin machine's rules, as `gatelearn rules` does."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from gatelearn.api.predict import layout_of
from gatelearn.errors import InputError
from gatelearn.io import bundle, glz
from gatelearn.ir.circuit import Circuit
from gatelearn.tables.cells import Table
from gatelearn.tables.examples import TableSource, read_test_labels, with_named_columns
from gatelearn.tables.layout import Layout, feature_rows
from gatelearn.tables.reading import read_tables
from gatelearn.tsetlin.rules import Rules, rules

_MACHINES = ("model.glz", "machine.glz", "chip.glz")  # in a bundle, a study and a chip's folder


def saved_rules(saved: Path, source: TableSource) -> tuple[Rules, tuple[str, ...]]:
    """Return the rules, and notes. With tables, each rule has its coverage, and with labels its precision."""
    if saved.is_dir():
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
    with warnings.catch_warnings():  # the layout has matched the names
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return rules(model, X, y), (*notes, *matching)


def _has_labels(table: Table, layout: Layout) -> bool:
    if table.has_header and layout.has_header:
        return layout.target in table.names
    return layout.target is not None and len(table.columns) == len(layout.columns)
