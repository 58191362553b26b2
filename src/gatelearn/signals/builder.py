"""Build a `Stream` from filters, delays and accumulators, each of which declares the registers that it needs.

All stages share one `GraphBuilder`, whose inputs are the registers and the channels. A node is therefore a
formula, and its value depends on the stage that evaluates it. Each part shifts its input down as far as its
worst case needs, so every node fits in 32 bits for any recording.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from itertools import chain, count
from typing import NamedTuple

from gatelearn.ir.box import Box
from gatelearn.ir.graph import Graph, GraphBuilder, Node, Op
from gatelearn.ir.stream import Register, Stream, Update, WindowFeature, with_inputs

AFTER_HOP = 0  # the stage that runs once the features are read; every other stage is known by its period
LOG_FRACTION = 3  # bits, so that an octave is 8 steps and the logarithm of a word is a byte
OCTAVE = 1 << LOG_FRACTION
_WORD = 2**31 - 1

Combine = Callable[[int, int], int]


class Signal(NamedTuple):
    """A node that takes a new value once in `every` samples, and is evaluated in that stage."""

    node: int
    every: int
    name: str
    meaning: str

    def derived(self, node: int, name: str, meaning: str) -> "Signal":
        """Return a signal of the same rate. `meaning` has `{}` where this one's own goes."""
        return Signal(node, self.every, f"{self.name}_{name}", meaning.format(self.meaning))


