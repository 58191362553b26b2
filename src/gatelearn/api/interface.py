"""Keep a bundle's interface across rebuilds: its fields, types, units, category codes and class numbers.

A stream's fields are its channels. Its window, hop and sample rate belong to the interface too.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gatelearn.api.scoring import task_of
from gatelearn.api.signals import Windowing
from gatelearn.backends.c.macros import interface_hash
from gatelearn.errors import InputError
from gatelearn.io import bundle, glz
from gatelearn.ir.box import Box, port_of, port_specs
from gatelearn.ir.circuit import Circuit, extended_labels
from gatelearn.ir.feature import Feature
from gatelearn.ir.outputs import UNSURE, Scale
from gatelearn.ir.quantiser import PortSpec
from gatelearn.signals.segmentation import RATE_TOLERANCE
from gatelearn.tables.cells import folded, join_words, quoted
from gatelearn.tables.examples import Examples, TableSource, rows_to_fit
from gatelearn.tables.layout import Layout

_ROWS = "single rows"
_MAX_COARSENING = 50  # times the step that the readings would get afresh


@dataclass(frozen=True)
class FirmwareInterface:
    """What firmware knows of an earlier bundle."""

    folder: Path
    circuit: Circuit
    layout: Layout | None
    required: bool  # by --like; otherwise other columns may start a new interface

    @classmethod
    def find(cls, like: Path | None, new: bool, *folders: Path | None) -> Self | None:
        """Return the interface of `like`, or else of the first folder that holds a bundle."""
        if like and new:
            raise InputError("expected --like or --new-interface, got both; leave one out")
        bundles = (each for each in folders if each and bundle.CIRCUIT in bundle.listed_files(each))
        if new or not (folder := like or next(bundles, None)):
            return None
        folder = folder.parent if folder.name in (bundle.REPORT, bundle.CIRCUIT) else folder
        try:
            circuit, layout = glz.read(bundle.open_bundle(folder) / bundle.CIRCUIT)
            if not isinstance(circuit, Circuit):
                raise InputError(f"expected a circuit in {folder / bundle.CIRCUIT}, got a model")
        except InputError as error:
            if like:
                raise
            raise InputError(f"cannot keep the interface: {error}; or pass --new-interface") from None
        return cls(folder, circuit, layout, like is not None)

    @property
    def box(self) -> Box:
        """The fields that firmware fills."""
        return self.circuit.ports

    @property
    def labels(self) -> list[Any]:
        return [] if isinstance(self.circuit.labels, Scale) else self.circuit.labels.tolist()

    def apply(self, examples: Examples, source: TableSource, windowing: Windowing | None = None) -> Examples:
        """Return the examples on this interface, or as they are if the user has asked for another one.

        A signal has a `windowing`.
        """
        self._check_no_field_is_dropped(examples, source)
        names = examples.dataset.layout.features
        reason = self.other_request(names, source) or self._other_target(examples)
        if reason := reason or self._other_windows(windowing):
            return examples._replace(notes=(*examples.notes, self.new_interface_note(reason)))

        examples = self._in_field_order(examples)
        dataset = examples.dataset
        box = self.box_for(rows_to_fit(dataset), examples.box, source)
        self._check_units(dataset.layout)
        if source.bits is None and box.bits > (source.max_bits or box.bits):
            raise self.misfit(f"its fields take {box.bits} bits, and this model at most {source.max_bits}")
        if dataset.layout.task != "classify":
            notes = (*examples.notes, *self.changes(box, self.labels))
            return examples._replace(box=box, labels=self.circuit.labels, notes=notes)
        classes = np.unique(dataset.y).tolist()
        notes = (*examples.notes, *self.changes(box, classes))
        return examples._replace(box=box, labels=extended_labels(self.labels, classes), notes=notes)

    def other_request(self, names: Sequence[str], source: TableSource) -> str | None:
        """Say how the columns or the options ask for another interface, if they do."""
        fields, given = self.box.names, self._field_names(names)
        added, dropped = ([n for n in a if n not in b] for a, b in ((given, fields), (fields, given)))
        if added or dropped:
            changes = [
                f"{verb} {join_words(own)}" for verb, own in (("add", added), ("drop", dropped)) if own
            ]
            return f"the features {' and '.join(changes)}"
        given_ports = port_specs(source.wires)
        ports = dict(zip(self._field_names(list(given_ports)), given_ports.values(), strict=True))
        for field in self.box:
            port = port_of(field.name, ports)
            applies = field.name in ports or port.suits_categories or not field.categories
            if applies and not _has_port(field, port):
                return f"--input changes {quoted(field.name)}"
            if _exceeds_bits(field, port, source.bits):
                return f"--bits changes {quoted(field.name)}"
        return None

    def new_interface_note(self, reason: str) -> str:
        """Return the note for a new interface, unless --like forbids one."""
        if self.required:
            raise InputError(
                f"expected the interface of {self.folder}, but {reason}; "
                "undo that, or drop --like and update the firmware"
            )
        return f"Started a new interface, as {reason}. Firmware written for the last one must be updated."

    def box_for(self, X: NDArray[Any], fresh: Box, source: TableSource) -> Box:
        """Fit the fields' ranges to the rows. `fresh` is the box that they would get with no interface."""
        old = self.box
        try:
            box = Box.from_data(X, names=old.names, like=old)
        except InputError as error:
            raise self.misfit(str(error).partition("; ")[0]) from None
        for before, now, free in zip(old, box, fresh, strict=True):
            name = quoted(now.name)
            if now.missing > before.missing and not (now.wire.signed or now.categories):
                raise self.misfit(f"{name} has missing values now, and its {now.wire} has no mark for them")
            if now.step > _MAX_COARSENING * free.step and not now.wire.floating and free.size > now.size:
                raise self.misfit(f"{name} needs steps of {free.step:g} now, and has steps of {now.step:g}")
            if _exceeds_bits(now, port_of(now.name, port_specs(source.wires)), source.bits):
                raise self.misfit(f"{name} needs {now.bits} bits in its unit, and --bits is {source.bits}")
        for at, field in enumerate(old):
            if field.categories:
                self._check_spelling(field.categories, {cell for cell in X[:, at] if isinstance(cell, str)})
        return box

    def changes(self, box: Box, classes: Sequence[Any]) -> list[str]:
        """Return notes on what firmware can newly send or get."""
        known, now = [str(label) for label in self.labels if label != UNSURE], list(map(str, classes))
        if known and set(known).isdisjoint(now):
            raise self.misfit(
                f"its classes are {join_words(known)}, and none of {join_words(now)} is among them"
            )
        self._check_spelling(known, now)
        notes = []
        if new := [label for label in now if label not in known]:
            notes.append(f"Kept the class numbers, and numbered these after them: {join_words(new)}.")
        if gone := [label for label in known if label not in now]:
            notes.append(f"These classes keep their numbers, but have no rows now: {join_words(gone)}.")
        for before, field in zip(self.box, box, strict=True):
            if added := field.categories[len(before.categories) :]:
                notes.append(f"Kept the codes of {quoted(field.name)}, and added {join_words(list(added))}.")
        return notes

    def shared_labels(self, box: Box, classes: Iterable[Any]) -> list[Any]:
        """Return the labels whose numbers a model must keep. One for other features or classes keeps none."""
        is_related = box.names == self.box.names and {*map(str, classes)} & {*map(str, self.labels)}
        return self.labels if is_related else []

    def difference(self, circuit: Circuit) -> str | None:
        """Say what firmware would get wrong if it were given this circuit, if anything."""
        old = self.circuit
        if _windows_of(old) != _windows_of(circuit):
            return f"it took {_windows_of(old)}, and takes {_windows_of(circuit)} now"
        if old.ports.names != circuit.ports.names:
            return "the features are others, or in another order"
        for before, now in zip(old.ports, circuit.ports, strict=True):
            has_same_port = (before.wire, before.step, before.origin) == (now.wire, now.step, now.origin)
            if not has_same_port or now.categories[: len(before.categories)] != before.categories:
                return f"{quoted(now.name)} has another type, unit or category codes"
        labels = [] if isinstance(circuit.labels, Scale) else circuit.labels.tolist()
        if list(map(str, labels[: len(self.labels)])) != list(map(str, self.labels)):
            return "the classes have other numbers"
        if old.scores and circuit.scores and (len(old.scores.nodes) == 1) != (len(circuit.scores.nodes) == 1):
            return "two classes share one score, and more classes have one each"
        if interface_hash(circuit) != interface_hash(old):
            return "the answer has another type or step, or a field a new mark for missing values"
        return None

    def check_rate(self, rate: float | None) -> None:
        """Stop if recordings have another sample rate than the firmware samples at."""
        before = self.circuit.stream and self.circuit.stream.rate
        if before and rate and max(before / rate, rate / before) > RATE_TOLERANCE:
            raise self.misfit(f"it takes {before:,.5g} samples a second, and the recordings have {rate:,.5g}")

    def misfit(self, cause: str) -> InputError:
        instead = "drop --like" if self.required else "pass --new-interface"
        return InputError(
            f"the data no longer fit the interface of {self.folder}: {cause}. "
            f"Correct the data, or {instead} and update the firmware"
        )

    def _field_names(self, names: Sequence[str]) -> list[str]:
        """Spell column names as the fields are, where they differ in letter case alone."""
        fields = self.box.names
        spare = {folded(field): field for field in fields if field not in names}
        return [name if name in fields else spare.pop(folded(name), name) for name in names]

    def _other_target(self, examples: Examples) -> str | None:
        layout = examples.dataset.layout
        if layout.task != task_of(self.circuit):
            return f"the task is to {layout.task} now".replace("to anomaly", "to find anomalies")
        is_renamed = self.layout is None or self.layout.target != layout.target
        if layout.task == "classify":
            classes = set(map(str, np.unique(examples.dataset.y).tolist()))
            is_other = is_renamed and classes.isdisjoint(map(str, self.labels))
        else:
            is_other = is_renamed and layout.task == "regress" and bool(self.layout and self.layout.target)
        return f"the labels come from {quoted(str(layout.target))}" if is_other else None

    def _other_windows(self, windowing: Windowing | None) -> str | None:
        before = _windows_of(self.circuit)
        now = _ROWS if windowing is None else _windows(windowing.length, windowing.hop or windowing.length)
        return None if before == now else f"it took {before}, and takes {now} now"

    def _check_no_field_is_dropped(self, examples: Examples, source: TableSource) -> None:
        """Stop if a rule, and not the user, now leaves a field's column out."""
        left_out = examples.dataset.left_out
        has_same_columns = self.layout and len(self.layout.columns) == len(examples.dataset.layout.columns)
        if source.ignore or source.group or source.order or source.recording or not has_same_columns:
            return
        for name, field in zip(left_out, self._field_names(list(left_out)), strict=True):
            if field in self.box.names:
                reason = left_out[name].partition("; ")[0]
                raise self.misfit(f"{quoted(name)} is left out now ({reason}), unless --keep names it")

    def _in_field_order(self, examples: Examples) -> Examples:
        dataset, fields = examples.dataset, self.box.names
        layout = dataset.layout
        spelling = dict(zip(layout.features, self._field_names(layout.features), strict=True))
        places = {name: at for at, name in enumerate(spelling.values())}
        order = [places[name] for name in fields]
        X = dataset.X[:, order]
        for at, field in enumerate(self.box):
            if field.categories and layout.features[order[at]] not in layout.text_features:
                X = X.astype(object)
                X[:, at] = _as_categories(X[:, at], field.categories)
        layout = replace(
            layout,
            columns=tuple(spelling.get(name, name) for name in layout.columns),
            features=fields,
            text_features=tuple(field.name for field in self.box if field.categories),
            units=layout.units and tuple(layout.units[at] for at in order),
        )
        fresh = Box(examples.box.features[at] for at in order)
        return examples._replace(dataset=replace(dataset, X=X, layout=layout), box=fresh)

    def _check_spelling(self, known: Collection[str], now: Collection[str]) -> None:
        """Stop if `ok` became `OK`: it would get a new number, while firmware goes on with the old one."""
        gone = {folded(name): name for name in known if name not in now}
        for name in sorted(now):
            if name not in known and folded(name) in gone:
                raise self.misfit(f"{quoted(gone[folded(name)])} is spelled {quoted(name)} now")

    def _check_units(self, layout: Layout) -> None:
        earlier = self.layout.units if self.layout else ()
        for name, before, now in zip(layout.features, earlier, layout.units, strict=False):
            if before and now and before != now:
                raise self.misfit(f"{quoted(name)} was in {quoted(before)}, and is in {quoted(now)} now")


