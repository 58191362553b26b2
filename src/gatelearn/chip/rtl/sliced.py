"""The engine that votes with one clause in a cycle, and teaches one slice of a clause."""

# mypy: disable-error-code=import-untyped

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

from gatelearn.chip.plan import LEARN, PREDICT
from gatelearn.chip.rtl.rule import clamped, drawn_class, is_other, kept, odds, reweighted
from gatelearn.chip.rtl.walking import Walking


class Sliced(Walking):
    """An example is voted on for both its lessons, and then each lesson gives every clause its turn."""

    def elaborate(self, platform: Any) -> Module:
        m, plan, store = Module(), self.plan, self.store
        m.submodules.source, m.submodules.store = self.source, store
        bank = self.output * (plan.dice.banks > 1)
        m.d.comb += [self.coming.eq(self.clause), self.source.bank.eq(Mux(self.source.begin, bank, 0))]
        m.d.comb += store.clause.eq(bank * plan.dice.clauses + self.clause)
        m.d.sync += self.clause.eq(self.coming)
        self.fired, self.note_fired = self._flags(m, "fired")
        self._weights(m)
        total, summed = self._sum(m)
        with m.FSM():
            with m.State("IDLE"), m.If(self.accept(m, ~store.busy)):
                m.d.sync += [self.output.eq(0), self.lesson.eq(0), store.part.eq(0)]
                with m.If(self.s_op == PREDICT):
                    m.next = "CLEAR"
                with m.Elif(self.s_op == LEARN):
                    m.next = "DRAW" if plan.outputs > 1 else "CLEAR"
                with m.Else():
                    m.next = "FETCH"
            self._pick(m)
            self._vote(m, total, summed)
            self._teach(m)
            self._move_states(m)
            self._move_rest(m)
        return m

    def _flags(self, m: Module, name: str) -> tuple[Value, Any]:
        """A bit for each clause in each lesson, and the port that writes it."""
        m.submodules[name] = memory = Memory(shape=1, depth=2 * max(2, self.plan.dice.clauses), init=[])
        read = memory.read_port()
        m.d.comb += read.addr.eq(Cat(self.lesson, self.coming))
        return read.data, memory.write_port()

    def _start(self, m: Module, lesson: Value | int) -> None:
        m.d.sync += self.lesson.eq(lesson)
        if self.plan.outputs > 1:
            m.d.sync += self.output.eq(Mux(lesson, self.other, self.label))

    def _pick(self, m: Module) -> None:
        drawn = kept(self.plan.outputs.bit_length(), "drawn")
        with m.State("DRAW"):
            m.d.comb += self.source.step.eq(1)
            m.d.sync += drawn.eq(drawn_class(self.plan, self.source.number))
            m.next = "DRAWN"
        with m.State("DRAWN"):
            m.d.sync += [self.other.eq(drawn), self.output.eq(self.label)]
            m.next = "DRAW"
            with m.If(is_other(self.plan, drawn, self.label)):
                m.next = "CLEAR"

    def _sum(self, m: Module) -> tuple[Signal, Value]:
        """A vote reaches the sum four cycles after its clause was read."""
        most = self.plan.most_weight * self.plan.dice.clauses
        total, going, store = kept(range(-most, most + 1), "total"), Signal(3), self.store
        weights = [kept(self.weight.shape(), f"weight{stage}") for stage in range(3)]
        clauses, counts = [kept(len(self.clause), f"clause{stage}") for stage in range(3)], kept(1, "counts")
        m.d.sync += [
            going.eq(Cat(store.evaluate, going)),
            counts.eq(store.holds & (self.learning | ~store.empty)),
        ]
        m.d.sync += [Cat(weights).eq(Cat(self.weight, *weights)), Cat(clauses).eq(Cat(self.clause, *clauses))]
        note = self.note_fired
        m.d.comb += [note.addr.eq(Cat(self.lesson, clauses[2])), note.data.eq(counts), note.en.eq(going[2])]
        with m.If(going[2] & counts):
            m.d.sync += total.eq(total + weights[2])
        return total, going == 0

    def _vote(self, m: Module, total: Signal, summed: Value) -> None:
        plan, limits = self.plan, self.plan.select_limits
        m.submodules.limits = table = Memory(shape=plan.dice.bits, depth=len(limits), init=limits)
        within, best = kept(clamped(plan, total).shape(), "limited"), kept(total.shape(), "best")
        limit, answer = table.read_port(), kept(len(self.m_class), "answer")
        m.d.comb += [limit.addr.eq(odds(plan, within, self.upwards)), self.m_class.eq(answer)]
        with m.State("CLEAR"):
            m.d.sync += total.eq(0)
            m.next = "VOTE"
        with m.State("VOTE"):
            m.d.comb += self.store.evaluate.eq(1)
            self._next_clause(m)
            with m.If(self.last):
                m.next = "SUM"
        with m.State("SUM"), m.If(summed):
            m.d.sync += within.eq(clamped(plan, total))
            m.next = "COMPARE"
            with m.If(self.learning):
                m.next = "JUDGE"
        with m.State("JUDGE"):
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
            m.d.sync += Cat(self.limits).word_select(self.lesson, plan.dice.bits).eq(limit.data)
            with m.If(self.lesson == plan.lessons - 1):
                self._start(m, 0)
                m.next = "SELECT" if plan.dice.serial else "BEGIN"
            with m.Else():
                self._start(m, 1)
                m.next = "CLEAR"

    def _select(self, m: Module, first: Value | int) -> Value:
        """A serial source selects in both lessons before any clause learns."""
        selected, note = self._flags(m, "selected")
        with m.State("SELECT"):
            m.d.comb += [note.addr.eq(Cat(self.lesson, self.clause)), note.data.eq(self.selected)]
            m.d.comb += [note.en.eq(1), self.source.step.eq(1)]
            self._next_clause(m)
            with m.If(self.last & (self.lesson == self.plan.lessons - 1)):
                self._start(m, first)
                m.next = "BEGIN"
            with m.Elif(self.last):
                self._start(m, 1)
        return selected

    def _teach(self, m: Module) -> None:
        plan, store, source = self.plan, self.store, self.source
        first = self.other < self.label if plan.dice.serial and plan.outputs > 1 else 0
        selected = self._select(m, first) if plan.dice.serial else self.selected
        type_i, half = self.weight[-1] != self.upwards, Signal()

        def end_turn() -> None:
            self._next_clause(m)
            m.next = "TURN"
            with m.If(self.last):
                m.next = "END"

        with m.State("BEGIN"):
            m.d.comb += source.begin.eq(1)
            m.next = "TURN"
        with m.State("TURN"):
            m.d.comb += [source.turn.eq(1), source.enter.eq(selected & type_i)]
            m.d.sync += [store.type_i.eq(type_i), store.fired.eq(self.fired)]
            with m.If(selected & (type_i | self.fired)):
                m.next = "TEACH"
            with m.Else():
                end_turn()
        with m.State("TEACH"):
            m.d.comb += [
                source.sample.eq(store.type_i),
                store.teach.eq(1),
                store.fetch.eq(half | (not plan.dice.serial)),
            ]
            if plan.dice.serial:
                m.d.sync += half.eq(~half)
                m.d.comb += source.step.eq(store.type_i & (half | ~(store.fired & plan.design.boost)))
            with m.If(store.fetch):
                m.d.sync += store.part.eq(store.part + 1)
                with m.If(store.part == store.slices - 1):
                    m.d.sync += store.part.eq(0)
                    if plan.learns_weights:
                        moves, weight = reweighted(plan, self.weight, self.upwards)
                        m.d.comb += [
                            self.set_weight.en.eq(moves & store.fired),
                            self.set_weight.data.eq(weight),
                        ]
                    end_turn()
        with m.State("END"):
            m.next = "IDLE"
            with m.If((self.lesson == first) & (plan.lessons > 1)):
                self._start(m, ~self.lesson)
                m.next = "BEGIN"
