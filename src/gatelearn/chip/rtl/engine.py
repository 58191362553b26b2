"""Provide what both training engines share: the stream interface, and Tsetlin feedback as logic.

The feedback rule is that of Granmo (2018), "The Tsetlin Machine". An example updates its own class towards a
higher sum (`positive`), and one randomly drawn negative class towards a lower sum. An automaton's state is a
signed number, and it includes its literal while the sign bit is clear.
"""

# mypy: disable-error-code=import-untyped

from collections.abc import Callable, Sequence
from operator import add
from typing import Any

from amaranth import Cat, Const, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib.wiring import Component, In, Out

from gatelearn.chip.plan import LEARN, STATE_BITS, ChipPlan, stream_ports


class Engine(Component):
    """The ports of a training engine, and the registers that hold the current command.

    Commands arrive on `s_` and answers leave on `m_`. A memory image is loaded on `l_` and dumped on `d_`.
    `other` holds the negative class that was drawn for the current example.
    """

    s_valid: Signal
    s_ready: Signal
    s_op: Signal
    s_features: Signal
    s_label: Signal
    m_valid: Signal
    m_ready: Signal
    m_class: Signal
    l_valid: Signal
    l_ready: Signal
    l_data: Signal
    d_valid: Signal
    d_ready: Signal
    d_data: Signal

    def __init__(self, plan: ChipPlan) -> None:
        self.plan = plan
        super().__init__(
            {name: (In if is_input else Out)(bits) for name, bits, is_input in stream_ports(plan)}
        )
        self.op, self.label = resetless_register(2, "op"), resetless_register(len(self.s_label), "label")
        self.features, self.other = (
            resetless_register(plan.row_bits, "features"),
            resetless_register(len(self.label), "other"),
        )

    def accept(self, m: Module, ready: Value | int = 1) -> Value:
        """Latch a command, and return whether one starts. An example with an invalid label is dropped."""
        m.d.comb += self.s_ready.eq(~ResetSignal() & ready)
        with m.If(self.s_valid & self.s_ready):
            m.d.sync += [self.op.eq(self.s_op), self.features.eq(self.s_features)]
            with m.If(self.s_op == LEARN):
                m.d.sync += self.label.eq(self.s_label)
        return self.s_valid & self.s_ready & ((self.s_op != LEARN) | (self.s_label < self.plan.classes))

    def tagged(self, state: Value) -> Value:
        """Return a state's word in a dump: the state, sign-extended, below the chip's tag."""
        return Cat(state, state[-1].replicate(STATE_BITS - len(state)), Const(self.plan.tag, STATE_BITS))

    def transfer_word(self, m: Module, word: Value) -> Value:
        """Dump `word`, or load its replacement, and return whether the handshake happens in this cycle."""
        dumping = self.op[0]
        m.d.comb += [self.d_valid.eq(dumping), self.l_ready.eq(~dumping), self.d_data.eq(word)]
        return (dumping & self.d_ready) | (~dumping & self.l_valid)


def resetless_register(shape: Any, name: str, init: int = 0) -> Signal:
    """Make a register that keeps its value through a reset, as everything learned must."""
    return Signal(shape, name=name, init=init, reset_less=True)


def wire(m: Module, value: Value, name: str) -> Signal:
    """Give `value` a named signal, because Amaranth builds an expression's logic again for each use."""
    signal = Signal(value.shape(), name=name)
    m.d.comb += signal.eq(value)
    return signal


def delayed(m: Module, value: Value, name: str, when: Value | int = 1) -> Signal:
    """Return a pipeline register that takes `value` in the cycles of `when`."""
    register = resetless_register(len(value), name)
    with m.If(when):
        m.d.sync += register.eq(value)
    return register


def partial_ors(m: Module, bits: Value, name: str, width: int) -> Signal:
    """Register the OR of every `width` bits, which is the first of two cycles of a wide OR."""
    return delayed(m, Cat(bits[low : low + width].any() for low in range(0, len(bits), width)), name)


def count_ones(bits: Value) -> Value:
    return Value.cast(reduction_tree(add, list(bits))[: len(bits).bit_length()])


def reduction_tree(combine: Callable[[Any, Any], Any], items: Sequence[Any]) -> Any:
    """Combine the items pairwise in a balanced tree, keeping their order."""
    while len(items) > 1:
        odd = items[len(items) & ~1 :]
        items = [*map(combine, items[::2], items[1::2]), *odd]
    return items[0]


def literals(features: Value) -> Value:
    """Interleave the features with their negations: x0, ~x0, x1, ~x1 and so on."""
    return Cat(Cat(bit, ~bit) for bit in features)


def next_state(
    plan: ChipPlan, state: Value, literal: Value, type_i: Value, fired: Value, draws: Sequence[Value]
) -> Value:
    """Return an automaton's state after feedback, saturating at both ends.

    `type_i` gives Type I feedback, `fired` without it gives Type II, and neither leaves the state unchanged.
    `draws` are two bits: whether the literal's random number passed 1 / s, and whether it passed (s - 1) / s.
    """
    rare, reward = draws
    rewarded = literal if plan.design.boost else literal & reward
    up = fired & Mux(type_i, rewarded, ~literal & state[-1]) & (state != plan.states[-1])
    down = type_i & rare & ~(fired & literal) & (state != plan.states[0])
    return (state + Cat(up | down, down).as_signed())[: len(state)]


def next_weight(plan: ChipPlan, weight: Value, positive: Value) -> tuple[Value, Value]:
    """Return whether the weight of a selected clause that fired changes, and its new value.

    Only a coalesced machine's weights may reach zero and change sign.
    """
    saturated = weight == Mux(positive, plan.max_weight, -plan.max_weight)
    if not plan.design.coalesced:
        saturated |= weight == Mux(positive, -1, 1)
    return ~saturated, weight + Mux(positive, 1, -1)


def clamped(plan: ChipPlan, total: Value) -> Value:
    """Clamp a class sum to the range from -T to T."""
    T = plan.design.T
    return Mux(total > T, T, Mux(total < -T, -T, total))[: T.bit_length() + 1].as_signed()


def selection_index(plan: ChipPlan, total: Value, positive: Value) -> Value:
    """Return the index into `select_limits` for a clamped class sum: T - sum, or T + sum if negative."""
    T = plan.design.T
    return Mux(positive, T - total, T + total)[: (2 * T).bit_length()]


def drawn_class(plan: ChipPlan, number: Value) -> Value:
    """Map a raw random number to a class. A draw rounded up to 1 gives `outputs`, which is no class."""
    top = 2 ** len(number) - 1
    above = [number > limit for limit in plan.class_limits if limit < top]
    return reduction_tree(lambda a, b: a + b, [Const(0, 1), *above])[: plan.outputs.bit_length()]


def is_negative_class(plan: ChipPlan, drawn: Value, own: Value) -> Value:
    """Tell whether `drawn` is a class, and not the example's `own`."""
    return (drawn != own) & (drawn != plan.outputs)
