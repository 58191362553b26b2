"""The automata in RAM, a slice to a word, and a copy of their actions, a clause to a word."""

# mypy: disable-error-code=import-untyped

from typing import Any

import numpy as np
from amaranth import Cat, Elaboratable, Module, Mux, Shape, Signal, Value
from amaranth.lib.memory import Memory
from numpy.typing import NDArray

from gatelearn.chip.plan import Plan
from gatelearn.chip.rtl.rule import kept, literals, taught, wire
from gatelearn.chip.rtl.sources import SliceSource

_OR_WIDTH = 64  # literals that one cycle gathers


class Store(Elaboratable):
    """`fetch` brings a slice into `held`, two cycles later. With `teach`, it then goes back changed.

    Without `teach`, it waits there for `shift` and `put`. `evaluate` gives `holds` and `empty` as late.
    """

    def __init__(self, plan: Plan, features: Signal, source: SliceSource) -> None:
        self.plan, self.features, self.source = plan, features, source
        dice, self.count = plan.dice, 2 * int(plan.lanes)
        self.slices, self.clauses = -(-2 * dice.features // self.count), dice.banks * dice.clauses
        self.clause = Signal(range(max(2, self.clauses)), name="clause")
        self.part = Signal(range(max(2, self.slices)), name="part")
        self.fetch, self.teach, self.type_i, self.fired = Signal(), Signal(), Signal(), Signal()
        self.shift, self.put, self.busy = Signal(), Signal(), Signal()
        self.evaluate, self.holds, self.empty = Signal(), Signal(), Signal()
        self.word = Signal(Shape.cast(plan.states))
        self.held = [kept(self.word.shape(), f"held{lane}") for lane in range(self.count)]

    def elaborate(self, platform: Any) -> Module:
        m, bits, width = Module(), len(self.word), 2 * len(self.features)
        paired = self.plan.automata.states.swapaxes(2, 3).reshape(self.clauses, width)
        padded = np.pad(paired, ((0, 0), (0, self.slices * self.count - width))).reshape(-1, self.count)
        m.submodules.states = states = _memory(padded, bits)
        m.submodules.includes = includes = _memory(paired >= 0, 1)
        self._evaluate(m, includes)

        read, write, note = states.read_port(), states.write_port(), includes.write_port()
        m.d.comb += [read.addr.eq(self.clause * self.slices + self.part), read.en.eq(self.fetch)]
        fetched, teaching, writing = Signal(), Signal(), Signal()
        m.d.sync += [fetched.eq(self.fetch), teaching.eq(self.fetch & self.teach), writing.eq(teaching)]

        def later(value: Value, name: str, when: Value) -> Signal:
            register = kept(len(value), name)
            with m.If(when):
                m.d.sync += register.eq(value)
            return register

        def twice_later(value: Value, name: str) -> Signal:
            return later(later(value, f"{name}_fetched", self.fetch), f"{name}_held", fetched)

        features = twice_later(self.features.word_select(self.part, self.count // 2), "features")
        type_i, fired = (
            twice_later(self.type_i & self.teach, "type_i"),
            twice_later(self.fired & self.teach, "fired"),
        )
        tests: list[Value] = [
            later(flags, flags.name, fetched) for flags in (self.source.rare, self.source.reward)
        ]
        if self.plan.dice.serial:  # in a clause that fired, the true literal drew first
            tests = [Mux(fired & ~features, flags[::-1], flags) for flags in tests]
        with m.If(fetched):
            m.d.sync += Cat(self.held).eq(read.data)
        with m.Elif(self.shift):
            m.d.sync += Cat(self.held).eq(Cat(*self.held[1:], self.word))

        true = wire(m, literals(features), "literals")
        new = [
            wire(
                m, taught(self.plan, state, true[lane], type_i, fired, [t[lane] for t in tests]), f"new{lane}"
            )
            for lane, state in enumerate(self.held)
        ]
        earlier = kept((self.slices - 1) * self.count, "earlier")
        actions, last = Cat(earlier, ~Cat(state[-1] for state in new)), self.part == self.slices - 1
        m.d.comb += [write.addr.eq(twice_later(read.addr, "address")), write.data.eq(Cat(new))]
        m.d.comb += [note.addr.eq(twice_later(self.clause, "clause")), note.data.eq(actions)]
        m.d.comb += [write.en.eq(writing | self.put), note.en.eq(write.en & twice_later(last, "last"))]
        m.d.comb += self.busy.eq(teaching | writing)
        with m.If(write.en):
            m.d.sync += earlier.eq(actions[self.count :])
        return m

    def _evaluate(self, m: Module, includes: Memory) -> None:
        port = includes.read_port()
        m.d.comb += [port.addr.eq(self.clause), port.en.eq(self.evaluate)]
        for name, result, bits in (
            ("failed", self.holds, wire(m, port.data & ~literals(self.features), "failing")),
            ("used", self.empty, port.data),
        ):
            groups = Cat(bits[low : low + _OR_WIDTH].any() for low in range(0, len(bits), _OR_WIDTH))
            gathered = kept(len(groups), name)
            m.d.sync += gathered.eq(groups)
            m.d.comb += result.eq(~gathered.any())


def _memory(rows: NDArray[Any], bits: int) -> Memory:
    """A word for each row, with its first value lowest."""
    spread = (rows.astype(np.int16)[..., None] >> np.arange(bits, dtype=np.int16) & 1).reshape(len(rows), -1)
    words = [
        int.from_bytes(row.tobytes(), "little") for row in np.packbits(spread, axis=1, bitorder="little")
    ]
    return Memory(shape=spread.shape[1], depth=max(2, len(words)), init=words)
