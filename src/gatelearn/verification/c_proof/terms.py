"""Build symbolic integers in a normal form, so that most equal values are the same object.

A value is a Python integer or a `Term`, which is a constant plus a `Linear` combination of `Atom`s. All are
mathematical integers, which never wrap round. A choice `c ? a : b` is `b + c * (a - b)`, so a decision tree
gives the same atoms whatever it is added to. A clamp, an absolute value or a table is a polyline, which is
the same however it was written. Every value has a range, which only ever narrows.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import Any, NamedTuple

MAX_TABLE = 2**16
_MAX_STEPS = 16  # that a comparison of a polyline may become
_MAX_CONJUNCTS = 256

Vertices = tuple[tuple[int, int], ...]  # of a polyline, whose slopes are whole numbers


class GaveUp(Exception):
    """The proof cannot go on. The message completes "not proved, as ..."."""


class Kind(Enum):
    VARIABLE = auto()  # named `data`
    STEP = auto()  # args[0] >= data
    POLYLINE = auto()  # the function of args[0] with the vertices `data`
    QUOTIENT = auto()  # args[0] / data, rounded down
    GATED = auto()  # args[1] if args[0] is 1, and 0 if it is 0
    PRODUCT = auto()


_OF_A_BASE = (Kind.STEP, Kind.POLYLINE)


class Atom:
    __slots__ = ("args", "data", "high", "kind", "low", "number")

    def __init__(
        self, number: int, kind: Kind, args: tuple["Term", ...], data: Any, low: int, high: int
    ) -> None:
        self.number, self.kind, self.args, self.data, self.low, self.high = (
            number,
            kind,
            args,
            data,
            low,
            high,
        )


class Linear:
    """A sum of atoms times `weights`. `domain` is its range by the atoms' alone, which stays as it is."""

    __slots__ = ("domain", "high", "low", "number", "weights")

    def __init__(self, number: int, weights: dict[Atom, int], low: int, high: int) -> None:
        self.number, self.weights, self.low, self.high, self.domain = number, weights, low, high, (low, high)


class Term(NamedTuple):
    linear: Linear
    offset: int


Value = int | Term


def bounds(value: Value) -> tuple[int, int]:
    if isinstance(value, int):
        return value, value
    return value.linear.low + value.offset, value.linear.high + value.offset


def atoms_of(values: Iterable[Value]) -> Iterator[Atom]:
    return (atom for value in values if isinstance(value, Term) for atom in value.linear.weights)


def cone(values: Iterable[Value]) -> set[Atom]:
    """Return all the atoms that these values depend on."""
    return widened(set(atoms_of(values)), -1)


def widened(atoms: set[Atom], depth: int) -> set[Atom]:
    """Add the atoms that these read, so many levels down, or with a negative depth all."""
    found, level = set(atoms), atoms
    while depth and (level := set(atoms_of(arg for atom in level for arg in atom.args)) - found):
        found, depth = found | level, depth - 1
    return found


def value_at(vertices: Vertices, x: int) -> int:
    at = min(bisect_right(vertices, (x, math.inf)), len(vertices) - 1)
    (x0, y0), (x1, y1) = vertices[at - 1], vertices[at]
    return y0 + (x - x0) * (y1 - y0) // (x1 - x0)


