"""The library of window features, as one stream of every candidate, from which a search keeps a few.

Each channel goes down a Haar pyramid, whose levels each halve the rate. A level has two zero-mean signals:
its *slope*, the first difference, and its *swing*, the level less its own moving average. The features are
statistics of the channels, energies of these signals and of a filter bank, and one-bit correlations: how
often a sign differs from an earlier one, or from another channel's. None needs a sample buffer. Clips, and
windows that start from reset, also get the features of `time_slots`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.box import Box
from gatelearn.ir.feature import Feature
from gatelearn.ir.stream import Stream
from gatelearn.signals.aggregation import Aggregator, Timing
from gatelearn.signals.builder import Signal, StreamBuilder
from gatelearn.signals.time_slots import add_time_slots
from gatelearn.tables.cells import counted

_MAX_WHOLE_PORT = 16  # bits; a channel on a wider port is clamped, far from the values seen
_HEADROOM = 8  # times the span of the values seen
_INPUT_GROWTH = 128  # what a channel must have room for in a word, before it meets any filter
_MIN_VALUES = 16  # that a level or a band has in a window
_LAGS, _MAX_LAG = (1, 2, 4, 8), 16
_MAX_PAIRS = 28  # of channels, at each level
_MAX_PAIRED_LEVELS = 4
_MAX_RICH_CHANNELS = 32  # with more, each has only its statistics and energies
_MIN_BANK_LENGTH = 256  # a shorter window tells no more bands apart than the pyramid does
_SPLIT_BANDS = 4  # the lowest of each level of the bank, so that it has four bands to the octave
_QUANTILE_SAMPLES, _GOLDEN_RATIO = 1 << 16, (5**0.5 - 1) / 2


class _Sign(NamedTuple):
    """A bit that compares a signal with a bound, and the words for its having changed."""

    bit: Signal
    change: str


class _Level(NamedTuple):
    """A channel smoothed over `scale` samples. It is updated more often if the hop has too few twos in it."""

    scale: int
    below_centre: _Sign
    slope: Signal
    swing: Signal


class Candidates(NamedTuple):
    """The stream of all features, which are not scaled yet. `means` and `energies` number one a channel."""

    stream: Stream
    means: list[int]
    energies: list[int]


def quantiles_of(samples: NDArray[np.integer[Any]]) -> list[list[int]]:
    """Return each channel's first decile, median and last decile, which are all that the library learns."""
    if len(samples) > _QUANTILE_SAMPLES:  # a fixed stride could keep step with a periodic signal
        samples = samples[(np.arange(_QUANTILE_SAMPLES) * _GOLDEN_RATIO % 1 * len(samples)).astype(np.intp)]
    return np.quantile(samples, [0.1, 0.5, 0.9], axis=0, method="lower").T.tolist()


def candidate_features(
    channels: Box, quantiles: Sequence[Sequence[int]], timing: Timing, rate: float | None = None
) -> Candidates:
    """Return all the features that suit a timing, for channels with these `quantiles_of`."""
    library = _Library(Box(map(_widened, channels)), timing, rate)
    for at, own in enumerate(quantiles):
        library.add_channel(at, own)
    library.add_relations()
    if timing.frame and library.is_rich:
        spreads = [high - low for low, _, high in quantiles]
        add_time_slots(library.builder, timing, library.inputs, library.swings, spreads, library.bands)
    stream = library.builder.finish(timing.window, timing.hop, rate, timing.restarts)
    return Candidates(stream, library.means, library.energies)


def _widened(channel: Feature) -> Feature:
    """Let a channel take every value of a narrow port, which needs no clamp, and else plenty of headroom."""
    port, room = channel.wire, _HEADROOM * channel.size
    if port.bits <= _MAX_WHOLE_PORT:
        return replace(channel, low=port.low, high=port.high)
    return replace(channel, low=max(port.low, channel.low - room), high=min(port.high, channel.high + room))


