"""Build the sliced engine, which keeps the automata in RAM and updates part of one clause per cycle.

A slice is the `2 * lanes` literals that share a RAM word. Voting needs only the include bits, so a second RAM
holds those with a whole clause per word, and one clause votes per cycle. `AutomataRam` is the datapath,
`ClauseSequencer` holds the counters, and `SlicedEngine` is the state machine, which `convolution` extends.
"""

# mypy: disable-error-code=import-untyped

from typing import Any

import numpy as np
from amaranth import Cat, Elaboratable, Module, Mux, Shape, Signal, Value
from amaranth.lib.memory import Memory
from numpy.typing import NDArray

from gatelearn.chip.plan import LEARN, PREDICT, ChipPlan
from gatelearn.chip.rtl.engine import (
    Engine,
    clamped,
    count_ones,
    delayed,
    drawn_class,
    is_negative_class,
    literals,
    next_state,
    next_weight,
    partial_ors,
    resetless_register,
    selection_index,
    wire,
)
from gatelearn.chip.rtl.prng import BankPrng, SerialPrng, SlicePrng

_OR_WIDTH = 64  # literals that are ORed in one cycle, to keep the path short


class AutomataRam(Elaboratable):
    """The RAMs of the automata's states and include bits, with a read-modify-write pipeline.

    `fetch` reads slice `part` of `clause` into `held`, two cycles later. With `feedback` it is then updated
    and written back. Without, it stays in `held`, where `shift` rotates it for a load or a dump, and `put`
    writes it back. Two cycles after `evaluate`, `holds` is the clause's output, and `empty` says that it
    includes no literal. One cycle after that or `read_includes`, `includes` has its include bits. With
    `max_literals`, `over_budget` says whether the last cycle's `next_clause` includes more.
    """

    def __init__(self, plan: ChipPlan, features: Signal, source: SlicePrng) -> None:
        self.plan, self.features, self.source = plan, features, source
        prng, self.count = plan.prng, 2 * int(plan.lanes)
        self.slices, self.clauses = -(-2 * prng.features // self.count), prng.banks * prng.clauses
        self.clause = Signal(range(max(2, self.clauses)), name="clause")
        self.part = Signal(range(max(2, self.slices)), name="part")
        self.fetch, self.feedback, self.type_i, self.fired = Signal(), Signal(), Signal(), Signal()
        self.shift, self.put, self.busy = Signal(), Signal(), Signal()
        self.evaluate, self.holds, self.empty = Signal(), Signal(), Signal()
        self.read_includes, self.includes = Signal(), Signal(2 * prng.features, name="included")
        self.next_clause, self.over_budget = Signal.like(self.clause, name="next_clause"), Signal()
        self.word = Signal(Shape.cast(plan.states))
        self.held = [resetless_register(self.word.shape(), f"held{lane}") for lane in range(self.count)]

    def elaborate(self, platform: Any) -> Module:
        m, bits, width = Module(), len(self.word), 2 * len(self.features)
        paired = self.plan.automata.states.swapaxes(2, 3).reshape(self.clauses, width)
        padded = np.pad(paired, ((0, 0), (0, self.slices * self.count - width))).reshape(-1, self.count)
        m.submodules.states = states = _memory(padded, bits)
        m.submodules.includes = includes = _memory(paired >= 0, 1)
        self._evaluate(m, includes)

        read, write, include_port = states.read_port(), states.write_port(), includes.write_port()
        m.d.comb += [read.addr.eq(self.clause * self.slices + self.part), read.en.eq(self.fetch)]
        fetched, updating, writing = Signal(), Signal(), Signal()
        m.d.sync += [fetched.eq(self.fetch), updating.eq(self.fetch & self.feedback), writing.eq(updating)]

        def delayed_twice(value: Value, name: str) -> Signal:
            return delayed(m, delayed(m, value, f"{name}_fetched", self.fetch), f"{name}_held", fetched)

        features = delayed_twice(self.features.word_select(self.part, self.count // 2), "features")
        type_i, fired = (
            delayed_twice(self.type_i & self.feedback, "type_i"),
            delayed_twice(self.fired & self.feedback, "fired"),
        )
        draws: list[Value] = [
            delayed(m, flags, flags.name, fetched) for flags in (self.source.rare, self.source.reward)
        ]
        if self.plan.prng.serial:  # in a clause that fired, the true literal drew first
            draws = [Mux(fired & ~features, flags[::-1], flags) for flags in draws]
        with m.If(fetched):
            m.d.sync += Cat(self.held).eq(read.data)
        with m.Elif(self.shift):
            m.d.sync += Cat(self.held).eq(Cat(*self.held[1:], self.word))

        true = wire(m, literals(features), "literals")
        new = [
            wire(
                m,
                next_state(self.plan, state, true[lane], type_i, fired, [t[lane] for t in draws]),
                f"new{lane}",
            )
            for lane, state in enumerate(self.held)
        ]
        earlier = resetless_register((self.slices - 1) * self.count, "earlier")
        actions, last = Cat(earlier, ~Cat(state[-1] for state in new)), self.part == self.slices - 1
        m.d.comb += [write.addr.eq(delayed_twice(read.addr, "address")), write.data.eq(Cat(new))]
        m.d.comb += [
            include_port.addr.eq(delayed_twice(self.clause, "clause")),
            include_port.data.eq(actions),
        ]
        m.d.comb += [
            write.en.eq(writing | self.put),
            include_port.en.eq(write.en & delayed_twice(last, "last")),
        ]
        counting = self._count_literals(m, paired, write.en, include_port, actions[len(earlier) :])
        m.d.comb += self.busy.eq(updating | writing | counting)
        with m.If(write.en):
            m.d.sync += earlier.eq(actions[self.count :])
        return m

    def _count_literals(
        self, m: Module, states: NDArray[Any], writes: Value, port: Any, latest: Value
    ) -> Value | int:
        """Keep a bit per clause for `over_budget`, by counting each slice as it is written.

        `port` writes a clause's include bits with its last slice, and `latest` has those of each slice.
        Returns whether a count is under way.
        """
        if not (budget := self.plan.design.max_literals):
            return 0
        m.submodules.budgets = memory = _memory((states >= 0).sum(axis=1, keepdims=True) > budget, 1)
        read, write = memory.read_port(), memory.write_port()
        m.d.comb += [read.addr.eq(self.next_clause), self.over_budget.eq(read.data)]
        real = 2 ** (states.shape[1] - (self.slices - 1) * self.count) - 1  # of the last slice
        bits = delayed(m, Mux(port.en, latest & real, latest), "counted", writes)
        going, ending, total = Signal(2), Signal(2), Signal(range(states.shape[1] + 1), name="literal_count")
        m.d.sync += [going.eq(Cat(writes, going)), ending.eq(Cat(port.en, ending))]
        count = wire(m, total + delayed(m, count_ones(bits), "slice_count"), "count")
        clause = delayed(m, delayed(m, port.addr, "clause_written"), "clause_counted")
        m.d.comb += [write.addr.eq(clause), write.data.eq(count > budget), write.en.eq(ending[1])]
        with m.If(going[1]):
            m.d.sync += total.eq(Mux(ending[1], 0, count))
        return going.any()

    def _evaluate(self, m: Module, includes: Memory) -> None:
        """Add the pipeline that evaluates a whole clause from its include bits."""
        port = includes.read_port()
        m.d.comb += [port.addr.eq(self.clause), port.en.eq(self.evaluate | self.read_includes)]
        m.d.comb += self.includes.eq(port.data)
        for name, result, bits in (
            ("failed", self.holds, wire(m, port.data & ~literals(self.features), "failing")),
            ("used", self.empty, port.data),
        ):
            m.d.comb += result.eq(~partial_ors(m, bits, name, _OR_WIDTH).any())


def _memory(rows: NDArray[Any], bits: int) -> Memory:
    """Make a memory with a word for each row of `bits`-bit values, the first value in the lowest bits."""
    spread = (rows.astype(np.int16)[..., None] >> np.arange(bits, dtype=np.int16) & 1).reshape(len(rows), -1)
    words = [
        int.from_bytes(row.tobytes(), "little") for row in np.packbits(spread, axis=1, bitorder="little")
    ]
    return Memory(shape=spread.shape[1], depth=max(2, len(words)), init=words)


class ClauseSequencer(Engine):
    """The counters that step through each `clause` of each `output`, and the states that load or dump.

    `update` is 0 while the example's own class is updated, and 1 for the negative class. `seen` has the
    bits that a clause learns from, and `holds` its output, two cycles after the store's `evaluate`.
    """

    def __init__(self, plan: ChipPlan) -> None:
        super().__init__(plan)
        prng = plan.prng
        self.source = SerialPrng(plan) if prng.serial else BankPrng(plan)
        self.seen = resetless_register(prng.features, "patch") if plan.design.patch else self.features
        self.store = AutomataRam(plan, self.seen, self.source)
        self.holds: Value = self.store.holds
        self.output, self.update = (
            resetless_register(len(self.label), "output_now"),
            resetless_register(1, "update"),
        )
        # Memories are addressed by `next_clause`, so their data belongs to `clause`. Every pass ends at 0.
        self.clause, self.next_clause = (
            Signal(range(max(2, prng.clauses)), name=n) for n in ("clause", "next_clause")
        )
        self.last, self.learning = self.clause == prng.clauses - 1, self.op == LEARN
        self.positive = self.label[0] if plan.outputs == 1 else ~self.update
        self.weight = Signal(Shape.cast(plan.weights), name="weight")
        self.limits = [resetless_register(prng.bits, f"limit{update}") for update in range(2)]
        self.selected = self.source.selector <= Mux(self.update, *self.limits[::-1])

    def _weights(self, m: Module) -> None:
        """Drive `weight` with the current clause's: from RAM, or +1 and -1 in turn if not learned."""
        if not self.plan.learns_weights:
            m.d.comb += self.weight.eq(Mux(self.clause[0], -1, 1))
            return
        start, first = self.plan.automata.weights.ravel().tolist(), self.output * self.plan.prng.clauses
        m.submodules.weights = memory = Memory(
            shape=self.weight.shape(), depth=max(2, len(start)), init=start
        )
        read, self.set_weight = memory.read_port(), memory.write_port()
        m.d.comb += [read.addr.eq(first + self.next_clause), self.set_weight.addr.eq(first + self.clause)]
        m.d.comb += self.weight.eq(read.data)

    def _advance_clause(self, m: Module) -> None:
        m.d.comb += self.next_clause.eq(Mux(self.last, 0, self.clause + 1))

    def _end_of_pass(self, m: Module, outputs: int, next_name: str) -> None:
        self._advance_clause(m)
        with m.If(self.last):
            m.d.sync += self.output.eq(self.output + 1)
            with m.If(self.output == outputs - 1):
                m.d.sync += self.output.eq(0)
                m.next = next_name

    def _transfer_states(self, m: Module) -> None:
        plan, store = self.plan, self.store
        lane, last_part = Signal(range(store.count)), store.part == store.slices - 1
        m.d.comb += store.word.eq(Mux(self.op[0], store.held[0], self.l_data))
        with m.State("FETCH"):
            m.d.comb += store.fetch.eq(1)
            m.d.sync += lane.eq(0)
            m.next = "FETCHED"
        with m.State("FETCHED"):
            m.next = "SHIFT"
        with m.State("SHIFT"):
            with m.If(last_part & (lane > (2 * plan.prng.features - 1) % store.count)):  # padding
                m.d.comb += store.shift.eq(1)
            with m.Else():
                m.d.comb += store.shift.eq(self.transfer_word(m, self.tagged(store.held[0])))
            with m.If(store.shift):
                m.d.sync += lane.eq(lane + 1)
                with m.If(lane == store.count - 1):
                    m.next = "PUT"
        with m.State("PUT"):
            m.d.comb += store.put.eq(1)
            m.d.sync += store.part.eq(Mux(last_part, 0, store.part + 1))
            m.next = "FETCH"
            with m.If(last_part):
                self._end_of_pass(m, plan.prng.banks, "READ" if plan.learns_weights else "SOURCE")

    def _transfer_weights_and_prng(self, m: Module) -> None:
        source, count = self.source, Signal(range(len(self.source.registers) + 1))
        if self.plan.learns_weights:
            with m.State("READ"):
                m.next = "WEIGHT"
            with m.State("WEIGHT"), m.If(self.transfer_word(m, self.weight)):
                m.d.comb += [self.set_weight.en.eq(self.l_ready), self.set_weight.data.eq(self.l_data)]
                m.next = "READ"
                self._end_of_pass(m, self.plan.outputs, "SOURCE")
        with m.State("SOURCE"), m.If(self.transfer_word(m, source.registers[0])):
            m.d.comb += [
                source.shift.eq(1),
                source.word.eq(Mux(self.op[0], source.registers[0], self.l_data)),
            ]
            m.d.sync += count.eq(count + 1)
            with m.If(count == len(source.registers) - 1):
                m.d.sync += count.eq(0)
                m.next = "IDLE"


class SlicedEngine(ClauseSequencer):
    """The state machine of the sliced engine.

    To train, it draws the negative class, sums the votes of both classes, and then visits each of their
    clauses in turn to give feedback. To predict, it sums the votes of every class and keeps the highest.
    """

    def elaborate(self, platform: Any) -> Module:
        m, plan, store = Module(), self.plan, self.store
        self._connect(m)
        self.fired, self.fired_port = self._flags(m, "fired")
        self._weights(m)
        total, summed = self._class_sum(m)
        with m.FSM():
            with m.State("IDLE"), m.If(self.accept(m, ~store.busy)):
                m.d.sync += [self.output.eq(0), self.update.eq(0), store.part.eq(0)]
                with m.If(self.s_op == PREDICT):
                    m.next = "CLEAR"
                with m.Elif(self.s_op == LEARN):
                    m.next = "DRAW" if plan.outputs > 1 else "CLEAR"
                with m.Else():
                    m.next = "FETCH"
            self._draw_negative_class(m)
            self._vote(m, total, summed)
            self._feedback(m)
            self._transfer_states(m)
            self._transfer_weights_and_prng(m)
        return m

    def _connect(self, m: Module) -> None:
        """Add the submodules, and what drives them in every state."""
        prng, store = self.plan.prng, self.store
        m.submodules.source, m.submodules.store = self.source, store
        bank = self.output * (prng.banks > 1)
        m.d.comb += [self.next_clause.eq(self.clause), self.source.bank.eq(Mux(self.source.begin, bank, 0))]
        m.d.comb += store.clause.eq(bank * prng.clauses + self.clause)
        m.d.comb += store.next_clause.eq(bank * prng.clauses + self.next_clause)
        m.d.sync += self.clause.eq(self.next_clause)

    def _begin_vote(self, m: Module) -> None:
        m.next = "VOTE"

    def _begin_feedback(self, m: Module, fired: Value) -> None:
        m.next = "FEEDBACK"

    def _draws_in_turn(self) -> Value | int:
        """Tell whether a clause's turn takes one of the numbers that also draw the negative class."""
        return 0

    def _flags(self, m: Module, name: str) -> tuple[Value, Any]:
        """Add a RAM with a bit per clause and class update. Return the current bit and the write port."""
        m.submodules[name] = memory = Memory(shape=1, depth=2 * max(2, self.plan.prng.clauses), init=[])
        read = memory.read_port()
        m.d.comb += read.addr.eq(Cat(self.update, self.next_clause))
        return read.data, memory.write_port()

    def _start_update(self, m: Module, update: Value | int) -> None:
        m.d.sync += self.update.eq(update)
        if self.plan.outputs > 1:
            m.d.sync += self.output.eq(Mux(update, self.other, self.label))

    def _draw_negative_class(self, m: Module) -> None:
        drawn = resetless_register(self.plan.outputs.bit_length(), "drawn")
        with m.State("DRAW"):
            m.d.comb += self.source.step.eq(1)
            m.d.sync += drawn.eq(drawn_class(self.plan, self.source.number))
            m.next = "DRAWN"
        with m.State("DRAWN"):
            m.d.sync += [self.other.eq(drawn), self.output.eq(self.label)]
            m.next = "DRAW"
            with m.If(is_negative_class(self.plan, drawn, self.label)):
                m.next = "CLEAR"

    def _class_sum(self, m: Module) -> tuple[Signal, Value]:
        """Return the vote accumulator, and whether its pipeline of four cycles has drained."""
        bound = self.plan.max_weight * self.plan.prng.clauses
        total, going, store = resetless_register(range(-bound, bound + 1), "total"), Signal(3), self.store
        weights = [resetless_register(self.weight.shape(), f"weight{stage}") for stage in range(3)]
        clauses, counts = (
            [resetless_register(len(self.clause), f"clause{stage}") for stage in range(3)],
            resetless_register(1, "counts"),
        )
        m.d.sync += [
            going.eq(Cat(store.evaluate, going)),
            counts.eq(self.holds & (self.learning | ~store.empty)),
        ]
        m.d.sync += [Cat(weights).eq(Cat(self.weight, *weights)), Cat(clauses).eq(Cat(self.clause, *clauses))]
        flag_port = self.fired_port
        m.d.comb += [
            flag_port.addr.eq(Cat(self.update, clauses[2])),
            flag_port.data.eq(counts),
            flag_port.en.eq(going[2]),
        ]
        with m.If(going[2] & counts):
            m.d.sync += total.eq(total + weights[2])
        return total, going == 0

    def _vote(self, m: Module, total: Signal, summed: Value) -> None:
        """Add the states that sum a class's votes, and then compare the sum or look up its limit."""
        plan, limits = self.plan, self.plan.select_limits
        m.submodules.limits = table = Memory(shape=plan.prng.bits, depth=len(limits), init=limits)
        within, best = (
            resetless_register(clamped(plan, total).shape(), "limited"),
            resetless_register(total.shape(), "best"),
        )
        limit, answer = table.read_port(), resetless_register(len(self.m_class), "answer")
        m.d.comb += [limit.addr.eq(selection_index(plan, within, self.positive)), self.m_class.eq(answer)]
        with m.State("CLEAR"):
            m.d.sync += total.eq(0)
            self._begin_vote(m)
        with m.State("VOTE"):
            m.d.comb += self.store.evaluate.eq(1)
            self._advance_clause(m)
            with m.If(self.last):
                m.next = "SUM"
        with m.State("SUM"), m.If(summed):
            m.d.sync += within.eq(clamped(plan, total))
            m.next = "COMPARE"
            with m.If(self.learning):
                m.next = "LOOK_UP"
        with m.State("LOOK_UP"):
            m.next = "LIMIT"
        with m.State("COMPARE"):
            score = within if plan.design.clamp else total
            with m.If((self.output == 0) | (score > best)):
                m.d.sync += [best.eq(score), answer.eq(self.output if plan.outputs > 1 else score >= 0)]
            m.d.sync += self.output.eq(self.output + 1)
            m.next = "CLEAR"
            with m.If(self.output == plan.outputs - 1):
                m.next = "ANSWER"
        with m.State("ANSWER"):
            m.d.comb += self.m_valid.eq(1)
            with m.If(self.m_ready):
                m.next = "IDLE"
        with m.State("LIMIT"):
            m.d.sync += Cat(self.limits).word_select(self.update, plan.prng.bits).eq(limit.data)
            with m.If(self.update == plan.updates - 1):
                self._start_update(m, 0)
                m.next = "SELECT" if plan.prng.serial else "BEGIN"
            with m.Else():
                self._start_update(m, 1)
                m.next = "CLEAR"

    def _select(self, m: Module, first: Value | int) -> Value:
        """Add the state in which a serial PRNG selects the clauses of both classes, before any feedback."""
        selected, flag_port = self._flags(m, "selected")
        with m.State("SELECT"):
            m.d.comb += [flag_port.addr.eq(Cat(self.update, self.clause)), flag_port.data.eq(self.selected)]
            m.d.comb += [flag_port.en.eq(1), self.source.step.eq(1)]
            self._advance_clause(m)
            with m.If(self.last & (self.update == self.plan.updates - 1)):
                self._start_update(m, first)
                m.next = "BEGIN"
            with m.Elif(self.last):
                self._start_update(m, 1)
        return selected

    def _feedback(self, m: Module) -> None:
        """Add the states that visit each clause, and update the selected ones slice by slice."""
        plan, store, source = self.plan, self.store, self.source
        first = self.other < self.label if plan.prng.serial and plan.outputs > 1 else 0
        selected = self._select(m, first) if plan.prng.serial else self.selected
        type_i, half = self.weight[-1] != self.positive, Signal()
        fired = self.fired & ~(type_i & store.over_budget)

        def end_turn() -> None:
            self._advance_clause(m)
            m.next = "TURN"
            with m.If(self.last):
                m.next = "END"

        with m.State("BEGIN"):
            m.d.comb += source.begin.eq(1)
            m.next = "TURN"
        with m.State("TURN"):
            m.d.comb += [source.turn.eq(1), source.enter.eq(selected & type_i)]
            m.d.comb += source.step.eq(self._draws_in_turn())
            m.d.sync += [store.type_i.eq(type_i), store.fired.eq(fired)]
            with m.If(selected & (type_i | self.fired)):
                self._begin_feedback(m, fired)
            with m.Else():
                end_turn()
        with m.State("FEEDBACK"):
            m.d.comb += [
                source.sample.eq(store.type_i),
                store.feedback.eq(1),
                store.fetch.eq(half | (not plan.prng.serial)),
            ]
            if plan.prng.serial:
                m.d.sync += half.eq(~half)
                m.d.comb += source.step.eq(store.type_i & (half | ~(store.fired & plan.design.boost)))
            with m.If(store.fetch):
                m.d.sync += store.part.eq(store.part + 1)
                with m.If(store.part == store.slices - 1):
                    m.d.sync += store.part.eq(0)
                    if plan.learns_weights:
                        moves, weight = next_weight(plan, self.weight, self.positive)
                        m.d.comb += [
                            self.set_weight.en.eq(
                                moves & (self.fired if plan.design.coalesced else store.fired)
                            ),
                            self.set_weight.data.eq(weight),
                        ]
                    end_turn()
        # A coalesced clause may learn again at once, by the count of its literals after this update.
        is_counted = ~store.busy if plan.design.coalesced and plan.design.max_literals else 1
        with m.State("END"), m.If(is_counted):
            m.next = "IDLE"
            with m.If((self.update == first) & (plan.updates > 1)):
                self._start_update(m, ~self.update)
                m.next = "BEGIN"