def _windows_of(circuit: Circuit) -> str:
    return _ROWS if circuit.stream is None else _windows(circuit.stream.window, circuit.stream.hop)


def _windows(length: int | str | None, hop: int | str | None) -> str:
    if length in (None, "auto"):
        return "windows" if length else "clips"
    return f"windows of {length} samples at a hop of {hop}"


def _has_port(field: Feature, port: PortSpec) -> bool:
    if port.scale is not None and (port.scale, port.offset or 0) != (field.step, field.offset):
        return False
    return port.wire in (None, field.wire)


def _exceeds_bits(field: Feature, port: PortSpec, bits: int | None) -> bool:
    """Return whether the field is wider than --bits, which limits only numbers that have no given scale."""
    is_limited = bits is not None and port.scale is None and not (field.categories or field.wire.floating)
    return is_limited and field.bits > max(bits or 0, 1 + field.missing)


def _as_categories(readings: NDArray[Any], categories: Sequence[str]) -> list[Any]:
    """Turn numbers back into categories: a column of `2, 3, 5more` reads as numbers if it lacks `5more`."""
    spelling = {text.lstrip("0") or "0": text for text in categories}
    texts = {value: f"{value:.15g}" for value in set(readings.tolist()) if value == value}
    return [spelling.get(texts[value], texts[value]) if value == value else value for value in readings]
