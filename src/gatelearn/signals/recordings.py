"""Define `Recordings`, the labelled samples of a signal, and `Windows`, the examples that are cut from them.

A device resets its stream at the start of a recording, and answers for the samples `k * hop` up to
`k * hop + length`, for every k. A *clip* is a recording with one answer, at its end. Only the windows that
lie within one label are learned from and scored.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gatelearn.errors import InputError
from gatelearn.ir.box import Box
from gatelearn.tables.cells import counted
from gatelearn.tables.column_roles import Grouping
from gatelearn.tables.dependence import Codes, cluster_correlation
from gatelearn.tables.splits import RowStructure

UNLABELLED = -1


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

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def lengths(self) -> Codes:
        return np.diff(self.bounds)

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
        )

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
    def structure(self) -> RowStructure:
        """How the windows depend on each other, so that `validation_folds` shares no sample between parts."""
        if not len(self):
            raise InputError(self._why_none())
        classes = np.unique(self.y, return_inverse=True)[1] * (not self.recordings.continuous)
        groupings = [replace(each, ids=each.ids[self.recording]) for each in self.recordings.groupings]
        if self.length is None:
            return RowStructure.of_groups(classes, groupings)
        span = -(-self.length // (self.hop or self.length))
        correlation = cluster_correlation(None, classes, np.arange(len(self)) // max(2, span))
        # Recordings are set a window apart, so that none is taken for another's neighbour.
        extents = np.column_stack([self.start, self.stop]) + (self.recording * self.length)[:, None]
        own = RowStructure(self.start, span=span, span_correlation=correlation, extents=extents)
        return RowStructure.of_groups(classes, groupings, own)

    def _why_none(self) -> str:
        recordings = self.recordings
        if self.length is None:
            return "Expected a clip with one label throughout, found none. Pass --window to cut windows."
        longest = int(recordings.lengths.max())
        if longest < self.length:
            return (
                f"Expected a recording of at least one window, {counted(self.length, 'sample')}, but the "
                f"longest of {len(recordings):,} has {longest:,}. Pass a shorter --window."
            )
        return (
            f"Expected a window of {counted(self.length, 'sample')} that lies within one label, but none of "
            f"{self.n_others:,} does. Pass a shorter --window, or label longer stretches."
        )
