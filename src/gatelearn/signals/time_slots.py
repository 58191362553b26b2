"""Add the features of words and gestures: what a clip was like at certain moments of its course.

Each frame gives a value to each *track*: a channel's mean, a log energy, or a band's share of the loudness. A
feature is one register that follows one track while a condition holds. The conditions read only the past, and
so need neither the clip's length nor its frames to be kept:

- The *onset* is the last frame that was far louder than all before it. Slots count from there.
- The loudest frame so far, and the frames that are still near it in loudness, mark the same part of a word
  whether it is said quickly or slowly.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gatelearn.signals.aggregation import Timing
from gatelearn.signals.builder import OCTAVE, Signal, StreamBuilder

_ONSET_JUMP = 2  # octaves of amplitude, each 6 dB
_NEAR_PEAK = (1, 2, 4, 5)  # octaves
_BAND_FLOOR = 7  # octaves under the loudness, below which a band is as good as silent
_FADE_FLOOR = 6
_ONSET_SLOTS = (0, 1, 2, 3, 4, 6, 8, 10, 12)  # in thirteenths of a typical clip
_SLOTS = 13
_BYTE = 255


class _Moment(NamedTuple):
    """A register takes `2 ** -inertia` of the way to a track's value in each frame where `condition` is 1."""

    condition: int
    inertia: int
    name: str
    meaning: str