def _without_collinear(points: Sequence[tuple[int, int]]) -> Vertices:
    slopes = [(y1 - y0) // (x1 - x0) for (x0, y0), (x1, y1) in pairwise(points)]
    bends = (
        point for point, (left, right) in zip(points[1:], pairwise(slopes), strict=False) if left != right
    )
    return (points[0], *bends, points[-1])


class TermTable:
    """The table of all terms of one proof. `work` counts what was done, so that a limit repeats exactly."""

    def __init__(self, max_work: float) -> None:
        self._atoms: dict[tuple[Any, ...], Term] = {}
        self._linears: dict[frozenset[tuple[Atom, int]], Linear] = {}
        self._conjuncts: dict[Value, frozenset[Term]] = {}  # the bits that a term is known to be the AND of
        self._conjunctions: dict[frozenset[Term], Value] = {}  # the term that `all_of` gave for them
        self.work, self.max_work = 0, max_work

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > self.max_work:
            raise GaveUp("it is too large")

    def variable(self, name: str, low: int, high: int) -> Value:
        return self._atom(Kind.VARIABLE, (), name, low, high)

    def narrowed(self, value: Value, low: int, high: int) -> Value:
        """Record that the value lies in `low..high` on every input."""
        if isinstance(value, int):
            return value
        linear, offset = value
        linear.low, linear.high = max(linear.low, low - offset), min(linear.high, high - offset)
        if linear.low > linear.high:
            raise GaveUp("a range in the circuit's graph is wrong")
        return value if linear.low < linear.high else linear.low + offset

    def sum(self, parts: Iterable[tuple[int, Value]], offset: int = 0) -> Value:
        """Return `offset` plus each weight times its value."""
        weights: dict[Atom, int] = {}
        low = high = 0
        for weight, value in parts:
            if isinstance(value, int):
                offset += weight * value
            elif weight:
                linear = value.linear
                offset += weight * value.offset
                low += weight * (linear.low if weight > 0 else linear.high)
                high += weight * (linear.high if weight > 0 else linear.low)
                if not weights and weight == 1:
                    weights = linear.weights.copy()
                    continue
                for atom, own in linear.weights.items():
                    if total := weights.get(atom, 0) + weight * own:
                        weights[atom] = total
                    else:
                        del weights[atom]
        return self.narrowed(self._term(weights, offset), low + offset, high + offset)

    def add(self, first: Value, second: Value) -> Value:
        if isinstance(second, int):
            return first + second if isinstance(first, int) else Term(first.linear, first.offset + second)
        return self.add(second, first) if isinstance(first, int) else self.sum([(1, first), (1, second)])

    def subtract(self, first: Value, second: Value) -> Value:
        return self.add(first, -second) if isinstance(second, int) else self.sum([(1, first), (-1, second)])

    def invert(self, bit: Value) -> Value:
        return self.sum([(-1, bit)], 1)

    def product(self, first: Value, second: Value) -> Value:
        if isinstance(first, int):
            return self.sum([(first, second)])
        if isinstance(second, int):
            return self.sum([(second, first)])
        ends = [a * b for a in bounds(first) for b in bounds(second)]
        (p, x), (q, y) = sorted(map(self._primitive, (first, second)), key=lambda pair: _rank(pair[1]))
        own = [a * b for a in bounds(x) for b in bounds(y)]
        atom = self._atom(Kind.PRODUCT, (x, y), None, max(0, min(own)) if x == y else min(own), max(own))
        return self.narrowed(self.sum([(p * q, atom)]), min(ends), max(ends))

    def quotient(self, value: Value, divisor: int) -> Value:
        """Divide by a positive number, and round down."""
        low, high = (end // divisor for end in bounds(value))
        if isinstance(value, int) or low == high or divisor == 1:
            return value if divisor == 1 else low
        if high - low == 1:
            return self.add(self.at_least(value, high * divisor), low)
        weights = value.linear.weights
        if (common := math.gcd(divisor, *weights.values())) > 1:
            smaller = self._term(
                {atom: own // common for atom, own in weights.items()}, value.offset // common
            )
            smaller = self.narrowed(smaller, *(end // common for end in bounds(value)))
            return self.quotient(smaller, divisor // common)
        # Taking an earlier wrap out lets a sum wrap round and back.
        wraps = {
            a: w
            for a, w in weights.items()
            if a.kind is Kind.QUOTIENT and a.data == divisor and not w % divisor
        }
        if wraps:
            whole = self._term({atom: own // divisor for atom, own in wraps.items()}, 0)
            rest = self.quotient(self.sum([(1, value), (-divisor, whole)]), divisor)
            return self.narrowed(self.add(whole, rest), low, high)
        (atom, weight), *others = weights.items()
        if atom.kind is Kind.POLYLINE and not others and (clamp := self._as_clamp(value, atom.args[0])):
            inner, least, most = clamp
            return self.narrowed(
                self.clamp(self.quotient(inner, divisor), least // divisor, most // divisor), low, high
            )
        if atom.kind is Kind.QUOTIENT and weight == 1 and not others:
            inner = self.add(atom.args[0], value.offset * atom.data)
            return self.narrowed(self.quotient(inner, divisor * atom.data), low, high)
        carried, offset = divmod(value.offset, divisor)
        found = self._atom(
            Kind.QUOTIENT, (Term(value.linear, offset),), divisor, low - carried, high - carried
        )
        return self.add(found, carried)

    def _as_clamp(self, value: Term, base: Term) -> tuple[Value, int, int] | None:
        """Return what a polyline with one slope clamps, and to what. Clamping and dividing commute."""
        vertices = self._as_polyline(value, base) or ()
        sloped = [(a, b) for a, b in pairwise(vertices) if a[1] != b[1]]
        sloped.sort(key=lambda ends: ends[0][0] - ends[1][0])
        # An end of the clamp may lie between two values of a steep line, which gives a segment of one step.
        if not sloped or any(b[0] - a[0] > 1 for a, b in sloped[1:]):
            return None
        (x0, y0), (x1, y1) = sloped[0]
        slope, (low, high) = (y1 - y0) // (x1 - x0), sorted((vertices[0][1], vertices[-1][1]))
        if any(y != min(max(y0 + slope * (x - x0), low), high) for x, y in vertices):
            return None
        return self.sum([(slope, base)], y0 - slope * x0), low, high

    def greater(self, first: Value, second: Value) -> Value:
        return self.select(self.at_least(self.subtract(first, second), 0), first, second)

    def lesser(self, first: Value, second: Value) -> Value:
        return self.select(self.at_least(self.subtract(first, second), 0), second, first)

    def clamp(self, value: Value, low: int, high: int) -> Value:
        return self.lesser(self.greater(value, low), high)

    def remainder(self, value: Value, divisor: int) -> Value:
        return self.narrowed(
            self.sum([(1, value), (-divisor, self.quotient(value, divisor))]), 0, divisor - 1
        )

    def at_least(self, value: Value, bound: int) -> Value:
        """Return 1 if `value >= bound`, and else 0."""
        low, high = bounds(value)
        if isinstance(value, int) or not low < bound <= high:
            return int(low >= bound)
        if high - low == 1:
            return self.add(value, -low)
        last = max(value.linear.weights.items(), key=_by_number)[0]
        if last.kind in _OF_A_BASE and (steps := self._steps(value, last.args[0], bound)) is not None:
            return steps
        factor, base = self.base(value)
        if factor < 0:
            return self.invert(self._step(base, (bound - value.offset) // factor + 1))
        return self._step(base, -((value.offset - bound) // factor))

    def is_zero(self, value: Value) -> Value:
        return self.narrowed(self.subtract(self.at_least(value, 0), self.at_least(value, 1)), 0, 1)

    def all_of(self, bits: Iterable[Value]) -> Value:
        """Return the AND of bits, whatever their order and grouping."""
        found: set[Term] = set()
        for bit in bits:
            if isinstance(bit, Term):
                found.update(self._conjuncts.get(bit, (bit,)))
            elif not bit:
                return 0
        if (result := self._conjunctions.get(key := frozenset(found))) is None:
            result = 1
            for bit in sorted(found, key=_rank, reverse=True):
                result = self.select(bit, result, 0)
            if isinstance(result, Term) and 1 < len(key) <= _MAX_CONJUNCTS:
                self._conjuncts.setdefault(result, key)
                self._conjunctions[key] = result
        return result

    def select(self, bit: Value, if_one: Value, if_zero: Value) -> Value:
        if isinstance(bit, int) or if_one == if_zero:
            return if_one if bit else if_zero
        if min(bit.linear.weights.items(), key=_by_number)[1] < 0:
            return self.select(self.invert(bit), if_zero, if_one)
        ends = [*bounds(if_one), *bounds(if_zero)]
        change = self.subtract(if_one, if_zero)
        if isinstance(change, int):
            return self.narrowed(self.sum([(1, if_zero), (change, bit)]), min(ends), max(ends))
        if base := self._common_base(bit):
            if (sloped := self._sloped_choice(base, bit, if_one, if_zero, change)) is not None:
                return self.narrowed(sloped, min(ends), max(ends))
            ends = [*self.bounds_if(if_one, [bit]), *self.bounds_if(if_zero, [self.invert(bit)])]
        factor, change = self._primitive(change)
        gated = self._gated(bit, change)
        for sign in (1, -1) if self._conjunctions else ():
            other = self.product(sign, change)
            if other in self._conjuncts or (bounds(other) == (0, 1) and len(change.linear.weights) == 1):
                gated = self.product(sign, self._as_conjunction(bit, other, self.product(sign, gated)))
        return self.narrowed(self.sum([(1, if_zero), (factor, gated)]), min(ends), max(ends))

    def _gated(self, bit: Term, value: Term) -> Value:
        """Return `bit * value`. Constants and factors stay outside the atom, and two bits are sorted."""
        factor, base = self.base(value)
        (low, high), (least, most) = bounds(base), bounds(value)
        is_turned = (low, high) == (0, 1) and bit.offset == 0 and _rank(base) < _rank(bit)
        atom = self._atom(
            Kind.GATED, (base, bit) if is_turned else (bit, base), None, min(low, 0), max(high, 0)
        )
        return self.narrowed(self.sum([(factor, atom), (value.offset, bit)]), min(least, 0), max(most, 0))

    def _as_conjunction(self, bit: Term, other: Value, both: Value) -> Value:
        """Give the AND of two bits in the terms of an earlier `all_of`, which nested branches may end in."""
        assert isinstance(other, Term)
        rest, without = self._conjuncts.get(other, frozenset([other])), self.subtract(other, both)
        for own, term in (bit, both), (self.invert(bit), without):
            assert isinstance(own, Term)
            if (known := self._conjunctions.get(key := rest | {own})) is not None:
                return known if term is both else self.subtract(other, known)
            if len(key) <= _MAX_CONJUNCTS and isinstance(self.narrowed(term, 0, 1), Term):
                self._conjuncts.setdefault(term, key)
        return both

    def table(self, key: Value, entries: Sequence[int], first: int) -> Value:
        """Return `entries[key - first]`. They cover the key's range."""
        if isinstance(key, int):
            return entries[key - first]
        factor, base = self.base(key)
        self.spend(len(entries))
        (low, high), (start, end) = bounds(base), base.linear.domain
        points = [(x, entries[factor * x + key.offset - first]) for x in range(low, high + 1)]
        before, after = [(start, points[0][1])] * (start < low), [(end, points[-1][1])] * (high < end)
        return self._polyline(base, [*before, *points, *after])

    def as_steps(self, value: Term) -> Value | None:
        """Rewrite nested choices that all compare one operand, as a binary search does, as a sum of steps."""
        atoms, pending = set[Atom](), list(atoms_of([value]))
        while pending:
            if (atom := pending.pop()) not in atoms:
                atoms.add(atom)
                pending += atoms_of(atom.args if atom.kind is Kind.GATED else ())
        steps = [atom for atom in atoms if atom.kind is not Kind.GATED]
        if any(atom.kind is not Kind.STEP or atom.args != steps[0].args for atom in steps):
            return None
        self.spend(len(steps) * len(atoms))

        def at(x: int) -> int:
            known: dict[Atom, int] = {}

            def of(term: Term) -> int:
                return term.offset + sum(weight * known[atom] for atom, weight in term.linear.weights.items())

            for atom in sorted(atoms, key=lambda atom: atom.number):
                known[atom] = int(x >= atom.data) if atom.kind is Kind.STEP else math.prod(map(of, atom.args))
            return of(value)

        xs = sorted(atom.data for atom in steps)
        ys = [at(xs[0] - 1), *map(at, xs)]
        rises = (
            (y1 - y0, self._step(steps[0].args[0], x)) for x, (y0, y1) in zip(xs, pairwise(ys), strict=True)
        )
        return self.narrowed(self.sum(rises, ys[0]), min(ys), max(ys))

    def bounds_if(self, value: Value, conditions: Sequence[Value]) -> tuple[int, int]:
        """Return a range of the value where all the conditions are 1, from those that compare its operand."""
        low, high = bounds(value)
        bases = {self._common_base(bit) for bit in conditions if isinstance(bit, Term)}
        for base in filter(None, bases):
            if (own := self._as_polyline(value, base)) is not None:
                lines = list(filter(None, (self._as_polyline(bit, base) for bit in conditions)))
                xs = {x for line in (own, *lines) for x, _ in line}
                found = [value_at(own, x) for x in xs if all(value_at(line, x) for line in lines)]
                if found and max(low, min(found)) <= min(high, max(found)):
                    low, high = max(low, min(found)), min(high, max(found))
        return low, high

    def _atom(self, kind: Kind, args: tuple[Term, ...], data: Any, low: int, high: int) -> Value:
        if (key := (kind, args, data)) not in self._atoms:
            if low == high:
                return low
            term = self._term({Atom(len(self._atoms), kind, args, data, low, high): 1}, 0)
            assert isinstance(term, Term)
            self._atoms[key] = term
        return self.narrowed(self._atoms[key], low, high)

    def _term(self, weights: dict[Atom, int], offset: int) -> Value:
        if not weights:
            return offset
        self.spend(1 + len(weights) // 16)
        if (linear := self._linears.get(key := frozenset(weights.items()))) is None:
            low = high = 0
            for atom, weight in weights.items():
                low += weight * (atom.low if weight > 0 else atom.high)
                high += weight * (atom.high if weight > 0 else atom.low)
            linear = self._linears[key] = Linear(len(self._linears), weights, low, high)
        return Term(linear, offset)

    def _divided(self, value: Term, factor: int) -> Term:
        if factor == 1:
            return value
        part = self._term(
            {a: own // factor for a, own in value.linear.weights.items()}, value.offset // factor
        )
        assert isinstance(part, Term)
        low, high = sorted(end * (1 if factor > 0 else -1) for end in bounds(value))
        self.narrowed(part, -(-low // abs(factor)), high // abs(factor))
        return part

    def _primitive(self, value: Term) -> tuple[int, Term]:
        """Take the common factor and the sign out of a term."""
        weights = value.linear.weights
        factor = math.gcd(value.offset, *weights.values())
        factor = factor if min(weights.items(), key=_by_number)[1] > 0 else -factor
        return factor, self._divided(value, factor)

    def base(self, value: Term) -> tuple[int, Term]:
        """Return the term that steps and polylines of this one read, and the factor between the two."""
        return self._primitive(Term(value.linear, 0))

    def _step(self, base: Term, bound: int) -> Value:
        low, high = bounds(base)
        return self._atom(Kind.STEP, (base,), bound, int(low >= bound), int(high >= bound))

    @staticmethod
    def _common_base(value: Term) -> Term | None:
        """Return the one term that all of a value's atoms are steps or polylines of, if there is one."""
        base = None
        for atom in value.linear.weights:
            if atom.kind not in _OF_A_BASE or atom.args[0] != (base or atom.args[0]):
                return None
            base = atom.args[0]
        return base

    def _as_polyline(self, value: Value, base: Term) -> Vertices | None:
        """Return a value as a function of `base`, or None if it is not plainly one."""
        start, end = base.linear.domain
        if isinstance(value, int):
            return (start, value), (end, value)
        weights, inner = value.linear.weights, base.linear.weights
        own, rest = [], 0
        first, its_weight = next(iter(inner.items()))
        slope, remainder = divmod(weights.get(first, 0), its_weight)
        for atom, weight in weights.items():
            if atom.kind in _OF_A_BASE and atom.args[0] == base:
                own.append((weight, atom))
            elif weight != slope * inner.get(atom, 0) or remainder:
                return None
            else:
                rest += 1
        if rest != len(inner) * bool(slope):
            return None
        xs = {start, end}
        for _, atom in own:
            xs.update((atom.data - 1, atom.data) if atom.kind is Kind.STEP else (x for x, _ in atom.data))
        self.spend(len(xs) * len(own) // 2)

        def part(atom: Atom, x: int) -> int:
            return int(x >= atom.data) if atom.kind is Kind.STEP else value_at(atom.data, x)

        return tuple(
            (x, value.offset + slope * x + sum(w * part(atom, x) for w, atom in own)) for x in sorted(xs)
        )

    def _polyline(self, base: Term, points: Sequence[tuple[int, int]]) -> Value:
        vertices, (low, high) = _without_collinear(points), bounds(base)
        inside = [(low, value_at(vertices, low)), *(each for each in vertices if low < each[0] < high)]
        inside.append((high, value_at(vertices, high)))
        if len(inside) == 2:
            slope = (inside[1][1] - inside[0][1]) // max(1, high - low)
            return self.sum([(slope, base)], inside[0][1] - slope * low)
        start = vertices[0][1]
        (a, b), *others = (pair for pair in pairwise(vertices) if pair[0][1] != pair[1][1])
        if not others and b[0] - a[0] == 1:  # as a field that is clamped to one bit is
            return self.sum([(b[1] - start, self._step(base, b[0]))], start)
        factor = math.gcd(*((y1 - y0) // (x1 - x0) for (x0, y0), (x1, y1) in pairwise(vertices)))
        factor *= 1 if next(y for _, y in vertices if y != start) > start else -1
        vertices, ys = (
            tuple((x, (y - start) // factor) for x, y in vertices),
            [(y - start) // factor for _, y in inside],
        )
        return self.sum([(factor, self._atom(Kind.POLYLINE, (base,), vertices, min(ys), max(ys)))], start)

    def _steps(self, value: Term, base: Term, bound: int) -> Value | None:
        """Compare a function of `base` with a bound, by the places at which it crosses that."""
        if (vertices := self._as_polyline(value, base)) is None:
            return None
        crossings = []
        for (x0, y0), (x1, y1) in pairwise(vertices):
            if (y0 >= bound) != (y1 >= bound):
                slope = (y1 - y0) // (x1 - x0)
                run = -((y0 - bound) // slope) if slope > 0 else (y0 - bound) // -slope + 1
                crossings.append((1 if slope > 0 else -1, x0 + run))
        if len(crossings) > _MAX_STEPS:
            return None
        steps = [(sign, self._step(base, x)) for sign, x in crossings]
        return self.narrowed(self.sum(steps, int(vertices[0][1] >= bound)), 0, 1)

    def _sloped_choice(
        self, base: Term, bit: Term, if_one: Value, if_zero: Value, change: Term
    ) -> Value | None:
        """Choose between values that differ by a function of what is compared, as in a clamp."""
        if all(atom.kind is Kind.STEP and atom.args[0] == base for atom in change.linear.weights):
            return None
        if (difference := self._as_polyline(change, base)) is None:
            return None
        condition, whole = self._as_polyline(bit, base), self._as_polyline(if_zero, base)
        assert condition is not None
        if any(y0 != y1 and x1 - x0 > 1 for (x0, y0), (x1, y1) in pairwise(condition)):
            return None
        xs = sorted({x for line in (condition, difference, whole or ()) for x, _ in line})
        self.spend(len(xs))
        ys = [
            value_at(condition, x) * value_at(difference, x) + (value_at(whole, x) if whole else 0)
            for x in xs
        ]
        chosen = self._polyline(base, list(zip(xs, ys, strict=True)))
        return chosen if whole else self.add(if_zero, chosen)


def _by_number(item: tuple[Atom, int]) -> int:
    return item[0].number


def _rank(term: Term) -> tuple[int, int, int]:
    return max(atom.number for atom in term.linear.weights), term.linear.number, term.offset
