"""Give C's integer operators their meaning on symbolic values, and check that each use is defined.

A signed result or conversion must fit its type, and an unsigned one wraps round. A check first tries the
values' ranges, then the conditions of the enclosing branches, and then the solver. `>>` of a negative number
rounds down, which the written file asserts when it is compiled.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatelearn.verification.c_proof.reading import BOOL, Scalar
from gatelearn.verification.c_proof.solver import Solver
from gatelearn.verification.c_proof.terms import MAX_TABLE, GaveUp, Term, TermTable, Value, bounds

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_MAX_BITWISE = 8  # bits of two symbolic operands


def _truncated(a: Any, b: Any) -> Any:
    return abs(a) // abs(b) * (1 - 2 * ((a < 0) != (b < 0)))


EXACT: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _truncated,
    "%": lambda a, b: a - b * _truncated(a, b),
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": lambda a, b: (a < b) * 1,
    "<=": lambda a, b: (a <= b) * 1,
    ">": lambda a, b: (a > b) * 1,
    ">=": lambda a, b: (a >= b) * 1,
    "==": lambda a, b: (a == b) * 1,
    "!=": lambda a, b: (a != b) * 1,
}


class CodeFault(Exception):
    """The C is wrong where the variables have the values `at`. Those that are absent do not matter."""

    def __init__(self, message: str, at: dict[str, int]) -> None:
        super().__init__(message)
        self.at = at


@dataclass(frozen=True, eq=False)
class Tabulated:
    """A value for each value of `key` from `first` on. Unpacking a table's entry works on all of them."""

    key: Term
    first: int
    values: NDArray[Any]  # of Python's integers


@dataclass(frozen=True, eq=False)
class BitVector:
    """A number that is held as its bits, from the lowest. ANDing masks from tables gives one."""

    bits: Sequence[Value]


Number = Value | Tabulated | BitVector