class _Library:
    def __init__(self, channels: Box, timing: Timing, rate: float | None) -> None:
        self.builder = builder = StreamBuilder(channels)
        self.is_rich = len(channels) <= _MAX_RICH_CHANNELS
        self.inputs: list[Signal] = []
        self.swings: list[Signal] = []
        self.bands: list[list[Signal]] = []
        self.means: list[int] = []
        self.energies: list[int] = []
        self._channels, self._timing, self._rate = channels, timing, rate
        self._graph, self._over = builder.graph, Aggregator(builder, timing)
        self._pyramids: list[list[_Level]] = []
        self._started = builder.register("started", "whether a sample has come", 0, 1)
        builder.write(1, self._started, builder.graph.constant(1))

    def add_channel(self, at: int, quantiles: Sequence[int]) -> None:
        builder, graph, name = self.builder, self._graph, self._channels.names[at]
        places = builder.excess_bits(graph.input(at), _INPUT_GROWTH)
        raw = Signal(graph.shift(graph.input(at), places), 1, name, name)
        tenth, median, ninth = (each >> places for each in quantiles)

        # Filters start at 0 and read the change since the first sample, so an offset makes no transient.
        low, high = graph.bounds(raw.node)
        first = builder.register(
            f"{name}_first", f"the first sample of {name}", low, high, max(low, min(high, 0))
        )
        builder.write(1, first, origin := graph.select(self._started, first, raw.node))
        change = raw._replace(node=builder.subtract(raw.node, origin))
        centre = 0 if tenth <= 0 <= ninth else median
        self._pyramids.append(pyramid := list(self._pyramid(raw, change, first, centre, places)))
        self.inputs.append(raw)
        self.swings.append(pyramid[0].swing)
        self.bands.append(list(self._bank(raw, pyramid[0].swing)) if self.is_rich else [])

        self._add_statistics(raw, change, first)
        self.energies.append(self._add_energy(pyramid[0].swing, in_parts=True))
        for signal in [each for level in pyramid for each in (level.swing, level.slope)][1:]:
            self._add_energy(signal)
        for band in self.bands[-1]:
            self._add_energy(band, in_parts=True)
        if self.is_rich:
            for level in pyramid:
                for sign in (level.below_centre, self._sign(level.slope), self._sign(level.swing)):
                    self._add_share(sign.bit)
                    self._add_lags(sign, level.scale)

    def add_relations(self) -> None:
        """Add how often the signs of two signals differ, for the pairs of channels that stand nearest."""
        if not self.is_rich:
            return
        count, depth = len(self._pyramids), len(self._pyramids[0])
        near = ((at, at + gap) for gap in range(1, count) for at in range(count - gap))
        pairs = list(islice(near, max(count, _MAX_PAIRS)))
        for level in np.unique(np.linspace(0, depth - 1, _MAX_PAIRED_LEVELS).round()).astype(int).tolist():
            signals = [(pyramid[level].slope, pyramid[level].swing) for pyramid in self._pyramids]
            across = (pair for a, b in pairs for pair in product(signals[a], signals[b]))
            for first, second in (*(pair for own in signals for pair in combinations(own, 2)), *across):
                differ = self.builder.differ(self._sign(first).bit.node, self._sign(second).bit.node)
                meaning = f"{first.meaning} and {second.meaning} differ in sign"
                self._add_share(Signal(differ, first.every, f"{first.name}_vs_{second.name}", meaning))

    def _pyramid(self, raw: Signal, change: Signal, first: int, centre: int, places: int) -> Iterator[_Level]:
        builder, timing, at = self.builder, self._timing, len(self._pyramids)
        level = decimated = change
        scale = gain = decimated_gain = 1
        while True:
            previous = builder.held(level, "previous", "the previous value of {}")
            slope = level.derived(builder.subtract(level.node, previous), "slope", "the slope of {}")
            # The moving average spans 16 values, 32 at the full rate, and no more than the window.
            span = min(max(32, 16 * scale), max(2, timing.length)) // level.every
            high_pass, _ = builder.low_pass(level, span.bit_length() - 1, "average", "the average of {}")
            whole = raw.node if scale == 1 else builder.graph.weighted([(1, level.node), (gain, first)])
            below = self._below(level, builder.is_below(whole, gain * centre), centre << places, at)
            yield _Level(scale, below, slope, level.derived(high_pass, "swing", "the swing of {}"))

            scale *= 2
            if timing.length < _MIN_VALUES * scale:
                return
            name, meaning = f"{raw.name}_by{scale}", f"{raw.meaning} smoothed over {scale} samples"
            if timing.block % scale == 0:
                pair = builder.add(level.node, previous)
                spill = min(1, builder.excess_bits(pair, _INPUT_GROWTH // 4))
                level = level._replace(node=self._graph.shift(pair, spill))
                level = decimated = Signal(builder.held(level, "pair", "a pair of {}"), scale, name, meaning)
                gain = decimated_gain = 2 * gain >> spill
            else:
                order = (scale // level.every).bit_length() - 1
                spill = builder.excess_bits(decimated.node, 4 << order)
                _, smooth = builder.low_pass(decimated, order, f"smooth{scale}", "a low-pass of {}")
                level, gain = Signal(smooth, level.every, name, meaning), decimated_gain << order >> spill

    def _bank(self, raw: Signal, swing: Signal) -> Iterator[Signal]:
        """Yield the bands of a tree of half-band filters, each made of two all-passes at half the rate.

        The bands of one level together have no more values than the channel, so a level's work does not grow
        with the number of its bands.
        """
        builder, timing = self.builder, self._timing
        most = (timing.frame or timing.length) // _MIN_VALUES if timing.length >= _MIN_BANK_LENGTH else 0
        level, every = [swing], 2
        while every <= most and (timing.frame or timing.block) % every == 0:
            parents, level = level[:_SPLIT_BANDS], []
            for index, parent in enumerate(parents):
                parent = parent._replace(node=builder.fitted(parent.node, 16))
                newer = parent._replace(node=builder.held(parent, "newer", "the last value of {}"))
                older = parent._replace(node=builder.held(newer, "older", "the last value but one of {}"))
                a = builder.all_pass(newer._replace(every=every), 1)
                b = builder.all_pass(older._replace(every=every), 3)
                # Halving the rate of an upper half mirrors it, so its own halves change places.
                halves = [builder.add(a, b), builder.subtract(a, b)][:: -1 if index % 2 else 1]
                for node in halves:
                    name = f"{raw.name}_band{len(level) + 1}of{every}"
                    level.append(Signal(node, every, name, f"{raw.meaning} {self._band(len(level), every)}"))
            yield from level
            every *= 2

    def _band(self, index: int, count: int) -> str:
        if self._rate is None:
            return f"from {index}/{2 * count} to {index + 1}/{2 * count} of the sample rate"
        width = self._rate / 2 / count
        return f"from {index * width:,.6g} to {(index + 1) * width:,.6g} Hz"

    def _add_statistics(self, raw: Signal, change: Signal, first: int) -> None:
        builder, graph, over, timing = self.builder, self._graph, self._over, self._timing
        if timing.fade and not builder.excess_bits(change.node, 8 * timing.span):
            mean = graph.weighted([(1, over.total(change)), (timing.span, first)])  # right from the start
        elif timing.window and timing.blocks > 1:
            sums = over.block_sums(raw)
            mean = builder.add(*sums)
            self._add("trend", "the rise of {} over the window", raw, builder.subtract(sums[0], sums[-1]))
            self._add_parts("mean", "the mean of {}", raw, sums if timing.has_parts else [])
        else:
            mean = over.mean(raw)
        self.means.append(self._add("mean", "the mean of {}", raw, mean))
        greatest = over.extreme(raw.derived(raw.node, "max", "the maximum of {}"), graph.maximum)
        least = over.extreme(raw.derived(raw.node, "min", "the minimum of {}"), graph.lesser)
        spread = graph.maximum(builder.subtract(greatest, least), graph.constant(0))
        self._add("max", "the maximum of {}", raw, greatest)
        self._add("min", "the minimum of {}", raw, least)
        self._add("range", "the log range of {}", raw, builder.logarithm(spread))
        self._add("last", "the last sample of {}", raw, builder.held(raw, "last", "the last sample of {}"))
        if graph.bounds(raw.node)[0] < 0:
            self._add_energy(raw)

    def _add_energy(self, signal: Signal, in_parts: bool = False) -> int:
        builder, over, meaning = self.builder, self._over, "the log energy of {}"
        if not (in_parts and self._timing.has_parts):
            return self._add("energy", meaning, signal, over.energy(signal))
        sums = over.block_sums(over.magnitude(signal))
        self._add_parts("energy", meaning, signal, list(map(builder.logarithm, sums)))
        return self._add("energy", meaning, signal, builder.logarithm(builder.add(*sums)))

    def _add_parts(self, name: str, meaning: str, signal: Signal, newest_first: list[int]) -> None:
        """Add a feature for each block. These are the time slots of windows that overlap."""
        for part, node in enumerate(reversed(newest_first), 1):
            self._add(f"{name}_part{part}", f"{meaning} in part {part} of {len(newest_first)}", signal, node)

    def _add_lags(self, sign: _Sign, scale: int) -> None:
        bit, stride = sign.bit, scale // sign.bit.every
        reach = min(_MAX_LAG, self._timing.length // (2 * bit.every))
        if lags := [lag * stride for lag in _LAGS if lag * stride <= reach]:
            earlier = self.builder.history(bit, lags[-1])
            for lag in lags:
                differ, samples = self.builder.differ(bit.node, earlier(lag)), lag * bit.every
                meaning = f"{sign.change} than {counted(samples, 'sample')} before"
                self._add_share(Signal(differ, bit.every, f"{bit.name}_lag{samples}", meaning))

    def _sign(self, signal: Signal) -> _Sign:
        bit = signal.derived(self.builder.is_below(signal.node), "neg", "{} is negative")
        return _Sign(bit, f"{signal.meaning} has another sign")

    def _below(self, signal: Signal, bit: int, bound: int, at: int) -> _Sign:
        channel = self._channels.features[at]
        name, reading = f"below{bound}".replace("-", "m"), f"{channel.origin + channel.step * bound:.6g}"
        below = signal.derived(bit, name, f"{{}} is below {reading}")
        return _Sign(below, f"{signal.meaning} is on the other side of {reading}")

    def _add_share(self, bit: Signal) -> None:
        self.builder.feature(bit.name, f"how often {bit.meaning}", self._over.mean(bit))

    def _add(self, name: str, meaning: str, signal: Signal, node: int) -> int:
        own = signal.derived(node, name, meaning)
        return self.builder.feature(own.name, own.meaning, node)