class StreamBuilder:
    """Collects the registers, the writes and the features of a stream. A register is known by its node."""

    def __init__(self, channels: Box) -> None:
        self.graph = GraphBuilder(channels)
        self._channels = channels
        self._registers: dict[int, Register] = {}
        self._writes: dict[int, dict[int, int]] = defaultdict(dict)
        self._features: dict[WindowFeature, int] = {}
        self._register_names: set[str] = set()
        self._feature_names: set[str] = set()

    def register(self, name: str, meaning: str, low: int, high: int, reset: int = 0) -> int:
        """Declare a register whose range holds `low..high` and `reset`, and return the node that reads it."""
        low, high = min(low, reset), max(high, reset, low + 1)
        number = len(self._channels) + len(self._registers)
        node = self.graph.copy(Node(Op.INPUT, (), (number,), low, high), ())
        self._registers[node] = Register(_fresh(name, self._register_names), low, high, reset, meaning)
        return node

    def write(self, stage: int, register: int, value: int) -> None:
        """Give a register its next value. All writes of a stage read the registers as they were before it."""
        self._writes[stage][register] = value

    def feature(self, name: str, meaning: str, node: int) -> int:
        """Add a feature, which is a formula of the registers, and return its number."""
        self._features[WindowFeature(_fresh(name, self._feature_names), meaning)] = node
        return len(self._features) - 1

    def finish(self, window: int | None, hop: int, rate: float | None, restarts: bool = False) -> Stream:
        """Return the stream. If it `restarts`, every register is reset after each hop."""
        channels, size = len(self._channels), len(self._registers)
        numbers = {at: at - channels if at >= channels else at + size for at in range(channels + size)}
        if restarts:
            resets = self._registers.items()
            self._writes[AFTER_HOP] = {node: self.graph.constant(each.reset) for node, each in resets}

        def stage(key: int) -> Graph:
            outputs = [self._writes[key].get(node, node) for node in self._registers]
            return with_inputs(self.graph.finish_all(outputs), numbers)

        return Stream(
            self._channels,
            tuple(self._registers.values()),
            stage(1),
            with_inputs(self.graph.finish_all(list(self._features.values())), numbers),
            stage(AFTER_HOP) if self._writes[AFTER_HOP] else None,
            tuple(self._features),
            hop,
            window,
            rate,
            tuple(Update(every, stage(every)) for every in sorted(self._writes) if every > 1),
        )

    def add(self, *nodes: int, offset: int = 0) -> int:
        return self.graph.weighted([(1, node) for node in nodes], offset)

    def subtract(self, first: int, second: int, offset: int = 0) -> int:
        return self.graph.weighted([(1, first), (-1, second)], offset)

    def times(self, node: int, weight: int) -> int:
        return self.graph.weighted([(weight, node)])

    def logarithm(self, node: int) -> int:
        return self.graph.logarithm(node, LOG_FRACTION)

    def clamp(self, node: int, low: int, high: int) -> int:
        graph = self.graph
        return graph.lesser(graph.maximum(node, graph.constant(low)), graph.constant(high))

    def is_below(self, node: int, bound: int = 0) -> int:
        return self.graph.invert(self.graph.at_least(node, bound))

    def differ(self, first: int, second: int) -> int:
        """Return the XOR of two bits."""
        return self.graph.select(first, self.graph.invert(second), second)

    def magnitude_of(self, node: int) -> int:
        low, high = self.graph.bounds(node)
        return max(-low, high)

    def excess_bits(self, node: int, growth: int) -> int:
        """Return the shift after which `growth` times the node fits in a signed word."""
        return max(0, ((self.magnitude_of(node) + 1) * growth - 1).bit_length() - _WORD.bit_length())

    def fitted(self, node: int, growth: int) -> int:
        """Return the node, shifted down if `growth` times it might not fit in a signed word."""
        return self.graph.shift(node, self.excess_bits(node, growth))

    def held(self, signal: Signal, name: str, meaning: str) -> int:
        """Return a register that takes each value of a signal.

        The signal's own stage reads the value before the present one, and a slower stage the latest.
        """
        own = signal.derived(0, name, meaning)
        register = self.register(own.name, own.meaning, *self._hull(signal.node))
        self.write(signal.every, register, signal.node)
        return register

    def low_pass(self, signal: Signal, places: int, name: str, meaning: str) -> tuple[int, int]:
        """Add the filter `s += x - (s >> places)`. Return `x - (s >> places)`, its high-pass, and s.

        The time constant and the gain of s are both `2 ** places`. In the filter's own stage, s lags by one.
        """
        value, own = self.fitted(signal.node, 4 << places), signal.derived(0, name, meaning)
        low, high = self._hull(value)
        state = self.register(own.name, own.meaning, low << places, ((high + 1) << places) - 1)
        high_pass = self.subtract(value, self.graph.shift(state, places))
        self.write(signal.every, state, self.add(state, high_pass))
        return high_pass, state

    def all_pass(self, signal: Signal, quarters: int) -> int:
        """Add the first-order all-pass `(a + 1/z) / (1 + a/z)`, with `a = quarters / 4`."""
        graph = self.graph
        reach = (self.magnitude_of(signal.node) + 8) * (4 + quarters) // 4
        state = self.register(f"{signal.name}_pass", f"an all-pass of {signal.meaning}", -reach, reach)
        output = self.add(state, graph.shift(self.times(signal.node, quarters), 2))
        self.write(
            signal.every, state, self.subtract(signal.node, graph.shift(self.times(output, quarters), 2))
        )
        return output

    def history(self, bit: Signal, length: int) -> Callable[[int], int]:
        """Add a shift register, and return the function from a lag of up to `length` to the bit that old."""
        register = self.register(f"{bit.name}_past", f"the last values of {bit.meaning}", 0, 2**length - 1)
        shifted = self.graph.weighted([(1, self.graph.shift(register, 1)), (1 << (length - 1), bit.node)])
        self.write(bit.every, register, shifted)
        return lambda lag: self.graph.bit(register, length - lag)

    def block(self, signal: Signal, length: int, stage: int, combine: Combine | None = None) -> int:
        """Return a node that holds, in `stage`, a signal's sum over the last `length` samples.

        `combine` is the graph's `maximum` or `lesser`, for that in place of the sum.
        """
        if stage == signal.every:
            return signal.node
        low, high = self.graph.bounds(signal.node)
        if combine is None:
            values, start = length // signal.every, 0
            register = self.register(signal.name, f"the sum of {signal.meaning}", values * low, values * high)
        else:
            start = low if combine == self.graph.maximum else high
            register = self.register(signal.name, signal.meaning, low, high, start)
        self.write(signal.every, register, (combine or self.add)(register, signal.node))
        self.write(stage, register, self.graph.constant(start))
        return register

    def counter(self, name: str, meaning: str, stage: int, most: int, restart: int | None = None) -> int:
        """Return a register that counts the runs of a stage up to `most`, and from 1 again on `restart`."""
        graph, register = self.graph, self.register(name, meaning, 0, most)
        following = graph.lesser(self.add(register, offset=1), graph.constant(most))
        self.write(
            stage,
            register,
            following if restart is None else graph.select(restart, graph.constant(1), following),
        )
        return register

    def _hull(self, node: int) -> tuple[int, int]:
        """Return the range of a register that starts at 0 and then takes a node's values."""
        low, high = self.graph.bounds(node)
        return min(low, 0), max(high, 0)


def _fresh(text: str, taken: set[str]) -> str:
    """Return an identifier like `text` that is not yet taken, and take it."""
    stem = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")
    stem = stem if stem[:1].isalpha() else f"x{stem}"
    name = next(each for each in chain([stem], (f"{stem}_{n}" for n in count(2))) if each not in taken)
    taken.add(name)
    return name