class Arithmetic:
    """`path` holds the conditions under which the present code runs, and `path_reads` counts their uses."""

    def __init__(self, terms: TermTable, solver: Solver) -> None:
        self.terms, self._solver = terms, solver
        self.path: list[Value] = []
        self.path_reads = 0

    @contextmanager
    def assuming(self, bit: Value) -> Iterator[None]:
        self.path.append(bit)
        try:
            yield
        finally:
            self.path.pop()

    def plain(self, number: Number) -> Value:
        if isinstance(number, Tabulated):
            low, high = bounds(number.key)
            return self.terms.table(
                number.key, number.values[low - number.first : high - number.first + 1].tolist(), low
            )
        if isinstance(number, BitVector):
            return self.terms.sum((2**place, bit) for place, bit in enumerate(number.bits))
        return number

    def bits(self, number: Number, count: int) -> list[Value]:
        """Return the lowest bits of a number."""
        terms = self.terms
        if isinstance(number, BitVector):
            return [*number.bits, *[0] * count][:count]
        if isinstance(number, Tabulated) and (key := terms.as_steps(number.key)) is not None:
            return [self._bit_of_entry(number, key, place) for place in range(count)]
        return [terms.remainder(terms.quotient(self.plain(number), 2**place), 2) for place in range(count)]

    def _bit_of_entry(self, table: Tabulated, key: Value, place: int) -> Value:
        """A bit that is set in one run of entries is the AND of two comparisons, as it is in a rule."""
        terms, column = self.terms, table.values >> place & 1
        edges = (table.first + np.flatnonzero(np.diff([0, *column, 0]))).tolist()
        if len(edges) != 2:
            return self.plain(Tabulated(table.key, table.first, column))
        return terms.all_of([terms.at_least(key, edges[0]), terms.invert(terms.at_least(key, edges[1]))])

    def tabulated(self, number: Number) -> Number:
        """Return a term of few values as a table of them, and anything else as it is."""
        if not isinstance(number, Term):
            return number
        factor, base = self.terms.base(number)
        low, high = bounds(base)
        if high - low >= MAX_TABLE:
            return number
        return Tabulated(base, low, np.array(range(low, high + 1), object) * factor + number.offset)

    def ends(self, number: Number) -> tuple[int, int]:
        if isinstance(number, BitVector):
            return 0, 2 ** len(number.bits) - 1
        return (number.values.min(), number.values.max()) if isinstance(number, Tabulated) else bounds(number)

    def _outside(self, number: Number, low: int, high: int) -> dict[str, int] | None:
        least, most = self.ends(number)
        if low <= least and most <= high:
            return None
        self.path_reads += 1
        least, most = self.terms.bounds_if(value := self.plain(number), self.path)
        return None if low <= least and most <= high else self._solver.outside(value, low, high, self.path)

    def require(self, number: Number, low: int, high: int, fault: str) -> None:
        if (at := self._outside(number, low, high)) is not None:
            raise CodeFault(fault, at)

    def fail(self, fault: str) -> None:
        """Raise `CodeFault` unless no input reaches this code."""
        self.require(1, 0, 0, fault)

    def converted(self, number: Number, ctype: Scalar, where: str) -> Number:
        low, high = ctype.ends
        least, most = self.ends(number)
        if low <= least and most <= high:
            return number
        if ctype == BOOL:
            return self.truth(number)
        if ctype.signed:
            self.require(number, low, high, f"{where} overflows {ctype}")
        elif not (isinstance(number, Term) and self.path) or self._outside(number, low, high) is not None:
            return self.apply("&", number, high)
        return number

    def reinterpreted(self, number: Number, ctype: Scalar) -> Number:
        """Read the same bits as another type."""
        low, high = ctype.ends
        least, most = self.ends(number)
        if low <= least and most <= high:
            return number
        return self.apply("+", self.apply("&", self.apply("-", number, low), high - low), low)

    def truth(self, number: Number) -> Value:
        value = self.plain(number)
        low, high = bounds(value)
        return value if low >= 0 and high <= 1 else self.terms.invert(self.terms.is_zero(value))

    def checked(self, sign: str, first: Number, second: Number, ctype: Scalar, where: str) -> Number:
        """Apply an operator to operands that have been converted to `ctype`."""
        if sign in ("<<", ">>"):
            self.require(second, 0, ctype.bits - 1, f"{where} shifts too far")
            if isinstance(second, int) and not 0 <= second < ctype.bits:  # in code that is never reached
                return 0
            if sign == "<<" and ctype.signed:
                self.require(first, 0, ctype.ends[1], f"{where} shifts a negative number left")
        elif sign in ("/", "%"):
            if not isinstance(second, int):
                raise GaveUp(f"{where} divides by a variable")
            if not second:
                self.fail(f"{where} divides by zero")
                return 0
            if second == -1:  # a remainder is undefined if the quotient does not fit
                self.converted(self.apply("-", 0, first), ctype, where)
        result = self.apply(sign, first, second)
        return result if sign in COMPARISONS else self.converted(result, ctype, where)

    def apply(self, sign: str, first: Number, second: Number) -> Number:
        """Apply an operator to integers of unlimited width."""
        if isinstance(first, int) and isinstance(second, int):
            return EXACT[sign](first, second)
        tables = [each for each in (first, second) if isinstance(each, Tabulated)]
        is_alike = tables and (tables[0].key, tables[0].first) == (tables[-1].key, tables[-1].first)
        is_alike = is_alike and len(tables[0].values) == len(tables[-1].values)
        if is_alike and all(isinstance(each, int | Tabulated) for each in (first, second)):
            a, b = (each.values if isinstance(each, Tabulated) else each for each in (first, second))
            self.terms.spend(len(tables[0].values) // 16)
            b = b.clip(0, 63) if sign in ("<<", ">>") and isinstance(b, np.ndarray) else b
            return Tabulated(tables[0].key, tables[0].first, EXACT[sign](a, b).astype(object))
        if sign == "&" and not (isinstance(first, Term) or isinstance(second, Term)):
            lows, highs = zip(self.ends(first), self.ends(second), strict=True)
            if min(lows) >= 0 and max(highs) > 1:
                pairs = zip(
                    *(self.bits(each, min(highs).bit_length()) for each in (first, second)), strict=True
                )
                return BitVector(list(map(self.terms.all_of, pairs)))
        return self._symbolic(sign, self.plain(first), self.plain(second))

    def _symbolic(self, sign: str, a: Value, b: Value) -> Value:
        terms = self.terms
        match sign:
            case "+":
                return terms.add(a, b)
            case "-":
                return terms.subtract(a, b)
            case "*":
                return terms.product(a, b)
            case ">=" | ">":
                return terms.at_least(terms.subtract(a, b), int(sign == ">"))
            case "<" | "<=":
                return terms.invert(terms.at_least(terms.subtract(a, b), int(sign == "<=")))
            case "==" | "!=":
                equal = terms.is_zero(terms.subtract(a, b))
                return equal if sign == "==" else terms.invert(equal)
            case "<<" | ">>":
                return self._shifted(sign, a, b)
            case "/" | "%":
                assert isinstance(b, int)
                towards_zero = terms.subtract(0, terms.quotient(terms.subtract(0, a), abs(b)))
                whole = terms.select(terms.at_least(a, 0), terms.quotient(a, abs(b)), towards_zero)
                if sign == "/":
                    return terms.product(whole, 1 if b > 0 else -1)
                return terms.narrowed(terms.sum([(1, a), (-abs(b), whole)]), 1 - abs(b), abs(b) - 1)
        both = self._and(a, b)
        result = both if sign == "&" else terms.sum([(1, a), (1, b), (-1 if sign == "|" else -2, both)])
        (least, most), (low, high) = bounds(a), bounds(b)
        return (
            terms.narrowed(result, 0, 2 ** max(most, high).bit_length() - 1)
            if min(least, low) >= 0
            else result
        )

    def _shifted(self, sign: str, value: Value, places: Value) -> Value:
        terms, (low, high) = self.terms, bounds(places)
        result: Value = 0
        for count in range(max(low, 0), min(high, 63) + 1):
            own = terms.product(value, 2**count) if sign == "<<" else terms.quotient(value, 2**count)
            result = terms.select(terms.at_least(places, count), own, result)
        return result

    def _and(self, a: Value, b: Value) -> Value:
        terms = self.terms
        if isinstance(a, int):
            return a & b if isinstance(b, int) else self._and(b, a)
        if isinstance(b, int):
            if b < 0:
                return terms.subtract(a, self._and(a, ~b))
            runs, mask = [], b
            while mask:
                lowest = mask & -mask
                above = (mask + lowest) & ~mask
                runs.append((lowest, terms.remainder(terms.quotient(a, lowest), above // lowest)))
                mask &= ~(above - 1)
            return terms.sum(runs)
        for small, large in (a, b), (b, a):
            low, high = bounds(small)
            unit = 2 ** high.bit_length()
            if low >= 0 and not any(each % unit for each in (large.offset, *large.linear.weights.values())):
                return 0
        widths = [high.bit_length() for low, high in map(bounds, (a, b)) if low >= 0]
        if not widths or min(widths) > _MAX_BITWISE:
            raise GaveUp("it works on the bits of whole words")
        return terms.sum(
            (2**place, terms.all_of(terms.remainder(terms.quotient(each, 2**place), 2) for each in (a, b)))
            for place in range(min(widths))
        )
