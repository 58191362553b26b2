"""Collect a function's statements and local variables, and write a weighted sum as straight code.

A sum is signed, in the narrowest type that holds each product and each partial sum, so it never overflows.
"""

from collections.abc import Sequence

from gatelearn.backends.c.expressions import (
    BOOL,
    Value,
    arithmetic_type,
    common_type,
    constant,
    declaration,
    magnitude_bits,
    plus,
    weighted_bit,
    wrapped,
)
from gatelearn.backends.c.writer import CodeCost, Names, TranslationUnit, commented

WeightedValue = tuple[int, Value]  # a weight, and what it multiplies

MAX_INLINE_LENGTH = 160

_RESERVED = "input inputs scores outputs answers count state sample at unit tree term word row"
_MAX_TERMS_IN_LINE = 4
_WIDE_PRODUCT_BYTES = 60  # of the library's routine
_NARROW_BITS, _MIN_DIGIT_BITS = 28, 8  # of a product, so that eight add up in 32 bits; of a digit of a weight


class StatementList:
    """The statements of a function, and the names of its variables."""

    def __init__(self, unit: TranslationUnit) -> None:
        self.unit = unit
        self.lines: list[str] = []
        self.names = Names(_RESERVED.split())

    def name(self, stem: str) -> str:
        return self.names.fresh(stem, self.unit.names)

    def declare(self, stem: str, value: Value, ctype: str | None = None, remark: str = "") -> Value:
        """Add a constant local variable, in the narrowest type to compute with unless `ctype` is given."""
        ctype = ctype or (BOOL if value.ctype == BOOL else common_type(value))
        self.unit.helpers |= {BOOL} & {ctype}
        line, variable = declaration(ctype, self.name(stem), value)
        self.add(line, remark)
        return variable

    def add(self, statement: str, remark: str = "") -> None:
        self.lines += remarked(statement, remark)

    def named(self, value: Value) -> Value:
        """Return a number in a form that may be written twice, or cast to any type."""
        if value.ctype == BOOL:
            return self.declare("flag", value, "int")
        return self.declare("value", value, value.ctype) if value.composite else value

    def typed(self, value: Value, ctype: str) -> Value:
        return (value if value.can_cast(ctype) else self.named(value)).cast(ctype)

    def converted(self, value: Value, ctype: str) -> str:
        """Write a value to be assigned or returned as `ctype`."""
        return (value if value.can_cast(ctype) else self.named(value)).converted(ctype)

    def add_up(self, stem: str, offset: int, terms: Sequence[WeightedValue]) -> Value:
        """Return a weighted sum, after adding a statement for each term if there are many."""
        centred = [(weight, value.within(0, value.high - value.low)) for weight, value in terms]
        centre = offset + sum(weight * value.low for weight, value in terms)
        if sum_bits(offset, terms) > max(32, sum_bits(centre, centred)):  # far from 0, in narrow ranges
            offset = centre
            terms = [(weight, self.named(plus(self.named(value), -value.low))) for weight, value in terms]
        if sum_bits(offset, terms) > 32:
            terms = self._in_narrow_parts(terms)
        self.unit.spend(sum_cost(self.unit, offset, terms))
        ctype = type_of_bits(bits := sum_bits(offset, terms))
        # In one line, additions come before subtractions, and a constant after the others.
        ordered = [*sorted(terms, key=lambda term: term[0] < 0), *[(offset, constant(1))] * bool(offset)]
        if ordered[0][0] < 0 < offset:
            ordered.insert(0, ordered.pop())
        length = sum(len(f"{weight}{value}") + 12 for weight, value in ordered)
        if len(terms) <= _MAX_TERMS_IN_LINE and length <= MAX_INLINE_LENGTH and sum_bits(0, ordered) <= bits:
            if len(ordered) == 1 and ordered[0][0] > 0:
                return self._term(*ordered[0], ctype, is_alone=True)
            varying = [value for _, value in ordered if not value.is_constant]
            typed = varying[0] if varying and all(value.ctype == BOOL for value in varying) else None
            text = " ".join(
                f"{'+-'[weight < 0]} {self._term(weight, value, ctype, value is typed).operand}"
                for weight, value in ordered
            )
            return Value(text[2:] if text[0] == "+" else f"-{text[2:]}", ctype, 0, 1, True)
        name = self.name(stem)
        steps = [f"{name} {'+-'[weight < 0]}= {self._term(weight, value, ctype)};" for weight, value in terms]
        self.lines += [f"{ctype} {name} = {constant(offset)};", *steps]
        return Value(name, ctype, 0, 1)

    def _term(self, weight: int, value: Value, ctype: str, is_alone: bool = False) -> Value:
        """Write the magnitude of a weight times a value. If it `is_alone`, it gives the sum its type."""
        if value.is_constant:
            return constant(abs(weight) * value.low, ctype)
        if value.ctype == BOOL:
            return weighted_bit(value, abs(weight), ctype, is_alone)
        value = self.typed(value, ctype)
        return (
            value
            if abs(weight) == 1
            else value._replace(text=f"{abs(weight)} * {value.operand}", composite=True)
        )

    def _in_narrow_parts(self, terms: Sequence[WeightedValue]) -> list[WeightedValue]:
        """Add up as many terms as possible in 32 bits, since small processors have no wider product."""
        wide = [term for term in terms if abs(term[0]).bit_count() > 1 and sum_bits(0, [term]) > 32]
        places = _NARROW_BITS - max(
            (magnitude_bits(value.low, value.high) for _, value in wide), default=_NARROW_BITS
        )
        if self.unit.form == "fast" and places >= _MIN_DIGIT_BITS and product_cost(self.unit, 1).instructions:
            # Long multiplication: the weights' low digits stay here, and the rest make a sum of their own.
            highs = [(weight >> places, value) for weight, value in wide if weight >> places]
            terms = [
                (weight % 2**places if (weight, value) in wide else weight, value) for weight, value in terms
            ]
            terms = [
                *(term for term in terms if term[0]),
                *([(2**places, self._part("upper", highs))] if highs else []),
            ]
        kept, parts, room = [], [list[WeightedValue]()], 2**31 - 1
        for weight, value in terms:
            size = abs(weight) * max(-value.low, value.high, 1)
            if size >= 2**31 or abs(weight) == 1:
                kept.append((weight, value))
                continue
            if size > room:
                parts, room = [*parts, []], 2**31 - 1
            parts[-1].append((weight, value))
            room -= size
        return [*kept, *((1, self._part("part", part)) for part in parts if part)]

    def _part(self, stem: str, terms: Sequence[WeightedValue]) -> Value:
        ends = [sorted((weight * value.low, weight * value.high)) for weight, value in terms]
        total = self.add_up(stem, 0, terms).within(*map(sum, zip(*ends, strict=True)))
        return self.declare(stem, total) if total.composite else total


