"""Build the chip's PRNG (pseudo-random number generator) in hardware: a ROM, an LFSR or an LFSR bank.

`chip.prng` explains the scheme and computes its constants. In short, a ROM or a single LFSR gives one number
per step (`SerialPrng`). Of a bank of LFSRs only a few registers are stored, and the others are derived from
them by XOR networks, which are constant jump-ahead matrices over GF(2). `BankPrng` derives the numbers for a
few literals per cycle, and `WidePrng` those for every literal of every clause.

Each literal's number is compared with two constants, for the probabilities 1 / s (`rare`) and (s - 1) / s
(`reward`) of Type I feedback, where s is the specificity. No register changes without a strobe, so nothing
toggles in prediction.
"""

# mypy: disable-error-code=import-untyped

from operator import xor
from typing import Any

from amaranth import Array, Cat, Const, Elaboratable, Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

from gatelearn.chip.plan import WORD, ChipPlan
from gatelearn.chip.prng import LinearMap, apply_map, jump_of
from gatelearn.chip.rtl.engine import drawn_class, is_negative_class, reduction_tree, resetless_register, wire
from gatelearn.rng import LFSR, Cyclic


class PrngModule(Elaboratable):
    """The PRNG's stored registers. To load or dump them, `shift` moves them along and takes in `word`."""

    def __init__(self, plan: ChipPlan) -> None:
        self.plan, self.prng = plan, plan.prng
        starts = enumerate(
            zip(self.prng.register_ranges, self.prng.registers(plan.automata.drawn), strict=True)
        )
        bits = max(allowed[-1].bit_length() for allowed in self.prng.register_ranges) or 1
        self.registers = [resetless_register(bits, f"register{index}", start) for index, (_, start) in starts]
        self.shift, self.word = Signal(name="shift"), Signal(WORD, name="word")

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self.draw(m)
        with m.If(self.shift):
            following = [*self.registers[1:], self.word]
            m.d.sync += [register.eq(word) for register, word in zip(self.registers, following, strict=True)]
        return m

    def draw(self, m: Module) -> None:
        """Add the logic that generates the numbers."""
        raise NotImplementedError

    def number_of(self, state: Value, register: LFSR) -> Value:
        """Return the number that a bank's register gives, which is the top bits of its state."""
        spare = register.width - self.prng.bits
        return Cat(Const(0, max(0, -spare)), state[max(0, spare) : register.width])

    @property
    def heads(self) -> list[Signal]:
        return self.registers[2 if self.prng.selector else 1 :]

    def compare_with_limits(self, numbers: list[Value]) -> tuple[Value, Value]:
        """Return two bits for each number: whether it passes 1 / s, and whether it passes (s - 1) / s."""
        rare, reward = self.plan.rare_limit, self.plan.reward_limit
        return Cat(n <= rare for n in numbers), Cat(
            1 if self.plan.design.boost else n <= reward for n in numbers
        )


class SlicePrng(PrngModule):
    """The interface to the sliced engine, which updates a slice of `2 * lanes` literals at a time.

    `step` advances `number`, from which the negative class is drawn. `selector` decides whether the current
    clause gets feedback. `sample` registers the comparisons for the slice's literals in `rare` and `reward`.
    """

    def __init__(self, plan: ChipPlan) -> None:
        super().__init__(plan)
        self.step, self.sample = Signal(name="step"), Signal(name="sample")
        self.number, self.selector = (Signal(self.prng.bits, name=name) for name in ("number", "selector"))
        self.rare, self.reward = (
            resetless_register(2 * int(plan.lanes), name) for name in ("rare", "reward")
        )
        # Only a bank uses these strobes: a class update begins, a clause takes its turn, and it gets Type I.
        self.begin, self.turn = Signal(name="update_begins"), Signal(name="turn")
        self.enter = Signal(name="enter")
        self.bank = Signal(range(max(2, self.prng.banks)), name="bank")

    def ports(self) -> list[Signal]:
        inputs = self.shift, self.word, self.step, self.sample, self.begin, self.turn, self.enter, self.bank
        return [*inputs, self.number, self.selector, self.rare, self.reward]


