"""Run a circuit with a stream over signals, as its C and Verilog do, and make up signals that test those."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatelearn.ir.box import Points
from gatelearn.ir.circuit import Circuit
from gatelearn.ir.interpreter import run_stream, smoothed
from gatelearn.ir.stream import Stream

Signal = NDArray[np.integer]  # port values, of shape (samples, channels)

_HOPS_IN_STEADY_STATE = 2
_CLIP_SAMPLES = 1024  # of a typical clip whose sample rate is unknown


class SignalRun(NamedTuple):
    """A `StreamRun`, with the output integer of each window after smoothing."""

    features: Points
    recording: NDArray[np.int64]
    end: NDArray[np.int64]
    answers: NDArray[Any]


def stream_of(circuit: Circuit) -> Stream:
    """Return the stream of a circuit that is known to have one."""
    assert circuit.stream is not None
    return circuit.stream


def run_signals(circuit: Circuit, signals: Sequence[Signal]) -> SignalRun:
    """Return the features and the answer of each window or clip."""
    run = run_stream(stream := stream_of(circuit), signals)
    answers = smoothed(circuit.evaluate(run.features), run.recording, circuit.labels, stream.smoothing)
    return SignalRun(*run, answers)


def typical_length(stream: Stream) -> int:
    """Return the samples of a one-second clip, or of a signal that outlasts a window and smoothing."""
    if stream.window is None:
        return max(1, round(stream.rate or _CLIP_SAMPLES))
    return stream.window + stream.hop * (stream.smoothing - 1 + _HOPS_IN_STEADY_STATE)


def noise(stream: Stream, length: int, generator: np.random.Generator, loudness: float = 1.0) -> Points:
    """Return white noise round the middle of the channels' ranges, which `loudness` 1 fills."""
    low, high = stream.channels.each("low"), stream.channels.each("high")
    shares = 0.5 + loudness * (generator.random((length, len(low))) - 0.5)
    return low + (shares * (high - low + 1)).astype(np.int64)


def stress_signals(stream: Stream, samples: int) -> list[Points]:
    """Return about so many samples of seeded signals, and at least two signals.

    The first is quiet and loud by turns. Then come full-scale square waves, which drive filters and
    accumulators to the ends of their ranges, and noise.
    """
    generator, length = np.random.default_rng(0), typical_length(stream)
    length = min(length, max(samples // 8, 3 * stream.hop)) if stream.is_clip else length
    low, high = stream.channels.each("wire.low"), stream.channels.each("wire.high")
    times = np.arange(length)[:, None]

    def varied() -> Points:
        turns = times[:, 0] // max(1, stream.hop // 2)
        loudness = 2.0 ** generator.uniform(-12, 0, (turns[-1] + 1, len(low)))[turns]
        levels = noise(stream, length, generator, generator.random() ** 4)[turns]
        swings = noise(stream, length, generator) - noise(stream, length, generator)
        return np.clip(levels + (loudness * swings).astype(np.int64), low, high)

    def square(half_period: int, in_phase: bool) -> Points:
        phases = 0 if in_phase else generator.integers(2 * half_period, size=len(low))
        return np.where((times + phases) // half_period % 2, low, high)

    halves = [1, *(3**power for power in range(1, 20) if 3**power < length)]
    halves += [2**power for power in range(1, length.bit_length())]
    signals = [varied(), square(length, True), low + high - square(length, True)]
    for turn in range(max(0, samples // length - len(signals))):
        if turn % 2:
            signals.append(
                varied() if turn % 8 > 1 else generator.integers(low, high + 1, (length, len(low)))
            )
        else:
            signals.append(square(halves[turn // 2 % len(halves)], turn // 2 < len(halves)))
    signals = signals[: max(2, samples // length)]
    if stream.is_clip:  # they end anywhere in a hop
        signals = [signal[: max(1, length - at % stream.hop)] for at, signal in enumerate(signals)]
    # One more is long enough for whatever saturates.
    return [*signals, np.concatenate(signals[: len(signals) // 8])] if len(signals) >= 16 else signals
