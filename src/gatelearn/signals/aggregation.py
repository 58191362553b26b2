"""Sum a signal, or find its extremes, over a window or a clip, without keeping its samples.

A window is cut into *blocks*, and only each block's sum is kept. A clip is cut into blocks too, which are
called frames.
"""

import math
from dataclasses import dataclass
from functools import reduce

from gatelearn.signals.builder import AFTER_HOP, Combine, Signal, StreamBuilder

_MAX_BLOCKS = 8  # that are kept for one window
_MIN_COVER = 0.75  # the share of a window that its blocks must span
_FRAMES = 13  # in a typical clip; a spoken word then has frames of about 30 ms
_MAX_FRAMES = 255  # that are counted, so that the count is a byte
_RECIPROCAL_BITS = 12


@dataclass(frozen=True)
class Timing:
    """When a stream answers, and how its windows are cut into blocks.

    `window` is None for clips, and `length` is then that of a typical one. `blocks` of `block` samples end
    with the window. Where no few blocks fit a window, `fade` is above 0, and older blocks fade out with a
    time constant of `2 ** fade` blocks. `frame` is the length of a time slot, or 0 if windows overlap or run
    on from each other, and so have no start of their own.
    """

    window: int | None
    hop: int
    length: int
    block: int
    blocks: int = 1
    fade: int = 0
    frame: int = 0

    @classmethod
    def sliding(cls, window: int, hop: int) -> "Timing":
        """Return the timing of windows over filters that run on. Blocks that span the window exactly win."""
        lengths = [each for each in _divisors(hop) if each <= window]
        few = [each for each in lengths if window // each <= _MAX_BLOCKS]
        if covering := [each for each in few if window - window % each >= _MIN_COVER * window]:
            block = max(covering, key=lambda each: (window % each == 0, each))
            return cls(window, hop, window, block, window // block)
        block = max(each for each in lengths if 4 * each <= window or each == 1)
        return cls(window, hop, window, block, fade=max(1, round(math.log2(window / block / 3))))

    @classmethod
    def separate(cls, window: int) -> "Timing":
        """Return the timing of windows that follow each other, and each start from reset."""
        # A factor of two in the frame is worth a little, as each gives the filter bank a level.
        frame = min(
            _divisors(window),
            key=lambda each: abs(math.log2(each * _FRAMES / window)) - 0.2 * math.log2(math.gcd(each, 32)),
        )
        return cls(window, window, window, window, frame=frame)

    @classmethod
    def clips(cls, typical: int, longest: int) -> "Timing":
        """Return the timing of clips. Sums stop at twice the `longest` one."""
        frame = 1 << max(0, round(math.log2(typical / _FRAMES)))
        return cls(None, frame, typical, frame, min(_MAX_FRAMES, 2 * longest // frame + 1), frame=frame)

    @property
    def restarts(self) -> bool:
        return self.window is not None and self.frame > 0

    @property
    def has_parts(self) -> bool:
        """Whether a window has blocks enough to serve as time slots."""
        return self.window is not None and self.blocks > 2

    @property
    def span(self) -> int:
        """The samples that a sum stands for."""
        return self.block * (1 << self.fade if self.fade else self.blocks)


class Aggregator:
    """Adds the registers that sum signals over the windows or clips of a timing."""

    def __init__(self, builder: StreamBuilder, timing: Timing) -> None:
        self._builder, self._graph, self._timing = builder, builder.graph, timing
        # A window's last block is read where it accumulates, which saves a register.
        is_last = timing.block == timing.hop and timing.window is not None and not timing.fade
        self._stage = AFTER_HOP if is_last else timing.block
        self.frames = (
            None
            if timing.window
            else builder.counter("frames", "the frames so far", timing.block, timing.blocks)
        )

    def mean(self, signal: Signal) -> int:
        """Return a node that is proportional to a signal's mean."""
        total = self.total(signal)
        if self.frames is None:
            return total
        table = [(1 << _RECIPROCAL_BITS) // max(1, count) for count in range(self._timing.blocks + 1)]
        total = self._builder.fitted(total, 1 << _RECIPROCAL_BITS)
        return self._graph.product(total, self._graph.lookup(self.frames, table))

    def energy(self, signal: Signal) -> int:
        """Return the logarithm of a signal's mean magnitude, plus a constant."""
        builder = self._builder
        total = builder.logarithm(self.total(self.magnitude(signal)))
        if self.frames is None:
            return total
        return builder.subtract(total, builder.logarithm(self._builder.times(self.frames, 16)))

    def magnitude(self, signal: Signal) -> Signal:
        return signal.derived(self._graph.absolute(signal.node), "size", "the magnitude of {}")

    def total(self, signal: Signal) -> int:
        """Return a signal's sum, less the low bits for which a word has no room."""
        builder, graph, timing = self._builder, self._graph, self._timing
        if timing.window and not timing.fade:
            return builder.add(*self.block_sums(signal))
        signal = self._fitted(signal)
        latest = signal._replace(node=builder.block(signal, timing.block, self._stage), every=self._stage)
        if timing.fade:
            return builder.low_pass(latest, timing.fade, "faded", "the fading sum of {}")[1]
        assert self.frames is not None
        low, high = (timing.blocks * end for end in graph.bounds(latest.node))
        total = builder.register(f"{signal.name}_total", f"the clip's sum of {signal.meaning}", low, high)
        grown = builder.clamp(builder.add(total, latest.node), *graph.bounds(total))
        builder.write(
            self._stage, total, graph.select(graph.at_least(self.frames, timing.blocks), total, grown)
        )
        return total

    def block_sums(self, signal: Signal) -> list[int]:
        """Return a signal's sum over each block of a window that does not fade, the newest first."""
        return self._kept(self._fitted(signal), None)

    def extreme(self, signal: Signal, combine: Combine) -> int:
        """Return a signal's greatest or least value, as `combine` is the graph's `maximum` or `lesser`."""
        builder, graph, timing = self._builder, self._graph, self._timing
        if timing.window and not timing.fade:
            return reduce(combine, self._kept(signal, combine))
        low, high = graph.bounds(signal.node)
        state = builder.register(
            f"{signal.name}_held", signal.meaning, low, high, low if combine == graph.maximum else high
        )
        if timing.window is None:
            builder.write(signal.every, state, combine(state, signal.node))
        else:  # a peak follower, which sinks towards the latest block's extreme
            latest = builder.block(signal, timing.block, self._stage, combine)
            sunk = builder.add(state, graph.shift(builder.subtract(latest, state), timing.fade))
            builder.write(self._stage, state, combine(sunk, latest))
        return state

    def _fitted(self, signal: Signal) -> Signal:
        timing = self._timing
        spare = 4 if timing.fade else 1 if timing.window else 2  # for what is added before it is taken off
        return signal._replace(
            node=self._builder.fitted(signal.node, 1 + spare * timing.span // signal.every)
        )

    def _kept(self, signal: Signal, combine: Combine | None) -> list[int]:
        builder, timing = self._builder, self._timing
        nodes = [builder.block(signal, timing.block, self._stage, combine)]
        for age in range(self._stage == AFTER_HOP, timing.blocks):
            newer = signal._replace(node=nodes[-1], every=self._stage)
            nodes.append(builder.held(newer, f"block{age}", "an earlier block's share of {}"))
        return nodes[-timing.blocks :]


def _divisors(number: int) -> list[int]:
    small = [each for each in range(1, math.isqrt(number) + 1) if number % each == 0]
    return sorted({*small, *(number // each for each in small)})
