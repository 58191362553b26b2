"""The box for a model that was trained on raw readings."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from gatelearn.data.box import Box
from gatelearn.data.feature import Wire
from gatelearn.data.rows import as_rows
from gatelearn.errors import InputError
from gatelearn.frontends.subject import Subject

Wires = Mapping[str, tuple[Wire | None, float | None]]


def box_around(
    model: Any, data: Any, step: float | None, names: Any = None, wires: Wires | None = None
) -> Box:
    """Its grid is refined until no row changes its answer, or until a wire would overflow."""
    box, wires = Box.from_data(data, None, names, wires), wires or {}
    with suppress(InputError):
        while rows_changed(Subject.of(model, box, step), data):
            chosen = {name: wires.get(name, (None, None)) for name in box.names}
            finer = {
                feature.name: (chosen[feature.name][0], float(f"{feature.step / 10:.0e}"))
                for feature in box
                if not feature.whole and chosen[feature.name][1] is None
            }
            if not finer:
                break
            box = Box.from_data(data, None, box.names, chosen | finer)
    return box


def rows_changed(subject: Subject, data: Any) -> int:
    """How many rows get another answer from the model once they are quantised."""
    box = subject.box
    quantised = box.readings(box.quantize(data))
    raw = quantised.copy()
    numeric = np.array([not feature.categories for feature in box])
    raw[:, numeric] = as_rows(data)[:, numeric]
    return int((subject.answers_to(raw) != subject.answers_to(quantised)).sum())
