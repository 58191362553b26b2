"""Define `Recordings`, the labelled samples of a signal, and `Windows`, the examples that are cut from them.

A device resets its stream at the start of a recording, and answers for the samples `k * hop` up to
`k * hop + length`, for every k. A *clip* is a recording with one answer, at its end. Only the windows that
lie within one label are learned from and scored. `split_recordings` sets a fifth of those aside to test on.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.signals.overlaps import find_overlaps, joined, shared_samples
from gatelearn.tables.cells import counted
from gatelearn.tables.column_roles import Grouping
from gatelearn.tables.dependence import Codes, cluster_correlation
from gatelearn.tables.splits import RowStructure, same_groups_note, split_healthy, split_labels

UNLABELLED = -1
_MIN_GROUPS = 2  # to hold some out
_MIN_DISTINCT = 10  # windows for each class that share no sample, to test on the later ones of a chain


@dataclass(frozen=True, eq=False)
class Recordings:
    """Unbroken runs of evenly spaced samples, laid end to end. None is empty.

    `samples` are port values: on the grid of `channels`, and clamped to each port's type but not to the box,
    which is the range seen in training. No value is missing.
    """

    channels: Box
    samples: NDArray[np.integer[Any]]  # [sample, channel]
    bounds: Codes  # [recording + 1]: recording r is samples[bounds[r] : bounds[r + 1]]
    codes: NDArray[np.int32]  # [sample]: an index into `labels`, or UNLABELLED
    labels: NDArray[Any]  # distinct and sorted
    continuous: bool = False  # the labels are a quantity, and a window has the one at its last sample
    groupings: tuple[Grouping, ...] = ()  # of the recordings; the best to hold out by comes first
    rate: float | None = None  # samples a second, if the data say
    places: Codes | None = None  # [recording]: where some share samples, its start on a common time line

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def lengths(self) -> Codes:
        return np.diff(self.bounds)

    def arrays(self) -> list[NDArray[np.integer[Any]]]:
        """Return each recording's samples, as `run_stream` takes them."""
        return np.split(self.samples, self.bounds[1:-1])

    def part(self, chosen: Codes) -> Self:
        """Return only the recordings with these ascending indices."""
        if len(chosen) == len(self):
            return self
        kept = np.repeat(np.isin(np.arange(len(self)), chosen), self.lengths)
        return replace(
            self,
            samples=self.samples[kept],
            bounds=np.concatenate([[0], np.cumsum(self.lengths[chosen])]),
            codes=self.codes[kept],
            groupings=tuple(replace(each, ids=each.ids[chosen]) for each in self.groupings),
            places=None if self.places is None else self.places[chosen],
        )

    def with_overlaps(self) -> Self:
        """Join the groups that share samples, so that no split takes them apart."""
        if (found := find_overlaps(self.samples, self.bounds)) is None:
            return self
        chains, places = found
        return replace(self, groupings=tuple(joined(each, chains) for each in self.groupings), places=places)

    def apart_from(self, test: Self) -> tuple[Self, tuple[str, ...]]:
        """Take the labels off the samples that `test` scores too, unless a class has no others. Say so."""
        bounds = np.append(self.bounds, self.bounds[-1] + test.bounds[1:])
        if (found := find_overlaps(np.concatenate([self.samples, test.samples]), bounds)) is None:
            return self, ()
        own, others = np.split(found[1], [len(self)])
        cuts = np.union1d(np.flatnonzero(np.diff(test.codes != UNLABELLED)) + 1, test.bounds)
        is_scored = test.codes[cuts[:-1]] != UNLABELLED
        starts, sizes = cuts[:-1][is_scored], np.diff(cuts)[is_scored]
        places = starts + (others - test.bounds[:-1])[np.searchsorted(test.bounds, starts, "right") - 1]
        is_shared = shared_samples(own, self.lengths, places, sizes)
        is_labelled = self.codes != UNLABELLED
        if not (count := int((is_shared & is_labelled).sum())):
            return self, ()
        left = self.codes[is_labelled & ~is_shared]
        note = f"The test data repeat {counted(count, 'sample')} of training"
        if not len(left) or not (self.continuous or np.isin(self.codes[is_labelled], left).all()):
            return self, (f"{note}, so the score says little of new ones.",)
        return self.labelled_only(~is_shared), (f"{note}, which were not learned from.",)

    def labelled_only(self, kept: NDArray[np.bool_]) -> Self:
        """Take the labels off all samples but those `kept`."""
        return replace(self, codes=np.where(kept, self.codes, np.int32(UNLABELLED)))

    def without_unlabelled(self) -> Self:
        """Drop the recordings that have no label anywhere, unless all are such."""
        is_labelled = np.maximum.reduceat(self.codes, self.bounds[:-1]) != UNLABELLED
        return self.part(np.flatnonzero(is_labelled)) if is_labelled.any() else self

    def covered(self, start: Codes, stop: Codes, reach: int = 0) -> NDArray[np.bool_]:
        """Return the mask of the samples within `reach` of any `start:stop`, in the same recording."""
        first, last = (np.searchsorted(self.bounds, end, "right") - 1 for end in (start, stop - 1))
        edges = np.zeros(len(self.codes) + 1, np.int32)
        np.add.at(edges, np.maximum(start - reach, self.bounds[first]), 1)
        np.add.at(edges, np.minimum(stop + reach, self.bounds[last + 1]), -1)
        return np.cumsum(edges[:-1], dtype=np.int32) > 0

    def windows(self, length: int | None, hop: int | None = None) -> "Windows":
        """Return the windows that lie within one label. Without a `length`, each recording is a clip."""
        recording, start, stop = self.all_windows(length, hop)
        last = self.codes[stop - 1]
        is_labelled = last != UNLABELLED
        if not self.continuous:
            changes = self._label_changes
            is_labelled &= np.searchsorted(changes, start, "right") == np.searchsorted(changes, stop)
        index = np.flatnonzero(is_labelled)
        own = recording[index], start[index], stop[index], index
        return Windows(self, length, hop or length, *own, self.labels[last[index]], len(start) - len(index))

    def all_windows(self, length: int | None, hop: int | None = None) -> tuple[Codes, Codes, Codes]:
        """Return the recording, first sample and end of every window that a device answers for, in order."""
        if length is None:
            return np.arange(len(self)), self.bounds[:-1], self.bounds[1:]
        counts = np.maximum(0, (self.lengths - length) // (hop or length) + 1)
        recording = np.repeat(np.arange(len(self)), counts)
        within = np.arange(len(recording)) - (np.cumsum(counts) - counts)[recording]
        start = self.bounds[recording] + within * (hop or length)
        return recording, start, start + length

    @cached_property
    def _label_changes(self) -> Codes:
        """The samples whose label differs from that of the sample before."""
        return np.flatnonzero(self.codes[1:] != self.codes[:-1]) + 1


@dataclass(frozen=True, eq=False)
class Windows:
    """The windows of some recordings that lie within one label. Each array has an entry for each window."""

    recordings: Recordings
    length: int | None  # None for clips
    hop: int | None
    recording: Codes
    start: Codes  # a window is recordings.samples[start:stop]
    stop: Codes
    index: Codes  # among all the windows, labelled or not, in the order of a stream's answers
    y: NDArray[Any]
    n_others: int  # the windows that are unlabelled, or span two labels

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def places(self) -> Codes | None:
        """Each window's start on the time line of overlapping recordings, if enough differ to split by."""
        if self.recordings.places is None or not len(self):
            return None
        places = self.start + (self.recordings.places - self.recordings.bounds[:-1])[self.recording]
        classes = 1 if self.recordings.continuous else len(np.unique(self.y))
        distinct = _distinct(places, self.stop - self.start)
        return places if _MIN_DISTINCT * classes <= distinct < len(self) else None

    @cached_property
    def structure(self) -> RowStructure:
        """How the windows depend on each other, so that `validation_folds` shares no sample between parts."""
        return self._structure(self._groupings)

    def test_structure(self, held_out: RowStructure | None) -> RowStructure:
        """The same for windows that are only scored, with the groups by which any split `held_out` them."""
        if held_out is not None and held_out.whole_groups:
            return replace(self.split_like(held_out), group_correlation=held_out.group_correlation)
        several = [each for each in self._groupings if each.ids.min() < each.ids.max()]
        return self._structure(several[:1], "groups")

    def split_like(self, part: RowStructure) -> RowStructure:
        """Return the structure that splits these windows by the groups of `part`, or else by time."""
        same = [each for each in self._groupings if part.grouping and each.source == part.grouping.source]
        return self._structure(same, "groups" if part.whole_groups else "times")

    @property
    def _groupings(self) -> list[Grouping]:
        """The groupings of the windows. Clips that are each a group of their own are independent rows."""
        self.check_any("the training data")
        return [
            replace(each, ids=each.ids[self.recording])
            for each in self.recordings.groupings
            if self.length or len(np.unique(each.ids)) < len(each.ids)
        ]

    def _structure(self, groupings: list[Grouping], split_by: str | None = None) -> RowStructure:
        own = RowStructure(name="the order of the samples", continuous=self.recordings.continuous)
        classes = own.classes(self.y)
        if (times := self.places) is not None:
            order, lengths = np.argsort(times, kind="stable"), self.stop - self.start
            span, ranks = round(len(self) / _distinct(times, lengths)), np.argsort(order)
            extents = np.column_stack([times, times + lengths])
        elif self.length is not None:
            times, ranks = self.start, np.arange(len(self))
            span = -(-self.length // (self.hop or self.length))
            # Recordings are set a window apart, so that none is taken for another's neighbour.
            extents = np.column_stack([self.start, self.stop]) + (self.recording * self.length)[:, None]
        if times is not None:
            correlation = cluster_correlation(None, classes, ranks // max(2, span))
            own = replace(own, times=times, span=span, span_correlation=correlation, extents=extents)
        return RowStructure.of_groups(classes, groupings, own, split_by, min_groups=_MIN_GROUPS)

    def check_any(self, where: str) -> None:
        """Raise InputError, with the cause, if there is no window. `where` names the recordings."""
        if len(self):
            return
        if self.length is None:
            raise InputError(
                f"Expected a clip with one label throughout in {where}, found none. Pass --window."
            )
        if (longest := int(self.recordings.lengths.max())) < self.length:
            raise InputError(
                f"Expected a recording as long as a window of {self.length:,} samples in {where}, but the "
                f"longest of {len(self.recordings):,} has {longest:,}. Record for longer, or build with a "
                "shorter --window. Breaks in a clock cut recordings, unless you --ignore that column."
            )
        raise InputError(
            f"Expected a window of {self.length:,} samples within one label in {where}, but none of "
            f"{self.n_others:,} is. Build with a shorter --window, or label longer stretches."
        )


def _distinct(starts: Codes, lengths: Codes) -> float:
    """Return how many windows their samples would fill, if none were counted twice."""
    order = np.argsort(starts, kind="stable")
    return 1 + float(np.minimum(1, np.diff(starts[order]) / lengths[order[:-1]]).sum())


class RecordingSplit(NamedTuple):
    """Recordings to train on and to test on. Where they hold the same samples, only one side labels each."""

    train: Recordings
    test: Recordings
    description: str
    notes: tuple[str, ...] = ()
    structure: RowStructure | None = None  # by which one set was split; both sides then hold all its samples

    def test_windows(self, length: int | None, hop: int | None) -> Windows:
        """Return the test windows, leaving out any that lie within a window of a sample that trains."""
        test = self.test
        if self.structure is not None and length:
            edges = np.flatnonzero(np.diff(self.train.codes != UNLABELLED, prepend=False, append=False))
            # A quantity's label is at a window's end, and the window reaches back from there.
            reach = 2 * length - 1 if test.continuous else length
            test = test.labelled_only(~test.covered(edges[::2], edges[1::2], reach))
        return test.without_unlabelled().windows(length, hop)


def split_recordings(windows: Windows, seed: int, normal: Any = None) -> RecordingSplit:
    """Hold out whole groups or recordings, or else the later samples. A `normal` label alone trains."""
    recordings, length = windows.recordings, windows.length
    train = recordings if normal is None else healthy_only(recordings, normal)
    if normal is None:
        split = split_labels(windows.y, structure := windows.structure, seed)
    else:
        structure = train.windows(length, windows.hop).structure
        split = split_healthy(windows.y == normal, windows.split_like(structure), seed)
    start, stop = windows.start[split.test], windows.stop[split.test]
    is_tested, is_near = recordings.covered(start, stop), recordings.covered(start, stop, length or 0)

    notes, description, grouping = structure.notes, split.description, structure.grouping
    if structure.whole_groups and grouping is not None:
        at = [each.source for each in recordings.groupings].index(grouping.source)
        coarser = [each for each in recordings.groupings[:at] if each.ids.min() < each.ids.max()]
        notes += tuple(same_groups_note(each, "as there are too few to hold out") for each in coarser[:1])
        groups = recordings.groupings[at].ids
        is_new = np.repeat(~np.isin(groups, groups[windows.recording[split.train]]), recordings.lengths)
        is_tested, is_near = is_tested | is_new, is_near | is_new
    elif structure.extents is not None:
        description += ", a window apart from the rest"
    if windows.places is not None and recordings.places is not None:
        sizes = stop - start  # the same samples may lie in other recordings too
        is_near |= shared_samples(
            recordings.places, recordings.lengths, windows.places[split.test] - sizes, 3 * sizes
        )
    train, test = train.labelled_only(~is_near), recordings.labelled_only(is_tested)
    left = train.windows(length, windows.hop).y
    lost = np.setdiff1d(windows.y[split.train], left).tolist()
    if lost and not (recordings.continuous and len(left)):
        raise InputError(
            f"Expected samples enough to train on and, a window apart, to test on, but no window of "
            f"{lost[0]!r} is left to train on. Record for longer, pass a shorter --window, or give --test."
        )
    return RecordingSplit(train, test, description, notes, structure)


def healthy_only(recordings: Recordings, normal: Any) -> Recordings:
    """Take the labels off all samples but the `normal` ones."""
    return recordings.labelled_only(np.append(recordings.labels == normal, False)[recordings.codes])
