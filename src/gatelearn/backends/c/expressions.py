"""Build typed C expressions and statements that are right for any `int` of 16 bits or more.

Numbers are computed in the signed types `int`, `int32_t` and `int64_t`, which never overflow, as every value
has a known range. Indices and packed bits are unsigned. The casts and suffixes are those that MISRA C:2012's
essential type model asks for, and no more.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gatelearn.errors import InputError

BOOL = "bool"  # the essential type of a comparison

# From the narrowest up. `int` stands between its two usual widths, so that a cast serves for either.
_SIGNED = ("int8_t", "int16_t", "int", "int32_t", "int64_t")
_UNSIGNED = ("uint8_t", "uint16_t", "unsigned", "uint32_t", "uint64_t")
_BYTES = (1, 2, 4, 4, 8)
_LINE_LENGTH = 100


def arithmetic_type(low: int, high: int) -> str:
    """Return the signed type to compute `low..high` in. Plain `int` is the fastest on any processor."""
    bits = 1 + max(~low, high, 0).bit_length()
    if bits > 64:
        raise InputError(f"expected values that fit C's 64-bit integers, got one of {bits} bits")
    return "int" if bits <= 16 else "int32_t" if bits <= 32 else "int64_t"


def unsigned_type(high: int) -> str:
    return "unsigned" if high < 2**16 else "uint32_t" if high < 2**32 else "uint64_t"


def storage_type(low: int, high: int) -> str:
    """Return the narrowest exact-width type for `low..high`."""
    for bits in (8, 16, 32):
        if low >= -(2 ** (bits - 1)) and high < 2 ** (bits - 1):
            return f"int{bits}_t"
        if low >= 0 and high < 2**bits:
            return f"uint{bits}_t"
    return "int64_t" if high < 2**63 else "uint64_t"


def is_unsigned(ctype: str) -> bool:
    return ctype in _UNSIGNED


def rank(ctype: str) -> int:
    return (_UNSIGNED if is_unsigned(ctype) else _SIGNED).index(ctype)


def size_of(ctype: str) -> int:
    """Return a type's bytes on a 32-bit processor."""
    return _BYTES[rank(ctype)]


def number(value: int) -> str:
    """Write a signed constant. The lowest of a type needs its macro, as its digits have a wider type."""
    return {-(2**31): "INT32_MIN", -(2**63): "INT64_MIN"}.get(value) or str(value)


class Value(NamedTuple):
    """A C expression with its type and range. A `composite` one has an operator outside any parentheses."""

    text: str
    ctype: str
    low: int
    high: int
    composite: bool = False
    opposite: str = ""  # for a condition, the text of its negation, if that is simpler than a `!`

    def __str__(self) -> str:
        return self.text

    @property
    def operand(self) -> str:
        """The text to write beside an operator."""
        return f"({self.text})" if self.composite else self.text

    @property
    def is_constant(self) -> bool:
        return self.low == self.high

    def within(self, low: int, high: int) -> "Value":
        return self._replace(low=low, high=high)

    def can_cast(self, ctype: str) -> bool:
        """Whether a cast is allowed: MISRA lets none widen a composite expression, or change its sign."""
        return not self.composite or self.ctype == BOOL or _is_no_wider(ctype, self.ctype)

    def cast(self, ctype: str) -> "Value":
        """Return the same value in a type that holds its range."""
        if self.is_constant:
            return constant(self.low, ctype)
        if self.ctype == BOOL:
            return weighted_bit(self, 1, ctype)
        if self.ctype == ctype:
            return self
        inner = self.operand if self.can_cast(ctype) else f"({self.ctype}){self.operand}"
        return Value(f"({ctype}){inner}", ctype, self.low, self.high)

    def converted(self, ctype: str) -> str:
        """Write the value to be assigned or returned as `ctype`, without a cast if it only widens."""
        if self.ctype == BOOL:
            if ctype == BOOL:
                return self.text
            bit = weighted_bit(self, 1, ctype)
            return f"({ctype}){bit.operand}" if rank(ctype) < rank("int") else bit.text
        is_implicit = not (self.composite or self.is_constant) and _is_no_wider(self.ctype, ctype)
        return self.text if is_implicit else self.cast(ctype).text

    def signed(self) -> "Value":
        """Return the value in a type to compute with."""
        return self.cast(common_type(self))

    def negated(self) -> "Value":
        """Return the opposite of a condition."""
        if self.opposite:
            return self._replace(text=self.opposite, opposite=self.text)
        return Value(f"!{self.operand}", BOOL, 0, 1)


def _is_no_wider(first: str, second: str) -> bool:
    return is_unsigned(first) == is_unsigned(second) and rank(first) <= rank(second)


def constant(value: int, ctype: str | None = None) -> Value:
    value = int(value)
    ctype = ctype or arithmetic_type(value, value)
    return Value(f"{value}u" if is_unsigned(ctype) else number(value), ctype, value, value)


def common_type(*values: Value, low: int = 0, high: int = 0) -> str:
    """Return the signed type that holds all the values, and `low..high`."""
    return arithmetic_type(
        min(low, *(each.low for each in values)), max(high, *(each.high for each in values))
    )


def reaches(value: Value, bound: Value) -> Value:
    """Return the condition `value >= bound`."""
    return _comparison(value, ">=", "<", bound)