class SerialPrng(SlicePrng):
    """A ROM or a single LFSR. A slice of two literals takes two samples, kept in the order drawn."""

    def draw(self, m: Module) -> None:
        source, position = self.prng.source, self.registers[-1]
        wraps = position == source.period - 1
        if isinstance(source, Cyclic):
            m.submodules.rom = rom = Memory(
                shape=self.prng.bits, depth=source.period, init=source.numbers(source.period).tolist()
            )
            port, following = rom.read_port(), Mux(self.step, Mux(wraps, 0, position + 1), position)
            m.d.comb += [port.addr.eq(following), self.number.eq(port.data)]
            m.d.sync += position.eq(following)
        else:
            assert isinstance(source, LFSR)
            state = self.registers[0]
            m.d.comb += self.number.eq(state)
            with m.If(self.step):
                m.d.sync += state.eq(xor_network(state, self.prng.step))
                if source.length:
                    m.d.sync += position.eq(position + 1)
                    with m.If(wraps):
                        m.d.sync += [state.eq(int(source.states(1)[0])), position.eq(0)]
        m.d.comb += self.selector.eq(self.number)
        with m.If(self.sample):
            for flags, passed in zip(
                (self.rare, self.reward), self.compare_with_limits([self.number]), strict=True
            ):
                m.d.sync += flags.eq(Cat(flags[1], passed))


class BankPrng(SlicePrng):
    """An LFSR bank for the sliced engine.

    `head` is the head of the current clause's row. `cursor` is the register just before the current slice's
    literals, whose numbers are all derived from it. Each `sample` moves it on by a slice.
    """

    def draw(self, m: Module) -> None:
        prng, first, heads, count = self.prng, self.registers[0], self.heads, len(self.rare)
        head, cursor = (
            heads[0] if prng.shares_row else resetless_register(prng.bits, "head"),
            resetless_register(prng.bits, "cursor"),
        )
        m.d.comb += self.number.eq(self.number_of(first, prng.first))
        with m.If(self.step):
            m.d.sync += first.eq(xor_network(first, jump_of(prng.first, 1)))
        if prng.selector:
            m.d.comb += self.selector.eq(self.number_of(selector := self.registers[1], prng.selector))
            with m.If(self.turn):
                m.d.sync += selector.eq(xor_network(selector, jump_of(prng.selector, 1)))
        else:
            m.d.comb += self.selector.eq(head)
        if not prng.shares_row:
            chosen = Array(heads)[self.bank]
            with m.If(self.begin):
                m.d.sync += [head.eq(chosen), chosen.eq(xor_network(Value.cast(chosen), prng.step))]
        with m.If(self.turn):
            m.d.sync += head.eq(xor_network(head, prng.clause_jump(1)))
        with m.If(self.enter):  # only for Type I feedback, since a new cursor toggles every lane's number
            m.d.sync += cursor.eq(head)
        numbers = apply_maps(m, cursor, [prng.jump(offset=1 + literal) for literal in range(count)])
        rare, reward = self.compare_with_limits(numbers)
        with m.If(self.sample):
            m.d.sync += [cursor.eq(numbers[-1]), self.rare.eq(rare), self.reward.eq(reward)]


