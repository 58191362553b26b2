"""The learning rule as expressions, which both engines share."""

# mypy: disable-error-code=import-untyped

from collections.abc import Callable, Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value

from gatelearn.chip.plan import Plan


def kept(shape: Any, name: str, init: int = 0) -> Signal:
    """A register that reset leaves alone."""
    return Signal(shape, name=name, init=init, reset_less=True)


def wire(m: Module, value: Value, name: str) -> Signal:
    """Amaranth builds an expression again for each use, so one that is shared needs a name."""
    signal = Signal(value.shape(), name=name)
    m.d.comb += signal.eq(value)
    return signal


def tree(join: Callable[[Any, Any], Any], items: Sequence[Any]) -> Any:
    while len(items) > 1:
        odd = items[len(items) & ~1 :]
        items = [*map(join, items[::2], items[1::2]), *odd]
    return items[0]


def literals(features: Value) -> Value:
    """Each feature before its negation."""
    return Cat(Cat(bit, ~bit) for bit in features)


def taught(
    plan: Plan, state: Value, true: Value, type_i: Value, fired: Value, draws: Sequence[Value]
) -> Value:
    """An automaton after feedback. `fired` without `type_i` is Type II, and neither leaves it as it is."""
    rare, reward = draws
    rewarded = true if plan.design.boost else true & reward
    up = fired & Mux(type_i, rewarded, ~true & state[-1]) & (state != plan.states[-1])
    down = type_i & rare & ~(fired & true) & (state != plan.states[0])
    return (state + Cat(up | down, down).as_signed())[: len(state)]


def reweighted(plan: Plan, weight: Value, upwards: Value) -> tuple[Value, Value]:
    """Whether the weight of a selected clause that fired moves, and where to."""
    stops = weight == Mux(upwards, plan.most_weight, -plan.most_weight)
    if not plan.design.coalesced:
        stops |= weight == Mux(upwards, -1, 1)
    return ~stops, weight + Mux(upwards, 1, -1)


def clamped(plan: Plan, total: Value) -> Value:
    T = plan.design.T
    return Mux(total > T, T, Mux(total < -T, -T, total))[: T.bit_length() + 1].as_signed()


def odds(plan: Plan, total: Value, upwards: Value) -> Value:
    """From a clamped sum, to the place in `select_limits`."""
    T = plan.design.T
    return Mux(upwards, T - total, T + total)[: (2 * T).bit_length()]


def drawn_class(plan: Plan, number: Value) -> Value:
    """It is `outputs` where a rounded draw of 1 gives no class."""
    top = 2 ** len(number) - 1
    above = [number > limit for limit in plan.class_limits if limit < top]
    return tree(lambda a, b: a + b, [Const(0, 1), *above])[: plan.outputs.bit_length()]


def is_other(plan: Plan, drawn: Value, own: Value) -> Value:
    return (drawn != own) & (drawn != plan.outputs)