def exceeds(value: Value, bound: Value) -> Value:
    return _comparison(value, ">", "<=", bound)


def equals(value: Value, other: Value) -> Value:
    return _comparison(value, "==", "!=", other)


def _comparison(first: Value, relation: str, opposite: str, second: Value) -> Value:
    sides = [side.signed() if side.ctype == BOOL else side for side in (first, second)]
    if second.is_constant and second.low >= 0:
        sides[1] = constant(second.low, sides[0].ctype)
    elif is_unsigned(sides[0].ctype) != is_unsigned(sides[1].ctype):
        sides = [side.signed() if is_unsigned(side.ctype) else side for side in sides]
    left, right = (side.operand for side in sides)
    return Value(f"{left} {relation} {right}", BOOL, 0, 1, True, f"{left} {opposite} {right}")


def conjunction(conditions: Sequence[Value]) -> Value:
    """Return the condition that all hold."""
    if len(conditions) == 1:
        return conditions[0]
    all_hold = " && ".join(each.operand for each in conditions)
    return Value(all_hold, BOOL, 0, 1, True, " || ".join(each.negated().operand for each in conditions))


def choice(condition: Value, if_true: Value, if_false: Value, *, is_alone: bool = True) -> Value:
    """Return a conditional expression. The branches must have one type.

    To MISRA, a choice of small constants has a narrow type. So one gets a cast, unless the expression is not
    alone, but beside an operand that has the type.
    """
    low, high = min(if_true.low, if_false.low), max(if_true.high, if_false.high)
    are_digits = all(each.text.strip("-u").isdigit() for each in (if_true, if_false))
    needs_cast = are_digits and rank(if_true.ctype) >= rank("int") + (not is_alone)
    text = f"{condition.operand} ? {f'({if_true.ctype})' * needs_cast}{if_true.operand} : {if_false.operand}"
    return Value(text, if_true.ctype, low, high, True)


def weighted_bit(condition: Value, weight: int, ctype: str, is_alone: bool = True) -> Value:
    """Return `weight` if the condition holds, and else 0."""
    return choice(condition, constant(weight, ctype), constant(0, ctype), is_alone=is_alone)


def clamped(value: Value, low: Value | None, high: Value | None, ctype: str) -> Value:
    """Return the nearest value within the bounds that are given, as `ctype`."""
    found = value.cast(ctype)
    if high is not None:
        found = choice(exceeds(value, high), high.cast(ctype), found)
    if low is not None:
        found = choice(reaches(value, low).negated(), low.cast(ctype), found)
    least = value.low if low is None else max(value.low, low.low)
    return found.within(least, value.high if high is None else min(value.high, high.high))


def magnitude(value: Value) -> Value:
    """Return the absolute value of a signed variable whose type holds it."""
    negative = Value(f"-{value}", value.ctype, -value.high, -value.low)
    return choice(reaches(value, constant(0)), value, negative).within(0, max(-value.low, value.high))


def magnitude_bits(low: int, high: int) -> int:
    """Return the bits beside the sign. A longer shift gives the same, but may be wider than the type."""
    return max(~low, high, 0).bit_length()


def plus(value: Value, offset: int) -> Value:
    """Return `value + offset`, in a signed type."""
    if value.is_constant:
        return constant(value.low + offset)
    if not offset:
        return value
    low, high = value.low + offset, value.high + offset
    ctype = common_type(value, constant(abs(offset)), low=low, high=high)
    text = f"{value.cast(ctype).operand} {'-' if offset < 0 else '+'} {abs(offset)}"
    return Value(text, ctype, low, high, True)


def shifted(value: Value, places: Value) -> Value:
    """Return `value / 2 ** places`, rounded down. The places must be fewer than the bits of its type."""
    if places.is_constant and not places.low:
        return value
    if value.ctype == BOOL or rank(value.ctype) < rank("int"):
        value = value.cast("unsigned" if is_unsigned(value.ctype) else "int")
    ends = [end >> count for end in (value.low, value.high) for count in (places.low, places.high)]
    count = str(places.low) if places.is_constant else places.operand
    return Value(f"{value.operand} >> {count}", value.ctype, min(ends), max(ends), True)


def declaration(ctype: str, name: str, value: Value, is_const: bool = True) -> tuple[str, Value]:
    """Return the statement that declares a variable, and that variable."""
    statement = f"{'const ' * is_const}{ctype} {name} = {value.converted(ctype)};"
    return statement, Value(name, ctype, value.low, value.high)


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" if line else line for line in lines]


def block(head: str, lines: Iterable[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *indented(lines), "}"]


def loop(counter: str, count: int, lines: Iterable[str], first: int = 0) -> list[str]:
    """Write a loop whose unsigned counter runs from `first` up to `count`."""
    return block(
        f"for ({unsigned_type(count)} {counter} = {first}u; {counter} < {count}u; {counter}++)", lines
    )


def wrapped(line: str) -> list[str]:
    """Break a long condition before its logical operators."""
    lines = [""]
    for piece in line.replace(" && ", "\n && ").replace(" || ", "\n || ").split("\n"):
        if lines[-1] and len(lines[-1] + piece) > _LINE_LENGTH:
            lines.append("   ")
        lines[-1] += piece
    return lines