def add_time_slots(
    builder: StreamBuilder,
    timing: Timing,
    inputs: Sequence[Signal],
    swings: Sequence[Signal],
    spreads: Sequence[int],
    bands: Sequence[Sequence[Signal]],
) -> None:
    """Add the features. Each channel has an input, a swing, a typical spread, and the bands of its bank."""
    graph, frame = builder.graph, timing.frame

    def frame_sum(signal: Signal, growth: int = 1) -> tuple[int, int]:
        places = builder.excess_bits(signal.node, 1 + growth * frame // signal.every)
        own = signal.derived(graph.shift(signal.node, places), "frame", "{} in this frame")
        return builder.block(own, frame, frame), places

    def frame_size(signal: Signal, growth: int = 1) -> tuple[int, int]:
        return frame_sum(signal.derived(graph.absolute(signal.node), "size", "the magnitude of {}"), growth)

    # Channels in different units count alike towards the loudness.
    sizes = [frame_size(swing, len(swings)) for swing in swings]
    bits = [max(1, spread >> places).bit_length() for spread, (_, places) in zip(spreads, sizes, strict=True)]
    parts = [graph.shift(size, own - min(bits)) for (size, _), own in zip(sizes, bits, strict=True)]
    loudness = builder.logarithm(builder.add(*parts))
    peak = builder.register("peak", "the log loudness of the loudest frame", *graph.bounds(loudness))
    builder.write(frame, peak, new_peak := graph.maximum(peak, loudness))
    builder.feature("peak_loudness", "the log loudness of the loudest frame", peak)
    lead = builder.subtract(loudness, peak)
    moments = list(_moments(builder, timing, lead))

    nearness = builder.clamp(
        builder.subtract(loudness, new_peak, _FADE_FLOOR * OCTAVE), 0, _FADE_FLOOR * OCTAVE
    )
    _follow(builder, Signal(nearness, frame, "loudness", "the loudness against its peak"), moments)
    from_start = list(_from_start(builder, timing))
    for raw, swing, (size, size_places), own in zip(inputs, swings, sizes, bands, strict=True):
        mean = graph.shift(frame_sum(raw, 8)[0], frame.bit_length() - 1)
        _follow(builder, Signal(mean, frame, raw.name, raw.meaning), moments + from_start)
        whole = builder.logarithm(size)
        if len(swings) > 1:
            track = swing._replace(every=frame).derived(whole, "size", "the log energy of {}")
            _follow(builder, track, moments + from_start[::2])
        for band in own:
            size, places = frame_size(band)
            level = band._replace(every=frame).derived(
                builder.logarithm(size), "level", "{} against the peak"
            )
            share = builder.subtract(level.node, whole, (_BAND_FLOOR + places - size_places) * OCTAVE)
            track = Signal(builder.clamp(share, 0, _BYTE), frame, band.name, f"the share of {band.meaning}")
            _follow(builder, track, moments)
            _add_extreme(builder, level, peak)


def _moments(builder: StreamBuilder, timing: Timing, lead: int) -> Iterator[_Moment]:
    """Yield the moments that follow the loudness. `lead` is its excess over the earlier frames' peak."""
    graph, unit = builder.graph, _frames_in_slot(timing)
    is_onset, most = graph.at_least(lead, _ONSET_JUMP * OCTAVE + 1), 2 * _SLOTS * unit
    counter = builder.counter("since_onset", "the frames since the onset", timing.frame, most, is_onset)
    builder.feature("duration", "the time since the onset", counter)
    age = graph.select(is_onset, graph.constant(0), counter)
    for slot in _ONSET_SLOTS:
        when = f"{slot * unit * timing.frame:,} samples after the onset" if slot else "at the onset"
        yield _Moment(builder.is_below(age, slot * unit + 1), 0, f"onset{slot}", "{} " + when)

    slow = unit.bit_length() - 1
    is_peak = graph.at_least(lead, 1)
    yield _Moment(is_peak, 0, "at_peak", "{} in the loudest frame")
    yield _Moment(is_peak, 1 + slow, "rising", "{} as the loudness rose")
    for octaves in _NEAR_PEAK:
        is_near, near = graph.at_least(lead, 1 - octaves * OCTAVE), f"within {6 * octaves} dB of the loudest"
        yield _Moment(is_near, 0, f"last{6 * octaves}db", f"{{}} in the last frame {near}")
        yield _Moment(is_near, 1 + slow, f"late{6 * octaves}db", f"{{}} in the last few frames {near}")
        yield _Moment(is_near, 2 + slow, f"most{6 * octaves}db", f"{{}} in the later frames {near}")
    yield _Moment(graph.constant(1), 1 + slow, "end", "{} at the end")
    yield _Moment(graph.constant(1), 2 + slow, "tail", "{} towards the end")


def _from_start(builder: StreamBuilder, timing: Timing) -> Iterator[_Moment]:
    """Yield the slots that count from the first sample, for signals whose course has no loud part."""
    unit = _frames_in_slot(timing)
    slots = -(-timing.length // (unit * timing.frame))
    counter = builder.counter("since_start", "the frames since the start", timing.frame, slots * unit)
    for slot in range(1, slots + 1):
        samples = slot * unit * timing.frame
        yield _Moment(
            builder.is_below(counter, slot * unit), 0, f"at{samples}", f"{{}} at sample {samples:,}"
        )


def _frames_in_slot(timing: Timing) -> int:
    return max(1, round(timing.length / timing.frame / _SLOTS))


def _follow(builder: StreamBuilder, track: Signal, moments: Sequence[_Moment]) -> None:
    graph = builder.graph
    for condition, inertia, name, meaning in moments:
        own = track.derived(track.node, name, meaning)
        register = builder.register(own.name, own.meaning, *graph.bounds(track.node))
        step = graph.shift(builder.subtract(track.node, register), inertia)
        moved = builder.add(register, step) if inertia else track.node
        builder.write(track.every, register, graph.select(condition, moved, register))
        builder.feature(own.name, own.meaning, register)
    _add_extreme(builder, track)


def _add_extreme(builder: StreamBuilder, track: Signal, reference: int | None = None) -> None:
    low, high = builder.graph.bounds(track.node)
    own = track.derived(track.node, "top", "the highest value in any frame of {}")
    register = builder.register(own.name, own.meaning, low, high, low)
    builder.write(track.every, register, builder.graph.maximum(register, track.node))
    builder.feature(
        own.name, own.meaning, register if reference is None else builder.subtract(register, reference)
    )
