"""Decode a machine's literals into conditions on the user's columns, and its outputs into labels.

The encoder's thresholds divide each column into *cells*: intervals, categories, and missing. A condition is a
bit mask of the cells in which it holds, so an AND of literals on one column is an AND of masks.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.validation import check_is_fitted

from gatelearn.encoding.booleanizer import AdaptiveBooleanizer
from gatelearn.errors import InputError
from gatelearn.ir.conditions import ColumnConditions, Condition
from gatelearn.ir.feature import Feature, PortType
from gatelearn.tsetlin.clauses import ClauseSet
from gatelearn.tsetlin.patches import Patch


class LiteralDecoder:
    """The map between a fitted machine's literals and conditions on columns.

    With a patch, the columns are those of one position: the window's values, then its row and its column.
    With `whole_rows` they are those of the image, and the literals are the encoder's.
    """

    def __init__(self, model: Any, whole_rows: bool = False) -> None:
        if not hasattr(type(model), "clauses_"):
            raise InputError(
                f"expected a Tsetlin machine, got {type(model).__name__}; of a pipeline, give its last step"
            )
        check_is_fitted(model)
        self.clauses: ClauseSet = model.clauses_
        self.columns = _columns(model)
        self._patch = patch = None if whole_rows else self.clauses.patch
        if patch:
            self.columns = [*_in_window(self.columns, patch), *_positions(patch)]
        self._owners = {bit: at for at, column in enumerate(self.columns) for bit, *_ in column.tests}

    def mask(self, literal: int) -> tuple[int, int]:
        """Return a literal's column, and the mask of the cells in which it holds."""
        at = self._owners[literal >> 1]
        return at, self.columns[at].masks[literal]

    def masks(self, literals: Iterable[int]) -> Condition:
        """Return the cells in which all the literals hold, for each column that they restrict."""
        found: Condition = {}
        for at, mask in map(self.mask, literals):
            found[at] = found.get(at, mask) & mask
        return {at: found[at] for at in sorted(found) if found[at] != self.columns[at].full_mask}

    def literals(self, masks: Condition) -> tuple[int, ...]:
        """Return the literals that express the masks. This is the inverse of `masks`."""
        chosen = (self.columns[at].literals_for(mask) or () for at, mask in masks.items())
        return tuple(sorted(literal for literals in chosen for literal in literals))

    def describe(self, literals: Iterable[int]) -> str:
        """Describe a clause in words."""
        if (LF := self.clauses.LF) > 1:  # every failure counts, so none can be merged
            each = ", ".join(self.columns[at].describe(mask) for at, mask in map(self.mask, literals))
            return f"{LF} votes" + f", less one for each that fails: {each}" * bool(each)
        text = " and ".join(self.columns[at].describe(mask) for at, mask in self.masks(literals).items())
        return "always" if not text else f"somewhere: {text}" if self._patch else text


def _columns(model: Any) -> list[ColumnConditions]:
    encoder, tests = model.encoder_, defaultdict(list)
    box, is_adaptive = encoder.box, isinstance(encoder, AdaptiveBooleanizer)
    names = getattr(model, "feature_names_in_", [f"x{at}" for at in range(encoder.n_features_in_)])
    names = box.names if box and box.named else names
    bits = zip(encoder.columns_.tolist(), encoder.thresholds_.tolist(), encoder.equals_.tolist(), strict=True)
    for bit, (at, threshold, equals) in enumerate(bits):
        tests[at].append((bit, threshold, equals))
    flags = encoder.binary_ | is_adaptive
    if box:
        flags = flags & box.each("whole") & (box.each("low") >= 0) & (box.each("high") <= 1)
    return [
        ColumnConditions(
            f"bright({name})" if is_adaptive else str(name),
            tuple(tests[at]),
            has_missing,
            tuple(encoder.categories_[at]),
            box and box.features[at],
            bool(flags[at]),
        )
        for at, (name, has_missing) in enumerate(zip(names, encoder.gaps_.tolist(), strict=True))
    ]


def _in_window(columns: list[ColumnConditions], patch: Patch) -> Iterator[ColumnConditions]:
    """Yield the window's columns: pixels if they all share their thresholds, and otherwise single bits."""
    pixels, depth = patch.image[0] * patch.image[1], patch.image[2]
    channels = len(columns) // pixels

    def moved(column: ColumnConditions, bits: int, name: str = "") -> ColumnConditions:
        tests = tuple((bit + bits, *rest) for bit, *rest in column.tests)
        return replace(column, name=name, tests=tests, grid=column.grid and replace(column.grid, name=""))  # type: ignore[arg-type]

    first, word = [moved(column, 0) for column in columns[:channels]], "pixel"
    if len(columns) % pixels or any(
        moved(column, -depth * (at // channels)) != first[at % channels] for at, column in enumerate(columns)
    ):
        first, word = (
            [ColumnConditions("", ((bit, 0.5, False),), is_flag=True) for bit in range(depth)],
            "bit",
        )
    for pixel, position in enumerate(np.ndindex(patch.height, patch.width)):
        for channel, column in enumerate(first):
            index = [*position, channel] if len(first) > 1 else list(position)
            yield moved(column, depth * pixel, f"{word}{index}")


def _positions(patch: Patch) -> Iterator[ColumnConditions]:
    """Yield the two columns that locate the window's top left corner, in pixels."""
    first = patch.window_bits
    for name, count, stride in zip(("top", "left"), patch.places, patch.stride, strict=True):
        tests = tuple((first + past, past * stride + 1.0, False) for past in range(count - 1))
        yield ColumnConditions(
            name, tests, grid=Feature(name, 0, (count - 1) * stride, PortType(32, signed=False))
        )
        first += count - 1


def output_labels(model: Any) -> list[Any]:
    """Return the label that each output votes for, or None for a regressor's."""
    clauses = model.clauses_
    return [None] if clauses.scale else model.classes_.tolist()[-clauses.n_outputs :]


def output_targets(model: Any, y: Any, count: int) -> NDArray[Any]:
    """Return `[row, output]`: whether each row has that output's label, or a regressor's target."""
    clauses, given = model.clauses_, np.asarray(y.toarray() if issparse(y) else y)
    shapes = [(count, clauses.n_outputs)] if clauses.multilabel else [(count,), (count, 1)]
    if given.shape not in shapes:
        raise InputError(f"expected y of shape {shapes[0]}, to go with X, got {given.shape}")
    given = given.reshape(count, -1)
    if clauses.scale:
        if given.dtype.kind not in "biuf" or not np.isfinite(given).all():
            raise InputError("expected finite numbers in y, as the model is a regressor; correct the others")
        return given.astype(np.float64)
    known = [0, 1] if clauses.multilabel else model.classes_.tolist()
    if unknown := set(given.ravel().tolist()) - set(known):
        raise InputError(f"expected labels among {known}, got {min(unknown, key=str)!r}; leave such rows out")
    return given == 1 if clauses.multilabel else given == model.classes_[-clauses.n_outputs :]