def sum_bits(offset: int, terms: Sequence[WeightedValue]) -> int:
    """Return 16, 32, 64 or more: the signed bits that hold each product and each partial sum."""
    low = high = offset
    largest = abs(offset)
    for weight, value in terms:
        ends = weight * value.low, weight * value.high
        low, high = low + min(ends), high + max(ends)
        # A product may be taken with the weight's magnitude, and then be subtracted.
        least, most = min(*ends, abs(weight) * value.low), max(*ends, abs(weight) * value.high)
        largest = max(largest, ~low, high, ~least, most, abs(weight))
    return max(16, 1 << largest.bit_length().bit_length())


def type_of_bits(bits: int) -> str:
    return arithmetic_type(0, 2 ** (bits - 1) - 1)


def sum_cost(unit: TranslationUnit, offset: int, terms: Sequence[WeightedValue]) -> CodeCost:
    """Estimate a weighted sum as straight code."""
    size, steps, products = 0.0, 0.0, 0
    for weight, _ in [*terms, *[(offset, None)] * bool(offset)]:
        is_shift, is_byte = abs(weight).bit_count() == 1, abs(weight) < 256
        size += 4.5 if abs(weight) == 1 else 6.5 if is_shift else 8.5 if is_byte else 12
        steps += 2.2 if abs(weight) == 1 else 3.2 if is_shift else 4.4
        products += not is_shift
    ctype = type_of_bits(min(64, sum_bits(offset, terms)))
    cost = unit.code(size - 2, steps - 1, ctype)
    return cost.plus(product_cost(unit, products)) if ctype == "int64_t" and products else cost


def product_cost(unit: TranslationUnit, count: float) -> CodeCost:
    """Estimate what so many products of 64 bits take beyond those of 32, which is a library call on some."""
    is_call = count and unit.style.device in (None, "cortex-m0", "avr")
    return unit.code(_WIDE_PRODUCT_BYTES, 26 * count, "int32_t") if is_call else CodeCost()


def remarked(statement: str, remark: str) -> list[str]:
    """Write a statement, with a comment beside it or else above it."""
    lines = wrapped(statement)
    if remark and len(lines) == 1 and len(statement + remark) < MAX_INLINE_LENGTH * 2 // 3:
        return [f"{statement} /* {remark} */"]
    return [*commented(remark), *lines]
