"""Build the fully parallel engine, which keeps every automaton in flip-flops and updates all at once."""

# mypy: disable-error-code=import-untyped

from operator import add
from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Shape, Signal, Value

from gatelearn.chip.plan import LEARN, PREDICT, ChipPlan
from gatelearn.chip.rtl.engine import (
    Engine,
    clamped,
    count_ones,
    literals,
    next_state,
    next_weight,
    reduction_tree,
    resetless_register,
    selection_index,
)
from gatelearn.chip.rtl.prng import WidePrng


class ParallelEngine(Engine):
    """An engine that trains on an example in four cycles, or six for a coalesced machine.

    IDLE accepts the example. EVALUATE registers the clause outputs and draws the negative class. LIMIT sums
    the votes and looks up the limits that select clauses. FEEDBACK updates the automata and weights. A
    coalesced machine has one bank for both classes, so it repeats the last two; `update` counts them.
    """

    def __init__(self, plan: ChipPlan) -> None:
        super().__init__(plan)
        prng, automata = plan.prng, plan.automata
        self.source = WidePrng(plan, self.label)
        paired = automata.states.swapaxes(2, 3).reshape(prng.banks * prng.clauses, -1).tolist()
        self.states = _registers("state", plan.states, paired)
        self.weights: list[list[Any]] = [
            [Const(w, 2).as_signed() for w in row] for row in automata.weights.tolist()
        ]
        if plan.learns_weights:
            self.weights = _registers("weight", plan.weights, automata.weights.tolist())
        self.fired, self.update = resetless_register(len(paired), "fired"), resetless_register(1, "update")
        self.updating = Signal()

    def elaborate(self, platform: Any) -> Module:
        m, plan, source = Module(), self.plan, self.source
        m.submodules.source = source
        true = Signal(2 * len(self.features))
        gated = Signal.like(true)  # zero in prediction, so that the feedback logic does not toggle
        m.d.comb += [true.eq(literals(self.features)), gated.eq(Mux(self.op == LEARN, true, 0))]
        totals = [self._class_sum(m, output) for output in range(plan.outputs)]
        for bank in range(plan.prng.banks):
            self._feedback(m, bank, totals, gated)
        with m.FSM():
            with m.State("IDLE"), m.If(self.accept(m)):
                m.next = "MOVE"
                with m.If((self.s_op == PREDICT) | (self.s_op == LEARN)):
                    m.next = "EVALUATE"
            with m.State("EVALUATE"):
                for fired, states in zip(self.fired, self.states, strict=True):
                    includes = ~Cat(state[-1] for state in states)
                    m.d.sync += fired.eq(~(includes & ~true).any() & ((self.op == LEARN) | includes.any()))
                with m.If(self.op == PREDICT):
                    m.next = "COMPARE"
                with m.Else():
                    m.d.comb += source.pick.eq(1)
                    m.d.sync += [self.other.eq(source.other), self.update.eq(0)]
                    with m.If(source.found | (plan.outputs == 1)):
                        m.next = "LIMIT"
            with m.State("LIMIT"):
                m.d.comb += source.begin.eq(1)
                m.next = "FEEDBACK"
            with m.State("FEEDBACK"):
                m.d.comb += self.updating.eq(1)
                m.next = "IDLE"
                if plan.updates > plan.prng.banks:
                    with m.If(~self.update):
                        m.d.sync += self.update.eq(1)
                        m.next = "LIMIT"
            self._answer(m, totals)
            self._load_or_dump(m)
        return m

    def _class_sum(self, m: Module, output: int) -> Signal:
        """Add up the weights of the clauses that fired, in an adder tree."""
        clauses = self.plan.prng.clauses
        fired = self.fired.word_select(output % self.plan.prng.banks, clauses)
        bound = self.plan.max_weight * clauses
        total = Signal(range(-bound, bound + 1), name=f"total{output}")
        m.d.comb += total.eq(
            reduction_tree(add, [Mux(fired[at], w, 0) for at, w in enumerate(self.weights[output])])
        )
        return total

    def _feedback(self, m: Module, bank: int, totals: list[Signal], true: Signal) -> None:
        """Add the logic that selects one bank's clauses and updates their automata and weights."""
        plan, source, clauses = self.plan, self.source, self.plan.prng.clauses
        output: Any = bank
        active: Any = 1
        if plan.outputs == 1:
            positive = self.label[0]
        elif plan.design.coalesced:
            positive, output = ~self.update, Mux(self.update, self.other, self.label)
        else:
            positive, active = self.label == bank, (self.label == bank) | (self.other == bank)
            m.d.comb += source.second[bank].eq(~positive)
        m.d.comb += source.active[bank].eq(active)
        limit, limits = resetless_register(plan.prng.bits, f"limit{bank}"), Array(plan.select_limits)
        with m.If(source.begin):
            m.d.sync += limit.eq(
                limits[selection_index(plan, clamped(plan, Value.cast(Array(totals)[output])), positive)]
            )
        for index in range(clauses):
            clause, weight = (
                bank * clauses + index,
                Value.cast(Array(row[index] for row in self.weights)[output]),
            )
            selected = self.updating & (source.selectors[clause] <= limit)
            type_i, fired = Signal(name=f"type_i{clause}"), Signal(name=f"fired{clause}")
            m.d.comb += [
                type_i.eq(selected & (weight[-1] != positive)),
                fired.eq(selected & self.fired[clause]),
            ]
            if budget := plan.design.max_literals:
                with m.If(type_i & (count_ones(~Cat(state[-1] for state in self.states[clause])) > budget)):
                    m.d.comb += fired.eq(0)
            with m.If(self.updating & active):
                for at, state in enumerate(self.states[clause]):
                    draws = source.rare[clause][at], source.reward[clause][at]
                    m.d.sync += state.eq(next_state(plan, state, true[at], type_i, fired, draws))
                if plan.learns_weights:
                    moves, moved = next_weight(plan, weight, positive)
                    with m.If(moves & (selected & self.fired[clause] if plan.design.coalesced else fired)):
                        m.d.sync += weight.eq(moved)

    def _answer(self, m: Module, totals: list[Signal]) -> None:
        """Add the states that find the class with the highest sum, and send it out."""
        plan, answer = self.plan, resetless_register(len(self.m_class), "answer")
        scores = [
            (clamped(plan, total) if plan.design.clamp else total, at) for at, total in enumerate(totals)
        ]
        _, best = reduction_tree(
            lambda a, b: [Mux(b[0] > a[0], y, x) for x, y in zip(a, b, strict=True)], scores
        )
        m.d.comb += self.m_class.eq(answer)
        with m.State("COMPARE"):
            m.d.sync += answer.eq(best if plan.outputs > 1 else totals[0] >= 0)
            m.next = "ANSWER"
        with m.State("ANSWER"):
            m.d.comb += self.m_valid.eq(1)
            with m.If(self.m_ready):
                m.next = "IDLE"

    def _load_or_dump(self, m: Module) -> None:
        """Add the states that load or dump the image.

        The automata, the weights and the PRNG's registers each form a circular shift register, which is
        rotated once, a word at a time.
        """
        rings = [[state for row in self.states for state in row], self.source.registers]
        if self.plan.learns_weights:
            rings.insert(1, [weight for row in self.weights for weight in row])
        count, names = Signal(range(max(map(len, rings)) + 1)), ["MOVE", "MOVE1", "MOVE2"][: len(rings)]
        for ring, name, next_name in zip(rings, names, [*names[1:], "IDLE"], strict=True):
            word = Mux(self.op[0], ring[0], self.l_data)
            dumped = self.tagged(ring[0]) if ring is rings[0] else ring[0]
            with m.State(name), m.If(self.transfer_word(m, dumped)):
                if ring is self.source.registers:
                    m.d.comb += [self.source.shift.eq(1), self.source.word.eq(word)]
                else:
                    m.d.sync += [a.eq(b) for a, b in zip(ring, [*ring[1:], word], strict=True)]
                m.d.sync += count.eq(count + 1)
                with m.If(count == len(ring) - 1):
                    m.d.sync += count.eq(0)
                    m.next = next_name


def _registers(name: str, values: range, rows: list[list[int]]) -> list[list[Signal]]:
    shape = Shape.cast(values)
    return [
        [resetless_register(shape, f"{name}{i}_{j}", start) for j, start in enumerate(row)]
        for i, row in enumerate(rows)
    ]
