"""The box for a model that was trained on raw readings."""

from collections.abc import Mapping
from typing import Any

from gatelearn.data.box import Box
from gatelearn.data.feature import Wire
from gatelearn.data.rows import as_rows
from gatelearn.errors import InputError
from gatelearn.frontends.families import as_planned
from gatelearn.frontends.subject import Subject

Wires = Mapping[str, tuple[Wire | None, float | None]]


def box_around(
    model: Any, data: Any, step: float | None, names: Any = None, wires: Wires | None = None
) -> Box:
    """Its grid is refined until no row changes its answer, or until a wire would overflow."""
    box, wires = Box.from_data(data, None, names, wires), wires or {}
    while rows_changed(as_planned(Subject.of(model, box, step, data)), data):
        chosen = {name: wires.get(name, (None, None)) for name in box.names}
        finer = {
            feature.name: (chosen[feature.name][0], float(f"{feature.step / 10:.0e}"))
            for feature in box
            if not feature.whole and chosen[feature.name][1] is None
        }
        if not finer:
            break
        try:
            box = Box.from_data(data, None, box.names, chosen | finer)
        except InputError:
            break
    return box


def rows_changed(subject: Subject, data: Any) -> int:
    """How many of the rows, just as the user gave them, get another answer than their points do."""
    rows = data if hasattr(data, "columns") else as_rows(data)
    if subject.form.columns and not hasattr(data, "columns"):
        import pandas as pd

        rows = pd.DataFrame(rows, columns=subject.form.columns).infer_objects()
    return int((subject.answers_to(rows) != subject.answers(subject.box.quantize(data))).sum())