class WidePrng(PrngModule):
    """An LFSR bank for the parallel engine.

    `pick` draws the negative class into `other`, and `found` says that one came up. `begin` gives each
    `active` group of clauses all its numbers. `second` marks the negative class's group, which reads a
    shared row after the example's own class has stepped it.
    """

    def __init__(self, plan: ChipPlan, label: Signal) -> None:
        super().__init__(plan)
        prng, self.label = self.prng, label
        self.pick, self.found, self.begin = (Signal(name=name) for name in ("pick", "found", "update_begins"))
        self.other = Signal(len(label), name="other")
        self.active, self.second = (Signal(prng.banks, name=name) for name in ("active", "second"))
        clauses = range(prng.banks * prng.clauses)
        self.selectors = [Signal(prng.bits, name=f"selector{clause}") for clause in clauses]
        self.rare = [Signal(2 * prng.features, name=f"rare{clause}") for clause in clauses]
        self.reward = [Signal(2 * prng.features, name=f"reward{clause}") for clause in clauses]

    def draw(self, m: Module) -> None:
        prng, bases = self.prng, self.heads
        if prng.selector:
            self._select(m, prng.selector)
        if self.plan.outputs > 1:
            self._draw_negative_class(m)
        for bank in range(prng.banks):
            head, base = resetless_register(prng.bits, f"head{bank}"), bases[0 if prng.shares_row else bank]
            with m.If(self.begin & self.active[bank]):
                if prng.shares_row:
                    m.d.sync += head.eq(
                        Mux(self.second[bank], xor_network(base, prng.clause_jump(prng.clauses)), base)
                    )
                else:
                    m.d.sync += [head.eq(base), base.eq(xor_network(base, prng.step))]
            row = 1 + 2 * prng.features
            derived = apply_maps(
                m, head, [prng.clause_jump(turn, at) for turn in range(prng.clauses) for at in range(row)]
            )
            for turn in range(prng.clauses):
                selector, *numbers = derived[turn * row : (turn + 1) * row]
                clause, (rare, reward) = bank * prng.clauses + turn, self.compare_with_limits(numbers)
                if not prng.selector:
                    m.d.comb += self.selectors[clause].eq(selector)
                m.d.comb += [self.rare[clause].eq(rare), self.reward[clause].eq(reward)]
        if prng.shares_row:
            with m.If(self.begin):
                m.d.sync += bases[0].eq(
                    xor_network(bases[0], prng.clause_jump(min(2, prng.banks) * prng.clauses))
                )

    def _select(self, m: Module, register: LFSR) -> None:
        """Derive every clause's selection from the one selector, which steps once for each of them."""
        prng, base = self.prng, self.registers[1]
        for bank in range(prng.banks):
            head = resetless_register(register.width, f"selection{bank}")
            with m.If(self.begin & self.active[bank]):
                later = xor_network(base, jump_of(register, prng.clauses))
                m.d.sync += head.eq(Mux(self.second[bank], later, base))
            states = apply_maps(m, head, [jump_of(register, turn) for turn in range(prng.clauses)])
            for clause, state in enumerate(states, bank * prng.clauses):
                m.d.comb += self.selectors[clause].eq(self.number_of(state, register))
        with m.If(self.begin):
            m.d.sync += base.eq(xor_network(base, jump_of(register, min(2, prng.banks) * prng.clauses)))

    def _draw_negative_class(self, m: Module) -> None:
        """Try several draws in one cycle, and take the first that is not the example's class.

        It looks one draw past an LFSR's longest run, so that two classes never need a second cycle.
        """
        register = self.prng.first
        first = self.registers[0][: register.width]
        numbers = apply_maps(m, first, [jump_of(register, steps) for steps in range(register.width + 2)])
        drawn = [
            wire(m, drawn_class(self.plan, self.number_of(state, register)), "drawn")
            for state in numbers[:-1]
        ]
        attempts = [
            (is_negative_class(self.plan, c, self.label), Cat(n, c))
            for c, n in zip(drawn, numbers[1:], strict=True)
        ]
        found, outcome = reduction_tree(lambda a, b: (a[0] | b[0], Mux(a[0], a[1], b[1])), attempts)
        m.d.comb += [self.found.eq(found), self.other.eq(outcome[len(first) :])]
        with m.If(self.pick):
            m.d.sync += first.eq(outcome)


def apply_maps(m: Module, state: Value, maps: list[LinearMap]) -> list[Value]:
    """Multiply one register by many GF(2) matrices, as the XOR of a look-up table per four of its bits.

    A table of four inputs has only 15 distinct columns however many matrices there are. They are shared, so
    each output bit of a 16-bit register takes one LUT.
    """
    width = len(state)
    columns = tuple(sum(each[bit] << width * at for at, each in enumerate(maps)) for bit in range(width))

    def table(low: int) -> Value:
        group = state[low : low + 4]
        rows = (Const(apply_map(columns, row << low), width * len(maps)) for row in range(2 ** len(group)))
        return Value.cast(Array(rows)[group])

    joined = wire(m, reduction_tree(xor, [table(low) for low in range(0, width, 4)]), "numbers")
    return [joined.word_select(at, width) for at in range(len(maps))]


def xor_network(state: Value, columns: LinearMap) -> Value:
    """Multiply a register by one GF(2) matrix: each output bit is the parity of some of its bits."""
    rows = (
        sum((column >> bit & 1) << at for at, column in enumerate(columns)) for bit in range(len(columns))
    )
    return Cat((state & row).xor() for row in rows)
