"""Find which of a table's columns a model takes as categories, and hand them over as its library expects.

In Python the user's own DataFrame shows both. On the command line there is only the model and a file.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gatelearn.errors import ToolError
from gatelearn.frontends.steps import encoded_features, members, stages
from gatelearn.tables.cells import Table
from gatelearn.tables.layout import Layout, feature_rows
from gatelearn.wrappers.boosters import trained_categories

_FLAGS = {"true", "false"}


def categorical_features(model: Any, count: int) -> dict[int, list[Any] | None]:
    """Return the features that the model takes as categories, with those that it knows if it says."""
    found: dict[int, list[Any] | None] = {at: own for at, _, own in encoded_features(model, count)}
    for final in _first_stages(model):
        found |= {at: own for at, own in trained_categories(final).items() if at >= 0}
        found |= dict.fromkeys(getattr(final, "get_cat_feature_indices", list)())
        if (is_categorical := getattr(final, "is_categorical_", None)) is not None:
            encoder = getattr(final, "_categorical_encoder", None) or final._preprocessor["encoder"]
            found |= dict(
                zip(np.flatnonzero(is_categorical).tolist(), map(list, encoder.categories_), strict=True)
            )
    return found


def _first_stages(model: Any) -> list[Any]:
    """Return the estimators that are handed the user's rows as they are."""
    first = stages(model)[0]
    return [first, *(own for parts in members(first) if len(parts) == 1 for own in _first_stages(parts[0]))]


def rows_as_trained(
    model: Any, table: Table, layout: Layout, count: int | None
) -> tuple[Any, Layout, tuple[str, ...]]:
    """Return the model's rows, the layout with the columns that it takes as text, and notes for the user.

    There are no rows unless the layout has the model's `count` of features, and no text that it refuses.
    """
    if count not in (None, len(layout.features)):
        return None, layout, ()
    known, columns = (
        categorical_features(model, len(layout.features)),
        {own.name: own for own in table.columns},
    )
    texts = {
        at: [cell for cell in own if isinstance(cell, str)] for at, own in known.items() if own is not None
    }
    # A transformer of columns may leave any of them out, such as a name.
    may_drop = any(hasattr(first, "transformers_") for first in _first_stages(model))

    def is_text(at: int, name: str) -> bool:
        if at in texts or name not in columns or not (at in known or may_drop):
            return bool(texts.get(at))
        return not {cell.lower() for cell in columns[name].cells[columns[name].is_text]} <= _FLAGS

    text = tuple(name for at, name in enumerate(layout.features) if is_text(at, name))
    if not set(layout.text_features) <= set(text):
        return None, replace(layout, text_features=text), ()
    layout = replace(layout, text_features=text)
    rows, notes = feature_rows(table, layout, {cell for own in texts.values() for cell in own})
    return _typed(model, rows, layout.features, known), layout, notes


def _typed(model: Any, rows: Any, names: Sequence[str], known: dict[int, list[Any] | None]) -> Any:
    """Return the rows as a DataFrame, if a booster needs one for its categories."""
    firsts = _first_stages(model)
    as_codes = {at for first in firsts for at in trained_categories(first)}
    if not known or not (as_codes or any(hasattr(first, "get_cat_feature_indices") for first in firsts)):
        return rows
    try:
        import pandas as pd
    except ImportError:
        raise ToolError(
            "a booster that was trained on categories needs pandas; install it with pip"
        ) from None
    frame = pd.DataFrame(rows, columns=list(names)).infer_objects()
    for at, name in ((at, names[at]) for at in known):
        if frame[name].dtype.kind == "f" and (frame[name] % 1 == 0).all():
            frame[name] = frame[name].astype(np.int64)
        if at in as_codes:
            seen = sorted(set(frame[name].dropna()) - set(own := known[at] or ()))
            frame[name] = pd.Categorical(frame[name], [*own, *seen])
    return frame
